"""Lesson 09's checks, and a launch with one thread for each output, for both convolutions."""

from typing import Any

import numpy as np

from tinytorch._support.base import empty_init
from tinytorch._support.gpu.arrays import GpuArray, require_together, to_device
from tinytorch._support.nn import windows
from tinytorch.core.tensor import Tensor

THREADS = 128


def convolve(
    kernel: Any,
    x: GpuArray,
    weight: GpuArray,
    bias: GpuArray | None,
    groups: int,
    how: tuple[Any, Any, Any],
    output_padding: Any = None,
) -> GpuArray:
    """`how` is the stride, padding and dilation. With an `output_padding`, it is transposed."""
    require_together(x, weight, *([] if bias is None else [bias]))
    if x.ndim != 4:
        raise ValueError(f"a convolution takes images (N, C, H, W), not shape {x.shape}")
    transposed = output_padding is not None
    shapes: list[Any] = [
        each and Tensor.wrap(empty_init.nothing(each.shape)) for each in (x, weight, bias)
    ]
    windows.convolution_inputs(shapes[0], shapes[1], shapes[2], groups, transposed)
    window = windows.as_window(
        weight.shape[2:], how[0], windows.as_pair(how[1], "padding", 0), how[2]
    )
    if transposed:
        channels = weight.shape[1] * groups
        size = windows.transposed_size(x.shape, window, output_padding)
    else:
        channels, size = weight.shape[0], window.output_size(x.shape)
    out = x.empty(x.shape[0], channels, *size)
    bias = bias or to_device(np.zeros(channels), x.device)
    kernel[-(-out.size // THREADS), THREADS](x, weight, bias, *window[1:], groups, out)
    return out
