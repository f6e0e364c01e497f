"""Judging an exported module with the course's own checks and tests."""

import ast
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tito.answers import Answers
from tito.course import Course
from tito.errors import NOT_PASSING, TitoError
from tito.explain import crash_event, explain
from tito.handout import Exercise, exercises
from tito.names import imported_by, parse, used_in
from tito.processes import environment
from tito.verdicts import FAILED, IMPORTING, PASSED, TO_DO, WHOLE_LESSON, Failure, Report, Verdict

Event = dict[str, Any]


def judge(course: Course, answers: Answers, only: list[str] | None = None) -> Report:
    """Test the exercises that were attempted; or those in `only`, attempted or not."""
    found = {exercise.name: exercise for exercise in exercises(answers.given)}
    attempted = [name for name, exercise in found.items() if not answers.is_untouched(exercise)]
    whole = [WHOLE_LESSON] if len(attempted) == len(found) else []
    wanted = attempted + whole if only is None else only

    report = Report(answers.lesson)
    failures: dict[str, Failure | None] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test_checks.py").write_text(_checks_as_tests(answers), encoding="utf-8")
        (folder / "pytest.ini").touch()

        def failure(exercise: str, title: str, event: Event) -> Failure:
            return explain(course, answers, found.get(exercise), title, event)

        # An answer that hangs or crashes takes the process with it; another does the rest.
        while remaining := [name for name in wanted if name not in failures]:
            events = _run_trial(course, answers, folder, remaining)
            settled = _settle(events, remaining, report, failure)
            failures |= settled
            if broken := settled.get(IMPORTING):
                report.error = _import_error(answers, broken)
                return report

    for name in (
        [*found, WHOLE_LESSON] if report.test_counts.get(WHOLE_LESSON) or not found else found
    ):
        points = found[name].points if name in found else 0
        outcome = TO_DO if name not in failures else FAILED if failures[name] else PASSED
        report.verdicts.append(Verdict(name, outcome, points, failures.get(name)))
    return report


def _settle(
    events: list[Event],
    wanted: list[str],
    report: Report,
    failure: Callable[[str, str, Event], Failure],
) -> dict[str, Failure | None]:
    """The exercises that one process decided: a failure, or None when all their tests passed."""
    settled: dict[str, Failure | None] = {}
    passes = dict.fromkeys([IMPORTING, *wanted], 0)
    exercise, title, running = IMPORTING, "starting Python", True
    for event in events:
        if event["event"] == "collected":
            report.test_counts = event["counts"]
            untested = Failure("the course", "The course has no test for this. Tell its author.")
            settled |= {name: untested for name in wanted if name not in report.test_counts}
        elif event["event"] == "begin":
            exercise, title, running = event["exercise"], event["title"], True
        elif "error" in event and (running or not settled):
            settled[exercise], running = failure(exercise if running else "", title, event), False
        elif running:
            passes[exercise], running = passes[exercise] + 1, False
            if passes[exercise] == report.test_counts.get(exercise):
                settled[exercise] = None
    return settled


def _run_trial(course: Course, answers: Answers, folder: Path, wanted: list[str]) -> list[Event]:
    """The process's log, closed by an event that says how the process ended."""
    lesson, tests = answers.lesson, course.materials / answers.lesson.tests
    paths = [folder / "test_checks.py", *([tests] if lesson.runs_tests and tests.exists() else [])]
    options = ["-c", folder / "pytest.ini", "--confcutdir", course.materials, "--capture=no"]
    options += ["--import-mode=importlib", "--tb=no", "-p", "no:cacheprovider"]
    options += ["-p", "no:faulthandler", "--rootdir", course.materials]
    job = {
        "module": lesson.exports_to,
        "exercises": wanted,
        "timeout": lesson.timeout,
        "arguments": [str(argument) for argument in options + paths],
    }
    (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
    for log in ("events", "crash"):
        (folder / log).write_text("")
    process = subprocess.run(
        [sys.executable, "-m", "tito.trial", str(folder)],
        cwd=folder,
        env=environment(
            course, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", MPLBACKEND="agg"
        ),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    lines = (folder / "events").read_text(encoding="utf-8").split("\n")[:-1]
    crash = (folder / "crash").read_text(encoding="utf-8", errors="replace")
    return [*map(json.loads, lines), crash_event(crash, process.returncode)]


def _checks_as_tests(answers: Answers) -> str:
    """A pytest file with a test for each check cell, which sees the module's names."""
    imports = [
        statement
        for cell in answers.given
        if cell.kind == "code"
        for statement in parse(cell.source).body
        if imported_by(statement)
    ]

    def as_test(exercise: Exercise, number: int, source: str) -> str:
        used = used_in(source)
        test = ast.parse(f"@_pytest.mark.exercise({exercise.name!r})\ndef test_check(): pass")
        function = test.body[0]
        assert isinstance(function, ast.FunctionDef)
        function.name = f"test_check_cell_{number}"
        needed = [statement for statement in imports if used.intersection(imported_by(statement))]
        function.body = [*needed, *_check_body(answers, exercise, source)]
        return ast.unparse(test)

    checks = [(e, check.source) for e in exercises(answers.given) for check in e.checks]
    tests = [as_test(e, number, source) for number, (e, source) in enumerate(checks)]
    opening = (
        f"import pytest as _pytest\nimport {answers.lesson.exports_to} as _module\n"
        "globals().update((name, value) for name, value in vars(_module).items() "
        "if not name.startswith(('__', 'test', 'Test', 'pytest')))"
    )
    return "\n\n".join([opening, *(tests if answers.lesson.runs_checks else [])]) + "\n"


def _check_body(answers: Answers, exercise: Exercise, source: str) -> list[ast.stmt]:
    if body := parse(source).body:
        return body
    raise TitoError(
        f"{answers.lesson.name}: the course's check of {exercise.name} is not valid Python.",
        "The lesson's author needs to correct that check cell.",
    )


def _import_error(answers: Answers, failure: Failure) -> TitoError:
    lines = "".join(f"\n    {text.strip()}" for _, text in failure.lines)
    place = f"\n  at {failure.place}{lines}" if failure.place else ""
    return TitoError(
        f"{answers.lesson.name} failed while {failure.test}: {failure.message}{place}",
        "Exported cells run on import, so they should only define things. "
        "Correct that line, or move it to a cell without `#| export`."
        if failure.place and "tito start" not in failure.message
        else "Do what the message says, then test again. `tito doctor` checks the installation.",
        NOT_PASSING,
    )
