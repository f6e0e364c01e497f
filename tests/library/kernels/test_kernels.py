import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinytorch import Tensor
from tinytorch._support.checks import expect
from tinytorch._support.interpreted import whole_numbers
from tinytorch._support.kernels.simd import broadcast, fma, lanes, load, store
from tinytorch.core import kernels

RUNGS = [getattr(kernels, name) for name in kernels.__all__ if name.startswith("matmul_")]
LAYOUTS = [np.asarray, np.asfortranarray, lambda x: np.repeat(x, 2, axis=1)[:, ::2], np.flip]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 20),
    st.integers(0, 40) | st.integers(1020, 1030),
    st.integers(0, 270),
    st.sampled_from(["float32", "float64"]),
    st.sampled_from(LAYOUTS),
    st.sampled_from(LAYOUTS),
)
def test_every_rung_agrees_on_any_shape_and_layout(m, k, n, dtype, left_layout, right_layout):
    a, b = whole_numbers((m, k), (k, n), dtype=dtype)
    a, b = left_layout(a), right_layout(b)
    b.flags.writeable = False
    expected = a.astype(int) @ b.astype(int)
    for multiply in [*RUNGS, lambda a, b: kernels.matmul_parallel(a, b, threads=3)]:
        expect(multiply(a, b), expected)


@pytest.mark.parametrize("multiply", RUNGS)
def test_other_dtypes_widen_and_tensors_keep_their_gradients(multiply):
    for left, right, result in [("f4", "f8", "f8"), ("i8", "i8", "f8"), ("f2", ">f4", "f4")]:
        product = multiply(np.full((1, 2), 3, left), np.ones((2, 1), right))
        assert product.tolist() == [[6]] and product.dtype == result
    x = Tensor([[1, 2]], requires_grad=True)
    multiply(x, np.float32([[3], [4]])).backward()
    expect(x.grad, [[3, 4]])
    with pytest.raises(TypeError, match="real numbers"):
        multiply(np.ones((1, 1), complex), np.ones((1, 1)))


def test_the_kernels_hold_on_a_processor_with_other_vectors(tmp_path):
    code = (
        "import numpy as np; from tinytorch.core.kernels import matmul_cache_optimized as f\n"
        "a = np.arange(13 * 37, dtype='f4').reshape(13, 37) % 5\n"
        "assert (f(a.T, a) == a.T @ a).all()"
    )
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | generic).returncode == 0


def test_vectors_survive_being_kept_in_a_list():
    @numba.njit
    def doubled(x):
        rows = [load(x, row, 0) for row in range(len(x))]
        for row in range(len(x)):
            rows[row] = fma(broadcast(x[0, 0]), rows[row], rows[row])
        for row in range(len(x)):
            store(x, row, 0, rows[row])

    x = np.ones((7, lanes(np.ones(1))))
    doubled(x)
    assert (x == 2).all()
