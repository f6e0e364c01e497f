"""What the instructor is told once a lesson is graded."""

from pathlib import Path

from tito.cli import show
from tito.grading.submissions import printable
from tito.marks.class_pages import ANSWERS
from tito.marks.classwork import Classwork
from tito.marks.grades import CSV_FILE
from tito.marks.results import SUMMARY_FILE, Results
from tito.marks.sheet import MARKS_FILE
from tito.marks.totals import Standing

HARDEST_SHOWN = 5


def show_sections(sections: dict[str, list[str]], notes: list[str]) -> None:
    for heading, lines in sections.items():
        if lines:
            show.say((heading, "bold"))
            show.indented("\n".join(lines), 2)
    for note in notes:
        show.say(("Note: ", "yellow"), note)


def show_results(out: Path, work: Classwork, results: Results) -> None:
    if graded := [row for row in results.rows if not row.error]:
        mean = sum(row.total for row in graded) / len(graded)
        warned, maximum = sum(bool(x.warnings) for x in graded), max(x.max for x in graded)
        summary = f"{len(graded)} graded, with a mean of {mean:.1f} of {maximum:g} points"
        show.say((summary, "bold"), f"; {warned} with warnings" * bool(warned))
    hardest = [each for each in results.hardest[:HARDEST_SHOWN] if each.passed < len(graded)]
    width = max((len(each.exercise) for each in hardest), default=0)
    sections = {
        "Hardest exercises": [
            f"{x.exercise:{width}}  {x.passed} passed, {x.failed} failed, {x.to_do} to do"
            for x in hardest
        ],
        "Could not be graded": [
            f"{x.owner.name}: {error}"
            for x in results.standings
            for error in (x.counted.score.error, *x.unread)
            if error and x.owner.entries
        ],
        "Late": [line for each in results.standings for line in _late(each)],
        "Marked, and changed since": [f"{x.student}: {y}" for x in results.rows for y in x.stale],
        "Gone from the folder, so no longer counted": [*map(printable, work.gone)],
        "Not matched to the roster": work.unmatched,
        "Handed in nothing": [owner.name for owner in work.owners if not owner.entries],
    }
    renaming = "To give an entry to a student, rename it to their id and grade again."
    notes = [*_unknown_times(work, results), *results.notes, *[renaming] * bool(work.unmatched)]
    show_sections(sections, notes)
    if results.backup:
        show.say(f"The earlier {CSV_FILE} is saved as {results.backup}")
    show.say(f"Wrote {out / CSV_FILE}, and a page for each student: open {out / SUMMARY_FILE}")
    if waiting := sum(len(row.to_mark) for row in results.rows):
        answers = "1 written answer" if waiting == 1 else f"{waiting} written answers"
        show.next_step(
            f"read {answers} in {out / ANSWERS}, type the marks in {out / MARKS_FILE}, and run "
            "this again. Until then they count as 0."
        )


def _late(standing: Standing) -> list[str]:
    lines = []
    for marked in (x for x in standing.entries if x.lateness.remark):
        cost = f" That costs {marked.percent_lost:g}%." * bool(marked.penalty)
        if len(standing.entries) > 1:
            fate = "counts" if marked is standing.counted else "does not count"
            cost += f" {marked.score.file} {fate}."
        lines.append(f"{standing.owner.name}: {marked.lateness.remark}{cost}")
    return lines


def _unknown_times(work: Classwork, results: Results) -> list[str]:
    unknown = [
        marked
        for standing in results.standings
        for marked in standing.entries
        if marked.has_work and not marked.lateness.is_known
    ]
    late = sum(bool(marked.lateness.days) for marked in unknown)
    if not unknown or not (work.policy.due or work.policy.percent):
        return []
    count = "1 entry" if len(unknown) == 1 else f"{len(unknown)} entries"
    meanwhile = "those that are not marked late count" if late else "such work counts"
    return [
        f"The time of {count} is unknown: neither the platform's name for it nor the roster gives "
        f"one. So {meanwhile} as on time. Add a column `submitted` to the roster, or type "
        f"`days late` in {MARKS_FILE}."
    ]
