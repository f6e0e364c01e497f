"""What must be as it was for a replay to be right, and what a replay must leave behind."""

import operator
from collections.abc import Container, Sequence
from enum import Enum
from typing import Any

import numpy as np

from tinytorch._support.base import storage
from tinytorch._support.base.arrays import Array
from tinytorch._support.capture.places import PLAIN, Place, Places
from tinytorch._support.capture.sameness import lesson, same
from tinytorch._support.nn import module
from tinytorch._support.nn.weight_watch import counters
from tinytorch._support.tensor.pytree import flatten
from tinytorch.core.tensor import Tensor

SWITCHES = ("training", "requires_grad")  # a replay sets these as the step did
FLAGS = (bool, str, Enum, type(None))  # and any value of these types that the step's Python reads


def value_at(place: Place) -> Any:
    return _as_tensor(place, place.get(place.key))


def _as_tensor(place: Place, value: Any) -> Any:
    return Tensor.wrap(value) if type(place.key) is str and place.key == "_array" else value


def store(place: Place, value: Any) -> None:
    name = place.key if type(place.key) is str else None
    if name == "_array":
        place.holder.update(_array=value._array, _base=None, _data_version=storage.next_version())
        return
    place.holder[place.key] = value
    module.changes += name not in ("grad", *SWITCHES)


