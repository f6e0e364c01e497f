"""What only hidden tests use stays with them, and the public tests still run without it."""

import subprocess

import pytest

from tito.course.course import open_course
from tito.notebooks.handout import students_cells
from tito.util.errors import TitoError
from tito.workspace.snapshot import public_package, snapshot_files

HIDE = "@pytest.mark.hidden\ndef test_more():\n    assert"
PUBLIC = "def test_open():\n    assert"


def public_files(course, code, **others):
    for name, text in {"test_it": code, **others}.items():
        (course / f"checks/01_scale/{name}.py").write_text(f"import pytest\n{text}\n")
    opened = open_course(course.root)
    files = snapshot_files(opened, [opened.lesson("01")], hidden_tests=False)
    return {path.stem: code.decode() for path, code in files.items() if path.suffix == ".py"}


@pytest.mark.parametrize(
    "code",
    [
        f"A = ['SECRET']\nA += ['SECRET']\nA.append('SECRET')\n{HIDE} A",
        f"A = {{}}\nA['SECRET'] = 1\nA.setdefault(1, []).append('SECRET')\n{HIDE} A",
        f"A, B = [], []\n{PUBLIC} A == B\nC = []\nfor n in 'SECRET':\n    C.append(n)\n{HIDE} C",
        f"A = []\nB = []\nfor n in 'SECRET': A.append(n)\nfor n in 'x': B.append(n)\n{HIDE} A\n"
        f"{PUBLIC} B",
        f"want = 'SECRET'\n{HIDE} want\ndef test_open():\n    want = 1\n    assert want",
        f"want = 'SECRET'\n{HIDE} want\n{PUBLIC} [want for want in 'want']",
        f"real = 'SECRET'\n{HIDE} real\n{PUBLIC} (1).real",
        "A = 'SECRET'\n@pytest.mark.hidden\n@pytest.mark.parametrize('x', A)\ndef test_a(x): pass\n"
        f"A = 'x'\n{PUBLIC} A",
        f"A = 'x'\n@pytest.mark.parametrize('x', A)\ndef test_a(x): pass\nA = 'SECRET'\n{HIDE} A",
        "@pytest.fixture\ndef x(): return 'SECRET'\n@pytest.mark.hidden\ndef test_a(x): pass\n"
        "@pytest.mark.parametrize('x', [1])\ndef test_b(x): pass",
        "class TestA:\n    real = 'SECRET'\n    B = 1\n    def test_a(self): assert self.B.real\n"
        "    @pytest.mark.hidden\n    def test_b(self): assert self.real\n"
        "class TestB:\n    real = 1\n    def test_a(self): assert self.real",
        "class TestA:\n    'SECRET'\n    A = 1\n    @pytest.mark.hidden\n    def test_b(_): pass",
        f"test_cases = 'SECRET'\ndef setup_big(): 'SECRET'\n{HIDE} test_cases and setup_big()",
        f"{HIDE} 1\n    # SECRET\n\n    # SECRET\n# SECRET\n\n\n# Shown\n{PUBLIC} 1",
        f"A = []\ndef case(f): A.append(f)\n@case\ndef one(): return 'SECRET'\n{HIDE} A",
        "from pytest import mark as m\n@m.hidden\ndef test_a(): 'SECRET'",
        "m = pytest.mark\nquiet = m.hidden\n@quiet\ndef test_a(): 'SECRET'",
        "hidden = pytest.mark.hidden\n@hidden\ndef test_a(): 'SECRET'\n"
        "def test_open():\n    hidden = 1\n    assert hidden",
    ],
)
def test_it_is_left_out(course, code):
    left, names = public_files(course, code).get("test_it", ""), {}
    assert "SECRET" not in left and ("Shown" in left) == ("Shown" in code)
    exec(left, names)
    assert ("test_open" in names) == ("test_open" in code)
    names.get("test_open", int)()
    for each in (x for name, x in names.items() if name.startswith("Test")):
        each().test_a()


