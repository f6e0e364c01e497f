"""What pyproject.toml allows. `tests/journeys/test_wheels.py` asks the package index."""

import ast
import re
import tomllib
from pathlib import Path

import numba
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
LINUX = {"sys_platform": "linux", "platform_machine": "x86_64"}
PRIVATE_MODULE = re.compile(r"numba\.(core|np|misc|cpython|cuda\.(simulator|cudadrv)|_)")
PRIVATE_ATTRIBUTES = {"_getvalue", "call_conv", "get_arg_packer", "fndesc", "overloads"}


def allows(name, version, *extras, machine=LINUX):
    optional = (line for extra in extras for line in PROJECT["optional-dependencies"][extra])
    return all(
        version in each.specifier
        for each in map(Requirement, [*PROJECT["dependencies"], *optional])
        if each.name == name and (not each.marker or each.marker.evaluate(machine))
    )


@pytest.mark.parametrize(
    "name, version", [("ipykernel", "6.17.1"), ("numba", "0.61.2"), ("numpy", "2.1.3")]
)
def test_colab_keeps_its_kernels_packages(name, version):
    assert allows(name, version, *PROJECT["optional-dependencies"])


def test_the_gpu_extra_keeps_to_a_numpy_that_numba_cuda_can_use():
    assert allows("numpy", "2.5.0") and not allows("numpy", "2.5.0", "gpu")


def test_an_intel_mac_keeps_to_a_numba_with_wheels():
    intel = {"sys_platform": "darwin", "platform_machine": "x86_64"}
    assert allows("numba", "0.62.1", machine=intel) and not allows("numba", "0.63", machine=intel)
    assert allows("numba", "0.63", machine=intel | {"platform_machine": "arm64"})


def test_numba_is_capped():
    assert allows("numba", numba.__version__)
    assert not allows("numba", f"0.{Version(numba.__version__).minor + 10}")


def private_uses(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from filter(PRIVATE_MODULE.match, (prefix + each.name for each in node.names))
        elif isinstance(node, ast.Attribute) and (
            node.attr in PRIVATE_ATTRIBUTES
            or (node.attr in ("core", "np", "misc") and ast.unparse(node.value) == "numba")
        ):
            yield node.attr


def test_numbas_private_parts_are_used_in_one_module():
    folders = ("tinytorch", "tito", "milestones", "benchmarks")
    sources = (path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    assert [path.name for path in sources if any(private_uses(path))] == ["numba_internals.py"]
