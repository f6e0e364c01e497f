"""One lesson's entries, by student. With the scores, it is all that marking needs.

It is stored, so that marks by hand can be applied later without the course or the submissions.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from tito.course.course import STATE_FOLDER
from tito.marks.deadlines import Arrival, Policy
from tito.notebooks.questions import Question
from tito.util.files import read_versioned, write_versioned

CLASSWORK_FORMAT = 1
CLASSWORK = STATE_FOLDER / "class.json"


@dataclass
class Owner:
    """A student; or an entry that is nobody's."""

    name: str
    id: str = ""
    ids: list[str] = field(default_factory=list)
    entries: dict[str, Arrival] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    former_names: list[str] = field(default_factory=list)  # under which that work was graded

    @property
    def names(self) -> list[str]:
        return [self.name, *self.former_names]


@dataclass
class Classwork:
    lesson: str
    exercises: dict[str, float]  # with their points
    questions: list[Question]
    policy: Policy
    owners: list[Owner]
    unmatched: list[str]
    roster: str = ""  # its path
    gone: list[str] = field(default_factory=list)  # the last run's entries that this one lacks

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
        stored.get("roster", ""),
    )
