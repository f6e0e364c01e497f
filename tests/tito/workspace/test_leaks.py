"""What is handed out holds no model answer, hidden test, stray file or solution unasked for."""

import json

import pytest

from tito.course.course import open_course
from tito.site.pages import site_sources
from tito.util.files import files_under
from tito.workspace.snapshot import package_files, public_package, snapshot_files

ANSWER = 'nbgrader={"grade": true, "grade_id": "%s", "points": 1, "solution": true}'
TASK = 'nbgrader={"grade": false, "grade_id": "task", "points": 1, "task": true}'
WRITTEN = f"""
# %% [markdown] {ANSWER % "bare"}
# SECRET: it is linear.

# %% [raw] {ANSWER % "raw"}
# SECRET

# %% [markdown] {ANSWER % "marked"}
# Why is that?
# ### BEGIN SOLUTION
# SECRET
# ### END SOLUTION

# %% [markdown] {ANSWER % "unmatched"}
# SECRET
# ### END SOLUTION

# %% [markdown]
# And then?
# <!-- BEGIN SOLUTION -->
# SECRET
# <!-- END SOLUTION -->

# %% [markdown] {TASK}
# Plot it.
# === BEGIN MARK SCHEME ===
# SECRET
# === END MARK SCHEME ===

# %%
### BEGIN MARK SCHEME
# SECRET
### END MARK SCHEME
"""
WITH_DATA = """
import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# The SECRET cases
CASES = json.loads((HERE / "grader.json").read_text())


@pytest.fixture
def awkward():
    return "SECRET"


def test_public():
    assert json.loads((HERE / "data" / "shown.json").read_text()) == 1


@pytest.mark.hidden
def test_more(awkward):
    assert CASES and list((HERE / "data").glob("*.json"))
"""


def put(course, files):
    for name, text in files.items():
        (course / name).parent.mkdir(parents=True, exist_ok=True)
        with (course / name).open("a", encoding="utf-8") as file:
            file.write(text)


def handed_out(course, student):
    """The files of a release, of a new workspace, of an updated one, and of the site."""
    course.ok("release", "01", "02", "--out", "../week")
    course.ok("init", "../new")
    student.ok("start", "01", "--no-open")
    student.ok("update", "--from", course.root)
    opened = open_course(course.root)
    site = site_sources(opened, list(opened.lessons), {})
    return [course.files("../week"), course.files("../new"), student.files(), site]


def leaks(places):
    return [path for files in places for path, data in files.items() if b"SECRET" in data]


def test_no_model_answer_or_mark_scheme_is_handed_out(course, student):
    put(course, {course.source(): WRITTEN})
    assert not leaks(handed_out(course, student))
    cells = json.loads(student.notebook().read_bytes())["cells"]
    blank = "YOUR ANSWER HERE"
    assert ["".join(cell["source"]).strip() for cell in cells[-7:]] == [
        blank, blank, f"Why is that?\n{blank}", blank, f"And then?\n{blank}", "Plot it.", ""
    ]  # fmt: skip


def test_a_source_that_is_a_notebook_leaves_its_outputs_and_pictures_behind(course, student):
    output = {"output_type": "stream", "name": "stdout", "text": "SECRET"}
    course.change_cells(lambda cells: cells[3].update(outputs=[output]))
    grading = {"nbgrader": {"solution": True, "grade_id": "sketch"}}
    picture = {"a.png": {"image/png": "SECRET"}}
    course.add_cell(4, "![](attachment:a.png)", "markdown", metadata=grading, attachments=picture)
    course.notebook().rename(course.source(file="source.IPYNB"))
    put(course, {course.metadata(): "files:\n  dev_file: source.IPYNB\n"})
    assert not leaks(handed_out(course, student))


def test_a_written_answer_stays_with_its_question(course, student):
    question = "\n# %% [markdown]\n# {0}?\n\n# %% [markdown] " + ANSWER
    first, second = (question.replace("%s", x).replace("{0}", x) + "\n# So.\n" for x in "ab")
    original = course.source().read_text()
    put(course, {course.source(): second})
    student.ok("update", "--from", course.root)
    student.ok("start", "01", "--no-open")
    student.edit("YOUR ANSWER HERE", "Mine.")
    course.source().write_text(original + first + second)
    student.ok("update", "--from", course.root)
    cells = json.loads(student.notebook().read_bytes())["cells"]
    assert ["".join(x["source"]) for x in cells[-4:]] == ["a?", "YOUR ANSWER HERE", "b?", "Mine."]


