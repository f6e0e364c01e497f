"""PyTorch's functions for making tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from tinytorch._support.base import arguments, type_info
from tinytorch._support.base.arguments import as_sizes, fitting, new_array
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.layouts import require_dense
from tinytorch._support.base.type_info import OURS
from tinytorch._support.tensor.constructors import from_sizes_or_values
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

Sizes = int | Sequence[int]


class Options(TypedDict, total=False):
    dtype: DTypeLike | None
    device: str | None
    requires_grad: bool
    out: Tensor | None
    size: Sequence[int]
    layout: Any
    memory_format: Any
    pin_memory: bool


def finished(
    made: Tensor,
    /,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
    out: Tensor | None = None,
    layout: Any = None,
    memory_format: Any = None,
    pin_memory: bool = False,
) -> Tensor:
    """A new tensor, with the options that every way of making one takes."""
    if device is not None or layout or memory_format:
        arguments.device(device)
        require_dense(layout, memory_format)
    made = made if out is None else out._receive(made)
    return made if requires_grad is False else made.requires_grad_(requires_grad)


def _made(array: Array, default: DTypeLike | None, options: Any) -> Tensor:
    return finished(core.Tensor.wrap(np.asarray(array, dtype_in(options, default))), **options)


def dtype_in(options: Any, default: DTypeLike | None = None) -> np.dtype[Any]:
    """The dtype that is asked for; or that of `out`; or `default`; or the one for floats."""
    if (found := options.get("dtype")) is None:
        found = getattr(options.get("out"), "dtype", default)
    return type_info.default if found is None else OURS[arguments.as_dtype(found)]


def shape_in(size: tuple[Sizes, ...], options: Any) -> tuple[int, ...]:
    """The sizes, given one by one, as a tuple, or as `size=`, which is taken out of the options."""
    shape = as_sizes((*size, options.pop("size")) if "size" in options else size)
    if shape and min(shape) < 0:
        raise ValueError(f"a size cannot be negative, as one is in {shape}")
    return shape


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A new tensor that holds a copy of `data`: a number, nested lists, an array or a tensor.

    The dtype follows the data: bool, int64 or float32, or an array's own. (`Tensor(data)` gives
    float32 whatever the data.) The options are `dtype`, `requires_grad` and `device`.

    >>> torch.tensor([1, 2])
    Tensor([1, 2], dtype=int64)
    >>> torch.tensor([1.0, 2.0], requires_grad=True)
    Tensor([1., 2.], requires_grad=True)
    """
    array = new_array(data, options.get("dtype"))
    return _made(array, array.dtype, options)


def from_numpy(array: Array) -> Tensor:
    """A tensor on a NumPy array's own memory, with its dtype. A change to one shows in the other.

    >>> array = np.zeros(2, np.float32)
    >>> x = torch.from_numpy(array)
    >>> array[0] = 5
    >>> x
    Tensor([5., 0.])
    """
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy needs a NumPy array, not {type(array).__name__}")
    if any(stride % array.itemsize for stride in array.strides):
        raise ValueError("this array's strides are not whole elements: copy() it first")
    return core.Tensor.wrap(np.asarray(array, arguments.as_dtype(array.dtype))).detach()


def frombuffer(buffer: Any, *, dtype: DTypeLike, count: int = -1, offset: int = 0) -> Tensor:
    """A vector on the memory of `bytes` or the like, from `offset` bytes in."""
    return from_numpy(np.frombuffer(buffer, arguments.as_dtype(dtype), count, offset))


