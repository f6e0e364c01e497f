"""Every generated case, and every op's sample, agrees with PyTorch."""

import pytest

import tests.parity.efficiency_cases
import tests.parity.language_cases
import tests.parity.nn_cases
import tests.parity.spatial_cases
import tests.parity.tensor_cases  # noqa: F401
from tests.library.ops.samples import SAMPLES, inputs
from tests.parity.compare import compare
from tests.parity.generate import CASES, run
from tinytorch._support.base.registry import OPS

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")
FIRST_ONLY = {"quantized_linear", "svdvals", "attention"}  # here or in PyTorch


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_pytorch(name):
    run(CASES[name], examples=150 if "indexing" in name or "item" in name else 40)


@pytest.mark.parametrize("name", SAMPLES)
def test_an_ops_sample_agrees_with_pytorch(name):
    op, call, arrays = OPS[name], SAMPLES[name], [x.detach().numpy() for x in inputs()]
    if op.is_random:
        compare(lambda lib, x, w: lib.zeros_like(call(lib, x, w)), *arrays)
    else:
        compare(call, *arrays, derivatives=1 if name in FIRST_ONLY else 2)
