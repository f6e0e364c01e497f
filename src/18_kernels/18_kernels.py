# %% [markdown]
# # 18 · Kernels
#
# A network spends most of its time multiplying matrices. The method is three nested loops, and you
# could write it in a minute. NumPy does the very same multiplications and additions, yet it is
# usually tens of times faster than those loops, even after they have been turned into machine code,
# the simple instructions that a processor runs directly. Where does that factor come from?
#
# As in lesson 01, a kernel is the function that does an op's arithmetic. (It has nothing to do with
# a convolution's kernel, or with the kernel that runs a notebook.) So far your kernels have called
# NumPy. In this lesson you write the loops yourself.
#
# By the end of this lesson you will be able to:
#
# - write a matrix product, in Python, that comes close to NumPy's speed;
# - explain what vector instructions, registers, caches and threads each add to that speed;
# - write a kernel as a grid of independent blocks, as GPU programmers do;
# - make quantized and pruned layers faster, and not only smaller;
# - tell from a roofline plot whether a kernel could be any faster.
#
# The lesson is in two parts, of about an afternoon each. Part 1 makes the matrix product fast, one
# step at a time. Part 2 uses the same tools for kernels that NumPy does not have.

# %%
#| export
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinytorch._support.kernels.matrices import aligned, as_matmul, usable_cores, with_kernel
from tinytorch._support.kernels.simd import broadcast, compiled, fma, lanes, load, store
from tinytorch.core.tensor import Array
from tinytorch.utils.profiler import time_call, typical_time

# %%
from tinytorch._support.checks import expect, expect_close, forbid, python_steps
from tinytorch._support.interpreted import SHORTCUTS, interpret, whole_numbers

# %% [markdown]
# ## Part 1: A fast matrix product
#
# ### Three loops
#
# If $A$ has the shape (m, k) and $B$ has the shape (k, n), their product has the shape (m, n), and
# its elements are $C_{ij} = \sum_p A_{ip} B_{pj}$. Each of your kernels in this part is given an
# array `C`, and *adds* the product to what `C` already holds. Given code checks the shapes, and
# starts `C` at zero.
#
# Python is far too slow for such loops. So the decorator `@compiled` hands your function to a
# library called Numba, which translates it into machine code when it is first called. That is
# called **just-in-time compilation**, or JIT. There are three things to know about it:
#
# - Numba handles only simple Python. Keep to `for`, `range`, `if`, `min`, `len`, `math.ceil`,
#   `.shape`, indexing, slicing and arithmetic. If it raises a `TypingError`, look at the line that
#   the message quotes.
# - Compiled code does not check its indices. A wrong index gives nonsense, or crashes the notebook.
# - For that reason, each check first runs your function as ordinary Python, with the given
#   `interpret`. A wrong index then raises an ordinary error.
#
# Write the three loops, working on one element at a time. The outer loop is over the rows of $C$,
# the middle one is over its columns, and the innermost does the sum.


# %% nbgrader={"grade": false, "grade_id": "triple_loop", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def triple_loop(A: Array, B: Array, C: Array) -> None:
    """C += A @ B, for shapes (m, k), (k, n) and (m, n)."""
    ### BEGIN SOLUTION
    # C[i, j] gains the dot product of row i of A with column j of B.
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
# NumPy's `@` calls a **BLAS** (Basic Linear Algebra Subprograms), a library that specialists have
# tuned for each kind of processor. Its matrix product is called **GEMM**, for *general matrix
# multiply*, and you will see that name in papers and in profiles.
#
# Replacing a Python loop with one call to such a library is called **vectorization**, and in
# everyday work it is the right thing to do. (It is not the same thing as the vector instructions of
# the next section.) Here the BLAS gives us a speed to aim for. Write the product with NumPy.


# %% nbgrader={"grade": false, "grade_id": "blas_product", "locked": false, "schema_version": 3, "solution": true}
#| export
def blas_product(A: Array, B: Array) -> Array:
    """The matrix product, by NumPy."""
    ### BEGIN SOLUTION
    # NumPy passes this to the BLAS.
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
    """A @ B by NumPy's BLAS.

    >>> matmul_vectorized(np.array([[1.0, 2.0]]), np.array([[10.0], [100.0]]))
    array([[210.]])
    """
    return as_matmul(blas_product, A, B)


# %% [markdown]
# A kernel's speed is measured in GFLOP/s: billions of floating-point operations (lesson 14's FLOPs)
# each second. The product of two $n \times n$ matrices takes $n^3$ multiplications and $n^3$
# additions. Guess the three speeds before you run the cell.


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
# ### Vector instructions
#
# Compiling removed the cost of Python, but the loops are still far behind the BLAS. To see why, we
# have to look inside the processor.
#
# A processor has several *cores*, each of which runs its own sequence of instructions. A core does
# its arithmetic on numbers held in **registers**, a few dozen storage places inside the core
# itself. One register can hold several numbers side by side, and one instruction can work on all of
# them at once. This is called **SIMD**, for *single instruction, multiple data*. The row of numbers
# is called a *vector*, and each position in it is a **lane**. Your triple loop uses only one lane.
#
# You have five functions for working with vectors. They treat two to four registers together as one
# long vector, which has from 8 to 64 float32 lanes, depending on your processor.
#
# | Function | What it does |
# |---|---|
# | `lanes(x)` | returns the number of lanes in a vector, for the dtype of the array `x` |
# | `load(x, row, column)` | returns the vector that starts at `x[row, column]` and runs along the row |
# | `store(x, row, column, v)` | writes the vector `v` to that place |
# | `broadcast(number)` | returns a vector with that number in every lane. Pass it an element of an array, so that the dtype is right. |
# | `fma(u, v, w)` | returns `u * v + w`, lane by lane |
#
# The last is a **fused multiply-add**, which a core does in one instruction. It is the only
# arithmetic that you need, so our vectors have no `+` or `*`.
#
# A vector must be loaded from neighbouring *addresses*, which are the numbered places in memory.
# But the sum in the triple loop runs down a *column* of $B$, whose elements are a whole row apart
# in memory. So look at the product in another way. Each row of $C$ is a weighted sum of the *rows*
# of $B$:
#
# $$\begin{pmatrix}2 & 3\end{pmatrix}\begin{pmatrix}1 & 0 & 4\\ 5 & 1 & 0\end{pmatrix} = 2\begin{pmatrix}1 & 0 & 4\end{pmatrix} + 3\begin{pmatrix}5 & 1 & 0\end{pmatrix}
# \;= \begin{pmatrix}17 & 3 & 8\end{pmatrix}$$

# %% [markdown]
# ![Two fused multiply-adds on vectors of three lanes. The first computes 2, 2, 2 times the row 1, 0, 4, plus zeros, and gives 2, 0, 8. The second computes 3, 3, 3 times the row 5, 1, 0, plus that result, and gives 17, 3, 8.](diagrams/weighted_rows.png)

# %% [markdown]
# Write this for one row of $C$, where `b` and `c` are exactly one vector wide. Keep the running sum
# in a variable, so that it stays in registers. Load it from `c` once at the start, and store it
# once at the end.


