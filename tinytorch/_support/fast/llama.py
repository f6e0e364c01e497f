"""RMS norm and rotary positions, with their gradients."""

import math
from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, inlined
from tinytorch._support.fast.copying import as_rows, dense, flat, new
from tinytorch._support.fast.launching import View, launch, pieces
from tinytorch._support.fast.runs import run, set_run
from tinytorch._support.fast.sums import added_up
from tinytorch._support.fast.table import replaces


@inlined
def _inverse_rms(row: Array, eps: Any) -> Any:
    squares = f32(0)
    for n in range(len(row)):
        squares += row[n] * row[n]
    return f32(1 / math.sqrt(squares / len(row) + eps))


@fused
def _rms_norm_block(block: int, size: int, x: Array, weight: Array, eps: Any, out: Array) -> None:
    length = len(weight)
    for row in range(block * size, min((block + 1) * size, len(x))):
        xs, results = run((x, row, 0), length), run((out, row, 0), length)
        r = _inverse_rms(xs, eps)
        for n in range(length):
            results[n] = xs[n] * r * weight[n]


@fused
def _rms_backward_block(
    block: int,
    size: int,
    grad: Array,
    x: Array,
    weight: Array,
    eps: Any,
    grad_x: Array,
    sums: Array,
) -> None:
    """sums[block] gets these rows' part of the weight's gradient, unless it is empty."""
    length, of_weight = len(weight), run((sums, block, 0), sums.shape[1])
    set_run((of_weight, 0), 0.0, len(of_weight))
    for row in range(block * size, min((block + 1) * size, len(x))):
        xs, grads = run((x, row, 0), length), run((grad, row, 0), length)
        r, slope, out = _inverse_rms(xs, eps), f32(0), run((grad_x, row, 0), length)
        for n in range(length):
            slope += grads[n] * weight[n] * (xs[n] * r)
        slope /= f32(length)
        for n in range(length):
            out[n] = r * (grads[n] * weight[n] - xs[n] * r * slope)
        for n in range(len(of_weight)):
            of_weight[n] += grads[n] * xs[n] * r


def _rms_norm_backward(
    grad: Array, x: Array, weight: Array, needs: Any, eps: float
) -> tuple[Array, Array | None]:
    rows, grad_x = as_rows(x, len(weight)), new(*x.shape)
    blocks, size = pieces(*rows.shape)
    sums = new(blocks, len(weight) if needs[1] else 0)
    inputs = as_rows(grad, len(weight)), rows, flat(weight), float(eps)
    launch(_rms_backward_block, blocks, size, *inputs, grad_x.reshape(rows.shape), sums)
    return grad_x, added_up(sums) if needs[1] else None


@replaces(given.RMS_NORM, backward=_rms_norm_backward)
def _rms_norm(x: Array, weight: Array, eps: float) -> Array:
    rows, out = as_rows(x, len(weight)), new(*x.shape)
    inputs = rows, flat(weight), float(eps)
    launch(_rms_norm_block, *pieces(*rows.shape), *inputs, out.reshape(rows.shape))
    return out


@fused
def _rope_block(
    block: int, size: int, x: View, cos: Array, sin: Array, sign: Any, out: View
) -> None:
    """Some heads of x and out (B, heads, T, D), whose rows are contiguous."""
    length, half = cos.shape
    for head in range(block * size, min((block + 1) * size, x.shape[0] * x.shape[1])):
        b, h = divmod(head, x.shape[1])
        for t in range(length):
            firsts, seconds = run((x, b, h, t, 0), half), run((x, b, h, t, half), half)
            new_firsts, new_seconds = run((out, b, h, t, 0), half), run((out, b, h, t, half), half)
            for n in range(half):
                first, second, sine = firsts[n], seconds[n], sign * sin[t, n]
                new_firsts[n] = first * cos[t, n] - second * sine
                new_seconds[n] = first * sine + second * cos[t, n]


def _rotate(x: Array, cos: Array, sin: Array, sign: int, out: Array) -> Array:
    results = out
    if x.ndim != 4 or x.strides[3] != x.itemsize:
        x = dense(x)
        if x.ndim != 4:
            x, results = x.reshape(1, -1, *x.shape[-2:]), out.reshape(1, -1, *x.shape[-2:])
    blocks = pieces(x.shape[0] * x.shape[1], 2 * cos.size)
    launch(_rope_block, *blocks, x, dense(cos), dense(sin), f32(sign), results)
    return out


def _rope_backward(grad: Array, x: Array, cos: Array, sin: Array, needs: Any) -> Array:
    """For heads that were split from one row, laid out so that merging them copies nothing."""
    strides: Any = getattr(x, "strides", ())  # it has none if it was overwritten
    if len(strides) == 4 and strides[1] < strides[2]:
        return _rotate(grad, cos, sin, -1, new(*x.swapaxes(1, 2).shape).swapaxes(1, 2))
    return _rotate(grad, cos, sin, -1, new(*x.shape))


@replaces(given.ROPE, backward=_rope_backward)
def _rope(x: Array, cos: Array, sin: Array) -> Array:
    return _rotate(x, cos, sin, 1, new(*x.shape))
