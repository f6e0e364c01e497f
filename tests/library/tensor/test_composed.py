"""The families that are composed of other ops, under each of the library's hooks."""

import tracemalloc

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.compiler import kernel
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.mlops import export_onnx
from tinytorch.optimization.acceleration import accelerate
from tinytorch.profiling.profiler import OpMetrics

PLACES = torch.tensor([2, 0, 2, 1])
# Each takes (N, 3, 4). Beside it is what ONNX's refusal names, if it refuses.
FAMILIES = {
    "rearranging": (lambda x: x.roll(1, 2).narrow(1, 1, 2).movedim(1, 2).tile(2), None),
    "joining": (lambda x: torch.hstack([x, torch.atleast_3d(x[:, 0, :1]).expand(-1, 1, 4)]), None),
    "diagonals": (lambda x: x.diagonal(1, 1, 2).diag_embed(), None),
    "products": (lambda x: torch.cdist(x, x * 2) + x[..., :3].baddbmm(x, x.mT), None),
    "scatter": (lambda x: x.index_add(2, PLACES, x * x), "scatter"),
    "searching": (lambda x: x * torch.bucketize(x, torch.linspace(-1, 1, 3)), "searchsorted"),
    "statistics": (lambda x: x.prod(1) + x.diff(dim=1).cummax(1).values[:, 1], "cumprod"),
    "norms": (lambda x: torch.linalg.norm(x, 1, (1, 2)) + x.norm(3, (1, 2)), None),
}


def with_gradient(function):
    torch.manual_seed(0)
    x = torch.randn(2, 3, 4, requires_grad=True)
    y = function(x * 1) * 2
    return [y.numpy(), torch.autograd.grad(y.sum(), x)[0].numpy()]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_the_same_when_accelerated_or_compiled(name, monkeypatch):
    def uncompiled(source):
        exec(source, names := dict(kernel.NAMES))
        return names["kernel"]

    monkeypatch.setattr(kernel, "_compiled", uncompiled)
    function = FAMILIES[name][0]
    for changed in (accelerate()(function), torch.compile(function)):
        for found, expected in zip(with_gradient(changed), with_gradient(function)):
            np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_exported_or_refused_by_name(name, tmp_path):
    function, refusal = FAMILIES[name]
    model, path, x = torch.nn.Identity(), tmp_path / "model.onnx", torch.randn(5, 3, 4)
    model.forward = function
    if refusal:
        with pytest.raises(NotImplementedError, match=refusal):
            export_onnx(model, x[:1], path)
    else:
        found = runtime(export_onnx(model, x[:1], path))(x)
        np.testing.assert_allclose(found, function(x).numpy(), 1e-5, 1e-5)


def test_einsum_multiplies_the_cheapest_pair_first():
    tall, vector = torch.ones(3000, 2), torch.ones(3000)
    tracemalloc.start()
    with OpMetrics() as metrics:
        result = torch.einsum("ik,jk,j->i", tall, tall, vector)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.tolist() == [6000] * 3000 and "matmul" in metrics.ops
    assert peak < 3000 * 3000  # bytes: the first two operands' product would take four times that


def test_overlapping_windows_refuse_a_gradient_that_would_be_wrong():
    x = torch.ones(4, requires_grad=True) * 2
    windows = x.unfold(0, 2, 1)
    x *= 3
    with pytest.raises(RuntimeError, match="overlapping windows"):
        windows.sum().backward()


def test_svd_refuses_to_drop_a_gradient():
    with pytest.raises(NotImplementedError, match="svd has no gradient"):
        torch.linalg.svd(torch.eye(2, requires_grad=True))


def test_what_is_joined_or_multiplied_can_be_viewed_in_any_shape():
    x = torch.arange(6.0).view(2, 3)
    for made in torch.cat([x.T, x.T]), torch.stack([x.T, x.T]), torch.einsum("ij,kj->ki", x, x):
        assert made.view(-1).tolist() == made.flatten().tolist()
