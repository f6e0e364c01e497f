"""`tito grade`: whatever is handed in gets the score that its answers deserve."""

import csv
import json
import shutil
import struct
import zipfile
from html.parser import HTMLParser

import psutil
import pytest

from tito.grading import grader
from tito.util.files import zip_bytes


def points(row):
    return row["double"], row["halve"]


def cell(cells, cell_id):
    return next(each for each in cells if each.get("id") == cell_id)


def appended(cell_id, text):
    return lambda cells: cell(cells, cell_id).update(
        source=f"{cell(cells, cell_id)['source']}\n{text}"
    )


def strip_metadata(cells):
    for each in cells:
        each.update(metadata={}, source=each["source"].replace("\n", "\r\n"))
        del each["id"]


def test_the_table_the_json_and_the_hardest_exercise(room):
    room.hand_in("ada/01_scale.ipynb", room.notebook())
    room.hand_in("bo/01_scale.ipynb", room.notebook(halve="return x // 2"))
    room.hand_in("cy/01_scale.ipynb", room.notebook(halve=""))
    room.grade()
    assert (room.course / "out/grades.csv").read_text().splitlines() == [
        "student,double,halve,total,max,note", "ada,1,2,3,3,", "bo,1,0,1,3,", "cy,1,0,1,3,"
    ]  # fmt: skip
    grades = json.loads((room.course / "out/grades.json").read_text())
    assert grades["hardest"][0] == {"exercise": "halve", "passed": 1, "failed": 1, "to_do": 1}
    assert grades["students"][1]["outcomes"] == {"double": "passed", "halve": "failed"}
    assert "halve  1 passed, 1 failed, 1 to do" in room.shown
    assert "expected: 1.5" in room.page("bo") and "return x // 2" in room.page("bo")


def test_every_form_of_handing_in_gets_full_marks(room):
    solved = room.notebook()
    room.student.ok("export", "01")
    shutil.copytree(room.student.root, room.inbox / "workspace")
    shutil.make_archive(room.inbox / "zipped workspace", "zip", room.student.root)
    room.student.ok("submit", "01", "--out", room.inbox / "Moodle folder" / "01_scale.zip")
    room.student.ok("start", "01", "--format", "py")
    room.hand_in("script.PY", room.student.notebook(suffix=".py").read_bytes())
    room.hand_in("saved by a browser.ipynb.txt", b"\xef\xbb\xbf" + solved)
    room.hand_in("the reference.py", room.course.source().read_bytes())
    room.hand_in(
        "mac.zip", zip_bytes({"__MACOSX/._01_scale.ipynb": b"\0", "01_scale.ipynb": solved})
    )
    room.hand_in(".DS_Store", b"")
    rows = room.grade()
    assert [row["total"] for row in rows.values()] == ["3"] * 7
    assert not rows["workspace"]["note"] and not rows["mac"]["note"]


def test_what_an_editor_did_is_a_warning_and_no_more(room):
    def lose_directives(cells):
        strip_metadata(cells)
        for each in cells:
            each["source"] = each["source"].replace("#| export", "")

    def join(cells):
        cell(cells, "double")["source"] += "\n" + cell(cells, "halve")["source"]
        cells.remove(cell(cells, "halve"))

    changes = {
        "duplicated": lambda cells: cells.append(cell(cells, "halve-check")),
        "missing": lambda cells: cells.remove(cell(cells, "halve-check")),
        "lost their metadata": strip_metadata,
        "recognised by their code": lose_directives,
        "are missing": join,
    }
    for name, change in changes.items():
        room.hand_in(f"{name}/01_scale.ipynb", room.notebook(change))
    room.hand_in("Ada King.ipynb", room.notebook())
    rows = room.grade()
    assert not rows.pop("Ada King")["note"]
    for name, row in rows.items():
        assert points(row) == ("1", "2") and name in row["note"], row


def test_a_given_cell_that_is_gone_comes_from_the_course(room):
    room.hand_in(
        "a.ipynb", room.notebook(lambda c: c.pop(2), double="return operator.mul(UNIT, 2 * x)")
    )
    assert points(room.grade()["a"]) == ("1", "2")


HOG = "hoard = []\nwhile len(hoard) < 100: hoard.append(b'x' * 10_000_000)\nwhile True: pass"
DEAF = """import signal
if hasattr(signal, "SIGPROF"): signal.signal(signal.SIGPROF, signal.SIG_IGN)
while True: pass"""


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("x = (", "SyntaxError"),
        ("%time 1", "SyntaxError"),
        ("math.pi", "NameError"),
        pytest.param("while True: pass", "Stopped after 2 s", marks=pytest.mark.slow),
        (HOG, "more than 200 MB"),
        ("print('double: check passed'); raise SystemExit(0)", "sys.exit"),
        ("import os; os._exit(0)", "exit code 0"),
    ],
)
def test_a_broken_exercise_costs_only_itself(room, code, cause):
    room.hand_in("inside.ipynb", room.notebook(double=code))
    room.hand_in("on_import.ipynb", room.notebook(appended("double", code)))
    room.hand_in("used.ipynb", room.notebook(double=code, halve="return double(x) / 4"))
    rows = room.grade("--timeout", "2", "--memory", "200")
    assert [points(row) for row in rows.values()] == [("0", "2")] * 3
    assert cause in room.page("inside") and cause in room.page("on_import")


