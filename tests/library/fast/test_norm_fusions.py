"""Norms and max pooling, fused with their neighbours in a captured step, give eager's results."""

import copy
from functools import partial

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.nn import functional as F
from tinytorch.optimization.acceleration import accelerate


def read_twice(norm, x, y):
    out = norm(x)
    return out.relu() * out


# Each with the ops that must be left with no launch of their own
CHAINS = {
    "relu": (lambda norm, x, y: norm(x).relu(), "batch_norm relu_backward"),
    "relu6": (lambda norm, x, y: F.relu6(norm(x)), "batch_norm hardtanh_backward"),
    "sum": (lambda norm, x, y: y + norm(x), "batch_norm"),
    "sum, clamp": (
        lambda norm, x, y: F.hardtanh(norm(x) + y, -0.5, 0.7),
        "batch_norm add hardtanh_backward",
    ),
    "two norms": (lambda norm, x, y: (norm(x) + norm(y)).relu(), "relu_backward"),
    "instance norm": (lambda norm, x, y: F.instance_norm(x.view(1, 2, -1)).relu(), "instance_norm"),
    "a sum that broadcasts": (lambda norm, x, y: (norm(x) + y[:1]).relu(), ""),
    "a sum with itself": (lambda norm, x, y: (lambda out: out + out)(norm(x)).relu(), ""),
    "in place": (lambda norm, x, y: F.relu6(norm(x).add_(y), inplace=True), ""),
    "read twice": (read_twice, ""),
}


def replayed(function, norm, shape, spoiler=None):
    """Compares every result and buffer with eager's, and returns the ops that have launches."""

    def step(norm, *tensors):
        leaves = [x.detach().requires_grad_() for x in tensors]
        out = function(norm, *leaves)
        wanted = [*leaves, *norm.parameters()]
        gradients = torch.autograd.grad(out, wanted, out.detach() * 2 - 1, allow_unused=True)
        return [out.detach(), *(x for x in gradients if x is not None)]

    rng, twin = np.random.default_rng(0), copy.deepcopy(norm)
    captured = torch.capture(partial(step, norm))
    with accelerate(2):
        for call in range(5):
            arrays = (rng.normal(size=(2, *shape)) * 3).round(1).astype(np.float32)  # with ties
            if spoiler and call == 4:
                arrays.flat[[3, 17]] = spoiler
            found = *captured(*map(torch.tensor, arrays)), *norm.buffers()
            expected = *step(twin, *map(torch.tensor, arrays)), *twin.buffers()
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-4, 1e-4)
    assert captured.replays == 2, captured.why_python
    assert all(hasattr(each, "kernel") for each in captured.program.steps), "one runs as Python"
    return {each.call.op.name for each in captured.program.steps}


@pytest.mark.parametrize("shape", [(6, 5), (2, 3, 37)])
@pytest.mark.parametrize("name", CHAINS)
def test_training(name, shape):
    function, absorbed = CHAINS[name]
    for momentum, spoiler in (0.1, None), (None, np.nan):
        norm = nn.BatchNorm1d(shape[1], momentum=momentum)
        assert not replayed(function, norm, shape, spoiler) & set(absorbed.split())


@pytest.mark.parametrize("spoiler", [np.nan, np.inf, -np.inf])
def test_eval_mode(spoiler):
    def function(norm, x, y):
        with torch.no_grad():
            out = (norm(x) + y).relu()
        return out + x

    norm = nn.BatchNorm2d(3)
    norm(torch.randn(2, 3, 4, 5) * 4 + 9)
    assert "scale_shift" not in replayed(function, norm.eval(), (2, 3, 4, 5), spoiler)


@pytest.mark.parametrize("spoiler", [np.nan, -np.inf])
@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize(
    "shape, window",
    [((2, 16, 6, 6), (2,)), ((1, 19, 9, 14), (3, 2, 1)), ((3, 7, 3, 2), ((2, 1), 1, 0, 2))],
)
def test_max_pooling(shape, window, rectified, spoiler):
    def function(norm, x, y):
        return F.max_pool2d(x.relu() if rectified else x, *window)

    launched = replayed(function, nn.Identity(), shape, spoiler)
    assert "relu" not in launched and ("max_pool2d_backward" in launched) != rectified
