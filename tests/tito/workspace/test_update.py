"""`tito update`: the course's changes come in, and none of the student's go out."""

import json
import shutil

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tito.notebooks.merging import merge_notebook, merge_text
from tito.notebooks.notebook import Cell

TRIPLE = """
# %% nbgrader={"grade": false, "grade_id": "triple", "locked": false, "schema_version": 3, "solution": true}
#| export
def triple(x):
    ### BEGIN SOLUTION
    return operator.mul(x, 3)
    ### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "triple-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
assert triple(2) == 6
"""  # noqa: E501


@pytest.fixture
def update(student, course):
    return lambda *options: student.ok("update", "--from", course.root, *options)


def sources(student):
    cells = json.loads(student.notebook().read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells]


def fix_typos(course):
    course.replace(course.source(), "Twice as much", "Two times as much")
    course.replace(course.source(), "Twice x.", "Two times x.")
    course.replace(course.source(), "UNIT = 1", "UNIT = 10")


def without_halve(course):
    parts = course.source().read_text().split("# %%")
    course.source().write_text("# %%".join(part for part in parts if "halve" not in part))


def test_fixes_come_in_around_the_answers_and_the_students_own_cells(student, course, update):
    student.solve()
    student.edit("import operator", "import math\nimport operator")
    picture = {"plot.png": {"image/png": "AAAA"}}
    student.add_cell(5, "![](attachment:plot.png)", "markdown", attachments=picture)
    output = [{"output_type": "stream", "name": "stdout", "text": "8"}]
    student.add_cell(6, "print(double(4))", outputs=output, execution_count=3)
    student.ok("test", "01")
    before = student.notebook().read_bytes()
    fix_typos(course)

    shown = update()
    assert "01_scale: your notebook is updated (exercise double is changed" in shown
    assert student.exercise("double").endswith('"""Two times x."""\n    return x * 2')
    cells = json.loads(student.notebook().read_bytes())["cells"]
    assert "Two times as much" in sources(student)[0] and "import math" in sources(student)[2]
    assert (cells[5]["attachments"], cells[6]["outputs"]) == (picture, output)
    nbformat.validate(nbformat.read(student.notebook(), as_version=4))
    assert before in student.backups() and ".tito/backups/update-" in shown
    assert "UNIT = 10" in student.module().read_text()
    student.ok("test", "01")

    settled = student.files()
    assert "up to date" in update() and student.files() == settled


def test_a_dry_run_says_the_same_and_changes_nothing(student, course, update):
    student.solve()
    fix_typos(course)
    before = student.files()
    planned = update("--dry-run")
    assert student.files() == before and "Nothing was changed" in planned
    assert planned.splitlines()[0] == update().splitlines()[0]


def test_a_notebook_whose_lesson_is_the_same_keeps_its_bytes_and_progress(student, course, update):
    student.solve()
    student.change_cells(lambda cells: cells.pop())
    student.ok("test", "01")
    before = student.notebook().read_bytes()
    course.replace(course.source("05_report"), "# # ", "# # New ")
    assert "05_report: its blank notebook changed" in update()
    assert student.notebook().read_bytes() == before and student.state("01") == "passed 2/2"


def test_a_pass_lapses_when_the_tests_change(student, course, update):
    student.solve()
    student.ok("test", "01")
    course.replace(course / "checks/01_scale/test_scale.py", "[0, -4]", "[0, -4, 9]")
    assert "its tests changed" in update()
    assert student.state("01") == "had passed"


def test_a_gone_exercise_is_kept_and_pointed_out_and_can_come_back(student, course, update):
    student.solve(halve="return x * 0.5")
    original = course.source().read_text()
    without_halve(course)
    course.source().write_text(course.source().read_text() + TRIPLE)
    shown = update()
    assert "`halve` is gone" in shown and "exercise triple is new" in shown
    at = next(at for at, source in enumerate(sources(student)) if "x * 0.5" in source)
    assert "no longer in this lesson" in sources(student)[at - 1]
    assert student.outcomes("01") == {"double": "passed", "triple": "to do"}
    course.source().write_text(original)
    update()
    assert student.outcomes("01") == {"double": "passed", "halve": "passed"}


