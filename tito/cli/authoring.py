"""Commands for those who write lessons."""

from pathlib import Path
from typing import Annotated

import typer

from tito.authoring.check import lesson_faults, package_faults
from tito.authoring.mutants import MIN_MUTATION_SCORE, lesson_mutants, try_mutants
from tito.cli import show
from tito.cli.arguments import Everything, Lessons, authors_course, chosen_lessons
from tito.course.course import current_course
from tito.course.extras import install_command, missing_packages
from tito.course.lesson import Lesson
from tito.course.scaffold import new_lesson
from tito.runner.verdicts import FAILED, PASSED
from tito.util.errors import NOT_PASSING, TitoError
from tito.workspace.scratch import Scratch, scratch_for
from tito.workspace.testing import export_outdated


def check(
    lessons: Lessons = None,
    everything: Everything = False,
    mutants: Annotated[
        bool, typer.Option("--mutants", help="Instead, try wrong answers against the tests.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Try only so many mutants of each lesson.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Which sample.")] = 0,
) -> None:
    """For authors: prove that lessons pass solved and fail blank."""
    if (sample or seed) and not mutants:
        raise TitoError("--sample and --seed choose among mutants.", "Add --mutants.")
    course = authors_course("check")
    chosen = chosen_lessons(course, lessons, everything)
    failed = 0
    with scratch_for(course) as scratch:
        if mutants:
            failed = sum(_show_mutants(scratch, lesson, sample, seed) for lesson in chosen)
            raise typer.Exit(NOT_PASSING if failed else 0)
        for lesson in show.working_through(chosen, [f"Checking {x.name}" for x in chosen]):
            failed += _show_faults(lesson.name, lesson_faults(scratch, lesson))
    if not lessons:
        failed += _show_faults("the package's index", list(package_faults(course)))
    raise typer.Exit(NOT_PASSING if failed else 0)


def _show_mutants(scratch: Scratch, lesson: Lesson, sample: int | None, seed: int) -> bool:
    """Returns whether the lesson's tests accept too many."""
    try:
        results = lesson_mutants(scratch.course, lesson, sample, seed)
        runs = try_mutants(scratch, lesson, results)
        tried = len(list(show.counting(runs, len(results.to_try), f"Mutants of {lesson.name}")))
    except TitoError as error:
        return _show_faults(lesson.name, [f"{error.message}\n{error.next_step}"])
    is_weak = results.mutation_score < MIN_MUTATION_SCORE
    summary = f"{len(results.rejected)} of {tried} mutants rejected ({results.mutation_score:.1%})"
    listed = f", and {len(results.equivalent)} listed as equivalent" * bool(results.equivalent)
    show.say(show.state(FAILED if is_weak else PASSED, 8), f"{lesson.name}: {summary}{listed}")
    for mutant in results.accepted:
        show.indented(f"{mutant.exercise} accepts {mutant.kind}:", 8, "yellow")
        show.indented(f"was: {mutant.original}\nnow: {mutant.changed}", 10)
    for mutant, reason in () if sample else results.equivalent:
        show.indented(f"equivalent in {mutant.exercise}: {mutant.changed} ({reason})", 8, "dim")
    return is_weak


def _show_faults(subject: str, faults: list[str]) -> bool:
    show.say(show.state(FAILED if faults else PASSED, 8), subject)
    for fault in faults:
        show.indented(fault, 8)
    return bool(faults)


def new(name: Annotated[str, typer.Argument(help="A topic, or a number and a topic.")]) -> None:
    """For authors: start a new lesson from a small working one."""
    lesson, files = new_lesson(authors_course("new"), name)
    for path in files:
        show.say(f"Wrote {path}")
    course = current_course()
    for done in export_outdated(course, [course.lesson(lesson)]):
        show.say(f"{lesson} -> {done.module}")
    show.next_step(f"edit the lesson, then run `tito export {lesson}` and `tito check {lesson}`")


def site(
    lessons: Lessons = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, site/ or site-instructor/.")
    ] = None,
    no_plots: Annotated[bool, typer.Option("--no-plots", help="Run no notebooks.")] = False,
    instructor: Annotated[
        bool, typer.Option("--instructor", help="Add solutions, rubrics, mistakes and slides.")
    ] = False,
) -> None:
    """For instructors: build the course's web site, without solutions unless --instructor."""
    if missing := [x for x in missing_packages(["site"]) if instructor or x != "sphinx-revealjs"]:
        raise TitoError("`tito site` needs the site extra.", install_command(missing))
    from tito.site.build import build_site
    from tito.site.folders import refuse_folder, site_folder
    from tito.site.outputs import lesson_outputs

    course = authors_course("site")
    chosen = chosen_lessons(course, lessons, False)
    root = site_folder(course, out, instructor)
    refuse_folder(course, root, instructor)
    with scratch_for(course) as scratch:
        to_run = [] if no_plots else chosen
        running = show.working_through(to_run, [f"Running {x.name}" for x in to_run])
        outputs = {lesson.name: lesson_outputs(scratch, lesson) for lesson in running}
    for warning in build_site(course, chosen, outputs, root, instructor):
        show.say(("Note: ", "yellow"), warning)
    start = root / ("instructors.html" if instructor else "index.html")
    show.say(f"Wrote {len(chosen)} lessons and the manual. Open {start}")
    if instructor:
        show.say(("Note: ", "yellow"), "This site has the solutions. Keep it from students.")
