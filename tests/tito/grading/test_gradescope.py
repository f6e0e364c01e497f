"""The autograder keeps within what Gradescope gives it, or the release says what to raise."""

import json
import shutil

import pytest

from tito.gradescope import autograder
from tito.gradescope.allowance import Allowance, allowance_for
from tito.runner.verdicts import Usage

QUESTION = """
# %% [markdown]
# Why is half of twice a number that number?

# %% [markdown] nbgrader={"grade": true, "grade_id": "why", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
# They are inverses.
# === END SOLUTION ===
"""  # noqa: E501


def test_the_least_allowance_that_will_do():
    assert allowance_for(Usage(40, 400)) == Allowance() and not Allowance().settings_to_raise
    assert allowance_for(Usage(80, 400)).settings_to_raise == ["the timeout to 20 minutes"]
    assert allowance_for(Usage(80, 900)).settings_to_raise == ["the container to 1 CPU and 1.5 GB"]
    assert allowance_for(Usage(5000, 100)) is None


@pytest.mark.slow
def test_partial_credit_written_answers_and_the_limits(room, tmp_path, monkeypatch):
    with room.course.source().open("a") as file:
        file.write(QUESTION)
    shown = room.course.ok("release", "01", "--out", tmp_path / "week", "--gradescope")
    assert "points to 3" in shown and "01_scale: why for 2 points" in shown and "enough" in shown
    root = tmp_path / "autograder"
    shutil.unpack_archive(tmp_path / "week-autograder.zip", root / "source")
    autograder.prepare(root)
    monkeypatch.setattr(autograder, "verified_examiner", None)  # nothing is proved again
    monkeypatch.setattr(autograder, "MEMORY_LIMITS", ())
    room.student = room.student.at(tmp_path / "week")

    def results(**answers):
        def write(cells):
            next(x for x in cells if x["id"] == "why")["source"] = "One undoes the other."

        (root / "submission").mkdir(exist_ok=True)
        (root / "submission/01_scale.ipynb").write_bytes(room.notebook(write, **answers))
        autograder.run(root)
        return json.loads((root / "results/results.json").read_text())

    graded = results(double="return 6", halve="return len(b'x' * 700_000_000) / 0")
    double, halve, why = graded["tests"]
    assert graded["score"] == double["score"] == 0.5 and "carry 50%" in double["output"]
    assert "618 MB" in halve["output"] or "MemoryError" in halve["output"]
    assert "One undoes the other." in why["output"] and "score" not in why
    assert "inverses" not in json.dumps(graded)

    monkeypatch.setattr(autograder, "OWN_SECONDS", 600)
    graded = results(double="while True: pass")
    assert graded["score"] == 0 and "time for the whole submission" in json.dumps(graded)
