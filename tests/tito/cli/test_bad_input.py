"""Each fault gets its exit code, its place and a next step, and changes nothing."""

import pytest

NEEDS = "dependencies: {prerequisites: [%s]}\nhints:"


@pytest.mark.parametrize(
    ("old", "new", "mentions"),
    [
        ("[double, halve]", "[double, halve", ["line 5", "not valid YAML"]),
        ("  halve:", "\thalve:", ["line 9", "tabs"]),
        ("title: ", "title:\u00a0", ["not valid YAML", "xa0Scaling"]),
        ("title: Scaling\n", "", ["`title` is required"]),
        ("title: Scaling", "title: [a, b]", ["line 2", "plain text"]),
        ("title: Scaling", "title: A\ntitle: B", ["line 3", "twice"]),
        ("name: 01_scale", "name: 01_other", ["line 1", "the folder is 01_scale"]),
        ("components", "componets", ["line 4", "Did you mean `components`?"]),
        ("hints:", "prerequisites: []\nhints:", ["line 5", "under `dependencies:`"]),
        ("hints:", "testing: {inline_tests: maybe}\nhints:", ["line 5", "true or false"]),
        ("hints:", "testing: {timeout: soon}\nhints:", ["line 5", "seconds"]),
        ("hints:", "files: {dev_file: ../../../../x.py}\nhints:", ["outside the course"]),
        ("hints:", "deep: " + "[" * 50 + "]" * 50 + "\nhints:", ["nested"]),
        ("hints:", NEEDS % "07_absent", ["prerequisites", "07_absent"]),
        ("hints:", NEEDS % "totls", ["Did you mean 02_totals?"]),
        ("abacus.core.scale", "os.path", ["line 3", "inside the abacus package"]),
        ("abacus.core.scale", "abacus.../../x", ["line 3", "inside the abacus package"]),
        ("abacus.core.scale", "abacus._support.live", ["line 3", "inside the abacus package"]),
    ],
)
def test_a_faulty_module_yaml(course, old, new, mentions):
    course.replace(course.metadata(), old, new)
    before = course.files()
    course.tito("export", "--all").refused("01_scale/module.yaml", *mentions)
    assert course.files() == before


@pytest.mark.parametrize(
    ("old", "new", "mentions"),
    [
        ("hints:", NEEDS % "05", ["circular", "01_scale needs 05_report"]),
        ("hints:", NEEDS % "01", ["circular", "01_scale needs 01_scale"]),
        ("core.scale", "core.totals", ["01_scale exports to abacus.core.totals"]),
        ("core.scale", "core", ["01_scale exports to abacus.core"]),
    ],
)
def test_lessons_that_contradict_each_other(course, old, new, mentions):
    course.replace(course.metadata(), old, new)
    course.tito("status").refused("module.yaml", *mentions)


def test_an_export_never_replaces_hand_written_code(course):
    helper = course.module("helper")
    helper.write_text("mine = 1\n")
    course.replace(course.metadata(), "core.scale", "core.helper")
    course.tito("export", "01").refused("hand-written")
    assert helper.read_text() == "mine = 1\n"


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        ("[DEFAULT]", "", "[DEFAULT]"),
        ("lib_name = abacus", "lib_name = my library", "`lib_name`"),
        ("nbs_path = work", "nbs_path = ../work", "`nbs_path`"),
        ("nbs_path", "nb_path", "Did you mean `nbs_path`?"),
        ("lib/abacus", "lib/other", "`lib_path`"),
        ("teaching/lessons", "absent", "`src_path`"),
    ],
)
def test_a_faulty_settings_ini(course, old, new, mention):
    course.replace(course / "settings.ini", old, new)
    course.tito("status").refused("settings.ini", mention)


@pytest.mark.parametrize("command", ["info", "start", "export", "test", "skip", "reset", "watch"])
def test_an_unknown_lesson_gets_the_nearest(student, command):
    student.tito(command, "totls").refused("Did you mean 02_totals?")


