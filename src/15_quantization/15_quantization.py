# %% [markdown]
# # 15 · Quantization
#
# GPT-2's weights take half a gigabyte, because each is a float32 with about seven significant
# digits. But training is a noisy process: train again, and even the first digit would change. Do we
# need all seven?
#
# **Quantization** replaces each weight with a small whole number that fits in one byte. You will
# use it to make a model nearly four times smaller, and see that its predictions hardly change. You
# will also find that in NumPy it is no faster, and see why.
#
# By the end of this lesson you will be able to:
#
# - turn floats into bytes and back, and say how large the error can be;
# - stop a few very large weights from ruining all the others;
# - build layers that store their weights as bytes;
# - quantize a layer's inputs too, after measuring their range on real data;
# - measure what quantization costs a language model.

# %%
#| export
import copy
import math
import os
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np

from tinytorch.core.tensor import Array, Op, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, no_warnings

# %% [markdown]
# ## From floats to 256 values
#
# An **int8** is a whole number from −128 to 127, stored in one byte. We will call these 256 numbers
# *codes*. The idea is to spread the codes evenly over the range of our floats, like the marks on a
# ruler, and replace each float by the code of the nearest mark. We call that row of marks a *grid*.
#
# Two numbers describe a grid. The **scale** $s$ is the distance between neighbouring marks, and the
# **zero point** $z$ is the code that stands for 0.0:
#
# $$\text{code} = \mathrm{round}(x / s) + z, \qquad x \approx (\text{code} - z)\, s$$
#
# This is **affine quantization**. Going back from codes to floats, by the second formula, is
# **dequantization**.

# %% [markdown]
# ![The floats from −1 to 4.1 are matched with the codes from −128 to 127, and 0 gets the code −78. A close-up shows marks 0.02 apart. The value 0.035 is rounded to the mark 0.04, whose code is −76.](diagrams/grid.png)

# %% [markdown]
# Zero should be stored exactly, because padding and ReLU produce so many zeros. So if the range
# does not include 0, first extend it until it does: 10 to 12.75 becomes 0 to 12.75. Between 256
# marks there are 255 steps, which gives the scale. Then choose $z$ so that the low end of the range
# gets the code −128. For the range −1 to 4.1:
#
# $$s = 5.1 / 255 = 0.02, \qquad z = -128 - \mathrm{round}(-1 / 0.02) = -78$$
#
# The zero point must be an `int`. If both ends of the range are 0, any scale would work, so use 1.


# %% nbgrader={"grade": false, "grade_id": "affine_grid", "locked": false, "schema_version": 3, "solution": true}
#| export
def affine_grid(low: float, high: float) -> tuple[float, int]:
    """The scale and the zero point for values from `low` to `high`."""
    ### BEGIN SOLUTION
    # Extend the range to include 0, so that 0 has a code of its own.
    low, high = min(low, 0.0), max(high, 0.0)
    scale = (high - low) / 255 or 1.0  # `or` replaces a scale of 0
    return scale, -128 - round(low / scale)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "affine_grid-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close(affine_grid(-1, 4.1), (0.02, -78))
expect_close(affine_grid(10, 12.75), (0.05, -128), hint="Extend the range to include 0.")
expect_close(affine_grid(-5.1, -5.1), (0.02, 127), hint="Extend the range to include 0.")
expect(affine_grid(0, 0)[0], 1, hint="This is the scale when both ends are 0.")

# %% [markdown]
# Now apply the two formulas to arrays. Take care, because an int8 that overflows gives no error. It
# wraps around: 128 becomes −128, so a large positive value would turn into a negative one. That can
# happen both when you quantize and when you dequantize:
#
# - A float outside the grid's range must get the code at the nearest end. This is called
#   *clipping*, or clamping, and `np.clip` does it. Clip before you convert to int8.
# - When you dequantize, 127 − (−78) is 205, which does not fit in an int8. Convert the codes to
#   float32 before you subtract.


# %% nbgrader={"grade": false, "grade_id": "affine_codes", "locked": false, "schema_version": 3, "solution": true}
#| export
def to_codes(x: Array, scale: float, zero_point: int) -> Array:
    """The nearest code for each value, as int8."""
    ### BEGIN SOLUTION
    # Clip while the numbers are still floats. As int8, they would have wrapped around already.
    return np.clip(np.round(x / scale) + zero_point, -128, 127).astype(np.int8)
    ### END SOLUTION


def from_codes(codes: Array, scale: float, zero_point: int) -> Array:
    """The values that the codes stand for, as float32."""
    ### BEGIN SOLUTION
    # Convert first, because the difference may not fit in an int8.
    return (codes.astype(np.float32) - zero_point) * scale
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "affine_codes-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
codes = to_codes(np.array([-1, 0, 0.035, -0.035, 4.1, 9]), 0.02, -78)
expect(codes, [-128, -78, -76, -80, 127, 127])
restored = from_codes(codes, 0.02, -78)
expect_close(restored, [-1, 0, 0.04, -0.04, 4.1, 4.1])
expect((codes.dtype, restored.dtype), (np.dtype("int8"), np.dtype("float32")))

# %% [markdown]
# The next cell is given. It puts your three functions together, to quantize a whole tensor.

# %%
#| export
from tinytorch._support.compression import int8
from tinytorch._support.tensor.creation import as_tensor


# %%
#| export
def quantize_int8(t: Any) -> tuple[Tensor, float, int]:
    """The codes, the scale and the zero point, with one scale for the whole tensor.

    >>> codes, scale, zero_point = quantize_int8(Tensor([0, 0.5, 2.55]))
    >>> dequantize_int8(codes, scale, zero_point)
    Tensor([0.  , 0.5 , 2.55])
    """
    values = int8.finite_values(t, "this tensor").astype(np.float64)
    scale, zero_point = affine_grid(float(values.min(initial=0)), float(values.max(initial=0)))
    return Tensor(to_codes(values, scale, zero_point), dtype=np.int8), scale, zero_point


