"""A recording made ready to run: its launches in a table, and its buffers given addresses."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinytorch._support.base import heap, hooks, storage
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import unwritten
from tinytorch._support.capture.fusing import fuse
from tinytorch._support.capture.lowering import Launched, lower, uses
from tinytorch._support.capture.recording import Recording
from tinytorch._support.capture.sameness import lesson
from tinytorch._support.capture.slots import (
    Call,
    CaptureError,
    Kind,
    Slot,
    address_of,
    buffers_in,
    bytes_of,
    extent,
)
from tinytorch._support.capture.verifying import require_fit, require_safe_loop, require_sound_plan
from tinytorch._support.fast import launching
from tinytorch._support.fast.thread_pool import STAY, pool

LINE, PAGE = 64, 4096  # bytes
MMAP_BYTES = 2**25  # a larger block never comes from the heap
MAX_STRETCH = 2**26  # bytes that launches touch before Python gets a turn, to notice Ctrl-C


class Arena:
    """The memory for temporaries. All of a function's programs take turns in the same."""

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        self.memory = np.empty(0, np.uint8)

    def of_size(self, nbytes: int) -> Array:
        if len(self.memory) < nbytes:
            self.release()
            if nbytes > MMAP_BYTES:
                heap.trim()  # of what the recordings freed
            block = np.empty(nbytes + LINE, np.uint8)
            self.memory = block[-address_of(block) % LINE :][:nbytes]
        return self.memory


