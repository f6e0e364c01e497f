"""A lesson's pictures and links, as the site has them."""

import re
from pathlib import Path
from urllib.parse import quote

from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.notebooks.beside import beside_folder, files_beside, lesson_linked, local_links
from tito.notebooks.links import Link, with_links
from tito.notebooks.notebook import Cell
from tito.notebooks.pictures import EMBEDDED_SUFFIXES, image_tag
from tito.site.markup import plain
from tito.util.usage import Files
from tito.workspace.snapshot import public_beside


def linked_files(course: Course, lesson: Lesson, cells: list[Cell]) -> tuple[Files, list[str]]:
    """The site's copies of what lies beside the notebook, and the names of those not inside it."""
    files = public_beside(course, lesson)
    names = (path.relative_to(beside_folder(lesson)).as_posix() for path in files)
    inside = {link.path for link in local_links(cells) if link.is_picture}
    copies = {Path("_extra", path): content for path, content in files.items()}
    return copies, [name for name in names if name not in inside]


def address_of(lesson: Lesson, name: str) -> str:
    return f"../{quote((beside_folder(lesson) / name).as_posix())}"


def download_link(lesson: Lesson, name: str) -> str:
    return f'<a href="{address_of(lesson, name)}" download>{plain(name)}</a>'


def with_site_links(course: Course, lesson: Lesson, shown: list[Lesson], text: str) -> str:
    files = files_beside(course, lesson)

    def picture(link: Link) -> str | None:
        if not link.is_local or (file := files.get(link.path)) is None:
            return None
        address = address_of(lesson, link.path)
        if file.suffix.lower() not in EMBEDDED_SUFFIXES:
            return f"![{plain(link.text or '')}](/_extra/{address.removeprefix('../')})"
        return f"<span>{image_tag(link, file, address)}</span>"

    def elsewhere(link: Link) -> str | None:
        if target := lesson_linked(course, lesson, link):
            slug = re.sub(r"[^\w-]", "", link.heading.lower())
            anchor = f"#{slug}" * bool(slug)
            if link.text is None:
                return f'<a href="{target.name}.html{anchor}">' if target in shown else "<a>"
            page = f"/lessons/{target.name}.md{anchor}"
            return f"[{link.text}]({page})" if target in shown else link.text
        if not link.is_local or link.path not in files:
            return None
        opening = f'<a href="{address_of(lesson, link.path)}">'
        return opening if link.text is None else f"{opening}{link.text}</a>"

    return with_links(with_links(text, elsewhere, pictures=False), picture, pictures=True)
