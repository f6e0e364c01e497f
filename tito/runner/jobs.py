"""Trying several answers at once, or one of them with the machine to itself."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancelled(BaseException):
    """The run was interrupted, so this work has no result."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Jobs:
    """What the threads of one run share."""

    def __init__(self) -> None:
        self._interrupted = threading.Event()
        self._entry_lock = threading.Lock()
        self._changed = threading.Condition()
        self._running = 0

    def stop_if_interrupted(self) -> None:
        if self._interrupted.is_set():
            raise Cancelled

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._entry_lock, self._changed:
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._entry_lock:
            with self._changed:
                self._changed.wait_for(lambda: not self._running)
            yield

    def in_parallel(
        self, work: Callable[[Item], Result], items: Iterable[Item], at_once: int
    ) -> Iterator[Result]:
        """Each result as it comes. Only so many items are in hand at a time."""
        waiting = iter(items)
        running: set[Future[Result]] = set()
        with ThreadPoolExecutor(at_once) as pool:
            try:
                while True:
                    more = islice(waiting, at_once - len(running))
                    running |= {pool.submit(work, item) for item in more}
                    if not running:
                        return
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in done)
            except BaseException:
                self._interrupted.set()
                raise
