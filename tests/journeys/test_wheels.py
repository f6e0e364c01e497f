"""What an installer would choose on other machines. Needs a package index."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

CHECKOUT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
PYTHONS = [each.split()[-1] for each in PROJECT["classifiers"] if ":: Python ::" in each]
EXTRAS = ["lab", "models", "mpi", "onnx", "site", "serve", "classroom"]
LINUX, WINDOWS = "x86_64-manylinux_2_28", "x86_64-pc-windows-msvc"
INTEL_MAC, ARM_MAC = "x86_64-apple-darwin", "aarch64-apple-darwin"
MACHINES = [
    (platform, python)
    for platform in (LINUX, "aarch64-manylinux_2_28", WINDOWS, ARM_MAC, INTEL_MAC)
    for python in PYTHONS
    if platform != INTEL_MAC or Version(python) < Version("3.14")  # Numba has no later wheel
]


def resolved(platform, python, extras, *options):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--quiet"]
    command += ["--no-header", "--no-annotate", "--python-platform", platform]
    command += ["--python-version", python, *(f"--extra={each}" for each in extras), *options]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0", "UV_PYTHON_DOWNLOADS": "never"}
    pins = subprocess.check_output(command, cwd=CHECKOUT, env=environment, text=True)
    return {name: Version(version) for name, version in (x.split("==") for x in pins.split())}


@pytest.mark.parametrize("platform, python", MACHINES)
def test_everything_installs_from_wheels(platform, python):
    extras = [*EXTRAS, "dev", *(["gpu"] if "apple" not in platform else [])]
    if Version(python) >= Version("3.15"):  # ONNX Runtime and numba-cuda have no wheel for it
        extras = [each for each in EXTRAS if each != "onnx"]
    # pip takes the newest version even if that must be compiled, so the two have to be the same.
    newest = resolved(platform, python, extras)
    assert newest == resolved(platform, python, extras, "--only-binary=:all:", "--offline")
    assert "gpu" not in extras or newest["numpy"] < Version("2.5")


def test_colab_keeps_its_kernel(tmp_path):
    (tmp_path / "numbers.txt").write_text("numba==0.61.2\nnumpy==2.1.3\n")
    kept = [f"--constraint={path}" for path in (".ci/colab.txt", tmp_path / "numbers.txt")]
    chosen = resolved(LINUX, "3.13", ["models", "mpi", "onnx", "gpu"], *kept)
    assert (chosen["ipykernel"], chosen["numba"]) == (Version("6.17.1"), Version("0.61.2"))


def test_the_lowest_versions_that_ci_runs_on_are_the_floors():
    options = "--resolution=lowest-direct", "--only-binary=:all:", "--constraint=.ci/colab.txt"
    lowest = resolved(LINUX, PYTHONS[0], EXTRAS, *options)
    optional = (line for extra in EXTRAS for line in PROJECT["optional-dependencies"][extra])
    floors = {
        canonicalize_name(each.name): Version(bound.version)
        for each in map(Requirement, [*PROJECT["dependencies"], *optional])
        for bound in each.specifier
        if bound.operator == ">=" and (not each.marker or each.marker.evaluate())
    }
    assert {name: lowest[name] for name in floors} == floors
