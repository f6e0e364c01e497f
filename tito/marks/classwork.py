"""One lesson's entries, by student. With the scores, it is all that marking needs.

It is stored, so that marks by hand can be applied later without the course or the submissions.
"""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tito.course.course import STATE_FOLDER
from tito.course.lesson import Lesson
from tito.grading.submissions import printable
from tito.marks.attribution import Match, attribute
from tito.marks.deadlines import Arrival, Policy, arrivals, roster_times
from tito.marks.roster import Roster, Student
from tito.notebooks.handout import exercises, unique
from tito.notebooks.notebook import Cell
from tito.notebooks.questions import Question, questions
from tito.util.files import read_versioned, write_versioned

CLASSWORK_FORMAT = 1
CLASSWORK = STATE_FOLDER / "class.json"
MAX_SUGGESTED = 5


@dataclass
class Owner:
    """A student; or an entry that is nobody's."""

    name: str
    id: str = ""
    ids: list[str] = field(default_factory=list)
    entries: dict[str, Arrival] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Classwork:
    lesson: str
    exercises: dict[str, float]  # with their points
    questions: list[Question]
    policy: Policy
    owners: list[Owner]
    unmatched: list[str]

    @property
    def points(self) -> dict[str, float]:
        return self.exercises | {question.name: question.points for question in self.questions}

    def store(self, out: Path) -> None:
        write_versioned(out / CLASSWORK, CLASSWORK_FORMAT, asdict(self))


def stored_classwork(out: Path) -> Classwork | None:
    if not (path := out / CLASSWORK).is_file():
        return None
    stored = read_versioned(path, CLASSWORK_FORMAT, "Delete it, and grade again.")
    owners = [
        Owner(**x | {"entries": {name: Arrival(**y) for name, y in x["entries"].items()}})
        for x in stored["owners"]
    ]
    return Classwork(
        stored["lesson"],
        stored["exercises"],
        [Question(**question) for question in stored["questions"]],
        Policy(**stored["policy"]),
        owners,
        stored["unmatched"],
    )


def collect(
    lesson: Lesson, solved: list[Cell], entries: list[Path], roster: Roster | None, policy: Policy
) -> Classwork:
    times = roster_times(roster) if roster and policy.due else {}
    groups = _by_roster(lesson.name, entries, roster) if roster else _by_file_name(entries)
    owners = [owner for owner, _, _ in groups]
    for name, (owner, student, files) in zip(unique(x.name for x in owners), groups):
        owner.name, owner.entries = name, dict(zip(files, arrivals(files, student, times, policy)))
    unmatched = [
        f"{owner.name} {problem.removeprefix('Its name ')}"
        for owner in owners
        for problem in owner.warnings
    ]
    points = {exercise.name: exercise.points for exercise in exercises(solved)}
    return Classwork(lesson.name, points, questions(solved), policy, owners, unmatched)


Group = tuple[Owner, Student | None, list[str]]


def _by_file_name(entries: list[Path]) -> list[Group]:
    stems = [printable(entry.name if entry.is_dir() else entry.stem) for entry in entries]
    counts = Counter(stems)
    return [
        (Owner(stem if counts[stem] == 1 else printable(entry.name)), None, [entry.name])
        for stem, entry in zip(stems, entries)
    ]


def _by_roster(lesson: str, entries: list[Path], roster: Roster) -> list[Group]:
    labels = roster.labels
    own: dict[Student, list[str]] = {student: [] for student in roster.students}
    strangers: list[Group] = []
    for entry, match in attribute([x.name for x in entries], roster.students, lesson).items():
        if match.owner:
            own[match.owner].append(entry)
        else:
            warning = f"Its name {why_unmatched(match, labels)}"
            strangers.append((Owner(printable(entry), warnings=[warning]), None, [entry]))
    known = [(Owner(labels[x], x.id, sorted(x.ids)), x, files) for x, files in own.items()]
    return [*known, *strangers]


def why_unmatched(match: Match, labels: dict[Student, str]) -> str:
    if not match.candidates:
        return "matches nobody on the roster."
    candidates = sorted(match.candidates, key=lambda student: student.line)[:MAX_SUGGESTED]
    reason = f" {match.reason}." * bool(match.reason)
    return f"could be {' or '.join(labels[student] for student in candidates)}.{reason}"
