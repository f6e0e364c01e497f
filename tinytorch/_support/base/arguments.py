"""Checking and tidying the arguments that tensor functions have in common."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tinytorch._support.base import replays, type_info
from tinytorch._support.base.devices import require_cpu
from tinytorch._support.base.type_info import FLOATS

Function = TypeVar("Function", bound=Callable[..., Any])
Dims = int | Sequence[int] | None

device = require_cpu  # the check on a `device` argument

DTYPES = frozenset(
    map(np.dtype, ["bool", "uint8", "int8", "int16", "int32", "int64", "f2", "f4", "f8"])
)
LIMITS: dict[np.dtype[Any], tuple[float, float]] = {
    **{d: (np.iinfo(d).min, np.iinfo(d).max) for d in DTYPES if d.kind in "iu"},
    **{d: (float(np.finfo(d).min), float(np.finfo(d).max)) for d in DTYPES if d.kind == "f"},
}


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The NumPy dtype that this stands for. It raises if a tensor cannot hold it."""
    found = np.dtype(dtype)
    if found.char == "E":  # bfloat16, which only our own dtype knows for a float
        return type_info.dtype_of(found)
    if found not in DTYPES:
        names = ", ".join(sorted(["bfloat16", *map(str, DTYPES)]))
        raise TypeError(f"a tensor cannot hold {found}; its dtype is one of {names}")
    return found


def new_array(data: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A copy of numbers, nested lists, an array or a Tensor. Python's floats become float32."""
    try:
        source = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"a tensor needs rows that all have the same length: {error}") from None
    if source.dtype.kind not in "biuf" and source.dtype.char != "E":
        raise TypeError(f"a tensor holds real numbers, and cannot be made from {data!r:.80}")
    if dtype is None:
        untyped_floats = source.dtype == np.float64 and not _asks_for_float64(data)
        dtype = type_info.default if untyped_floats else source.dtype.newbyteorder("=")
    elif as_dtype(dtype).kind in "iu" and isinstance(data, int | float | list | tuple):
        for extreme in (source.min(), source.max()) if source.size else ():
            fitting(extreme, as_dtype(dtype))
    return np.array(source, dtype=as_dtype(dtype), order="C")


def fitting(number: Any, dtype: np.dtype[Any]) -> Any:
    """A number to store as it is, such as a fill or a bound. As in PyTorch, -1 is a byte's 255."""
    if not isinstance(number, int | float | np.number) or dtype.kind == "b":
        return number
    number = number.item() if isinstance(number, np.number) else number
    low, high = LIMITS[np.dtype("f4") if dtype.char == "E" else dtype]
    if dtype.kind == "u" and isinstance(number, int) and -high <= number < 0:
        return number + high + 1
    if not low <= number <= high and (dtype.char not in FLOATS or abs(number) < math.inf):
        advice = "use a smaller number, or a wider dtype"
        raise OverflowError(f"{number:g} does not fit {dtype}, from {low:g} to {high:g}: {advice}")
    return number


def _asks_for_float64(data: Any) -> bool:
    if isinstance(data, list | tuple):
        only_python_numbers = set(map(type, data)) <= {bool, int, float}
        return not only_python_numbers and any(map(_asks_for_float64, data))
    return hasattr(data, "dtype") and data.dtype == np.float64


def as_sizes(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        sizes = tuple(sizes[0])
    return tuple(map(operator.index, sizes))


def as_dim(dim: int, ndim: int) -> int:
    """A dimension counted from the front. As in PyTorch, a single number has a dimension 0."""
    if type(dim) is int and -ndim <= dim < ndim:
        return dim % ndim
    count = max(ndim, 1)
    if not -count <= operator.index(dim) < count:
        raise IndexError(
            f"dim {dim} is out of range for {ndim} dimensions: use {-count} to {count - 1}"
        )
    return int(dim) % count


def softmax_dim(dim: int | None, ndim: int) -> int:
    """Up to two dimensions, the last is also the one that PyTorch takes when none is named."""
    if dim is None and ndim > 2:
        raise ValueError(
            f"softmax of a tensor with {ndim} dimensions needs `dim`: say which should add up "
            f"to 1, such as dim=-1 for the last. PyTorch would guess dim={int(ndim > 3)}"
        )
    return as_dim(-1 if dim is None else dim, ndim)


def as_dims(dims: Dims, ndim: int) -> tuple[int, ...]:
    """Dimensions counted from the front, in order. Naming none means all."""
    named = () if dims is None else dims if isinstance(dims, tuple | list) else (dims,)
    found = sorted(as_dim(cast(int, dim), ndim) for dim in named)
    if len(set(found)) < len(found):
        raise ValueError(f"dims {dims} name a dimension twice")
    return tuple(found) if found and ndim else tuple(range(ndim))


@replays.repeated
def as_indices(values: NDArray[Any], count: int, what: str) -> NDArray[np.int64]:
    """Whole numbers from 0 to `count - 1`, which may have been stored as floats."""
    valid = (values >= 0) & (values < count)
    if values.dtype.char in FLOATS:
        valid &= values == np.floor(values)
    if not valid.all():
        raise ValueError(
            f"each {what} must be a whole number from 0 to {count - 1}, "
            f"but one is {values[~valid].flat[0]:g}"
        )
    return values.astype(np.int64, copy=False)


def at_least(minimum: int, value: Any, name: str) -> int:
    """`value` as an int. If it is below `minimum`, the error calls it `name`."""
    if operator.index(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def require_one_float_dtype(subject: str, *tensors: Any) -> None:
    """Raise unless the tensors all have the same floating-point dtype."""
    first = tensors[0]._array.dtype
    for tensor in tensors:
        if tensor._array.dtype != first or first.char not in FLOATS:
            dtypes = " and ".join(dict.fromkeys(str(each.dtype) for each in tensors))
            raise TypeError(
                f"{subject} needs floats of one dtype, not {dtypes}: convert with .float() or .to()"
            )


def also_spelled(**aliases: str) -> Callable[[Function], Function]:
    """Accept other names for some keywords, each given as `alias="name"`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            for alias, name in aliases.items():
                if alias in kwargs:
                    if name in kwargs:
                        raise TypeError(f"{alias} is another name for {name}: give only one")
                    kwargs[name] = kwargs.pop(alias)
            return function(*args, **kwargs)

        return cast(Function, call)

    return decorate


def takes_out(function: Function) -> Function:
    """Accept `out=`: a tensor to write the result into, or one for each of several results."""

    @functools.wraps(function)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if out is None:
            return result
        if not isinstance(result, tuple):
            return out._receive(result)
        filled = [target._receive(x) for target, x in zip(out, result, strict=True)]
        return getattr(result, "_make", tuple)(filled)

    return cast(Function, call)


def takes_dtype(function: Function) -> Function:
    """Accept `dtype=`: the tensor is converted to it first, and the result has it."""

    @functools.wraps(function)
    def call(x: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if dtype is None:
            return function(x, *args, **kwargs)
        return function(x.to(dtype), *args, **kwargs).to(dtype)

    return cast(Function, call)


def numpy_spellings(function: Function) -> Function:
    """Accept NumPy's `axis` and `keepdims` for `dim` and `keepdim`."""
    return also_spelled(axis="dim", keepdims="keepdim")(function)
