"""Commands for a student in a class: handing work in, and taking in the course's changes."""

from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.arguments import LessonName, current_workspace
from tito.cli.status import show_overlooked_work
from tito.cli.stuck import show_cell_notes
from tito.course.course import Course, installed_course, open_course
from tito.course.settings import SETTINGS_FILE
from tito.grading.submit import submit as write_submission
from tito.notebooks.handout import handout
from tito.notebooks.questions import questions
from tito.runner.verdicts import FAILED, WHOLE_LESSON
from tito.util.errors import NOT_PASSING, TitoError, quoted
from tito.workspace.borrow import origin_of
from tito.workspace.update import update_workspace

SUBMISSIONS = "submissions"


def submit(
    lesson: LessonName,
    out: Annotated[Path | None, typer.Option(metavar="FILE.zip", help="Where to write it.")] = None,
) -> None:
    """Write the zip to hand in, and show the score to expect."""
    course = current_workspace("submit")
    chosen = course.lesson(lesson)
    show_overlooked_work(course, [chosen])
    target = out.expanduser().resolve() if out else course.root / SUBMISSIONS / f"{chosen.name}.zip"
    score, own = write_submission(course, chosen, target)
    verdicts = [v for v in score.verdicts if v.name != WHOLE_LESSON and not score.error]
    width = max(map(len, [*(verdict.name for verdict in verdicts), *score.written]), default=0)
    for verdict in verdicts:
        points = f"{score.earned[verdict.name]:g} of {verdict.points:g}"
        show.say("  ", show.state(verdict.state, 8), f"{verdict.name:{width}}  {points}")
    asked = [x for x in questions(handout(course, chosen)) if x.name in score.written]
    for question in asked:
        state = "written" if score.written[question.name] else "blank"
        points = f"{'?' if score.written[question.name] else 0} of {question.points:g}"
        show.say("  ", show.state(state, 8), f"{question.name:{width}}  {points}")
    for note in filter(None, [score.error, *score.warnings]):
        show.say(("Note: ", "yellow"), note)
    by_hand = sum(question.points for question in asked)
    expected = f"Expect {score.total:g} of {score.maximum:g} points{' for code' * bool(by_hand)}"
    show.say((expected, "bold"), ", unless your instructor has hidden tests too.")
    if by_hand:
        maximum = score.maximum + by_hand
        show.say(
            f"Written answers are marked by hand: they are worth {by_hand:g} more, of {maximum:g}."
        )
    if score.error or any(verdict.outcome == FAILED for verdict in verdicts):
        show.say(
            "That is the least to expect. The grader tries each failed exercise again with the "
            "course's code in place of your other cells, and it may pass there."
        )
    if score.total < score.maximum:
        show.say(f"`tito test {course.short_name(chosen)}` says what is wrong.")
        if own:
            names = ", ".join(each.name for each in own)
            show.say(f"This ran on your own {names}. The grader will use the course's instead.")
    show_cell_notes(course, [chosen])
    show.next_step(f"hand in {target}")


def update(
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="A newer release, or a course's folder."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
) -> None:
    """Take in the course's changes. Your answers and your own cells are kept."""
    workspace = current_workspace("update")
    course = _named_source(source.expanduser().resolve()) if source else _usual_source(workspace)
    done = update_workspace(workspace, course, dry_run)
    for change in done.changes:
        show.say(change)
    for note in done.attention:
        show.say(("Look at this: ", "yellow"), note)
    if not done.changes:
        show.say(f"This workspace is up to date with {course.root}")
    elif dry_run:
        show.say(f"That is what would come from {course.root}. Nothing was changed.")
    else:
        show.say(f"Updated from {course.root}. What was replaced is saved in {done.backup}")
        show.say("Close any open notebook without saving, open it again, and restart its kernel.")
        show.next_step("tito test --all" if done.retest else "tito status")
    for error in done.errors:
        show.error(error)
    raise typer.Exit(NOT_PASSING if done.errors else 0)


def _named_source(folder: Path) -> Course:
    if not (folder / SETTINGS_FILE).is_file():
        raise TitoError(
            f"{folder} is not a release or a course: there is no {SETTINGS_FILE} in it.",
            "Name the folder that holds that file. If you were given a zip, unpack it first.",
        )
    return open_course(folder)


def _usual_source(workspace: Course) -> Course:
    """The installed course, unless that would undo what an instructor has made of it."""
    if workspace.assigned:
        raise TitoError(
            "This workspace is an instructor's release, which the installed course may not match.",
            "Run `tito update --from DIR`, with the newest release that you were given.",
        )
    installed, origin = installed_course(), origin_of(workspace)
    known = {lesson.name for lesson in installed.lessons}
    if origin and origin.package.is_dir() and origin.root != installed.root:
        if not known.issuperset(lesson.name for lesson in origin.lessons):
            raise TitoError(
                f"This workspace is from {origin.root}, whose lessons are not all installed.",
                f"Run `tito update --from {quoted(origin.root)}`.",
            )
        show.say(f"This workspace is from {origin.root}. To follow that, give it after --from.")
    return installed
