"""PyTorch's `profiler`, as a view of the profiling lesson's `OpMetrics`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any, Self

from tinytorch._support.base import hooks
from tinytorch._support.base.unavailable import unavailable
from tinytorch._support.lessons import from_lesson

_REASON = "put `with profile():` around just the steps that you want to see"
schedule = unavailable("profiler.schedule", _REASON)
tensorboard_trace_handler = unavailable("profiler.tensorboard_trace_handler", _REASON)


class ProfilerActivity(Enum):
    """What to measure. Here all work is the CPU's."""

    CPU, CUDA, XPU = range(3)


class profile:
    """Time each op inside a `with` block. It records no shapes, memory or stacks."""

    def __init__(
        self, *, activities: Any = None, record_shapes: bool = False, use_cuda: bool = False
    ) -> None:
        self.metrics = from_lesson("tinytorch.profiling.profiler", "OpMetrics", "profile")()

    def __enter__(self) -> Self:
        self.metrics.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.metrics.__exit__(*exception)

    def __str__(self) -> str:
        return self.table()

    def step(self) -> None:
        """Without a schedule, this does nothing."""

    def key_averages(self) -> Self:
        """The times, added up by op. Ask it for its `table`."""
        return self

    def table(self, sort_by: str = "cpu_time_total", row_limit: int = 100) -> str:
        """The slowest ops, as text."""
        if not sort_by.endswith("cpu_time_total"):
            raise ValueError(f"the table is sorted by 'cpu_time_total', not by {sort_by!r}")
        return self.metrics.table(None if row_limit < 0 else row_limit)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file that https://ui.perfetto.dev opens."""
        self.metrics.save_trace(path)


@contextmanager
def record_function(name: str) -> Iterator[None]:
    """Give a `with` block, or a function, a name of its own in the profile."""
    with hooks.section(name):
        yield
