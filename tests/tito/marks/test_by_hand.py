"""marks.csv: what is typed there lasts, counts, and is refused by its row if it makes no sense."""

import csv
from html.parser import HTMLParser

import pytest

from tito.util.errors import TitoError


@pytest.fixture
def graded(week):
    week.hand_in("11.ipynb")
    week.hand_in("12.ipynb", why="", wrong=["halve"])
    assert week.grade() == {"Ada King": 8, "Bo Li": 3, "Cy Poe": 0}
    return week


def test_an_answer_is_shown_beside_its_rubric_and_waits_for_a_mark(graded):
    assert [(x["student"], x["item"]) for x in graded.read()] == [
        ("Ada King", "why"), ("Bo Li", "why"),
        ("Ada King", "(total)"), ("Bo Li", "(total)"), ("Cy Poe", "(total)"),
    ]  # fmt: skip
    assert [(x.max, x.to_mark) for x in graded.rows.values()] == [(10, [2]), (10, []), (10, [])]
    answers, own = graded.page("answers/why"), graded.page("feedback/ada_king")
    for text in ("<em>twice</em>", "rubric's point", "the model", "Row 2 of", "adds x", "Bo Li"):
        assert text in answers
    assert "still to be marked" in own and "adds x" in own
    assert "rubric" not in own and "the model" not in own


def test_marks_overrides_and_comments_reach_the_totals_and_the_pages(graded):
    graded.type("Ada King", "why", mark="1.5", comment="Say why,\nand how.")
    graded.type("Bo Li", "HALVE", mark="4", comment="Only a typo.")
    graded.type("Cy Poe", "(total)", mark="6", comment="Handed in on paper.")
    for _ in range(2):
        assert graded.grade() == {"Ada King": 9.5, "Bo Li": 7, "Cy Poe": 6}
        assert not any(row.stale or row.to_mark for row in graded.rows.values())
    assert "9.5 of 10" in graded.page("feedback/ada_king")
    assert "Say why,\nand how." in graded.page("feedback/ada_king")
    assert "4 of 5" in graded.page("feedback/bo_li") and "typo" in graded.page("feedback/bo_li")
    assert "on paper" in graded.page("feedback/cy_poe")
    assert "Ada King,3,5,1.5,9.5,10,,11" in (graded.out / "grades.csv").read_text()


def test_late_work_gains_rows_and_no_typed_cell_changes(graded):
    graded.type("Ada King", "why", mark="02.0", comment='=He said "so"; é')
    before = [row | {"my own": f"note {at}"} for at, row in enumerate(graded.read()[::-1])]
    graded.save(before)
    graded.hand_in("13.ipynb")
    assert graded.grade() == {"Ada King": 10, "Bo Li": 3, "Cy Poe": 8}
    after = graded.read()
    assert after[: len(before)] == before
    assert [x["item"] for x in after[len(before) :]] == ["why", "(total)"]
    assert len(list((graded.out / ".tito/backups").glob("marks-*"))) == 1


def test_a_sheet_that_needs_no_row_is_not_written(graded):
    graded.save(graded.read(), "\t", "utf-16")
    saved = graded.sheet.read_bytes()
    graded.grade()
    assert graded.sheet.read_bytes() == saved


@pytest.mark.parametrize("item", ["why", "halve", "(total)"])
def test_a_mark_for_work_that_has_changed_is_flagged_until_it_is_given_again(graded, item):
    graded.type("Ada King", item, mark="1")
    graded.grade()
    graded.hand_in("11.ipynb", why="It  adds x\nto itself.")
    assert graded.grade() and not graded.rows["Ada King"].stale
    graded.hand_in("11.ipynb", why="Something else.", wrong=["halve"])
    totals = {"why": (4, 5), "halve": (4, 5), "(total)": (1, 2)}[item]
    assert graded.grade()["Ada King"] == totals[0]
    assert "has since changed" in graded.rows["Ada King"].note
    graded.type("Ada King", item, mark="2")
    assert graded.grade()["Ada King"] == totals[1] and not graded.rows["Ada King"].stale
    assert [row["mark"] for row in graded.read() if row["mark"]] == ["1", "2"]


def test_a_mark_does_not_pass_to_a_blank(graded):
    graded.type("Ada King", "why", mark="2")
    graded.hand_in("11.ipynb", why="")
    assert graded.grade()["Ada King"] == 8 and "changed to a blank" in graded.rows["Ada King"].note


