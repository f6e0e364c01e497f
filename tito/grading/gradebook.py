"""A class's results: one row for each student, as CSV, as JSON, and as pages."""

import csv
import io
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tito.course.course import STATE_FOLDER
from tito.grading import feedback
from tito.grading.attribution import attribute
from tito.grading.grader import Grader
from tito.grading.markup import MARK
from tito.grading.roster import Roster, Student
from tito.grading.scoring import Score, ungraded
from tito.grading.submissions import printable
from tito.notebooks.handout import exercises, unique
from tito.runner.verdicts import FAILED, PASSED, TO_DO
from tito.util.errors import TitoError
from tito.util.files import MB, back_up, read_text, write, write_versioned

GRADES_FORMAT = 1
CSV_FILE, JSON_FILE, SUMMARY_FILE, PAGES = "grades.csv", "grades.json", "index.html", "feedback"
NOT_HANDED_IN = "Nothing was handed in."
MAX_SUGGESTED = 5


@dataclass
class Row:
    student: str
    id: str
    file: str
    scores: dict[str, float]
    outcomes: dict[str, str]
    total: float
    max: float
    error: str
    warnings: list[str]
    feedback: str


@dataclass
class Difficulty:
    exercise: str
    passed: int
    failed: int
    to_do: int


@dataclass
class Gradebook:
    rows: list[Row] = field(default_factory=list)
    hardest: list[Difficulty] = field(default_factory=list)  # of the submissions that were graded
    missing: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the instructor alone
    backup: Path | None = None


@dataclass
class _Owner:
    name: str
    id: str = ""
    entries: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def refuse_other_contents(out: Path, lesson: str) -> None:
    if out.exists() and not out.is_dir():
        raise TitoError(f"{out} is a file.", "Name a new folder for the results.")
    taken = [name for name in (CSV_FILE, JSON_FILE, SUMMARY_FILE, PAGES) if (out / name).exists()]
    if taken and not (out / STATE_FOLDER).exists():
        raise TitoError(f"{out / taken[0]} is not tito's to replace.", "Name a new folder.")
    if JSON_FILE in taken:
        found = re.search(r'"lesson": "(\w+)"', read_text(out / JSON_FILE, 1000 * MB))
        if found and found[1] != lesson:
            raise TitoError(f"{out} has the grades of {found[1]}.", "Give each lesson its own.")


def write_gradebook(grader: Grader, entries: list[Path], roster: Roster | None) -> Gradebook:
    book, out, lesson = Gradebook(), grader.out, grader.lesson
    names = [exercise.name for exercise in exercises(grader.given)]
    owners = _by_roster(grader, entries, roster, book) if roster else _by_file_name(entries)
    for owner, page in zip(owners, _page_names(owners)):
        score = _best_score(grader, owner)
        write(out / page, feedback.student_page(owner.name, lesson, score))
        outcomes = {v.name: v.outcome for v in score.verdicts if v.name in names}
        earned = {name: score.earned[name] for name in outcomes}
        totals = score.total, score.maximum
        notes = score.error, score.warnings
        book.rows.append(
            Row(owner.name, owner.id, score.file, earned, outcomes, *totals, *notes, page)
        )
    for name in names:
        found = Counter(row.outcomes.get(name) for row in book.rows if not row.error)
        book.hardest.append(Difficulty(name, found[PASSED], found[FAILED], found[TO_DO]))
    book.hardest.sort(key=lambda each: (each.passed, -each.failed))

    table = _as_csv(book.rows, names, any(row.id for row in book.rows))
    if (out / CSV_FILE).exists() and (out / CSV_FILE).read_bytes() != table:
        # It may hold marks that were adjusted by hand.
        book.backup = back_up(out / CSV_FILE, out / STATE_FOLDER / "backups")
    _remove_old_pages(out, {row.feedback for row in book.rows})
    write(out / CSV_FILE, table)
    content = {
        "lesson": lesson.name,
        "students": [asdict(row) for row in book.rows],
        "hardest": [asdict(each) for each in book.hardest],
        "missing": book.missing,
        "unmatched": book.unmatched,
    }
    write_versioned(out / JSON_FILE, GRADES_FORMAT, content)
    write(out / SUMMARY_FILE, feedback.class_page(lesson, content))
    return book


