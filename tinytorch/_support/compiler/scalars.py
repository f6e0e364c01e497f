"""Each op that can be fused, as an expression on single numbers; and the names that those use."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload, register_jitable

from tinytorch._support.fast import arithmetic, elementwise
from tinytorch._support.fast.arithmetic import LN2_HIGH, LN2_LOW, f32, portion
from tinytorch._support.graph.ir import Node
from tinytorch.core.tensor import Tensor

TYPES = {np.dtype(np.float32): "f32", np.dtype(np.float64): "f64", np.dtype(np.bool_): "bool"}
LOG_SERIES = tuple(f32(2 / n) for n in (9, 7, 5, 3, 1))
ROOT_HALF_BITS, NAN_BITS, ALL_BUT_SIGN = 0x3F3504F3, 0x7FF8 << 48, 2**63 - 1
with np.errstate(invalid="ignore"):  # an older NumPy gives infinity here, as C does
    POWER_TAKES_ROOTS = bool(np.isnan(np.power(np.full(2, -np.inf), 0.5)).all())
INLINED: dict[str, Any] = {"forceinline": True, "error_model": "numpy"}


def scalar_of(node: Node) -> str:
    """Empty, unless its op is elementwise."""
    return "{0}" if node.function is Tensor.detach else getattr(node.function, "scalar", None) or ""


def expression(node: Node) -> str:
    """Python for one element of a constant or an elementwise op, in terms of its inputs' names."""
    if node.value is not None:
        return f"{TYPES[node.dtype]}({node.value._array[()]!s})"
    return scalar_of(node).format(*node.inputs, type=TYPES[node.dtype], **node.attrs)


def _for_float32(single: Any, usual: Any) -> Callable[[Any], Any]:
    """The maths library takes one number at a time, so float32 gets a polynomial instead."""

    def function(x: Any) -> Any:
        return single(x) if type(x) is f32 else usual(x)

    @overload(function, strict=False, jit_options=INLINED)
    def choose(x: Any) -> Any:
        return (lambda x: single(x)) if x == numba.float32 else (lambda x: usual(x))

    return function


@register_jitable(**INLINED)
def _log(x: Any) -> Any:
    """As n log 2 + log m, with m near 1."""
    is_tiny = x < f32(2.0**-126)
    bits = np.int32(f32(x * f32(2**24) if is_tiny else x).view(np.int32) - ROOT_HALF_BITS)
    n = f32(np.int32(bits >> 23)) - (f32(24) if is_tiny else f32(0))
    m = np.int32((bits & 0x7FFFFF) + ROOT_HALF_BITS).view(f32)
    s, series = (m - f32(1)) / (m + f32(1)), f32(0)
    for coefficient in LOG_SERIES:
        series = series * (s * s) + coefficient
    special = f32(-math.inf) if x == 0 else f32(math.nan) if x < 0 else x
    return n * LN2_HIGH + (n * LN2_LOW + s * series) if (x > 0) & (x < math.inf) else special


@register_jitable(**INLINED)
def power(x: Any, exponent: Any) -> Any:
    """When the exponent is a constant, the compiler keeps only one of these."""
    if exponent == 3:
        return x * x * x
    is_root = exponent == 0.5 and (POWER_TAKES_ROOTS or x != -math.inf)
    return np.sqrt(x) if is_root else x**exponent


@register_jitable(fastmath={"reassoc"}, **INLINED)
def add(total: Any, x: Any) -> Any:
    """The only arithmetic in a kernel that may be reordered."""
    return total + x


@register_jitable(**INLINED)
def rank(x: Any) -> Any:
    """An integer that sorts as x does, with NaN last. A maximum of floats would not vectorise."""
    bits = np.float64(x).view(np.int64)
    return NAN_BITS if x != x else bits ^ ((bits >> 63) & ALL_BUT_SIGN)


def from_rank(ranks: Any) -> Any:
    return (ranks ^ ((ranks >> 63) & ALL_BUT_SIGN)).view(np.float64)


NAMES = {
    "np": np, "f32": f32, "f64": np.float64, "inf": math.inf, "nan": math.nan,
    "portion": portion, "power": power, "add": add, "rank": rank,
    "exp": _for_float32(arithmetic.exp, np.exp),
    "log": _for_float32(_log, np.log),
    "tanh": _for_float32(elementwise.tanh, np.tanh),
}  # fmt: skip