def test_only_files_that_the_course_uses_are_handed_out(course, student):
    strays = {
        "checks/01_scale": [
            "test_scale.py~", "test_scale.py.orig", "#test_scale.py#", "test_scale 2.py",
            "test_scale (conflicted copy).py", "test_scale-LAPTOP.py", "test_scale_old.py",
            "test_scale_BASE_4242.py", "test_more.PY", "notes.txt", "make_cases.py", "marks.csv",
            "old/test_scale.py", "data/hidden.json", "theirs/shown.json",
        ],
        "lib/abacus": [
            "__init__.py.bak", "__init__ (1).py", "scratch.py", "marks.json", "NOTES.md",
            "_support/oracle.py", "_support 2/live.py", "spare/things.py",
        ],
        "demos": ["till.py~", "till copy.py", "worked.py", "results.txt"],
        "teaching/lessons/02_totals/benchmarks": ["long_sum-Copy1.py", "timings.txt"],
        "docs": ["exam.md", "guide 2.md"],
    }  # fmt: skip
    put(course, {f"{top}/{x}": "# SECRET\n" for top, names in strays.items() for x in names})
    put(
        course,
        {"checks/01_scale/test_data.py": WITH_DATA, "checks/01_scale/grader.json": '"SECRET"'},
    )
    needed = {
        "checks/01_scale/data/shown.json": "1",
        "demos/till.py": "import prices\n",
        "demos/prices.py": "TABLE = f'prices_{2}.csv'\n",
        "demos/prices_2.csv": "1",
        "lib/abacus/units.py": "from abacus._support import (\n    table,\n)\n",
        "lib/abacus/_support/table.py": "FOLDER = 'tables'\n",
        "lib/abacus/_support/tables/one.csv": "1",
    }
    put(course, needed | {"README.md": "[Guide](docs/guide.md#top)", "docs/guide.md": "# Guide"})
    *workspaces, site = handed_out(course, student)
    assert not leaks([*workspaces, site]) and "guide.md" in {path.name for path in site}
    for files in workspaces:
        assert {x.name for x in files} >= {name.rpartition("/")[2] for name in needed}
    assert "checks/01_scale/notes.txt" in course.ok("release", "01", "--out", "../again")
    student.solve()
    assert set(student.outcomes("01").values()) == {"passed"}
    graders = snapshot_files(opened := open_course(course.root), opened.lessons, hidden_tests=True)
    names = {path.name for path in graders}
    assert {"grader.json", "hidden.json"} <= names and "test_scale 2.py" not in names


def test_the_real_course_leaves_nothing_of_its_own_out(repository):
    course = open_course(repository)
    public, whole = (snapshot_files(course, course.lessons, hidden) for hidden in (False, True))
    assert public == whole and public_package(course, public) == package_files(course)
    milestones = {path.relative_to(repository) for path in files_under(repository / "milestones")}
    assert milestones <= public.keys()


@pytest.mark.parametrize(
    ("files", "mention", "code"),
    [
        (
            {
                "checks/01_scale/test_a.py": "@pytest.mark.hidden\ndef test_it(): assert 7",
                "checks/01_scale/test_first_try.py": "def test_it():\n    assert 7",
            },
            "test_first_try.py would give away the hidden test_it",
            1,
        ),
        ({"checks/01_scale/test_scale.py": "### BEGIN HIDDEN TESTS\n"}, "hides nothing", 2),
        ({"teaching/lessons/01_scale/README.md": "### BEGIN SOLUTION\n"}, "hides nothing", 2),
        (
            {"teaching/lessons/01_scale/01_scale.py": "\n# %% [md]\n# == BEGIN MARK SCHEME ==\n"},
            "unmatched",
            2,
        ),
        ({"demos/till.py": "def h(x):\n    return operator.truediv(x, 2)\n"}, "halve", 1),
    ],
)
def test_what_cannot_be_left_out_stops_a_release_and_a_workspace(course, files, mention, code):
    put(course, files)
    course.tito("release", "01", "--out", "week").refused(mention, code=code)
    course.tito("init", "week").refused(mention, code=code)
    assert not (course / "week").exists()


def test_a_prerequisites_solution_goes_out_only_if_it_is_named(course):
    def release(*arguments):
        return course.tito("release", *arguments, "--out", "week")

    release("05").refused("01_scale, 02_totals", "`--solved 02`")
    release("05", "--solved", "01").refused("solutions of 02_totals,", "`--solved 01 02`")
    release("02", "--solved", "02").refused("both assigned and")
    assert not (course / "week").exists()
    shown = release("05", "--solved", "01", "02").out
    assert "Assigned: 05_report." in shown and "with solutions: 01_scale, 02_totals" in shown
    shown = course.ok("release", "--solved=totals", "--out", "other", "01", "05")
    assert "Assigned: 01_scale, 05_report." in shown and "with solutions: 02_totals\n" in shown


def test_the_solution_of_a_lesson_to_come_stops_a_release(course):
    put(course, {"demos/till.py": "def total(values):\n    return sum(map(double, values))\n"})
    course.tito("release", "01", "--out", "week").refused("till.py", "02_totals", code=1)
