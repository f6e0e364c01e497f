"""`tito check`: evidence that a lesson can be solved, and cannot be passed unsolved."""

import compileall
import functools
import re
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from os import cpu_count
from pathlib import Path

from tito.answers import Answers, read_answers
from tito.course import Course, open_course
from tito.errors import TitoError
from tito.files import write
from tito.handout import blanked, exercises, handout
from tito.judge import judge
from tito.lesson import Lesson
from tito.names import defined_in
from tito.notebook import Cell, notebook_text
from tito.package import INDEX_FILE, index_text, install, module_text, own_header, stale_modules
from tito.processes import environment
from tito.verdicts import FAILED, PASSED, WHOLE_LESSON, Report
from tito.workspace import create_workspace, reference_text

CELL_SECONDS = 300


def package_faults(course: Course) -> Iterator[str]:
    for path in stale_modules(course):
        yield f"No lesson exports {path} any more. Run `tito export --all`."
    index = course.package / INDEX_FILE
    if not index.is_file() or index.read_text(encoding="utf-8") != index_text(course):
        yield f"{index} is out of date. Run `tito export --all`."


class Bench:
    """What the lessons of one check share, each made once: a workspace, and the references."""

    def __init__(self, course: Course, scratch: Path) -> None:
        self.course, self.scratch = course, scratch
        self.reference = functools.cache(self._reference)

    def _reference(self, name: str) -> str:
        lesson = self.course.lesson(name)
        return reference_text(
            self.course, lesson, own_header(self.course, self.course.root / lesson.source)
        )

    @functools.cached_property
    def _template(self) -> Course:
        return _compiled(create_workspace(self.course, self.scratch / "template"))

    def workspace_for(self, lesson: Lesson, root: Path) -> Course:
        """With only the lesson's prerequisites."""
        workspace = open_course(shutil.copytree(self._template.root, root))
        for earlier in self.course.needed_by(lesson):
            install(workspace, earlier, self.reference(earlier.name))
        return _compiled(workspace)


def _compiled(workspace: Course) -> Course:
    """So that the many processes that try a lesson do not each compile the package."""
    compileall.compile_dir(workspace.package, quiet=2)
    return workspace


@contextmanager
def bench_for(course: Course) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as name:
        yield Bench(course, Path(name).resolve())


def lesson_faults(bench: Bench, lesson: Lesson) -> list[str]:
    try:
        solved = handout(bench.course, lesson)
        faults = [*_written_faults(bench, lesson, solved)]
        with tempfile.TemporaryDirectory(dir=bench.scratch) as name:
            faults += _run_faults(bench, lesson, solved, Path(name))
    except TitoError as error:
        return [f"{error.message}\n{error.next_step}"]
    return faults


def _written_faults(bench: Bench, lesson: Lesson, solved: list[Cell]) -> Iterator[str]:
    course = bench.course
    text, module = bench.reference(lesson.name), course.module_path(lesson)
    if not module.is_file() or module.read_text(encoding="utf-8") != text:
        yield f"{module} does not match its source. Run `tito export {lesson.name}`."
    defined = defined_in(text, imports=True)
    for component in lesson.components:
        if component not in defined:
            yield f"The component {component} is not defined in an exported cell."
    is_named = lesson.tests != course.settings.tests_path / lesson.name
    if lesson.runs_tests and is_named and not (course.root / lesson.tests).exists():
        yield f"`files.test_file` names {course.root / lesson.tests}, which does not exist."
    found = exercises(solved)
    for exercise in found:
        if not lesson.hints.get(exercise.name):
            yield f"{exercise.name} has no hints in module.yaml."
        if lesson.runs_checks and exercise.points <= 0:
            yield f"{exercise.name} is not followed by a check cell with points."
    for name in sorted(lesson.hints.keys() - {exercise.name for exercise in found}):
        yield f"module.yaml has hints for {name}, which is not an exercise."


def _run_faults(bench: Bench, lesson: Lesson, solved: list[Cell], scratch: Path) -> Iterator[str]:
    """Try the lesson as a student meets it: in a workspace with only its prerequisites."""
    base = bench.workspace_for(lesson, scratch / "solved")
    names = [exercise.name for exercise in exercises(solved)]
    copies = [
        open_course(shutil.copytree(base.root, scratch / str(number)))
        for number in range(len(names) + 1)
    ]
    if fault := _kernel_fault(base, lesson, solved):
        yield fault

    # Exports come first and one at a time, because nbdev depends on the current folder.
    trials = [(base, solved, [*names, WHOLE_LESSON]), (copies[-1], blanked(solved), names)]
    trials += [(copy, blanked(solved, [name]), [name]) for copy, name in zip(copies, names)]
    jobs = [(space, _exported(space, lesson, cells), only) for space, cells, only in trials]
    with ThreadPoolExecutor(cpu_count()) as pool:
        reports: list[Future[Report]] = [pool.submit(judge, *job) for job in jobs]
    whole, blank, *alone = (report.result() for report in reports)

    yield from _solved_faults(whole, names)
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


def _solved_faults(report: Report, names: list[str]) -> Iterator[str]:
    if report.error:
        yield report.error.message
    for verdict in report.verdicts:
        if verdict.outcome == FAILED and verdict.failure:
            failure = verdict.failure
            yield f"The solution of {verdict.name} fails {failure.test}: {failure.message}"
    for name in sorted(report.test_counts.keys() - {*names, WHOLE_LESSON}):
        yield f"A test is marked with {name}, which is not an exercise."


def _exported(workspace: Course, lesson: Lesson, cells: list[Cell]) -> Answers:
    path = workspace.notebook_path(lesson)
    write(path, notebook_text(cells, lesson.name))
    answers = read_answers(lesson, path, cells, handout(workspace, lesson))
    install(workspace, lesson, module_text(workspace, answers, own_header(workspace, path)))
    return answers


def _kernel_fault(workspace: Course, lesson: Lesson, cells: list[Cell]) -> str | None:
    import nbformat
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

    notebook = nbformat.reads(notebook_text(cells, lesson.name), as_version=4)
    folder = workspace.notebook_path(lesson).parent
    folder.mkdir(parents=True, exist_ok=True)
    client = NotebookClient(notebook, timeout=CELL_SECONDS, extra_arguments=["--log-level=ERROR"])
    try:
        client.execute(cwd=str(folder), env=environment(workspace))
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        started = [n for n, cell in enumerate(notebook.cells, 1) if "execution" in cell.metadata]
        cause = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip().splitlines()[-25:]
        return f"The solved notebook stops at cell {max(started, default=1)}:\n" + "\n".join(cause)
    return None
