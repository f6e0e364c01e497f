"""Work that is in a copy of a lesson's notebook, where tito does not look for it."""

from collections.abc import Iterator
from contextlib import suppress
from glob import escape
from pathlib import Path

from tito.course.course import SUFFIXES, Course
from tito.course.lesson import Lesson
from tito.notebooks.handout import handout
from tito.notebooks.matching import answers_in
from tito.notebooks.notebook import Cell, read_notebook
from tito.notebooks.questions import written_answers
from tito.util.errors import TitoError
from tito.util.strays import is_copy


def copies_of(course: Course, lesson: Lesson) -> list[Path]:
    """Beside the notebook, one folder up, or in a copy of either folder."""
    top = course.root / course.settings.nbs_path
    tops = [top, *filter(is_copy, top.parent.glob(f"*{escape(top.name)}*/"))]
    folders = tops + [folder for each in tops for folder in each.glob(f"*{lesson.name}*/")]
    found = (path for folder in folders for path in folder.glob("[!.]*"))
    named = (x for x in found if lesson.name.lower() in x.name.lower() and x.is_file())
    copies = {path for path in named if path.suffix.lower() in SUFFIXES}
    return sorted(copies - course.saved_notebooks(lesson).keys())


def copy_notes(course: Course, lesson: Lesson) -> Iterator[str]:
    for copy, names in _overlooked_work(course, lesson).items():
        main = next(iter(course.saved_notebooks(lesson)), course.notebook_path(lesson))
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        yield (
            f"{copy} has answers that {main} lacks: {', '.join(names[:3])}{more}. "
            "Only the latter is tested and handed in, so copy them into it."
        )


def _overlooked_work(course: Course, lesson: Lesson) -> dict[Path, list[str]]:
    """Each copy, with what it answers where the notebook is blank or older."""
    copies = copies_of(course, lesson) if course.is_workspace else []
    if not copies:
        return {}
    given, saved = handout(course, lesson), course.saved_notebooks(lesson)
    own = {name: x for path in saved for name, x in _answers(path, given).items()}
    found = {}
    for copy in copies:
        is_newer = copy.stat().st_mtime_ns >= max(saved.values(), default=0)
        answers = _answers(copy, given).items()
        found[copy] = [
            x for x, answer in answers if x not in own or (is_newer and answer != own[x])
        ]
    return {copy: names for copy, names in found.items() if names}


def _answers(path: Path, given: list[Cell]) -> dict[str, list[str]]:
    with suppress(TitoError, OSError):  # what cannot be read has no answers to offer
        cells = read_notebook(path)
        written = {name: x.split() for name, x in written_answers(cells, given).items() if x}
        return (answers_in(cells, given) or {}) | written
    return {}
