"""Temporary workspaces, each with one lesson's prerequisites, in which answers are tried."""

import compileall
import functools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tito.build.headers import own_header
from tito.build.modules import install, module_text
from tito.course.course import Course, open_course
from tito.course.lesson import Lesson
from tito.notebooks.answers import Answers, read_answers
from tito.notebooks.handout import handout
from tito.notebooks.notebook import Cell, notebook_text
from tito.runner.verdicts import Report
from tito.util.errors import TitoError
from tito.util.files import write
from tito.workspace.borrow import reference_text
from tito.workspace.create import create_workspace


class Scratch:
    """One run's temporary folder. Its template workspace and solved modules are made once."""

    def __init__(self, course: Course, folder: Path) -> None:
        self.course, self.folder = course, folder
        self.reference = functools.cache(self._reference)

    def _reference(self, name: str) -> str:
        lesson = self.course.lesson(name)
        return reference_text(
            self.course, lesson, own_header(self.course, self.course.root / lesson.source)
        )

    @functools.cached_property
    def template(self) -> Course:
        if (root := self.folder / "template").exists():  # in a folder that outlived its run
            return open_course(root)
        return _compiled(create_workspace(self.course, root, hidden_tests=True))

    @property
    def given(self) -> frozenset[Path]:
        """The files of each workspace's package that are no lesson's."""
        return frozenset(map(Path, self.template.given))

    def workspace_for(self, lesson: Lesson, root: Path) -> Course:
        """With only the lesson's prerequisites."""
        workspace = copy_of(self.template, root)
        for earlier in self.course.needed_by(lesson):
            install(workspace, earlier, self.reference(earlier.name))
        return _compiled(workspace)


def failure_of_solution(report: Report, is_confined: bool = False) -> TitoError:
    name = report.lesson.name
    failures = (f"{v.name}: {v.failure.message}" for v in report.verdicts if v.failure)
    cause = report.error.message if report.error else next(failures, "nothing is tested")
    if is_confined:
        return TitoError(
            f"The course's own solution of {name} passes here, but not when confined. {cause}",
            "A confined test has no network, and only its own folder's files. MPI also needs "
            "Linux's user namespaces. Where there is nothing to lose, add --no-sandbox.",
        )
    return TitoError(
        f"The course's own solution of {name} does not pass here. {cause}",
        f"Run `tito doctor`, and `tito check {name}` in the course.",
    )


def _compiled(workspace: Course) -> Course:
    """So that the many processes that try a lesson do not each compile the package."""
    compileall.compile_dir(workspace.package, quiet=2)
    return workspace


@contextmanager
def scratch_for(course: Course) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory() as name:
        yield Scratch(course, Path(name).resolve())


def copy_of(workspace: Course, root: Path) -> Course:
    shutil.copytree(workspace.root, root)
    materials, package = (
        root / path.relative_to(workspace.root) for path in (workspace.materials, workspace.package)
    )
    return replace(workspace, root=root, materials=materials, package=package)


def exported(workspace: Course, lesson: Lesson, cells: list[Cell]) -> Answers:
    path = workspace.notebook_path(lesson)
    write(path, notebook_text(cells, lesson.name))
    answers = read_answers(lesson, path, cells, handout(workspace, lesson))
    install(workspace, lesson, module_text(workspace, answers, own_header(workspace, path)))
    return answers
