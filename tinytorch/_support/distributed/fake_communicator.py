"""Ranks as threads, for the checks. They count what is sent, and say who waits for whom.

A send here always waits for its receive. MPI's may not, for a small message, which hides a
deadlock until the first large one.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array

__tracebackhide__ = True


class _Stopped(BaseException):
    """Another rank has failed."""


class _Job:
    def __init__(self, size: int) -> None:
        self.size, self.changed = size, threading.Condition()
        self.posted: dict[tuple[int, int], Array] = {}  # by (source, destination)
        self.rounds: dict[int, dict[int, tuple[str, Any]]] = {}  # each collective's contributions
        self.waiting: dict[int, tuple[str, Callable[[], bool]]] = {}
        self.finished: set[int] = set()
        self.error: BaseException | None = None

    def stop_if_stuck(self) -> None:
        idle = len(self.waiting) + len(self.finished) == self.size
        if idle and self.waiting and not any(ready() for _, ready in self.waiting.values()):
            states = dict.fromkeys(self.finished, "has finished")
            states |= {rank: f"waits {why}" for rank, (why, _) in self.waiting.items()}
            story = "; ".join(f"rank {rank} {state}" for rank, state in sorted(states.items()))
            self.error = self.error or AssertionError(f"Deadlock: {story}.")
        self.changed.notify_all()


class FakeCommunicator:
    """The part of mpi4py's communicator that the lesson uses."""

    def __init__(self, job: _Job, rank: int) -> None:
        self._job, self.rank, self.size = job, rank, job.size
        self.sent: list[tuple[int, int]] = []  # each message's destination, and its elements
        self.collectives: Counter[str] = Counter()

    def Get_rank(self) -> int:
        return self.rank

    def Get_size(self) -> int:
        return self.size

    def _wait(self, why: str, ready: Callable[[], bool]) -> None:
        job = self._job
        job.waiting[self.rank] = why, ready
        job.stop_if_stuck()
        job.changed.wait_for(lambda: ready() or job.error is not None)
        del job.waiting[self.rank]
        if job.error:
            raise _Stopped

    def _peer(self, rank: int) -> int:
        if not 0 <= rank < self.size:
            raise ValueError(f"there is no rank {rank} among {self.size}: use % comm.size")
        return rank

    def _post(self, buf: Array, dest: int) -> None:
        self._job.posted[self.rank, self._peer(dest)] = _buffer(buf).copy()
        self.sent.append((dest, buf.size))

    def _await_taken(self, dest: int) -> None:
        self._wait(f"to send to {dest}", lambda: (self.rank, dest) not in self._job.posted)

    def Send(self, buf: Array, dest: int, tag: int = 0) -> None:
        with self._job.changed:
            self._post(buf, dest)
            self._await_taken(dest)

    def Recv(self, buf: Array, source: int, tag: int = 0) -> None:
        with self._job.changed:
            key = self._peer(source), self.rank
            self._wait(f"to receive from {source}", lambda: key in self._job.posted)
            _fill(buf, self._job.posted.pop(key))
            self._job.changed.notify_all()

    def Sendrecv(
        self, sendbuf: Array, dest: int, sendtag: int = 0, recvbuf: Any = None, source: int = -1
    ) -> None:
        if not isinstance(sendtag, int):
            raise TypeError("Sendrecv's third argument is a tag: name recvbuf= and source=")
        with self._job.changed:
            self._post(sendbuf, dest)
            self.Recv(recvbuf, source)
            self._await_taken(dest)

    def _collect(self, name: str, value: Any) -> list[Any]:
        with self._job.changed:
            given = self._job.rounds.setdefault(self.collectives.total(), {})
            given[self.rank] = name, value
            self.collectives[name] += 1
            self._wait(f"in {name}", lambda: [x for x, _ in given.values()] == [name] * self.size)
        return [given[rank][1] for rank in range(self.size)]

    def allgather(self, value: Any) -> list[Any]:
        return self._collect("allgather", value)

    def Barrier(self) -> None:
        self._collect("Barrier", None)

    def Bcast(self, buf: Array, root: int = 0) -> None:
        _fill(buf, self._collect("Bcast", _buffer(buf).copy())[self._peer(root)])

    def Allreduce(self, sendbuf: Array, recvbuf: Array, op: Any = None) -> None:
        if op is not None and op != sys.modules["mpi4py.MPI"].SUM:
            raise ValueError("the checks' Allreduce can only sum")
        if np.may_share_memory(_buffer(sendbuf), _buffer(recvbuf)):
            raise ValueError("Allreduce needs another array for its result")
        _fill(recvbuf, np.sum(self._collect("Allreduce", sendbuf.copy()), 0, sendbuf.dtype))


def _buffer(buf: Any) -> Array:
    if not isinstance(buf, np.ndarray):
        raise TypeError(f"MPI takes a NumPy array, not a {type(buf).__name__}: use .numpy()")
    if not (buf.flags.c_contiguous or buf.flags.f_contiguous):
        raise ValueError("MPI needs an array that is contiguous")
    return buf


def _fill(buf: Any, message: Array) -> None:
    if (_buffer(buf).size, buf.dtype) != (message.size, message.dtype):
        raise ValueError(
            f"a message of {message.size} {message.dtype} came, "
            f"for an array of {buf.size} {buf.dtype}"
        )
    buf[...] = message.reshape(buf.shape)


def fake_ranks(size: int, function: Callable[[Any], Any]) -> list[Any]:
    """What `function(comm)` returns on each rank."""
    job, results = _Job(size), [None] * size

    def run(rank: int) -> None:
        try:
            results[rank] = function(FakeCommunicator(job, rank))
        except BaseException as error:  # it is raised again below, in the caller's thread
            job.error = job.error or error
        with job.changed:
            job.finished.add(rank)
            job.stop_if_stuck()

    threads = [threading.Thread(target=run, args=[rank], daemon=True) for rank in range(size)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if job.error:
        raise job.error
    return results
