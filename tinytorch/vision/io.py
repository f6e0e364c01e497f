"""Image files as tensors."""

import os
from enum import Enum
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tinytorch.core.tensor import Tensor
from tinytorch.vision.transforms.functional import pil_to_tensor


class ImageReadMode(Enum):
    """Which channels to give."""

    UNCHANGED, GRAY, GRAY_ALPHA, RGB, RGB_ALPHA = range(5)
    RGBA = RGB_ALPHA


def read_file(path: str | os.PathLike[str]) -> Tensor:
    """A file's bytes, as a uint8 tensor."""
    return Tensor.wrap(np.frombuffer(bytearray(Path(path).read_bytes()), np.uint8))


def decode_image(
    input: Any,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The uint8 image (C, H, W) in a file, given its path or its bytes from `read_file`."""
    if isinstance(mode, str) and mode.upper() not in ImageReadMode.__members__:
        raise ValueError(f"mode is one of {', '.join(ImageReadMode.__members__)}, not {mode!r}")
    mode = ImageReadMode[mode.upper()] if isinstance(mode, str) else mode
    with Image.open(
        BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input
    ) as file:
        if file.mode.startswith("I") or getattr(file, "n_frames", 1) > 1 and file.format == "GIF":
            raise NotImplementedError(f"{input!r:.80} is animated, or has 16 bits: use Pillow")
        as_stored = "RGB" if file.format == "GIF" else "L" if file.mode == "1" else file.mode
        image = ImageOps.exif_transpose(file) if apply_exif_orientation else file
        return pil_to_tensor(image.convert([as_stored, "L", "LA", "RGB", "RGBA"][mode.value]))


def read_image(
    path: Any,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The uint8 image (C, H, W) in a file."""
    return decode_image(path, mode, apply_exif_orientation)
