"""From a step's plan to the model's inputs, in few enough shapes that decoding can be replayed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support.base import replays
from tinytorch._support.base.arrays import Array
from tinytorch._support.lessons import Deferred, from_lesson
from tinytorch._support.pretrained.decoding import predicting
from tinytorch._support.serving.requests import Request
from tinytorch.core.tensor import Tensor
from tinytorch.models.llama import rope_tables

lesson = Deferred("tinytorch.generation.serving")
Plan = list[tuple[Request, int]]
"""In a type annotation: the requests of one step, each with how many of its tokens to run."""


def padded_size(rows: int) -> int:
    """Up to 4 rows, each costs about as much as the last. From there they are multiplied in 8s."""
    return rows if rows <= 4 else -(-rows // 8) * 8


class Runner:
    """Runs the model on a plan. `captured` is its decoding step, once there is one."""

    def __init__(self, model: Any, cache: Any, context: int) -> None:
        self._forward: Callable[..., Tensor] = partial(lesson.paged_forward, model, cache)
        self._model, self._cache = model, cache
        self._width, dtype = cache.pages_for(context), model.norm.weight.dtype
        self._angles = rope_tables(0, context, cache.head_dim, model.theta, dtype)
        self.captured: Any = None

    def __call__(self, plan: Plan) -> Array:
        """For each request, the logits that follow the last token that it ran."""
        counts = [count for _, count in plan]
        with predicting(()):  # a Llama is the same in training mode
            if max(counts) > 1 or not replays.can_replay():
                return self._forward(*self._inputs(plan), np.cumsum(counts) - 1).numpy()
            if self.captured is None:
                step = from_lesson("tinytorch._support.capture.batches", "BatchStep", "capture")
                self.captured = step(self._model, self._forward)
            # A copy of a row writes the same numbers to the same slot, so it does no harm.
            copies = plan[-1:] * (padded_size(len(plan)) - len(plan))
            return self.captured(*self._inputs(plan + copies)).numpy()[: len(plan)]

    def warm_up(self, max_rows: int) -> None:
        """Compile what a prompt needs, and record the decoding step of each size."""
        request = Request([0, 0])
        request.table = [self._cache.take()] * self._cache.pages_for(2)
        self._cache.release(request.table[:1])  # nothing else runs meanwhile
        for rows in sorted(set(map(padded_size, range(1, max_rows + 1)))):
            for _ in range(4):
                self([(request, 1)] * rows)
        self([(request, 2)])

    def _inputs(self, plan: Plan) -> list[Tensor]:
        rows = sum(count for _, count in plan)
        tokens, positions, slots = (np.empty(rows, np.int64) for _ in range(3))
        tables, start = np.zeros((rows, self._width), np.int64), 0
        for request, count in plan:
            mine, done, start = slice(start, start + count), request.computed, start + count
            tokens[mine], positions[mine] = request.tokens[done:][:count], range(done, done + count)
            tables[mine, : len(request.table)] = request.table
            slots[mine] = lesson.slots_for(
                tables[start - 1], positions[mine], self._cache.page_size
            )
        cos, sin = (table.numpy()[positions] for table in self._angles)
        return list(map(Tensor.wrap, (tokens, cos, sin, slots, tables, positions + 1)))
