"""Every generated case agrees with PyTorch, and together they leave no op out."""

import gc
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import tests.parity.efficiency_cases
import tests.parity.language_cases
import tests.parity.nn_cases
import tests.parity.spatial_cases
import tests.parity.tensor_cases  # noqa: F401
import tinytorch
from tests.parity.generate import CASES, run
from tinytorch._support.autograd.backward_pass import START
from tinytorch.core.tensor import Op

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_pytorch(name):
    run(CASES[name], examples=150 if "indexing" in name or "item" in name else 40)


class OpsSeen(tinytorch.Hook):
    def __init__(self):
        self.names = set()

    def around(self, op, inputs, attrs, proceed):
        self.names.add(op.name)
        return proceed(op, inputs, attrs)


def ops_of_the_package():
    for module in pkgutil.walk_packages(tinytorch.__path__, "tinytorch."):
        import_module(module.name)
    gc.collect()
    # Not only module attributes: the backward op of a fused op lives in a closure.
    ops = [each for each in gc.get_objects() if type(each) is Op]
    ops = [op for op in ops if not op.backend]  # test_accelerated.py has those
    return {op.name for op in ops if not is_from_a_user(op)} - {START.name}  # which never runs


def is_from_a_user(op):
    module = getattr(op.forward, "__module__", None) or "numpy"
    return op.name.startswith("function:") or not module.startswith(("tinytorch", "numpy"))


def test_every_op_is_reached_by_a_case():
    with OpsSeen() as seen:
        for check in CASES.values():
            run(check, examples=1)
    ops = ops_of_the_package()
    assert {"add", "linear_backward", "adam_update"} <= ops
    assert ops - seen.names == set()


@pytest.mark.parametrize(
    "owner",
    [tinytorch, tinytorch.Tensor, tinytorch.nn, tinytorch.nn.functional, tinytorch.optim],
    ids=lambda owner: owner.__name__,
)
def test_every_public_name_appears_in_these_tests(owner):
    sources = " ".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    public = {name for name in dir(owner) if not name.startswith("_")}
    not_in_pytorch = {"BinaryCrossEntropyLoss", "core", "wrap"}
    not_in_pytorch |= {"EmbeddingLayer", "MLP", "PositionalEncoding", "SwiGLU", "TransformerBlock"}
    subpackages = {module.name for module in pkgutil.iter_modules(tinytorch.__path__)}
    assert public - not_in_pytorch - subpackages - set(re.findall(r"\w+", sources)) == set()
