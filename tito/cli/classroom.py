"""The command for grading what students hand in."""

from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.lessons import LESSON_HELP
from tito.course import locked
from tito.errors import TitoError
from tito.gradebook import CSV_FILE, SUMMARY_FILE, Gradebook, refuse_other_contents, write_gradebook
from tito.grading import entries_in, grader_for
from tito.limits import DEFAULT_MEGABYTES, Limits, cores, in_parallel
from tito.roster import Roster, read_roster
from tito.workspace import course_to_copy

HARDEST_SHOWN = 5


def grade(
    submissions: Annotated[Path, typer.Argument(help="A folder with an entry for each student.")],
    lesson: Annotated[str, typer.Option("--lesson", metavar="LESSON", help=LESSON_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results. Reuse it to resume.")],
    roster: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="The class list.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="At once; one a core.")] = None,
    timeout: Annotated[
        int | None, typer.Option(min=1, max=9999, help="Seconds for each test; the lesson's own.")
    ] = None,
    memory: Annotated[
        int, typer.Option(min=100, help="MB for each submission.")
    ] = DEFAULT_MEGABYTES,
) -> None:
    """For instructors: grade submissions. This runs their code, and is not a sandbox."""
    course = course_to_copy()
    chosen = course.lesson(lesson)
    folder, out = submissions.expanduser().resolve(), out.expanduser().resolve()
    if out == folder:
        raise TitoError("--out is the folder of submissions.", "Give the results their own.")
    roster = roster.expanduser().resolve() if roster else None
    students = Roster(read_roster(roster)) if roster else None
    entries = entries_in(folder, but=[out, *out.parents, *filter(None, [roster])])
    refuse_other_contents(out, chosen.name)
    limits = Limits(timeout or chosen.timeout, memory)
    show.say(f"Grading {len(entries)} entries for {chosen.name}, with the course at {course.root}")
    try:
        with locked(out), grader_for(course, chosen, limits, out) as grader:
            graded = in_parallel(grader.grade, entries, jobs or cores(), limits)
            resumed = sum(show.counting(graded, len(entries), "Grading"))
            book = write_gradebook(grader, entries, students)
    except KeyboardInterrupt:
        show.next_step("run the same command again, and it goes on from here")
        raise
    if resumed:
        show.say(f"{resumed} had not changed since they were last graded, and were not run again.")
    _show_gradebook(book)
    if book.backup:
        show.say(f"The earlier {CSV_FILE} is saved as {book.backup}")
    show.say(f"Wrote {out / CSV_FILE}, and a page for each student: open {out / SUMMARY_FILE}")


def _show_gradebook(book: Gradebook) -> None:
    if graded := [row for row in book.rows if not row.error]:
        mean = sum(row.total for row in graded) / len(graded)
        warned = sum(bool(row.warnings) for row in graded)
        summary = f"{len(graded)} graded, with a mean of {mean:.1f} of {graded[0].max:g} points"
        show.say((summary, "bold"), f"; {warned} with warnings" * bool(warned))
    hardest = [each for each in book.hardest[:HARDEST_SHOWN] if each.passed < len(graded)]
    width = max((len(each.exercise) for each in hardest), default=0)
    sections = {
        "Hardest exercises": [
            f"{x.exercise:{width}}  {x.passed} passed, {x.failed} failed, {x.to_do} to do"
            for x in hardest
        ],
        "Could not be graded": [
            f"{row.student}: {row.error}" for row in book.rows if row.error and row.file
        ],
        "Not matched to the roster": book.unmatched,
        "Handed in nothing": book.missing,
    }
    for heading, lines in sections.items():
        if lines:
            show.say((heading, "bold"))
            show.indented("\n".join(lines), 2)
    for note in book.notes:
        show.say(("Note: ", "yellow"), note)
