# %% [markdown]
# # 21 · Acceleration
#
# Your library gives PyTorch's numbers, but it usually takes longer to get them. Matrix products are
# not the reason: lesson 18 showed that those already run close to the processor's limit. So where
# does the rest of the time go, and can a library written in Python win it back?
#
# In this lesson you write a second set of kernels for your library's ops. Such a set is called a
# **backend**. You write the first kernel of each kind. The others, including most of those for the
# backward pass, are given, in `tinytorch/_support/fast/`.
#
# By the end of this lesson you will be able to:
#
# - fuse a formula such as GELU or Adam into one loop that reads and writes memory once;
# - decide when it is cheaper to compute a value again than to store it;
# - arrange layer normalization, convolution and int8 products so that their data stays in the
#   cache;
# - compute attention as FlashAttention does, without storing the attention weights;
# - run any model on your kernels, unchanged, by writing `with accelerate():`.
#
# This is a long lesson. The section on attention is a good place to start a second sitting.

# %%
#| export
import math
from typing import Any

import numpy as np

from tinytorch._support.fast.arithmetic import LOWEST, exp, f32, fused, largest, portion
from tinytorch.core.tensor import Array, Op

# %%
from tinytorch._support.checks import expect, expect_close, forbid
from tinytorch._support.interpreted import SHORTCUTS, interpret, whole_numbers
from tinytorch._support.notebook.inspecting import require_one_pass
from tinytorch.core.activations import GELU_TANH, gelu_tanh_forward
from tinytorch.utils.profiler import trace_memory, typical_time

# %% [markdown]
# ## Passes over memory
#
# The cell below times your GELU from lesson 02, and a plain copy of the same array. A copy reads
# each number once and writes it once, with no arithmetic, so GELU can hardly be faster than that.
# Guess how many times slower it is.

# %%
rng = np.random.default_rng(0)
big = rng.standard_normal(2**21, dtype=np.float32)
copy_time, numpy_time = typical_time(big.copy), typical_time(lambda: gelu_tanh_forward(big))
print(f"a copy {copy_time * 1000:.1f} ms, GELU {numpy_time * 1000:.1f} ms")

# %% [markdown]
# NumPy runs the formula one operation at a time. Each operation writes a whole new array to memory,
# and the next one reads it back. GELU has about nine operations, so it goes through all the data
# nine times. We say that it makes nine *passes over memory*, although one would be enough.
#
# The remedy is kernel fusion, which you met in lesson 18: write one loop that takes each element
# through the whole formula, while the element is in a register.

# %% [markdown]
# ![Unfused, each operation of a formula reads an array from memory and writes a temporary array back. Fused, one loop reads x, does all the operations in registers, and writes only the result.](diagrams/fusion.png)

# %% [markdown]
# As in lesson 18, a kernel does one block of the work, and takes the block's number as its first
# argument. The given `portion(x, block, size)` returns that block's slice of `x`.
#
# The decorator `@fused` is like lesson 18's `@compiled`. This time you will not need `load` or
# `fma`, because Numba can turn a simple loop into vector instructions by itself. This is called
# **auto-vectorization**. It works only if you follow three rules:
#
# - Loop over a `range`, and use indices. Do not loop over the array itself, or over `zip` or
#   `enumerate`. If you add things up, keep the sum in a variable, and store it after the loop.
# - Do not call `math.exp` or `math.tanh`, which work on one number at a time. Call the given `exp`
#   on each element instead. It is made of simple arithmetic, so it can be vectorized. (It computes
#   $e^x$ as a power of two times a short polynomial.)
# - Stay in float32, because a vector holds only half as many float64s. In compiled code,
#   `0.5 * x[n]` and `1 + x[n]` are both float64. So write every constant as `f32(0.5)` or `f32(1)`,
#   where `f32` is short for `np.float32`.
#
# Lesson 02's formula for GELU has the form $x (1 + \tanh u) / 2$, where $u$ is a polynomial in $x$.
# But $(1 + \tanh u) / 2 = \sigma(2u)$, where $\sigma$ is the sigmoid, so it can be written with
# `exp` alone:
#
# $$\text{gelu}(x) = x \, \sigma(z), \qquad \sigma(z) = \frac{1}{1 + e^{-z}}, \qquad z = a x + b x^3$$
#
# The constants $a$ and $b$ are `GELU_A` and `GELU_B`. At $x = 1$, $z$ is 1.667 and the result is
# 0.841. Write the cube as a product, since a power may call the maths library too. If $e^{-z}$
# overflows, no harm is done here: dividing by infinity gives 0, which is the right answer.

# %%
#| export
GELU_A = f32(2 * math.sqrt(2 / math.pi))
GELU_B = f32(0.044715 * GELU_A)


# %% nbgrader={"grade": false, "grade_id": "gelu_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def gelu_block(block: int, size: int, x: Array, out: Array) -> None:
    """This block's part of out = gelu(x), for flat arrays."""
    x, out = portion(x, block, size), portion(out, block, size)
    ### BEGIN SOLUTION
    # z is x * (a + b * x * x). All of it stays in registers: only x is read, and only out written.
    for n in range(len(x)):
        out[n] = x[n] / (f32(1) + exp(-x[n] * (GELU_A + GELU_B * x[n] * x[n])))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "gelu_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
values, out = np.array([9, 9, 9, 1, -2, 30], f32), np.zeros(6, f32)
interpret(gelu_block, 1, 3, values, out)
expect_close(out, [0, 0, 0, 0.841192, -0.045402, 30], hint="This is after block 1 alone.")
require_one_pass(gelu_block, 1, 3, values, out)

# %% [markdown]
# The backward pass needs $\sigma(z)$ too. The forward pass could save it, but that means writing a
# whole array to memory and reading it back later. It is usually cheaper to compute it again from
# $x$. This is called **recomputation**. It does more arithmetic in order to move less data, and you
# will use it all through this lesson.
#
# Let $s = \sigma(z)$. The sigmoid's derivative is $s(1 - s)$, so the product rule and the chain
# rule give:
#
# $$\text{gelu}'(x) = s + x \, s \, (1 - s) \, \frac{dz}{dx}$$
#
# Work out $dz/dx$ yourself. At $x = 1$ the whole derivative is 1.083. Multiply the derivative by
# the upstream gradient, `grad`, to get the gradient for `x`.
#
# Use the formula as it stands, in terms of $s$ and $1 - s$. Do not rewrite $s(1 - s)$ as
# $s^2 e^{-z}$: for a very negative $x$ that is 0 times infinity, which is NaN.


