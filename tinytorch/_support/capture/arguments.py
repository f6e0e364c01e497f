"""One call's arguments: the arrays that a replay takes, and a key for all the rest."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from tinytorch._support.base import storage, type_info
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.capture.places import PLAIN
from tinytorch._support.capture.sameness import lesson
from tinytorch._support.capture.slots import bytes_of, whole
from tinytorch._support.tensor.pytree import flatten, is_record, unflatten
from tinytorch.core.tensor import Tensor

Edit = tuple[Any, ...]  # (a container's number, a key, its new value); or no value, to delete it


class Arguments:
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], threads: int) -> None:
        self.threads, self._given = threads, (args, kwargs)
        self.objects: list[Any] = []  # those that the key knows by their ids
        self.cache: Any = None
        self.tensors, self._tree = flatten((args, kwargs))
        # One that requires a gradient is followed as a weight is, since it must get its `.grad`.
        self.objects += [x for x in self.tensors if x.requires_grad]
        self.has_graph = any(x.grad_fn for x in self.objects)
        self.arrays = [x._array for x in self.tensors if not x.requires_grad]
        trained = [id(x) if x.requires_grad else None for x in self.tensors]
        modes = grad_mode.get(), type_info.default, threads
        self.key = self._frozen(self._tree), lesson.signature(self.arrays), tuple(trained), modes

    def _frozen(self, tree: Any) -> Hashable:
        if tree is None:
            return None
        kind, value, parts = tree
        if parts is not None:
            return kind, value, tuple(map(self._frozen, parts))
        if isinstance(value, np.ndarray):
            raise TypeError("a captured step takes tensors, not NumPy arrays: use from_numpy()")
        if isinstance(value, (*PLAIN, np.generic, slice, range)):
            return kind, repr(value)
        if hasattr(value, "seq_pos") and hasattr(value, "keys") and self.cache is None:
            self.cache = value
            return kind
        self.objects.append(value)
        return id(value)

    def stand_ins(self) -> tuple[list[Tensor], tuple[Any, ...], dict[str, Any]]:
        """Tensors on the same memory, and the arguments with those in them.

        A recording can then tell an argument from the same tensor, or dataset, in a closure.
        """
        fresh: dict[int, Tensor] = {}
        for array in self.arrays:
            memory = bytes_of(array, is_linked=False)
            fresh.setdefault(id(array), Tensor.wrap(whole(array, 0).view(memory)))
        tensors = [x if x.requires_grad else fresh[id(x._array)] for x in self.tensors]
        args, kwargs = unflatten(self._tree, tensors)
        return [fresh[id(x)] for x in self.arrays], args, kwargs

    def note_writes(self, stand_ins: list[Tensor]) -> None:
        if written := {twin: x for x, twin in zip(self.arrays, stand_ins) if twin._version}:
            storage.mark_written(*written.values())

    def make_edits(self, edits: list[Edit]) -> None:
        """The step has copies of its arguments' lists and dicts. Change the caller's likewise."""
        containers = containers_in(self._given) if edits else []
        for number, key, *value in edits:
            if not value:
                del containers[number][key]
            elif isinstance(containers[number], list):  # which this may make longer
                containers[number][key : key + 1] = value
            else:
                containers[number][key] = value[0]


def items_of(container: Any) -> dict[Any, Any]:
    return dict(container if isinstance(container, dict) else enumerate(container))


def containers_in(value: Any) -> list[Any]:
    value = vars(value) if is_record(value) else value
    if not isinstance(value, tuple | list | dict):
        return []
    return [value, *(x for part in items_of(value).values() for x in containers_in(part))]


def edits_to(containers: list[Any], before: list[dict[Any, Any]]) -> list[Edit]:
    edits: list[Edit] = []
    for number, (new, old) in enumerate(zip(map(items_of, containers), before)):
        edits += [(number, key) for key in reversed(old) if key not in new]
        edits += [(number, key, x) for key, x in new.items() if old.get(key, old) is not x]
    return edits
