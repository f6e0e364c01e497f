"""The nodes that tie a view to its base after a write.

None of these ops is ever called: each is only the label of a node, and brings its rule.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import numpy as np

from tinytorch._support.base.arrays import Array, strides_of
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.indexing import INDEX, Key
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _offsets(array: Array, origin: Array) -> Array:
    """How many places in memory each element lies from the first of `origin`."""
    start = (array.ctypes.data - origin.ctypes.data) // array.itemsize
    grid: tuple[Array, ...] = np.indices(array.shape, sparse=True)
    return np.asarray(sum([index * step for index, step in zip(grid, strides_of(array))], start))


def _positions(view: Array, base: Array) -> Array:
    """Where each of a view's elements is in `base.flatten()`. Only the layouts are read."""
    offsets = _offsets(view, base)
    if base.flags.c_contiguous:
        return offsets
    own = _offsets(base, base).ravel()
    table = np.empty(np.ptp(own) + 1, np.int64)  # a negative offset counts from its end
    table[own] = np.arange(base.size)
    return np.asarray(table[offsets])


def _view_rule(grad: Tensor, out: Tensor, base: Tensor, part: Array, whole: Array) -> Tensor:
    repeated = [dim for dim, step in enumerate(part.strides) if not step]
    if repeated:
        grad = grad.sum(repeated, keepdim=True)
        part = part[tuple(map(slice, grad.shape))]
    flat = grad.new_zeros(whole.size)
    flat[core.Tensor.wrap(_positions(part, whole))] = grad
    return flat.reshape(whole.shape)


def _put_rule(
    grad: Tensor,
    out: Tensor,
    old: Tensor,
    values: Tensor,
    *indices: Tensor,
    part: Array,
    whole: Array,
    key: Key,
) -> tuple[Tensor | None, Tensor | None]:
    positions, flat = core.Tensor.wrap(np.asarray(_positions(part, whole))), grad.flatten()
    positions = INDEX(positions, *indices, key=key) if key else positions
    old_grad = values_grad = None
    if old.requires_grad:
        kept = flat.clone()
        kept[positions] = 0
        old_grad = kept.reshape(whole.shape)
    if values.requires_grad:  # which may have had spare dimensions of size 1 in front
        values_grad = flat[positions][(None,) * (values.ndim - positions.ndim)]
    return old_grad, values_grad


def _refuse(grad: Tensor, out: Tensor, base: Tensor, why: str) -> NoReturn:
    raise RuntimeError(
        f"a view that {why} was used after its base was changed in place, so its gradient is "
        "unknown. Take the view again after the change, or clone() it before"
    )


VIEW = Op("as_strided", gradient=_view_rule, is_view=True)  # `part`, in the memory of `whole`
PUT = Op("copy_slices", gradient=_put_rule)  # `whole`, after part[key] = values
LOST_VIEW = Op("lost_view", gradient=_refuse, is_view=True)
