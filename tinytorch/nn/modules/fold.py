"""Lesson 09's im2col and col2im, on tensors and in PyTorch's layout."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from tinytorch._support.base.arrays import Array, Shape
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.padding import pad
from tinytorch._support.nn.pooling import places
from tinytorch._support.nn.windows import Size, Window, as_pair, as_window, takes
from tinytorch._support.tensor.creation import tensor

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _positions(window: Window, size: Shape) -> Array:
    """(kh·kw, windows): where each window's pixels lie in a padded and flattened channel."""
    (top, left), (rows, columns) = window.padding, places(window, window.output_size(size))
    flat = (rows.T[:, None, :, None] + top) * (size[-1] + 2 * left) + columns.T[:, None] + left
    return flat.reshape(math.prod(window.kernel), -1)


@takes(2)
def unfold(
    input: Tensor, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
) -> Tensor:
    """Copy each window into a column: (N, C, H, W) -> (N, C·kh·kw, windows).

    >>> F.unfold(Tensor([[[1, 2, 3]]]), (1, 2)).tolist()
    [[1.0, 2.0], [2.0, 3.0]]
    """
    window = as_window(kernel_size, stride, as_pair(padding, "padding", 0), dilation)
    padded = pad(input, np.repeat(window.padding[::-1], 2).tolist()).flatten(2)
    return padded[:, :, _positions(window, input.shape)].flatten(1, 2).contiguous()


def fold(
    input: Tensor,
    output_size: Size,
    kernel_size: Size,
    dilation: Size = 1,
    padding: Size = 0,
    stride: Size = 1,
) -> Tensor:
    """Add each column into its window: (N, C·kh·kw, windows) -> (N, C, *output_size)."""
    window = as_window(kernel_size, stride, as_pair(padding, "padding", 0), dilation)
    size = as_pair(output_size, "output_size", 1)
    pixels, count = (positions := _positions(window, size)).shape
    if input.ndim not in (2, 3) or input.shape[-2] % pixels or input.shape[-1] != count:
        raise ValueError(f"these windows need shape (N, C·{pixels}, {count}), not {input.shape}")
    columns = input.unflatten(-2, (input.shape[-2] // pixels, pixels)).flatten(-2)
    padded_size = [n + 2 * p for n, p in zip(size, window.padding)]
    blank = columns.new_zeros(*columns.shape[:-1], math.prod(padded_size))
    padded = blank.index_add(-1, tensor(positions.ravel()), columns).unflatten(-1, padded_size)
    return pad(padded, (-np.repeat(window.padding[::-1], 2)).tolist())


class Unfold(Module):
    """`unfold` as a layer."""

    def __init__(
        self, kernel_size: Size, dilation: Size = 1, padding: Size = 0, stride: Size = 1
    ) -> None:
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(Module):
    """`fold` as a layer."""

    def __init__(
        self,
        output_size: Size,
        kernel_size: Size,
        dilation: Size = 1,
        padding: Size = 0,
        stride: Size = 1,
    ) -> None:
        self.output_size, self.kernel_size, self.dilation = output_size, kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.dilation, self.padding, self.stride
        return fold(input, self.output_size, *window)
