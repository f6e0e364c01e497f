"""`transforms.functional`, with the newer spellings."""

from typing import Any

import numpy as np

from tinytorch.core.tensor import Tensor
from tinytorch.vision.transforms.conversion import convert_image_dtype, is_pillow, pil_to_tensor
from tinytorch.vision.transforms.functional import *  # noqa: F403
from tinytorch.vision.transforms.geometry import hflip, vflip

horizontal_flip, vertical_flip = hflip, vflip


def to_image(inpt: Any) -> Tensor:
    """A Pillow image, an array (H, W, C) or a tensor, as a tensor (C, H, W) of the same values."""
    if isinstance(inpt, Tensor):
        return inpt[None] if inpt.ndim == 2 else inpt
    return pil_to_tensor(inpt)


def to_dtype(inpt: Any, dtype: Any = np.float32, scale: bool = False) -> Any:
    """Convert a tensor. With `scale`, bytes from 0 to 255 become floats from 0 to 1, and back."""
    if is_pillow(inpt):
        return inpt
    return convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)
