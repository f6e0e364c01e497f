"""The library's gradient tests again, inside `accelerate`."""

import numpy as np
import pytest

from tests.library.autograd.test_every_op import CASES, inputs
from tests.library.autograd.test_gradients import *  # noqa: F403
from tinytorch.core.autograd import grad
from tinytorch.optimization.acceleration import accelerate


@pytest.fixture(autouse=True)
def accelerated():
    with accelerate():
        yield


@pytest.mark.parametrize("name", CASES)
def test_float32_gives_the_gradients_that_finite_differences_confirm_in_float64(name):
    def results(leaves):
        out = CASES[name](*leaves)
        shares = grad(out.square().sum(), leaves, allow_unused=True)
        return np.concatenate([x.numpy().ravel() for x in (out, *shares) if x is not None])

    narrow = [x.detach().float().requires_grad_() for x in inputs()]
    np.testing.assert_allclose(results(narrow), results(inputs()), rtol=1e-3, atol=1e-4)
