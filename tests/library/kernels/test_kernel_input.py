"""No shape, layout or index that a kernel is given may reach compiled code unchecked."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinytorch as torch
from tinytorch._support.interpreted import whole_numbers
from tinytorch.core import kernels
from tinytorch.core.kernels import (
    CSR,
    conv2d_custom,
    pruned_conv2d,
    quantized_matmul,
    sparse_matmul,
)
from tinytorch.nn import functional as F

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
sizes, small = st.sampled_from([0, 1, 2, 7, 64, 128, 600]), st.integers(1, 3)
LAYOUTS = st.sampled_from(
    [np.ascontiguousarray, np.asfortranarray, lambda x: x.repeat(2, -1)[..., ::2]]
)


@seeded
@given(
    small, sizes, sizes, st.sampled_from([1, 5, 64, 999]), LAYOUTS, st.sampled_from(["f4", "i1"])
)
def test_int8_products_of_any_shape(m, k, n, group, layout, dtype):
    a, b, scales = whole_numbers((m, k), (k, n), (max(-(-k // group), 1), n))
    expected = 0.5 * (31 * a).astype(float) @ (31 * b * scales.repeat(group, axis=0)[:k])
    found = quantized_matmul(
        layout(31 * a).astype(dtype), layout((31 * b).astype("i1")), 0.5, scales, group
    )
    assert found.dtype == np.float32 and np.array_equal(found, expected)


@seeded
@given(sizes, sizes, sizes, LAYOUTS)
def test_sparse_products_of_any_shape(m, k, n, layout):
    a, b = whole_numbers((m, k), (k, n))
    assert np.array_equal(sparse_matmul(layout(a * (a > 2)), layout(b)), a * (a > 2) @ b)


@seeded
@given(st.integers(0, 2), st.integers(1, 13), st.tuples(*[small] * 8), LAYOUTS)
def test_convolutions_of_any_shape(count, filters, numbers, layout):
    channels, kh, kw, down, across, padding, taller, wider = numbers
    x, weight, bias = whole_numbers(
        (count, channels, kh + taller - 1, kw + 2 * wider - 2),
        (filters, channels, kh, kw),
        (filters,),
    )
    weight[::2] = 0
    settings = (down, across), (padding - 1, 0)
    expected = F.conv2d(*map(torch.tensor, (x, weight, bias)), *settings).numpy()
    for kernel in (conv2d_custom, pruned_conv2d):
        assert np.array_equal(kernel(layout(x), layout(weight), bias, *settings), expected)


def test_tensors_come_back_as_tensors_and_a_gradient_is_right_or_refused():
    x = torch.tensor([[1.0, -2], [3, 4]], requires_grad=True)
    kernels.relu_custom(x).sum().backward()
    assert x.grad.tolist() == [[1, 0], [1, 1]]
    for result, expected in [
        (conv2d_custom(x, x[:1, :1]), x),
        (sparse_matmul(x, x), x @ x),
        (quantized_matmul(x, np.eye(2, dtype="i1")), x),
    ]:
        assert torch.equal(result, expected)
        with pytest.raises(RuntimeError, match="has no gradient rule"):
            result.sum().backward()
    big = np.linspace(-1, 1, 2**20 + 3, dtype="f")[::-1]
    assert (
        np.array_equal(kernels.relu_custom(big), big.clip(0))
        and kernels.relu_custom(big[:0]).size == 0
    )


GOOD = CSR(np.ones(3), np.array([0, 2, 1]), np.array([0, 2, 3]), (2, 3))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"indices": np.array([0, 3, 1])}, "0 to 2, but they run from 0 to 3"),
        ({"indices": np.array([0, -1, 1])}, "from -1 to 1"),
        ({"indices": np.array([0, 2**32, 1], np.uint64)}, "0 to 2, but"),
        ({"indices": np.array([0, 1])}, "of one length"),
        ({"indptr": np.array([0, 9, 3], np.uint8)}, "never fall"),
        ({"indptr": np.array([0, 2, 4])}, "from 0 to 3"),
        ({"indptr": np.array([-1, 2, 3])}, "from 0 to 3"),
        ({"indptr": np.array([0, 3])}, "3 in indptr"),
        ({"shape": (2, 9)}, "inner sizes 9 and 3"),
        ({"indices": np.array([0, np.nan, 1])}, "are integers"),
    ],
)
def test_malformed_csr_is_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sparse_matmul(GOOD._replace(**change), np.ones((3, 2)))


CODES, IMAGES = np.ones((4, 3), "i1"), np.ones((1, 2, 4, 4))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: quantized_matmul(np.ones((1, 5)), CODES), "inner sizes 5 and 4"),
        (lambda: quantized_matmul(np.ones(4), CODES), "two matrices"),
        (lambda: quantized_matmul(np.ones((1, 4)), CODES * 1.0), "times int8, not"),
        (lambda: quantized_matmul(np.ones((1, 4)), CODES, 1, np.ones(2)), r"must be \(1, 3\)"),
        (lambda: quantized_matmul(np.ones((1, 4)), CODES, 1, np.ones((3, 3))), "give group_size"),
        (lambda: quantized_matmul(np.ones((1, 4)), CODES, group_size=0), "at least 1"),
        (lambda: quantized_matmul(np.ones((1, 4)), CODES, [1, 2, 3]), "scale_a"),
        (
            lambda: quantized_matmul(np.ones((1, 2**17), "i1"), np.ones((2**17, 1), "i1")),
            "overflow",
        ),
        (
            lambda: conv2d_custom(IMAGES, np.ones((1, 3, 2, 2))),
            r"\(1, 2, 4, 4\) and \(1, 3, 2, 2\)",
        ),
        (lambda: conv2d_custom(IMAGES, np.ones((1, 2, 5, 2))), "larger than an input"),
        (lambda: pruned_conv2d(IMAGES, np.ones((1, 2, 2, 2)), stride=0), "at least 1"),
        (lambda: pruned_conv2d(IMAGES, np.ones((1, 2, 2, 2)), np.ones(2)), "the bias"),
        (lambda: quantized_matmul(np.ones((1, 4)), CODES, 1, np.ones((2, 3))), "give group_size"),
        (lambda: sparse_matmul(np.ones((1, 2)), GOOD), "only the left side"),
        (lambda: kernels.relu_custom(["a"]), "real numbers"),
        (lambda: sparse_matmul(IMAGES, IMAGES), "takes a matrix"),
    ],
)
def test_other_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_kernel_is_placed_under_the_measured_roof():
    profiler = kernels.KernelProfiler()
    machine, (a, b) = profiler.machine.profile(), whole_numbers((8, 16), (16, 4))
    assert machine["cores"] >= 1 and machine["vector_bits"] in (128, 256, 512)
    assert machine["peak_gflops"] > 0 and machine["bandwidth_gb_per_s"] > 0
    found = profiler.profile(kernels.matmul_vectorized, a, b)
    assert found["intensity"] == 2 * 8 * 16 * 4 / (4 * (128 + 64 + 32))
    assert found["gflops"] * found["seconds"] == pytest.approx(1024e-9)
    assert len(profiler.plot().axes[0].lines) == 2
    with pytest.raises(ValueError, match="pass flops="):
        profiler.profile(np.exp, a)


def test_kernels_are_compared_only_if_they_agree():
    times = kernels.PerformanceBenchmark().run([5, 9])
    assert len(times) == 4 and all(list(by_size) == [5, 9] for by_size in times.values())
    for wrong in (lambda a, b: b @ a, lambda a, b: a * np.nan, lambda a, b: a[0]):
        with pytest.raises(ValueError, match="at size 5, wrong"):
            kernels.PerformanceBenchmark({"right": np.matmul, "wrong": wrong}).run([5])
