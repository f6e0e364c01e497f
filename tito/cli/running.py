"""Commands that run programs on this folder's package."""

from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.exporting import show_export_notes
from tito.course import milestones
from tito.course.course import Course, current_course, nearest_course
from tito.course.lesson import Lesson
from tito.runner import processes
from tito.runner.processes import run_python
from tito.runner.verdicts import PASSED
from tito.util.errors import NOT_PASSING, TitoError
from tito.workspace.status import BORROWED, lesson_statuses
from tito.workspace.testing import export_outdated


def run(
    context: typer.Context,
    script: Annotated[str, typer.Argument(help="A Python file; with -m, a module's name.")],
    is_module: Annotated[
        bool, typer.Option("-m", help="Run a module, as `python -m` does.")
    ] = False,
    as_torch: Annotated[
        bool, typer.Option("--as-torch", help="Let `import torch` mean this package.")
    ] = False,
) -> None:
    """Run a script on this folder's package. Further arguments go to the script."""
    course = nearest_course(Path.cwd()) if as_torch or is_module else current_course()
    if not (is_module or Path(script).is_file()):
        raise TitoError(f"There is no script {script}.", "Give the path of a Python file.")
    variables = processes.as_torch(course) if as_torch else {}
    arguments = [*["-m"] * is_module, script, *context.args]
    raise typer.Exit(run_python(course, arguments, **variables))  # type: ignore[arg-type]


def list_milestones() -> None:
    """Show the milestones, and what each still needs."""
    course = current_course()
    found = milestones.milestones(course)
    done = {
        each.lesson.name
        for each in lesson_statuses(course)
        if each.can_be_built_on or not course.is_workspace
    }
    width = max((len(milestone.name) for milestone in found), default=0)
    title_width = max((len(milestone.title) for milestone in found), default=0)
    for milestone in found:
        lacking = [course.short_name(x) for x in milestone.lessons if x.name not in done]
        state = f"needs {', '.join(lacking)}" if lacking else "ready"
        show.say(
            (f"{milestone.name:{width}}  ", "bold"),
            f"{milestone.title:{title_width}}  ",
            show.state(state),
        )
    if found:
        show.next_step("tito milestone run NAME")
    else:
        show.say(
            "No milestone is released yet." if course.withheld else "This course has no milestones."
        )


def run_milestone(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="As `tito milestone list` shows it.")],
    data: Annotated[
        str | None, typer.Option(metavar="NAME_OR_PATH", help="Data to download, or your own.")
    ] = None,
) -> None:
    """Run a milestone. Further options go to its script: --help after its name lists them."""
    if name in context.help_option_names:
        show.say(context.get_help())
        raise typer.Exit
    course = current_course()
    milestone = milestones.find_milestone(course, name, context.args)
    show_export_notes(course, export_outdated(course, milestone.lessons))
    milestones.require_built(course, milestone)
    show.say((f"{milestone.name}: {milestone.title}", "bold"))
    _show_whose_code(course, milestone.lessons)
    arguments = [*(["--data", data] if data is not None else []), *context.args]
    raise typer.Exit(run_python(course, [milestone.script, *arguments]))


def _show_whose_code(course: Course, lessons: list[Lesson]) -> None:
    if not course.is_workspace:
        show.say(f"Running the course's reference code, in {course.package}")
        return
    labels = {PASSED: "Your code", BORROWED: "Borrowed from the course"}
    states = {each.lesson.name: each.state for each in lesson_statuses(course)}
    groups: dict[str, list[str]] = {}
    for lesson in lessons:
        label = labels.get(states[lesson.name], "Your code, not passing its tests yet")
        groups.setdefault(label, []).append(lesson.name)
    for label, names in groups.items():
        show.say(f"{label}: {', '.join(names)}")


def doctor() -> None:
    """Check the installation, with a real trial export."""
    from tito.workspace.doctor import examine

    healthy = True
    for finding in examine():
        mark = ("failed", "red") if finding.fatal else ("note  ", "yellow")
        show.say(
            mark if finding.next_step else ("ok    ", "green"),
            f"  {finding.subject}: {finding.detail}",
        )
        if finding.next_step:
            show.indented(finding.next_step, 8)
        healthy = healthy and not finding.fatal
    raise typer.Exit(0 if healthy else NOT_PASSING)
