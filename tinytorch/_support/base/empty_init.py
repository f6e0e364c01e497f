"""Building a model with no weights in it, for published ones to be moved into.

Drawing GPT-2's weights only to overwrite them would take seconds, and twice its size in memory.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from tinytorch._support.base import replays
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.switch import Switched

Model = TypeVar("Model")
building: ContextVar[bool] = ContextVar("empty init", default=False)


def nothing(shape: Any) -> Array:
    """Zeros that take no memory."""
    return np.broadcast_to(np.float32(0), shape)


class Draws(np.random.Generator):
    """NumPy's generator, but during an empty init it gives zeros, which nothing ever touches."""

    times_seeded = 0

    @cached_property
    def seed(self) -> int:
        return self.bit_generator.seed_seq.entropy  # type: ignore[attr-defined]

    @replays.repeated
    def restart(self, seed: int) -> None:
        """Go to the start of this seed's stream. As in PyTorch, a negative seed wraps around."""
        self.seed = int(seed) % 2**64 if seed < 0 else int(seed)
        self.bit_generator.state = np.random.PCG64(self.seed).state
        self.times_seeded += 1

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return np.zeros(size) if building.get() else super().uniform(low, high, size)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return (
            np.zeros(size, dtype) if building.get() else super().standard_normal(size, dtype, out)
        )


def build(kind: Callable[..., Model], **arguments: Any) -> Model:
    """`kind(**arguments)`, for a model whose weights are about to be loaded."""
    with Switched(building, True):
        return kind(**arguments)


def fill(model: Any, state: dict[str, Array]) -> None:
    """Empties `state` as it goes, so that only one weight at a time is in memory twice."""
    own = model.state_dict()
    faults = [f"{name} is missing" for name in own if name not in state]
    for name, array in state.items():
        if name not in own:
            faults.append(f"{name} is not in the model")
        elif array.shape != own[name].shape:
            faults.append(f"{name} has shape {array.shape}, but the model needs {own[name].shape}")
    if faults:
        raise ValueError(f"these weights do not fit the model: {'; '.join(faults)}")
    for name, parameter in model.named_parameters():  # a shared one comes once
        parameter.data = np.array(state.pop(name), np.float32, order="C")
    state.clear()
