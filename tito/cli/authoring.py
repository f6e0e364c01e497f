"""Commands for those who write lessons."""

from typing import Annotated

import typer

from tito.cli import show
from tito.cli.testing import Everything, Lessons, chosen_lessons
from tito.course import Course, current_course
from tito.errors import NOT_PASSING, TitoError
from tito.proof import bench_for, lesson_faults, package_faults
from tito.scaffold import new_lesson
from tito.testing import catch_up
from tito.verdicts import FAILED, PASSED


def _authors_course(command: str) -> Course:
    course = current_course()
    if course.is_workspace:
        raise TitoError(
            f"`tito {command}` is for a course's authors, and {course.root} is a workspace.",
            "To test your own work, run `tito test`.",
        )
    return course


def check(lessons: Lessons = None, everything: Everything = False) -> None:
    """For authors: prove that lessons pass solved and fail blank."""
    course = _authors_course("check")
    chosen = chosen_lessons(course, lessons, everything)
    failed = 0
    with bench_for(course) as bench:
        for lesson in show.working_through(chosen, [f"Checking {x.name}" for x in chosen]):
            failed += _show_faults(lesson.name, lesson_faults(bench, lesson))
    if not lessons:
        failed += _show_faults("the package's index", list(package_faults(course)))
    raise typer.Exit(NOT_PASSING if failed else 0)


def _show_faults(subject: str, faults: list[str]) -> bool:
    show.say(show.state(FAILED if faults else PASSED, 8), subject)
    for fault in faults:
        show.indented(fault, 8)
    return bool(faults)


def new(name: Annotated[str, typer.Argument(help="A topic, or a number and a topic.")]) -> None:
    """For authors: start a new lesson from a small working one."""
    lesson, files = new_lesson(_authors_course("new"), name)
    for path in files:
        show.say(f"Wrote {path}")
    course = current_course()
    for done in catch_up(course, [course.lesson(lesson)]):
        show.say(f"{lesson} -> {done.module}")
    show.next_step(f"edit the lesson, then run `tito export {lesson}` and `tito check {lesson}`")
