"""Methods that work on each element, and other spellings of the operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base import hooks
from tinytorch._support.base.arguments import fitting
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import grad_mode, is_recorded
from tinytorch._support.base.precision import HALF
from tinytorch._support.base.switch import Switched
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import as_tensor, common_dtype, operands

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _binary(op: str, reflected: bool = False) -> Callable[[Any, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        pair = (other, self) if reflected else (self, other)
        return core.elementwise(getattr(core, op), *pair, floating=op == "DIV")

    return method


def _whole_division(op: str, reflected: bool = False) -> Callable[[Any, Any], Tensor]:
    divide = _binary(op, reflected)

    def method(self: Tensor, other: Any) -> Tensor:
        if common_dtype(self, other).kind != "f":
            divisor = self if reflected else other
            _require_no_zero(np.asarray(getattr(divisor, "_array", divisor)))
        return divide(self, other)

    return method


@hooks.rechecked
def _require_no_zero(divisors: Array) -> None:
    if not divisors.all():
        raise ZeroDivisionError("integers cannot be divided by 0: they have no infinity")


def _equality(op: str) -> Callable[[Any, Any], Any]:
    compare = _binary(op)

    def method(self: Tensor, other: Any) -> Any:
        # So that `x == None` and `x == "text"` are False, as they are for any object.
        comparable = isinstance(
            other, Elementwise | np.ndarray | np.generic | int | float | list | tuple
        )
        return compare(self, other) if comparable else NotImplemented

    return method


def _unary(op: str, floating: bool = False) -> Callable[[Any], Tensor]:
    def method(self: Tensor) -> Tensor:
        return getattr(core, op)(self._floating() if floating else self)

    return method


def where(condition: Any, chosen: Any, otherwise: Any) -> Tensor:
    """`chosen` where the condition is true, and `otherwise` elsewhere."""
    is_tensor = isinstance(condition, core.Tensor)
    mask = condition if is_tensor else core.Tensor.wrap(np.asarray(condition))
    if mask.dtype != np.bool_:
        raise TypeError(
            f"a condition or mask must be bool, not {mask.dtype}: compare it to something"
        )
    a, b = operands(chosen, otherwise)
    core.broadcast_shape(mask.shape, core.broadcast_shape(a.shape, b.shape))
    return core.WHERE(mask, a, b)


def _clamped(x: Tensor, low: Any, high: Any) -> Tensor:
    with Switched(grad_mode, False):
        raised = x if low is None else x.maximum(low)
        result = raised if high is None else raised.minimum(high)
    # Each gradient goes to the one input that was chosen; and to none, if one is NaN.
    if is_recorded(x):
        inside = result.eq(x) if low is None or high is None else (x >= low) & (x <= high)
        result = where(inside, x, result)
    if isinstance(low, Elementwise) and is_recorded(low):
        result = where(x < low if high is None else (x < low) & (low < high), low, result)
    if isinstance(high, Elementwise) and is_recorded(high):
        result = where(raised > high, high, result)
    return result


def _with_alpha(x: Tensor, other: Any, alpha: float) -> Tensor:
    if common_dtype(x, other) == HALF:  # in which the product alone may overflow
        scaled = other.float() * alpha if isinstance(other, core.Tensor) else alpha * other
        return (x.float() + scaled).half()
    return x + alpha * other


class Elementwise:
    __radd__, __rsub__ = _binary("ADD", reflected=True), _binary("SUB", reflected=True)
    __rmul__, __rtruediv__ = _binary("MUL", reflected=True), _binary("DIV", reflected=True)
    __floordiv__ = _whole_division("FLOOR_DIV")
    __rfloordiv__ = _whole_division("FLOOR_DIV", reflected=True)
    __mod__, __rmod__ = _whole_division("MOD"), _whole_division("MOD", reflected=True)
    __rpow__ = _binary("POW", reflected=True)
    __and__ = __rand__ = _binary("AND")
    __or__ = __ror__ = _binary("OR")
    __xor__ = __rxor__ = _binary("XOR")
    __invert__ = _unary("INVERT")

    eq, ne = _binary("EQUAL"), _binary("NOT_EQUAL")
    __eq__, __ne__ = _equality("EQUAL"), _equality("NOT_EQUAL")
    __hash__ = object.__hash__  # by identity, so that tensors can be keys
    __lt__ = lt = _binary("LESS")
    __gt__ = gt = _binary("LESS", reflected=True)
    __le__ = le = _binary("LESS_EQUAL")
    __ge__ = ge = _binary("LESS_EQUAL", reflected=True)

    mul, div = _binary("MUL"), _binary("DIV")
    maximum, minimum = _binary("MAXIMUM"), _binary("MINIMUM")
    __neg__ = neg = _unary("NEG")
    __abs__ = abs = _unary("ABS")
    exp, log = _unary("EXP", floating=True), _unary("LOG", floating=True)
    log1p, sqrt = _unary("LOG1P", floating=True), _unary("SQRT", floating=True)
    sin, cos = _unary("SIN", floating=True), _unary("COS", floating=True)
    sign, round = _unary("SIGN"), _unary("ROUND")

    def __pos__(self: Tensor) -> Tensor:
        return self

    def __matmul__(self: Tensor, other: Any) -> Tensor:
        return self.matmul(other)

    def __rmatmul__(self: Tensor, other: Any) -> Tensor:
        left, right = operands(other, self)
        return left.matmul(right)

    def add(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        return self + other if alpha == 1 else _with_alpha(self, other, alpha)

    def sub(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        return self - other if alpha == 1 else _with_alpha(self, other, -alpha)

    def pow(self: Tensor, exponent: Any) -> Tensor:
        if isinstance(exponent, int | float):
            fitting(exponent, common_dtype(self, exponent))
        return core.elementwise(core.POW, self, exponent)

    __pow__ = pow

    def square(self: Tensor) -> Tensor:
        return self * self

    def reciprocal(self: Tensor) -> Tensor:
        return 1 / self

    def rsqrt(self: Tensor) -> Tensor:
        return 1 / self.sqrt()

    def floor(self: Tensor) -> Tensor:
        return core.FLOOR(self) if self.is_floating_point() else self.clone()

    def ceil(self: Tensor) -> Tensor:
        return -(-self).floor()

    def clamp(self: Tensor, min: Any = None, max: Any = None) -> Tensor:
        if min is None and max is None:
            raise ValueError("clamp needs a min, a max or both")
        for bound in (min, max):
            if isinstance(bound, int | float):
                fitting(bound, common_dtype(self, bound))
        return _clamped(self, min, max)

    clip = clamp

    def where(self: Tensor, condition: Any, other: Any) -> Tensor:
        return where(condition, self, other)

    def masked_fill(self: Tensor, mask: Any, value: Any) -> Tensor:
        return where(mask, as_tensor(fitting(value, self.dtype), self.dtype), self)

    def isnan(self: Tensor) -> Tensor:
        return self.ne(self)

    def isinf(self: Tensor) -> Tensor:
        return self.abs().eq(np.inf)

    def isfinite(self: Tensor) -> Tensor:
        return self.abs() < np.inf

    def _product(self: Tensor, other: Tensor, name: str, ndim: int) -> Tensor:
        if self.ndim != ndim or other.ndim != ndim:
            raise ValueError(
                f"{name} needs two {ndim}-D tensors, not {self.shape} and {other.shape}"
            )
        if name == "bmm" and len(self) != len(other):
            raise ValueError(f"bmm does not broadcast {self.shape} and {other.shape}: use @")
        return self.unsqueeze(1) * other if name == "outer" else self @ other

    def dot(self: Tensor, other: Tensor) -> Tensor:
        return self._product(other, "dot", 1)

    def outer(self: Tensor, other: Tensor) -> Tensor:
        return self._product(other, "outer", 1)

    def mm(self: Tensor, other: Tensor) -> Tensor:
        return self._product(other, "mm", 2)

    def bmm(self: Tensor, other: Tensor) -> Tensor:
        return self._product(other, "bmm", 3)
