"""What a captured step promises about its arguments, its results and its errors."""

import gc
import itertools
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn, optim
from tinytorch._support.base.op import Op
from tinytorch._support.capture import program
from tinytorch.optimization import capture as lesson
from tinytorch.optimization.capture import CaptureError


def captured(function, *args):
    step = torch.capture(function)
    for _ in range(3):
        step(*args)
    return step


def test_python_runs_three_times():
    calls = []
    step = captured(lambda x: calls.append(1) or x * 2, torch.ones(3))
    assert [step(torch.full((3,), n * 1.0))[0].item() for n in range(3)] == [0, 2, 4]
    assert len(calls) == 3 and step.replays == 3


def test_a_later_call_leaves_earlier_results_alone():
    step = captured(lambda x: ((x + 1)[1:], torch.zeros(2)), torch.ones(3))
    first, zeros = step(torch.ones(3))
    zeros += 5
    assert step(torch.zeros(3))[1].tolist() == [0, 0] and first.tolist() == [2, 2]


def test_an_argument_is_not_taken_for_the_same_tensor_in_a_closure():
    data = torch.arange(6.0)
    step = captured(lambda x: x + data, data)
    assert step(torch.ones(6)).tolist() == [1, 2, 3, 4, 5, 6] and step.replays == 1


def test_arguments_that_share_memory():
    def bump(a, b):
        a += 1
        return a * b

    step = captured(bump, torch.ones(2), torch.ones(2))
    x = torch.ones(3)
    assert step(x[:2], x[1:]).tolist() == [4, 2] and step.replays == 0
    for n in range(2, 8):
        assert step(x, x)[0].item() == (n + 1) ** 2
    assert x._version == 7 and step.replays == 3


def test_a_read_only_argument_is_never_written():
    step = captured(lambda x: x.add_(1), torch.ones(2))
    with pytest.raises(RuntimeError, match="read-only"):
        step(torch.Tensor.wrap(np.frombuffer(bytes(8), np.float32)))


def test_a_write_in_a_replay_is_seen_by_autograd():
    x, w = torch.ones(2), torch.ones(2, requires_grad=True)
    step = captured(lambda: x.add_(1))
    loss = (w * x).sum()
    step()
    with pytest.raises(RuntimeError, match="in place"):
        loss.backward()


def test_state_that_is_replaced_on_each_call_is_carried():
    layer, total, state = nn.Module(), 0, {"pair": (torch.zeros(1), torch.ones(1))}
    layer.register_buffer("count", torch.zeros(1))

    @torch.capture
    def step(x):
        nonlocal total
        a, b = state["pair"]
        state["pair"], layer.count, total = (b, a + b), layer.count + 1, total + x

    for n in range(10):
        step(torch.tensor([float(n)]))
    assert (state["pair"][0].item(), layer.count.item(), total.item()) == (55, 10, 45)
    assert step.replays == 7


def test_a_weight_that_is_given_new_data_in_the_step():
    w = torch.ones(2, requires_grad=True)

    @torch.capture
    def step():
        w.grad = None
        (w * w).sum().backward()
        w.data = w.data - 0.25 * w.grad

    for _ in range(6):
        step()
    assert w.tolist() == [2**-6] * 2 and step.replays == 3


def test_a_mode_that_the_step_sets_is_set_by_a_replay():
    layer = nn.Dropout(1.0)
    step = torch.capture(lambda x: layer.eval()(x))
    for _ in range(8):
        layer.train()
        assert step(torch.ones(1)).item() == 1 and not layer.training
    assert step.replays


def test_a_seed_inside_the_step_is_set_by_a_replay():
    step = captured(lambda: (torch.manual_seed(3), torch.rand(2))[1])
    assert torch.equal(step(), step()) and step.replays == 2


def test_functions_checkpoints_and_compiled_parts():
    class Cube(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x**3)
        backward = staticmethod(lambda ctx, grad: 3 * grad * ctx.saved_tensors[0] ** 2)

    def slope(function):
        def step(x):
            x = x.detach().requires_grad_()
            function(x).sum().backward()
            return x.grad

        return captured(step, torch.ones(1))

    inner = torch.capture(Cube.apply)
    for function in (Cube.apply, torch.compile(lambda x: x * x * x), inner):
        step = slope(function)
        assert step(torch.tensor([2.0])).item() == 12 and step.replays == 1
    step = slope(lambda x: torch.utils.checkpoint.checkpoint(Cube.apply, x, use_reentrant=False))
    assert step(torch.tensor([2.0])).item() == 12 and "generator" in step.why_python


