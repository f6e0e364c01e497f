"""One slip costs its own points, and neither an editor nor a busy machine costs any."""

import json
from dataclasses import replace

import pytest

from tito.course.course import open_course
from tito.notebooks.handout import blanked, handout
from tito.notebooks.notebook import notebook_text
from tito.notebooks.questions import questions
from tito.runner.watchdog import Stopwatch

USES_DOUBLE = "return double(x) / 4"


def cell(cells, cell_id):
    return next(each for each in cells if each.get("id") == cell_id)


def opening(cell_id, text):
    def change(cells):
        found = cell(cells, cell_id)
        found["source"] = found["source"].replace("#| export\n", f"#| export\n{text}\n")

    return change


def test_the_courses_answer_stands_in_for_a_wrong_or_blank_one(room):
    room.hand_in("wrong.ipynb", room.notebook(double="return 3 * x", halve=USES_DOUBLE))
    room.hand_in("blank.ipynb", room.notebook(double="", halve=USES_DOUBLE))
    room.hand_in("later.ipynb", room.notebook(double="return 4 * halve(x)", halve="return 0"))
    room.hand_in("both.ipynb", room.notebook(double="return 0", halve="return double(x) / 5"))
    assert room.points() == {
        "wrong": ("0", "2"), "blank": ("0", "2"), "later": ("1", "0"), "both": ("0", "0")
    }  # fmt: skip
    assert "passes when the course&#x27;s code stands in for the rest" in room.page("wrong")
    assert "also fails" in room.page("both") and "Hint: Divide." in room.page("both")


def test_a_broken_cell_keeps_the_imports_and_helpers_that_others_use(room):
    helpers = opening("double", "import math\n\ndef half(x):\n    return math.ldexp(x, -1)\n")
    for name, slip in {"syntax": "return (", "wrong": "return 0"}.items():
        room.hand_in(f"{name}.ipynb", room.notebook(helpers, double=slip, halve="return half(x)"))
    assert set(room.points().values()) == {("0", "2")}


def test_a_slip_that_stops_given_code_or_the_tests_from_loading_costs_only_itself(room):
    room.course.replace(
        room.course.source(),
        "def unit():",
        "try:\n    TWO = double(1)\nexcept NotImplementedError:\n    TWO = 0\n\ndef unit():",
    )
    (room.course / "checks/01_scale/test_loading.py").write_text(
        "import contextlib\nfrom abacus.core.scale import halve\n"
        "with contextlib.suppress(NotImplementedError):\n    ONE = halve(2)\n"
    )
    room.student.ok("update", "--from", room.course.root)
    room.hand_in("import.ipynb", room.notebook(double="return x / 0"))
    room.hand_in("loading.ipynb", room.notebook(halve="return x / 0"))
    assert room.points() == {"import": ("0", "2"), "loading": ("1", "0")}


def test_submit_says_when_its_score_is_the_least_to_expect(student):
    student.solve(double="return 0", halve=USES_DOUBLE)
    shown = student.ok("submit", "01")
    assert "Expect 0 of 3" in shown and "least to expect" in shown


def test_a_future_import_may_stand_above_an_answer(room):
    future = opening("halve", "from __future__ import annotations")
    answer = "half: NotDefinedYet = x / 2\nreturn half"
    room.hand_in("a.ipynb", room.notebook(future))
    room.student.edit("def halve(x)", "def halve(x: unit)")  # which is defined further down
    assert room.student.outcomes("01") == {"double": "passed", "halve": "passed"}
    room.hand_in("forward.ipynb", room.student.notebook().read_bytes())
    room.hand_in("inside.ipynb", room.notebook(future, halve=answer))
    assert set(room.points().values()) == {("1", "2")}


@pytest.mark.parametrize(("kind", "word"), [("markdown", "Markdown"), ("raw", "raw")])
def test_a_cell_turned_into_text_is_graded_and_its_cause_is_named(room, kind, word):
    def turn(cells):
        cell(cells, "halve").update(cell_type=kind)

    def turn_and_strip(cells):
        turn(cells)
        for each in cells:
            each.update(metadata={}, id="")

    room.hand_in("imports.ipynb", room.notebook(lambda cells: cells[2].update(cell_type=kind)))
    room.hand_in("stripped.ipynb", room.notebook(turn_and_strip))
    room.hand_in("answer.ipynb", room.notebook(turn))
    room.student.tito("test").refused(f"cell 7: this code is in a {word} cell", code=1)
    for row in room.grade().values():
        assert row["total"] == "3" and "graded as code" in row["note"], row
        assert "missing" not in row["note"]


