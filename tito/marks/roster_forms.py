"""A roster with marks in it, in the form in which Canvas, Moodle or a spreadsheet gave it."""

import re
from dataclasses import dataclass, field
from html import escape

from tito.marks.gradebook import Column
from tito.marks.roster import Roster, Student, words
from tito.marks.tables import (
    as_text,
    csv_bytes,
    heading_key,
    number_in,
    number_text,
)
from tito.util.errors import TitoError

CANVAS, MOODLE, PLAIN = "Canvas's gradebook", "Moodle's grading worksheet", "a plain table"
POINTS_POSSIBLE = "Points Possible"
READ_ONLY = re.compile(r"(Current|Final|Override) (Score|Points|Grade)")
CANVAS_FIRST = [
    "student", "lastname", "firstname", "id", "sisuserid", "sisloginid", "integrationid",
    "rootaccount", "section",
]  # fmt: skip
EXCUSED = "EX"


@dataclass
class Filled:
    form: str
    content: bytes
    notes: list[str] = field(default_factory=list)


def fill_roster(roster: Roster, columns: list[Column]) -> Filled:
    form = _Form(roster)
    if {"identifier", "grade"} <= set(form.keys):
        name = form.moodle(columns)
    elif {"id", "section"} <= set(form.keys) and ("sisloginid" in form.keys or form.possible):
        name = form.canvas(columns)
    else:
        name = form.plain(columns)
    rows = [[as_text(cell) for cell in row] for row in form.rows]
    # Only Excel needs a byte-order mark.
    encoding = "utf-8" if name == CANVAS else None
    return Filled(name, csv_bytes(rows, roster.reading.separator, encoding), form.notes)


