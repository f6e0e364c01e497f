"""The command for grading what students hand in."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tito.cli import show
from tito.cli.class_report import show_results
from tito.course.course import STATE_FOLDER, locked
from tito.course.lesson import Lesson
from tito.grading.examiner import verified_examiner
from tito.grading.grader import Grader, entries_in
from tito.marks.alike import write_copying_report
from tito.marks.by_hand import read_lines
from tito.marks.classwork import CLASSWORK, Classwork, stored_classwork
from tito.marks.collecting import collect
from tito.marks.deadlines import Policy, percentage
from tito.marks.results import Results, lesson_in, publish, refuse_other_contents
from tito.marks.roster import read_roster
from tito.marks.sheet import MARKS_FILE, read_sheet
from tito.marks.times import shown
from tito.notebooks.handout import handout
from tito.runner.jobs import cores
from tito.runner.limits import DEFAULT_MEGABYTES, Limits
from tito.runner.sandbox import Unconfined, required_sandbox
from tito.util.errors import TitoError
from tito.workspace.create import course_to_copy
from tito.workspace.scratch import scratch_for

NO_DEADLINE = "none"


def grade(
    submissions: Annotated[Path, typer.Argument(help="A folder with an entry for each student.")],
    lessons: Annotated[
        list[str], typer.Option("--lesson", metavar="LESSON", help="Repeat it to grade several.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the results. Reuse it to resume.")],
    rosters: Annotated[
        list[Path] | None, typer.Option("--roster", metavar="FILE", help="The class list.")
    ] = None,
    due: Annotated[
        str | None,
        typer.Option(metavar="TIME", help='Like "2027-01-15 23:59"; a time zone may follow.'),
    ] = None,
    late_penalty: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Of the mark, for each day begun.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="At once; one a core.")] = None,
    timeout: Annotated[
        int | None,
        typer.Option(min=1, max=9999, help="CPU seconds for each test; the lesson's own."),
    ] = None,
    memory: Annotated[
        int, typer.Option(min=100, help="MB for each submission.")
    ] = DEFAULT_MEGABYTES,
    no_sandbox: Annotated[
        bool, typer.Option("--no-sandbox", help="Let submissions use your files and the network.")
    ] = False,
    show_hidden: Annotated[
        bool, typer.Option("--show-hidden", help="Let feedback pages quote hidden tests.")
    ] = False,
) -> None:
    """For instructors: grade submissions, each in a sandbox."""
    course = course_to_copy()
    chosen = course.in_order(map(course.lesson, lessons))
    folder, out = submissions.expanduser().resolve(), out.expanduser().resolve()
    if out == folder:
        raise TitoError("--out is the folder of submissions.", "Give the results their own.")
    rosters = [path.expanduser().resolve() for path in rosters or ()]
    if len(rosters) > 1:
        raise TitoError("--roster is given more than once.", "Put the whole class in one file.")
    folders = {lesson.name: _results_folder(out, lesson, len(chosen)) for lesson in chosen}
    earlier = {name: stored_classwork(each) for name, each in folders.items()}
    rosters = rosters or _earlier_roster([*earlier.values()])
    students = read_roster(rosters[0]) if rosters else None
    entries = entries_in(folder, but=[out, *out.parents, *rosters])
    classwork = {}
    for lesson in chosen:  # so that a slip in any file is found before the long wait
        refuse_other_contents(folders[lesson.name], lesson.name)
        last = earlier[lesson.name]
        policy = _policy(lesson, last, due, late_penalty)
        work = collect(lesson, handout(course, lesson), entries, students, policy, last)
        read_lines(read_sheet(folders[lesson.name] / MARKS_FILE), work)
        classwork[lesson.name] = work
    private = [course.root, course.package, folder, out, *rosters]
    sandbox = Unconfined() if no_sandbox else required_sandbox(private)

    with scratch_for(course) as scratch:
        for lesson in chosen:
            count = f"{len(entries)} entries for {lesson.name}"
            show.say(f"Grading {count}, with the course at {course.root}")
            limits = Limits(timeout or lesson.timeout, memory)
            examiner = verified_examiner(scratch, lesson, limits, [sandbox], show_hidden)
            grader, work = Grader(examiner, folders[lesson.name]), classwork[lesson.name]
            results = _grade_lesson(grader, entries, work, jobs)
            results.notes += students.notes if students else []
            show_results(grader.out, work, results)


def _results_folder(out: Path, lesson: Lesson, count: int) -> Path:
    """Several lessons get a folder each. Results stay where they are, with their marks."""
    if lesson_in(out) == lesson.name:
        return out
    own = out / lesson.name
    is_shared = count > 1 or (own / STATE_FOLDER).is_dir() or any(out.glob(f"*/{CLASSWORK}"))
    return own if is_shared else out


def _earlier_roster(earlier: list[Classwork | None]) -> list[Path]:
    """Without it, each entry would be a student of its own again, and lose its time."""
    paths = sorted({Path(work.roster) for work in earlier if work and work.roster})
    if len(paths) > 1 or not all(path.is_file() for path in paths):
        problem = f"The last run had the roster {' or '.join(map(str, paths))}."
        raise TitoError(problem, "Say with --roster where the class list is now.")
    for path in paths:
        show.say(f"The roster is {path}, as in the last run.")
    return paths


def _policy(
    lesson: Lesson, stored: Classwork | None, due: str | None, penalty: str | None
) -> Policy:
    """An option that is left out the second time must not lift every penalty."""
    earlier = stored.policy if stored else Policy()
    policy = Policy(
        earlier.due if due is None else "" if due.strip().lower() == NO_DEADLINE else due.strip(),
        earlier.percent if penalty is None else percentage(penalty),
    )
    terms = [f"Due {shown(x)} (UTC{x:%z})." for x in [policy.deadline] if x]
    terms += [f"Each day begun costs {policy.percent:g}% of the mark."] * bool(policy.percent)
    is_kept = (due is None and policy.due) or (penalty is None and policy.percent)
    if terms:
        show.say(
            f"{lesson.name}: ", " ".join(terms), " That is kept from the last run." * bool(is_kept)
        )
    return policy


def _grade_lesson(
    grader: Grader, entries: list[Path], work: Classwork, at_once: int | None
) -> Results:
    out, jobs = grader.out, grader.examiner.conditions.limits.jobs
    try:
        with locked(out):
            graded = jobs.in_parallel(grader.grade, entries, at_once or cores())
            resumed = sum(show.counting(graded, len(entries), "Grading"))
            results = publish(out, work, partial(write_copying_report, grader, entries))
    except KeyboardInterrupt:
        show.next_step("run the same command again, and it goes on from here")
        raise
    if resumed:
        show.say(f"{resumed} had not changed since they were last graded, and were not run again.")
    return results
