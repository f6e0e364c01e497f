# %% [markdown]
# # 09 · Convolutions
#
# A colour photograph of 224 × 224 pixels is 150,528 numbers. A linear layer with that many inputs
# and outputs would have 22 billion weights. It would also have to learn what an edge looks like
# 50,000 times, once for each position. Can a layer learn a pattern once, and then look for it
# everywhere?
#
# By the end of this lesson you will be able to:
#
# - write a convolution as plain loops, and then as one fast matrix product;
# - compute its gradient, and use the same code to enlarge images;
# - shrink images with pooling, and keep their scale steady with batch normalization;
# - build a network for images, and look at the patterns that it learns.
#
# This lesson is meant for two sittings, of about three hours each. Part 1 builds the convolution
# layer. Part 2 adds pooling and normalization, and trains a network.

# %%
#| export
import numpy as np

from tinytorch._support.nn.windows import Pair, Size, Window, takes_images
from tinytorch.core.tensor import Array, Shape, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, matrix_products, python_steps
from tinytorch._support.datasets import load_photograph
from tinytorch._support.notebook.pictures import draw_images, draw_photographs

# %% [markdown]
# ## Part 1: convolution
#
# ### A filter that slides
#
# A **filter** is a small grid of weights. Lay it over a patch of the image, which we call a
# *window*. Multiply each pixel by the weight on top of it, and add up the products. That gives one
# number of the output. Then slide the filter along, and do the same at every position. This is
# **convolution**.

# %% [markdown]
# ![A 2 by 2 filter with the weights 1, 0, 0 and 2 lies on the top left window of a 3 by 3 image of the numbers 1 to 9, and gives 1 times 1 plus 5 times 2, which is 11. Moved one pixel right, it gives 14. The whole output is 11, 14, 20 and 23.](diagrams/sliding.png)

# %% [markdown]
# You will meet two other names. A filter is often called a *kernel*, which is unrelated to the
# kernel of an op in lesson 01. And mathematicians call this operation **cross-correlation**. In
# their convolution, the filter's rows and columns are reversed first, which makes no difference
# when the weights are learned.
#
# A batch of images has the shape (N, C, H, W), as in lesson 08. Each image has C **channels**, such
# as red, green and blue. A filter has one grid of weights for each channel, kh high and kw wide,
# and adds up the products from all of them. A layer has O filters, so its weight has the shape
# (O, C, kh, kw). Each filter produces one channel of the output, which is called a **feature map**.
#
# Three settings control which pixels each window covers:
#
# | setting | meaning | what it is for |
# |---|---|---|
# | **padding** $p$ | first add $p$ rows or columns of zeros on each side | keeping the image's size |
# | **stride of a convolution** $s$ | move the window $s$ pixels at a time | shrinking the image |
# | **dilation** $d$ | the window's pixels are $d$ apart | seeing further with no more weights |

# %% [markdown]
# ![Three ways to move a 2 by 2 window. With padding 1, it starts on a border of zeros. With stride 2, the second window is two pixels to the right of the first. With dilation 2, one window reads four pixels that are two apart.](diagrams/settings.png)

# %% [markdown]
# (This stride counts pixels. It is not the stride of lesson 01, which counted steps through
# memory.)
#
# For row $r$ of the output, the window starts at row $r \cdot s$ of the padded image. So row $i$ of
# the filter lies on row $r \cdot s + i \cdot d$. For example, with $s = 2$ and $d = 1$, output row
# 3 uses the image's rows 6, 7 and so on. Columns work in the same way.
#
# A filter with $k$ rows stretches over $d(k - 1) + 1$ rows of the image, which we call its *span*.
# The dilated window in the picture has a span of 3. An image with $H$ rows gives
# $\lfloor (H + 2p - \text{span}) / s \rfloor + 1$ rows of output, where $\lfloor\ \rfloor$ means
# rounding down. In the lesson's first picture, that is (3 + 0 − 2) / 1 + 1 = 2.
#
# The given class `Window` holds `kernel` (the filter's size), `stride`, `padding` and `dilation`.
# Each is a pair: `window.stride[0]` is for the rows, and `window.stride[1]` for the columns.
# `window.output_size(x.shape)` applies the formula, and gives the output's height and width, (OH,
# OW).


# %%
#| export
def pad(x: Array, window: Window, fill: float = 0) -> Array:
    """The images with the window's padding around them."""
    if window.padding == (0, 0):
        return x
    return np.pad(x, [(0, 0), (0, 0), *[(p, p) for p in window.padding]], constant_values=fill)


def unpad(padded: Array, window: Window) -> Array:
    """The images with the window's padding cut off again."""
    (top, left), (height, width) = window.padding, padded.shape[2:]
    return np.ascontiguousarray(padded[:, :, top : height - top, left : width - left])


# %% [markdown]
# Write convolution in the plainest way that you can, with a loop for each index. The given lines
# make `padded`, the images with their padding, and `out`, which you fill in. Speed does not matter
# here. This version is so simple that you can trust it, and we will test the fast version against
# it.


# %% nbgrader={"grade": false, "grade_id": "conv2d_loops", "locked": false, "schema_version": 3, "solution": true}
#| export
def conv2d_loops(x: Array, weight: Array, window: Window) -> Array:
    """(N, C, H, W) with a weight (O, C, kh, kw) -> (N, O, OH, OW)."""
    padded = pad(x, window)
    out = np.zeros((len(x), len(weight), *window.output_size(x.shape)), x.dtype)
    ### BEGIN SOLUTION
    for n, o, row, column in np.ndindex(out.shape):
        # One output is a sum over all of filter o's weights, in every channel.
        for c, i, j in np.ndindex(weight.shape[1:]):
            down = row * window.stride[0] + i * window.dilation[0]
            across = column * window.stride[1] + j * window.dilation[1]
            out[n, o, row, column] += weight[o, c, i, j] * padded[n, c, down, across]
    ### END SOLUTION
    return out


# %% nbgrader={"grade": true, "grade_id": "conv2d_loops-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
image, two_by_two = np.arange(1.0, 10).reshape(1, 1, 3, 3), np.array([[[[1.0, 0], [0, 2]]]])
expect(conv2d_loops(image, two_by_two, Window((2, 2)))[0, 0], [[11, 14], [20, 23]])
spread_out = Window((2, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2))
expect(conv2d_loops(image, two_by_two, spread_out)[0, 0], [[6], [22]], hint=f"This is {spread_out}")

# %% [markdown]
# Here are two filters chosen by hand, applied to a photograph of Grace Hopper. Each subtracts one
# side of its window from the other. So it gives 0 where both sides are equally bright, and a result
# far from 0 at an edge. Positive results are drawn in red, and negative ones in blue.

# %%
photograph = load_photograph()
left_to_right = np.array([[-1, 0, 1]] * 3, np.float32)
edge_filters = np.stack([left_to_right, left_to_right.T])[:, None]
edges = conv2d_loops(photograph[None, None], edge_filters, Window((3, 3)))[0]
draw_photographs(photograph, {"right minus left": edges[0], "below minus above": edges[1]})

# %% [markdown]
# Nine weights find every vertical edge, wherever it is. Using the same weights at every position is
# called **weight sharing**. Because of it, if you shift the image, the feature map shifts in the
# same way. That property is **translation equivariance**. It builds in an assumption about the
# data: that a pattern means the same thing anywhere in a picture. An assumption that is built into
# a model's design is called an **inductive bias**.