# %% nbgrader={"grade": false, "grade_id": "gelu_backward_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def gelu_backward_block(block: int, size: int, grad: Array, x: Array, out: Array) -> None:
    """This block's part of the gradient for x, from the upstream gradient of gelu(x)."""
    grad, x, out = portion(grad, block, size), portion(x, block, size), portion(out, block, size)
    ### BEGIN SOLUTION
    # s is recomputed, not read from memory. dz/dx is a + 3 * b * x * x.
    for n in range(len(x)):
        b_x_squared = GELU_B * x[n] * x[n]
        s = f32(1) / (f32(1) + exp(-x[n] * (GELU_A + b_x_squared)))
        out[n] = grad[n] * (s + x[n] * s * (f32(1) - s) * (GELU_A + f32(3) * b_x_squared))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "gelu_backward_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
values, out = np.array([1, -2, 0, 30], f32), np.zeros(4, f32)
interpret(gelu_backward_block, 0, 4, np.array([1, 10, 3, -2], f32), values, out)
expect_close(out, [1.082964, -0.860993, 1.5, -2])
require_one_pass(gelu_backward_block, 0, 4, values, values, out)

# %% [markdown]
# ## One thread pool
#
# A training step runs hundreds of kernels. Lesson 18's `launch` starts new threads for each one,
# and starting a thread can take longer than a small kernel does.
#
# The given `launching.launch` starts its threads once, and keeps them between calls. Such a set of
# waiting threads is called a **thread pool**. While they wait, these threads *spin*: they read one
# place in memory over and over, until a job appears there. Spinning keeps a core busy, but the
# thread can start its job at once. After a few milliseconds with no job, they go to sleep.
#
# The cell below times both launchers on a kernel with almost nothing to do. Then it times your
# GELU.

# %%
from functools import partial

from tinytorch._support.fast import launching
from tinytorch.core import kernels

out, tiny = np.empty_like(big), np.zeros(2, f32)
with launching.one_thread_pool(launching.thread_count(None)):
    for name, launch in {"new threads": kernels.launch, "a thread pool": launching.launch}.items():
        seconds = typical_time(partial(launch, gelu_block, 2, 1, tiny, tiny), 200)
        print(f"{name}: {seconds * 1e6:.0f} µs for a launch")
    fused_time = typical_time(lambda: launching.launch(gelu_block, 8, len(big) // 8, big, out))
print(
    f"your GELU: {fused_time * 1000:.1f} ms, {numpy_time / fused_time:.0f} times as fast as NumPy"
)

# %% [markdown]
# On an idle machine the pool launches much faster than new threads do. If other programs are using
# your cores, it can lose that lead, because a launch has to wait until its threads get their turn.
#
# For the same reason, one program should not use two pools. NumPy's BLAS has a pool of its own,
# whose threads spin too. They would occupy the cores while our threads were trying to work. Having
# more busy threads than cores is called **oversubscription**. To avoid it, BLAS is limited to one
# thread inside `with one_thread_pool(...)`, and so our backend has to do the large matrix products
# itself. (On a recent Mac, NumPy's BLAS is Apple's Accelerate, which cannot be limited in this
# way.)
#
# ## Adam in one pass
#
# Your Adam from lesson 06 makes about a dozen passes over four arrays: the parameter $p$, its
# gradient $g$, and the moving averages $m$ of the gradient and $v$ of its square. Fuse them into
# one loop. For each element, first update the two averages:
#
# $$m \leftarrow m + w_1 (g - m) \qquad v \leftarrow v + w_2 (g^2 - v)$$
#
# Then update the parameter, using the new $m$ and $v$:
#
# $$p \leftarrow \text{kept} \cdot p - \text{rate} \cdot \frac{m}{\sqrt{v} + \varepsilon}$$
#
# Given code works out the five settings once for each step. $w_1$ is $1 - \beta_1$, and $w_2$ is
# $1 - \beta_2$. `rate` and `eps` are the learning rate and $\varepsilon$, with Adam's bias
# correction already included. `kept` is the fraction of the parameter that is left after weight
# decay, so it is 1 if there is none.
#
# You may use `math.sqrt`. Unlike `math.exp`, it is a single instruction, and it gives a float32 for
# a float32.


# %% nbgrader={"grade": false, "grade_id": "adam_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def adam_block(
    block: int, size: int, param: Array, grad: Array, mean: Array, square: Array, settings: Array
) -> None:
    """Update this block's part of `mean` (m), `square` (v) and `param`, in place."""
    param, grad = portion(param, block, size), portion(grad, block, size)
    mean, square = portion(mean, block, size), portion(square, block, size)
    w1, w2, rate, eps, kept = settings
    ### BEGIN SOLUTION
    # Each array is read once. The new averages stay in registers for the last line.
    for n in range(len(param)):
        m = mean[n] + w1 * (grad[n] - mean[n])
        v = square[n] + w2 * (grad[n] * grad[n] - square[n])
        mean[n], square[n] = m, v
        param[n] = kept * param[n] - rate * m / (math.sqrt(v) + eps)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "adam_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
arrays = [np.array(each, f32) for each in ([10, 2], [4, -2], [2, 6], [0, 32 / 3])]
settings = np.array([0.5, 0.25, 0.2, 1, 0.9], f32)
interpret(adam_block, 0, 2, *arrays, settings)
expect_close(arrays[2], [3, 2], hint="This is `mean`.")
expect_close(arrays[3], [4, 9], hint="This is `square`.")
expect_close(
    arrays[0],
    [8.8, 1.7],
    hint="This is `param`. It uses the new averages, and eps is outside the root.",
)
require_one_pass(adam_block, 0, 2, *arrays, settings)

# %% [markdown]
# ## A row at a time
#
# Layer normalization cannot be a single loop. It needs a row's mean before it can find the
# variance, and both before it can write any output. That makes three loops over the row.
#
# But a row is small. If you finish one row before you start the next, the first loop brings it into
# the cache, and the other two find it there. Main memory is still read only once.
#
# For each row $x$, compute:
#
# $$r = \frac{1}{\sqrt{\text{variance} + \varepsilon}}, \qquad \text{out}_n = (x_n - \text{mean}) \cdot r \cdot \text{weight}_n + \text{bias}_n$$
#
# For the row (1, 7), the mean is 4 and the variance is 9. With $\varepsilon = 7$ (far larger than
# usual, to give round numbers), $r$ is 0.25, so before the weight and the bias the row is
# (-0.75, 0.75).
#
# In lesson 13, the op saved the whole normalized input for the backward pass. Save only two numbers
# for each row, its mean and its $r$, in `kept[row]`. (From here on, `kept` is an array of what is
# kept for the backward pass.) The backward kernel recomputes the rest.
#
# A block is now `size` rows. Take care over three things:
#
# - Find the variance as the mean of $(x - \text{mean})^2$. There is a shorter formula, the mean of
#   $x^2$ minus the square of the mean. But when the mean is large it subtracts two nearly equal
#   numbers, and little is left but rounding error.
# - Start each sum at `f32(0)`, so that it stays a float32. Sums are vectorized too, because
#   `@fused` allows Numba to add the terms in a different order.
# - Read and write one element at a time. Arithmetic on a whole row makes a temporary array, and so
#   does assigning a tuple to `kept[row]`.


# %% nbgrader={"grade": false, "grade_id": "layer_norm_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def layer_norm_block(
    block: int, size: int, x: Array, weight: Array, bias: Array, eps: Any, out: Array, kept: Array
) -> None:
    """Rows (N, D) -> `out`, scaled by `weight` and shifted by `bias`. kept[row] is (mean, r)."""
    x, out, kept = portion(x, block, size), portion(out, block, size), portion(kept, block, size)
    ### BEGIN SOLUTION
    # Three loops over one row: the second and the third find it in the cache.
    length = x.shape[1]
    for row in range(len(x)):
        total = squares = f32(0)
        for n in range(length):
            total += x[row, n]
        mean = total / f32(length)
        for n in range(length):
            squares += (x[row, n] - mean) * (x[row, n] - mean)
        r = f32(1 / math.sqrt(squares / length + eps))
        kept[row, 0], kept[row, 1] = mean, r
        for n in range(length):
            out[row, n] = (x[row, n] - mean) * r * weight[n] + bias[n]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "layer_norm_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows, out, kept = (
    np.array([[1, 7], [9001, 8995], [4, 4]], f32),
    np.zeros((3, 2), f32),
    np.zeros((3, 2), f32),
)
interpret(
    layer_norm_block, 0, 3, rows, np.array([1, 2], f32), np.array([0, 10], f32), f32(7), out, kept
)
expect_close(kept, [[4, 0.25], [8998, 0.25], [4, 7**-0.5]], hint="These are each row's mean and r.")
expect_close(out, [[-0.75, 11.5], [0.75, 8.5], [0, 10]])
require_one_pass(
    layer_norm_block, 0, 3, rows, rows[0], rows[0], f32(7), out, kept, float32_only=False
)

