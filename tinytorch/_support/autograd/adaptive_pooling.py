"""Averaging an image down to a given size, one axis at a time, with PyTorch's choice of bins."""

from typing import Any

import numpy as np

from tinytorch._support.base.op import Op
from tinytorch.core.autograd import fused_gradient_of
from tinytorch.core.tensor import Array, Shape


def _bins(length: int, count: int) -> list[slice]:
    """They overlap where `count` does not divide `length`."""
    return [slice(n * length // count, -(-(n + 1) * length // count)) for n in range(count)]


def _forward(x: Array, size: Shape) -> Array:
    x = np.ascontiguousarray(x.transpose(2, 3, 0, 1))  # so that each sum is of long rows
    for count in size:
        x = np.stack([x[part].mean(axis=0) for part in _bins(len(x), count)], axis=1)
    return np.ascontiguousarray(x.transpose(2, 3, 0, 1))


ADAPTIVE_AVG_POOL2D = Op("adaptive_avg_pool2d", _forward)


@fused_gradient_of(ADAPTIVE_AVG_POOL2D)
def _backward(grad: Array, x: Array, size: Shape, needs: Any) -> Array:
    share = np.ascontiguousarray(grad.transpose(2, 3, 0, 1))
    for length in x.shape[2:]:
        spread = np.zeros((share.shape[1], length, *share.shape[2:]), share.dtype)
        for row, part in zip(share, _bins(length, len(share))):
            spread[:, part] += row[:, None] / (part.stop - part.start)
        share = spread
    return np.ascontiguousarray(share.transpose(2, 3, 0, 1))
