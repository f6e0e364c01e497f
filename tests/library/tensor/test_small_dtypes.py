"""float16 and small integers, infinite gradients, and ranges. The right values are PyTorch's."""

import math

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import no_warnings
from tinytorch.core.attention import scaled_dot_product_attention
from tinytorch.nn import functional as F

INF, NAN, N = math.inf, math.nan, 5000


def half(*values):
    return torch.tensor(values, dtype=torch.float16)


def ones(*shape):
    return torch.ones(shape, dtype=torch.float16)


def gradient(function, x, upstream=1.0):
    y = function(x.requires_grad_())
    y.backward(torch.full_like(y, upstream))
    return x.grad


FIRST = torch.zeros(N, dtype=torch.int64)
LARGE = torch.eye(2).half() * 400
IN_FLOAT16 = {
    "softmax": (lambda: (0 * ones(N, 2)).softmax(0).sum(0), 1),
    "log_softmax": (lambda: ones(N, 2).log_softmax(0), -math.log(N)),
    "logsumexp": (lambda: ones(N, 2).logsumexp(0), 1 + math.log(N)),
    "cross_entropy": (lambda: F.cross_entropy(ones(1, 70_000), [0]), math.log(70_000)),
    "many labels": (
        lambda: gradient(lambda x: F.nll_loss(x, [0] * 300_000), ones(300_000, 1), 3e4),
        -0.1,
    ),
    "mse_loss": (lambda: F.mse_loss(half(300, 0, 0, 0), [0, 0, 0, 0]), 22_500),
    "attention": (lambda: F.scaled_dot_product_attention(LARGE, LARGE, ones(2, 1)), 1),
    "its weights": (lambda: scaled_dot_product_attention(LARGE, LARGE, LARGE)[1].amax(1), 1),
    "a bias": (lambda: gradient(lambda b: F.linear(ones(N, 1), ones(2, 1), b), ones(2)), N),
    "an index": (lambda: gradient(lambda x: x[FIRST], ones(1)), N),
    "an embedding": (lambda: gradient(lambda x: F.embedding(FIRST, x), ones(1, 2)), N),
    "a small factor": (lambda: half(1e4) * 1e-8, 1e-4),
    "on the left": (lambda: 1e5 / half(100), 1000),
    "in place": (lambda: half(1e4).div_(100_000), 0.1),
    "as a tensor": (lambda: half(1e4) * torch.tensor(1e-8), 1e-4),
    "its gradient": (lambda: gradient(lambda x: x * 1e-8, ones(1), 1e4), 1e-4),
    "alpha": (lambda: half(-6e4).add(half(5e4), alpha=2), 4e4),
}


@pytest.mark.parametrize("name", IN_FLOAT16)
def test_float16_is_rounded_only_at_the_end(name):
    compute, expected = IN_FLOAT16[name]
    with no_warnings():
        result = compute()
    assert result.dtype == torch.float16
    np.testing.assert_allclose(result.float().numpy(), expected, rtol=2e-3)


@pytest.mark.parametrize("eps", [1e-7, 1e-8])
@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.AdamW])
def test_adam_leaves_float16_weights_alone_when_their_gradient_is_zero(optimizer, eps):
    weight = nn.Parameter(half(1, -2))
    weight.grad = half(0, 0)
    optimizer([weight], eps=eps).step()
    assert weight.tolist() == [1, -2]


def test_adam_remembers_a_gradient_whose_square_float16_cannot_hold():
    weight = nn.Parameter(half(0))
    optimizer = torch.optim.Adam([weight])
    for weight.grad in (half(1e-3), half(0)):
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
    assert weight.dtype == torch.float16 and weight.item() == pytest.approx(-1.67e-3, rel=2e-3)


def test_sgd_keeps_a_rate_that_float16_cannot_hold():
    weight = nn.Parameter(half(0))
    weight.grad = half(1e4)
    torch.optim.SGD([weight], lr=1e-8).step()
    assert weight.item() == pytest.approx(-1e-4, rel=2e-3)


