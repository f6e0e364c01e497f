"""What `%tito` does, as plain functions for scripts."""

import os
from bdb import BdbQuit
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from itertools import takewhile
from pathlib import Path
from typing import ParamSpec
from urllib.parse import quote

from tito.interactive.cards import Code, Entries, Entry, Link, Part, Text
from tito.interactive.live_lesson import LiveLesson
from tito.interactive.live_tests import replay_live
from tito.interactive.passing import next_notebook, record_if_saved, record_pass
from tito.interactive.post_mortem import offer_to_debugger
from tito.interactive.restore import restore_in_notebook
from tito.interactive.session import current_shell, is_unattended
from tito.interactive.show import (
    command,
    show_error,
    show_hints,
    show_message,
    show_report,
    show_solution,
    show_written,
)
from tito.interactive.to_do import IF_TEXT
from tito.runner.debugging import stop_at_breakpoint
from tito.runner.runner import with_cause
from tito.runner.verdicts import FAILED, PASSED, WHOLE_LESSON, Report
from tito.util.errors import TitoError
from tito.workspace.cells import cell_notes
from tito.workspace.copies import copy_notes
from tito.workspace.exercises import exercise_named, questions_meant
from tito.workspace.hints import first_unfinished, next_hints
from tito.workspace.solution import refuse_assigned, solutions
from tito.workspace.status import (
    HAD_PASSED,
    NOT_STARTED,
    NOT_TESTED,
    lesson_statuses,
    open_to_start,
    short_paths,
    update_notes,
)
from tito.workspace.written import answered, unanswered_note

PASSED_BEFORE = "passed before"
Arguments = ParamSpec("Arguments")


