"""A compiled function does what the function does, on every call, or says why it cannot."""

import copy
from collections import namedtuple

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.checks import expect, expect_close
from tinytorch.benchmarking.operators import sweep, time_conv2d, time_matmul
from tinytorch.core.training import Trainer
from tinytorch.generation.kv_cache import new_cache
from tinytorch.models.transformer import GPT
from tinytorch.nn import functional as F
from tinytorch.optimization.compiler import CompiledEngine, TraceError

X = torch.tensor([1.0, -2.0, 3.0])


def with_backward(x):
    (x.detach().requires_grad_() * 2).sum().backward()


def into_a_view(x):
    x[:2].mul_(2)


def through_an_old_view(x):
    view = x[:2]
    x += 1
    return view * 2


class Counter(nn.Module):
    def forward(self, x):
        self.last = x * 2
        return self.last


class Hidden(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, others):
        return x + others[0]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x.sum() > 0 else -x, "control flow"),
        (lambda x: x * x.max().item(), "value"),
        (lambda x: x * float(X[0]), "value"),
        (lambda x: torch.tensor(x.numpy() * 2), "value"),
        (lambda x: np.exp(x), "value"),
        (lambda x: x[x.argmax()], "value"),
        (lambda x: x[x > 0].mean(), "mask"),
        (with_backward, "backward"),
        (into_a_view, "view"),
        (through_an_old_view, "view"),
        (lambda x: setattr(x, "data", np.zeros(3)), ".data"),
        (lambda x: {x}, "returns a set"),
        (Counter(), "sets Counter.last"),
        (lambda x: Hidden.apply(x, [x * 2]), "not given"),
    ],
)
def test_what_would_be_frozen_is_refused(function, cause):
    x = X.clone()
    with pytest.raises(TraceError, match=cause):
        torch.compile(function)(x)
    expect(x, X)
    assert (x + 1).sum().item() == 5  # no tracer is left behind


def test_a_kv_cache_is_refused():
    model = GPT(10, 8, 1, 2, 16)
    with pytest.raises(TraceError, match="KV cache"):
        torch.compile(model)(torch.tensor([[1]]), new_cache(model))


def test_bad_arguments():
    with pytest.raises(TypeError, match="function or a model"):
        torch.compile(3)
    with pytest.raises(TypeError, match="ndarray"):
        torch.compile(lambda x: x)(np.ones(3))
    with pytest.raises(RuntimeError, match="first call"):
        torch.compile(lambda x: x).print_ir()


def test_it_traces_once_for_each_shape_dtype_and_plain_argument():
    compiled = torch.compile(lambda x, scale=1: x * scale if len(x) > 2 else -x)
    calls = [((X,), {}), ((X[:2],), {}), ((X.double(),), {}), ((X, 2), {}), ((X,), {"scale": 3})]
    for args, kwargs in calls * 2:
        expect(compiled(*args, **kwargs), compiled.__wrapped__(*args, **kwargs))
    assert compiled.traces == len(calls)
    assert compiled(X.long(), 1).dtype == np.int64 and compiled(X.long(), 1.0).dtype == np.float32


def test_endless_tracing_is_pointed_out():
    compiled = torch.compile(lambda x, step: x * step)
    with pytest.warns(UserWarning, match="as a tensor"):
        assert [compiled(X, step)[0].item() for step in range(70)] == list(range(70))


def test_containers_go_in_and_come_out():
    Pair = namedtuple("Pair", "a b")
    compiled = torch.compile(lambda d, *, k: {"p": Pair(d["x"][0] - k, None), "n": [3, "s"]})
    for k in (X, X * 2):
        result = compiled({"x": [X, "tag"]}, k=k)
        expect(result["p"].a, X - k)
        assert result["p"].b is None and result["n"] == [3, "s"]


def test_one_tensor_twice_is_not_taken_for_one_argument():
    compiled = torch.compile(lambda a, b: a - b + X)
    expect(compiled(X, X), X)
    expect(compiled(X * 3, X), X * 3)


def test_results_are_the_callers_to_change():
    compiled = torch.compile(lambda x: (torch.ones(3) * 2, x + 1, x + 1))
    constant, first, second = compiled(X)
    constant += 1
    first += 1
    expect(second, X + 1)
    expect(compiled(X)[0], [2, 2, 2])


def test_captured_tensors_and_variables_are_followed():
    weight, scale, array = torch.ones(3), 2, np.ones(3, np.float32)
    compiled = torch.compile(lambda x: x * weight.detach() * scale + torch.from_numpy(array) * 2)
    compiled(X)
    weight.data, array[:] = weight.data * 3, 5
    expect(compiled(X), X * 6 + 10)
    assert compiled.traces == 1
    scale = 4
    expect(compiled(X), X * 12 + 10)
    weight = torch.zeros(3)
    expect(compiled(X), [10, 10, 10])
    weight.data = np.ones((2, 1))
    assert compiled(X).shape == (2, 3)


def test_no_grad_and_detach_hold_inside():
    def function(x):
        with torch.no_grad():
            fixed = x * x
        return (fixed * x + x.detach() * x).sum()

    x, compiled = X.clone().requires_grad_(), torch.compile(function)
    expect(torch.autograd.grad(compiled(x), x)[0], X * X + X)
    with torch.no_grad():
        assert not compiled(x).requires_grad


