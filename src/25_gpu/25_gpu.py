# %% [markdown]
# # 25 · GPU kernels
#
# Your processor, the CPU, has a few large cores, each built to run one thread as fast as possible.
# A graphics processing unit, or **GPU**, has thousands of small arithmetic units instead, and much
# faster memory. Nearly all deep learning runs on GPUs. How do you write a program for ten thousand
# threads at once?
#
# You write what *one* thread does, and the GPU runs that function in all of them. This is how
# **CUDA**, NVIDIA's system for programming its GPUs, works. Numba lets you write CUDA kernels in
# Python.
#
# By the end of this lesson you will be able to:
#
# - write a kernel as the work of one thread in a grid;
# - arrange the threads' reads so that they waste no memory bandwidth;
# - make threads cooperate, through shared memory and barriers, in a sum, a softmax and a matrix
#   product;
# - write convolutions in which no two threads write to the same place;
# - estimate when it is worth moving work to a GPU.
#
# You do not need a GPU. All the checks run on Numba's simulator, which imitates one with Python
# threads. If you do have one, the examples will try to use it. Our own solutions pass on the
# simulator and compile with NVIDIA's compiler, but they have not been run on a real GPU.

# %%
#| export
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda

from tinytorch._support.gpu.arrays import GpuArray, has_gpu, require_together, to_device
from tinytorch._support.gpu.engine import CudaEngine as CudaEngine
from tinytorch._support.gpu.launching import device_function, kernel
from tinytorch.core.tensor import Array

_all_ = ["CudaEngine", "GpuArray", "has_gpu", "to_device"]
f32 = np.float32
THREADS = 128  # in a block

# %%
import tinytorch as torch
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.interpreted import whole_numbers
from tinytorch.nn import functional as F

print("There is a GPU." if has_gpu() else "There is no GPU, so everything runs on the simulator.")

# %% [markdown]
# ## A thread for each element
#
# In CUDA, the CPU that runs your Python is called the **host**, and the GPU is called the
# **device**. The device has its own main memory, called **global memory**, and a kernel can only
# use arrays that are there. `to_device(array)` copies an array to the device, and `.numpy()` copies
# it back. A kernel returns nothing: it writes its results into an array that it is given.
#
# In lesson 18 you divided a kernel's work into a grid of blocks, and a loop did the work of each
# block's threads, one after another. On a GPU those threads are real. A **thread block** is a
# group of up to 1,024 threads that run together and can cooperate. Each block also has a small
# memory for itself, which we will use later.

# %% [markdown]
# ![The host's memory is joined to the device's global memory by a slow link, which to_device and numpy use. On the device is a grid of three blocks, each with four threads and its own small shared memory. Every block can read and write global memory.](diagrams/device.png)

# %% [markdown]
# `my_kernel[blocks, threads](arguments)` *launches* a kernel, with that many blocks and that many
# threads in each block. Every thread runs the same function on the same arguments. The only
# difference between them is their position in the grid, which they can ask for:
#
# | In a kernel | Is |
# |---|---|
# | `cuda.threadIdx.x` | this thread's number within its block |
# | `cuda.blockDim.x` | the number of threads in a block |
# | `cuda.blockIdx.x` | the number of this thread's block |
# | `cuda.gridDim.x` | the number of blocks in the grid |
# | `cuda.grid(1)` | this thread's number in the whole grid: `blockIdx.x * blockDim.x + threadIdx.x` |
# | `cuda.gridsize(1)` | the number of threads in the whole grid |
#
# A kernel can use only a small part of Python: numbers, tuples, `if`, `while`, loops over a
# `range`, `min`, `max`, the `math` module, and single elements of arrays. It cannot make a list
# or a NumPy array. Our arrays hold float32s, and `f32` is our short name for `np.float32`. Start
# a sum at `f32(0)` and not at `0.0`, which is a float64: many GPUs are over thirty times slower
# in float64.
#
# Our decorator `@kernel` is Numba's `@cuda.jit`, except that it uses the simulator when the
# arrays are on the simulator.
#
# In this first kernel, each thread writes its block's number and its own. Predict the output.


# %%
@kernel
def introduce(out: Array) -> None:
    out[cuda.grid(1)] = 100 * cuda.blockIdx.x + cuda.threadIdx.x


who = to_device(np.zeros(12))
introduce[3, 4](who)
who.numpy()

# %% [markdown]
# An array rarely has exactly as many elements as the grid has threads. If there are too many
# threads, those past the end must do nothing. A GPU does not check indices, so they could silently
# overwrite some other array. If there are too few threads, each must take several elements.
#
# A **grid-stride loop** handles both cases. Each thread starts at its own number in the grid, and
# moves on by the total number of threads. With 8 threads and 20 elements, thread 1 takes elements
# 1, 9 and 17. Use such a loop to add or multiply two arrays.
#
# The checks use two methods of an array on the simulator. `a.empty(11)` makes a new array of 11
# NaNs, so a NaN in your result usually means that no thread wrote that element. `a.watch()`
# returns a list in which every later read of `a` is recorded.


# %% nbgrader={"grade": false, "grade_id": "combine_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@kernel
def combine_kernel(a: Array, b: Array, multiply: bool, out: Array) -> None:
    """out = a * b if `multiply`, and otherwise a + b. The arrays are flat."""
    ### BEGIN SOLUTION
    # For a thread past the end of the array, this range is empty.
    for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        out[i] = a[i] * b[i] if multiply else a[i] + b[i]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "combine_kernel-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
