"""Convolution, pooling and norms refuse what does not fit, and say what would."""

import re

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch.nn import functional as F

IMAGES = torch.ones(2, 3, 5, 5)
REFUSED = [
    (lambda: nn.Conv2d(3, 4, 3)(torch.ones(5, 5)), "(N, C, H, W)", "(5, 5)"),
    (lambda: nn.MaxPool2d(2)(torch.ones(1, 1, 1, 4, 4)), "(N, C, H, W)", "(1, 1, 1, 4, 4)"),
    (lambda: nn.Conv2d(1, 4, 3)(IMAGES), "have 3 channels", "takes 1"),
    (lambda: nn.ConvTranspose2d(4, 2, 3)(IMAGES), "have 3 channels", "takes 4"),
    (lambda: nn.Conv2d(3, 4, (3, 6))(IMAGES), "(3, 6)", "larger than an input of (5, 5)"),
    (lambda: nn.Conv2d(3, 4, 3, dilation=3)(IMAGES), "spans (7, 7)", "more padding"),
    (lambda: nn.AvgPool2d(6)(IMAGES), "(6, 6)", "(5, 5)"),
    (lambda: nn.Conv2d(3, 4, 3, groups=2), "groups=2", "3 input", "4 output"),
    (lambda: nn.ConvTranspose2d(4, 3, 3, groups=2), "groups=2", "4 input", "3 output"),
    (lambda: nn.Conv2d(3, 4, 3, stride=0), "stride must be at least 1, not 0"),
    (lambda: nn.Conv2d(3, 4, (1, 2, 3)), "kernel_size is one number, or two"),
    (lambda: nn.Conv2d(3, 4, 3, padding="full"), "'same' or 'valid', not 'full'"),
    (lambda: nn.Conv2d(3, 4, 3, 2, "same"), "stride of 1, not 2"),
    (lambda: F.conv2d(IMAGES, torch.ones(4, 3, 2, 2), torch.ones(3)), "(4,), not (3,)"),
    (lambda: nn.ConvTranspose2d(3, 1, 2, 2, output_padding=2)(IMAGES), "less than the stride"),
    (lambda: nn.ConvTranspose2d(3, 1, 1, padding=3)(IMAGES), "output of (-1, -1)"),
    (lambda: nn.MaxPool2d(2, padding=2)(IMAGES), "at most half of the kernel"),
    (lambda: nn.AdaptiveAvgPool2d(0)(IMAGES), "output_size must be at least 1"),
    (lambda: nn.BatchNorm2d(4)(IMAGES), "C = 4", "(2, 3, 5, 5)"),
    (lambda: nn.BatchNorm2d(3)(IMAGES[0]), "(N, C, H, W)", "(3, 5, 5)"),
    (lambda: nn.BatchNorm1d(3)(torch.ones(1, 3)), "(1, 3)", "eval()"),
    (lambda: nn.InstanceNorm2d(3)(torch.ones(2, 3, 1, 1)), "two pixels or more"),
    (lambda: F.batch_norm(IMAGES, None, None), "training=True"),
    (lambda: nn.LayerNorm(4)(IMAGES), "(4,)", "(2, 3, 5, 5)"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[1])
def test_the_error_gives_the_values(case):
    call, *mentions = case
    with pytest.raises(ValueError, match=".*".join(map(re.escape, mentions))):
        call()


@pytest.mark.parametrize(
    "layer", [nn.Conv2d(3, 1, 1), nn.MaxPool2d(2), nn.BatchNorm2d(3), nn.BatchNorm2d(3).eval()]
)
def test_bytes_are_not_taken_for_floats(layer):
    with pytest.raises(TypeError, match=r"uint8.*\.float\(\)"):
        layer(IMAGES.to(torch.uint8))


def test_a_refused_batch_leaves_the_running_statistics_alone():
    layer = nn.BatchNorm2d(3)
    with pytest.raises(ValueError):
        layer(torch.ones(1, 3, 1, 1))
    assert [each.sum().item() for each in layer.buffers()] == [0, 3, 0]


@pytest.mark.parametrize(
    "layer, name",
    [
        (nn.Conv2d(3, 2, 2), "Conv2d"),
        (nn.ConvTranspose2d(3, 2, 2), "ConvTranspose2d"),
        (nn.MaxPool2d(2), "MaxPool2d"),
        (nn.AvgPool2d(2), "AvgPool2d"),
        (nn.AdaptiveAvgPool2d(2), "AdaptiveAvgPool2d"),
        (nn.BatchNorm2d(3), "BatchNorm"),
    ],
)
def test_the_output_is_float32_can_be_viewed_and_names_its_op(layer, name):
    x = torch.randn(2, 3, 5, 5, requires_grad=True)
    y = layer(x)
    y.view(2, -1).sum().backward()
    assert (y.dtype, x.grad.dtype, repr(y.grad_fn)) == (np.float32, np.float32, f"<{name}Backward>")
