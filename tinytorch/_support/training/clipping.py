"""Clipping gradients by value, or by any norm. The training lesson clips by the 2-norm."""

from collections.abc import Iterable

from tinytorch._support.tensor.elementwise import where
from tinytorch._support.tensor.functions import stack
from tinytorch.core.tensor import Tensor


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Hold every element of the gradients between `-clip_value` and `clip_value`, in place.

    >>> w = Tensor([1, 1], requires_grad=True)
    >>> w.grad = Tensor([5, -0.5])
    >>> nn.utils.clip_grad_value_([w], 1)
    >>> w.grad
    Tensor([ 1. , -0.5])
    """
    if not clip_value >= 0:
        raise ValueError(f"clip_value must not be negative, but it is {clip_value}")
    for parameter in [parameters] if isinstance(parameters, Tensor) else parameters:
        if parameter.grad is not None:
            parameter.grad.detach().clamp_(-float(clip_value), float(clip_value))


def clip_by_norm(
    gradients: list[Tensor], max_norm: float, norm_type: float, error_if_nonfinite: bool
) -> Tensor:
    """What the lesson's `clip_grad_norm` does, for any norm."""
    norms = [each.detach().double().norm(norm_type) for each in gradients if each.numel()]
    norm = stack(norms).norm(norm_type) if norms else Tensor(0)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"the gradients' norm is {norm.item()}, so they cannot be clipped")
    factor = where(norm > max_norm, max_norm / norm.clamp(min=1e-300), 1)
    for each in gradients:
        each.detach().copy_(each.detach().double() * factor)
    return norm.float()
