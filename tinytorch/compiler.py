"""PyTorch's `compiler`. Our `compile` runs a function's Python, so it needs no hints."""

from typing import Any


def is_compiling() -> bool:
    """False, since a function's Python runs in the usual way even inside `compile`."""
    return False


def disable(fn: Any = None, recursive: bool = True) -> Any:
    """A decorator that changes nothing."""
    return disable if fn is None else fn
