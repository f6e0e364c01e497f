"""Testing an exported module with the course's own checks and tests."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

from tito.course.course import Course
from tito.notebooks.answers import Answers
from tito.notebooks.faults import missing_message
from tito.notebooks.handout import Exercise, exercises
from tito.runner.events import Event
from tito.runner.explain import at_the_answer, ended_early, explain, failing_statement, written_hint
from tito.runner.locations import notebook_locations
from tito.runner.pytest_process import Conditions, PytestRun, run_pytest
from tito.runner.verdicts import (
    FAILED,
    IMPORTING,
    PASSED,
    TO_DO,
    WHOLE_LESSON,
    Breakpoint,
    Failure,
    Report,
    Verdict,
)
from tito.util.errors import NOT_PASSING, TitoError

STARTING = Event("begin", IMPORTING, "starting Python")


def run_tests(
    course: Course,
    answers: Answers,
    only: list[str] | None = None,
    conditions: Conditions | None = None,
    run_here: Callable[[list[str]], PytestRun] | None = None,
) -> Report:
    """Test the exercises that were attempted; or those in `only`, attempted or not.

    `run_here` runs the plugin on some exercises, in place of a test process.
    """
    found = {exercise.name: exercise for exercise in exercises(answers.given)}
    attempted = [name for name, exercise in found.items() if not answers.is_untouched(exercise)]
    whole = [WHOLE_LESSON] if len(attempted) == len(found) else []
    wanted = attempted + whole if only is None else only

    report = Report(answers.lesson)
    failures: dict[str, Failure | None] = {}
    for name in (name for name in wanted if name in found):
        if missing := answers.missing(found[name]):
            lack = at_the_answer(answers, found[name], "", missing_message(answers, missing))
            failures[name] = replace(lack, test="reading the cell", place="", lines=())
    # An answer that hangs or crashes takes the process with it; another does the rest.
    while remaining := [name for name in wanted if name not in failures]:
        if run_here:
            run = run_here(remaining)
        else:
            run = run_pytest(course, answers, remaining, conditions)
        report.usage += run.status.usage
        report.breakpoints += _breakpoints(course, answers, run)
        for name, end in _end_events(run, remaining, report).items():
            statement = failing_statement(end, run.tests)
            failure = end.has_failed and explain(course, answers, found.get(name), end, statement)
            if failure and conditions:  # nothing was looked for, so the answer itself wrote these
                failure = replace(failure, call="", printed="", reproduce="")
            failures[name], report.hints[name] = failure or None, written_hint(statement)
            report.failed_at |= {name: end.test_number} if failure else {}
        for collected in [event for event in run.events if event.kind == "collected"][:1]:
            report.test_counts, report.hidden_counts = collected.counts, collected.hidden
        if broken := failures.get(IMPORTING):
            report.error = _import_error(answers, broken)
            return report

    has_whole = WHOLE_LESSON in report.test_counts or not found
    for name in [*found, WHOLE_LESSON] if has_whole else found:
        points = found[name].points if name in found else 0
        outcome = TO_DO if name not in failures else FAILED if failures[name] else PASSED
        report.verdicts.append(Verdict(name, outcome, points, failures.get(name)))
    return report


def run_exercise(
    course: Course,
    answers: Answers,
    exercise: Exercise,
    run_here: Callable[[list[str]], PytestRun] | None = None,
) -> Report:
    """A report of that exercise alone."""
    wanted = [] if answers.is_untouched(exercise) else [exercise.name]
    report = run_tests(course, answers, wanted, run_here=run_here)
    verdicts = [verdict for verdict in report.verdicts if verdict.name == exercise.name]
    report = replace(report, verdicts=verdicts, only=exercise.name)
    return with_cause(report, answers, lambda x: run_tests(course, answers, x, run_here=run_here))


def with_cause(report: Report, answers: Answers, test: Callable[[list[str]], Report]) -> Report:
    """If the one exercise failed, the earlier ones that it ran are tested too."""
    ran = {
        name for x in report.verdicts if x.failure and x.state == FAILED for name in x.failure.ran
    }
    earlier = takewhile(lambda x: x.name != report.only, exercises(answers.given))
    suspects = [x.name for x in earlier if x.name in ran and not answers.is_untouched(x)]
    failing = [x.name for x in test(suspects).verdicts if x.state == FAILED] if suspects else []
    return replace(report, cause=next(iter(failing), ""))


def import_failure(course: Course, answers: Answers, conditions: Conditions) -> Failure | None:
    """Import the module, and test nothing."""
    run = run_pytest(course, answers, [], conditions)
    end = _end_events(run, [IMPORTING], Report(answers.lesson))[IMPORTING]
    return explain(course, answers, None, end, None) if end.has_failed else None


def _breakpoints(course: Course, answers: Answers, run: PytestRun) -> list[Breakpoint]:
    met = [event for event in run.events if event.kind == "breakpoint"]
    places = {
        frames: next((x.place for x in notebook_locations(course, answers, frames)), "")
        for frames in {event.frames for event in met}
    }
    return [
        Breakpoint(e.exercise, e.test_number, places[e.frames]) for e in met if places[e.frames]
    ]


def _end_events(run: PytestRun, wanted: list[str], report: Report) -> dict[str, Event]:
    """How each exercise ended. If the process stopped short, what it last began is to blame."""
    known = [e for e in run.events if e.exercise in wanted or e.exercise == IMPORTING]
    ends = {
        e.exercise: e for e in known if e.kind == "end" and (e.exercise in wanted or e.has_failed)
    }
    for e in known:
        if e.kind == "inputs" and (end := ends.get(e.exercise)):
            found = replace(end, call=e.call, call_number=e.call_number, reproduce=e.reproduce)
            ends[e.exercise] = replace(found, message=e.message or end.message, called=e.called)
    last = [STARTING, *(event for event in known if event.kind == "begin")][-1]
    if not ends.keys() >= set(wanted) and last.exercise not in ends:
        ends[last.exercise] = ended_early(last, run.stderr, run.status)
        report.stopped[last.exercise] = run.status.reason
        report.may_be_overload |= {last.exercise} if run.status.may_be_overload else set()
    return ends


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
