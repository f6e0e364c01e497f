"""`tito status`, apart from the other commands so that it starts quickly."""

from collections.abc import Iterable

from rich.console import Console

from tito.cli import show
from tito.course.course import Course, current_course
from tito.course.lesson import Lesson
from tito.course.renames import notebook_format
from tito.course.tracks import numbers, tracks
from tito.workspace.copies import copy_notes
from tito.workspace.status import (
    NOT_STARTED,
    LessonStatus,
    current_lesson,
    lesson_statuses,
    next_command,
    short_paths,
    update_notes,
)
from tito.workspace.written import unanswered_note

STATE_WIDTH = len("    not started (after 09, 12)")  # with the gaps between the columns


def status() -> None:
    """Show each lesson's state, and the command to run next."""
    course = current_course()
    statuses = lesson_statuses(course)
    for line in short_paths(course, statuses):
        show.say(line, "\n")
    _show_tracks(course, statuses)
    for note in update_notes(statuses):
        show.say(note)
    for unsaved in filter(None, (each.unsaved for each in statuses)):
        show.say(("Note: ", "yellow"), f"{unsaved.message} {unsaved.next_step}")
    show_overlooked_work(course, course.lessons)
    show_unanswered(course, course.lessons)
    under_way = current_lesson(course, statuses) if course.is_workspace else None
    if under_way and course.notebook_path(under_way).exists() and notebook_format(course) > 1:
        show.say(f"Test {under_way.name} with `%tito test` in its notebook, or save and test here.")
    show.next_step(next_command(course, statuses))


def _show_tracks(course: Course, statuses: list[LessonStatus]) -> None:
    name_width = max((len(lesson.name) for lesson in course.lessons), default=0)
    title_width = max((len(lesson.title) for lesson in course.lessons), default=0)
    by_name = {each.lesson.name: each for each in statuses}
    has_tracks = any(lesson.track for lesson in course.lessons)
    for heading, lessons in tracks(course.lessons).items():
        if has_tracks:
            show.say((heading, "bold"))
        # A long title moves the states of its own track along, and wraps no line in the others.
        own_width = max(len(lesson.title) for lesson in lessons)
        width = max(own_width, min(title_width, show.out.width - name_width - STATE_WIDTH))
        above = ""
        for lesson in lessons:
            each = by_name[lesson.name]
            needed = (by_name[name] for name in lesson.prerequisites)
            missing = [x.lesson for x in needed if not x.can_be_built_on]
            # That a lesson needs the one above it goes without saying.
            is_branch = has_tracks and any(earlier.name != above for earlier in missing)
            after = f" (after {numbers(course, missing)})" * (
                is_branch and each.state == NOT_STARTED
            )
            columns = f"{lesson.name:{name_width}}  {lesson.title:{width}}  "
            show.say(columns, show.state(each.label), f" {each.score}".rstrip(), (after, "dim"))
            above = lesson.name
        show.say()


def show_unanswered(course: Course, lessons: Iterable[Lesson], console: Console = show.out) -> None:
    for note in filter(None, (unanswered_note(course, lesson) for lesson in lessons)):
        show.say(("Note: ", "yellow"), note, console=console)


def show_overlooked_work(
    course: Course, lessons: Iterable[Lesson], console: Console = show.out
) -> None:
    for lesson in lessons:
        for note in copy_notes(course, lesson):
            show.say(("Note: ", "yellow"), note, console=console)
