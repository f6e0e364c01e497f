"""The pages that grading writes. Whatever came from a student goes through `tag` as text."""

from typing import Any
from urllib.parse import quote

from tito.course.lesson import Lesson
from tito.grading.markup import page, table, tag
from tito.grading.scoring import Score
from tito.runner.verdicts import WHOLE_LESSON, Failure, Verdict, causes


def failure_text(failure: Failure) -> str:
    lines = [
        failure.test and f"test: {failure.test}",
        failure.statement and f"  {failure.statement}",
        failure.message,
    ]
    lines += [f"in {failure.place}:"] if failure.place else []
    lines += [f"{number:4} | {text[:200]}" for number, text in failure.lines]
    for place, number, text in failure.way_down:
        lines += [f"which led to {place}:", f"{number:4} | {text[:200]}"]
    return "\n".join(filter(None, lines))


def remarks(score: Score, verdict: Verdict) -> list[str]:
    """What follows an exercise's failure, or explains how it passed."""
    found, failure, others = [], verdict.failure, score.stand_ins.get(verdict.name)
    if others is not None and failure is None:
        found.append("This passes when the course's code stands in for the rest of your notebook.")
    elif others and failure:  # only those that the student could take for the cause
        places = " ".join([failure.place, *(place for place, _, _ in failure.way_down)])
        ran = [x for x in others if x in failure.ran or f"exercise {x} " in places]
        remark = f"This also fails when the course's code stands in for your {', '.join(ran)}."
        found += [remark] * bool(ran)
    if hint := score.hints.get(verdict.name):
        found.append(f"Hint: {hint}")
    return found


def student_page(student: str, lesson: Lesson, score: Score) -> bytes:
    parts = [tag("p", f"{score.total:g} of {score.maximum:g} points", class_="total")]
    parts += [tag("p", f"Graded from {score.file}")] if score.file and not score.error else []
    parts += [tag("pre", score.error, class_="failed")] if score.error else []
    parts += [tag("p", warning, class_="warning") for warning in score.warnings]
    rows = [
        (
            v.name,
            tag("span", v.outcome, class_=v.outcome.replace(" ", "-")),
            "none" if v.name == WHOLE_LESSON else f"{score.earned[v.name]:g} of {v.points:g}",
        )
        for v in score.verdicts
    ]
    parts += [] if score.error else [table(["Exercise", "Outcome", "Points"], rows)]
    blamed = causes(score.verdicts)
    for verdict in score.verdicts:
        notes = remarks(score, verdict)
        parts += [tag("h2", verdict.name)] if verdict.failure or notes else []
        if failure := verdict.failure:
            if cause := blamed.get(verdict.name):
                parts.append(tag("p", f"This test runs {cause}, so look at that first."))
            parts.append(tag("pre", failure_text(failure)))
        parts += [tag("p", note) for note in notes]
    return page(f"{lesson.name}: {student}", parts)


def class_page(lesson: Lesson, grades: dict[str, Any]) -> bytes:
    """From what grades.json holds."""
    hardest = [[str(value) for value in each.values()] for each in grades["hardest"]]
    students = [
        (
            tag("a", row["student"], href=quote(row["feedback"])),
            f"{row['total']:g} of {row['max']:g}",
            " ".join([row["error"], *row["warnings"]]),
        )
        for row in grades["students"]
    ]
    parts = [tag("h2", "Exercises, hardest first")]
    parts += [table(["Exercise", "Passed", "Failed", "To do"], hardest), tag("h2", "Students")]
    return page(
        f"{lesson.name}: the class", [*parts, table(["Student", "Points", "Note"], students)]
    )
