"""Convolution and pooling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arrays import Array, Shape
from tinytorch._support.base.op import Op, unwritten
from tinytorch._support.base.results import Result
from tinytorch._support.tensor.lesson import profiler

if TYPE_CHECKING:
    from tinytorch._support.nn.windows import Window


def _sliding(window: Window) -> dict[str, Any]:
    how = window.kernel, window.stride, 2 * window.padding, window.dilation
    return dict(zip(["kernel_shape", "strides", "pads", "dilations"], how))


def _convolved(x: Any, weight: Any, *bias: Any, window: Window, groups: int) -> Result:
    return (x.shape[0], weight.shape[0], *window.output_size(x.shape)), x.dtype


def _transposed(
    x: Any, weight: Any, *bias: Any, window: Window, groups: int, size: Shape
) -> Result:
    return (x.shape[0], weight.shape[1] * groups, *size), x.dtype


def _transposed_to_onnx(
    graph: Any, x: Any, *parameters: Any, window: Window, groups: int, size: Shape
) -> str:
    axes = zip(size, x.shape[2:], window.stride, window.span, window.padding)
    extra = [wanted - ((n - 1) * s + span - 2 * p) for wanted, n, s, span, p in axes]
    return graph.node(
        "ConvTranspose", x, *parameters, group=groups, output_padding=extra, **_sliding(window)
    )


CONV2D = Op(
    "conv2d",
    backward=unwritten,
    result=_convolved,
    flops=lambda out, x, weight, *bias, **attrs: profiler.conv2d_flops(out, x, weight),
    wide_forward=True,
    wide_gradient=True,
)
CONV_TRANSPOSE2D = Op(
    "conv_transpose2d",
    backward=unwritten,
    result=_transposed,
    flops=lambda out, x, weight, *bias, **attrs: profiler.conv2d_flops(x, out, weight),
    onnx=_transposed_to_onnx,
    wide_forward=True,
    wide_gradient=True,
)


def _pooled(x: Any, window: Window) -> Result:
    return (*x.shape[:2], *window.output_size(x.shape)), x.dtype


MAX_POOL2D = Op(
    "max_pool2d",
    backward=unwritten,
    result=_pooled,
    onnx=lambda graph, x, window: graph.node("MaxPool", x, **_sliding(window)),
    wide_forward=True,
    wide_gradient=True,
    routes_gradient=True,
)
AVG_POOL2D = Op(
    "avg_pool2d",
    backward=unwritten,
    result=_pooled,
    onnx=lambda graph, x, window: graph.node(
        "AveragePool", x, count_include_pad=1, **_sliding(window)
    ),
    wide_forward=True,
    wide_gradient=True,
)


def _bins(length: int, count: int) -> list[slice]:
    """PyTorch's bins for adaptive pooling. They overlap where `count` does not divide `length`."""
    return [slice(n * length // count, -(-(n + 1) * length // count)) for n in range(count)]


def _adaptive_forward(x: Array, size: Shape) -> Array:
    x = np.ascontiguousarray(x.transpose(2, 3, 0, 1))  # so that each sum is of long rows
    for count in size:
        x = np.stack([x[part].mean(axis=0) for part in _bins(len(x), count)], axis=1)
    return np.ascontiguousarray(x.transpose(2, 3, 0, 1))


def _adaptive_backward(grad: Array, x: Array, size: Shape, needs: Any) -> Array:
    x_grad = np.ascontiguousarray(grad.transpose(2, 3, 0, 1))
    for length in x.shape[2:]:
        spread = np.zeros((x_grad.shape[1], length, *x_grad.shape[2:]), x_grad.dtype)
        for row, part in zip(x_grad, _bins(length, len(x_grad))):
            spread[:, part] += row[:, None] / (part.stop - part.start)
        x_grad = spread
    return np.ascontiguousarray(x_grad.transpose(2, 3, 0, 1))


def _adaptive_to_onnx(graph: Any, x: Any, size: Shape) -> str:
    def averaging(length: int, count: int) -> Array:
        weights = np.zeros((count, length), x.dtype)
        for row, part in zip(weights, _bins(length, count)):
            row[part] = 1 / (part.stop - part.start)
        return weights

    down, across = map(averaging, x.shape[2:], size)
    return graph.node("MatMul", down, graph.node("MatMul", x, across.T))


ADAPTIVE_AVG_POOL2D = Op(
    "adaptive_avg_pool2d",
    _adaptive_forward,
    backward=_adaptive_backward,
    result=lambda x, size: ((*x.shape[:2], *size), x.dtype),
    onnx=_adaptive_to_onnx,
    wide_forward=True,
    wide_gradient=True,
)