# %% [markdown]
# Cross-entropy works a row at a time too. As in lesson 04, subtract the row's maximum from its
# logits, so that no exponential overflows:
#
# $$\text{total} = \sum_n e^{x_n - \text{maximum}}, \qquad \text{loss} = \log(\text{total}) - (x_\text{label} - \text{maximum})$$
#
# For the logits (1000, 1001) and the label 0, the maximum is 1001, the total is 1.368 and the loss
# is 1.313.
#
# In lesson 04, the op saved all the probabilities for the backward pass. For GPT-2 that is 50,257
# numbers for each token. Save only the maximum and the total, in `kept[row]`, and leave the logits
# unchanged.
#
# Find the maximum with the given `largest(row)`, because Numba cannot vectorize a loop that calls
# `max` on floats. You may use `math.log`, since it runs only once for each row.


# %% nbgrader={"grade": false, "grade_id": "cross_entropy_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def cross_entropy_block(
    block: int, size: int, logits: Array, labels: Array, losses: Array, kept: Array
) -> None:
    """(N, classes) with labels (N,) -> `losses` (N,). kept[row] is (maximum, total)."""
    logits, labels = portion(logits, block, size), portion(labels, block, size)
    losses, kept = portion(losses, block, size), portion(kept, block, size)
    ### BEGIN SOLUTION
    for row in range(len(logits)):
        # Each exponential is added up and then forgotten, so no array of them is ever made.
        maximum, total = largest(logits[row]), f32(0)
        for n in range(logits.shape[1]):
            total += exp(logits[row, n] - maximum)
        kept[row, 0], kept[row, 1] = maximum, total
        losses[row] = math.log(np.float64(total)) - (logits[row, labels[row]] - maximum)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "cross_entropy_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows, out, kept = (
    np.array([[1000, 1001], [-1000, -1001], [0, 0]], f32),
    np.zeros(3, f32),
    np.zeros((3, 2), f32),
)
interpret(cross_entropy_block, 0, 3, rows, np.array([0, 0, 1]), out, kept)
expect_close(
    kept,
    [[1001, 1.367879], [-1000, 1.367879], [0, 2]],
    hint="This is `kept`: each row's maximum and total.",
)
expect_close(out, [1.313262, 0.313262, 0.693147], atol=1e-4)
require_one_pass(cross_entropy_block, 0, 3, rows, np.array([0]), out, kept, float32_only=False)

# %% [markdown]
# ## Matrix products
#
# A linear layer needs one matrix product in its forward pass, and two in its backward pass. One
# kernel will do all three.
#
# The given `multiply(a, b, start, c)` sets `c = start + a @ b`, on one thread. It is lesson 18's
# blocked product, built around your own `micro_kernel`, and extended to run at full speed on
# transposed views and at narrow edges.
#
# For a plain product, pass the constant `ZERO` as `start`. To add the product to what `c` holds,
# pass `c` itself. You can also pass a bias, of shape (1, n) or (m, 1). The bias is then fused into
# the product, and needs no pass of its own.
#
# Your part is to divide the work among the threads. Cut `c` into rectangles of `height` rows and
# `width` columns, and give one to each block. They are numbered from left to right, and then from
# top to bottom. Rectangles at the right and bottom edges may be smaller.

# %% [markdown]
# ![A result of 5 rows and 7 columns, cut into nine rectangles of height 2 and width 3, numbered 0 to 8. Block 5 is rows 2 and 3 of the last column. It needs those rows of a, and the last column of b and of the bias.](diagrams/rectangles.png)

# %% [markdown]
# Find this block's rectangle, and compute it with one call of `multiply`. Remember that a slice
# which runs past the edge of an array just stops at the edge. (The annotation `View` marks an array
# that may have any strides, such as a transpose.)

# %%
#| export
from tinytorch._support.fast.launching import View
from tinytorch._support.fast.multiplying import ZERO, multiply