# %% nbgrader={"grade": false, "grade_id": "row_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def row_kernel(a: Array, b: Array, c: Array) -> None:
    """c += a @ b, for shapes (1, k), (k, lanes) and (1, lanes)."""
    ### BEGIN SOLUTION
    # The sum stays in registers for the whole loop, so c is read once and written once.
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
    hint="These count your calls of load, fma and store, for k = 5.",
)

# %% [markdown]
# ### A tile in registers
#
# `row_kernel` leaves the core waiting, for two reasons. First, it loads a new vector for every
# `fma`, and loading is slower than arithmetic. Second, a core can work on several `fma`s at once,
# but only if they do not depend on each other. Here each `fma` has to wait for the sum from the one
# before.
#
# One change solves both problems: work on several rows of $C$ at once. All of them need the same
# row of $B$, so one load serves several `fma`s. And those `fma`s add to different sums, so none has
# to wait for another.

# %% [markdown]
# ![One step of the micro-kernel. One row of b is loaded into registers. Each of the six numbers in the matching column of a is multiplied by that row, and added to its own sum. The six sums, a tile of c, stay in registers for the whole loop.](diagrams/micro_kernel.png)

# %% [markdown]
# Each sum is a vector, which takes several registers, so there is room for about six sums. We
# therefore divide $C$ into *tiles*, each six rows high and one vector wide. The function that
# computes one tile is called the **micro-kernel**. Nearly all the time of a matrix product is spent
# in these few lines.
#
# Write it, loading each row of `b` only once. Give each of the six sums a variable of its own. That
# is repetitive, but a list would be kept in memory and not in registers, and would be far slower.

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
        # One load serves six fmas, and none of them has to wait for another.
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
    hint="These count your calls of load, fma and store, for k = 5.",
)

# %% [markdown]
# A matrix seldom divides exactly into tiles, so the tiles at its edges are smaller. The given
# `add_tile` handles a tile of any size up to the full one. It pads a narrow tile with zeros, and it
# uses your `row_kernel` for a tile of fewer than six rows.
#
# A compiled function keeps using the versions of other functions that it was compiled with. So if
# you go back and change one, run the cells below it again too.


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
    """A copy of a narrow matrix, padded with zeros to the width of one vector."""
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
# Now compute the whole product, with one call of `add_tile` for each tile of $C$. Work along the
# first row of tiles, then along the second, and so on.

# %% [markdown]
# ![C is divided into tiles that are six rows high and one vector wide, with smaller tiles at the right and bottom edges. The tile at rows 6 to 11 of the first columns needs rows 6 to 11 of A, and the first columns of B.](diagrams/tiles.png)

# %% [markdown]
# A tile needs the matching rows of $A$, and the matching columns of $B$. Pass slices. A slice is a
# view, so it copies nothing, and what is written to a slice of `C` changes `C` itself. A slice that
# runs past the edge of an array just stops there, so the edge tiles need no special code.


# %% nbgrader={"grade": false, "grade_id": "tile_by_tile", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def tile_by_tile(A: Array, B: Array, C: Array) -> None:
    """C += A @ B, with one call of add_tile for each tile of C."""
    ### BEGIN SOLUTION
    # The slices stop at the edges by themselves, and add_tile handles the smaller tiles.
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
# ### The cache
#
# That should be many times faster than the triple loop. But on most machines the speed drops for
# the largest matrices.
#
# The reason is that main memory is far slower than the core's arithmetic. So the processor keeps
# copies of recently used data in small, fast memories called **caches**. Typically, each core has a
# very fast one of some tens of kilobytes (L1) and a slower one of about a megabyte (L2), and the
# cores share a larger one (L3). Data moves between them in **cache lines**, usually of 64
# neighbouring bytes.
#
# Code runs well if it uses addresses that are next to each other, and if it uses the same data
# again soon. These two properties are called spatial and temporal **locality**. `tile_by_tile` has
# little of either:
#
# - The micro-kernel reads a short piece of one row of $B$, and then jumps a whole row ahead. A
#   processor fetches data in advance most reliably when you read straight through memory. (Jumping
#   is slowest when a row's length is a power of two, such as 1024. The cache then tries to keep all
#   those pieces in the same few places.)
# - It reads all of $B$ for every six rows of $A$. At 1024 × 1024, $B$ takes 4 MB. In most
#   processors, each part has been pushed out of L2 before it is needed again.
#
# The remedy for the first problem is **packing**: copy $B$ into *panels*, each of which is one
# vector wide and contiguous in memory. Here it is with vectors of 2 lanes:

# %% [markdown]
# ![B has the rows 1, 2, 3 and 4, 5, 6. Its first two columns become panel 0, and its last column, padded with zeros, becomes panel 1. In B's memory the numbers 1, 2 and 4, 5 are apart. In the panels' memory they follow each other.](diagrams/packing.png)

