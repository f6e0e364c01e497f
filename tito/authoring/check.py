"""`tito check`: evidence that a lesson passes solved, fails unsolved, and is marked fairly."""

import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from difflib import unified_diff
from itertools import dropwhile
from pathlib import Path

from tito.authoring.dead_links import link_faults
from tito.authoring.mutants import lesson_mutants
from tito.authoring.question_faults import question_faults
from tito.authoring.trials import ThreadCopies, install_trial, lend_kernels
from tito.build.given import remove_given
from tito.build.index import INDEX_FILE, index_text
from tito.build.modules import stale_modules
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.notebooks.answers import Answers, read_answers
from tito.notebooks.handout import blanked, exercises, handout
from tito.notebooks.migration.migrate import migration_for
from tito.notebooks.mistakes import common_mistakes
from tito.notebooks.notebook import Cell
from tito.notebooks.stand_ins import isolated
from tito.runner.execute import run_notebook
from tito.runner.jobs import cores
from tito.runner.limits import Limits
from tito.runner.pytest_process import START_SECONDS, Conditions
from tito.runner.runner import run_tests
from tito.runner.verdicts import FAILED, PASSED, WHOLE_LESSON, Report
from tito.util.errors import TitoError
from tito.util.strays import own_files
from tito.util.symbols import PARSE_LOCK, defined_in
from tito.workspace.scratch import Scratch, exported
from tito.workspace.suites import (
    all_tests,
    refuse_incomplete,
    refuse_pointless_hidden_tests,
    students_tests,
)


def package_faults(course: Course) -> Iterator[str]:
    for path in stale_modules(course):
        yield f"No lesson exports {path} any more. Run `tito export --all`."
    index = course.package / INDEX_FILE
    if not index.is_file() or index.read_text(encoding="utf-8") != index_text(course):
        yield f"{index} is out of date. Run `tito export --all`."


def lesson_faults(scratch: Scratch, lesson: Lesson) -> list[str]:
    try:
        solved = handout(scratch.course, lesson)
        if faults := [*_old_names(scratch.course, lesson, solved)]:
            return faults
        faults = [*_written_faults(scratch, lesson, solved), *link_faults(scratch.course, lesson)]
        lesson_mutants(scratch.course, lesson)  # refuses a list of equivalents that is out of date
        common_mistakes(scratch.course, lesson)  # likewise
        with tempfile.TemporaryDirectory(dir=scratch.folder) as name:
            faults += _run_faults(scratch, lesson, solved, Path(name))
    except TitoError as error:
        return [f"{error.message}\n{error.next_step}"]
    return faults


def _old_names(course: Course, lesson: Lesson, solved: list[Cell]) -> Iterator[str]:
    """In a lesson, or its tests, written before the course's table of renames."""
    migration = migration_for(course, lesson)
    tests = (x for x in own_files(course.root / lesson.tests) if x.suffix == ".py")
    files = {path: [Cell("code", path.read_text(encoding="utf-8"))] for path in tests}
    for path, cells in {course.root / lesson.source: solved, **files}.items():
        if migration and migration.is_needed(cells, None):
            before, after = (
                "\n".join(cell.source for cell in each).split("\n")
                for each in (cells, migration.renamed(cells))
            )
            changes = "\n".join(list(unified_diff(before, after, n=0, lineterm=""))[2:])
            changes = re.sub(r"(?m)^@@.*\n", "", changes)
            yield f"{path} uses names of an earlier release. Change these lines:\n{changes}"


def _written_faults(scratch: Scratch, lesson: Lesson, solved: list[Cell]) -> Iterator[str]:
    course = scratch.course
    text, module = scratch.reference(lesson.name), course.module_path(lesson)
    if not module.is_file() or module.read_text(encoding="utf-8") != text:
        yield f"{module} does not match its source. Run `tito export {lesson.name}`."
    defined = defined_in(text, imports=True)
    for component in lesson.components:
        if component not in defined:
            yield f"The component {component} is not defined in an exported cell."
    is_named = lesson.tests != course.settings.tests_path / lesson.name
    if lesson.runs_tests and is_named and not (course.root / lesson.tests).exists():
        yield f"`files.test_file` names {course.root / lesson.tests}, which does not exist."
    yield from question_faults(solved)
    found = exercises(solved)
    for exercise in found:
        if not lesson.hints.get(exercise.name):
            yield f"{exercise.name} has no hints in module.yaml."
        if "tito" in exercise.cell.metadata and not exercise.required:
            yield f"{exercise.name} starts empty. List what it must define under `components`."
        if lesson.runs_checks and exercise.points <= 0:
            yield f"{exercise.name} is not followed by a check cell with points."
    for name in sorted(lesson.hints.keys() - {exercise.name for exercise in found}):
        yield f"module.yaml has hints for {name}, which is not an exercise."


