"""Grad mode: whether ops are recorded in the computational graph."""

from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from tinytorch._support.base.switch import Switched

grad_mode: ContextVar[bool] = ContextVar("grad mode", default=True)
_requires_grad = attrgetter("requires_grad")


def no_grad(function: Any = None) -> Any:
    """Stop recording ops for `backward`, inside a `with` block or a function that it decorates.

    Results then require no gradient, and no memory is kept for one. Use it to evaluate a model, and
    to change its weights by hand.

    >>> w = Tensor([1, 2], requires_grad=True)
    >>> with torch.no_grad():
    ...     y = w * 3
    >>> y.requires_grad
    False
    """
    off = Switched(grad_mode, False)
    return off if function is None else off(function)


def inference_mode(mode: Any = True) -> Any:
    """PyTorch's stricter `no_grad`. Here the two are the same."""
    return no_grad(mode) if callable(mode) else Switched(grad_mode, not mode)


class set_grad_enabled(Switched):
    """Record ops or not: from now on, or only inside a `with` block or a decorated function.

    >>> with torch.set_grad_enabled(False):
    ...     print(torch.is_grad_enabled())
    False
    """

    def __init__(self, mode: bool) -> None:
        super().__init__(grad_mode, bool(mode))
        self._before = grad_mode.get()
        grad_mode.set(self.value)

    def __enter__(self) -> None:
        grad_mode.set(self.value)

    def __exit__(self, *exception: object) -> None:
        grad_mode.set(self._before)

    def __call__(self, function: Any) -> Any:
        grad_mode.set(self._before)
        return super().__call__(function)


def is_recorded(*inputs: Any) -> bool:
    """Whether an op on these inputs would be added to the computational graph."""
    return grad_mode.get() and True in map(_requires_grad, inputs)
