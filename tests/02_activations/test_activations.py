"""Each activation against its definition in plain Python, one number at a time."""

import math

import numpy as np
import pytest

from tinytorch._support.checks import expect, expect_close, no_warnings
from tinytorch.core import activations as lesson
from tinytorch.core.tensor import Tensor


def logistic(v):
    return (1 + math.tanh(v / 2)) / 2


def phi(v):
    return (1 + math.erf(v / math.sqrt(2))) / 2


def gpt2_gelu(v):
    return v * logistic(1.5957691216 * v + 0.0713548163 * v**3)


def case(exercise, module, definition):
    return pytest.param(module, definition, marks=pytest.mark.exercise(exercise), id=exercise)


each_activation = pytest.mark.parametrize(
    "module, definition",
    [
        case("relu", lesson.ReLU(), lambda v: max(v, 0)),
        case("leaky_relu", lesson.LeakyReLU(0.2), lambda v: v if v > 0 else v / 5),
        case("leaky_relu", lesson.LeakyReLU(3), lambda v: v if v > 0 else v * 3),
        case("sigmoid", lesson.Sigmoid(), logistic),
        case("silu", lesson.SiLU(), lambda v: v * logistic(v)),
        case("normal_cdf", lesson.GELU(), lambda v: v * phi(v)),
        case("gelu_tanh", lesson.GELU("tanh"), gpt2_gelu),
    ],
)


@each_activation
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_follows_its_definition_without_overflow(module, definition, dtype):
    values = np.array([*np.linspace(-6, 6, 25), -1e4, -100, 1e-3, 100, 1e4], dtype).reshape(2, 3, 5)
    x = Tensor(values, dtype=dtype)
    with no_warnings():
        result = module(x)
    expect(x, values, hint="The input belongs to the caller: do not change it.")
    expect_close(result, np.vectorize(definition, otypes=[float])(values.astype(float)), atol=2e-6)
    expect(result.dtype, np.dtype(dtype), hint="Return the dtype that you were given.")


@each_activation
def test_takes_a_single_number_or_none(module, definition):
    expect_close(module(Tensor(-0.5)), definition(-0.5))
    expect(module(Tensor(np.zeros((0, 3)))).shape, (0, 3))


@each_activation
def test_a_nan_stays_a_nan(module, definition):
    expect_close(module(Tensor([np.nan, 1])), [np.nan, definition(1)])


@pytest.mark.exercise("normal_cdf")
def test_is_accurate_to_seven_places():
    values = np.linspace(-8, 8, 161)
    expect_close(lesson.normal_cdf(values), [phi(v) for v in values], rtol=0, atol=1e-7)


@pytest.mark.exercise("softmax")
@pytest.mark.parametrize("dim", [0, 1, 2, -1])
def test_each_row_is_in_proportion_to_its_exponentials(dim):
    scores = np.random.default_rng(0).normal(size=(3, 3, 3)).astype(np.float32)

    def by_hand(row):
        return [1 / sum(math.exp(other - score) for other in row) for score in row]

    x = Tensor(scores)
    result = lesson.Softmax(dim)(x)
    expect(x, scores, hint="The input belongs to the caller: do not change it.")
    expect_close(result, np.apply_along_axis(by_hand, dim, scores))
    expect(result.dtype, np.dtype("float32"))


@pytest.mark.exercise("softmax")
def test_survives_extreme_scores():
    scores = Tensor([[1e4, -1e4, 0], [-1e4, -1e4, -1e4], [0, -np.inf, 0]])
    with no_warnings():
        expect_close(lesson.softmax(scores), [[1, 0, 0], [1 / 3] * 3, [0.5, 0, 0.5]])