# %% nbgrader={"grade": false, "grade_id": "product_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def product_block(
    block: int, height: int, width: int, a: View, b: View, bias: Array, c: Array
) -> None:
    """This block's rectangle of c = a @ b + bias, for shapes (m, k), (k, n) and (1, n)."""
    ### BEGIN SOLUTION
    # No two blocks write to the same part of c, so the threads need not wait for each other.
    across = -(-c.shape[1] // width)  # the division, rounded up
    top, left = block // across * height, block % across * width
    rows, columns = slice(top, top + height), slice(left, left + width)
    multiply(a[rows], b[:, columns], bias[:, columns], c[rows, columns])
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "product_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
a, b, bias = whole_numbers((5, 4), (4, 7), (1, 7))
c, expected = np.zeros((2, 5, 7), f32)
expected[2:4, 6:] = (a @ b + bias)[2:4, 6:]
interpret(product_block, 5, 2, 3, a, b, bias, c)
expect(
    c, expected, hint="This is c after block 5 alone, with height 2 and width 3, as in the diagram."
)
c, expected = np.zeros((2, 5, 6), f32)
expected[2:4, :3] = (a @ b + bias)[2:4, :3]
interpret(product_block, 2, 2, 3, a, b[:, :6], bias[:, :6], c)
expect(
    c,
    expected,
    hint="This is block 2. With 6 columns and a width of 3, there are two rectangles across.",
)
forbid(product_block, *SHORTCUTS, hint="Use `multiply`.")

# %% [markdown]
# ## Convolution, a band at a time
#
# Lesson 09 turned a convolution into a matrix product with im2col, which copies each window of the
# image into a column. For 3 × 3 filters the columns are nine times the size of the input. They were
# written to memory for the whole batch, read back, and saved for the backward pass.
#
# Fusion helps here too. Take a *band*: a few rows of the output of one image. Make the columns for
# just that band, and multiply them straight away, while they are still in the cache. Nothing is
# saved, because the backward kernels recompute the columns.

# %% [markdown]
# ![An output of 5 rows of 4 pixels is cut into bands of 2 rows. With each channel stored as one long row, the bands are positions 0 to 7, 8 to 15 and 16 to 19. The filters, O by K, times one band's columns, K by 8, give that band of the output, O by 8.](diagrams/bands.png)

# %% [markdown]
# Write `convolve_band`, which computes one band. The output image is `across` pixels wide. The band
# starts at row `top` of that image, and has `rows` rows, or fewer if it reaches the bottom.
#
# In the array `out`, each of the O channels is flattened into one long row, as in the diagram. So a
# band is a range of the *columns* of `out`. Each filter is a row of K weights in `filters`, and has
# its own `bias`.
#
# The given `unfold(image, geometry, top, across, columns)` is im2col for one band. It fills
# `columns` with one column of K numbers for each output pixel, starting at row `top`, until
# `columns` is full. So make that array with `np.empty(shape, f32)`, exactly as large as this band
# needs. `geometry` holds the filters' size, stride, padding and dilation, and you only pass it on.

# %%
#| export
from tinytorch._support.fast.unfolding import Geometry, unfold


# %% nbgrader={"grade": false, "grade_id": "convolve_band", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def convolve_band(
    image: Array,
    filters: Array,
    bias: Array,
    geometry: Geometry,
    top: int,
    rows: int,
    across: int,
    out: Array,
) -> None:
    """Fill up to `rows` rows of `out` (O, OH·OW), from `top` on. `filters` is (O, K), `bias` (O, 1)."""
    ### BEGIN SOLUTION
    # The slice stops at the edge, so its width is right for a short last band too.
    band = out[:, top * across : (top + rows) * across]
    columns = np.empty((filters.shape[1], band.shape[1]), f32)
    unfold(image, geometry, top, across, columns)
    multiply(filters, columns, bias, band)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "convolve_band-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
image, out = np.arange(12, dtype=f32).reshape(1, 4, 3), np.zeros((2, 6), f32)
filters, bias = np.array([[1, 0, 0, 0], [0, 0, 0, 2]], f32), np.array([[100], [0]], f32)
two_by_two = (2, 2, 1, 1, 0, 0, 1, 1)  # the filters' size, stride, padding and dilation
interpret(convolve_band, image, filters, bias, two_by_two, 2, 2, 2, out)
expect(
    out,
    [[0, 0, 0, 0, 106, 107], [0, 0, 0, 0, 20, 22]],
    hint="This is the last band, which is short.",
)
interpret(convolve_band, image, filters, bias, two_by_two, 0, 2, 2, out)
expect(out, [[100, 101, 103, 104, 106, 107], [8, 10, 14, 16, 20, 22]])
forbid(convolve_band, *SHORTCUTS, hint="Use `multiply`.")


