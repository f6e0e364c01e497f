"""Each of PyTorch's modules passes all of its samples, or refuses some. None answers wrongly."""

import pytest

from tests.parity import module_db
from tests.parity.module_db import ABSENT, MODULES, REFUSED, WHOLE, WRONG, judge
from tinytorch import nn

# Every other module must pass whole, so one that stops doing so is named.
NOT_WHOLE = {}


@pytest.mark.parametrize("name", MODULES)
def test_the_module_on_pytorchs_samples(name):
    verdict = judge(name)
    assert verdict.kind == NOT_WHOLE.get(name, WHOLE), verdict.reason


def test_enough_modules_are_whole():
    assert len(MODULES.keys() - NOT_WHOLE.keys()) >= 70


@pytest.mark.parametrize(
    "forward",
    [
        lambda layer, x: nn.functional.prelu(x, layer.weight) * 1.0001,
        lambda layer, x: nn.functional.prelu(x, layer.weight.detach()),
        lambda layer, x: nn.functional.prelu(x, layer.weight).double(),
        lambda layer, x: nn.functional.prelu(x, layer.weight) + layer.training,
    ],
)
def test_a_small_fault_is_found(monkeypatch, forward):
    monkeypatch.setattr(nn.PReLU, "forward", forward)
    assert module_db.judge("PReLU").kind == WRONG
