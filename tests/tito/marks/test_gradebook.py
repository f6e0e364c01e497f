"""`tito gradebook` gives the roster back in its own form, with the term's marks in it."""

import json
import shutil
import zipfile

import pytest

from tito.marks.platforms import return_name

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Essay (71),02 Totals (72),Current Score
,,,,,Manual Posting,,
    Points Possible,,,,,5.00,20.00,(read only)
"King, Ada",11,0071,aking,A,4.00,,80
"Li, Bo",12,0072,bli,A,3.00,EX,60
"Poe, Cy",13,0073,cpoe,B,,,
"Student, Test",99,,f00,A,,,
"""
MOODLE = """\
Identifier,Full name,ID number,Grade,Maximum Grade,Last modified (grade),Feedback comments
Participant 501,Ada King,11,,100.00,-,
Participant 502,Bo Li,12,,100.00,-,Mine
Participant 503,Cy Poe,13,35.00,100.00,-,
"""


@pytest.fixture
def term(week, next_week, nowhere):
    week.hand_in("kingada_11_9001_work.ipynb")
    week.hand_in("libo_LATE_12_9002_work.zip", why="", wrong=["double"])
    week.grade(percent=10)
    week.type("Ada King", "why", mark="1.5")  # and not graded again
    week.type("Ada King", "(total)", comment="x < y\n& more")
    next_week.roster.unlink()
    next_week.hand_in("kingada_11_9003_work.ipynb", why="", wrong=["halve"])
    next_week.hand_in("kingada_LATE_11_9004_work.ipynb", why="")
    next_week.grade(percent=50)

    def gradebook(roster):
        (nowhere / "class.csv").write_text(roster, encoding="utf-8")
        folders = next_week.out, week.out
        gradebook.shown = nowhere.ok(
            "gradebook", *folders, "--roster", "class.csv", "--out", "t.csv"
        )
        return (nowhere / "t.csv").read_text(encoding="utf-8-sig").splitlines()

    return gradebook


def returned(folder, lesson):
    with zipfile.ZipFile(folder / f"t-{lesson}-feedback.zip") as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_canvas(term, nowhere):
    assert term(CANVAS) == [
        CANVAS.splitlines()[0].replace("Current Score", "01_scale,Current Score"),
        ",,,,,Manual Posting,,,",
        "    Points Possible,,,,,5.00,20.00,10,(read only)",
        '"King, Ada",11,0071,aking,A,4.00,8,9.5,80',
        '"Li, Bo",12,0072,bli,A,3.00,EX,4.5,60',
        '"Poe, Cy",13,0073,cpoe,B,,0,0,',
        '"Student, Test",99,,f00,A,,,,',
    ]  # fmt: skip
    assert "scaled from 10" in term.shown and "01_scale: Poe, Cy" in term.shown
    pages = returned(nowhere, "01_scale")
    assert "9.5 of 10" in pages["kingada_11_9001_01_scale-feedback.html"]
    assert "4.5 of 10" in pages["libo_LATE_12_9002_01_scale-feedback.html"] and len(pages) == 2


def test_canvas_gains_its_row_of_points(term):
    rows = term('Student,ID,SIS User ID,SIS Login ID,Section\n"King, Ada",11,,,A\n')
    assert rows[1:] == ["    Points Possible,,,,,10,10", '"King, Ada",11,,,A,9.5,4']
    assert "Bo Li (4.5) matches nobody" in term.shown


def test_canvas_gets_its_own_order_and_a_table_with_a_section_stays_plain(term):
    rows = term('Section,ID,SIS Login ID,Student\nA,11,aking,"King, Ada"\n')
    assert rows[::2] == [
        "Student,ID,SIS Login ID,Section,01_scale,02_totals",
        '"King, Ada",11,aking,A,9.5,4',
    ]
    assert term("Student,ID,Section\nAda King,11,A\nTotal,,\n")[1:] == [
        "Ada King,11,A,9.5,4,13.5,20", "Total,,,,,,"
    ]  # fmt: skip


def test_moodle(term, nowhere):
    assert term(MOODLE)[1:] == [
        "Participant 501,Ada King,11,67.5,100.00,-,<p>x &lt; y<br>&amp; more</p>",
        "Participant 502,Bo Li,12,22.5,100.00,-,Mine",
        "Participant 503,Cy Poe,13,35.00,100.00,-,",
    ]
    name = "Ada King_501_assignsubmission_file_02_totals-feedback.html"
    assert [*returned(nowhere, "02_totals")] == [name]


def test_a_plain_roster_keeps_its_columns_its_order_and_its_separator(term):
    rows = term("Spring\nID;Name;Tutor\n12;Bo Li;Zoë\n\n11;Ada King;\n")
    assert rows == [
        "Spring;;;;;;", "ID;Name;Tutor;01_scale;02_totals;total;max",
        "12;Bo Li;Zoë;4,5;0;4,5;20", ";;;;;;", "11;Ada King;;9,5;4;13,5;20",
    ]  # fmt: skip
    assert term("\n".join(rows)) == rows


def test_a_mark_goes_to_no_namesake_and_to_no_other_owner_of_its_id(term):
    rows = term("name,id\nAda King,77\nSomebody Else,11\nBo Li,12\n")
    assert rows[1:] == [
        "Ada King,77,0,0,0,20",
        "Somebody Else,11,0,0,0,20",
        "Bo Li,12,4.5,0,4.5,20",
    ]
    assert "left out\n  01_scale: Ada King (9.5)" in term.shown


def test_answers_that_wait_for_a_mark_are_named(week, nowhere):
    week.hand_in("11.ipynb")
    week.grade()
    shown = nowhere.ok("gradebook", week.out.parent, "--roster", week.roster, "--out", "t.csv")
    assert "counted as 0\n  01_scale: 1 written" in shown


def test_only_a_mark_replaces_one_that_the_roster_has(week, nowhere):
    week.hand_in("11.zip", error="11.zip is not a readable zip")
    week.grade()
    week.type("Bo Li", "(total)", comment="Marked in person.")
    week.type("Cy Poe", "(total)", mark="0")
    week.roster.write_text("name,id,01 Scale\nAda King,11,5\nBo Li,12,6\nCy Poe,13,7\n")
    shown = nowhere.ok("gradebook", week.out, "--roster", week.roster, "--out", "t.csv")
    assert [x.split(",")[2] for x in (nowhere / "t.csv").read_text().splitlines()[1:]] == [*"560"]
    assert "01_scale: Ada King; Bo Li" in shown


def test_bad_arguments(week, nowhere):
    def gradebook(*folders, out="t.csv"):
        return nowhere.tito("gradebook", *folders, "--roster", week.roster, "--out", out)

    week.hand_in("11.ipynb")
    week.grade()
    gradebook("absent").refused("not a folder")
    gradebook(".").refused("has no grades")
    gradebook(week.out, shutil.copytree(week.out, nowhere / "copy")).refused("Both")
    gradebook(week.out, out="t.xlsx").refused(".csv")
    gradebook(week.out, out=week.roster).refused("the roster itself")
    gradebook(week.out, out=week.sheet).refused("tito grade")
    week.roster.write_text(MOODLE.replace("100.00", "n/a"))
    gradebook(week.out).refused("row 2: the maximum 'n/a'")
    week.roster.write_text("name\nDee Roe\n")
    gradebook(week.out).refused("Nobody who was graded")
    week.sheet.unlink()
    gradebook(week.out).refused("gone")
    (week.out / "grades.json").write_text(json.dumps({"format": 2, "students": [{}]}))
    gradebook(week.out).refused("damaged")


def test_grades_of_format_1_open_whole_with_their_edited_totals(repository, nowhere):
    old = shutil.copytree(repository / "tests/samples/grades-1", nowhere / "old")
    (nowhere / "class.csv").write_text("username\nada\n")
    command = "gradebook", old, "--roster", "class.csv", "--out", "t.csv"
    nowhere.ok(*command)
    assert (nowhere / "t.csv").read_text().splitlines()[1] == "ada,3,3,3"
    assert [*returned(nowhere, "02_totals").values()] == [(old / "feedback/ada.html").read_text()]
    (old / "grades.csv").write_text("student,doubled_total,total,max,note\nada,2,2.5,3,\n")
    assert "edited by hand" in nowhere.ok(*command)
    assert (nowhere / "t.csv").read_text().splitlines()[1] == "ada,2.5,2.5,3"


def test_marks_that_were_edited_in_format_1_move_to_the_sheet(repository, week):
    shutil.copytree(repository / "tests/samples/grades-1", week.out)
    (week.out / "grades.csv").write_text("student,doubled_total,total,max,note\nada,3,2.5,3,\n")
    week.roster.unlink()
    week.hand_in("ada.zip")
    assert week.grade() == week.grade() == {"ada": 2.5}


def test_a_name_to_return_stays_one_file():
    assert return_name("x.ipynb", "../A_B/c", "", "f") == "A B c - f"
    entry = "77-9 - Ada King - Jan 16, 2027 308 PM - work.ipynb"
    assert return_name(entry, "Ada", "", "f") == "77-9 - Ada King - Jan 16, 2027 308 PM - f"
    assert return_name("Ada_5_assignsubmission_file", "Ada", "", "f").startswith("Ada_5_assignsub")
