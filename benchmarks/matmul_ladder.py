"""The matmul kernels against NumPy's threaded BLAS, in float32."""

import os
import tempfile
from functools import partial

import numpy as np
from harness import Work, alone, compare, seconds
from results import record

SQUARE, ODD = (1024, 1024, 1024), (1000, 777, 1013)


def product(kernel: str, m: int, k: int, n: int) -> Work:
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, dtype=np.float32) for shape in ((m, k), (k, n)))
    if kernel == "numpy":
        return lambda: a @ b
    from tinytorch.core import kernels

    return partial(getattr(kernels, kernel), a, b)


def first_call(cache: str) -> float:
    os.environ["NUMBA_CACHE_DIR"] = cache
    return seconds(product("matmul_parallel", *SQUARE))


def main() -> None:
    for kernel, shape, starts in [
        ("matmul_custom", SQUARE, 1),
        ("matmul_simd", SQUARE, 2),
        ("matmul_cache_optimized", SQUARE, 2),
        ("matmul_parallel", SQUARE, 7),
        ("matmul_parallel", ODD, 7),
        ("matmul_vectorized", SQUARE, 7),
    ]:
        name = f"`{kernel}`" + ("" if shape == SQUARE else f", {' x '.join(map(str, shape))}")
        sides = partial(product, kernel, *shape), partial(product, "numpy", *shape)
        record("matmul", name, compare(*sides, starts=starts))
    with tempfile.TemporaryDirectory() as cache:
        times = {x: alone(first_call, cache) for x in ("Compiling (s)", "From the cache (s)")}
    record("first_calls", "`matmul_parallel`", times)


if __name__ == "__main__":
    main()