def _by_file_name(entries: list[Path]) -> list[_Owner]:
    stems = [printable(entry.name if entry.is_dir() else entry.stem) for entry in entries]
    counts = Counter(stems)
    return [
        _Owner(stem if counts[stem] == 1 else printable(entry.name), entries=[entry])
        for stem, entry in zip(stems, entries)
    ]


def _by_roster(
    grader: Grader, entries: list[Path], roster: Roster, book: Gradebook
) -> list[_Owner]:
    counts = Counter(student.name for student in roster.students)

    def label(student: Student) -> str:
        apart = student.id or f"row {student.line}"
        return student.name if counts[student.name] == 1 else f"{student.name} ({apart})"

    owners = {student: _Owner(label(student), student.id) for student in roster.students}
    matches = attribute([entry.name for entry in entries], roster.students, grader.lesson)
    strangers = []
    for entry in entries:
        match, name = matches[entry.name], printable(entry.name)
        if match.owner:
            owners[match.owner].entries.append(entry)
            continue
        candidates = sorted(match.candidates, key=lambda student: student.line)
        could_be = " or ".join(map(label, candidates[:MAX_SUGGESTED]))
        problem = f"could be {could_be}" if candidates else "matches nobody on the roster"
        reason = f" {match.reason}." if match.reason and candidates else ""
        book.unmatched.append(f"{name} {problem}.{reason}")
        strangers.append(_Owner(name, entries=[entry], warnings=[f"Its name {problem}.{reason}"]))
    book.notes += roster.notes
    if strangers:
        book.notes.append("To give an entry to a student, rename it to their id and grade again.")
    book.missing = [owner.name for owner in owners.values() if not owner.entries]
    return [*owners.values(), *strangers]


def _best_score(grader: Grader, owner: _Owner) -> Score:
    scores = [grader.stored(entry) for entry in owner.entries]
    if not scores:
        return ungraded("", grader.given, NOT_HANDED_IN)
    best = max(scores, key=lambda score: (not score.error, score.total))
    if others := [f"{x.file} ({x.total:g})" for x in scores if x is not best and not x.error]:
        best.warnings.append(f"The highest score counts. Also handed in: {', '.join(others)}.")
    best.warnings += owner.warnings
    return best


def _page_names(owners: list[_Owner]) -> list[str]:
    """Safe on any file system, and distinct on one that ignores case."""
    slugs = (re.sub(r"\W+", "_", owner.name.lower()).strip("_")[:60] for owner in owners)
    return [f"{PAGES}/{name}.html" for name in unique(slug or "student" for slug in slugs)]


def _remove_old_pages(out: Path, current: set[str]) -> None:
    for path in (out / PAGES).glob("*.html"):
        if f"{PAGES}/{path.name}" not in current and MARK in path.read_bytes()[:400]:
            path.unlink()


def _as_csv(rows: list[Row], names: list[str], has_ids: bool) -> bytes:
    def text(value: str) -> str:
        """A spreadsheet would run what starts like a formula."""
        value = " ".join(printable(word) for word in value.split())
        return f"'{value}" if value.startswith(("=", "+", "-", "@")) else value

    fixed = ["student", "total", "max", "note", "id"]
    headings = [text(name) for name in unique(fixed + names)[len(fixed) :]]
    table = [["student", *headings, "total", "max", "note", "id"]]
    for row in rows:
        marks = (*map(row.scores.get, names), row.total, row.max)
        numbers = ["" if mark is None else f"{mark:g}" for mark in marks]
        note = " ".join([row.error, *row.warnings])
        table.append([text(row.student), *numbers, text(note), text(row.id)])
    file = io.StringIO()
    csv.writer(file).writerows(line if has_ids else line[:-1] for line in table)
    # Excel reads accents rightly only after a byte-order mark.
    return file.getvalue().encode("ascii" if file.getvalue().isascii() else "utf-8-sig")
