"""`tito doctor`: try out each thing that the course depends on."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from tito.course.course import STATE_FOLDER, Course, find_root, open_course
from tito.course.extras import DISTRIBUTION, install_command, missing_packages
from tito.course.scaffold import new_lesson
from tito.course.settings import SETTINGS_FILE
from tito.runner.processes import environment
from tito.util.errors import TitoError
from tito.util.files import write
from tito.workspace.testing import test_lesson

REINSTALL = "Install the course again: with uv's --reinstall, or in a fresh virtual environment."
EXTRAS = {
    "models": "downloading published models",
    "mpi": "lesson 26",
    "onnx": "lesson 27",
    "serve": "lesson 33's server",
}


@dataclass(frozen=True)
class Finding:
    subject: str
    detail: str
    next_step: str = ""
    fatal: bool = False


def install_lab() -> str:
    return install_command(["jupyterlab"])


def examine() -> Iterator[Finding]:
    python = f"{sys.version.split()[0]} at {sys.executable}"
    yield Finding("Python", f"{python} (in an editor, choose this one as the kernel)")
    yield _packages()
    if find_spec("jupyterlab"):
        yield Finding("JupyterLab", metadata.version("jupyterlab"))
    else:
        yield Finding("JupyterLab", "not installed; any other editor will do", install_lab())
    for extra, purpose in EXTRAS.items():
        if missing := missing_packages([extra]):
            detail = f"not installed; it is only for {purpose}"
            yield Finding(f"The {extra} extra", detail, install_command(missing))
    yield _trial_export()
    yield from _folder()


def _packages() -> Finding:
    from packaging.requirements import Requirement  # comes with pytest

    versions, faults = [], []
    for requirement in map(Requirement, metadata.requires(DISTRIBUTION) or []):
        if requirement.marker:
            continue
        found = next(iter(metadata.distributions(name=requirement.name)), None)
        if found and requirement.specifier.contains(found.version, prereleases=True):
            versions.append(f"{requirement.name} {found.version}")
        else:
            faults.append(
                f"{requirement} is needed, but {found.version if found else 'none'} is here"
            )
    if faults:
        return Finding("Packages", "; ".join(faults), REINSTALL, fatal=True)
    return Finding("Packages", ", ".join(versions))


def _trial_export() -> Finding:
    with tempfile.TemporaryDirectory() as name:
        if fault := _trial_fault(Path(name).resolve()):
            return Finding("Trial export", fault, REINSTALL, fatal=True)
    # Again under this folder's own path, whose signs or drive may be what a tool cannot take.
    root = find_root(Path.cwd())
    if root and os.access(root / STATE_FOLDER, os.W_OK):
        with tempfile.TemporaryDirectory(dir=root / STATE_FOLDER, prefix="trial-") as name:
            if fault := _trial_fault(Path(name)):
                next_step = "It works elsewhere. Move this folder to a path with a plainer name."
                return Finding("Trial export", f"in {root}: {fault}", next_step, fatal=True)
    return Finding("Trial export", "a lesson went through jupytext, nbdev and pytest")


def _trial_fault(root: Path) -> str:
    write(root / SETTINGS_FILE, "[DEFAULT]\nlib_name = trial\n")
    (root / "src").mkdir()
    try:
        new_lesson(open_course(root), "trial")
        course = open_course(root)
        _, report = test_lesson(course, course.lessons[0])
    except Exception as error:  # whatever a broken install raises is the finding
        return f"{type(error).__name__}: {error}"
    if report.passed:
        return ""
    return report.error.message if report.error else "the exported lesson failed its tests"


def _folder() -> Iterator[Finding]:
    root = find_root(Path.cwd())
    if root is None:
        yield Finding("Folder", "not in a workspace", "Make one with `tito init DIR`.")
        return
    try:
        course = open_course(root)
    except TitoError as error:
        yield Finding("Folder", error.message, error.next_step, fatal=True)
        return
    kind = "workspace" if course.is_workspace else "course"
    yield Finding("Folder", f"a {kind} of {len(course.lessons)} lessons at {root}")
    yield _imports(course)


def _imports(course: Course) -> Finding:
    package = course.settings.lib_name
    code = f"import numpy, numba, matplotlib, {package}; print({package}.__file__)"
    process = subprocess.run(
        [sys.executable, "-c", code],
        cwd=course.root,
        env=environment(course, PYTHONIOENCODING="utf-8"),
        capture_output=True,
        encoding="utf-8",
    )
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2]
        return Finding("Import", cause, REINSTALL, fatal=True)
    if Path(process.stdout.strip()).parent != course.package:
        return Finding(
            "Import",
            f"{package} comes from {process.stdout.strip()}, not from this folder",
            f"Copy {course.settings.lib_path}/ from a new workspace, and run `tito export --all`.",
            fatal=True,
        )
    return Finding("Import", f"{package} comes from {course.package}")