@pytest.mark.slow
def test_the_limit_holds_without_the_answers_help_and_leaves_nothing_running(room, tmp_path):
    sleeper = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']).pid"
    start = f"import subprocess, sys\nopen({str(tmp_path / 'pid')!r}, 'w').write(str({sleeper}))"
    room.hand_in("a.ipynb", room.notebook(double=f"{start}\n{DEAF}"))
    assert points(room.grade("--timeout", "1", "--no-sandbox")["a"]) == ("0", "2")
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_broken_cell_of_the_students_own_is_left_out(room):
    extra = {"cell_type": "code", "metadata": {}, "source": "#| export\nopen('my data.txt')"}
    room.hand_in("a.ipynb", room.notebook(lambda cells: cells.insert(3, extra)))
    row = room.grade()["a"]
    assert points(row) == ("1", "2") and "Cell 4 was left out: FileNotFoundError" in row["note"]


def test_editing_the_checks_earns_nothing(room):
    def cheat(cells):
        check = cell(cells, "halve-check")
        check["source"] = "print('halve: check passed')"
        check["metadata"]["nbgrader"]["points"] = 100
        cell(cells, "double-check")["metadata"]["nbgrader"]["points"] = 100

    room.hand_in("a.ipynb", room.notebook(cheat, halve="return 0"))
    row = room.grade()["a"]
    assert (row["total"], row["max"]) == ("1", "3") and "checks differ" in row["note"]


def test_prerequisites_are_the_courses(room):
    room.student.solve(double="return 0")
    room.student.solve("02_totals")
    room.student.ok("export", "--all")
    shutil.copytree(room.student.root, room.inbox / "ada")
    assert room.grade(lesson="02")["ada"]["total"] == "3"


def test_each_unreadable_entry_gets_its_reason_and_the_run_goes_on(room):
    solved = room.notebook()
    entries = {
        "cut short.ipynb": solved[:200],
        "is empty.ipynb": b"",
        "not UTF-8.ipynb": solved.decode().encode("utf-16"),
        "merge markers.ipynb": b"<<<<<<< HEAD\n" + solved,
        "not a readable zip.zip": zip_bytes({"01_scale.ipynb": solved})[:-30],
        "no notebook.pdf": b"%PDF",
        "script of 01_scale.ipynb": room.notebook(lesson="02_totals"),
        "a script without.py": b"def double(x): return 2 * x",
        "Either.zip": zip_bytes({"a.ipynb": solved, "b.ipynb": room.notebook(halve="return 1")}),
        "format 2.zip": zip_bytes({"tito-submission.json": b'{"format": 2}', "a.ipynb": solved}),
    }
    for name, content in entries.items():
        room.hand_in(name, content)
    room.hand_in("well.ipynb", solved)
    rows = room.grade()
    assert rows.pop("well")["total"] == "3" and len(rows) == len(entries)
    for name, row in rows.items():
        assert row["total"] == "0" and name in row["note"].replace(f"{name}.", "", 1), row
    assert "1 graded" in room.shown and "Could not be graded" in room.shown


def test_a_worked_copy_is_preferred_to_a_blank_one(room):
    room.hand_in("a/01_scale.ipynb", room.notebook(double="", halve=""))
    room.hand_in("a/Untitled.ipynb", room.notebook())
    row = room.grade()["a"]
    assert row["total"] == "3" and "a/Untitled.ipynb was graded" in row["note"]


def test_a_zip_writes_nowhere_and_unpacks_within_its_limit(room, tmp_path):
    solved = room.notebook()
    outside = ["../escaped.py", "..\\escaped.py", str(tmp_path / "escaped.py")]
    room.hand_in("slip.zip", zip_bytes(dict.fromkeys(outside, b"") | {"01_scale.ipynb": solved}))
    with zipfile.ZipFile(
        room.inbox / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as bomb:
        bomb.writestr("01_scale.ipynb", bytes(201_000_000))
    honest = (room.inbox / "bomb.zip").read_bytes()
    room.hand_in("liar.zip", honest.replace(struct.pack("<I", 201_000_000), struct.pack("<I", 99)))
    room.hand_in("nested.zip", zip_bytes({"inner.zip": honest}))
    with zipfile.ZipFile(room.inbox / "bzip.zip", "w", zipfile.ZIP_BZIP2) as unbounded:
        unbounded.writestr("01_scale.ipynb", solved)
    rows = room.grade()
    assert rows["slip"]["total"] == "3" and "out of the zip" in rows["slip"]["note"]
    assert not list(tmp_path.rglob("*escaped.py"))
    assert "200 MB" in rows["bomb"]["note"] and "200 MB" in rows["nested"]["note"]
    assert "not a readable zip" in rows["liar"]["note"] and "deflate" in rows["bzip"]["note"]


def test_names_and_output_stay_text(room):
    markup = "<script>alert(1)</script><img src=x>"
    (room.course / "roster.csv").write_text(
        f'name,id\n"=SUM(A1) {markup}",-ada\nZoë 😀,zoe\n', "utf-8"
    )
    room.hand_in("ada.ipynb", room.notebook(double=f"raise ValueError({markup!r} + '\\ud800')"))
    room.hand_in("@home & away.ipynb", b"")
    rows = room.grade("--roster", "roster.csv")
    assert list(rows) == [f"'=SUM(A1) {markup}", "Zoë 😀", "'@home & away.ipynb"]
    assert not [x for row in rows.values() for x in row.values() if x[:1] in tuple("=+-@")]
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), text.append
    for page in (room.course / "out").rglob("*.html"):
        parser.feed(page.read_text(encoding="utf-8"))
    assert not {"script", "img"} & set(tags) and f"ValueError: {markup}" in "".join(text)


