"""The int8, sparse and pruned kernels, each against the same work done without them."""

from functools import partial

import numpy as np
from harness import Work, compare
from results import record


def int8_product(side: str, by_rows: bool) -> Work:
    """One row by 768 x 50257, with a scale for each 64 weights."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 768), dtype=np.float32)
    codes = rng.integers(-127, 128, (50257, 768), np.int8).T
    scales = rng.random((50257, 12), np.float32).T / 1000
    if not by_rows:
        codes, scales = codes.copy(), scales.copy()
    if side == "blas":
        weight = codes.astype(np.float32)  # in the same layout
        weight *= np.repeat(scales, 64, axis=0)
        return lambda: x @ weight
    from tinytorch.core.kernels import quantized_matmul

    return partial(quantized_matmul, x, codes, scale_b=scales, group_size=64)


def sparse_product(side: str) -> Work:
    """1024 x 1024, with 90% zeros, by a dense 1024 x 256."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((1024, 1024), dtype=np.float32) * (rng.random((1024, 1024)) < 0.1)
    b = rng.standard_normal((1024, 256), dtype=np.float32)
    if side == "blas":
        return lambda: a @ b
    if side == "scipy":
        from scipy.sparse import csr_array

        return partial(csr_array(a).__matmul__, b)
    from tinytorch.core.kernels import sparse_matmul, to_csr

    return partial(sparse_matmul, to_csr(a), b)


def convolution(side: str) -> Work:
    """The CNN's second layer: 64 images of 32 x 14 x 14, and 64 filters, of which 48 are zeros."""
    import tinytorch
    from tinytorch.core import kernels

    rng = np.random.default_rng(0)
    x, weight = (
        rng.standard_normal(s, dtype=np.float32) for s in [(64, 32, 14, 14), (64, 32, 3, 3)]
    )
    weight[rng.permutation(64)[:48]] = 0
    if side == "conv2d":
        tensors = tinytorch.from_numpy(x), tinytorch.from_numpy(weight)
        return lambda: tinytorch.nn.functional.conv2d(*tensors, padding=1).numpy()
    return partial(getattr(kernels, side), x, weight, padding=1)


def main() -> None:
    for by_rows, layout in [(True, "as a layer keeps it"), (False, "transposed")]:
        sides = partial(int8_product, "ours", by_rows), partial(int8_product, "blas", by_rows)
        record("compressed", f"`quantized_matmul`, {layout}, against BLAS", compare(*sides))
    for peer in ("BLAS", "SciPy"):
        sides = partial(sparse_product, "ours"), partial(sparse_product, peer.lower())
        record("compressed", f"`sparse_matmul` against {peer}", compare(*sides))
    for peer in ("conv2d_custom", "conv2d"):
        sides = partial(convolution, "pruned_conv2d"), partial(convolution, peer)
        record("compressed", f"`pruned_conv2d` against `{peer}`", compare(*sides))


if __name__ == "__main__":
    main()
