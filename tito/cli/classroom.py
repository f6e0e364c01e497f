"""The command for grading what students hand in."""

from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.course.course import STATE_FOLDER, locked
from tito.course.lesson import Lesson
from tito.grading.examiner import verified_examiner
from tito.grading.gradebook import (
    CSV_FILE,
    SUMMARY_FILE,
    Gradebook,
    refuse_other_contents,
    write_gradebook,
)
from tito.grading.grader import Grader, entries_in
from tito.grading.roster import Roster, read_roster
from tito.runner.jobs import cores
from tito.runner.limits import DEFAULT_MEGABYTES, Limits
from tito.runner.sandbox import Unconfined, required_sandbox
from tito.util.errors import TitoError
from tito.workspace.create import course_to_copy
from tito.workspace.scratch import scratch_for

HARDEST_SHOWN = 5


def grade(
    submissions: Annotated[Path, typer.Argument(help="A folder with an entry for each student.")],
    lessons: Annotated[
        list[str], typer.Option("--lesson", metavar="LESSON", help="Repeat it to grade several.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results. Reuse it to resume.")],
    rosters: Annotated[
        list[Path] | None, typer.Option("--roster", metavar="FILE", help="The class list.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="At once; one a core.")] = None,
    timeout: Annotated[
        int | None,
        typer.Option(min=1, max=9999, help="CPU seconds for each test; the lesson's own."),
    ] = None,
    memory: Annotated[
        int, typer.Option(min=100, help="MB for each submission.")
    ] = DEFAULT_MEGABYTES,
    no_sandbox: Annotated[
        bool, typer.Option("--no-sandbox", help="Let submissions use your files and the network.")
    ] = False,
    show_hidden: Annotated[
        bool, typer.Option("--show-hidden", help="Let feedback pages quote hidden tests.")
    ] = False,
) -> None:
    """For instructors: grade submissions, each in a sandbox."""
    course = course_to_copy()
    chosen = course.in_order(map(course.lesson, lessons))
    folder, out = submissions.expanduser().resolve(), out.expanduser().resolve()
    if out == folder:
        raise TitoError("--out is the folder of submissions.", "Give the results their own.")
    rosters = [path.expanduser().resolve() for path in rosters or ()]
    if len(rosters) > 1:
        raise TitoError("--roster is given more than once.", "Put the whole class in one file.")
    students = Roster(read_roster(rosters[0])) if rosters else None
    entries = entries_in(folder, but=[out, *out.parents, *rosters])
    results = {lesson.name: _results_folder(out, lesson, len(chosen)) for lesson in chosen}
    for name, path in results.items():
        refuse_other_contents(path, name)
    private = [course.root, course.package, folder, out, *rosters]
    sandbox = Unconfined() if no_sandbox else required_sandbox(private)

    with scratch_for(course) as scratch:
        for lesson in chosen:
            work = f"{len(entries)} entries for {lesson.name}"
            show.say(f"Grading {work}, with the course at {course.root}")
            limits = Limits(timeout or lesson.timeout, memory)
            examiner = verified_examiner(scratch, lesson, limits, [sandbox], show_hidden)
            _grade_lesson(Grader(examiner, results[lesson.name]), entries, students, jobs)


def _results_folder(out: Path, lesson: Lesson, count: int) -> Path:
    """Several lessons get a folder each, and keep it when one is graded again alone."""
    own = out / lesson.name
    return own if count > 1 or (own / STATE_FOLDER).is_dir() else out


def _grade_lesson(
    grader: Grader, entries: list[Path], roster: Roster | None, at_once: int | None
) -> None:
    out, jobs = grader.out, grader.examiner.conditions.limits.jobs
    try:
        with locked(out):
            graded = jobs.in_parallel(grader.grade, entries, at_once or cores())
            resumed = sum(show.counting(graded, len(entries), "Grading"))
            book = write_gradebook(grader, entries, roster)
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
