"""Which lesson a number, a topic or a path names."""

from collections.abc import Iterable
from pathlib import Path

from tito.course.lesson import Lesson
from tito.util.errors import TitoError, nearest


def normalized(spelling: str) -> str:
    return Path(spelling.strip().replace("\\", "/")).stem.lower().replace("-", "_")


def spellings_of(name: str) -> list[str]:
    return [known.lower().lstrip("0") for known in (name, *name.split("_", 1))]


def resolve(spelling: str, lessons: Iterable[Lesson]) -> Lesson:
    """`1`, `01`, `topic`, `01_topic` and a path to it all name one lesson."""
    word = normalized(spelling)
    spellings: dict[str, list[Lesson]] = {}
    for lesson in lessons:
        for known in spellings_of(lesson.name):
            spellings.setdefault(known, []).append(lesson)
    found = spellings.get(word.lstrip("0"), []) if word else []
    if len(found) == 1:
        return found[0]
    if found:
        names = " or ".join(lesson.name for lesson in found)
        raise TitoError(f"{spelling!r} could be {names}.", "Give the whole name.")
    close = None if word.isdigit() else nearest(word, spellings)
    raise TitoError(
        f"There is no lesson {spelling!r}.",
        f"Did you mean {spellings[close][0].name}?" if close else "`tito status` lists them.",
    )