def test_bytes_wrap_around_with_any_number():
    x = torch.tensor([1, 200], dtype=torch.uint8)
    assert [(x + 300).tolist(), (x * -1).tolist()] == [[45, 244], [255, 56]]


@pytest.mark.parametrize(
    "store",
    [
        lambda: half(0, 1).masked_fill([True, False], -1e9),
        lambda: half(0, 1).clamp(min=1e5),
        lambda: half(0, 1).fill_(1e5),
        lambda: torch.full((2,), 300, dtype=torch.uint8),
        lambda: torch.tensor([1, 300], dtype=torch.uint8),
        lambda: torch.linspace(0, 300, 3, dtype=torch.uint8),
    ],
)
def test_a_number_that_cannot_be_stored_is_refused(store):
    with pytest.raises(OverflowError, match="does not fit .*wider dtype"):
        store()


def test_integers_are_not_divided_by_zero():
    with pytest.raises(ZeroDivisionError):
        torch.tensor([1, 2]) // torch.tensor([1, 0])


@pytest.mark.parametrize("upstream", [INF, -INF, NAN])
@pytest.mark.parametrize(
    "function, chosen",
    [
        (lambda x: x.max(), [0, 1, 0, 0]),
        (lambda x: x.amin(0), [1, 0, 0, 0]),
        (lambda x: F.max_pool2d(x.view(1, 2, 2), 2), [0, 1, 0, 0]),
        (lambda x: F.max_pool2d(x.view(1, 1, 4), (1, 2), 1), [0, 1, 0, 1]),
        (lambda x: -F.nll_loss(x.view(2, 2), [1, -100]), [0, 1, 0, 0]),
        (lambda x: x**0, [0, 0, 0, 0]),
    ],
)
def test_what_was_not_chosen_gets_zero_whatever_comes_from_above(function, chosen, upstream):
    with no_warnings() if np.any(chosen) else np.errstate(invalid="ignore"):
        found = gradient(function, torch.tensor([1.0, 4, 2, 3]), upstream)
    np.testing.assert_array_equal(found.numpy(), np.where(chosen, upstream, 0))


def test_an_ignored_label_gets_zero_whatever_comes_from_above():
    with np.errstate(invalid="ignore"):
        found = gradient(lambda x: F.cross_entropy(x, [1, -100]), torch.zeros(2, 2), INF)
    assert found[1].tolist() == [0, 0]


@pytest.mark.parametrize(
    "function, expected", [(torch.abs, 0), (lambda x: x.clamp(0, 1), 0), (torch.relu, 1)]
)
def test_the_gradient_at_nan(function, expected):
    assert gradient(function, torch.tensor(NAN)).item() == expected


def test_ranges_of_integers_drop_fractions_first():
    assert torch.arange(0, -8.000001, -4.0, dtype=torch.int64).tolist() == [0, -4]
    assert torch.arange(0.5, 4, 1.5, dtype=torch.int64).tolist() == [0, 1, 2, 3]
    assert torch.linspace(-0.5, -3.7, 5, dtype=torch.int32).tolist() == [0, 0, -1, -2, -3]


@pytest.mark.parametrize("args", [(5, 0), (0, 5, -1), (0, 2, 0.5), (0, INF)])
def test_a_range_that_never_arrives_is_refused(args):
    with pytest.raises(ValueError, match="arange"):
        torch.arange(*args, dtype=torch.int64)


def test_a_numpy_integer_that_does_not_fit_is_not_wrapped_around():
    pixels = torch.tensor([200], dtype=torch.uint8)
    assert (pixels < np.int64(201)).item()
    for misleading in (pixels.lt, pixels.eq, pixels.__floordiv__):
        with pytest.raises(OverflowError):
            misleading(np.int64(456))