def test_an_answer_that_became_given_code_is_kept_but_not_exported(student, course, update):
    student.solve(halve="return 'mine'")
    without_halve(course)
    course.replace(course.source(), "UNIT = 1", "UNIT = 1\nhalve = lambda x: x / 2")
    update()
    student.ok("test", "01")
    assert "'mine'" in "".join(sources(student)) and "'mine'" not in student.module().read_text()


def test_a_renamed_exercise_takes_its_answer_along(student, course, update):
    student.solve()
    course.replace(course.source(), '"grade_id": "halve"', '"grade_id": "half"')
    update()
    assert student.outcomes("01") == {"double": "passed", "half": "passed"}


def test_when_both_changed_a_line_the_students_stays_and_the_courses_is_shown(
    student, course, update
):
    student.solve()
    student.edit('"""Twice x."""', '"""My words."""')
    fix_typos(course)
    assert "you and the course both changed the exercise `double`" in update()
    assert "My words" in student.exercise("double") and "Two times x." in sources(student)[5]
    before = student.notebook().read_bytes()
    update()
    assert student.notebook().read_bytes() == before


def test_a_script_without_metadata_is_updated_too(student, course, update):
    student.solve()
    student.ok("start", "01", "--format", "py")
    script = student.notebook(suffix=".py")
    lines = ["# %%" if "nbgrader" in line else line for line in script.read_text().splitlines()]
    script.write_bytes("\r\n".join([*lines, "# %%", "mine = 1"]).encode())
    fix_typos(course)
    update()
    text = script.read_text()
    assert "Two times x." in text and "mine = 1" in text and "Twice" not in text
    student.ok("test", "01")


def test_an_old_notebook_saved_over_the_new_one_is_updated_again(student, course, update):
    student.solve()
    still_open = student.notebook().read_bytes()
    fix_typos(course)
    update()
    student.notebook().write_bytes(still_open.replace(b"x * 2", b"x + x"))
    update()
    assert student.exercise("double").endswith('"""Two times x."""\n    return x + x')


def test_an_unreadable_notebook_waits_for_the_next_update(student, course, update):
    student.solve()
    whole = student.notebook().read_bytes()
    student.notebook().write_bytes(whole[:300])
    fix_typos(course)
    student.tito("update", "--from", course.root).refused("cut short", "left as it is", code=1)
    assert student.notebook().read_bytes() == whole[:300]
    student.notebook().write_bytes(whole)
    update()
    assert "Two times x." in student.exercise("double")


def test_given_files_borrowed_modules_and_new_lessons_follow(student, course, update):
    (course / "lib/abacus/passing.py").write_text("")
    student.ok("skip", "01")
    update()
    (course / "lib/abacus/passing.py").rename(course / "lib/abacus/staying.py")
    (student / "lib/abacus/mine.py").write_text("mine")
    (student / "lib/abacus/__init__.py").write_text("edited")
    fix_typos(course)
    course.ok("new", "sums")
    shown = update()
    assert "06_sums: new" in shown and student.state("06") == "not started"
    assert student.state("01") == "borrowed" and "UNIT = 10" in student.module().read_text()
    names = {path.name for path in (student / "lib/abacus").iterdir()}
    assert {"mine.py", "staying.py"} <= names and "passing.py" not in names
    assert b"edited" in student.backups() and "__init__.py" in shown


def test_a_lesson_that_is_gone_stays_if_it_was_begun(student, course, update):
    student.solve("02_totals")
    for lesson in ("02_totals", "05_report"):
        shutil.rmtree(course.source(lesson).parent)
    shutil.rmtree(course / "demos")
    assert "05_report: gone" in update()
    assert student.state("02") == "not tested" and "05_report" not in student.ok("status")


def test_a_renumbered_lesson_keeps_its_work(student, course, update):
    student.solve("05_report")
    folder = course.source("05_report").parent.rename(course.source("07_report").parent)
    (folder / "05_report.py").rename(folder / "07_report.py")
    course.replace(folder / "module.yaml", "05_report", "07_report")
    assert "it was 05_report" in update()
    assert "total {" in student.exercise("Receipt", "07_report")


