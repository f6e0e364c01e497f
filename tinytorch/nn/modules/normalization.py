"""The norms that no lesson builds."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.precision import in_float32
from tinytorch._support.lessons import from_lesson, names_from
from tinytorch._support.nn import norms
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.padding import pad
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)  # LayerNorm and RMSNorm


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each group of channels of each sample of (N, C, ...), then scale and shift.

    Unlike batch norm, it works as well with a batch of one, and the same in both modes.

    >>> F.group_norm(Tensor([[1, 3, 10, 30]]), num_groups=2).round()
    Tensor([[-1.,  1., -1.,  1.]])
    """
    if input.ndim < 2 or input.shape[1] % at_least(1, num_groups, "num_groups"):
        raise ValueError(f"num_groups={num_groups} must divide the C of (N, C, ...): {input.shape}")
    op = from_lesson("tinytorch.core.spatial", "INSTANCE_NORM", "group_norm()")
    groups = input.unflatten(1, (num_groups, input.shape[1] // num_groups)).flatten(2)
    out = norms.normalised(op, groups, None, None, (2,), eps).reshape(input.shape)
    weight, bias = norms.per_channel(input, weight, bias)
    out = out if weight is None else out * weight
    return (out if bias is None else out + bias).to(input.dtype)


@in_float32("input")
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """AlexNet's norm. It divides each element of (N, C, ...) by `(k + alpha * m) ** beta`, where m
    is the mean square over the `size` channels around it."""
    if input.ndim < 3:
        raise ValueError(f"this norm takes (N, C) and at least one more size, not {input.shape}")
    squares = pad((input * input).flatten(2), (0, 0, size // 2, (size - 1) // 2))
    means = F.avg_pool2d(squares.unsqueeze(1), (size, 1), stride=1).reshape(input.shape)
    return input / (k + alpha * means) ** beta


class GroupNorm(norms.Affine):
    """`group_norm` as a layer. With `affine`, it learns a scale and a shift for each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % at_least(1, num_groups, "num_groups"):
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        super().__init__((num_channels,), affine, bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LocalResponseNorm(Module):
    """`local_response_norm` as a layer."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k)
