"""`tito release` and `tito submit`: what goes out to a class, and what comes back."""

import json
import zipfile

import pytest

from tito.course.course import open_course
from tito.notebooks.hidden import HiddenMark
from tito.util.errors import TitoError
from tito.workspace.leaks import refuse_solutions
from tito.workspace.snapshot import package_files, snapshot_files
from tito.workspace.wheel import WHEEL_NAME, wheel_bytes

HIDDEN_CHECK = "### BEGIN HIDDEN TESTS\nassert halve(-77) == -38.5\n### END HIDDEN TESTS"
HIDDEN_TEST = """

# Catches those who stop at small numbers
@pytest.mark.exercise("double")
@pytest.mark.hidden
def test_a_secret():
    assert double(4321) == 8642
"""


def released(course, tmp_path, *lessons):
    root = tmp_path.resolve() / "-".join(lessons)
    course.ok("release", *lessons, "--out", root)
    return course.at(root)


def everything_in(folder):
    files = folder.files()
    # Made with no course in hand, so it can hold nothing of this one
    assert files.pop(folder / ".tito/course" / WHEEL_NAME) == wheel_bytes({})
    return b"\n".join(files.values()).decode()


def test_a_release_is_ready_with_prerequisites_borrowed(course, tmp_path):
    release = released(course, tmp_path, "02", "--solved", "01")
    assert (release.state("01"), release.state("02")) == ("borrowed", "not tested")
    assert "sum(map(double" not in everything_in(release)
    assert str(course.root) not in everything_in(release)
    release.solve("02_totals")
    assert "(on borrowed 01_scale)" in release.ok("test")
    release.tito("skip", "02").refused("assigned")


def test_lessons_to_come_are_left_out_and_named(course, tmp_path):
    release = released(course, tmp_path, "01")
    assert "doubled_total" not in b"".join(release.files(".tito/course/teaching").values()).decode()
    release.tito("start", "5").refused("05_report is not in this release", "--from")
    assert "No milestone is released" in release.ok("milestone", "list")
    (release / "try.py").write_text("import abacus.core.totals")
    assert "built in 02_totals" in release.tito("run", "try.py").err


def test_a_supplied_lesson_can_be_borrowed_again_without_the_course(course, tmp_path):
    release = released(course, tmp_path, "02", "--solved", "01")
    release.solve(double="return 0")
    release.ok("export", "01")
    release.ok("skip", "01")
    assert "operator.mul" in release.module().read_text() and not release.backups()


def test_hidden_tests_count_but_are_not_handed_out(course, tmp_path):
    course.replace(course.source(), "== 1.5", f"== 1.5\n{HIDDEN_CHECK}")
    with (course / "checks/01_scale/test_scale.py").open("a") as file:
        file.write(HIDDEN_TEST)
    course.ok("init", tmp_path / "plain")
    release = released(course, tmp_path, "01")
    for folder in (release, course.at(tmp_path / "plain")):
        for secret in ("(-77)", "(4321)", "HIDDEN", "small numbers"):
            assert secret not in everything_in(folder)
    release.solve(double="return min(2 * x, 100)", halve="return abs(x) / 2")
    assert "Expect 3 of 3" in release.ok("submit", "01")
    course.ok("grade", release / "submissions", "--lesson", "01", "--out", "marks")
    assert "01_scale,0.5,0,0.5,3" in (course / "marks/grades.csv").read_text()


@pytest.mark.parametrize(
    ("code", "left"),
    [
        ("pytestmark = [pytest.mark.hidden]\ndef test_a(): pass\n", None),
        ("@pytest.mark.hidden\nclass TestA:\n  x = 1\ny = 2\n", b"y = 2\n"),
        ("class TestA:\n  @mark.hidden()\n  def test_a(self): pass\ny = 2\n", b"y = 2\n"),
        (
            "class A:\r\n  x = 1\r\n  @mark.hidden\r\n  def f(): pass\r\n",
            b"class A:\r\n  x = 1\r\n",
        ),
        ("hidden = layer.hidden\n", b"hidden = layer.hidden\n"),
    ],
)
def test_each_way_of_marking_a_test_hides_it(tmp_path, code, left):
    hidden = HiddenMark([code.encode()]).lines(tmp_path, code.encode())
    lines = enumerate(code.encode().splitlines(keepends=True))
    assert (b"".join(line for at, line in lines if at not in hidden) or None) == left


