# %% [markdown]
# # 18 · Kernels
#
# A network spends most of its time multiplying matrices. The method is three nested loops, and
# you could write it in a minute. NumPy does the very same multiplications and additions, some
# hundred times faster than those loops do even when they are compiled. Where does the factor
# come from?
#
# A *kernel* is a small routine that does the heavy arithmetic. You will climb a ladder of them,
# each rung using one more part of the processor, until your own code, all in Python, is close
# to NumPy's.

# %%
#| export
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tinytorch._support.matrices import aligned, as_matmul, usable_cores, with_kernel
from tinytorch._support.simd import broadcast, compiled, fma, lanes, load, store
from tinytorch.core.tensor import Array

# %%
import threading

import matplotlib.pyplot as plt

from tinytorch._support.checks import expect, forbid, python_steps
from tinytorch._support.interpreted import SHORTCUTS, interpret, whole_numbers
from tinytorch.core.tensor import Tensor
from tinytorch.utils.profiler import typical_time

# %% [markdown]
# ## Three loops
#
# With $A$ of shape (m, k) and $B$ of shape (k, n), the product is
# $C_{ij} = \sum_p A_{ip} B_{pj}$. Every kernel in this lesson *adds* its product to a `C` that it
# is given. Given code checks the shapes, and starts `C` at zero.
#
# `@compiled` hands a function to Numba, which turns it into machine code at its first call. Inside
# one, keep to `for`, `range`, `if`, `min`, `len`, `.shape`, indexing, slicing and arithmetic.
# Compiled code does not check its indices: a wrong one gives nonsense, or crashes the notebook's
# kernel. So each check first uses `interpret`, which runs your function as ordinary Python.
#
# If Numba later raises a `TypingError`, the line that it quotes is one that it cannot compile.
#
# Write the three loops as the formula has them, on one element at a time: the rows of $C$, then
# its columns, with the sum innermost.


# %% nbgrader={"grade": false, "grade_id": "triple_loop", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def triple_loop(A: Array, B: Array, C: Array) -> None:
    """C += A @ B, for shapes (m, k), (k, n) and (m, n)."""
    ### BEGIN SOLUTION
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for p in range(A.shape[1]):
                C[i, j] += A[i, p] * B[p, j]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "triple_loop-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
a, b, c = whole_numbers((3, 4), (4, 5), (3, 5))
expected = c + a @ b
interpret(triple_loop, a, b, c)
expect(c, expected, hint="This should be what C held before, plus every term of the product.")
forbid(triple_loop, *SHORTCUTS, "sum")
assert python_steps(triple_loop.py_func, a, b, c) > 2 * 3 * 4 * 5, (
    "Use three loops, and no arithmetic on whole rows."
)

# %% [markdown]
# NumPy's `@` calls a BLAS: a library of linear algebra that specialists have tuned by hand for
# each kind of processor. Handing a whole loop to such a library is what Python programmers call
# *vectorising*, and in everyday work it is the right thing to do. Here it sets the bar.


# %% nbgrader={"grade": false, "grade_id": "blas_product", "locked": false, "schema_version": 3, "solution": true}
#| export
def blas_product(A: Array, B: Array) -> Array:
    """The matrix product, by NumPy."""
    ### BEGIN SOLUTION
    return A @ B
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "blas_product-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(blas_product(np.array([[1.0, 2], [3, 4]]), np.array([[0.0, 1], [2, 0]])), [[4, 1], [8, 3]])


# %%
#| export
def matmul_custom(A: Any, B: Any) -> Any:
    """A @ B by three loops. Arrays in, array out; Tensors in, Tensor out."""
    return with_kernel(triple_loop, A, B)


def matmul_vectorized(A: Any, B: Any) -> Any:
    """A @ B by NumPy's BLAS."""
    return as_matmul(blas_product, A, B)


# %% [markdown]
# Speed is counted in *GFLOP/s*, billions of floating-point operations a second. Two $n \times n$
# matrices take $n^3$ multiplications and as many additions. Guess the three figures first.


