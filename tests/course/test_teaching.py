"""What each of the course's own lessons has, besides working code."""

import ast
import re
from collections import Counter

import pytest

from tito.authoring.question_faults import question_faults
from tito.course.course import installed_course
from tito.course.glossary import folded, glossary
from tito.notebooks.handout import WRITTEN_ANSWER, source_cells
from tito.notebooks.questions import questions
from tito.site.glossary_page import PAGE, glossary_page

COURSE = installed_course()
each_lesson = pytest.mark.parametrize("lesson", COURSE.lessons, ids=lambda lesson: lesson.name)


def prose(lesson):
    cells = source_cells(COURSE.root / lesson.source)
    return "\n\n".join(cell.source for cell in cells if cell.kind == "markdown")


@each_lesson
def test_it_opens_with_its_aims_and_ends_with_what_to_remember(lesson):
    opening, _, rest = prose(lesson).partition("\n## ")
    assert "you will be able to" in " ".join(opening.split())
    assert "\n## What to remember" in rest


@each_lesson
def test_each_question_has_a_folded_answer(lesson):
    _, *asked = re.split(r"(?m)^\*\*\d+\.\*\*", prose(lesson).partition("## To think over")[2])
    assert asked
    for question in asked:
        assert re.search(r"<summary>Answer</summary>\n\n\S.*\n\n</details>", question, re.DOTALL)


@each_lesson
def test_it_asks_one_or_two_written_questions_whose_rubrics_add_up(lesson):
    cells = source_cells(COURSE.root / lesson.source)
    assert 1 <= len(questions(cells)) <= 2 and list(question_faults(cells)) == []
    for question in questions(cells):
        points = re.findall(r"(?m)^- (\d+) points?:", question.rubric)
        assert sum(map(int, points)) == question.points and question.model_answer
        assert "optional, unless an instructor" in " ".join(question.prompt.lower().split())
    # nbgrader refuses a mark scheme that is still there once it has cleared the solution.
    for cell in (cell for cell in cells if cell.is_question):
        assert WRITTEN_ANSWER.fullmatch(cell.source.strip())


@each_lesson
def test_it_shows_each_of_its_diagrams_and_keeps_their_source(lesson):
    folder = COURSE.root / lesson.folder
    shown = set(re.findall(r"\]\(diagrams/(\w+)\.png\)", prose(lesson)))
    (source,) = folder.glob("*_diagrams.py")
    functions = {getattr(x, "name", "") for x in ast.parse(source.read_bytes()).body}
    assert len(shown) >= 2 and shown <= functions
    assert shown == {path.stem for path in folder.glob("diagrams/*")}


@each_lesson
def test_each_of_its_terms_is_in_bold(lesson):
    text = re.sub(r"`[^`\n]*`", lambda code: code[0].replace("**", ""), prose(lesson))
    bold = set(map(folded, re.findall(r"\*\*(.+?)\*\*", text, re.DOTALL)))
    spellings = {x: map(folded, [x, *re.findall(r"[^()]+", x)]) for x in lesson.glossary}
    assert [term for term, each in spellings.items() if bold.isdisjoint(each)] == []


def test_one_lesson_defines_each_term():
    counts = Counter(folded(term.name) for term in glossary(COURSE.lessons))
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_manuals_glossary_is_up_to_date():
    written = (COURSE.root / PAGE).read_text(encoding="utf-8")
    assert written == glossary_page(COURSE.lessons), "Run `make glossary`."
