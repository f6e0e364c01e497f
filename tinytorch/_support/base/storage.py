"""Which memory was changed in place, and when. Every view of an array shares its version."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array


class _Writes(weakref.ref[Array]):
    """Those to one array's memory: the time of the last, and how many. It goes with the array."""

    __slots__ = ("count", "key", "last")
    count: int
    key: int
    last: int


_written: dict[int, _Writes] = {}  # by the id of the array that owns the memory
last_write = 0


def _forget(writes: _Writes, written: dict[int, _Writes] = _written) -> None:
    del written[writes.key]


def owner_of(array: Array) -> Array:
    """The array whose memory this one uses, which is itself unless it is a view."""
    link: Any = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if isinstance(link, np.ndarray) else array
    return array


def is_view_of(result: Array, source: Array) -> bool:
    base = result.base
    if base is None:
        return result is source
    is_usual = result.size and (base is source or base is source.base)
    return bool(is_usual or np.may_share_memory(source, result))


def next_version() -> int:
    global last_write
    last_write += 1  # at once, so that no thread puts an earlier version back
    return last_write


def mark_written(*arrays: Array) -> None:
    """Note a change in place, so that work recorded from the old values can refuse to use it."""
    now = next_version()
    for array in arrays:
        owner = array if array.base is None else owner_of(array)
        if (writes := _written.get(id(owner))) is None:
            writes = _Writes(owner, _forget)
            writes.key, writes.count, writes.last = id(owner), 0, 0
            _written[writes.key] = writes
        writes.last = now
        writes.count += 1


def written_since(array: Array, version: int) -> bool:
    """`version` is what `last_write` was at the time."""
    writes = _written.get(id(owner_of(array)))
    return writes is not None and writes.last > version


def changed_since(tensor: Any, version: int) -> bool:
    """Whether its memory was written to, or it was given other memory by `.data = ...`."""
    return tensor._data_version > version or written_since(tensor._array, version)


def write_count(array: Array) -> int:
    writes = _written.get(id(owner_of(array)))
    return 0 if writes is None else writes.count


class Kept:
    """An array's present values, at no cost until something is about to overwrite them."""

    def __init__(self, array: Array) -> None:
        self.array, self._owner = array, id(owner_of(array))
        kept.add(weakref.ref(self, kept.discard))

    @staticmethod
    def before_write(arrays: list[Array]) -> None:
        owners = {id(owner_of(array)) for array in arrays}
        for link in list(kept):
            if (each := link()) and each._owner in owners:
                each.array = each.array.copy()
                kept.discard(link)


kept: set[weakref.ref[Kept]] = set()
