"""Commands that export and test."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tito import testing
from tito.cli import show
from tito.cli.lessons import LESSON_HELP, OptionalLesson
from tito.cli.status import show_overlooked_work
from tito.course import Course, current_course
from tito.errors import TitoError
from tito.export import Export, required_notebook
from tito.files import file_digest
from tito.lesson import Lesson
from tito.package import is_borrowed
from tito.processes import run_python
from tito.status import next_command, open_to_start, standings, under_way
from tito.verdicts import PASSED, WHOLE_LESSON, Failure, Report, causes

REPORT_FORMAT = 1
POLL_SECONDS = 0.3
Lessons = Annotated[list[str] | None, typer.Argument(metavar="[LESSON]...", help=LESSON_HELP)]
Everything = Annotated[bool, typer.Option("--all", help="Every lesson that you have started.")]


def chosen_lessons(course: Course, names: list[str] | None, everything: bool) -> list[Lesson]:
    """Those named; otherwise the lesson under way, or all when there is no such lesson."""
    if names and everything:
        raise TitoError("--all was given together with a lesson.", "Give one or the other.")
    if names:
        return course.in_order(map(course.lesson, names))
    if course.is_workspace and not everything and (lesson := under_way(course, standings(course))):
        return [lesson]
    if lessons := testing.own_lessons(course):
        return lessons
    if course.is_workspace:
        show_overlooked_work(course, course.lessons, show.err)
        raise TitoError("No lesson of your own is started.", "Run `tito start`.")
    raise TitoError("This course has no lessons.", "Add one with `tito new NAME`.")


def export(
    lessons: Lessons = None,
    everything: Everything = False,
    keep_notebook: Annotated[
        bool, typer.Option("--keep-notebook", help="In a course: prefer it to a changed source.")
    ] = False,
) -> None:
    """Turn notebooks into modules of the package."""
    course = current_course()
    results = list(
        testing.export_lessons(course, chosen_lessons(course, lessons, everything), keep_notebook)
    )
    exports = [result for result in results if isinstance(result, Export)]
    errors = [result for result in results if isinstance(result, TitoError)]
    for done in exports:
        show.say(
            f"{done.answers.lesson.name} -> {done.module}", " (unchanged)" * (not done.changed)
        )
    if not lessons:
        for path in testing.remove_stale_modules(course):
            show.say(f"Removed {path}, which no lesson exports any more")
    show_export_notes(course, exports)
    for error in errors:
        show.error(error)
    raise typer.Exit(max((error.exit_code for error in errors), default=0))


def show_export_notes(course: Course, exports: list[Export]) -> None:
    for done in exports:
        lesson = done.answers.lesson
        for backup in done.backups:
            show.say(f"{lesson.name}: saved what was replaced as {backup}")
        if done.was_borrowed:
            show.say(f"{lesson.name} is your own code again, no longer borrowed.")
        if done.notebook_differs:
            show.say(
                ("Note: ", "yellow"),
                f"{done.answers.path} was edited, so it was exported instead of its source. "
                f"`tito reset {course.short_name(lesson)}` returns to the source.",
            )
    if changed := [done.answers.lesson.name for done in exports if done.changed]:
        show.say(
            (f"{_briefly(changed)} changed. Restart the open kernels of later lessons.", "dim")
        )


def test(
    lessons: Lessons = None,
    everything: Everything = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    bench: Annotated[bool, typer.Option("--bench", help="Then run its benchmarks.")] = False,
) -> None:
    """Export, test each exercise, and record the result."""
    if as_json and bench:
        raise TitoError("Benchmarks print text, so --bench cannot go with --json.", "Drop one.")
    course = current_course()
    chosen = chosen_lessons(course, lessons, everything)
    if as_json:
        reports = [testing.test_lesson(course, lesson)[1] for lesson in chosen]
        results = [_as_json(course, report) for report in reports]
        passed = all(report.passed for report in reports)
        show_overlooked_work(course, chosen, show.err)
        print(json.dumps({"format": REPORT_FORMAT, "passed": passed, "lessons": results}, indent=1))
    else:
        reports = _test_and_show(course, chosen)
        for report in reports if bench else ():
            _run_benchmarks(course, report)
        _show_next(course, reports)
    raise typer.Exit(max(report.exit_code for report in reports))


def complete(lesson: OptionalLesson = None) -> None:
    """Test a lesson, then show which lessons are open to you."""
    course = current_course()
    reports = _test_and_show(course, chosen_lessons(course, [lesson] if lesson else None, False))
    if all(report.passed for report in reports):
        for opened in open_to_start(standings(course)):
            show.say(f"Open to you now: {opened.name} ({opened.title})")
    _show_next(course, reports)
    raise typer.Exit(max(report.exit_code for report in reports))


def watch(lesson: OptionalLesson = None) -> None:
    """Test a lesson again each time that you save it."""
    course = current_course()
    if not lesson and not course.is_workspace:
        raise TitoError("In a course, no one lesson is under way.", "Run `tito watch LESSON`.")
    chosen = chosen_lessons(course, [lesson] if lesson else None, False)[-1]
    source = course.root / chosen.source
    watched = required_notebook(course, chosen) if course.is_workspace else source

    def stamps() -> tuple[str, dict[Path, int]]:
        return file_digest(source), course.saved_notebooks(chosen)

    try:
        while True:
            seen = stamps()
            show.out.clear()
            _show_next(course, _test_and_show(course, [chosen]))
            show.say((f"Watching {watched}. Ctrl-C stops.", "dim"))
            while stamps() == seen:
                time.sleep(POLL_SECONDS)
            time.sleep(POLL_SECONDS)  # lets the editor finish writing
    except KeyboardInterrupt:
        show.say()


def _test_and_show(course: Course, lessons: list[Lesson]) -> list[Report]:
    reports = []
    for lesson in show.working_through(lessons, [f"Testing {x.name}" for x in lessons]):
        exports, report = testing.test_lesson(course, lesson)
        if len(lessons) == 1 or not report.passed:
            _show_verdicts(report)
        if not report.error:
            passed = sum(verdict.outcome == PASSED for verdict in report.verdicts)
            summary = f"{lesson.name}: {passed} of {len(report.verdicts)} passed"
            borrowed = _borrowed_by(course, lesson)
            note = f" (on borrowed {_briefly(borrowed)})" if borrowed else ""
            show.say((summary, "bold green" if report.passed else "bold"), note)
        show_export_notes(course, exports)
        show_overlooked_work(course, [lesson])
        reports.append(report)
    for report in reports:
        if report.error:
            show.error(report.error)
    return reports


def _briefly(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[-1]} and {len(names) - 1} others"


def _borrowed_by(course: Course, lesson: Lesson) -> list[str]:
    return [earlier.name for earlier in course.needed_by(lesson) if is_borrowed(course, earlier)]


def _show_verdicts(report: Report) -> None:
    blamed = causes(report.verdicts)
    for verdict in report.verdicts:
        show.say("  ", show.state(verdict.outcome, 8), verdict.name)
        if not verdict.failure:
            continue
        # Tests combine exercises, so one mistake can fail many. Its own failure comes first.
        if cause := blamed.get(verdict.name):
            note = f"test: {verdict.failure.test}\nMend {cause} first: this test runs it."
            show.indented(note, 10, "dim")
        else:
            _show_failure(verdict.failure)


def _show_failure(failure: Failure) -> None:
    show.indented(f"test: {failure.test}", 10, "dim")
    if failure.statement:
        show.indented(failure.statement, 12, "dim")
    show.indented(failure.message, 10)
    if failure.place:
        show.indented(f"in {failure.place}:", 10, "dim")
    for number, text in failure.lines:
        show.say((f"{number:14} | ", "dim"), text[:200])
    show.say()


def _show_next(course: Course, reports: list[Report]) -> None:
    if any(report.error for report in reports):
        return
    for report in reports:
        for verdict in report.verdicts:
            if verdict.outcome != PASSED:
                ask = f"`tito hint {course.short_name(report.lesson)} {verdict.name}`"
                hint = f"; for a hint, run {ask}" if verdict.name != WHOLE_LESSON else ""
                show.next_step(f"work on {verdict.name} and save{hint}")
                return
    show.next_step(next_command(course, standings(course)))


def _run_benchmarks(course: Course, report: Report) -> None:
    scripts = testing.benchmark_scripts(course, report.lesson)
    if not scripts or not report.passed:
        reason = "they run once it passes" if scripts else "it has none"
        show.say(f"No benchmarks were run for {report.lesson.name}: {reason}.")
        return
    for script in scripts:
        show.say((f"Benchmark {script.stem}", "bold"))
        if code := run_python(course, [script], course.root):
            show.say((f"{script.name} ended with exit code {code}.", "yellow"))


def _as_json(course: Course, report: Report) -> dict[str, Any]:
    error = report.error
    return {
        "lesson": report.lesson.name,
        "passed": report.passed,
        "borrowed": _borrowed_by(course, report.lesson),
        "error": error and {"message": error.message, "next_step": error.next_step},
        "exercises": [asdict(verdict) for verdict in report.verdicts],
    }