def test_a_row_that_was_copied_from_another_is_about_todays_work(graded):
    rows = graded.read()
    graded.save([*rows, rows[2] | {"student": "bo li", "id": "", "item": "halve", "mark": "5"}])
    assert graded.grade()["Bo Li"] == 8 and not graded.rows["Bo Li"].stale


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"mark": "2.5"}, "from 0 to 2"),
        ({"mark": "-1"}, "from 0 to 2"),
        ({"mark": "nan"}, "not a number"),
        ({"mark": "01-May"}, "not a number"),
        ({"mark": "1", "student": "Ada Kong"}, "is it Ada King"),
        ({"mark": "1", "student": "", "id": "99"}, "not in this class"),
        ({"mark": "1", "id": "12"}, "not Ada King's"),
        ({"mark": "1", "item": "whyy"}, "is it why"),
        ({"mark": "1", "item": ""}, "no item"),
        ({"extension": "soon"}, "number of days"),
        ({"extension": "2027-01-20"}, "needs --due"),
        ({"days late": "1"}, "(total) row"),
        ({"version": "v1234-abcdef;2"}, "Text to Columns"),
    ],
)
def test_a_slip_is_refused_by_its_row_and_nothing_changes(graded, cells, cause):
    first, *rest = graded.read()
    graded.save([first | cells, *rest])
    before = {path: path.read_bytes() for path in graded.out.rglob("*.*") if path.is_file()}
    with pytest.raises(TitoError, match="marks.csv, row 2: ") as caught:
        graded.grade()
    assert cause in caught.value.message
    assert before == {path: path.read_bytes() for path in graded.out.rglob("*.*") if path.is_file()}


def test_two_marks_for_one_answer_are_refused(graded):
    graded.type("Ada King", "why", mark="1")
    graded.type("King, Ada", "why", mark="2")
    with pytest.raises(TitoError, match="row 7: Ada King has another mark for why in row 2"):
        graded.grade()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_it_reads_back_as_a_european_excel_saves_it(week, encoding):
    names = ["Zoë Müller", "Łukasz Żak", "王明", "李娜", "Wei Li", "Wei Li", "=1+1"]
    ids = ["007", "123456789012", "123456789013", "123456789014", "21", "22", "23"]
    week.roster.write_text("name,id\n" + "".join(map("{},{}\n".format, names, ids)), "utf-8")
    for each in ids:
        week.hand_in(f"{each}.ipynb")
    week.grade()
    rows = week.read()
    for at, row in enumerate(rows):
        row["id"] = "1,23457E+11" if len(row["id"]) > 11 else str(int(row["id"]))
        row["mark"] = f"1,{at}" if row["item"] == "why" else ""
    week.save([*rows, {}], ";", encoding)
    expected = [9 + at / 10 for at in range(len(names))]
    assert [*week.grade().values()] == expected
    week.hand_in("stranger.ipynb")
    assert [*week.grade().values()] == [*expected, 8]
    assert len(week.read(";")) == len(rows) + 2


def test_an_edit_to_grades_csv_is_named(graded, nowhere):
    table = graded.out / "grades.csv"
    table.write_text(table.read_text().replace("Bo Li,3,0,", "Bo Li,3,4,"))
    refusal = nowhere.tito("gradebook", graded.out, "--roster", graded.roster, "--out", "term.csv")
    refusal.refused("row 3, Bo Li's halve of 4", "marks.csv")


def test_names_answers_and_comments_stay_text(week, nowhere):
    attack = '=HYPERLINK("x")<script>alert(1)</script><img src=x> ![a](http://b) $title'
    with week.roster.open("w", newline="") as file:
        csv.writer(file).writerows([["name", "id"], [attack, "11"]])
    week.hand_in("11.ipynb", why=attack)
    week.hand_in("@SUM(1).ipynb", why=f"\t+{attack}")
    week.grade()
    sheets = [week.read()]
    week.type("11", "(total)", comment=attack)
    nowhere.ok("gradebook", week.out, "--roster", week.roster, "--out", "term.csv")
    for path in (week.out / "grades.csv", nowhere / "term.csv"):
        sheets.append(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    cells = [cell.strip() for sheet in sheets for row in sheet for cell in row.values()]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    for page in week.out.rglob("*.html"):
        tags, text, parser = [], [], HTMLParser()
        parser.handle_starttag = lambda tag, _, tags=tags: tags.append(tag)
        parser.handle_data = text.append
        parser.feed(page.read_text(encoding="utf-8"))
        assert not {"script", "img"} & set(tags) and attack in "".join(text)
