"""New arrays, and copies, made in ways that a captured step can replay."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused, inlined, portion
from tinytorch._support.fast.dry_runs import dry_run
from tinytorch._support.fast.launching import View, launch, pieces
from tinytorch._support.fast.runs import SIDE, run, transpose_square

FLOAT32 = np.dtype(np.float32)
RANK = 4  # of the views that `launch_over` gives a kernel


def new(*shape: int, dtype: Any = FLOAT32) -> Array:
    listing = dry_run.get()
    return np.empty(shape, dtype) if listing is None else listing.new(shape, dtype)


@fused
def _clear_block(block: int, size: int, data: Array) -> None:
    portion(data, block, size)[:] = 0


def zeros(*shape: int, dtype: Any = FLOAT32) -> Array:
    if dry_run.get() is None:
        return np.zeros(shape, dtype)
    out = new(*shape, dtype=dtype)
    if out.size:
        launch(_clear_block, *pieces(out.nbytes), out.reshape(-1).view(np.uint8))
    return out


def _merged(arrays: tuple[Array, ...]) -> Iterator[list[Array]]:
    """Views with RANK axes, in the first array's order in memory. With more axes, several sets."""
    first, last = arrays[0], arrays[-1]
    order = sorted(range(first.ndim), key=lambda d: (first.shape[d] > 1, -abs(first.strides[d])))
    # If the last array is transposed, the axis of its runs goes next to that of the first's.
    order[:-1] = sorted(order[:-1], key=lambda d: last.strides[d] == last.itemsize)
    shape: list[int] = []
    outer = 0
    for d in (d for d in order if first.shape[d] > 1):
        if shape and all(x.strides[outer] == x.shape[d] * x.strides[d] for x in arrays):
            shape[-1] *= first.shape[d]
        else:
            shape.append(first.shape[d])
        outer = d
    shape = [1] * (RANK - len(shape)) + shape
    views = [x.transpose(order).reshape(shape) for x in arrays]
    for index in np.ndindex(*shape[:-RANK]):
        yield [view[index] for view in views]


def launch_over(kernel: Any, arrays: tuple[Array, ...], *settings: Any) -> None:
    """`kernel(block, size, axis, *views, *settings)`, over arrays of one shape and any strides.

    Along axis `d` of the views, a block's share is `span(view, d, block, size, axis)`.
    """
    for views in _merged(arrays) if arrays[0].size else ():
        shape = views[0].shape
        axis = next((d for d in range(RANK) if shape[d] >= 16), shape.index(max(shape)))
        launch(kernel, *pieces(shape[axis], views[0].size // shape[axis]), axis, *views, *settings)


@inlined
def span(x: Array, d: int, block: int, size: int, axis: int) -> tuple[int, int]:
    first = block * size if d == axis else 0
    return first, min(first + size, x.shape[d]) if d == axis else x.shape[d]


@fused
def _copy_block(block: int, size: int, axis: int, out: View, x: View) -> None:
    (top, bottom), (left, right) = span(x, 2, block, size, axis), span(x, 3, block, size, axis)
    width, rows_are_runs = right - left, out.strides[3] == x.itemsize
    turned = x.strides[2] == x.itemsize == 4 and min(width, bottom - top) >= SIDE
    for i in range(*span(x, 0, block, size, axis)):
        for j in range(*span(x, 1, block, size, axis)):
            if rows_are_runs and x.strides[3] == x.itemsize:
                for k in range(top, bottom):
                    target, source = (
                        run((out, i, j, k, left), width),
                        run((x, i, j, k, left), width),
                    )
                    for n in range(width):
                        target[n] = source[n]
            elif rows_are_runs and turned:
                for k in range(top, bottom, SIDE):
                    for n in range(left, right, SIDE):
                        row, column = min(k, bottom - SIDE), min(n, right - SIDE)  # these overlap
                        transpose_square((out, i, j, row, column), (x, i, j, row, column))
            else:
                for k in range(top, bottom):
                    for n in range(left, right):
                        out[i, j, k, n] = x[i, j, k, n]


def copy_into(out: Array, x: Array) -> Array:
    """`out[...] = x`, where the two have one dtype and do not overlap. It returns `out`."""
    unit = np.uint8 if x.itemsize % 4 else FLOAT32  # so that two compiled variants serve all dtypes
    pair = out, np.broadcast_to(x, out.shape, subok=True)
    launch_over(_copy_block, tuple(each[..., None].view(unit) for each in pair))
    return out


def dense(x: Array) -> Array:
    """`x` if it is contiguous, or else a copy that is."""
    if x.flags.c_contiguous:
        return x
    return x.copy() if dry_run.get() is None else copy_into(new(*x.shape, dtype=x.dtype), x)


def flat(x: Array) -> Array:
    return (x if x.flags.c_contiguous else dense(x)).ravel()


def as_rows(x: Array, length: int) -> Array:
    """`x` as a contiguous matrix whose rows have this length. It is a copy only if it must be."""
    return (x if x.flags.c_contiguous else dense(x)).reshape(-1, length)