def _command(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """It does nothing while a notebook is graded or built, and what goes wrong is a message."""

    @wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        if is_unattended():
            return
        try:
            function(*args, **kwargs)
        except BdbQuit:
            return
        except TitoError as error:
            show_error(error)
        except OSError as error:
            next_step = "Check that you may write there, and that the disk has room."
            show_error(TitoError(f"{error}.", next_step))
        except KeyboardInterrupt:
            show_message("You stopped the tests.", tone=FAILED)

    return run


@_command
def test(exercise: str | None = None) -> None:
    """Test one exercise, or the lesson. A lesson that passes is exported and recorded."""
    live = LiveLesson()
    name = _named(live, exercise)
    try:
        result = live.test([name] if name else None)
        if result.report.error:
            raise result.report.error
        report = result.report
        if name:
            report = with_cause(report, live.answers, lambda names: live.test(names).report)
    except TitoError as error:
        show_message(error.message, error.next_step, *_notes(live), tone=FAILED)
        return
    after = [*_notes(live), "" if name else unanswered_note(live.course, live.lesson)]
    first = next((verdict for verdict in report.verdicts if verdict.failure), None)
    raised = result.error if first and first.state == FAILED else None
    if raised:
        offer_to_debugger(raised, current_shell())
    if report.passed and name is None:
        after += _finish(live, report)
    else:
        if name is None:
            record_if_saved(live.course, live.notebook, report)
        after += _next_steps(live, report, can_debug=bool(raised))
    show_report(report, *after)
    if stop := stop_at_breakpoint(report):
        show_message(
            "The tests met your `breakpoint()`, so one of them runs again and stops there.",
            "`p NAME` shows a variable, `n` runs a line, `c` goes on, and `q` leaves.",
        )
        replay_live(live.course, live.answers, stop.exercise, stop.test_number)


def reproduce(exercise: str = WHOLE_LESSON, *, test: int) -> None:
    """Run one test again, as a report names it. Its prints are shown, and its error is raised."""
    errors: list[BaseException] = []

    @_command
    def run() -> None:
        live = LiveLesson()
        name = exercise if exercise == WHOLE_LESSON else str(_named(live, exercise))
        live.prepare()
        error = replay_live(live.course, live.answers, name, test)
        if error is None:
            show_message("That test passes now.", tone=PASSED)
        elif not isinstance(error, BdbQuit):
            errors.append(error)

    run()
    if errors:  # out here, or the answer's own OSError or an interrupt would be taken for tito's
        raise errors[0]


@_command
def hint(exercise: str | None = None) -> None:
    """One more hint each time: by default, for the first exercise that does not pass."""
    live = LiveLesson()
    name = _named(live, exercise)
    if name is None:
        attempted = takewhile(lambda x: x not in live.blank, (x.name for x in live.exercises))
        live.passing(list(attempted))
        name = first_unfinished(live.course, live.lesson, live.outcomes())
    if name is None:
        more = f"For an exercise's hints all the same, name it: {command('hint', 'NAME')}."
        show_message("Every exercise passes.", more, tone=PASSED)
    else:
        show_hints(*next_hints(live.course, live.lesson, name))


@_command
def status() -> None:
    """Show this lesson's exercises, and the lessons that you have started."""
    live = LiveLesson()
    before = live.passed_before()
    untested = [name for name, state in live.outcomes().items() if state == NOT_TESTED]
    if not live.lesson.needs_own_process:  # those are slow
        with suppress(TitoError):  # `test` says why the tests cannot run
            live.passing(untested)
    outcomes = live.outcomes()
    needs_test = NOT_TESTED in outcomes.values()
    outcomes |= {x: PASSED_BEFORE for x in before if outcomes.get(x) == NOT_TESTED}
    parts: list[Part | str] = [Entries([Entry(state, name) for name, state in outcomes.items()])]
    parts += [f"Run {command('test')} to test them."] * needs_test
    parts += [*_notes(live), unanswered_note(live.course, live.lesson)]
    if live.notebook.unsaved:
        parts.append(f"Not saved yet: {_cells(live, live.notebook.unsaved)}.")
    passed = sum(state in (PASSED, PASSED_BEFORE) for state in outcomes.values())
    when = ", before your last change" * (PASSED_BEFORE in outcomes.values())
    show_message(f"{live.lesson.name}: {passed} of {len(outcomes)} exercises passed{when}", *parts)

    statuses = lesson_statuses(live.course)
    entries = [
        Entry(each.label, f"{each.lesson.name} {each.score}".rstrip())
        for each in statuses
        if each.state != NOT_STARTED
    ]
    passed = sum(each.label in (PASSED, HAD_PASSED) for each in statuses)
    title = f"The course: {passed} of {len(statuses)} lessons passed"
    show_message(
        title, *short_paths(live.course, statuses), Entries(entries), *update_notes(statuses)
    )


@_command
def solution(exercise: str | None = None) -> None:
    """Show the course's answer beside yours, once yours passes: by default, for each that does."""
    live = LiveLesson()
    refuse_assigned(live.course, live.lesson)
    spelling = exercise if isinstance(exercise, str) else None
    if not (asked := questions_meant(live.course, live.lesson, spelling)):
        _show_solutions(live, _named(live, exercise))
    for written in answered(live.course, live.lesson, asked) if asked or not exercise else []:
        show_written(written.question.name, written.sections)


def _show_solutions(live: LiveLesson, name: str | None) -> None:
    passing = live.passing([name] if name else [each.name for each in live.exercises])
    if not passing:
        raise TitoError(
            f"{f'`{name}` does not pass' if name else 'No exercise passes'} yet. "
            "The course's answer is shown once yours passes.",
            f"Run {command('test', name or '')} to see what is wrong, "
            f"or {command('hint', name or '')} for help.",
        )
    for each in solutions(live.course, live.answers, passing, name):
        show_solution(each.exercise, each.own, each.courses)


restore = _command(restore_in_notebook)


def _named(live: LiveLesson, exercise: object) -> str | None:
    """`tito.test(permute)` means the same as `tito.test("permute")`."""
    if exercise is None:
        return None
    spelling = str(getattr(exercise, "__name__", exercise))
    return exercise_named(live.course, live.lesson, spelling).name


def _cells(live: LiveLesson, numbers: list[int]) -> str:
    return ", ".join(map(live.answers.cell_name, numbers))


def _notes(live: LiveLesson) -> Iterator[Part | str]:
    notebook = live.notebook
    yield from notebook.notes
    yield from copy_notes(live.course, live.lesson)
    for name, cell in notebook.strays.items():
        yield (
            f"This used the `{name}` that you last ran, in another cell than the exercise's. Only "
            f"{live.answers.cell_name(cell)} is exported and handed in, so move your answer there, "
            "under its `#| export` line, and run that cell."
        )
    if notebook.not_run:
        yield (
            f"The saved notebook has other code in {_cells(live, notebook.not_run)} "
            "than you last ran. This used what you ran. To use the saved code, run it first."
        )
    for note in cell_notes(live.course, live.answers, in_notebook=bool(current_shell())):
        yield note.message
        yield from [Code("", note.code)] * bool(note.code)
        yield note.next_step
    if live.exported:
        yield (
            f"{', '.join(live.exported)} had changed, so the tests used a new export. "
            + "Restart the kernel to use it in your cells too." * bool(current_shell())
        )


def _next_steps(live: LiveLesson, report: Report, can_debug: bool) -> Iterator[Part | str]:
    if can_debug and current_shell():
        yield "To look at your function's variables, run `%debug` in a new cell. `q` leaves it."
    if current_shell() and report.only in live.blank:
        yield Text(f"If you have written an answer, run its cell first. {IF_TEXT}", dim=True)
    if report.passed and not live.blank:
        yield f"To finish the lesson, run {command('test')}."


def _finish(live: LiveLesson, report: Report) -> Iterator[Part | str]:
    course, notebook = live.course, live.notebook
    if notebook.strays:
        yield f"The lesson is not recorded as passed yet. Run {command('test')} after that."
        return
    has_file = not course.is_workspace or course.started_notebook(live.lesson)
    file = notebook.saved.path.relative_to(course.root).as_posix()
    for backup in record_pass(course, notebook, report):
        yield f"The module had been edited by hand. That version is saved as `{backup}`."
    yield f"Exported as `{live.lesson.exports_to}`, and recorded as passed."
    if not has_file:
        yield (
            f"This notebook has another name or place, so your answers were copied to `{file}`. "
            "Go on in that file, since it is the one that you hand in."
        )
    elif not notebook.is_saved and (notebook.unsaved or not notebook.not_run):
        yield (
            f"Now save the notebook: `{file}` does not have your latest "
            "answers yet, and that file is what you keep and hand in."
        )
    elif not notebook.is_saved:
        yield f"It counts as changed until the saved code has passed {command('test')} too."
    if not course.is_workspace:
        return
    if following := next_notebook(course, live.lesson, live.answers.path.suffix.lower()):
        lesson, path = following
        address = Path(os.path.relpath(path, live.answers.path.parent)).as_posix()
        yield Link(f"Next, lesson {lesson.number}: {lesson.title}", quote(address))
        yield Text(f"Its file is `{path}`.", dim=True)
        for other in open_to_start(lesson_statuses(course)):
            if live.lesson.name in other.prerequisites:
                track = f" ({other.track})" * bool(other.track)
                start = f"`!tito start {course.short_name(other)}`"
                yield f"Also open to you now: {other.title}{track}, with {start}."
    else:
        yield "No other lesson is open to you now. `!tito milestone list` shows what you can run."
