"""Our ops in ONNX's operators. A converter takes the graph, and then the op's own arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinytorch._support.nn.windows import Window
from tinytorch._support.onnx.builder import Graph, Operand, Value
from tinytorch._support.tensor.indexing import SLOT

Converter = Callable[..., str]
SAME = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "pow": "Pow", "neg": "Neg",
    "exp": "Exp", "log": "Log", "sqrt": "Sqrt", "sin": "Sin", "cos": "Cos", "abs": "Abs",
    "floor": "Floor", "round": "Round", "maximum": "Max", "minimum": "Min", "equal": "Equal",
    "less": "Less", "less_equal": "LessOrEqual", "and": "And", "or": "Or", "xor": "Xor",
    "invert": "Not", "where": "Where", "matmul": "MatMul", "relu": "Relu", "sigmoid": "Sigmoid",
    "tanh": "Tanh", "gelu": "Gelu",
}  # fmt: skip


def _same(kind: str) -> Converter:
    return lambda graph, *inputs: graph.node(kind, *inputs)


def _ints(*values: Any) -> Any:
    return np.array(values, np.int64)


def _sliding(window: Window) -> dict[str, Any]:
    how = window.kernel, window.stride, 2 * window.padding, window.dilation
    return dict(zip(["kernel_shape", "strides", "pads", "dilations"], how))


def _reduced(kind: str) -> Converter:
    return lambda graph, x, dims, keepdim: graph.node(kind, x, _ints(*dims), keepdims=int(keepdim))


def _sum(graph: Graph, x: Value, dims: Any, shape: Operand) -> str:
    wide = x if x.dtype.kind == "f" else graph.cast(x, np.int64)
    return graph.node("Reshape", graph.node("ReduceSum", wide, _ints(*dims)), shape)


def _argmax(graph: Graph, x: Value, dim: int | None, keepdim: bool) -> str:
    if dim is None:
        raise NotImplementedError("argmax, without a dim")
    return graph.node("ArgMax", x, axis=dim, keepdims=int(keepdim))


def _index(graph: Graph, x: Value, *indices: Value, key: Any) -> str:
    if indices:
        if len(indices) > 1 or indices[0].dtype.kind == "b":
            raise NotImplementedError("index, with a mask or with several index tensors")
        at = key.index(SLOT)
        return graph.node("Gather", x, indices[0], axis=at - len(key) if ... in key[:at] else at)
    at, used = key.index(...), sum(part is not None and part is not ... for part in key)
    result, axis = graph.node("Identity", x), 0
    for part in (*key[:at], *[slice(None)] * (len(x.shape) - used), *key[at + 1 :]):
        if isinstance(part, int):
            result = graph.node("Gather", result, np.array(part, np.int64), axis=axis)
            continue
        if part is None:
            result = graph.node("Unsqueeze", result, _ints(axis))
        elif part != slice(None):
            step = part.step or 1
            edges = (0, 2**62) if step > 0 else (-1, -(2**62))
            start, stop = (
                edge if n is None else n for n, edge in zip((part.start, part.stop), edges)
            )
            result = graph.node("Slice", result, *map(_ints, (start, stop, axis, step)))
        axis += 1
    return result


def _norm(graph: Graph, x: Value, weight: Value, *bias: Value, dims: Any, eps: float) -> str:
    centred = graph.node("Sub", x, graph.node("ReduceMean", x, _ints(*dims)))
    variance = graph.node("ReduceMean", graph.node("Mul", centred, centred), _ints(*dims))
    standard = graph.node("Div", centred, graph.node("Sqrt", graph.node("Add", variance, eps)))
    scaled = graph.node("Mul", standard, weight)
    return graph.node("Add", scaled, *bias) if bias else scaled


def _attention(
    graph: Graph,
    q: Value,
    k: Value,
    v: Value,
    *allowed: Operand,
    scale: float,
    diagonal: int | None,
) -> str:
    rank = len(k.shape)
    keys = graph.node("Transpose", k, perm=[*range(rank - 2), rank - 1, rank - 2])
    scores = graph.node("Mul", graph.node("MatMul", q, keys), scale)
    causal = [] if diagonal is None else [np.tri(q.shape[-2], k.shape[-2], diagonal, dtype=bool)]
    masks: list[Operand] = [*allowed, *causal]
    for mask in masks:
        scores = graph.node("Where", mask, scores, float(np.finfo(graph.floats).min))
    weights = graph.node("Softmax", scores)
    for mask in masks if allowed else ():  # a row that is all hidden has no weight anywhere
        weights = graph.node("Where", mask, weights, 0.0)
    return graph.node("MatMul", weights, v)


def _adaptive(graph: Graph, x: Value, size: Any) -> str:
    def averaging(length: int, count: int) -> Any:
        n, at = np.arange(count)[:, None], np.arange(length)
        inside = (at >= n * length // count) & (at < -(-(n + 1) * length // count))
        return (inside / inside.sum(1, keepdims=True)).astype(x.dtype)

    down, across = map(averaging, x.shape[2:], size)
    return graph.node("MatMul", down, graph.node("MatMul", x, across.T))


def _transposed(
    graph: Graph, x: Value, *parameters: Value, window: Window, groups: int, size: Any
) -> str:
    axes = zip(size, x.shape[2:], window.stride, window.span, window.padding)
    extra = [wanted - ((n - 1) * s + span - 2 * p) for wanted, n, s, span, p in axes]
    return graph.node(
        "ConvTranspose", x, *parameters, group=groups, output_padding=extra, **_sliding(window)
    )


def _quantized(
    graph: Graph, x: Value, codes: Value, scales: Value, *bias: Value, group: int
) -> str:
    by_row = graph.node("Expand", scales, _ints(codes.shape[0], 1))
    steps = graph.node("Gather", by_row, np.arange(codes.shape[1]) // group, axis=1)
    weight = graph.node("Mul", graph.cast(codes, scales.dtype), steps)
    product = graph.node("MatMul", x, graph.node("Transpose", weight))
    return graph.node("Add", product, *bias) if bias else product


CONVERTERS: dict[str, Converter] = {name: _same(kind) for name, kind in SAME.items()} | {
    "not_equal": lambda graph, a, b: graph.node("Not", graph.node("Equal", a, b)),
    "leaky_relu": lambda graph, x, slope: graph.node("LeakyRelu", x, alpha=slope),
    "silu": lambda graph, x: graph.node("Mul", x, graph.node("Sigmoid", x)),
    "gelu_tanh": lambda graph, x: graph.node("Gelu", x, approximate="tanh"),
    "softmax": lambda graph, x, dim: graph.node("Softmax", x, axis=dim),
    "log_softmax": lambda graph, x, dim: graph.node("LogSoftmax", x, axis=dim),
    "cast": lambda graph, x, dtype: graph.cast(x, dtype),
    "reshape": lambda graph, x, shape: graph.node("Reshape", x, shape),
    "expand": lambda graph, x, shape: graph.node("Expand", x, shape),
    "permute": lambda graph, x, dims: graph.node("Transpose", x, perm=dims),
    "cat": lambda graph, *parts, dim: graph.node("Concat", *parts, axis=dim),
    "index": _index,
    "sum": _sum,
    "amax": _reduced("ReduceMax"),
    "amin": _reduced("ReduceMin"),
    "argmax": _argmax,
    "gather": lambda graph, x, index, dim: graph.node("GatherElements", x, index, axis=dim),
    "embedding": lambda graph, ids, table, padding_idx: graph.node("Gather", table, ids),
    "max_pool2d": lambda graph, x, window: graph.node("MaxPool", x, **_sliding(window)),
    "avg_pool2d": lambda graph, x, window: graph.node(
        "AveragePool", x, count_include_pad=1, **_sliding(window)
    ),
    "adaptive_avg_pool2d": _adaptive,
    "conv_transpose2d": _transposed,
    **dict.fromkeys(["layer_norm", "batch_norm", "instance_norm"], _norm),
    "attention": _attention,
    "quantized_linear": _quantized,
}