# %%
def gflops(multiply: Callable[[Any, Any], Any], size: int, repeats: int = 5) -> float:
    left, right = whole_numbers((size, size), (size, size))
    return 2 * size**3 / typical_time(lambda: multiply(left, right), repeats) / 1e9


def in_python(A: Array, B: Array) -> None:
    triple_loop.py_func(A, B, np.zeros_like(A))


print(f"the loops in Python: {gflops(in_python, 48):8.3f} GFLOP/s")
print(f"the loops, compiled: {gflops(matmul_custom, 384):8.3f}")
print(f"NumPy's BLAS:        {gflops(matmul_vectorized, 384):8.3f}")

# %% [markdown]
# ## Vectors
#
# Compiling removed Python, and there is still a long way to go. The first reason is that a core
# can apply one instruction to a whole row of numbers at once. This is called *SIMD*, for single
# instruction, multiple data. The row is a *vector*, and each place in it is a *lane*. Vectors are
# held in *registers*, the few dozen storage places inside the core itself.
#
# You have five functions. A vector here spans two to four registers, to suit your processor.
#
# | | |
# |---|---|
# | `lanes(x)` | how many elements of the array `x` a vector holds |
# | `load(x, row, column)` | the vector that starts at `x[row, column]` and runs along the row |
# | `store(x, row, column, v)` | writes a vector there |
# | `broadcast(number)` | a vector with that number in every lane. Pass an element of an array, which has the right dtype. |
# | `fma(u, v, w)` | `u * v + w` in every lane: a *fused multiply-add*. Vectors have no `+` or `*`. |
#
# The sum in the triple loop runs down a *column* of $B$, whose elements are not next to each other
# in memory, so it cannot be loaded as a vector. Look at the product another way: a row of $C$ is
# a weighted sum of the *rows* of $B$.
#
# $$\begin{pmatrix}2 & 3\end{pmatrix}\begin{pmatrix}1 & 0 & 4\\ 5 & 1 & 0\end{pmatrix}
# = 2\begin{pmatrix}1 & 0 & 4\end{pmatrix} + 3\begin{pmatrix}5 & 1 & 0\end{pmatrix}
# = \begin{pmatrix}17 & 3 & 8\end{pmatrix}$$
#
# Do that for one row, where `b` and `c` are exactly one vector wide. Keep the running sum in a
# variable, so that it stays in registers: load it from `c` once, and store it once.


# %% nbgrader={"grade": false, "grade_id": "row_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def row_kernel(a: Array, b: Array, c: Array) -> None:
    """c += a @ b, for shapes (1, k), (k, lanes) and (1, lanes)."""
    ### BEGIN SOLUTION
    total = load(c, 0, 0)
    for p in range(len(b)):
        total = fma(broadcast(a[0, p]), load(b, p, 0), total)
    store(c, 0, 0, total)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "row_kernel-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
a, b, c = whole_numbers((1, 5), (5, width), (1, width))
expected = c + a @ b
calls = interpret(row_kernel, a, b, c)
expect(c, expected)
expect(
    (calls["load"], calls["fma"], calls["store"]),
    (6, 5, 1),
    hint="These are your loads, fmas and stores, for k = 5.",
)

# %% [markdown]
# ## A tile in registers
#
# That kernel loads a vector for every `fma`, and each `fma` has to wait a few cycles for the one
# before it, because it needs that sum. The arithmetic units stand idle much of the time.
#
# Both troubles have one cure: work on several rows of $C$ at once. They all need the same row of
# $B$, so one load feeds several `fma`s, and those do not depend on each other. Six rows is about
# what the registers can hold. The piece of $C$ that is six rows high and one vector wide is called
# a *tile*, and the function that computes one is the *micro-kernel*. Nearly all the time will be
# spent in these few lines.
#
# Give each of the six sums a variable of its own. A list would live in memory, and be far slower.

