"""Layer norm. It keeps each mean and r, and not the standardised input."""

import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused
from tinytorch._support.fast.copying import as_rows, dense, flat, new, zeros
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import run, set_run
from tinytorch._support.fast.sums import added_up
from tinytorch._support.fast.table import lesson, replaces
from tinytorch.core.tensor import Shape

MAX_ROW = 2**16  # since the sums are in float32


def _spread(values: Array | None, count: int) -> Array:
    """A weight or a bias as `count` numbers, even if it is a single one. None is zeros."""
    if values is None:
        return zeros(count)
    return flat(values) if values.size == count else dense(np.broadcast_to(values, (count,)))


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
    set_run((sums, block, 0, 0), 0.0, 2 * length)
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
    sums = new(blocks, 2, length)
    arrays = as_rows(grad, length), as_rows(x, length), kept, _spread(weight, length)
    launch(_layer_backward_block, blocks, size, *arrays, as_rows(grad_x, length), sums)
    return grad_x, *added_up(sums).reshape(2, *x.shape[x.ndim - len(dims) :])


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
