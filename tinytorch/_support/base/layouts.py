"""PyTorch's names for how a tensor lies in memory. They decide its speed there, not its values."""

from enum import Enum

import numpy as np

from tinytorch._support.base.arrays import Array


class layout(Enum):
    """Every tensor here is `strided`: dense, and read through a stride for each dimension."""

    strided = "strided"


class memory_format(Enum):
    """An order of dimensions in memory. Any is accepted, and a copy is contiguous all the same."""

    contiguous_format = "contiguous"
    preserve_format = "preserve"
    channels_last = "channels last"
    channels_last_3d = "channels last, in 3-D"


strided = layout.strided
"""The layout of every tensor."""
contiguous_format = memory_format.contiguous_format
"""Row after row, with the last dimension innermost."""
preserve_format = memory_format.preserve_format
"""Asks for the order that the input has."""
channels_last = memory_format.channels_last
"""Asks for images (N, C, H, W) whose channels are innermost."""
channels_last_3d = memory_format.channels_last_3d
"""Asks for volumes (N, C, D, H, W) whose channels are innermost."""


def require_dense(asked_layout: object = None, asked_format: object = None) -> None:
    """Raise unless a `layout=` and a `memory_format=` are among those above."""
    if asked_layout not in (None, strided):
        raise ValueError(f"the only layout is strided, not {asked_layout!r}")
    if asked_format is not None and not isinstance(asked_format, memory_format):
        raise TypeError(f"memory_format is one such as contiguous_format, not {asked_format!r}")


def lies_as(array: Array, asked_format: memory_format) -> bool:
    """Whether an array's memory has this order, with no gaps."""
    require_dense(None, asked_format)
    if ndim := {channels_last: 4, channels_last_3d: 5}.get(asked_format):
        return array.ndim == ndim and np.moveaxis(array, 1, -1).flags.c_contiguous
    return array.flags.c_contiguous
