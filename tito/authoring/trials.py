"""Workspaces in which many answers to one lesson are tried, without compiling anything twice."""

import ast
import shutil
import tempfile
import threading
from pathlib import Path

from tito.build.headers import GENERATED
from tito.build.modules import install, unchecked_text
from tito.course.course import Course
from tito.notebooks.answers import Answers
from tito.util.symbols import parse, tree_text
from tito.workspace.scratch import Scratch, copy_of


def lend_kernels(course: Course, workspace: Course) -> None:
    """Those that the course has compiled. Each is used only if its source is the same here."""
    for kernel in course.package.rglob("__pycache__/*.nbc"):
        copy = workspace.package / kernel.relative_to(course.package)
        if copy.parent.is_dir():
            shutil.copyfile(kernel, copy)


def install_trial(scratch: Scratch, workspace: Course, answers: Answers) -> None:
    """Where its code is the solution's, it takes that layout too, whose kernels are compiled."""
    text = unchecked_text(workspace, answers, f"{GENERATED}a scratch copy.\n")
    solved = scratch.reference(answers.lesson.name)
    is_same = ast.dump(parse(text)) == tree_text(solved)
    install(workspace, answers.lesson, solved if is_same else text)


class ThreadCopies(threading.local):
    """A copy of a workspace for each thread, which puts one answer after another in it."""

    def __init__(self, original: Course, folder: Path) -> None:
        self._original, self._folder = original, folder
        self._copy: Course | None = None

    def own(self) -> Course:
        if self._copy is None:
            root = Path(tempfile.mkdtemp(dir=self._folder), "workspace")
            self._copy = copy_of(self._original, root)
        return self._copy
