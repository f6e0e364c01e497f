"""Writing to a paged KV cache and attending to it, in place, by way of page tables."""

from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused
from tinytorch._support.fast.cache import attend_to_span, join_spans
from tinytorch._support.fast.copying import dense, new
from tinytorch._support.fast.launching import View, launch, threads
from tinytorch._support.fast.lookups import checked
from tinytorch._support.fast.runs import part, set_run
from tinytorch._support.fast.table import replaces


def _in_runs(x: Array) -> Array:
    return x if x.strides[-1] == x.itemsize else dense(x)


@fused
def _write_block(block: int, tokens: View, slots: Array, store: Array) -> None:
    pages, heads, size, depth = store.shape
    for row in range(len(slots)):
        page, offset = divmod(checked(slots[row], pages * size), size)
        for h in range(heads):
            set_run((store, page, h, offset, 0), (tokens, row, h, 0), depth)


def _fits_store(store: Array, tokens: Array, slots: Array) -> bool:
    fits = (store.ndim, slots.ndim) == (4, 1) and tokens.shape == (len(slots), *store.shape[1::2])
    return fits and store.flags.carray and (tokens.dtype, slots.dtype) == (f32, np.int64)


@replaces(given.PAGE_WRITE, _fits_store)
def _page_write(store: Array, tokens: Array, slots: Array) -> Array:
    launch(_write_block, 1, _in_runs(tokens), dense(slots), store)
    return store


@fused
def _attend_block(
    block: int,
    q: View,
    keys: Array,
    values: Array,
    tables: Array,
    lengths: Array,
    scale: Any,
    sums: Array,
    out: Array,
) -> None:
    """A row takes its pages one by one, so its bits depend on nothing but its own text."""
    pages, kv, size, depth = keys.shape
    group, items, blocks = q.shape[1] // kv, len(q) * kv, len(sums)
    for item in range(block * items // blocks, (block + 1) * items // blocks):
        h, row = divmod(item, len(q))  # a prompt's rows follow each other, and share their pages
        used = checked(lengths[row] - 1, tables.shape[1] * size) // size + 1
        for n in range(used):
            page, count = checked(tables[row, n], pages), min(size, lengths[row] - n * size)
            ks = part((keys, page, h, 0, 0), count, depth)
            vs = part((values, page, h, 0, 0), count, depth)
            mine = part((sums, block, n, 0, 0), group, sums.shape[3])
            attend_to_span(part((q, row, h * group, 0), group, depth), ks, vs, scale, mine)
        for g in range(group):
            join_spans(sums[block, :used, g], out[row, h * group + g])
            total = f32(0)
            for n in range(used):
                total += sums[block, n, g, depth + 1]
            if total == 0:  # every score was minus infinity
                set_run((out, row, h * group + g, 0), np.nan, depth)


def _fits_pages(q: Array, keys: Array, values: Array, tables: Array, lengths: Array) -> bool:
    if (q.ndim, keys.ndim, tables.ndim) != (3, 4, 2) or keys.shape != values.shape:
        return False
    fits = q.shape[2] == keys.shape[3] and q.shape[1] % keys.shape[1] == 0
    kinds = keys.dtype, values.dtype, tables.dtype, lengths.dtype
    has_rows = lengths.shape == tables.shape[:1] == q.shape[:1]
    return fits and has_rows and kinds == (f32, f32, np.int64, np.int64)


@replaces(given.PAGED_ATTENTION, _fits_pages)
def _paged_attention(q: Array, keys: Array, values: Array, tables: Array, lengths: Array) -> Array:
    (rows, heads, depth), (_, kv, size, _) = q.shape, keys.shape
    blocks, out = min(4 * threads.get(), rows * kv), new(*q.shape)
    sums = new(blocks, tables.shape[1], heads // kv, depth + 2 + size)
    arrays = map(dense, (keys, values, tables, lengths))
    launch(_attend_block, blocks, _in_runs(q), *arrays, f32(depth**-0.5), sums, out)
    return out