# %% [markdown]
# Write `pack`. The array `panels` has the shape (count, depth, lanes): it is `count` panels, of
# `depth` rows each. That may be more panels and more rows than $B$ needs, and they still hold
# numbers from earlier work. Fill the first `len(B)` rows of as many panels as $B$ needs. Past $B$'s
# last column, write zeros.
#
# You may use plain loops over elements. Numba turns a simple copying loop into vector instructions
# by itself.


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
                # A whole vector fits, so one load and one store copy it.
                store(panels[start // width], row, 0, load(B, row, start))
            else:
                # A load here would read past the end of the row, so copy elements and pad.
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
# The remedy for the second problem is **tiling**, also called *cache blocking*. Take one block of
# $B$ that is small enough for the cache, and pack it. Then do *all* the work that needs that block
# before you move on. Each element of $B$ is then fetched from main memory once, and not once for
# every six rows of $A$.
#
# In this lesson, a *tile* is always a small piece of $C$ that fits in registers. A *block* of $B$
# is much larger, and fits in the cache.

# %% [markdown]
# ![One block of B is packed into panels, which stay in the cache. The block's rows match some columns of A, and its columns match some columns of C. Every tile in those columns of C is updated from the panels before the next block is packed.](diagrams/blocking.png)

# %% [markdown]
# Suppose that the block is rows 3 to 5 and columns 0 to 31 of $B$. In the sum
# $C_{ij} = \sum_p A_{ip} B_{pj}$, it supplies the terms with $p$ from 3 to 5. So it is multiplied
# by *columns* 3 to 5 of $A$, and the result is added to columns 0 to 31 of $C$. The blocks above
# and below it add the other terms of those sums.
#
# Write `blocked`. It goes through the blocks of $B$, and packs each one once. For each block, it
# calls `add_tile` on every tile of $C$ that the block contributes to, with one of the packed panels
# as `b`.
#
# The shape of `panels` sets the size of a block: `depth` rows, and `count * width` columns. Blocks
# at the edges of $B$ are smaller. For those, use only the panels that you have just filled, and
# only their filled rows.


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
            # Every row of A uses the packed block now, while it is still in the cache.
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
    """C += A @ B by `blocked`, with panels of a size that stays in the cache."""
    count = BLOCK_BYTES // (lanes(B) * B.itemsize)
    blocked(A, B, C, aligned((count, min(BLOCK_DEPTH, len(B)), lanes(B)), B.dtype))


def matmul_cache_optimized(A: Any, B: Any) -> Any:
    """A @ B with vectors, on packed blocks of B that stay in the cache."""
    return with_kernel(cache_kernel, A, B)


# %% [markdown]
# ### Threads
#
# So far everything has run on one core. To use the others, a program starts more **threads**:
# sequences of instructions that run at the same time and share the same memory. Python normally
# lets only one thread run at a time, by means of its **global interpreter lock**, or GIL. But
# `@compiled` functions release that lock, so several of them can run side by side.
#
# Give each thread its own columns of $B$ and of $C$, and all of $A$. No two threads then write to
# the same place, so they never have to wait for each other.
#
# Keep the columns of a panel together. To find how many panels a thread gets, divide the number of
# panels by the number of threads, and round up. The last thread gets what is left. For example, 100
# columns at 16 lanes make 7 panels. With 2 threads, the first gets 4 panels, which is columns 0 to
# 63, and the second gets columns 64 to 99. If nothing is left for a thread, do not start a job for
# it.
#
# Write `in_parallel`, in which each thread calls `kernel(a, b, c)` on its part of the matrices. The
# given `pool` manages the threads. `job = pool.submit(function, *args)` starts `function(*args)` on
# another thread, and returns at once. `job.result()` waits until it has finished, and raises any
# error that it raised. So submit all the jobs first, and then ask each one for its result.

# %%
import threading

# %%
#| export
from concurrent.futures import ThreadPoolExecutor


# %% nbgrader={"grade": false, "grade_id": "in_parallel", "locked": false, "schema_version": 3, "solution": true}
#| export
def in_parallel(
    kernel: Callable[[Array, Array, Array], object], A: Array, B: Array, C: Array, threads: int
) -> None:
    """C += A @ B, with up to `threads` calls of `kernel` running at once."""
    with ThreadPoolExecutor(threads) as pool:
        ### BEGIN SOLUTION
        columns, width = C.shape[1], lanes(C)
        step = math.ceil(columns / (width * threads)) * width  # whole panels, rounded up
        parts = [slice(start, start + step) for start in range(0, columns, step)]
        # Start every job before waiting for any, or they would run one after another.
        jobs = [pool.submit(kernel, A, B[:, part], C[:, part]) for part in parts]
        for job in jobs:
            job.result()
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "in_parallel-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
a, b, c = whole_numbers((2, 3), (3, 2 * width + 1), (2, 2 * width + 1))
expected = c + a @ b
job_widths: list[int] = []


def note_then_multiply(a: Array, b: Array, c: Array) -> None:
    assert threading.current_thread() is not caller, (
        "Give pool.submit the function and its arguments. Do not call it."
    )
    job_widths.append(c.shape[1])
    c += a @ b


caller = threading.current_thread()
in_parallel(note_then_multiply, a, b, c, threads=2)
expect(
    sorted(job_widths),
    [1, 2 * width],
    hint="These are the numbers of columns that the two jobs were given.",
)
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
    """A @ B on several threads: by default one for each core, if there is enough work."""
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
# ### Use it
#
# Your matrix products accept tensors as well as arrays, with any strides and any shapes. Here the
# second matrix is a transposed view, and no size is a multiple of a tile. (The first call compiles,
# which takes a few seconds.)

# %%
from tinytorch.core.tensor import Tensor

rng = np.random.default_rng(0)
x, weight = Tensor(rng.normal(size=(301, 777))), Tensor(rng.normal(size=(1013, 777)))
difference = matmul_parallel(x, weight.T) - x @ weight.T
print(f"largest difference from NumPy: {difference.abs().max():.1e}")

# %% [markdown]
# The difference is tiny, but usually not zero. The terms were added in a different order, and so
# they were rounded differently.
#
# ### Optimise: what did each step gain?
#
# The next cell times all five versions. Predict which step gains the most on small matrices, and
# which on large ones. Close other busy programs first if you can, since they slow the threaded
# versions most. (NumPy's version goes last because the BLAS's threads stay busy for a moment after
# each call, and would slow down yours.)

# %%
import matplotlib.pyplot as plt

versions = [matmul_custom, matmul_simd, matmul_cache_optimized, matmul_parallel, matmul_vectorized]
sizes = (256, 1024)
speeds = {
    version: [gflops(version, size, 1 if version is matmul_custom else 9) for size in sizes]
    for version in versions
}

figure, panels = plt.subplots(
    1, 2, figsize=(9, 2.8), sharex=True, sharey=True, layout="constrained"
)
for axes, size, figures in zip(panels, sizes, zip(*speeds.values())):
    bars = axes.barh(
        [version.__name__ for version in versions], figures, color=["C0"] * 4 + ["0.6"]
    )
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set(title=f"{size} × {size}, float32", xlabel="GFLOP/s")
    axes.margins(x=0.15)
panels[0].invert_yaxis()
plt.show()

# %% [markdown]
# The step to vectors and registers usually gains by far the most. Tiling helps once $B$ is too
# large for the cache, so it may gain little on a processor with a large cache. Threads help only
# when there is enough work to be worth starting them, and when the other cores are free. On a busy
# machine, the threaded versions can even be the slower ones.
#
# No version does less arithmetic than the triple loop. All the gain comes from keeping the core
# supplied with numbers to work on.

# %% [markdown]
# **Written question.** Time `matmul_simd(A, B)` with `typical_time` and 200 repeats, for a float32
# `B` of shape (256, 256). Use an `A` of shape (5, 256), and then one of shape (6, 256). Report both
# times, and say which product does more arithmetic. Then read `add_tile`, and explain your times.
# How many vectors does each product load from `B`, compared with the other?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-five-rows-or-six", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Six rows are a fifth more arithmetic than five, and yet they usually take less time. Six rows are
# a whole tile, so `add_tile` calls the micro-kernel. That loads each vector of `B` once, and uses
# it for six `fma`s that need not wait for each other. Five rows are less than a tile, so `add_tile`
# calls `row_kernel` for each row. That loads every vector of `B` five times, and each `fma` has to
# wait for the one before.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports both times, and says that six rows use the micro-kernel while five use
#   `row_kernel` for each row. Any times are acceptable.
# - 1 point: says that five rows load each vector of `B` five times, where six rows load it once.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ### A place to stop
#
# This is the end of Part 1. Save the notebook. Here is what to remember so far:
#
# - SIMD instructions work on a vector of neighbouring numbers at once.
# - The micro-kernel keeps a tile of results in registers, so that each load serves several
#   independent `fma`s.
# - Packing puts data in the order in which it will be read. Tiling finishes with a block while it
#   is in the cache.
# - Threads that write to different places need not wait for each other.

# %% [markdown]
# ## Part 2: Kernels that NumPy does not have
#
# Part 2 uses your kernels from Part 1. If you have closed or restarted the notebook since then, run
# the cells above again. In JupyterLab, select this cell and choose *Run*, then *Run All Above
# Selected Cell*. In Colab, choose *Runtime*, then *Run before*.
#
# That repeats the timings too. To save time you can run only the cells that Part 2 needs: every
# code cell above the heading "Part 1", and then every cell that starts with `#| export`.

# %%
#| export
from tinytorch._support.kernels import hardware, int8_kernels, kernel_inputs, simd
from tinytorch._support.kernels.hardware import Hardware, KernelProfile
from tinytorch._support.kernels.kernel_inputs import CSR, float_dtype, on_arrays, plain
from tinytorch._support.kernels.simd import lane_sum, load_int8
from tinytorch._support.ops.activations import RELU
from tinytorch._support.ops.kernels import (
    CONV2D_CUSTOM,
    PRUNED_CONV2D,
    QUANTIZED_MATMUL,
    SPARSE_MATMUL,
)

_all_ = ["CSR"]

# %% [markdown]
# ### Grids and blocks
#
# In `in_parallel` you decided what each thread should do. A graphics processor, or GPU, runs
# thousands of threads, so its kernels are organised the other way round: each thread works out for
# itself which element to compute.
#
# A GPU's threads are arranged in *blocks*, of `size` threads each. (These are pieces of work, and
# not the blocks of $B$ from Part 1.) All the blocks together are called the **grid**. Each thread
# knows its block's number, and its own number within the block, so its element is:
#
# $$i = \text{block} \times \text{size} + \text{thread}$$

# %% [markdown]
# ![Ten elements are covered by a grid of three blocks of four threads. Thread 2 of block 1 takes element 6. The last two threads of block 2 have no element.](diagrams/grid.png)

# %% [markdown]
# Blocks may run in any order, or all at once, so no block may depend on another. That style suits a
# CPU too, and every kernel that you launch from now on will use it. You write a function that does
# the work of one block, with a loop in place of the block's threads. The given `launch` calls it
# for every block, and divides those calls among the cores.


# %%
#| export
def launch(kernel: Callable[..., object], blocks: int, *args: Any) -> None:
    """Call `kernel(block, *args)` for each block of the grid, on all the cores."""
    threads = max(min(usable_cores(), blocks), 1)

    def work(first: int) -> None:
        for block in range(first, blocks, threads):
            kernel(block, *args)

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work, first) for first in range(1, threads)]
        work(0)
        for job in others:
            job.result()


