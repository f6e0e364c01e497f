"""torchvision's newer spellings. They change one image, and never boxes or masks along with it."""

from dataclasses import dataclass
from typing import Any

from tinytorch._support.nn.module import Module
from tinytorch.core.tensor import Tensor
from tinytorch.vision.transforms.geometry import InterpolationMode
from tinytorch.vision.transforms.transforms import (
    CenterCrop, ColorJitter, Compose, ConvertImageDtype, Grayscale, Lambda, Normalize, Pad,
    PILToTensor, RandomAffine, RandomApply, RandomCrop, RandomErasing, RandomGrayscale,
    RandomHorizontalFlip, RandomResizedCrop, RandomRotation, RandomVerticalFlip, Resize,
    ToPILImage, ToTensor,
)  # fmt: skip
from tinytorch.vision.transforms.v2 import functional


@dataclass(eq=False)
class ToImage(Module):
    """A Pillow image, an array (H, W, C) or a tensor, as a tensor (C, H, W) of the same values."""

    def forward(self, img: Any) -> Tensor:
        return functional.to_image(img)


@dataclass(eq=False)
class ToDtype(Module):
    """Converts a tensor. With `scale`, bytes from 0 to 255 become floats from 0 to 1, and back."""

    dtype: Any
    scale: bool = False

    def forward(self, img: Tensor) -> Tensor:
        return functional.to_dtype(img, self.dtype, self.scale)


@dataclass(eq=False)
class ToPureTensor(Module):
    """Changes nothing, since here an image is a plain tensor already."""

    def forward(self, img: Tensor) -> Tensor:
        return img
