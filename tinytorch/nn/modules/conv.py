"""Convolution of signals and of volumes. Each is rearranged into one of images, lesson 09's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.lessons import names_from
from tinytorch._support.nn.convolution import Convolution, TransposedConvolution
from tinytorch._support.nn.padding import pad
from tinytorch._support.nn.windows import Size, as_row, edges_of, per_axis, takes
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)  # Conv2d and ConvTranspose2d

_ConvNd, _ConvTransposeNd = Convolution, TransposedConvolution  # as programs know them


def _require_fit(x: Tensor, weight: Tensor, groups: int, transposed: bool = False) -> None:
    if weight.ndim != x.ndim:
        raise ValueError(f"the weight needs {x.ndim} dimensions, not shape {weight.shape}")
    if x.shape[1] != (channels := len(weight) if transposed else weight.shape[1] * groups):
        raise ValueError(
            f"an input of shape {x.shape} has {x.shape[1]} channels, but a weight of shape "
            f"{weight.shape} with groups={groups} takes {channels}. The channels come second, "
            "after the batch: movedim(-1, 1) moves them there from the end"
        )


@takes(1)
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (O, C / groups, k) along signals: (N, C, L) -> (N, O, OL).

    >>> F.conv1d(Tensor([[[1, 2, 4]]]), Tensor([[[-1, 1]]]))
    Tensor([[[1., 2.]]])
    """
    _require_fit(input, weight, groups)
    how = as_row(stride=stride, padding=padding, dilation=dilation)
    return F.conv2d(input.unsqueeze(2), weight.unsqueeze(2), bias, groups=groups, **how).squeeze(2)


@takes(1)
def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Each element stamps a filter (C, O / groups, k): (N, C, L) -> (N, O, OL)."""
    _require_fit(input, weight, groups, transposed=True)
    how = as_row(stride=stride, padding=padding, output_padding=output_padding, dilation=dilation)
    images, filters = input.unsqueeze(2), weight.unsqueeze(2)
    return F.conv_transpose2d(images, filters, bias, groups=groups, **how).squeeze(2)


def _over_slices(convolve: Any, x: Tensor, depths: np.ndarray, *arguments: Any) -> Tensor:
    """Output slice i reads the slices `depths[i]`, as further channels. Outside, they are zeros."""
    depth = x.shape[2]
    if not len(depths):
        raise ValueError(f"this kernel and padding leave no output for a depth of {depth}")
    if (outside := (depths < 0) | (depths >= depth)).any():
        x, depths = pad(x, (0, 0, 0, 0, 0, 1)), np.where(outside, depth, depths)
    images = x[:, :, depths].transpose(1, 2).flatten(2, 3).flatten(0, 1)  # (N·OD, C·kd, H, W)
    return convolve(images, *arguments).unflatten(0, (-1, len(depths))).transpose(1, 2).contiguous()


@takes(3)
def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (O, C / groups, kd, kh, kw) through volumes: (N, C, D, H, W) -> (N, O, ...)."""
    _require_fit(input, weight, groups)
    (before, after), *edges = edges_of(weight.shape[2:], stride, padding, dilation)
    (s, *strides), (d, *dilations) = per_axis(stride, 3, "stride", 1), per_axis(dilation, 3, "dilation", 1)
    taps = np.arange(weight.shape[2]) * d
    depths = np.arange(-before, input.shape[2] + after - taps[-1], s)[:, None] + taps
    how = strides, padding if isinstance(padding, str) else [n for n, _ in edges], dilations, groups
    return _over_slices(F.conv2d, input, depths, weight.flatten(1, 2), bias, *how)


@takes(3)
def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """Each element stamps a filter (C, O / groups, kd, kh, kw): (N, C, D, H, W) -> (N, O, ...)."""
    _require_fit(input, weight, groups, transposed=True)
    (s, *strides), (d, *dilations) = per_axis(stride, 3, "stride", 1), per_axis(dilation, 3, "dilation", 1)
    p, *paddings = per_axis(padding, 3, "padding", 0)
    extra, *extras = per_axis(output_padding, 3, "output_padding", 0)
    if extra >= max(s, d):
        raise ValueError(f"output_padding {extra} must be less than stride {s} or dilation {d}")
    taps = np.arange(weight.shape[2]) * d
    # Where a stamp must begin for each of its slices to land on each of the output's
    begins = np.arange(p, (input.shape[2] - 1) * s + taps[-1] + 1 + extra - p)[:, None] - taps
    depths, filters = np.where(begins % s, -1, begins // s), weight.transpose(1, 2).flatten(0, 1)
    how = strides, paddings, extras, groups, dilations
    return _over_slices(F.conv_transpose2d, input, depths, filters, bias, *how)


class Conv1d(Convolution):
    """Learned filters for signals, such as sound: (N, in_channels, L) -> (N, out_channels, OL).

    >>> print(nn.Conv1d(2, 8, kernel_size=3)(torch.ones(1, 2, 10)).shape)
    (1, 8, 8)
    """

    dims, _convolve = 1, staticmethod(conv1d)


class Conv3d(Convolution):
    """Learned filters for volumes or video: (N, in_channels, D, H, W) -> (N, out_channels, ...)."""

    dims, _convolve = 3, staticmethod(conv3d)


class ConvTranspose1d(TransposedConvolution):
    """A learned way to lengthen signals: (N, in_channels, L) -> (N, out_channels, OL)."""

    dims, _convolve = 1, staticmethod(conv_transpose1d)


class ConvTranspose3d(TransposedConvolution):
    """A learned way to enlarge volumes: (N, in_channels, D, H, W) -> (N, out_channels, ...)."""

    dims, _convolve = 3, staticmethod(conv_transpose3d)
