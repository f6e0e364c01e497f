"""A tracer, a profiler and a backend can each be a hook, with no edit to any lesson."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import Hook, Tensor, nn
from tinytorch._support.base import hooks
from tinytorch._support.checks import expect, expect_close
from tinytorch.core.tensor import Op


class Tracer(Hook):
    def __init__(self, example):
        self.example, self.steps = example.numpy(), []

    def around(self, op, inputs, attrs, proceed):
        results = proceed(op, inputs, attrs)
        self.steps.append((op, inputs, attrs, results[0]))
        return results

    def value_read(self, array):
        if any(array is step[-1] for step in self.steps) or array is self.example:
            raise RuntimeError("this depends on a traced value")

    def replay(self, array):
        values = {id(self.example): array}
        for op, inputs, attrs, output in self.steps:
            arrays = tuple(values.get(id(each), each) for each in inputs)
            values[id(output)] = hooks.run(op, arrays, attrs)[0]
        return values[id(output)]


class Log(Hook):
    def __init__(self, lines=None, prefix=""):
        self.lines, self.path = [] if lines is None else lines, [prefix] if prefix else []

    def around(self, op, inputs, attrs, proceed):
        self.lines.append("/".join([*self.path, op.name]))
        return proceed(op, inputs, attrs)

    @contextmanager
    def section(self, name):
        self.path.append(name)
        yield
        self.path.pop()


def test_a_trace_replays_on_new_input():
    model = nn.Sequential(nn.Flatten(), nn.Linear(6, 4), nn.GELU(), nn.Softmax())

    def function(x):
        y = model(x)
        return y[[0, 1], y.argmax(dim=1)] * 2 + y.T.sum(dim=0)

    example, other = torch.randn(2, 2, 3), torch.randn(2, 2, 3)
    with Tracer(example) as tracer:
        function(example)
    expect_close(tracer.replay(other.numpy()), function(other))


@pytest.mark.parametrize(
    "read",
    [bool, int, float, repr, np.asarray, np.exp, Tensor, Tensor.item, Tensor.tolist, Tensor.numpy,
     lambda y: f"{y:.2f}"],
)  # fmt: skip
def test_a_tracer_is_told_when_python_reads_a_value(read):
    x = torch.ones(3)
    with Tracer(x), pytest.raises(RuntimeError, match="traced value"):
        read(x.sum())


def test_a_hook_sees_forward_backward_and_optimizer_work():
    layer = nn.Linear(2, 1)
    optimizer = torch.optim.Adam(layer.parameters())
    with Log() as log:
        layer(torch.ones(1, 2)).backward()
        optimizer.step()
    assert log.lines[:2] == ["linear", "backward/linear_backward"]
    assert log.lines[-2:] == ["optimizer/adam_update"] * 2


def test_hooks_nest_from_the_outside_in_and_end_with_their_block():
    lines, x = [], torch.ones(2)
    with Log(lines, "outer"):
        with pytest.raises(ValueError), Log(lines, "inner"):
            x.exp().reshape(3)
        x.log()
    x.sin()
    assert lines == ["outer/exp", "inner/exp", "outer/log"]


def test_a_hook_can_replace_what_computes_an_op_and_gradients_still_work():
    class Backend(Hook):
        def around(self, op, inputs, attrs, proceed):
            kernel = (lambda x: np.round(np.exp(x))) if op.name == "exp" else op.forward
            return proceed(op.with_kernel(kernel), inputs, attrs)

    x = Tensor([1], requires_grad=True)
    with Backend():
        x.exp().backward()
    expect(x.grad, [3])


def test_a_fused_op_can_report_its_parts():
    def two_parts(x):
        with hooks.section("first half"):
            return Tensor.wrap(x).exp().numpy()

    with Log() as log:
        Op("two_parts", two_parts)(torch.ones(1))
    assert log.lines == ["two_parts", "first half/exp"]


def test_a_hook_does_not_see_another_thread():
    with Log() as log:
        thread = threading.Thread(target=torch.ones(1).exp)
        thread.start()
        thread.join()
    assert log.lines == []