def dequantize_int8(q: Any, scale: float, zero_point: int) -> Tensor:
    """The floats that the results of `quantize_int8` stand for, close to the original ones."""
    return Tensor(from_codes(as_tensor(q).numpy(), float(scale), int(zero_point)))


# %% [markdown]
# ## One scale is not enough
#
# The difference between a value and its dequantized code is the **quantization error**. Inside the
# grid's range it is at most half of the scale. But the scale depends on the largest value, and
# trained models have outliers: a few values that are far larger than the rest. Here are four
# small weights, first beside a 0 and then beside a 20:

# %%
for last in (0, 20):
    weights = np.array([0.013, -0.021, 0.008, 0.034, last], np.float32)
    print(dequantize_int8(*quantize_int8(weights)).numpy().round(4))

# %% [markdown]
# The outlier made the scale so large that all four were rounded to zero. The solution is to use
# more scales, so that an outlier harms only the weights that share a scale with it. How many
# weights share each scale is called the **granularity**. For a weight matrix of shape (out, in),
# there are three usual choices:
#
# - **per-tensor quantization** has one scale for the whole matrix;
# - **per-channel quantization** has one for each row, that is, for each output of the layer;
# - **group-wise quantization** cuts each row into groups of, say, 64 weights, with a scale for
#   each.

# %% [markdown]
# ![Three copies of a weight matrix with one outlier. With one scale for the tensor, every weight is affected. With one for each channel, only the outlier's row is. With one for each group, only its group is.](diagrams/granularity.png)

# %% [markdown]
# Weights are spread about evenly on both sides of 0, so for them we can fix the zero point at 0 and
# not store it. This is **symmetric quantization**. A group's scale is its largest absolute value
# divided by 127, and the code of a weight $w$ is $\mathrm{round}(w / s)$, from −127 to 127. Here is
# a row of five weights in groups of two, so the last group is shorter:
#
# | | group 0 | group 1 | group 2 |
# |---|---|---|---|
# | weights | 0.5, −1.27 | 25.4, 3 | 0.254 |
# | scale | 0.01 | 0.2 | 0.002 |
# | codes | 50, −127 | 127, 15 | 127 |
#
# First compute the scales. A group that is all zeros gets the scale 0. You may loop over the
# groups, but handle all the rows at once.


# %% nbgrader={"grade": false, "grade_id": "group_scales", "locked": false, "schema_version": 3, "solution": true}
#| export
def group_scales(weight: Array, group: int) -> Array:
    """The scale of each group: (out, in) -> (out, groups). The last group may be shorter."""
    ### BEGIN SOLUTION
    # reduceat takes the maximum from each start up to the next one, or up to the end of the row.
    # A loop over the slices gives the same result, more slowly.
    starts = np.arange(0, weight.shape[1], group)
    return np.maximum.reduceat(np.abs(weight), starts, axis=1) / 127
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "group_scales-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
two_rows = np.array([[0.5, -1.27, 25.4, 3, 0.254], [0, 0, -127, 1, -2.54]], np.float32)
expect_close(group_scales(two_rows, 2), [[0.01, 0.2, 0.002], [0, 1, 0.02]])
expect_close(group_scales(two_rows, 5), [[0.2], [1]])

# %% [markdown]
# To quantize or dequantize, each weight needs the scale of its group.
# `np.repeat(scales, group, axis=1)` turns (0.01, 0.2, 0.002) into
# (0.01, 0.01, 0.2, 0.2, 0.002, 0.002). That is six scales for our five weights, because the last
# group is short, so drop any extra columns.
#
# A group whose scale is 0 should get codes of 0, without any division by zero. Do not avoid the
# division by adding a small number to every scale, because that would give wrong codes for a group
# of tiny weights. And do not change the array `scales`.


# %% nbgrader={"grade": false, "grade_id": "symmetric_codes", "locked": false, "schema_version": 3, "solution": true}
#| export
def to_symmetric(weight: Array, scales: Array, group: int) -> Array:
    """The codes (out, in), as int8, for scales (out, groups)."""
    ### BEGIN SOLUTION
    # A scale of 0 means that the weights are 0, so dividing by 1 instead gives the right codes.
    divisors = np.where(scales > 0, scales, 1)
    divisors = np.repeat(divisors, group, axis=1)[:, : weight.shape[1]]
    return np.clip(np.round(weight / divisors), -127, 127).astype(np.int8)
    ### END SOLUTION


def from_symmetric(codes: Array, scales: Array, group: int) -> Array:
    """The weights that the codes stand for."""
    ### BEGIN SOLUTION
    # An int8 times a float32 is a float32, so nothing can wrap around.
    return codes * np.repeat(scales, group, axis=1)[:, : codes.shape[1]]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "symmetric_codes-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
two_rows = np.array([[0.507, -1.27, 25.4, 3, 0.254], [0, 0, -127, 1, -2.54]], np.float32)
scales = np.array([[0.01, 0.2, 0.002], [0, 1, 0.02]], np.float32)
with no_warnings():
    codes = to_symmetric(two_rows, scales, 2)
expect(codes, [[51, -127, 127, 15, 127], [0, 0, -127, 1, -127]])
expect(codes.dtype, np.dtype("int8"))
expect_close(from_symmetric(codes, scales, 2), two_rows, atol=0.005)

