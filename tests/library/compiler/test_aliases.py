"""A large input is not copied when its op is put off, and yet no write to it is missed."""

import functools
import operator
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.compiler import deferring, pending, saved_inputs

SIZE = 100
BUFFER = np.zeros(SIZE, np.float32)


@pytest.fixture(autouse=True)
def small_counts_as_large(plain_kernels, monkeypatch):
    for module in (deferring, pending, saved_inputs):
        monkeypatch.setattr(module, "MAX_COPIED", 64)
    BUFFER.fill(0)


def through_a_global(value):
    BUFFER[5] = value


def through_all_globals(value):
    globals()["BUFFER"][5] = value


class Holder:
    array = BUFFER[5:]

    def __call__(self, value):
        self.array[0] = value


@pytest.mark.parametrize(
    "write",
    [
        BUFFER.fill,
        through_a_global,
        torch.no_grad()(through_a_global),
        through_all_globals,
        Holder(),
        functools.partial(np.put, BUFFER, 5),
        functools.partial(
            lambda state, value: state["a"][0].b.base.fill(value),
            {"a": [SimpleNamespace(b=BUFFER[:1])]},
        ),
        functools.partial(operator.setitem, memoryview(BUFFER), 5),
        functools.partial(operator.setitem, BUFFER.flat, 5),
        functools.partial(lambda link, value: link().fill(value), weakref.ref(BUFFER)),
        functools.partial(lambda x, value: x[5:6].numpy().fill(value), torch.from_numpy(BUFFER)),
    ],
)
def test_an_argument_that_the_function_changes_through_numpy(write):
    def function(x):
        first = x * 2 + 1
        write(7)
        return first, x * 2 + 1

    first, second = torch.compile(function)(torch.from_numpy(BUFFER))
    assert (first == 1).all() and second[5] == 15


def test_memory_that_is_not_numpys_own():
    memory = bytearray(4 * SIZE)
    x = torch.from_numpy(np.frombuffer(memory, np.float32))
    assert (torch.compile(lambda: [x + 1, memory.__setitem__(23, 64)])()[0] == 1).all()


def test_an_array_that_the_function_captures_takes_or_is_handed():
    class Hands(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return torch.from_numpy(BUFFER)

    def function(x):
        early = x.numpy()
        results = [x + 1, torch.from_numpy(BUFFER) + 1, Hands.apply(x) + 1]
        early[5] = BUFFER[5] = 7
        results.append((y := torch.zeros(SIZE)) + 1)
        y[5:6].numpy()[0] = 7
        return results

    assert (torch.stack(torch.compile(function)(torch.zeros(SIZE))) == 1).all()


@pytest.mark.parametrize("write", [lambda x: x[5].add_(7), lambda x: x.numpy().fill(7)])
def test_a_write_by_another_thread(write):
    def function(x):
        first = x * 2 + 1
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write, x).result()
        return first, x * 2 + 1

    first, second = torch.compile(function)(torch.zeros(SIZE))
    assert (first == 1).all() and second[5] == 15


@pytest.mark.parametrize("is_kept", [True, False])
def test_an_array_that_is_refilled_before_backward(is_kept):
    x = torch.ones(SIZE, requires_grad=True)
    noise = torch.from_numpy(BUFFER) if is_kept else torch.zeros(SIZE)
    result = torch.compile(lambda x, noise: (x + noise).relu())(x, noise)
    (BUFFER if is_kept else noise.numpy())[:] = -9
    assert (torch.autograd.grad(result.sum(), x)[0] == 1).all()


@dataclass
class Settings:
    shifts: np.ndarray


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.act, self.scale = nn.Tanh(), nn.Parameter(torch.ones(1))
        self.settings = Settings(np.ones(2))

    def forward(self, x, y):
        return self.act(x * self.scale) * torch.sigmoid(y + float(self.settings.shifts[0]))


@pytest.mark.parametrize(
    "function", [Gate(), torch.no_grad()(lambda x, y: torch.abs(x * y + np.sqrt(2.0)))]
)
def test_keeping_the_array_costs_no_fusion(function):
    array, compiled = np.ones((2, SIZE), np.float32), torch.compile(function)
    compiled(*map(torch.from_numpy, array))
    assert compiled.graph.ops == ["fused"] and compiled.graph.kernels[0].body.ops[0] == "mul"


def test_a_view_of_an_argument_is_fused_and_one_element_does_not_vouch_for_the_rest():
    compiled = torch.compile(lambda x: x[1:] * x.detach()[:-1] + 1)
    compiled(torch.ones(SIZE))
    assert compiled.graph.ops == ["fused"]
    x = torch.from_numpy(BUFFER)
    assert (torch.compile(lambda first: [x + 1, BUFFER.fill(7)])(x[0])[0] == 1).all()
