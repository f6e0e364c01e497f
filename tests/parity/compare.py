"""Running one function under tinytorch and under PyTorch, and requiring the same results."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import tinytorch

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-9}  # relative and absolute
REFUSALS = (ValueError, TypeError, IndexError, RuntimeError, OverflowError)


def compare(function, *arrays, derivatives=0, may_refuse=False):
    """`function(lib, *tensors)` gives the same values, shapes and dtypes under both libraries.

    `derivatives` is how many orders of them must agree too. With `may_refuse`, PyTorch may raise,
    and then tinytorch must.
    """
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
    inputs = [lib.from_numpy(copy_with_strides(array)) for array in arrays]
    leaves = [x.requires_grad_() for x in inputs if derivatives and x.is_floating_point()]
    result = function(lib, *inputs)
    seen = {"result": plain(result), "inputs afterwards": plain(inputs)}
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    if derivatives:
        seen["requires_grad"] = [y.requires_grad for y in outputs]
    rng = np.random.default_rng(0)
    for order in range(1, derivatives + 1):
        # The weights become leaves as well, so that the next order also checks linear rules.
        weights = [lib.tensor(rng.normal(size=tuple(y.shape))).to(y.dtype) for y in outputs]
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
    if array.flags.c_contiguous:
        return array.copy()
    reach = sum((n - 1) * stride for n, stride in zip(array.shape, array.strides))
    memory = np.zeros(reach // array.itemsize + 1, array.dtype)
    twin = as_strided(memory, array.shape, array.strides)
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
            np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=where)
    else:
        assert actual == expected, where


def method(name, *args, **kwargs):
    return lambda lib, x, *others: getattr(x, name)(*others, *args, **kwargs)


def function(name, *args, **kwargs):
    return lambda lib, *tensors: getattr(lib, name)(*tensors, *args, **kwargs)


def normal(*shape, dtype="float64", seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)
