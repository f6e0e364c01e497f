"""Giving each entry of the folder to its student, with what is known of when it came."""

from collections import Counter
from pathlib import Path

from tito.course.lesson import Lesson
from tito.grading.submissions import printable
from tito.marks.attribution import Match, attribute
from tito.marks.classwork import Classwork, Owner
from tito.marks.deadlines import Policy, arrivals, roster_times
from tito.marks.earlier import LastRun
from tito.marks.roster import Roster, Student
from tito.notebooks.handout import exercises, unique
from tito.notebooks.notebook import Cell
from tito.notebooks.questions import questions

MAX_SUGGESTED = 5


def collect(
    lesson: Lesson,
    solved: list[Cell],
    entries: list[Path],
    roster: Roster | None,
    policy: Policy,
    earlier: Classwork | None,
) -> Classwork:
    last_run = LastRun(earlier.owners if earlier else [], entries)
    times = roster_times(roster) if roster and policy.due else {}
    groups = _by_roster(lesson.name, entries, roster) if roster else _by_file_name(entries)
    owners = [owner for owner, _, _ in groups]
    for name, (owner, student, files) in zip(unique(x.name for x in owners), groups):
        known = {file: last_run.known(file) for file in files}
        owner.name, owner.entries = name, arrivals(known, student, times, policy)
    last_run.pass_names_on(owners)
    unmatched = [
        f"{owner.name} {problem.removeprefix('Its name ')}"
        for owner in owners
        for problem in owner.warnings
    ]
    points = {exercise.name: exercise.points for exercise in exercises(solved)}
    asked, path = questions(solved), str(roster.path) if roster else ""
    return Classwork(lesson.name, points, asked, policy, owners, unmatched, path, last_run.gone)


Group = tuple[Owner, Student | None, list[str]]


def _by_file_name(entries: list[Path]) -> list[Group]:
    stems = [printable(entry.name if entry.is_dir() else entry.stem) for entry in entries]
    counts = Counter(stems)
    return [
        (Owner(stem if counts[stem] == 1 else printable(entry.name)), None, [entry.name])
        for stem, entry in zip(stems, entries)
    ]


def _by_roster(lesson: str, entries: list[Path], roster: Roster) -> list[Group]:
    labels = roster.labels
    own: dict[Student, list[str]] = {student: [] for student in roster.students}
    strangers: list[Group] = []
    for entry, match in attribute([x.name for x in entries], roster.students, lesson).items():
        if match.owner:
            own[match.owner].append(entry)
        else:
            warning = f"Its name {why_unmatched(match, labels)}"
            strangers.append((Owner(printable(entry), warnings=[warning]), None, [entry]))
    known = [(Owner(labels[x], x.id, sorted(x.ids)), x, files) for x, files in own.items()]
    return [*known, *strangers]


def why_unmatched(match: Match, labels: dict[Student, str]) -> str:
    if not match.candidates:
        return "matches nobody on the roster."
    candidates = sorted(match.candidates, key=lambda student: student.line)[:MAX_SUGGESTED]
    reason = f" {match.reason}." * bool(match.reason)
    return f"could be {' or '.join(labels[student] for student in candidates)}.{reason}"
