"""`tito gradebook`: a term's totals, by the roster's students, and their feedback to return."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from tito.course.course import locked
from tito.marks.attribution import attribute
from tito.marks.classwork import stored_classwork
from tito.marks.collecting import why_unmatched
from tito.marks.grades import CSV_FILE, JSON_FILE, Grades, Row, hand_edits, read_grades
from tito.marks.platforms import return_name
from tito.marks.results import publish
from tito.marks.roster import Roster, Student, as_id, words
from tito.marks.sheet import MARKS_FILE
from tito.notebooks.handout import unique
from tito.util.errors import TitoError
from tito.util.files import file_digest, zip_bytes


@dataclass
class Column:
    """One lesson, for the students of the roster who have a mark or a page in it."""

    grades: Grades
    maximum: float
    rows: dict[Student, Row] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)

    @property
    def lesson(self) -> str:
        return self.grades.lesson

    def mark(self, student: Student) -> float | None:
        return row.total if (row := self.rows.get(student)) and row.has_mark else None


def term_grades(folders: list[Path], notes: list[str]) -> list[Grades]:
    """Each folder is one lesson's results, or holds several such."""
    found: dict[str, Grades] = {}
    for folder in dict.fromkeys(each for given in folders for each in _results_in(given)):
        grades = _with_marks_by_hand(read_grades(folder), notes)
        if (first := found.setdefault(grades.lesson, grades)) is not grades:
            problem = f"Both {first.folder} and {folder} have the grades of {grades.lesson}."
            raise TitoError(problem, "Name only the one that counts.")
    return sorted(found.values(), key=lambda x: (int(x.lesson.partition("_")[0]), x.lesson))


def _results_in(folder: Path) -> list[Path]:
    files = sorted([*folder.glob(JSON_FILE), *folder.glob(f"*/{JSON_FILE}")])
    if not files:
        problem = "has no grades" if folder.is_dir() else "is not a folder"
        raise TitoError(f"{folder} {problem}.", "Name the folders that `tito grade --out` wrote.")
    return [file.parent for file in files]


def _with_marks_by_hand(grades: Grades, notes: list[str]) -> Grades:
    folder, edits = grades.folder, hand_edits(grades.folder)
    totals = {edit.student: edit.number for edit in edits if edit.column == "total"}
    # Grades of format 1 had no other place for them.
    if grades.marks is None and totals and all(edit.student in totals for edit in edits):
        for row in grades.rows:
            row.total = totals.get(row.student, row.total)
        notes.append(f"{folder / CSV_FILE} has totals that were edited by hand, and those count.")
    elif edits:
        raise TitoError(
            f"{folder / CSV_FILE} was edited by hand: {'; '.join(map(str, edits[:10]))}.",
            f"Type such marks in {MARKS_FILE}, and run `tito grade` again."
            if grades.marks is not None
            else "Edit each of those students' `total` too.",
        )
    if grades.marks in (None, file_digest(folder / MARKS_FILE)):
        return grades
    if not (folder / MARKS_FILE).exists() or not (work := stored_classwork(folder)):
        problem = f"{folder / MARKS_FILE} has changed or gone since {grades.lesson} was graded."
        raise TitoError(problem, "Put it back if it is gone, and run `tito grade` again.")
    with locked(folder):
        notes += publish(folder, work).notes
    notes.append(f"{folder / MARKS_FILE} had changed, so its totals and pages were written again.")
    return read_grades(folder)


def column(grades: Grades, roster: Roster) -> Column:
    """The lesson may have been graded with this roster, with another, or with none."""
    maxima = [row.max for row in grades.rows if not row.error] or [x.max for x in grades.rows]
    result = Column(grades, max(maxima, default=0))
    labels, by_id, by_name = roster.labels, defaultdict(set), defaultdict(list)
    for student in roster.students:
        for each in student.names:
            by_name[each].append(student)
        for key in {*student.ids, as_id(student.id)} - {""}:
            by_id[key.lstrip("0")].add(student)
    by_label = {label: student for student, label in labels.items()}
    rows = [row for row in grades.rows if row.entry or row.has_mark or row.comment]
    matches = attribute([row.entry for row in rows if row.entry], roster.students, grades.lesson)

    def owner(row: Row) -> Student | None:
        known = {x for key in {as_id(row.id), *row.ids} for x in by_id.get(key.lstrip("0"), ())}
        name = words(row.student.removesuffix(f" ({row.id})"))
        # Two rosters may number their students differently, so an id alone is not enough.
        agreed = [x for x in known if name in x.names or not x.names or row.student == row.id]
        agreed = agreed or [x for x in known if any("@" in key for key in x.ids & {*row.ids})]
        if len(agreed) == 1:
            return agreed[0]
        if row.entry and (sender := matches[row.entry].owner):
            return sender
        namesakes = by_name[name]
        candidate = namesakes[0] if len(namesakes) == 1 else by_label.get(row.student)
        is_other = candidate and (known or _kinds(row.ids or [row.id]) & _kinds([*candidate.ids]))
        return None if is_other or row.student == row.entry else candidate

    for row in rows:
        if found := owner(row):
            best = max(result.rows.get(found, row), row, key=lambda x: (x.total, not x.error))
            result.rows[found] = best
        elif row.has_mark:
            why = (
                why_unmatched(matches[row.entry], labels) if row.entry else "is not on the roster."
            )
            result.unmatched.append(f"{grades.lesson}: {row.student} ({row.total:g}) {why}")
    return result


def _kinds(ids: list[str]) -> set[object]:
    """Two ids of one kind that differ are two people's."""
    return {len(key) if key.isdigit() else "@" in key for key in ids if key}


def feedback_zip(column: Column, roster: Roster) -> bytes:
    """Each student's page, under the name by which their platform's bulk upload knows them."""
    rows, labels, file = column.rows, roster.labels, f"{column.lesson}-feedback"
    names = unique(
        return_name(row.sent_as or row.entry, labels[x], x.participant, file)
        for x, row in rows.items()
    )
    pages = (column.grades.folder / "feedback" / Path(row.feedback).name for row in rows.values())
    return zip_bytes({f"{name}.html": page.read_bytes() for name, page in zip(names, pages)})
