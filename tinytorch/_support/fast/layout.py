"""Ops that mostly move elements about, which a transformer runs often enough to matter."""

import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused
from tinytorch._support.fast.copying import FLOAT32, as_rows, new
from tinytorch._support.fast.launching import View, launch, pieces
from tinytorch._support.fast.runs import add_to_run, set_run
from tinytorch._support.fast.table import LARGE, replaces
from tinytorch.core.tensor import Shape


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


@replaces(given.SCATTER, _is_one_slice, LARGE)
def _scatter(values: Array, key: Any, shape: Shape) -> Array:
    """The gradient of one part of a `split`."""
    dim, out = len(key) - 2, new(*shape)
    inner, count = math.prod(shape[dim + 1 :]), math.prod(shape[:dim])
    left = key[dim].indices(shape[dim])[0] * inner
    rows = as_rows(values, values.size // count), left, out.reshape(count, -1)
    launch(_place_block, *pieces(count, out.size // count), *rows)
    return out


@fused
def _gather_block(block: int, size: int, x: View, out: Array) -> None:
    for n in range(block * size, min((block + 1) * size, x.shape[0] * x.shape[1])):
        i, j = divmod(n, x.shape[1])
        for k in range(x.shape[2]):
            set_run((out, i, j, k, 0), (x, i, j, k, 0), x.shape[3])


def _merges_heads(x: Array, shape: Shape) -> bool:
    """Whether it joins the last two of four dimensions, which only a copy can do."""
    if x.ndim != 4 or shape[-1:] != (x.shape[2] * x.shape[3],):
        return False
    apart = x.strides[2] != x.shape[3] * x.itemsize and min(x.shape[2:]) > 1
    return apart and x.strides[3] == x.itemsize


@replaces(given.RESHAPE, _merges_heads, LARGE)
def _reshape(x: Array, shape: Shape) -> Array:
    out = new(*shape)
    blocks = pieces(x.shape[0] * x.shape[1], shape[-1])
    launch(_gather_block, *blocks, x, out.reshape(x.shape))
    return out


@fused
def _by_token_block(block: int, ids: Array, grad: Array, grad_table: Array) -> None:
    for n in range(len(ids)):
        add_to_run((grad_table, ids[n], 0), (grad, n, 0), grad.shape[1])


def _known_tokens(grad: Array, ids: Array, table: Array, **attrs: Any) -> bool:
    return ids.dtype == np.int64 and ids.view(np.uint64).max() < len(table)


@replaces(given.EMBEDDING.backward, _known_tokens)
def _embedding_backward(
    grad: Array, ids: Array, table: Array, needs: Any, padding_idx: int | None
) -> tuple[None, Array]:
    grad_table = np.zeros(table.shape, FLOAT32)
    launch(_by_token_block, 1, ids.ravel(), as_rows(grad, table.shape[1]), grad_table)
    if padding_idx is not None:
        grad_table[padding_idx] = 0
    return None, grad_table
