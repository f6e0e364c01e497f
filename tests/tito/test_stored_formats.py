"""What format 1 stored opens in every later release. Never regenerate these samples."""

import json
import shutil

import pytest

from tito.grading.grader import SCORE_FORMAT
from tito.grading.score import Score
from tito.util.files import read_versioned


@pytest.fixture
def samples(repository):
    return repository / "tests" / "samples"


@pytest.fixture
def old(samples, nowhere):
    shutil.copytree(samples / "workspace-1", nowhere.root, dirs_exist_ok=True)
    return nowhere


def test_a_workspace_keeps_its_progress(old):
    states = [old.state(number) for number in ("01", "02", "05")]
    assert states == ["passed 2/2", "borrowed", "not started"]
    assert "Hint 2 of 2" in old.ok("hint", "01", "double")


def test_work_goes_on_in_a_workspace(old):
    old.solve("05_report")
    shown = old.ok("test", "--all")
    assert "01_scale: 2 of 2 passed" in shown and "05_report: 1 of 1 passed" in shown
    assert not old.backups()


@pytest.mark.parametrize("name", ["notebook-1.ipynb", "script-1.py"])
def test_a_notebook_or_script_is_tested(samples, student, name):
    path = student.notebook(suffix=(samples / name).suffix)
    path.parent.mkdir()
    shutil.copy(samples / name, path)
    assert student.outcomes("01") == {"double": "passed", "halve": "to do"}


@pytest.mark.parametrize("file", [".tito/progress.json", ".tito/course/course.json"])
def test_a_later_format_is_refused_and_left_alone(old, file):
    old.replace(old / file, '"format": 1', '"format": 99')
    stored = (old / file).read_bytes()
    old.tito("export", "01").refused(file, "format 99", "newer release")
    assert (old / file).read_bytes() == stored


def test_a_workspace_from_before_update_existed_is_updated(old, course):
    course.replace(course.source(), "Twice x.", "Two times x.")
    old.ok("update", "--from", course.root)
    assert "Two times x." in old.exercise("double")
    assert old.outcomes("01") == {"double": "passed", "halve": "passed"}
    assert old.state("02") == "borrowed"


def test_a_release_keeps_its_assignment(samples, nowhere, course):
    shutil.copytree(samples / "release-1", nowhere.root, dirs_exist_ok=True)
    assert [nowhere.state("01"), nowhere.state("02")] == ["borrowed", "passed 2/2"]
    nowhere.tito("skip", "02").refused("assigned")
    course.ok("release", "05", "--solved", "02", "--out", course / "next")
    assert "05_report: new" in nowhere.ok("update", "--from", course / "next")
    assert nowhere.outcomes("02")["doubled_total"] == "passed"


def test_a_submitted_zip_is_graded_into_an_earlier_folder_of_results(samples, course):
    (course / "inbox").mkdir()
    shutil.copy(samples / "handed-in-1.zip", course / "inbox/ada.zip")
    marks = shutil.copytree(samples / "grades-1", course / "marks")
    course.ok("grade", "inbox", "--lesson", "02", "--out", marks)
    before, after = (
        json.loads((x / "grades.json").read_bytes())["students"][0]
        for x in (samples / "grades-1", marks)
    )
    assert before.items() <= after.items() and after["total"] == after["max"] > 0


def test_grades_of_format_2_open_whole_and_take_further_marks(samples, nowhere):
    marks = shutil.copytree(samples / "grades-2", nowhere / "marks")
    before = json.loads((marks / "grades.json").read_bytes())["students"]
    with (marks / "marks.csv").open("a") as sheet:
        sheet.write("Cy Poe,,(total),,6\n")
    (nowhere / "class.csv").write_text("id\n11\n12\n13\n")
    nowhere.ok("gradebook", marks, "--roster", "class.csv", "--out", "term.csv")
    after = json.loads((marks / "grades.json").read_bytes())["students"]
    assert [row["total"] for row in after] == [7.6, 7, 6]
    assert all(old.items() <= new.items() for old, new in zip(before[:2], after))


def test_a_score_that_was_kept_for_resuming_opens_whole(samples):
    score = Score.from_json(read_versioned(samples / "score-2.json", SCORE_FORMAT, ""))
    assert (score.total, score.maximum) == (0, 3) and score.hints["halve"] == "Divide."
    assert score.stand_ins["halve"] == ["double"]
    assert score.verdicts[0].failure.message == "expected: 6\nactual:   9"
