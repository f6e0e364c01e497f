"""run, milestone and doctor."""

import os
import sys


def test_run_passes_on_arguments_and_the_exit_code(exported):
    script = "import sys, abacus\nprint(abacus.__file__, sys.argv[1:])\nsys.exit(7)"
    (exported / "work/try.py").write_text(script)
    result = exported.at(exported / "work").tito("run", "try.py", "--help", "-x")
    assert result.code == 7
    assert result.out == f"{exported.root.as_posix()}/lib/abacus/__init__.py ['--help', '-x']\n"
    exported.tito("run", "absent.py").refused("absent.py")


def test_run_takes_a_module_of_the_package(exported):
    (exported / "lib/abacus/echo.py").write_text("import sys\nprint(__name__, sys.argv[1:])")
    assert exported.ok("run", "-m", "abacus.echo", "-m", "--help") == "__main__ ['-m', '--help']\n"


def test_help_after_a_milestones_name_is_its_own(course):
    assert "['--help']" in course.ok("milestone", "run", "till", "--help")
    assert "Run a milestone." in course.ok("milestone", "run", "--help")


def test_a_milestone_says_what_it_lacks(student):
    assert "till  Add up a bill  needs 01, 02" in student.ok("milestone", "list")
    student.tito("milestone", "run", "till").refused("01_scale", "tito skip 02 --through", code=1)
    student.tito("milestone", "run", "til").refused("Did you mean till?")


def test_a_milestone_says_whose_code_ran_and_runs_the_last_save(student):
    student.ok("skip", "01")
    student.solve("02_totals")
    student.ok("test")
    assert "ready" in student.ok("milestone", "list")
    shown = student.ok("milestone", "run", "till", "--data", "bills", "--seed", "3")
    assert "Borrowed from the course: 01_scale\nYour code: 02_totals\n" in shown
    assert "bill: 12 ['--data', 'bills', '--seed', '3']" in shown

    student.edit("double(v)", "v", "02_totals")
    missed = student.tito("milestone", "run", "till")
    assert missed.code == 1
    assert "not passing its tests yet: 02_totals" in missed.out and "bill: 6" in missed.out


def test_a_milestone_in_a_course_runs_the_reference(course):
    assert "reference code" in course.ok("milestone", "run", "till")


def test_a_milestone_that_needs_an_unknown_lesson(course):
    course.replace(course / "demos/milestones.yaml", "02_totals", "totls")
    course.tito("milestone", "list").refused("milestones.yaml, line 3", "02_totals")


def test_doctor_makes_a_trial_export_and_minds_no_missing_lab(student, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    shown = student.ok("doctor")
    assert "ok      Trial export" in shown and "abacus comes from lib/abacus" in shown
    assert "note    JupyterLab: not installed" in shown


def test_doctor_reports_a_broken_export_and_a_broken_folder(course, monkeypatch):
    monkeypatch.setitem(sys.modules, "nbdev.export", None)
    course.replace(course.metadata(), "title: Scaling\n", "")
    result = course.tito("doctor")
    assert result.code == 1
    assert "failed  Trial export: ModuleNotFoundError" in result.out
    assert "failed  Folder" in result.out and "`title` is required" in result.out


def test_a_folder_whose_name_would_split_pythonpath_runs_its_own_package(exported):
    moved = exported.at(exported.root.rename(exported.root.with_name(f"CS{os.pathsep} fall")))
    (moved / "work/try.py").write_text("import abacus\nprint(abacus.__file__)")
    assert moved.ok("run", "work/try.py") == f"{moved.root.as_posix()}/lib/abacus/__init__.py\n"
    assert moved.outcomes("01") == {"double": "passed", "halve": "passed"}
