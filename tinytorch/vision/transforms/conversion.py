"""Between Pillow's images, arrays (H, W, C) and tensors (C, H, W)."""

from typing import Any

import numpy as np
from PIL import Image

from tinytorch.core.tensor import Tensor


def is_pillow(img: Any) -> bool:
    """Whether this is a Pillow image. It raises unless it is that or a tensor."""
    if not isinstance(img, Image.Image | Tensor) or getattr(img, "ndim", 2) < 2:
        kind = f"shape {img.shape}" if isinstance(img, Tensor) else type(img).__name__
        raise TypeError(f"an image is Pillow's, or a tensor (..., C, H, W), not {kind}")
    return isinstance(img, Image.Image)


def get_dimensions(img: Any) -> list[int]:
    """[channels, height, width]"""
    return [len(img.getbands()), img.height, img.width] if is_pillow(img) else [1, *img.shape][-3:]


def get_image_size(img: Any) -> list[int]:
    """[width, height]"""
    return get_dimensions(img)[:0:-1]


def pil_to_tensor(pic: Any) -> Tensor:
    """A Pillow image, or an array (H, W) or (H, W, C), as a tensor (C, H, W) of the same values."""
    if not isinstance(pic, Image.Image | np.ndarray) or getattr(pic, "ndim", 2) not in (2, 3):
        kind = f"{type(pic).__name__} {getattr(pic, 'shape', '')}"
        raise TypeError(f"need a Pillow image, or an array (H, W) or (H, W, C), not {kind}")
    pixels = np.atleast_3d(np.asarray(pic)).transpose(2, 0, 1)
    kept = {"b": bool, "u": np.uint8 if pixels.itemsize == 1 else np.int32}
    return Tensor.wrap(
        np.array(
            pixels != 0 if pixels.dtype == bool else pixels, kept.get(pixels.dtype.kind), order="C"
        )
    )


def to_tensor(pic: Any) -> Tensor:
    """As `pil_to_tensor`, but bytes become floats from 0 to 1.

    >>> to_tensor(np.array([[0, 51, 255]], np.uint8))
    Tensor([[[0. , 0.2, 1. ]]])
    """
    image = pil_to_tensor(pic.convert("L") if getattr(pic, "mode", None) == "1" else pic)
    return Tensor.wrap(image.numpy() / np.float32(255)) if image.dtype == np.uint8 else image


def to_pil_image(pic: Any, mode: str | None = None) -> Image.Image:
    """A tensor (C, H, W) or an array (H, W, C), of bytes or floats from 0 to 1, for Pillow."""
    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(f"need a tensor or an array, not {type(pic).__name__}")
    pixels = pic.detach().numpy() if isinstance(pic, Tensor) else pic
    pixels = np.moveaxis(pixels, 0, 2) if isinstance(pic, Tensor) and pic.ndim == 3 else pixels
    if pixels.ndim not in (2, 3) or np.atleast_3d(pixels).shape[2] > 4:
        raise ValueError(f"one image has at most 4 channels, so it cannot have shape {pic.shape}")
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).astype(np.int64).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    return image if mode in (None, image.mode) else Image.merge(mode, image.split())


def convert_image_dtype(image: Tensor, dtype: Any = np.float32) -> Tensor:
    """Convert a tensor between bytes from 0 to 255 and floats from 0 to 1."""
    if is_pillow(image):
        raise TypeError("only a tensor has a dtype: put ToTensor() or ToImage() first")
    result = image.to(dtype)
    if result.dtype == image.dtype or (result.is_floating_point() and image.is_floating_point()):
        return result
    if image.dtype == np.uint8 and result.is_floating_point():
        return result / 255
    if image.is_floating_point() and result.dtype == np.uint8:
        return (image * 255.999).to(dtype)  # so that each byte stands for an equal range
    raise NotImplementedError(f"images are bytes or floats: cannot scale {image.dtype} to {dtype}")