# %%
#| export
@fused
def convolution_block(
    block: int,
    rows: int,
    across: int,
    images: Array,
    filters: Array,
    bias: Array,
    geometry: Geometry,
    out: Array,
) -> None:
    """Run `convolve_band` on one band. A grouped convolution passes each group as a separate image."""
    n, band = divmod(block, -(-out.shape[2] // (rows * across)))
    group = n % len(filters)
    convolve_band(
        images[n], filters[group], bias[group], geometry, band * rows, rows, across, out[n]
    )


# %% [markdown]
# Your kernel can do any convolution, but no one method is the fastest for all of them. So the
# backend looks at the shapes and chooses, as PyTorch's libraries do. Yours gets most first layers,
# strides and large filters. Given kernels take these cases:
#
# | Case | Why another method is faster |
# |---|---|
# | small images | One image has too few columns to fill a product, so a band holds several images. |
# | 1 × 1 filters | The image already is its own columns, so nothing needs to be unfolded. |
# | one filter for each channel | There is no sum over channels, so there is no matrix product to gain from. |
# | 3 × 3 filters on 8 or more channels, with stride 1 | Winograd's method needs a quarter of the multiplications. |
#
# Here is the idea of Winograd's method, in one dimension. Sliding the filter $(g_0, g_1, g_2)$ over
# the pixels $(d_0, d_1, d_2, d_3)$ gives two outputs, and takes six multiplications. Four are enough:
#
# $$m_0 = (d_0 - d_2) \, g_0 \qquad m_1 = (d_1 + d_2) \, \frac{g_0 + g_1 + g_2}{2}$$
#
# $$m_3 = (d_1 - d_3) \, g_2 \qquad m_2 = (d_2 - d_1) \, \frac{g_0 - g_1 + g_2}{2}$$
#
# The outputs are $m_0 + m_1 + m_2$ and $m_1 - m_2 - m_3$. For the filter (1, 2, 3) and the pixels
# (4, 5, 6, 7), the four products are -2, 33, 1 and -6, which give 32 and 38.
#
# This takes more additions, but they are shared: the pixels' sums serve every filter, and the
# filter's sums serve every position. In two dimensions, the given kernel finds 4 × 4 outputs with 36
# multiplications instead of 144. The price is a few times more rounding error.

# %% [markdown]
# ## Max pooling
#
# Max pooling needs no columns at all. Its backward pass only has to know *which* pixel was the
# largest in each window, so save that pixel's position: one number for each output.
#
# A *plane* is one channel of one image, flattened into a row. Every plane has its windows in the
# same positions, so given code lists them once, and takes care of any padding. `pixels[w]` holds
# the positions that window `w` covers. Take this plane, which is 4 pixels wide, with 2 × 2 windows:
#
# ```text
# values            positions
# 1  3 -5 -2        0  1  2  3
# 3  0 -4 -3        4  5  6  7
# ```
#
# `pixels[0]` is (0, 1, 4, 5). The largest value there is 3, at position 1. `pixels[1]` is (2, 3, 6,
# 7), and its largest value is -2, at position 3. So this plane's row of `out` is (3, -2), and its
# row of `winners` is (1, 3).
#
# Write `max_pool_block`, in which a block is `size` planes. Follow PyTorch in two special cases. If
# several pixels are equally large, the first of them wins. If a window holds a NaN, the NaN wins,
# so that it is not hidden; and of several NaNs, the last wins. Every comparison with a NaN is
# false, so test for one with `math.isnan`.


# %% nbgrader={"grade": false, "grade_id": "max_pool_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def max_pool_block(
    block: int, size: int, planes: Array, pixels: Array, out: Array, winners: Array
) -> None:
    """out[p, w] is the maximum of window w in plane p, and winners[p, w] is its position in the plane."""
    planes, out = portion(planes, block, size), portion(out, block, size)
    winners = portion(winners, block, size)
    ### BEGIN SOLUTION
    for p in range(len(planes)):
        for w in range(len(pixels)):
            # Start from the first pixel and not from 0, since all of them may be negative.
            winner = pixels[w, 0]
            best = planes[p, winner]
            for n in range(1, pixels.shape[1]):
                position = pixels[w, n]
                value = planes[p, position]
                # An `or` or an `if` here would be a jump that the processor often guesses wrongly.
                wins = (value > best) | math.isnan(value)
                winner, best = (position if wins else winner), (value if wins else best)
            out[p, w], winners[p, w] = best, winner
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "max_pool_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
planes = np.array([[1, 3, -5, -2, 3, 0, -4, -3], [np.nan, 9, 0, 0, 2, 1, 0, 7]], f32)
out, winners = np.zeros((2, 2), f32), np.zeros((2, 2), np.uint32)
interpret(
    max_pool_block, 0, 2, planes, np.array([[0, 1, 4, 5], [2, 3, 6, 7]], np.uint32), out, winners
)
expect(out, [[3, -2], [np.nan, 7]])
expect(
    winners,
    [[1, 3], [0, 7]],
    hint="These are positions in the plane. Of equal pixels, the first wins.",
)

# %% [markdown]
# ## Int8 weights, for many rows
#
# The best kernel for lesson 15's `QuantizedLinear` depends on how many rows its input has. With one
# row or a few, as when a model generates a token, nearly all the time goes on fetching the weights.
# A given kernel handles that case as your `int8_block` did in lesson 18.
#
# With many rows, that kernel would convert every code to a float again for each row. It is better
# to dequantize a part of the weights once, into a small array that stays in the cache. We call that
# array a *slab*. An ordinary matrix product then uses the slab for all the rows of the input.
#
# A block computes `size` of the layer's outputs. The given lines cut out their rows of `codes` and
# `scales`, and make an empty `slab` of the same shape as those codes. You must slice `bias` and
# `out` yourself. In those two, each output is a *column*.
#
# As in lesson 15, each run of `group` codes in a row has one scale, and the last run may be
# shorter. With `group` = 3, the codes (1, 2, 3, 4, 5) and the scales (10, 100) give the weights
# (10, 20, 30, 400, 500).
#
# Fill the slab, and then compute this block's columns of `out`, with their bias. `slab.T` works in
# compiled code. For speed, let your innermost loop run over one group, since finding each element's
# group with `//` is slow.


# %% nbgrader={"grade": false, "grade_id": "int8_slab_block", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def int8_slab_block(
    block: int, size: int, x: Array, codes: Array, scales: View, group: int, bias: Array, out: Array
) -> None:
    """This block's columns of out (m, n), from x (m, k), codes (n, k), scales (n, groups), bias (1, n)."""
    codes, scales = portion(codes, block, size), portion(scales, block, size)
    slab = np.empty(codes.shape, f32)
    ### BEGIN SOLUTION
    for j in range(len(codes)):
        # Within a group the scale does not change, so the innermost loop is vectorized.
        for number in range(scales.shape[1]):
            source, target = portion(codes[j], number, group), portion(slab[j], number, group)
            for n in range(len(source)):
                target[n] = f32(source[n]) * scales[j, number]
    columns = slice(block * size, (block + 1) * size)
    multiply(x, slab.T, bias[:, columns], out[:, columns])
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "int8_slab_block-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
a, b, steps, bias = whole_numbers((3, 5), (5, 5), (5, 2), (1, 5))
c, expected = np.zeros((2, 3, 5), f32)
expected[:, 3:] = (a @ (b * np.repeat(steps, 3, axis=1)[:, :5]).T + bias)[:, 3:]
interpret(int8_slab_block, 1, 3, a, b.astype(np.int8), steps, 3, bias, c)
expect(
    c,
    expected,
    hint="Block 1, of size 3, fills only the last two columns. Each row's second group is short.",
)
forbid(int8_slab_block, *SHORTCUTS, hint="Use `multiply`.")

# %% [markdown]
# ## Attention without storing its weights
#
# (If you have restarted the notebook, run all the cells above this one first.)
#
# Attention compares every query with every key, so $T$ tokens need $T \times T$ attention weights.
# For 4,096 tokens, that is 67 MB for each head. We would like to compute a small tile of the
# weights, use it, and throw it away. The obstacle is softmax, which needs the maximum and the total
# of a *whole* row of scores before it can give any weight.
#
# The **online softmax** gets round this. It works with the scores that it has seen so far, and
# corrects its results when more arrive. For each query it keeps three things:
#
# - the *maximum* of the scores so far;
# - the *total* of $e^{\text{score} - \text{maximum}}$ over those scores;
# - the *sums*: a vector, made by multiplying each value vector so far by its
#   $e^{\text{score} - \text{maximum}}$, and adding up the results.
#
# Suppose that new scores raise the maximum from 1 to 3. Every earlier term was computed as
# $e^{\text{score} - 1}$, and should now be $e^{\text{score} - 3}$. So multiplying the total and the
# sums by one factor, $e^{1 - 3} = 0.135$, corrects all the earlier terms at once. In general the
# factor is $e^{\text{old maximum} - \text{new maximum}}$, which is 1 if the maximum has not
# changed.
#
# In the example below, each value vector has only one element, so there is only one sum. The first
# two scores, 0 and 1, give the terms $e^{-1} = 0.368$ and $e^0 = 1$. So the total starts as 1.368,
# and the sum as $0.368 \times 10 + 1 \times 20 = 23.68$.

