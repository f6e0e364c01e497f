"""The files that lie beside a lesson's notebook: its pictures and its data."""

from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from tito.course.course import Course
from tito.course.lesson import EQUIVALENTS_FILE, METADATA_FILE, MISTAKES_FILE, Lesson
from tito.notebooks.links import Link, links_in
from tito.notebooks.notebook import Cell
from tito.notebooks.pictures import DATA, EMBEDDED_SUFFIXES, embedded
from tito.util.backups import replace_work
from tito.util.files import has_content
from tito.util.strays import own_files


def beside_folder(lesson: Lesson) -> Path:
    """Where a workspace's materials keep them."""
    return Path("beside", lesson.name)


def is_authors_own(lesson: Lesson, path: Path) -> bool:
    if path.name.lower().startswith(Path(MISTAKES_FILE).stem):  # also its copies and backups
        return True
    return path in (lesson.source, lesson.folder / EQUIVALENTS_FILE) or path.match("*_diagrams.py")


def files_beside(course: Course, lesson: Lesson) -> dict[str, Path]:
    """By their paths from the notebook. In a course, these are all that could be handed out."""
    top = course.materials / (beside_folder(lesson) if course.is_workspace else lesson.folder)
    taken = (METADATA_FILE, f"{lesson.name}.py", f"{lesson.name}.ipynb")
    sources = {each.source for each in course.lessons}
    found = {}
    for file in own_files(top):
        name, path = file.relative_to(top).as_posix(), file.relative_to(course.materials)
        is_code = path in sources or path.is_relative_to(lesson.tests)
        if not (is_code or is_authors_own(lesson, path) or name in taken):
            found[name if name.isascii() else _as_written(course, lesson, name)] = file
    return found


def _as_written(course: Course, lesson: Lesson, name: str) -> str:
    """An accent can be stored in two ways, and a Mac does not tell the two names apart."""
    if course.is_workspace:
        return name
    source, parted = course.materials / lesson.source, normalize("NFD", name)
    is_parted = source.is_file() and Path(parted).name.encode() in source.read_bytes()
    return parted if is_parted else normalize("NFC", name)


def stored_beside(course: Course, lesson: Lesson) -> dict[Path, bytes]:
    """As a workspace's materials have them."""
    files = files_beside(course, lesson)
    return {beside_folder(lesson) / name: file.read_bytes() for name, file in files.items()}


def local_links(cells: list[Cell]) -> list[Link]:
    texts = (cell.source for cell in cells if cell.kind == "markdown")
    return [link for text in texts for link in links_in(text) if link.is_local]


def lesson_linked(course: Course, lesson: Lesson, link: Link) -> Lesson | None:
    """The lesson that a link in this one leads to, if it is to a lesson."""
    known = {f"../{each.name}/{each.name}.ipynb": each for each in course.lessons}
    return known.get(link.path) if link.path else lesson


def with_pictures(course: Course, lesson: Lesson, cells: list[Cell]) -> list[Cell]:
    """With the course's pictures, to be written into a notebook. One that was resized stays so."""
    files = files_beside(course, lesson)

    def pictures(cell: Cell) -> dict[str, str]:
        found = dict(cell.pictures)
        for link in local_links([cell]) if files else ():
            file = files.get(link.path)
            if link.is_picture and file and file.suffix.lower() in EMBEDDED_SUFFIXES:
                tag = embedded(link, file)
                if DATA.findall(tag) != DATA.findall(found.get(link.written, "")):
                    found[link.written] = tag
        return found

    return [replace(cell, pictures=pictures(cell)) for cell in cells]


def put_beside(course: Course, lesson: Lesson, afresh: bool = False) -> list[Path]:
    """Those that are missing, and `afresh` those that differ too. Returns the backups."""
    folder, backups = course.notebook_path(lesson).parent, []
    for name, file in files_beside(course, lesson).items():
        path, content = folder / name, file.read_bytes()
        if not path.exists() or (afresh and not has_content(path, content)):
            backups += replace_work(path, content, course.backups)
    return backups
