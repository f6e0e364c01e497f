"""Comparing two pieces of work fairly: a process each, taking turns, checked equal first."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import psutil

Work = Callable[[], Any]
SetUp = Callable[[], Work]  # runs in the side's own process, so it imports what it needs
SETTLE_SECONDS = 0.25  # a thread pool spins for a while after its work, and would slow the other
TURNS = [0, 1, 1, 0] * 4  # eight rounds, in which each side goes first equally often

_work: Work


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: list[float]  # the median seconds of each round
    peer: list[float]
    peak_mb: tuple[float, float]
    target: float | None

    def __str__(self) -> str:
        ratios = [ours / peer for ours, peer in zip(self.ours, self.peer)]
        low, ratio, high = statistics.quantiles(ratios, n=4)
        times = " against ".join(
            f"{statistics.median(x) * 1e3:.2f} ms" for x in (self.ours, self.peer)
        )
        memory = " against ".join(f"{peak:.0f} MB" for peak in self.peak_mb)
        spread = f"{ratio:.2f}x (quartiles {low:.2f} to {high:.2f})"
        return f"{self.name}: {spread}; {times}; peak {memory}{verdict(ratio, self.target)}"


def verdict(figure: float, target: float | None) -> str:
    return (
        ""
        if target is None
        else f"; target {target:.3g}, {'met' if figure <= target else 'MISSED'}"
    )


def own_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, mp_context=get_context("spawn"))


def compare(
    name: str,
    ours: SetUp,
    peer: SetUp,
    target: float | None = None,
    *,
    starts: int = 7,
    calls: int = 20,
    checked_calls: int = 1,
    exact: bool = False,
) -> Comparison:
    """A process can be fast or slow for its whole life, so each side is started several times."""
    times: tuple[list[float], list[float]] = ([], [])
    peaks = [0.0, 0.0]
    for _ in range(starts):
        with own_process() as first, own_process() as second:
            sides = first, second
            results = [
                side.submit(_set_up, set_up, checked_calls).result()
                for side, set_up in zip(sides, (ours, peer))
            ]
            tolerance = 0 if exact else 1e-3
            np.testing.assert_allclose(results[0], results[1], tolerance, tolerance)
            for index in TURNS:
                time.sleep(SETTLE_SECONDS)
                times[index].append(sides[index].submit(_median_seconds, calls).result())
            peaks = [max(peak, side.submit(peak_mb).result()) for peak, side in zip(peaks, sides)]
    return Comparison(name, *times, (peaks[0], peaks[1]), target)


def _set_up(set_up: SetUp, calls: int) -> Sequence[Any]:
    global _work
    _work = set_up()
    return [_work() for _ in range(calls)]


def _median_seconds(calls: int) -> float:
    return statistics.median([seconds(_work) for _ in range(calls + 1)][1:])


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