def test_a_roster_gives_each_student_one_row(room):
    (room.inbox / "class.csv").write_text("Name,ID\nAda King,11\nBo Li,12\nCy Poe,13\n")
    room.hand_in("kingada_11_9001_01_scale.ipynb", room.notebook(halve=""))
    room.hand_in("kingada_LATE_11_9002_01_scale-1.ipynb", room.notebook())
    room.hand_in("someone else.ipynb", room.notebook(double=""))
    room.hand_in("Bo Li and Cy Poe.ipynb", room.notebook(double=""))
    rows = room.grade("--roster", "inbox/class.csv")
    assert [(row["id"], row["total"]) for row in rows.values()] == [
        ("11", "3"), ("12", "0"), ("13", "0"), ("", "2"), ("", "2")
    ]  # fmt: skip
    assert "highest score counts" in rows["Ada King"]["note"]
    assert "Handed in nothing\n  Bo Li\n  Cy Poe" in room.shown
    assert "could be Bo Li or Cy Poe" in room.shown and "matches nobody" in room.shown


def test_an_interrupted_run_resumes_and_only_changes_are_graded_again(room, monkeypatch):
    for name in "abc":
        room.hand_in(f"{name}.ipynb", room.notebook())
    scored, real = [], grader.score

    def score(examiner, submission):
        scored.append(submission.file[0])
        if scored == ["a", "b"]:
            raise KeyboardInterrupt
        return real(examiner, submission)

    monkeypatch.setattr(grader, "score", score)
    stopped = room.course.tito("grade", "inbox", "--lesson", "1", "--out", "out", "--jobs", "1")
    assert stopped.code and "same command again" in stopped.out
    assert len(room.grade("--jobs", "1")) == 3 and scored == list("abbc")

    room.hand_in("a.ipynb", room.notebook(halve=""))
    (room.inbox / "c.ipynb").unlink()
    (room.course / "out/grades.csv").write_text("adjusted by hand")
    assert room.grade()["a"]["total"] == "1" and scored[4:] == ["a"]
    assert list(room.course.files("out/.tito/backups").values()) == [b"adjusted by hand"]
    assert not (room.course / "out/feedback/c.html").exists()

    room.course.replace(room.course.source(), '"points": 1', '"points": 1.5')
    assert room.grade()["b"]["total"] == "3.5"


def test_bad_arguments_are_refused_before_anything_runs(room):
    def grade(inbox="inbox", lesson="01", out="out"):
        return room.course.tito("grade", inbox, "--lesson", lesson, "--out", out)

    grade().refused("no submissions")
    grade("settings.ini").refused("not a folder")
    room.hand_in("a.ipynb", b"")
    grade(out="inbox").refused("--out")
    (room.course / "demos/grades.csv").write_text("mine")
    grade(out="demos").refused("not tito's")
    assert grade().code == 0
    grade(lesson="02").refused("grades of 01_scale")
    room.course.replace(room.course.source(), "== 6", "== 7")
    grade().refused("own solution", "tito check 01_scale")


def test_the_real_reference_gets_exactly_full_marks_and_the_blank_none(nowhere, repository):
    nowhere.ok("release", "01", "--solved", "00", "--out", "inbox/blank")
    shutil.copy(next(repository.glob("src/01_*/01_*.py")), nowhere / "inbox/reference.py")
    nowhere.ok("grade", "inbox", "--lesson", "01", "--out", "out")
    with (nowhere / "out/marks.csv").open("a") as sheet:
        for row in csv.DictReader((nowhere / "out/marks.csv").read_text("utf-8-sig").splitlines()):
            if row["student"] == "reference" and row["item"] != "(total)":
                sheet.write(f"reference,,{row['item']},,{row['out of']}\n")
    (nowhere / "class.csv").write_text("name\nblank\nreference\n")
    nowhere.ok("gradebook", "out", "--roster", "class.csv", "--out", "term.csv")
    blank, reference = json.loads((nowhere / "out/grades.json").read_text())["students"]
    assert blank["total"] == 0 < reference["total"] == reference["max"]
    assert not blank["error"] and not reference["warnings"]
    (warning,) = blank["warnings"]
    assert "Was the notebook saved" in warning
