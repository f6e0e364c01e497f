"""Written questions, as a student and an author meet them."""

import json

import pytest

from tito.authoring.question_faults import question_faults
from tito.course.course import open_course
from tito.notebooks.handout import handout
from tito.notebooks.notebook import Cell, read_notebook
from tito.notebooks.questions import written_answers

BLANK, MINE = "YOUR ANSWER HERE", "It makes a new list, and that takes longer."
WHY = "Why is doubling a long list slower than doubling a number?"
MODEL = "Each of its items has to be copied twice."
RUBRIC = "- 2 points: speaks of all the copying."


def question(name="q-why", prompt=WHY, model=MODEL):
    return f"""
# %% [markdown]
# ## Lists

# %% [markdown]
# {prompt}

# %% [markdown] nbgrader={{"grade": true, "grade_id": "{name}", "points": 2, "solution": true}}
# === BEGIN SOLUTION ===
# {model}
# === BEGIN MARK SCHEME ===
# {RUBRIC}
# === END MARK SCHEME ===
# === END SOLUTION ===
"""


@pytest.fixture
def ask(course, student):
    """Give the lesson this ending, and update the workspace."""
    original = course.source().read_text(encoding="utf-8")

    def ask(ending):
        course.source().write_text(original + ending, encoding="utf-8")
        return student.ok("update", "--from", course.root)

    return ask


def answers(student):
    workspace = open_course(student.root)
    lesson = workspace.lesson("01")
    cells = read_notebook(workspace.started_notebook(lesson))
    return written_answers(cells, handout(workspace, lesson))


def test_a_student_alone_passes_without_one_and_sees_the_courses_after_answering(student, ask):
    student.solve()
    student.ok("test", "01")
    assert "question q-why is new" in ask(question())
    assert answers(student) == {"q-why": ""} and student.state("01").startswith("passed")
    student.tito("solution", "01", "questions").refused('under "Lists"', code=1)
    student.tito("hint", "01", "q-why").refused("no tests or hints")
    assert "question" not in student.ok("status") and MODEL not in student.ok("solution", "01")

    student.edit(BLANK, MINE)
    student.change_cells(lambda cells: cells[-1].update(cell_type="code"))
    assert student.state("01").startswith("passed") and "Note" not in student.ok("hint", "01")
    for words in (["01"], ["01", "Q_why"], ["q-why"], ["questions"]):
        shown = student.ok("solution", *words)
        assert MINE in shown and MODEL in shown and RUBRIC in shown
    assert "written answers are in that backup" in student.ok("reset", "01", "--yes")


@pytest.mark.parametrize("way", ["cell", "prompt", "stripped", "script"])
def test_an_answer_outlives_a_new_wording_and_a_new_question(student, ask, way):
    ask(question())
    student.ok("start", "01", "--no-open")
    if way == "script":
        student.add_cell(99, MINE, "markdown")
        student.ok("start", "01", "--format", "py", "--no-open")
    else:
        student.edit(*((WHY, f"{WHY}\n\n{MINE}") if way == "prompt" else (BLANK, MINE)))
    if way == "stripped":
        student.change_cells(lambda cells: [x.update(metadata={}, id="") for x in cells])
    shown = ask(question("q-new", "What else is slow?") + question(prompt="Explain the timings."))
    assert "`q-why` was reworded" in shown
    assert answers(student) == {"q-new": "", "q-why": MINE}
    student.ok("start", "01", "--format", "ipynb", "--no-open")
    assert answers(student) == {"q-new": "", "q-why": MINE}


def test_the_answer_to_a_question_that_is_gone_is_kept_and_answers_no_other(student, ask):
    first = question("q-first", "What is slow?")
    ask(first + question().replace("## Lists", "More.").partition("More.\n")[2])
    student.ok("start", "01", "--no-open")
    student.change_cells(lambda cells: cells[-1].update(source=MINE))
    assert "the question `q-why` is gone" in ask(first + question("q-new", "And in memory?"))
    assert MINE in student.notebook().read_text(encoding="utf-8")
    assert answers(student) == {"q-first": "", "q-new": ""}


def test_an_assigned_lesson_names_what_is_unanswered_and_shows_no_model_answer(course):
    inline = question("q-own", "And:", "Yes.").replace("# ===", f"# {WHY}\n# ===", 1)
    with course.source().open("a", encoding="utf-8") as file:
        file.write(question() + inline)
    course.ok("release", "01", "--out", "../week")
    course.ok("release", "01", "--out", "../next")
    student = course.at(course.root.parent / "week")
    student.ok("update", "--from", "../next")
    student.solve()
    whole = json.loads(student.notebook().read_bytes())["cells"]
    assert whole[-1]["source"] == f"{WHY}\n{BLANK}"
    assert '2 written questions with no saved answer: q-why, under "Lists"' in student.ok("test")

    student.change_cells(lambda cells: cells.__delitem__(slice(-5, -3)))
    assert "`tito reset 01 --cell q-why` adds it" in student.ok("status")
    student.ok("reset", "01", "--cell", "q-why")
    assert [x.source for x in read_notebook(student.notebook())] == [x["source"] for x in whole]
    student.tito("reset", "01", "--cell", "q-why").refused("Nothing of q-why is missing")

    student.edit(BLANK, MINE)
    student.edit(BLANK, "No.")
    assert "question" not in student.ok("status")
    student.tito("solution", "01", "q-why").refused("is assigned to you")


def test_an_answer_in_a_copy_of_the_notebook_is_pointed_out(student, ask):
    ask(question())
    student.ok("start", "01", "--no-open")
    text = student.notebook().read_text(encoding="utf-8").replace(BLANK, MINE)
    student.notebook().with_name("01_scale 2.ipynb").write_text(text, encoding="utf-8")
    assert "lacks: q-why" in student.ok("status")


@pytest.mark.parametrize(
    ("model", "notes", "kind"),
    [
        (MODEL, MODEL.replace(" has ", "\nhas "), "model answer"),
        ("Copies.", f"{WHY}\n\nCopies.", "model answer"),
        (MODEL, RUBRIC, "rubric"),
    ],
)
def test_a_copy_of_an_answer_or_a_rubric_stops_a_release(course, model, notes, kind):
    with course.source().open("a", encoding="utf-8") as file:
        file.write(question(model=model) + "\n# %% [markdown]\n# [More](notes.txt)\n")
    course.source(file="notes.txt").write_text(notes, encoding="utf-8")
    course.tito("release", "01", "--out", "../week").refused(f"the {kind} of q-why", code=1)


def faults(*above, source=None, **changes):
    source = source or f"Yes.\n### BEGIN MARK SCHEME\n{RUBRIC}\n### END MARK SCHEME"
    grading = {"grade": True, "solution": True, "grade_id": "q", "points": 2} | changes
    return " ".join(question_faults([*above, Cell("markdown", source, {"nbgrader": grading})]))


def test_an_author_is_told_what_a_question_lacks():
    prompt = Cell("markdown", WHY)
    exercise = Cell("code", "", {"nbgrader": {"grade_id": "Q", "solution": True}})
    assert faults(prompt) == "" == faults(source="Yes.", grade=False, points=0)
    assert "asks nothing" in faults(Cell("code", "x = 1"))
    assert "no rubric" in faults(prompt, source="Yes.")
    assert "shares its grade_id" in faults(exercise, prompt)
    for points in (0, -1, "2", None):
        assert "no points" in faults(prompt, points=points)
    for name in ("", "my question"):
        assert "needs a grade_id" in faults(prompt, grade_id=name)
