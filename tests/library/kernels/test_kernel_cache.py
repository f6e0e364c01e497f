"""Compiled kernels on disk: kept, never stale, and never a reason to fail."""

import errno
import importlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pytest

import tinytorch

FILES = {
    "__init__": "",
    "constants": "GAIN = 2\n",
    "helpers": (
        "from tinytorch._support.kernels.simd import compiled\nfrom .constants import GAIN\n"
        "@compiled\ndef scaled(x):\n    return GAIN * x\n"
    ),
    "kernel": (
        "from tinytorch._support.fast.arithmetic import fused\nfrom project import helpers\n"
        "@fused\ndef run(x):\n    return helpers.scaled(x) + 1\n"
    ),
    "unrelated": "",
}
TWO_WIDTHS = """
from tinytorch._support.fast.runs import narrow, part
from tinytorch._support.kernels.simd import compiled, lanes
@compiled
def width(x):
    return lanes(x)
@compiled
def run(x):
    view = part((x, 0, 0), 2, 2)
    return width(narrow(view, 2)) / width(narrow(view, 1))
"""


class Project:
    """A package of kernels, which is imported afresh for each run."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        for name, text in FILES.items():
            self.write(name, text)

    def write(self, name, text):
        """Always with one date, so that only the contents tell of an edit."""
        (self.folder / f"{name}.py").write_text(text)
        os.utime(self.folder / f"{name}.py", (10**9, 10**9))

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "project"]:
            del sys.modules[name]

    def load(self):
        self.forget()
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(self.folder.parent)
            return importlib.import_module("project.kernel").run

    def run(self, x=10):
        """The result, and whether it came from the disk."""
        kernel = self.load()
        return kernel(x), bool(kernel.stats.cache_hits)


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return tmp_path / "home"


@pytest.fixture
def project(tmp_path, home, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project = Project(tmp_path / "first" / "project")
    yield project
    project.forget()


def test_each_form_is_kept_beside_the_package_and_holds_in_a_copy(project, tmp_path):
    assert [project.run(), project.run(0.5)] == [(21, False), (2.0, False)]
    project.write("unrelated", "changed = True")
    copy = tmp_path / "second" / "project"
    project.folder = shutil.copytree(project.folder, copy, copy_function=shutil.copyfile)
    for path in copy.glob("*.py"):
        os.utime(path, (11**8, 11**8))
    assert [project.run(), project.run(0.5)] == [(21, True), (2.0, True)]


@pytest.mark.parametrize(
    "name, old, new, result",
    [("constants", "2", "3", 31), ("helpers", "*", "+", 13), ("kernel", "1", "5", 25)],
)
def test_an_edit_to_anything_that_a_kernel_uses_takes_effect(project, name, old, new, result):
    assert project.run() == (21, False)
    project.write(name, FILES[name].replace(old, new))
    assert [project.run(), project.run()] == [(result, False), (result, True)]


def test_types_that_print_alike_each_have_their_own_code(project):
    project.write("kernel", TWO_WIDTHS)
    assert project.run(np.ones((2, 2), np.float32)) == (2, False)


def test_code_that_was_imported_before_an_edit_is_not_kept_as_the_new(project):
    kernel = project.load()
    project.write("constants", "GAIN = 3\n")
    os.utime(project.folder / "constants.py", (time.time(), time.time()))
    assert kernel(10) == 21
    project.write("constants", "GAIN = 3\n")
    assert project.run() == (31, False)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:100], lambda data: data[:2000] + bytes(64) + data[2064:]],
    ids=["empty", "cut short", "zeroed"],
)
def test_a_damaged_cache_is_replaced(project, damage):
    project.run()
    for path in project.folder.glob("__pycache__/*"):
        path.write_bytes(damage(path.read_bytes()))
    assert [project.run(), project.run()] == [(21, False), (21, True)]


def test_the_home_folder_serves_when_the_package_cannot_be_written(project, home):
    (project.folder / "__pycache__").touch()  # unlike a permission, this stops root too
    assert [project.run(), project.run()] == [(21, False), (21, True)]


def test_a_full_disk_leaves_nothing_behind(project, tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    monkeypatch.setattr(Path, "replace", full)
    assert project.run() == (21, False)
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} == {".py"}


def test_a_folder_that_is_named_is_the_only_one_used(project, tmp_path, monkeypatch):
    project.run()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "named"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "named"))
    assert [project.run(), project.run()] == [(21, False), (21, True)]
    assert len(list((tmp_path / "named").rglob("*.nbc"))) == 2


def test_the_library_runs_when_neither_the_package_nor_home_can_be_written(tmp_path, home):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(tinytorch.__path__[0], tmp_path / "tinytorch", ignore=ignore)
    for path in [home, *(x.with_name("__pycache__") for x in package.rglob("__init__.py"))]:
        path.touch()
    code = (
        "import tinytorch as torch, tinytorch._support.fast.backend\n"
        "from tinytorch.core.kernels import matmul_custom\n"
        "from tinytorch.optimization.acceleration import accelerate\n"
        "with accelerate(1): x = torch.tensor([[-1.0, 2.0]]).relu()\n"
        "print(matmul_custom(x, x.T).item(), torch.__path__[0])\n"
        "from matplotlib.figure import Figure; Figure().savefig('plot.png')"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert shown.decode().split(maxsplit=1) == ["4.0", f"{package}{os.linesep}"]
    assert (tmp_path / "plot.png").exists()
