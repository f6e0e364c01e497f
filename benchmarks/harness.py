"""Comparing two pieces of work fairly: a process each, taking turns, checked equal first."""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from fnmatch import fnmatch
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from results import Figures, quartiles

Work = Callable[[], Any]
SetUp = Callable[[], Work]  # runs in the side's own process, so it imports what it needs
SETTLE_SECONDS = 0.25  # a thread pool spins for a while after its work, and would slow the other
ROUND_SECONDS = 0.25

_work: Work
_until_exit = ExitStack()


def chosen(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    """The command line. Its `rows` are the names that it asks for: by default, all."""
    parser.add_argument("rows", nargs="*", default=["*"], help="names, or patterns such as 'MLP*'")
    options = parser.parse_args()
    if wrong := [x for x in options.rows if not any(fnmatch(name, x) for name in names)]:
        parser.error(f"no row is named {wrong[0]!r}. There are:\n" + "\n".join(names))
    options.rows = [name for name in names if any(fnmatch(name, x) for x in options.rows)]
    return options


def own_process() -> ProcessPoolExecutor:
    for limit in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.pop(limit, None)  # it would hold back the peer alone
    return ProcessPoolExecutor(1, mp_context=get_context("spawn"))


def alone(function: Callable[..., Any], *args: object) -> Any:
    with own_process() as process:
        return process.submit(function, *args).result()


def fast(set_up: SetUp) -> Work:
    from tinytorch.optimization.acceleration import accelerate

    work = set_up()
    _until_exit.enter_context(accelerate())
    return work


def counted(set_up: SetUp) -> Work:
    """Rounded weights may choose other tokens, so the sides need only write as many."""
    work = set_up()
    return lambda: np.size(work())


def compare(
    ours: SetUp,
    peer: SetUp,
    *,
    also: Mapping[str, SetUp] | None = None,
    starts: int = 3,
    rounds: int = 8,
    checked_calls: int = 1,
    exact: bool = False,
    tokens: int = 0,
) -> Figures:
    """A process can be fast or slow for its whole life, so each side is started several times.

    Each of `also` takes its turns too, and adds a ratio under its name. With `tokens`, times
    are given as tokens per second.
    """
    set_ups = [peer, ours, *(also or {}).values()]
    times: list[list[float]] = [[] for _ in set_ups]
    peaks, tolerance = [0.0] * len(set_ups), 0 if exact else 1e-3
    for _ in range(starts):
        with ExitStack() as stack:
            sides = [stack.enter_context(own_process()) for _ in set_ups]
            expected, *others = (
                side.submit(first_calls, set_up, checked_calls).result()
                for side, set_up in zip(sides, set_ups)
            )
            for found in others:
                np.testing.assert_allclose(found, expected, tolerance, tolerance)
            for number in range(rounds):
                for side, taken in list(zip(sides, times))[:: -1 if number % 2 else 1]:
                    time.sleep(SETTLE_SECONDS)
                    taken.append(side.submit(_round).result())
            peaks = [max(peak, side.submit(peak_mb).result()) for peak, side in zip(peaks, sides)]
    ratios = [quartiles(np.divide(taken, times[0])) for taken in times[1:]]
    medians = np.median(times, axis=1)
    unit, speeds = ("tokens/s", tokens / medians) if tokens else ("ms", 1e3 * medians)
    return {
        f"Ours ({unit})": speeds[1],
        f"Theirs ({unit})": speeds[0],
        **dict(zip(["Ratio", *(also or {})], ratios)),
        "Our peak (MB)": round(peaks[1]),
        "Their peak (MB)": round(peaks[0]),
    }


def first_calls(set_up: SetUp, calls: int) -> Sequence[Any]:
    global _work
    _work = set_up()
    return [_work() for _ in range(calls)]


def _round() -> float:
    """The median of the calls that fill a round. The first only warms up, if there are others."""
    times = [seconds(_work)]
    while sum(times) < ROUND_SECONDS:
        times.append(seconds(_work))
    return statistics.median(times[1:] or times)


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_mb() -> float:
    """The most memory that this process has had."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 2**20
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
