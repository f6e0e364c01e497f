"""Commands for a student who is stuck, or who is through and wants to compare."""

import re
from textwrap import indent
from typing import Annotated

import typer
from rich.console import Console

from tito.cli import show
from tito.cli.arguments import LESSON_HELP
from tito.course.course import Course, current_course
from tito.course.lesson import Lesson
from tito.util.terminal import is_in_a_cell
from tito.workspace.cells import saved_notes
from tito.workspace.exercises import lesson_and_exercise, questions_meant
from tito.workspace.hints import first_unfinished, next_hints
from tito.workspace.solution import refuse_assigned, saved_solutions
from tito.workspace.written import answered

WRAPPED = r"(?<=\S)\n *(?=[^\s*+|#`-])(?!\d+\. )"  # a line end inside a paragraph of Markdown

LessonUnderWay = Annotated[
    str | None, typer.Argument(help=f"{LESSON_HELP} By default, the one under way.")
]


def show_cell_notes(course: Course, lessons: list[Lesson], console: Console = show.out) -> None:
    """Last of all, since they may explain any failure above them."""
    for lesson in lessons:
        for note in saved_notes(course, lesson, is_in_a_cell()):
            title = f"Note on {lesson.name}: " if len(lessons) > 1 else "Note: "
            show.say((title, "yellow"), note.message, console=console)
            if note.code:
                show.code(note.code, 4, console)
            show.say(f"  {note.next_step}", console=console)


def hint(
    lesson: LessonUnderWay = None,
    exercise: Annotated[
        str | None, typer.Argument(help="By default, the first that does not pass.")
    ] = None,
) -> None:
    """Show the next hint for an exercise."""
    course = current_course()
    chosen, spelling = lesson_and_exercise(course, lesson, exercise)
    spelling = spelling or first_unfinished(course, chosen)
    if spelling is None:
        show.say(f"No exercise of {chosen.name} is left to do.")
        show.next_step(f"tito test {course.short_name(chosen)}")
        return
    name, hints, total = next_hints(course, chosen, spelling)
    show.say((name, "bold"), f", in {chosen.name}", "" if hints else ", has no hints.")
    for number, text in enumerate(hints, start=1):
        show.say((f"Hint {number} of {total}: ", "bold"), text)
    if len(hints) < total:
        show.say(("Run this command again for another.", "dim"))


def solution(
    lesson: LessonUnderWay = None,
    exercise: Annotated[
        str | None,
        typer.Argument(help="By default, each that passes. `questions` is the written ones."),
    ] = None,
) -> None:
    """Show the course's answer beside yours, once yours passes."""
    course = current_course()
    chosen, spelling = lesson_and_exercise(course, lesson, exercise)
    refuse_assigned(course, chosen)
    asked = questions_meant(course, chosen, spelling)
    for each in [] if asked else saved_solutions(course, chosen, spelling):
        show.say((each.exercise, "bold"))
        show.side_by_side({"Yours": each.own, "The course's": each.courses})
        show.say()
    for written in answered(course, chosen, asked) if asked or not spelling else []:
        show.say((written.question.name, "bold"))
        for title, text in written.sections.items():
            show.say((f"  {title}:", "cyan"))
            show.say(indent(re.sub(WRAPPED, " ", text), "    "))
        show.say()
