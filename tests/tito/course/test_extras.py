import sys
from dataclasses import replace
from importlib import metadata
from io import BytesIO
from zipfile import ZipFile

import pytest
from packaging import markers
from packaging.requirements import Requirement

from tinytorch._support.base import installing
from tito.course import extras
from tito.course.course import installed_course
from tito.course.extras import missing_extras, missing_packages, requirements
from tito.gradescope.allowance import Allowance
from tito.gradescope.archive import autograder_zip


def test_a_lesson_names_the_packages_of_its_extra_that_are_missing(monkeypatch):
    lesson, installed = installed_course().lesson("mlops"), metadata.distributions
    assert missing_extras(lesson) is None
    monkeypatch.setattr(
        metadata,
        "distributions",
        lambda name: [] if name == "onnxruntime" else installed(name=name),
    )
    assert missing_extras(lesson).endswith("-m pip install onnxruntime")
    assert missing_extras(replace(lesson, extras=())) is None


def test_requirements_are_the_same_whatever_machine_lists_them(monkeypatch):
    declared = [
        "numba<0.63; sys_platform == 'darwin' and platform_machine == 'x86_64'",
        "mpich>=4.2; (sys_platform != 'win32') and extra == 'mpi'",
        "msmpi; (sys_platform == 'win32' or os_name == 'nt') and extra == 'mpi'",
        "numba-cuda[cu12]; extra == 'gpu'",
        "sphinx; extra == 'site'",
    ]
    monkeypatch.setattr(metadata, "requires", lambda name: declared)
    assert requirements(["mpi", "gpu"]) == [
        'numba<0.63; sys_platform == "darwin" and platform_machine == "x86_64"',
        'mpich>=4.2; sys_platform != "win32"',
        'msmpi; sys_platform == "win32" or os_name == "nt"',
        "numba-cuda[cu12]",
    ]


def test_a_package_for_another_platform_is_not_missing(monkeypatch):
    declared = ["absent; extra == 'mpi'", "elsewhere; (os_name == 'java') and extra == 'mpi'"]
    monkeypatch.setattr(metadata, "requires", lambda name: declared)
    assert missing_packages(["mpi"]) == ["absent"]


def test_an_autograder_made_on_windows_installs_mpi_on_linux(monkeypatch):
    course, windows = installed_course(), markers.default_environment() | {"sys_platform": "win32"}
    monkeypatch.setattr(markers, "default_environment", lambda: dict(windows))
    with ZipFile(
        BytesIO(autograder_zip(course, [course.lesson("distributed")], Allowance()))
    ) as archive:
        lines = archive.read("requirements.txt").decode().splitlines()
    (mpich,) = (each for each in map(Requirement, lines) if each.name == "mpich")
    assert mpich.marker.evaluate({"sys_platform": "linux"}) and not mpich.marker.evaluate()


@pytest.mark.parametrize(
    ("has_pip", "command"), [(True, '"{}" -m pip install'), (False, 'uv pip install --python "{}"')]
)
def test_the_install_command_is_for_this_python(monkeypatch, tmp_path, has_pip, command):
    (tmp_path / ("pip.py" if has_pip else "other.py")).touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    finders = sys.meta_path[:]
    monkeypatch.setattr(sys, "meta_path", [])  # setuptools has one, which changes if asked for pip
    found = extras.install_command(["onnx"]), installing.install_command("onnx")
    sys.meta_path += finders
    assert all(f"{command.format(sys.executable)} onnx" in advice for advice in found)
