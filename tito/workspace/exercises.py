"""Which exercise a student means, and which of a lesson's exercises pass."""

from tito.build.headers import is_borrowed
from tito.course.course import Course, NotReleased
from tito.course.lesson import Lesson
from tito.course.progress import Progress
from tito.notebooks.handout import Exercise, exercises, handout
from tito.notebooks.questions import Question
from tito.runner.verdicts import PASSED, Report, Verdict
from tito.util.errors import TitoError, nearest
from tito.workspace.status import (
    IN_PROGRESS,
    NOT_STARTED,
    current_lesson,
    lesson_status,
    lesson_statuses,
    next_command,
)
from tito.workspace.testing import test_lesson
from tito.workspace.written import questions_named


def _spellings(course: Course, lesson: Lesson) -> dict[str, Exercise]:
    found = exercises(handout(course, lesson))
    return {_key(x.defines): x for x in found} | {_key(x.name): x for x in found}


def _key(spelling: str) -> str:
    return spelling.strip().strip("`").removesuffix("()").lower().replace("-", "_")


def questions_meant(course: Course, lesson: Lesson, spelling: str | None) -> list[Question]:
    """An exercise of that name comes first."""
    if spelling is None or _key(spelling) in _spellings(course, lesson):
        return []
    return questions_named(handout(course, lesson), spelling)


def exercise_named(course: Course, lesson: Lesson, spelling: str) -> Exercise:
    """By its own name, or that of the function that it asks for."""
    found = exercises(handout(course, lesson))
    # Letter case counts first, since a lesson may have both a `linear` and a `Linear`.
    exact = {x.defines: x for x in found} | {x.name: x for x in found}
    if spelling in exact:
        return exact[spelling]
    known = _spellings(course, lesson)
    if _key(spelling) in known:
        return known[_key(spelling)]
    if questions_named(handout(course, lesson), spelling):
        raise TitoError(
            f"{spelling!r} is for a person to read: a written question has no tests or hints.",
            "Write your answer in the Markdown cell under the question, and save the notebook.",
        )
    close, names = nearest(spelling, known), [x.name for x in found]
    raise TitoError(
        f"{lesson.name} has no exercise {spelling!r}.",
        f"Did you mean {known[close].name}?" if close else f"Its exercises: {', '.join(names)}.",
    )


def lesson_and_exercise(
    course: Course, first: str | None, second: str | None
) -> tuple[Lesson, str | None]:
    """What `[LESSON] [EXERCISE]` means when either is left out."""
    if first is not None and second is not None:
        return course.lesson(first), second
    statuses = lesson_statuses(course)
    under_way = current_lesson(course, statuses) if course.is_workspace else None
    if first is None:
        if under_way is None:
            raise TitoError(
                "No lesson is under way.",
                f"Name a lesson after the command, or run `{next_command(course, statuses)}`.",
            )
        return under_way, None
    if under_way and _key(first) in _spellings(course, under_way):
        return under_way, first
    if under_way and questions_meant(course, under_way, first):
        return under_way, first
    try:
        return course.lesson(first), None
    except NotReleased:
        raise
    except TitoError as no_lesson:
        known = {lesson.name: _spellings(course, lesson) for lesson in course.lessons}
        having = [each for each in statuses if _key(first) in known[each.lesson.name]]
        having = having or [x for x in statuses if questions_meant(course, x.lesson, first)]
        having = [each for each in having if each.state != NOT_STARTED] or having
        if len(having) == 1:
            return having[0].lesson, first
        if having:
            names = " and ".join(each.lesson.name for each in having)
            raise TitoError(f"{names} each have a {first}.", "Name the lesson first.") from None
        if first.strip()[:1].isdigit():
            raise
        everywhere = {key: x.name for each in known.values() for key, x in each.items()}
        close = nearest(first, everywhere, 0.75)
        raise TitoError(
            f"There is no lesson or exercise {first!r}.",
            f"Did you mean {everywhere[close]}?" if close else no_lesson.next_step,
        ) from None


def lessons_or_exercise(course: Course, words: list[str]) -> tuple[list[str], Exercise | None]:
    """What `tito test` was given. A word that names another lesson is that lesson."""
    if not 1 <= len(words) <= 2:
        return words, None
    *before, last = words
    try:
        named = course.lesson(last)
    except TitoError as error:
        if isinstance(error, NotReleased) or last.strip()[:1].isdigit():
            raise
        lesson, _ = lesson_and_exercise(course, words[0], last if before else None)
        return [lesson.name], exercise_named(course, lesson, last)
    if before and course.lesson(before[0]) == named and _key(last) in _spellings(course, named):
        return before, exercise_named(course, named, last)
    return words, None


def saved_report(course: Course, lesson: Lesson) -> Report:
    """The outcomes of the notebook as it is saved now. It is tested if it has changed."""
    progress = Progress(course)
    status, recorded = lesson_status(course, lesson, progress), progress[lesson].outcomes
    if status.unsaved:  # what passed is not what the file holds
        return Report(lesson, error=status.unsaved)
    if is_borrowed(course, lesson):  # a test would end the loan
        error = TitoError(
            f"{lesson.name} is borrowed, so the code in your library is not your own.",
            f"Write your answers, and run `tito test {course.short_name(lesson)}`.",
        )
        return Report(lesson, error=error)
    if status.state in (PASSED, IN_PROGRESS) and recorded:
        return Report(lesson, [Verdict(name, outcome) for name, outcome in recorded.items()])
    return test_lesson(course, lesson)[1]
