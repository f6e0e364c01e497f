"""Changes to where an image's pixels are."""

import math
from enum import Enum
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import tinytorch as torch
from tinytorch.core.tensor import Array, Tensor
from tinytorch.nn import functional as F
from tinytorch.vision.transforms.conversion import get_dimensions, is_pillow


class InterpolationMode(Enum):
    """How to find a value between pixels. Pillow's own constants are taken too."""

    NEAREST, NEAREST_EXACT, BILINEAR, BICUBIC = "nearest", "nearest-exact", "bilinear", "bicubic"
    BOX, HAMMING, LANCZOS = "box", "hamming", "lanczos"


NEAREST, BILINEAR = InterpolationMode.NEAREST, InterpolationMode.BILINEAR


def _mode(interpolation: Any) -> InterpolationMode:
    if isinstance(interpolation, int):
        return InterpolationMode[Image.Resampling(interpolation).name]
    return InterpolationMode(interpolation)


def _resampling(interpolation: Any) -> Image.Resampling:
    return Image.Resampling[_mode(interpolation).name.removesuffix("_EXACT")]


def as_pair(size: Any) -> list[Any]:
    """One number, which stands for both; or two."""
    if np.size(size) not in (1, 2):
        raise ValueError(f"need one number or two, not {size}")
    return np.broadcast_to(size, 2).tolist()


def _colour(img: Any, fill: Any) -> Any:
    if is_pillow(img):
        bands = np.broadcast_to(fill or 0, len(img.getbands())).tolist()
        return (
            tuple(map(int, bands))
            if len(bands) > 1
            else bands[0]
            if img.mode == "F"
            else int(bands[0])
        )
    return torch.tensor(fill or 0).to(img.dtype).reshape((-1, 1, 1) if np.ndim(fill) else ())


def _rounded_like(img: Tensor, values: Tensor) -> Tensor:
    values = values.clamp(0, 255) if img.dtype == np.uint8 else values
    return (values if img.is_floating_point() else values.round()).to(img.dtype)


def hflip(img: Any) -> Any:
    """Mirror from left to right."""
    return ImageOps.mirror(img) if is_pillow(img) else img.flip(-1)


def vflip(img: Any) -> Any:
    """Turn upside down, as in a lake."""
    return ImageOps.flip(img) if is_pillow(img) else img.flip(-2)