# %% [markdown]
# ## Storing a quantized weight
#
# A quantized layer is made from a trained float layer. It keeps the codes and the scales, and not
# the floats. `Quantized` does this for every kind of layer. Its argument `granularity` is
# `"tensor"`, `"channel"`, or a group size such as 64. The given lines reshape the layer's weight
# into a matrix, `rows`, and set `self.group`, the number of weights in a group. For `"channel"` and
# `"tensor"`, a group is a whole row.
#
# Your part of `__init__` stores two things:
#
# - `self.codes`, the int8 codes, with the shape of `rows`. Make it a `Parameter` with
#   `requires_grad=False`, since whole numbers cannot be trained. `Tensor.wrap(array)` makes a
#   Tensor without copying the array or changing its dtype.
# - A buffer (lesson 03), made with `self.register_buffer("scales", tensor)`, so that the scales are
#   saved with the model. Its shape is (out, groups). For the granularity `"tensor"` it is (1, 1),
#   and holds the one scale that is large enough for every row. Compute the scales in float32,
#   whatever the weight's dtype.
#
# Each NumPy operation on `rows` makes a temporary array of the same size, and a real weight can be
# hundreds of megabytes. So work on a few rows at a time. `blocks` is a list of slices, and for each
# `block` in it, `rows[block]` is the next few rows. Each block needs the scales of its own rows,
# except with `"tensor"`, where every block uses the same scale.
#
# Then write the property `weight`, which dequantizes the codes into a Tensor of shape
# `self.weight_shape`.

# %%
#| export
from tinytorch._support.compression.int8 import Granularity
from tinytorch.core.layers import Layer, Linear, Parameter, Sequential

# %%
from tinytorch.utils.profiler import MB, trace_memory, typical_time


