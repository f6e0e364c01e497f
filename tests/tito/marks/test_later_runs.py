"""Between two runs, rosters change, entries are renamed or go, and the sheet is mishandled."""

from pathlib import Path

import pytest

from tito.util.errors import TitoError

ADA, BO = "kingada_11_9001_work.ipynb", "libo_LATE_12_9002_work.ipynb"


def test_marks_follow_their_work_when_a_roster_comes_or_changes(week):
    week.roster.unlink()
    week.hand_in(ADA)
    week.hand_in("kingada_LATE_11_9003_work.ipynb", why="Better.")
    week.grade()
    week.type("kingada_11_9001_work", "why", mark="0.5")
    week.type("kingada_LATE_11_9003_work", "why", mark="2")
    for name in ("Ada King", "King Ada", "Ada Lovelace King"):
        week.roster.write_text(f"name,id\n{name},11\n")
        assert week.grade() == {name: 10} and not week.rows[name].stale
        assert week.grade(percent=50) == {name: 8.5} and len(week.read()) == 4


def test_the_mark_of_one_who_has_left_goes_to_no_namesake(week):
    week.roster.write_text("name,username\nWei Li,wli\nLi Wei,\n")
    week.hand_in("wli.ipynb")
    week.grade()
    week.type("Wei Li", "(total)", mark="9")
    week.roster.write_text("name,username\nLi Wei,\n")
    assert week.grade() == {"Li Wei": 0, "wli.ipynb": 9}


def test_a_renamed_entry_keeps_its_marks_and_is_still_late(week):
    stranger = "nickname_LATE_77_9002_work.ipynb"
    week.hand_in(stranger)
    week.grade(percent=10)
    week.type(stranger, "why", mark="2")
    del week.entries[stranger]
    week.hand_in("12.ipynb")
    for _ in range(2):
        assert week.grade(percent=10)["Bo Li"] == 9 and not week.notes
    assert week.rows["Bo Li"].sent_as == stranger
    week.type(stranger, "(total)", days_late="2")
    assert week.grade(percent=10)["Bo Li"] == 8
    week.hand_in("12.ipynb", wrong=["double"])
    assert week.grade(percent=10)["Bo Li"] == 7


@pytest.mark.parametrize("start", ["Ada King_1_assignsubmission_file_", "Ada King "])
def test_an_entry_keeps_its_time_when_the_roster_gives_a_later_ones(week, start):
    roster = "Identifier,Full name,Last modified (submission)\nParticipant 1,Ada King,{}\n".format
    week.roster.write_text(roster("2027-01-15 09:00"))
    week.hand_in(f"{start}hw.ipynb", wrong=["double"])
    week.grade("2027-01-15", 25)
    week.roster.write_text(roster("2027-01-17 09:00"))
    week.hand_in(f"{start}final.ipynb")
    for _ in range(2):
        assert week.grade("2027-01-15", 25) == {"Ada King": 5}
        assert "final.ipynb (4, late)" in week.rows["Ada King"].note


def test_an_entry_that_a_new_download_lacks_is_named(week):
    week.hand_in(ADA)
    week.grade()
    week.entries.clear()
    week.hand_in("kingada_LATE_11_9003_work.ipynb")
    assert week.grade(percent=10)["Ada King"] == 7.2 and ADA in week.notes


def test_a_resubmission_that_cannot_be_read_is_named(week):
    week.hand_in(ADA)
    week.hand_in("kingada_11_9002_02.zip", error="02.zip has no notebook or script of 01_scale.")
    week.hand_in("kingada_11_9003_work.zip", error="work.zip is not a readable zip.")
    week.grade()
    assert week.rows["Ada King"].warnings == ["Passed over: work.zip is not a readable zip."]


def test_the_roster_and_the_folder_are_kept_when_a_lesson_is_added(room):
    (room.course / "class.csv").write_text("name,id\nAda King,11\n")
    room.hand_in("11.ipynb", b"")
    room.grade("--roster", "class.csv")
    assert [*room.grade("--lesson", "02")] == ["Ada King"] and "as in the last run" in room.shown
    assert not (room.course / "out/01_scale").exists()
    (room.course / "class.csv").unlink()
    room.course.tito("grade", "inbox", "--lesson", "02", "--out", "out").refused("--roster")


def test_what_an_old_copy_of_the_sheet_lacks_is_named(week):
    week.hand_in(ADA)
    week.hand_in(BO)
    week.grade()
    week.type("Ada King", "why", mark="1")
    old_copy = week.read()
    week.type("Bo Li", "(total)", extension="2")
    week.type("Bo Li", "halve", mark="4")
    week.grade()
    week.save(old_copy[::-1])
    week.type("Ada King", "why", mark="2")
    week.grade()
    assert "Bo Li's extension, Bo Li's mark for halve" in week.notes and "Ada" not in week.notes
    assert "Bo Li,,halve,,4" in Path(week.notes.partition("back from ")[2]).read_text("utf-8")
    assert week.grade() and not week.notes


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda rows: [rows[1], rows[0], *rows[2:]], "row 2: the headings are below"),
        (lambda rows: [rows[0], rows[1].replace("2,,", '2,1,"Good'), *rows[2:]], "row 2: .*quote"),
        (lambda rows: [rows[0], rows[1].replace("2,,", "2,1,#NAME?"), *rows[2:]], "row 2: .*formu"),
    ],
)
def test_a_sheet_that_was_mangled_is_refused(week, edit, cause):
    week.hand_in(ADA)
    week.hand_in(BO)
    week.grade()
    week.sheet.write_text("\n".join(edit(week.sheet.read_text("utf-8-sig").splitlines())))
    with pytest.raises(TitoError, match=cause):
        week.grade()