class Guards:
    """Made before a step runs, and told by `settle` when it has."""

    def __init__(self, places: Places) -> None:
        self._found: Places | None = places
        self._places = list({(id(x.holder), id(x.key)): x for x in places.found}.values())
        self._values = [x.get(x.key) for x in self._places]
        self._sized, self._lengths = places.sized, list(map(len, places.sized))
        self._old_keys = {id(x): set(x) for x in self._sized if isinstance(x, dict)}
        self._numbers = places.numbers
        self._bytes = [x.tobytes() for x in self._numbers]
        # Those that hold other tensors on each call, as a `.grad` does. Only their form is guarded.
        self.carried: list[Place] = []
        self.changed: list[Place] = []  # those that a replay must fill
        self.refusal = ""
        self.counted: list[str] = []  # what the step changes, and may also go by
        self._code = [x.get for x in places.of_code], [x.key for x in places.of_code]
        self._functions, self._counted = list(map(operator.call, *self._code)), (-1, -1)

    def settle(self, live: Container[tuple[int, str]] = ()) -> list[Array]:
        """Stop guarding what the step itself changes. Returns the arrays that it was carried."""
        found, self._found = self._found, None
        assert found is not None
        logs, added = self._resized(found)
        steady, before = [], []
        self.counted += [
            f"it may advance an iterator ({type(x).__name__})" for x in found.iterators
        ]
        for place, old in zip(self._places, self._values):
            if id(place.holder) in logs:
                continue
            name = place.key if type(place.key) is str else None
            new = place.get(place.key)
            if id(old) in logs and found.is_read(place):
                self.counted.append(f"it changes the length of {place}, and also reads that")
            is_changed = new is not old and not (isinstance(old, PLAIN) and same(new, old))
            if (id(place.holder), name) in live and not is_changed:
                continue
            if name == "grad" or (is_changed and _has_tensors(place, old, new)):
                self.carried.append(place)
                before.append(_as_tensor(place, old))
                self.changed += [place] * is_changed
            elif (
                not is_changed
                or name in SWITCHES
                or (isinstance(new, FLAGS) and found.is_read(place))
            ):
                steady.append((place, old))
                self.changed += [place] * is_changed
            elif id(place.holder) in found.optimizers and not same(new, old):
                self.refusal = (
                    f"it changes {place} in Python. Change settings between the calls, and keep "
                    "a count of steps in a tensor"
                )
            elif flatten(getattr(new, "__dict__", None))[0]:
                self.refusal = f"it makes a {type(new).__name__} for {place}: store its tensors"
            elif found.is_read(place) and isinstance(new, int | float):
                self.counted.append(f"{place} is a number that the step changes, and also reads")
        self.changed += added
        self._places, self._values = [x for x, _ in steady], [x for _, x in steady]
        self._getters, self._keys = [x.get for x in self._places], [x.key for x in self._places]
        sizes = [pair for pair in zip(self._sized, self._lengths) if id(pair[0]) not in logs]
        self._sized, self._lengths = [x for x, _ in sizes], [n for _, n in sizes]
        self._keep_numbers([x.tobytes() == old for x, old in zip(self._numbers, self._bytes)])
        arrays, self._form = _form_of(before)
        return arrays

    def _resized(self, found: Places) -> tuple[set[int], list[Place]]:
        """The ids of the logs, which a replay leaves alone; and the keys that it must add."""
        logs, added, old_keys, self._old_keys = set(), [], self._old_keys, {}
        for x, length in {id(x): (x, n) for x, n in zip(self._sized, self._lengths)}.values():
            if isinstance(x, dict) and len(x) >= length:
                added += [Place(x.get, key, x, "a dict") for key in x if key not in old_keys[id(x)]]
            elif len(x) != length and id(x) in found.growing:
                logs.add(id(x))
                if len(x) > length and flatten(list(x))[0]:
                    self.refusal = (
                        f"it adds to a {type(x).__name__} of tensors, and a replay would not. "
                        "Return the tensor, and add it outside"
                    )
        return logs, added

    def _keep_numbers(self, kept: Sequence[bool]) -> None:
        self._numbers = [x for x, keep in zip(self._numbers, kept) if keep]
        self._bytes = [x for x, keep in zip(self._bytes, kept) if keep]

    def leave_to_ops(self, is_input: Any) -> None:
        """A 0-d tensor that ops read needs no guard on its value."""
        self._keep_numbers([not is_input(x) for x in self._numbers])

    def check(self, is_same_text: bool = False) -> list[Array] | None:
        """The arrays that are carried into this call; or None, if something has changed.

        Looking everywhere takes a sixth as long as a token does. So between two tokens of a text
        it goes by the library's counts of changes, as the KV cache does.
        """
        counted = counters()[:2]
        is_quiet = is_same_text and counted == self._counted
        if is_quiet and all(map(operator.is_, map(operator.call, *self._code), self._functions)):
            return self._carried_in()
        self._counted = (-1, -1)
        if list(map(len, self._sized)) != self._lengths:
            return None
        try:
            now = map(operator.call, self._getters, self._keys)
            if not all(map(operator.is_, now, self._values)) and self.changes():
                return None
        except ReferenceError:  # a module is no more
            return None
        if list(map(np.ndarray.tobytes, self._numbers)) != self._bytes:
            return None
        self._counted = counted
        return self._carried_in()

    def _carried_in(self) -> list[Array] | None:
        arrays, form = _form_of(list(map(value_at, self.carried)))
        return arrays if form[0] == self._form[0] and same(form[1], self._form[1]) else None

    def changes(self) -> list[tuple[Place, Any]]:
        """Each place that has another value, with the one that it had."""
        return [pair for pair in zip(self._places, self._values) if not _still_holds(*pair)]

    def what_changed(self) -> str:
        if changes := self.changes():
            return str(changes[0][0])
        now = list(map(len, self._sized)), list(map(np.ndarray.tobytes, self._numbers))
        return "" if now == (self._lengths, self._bytes) else "a container's size, or an array,"

    def are_obsolete(self) -> bool:
        """Whether they hold on to an object that has been replaced, such as an old weight."""
        return any(not _is_plain(old) for _, old in self.changes())


def _still_holds(place: Place, old: Any) -> bool:
    try:
        new = place.get(place.key)
    except (ReferenceError, IndexError):
        return False
    return new is old or (_is_plain(old) and same(new, old))


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else isinstance(value, PLAIN)


def _has_tensors(place: Place, *values: Any) -> bool:
    return bool(flatten([_as_tensor(place, x) for x in values])[0])


def _form_of(values: list[Any]) -> tuple[list[Array], tuple[Any, Any]]:
    tensors, tree = flatten(values)
    arrays = [x._array for x in tensors]
    return arrays, ((lesson.signature(arrays), [x.requires_grad for x in tensors]), tree)
