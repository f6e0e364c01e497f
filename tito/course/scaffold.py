"""`tito new`: a small lesson that passes `tito check`, to be grown into a real one."""

import re
from keyword import iskeyword
from pathlib import Path
from string import Template

from tito.course.course import Course, locked
from tito.course.lesson import LESSON_NAME, METADATA_FILE
from tito.util.errors import TitoError
from tito.util.files import write

TEMPLATES = Path(__file__).parent / "templates"


def new_lesson(course: Course, spelling: str) -> tuple[str, list[Path]]:
    """The lesson's name and its files. Without a number, it follows the last lesson."""
    name = re.sub(r"[- ]", "_", spelling.strip().lower())
    if not LESSON_NAME.fullmatch(name):
        number = max((int(lesson.number) for lesson in course.lessons), default=-1) + 1
        name = f"{number:02}_{name}"
    topic = name.partition("_")[2]
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,49}", topic) or iskeyword(topic) or topic == "py":
        raise TitoError(
            f"{spelling!r} cannot name a lesson, because it could not name a Python module.",
            "Use a word, or a number and a word, such as `42_topic`.",
        )
    settings = course.settings
    module = f"{settings.lib_name}.extras.{topic}"
    for other in course.lessons:
        if other.topic.lower() == topic or other.exports_to == module:
            raise TitoError(f"There is a lesson {other.name} already.", "Choose another name.")
    folder = course.root / settings.src_path / name
    # module.yaml comes last, since it is what makes the folder a lesson.
    files = {
        course.root / settings.tests_path / name / f"test_{topic}.py": "test.py.txt",
        folder / f"{name}.py": "lesson.py.txt",
        folder / METADATA_FILE: "module.yaml.txt",
    }
    if taken := [path for path in files if path.exists()]:
        raise TitoError(f"{taken[0]} exists already.", "Choose another name, or move that file.")
    fields = {"name": name, "title": topic.replace("_", " ").capitalize(), "module": module}
    with locked(course.root):
        for path, template in files.items():
            text = (TEMPLATES / template).read_text(encoding="utf-8")
            write(path, Template(text).substitute(fields))
    return name, list(files)
