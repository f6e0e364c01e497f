"""The command for handing lessons out."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tito.cli import show
from tito.cli.arguments import LESSON_HELP, authors_course
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.gradescope.allowance import Allowance, allowance_for, usage_of
from tito.gradescope.archive import autograder_zip
from tito.notebooks.handout import exercises, handout
from tito.notebooks.questions import questions
from tito.util.errors import TitoError
from tito.util.files import write
from tito.workspace.release import make_release

SOLVED = "--solved"
SOLVED_HELP = "Lessons whose solutions, and their prerequisites', may be in the release."


class ReleaseCommand(TyperCommand):
    """An option takes one word, so `--solved 01 02` would otherwise assign 02."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-"):
                option = word.partition("=")[0]
            elif option == SOLVED and spelt_out[-1] != SOLVED:
                spelt_out.append(SOLVED)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def release(
    lessons: Annotated[list[str], typer.Argument(metavar="LESSON...", help=LESSON_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    solved: Annotated[
        list[str] | None, typer.Option(SOLVED, metavar="LESSON...", help=SOLVED_HELP)
    ] = None,
    gradescope: Annotated[
        bool, typer.Option("--gradescope", help="Also write an autograder zip, beside DIR.")
    ] = False,
) -> None:
    """For instructors: make a workspace to hand out, with these lessons assigned."""
    course, root = authors_course("release", or_installed=True), out.expanduser().resolve()
    assigned = course.in_order(map(course.lesson, lessons))
    named = [course.lesson(x) for word in solved or () for x in word.split(",") if x]
    autograder = root.with_name(f"{root.name}-autograder.zip")
    done = make_release(course, assigned, root, named)
    show.say(f"Wrote a release in {root}, from the course at {course.root}")
    show.say(f"Assigned: {', '.join(x.name for x in assigned)}. No file holds their solutions.")
    if done.supplied:
        names = ", ".join(x.name for x in done.supplied)
        show.say(f"Supplied as borrowed, with solutions: {names}")
    if done.left_out:
        show.say("Left out, as hidden, or as neither linked to nor named in public code:")
        show.indented("\n".join(map(str, done.left_out)), 2)
    if gradescope:
        allowance = _allowance(course, assigned)
        write(autograder, autograder_zip(course, assigned, allowance))
        show.say(f"Wrote {autograder} for Gradescope. It holds solutions: do not hand it out.")
        _show_settings(course, assigned, allowance)
    show.next_step("hand out that whole folder, with the .tito folder in it")


def _allowance(course: Course, lessons: list[Lesson]) -> Allowance:
    show.say("Running the solutions, to see what they need on Gradescope")
    usage = usage_of(course, lessons)
    taken = f"{usage.seconds:.0f} s of CPU time and {usage.megabytes:,.0f} MB"
    if not (allowance := allowance_for(usage)):
        problem = f"The tests take {taken}, which is more than Gradescope can safely give."
        raise TitoError(problem, "Release fewer lessons at once, or make the tests smaller.")
    show.say(f"Their tests take {taken}.")
    return allowance


def _show_settings(course: Course, lessons: list[Lesson], allowance: Allowance) -> None:
    cells = [handout(course, lesson) for lesson in lessons]
    points = sum(exercise.points for each in cells for exercise in exercises(each))
    steps = [f"set the autograder's points to {points:g}"]
    steps += [f"raise {setting}" for setting in allowance.settings_to_raise]
    steps += [
        f"enable manual grading, and add {lesson.name}: {x.name} for {x.points:g} points"
        for lesson, each in zip(lessons, cells)
        for x in questions(each)
    ]
    fits = " Its default time and memory are enough." * (not allowance.settings_to_raise)
    show.say(("On Gradescope:", "bold"), fits)
    show.indented("\n".join(steps), 2)
