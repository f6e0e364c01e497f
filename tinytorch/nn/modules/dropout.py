"""Dropout of whole channels. Lesson 03's `dropout` draws their masks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinytorch._support.lessons import names_from
from tinytorch._support.nn.module import Module
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)


def _drop_channels(x: Tensor, kept_dims: int, p: float, training: bool, inplace: bool) -> Tensor:
    """One draw for each place in the first `kept_dims` dimensions."""
    if not training or p == 0:
        return F.dropout(x, p, training)  # which checks p
    mask = F.dropout(x.new_ones(*x.shape[:kept_dims], *[1] * (x.ndim - kept_dims)), p)
    return x.mul_(mask) if inplace else x * mask


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Like `dropout2d`, for sequences (N, C, L) or (C, L)."""
    if input.ndim not in (2, 3):
        raise ValueError(f"dropout1d takes (N, C, L) or (C, L), not {input.shape}")
    return _drop_channels(input, input.ndim - 1, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of (N, C, ...), since a pixel's neighbours would give it away."""
    if input.ndim < 2:
        raise ValueError(f"dropout2d takes (N, C, H, W), not {input.shape}")
    return _drop_channels(input, 2, p, training, inplace)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Like `dropout2d`, for volumes (N, C, D, H, W) or (C, D, H, W)."""
    if input.ndim not in (4, 5):
        raise ValueError(f"dropout3d takes (N, C, D, H, W) or (C, D, H, W), not {input.shape}")
    return _drop_channels(input, input.ndim - 3, p, training, inplace)


class _DropoutNd(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is a probability, from 0 to 1, not {p}")
        self.p, self.inplace = p, inplace


class Dropout1d(_DropoutNd):
    """`dropout1d` as a layer. After `eval()` it does nothing."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_DropoutNd):
    """`dropout2d` as a layer. After `eval()` it does nothing."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_DropoutNd):
    """`dropout3d` as a layer. After `eval()` it does nothing."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout3d(input, self.p, self.training, self.inplace)
