"""Ops that only move elements about."""

import math
import operator
from itertools import accumulate
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused
from tinytorch._support.fast.copying import as_rows, copy_into, dense, new, zeros
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.lookups import are_coordinates, scattered
from tinytorch._support.fast.runs import set_run
from tinytorch._support.fast.table import CAPTURED, LARGE, replaces
from tinytorch.core.tensor import Shape


def _can_view(x: Array, shape: Shape) -> bool:
    """Whether each two axes of `x` that the shape joins lie evenly in memory."""
    axes = [(length, stride) for length, stride in zip(x.shape, x.strides) if length > 1]
    ends, new_ends = accumulate((n for n, _ in axes), operator.mul), accumulate(shape, operator.mul)
    breaks = {end for end, a, b in zip(ends, axes, axes[1:]) if a[1] != b[0] * b[1]}
    return breaks <= set(new_ends)


def reshaped(x: Array, *shape: int) -> Array:
    """A view if there is one, or else a copy. No size may be -1."""
    is_view = x.flags.c_contiguous or x.shape == shape or _can_view(x, shape)
    return (x if is_view else dense(x)).reshape(shape)


@replaces(given.PERMUTE)
def _permute(x: Array, dims: Shape) -> Array:
    """NumPy's own, which takes a tenth of the time of working out the strides in Python."""
    return x.transpose(dims)


@fused
def _place_block(block: int, size: int, values: Array, left: int, out: Array) -> None:
    right = left + values.shape[1]
    for row in range(block * size, min((block + 1) * size, len(out))):
        set_run((out, row, 0), 0.0, left)
        set_run((out, row, left), (values, row, 0), values.shape[1])
        set_run((out, row, right), 0.0, out.shape[1] - right)


def _is_one_slice(values: Array, *indices: Array, key: Any, shape: Shape) -> bool:
    """Whether the key is some `:`, then a slice with no step, and then `...`."""
    if indices or len(key) < 2 or key[-1] is not ...:
        return False
    *whole, part, _ = key
    plain = isinstance(part, slice) and part.step in (None, 1)
    return plain and all(each == slice(None) for each in whole)


def _is_placeable(values: Array, *indices: Array, key: Any, shape: Shape) -> bool:
    return not indices or (len(key) == len(shape) == 2 and are_coordinates(values, *indices))


@replaces(given.SCATTER, _is_placeable, LARGE, worth=_is_one_slice)
def _scatter(values: Array, *indices: Array, key: Any, shape: Shape) -> Array:
    """The gradient of indexing."""
    if indices:
        return scattered(values, *indices, shape=shape)
    if not _is_one_slice(values, key=key, shape=shape):
        copy_into((out := zeros(*shape))[key], values)
        return out
    dim, out = len(key) - 2, new(*shape)
    inner, count = math.prod(shape[dim + 1 :]), math.prod(shape[:dim])
    left = key[dim].indices(shape[dim])[0] * inner
    rows = as_rows(values, values.size // count), left, out.reshape(count, -1)
    launch(_place_block, *pieces(count, out.size // count), *rows)
    return out


def _copies(x: Array, shape: Shape) -> bool:
    return not (x.flags.c_contiguous or -1 in shape or _can_view(x, shape))


def _has_runs(x: Array, shape: Shape) -> bool:
    return x.ndim == 4 and x.dtype == np.float32 and x.strides[3] == x.itemsize


@replaces(given.RESHAPE, _copies, 2 * LARGE, worth=_has_runs, floats=False)
def _reshape(x: Array, shape: Shape) -> Array:
    """As when attention's heads are merged."""
    out = new(*shape, dtype=x.dtype)
    copy_into(out.reshape(x.shape), x)
    return out


def _is_movable(*arrays: Array, **attrs: Any) -> bool:
    return all(x.dtype == arrays[0].dtype for x in arrays)


@fused
def _convert_block(block: int, size: int, x: Array, out: Array) -> None:
    for n in range(block * size, min((block + 1) * size, len(x))):
        out[n] = x[n]


def _copies_or_converts_codes(x: Array, dtype: Any) -> bool:
    return x.dtype == np.dtype(dtype) or (x.dtype, np.dtype(dtype)) == (np.int8, np.float32)


@replaces(given.CAST, _copies_or_converts_codes, CAPTURED, floats=False)
def _cast(x: Array, dtype: Any) -> Array:
    out = new(*x.shape, dtype=dtype)
    if x.dtype == out.dtype:
        return copy_into(out, x)
    launch(_convert_block, *pieces(x.size), dense(x).reshape(-1), out.reshape(-1))
    return out


@replaces(given.CAT, _is_movable, CAPTURED, floats=False)
def _cat(*parts: Array, dim: int) -> Array:
    shape, end = list(parts[0].shape), 0
    shape[dim] = sum(x.shape[dim] for x in parts)
    out = new(*shape, dtype=parts[0].dtype)
    for x in parts:
        start, end = end, end + x.shape[dim]
        copy_into(out.swapaxes(0, dim)[start:end], x.swapaxes(0, dim))
    return out


def _is_plain(target: Array, values: Array, *indices: Array, view: Any, key: Any) -> bool:
    if indices or not (target.flags.writeable and _is_movable(target, values)):
        return False
    return values.ndim <= target[view].ndim


@replaces(given.ASSIGN, _is_plain, CAPTURED, floats=False)
def _assign(target: Array, values: Array, view: Any, key: Any) -> Array:
    overlaps = np.may_share_memory(target, values)
    copy_into(target[view], _cast(values, values.dtype) if overlaps else values)
    return target
