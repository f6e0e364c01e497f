"""`tito check --mutants`: which plausible wrong answers does an exercise's test accept?"""

import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from tito.authoring.mutations import Mutant, mutants
from tito.authoring.trials import ThreadCopies, lend_kernels
from tito.build.modules import install, install_unchecked
from tito.course.course import Course
from tito.course.lesson import EQUIVALENTS_FILE, Lesson
from tito.notebooks.answers import read_answers
from tito.notebooks.handout import exercises, handout
from tito.runner.jobs import cores
from tito.runner.limits import Limits
from tito.runner.pytest_process import Conditions
from tito.runner.runner import run_tests
from tito.runner.verdicts import PASSED
from tito.util.errors import TitoError
from tito.util.fields import read_yaml
from tito.workspace.scratch import Scratch, failure_of_solution

MIN_MUTATION_SCORE = 0.95


@dataclass
class MutationResults:
    """A lesson's mutants, sorted as they are tried."""

    to_try: list[Mutant]
    equivalent: list[tuple[Mutant, str]]  # each with its reason
    rejected: list[Mutant] = field(default_factory=list)
    accepted: list[Mutant] = field(default_factory=list)

    @property
    def mutation_score(self) -> float:
        """The fraction of the mutants tried that the tests rejected."""
        tried = len(self.rejected) + len(self.accepted)
        return len(self.rejected) / tried if tried else 1.0


def lesson_mutants(
    course: Course, lesson: Lesson, sample: int | None = None, seed: int = 0
) -> MutationResults:
    found = [mutant for each in exercises(handout(course, lesson)) for mutant in mutants(each)]
    reasons = _equivalents(course, lesson, found)
    to_try = [m for m in found if (m.exercise, m.changed) not in reasons]
    if sample is not None and sample < len(to_try):
        to_try = random.Random(f"{seed} {lesson.name}").sample(to_try, sample)
    equivalent = [(m, reasons[key]) for m in found if (key := (m.exercise, m.changed)) in reasons]
    return MutationResults(to_try, equivalent)


def _equivalents(course: Course, lesson: Lesson, found: list[Mutant]) -> dict[tuple[str, str], str]:
    """Apart from module.yaml, which students get, because these are nearly the solutions."""
    path = course.materials / lesson.folder / EQUIVALENTS_FILE
    names = {(mutant.exercise, mutant.changed) for mutant in found}
    reasons = {}
    for exercise, listed in read_yaml(path).entries().items() if path.is_file() else ():
        for reason, changes in listed.entries().items():
            for changed in changes.texts():
                if (exercise, changed) not in names:
                    raise TitoError(
                        f"{path}, line {changes.line}: {exercise} has no mutant `{changed}`.",
                        f"Remove it, or copy it again from `tito check {lesson.name} --mutants`.",
                    )
                reasons[exercise, changed] = reason
    return reasons


def try_mutants(scratch: Scratch, lesson: Lesson, results: MutationResults) -> Iterator[Mutant]:
    """Run each on its own exercise's tests, since those alone decide that exercise's points."""
    with tempfile.TemporaryDirectory(dir=scratch.folder, ignore_cleanup_errors=True) as name:
        mutated = sorted({mutant.exercise for mutant in results.to_try})
        verified = _verified_workspace(scratch, lesson, mutated, Path(name, "solved"))
        solved, given = handout(scratch.course, lesson), handout(verified, lesson)
        copies = ThreadCopies(verified, Path(name))
        limits = Limits(lesson.timeout, allows_waiting=False)

        def is_accepted(mutant: Mutant) -> tuple[Mutant, bool]:
            cells = [
                replace(cell, source=mutant.source) if cell.grade_id == mutant.exercise else cell
                for cell in solved
            ]
            workspace = copies.own()
            answers = read_answers(lesson, workspace.notebook_path(lesson), cells, given)
            install_unchecked(workspace, answers)
            conditions = Conditions(limits, may_fork=True)
            report = run_tests(workspace, answers, [mutant.exercise], conditions)
            return mutant, any(verdict.outcome == PASSED for verdict in report.verdicts)

        for mutant, accepted in limits.jobs.in_parallel(is_accepted, results.to_try, cores()):
            (results.accepted if accepted else results.rejected).append(mutant)
            yield mutant
    results.accepted.sort(key=results.to_try.index)


def _verified_workspace(scratch: Scratch, lesson: Lesson, names: list[str], root: Path) -> Course:
    """One in which these exercises have passed, so that a failure there is the mutant's fault."""
    workspace, solved = scratch.workspace_for(lesson, root), handout(scratch.course, lesson)
    install(workspace, lesson, scratch.reference(lesson.name))
    lend_kernels(scratch.course, workspace)
    path, given = workspace.notebook_path(lesson), handout(workspace, lesson)
    conditions = Conditions(Limits(lesson.timeout, None, allows_waiting=False), may_fork=True)
    report = run_tests(workspace, read_answers(lesson, path, solved, given), names, conditions)
    report.verdicts = [verdict for verdict in report.verdicts if verdict.name in names]
    if report.error or not set(names) <= set(report.passing):
        raise failure_of_solution(report)
    return workspace
