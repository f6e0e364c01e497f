# %% [markdown]
# # 30 · Capture and replay

# %%
#| export
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tinytorch._support.base.hooks import Inputs, Proceed, Results
from tinytorch._support.capture.function import CapturedStep
from tinytorch._support.capture.generating import decoding_step as decoding_step
from tinytorch._support.capture.holes import Hole, give_back
from tinytorch._support.capture.program import run_as_recorded
from tinytorch._support.capture.recorder import RecorderBase
from tinytorch._support.capture.sameness import same
from tinytorch._support.capture.slots import Call, Slot
from tinytorch._support.capture.slots import CaptureError as CaptureError
from tinytorch._support.fast.thread_pool import RAISED, run_job
from tinytorch._support.kernels.simd import compiled
from tinytorch.core.tensor import Array, Op

_all_ = ["CaptureError", "CapturedStep"]


# %% nbgrader={"grade": false, "grade_id": "Recorder", "locked": false, "schema_version": 3, "solution": true}
#| export
class Recorder(RecorderBase):
    """A hook that lists a step's ops, with a slot in the place of each array."""

    def write_down(self, op: Op, inputs: Inputs, attrs: dict[str, Any], run: Proceed) -> Results:
        """Run an op, add its `Call` to `self.calls`, and return its results."""
        ### BEGIN SOLUTION
        # The inputs come first: a constant's values are saved then, before the op can change them.
        slots = tuple(map(self.memory.slot_of, inputs))
        results = run(op, inputs, attrs)
        self.calls.append(Call(op, slots, attrs, self.memory.slots_of_results(results, slots)))
        return results
        ### END SOLUTION


# %% nbgrader={"grade": false, "grade_id": "replay_call", "locked": false, "schema_version": 3, "solution": true}
#| export
def replay_call(call: Call, memory: Mapping[int, Array]) -> None:
    """Run one recorded op again. `memory[n]` is the bytes of buffer n."""
    ### BEGIN SOLUTION
    inputs = tuple([x.view(memory[x.buffer]) if isinstance(x, Slot) else x for x in call.inputs])
    results = run_as_recorded(call, inputs)
    made = call.made
    for slot, result in zip(call.results, results):
        # A result that lies in an input's buffer is in its place already.
        if isinstance(slot, Slot) and slot.buffer in made:
            slot.view(memory[slot.buffer])[...] = result
    ### END SOLUTION


# %% nbgrader={"grade": false, "grade_id": "first_difference", "locked": false, "schema_version": 3, "solution": true}
#| export
def first_difference(first: Sequence[Call], second: Sequence[Call]) -> int | None:
    """The position of the first call in which two recordings differ, or None."""
    ### BEGIN SOLUTION
    for position, (a, b) in enumerate(zip(first, second)):
        if not same(a, b):
            return position
    # zip stops with the shorter one, so an extra call at the end has not been seen yet.
    return None if len(first) == len(second) else min(len(first), len(second))
    ### END SOLUTION


# %% nbgrader={"grade": false, "grade_id": "signature", "locked": false, "schema_version": 3, "solution": true}
#| export
def signature(arrays: Sequence[Array]) -> Hashable:
    """Equal for two lists of arrays if one recording is right for both."""
    ### BEGIN SOLUTION
    first: dict[int, int] = {}  # where each array first appears, by its id
    return tuple(
        (x.shape, x.strides, x.dtype, x.flags.writeable, first.setdefault(id(x), position))
        for position, x in enumerate(arrays)
    )
    ### END SOLUTION


# %% nbgrader={"grade": false, "grade_id": "lifetimes", "locked": false, "schema_version": 3, "solution": true}
#| export
def lifetimes(uses: Sequence[set[int]]) -> dict[int, tuple[int, int]]:
    """The first and the last step that uses each buffer. `uses[n]` has those of step n."""
    ### BEGIN SOLUTION
    spans: dict[int, tuple[int, int]] = {}
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            spans[buffer] = (spans[buffer][0] if buffer in spans else step), step
    return spans
    ### END SOLUTION


# %% nbgrader={"grade": false, "grade_id": "take", "locked": false, "schema_version": 3, "solution": true}
#| export
def take(holes: list[Hole], size: int) -> int:
    """Cut `size` bytes from the start of the smallest hole that has room, and return their offset."""
    ### BEGIN SOLUTION
    # The last hole has no end, so there is always one with room.
    room, n = min((end - start, n) for n, (start, end) in enumerate(holes) if end - start >= size)
    start, end = holes[n]
    holes[n : n + 1] = [(start + size, end)] if room > size else []
    return start
    ### END SOLUTION


# %% nbgrader={"grade": false, "grade_id": "plan_memory", "locked": false, "schema_version": 3, "solution": true}
#| export
def plan_memory(spans: Mapping[int, tuple[int, int]], sizes: Mapping[int, int]) -> dict[int, int]:
    """An offset for each buffer, such that two never overlap while both are live."""
    holes: list[Hole] = [(0, math.inf)]
    ### BEGIN SOLUTION
    born, dying = defaultdict(list), defaultdict(list)
    for buffer, (first, last) in spans.items():
        born[first].append(buffer)
        dying[last].append(buffer)
    offsets = {}
    for step in sorted(born.keys() | dying.keys()):
        # Take before giving back, since a step reads its inputs while it writes its results.
        for buffer in born[step]:
            offsets[buffer] = take(holes, sizes[buffer])
        for buffer in dying[step]:
            give_back(holes, offsets[buffer], sizes[buffer])
    return offsets
    ### END SOLUTION


# %% nbgrader={"grade": false, "grade_id": "run_launches", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def run_launches(board: Array, table: Array, threads: int) -> int:
    """Run each row (task, arguments, blocks) in turn. Returns how many ran without an error."""
    ### BEGIN SOLUTION
    for n in range(len(table)):
        task, arguments, blocks = table[n, 0], table[n, 1], table[n, 2]
        if run_job(board, task, arguments, blocks, min(threads, blocks)) == RAISED:
            return n  # the later launches would read what this one did not finish
    return len(table)
    ### END SOLUTION


# %%
#| export
def capture(function: Callable[..., Any]) -> CapturedStep:
    """Record a step that is repeated, and from its fourth call on replay its kernels alone.

    The function's own Python does not run on a replay, so it may not read a tensor's numbers.

    >>> double = torch.capture(lambda x: x + x)
    >>> [double(Tensor([n])).item() for n in range(5)], double.replays
    ([0.0, 2.0, 4.0, 6.0, 8.0], 2)
    """
    return CapturedStep(function)


# %%
import tito

tito.test()
