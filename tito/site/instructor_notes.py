"""What the instructors' site adds to a lesson's page, folded so that it can be shown in class."""

from html import escape
from pathlib import Path

from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.notebooks.beside import beside_folder, files_beside, local_links
from tito.notebooks.handout import MARK_SCHEME, handout, mark_scheme, model_answer
from tito.notebooks.mistakes import Mistake, common_mistakes
from tito.notebooks.notebook import Cell
from tito.site.lesson_links import with_site_links
from tito.site.markup import fenced, lesson_link, plain, raw
from tito.site.slides import SLIDES
from tito.util.usage import Files

PAGE = "instructors"
OPENING = """\
# For instructors

This is the students' site, with more folded under each exercise and written question: the solution
and the likely mistakes, or the model answer and its rubric. The mistakes are those that the
lesson's author expects, and not a record of any class. Hidden tests are left out.

**Keep this site from students.** `tito site`, without `--instructor`, builds theirs.

The slides have each lesson's headings, terms, formulas, diagrams and questions to think over. Move
with the arrow keys or a swipe. <kbd>F</kbd> fills the screen, and <kbd>Esc</kbd> shows them all.

| Lesson | Slides |
|---|---|
"""


def overview(lessons: list[Lesson]) -> str:
    return OPENING + "\n".join(f"| {lesson_link(x)} | {slides_link(x, '')} |" for x in lessons)


def slides_link(lesson: Lesson, top: str) -> str:
    return f'<a href="{top}{SLIDES}/{lesson.name}.html">Slides</a>'


def instructor_notes(course: Course, lesson: Lesson, shown: list[Lesson]) -> dict[str, str]:
    """By the id of the cell that each goes under."""
    mistakes, notes = common_mistakes(course, lesson), {}
    for cell in handout(course, lesson):
        parts = []
        if cell.is_exercise:
            parts.append(_folded("Solution", _code(MARK_SCHEME.sub("", cell.source))))
        if listed := cell.is_exercise and mistakes.get(cell.grade_id):
            parts.append(_folded("Likely mistakes", "\n\n".join(map(_mistake, listed))))
        for title, text in _marking(cell).items():
            parts.append(_folded(title, with_site_links(course, lesson, shown, text)))
        if parts:
            notes[cell.id] = fenced("{container} for-instructors", "\n" + "\n\n".join(parts))
    return notes


def answers_files(course: Course, lesson: Lesson) -> Files:
    """Whatever the solved notebook links to, such as a model answer's picture."""
    files, links = files_beside(course, lesson), local_links(handout(course, lesson))
    names = files.keys() & {link.path for link in links}
    return {Path("_extra", beside_folder(lesson), x): files[x].read_bytes() for x in names}


def _marking(cell: Cell) -> dict[str, str]:
    points = cell.written.get("points")
    worth = f", {points:g} point{'s' * (points != 1)}" if isinstance(points, int | float) else ""
    scheme = mark_scheme(cell)
    if cell.kind == "code":
        return {"Rubric": _code(scheme)} if scheme else {}
    texts = {"Model answer": model_answer(cell), f"Rubric{worth}": scheme}
    return {title: text for title, text in texts.items() if text}


def _mistake(mistake: Mistake) -> str:
    parts = [f"**{plain(mistake.title)}.** The student writes", _code(mistake.writes)]
    parts += ["instead of", _code(mistake.instead_of)] * bool(mistake.instead_of)
    parts += [f"*What they see.* {mistake.sees}", f"*What to tell them.* {mistake.tell}"]
    return fenced("{container} mistake", "\n" + "\n\n".join(parts))


def _code(source: str) -> str:
    return fenced("{code-block} python", f":force:\n\n{source}")


def _folded(title: str, text: str) -> str:
    return "\n\n".join(
        [raw(f"<details><summary>{escape(title)}</summary>"), text, raw("</details>")]
    )