def test_it_is_left_out_of_the_other_files_too(course):
    files = public_files(
        course,
        f"from cases import BIG, SMALL, quiet as q\nA = 'SECRET'\n{PUBLIC} SMALL\n"
        "@q\ndef test_more(big): assert BIG and A",
        cases="quiet = pytest.mark.hidden\nBIG = 'SECRET'\nSMALL = 1",
        conftest="@pytest.fixture\ndef big(): 'SECRET'\n@pytest.fixture\ndef small(): pass",
        test_other="A = 1\ndef test_a(small): assert A",
    )
    assert "SECRET" not in str(files) and "from cases import SMALL\n" in files["test_it"]
    assert "SMALL = 1" in files["cases"] and "def small" in files["conftest"]


@pytest.mark.parametrize(
    "code",
    [
        f"import random\nA = [1]\nrandom.shuffle(A)\n{HIDE} A",
        f"A = []\ndef add(x): A.append(x)\nadd(1)\n{HIDE} A",
        f"A, B = 1, 2\n{PUBLIC} B\n{HIDE} A",
        f"A = 1; B = 2\n{PUBLIC} B\n{HIDE} A",
        "class TestA:\n    def setup_method(self): self.A = 1\n    def test_a(self): pass\n"
        "    @pytest.mark.hidden\n    def test_b(self): assert self.A",
        "@pytest.mark.hidden\nclass TestA:\n    def test_a(self): pass\nclass TestB(TestA): pass",
        "quiet = pytest.mark.hidden\nA = [pytest.param(1, marks=quiet)]",
        "def pytest_itemcollected(item): item.add_marker('hidden')",
    ],
)
def test_what_cannot_be_told_apart_is_refused(course, code):
    with pytest.raises(TitoError, match=r"test_it.py, line \d.*hidden"):
        public_files(course, code)


def test_a_marker_among_other_words_is_refused(course):
    source = course.source().read_text()

    def cells(text):
        course.source().write_text(f"{source}\n# %% [markdown]\n# {text}\n")
        opened = open_course(course.root)
        return students_cells(opened, opened.lesson("01"))

    for text in (
        "### BEGIN SOLUTION (2 marks)\n# So.\n# ### END SOLUTION (2 marks)",
        "Why? <!-- BEGIN SOLUTION --> So. <!-- END SOLUTION -->",
        "Why? <!--begin solution--> So.",
        "**BEGIN SOLUTION** So.",
        "__Begin mark scheme:__ one each",
        "`BEGIN SOLUTION` So. `END SOLUTION`",
    ):
        with pytest.raises(TitoError, match="marker"):
            cells(text)
    prose = "A front-end solution has no `### BEGIN SOLUTION` in it."
    assert cells(prose)[-1].source == prose


def test_a_draft_is_told_by_what_is_in_it(course):
    real = "@pytest.mark.exercise('double')\ndef test_{}(): pass"
    files = public_files(
        course,
        real.format("a"),
        test_temp=real.format("cold"),
        test_it_copy=real.format("a"),
        test_it_deep_copy=real.format("b"),
        test_scratch="def test_x(): pass",
    )
    assert {"test_temp", "test_it_deep_copy"} <= files.keys()
    assert not {"test_it_copy", "test_scratch"} & files.keys()


def test_a_module_that_git_does_not_track_goes_out_only_if_it_is_used(course):
    (course / "lib/abacus/units.py").write_text("from abacus import metres\n")
    for command in (["init", "-q"], ["add", "lib"]):
        subprocess.run(["git", *command], cwd=course.root, check=True, capture_output=True)
    for name in ("metres", "exam"):
        (course / f"lib/abacus/{name}.py").write_text("A = 1\n")
    names = {path.stem for path in public_package(open_course(course.root), {})}
    assert {"units", "metres"} <= names and "exam" not in names


def test_a_file_beside_a_source_is_listed_as_left_out(course):
    course.source(file="sales.csv").write_text("1\n")
    shown = course.ok("release", "01", "--out", "week")
    assert "01_scale/sales.csv" in shown and "01_scale.py" not in shown
