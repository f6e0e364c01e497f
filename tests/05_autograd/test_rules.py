"""Each rule against finite differences, and differentiated again where it should allow that."""

import numpy as np
import pytest

from tinytorch._support.checks import expect, expect_close, no_warnings
from tinytorch.core import autograd as lesson
from tinytorch.core.losses import cross_entropy
from tinytorch.core.tensor import Tensor
from tinytorch.utils.profiler import trace_memory


def leaves(*shapes):
    rng = np.random.default_rng(0)
    return [Tensor(rng.uniform(0.5, 2, shape), requires_grad=True) for shape in shapes]


def case(exercise, function, *shapes):
    return pytest.param(function, shapes, marks=pytest.mark.exercise(exercise), id=exercise)


each_rule = pytest.mark.parametrize(
    "function, shapes",
    [
        case("div_rule", lambda a, b: a / b, (2, 3), (2, 3)),
        case("div_rule", lambda a, b: 2 / a + b / 3, (2,), (2,)),
        case("sum_rule", lambda x: x.sum(), (2, 3)),
        case("sum_rule", lambda x: x.sum(), ()),
        case("sum_rule", lambda x: x.sum(dim=1), (2, 2, 2)),
        case("sum_rule", lambda x: x.sum(dim=-1, keepdim=True), (3, 3)),
        case("matmul_gradients", lambda a, b: a @ b, (2, 3), (3, 4)),
        case("matmul_gradients", lambda a, b: a @ b, (2, 2, 2), (2, 2, 2)),
        case("matmul_gradients", lambda a, b: a @ b, (2, 1, 2, 3), (3, 3, 1)),
        case("matmul_gradients", lambda a, b: a @ b, (3,), (2, 3, 2)),
        case("matmul_gradients", lambda a, b: a @ b, (2, 3), (3,)),
        case("scatter_add", lambda x: x[[0, 0, 2]], (3, 2)),
        case("scatter_add", lambda x: x[:, [1, 1, 0]], (2, 3)),
        case("scatter_add", lambda x: x[[0, 0, 1], [2, 2, 0]], (2, 3)),
        case("scatter_add", lambda x: x[x > 1], (2, 3)),
        case("softmax_rule", lambda x: x.softmax(dim=1), (2, 2, 2)),
        case("softmax_rule", lambda x: x.softmax(dim=-1), (2, 4)),
    ],
)


def weighted(y):
    return (y * np.linspace(-1, 2, y.numel()).reshape(y.shape)).sum()


@each_rule
def test_the_gradient_matches_finite_differences(function, shapes):
    assert lesson.gradcheck(function, leaves(*shapes))


@each_rule
def test_the_rule_is_made_of_tensor_ops_so_that_second_derivatives_work(function, shapes):
    def gradients(*inputs):
        y = function(*inputs)
        return lesson.grad(weighted(y * y), inputs, create_graph=True)

    is_right = lesson.gradcheck(gradients, leaves(*shapes), raise_exception=False)
    assert is_right, (
        "The second derivative is wrong. Does the rule use .numpy(), .data or .detach(), "
        "or make a Tensor?"
    )


@pytest.mark.exercise("sum_rule")
def test_row_sums_with_weights():
    (x,) = leaves((2, 2))
    (x.sum(axis=1) * [1, 2]).sum().backward()
    expect(x.grad, [[1, 1], [2, 2]])


@pytest.mark.exercise("sum_rule")
def test_the_mean_of_squares():
    x = Tensor([1, 2, 3], requires_grad=True)
    (x * x).mean().backward()
    expect_close(x.grad, [2 / 3, 4 / 3, 2])


@pytest.mark.exercise("matmul_gradients")
@pytest.mark.parametrize("needs", [(True, False), (False, True)])
def test_a_product_that_is_not_needed_is_skipped(needs):
    input_grads = lesson.matmul_gradients(*leaves((2, 4), (2, 3), (3, 4)), needs)
    expect(tuple(each is not None for each in input_grads), needs)


@pytest.mark.exercise("scatter_add")
def test_an_element_picked_twice_gets_both_gradients():
    (x,) = leaves((3,))
    x[[0, 0, 2]].sum().backward()
    expect(x.grad, [2, 0, 1])


@pytest.mark.exercise("cross_entropy_backward")
@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("labels", [[2], [2, 0, 0], [1, -100, 0, 2]])
def test_cross_entropy_matches_finite_differences(reduction, labels):
    logits = leaves((len(labels), 3))
    assert lesson.gradcheck(lambda x: cross_entropy(x, labels, reduction=reduction), logits)


@pytest.mark.exercise("cross_entropy_backward")
def test_extreme_logits_have_finite_gradients_twice_over():
    logits = Tensor([[1e4, -1e4], [1e4, -1e4]], requires_grad=True)
    with no_warnings():
        loss = cross_entropy(logits, [1, 0], reduction="sum")
        loss.backward(retain_graph=True)
        loss.backward()
    expect(logits.grad, [[2, -2], [0, 0]], hint="Leave the probabilities as they were.")


@pytest.mark.exercise("cross_entropy_backward")
def test_many_classes_need_little_memory_and_stay_in_float32():
    said = np.full((2, 2000), 1 / 2000, np.float32)
    inputs = np.ones(2, np.float32), said, np.log(said), np.array([5, 7]), (True, False)
    peak, _ = trace_memory(lambda: lesson.cross_entropy_backward(*inputs))
    assert peak < 1, f"This took {peak:.0f} MB for 2,000 classes. Index the labels' places instead."
    expect(lesson.cross_entropy_backward(*inputs).dtype, said.dtype)
