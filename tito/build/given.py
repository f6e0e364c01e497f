"""The files of the package that no lesson exports."""

import glob
from collections.abc import Iterable
from pathlib import Path

from tito.build.headers import is_generated
from tito.course.course import Course
from tito.util.strays import own_files


def given_files(course: Course) -> list[Path]:
    solved = set(map(course.module_path, course.lessons))
    return [p for p in own_files(course.package) if p not in solved and not is_generated(p)]


def remove_given(scratch: Course, paths: Iterable[Path]) -> None:
    """Take files out of a scratch copy's package, with their bytecode."""
    for path in (scratch.package / each for each in paths):
        for file in (path, *path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*")):
            file.unlink(missing_ok=True)
