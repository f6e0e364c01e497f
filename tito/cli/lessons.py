"""Commands for finding one's way through the lessons."""

import sys
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.arguments import LessonName, OptionalLesson, current_workspace
from tito.cli.status import show_overlooked_work
from tito.course.course import Course, current_course
from tito.course.extras import missing_extras
from tito.notebooks.handout import handout
from tito.notebooks.set_up_cell import loads_magic
from tito.util.errors import TitoError, quoted
from tito.util.terminal import is_in_a_cell
from tito.workspace.borrow import borrow
from tito.workspace.cells import restore_cell
from tito.workspace.create import course_to_copy, create_workspace
from tito.workspace.start import reset_lesson, start_lesson
from tito.workspace.status import (
    BORROWED,
    command_after,
    current_lesson,
    lesson_statuses,
    open_to_start,
)
from tito.workspace.written import has_written


class Format(StrEnum):
    ipynb = "ipynb"
    py = "py"


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")]) -> None:
    """Make a workspace: your copy of the course, without solutions."""
    course = create_workspace(course_to_copy(), folder.expanduser().resolve())
    show.say(f"Made a workspace with {len(course.lessons)} lessons in {course.root}")
    here = course.root == Path.cwd()
    show.next_step("tito start" if here else f"cd {quoted(folder)}, then tito start")


def start(
    lesson: OptionalLesson = None,
    no_open: Annotated[bool, typer.Option("--no-open", help="Do not open JupyterLab.")] = False,
    file_format: Annotated[
        Format | None,
        typer.Option("--format", case_sensitive=False, help="py is a script for an editor."),
    ] = None,
) -> None:
    """Write a lesson's notebook and open it. An existing notebook is kept."""
    course = current_workspace("start")
    statuses = lesson_statuses(course)
    upcoming = current_lesson(course, statuses) or next(iter(open_to_start(statuses)), None)
    chosen = course.lesson(lesson) if lesson else upcoming
    if chosen is None:
        show.say("Every lesson is done.")
        show.next_step("tito milestone list")
        return
    path, is_new, backup = start_lesson(course, chosen, file_format and f".{file_format}")
    show.say(f"Wrote {path}" if is_new or backup else f"Your work so far is in {path}")
    if backup:
        show.say(f"It has your work, converted. The original is saved as {backup}")
    done = {each.lesson.name for each in statuses if each.can_be_built_on}
    if lacking := [x for x in course.needed_by(chosen) if x.name not in done]:
        covered = {earlier.name for x in lacking for earlier in course.needed_by(x)}
        skips = [
            f"`tito skip {course.short_name(x)} --through`"
            for x in lacking
            if x.name not in covered
        ]
        show.say(
            ("Note: ", "yellow"),
            f"this lesson uses {', '.join(x.name for x in lacking)}, which you have not finished. "
            f"To borrow what you lack, run {' and '.join(skips)}.",
        )
    show_overlooked_work(course, [chosen])
    if advice := missing_extras(chosen):
        show.say(("Note: ", "yellow"), advice)
    is_notebook, command = path.suffix.lower() == ".ipynb", f"tito test {course.short_name(chosen)}"
    if is_notebook and loads_magic(handout(course, chosen)):
        show.next_step("fill in the exercises, and run `%tito test` in a cell")
    else:
        show.next_step(f"fill in the exercises, save, and run `{'!' * is_notebook}{command}`")
    if is_notebook and not no_open:
        _open_in_lab(course, path)


def _open_in_lab(course: Course, notebook: Path) -> None:
    from tito.workspace.doctor import install_lab
    from tito.workspace.lab import open_in_browser, run_lab, start_up_lock
    from tito.workspace.servers import server_for

    with start_up_lock(course) as lock:
        if server := server_for(notebook):
            open_in_browser(server, notebook)
            show.say("Opening it in the JupyterLab that is running. If no tab appears, go to:")
            # What a cell prints is saved, and handed in.
            show.code(server.address(notebook, with_token=not is_in_a_cell()), 2)
        elif is_in_a_cell():  # which a server would keep busy for ever
            show.say("Open that notebook from your editor's list of files.")
        elif not find_spec("jupyterlab"):
            show.say(f"JupyterLab (the `lab` extra) is not installed. {install_lab()}")
            show.say("Or open the notebook in any editor that runs notebooks.")
        else:
            show.say("Starting JupyterLab. Leave this window open while you work; Ctrl-C stops it.")
            raise typer.Exit(run_lab(course, notebook, lock))


def skip(
    lesson: LessonName,
    through: Annotated[
        bool, typer.Option("--through", help="Also its prerequisites that you have not passed.")
    ] = False,
) -> None:
    """Borrow the course's solution to a lesson. Your notebook is not touched."""
    course = current_workspace("skip")
    chosen = course.lesson(lesson)
    kept = {s.lesson.name for s in lesson_statuses(course) if s.can_be_built_on}
    earlier = [x for x in course.needed_by(chosen) if x.name not in kept] if through else []
    for backup in borrow(course, [*earlier, chosen]):
        show.say(f"Saved a module that was edited by hand as {backup}")
    for each in [*earlier, chosen]:
        show.say(f"{each.name}: ", show.state(BORROWED))
    if any(map(course.saved_notebooks, course.lessons)):
        show.say("Restart any open notebook kernels.")
    if own := [course.short_name(x) for x in [*earlier, chosen] if course.saved_notebooks(x)]:
        show.say(f"`tito export {' '.join(own)}` returns to your own code.")
    show.next_step(command_after(course, lesson_statuses(course), chosen))


def reset(
    lesson: LessonName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    cell: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Only the given cell or question that `tito test` names."
        ),
    ] = None,
) -> None:
    """Replace a lesson's notebook with a fresh one, after a backup."""
    course = current_course()
    chosen = course.lesson(lesson)
    if cell is not None:
        done, backup = restore_cell(current_workspace("reset --cell"), chosen, cell)
        show.say(f"Saved your notebook as {backup}")
        show.say(f"{done} Your answers are as they were.")
        show.next_step("if the notebook is open, choose File > Reload Notebook from Disk")
        return
    if not yes and (old := course.started_notebook(chosen)):
        if not sys.stdin.isatty():
            raise TitoError(f"This would replace {old}.", "Add --yes if that is what you want.")
        typer.confirm(f"Replace {old.name} with a fresh copy? A backup is kept.", abort=True)
    had_written = has_written(course, chosen)
    path, backups = reset_lesson(course, chosen)
    for backup in backups:
        kind = "notebook" if backup.name.startswith(f"{path.stem}-") else "changed file"
        show.say(f"Saved your {kind} as {backup}")
    if had_written:
        show.say("Your written answers are in that backup too. Copy any that you want to keep.")
    show.say(f"Wrote a fresh {path}. If it is open, close it without saving and open it again.")