# %% nbgrader={"grade": false, "grade_id": "Quantized", "locked": false, "schema_version": 3, "solution": true}
#| export
class Quantized(Layer):
    """Holds another layer's weight as `codes`, with a row for each output, and their `scales`."""

    codes: Parameter
    scales: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None, granularity: Granularity) -> None:
        rows = int8.finite_values(weight, "a weight").reshape(len(weight), -1)
        self.granularity, self.weight_shape = granularity, weight.shape
        self.group = int8.group_size(granularity, rows.shape[1])
        step = max(2**18 // rows.shape[1], 1)  # about a megabyte of floats
        blocks = [slice(start, start + step) for start in range(0, len(rows), step)]
        ### BEGIN SOLUTION
        # Find all the scales first, because a per-tensor scale depends on every row.
        parts = [group_scales(rows[block].astype(np.float32), self.group) for block in blocks]
        scales = np.concatenate(parts)
        if granularity == "tensor":
            scales = scales.max(keepdims=True)
        # This view has a row of scales for each row of weights, even when there is only one scale.
        by_row = np.broadcast_to(scales, (len(rows), scales.shape[1]))
        codes = np.empty(rows.shape, np.int8)
        for block in blocks:
            codes[block] = to_symmetric(rows[block], by_row[block], self.group)
        self.codes = Parameter(Tensor.wrap(codes), requires_grad=False)
        self.register_buffer("scales", Tensor(scales, dtype=np.float32))
        ### END SOLUTION
        self.bias = None if bias is None else Parameter(bias.detach().clone(), bias.requires_grad)

    @property
    def weight(self) -> Tensor:
        """The dequantized weight, which is computed again on each use."""
        ### BEGIN SOLUTION
        # The result is not stored, since that would undo the saving of memory.
        rows = from_symmetric(self.codes.numpy(), self.scales.numpy(), self.group)
        return Tensor.wrap(rows.reshape(self.weight_shape))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Quantized-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
floats = Tensor([[0.5, -1.27, 25.4, 3], [0, 0, 127, -2]])
grouped = Quantized(floats, None, granularity=2)
expect_close(grouped.scales, [[0.01, 0.2], [0, 1]], hint="These are the scales.")
expect(grouped.codes, [[50, -127, 127, 15], [0, 0, 127, -2]], hint="These are the codes.")
expect(grouped.codes.dtype, np.dtype("int8"))
expect_close(grouped.weight, floats, hint="This is the dequantized weight.")
per_tensor = Quantized(floats, None, granularity="tensor")
expect_close(per_tensor.scales, [[1]], hint='"tensor" has one scale, which must fit every row.')
expect(per_tensor.codes[0, 1:], [-1, 25, 3], hint="Make the codes with that one scale.")

# %% [markdown]
# ## Using a quantized weight
#
# A linear layer computes `x @ weight.T`. NumPy's fast matrix product works only on floats, so we
# must dequantize on every call. Doing that to the whole weight at once would use all the memory
# that we have just saved. So dequantize a few rows at a time, and use them before you go on to the
# next ones. Here, `block` is a number, which says how many rows to take.
#
# Each row of the weight belongs to one output of the layer. So a block of rows of the weight gives
# a block of *columns* of the result:

# %% [markdown]
# ![Two rows of the int8 codes are dequantized into a small float array. Multiplying x by its transpose fills the matching two columns of the output.](diagrams/blocks.png)


# %% nbgrader={"grade": false, "grade_id": "int8_linear", "locked": false, "schema_version": 3, "solution": true}
#| export
def int8_linear(x: Array, codes: Array, scales: Array, group: int, block: int) -> Array:
    """x (N, in), times the transpose of the weight (out, in) -> (N, out)."""
    out = np.empty((len(x), len(codes)), x.dtype)
    ### BEGIN SOLUTION
    for start in range(0, len(codes), block):
        # Only these rows exist as floats at any time. A slice past the end stops at the end.
        rows = slice(start, start + block)
        out[:, rows] = x @ from_symmetric(codes[rows], scales[rows], group).T
    ### END SOLUTION
    return out


# %% nbgrader={"grade": true, "grade_id": "int8_linear-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
codes, scales = np.array([[1, 2], [3, 4], [5, -6]], np.int8), np.array([[1.0], [10], [100]])
expect(
    int8_linear(np.array([[1.0, 0], [1, 1]]), codes, scales, 2, 2), [[1, 30, 500], [3, 70, -100]]
)
x, codes, scales = np.ones((1, 512)), np.ones((1024, 512), np.int8), np.ones((1024, 8), np.float32)
peak, _ = trace_memory(lambda: int8_linear(x, codes, scales, 64, 16))
assert peak < 1, f"That took {peak:.1f} MB at its peak. Dequantize only `block` rows at a time."

# %% [markdown]
# An embedding table (lesson 11) is often the largest weight in a model, but a text uses only a few
# of its rows. So look up the codes and the scales of those rows first, and dequantize only them.
# For 10 tokens of GPT-2, that is 10 rows instead of 50,257.
#
# `ids` may have any shape, and the result has one more dimension, as in lesson 11. Use Tensor
# operations here, not NumPy, so that hooks such as your profiler see the work:
#
# - Your `embedding(ids, table)` looks up rows in any table.
# - `x.repeat_interleave(n, dim=-1)` is the Tensor version of `np.repeat`.
# - With one scale for the whole tensor, `self.scales` has only one row. `self.scales.expand(n, -1)`
#   broadcasts it to `n` rows, and changes nothing if it has that many already.

# %%
#| export
from tinytorch.text.embeddings import Embedding, embedding


# %% nbgrader={"grade": false, "grade_id": "QuantizedEmbedding", "locked": false, "schema_version": 3, "solution": true}
#| export
class QuantizedEmbedding(Quantized):
    """An embedding with an int8 table. Only the rows that are looked up become floats."""

    def __init__(self, table: Embedding, granularity: Granularity = 64) -> None:
        super().__init__(table.weight, None, granularity)

    def forward(self, ids: Any) -> Tensor:
        ### BEGIN SOLUTION
        # Look up first and dequantize afterwards, so that the work does not grow with the table.
        codes = embedding(ids, self.codes)
        scales = embedding(ids, self.scales.expand(len(self.codes), -1))
        scales = scales.repeat_interleave(self.group, dim=-1)[..., : codes.shape[-1]]
        return codes * scales
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "QuantizedEmbedding-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
table, tokens = Embedding(6, 5), Tensor([[4, 0, 4], [1, 5, 2]], dtype=np.int64)
for choice in ("channel", 2, "tensor"):
    lookup = QuantizedEmbedding(table, choice)
    expect_close(lookup(tokens), lookup.weight[tokens], f"This is with granularity={choice!r}.")

# %% [markdown]
# The next cell is given. It makes an op, `QUANTIZED_LINEAR`, from your `int8_linear`, and adds a
# quantized convolution. Biases and normalization layers stay as floats, since they are a tiny part
# of a model.

# %%
#| export
from tinytorch._support import ops as given
from tinytorch.core.autograd import fused_gradient_of
from tinytorch._support.nn.convolution import padded_by_mode
from tinytorch.core.spatial import Conv2d, conv2d
from tinytorch.profiling.profiler import model_bytes


# %%
#| export
def quantized_linear_forward(
    x: Array, codes: Array, scales: Array, *bias: Array, group: int
) -> Array:
    """The kernel of `QuantizedLinear`: (..., in) with codes (out, in) -> (..., out)."""
    rows, block = x.reshape(-1, x.shape[-1]), max(2**18 // codes.shape[1], 1)
    scales = np.broadcast_to(scales, (len(codes), scales.shape[1]))
    out = int8_linear(rows, codes, scales, group, block)
    if bias:
        out += bias[0]
    return out.reshape(*x.shape[:-1], len(codes))


QUANTIZED_LINEAR = given.QUANTIZED_LINEAR.with_kernel(quantized_linear_forward)


@fused_gradient_of(QUANTIZED_LINEAR)
def quantized_linear_backward(
    grad: Array, x: Array, codes: Array, scales: Array, *bias: Array, needs: Any, group: int
) -> tuple[Array | None, ...]:
    """The gradients for `x` and the bias, so that the layers around this one can be trained."""
    return grad @ from_symmetric(codes, scales, group) if needs[0] else None, None, None, grad


class QuantizedConv2d(Quantized):
    """A convolution with int8 filters, which become floats again on each call."""

    def __init__(self, conv: Conv2d, granularity: Granularity = 64) -> None:
        super().__init__(conv.weight, conv.bias, granularity)
        self.settings = conv.stride, conv.padding, conv.dilation, conv.groups
        self.padding_mode = conv.padding_mode

    def forward(self, x: Tensor) -> Tensor:
        (stride, padding, dilation, groups), kernel = self.settings, self.weight_shape[2:]
        x, padding = padded_by_mode(x, kernel, padding, dilation, self.padding_mode)
        return conv2d(x, self.weight.to(x.dtype), self.bias, stride, padding, dilation, groups)


class MemoryUsage(TypedDict):
    """The dict that `memory_usage` returns."""

    original_bytes: int
    quantized_bytes: int
    compression_ratio: float


def memory_usage(original_bytes: int, quantized: Layer) -> MemoryUsage:
    """The quantized model's bytes beside the original's, and how many times smaller it is."""
    size = model_bytes(quantized)
    ratio = original_bytes / size if size else 1.0
    return {"original_bytes": original_bytes, "quantized_bytes": size, "compression_ratio": ratio}


# %% [markdown]
# ## Quantizing the inputs too
#
# Many processors are fastest when both sides of a product are int8, so a layer's inputs are often
# quantized as well. Inputs are not centred on 0 (after a ReLU, none is negative), so they get an
# affine grid. But the grid has to be chosen before the real inputs arrive. So we measure their
# range on some typical data, which is called **calibration**.
#
# NumPy has no fast int8 product, but we can still find out what int8 inputs would do to the
# answers. Quantize the input and dequantize it again at once, so that it is still a float but lies
# exactly on a mark of the grid. This is **fake quantization**. On our grid from −1 to 4.1, it turns
# (0.035, 9) into (0.04, 4.1).
#
# Rounding causes a problem for training. Its plot is a staircase, whose slope is 0 almost
# everywhere, so no gradient would reach the earlier layers. The usual answer is to round in the
# forward pass, but to pass the gradient back unchanged, as if nothing had been rounded or clipped.
# That is the **straight-through estimator**.

# %% [markdown]
# ![In the forward pass, fake quantization is a staircase that is flat beyond both ends of the grid. In the backward pass it is treated as a straight line with slope 1.](diagrams/straight_through.png)

# %% [markdown]
# You can build that from ops that you already have. `x.detach()` has the values of `x`, but no
# gradient flows through it. So `x - x.detach()` is always zero, and yet its derivative with respect
# to `x` is 1. Adding it to a tensor changes no values, but gives the gradient a path back to `x`.
#
# Now write the two methods of the quantized linear layer.
#
# - `calibrate` chooses one grid that covers all of `batches`, a list of arrays. Store it in the
#   buffers `self.input_scale` and `self.input_zero_point`, with their method `copy_(number)`.
# - `forward` has two gaps to fill. The code in the first gap runs only if the layer has been
#   calibrated. There, replace `x` by its fake-quantized version, on the grid with the scale `scale`
#   and the zero point `zero`. Work on Tensors, which have `.round()` and `.clamp(low, high)`. In
#   the second gap, return `QUANTIZED_LINEAR(x, codes, scales, bias, group=...)`. If `self.bias` is
#   `None`, leave that argument out.


# %% nbgrader={"grade": false, "grade_id": "QuantizedLinear", "locked": false, "schema_version": 3, "solution": true}
#| export
class QuantizedLinear(Quantized):
    """A linear layer with int8 weights. Once calibrated, it rounds its inputs to int8 too."""

    input_scale: Tensor  # 0 until it is calibrated
    input_zero_point: Tensor

    def __init__(self, linear: Linear, granularity: Granularity = 64) -> None:
        super().__init__(linear.weight, linear.bias, granularity)
        self.out_features, self.in_features = linear.weight.shape
        self._original_bytes = model_bytes(linear)
        self.register_buffer("input_scale", Tensor(0))
        self.register_buffer("input_zero_point", Tensor(0, dtype=np.int64))

    def calibrate(self, sample_inputs: Any) -> None:
        """Fit the inputs' grid to a batch of this layer's inputs, or to several."""
        batches = [
            int8.finite_values(x, "an input") for x in int8.calibration_inputs(sample_inputs)
        ]
        ### BEGIN SOLUTION
        # The lowest and the highest value may be in different batches.
        low = min(float(batch.min()) for batch in batches)
        high = max(float(batch.max()) for batch in batches)
        scale, zero_point = affine_grid(low, high)
        self.input_scale.copy_(scale)
        self.input_zero_point.copy_(zero_point)
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        if x._shape[-1:] != (self.in_features,):
            raise ValueError(f"this layer takes (..., {self.in_features}), not shape {x.shape}")
        x = as_tensor(x)._floating()
        if scale := float(self.input_scale._array):  # so only once it has been calibrated
            zero = int(self.input_zero_point._array)
            ### BEGIN SOLUTION
            # Adding the zero point and subtracting it again only moves the limits of the clamp.
            steps = (x.detach() / scale).round().clamp(-128 - zero, 127 - zero)
            rounded = steps * scale
            # The value comes from `rounded`, and the gradient goes straight through to x.
            x = rounded + (x - x.detach()) if x.requires_grad else rounded
            ### END SOLUTION
        ### BEGIN SOLUTION
        bias = [] if self.bias is None else [self.bias]
        return QUANTIZED_LINEAR(x, self.codes, self.scales, *bias, group=self.group)
        ### END SOLUTION

    def memory_usage(self) -> MemoryUsage:
        """This layer's bytes beside those of the float layer that it was made from."""
        return memory_usage(self._original_bytes, self)


# %% nbgrader={"grade": true, "grade_id": "QuantizedLinear-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
identity = Linear(2, 2, bias=False)
identity.load_state_dict({"weight": np.eye(2)})
quantized, inputs = QuantizedLinear(identity), Tensor([[0.035, 9]], requires_grad=True)
expect_close(quantized(inputs), [[0.035, 9]], hint="Before calibration, x is not rounded.")
quantized.calibrate([Tensor([[2, 4.1]]), Tensor([[-1, 0]])])
found = quantized.input_scale.item(), quantized.input_zero_point.item()
expect_close(found, (0.02, -78), hint="This is the grid. The batches run from -1 to 4.1.")
outputs = quantized(inputs)
expect_close(outputs, [[0.04, 4.1]], hint="Round x to the grid, and clip it to the grid's ends.")
assert outputs.requires_grad, "No gradient can reach x. Use the straight-through estimator."
outputs.sum().backward()
expect_close(inputs.grad, [[1, 1]], hint="The gradient should pass through the rounding unchanged.")

# %% [markdown]
# To calibrate a whole model, we need the range of the inputs to every linear layer inside it. So we
# run the float model on typical data, and watch it with a hook from lesson 14.
#
# The op to watch for has the name "linear". Its inputs are the arrays `x`, the weight, and
# sometimes a bias. The hook is not told which layer called the op, but each layer has its own
# weight, so use `id(weight)` as the key in `self.ranges`. A layer may run many times, and its range
# must cover all of them. Every op must still run as usual.

# %%
#| export
from tinytorch._support.base.hooks import Hook, Inputs, Proceed, Results


# %% nbgrader={"grade": false, "grade_id": "RangeWatcher", "locked": false, "schema_version": 3, "solution": true}
#| export
class RangeWatcher(Hook):
    """`ranges` holds (lowest, highest) of each linear layer's inputs, by the id of its weight array."""

    def __init__(self) -> None:
        self.ranges: dict[int, tuple[float, float]] = {}

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        """Called in place of each op, so that `ranges` is kept up to date."""
        ### BEGIN SOLUTION
        if op.name == "linear":
            x, key = inputs[0], id(inputs[1])
            # Include the earlier range, if there is one. np.min keeps a NaN, where min may lose it.
            seen = [x.min(), x.max(), *self.ranges.get(key, ())]
            self.ranges[key] = float(np.min(seen)), float(np.max(seen))
        return proceed(op, inputs, attrs)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "RangeWatcher-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
first, second = Linear(2, 2), Linear(2, 2, bias=False)
with RangeWatcher() as watcher:
    for batch in ([[1, 7]], [[-3, 2]], [[0, 1]]):
        first(Tensor(batch)).relu()
    second(Tensor([[4, 5]]))
expect(
    watcher.ranges,
    {id(first.weight.detach().numpy()): (-3, 7), id(second.weight.detach().numpy()): (4, 5)},
    hint="Each key is the id of the op's second input.",
)

# %% [markdown]
# ## A whole model
#
# `quantize_model` is given. It returns a copy of the model in which every linear layer, embedding
# and convolution has been replaced by its quantized version. Weights that were tied stay tied, so
# GPT's output layer and its embedding table share one set of codes. Quantizing only the output
# layer would have made the model larger, since the float table would still be there.
#
# Inputs have outliers too, and in a large language model they are huge. They can make the scale so
# large that ordinary inputs are rounded to zero. So `quantize_model` also measures the mean
# absolute value of each layer's inputs. If the scale is more than a tenth of that mean, the grid is
# too coarse, and that layer's inputs are not quantized.
#
# Quantizing a model that is already trained, as we do here, is **post-training quantization**. If
# it loses too much, you can train with fake quantization switched on, so that the model learns to
# cope with the rounding. That is **quantization-aware training**.

# %%
#| export
from tinytorch._support.base.arguments import at_least
from tinytorch._support.measure.probing import require_module, undisturbed
from tinytorch._support.nn.module import class_of
from tinytorch._support.pretrained.decoding import predicting
from tinytorch.core.losses import cross_entropy

# %%
#| export
SimpleModel = Sequential
COARSEST_GRID = 0.1  # the largest scale allowed, as a fraction of the inputs' mean size


def quantize_model(
    model: Layer, calibration_data: Any = None, *, granularity: Granularity = 64
) -> Layer:
    """A copy with int8 weights. With `calibration_data`, linear layers round their inputs too.

    >>> print(quantize_model(Sequential(Linear(64, 8)))[0].codes.dtype)
    int8
    """
    require_module(model)
    int8.group_size(granularity, 1)
    if any(isinstance(module, Quantized) for module in model.modules()):
        raise ValueError("this model is quantized already: start again from the float one")
    kinds: dict[type, Any] = {
        Linear: QuantizedLinear,
        Embedding: QuantizedEmbedding,
        Conv2d: QuantizedConv2d,
    }
    for name, parameter in model.named_parameters():
        int8.finite_values(parameter, name)
    watcher, sizes = RangeWatcher(), int8.TypicalSizes()
    if calibration_data is not None:
        with undisturbed(model), predicting(model.modules()), watcher, sizes:
            for x in int8.calibration_inputs(calibration_data):
                model(x)

    # A weight that some other kind of module holds too has to stay as it is.
    others = [module for module in model.modules() if class_of(module) not in kinds]
    kept = {id(value) for module in others for value in vars(module).values()}
    replacements: dict[int, Any] = {}
    by_weight: dict[int, Quantized] = {}
    layer: Any
    for layer in model.modules():
        if class_of(layer) in kinds and id(layer.weight) not in kept:
            new = replacements[id(layer)] = kinds[class_of(layer)](layer, granularity).train(
                layer.training
            )
            first = by_weight.setdefault(id(layer.weight), new)
            new.codes, new.scales = first.codes, first.scales
            if new.bias is not None:
                new.bias = replacements.setdefault(id(layer.bias), new.bias)
            if class_of(layer) is Linear and (seen := watcher.ranges.get(id(layer.weight._array))):
                new.calibrate(seen)
                if new.input_scale > COARSEST_GRID * sizes.mean(layer.weight):
                    new.input_scale.zero_()
    # Where deepcopy meets an object whose id is in this dict, it uses the replacement as the copy.
    return copy.deepcopy(model, replacements)


def save_quantized(model: Layer, path: str | os.PathLike[str]) -> None:
    """Store a model from `quantize_model` in a file, with its weights still in int8."""
    used = {layer.granularity for layer in model.modules() if isinstance(layer, Quantized)}
    if len(used) != 1:
        raise ValueError(f"save_quantized takes a model with one granularity, not {used or 'none'}")
    int8.write_model(model, used.pop(), path)


def load_quantized(model: Layer, path: str | os.PathLike[str]) -> Layer:
    """The saved model. `model` is a float one of the same design, whose weights do not matter."""
    granularity, state = int8.read_model(path)
    quantized = quantize_model(model, granularity=granularity)
    state.load_into(quantized)
    return quantized


class QuantizedTensor(TypedDict):
    """The dict that `QuantizationComplete.quantize_tensor` returns."""

    quantized_tensor: Tensor
    scale: float
    zero_point: int


class QuantizationComplete:
    """This module's functions, gathered under one name."""

    quantize_model = staticmethod(quantize_model)

    @staticmethod
    def quantize_tensor(tensor: Any) -> QuantizedTensor:
        """What `quantize_int8` gives, as a dict."""
        codes, scale, zero_point = quantize_int8(tensor)
        return {"quantized_tensor": codes, "scale": scale, "zero_point": zero_point}

    @staticmethod
    def dequantize_tensor(stored: QuantizedTensor) -> Tensor:
        """The floats that a dict from `quantize_tensor` stands for."""
        return dequantize_int8(stored["quantized_tensor"], stored["scale"], stored["zero_point"])

    @staticmethod
    def compare_models(original: Layer, quantized: Layer) -> MemoryUsage:
        """The two models' sizes in bytes, and their ratio."""
        return memory_usage(model_bytes(original), quantized)


# %% [markdown]
# ## Measuring what was lost
#
# A language model is judged by its **perplexity**, which is $e$ raised to its mean cross-entropy
# loss for each token. A perplexity of 20 means that the model is as unsure as if it were choosing
# among 20 equally likely tokens. Lower is better, and 1 is perfect.
#
# You are given a text that has been cut into pieces, and each piece is a row of token ids with the
# shape (1, T + 1). As in training, each token is the target for the one before it. For the piece
# (5, 6, 7, 8), the model's input is (5, 6, 7) and the targets are (6, 7, 8).
#
# Pieces may differ in length, so take the mean over all the targets, not over the pieces.
# `cross_entropy(logits, targets, reduction="sum")` takes logits (T, V) and targets (T,), where V is
# the size of the vocabulary, and returns the total loss as a Tensor.


# %% nbgrader={"grade": false, "grade_id": "perplexity", "locked": false, "schema_version": 3, "solution": true}
#| export
def perplexity_of(model: Any, pieces: Iterable[Tensor]) -> float:
    """The perplexity over all the pieces. `model` gives logits (1, T, V) for token ids (1, T)."""
    ### BEGIN SOLUTION
    # Add up losses and count targets, so that a short piece counts for less than a long one.
    total, count = 0.0, 0
    for piece in pieces:
        logits, targets = model(piece[:, :-1])[0], piece[0, 1:]
        total += cross_entropy(logits, targets, reduction="sum").item()
        count += len(targets)
    return math.exp(total / count)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "perplexity-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
# The probabilities of the next token, after a 0 and after a 1
probabilities = Tensor([[0.5, 0.5], [0.125, 0.875]])
pieces = [Tensor([[0, 0, 0, 1]]), Tensor([[1, 0]])]
expect_close(
    perplexity_of(lambda ids: probabilities.log()[ids], pieces),
    (2 * 2 * 2 * 8) ** (1 / 4),
    "There are four targets: three in the first piece, and one in the second.",
)


# %%
#| export
def perplexity(model: Any, ids: Any, context: int | None = None) -> float:
    """How unsure the model is of a text's next tokens. 1 is perfect, and lower is better.

    It reads `context` tokens at a time: by default, as many as the model can.
    """
    text = as_tensor(ids)
    if text.ndim != 1 or len(text) < 2:
        raise ValueError(
            f"perplexity takes one row of two token ids or more, not shape {text.shape}"
        )
    context = at_least(1, model.max_seq_len if context is None else context, "context")
    pieces = (text[None, start : start + context + 1] for start in range(0, len(text) - 1, context))
    with predicting(model.modules()):
        return perplexity_of(model, pieces)


# %% [markdown]
# ## Use it: a smaller language model
#
# Here is the tiny GPT-2 from lesson 13, at each granularity. Its weight matrices have short rows,
# so we use groups of 16. The last two models quantize their inputs too. One is calibrated on 1,024
# tokens of text, and the other on a single token. Which of the six do you expect to be worst?

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import load_text
from tinytorch._support.gpt2 import TINY_GPT2
from tinytorch.models.transformer import GPT
from tinytorch.profiling.profiler import Profiler
from tinytorch.text.tokenization import BPETokenizer

# %%
model = GPT.from_pretrained(TINY_GPT2)
ids = BPETokenizer.from_pretrained(TINY_GPT2).encode(" ".join(load_text()[:16_000].split()))
typical, ids = np.reshape(ids[:1024], (16, 64)), ids[1024:]
models = {
    "float32": model,
    "per tensor": quantize_model(model, granularity="tensor"),
    "per channel": quantize_model(model, granularity="channel"),
    "groups of 16": quantize_model(model, granularity=16),
    "and inputs, on text": quantize_model(model, typical, granularity=16),
    "and inputs, on one token": quantize_model(model, typical[:1, :1], granularity=16),
}
exact = model(typical).detach()
for name, each in models.items():
    size, error = model_bytes(each) / MB, (each(typical) - exact).abs().mean()
    print(
        f"{name:25} {size:.3f} MB   logits off by {error:.4f}   perplexity {perplexity(each, ids):.3f}"
    )

layer = model.blocks[0].mlp.down
figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 2.8), layout="constrained")
left.hist(layer.weight.numpy().ravel(), bins=100, log=True)
left.set(xlabel="one layer's weights", ylabel="count")
for granularity in ("tensor", "channel", 16):
    errors = QuantizedLinear(layer, granularity).weight - layer.weight
    right.hist(
        errors.numpy().ravel(),
        40,
        density=True,
        histtype="step",
        label=f"granularity={granularity!r}",
    )