a, b = (to_device(each, "simulator") for each in (np.arange(11), np.full(11, 3)))
out, reads = a.empty(11), a.watch()
combine_kernel[2, 2](a, b, False, out)
expect(out.numpy(), np.arange(11) + 3, hint="This is with only 4 threads.")
mine = [place for block, thread, place in reads if (block[0], thread) == (1, 0)]
expect(mine, [2, 6, 10], hint="These are the elements that the grid's thread 2 read.")
combine_kernel[4, 4](a, b, True, out)
expect(out.numpy(), np.arange(11) * 3, hint="This is with 16 threads.")

# %% [markdown]
# ## Reading memory together
#
# On a CPU, you gave each thread one long, unbroken part of the array. Why do the threads take
# turns here, element by element?
#
# A GPU runs the threads of a block in groups of 32, called **warps**. The threads of a warp execute
# each instruction together, like the lanes of a vector. So when one of them reads from memory, all
# 32 do.
#
# Memory is fetched in *sectors* of 32 bytes, which is 8 float32s. Elements 0 to 7 of an array are
# one sector, elements 8 to 15 are the next, and so on. If the 32 threads read 32 neighbouring
# elements, four sectors can serve them all. Combining reads in this way is called **coalescing**.
# If the threads read far apart, each needs a sector of its own, and seven eighths of what is
# fetched is not used.

# %% [markdown]
# ![Four threads of a warp read from memory that is divided into sectors of eight elements. When they read neighbouring elements, one sector serves all four. When they read elements eight apart, four sectors are fetched, and only one element of each is used.](diagrams/coalescing.png)

# %% [markdown]
# Count the sectors that one read by a warp needs. `places` holds the index that each thread reads.
# For example, the indices 6, 7, 8 and 40 lie in sectors 0, 0, 1 and 5, so they need three sectors.


