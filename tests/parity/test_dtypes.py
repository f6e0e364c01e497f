"""The dtype and value of each result, for each dtype that goes in, and at extreme values."""

import itertools
import operator

import numpy as np
import pytest
import torch

import tinytorch
from tests.parity.compare import REFUSALS, compare, method, normal, observe

FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", *FLOATS]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
OPERATORS = ARITHMETIC + BITWISE + COMPARISONS
BINARY = {name: lambda lib, a, b, name=name: getattr(operator, name)(a, b) for name in OPERATORS}
BINARY["where"] = lambda lib, a, b: lib.where(lib.tensor([True, False, True]), a, b)
OF_TENSORS = {
    "maximum": method("maximum"),
    "minimum": method("minimum"),
    "cat": lambda lib, a, b: lib.cat([a.flatten(), b.flatten()]),
    "type_as": method("type_as"),
    "to": method("to"),
}
UNARY = [
    "neg", "abs", "sign", "floor", "ceil", "round", "exp", "log", "log1p", "sqrt", "rsqrt", "sin",
    "cos", "square", "reciprocal", "relu", "sigmoid", "tanh", "isnan", "isinf", "isfinite", "clone",
    "sum", "mean", "max", "min", "amax", "amin", "argmax", "argmin", "any", "all", "sort",
    "argsort", "var", "std", "norm", "tril", "triu", "float", "double", "half", "long", "int",
    "bool", "__invert__",
]  # fmt: skip
# Here any() and all() always give bools, a bool's square is a bool, and its sign is refused.
NOT_FOLLOWED = {("any", "uint8"), ("all", "uint8"), ("square", "bool"), ("sign", "bool")}
MATRIX = np.array([[3, 0, 2], [1, 5, 4]])
EXTREMES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -2.5, 1e-30, 1e4, -1e4, np.inf, -np.inf, np.nan]


def compare_where_pytorch_accepts(calls):
    """NumPy has kernels for more dtypes than PyTorch has, so we may accept what it refuses."""
    faults, accepted = [], 0
    for function, *arrays in calls:
        try:
            observe(torch, function, arrays)
        except REFUSALS:
            continue
        accepted += 1
        try:
            compare(function, *arrays)
        except (AssertionError, *REFUSALS) as error:
            faults.append(f"{arrays}: {' '.join(str(error).split())}")
    assert accepted
    assert not faults, "\n".join(faults)


def operand(dtype, single, values):
    return np.array(values[0] if single else values).astype(dtype)


@pytest.mark.parametrize("name", BINARY | OF_TENSORS)
def test_promotion_between_tensors(name):
    kinds = list(itertools.product(DTYPES, [False, True]))
    compare_where_pytorch_accepts(
        ((BINARY | OF_TENSORS)[name], operand(*a, [3, 0, 2]), operand(*b, [2, 1, 3]))
        for a, b in itertools.product(kinds, kinds)
    )


@pytest.mark.parametrize(
    ("name", "number"),
    [(name, True) for name in BINARY if name != "sub"]
    + [(name, 2) for name in BINARY]
    + [(name, 2.5) for name in BINARY if name not in BITWISE],
)
def test_promotion_with_python_numbers(name, number):
    apply = BINARY[name]
    sides = [lambda lib, x: apply(lib, x, number), lambda lib, x: apply(lib, number, x)]
    dtypes = DTYPES[1:] if name == "pow" else DTYPES  # PyTorch has its own rule for True ** True
    compare_where_pytorch_accepts(
        (side, operand(dtype, single, [3, 1, 2]))
        for side, dtype, single in itertools.product(sides, dtypes, [False, True])
    )


@pytest.mark.parametrize(
    "call",
    [(name,) for name in UNARY]
    + [
        ("cumsum", 1),
        ("softmax", 1),
        ("log_softmax", 1),
        ("logsumexp", 1),
        ("max", 1),
        ("topk", 1),
        ("clamp", 1, 2),
        ("clamp", 0.5),
        ("clamp", 1, 2.5),
        ("repeat", 1, 2),
        ("new_full", (2,), 3),
        ("new_zeros", 2),
        ("new_ones", (2, 1)),
    ],
    ids=str,
)
def test_one_tensor_of_each_dtype(call):
    dtypes = [dtype for dtype in DTYPES if (call[0], dtype) not in NOT_FOLLOWED]
    compare_where_pytorch_accepts((method(*call), MATRIX.astype(dtype)) for dtype in dtypes)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_a_tensor_with_itself(dtype):
    def apply(lib, x):
        return x.T @ x, x.masked_fill(x > 1, 1.5), x.add(x, alpha=2)

    compare(apply, MATRIX.astype(dtype))


@pytest.mark.parametrize("name", ["add", "mul", "truediv", "pow", "where"])
@pytest.mark.parametrize("single", [False, True])
def test_a_gradient_has_the_dtype_of_its_input(name, single):
    a, b = operand("float32", False, [3, 1, 2]), operand("float64", single, [2, 1, 3])

    def gradients(lib, a, b):
        BINARY[name](lib, a.requires_grad_(), b.requires_grad_()).sum().backward()
        return a.grad, b.grad.dtype, b.grad.float()

    compare(gradients, a, b)


