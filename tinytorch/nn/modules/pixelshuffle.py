"""Trading channels for pixels, and back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinytorch._support.base.arguments import at_least
from tinytorch._support.nn.module import Module

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Make r² channels into r × r pixels: (..., C·r², H, W) -> (..., C, H·r, W·r).

    >>> F.pixel_shuffle(torch.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    r = at_least(1, upscale_factor, "upscale_factor")
    if input.ndim < 3 or input.shape[-3] % r**2:
        raise ValueError(f"{r}² must divide the C of (..., C, H, W), but the shape is {input.shape}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(*batch, channels // r**2, r, r, height, width).movedim((-4, -3), (-3, -1))
    return blocks.clone().reshape(*batch, channels // r**2, height * r, width * r)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The opposite of `pixel_shuffle`: (..., C, H·r, W·r) -> (..., C·r², H, W)."""
    r = at_least(1, downscale_factor, "downscale_factor")
    if input.ndim < 3 or input.shape[-2] % r or input.shape[-1] % r:
        raise ValueError(f"{r} must divide the H and W of (..., C, H, W), not {input.shape}")
    *batch, channels, height, width = input.shape
    blocks = input.reshape(*batch, channels, height // r, r, width // r, r).movedim((-3, -1), (-4, -3))
    return blocks.clone().flatten(-5, -3)


class PixelShuffle(Module):
    """`pixel_shuffle` as a layer. After a convolution, it is a learned way to enlarge images."""

    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = upscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Module):
    """`pixel_unshuffle` as a layer."""

    def __init__(self, downscale_factor: int) -> None:
        self.downscale_factor = downscale_factor

    def forward(self, input: Tensor) -> Tensor:
        return pixel_unshuffle(input, self.downscale_factor)
