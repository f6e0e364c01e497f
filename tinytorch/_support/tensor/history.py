"""Keeping the graph true when a tensor in it is changed in place.

The graph is made of tensors, and a recorded write makes one tensor stand for two values in turn.
So a copy of the tensor as it was, on the same memory, takes its place in the earlier nodes. Its
views have changed too, and become plain views of the new value.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from tinytorch._support.base import links, storage
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Node
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.view_gradients import LOST_VIEW, VIEW

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

_sorting = Lock()


def base_of(tensor: Tensor) -> Tensor:
    """The tensor whose history a write to this one belongs to."""
    base = tensor._base
    if base is None or (tensor.requires_grad and tensor.is_leaf):
        return tensor
    return base if np.may_share_memory(base._array, tensor._array) else tensor  # after `.data =`


def become_view(tensor: Tensor, rearrange: Callable[..., Tensor], *args: Any) -> Tensor:
    """Give a tensor the shape and strides of a view of itself, as `unsqueeze_` does."""
    if is_recorded(tensor) and tensor.is_leaf:
        raise RuntimeError("cannot change the shape of a leaf that requires a gradient, in place")
    view, base = rearrange(tensor, *args), tensor._base
    if view is tensor:
        return tensor
    if view.grad_fn is None:
        tensor.data, tensor._base = view, base
        return tensor
    if base is not None and tensor.grad_fn:  # its old node must not follow the base's later writes
        _hold(base, "_nodes", tensor.grad_fn)
    _list_followers(tensor)
    supersede(tensor, view.grad_fn, view._array)
    return tensor


def supersede(base: Tensor, node: Node, array: Array | None = None) -> None:
    """From now on `base` is the result of `node`. Among that node's inputs, it is the old value."""
    _sort_links()
    views = [view for view in _take(base, "_views") if base_of(view) is base]
    for view in views:
        if view.grad_fn and view.grad_fn.op in (VIEW, LOST_VIEW):
            _hold(base, "_nodes", view.grad_fn)
        _retire(view)
    _retire(base)
    base.requires_grad, base.grad_fn = True, node
    if array is not None:  # the same memory, in another shape
        base._array = array
    for view in views:
        attrs: dict[str, Any] = {"part": view._array, "whole": base._array}
        op, attrs = (LOST_VIEW, {"why": view._cut_off}) if view._cut_off else (VIEW, attrs)
        # The base is not told of this node, which so follows each write for nothing. Only a view
        # that has been used since the last one is listed again.
        view.requires_grad = True
        view.grad_fn = Node(op, (base,), (True,), attrs, (), storage.last_write)
        _hold(base, "_followers", view)


def _list_followers(base: Tensor) -> None:
    """They follow a write by themselves, but not a new shape or a cut from the graph."""
    for view in _take(base, "_followers"):
        _hold(base, "_views", view)


def leave_graph(tensor: Tensor) -> None:
    """Make it a leaf. What has been computed from it, its views too, keeps its way back."""
    _sort_links()
    _list_followers(tensor)
    for view in _take(tensor, "_views"):
        if view.grad_fn:
            _hold(tensor, "_nodes", view.grad_fn)
    _retire(tensor)
    tensor.grad_fn = None


def _retire(tensor: Tensor) -> None:
    former = core.Tensor.wrap(tensor._array)
    former.requires_grad, former.grad_fn = tensor.requires_grad, tensor.grad_fn
    former._hooks = vars(tensor).pop("_hooks", None)  # they wait for the old value's gradient
    for node in _take(tensor, "_nodes"):
        node.inputs = tuple([former if x is tensor else x for x in node.inputs])


def _sort_links() -> None:
    """Tell each tensor of its new nodes, and each base of the views that were made or used."""
    with _sorting:
        for reference in list(links.unsorted):
            links.forget(reference)
            if (item := reference()) is None:
                continue
            is_node = isinstance(item, Node)
            for x in item.inputs if is_node else (item,):
                if is_node:
                    _hold(x, "_nodes", item)
                if x._base is not None:
                    _hold(x._base, "_views", x)


def _hold(tensor: Tensor, group: str, item: object) -> None:
    """Weakly, and by id, since a WeakSet would compare tensors with `==`."""
    held = vars(tensor).setdefault(group, {})
    held[id(item)] = ref(item, partial(held.pop, id(item)))


def _take(tensor: Tensor, group: str) -> list[Any]:
    held = vars(tensor).get(group, {})
    items = [reference() for reference in list(held.values())]
    held.clear()
    return [item for item in items if item is not None]
