"""The copying report's page: each pair's answers side by side, with the matching lines marked."""

from textwrap import dedent

from tito.course.lesson import Lesson
from tito.grading.copying_fingerprints import Answer
from tito.grading.copying_pairs import Pair
from tito.grading.markup import Html, page, tag

MAX_LINES = 300  # shown of one answer
EVIDENCE = (
    "This is evidence to read, and it changes no mark. People who work apart can write alike, "
    "above all if they follow the same hints. A match does not say who copied, or whether it was "
    "allowed: `tito solution` shows the course's answer to anyone who has passed."
)
METHOD = (
    "Variables' names, layout and the order of statements are ignored, as are given code and very "
    "short answers. What most of the class wrote counts for little. A group shows only the closest "
    "pairs that link it together."
)
STYLE = """\
body { max-width: 80rem } body > p { max-width: 50rem }
h3 { font-size: 1rem; margin: 1.25rem 0 .25rem }
details { border-bottom: 1px solid #ddd } summary { padding: .6rem 0; cursor: pointer }
.sides { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr));
         gap: 0 1rem }
.sides p { margin: 0; color: #555 } .sides pre { margin: 0 0 .75rem }
.code { white-space: pre; overflow-x: auto; font-size: .8rem }
mark { background: #ffe58f }
"""


def copying_page(lesson: Lesson, groups: list[list[Pair]], submissions: int) -> bytes:
    listed = len({label for group in groups for label in _students(group)})
    count = f"{listed} of {submissions} submissions {'is' if listed == 1 else 'are'}"
    parts = [tag("p", f"{count} unusually like another, or like the solution.", class_="total")]
    words = [tag("code", x) if at % 2 else x for at, x in enumerate(EVIDENCE.split("`"))]
    parts += [tag("p", *words, class_="warning"), tag("p", METHOD)]
    for number, group in enumerate(groups, start=1):
        size = len(_students(group))
        solution = " and the solution" * any(pair.has_solution for pair in group)
        parts.append(tag("h2", f"Group {number}: {size} student{'s' * (size > 1)}{solution}"))
        parts += map(_pair, group)
    return page(f"Copying: {lesson.name}", parts, STYLE)


def _students(group: list[Pair]) -> set[str]:
    return {x.second for x in group} | {x.first for x in group if not x.has_solution}


def _pair(pair: Pair) -> Html:
    names = tag("strong", pair.first), " and ", tag("strong", pair.second)
    alike = f": {pair.code_share:.0%} of the code matches. Alike in {', '.join(pair.answers)}."
    parts = [tag("summary", *names, alike)]
    for name, (first, second) in pair.answers.items():
        sides = _side(pair.first, first, second), _side(pair.second, second, first)
        parts += [tag("h3", name), tag("div", *sides, class_="sides")]
    return tag("details", *parts)


def _side(label: str, answer: Answer, other: Answer) -> Html:
    shown = answer.lines[:MAX_LINES]
    texts = dedent("\n".join(text for text, _ in shown)).split("\n")
    lines: list[str] = []
    for text, (_, own) in zip(texts, shown):
        is_match = 2 * len(own & other.fingerprints) > len(own)
        margin = text[: len(text) - len(text.lstrip())]
        lines += [margin, tag("mark", text.lstrip()), "\n"] if is_match else [text, "\n"]
    if rest := len(answer.lines) - len(shown):
        lines.append(f"and {rest} more lines")
    kind = "prose" if answer.is_prose else "code"
    return tag("div", tag("p", label), tag("pre", *lines, class_=kind))
