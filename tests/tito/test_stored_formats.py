"""What format 1 stored opens in every later release. Never regenerate these samples."""

import shutil

import pytest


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
def test_a_notebook_or_script_is_judged(samples, student, name):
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
