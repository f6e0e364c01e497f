"""grades.json and grades.csv."""

from dataclasses import dataclass, field
from pathlib import Path

from tito.marks.tables import (
    cell_text,
    csv_bytes,
    number_in,
    number_text,
    read_table,
    under_headings,
)
from tito.notebooks.handout import unique
from tito.util.errors import TitoError
from tito.util.files import read_versioned

GRADES_FORMAT = 2
CSV_FILE, JSON_FILE = "grades.csv", "grades.json"
FIXED = ["student", "handed in", "days late", "penalty", "total", "max", "note", "id"]


@dataclass
class Row:
    """Format 1 has the fields that have no default."""

    student: str
    id: str
    file: str
    scores: dict[str, float]  # but for written answers that are still to be marked
    outcomes: dict[str, str]
    total: float
    max: float
    error: str
    warnings: list[str]
    feedback: str
    ids: list[str] = field(default_factory=list)
    entry: str = ""
    handed_in: str = ""
    days_late: int = 0
    penalty: float = 0
    comment: str = ""
    to_mark: list[int] = field(default_factory=list)  # rows of marks.csv
    stale: list[str] = field(default_factory=list)
    is_by_hand: bool = False  # in any part
    sent_as: str = ""  # the entry's first name, if it was renamed

    @property
    def has_mark(self) -> bool:
        """Not so for the zeros of one who handed in nothing that could be graded."""
        return not self.error or self.total > 0 or self.is_by_hand

    @property
    def note(self) -> str:
        rows = ", ".join(map(str, self.to_mark))
        waiting = [f"To mark, in marks.csv: row{'s' * (len(self.to_mark) > 1)} {rows}."]
        notes = [self.error, *self.warnings, *self.stale, *waiting * bool(rows)]
        return " ".join(filter(None, notes))


@dataclass
class Difficulty:
    exercise: str
    passed: int
    failed: int
    to_do: int


@dataclass
class Grades:
    folder: Path
    lesson: str
    rows: list[Row]
    marks: str | None  # the digest of the marks.csv that they include; format 1 had no such file


def read_grades(folder: Path) -> Grades:
    path, grade_again = folder / JSON_FILE, "Run `tito grade` again."
    stored = read_versioned(path, GRADES_FORMAT, grade_again)
    try:
        rows = [Row(**row) for row in stored["students"]]
        for row in rows:
            row.entry = row.entry or row.file.partition("/")[0]
        return Grades(folder, stored["lesson"], rows, stored.get("marks"))
    except (KeyError, TypeError, AttributeError):
        raise TitoError(f"{path} is damaged.", grade_again) from None


def _headings(items: list[str]) -> list[str]:
    return [cell_text(name) for name in unique(FIXED + items)[len(FIXED) :]]


def grades_table(rows: list[Row], items: list[str], has_deadline: bool) -> bytes:
    has_late = has_deadline or any(row.days_late for row in rows)
    has_ids = any(row.id for row in rows)
    columns = ["handed in"] * has_deadline + ["days late", "penalty"] * has_late
    columns += ["total", "max", "note", *["id"] * has_ids]
    table = [["student", *_headings(items), *columns]]
    for row in rows:
        cells = {
            "handed in": row.handed_in or "unknown" * bool(row.entry),
            "days late": str(row.days_late),
            "penalty": number_text(row.penalty),
            "total": number_text(row.total),
            "max": number_text(row.max),
            "note": cell_text(row.note),
            "id": cell_text(row.id),
        }
        marks = [number_text(row.scores[x]) if x in row.scores else "" for x in items]
        table.append([cell_text(row.student), *marks, *map(cells.__getitem__, columns)])
    return csv_bytes(table)


@dataclass(frozen=True)
class Edit:
    line: int
    student: str
    column: str
    number: float

    def __str__(self) -> str:
        return f"row {self.line}, {self.student}'s {self.column} of {self.number:g}"


def hand_edits(folder: Path) -> list[Edit]:
    """The numbers in grades.csv that are not those of grades.json."""
    try:
        rows = {cell_text(row.student).lstrip("'"): row for row in read_grades(folder).rows}
        readings = next(iter(read_table(folder / CSV_FILE).sheets.values()), {})
    except (TitoError, FileNotFoundError):  # then there is nothing to compare
        return []
    if not (found := under_headings(readings, {"student", "total", "max"})):
        return []
    edits, headings = [], found.rows[found.top]
    for line, cells in enumerate(found.rows[found.top + 1 :], start=found.top + 2):
        named = dict(zip(headings, cells))
        if row := rows.get(named.get("student", "").lstrip("'")):
            stored = dict(zip(_headings([*row.scores]), row.scores.values())) | {"total": row.total}
            for column in (x for x in headings[1:] if x in stored or x not in FIXED):
                number = number_in(named.get(column, ""))
                if number is not None and abs(number - stored.get(column, 0)) > 0.001:
                    edits.append(Edit(line, row.student, column, number))
    return edits
