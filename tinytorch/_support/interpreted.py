"""Running a compiled kernel as plain Python, where a wrong index raises instead of crashing."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.kernels.plain_python import as_python

SHORTCUTS = ("@", "matmul", "dot", "vdot", "inner", "outer", "einsum", "tensordot", "vecdot")


def interpret(kernel: Any, *args: Any, **replacements: Callable[..., Any]) -> Counter[str]:
    """Call the kernel, and count its calls of vector functions and of other kernels, by name."""
    calls: Counter[str] = Counter()
    as_python(kernel, calls, **replacements)(*args)
    return calls


def whole_numbers(*shapes: tuple[int, ...], dtype: Any = np.float32) -> list[Array]:
    """Arrays of small random integers, whose products have no rounding error in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]
