"""A compiled kernel, and those that it calls, turned back into plain Python."""

from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any

from tinytorch._support.kernels import simd

VECTOR_FUNCTIONS = (simd.load, simd.store, simd.broadcast, simd.fma, simd.load_int8, simd.lane_sum)


def as_python(
    kernel: Any, calls: Counter[str], **replacements: Callable[..., Any]
) -> Callable[..., Any]:
    """The kernel as a plain function, which adds its calls to `calls`."""
    source = getattr(kernel, "py_func", kernel)
    names = dict(source.__globals__)

    def plain(function: Any) -> Callable[..., Any]:
        return FunctionType(function.__code__, names, function.__name__, function.__defaults__)

    def counted(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            calls[name] += 1
            return function(*arguments, **keywords)

        return call

    for name, value in source.__globals__.items():
        if name in replacements:
            names[name] = counted(name, replacements[name])
        elif any(value is function for function in VECTOR_FUNCTIONS):
            names[name] = counted(name, value)
        elif type(value).__name__ == "CPUDispatcher":
            names[name] = counted(name, plain(value.py_func))
    return plain(source)
