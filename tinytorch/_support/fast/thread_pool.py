"""Threads that wait for work by spinning, so that sharing a kernel out costs a microsecond or two.

The caller posts a job on a board in memory and starts on it at once. It waits only for blocks that
a helper has begun, so a helper that is asleep, or has no core, delays nothing.
"""

import atexit
import functools
import os
import threading
import time
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast import native
from tinytorch._support.kernels.simd import compiled

MAX_THREADS = 256
SPIN_SECONDS = 0.003  # with no work, after which a helper sleeps
LINE = 16  # words. What different threads write lies this far apart, in cache lines of its own.
# JOB counts up, and is odd while one is on. While STAY is set, no helper goes to sleep.
JOB, TASK, ARGUMENTS, BLOCKS, THREADS, REST, STAY = range(7)
INSIDE, TAKEN, FAILED, NEXT = LINE, 2 * LINE, 3 * LINE, 4 * LINE
DONE, RAISED = 0, -1


@compiled
def _take_blocks(board: Array, me: Any) -> None:
    """A thread's own run of blocks, whose data may be in its cache; then any that are left."""
    blocks, threads = board[BLOCKS], board[THREADS]
    for turn in range(threads):
        owner = (me + turn) % threads
        while True:
            block = native.add(board, NEXT + owner * LINE, 1)
            if block >= _first(owner + 1, blocks, threads):
                break
            if native.run_task(board[TASK], board[ARGUMENTS], block):
                board[FAILED] = 1


@compiled
def _first(thread: int, blocks: int, threads: int) -> int:
    return (thread * blocks + threads - 1) // threads


@compiled
def _help(board: Array, me: int, patience: int) -> None:
    idle, seen = 0, 0
    while idle < patience and not native.read(board, REST):
        job = native.read(board, JOB)
        if job % 2 and job != seen:
            native.add(board, INSIDE, 1)
            if native.read(board, JOB) == job and me < board[THREADS]:
                _take_blocks(board, me)
                idle = 0
            native.add(board, INSIDE, -1)
            seen = job
        idle += not native.read(board, STAY)
        native.pause()


@compiled
def run_job(board: Array, task: int, arguments: int, blocks: int, threads: int) -> int:
    """Run a kernel's blocks on this many threads. Returns DONE, or RAISED if one raised."""
    if threads < 2 or native.swap(board, TAKEN, 1):  # by another Python thread
        for block in range(blocks):
            if native.run_task(task, arguments, block):
                return RAISED
        return DONE
    board[TASK], board[ARGUMENTS], board[BLOCKS], board[THREADS] = task, arguments, blocks, threads
    board[FAILED] = 0
    for thread in range(threads):
        board[NEXT + thread * LINE] = _first(thread, blocks, threads)
    native.add(board, JOB, 1)
    _take_blocks(board, np.int64(0))  # for a literal, Numba would compile it again
    native.add(board, JOB, 1)
    while native.read(board, INSIDE):
        native.pause()
    outcome = RAISED if board[FAILED] else DONE
    native.swap(board, TAKEN, 0)
    return outcome


@compiled
def run_blocks(board: Array, variants: Array, blocks: int, threads: int, *args: Any) -> int:
    """Each row of `variants` is a fingerprint of some types, and the kernel's address for those.

    If none is for these arguments, it runs nothing and returns their fingerprint. With no
    threads, it runs nothing either, and writes the task to `board`.
    """
    for n in range(len(variants)):
        if variants[n, 0] == native.fingerprint_of(args):
            if not threads:
                native.write_task(board, variants[n, 1], args)
                return DONE
            task, arguments = native.as_task(variants[n, 1], args)
            return run_job(board, task, arguments, blocks, threads)
    return native.fingerprint_of(args)


@functools.cache
def _patience() -> int:
    """How many turns of the idle loop make SPIN_SECONDS, which differs fiftyfold between CPUs."""
    board, turns, times = np.zeros(NEXT, np.int64), 10_000, []
    for _ in range(4):
        start = time.perf_counter()
        _help(board, 1, turns)
        times.append(time.perf_counter() - start)
    return int(turns * SPIN_SECONDS / min(times))


class ThreadPool:
    def __init__(self) -> None:
        self.forget_helpers()

    def forget_helpers(self) -> None:
        self.board = np.zeros(NEXT + MAX_THREADS * LINE, np.int64)
        self._lock = threading.Lock()
        self._alarms: list[threading.Semaphore] = []  # one for each helper, from number 1
        self._asleep: set[int] = set()
        self.awake = 1  # this many threads are ready: the caller, and the first of the helpers

    def wake(self, threads: int) -> None:
        patience = _patience()
        with self._lock:
            self.board[REST] = 0
            while len(self._alarms) < threads - 1:
                self._alarms.append(threading.Semaphore(0))
                number = len(self._alarms)
                self._asleep.add(number)
                name, args = f"tinytorch-{number}", (number, patience)
                threading.Thread(target=self._serve, name=name, args=args, daemon=True).start()
            for number in self._asleep.intersection(range(threads)):
                self._asleep.remove(number)
                self._alarms[number - 1].release()
            self.awake = threads

    def _serve(self, number: int, patience: int) -> None:
        while self._alarms[number - 1].acquire():
            _help(self.board, number, patience)
            with self._lock:
                self._asleep.add(number)
                self.awake = min(self.awake, number)

    def rest(self) -> None:
        """Stop spinning now. The next job wakes the helpers again."""
        with self._lock:
            self.board[REST], self.awake = 1, 1

    def _settle(self) -> None:
        """A helper must not be in compiled code when Python frees that code."""
        self.rest()
        deadline = time.monotonic() + 1
        while len(self._asleep) < len(self._alarms) and time.monotonic() < deadline:
            time.sleep(0.001)


pool = ThreadPool()
atexit.register(pool._settle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_helpers)
