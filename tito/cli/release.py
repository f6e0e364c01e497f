"""The command for handing lessons out."""

from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.authoring import authors_course
from tito.cli.lessons import LESSON_HELP
from tito.files import write
from tito.gradescope import autograder_zip
from tito.release import make_release


def release(
    lessons: Annotated[list[str], typer.Argument(metavar="LESSON...", help=LESSON_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    gradescope: Annotated[
        bool, typer.Option("--gradescope", help="Also write an autograder zip, beside DIR.")
    ] = False,
) -> None:
    """For instructors: make a workspace to hand out, with these lessons assigned."""
    course, root = authors_course("release", or_installed=True), out.expanduser().resolve()
    assigned = course.in_order(map(course.lesson, lessons))
    autograder = root.with_name(f"{root.name}-autograder.zip")
    packed = autograder_zip(course, assigned) if gradescope else None
    supplied = make_release(course, assigned, root)
    show.say(f"Wrote a release in {root}, from the course at {course.root}")
    show.say(f"Assigned: {', '.join(x.name for x in assigned)}. No file holds their solutions.")
    if supplied:
        show.say(f"Supplied as borrowed, with solutions: {', '.join(x.name for x in supplied)}")
    if packed:
        write(autograder, packed)
        show.say(f"Wrote {autograder} for Gradescope. It holds solutions: do not hand it out.")
    show.next_step("hand out that whole folder, with the .tito folder in it")