def test_code_quoted_in_a_note_is_not_an_answer(student):
    student.solve(halve="")
    student.add_cell(3, "My first try:\n\n```python\ndef halve(x):\n    return 1\n```", "markdown")
    student.add_cell(3, "def double(x): is what I wrote below", "markdown")
    assert student.outcomes("01") == {"double": "passed", "halve": "to do"}


def test_each_lesson_that_is_named_is_graded(room):
    room.hand_in("ada/01_scale.ipynb", room.notebook(halve=""))
    room.hand_in("ada/02_totals.ipynb", room.notebook(lesson="02_totals"))
    room.course.ok("grade", "inbox", "--lesson", "02", "--lesson", "01", "--out", "out")
    for lesson, total in (("01_scale", 1), ("02_totals", 3)):
        grades = json.loads((room.course / f"out/{lesson}/grades.json").read_text())
        assert [row["total"] for row in grades["students"]] == [total]
    assert "not run again" in room.course.ok("grade", "inbox", "--lesson", "02", "--out", "out")


def test_time_asleep_is_not_cpu_time(room):
    nap = "import time\ntime.sleep(1.5 if x == 3 else 0)\nreturn 2 * x"
    room.hand_in("a.ipynb", room.notebook(double=nap))
    assert room.points("--timeout", "1") == {"a": ("1", "2")}


def test_waiting_for_a_core_counts_as_neither_cpu_time_nor_sleep(monkeypatch):
    ticks = iter(range(10_000))
    monkeypatch.setattr("tito.runner.watchdog.time.monotonic", lambda: next(ticks) / 10)
    starved, sleeping = Stopwatch(0), Stopwatch(0)
    for _ in range(100):
        starved.note(0, is_asleep=False)
        sleeping.note(0, is_asleep=True)
    assert not starved.excess(2, allows_waiting=True)
    assert "26 s of waiting" in sleeping.excess(2, allows_waiting=True)


@pytest.mark.parametrize("where", ["in the answer", "on import"])
def test_a_right_answer_that_runs_out_of_time_once_is_tried_again(room, tmp_path, where):
    once = (
        f"import pathlib\nseen = pathlib.Path({str(tmp_path / 'seen')!r})\n"
        "if not seen.exists():\n    seen.touch()\n    while True: pass"
    )
    if where == "on import":
        room.hand_in("a.ipynb", room.notebook(opening("double", once)))
    else:
        room.hand_in("a.ipynb", room.notebook(double=f"{once}\nreturn 2 * x"))
    assert room.points("--timeout", "1", "--no-sandbox") == {"a": ("1", "2")}
    assert (tmp_path / "seen").exists()


def test_check_finds_a_test_that_needs_another_exercises_test_to_run_first(course):
    with (course / "checks/01_scale/test_scale.py").open("a") as file:
        file.write(
            "\nSEEN = []\n"
            "@pytest.mark.exercise('double')\ndef test_first(): SEEN.append(1)\n"
            "@pytest.mark.exercise('halve')\ndef test_second(): assert SEEN\n"
        )
    result = course.tito("check", "01")
    assert result.code == 1 and "halve would lose its points" in result.out


@pytest.mark.slow
@pytest.mark.parametrize("number", ["00", "06"])
def test_one_slip_in_a_real_lesson(nowhere, repository, number):
    course = open_course(repository)
    lesson = course.lesson(number)
    solved = handout(course, lesson)
    cells = {
        "00": [replace(x, source=x.source.replace(".itemsize / MB", ".itemsize")) for x in solved],
        "06": blanked(solved, ["descend"]),
    }[number]
    (nowhere / "inbox").mkdir()
    (nowhere / "inbox/a.ipynb").write_text(notebook_text(cells, lesson.name), encoding="utf-8")
    nowhere.ok("grade", "inbox", "--lesson", number, "--out", "out")
    (row,) = json.loads((nowhere / "out/grades.json").read_text())["students"]
    code = row["max"] - sum(question.points for question in questions(solved))
    assert (row["total"], code) == {"00": (9, 10), "06": (18, 19)}[number]


