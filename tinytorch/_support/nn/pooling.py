"""Pooling's options, each reduced to the plain windows that the lesson's kernels take."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.padding import pad
from tinytorch._support.nn.windows import Size, Window, per_axis
from tinytorch._support.tensor.creation import tensor

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def extended(x: Tensor, window: Window, ceil_mode: bool, fill: float) -> Tensor:
    """With `ceil_mode`, a last window may hang over the edge. This makes room for it."""
    extra = []
    for n, span, s, p in zip(x._shape[2:], window.span, window.stride, window.padding):
        over = -(n + 2 * p - span) % s if ceil_mode else 0
        last_start = n + p - span + over
        extra.append(over if -p <= last_start < n else 0)
    x = pad(x, (0, extra[1], 0, extra[0]), value=fill) if any(extra) else x
    window.output_size(x.shape)
    return x


def places(window: Window, output_size: Sequence[int]) -> list[Array]:
    """For each axis, a table (outputs, kernel) of what each window reads. 0 is the first pixel."""
    axes = zip(output_size, *window)
    return [np.arange(n)[:, None] * s - p + np.arange(k) * d for n, k, s, p, d in axes]


def highest(x: Tensor, tables: Sequence[Array]) -> tuple[Tensor, Tensor]:
    """Each window's maximum, and its position in its flattened channel. `tables` are `places`."""
    flat = np.zeros((1, 1), np.int64)  # becomes (all windows, all of a window's elements)
    for table, length in zip(tables, x.shape[2:]):
        # A place in the padding becomes a repeat of the window's nearest real element.
        first = np.where(table < 0, length, table).min(axis=1, keepdims=True)
        last = np.where(table < length, table, -1).max(axis=1, keepdims=True)
        table = np.clip(table, first, last).clip(0, length - 1)
        flat = (flat[:, None, :, None] * length + table[:, None]).reshape(
            len(flat) * len(table), -1
        )
    rows = x.flatten(2)
    is_whole = np.array_equal(flat, [np.arange(rows.shape[2])])  # which needs no copy
    values, which = (rows.unsqueeze(2) if is_whole else rows[:, :, flat]).max(-1)
    indices = tensor(flat.ravel())[which + tensor(np.arange(len(flat)) * flat.shape[1])]
    size = tuple(map(len, tables))
    return values.unflatten(2, size), indices.unflatten(2, size)


def divided(
    means: Tensor, x: Tensor, window: Window, count_include_pad: bool, divisor: int | None
) -> Tensor:
    """The kernel divides every sum by the whole window's size. This corrects that."""
    if divisor is not None:
        if not divisor:
            raise ValueError("divisor_override must not be 0")
        return means * (math.prod(window.kernel) / divisor)
    counts = []
    for table, length, p in zip(places(window, means.shape[2:]), x.shape[2:], window.padding):
        margin = p if count_include_pad else 0
        counts.append(((table >= -margin) & (table < length + margin)).sum(axis=1))
    factors = math.prod(window.kernel) / reduce(np.multiply.outer, counts)
    return means if (factors == 1).all() else means * tensor(factors, dtype=means.dtype)


def adaptive_size(x: Tensor, output_size: Any) -> Any:
    """A size for each dimension after (N, C). None stands for the input's own."""
    if isinstance(output_size, Sequence) and len(output_size) == x.ndim - 2:
        output_size = [own if n is None else n for n, own in zip(output_size, x.shape[2:])]
    if 0 in x.shape[2:]:
        raise ValueError(f"there is nothing to pool in shape {x.shape}")
    return per_axis(output_size, x.ndim - 2, "output_size", 1)


class MaxPool(Module):
    """The settings of a max pooling layer. Without a `stride`, windows do not overlap."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def _settings(self) -> tuple[Any, ...]:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return *window, self.ceil_mode, self.return_indices


class AvgPool(Module):
    """The settings of an average pooling layer. Without a `stride`, windows do not overlap."""

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def _settings(self) -> tuple[Any, ...]:
        window = self.kernel_size, self.stride, self.padding
        return *window, self.ceil_mode, self.count_include_pad, self.divisor_override
