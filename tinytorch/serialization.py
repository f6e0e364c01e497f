"""PyTorch's `serialization`. `load` builds no objects, so it needs no list of trusted classes."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any


def add_safe_globals(safe_globals: list[Any]) -> None:
    """Accepted, and without effect: a file that holds one of them is still refused."""


def safe_globals(safe_globals: list[Any]) -> AbstractContextManager[None]:
    """`add_safe_globals`, for the length of a `with` block."""
    return nullcontext()
