"""What the dispatcher notes in case a tensor is changed in place: its views, and its nodes.

They are only put in one pile. `tensor/history.py` sorts it if a recorded write ever comes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import ref

from tinytorch._support.base.grad_mode import grad_mode

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

unsorted: set[ref[Any]] = set()  # a WeakSet would cost several times as much
forget = unsorted.discard  # called when an item dies


def note_view(view: Tensor, source: Tensor, cut_off: str = "") -> None:
    """`cut_off` says why the graph cannot follow a write between this view and its base."""
    if source._base is None or (source.requires_grad and source.grad_fn is None):
        view._base = source
    else:
        view._base, cut_off = source._base, cut_off or source._cut_off
    if cut_off or (source.requires_grad and not grad_mode.get()):
        view._cut_off = cut_off or "was made under no_grad()"
    unsorted.add(ref(view, forget))