def test_week_by_week_releases(course, tmp_path):
    for week, *solved in (["01"], ["02", "--solved", "01"], ["05", "--solved", "02"]):
        course.ok("release", week, *solved, "--out", tmp_path / week)
    diligent, late = (course.at(shutil.copytree(tmp_path / "01", tmp_path / x)) for x in "ab")
    diligent.solve()
    diligent.ok("test", "01")
    diligent.tito("update").refused("--from")
    assert "02_totals: new; assigned to you" in diligent.ok("update", "--from", tmp_path / "02")
    assert diligent.state("01") == "passed 2/2" and "x * 2" in diligent.module().read_text()
    diligent.tito("skip", "02").refused("assigned")

    late.ok("update", "--from", tmp_path / "05")
    assert late.state("02") == "borrowed"
    late.ok("skip", "01")
    assert "no longer borrowed" in late.ok("update", "--from", tmp_path / "02")
    assert not late.module("totals").exists() and late.state("05") == "not started"


def test_what_is_not_this_course_is_refused(student, course, repository):
    before = student.files()
    student.tito("update", "--from", "work").refused("settings.ini", "unpack")
    student.tito("update", "--from", ".").refused("this workspace")
    student.tito("update", "--from", repository).refused("another course", "lib_name")
    student.tito("update").refused("--from")
    course.tito("update").refused("for a workspace")
    assert student.files() == before


def test_the_installed_course_is_the_default(nowhere):
    nowhere.ok("init", ".")
    assert "up to date" in nowhere.ok("update")
    given_file = nowhere / "tinytorch/cuda/amp.py"
    original = given_file.read_bytes()
    given_file.write_text("# from an earlier release")
    assert "amp.py" in nowhere.ok("update") and given_file.read_bytes() == original


def test_a_milestones_helper_that_moves_leaves_nothing_behind(course, student):
    script, helper = course / "demos/till.py", course / "demos/prices.py"
    helper.write_text("VAT = 0.2\n")
    script.write_text(script.read_text() + "\nimport prices\n")
    student.ok("update", "--from", course.root)
    demos = student / ".tito/course/demos"
    assert (demos / "prices.py").is_file()

    (course / "demos/helpers").mkdir()
    helper.rename(course / "demos/helpers/prices.py")
    course.replace(script, "import prices", "from helpers import prices")
    student.ok("update", "--from", course.root)
    assert list(demos.rglob("prices.*")) == [demos / "helpers/prices.py"]


def test_changes_to_neighbouring_lines_merge():
    assert merge_text("a\nb\nc", "a\nmine\nmore\nc", "A\nb\nC") == "A\nmine\nmore\nC"
    assert merge_text("a\nb", "a\nmine", "a\ntheirs") is None


EDITS = st.lists(
    st.tuples(st.sampled_from(["edit", "add", "copy", "drop", "move"]), st.integers(0, 9))
)


def test_a_numbered_id_is_not_given_out_twice():
    given_cell = Cell("markdown", "# Title", id="title")
    own = [Cell("code", f"x = {n}", id=name) for n, name in enumerate(["a", "a", "a-2", "a"])]
    merged = merge_notebook([given_cell], [given_cell, *own], [given_cell]).cells
    assert [cell.id for cell in merged] == ["title", "a", "a-3", "a-2", "a-4"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(EDITS, EDITS, st.booleans())
def test_no_line_that_the_student_wrote_is_ever_lost(own_edits, course_edits, stripped):
    def edited(cells, edits, author):
        cells = list(cells)
        for number, (edit, at) in enumerate(edits):
            at, line = at % len(cells), f"{author}{number} = 1"
            was = cells[at]
            if edit == "edit":
                cells[at] = Cell("code", f"{was.source}\n{line}", was.metadata, was.id)
            elif edit in ("add", "copy"):
                cells.insert(at, was if edit == "copy" else Cell("code", line, id=line[:-4]))
            elif len(cells) > 1:
                cells[:0] = [cells.pop(at)][: edit == "move"]
        return cells

    def grading(n):
        return {"nbgrader": {"solution": True, "grade_id": f"f{n}"}} if n % 2 else {}

    old = [Cell("code", f"#| export\ndef f{n}():\n    pass", grading(n), f"f{n}") for n in range(5)]
    mine, new = edited(old, own_edits, "mine"), edited(old, course_edits, "theirs")
    mine = [Cell("code", cell.source) for cell in mine] if stripped else mine
    merged = merge_notebook(old, mine, new).cells
    lines = {line.strip() for cell in merged for line in cell.source.splitlines()}
    for cells, author in ((mine, "mine"), (new, "theirs")):
        assert {x for c in cells for x in c.source.splitlines() if x.startswith(author)} <= lines
    assert len({cell.id for cell in merged}) == len(merged)
