"""Which memory was changed in place, and when. Every view of an array shares its version."""

import itertools
import weakref
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array

_clock = itertools.count(1)
# By the id of the array that owns the memory: the time of the last write, and how many there were
_written: dict[int, tuple[int, int]] = {}
_NEVER = 0, 0
last_write = 0


def owner_of(array: Array) -> Array:
    """The array whose memory this one uses, which is itself unless it is a view."""
    link: Any = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if isinstance(link, np.ndarray) else array
    return array


def mark_written(array: Array) -> None:
    """Note a change in place, so that work recorded from the old values can refuse to use it."""
    global last_write
    owner = owner_of(array)
    if id(owner) not in _written:
        weakref.finalize(owner, _written.pop, id(owner), None).atexit = False
    last_write = next(_clock)
    _written[id(owner)] = last_write, _written.get(id(owner), _NEVER)[1] + 1


def written_since(array: Array, version: int) -> bool:
    """`version` is what `last_write` was at the time."""
    return _written.get(id(owner_of(array)), _NEVER)[0] > version


def write_count(array: Array) -> int:
    return _written.get(id(owner_of(array)), _NEVER)[1]
