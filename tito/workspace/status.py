"""Where each lesson stands, and what to do next."""

from dataclasses import dataclass

from tito.build.export import edited_since_export
from tito.build.headers import is_borrowed
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.course.progress import Progress
from tito.runner.verdicts import PASSED
from tito.util.errors import TitoError
from tito.util.files import file_digest

NOT_STARTED, NOT_TESTED, IN_PROGRESS = "not started", "not tested", "in progress"
CHANGED, UNREADABLE, BORROWED = "changed since its test", "notebook unreadable", "borrowed"


@dataclass(frozen=True)
class Standing:
    lesson: Lesson
    state: str
    score: str = ""

    @property
    def done(self) -> bool:
        return self.state in (PASSED, BORROWED)


def standing(course: Course, lesson: Lesson, progress: Progress) -> Standing:
    record = progress[lesson]
    if is_borrowed(course, lesson):
        return Standing(lesson, BORROWED)
    try:
        if course.is_workspace and course.started_notebook(lesson) is None:
            return Standing(lesson, NOT_STARTED)
        if not record.tested:
            return Standing(lesson, NOT_TESTED)
        edited = edited_since_export(course, lesson, record)
    except TitoError:  # `tito test` explains it; one bad notebook must not hide the others
        return Standing(lesson, UNREADABLE)
    if edited or file_digest(course.module_path(lesson)) != record.tested:
        return Standing(lesson, CHANGED)
    passed, total = list(record.outcomes.values()).count(PASSED), len(record.outcomes)
    if not total:  # the module failed on import
        return Standing(lesson, IN_PROGRESS)
    return Standing(lesson, PASSED if passed == total else IN_PROGRESS, f"{passed}/{total}")


def standings(course: Course) -> list[Standing]:
    progress = Progress(course)
    return [standing(course, lesson, progress) for lesson in course.lessons]


def under_way(course: Course, all_standings: list[Standing]) -> Lesson | None:
    """The unfinished lesson whose notebook was saved last, or an unfinished one that it needs."""
    unfinished = [s.lesson for s in all_standings if not s.done and s.state != NOT_STARTED]

    def saved(lesson: Lesson) -> int:
        return max(course.saved_notebooks(lesson).values(), default=0)

    latest = max(unfinished, key=saved, default=None)
    needed = course.needed_by(latest) if latest else []
    return next((lesson for lesson in needed if lesson in unfinished), latest)


def open_to_start(all_standings: list[Standing]) -> list[Lesson]:
    """Lessons not started whose prerequisites are all done."""
    done = {s.lesson.name for s in all_standings if s.done}
    return [
        s.lesson
        for s in all_standings
        if s.state == NOT_STARTED and done.issuperset(s.lesson.prerequisites)
    ]


def next_command(course: Course, all_standings: list[Standing]) -> str:
    if not course.is_workspace:
        return "tito check" if all(s.done for s in all_standings) else "tito test --all"
    if lesson := under_way(course, all_standings):
        return f"tito test {course.short_name(lesson)}"
    if lessons := open_to_start(all_standings):
        return f"tito start {course.short_name(lessons[0])}"
    return "tito milestone list"
