"""What the tests made of one submission. Marks by hand and penalties come later."""

from dataclasses import dataclass, field
from typing import Any

from tito.notebooks.handout import exercises
from tito.notebooks.notebook import Cell
from tito.notebooks.questions import questions
from tito.runner.verdicts import PASSED, TO_DO, Failure, Verdict


@dataclass(frozen=True)
class PartialCredit:
    """Of an exercise that passes some of its checks, or all of them and not its deeper tests."""

    points: float
    checks_passed: int
    checks: int
    share_lost: int  # the percentage that the deeper tests carry, if one of those failed


@dataclass
class Score:
    file: str
    verdicts: list[Verdict]
    warnings: list[str] = field(default_factory=list)
    error: str = ""  # why it could not be graded
    stand_ins: dict[str, list[str]] = field(default_factory=dict)  # for each exercise that had any
    hints: dict[str, str] = field(default_factory=dict)
    partly: dict[str, PartialCredit] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)  # for each question that it was asked
    digests: dict[str, str] = field(default_factory=dict)  # of each exercise's code

    @property
    def earned(self) -> dict[str, float]:
        whole = {v.name: v.points if v.outcome == PASSED else 0 for v in self.verdicts}
        return whole | {name: credit.points for name, credit in self.partly.items()}

    @property
    def total(self) -> float:
        return round(sum(self.earned.values()), 6)

    @property
    def maximum(self) -> float:
        return round(sum(verdict.points for verdict in self.verdicts), 6)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Score":
        verdicts = [
            Verdict(**verdict | {"failure": verdict["failure"] and Failure(**verdict["failure"])})
            for verdict in stored["verdicts"]
        ]
        notes = stored["warnings"], stored["error"], stored["stand_ins"], stored["hints"]
        partly = {name: PartialCredit(**each) for name, each in stored.get("partly", {}).items()}
        answers = stored.get("written", {}), stored.get("digests", {})
        return cls(stored["file"], verdicts, *notes, partly, *answers)


def ungraded(file: str, given: list[Cell], reason: str) -> Score:
    verdicts = [Verdict(each.name, TO_DO, each.points) for each in exercises(given)]
    return Score(file, verdicts, error=reason, written={x.name: "" for x in questions(given)})