# %%
#| export
ROWS = 6  # in a tile


# %% nbgrader={"grade": false, "grade_id": "micro_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def micro_kernel(a: Array, b: Array, c: Array) -> None:
    """c += a @ b, for shapes (6, k), (k, lanes) and (6, lanes)."""
    ### BEGIN SOLUTION
    c0, c1, c2 = load(c, 0, 0), load(c, 1, 0), load(c, 2, 0)
    c3, c4, c5 = load(c, 3, 0), load(c, 4, 0), load(c, 5, 0)
    for p in range(len(b)):
        row = load(b, p, 0)
        c0 = fma(broadcast(a[0, p]), row, c0)
        c1 = fma(broadcast(a[1, p]), row, c1)
        c2 = fma(broadcast(a[2, p]), row, c2)
        c3 = fma(broadcast(a[3, p]), row, c3)
        c4 = fma(broadcast(a[4, p]), row, c4)
        c5 = fma(broadcast(a[5, p]), row, c5)
    for i, total in enumerate((c0, c1, c2, c3, c4, c5)):
        store(c, i, 0, total)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "micro_kernel-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
a, b, c = whole_numbers((6, 5), (5, width), (6, width))
expected = c + a @ b
calls = interpret(micro_kernel, a, b, c)
expect(c, expected)
expect(
    (calls["load"], calls["fma"], calls["store"]),
    (11, 30, 6),
    hint="These are your loads, fmas and stores, for k = 5.",
)

# %% [markdown]
# A matrix is seldom a whole number of tiles. The given `add_tile` takes a tile of any size up to
# the full one. It makes a narrow one up to width with zeros, and does a short one row by row.
#
# Compiled functions keep the version of each other that they were compiled with. So if you go back
# and change one, run the cells below it again too.


# %%
#| export
@compiled
def copy_into(target: Array, source: Array) -> None:
    """Copy the top left corner that the two matrices have in common."""
    for i in range(min(len(target), len(source))):
        for j in range(min(target.shape[1], source.shape[1])):
            target[i, j] = source[i, j]


@compiled
def widened(x: Array) -> Array:
    wide = np.zeros((len(x), lanes(x)), x.dtype)
    copy_into(wide, x)
    return wide


@compiled
def add_tile(a: Array, b: Array, c: Array) -> None:
    """c += a @ b, where c is at most one tile. `b` may have padding beyond c's columns."""
    if len(a) != len(c) or a.shape[1] != len(b) or b.shape[1] < c.shape[1]:
        raise ValueError(
            "add_tile needs shapes (m, k), (k, n) and (m, n): check the slices that it was given"
        )
    if len(c) > ROWS or c.shape[1] > lanes(c):
        raise ValueError("add_tile was given more than one tile")
    narrow = c.shape[1] < lanes(c)
    wide_b = widened(b) if b.shape[1] < lanes(b) else b
    wide_c = widened(c) if narrow else c
    if len(c) == ROWS:
        micro_kernel(a, wide_b, wide_c)
    else:
        for i in range(len(c)):
            row_kernel(a[i : i + 1], wide_b, wide_c[i : i + 1])
    if narrow:
        copy_into(c, wide_c)


# %% [markdown]
# Now cover $C$ with tiles. The tile at rows 6 to 11 and columns 0 to `lanes(C) - 1` needs those
# rows of $A$, and those columns of $B$. Slices are views, so they cost nothing, and what is written
# to a slice of `C` lands in `C`. A slice also stops at the edge by itself, which is all that the
# last tiles need.