right.set(xlabel="their quantization errors", yticks=[])
right.locator_params(axis="x", nbins=5)
right.legend(fontsize=8)
plt.show()

# %% [markdown]
# More scales give smaller errors in the logits, and take a little more memory. With only the
# weights quantized, the perplexity hardly changes, and it may even fall a little by chance.
# Quantizing the inputs adds more error to the logits. The model that was calibrated on one token is
# the worst, because its ranges are too narrow, and everything outside them is clipped.
#
# The left plot shows that this small model has no real outliers. The right plot shows that more
# scales bring the errors closer to zero. The spike at zero comes from the largest weight of each
# group, which is stored exactly.
#
# Larger models do have outliers, so granularity matters more for them. If you have downloaded the
# real GPT-2, pass `"openai-community/gpt2"` to both `from_pretrained` calls, and compare again.

# %% [markdown]
# **Written question.** Make `q = QuantizedLinear(layer, "tensor")`, and measure its errors in units
# of its scale: `(q.weight - layer.weight).abs() / q.scales`. Report their mean, and explain from
# the shape of the right-hand plot why it has that value. If the codes had only 4 bits, and ran
# from -7 to 7, about how many times larger would the errors in the weights be?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-error-in-steps", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The mean is about 0.25. Rounding moves a weight by at most half of the scale. The marks are so
# close together that a weight is equally likely to lie anywhere between two of them, which is why
# the plot is flat. So the size of the error is spread evenly from 0 to 0.5, and its mean is
# halfway. With 4 bits the scale is the largest weight divided by 7 instead of by 127. The errors
# are still about a quarter of the scale, so they are 127 / 7, or about 18, times as large.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports about 0.25, and explains that the errors are spread evenly between 0 and half
#   of the scale.
# - 1 point: gives a factor of about 18 (accept 16), because the error is proportional to the scale.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: is it faster?
#
# To choose one token, a model reads each weight once and does only two FLOPs with it. So most of
# the time goes on reading the weights from memory, and ours now take a quarter of the bytes.
# Predict the speed-up of a large linear layer, for an input of one row and for one of 256 rows.

