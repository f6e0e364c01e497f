"""From ops to launches. Each fast kernel's Python runs once more, on arrays without values."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base.arguments import as_indices
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.base.storage import owner_of
from tinytorch._support.capture.slots import (
    Buffer,
    Call,
    Kind,
    Slot,
    address_of,
    buffers_in,
    bytes_of,
    extent,
)
from tinytorch._support.fast.arithmetic import fused
from tinytorch._support.fast.backend import FAST
from tinytorch._support.fast.copying import copy_into, flat, new
from tinytorch._support.fast.dry_runs import Blank, DryRun, NeedsPython
from tinytorch._support.fast.launching import Task, as_task, launch

GIVEN = "tinytorch._support.fast."  # whose kernels are tested to be fit for a dry run


class Launched(NamedTuple):
    """One launch, with a Slot in the place of each array."""

    kernel: Any
    blocks: int
    args: tuple[Any, ...]
    task: Task
    call: Call  # that it is part of

    def __str__(self) -> str:
        return f"{self.kernel.__name__}({', '.join(map(str, self.args))}) in {self.blocks} blocks"


Step = Launched | Call  # a Call is replayed from Python


class Lowered(NamedTuple):
    call: Call
    steps: Sequence[Step]


def uses(step: Step) -> set[int]:
    """The buffers that it may read or write."""
    return buffers_in(step.args if type(step) is Launched else step.inputs + step.results)  # type: ignore[union-attr]


def lower(calls: list[Call], buffers: list[Buffer], outputs: list[Slot]) -> list[Lowered]:
    """It goes backwards, so that it knows which results are read, and drops those that are not."""
    written = set[int]().union(*(call.written for call in calls))
    starts = [_from_constant(n, buffers) for n in sorted(written | buffers_in(outputs))]
    needed, lowered = buffers_in(outputs), []
    for call in reversed([*filter(None, starts), *calls]):
        has_effect = call.op.writes or call.op.is_random or not call.results
        if not (has_effect or call.made & needed or not _is_the_librarys(call.op)):
            continue
        steps: Sequence[Step] | None = None
        if kernel := _kernel_for(call):
            rehearsal = Rehearsal(buffers)
            inputs = list(map(rehearsal.array_for, call.inputs))
            steps = rehearsal.steps([call], needed, lambda: [kernel(inputs, call.attrs)])  # noqa: B023
        lowered.append(Lowered(call, [call] if steps is None else steps))
        needed.update(*map(uses, lowered[-1].steps))
    return lowered[::-1]


def _is_the_librarys(op: Op) -> bool:
    return op.definition.origin.module.startswith("tinytorch.")


def _from_constant(number: int, buffers: list[Buffer]) -> Call | None:
    """A constant that is changed, or handed out, must be a new copy on each replay."""
    if (old := buffers[number]).kind is not Kind.CONSTANT:
        return None
    buffers[number] = Buffer(Kind.TEMPORARY, old.nbytes)
    buffers.append(old)
    source, target = (
        Slot(n, 0, (old.nbytes,), (1,), np.dtype(np.uint8)) for n in (len(buffers) - 1, number)
    )
    return Call(_COPY, (source,), {}, (target,))


_COPY = Op("copy", np.copy, is_registered=False)


@fused
def _require_indices(block: int, values: Array, count: int) -> None:
    for value in values:
        if not 0 <= value < count:
            raise IndexError


def _indices(inputs: list[Any], attrs: Any) -> tuple[()]:
    if inputs[0].dtype != np.int64 or attrs:
        raise NeedsPython
    launch(_require_indices, 1, flat(inputs[0]), int(inputs[1]))
    return ()


def _kernel_for(call: Call) -> Callable[[list[Any], Any], Any] | None:
    op = call.op
    if op is _COPY:
        return lambda inputs, attrs: copy_into(new(len(inputs[0]), dtype=np.uint8), inputs[0])
    if op.forward is as_indices.__wrapped__:  # type: ignore[attr-defined]
        return _indices
    entry = FAST.get(op.name) if call.inputs else None
    if op.backend != "fast":  # perhaps only because it is too small to pay when eager
        if not entry or entry.op != op or entry.op.has_own_backward or op.backend:
            return None
        op = entry.op
    if not op.forward.__module__.startswith(GIVEN):
        return None

    def kernel(inputs: list[Any], attrs: Any) -> Any:
        if entry and entry.op.forward is op.forward and not entry.takes(tuple(inputs), attrs):
            raise NeedsPython
        return op.forward(*inputs, **attrs)

    return kernel


class Rehearsal:
    """A dry run, with the way from slots to its arrays and back."""

    def __init__(self, buffers: list[Buffer]) -> None:
        self._buffers, self._run = buffers, DryRun()
        self._memory: dict[int, Array] = {}  # by the buffer's number
        self._arrays: dict[Slot, Array] = {}

    def array_for(self, slot: Any) -> Any:
        """A constant has its values. Any other array is blank."""
        if type(slot) is not Slot:
            return slot
        if slot not in self._arrays:
            buffer = self._buffers[slot.buffer]
            is_known = buffer.kind is Kind.CONSTANT
            if slot.buffer not in self._memory:
                self._memory[slot.buffer] = (
                    buffer.data if is_known else np.empty(buffer.nbytes, np.uint8)
                )
            self._arrays[slot] = slot.view(
                self._memory[slot.buffer], np.ndarray if is_known else Blank
            )
        return self._arrays[slot]

    def steps(
        self, calls: Sequence[Call], needed: set[int], work: Callable[[], Any]
    ) -> list[Launched] | None:
        """The launches of `work`, which gives each call's results; or None if it needs Python."""
        try:
            results = self._run.call(work)
            return None if results is None else self._launches(calls, needed, results)
        except NeedsPython:
            return None

    def _launches(self, calls: Sequence[Call], needed: set[int], results: Any) -> list[Launched]:
        made = set[int]().union(*(call.made for call in calls))
        numbers = {id(owner_of(x)): n for n, x in self._memory.items() if n not in made}
        fresh = {id(x): x for x in self._run.made}
        for call, given in zip(calls, results, strict=True):
            given = given if isinstance(given, tuple) else (given,)
            for at, slot in enumerate(call.results):
                x = given[at] if at < len(given) else None
                if type(slot) is not Slot or (slot.buffer in made and slot.buffer not in needed):
                    continue
                if x is None and slot.buffer not in made:
                    continue
                if isinstance(x, np.ndarray) and slot.buffer in made and id(owner_of(x)) in fresh:
                    self._settle(x, slot, numbers)
                elif not isinstance(x, np.ndarray) or not self._is_in(x, slot, numbers):
                    raise NeedsPython
        constants = {id(x) for x in self._run.constants}
        for each in self._run.launches:
            for x in each.args:
                if isinstance(x, tuple) and any(isinstance(part, np.ndarray) for part in x):
                    raise NeedsPython
                if isinstance(x, np.ndarray) and id(owner := owner_of(x)) not in numbers:
                    if id(owner) not in fresh and id(owner) not in constants:
                        raise NeedsPython
                    numbers[id(owner)] = len(self._buffers)
                    self._buffers.append(
                        Buffer(Kind.TEMPORARY, owner.nbytes)
                        if id(owner) in fresh
                        else Buffer(Kind.CONSTANT, extent(owner)[1], bytes_of(owner))
                    )
        return [
            Launched(
                kernel,
                blocks,
                tuple([_slot(x, numbers) for x in args]),
                as_task(kernel, tuple([np.asarray(x) if type(x) is Blank else x for x in args])),
                calls[-1],
            )
            for kernel, blocks, args in self._run.launches
            if blocks
        ]

    def _settle(self, x: Array, slot: Slot, numbers: dict[int, int]) -> None:
        """A new array becomes the slot's buffer; or, if it has another layout, is copied there."""
        owner, buffer = owner_of(x), self._buffers[slot.buffer]
        is_free = id(owner) not in numbers and slot.buffer not in numbers.values()
        if is_free and _alike(_slot(x, {id(owner): slot.buffer}), slot):
            numbers[id(owner)] = slot.buffer
            buffer.nbytes = max(buffer.nbytes, owner.nbytes)
        elif not self._is_in(x, slot, numbers):
            target = self.array_for(slot)
            if (x.shape, x.dtype) != (slot.shape, slot.dtype) or slot.buffer in numbers.values():
                raise NeedsPython
            numbers[id(owner_of(target))] = slot.buffer
            self._run.call(copy_into, target, x)

    def _is_in(self, x: Array, slot: Slot, numbers: dict[int, int]) -> bool:
        return id(owner_of(x)) in numbers and _alike(_slot(x, numbers), slot)


def _slot(x: Any, numbers: dict[int, int]) -> Any:
    if not isinstance(x, np.ndarray):
        return x
    owner = owner_of(x)
    before = 0 if owner.flags.c_contiguous else extent(owner)[0]
    offset = address_of(x) - address_of(owner) + before if x.size and x is not owner else before
    return Slot(numbers[id(owner)], offset, x.shape, x.strides, x.dtype)


def _alike(a: Slot, b: Slot) -> bool:
    """The stride of a dimension of size 1 is never used."""
    steps = zip(a.shape, a.strides, b.strides)
    return a[:3] == b[:3] and a.dtype == b.dtype and all(n < 2 or x == y for n, x, y in steps)
