"""Commands that test."""

import time
from pathlib import Path
from typing import Annotated

import typer

from tito.build.export import required_notebook
from tito.cli import show
from tito.cli.arguments import Everything, OptionalLesson, chosen_lessons
from tito.cli.debugging import debug, has_terminal, show_breakpoints
from tito.cli.exporting import show_export_notes
from tito.cli.reports import (
    show_json,
    show_next,
    show_report,
)
from tito.cli.status import show_overlooked_work, show_unanswered
from tito.cli.stuck import show_cell_notes
from tito.course.course import Course, current_course
from tito.course.lesson import Lesson
from tito.notebooks.handout import Exercise
from tito.runner.processes import run_python
from tito.runner.verdicts import Report
from tito.util.errors import TitoError
from tito.util.files import file_digest
from tito.util.terminal import is_in_a_cell
from tito.workspace import testing
from tito.workspace.exercises import lessons_or_exercise
from tito.workspace.status import lesson_statuses, open_to_start

POLL_SECONDS = 0.3


def test(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LESSON]... [EXERCISE]", help="Lessons, or one and its exercise."),
    ] = None,
    everything: Everything = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    bench: Annotated[bool, typer.Option("--bench", help="Then run its benchmarks.")] = False,
    pdb: Annotated[bool, typer.Option("--pdb", help="Then debug the first failure.")] = False,
) -> None:
    """Export, test each exercise, and record the result."""
    can_stop = has_terminal() and not as_json
    if pdb and not can_stop:
        raise TitoError(
            "--pdb needs a terminal to type in, and cannot go with --json.",
            "Leave it out. In a notebook, paste the line that reproduces the failure, "
            "and then run `%debug`.",
        )
    if as_json and bench:
        raise TitoError("Benchmarks print text, so --bench cannot go with --json.", "Drop one.")
    course = current_course()
    named, exercise = lessons_or_exercise(course, names or [])
    if exercise and bench:
        raise TitoError("Benchmarks need the whole lesson.", "Drop the exercise, or --bench.")
    chosen = chosen_lessons(course, named, everything)
    if as_json:
        reports = [testing.test_lesson(course, lesson, exercise)[1] for lesson in chosen]
        show_overlooked_work(course, chosen, show.err)
        show_unanswered(course, [] if exercise else chosen, show.err)
        show_cell_notes(course, chosen, show.err)
        show_breakpoints(reports, can_stop, show.err)
        show_json(course, reports)
    else:
        reports = _test_and_show(course, chosen, exercise, can_stop)
        if can_stop:
            debug(course, reports, at_failure=pdb)
        for report in reports if bench else ():
            _run_benchmarks(course, report)
        show_next(course, reports)
    raise typer.Exit(max(report.exit_code for report in reports))


def complete(lesson: OptionalLesson = None) -> None:
    """Test a lesson, then show which lessons are open to you."""
    course = current_course()
    reports = _test_and_show(course, chosen_lessons(course, [lesson] if lesson else None, False))
    if all(report.passed for report in reports):
        for opened in open_to_start(lesson_statuses(course)):
            show.say(f"Open to you now: {opened.name} ({opened.title})")
    show_next(course, reports)
    raise typer.Exit(max(report.exit_code for report in reports))


def watch(lesson: OptionalLesson = None) -> None:
    """Test a lesson again each time that you save it."""
    if is_in_a_cell():
        raise TitoError(
            "`tito watch` never ends, so no other cell could run.", "Run `%tito test` instead."
        )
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
            show_next(course, _test_and_show(course, [chosen]))
            show.say((f"Watching {watched}. Ctrl-C stops.", "dim"))
            while stamps() == seen:
                time.sleep(POLL_SECONDS)
            time.sleep(POLL_SECONDS)  # lets the editor finish writing
    except KeyboardInterrupt:
        show.say()


def _test_and_show(
    course: Course, lessons: list[Lesson], exercise: Exercise | None = None, can_stop: bool = False
) -> list[Report]:
    reports = []
    for lesson in show.working_through(lessons, [f"Testing {x.name}" for x in lessons]):
        exports, report = testing.test_lesson(course, lesson, exercise)
        show_report(course, report, each_exercise=len(lessons) == 1 or not report.passed)
        show_export_notes(course, exports)
        show_overlooked_work(course, [lesson])
        reports.append(report)
    for report in reports:
        if report.error:
            show.error(report.error)
    show_breakpoints(reports, can_stop)
    show_unanswered(course, [] if exercise else lessons)
    show_cell_notes(course, lessons)
    return reports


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
