"""The library's gradient tests again, inside `accelerate`."""

import pytest

from tests.library.autograd.test_gradients import *  # noqa: F403
from tinytorch.optimization.acceleration import accelerate


@pytest.fixture(autouse=True)
def accelerated():
    with accelerate():
        yield
