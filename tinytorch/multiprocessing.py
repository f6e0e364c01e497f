"""Python's `multiprocessing`, with PyTorch's `spawn`.

A tensor that is sent is copied, unless its `share_memory_` has been called.
"""

import multiprocessing
from collections.abc import Callable
from multiprocessing import connection
from typing import Any

vars().update({name: getattr(multiprocessing, name) for name in multiprocessing.__all__})


def set_sharing_strategy(new_strategy: str) -> None:
    """Accepted, and without effect."""


def spawn(
    fn: Callable[..., Any], args: tuple[Any, ...] = (), nprocs: int = 1, join: bool = True
) -> None:
    """Run `fn(rank, *args)` in `nprocs` new processes. If one fails, stop the others and raise."""
    if not join:
        raise NotImplementedError("spawn always waits for its processes, so `join` must be True")
    new = multiprocessing.get_context("spawn").Process
    waiting = [new(target=fn, args=(rank, *args), name=f"rank {rank}") for rank in range(nprocs)]
    for process in waiting:
        process.start()
    while waiting:
        ended = connection.wait([process.sentinel for process in waiting])
        for process in [each for each in waiting if each.sentinel in ended]:
            process.join()
            waiting.remove(process)
            if process.exitcode:
                for other in waiting:
                    other.terminate()
                raise RuntimeError(f"{process.name} ended with the code {process.exitcode}")
