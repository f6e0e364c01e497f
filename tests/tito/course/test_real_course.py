"""What must hold for this repository's own lessons, whichever they are."""

import json
import re

import pytest

from tito.course.course import open_course
from tito.notebooks.handout import SOLUTION


@pytest.fixture
def workspace(nowhere):
    nowhere.ok("init", ".")
    return nowhere


def answers_in(source):
    """Each answer's lines, without indentation, as one text."""
    return [squeezed("\n".join(m[0].splitlines()[1:-1])) for m in SOLUTION.finditer(source)]


def squeezed(text):
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())


def test_a_workspace_holds_no_solution(workspace, repository):
    course = open_course(repository)
    for lesson in course.lessons:
        workspace.ok("start", lesson.name, "--no-open")
    workspace.ok("export", "--all")
    texts = {}
    for path, data in workspace.files().items():
        text = data.decode(errors="replace")
        if path.suffix == ".ipynb":
            text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
        texts[path] = squeezed(text)
        assert "BEGIN SOLUTION" not in text, path
    for lesson in course.lessons:
        answers = answers_in((repository / lesson.source).read_text(encoding="utf-8"))
        assert answers, lesson.name
        for answer in answers:
            assert not [path for path, text in texts.items() if answer in text], answer


def test_lesson_01_starts_with_every_exercise_to_do(workspace):
    workspace.ok("start", "01", "--no-open")
    assert workspace.tito("test", "01").code == 1
    outcomes = workspace.outcomes("01")
    assert len(outcomes) >= 5 and set(outcomes.values()) == {"to do"}


def test_tensor_needs_lesson_01_alone_and_never_comes_from_the_reference(workspace):
    (workspace / "try.py").write_text("from tinytorch import Tensor\nprint(Tensor([1, 2]).shape)")
    unbuilt = workspace.tito("run", "try.py")
    assert unbuilt.code == 1 and "tito start 01" in unbuilt.err
    workspace.ok("skip", "01")
    assert "2," in workspace.ok("run", "try.py")


def test_tito_names_no_lesson(repository):
    lessons = open_course(repository).lessons
    names = "|".join(re.escape(name) for x in lessons for name in (x.name, x.exports_to))
    for path in (repository / "tito").rglob("*.py"):
        assert not re.findall(names, path.read_text(encoding="utf-8")), path


def test_init_inside_another_project_copies_the_installed_course(nowhere):
    (nowhere / "settings.ini").write_text("[window]\nwidth = 80\n")
    nowhere.ok("init", "mine")
    assert (nowhere / "mine/tinytorch/__init__.py").is_file()
