"""Running a compiled kernel as plain Python, where a wrong index raises instead of crashing."""

from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.kernels import simd

VECTOR_FUNCTIONS = (simd.load, simd.store, simd.broadcast, simd.fma, simd.load_int8, simd.lane_sum)
SHORTCUTS = ("@", "matmul", "dot", "vdot", "inner", "outer", "einsum", "tensordot", "vecdot")


def interpret(kernel: Any, *args: Any, **replacements: Callable[..., Any]) -> Counter[str]:
    """Call the kernel, and count its calls of vector functions and of other kernels, by name."""
    calls: Counter[str] = Counter()
    as_python(kernel, calls, **replacements)(*args)
    return calls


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


def whole_numbers(*shapes: tuple[int, ...], dtype: Any = np.float32) -> list[Array]:
    """Arrays of small random integers, whose products have no rounding error in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]
