"""Pooling of signals and volumes, by way of lesson 09's for images; and adaptive max pooling."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.lessons import names_from
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.pooling import AvgPool, MaxPool, adaptive_size, highest
from tinytorch._support.nn.windows import Size, as_row, per_axis, takes
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)  # MaxPool2d and the lesson's other layers


def _two_passes(kernel_size: Size, stride: Size | None, **rest: Size) -> tuple[Any, Any]:
    """A volume is pooled slice by slice, and then down its depth. These are each pass's settings."""
    given = {"kernel_size": kernel_size, "stride": stride or kernel_size, **rest}
    sizes = {name: per_axis(value, 3, name, 0) for name, value in given.items()}
    down = as_row(**{name: each[0] for name, each in sizes.items()})
    return {name: each[1:] for name, each in sizes.items()}, {n: x[::-1] for n, x in down.items()}


def _as_columns(slices: Tensor, volumes: Tensor) -> Tensor:
    """(N, C·D, OH, OW) -> (N, C, D, OH·OW)."""
    return slices.unflatten(1, volumes.shape[1:3]).flatten(3)


@takes(1)
def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` for signals, (N, C, L).

    >>> F.max_pool1d(Tensor([[1, 3, 2, 0, 5]]), 2, ceil_mode=True)
    Tensor([[3., 2., 5.]])
    """
    how = as_row(kernel_size=kernel_size, stride=stride or kernel_size, padding=padding, dilation=dilation)
    out = F.max_pool2d(input.unsqueeze(2), **how, ceil_mode=ceil_mode, return_indices=return_indices)
    return tuple(each.squeeze(2) for each in out) if return_indices else out.squeeze(2)


@takes(3)
def max_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` for volumes, (N, C, D, H, W)."""
    across, down = _two_passes(kernel_size, stride, padding=padding, dilation=dilation)

    def pooled(x: Tensor, how: Any) -> Any:
        out = F.max_pool2d(x, **how, ceil_mode=ceil_mode, return_indices=return_indices)
        return out if return_indices else (out, None)

    slices, in_slice = pooled(input.flatten(1, 2), across)
    columns, in_columns = pooled(_as_columns(slices, input), down)
    out = columns.unflatten(3, slices.shape[2:])
    if not return_indices:
        return out
    pixel = _as_columns(in_slice, input).gather(2, depth := in_columns // columns.shape[3])
    return out, (depth * input.shape[3] * input.shape[4] + pixel).reshape(out.shape)


@takes(1)
def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool2d` for signals, (N, C, L)."""
    kernel, step, margin = as_row(
        kernel_size=kernel_size, stride=stride or kernel_size, padding=padding
    ).values()
    options = ceil_mode, count_include_pad, divisor_override
    return F.avg_pool2d(input.unsqueeze(2), kernel, step, margin, *options).squeeze(2)


@takes(3)
def avg_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`avg_pool2d` for volumes, (N, C, D, H, W)."""
    across, down = _two_passes(kernel_size, stride, padding=padding)
    options: Any = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    first = None if divisor_override is None else 1  # which leaves sums, to be divided once
    slices = F.avg_pool2d(input.flatten(1, 2), **across, **options, divisor_override=first)
    options["divisor_override"] = divisor_override
    return F.avg_pool2d(_as_columns(slices, input), **down, **options).unflatten(3, slices.shape[2:])


@takes(1)
def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """`adaptive_avg_pool2d` for signals: (N, C, L) -> (N, C, output_size)."""
    size = (1, *adaptive_size(input, output_size))
    return F.adaptive_avg_pool2d(input.unsqueeze(2), size).squeeze(2)


@takes(3)
def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """`adaptive_avg_pool2d` for volumes: (N, C, D, H, W) -> (N, C, *output_size)."""
    depth, *size = adaptive_size(input, output_size)
    slices = F.adaptive_avg_pool2d(input.flatten(1, 2), size)
    return F.adaptive_avg_pool2d(_as_columns(slices, input), (depth, None)).unflatten(3, size)


def _adaptive_max(x: Tensor, output_size: Any, return_indices: bool) -> Any:
    tables = []
    for length, count in zip(x.shape[2:], adaptive_size(x, output_size)):
        edges = np.arange(count + 1)[:, None] * length
        starts, stops = edges[:-1] // count, -(-edges[1:] // count)
        # A window that is narrower than the widest reads its last element again.
        tables.append(np.minimum(starts + np.arange((stops - starts).max()), stops - 1))
    values, indices = highest(x, tables)
    return (values.contiguous(), indices) if return_indices else values.contiguous()


@takes(1)
def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling whose windows are chosen to fit: (N, C, L) -> (N, C, output_size)."""
    return _adaptive_max(input, output_size, return_indices)


@takes(2)
def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling whose windows are chosen to fit: (N, C, H, W) -> (N, C, *output_size).

    >>> F.adaptive_max_pool2d(Tensor([[[1, 5, 3], [4, 2, 6]]]), (1, 2))
    Tensor([[[5., 6.]]])
    """
    return _adaptive_max(input, output_size, return_indices)


@takes(3)
def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling whose windows are chosen to fit: (N, C, D, H, W) -> (N, C, *output_size)."""
    return _adaptive_max(input, output_size, return_indices)


class MaxPool1d(MaxPool):
    """`max_pool1d` as a layer."""

    def forward(self, input: Tensor) -> Any:
        return max_pool1d(input, *self._settings())


class MaxPool3d(MaxPool):
    """`max_pool3d` as a layer."""

    def forward(self, input: Tensor) -> Any:
        return max_pool3d(input, *self._settings())


class AvgPool1d(AvgPool):
    """`avg_pool1d` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return avg_pool1d(input, *self._settings())


class AvgPool3d(AvgPool):
    """`avg_pool3d` as a layer."""

    def forward(self, input: Tensor) -> Tensor:
        return avg_pool3d(input, *self._settings())


class _AdaptiveAvgPool(Module):
    _pool: Callable[..., Tensor]

    def __init__(self, output_size: Any) -> None:
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.output_size)


class _AdaptiveMaxPool(Module):
    _pool: Callable[..., Any]

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.output_size, self.return_indices)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """`adaptive_avg_pool1d` as a layer."""

    _pool = staticmethod(adaptive_avg_pool1d)


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """`adaptive_avg_pool3d` as a layer."""

    _pool = staticmethod(adaptive_avg_pool3d)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """`adaptive_max_pool1d` as a layer."""

    _pool = staticmethod(adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`adaptive_max_pool2d` as a layer."""

    _pool = staticmethod(adaptive_max_pool2d)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """`adaptive_max_pool3d` as a layer."""

    _pool = staticmethod(adaptive_max_pool3d)
