"""PyTorch's old way to ask for a tensor by its sizes, as in `Parameter(Tensor(3, 1))`."""

import functools
from typing import Any, cast

import numpy as np

from tinytorch._support.base import arguments, empty_init
from tinytorch._support.base.arguments import Function, as_sizes
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.size import Size
from tinytorch._support.tensor.lesson import core


def also_from_sizes(init: Function) -> Function:
    """Two or more integers, or a `Size`, ask for zeros. One integer is that number."""

    @functools.wraps(init)
    def construct(self: Any, *args: Any, **options: Any) -> None:
        if len(args) > 1 and _is_integer(args[1]):
            args = (_zeros(args),)
        elif args and type(args[0]) is Size:
            args = (_zeros(args[0]), *args[1:])
        elif not args and "data" not in options:
            args = ([],)
        elif len(args) == 1 and not options and _is_integer(args[0]) and int(args[0]) >= 0:
            self._could_be_size = int(args[0])
        init(self, *args, **options)

    return cast(Function, construct)


def from_sizes_or_values(dtype: Any, *args: Any, device: Any = None) -> Any:
    """What `LongTensor(...)` and `x.new(...)` make. Here even one integer is a size."""
    arguments.device(device)
    if len(args) != 1 or _is_integer(args[0]) or type(args[0]) is Size:
        return core.Tensor(_zeros(args or (0,)), dtype=dtype)
    (data,) = args
    if isinstance(data, core.Tensor):
        return data.to(dtype)
    if isinstance(data, float):
        raise TypeError(f"this takes sizes, or values in a list: for one number, tensor({data})")
    return core.Tensor(data, dtype=dtype)


def parameter_array(data: Any) -> Array:
    """The memory of `Parameter(data)`, where `Tensor(3)` asks for three elements."""
    if (size := getattr(data, "_could_be_size", None)) is not None:
        if data._version:
            raise ValueError(
                f"Tensor({size}) is one number, and was changed before it became a Parameter: "
                f"start from zeros({size}) for {size} elements, or tensor({size}.0) for a number"
            )
        data = _zeros((size,))
    if empty_init.building.get():  # published weights are on their way
        return empty_init.nothing(np.shape(data))
    if not isinstance(data, core.Tensor):
        data = core.Tensor([] if data is None else data)
    return data._array


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _zeros(sizes: tuple[Any, ...]) -> Array:
    try:
        return empty_init.nothing(as_sizes(sizes))
    except (TypeError, ValueError):
        raise TypeError(
            f"Tensor{sizes!s:.60} takes these for sizes, which are whole numbers from 0. "
            "To give values, put them in one list, as in Tensor([1.5, 2])"
        ) from None
