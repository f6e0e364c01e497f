"""A fused op gives the values and gradients of the same formula in plain ops."""

import numpy as np
import pytest

import tinytorch as torch
from tinytorch.core.attention import scaled_dot_product_attention
from tinytorch.core.autograd import grad
from tinytorch.models.llama import INT8_MATMUL, RMS_NORM, apply_rope
from tinytorch.nn import functional as F
from tinytorch.optimization.quantization import QUANTIZED_LINEAR

LABELS = torch.tensor([2, 0])
CODES = torch.tensor([[1, -2, 3], [0, 5, -1]], dtype=torch.int8)
TURNS = torch.tensor(np.array([np.eye(2), [[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]]]))
# Each with the same thing spelled out
FUSED = {
    "linear": (lambda x, y: F.linear(x, y, y[:, 0]), lambda x, y: x @ y.T + y[:, 0]),
    "gelu": (
        lambda x, y: F.gelu(x - y),
        lambda x, y: (x - y) * normal_cdf_by_series(x - y),
    ),
    "gelu_tanh": (
        lambda x, y: F.gelu(x - y, "tanh"),
        lambda x, y: (
            (x - y) * (2 * (2 / np.pi) ** 0.5 * (x - y + 0.044715 * (x - y) ** 3)).sigmoid()
        ),
    ),
    "cross_entropy": (
        lambda x, y: F.cross_entropy(x * y, LABELS),
        lambda x, y: F.nll_loss((x * y).log_softmax(1), LABELS),
    ),
    "conv2d": (
        lambda x, y: F.conv2d(x[None], y[None, None, :, :2], y[0, 2:]).flatten(),
        lambda x, y: torch.stack([(x[:, n : n + 2] * y[:, :2]).sum() for n in (0, 1)]) + y[0, 2],
    ),
    "conv_transpose2d": (
        lambda x, y: F.conv_transpose2d(x[None], y[None, None], y[0, 2:], stride=(2, 3))[0],
        lambda x, y: (x[:, None, :, None] * y[:, None]).reshape(4, 9) + y[0, 2],
    ),
    "max_pool2d": (
        lambda x, y: F.max_pool2d((x * y)[None], (2, 1)).flatten(),
        lambda x, y: (x * y).amax(0),
    ),
    "avg_pool2d": (
        lambda x, y: F.avg_pool2d((x * y)[None], (1, 3)).flatten(),
        lambda x, y: (x * y).mean(1),
    ),
    "adaptive_avg_pool2d": (
        lambda x, y: F.adaptive_avg_pool2d((x * y)[None], (1, 2)).flatten(),
        lambda x, y: torch.stack([(x * y)[:, :2].mean(), (x * y)[:, 1:].mean()]),
    ),
    "batch_norm": (
        lambda x, y: F.batch_norm(x.T, None, None, y[:, 0], y[:, 1], training=True).T * y,
        lambda x, y: (standardised(x) * y[:, :1] + y[:, 1:2]) * y,
    ),
    "instance_norm": (
        lambda x, y: F.instance_norm(x[None], weight=y[:, 0], bias=y[:, 1])[0] * y,
        lambda x, y: (standardised(x) * y[:, :1] + y[:, 1:2]) * y,
    ),
    "layer_norm": (
        lambda x, y: F.layer_norm(x, (3,), y[0], y[1]),
        lambda x, y: standardised(x) * y[0] + y[1],
    ),
    "embedding": (
        lambda x, y: F.embedding(torch.tensor([1, 0, 1]), x * y),
        lambda x, y: (x * y)[[1, 0, 1]],
    ),
    "quantized_linear": (
        lambda x, y: QUANTIZED_LINEAR(x, CODES, torch.tensor([[2.0], [0.5]]), y[:, 0], group=3),
        lambda x, y: x @ (CODES.double() * [[2], [0.5]]).T + y[:, 0],
    ),
    "rms_norm": (
        lambda x, y: RMS_NORM(x, y[0], eps=1e-5),
        lambda x, y: x * y[0] / (x.square().mean(1, keepdim=True) + 1e-5).sqrt(),
    ),
    "rope": (
        lambda x, y: apply_rope((x * y)[:, :2]),
        lambda x, y: ((x * y)[:, None, :2] @ TURNS)[:, 0],
    ),
    "attention": (
        lambda x, y: F.scaled_dot_product_attention(x, y, x * y, is_causal=True),
        lambda x, y: scaled_dot_product_attention(x, y, x * y, [[1, 0], [1, 1]])[0],
    ),
}


def normal_cdf_by_series(x):
    term, total = x, x
    for n in range(1, 20):
        term = term * x * x / (2 * n + 1)
        total = total + term
    return 0.5 + total * (-x * x / 2).exp() / (2 * np.pi) ** 0.5


def standardised(rows):
    centred = rows - rows.mean(1, keepdim=True)
    return centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()


def inputs():
    values = np.random.default_rng(0).uniform(0.1, 0.9, size=(2, 2, 3))
    return [torch.tensor(each, requires_grad=True) for each in values]


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_op_equals_its_spelled_out_form(name):
    leaves = inputs()
    fused, composed = (function(*leaves) for function in FUSED[name])
    for ours, expected in zip(
        (fused, *grad(fused.sum(), leaves)), (composed, *grad(composed.sum(), leaves))
    ):
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), rtol=1e-9, atol=1e-14)


def straight_through(x):
    return INT8_MATMUL(x, CODES, torch.tensor([[2.0], [0.5]]), group=3)


def test_an_int8_product_has_the_gradient_that_it_would_have_without_rounding():
    x, _ = inputs()
    (gradient,) = grad(straight_through(x).sum(), x)
    np.testing.assert_allclose(gradient.numpy(), [[2, -1.5, 5.5]] * 2)
