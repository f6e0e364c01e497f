"""Narrow floats are for storing numbers. Longer work is done in float32, and rounded once.

float16 ends at 65,504, and adding 1 to 2,048 leaves it as it was; bfloat16 stalls at 256. Widening
here, where ops are called, means that no lesson's answer has to know that.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.type_info import NARROW

if TYPE_CHECKING:
    from tinytorch._support.base.op import Op

Function = TypeVar("Function", bound=Callable[..., Any])


def is_narrow(x: Any) -> bool:
    """Whether a tensor or an array holds float16 or bfloat16."""
    return x.dtype.char in NARROW


def widened(value: Any) -> Any:
    return value.astype(np.float32) if isinstance(value, np.ndarray) and is_narrow(value) else value


def run_wide(op: "Op", inputs: Sequence[Any], attrs: Any) -> Any:
    """An op with `wide_forward`, on narrow floats. What it keeps for its gradient stays wide."""
    wide = [widened(x) for x in inputs]
    results = op.forward(*wide, **attrs)
    if op.writes:
        for position in op.writes:
            if position < len(inputs) and wide[position] is not inputs[position]:
                inputs[position][...] = wide[position]
        return inputs[op.writes[0]]
    if op.backward_of:
        return results  # the engine rounds each gradient, after it has undone any broadcasting
    if isinstance(results, tuple):
        return _rounded(results[0], inputs[0].dtype), *results[1:]
    return _rounded(results, inputs[0].dtype)


def _rounded(result: Any, dtype: Any) -> Any:
    return result.astype(dtype) if isinstance(result, np.ndarray | np.generic) else result


@contextmanager
def changed_in_float32(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """The arrays, with a copy for each that is narrow, which is written back at the end."""
    wide = [widened(array) for array in arrays]
    yield wide
    for array, changed in zip(arrays, wide):
        if changed is not array:
            array[...] = changed


def in_float32(*names: str) -> Callable[[Function], Function]:
    """For a function of several ops. It is widened if the tensors of these names are narrow."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        at = list(signature.parameters).index(names[0])

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            first: Any = args[at] if len(args) > at else kwargs.get(names[0])
            if not hasattr(first, "is_floating_point") or not is_narrow(first):
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            given = {name: bound.arguments[name] for name in names}
            tensors = {name: x for name, x in given.items() if hasattr(x, "_array")}
            if any(x.is_floating_point() and x.dtype != first.dtype for x in tensors.values()):
                return function(*args, **kwargs)
            bound.arguments.update({name: x.float() for name, x in tensors.items()})
            result = function(*bound.args, **bound.kwargs)
            if isinstance(result, tuple):
                return tuple(x if x is None else x.to(first.dtype) for x in result)
            return result.to(first.dtype)

        return cast(Function, call)

    return decorate