# %%
large = Linear(1024, 4096)
small, profiler = QuantizedLinear(large), Profiler()
for rows in (1, 256):
    before, after = (
        profiler.measure_latency(each, (rows, 1024), iterations=7) for each in (large, small)
    )
    print(f"{rows:3} rows: float32 {before:6.2f} ms, int8 {after:6.2f} ms")
print(f"dequantizing alone: {typical_time(lambda: small.weight) * 1000:.2f} ms")
row, whole = np.ones((1, 1024), np.int32), small.codes.numpy().astype(np.int32)
print(f"NumPy's own integer product, 1 row: {typical_time(lambda: row @ whole.T) * 1000:.2f} ms")

# %% [markdown]
# For one row, int8 is usually several times slower. For 256 rows the two are closer, because the
# product itself takes most of the time.
#
# Why is int8 slower? We read the codes, write them out as floats, and read those floats again for
# the product. That moves more bytes than before, and the dequantizing runs on only one core.
# Multiplying the integers directly does not help, because NumPy's fast matrix product exists only
# for floats.
#
# To gain speed, each code must be converted inside the processor and used at once, without the
# float ever being written to memory. NumPy's whole-array operations cannot do that. In lesson 18
# you will write a compiled loop that does.
#
# ## In PyTorch
#
# Quantization is in the `torchao` package. Its `quantize_(model, Int8WeightOnlyConfig())` replaces
# each linear layer's weight with codes and scales, as you did, and it has compiled kernels to
# match. A class like your `RangeWatcher` is called an *observer* there.
#
# Large models are often run with only 4 bits for each weight. Plain rounding then loses too much,
# so methods such as GPTQ use calibration data to decide which way to round each weight.
#
# ## What to remember
#
# - Quantization stores a code for each value, and a scale that many values share. The error is at
#   most half of the scale, unless the value is clipped.
# - An outlier makes its scale large. Per-channel and group-wise scales limit the harm.
# - Weights use symmetric quantization. Inputs use an affine grid, found by calibration on typical
#   data.
# - The straight-through estimator rounds in the forward pass, and ignores the rounding in the
#   backward pass.
# - A quantized model is smaller at once, but it is faster only with a kernel that is written for
#   it.