# %% [markdown]
# Write ReLU in this style. The last block may reach past the end of the array, as in the diagram,
# and it must do nothing there. Forgetting that is the most common bug in GPU kernels.
#
# As in lesson 02, a NaN must stay a NaN. Every comparison with a NaN is false, so think about which
# way round to write your test.


# %% nbgrader={"grade": false, "grade_id": "relu_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def relu_block(block: int, size: int, x: Array, out: Array) -> None:
    """This block's part of out = relu(x), for flat arrays."""
    ### BEGIN SOLUTION
    # The slices stop at the end of the array, so a short last block needs no test of its own.
    inputs, outputs = x[block * size : (block + 1) * size], out[block * size : (block + 1) * size]
    for thread in range(len(inputs)):
        outputs[thread] = 0 if inputs[thread] < 0 else inputs[thread]  # NaN < 0 is false
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "relu_block-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
values, out = np.array([1, -2, 3, -4, 5, -6, np.nan, -8, 9, -10]), np.full(10, 99.0)
interpret(relu_block, 1, 4, values, out)
expect(out, [99, 99, 99, 99, 5, 0, np.nan, 0, 99, 99], hint="This is after block 1 alone.")
interpret(relu_block, 2, 4, values, out)
expect(out[8:], [9, 0], hint="This is the last block, which is short.")

# %% [markdown]
# ### Convolution without im2col
#
# In lesson 09, im2col turned a convolution into one matrix product. For 3 × 3 filters, it had to
# copy every pixel nine times. Your kernels accept views, so you can do without that copy.
#
# Store each channel of an image as one long row. If the image is `width` pixels wide, then moving
# $i$ pixels down and $j$ across always moves $i \times \text{width} + j$ places along that row. So
# the pixels that meet the filter's weight $(i, j)$, in *all* the windows, form a single slice of
# the row.

# %% [markdown]
# ![A 3 by 3 image is stored as the row 1 to 9, followed by one zero. For a 2 by 2 filter, the weights at 0 0, 0 1, 1 0 and 1 1 meet slices of six pixels that start 0, 1, 3 and 4 places along. The first pixels of the four slices make up the first window, and so on. Every third window wraps round the image's edge and is dropped.](diagrams/shifted_slices.png)

# %% [markdown]
# Some of those windows wrap round from the end of one image row to the start of the next. It is
# simplest to compute them anyway, and given code drops them afterwards. It also adds zeros to the
# end of the long row, so that the last slice is as long as the others.
#
# Write `conv_block`, in which a block is one image of the batch. Say that there are C input
# channels, O output channels and L windows, counting those that wrap round. Each position $(i, j)$
# in the filter gives one matrix product. That position's weights, of shape (O, C), multiply its
# slices of all the channels, of shape (C, L). The convolution is the sum of those products, of
# shape (O, L). Your `tile_by_tile` adds a product to an array, so use it for each one.


# %% nbgrader={"grade": false, "grade_id": "conv_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def conv_block(block: int, images: Array, weights: Array, width: int, out: Array) -> None:
    """Add to out[block], (O, L). `images` is (N, C, L or more), and `weights` is (kh, kw, O, C)."""
    ### BEGIN SOLUTION
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            # The slice is a view, so no pixel is copied. Each product adds to the same output.
            along = i * width + j
            tile_by_tile(weights[i, j], images[block, :, along : along + out.shape[2]], out[block])
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "conv_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows, out = np.array([[[0.0] * 10], [[1, 2, 3, 4, 5, 6, 7, 8, 9, 0]]]), np.zeros((2, 1, 6))
calls = interpret(conv_block, 1, rows, np.array([[1.0, 100], [0, 2]]).reshape(2, 2, 1, 1), 3, out)
expect(out[:, 0], [[0] * 6, [211, 314, 417, 520, 623, 706]])
expect(calls["tile_by_tile"], 4, hint="This is how often you called tile_by_tile.")

# %% [markdown]
# Lesson 16 pruned weights by setting them to zero. If a whole filter is zeros, its output channel
# is zeros too, so there is no need to run it. This is why structured pruning is easy to speed up:
# what is left is a smaller convolution, which the same kernel can run.
#
# Call `convolve` once, with only the filters that have a weight other than zero, and put its
# results in their channels of `out`. `weight` has the shape (O, C, kh, kw). If no filter is left,
# `out` is already right.


# %% nbgrader={"grade": false, "grade_id": "skip_dead_filters", "locked": false, "schema_version": 3, "solution": true}
#| export
def skip_dead_filters(convolve: Callable[[Array, Array], Array], x: Array, weight: Array) -> Array:
    """What `convolve(x, weight)` would give, without running the filters that are all zeros."""
    size = x.shape[2] - weight.shape[2] + 1, x.shape[3] - weight.shape[3] + 1
    out = np.zeros((len(x), len(weight), *size), x.dtype)
    ### BEGIN SOLUTION
    # Test each weight and not their sum, which can be 0 in a filter that is in use.
    alive = weight.any(axis=(1, 2, 3))
    if alive.any():
        out[:, alive] = convolve(x, weight[alive])
    ### END SOLUTION
    return out


# %% nbgrader={"grade": true, "grade_id": "skip_dead_filters-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
filters = np.array([[0.0, 0], [1, -1], [0, 0], [0, -3]]).reshape(4, 1, 1, 2)
given: list[int] = []


