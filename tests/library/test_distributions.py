"""Distributions are made of ordinary ops. tests/parity has their formulas against PyTorch's."""

import math

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.onnx.builder import runtime
from tinytorch.core.mlops import export_onnx
from tinytorch.distributions import Beta, Categorical, Normal, kl_divergence, register_kl


def test_a_policy_learns_from_its_own_draws():
    torch.manual_seed(0)
    logits = nn.Parameter(torch.zeros(3))
    optimizer = torch.optim.RMSprop([logits], lr=0.1)
    for _ in range(20):
        policy = Categorical(logits=logits)
        actions = policy.sample((32,))
        optimizer.zero_grad()
        (-policy.log_prob(actions) * (actions == 1)).mean().backward()
        optimizer.step()
    assert policy.probs[1] > 0.9


def test_a_subclass_keeps_its_parents_divergence_until_it_has_its_own():
    class Mine(Normal):
        pass

    assert kl_divergence(Mine(0, 1), Normal(0, 2)).item() == pytest.approx(math.log(2) - 3 / 8)
    with pytest.raises(NotImplementedError, match=r"KL\(Mine \|\| Beta\)"):
        kl_divergence(Mine(0, 1), Beta(1, 1))
    register_kl(Mine, Normal)(lambda p, q: p.scale)
    assert kl_divergence(Mine(0, 1), Normal(0, 2)).item() == 1
    with pytest.raises(NotImplementedError, match="Beta has no rsample"):
        Beta(1, 1).rsample()


def test_a_density_is_exported_to_onnx(tmp_path):
    class Density(nn.Module):
        def forward(self, x):
            return Normal(x.tanh(), x.exp(), validate_args=False).log_prob(x)

    x = torch.linspace(-1, 1, 6).view(3, 2)
    export_onnx(Density(), x[:1], tmp_path / "density.onnx")
    np.testing.assert_allclose(runtime(tmp_path / "density.onnx")(x), Density()(x), atol=1e-5)
