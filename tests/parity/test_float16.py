"""Every generated case in float16; then sums that are too long for it, and numbers too fine."""

import operator

import numpy as np
import pytest
import torch

import tinytorch
from tests.parity.compare import compare, normal, observe, under
from tests.parity.test_cases import CASES, run

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

N = 5000  # terms. In float16, adding 1 to 2,048 changes nothing.
# PyTorch's own float16 fails these: Adam divides 0 by 0, and a power's slope overflows on the way.
WIDER_THAN_PYTORCH = {"update-Adam", "update-AdamW", "powers_of_a_number"}


@pytest.mark.parametrize("name", [name for name in CASES if name not in WIDER_THAN_PYTORCH])
def test_a_case_agrees_with_pytorch(name):
    with under(dtype="float16", tolerance=1e-2, derivatives=1):
        run(CASES[name], examples=12)


def like_float32(function, *arrays, upstream=None):
    """Our float16 is PyTorch's float32, rounded: the result, and the gradients if there are any."""

    def apply(lib, *inputs):
        if upstream is None:
            return [function(lib, *inputs)]
        y = function(lib, *[x.requires_grad_() for x in inputs])
        y.backward(lib.full_like(y, upstream))
        return [y, *[x.grad for x in inputs]]

    halves = [np.asarray(array, np.float16) for array in arrays]
    ours = observe(tinytorch, apply, halves)["result"]
    theirs = observe(torch, apply, [half.astype(np.float32) for half in halves])["result"]
    for actual, expected in zip(ours, theirs, strict=True):
        assert actual.dtype == np.float16 and np.abs(expected).max() < 65504
        np.testing.assert_allclose(actual, expected, 4e-3, 2e-3 * np.abs(expected).max() + 1e-6)


def call(name, *args, **kwargs):
    return lambda lib, *inputs: getattr(lib.nn.functional, name)(*inputs, *args, **kwargs)


def zeros(lib, *shape):
    return lib.zeros(shape, dtype=lib.long)


def near_one(*shape):
    return 1 + normal(*shape) / 10


COLUMNS, IMAGES, SQUARE = near_one(N, 2), near_one(N, 2, 2, 2), near_one(1, 2, 80, 80)
LONG = {
    "softmax": (lambda lib, x: x.softmax(0) * x, COLUMNS),
    "log_softmax": (lambda lib, x: x.log_softmax(0) * x, COLUMNS),
    "logsumexp": (lambda lib, x: x.logsumexp(0), COLUMNS),
    "logsumexp of all": (lambda lib, x: x.logsumexp((0, 1)), near_one(300, 300)),
    "cumsum": (lambda lib, x: x.cumsum(0), COLUMNS),
    "amax": (lambda lib, x: x.amax(0) * 1e4, np.ones((70_000, 2))),
    "broadcast": (lambda lib, x, y: x * y + y, COLUMNS, near_one(2)),
    "expand": (lambda lib, x: x.expand(N, 2) + x.repeat(N, 1), near_one(2)),
    "index": (lambda lib, x: x[zeros(lib, N)], near_one(2, 2)),
    "gather": (lambda lib, x: x.gather(0, zeros(lib, N, 2)), near_one(2, 2)),
    "repeat_interleave": (lambda lib, x: x.repeat_interleave(N), near_one(2)),
    "embedding": (lambda lib, x: lib.nn.functional.embedding(zeros(lib, N), x), near_one(2, 2)),
    "matmul": (lambda lib, x, y: x @ y, IMAGES, near_one(2, 2)),
    "linear": (call("linear"), COLUMNS, near_one(3, 2), near_one(3)),
    "conv2d": (call("conv2d"), IMAGES, near_one(2, 2, 1, 1), near_one(2)),
    "a large kernel": (call("conv2d", padding=49), near_one(1, 1, 1, 1), near_one(1, 1, 50, 50)),
    "conv_transpose2d": (call("conv_transpose2d"), IMAGES, near_one(2, 2, 1, 1), near_one(2)),
    "avg_pool2d": (call("avg_pool2d", 80), SQUARE * 100),
    "max_pool2d": (call("max_pool2d", 50, 1, 25), np.arange(4).reshape(1, 1, 2, 2)[..., :1, :1]),
    "adaptive_avg_pool2d": (call("adaptive_avg_pool2d", 1), SQUARE * 100),
    "adaptive, to larger": (call("adaptive_avg_pool2d", (N, 1)), near_one(1, 2, 1, 1)),
    "many classes": (
        lambda lib, x: call("cross_entropy")(lib, x, zeros(lib, 2)),
        near_one(2, 70_000),
    ),
    "many labels": (
        lambda lib, x: call("cross_entropy")(lib, x, zeros(lib, 70_000)) * 1e4,
        near_one(70_000, 2),
    ),
    "mse_loss": (lambda lib, x: call("mse_loss")(lib, x, x.detach() * 0), np.eye(20) * 300),
    "binary_cross_entropy": (
        lambda lib, p: call("binary_cross_entropy")(lib, p, p.detach().round()),
        [0, 1, 0.25],
    ),
    "large scores": (call("scaled_dot_product_attention"), *[np.eye(3, 4) * 400] * 3),
    "large scores and a mask": (
        call("scaled_dot_product_attention"),
        *[np.eye(3, 4) * 400] * 3,
        normal(3, 3),
    ),
    "many keys": (
        call("scaled_dot_product_attention"),
        normal(2, 2),
        normal(70_000, 2) / 10,
        normal(70_000, 2, seed=1) + 1,
    ),
    "batch norm, predicting": (
        lambda lib, x: call("batch_norm")(lib, x, x.detach()[0], x.detach()[0] * 0 + 0.3),
        [[1000], [1001], [998]],
    ),
}


@pytest.mark.parametrize("name", LONG)
def test_long_sums_and_large_terms(name):
    like_float32(*LONG[name], upstream=1)


def test_running_statistics_of_a_wide_batch():
    def variance(lib, x):
        layer = lib.nn.BatchNorm1d(2).to(x.dtype)
        layer(x)
        return layer.running_var

    like_float32(variance, normal(N, 2) * 400)


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
@pytest.mark.parametrize("size", [0, 1e-4, 1, 1000])
def test_updates(name, size):
    def three_steps(lib, start, gradient):
        parameter = lib.nn.Parameter(start)
        optimizer = getattr(lib.optim, name)([parameter], lr=1e-8 if name == "SGD" else 1e-5)
        for parameter.grad in (gradient, gradient * 0, gradient * -0.5):
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        return parameter

    like_float32(three_steps, normal(8) / 1e4, normal(8, seed=1) * size)


NUMBERS = [1e-8, 0.1, 1.0001, 2049, 100_000, -1e5]
VALUES = np.array([1e4, 1, 0.1, -0.003, 0, 2048, 6e4, np.inf], np.float16)


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "imul", "itruediv", "iadd", "mod", "pow", "eq", "lt"]
)
def test_a_number_as_an_operand(name, number):
    apply = getattr(operator, name)
    compare(lambda lib, x: apply(x, number), VALUES, may_refuse=name == "pow")
    compare(lambda lib, x: apply(x, lib.tensor(number)), VALUES)
    if not name.startswith("i"):
        compare(lambda lib, x: apply(number, x), VALUES)


@pytest.mark.parametrize("number", NUMBERS)
def test_a_number_as_a_choice(number):
    compare(lambda lib, x: lib.where(x > 1, x, number), VALUES)
    compare(lambda lib, x: x.clamp(min=number), VALUES, may_refuse=True)
