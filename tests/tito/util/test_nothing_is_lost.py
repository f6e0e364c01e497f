"""Edits survive regeneration, a kill, and a second tito."""

import os
import shutil
import threading
from itertools import count

import pytest

from tito.course.course import locked, open_course
from tito.course.progress import Progress
from tito.util import files
from tito.workspace.hints import next_hints


def test_a_students_edit_survives_start_and_is_exported(student):
    student.solve(double="return x + x")
    notebook = student.notebook().read_bytes()
    (student / ".tito/course/teaching/lessons/01_scale/01_scale.ipynb").touch()
    student.ok("start", "01", "--no-open")
    student.ok("export")
    assert student.notebook().read_bytes() == notebook
    assert "x + x" in student.module().read_text()


def test_an_authors_edited_notebook_wins_over_a_touched_source(course):
    course.edit("operator.mul(x, 2)", "x + x")
    notebook = course.notebook().read_bytes()
    course.source().touch()
    assert "was edited, so it was exported instead" in course.ok("export", "01")
    assert course.notebook().read_bytes() == notebook
    assert "x + x" in course.module().read_text()


@pytest.mark.parametrize("was_run", [False, True])
def test_an_unedited_notebook_follows_its_source(course, was_run):
    if was_run:
        course.change_cells(lambda cells: cells[3].update(outputs=[{"text": "my plot"}]))
    course.replace(course.source(), "operator.mul(x, 2)", "x + x")
    shown = course.ok("export", "01")
    assert "x + x" in course.module().read_text() and b"x + x" in course.notebook().read_bytes()
    assert [b"my plot" in backup for backup in course.backups()] == [True] * was_run
    assert (".tito/backups" in shown) == was_run


@pytest.mark.parametrize(
    ("way_on", "kept"),
    [(["reset", "01", "--yes"], "2 * x"), (["export", "01", "--keep-notebook"], "x + x")],
)
def test_when_both_changed_tito_stops_and_both_ways_on_work(course, way_on, kept):
    course.edit("operator.mul(x, 2)", "x + x")
    course.replace(course.source(), "operator.mul(x, 2)", "2 * x")
    before = course.files()
    course.tito("export", "01").refused("both", "tito reset 01", "tito export 01 --keep-notebook")
    assert course.files() == before
    course.ok(*way_on)
    course.ok("export", "01")
    assert kept in course.module().read_text()
    assert before[course.notebook()] in course.files().values()


@pytest.mark.parametrize("command", ["export", "skip"])
def test_a_module_edited_by_hand_is_backed_up(exported, command):
    exported.replace(exported.module(), "x * 2", "x + x")
    edited = exported.module().read_bytes()
    assert ".tito/backups/scale-" in exported.ok(command, "01")
    assert exported.backups() == [edited]


class Killed(BaseException):
    pass


def killed_at_each_write(original, arguments, folder):
    """Copies of the folder, each as it is left when tito dies halfway through one more write."""
    real_sync = os.fsync
    for fatal in count():
        copy = original.at(shutil.copytree(original.root, folder / str(fatal)))
        writes = count()

        def sync(descriptor, writes=writes, fatal=fatal):
            # Later writes fail too, since a killed process runs no `finally`.
            if next(writes) >= fatal:
                os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
                raise Killed
            real_sync(descriptor)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(files.os, "fsync", sync)
            try:
                copy.ok(*arguments)
            except Killed:
                pass
            else:
                assert fatal > 0
                return
        yield copy


@pytest.mark.parametrize(
    "arguments",
    [["export", "01"], ["reset", "01", "--yes"], ["skip", "01"], ["start", "01", "--format", "py"]],
)
def test_a_kill_at_any_write_loses_nothing(exported, tmp_path, arguments):
    exported.edit("x * 2", "x + x")
    work, module = exported.notebook().read_bytes(), exported.module().read_bytes()
    for left in killed_at_each_write(exported, arguments, tmp_path / "kills"):
        assert work in [*left.files("work").values(), *left.backups()]
        now = left.module().read_bytes()
        assert now == module or now.rstrip().endswith(b"return UNIT")
        left.ok("status")
        left.ok(*arguments)
        left.ok("export", "01")


def test_a_killed_init_can_be_run_again(course, tmp_path):
    course.ok("init", tmp_path / "whole")
    whole = {path.name for path in course.at(tmp_path / "whole").files()}
    for left in killed_at_each_write(course, ["init", "mine"], tmp_path / "kills"):
        left.ok("init", "mine")
        assert {path.name for path in left.files("mine")} == whole


def test_a_second_tito_waits_for_the_first(student):
    course = open_course(student.root)
    lesson = course.lesson("01")
    second = threading.Thread(target=next_hints, args=(course, lesson, "double"))
    with locked(student.root):
        second.start()
        second.join(0.2)
        assert second.is_alive() and not Progress(course)[lesson].hints_shown
    second.join()
    assert Progress(course)[lesson].hints_shown == {"double": 1}


def test_processes_at_once_each_leave_their_record(student):
    student.solve()
    commands = [["test", "01"], ["hint", "01", "double"], ["hint", "01", "double"], ["skip", "02"]]
    for process in [student.spawn(*command) for command in commands]:
        shown = process.communicate()[0]
        assert process.returncode == 0, shown
    course = open_course(student.root)
    assert Progress(course)[course.lesson("01")].hints_shown == {"double": 2}
    assert (student.state("01"), student.state("02")) == ("passed 2/2", "borrowed")
