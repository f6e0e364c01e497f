"""Work from the release of format 1. Never regenerate its samples.

The workspace was solved and exported by that release's tito, and lacks only its data and weights.
"""

import ast
import csv
import functools
import json
import pkgutil
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace
from io import BytesIO

import pytest

from tito.build.export import current_answers
from tito.course.course import installed_course, open_course
from tito.course.renames import read_renames
from tito.gradescope.allowance import Allowance
from tito.gradescope.archive import autograder_zip
from tito.grading.examiner import Examiner, copy_package
from tito.notebooks.answers import read_answers, says_export
from tito.notebooks.edits import find_edits
from tito.notebooks.faults import refuse_faults
from tito.notebooks.handout import blanked, exercises, handout
from tito.notebooks.migration.migrate import migration_for, old_lesson
from tito.notebooks.migration.rewriting import Scope, has_old_imports
from tito.notebooks.migration.statements import code_of
from tito.notebooks.notebook import notebook_text, read_notebook, read_with_format
from tito.notebooks.questions import questions
from tito.runner.limits import Limits
from tito.runner.pytest_process import Conditions
from tito.runner.sandbox import Unconfined, best_sandbox
from tito.util.symbols import defined_in, modules_imported, used_in
from tito.workspace.solution import solutions
from tito.workspace.suites import all_tests
from tito.workspace.update import update_workspace

COURSE = installed_course()
SAMPLES = COURSE.root / "tests" / "samples"
RELEASED = [lesson for lesson in COURSE.lessons if old_lesson(COURSE, lesson)]


