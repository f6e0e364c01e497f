"""Making tensors and reading them back. Random ones share a distribution, not a stream."""

import itertools

import numpy as np
import pytest
import torch

import tinytorch
from tests.parity.compare import compare, function, normal

DATA = [3, 2.5, True, [], [[], []], [1, 2], [1, 2.5], [True, 2], range(3), (1.0, 2.0)]
DATA += [np.float64(2), np.arange(3), np.ones(2), np.ones(2, "uint8"), [np.float32(1), 2.0]]
DATA += [[np.float64(1)], [1.0, np.float64(2)]]
CALLS = [
    *[(name, (data,)) for name in ("tensor", "as_tensor") for data in DATA],
    *[(name, size) for name in ("zeros", "ones") for size in [(2, 3), ((2, 0),), ((),), ([2],)]],
    *[("full", ((2,), value)) for value in (1, 1.5, True)],
    *[("arange", args) for args in [(4,), (0,), (2.5,), (1, 7, 2), (5, 0, -2), (0, 1, 0.1)]],
    *[("linspace", args) for args in [(0, 1, 5), (3, -3, 4), (2, 5, 1), (0, 1, 0)]],
    *[("eye", args) for args in [(3,), (2, 3), (0,)]],
]
DRAWS = {
    "rand": lambda lib: lib.rand(200, 200),
    "randn": lambda lib: lib.randn((200, 200), dtype=lib.float64),
    "randint": lambda lib: lib.randint(5, (40000,)),
    "randint from": lambda lib: lib.randint(-3, 4, (40000,)),
    "randperm": lambda lib: lib.randperm(100),
    "rand_like": lambda lib: lib.rand_like(lib.zeros(40000).half()),
    "randn_like": lambda lib: lib.randn_like(lib.zeros(40000)),
    "randint_like": lambda lib: lib.randint_like(lib.zeros(40000), 2, 6),
    "normal_": lambda lib: lib.zeros(40000).normal_(2, 3),
    "uniform_": lambda lib: lib.zeros(40000).uniform_(-1, 4),
    "multinomial": lambda lib: lib.multinomial(lib.tensor([[1.0, 0, 3]] * 2), 20000, True),
    "no replacement": lambda lib: lib.multinomial(lib.tensor([[1.0, 5, 3]] * 10000), 2),
    "dropout": lambda lib: lib.nn.functional.dropout(lib.ones(40000), 0.3),
    "Linear.weight": lambda lib: lib.nn.Linear(100, 400).weight,
    "Linear.bias": lambda lib: lib.nn.Linear(4, 40000).bias,
}
INITIALISERS = [
    ("uniform_", {}),
    ("uniform_", {"a": -2, "b": 3}),
    ("normal_", {"mean": 1, "std": 0.02}),
    ("xavier_uniform_", {"gain": 2}),
    ("xavier_normal_", {}),
    ("kaiming_uniform_", {}),
    ("kaiming_uniform_", {"a": 5**0.5}),
    ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}),
    ("constant_", {"val": 0.25}),
    ("zeros_", {}),
    ("ones_", {}),
]


@pytest.mark.parametrize(("name", "args"), CALLS, ids=str)
def test_creation(name, args):
    compare(function(name, *args))
    compare(lambda lib: getattr(lib, name)(*args, dtype=lib.float64, device=lib.device("cpu")))


@pytest.mark.parametrize("dtype", [None, "int64", "int32", "int8", "float16", "float64"])
def test_ranges_with_fractions(dtype):
    ends = [0, 3, -4, 0.5, -1.5, 2.9, 8.000001, -8.000001, np.float32(0.3)]
    for start, end in itertools.product(ends, ends):
        whole = dtype and "int" in dtype  # where PyTorch may repeat one number, and we refuse
        for step in [1, -1, 1.5, 4.0, -4.0] + ([] if whole else [0.1, -0.3]):
            compare(ranged("arange", start, end, step, dtype=dtype), may_refuse=True)
        for steps in (0, 1, 2, 5, 8):
            compare(ranged("linspace", start, end, steps, dtype=dtype))


def ranged(name, *args, dtype):
    return lambda lib: getattr(lib, name)(*args, dtype=dtype and getattr(lib, dtype))


@pytest.mark.parametrize("dtype", ["bool", "int32", "float64"])
def test_like(dtype):
    def make(lib, x):
        return lib.zeros_like(x), lib.ones_like(x, dtype=lib.half), lib.full_like(x, 2.5)

    compare(make, np.ones((2, 3), dtype))


def test_which_functions_share_an_arrays_memory():
    def make(lib):
        array = np.zeros(2)
        made = [lib.from_numpy(array), lib.as_tensor(array), lib.tensor(array)]
        array[0] = 1
        made[0].numpy()[1] = 2
        return made

    compare(make)


def test_reading_values():
    def read(lib, x, n):
        numbers = [x.item(), n.item(), float(x), int(x), bool(x), [5, 6, 7][n], f"{x:.2f}"]
        column = lib.arange(3.0)[:, None]
        return numbers, len(column), 2 in column, 5 in column, lib.is_tensor(x), lib.is_tensor(1)

    compare(read, np.array(2.5), np.array(1))


def test_comparing_whole_tensors():
    def judge(lib, x):
        others = [x, x + 1e-9, x + 1e-3]
        return [(lib.equal(x, y), lib.allclose(x, y), lib.allclose(x, y, atol=1)) for y in others]

    compare(judge, normal(2, 3))


def assert_same_distribution(draw):
    samples = []
    for lib in (tinytorch, torch):
        lib.manual_seed(0)
        samples.append(draw(lib).detach().numpy())
    ours, theirs = samples
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    ours, theirs = (np.sort(each, axis=None).astype(float) for each in samples)
    # Kolmogorov and Smirnov's statistic. Equal distributions pass 999 times in 1,000.
    gap = np.searchsorted(ours, theirs, "right") - np.searchsorted(theirs, theirs, "right")
    assert np.abs(gap).max() / len(ours) < 1.95 * (2 / len(ours)) ** 0.5
    assert ours.std() == pytest.approx(theirs.std(), rel=0.02)
    return ours, theirs


@pytest.mark.parametrize("name", DRAWS)
def test_random_draws(name):
    ours, theirs = assert_same_distribution(DRAWS[name])
    if "randn" not in name and "normal" not in name:
        assert ours[[0, -1]] == pytest.approx(theirs[[0, -1]], abs=1e-3 * np.ptp(theirs))


@pytest.mark.parametrize(("name", "options"), INITIALISERS, ids=str)
@pytest.mark.parametrize("shape", [(400, 100), (30, 150, 3, 3)])
def test_initialisers(name, options, shape):
    def draw(lib):
        return getattr(lib.nn.init, name)(lib.nn.Parameter(lib.full(shape, 9.0)), **options)

    assert_same_distribution(draw)


@pytest.mark.parametrize("name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu"])
def test_gains(name):
    compare(lambda lib: [float(lib.nn.init.calculate_gain(name, slope)) for slope in (None, 0.2)])


def test_a_seed_or_a_saved_state_repeats_the_draws():
    def repeats(lib):
        lib.manual_seed(3)
        state, first, second = lib.get_rng_state(), lib.rand(5), lib.rand(5)
        lib.set_rng_state(state)
        restored = lib.rand(5)
        lib.manual_seed(3)
        return [lib.equal(first, other) for other in (second, restored, lib.rand(5))]

    compare(repeats)
