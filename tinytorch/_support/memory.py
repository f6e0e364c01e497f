"""Views of an array's memory, and a log of which memory was written to and when."""

import itertools
import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Array = NDArray[Any]

_clock = itertools.count(1)
_written: dict[int, int] = {}  # by the id of the array that owns the memory
last_write = 0

# glibc gives freed memory back to the system, to fault it in again on the next training step,
# unless it has seen a block this large freed. The block is never touched, so it costs nothing.
np.empty(31 * 2**20, np.uint8)


def strides_of(x: Array) -> tuple[int, ...]:
    """Strides counted in elements, as PyTorch counts them. NumPy counts bytes."""
    return tuple([stride // x.itemsize for stride in x.strides])


def view(x: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """The same memory as `x`, read with another shape and strides."""
    if len(shape) != len(strides):
        raise ValueError(f"shape {tuple(shape)} and strides {tuple(strides)} differ in length")
    if 0 not in shape:
        (low, high), (first, last) = _reach(shape, strides), _reach(x.shape, strides_of(x))
        if x.size == 0 or low < first or high > last:
            raise ValueError(
                f"shape {tuple(shape)} with strides {tuple(strides)} reads outside an array of "
                f"shape {x.shape} and strides {strides_of(x)}"
            )
    # Writing to one of several places that are the same memory would change them all.
    repeats = 0 not in shape and any(n > 1 and step == 0 for n, step in zip(shape, strides))
    return as_strided(x, shape, [step * x.itemsize for step in strides], writeable=not repeats)


def _reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    low = high = 0
    for size, step in zip(shape, strides):
        if step < 0:
            low += (size - 1) * step
        else:
            high += (size - 1) * step
    return low, high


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
    _written[id(owner)] = last_write = next(_clock)


def written_since(array: Array, moment: int) -> bool:
    """`moment` is what `last_write` was at the time."""
    return _written.get(id(owner_of(array)), 0) > moment


def in_blocks(*arrays: Array, size: int) -> Iterator[Sequence[Array]]:
    """Matching pieces of arrays of one shape, as views of about `size` elements."""
    if arrays[0].size <= size or not all(array.flags.c_contiguous for array in arrays):
        yield arrays if arrays[0].ndim else [array[None] for array in arrays]
        return
    flat = [array.reshape(-1) for array in arrays]
    step = math.ceil(arrays[0].size / round(arrays[0].size / size))  # leaves no tiny last piece
    for start in range(0, arrays[0].size, step):
        yield [array[start : start + step] for array in flat]