# %% nbgrader={"grade": false, "grade_id": "sectors", "locked": false, "schema_version": 3, "solution": true}
#| export
def sectors(places: Sequence[int]) -> int:
    """How many sectors a warp fetches, if its threads read these indices of a float32 array."""
    ### BEGIN SOLUTION
    # A sector that several threads need is fetched only once.
    return len({place // 8 for place in places})
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "sectors-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect([sectors(range(32)), sectors(range(1, 33)), sectors(range(0, 320, 10))], [4, 5, 32])
expect([sectors([6, 7, 8, 40]), sectors([9] * 32)], [3, 1])

# %% [markdown]
# The simulator cannot tell you how fast a kernel would be, but it can record every read. Below,
# one warp reads a 32 × 32 matrix in two ways. First each thread sums one row, and then each
# thread sums one column. On a CPU, going along a row is the better way. Predict which needs fewer
# sectors here.

# %%
from collections import defaultdict


@kernel
def line_sums(x: Array, along_rows: bool, out: Array) -> None:
    me, total = cuda.grid(1), f32(0)
    for n in range(32):
        total += x[me, n] if along_rows else x[n, me]
    out[me] = total


def sectors_fetched(reads: list[tuple[Any, Any, int]]) -> int:
    """A warp's threads make their first reads together, then their second reads, and so on."""
    counts: dict[Any, int] = defaultdict(int)
    together = defaultdict(list)
    for block, thread, place in reads:
        counts[block, thread] += 1
        together[block, thread // 32, counts[block, thread]].append(place)
    return sum(map(sectors, together.values()))


square = to_device(np.ones((32, 32)), "simulator")
for along_rows in (True, False):
    reads = square.watch()
    line_sums[1, 32](square, along_rows, square.empty(32))
    print(
        f"a thread for each {'row' if along_rows else 'column'}: {sectors_fetched(reads)} sectors"
    )

# %% [markdown]
# A thread for each column needs 128 sectors, and a thread for each row needs 1,024. What matters
# is which elements the threads read *at the same moment*. With a thread for each row, they first
# read `x[0, 0]`, `x[1, 0]`, `x[2, 0]` and so on, which are 32 elements apart in memory. (A real
# GPU's caches can recover some of that loss. Our count ignores them.)
#
# ## Threads that cooperate
#
# So to sum a row with coalesced reads, the threads of a block must read neighbouring elements of
# that row. Each thread then has a part of the sum, and they must combine their parts. They have two
# tools for that, both of which work only within one block:
#
# - **Shared memory** is a small, fast memory that all the threads of a block can read and write.
#   `cuda.shared.array(size, f32)` makes an array there.
# - `cuda.syncthreads()` is a **barrier**: no thread goes past it until all the threads of the block
#   have reached it. Every thread must reach every barrier, so never put one inside an `if` that
#   only some threads enter.
#
# Without a barrier, a thread cannot know how far the others have got. It might read a value before
# another thread has written it, or after another has overwritten it. A bug in which the result
# depends on the threads' timing is called a **race condition**.
#
# One thread could add up a block's 128 values while the others wait, but that would take 127 steps.
# A **tree reduction** takes 7 rounds, because each round halves the number of values:

# %% [markdown]
# ![The eight values 3, 1, 4, 1, 5, 9, 2, 6 are summed in three rounds. First threads 0 to 3 each add the value four slots along, giving 8, 10, 6, 7. Then threads 0 and 1 add the value two slots along, giving 14 and 17. Then thread 0 adds the next value, giving 31.](diagrams/tree.png)

# %% [markdown]
# Write `tree_reduce`. It is a *device function*, a helper that kernels can call. Every thread of
# the block calls it with its own `value`, and *every* thread must get the result back: the sum of
# all the values, or their maximum if `use_max` is true. `scratch` is an array that all the
# threads share. It has a slot for each thread, and perhaps some spare slots, which you must
# ignore. The number of threads, `cuda.blockDim.x`, is a power of two.
#
# The hard part is where to put the barriers. You need one wherever a thread is about to read what
# another has written. You also need one after the threads have read the result, because a fast
# thread may call `tree_reduce` again and overwrite `scratch`.


# %% nbgrader={"grade": false, "grade_id": "tree_reduce", "locked": false, "schema_version": 3, "solution": true}
#| export
@device_function
def tree_reduce(scratch: Array, value: Any, use_max: bool) -> Any:
    """The sum, or the maximum, of all the block's values. Only a kernel can call this."""
    me = cuda.threadIdx.x
    ### BEGIN SOLUTION
    scratch[me] = value
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if me < half:
            other = scratch[me + half]
            scratch[me] = max(scratch[me], other) if use_max else scratch[me] + other
        cuda.syncthreads()  # outside the `if`, because every thread must reach it
        half //= 2
    result = scratch[0]
    cuda.syncthreads()  # or the next call could overwrite slot 0 before every thread has read it
    return result
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "tree_reduce-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
@kernel
def reduce_twice(values: Array, scratch: Array, out: Array) -> None:
    me = cuda.threadIdx.x
    out[0, me] = tree_reduce(scratch, values[me], False)
    out[1, me] = tree_reduce(scratch, values[me], True)


values = to_device(np.array([3, 1, 4, 1, 5, 9, 2, 6] * 4) - 10, "simulator")
scratch, out = values.empty(64), values.empty(2, 32)
reads = scratch.watch()
reduce_twice[1, 32](values, scratch, out)
expect(
    out.numpy(),
    [[-196] * 32, [-1] * 32],
    hint="Is there a barrier after each round, and after the last read? A NaN comes from a slot that is spare, or not yet written.",
)
busiest = np.bincount([thread for _, thread, _ in reads]).max()
assert busiest <= 40, (
    f"One thread made {busiest} reads. In a tree, no thread makes more than a few in each round."
)

# %% [markdown]
# One block uses only a small part of a GPU, so a long sum should be divided among many blocks. But
# there is no barrier between blocks, since they may not even run at the same time. The only way to
# wait for a whole grid is to let the kernel end.
#
# So a long sum takes two launches of the same kernel. In the first, each block sums a part of the
# elements. In the second, a single block sums those partial sums.

# %% [markdown]
# ![Sixteen elements are summed by two blocks of four threads. The blocks take turns, four elements at a time. In the first launch each thread adds up its own two elements, and each block reduces its four sums to one. In the second launch, one block adds the two partial sums.](diagrams/two_launches.png)

# %% [markdown]
# Write that kernel. Its input has the shape (outer, n, inner), and it sums along the middle
# dimension. Any sum can be reshaped to that: to sum a (2, 3, 4, 5) array along dimension 2, view
# it as (6, 4, 5). The given lines find this block's `i` and `j`, so the elements to sum are
# `x[i, 0, j]` to `x[i, n - 1, j]`.
#
# A grid can have up to three dimensions, called `.x`, `.y` and `.z`, and this one uses two. A
# block's `.x` chooses its `i` and `j`. Those `n` elements are then divided among `cuda.gridDim.y`
# blocks, and `part` says which of them this block is.
#
# Each element must be read exactly once, with neighbouring threads reading neighbouring elements.
# In the diagram, thread 1 of part 0 reads elements 1 and 9, and thread 1 of part 1 reads elements
# 5 and 13. The block's sum goes in `out[i, part, j]`, and one thread is enough to write it.


# %% nbgrader={"grade": false, "grade_id": "sum_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@kernel
def sum_kernel(x: Array, out: Array) -> None:
    """(outer, n, inner) -> (outer, parts, inner), with a block for each result."""
    scratch = cuda.shared.array(THREADS, f32)
    i, j, part = cuda.blockIdx.x // x.shape[2], cuda.blockIdx.x % x.shape[2], cuda.blockIdx.y
    ### BEGIN SOLUTION
    # A grid-stride loop, over all the threads that work on these elements.
    first = part * cuda.blockDim.x + cuda.threadIdx.x
    thread_sum = f32(0)
    for n in range(first, x.shape[1], cuda.gridDim.y * cuda.blockDim.x):
        thread_sum += x[i, n, j]
    block_sum = tree_reduce(scratch, thread_sum, False)
    if cuda.threadIdx.x == 0:
        out[i, part, j] = block_sum
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "sum_kernel-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
x = to_device(np.arange(19).reshape(1, 19, 1), "simulator")
out, reads = x.empty(1, 2, 1), x.watch()
sum_kernel[(1, 2), 4](x, out)
expect(
    sorted(place for _, _, place in reads),
    list(range(19)),
    hint="These are the elements that two blocks of four threads read. Each should be read once.",
)
expect(out.numpy().sum(), 171, hint="This is the total of the two blocks' results.")
firsts = {(block[1], thread): place for block, thread, place in reversed(reads)}
expect(len(firsts), 8, hint="This many of the eight threads read anything. All of them should.")
expect(
    [firsts[1, thread] - firsts[1, 0] for thread in range(4)],
    [0, 1, 2, 3],
    hint="These are the first reads of a block's threads, counted from thread 0's. They should be neighbours.",
)

# %% [markdown]
# The given `total` makes the two launches, or just one for a short sum. `add` and `mul` launch your
# `combine_kernel`.

# %%
#| export
from tinytorch._support.base.arguments import as_dim


def block_size(n: int) -> int:
    """The threads for a row of `n` elements: the next power of two, but at most THREADS."""
    return min(THREADS, 1 << (n - 1).bit_length())


def total(x: GpuArray, dim: int | None = None) -> GpuArray:
    """The sum along one dimension, or of everything. A single number has the shape (1,)."""
    require_together(x)
    x, dim = (x.reshape(x.size), 0) if dim is None else (x, as_dim(dim, x.ndim))
    before, n, after = x.shape[:dim], x.shape[dim], x.shape[dim + 1 :]
    outer, inner = math.prod(before), math.prod(after)
    x = x.reshape(outer, n, inner)
    # A divided sum gives each thread at least 8 elements, and uses at most 1,024 blocks.
    most_parts = min(n // (8 * THREADS), 1024 // (outer * inner))
    for parts in (most_parts, 1) if most_parts > 1 else (1,):
        out = x.empty(outer, parts, inner)
        sum_kernel[(outer * inner, parts), block_size(x.shape[1])](x, out)
        x = out
    return x.reshape(*(before + after or (1,)))


def combined(a: GpuArray, b: GpuArray, multiply: bool) -> GpuArray:
    """Launch `combine_kernel` on two arrays of one shape, and return its result."""
    require_together(a, b)
    if a.shape != b.shape:
        raise ValueError(f"these kernels do not broadcast, and {a.shape} is not {b.shape}")
    out, blocks = a.empty(a.size), min(-(-a.size // THREADS), 2**14 if a.device == "cuda" else 8)
    combine_kernel[blocks, THREADS](a.reshape(a.size), b.reshape(a.size), multiply, out)
    return out.reshape(*a.shape)


def add(a: GpuArray, b: GpuArray) -> GpuArray:
    """a + b on the device, for two arrays of one shape."""
    return combined(a, b, False)


def mul(a: GpuArray, b: GpuArray) -> GpuArray:
    """a * b on the device, element by element, for two arrays of one shape."""
    return combined(a, b, True)


# %% [markdown]
# Softmax needs two reductions over each row: its maximum, and then the sum of its exponentials. If
# one block takes a whole row, your `tree_reduce` can do both, and the whole softmax is a single
# launch.
#
# The row may be longer or shorter than the block, so divide it among the threads as a grid-stride
# loop would. With 4 threads and a row of 6, thread 1 has elements 1 and 5. Each thread reads only
# its own elements, and writes only their results.
#
# With 8 threads and a row of 6, two threads have no elements. They must still call `tree_reduce`,
# because it has barriers in it. Let them pass a value that cannot change the result, which for a
# maximum is `f32(-math.inf)`.
#
# Use `math.exp`, and subtract the row's maximum first, as in lesson 02, so that nothing
# overflows.


# %% nbgrader={"grade": false, "grade_id": "softmax_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@kernel
def softmax_kernel(x: Array, out: Array) -> None:
    """The softmax of each row of x, with a block for each row. Both arrays are (rows, n)."""
    scratch = cuda.shared.array(THREADS, f32)
    row, me, step = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    ### BEGIN SOLUTION
    # For each reduction, a thread first combines its own elements, and then the block combines those.
    thread_max = f32(-math.inf)
    for n in range(me, x.shape[1], step):
        thread_max = max(thread_max, x[row, n])
    row_max = tree_reduce(scratch, thread_max, True)
    thread_sum = f32(0)
    for n in range(me, x.shape[1], step):
        thread_sum += math.exp(x[row, n] - row_max)
    row_sum = tree_reduce(scratch, thread_sum, False)
    for n in range(me, x.shape[1], step):
        out[row, n] = math.exp(x[row, n] - row_max) / row_sum
    ### END SOLUTION


def softmax(x: GpuArray) -> GpuArray:
    """Scores as probabilities along the last dimension, computed on the device."""
    require_together(x)
    rows = x.reshape(x.size // x.shape[-1], x.shape[-1])
    out = x.empty(*rows.shape)
    softmax_kernel[rows.shape[0], block_size(rows.shape[1])](rows, out)
    return out.reshape(*x.shape)


# %% nbgrader={"grade": true, "grade_id": "softmax_kernel-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
scores = np.array(
    [[0, 1, 2, 3, 4, 5], [0, 0, 0, 0, 900, 901], [-900, -901, -900, -905, -900, -900]]
)
for threads in (4, 8):
    x = to_device(scores, "simulator")
    out, reads = x.empty(3, 6), x.watch()
    softmax_kernel[3, threads](x, out)
    expect_close(out.numpy(), torch.Tensor(scores).softmax(-1), f"This is with {threads} threads.")
    assert len(reads) <= 4 * x.size, "Each thread should read only its own elements."

# %% [markdown]
# ## Matrix products
#
# ### A thread for each output
#
# The simplest kernel for `a @ b` gives each element of the result its own thread, which computes
# one dot product.
#
# For this, a grid of two dimensions is convenient. The launch `my_kernel[(3, 2), (4, 4)]` makes 3 ×
# 2 blocks of 4 × 4 threads, which is 12 threads in the `x` direction and 8 in `y`. `cuda.grid(2)`
# returns a thread's pair (x, y) in the whole grid.
#
# Neighbouring threads in a warp differ in `x`. So let `x` choose the *column* of the result, and
# `y` its row. A warp's reads of `b` are then coalesced, and so are its writes. The grid may be
# larger than the result in both directions.


# %% nbgrader={"grade": false, "grade_id": "naive_matmul_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@kernel
def naive_matmul_kernel(a: Array, b: Array, out: Array) -> None:
    """(m, k) @ (k, n) -> (m, n), with a thread for each output and no shared memory."""
    ### BEGIN SOLUTION
    column, row = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        # The sum stays in a register, so global memory is written only once.
        dot = f32(0)
        for p in range(a.shape[1]):
            dot += a[row, p] * b[p, column]
        out[row, column] = dot
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "naive_matmul_kernel-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
left, right = whole_numbers((3, 4), (4, 5))
a, b = to_device(left, "simulator"), to_device(right, "simulator")
out = a.empty(3, 5)
naive_matmul_kernel[(3, 2), (2, 2)](a, b, out)
expect(
    out.numpy(),
    left @ right,
    hint="The grid is 6 threads in x and 4 in y. `out` starts as NaNs: write every element, with = and not +=.",
)

# %% [markdown]
# ### Tiles in shared memory
#
# For each multiplication and addition (2 FLOPs), that kernel reads two float32s (8 bytes) from
# global memory. Its arithmetic intensity is only 0.25 FLOPs per byte, so by lesson 18's roofline
# it is memory-bound. Yet all the threads in a row of the block read the very same row of `a`.
#
# The remedy is tiling, as in lesson 18. On a CPU, the cache kept the tile for you. Here you copy it
# into shared memory yourself.
#
# A block of `TILE` × `TILE` threads computes one square tile of the result, with one output for
# each thread. Each output is a dot product of `k` terms, and the block works through them `TILE`
# terms at a time. At each step, the block copies a square of `a` and a square of `b` into shared
# memory, with each thread copying just *one* element of each. Then every thread finds the next
# `TILE` terms of its dot product there.

# %% [markdown]
# ![With a tile size of 2, a block computes one 2 by 2 tile of the result in two steps. At this step it has copied a square of a and a square of b into shared memory. One thread copied one element of each, but it uses a whole row of the first square and a whole column of the second.](diagrams/shared_tiles.png)

# %% [markdown]
# Write that kernel. The given lines find the thread's position `y`, `x` in its block, and its
# output's `row` and `column`. `batch` picks one product from a stack of them. Take care over three
# things:
#
# - A square may reach past the edge of its matrix. Fill that part of it with zeros, which add
#   nothing to the sums.
# - A thread whose output is outside the result must still copy its elements, since other threads
#   need them. It leaves out only the final write.
# - Use barriers, so that no thread reads the squares before they are full, and no thread refills
#   them while others are still reading.

# %%
#| export
TILE = 16


# %% nbgrader={"grade": false, "grade_id": "matmul_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@kernel
def matmul_kernel(a: Array, b: Array, out: Array) -> None:
    """(batch, m, k) @ (batch, k, n) -> (batch, m, n)."""
    a_tile = cuda.shared.array((TILE, TILE), f32)
    b_tile = cuda.shared.array((TILE, TILE), f32)
    x, y, batch = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.z
    column, row = cuda.grid(2)
    m, k, n = a.shape[1], a.shape[2], b.shape[2]
    ### BEGIN SOLUTION
    dot = f32(0)
    for start in range(0, k, TILE):
        a_tile[y, x] = a[batch, row, start + x] if row < m and start + x < k else f32(0)
        b_tile[y, x] = b[batch, start + y, column] if start + y < k and column < n else f32(0)
        cuda.syncthreads()  # both tiles are now full
        for p in range(TILE):
            dot += a_tile[y, p] * b_tile[p, x]
        cuda.syncthreads()  # every thread has finished with them, so they can be refilled
    if row < m and column < n:
        out[batch, row, column] = dot
    ### END SOLUTION


def matmul(a: GpuArray, b: GpuArray) -> GpuArray:
    """a @ b on the device, for two matrices, or two stacks with the same leading shape."""
    require_together(a, b)
    if min(a.ndim, b.ndim) < 2 or a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    batch, (m, k), n = math.prod(a.shape[:-2]), a.shape[-2:], b.shape[-1]
    out, blocks = a.empty(batch, m, n), (-(-n // TILE), -(-m // TILE), batch)
    matmul_kernel[blocks, (TILE, TILE)](a.reshape(batch, m, k), b.reshape(batch, k, n), out)
    return out.reshape(*a.shape[:-1], n)


# %% nbgrader={"grade": true, "grade_id": "matmul_kernel-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
left, right = whole_numbers((5, TILE + 3), (TILE + 3, TILE + 2))
a, b = to_device(left, "simulator"), to_device(right, "simulator")
reads = b.watch()
expect(
    matmul(a, b).numpy(),
    left @ right,
    hint="Each step needs two barriers, and zeros past the matrices' edges.",
)
expect(
    len(reads),
    right.size,
    hint="This counts the reads of b. A block should read each element that it needs only once.",
)

# %% [markdown]
# How much does tiling save? Predict how many reads of global memory each kernel makes, for two 16 ×
# 16 matrices.

# %%
square = to_device(np.ones((TILE, TILE)), "simulator")
reads = square.watch()
naive_matmul_kernel[(1, 1), (TILE, TILE)](square, square, square.empty(TILE, TILE))
print(f"a thread for each output: {len(reads)} reads")
reads = square.watch()
matmul(square, square)
print(f"with shared tiles:        {len(reads)} reads")

# %% [markdown]
# Each number that is copied into shared memory is used by 16 threads, so the tiled kernel makes a
# sixteenth as many reads.

# %% [markdown]
# **Written question.** Count the reads again, for a single row of shape (1, 16) times `square`.
# Call `.watch()` on both arrays, and report how often each kernel reads each of them. Why does
# tiling save so much less now? What does that tell you about the speed of a language model that
# generates one token at a time?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-tiles-for-one-row", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The simple kernel reads the row 256 times and the square 256 times. The tiled kernel reads the row
# 16 times, and the square still 256 times, so it saves less than half. Shared memory helps only
# with numbers that several threads need. With one row, each element of the square is used for just
# one output. In generation the square is a layer's weight, so every weight must be fetched for only
# 2 FLOPs. That is memory-bound however it is tiled, and only smaller weights or a batch of several
# texts can help.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports 256 + 256 reads against 16 + 256, and explains that each element of the square
#   is used only once.
# - 1 point: concludes that generating one token is limited by reading the weights (it is
#   memory-bound), which tiling cannot change.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ### How many blocks run at once?
#
# Shared memory has a price. A GPU is made of units called **streaming multiprocessors**, or SMs,
# and each SM holds several blocks at once. Whenever one warp has to wait for memory, the SM runs
# another. So the more warps it holds, the less time it spends idle. The number of warps that it
# holds, as a fraction of the most that it could hold, is called the **occupancy**.
#
# An SM takes as many whole blocks as fit within all of its limits. We will assume limits of 64
# warps, 32 blocks and 64 KB of shared memory. (Real limits differ between GPUs, and registers are
# limited too.)
#
# | A block with | Has | Blocks that fit | Because of the limit on | Occupancy |
# |---|---|---|---|---|
# | 256 threads and 2 KB, like yours | 8 warps | 8 | warps | 64 / 64 |
# | 256 threads and 24 KB | 8 warps | 2 | shared memory | 16 / 64 |
# | 20 threads and no shared memory | 1 warp | 32 | blocks | 32 / 64 |
#
# As the last row shows, a warp that is only partly filled still counts as a whole one. Write the
# function that finds the occupancy.

# %%
#| export
WARP_SIZE = 32
SM_WARPS, SM_BLOCKS, SM_SHARED_BYTES = 64, 32, 64 * 1024  # the limits that we assume for one SM


# %% nbgrader={"grade": false, "grade_id": "occupancy", "locked": false, "schema_version": 3, "solution": true}
#| export
def occupancy(threads: int, shared_bytes: int) -> float:
    """The fraction of an SM's warps in use, for blocks with these threads and shared memory."""
    ### BEGIN SOLUTION
    warps = math.ceil(threads / WARP_SIZE)
    # Blocks cannot be split, so each limit is rounded down, and the tightest one decides.
    blocks = min(SM_BLOCKS, SM_WARPS // warps)
    if shared_bytes:
        blocks = min(blocks, SM_SHARED_BYTES // shared_bytes)
    return blocks * warps / SM_WARPS
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "occupancy-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close(
    [occupancy(256, 2 * 1024), occupancy(256, 24 * 1024), occupancy(20, 0)],
    [1, 0.25, 0.5],
    hint="These are the three rows of the table.",
)
expect_close(occupancy(650, 0), 63 / 64, hint="650 threads need 21 warps, so 3 blocks fit.")

# %% [markdown]
# ## Convolutions
#
# For a convolution, go back to one thread for each output, with no shared memory. Each thread does
# the work of the innermost loops of lesson 09. The given lines turn the thread's number into the
# position of its output: image `n`, channel `o`, row `y` and column `x`. The column changes
# fastest, so that the threads of a warp read nearby pixels.
#
# An output is its channel's bias, plus each weight of its filter times the pixel under that
# weight. For output row $y$, row $i$ of the filter lies over the image's row number
#
# $$y \cdot \text{stride} - \text{padding} + i \cdot \text{dilation}$$
#
# Columns work in the same way. `stride`, `padding` and `dilation` are pairs, with the value for
# rows first. There is no padded copy of the image. Padding is zeros, so just skip any pixel that is
# outside the image.
#
# In a grouped convolution, a filter sees only `per_group` of the input channels, starting at
# channel `group * per_group`. For example, with 4 input channels in 2 groups, a filter of group 1
# applies its weights `weight[o, 0]` and `weight[o, 1]` to channels 2 and 3.

# %%
#| export
from tinytorch._support.gpu.convolving import convolve
from tinytorch._support.nn.windows import Pair, Size


@device_function
def unravel(number: int, shape: Any) -> tuple[int, int, int, int]:
    """The four indices of the element at this place in a contiguous array of `shape`."""
    rest, x = number // shape[3], number % shape[3]
    rest, y = rest // shape[2], rest % shape[2]
    return rest // shape[1], rest % shape[1], y, x


# %% nbgrader={"grade": false, "grade_id": "conv2d_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@kernel
def conv2d_kernel(
    images: Array,
    weight: Array,
    bias: Array,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
    out: Array,
) -> None:
    """(N, C, H, W), with a weight (O, C / groups, kh, kw). Each pair is (down, across)."""
    if cuda.grid(1) >= out.size:
        return
    n, o, y, x = unravel(cuda.grid(1), out.shape)
    per_group, group = weight.shape[1], o // (out.shape[1] // groups)
    ### BEGIN SOLUTION
    result = bias[o]
    for c in range(per_group):
        for i in range(weight.shape[2]):
            for j in range(weight.shape[3]):
                row = y * stride[0] - padding[0] + i * dilation[0]
                column = x * stride[1] - padding[1] + j * dilation[1]
                # A pixel in the padding is 0, and would add nothing.
                if 0 <= row < images.shape[2] and 0 <= column < images.shape[3]:
                    result += images[n, group * per_group + c, row, column] * weight[o, c, i, j]
    out[n, o, y, x] = result
    ### END SOLUTION


def conv2d(
    input: GpuArray,
    weight: GpuArray,
    bias: GpuArray | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> GpuArray:
    """Lesson 9's convolution on the device: (N, C, H, W) -> (N, O, OH, OW). It has no gradient."""
    return convolve(conv2d_kernel, input, weight, bias, groups, (stride, padding, dilation))


# %% nbgrader={"grade": true, "grade_id": "conv2d_kernel-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
arrays = whole_numbers((2, 4, 5, 6), (6, 2, 2, 3), (6,))
how: dict[str, Any] = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
on_device: list[Any] = [to_device(each, "simulator") for each in arrays]
tensors: list[Any] = [torch.tensor(each) for each in arrays]
expect(conv2d(*on_device, **how).numpy(), F.conv2d(*tensors, **how))

# %% [markdown]
# In a transposed convolution (lesson 09), each *input* pixel adds a copy of the filter, multiplied
# by that pixel, to the output. Neighbouring copies overlap. If each input had its own thread, two
# threads could add to the same output at the same moment. Both would read the old value, and one of
# the additions would be lost. That is a race condition.
#
# Sending each input to several outputs is called a *scatter*. We can turn it into a *gather*, in
# which each output collects from several inputs. Each output then has one thread, and no other
# thread writes to it.

# %% [markdown]
# ![In one dimension, with a stride of 2 and a filter of 3 weights, input r adds to outputs 2r, 2r + 1 and 2r + 2. As a scatter, inputs 1 and 2 both write to output 4. As a gather, the thread of output 4 reads input 1 with weight 2, and input 2 with weight 0.](diagrams/gather.png)

# %% [markdown]
# Input row $r$ adds filter row $i$ to output row
# $y = r \cdot \text{stride} - \text{padding} + i \cdot \text{dilation}$. A thread knows its $y$,
# so solve that for $r$:
#
# $$r = \frac{y + \text{padding} - i \cdot \text{dilation}}{\text{stride}}$$
#
# That input exists only if the result is a whole number, and lies inside the image. In the diagram,
# the stride is 2, the padding is 0 and the dilation is 1. For output 4, filter rows 0, 1 and 2 give
# the input rows 2, 1.5 and 1, so filter row 1 adds nothing. Columns work in the same way.
#
# Start from the bias, as before, and use the same `per_group` input channels. But the weight is
# laid out differently. Its first index is the input channel, counted among *all* the input
# channels. Its second is the output channel's number *within its group*, which the given lines call
# `local`.


# %% nbgrader={"grade": false, "grade_id": "conv_transpose2d_kernel", "locked": false, "schema_version": 3, "solution": true}
#| export
@kernel
def conv_transpose2d_kernel(
    images: Array,
    weight: Array,
    bias: Array,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
    out: Array,
) -> None:
    """(N, C, H, W), with a weight (C, O / groups, kh, kw)."""
    if cuda.grid(1) >= out.size:
        return
    n, o, y, x = unravel(cuda.grid(1), out.shape)
    per_group, group, local = images.shape[1] // groups, o // weight.shape[1], o % weight.shape[1]
    ### BEGIN SOLUTION
    result = bias[o]
    for i in range(weight.shape[2]):
        for j in range(weight.shape[3]):
            down, across = y + padding[0] - i * dilation[0], x + padding[1] - j * dilation[1]
            row, column = down // stride[0], across // stride[1]
            # If there is a remainder, no input reaches this output through this weight.
            is_whole = down % stride[0] == 0 and across % stride[1] == 0
            if is_whole and 0 <= row < images.shape[2] and 0 <= column < images.shape[3]:
                for c in range(group * per_group, (group + 1) * per_group):
                    result += images[n, c, row, column] * weight[c, local, i, j]
    out[n, o, y, x] = result
    ### END SOLUTION


def conv_transpose2d(
    input: GpuArray,
    weight: GpuArray,
    bias: GpuArray | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> GpuArray:
    """Lesson 9's transposed convolution on the device. It has no gradient."""
    how = stride, padding, dilation
    return convolve(conv_transpose2d_kernel, input, weight, bias, groups, how, output_padding)


# %% nbgrader={"grade": true, "grade_id": "conv_transpose2d_kernel-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
arrays = whole_numbers((2, 4, 3, 2), (4, 3, 2, 3), (6,))
how = {"stride": (2, 3), "padding": (1, 2), "dilation": (1, 2), "groups": 2}
on_device = [to_device(each, "simulator") for each in arrays]
tensors = [torch.tensor(each) for each in arrays]
expect(conv_transpose2d(*on_device, **how).numpy(), F.conv_transpose2d(*tensors, **how))

# %% [markdown]
# ## Use it
#
# Here a picture of a digit is copied to the device once, and passes through three of your kernels
# there. A convolution finds its vertical and horizontal edges, `mul` squares them, and a
# transposed convolution adds the two pictures and enlarges the sum to about twice the size. The
# results come back to the host only to be drawn. Red is positive, and blue is negative.

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import split_digits

digit = to_device(split_digits()[0][0][:1, None])
sobel = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
edges = conv2d(digit, to_device(np.stack([sobel, sobel.T])[:, None]), padding=1)
stamp = np.broadcast_to(np.outer([1, 2, 1], [1, 2, 1]), (2, 1, 3, 3))
strength = conv_transpose2d(mul(edges, edges), to_device(stamp), stride=2)

pictures = [digit.numpy()[0, 0], *edges.numpy()[0], strength.numpy()[0, 0]]
titles = ["a digit", "vertical edges", "horizontal edges", "both, enlarged"]
figure, panels = plt.subplots(1, 4, figsize=(9, 2.5), layout="constrained")
for axes, picture, title in zip(panels, pictures, titles):
    axes.imshow(picture, cmap="RdBu_r", vmin=-abs(picture).max(), vmax=abs(picture).max())
    axes.set(title=title, xticks=[], yticks=[])
plt.show()

# %% [markdown]
# ## Optimise: is it worth moving the work?
#
# The link between the host and the device is much slower than the memory at either end. So running
# one op on a GPU has three costs, one after another: copying the inputs there and the result back,
# a fixed time to launch the kernel, and the kernel's own work.
#
# Suppose that the link carries 20 GB/s. Adding two vectors of a million float32s sends 8 MB there
# and 4 MB back. That takes 0.6 ms, however fast the GPU can add.
#
# Write a function that estimates the total time. The kernel does `flops` FLOPs, and `moved` is
# the number of bytes in its inputs and result together. The GPU does `flops_per_s` FLOPs each
# second. The link carries `link_per_s` bytes each second, and global memory `memory_per_s`.
# `launch` is in seconds. As on any roofline, the kernel's own work takes as long as its
# arithmetic or its memory traffic, whichever is slower.


# %% nbgrader={"grade": false, "grade_id": "offload_seconds", "locked": false, "schema_version": 3, "solution": true}
#| export
def offload_seconds(
    flops: float,
    moved: float,
    *,
    flops_per_s: float,
    memory_per_s: float,
    link_per_s: float,
    launch: float,
) -> float:
    """The time of a kernel whose `moved` bytes cross the link once, and global memory once."""
    ### BEGIN SOLUTION
    # The copying and the kernel take turns, but the kernel computes while it reads.
    return moved / link_per_s + launch + max(flops / flops_per_s, moved / memory_per_s)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "offload_seconds-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
speeds = {"flops_per_s": 100, "memory_per_s": 10, "link_per_s": 2, "launch": 0.5}
expect_close([offload_seconds(flops, 40, **speeds) for flops in (100, 900)], [24.5, 29.5])

# %%
from tinytorch.benchmarking.operators import time_conv2d, time_matmul

assumed = {"flops_per_s": 10e12, "memory_per_s": 500e9, "link_per_s": 20e9, "launch": 10e-6}
print("An estimate for an assumed GPU, beside this CPU as measured:")
for n in (32, 256, 1024):
    there, here = offload_seconds(2 * n**3, 12 * n * n, **assumed), time_matmul(1, n, n, n)
    copying = 12 * n * n / assumed["link_per_s"] / there
    print(
        f"n = {n:4}: estimated {there * 1e3:.3f} ms, {copying:.0%} of it copying; this CPU {here * 1e3:.3f} ms"
    )

# %% [markdown]
# The GPU's figures here are an estimate from assumed speeds, and not a measurement. Each line is
# a product of two n × n matrices. The larger two show that even for a matrix product, copying can
# take longer than the work. That is why a whole model is kept on the GPU, and only each batch and
# its loss are copied.
#
# As you saw in lesson 22, a launch only puts the kernel in a queue, and Python carries on. But
# `.numpy()` has to wait until the queue is empty, as `cuda.synchronize()` does. So if you print the
# loss at every step, the host and the device keep waiting for each other.
#
# For the same reason, GPU kernels are timed with *events*. An event is a marker in the queue, and
# when the GPU reaches it, it records the time on its own clock. Lesson 22's timers use events
# when you pass `device="cuda"`. If you have a GPU and PyTorch, also pass them `engine="torch"`,
# to compare your kernels with NVIDIA's own libraries: cuBLAS for products, and cuDNN for
# convolutions.

# %%
if has_gpu():
    print(
        f"matmul: {2 * 2048**3 / time_matmul(1, 2048, 2048, 2048, device='cuda') / 1e9:,.0f} GFLOP/s"
    )
    print(f"conv2d: {time_conv2d(32, 64, 56, 56, 64, 3, 1, device='cuda') * 1000:.2f} ms")
else:
    print("There is no GPU to time. The simulator's speed says nothing about a real GPU's.")

# %% [markdown]
# ## In PyTorch
#
# `x.to("cuda")` copies a tensor to the device, and `x.cpu()` copies it back. Ops on such tensors
# run PyTorch's CUDA kernels, which use the ideas of this lesson, in C++, with some more tricks. For
# example, the last five rounds of a reduction involve only one warp, whose threads can pass values
# between their registers with no barrier.
#
# Products go to cuBLAS. There each thread keeps a whole tile of outputs in registers, as your
# micro-kernel did in lesson 18. It also uses **tensor cores**, units that multiply two small
# matrices in one instruction. Convolutions go to cuDNN, which usually treats them as matrix
# products, without ever storing im2col's columns. Expect both libraries to be much faster than your
# kernels.
#
# ## What to remember
#
# - A kernel is the work of one thread. A thread finds its elements from its position in the grid,
#   and must check that they exist.
# - The 32 threads of a warp read together, so neighbouring threads should read neighbouring
#   addresses.
# - The threads of a block cooperate through shared memory, with a barrier between one thread's
#   write and another's read. Blocks cannot wait for each other.
# - Tiling in shared memory cuts the reads of global memory, but using too much of it lowers the
#   occupancy.
# - To avoid a race condition, give each output to just one thread: gather, and do not scatter.
# - Copying between the host and the device is slow, so keep the data on the device.

# %% [markdown]
# ## To think over
#
# **1.** Your tiled product makes `TILE` times fewer reads than the simple one. What stops you from
# making `TILE` 64?
#
# <details><summary>Answer</summary>
#
# The block would need 64 × 64 = 4,096 threads, and the limit is 1,024. Its two tiles would also
# take 32 KB of shared memory, so only two blocks would fit in our SM. Real kernels do use tiles of
# that size and larger, by giving each thread several outputs.
#
# </details>
#
# **2.** For a matrix `x`, `total(x, 0)` gives each column its own block. Are its reads coalesced?
# What arrangement would be?
#
# <details><summary>Answer</summary>
#
# No. Neighbouring threads read neighbouring elements of a *column*, which are a whole row apart in
# memory. In a wide matrix, each thread needs its own sector. It would be better to give
# neighbouring threads neighbouring columns, and let each go down its column, as `line_sums` did.
#
# </details>
#
# **3.** `cuda.atomic.add(array, index, value)` adds to an element in one step that no other thread
# can interrupt, so it would make the scatter safe. Why might the result then differ from run to
# run?
#
# <details><summary>Answer</summary>
#
# No addition is lost, but the threads may arrive in a different order each time. Each
# floating-point addition is rounded, so the order changes the last digits. In float32,
# $(10^8 + 1) - 10^8$ is 0, but $(10^8 - 10^8) + 1$ is 1. This is one reason why two training runs
# on a GPU can differ even with the same seed.
#
# </details>
#
# To read: Nickolls, Buck, Garland and Skadron, *Scalable Parallel Programming with CUDA* (2008).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 25`.)

# %%
import tito

tito.test()