def test_a_second_derivative():
    layer = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.LayerNorm(3), nn.Linear(3, 1))

    def penalty(x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(layer(x).sum(), x, create_graph=True)
        return torch.autograd.grad((slope**2).sum(), layer[0].weight)[0]

    step, x = captured(penalty, torch.ones(4, 2)), torch.randn(4, 2)
    np.testing.assert_allclose(step(x), penalty(x), rtol=1e-3, atol=1e-5)
    assert step.replays == 1


def test_checks_on_values_still_raise():
    step = captured(lambda x: torch.distributions.Normal(0, x).log_prob(x), torch.ones(2))
    with pytest.raises(ValueError, match=r"but one is -1\.0"):
        step(torch.tensor([1.0, -1.0]))
    table = nn.Embedding(3, 2).requires_grad_(False)
    step = captured(table, torch.tensor([0, 1]))
    for bad in (3, -1, 2**62):
        with pytest.raises(ValueError, match="token id"):
            step(torch.tensor([0, bad]))
    assert torch.equal(step(torch.tensor([2, 2]))[0], table.weight[2])


@pytest.mark.parametrize("read", [float, bool, str, torch.Tensor.numpy, torch.Tensor.tolist])
def test_reading_a_value_raises(read):
    with pytest.raises(CaptureError, match="reads a tensor's numbers"):
        torch.capture(lambda x: read(x.sum()))(torch.ones(2))


def test_what_differs_between_the_recordings_is_named():
    count, batches = itertools.count(), iter(torch.rand(5, 3))
    differences = {
        "an input of mul was 1.0, and then 2.0": lambda x: x * next(count),
        "op 0 was `.*exp.*`, and then `.*log": lambda x: x.log() if next(count) % 2 else x.exp(),
        r"add, of shape \(3,\), had other values": lambda x: x + torch.tensor(np.random.rand(3)),
        "returned, or stored, something else": lambda x: next(count),
        "differ": lambda x: x + next(batches),
    }
    for message, function in differences.items():
        with pytest.raises(CaptureError, match=message):
            captured(function, torch.ones(3))


def test_what_no_replay_could_do_is_refused():
    layer = nn.Linear(2, 1)
    optimizer = optim.SGD(layer.parameters(), 0.1)
    schedule = optim.lr_scheduler.StepLR(optimizer, 100)
    refusals = {
        "steps a schedule": lambda x: schedule.step(),
        "changes lr of the optimizer SGD": lambda x: optimizer.param_groups[0].update(
            lr=np.random.rand()
        ),
        "backward pass is still to come": layer,
        "requires_grad": lambda x: x.requires_grad_(),
    }
    for message, function in refusals.items():
        with pytest.raises(CaptureError, match=message):
            captured(function, torch.ones(2))
    with pytest.raises(TypeError, match="not NumPy arrays"):
        torch.capture(layer)(np.ones(2))


def test_a_shape_that_depends_on_values_raises():
    step = captured(lambda x: x[x > 0], torch.ones(3))
    with pytest.raises(CaptureError, match=r"has shape \(2,\), and was recorded with \(3,\)"):
        step(torch.tensor([1.0, -1.0, 1.0]))


def test_it_says_when_it_never_gets_to_replay():
    step = torch.capture(lambda x: x * n)
    with pytest.warns(RuntimeWarning, match="n of the function <lambda> has changed"):
        for n in range(52):
            assert step(torch.ones(1)).item() == n


def test_ctrl_c_is_noticed_between_launches(monkeypatch):
    monkeypatch.setattr(program, "MAX_STRETCH", 1)
    step, real, turns = (
        captured(lambda x: x.tanh().relu().tanh(), torch.ones(4)),
        lesson.run_launches,
        [],
    )

    def interrupted(*args):
        turns.append(real(*args))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(lesson, "run_launches", interrupted)
        patch.setattr(program, "require_safe_loop", lambda loop: None)  # it is only a wrapper
        step(torch.ones(4))
    assert turns == [1] and len(step.program.steps) > 1
    assert step(torch.zeros(4)).tolist() == [0] * 4


def test_a_second_thread_does_not_share_the_buffers():
    others = []

    def meet(x):
        if others:
            thread = others.pop()
            thread.start()
            thread.join()
        return x.copy()

    op, found = Op("meet", meet, is_registered=False), []
    step = captured(lambda x: op(x * 2) + 1, torch.ones(1))
    others.append(threading.Thread(target=lambda: found.append(step(torch.tensor([5.0])).item())))
    assert step(torch.tensor([2.0])).item() == 5 and found == [11]


def test_memory_is_reused_and_stays_flat():
    def chain(x):
        for _ in range(20):
            x = x.tanh().cos()
        return x

    x = torch.ones(1000)
    step = captured(chain, x)
    step(x)
    assert step.program.nbytes < 3 * 4100
    tracemalloc.start()
    for _ in range(100):
        step(x)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 8000


def test_neither_a_batch_nor_a_replaced_weight_is_kept():
    layer, x = nn.Linear(2, 2).requires_grad_(False), torch.ones(2)
    step = captured(layer, x)
    step(x)
    links = [weakref.ref(each._array) for each in (x, layer.weight)]
    layer.weight.data, x = torch.zeros(2, 2), torch.ones(2)
    step(x)
    gc.collect()
    assert [link() is None for link in links] == [True, True]