def pad(img: Any, padding: Any, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Add a border: of one width; or (sides, top and bottom); or (left, top, right, bottom).

    `padding_mode` is "constant", "edge", "reflect" or "symmetric".
    """
    left, top, right, bottom = padding if np.size(padding) == 4 else as_pair(padding) * 2
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(
            f"padding_mode is constant, edge, reflect or symmetric, not {padding_mode!r}"
        )
    if min(left, top, right, bottom) < 0:
        raise ValueError(f"padding must not be negative, but it is {padding}: use crop")
    _, height, width = get_dimensions(img)
    if padding_mode == "constant" and is_pillow(img):
        return ImageOps.expand(img, (left, top, right, bottom), _colour(img, fill))
    if padding_mode == "constant":
        shape = *img.shape[:-2], top + height + bottom, left + width + right
        canvas = _colour(img, fill).expand(shape).clone()
        canvas[..., top : top + height, left : left + width] = img
        return canvas
    mode: Any = padding_mode
    rows = np.pad(np.arange(height), (top, bottom), mode)[:, None]
    columns = np.pad(np.arange(width), (left, right), mode)
    if not is_pillow(img):
        return img[..., rows, columns].contiguous()
    padded = Image.fromarray(np.asarray(img)[rows, columns])
    if img.mode == "P":
        padded.putpalette(img.getpalette())
    return padded


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """Cut out a rectangle. Any part of it that is outside the image is black."""
    if is_pillow(img):
        return img.crop((left, top, left + width, top + height))
    beyond = -left, -top, left + width - img.shape[-1], top + height - img.shape[-2]
    if max(beyond) > 0:
        img, top, left = pad(img, [max(n, 0) for n in beyond]), max(top, 0), max(left, 0)
    return img[..., top : top + height, left : left + width]


def center_crop(img: Any, output_size: Any) -> Any:
    """Cut out the middle: a square, or (height, width)."""
    height, width = map(int, as_pair(output_size))
    spare = [whole - part for whole, part in zip(get_dimensions(img)[1:], (height, width))]
    top, left = (round(n / 2) if n > 0 else -(-n // 2) for n in spare)
    return crop(img, top, left, height, width)


def resize(
    img: Any,
    size: Any,
    interpolation: Any = BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Scale to (height, width); or, given one number, so that the shorter side is that long."""
    sides, new = get_dimensions(img)[1:], as_pair(size)
    if np.size(size) == 1:
        short, long = new[0], int(new[0] * max(sides) / min(sides))
        if max_size is not None and long > max_size:
            short, long = int(max_size * short / long), max_size
        new = [long, short] if sides[0] >= sides[1] else [short, long]
    if new == sides:
        return img
    if is_pillow(img):
        return img.resize(new[::-1], _resampling(interpolation))
    mode, values = _mode(interpolation).value, img if img.is_floating_point() else img.float()
    if mode.startswith("nearest"):
        inside = 0.5 * (mode == "nearest-exact")
        rows, columns = (
            ((np.arange(n) + inside) * old // n).astype(int) for old, n in zip(sides, new)
        )
        return img[..., rows[:, None], columns].contiguous()
    if antialias and mode in ("bilinear", "bicubic"):
        down, across = (
            Tensor(_weights(*each, mode), dtype=values.dtype) for each in zip(sides, new)
        )
        return _rounded_like(img, down @ values @ across.T)
    values = F.interpolate(values.reshape(-1, 1, *sides), new, mode=mode)
    return _rounded_like(img, values.reshape(*img.shape[:-2], *new))


def _weights(old: int, new: int, mode: str) -> Array:
    """(new, old). When an image shrinks, the filter widens, so that every old pixel counts."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new
    d = np.abs(np.arange(old) + 0.5 - centres) / max(old / new, 1)
    if mode == "bilinear":
        weights = np.maximum(1 - d, 0)
    else:  # the Catmull-Rom spline
        weights = np.where(d < 1, 1 + d * d * (1.5 * d - 2.5), (d < 2) * (1 - d) * (2 - d) ** 2 / 2)
    return weights / weights.sum(1, keepdims=True)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any = BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, and then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def rotate(
    img: Any,
    angle: float,
    interpolation: Any = NEAREST,
    expand: bool = False,
    center: Any = None,
    fill: Any = None,
) -> Any:
    """Turn anticlockwise, by degrees. With `expand`, a Pillow image grows to hold its corners."""
    if is_pillow(img):
        return img.rotate(
            angle, _resampling(interpolation), expand, center, None, _colour(img, fill)
        )
    if expand:
        raise NotImplementedError("expand=True needs a Pillow image: rotate before ToTensor()")
    return affine(img, -angle, (0, 0), 1, 0, interpolation, fill, center)


def affine(
    img: Any,
    angle: float,
    translate: Any,
    scale: float,
    shear: Any,
    interpolation: Any = NEAREST,
    fill: Any = None,
    center: Any = None,
) -> Any:
    """Shear, scale and turn clockwise about `center`, in degrees; then shift by (x, y)."""
    _, height, width = get_dimensions(img)
    centre = np.array((width / 2, height / 2) if center is None else center)
    sx, sy = np.radians(as_pair(shear) if np.ndim(shear) else (shear, 0))
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    sheared = np.array([[1, 0], [-math.tan(sy), 1]]) @ [[1, -math.tan(sx)], [0, 1]]
    # Each new pixel looks back to where it came from.
    back = np.linalg.inv(scale * np.array([[cos, -sin], [sin, cos]]) @ sheared)
    matrix = np.column_stack([back, centre - back @ (centre + translate)])
    if is_pillow(img):
        how = Image.Transform.AFFINE, matrix.ravel().tolist(), _resampling(interpolation)
        return img.transform(img.size, *how, fillcolor=_colour(img, fill))
    rows, columns = np.mgrid[:height, :width] + 0.5
    x, y = np.tensordot(matrix, [columns, rows, np.ones_like(rows)], 1) - 0.5
    if _mode(interpolation) is NEAREST:
        taps = [(y.round(), x.round(), np.ones_like(x))]
    elif _mode(interpolation) is BILINEAR:
        corners = ((np.floor(y) + i, np.floor(x) + j) for i in (0, 1) for j in (0, 1))
        taps = [(i, j, (1 - abs(y - i)) * (1 - abs(x - j))) for i, j in corners]
    else:
        raise NotImplementedError(
            f"a tensor is turned with NEAREST or BILINEAR, not {interpolation}"
        )
    values = img if img.is_floating_point() else img.float()
    total = covered = torch.zeros((), dtype=values.dtype)
    for i, j, weight in taps:
        row, column = i.clip(0, height - 1).astype(np.int64), j.clip(0, width - 1).astype(np.int64)
        weight = Tensor(weight * (row == i) * (column == j), dtype=values.dtype)
        total, covered = total + values[..., row, column] * weight, covered + weight
    if fill is not None:
        total = total * covered + (1 - covered) * _colour(values, fill)
    return _rounded_like(img, total).contiguous()
