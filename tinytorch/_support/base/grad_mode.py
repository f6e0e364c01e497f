"""Grad mode: whether ops are recorded in the computational graph."""

from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from tinytorch._support.base.switch import Switched

grad_mode: ContextVar[bool] = ContextVar("grad mode", default=True)
_requires_grad = attrgetter("requires_grad")


def no_grad(function: Any = None) -> Any:
    """Switch grad mode off, for a `with` block or as a decorator."""
    off = Switched(grad_mode, False)
    return off if function is None else off(function)


def is_recorded(*inputs: Any) -> bool:
    return grad_mode.get() and True in map(_requires_grad, inputs)
