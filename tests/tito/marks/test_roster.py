"""Reading a class list as people save it, and telling whose each file is."""

import csv
import sys
from html import escape

import pytest

from tito.course.extras import install_command
from tito.marks.attribution import attribute
from tito.marks.roster import read_roster
from tito.util.errors import TitoError
from tito.util.files import zip_bytes

LESSON = "01_tensor"
CLASS = """First name,Last name,ID,Email address
Zoë,Ng,1,zng@example.edu
Ann,Lee,20417,ann@example.edu
Mary Ann,Lee,20418,m.lee@example.edu
Seán,O'Neil-Díaz,20419,sod@example.edu
Wei,Li,20420,wli1@example.edu
Wei,Li,20421,wli2@example.edu
明,王,20422,mw@example.edu
Anna,Bell,20423,
Hùng,Trần,20424,
राम,शर्मा,20425,
Bo,Park,12,
"""
LOGINS = "name,username\nJohn Smith,john_smith\nKay Smith,smith\nJo Smyth,john.smith\nCy Poe,cy\n"
ATTEMPT = "_attempt_2026-01-05-10-00-00_01_tensor.ipynb"


def read(tmp_path, content, encoding="utf-8"):
    data = content.encode(encoding) if isinstance(content, str) else content
    (tmp_path / "roster.csv").write_bytes(data)
    return read_roster(tmp_path / "roster.csv").students


def notes(tmp_path, *content):
    read(tmp_path, *content)
    return read_roster(tmp_path / "roster.csv").notes


def owners(tmp_path, roster, *entries):
    """For each entry, its owner's id or name; or the set of those that are suggested."""
    return [
        match.owner.id or match.owner.name
        if match.owner
        else {student.id or student.name for student in match.candidates}
        for match in attribute(list(entries), read(tmp_path, roster), LESSON).values()
    ]