def as_tensor(data: Any, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """Like `tensor`, but a tensor or an array is not copied unless its dtype must change.

    >>> x = Tensor([1, 2])
    >>> torch.as_tensor(x) is x
    True
    >>> torch.as_tensor([1, 2])
    Tensor([1, 2], dtype=int64)
    """
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
    if isinstance(data, core.Tensor):
        return data if dtype is device is None else data.to(dtype=dtype, device=device)
    return tensor(data, dtype=dtype, device=device)


def zeros(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    """A new tensor of this shape, full of 0. Give the sizes one by one, or as a tuple.

    The options are `dtype` (float32 unless given), `requires_grad` and `device`.

    >>> torch.zeros(2, 3)
    Tensor([[0., 0., 0.],
            [0., 0., 0.]])
    """
    array = np.zeros(shape_in(size, options), dtype_in(options))
    return finished(core.Tensor.wrap(array), **options)


def empty(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    """A new tensor of this shape, to be filled in. Here it holds zeros; in PyTorch, anything."""
    return zeros(*size, **options)


def scalar_tensor(s: float, **options: Unpack[Options]) -> Tensor:
    """A tensor of shape () that holds this number, as a float unless a `dtype` is given."""
    return full((), s, **options | {"dtype": dtype_in(options)})


def ones(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    """A new tensor of this shape, full of 1. Give the sizes one by one, or as a tuple.

    The options are `dtype` (float32 unless given), `requires_grad` and `device`.

    >>> torch.ones(3, dtype=torch.bool)
    Tensor([ True,  True,  True], dtype=bool)
    """
    array = np.ones(shape_in(size, options), dtype_in(options))
    return finished(core.Tensor.wrap(array), **options)


def full(size: Sequence[int], fill_value: float, **options: Unpack[Options]) -> Tensor:
    """A new tensor of shape `size`, which is a tuple, with `fill_value` in every place.

    The options are `dtype`, `requires_grad` and `device`. Without a dtype, 7 gives int64 and 7.0
    gives float32.

    >>> torch.full((3,), 0.5)
    Tensor([0.5, 0.5, 0.5])
    """
    dtype = dtype_in(options, new_array(fill_value).dtype)
    value = new_array(fitting(fill_value, dtype), dtype)
    return _made(np.full(size, value), value.dtype, options)


def arange(
    start: float | None = None,
    end: float | None = None,
    step: float = 1,
    **options: Unpack[Options],
) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart, like Python's `range`.

    `arange(end)` starts at 0. The dtype is int64 if all three are integers, and otherwise float32.
    The options are `dtype`, `requires_grad` and `device`.

    >>> torch.arange(4)
    Tensor([0, 1, 2, 3], dtype=int64)
    >>> torch.arange(0, 1, 0.25)
    Tensor([0.  , 0.25, 0.5 , 0.75])
    """
    if end is None:
        start, end = None, start
    if end is None:
        raise TypeError("arange needs an end")
    given = first, last, stride = _numbers(0 if start is None else start, end, step)
    if not all(map(math.isfinite, given)):
        raise ValueError(f"arange needs finite numbers, not {given}")
    dtype = dtype_in(options, None if float in map(type, given) else np.int64)
    if dtype.kind != "f":
        first, stride = int(first), int(stride)
    if stride == 0:
        raise ValueError(f"arange needs a step other than 0, and in {dtype} {step} is 0")
    if (last - given[0]) * stride < 0:
        raise ValueError(f"arange cannot go from {given[0]} to {last} by steps of {step}")
    if dtype == np.int64:
        count = len(range(first, int(last), stride))
    else:
        count = math.ceil((last - given[0]) / given[2])
    return _made(first + stride * np.arange(count), dtype, options)


def _numbers(*values: Any) -> list[Any]:
    """Python's own, from NumPy's numbers and from tensors."""
    return [value.item() if hasattr(value, "item") else value for value in values]


def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, with both ends included.

    The options are `dtype` (float32 unless given), `requires_grad` and `device`.

    >>> torch.linspace(0, 1, 3)
    Tensor([0. , 0.5, 1. ])
    """
    dtype = dtype_in(options)
    first, last = (fitting(number, dtype) for number in _numbers(start, end))
    if dtype.kind != "f":
        first, last = int(first), int(last)
    # As in PyTorch, the second half is counted back from the end, which is then exact.
    at, step = np.arange(arguments.at_least(0, steps, "steps")), (last - first) / max(steps - 1, 1)
    values = np.where(at < steps // 2, first + step * at, last - step * at[::-1])
    return _made(np.array([first]) if steps == 1 else values, dtype, options)


def logspace(
    start: float, end: float, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`steps` numbers from `base ** start` to `base ** end`, each the same multiple of the last.

    >>> torch.logspace(0, 2, 3)
    Tensor([  1.,  10., 100.])
    """
    ends = _numbers(start, end)
    if dtype_in(options).kind != "f":
        ends = list(map(int, ends))
    exponents = linspace(ends[0], ends[1], steps, dtype=np.float64)._array
    return _made(float(base) ** exponents, None, options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """The identity matrix, with 1 on the diagonal and 0 elsewhere. Its shape is (n, n), or (n, m).

    The options are `dtype` (float32 unless given), `requires_grad` and `device`.

    >>> torch.eye(2)
    Tensor([[1., 0.],
            [0., 1.]])
    """
    return _made(np.eye(n, m, dtype=dtype_in(options)), None, options)


def like(input: Tensor, options: Any) -> Any:
    return options | {"dtype": dtype_in(options, input.dtype)}


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """A new tensor full of 0, with the shape and dtype of `input`. It has the options of `zeros`.

    >>> torch.zeros_like(Tensor([4, 5]))
    Tensor([0., 0.])
    """
    return zeros(input.shape, **like(input, options))


def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """A new tensor to be filled in, with the shape and dtype of `input`."""
    return zeros_like(input, **options)


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """A new tensor full of 1, with the shape and dtype of `input`. It has the options of `ones`.

    >>> torch.ones_like(Tensor([4, 5]))
    Tensor([1., 1.])
    """
    return ones(input.shape, **like(input, options))


def full_like(input: Tensor, fill_value: float, **options: Unpack[Options]) -> Tensor:
    """A new tensor full of `fill_value`, with the shape and dtype of `input`. It has the options of
    `full`.

    >>> torch.full_like(Tensor([4, 5]), 7)
    Tensor([7., 7.])
    """
    return full(input.shape, fill_value, **like(input, options))


class NewTensors:
    """Tensors that take nothing from this one but its dtype."""

    def new_full(
        self: Tensor, size: Sequence[int], fill_value: float, **options: Unpack[Options]
    ) -> Tensor:
        """A new tensor of shape `size`, full of `fill_value`, with this one's dtype.

        >>> Tensor([1, 2]).new_full((3,), 7)
        Tensor([7., 7., 7.])
        """
        return full(size, fill_value, **like(self, options))

    def new_zeros(self: Tensor, *size: Sizes, **options: Unpack[Options]) -> Tensor:
        """A new tensor of this shape, full of 0, with this one's dtype.

        >>> torch.tensor([1, 2]).new_zeros(3)
        Tensor([0, 0, 0], dtype=int64)
        """
        return zeros(*size, **like(self, options))

    def new_ones(self: Tensor, *size: Sizes, **options: Unpack[Options]) -> Tensor:
        """A new tensor of this shape, full of 1, with this one's dtype."""
        return ones(*size, **like(self, options))

    def new_empty(self: Tensor, *size: Sizes, **options: Unpack[Options]) -> Tensor:
        """A new tensor of this shape, to be filled in, with this one's dtype."""
        return empty(*size, **like(self, options))

    def new_tensor(self: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
        """A new tensor that holds a copy of `data`, with this one's dtype."""
        return tensor(data, **like(self, options))

    def new(self: Tensor, *args: Any, device: Any = None) -> Tensor:
        """The old spelling of `new_empty`, given sizes, and of `new_tensor`, given a list."""
        return from_sizes_or_values(self.dtype, *args, device=device)
