import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import tinytorch
import tito
from tinytorch import nn
from tinytorch.core import layers, losses, training

NAMESPACES = ["", ".nn", ".nn.functional", ".nn.utils", ".optim", ".autograd", ".utils.data"]


@pytest.mark.parametrize("suffix", NAMESPACES)
def test_every_listed_name_is_there_at_run_time(suffix):
    module = import_module(f"tinytorch{suffix}")
    tree = ast.parse(Path(module.__file__).read_text(encoding="utf-8"))
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    listed = [alias.asname or alias.name for line in block.body for alias in line.names]
    assert listed and all(hasattr(module, name) for name in listed)
    assert set(listed) <= set(dir(module)) and not hasattr(module, "no_such_name")


def test_pytorch_names_are_the_lessons_own_objects():
    assert nn.Module is layers.Layer and nn.Linear is layers.Linear
    assert nn.BCELoss is losses.BinaryCrossEntropyLoss
    assert nn.utils.clip_grad_norm_ is training.clip_grad_norm
    assert tinytorch.__version__ == tito.__version__


@pytest.mark.parametrize(
    "module, names",
    [
        ("text.embeddings", ["Embedding", "EmbeddingLayer", "PositionalEncoding"]),
        ("models.transformer", ["LayerNorm", "MLP", "TransformerBlock"]),
        ("models.llama", ["RMSNorm", "SwiGLU"]),
    ],
)
def test_the_language_lessons_layers_are_in_nn(module, names):
    lesson = import_module(f"tinytorch.{module}")
    assert [getattr(nn, name) for name in names] == [getattr(lesson, name) for name in names]


def test_only_the_cpu_is_a_device():
    x = tinytorch.zeros(1, device="cpu")
    assert x.to("cpu") is x and x.device == tinytorch.device("cpu")
    for move in (x.to, nn.ReLU().to, lambda name: tinytorch.ones(1, device=name)):
        with pytest.raises(ValueError, match="'cpu', not 'cuda'"):
            move("cuda")


def test_the_package_alone_does_not_import_numpy():
    code = "import sys, tinytorch; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_training_imports_nothing_heavy():
    code = (
        "import sys, tinytorch.core.autograd, tinytorch.data.loader, tinytorch.core.training\n"
        "import tinytorch.models.transformer, tinytorch.text.tokenization\n"
        "heavy = {'numba', 'matplotlib', 'torch', 'nbdev', 'huggingface_hub'}\n"
        "print(*heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
