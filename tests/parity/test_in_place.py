"""Changes in place: PyTorch's results and gradients, and an error only where it has one."""

import itertools
import operator

import numpy as np
import pytest
import torch

import tinytorch
from tests.parity.compare import compare, normal, observe

CHANGES = {
    "iadd": lambda lib, x, y: operator.iadd(x, y),
    "isub": lambda lib, x, y: operator.isub(x, y),
    "imul": lambda lib, x, y: operator.imul(x, y),
    "itruediv": lambda lib, x, y: operator.itruediv(x, y),
    "imod": lambda lib, x, y: operator.imod(x, 0.7),
    "ipow": lambda lib, x, y: operator.ipow(x, 2),
    "add_": lambda lib, x, y: x.add_(y, alpha=2),
    "sub_": lambda lib, x, y: x.sub_(y, alpha=0.5),
    "mul_": lambda lib, x, y: x.mul_(3),
    "div_": lambda lib, x, y: x.div_(y),
    "pow_": lambda lib, x, y: x.pow_(3),
    "twice": lambda lib, x, y: x.add_(x).mul_(y),
    "exp_": lambda lib, x, y: x.exp_(),
    "clamp_": lambda lib, x, y: x.clamp_(-0.5, 0.5),
    "masked_fill_": lambda lib, x, y: x.masked_fill_(y > 0, 2),
    "relu": lambda lib, x, y: lib.nn.ReLU(inplace=True)(x),
    "leaky_relu": lambda lib, x, y: lib.nn.LeakyReLU(0.1, inplace=True)(x),
    "silu": lambda lib, x, y: lib.nn.SiLU(inplace=True)(x),
    "dropout": lambda lib, x, y: lib.nn.Dropout(1.0, inplace=True)(x),
}
OVERWRITES = {
    "copy_": lambda lib, x, y: x.copy_(y),
    "fill_": lambda lib, x, y: x.fill_(2),
    "zero_": lambda lib, x, y: x.zero_(),
    "setitem": lambda lib, x, y: operator.setitem(x, 0, y[0]),
}
ALL = CHANGES | OVERWRITES
ALIASES = {
    "itself": lambda x: x,
    "row": lambda x: x[0],
    "transpose": lambda x: x.T,
    "view": lambda x: x.view(1, 3, 3),
    "split": lambda x: x.split(2)[0],
    "detach": lambda x: x.detach(),
    "contiguous": lambda x: x.contiguous(),
    "same dtype": lambda x: x.double(),
    "clone": lambda x: x.clone(),
    "picked rows": lambda x: x[[0, 1]],
    "flip": lambda x: x.flip(0),
    "repeat": lambda x: x.repeat(1, 1),
    "sum over nothing": lambda x: x[None].sum(0),
    "round": lambda x: x.round(),
}
X, Y = normal(3, 3), normal(3)


@pytest.mark.parametrize("change", ALL)
@pytest.mark.parametrize("alias", ALIASES)
def test_a_change_reaches_the_same_tensors(change, alias):
    def apply(lib, x, y):
        target = ALIASES[alias](x)
        return ALL[change](lib, target, y) is target, target

    compare(apply, X, Y)


@pytest.mark.parametrize("change", CHANGES)
def test_a_fresh_result_may_change_in_grad_mode(change):
    def apply(lib, x, y):
        hidden = x * 2
        CHANGES[change](lib, hidden, y)
        return hidden * x

    compare(apply, X, Y, derivatives=1)


@pytest.mark.parametrize("change", ALL)
def test_a_leaf_changes_only_under_no_grad(change):
    def unrecorded(lib, x, y):
        with lib.no_grad():
            ALL[change](lib, x, y)
        return x * x

    compare(unrecorded, X, Y, derivatives=1)
    with pytest.raises(RuntimeError, match="in place"):
        observe(tinytorch, ALL[change], [X, Y], derivatives=1)


@pytest.mark.parametrize("change", ["iadd", "imul", "relu", "copy_", "setitem"])
@pytest.mark.parametrize("alias", ALIASES)
def test_a_recorded_change_is_right_or_both_raise(change, alias):
    starts = [lambda x: x * 2, lambda x: x.exp(), lambda x: x.detach() * 2]
    for start, used_before, recorded in itertools.product(starts, [False, True], [False, True]):

        def apply(lib, x, y, start=start, used_before=used_before, recorded=recorded):
            hidden = start(x)
            earlier = hidden * x if used_before else x
            target = ALIASES[alias](hidden)
            with lib.enable_grad() if recorded else lib.no_grad():
                ALL[change](lib, target, y)
            return earlier, hidden * x, target * y

        try:
            observe(tinytorch, apply, [X, Y], derivatives=1)
        except RuntimeError as error:
            assert "in place" in str(error)
            with pytest.raises(RuntimeError, match="inplace"):
                observe(torch, apply, [X, Y], derivatives=1)
            continue
        try:
            compare(apply, X, Y, derivatives=1)
        except RuntimeError as error:
            # PyTorch refuses some changes that can be followed: finite differences judge those.
            assert "inplace" in str(error) and (recorded or alias == "split")
            if recorded and alias != "detach" and start is not starts[2]:
                inputs = [tinytorch.tensor(each, requires_grad=True) for each in (X, Y)]
                assert tinytorch.autograd.gradcheck(lambda *xy: apply(tinytorch, *xy), inputs)


@pytest.mark.parametrize("name", ["iadd", "imul", "itruediv", "ifloordiv", "iand", "ior", "ixor"])
def test_the_dtype_stays_or_the_change_is_refused(name):
    for left, right in itertools.product(["uint8", "int64", "float32", "float64"], repeat=2):
        arrays = np.array([6, 3], left), np.array([2, 3], right)
        compare(lambda lib, a, b: getattr(operator, name)(a, b), *arrays, may_refuse=True)


@pytest.mark.parametrize(
    "apply",
    [
        lambda lib, x, y: y.add_(x),
        lambda lib, x, y: y.copy_(x),
        lambda lib, x, y: y.expand(3, 3).add_(x),
        lambda lib, x, y: y.masked_fill_(x > 0, 1),
        lambda lib, x, y: x.fill_(y),
    ],
)
def test_a_change_that_does_not_fit_is_refused(apply):
    compare(apply, X, Y, may_refuse=True)
    with pytest.raises((ValueError, RuntimeError)):
        observe(tinytorch, apply, [X, Y])