class _Form:
    def __init__(self, roster: Roster) -> None:
        self.roster, self.top = roster, roster.reading.top
        width = len(roster.reading.rows[self.top])
        self.rows = [(row + [""] * width)[: max(width, len(row))] for row in roster.reading.rows]
        self.students = [(self.rows[line - 1], x) for line, x in roster.by_line.items()]
        self.decimal_comma = roster.reading.separator == ";"
        self.notes: list[str] = []

    @property
    def keys(self) -> list[str]:
        return [heading_key(heading) for heading in self.rows[self.top]]

    @property
    def possible(self) -> list[str] | None:
        below = self.rows[self.top + 1 :]
        return next((row for row in below if "pointspossible" in map(heading_key, row)), None)

    def maximum(self, row: list[str], at: int) -> float | None:
        if (number := number_in(row[at])) is None and row[at].strip():
            line = next(n for n, each in enumerate(self.rows, start=1) if each is row)
            problem = f"{self.roster.path}, row {line}: the maximum {row[at]!r} is not a number."
            raise TitoError(problem, "Use the file as it was downloaded.")
        return number

    def text(self, number: float) -> str:
        return number_text(number, self.decimal_comma)

    def follow(self, numbers: list[str]) -> None:
        """Write decimals as these are written."""
        if marks := {x for text in numbers for x in re.findall(r"^\d+([.,])\d+$", text.strip())}:
            self.decimal_comma = marks == {","}

    def insert(self, at: int, heading: str) -> int:
        for row in self.rows:
            row.insert(at, "")
        self.rows[self.top][at] = heading
        return at

    def place_of(self, lesson: str) -> int | None:
        """The column with its name, as in `42_topic` or Canvas's `42 Topic (5512)`."""
        titles = [words(re.sub(r"[(（]\d+[)）]\s*$", "", x)) for x in self.rows[self.top]]
        places = [at for at, title in enumerate(titles) if title == words(lesson)]
        if len(places) > 1:
            problem = f"{self.roster.path} has {len(places)} columns for {lesson}."
            raise TitoError(problem, "Rename or delete all but one.")
        return next(iter(places), None)

    def put(self, row: list[str], at: int, mark: float | None) -> None:
        """Whoever handed in nothing gets 0, unless the roster already has a mark for them."""
        if row[at].strip().upper() != EXCUSED and (mark is not None or not row[at].strip(" -")):
            row[at] = self.text(mark or 0)

    def scaled(self, mark: float | None, maximum: float, theirs: float, what: str) -> float | None:
        if theirs == maximum or not maximum:
            return mark
        note = f"{what} is out of {theirs:g} in the roster, so marks are scaled from {maximum:g}."
        self.notes += [note] * (note not in self.notes)
        return mark and round(mark * theirs / maximum, 2)

    def canvas(self, columns: list[Column]) -> str:
        ranks = [
            CANVAS_FIRST.index(x) if x in CANVAS_FIRST else len(CANVAS_FIRST) for x in self.keys
        ]
        order = sorted(range(len(ranks)), key=ranks.__getitem__)  # the only one that it imports
        for row in self.rows:
            row[: len(order)] = [row[at] for at in order]
        if (possible := self.possible) is None:
            possible = [f"    {POINTS_POSSIBLE}", *[""] * (len(self.keys) - 1)]
            first = min(self.roster.by_line) - 1
            self.rows.insert(first, possible)
        possible[0] = f"    {POINTS_POSSIBLE}"
        self.follow(possible)
        for column in columns:
            if (at := self.place_of(column.lesson)) is None:
                # Canvas works out its totals itself, and expects them last.
                ends = [
                    at
                    for at, heading in enumerate(self.rows[self.top])
                    if READ_ONLY.search(heading) or possible[at].strip() == "(read only)"
                ]
                at = self.insert(min(ends, default=len(self.keys)), column.lesson)
            theirs = self.maximum(possible, at)
            possible[at] = possible[at] if theirs else self.text(column.maximum)
            for row, student in self.students:
                mark, out_of = column.mark(student), theirs or column.maximum
                self.put(row, at, self.scaled(mark, column.maximum, out_of, column.lesson))
        return CANVAS

    def moodle(self, columns: list[Column]) -> str:
        """A worksheet is one assignment's, so it gets the sum."""
        places = {key: at for at, key in enumerate(self.keys)}
        if "scale" in places:
            problem = f"{self.roster.path} is for an assignment that is marked on a scale."
            raise TitoError(problem, "In Moodle, set its grade's type to Point.")
        maximum = round(sum(column.maximum for column in columns), 6)
        for row, student in self.students:
            theirs = maximum
            if (at := places.get("maximumgrade")) is not None:
                self.follow([row[at]])
                theirs = self.maximum(row, at) or maximum
            mark = self.scaled(_mark(columns, student), maximum, theirs, "The assignment")
            self.put(row, places["grade"], mark)
            comments = [x.rows[student].comment for x in columns if student in x.rows]
            if any(comments) and "feedbackcomments" in places:  # which Moodle takes as HTML
                lines = escape("\n".join(filter(None, comments)), quote=False).split("\n")
                row[places["feedbackcomments"]] = f"<p>{'<br>'.join(lines)}</p>"
        return MOODLE

    def plain(self, columns: list[Column]) -> str:
        is_ours = self.keys[-2:] == ["total", "max"]  # so it is a gradebook that tito wrote
        if not is_ours:
            for heading in ("total", "max"):
                self.insert(len(self.keys), heading + " of lessons" * (heading in self.keys))
        for column in columns:
            if (at := self.place_of(column.lesson)) is None:
                at = self.insert(len(self.keys) - 2, column.lesson)
            for row, student in self.students:
                self.put(row, at, column.mark(student))
        places, end = [self.place_of(column.lesson) or 0 for column in columns], len(self.keys)
        for row, _ in self.students:
            counted = [x for x, at in zip(columns, places) if number_in(row[at]) is not None]
            row[end - 2] = self.text(sum(number_in(row[at]) or 0 for at in places))
            row[end - 1] = self.text(sum(column.maximum for column in counted))
        if is_ours:
            self.notes.append("`total` and `max` are of the lessons that were named this time.")
        return PLAIN


def _mark(columns: list[Column], student: Student) -> float | None:
    totals = [mark for column in columns if (mark := column.mark(student)) is not None]
    return sum(totals) if totals else None
