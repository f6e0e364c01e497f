"""Taking the tensors out of tuples, lists and dicts, and putting others in their places."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

# None for a tensor; (a container's type, its keys, its parts); or (a type, a value, None)
TreeSpec = tuple[Any, ...] | None


def flatten(value: Any) -> tuple[list[Tensor], TreeSpec]:
    """The tensors in nested tuples, lists and dicts, and the layout that `unflatten` needs."""
    tensors: list[Tensor] = []
    return tensors, _visit(value, tensors)


def _visit(part: Any, tensors: list[Tensor]) -> TreeSpec:
    # Not a closure, which would refer to itself and keep the tensors until a garbage collection
    if isinstance(part, core.Tensor):
        tensors.append(part)
        return None
    if isinstance(part, dict):
        return type(part), tuple(part), tuple([_visit(x, tensors) for x in part.values()])
    if isinstance(part, tuple | list):
        return type(part), None, tuple([_visit(x, tensors) for x in part])
    return type(part), part, None


def unflatten(tree: TreeSpec, tensors: Sequence[Tensor]) -> Any:
    """The opposite of `flatten`: put these tensors back into the layout `tree`."""
    return _build(tree, iter(tensors))


def _build(tree: TreeSpec, tensors: Iterator[Tensor]) -> Any:
    if tree is None:
        return next(tensors)
    kind, own, parts = tree
    if not isinstance(parts, tuple):
        return own
    built = [_build(part, tensors) for part in parts]
    if own is not None:
        return kind(zip(own, built))
    return kind(*built) if hasattr(kind, "_fields") else kind(built)
