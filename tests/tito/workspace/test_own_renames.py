"""Another course, with a table of its own and no old lessons."""

import json
import shutil

import pytest

IMPORT = "from abacus.core.scale import"
ANSWER = "return sums.add_up(double(v) for v in values)"


@pytest.fixture
def earlier(course):
    """A solved release, from before the course renamed one of its modules."""
    support = course / "lib/abacus/_support"
    (support / "sums.py").write_text("add_up = sum\n")
    source = course.source("02_totals", "totals_dev.py")
    course.replace(source, IMPORT, f"from abacus._support import sums\n{IMPORT}")
    course.ok("release", "01", "02", "--out", course / "../first")
    student = course.at(course.root.with_name("first"))
    student.solve()
    student.solve("02_totals", doubled_total=ANSWER)
    student.ok("export", "--all")

    (support / "sums.py").unlink()
    (support / "adding.py").write_text("total = sum\n")
    (course / "teaching/lessons/migration").mkdir()
    (course / "teaching/lessons/migration/renames.yaml").write_text(
        "moved:\n"
        "  abacus._support.sums: abacus._support.adding\n"
        "  abacus._support.sums.add_up: abacus._support.adding.total\n"
    )
    return student


def mend(course):
    course.replace(course.source("02_totals", "totals_dev.py"), "import sums", "import adding")


def test_an_author_is_shown_the_lines_to_change(earlier, course):
    result = course.tito("check", "02")
    assert result.code == 1 and "+from abacus._support import adding" in result.out + result.err


def test_a_lesson_that_the_next_release_lacks_is_migrated_too(earlier, course):
    copy = shutil.copytree(earlier.root, earlier.root.with_name("copy"))
    mend(course)
    course.ok("release", "01", "--out", course / "../second")
    earlier.ok("update", "--from", course.root.with_name("second"))
    assert "adding.total(double(v)" in earlier.exercise("doubled_total", "02_totals")
    assert earlier.outcomes("02")["doubled_total"] == "passed"
    earlier.tito("update", "--from", copy).refused("earlier release")


def test_only_a_notebook_of_the_old_format_is_migrated_for_grading(earlier, course):
    mend(course)
    text = earlier.notebook("02_totals").read_text(encoding="utf-8")
    (course / "inbox").mkdir()
    (course / "inbox/old.ipynb").write_text(text, encoding="utf-8")
    text = text.replace('"format": 1', '"format": 2')
    (course / "inbox/new.ipynb").write_text(text, encoding="utf-8")
    course.ok("grade", "inbox", "--lesson", "02", "--out", "out")
    totals = {
        x["student"]: x["total"]
        for x in json.loads((course / "out/grades.json").read_bytes())["students"]
    }
    assert totals["old"] > totals["new"] == 0
