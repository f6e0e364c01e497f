"""Every generated case with infinities and NaNs: in the gradient from above, and in the inputs."""

import itertools
import re
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from tests.parity.compare import compare, under
from tests.parity.test_cases import CASES, run
from tinytorch.optimization.acceleration import accelerate

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

# Here PyTorch multiplies by a mask, and gets NaN where we select, and get 0.
WE_SELECT = re.compile("amax|amin|^norm-|logsumexp|attention")
# These inputs have no agreed result: probabilities, ties for topk, bounds, scores, and lists.
FINITE_INPUTS = re.compile("-binary_cross_entropy$|topk|clamp_between|attention|description")
TRIALS = [(name, "gradients") for name in CASES]
TRIALS += [(name, "inputs") for name in CASES if not FINITE_INPUTS.search(name)]
# The rest run on NumPy either way, or make codes of their inputs.
ON_KERNELS = re.compile("activation|gelu|along|normalised|linear$|loss|conv|pool|_norm|^attention")


def spoiling(name, what, **more):
    return under(spoiled=what, derivatives=1, may_be_finite=bool(WE_SELECT.search(name)), **more)


@pytest.mark.parametrize(("name", "what"), TRIALS)
def test_a_case_agrees_with_pytorch(name, what):
    with spoiling(name, what):
        run(CASES[name], examples=10)


@pytest.mark.parametrize(("name", "what"), [each for each in TRIALS if ON_KERNELS.search(each[0])])
def test_and_so_does_its_kernel(name, what):
    with spoiling(name, what, dtype="float32", tolerance=2e-4), accelerate(1):
        run(CASES[name], examples=10)


SELECTIONS = {
    "relu": lambda lib, x: x.relu(),
    "abs": lambda lib, x: x.abs(),
    "clamp": lambda lib, x: x.clamp(-1, 1),
    "clamp below": lambda lib, x: x.clamp(min=0),
    "maximum": lambda lib, x: x.maximum(-x),
    "where": lambda lib, x: lib.where(x > 0, x, 0.0),
    "masked_fill": lambda lib, x: x.masked_fill(x > 0, 1),
    "the power 0": lambda lib, x: x**0,
    "max": lambda lib, x: lib.stack([row.max() for row in x]).unsqueeze(1).expand(x.shape) / 2,
}


@pytest.mark.parametrize("name", SELECTIONS)
@pytest.mark.parametrize("engine", ["numpy", "accelerated", "compiled"])
def test_each_kind_of_input_with_each_kind_of_gradient(name, engine):
    inputs = [[-2, 0], [0.5, 2], [1, 1], [np.inf, -np.inf], [np.nan, 0.5]]
    pairs = list(itertools.product(inputs, [1, 0, np.inf, -np.inf, np.nan]))

    def apply(lib, x, upstream):
        def chain(x):
            return SELECTIONS[name](lib, x * 1)  # two ops, or nothing would be fused

        y = (lib.compile(chain) if engine == "compiled" and lib is not torch else chain)(
            x.requires_grad_()
        )
        y.backward(upstream.unsqueeze(1).expand(y.shape))
        return y, x.grad

    with accelerate(1) if engine == "accelerated" else nullcontext():
        compare(apply, *(np.array(column, np.float32) for column in zip(*pairs)))