def last_weights(x: Array, weight: Array) -> Array:
    given.append(len(weight))
    return weight[None, :, 0, :, 1:]


expect(skip_dead_filters(last_weights, np.ones((1, 1, 1, 2)), filters).ravel(), [0, -1, 0, -3])
expect(given, [2], hint="Call `convolve` once, with the filters that have any weight left.")

# %%
#| export
ELEMENTS_IN_A_BLOCK = 2**19


def relu_custom(x: Any) -> Any:
    """ReLU by a grid of blocks."""

    def relu(array: Array) -> Array:
        flat = plain(array, float_dtype(array)).reshape(-1)
        out = np.empty_like(flat)
        launch(
            relu_block, math.ceil(len(flat) / ELEMENTS_IN_A_BLOCK), ELEMENTS_IN_A_BLOCK, flat, out
        )
        return out.reshape(array.shape)

    return on_arrays(RELU, relu, x)


def convolve_in_place(x: Array, weight: Array) -> Array:
    """(N, C, H, W) with a weight (O, C, kh, kw) -> (N, O, OH, OW), with no im2col copy."""
    images, out = kernel_inputs.flat_images(x, weight.shape)
    launch(
        conv_block, len(x), images, plain(weight.transpose(2, 3, 0, 1), x.dtype), x.shape[3], out
    )
    return kernel_inputs.unflattened(out, x.shape, weight.shape)


def conv2d_custom(x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0) -> Any:
    """Images (N, C, H, W) with a weight (O, C, kh, kw); or one matrix with another."""
    inputs = x, weight, bias
    return kernel_inputs.convolution(
        convolve_in_place, CONV2D_CUSTOM, *inputs, stride=stride, padding=padding
    )


def pruned_conv2d(x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0) -> Any:
    """The same as `conv2d_custom`, but filters that are all zeros cost nothing."""
    convolve, inputs = functools.partial(skip_dead_filters, convolve_in_place), (x, weight, bias)
    return kernel_inputs.convolution(
        convolve, PRUNED_CONV2D, *inputs, stride=stride, padding=padding
    )


# %% [markdown]
# ### Reading int8 weights directly
#
# Lesson 15 stored each weight as a one-byte integer, its *code*, with one scale for each group of
# codes. That layer was smaller but slower, because it first wrote all the weights to memory as
# floats, and then read them back for the product.
#
# It is better to convert each code in a register, just before it is multiplied. Combining two steps
# in one kernel, so that the values between them never go to memory, is called **kernel fusion**.
# You need two more vector functions:
#
# | Function | What it does |
# |---|---|
# | `load_int8(codes, row, column)` | like `load`, but reads int8 codes and returns them as a vector of float32 |
# | `lane_sum(v)` | returns the sum of a vector's lanes, as one number |
#
# The codes have the shape (n, k), with one row for each output of the layer. So `out[i, j]` is the
# dot product of row `i` of `x` with the weights of row `j`. Both are rows, so you can load both as
# vectors. Keep the total as a vector, and add up its lanes only once, at the end.
#
# Do not multiply every code by its scale. All the codes of a group have the same scale, so sum the
# group's products first, in a second vector, and then multiply that sum by the scale. Group `g` of
# row `j` has the scale `scales[j, g]`. With groups of 2, `x` = (1, 2, 3, 4), the codes (5, 6, 7, 8)
# and the scales (0.1, 0.01):
#
# $$0.1 \times (1 \cdot 5 + 2 \cdot 6) + 0.01 \times (3 \cdot 7 + 4 \cdot 8) = 2.23$$
#
# That costs one `fma` for each vector of codes, and one more for each group.
#
# `group` is the number of codes in a group. You may assume that it is a multiple of `lanes(x)`, and
# that k is a multiple of `group`. A block computes `size` of the columns of `out`, and the last
# block may have fewer.


# %% nbgrader={"grade": false, "grade_id": "int8_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def int8_block(
    block: int, size: int, x: Array, codes: Array, scales: Array, group: int, out: Array
) -> None:
    """This block's columns of out (m, n), from x (m, k), codes (n, k) and scales (n, groups)."""
    zeros = broadcast(np.float32(0))
    ### BEGIN SOLUTION
    for j in range(block * size, min((block + 1) * size, len(codes))):
        for i in range(len(x)):
            total = zeros
            for number in range(scales.shape[1]):
                # The codes become floats only in registers, so memory supplies one byte for each.
                part = zeros
                for p in range(number * group, (number + 1) * group, lanes(x)):
                    part = fma(load(x, i, p), load_int8(codes, j, p), part)
                total = fma(broadcast(scales[j, number]), part, total)
            out[i, j] = lane_sum(total)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "int8_block-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
a, b, steps = whole_numbers((2, 4 * width), (5, 4 * width), (5, 2))
c, expected = np.zeros((2, 2, 5), np.float32)
expected[:, 3:] = a @ (b * np.repeat(steps, 2 * width, axis=1))[3:].T
calls = interpret(int8_block, 1, 3, a, b.astype(np.int8), steps, 2 * width, c)
expect(
    c,
    expected,
    hint="Block 1, of size 3, fills only the last two columns. Each group's sum starts from zeros.",
)
counted = calls["load_int8"], calls["fma"], calls["lane_sum"]
expect(
    counted,
    (16, 24, 4),
    hint="These count your calls of load_int8, fma and lane_sum, for four outputs.",
)

# %% [markdown]
# If the inputs are int8 too, the whole dot product can be done in integers, with no rounding error
# at all. But the results need more room. $100 \times 100$ does not fit in an int8, and the sum of
# just two products of $-128 \times -128$ is too large for an int16.
#
# So convert each number with `np.int32(...)` before you multiply, and keep the total as an int32
# too. An int32 can hold the sum of 131,071 products of that size. Use a plain loop.


# %% nbgrader={"grade": false, "grade_id": "integer_dot", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def integer_dot(a: Array, b: Array) -> Any:
    """The dot product of two rows of int8."""
    ### BEGIN SOLUTION
    total = np.int32(0)
    for p in range(len(a)):
        # Without the outer np.int32, Numba would use int64, and a vector would hold half as many.
        total = np.int32(total + np.int32(a[p]) * np.int32(b[p]))
    return total
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "integer_dot-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
first, second = np.array([-128] * 2001 + [1], np.int8), np.array([-128] * 2001 + [3], np.int8)
expect(int(integer_dot.py_func(first, second)), 2001 * 16384 + 3)
expect(int(integer_dot(first, second)), 2001 * 16384 + 3, hint="This is the compiled version.")
forbid(integer_dot, *SHORTCUTS)

# %%
#| export
WEIGHTS_IN_A_BLOCK = 2**20  # at least; any fewer take less time than starting a thread


