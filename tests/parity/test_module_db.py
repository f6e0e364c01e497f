"""Each of PyTorch's modules passes all of its samples, or is absent."""

import pytest

from tests.parity.module_db import ABSENT, MODULES, WHOLE, WRONG, judge
from tinytorch import nn

# Every other module must pass whole, so one that stops doing so is named.
LEFT_OUT = {
    "CTCLoss", "FractionalMaxPool2d", "FractionalMaxPool3d", "Hardshrink", "HingeEmbeddingLoss",
    "LPPool1d", "LPPool2d", "LPPool3d", "LazyConv1d", "LazyConv2d", "LazyConv3d",
    "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d", "LinearCrossEntropyLoss",
    "MultiLabelMarginLoss", "MultiMarginLoss", "PoissonNLLLoss", "SoftMarginLoss", "Softmax2d",
    "Softmin", "Softshrink", "Tanhshrink", "Threshold",
}  # fmt: skip


@pytest.mark.parametrize("name", MODULES)
def test_the_module_on_pytorchs_samples(name):
    verdict = judge(name)
    assert verdict.kind == (ABSENT if name in LEFT_OUT else WHOLE), verdict.reason


def test_enough_modules_are_whole():
    assert len(MODULES.keys() - LEFT_OUT) >= 70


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
    assert judge("PReLU").kind == WRONG
