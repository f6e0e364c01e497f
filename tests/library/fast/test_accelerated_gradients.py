"""The library's gradient tests again, inside `accelerate`."""

import pytest

import tinytorch as torch
from tests.library.autograd.test_gradients import *  # noqa: F403
from tinytorch.nn import functional as F
from tinytorch.optimization.acceleration import accelerate


@pytest.fixture(autouse=True)
def accelerated():
    with accelerate():
        yield


def test_attentions_result_may_be_changed():
    x = torch.linspace(-1, 1, 24).reshape(1, 2, 3, 4).requires_grad_()
    changed, kept = (F.scaled_dot_product_attention(x, x, x) for _ in range(2))
    changed += x
    got, expected = (torch.autograd.grad(y.sin().sum(), x)[0] for y in (changed, kept + x))
    assert torch.allclose(got, expected)
