"""Compiled code checks no address, so lesson 30's answers are checked before it relies on them."""

import bisect
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.capture.slots import Call, Slot
from tinytorch._support.fast.thread_pool import DONE, RAISED
from tinytorch._support.kernels.plain_python import as_python

ROWS = ((101, 201, 8), (102, 202, 1), (103, 203, 3))  # a table with no real address in it


def _blame(exercises: str, fault: str) -> NoReturn:
    raise RuntimeError(f"{fault}. Fix {exercises}, in lesson 30: `tito test 30` says more.")


def require_written_down(added: list[Any], inputs: tuple[Any, ...], results: Any) -> None:
    """`added` is what `write_down` put in the list, and `results` is what it returned."""
    if type(results) is not tuple or Slot in map(type, results):
        _blame("`Recorder`", "write_down must return the op's real results, as `run` gave them")
    if len(added) != 1 or type(call := added[0]) is not Call:
        _blame("`Recorder`", "write_down must add one `Call` to self.calls")
    for name, slots, values in ("inputs", call.inputs, inputs), ("results", call.results, results):
        if type(slots) is not tuple or len(slots) != len(values):
            _blame("`Recorder`", f"a Call's {name} must be a tuple, as long as the op's {name}")
        for slot, x in zip(slots, values):
            if isinstance(x, np.ndarray) and (type(slot) is not Slot or slot.shape != x.shape):
                _blame("`Recorder`", f"a Call's {name} must have each array's slot in its place")


def require_fit(x: Array, slot: Slot, is_written: bool) -> None:
    """An input of another form would be read, or written, outside its memory."""
    if (x.shape, x.strides, x.dtype) != slot[2:] and 0 not in slot.shape:
        found, wanted = (f"{y.dtype}{list(y.shape)} with strides {y.strides}" for y in (x, slot))
        _blame("`signature`", f"a recording for {wanted} was chosen for {found}")
    if is_written and not x.flags.writeable:
        _blame("`signature`", "a recording that writes to an input was chosen for a read-only one")


def require_sound_plan(
    uses: Sequence[set[int]], sizes: Mapping[int, int], offsets: Any, alignment: int = 1
) -> None:
    """Walk through the calls, and see that none finds a buffer overwritten by another."""
    suspects = "`lifetimes`, `take` or `plan_memory`"
    if not isinstance(offsets, Mapping) or offsets.keys() != sizes.keys():
        _blame(suspects, "a plan must be a dict with an offset for each buffer, and no other")
    for buffer, at in offsets.items():
        if not isinstance(at, int | np.integer) or at < 0 or at % alignment:
            _blame(suspects, f"buffer {buffer} cannot start at the offset {at!r}")
    intact: list[tuple[int, int, int]] = []  # start, end and buffer, in the order of their starts
    overwritten_by: dict[int, int] = {}
    placed = set[int]()
    for time, buffers in enumerate(uses):
        for buffer in buffers - placed:
            start, end = offsets[buffer], offsets[buffer] + sizes[buffer]
            low, high = bisect.bisect(intact, (start,)), bisect.bisect(intact, (end,))
            low -= low > 0 and intact[low - 1][1] > start
            for _, _, old in intact[low:high]:
                overwritten_by[old] = buffer
            intact[low:high] = [(start, end, buffer)]
        placed |= buffers
        for lost in buffers & overwritten_by.keys():
            fault = f"buffer {overwritten_by[lost]} overlaps buffer {lost}, which call {time} needs"
            _blame(suspects, fault)


def rehearse_launches(
    loop: Any, rows: Sequence[Sequence[int]], threads: int, failing: int | None = None
) -> tuple[list[tuple[int, ...]], Any]:
    """Run `run_launches` as plain Python, with a `run_job` that only takes notes.

    Gives each job's (task, arguments, blocks, threads), and what the loop returned. The job
    with the number `failing` reports an error.
    """
    jobs: list[tuple[int, ...]] = []
    own_board = np.zeros(1, np.int64)

    def run_job(board: Any, task: Any, arguments: Any, blocks: Any, threads: Any) -> int:
        numbers = task, arguments, blocks, threads
        if board is not own_board or not all(isinstance(x, int | np.integer) for x in numbers):
            raise TypeError("run_job takes the board, and then four whole numbers")
        if len(jobs) > 2 * len(rows):
            raise RuntimeError(f"run_job was called {len(jobs) + 1} times for {len(rows)} rows")
        jobs.append(tuple(map(int, numbers)))
        return RAISED if len(jobs) - 1 == failing else DONE

    table = np.array(rows, np.int64).reshape(-1, 3)
    return jobs, as_python(loop, Counter(), run_job=run_job)(own_board, table, threads)


@functools.lru_cache(1)
def require_safe_loop(loop: Any) -> None:
    """A wrong `run_launches` would call whatever number it took for a kernel's address."""
    for failing in (None, 1):
        jobs, done = rehearse_launches(loop, ROWS, 2, failing)
        rows, count = (ROWS, len(ROWS)) if failing is None else (ROWS[: failing + 1], failing)
        if tuple(job[:3] for job in jobs) != rows or any(job[3] > 2 for job in jobs):
            _blame("`run_launches`", "tried in plain Python, the loop ran the wrong jobs")
        if done != count:
            _blame("`run_launches`", f"the loop returned {done!r} when {count} launches had run")