# %% [markdown]
# ## To think over
#
# **1.** Each scale is a float32. How many times smaller does a large weight become with groups of
# 64? And with groups of 4?
#
# <details><summary>Answer</summary>
#
# A group of 64 goes from 256 bytes to 64 + 4 = 68, which is 3.76 times smaller. A group of 4 goes
# from 16 bytes to 4 + 4 = 8, which is only 2 times smaller.
#
# </details>
#
# **2.** A processor can multiply a whole row of weight codes by a row of input codes, and add up
# the products as integers. Why does that work with per-channel scales, but not with group-wise
# scales?
#
# <details><summary>Answer</summary>
#
# Call the weight codes $c_k$ and the input codes $x_k$. With one scale $s$ for the row,
# $\sum_k s\,c_k\,x_k = s \sum_k c_k\,x_k$, so the scale is applied once, after the integer sum.
# With groups, the terms have different scales, so they cannot simply be added. The processor must
# stop at the end of each group, scale that group's sum, and add those results as floats.
#
# </details>
#
# **3.** Quantization-aware training keeps the weights as floats, and rounds them again in every
# forward pass. Why not train the codes directly?
#
# <details><summary>Answer</summary>
#
# One step of the optimizer usually changes a weight by much less than the scale, so it would be
# rounded away and the code would never move. The float collects many small steps, until together
# they reach the next code.
#
# </details>
#
# To read: Jacob and others, *Quantization and Training of Neural Networks for Efficient
# Integer-Arithmetic-Only Inference* (2018).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 15`.)

# %%
import tito

tito.test()
