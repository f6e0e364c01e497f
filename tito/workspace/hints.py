"""`tito hint`: an exercise's hints, one more each time."""

from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.course.progress import locked_progress
from tito.notebooks.handout import exercises, handout
from tito.util.errors import TitoError, nearest


def next_hints(course: Course, lesson: Lesson, spelling: str) -> tuple[str, list[str], int]:
    """The exercise's name, its hints up to the next unseen one, and how many it has."""
    found = exercises(handout(course, lesson))
    names = {e.defines.lower(): e.name for e in found} | {e.name.lower(): e.name for e in found}
    name = names.get(spelling.lower()) or names.get(spelling.lower().replace("-", "_"))
    if name is None:
        close = nearest(spelling, names)
        raise TitoError(
            f"{lesson.name} has no exercise {spelling!r}.",
            f"Did you mean {names[close]}?"
            if close
            else f"Its exercises are: {', '.join(exercise.name for exercise in found)}.",
        )
    hints = lesson.hints.get(name, ())
    with locked_progress(course) as progress:
        shown = progress[lesson].hints_shown
        shown[name] = min(shown.get(name, 0) + 1, len(hints))
        return name, list(hints[: shown[name]]), len(hints)
