"""The instructor's pages: the class, and everybody's answers to each written question."""

from collections.abc import Iterator
from urllib.parse import quote

from tito.grading.markup import Html, page, table, tag
from tito.marks.classwork import Classwork
from tito.marks.grades import Difficulty, Row
from tito.marks.sheet import MARKS_FILE
from tito.marks.sheet_rows import Key
from tito.marks.student_page import prose
from tito.marks.totals import Standing
from tito.notebooks.handout import unique
from tito.notebooks.questions import Question

ANSWERS, COPYING = "answers", "copying.html"
BESIDE = """
body { max-width: 75rem }
article { border-top: 1px solid #ddd } article h2 { margin: 1rem 0 0 }
.where { margin: 0; color: #555 }
aside { background: #f5f6f8; padding: 0 1rem } aside h2 { margin-top: 1rem }
@media (min-width: 50rem) {
  .beside { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr); gap: 2rem }
  aside { align-self: start; position: sticky; top: 0; max-height: 100vh; overflow: auto }
}
"""
# On a phone, a student's note goes under their name.
STACKED = """
@media (max-width: 40rem) {
  .students tr { display: grid; grid-template-columns: 1fr auto; border-bottom: 1px solid #ddd }
  .students td, .students th { border: 0 } .students td:last-child { grid-column: span 2 }
  .students th:last-child, .students td:empty { display: none }
}
"""


def class_page(
    work: Classwork, rows: list[Row], hardest: list[Difficulty], has_report: bool
) -> bytes:
    links = [
        tag("li", tag("a", f"The answers to {question.name}", href=quote(address)))
        for address, question in _addresses(work).items()
    ]
    links += [tag("li", tag("a", "Answers that are unusually alike", href=COPYING))] * has_report
    counts = [(x.exercise, str(x.passed), str(x.failed), str(x.to_do)) for x in hardest]
    students = [
        (tag("a", row.student, href=quote(row.feedback)), f"{row.total:g} of {row.max:g}", row.note)
        for row in rows
    ]
    parts = [
        *[tag("ul", *links)] * bool(links),
        tag("h2", "Exercises, hardest first"),
        table(["Exercise", "Passed", "Failed", "To do"], counts),
        tag("h2", "Students"),
        tag("div", table(["Student", "Points", "Note"], students), class_="students"),
    ]
    return page(f"{work.lesson}: the class", parts, STACKED)


def _addresses(work: Classwork) -> dict[str, Question]:
    slugs = ("".join(x if x.isalnum() else "-" for x in q.name.lower()) for q in work.questions)
    return {f"{ANSWERS}/{slug[:60]}.html": x for slug, x in zip(unique(slugs), work.questions)}


def answer_pages(
    work: Classwork, standings: list[Standing], places: dict[Key, int]
) -> dict[str, bytes]:
    pages = {}
    for address, question in _addresses(work).items():
        guide = {
            f"The question, for {question.points:g} points": question.prompt,
            "Rubric": question.rubric,
            "Model answer": question.model_answer,
        }
        aside = [
            x for title, text in guide.items() if text for x in (tag("h2", title), prose(text))
        ]
        answers = sorted(_answers(question.name, standings, places))
        main = [answer for _, answer in answers] or [tag("p", "Nobody has answered it.")]
        blank = [
            x.owner.name
            for x in standings
            if x.counted.has_work and x.counted.score.written.get(question.name) == ""
        ]
        main += [tag("p", f"Blank, for 0 points: {'; '.join(blank)}.")] * bool(blank)
        both = tag("div", tag("aside", *aside), tag("main", *main), class_="beside")
        pages[address] = page(f"{work.lesson}: {question.name}", [both], BESIDE)
    return pages


def _answers(
    name: str, standings: list[Standing], places: dict[Key, int]
) -> Iterator[tuple[int, Html]]:
    """Each with its row in the sheet."""
    for standing in standings:
        answered = [x for x in standing.entries if x.score.written.get(name)]
        versions = {marked.items[name].version: marked for marked in answered[::-1]}
        for version, marked in versions.items():
            item, row = marked.items[name], places[standing.owner.name, name, version]
            state = "to be marked" if item.points is None else f"{item.points:g} of {item.out_of:g}"
            where = [f"Row {row} of {MARKS_FILE}: {state}."]
            where += [f"From {marked.score.file}."] * (len(standing.entries) > 1)
            stale = "That mark was given to an answer that has since changed."
            yield (
                row,
                tag(
                    "article",
                    tag("h2", standing.owner.name),
                    tag("p", " ".join(where), class_="where"),
                    *[tag("p", stale, class_="warning")] * item.is_stale,
                    tag("p", marked.score.written[name], class_="answer"),
                    *(tag("p", comment, class_="comment") for comment in item.comments),
                ),
            )
