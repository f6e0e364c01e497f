"""Ops on token ids and class labels. A replay brings other values, so kernels check them."""

from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused, inlined
from tinytorch._support.fast.copying import FLOAT32, as_rows, dense, flat, new, zeros
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import add_to_run, set_run
from tinytorch._support.fast.table import CAPTURED, replaces


@inlined
def checked(index: int, count: int) -> int:
    if not 0 <= index < count:
        raise IndexError("an index, a token id or a class label is out of range")
    return index


@fused
def _embedding_block(block: int, size: int, ids: Array, table: Array, out: Array) -> None:
    for n in range(block * size, min((block + 1) * size, len(ids))):
        set_run((out, n, 0), (table, checked(ids[n], len(table)), 0), table.shape[1])


def _has_rows(ids: Array, table: Array, **attrs: Any) -> bool:
    return ids.dtype == np.int64 and table.dtype == FLOAT32 and table.ndim == 2


def _has_words(ids: Array, table: Array, **attrs: Any) -> bool:
    """A quantized table's codes are moved four at a time."""
    are_codes = table.dtype == np.int8 and table.ndim == 2 and table.shape[1] % 4 == 0
    return _has_rows(ids, table) or (are_codes and ids.dtype == np.int64)


@replaces(given.EMBEDDING, _has_words, CAPTURED, floats=False)
def _embedding(ids: Array, table: Array, padding_idx: int | None = None) -> Array:
    words = dense(table).view(FLOAT32)
    width = words.shape[1]
    out = new(*ids.shape, width)
    launch(_embedding_block, *pieces(ids.size, width), flat(ids), words, as_rows(out, width))
    return out.view(table.dtype)


@fused
def _by_token_block(block: int, ids: Array, grad: Array, padding: int, grad_table: Array) -> None:
    for n in range(len(ids)):
        if checked(ids[n], len(grad_table)) != padding:
            add_to_run((grad_table, ids[n], 0), (grad, n, 0), grad.shape[1])


@replaces(given.EMBEDDING.backward, lambda grad, *inputs, **attrs: _has_rows(*inputs))
def _embedding_backward(
    grad: Array, ids: Array, table: Array, needs: Any, padding_idx: int | None
) -> tuple[None, Array]:
    grad_table, padding = zeros(*table.shape), -1 if padding_idx is None else padding_idx
    launch(_by_token_block, 1, flat(ids), as_rows(grad, table.shape[1]), padding, grad_table)
    return None, grad_table


@fused
def _pick_block(block: int, x: Array, labels: Array, out: Array) -> None:
    for n in range(len(labels)):
        out[n] = x[n, checked(labels[n], x.shape[1])]


def _picks_one(x: Array, index: Array, dim: int) -> bool:
    return (x.ndim, dim, index.shape, index.dtype) == (2, 1, (len(x), 1), np.int64)


@replaces(given.GATHER, _picks_one, CAPTURED)
def _gather(x: Array, index: Array, dim: int) -> Array:
    """One element from each row, as `nll_loss` takes."""
    out = new(*index.shape)
    launch(_pick_block, 1, dense(x), flat(index), out.ravel())
    return out


@fused
def _scatter_block(block: int, values: Array, rows: Array, columns: Array, out: Array) -> None:
    height, width = out.shape
    for n in range(len(values)):
        i, j = rows[n] + height * (rows[n] < 0), columns[n] + width * (columns[n] < 0)
        out[checked(i, height), checked(j, width)] += values[n]


def are_coordinates(values: Array, *indices: Array) -> bool:
    return [(x.shape, x.dtype) for x in indices] == [(values.shape, np.int64)] * 2


def scattered(values: Array, *indices: Array, shape: tuple[int, ...]) -> Array:
    """A matrix of zeros, with each value added at its row and column."""
    out = zeros(*shape)
    launch(_scatter_block, 1, flat(values), *map(flat, indices), out)
    return out


@fused
def _usable_block(block: int, labels: Array, classes: int, ignored: int, out: Array) -> None:
    for n in range(len(labels)):
        out[n] = 0 if labels[n] == ignored else checked(labels[n], classes)


def _are_labels(labels: Array, **attrs: Any) -> bool:
    return labels.dtype == np.int64


@replaces(given.USABLE_LABELS, _are_labels, CAPTURED, floats=False)
def usable_labels(labels: Array, classes: int, ignore_index: int) -> Array:
    out = new(labels.size, dtype=np.int64)
    ignored = 0 if 0 <= ignore_index < classes else ignore_index  # a real class can stay as it is
    launch(_usable_block, 1, flat(labels), classes, ignored, out)
    return out


@fused
def _total_block(
    block: int,
    losses: Array,
    labels: Array,
    weights: Array,
    ignored: int,
    mean: bool,
    total: Array,
    counted: Array,
    scale: Array,
) -> None:
    """`weights` is empty if there are none."""
    added = divisor = 0.0
    for n in range(len(losses)):
        counted[n] = labels[n] != ignored
        if counted[n]:
            added += losses[n]
            divisor += weights[n] if len(weights) else 1
    scale[0] = factor = 1 / divisor if mean and divisor else 1.0
    total[0] = np.nan if mean and not divisor else added * factor


def _has_labels(losses: Array, *others: Array, **attrs: Any) -> bool:
    return _are_labels(others[0]) and all(x.size == losses.size for x in others)


@replaces(given.COUNTED_TOTAL, _has_labels, CAPTURED)
def _counted_total(
    losses: Array, labels: Array, *weights: Array, ignore_index: int, mean: bool
) -> tuple[Array, ...]:
    total, counted, scale = new(), new(losses.size, dtype=np.bool_), new()
    losses = flat(losses)
    inputs = losses, flat(labels), flat(weights[0]) if weights else losses[:0]
    launch(_total_block, 1, *inputs, ignore_index, mean, total[None], counted, scale[None])
    return total, counted, scale