def workbook(**sheets):
    """The least that is an .xlsx."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    def related(*targets):
        each = (f'<Relationship Id="{x}" Type="{links}/{y}" Target="{z}"/>' for x, y, z in targets)
        return f"<Relationships>{''.join(each)}</Relationships>"

    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    listed = f"<sheets>{listed}</sheets>"
    files = {
        "_rels/.rels": related(("book", "officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{links}">{listed}</workbook>',
        "xl/_rels/workbook.xml.rels": related(
            *((name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
        ),
    }
    for name, rows in sheets.items():
        data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        files[f"xl/worksheets/{name}.xml"] = (
            f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>"
        )
    return zip_bytes({name: text.encode() for name, text in files.items()})


@pytest.mark.parametrize(
    ("entry", "owner"),
    [
        ("ngzoe_1_20417_01_tensor.ipynb", "1"),
        ("ngzo_1_20417_01_tensor.ipynb", "1"),
        ("liwei_LATE_20421_88123_01_tensor-2.zip", "20421"),
        ("oneildiazsean_20419_88124_01_tensor.zip", "20419"),
        ("Ann Lee_20418_assignsubmission_file_", "20417"),
        (f"Week 1_wli1{ATTEMPT}", "20420"),
        (f"01_tensor_ann{ATTEMPT}", "20417"),
        ("1234-20417 - Mary Ann Lee - Jan 5, 2026 1000 AM - 01_tensor.zip", "20418"),
        ("01_tensor - Mary Ann Lee.ipynb", "20418"),
        ("my best try - Ann Lee.ipynb", "20417"),
        ("Ann Lee - 01.py", "20417"),
        ("HW1_AnnLee_final_v2.PY", "20417"),
        ("ann_lee_tensor_2026-01-05.ipynb", "20417"),
        ("ann@example.edu.zip", "20417"),
        ("week-1-M.LEE", "20418"),
        ("Lee, Ann (1).ipynb", "20417"),
        ("Zoe\u0308 NG.zip", "1"),
        ("Hung Tran.zip", "20424"),
        ("王明.ipynb", "20422"),
        ("राम शर्मा.ipynb", "20425"),
        ("0020419.py", "20419"),
        ("20419_mywork.py", "20419"),
        ("12_01_tensor.ipynb", "12"),
        ("Ann Lee resubmission.zip", "20417"),
        ("AnnLeeHW3.zip", "20417"),
        ("Week 2 - Ann Lee.ipynb", "20417"),
        ("20417_Lee.zip", "20417"),
        ("Wei Li 20421.ipynb", "20421"),
        ("Wei Li 20421 second try.ipynb", "20421"),
    ],
)
def test_an_exact_id_or_whole_name_is_matched(tmp_path, entry, owner):
    assert owners(tmp_path, CLASS, entry) == [owner]


@pytest.mark.parametrize(
    ("entry", "suggested"),
    [
        ("Ann Smith - 01.py", {"20417"}),
        ("Ann.py", {"20417"}),
        ("jo.ann@example.edu.py", {"20417"}),
        ("tom_wli1.py", {"20420"}),
        ("Jo Ann Lee.py", {"20417"}),
        ("Ann Lee-Smith.py", {"20417"}),
        ("Ann Lee Jr.py", {"20417"}),
        ("Anne Lee.py", {"20417"}),
        ("Ann Abell.py", {"20423"}),
        ("Hưng Trần.py", {"20424"}),
        ("रमा शर्मा.py", {"20425"}),
        ("Ann Lee 77777.py", {"20417"}),
        ("Ann Lee 20419.py", {"20417", "20419"}),
        ("Ann Lee 12.py", {"20417", "12"}),
        ("Tom Stone 20419.py", {"20419"}),
        ("Park 20419.py", {"20419"}),
        ("Wei Li.ipynb", {"20420", "20421"}),
        ("leeann_7777_88125_01_tensor.zip", {"20417"}),
        ("leeann_20419_88125_01_tensor.zip", {"20417", "20419"}),
        ("stranger_20417_88125_01_tensor.zip", {"20417"}),
        ("Jo Ann Lee_3_assignsubmission_file_", {"20417"}),
        ("20417_Chen.zip", {"20417"}),
        ("Tom Chen - Ann Lee.zip", {"20417"}),
        ("Tom Chen (Ann Lee).zip", {"20417"}),
        ("Ann Lee - Smith.zip", {"20417"}),
        ("Ann Lee V.zip", {"20417"}),
        ("JoAnnLeeHW3.zip", set()),
        ("01_tensor 12.ipynb", set()),
        ("01_tensor-1.zip", set()),
        ("01_tensor.ipynb", set()),
        ("01.py", set()),
        ("week 12.py", set()),
        ("01_tensor (12).ipynb", set()),
        ("joanne_leeds.ipynb", set()),
    ],
)
def test_anything_less_is_only_suggested(tmp_path, entry, suggested):
    (found,) = owners(tmp_path, CLASS, entry)
    assert isinstance(found, set) and found >= suggested and bool(found) == bool(suggested)


def test_a_username_is_matched_whole(tmp_path):
    for login in ("john_smith", "smith", "john.smith"):
        for entry in (f"Week 2_{login}{ATTEMPT}", f"Week_2_{login}{ATTEMPT}", f"{login}.py"):
            assert owners(tmp_path, LOGINS, entry) == [login]
    assert owners(tmp_path, LOGINS, "hw-2-john_smith.py") == ["john_smith"]
    for entry in (f"Week 2_tom_smith{ATTEMPT}", "tom_smith.py", "Tom Smith.py"):
        assert owners(tmp_path, LOGINS, entry) == [{"smith"}]
    for start in ("v", "lab", "2"):
        assert owners(tmp_path, LOGINS, f"Week 2_{start}_smith{ATTEMPT}") == [{"smith"}]


@pytest.mark.parametrize(
    ("name", "spelt", "another"),
    [
        ("Nguyễn, Đức", "nguyenduc", "nguyenminh"),
        ("Strauß, Søren", "strausssoren", "strausskaren"),
        ("Smith, John, Jr.", "smithjohn", "smithjane"),
        ("Wang, Xiaoming (Sam)", "wangxiaoming", "wang"),
        ("Müller, Jörg", "muellerjoerg", "millerjorg"),
        ("Lee, Ann", "leeannmarie", "leeanna"),
    ],
)
def test_a_canvas_id_counts_unless_the_name_contradicts_it(tmp_path, name, spelt, another):
    roster = f'Student,ID\n"{name}",4109\n'
    assert owners(tmp_path, roster, f"{spelt}_4109_555_a.zip") == ["4109"]
    assert owners(tmp_path, roster, f"{another}_4109_555_a.zip") == [{"4109"}]


@pytest.mark.parametrize("number", ["Student No.", "Student #"])
def test_a_registrars_columns_are_read(tmp_path, number):
    roster = f"First Name,Middle Name,Last Name,{number}\nAnn,Marie,Lee,1001\nAnn,,Lee,1002\n"
    found = owners(tmp_path, roster, "Ann Marie Lee.zip", "1002.zip", "Ann Lee.zip")
    assert found == ["1001", "1002", {"1001", "1002"}]


def test_blackboards_title_is_told_from_the_other_entries(tmp_path):
    entries = [f"Neural_nets_{login}{ATTEMPT}" for login in ("smith", "cy", "john_smith", "a_cy")]
    assert owners(tmp_path, LOGINS, *entries) == ["smith", "cy", "john_smith", {"cy"}]


def test_two_accounts_under_one_name_are_two_people(tmp_path):
    roster = "name\nAnn Lee\nBo Li\n"
    canvas = ["leeann_4103_901_a.py", "leeann_7777_902_a.py", "libo_5_903_a", "libo_5_904_b"]
    assert owners(tmp_path, roster, *canvas) == [{"Ann Lee"}, {"Ann Lee"}, "Bo Li", "Bo Li"]
    moodle = [f"Ann Lee_{number}_assignsubmission_file" for number in (5, 6)]
    assert owners(tmp_path, roster, *moodle) == [{"Ann Lee"}] * 2


def test_moodles_worksheet_tells_namesakes_apart(tmp_path):
    roster = "Identifier,Full name\nParticipant 5,Wei Li\nParticipant 6,Wei Li\nParticipant 7,\n"
    entries = [f"{x}_assignsubmission_file" for x in ("Wei Li_6", "Participant_7", "Wei Li_8")]
    assert owners(tmp_path, roster, *entries) == [
        "Participant 6", "Participant 7", {"Participant 5", "Participant 6"}
    ]  # fmt: skip


@pytest.mark.parametrize(
    "roster",
    ["Name,Surname,id\nAnn,Lee,4103\n", "Name,First name,id\nLee,Ann,4103\n"],
)
def test_half_a_name_in_a_column_of_its_own_is_not_the_name(tmp_path, roster):
    assert owners(tmp_path, roster, "Lee.py", "Ann.py", "Ann Lee.py") == [
        {"4103"},
        {"4103"},
        "4103",
    ]


def test_two_rows_with_one_name_are_two_students(tmp_path):
    for roster in ("name,id\nAnn Lee,1\nAnn Lee,2\n", "name,section\nAnn Lee,A\nAnn Lee,B\n"):
        students = read(tmp_path, roster)
        match = attribute(["Ann Lee.py"], students, LESSON)["Ann Lee.py"]
        assert len(students) == len(match.candidates) == 2 and not match.owner


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffNAME;Student_ID\r\n\r\nLee, Ann;7\r\n;\r\n",
        'name,id\n"Lee, Ann",7.0\n',
        'id, name\n7, "Lee, Ann"\n',
        "Spring term\n\n name \t id \n Lee,  Ann \t7\n",
        'Student,ID,Section\n    Points Possible,,\n"Lee, Ann",7,A\n"Student, Test",8,A\n',
        'id,name,\r7,"Lee, Ann",\rid,name\r7,"Lee, Ann"\r',
    ],
)
def test_a_roster_as_people_save_it(tmp_path, text):
    assert [(s.name, s.id) for s in read(tmp_path, text)] == [("Lee, Ann", "7")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "xlsx"])
def test_a_roster_as_excel_saves_it(tmp_path, encoding):
    rows = [("Zoë Ng", 4103), ("José Núñez", 123456789012), ("Seán O’Neil", 7), ("Åsa Weiß", 8)]
    text = "".join(f"{name}\t{number}\r\n" for name, number in [("name", "id"), *rows])
    book = workbook(Notes=[["Spring"]], Class=[["name", "id"], *rows])
    students = read(tmp_path, book if encoding == "xlsx" else text, encoding)
    assert [(s.name, s.id) for s in students] == [(name, str(number)) for name, number in rows]
    assert len(read_roster(tmp_path / "roster.csv").notes) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Łukasz Wałęsa", "cp1250"),
        ("Иван Петров", "cp1251"),
        ("José Núñez", "mac_roman"),
        ("Zoë Ng", "mac_roman"),
        ("山田太郎", "shift_jis"),
    ],
)
def test_another_code_page_is_refused(tmp_path, name, encoding):
    with pytest.raises(TitoError, match="not UTF-8"):
        read(tmp_path, f"name\n{name}\n", encoding)


def test_a_name_that_may_be_garbled_is_pointed_out(tmp_path):
    assert "Jiøí Dvoøák" in notes(tmp_path, "name\nJiří Dvořák\n", "cp1250")[0]
    assert "Li ??" in notes(tmp_path, "name,id\nLi ??,4103\n")[0]
    assert owners(tmp_path, "name,id\nLi ??,4103\n", "Li.py", "4103.py") == [set(), "4103"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no row of headings"),
        ("Ann Lee,7\n", "no row of headings"),
        ("name,id\n", "no students"),
        ("name,id\nLee, Ann,7\n", "row 2"),
        ("name\nAnn Lee\nBo Li\nann lee\n", "rows 2 and 4"),
        ("name,id\nAnn Lee,N/A\nAnn Lee,N/A\n", "nothing tells them apart"),
        ("name,id\nAnn Lee,1.23457E+11\n", "rounded an id"),
        ("PK\x03\x04 and no more", "not a readable workbook"),
    ],
)
def test_a_roster_that_is_unclear_is_refused(tmp_path, content, cause):
    with pytest.raises(TitoError, match=cause):
        read(tmp_path, content)


def test_a_class_on_several_sheets_is_refused(tmp_path):
    with pytest.raises(TitoError, match="Fall, Spring"):
        read(tmp_path, workbook(Fall=[["name"], ["Ann Lee"]], Spring=[["name"], ["Bo Li"]]))


def test_only_what_excel_saves_needs_the_extra(tmp_path, monkeypatch):
    for module in ("charset_normalizer", "python_calamine"):
        monkeypatch.setitem(sys.modules, module, None)
    assert read(tmp_path, "name\nZoë\n")[0].name == "Zoë"
    for content, package in (("Zoë", "charset-normalizer"), (workbook(), "python-calamine")):
        with pytest.raises(TitoError, match="classroom extra") as refusal:
            read(tmp_path, content, "cp1252")
        assert refusal.value.next_step.endswith(install_command([package]))


def test_grading_gives_a_strangers_mark_to_nobody_and_says_what_to_check(course):
    (course / "inbox").mkdir()
    (course / "inbox/Ann Smith - 01.py").write_bytes(course.source().read_bytes())
    (course / "class.csv").write_bytes("name,email\nAnn Lée,ann@example.edu\n".encode("cp1252"))
    shown = course.ok("grade", "inbox", "--lesson", "01", "--out", "out", "--roster", "class.csv")
    with (course / "out/grades.csv").open(encoding="utf-8-sig") as file:
        totals = {row["student"]: row["total"] for row in csv.DictReader(file)}
    assert totals == {"Ann Lée": "0", "Ann Smith - 01.py": "3"}
    assert "could be Ann Lée" in shown and "Windows-1252, so check these names: Ann Lée" in shown
