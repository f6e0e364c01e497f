"""For lesson 30: a bare recording, with no guards and no compiled code, to look at and replay."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.capture.places import Places
from tinytorch._support.capture.sameness import lesson
from tinytorch._support.capture.slots import Kind, Memory, buffers_in, bytes_of, whole
from tinytorch.core.tensor import Tensor

UNWRITTEN = 255  # in every byte of a float, this makes NaN


class BareRecording:
    """One run of `function`, which takes tensors and returns one, as `Recorder` lists it."""

    def __init__(self, function: Callable[..., Tensor], *arguments: Tensor) -> None:
        stand_ins = {id(x): _with_own_buffer(x) for x in arguments}
        arguments = tuple(stand_ins[id(x)] for x in arguments)
        memory = Memory()
        memory.expect(x._array for x in [*Places([function]).tensors, *arguments])
        self._inputs = [memory.slot_of(x._array) for x in arguments]
        recorder = lesson.Recorder(memory)
        with recorder.listening():
            self.result = function(*arguments)
        self._output = memory.slot_of(self.result._array)
        self.calls, self.buffers = recorder.calls, memory.buffers
        for slot in self._inputs:
            self.buffers[slot.buffer].kind = Kind.INPUT

    @property
    def sizes(self) -> dict[int, int]:
        """The bytes of each temporary buffer."""
        return {n: x.nbytes for n, x in enumerate(self.buffers) if x.kind is Kind.TEMPORARY}

    @property
    def uses(self) -> list[set[int]]:
        """The temporary buffers that each call reads or writes. The result lasts to the end."""
        used = [buffers_in(call.inputs + call.results) for call in self.calls]
        if used:
            used[-1].add(self._output.buffer)
        temporaries = set(self.sizes)
        return [each & temporaries for each in used]

    def replay(self, *arguments: Tensor, offsets: Mapping[int, int] | None = None) -> Array:
        """Call `replay_call` for each call. With `offsets`, the temporaries share one arena."""
        memory: dict[int, Any] = {
            n: x.data.copy() if x.kind is Kind.CONSTANT else x.data
            for n, x in enumerate(self.buffers)
        }
        sizes = self.sizes
        if offsets is None:
            memory |= {n: np.full(size, UNWRITTEN, np.uint8) for n, size in sizes.items()}
        else:
            arena = np.full(max(offsets[n] + sizes[n] for n in sizes), UNWRITTEN, np.uint8)
            memory |= {n: arena[offsets[n] :][:size] for n, size in sizes.items()}
        for slot, x in zip(self._inputs, arguments, strict=True):
            memory[slot.buffer] = bytes_of(x._array)
        for call in self.calls:
            lesson.replay_call(call, memory)
        return self._output.view(memory[self._output.buffer]).copy()

    def __str__(self) -> str:
        return "\n".join(f"{at:2}  {call}" for at, call in enumerate(self.calls))


def _with_own_buffer(x: Tensor) -> Tensor:
    """The same memory, but no longer seen as a part of some larger array, such as a dataset."""
    return Tensor.wrap(whole(x._array, 0).view(bytes_of(x._array, is_linked=False)))
