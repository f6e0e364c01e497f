"""HTML for the pages that grading writes. Any string that `tag` did not make is escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

TEMPLATES = Path(__file__).with_name("templates")
MARK = b'<meta name="generator" content="tito grade">'
INLINE = ("a", "span", "mark", "code", "strong", "em")


class Html(str):
    """Markup of our own."""


def tag(name: str, /, *children: str, **attributes: str) -> Html:
    inside = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    listed = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{listed}>{inside}</{name}>" + "\n" * (name not in INLINE))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("table", tag("tr", *(tag("th", heading) for heading in headings)), *body)


def page(title: str, parts: Iterable[Html], style: str = "") -> bytes:
    """It stands alone, and can neither run a script nor load anything."""
    template = Template((TEMPLATES / "page.html.txt").read_text(encoding="utf-8"))
    body = "".join([tag("h1", title), *parts])
    return template.substitute(title=escape(title), style=style, body=body).encode(errors="replace")