def _run_faults(
    scratch: Scratch, lesson: Lesson, solved: list[Cell], folder: Path
) -> Iterator[str]:
    """Try the lesson as a student meets it: in a workspace with only its prerequisites."""
    base = scratch.workspace_for(lesson, folder / "solved")
    lend_kernels(scratch.course, base)
    try:
        run_notebook(base, lesson, solved)
    except TitoError as error:
        yield error.message

    # The solution goes first, so that the copies start with the kernels that it has compiled.
    names = [exercise.name for exercise in exercises(solved)]
    solution = exported(base, lesson, solved)
    install_trial(scratch, base, solution)
    lend_kernels(scratch.course, base)  # installing has dropped the lesson's own
    whole = run_tests(base, solution, [*names, WHOLE_LESSON])
    copies = ThreadCopies(base, folder)

    def left_blank(only: list[str]) -> Report:
        workspace = copies.own()
        # What follows an empty cell may be built on its helpers, so it is blank too.
        later = dropwhile(lambda x: not (x.required and x.name in only), exercises(solved))
        with PARSE_LOCK:
            answers = exported(
                workspace, lesson, blanked(solved, [*only, *(x.name for x in later)])
            )
        # With conditions, no time goes on finding the inputs of a failure that nobody reads.
        limits = Limits(max(lesson.timeout, START_SECONDS), None, allows_waiting=False)
        return run_tests(workspace, answers, only, Conditions(limits, may_fork=True))

    def by_itself(name: str) -> Report:
        workspace = copies.own()
        with PARSE_LOCK:
            answers = _isolated_answer(workspace, lesson, solved, name)
            install_trial(scratch, workspace, answers)
        limits = Limits(lesson.timeout, None, allows_waiting=False)
        return run_tests(workspace, answers, [name], Conditions(limits, may_fork=True))

    with ThreadPoolExecutor(cores()) as pool:
        lone_reports = pool.map(by_itself, names)
        blank, *alone = pool.map(left_blank, [names, *([name] for name in names)])

    yield from _solved_faults(whole, names)
    refuse_pointless_hidden_tests(whole)
    if whole.passed:
        _refuse_incomplete_release(scratch, base, solution)
    for name, report in zip(names, lone_reports):
        if name in whole.passing and name not in report.passing:
            causes = (v.failure.message for v in report.verdicts if v.failure)
            yield (
                f"{name} would lose its points to mistakes in other exercises: tested by itself, "
                f"with the course's answers standing in for theirs, it fails. "
                f"{report.error.message if report.error else next(causes, '')}"
            )
    for report in (blank, *alone):
        if report.error:
            yield f"With an answer left blank: {report.error.message}"
            return
    for verdict in blank.verdicts:
        if verdict.outcome == PASSED:
            yield f"{verdict.name} passes in the blank notebook."
    for report in alone:
        for verdict in report.verdicts:
            if verdict.outcome == PASSED:
                yield f"{verdict.name} passes its tests when it alone is left blank."
            elif report.failed_at.get(verdict.name, 0) > 1 and lesson.runs_checks:
                yield f"{verdict.name} passes a check when it is left blank, and would earn points."


def _isolated_answer(workspace: Course, lesson: Lesson, solved: list[Cell], name: str) -> Answers:
    """The grader's second try of an exercise, for a student who left all the others blank."""
    path, given = workspace.notebook_path(lesson), handout(workspace, lesson)
    others = [exercise.name for exercise in exercises(solved) if exercise.name != name]
    own = read_answers(lesson, path, blanked(solved, others), given)
    return isolated(own, read_answers(lesson, path, solved, given), name)


def _refuse_incomplete_release(scratch: Scratch, workspace: Course, solution: Answers) -> None:
    lesson = solution.lesson
    if (public := students_tests(scratch, lesson)) != all_tests(scratch.course, lesson):
        remove_given(workspace, public.withheld)
        conditions = Conditions(Limits(lesson.timeout, None), tests=public.files)
        refuse_incomplete(
            run_tests(workspace, replace(solution, given=public.cells), None, conditions)
        )


def _solved_faults(report: Report, names: list[str]) -> Iterator[str]:
    if report.error:
        yield report.error.message
    for verdict in report.verdicts:
        if verdict.outcome == FAILED and verdict.failure:
            failure = verdict.failure
            yield f"The solution of {verdict.name} fails {failure.test}: {failure.message}"
    for name in sorted(report.test_counts.keys() - {*names, WHOLE_LESSON}):
        yield f"A test is marked with {name}, which is not an exercise."
