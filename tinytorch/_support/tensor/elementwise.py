"""Ops and methods that work on each element, the operators, and `@`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import also_spelled, fitting, takes_out
from tinytorch._support.base.arrays import Array, Shape
from tinytorch._support.base.grad_mode import grad_mode, is_recorded
from tinytorch._support.base.op import InputGradients, Op
from tinytorch._support.base.precision import is_narrow
from tinytorch._support.base.results import broadcast, comparison, of_bits, of_floats, of_numbers
from tinytorch._support.base.switch import Switched
from tinytorch._support.base.type_info import NARROW, dtype_of
from tinytorch._support.tensor.lesson import core, profiler
from tinytorch._support.tensor.operands import (
    PYTHON_NUMBERS,
    as_tensor,
    common_dtype,
    is_full,
    operands,
)

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

_FLOAT32 = dtype_of(np.float32)
_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def _keep_where(values: Array, mask: Array) -> Array:
    # As integers, because infinity times 0 is NaN, and np.where is several times slower.
    return np.asarray(values.view(_INTEGERS[values.itemsize]) * mask).view(values.dtype)


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i" or not (negative := exponent < 0).any():
        return np.power(base, exponent)
    # NumPy refuses these. Cut off to a whole number, only a power of 1 or -1 is not 0.
    return np.power(base, np.where(negative, exponent % 2, exponent)) * (
        ~negative | (abs(base) == 1)
    )


def _flat_gradient(grad: Tensor, out: Tensor, *inputs: Tensor) -> InputGradients:
    return (grad.new_zeros(grad.shape),) * len(inputs)


def _pow_gradient(grad: Tensor, out: Tensor, base: Tensor, exponent: Tensor) -> InputGradients:
    # The masks keep 0 ** -1 and log(0) out of places where the true gradient is 0.
    base_grad = exponent_grad = None
    if base.requires_grad:
        flat = exponent.eq(0)
        if is_recorded(exponent):  # the product's derivative is not 0 where the product is
            base_grad = grad * exponent * base ** (exponent - 1).masked_fill(flat & base.eq(0), 0)
        else:  # a single exponent stays single, for which NumPy is far faster
            steep = ~flat
            base_grad = KEEP_WHERE(grad * exponent * base ** (exponent - steep), steep)
    if exponent.requires_grad:
        exponent_grad = grad * out * base.masked_fill(base.eq(0) & (exponent >= 0), 1).log()
    return base_grad, exponent_grad


def _choice_gradient(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> InputGradients:
    """For maximum and minimum: all to the one that was chosen, and half each in a tie."""
    grad = where(a.eq(b), grad / 2, grad)
    return tuple(KEEP_WHERE(grad, out.eq(x) | out.isnan()) for x in (a, b))


def _where_gradient(
    grad: Tensor, out: Tensor, mask: Tensor, a: Tensor, b: Tensor
) -> InputGradients:
    a_grad = KEEP_WHERE(grad, mask) if a.requires_grad else None
    return None, a_grad, KEEP_WHERE(grad, ~mask) if b.requires_grad else None


def product_flops(out: Shape, a: Shape, b: Shape, *others: Shape, **attrs: Any) -> int:
    return profiler.matmul_flops(out, a, b)


# An op with no `gradient` here has a rule in the autograd lesson, or gives no floats.
# fmt: off
ADD = Op("add", np.add, result=of_numbers, scalar="{0} + {1}", onnx="Add")
SUB = Op("sub", np.subtract, result=of_numbers, scalar="{0} - {1}", onnx="Sub",
         gradient=lambda grad, out, a, b: (grad, -grad if b.requires_grad else None))
NEG = Op("neg", np.negative, result=of_numbers, scalar="-{0}", onnx="Neg",
         gradient=lambda grad, out, x: -grad)
MUL = Op("mul", np.multiply, result=of_numbers, scalar="{0} * {1}", onnx="Mul")
DIV = Op("div", np.divide, result=of_floats, scalar="{0} / {1}", onnx="Div", wide_gradient=True)
POW = Op("pow", _power, result=of_floats, scalar="power({0}, {1})", onnx="Pow",
         gradient=_pow_gradient, wide_gradient=True)
FLOOR_DIV = Op("floor_div", np.floor_divide, result=of_numbers, gradient=_flat_gradient)
MOD = Op("mod", np.remainder, result=of_numbers,
         gradient=lambda grad, out, a, b: (grad, -grad * (a // b) if b.requires_grad else None))
EXP = Op("exp", np.exp, result=of_floats, scalar="exp({0})", onnx="Exp")
LOG = Op("log", np.log, result=of_floats, scalar="log({0})", onnx="Log")
LOG1P = Op("log1p", np.log1p, result=of_floats, scalar="np.log1p({0})",
           onnx=lambda graph, x: graph.node("Log", graph.node("Add", x, np.ones((), x.dtype))),
           gradient=lambda grad, out, x: grad / (1 + x))
SQRT = Op("sqrt", np.sqrt, result=of_floats, scalar="np.sqrt({0})", onnx="Sqrt",
          gradient=lambda grad, out, x: grad / (2 * out))
SIN = Op("sin", np.sin, result=of_floats, scalar="np.sin({0})", onnx="Sin",
         gradient=lambda grad, out, x: grad * x.cos())
COS = Op("cos", np.cos, result=of_floats, scalar="np.cos({0})", onnx="Cos",
         gradient=lambda grad, out, x: -grad * x.sin())
ABS = Op("abs", np.abs, result=of_numbers, scalar="abs({0})", onnx="Abs",
         gradient=lambda grad, out, x: grad * x.sign())
SIGN = Op("sign", lambda x: np.subtract(x > 0, x < 0, dtype=x.dtype), result=of_numbers,
          scalar="{type}({0} > 0) - {type}({0} < 0)", gradient=_flat_gradient)
FLOOR = Op("floor", np.floor, result=of_floats, scalar="np.floor({0})", onnx="Floor",
           gradient=_flat_gradient)
ROUND = Op("round", lambda x: np.round(x.copy()), result=of_numbers, scalar="np.rint({0})",
           onnx="Round", gradient=_flat_gradient)
MAXIMUM = Op("maximum", np.maximum, result=of_numbers, onnx="Max", gradient=_choice_gradient,
             scalar="{0} if ({0} >= {1}) | ({0} != {0}) else {1}")
MINIMUM = Op("minimum", np.minimum, result=of_numbers, onnx="Min", gradient=_choice_gradient,
             scalar="{0} if ({0} <= {1}) | ({0} != {0}) else {1}")

EQUAL = Op("equal", np.equal, result=comparison, scalar="{0} == {1}", onnx="Equal")
NOT_EQUAL = Op("not_equal", np.not_equal, result=comparison, scalar="{0} != {1}",
               onnx=lambda graph, a, b: graph.node("Not", graph.node("Equal", a, b)))
LESS = Op("less", np.less, result=comparison, scalar="{0} < {1}", onnx="Less")
LESS_EQUAL = Op("less_equal", np.less_equal, result=comparison, scalar="{0} <= {1}",
                onnx="LessOrEqual")
AND = Op("and", np.bitwise_and, result=of_bits, scalar="{0} & {1}", onnx="And")
OR = Op("or", np.bitwise_or, result=of_bits, scalar="{0} | {1}", onnx="Or")
XOR = Op("xor", np.bitwise_xor, result=of_bits, scalar="{0} ^ {1}", onnx="Xor")
INVERT = Op("invert", np.invert, result=of_bits, scalar="not {0}", onnx="Not")

WHERE = Op("where", np.where, result=broadcast, scalar="{1} if {0} else {2}", onnx="Where",
           gradient=_where_gradient)
# The values where a mask is true, and 0 elsewhere
KEEP_WHERE: Op = Op("keep_where", _keep_where, result=broadcast,
                    scalar="{0} if {1} else {type}(0)",
                    gradient=lambda grad, out, values, mask: KEEP_WHERE(grad, mask))
MATMUL = Op("matmul", np.matmul, result=lambda a, b: (core.matmul_shape(a.shape, b.shape), a.dtype),
            flops=product_flops, onnx="MatMul", wide_forward=True, wide_gradient=True)
# fmt: on


def operands_for(op: Op, a: Any, b: Any, floating: bool) -> tuple[Tensor, Tensor, Any]:
    """Like `operands`, where a number need not fit the tensor's dtype.

    Last comes None; or, if they were widened, the dtype to which the result must be rounded.
    """
    if isinstance(a, Elementwise):  # the usual cases, which every op would otherwise pay for
        x: Any = a
        dtype = x.dtype
        if isinstance(b, Elementwise):
            y: Any = b
            if dtype is y.dtype and (not floating or dtype.kind == "f"):
                return x, y, None
        elif type(b) in PYTHON_NUMBERS and dtype is _FLOAT32:
            return x, x.wrap(np.asarray(b, np.float32)), None
    elif type(a) in PYTHON_NUMBERS and isinstance(b, Elementwise):
        y = b
        if y.dtype is _FLOAT32:
            return y.wrap(np.asarray(a, np.float32)), y, None
    dtype = common_dtype(a, b)
    if dtype.kind != "f" and not floating and op in (ADD, SUB, MUL, AND, OR, XOR):
        # Their results wrap around anyway. `bytes < 256` would mislead.
        a, b = (np.int64(x).astype(dtype) if type(x) is int else x for x in (a, b))
        return as_tensor(a, dtype), as_tensor(b, dtype), None
    if dtype.char in NARROW and op in (MUL, DIV, FLOOR_DIV) and not (is_full(a) and is_full(b)):
        # 1e4 * 1e-8 fits, though 1e-8 does not
        return as_tensor(a, _FLOAT32), as_tensor(b, _FLOAT32), dtype
    return *operands(a, b, floating), None


def _binary(op: Op, reflected: bool = False) -> Callable[[Any, Any], Tensor]:
    floating = op is DIV

    def method(self: Tensor, other: Any) -> Tensor:
        pair = (other, self) if reflected else (self, other)
        return core.elementwise(op, *pair, floating=floating)

    return method


def _whole_division(op: Op, reflected: bool = False) -> Callable[[Any, Any], Tensor]:
    divide = _binary(op, reflected)

    def method(self: Tensor, other: Any) -> Tensor:
        if common_dtype(self, other).kind != "f":
            divisor = self if reflected else other
            _require_no_zero(np.asarray(getattr(divisor, "_array", divisor)))
        return divide(self, other)

    return method


def _require_no_zero(divisors: Array) -> None:
    if not divisors.all():
        raise ZeroDivisionError("integers cannot be divided by 0: they have no infinity")


def _equality(op: Op) -> Callable[[Any, Any], Any]:
    compare = _binary(op)

    def method(self: Tensor, other: Any) -> Any:
        # So that `x == None` and `x == "text"` are False, as they are for any object.
        comparable = isinstance(
            other, Elementwise | np.ndarray | np.generic | int | float | list | tuple
        )
        return compare(self, other) if comparable else NotImplemented

    return method


@takes_out
@also_spelled(input="chosen", other="otherwise")
def where(condition: Any, chosen: Any = None, otherwise: Any = None) -> Any:
    """Take each element from `chosen` where `condition` is True, and from `otherwise` elsewhere.

    The condition holds bools. The other two may be plain numbers, and all three shapes broadcast.
    Without those two, it gives the positions of True: `condition.nonzero(as_tuple=True)`.

    >>> x = Tensor([-1, 2, -3])
    >>> torch.where(x > 0, x, 0)
    Tensor([0., 2., 0.])
    """
    is_tensor = isinstance(condition, core.Tensor)
    mask = condition if is_tensor else core.Tensor.wrap(np.asarray(condition))
    if chosen is None and otherwise is None:
        return mask.nonzero(as_tuple=True)
    if mask.dtype != np.bool_:
        raise TypeError(
            f"a condition or mask must be bool, not {mask.dtype}: compare it to something"
        )
    a, b = operands(chosen, otherwise)
    core.broadcast_shape(mask.shape, core.broadcast_shape(a.shape, b.shape))
    return WHERE(mask, a, b)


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
    if (dtype := common_dtype(x, other)).char in NARROW:  # in which the product alone may overflow
        scaled = other.float() * alpha if isinstance(other, core.Tensor) else alpha * other
        return (x.float() + scaled).to(dtype)
    return x + alpha * other


class Elementwise:
    __radd__, __rsub__ = _binary(ADD, reflected=True), _binary(SUB, reflected=True)
    __rmul__, __rtruediv__ = _binary(MUL, reflected=True), _binary(DIV, reflected=True)
    __floordiv__ = _whole_division(FLOOR_DIV)
    __rfloordiv__ = _whole_division(FLOOR_DIV, reflected=True)
    __mod__, __rmod__ = _whole_division(MOD), _whole_division(MOD, reflected=True)
    __rpow__ = _binary(POW, reflected=True)
    __and__ = __rand__ = _binary(AND)
    __or__ = __ror__ = _binary(OR)
    __xor__ = __rxor__ = _binary(XOR)

    def __invert__(self: Tensor) -> Tensor:
        return INVERT(self)

    __eq__, __ne__ = _equality(EQUAL), _equality(NOT_EQUAL)
    __hash__ = object.__hash__  # by identity, so that tensors can be keys

    def eq(self: Tensor, other: Any) -> Tensor:
        """`x == other`: a tensor of bools, True where the elements are equal. The shapes broadcast.

        For a single True or False, use `tinytorch.equal` or `tinytorch.allclose`.

        >>> Tensor([1, 2, 3]).eq(2)
        Tensor([False,  True, False], dtype=bool)
        """
        return core.elementwise(EQUAL, self, other)

    def ne(self: Tensor, other: Any) -> Tensor:
        """`x != other`: a tensor of bools, True where the elements differ. The shapes broadcast.

        >>> Tensor([1, 2, 3]).ne(2)
        Tensor([ True, False,  True], dtype=bool)
        """
        return core.elementwise(NOT_EQUAL, self, other)

    def lt(self: Tensor, other: Any) -> Tensor:
        """`x < other` (less than) for each element, as a tensor of bools. The shapes broadcast.

        >>> Tensor([1, 2, 3]).lt(2)
        Tensor([ True, False, False], dtype=bool)
        """
        return core.elementwise(LESS, self, other)

    def gt(self: Tensor, other: Any) -> Tensor:
        """`x > other` (greater than) for each element, as a tensor of bools. The shapes broadcast.

        >>> Tensor([1, 2, 3]).gt(2)
        Tensor([False, False,  True], dtype=bool)
        """
        return core.elementwise(LESS, other, self)

    def le(self: Tensor, other: Any) -> Tensor:
        """`x <= other` (less or equal) for each element, as a tensor of bools. The shapes
        broadcast.

        >>> Tensor([1, 2, 3]).le(2)
        Tensor([ True,  True, False], dtype=bool)
        """
        return core.elementwise(LESS_EQUAL, self, other)

    def ge(self: Tensor, other: Any) -> Tensor:
        """`x >= other` (greater or equal) for each element, as bools. The shapes broadcast.

        >>> Tensor([1, 2, 3]).ge(2)
        Tensor([False,  True,  True], dtype=bool)
        """
        return core.elementwise(LESS_EQUAL, other, self)

    __lt__, __gt__, __le__, __ge__ = lt, gt, le, ge
    not_equal = ne
    less = lt
    greater = gt
    less_equal = le
    greater_equal = ge

    def mul(self: Tensor, other: Any) -> Tensor:
        """`x * other`, element by element. The shapes broadcast. For a matrix product, use `@`.

        >>> Tensor([1, 2]).mul(Tensor([10, 100]))
        Tensor([ 10., 200.])
        """
        return core.elementwise(MUL, self, other)

    def div(self: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """`x / other`, element by element. The shapes broadcast, and integers give floats.

        A `rounding_mode` keeps the dtype, and rounds down ("floor") or towards 0 ("trunc").

        >>> torch.tensor([1, 3]).div(2)
        Tensor([0.5, 1.5])
        """
        if rounding_mode is None:
            return core.elementwise(DIV, self, other, floating=True)
        if rounding_mode not in ("floor", "trunc"):
            raise ValueError(f"rounding_mode is None, 'floor' or 'trunc', not {rounding_mode!r}")
        if rounding_mode == "floor":
            return self // other
        if common_dtype(self, other).kind == "f":
            return (self / other).trunc()
        down = self // other
        return down + ((down < 0) & (self % other).ne(0))

    multiply = mul
    divide = true_divide = div

    def floor_divide(self: Tensor, other: Any) -> Tensor:
        """`x // other`: the quotient of each pair of elements, rounded down."""
        return self // other

    def remainder(self: Tensor, other: Any) -> Tensor:
        """`x % other`: what `floor_divide` leaves over. It has the sign of `other`."""
        return self % other

    def maximum(self: Tensor, other: Any) -> Tensor:
        """The larger of each pair of elements, one from this tensor and one from `other`.

        The shapes broadcast. For the largest element within one tensor, use `max` or `amax`.

        >>> Tensor([1, 5]).maximum(Tensor([3, 3]))
        Tensor([3., 5.])
        """
        return core.elementwise(MAXIMUM, self, other)

    def minimum(self: Tensor, other: Any) -> Tensor:
        """The smaller of each pair of elements, one from this tensor and one from `other`.

        The shapes broadcast. For the smallest element within one tensor, use `min` or `amin`.

        >>> Tensor([1, 5]).minimum(Tensor([3, 3]))
        Tensor([1., 3.])
        """
        return core.elementwise(MINIMUM, self, other)

    def neg(self: Tensor) -> Tensor:
        """`-x`: each element with the opposite sign.

        >>> Tensor([1, -2]).neg()
        Tensor([-1.,  2.])
        """
        return NEG(self)

    def abs(self: Tensor) -> Tensor:
        """The absolute value of each element: its distance from 0.

        >>> Tensor([1, -2]).abs()
        Tensor([1., 2.])
        """
        return ABS(self)

    __neg__ = negative = neg
    __abs__ = absolute = abs

    def exp(self: Tensor) -> Tensor:
        """The number e (about 2.718) to the power of each element.

        In float32, an element above about 88.7 overflows to inf.

        >>> Tensor([0, 1, 2]).exp()
        Tensor([1.    , 2.7183, 7.3891])
        """
        return EXP(self._floating())

    def log(self: Tensor) -> Tensor:
        """The natural logarithm (base e) of each element. 0 gives -inf, and a negative number NaN.

        >>> Tensor([1, 10]).log()
        Tensor([0.    , 2.3026])
        """
        return LOG(self._floating())

    def log1p(self: Tensor) -> Tensor:
        """`log(1 + x)` for each element, accurate even when x is so tiny that `1 + x` rounds to 1.

        >>> x = Tensor([1e-10])
        >>> x.log1p(), (1 + x).log()
        (Tensor([1.e-10]), Tensor([0.]))
        """
        return LOG1P(self._floating())

    def sqrt(self: Tensor) -> Tensor:
        """The square root of each element. A negative number gives NaN.

        >>> Tensor([4, 9]).sqrt()
        Tensor([2., 3.])
        """
        return SQRT(self._floating())

    def sin(self: Tensor) -> Tensor:
        """The sine of each element, which is an angle in radians.

        >>> Tensor([0, np.pi / 2]).sin()
        Tensor([0., 1.])
        """
        return SIN(self._floating())

    def cos(self: Tensor) -> Tensor:
        """The cosine of each element, which is an angle in radians.

        >>> Tensor([0, np.pi]).cos()
        Tensor([ 1., -1.])
        """
        return COS(self._floating())

    def sign(self: Tensor) -> Tensor:
        """-1 for each negative element, 1 for each positive one, and 0 for 0. Its gradient is 0.

        >>> Tensor([-3, 0, 0.5]).sign()
        Tensor([-1.,  0.,  1.])
        """
        return SIGN(self)

    sgn = sign

    def round(self: Tensor, decimals: int = 0) -> Tensor:
        """The nearest whole number to each element. A half goes to the even one, as in Python.

        `decimals` keeps that many digits after the point. The dtype stays the same, and the
        gradient is 0.

        >>> Tensor([0.6, 1.5, 2.5]).round()
        Tensor([1., 2., 2.])
        """
        if not decimals:
            return ROUND(self)
        if not self.is_floating_point():
            raise TypeError(f"round(decimals={decimals}) needs floats, not {self.dtype}")
        x, scale = self.float() if is_narrow(self) else self, 10.0 ** abs(decimals)
        return (ROUND(x * scale) / scale if decimals > 0 else ROUND(x / scale) * scale).type_as(
            self
        )

    def positive(self: Tensor) -> Tensor:
        """`+x`, which is this very tensor."""
        return self

    __pos__ = positive

    def __matmul__(self: Tensor, other: Any) -> Tensor:
        return self.matmul(other)

    def __rmatmul__(self: Tensor, other: Any) -> Tensor:
        left, right = operands(other, self)
        return left.matmul(right)

    def add(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        """`x + alpha * other`, element by element, as a new tensor. The shapes broadcast.

        >>> Tensor([1, 2]).add(Tensor([10, 20]), alpha=0.5)
        Tensor([ 6., 12.])
        """
        return self + other if alpha == 1 else _with_alpha(self, other, alpha)

    def sub(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        """`x - alpha * other`, element by element, as a new tensor. The shapes broadcast.

        >>> Tensor([10, 20]).sub(Tensor([1, 2]))
        Tensor([ 9., 18.])
        """
        return self - other if alpha == 1 else _with_alpha(self, other, -alpha)

    subtract = sub

    def pow(self: Tensor, exponent: Any) -> Tensor:
        """`x ** exponent` for each element. The exponent is a number, or a tensor that broadcasts.

        >>> Tensor([1, 2, 3]).pow(2)
        Tensor([1., 4., 9.])
        """
        if isinstance(exponent, int | float):
            fitting(exponent, dtype := common_dtype(self, exponent))
            if exponent < 0 and dtype.kind != "f":
                raise ValueError(f"integers to the power {exponent} are no integers: use .float()")
        return core.elementwise(POW, self, exponent)

    __pow__ = pow

    def square(self: Tensor) -> Tensor:
        """Each element times itself.

        >>> Tensor([-2, 3]).square()
        Tensor([4., 9.])
        """
        return self * self

    def reciprocal(self: Tensor) -> Tensor:
        """`1 / x` for each element. This is not the inverse of a matrix.

        >>> Tensor([2, 4]).reciprocal()
        Tensor([0.5 , 0.25])
        """
        return 1 / self

    def rsqrt(self: Tensor) -> Tensor:
        """`1 / sqrt(x)` for each element: the reciprocal of the square root.

        >>> Tensor([4, 16]).rsqrt()
        Tensor([0.5 , 0.25])
        """
        return 1 / self.sqrt()

    def floor(self: Tensor) -> Tensor:
        """Round each element down to a whole number. The dtype stays the same, and the gradient is
        0.

        >>> Tensor([1.7, -1.2]).floor()
        Tensor([ 1., -2.])
        """
        return FLOOR(self) if self.is_floating_point() else self.clone()

    def ceil(self: Tensor) -> Tensor:
        """Round each element up to a whole number. The dtype stays the same, and the gradient is 0.

        >>> Tensor([1.2, -1.7]).ceil()
        Tensor([ 2., -1.])
        """
        return -(-self).floor()

    def clamp(self: Tensor, min: Any = None, max: Any = None) -> Tensor:
        """A copy in which elements below `min` become `min`, and those above `max` become `max`.

        Give either bound or both, as numbers or tensors. An element that was moved gets no
        gradient. `clip` is the same method.

        >>> Tensor([-5, 0.5, 5]).clamp(0, 1)
        Tensor([0. , 0.5, 1. ])
        """
        if min is None and max is None:
            raise ValueError("clamp needs a min, a max or both")
        for bound in (min, max):
            if isinstance(bound, int | float):
                fitting(bound, common_dtype(self, bound))
        return _clamped(self, min, max)

    clip = clamp

    def where(self: Tensor, condition: Any, other: Any) -> Tensor:
        """This tensor's elements where `condition` is True, and those of `other` elsewhere.

        The condition holds bools, `other` may be a plain number, and the shapes broadcast.

        >>> x = Tensor([-1, 2, -3])
        >>> x.where(x > 0, 0)
        Tensor([0., 2., 0.])
        """
        return where(condition, self, other)

    def masked_fill(self: Tensor, mask: Any, value: Any) -> Tensor:
        """A copy with `value` in each place where `mask` is True.

        The mask holds bools, and broadcasts against the tensor. Attention uses this to hide scores:
        after a softmax, a score of -inf has probability 0. `masked_fill_` changes the tensor
        itself.

        >>> scores = Tensor([[1, 2], [3, 4]])
        >>> hidden = torch.tensor([[False, True], [False, False]])
        >>> scores.masked_fill(hidden, float("-inf"))
        Tensor([[  1., -inf],
                [  3.,   4.]])
        """
        return where(mask, as_tensor(fitting(value, self.dtype), self.dtype), self)

    def isnan(self: Tensor) -> Tensor:
        """A tensor of bools, True where an element is NaN ("not a number"), as 0 / 0 is.

        `x == nan` cannot tell you this, because NaN is equal to nothing, not even to itself.

        >>> Tensor([1, np.inf, np.nan]).isnan()
        Tensor([False, False,  True], dtype=bool)
        """
        return self.ne(self)

    def isinf(self: Tensor) -> Tensor:
        """A tensor of bools, True where an element is inf or -inf, as after an overflow.

        >>> Tensor([1, np.inf, np.nan]).isinf()
        Tensor([False,  True, False], dtype=bool)
        """
        return self.abs().eq(np.inf)

    def isfinite(self: Tensor) -> Tensor:
        """A tensor of bools, True where an element is an ordinary number: not inf, -inf or NaN.

        >>> Tensor([1, np.inf, np.nan]).isfinite()
        Tensor([ True, False, False], dtype=bool)
        """
        return self.abs() < np.inf
