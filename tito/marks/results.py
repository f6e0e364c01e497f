"""A lesson's folder of results: a row for each student, as CSV, as JSON, and as pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tito.course.course import STATE_FOLDER
from tito.grading.grader import stored_score
from tito.grading.markup import MARK
from tito.grading.score import Score
from tito.grading.submissions import printable
from tito.marks import class_pages
from tito.marks.by_hand import TOTAL, Line, lost_cells, read_lines, refuse_conflicts
from tito.marks.classwork import Classwork, Owner
from tito.marks.grades import (
    CSV_FILE,
    GRADES_FORMAT,
    JSON_FILE,
    Difficulty,
    Edit,
    Row,
    grades_table,
    hand_edits,
)
from tito.marks.sheet import MARKS_FILE, Sheet, read_sheet
from tito.marks.sheet_rows import Key, add_rows
from tito.marks.student_page import student_page, student_warnings
from tito.marks.tables import cell_text, number_text
from tito.marks.totals import Standing, standing
from tito.notebooks.handout import unique
from tito.runner.verdicts import FAILED, PASSED, TO_DO, Verdict
from tito.util.errors import TitoError
from tito.util.files import MB, back_up, file_digest, read_text, write, write_versioned

SUMMARY_FILE, PAGES = "index.html", "feedback"
NOT_HANDED_IN = "Nothing was handed in."


@dataclass
class Results:
    standings: list[Standing]
    rows: list[Row]
    hardest: list[Difficulty]  # of the submissions that were graded
    notes: list[str] = field(default_factory=list)  # for the instructor alone
    backup: Path | None = None


def refuse_other_contents(out: Path, lesson: str) -> None:
    if out.exists() and not out.is_dir():
        raise TitoError(f"{out} is a file.", "Name a new folder for the results.")
    ours = CSV_FILE, JSON_FILE, SUMMARY_FILE, PAGES, class_pages.ANSWERS, class_pages.COPYING
    taken = [name for name in ours if (out / name).exists()]
    if taken and not (out / STATE_FOLDER).exists():
        raise TitoError(f"{out / taken[0]} is not tito's to replace.", "Name a new folder.")
    if (found := lesson_in(out)) not in ("", lesson):
        raise TitoError(f"{out} has the grades of {found}.", "Give each lesson its own.")


def lesson_in(out: Path) -> str:
    text = read_text(out / JSON_FILE, 1000 * MB) if (out / JSON_FILE).is_file() else ""
    return found[1] if (found := re.search(r'"lesson": "(\w+)"', text)) else ""


def publish(
    out: Path, work: Classwork, compare: Callable[[list[Standing]], list[str]] | None = None
) -> Results:
    """From the stored scores and marks.csv. A fault in that stops it before anything is written.

    `compare` writes the copying report, which needs the submissions, and returns notes.
    """
    sheet = read_sheet(out / MARKS_FILE)
    edits = hand_edits(out)
    moved = [] if sheet.path.exists() else _move_to_sheet(edits, sheet, work)
    lines = read_lines(sheet, work)
    own: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        own[line.student].append(line)
    standings = [standing(work, x, _scores(out, work, x), own[x.name]) for x in work.owners]
    refuse_conflicts(sheet, lines)
    notes = [*sheet.notes, *lost_cells(sheet, work, lines)]
    notes += [f"Your edits to {CSV_FILE} are now in {MARKS_FILE}, where they last."] * bool(moved)
    places = add_rows(sheet, work, standings, lines)
    sheet.save()
    work.store(out)

    pages = _page_names(work.owners)
    rows = [_row(work, each, page, places) for each, page in zip(standings, pages)]
    results = Results(standings, rows, _hardest(work, rows), notes)
    table = grades_table(rows, list(work.points), has_deadline=bool(work.policy.due))
    if (out / CSV_FILE).exists() and (out / CSV_FILE).read_bytes() != table:
        if edits := [edit for edit in edits if edit not in moved]:
            notes.append(
                f"{CSV_FILE} is written anew each time, so these edits are only in its backup: "
                f"{'; '.join(map(str, edits))}. Type them in {MARKS_FILE}, where they last."
            )
        results.backup = back_up(out / CSV_FILE, out / STATE_FOLDER / "backups")

    files = {page: student_page(work, each) for each, page in zip(standings, pages)}
    files |= class_pages.answer_pages(work, standings, places)
    _remove_old_pages(out, set(files))
    for name, page in files.items():
        write(out / name, page)
    write(out / CSV_FILE, table)
    content = {
        "lesson": work.lesson,
        "students": [asdict(row) for row in rows],
        "hardest": [asdict(each) for each in results.hardest],
        "missing": [owner.name for owner in work.owners if not owner.entries],
        "unmatched": work.unmatched,
        "marks": file_digest(sheet.path),
    }
    write_versioned(out / JSON_FILE, GRADES_FORMAT, content)
    notes += compare(standings) if compare else []
    has_report = (out / class_pages.COPYING).exists()
    write(out / SUMMARY_FILE, class_pages.class_page(work, rows, results.hardest, has_report))
    return results


def _move_to_sheet(edits: list[Edit], sheet: Sheet, work: Classwork) -> list[Edit]:
    """Grades of format 1 had no sheet, so their adjustments were made in the table."""
    limits, names = (
        work.points | {"total": sum(work.points.values())},
        {x.name for x in work.owners},
    )
    moved = [x for x in edits if x.student in names and 0 <= x.number <= limits.get(x.column, -1)]
    for edit in moved:
        item = TOTAL if edit.column == "total" else edit.column
        mark = number_text(edit.number)
        sheet.append({"student": cell_text(edit.student), "item": item, "mark": mark})
    return moved


def _scores(out: Path, work: Classwork, owner: Owner) -> dict[str, Score]:
    if owner.entries:
        return {entry: stored_score(out, work.lesson, entry) for entry in owner.entries}
    verdicts = [Verdict(name, TO_DO, points) for name, points in work.exercises.items()]
    blank = {question.name: "" for question in work.questions}
    return {"": Score("", verdicts, error=NOT_HANDED_IN, written=blank)}


def _row(work: Classwork, each: Standing, page: str, places: dict[Key, int]) -> Row:
    owner, counted, score = each.owner, each.counted, each.counted.score
    to_mark, stale = set(), []
    for marked in each.entries:
        for name, item in marked.everything.items():
            place = places.get((owner.name, name, item.version))
            to_mark |= {place or 0} if item.points is None else set()
            if item.is_stale and item.typed:
                stale.append(
                    f"The mark for {name} in row {item.typed.number} of {MARKS_FILE} was given to "
                    f"work that has since changed. It counts until row {place} has one."
                )
    stale += [
        f"The mark for {x.item} in row {x.number} of {MARKS_FILE} was given to an answer that has "
        "since changed to a blank, so it does not count."
        for x in each.withdrawn
    ]
    return Row(
        student=owner.name,
        id=owner.id,
        file=score.file,
        scores={name: x.points for name, x in counted.items.items() if x.points is not None},
        outcomes={x.name: x.outcome for x in score.verdicts if x.name in work.exercises},
        total=counted.total,
        max=counted.whole.out_of,
        error=score.error,
        warnings=[*student_warnings(each), *owner.warnings],
        feedback=page,
        ids=owner.ids,
        entry=printable(counted.entry),
        handed_in=counted.lateness.time,
        days_late=counted.lateness.days,
        penalty=counted.penalty,
        comment="\n".join(counted.whole.comments),
        to_mark=sorted(to_mark),
        stale=[*dict.fromkeys(stale)],
        is_by_hand=any(item.typed for item in counted.everything.values()),
        sent_as=owner.entries[counted.entry].first_name if counted.entry else "",
    )


def _hardest(work: Classwork, rows: list[Row]) -> list[Difficulty]:
    found = []
    for name in work.exercises:
        counts = Counter(row.outcomes.get(name) for row in rows if not row.error)
        found.append(Difficulty(name, counts[PASSED], counts[FAILED], counts[TO_DO]))
    return sorted(found, key=lambda each: (each.passed, -each.failed))


def _page_names(owners: list[Owner]) -> list[str]:
    """Safe on any file system, and distinct on one that ignores case."""
    slugs = (re.sub(r"\W+", "_", owner.name.lower()).strip("_")[:60] for owner in owners)
    return [f"{PAGES}/{name}.html" for name in unique(slug or "student" for slug in slugs)]


def _remove_old_pages(out: Path, current: set[str]) -> None:
    for folder in (PAGES, class_pages.ANSWERS):
        for path in (out / folder).glob("*.html"):
            if f"{folder}/{path.name}" not in current and MARK in path.read_bytes()[:400]:
                path.unlink()
