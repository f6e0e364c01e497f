"""RMS norm and rotary positions. One token's worth is so small that it is not shared out."""

import math
from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, portion
from tinytorch._support.fast.copying import new
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.table import LARGE, replaces


@fused
def _rms_norm_block(block: int, size: int, x: Array, weight: Array, eps: Any, out: Array) -> None:
    rows, results = (
        portion(x.reshape(-1, len(weight)), block, size),
        portion(out.reshape(-1, len(weight)), block, size),
    )
    for row in range(len(rows)):
        squares = f32(0)
        for n in range(len(weight)):
            squares += rows[row, n] * rows[row, n]
        r = f32(1 / math.sqrt(squares / len(weight) + eps))
        for n in range(len(weight)):
            results[row, n] = rows[row, n] * r * weight[n]


@fused
def _rope_block(block: int, size: int, x: Array, cos: Array, sin: Array, out: Array) -> None:
    """x and out are flat, and a block is some whole heads."""
    length, half = cos.shape
    heads, results = (
        portion(x.reshape(-1, length, 2, half), block, size),
        portion(out.reshape(-1, length, 2, half), block, size),
    )
    for h in range(len(heads)):
        for t in range(length):
            for n in range(half):
                a, b = heads[h, t, 0, n], heads[h, t, 1, n]
                results[h, t, 0, n] = a * cos[t, n] - b * sin[t, n]
                results[h, t, 1, n] = a * sin[t, n] + b * cos[t, n]


def _by_items(kernel: Any, x: Array, item: int, *others: Any) -> Array:
    out = new(*x.shape)
    if x.size < LARGE:
        kernel(0, x.size, x.ravel(), *others, out.ravel())
    else:
        launch(kernel, *pieces(x.size // item, item), x.ravel(), *others, out.ravel())
    return out


@replaces(given.RMS_NORM)
def _rms_norm(x: Array, weight: Array, eps: float) -> Array:
    return _by_items(_rms_norm_block, x, len(weight), weight.ravel(), eps)


@replaces(given.ROPE, lambda x, cos, sin: cos.flags.c_contiguous and sin.flags.c_contiguous)
def _rope(x: Array, cos: Array, sin: Array) -> Array:
    return _by_items(_rope_block, x, 2 * cos.size, cos, sin)
