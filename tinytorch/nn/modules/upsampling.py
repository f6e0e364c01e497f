"""Resizing signals, images and volumes, one dimension at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.precision import in_float32
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.windows import Size, per_axis
from tinytorch._support.tensor.creation import tensor
from tinytorch._support.tensor.functions import cat
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

# The modes that blend neighbours, with the rank of the input that each takes
BLENDING = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}
MODES = ("nearest", "nearest-exact", "area", *BLENDING)


@in_float32("input")
def interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after (N, C), to a `size` or by a `scale_factor`.

    "nearest" copies elements, and "area" takes means. "linear", "bilinear" and "trilinear" blend
    two neighbours along each of 1, 2 or 3 dimensions, and "bicubic" four. With `align_corners`,
    the first and last elements keep their values. `antialias` blends more of them when shrinking.

    >>> F.interpolate(Tensor([[[0, 4]]]), scale_factor=2, mode="linear")
    Tensor([[[0., 1., 3., 4.]]])
    """
    if mode not in MODES:
        raise ValueError(f"mode is one of {MODES}, not {mode!r}")
    if input.ndim not in ([BLENDING[mode]] if mode in BLENDING else [3, 4, 5]):
        wanted = BLENDING[mode] - 2 if mode in BLENDING else "1 to 3"
        raise ValueError(f"{mode!r} takes (N, C) and {wanted} more dimensions, not {input.shape}")
    if mode not in BLENDING and (align_corners is not None or antialias):
        raise ValueError(f"align_corners and antialias are for {tuple(BLENDING)}, not {mode!r}")
    if mode in BLENDING and not input.is_floating_point():
        raise TypeError(f"{mode!r} blends floats, not {input.dtype}: convert with .float()")
    lengths, x = input.shape[2:], input
    if (size is None) == (scale_factor is None):
        raise ValueError(f"give either size or scale_factor, not {size} and {scale_factor}")
    factors: Any = (
        scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(lengths)
    )
    if size is None:
        if len(factors) != len(lengths):
            raise ValueError(f"shape {x.shape} needs {len(lengths)} scale factors, not {factors}")
        size = tuple(int(length * factor) for length, factor in zip(lengths, factors))
    sizes = per_axis(size, len(lengths), "size", 1)
    if mode == "area":
        return getattr(F, f"adaptive_avg_pool{len(sizes)}d")(x, sizes)
    is_small_image = x.ndim == 4 and sum(sizes) <= 128
    for dim, length, count, factor in list(zip(range(2, x.ndim), lengths, sizes, factors))[::-1]:
        # How far apart the new elements are, measured in old ones
        step = length / count if factor is None or recompute_scale_factor else 1 / factor
        if is_small_image and mode == "nearest" and count in (length, 2 * length):
            step = length / count  # PyTorch passes over the factor here, but not in a large image
        if mode not in BLENDING:
            x = _nearest(x, dim, count, step, mode == "nearest-exact")
        elif count != length or (step != 1 and mode == "bicubic" and not antialias):
            step = (length - 1) / max(count - 1, 1) * (count > 1) if align_corners else step
            x = _blended(x, dim, *_taps(length, count, step, mode, align_corners, antialias))
    return x.clone() if x is input else x.contiguous()


def _nearest(x: Tensor, dim: int, count: int, step: float, exact: bool) -> Tensor:
    length, copies = x.shape[dim], count // x.shape[dim]
    # In float32, so that a place on the border between two elements falls as PyTorch's does
    places = (np.arange(count, dtype=np.float32) + exact / 2) * np.float32(step)
    places = places.astype(np.int64).clip(max=length - 1)
    if not np.array_equal(places, np.arange(length).repeat(copies)):
        return x._along(dim, places)
    spread = x.unsqueeze(dim + 1)  # whose gradient is a plain sum, and far quicker
    return cat([spread] * copies, dim + 1).flatten(dim, dim + 1)


def _taps(
    length: int, count: int, step: float, mode: str, align_corners: bool | None, antialias: bool
) -> tuple[Array, Array]:
    """For each new element, a column of the old ones that it blends, and one of their weights."""
    centres = np.arange(count) * step + (0 if align_corners and not antialias else (step - 1) / 2)
    width = max(step, 1) if antialias else 1
    reach = int(np.ceil(width * (2 if mode == "bicubic" else 1)))
    places = np.floor(centres).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    away = abs(places - centres) / width
    weights = (1 - away).clip(0)
    if mode == "bicubic":  # Keys' cubic convolution, whose slope at a distance of 1 is `a`
        a = -0.5 if antialias else -0.75
        near, far = (a + 2) * away**3 - (a + 3) * away**2 + 1, a * (away - 1) * (away - 2) ** 2
        weights = np.select([away < 1, away < 2], [near, far])
    if antialias:  # which leaves out what lies beyond the edge, where the others repeat the edge
        weights *= (places >= 0) & (places < length)
        weights /= weights.sum(axis=0)
    return places.clip(0, length - 1), weights


def _blended(x: Tensor, dim: int, places: Array, weights: Array) -> Tensor:
    lined_up = weights.reshape(*weights.shape, *[1] * (x.ndim - dim - 1))
    first, *rest = (x._along(dim, at) * tensor(w, dtype=x.dtype) for at, w in zip(places, lined_up))
    return sum(rest, first)


class Upsample(Module):
    """`interpolate` as a layer.

    >>> print(nn.Upsample(scale_factor=2)(torch.ones(1, 3, 4, 5)).shape)
    (1, 3, 8, 10)
    """

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        how = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *how)


class UpsamplingNearest2d(Upsample):
    """An older name for `Upsample` with `mode="nearest"`."""

    def __init__(self, size: Size | None = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """An older name for `Upsample` with `mode="bilinear"` and `align_corners=True`."""

    def __init__(self, size: Size | None = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
