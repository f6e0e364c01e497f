"""Tests on each element, logic, and the bits of integers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.op import Op
from tinytorch._support.base.results import comparison, of_bits
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import operands

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

SIGNBIT = Op("signbit", np.signbit, result=comparison)
SHIFT_LEFT = Op("shift_left", np.left_shift, result=of_bits)
SHIFT_RIGHT = Op("shift_right", np.right_shift, result=of_bits)


class Logic:
    def logical_not(self: Tensor) -> Tensor:
        """A tensor of bools, True where an element is 0 or False."""
        return ~self.bool()

    def logical_and(self: Tensor, other: Tensor) -> Tensor:
        """A tensor of bools, True where both elements are other than 0."""
        return self.bool() & other.bool()

    def logical_or(self: Tensor, other: Tensor) -> Tensor:
        """A tensor of bools, True where at least one of the two elements is other than 0."""
        return self.bool() | other.bool()

    def logical_xor(self: Tensor, other: Tensor) -> Tensor:
        """A tensor of bools, True where exactly one of the two elements is other than 0."""
        return self.bool() ^ other.bool()

    def bitwise_not(self: Tensor) -> Tensor:
        """`~x`: each bit of each integer, or each bool, turned over."""
        return ~self

    def bitwise_and(self: Tensor, other: Any) -> Tensor:
        """`x & other`: the bits that are set in both, for integers or bools."""
        return self & other

    def bitwise_or(self: Tensor, other: Any) -> Tensor:
        """`x | other`: the bits that are set in either, for integers or bools."""
        return self | other

    def bitwise_xor(self: Tensor, other: Any) -> Tensor:
        """`x ^ other`: the bits that are set in exactly one, for integers or bools."""
        return self ^ other

    def bitwise_left_shift(self: Tensor, other: Any) -> Tensor:
        """`x << other`: each integer doubled that many times."""
        return core.elementwise(SHIFT_LEFT, self, other)

    def bitwise_right_shift(self: Tensor, other: Any) -> Tensor:
        """`x >> other`: each integer halved that many times, and rounded down."""
        return core.elementwise(SHIFT_RIGHT, self, other)

    __lshift__, __rshift__ = bitwise_left_shift, bitwise_right_shift

    def __rlshift__(self: Tensor, other: Any) -> Tensor:
        return core.elementwise(SHIFT_LEFT, other, self)

    def __rrshift__(self: Tensor, other: Any) -> Tensor:
        return core.elementwise(SHIFT_RIGHT, other, self)

    def signbit(self: Tensor) -> Tensor:
        """A tensor of bools, True where an element has a minus sign, as -0.0 has too."""
        return SIGNBIT(self)

    def isposinf(self: Tensor) -> Tensor:
        """A tensor of bools, True where an element is inf."""
        return self.eq(math.inf)

    def isneginf(self: Tensor) -> Tensor:
        """A tensor of bools, True where an element is -inf."""
        return self.eq(-math.inf)

    def isclose(
        self: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> Tensor:
        """A tensor of bools, True where x is within `atol + rtol * abs(other)` of `other`.

        >>> Tensor([1, 2]).isclose(Tensor([1.000001, 2.1]))
        Tensor([ True, False], dtype=bool)
        """
        a, b = operands(self.detach(), other.detach())
        x, y = a.double(), b.double()
        is_finite = x.isfinite() & y.isfinite()
        gap = (x.where(is_finite, 0) - y.where(is_finite, 0)).abs()
        close = a.eq(b) | (is_finite & (gap <= atol + rtol * y.where(is_finite, 0).abs()))
        return close | (a.isnan() & b.isnan()) if equal_nan else close
