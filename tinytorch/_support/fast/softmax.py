"""Softmax, its logarithm and cross-entropy, a few rows to a block."""

import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.fast.arithmetic import exactly, exp, f32, fused, largest
from tinytorch._support.fast.copying import as_rows, dense, flat, new
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.lookups import checked, usable_labels
from tinytorch._support.fast.runs import run
from tinytorch._support.fast.table import lesson, replaces

EXP_WORK = 4  # an element that needs an exponential counts as this many


@fused
def _softmax_block(block: int, size: int, x: Array, out: Array, logarithm: bool) -> None:
    length = x.shape[1]
    for row in range(block * size, min((block + 1) * size, len(x))):
        xs, results = run((x, row, 0), length), run((out, row, 0), length)
        peak, total = largest(xs), 0.0
        for n in range(length):
            results[n] = exp(xs[n] - peak)
            total += results[n]
        _finish(xs, peak, f32(math.log(total) if logarithm else 1 / total), results, logarithm)


@exactly
def _finish(xs: Array, peak: Any, factor: Any, results: Array, logarithm: bool) -> None:
    for n in range(len(xs)):
        results[n] = xs[n] - peak - factor if logarithm else results[n] * factor


@fused
def _softmax_backward_block(
    block: int, size: int, grad: Array, y: Array, grad_x: Array, logarithm: bool
) -> None:
    length = y.shape[1]
    for row in range(block * size, min((block + 1) * size, len(y))):
        grads, ys, out = (
            run((grad, row, 0), length),
            run((y, row, 0), length),
            run((grad_x, row, 0), length),
        )
        total = 0.0
        for n in range(length):
            total += grads[n] * (f32(1) if logarithm else ys[n])
        if logarithm:
            for n in range(length):
                out[n] = grads[n] - exp(ys[n]) * f32(total)
        else:
            for n in range(length):
                out[n] = ys[n] * (grads[n] - f32(total))


def _by_rows(kernel: Any, arrays: tuple[Array, ...], dim: int, logarithm: bool) -> Array:
    """Along another dimension than the last, the rows are copied out and back."""
    last = dim == arrays[0].ndim - 1
    arrays = arrays if last else tuple(x.swapaxes(dim, -1) for x in arrays)
    out = new(*arrays[0].shape)
    rows = [as_rows(x, out.shape[-1]) for x in (*arrays, out)]
    launch(kernel, *pieces(len(rows[0]), EXP_WORK * out.shape[-1]), *rows, logarithm)
    return out if last else dense(out.swapaxes(dim, -1))


def _enter_softmax(op: Op, logarithm: bool) -> None:
    def backward(grad: Array, y: Array, x: Array, needs: Any, dim: int) -> Array:
        return _by_rows(_softmax_backward_block, (grad, y), dim, logarithm)

    @replaces(op, lambda x, dim: x.ndim, backward=backward)
    def forward(x: Array, dim: int) -> tuple[Array, ...]:
        out = _by_rows(_softmax_block, (x,), dim, logarithm)
        return out, out


_enter_softmax(given.SOFTMAX, logarithm=False)
_enter_softmax(given.LOG_SOFTMAX, logarithm=True)


@fused
def _cross_entropy_backward_block(
    block: int, size: int, grad: Array, kept: Array, logits: Array, labels: Array, grad_x: Array
) -> None:
    length = logits.shape[1]
    for row in range(block * size, min((block + 1) * size, len(logits))):
        xs, out = run((logits, row, 0), length), run((grad_x, row, 0), length)
        peak, factor = kept[row, 0], grad[row] / kept[row, 1]
        for n in range(length):
            out[n] = exp(xs[n] - peak) * factor
        out[checked(labels[row], length)] -= grad[row]


def _cross_entropy_backward(
    grad: Array, kept: Array, logits: Array, labels: Array, needs: Any
) -> Array:
    grad_x, blocks = new(*logits.shape), pieces(len(logits), EXP_WORK * logits.shape[1])
    arrays = flat(grad), kept, dense(logits), flat(labels), grad_x
    launch(_cross_entropy_backward_block, *blocks, *arrays)
    return grad_x


def _has_labels(logits: Array, labels: Array) -> bool:
    return logits.ndim == 2 and labels.shape == logits.shape[:1] and labels.dtype == np.int64


@replaces(given.CROSS_ENTROPY, _has_labels, backward=_cross_entropy_backward)
def _cross_entropy(logits: Array, labels: Array) -> tuple[Array, ...]:
    """The op can be called with labels that no loss has checked."""
    losses, kept = new(len(logits)), new(len(logits), 2)
    blocks = pieces(len(logits), EXP_WORK * logits.shape[1])
    arrays = dense(logits), usable_labels(labels, logits.shape[1], 0), losses, kept
    launch(lesson.cross_entropy_block, *blocks, *arrays)
    return losses, kept
