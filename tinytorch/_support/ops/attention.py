"""Attention, and the rotation of its queries and keys."""

from typing import Any

import numpy as np

from tinytorch._support.base.op import Op, unwritten
from tinytorch._support.base.results import Result, like_input
from tinytorch._support.tensor.lesson import profiler


def _result(q: Any, k: Any, v: Any, *allowed: Any, **attrs: Any) -> Result:
    batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    return (*batch, q.shape[-2], v.shape[-1]), q.dtype


def _to_onnx(
    graph: Any, q: Any, k: Any, v: Any, *allowed: Any, scale: float, diagonal: int | None
) -> str:
    rank = len(k.shape)
    keys = graph.node("Transpose", k, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = graph.node("Mul", graph.node("MatMul", q, keys), scale)
    causal = [] if diagonal is None else [np.tri(q.shape[-2], k.shape[-2], diagonal, dtype=bool)]
    masks = [*allowed, *causal]
    for mask in masks:
        scores = graph.node("Where", mask, scores, float(np.finfo(graph.floats).min))
    weights = graph.node("Softmax", scores)
    for mask in masks if allowed else ():  # a row that is all hidden has no weight anywhere
        weights = graph.node("Where", mask, weights, 0.0)
    return graph.node("MatMul", weights, v)


ATTENTION = Op(
    "attention",
    backward=unwritten,
    result=_result,
    flops=lambda out, q, k, *others, **attrs: profiler.attention_flops(out, q, k),
    onnx=_to_onnx,
    wide_forward=True,
    wide_gradient=True,
)
ROPE = Op("rope", backward=unwritten, result=like_input, wide_forward=True, wide_gradient=True)
# (q, keys, values, page tables, lengths). It only serves, so it has no gradient.
PAGED_ATTENTION = Op("paged_attention", result=like_input, wide_forward=True)
