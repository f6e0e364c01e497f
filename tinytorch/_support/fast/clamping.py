"""ReLU and hardtanh as one clamp, which another kernel can apply to what it is about to store."""

import math
from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, inlined, portion
from tinytorch._support.fast.elementwise import each_element
from tinytorch._support.fast.table import replaces

Limits = tuple[Any, Any]  # low and high. NaN is no limit, since every comparison with it is false.
UNLIMITED = f32(math.nan), f32(math.nan)


def limits(low: float = 0, high: float = math.nan) -> Limits:
    """From hardtanh's attributes; or from ReLU's, which has none."""
    return f32(low), f32(high)


@inlined
def clamped(x: Any, low: Any, high: Any) -> Any:
    raised = low if x < low else x
    return high if raised > high else raised


@inlined
def gated(grad: Any, out: Any, low: Any, high: Any) -> Any:
    """The clamp's gradient, from its output."""
    return f32(0) if (out <= low) | (out >= high) else grad


@fused
def _clamp_block(block: int, size: int, x: Array, out: Array, low: Any, high: Any) -> None:
    x, out = portion(x, block, size), portion(out, block, size)
    for n in range(len(x)):
        out[n] = clamped(x[n], low, high)


@fused
def _gate_block(
    block: int, size: int, grad: Array, y: Array, out: Array, low: Any, high: Any
) -> None:
    grad, y, out = portion(grad, block, size), portion(y, block, size), portion(out, block, size)
    for n in range(len(y)):
        out[n] = gated(grad[n], y[n], low, high)


def _hardtanh_backward(grad: Array, out: Array, x: Array, needs: Any, **bounds: float) -> Array:
    return each_element(_gate_block, (grad, out), *limits(**bounds))


@replaces(given.HARDTANH, backward=_hardtanh_backward)
def _hardtanh(x: Array, **bounds: float) -> tuple[Array, ...]:
    out = each_element(_clamp_block, (x,), *limits(**bounds))
    return out, out
