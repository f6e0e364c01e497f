"""Arithmetic for kernels, in forms that the compiler can turn into vector instructions."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload, register_jitable

from tinytorch._support.base.arrays import Array
from tinytorch._support.kernels.kernel_cache import cached_kernel
from tinytorch._support.kernels.numba_internals import Number
from tinytorch._support.kernels.simd import WideCompiler

f32 = np.float32
LOWEST = np.finfo(f32).min
TAYLOR = tuple(f32(2 / math.factorial(n)) for n in range(7, -1, -1))  # of twice e^r
LN2_HIGH = f32(0.693359375)  # so short that its product with a whole number is exact
LN2_LOW = f32(math.log(2) - 0.693359375)
ROUNDER = f32(1.5 * 2**23)  # adding it leaves no room for a fraction

# Full fastmath would also assume that there is no NaN or infinity.
OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "pipeline_class": WideCompiler,
}
EXACT = {"fastmath": {"contract"}, "forceinline": True}


def fused(function: Callable[..., Any]) -> Any:
    """Like `compiled`, but the compiler may reorder a sum, which it must to use vectors for it."""
    return cached_kernel(nogil=True, **OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Any:
    """For compiled code alone to call, which saves building Python's way in."""
    return cached_kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(function)


helper = register_jitable(**OPTIONS)  # plain Python, unless compiled code calls it
inlined = register_jitable(forceinline=True, **OPTIONS)
exactly = register_jitable(**EXACT)  # and in the order written


def all_float32(*kinds: Any) -> bool:
    """Whether these, which are Numba's types, are all arrays of float32."""
    return all(getattr(kind, "dtype", None) == numba.float32 for kind in kinds)


def exp(x: Any) -> Any:
    """e^x in float32, for one number. It is 0 for x below -86."""
    if np.ndim(x):
        raise TypeError("exp takes one number, not an array: loop over the elements")
    return _exp(x)


@overload(exp, strict=False, jit_options=EXACT)
def _in_compiled_code(x: Any) -> Any:
    return _exp if isinstance(x, Number) else None


def _exp(x: Any) -> Any:
    """As 2^n e^r, with r near 0."""
    within = min(max(f32(x), f32(-86)), f32(89))
    rounded = f32(within * f32(1 / math.log(2)) + ROUNDER)
    n = rounded - ROUNDER
    r, total = within - n * LN2_HIGH - n * LN2_LOW, f32(0)
    for coefficient in TAYLOR:
        total = total * r + coefficient
    half_power = np.int32((rounded.view(np.int32) + 126) << 23).view(f32)  # 2^(n - 1), bit by bit
    return total * half_power if x >= f32(-86) else f32(0) if x < f32(0) else f32(x)


@helper
def largest(row: Array) -> Any:
    """A row's maximum, but no less than the lowest finite float32. It may overlook a NaN."""
    # As integers that are in the same order, because a maximum of floats does not vectorise.
    best = _in_order(f32(LOWEST).view(np.int32))
    for n in range(len(row)):
        best = max(best, _in_order(f32(row[n]).view(np.int32)))
    return np.int32(_in_order(best)).view(f32)


@helper
def _in_order(bits: Any) -> Any:
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@helper
def portion(x: Array, block: int, size: int) -> Array:
    """The elements, or the rows, that belong to a block."""
    return x[block * size : (block + 1) * size]


@inner
def dot(a: Array, b: Array) -> Any:
    total = f32(0)
    for n in range(len(a)):
        total += a[n] * b[n]
    return total
