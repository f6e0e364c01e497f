"""The page that goes back to a student. It holds no rubric, and nothing of anybody else's."""

from collections.abc import Iterator

from markdown_it import MarkdownIt

from tito.grading.feedback import failure_text, remarks
from tito.grading.markup import Html, page, table, tag
from tito.marks.classwork import Classwork
from tito.marks.totals import Item, Marked, Standing
from tito.runner.verdicts import WHOLE_LESSON, causes

PARTLY = "partly right"
MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable(["image", "link"]).enable("table")


def prose(markdown: str) -> Html:
    """For the course's text. A student's is shown as it was typed."""
    return tag("div", Html(MARKDOWN.render(markdown)))


def student_warnings(standing: Standing) -> list[str]:
    counted = standing.counted
    others = [
        f"{x.score.file} ({x.total:g}{', late' * bool(x.lateness.days)})"
        for x in standing.entries
        if x is not counted
    ]
    after = ", after penalties" * any(x.penalty for x in standing.entries)
    choice = [f"The highest score counts{after}. Also handed in: {', '.join(others)}."]
    warnings = [counted.lateness.remark, *counted.score.warnings, *choice * bool(others)]
    return [*filter(None, warnings), *(f"Passed over: {error}" for error in standing.unread)]


def student_page(work: Classwork, standing: Standing) -> bytes:
    marked, score = standing.counted, standing.counted.score
    parts = [tag("p", f"{marked.total:g} of {marked.whole.out_of:g} points", class_="total")]
    if waiting := sum(x.out_of for x in marked.items.values() if x.points is None):
        parts.append(tag("p", f"Written answers worth {waiting:g} points are still to be marked."))
    parts += _comments(marked.whole)
    parts += [tag("p", f"Graded from {score.file}")] if score.file and not score.error else []
    parts += [tag("pre", score.error, class_="failed")] if score.error else []
    parts += [tag("p", warning, class_="warning") for warning in student_warnings(standing)]
    if marked.has_work or any(item.typed for item in marked.everything.values()):
        parts.append(table(["Item", "Outcome", "Points"], _points(work, marked)))
    parts += [*_exercises(marked), *_questions(work, marked)]
    return page(f"{work.lesson}: {standing.owner.name}", parts)


def _points(work: Classwork, marked: Marked) -> Iterator[tuple[str, str, str]]:
    def outcome(text: str) -> Html:
        return tag("span", text, class_=text.replace(" ", "-"))

    outcomes = {verdict.name: verdict.outcome for verdict in marked.score.verdicts}
    outcomes |= dict.fromkeys(marked.score.partly, PARTLY)
    for name, item in marked.items.items():
        if item.points is None:
            yield name, "to be marked", f"? of {item.out_of:g}"
            continue
        by_hand = "by hand" if name in work.exercises else "marked"
        state = by_hand if item.typed else outcomes.get(name, "blank")
        yield name, outcome(state), f"{item.points:g} of {item.out_of:g}"
    if WHOLE_LESSON in outcomes:
        yield WHOLE_LESSON, outcome(outcomes[WHOLE_LESSON]), "none"
    if marked.whole.typed:
        yield "Total", "by hand", f"{marked.total:g} of {marked.whole.out_of:g}"
    elif marked.penalty:
        yield "Late", f"{marked.percent_lost:g}% off", f"\N{MINUS SIGN}{marked.penalty:g}"


def _exercises(marked: Marked) -> Iterator[Html]:
    score, blamed = marked.score, causes(marked.score.verdicts)
    for verdict in score.verdicts:
        item = marked.items.get(verdict.name)
        notes, comments = remarks(score, verdict), _comments(item) if item else []
        if verdict.failure or notes or comments:
            yield from [tag("h2", verdict.name), *comments]
        if failure := verdict.failure:
            if cause := blamed.get(verdict.name):
                yield tag("p", f"This test runs {cause}, so look at that first.")
            yield tag("pre", failure_text(failure))
        yield from (tag("p", note) for note in notes)


def _questions(work: Classwork, marked: Marked) -> Iterator[Html]:
    for question in work.questions:
        item, answer = marked.items.get(question.name), marked.score.written.get(question.name)
        if item and (marked.has_work or item.comments):
            yield from [tag("h2", question.name), prose(question.prompt)]
            yield tag("p", answer, class_="answer") if answer else tag("p", "No answer was found.")
            yield from _comments(item)


def _comments(item: Item) -> list[Html]:
    return [tag("p", tag("strong", "Comment: "), text, class_="comment") for text in item.comments]
