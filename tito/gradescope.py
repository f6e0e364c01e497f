"""Gradescope's autograder: the zip that sets it up, and the program that it runs."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tito.build.given import given_files
from tito.course.course import Course, open_course
from tito.course.extras import requirements
from tito.course.lesson import Lesson
from tito.course.renames import OLD_LESSONS, RENAMES, migration_files
from tito.course.settings import SETTINGS_FILE
from tito.grading.examiner import verified_examiner
from tito.grading.feedback import failure_text, remarks
from tito.grading.grader import Grader
from tito.grading.markup import TEMPLATES
from tito.grading.scoring import Score
from tito.notebooks.beside import files_beside
from tito.runner.limits import Limits
from tito.runner.sandbox import container_sandboxes
from tito.runner.verdicts import PASSED, WHOLE_LESSON, Verdict
from tito.util.files import files_under, write, zip_bytes
from tito.workspace.scratch import scratch_for
from tito.workspace.snapshot import lesson_files

SCRIPTS = ("setup.sh", "run_autograder")


def autograder_zip(course: Course, lessons: list[Lesson]) -> bytes:
    """It carries this tito and this course, solutions and hidden tests included."""
    files = {
        name: (TEMPLATES / f"{name}.txt").read_text(encoding="utf-8").encode() for name in SCRIPTS
    }
    extras = {extra for x in [*lessons, *course.needed_by(*lessons)] for extra in x.extras}
    files["requirements.txt"] = "".join(f"{each}\n" for each in requirements(extras)).encode()
    files["lessons.txt"] = "".join(f"{lesson.name}\n" for lesson in lessons).encode()
    here = Path(__file__).parent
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


def run(root: Path) -> None:
    """Grade root/submission, and write root/results/results.json."""
    course = open_course(root / "source" / "course")
    names = (root / "source" / "lessons.txt").read_text(encoding="utf-8").split()
    tests, notes = [], []
    sandboxes = container_sandboxes([root / "source", root / "submission"])
    for lesson in map(course.lesson, names):
        with scratch_for(course) as scratch:
            examiner = verified_examiner(scratch, lesson, Limits(lesson.timeout), sandboxes)
            # Results come at once, while a prerequisite of the same assignment is still open.
            is_open = any(earlier.name in names for earlier in course.needed_by(lesson))
            grader = Grader(replace(examiner, has_secret_prerequisites=is_open), scratch.folder)
            grader.grade(root / "submission")
            score = grader.stored(root / "submission")
        tests += _tests(lesson, score, examiner.has_hidden_tests)
        notes += [f"{lesson.name}: {note}" for note in (score.error, *score.warnings) if note]
    results = {
        "score": round(sum(test["score"] for test in tests), 6),
        "output": "\n".join(notes),
        "output_format": "text",
        "test_output_format": "text",
        "tests": tests,
    }
    write(root / "results" / "results.json", json.dumps(results, indent=1))


def _tests(lesson: Lesson, score: Score, is_secret: bool) -> list[dict[str, Any]]:
    return [
        {
            "name": f"{lesson.name}: {verdict.name}",
            "score": score.earned[verdict.name],
            "max_score": verdict.points,
            "status": "passed" if verdict.outcome == PASSED else "failed",
            "output": "\n".join([_outcome(verdict), *remarks(score, verdict)]),
            # Or a student could probe a hidden test by submitting again and again.
            "visibility": "after_published" if is_secret else "visible",
        }
        for verdict in score.verdicts
        if verdict.name != WHOLE_LESSON
    ]


def _outcome(verdict: Verdict) -> str:
    return failure_text(verdict.failure) if verdict.failure else verdict.outcome


if __name__ == "__main__":
    run(Path(sys.argv[1]).resolve())