@pytest.mark.parametrize("name", sorted({*UNARY} - {"long", "int", "__invert__"}))
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extreme_values(name, dtype):
    compare(method(name), np.array([EXTREMES[:-1]], dtype))
    compare(method(name), np.array([EXTREMES], dtype))


@pytest.mark.parametrize("name", [*ARITHMETIC, *COMPARISONS, "maximum", "minimum", "clamp"])
def test_extreme_pairs(name):
    values = np.array(EXTREMES)
    compare(BINARY.get(name, method(name)), values[:, None], values)


@pytest.mark.parametrize("name", ["relu", "leaky_relu", "sigmoid", "tanh", "silu", "gelu"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_activations_far_from_zero(name, dtype):
    x = np.concatenate([np.linspace(-6, 6, 49), [-1e4, -90, -20, 20, 90, 1e4]]).astype(dtype)
    compare(lambda lib, x: getattr(lib.nn.functional, name)(x), x, derivatives=1)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_huge_and_masked_scores(name):
    scores = np.array([[1e4, -1e4, 0], [-1e4, -1e4 + 1, -1e4], [1, -np.inf, 2]])
    compare(method(name, 1), scores, derivatives=1)
    compare(method(name, 1), np.array([[-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]]))


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dim", [0, 1])
def test_no_scores(name, dim):
    compare(method(name, dim), np.zeros((0, 3)), derivatives=1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_losses_when_sure_and_wrong(dtype):
    def loss(name):
        return lambda lib, x, y: getattr(lib.nn.functional, name)(x, y.detach(), reduction="none")

    logits, targets = np.array([[1e4, -1e4], [1e4, -1e4]], dtype), np.eye(2, dtype=dtype)
    compare(loss("cross_entropy"), logits, np.array([0, 1]), derivatives=1)
    compare(loss("binary_cross_entropy_with_logits"), logits, targets, derivatives=1)
    compare(loss("binary_cross_entropy"), (logits > 0).astype(dtype), targets)


@pytest.mark.parametrize("name", ["abs", "sqrt", "log", "relu", "norm", "std", "max", "square"])
def test_gradient_at_zero(name):
    compare(method(name), np.zeros(3), derivatives=1)


@pytest.mark.parametrize("name", ["mean", "var", "std", "norm"])
def test_float16_summaries_do_not_overflow_on_the_way(name):
    compare(method(name), (10 * normal(5000) + 50).astype("float16"))


@pytest.mark.parametrize("name", ["sum", "mean", "cumsum"])
@pytest.mark.parametrize(("dtype", "rows"), [("float16", 5000), ("float32", 200_000)])
def test_long_columns_add_up(name, dtype, rows):
    compare(method(name, 0), np.full((rows, 2), 0.1, dtype))


def test_large_integers_stay_exact():
    def apply(lib, x):
        filled = x.masked_fill(x < 0, 0.0), x.masked_fill(x < 0, -1e9)
        return *filled, x.floor(), x.ceil(), x.round(), x // 3, x.sum(), x.clamp(min=0), x.tolist()

    compare(apply, np.array([2**53 + 1, 2**24 + 1, -5]))


def test_names_of_dtypes():
    names = [*DTYPES, "half", "float", "double", "int", "long"]
    compare(lambda lib: [lib.ones(1).to(getattr(lib, name)) for name in names])


@pytest.mark.parametrize("name", ["add", "sub", "mul", *BITWISE])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32"])
def test_arithmetic_with_a_number_that_does_not_fit_wraps_around(name, dtype):
    def apply(lib, x):
        pairs = [pair for n in (-1, 300, -70_000, 2**40 + 3) for pair in [(x, n), (n, x)]]
        return [BINARY[name](lib, *pair) for pair in pairs]

    compare(apply, MATRIX.astype(dtype))


@pytest.mark.parametrize("name", ["floordiv", "mod", *COMPARISONS])
def test_elsewhere_such_a_number_is_refused_where_pytorch_would_take_300_for_44(name):
    with pytest.raises(OverflowError):
        BINARY[name](tinytorch, tinytorch.tensor([1], dtype=tinytorch.uint8), 300)


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize("number", [-1, 300, -70_000, 1e-8, -1e9, 1e40, np.inf])
def test_a_number_is_stored_or_refused(dtype, number):
    x = MATRIX.astype(dtype)
    compare(lambda lib, x: x.masked_fill(x > 1, number), x, may_refuse=True)
    compare(lambda lib, x: x.fill_(number), x, may_refuse=True)
    compare(lambda lib, x: lib.full_like(x, number), x, may_refuse=True)
    compare(lambda lib, x: x.clamp(max=abs(number)), x, may_refuse=True)


@pytest.mark.parametrize("name", ["floordiv", "mod"])
def test_integers_are_not_divided_by_zero(name):
    compare(BINARY[name], MATRIX, MATRIX, may_refuse=True)
    compare(lambda lib, x: BINARY[name](lib, x, 0), MATRIX, may_refuse=True)
    compare(lambda lib, x: BINARY[name](lib, 7, x), MATRIX, may_refuse=True)