def test_an_unknown_lesson_before_any_export(course):
    (course / "lib/abacus/_modidx.py").unlink()
    course.tito("info", "77").refused("no lesson '77'", "tito status")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"", "is empty"),
        (lambda data: data.replace(b"\n", b"\n<<<<<<< HEAD\n", 1), "line 2: the file holds merge"),
        (lambda data: data.replace(b",", b";", 1), "not valid JSON"),
        (lambda data: data.replace(b"Twice", b"Tw\xefce"), "not UTF-8"),
        (lambda data: b"[1, 2]", "not a notebook"),
        (lambda data: b'{"cells": [{"source": 3}]}', "not a notebook"),
        (lambda data: b"[" * 100_000, "too deep"),
        (lambda data: data.replace(b'"format": 1', b'"format": 3'), "newer release"),
    ],
)
def test_a_damaged_notebook(exported, damage, cause):
    exported.notebook().write_bytes(damage(exported.notebook().read_bytes()))
    before = exported.files()
    for command in ("export", "test"):
        exported.tito(command, "01").refused("work/01_scale/01_scale.ipynb", cause)
    assert exported.files() == before


def test_a_notebook_over_100_mb(exported):
    package = exported.files("lib")
    with exported.notebook().open("r+b") as file:
        file.truncate(100_000_001)
    exported.tito("test", "01").refused("01_scale.ipynb", "100 MB", "Clear its outputs")
    assert exported.notebook().stat().st_size == 100_000_001
    assert exported.files("lib") == package
    exported.notebook().unlink()


@pytest.mark.parametrize(
    ("old", "new", "mentions"),
    [
        ("x * 2", "x * * 2", ["exercise double (cell 5), line 4", "SyntaxError", "x * * 2"]),
        ("    return x / 2", "  return x / 2", ["halve (cell 7), line 4", "IndentationError"]),
        ("UNIT = 1", "%time UNIT = 1", ["cell 3, line 4", "Only Jupyter"]),
        ("import operator", "from . import totals", ["cell 3, line 2", "relative import"]),
        ("x * 2", "y * 2", ["cell 5), line 4", "`y` is not defined"]),
        ("def halve", "def half", ["exercise halve", "change the name back"]),
        ("# copy this", "#| exprot\n# copy this", ["cell 4", "#| exprot"]),
    ],
)
def test_a_fault_in_an_answer(exported, old, new, mentions):
    exported.edit(old, new)
    before = exported.files()
    for command in ("export", "test"):
        exported.tito(command, "01").refused("01_scale.ipynb", *mentions, code=1)
    assert exported.files() == before


def test_default_exp_cannot_send_the_module_elsewhere(exported):
    exported.edit("# copy this", "#| default_exp ../../elsewhere\n# copy this")
    before = exported.files()
    exported.tito("export").refused("cell 4", "default_exp")
    assert exported.files() == before


def test_an_import_left_in_a_scratch_cell(exported):
    exported.edit("# copy this", "%matplotlib inline\nimport math\n# copy this")
    exported.edit("x * 2", "math.prod([x, 2])")
    exported.tito("test").refused("`math` comes from cell 4", "into cell 5", code=1)


@pytest.mark.parametrize("damage", ["{", '{"format": 1}', '{"format": 1, "lessons": {"x": 3}}'])
def test_damaged_progress_can_be_rebuilt(exported, damage):
    (exported / ".tito/progress.json").write_text(damage)
    exported.tito("status").refused("progress.json is damaged", "Delete it")


def test_a_folder_that_cannot_be_written(student):
    student.notebook().parent.write_text("a file where the folder belongs")
    student.tito("start", "01", "--no-open").refused("work/01_scale")


def test_a_lesson_in_two_formats_at_once(exported):
    exported.notebook(suffix=".py").write_text("# %%\n")
    exported.tito("test", "01").refused("01_scale.ipynb", "01_scale.py", "Rename")
