"""The rules at work inside Tensor."""

import numpy as np
import pytest

from tinytorch._support.checks import expect, expect_error
from tinytorch.core.tensor import Tensor


@pytest.mark.exercise("permute")
def test_writing_to_a_transpose_changes_the_original():
    x = Tensor([[1, 2, 3], [4, 5, 6]])
    x.transpose()[2, 0] = 30
    expect(x, [[1, 2, 30], [4, 5, 6]])


@pytest.mark.exercise("infer_shape")
def test_a_tensor_reshapes():
    expect(Tensor([[1, 2, 3], [4, 5, 6]]).reshape(-1, 2), [[1, 2], [3, 4], [5, 6]])


@pytest.mark.exercise("broadcast_shape")
def test_tensors_broadcast_or_show_both_shapes():
    expect(Tensor([[10], [20]]) + Tensor([1, 2]), [[11, 12], [21, 22]])
    expect_error(ValueError, lambda: Tensor(np.ones((2, 3))) * Tensor([1, 2]), (2, 3), (2,))


@pytest.mark.exercise("promote")
def test_integers_do_not_widen_a_float_tensor():
    expect((Tensor([1.5]) * Tensor([2], dtype=np.int64)).dtype, np.float32)
    expect((Tensor([2], dtype=np.int64) * 0.5).dtype, np.float32)


@pytest.mark.exercise("reduced_shape")
def test_a_tensor_sums_and_averages():
    x = Tensor([[1, 2, 3], [4, 5, 6]])
    expect(x.sum(), 21)
    expect(x.sum(dim=-1, keepdim=True), [[6], [15]])
    expect(x.mean(axis=0), [2.5, 3.5, 4.5])


@pytest.mark.exercise("matmul_shape")
def test_tensors_multiply_or_show_both_shapes():
    x = Tensor([[1, 2, 3], [4, 5, 6]])
    expect(x @ Tensor([1, 0, -1]), [-2, -2])
    expect_error(ValueError, lambda: x @ Tensor(np.ones((4, 2))), (2, 3), (4, 2))
