"""The ops of the activations lesson."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arrays import Array, in_blocks
from tinytorch._support.base.op import Op
from tinytorch._support.base.results import of_floats, of_numbers
from tinytorch._support.tensor.elementwise import where

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

RELU = Op(
    "relu",
    result=of_numbers,
    scalar="{type}(0) if {0} <= 0 else {0}",
    onnx="Relu",
    wide_forward=True,
)
LEAKY_RELU = Op(
    "leaky_relu",
    gradient=lambda grad, out, x, slope: where(x > 0, grad, grad * slope),
    result=of_floats,
    scalar="{0} if {0} > 0 else {0} * {type}({slope!r})",
    onnx=lambda graph, x, slope: graph.node("LeakyRelu", x, alpha=slope),
    wide_forward=True,
    wide_gradient=True,
)
HARDTANH = Op(
    "hardtanh",
    lambda x, low, high: np.clip(x, x.dtype.type(low), x.dtype.type(high)),
    gradient=lambda grad, out, x, low, high: where((out <= low) | (out >= high), 0, grad),
    result=of_numbers,
    scalar="{type}({low}) if {0} < {low} else {type}({high}) if {0} > {high} else {0}",
    onnx=lambda graph, x, low, high: graph.node(
        "Clip", x, np.array(low, x.dtype), np.array(high, x.dtype)
    ),
    wide_forward=True,
)
SIGMOID = Op(
    "sigmoid",
    result=of_floats,
    scalar="{type}(1) / ({type}(1) + exp(-{0}))",
    onnx="Sigmoid",
    wide_forward=True,
    wide_gradient=True,
)
TANH = Op("tanh", result=of_floats, scalar="tanh({0})", onnx="Tanh", wide_gradient=True)
SOFTMAX = Op(
    "softmax",
    result=of_floats,
    onnx=lambda graph, x, dim: graph.node("Softmax", x, axis=dim),
    wide_forward=True,
    wide_gradient=True,
)


def _silu_gradient(grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return grad * (gate + out * (1 - gate))


SILU = Op(
    "silu",
    gradient=_silu_gradient,
    result=of_floats,
    scalar="{0} / ({type}(1) + exp(-{0}))",
    onnx=lambda graph, x: graph.node("Mul", x, graph.node("Sigmoid", x)),
    wide_forward=True,
    wide_gradient=True,
)


def _gelu_backward(grad: Array, gate: Array, x: Array, needs: Any) -> Array:
    density = np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return grad * (gate + x * density)


def _gelu_tanh_backward(grad: Array, x: Array, needs: Any) -> Array:
    # (1 + tanh(u)) / 2 is sigmoid(2u), and exp takes half the time of tanh.
    scale, x_grad = 2 * math.sqrt(2 / math.pi), np.empty(x.shape, x.dtype)
    for out, grads, xs in in_blocks(x_grad, grad, x, size=2**15):
        slope = xs * xs
        gate = (slope * (-scale * 0.044715) - scale) * xs
        with np.errstate(over="ignore"):  # to infinity, which makes the gate 0
            np.exp(gate, out=gate)
        gate += 1
        np.reciprocal(gate, out=gate)
        slope *= 3 * scale * 0.044715
        slope += scale
        np.subtract(1, gate, out=out)
        out *= gate
        out *= xs
        out *= slope
        out += gate
        out *= grads
    return x_grad


GELU = Op("gelu", backward=_gelu_backward, result=of_floats, onnx="Gelu")
GELU_TANH = Op(
    "gelu_tanh",
    backward=_gelu_tanh_backward,
    result=of_floats,
    onnx=lambda graph, x: graph.node("Gelu", x, approximate="tanh"),
)
