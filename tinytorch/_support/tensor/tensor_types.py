"""PyTorch's old classes, one for each dtype, such as `LongTensor`."""

from __future__ import annotations

from typing import Any

from tinytorch._support.base import type_info
from tinytorch._support.tensor.constructors import from_sizes_or_values
from tinytorch._support.tensor.lesson import core

_BY_NAME: dict[str, TensorType] = {}


class TensorType(type):
    """A class whose instances are the plain tensors that have one dtype."""

    _holds: str

    def __new__(cls, name: str, holds: str) -> TensorType:
        doc = f"Makes a tensor of {holds}, from values in a list or from sizes."
        made = _BY_NAME[name] = super().__new__(cls, name, (), {"_holds": holds, "__doc__": doc})
        return made

    def __init__(cls, name: str, holds: str) -> None:
        super().__init__(name, (), {})

    @property
    def dtype(cls) -> Any:
        return type_info.dtype_of(cls._holds)

    def __call__(cls, *args: Any, **options: Any) -> Any:
        return from_sizes_or_values(cls.dtype, *args, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, core.Tensor) and value.dtype.name == cls._holds


BoolTensor: Any = TensorType("BoolTensor", "bool")
"""Makes a tensor of bool, from values in a list or from sizes."""
ByteTensor: Any = TensorType("ByteTensor", "uint8")
"""Makes a tensor of uint8, from values in a list or from sizes."""
CharTensor: Any = TensorType("CharTensor", "int8")
"""Makes a tensor of int8, from values in a list or from sizes."""
ShortTensor: Any = TensorType("ShortTensor", "int16")
"""Makes a tensor of int16, from values in a list or from sizes."""
IntTensor: Any = TensorType("IntTensor", "int32")
"""Makes a tensor of int32, from values in a list or from sizes."""
LongTensor: Any = TensorType("LongTensor", "int64")
"""Makes a tensor of int64, from values in a list or from sizes."""
HalfTensor: Any = TensorType("HalfTensor", "float16")
"""Makes a tensor of float16, from values in a list or from sizes."""
BFloat16Tensor: Any = TensorType("BFloat16Tensor", "bfloat16")
"""Makes a tensor of bfloat16, from values in a list or from sizes."""
FloatTensor: Any = TensorType("FloatTensor", "float32")
"""Makes a tensor of float32, from values in a list or from sizes."""
DoubleTensor: Any = TensorType("DoubleTensor", "float64")
"""Makes a tensor of float64, from values in a list or from sizes."""


def type_name(dtype: Any) -> str:
    return next(f"torch.{name}" for name, kind in _BY_NAME.items() if kind._holds == dtype.name)


def dtype_for(kind: Any) -> Any:
    """The dtype of one of these classes, of its name, or of `Tensor`. A dtype is left as it is."""
    if isinstance(kind, str) and kind.removeprefix("torch.") in _BY_NAME:
        kind = _BY_NAME[kind.removeprefix("torch.")]
    if kind is core.Tensor:
        return type_info.default
    return kind.dtype if isinstance(kind, TensorType) else kind


def set_default_tensor_type(t: Any) -> None:
    """The old spelling of `set_default_dtype`, which takes a class such as `DoubleTensor`."""
    type_info.set_default_dtype(dtype_for(t))
