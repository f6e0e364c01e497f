"""Two weeks of a course for fifteen students, from the releases to Canvas's gradebook.

What each student should get is worked out here from what they did, in exact fractions.
"""

import csv
import shutil
import zipfile
from fractions import Fraction

import pytest

from tests.tito.conftest import course, originals, plain_output  # noqa: F401

MORE = """
# %% nbgrader={{"grade": true, "grade_id": "negative", "locked": true, "points": 3, "schema_version": 3, "solution": false}}
assert {check}

# %% [markdown]
# Why does your answer work for any number?

# %% [markdown] nbgrader={{"grade": true, "grade_id": "why", "locked": false, "points": 4, "schema_version": 3, "solution": true}}
# === BEGIN SOLUTION ===
# It is linear.
# === BEGIN MARK SCHEME ===
# - 4 points: linearity
# === END MARK SCHEME ===
# === END SOLUTION ===
"""  # noqa: E501
LESSONS = "01_scale", "02_totals"
MAXIMA = 1 + 2 + 3 + 4, 3 + 3 + 4
# Answers, and the points that they deserve. A deeper test that fails halves a check's.
CODE = (
    [
        ({}, 1 + 2 + 3),
        ({"halve": "return abs(x) / 2"}, 1 + 2),
        ({"double": "return 6"}, Fraction(1, 2) + 2 + 3),
        ({"double": "", "halve": "return double(x) / 4"}, 2 + 3),
    ],
    [
        ({}, 3 + 3),
        ({"doubled_total": "return 2 * abs(sum(values))"}, 3),
        ({"doubled_total": ""}, 0),
    ],
)
GIVEN = [
    "Ada",
    "Bo",
    "Cy",
    "Dee",
    "Eli",
    "Fay",
    "Gus",
    "Hal",
    "Ivy",
    "Jo",
    "Kit",
    "Lou",
    "Max",
    "Ned",
    "Zoë",
]
DUE = "2027-01-15 23:59", "2027-01-22 23:59"
LATE = 3, 4  # in the first week; the second of them has an extension
RESUBMITS = 1  # in the first week, with everything right and two days late
OVERRIDDEN = 2  # in the second week, to 5 of the exercise's 6 points


def code_of(student, week):
    return CODE[week][student % len(CODE[week])]


def has_answered(student, week):
    return (student + week) % 5 != 0


def mark_of(student, week):
    return Fraction((student * 3 + week) % 9, 2) if has_answered(student, week) else 0


def expected(student, week):
    code = 5 if (student, week) == (OVERRIDDEN, 1) else code_of(student, week)[1]
    total = code + mark_of(student, week)
    if (student, week) == (LATE[0], 0):
        return total * Fraction(9, 10)
    return max(total, (6 + 4) * Fraction(8, 10)) if (student, week) == (RESUBMITS, 0) else total


def read(path, separator=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=separator))


def save_as_excel(path, rows):
    with path.open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


def test_two_weeks(course, tmp_path):  # noqa: F811
    names = [f"Roe, {given}" for given in GIVEN]
    with (course / "canvas.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([
            ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"],
            ["    Points Possible", "", "", "", ""],
            *([name, 4100 + at, f"00{at}", f"roe{at}", "A"] for at, name in enumerate(names)),
        ])  # fmt: skip
    course.replace(course.source(), "1.5\n", "1.5\n\n" + MORE.format(check="halve(-3) == -1.5"))
    with course.source("02_totals", "totals_dev.py").open("a") as file:
        file.write("\n" + MORE.format(check="doubled_total([-1]) == -2"))

    def hand_in(student, week, answers, words, upload, is_late):
        def write(cells):
            cell = next(cell for cell in cells if cell["id"] == "why")
            assert cell["source"] == "YOUR ANSWER HERE"
            cell["source"] = words or cell["source"]

        own, lesson = course.at(tmp_path / f"student{student}"), LESSONS[week]
        own.notebook(lesson).unlink(missing_ok=True)
        own.solve(lesson, **answers)
        own.change_cells(write, lesson)
        sender = f"roe{GIVEN[student].lower()}_{'LATE_' * is_late}{4100 + student}"
        own.ok("submit", lesson, "--out", course / f"inbox{week}/{sender}_{upload}_{lesson}.zip")

    def grade(week):
        policy = "--due", DUE[week], "--late-penalty", "10"
        folders = f"inbox{week}", "--out", f"marks{week}", "--roster", "canvas.csv"
        return course.ok("grade", *folders, "--lesson", LESSONS[week], *policy)

    for week, lesson in enumerate(LESSONS):
        release = tmp_path / f"week{week}"
        course.ok("release", lesson, *["--solved", "01"] * week, "--out", release)
        assert not any(b"linear" in text for text in course.at(release).files().values())
        for student in range(len(names)):
            if week:
                course.at(tmp_path / f"student{student}").ok("update", "--from", release)
            else:
                shutil.copytree(release, tmp_path / f"student{student}")
            words = f"={GIVEN[student]} <b>says</b> so." * has_answered(student, week)
            is_late = student in LATE and not week
            hand_in(student, week, code_of(student, week)[0], words, 9000, is_late)
        assert "read 12 written answers" in grade(week)

        rows = read(course / f"marks{week}/marks.csv")
        for row in rows:
            student = names.index(row["student"])
            if row["item"] == "why" and has_answered(student, week):
                row["mark"] = f"{float(mark_of(student, week)):g}".replace(".", ",")
                row["comment"] = f"Très bien; {GIVEN[student]}"
            elif row["item"] == "(total)" and (student, week) == (LATE[1], 0):
                row["extension"] = "3"
        override = {"student": names[OVERRIDDEN], "item": "doubled_total", "mark": "5"}
        save_as_excel(course / f"marks{week}/marks.csv", rows + [override] * week)

    typed = (course / "marks0/marks.csv").read_text(encoding="cp1252").splitlines()
    hand_in(RESUBMITS, 0, {}, "Scaling is linear.", 9500, is_late=True)
    shown = grade(0)
    assert "15 had not changed" in shown and f"changed since\n  {names[RESUBMITS]}: " in shown
    assert (course / "marks0/marks.csv").read_text("utf-8-sig").splitlines()[:-2] == typed
    *rows, answer, entry = read(course / "marks0/marks.csv", ";")
    save_as_excel(
        course / "marks0/marks.csv", [*rows, answer | {"mark": "4"}, entry | {"days late": "2"}]
    )
    shown = grade(0)
    assert "and changed since" not in shown and "written answer" not in shown

    course.ok("gradebook", "marks0", "marks1", "--roster", "canvas.csv", "--out", "term.csv")
    possible, *students = read(course / "term.csv")
    assert [row["Student"] for row in students] == names
    for week, lesson in enumerate(LESSONS):
        totals = [float(expected(student, week)) for student in range(len(names))]
        assert float(possible[lesson]) == MAXIMA[week]
        assert [float(row[lesson]) for row in students] == pytest.approx(totals)
        own = read(course / f"marks{week}/grades.csv")
        assert [float(row["total"]) for row in own] == pytest.approx(totals)
        with zipfile.ZipFile(course / f"term-{lesson}-feedback.zip") as archive:
            for student, (name, total) in enumerate(zip(archive.namelist(), totals, strict=True)):
                page = archive.read(name).decode()
                assert f"_{4100 + student}_9" in name and f">{total:g} of 10 points" in page
                is_commented = has_answered(student, week) and (student, week) != (RESUBMITS, 0)
                assert (f"Très bien; {GIVEN[student]}" in page) == is_commented
                assert "<b>" not in page and "linearity" not in page
