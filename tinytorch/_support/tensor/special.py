"""Kernels for the functions that NumPy lacks: erf, the logarithm of gamma, and their kin."""

import math
from collections.abc import Callable

import numpy as np

from tinytorch._support.base.arrays import Array

SHIFT = 12  # from which on the series below is exact in float64
BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def on_each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """A kernel that calls one of Python's functions for each element."""

    def kernel(x: Array) -> Array:
        values = np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size)
        return values.reshape(x.shape).astype(x.dtype, copy=False)

    return kernel


def erfinv(y: float) -> float:
    from statistics import NormalDist  # here, since it is slow to import

    if not abs(y) < 1:
        return y * math.inf if abs(y) == 1 else math.nan
    if abs(y) < 1e-4:  # where 1 - y would lose y's digits
        return y * math.sqrt(math.pi) / 2 * (1 + math.pi * y * y / 12)
    return math.copysign(NormalDist().inv_cdf((1 - abs(y)) / 2) / math.sqrt(2), y)


def lgamma(x: float) -> float:
    is_infinite = x > 2.5e305 or (x <= 0 and (x.is_integer() or math.isinf(x)))
    return math.inf if is_infinite else math.lgamma(x)


@np.errstate(all="ignore")
def polygamma(values: Array, n: int) -> Array:
    """Derivative n + 1 of lgamma. Its series holds for large numbers, so we step up to those."""
    x = values.astype(np.float64)
    start = np.where(x < 0, 1 - x, x)
    z, factorial = start + SHIFT, math.factorial
    total = factorial(n - 1) / z**n if n else -np.log(z)
    total = total + factorial(n) / (2 * z ** (n + 1))
    total += sum(
        b * factorial(k + n - 1) / factorial(k) / z ** (k + n) for k, b in BERNOULLI.items()
    )
    steps = start, *(start + step for step in range(1, SHIFT))
    total += sum(factorial(n) / each ** (n + 1) for each in steps)
    # Below 0, reflect. Each derivative of the cotangent is a polynomial in the cotangent.
    slope = np.polynomial.Polynomial([0, 1])
    for _ in range(n):
        slope = -np.polynomial.Polynomial([1, 0, 1]) * slope.deriv()
    reflected = -total - np.pi ** (n + 1) * slope(1 / np.tan(np.pi * (x - np.round(x))))
    reflected = np.where(x % 1 == 0, np.inf if n % 2 else np.nan, reflected)  # the poles
    return np.where(x < 0, reflected, (-1) ** (n + 1) * total).astype(values.dtype)