@pytest.mark.parametrize(
    ("file", "addition", "mention"),
    [
        (
            "checks/01_scale/test_scale.py",
            "x = pytest.param(1, marks=pytest.mark.hidden)",
            "line 10",
        ),
        ("teaching/lessons/01_scale/01_scale.py", "### BEGIN HIDDEN TESTS", "not a check"),
    ],
)
def test_what_cannot_be_hidden_is_refused(course, file, addition, mention):
    with (course / file).open("a") as opened:
        opened.write(addition)
    course.tito("release", "01", "--out", "week").refused(mention)
    assert not (course / "week").exists()


@pytest.mark.parametrize(
    "file", ["checks/01_scale/test_scale.py", "lib/abacus/__init__.py", "demos/till.py"]
)
def test_a_solution_in_any_file_stops_the_release(course, file):
    with (course / file).open("a") as opened:
        opened.write("\ndef oracle(x):\n\treturn operator.truediv( x,2 )  # as in the lesson\n")
    course.tito("release", "01", "--out", "week").refused(file.rpartition("/")[2], "halve", code=1)
    assert not (course / "week").exists()


def test_a_short_answer_is_found_only_with_its_own_heading(course):
    course.replace(course.source(), "return operator.mul(x, 2)", "return x + x")
    opened = open_course(course.root)
    lessons = [opened.lesson("01")]
    refuse_solutions(opened, lessons, {course.root: b"def other(x):\n    return x + x"})
    with pytest.raises(TitoError, match="double"):
        refuse_solutions(opened, lessons, {course.root: b'"""Twice x."""\nreturn x + x'})


def test_every_real_lesson_can_be_released(repository):
    course = open_course(repository)
    files = snapshot_files(course, course.lessons, hidden_tests=False) | package_files(course)
    refuse_solutions(course, list(course.lessons), files)
    solved = {repository: course.module_path(course.lessons[3]).read_bytes()}
    with pytest.raises(TitoError, match=course.lessons[3].name):
        refuse_solutions(course, list(course.lessons), solved)


def test_release_needs_a_course_and_an_empty_folder(course, student):
    course.tito("release", "01", "--out", "demos").refused("not empty")
    student.tito("release", "01", "--out", "week").refused("is a workspace")


def test_submit_writes_the_notebook_and_the_score_that_grading_gives(student, course):
    student.solve(double="return x * 3")
    notebook = student.notebook().read_bytes()
    shown = student.ok("submit", "01")
    assert "failed  double  0 of 1" in shown and "Expect 2 of 3 points" in shown
    with zipfile.ZipFile(student / "submissions/01_scale.zip") as archive:
        assert archive.read("01_scale.ipynb") == notebook == student.notebook().read_bytes()
        assert json.loads(archive.read("tito-submission.json"))["expected"] == 2
    course.ok("grade", student / "submissions", "--lesson", "01", "--out", "marks")
    assert (course / "marks/grades.csv").read_text().splitlines()[1] == "01_scale,0,2,2,3,"


def test_submit_does_not_count_an_earlier_mistake_again(student):
    student.solve(double="return 0")
    student.solve("02_totals")
    assert student.tito("test", "02").code == 1
    assert "Expect 3 of 3" in student.ok("submit", "02", "--out", "Zoë.zip")
    assert "return 0" in student.module().read_text() and (student / "Zoë.zip").exists()


def test_submit_never_fetches_an_assigned_solution(course, tmp_path):
    release = released(course, tmp_path, "01", "02")
    release.solve(double="return 0")
    release.solve("02_totals")
    shown = release.ok("submit", "02")
    assert "Expect 0 of 3" in shown and "your own 01_scale" in shown


def test_submit_refuses_what_could_not_be_graded(student):
    student.tito("submit", "01").refused("not started")
    student.solve()
    student.tito("submit", "01", "--out", student.notebook()).refused(".zip")
    student.notebook().write_text('{"cells": [')
    student.tito("submit", "01").refused("cut short")
    assert not (student / "submissions").exists()
