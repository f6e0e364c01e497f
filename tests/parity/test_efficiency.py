"""FLOP counts, pruning, distillation, int8 and CSR, against PyTorch's and SciPy's."""

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import prune
from torch.utils.flop_counter import FlopCounterMode

import tinytorch
from tests.parity.compare import compare, normal
from tinytorch.core.kernels import sparse_matmul, to_csr
from tinytorch.optimization.compression import KnowledgeDistillation, magnitude_prune
from tinytorch.optimization.quantization import quantize_int8
from tinytorch.profiling.profiler import FlopCounter

WORK = {
    "matmul": (lambda F, a, b: a @ b, (4, 3), (3, 5)),
    "batched": (lambda F, a, b: a @ b, (2, 1, 4, 3), (6, 3, 5)),
    "linear": (lambda F, *xs: F.linear(*xs).relu(), (2, 4, 3), (5, 3), (5,)),
    "conv2d": (lambda F, *xs: F.conv2d(*xs, (2, 1), 1, (1, 2)), (2, 4, 7, 8), (6, 4, 2, 3), (6,)),
    "transposed": (
        lambda F, *xs: F.conv_transpose2d(*xs, None, 2, 1, 1),
        (2, 4, 3, 5),
        (4, 6, 3, 2),
    ),
    "attention": (
        lambda F, *xs: F.scaled_dot_product_attention(*xs),
        (2, 3, 4, 8),
        (2, 3, 6, 8),
        (2, 3, 6, 5),
    ),
    "groups": (lambda F, *xs: F.conv2d(*xs, groups=2), (2, 4, 7, 8), (6, 2, 2, 3)),
}


# PyTorch's counter forgets the groups in a weight's gradient, so that case is forward only.
@pytest.mark.parametrize(
    "name, backward", [(n, b) for n in WORK for b in (False, True) if (n, b) != ("groups", True)]
)
def test_flops_agree_with_pytorchs_counter(name, backward):
    function, *shapes = WORK[name]

    def run(lib):
        out = function(
            lib.nn.functional, *(lib.ones(shape, requires_grad=True) for shape in shapes)
        )
        return out.sum().backward() if backward else out

    with FlopCounter() as ours:
        run(tinytorch)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as theirs:
        run(torch)
    assert ours.total == theirs.get_total_flops() > 0


@pytest.mark.parametrize("sparsity", [0.33, 0.9])
def test_global_pruning_removes_the_same_weights(sparsity):
    def apply(lib, first, second):
        model = lib.nn.Sequential(lib.nn.Conv2d(2, 3, 2), lib.nn.Linear(7, 5))
        model.load_state_dict({"0.weight": first, "1.weight": second}, strict=False)
        if lib is torch:
            weights = [(layer, "weight") for layer in model]
            prune.global_unstructured(weights, prune.L1Unstructured, amount=sparsity)
        else:
            magnitude_prune(model, sparsity)
        return [layer.weight for layer in model]

    compare(apply, normal(3, 2, 2, 2), normal(5, 7))


def test_the_distillation_loss_is_pytorchs_kl_div_and_cross_entropy():
    def loss(lib, student, teacher, labels):
        if lib is tinytorch:
            return KnowledgeDistillation(None, None, 3, 0.7).distillation_loss(
                student, teacher, labels
            )
        F = torch.nn.functional
        soft = F.kl_div(
            (student / 3).log_softmax(1), (teacher.detach() / 3).softmax(1), reduction="batchmean"
        )
        return 0.7 * 9 * soft + 0.3 * F.cross_entropy(student, labels)

    compare(loss, normal(4, 3), normal(4, 3, seed=1), np.array([0, 2, 1, 1]), derivatives=1)


@pytest.mark.parametrize("shift", [0, 5, -5])
def test_affine_codes_are_those_of_pytorchs_fake_quantization(shift):
    values = normal(50, dtype="float32") + shift
    codes, scale, zero_point = quantize_int8(values)
    rounded = torch.fake_quantize_per_tensor_affine(
        torch.tensor(values), scale, zero_point, -128, 127
    )
    np.testing.assert_array_equal(codes.numpy(), (rounded / scale).round() + zero_point)


def test_csr_is_scipys():
    dense, b = normal(9, 6) * (normal(9, 6, seed=1) > 0.8), normal(6, 5)
    theirs, ours = scipy.sparse.csr_array(dense), to_csr(dense)
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))
    np.testing.assert_allclose(sparse_matmul(theirs, b), theirs @ b)
    with pytest.raises(ValueError, match="csc, not csr"):
        sparse_matmul(theirs.tocsc(), b)
