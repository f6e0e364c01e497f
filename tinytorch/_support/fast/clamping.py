"""ReLU and hardtanh as one clamp, which another kernel can apply to what it is about to store."""

import math
from typing import Any

from tinytorch._support.fast.arithmetic import f32, inlined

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
