"""`tito new`, and each fault that `tito check` is there to catch."""

import pytest


@pytest.fixture
def no_kernel(monkeypatch):
    """For faults that the kernel has no part in finding: starting one takes seconds."""
    monkeypatch.setattr("tito.authoring.check.run_notebook", lambda *arguments: None)


def faults(course, *lessons):
    result = course.tito("check", *lessons)
    assert result.code == 1, result
    return result.out


def test_a_new_lesson_passes_check(course):
    assert "teaching/lessons/06_prefix_sums/module.yaml" in course.ok("new", "Prefix sums")
    assert course.ok("check", "06") == "passed  06_prefix_sums\n"


@pytest.mark.parametrize("name", ["scale", "09_scale", "class", "42", "../up", "naïve"])
def test_new_refuses_a_name_that_is_taken_or_unusable(course, name):
    before = course.files()
    course.tito("new", name).refused()
    assert course.files() == before


@pytest.mark.parametrize("command", [["check"], ["new", "topic"]])
def test_authors_commands_in_a_workspace(student, command):
    student.tito(*command).refused("is a workspace", "tito test")


def test_check_covers_every_lesson_and_the_index(course, no_kernel):
    course.module("orphan").write_bytes(course.module().read_bytes())
    (course / "lib/abacus/_modidx.py").write_text("d = {}")
    before = course.files()
    shown = faults(course)
    assert shown.startswith("passed  01_scale\npassed  02_totals\npassed  05_report\nfailed")
    assert "No lesson exports lib/abacus/core/orphan.py" in shown
    assert "_modidx.py is out of date" in shown
    assert course.files() == before


def test_metadata_that_disagrees_with_the_lesson(course, no_kernel):
    course.replace(course.metadata(), "[double, halve]", "[double, triple]")
    course.replace(course.metadata(), "  halve:", "  half:")
    course.replace(course.metadata(), "hints:", "files: {test_file: test_gone.py}\nhints:")
    course.replace(course.source(), '"points": 2', '"points": 0')
    course.replace(course.source(), "UNIT = 1", "UNIT = 1.0")
    shown = faults(course, "01")
    for fault in (
        "The component triple is not defined",
        "halve has no hints",
        "hints for half, which is not an exercise",
        "test_gone.py, which does not exist",
        "halve is not followed by a check cell with points",
        "scale.py does not match its source",
    ):
        assert fault in shown


def test_tests_that_prove_nothing(course, no_kernel):
    course.replace(course.source(), "assert halve(3) == 1.5", "assert callable(halve)")
    course.replace(course.source(), "double(3) == 6", "double(3) == 7")
    course.replace(course / "checks/01_scale/test_scale.py", '("double")', '("duble")')
    shown = faults(course, "01")
    assert "halve passes in the blank notebook" in shown
    assert "halve passes its tests when it alone is left blank" in shown
    assert "The solution of double fails the check cell" in shown
    assert "marked with duble, which is not an exercise" in shown


def test_a_check_that_fails_only_for_another_blank(course, no_kernel):
    course.replace(course.source(), "assert halve(3) == 1.5", "assert double(1) == 2")
    shown = faults(course, "01")
    assert "halve passes its tests when it alone" in shown and "blank notebook" not in shown


def test_a_blank_notebook_that_cannot_be_imported(course, no_kernel):
    course.replace(course.source(), "def unit():", "TWO = double(1)\ndef unit():")
    assert "With an answer left blank" in faults(course, "01")


def test_a_notebook_that_uses_more_than_its_prerequisites(course):
    course.replace(course.source(), 'print("a scratch cell")', "import abacus.report")
    shown = faults(course, "01")
    assert "The solved notebook stops at cell 4" in shown and "built in 05_report" in shown


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("    ### END SOLUTION\n", "", "markers are missing or unmatched"),
        ("### BEGIN SOLUTION", "## Begin solution", "markers are missing or unmatched"),
        ('"solution": true', '"solution": false', "holds a solution but is not an exercise"),
        ('"solution": true}', '"solution": true', "malformed metadata"),
        ('"grade_id": "halve"', '"grade_id": "double"', "used twice"),
        ('"points": 1', '"points": "1"', "points are not a number"),
    ],
)
def test_a_source_that_could_leak_or_lose_an_exercise(course, nowhere, old, new, fault):
    course.replace(course.source(), old, new)
    assert fault in faults(course, "01")
    course.tito("init", nowhere.root).refused("01_scale.py, cell", fault)
    assert not nowhere.files()
