"""Written answers are found, whatever a student or an editor did to their cells."""

from dataclasses import replace
from pathlib import Path

import pytest

from tito.notebooks.handout import blanked, with_stable_ids
from tito.notebooks.notebook import Cell, notebook_text, parse_notebook
from tito.notebooks.questions import PICTURE_NOTE, Question, questions, written_answers

BLANK = "YOUR ANSWER HERE"
WHY = "Why does the second loop take longer than the first one did?"
SIZE = "How many bytes does your array hold,\nand what makes it so many?"
MINE = "It reads memory out of order, so that nearly every single read misses all of the caches."
RUBRIC = "=== BEGIN MARK SCHEME ===\n- 1 point: caches.\n=== END MARK SCHEME ==="


def text(source):
    return Cell("markdown", source)


def asked(name, source, **flags):
    flags = flags or {"grade": True, "solution": True}
    return Cell("markdown", source, {"nbgrader": {"grade_id": name, "points": 2, **flags}})


SOLVED = with_stable_ids(
    [
        text("# Loops"),
        text(WHY),
        asked("why", f"=== BEGIN SOLUTION ===\nCaches.\n\n{RUBRIC}\n=== END SOLUTION ==="),
        Cell("code", "x = 1"),
        text(SIZE),
        asked("size", f"Eight.\n{RUBRIC}"),
        text("## The end\n\nThat was all."),
    ]
)
GIVEN = blanked(SOLVED)


def as_saved(cells):
    return cells


def stripped(cells):
    return [Cell(cell.kind, cell.source) for cell in cells]


def as_script(cells):
    return parse_notebook(
        Path("a.py"), notebook_text(with_stable_ids(stripped(cells)), "a", ".py")
    )[0]


def typed(at, source, **changes):
    return [*GIVEN[:at], replace(GIVEN[at], source=source, **changes), *GIVEN[at + 1 :]]


def inserted(cells, at, *new):
    return [*cells[:at], *new, *cells[at:]]


def test_a_question_has_its_prompt_and_only_the_solved_one_an_answer():
    assert questions(SOLVED) == [
        Question("why", WHY, 2, "Caches.", "- 1 point: caches."),
        Question("size", SIZE, 2, "Eight.", "- 1 point: caches."),
    ]
    assert questions(GIVEN) == [Question("why", WHY, 2, "", ""), Question("size", SIZE, 2, "", "")]


ANSWERED = typed(2, MINE)
WAYS = {
    "in its cell": ANSWERED,
    "under the placeholder": typed(2, f"{BLANK}\n\n{MINE}"),
    "straight after the placeholder": typed(2, BLANK + MINE),
    "in the question": typed(1, f"{WHY}\n\n{MINE}"),
    "on the question's line": typed(1, f"{WHY} {MINE}"),
    "over the question": typed(1, MINE),
    "in a new cell below": inserted(GIVEN, 3, text(MINE)),
    "in a new cell above": inserted(GIVEN, 2, text(MINE)),
    "after a measurement": inserted(GIVEN, 3, Cell("code", "print(1)"), text(MINE)),
    "in a new code cell": inserted(GIVEN, 3, Cell("code", MINE)),
    "as code": typed(2, MINE, kind="code"),
    "as a comment": typed(2, f"# {MINE}", kind="code"),
    "as raw text": typed(2, MINE, kind="raw"),
    "twice": inserted(ANSWERED, 3, replace(ANSWERED[2], id="copy")),
    "above a blank copy": inserted(ANSWERED, 3, replace(GIVEN[2], id="copy")),
    "in place of its cell": [*GIVEN[:2], text(MINE), *GIVEN[3:]],
    "with the cells joined": [GIVEN[0], text(f"{WHY}\n\n{BLANK}\n{MINE}"), *GIVEN[3:]],
}


@pytest.mark.parametrize("editor", [as_saved, stripped, as_script])
@pytest.mark.parametrize("way", WAYS)
def test_an_answer_is_found(way, editor):
    for given in (GIVEN, SOLVED):
        assert written_answers(editor(WAYS[way]), given) == {"why": MINE, "size": ""}


@pytest.mark.parametrize("editor", [as_saved, stripped, as_script])
def test_what_the_course_wrote_is_no_answer(editor):
    rewrapped = typed(4, SIZE.replace("\n", " "))
    scratch = inserted(GIVEN, 3, Cell("code", "print(1)"), Cell("code", "%tito test"), text(""))
    for cells in (GIVEN, rewrapped, scratch, inserted(GIVEN, 2, text(WHY)), GIVEN[:2] + GIVEN[3:]):
        assert written_answers(editor(cells), GIVEN) == {"why": "", "size": ""}


def test_nor_is_the_wording_of_another_release():
    older = [*SOLVED[:4], text(f"{SIZE} Say it in a few words."), SOLVED[5], text("Farewell.")]
    assert written_answers(blanked(with_stable_ids(older)), GIVEN) == {"why": "", "size": ""}


@pytest.mark.parametrize("editor", [as_saved, stripped])
def test_a_notebook_from_before_the_question_has_no_key(editor):
    cells = [GIVEN[0], text("A note of my own."), *GIVEN[3:]]
    assert written_answers(editor(cells), GIVEN) == {"size": ""}


def test_a_cell_pasted_under_another_question_answers_that_one():
    cells = inserted(ANSWERED, 5, replace(ANSWERED[2], source="Eight.", id="copy"))
    assert written_answers(cells, GIVEN) == {"why": MINE, "size": "Eight."}


@pytest.mark.parametrize(
    "picture",
    ["![a.png](attachment:a.png)", "![](data:image/png;base64,AAAA)", '<img src="data:a;b,AA">'],
)
def test_a_picture_is_named(picture):
    assert written_answers(typed(2, f"See {picture}."), GIVEN)["why"] == f"See {PICTURE_NOTE}."


@pytest.mark.parametrize("editor", [as_saved, stripped])
def test_a_question_in_the_answers_own_cell_and_a_task(editor):
    solved = [
        text("# Loops"),
        asked("why", f"{WHY}\n\n### BEGIN SOLUTION\nCaches.\n### END SOLUTION"),
        asked("plot", f"Plot the times.\n{RUBRIC}", task=True),
    ]
    given = blanked(solved)
    cells = [given[0], replace(given[1], source=f"{WHY}\n\n{MINE}"), given[2], Cell("code", "f()")]
    for course in (solved, given):
        assert [x.prompt for x in questions(course)] == [WHY, "Plot the times."]
        assert written_answers(editor(given), course) == {"why": "", "plot": ""}
        assert written_answers(editor(cells), course) == {
            "why": MINE,
            "plot": "```python\nf()\n```",
        }
