"""Random expression graphs give the same values and gradients compiled as they do eagerly."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tinytorch as torch
from tests.library.ops.samples import library_ops
from tinytorch.nn import functional as F
from tinytorch.optimization.acceleration import accelerate

STEPS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - 2 * b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / (1 + b * b),
    "exp": lambda a, b: (-a.abs()).exp(),
    "log": lambda a, b: (1 + a**2).log() + b.abs().log1p(),
    "waves": lambda a, b: a.sin() - b.cos(),
    "gates": lambda a, b: a.sigmoid() * b.tanh() + F.silu(a),
    "rectify": lambda a, b: (a - 0.123).relu() + F.leaky_relu(b + 0.321, 0.25),
    "choose": lambda a, b: torch.where((a > 0.017) & ~(b > 0.613), a, b),
    "bound": lambda a, b: a.maximum(b + 0.111).clamp(-3.01, 3.02),
    "detach": lambda a, b: a.detach() * b,
    "constant": lambda a, b: a * (torch.ones(1, dtype=a.dtype) + 1).sqrt(),
    "twice": lambda a, b: (a + b) * (a + b) / 4,
    "rows": lambda a, b: a.mean(-1, keepdim=True),
    "columns": lambda a, b: a.sum(0, keepdim=True),
    "extremes": lambda a, b: a.amax(-1, keepdim=True) - b.amin(),
    "unfused": lambda a, b: a.softmax(-1).flip(0),
    "expand": lambda a, b: a.expand(2, 3, 4),
}
SHAPES = st.tuples(*(st.sampled_from([1, size]) for size in (2, 3, 4))).flatmap(
    lambda shape: st.sampled_from([shape, shape[1:], shape[2:]])
)
PLACE = st.integers(0, 20)
PROGRAMS = st.lists(st.tuples(st.sampled_from(list(STEPS)), PLACE, PLACE), min_size=2, max_size=10)
INPUTS = st.lists(st.tuples(SHAPES, st.booleans()), min_size=1, max_size=3)


def values_and_gradients(function, inputs):
    outputs = function(*inputs)
    total = sum((x * (n + 1)).sin().sum() for n, x in enumerate(outputs))
    leaves = [x for x in inputs if x.requires_grad]
    if not total.requires_grad:
        return list(outputs)
    input_grads = torch.autograd.grad(total, leaves, allow_unused=True)
    return [*outputs, *(x * 0 if g is None else g for x, g in zip(leaves, input_grads))]


def compare(program, described, dtype, tolerance):
    def function(*values):
        values = list(values)
        for step, first, second in program:
            a, b = (values[-1 - at % len(values)] for at in (first, second))
            values.append(STEPS[step](a, b))
        return values[-1], values[len(values) // 2]

    compiled, rng = torch.compile(function), np.random.default_rng(0)
    for _ in range(2):  # the second call has other values, and must not trace again
        inputs = [
            torch.tensor(rng.normal(size=shape), dtype=dtype, requires_grad=needs)
            for shape, needs in described
        ]
        pairs = zip(*(values_and_gradients(f, inputs) for f in (compiled, function)), strict=True)
        for found, wanted in pairs:
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
            assert found.requires_grad == wanted.requires_grad
            np.testing.assert_allclose(
                found.numpy(), wanted.numpy(), rtol=tolerance, atol=tolerance
            )
    assert compiled.traces == 1


@settings(
    derandomize=True,
    max_examples=200,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(PROGRAMS, INPUTS)
@pytest.mark.parametrize("is_accelerated", [False, True])
@pytest.mark.usefixtures("plain_kernels")
def test_many_graphs_with_their_kernels_run_as_plain_python(is_accelerated, program, described):
    if is_accelerated:  # whose kernels have their own backward ops, and take only float32
        with accelerate(1):
            compare(program, described, torch.float32, 2e-4)
    else:
        compare(program, described, torch.float64, 1e-9)


@pytest.mark.slow
@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(PROGRAMS, INPUTS)
def test_a_few_graphs_through_numba(program, described):
    compare(program, described, torch.float32, 2e-4)


EDGES = [0.0, -0.0, 1, -1, 0.5, 2.5, -3.5, 1e-3, 1e-40, 80, -80, 1e4, 3e38, np.inf, -np.inf, np.nan]
UNARY = "neg sqrt abs exp log log1p sin cos sign floor round relu sigmoid tanh float"
BINARY = "add sub mul div maximum minimum lt le eq ne"
EXPRESSIONS = [
    *(lambda a, b, name=name: getattr(a, name)() for name in UNARY.split()),
    *(getattr(torch.Tensor, name) for name in BINARY.split()),
    *(lambda a, b, power=power: a**power for power in (2, 3, 0.5, -1)),
    lambda a, b: a ** (b * 2),
    lambda a, b: F.leaky_relu(a),
    lambda a, b: F.silu(a),
    lambda a, b: F.hardtanh(a, -0.5, 6),
    lambda a, b: library_ops()["scale_shift"](a, b.clamp(-9, 9), b.floor().clamp(-9, 9)),
    lambda a, b: ((a < b) ^ (a < 0)) | (~a.bool() & (b > 0)),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_expression_agrees_with_its_op_at_the_edges(dtype):
    def function(which, a, b):
        chosen = torch.zeros((), dtype=dtype)
        for n, each in enumerate(EXPRESSIONS):  # so that they take few kernels
            chosen = torch.where(which == n, each(a, b).clone().to(dtype), chosen)
        return chosen

    grid = np.meshgrid(np.arange(len(EXPRESSIONS)), EDGES, EDGES, indexing="ij")
    inputs, compiled = [torch.tensor(x, dtype=dtype) for x in grid], torch.compile(function)
    with np.errstate(all="ignore"):
        for found, wanted in zip(compiled(*inputs).numpy(), function(*inputs).numpy()):
            np.testing.assert_allclose(found, wanted, rtol=2e-6, atol=1e-37)
    kernels = [kernel for graph in compiled.graphs for kernel in graph.kernels]
    fused = {op for each in kernels for op in each.body.ops}
    unreached = {name for name, op in library_ops().items() if op.scalar} - fused
    assert unreached == {"keep_where", "expand"}  # which the gradients above reach


def test_the_logarithm_is_accurate_over_all_of_float32():
    x = torch.tensor(np.append(np.geomspace(1e-44, 3e38, 5000), np.linspace(0.5, 2, 5000))).float()
    found = torch.compile(lambda x: -x.log())(x)
    np.testing.assert_allclose(found.numpy(), -np.log(x.double().numpy()), rtol=4e-7)


@pytest.mark.parametrize("reduction", ["sum", "amax", "amin"])
def test_large_reductions_are_accurate_and_the_same_on_any_number_of_threads(reduction):
    torch.manual_seed(0)
    x, bias = torch.randn(301, 7, 131), torch.randn(131)
    x[5, 2, 3], x[300, 6, 130] = np.nan, np.inf
    for dims in ((0,), (1, 2)):
        compiled = torch.compile(lambda x, dims: getattr(x * 2 + bias, reduction)(dims))
        wanted = getattr((x * 2 + bias).double(), reduction)(dims)
        np.testing.assert_allclose((found := compiled(x, dims)).numpy(), wanted.numpy(), rtol=1e-6)
    with accelerate(3):
        np.testing.assert_array_equal(compiled(x, dims).numpy(), found.numpy())


def test_large_gradients_inside_accelerate():
    def function(x, y):
        return [((x * y).tanh() + F.silu(x - y) / (2 + y.sigmoid())).relu().sum(-1)]

    torch.manual_seed(0)
    inputs = [torch.randn(300, 200, requires_grad=True) for _ in range(2)]
    with accelerate(2):
        results = values_and_gradients(torch.compile(function), inputs)
    for found, wanted in zip(results, values_and_gradients(function, inputs), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), rtol=2e-4, atol=2e-4)
