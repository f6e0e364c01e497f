"""A DataLoader's workers, which take turns in this process.

Each has its own copy of the dataset and its own random numbers, as a process would. So a program
gets PyTorch's results on every platform, though no sooner than with no workers.
"""

import copy
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from tinytorch._support.tensor.generator import Generator
from tinytorch.core import tensor as core

GENERATORS = Generator, random.Random, np.random.Generator, np.random.RandomState
_END = object()


class Worker:
    """What `get_worker_info` gives: `id`, `num_workers`, `seed`, and its own `dataset`."""

    def __init__(self, id: int, num_workers: int, dataset: Any) -> None:
        self.id, self.num_workers, self.dataset = id, num_workers, _own_copy(dataset)
        self.seed, self._random = 0, _random_state()

    def start(self, seed: int) -> None:
        """Seed this worker's generators: the library's, Python's and NumPy's."""
        self.seed = seed
        for set_seed in (core.manual_seed, random.seed):
            self.run(set_seed, seed)
        self.run(np.random.seed, divmod(seed, 2**32))

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the function as this worker. The caller's random numbers are not touched."""
        callers, token = _random_state(), _running.set(self)
        _set_random_state(self._random)
        try:
            return function(*arguments)
        finally:
            self._random = _random_state()
            _set_random_state(callers)
            _running.reset(token)


_running: ContextVar[Worker | None] = ContextVar("worker", default=None)


def get_worker_info() -> Worker | None:
    """In a DataLoader's worker: its `id`, `num_workers`, `seed` and `dataset`. Elsewhere, None."""
    return _running.get()


def _random_state() -> tuple[Any, ...]:
    own = core.generator
    return own.bit_generator.state, dict(vars(own)), random.getstate(), np.random.get_state()


def _set_random_state(state: tuple[Any, ...]) -> None:
    core.generator.bit_generator.state = state[0]
    vars(core.generator).clear()
    vars(core.generator).update(state[1])  # its seed
    random.setstate(state[2])
    np.random.set_state(state[3])


def _own_copy(dataset: Any) -> Any:
    """With its own attributes, containers, generators and inner datasets. Samples are shared."""
    if not hasattr(dataset, "__dict__") or isinstance(dataset, core.Tensor | np.ndarray):
        return dataset
    kind = type(dataset)
    if hasattr(kind, "__del__"):  # which would close the files that the original still needs
        kind = type(kind.__name__, (kind,), {"__del__": lambda self: None})
    # In a wrapper, `copy` would call `__getattr__` before there is anything to wrap.
    is_plain = kind is type(dataset) and not hasattr(kind, "__getattr__")
    twin = copy.copy(dataset) if is_plain else object.__new__(kind)
    for name, value in vars(dataset).items():
        if isinstance(value, GENERATORS):
            value = copy.deepcopy(value)
        elif name == "datasets" and isinstance(value, list):
            value = list(map(_own_copy, value))
        elif hasattr(value, "get_batch"):
            value = _own_copy(value)
        elif isinstance(value, list | dict | set | deque):
            value = copy.copy(value)
        vars(twin)[name] = value
    return twin


def in_turn(streams: list[tuple[Worker, Iterator[Any]]]) -> Iterator[Any]:
    """An item from each worker's stream, round and round, until all have run out."""
    waiting = deque(streams)
    while waiting:
        worker, stream = waiting.popleft()
        if (item := worker.run(next, stream, _END)) is not _END:
            waiting.append((worker, stream))
            yield item
