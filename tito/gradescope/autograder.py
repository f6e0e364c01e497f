"""What runs on Gradescope: once to prepare the image, and then for each submission."""

import json
import math
import shutil
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tito.course.course import Course, open_course
from tito.course.lesson import Lesson
from tito.gradescope.allowance import OWN_MEGABYTES, OWN_SECONDS, Allowance
from tito.grading.examiner import Examiner, prepared_examiner, verified_examiner
from tito.grading.feedback import failure_text, remarks
from tito.grading.grader import Grader
from tito.grading.score import Score
from tito.notebooks.questions import questions
from tito.runner.limits import DEFAULT_MEGABYTES, Limits
from tito.runner.pytest_process import Conditions
from tito.runner.sandbox import Sandbox, container_sandboxes
from tito.runner.verdicts import PASSED, WHOLE_LESSON, Verdict
from tito.util.files import MB, write
from tito.workspace.scratch import Scratch

MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
MIN_TEST_SECONDS = 30


def prepare(root: Path) -> None:
    course, lessons, sandboxes = _assignment(root)
    shutil.rmtree(root / "source/prepared", ignore_errors=True)
    scratch, proofs = Scratch(course, root / "source/prepared"), {}
    for lesson in lessons:
        examiner = verified_examiner(scratch, lesson, Limits(lesson.timeout), sandboxes)
        proofs[lesson.name] = {
            "sandbox": _kind(examiner.conditions.sandbox),
            "tests": examiner.conditions.test_count,
            "seconds": examiner.usage.seconds,
        }
    write(scratch.folder / "proofs.json", json.dumps(proofs, indent=1))


def run(root: Path) -> None:
    """Grade root/submission, and write root/results/results.json."""
    allowance = Allowance(**json.loads((root / "source/allowance.json").read_bytes()))
    end = time.monotonic() + 60 * allowance.minutes - OWN_SECONDS
    course, lessons, sandboxes = _assignment(root)
    scratch = Scratch(course, root / "source/prepared")
    proofs = json.loads((scratch.folder / "proofs.json").read_bytes())
    tests: list[dict[str, Any]] = []
    notes = []
    for at, lesson in enumerate(lessons):
        # Each lesson has its share of the time that is left, so one loop cannot cost them all.
        weights = [proofs[each.name]["seconds"] + MIN_TEST_SECONDS for each in lessons[at:]]
        deadline = time.monotonic() + (end - time.monotonic()) * weights[0] / sum(weights)
        seconds = min(lesson.timeout, math.ceil(weights[0] + proofs[lesson.name]["seconds"]))
        limits = Limits(seconds, _megabytes(allowance), deadline=deadline)
        with tempfile.TemporaryDirectory() as name:
            examiner = _examiner(
                scratch, lesson, proofs[lesson.name], limits, sandboxes, Path(name)
            )
            # Results come at once, while a prerequisite of the same assignment is still open.
            is_open = any(earlier in lessons for earlier in course.needed_by(lesson))
            grader = Grader(replace(examiner, has_secret_prerequisites=is_open), Path(name))
            grader.grade(root / "submission")
            score = grader.stored(root / "submission")
        # Or a student could probe a hidden test by submitting again and again.
        shown = {"visibility": "after_published" if examiner.has_hidden_tests else "visible"}
        tests += [test | shown for test in (*_tests(lesson, score), *_written(examiner, score))]
        notes += [f"{lesson.name}: {note}" for note in (score.error, *score.warnings) if note]
    results = {
        "score": round(sum(test.get("score", 0) for test in tests), 6),
        "output": "\n".join(notes),
        "output_format": "text",
        "test_output_format": "text",
        "tests": tests,
    }
    write(root / "results" / "results.json", json.dumps(results, indent=1))


def _assignment(root: Path) -> tuple[Course, list[Lesson], list[Sandbox]]:
    course = open_course(root / "source" / "course")
    names = (root / "source" / "lessons.txt").read_text(encoding="utf-8").split()
    private = [path for path in (root / "source", root / "submission") if path.exists()]
    return course, [*map(course.lesson, names)], container_sandboxes(private)


def _kind(sandbox: Sandbox | None) -> str:
    return f"{type(sandbox).__name__} {getattr(sandbox, 'has_namespaces', '')}".strip()


def _examiner(
    scratch: Scratch,
    lesson: Lesson,
    proof: dict[str, Any],
    limits: Limits,
    sandboxes: list[Sandbox],
    folder: Path,
) -> Examiner:
    """The image may be built on a machine with other sandboxes. Then it is proved again."""
    proven = [sandbox for sandbox in sandboxes if _kind(sandbox) == proof["sandbox"]]
    is_confined = proven and (proven[0] is not sandboxes[-1] or len(sandboxes) == 1)
    if not is_confined:
        return verified_examiner(Scratch(scratch.course, folder), lesson, limits, sandboxes)
    conditions = Conditions(limits, proven[0], test_count=proof["tests"])
    return prepared_examiner(scratch, lesson, conditions)


def _megabytes(allowance: Allowance) -> int:
    """For the tests. Past the container's own limit, everything is killed and the score is 0."""
    container = allowance.megabytes
    for path in map(Path, MEMORY_LIMITS):
        with suppress(OSError, ValueError):  # absent, or "max"
            if (megabytes := int(path.read_text()) // MB) < 10 * DEFAULT_MEGABYTES:
                container = megabytes
    return min(container - OWN_MEGABYTES, DEFAULT_MEGABYTES)


def _tests(lesson: Lesson, score: Score) -> list[dict[str, Any]]:
    return [
        {
            "name": f"{lesson.name}: {verdict.name}",
            "score": score.earned[verdict.name],
            "max_score": verdict.points,
            "status": "passed" if verdict.outcome == PASSED else "failed",
            "output": "\n".join([_outcome(verdict), *remarks(score, verdict)]),
        }
        for verdict in score.verdicts
        if verdict.name != WHOLE_LESSON
    ]


def _outcome(verdict: Verdict) -> str:
    return failure_text(verdict.failure) if verdict.failure else verdict.outcome


def _written(examiner: Examiner, score: Score) -> list[dict[str, Any]]:
    """Without points: they are marked in Gradescope's outline, by whoever reads them here."""
    return [
        {
            "name": f"{examiner.lesson.name}: {x.name} (marked by hand, out of {x.points:g})",
            "output": f"{x.prompt}\n\n{score.written[x.name] or 'No answer was found.'}",
        }
        for x in questions(examiner.shown.cells)
        if x.name in score.written
    ]