def test_a_slip_outside_an_answer_costs_that_answer_nothing(room):
    def edit_given(cells):
        cells[2]["source"] = cells[2]["source"].replace("UNIT = 1", "UNIT = 2")

    uses_unit = {"double": "return 2 * x * UNIT", "halve": "return x / 2 * UNIT"}
    room.hand_in("given.ipynb", room.notebook(edit_given, **uses_unit))
    for name, line in {"rebinds": "UNIT = 2", "acts": "globals().update(UNIT=2)"}.items():
        slip = opening("halve", line)
        room.hand_in(f"{name}.ipynb", room.notebook(slip, double=uses_unit["double"]))
    rows = room.grade()
    assert [row["total"] for row in rows.values()] == ["3"] * 3
    assert "given cells differ from the course's: 3." in rows["given"]["note"]


def test_a_right_answer_that_a_given_cells_slip_stops_from_loading_keeps_its_points(room):
    def slip(cells):
        cells[2]["source"] = cells[2]["source"].replace("import operator", "import os as operator")
        cell(cells, "halve")["source"] += "\nDIVIDE = operator.truediv"

    room.hand_in("a.ipynb", room.notebook(slip, halve="return DIVIDE(x, 2)"))
    assert room.points() == {"a": ("1", "2")}


def test_an_answer_may_rely_on_an_edited_given_cell_and_on_a_stand_in_at_once(room):
    def edit_given(cells):
        cells[2]["source"] = cells[2]["source"].replace("UNIT = 1", "UNIT = 4")

    room.hand_in("a.ipynb", room.notebook(edit_given, double="", halve="return double(x) / UNIT"))
    assert room.points() == {"a": ("0", "2")}


def test_cells_that_were_moved_are_put_back_in_order(room):
    def move_imports(cells):
        cell(cells, "double")["source"] += "\nTWO = 2 * UNIT"
        cells.append(cells.pop(2))

    room.hand_in("a.ipynb", room.notebook(move_imports))
    room.student.tito("test").refused("`UNIT` is used before cell", code=1)
    row = room.grade()["a"]
    assert row["total"] == "3" and "course's order" in row["note"]


def test_a_copy_for_trying_things_is_not_the_answer(room):
    def copy(cells):
        answer = cell(cells, "halve")
        trial = answer["source"].replace("#| export\n", "").replace("x / 2", "0")
        cells.append(answer | {"id": "copy", "source": trial})

    room.hand_in("a.ipynb", room.notebook(copy))
    assert room.student.outcomes("01")["halve"] == "passed"
    assert room.points() == {"a": ("1", "2")}


def test_a_renamed_function_is_named_as_the_cause(room):
    def rename(cells):
        found = cell(cells, "halve")
        found["source"] = found["source"].replace("def halve", "def half")

    room.hand_in("a.ipynb", room.notebook(rename))
    assert room.points() == {"a": ("1", "0")} and "If you renamed it" in room.page("a")


def test_submit_does_not_count_on_a_file_that_is_not_handed_in(student):
    (student / "lib/abacus/mine.py").write_text("HALF = 0.5\n")
    student.solve(halve="from abacus.mine import HALF\nreturn x * HALF")
    assert "Expect 1 of 3" in student.ok("submit", "01")


def test_public_tests_that_lack_a_file_stop_check_and_grade(room):
    (room.course / "checks/01_scale/three.txt").write_text("3")
    (room.course / "checks/01_scale/test_more.py").write_text(
        "import pathlib, pytest\n"
        "@pytest.mark.exercise('double')\ndef test_public():\n"
        "    assert pathlib.Path(__file__).with_name('eerht'[::-1] + '.txt').read_text()\n"
        "@pytest.mark.hidden\n@pytest.mark.exercise('double')\ndef test_secret(): assert pytest\n"
    )
    assert "only what students get" in room.course.tito("check", "01").out
    room.hand_in("a.ipynb", room.notebook())
    graded = room.course.tito("grade", "inbox", "--lesson", "01", "--out", "out")
    graded.refused("only what students get", "three.txt")
