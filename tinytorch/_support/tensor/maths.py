"""The rest of the everyday maths on each element: angles, logarithms, roundings and the like."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.op import Op
from tinytorch._support.base.precision import in_float32
from tinytorch._support.base.results import like_input, of_floats, of_numbers
from tinytorch._support.base.type_info import finfo
from tinytorch._support.tensor import special
from tinytorch._support.tensor.elementwise import where
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import operands
from tinytorch._support.tensor.special import on_each

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

BELL = 2 / math.sqrt(math.pi)  # the slope of erf at 0


def _smooth(name: str, kernel: Any, slope: Callable[..., Any], onnx: str | None = None) -> Op:
    """An op on one float, whose derivative is `slope(x, out)`."""
    return Op(
        name,
        kernel,
        gradient=lambda grad, out, x: grad * slope(x, out),
        result=like_input,
        onnx=onnx,
        wide_gradient=True,
    )


def _atan2_gradient(grad: Tensor, out: Tensor, y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    squared = x * x + y * y
    scaled = grad / squared.masked_fill(squared.eq(0), math.inf)  # the origin gets none
    return scaled * x, -scaled * y


# fmt: off
TAN = _smooth("tan", np.tan, lambda x, out: 1 + out * out, "Tan")
ASIN = _smooth("asin", np.arcsin, lambda x, out: (1 - x * x).rsqrt(), "Asin")
ACOS = _smooth("acos", np.arccos, lambda x, out: -(1 - x * x).rsqrt(), "Acos")
ATAN = _smooth("atan", np.arctan, lambda x, out: 1 / (1 + x * x), "Atan")
SINH = _smooth("sinh", np.sinh, lambda x, out: x.cosh(), "Sinh")
COSH = _smooth("cosh", np.cosh, lambda x, out: x.sinh(), "Cosh")
ASINH = _smooth("asinh", np.arcsinh, lambda x, out: (x * x + 1).rsqrt(), "Asinh")
ACOSH = _smooth("acosh", np.arccosh, lambda x, out: (x * x - 1).rsqrt(), "Acosh")
ATANH = _smooth("atanh", np.arctanh, lambda x, out: 1 / (1 - x * x), "Atanh")
EXPM1 = _smooth("expm1", np.expm1, lambda x, out: out + 1)
# Not `log(x) / log(2)`, which misses whole numbers
LOG2 = _smooth("log2", np.log2, lambda x, out: 1 / (x * math.log(2)))
LOG10 = _smooth("log10", np.log10, lambda x, out: 1 / (x * math.log(10)))
ERF = _smooth("erf", on_each(math.erf), lambda x, out: BELL * (-x * x).exp(), "Erf")
ERFC = _smooth("erfc", on_each(math.erfc), lambda x, out: -BELL * (-x * x).exp())
ERFINV = _smooth("erfinv", on_each(special.erfinv), lambda x, out: (out * out).exp() / BELL)
LGAMMA = _smooth("lgamma", on_each(special.lgamma), lambda x, out: x.digamma())
POLYGAMMA = Op("polygamma", special.polygamma, result=like_input,
               gradient=lambda grad, out, x, n: grad * x.polygamma(n + 1))
ATAN2 = Op("atan2", np.arctan2, result=of_floats, gradient=_atan2_gradient, wide_gradient=True)
HYPOT = Op("hypot", np.hypot, result=of_floats,
           gradient=lambda grad, out, a, b: (grad * (a / out), grad * (b / out)))
LOGADDEXP = Op("logaddexp", np.logaddexp, result=of_floats, wide_gradient=True,
               gradient=lambda grad, out, a, b: (grad * _share(a, b), grad * _share(b, a)))
FMOD = Op("fmod", np.fmod, result=of_numbers,
          gradient=lambda grad, out, a, b: (grad, -grad * (a / b).trunc()))
# fmt: on


def _share(a: Tensor, b: Tensor) -> Tensor:
    return 1 / (1 + (b - a).clamp(max=math.log(finfo(a.dtype).max) - 1).exp())


def polygamma(n: int, input: Tensor) -> Tensor:
    """The n-th derivative of `digamma`, at each element."""
    return input.polygamma(n)


class Maths:
    def tan(self: Tensor) -> Tensor:
        """The tangent of each element, which is an angle in radians."""
        return TAN(self._floating())

    def asin(self: Tensor) -> Tensor:
        """The angle, from -pi/2 to pi/2, whose sine each element is."""
        return ASIN(self._floating())

    def acos(self: Tensor) -> Tensor:
        """The angle, from 0 to pi, whose cosine each element is."""
        return ACOS(self._floating())

    def atan(self: Tensor) -> Tensor:
        """The angle, from -pi/2 to pi/2, whose tangent each element is."""
        return ATAN(self._floating())

    def sinh(self: Tensor) -> Tensor:
        """The hyperbolic sine of each element: `(exp(x) - exp(-x)) / 2`."""
        return SINH(self._floating())

    def cosh(self: Tensor) -> Tensor:
        """The hyperbolic cosine of each element: `(exp(x) + exp(-x)) / 2`."""
        return COSH(self._floating())

    def asinh(self: Tensor) -> Tensor:
        """The inverse of `sinh`, for each element."""
        return ASINH(self._floating())

    def acosh(self: Tensor) -> Tensor:
        """The inverse of `cosh`, for each element. Below 1 it is NaN."""
        return ACOSH(self._floating())

    def atanh(self: Tensor) -> Tensor:
        """The inverse of `tanh`, for each element. Outside -1 to 1 it is NaN."""
        return ATANH(self._floating())

    def expm1(self: Tensor) -> Tensor:
        """`exp(x) - 1` for each element, accurate even when x is tiny."""
        return EXPM1(self._floating())

    def log2(self: Tensor) -> Tensor:
        """The logarithm to base 2 of each element."""
        return LOG2(self._floating())

    def log10(self: Tensor) -> Tensor:
        """The logarithm to base 10 of each element."""
        return LOG10(self._floating())

    def erf(self: Tensor) -> Tensor:
        """The error function of each element: an S-shaped curve from -1 to 1."""
        return ERF(self._floating())

    def erfc(self: Tensor) -> Tensor:
        """`1 - erf(x)` for each element, accurate even when that is tiny."""
        return ERFC(self._floating())

    def erfinv(self: Tensor) -> Tensor:
        """The inverse of `erf`, for each element from -1 to 1."""
        return ERFINV(self._floating())

    def lgamma(self: Tensor) -> Tensor:
        """The logarithm of `abs(gamma(x))` for each element: of `(x - 1)!`, for a whole number."""
        return LGAMMA(self._floating())

    def digamma(self: Tensor) -> Tensor:
        """The derivative of `lgamma`, at each element."""
        return self.polygamma(0)

    def polygamma(self: Tensor, n: int) -> Tensor:
        """The n-th derivative of `digamma`, at each element."""
        return POLYGAMMA(self._floating(), n=at_least(0, n, "n"))

    def atan2(self: Tensor, other: Any) -> Tensor:
        """The angle, from -pi to pi, of each point whose y is here and whose x is in `other`."""
        return core.elementwise(ATAN2, self, other, floating=True)

    arcsin = asin
    arccos = acos
    arctan = atan
    arctan2 = atan2
    arcsinh = asinh
    arccosh = acosh
    arctanh = atanh

    def hypot(self: Tensor, other: Any) -> Tensor:
        """`sqrt(x ** 2 + other ** 2)` for each element, with no overflow on the way."""
        return core.elementwise(HYPOT, self, other, floating=True)

    def logaddexp(self: Tensor, other: Any) -> Tensor:
        """`log(exp(x) + exp(other))` for each element, with no overflow on the way."""
        return core.elementwise(LOGADDEXP, self, other, floating=True)

    def exp2(self: Tensor) -> Tensor:
        """2 to the power of each element."""
        return 2 ** self._floating()

    def float_power(self: Tensor, exponent: Any) -> Tensor:
        """`x ** exponent` for each element, in float64."""
        return self.double() ** exponent

    def deg2rad(self: Tensor) -> Tensor:
        """Each element, an angle in degrees, in radians."""
        return self * (math.pi / 180)

    def rad2deg(self: Tensor) -> Tensor:
        """Each element, an angle in radians, in degrees."""
        return self * (180 / math.pi)

    @in_float32("self")
    def sinc(self: Tensor) -> Tensor:
        """`sin(pi * x) / (pi * x)` for each element, and 1 at 0."""
        angle = math.pi * self.masked_fill(is_zero := self.eq(0), 1)
        return (angle.sin() / angle).masked_fill(is_zero, 1)

    @in_float32("self")
    def logit(self: Tensor, eps: float | None = None) -> Tensor:
        """`log(p / (1 - p))`, the inverse of `sigmoid`. `eps` keeps p that far from 0 and 1."""
        p = self if eps is None else self.clamp(eps, 1 - eps)
        return (p / (1 - p)).log()

    def xlogy(self: Tensor, other: Any) -> Tensor:
        """`x * log(other)` for each element, but 0 wherever x is 0, as an entropy needs."""
        x, y = operands(self, other, floating=True)
        return x * where(x.eq(0) & ((y <= 0) | y.isinf()), 1, y).log()

    def trunc(self: Tensor) -> Tensor:
        """Each element without its fraction: rounded towards 0. The gradient is 0."""
        return where(self < 0, self.ceil(), self.floor())

    fix = trunc

    def frac(self: Tensor) -> Tensor:
        """The fraction of each element, with its sign: `x - trunc(x)`."""
        return self - self.trunc()

    def fmod(self: Tensor, other: Any) -> Tensor:
        """The remainder of `x / other`, with the sign of x. That of `remainder` has other's."""
        x, y = operands(self, other)
        if not y.is_floating_point():
            return x - x.div(y, rounding_mode="trunc") * y
        return core.elementwise(FMOD, x, y)

    def copysign(self: Tensor, other: Any) -> Tensor:
        """The size of each element, with the sign of the one in `other`."""
        x, y = operands(self, other, floating=True)
        return where(y.signbit(), -x.abs(), x.abs())

    def heaviside(self: Tensor, values: Tensor) -> Tensor:
        """0 for each negative element, 1 for each positive one, and `values` for 0."""
        return where(self.eq(0), values, (self > 0).to(self.dtype))

    def fmax(self: Tensor, other: Tensor) -> Tensor:
        """Like `maximum`, but a number is chosen over a NaN."""
        return where((self >= other) | other.isnan(), self, other)

    def fmin(self: Tensor, other: Tensor) -> Tensor:
        """Like `minimum`, but a number is chosen over a NaN."""
        return where((self <= other) | other.isnan(), self, other)

    def clamp_min(self: Tensor, min: Any) -> Tensor:
        """`clamp(min=min)`: elements below `min` become `min`."""
        return self.clamp(min=min)

    def clamp_max(self: Tensor, max: Any) -> Tensor:
        """`clamp(max=max)`: elements above `max` become `max`."""
        return self.clamp(max=max)

    @in_float32("self", "end", "weight")
    def lerp(self: Tensor, end: Tensor, weight: Any) -> Tensor:
        """The point that is `weight` of the way from each element to `end`."""
        x, weight = operands(self, weight)
        # From the nearer side, so that the weights 0 and 1 are both exact
        return where(weight < 0.5, x + weight * (end - x), end - (1 - weight) * (end - x))

    @in_float32("self", "tensor1", "tensor2")
    def addcmul(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """`x + value * tensor1 * tensor2`, element by element."""
        return self + value * tensor1 * tensor2

    @in_float32("self", "tensor1", "tensor2")
    def addcdiv(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """`x + value * tensor1 / tensor2`, element by element."""
        return self + value * tensor1 / tensor2

    def nan_to_num(
        self: Tensor,
        nan: float | None = 0.0,
        posinf: float | None = None,
        neginf: float | None = None,
    ) -> Tensor:
        """A copy with numbers for NaN, inf and -inf: by default 0, the largest and the least."""
        if not self.is_floating_point():
            return self.clone()
        limits = finfo(self.dtype)
        x = self.masked_fill(self.isnan(), nan or 0)
        x = x.masked_fill(self.isposinf(), limits.max if posinf is None else posinf)
        return x.masked_fill(self.isneginf(), limits.min if neginf is None else neginf)

    def conj(self: Tensor) -> Tensor:
        """This very tensor, since a real number is its own complex conjugate."""
        return self

    real = property(conj, doc="This very tensor, since it holds real numbers.")
