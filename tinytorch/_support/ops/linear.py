"""Ops that apply a table of weights: linear layers, in floats or quantized, and embeddings."""

from typing import Any

import numpy as np

from tinytorch._support.base.op import Op, unwritten
from tinytorch._support.base.results import Result
from tinytorch._support.tensor.elementwise import product_flops


def _result(x: Any, weight: Any, *others: Any, **attrs: Any) -> Result:
    return (*x.shape[:-1], weight.shape[0]), x.dtype


def _quantized_to_onnx(graph: Any, x: Any, codes: Any, scales: Any, *bias: Any, group: int) -> str:
    by_row = graph.node("Expand", scales, graph.ints(codes.shape[0], 1))
    steps = graph.node("Gather", by_row, np.arange(codes.shape[1]) // group, axis=1)
    weight = graph.node("Mul", graph.cast(codes, scales.dtype), steps)
    product = graph.node("MatMul", x, graph.node("Transpose", weight))
    return graph.node("Add", product, *bias) if bias else product


LINEAR = Op(
    "linear",
    backward=unwritten,
    result=_result,
    flops=product_flops,
    wide_forward=True,
    wide_gradient=True,
)
QUANTIZED_LINEAR = Op(
    "quantized_linear",
    backward=unwritten,
    result=_result,
    flops=product_flops,
    onnx=_quantized_to_onnx,
    wide_forward=True,
    wide_gradient=True,
)
INT8_MATMUL = Op(
    "int8_matmul", backward=unwritten, result=_result, flops=product_flops, wide_gradient=True
)
INT4_MATMUL = Op(
    "int4_matmul", backward=unwritten, result=_result, flops=product_flops, wide_gradient=True
)
EMBEDDING = Op(
    "embedding",
    backward=unwritten,
    result=lambda ids, table, **attrs: ((*ids.shape, table.shape[1]), table.dtype),
    onnx=lambda graph, ids, table, padding_idx: graph.node("Gather", table, ids),
    wide_gradient=True,
)
