"""Taking the tensors out of nested containers, and putting others in their places."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from types import SimpleNamespace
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


@functools.lru_cache(256)  # asking a class for what it lacks is slow
def _may_be_record(kind: type) -> bool:
    return is_dataclass(kind) or hasattr(kind, "rsample") or kind is SimpleNamespace


def is_record(x: Any) -> bool:
    """Whether it is a dataclass, a namespace or a distribution that only bundles tensors."""
    if not _may_be_record(x.__class__):
        return False
    parts = getattr(x, "__dict__", {}).values()
    others = [part for part in parts if not isinstance(part, core.Tensor)]
    is_plain = all(isinstance(part, tuple | list | dict | bool | None) for part in others)
    return is_plain and len(others) < len(parts) and not (callable(x) or isinstance(x, dict))


def _visit(part: Any, tensors: list[Tensor]) -> TreeSpec:
    # Not a closure, which would refer to itself and keep the tensors until a garbage collection
    if isinstance(part, core.Tensor):
        tensors.append(part)
        return None
    if isinstance(part, dict):
        if type(part) is defaultdict:
            return defaultdict, part.default_factory, (_visit(dict(part), tensors),)
        return type(part), tuple(part), tuple([_visit(x, tensors) for x in part.values()])
    if isinstance(part, tuple | list):
        return type(part), None, tuple([_visit(x, tensors) for x in part])
    if is_record(part):
        return vars, type(part), (_visit(vars(part), tensors),)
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
    if kind is defaultdict:
        return defaultdict(own, *built)
    if kind is vars:
        vars(record := own.__new__(own)).update(*built)
        return record
    if own is not None:
        return kind(zip(own, built))
    return kind(*built) if hasattr(kind, "_fields") else kind(built)
