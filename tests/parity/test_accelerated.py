"""The parity tests again, in float32 and inside `accelerate`, where the kernels are what runs."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tests.parity import compare as comparing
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


@pytest.fixture
def in_float32(monkeypatch):
    """The cases are written in float64. Their arrays keep their strides, and so their layouts."""
    copy = comparing.copy_with_strides

    def narrowed(array):
        array = np.asarray(array)
        if array.dtype != np.float64:
            return copy(array)
        strides = [stride // 2 for stride in array.strides]
        reach = sum(max(n - 1, 0) * stride for n, stride in zip(array.shape, strides))
        twin = as_strided(np.zeros(reach // 4 + 1, np.float32), array.shape, strides)
        twin[...] = array
        return twin

    monkeypatch.setattr(comparing, "copy_with_strides", narrowed)
    # PyTorch's float32 is as far from the truth as ours, and a small variance magnifies both.
    monkeypatch.setitem(comparing.TOLERANCES, "float32", 2e-4)
    for library in ("torch", "tinytorch"):
        monkeypatch.setattr(f"{library}.nn.Module.double", lambda module: module.float())


@pytest.mark.parametrize("name", CASES)
def test_a_case_agrees_with_pytorch(name, in_float32):
    run(CASES[name], examples=20)
