"""The command for taking a term's marks back to the gradebook."""

from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.class_report import show_sections
from tito.course.course import STATE_FOLDER
from tito.marks.gradebook import Column, column, feedback_zip, term_grades
from tito.marks.grades import CSV_FILE
from tito.marks.roster import Roster, read_roster
from tito.marks.roster_forms import fill_roster
from tito.marks.sheet import MARKS_FILE
from tito.util.errors import TitoError
from tito.util.files import back_up, write


def gradebook(
    folders: Annotated[
        list[Path], typer.Argument(metavar="GRADES_DIR...", help="What `tito grade` wrote.")
    ],
    roster: Annotated[
        Path, typer.Option(metavar="FILE", help="From Canvas, from Moodle, or your own.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A CSV file, ready to import.")],
) -> None:
    """For instructors: join lessons' grades, and write them into the roster."""
    roster, out = roster.expanduser().resolve(), out.expanduser().resolve()
    _refuse_target(out, roster)
    students, notes = read_roster(roster), list[str]()
    lessons = term_grades([folder.expanduser().resolve() for folder in folders], notes)
    columns = [column(grades, students) for grades in lessons]
    if not any(each.rows for each in columns):
        raise TitoError(
            f"Nobody who was graded is in {roster}.",
            "Name this class's roster, or rename the entries to their ids and grade again.",
        )
    filled = fill_roster(students, columns)
    zips = {
        out.with_name(f"{out.stem}-{each.lesson}-feedback.zip"): feedback_zip(each, students)
        for each in columns
    }
    if out.exists() and out.read_bytes() != filled.content:
        backup = back_up(out, lessons[0].folder / STATE_FOLDER / "backups")
        notes.append(f"The earlier {out.name} is saved as {backup}")
    for path, content in {out: filled.content, **zips}.items():
        write(path, content)

    for each in columns:
        marked = sum(row.has_mark for row in each.rows.values())
        count = f"{marked} of {len(students.students)} students"
        show.say((each.lesson, "bold"), f": marks for {count}, out of {each.maximum:g}")
    show_sections(_doubts(columns, students), [*students.notes, *notes, *filled.notes])
    show.say(f"Wrote {out}, as {filled.form}, and the feedback to return:")
    show.indented("\n".join(map(str, zips)), 2)


def _refuse_target(out: Path, roster: Path) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise TitoError(f"{out} is not a CSV file's name.", "Give --out a name that ends in .csv.")
    is_graders = (
        out.name.lower() in (CSV_FILE, MARKS_FILE) and (out.parent / "grades.json").exists()
    )
    if is_graders or (out.exists() and out.samefile(roster)):
        whose = "`tito grade`'s" if is_graders else "the roster itself"
        raise TitoError(f"{out} is {whose}.", "Give --out another name.")


def _doubts(columns: list[Column], roster: Roster) -> dict[str, list[str]]:
    labels = roster.labels
    rows = [(each, labels[x], row) for each in columns for x, row in each.rows.items()]
    return {
        "Not yet marked, and counted as 0": [
            f"{each.lesson}: {count} written, in {each.grades.folder / MARKS_FILE}"
            for each in columns
            if (count := sum(len(row.to_mark) for row in each.rows.values()))
        ],
        "Marked, and changed since": [
            f"{each.lesson}: {name}. {text}" for each, name, row in rows for text in row.stale
        ],
        "From another release, with another maximum": [
            f"{each.lesson}: {name} has {row.total:g} of {row.max:g}, which is not scaled"
            for each, name, row in rows
            if row.max != each.maximum and not row.error
        ],
        "Not on the roster, so left out": [text for each in columns for text in each.unmatched],
        "Nothing that could be graded, so 0 unless the roster has a mark": [
            f"{each.lesson}: {'; '.join(names)}"
            for each in columns
            if (names := [name for x, name in labels.items() if each.mark(x) is None])
        ],
    }
