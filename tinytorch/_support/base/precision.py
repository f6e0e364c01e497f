"""float16 is for storing numbers. Work of several steps is done in float32, and rounded once.

float16 ends at 65,504, and adding 1 to 2,048 leaves it as it was. Widening here, where ops are
called, means that no lesson's answer has to know that.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from tinytorch._support.base.arrays import Array

if TYPE_CHECKING:
    from tinytorch._support.base.op import Op

Function = TypeVar("Function", bound=Callable[..., Any])

HALF = np.dtype(np.float16)


def widened(value: Any) -> Any:
    is_half = isinstance(value, np.ndarray) and value.dtype == HALF
    return value.astype(np.float32) if is_half else value


def run_wide(op: "Op", inputs: Sequence[Any], attrs: Any) -> Any:
    """An op with `wide_forward`, given float16. What it keeps for its gradient stays in float32."""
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
        return _rounded(results[0]), *results[1:]
    return _rounded(results)


def _rounded(result: Any) -> Any:
    return result.astype(HALF) if isinstance(result, np.ndarray | np.generic) else result


@contextmanager
def changed_in_float32(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """The arrays, with a copy for each that is float16, which is written back at the end."""
    wide = [widened(array) for array in arrays]
    yield wide
    for array, changed in zip(arrays, wide):
        if changed is not array:
            array[...] = changed


def in_float32(*names: str) -> Callable[[Function], Function]:
    """For a function of several ops. It is widened if the tensors of these names are float16."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        at = list(signature.parameters).index(names[0])

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            first: Any = args[at] if len(args) > at else kwargs.get(names[0])
            if getattr(first, "dtype", None) != HALF or not hasattr(first, "_array"):
                return function(*args, **kwargs)
            bound = signature.bind(*args, **kwargs)
            given = {name: bound.arguments[name] for name in names}
            tensors = {name: x for name, x in given.items() if hasattr(x, "_array")}
            if any(x.is_floating_point() and x.dtype != HALF for x in tensors.values()):
                return function(*args, **kwargs)
            bound.arguments.update({name: x.float() for name, x in tensors.items()})
            result = function(*bound.args, **bound.kwargs)
            return tuple(x.half() for x in result) if isinstance(result, tuple) else result.half()

        return cast(Function, call)

    return decorate