# %% [markdown]
# **Written question.** In a new cell, apply the two filters to `photograph + 1`, a brighter copy,
# and subtract their results for `photograph` itself. Then do the same with padding,
# `Window((3, 3), padding=(1, 1))`. Report the largest difference in each case, and where in the
# picture it is. Explain both results from the filters' weights.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-brighter-photograph", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Without padding the difference is 0 everywhere, apart from rounding. Adding 1 to every pixel adds
# the sum of a filter's weights to each output, and these weights add up to 0. With padding the
# largest difference is 3, and only the outputs along the border change. The padding stays at 0 when
# the photograph gets brighter. So at the border one side of the filter, three weights of 1 or
# of -1, lies on pixels that have not changed, and the filter reports an edge that is not in the
# photograph.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports no difference without padding, because each filter's weights add up to 0.
# - 1 point: reports a difference of 3 at the border with padding, because the padding's zeros do
#   not get brighter.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Python loops are far too slow to train on thousands of images.
#
# ### From loops to one matrix product
#
# Each output is the dot product of a filter with a window. So let us copy every window into a
# column of one matrix, and flatten every filter into a row of another. Then a single matrix product
# computes all the dot products. The copying step is called **im2col**, for "image to columns".

# %% [markdown]
# ![The four windows of the 3 by 3 image become the four columns of a matrix. The first window, 1 2 4 5, is the first column. The filter, flattened to the row 1 0 0 2, times that matrix gives 11, 14, 20 and 23.](diagrams/im2col.png)

# %% [markdown]
# Copying one window at a time would still be a slow loop. So look at the matrix by *rows* instead.
# Its last row is 5, 6, 8, 9: the bottom right pixel of each of the four windows. Those four pixels
# are simply the slice `image[1:3, 1:3]`.

# %% [markdown]
# ![Each of a 2 by 2 filter's four weights meets one slice of the image. Weight (0, 0) meets 1 2 4 5, weight (0, 1) meets 2 3 5 6, weight (1, 0) meets 4 5 7 8, and weight (1, 1) meets 5 6 8 9. Each slice is one row of the matrix.](diagrams/slices.png)

# %% [markdown]
# In general, the pixels that meet the filter's weight $(i, j)$ form one slice of the padded images.
# That slice has OH rows: row $i \cdot d$, then row $i \cdot d + s$, and so on in steps of $s$. Its
# OW columns follow the same rule with $j$. So a 3 × 3 filter needs only nine copies, however many
# images there are, and however large.
#
# We store the matrix as an array with six dimensions. The first three, (C, kh, kw), say which row
# of the matrix we mean. The last three, (N, OH, OW), say which column. Fill in `columns`, whose OH
# and OW are called `down` and `across`. Notice that C comes before N in `columns`, but after it in
# `padded`. `swapaxes(0, 1)` exchanges an array's first two dimensions.


# %% nbgrader={"grade": false, "grade_id": "im2col", "locked": false, "schema_version": 3, "solution": true}
#| export
def im2col(x: Array, window: Window, fill: float = 0) -> Array:
    """(N, C, H, W) -> (C, kh, kw, N, OH, OW). `fill` is the value to pad with."""
    padded, (down, across) = pad(x, window, fill), window.output_size(x.shape)
    columns = np.empty((x.shape[1], *window.kernel, len(x), down, across), x.dtype)
    ### BEGIN SOLUTION
    for i, j in np.ndindex(window.kernel):
        # The pixels that weight (i, j) meets, in every window at once.
        top, left = i * window.dilation[0], j * window.dilation[1]
        under = padded[:, :, top :: window.stride[0], left :: window.stride[1]]
        # That slice runs to the image's edge, so it may be longer than the output.
        columns[:, i, j] = under[:, :, :down, :across].swapaxes(0, 1)
    ### END SOLUTION
    return columns


# %% nbgrader={"grade": true, "grade_id": "im2col-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
image = np.arange(1.0, 10).reshape(1, 1, 3, 3)
matrix = im2col(image, Window((2, 2))).reshape(4, 4)
expect(matrix, [[1, 2, 4, 5], [2, 3, 5, 6], [4, 5, 7, 8], [5, 6, 8, 9]])
spread_out = Window((2, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2))
expect(im2col(image, spread_out).reshape(4, 2), [[0, 4], [0, 6], [1, 7], [3, 9]], f"{spread_out}")
several = np.arange(6.0).reshape(2, 3, 1, 1)
expect(
    im2col(several, Window((1, 1))).reshape(3, 2),
    [[0, 3], [1, 4], [2, 5]],
    "In the columns, C comes before N.",
)
steps = python_steps(im2col, np.zeros((30, 30, 30, 30), np.float32), Window((2, 2)))
assert steps < 100, "Loop over the filter's rows and columns, and over nothing else."

# %% [markdown]
# Before you multiply, there is one more setting. A **grouped convolution** divides the input
# channels into G equal groups, and the filters too. Each filter sees only its own group of
# channels. For example, with 4 channels, 6 filters and G = 2, filters 0 to 2 see channels 0 and 1,
# and filters 3 to 5 see channels 2 and 3. The weight then has the shape (O, C/G, kh, kw), and the
# work is G times less. An ordinary convolution has G = 1.
#
# Each group needs a matrix product of its own. One `@` does them all, if the group is a batch
# dimension. Let K = (C/G) · kh · kw be the number of weights in one filter, and L = N · OH · OW the
# number of windows:
#
# $$\underbrace{(G,\ O/G,\ K)}_{\text{weight}} \;@\; \underbrace{(G,\ K,\ L)}_{\text{columns}} \;\to\; (G,\ O/G,\ L)$$
#
# Both inputs are plain reshapes, of the weight and of im2col's result. Use `@` only once. The given
# `as_images(product, shape)` then rearranges the product into images. If there is a bias, it has
# shape (O,): add each of its numbers to every pixel of that output channel. Return the images, and
# also the columns in the shape (G, K, L), because the backward pass will need them.

# %%
#| export
import math
from collections.abc import Sequence
from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.nn import convolution, pooling, windows
from tinytorch.core.autograd import fused_gradient_of
from tinytorch.core.layers import Layer

# %%
from tinytorch.core.autograd import numerical_gradient


