"""The mistakes that an author expects of students. Only the instructors' site shows them."""

from dataclasses import dataclass

from tito.course.course import Course
from tito.course.lesson import MISTAKES_FILE, Lesson
from tito.notebooks.handout import SOLUTION, exercises, handout
from tito.util.errors import nearest
from tito.util.fields import Field, read_yaml


@dataclass(frozen=True)
class Mistake:
    title: str
    writes: str
    instead_of: str  # a part of the solution, if it is given
    sees: str  # Markdown, as is the next
    tell: str


def common_mistakes(course: Course, lesson: Lesson) -> dict[str, list[Mistake]]:
    """By exercise. A file that no longer fits the lesson is refused."""
    path = course.materials / lesson.folder / MISTAKES_FILE
    if not path.is_file():
        return {}
    sources = {each.name: each.cell.source for each in exercises(handout(course, lesson))}
    found = {}
    for exercise, listed in read_yaml(path).entries().items():
        if exercise not in sources:
            meant = nearest(exercise, sources)
            known = f"Did you mean `{meant}`?" if meant else f"It has {', '.join(sources)}."
            raise listed.error(f"is not an exercise of {lesson.name}.", known)
        solution = "\n".join(region[0] for region in SOLUTION.finditer(sources[exercise]))
        found[exercise] = [_mistake(*entry, solution) for entry in listed.entries().items()]
    return found


def _mistake(title: str, entry: Field, solution: str) -> Mistake:
    fields = entry.section("writes", "instead_of", "sees", "tell")
    for key in ("writes", "sees", "tell"):
        if not fields[key].text():
            raise entry.error(f"has no `{key}`.", f"Add a line `{key}: ...` under it.")
    if "".join(fields["instead_of"].text().split()) not in "".join(solution.split()):
        raise fields["instead_of"].error("is not in the solution.", "Copy it from there again.")
    return Mistake(title, **{key: field.text() for key, field in fields.items()})
