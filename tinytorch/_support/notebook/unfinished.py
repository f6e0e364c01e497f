"""A tensor class for trying the tensor lesson's methods before its `Tensor` is put together."""

from typing import Any

import numpy as np

from tinytorch._support.base.arguments import new_array
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.type_info import dtype_of
from tinytorch._support.tensor import TensorMethods


class _Unfinished(TensorMethods):
    shape = property(lambda self: self._array.shape)
    dtype = property(lambda self: dtype_of(self._array.dtype))

    def __init__(self, data: Any, requires_grad: bool = False, dtype: Any = np.float32) -> None:
        self._array, self.requires_grad = new_array(data, dtype), requires_grad

    @classmethod
    def wrap(cls, array: Array) -> Any:
        tensor = object.__new__(cls)
        tensor._array = array
        return tensor


def tensor_with(*parts: type) -> Any:
    """A temporary tensor class that has the methods of these classes, as they are now."""
    return type("Tensor", (*parts, _Unfinished), {})