# %%
#| export
def by_group(images: Array, groups: int) -> Array:
    """Images as a matrix for each group of channels: (N, O, H, W) -> (G, O/G, N·H·W)."""
    rows = np.ascontiguousarray(images.swapaxes(0, 1))
    return rows.reshape(groups, len(rows) // groups, -1)


def as_images(rows: Array, shape: Shape) -> Array:
    """The opposite of `by_group`: (G, O/G, N·H·W) -> `shape`, which is (N, O, H, W)."""
    return np.ascontiguousarray(rows.reshape(shape[1], shape[0], *shape[2:]).swapaxes(0, 1))


# %% nbgrader={"grade": false, "grade_id": "conv2d", "locked": false, "schema_version": 3, "solution": true}
#| export
def conv2d_forward(
    x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int
) -> tuple[Array, Array]:
    """The output (N, O, OH, OW), and the columns (G, K, L), which the gradient will need."""
    shape = (len(x), len(weight), *window.output_size(x.shape))
    ### BEGIN SOLUTION
    # A group's filters are next to each other, and so are its channels, so reshaping separates them.
    filters = weight.reshape(groups, len(weight) // groups, -1)  # (G, O/G, K)
    columns = im2col(x, window).reshape(groups, filters.shape[2], -1)  # (G, K, L)
    out = as_images(filters @ columns, shape)
    if bias is not None:
        out += bias[:, None, None]
    return out, columns
    ### END SOLUTION


CONV2D = given.CONV2D.with_kernel(conv2d_forward)

# %% nbgrader={"grade": true, "grade_id": "conv2d-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
rng, window = np.random.default_rng(0), Window((2, 3), stride=(2, 1), padding=(1, 1))
x, w = rng.normal(size=(2, 4, 5, 4)), rng.normal(size=(6, 2, 2, 3))
out, columns = conv2d_forward(x, w, window=window, groups=2)
expect(columns.shape, (2, 12, 24), hint="This is the shape of the columns, (G, K, L).")
expect_close(out[:, :3], conv2d_loops(x[:, :2], w[:3], window), hint="This is the first group.")
expect_close(out[:, 3:], conv2d_loops(x[:, 2:], w[3:], window), hint="This is the second group.")
with_bias, _ = conv2d_forward(x, w, np.arange(6.0), window=window, groups=2)
expect_close((with_bias - out)[1, :, 2, 3], np.arange(6), hint="This is what the bias added.")
products = matrix_products(lambda w: conv2d_forward(x, w, window=window, groups=2), w)
expect(len(products), 1, hint="This is how many times you used @. Once should do it all.")

# %% [markdown]
# ### The gradient
#
# Convolution is now two steps: a copy, and a matrix product. You know the gradient of a product
# from lesson 05, so only the copy is new.
#
# Windows overlap, so im2col copies one pixel to several places in the matrix. That pixel's gradient
# is the *sum* of the gradients at all those places. The function that adds them up is called
# **col2im**. It visits the same slices as im2col. But where im2col reads from a slice of the padded
# images, col2im adds into it.
#
# So col2im does not undo im2col. If you give it a matrix of ones, each pixel ends up with the
# number of windows that cover it. For our 3 × 3 image, that is 1 in the corners, 2 along the sides,
# and 4 in the middle.


# %% nbgrader={"grade": false, "grade_id": "col2im", "locked": false, "schema_version": 3, "solution": true}
#| export
def col2im(columns: Array, shape: Shape, window: Window) -> Array:
    """(C, kh, kw, N, OH, OW) -> `shape`, which is (N, C, H, W)."""
    padded, (down, across) = pad(np.zeros(shape, columns.dtype), window), columns.shape[4:]
    ### BEGIN SOLUTION
    for i, j in np.ndindex(window.kernel):
        top, left = i * window.dilation[0], j * window.dilation[1]
        under = padded[:, :, top :: window.stride[0], left :: window.stride[1]]
        # A slice is a view, so this adds into `padded`. Where windows overlap, their gradients add up.
        under[:, :, :down, :across] += columns[:, i, j].swapaxes(0, 1)
    ### END SOLUTION
    return unpad(padded, window)


# %% nbgrader={"grade": true, "grade_id": "col2im-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
covered = col2im(np.ones((1, 2, 2, 1, 2, 2)), (1, 1, 3, 3), Window((2, 2)))
expect(
    covered[0, 0], [[1, 2, 1], [2, 4, 2], [1, 2, 1]], "Where windows overlap, their values add up."
)
spread_out = Window((2, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2))
returned = col2im(np.arange(1.0, 9).reshape(1, 2, 2, 1, 2, 1), (1, 1, 3, 3), spread_out)
expect(returned[0, 0], [[5, 0, 7], [2, 0, 4], [6, 0, 8]], hint=f"This is {spread_out}")
several = col2im(np.arange(6.0).reshape(3, 1, 1, 2, 1, 1), (2, 3, 1, 1), Window((1, 1)))
expect(several.reshape(2, 3), [[0, 2, 4], [1, 3, 5]], hint="In the columns, C comes before N.")

# %% [markdown]
# Now for the whole backward pass. The forward pass computed $FX$, where $F$ is the weight, reshaped
# to (G, O/G, K), and $X$ is the columns, (G, K, L). Let $D$ be the upstream gradient in the shape
# of that product, (G, O/G, L). The given `by_group(grad, groups)` makes it.
#
# By lesson 05's rule for a product, the gradient for $F$ is $D X^\top$, and the gradient for $X$ is
# $F^\top D$. On an array, `.mT` transposes the last two dimensions. What remains is to undo the
# forward pass's reshaping and copying, so that each gradient has the shape of its input. The given
# `six_dimensions` is the shape that col2im takes.
#
# Each number of the bias was added to every pixel of one channel, in every image, so its gradient
# is a sum.
#
# `needs` holds a bool for each input, in the order `x`, `weight`, `bias`. If `bias` is `None`,
# there is no `needs[2]`. Compute only the gradients that are needed, and leave the others as
# `None`. This saves real time: a network's first layer needs no gradient for its images, and that
# is the most expensive of the three.


# %% nbgrader={"grade": false, "grade_id": "conv2d_backward", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused_gradient_of(CONV2D)
def conv2d_backward(
    grad: Array,
    columns: Array,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    needs: Sequence[bool],
    window: Window,
    groups: int,
) -> tuple[Array | None, ...]:
    """The gradients for `x`, `weight` and `bias`. With no bias, `needs` has only two entries."""
    grad_x = grad_weight = grad_bias = None
    six_dimensions = (x.shape[1], *window.kernel, len(x), *grad.shape[2:])
    ### BEGIN SOLUTION
    rows = by_group(grad, groups)  # D
    if needs[0]:
        # The gradient for the columns, which col2im sends back to the pixels that they came from.
        filters = weight.reshape(*rows.shape[:2], -1)
        grad_x = col2im((filters.mT @ rows).reshape(six_dimensions), x.shape, window)
    if needs[1]:
        grad_weight = (rows @ columns.mT).reshape(weight.shape)
    if bias is not None and needs[2]:
        grad_bias = rows.sum(axis=2).reshape(-1)  # over every window of every image
    ### END SOLUTION
    return grad_x, grad_weight, grad_bias


# %% nbgrader={"grade": true, "grade_id": "conv2d_backward-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
rng, how = np.random.default_rng(0), {"window": Window((2, 3), (2, 1), (1, 0)), "groups": 2}
x, w, b = rng.normal(size=(2, 4, 3, 4)), rng.normal(size=(6, 2, 2, 3)), rng.normal(size=6)
out, columns = conv2d_forward(x, w, b, **how)  # type: ignore[arg-type]
upstream = rng.normal(size=out.shape)
input_grads = conv2d_backward(upstream, columns, x, w, b, needs=[True] * 3, **how)
for at, name in enumerate(["x", "weight", "bias"]):

    def loss(nudged: Array, at: int = at) -> float:
        inputs = [nudged if n == at else each for n, each in enumerate([x, w, b])]
        return float((conv2d_forward(*inputs, **how)[0] * upstream).sum())  # type: ignore[arg-type]

    expect_close(
        input_grads[at], numerical_gradient(loss, [x, w, b][at]), f"The gradient for {name}."
    )

# %% [markdown]
# ### Transposed convolution
#
# A convolution with a stride makes images smaller. A network that *produces* pictures needs a layer
# that makes them larger. You have already written one: the gradient for `x` takes an array of the
# small size, and returns one of the large size. Used as a layer, that computation is called
# **transposed convolution**.
#
# You can picture it as stamping. Each input pixel stamps a copy of the filter onto the output,
# multiplied by that pixel's value. With a stride of 2, the stamps are two pixels apart. Where they
# overlap, they are added.

# %% [markdown]
# ![The input pixels 1 and 10 each stamp the filter 1 2 3, two pixels apart. The stamps 1 2 3 and 10 20 30 overlap in one pixel, and add up to 1, 2, 13, 20, 30.](diagrams/stamps.png)

# %% [markdown]
# So this layer's input takes the place of the upstream gradient in a convolution's backward pass.
# That convolution would go from our O output channels to our C input channels, so the weight has
# the shape (C, O/G, kh, kw), with C first. A bias is added to the output as before.
#
# The output's size is not always clear from the input's. With the filter and stride in the picture,
# a convolution shrinks both 5 pixels and 6 pixels to 2. The layer has a setting, `output_padding`,
# to choose between them. Your function does not have to choose: `size` is the output's height and
# width, and the given line makes the whole `shape` from it.


# %% nbgrader={"grade": false, "grade_id": "conv_transpose2d", "locked": false, "schema_version": 3, "solution": true}
#| export
def conv_transpose2d_forward(
    x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int, size: Pair
) -> Array:
    """(N, C, H, W) with a weight (C, O/G, kh, kw) -> (N, O, *size)."""
    shape = (len(x), weight.shape[1] * groups, *size)
    ### BEGIN SOLUTION
    # The gradient for x in conv2d_backward, with this x in the place of the upstream gradient.
    filters = weight.reshape(groups, len(weight) // groups, -1)
    stamps = filters.mT @ by_group(x, groups)  # a column for each input pixel
    out = col2im(stamps.reshape(shape[1], *window.kernel, len(x), *x.shape[2:]), shape, window)
    return out if bias is None else out + bias[:, None, None]
    ### END SOLUTION


CONV_TRANSPOSE2D = given.CONV_TRANSPOSE2D.with_kernel(conv_transpose2d_forward)

# %% nbgrader={"grade": true, "grade_id": "conv_transpose2d-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
pixels, stamp = np.array([[[[1.0, 10]]]]), np.array([[[[1.0, 2, 3]]]])
wide = conv_transpose2d_forward(pixels, stamp, window=Window((1, 3), (1, 2)), groups=1, size=(1, 6))
expect(wide, [[[[1, 2, 13, 20, 30, 0]]]])
pixels, stamp = np.array([1.0, 10]).reshape(1, 2, 1, 1), np.arange(6.0).reshape(2, 3, 1, 1)
mixed = conv_transpose2d_forward(pixels, stamp, window=Window((1, 1)), groups=1, size=(1, 1))
expect(mixed.ravel(), [30, 41, 52], hint="Here two channels become three.")

# %% [markdown]
# The next cell is given, and you need not study it. The gradient of a transposed convolution is an
# ordinary convolution, so it reuses your functions. The cell then wraps your kernels in the
# functions and layers that PyTorch has. The one that you will use in part 2 is
# `Conv2d(in_channels, out_channels, kernel_size, stride=1, padding=0, bias=True)`.


# %%
#| export
@fused_gradient_of(CONV_TRANSPOSE2D)
def conv_transpose2d_backward(
    grad: Array, x: Array, weight: Array, *bias: Array, needs: Any, size: Pair, **how: Any
) -> tuple[Array | None, ...]:
    """The gradients for `x`, `weight` and `bias`, by way of an ordinary convolution."""
    grad_x, columns = conv2d_forward(grad, weight, **how)
    # Output padding can make room for windows that no pixel stamped.
    stamped, rows = np.s_[..., : x.shape[2], : x.shape[3]], columns.shape[:2]
    columns = columns.reshape(*rows, len(x), *grad_x.shape[2:])[stamped].reshape(*rows, -1)
    # The input and the output have changed places.
    input_grads = conv2d_backward(x, columns, grad, weight, needs=(False, needs[1]), **how)
    return (
        grad_x[stamped] if needs[0] else None,
        input_grads[1],
        grad.sum(axis=(0, 2, 3)) if bias and needs[2] else None,
    )


@takes_images
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (O, C / groups, kh, kw) over images: (N, C, H, W) -> (N, O, OH, OW).

    >>> conv2d(Tensor([[[[1, 2, 4]]]]), Tensor([[[[-1, 1]]]]))
    Tensor([[[[1., 2.]]]])
    """
    x, *parameters = windows.convolution_inputs(input, weight, bias, groups)
    window = windows.as_window(weight.shape[2:], stride, padding, dilation)
    x = windows.evened(x, window) if padding == "same" else x
    window.output_size(x.shape)
    return CONV2D(x, *parameters, window=window, groups=groups)


@takes_images
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Each pixel stamps a filter (C, O / groups, kh, kw): (N, C, H, W) -> (N, O, OH, OW).

    >>> conv_transpose2d(Tensor([[[[1, 10]]]]), Tensor([[[[1, 2]]]]), stride=2)
    Tensor([[[[ 1.,  2., 10., 20.]]]])
    """
    inputs = windows.convolution_inputs(input, weight, bias, groups, transposed=True)
    padding = windows.as_pair(padding, "padding", 0)
    window = windows.as_window(weight.shape[2:], stride, padding, dilation)
    size = windows.transposed_size(input.shape, window, output_padding)
    return CONV_TRANSPOSE2D(*inputs, window=window, groups=groups, size=size)


class Conv2d(convolution.Convolution):
    """A layer of learned filters: (N, in_channels, H, W) -> (N, out_channels, OH, OW).

    A filter moves `stride` pixels at a time, over images with `padding` zeros around them. Each
    size is one number, or a pair for the height and the width. A `padding_mode` of "reflect",
    "replicate" or "circular" pads as `F.pad` does.

    >>> print(Conv2d(3, 16, kernel_size=3)(Tensor(np.ones((1, 3, 8, 8)))).shape)
    (1, 16, 6, 6)
    """

    dims = 2

    def _convolve(self, *arguments: Any) -> Tensor:  # the base class adds its weights and settings
        return conv2d(*arguments)


class ConvTranspose2d(convolution.TransposedConvolution):
    """A learned way to enlarge images: (N, in_channels, H, W) -> (N, out_channels, OH, OW).

    >>> print(ConvTranspose2d(3, 16, 2, stride=2)(Tensor(np.ones((1, 3, 8, 8)))).shape)
    (1, 16, 16, 16)
    """

    dims = 2

    def _convolve(self, *arguments: Any) -> Tensor:
        return conv_transpose2d(*arguments)


# %% [markdown]
# ### End of part 1
#
# This is a good place to stop. Save the notebook. Here is what to remember so far:
#
# - A convolution slides small filters over an image, using the same weights at every position.
# - im2col copies each window into a column, which turns the convolution into one matrix product.
# - col2im is the gradient of that copy. It adds the columns back into the image.
# - A transposed convolution is the gradient for a convolution's input, used as a layer that
#   enlarges images.

# %% [markdown]
# ## Part 2: from a layer to a network
#
# If you have closed the notebook or restarted its kernel since part 1, run every cell above this
# one again, from the set-up cell at the top. In JupyterLab, click on this cell, and choose *Run →
# Run All Above Selected Cell*. In Colab, it is *Runtime → Run before*. Part 2 uses your `im2col`
# and `col2im`, and the `Conv2d` layer.
#
# ### Pooling
#
# Once a filter has found an edge, its exact position hardly matters. **Pooling** shrinks a feature
# map by replacing each window with a single number: its maximum in **max pooling**, or its mean in
# *average pooling*. Each channel is pooled separately, and there are no weights. With 2 × 2 windows
# and a stride of 2, the next layer has only a quarter of the pixels to work on.
#
# Your im2col already lines the windows up, so the forward pass is one reduction. It is given. It
# pads with $-\infty$, so that the padding is never the maximum.


# %%
#| export
def max_pool2d_forward(x: Array, window: Window) -> tuple[Array, Array, Array]:
    """The output, and then the columns and their maxima, which the gradient will need."""
    columns = im2col(x, window, fill=-np.inf)
    highest = columns.max(axis=(1, 2))
    out = np.ascontiguousarray(highest.swapaxes(0, 1))
    if not np.isfinite(highest).all():  # NaN and infinity need extra care in the backward pass
        columns = windows.comparable(columns, im2col(np.nan_to_num(x), window, fill=-np.inf))
        highest = columns.max(axis=(1, 2))
    return out, columns, highest


MAX_POOL2D = given.MAX_POOL2D.with_kernel(max_pool2d_forward)

# %% [markdown]
# Only a window's largest pixel affects the output, so that pixel gets all of the window's upstream
# gradient, and the others get 0.
#
# Ties are common, because the blank parts of an image are all alike. If every tied pixel got the
# gradient, it would be counted several times. So, like PyTorch, give it only to the *first* of
# them, reading the window row by row.

# %% [markdown]
# ![Max pooling turns the windows 3 7 7 1 and 0 0 0 0 into 7 and 0. In the backward pass, the upstream gradient 5 goes to the first of the two sevens, and the upstream gradient 2 goes to the first of the four zeros. All other pixels get 0.](diagrams/max_pool.png)

# %% [markdown]
# Build the gradient for `columns`, and let col2im turn that into the gradient for `x`. You may loop
# over the positions $(i, j)$ in a window again. Keep track of which windows have already found
# their largest pixel.
#
# `highest` holds each window's maximum. In it and in `columns`, C comes before N, but `grad` is (N,
# C, OH, OW). Do not change `grad`. You can ignore `needs`.


# %% nbgrader={"grade": false, "grade_id": "max_pool2d_backward", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused_gradient_of(MAX_POOL2D)
def max_pool2d_backward(
    grad: Array, columns: Array, highest: Array, x: Array, needs: Any, window: Window
) -> Array:
    """x's gradient. `columns` is (C, kh, kw, N, OH, OW), and `highest` is (C, N, OH, OW)."""
    ### BEGIN SOLUTION
    grad_columns = np.empty_like(columns)
    # Each window's gradient waits here. Once a pixel has claimed it, 0 is left for any that tie.
    unclaimed = grad.swapaxes(0, 1).copy()
    for i, j in np.ndindex(window.kernel):
        is_highest = columns[:, i, j] == highest
        np.multiply(unclaimed, is_highest, out=grad_columns[:, i, j])  # with no temporary array
        unclaimed -= grad_columns[:, i, j]
    return col2im(grad_columns, x.shape, window)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "max_pool2d_backward-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
x, window = np.array([[[[3.0, 7, 0, 0], [7, 1, 0, 0]]]]), Window((2, 2), stride=(2, 2))
_, columns, highest = max_pool2d_forward(x, window)
upstream = np.array([[[[5.0, 2]]]])
grad_x = max_pool2d_backward(upstream, columns, highest, x, [True], window)
expect(grad_x[0, 0], [[0, 5, 2, 0], [0, 0, 0, 0]], "If pixels tie, only the first gets a gradient.")
expect(
    upstream,
    [[[[5, 2]]]],
    hint="Do not change `grad`: another backward rule may need the same array.",
)
several, window = np.arange(4.0).reshape(2, 2, 1, 1), Window((1, 1))
grad_x = max_pool2d_backward(
    several, *max_pool2d_forward(several, window)[1:], several, [True], window
)
expect(grad_x, several, hint="Swap grad's first two dimensions, to match the columns.")

# %% [markdown]
# The next cell is given. It has average pooling, whose backward pass divides the upstream gradient
# equally among a window's pixels, and the layers, such as `MaxPool2d(2)` for 2 × 2 windows.
#
# It also has *adaptive* average pooling. You tell it the size of the output, as in
# `AdaptiveAvgPool2d(4)`, and it chooses windows to fit. That lets one network take images of any
# size.


# %%
#| export
def avg_pool2d_forward(x: Array, window: Window) -> Array:
    """The mean of each window: (N, C, H, W) -> (N, C, OH, OW)."""
    return np.ascontiguousarray(im2col(x, window).mean(axis=(1, 2)).swapaxes(0, 1))


AVG_POOL2D = given.AVG_POOL2D.with_kernel(avg_pool2d_forward)


@fused_gradient_of(AVG_POOL2D)
def avg_pool2d_backward(grad: Array, x: Array, needs: Any, window: Window) -> Array:
    """x's gradient: the pixels of a window get equal parts of its upstream gradient."""
    each = grad.swapaxes(0, 1)[:, None, None] / math.prod(window.kernel)
    grad_columns = np.broadcast_to(each, (len(each), *window.kernel, *each.shape[3:]))
    return col2im(grad_columns, x.shape, window)


@takes_images
def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window of (N, C, H, W). By default, windows do not overlap.

    With `ceil_mode`, a last window may hang over the edge. With `return_indices`, it also returns
    where each value was in its flattened channel.

    >>> max_pool2d(Tensor([[[[1, 2], [3, 4]]]]), 2)
    Tensor([[[[4.]]]])
    """
    window = windows.pooling_window(input, kernel_size, stride, padding, dilation)
    out = MAX_POOL2D(pooling.extended(input, window, ceil_mode, -np.inf), window=window)
    if return_indices:
        return out, pooling.highest(input.detach(), pooling.places(window, out.shape[2:]))[1]
    return out


@takes_images
def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, H, W). By default, windows do not overlap.

    The padding's zeros count, unless `count_include_pad` is False. With `ceil_mode`, a last window
    may hang over the edge. `divisor_override` replaces the number that each sum is divided by.

    >>> avg_pool2d(Tensor([[[[1, 2], [3, 4]]]]), 2)
    Tensor([[[[2.5]]]])
    """
    window = windows.pooling_window(input, kernel_size, stride, padding, 1)
    means = AVG_POOL2D(pooling.extended(input, window, ceil_mode, 0), window=window)
    if not ceil_mode and count_include_pad and divisor_override is None:
        return means
    return pooling.divided(means, input, window, count_include_pad, divisor_override)


@takes_images
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling whose windows are chosen so that each image comes out at `output_size`.

    >>> adaptive_avg_pool2d(Tensor([[[[1, 2, 3], [4, 5, 6]]]]), 1)
    Tensor([[[[3.5]]]])
    """
    windows.pooling_window(input, 1, 1, 0, 1)
    return given.ADAPTIVE_AVG_POOL2D(input, size=pooling.adaptive_size(input, output_size))


class MaxPool2d(pooling.MaxPool):
    """`max_pool2d` as a layer: it shrinks images by keeping each window's largest value.

    >>> print(MaxPool2d(2)(Tensor(np.ones((1, 3, 8, 8)))).shape)
    (1, 3, 4, 4)
    """

    def forward(self, x: Tensor) -> Any:
        return max_pool2d(x, *self._settings())


class AvgPool2d(pooling.AvgPool):
    """`avg_pool2d` as a layer: it shrinks images by keeping each window's mean.

    >>> print(AvgPool2d(2)(Tensor(np.ones((1, 3, 8, 8)))).shape)
    (1, 3, 4, 4)
    """

    def forward(self, x: Tensor) -> Tensor:
        return avg_pool2d(x, *self._settings())


class AdaptiveAvgPool2d(Layer):
    """`adaptive_avg_pool2d` as a layer: images of any size come out at `output_size`.

    >>> print(AdaptiveAvgPool2d(1)(Tensor(np.ones((1, 3, 5, 7)))).shape)
    (1, 3, 1, 1)
    """

    def __init__(self, output_size: Size) -> None:
        self.output_size = output_size

    def forward(self, x: Tensor) -> Tensor:
        return adaptive_avg_pool2d(x, self.output_size)


# %% [markdown]
# ### Normalization
#
# In lesson 03 we chose the initial weights carefully, so that the numbers would neither explode nor
# die away from layer to layer. But training changes the weights. A *normalization* layer resets the
# scale on every forward pass. It **standardizes** its input, which means shifting and scaling it to
# have mean 0 and variance 1:
#
# $$\hat x = (x - \mu)\, r, \qquad r = \frac{1}{\sqrt{\sigma^2 + \varepsilon}}$$
#
# Here $\mu$ is the mean, and the variance $\sigma^2$ is the mean of $(x - \mu)^2$. The small number
# $\varepsilon$ keeps $r$ finite when all the values are equal. For example, (1, 3) has $\mu = 2$
# and $\sigma^2 = 1$, and becomes (−1, 1). Afterwards, the layer multiplies by a learned weight and
# adds a learned bias, in case another scale works better.
#
# The kinds of normalization differ only in which values are standardized together. **Batch
# normalization**, or batch norm, takes one channel of all the images in the batch. **Instance
# normalization** takes one channel of one image.

# %% [markdown]
# ![A batch of three images with three channels each. Batch norm takes its mean over one channel of all three images, which is dims 0, 2 and 3. Instance norm takes it over one channel of one image, which is dims 2 and 3.](diagrams/norms.png)

# %% [markdown]
# Write the standardizing step, with both means taken over the dimensions `dims`. Return $\hat x$,
# and also $r$, which the backward pass will need. In $r$, keep those dimensions with size 1. Do not
# change `x`.


# %% nbgrader={"grade": false, "grade_id": "standardise", "locked": false, "schema_version": 3, "solution": true}
#| export
def standardise(x: Array, dims: Shape, eps: float) -> tuple[Array, Array]:
    """x̂, and r, in which `dims` are kept with size 1."""
    ### BEGIN SOLUTION
    # Subtracting the mean before squaring keeps the variance accurate when the mean is large.
    centred = x - x.mean(axis=dims, keepdims=True)
    variance = np.square(centred).mean(axis=dims, keepdims=True)
    r = 1 / np.sqrt(variance + eps)
    centred *= r  # in place, since this array is our own
    return centred, r
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "standardise-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
standard, r = standardise(np.array([[1, 3], [5, 5], [10000, 10004]], np.float32), (1,), eps=1e-8)
expect_close(standard, [[-1, 1], [0, 0], [-1, 1]])
expect_close(r, [[1], [10000], [0.5]])
expect((standard.dtype, r.dtype), (np.dtype("float32"),) * 2)

# %% [markdown]
# Now for the gradient. Let $g$ be the upstream gradient, for $\hat x$. If $\mu$ and $r$ were
# constants, the gradient for $x$ would just be $r\,g$. But both depend on $x$, and as a result,
# there are two changes to $x$ that standardizing cancels:
#
# - Adding the same number to every value, which adds a multiple of (1, 1, …, 1) to $x$.
# - Stretching all the values away from their mean, which adds a multiple of $\hat x$ to $x$.
#
# Neither change affects the loss, so no part of the gradient for $x$ should point along either of
# those two vectors. The part of $g$ that points along a vector $u$ is called its *component* along
# $u$. For our two vectors, it is $u$ times $\mathrm{mean}(g\,u)$. The chain rule confirms this
# reasoning: *subtract both components from $g$, and multiply what is left by $r$.*
#
# Here is an example with four values, $x = (0, 0, 4, 4)$, for which $r = 0.5$. In it,
# $\mathrm{mean}(g)$ is 3, and $\mathrm{mean}(g\,\hat x)$ is (−8 + 4) / 4 = −1.
#
# | | | | | |
# |---|---|---|---|---|
# | $\hat x$ | −1 | −1 | 1 | 1 |
# | the upstream gradient $g$ | 8 | 0 | 0 | 4 |
# | its component along (1, 1, 1, 1) | 3 | 3 | 3 | 3 |
# | its component along $\hat x$ | 1 | 1 | −1 | −1 |
# | what is left | 4 | −4 | −2 | 2 |
# | the gradient for $x$ | 2 | −2 | −1 | 1 |
#
# Check that you can reproduce each row. Then write it for arrays, with every mean taken over
# `dims`.


# %% nbgrader={"grade": false, "grade_id": "standardise_backward", "locked": false, "schema_version": 3, "solution": true}
#| export
def standardise_backward(grad: Array, standard: Array, r: Array, dims: Shape) -> Array:
    """The gradient for x. `standard` is x̂, and `grad` is the upstream gradient for it."""
    ### BEGIN SOLUTION
    # Remove the component that would shift all the values, and then the one that would stretch them.
    grad_x = grad - grad.mean(axis=dims, keepdims=True)
    grad_x -= standard * (grad * standard).mean(axis=dims, keepdims=True)
    grad_x *= r
    return grad_x
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "standardise_backward-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
example = standardise_backward(
    np.array([8.0, 0, 0, 4]), np.array([-1.0, -1, 1, 1]), np.array([0.5]), (0,)
)
expect_close(example, [2, -2, -1, 1], hint="This is the example in the text.")
x, upstream = np.random.default_rng(0).normal(size=(2, 3, 2, 4))
by_nudging = numerical_gradient(lambda x: (standardise(x, (0, 2), 0.1)[0] * upstream).sum(), x)
expect_close(standardise_backward(upstream, *standardise(x, (0, 2), 0.1), (0, 2)), by_nudging)

# %% [markdown]
# Batch norm has a drawback. An image's result depends on the other images in its batch, but a
# trained network may be given just one image. So during training, the layer also keeps moving
# averages of each channel's mean and variance, called its **running statistics**. They are stored
# in buffers. After `eval()`, the layer uses them instead of the batch's own mean and variance.
#
# After each batch, each running statistic moves a fraction of the way towards that batch's value.
# The fraction is called `momentum`. With the usual 0.1, a running mean of 0 and a batch mean of 2
# give a new running mean of 0.2. (Take care: in an optimizer, a momentum of 0.9 is the fraction
# that is *kept*. PyTorch uses the word in both senses.)
#
# The running variance should estimate the variance of *all* the data. The $n$ values in a batch lie
# a little closer to their own mean than to the true mean. To correct for that, we add up their
# $(x - \mu)^2$ and divide by $n - 1$ instead of $n$. Here `x` is a Tensor, and `x.var(dims)`
# divides by $n - 1$ already. (NumPy's `var` does not.)


# %% nbgrader={"grade": false, "grade_id": "running_statistics", "locked": false, "schema_version": 3, "solution": true}
#| export
def running_statistics(
    x: Tensor, dims: Shape, mean: Tensor, variance: Tensor, momentum: float
) -> tuple[Tensor, Tensor]:
    """What the running mean and variance, both of shape (C,), become after the batch `x`."""
    ### BEGIN SOLUTION
    # Each moves the fraction `momentum` of the way from where it is to the batch's value.
    new_mean = mean + momentum * (x.mean(dims) - mean)
    new_variance = variance + momentum * (x.var(dims) - variance)
    return new_mean, new_variance
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "running_statistics-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
two_channels = Tensor([[1, 10], [3, 10]]).reshape(2, 2, 1, 1)
mean, variance = running_statistics(two_channels, (0, 2, 3), Tensor([0, 5]), Tensor([1, 1]), 0.1)
expect_close(mean, [0.2, 5.5])
expect_close(
    variance, [1.1, 0.9], hint="Dividing by n - 1, the values (1, 3) have a variance of 2."
)

# %% [markdown]
# The next cells are given, and you need not study them. They build the normalization layers from
# your three functions. The one that you will use is `BatchNorm2d(number_of_channels)`.

# %%
#| export
from tinytorch._support.base.arguments import require_one_float_dtype
from tinytorch._support.base.precision import in_float32
from tinytorch._support.nn import norms
from tinytorch.core.activations import ReLU
from tinytorch.core.layers import Flatten, Linear, Sequential


# %%
#| export
def norm_forward(
    x: Array, weight: Array, *bias: Array, dims: Shape, eps: float
) -> tuple[Array, Array, Array]:
    """Standardize over `dims`, then scale and shift. It also returns x̂ and r, for the gradient."""
    standard, r = standardise(x, dims, eps)
    out = standard * weight
    if bias:
        out += bias[0]
    return out, standard, r


def norm_backward(
    grad: Array, standard: Array, r: Array, *inputs: Array, needs: Any, dims: Shape, eps: float
) -> tuple[Array | None, ...]:
    """The gradients for the input, the weight and the bias of `norm_forward`."""
    # Autograd sums the last two gradients down to the shapes of the weight and the bias.
    grad_x = standardise_backward(grad * inputs[1], standard, r, dims) if needs[0] else None
    return grad_x, grad * standard if needs[1] else None, grad


BATCH_NORM = given.BATCH_NORM.with_kernel(norm_forward)
INSTANCE_NORM = given.INSTANCE_NORM.with_kernel(norm_forward)
fused_gradient_of(BATCH_NORM)(norm_backward)
fused_gradient_of(INSTANCE_NORM)(norm_backward)


@in_float32("x", "mean", "variance", "weight", "bias")
def by_running_statistics(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float
) -> Tensor:
    """Batch norm in evaluation mode: it uses a stored mean and variance, not the batch's own."""
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    return given.SCALE_SHIFT(x, scale, (0 if bias is None else bias) - mean.clone() * scale)


def _track(x: Tensor, mean: Any, variance: Any, momentum: float) -> None:
    """Update the running statistics, if there are any, after the batch `x`."""
    dims = norms.batch_dims(x, mean, variance, training=True)
    norms.per_channel(x, mean, variance)
    if mean is not None and x.numel():
        batch = x.detach().to(np.promote_types(x.dtype, np.float32))
        new = running_statistics(batch, dims, mean, variance, momentum)
        mean.copy_(new[0])
        variance.copy_(new[1])


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of (N, C, ...), then scale it by `weight` and add `bias`.

    If `training`, it uses the batch's statistics and updates the running statistics.
    Otherwise it uses the running statistics.

    >>> batch_norm(Tensor([[10], [30]]), None, None, training=True).T
    Tensor([[-1.,  1.]])
    """
    dims = norms.batch_dims(input, running_mean, running_var, training)
    weight, bias, mean, variance = norms.per_channel(input, weight, bias, running_mean, running_var)
    if not training and mean is not None and variance is not None:
        require_one_float_dtype("batch_norm", input, mean, variance)
        return by_running_statistics(input, mean, variance, weight, bias, eps)
    out = norms.normalised(BATCH_NORM, input, weight, bias, dims, eps)
    if not norms.tracked_from_kernel(out, running_mean, running_var, momentum):
        _track(input, running_mean, running_var, momentum)
    return out


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of each sample of (N, C, ...) by itself, then scale and shift.

    Any running statistics are updated; or, without `use_input_stats`, they are used instead.

    >>> instance_norm(Tensor([[[[10, 30]]]]))
    Tensor([[[[-1.,  1.]]]])
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, eps=eps)
    dims = norms.instance_dims(input)
    weight, bias, *_ = norms.per_channel(input, weight, bias, running_mean, running_var)
    out = norms.normalised(INSTANCE_NORM, input, weight, bias, dims, eps)
    if running_mean is not None and running_var is not None and input.numel():
        # As one sample with N·C channels, each sample has its own. They are then averaged.
        wide = input.detach().to(np.promote_types(input.dtype, np.float32)).flatten(0, 1)[None]
        old = running_mean.repeat(len(input)), running_var.repeat(len(input))
        new = running_statistics(wide, (0, *dims), *old, momentum)
        running_mean.copy_(new[0].reshape(len(input), -1).mean(0))
        running_var.copy_(new[1].reshape(len(input), -1).mean(0))
    return out


class BatchNorm(norms.RunningNorm):
    """The base of the batch norms. After `eval()` they use running statistics, not the batch's."""

    def forward(self, x: Tensor) -> Tensor:
        self.require_layout(x)
        running = self.running_mean, self.running_var
        if not self.training:
            return batch_norm(x, *running, self.weight, self.bias, running[0] is None, eps=self.eps)
        out = batch_norm(x, None, None, self.weight, self.bias, training=True, eps=self.eps)
        count = self.num_batches_tracked
        if self.track_running_stats and not norms.tracked_from_kernel(
            out, *running, self.momentum, count
        ):
            _track(x, *running, self.next_momentum())
            if count is not None:
                count += 1
        return out


class BatchNorm2d(BatchNorm):
    """Batch norm for images (N, C, H, W): it standardizes each of the C channels over the batch.

    >>> BatchNorm2d(1)(Tensor([[[[10, 30]]]])).detach()
    Tensor([[[[-1.,  1.]]]])
    """

    layouts = ("NCHW",)


class BatchNorm1d(BatchNorm):
    """Batch norm for (N, C) or (N, C, L): it standardizes each of the C features over the batch.

    >>> BatchNorm1d(1)(Tensor([[10], [30]])).detach().T
    Tensor([[-1.,  1.]])
    """

    layouts = ("NC", "NCL")


class BatchNorm3d(BatchNorm):
    """Batch norm for volumes, (N, C, D, H, W)."""

    layouts = ("NCDHW",)


class InstanceNorm(norms.InstanceSettings):
    """The base of the instance norms. They also take a single sample, with no N."""

    def forward(self, x: Tensor) -> Tensor:
        self.require_layout(x)
        if self.layouts and x.ndim < len(self.layouts[0]):
            return InstanceNorm.forward(self, x.unsqueeze(0)).squeeze(0)
        held = self.running_mean, self.running_var, self.weight, self.bias
        own_statistics = self.training or not self.track_running_stats
        return instance_norm(x, *held, own_statistics, self.momentum or 0, self.eps)


class InstanceNorm2d(InstanceNorm):
    """`instance_norm` as a layer, for images. With `affine`, it learns a scale and a shift.

    >>> InstanceNorm2d(1)(Tensor([[[[10, 30]]]]))
    Tensor([[[[-1.,  1.]]]])
    """

    layouts = ("NCHW", "CHW")


class InstanceNorm1d(InstanceNorm):
    """`instance_norm` as a layer, for signals (N, C, L)."""

    layouts = ("NCL", "CL")


class InstanceNorm3d(InstanceNorm):
    """`instance_norm` as a layer, for volumes (N, C, D, H, W)."""

    layouts = ("NCDHW", "CDHW")


# %% [markdown]
# ### A convolutional network
#
# A network built from these layers is a **convolutional neural network (CNN)**. Each filter is
# small, so how can it recognise something large? The part of the input that can affect one output
# is that output's **receptive field**, and it grows with every layer. The picture follows one row
# of an image through three layers.

# %% [markdown]
# ![One row of an image passes through a convolution of size 3, pooling of size 2, and another convolution of size 3. One final output depends on 3 pooled values, on 6 values before the pooling, and on 8 pixels of the image.](diagrams/receptive_field.png)

# %% [markdown]
# So early layers find small patterns such as edges, and later layers combine them into larger ones.
# The classic design halves the image's height and width at each stage, and doubles the number of
# channels. Later layers then know less about *where* things are, and more about *what* they are.
#
# Make `self.features` one `Sequential` of eight layers: two stages, of four layers each. A stage
# is:
#
# 1. a 3 × 3 convolution, padded so that it keeps the image's size. It has 32 output channels in the
#    first stage, and 64 in the second. Give it no bias, because batch norm subtracts each channel's
#    mean, which would cancel a bias;
# 2. batch norm;
# 3. ReLU;
# 4. 2 × 2 max pooling.
#
# Make `self.classifier` a `Sequential` of three layers. Adaptive average pooling brings each
# channel to 4 × 4, whatever its size was. `Flatten()` turns each image's channels into one vector.
# A linear layer then gives a logit for each class. (Our 8 × 8 digits have shrunk to 2 × 2 by then,
# so for them the adaptive pooling just repeats each value.)


# %% nbgrader={"grade": false, "grade_id": "SimpleCNN", "locked": false, "schema_version": 3, "solution": true}
#| export
class SimpleCNN(Layer):
    """Images (N, in_channels, H, W), of 4 × 4 pixels or more -> logits (N, num_classes)."""

    features: Sequential
    classifier: Sequential

    def __init__(self, num_classes: int = 10, in_channels: int = 3) -> None:
        ### BEGIN SOLUTION
        self.features = Sequential()
        for before, after in [(in_channels, 32), (32, 64)]:
            # A padding of 1 makes up for the two rows and columns that a 3 x 3 filter loses.
            convolution = Conv2d(before, after, 3, padding=1, bias=False)
            self.features.extend([convolution, BatchNorm2d(after), ReLU(), MaxPool2d(2)])
        self.classifier = Sequential(
            AdaptiveAvgPool2d(4), Flatten(), Linear(64 * 4 * 4, num_classes)
        )
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.features(x))


# %% nbgrader={"grade": true, "grade_id": "SimpleCNN-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
network, blank = SimpleCNN(num_classes=7, in_channels=2), Tensor(np.zeros((3, 2, 28, 20)))
expect(network.features(blank).shape, (3, 64, 7, 5), hint="This is the shape of the features.")
expect(network(blank).shape, (3, 7))
expect(sum(p.numel() for p in network.parameters()), 26_375, hint="This counts the parameters.")

# %% [markdown]
# ## Use it: what does it learn?
#
# We train your CNN on the handwritten digits, next to an MLP with about as many parameters.

# %%
from tinytorch._support.datasets import split_digits
from tinytorch.core.losses import CrossEntropyLoss
from tinytorch.core.optimizers import Adam
from tinytorch.core.tensor import manual_seed, no_grad
from tinytorch.core.training import CosineSchedule, Trainer
from tinytorch.data.loader import DataLoader, TensorDataset
from tinytorch.utils.profiler import trace_memory, typical_time

# %%
(train_images, train_labels), (test_images, test_labels) = split_digits()
batches = DataLoader(TensorDataset(train_images[:, None], train_labels), 32, shuffle=True, seed=0)
held_out = DataLoader(TensorDataset(test_images[:, None], test_labels), 512)

manual_seed(0)
cnn = SimpleCNN(num_classes=10, in_channels=1)
first_filters = cnn.features[0].weight.detach().numpy()
# Start the first filters small, so that what they learn will show clearly in the pictures below.
first_filters *= 0.15
at_first = first_filters.copy()
mlp = Sequential(Flatten(), Linear(64, 400), ReLU(), Linear(400, 10))
for name, model in {"MLP": mlp, "CNN": cnn}.items():
    schedule = CosineSchedule(0.01, 0.0001, total_epochs=10)
    trainer = Trainer(model, Adam(model.parameters()), CrossEntropyLoss(), schedule)
    trainer.fit(batches, epochs=10, progress=False)
    size, accuracy = sum(p.numel() for p in model.parameters()), trainer.evaluate(held_out)[1]
    print(f"{name}: {size:,} parameters, {round((1 - accuracy) * 359)} of 359 digits wrong")

# %% [markdown]
# The CNN makes fewer mistakes, although it has fewer parameters. Its inductive bias suits images.
# Here are ten filters from its first layer, with positive weights in red and negative ones in blue,
# and the feature map that each produces for one digit.

# %%
with no_grad():
    maps = cnn.eval().features[:3](Tensor(test_images[3:4, None]))[0]
draw_images([test_images[3]], ["the digit"])
draw_images(at_first[:10, 0], range(10), "the filters as they began", signed=True)
draw_images(first_filters[:10, 0], range(10), "what they learned", signed=True)
draw_images(maps[:10], range(10), "their feature maps, after batch norm and ReLU")

# %% [markdown]
# Nobody told the network about edges. Yet several filters are red on one side and blue on the
# other, like the two that we chose by hand in part 1. The feature map below such a filter is dark
# along the strokes that run in one direction: upright strokes for some filters, and level strokes
# for others.

# %% [markdown]
# **Written question.** Make a copy of the trained network with `copy.deepcopy(cnn)` (after
# `import copy`), and multiply its first filters by 10, with
# `.features[0].weight.detach().mul_(10)`. Count its mistakes on `Tensor(test_images[:, None])`,
# first after `.eval()` and then after `.train()`. Report both counts. Why does the change do harm
# in one mode, and none in the other?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-scaled-filters", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# In evaluation mode the copy makes many more mistakes than the original. In training mode it makes
# about as few as the original did. The filters' outputs are 10 times as large, and batch norm comes
# next. In training mode it uses the batch's own mean and standard deviation, which are 10 times as
# large too, so the factor cancels. In evaluation mode it uses the running statistics, which were
# collected with the old filters, so the later layers get numbers of a size that they have never
# seen.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports few mistakes in training mode, and explains that the batch's own statistics
#   grow with the filters and cancel the factor.
# - 1 point: reports more mistakes in evaluation mode, and explains that the running statistics
#   still belong to the old filters.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: what does im2col gain, and what does it cost?
#
# The loops and im2col do exactly the same multiplications. Predict how many times faster im2col is.
# Then, for a layer of a realistic size, predict its peak memory compared with the size of its
# input, and how much of its time goes to the copy.

# %%
rng, same = np.random.default_rng(0), Window((3, 3), padding=(1, 1))
images, filters = rng.random((1, 8, 12, 12), np.float32), rng.random((8, 8, 3, 3), np.float32)
slow = typical_time(lambda: conv2d_loops(images, filters, same), repeats=1)
fast = typical_time(lambda: conv2d_forward(images, filters, window=same, groups=1))
print(f"loops {slow * 1000:.1f} ms, im2col {fast * 1000:.2f} ms: {slow / fast:.0f} times faster")

images, filters = rng.random((64, 32, 14, 14), np.float32), rng.random((64, 32, 3, 3), np.float32)
peak_mb = trace_memory(lambda: conv2d_forward(images, filters, window=same, groups=1))[0]
print(f"input {images.nbytes / 2**20:.1f} MB, peak {peak_mb:.1f} MB")
whole = typical_time(lambda: conv2d_forward(images, filters, window=same, groups=1))
copying = typical_time(lambda: im2col(images, same))
print(f"the copy {copying * 1000:.1f} ms of {whole * 1000:.1f} ms")

# %% [markdown]
# The matrix product is usually hundreds of times faster than the loops, or more. The price is
# memory. With a 3 × 3 filter, the columns hold nine copies of every pixel, and they are kept until
# the backward pass. Making those copies usually takes a good part of the time. We pay that price
# because people have spent decades making matrix multiplication fast.
#
# ## In PyTorch
#
# The layers have the same names: `nn.Conv2d`, `nn.ConvTranspose2d`, `nn.MaxPool2d`,
# `nn.BatchNorm2d` and so on. Our im2col is `nn.functional.unfold`, with its dimensions in another
# order, and col2im is `fold`.
#
# For `Conv2d`, PyTorch usually calls a library, oneDNN on a CPU or cuDNN on a GPU, which chooses
# among several methods. The fastest read each window straight from the image, and never build the
# whole matrix.
#
# ## What to remember
#
# - A convolution uses the same small filters at every position, so it needs few weights and finds a
#   pattern anywhere.
# - im2col turns it into one matrix product, at a cost in memory. col2im is the gradient of im2col.
# - Pooling shrinks feature maps. Together with stacked convolutions, it makes the receptive field
#   grow.
# - Batch norm standardizes each channel over the batch. After `eval()`, it uses running statistics
#   instead.

# %% [markdown]
# ## To think over
#
# **1.** Two 3 × 3 convolutions in a row have the same receptive field as one 5 × 5 convolution. If
# every layer has C channels in and C out, which has fewer weights?
#
# <details><summary>Answer</summary>
#
# The two small ones. They have $2 \times 9C^2 = 18C^2$ weights, against $25C^2$. You can also put
# an activation function between them. This is why most CNNs use stacks of 3 × 3 filters.
#
# </details>
#
# **2.** If a convolution has as many groups as channels, what can it no longer do? What layer would
# you put after it?
#
# <details><summary>Answer</summary>
#
# It cannot combine channels, because each filter sees only one. This is called a *depthwise*
# convolution. Follow it with an ordinary 1 × 1 convolution, which mixes the channels at each pixel.
# With 3 × 3 filters, the pair has $9C + C^2$ weights instead of $9C^2$, so it is popular on phones.
#
# </details>
#
# **3.** You forget to call `eval()`, and test on batches that are sorted by label. Why does the
# accuracy collapse?
#
# <details><summary>Answer</summary>
#
# Batch norm is still using each batch's own mean. In a batch of only sevens, a channel that
# responds to sevens is high for every image, and subtracting the batch's mean removes exactly that
# evidence. In training, the batches were shuffled, so their means were close to those of the whole
# data set.
#
# </details>
#
# To read: LeCun, Bottou, Bengio and Haffner, *Gradient-Based Learning Applied to Document
# Recognition* (1998). For batch norm: Ioffe and Szegedy, *Batch Normalization* (2015).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 09`.)
#
# Then try your network on harder pictures: `tito milestone run cnn --data fashion-mnist`. And let
# a published network name what is in a photo of your own, with your convolution:
# `tito milestone run resnet PHOTO`.

# %%
import tito

tito.test()
