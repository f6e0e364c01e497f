"""Attention a tile of scores at a time, so that its memory grows only with the length."""

import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import dot, exp, f32, fused, helper
from tinytorch._support.fast.copying import dense, new
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.launching import View, launch
from tinytorch._support.fast.multiplying import ZERO, multiply
from tinytorch._support.fast.products import as_stack
from tinytorch._support.fast.runs import keep, part, run, set_run
from tinytorch._support.fast.table import lesson, replaces

QUERIES, KEYS = 96, 256  # in a tile


@helper
def scale_and_hide(
    scores: Array, scale: Any, allowed: Array, diagonal: int, top: int, left: int
) -> None:
    """For the tile whose first score is [top, left]: times `scale`, or -inf where it is hidden.

    A key is hidden from a query if it is over `diagonal` places later, or `allowed` (T, S) says so.
    With no mask, `allowed` is empty.
    """
    for i in range(len(scores)):
        row, last = scores[i], top + i + diagonal - left
        for j in range(len(row)):
            row[j] = row[j] * scale if j <= last else f32(-np.inf)
        if allowed.size:
            for j in range(len(row)):
                row[j] = row[j] if allowed[top + i, left + j] else f32(-np.inf)


@fused
def _attention_backward_block(
    block: int,
    grad: View,
    out: View,
    kept: View,
    q: View,
    k: View,
    v: View,
    allowed: View,
    scale: Any,
    diagonal: int,
    grad_q: View,
    grad_k: View,
    grad_v: View,
) -> None:
    """One head. Each tile's weights are computed again, from the peak and total that were kept."""
    b, h = divmod(block, q.shape[1])
    (queries, depth), (keys, width) = q.shape[2:], v.shape[2:]
    mask = part((allowed, b, h, 0, 0), allowed.shape[2], allowed.shape[3])
    scratch = np.empty((2, min(QUERIES, queries) * min(KEYS, keys)), np.float32)
    for input_grad in (grad_q, grad_k, grad_v):
        for i in range(input_grad.shape[2]):
            set_run((input_grad, b, h, i, 0), 0.0, input_grad.shape[3])
    for top in range(0, queries, QUERIES):
        high = min(QUERIES, queries - top)
        qs, grads = part((q, b, h, top, 0), high, depth), part((grad, b, h, top, 0), high, width)
        seen = min(keys, top + high + diagonal)
        for left in range(0, seen, KEYS):
            wide = min(KEYS, seen - left)
            ks, vs = part((k, b, h, left, 0), wide, depth), part((v, b, h, left, 0), wide, width)
            weights = run((scratch, 0, 0), high * wide).reshape(high, wide)
            grad_scores = run((scratch, 1, 0), high * wide).reshape(high, wide)
            multiply(qs, ks.T, ZERO, weights)
            scale_and_hide(weights, scale, mask, diagonal, top, left)
            multiply(grads, vs.T, ZERO, grad_scores)
            for i in range(high):
                peak, factor = kept[b, h, top + i, 0], f32(1) / max(kept[b, h, top + i, 1], f32(1))
                mean = dot(run((grads, i, 0), width), run((out, b, h, top + i, 0), width))
                row, slopes = run((weights, i, 0), wide), run((grad_scores, i, 0), wide)
                for j in range(wide):
                    row[j] = exp(row[j] - peak) * factor
                    slopes[j] = (slopes[j] - mean) * row[j] * scale
            total = part((grad_v, b, h, left, 0), wide, width)
            multiply(weights.T, grads, total, total)
            total = part((grad_q, b, h, top, 0), high, depth)
            multiply(grad_scores, ks, total, total)
            total = part((grad_k, b, h, left, 0), wide, depth)
            multiply(grad_scores.T, qs, total, total)
    keep(scratch)


def _operands(
    q: Array, k: Array, v: Array, *allowed: Array, scale: float, diagonal: int | None
) -> tuple[Any, ...]:
    batch, (queries, keys) = q.shape[:-2], (q.shape[-2], k.shape[-2])
    q, k, v = as_stack(q, batch), as_stack(k, batch), as_stack(v, batch)
    if allowed:
        mask = as_stack(np.broadcast_to(allowed[0], (*batch, queries, keys), subok=True), batch)
    else:
        mask = fixed(np.empty((*q.shape[:2], 0, 0), np.bool_))
    return q, k, v, mask, f32(scale), keys if diagonal is None else diagonal


def _empty_gradient(x: Array, batch: tuple[int, ...]) -> Array:
    """For heads that were split from one row, laid out so that merging them copies nothing."""
    if x.ndim == 4 and x.shape[:2] == batch and x.strides[1] < x.strides[2]:
        return new(*x.swapaxes(1, 2).shape).swapaxes(1, 2)
    return new(*batch, *x.shape[-2:])


def _attention_backward(
    grad: Array, out: Array, kept: Array, *inputs: Array, needs: Any, **how: Any
) -> tuple[Array, ...]:
    batch = out.shape[:-2]
    input_grads = tuple(_empty_gradient(x, batch) for x in inputs[:3])
    grad = grad if grad.strides[-1] == grad.itemsize else dense(grad)
    arrays = as_stack(grad, batch), as_stack(out, batch), kept, *_operands(*inputs, **how)
    launch(
        _attention_backward_block,
        math.prod(batch),
        *arrays,
        *(as_stack(x, batch) for x in input_grads),
    )
    return input_grads


@replaces(given.ATTENTION, backward=_attention_backward)
def _attention(q: Array, k: Array, v: Array, *allowed: Array, **how: Any) -> tuple[Array, ...]:
    operands, out = _operands(q, k, v, *allowed, **how), new(*q.shape[:-1], v.shape[-1])
    kept = new(*operands[0].shape[:3], 2)
    blocks = math.prod(q.shape[:-2]) * -(-q.shape[-2] // QUERIES)
    launch(lesson.attention_block, blocks, *operands, as_stack(out, q.shape[:-2]), kept)
    return out, out, kept
