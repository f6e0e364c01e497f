"""The table of commands."""

from typing import Annotated

import typer

import tito
from tito.cli import (
    authoring,
    classroom,
    coursework,
    exporting,
    gradebook,
    lessons,
    release,
    running,
    show,
    stuck,
    testing,
)
from tito.cli.info import info
from tito.cli.status import status

app = typer.Typer(
    help="Build a deep-learning library, one notebook at a time.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


@app.callback(invoke_without_command=True)
def default(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        show.say(f"tito {tito.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        status()


for command in (
    status,
    lessons.init,
    info,
    lessons.start,
    exporting.export,
    testing.test,
    testing.watch,
    stuck.hint,
    stuck.solution,
    lessons.skip,
    lessons.reset,
    coursework.submit,
    coursework.update,
    running.doctor,
    release.release,
    classroom.grade,
    gradebook.gradebook,
    authoring.site,
    authoring.check,
    authoring.new,
):
    app.command(cls=release.ReleaseCommand if command is release.release else None)(command)
app.command(context_settings=PASS_THROUGH | {"allow_interspersed_args": False})(running.run)

module = typer.Typer(help="The same commands under their longer names.", no_args_is_help=True)
for command in (lessons.start, testing.test, testing.complete, status):
    module.command()(command)
app.add_typer(module, name="module")

milestone = typer.Typer(help="Do something real with the library.", no_args_is_help=True)
milestone.command("list")(running.list_milestones)
milestone.command("run", context_settings=PASS_THROUGH, add_help_option=False)(
    running.run_milestone
)
app.add_typer(milestone, name="milestone")

run = typer.main.get_command(app)  # once, where `app()` would build every command at each call
