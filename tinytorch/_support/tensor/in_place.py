"""Changing a tensor in place. Where work is being recorded, a change is right or it raises."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base import storage
from tinytorch._support.base.arguments import fitting
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.indexing import Key, filled, split_key
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import KINDS, as_tensor

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _assign(target: Array, values: Array, *indices: Array, view: Key, key: Key) -> Array:
    if not target.flags.writeable:
        raise RuntimeError("this tensor's memory is read-only, or repeated by expand(): clone() it")
    target[view][filled(key, indices) if indices else ...] = values
    return target


# target[view][key] = values, where `view` is a plain key, and `key` has slots for the indices
ASSIGN = Op("assign", _assign, writes=(0,))


def overwrite(target: Tensor, compute: Callable[..., Tensor], *others: Any) -> Tensor:
    """Make `target` hold `compute(target, *others)`."""
    if not is_recorded(target, *(x for x in others if isinstance(x, InPlace))):
        ASSIGN(target, _fitted(compute(target, *others), target), view=(...,), key=())
        return target
    if target.requires_grad and target.grad_fn is None:
        raise _refusal("a leaf tensor that requires a gradient")
    if target._shares_memory:
        raise _refusal("a tensor that shares its memory with a view")
    # The old values move to another tensor, which the record can keep.
    before = core.Tensor.wrap(target._array)
    before.requires_grad, before.grad_fn = target.requires_grad, target.grad_fn
    after = _fitted(compute(before, *(before if x is target else x for x in others)), target)
    target.data = after._array
    target.requires_grad, target.grad_fn = after.requires_grad, after.grad_fn
    if target.grad_fn:
        target.grad_fn.version = storage.last_write
    return target


def _refusal(what: str) -> RuntimeError:
    return RuntimeError(
        f"cannot change {what} in place while recording. Make a new tensor, as in `x = x + y`; "
        "or, if the change should not be recorded, make it inside `with no_grad():`"
    )


def _fitted(result: Tensor, target: Tensor) -> Tensor:
    if result.shape != target.shape:
        raise ValueError(
            f"a result of shape {result.shape} does not fit in place of {target.shape}"
        )
    if KINDS[result.dtype.kind] > KINDS[target.dtype.kind]:
        raise TypeError(f"a {result.dtype} result does not fit in a tensor of {target.dtype}")
    return result.to(target.dtype)


def _updating(compute: Callable[..., Tensor]) -> Callable[[Any, Any], Tensor]:
    return lambda self, other: overwrite(self, compute, other)


class InPlace:
    __iadd__, __isub__ = _updating(operator.add), _updating(operator.sub)
    __imul__ = mul_ = _updating(operator.mul)
    __itruediv__ = div_ = _updating(operator.truediv)
    __ipow__ = pow_ = _updating(operator.pow)
    __ifloordiv__, __imod__ = _updating(operator.floordiv), _updating(operator.mod)
    __iand__, __ior__ = _updating(operator.and_), _updating(operator.or_)
    __ixor__ = _updating(operator.xor)

    def add_(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        return overwrite(self, lambda x, y: x.add(y, alpha=alpha), other)

    def sub_(self: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
        return overwrite(self, lambda x, y: x.sub(y, alpha=alpha), other)

    def exp_(self: Tensor) -> Tensor:
        return overwrite(self, lambda x: x.exp())

    def clamp_(self: Tensor, min: Any = None, max: Any = None) -> Tensor:
        return overwrite(self, lambda x, low, high: x.clamp(low, high), min, max)

    def masked_fill_(self: Tensor, mask: Any, value: Any) -> Tensor:
        return overwrite(self, lambda x, fill: x.masked_fill(mask, fill), value)

    def __setitem__(self: Tensor, key: Any, values: Any) -> None:
        source = as_tensor(values, self.dtype)
        if is_recorded(self, source):
            raise _refusal("a tensor's elements")
        plain, advanced, indices = split_key(key, self.ndim)
        ASSIGN(self, source, *indices, view=plain, key=advanced if indices else ())

    def copy_(self: Tensor, source: Any) -> Tensor:
        self[...] = source
        return self

    def fill_(self: Tensor, value: Any) -> Tensor:
        if np.ndim(value):
            raise ValueError(f"fill_ takes one number, not shape {np.shape(value)}: use copy_")
        return self.copy_(fitting(value, self.dtype))

    def zero_(self: Tensor) -> Tensor:
        return self.copy_(0)
