"""The secret runs that follow a submission's first: hidden tests, stand-ins, and single checks."""

from dataclasses import replace

from tito.grading.examiner import Examiner
from tito.grading.partial_credit import PartialModule
from tito.grading.score import PartialCredit, Score
from tito.notebooks.answers import Answers
from tito.notebooks.handout import exercises
from tito.notebooks.stand_ins import isolated, with_stand_ins
from tito.runner.check_cells import check_tests
from tito.runner.explain import at_the_answer
from tito.runner.verdicts import FAILED, IMPORTING, PASSED, TO_DO, UNTESTED, Failure, Report

HIDDEN_FAILURE = "This passes the tests that you have, but not a hidden one."
Attempt = tuple[Answers, Report]  # with every test


class Retries:
    """The verdicts of the first run, and the runs that may change them."""

    def __init__(
        self, examiner: Examiner, module: PartialModule, first: Report, score: Score
    ) -> None:
        self.examiner, self.module, self.first, self.score = examiner, module, first, score
        self.answers = module.answers
        self.exercises = {exercise.name: exercise for exercise in exercises(self.answers.given)}
        self.verdicts = {verdict.name: verdict for verdict in first.verdicts}
        self.may_be_overload = set(first.may_be_overload)
        # The runs of the student's own module that held all of an exercise's tests
        self.own = {} if examiner.has_hidden_tests else dict.fromkeys(self.exercises, first)
        for name, failure in module.stopped_the_import().items():
            if self.verdicts[name].outcome == TO_DO:
                self.verdicts[name] = replace(self.verdicts[name], outcome=FAILED, failure=failure)

    def run_hidden_tests(self) -> None:
        names = [
            name
            for name in self.exercises
            if (verdict := self.verdicts[name]).outcome == PASSED
            or (verdict.failure and verdict.failure.message == UNTESTED)  # all of them are hidden
        ]
        if not names or not self.examiner.has_hidden_tests:
            return
        report = self.examiner.run_hidden(self.answers, names)
        self.own |= dict.fromkeys(names, report)
        self.may_be_overload |= (
            set(names) if IMPORTING in report.may_be_overload else report.may_be_overload
        )
        for name in names:
            message = f"{HIDDEN_FAILURE} {report.stopped.get(name, '')}".strip()
            failure = at_the_answer(self.answers, self.exercises[name], "a hidden test", message)
            self._record(name, None if name in report.passing else failure, report)

    def try_failures_again(self) -> None:
        for name in [name for name in self.exercises if self.verdicts[name].outcome == FAILED]:
            if attempts := self._attempts(name):
                report, failure = attempts[-1][1], self.verdicts[name].failure
                self._record(name, None if name in report.passing else failure, report)
            if self.verdicts[name].outcome == FAILED:
                self._give_partial_credit(name, attempts)

    def _attempts(self, name: str) -> list[Attempt]:
        """With the course's answers to other exercises, and never with its own."""
        if not (solution := self.examiner.solution):
            return [self._try(self.answers, name)] if name in self.may_be_overload else []
        failing = [x for x in self.exercises if self.verdicts[x].outcome != PASSED and x != name]
        self.score.stand_ins[name] = failing
        _, report = alone = self._try(
            isolated(self.module.with_cell_of(name), solution, name), name
        )
        # It may be right, and rely on something that the student added to another cell.
        if failing and name not in report.passing and not report.may_be_overload:
            return [alone, self._try(with_stand_ins(self.answers, solution, failing), name)]
        return [alone]

    def _give_partial_credit(self, name: str, attempts: list[Attempt]) -> None:
        if name in self.own:
            attempts = [*attempts, (self.answers, self.own[name])]
        elif self.first.failed_at.get(name, 0) > max(x.failed_at.get(name, 0) for _, x in attempts):
            attempts = [*attempts, self._try(self.answers, name)]
        credits = [self._credit(name, *attempt) for attempt in attempts]
        if (best := max(credits, key=lambda credit: credit.points)).points:
            self.score.partly[name] = best

    def _credit(self, name: str, answers: Answers, report: Report) -> PartialCredit:
        """A run stops at an exercise's first failure, so it is repeated without each such check."""
        checks = check_tests(answers, name)
        left, share_lost = list(checks), 0
        while left and name not in report.passing:
            if (number := report.failed_at.get(name, 0)) > len(left):
                share_lost = answers.lesson.deeper_share
                break
            left = left[: number - 1] + left[number:] if number > 0 else []
            if left:
                _, report = self._try(answers, name, but=tuple(checks.keys() - left))
        points = sum(checks[test].grading.get("points", 0) for test in left)
        earned = round(points * (100 - share_lost) / 100, 6)
        return PartialCredit(earned, len(left), len(checks), share_lost)

    def _try(self, answers: Answers, name: str, but: tuple[str, ...] = ()) -> Attempt:
        """Running out of time counts only once it has happened with the machine to itself."""
        exclusive = name in self.may_be_overload
        report = self.examiner.run_hidden(answers, [name], exclusive, but)
        if report.may_be_overload and not exclusive:
            report = self.examiner.run_hidden(answers, [name], True, but)
        return answers, report

    def _record(self, name: str, failure: Failure | None, report: Report) -> None:
        outcome = FAILED if failure else PASSED
        self.verdicts[name] = replace(self.verdicts[name], outcome=outcome, failure=failure)
        hints = [report.hints.get(name, ""), *self.examiner.lesson.hints.get(name, ())]
        self.score.hints.pop(name, None)
        if failure and (hint := next(filter(None, hints), "")):
            self.score.hints[name] = hint