# %% nbgrader={"grade": false, "grade_id": "tile_by_tile", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def tile_by_tile(A: Array, B: Array, C: Array) -> None:
    """C += A @ B, with one call of add_tile for each tile of C."""
    ### BEGIN SOLUTION
    width = lanes(C)
    for i in range(0, C.shape[0], ROWS):
        for j in range(0, C.shape[1], width):
            add_tile(A[i : i + ROWS], B[:, j : j + width], C[i : i + ROWS, j : j + width])
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "tile_by_tile-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
a, b, c = whole_numbers((14, 3), (3, width + 5), (14, width + 5))
expected = c + a @ b
calls = interpret(tile_by_tile, a, b, c)
expect(c, expected)
expect(calls["add_tile"], 6, hint="This is the number of tiles: three down and two across.")


# %%
#| export
def matmul_simd(A: Any, B: Any) -> Any:
    """A @ B with explicit vectors, a tile of the result at a time."""
    return with_kernel(tile_by_tile, A, B)


# %%
for size in (128, 256, 512, 1024):
    print(f"{size:5}: {gflops(matmul_simd, size):6.1f} GFLOP/s")

# %% [markdown]
# ## The cache
#
# A great leap, but it fades as the matrices grow. Memory is far slower than arithmetic, so a core
# keeps what it has used lately in *caches*: a tiny fast one, then one of about a megabyte, then a
# slower one that the cores share. `tile_by_tile` reads all of $B$ for every six rows of $A$. At
# 1024 × 1024, $B$ takes 4 MB, and each part has been pushed out before it is needed again.
#
# There is a second trouble. The micro-kernel reads a short piece of each row of $B$, and the next
# piece is a whole row away. The processor fetches ahead only when you read straight through
# memory. And addresses that are a power of two apart compete for the same few places in a cache.
#
# We fix the second one first, by *packing*: copying $B$ into *panels*, each one vector wide, and
# each contiguous. With vectors of 2 lanes:
#
# ```
# B = [[1, 2, 3],      panels[0] = [[1, 2],      panels[1] = [[3, 0],
#      [4, 5, 6]]                   [4, 5]]                   [6, 0]]
# ```
#
# `panels` is a scratch array of shape (count, depth, lanes), at least large enough, and full of
# leftovers. Fill in the panels and the rows that $B$ needs, with zeros past $B$'s last column.
# Plain loops over elements are fine: Numba turns a simple copying loop into vectors by itself.


