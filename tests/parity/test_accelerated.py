"""The parity tests again, in float32 and inside `accelerate`, where the kernels are what runs."""

import pytest

from tests.parity.compare import under
from tests.parity.test_cases import CASES, run
from tests.parity.test_everyday_programs import *  # noqa: F403
from tests.parity.test_gpt2 import (  # noqa: F401
    ours,
    test_every_logit,
    test_forty_greedy_tokens,
    their_tokenizer,
    theirs,
)
from tests.parity.test_optimizers import test_fifty_steps  # noqa: F401
from tests.parity.test_programs import test_training_gives_the_same_losses  # noqa: F401
from tinytorch.optimization.acceleration import accelerate

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


@pytest.fixture(autouse=True)
def accelerated():
    with accelerate():
        yield


@pytest.mark.parametrize("name", CASES)
def test_a_case_agrees_with_pytorch(name):
    # PyTorch's float32 is as far from the truth as ours, and a small variance magnifies both.
    with under(dtype="float32", tolerance=2e-4):
        run(CASES[name], examples=20)
