"""Running one lesson's answers as the grader does: confined, and each time in a fresh folder.

What a process says is shown only if it held no hidden test and none of the lesson's solutions.
Of any other run, all that is kept is what passed.
"""

import py_compile
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tito.build.caches import drop_compiled
from tito.build.given import remove_given
from tito.build.modules import install_unchecked
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.notebooks.answers import Answers, read_answers
from tito.notebooks.handout import SOLUTION, exercises, handout
from tito.notebooks.migration.migrate import Migration, migration_for
from tito.runner.explain import at_the_answer
from tito.runner.limits import Limits
from tito.runner.pytest_process import Conditions
from tito.runner.runner import import_failure, run_tests
from tito.runner.sandbox import Sandbox
from tito.runner.verdicts import Failure, Report, Usage
from tito.util.errors import TitoError
from tito.util.files import digest, write
from tito.workspace.scratch import Scratch, failure_of_solution
from tito.workspace.suites import (
    Suite,
    all_tests,
    refuse_incomplete,
    refuse_pointless_hidden_tests,
    students_tests,
)

WITHHELD = "The details are withheld here. `tito test` shows them."


@dataclass(frozen=True)
class Examiner:
    workspace: Course  # only a package, with the lesson's prerequisites
    lesson: Lesson
    conditions: Conditions
    shown: Suite  # those that a student may see
    complete: Suite
    solution: Answers | None = None  # a student's `tito submit` has none
    course_digest: str = ""  # of the solutions, to this lesson and to its prerequisites
    has_secret_prerequisites: bool = False
    migration: Migration | None = None  # for what is handed in from an earlier release
    usage: Usage = Usage()  # of the solution, in one run

    @property
    def has_hidden_tests(self) -> bool:
        return self.shown != self.complete

    def run_public(self, answers: Answers, exclusive: bool = False) -> Report:
        """With the student's code alone, and the tests that may be shown."""
        report = self._run_tests(answers, None, self.shown, exclusive)
        return _without_details(report, answers) if self.has_secret_prerequisites else report

    def run_hidden(
        self, answers: Answers, only: list[str], exclusive: bool = False, but: tuple[str, ...] = ()
    ) -> Report:
        """With every test, `but` those named. The module may hold the course's answers."""
        examiner = replace(self, conditions=replace(self.conditions, passed_over=but))
        report = examiner._run_tests(answers, only, self.complete, exclusive)
        return _without_details(report, answers)

    def import_failure(self, answers: Answers) -> Failure | None:
        conditions = replace(self.conditions, tests={})
        answers = replace(answers, given=self.shown.cells)
        with (
            self._installed(answers, self.shown) as workspace,
            conditions.limits.jobs.shared(),
        ):
            failure = import_failure(workspace, answers, conditions)
        is_withheld = failure and self.has_secret_prerequisites
        return Failure("importing the module", WITHHELD) if is_withheld else failure

    def _run_tests(
        self, answers: Answers, only: list[str] | None, tests: Suite, exclusive: bool
    ) -> Report:
        answers, jobs = replace(answers, given=tests.cells), self.conditions.limits.jobs
        with (
            self._installed(answers, tests) as workspace,
            jobs.exclusive() if exclusive else jobs.shared(),
        ):
            return run_tests(workspace, answers, only, replace(self.conditions, tests=tests.files))

    @contextmanager
    def _installed(self, answers: Answers, tests: Suite) -> Iterator[Course]:
        """A new copy, so that one run can leave nothing for the next."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            workspace = copy_package(self.workspace, Path(name).resolve())
            remove_given(workspace, tests.withheld)
            write(workspace.notebook_path(self.lesson), "")  # or no failure would be placed in it
            install_unchecked(workspace, answers)
            yield workspace


def _without_details(report: Report, answers: Answers) -> Report:
    """Nothing is left that the process wrote."""
    found = {exercise.name: exercise for exercise in exercises(answers.given)}
    verdicts = []
    for verdict in report.verdicts:
        message = report.stopped.get(verdict.name) or WITHHELD
        exercise = found.get(verdict.name)
        failure = (
            at_the_answer(answers, exercise, "", message) if exercise else Failure("", message)
        )
        verdicts.append(replace(verdict, failure=verdict.failure and failure))
    error = report.error and TitoError(f"The module cannot be imported. {WITHHELD}", "")
    return replace(report, verdicts=verdicts, error=error)


def copy_package(workspace: Course, root: Path) -> Course:
    """A copy without the materials, which hold every lesson's tests."""
    copy = _rooted(workspace, root)
    shutil.copytree(workspace.package, copy.package)
    if (fonts := workspace.root / ".matplotlib").is_dir():
        shutil.copytree(fonts, root / fonts.name)
    return copy


