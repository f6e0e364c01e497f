"""Writing to a KV cache and attending to it, in place, at a position that is an input."""

from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import exp, f32, fused, inlined, largest
from tinytorch._support.fast.copying import FLOAT32, dense, new
from tinytorch._support.fast.dry_runs import dry_run
from tinytorch._support.fast.launching import View, launch, threads
from tinytorch._support.fast.runs import SIDE, narrow, part, prefetch, run
from tinytorch._support.fast.table import replaces
from tinytorch._support.kernels.simd import broadcast, fma, lane_sum, load, store

# Tokens that are attended to together. It is fixed, so that rounding depends on neither the
# threads nor the cache's capacity.
SPAN = 64
OUTSIDE = "this position is outside the KV cache"
ZEROS = np.zeros((1, SIDE), FLOAT32)


@fused
def _append_block(block: int, tokens: View, filled: Array, cache: Array) -> None:
    if not 0 <= filled[0] <= cache.shape[2] - tokens.shape[2]:
        raise IndexError(OUTSIDE)
    for b in range(tokens.shape[0]):
        for h in range(tokens.shape[1]):
            for t in range(tokens.shape[2]):
                row = run((cache, b, h, filled[0] + t, 0), tokens.shape[3])
                for n in range(len(row)):
                    row[n] = tokens[b, h, t, n]


def _fits(cache: Array, tokens: Array, filled: Array) -> bool:
    kinds = tokens.dtype, filled.dtype, cache.ndim, tokens.ndim, filled.ndim
    fits = cache.shape[:2] + cache.shape[3:] == tokens.shape[:2] + tokens.shape[3:]
    return fits and kinds == (FLOAT32, np.int64, 4, 4, 0) and cache.flags.carray


@replaces(given.CACHE_APPEND, _fits)
def _cache_append(cache: Array, tokens: Array, filled: Array) -> Array:
    """A captured step's shapes cannot grow, so it gets the whole store."""
    launch(_append_block, 1, tokens, filled.reshape(1), cache)
    return cache if dry_run.get() else cache[:, :, : filled.item() + tokens.shape[2]]


@inlined
def attend_to_span(q: Array, keys: Array, values: Array, scale: Any, sums: Array) -> None:
    """Queries (R, D) attend to at most SPAN keys and values. All four come from `part`.

    Each row of `sums` gets the weighted values, the peak score, the total weight, and scratch.
    """
    count, depth = keys.shape
    whole, zeros = depth - depth % SIDE, load(narrow(part((ZEROS, 0, 0), 1, SIDE), 1), 0, 0)
    qs, ks, vs, totals = narrow(q, 1), narrow(keys, 1), narrow(values, 1), narrow(sums, 1)
    for t in range(count):
        for n in range(0, depth, 16):
            prefetch((keys, t, n), 2048)
            prefetch((values, t, n), 0)
        for r in range(len(q)):
            lanes = zeros
            for n in range(0, whole, SIDE):
                lanes = fma(load(qs, r, n), load(ks, t, n), lanes)
            score = lane_sum(lanes)
            for n in range(whole, depth):
                score += q[r, n] * keys[t, n]
            sums[r, depth + 2 + t] = score * scale
    for r in range(len(q)):
        weights = run((sums, r, depth + 2), count)
        peak, total = largest(weights), f32(0)
        for t in range(count):
            weights[t] = exp(weights[t] - peak)
            total += weights[t]
        sums[r, depth], sums[r, depth + 1] = peak, total
        for left in range(0, whole, 2 * SIDE):  # two registers, so that neither waits on itself
            right, a, b = min(left + SIDE, whole - SIDE), zeros, zeros
            for t in range(count):
                a = fma(broadcast(weights[t]), load(vs, t, left), a)
                b = fma(broadcast(weights[t]), load(vs, t, right), b)
            store(totals, r, left, a)
            store(totals, r, right, b)
        for n in range(whole, depth):
            total = f32(0)
            for t in range(count):
                total += weights[t] * values[t, n]
            sums[r, n] = total


@inlined
def join_spans(sums: Array, out: Array) -> None:
    """One query's result (D,), from its row of `sums` for each span."""
    depth, peak, total = len(out), f32(-np.inf), f32(0)
    for span in range(len(sums)):
        peak = max(peak, sums[span, depth])
    for n in range(depth):
        out[n] = 0
    for span in range(len(sums)):
        factor, row = exp(sums[span, depth] - peak), run((sums, span, 0), depth)
        total += factor * sums[span, depth + 1]
        for n in range(depth):
            out[n] += factor * row[n]
    for n in range(depth):
        out[n] /= max(total, f32(1))  # a total is 0 or at least 1


@fused
def _spans_block(
    block: int,
    blocks: int,
    q: Array,
    keys: Array,
    values: Array,
    filled: Array,
    scale: Any,
    sums: Array,
) -> None:
    if not 0 <= filled[0] < keys.shape[1]:
        raise IndexError(OUTSIDE)
    (heads, rows, depth), spans = q.shape, filled[0] // SPAN + 1
    for item in range(block * heads * spans // blocks, (block + 1) * heads * spans // blocks):
        h, span = divmod(item, spans)
        first, count = span * SPAN, min(SPAN, filled[0] + 1 - span * SPAN)
        ks, vs = part((keys, h, first, 0), count, depth), part((values, h, first, 0), count, depth)
        mine = part((sums, h, span, 0, 0), rows, sums.shape[3])
        attend_to_span(part((q, h, 0, 0), rows, depth), ks, vs, scale, mine)


@fused
def _join_block(block: int, sums: Array, filled: Array, out: Array) -> None:
    for h in range(out.shape[0]):
        for r in range(out.shape[1]):
            join_spans(sums[h, : filled[0] // SPAN + 1, r], out[h, r])


def attend_to_cache(q: Array, keys: Array, values: Array, filled: Array, scale: float) -> Array:
    """Queries (B, kv, R, D) attend to positions 0 to `filled` of stores (B, kv, capacity, D)."""
    (batch, kv, rows, depth), capacity = q.shape, keys.shape[2]
    if not keys.shape == values.shape == (batch, kv, capacity, depth):
        raise ValueError(f"queries {q.shape} do not fit stores {keys.shape} and {values.shape}")
    heads, blocks, position = batch * kv, threads.get(), filled.reshape(1)
    arrays = (dense(x).reshape(heads, -1, depth) for x in (q, keys, values))
    sums, out = new(heads, -(-capacity // SPAN), rows, depth + 2 + SPAN), new(*q.shape)
    launch(_spans_block, blocks, blocks, *arrays, position, f32(scale), sums)
    launch(_join_block, 1, sums, position, out.reshape(heads, rows, depth))
    return out
