"""What the engine promises beyond the exercises."""

import gc
import threading
import weakref

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import Tensor, nn
from tinytorch._support.checks import expect, expect_close, no_warnings
from tinytorch.autograd import Function, draw_graph, grad, gradcheck
from tinytorch.core.tensor import Op


def leaf(*values):
    return Tensor(values, requires_grad=True)


@pytest.mark.parametrize(
    "function, slope",
    [
        (lambda x: 2 * x, 2),
        (lambda x: 1 - x, -1),
        (lambda x: -x, -1),
        (lambda x: np.ones(3) * x, 1),
        (lambda x: np.float64(3) * x, 3),
        (lambda x: np.eye(3) @ x, 1),
    ],
)
def test_a_tensor_on_the_right_keeps_its_gradient_and_dtype(function, slope):
    x = leaf(1, 2, 3)
    y = function(x)
    assert isinstance(y, Tensor) and y.dtype == torch.float32
    y.sum().backward()
    expect(x.grad, [slope] * 3)


def test_the_gradient_of_tanh():
    x = leaf(0, 1)
    x.tanh().sum().backward()
    expect_close(x.grad, [1, 0.419974])


def test_a_very_deep_graph_goes_backward_and_is_freed():
    for goes_backward in (True, False):
        y = x = leaf(0)
        first = weakref.ref(y := y + 1)
        for _ in range(99_999):
            y = y + 1
        if goes_backward:
            y.backward()
            expect(x.grad, [1])
        else:
            del y
        assert first() is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function", [torch.sigmoid, nn.Softmax(), lambda x: nn.CrossEntropyLoss()(x, [1, 1])]
)
def test_extreme_inputs_have_finite_values_and_gradients(function):
    x = leaf([1e4, -1e4], [-1e4, 1e4])
    with no_warnings():
        y = function(x)
        y.backward(torch.ones_like(y))
    assert y.isfinite().all() and x.grad.isfinite().all()


def test_updating_data_with_a_gradient_leaves_an_array():
    p = leaf(1, 2)
    (p * p).sum().backward()
    memory = p.detach().numpy()
    p.data -= 0.1 * p.grad
    assert p.detach().numpy() is memory
    expect_close(p.numpy(), [0.8, 1.6])


def test_an_infinite_gradient_does_not_leak_through_relu():
    x = leaf(-1, 4)
    with np.errstate(divide="ignore"):
        x.relu().sqrt().sum().backward()
    expect(x.grad, [0, 0.25])


def test_no_two_gradients_share_memory():
    a, b, seed = leaf([1, 2]), leaf([3, 4]), torch.ones(1, 2)
    layer = nn.Linear(2, 2)
    layer(a + b).backward(seed)
    arrays = [
        a.grad.numpy(),
        b.grad.numpy(),
        layer.weight.grad.numpy(),
        layer.bias.grad.numpy(),
        seed.numpy(),
    ]
    assert not any(np.shares_memory(x, y) for n, x in enumerate(arrays) for y in arrays[:n])


def test_training_leaves_nothing_for_the_garbage_collector():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    optimizer = torch.optim.Adam(model.parameters())

    def tensors_after(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(torch.randn(5, 3)), [0, 1, 0, 1, 1]).backward()
            optimizer.step()
        return sum(type(each) is Tensor for each in gc.get_objects())

    gc.disable()
    try:
        assert tensors_after(2) == tensors_after(50)
    finally:
        gc.enable()


def test_no_grad_as_a_block_a_decorator_and_on_a_generator():
    x = leaf(1)

    @torch.no_grad
    def doubles():
        while True:
            yield x * 2

    assert not torch.no_grad()(lambda: x * 2)().requires_grad
    stream = doubles()
    assert not next(stream).requires_grad and (x * 2).requires_grad
    with torch.no_grad():
        in_thread = []
        thread = threading.Thread(target=lambda: in_thread.append(x * 2))
        thread.start()
        thread.join()
        assert in_thread[0].requires_grad and not (x * 2).requires_grad


def test_no_grad_passes_errors_and_closing_into_a_generator():
    recorded = []

    @torch.no_grad()
    def careful():
        try:
            yield
        except KeyError:
            yield torch.is_grad_enabled()
        finally:
            recorded.append(torch.is_grad_enabled())

    next(stream := careful())
    assert stream.throw(KeyError()) is False
    with pytest.raises(IndexError):
        stream.throw(IndexError())
    next(stream := careful())
    stream.close()
    assert recorded == [False, False] and torch.is_grad_enabled()


def test_a_parameter_frozen_during_the_forward_pass_gets_no_gradient():
    x, frozen = leaf(1), Tensor([2])
    y = x * frozen
    frozen.requires_grad_()
    y.backward()
    assert frozen.grad is None


def test_grad_uses_only_the_nodes_on_the_way():
    x = leaf(3)
    hidden = x * x
    expect(grad(hidden * 5, hidden)[0], [5])
    hidden.backward()
    expect(x.grad, [6])


def went_backward(y):
    y.backward()
    return y


def changed_after_use(x):
    y = (x * x).sum()
    with torch.no_grad():
        x[0] = 5
    return y


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda x: x * 2, "single number"),
        (lambda x: x.detach().sum(), "no graph"),
        (lambda x: went_backward((x * x).sum()), "retain_graph=True"),
        (changed_after_use, "changed in place"),
        (lambda x: Op("unruly", np.cbrt)(x).sum(), "unruly has no gradient rule"),
    ],
)
def test_a_gradient_that_would_be_wrong_is_refused(make, message):
    with pytest.raises(RuntimeError, match=message):
        make(leaf(1, 2)).backward()


class Exp(Function):
    @staticmethod
    def forward(ctx, x, error):
        ctx.error = error
        ctx.save_for_backward(result := x.exp())
        return result

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0] + ctx.error, None


def test_a_function_of_ones_own_has_first_and_second_derivatives():
    x = leaf(0.5, -1)
    assert repr(Exp.apply(x, 0).grad_fn) == "<ExpBackward>"
    assert gradcheck(Exp.apply, (x, 0))
    assert gradcheck(lambda t: grad(Exp.apply(t, 0).sum(), t, create_graph=True), x)


def test_gradcheck_finds_a_wrong_rule_and_leaves_its_inputs_alone():
    x = leaf(0.5, -1)
    assert not gradcheck(Exp.apply, (x, 0.1), raise_exception=False)
    with pytest.raises(AssertionError, match="input 0 does not match"):
        gradcheck(Exp.apply, (x, 0.1))
    assert x.tolist() == [0.5, -1] and x.dtype == torch.float32 and x.grad is None


def test_the_drawing_has_a_box_for_each_tensor_and_an_arrow_for_each_use():
    x = leaf(1, 2)
    texts = [text.get_text() for text in draw_graph((x.exp() * x).sum(), x=x).axes[0].texts]
    assert sorted(text.split("\n")[0] for text in texts) == [""] * 4 + ["exp", "mul", "sum", "x"]
    y = x
    for _ in range(300):
        y = y + 1
    with pytest.raises(ValueError, match="limit is 200"):
        draw_graph(y)


def test_anomaly_detection_names_the_rule_that_gave_nan():
    def step():
        with np.errstate(all="ignore"):
            (leaf(0, 1).sqrt() * 0).sum().backward()

    with torch.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError, match="SqrtBackward"):
        step()
    step()


def test_next_functions_lead_to_the_leaves():
    x = leaf(1, 2)
    (exp, _), (number, _) = (2 * x.exp()).grad_fn.next_functions
    assert number is None and exp.next_functions[0][0].variable is x
