"""The matmul kernels against NumPy's threaded BLAS, in float32."""

import os
import tempfile
from functools import partial

import numpy as np
from harness import Work, compare, own_process, seconds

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
    for kernel, shape, target, starts, calls in [
        ("matmul_vectorized", SQUARE, 1.05, 7, 20),
        ("matmul_parallel", SQUARE, 1.25, 7, 20),
        ("matmul_parallel", ODD, 1.25, 7, 20),
        ("matmul_cache_optimized", SQUARE, None, 2, 10),
        ("matmul_simd", SQUARE, None, 2, 10),
        ("matmul_custom", SQUARE, None, 1, 1),
    ]:
        name = f"{kernel} {'x'.join(map(str, shape))}"
        sides = partial(product, kernel, *shape), partial(product, "numpy", *shape)
        print(compare(name, *sides, target, starts=starts, calls=calls), flush=True)
    with tempfile.TemporaryDirectory() as cache:
        for start in ("compiling", "from the cache"):
            with own_process() as process:
                taken = process.submit(first_call, cache).result()
            print(f"matmul_parallel's first call, {start}: {taken:.2f} s")


if __name__ == "__main__":
    main()
