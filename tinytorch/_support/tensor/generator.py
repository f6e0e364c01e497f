"""Sources of random numbers: the library's own, and others that are independent of it."""

from __future__ import annotations

import secrets
from typing import Any, Self

import numpy as np

from tinytorch._support.base import arguments, replays
from tinytorch._support.base.empty_init import Draws
from tinytorch._support.tensor.lesson import core


class Generator:
    """A stream of random numbers of its own. Give it to any draw as `generator=`.

    >>> first, second = torch.Generator().manual_seed(7), torch.Generator().manual_seed(7)
    >>> torch.equal(torch.rand(3, generator=first), torch.rand(3, generator=second))
    True
    """

    def __init__(self, device: Any = "cpu") -> None:
        self.device = arguments.device(device)
        self._own = Draws(np.random.PCG64(0))  # as in PyTorch, every new one starts alike

    @property
    def _draws(self) -> Draws:
        return self._own

    def manual_seed(self, seed: int) -> Self:
        """Start the stream that this seed stands for, and return this generator."""
        self._draws.restart(seed)
        return self

    def seed(self) -> int:
        """Start from a seed that the system picks, and return that seed."""
        return self.manual_seed(secrets.randbits(63)).initial_seed()

    def initial_seed(self) -> int:
        """The seed from which the stream started."""
        return self._draws.seed

    def get_state(self) -> dict[str, Any]:
        """Where the stream is now, for `set_state`: a dict that JSON can hold."""
        return dict(self._draws.bit_generator.state)

    def set_state(self, new_state: dict[str, Any]) -> Self:
        """Go back to where `get_state` found the stream, and return this generator."""
        if not isinstance(new_state, dict):
            raise TypeError(
                f"a generator's state is a dict from get_state, not a {type(new_state).__name__}. "
                "One that PyTorch saved is for its own generator: call manual_seed instead"
            )
        replays.decline("it puts a random generator back to an earlier state")
        self._draws.bit_generator.state = new_state
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.initial_seed(), self.get_state())


def _restored(seed: int, state: dict[str, Any]) -> Generator:
    return Generator().manual_seed(seed).set_state(state)


class _Default(Generator):
    def __init__(self) -> None:
        self.device = arguments.device("cpu")

    @property
    def _draws(self) -> Draws:
        return core.generator


default_generator = _Default()
"""The generator that `manual_seed` seeds, and that a draw uses unless it is given another."""


def draws_of(generator: Generator | None) -> np.random.Generator:
    """NumPy's generator behind a `generator=` argument."""
    if generator is None:
        return core.generator
    if not isinstance(generator, Generator):
        raise TypeError(f"generator= takes a tinytorch.Generator, not {generator!r:.60}")
    return generator._draws


def initial_seed() -> int:
    """The seed that `manual_seed` was last given, or else the one that the system picked."""
    return default_generator.initial_seed()


def seed() -> int:
    """Seed the library's generator with a number that the system picks, and return that."""
    return default_generator.seed()
