"""Changing a tensor in place. Every write is a call of `ASSIGN`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import also_spelled, as_sizes, fitting
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.history import base_of, become_view, supersede
from tinytorch._support.tensor.indexing import Key, filled, split_key
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import KINDS, as_tensor
from tinytorch._support.tensor.view_gradients import PUT

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _assign(target: Array, values: Array, *indices: Array, view: Key, key: Key) -> Array:
    if not target.flags.writeable:
        raise RuntimeError("this tensor's memory is read-only, or repeated by expand(): clone() it")
    if indices and np.may_share_memory(target, values):  # NumPy 2.0.0 reads what it has written
        values = values.copy()
    target[view][filled(key, indices) if indices else ...] = values
    return target


# target[view][key] = values, where `view` is a plain key, and `key` has slots for the indices
ASSIGN = Op("assign", _assign, writes=(0,))


def write(
    target: Tensor,
    values: Tensor,
    view: Key = (...,),
    key: Key = (),
    indices: Sequence[Tensor] = (),
    is_update: bool = False,
) -> Tensor:
    """`ASSIGN`, with a node if one is due. An update's values were computed from the target's."""
    base = base_of(target)
    has_node = is_recorded(target, base, values)
    if has_node and base.requires_grad and base.is_leaf:
        what = "a leaf tensor" if base is target else "a view of a leaf tensor"
        raise _refusal(f"{what} that requires a gradient", "make a new tensor, as in `x = x + y`")
    if has_node and base is not target and target._cut_off:
        raise _refusal(f"a view that {target._cut_off}", "clone() it first")
    if base is not target and not target._array.flags.writeable and base._array.flags.writeable:
        ASSIGN(_unlocked(target._array[view]), values, *indices, view=(...,), key=key)
    else:
        ASSIGN(target, values, *indices, view=view, key=key)
    if has_node and is_update and base is target:
        supersede(base, core.CAST.node((values,), {"dtype": base.dtype}))
    elif has_node:
        attrs = {"part": target._array[view], "whole": base._array, "key": key}
        supersede(base, PUT.node((base, values, *indices), attrs))
    return target


def overwrite(
    target: Tensor, compute: Callable[..., Tensor], *others: Any, needs_old: bool = True
) -> Tensor:
    """Make `target` hold `compute(target, *others)`, whose rule may need the old values."""
    operands = (target, *others)
    if needs_old and is_recorded(*(x for x in operands if isinstance(x, InPlace))):
        old = target.clone()
        operands = tuple(old if x is target else x for x in operands)
    return write(target, _fitted(compute(*operands), target), is_update=True)


def _refusal(what: str, advice: str) -> RuntimeError:
    return RuntimeError(
        f"cannot change {what} in place while grad mode is on: {advice}; "
        "or, if the change needs no gradient, make it inside `with no_grad():`"
    )


def _unlocked(part: Array) -> Tensor:
    """All of an expanded array is read-only, even a part of it in which nothing is repeated."""
    is_repeated = any(size > 1 and not step for size, step in zip(part.shape, part.strides))
    layout = {**part.__array_interface__, "data": (part.ctypes.data, is_repeated)}
    return core.Tensor.wrap(np.asarray(SimpleNamespace(__array_interface__=layout, base=part)))


def _fitted(result: Tensor, target: Tensor) -> Tensor:
    if result.shape != target.shape:
        raise ValueError(
            f"a result of shape {result.shape} does not fit in place of {target.shape}"
        )
    if KINDS[result.dtype.kind] > KINDS[target.dtype.kind]:
        raise TypeError(f"a {result.dtype} result does not fit in a tensor of {target.dtype}")
    return result.to(target.dtype)


def _updating(compute: Callable[..., Tensor], **options: bool) -> Callable[[Any, Any], Tensor]:
    return lambda self, other: overwrite(self, compute, other, **options)


class _Twin:
    """Becomes the method `name_`, for whatever name it is given, from the method `name`."""

    def __init__(self, doc: str, change: Callable[..., Tensor]) -> None:
        self.doc, self.change = doc, change

    def __set_name__(self, owner: type, name: str) -> None:
        change, plain = self.change, name.removesuffix("_")

        def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            def compute(x: Tensor, *values: Any) -> Tensor:
                named = dict(zip(kwargs, values[len(args) :]))
                return getattr(x, plain)(*values[: len(args)], **named)

            return change(self, compute, *args, *kwargs.values())

        method.__name__, method.__qualname__ = name, f"Tensor.{name}"
        method.__doc__ = f"{self.doc} See `{plain}`."
        setattr(owner, name, method)


_OVERWRITES = _Twin("Like the method without the `_`, but it changes this tensor.", overwrite)
_REARRANGES = _Twin("Like the method without the `_`, but this tensor is the view.", become_view)


class InPlace:
    (
        abs_, absolute_, acos_, addcdiv_, addcmul_, asin_, atan_, atan2_, bitwise_and_,
        bitwise_not_, bitwise_or_, bitwise_xor_, bitwise_left_shift_, bitwise_right_shift_, ceil_,
        clamp_max_, clamp_min_, clip_, copysign_, cos_, cosh_, cumprod_, cumsum_, divide_, eq_,
        erf_, erfc_, erfinv_, exp2_, expm1_, floor_, floor_divide_, fmod_, frac_, ge_, gt_, le_,
        lerp_, lgamma_, log_, log10_, log1p_, log2_, logical_and_, logical_not_, logical_or_,
        logical_xor_, logit_, lt_, multiply_, nan_to_num_, ne_, neg_, reciprocal_, relu_,
        remainder_, round_, rsqrt_, sigmoid_, sign_, sin_, sinh_, sqrt_, square_, subtract_, tan_,
        tanh_, tril_, triu_, true_divide_, trunc_,
    ) = [_OVERWRITES] * 71  # fmt: skip
    """Like the method without the `_`, but it changes this tensor."""
    squeeze_ = t_ = transpose_ = unsqueeze_ = _REARRANGES
    """Like the method without the `_`, but this tensor is the view."""

    __iadd__ = _updating(operator.add, needs_old=False)
    __isub__ = _updating(operator.sub, needs_old=False)
    __ifloordiv__, __imod__ = _updating(operator.floordiv), _updating(operator.mod)
    __iand__, __ior__ = _updating(operator.and_), _updating(operator.or_)
    __ixor__ = _updating(operator.xor)
    __ilshift__, __irshift__ = _updating(operator.lshift), _updating(operator.rshift)

    def add_(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        """`x += alpha * other`: add in place, and return this tensor. `other` broadcasts to its
        shape.

        A name that ends in `_` changes the tensor's own memory, so its views change too. To change
        a leaf that requires a gradient, such as a weight, do it inside `with no_grad():`.

        >>> x = Tensor([1, 2])
        >>> x.add_(10)
        Tensor([11., 12.])
        >>> x
        Tensor([11., 12.])
        """
        return overwrite(self, lambda x, y: x.add(y, alpha=alpha), other, needs_old=False)

    def sub_(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        """`x -= alpha * other`: subtract in place, and return this tensor.

        For a leaf that requires a gradient, such as a weight, do it inside `with no_grad():`.

        >>> Tensor([5, 6]).sub_(Tensor([2, 4]), alpha=0.5)
        Tensor([4., 4.])
        """
        return overwrite(self, lambda x, y: x.sub(y, alpha=alpha), other, needs_old=False)

    def mul_(self: Tensor, other: Any) -> Tensor:
        """`x *= other`: multiply each element in place, and return this tensor.

        >>> Tensor([1, 2]).mul_(10)
        Tensor([10., 20.])
        """
        return overwrite(self, operator.mul, other)

    def div_(self: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """`x /= other`: divide each element in place, and return this tensor.

        >>> Tensor([1, 2]).div_(4)
        Tensor([0.25, 0.5 ])
        """
        return overwrite(self, lambda x, y: x.div(y, rounding_mode=rounding_mode), other)

    def pow_(self: Tensor, exponent: Any) -> Tensor:
        """`x **= exponent`: raise each element to a power in place, and return this tensor.

        >>> Tensor([2, 3]).pow_(2)
        Tensor([4., 9.])
        """
        return overwrite(self, operator.pow, exponent)

    __imul__, __itruediv__, __ipow__ = mul_, div_, pow_

    def exp_(self: Tensor) -> Tensor:
        """Replace each element by e to its power, in place, and return this tensor.

        >>> Tensor([0, 1]).exp_()
        Tensor([1.    , 2.7183])
        """
        return overwrite(self, lambda x: x.exp(), needs_old=False)

    def clamp_(self: Tensor, min: Any = None, max: Any = None) -> Tensor:
        """Move each element into the range from `min` to `max`, in place, and return this tensor.

        >>> Tensor([-5, 0.5, 5]).clamp_(min=0)
        Tensor([0. , 0.5, 5. ])
        """
        return overwrite(self, lambda x, low, high: x.clamp(low, high), min, max)

    def masked_fill_(self: Tensor, mask: Any, value: Any) -> Tensor:
        """Write `value` in place wherever the bool `mask` is True, and return this tensor.

        >>> x = Tensor([1, -2, 3])
        >>> x.masked_fill_(x < 0, 0)
        Tensor([1., 0., 3.])
        """
        return overwrite(self, lambda x, fill: x.masked_fill(mask, fill), value, needs_old=False)

    def __setitem__(self: Tensor, key: Any, values: Any) -> None:
        plain, advanced, indices = split_key(key, self.ndim)
        write(self, as_tensor(values, self.dtype), plain, advanced if indices else (), indices)

    @also_spelled(src="source")
    def copy_(self: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
        """Write the values of `source` into this tensor's memory, and return this tensor.

        Its shape and dtype stay as they are: `source` is broadcast and converted to fit.
        `x = source` would only give the name `x` to another tensor.

        >>> torch.zeros(2, 2).copy_(Tensor([1, 2]))
        Tensor([[1., 2.],
                [1., 2.]])
        """
        self[...] = source
        return self

    def fill_(self: Tensor, value: Any) -> Tensor:
        """Set every element to one number, in place, and return this tensor.

        >>> torch.zeros(3).fill_(7)
        Tensor([7., 7., 7.])
        """
        if np.ndim(value):
            raise ValueError(f"fill_ takes one number, not shape {np.shape(value)}: use copy_")
        return self.copy_(fitting(value, self.dtype))

    def zero_(self: Tensor) -> Tensor:
        """Set every element to 0, in place, and return this tensor.

        >>> Tensor([1, 2]).zero_()
        Tensor([0., 0.])
        """
        return self.copy_(0)

    def resize_(self: Tensor, *size: Any, memory_format: Any = None) -> Tensor:
        """Give this tensor another shape. It keeps its first elements, and any new ones are 0."""
        if self.requires_grad:
            raise RuntimeError("a tensor that requires a gradient cannot be resized")
        if not self.is_contiguous():
            raise ValueError("only a contiguous tensor can be resized: call contiguous() first")
        flat, shape = self.reshape(-1), as_sizes(size)
        if (count := math.prod(shape)) > len(flat):
            flat = core.CAT(flat, self.new_zeros(count - len(flat)), dim=0)
        self.data = flat[:count].reshape(shape)
        return self

    def resize_as_(self: Tensor, tensor: Tensor, memory_format: Any = None) -> Tensor:
        """`resize_` to the shape of another tensor."""
        return self.resize_(tensor.shape)

    def _receive(self: Tensor, result: Tensor) -> Tensor:
        """Be the `out=` of a function. One that is empty takes the result's shape."""
        if is_recorded(self, result):
            raise RuntimeError("out= records no gradient: leave it out, or use `with no_grad():`")
        if self.numel() == 0:
            self.resize_(result.shape)
        return write(self, _fitted(result, self))
