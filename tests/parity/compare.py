"""Running one function under tinytorch and under PyTorch, and requiring the same results."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import tinytorch

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-9}  # relative and absolute
REFUSALS = (ValueError, TypeError, IndexError, RuntimeError, ArithmeticError)


@dataclass(frozen=True)
class Conditions:
    """How to vary the cases, which are written in float64 and with finite numbers."""

    dtype: str = "float64"
    tolerance: float | None = None
    derivatives: int = 2  # at most
    spoiled: str | None = None  # "inputs" or "gradients": which hold some infinities and NaNs
    may_be_finite: bool = False  # where PyTorch multiplies one of those by 0, and we do not


conditions = Conditions()


@contextmanager
def under(**changes):
    """Inside this block, `compare` works under other conditions."""
    global conditions
    before, conditions = conditions, replace(conditions, **changes)
    try:
        with pytest.MonkeyPatch.context() as patch:
            for lib in (torch, tinytorch):
                dtype = getattr(lib, conditions.dtype)
                patch.setattr(lib.nn.Module, "double", lambda module, to=dtype: module.to(to))
            yield
    finally:
        conditions = before


def spoiled(array, what):
    """With about a quarter of its numbers replaced, in the same way for both libraries."""
    if conditions.spoiled == what and array.dtype.kind == "f":
        rng = np.random.default_rng(list(np.abs(array).astype("f4").tobytes()[:16]))
        array[rng.random(array.shape) < 0.25] = rng.choice([np.inf, -np.inf, np.nan])
    return array


def compare(function, *arrays, derivatives=0, may_refuse=False):
    """`function(lib, *tensors)` gives the same values, shapes and dtypes under both libraries.

    `derivatives` is how many orders of them must agree too. With `may_refuse`, PyTorch may raise,
    and then tinytorch must.
    """
    derivatives = min(derivatives, conditions.derivatives)
    try:
        expected = observe(torch, function, arrays, derivatives)
    except REFUSALS:
        if not may_refuse:
            raise
        with pytest.raises(REFUSALS):
            observe(tinytorch, function, arrays, derivatives)
    else:
        assert_same(observe(tinytorch, function, arrays, derivatives), expected)


def observe(lib, function, arrays, derivatives=0):
    inputs = [lib.from_numpy(spoiled(copy_with_strides(array), "inputs")) for array in arrays]
    leaves = [x.requires_grad_() for x in inputs if derivatives and x.is_floating_point()]
    result = function(lib, *inputs)
    seen = {"result": plain(result), "inputs afterwards": plain(inputs)}
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    if derivatives:
        seen["requires_grad"] = [y.requires_grad for y in outputs]
    rng = np.random.default_rng(0)
    for order in range(1, derivatives + 1):
        # The weights become leaves as well, so that the next order also checks linear rules.
        drawn = [spoiled(rng.normal(size=tuple(y.shape)), "gradients") for y in outputs]
        weights = [lib.tensor(values).to(y.dtype) for values, y in zip(drawn, outputs)]
        live = [(y, w.requires_grad_()) for y, w in zip(outputs, weights) if y.requires_grad]
        found = [None] * len(leaves)
        if live:
            found = lib.autograd.grad(
                [y for y, _ in live],
                leaves,
                [w for _, w in live],
                create_graph=order < derivatives,
                allow_unused=True,
            )
        outputs = [lib.zeros_like(x) if g is None else g for x, g in zip(leaves, found)]
        seen[f"derivative {order}"] = plain(outputs)
        leaves = leaves + [w for _, w in live] if order == 1 else leaves
    return seen


def copy_with_strides(array):
    array = np.asarray(array)
    dtype = np.dtype(conditions.dtype) if array.dtype == np.float64 else array.dtype
    if array.flags.c_contiguous:
        return array.astype(dtype, order="C")
    steps = [stride // array.itemsize for stride in array.strides]
    memory = np.zeros(sum((n - 1) * step for n, step in zip(array.shape, steps)) + 1, dtype)
    twin = as_strided(memory, array.shape, [step * dtype.itemsize for step in steps])
    twin[...] = array
    return twin


def plain(value):
    """A snapshot in which nothing belongs to either library."""
    if isinstance(value, torch.Tensor | tinytorch.Tensor):
        array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value.numpy()
        assert type(array) is np.ndarray, f"a tensor holds a {type(array)}"
        return array.copy()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype | np.dtype) else value


def assert_same(actual, expected, where=""):
    assert type(actual) is type(expected), f"{where}: {actual!r}, but PyTorch has {expected!r}"
    if isinstance(expected, dict):
        assert list(actual) == list(expected), where
        for key in expected:
            assert_same(actual[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for number, pair in enumerate(zip(actual, expected)):
            assert_same(*pair, f"{where}[{number}]")
    elif isinstance(expected, np.ndarray):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), where
        if tolerance := TOLERANCES.get(expected.dtype.name):
            tolerance = conditions.tolerance or tolerance
            if conditions.spoiled and ("derivative" in where or conditions.spoiled == "inputs"):
                actual = alike_where_not_finite(actual, expected)
            # In float16, a sum that cancels keeps the rounding errors of its largest terms.
            sizes = np.abs(expected[np.isfinite(expected)])
            scale = float(sizes.max(initial=1)) if conditions.dtype == "float16" else 1
            np.testing.assert_allclose(
                actual, expected, tolerance, tolerance * scale, err_msg=where
            )
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=where)
    else:
        assert actual == expected, where


def alike_where_not_finite(actual, expected):
    """Whether a sum with infinities comes to infinity or to NaN depends on how it is grouped."""
    alike = ~np.isfinite(expected) & (~np.isfinite(actual) | conditions.may_be_finite)
    return np.where(alike, expected, actual)


def method(name, *args, **kwargs):
    return lambda lib, x, *others: getattr(x, name)(*others, *args, **kwargs)


def function(name, *args, **kwargs):
    return lambda lib, *tensors: getattr(lib, name)(*tensors, *args, **kwargs)


def normal(*shape, dtype="float64", seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)
