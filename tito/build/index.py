"""The index of the names that the lessons export."""

import ast
from pprint import pformat

from tito.build.headers import (
    GENERATED,
)
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.util.errors import TitoError
from tito.util.files import has_content, write
from tito.util.symbols import defined_in

INDEX_FILE = "_modidx.py"


def index_text(course: Course) -> str:
    """nbdev's symbol index, and beside it the lesson that builds each module."""
    symbols = {}
    for lesson in course.lessons:
        path = course.module_path(lesson)
        if path.is_file():
            file = path.relative_to(course.package.parent).as_posix()
            page = f"{lesson.name}/{lesson.name}.html"
            symbols[lesson.exports_to] = {
                f"{lesson.exports_to}.{name}": (f"{page}#{name.lower()}", file)
                for name in defined_in(path.read_text(encoding="utf-8", errors="replace"))
                if not name.startswith("_")
            }
    index = {"settings": {"lib_path": course.settings.lib_path.as_posix()}, "syms": symbols}
    lessons = {lesson.exports_to: lesson.name for lesson in course.lessons}
    lessons |= {module: name for name, module in course.withheld.items()}
    return (
        f"{GENERATED}each module.yaml and the exported modules.\n"
        "# Edit those lessons, not this file: the next export replaces it.\n\n"
        f"d = {pformat(index, width=140)}\n\nlessons = {pformat(lessons)}\n"
    )


def write_index(course: Course) -> None:
    path, text = course.package / INDEX_FILE, index_text(course)
    if not has_content(path, text.encode()):
        write(path, text)
        for compiled in course.package.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink(missing_ok=True)


def indexed_names(course: Course) -> dict[str, Lesson]:
    """Each exported name with its lesson, and the components of lessons still to come."""
    by_module = {lesson.exports_to: lesson for lesson in course.lessons}
    names = {
        f"{lesson.exports_to}.{name}": lesson
        for lesson in course.lessons
        for name in lesson.components
    }
    path = course.package / INDEX_FILE
    if not path.exists():
        return names
    try:
        index = ast.literal_eval(ast.parse(path.read_bytes()).body[0].value)  # type: ignore[attr-defined]
        for module, symbols in index["syms"].items():
            names |= dict.fromkeys(symbols, by_module[module]) if module in by_module else {}
    except (SyntaxError, ValueError, LookupError, AttributeError):
        raise TitoError(f"{path} is damaged.", "Run `tito export --all`.") from None
    return names
