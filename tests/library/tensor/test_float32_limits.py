"""float32 near its ends, and in long sums that do not follow memory. The values are PyTorch's."""

import math

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.checks import no_warnings
from tinytorch.nn import functional as F

N = 250_000


def test_a_spread_is_found_though_its_squares_overflow():
    x = torch.tensor([1e20, 2e20, 3e20], requires_grad=True)
    with no_warnings():
        spread = x.std()
        spread.backward()
        variance = torch.tensor([[1e19, 2e19, 3e19] * 10, [1, 2, 3] * 10]).var(1)
    assert spread.dtype == variance.dtype == torch.float32
    assert spread.item() == pytest.approx(1e20)
    assert x.grad.tolist() == pytest.approx([-0.5, 0, 0.5], abs=1e-6)
    assert variance.tolist() == pytest.approx([6.896552e37, 0.6896552])


def test_the_divisor_of_zero_has_no_gradient_however_small_it_is():
    divisor = torch.tensor([1e-30], requires_grad=True)
    with np.errstate(over="ignore"):
        (torch.zeros(1) / divisor).backward(torch.tensor([1e10]))
    assert divisor.grad.tolist() == [0]


def test_logsumexp_down_a_long_column():
    x = torch.full((N, 2), math.log(0.1))
    x[0] = 0
    assert x.logsumexp(0).tolist() == pytest.approx([math.log(0.1 * N + 0.9)] * 2, rel=1e-6)


def test_norms_of_an_input_whose_channels_lie_last():
    x = torch.full((N, 2), 5.7).t()
    assert F.layer_norm(x, (N,)).abs().max() < 1e-3
    assert F.instance_norm(x.unflatten(1, (500, 500)).unsqueeze(0)).abs().max() < 1e-3


def test_the_gradient_of_a_bias_over_many_rows():
    bias = torch.zeros(2, requires_grad=True)
    F.linear(torch.ones(N, 1), torch.ones(2, 1), bias).backward(torch.full((N, 2), 0.1))
    assert bias.grad.tolist() == pytest.approx([0.1 * N] * 2)
