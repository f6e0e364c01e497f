"""Transforms as objects. A random one draws from the library's generator, once for each call."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import tinytorch as torch
from tinytorch._support.nn.module import Module
from tinytorch.core.tensor import Tensor
from tinytorch.vision.transforms import functional as F
from tinytorch.vision.transforms.geometry import BILINEAR, NEAREST, as_pair

Function = Callable[[Any], Any]


def _between(low: float, high: float) -> float:
    return low + (high - low) * torch.rand((), dtype=np.float64).item()


def _up_to(last: int) -> int:
    return int(torch.randint(last + 1, ()))


def _range(value: Any, centre: float = 0) -> tuple[float, float]:
    """A pair as it is; or one number, as the distance on both sides of `centre`."""
    low, high = as_pair(value) if np.ndim(value) else (centre - value, centre + value)
    if low > high:
        raise ValueError(f"need a number from 0, or a pair (low, high), not {value}")
    return low, high


@dataclass(eq=False)
class Compose(Module):
    """Transforms applied one after another."""

    transforms: Sequence[Function]

    def forward(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img


@dataclass(eq=False)
class Lambda(Module):
    """A function of your own."""

    lambd: Function

    def forward(self, img: Any) -> Any:
        return self.lambd(img)


@dataclass(eq=False)
class ToTensor(Module):
    """A Pillow image or an array (H, W, C) of bytes, as a tensor (C, H, W) from 0 to 1."""

    def forward(self, pic: Any) -> Tensor:
        return F.to_tensor(pic)


@dataclass(eq=False)
class PILToTensor(Module):
    """A Pillow image as a tensor (C, H, W) of bytes."""

    def forward(self, pic: Any) -> Tensor:
        return F.pil_to_tensor(pic)


@dataclass(eq=False)
class ToPILImage(Module):
    """A tensor (C, H, W) or an array (H, W, C), as a Pillow image."""

    mode: str | None = None

    def forward(self, pic: Any) -> Any:
        return F.to_pil_image(pic, self.mode)


@dataclass(eq=False)
class ConvertImageDtype(Module):
    """Converts between bytes from 0 to 255 and floats from 0 to 1."""

    dtype: Any

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


@dataclass(eq=False)
class Normalize(Module):
    """`(image - mean) / std`, for each channel of a tensor."""

    mean: Any
    std: Any
    inplace: bool = False

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


@dataclass(eq=False)
class Resize(Module):
    """Scales to (height, width); or, given one number, so that the shorter side is that long."""

    size: Any
    interpolation: Any = BILINEAR
    max_size: int | None = None
    antialias: bool | None = True

    def forward(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


@dataclass(eq=False)
class CenterCrop(Module):
    """Cuts out the middle: a square, or (height, width)."""

    size: Any

    def forward(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


@dataclass(eq=False)
class Pad(Module):
    """Adds a border, as `functional.pad` does."""

    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"

    def forward(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


@dataclass(eq=False)
class Grayscale(Module):
    """Takes the colour out, leaving one channel or three equal ones."""

    num_output_channels: int = 1

    def forward(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)


@dataclass(eq=False)
class RandomApply(Module):
    """Applies all of the transforms with probability `p`, or else none."""

    transforms: Sequence[Function]
    p: float = 0.5

    def forward(self, img: Any) -> Any:
        return Compose(list(self.transforms))(img) if _between(0, 1) < self.p else img


@dataclass(eq=False)
class RandomHorizontalFlip(Module):
    """Mirrors from left to right, with probability `p`."""

    p: float = 0.5

    def forward(self, img: Any) -> Any:
        return F.hflip(img) if _between(0, 1) < self.p else img


@dataclass(eq=False)
class RandomVerticalFlip(Module):
    """Mirrors from top to bottom, with probability `p`."""

    p: float = 0.5

    def forward(self, img: Any) -> Any:
        return F.vflip(img) if _between(0, 1) < self.p else img


@dataclass(eq=False)
class RandomGrayscale(Module):
    """Takes the colour out with probability `p`, and keeps the number of channels."""

    p: float = 0.1

    def forward(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, F.get_dimensions(img)[0]) if _between(0, 1) < self.p else img


@dataclass(eq=False)
class RandomCrop(Module):
    """Pads, and then cuts out `size` at a random place."""

    size: Any
    padding: Any = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"

    @staticmethod
    def get_params(img: Any, output_size: Any) -> tuple[int, int, int, int]:
        """A random (top, left, height, width), for cutting an image and its mask alike."""
        (_, *sides), (height, width) = F.get_dimensions(img), map(int, as_pair(output_size))
        if height > sides[0] or width > sides[1]:
            raise ValueError(f"cannot crop {(height, width)} from an image of {tuple(sides)}")
        return _up_to(sides[0] - height), _up_to(sides[1] - width), height, width

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            lacking = np.subtract(as_pair(self.size)[::-1], F.get_image_size(img)).clip(0)
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


def _random_sides(area: int, scale: Any, ratio: Any) -> tuple[int, int]:
    """Two sides that enclose a fraction `scale` of the area. The second is `ratio` of the first."""
    area_part, shape = area * _between(*scale), math.exp(_between(*np.log(ratio)))
    return round(math.sqrt(area_part / shape)), round(math.sqrt(area_part * shape))


@dataclass(eq=False)
class RandomResizedCrop(Module):
    """Cuts out a fraction `scale` of the area, with width / height in `ratio`, and resizes it."""

    size: Any
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = BILINEAR
    antialias: bool | None = True

    @staticmethod
    def get_params(img: Any, scale: Any, ratio: Any) -> tuple[int, int, int, int]:
        """A random (top, left, height, width); or the middle, if ten tries do not fit."""
        _, height, width = F.get_dimensions(img)
        for _ in range(10):
            h, w = _random_sides(height * width, scale, ratio)
            if 0 < h <= height and 0 < w <= width:
                return RandomCrop.get_params(img, (h, w))
        h, w = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
        return (height - h) // 2, (width - w) // 2, h, w

    def forward(self, img: Any) -> Any:
        box = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *box, as_pair(self.size), self.interpolation, self.antialias)


@dataclass(eq=False)
class RandomErasing(Module):
    """With probability `p`, fills a random rectangle with `value`; or, for "random", with noise."""

    p: float = 0.5
    scale: tuple[float, float] = (0.02, 0.33)
    ratio: tuple[float, float] = (0.3, 3.3)
    value: Any = 0
    inplace: bool = False

    def forward(self, img: Tensor) -> Tensor:
        if not isinstance(img, Tensor):
            raise TypeError(f"RandomErasing takes a tensor, not {type(img).__name__}: put it last")
        channels, height, width = F.get_dimensions(img)
        for _ in range(10 if _between(0, 1) < self.p else 0):
            w, h = _random_sides(height * width, self.scale, self.ratio)
            if h < height and w < width:
                top, left, _, _ = RandomCrop.get_params(img, (h, w))
                is_noise, img = self.value == "random", img if self.inplace else img.clone()
                fill = (
                    torch.randn(channels, h, w) if is_noise else np.reshape(self.value, (-1, 1, 1))
                )
                img[..., top : top + h, left : left + w] = fill
                break
        return img


@dataclass(eq=False)
class RandomRotation(Module):
    """Turns by up to `degrees` either way, or by an angle in (low, high)."""

    degrees: Any
    interpolation: Any = NEAREST
    expand: bool = False
    center: Any = None
    fill: Any = 0

    def forward(self, img: Any) -> Any:
        angle = _between(*_range(self.degrees))
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


@dataclass(eq=False)
class RandomAffine(Module):
    """Turns, shifts, scales and shears at random. `translate` is in parts of (width, height)."""

    degrees: Any
    translate: tuple[float, float] | None = None
    scale: tuple[float, float] | None = None
    shear: Any = None
    interpolation: Any = NEAREST
    fill: Any = 0
    center: Any = None

    def forward(self, img: Any) -> Any:
        reach = np.multiply(self.translate or 0, F.get_image_size(img))
        shift = [round(_between(-most, most)) for most in reach]
        shears = (
            (self.shear[:2], self.shear[2:]) if np.size(self.shear) == 4 else (self.shear or 0, 0)
        )
        angle, *shear = (_between(*_range(each)) for each in (self.degrees, *shears))
        scale = _between(*(self.scale or (1, 1)))
        return F.affine(img, angle, shift, scale, shear, self.interpolation, self.fill, self.center)


@dataclass(eq=False)
class ColorJitter(Module):
    """Changes these four in a random order, each by up to that much, or within (low, high)."""

    brightness: Any = 0
    contrast: Any = 0
    saturation: Any = 0
    hue: Any = 0

    def forward(self, img: Any) -> Any:
        for number in torch.randperm(4).tolist():
            name = ("brightness", "contrast", "saturation", "hue")[number]
            if amount := getattr(self, name):
                low, high = _range(amount, 0 if name == "hue" else 1)
                factor = _between(low if name == "hue" else max(low, 0), high)
                img = getattr(F, f"adjust_{name}")(img, factor)
        return img