def _rooted(workspace: Course, root: Path) -> Course:
    package = root / workspace.settings.lib_path
    return replace(workspace, root=root, package=package, materials=root / "no materials")


def prepared_examiner(
    scratch: Scratch, lesson: Lesson, conditions: Conditions, show_hidden: bool = False
) -> Examiner:
    """On the package that `verified_examiner` makes in this scratch folder."""
    course = scratch.course
    workspace = _rooted(scratch.template, scratch.folder / "examiners" / lesson.name)
    complete, solved = all_tests(course, lesson), handout(course, lesson)
    shown = complete if show_hidden else students_tests(scratch, lesson)
    solution = read_answers(lesson, workspace.notebook_path(lesson), solved, complete.cells)
    migration = migration_for(course, lesson)
    return Examiner(workspace, lesson, conditions, shown, complete, solution, migration=migration)


def verified_examiner(
    scratch: Scratch,
    lesson: Lesson,
    limits: Limits,
    sandboxes: list[Sandbox],
    show_hidden: bool = False,
) -> Examiner:
    """With the first sandbox in which the solution passes, so that a failure is the answer's."""
    roomy = Limits(max(limits.seconds, lesson.timeout), None, jobs=limits.jobs)
    examiner = prepared_examiner(scratch, lesson, Conditions(roomy), show_hidden)
    workspace, solution, complete = examiner.workspace, examiner.solution, examiner.complete
    assert solution
    needed = scratch.course.needed_by(lesson)
    copy_package(scratch.workspace_for(lesson, scratch.folder / lesson.name), workspace.root)
    for earlier in needed:
        _leave_only_bytecode(workspace.module_path(earlier))

    install_unchecked(workspace, solution)
    # Unconfined first, so that Python can write the bytecode of its packages once.
    report = run_tests(workspace, solution, conditions=Conditions(roomy, None, complete.files))
    if not report.passed:
        raise failure_of_solution(report)
    refuse_pointless_hidden_tests(report)
    drop_compiled(workspace, lesson)
    workspace.module_path(lesson).unlink()

    texts = [solution.code_digest, *(scratch.reference(earlier.name) for earlier in needed)]
    test_count = sum(report.test_counts.values())
    for sandbox in sandboxes:
        examiner = replace(examiner, conditions=Conditions(roomy, sandbox, test_count=test_count))
        if (report := replace(examiner, shown=complete).run_public(solution)).passed:
            if examiner.has_hidden_tests:
                refuse_incomplete(examiner.run_public(solution))
            conditions = replace(examiner.conditions, limits=limits)
            return replace(
                examiner,
                conditions=conditions,
                course_digest=digest(str(texts)),
                usage=report.usage,
            )
    raise failure_of_solution(report, is_confined=True)


def _leave_only_bytecode(module: Path) -> None:
    """An answer has to run on its prerequisites, but it need not be able to read them."""
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(str(module), doraise=True, optimize=0, invalidation_mode=unchecked)
    text = module.read_text(encoding="utf-8")
    write(module, SOLUTION.sub(lambda found: f"{found[1]}..." + "\n" * found[0].count("\n"), text))