def tito(folder, *arguments, code=0):
    command = [sys.executable, "-m", "tito", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    root = tmp_path_factory.mktemp("solved").resolve()
    with tarfile.open(SAMPLES / "solved-workspace-1.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(root)
    return open_course(root)


@pytest.fixture
def begun(solved, tmp_path):
    """The workspace as it was after lesson 02."""
    old = open_course(shutil.copytree(solved.root, tmp_path.resolve() / "old"))
    for lesson in old.lessons[3:]:
        shutil.rmtree(old.notebook_path(lesson).parent)
        old.module_path(lesson).unlink()
    return old


def resolves(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def library_names(cells):
    """Each that the cells import from the package, or reach through such a name."""
    nodes = [node for each in code_of(cells) for node in each.nodes]
    imports = [x for top in nodes for x in ast.walk(top) if isinstance(x, ast.ImportFrom)]
    scope = Scope().after(*imports)
    used = set()
    for top in nodes:
        own = {x.arg for x in ast.walk(top) if isinstance(x, ast.arg)}
        own |= {
            x.id
            for x in ast.walk(top)
            if isinstance(getattr(x, "ctx", 0), ast.Store) and isinstance(x, ast.Name)
        }
        modules = Scope({x: y for x, y in scope.imports.items() if x.islower() and x not in own})
        used |= set(map(modules.full_name, ast.walk(top)))
    return {name for name in (*scope.imports.values(), *used) if name.startswith("tinytorch.")}


def test_every_name_that_a_released_lesson_had_still_leads_somewhere():
    renames, names = read_renames(COURSE), set()
    for lesson in RELEASED:
        cells = old_lesson(COURSE, lesson)
        defined = (x for cell in filter(says_export, cells) for x in defined_in(cell.source))
        names |= {f"{lesson.exports_to}.{x}" for x in defined} | library_names(cells)
    assert len(RELEASED) == 29 and len(names) > 700
    names = {name for name in names | renames.moved.keys() if not renames.advice(name)}
    assert [name for name in sorted(names) if not resolves(renames.new_name(name))] == []


def test_no_old_name_is_in_use_again():
    renames = read_renames(COURSE)
    for lesson in COURSE.lessons:
        assert not has_old_imports(handout(COURSE, lesson), renames)
    assert [name for name in renames.moved.values() if renames.new_name(name) != name] == []


def test_an_old_workspace_goes_on_with_its_own_names(begun):
    assert "Wrote" in tito(begun.root, "start", "04", "--no-open")
    tito(begun.root, "start", "02", "--format", "py", "--no-open")
    tito(begun.root, "skip", "03")
    tito(begun.root, "reset", "00", "--yes")
    for name in ("00", "02", "04"):
        assert read_with_format(begun.started_notebook(begun.lesson(name)))[1] == 1
    (begun.root / "use.py").write_text("import tinytorch.core.layers")
    tito(begun.root, "run", "use.py")


def test_an_old_workspace_shows_the_solutions_of_its_own_release(solved):
    answers = current_answers(solved, solved.lesson("03"))
    (shown,) = solutions(solved, answers, ["initial_weights"])
    assert shown.own == shown.courses


def edit(path, old, new):
    cells = read_notebook(path)
    assert any(old in cell.source for cell in cells)
    cells = [replace(cell, source=cell.source.replace(old, new, 1)) for cell in cells]
    path.write_text(notebook_text(cells, path.stem, path.suffix, version=1), encoding="utf-8")


def test_an_update_brings_half_done_work_over(begun):
    tensor, activations = (begun.notebook_path(begun.lesson(x)) for x in ("01", "02"))
    edit(tensor, "def offset(", "def offset((")  # so that only its last export can be used
    edit(activations, "np.maximum(x, 0)", "Tensor.wrap(x).data.clip(0)  # my way")
    stripped = json.loads(activations.read_bytes()) | {"metadata": {}}
    activations.write_text(json.dumps(stripped), encoding="utf-8")
    before = activations.read_bytes()

    update = update_workspace(begun, COURSE, dry_run=False)
    assert (update.backup / activations.relative_to(begun.root)).read_bytes() == before
    assert update.attention == ["01_tensor does not export yet; `tito test 01` says why"]
    assert read_with_format(activations)[1] == 2
    assert not (begun.package / "_support/compiling").exists()
    assert ".detach().numpy().clip(0)  # my way" in activations.read_text(encoding="utf-8")
    (begun.root / "use.py").write_text(
        "import tinytorch\nprint(tinytorch.tensor([-3.0, 2.0]).relu().tolist())"
    )
    assert tito(begun.root, "run", "use.py").strip() == "[0.0, 2.0]"

    activations.write_bytes(before)  # as an editor that was left open would
    assert "run `tito update`" in tito(begun.root, "export", "02", code=2)
    edit(begun.notebook_path(begun.lesson("00")), "", "")  # of format 1, with no old import
    assert "run `tito update`" in tito(begun.root, "export", "00", code=2)


def test_a_released_zip_keeps_its_mark(tmp_path):
    (tmp_path / "inbox").mkdir()
    handed_in = shutil.copy(SAMPLES / "handed-in-activations-1.zip", tmp_path / "inbox/ada.zip")
    options = ["--no-sandbox"] * isinstance(best_sandbox([]), Unconfined)
    tito(tmp_path, "grade", "inbox", "--lesson", "02", "--out", "out", *options)
    with (tmp_path / "out/grades.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    with zipfile.ZipFile(handed_in) as archive:
        expected = json.loads(archive.read("tito-submission.json"))["expected"]
    assert float(row["total"]) == float(row["max"]) == expected
    assert "from an earlier release" in row["note"]


@pytest.mark.slow
def test_an_old_hand_in_keeps_its_maximum_and_one_that_only_claims_to_be_old_does_not(
    solved, tmp_path
):
    lesson, inbox = COURSE.lesson("05"), tmp_path / "inbox"
    old, today = handout(solved, lesson), handout(COURSE, lesson)
    was, now = ({x.name: x.points for x in exercises(cells)} for cells in (old, today))
    inbox.mkdir()
    shutil.copy(solved.started_notebook(lesson), inbox / "ada.ipynb")
    claimed = [cell for cell in today if not cell.is_exercise or cell.grade_id in was]
    (inbox / "bo.ipynb").write_text(notebook_text(claimed, lesson.name, version=1), "utf-8")
    options = ["--no-sandbox"] * isinstance(best_sandbox([]), Unconfined)
    tito(tmp_path, "grade", "inbox", "--lesson", "05", "--out", "out", *options)
    with (tmp_path / "out/grades.csv").open(encoding="utf-8-sig") as file:
        ada, bo = csv.DictReader(file)
    assert float(ada["total"]) == float(ada["max"]) == sum(was.values()) < sum(now.values())
    assert "from an earlier release" in ada["note"] and "earlier release" not in bo["note"]
    maximum = sum(now.values()) + sum(question.points for question in questions(today))
    assert float(bo["total"]) <= float(ada["total"]) and float(bo["max"]) == maximum
    assert {(ada[name], bo[name]) for name in now.keys() - was.keys()} == {("", "0")}


def test_the_grader_gets_the_old_solutions_and_a_student_does_not(workspace):
    assert [path.name for path in workspace.root.rglob("migration/*")] == ["renames.yaml"]
    with zipfile.ZipFile(BytesIO(autograder_zip(COURSE, RELEASED[:1], Allowance()))) as archive:
        assert sum(name.startswith("course/src/migration/") for name in archive.namelist()) == 2


def _tree(cell):
    """Either way of asking for a tensor's array is as good, for reading it."""
    return ast.dump(ast.parse(cell.source.replace(".detach().numpy()", ".numpy()")))


@functools.cache
def _imported_elsewhere():
    files = [*map(COURSE.module_path, COURSE.lessons), *(COURSE.root / "milestones").rglob("*.py")]
    texts = (re.sub(r"from \.+", "from ", file.read_text(encoding="utf-8")) for file in files)
    return {".".join(name.split(".")[-2:]) for text in texts for name in modules_imported(text)}


@pytest.mark.slow
@pytest.mark.parametrize("lesson", RELEASED, ids=lambda lesson: lesson.name)
def test_released_work_goes_on_in_todays_lesson(lesson, solved, tmp_path):
    """Answers that differ from today's solution are run; and all are, beside a new blank."""
    mine, today = read_notebook(solved.started_notebook(lesson)), handout(COURSE, lesson)
    old, blank, migration = handout(solved, lesson), blanked(today), migration_for(COURSE, lesson)
    points = {exercise.name: exercise.points for exercise in exercises(old)}
    assert points == {x.name: x.points for x in exercises(today) if x.name in points}
    untouched = migration.apply(old, old, blank)
    assert untouched.attention == []
    assert [x.source.strip() for x in untouched.cells] == [x.source.strip() for x in blank]

    merge = migration.apply(old, mine, blank, has_passed=True)
    assert merge.attention == []
    assert [cell.id for cell in merge.cells] == [cell.id for cell in today]
    assert [name for name in library_names(merge.cells) if not resolves(name)] == []
    answers = read_answers(lesson, lesson.source, merge.cells, today)
    refuse_faults(answers)
    edits = [(edit.name, change.given) for edit in find_edits(answers) for change in edit.changes]
    assert edits == [] == find_edits(answers), "the released code lacks these given lines"

    new = [x for x in exercises(today) if x.name not in points and answers.is_untouched(x)]
    names = {name for exercise in new for name in defined_in(exercise.cell.source)}
    library = [x for x in today if says_export(x) and x not in [each.cell for each in new]]
    used = {name for cell in library for name in used_in(cell.source)}
    used |= {x for x in names if f"{lesson.exports_to.split('.')[-1]}.{x}" in _imported_elsewhere()}
    assert names & used == set(), "an old library lacks these, and other code needs them"

    pairs = [(x, y) for x, y in zip(merge.cells, today) if x.source != y.source and not y.written]
    other = [y.grade_id for x, y in pairs if _tree(x) != _tree(y)]
    other += [exercise.name for exercise in exercises(today)] * bool(new)
    if other := sorted(set(other) - {exercise.name for exercise in new}):
        tests, conditions = all_tests(COURSE, lesson), Conditions(Limits(lesson.timeout))
        examiner = Examiner(copy_package(COURSE, tmp_path), lesson, conditions, tests, tests)
        report = examiner._run_tests(answers, other, tests, exclusive=False)
        failures = {x.name: x.failure.message for x in report.verdicts if x.failure}
        assert set(other) <= report.passing, report.error or failures
