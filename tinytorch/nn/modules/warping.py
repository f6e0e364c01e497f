"""Reading images at places between their pixels, with a gradient for the places too."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from tinytorch._support.base.precision import in_float32
from tinytorch._support.tensor.creation import tensor

if TYPE_CHECKING:
    from tinytorch._support.base.arrays import Shape
    from tinytorch.core.tensor import Tensor


def affine_grid(theta: Tensor, size: Shape, align_corners: bool | None = None) -> Tensor:
    """A grid for `grid_sample` that turns, scales or shifts images, whose `size` is (N, C, H, W).

    Each output pixel's (x, y, 1) is multiplied by its image's matrix in `theta`, (N, 2, 3).
    """
    if len(size) != 4 or theta.shape != (size[0], 2, 3):
        raise ValueError(f"theta (N, 2, 3) goes with (N, C, H, W), not {theta.shape} with {size}")
    ends = [float(n > 1) if align_corners else 1 - 1 / n for n in size[2:]]
    y, x = np.meshgrid(*map(np.linspace, np.negative(ends), ends, size[2:]), indexing="ij")
    return tensor(np.stack([x, y, np.ones_like(x)], -1), dtype=theta.dtype) @ theta.mT.unsqueeze(1)


@in_float32("input", "grid")
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read images (N, C, H, W) at a grid (N, OH, OW, 2) of places (x, y), each from -1 to 1.

    Outside an image are zeros; or its edge, if the `padding_mode` is "border".
    """
    if mode != "bilinear" or padding_mode not in ("zeros", "border"):
        raise NotImplementedError(
            f"grid_sample is 'bilinear', with 'zeros' or 'border': not {mode!r}, {padding_mode!r}"
        )
    if input.ndim != 4 or grid.ndim != 4 or grid.shape[::3] != (len(input), 2):
        raise ValueError(f"(N, C, H, W) goes with (N, OH, OW, 2), not {input.shape}, {grid.shape}")
    neighbours = []
    for place, length in zip(grid.flatten(1, 2).unsqueeze(1).unbind(3), input.shape[:1:-1]):
        at = (place * (length - 1 if align_corners else length) + length - 1) / 2  # in pixels
        if padding_mode == "border":
            at = at.masked_fill(at <= 0, 0).masked_fill(at >= length - 1, length - 1)
        below = at.detach().floor()
        sides = [(below, below + 1 - at), (below + 1, at - below)]
        inside = [(n.clamp(0, length - 1).long(), w * ((n >= 0) & (n < length))) for n, w in sides]
        neighbours.append(inside)
    pixels, width = input.flatten(2), input.shape[3]
    first, *rest = (
        pixels.gather(2, (y * width + x).expand(-1, input.shape[1], -1)) * (across * down)
        for (x, across), (y, down) in product(*neighbours)
    )
    return sum(rest, first).unflatten(2, grid.shape[1:3])
