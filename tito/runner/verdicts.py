"""What testing a lesson finds."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tito.util.errors import NOT_PASSING, TitoError

if TYPE_CHECKING:  # the test process imports this module, and has no other part of tito
    from tito.course.lesson import Lesson

PASSED, FAILED, TO_DO = "passed", "failed", "to do"
WAITING = "waiting"  # how a failure is shown, if another exercise's placeholder stopped it
WHOLE_LESSON = "(whole lesson)"  # what a test counts for if it names no exercise
IMPORTING = "(import)"
CHECK_CELL = "the check cell"  # as the name of a test
FIX_FIRST = "Fix {} first: this runs it, and it fails its own tests."
NOT_WRITTEN = "It waits for the exercise {}, which does not define `{}` yet."
UNTESTED = "The course has no test for this. Tell its author."


@dataclass(frozen=True)
class Failure:
    test: str
    message: str
    statement: str = ""  # the line of the test that failed
    place: str = ""  # in the student's notebook
    lines: tuple[tuple[int, str], ...] = ()  # the student's own, numbered as in the cell
    ran: tuple[str, ...] = ()  # the exercises that the test ran, if it was watched
    # Where the error went on from `place` into an earlier lesson: each place, line number and line
    way_down: tuple[tuple[str, int, str], ...] = ()
    call: str = ""  # of the student's function, with its arguments; it may take several lines
    printed: str = ""  # the end of what this test printed
    reproduce: str = ""  # a line to paste into the notebook
    test_number: int = 0  # among the exercise's tests, from 1
    call_number: int = 0  # among the test's calls of the answer, from 1; if that one returned
    waits_for: tuple[str, ...] = ()  # the lesson and the exercise whose placeholder it met


@dataclass(frozen=True)
class Breakpoint:
    """One that a test met, and did not stop at."""

    exercise: str
    test_number: int
    place: str


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: str
    points: float = 0
    failure: Failure | None = None

    @property
    def state(self) -> str:
        """For a student to read. Marks, progress and JSON have the outcome."""
        return WAITING if self.failure and self.failure.waits_for else self.outcome


def causes(verdicts: list[Verdict]) -> dict[str, str]:
    """For each failure that an earlier exercise's own failure may explain, that exercise."""
    at_fault: list[str] = []
    found = {}
    for verdict in verdicts:
        if (failure := verdict.failure) and not failure.waits_for:
            if cause := next((name for name in at_fault if name in failure.ran), None):
                found[verdict.name] = cause
            else:
                at_fault.append(verdict.name)
    return found


@dataclass(frozen=True)
class Usage:
    """Of processes that ran one after another."""

    seconds: float = 0  # of CPU time
    megabytes: float = 0  # at the peak

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.seconds + other.seconds, max(self.megabytes, other.megabytes))


@dataclass
class Report:
    lesson: "Lesson"
    verdicts: list[Verdict] = field(default_factory=list)
    error: TitoError | None = None  # what kept the tests from running
    test_counts: dict[str, int] = field(default_factory=dict)
    hidden_counts: dict[str, int] = field(default_factory=dict)
    failed_at: dict[str, int] = field(default_factory=dict)  # which test, from 1; checks come first
    stopped: dict[str, str] = field(default_factory=dict)  # by a limit, each with tito's reason
    may_be_overload: set[str] = field(
        default_factory=set
    )  # failures that a busy machine could cause
    hints: dict[str, str] = field(default_factory=dict)  # those written in the failing tests
    breakpoints: list[Breakpoint] = field(default_factory=list)
    usage: Usage = Usage()
    only: str = ""  # the exercise, if one was tested alone. Then `passed` is of that one.
    cause: str = ""  # an earlier exercise that this one ran, and that fails too

    @property
    def passed(self) -> bool:
        return self.error is None and {verdict.outcome for verdict in self.verdicts} == {PASSED}

    @property
    def passing(self) -> set[str]:
        return {verdict.name for verdict in self.verdicts if verdict.outcome == PASSED}

    @property
    def to_work_on(self) -> tuple[str, ...]:
        """The lesson and the exercise that can be done next, if any is left."""
        ready = [self.cause] + [x.name for x in self.verdicts if x.state in (FAILED, TO_DO)]
        found: list[tuple[str, ...]] = [(self.lesson.name, name) for name in ready if name]
        found += [x.failure.waits_for for x in self.verdicts if x.failure and x.failure.waits_for]
        return min(found, key=lambda each: each[1] == WHOLE_LESSON, default=())

    @property
    def exit_code(self) -> int:
        if self.error:
            return self.error.exit_code
        return 0 if self.passed else NOT_PASSING
