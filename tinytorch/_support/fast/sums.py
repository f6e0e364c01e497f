"""Sums over any dimensions."""

import math

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused, portion
from tinytorch._support.fast.copying import dense, new
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import add_to_run, run, set_run
from tinytorch._support.fast.table import LARGE, replaces
from tinytorch.core.tensor import Shape


@fused
def _sum_block(block: int, size: int, axis: int, x: Array, totals: Array) -> None:
    """Blocks lie along `axis` of x. Unless that is the one that stays, each has a row of totals."""
    first = (block * size * (axis == 0), block * size * (axis == 1), block * size * (axis == 2))
    outer, kept, length = (
        min(size, x.shape[0] - first[0]) if axis == 0 else x.shape[0],
        min(size, x.shape[1] - first[1]) if axis == 1 else x.shape[1],
        min(size, x.shape[2] - first[2]) if axis == 2 else x.shape[2],
    )
    mine = run((totals, 0 if axis == 1 else block, first[1]), kept)
    mine[:] = 0
    for a in range(first[0], first[0] + outer):
        if x.shape[2] == 1:
            row = run((x, a, first[1], 0), kept)
            for k in range(kept):
                mine[k] += row[k]
        else:
            for k in range(kept):
                row, total = run((x, a, first[1] + k, first[2]), length), 0.0
                for n in range(length):
                    total += row[n]
                mine[k] += total


@fused
def _round_totals(block: int, size: int, totals: Array, out: Array) -> None:
    for k in range(block * size, min((block + 1) * size, len(out))):
        total = 0.0
        for row in range(len(totals)):
            total += totals[row, k]
        out[k] = total


def middle_sums(x: Array, shape: Shape | None = None) -> Array:
    """Contiguous (A, K, B) -> (K,), or that many in `shape`, added up in float64."""
    outer, kept, length = x.shape
    axis = 0 if outer >= 64 else 1 if kept >= 64 else x.shape.index(max(x.shape))
    blocks, size = pieces(x.shape[axis], x.size // x.shape[axis])
    totals = new(1 if axis == 1 else blocks, kept, dtype=np.float64)
    launch(_sum_block, blocks, size, axis, x, totals)
    out = new(*((kept,) if shape is None else shape))
    launch(_round_totals, *pieces(kept, len(totals)), totals, out.ravel())
    return out


@fused
def _add_up_block(block: int, size: int, parts: Array, out: Array) -> None:
    total = portion(out, block, size)
    set_run((total, 0), (parts, 0, block * size), len(total))
    for number in range(1, len(parts)):
        add_to_run((total, 0), (parts, number, block * size), len(total))


def added_up(parts: Array) -> Array:
    """The sum of a few large contiguous arrays, such as one from each thread."""
    out = new(*parts.shape[1:])
    launch(_add_up_block, *pieces(out.size), parts.reshape(len(parts), -1), out.ravel())
    return out


def _standing(x: Array, dims: Shape) -> list[int]:
    return [dim for dim in range(x.ndim) if dim not in dims]


def _in_order(x: Array, dims: Shape, shape: Shape) -> bool:
    """Whether `x` is contiguous, and the dimensions that stay are next to each other."""
    if not x.flags.c_contiguous:
        return False
    kept = _standing(x, dims)
    return not kept or kept[-1] - kept[0] == len(kept) - 1


@replaces(given.SUM, least=LARGE, worth=_in_order)
def _sum(x: Array, dims: Shape, shape: Shape) -> Array:
    if not _in_order(x, dims, shape):
        x, dims = dense(x.transpose(*dims, *_standing(x, dims))), tuple(range(len(dims)))
    outer = math.prod(x.shape[: min(_standing(x, dims), default=0)])
    return middle_sums(x.reshape(outer, math.prod(shape), -1), shape)
