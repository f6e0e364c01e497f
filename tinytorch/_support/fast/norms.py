"""Layer, batch and instance norm. They keep each mean and r, and not the standardised input."""

import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.fast.arithmetic import f32, fused
from tinytorch._support.fast.copying import FLOAT32, as_rows, new
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import run
from tinytorch._support.fast.table import lesson, replaces
from tinytorch.core.tensor import Shape

MAX_ROW = 2**16  # of layer norm, whose sums are in float32


def _spread(values: Array | None, count: int) -> Array:
    """A weight or a bias as `count` numbers, repeated if it is shorter. None is zeros."""
    if values is None:
        return np.zeros(count, FLOAT32)
    return values.ravel() if values.size == count else np.tile(values.ravel(), count // values.size)


@fused
def _layer_backward_block(
    block: int,
    size: int,
    grad: Array,
    x: Array,
    kept: Array,
    weight: Array,
    grad_x: Array,
    sums: Array,
) -> None:
    """sums[block] gets these rows' part of the weight's gradient, and of the bias's."""
    length = x.shape[1]
    of_weight, of_bias = run((sums, block, 0, 0), length), run((sums, block, 1, 0), length)
    for row in range(block * size, min((block + 1) * size, len(x))):
        xs, grads, out = (
            run((x, row, 0), length),
            run((grad, row, 0), length),
            run((grad_x, row, 0), length),
        )
        mean, r, level, slope = kept[row, 0], kept[row, 1], f32(0), f32(0)
        for n in range(length):
            level += grads[n] * weight[n]
            slope += grads[n] * weight[n] * (xs[n] - mean)
        level, slope = level / f32(length), slope * r * r / f32(length)
        for n in range(length):
            out[n] = r * (grads[n] * weight[n] - level - (xs[n] - mean) * slope)
        for n in range(length):
            of_weight[n] += grads[n] * (xs[n] - mean) * r
            of_bias[n] += grads[n]


def _layer_norm_backward(
    grad: Array, kept: Array, x: Array, weight: Array, *bias: Array, dims: Shape, **rest: Any
) -> tuple[Array, ...]:
    length, grad_x = x.size // len(kept), new(*x.shape)
    blocks, size = pieces(len(kept), length)
    sums = np.zeros((blocks, 2, length), FLOAT32)
    arrays = as_rows(grad, length), as_rows(x, length), kept, _spread(weight, length)
    launch(_layer_backward_block, blocks, size, *arrays, as_rows(grad_x, length), sums)
    return grad_x, *np.add.reduce(sums).reshape(2, *x.shape[x.ndim - len(dims) :])


def _length(x: Array, dims: Shape) -> int:
    return math.prod(x.shape[x.ndim - len(dims) :])


@replaces(
    given.LAYER_NORM,
    lambda x, *rest, dims, eps: _length(x, dims) <= MAX_ROW,
    backward=_layer_norm_backward,
)
def _layer_norm(
    x: Array, weight: Array, bias: Array | None = None, *, dims: Shape, eps: float
) -> tuple[Array, ...]:
    rows = as_rows(x, length := _length(x, dims))
    out, kept = new(*x.shape), new(len(rows), 2)
    inputs = rows, _spread(weight, length), _spread(bias, length), f32(eps)
    launch(lesson.layer_norm_block, *pieces(*rows.shape), *inputs, out.reshape(rows.shape), kept)
    return out, kept


@fused
def _channel_block(
    block: int, size: int, x: Array, weight: Array, bias: Array, eps: float, out: Array, kept: Array
) -> None:
    """Each channel of (N, C, L) is standardised over N and L, with its sums in float64."""
    images, channels, length = x.shape
    for c in range(block * size, min((block + 1) * size, channels)):
        origin, total, squares = (
            np.float64(x[0, c, 0]),
            0.0,
            0.0,
        )  # near the mean, so little cancels
        for image in range(images):
            xs = run((x, image, c, 0), length)
            for n in range(length):
                total += xs[n] - origin
                squares += (xs[n] - origin) * (xs[n] - origin)
        total, squares = total / (images * length), squares / (images * length)
        mean, r = f32(origin + total), f32(1 / math.sqrt(abs(squares - total * total) + eps))
        kept[c, 0], kept[c, 1] = mean, r
        gain, shift = r * weight[c], bias[c]
        for image in range(images):
            xs, results = run((x, image, c, 0), length), run((out, image, c, 0), length)
            for n in range(length):
                results[n] = (xs[n] - mean) * gain + shift


@fused
def _channel_backward_block(
    block: int,
    size: int,
    grad: Array,
    x: Array,
    kept: Array,
    weight: Array,
    grad_x: Array,
    sums: Array,
) -> None:
    images, channels, length = x.shape
    for c in range(block * size, min((block + 1) * size, channels)):
        mean, r, of_weight, of_bias = kept[c, 0], kept[c, 1], 0.0, 0.0
        for image in range(images):
            xs, grads = run((x, image, c, 0), length), run((grad, image, c, 0), length)
            for n in range(length):
                of_weight += grads[n] * (xs[n] - mean)
                of_bias += grads[n]
        sums[0, c], sums[1, c] = of_weight * r, of_bias
        level, slope = f32(of_bias / (images * length)), f32(of_weight * r * r / (images * length))
        gain = r * weight[c]
        for image in range(images):
            xs, grads = run((x, image, c, 0), length), run((grad, image, c, 0), length)
            out = run((grad_x, image, c, 0), length)
            for n in range(length):
                out[n] = gain * (grads[n] - level - (xs[n] - mean) * slope)


def _channels(x: Array, dims: Shape) -> Array:
    """Instance norm is batch norm of one image, which has every image's channels."""
    return x.ravel().reshape(len(x) if 0 in dims else 1, -1, math.prod(x.shape[2:]))


def _enter_channel_norm(op: Op) -> None:
    def backward(
        grad: Array, kept: Array, x: Array, weight: Array, *bias: Array, dims: Shape, **rest: Any
    ) -> tuple[Array, ...]:
        count, grad_x, sums = len(kept), new(*x.shape), new(2, len(kept))
        arrays = _channels(grad, dims), _channels(x, dims), kept, _spread(weight, count)
        blocks = pieces(count, x.size // count)
        launch(_channel_backward_block, *blocks, *arrays, _channels(grad_x, dims), sums)
        return grad_x, *sums.reshape(2, -1, x.shape[1], *[1] * (x.ndim - 2))

    # With one pixel to a channel there is no run to make a vector of.
    @replaces(op, lambda x, *rest, **how: x.size > len(x) * x.shape[1], backward=backward)
    def forward(
        x: Array, weight: Array, bias: Array | None = None, *, dims: Shape, eps: float
    ) -> tuple[Array, ...]:
        channels, out = _channels(x, dims), new(*x.shape)
        count = channels.shape[1]
        kept, settings = new(count, 2), (_spread(weight, count), _spread(bias, count), eps)
        blocks = pieces(count, x.size // count)
        launch(_channel_block, *blocks, channels, *settings, _channels(out, dims), kept)
        return out, kept


_enter_channel_norm(given.BATCH_NORM)
_enter_channel_norm(given.INSTANCE_NORM)
