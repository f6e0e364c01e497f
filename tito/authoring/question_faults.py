"""What a written question needs before a class can be marked on it."""

from collections import Counter
from collections.abc import Iterator

from tito.notebooks.handout import VALID_ID
from tito.notebooks.notebook import Cell
from tito.notebooks.questions import questions


def question_faults(solved: list[Cell]) -> Iterator[str]:
    """A cell that is only blanked, with `solution` and no `grade`, is held to none of this."""
    for cell in solved:
        if cell.is_marked_by_hand and not VALID_ID.fullmatch(cell.name):
            opening = " ".join(cell.source.split())[:60]
            yield f"The question at `{opening}` needs a grade_id of letters, digits, _ and -."
    uses = Counter(cell.name.lower() for cell in solved)  # a spreadsheet ignores letter case
    for question in {question.name: question for question in questions(solved)}.values():
        subject = f"The question {question.name}"
        if uses[question.name.lower()] > 1:
            yield f"{subject} shares its grade_id with another cell. Rename one of them."
        if not question.points > 0:
            yield f'{subject} has no points. Set nbgrader\'s "points" to a number above 0.'
        if not question.prompt:
            yield f"{subject} asks nothing. Put its text in a Markdown cell just above it."
        if not question.rubric:
            yield (
                f"{subject} has no rubric. Say in its cell what earns each point, between "
                "`=== BEGIN MARK SCHEME ===` and `=== END MARK SCHEME ===`."
            )
