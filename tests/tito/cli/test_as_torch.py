"""`tito run --as-torch`. Each script asks many things, since starting Python takes a while."""

PROGRAM = """
import importlib.metadata, importlib.util, sys

assert importlib.util.find_spec("torch").origin.endswith("__init__.py")
assert "tinytorch" not in sys.modules

import torch.nn.functional as F
import helper, tinytorch, torch
from torch.nn import Linear

def in_child(rank, shared, copied):
    shared += len(torch.__name__)
    copied += 1

if __name__ == "__main__":
    assert torch is tinytorch is helper.torch and F is tinytorch.nn.functional
    assert Linear is tinytorch.nn.Linear and torch.nn.__spec__.name == "tinytorch.nn"
    assert torch.__version__ >= "2.8" and torch.__version__ < (3, 0)
    assert "tinytorch" in torch.__version__ == importlib.metadata.version("torch")
    assert importlib.util.find_spec("torch.quantum") is None and not hasattr(torch, "quantum")
    for name in ("torch.quantum", "torch._C", "torchaudio"):
        try:
            __import__(name)
        except ImportError as error:
            print(error)
    shared, copied = torch.zeros(2).share_memory_(), torch.zeros(1)
    torch.multiprocessing.spawn(in_child, (shared[1:], copied))
    print(shared.tolist(), copied.item(), sys.argv)
    torch.ones(2).teleport()
"""


def test_torch_is_the_installed_library_outside_any_course(nowhere):
    (nowhere / "program.py").write_text(PROGRAM)
    (nowhere / "helper.py").write_text("import torch")
    result = nowhere.tito("run", "--as-torch", "./program.py", "--help", "--as-torch")
    lacking, core, package, last = result.out.splitlines()
    assert "only part of PyTorch, and lacks `torch.quantum`" in lacking
    assert "PyTorch's compiled code" in core and "PyTorch's compiled code" in package
    assert last == "[0.0, 9.0] 0.0 ['./program.py', '--help', '--as-torch']"
    assert result.code == 1 and result.err.count("  File ") == 1
    assert "lacks `Tensor.teleport`" in result.err


def test_torch_is_the_workspaces_own_package_and_names_a_missing_lesson(exported):
    (exported / "try.py").write_text(
        "import torch.core.scale\nprint(torch.__file__)\nimport torch.core.totals"
    )
    result = exported.tito("run", "--as-torch", "try.py")
    assert result.out == f"{exported.root.as_posix()}/lib/abacus/__init__.py\n"
    assert result.code == 1 and "built in 02_totals" in result.err
