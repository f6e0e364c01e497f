"""Making two operands, which may be plain numbers or arrays, into tensors of one dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tinytorch._support.base import type_info
from tinytorch._support.base.arguments import new_array
from tinytorch._support.base.type_info import dtype_of
from tinytorch._support.tensor.conversion import CAST, Conversion
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

KINDS = {"b": 0, "u": 1, "i": 1, "f": 2}
PYTHON_NUMBERS = {bool: 0, int: 1, float: 2}  # each with its kind
PLAIN, SINGLE, FULL = range(3)
_BOOL, _INT64, _HALF, _FLOAT32 = map(dtype_of, [np.bool_, np.int64, np.float16, np.float32])


def _default(kind: int) -> Any:
    return (_BOOL, _INT64, type_info.default)[kind]


def _standing(value: Any) -> tuple[int, np.dtype[Any]]:
    """How much say an operand has in the result's dtype, and the dtype that it asks for."""
    if isinstance(value, Conversion):
        value = cast("Tensor", value)
        return (FULL if value.ndim else SINGLE), value.dtype
    if type(value) in PYTHON_NUMBERS:
        return PLAIN, _default(PYTHON_NUMBERS[type(value)])
    array = np.asarray(value)
    if (dtype := dtype_of(array.dtype)).kind not in KINDS:
        raise TypeError(f"a tensor cannot be combined with {value!r:.80}")
    kind = KINDS[dtype.kind]
    # NumPy makes float64 unasked, so its floats get no more say than Python's.
    return (FULL, dtype) if array.ndim and kind < 2 else (PLAIN, _default(kind))


def common_dtype(a: Any, b: Any) -> np.dtype[Any]:
    """As in PyTorch, a single number changes a tensor's dtype only if it is of a higher kind."""
    (weak_say, weak), (strong_say, strong) = _standing(a), _standing(b)
    if weak_say > strong_say:
        weak_say, weak, strong_say, strong = strong_say, strong, weak_say, weak
    if weak == strong or (weak_say < strong_say and KINDS[weak.kind] <= KINDS[strong.kind]):
        return strong
    return promote_types(weak, strong)


def promote_types(type1: Any, type2: Any) -> Any:
    """The dtype that tensors of these two dtypes give when they are combined.

    >>> torch.promote_types(torch.int64, torch.float16)
    tinytorch.float16
    """
    a, b = dtype_of(type1), dtype_of(type2)
    if "E" not in (a.char, b.char):
        return dtype_of(core.promote(a.dtype, b.dtype))
    bfloat16, other = (a, b) if a.char == "E" else (b, a)  # of which NumPy's rules know nothing
    if other.kind != "f" or other is bfloat16:
        return bfloat16
    return _FLOAT32 if other is _HALF else other


def result_type(tensor: Any, other: Any) -> Any:
    """The dtype of `tensor + other`, where either may be a plain number."""
    return common_dtype(tensor, other)


def as_tensor(value: Any, dtype: np.dtype[Any]) -> Tensor:
    if isinstance(value, Conversion):
        tensor = cast("Tensor", value)
        return tensor if tensor.dtype == dtype else CAST(tensor, dtype=np.dtype(dtype))
    if isinstance(value, bool | int | float):
        return core.Tensor.wrap(np.asarray(value, dtype))  # or it does not fit
    return core.Tensor.wrap(new_array(value, dtype))


def operands(a: Any, b: Any, floating: bool = False) -> tuple[Tensor, Tensor]:
    """With `floating`, integers become floats, as they must for a division."""
    dtype = common_dtype(a, b)
    if dtype.kind != "f" and floating:
        dtype = type_info.default
    elif dtype.kind != "f":  # NumPy's integers would wrap around unnoticed, where Python's raise
        a, b = (int(x) if isinstance(x, np.integer) else x for x in (a, b))
    return as_tensor(a, dtype), as_tensor(b, dtype)


def is_full(value: Any) -> bool:
    """Whether it has a full say in the result's dtype, as a single number does not."""
    return _standing(value)[0] == FULL
