"""The zip that an instructor uploads."""

import json
from dataclasses import asdict
from pathlib import Path

from tito.build.given import given_files
from tito.course.course import Course
from tito.course.extras import requirements
from tito.course.lesson import Lesson
from tito.course.renames import OLD_LESSONS, RENAMES, migration_files
from tito.course.settings import SETTINGS_FILE
from tito.gradescope.allowance import Allowance
from tito.notebooks.beside import files_beside
from tito.util.files import files_under, zip_bytes
from tito.workspace.snapshot import lesson_files

SCRIPTS = ("setup.sh", "run_autograder")


def autograder_zip(course: Course, lessons: list[Lesson], allowance: Allowance) -> bytes:
    """It carries this tito and this course, solutions and hidden tests included."""
    scripts = {name: Path(__file__).with_name(f"{name}.txt") for name in SCRIPTS}
    files = {name: path.read_text(encoding="utf-8").encode() for name, path in scripts.items()}
    files["allowance.json"] = json.dumps(asdict(allowance), indent=1).encode()
    extras = {extra for x in [*lessons, *course.needed_by(*lessons)] for extra in x.extras}
    files["requirements.txt"] = "".join(f"{each}\n" for each in requirements(extras)).encode()
    files["lessons.txt"] = "".join(f"{lesson.name}\n" for lesson in lessons).encode()
    here = Path(__file__).parents[1]
    for path in files_under(here):
        if path.relative_to(here).parts[0] != "_course":
            files[f"tito/{path.relative_to(here).as_posix()}"] = path.read_bytes()
    materials = [path for x in course.lessons for path in (x.source, *lesson_files(course, x))]
    materials += [x.folder / name for x in lessons for name in files_beside(course, x)]
    materials += migration_files(course, RENAMES, OLD_LESSONS)
    for path in [Path(SETTINGS_FILE), *materials]:
        files[f"course/{path.as_posix()}"] = (course.root / path).read_bytes()
    for path in given_files(course):
        inside = course.settings.lib_path / path.relative_to(course.package)
        files[f"course/{inside.as_posix()}"] = path.read_bytes()
    return zip_bytes(files, executable=SCRIPTS)
