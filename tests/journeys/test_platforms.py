"""Other people's graders on our lessons: Gradescope's two scripts, and nbgrader."""

import csv
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tito.course.course import open_course
from tito.notebooks.handout import exercises, handout
from tito.notebooks.notebook import notebook_text
from tito.notebooks.questions import questions

CHECKOUT = Path(__file__).resolve().parents[2]
COURSE = open_course(CHECKOUT)
TENSOR = COURSE.lesson("01")
POINTS = {exercise.name: exercise.points for exercise in exercises(handout(COURSE, TENSOR))}
SOLVED = notebook_text(handout(COURSE, TENSOR), TENSOR.name)


def run(*command, cwd, **environment):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    # As if this venv were active: nbgrader runs alembic, and setup.sh looks for a new Python.
    plain["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{plain['PATH']}"
    result = subprocess.run(
        command, cwd=cwd, env=plain | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def module(name, *arguments, cwd):
    run(sys.executable, "-m", name, *arguments, cwd=cwd)


def test_the_gradescope_zip_sets_itself_up_and_grades(tmp_path):
    week, root = tmp_path / "week", tmp_path / "autograder"
    module("tito", "release", "01", "--solved", "00", "--out", week, "--gradescope", cwd=CHECKOUT)
    wrong = SOLVED.replace("return np.promote_types(a, b)", "return a")
    (week / "modules/01_tensor/01_tensor.ipynb").write_text(wrong, encoding="utf-8")
    module("tito", "submit", "01", cwd=week)

    # As Gradescope lays them out; it unpacks what a student uploads.
    with zipfile.ZipFile(tmp_path / "week-autograder.zip") as archive:
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o100
        archive.extractall(root / "source")
    shutil.unpack_archive(week / "submissions/01_tensor.zip", root / "submission")
    shutil.copy(root / "source/run_autograder", root)
    (root / "submission").rename(tmp_path / "later")  # the image is built before anyone submits
    run("bash", "source/setup.sh", cwd=root, AUTOGRADER_ROOT=str(root), PIP_COMPILE="0")
    (tmp_path / "later").rename(root / "submission")

    def results():
        run("bash", "run_autograder", cwd=root, AUTOGRADER_ROOT=str(root))
        return json.loads((root / "results/results.json").read_text())

    graded = results()
    tests = {test["name"].removeprefix("01_tensor: "): test for test in graded["tests"]}
    assert {name: x["max_score"] for name, x in tests.items() if "score" in x} == POINTS
    (written,) = (x for x in graded["tests"] if "score" not in x)
    assert "marked by hand" in written["name"] and "Written question" in written["output"]
    assert tests["promote"]["score"] == 0 and "expected:" in tests["promote"]["output"]
    assert (
        tests["offset"]["score"] == POINTS["offset"] and tests["offset"]["visibility"] == "visible"
    )
    receipt = json.loads((root / "submission/tito-submission.json").read_text())
    assert graded["score"] == receipt["expected"] > 0

    (root / "submission/01_tensor.ipynb").write_text(SOLVED, encoding="utf-8")
    (root / "source/course/tests/01_tensor/test_more.py").write_text(
        "import pytest\n@pytest.mark.hidden\n@pytest.mark.exercise('offset')\n"
        "def test_secret(): assert pytest\n"
    )
    graded = results()
    assert graded["score"] == sum(POINTS.values())
    assert {test["visibility"] for test in graded["tests"]} == {"after_published"}

    (root / "submission/01_tensor.ipynb").write_text(SOLVED[:500], encoding="utf-8")
    graded = results()
    assert graded["score"] == 0 and "cut short" in graded["output"]


def test_nbgrader_gives_the_solution_full_marks_and_the_blank_none(tmp_path):
    """As the instructor guide has it: nbgrader's folder is a release, for its prerequisites."""
    root = tmp_path / "nbgrader"
    module("tito", "release", "01", "--solved", "00", "--out", root, cwd=CHECKOUT)
    notebook = Path("week1/01_tensor.ipynb")

    def put(folder, text):
        (root / folder / notebook).parent.mkdir(parents=True)
        (root / folder / notebook).write_text(text, encoding="utf-8")

    put("source", SOLVED)
    module("nbgrader", "generate_assignment", "week1", cwd=root)
    blank = (root / "release" / notebook).read_text(encoding="utf-8")
    assert "BEGIN SOLUTION" not in blank and "return np.promote_types" not in blank
    assert blank.count("#| export") == SOLVED.count("#| export")

    put("submitted/solved", SOLVED)
    put("submitted/blank", blank)
    module("nbgrader", "autograde", "week1", cwd=root)
    module("nbgrader", "export", cwd=root)
    with (root / "grades.csv").open() as file:
        scores = {
            x["student_id"]: (float(x["score"]), float(x["max_score"]))
            for x in csv.DictReader(file)
        }
    full = sum(POINTS.values())
    most = full + sum(question.points for question in questions(handout(COURSE, TENSOR)))
    assert scores == {"solved": (full, most), "blank": (0, most)} and most > full
    assert "YOUR ANSWER HERE" in blank and "MARK SCHEME" not in blank

    # And what nbgrader hands out, tito can read.
    module(
        "tito", "grade", root / "submitted", "--lesson", "01", "--out", root / "marks", cwd=CHECKOUT
    )
    rows = json.loads((root / "marks/grades.json").read_text())["students"]
    assert [(row["total"], row["error"]) for row in rows] == [(0, ""), (full, "")]