# %% [markdown]
# ![The scores 0 and 1, with values 10 and 20, give a maximum of 1, a total of 1.368 and sums of 23.68. A new score of 3 raises the maximum, so the total and the sums are multiplied by 0.135, giving 0.185 and 3.20. Adding the new score's terms, 1 and 30, gives 1.185 and 33.20. Their ratio is 28.02.](diagrams/online_softmax.png)

# %% [markdown]
# At the end, the sums divided by the total are 28.02. That is exactly what you get by weighting the
# values (10, 20, 30) with softmax(0, 1, 3).
#
# Write `absorb`, which takes in some new scores for one query. When it returns:
#
# - `state` holds the new maximum, and the new total, which includes the new scores;
# - `sums` has been corrected, but the new values have *not* been added to it;
# - each score has been replaced by $e^{\text{score} - \text{new maximum}}$.
#
# The caller will add the new values, because it can do so for many queries in one matrix product.
# Use `largest` and `exp` as before. They also handle a score of $-\infty$, which marks a key that a
# mask hides.


# %% nbgrader={"grade": false, "grade_id": "absorb", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def absorb(scores: Array, state: Array, sums: Array) -> None:
    """Take in more scores. `state` is (maximum, total). All three arrays change in place."""
    ### BEGIN SOLUTION
    maximum, added = max(state[0], largest(scores)), f32(0)
    # Every earlier term used the old maximum, so one factor corrects them all.
    factor = exp(state[0] - maximum)
    for n in range(len(scores)):
        scores[n] = exp(scores[n] - maximum)
        added += scores[n]
    state[0], state[1] = maximum, state[1] * factor + added
    for n in range(len(sums)):
        sums[n] *= factor
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "absorb-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
scores, state, sums = (
    np.array([3, -np.inf], f32),
    np.array([1, 1.367879], f32),
    np.array([23.68, 1], f32),
)
interpret(absorb, scores, state, sums)
expect_close(state, [3, 1.185122], hint="This is `state`: the maximum and the total.")
expect_close(scores, [1, 0], hint="The scores should have become e^(score - maximum).")
expect_close(
    sums, [3.204740, 0.135335], hint="These are the sums, before the new values are added."
)
scores = np.array([2, 0], f32)
interpret(absorb, scores, state, sums)
expect_close(
    state, [3, 1.602789], hint="These scores were lower, so the maximum should not change."
)
require_one_pass(absorb, scores, state, sums, float32_only=False)

# %% [markdown]
# With `absorb`, attention needs only one tile of scores at a time. Computing it in tiles with an
# online softmax, and recomputing the tiles in the backward pass, is the algorithm called
# **FlashAttention**.

# %% [markdown]
# ![The full matrix of scores has a row for each query and a column for each key, but is never stored. One tile exists at a time. It covers this block's queries, starting at top, and KEYS keys, starting at left. The tile moves to the right, and each tile's weights times its keys' values are added to out.](diagrams/attention_tiles.png)

# %% [markdown]
# Write `attend_tile`. It computes attention for the few queries in `q`, which all belong to one
# head. It takes the keys `KEYS` at a time, so the last tile may be narrower. Row `i` of `kept` is
# query `i`'s state, and row `i` of `out` holds its sums. The given lines set each total and sum to
# 0, and each maximum to the lowest possible number. When you finish, `out` must hold the result of
# attention, and `kept` the final states.
#
# A tile's scores are the dot products of the queries with that tile's keys. Use `multiply` for
# every matrix product, and make the tile with `np.empty(shape, f32)`.
#
# The given `scale_and_hide(scores, scale, allowed, diagonal, top, left)` prepares a tile for
# `absorb`, in place. It multiplies the scores by `scale`, and sets them to $-\infty$ where a mask
# hides a key from a query. `left` is the index of the tile's first key. You only pass on the other
# arguments: `allowed` is the caller's mask, `top` is the index of the first query, and `diagonal`
# describes the causal mask, which therefore never has to be built.
#
# One case needs care. A total is normally at least 1, because the largest score contributes $e^0$.
# But if every key is hidden from a query, its total is 0, and its row of `out` must stay all zeros.

# %%
from tinytorch.core.attention import attend
from tinytorch.core.tensor import Tensor

# %%
#| export
from tinytorch._support.fast.attention import KEYS, QUERIES, scale_and_hide


# %% nbgrader={"grade": false, "grade_id": "attend_tile", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused
def attend_tile(
    q: Array,
    k: Array,
    v: Array,
    allowed: Array,
    scale: Any,
    diagonal: int,
    top: int,
    out: Array,
    kept: Array,
) -> None:
    """q (T, D), k (S, D), v (S, E) -> out (T, E). kept[i] is query i's state, for the backward pass."""
    for i in range(len(q)):
        out[i], kept[i, 0], kept[i, 1] = 0, LOWEST, 0
    ### BEGIN SOLUTION
    for left in range(0, len(k), KEYS):
        keys, values = k[left : left + KEYS], v[left : left + KEYS]
        scores = np.empty((len(q), len(keys)), f32)
        multiply(q, keys.T, ZERO, scores)
        scale_and_hide(scores, scale, allowed, diagonal, top, left)
        for i in range(len(q)):
            absorb(scores[i], kept[i], out[i])
        # The scores are now exponentials, and `out` has been corrected to match them.
        multiply(scores, values, out, out)
    for i in range(len(q)):
        # A total is 0 or at least 1, so the max only prevents a division of 0 by 0.
        reciprocal = f32(1) / max(kept[i, 1], f32(1))
        for n in range(out.shape[1]):
            out[i, n] *= reciprocal
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "attend_tile-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
q, k, v = whole_numbers((3, 2), (KEYS + 5, 2), (KEYS + 5, 4))
allowed = np.arange(len(k)) % 3 < np.array([[3], [1], [0]])  # every key, a third of them, and none
out, kept = np.empty((3, 4), f32), np.empty((3, 2), f32)
calls = interpret(attend_tile, q, k, v, allowed, f32(0.5), len(k), 0, out, kept)
inputs = Tensor(q), Tensor(k), Tensor(v), Tensor(allowed, dtype=bool)
expected = attend(*inputs, scale=0.5).numpy()
expect_close(
    out[:2],
    expected[:2],
    hint="Add each tile's product to what `out` holds, and divide by the totals once, at the end.",
    atol=1e-5,
)
expect_close(out[2], expected[2], hint="Query 2 sees no key, so its total is 0.", atol=1e-5)
expect(calls["absorb"], 6, hint="This is how often you called absorb, for 3 queries and 2 tiles.")
forbid(attend_tile, *SHORTCUTS, hint="Use `multiply`.")