def test_random_numbers_are_those_that_eager_would_draw():
    def function(x):
        torch.rand(2)
        return F.dropout(x, 0.5) + F.dropout(x, 0.5) + torch.randn_like(x) * torch.randint(9, (3,))

    draws = []
    for each in (function, torch.compile(function)):
        torch.manual_seed(0)
        draws.append(torch.stack([each(X) for _ in range(3)]))
    expect_close(*draws)


def test_changes_in_place():
    def function(x, y):
        total = torch.zeros(3)
        total += x * 2
        total[0] = 7
        y += total
        return F.relu(total, inplace=True) + y

    compiled, mine, theirs = torch.compile(function), torch.ones(3), torch.ones(3)
    for x in (X, -X):
        expect(compiled(x, mine), function(x, theirs))
        expect(mine, theirs)


def test_a_users_function_runs_on_each_calls_tensors():
    class Flipped(torch.autograd.Function):
        @staticmethod
        def forward(ctx, scale, x):
            ctx.scale = scale if x.sum() > 0 else 0
            return x

        @staticmethod
        def backward(ctx, gradient):
            return None, -gradient * ctx.scale

    compiled = torch.compile(lambda x: (Flipped.apply(3, x) + x).sum())
    for values, share in ((X, -2), (-X, 1)):
        x = values.clone().requires_grad_()
        expect(torch.autograd.grad(compiled(x), x)[0], [share] * 3)


def test_values_are_still_checked_on_later_calls():
    table = nn.Embedding(4, 2)
    compiled = torch.compile(lambda ids: table(ids) * 2)
    compiled(torch.tensor([0, 3]))
    with pytest.raises(ValueError, match="token id"):
        compiled(torch.tensor([0, -1]))


def test_methods_and_nesting():
    class Block(nn.Module):
        @torch.compile
        def forward(self, x):
            return (x * 2).exp()

    outer = torch.compile(lambda x: Block()(x) + 1)
    expect_close(outer(X), Block()(X) + 1)
    assert outer.graph.ops == ["fused"]


def cnn():
    layers = [nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(8, 3))
    return model, torch.randn(5, 1, 6, 6), torch.randint(3, (5,))


def gpt():
    model = GPT(5, 8, 1, 2, 4, dropout=0.1)
    return model, torch.randint(5, (2, 4)), torch.randint(4, (2, 5))


@pytest.mark.parametrize("make", [cnn, gpt])
def test_a_compiled_model_trains_and_predicts_as_the_model_does(make):
    torch.manual_seed(0)
    model, x, y = make()
    twin = torch.compile(copy.deepcopy(model))
    for each in (model, twin):
        torch.manual_seed(1)
        trainer = Trainer(each, torch.optim.SGD(each.parameters(), 0.1), nn.CrossEntropyLoss())
        trainer.train_epoch([(x, y)] * 3)
    assert twin.traces == 1
    for name, value in model.state_dict().items():
        expect_close(twin.state_dict()[name], value, atol=1e-5)
    assert twin.eval() is twin
    expect_close(twin(x), model.eval()(x), atol=1e-5)


def test_a_change_of_mode_is_noticed_through_a_closure():
    layer = nn.Dropout(0.5)
    compiled = torch.compile(lambda x: layer(x))
    assert (compiled(torch.ones(99)) == 0).any()
    layer.eval()
    expect(compiled(torch.ones(99)), np.ones(99))


def test_what_is_printed(capsys):
    compiled = torch.compile(lambda x: (x.log(), (x * 2).exp().sum())[1])
    compiled(torch.ones(4, requires_grad=True)).backward()
    compiled.print_ir()
    stages = capsys.readouterr().out.split("# ")[1:]
    assert len(stages) == 5 and "log(v0)" in stages[0] and "log" not in stages[1]
    assert "fused(v0, kernel=[mul exp sum])" in stages[4]
    compiled.print_kernels()
    forward, backward = capsys.readouterr().out.split("# backward")
    assert "def kernel(" in forward and "exp(" in backward


def test_a_long_chain_reuses_its_kernels():
    def chain(x):
        for _ in range(1500):
            x = x * 0.5 + 1
        return x

    compiled = torch.compile(chain)
    expect_close(compiled(X), [2, 2, 2])
    sources = {x.attrs["kernel"].source for x in compiled.graph.nodes.values() if x.op == "fused"}
    assert len(sources) <= 2


@pytest.mark.parametrize("backward", [False, True])
def test_the_engine_agrees_on_every_case(backward):
    engines = ["numpy", "compiled"]
    rows = sweep(sizes=[16], engines=engines, dtypes=["float64"], backward=backward).rows
    assert {row["engine"] for row in rows} == set(engines)


def test_the_engine_prints_once_if_asked(capsys):
    assert time_matmul(1, 2, 2, 2, engine="compiled", dtype="float64") > 0
    assert not capsys.readouterr().out
    engine = CompiledEngine(print_ir=True, print_kernels=True)
    time_conv2d(1, 1, 4, 4, 1, 3, engine=engine, dtype="float64")
    sweep(["elementwise"], [4], engines=[engine], dtypes=["float64"])
    shown = capsys.readouterr().out
    assert shown.count("# as traced") == 2 and shown.count("def kernel(") == 1