@compiled
def dot_block(
    block: int, size: int, x: Array, codes: Array, scales: Array, group: int, out: Array
) -> None:
    """Like `int8_block`, for int8 inputs, or for sizes that are not whole vectors."""
    for j in range(block * size, min((block + 1) * size, len(codes))):
        for i in range(len(x)):
            for start in range(0, x.shape[1], group):
                a, b = x[i, start : start + group], codes[j, start : start + group]
                dot = integer_dot(a, b) if x.itemsize == 1 else int8_kernels.float_dot(a, b)
                out[i, j] += dot * scales[j, start // group]


def quantized_matmul(
    A: Any, B: Any, scale_a: Any = 1.0, scale_b: Any = 1.0, group_size: int | None = None
) -> Any:
    """(A * scale_a) @ (B * scale_b) as float32, where B is int8, and A is floats or int8.

    `scale_b` is a number, one for each column (n,), or one for each group of rows too (groups, n),
    which needs `group_size`.
    For a QuantizedLinear, pass `codes.T`, `scales.T` and its `group`: nothing is copied.
    """

    def multiply(a: Array, b: Array) -> Array:
        x, scales, group = kernel_inputs.int8_operands(a, b, scale_b, group_size)
        out = np.zeros((len(x), b.shape[1]), np.float32)
        size = max(WEIGHTS_IN_A_BLOCK // max(x.size, 1), math.ceil(b.shape[1] / usable_cores()), 1)
        blocks = math.ceil(b.shape[1] / size) if x.size else 0
        if b.flags.f_contiguous:
            whole = x.dtype == np.float32 and not group % lanes(x) and not len(b) % group
            codes, scales = plain(b.T, np.int8), plain(scales.T, np.float32)
            launch(int8_block if whole else dot_block, blocks, size, x, codes, scales, group, out)
        else:
            codes, scales = plain(b, np.int8), plain(scales, np.float32)
            kind = np.zeros(0, np.int32 if x.dtype == np.int8 else np.float32)
            launch(int8_kernels.down_columns, blocks, size, x, codes, scales, group, out, kind)
        out *= kernel_inputs.row_scales(scale_a, len(x))
        return out

    return on_arrays(QUANTIZED_MATMUL, multiply, A, B)


# %% [markdown]
# ### Sparse matrices
#
# Unstructured pruning leaves zeros scattered all over a matrix. To skip them, store only the other
# values. The usual format is **compressed sparse row**, or CSR, which has three arrays:
#
# - `data` holds the values that are not zero, row by row.
# - `indices` holds the column of each of those values.
# - `indptr` says where each row starts in those two arrays, and ends with their length. So row `r`
#   has the values `data[indptr[r] : indptr[r + 1]]`.

# %% [markdown]
# ![A 3 by 4 matrix has 5 and 7 in columns 1 and 3 of row 0, nothing in row 1, and 2 in column 0 of row 2. Its data is 5, 7, 2, its indices are 1, 3, 0, and its indptr is 0, 2, 2, 3. Row 1 is empty, so it starts and ends at 2.](diagrams/csr.png)

# %% [markdown]
# Convert a matrix to this format, and return `CSR(data, indices, indptr, shape)`.
# `np.nonzero(matrix)` returns two arrays, the rows and the columns of the values that are not zero,
# already in the right order.


# %% nbgrader={"grade": false, "grade_id": "to_csr", "locked": false, "schema_version": 3, "solution": true}
#| export
def to_csr(dense: Any) -> CSR:
    """A matrix without its zeros."""
    matrix = kernel_inputs.as_matrix(dense)
    ### BEGIN SOLUTION
    rows, indices = np.nonzero(matrix)
    data = matrix[rows, indices]
    # `rows` is sorted, so searching it for r finds where row r starts, even if that row is empty.
    indptr = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return CSR(data, indices.astype(np.int32), indptr, matrix.shape)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "to_csr-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
packed = to_csr(np.array([[0, 5, 0, -7], [0, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]]))
expect(packed.data, [5, -7, 2])
expect(packed.indices, [1, 3, 0])
expect(packed.indptr, [0, 2, 2, 3, 3])

# %% [markdown]
# In `row_kernel`, a row of $C$ was a weighted sum of all the rows of $B$. If $A$ is sparse, most of
# those weights are zero, and the sum needs only the rows that `indices` names. For the matrix in
# the diagram, row 0 of $C$ is 5 times row 1 of $B$, plus 7 times row 3.
#
# In `sparse_block`, $A$ is given as its three CSR arrays. Given code first packs all the rows of
# $B$ into panels, and each block takes one panel. So a block updates one vector in every row of
# $C$, starting at column `block * lanes(C)`. As in `row_kernel`, load each of those vectors once,
# and store it once.


# %% nbgrader={"grade": false, "grade_id": "sparse_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def sparse_block(
    block: int, data: Array, indices: Array, indptr: Array, panels: Array, C: Array
) -> None:
    """Add A @ panels[block] to this block's columns of C, which is a whole number of vectors wide."""
    ### BEGIN SOLUTION
    panel, column = panels[block], block * lanes(C)
    for row in range(len(C)):
        total = load(C, row, column)
        # Only the stored values cost anything: each picks the row of the panel that it multiplies.
        for at in range(indptr[row], indptr[row + 1]):
            total = fma(broadcast(data[at]), load(panel, indices[at], 0), total)
        store(C, row, column, total)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "sparse_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
width = lanes(np.zeros(1, np.float32))
b, c = whole_numbers((2, 4, width), (3, 2 * width))
expected = c.copy()
expected[0, width:] += 5 * b[1, 1] + 7 * b[1, 3]
expected[2, width:] += 2 * b[1, 0]
parts = np.array([5, 7, 2], np.float32), np.array([1, 3, 0]), np.array([0, 2, 2, 3])
calls = interpret(sparse_block, 1, *parts, b, c)
expect(c, expected)
expect(
    calls["fma"], 3, hint="This is the number of fmas. There are three values that are not zero."
)


# %%
#| export
def sparse_matmul(A: Any, B: Any) -> Any:
    """A @ B, where A is CSR, ours or SciPy's. A dense A is converted, which takes longer than this."""
    if not hasattr(A, "indptr"):
        return on_arrays(SPARSE_MATMUL, lambda a, b: sparse_matmul(to_csr(a), b), A, B)

    def multiply(b: Array) -> Array:
        kernel_inputs.require_matrices(tuple(A.shape), b.shape)
        b = plain(b, float_dtype(np.asarray(A.data), b))
        data, indices, indptr, (rows, _) = kernel_inputs.checked_csr(A, b.dtype)
        panels = aligned((math.ceil(b.shape[1] / lanes(b)), len(b), lanes(b)), b.dtype)
        pack(b, panels)
        c = aligned((rows, len(panels) * lanes(b)), b.dtype)
        c.fill(0)
        launch(sparse_block, len(panels), data, indices, indptr, panels, c)
        return np.ascontiguousarray(c[:, : b.shape[1]])

    return on_arrays(SPARSE_MATMUL, multiply, B)


# %% [markdown]
# ### The roofline
#
# When is a kernel fast *enough*? A machine has two limits. One is its peak rate of arithmetic. The
# other is its **memory bandwidth**, the number of bytes that main memory can deliver each second.
# Which limit a kernel meets first depends on its **arithmetic intensity**: the number of FLOPs that
# it does for each byte that it has to move.
#
# Take a machine with a peak of 100 GFLOP/s and a bandwidth of 20 GB/s.
#
# - A float32 matrix times a vector does 2 FLOPs for each 4-byte weight, so its intensity is 0.5. In
#   one second, memory can supply enough data for only 10 billion FLOPs, however good the code is.
#   Such a kernel is **memory-bound**.
# - A product of large matrices uses each number many times. At an intensity of 50, memory could
#   supply enough for 1,000 GFLOP/s, so the peak of 100 is the limit. Such a kernel is
#   **compute-bound**.
#
# A plot of the best possible speed against the intensity is called the **roofline**. Its corner,
# where the two limits are equal, is the **ridge point**.

# %% [markdown]
# ![The roofline of a machine with 100 GFLOP/s and 20 GB/s, on logarithmic axes. It rises as a slope up to the ridge point, at 5 FLOPs for each byte, and is flat after that. A matrix times a vector, at intensity 0.5, is memory-bound at 10 GFLOP/s. A large product, at intensity 50, is compute-bound at 100.](diagrams/roofline.png)

# %% [markdown]
# Write the function that gives the height of the roof, for a kernel that does `flops` FLOPs and
# moves `bytes_moved` bytes.


# %% nbgrader={"grade": false, "grade_id": "attainable", "locked": false, "schema_version": 3, "solution": true}
#| export
def attainable(flops: float, bytes_moved: float, peak_gflops: float, gb_per_s: float) -> float:
    """The most GFLOP/s that a kernel could reach."""
    ### BEGIN SOLUTION
    # The intensity times the bandwidth is the speed that memory can keep up with.
    return min(peak_gflops, flops / bytes_moved * gb_per_s)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "attainable-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_close([attainable(2e6, 4e6, 100, 20), attainable(5e7, 1e6, 100, 20)], [10, 100])

# %% [markdown]
# The long cell below is given, and you can run it without reading it. `HardwareProfiler` measures
# your machine's two limits with your own kernels. For the peak, it runs `micro_kernel` again and
# again on data that stays in the L1 cache. For the bandwidth, it has `row_kernel` read far more
# data than the caches can hold. `KernelProfiler` times a kernel and places it on the roofline, and
# `PerformanceBenchmark` compares several kernels that should give the same result.


# %%
#| export
@compiled
def spin_block(block: int, a: Array, b: Array, repeats: int) -> None:
    """Repeat the micro-kernel on data that stays in the cache, to time arithmetic alone."""
    c = np.zeros((ROWS, lanes(b)), b.dtype)
    for _ in range(repeats):
        micro_kernel(a, b, c)
    if c[0, 0] < 0:  # never, but a result that nothing reads might not be computed
        a[0, 0] = c[0, 0]


@compiled
def read_block(block: int, weights: Array, data: Array, totals: Array) -> None:
    """Read this block's data once, with little arithmetic, to time memory alone."""
    for piece in data[block]:
        row_kernel(weights, piece, totals[block])


class HardwareProfiler:
    """This machine's limits, in float32 and on all its cores. Each is measured once, as the best of 7."""

    def __init__(self) -> None:
        self.cores, self.vector_bits = usable_cores(), 8 * simd.REGISTER_BYTES
        self.cache_bytes = hardware.cache_bytes()

    def _best_seconds(self, kernel: Callable[..., object], *args: Any) -> float:
        return min(time_call(lambda: launch(kernel, self.cores, *args))[1] for _ in range(7))

    @functools.cached_property
    def peak_gflops(self) -> float:
        """The most arithmetic that the cores can do, in billions of FLOPs a second."""
        a = np.ones((ROWS, 2**14 // simd.VECTOR_BYTES), np.float32)
        b, repeats = aligned((a.shape[1], lanes(a)), a.dtype), 40_000
        b.fill(1)
        return (
            self.cores
            * repeats
            * 2
            * ROWS
            * b.size
            / self._best_seconds(spin_block, a, b, repeats)
            / 1e9
        )

    @functools.cached_property
    def bandwidth_gb_per_s(self) -> float:
        """How fast the cores can read main memory, in gigabytes a second."""
        weights = np.ones((1, 1024), np.float32)
        size = min(max(2**28, 4 * max(self.cache_bytes.values(), default=0)), 2**30)
        pieces = size // (self.cores * 1024 * simd.VECTOR_BYTES)
        data = np.ones((self.cores, pieces, 1024, lanes(weights)), np.float32)
        return (
            data.nbytes / self._best_seconds(read_block, weights, data, data[:, 0, :1].copy()) / 1e9
        )

    def profile(self) -> Hardware:
        """A dict of the cores, the vector width, the caches and the two measured limits."""
        return {
            "cores": self.cores,
            "vector_bits": self.vector_bits,
            "cache_bytes": self.cache_bytes,
            "peak_gflops": self.peak_gflops,
            "bandwidth_gb_per_s": self.bandwidth_gb_per_s,
        }


class KernelProfiler:
    """Times kernels, and keeps them in `results` for `plot`."""

    def __init__(self, machine: HardwareProfiler | None = None) -> None:
        self.machine = machine or HardwareProfiler()
        self.results: list[KernelProfile] = []

    def profile(
        self,
        kernel: Callable[..., Any],
        *args: Any,
        flops: float | None = None,
        name: str | None = None,
    ) -> KernelProfile:
        """The bytes are the least possible: each argument and the result, once. Give `flops` for
        any kernel but this module's."""
        result, name = kernel(*args), name or getattr(kernel, "__name__", "kernel")
        flops = hardware.known_flops(kernel, args, result) if flops is None else flops
        moved, seconds = hardware.bytes_in([*args, result]), typical_time(lambda: kernel(*args))
        if not (flops > 0 and moved):
            raise ValueError(
                f"{name} has {flops} FLOPs and {moved} bytes, so it has no place on a roofline"
            )
        roof = attainable(flops, moved, self.machine.peak_gflops, self.machine.bandwidth_gb_per_s)
        self.results.append(
            {
                "name": name,
                "seconds": seconds,
                "gflops": flops / seconds / 1e9,
                "gb_per_s": moved / seconds / 1e9,
                "intensity": flops / moved,
                "attainable_gflops": roof,
                "fraction_of_roof": flops / seconds / 1e9 / roof,
                "bound_by": "memory" if roof < self.machine.peak_gflops else "arithmetic",
            }
        )
        return self.results[-1]

    def plot(self) -> Any:
        """A matplotlib figure of the roofline, with each kernel that has been profiled."""
        points = [(each["name"], each["intensity"], each["gflops"]) for each in self.results]
        return hardware.roofline_figure(
            self.machine.peak_gflops, self.machine.bandwidth_gb_per_s, points
        )


class PerformanceBenchmark:
    """Kernels that should all give one result. By default they multiply two square matrices."""

    def __init__(
        self,
        kernels: Mapping[str, Callable[..., Any]] | None = None,
        make_inputs: Callable[[int], Sequence[Any]] = hardware.square_matrices,
    ) -> None:
        matmuls = [matmul_simd, matmul_cache_optimized, matmul_parallel, matmul_vectorized]
        self.kernels = (
            {each.__name__: each for each in matmuls} if kernels is None else dict(kernels)
        )
        self.make_inputs = make_inputs

    def run(
        self, sizes: Sequence[int] = (64, 256, 512), tolerance: float = 1e-4
    ) -> dict[str, dict[int, float]]:
        """Milliseconds, by kernel and size. Nothing is timed unless all agree with the first, to within
        `tolerance` of its largest value."""
        inputs = {size: self.make_inputs(size) for size in sizes}
        for size, args in inputs.items():
            hardware.require_agreement(
                {name: each(*args) for name, each in self.kernels.items()}, size, tolerance
            )
        return {
            name: {
                size: 1000 * typical_time(functools.partial(each, *args))
                for size, args in inputs.items()
            }
            for name, each in self.kernels.items()
        }


# %% [markdown]
# ### Use it: faster quantized and pruned layers
#
# Here is one wide linear layer in three forms: the original, quantized to int8, and with 90% of its
# weights pruned. Make two predictions. How will int8 compare with the BLAS on a single row of
# input, as when a model generates one token? And how much faster will the pruned layer be on a
# batch?

# %%
from tinytorch.core.layers import Linear
from tinytorch.optimization.compression import magnitude_prune
from tinytorch.optimization.quantization import QuantizedLinear

layer = Linear(1024, 8192, bias=False)
small, dense = QuantizedLinear(layer), layer.weight.numpy().copy()
sparse = to_csr(magnitude_prune(layer, 0.9).parameters()[0])
row, batch = whole_numbers((1, 1024), (1024, 128))

profiler = KernelProfiler()
print(profiler.machine.profile())
profiler.profile(relu_custom, dense)
profiler.profile(conv2d_custom, *whole_numbers((32, 32, 16, 16), (66, 32, 3, 3)))
profiler.profile(
    quantized_matmul,
    row,
    small.codes.numpy().T,
    1,
    small.scales.numpy().T,
    64,
    name="int8, one row",
)
profiler.profile(sparse_matmul, sparse, batch, name="90% sparse, a batch")
profiler.profile(matmul_vectorized, dense, batch, name="BLAS, a batch")
profiler.profile(matmul_vectorized, row, dense.T, name="BLAS, one row")
for each in profiler.results:
    print(
        f"{each['name']:20} {each['seconds'] * 1000:6.2f} ms {each['gflops']:6.1f} GFLOP/s, "
        f"{each['fraction_of_roof']:4.0%} of its roof, which is set by {each['bound_by']}"
    )
profiler.plot()

# %% [markdown]
# With one row, the BLAS is memory-bound, and on an idle machine it is usually close to the sloping
# part of the roof. Better code cannot help it much, but fewer bytes can. Int8 weights take about a
# quarter of the bytes, which moves the kernel to the right, where the roof is higher. Converting
# the codes is extra work that we do not count as FLOPs, so the int8 kernel may stay well below its
# roof, especially on an older processor.
#
# The sparse kernel does a tenth of the arithmetic, but do not expect it to be ten times as fast.
# Like `row_kernel`, it needs a load for every `fma`, and it must first look up where to load from.
# This is why unstructured pruning saves time only when most of the weights are gone.
#
# You may see a point *above* the roof. Either its data fitted in a cache, which is faster than main
# memory, or the machine was busy while the limits were being measured.

# %% [markdown]
# **Written question.** Report the two limits that were measured for your machine, and work out its
# ridge point. Then take ReLU on 8 million float32s, and count one FLOP for each. What is its
# arithmetic intensity, and what is the shortest time that your roofline allows? Would you gain more
# from a processor with twice the peak, or from memory with twice the bandwidth?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-your-own-roof", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The figures depend on the machine. With 100 GFLOP/s and 20 GB/s, the ridge point is at 100 / 20 =
# 5 FLOPs for each byte. ReLU reads 4 bytes and writes 4 for each FLOP, so its intensity is 1/8,
# which is far to the left of the ridge point. It moves 64 MB, which takes 3.2 ms at that bandwidth,
# while its arithmetic needs only 0.08 ms. So twice the bandwidth would halve the time, and twice
# the peak would change nothing.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: finds the ridge point as the student's own peak divided by their bandwidth, and an
#   intensity of 1/8.
# - 1 point: finds the time as 64 MB divided by their bandwidth, and chooses the bandwidth. Do not
#   take off a second point for a wrong count of bytes.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# On a CPU, `torch.matmul` calls a BLAS too, such as Intel's MKL or OpenBLAS. Inside it are the same
# loops as yours, around a micro-kernel. A BLAS goes further: it also packs $A$, has a micro-kernel
# for each kind of processor, chooses a block size for each level of cache, and keeps its threads
# waiting between calls instead of starting new ones.
#
# Recent processors have single instructions for int8 dot products, which PyTorch's quantized
# kernels use. `Tensor.to_sparse_csr()` gives a CSR matrix, in which `indptr`, `indices` and `data`
# are called `crow_indices`, `col_indices` and `values`.
#
# ## What to remember
#
# - A fast matrix product does the same arithmetic as a slow one. Its speed comes from SIMD, a tile
#   held in registers, packing and tiling for the cache, and threads.
# - A kernel that is written as a grid of independent blocks can run on any number of cores.
# - Kernel fusion keeps values in registers between two steps. That is what makes int8 weights
#   faster, and not only smaller.
# - Whole filters of zeros are easy to skip. Scattered zeros need a format such as CSR, which saves
#   time only when there are very many.
# - A kernel with a low arithmetic intensity is memory-bound, and gets faster only by moving fewer
#   bytes. One with a high intensity is compute-bound.

# %% [markdown]
# ## To think over
#
# **1.** Make a copy of `triple_loop`, swap its two inner loops, and time it. Why is it usually so
# much faster?
#
# <details><summary>Answer</summary>
#
# The innermost loop now runs along a row of $B$ and a row of $C$. It reads neighbouring addresses,
# so it uses all of every cache line that it fetches. And each turn of the loop adds to a different
# element of $C$, so the turns do not wait for each other, and Numba can use vector instructions for
# them.
#
# </details>
#
# **2.** Why would a tile of 20 rows be slower than a tile of 6?
#
# <details><summary>Answer</summary>
#
# The sums would not fit in the registers. Depending on the processor, six sums take 12 of its 16
# vector registers, or 24 of its 32. Twenty would need 40 or 80. Most of them would have to be
# stored to memory and loaded again on every turn of the loop, which is called *register spilling*.
#
# </details>
#
# **3.** According to the roofline, at what batch size do int8 weights stop being faster than
# float32 weights? Use your own machine's two limits, and count only the bytes of the weights.
#
# <details><summary>Answer</summary>
#
# With a batch of $m$ rows, each weight is used for $2m$ FLOPs. A float32 weight is 4 bytes, so the
# intensity is $m / 2$. Once that reaches the ridge point, the float32 kernel is compute-bound, and
# moving fewer bytes cannot help. So $m$ is twice the peak divided by the bandwidth. For 100 GFLOP/s
# and 20 GB/s, that is 10 rows. In practice it happens sooner, because converting the codes takes
# time too.
#
# </details>
#
# To read: Goto and van de Geijn, *Anatomy of High-Performance Matrix Multiplication* (2008); and
# Williams, Waterman and Patterson, *Roofline: An Insightful Visual Performance Model for Multicore
# Architectures* (2009).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 18`.)

# %%
import tito

tito.test()