def _padded(nbytes: int) -> int:
    """Whole cache lines, but not whole pages, which would put buffers in the same cache sets."""
    size = -(-nbytes // LINE) * LINE or LINE
    return size + LINE * (size % PAGE == 0)


class Program:
    """`steps` are its launches and NumPy calls, and `nbytes` is the memory that they share."""

    def __init__(self, recording: Recording, threads: int) -> None:
        self.threads, self.calls = threads, recording.calls
        self._buffers = buffers = list(recording.buffers)
        self._inputs, self._outputs = recording.inputs, recording.outputs
        self.steps = fuse(lower(self.calls, buffers, self._outputs), buffers, self._outputs)
        used = list(map(uses, self.steps))
        everything = buffers_in(self._outputs).union(*used)
        temporaries = {n for n in everything if buffers[n].kind is Kind.TEMPORARY}
        self._fresh = sorted(temporaries & buffers_in(self._outputs))  # new on every replay
        self.sizes = {n: _padded(buffers[n].nbytes) for n in temporaries.difference(self._fresh)}
        planned = [each & self.sizes.keys() for each in used]
        self.lifetimes = lesson.lifetimes([each.copy() for each in planned])
        self.offsets = lesson.plan_memory(self.lifetimes, self.sizes.copy())
        require_sound_plan(planned, self.sizes, self.offsets, LINE)
        self.nbytes = max((at + self.sizes[n] for n, at in self.offsets.items()), default=0)
        self._planned = np.array(list(self.offsets.items()), np.int64).reshape(-1, 2).T
        self._addresses, self._arena_at = np.zeros(len(buffers), np.int64), 0
        for number in everything:
            if buffers[number].data is not None:
                self._addresses[number] = address_of(buffers[number].data)
        self._read = [n for n, slot in self._inputs.items() if slot.buffer in everything]
        self._bound: dict[int, Any] = dict.fromkeys(self._read, _unbound)
        self._positions = {slot.buffer: at for at, slot in self._inputs.items()}
        self._note_writes(everything)
        self._make_tables()

    def _note_writes(self, used: set[int]) -> None:
        written = set[int]().union(*(call.written for call in self.calls))
        states = {n: self._buffers[n].data for n in used if self._buffers[n].kind is Kind.STATE}
        owners = {n: storage.owner_of(data) for n, data in states.items()}
        self._written = [x for n, x in owners.items() if n in written]
        self._is_written = {id(x): n in written for n, x in owners.items()}
        self._written_inputs = {n for n in self._read if self._inputs[n].buffer in written}

    def _make_tables(self) -> None:
        launches = [step for step in self.steps if type(step) is Launched]
        self._words = np.concatenate([np.zeros(0, np.int64), *(x.task.words for x in launches)])
        pointers, start, first = [], 0, address_of(self._words)
        stretches: list[Any] = []
        touched = MAX_STRETCH
        for step in self.steps:
            if not isinstance(step, Launched):
                stretches.append(step)
                touched = MAX_STRETCH
                continue
            if touched >= MAX_STRETCH:
                stretches.append(([], []))
                touched = 0
            stretches[-1][0].append((step.task.address, first + 8 * start, step.blocks))
            stretches[-1][1].append(step)
            slots = [x for x in step.args if type(x) is Slot]
            pointers += [
                (start + at, x.buffer, x.offset) for at, x in zip(step.task.pointers, slots)
            ]
            touched += sum(extent(x)[1] for x in slots)
            start += len(step.task.words)
        self._pointers = np.array(pointers, np.int64).reshape(-1, 3).T.copy()
        self._stretches = [
            x if type(x) is Call else (np.array(x[0], np.int64), x[1]) for x in stretches
        ]

    def accepts(self, inputs: Sequence[Array]) -> bool:
        """False if memory that is written is shared, since the order of work may have changed."""
        is_written = self._is_written.copy()
        for at in self._read:
            owner, writes = id(storage.owner_of(inputs[at])), at in self._written_inputs
            if owner in is_written and (writes or is_written[owner]):
                return False
            is_written[owner] = writes
        return True

    def run(self, inputs: Sequence[Array], arena: Arena) -> list[Array]:
        """Replay the step on these inputs, and return its outputs."""
        memory = self._bind(inputs, arena)
        written = self._written + [inputs[at] for at in self._written_inputs]
        if storage.kept:
            storage.Kept.before_write(written)
        try:
            for stretch in self._stretches:
                if type(stretch) is Call:
                    lesson.replay_call(stretch, memory)
                else:
                    self._launch(memory, *stretch)
        finally:
            if written:
                storage.mark_written(*written)
        return [_output(slot, memory) for slot in self._outputs]

    def _bind(self, inputs: Sequence[Array], arena: Arena) -> "_Memory":
        addresses, memory = self._addresses, _Memory(self, inputs, arena.of_size(self.nbytes))
        if (start := address_of(memory.arena)) != self._arena_at:
            addresses[self._planned[0]], self._arena_at = self._planned[1] + start, start
        for at in self._read:
            if self._bound[at]() is not (x := inputs[at]):
                slot, self._bound[at] = self._inputs[at], _unbound  # in case of Ctrl-C
                require_fit(x, slot, at in self._written_inputs)
                addresses[slot.buffer] = address_of(x) - slot.offset
                self._bound[at] = weakref.ref(x)
        for number in self._fresh:
            memory[number] = block = np.empty(self._buffers[number].nbytes, np.uint8)
            addresses[number] = address_of(block)
        places, numbers, offsets = self._pointers
        self._words[places] = addresses[numbers] + offsets
        return memory

    def _launch(self, memory: "_Memory", table: Array, steps: list[Launched]) -> None:
        board = pool.board
        require_safe_loop(lesson.run_launches)
        try:
            board[STAY] = 1
            if self.threads > pool.awake:
                pool.wake(self.threads)
            done = lesson.run_launches(board, table, self.threads)
        finally:
            board[STAY] = 0
        if done < len(steps):
            _raise_error_of(steps[done], memory)


def _unbound() -> None:
    return None


class _Memory(dict[int, Array]):
    """Each buffer's bytes in one replay, made when they are first asked for."""

    def __init__(self, program: Program, inputs: Sequence[Array], arena: Array) -> None:
        self.program, self.inputs, self.arena = program, inputs, arena

    def lasts(self, number: int) -> bool:
        return self.program._buffers[number].kind is not Kind.TEMPORARY

    def __missing__(self, number: int) -> Array:
        program = self.program
        buffer = program._buffers[number]
        if buffer.kind is Kind.INPUT:
            data = bytes_of(self.inputs[program._positions[number]])
        elif buffer.kind is Kind.TEMPORARY:
            data = self.arena[program.offsets[number] :][: buffer.nbytes]
        else:
            data = buffer.data
        self[number] = data
        return data


def _output(slot: Slot, memory: _Memory) -> Array:
    array = slot.view(memory[slot.buffer])
    if 0 in slot.strides and any(n > 1 and not step for n, step in zip(slot.shape, slot.strides)):
        array.flags.writeable = False  # as `expand` leaves it
    return array


def _raise_error_of(step: Launched, memory: _Memory) -> None:
    """Compiled code only tells that it failed. Python runs it again, and gets the reason."""

    def arrays(values: Sequence[Any]) -> list[Any]:
        return [x.view(memory[x.buffer]) if type(x) is Slot else x for x in values]

    op, inputs, attrs, _ = step.call
    is_at_hand = all(n in uses(step) or memory.lasts(n) for n in buffers_in(inputs))
    if is_at_hand and not op.writes and op.definition.forward is not unwritten:
        op.definition.forward(*arrays(inputs), **attrs)  # a check's own message shows the value
    launching.launch(step.kernel, step.blocks, *arrays(step.args))
    raise MemoryError(f"the kernel {step.kernel.__name__} ran out of memory")


def run_as_recorded(call: Call, inputs: hooks.Inputs) -> hooks.Results:
    """The op's results for these arrays. It raises unless they have the form that was recorded."""
    results = hooks.compute(call.op, inputs, call.attrs) if call.results else ()
    if not call.results:
        call.op.forward(*inputs, **call.attrs)
    for slot, x in zip(call.results, results):
        if type(slot) is not Slot:
            continue
        if getattr(x, "shape", None) != slot.shape or x.dtype != slot.dtype:
            change = f"has shape {np.shape(x)}, and was recorded with {slot.shape}"
        elif x.size and slot.buffer not in call.made and not _is_at(x, slot, call, inputs):
            change = "was part of an input when it was recorded, and is not now"
        else:
            continue
        raise CaptureError(
            f"the replay stopped partway: a result of {call.op.name} {change}. A captured step's "
            "shapes cannot depend on its values: use `where` in the place of a mask as an index"
        )
    return results


def _is_at(x: Array, slot: Slot, call: Call, inputs: Sequence[Any]) -> bool:
    pairs = zip(call.inputs, inputs)
    place, array = next((p, a) for p, a in pairs if type(p) is Slot and p.buffer == slot.buffer)
    is_itself = x is array and place == slot
    return is_itself or address_of(x) - address_of(array) == slot.offset - place.offset
