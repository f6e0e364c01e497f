"""A batch of images as one picture."""

import math
from typing import Any

import numpy as np
from PIL import Image

import tinytorch as torch
from tinytorch.core.tensor import Tensor


def make_grid(
    tensor: Any,
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Images (N, C, H, W), or a list of them, as one colour image with `nrow` in each row.

    `normalize` stretches `value_range`, which is by default the images' own, to run from 0 to 1.

    >>> make_grid(torch.zeros(6, 1, 8, 8), nrow=3, padding=1).shape
    tinytorch.Size([3, 19, 28])
    """
    batch = torch.stack(tensor) if isinstance(tensor, list) else tensor
    if not isinstance(batch, Tensor) or not 2 <= batch.ndim <= 4:
        raise TypeError(
            f"make_grid takes images (N, C, H, W), not {getattr(batch, 'shape', type(batch))}"
        )
    images = np.array(batch.detach().numpy(), ndmin=4)
    images = images.repeat(3, axis=1) if images.shape[1] == 1 else images
    if normalize:
        over = (1, 2, 3) if scale_each else None
        low, high = value_range or (
            images.min(over, keepdims=True),
            images.max(over, keepdims=True),
        )
        images[...] = (images.clip(low, high) - low) / np.maximum(high - low, 1e-5)
    if normalize and images.dtype.kind != "f":
        raise TypeError(f"normalize needs floats, not {images.dtype}: convert with .float()")
    count, channels, height, width = images.shape
    if count == 1:
        return Tensor.wrap(images[0])
    columns, down, across = min(nrow, count), height + padding, width + padding
    shape = channels, math.ceil(count / columns) * down + padding, columns * across + padding
    grid = np.full(shape, pad_value, images.dtype)
    for number, image in enumerate(images):
        top, left = number // columns * down + padding, number % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return Tensor.wrap(grid)


def save_image(tensor: Any, fp: Any, format: str | None = None, **kwargs: Any) -> None:
    """Write images with values from 0 to 1 to a file, as `make_grid` lays them out."""
    grid = make_grid(tensor, **kwargs)
    if not grid.is_floating_point():
        raise TypeError(f"save_image takes floats from 0 to 1, not {grid.dtype}: divide by 255")
    pixels = (grid.float().numpy() * 255 + 0.5).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels.transpose(1, 2, 0)).save(fp, format)