# %%
#| export
@fused
def attention_block(
    block: int,
    q: View,
    k: View,
    v: View,
    allowed: View,
    scale: Any,
    diagonal: int,
    out: Array,
    kept: Array,
) -> None:
    """Run `attend_tile` on a few queries of one head. The arrays have shapes (B, heads, ...)."""
    head, tile = divmod(block, -(-q.shape[2] // QUERIES))
    b, h = divmod(head, q.shape[1])
    top = tile * QUERIES
    end = top + QUERIES
    seen = max(end + diagonal, 0)  # later keys are hidden from all these queries, and cost nothing
    inputs = q[b, h, top:end], k[b, h, :seen], v[b, h, :seen], allowed[b, h]
    attend_tile(*inputs, scale, diagonal, top, out[b, h, top:end], kept[b, h, top:end])


# %% [markdown]
# ## Switching the backend on
#
# How do the library's layers come to use these kernels? They do not have to change. Every op goes
# through the dispatcher, and as you saw in lesson 14, a hook can step in there. A hook's method
# `around` is called in place of each op, and it calls `proceed(op, inputs, attrs)` to have an op
# run. It is free to pass a different op from the one that it was given.
#
# The given dict `FAST` maps an op's name, `op.name`, to an entry with two parts:
#
# - `entry.op` is the same op with the fast kernel inside it. It may have its own backward kernel
#   too, since the fast kernels save different things for the backward pass.
# - `entry.suits(inputs, attrs)` says whether the fast kernel can handle this call. The kernels take
#   only float32, and some have other limits.
#
# Write the hook. It runs the fast op if there is one that suits, and otherwise the original op. In
# both cases it returns what `proceed` returns, so that other hooks, such as your profiler, still
# see the call.

# %%
#| export
from collections.abc import Iterator
from contextlib import contextmanager

from tinytorch._support.base.hooks import Hook, Inputs, Proceed, Results
from tinytorch._support.fast.backend import FAST
from tinytorch._support.fast.launching import one_thread_pool, thread_count


# %% nbgrader={"grade": false, "grade_id": "Accelerator", "locked": false, "schema_version": 3, "solution": true}
#| export
class Accelerator(Hook):
    """A hook that runs each op on its fast kernel, if it has one that suits the inputs."""

    outermost = True  # so that the other hooks see what really runs

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        """Called in place of each op, so that a fast kernel can compute it."""
        ### BEGIN SOLUTION
        entry = FAST.get(op.name)
        # Falling back to the original op means that the backend need not cover every case.
        return proceed(entry.op if entry and entry.suits(inputs, attrs) else op, inputs, attrs)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Accelerator-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
def chosen(op: Op, dtype: Any, size: int = 3) -> Any:
    return Accelerator().around(op, (np.ones(size, dtype),), {}, lambda op, inputs, attrs: (op,))[0]


assert chosen(GELU_TANH, f32) is FAST["gelu_tanh"].op, "For float32, pass `proceed` the fast op."
assert chosen(GELU_TANH, np.float64) is GELU_TANH, (
    "No fast kernel suits float64: pass the original op."
)
assert chosen(GELU_TANH, f32, size=0) is GELU_TANH, (
    "No fast kernel takes an empty array: ask `.suits`."
)
expect(chosen(Op("cube_root", np.cbrt), f32).name, "cube_root")


# %%
#| export
@contextmanager
def accelerate(threads: int | None = None) -> Iterator[None]:
    """Inside this block, float32 ops run on compiled kernels: by default, one thread for each core."""
    with one_thread_pool(thread_count(threads)), Accelerator():
        yield


# %% [markdown]
# ## Use it
#
# Here are a GPT and a convolutional network, built from your ordinary layers. Each is trained twice
# from the same seed: once on NumPy, and once inside `accelerate()`. The network's first convolution
# runs on your `convolve_band`, and its second on Winograd's method.
#
# The first run has to compile the kernels, which can take a minute or more. The kernels in
# `tinytorch/` are then saved on disk for next time.

# %%
from tinytorch import nn
from tinytorch._support.datasets import split_digits
from tinytorch.core.optimizers import Adam
from tinytorch.core.tensor import manual_seed, no_grad
from tinytorch.models.transformer import GPT
from tinytorch.profiling.profiler import OpMetrics

tokens = Tensor(np.resize(rng.integers(65, size=211), (12, 65)), dtype=np.int64)
(digits, labels), _ = split_digits()
pictures = Tensor(digits[:64, None].repeat(3, axis=2).repeat(3, axis=3))  # enlarged to 24 × 24


def new_gpt() -> tuple[Any, Tensor, Tensor]:
    return (
        nn.Sequential(GPT(65, 128, 4, 4), nn.Flatten(0, 1)),
        tokens[:, :-1],
        tokens[:, 1:].flatten(),
    )


def new_cnn() -> tuple[Any, Tensor, Tensor]:
    stages = [
        (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for a, b in [(1, 32), (32, 64)]
    ]
    model = nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(64 * 36, 10))
    return model, pictures, Tensor(labels[:64], dtype=np.int64)


def train(new_model: Any, steps: int = 12) -> tuple[float, OpMetrics]:
    manual_seed(0)
    model, inputs, targets = new_model()
    optimizer = Adam(model.parameters())
    with OpMetrics() as metrics:
        for step in range(steps + 1):
            if step == 1:
                metrics.reset()  # leave out the compiling
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
    return loss.item(), metrics


runs = {}
for name, new_model in {"GPT": new_gpt, "CNN": new_cnn}.items():
    slow_loss, slow = train(new_model)
    with accelerate():
        fast_loss, fast = train(new_model)
    runs[name] = slow, fast
    print(
        f"{name}: loss {slow_loss:.4f} and {fast_loss:.4f}, {slow.total_ms / fast.total_ms:.1f} times as fast"
    )

# %% [markdown]
# The two losses of each model should agree, apart from rounding, and the accelerated run should be
# faster. If it is not, other programs are probably competing for your cores. Close them, or try
# `accelerate(threads=1)`.
#
# ## Optimise: where does the time go now?
#
# Before you run the next cell, predict which ops gained the most, and which take the most time now.
# In the table, `[fast]` marks the ops that ran on the new backend.

# %%
import matplotlib.pyplot as plt

figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for axes, (name, (slow, fast)) in zip(panels, runs.items()):
    kinds: dict[str, list[float]] = {}
    for column, metrics in enumerate((slow, fast)):
        for label, ms in metrics.ops.items():
            kind = label.removesuffix(" [fast]").removesuffix("_backward")
            kind = "relu" if kind in ("not_equal", "keep_where") else kind  # its backward ops
            kinds.setdefault(kind, [0, 0])[column] += ms / 12
    shown = sorted(kinds, key=lambda kind: -kinds[kind][0])[:6]
    for column, label in enumerate(("NumPy", "accelerated")):
        axes.barh(np.arange(6) + 0.4 * column, [kinds[k][column] for k in shown], 0.4, label=label)
    axes.set(title=name, xlabel="ms in a step, forward and backward", yticks=np.arange(6) + 0.2)
    axes.set(yticklabels=shown, ylim=(5.8, -0.4))
panels[0].legend()
plt.show()
print(runs["GPT"][1].table(top=8))

# %% [markdown]
# The linear layers usually gain the least, because BLAS was already good at matrix products. The
# ops that made many passes over memory gain the most. So products should now take a larger part of
# the step than before. That is the goal, since fusion cannot remove any of a product's arithmetic.

# %% [markdown]
# **Written question.** From your table for the accelerated GPT, find the fraction of the time that
# goes to the linear layers, forward and backward together. Suppose that more fusion made everything
# else take no time at all. How many times faster would the step be than it is now? Name one change
# that could take you beyond that limit, and say what it would cost.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-what-fusion-has-left", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The fraction depends on the machine. If it is 0.6, then by Amdahl's law the step could become at
# most 1 / 0.6 = 1.7 times as fast. To gain more, the products themselves must take less time. They
# already run close to the processor's limit, so that takes less arithmetic or more hardware. For
# example, structured pruning makes the matrices smaller, at the price of some accuracy and of
# fine-tuning.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: gives the student's own fraction $f$ for the linear layers, and a limit of $1/f$, not
#   $1/(1 - f)$.
# - 1 point: names a change that speeds up the products themselves (smaller matrices, a narrower
#   dtype, more cores, a GPU), and a cost of it.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Last, measure the memory that attention needs. Both axes of the next plot are logarithmic, so a
# line with slope 1 means that memory grows in proportion to the number of tokens, and slope 2 means
# that it grows with the square. Predict the slope of each line. (A fixed cost, such as the memory
# for one tile, makes a line flatter on the left.)


# %%
@no_grad()
def attention_mb(length: int) -> float:
    x = Tensor(rng.normal(size=(1, 2, length, 64)))
    return trace_memory(lambda: attend(x, x, x, is_causal=True))[0]


lengths = [256, 512, 1024, 2048, 4096]
figure, axes = plt.subplots(figsize=(5.5, 3.2), layout="constrained")
axes.loglog(lengths, [attention_mb(n) for n in lengths], "o-", label="NumPy")
with accelerate():
    attention_mb(8)  # or the compiler's own memory might be counted
    axes.loglog(lengths, [attention_mb(n) for n in lengths], "o-", label="online softmax")
axes.set_xticks(lengths, map(str, lengths))
axes.set(xlabel="tokens", ylabel="peak MB")
axes.minorticks_off()
axes.legend()
plt.show()

# %% [markdown]
# With the online softmax, attention needs little more memory than its own output, so the slope is
# close to 1. It still computes the scores, though, so its *time* still grows with the square of the
# number of tokens.
#
# ## In PyTorch
#
# PyTorch's dispatcher has a table like `FAST`, in which it finds a kernel for each op and device.
# Its CPU kernels are written in C++, and compiled before you install them. Its thread pool usually
# comes from a library called OpenMP, whose threads spin as ours do, and `torch.set_num_threads`
# sets its size. Its products and convolutions come from libraries such as Intel's MKL and oneDNN.
#
# `torch.nn.functional.scaled_dot_product_attention` uses FlashAttention when it can, and
# `torch.optim.Adam(..., fused=True)` is Adam in one pass. These are the same techniques as yours,
# which is why your backend can keep up.
#
# ## What to remember
#
# - Apart from matrix products, most ops spend their time moving data. Fusing their steps into one
#   loop removes the temporary arrays.
# - When an op needs several loops, do all of them on one row, band or slab while it is in the
#   cache.
# - Recomputation saves a few numbers in the forward pass, and rebuilds the rest in the backward
#   pass.
# - The online softmax rescales its sums whenever the maximum rises. With it, FlashAttention gives
#   exact results in memory that grows only in proportion to the number of tokens.
# - Use one thread pool, with no more threads than there are free cores.
# - One hook on the dispatcher moves every model to a new backend.

# %% [markdown]
# ## To think over
#
# **1.** A linear layer writes its output, and GELU then reads it back. How could you fuse the two
# ops? What would the backward pass need to have saved?
#
# <details><summary>Answer</summary>
#
# Apply GELU to each tile of the product as soon as the tile is finished, while it is still in
# registers or in the cache. A step added to the end of a product like this is called an *epilogue*.
#
# GELU's backward pass needs GELU's input, and recomputing that would cost a whole matrix product.
# So in training the fused kernel writes both the input and the output of GELU, and saves only one
# read. In inference it writes only the output, and saves a write too.
#
# </details>
#
# **2.** The backward kernel of attention computes every score a second time. When is that faster
# than saving the attention weights and reading them back? Take heads of 64 features.
#
# <details><summary>Answer</summary>
#
# Recomputing a score takes $2 \times 64 = 128$ FLOPs, and an exponential. Saving its weight moves
# at least 8 bytes: 4 written and 4 read. So recomputation is faster on a machine that does more
# than about 16 FLOPs in the time that it takes to move one byte. A large GPU does over a hundred.
#
# A small CPU may do fewer than 16, and then the main gain is space. With 4,096 tokens and 12 heads,
# the weights of one layer would take 805 MB.
#
# </details>
#
# **3.** Two students each train a model with `accelerate()`, on the same two-core machine. What
# goes wrong, and what should they pass for `threads`?
#
# <details><summary>Answer</summary>
#
# Four threads compete for two cores, which is oversubscription. A launch cannot finish until every
# thread has finished its blocks. So whenever the operating system pauses one thread, its partner
# spins and wastes the other core. Both programs can end up slower than they would be on one thread.
# Each student should use `accelerate(threads=1)`.
#
# </details>
#
# To read: Milakov and Gimelshein, *Online Normalizer Calculation for Softmax* (2018); and Dao, Fu,
# Ermon, Rudra and Ré, *FlashAttention: Fast and Memory-Efficient Exact Attention with IO-Awareness*
# (2022).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 21`.)

# %%
import tito

tito.test()
