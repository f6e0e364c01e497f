"""Common forms of an op's `result`: the shape and dtype that it will give, before it has run.

Each reads only `.shape` and `.dtype` of the inputs. None means that the op must run to find out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import DType, Shape

Result = tuple[Shape, DType]
BOOL, INT64 = np.dtype(np.bool_), np.dtype(np.int64)


def like_input(x: Any, *others: Any, **attrs: Any) -> Result:
    return x.shape, x.dtype


def broadcast(*inputs: Any, **attrs: Any) -> Result:
    shape, dtype = inputs[0].shape, inputs[0].dtype
    for x in inputs[1:]:
        if x.shape and x.shape != shape:
            shape = np.broadcast_shapes(shape, x.shape)
        if x.dtype != dtype:
            dtype = np.promote_types(dtype, x.dtype)
    return shape, dtype


def comparison(*inputs: Any) -> Result:
    return broadcast(*inputs)[0], BOOL


def _broadcast_of(kinds: str) -> Callable[..., Result | None]:
    """For other kinds of dtype, NumPy raises or converts."""

    def result(*inputs: Any, **attrs: Any) -> Result | None:
        shape, dtype = broadcast(*inputs)
        return (shape, dtype) if dtype.kind in kinds else None

    return result


of_floats, of_numbers, of_bits = _broadcast_of("f"), _broadcast_of("fiu"), _broadcast_of("biu")


def shape_only(x: Any) -> Any:
    """An array of x's shape that takes no memory, on which NumPy can work out another shape."""
    return np.empty(x.shape, np.dtype([]))
