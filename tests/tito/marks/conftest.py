"""A lesson's results, from scores that are made up, so that no test has to run a submission."""

import csv
import io
from dataclasses import asdict
from types import SimpleNamespace

import pytest

from tito.grading.grader import SCORE_FORMAT, _score_path
from tito.grading.score import Score
from tito.marks.classwork import stored_classwork
from tito.marks.collecting import collect
from tito.marks.deadlines import Policy
from tito.marks.results import publish
from tito.marks.roster import read_roster
from tito.notebooks.questions import Question
from tito.runner.verdicts import FAILED, PASSED, TO_DO, Verdict
from tito.util.files import write, write_versioned

POINTS = {"double": 3, "halve": 5}
WHY = Question("why", "Why *twice*?", 2, "Because of the model.", "- 1 point: the rubric's point")
CLASS = "name,id\nAda King,11\nBo Li,12\nCy Poe,13\n"


class Week:
    """Two exercises and a question, for ten points."""

    def __init__(self, folder, lesson="01_scale"):
        self.lesson, self.out, self.entries = lesson, folder / lesson, {}
        self.roster, self.sheet = folder / f"{lesson}.csv", self.out / "marks.csv"
        self.roster.write_text(CLASS)

    def hand_in(self, entry, why="It adds x to itself.", wrong=(), error=""):
        verdicts = [Verdict(x, FAILED if x in wrong else PASSED, y) for x, y in POINTS.items()]
        digests = {name: f"{name} {name in wrong}" for name in POINTS}
        score = Score(entry, verdicts, written={"why": why}, digests=digests)
        if error:
            score = Score(entry, [Verdict(x, TO_DO, y) for x, y in POINTS.items()], error=error)
        path = _score_path(self.out, self.lesson, entry)
        write_versioned(path, SCORE_FORMAT, {"key": "", **asdict(score)})
        self.entries[entry] = self.out.with_name(f"inbox {self.lesson}") / entry
        write(self.entries[entry], f"{why} {wrong}")

    def grade(self, due="", percent=0):
        roster = read_roster(self.roster) if self.roster.exists() else None
        lesson, entries = SimpleNamespace(name=self.lesson), [*self.entries.values()]
        work = collect(
            lesson, [], entries, roster, Policy(due, percent), stored_classwork(self.out)
        )
        work.exercises, work.questions = POINTS, [WHY]
        results = publish(self.out, work)
        self.rows = {row.student: row for row in results.rows}
        self.notes = " ".join(work.gone + results.notes)
        return {name: row.total for name, row in self.rows.items()}

    def read(self, separator=","):
        text = self.sheet.read_bytes().decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=separator))

    def save(self, rows, separator=",", encoding="utf-8-sig"):
        with self.sheet.open("w", encoding=encoding, errors="replace", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=separator)
            writer.writeheader()
            writer.writerows(rows)

    def type(self, student, item, which=-1, **cells):
        """In the last row for that, or else in a new one."""
        rows, cells = self.read(), {x.replace("_", " "): y for x, y in cells.items()}
        if own := [row for row in rows if (row["student"], row["item"]) == (student, item)]:
            own[which].update(cells)
        else:
            rows.append({"student": student, "item": item, **cells})
        self.save(rows)

    def page(self, name):
        return (self.out / f"{name}.html").read_text(encoding="utf-8")


@pytest.fixture
def week(tmp_path):
    return Week(tmp_path.resolve())


@pytest.fixture
def next_week(tmp_path):
    return Week(tmp_path.resolve(), "02_totals")
