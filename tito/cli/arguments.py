"""What several commands share: their arguments, and the folder that they run in."""

from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.status import show_overlooked_work
from tito.course.course import Course, current_course, find_root, installed_course
from tito.course.lesson import Lesson
from tito.util.errors import TitoError
from tito.workspace import testing
from tito.workspace.status import current_lesson, lesson_statuses

LESSON_HELP = "A number, a topic or both: 42, topic or 42_topic."
LessonName = Annotated[str, typer.Argument(help=LESSON_HELP)]
OptionalLesson = Annotated[str | None, typer.Argument(help=LESSON_HELP)]
Lessons = Annotated[list[str] | None, typer.Argument(metavar="[LESSON]...", help=LESSON_HELP)]
Everything = Annotated[bool, typer.Option("--all", help="Every lesson that you have started.")]


def current_workspace(command: str) -> Course:
    course = current_course()
    if not course.is_workspace:
        raise TitoError(
            f"`tito {command}` is for a workspace, and {course.root} is the course itself, "
            "with the solutions in it.",
            "Make a workspace with `tito init DIR`, and run this command there.",
        )
    return course


def authors_course(command: str, or_installed: bool = False) -> Course:
    course = installed_course() if or_installed and not find_root(Path.cwd()) else current_course()
    if course.is_workspace:
        raise TitoError(
            f"`tito {command}` is for a course's authors, and {course.root} is a workspace.",
            "To test your own work, run `tito test`.",
        )
    return course


def chosen_lessons(course: Course, names: list[str] | None, everything: bool) -> list[Lesson]:
    """Those named; otherwise the lesson under way, or all when there is no such lesson."""
    if names and everything:
        raise TitoError("--all was given together with a lesson.", "Give one or the other.")
    if names:
        return course.in_order(map(course.lesson, names))
    if (
        course.is_workspace
        and not everything
        and (lesson := current_lesson(course, lesson_statuses(course)))
    ):
        return [lesson]
    if lessons := testing.own_lessons(course):
        return lessons
    if course.is_workspace:
        show_overlooked_work(course, course.lessons, show.err)
        raise TitoError("No lesson of your own is started.", "Run `tito start`.")
    raise TitoError("This course has no lessons.", "Add one with `tito new NAME`.")
