"""PyTorch's `random`: the library's generator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tinytorch._support.lessons import deferred_names
from tinytorch._support.tensor import random as _draws

if TYPE_CHECKING:
    from tinytorch._support.tensor.generator import initial_seed, seed
    from tinytorch._support.tensor.random import get_rng_state, set_rng_state
    from tinytorch.core.tensor import manual_seed
else:
    __getattr__, __dir__ = deferred_names(__name__)


@contextmanager
def fork_rng(devices: Any = None, enabled: bool = True) -> Iterator[None]:
    """After the `with` block, the generator is back where it was before."""
    state = _draws.get_rng_state()
    try:
        yield
    finally:
        if enabled:
            _draws.set_rng_state(state)