# %% nbgrader={"grade": false, "grade_id": "pack", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def pack(B: Array, panels: Array) -> None:
    """Copy each group of `lanes` columns of B into the top rows of a panel."""
    ### BEGIN SOLUTION
    width = lanes(B)
    for row in range(len(B)):
        for start in range(0, B.shape[1], width):
            if start + width <= B.shape[1]:
                store(panels[start // width], row, 0, load(B, row, start))
            else:
                for j in range(width):
                    panels[start // width, row, j] = (
                        B[row, start + j] if start + j < B.shape[1] else 0
                    )
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "pack-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
(b,) = whole_numbers((3, width + 2))
scratch = np.full((3, 4, width), 99, np.float32)
interpret(pack, b, scratch)
expect(scratch[0, :3], b[:, :width], hint="This is the first panel.")
expect(scratch[1, :3, :2], b[:, width:], hint="This is the start of the second panel.")
expect(scratch[1, :3, 2:], np.zeros((3, width - 2)), hint="This is the rest of the second panel.")
pack(b, scratch)  # and it compiles

# %% [markdown]
# Now the first trouble, by *blocking*. Take one block of $B$ that is small enough for the cache,
# pack it, and do *all* the work that involves it before moving on. Each element of $B$ is then
# fetched from memory once, and not once for every six rows.
#
# The block at rows $p$ to $p + d$ and columns $j$ to $j + w$ of $B$ multiplies the *columns* $p$ to
# $p + d$ of $A$, and adds to the columns $j$ to $j + w$ of $C$:
#
# ```
#       A               B               C
#   . . # # .       . . . . .       . # # . .
#   . . # # .       . . . . .       . # # . .
#   . . # # .   @   . # # . .   ->  . # # . .
#   . . # # .       . # # . .       . # # . .
#                   . . . . .
# ```
#
# That is only a part of each sum, and the other blocks add theirs. So there are four loops: two
# over the blocks of $B$, and within a block, two over the tiles, with a packed panel as `b`. The
# scratch array sets the block's size: `depth` rows, and `count` panels across. Blocks at the edges
# are smaller, so use only the panels, and the rows of each, that you have just packed.


# %% nbgrader={"grade": false, "grade_id": "blocked", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def blocked(A: Array, B: Array, C: Array, panels: Array) -> None:
    """C += A @ B, packing each block of B once."""
    count, depth, width = panels.shape
    ### BEGIN SOLUTION
    for j in range(0, B.shape[1], count * width):
        for p in range(0, B.shape[0], depth):
            block = B[p : p + depth, j : j + count * width]
            pack(block, panels)
            for i in range(0, len(A), ROWS):
                a = A[i : i + ROWS, p : p + depth]
                for start in range(0, block.shape[1], width):
                    c = C[i : i + ROWS, j + start : j + start + width]
                    add_tile(a, panels[start // width, : len(block)], c)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "blocked-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
a, b, c = whole_numbers((8, 7), (7, 2 * width + 3), (8, 2 * width + 3))
expected = c + a @ b
calls = interpret(blocked, a, b, c, np.full((2, 3, width), 99, np.float32))
expect(c, expected)
expect(
    calls["pack"], 6, hint="This is how often you packed. B is three blocks down and two across."
)
expect(
    calls["add_tile"],
    18,
    hint="This is how often you called add_tile: 6 tiles, for each of 3 blocks down.",
)

# %%
#| export
BLOCK_DEPTH = 1024  # rows of B
BLOCK_BYTES = 512  # of each row, which makes a block half a megabyte


def cache_kernel(A: Array, B: Array, C: Array) -> None:
    count = BLOCK_BYTES // (lanes(B) * B.itemsize)
    blocked(A, B, C, aligned((count, min(BLOCK_DEPTH, len(B)), lanes(B)), B.dtype))


def matmul_cache_optimized(A: Any, B: Any) -> Any:
    """A @ B with vectors, on packed blocks of B that stay in the cache."""
    return with_kernel(cache_kernel, A, B)


# %% [markdown]
# ## Threads
#
# All of that ran on one core. Python normally lets only one *thread* run at a time, but `@compiled`
# functions give up that lock, so several can run side by side.
#
# Give each thread its own columns of $B$ and of $C$. No two then write to the same place, so they
# need not coordinate at all. Make each share a whole number of panels, and the smallest number
# with which `threads` shares cover everything. With 100 columns, 16 lanes and 2 threads, there are
# 7 panels and a share is 4 of them: columns 0 to 63, and 64 to 99. Start no job for an empty share.
#
# `pool.submit(function, *args)` starts a job and returns at once. The `.result()` of what it
# returns waits for that job, and raises any error that the job raised. So submit them all first,
# and then ask each for its result.


# %% nbgrader={"grade": false, "grade_id": "in_parallel", "locked": false, "schema_version": 3, "solution": true}
#| export
def in_parallel(
    kernel: Callable[[Array, Array, Array], object], A: Array, B: Array, C: Array, threads: int
) -> None:
    """C += A @ B, with up to `threads` calls of `kernel` running at once."""
    with ThreadPoolExecutor(threads) as pool:
        ### BEGIN SOLUTION
        columns, width = C.shape[1], lanes(C)
        share = -(-columns // (width * threads)) * width  # rounded up
        pieces = [slice(start, start + share) for start in range(0, columns, share)]
        jobs = [pool.submit(kernel, A, B[:, piece], C[:, piece]) for piece in pieces]
        for job in jobs:
            job.result()
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "in_parallel-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
a, b, c = whole_numbers((2, 3), (3, 2 * width + 1), (2, 2 * width + 1))
expected = c + a @ b
shares: list[int] = []


def note_then_multiply(a: Array, b: Array, c: Array) -> None:
    assert threading.current_thread() is not caller, (
        "Give pool.submit the function and its arguments. Do not call it."
    )
    shares.append(c.shape[1])
    c += a @ b


caller = threading.current_thread()
in_parallel(note_then_multiply, a, b, c, threads=2)
expect(sorted(shares), [1, 2 * width], hint="These are the numbers of columns in the shares.")
expect(c, expected)
meeting = threading.Barrier(2, timeout=5)
try:
    in_parallel(lambda a, b, c: meeting.wait(), a, b, c, threads=2)
except threading.BrokenBarrierError:
    raise AssertionError(
        "The two jobs did not run at once. Submit all of them before you wait for any."
    ) from None

# %%
#| export
WORK_PER_THREAD = 2**24  # multiplications; any fewer take less time than starting a thread


def matmul_parallel(A: Any, B: Any, threads: int | None = None) -> Any:
    """A @ B on several threads: by default one for each core, if there is work enough."""
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")

    def kernel(a: Array, b: Array, c: Array) -> None:
        count = threads or min(usable_cores(), len(a) * b.size // WORK_PER_THREAD)
        if count > 1:
            in_parallel(cache_kernel, a, b, c, count)
        else:
            cache_kernel(a, b, c)

    return with_kernel(kernel, A, B)


# %% [markdown]
# ## Use it
#
# Your kernels take tensors as well as arrays, in any layout, and of shapes that are no multiple of
# anything. (The first call compiles, which takes a few seconds.)

# %%
rng = np.random.default_rng(0)
x, weight = Tensor(rng.normal(size=(301, 777))), Tensor(rng.normal(size=(1013, 777)))
difference = matmul_parallel(x, weight.T) - x @ weight.T
print(f"largest difference from NumPy: {difference.abs().max():.1e}")

# %% [markdown]
# It is not quite zero, because the sums were added up in another order, and so rounded differently.
#
# ## Optimise: the whole ladder
#
# Predict which rung gains the most on small matrices, and which on large. BLAS goes last, because
# its threads stay busy for a moment after each call, and would slow down yours. Other busy
# programs upset the threaded rungs most, so close what you can.

# %%
rungs = [matmul_custom, matmul_simd, matmul_cache_optimized, matmul_parallel, matmul_vectorized]
sizes = (256, 1024)
speeds = {
    rung: [gflops(rung, size, 1 if rung is matmul_custom else 9) for size in sizes]
    for rung in rungs
}

figure, panels = plt.subplots(
    1, 2, figsize=(9, 2.8), sharex=True, sharey=True, layout="constrained"
)
for axes, size, figures in zip(panels, sizes, zip(*speeds.values())):
    bars = axes.barh([rung.__name__ for rung in rungs], figures, color=["C0"] * 4 + ["0.6"])
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set(title=f"{size} × {size}, float32", xlabel="GFLOP/s")
    axes.margins(x=0.15)
panels[0].invert_yaxis()
plt.show()

# %% [markdown]
# Vectors and registers give by far the most. Blocking matters once $B$ is too large for the cache,
# and threads once there is enough work to be worth starting them. No rung did any less arithmetic
# than the triple loop. All of the gain came from keeping the arithmetic units fed.
#
# ## In PyTorch
#
# On a CPU, PyTorch calls a BLAS too, and inside that are these same loops around a micro-kernel.
# A BLAS also packs $A$, has a micro-kernel for each processor, sizes its blocks for each cache,
# and keeps its threads waiting between calls instead of starting new ones.
#
# To think over:
#
# 1. Swap the two inner loops of `triple_loop`, and time it again. Why is it so much faster?
# 2. Why would a tile of 20 rows be slower than one of 6?
# 3. A matrix times a single vector uses each element of the matrix once. Which rungs still help?
#
# To read: Goto and van de Geijn, *Anatomy of High-Performance Matrix Multiplication* (2008).
#
# Save the notebook and run `tito test 18`.
