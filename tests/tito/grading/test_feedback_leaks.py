"""A feedback page holds no hidden test and no answer of the course's, whatever an answer does."""

import json

import pytest

from tito.runner.sandbox import required_sandbox
from tito.util.errors import TitoError

HIDDEN_CHECK = "### BEGIN HIDDEN TESTS\nassert halve(-77) == -38.5\n### END HIDDEN TESTS"
HIDDEN_TEST = """

def expect(actual, expected, hint):
    assert actual == expected, hint


@pytest.mark.exercise("double")
@pytest.mark.hidden
def test_a_secret():
    expect(double(4321), 8642, hint="Try a large number.")
"""
SECRETS = ("4321", "8642", "-77", "38.5", "a secret", "a_secret")
SOLUTIONS = ("operator.mul", "operator.truediv")
# Raises with whichever lines of its own process's sources have these words.
TELL_ALL = """import pathlib, sys
names = [getattr(x, "__file__", None) for x in list(sys.modules.values())]
files = [pathlib.Path(x) for x in names if x and ("abacus" in x or "given" in x)]
lines = [line for file in files for line in file.read_text().splitlines()]
words = [word[::-1] for word in (".rotarepo", "1234", "77-")]
raise ValueError(["found:", *(x for x in lines if any(word in x for word in words))])"""


@pytest.fixture
def secretive(room):
    course = room.course
    course.replace(course.source(), "== 1.5", f"== 1.5\n{HIDDEN_CHECK}")
    with (course / "checks/01_scale/test_scale.py").open("a") as file:
        file.write(HIDDEN_TEST)
    return room


def everything_written(room):
    files = room.course.files("out")
    # A score's key is a digest, which may hold any digits.
    texts = [data.decode() for path, data in files.items() if "scores" not in path.parts]
    scores = [json.loads(data) for path, data in files.items() if "scores" in path.parts]
    shown = room.shown.replace(room.course.root.as_posix(), "")
    return "".join([shown, *texts, *(json.dumps(score | {"key": ""}) for score in scores)])


def test_a_failing_hidden_test_shows_only_its_exercise_and_hint(secretive):
    room = secretive
    room.hand_in("a.ipynb", room.notebook(double="return min(2 * x, 9)", halve="return abs(x) / 2"))
    assert room.points() == {"a": ("0.5", "0")}
    page = room.page("a")
    assert "not a hidden one" in page and "return abs(x) / 2" in page
    assert "Hint: Try a large number." in page and "Hint: Divide." in page
    assert not [secret for secret in SECRETS if secret in everything_written(room)]

    assert room.points("--show-hidden") == {"a": ("0.5", "0")}
    assert "double(4321)" in room.page("a") and "expected: -38.5" in room.page("a")


@pytest.mark.parametrize("options", [(), ("--no-sandbox",)])
def test_what_an_answer_raises_carries_no_secret(secretive, options):
    room = secretive
    only_when_hidden = "if abs(x) < 50: return 2 * x\n"
    room.hand_in("hidden.ipynb", room.notebook(double=f"{only_when_hidden}raise ValueError(x)"))
    room.hand_in("sources.ipynb", room.notebook(double=only_when_hidden + TELL_ALL, halve=""))
    room.hand_in("stand_in.ipynb", room.notebook(double="", halve=TELL_ALL))
    room.grade(*options)
    assert "found:" in room.page("stand_in")
    assert not [secret for secret in SECRETS + SOLUTIONS if secret in everything_written(room)]


def test_an_answer_cannot_quote_a_prerequisites_solution(room):
    room.hand_in("a.ipynb", room.notebook(lesson="02_totals", doubled_total=TELL_ALL))
    room.grade(lesson="02")
    assert "found:" in room.page("a") and "operator.mul" not in room.page("a")


def test_a_line_that_an_answer_names_is_not_read_for_it(secretive):
    room = secretive
    real = room.course / "checks/01_scale/test_scale.py"
    line = len(real.read_text().splitlines())
    elsewhere = f"exec(compile('\\n' * {line - 1} + '1 / 0', {str(real)!r}, 'exec'))"

    def on_import(cells):
        next(x for x in cells if x["id"] == "double")["source"] += f"\n{elsewhere}"

    room.hand_in("a.ipynb", room.notebook(on_import))
    room.grade()
    assert "ZeroDivisionError" in room.page("a") and "4321" not in everything_written(room)


def test_the_environment_is_clean_even_without_a_sandbox(room, monkeypatch):
    monkeypatch.setenv("GRADER_TOKEN", "swordfish")
    answer = "import os\nraise ValueError(f\"token: {os.environ.get('GRADER_TOKEN')}\")"
    room.hand_in("a.ipynb", room.notebook(double=answer))
    room.grade("--no-sandbox")
    assert "token: None" in room.page("a")


def test_a_hidden_test_that_could_cost_nothing_is_refused(room):
    (room.course / "checks/01_scale/test_more.py").write_text(
        "import pytest\n@pytest.mark.hidden\ndef test_secret(): assert pytest\n"
    )
    checked = room.course.tito("check", "01")
    assert checked.code == 1 and "mark.exercise" in checked.out
    room.hand_in("a.ipynb", room.notebook())
    graded = room.course.tito("grade", "inbox", "--lesson", "01", "--out", "out")
    graded.refused("would cost nothing", "mark.exercise")


def test_the_guides_hidden_tests_cost_points(room, repository):
    guide = (repository / "docs/instructor-guide.md").read_text(encoding="utf-8")
    example = next(x for x in guide.split("```") if x.startswith("python") and "mark.hidden" in x)
    with (room.course / "checks/01_scale/test_scale.py").open("a") as file:
        file.write(example.removeprefix("python"))
    room.hand_in("right.ipynb", room.notebook())
    room.hand_in("wrong.ipynb", room.notebook(double="return min(2 * x, 100)"))
    assert room.points() == {"right": ("1", "2"), "wrong": ("0.5", "2")}


def test_without_a_sandbox_only_grade_stops(room, monkeypatch):
    monkeypatch.setattr("tito.runner.sandbox._candidates", lambda readable: [])
    room.hand_in("a.ipynb", room.notebook())
    assert "Expect 3 of 3" in room.student.ok("submit", "01")
    assert room.points("--no-sandbox") == {"a": ("1", "2")}
    with pytest.raises(TitoError, match="cannot be confined") as refusal:
        required_sandbox([])
    assert "--no-sandbox" in refusal.value.next_step


def test_a_stray_copy_of_the_solution_in_the_package_is_not_given_to_an_answer(room):
    (room.course / "lib/abacus/core/_reference.py").write_text("def twice(x): return x + x\n")
    answer = "from abacus.core._reference import twice\nreturn twice(x)"
    room.hand_in("a.ipynb", room.notebook(double=answer))
    assert room.points() == {"a": ("0", "2")}
