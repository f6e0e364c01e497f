"""Memory as a recording sees it: numbered buffers, and the places of arrays in them."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from tinytorch._support.base.arrays import Array, DType, Shape
from tinytorch._support.base.op import Op
from tinytorch._support.base.storage import owner_of

_word_at, _HEADER = ctypes.c_size_t.from_address, object.__basicsize__


class CaptureError(RuntimeError):
    """The step does something that a replay could not repeat."""


class Slot(NamedTuple):
    """Where an array lies in a buffer, and how it is read. Offsets and strides are in bytes."""

    buffer: int
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    def view(self, memory: Array, kind: Any = np.ndarray) -> Array:
        """The array itself, given its buffer's bytes."""
        return kind(self.shape, self.dtype, memory, self.offset, self.strides)

    def __str__(self) -> str:
        start = f"+{self.offset}" if self.offset else ""
        return f"b{self.buffer}{start}:{self.dtype}{list(self.shape)}"


class Call(NamedTuple):
    """One op of a step, with a Slot in the place of each array."""

    op: Op
    inputs: tuple[Any, ...]
    attrs: dict[str, Any]
    results: tuple[Any, ...]

    @property
    def made(self) -> set[int]:
        """The buffers that are new in its results."""
        return buffers_in(self.results) - buffers_in(self.inputs)

    @property
    def written(self) -> set[int]:
        """The buffers that it changes in place."""
        return buffers_in([self.inputs[n] for n in self.op.writes if n < len(self.inputs)])

    def with_slots(self, change: Callable[[Any], Any]) -> "Call":
        inputs, results = tuple(map(change, self.inputs)), tuple(map(change, self.results))
        return Call(self.op, inputs, self.attrs, results)

    def __str__(self) -> str:
        settings = (f"{name}={x!r:.40}" for name, x in self.attrs.items())
        call = f"{self.op.name}({', '.join([*map(str, self.inputs), *settings])})"
        return f"{', '.join(map(str, self.results))} = {call}" if self.results else call


def buffers_in(values: Iterable[Any]) -> set[int]:
    return {x.buffer for x in values if type(x) is Slot}


class Kind(Enum):
    INPUT = "an input"  # each replay is given its own, such as a batch
    STATE = "a lasting tensor"  # which lives on between steps, such as a weight
    CONSTANT = "a constant"  # which the step's Python made, and no op
    TEMPORARY = "an op's result"


@dataclass(slots=True, eq=False)
class Buffer:
    kind: Kind
    nbytes: int
    data: Any = None  # a state's bytes, or a copy of a constant's
    owner: Any = None  # a weak reference to the array that had the memory


def address_of(array: Array) -> int:
    """NumPy's C API keeps it in an array's first field. `.ctypes.data` is several times slower."""
    return _word_at(id(array) + _HEADER).value


def extent(x: Array | Slot) -> tuple[int, int]:
    """How many bytes it reaches before its first element, and how many it spans in all."""
    if type(x) is not Slot and x.flags.c_contiguous:  # type: ignore[union-attr]
        return 0, x.nbytes  # type: ignore[union-attr]
    if 0 in x.shape:
        return 0, 0
    before, span = 0, x.dtype.itemsize
    for size, step in zip(x.shape, x.strides):
        span += (size - 1) * abs(step)
        before -= (size - 1) * min(step, 0)
    return before, span


def bytes_of(array: Array, is_linked: bool = True) -> Array:
    """All the memory that an array spans. Unless it is linked, it passes for the owner."""
    if is_linked and array.flags.c_contiguous:
        return array.reshape(-1).view(np.uint8)
    before, span = extent(array)
    data = address_of(array) - before, not array.flags.writeable
    layout = {"shape": (span,), "typestr": "|u1", "data": data, "version": 3}
    holder = {"base" if is_linked else "kept": array}
    return np.asarray(SimpleNamespace(__array_interface__=layout, **holder))


def whole(array: Array, buffer: int) -> Slot:
    """The slot of an array that has a buffer to itself."""
    return Slot(buffer, extent(array)[0], array.shape, array.strides, array.dtype)


class Memory:
    """Gives each array of a step its slot. It keeps no result alive."""

    def __init__(self, lasting: dict[int, ref[Array]] | None = None) -> None:
        self.buffers: list[Buffer] = []
        self.lasting = lasting or {}  # the owners of memory that was there before the step
        self._known: dict[int, tuple[int, int]] = {}  # by the owner's id: its number and address

    def slot_of(self, value: Any) -> Any:
        """An array's slot, which is in a new buffer if no op has met its memory. Else `value`."""
        if not isinstance(value, np.ndarray):
            return value
        return self.find(value) or self._add(value, self._met(owner_of(value)))

    def slots_of_results(self, results: Iterable[Any], inputs: Iterable[Any]) -> tuple[Any, ...]:
        """Each is in an input's buffer or a new one, even if its memory has been met before."""
        given, first = buffers_in(inputs), len(self.buffers)
        slots = []
        for x in results:
            if isinstance(x, np.ndarray):
                slot = self.find(x)
                is_new = not slot or (slot.buffer < first and slot.buffer not in given)
                x = self._add(x, Buffer(Kind.TEMPORARY, 0)) if is_new else slot
            slots.append(x)
        return tuple(slots)

    def find(self, array: Array) -> Slot | None:
        owner = array if array.base is None else owner_of(array)
        number, start = self._known.get(id(owner), (-1, 0))
        if number < 0 or self.buffers[number].owner() is not owner:
            return None
        offset = address_of(array) - start if array.size else 0
        return Slot(number, offset, array.shape, array.strides, array.dtype)

    def _met(self, owner: Array) -> Buffer:
        if (link := self.lasting.get(id(owner))) and link() is owner:
            return Buffer(Kind.STATE, 0, bytes_of(owner))
        return Buffer(Kind.CONSTANT, 0, bytes_of(owner).copy())

    def _add(self, array: Array, buffer: Buffer) -> Slot:
        owner = owner_of(array)
        (before, buffer.nbytes), buffer.owner = extent(owner), ref(owner)
        number, start = self._known[id(owner)] = len(self.buffers), address_of(owner) - before
        self.buffers.append(buffer)
        offset = before if array is owner else address_of(array) - start if array.size else 0
        return Slot(number, offset, array.shape, array.strides, array.dtype)

    def expect(self, values: Iterable[Any]) -> None:
        """Take the memory of any array among these as lasting, for as long as it does."""
        for x in values:
            if isinstance(x, np.ndarray):
                owner = x if x.base is None else owner_of(x)
                self.lasting[id(owner)] = ref(owner)

    def survivors(self) -> Iterator[tuple[int, ref[Array]]]:
        links = [*self.lasting.values(), *(each.owner for each in self.buffers if each.owner)]
        return ((id(owner), link) for link in links if (owner := link()) is not None)
