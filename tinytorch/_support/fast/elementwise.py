"""Activations: kernels in which each element stands alone."""

import math
from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.fast.arithmetic import exp, f32, fused, helper, portion
from tinytorch._support.fast.copying import flat, new
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.table import lesson, replaces
from tinytorch.core.activations import TAIL_B, TAIL_P

TAIL = tuple(map(f32, reversed(TAIL_B)))
TANH_SERIES = tuple(map(f32, (62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1)))
BELL = f32(1 / math.sqrt(2 * math.pi))
SIGMOID, TANH, SILU, GELU = range(4)


def each_element(kernel: Any, arrays: tuple[Array, ...], *settings: Any) -> Array:
    """The result of `kernel(block, size, *arrays, out, *settings)`, on flat arrays of one size."""
    out = new(*arrays[0].shape)
    launch(kernel, *pieces(out.size), *map(flat, arrays), flat(out), *settings)
    return out


@helper
def _sigmoid(x: Any) -> Any:
    return f32(1) / (f32(1) + exp(-x))


@helper
def tanh(x: Any) -> Any:
    series = f32(0)  # for small x, where the formula would cancel
    for coefficient in TANH_SERIES:
        series = series * (x * x) + coefficient
    return x * series if abs(x) < f32(0.25) else f32(1) - f32(2) / (exp(x + x) + f32(1))


@helper
def _normal_cdf(x: Any) -> Any:
    t, polynomial = f32(1) / (f32(1) + f32(TAIL_P) * abs(x)), f32(0)
    for coefficient in TAIL:
        polynomial = (polynomial + coefficient) * t
    tail = polynomial * exp(f32(-0.5) * x * x) * BELL
    return tail if x < 0 else f32(1) - tail


@fused
def _rectify(block: int, size: int, x: Array, out: Array, slope: Any, leaky: bool) -> None:
    x, out = portion(x, block, size), portion(out, block, size)
    for n in range(len(x)):
        out[n] = (x[n] * slope if leaky else f32(0)) if x[n] < 0 else x[n]


@fused
def _rectify_backward(
    block: int, size: int, grad: Array, x: Array, out: Array, slope: Any, leaky: bool
) -> None:
    grad, x, out = portion(grad, block, size), portion(x, block, size), portion(out, block, size)
    for n in range(len(x)):
        upstream = grad[n]
        passes = x[n] > 0 if leaky else not x[n] <= 0  # they differ at NaN, as in PyTorch
        out[n] = upstream if passes else upstream * slope if leaky else f32(0)


@fused
def _smooth(block: int, size: int, x: Array, out: Array, kind: int) -> None:
    x, out = portion(x, block, size), portion(out, block, size)
    if kind == TANH:
        for n in range(len(x)):
            out[n] = tanh(x[n])
    elif kind == GELU:
        for n in range(len(x)):
            out[n] = x[n] * _normal_cdf(x[n])
    else:
        for n in range(len(x)):
            out[n] = _sigmoid(x[n]) * (x[n] if kind == SILU else f32(1))


@fused
def _smooth_backward(block: int, size: int, grad: Array, x: Array, out: Array, kind: int) -> None:
    """For tanh and sigmoid, `x` is their output."""
    grad, x, out = portion(grad, block, size), portion(x, block, size), portion(out, block, size)
    if kind == GELU:
        for n in range(len(x)):
            out[n] = grad[n] * (_normal_cdf(x[n]) + x[n] * exp(f32(-0.5) * x[n] * x[n]) * BELL)
    elif kind == SILU:
        for n in range(len(x)):
            gate = _sigmoid(x[n])
            out[n] = grad[n] * (gate + x[n] * gate * (f32(1) - gate))
    else:
        for n in range(len(x)):
            out[n] = grad[n] * (f32(1) - x[n]) * (f32(1) + x[n] if kind == TANH else x[n])


def _enter_rectifier(op: Op, leaky: bool) -> None:
    def backward(grad: Array, kept: Array, x: Array, needs: Any, slope: float = 0) -> Array:
        return each_element(_rectify_backward, (grad, kept), f32(slope), leaky)

    @replaces(op, backward=backward)
    def forward(x: Array, slope: float = 0) -> tuple[Array, ...]:
        out = each_element(_rectify, (x,), f32(slope), leaky)
        return out, x if leaky else out  # as in PyTorch, ReLU's input may then be overwritten


def _enter_smooth(op: Op, kind: int) -> None:
    def backward(grad: Array, kept: Array, x: Array, needs: Any) -> Array:
        return each_element(_smooth_backward, (grad, kept), kind)

    @replaces(op, backward=backward)
    def forward(x: Array) -> tuple[Array, ...]:
        out = each_element(_smooth, (x,), kind)
        return out, out if kind in (SIGMOID, TANH) else x


def _gelu_tanh_backward(grad: Array, x: Array, needs: Any) -> Array:
    return each_element(lesson.gelu_backward_block, (grad, x))


@replaces(given.GELU_TANH, backward=_gelu_tanh_backward)
def _gelu_tanh(x: Array) -> Array:
    return each_element(lesson.gelu_block, (x,))


_enter_rectifier(given.RELU, leaky=False)
_enter_rectifier(given.LEAKY_RELU, leaky=True)
for _op, _kind in {
    given.SIGMOID: SIGMOID,
    given.TANH: TANH,
    given.SILU: SILU,
    given.GELU: GELU,
}.items():
    _enter_smooth(_op, _kind)
