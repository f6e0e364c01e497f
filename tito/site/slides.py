"""Each lesson's headings, terms, formulas, diagrams and questions, for sphinx-revealjs."""

import re
from collections.abc import Iterator
from html import escape
from itertools import pairwise, takewhile
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.notebooks.beside import files_beside
from tito.notebooks.handout import students_cells
from tito.notebooks.links import links_in, with_links
from tito.site.lesson_links import address_of
from tito.site.markup import menu, plain, raw
from tito.util.files import files_under
from tito.util.usage import Files

SLIDES = "slides"
MAX_CHARACTERS = 420  # of the bullets on one slide
FOLDED = re.compile(r"<details.*?</details>", re.DOTALL)  # an answer to think over first
ANSWER = "<details></details>"
FORMULA = re.compile(r"\$\$.+?\$\$", re.DOTALL)
NEEDED = ("dist/reveal.js", "dist/reveal.css", "revealjs/LICENSE")
TEMPLATE = """\
{% extends "!page.html" %}
{% block content %}
<a class="banner" href="../lessons/{{ pagename }}.html">Instructors' site: back to the lesson</a>
{{ super() }}
{% endblock %}
"""


def slide_sources(course: Course, lessons: list[Lesson]) -> Files:
    texts = {f"{lesson.name}.md": _deck(course, lesson) for lesson in lessons}
    texts["index.md"] = "# Slides\n\n" + menu("", (lesson.name for lesson in lessons))
    texts["_templates/page.html"] = TEMPLATE
    files = {Path(name): text.encode() for name, text in texts.items()}
    style = Path(__file__).with_name("static") / "slides.css"
    return files | {Path("_static", style.name): style.read_bytes()}


def remove_unused(built: Path) -> None:
    """Some of reveal.js's themes and plugins would load from other hosts."""
    for path in [built / "index.html", *files_under(built / "_static" / "revealjs")]:
        if not path.as_posix().endswith(NEEDED):
            path.unlink()


def _deck(course: Course, lesson: Lesson) -> str:
    title, description = f"{lesson.number} {plain(lesson.title)}", lesson.about.get("Description")
    slides = [f"# {title}\n\n{plain(description or '')}"]
    goals = [f"- {plain(goal)}" for goal in lesson.objectives]
    slides += [f"## What you will learn\n\n{page}" for page in _pages(goals)]
    pictures = files_beside(course, lesson)
    for heading, blocks in _sections(course, lesson):
        text = "\n\n".join(x for kind, x in blocks if kind not in ("fence", "code_block"))
        shown = [(found.start(), found[0]) for found in FORMULA.finditer(text)]
        for link in (x for x in links_in(text) if x.is_picture and x.path in pictures):
            image = f'<img src="{address_of(lesson, link.path)}" alt="{escape(link.text or "")}">'
            shown.append((link.start, raw(image)))
        # A section that opens with a list is a summary already.
        summary = [x for _, x in takewhile(lambda block: block[0] == "list_item", blocks)]
        pages = [*_pages([*map(_without_links, summary or _terms(lesson, text))])]
        pages += [x for _, x in sorted(shown)]
        for (kind, question), (_, following) in pairwise(blocks):
            pages += [_without_links(question)] * (kind == "paragraph" and following == ANSWER)
        pages = pages or [""] * bool(heading)
        slides += [f"## {_without_links(heading) or title}\n\n{page}" for page in pages]
    return "\n\n".join(slides)


def _terms(lesson: Lesson, text: str) -> list[str]:
    """The glossary's entry for each term that the text has in bold."""
    bold = {" ".join(x.lower().split()) for x in re.findall(r"\*\*([^*]+?)s?\*\*", text)}
    terms = (x for x in lesson.glossary if x.lower().removesuffix("s") in bold)
    return [f"- **{plain(term)}**: {lesson.glossary[term]}" for term in terms]


def _sections(course: Course, lesson: Lesson) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each heading, with the kind and the text of each block under it. The title's has none."""
    sections: list[tuple[str, list[tuple[str, str]]]] = [("", [])]
    for cell in students_cells(course, lesson):
        text = FOLDED.sub(f"\n\n{ANSWER}\n\n", cell.source) if cell.kind == "markdown" else ""
        rows = text.split("\n")
        for top in SyntaxTreeNode(MarkdownIt().parse(text)).children:
            if top.type == "heading" and (top.tag != "h1" or sections[-1][1]):
                sections.append((top.children[0].content, []))
            for block in top.children if top.type == "bullet_list" else [top]:
                if block.map and block.type != "heading":
                    sections[-1][1].append((block.type, "\n".join(rows[slice(*block.map)])))
    return sections


def _pages(bullets: list[str]) -> Iterator[str]:
    page = ""
    for bullet in bullets:
        if page and len(page + bullet) > MAX_CHARACTERS:
            yield page
            page = ""
        page += f"{bullet.rstrip()}\n"
    if page:
        yield page


def _without_links(text: str) -> str:
    text = with_links(text, lambda link: "", pictures=True)
    return with_links(text, lambda link: link.text or "<a>", pictures=False)
