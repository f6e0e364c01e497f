"""The site's pages, as the Markdown that Sphinx reads."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from tito.build.reference import reference
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.site import instructor_notes
from tito.site.glossary_page import OPENING, PAGE, glossary_page
from tito.site.home import home, lesson_menus
from tito.site.lesson_map import lesson_map
from tito.site.lesson_page import lesson_files
from tito.site.markup import lesson_link, menu, raw
from tito.site.outputs import Outputs
from tito.site.reference_pages import reference_pages
from tito.util.files import MB, files_under, read_text
from tito.util.usage import Files

README, MANUAL, CHANGELOG = "README.md", "docs", "CHANGELOG.md"
LINK = re.compile(r"""\][(:] *(?:<([^>#]+)|([^\s)#]+))|(?:src|href)=["']([^"'#]+)""")


def site_sources(
    course: Course,
    lessons: list[Lesson],
    outputs: dict[str, Outputs],
    for_instructors: bool = False,
) -> Files:
    files, entries = _manual(course), reference(course, lessons)
    readme = read_text(course.root / README, MB) if Path(README) in files else ""
    terms = [PAGE.as_posix()] * any(lesson.glossary for lesson in lessons)
    if terms or files.get(PAGE, b"").startswith(OPENING[:20].encode()):
        files[PAGE] = glossary_page(lessons, lesson_link).encode()  # in place of links to sources
    first = ["Home <self>", *[instructor_notes.PAGE] * for_instructors, "map", *terms]
    menus = [menu("", first), *lesson_menus(lessons)]
    menus += [menu("Library", ["reference/index", "names"]), _manual_menu(readme, files, terms)]
    files |= {Path(path.name): path.read_bytes() for path in course.root.glob("LICEN[CS]E")}
    for path in files_under(Path(__file__).with_name("static")):
        files[Path("_static", path.name)] = path.read_bytes()
    for lesson in lessons:
        shown = outputs.get(lesson.name, {})
        files |= lesson_files(course, lesson, lessons, shown, entries, for_instructors)
    pages = reference_pages(entries, course.settings.lib_name)
    if for_instructors:
        pages[f"{instructor_notes.PAGE}.md"] = instructor_notes.overview(lessons)
    pages["index.md"] = "\n\n".join([home(course, lessons, readme, files), *menus])
    pages["map.md"] = (
        "# Map of the lessons\n\n"
        "Each lesson needs those that a line leads down from. Take branches in any order.\n\n"
        + raw(lesson_map(course, lessons))
    )
    return files | {Path(name): text.encode() for name, text in pages.items()}


def _manual(course: Course) -> Files:
    """The README, and the pages and pictures that it links to, directly or not."""
    unlinked = {path for top in (MANUAL, CHANGELOG) for path in files_under(course.root / top)}
    pages = [page for page in [course.root / README] if page.is_file()]
    files = {Path(README): page.read_bytes() for page in pages}
    for page in pages:
        targets = ("".join(link) for link in LINK.findall(read_text(page, MB)))
        linked = {Path(os.path.normpath(page.parent / unquote(x))) for x in targets} & unlinked
        unlinked -= linked
        files |= {path.relative_to(course.root): path.read_bytes() for path in sorted(linked)}
        pages += [path for path in sorted(linked) if path.suffix == ".md"]
    return files


def _manual_menu(readme: str, manual: Files, listed: list[str]) -> str:
    """In the order of the README's last links, which are its table of contents."""
    pages = [path.as_posix() for path in manual if path.suffix == ".md" and path != Path(README)]
    pages = [page for page in pages if page not in listed]
    pages.sort(key=lambda page: (page not in readme, readme.rfind(page)))
    return menu("Manual", [f"Overview <{README}>", *pages]) if manual else ""
