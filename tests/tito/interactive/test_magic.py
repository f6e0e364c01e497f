"""`%tito` in one real kernel, which each test points at a workspace of its own."""

import json
import os
import re
import subprocess
import sys

import pytest
from jupyter_client.manager import start_new_kernel

from tito.cli.app import run
from tito.interactive.command_line import COMMANDS, IN_A_TERMINAL

PATIENCE = 600
FORGET = """\
%reset -f
import os, sys
for name in [name for name in sys.modules if name.startswith("abacus")]:
    del sys.modules[name]
sys.meta_path[:] = [x for x in sys.meta_path if not x.__module__.startswith("abacus")]
os.chdir({!r})"""


def answer(name, *lines):
    return "\n    ".join([f"#| export\ndef {name}(x):", *lines])


DOUBLE, HALVE = answer("double", "return x * 2"), answer("halve", "return x / 2")


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, code, typed=(), **metadata):
        """All that the cell shows, as plain text. `typed` is for the debugger."""
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        for line in typed:
            self.client.get_stdin_msg(timeout=PATIENCE)
            self.client.input(line)
        shown = []
        while True:
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            content = message["content"]
            if message["parent_header"].get("msg_id") != request["msg_id"]:
                continue
            if content.get("execution_state") == "idle":
                return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(filter(None, shown)))
            shown += [content.get("text"), content.get("data", {}).get("text/plain")]
            shown += [f"RAISED {content['ename']}"] if "ename" in content else []

    def open(self, student, lesson="01_scale"):
        """In a state like a new kernel's, run the set-up cell and the exported cells as saved."""
        student.ok("start", lesson, "--no-open")
        assert self.run(FORGET.format(str(student.notebook(lesson).parent))) == ""
        for cell in json.loads(student.notebook(lesson).read_bytes())["cells"]:
            source = "".join(cell["source"])
            if "tito.set_up(" in source or source.startswith("#| export"):
                assert "RAISED" not in self.run(source)
        return self


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("kernel"))
    options = {"cwd": folder, "env": os.environ | {"IPYTHONDIR": folder}}
    manager, client = start_new_kernel(PATIENCE, extra_arguments=["--log-level=ERROR"], **options)
    yield Kernel(manager, client)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def notebook(kernel, student):
    return kernel.open(student)


def save(student, **sources):
    def change(cells):
        for cell in cells:
            cell["source"] = sources.get(cell.get("id"), cell["source"])

    student.change_cells(change)


def with_testing(student, setting):
    path = student / ".tito/course/teaching/lessons/01_scale/module.yaml"
    path.write_text(f"{path.read_text()}testing:\n  {setting}\n")


def test_the_answer_that_was_run_last_is_tested_and_nothing_is_written(notebook, student):
    before = student.files("work"), student.files(".tito")
    assert "to do  double" in notebook.run("%tito test double")
    notebook.run(answer("double", "return x * 3"))
    shown = notebook.run("%tito test double")
    assert "failed  double" in shown and "return x * 3" in shown and "RAISED" not in shown
    notebook.run(DOUBLE)
    assert "passed  double" in notebook.run('tito.test("double")')
    assert re.search(r"passed +double\n +to do +halve", notebook.run("%tito status"))
    assert (student.files("work"), student.files(".tito")) == before
    assert not student.module().exists()

    assert "Divide." in notebook.run("%tito hint")
    assert "operator.mul" not in notebook.run("%tito solution halve")
    notebook.run(answer("double", "return (x"))
    assert "SyntaxError" in notebook.run("%tito test double")


def test_a_pass_that_is_not_saved_is_kept_and_told(notebook, student):
    notebook.run(DOUBLE), notebook.run(HALVE)
    blank = student.notebook().read_bytes()
    shown = notebook.run("%tito test")
    assert "recorded as passed" in shown and "Now save the notebook" in shown
    assert "../02_totals/02_totals.ipynb" in shown and student.notebook("02_totals").exists()
    assert student.notebook().read_bytes() == blank
    assert any(b"return x / 2" in backup for backup in student.backups())

    student.add_cell(0, "A note, and no code.", "markdown")
    assert student.state("01_scale") == "passed but not saved"
    student.tito("submit", "01").refused("was not saved")
    student.tito("test", "01").refused("was not saved")
    student.solve("02_totals")
    assert student.outcomes("02")["doubled_total"] == "passed"

    save(student, double=DOUBLE, halve=HALVE)
    assert student.state("01_scale").startswith("passed ") and "not saved" not in student.ok()


def test_unsaved_answers_can_be_given_up(notebook, student):
    notebook.run(DOUBLE), notebook.run(HALVE), notebook.run("%tito test")
    student.ok("export", "01", "--keep-notebook")
    assert student.state("01_scale") == "changed since its test"


def test_a_file_that_is_ahead_of_the_kernel_is_told(notebook, student):
    notebook.run(DOUBLE), notebook.run(HALVE)
    save(student, double=DOUBLE, halve=answer("halve", "return x / 3"))
    shown = notebook.run("%tito test")
    assert (
        "other code in the cell of the exercise `halve` than you last ran" in shown
        and "Now save" not in shown
    )
    assert "x / 2" in student.module().read_text()
    assert student.state("01_scale") == "changed since its test"


def test_a_name_that_the_module_would_lack_is_no_pass(notebook, student):
    notebook.run("TWO = 2"), notebook.run(answer("double", "return x * TWO")), notebook.run(HALVE)
    assert "Move the lines that make `TWO` into the cell of the exercise `double`" in notebook.run(
        "%tito test"
    )
    assert not student.module().exists()

    notebook.run("#| export\nTWO = 2", cellId="helper")
    assert "passed  double" in notebook.run("%tito test double")
    assert "`TWO` comes from" in notebook.run("%tito test", deletedCells=["helper"])

    notebook.run("#| export\nTWO = 2")
    save(student, double=answer("double", "return x * TWO"), halve=HALVE)
    assert "`TWO` comes from" in notebook.run("%tito test")


def test_a_new_exported_cell_may_be_saved_anywhere_that_works(notebook, student):
    double, helper = answer("double", "return twice(x)"), answer("twice", "return x + x")
    notebook.run(helper), notebook.run("#| export\nimport operator, math")
    notebook.run(double), notebook.run(HALVE)
    assert "recorded as passed" in notebook.run("%tito test")
    save(student, double=double, halve=HALVE)
    student.add_cell(2, helper), student.add_cell(2, "#| export\nimport operator, math")
    assert student.state("01_scale").startswith("passed ") and "not saved" not in student.ok()


def test_an_answer_in_a_scratch_cell_is_tested_but_not_recorded(notebook, student):
    notebook.run(HALVE), notebook.run("def double(x):\n    return x + x\nprint(double(2))")
    shown = notebook.run("%tito test")
    assert (
        "passed  double" in shown and "Only the cell of the exercise `double` is exported" in shown
    )
    assert not student.module().exists()
    notebook.run(DOUBLE)
    assert "recorded as passed" in notebook.run("%tito test")


def test_a_client_that_sends_ids_tells_an_exercise_from_a_copy_of_it(notebook):
    notebook.run(HALVE, cellId="halve"), notebook.run(DOUBLE, cellId="a-copy")
    assert "Only the cell of the exercise `double` is exported" in notebook.run("%tito test")
    notebook.run(DOUBLE.replace("#| export\n", ""), cellId="double")
    assert "recorded as passed" in notebook.run("%tito test")


def test_an_answer_without_its_export_line_counts_once_it_is_saved(notebook, student):
    bare = DOUBLE.replace("#| export\n", "")
    notebook.run(HALVE), notebook.run(bare)
    assert "under its `#| export` line" in notebook.run("%tito test")
    save(student, double=bare, halve=HALVE)
    assert "recorded as passed" in notebook.run("%tito test")


def test_an_answer_counts_though_its_scratch_cell_failed_further_down(notebook):
    notebook.run("%%time\ndef double(x):\n    return x + x\ndouble()")
    assert "passed  double" in notebook.run("%tito test double")


@pytest.mark.parametrize(
    "change, target",
    [
        ("double = abs", "double"),
        ("del double", "double"),
        ("def twice(x): return x + x", "twice"),
        ("double.rule = 1", "double.rule"),
        ("RULES[1] = abs", "RULES[1]"),
        ("@rule_of(RULES)\ndef other(x): pass", "@rule_of(RULES)"),
    ],
)
def test_a_change_that_the_library_will_lack_is_named_while_it_lasts(notebook, change, target):
    rules = "RULES = {}\ndef rule_of(op): return id\n@rule_of(RULES)\ndef rule(x): pass"
    cell = f"{DOUBLE}\ndef twice(x): pass\n{rules}"
    notebook.run(cell), notebook.run("mine = double(1)")
    assert "not exported" not in notebook.run("%tito status")
    notebook.run(change)
    assert f"not exported has changed `{target}`" in notebook.run("%tito status")
    notebook.run(cell)
    assert "not exported" not in notebook.run("%tito status")


def test_a_command_may_be_typed_under_an_answer(notebook, student):
    notebook.run(halve := f"{HALVE}\ntito.hint('halve')  # help")
    assert "recorded as passed" in notebook.run(double := f"{DOUBLE}\n\n%tito test")
    assert "tito.hint" not in student.module().read_text()
    save(student, double=double, halve=halve)
    assert student.state("01_scale") == "passed 2/2"


def test_work_in_a_copy_of_the_notebook_is_told(notebook, student):
    blank = student.notebook().read_bytes()
    notebook.run(DOUBLE), notebook.run(HALVE), save(student, double=DOUBLE, halve=HALVE)
    student.notebook().rename(student.notebook().with_stem("01_scale-Copy1"))
    student.notebook().write_bytes(blank)
    assert "Copy1.ipynb has answers that" in notebook.run("%tito test")


def test_a_renamed_notebook_leaves_its_answers_in_the_one_to_hand_in(notebook, student):
    notebook.run(DOUBLE), notebook.run(HALVE)
    student.notebook().rename(student.notebook().with_stem("mine"))
    shown = notebook.run("%tito test")
    assert "copied to `work/01_scale/01_scale.ipynb`" in shown and "other code" not in shown
    assert student.state("01_scale") == "passed 2/2" and student.exercise("halve") == HALVE


def test_a_cell_that_failed_before_the_set_up_is_not_exported(notebook, student):
    notebook.run("#| export\nimport absent")
    notebook.run("tito.interactive.session._current = None; del In[:-2]")
    assert "to do  double" in notebook.open(student).run("%tito test")


def test_a_pass_that_was_closed_unsaved_is_told_and_holds_up_an_update(notebook, student, course):
    notebook.run(DOUBLE), notebook.run(HALVE), notebook.run("%tito test")
    assert "If it was closed" not in notebook.run("%tito status")
    student.tito("update", "--from", course.root).refused("Nothing was updated", "backups")
    notebook.open(student, "02_totals").open(student)
    for code in ("%tito test", "double(1)"):
        assert "If it was closed without saving, copy your answers" in notebook.run(code)
    assert "x / 2" in student.module().read_text()


def test_a_saved_lesson_that_partly_passes_is_recorded_but_ends_no_loan(notebook, student):
    notebook.run(DOUBLE), notebook.run("%tito test")
    assert student.state("01_scale") == "not tested"
    save(student, double=DOUBLE), notebook.run("%tito test")
    assert student.state("01_scale") == "in progress 1/2"
    student.ok("skip", "01"), notebook.run("%tito test")
    assert student.state("01_scale") == "borrowed"


def test_testing_leaves_the_kernel_as_it_was(notebook):
    notebook.run(
        answer(
            "double",
            "import os, random, warnings, numpy",
            "global UNIT",
            "UNIT = random.random() + numpy.random.rand()",
            "os.chdir('..'), os.environ.update(LEFT='1'), warnings.simplefilter('error')",
            "numpy.seterr(all='raise')",
            "return x * 2",
        )
    )
    notebook.run(
        "import os, random, sys, warnings, numpy\n"
        "def state():\n"
        "    ours = {k: v for k, v in sys.modules.items() if k.startswith(('abacus', 'test_'))}\n"
        "    draws = random.getstate(), numpy.random.get_state()[1:3].__repr__()\n"
        "    hooks = sys.meta_path[:], sys.path[:], sys.gettrace(), sys.breakpointhook\n"
        "    outside = os.getcwd(), dict(os.environ), warnings.filters[:], numpy.geterr()\n"
        "    return ours, draws, hooks, outside, UNIT, double\n"
        "before = state()"
    )
    assert "passed  double" in notebook.run("%tito test double")
    assert notebook.run("state() == before") == "True"


@pytest.mark.parametrize("last", ["return result", "return result / 0"])
def test_debug_opens_in_the_answer(notebook, last):
    notebook.run(answer("double", "result = x * 111", last))
    assert "%debug" in notebook.run("%tito test double")
    assert "333" in notebook.run("%debug", typed=["p result", "q"])


@pytest.mark.parametrize("code", ["%tito test double", "double(3)"])
def test_breakpoint_stops_in_the_answer(notebook, code):
    notebook.run(answer("double", "local = x * 111", "breakpoint()", "return x * 2"))
    shown = notebook.run(code, typed=["p local", "c"])
    assert "333" in shown and "RAISED" not in shown


def test_a_reproduced_test_shows_the_answer_and_no_file_of_tests(notebook):
    notebook.run(answer("double", "result = x * 111", "return result"))
    notebook.run('tito.reproduce("double", test=1)')
    shown = notebook.run("%debug", typed=["p result", "w", "q"])
    assert "333" in shown and "return result" in shown and "test_" not in shown


def test_where_at_a_breakpoint_starts_at_the_test(notebook):
    notebook.run(answer("double", "breakpoint()", "return x * 2"))
    shown = notebook.run("%tito test double", typed=["w", "c"])
    assert "test_check" in shown and "pluggy" not in shown


def test_the_magic_knows_every_command_of_the_terminal():
    assert {*COMMANDS, "info", *IN_A_TERMINAL} == set(run.commands)


def test_a_breakpoint_is_passed_over_where_nobody_can_type(notebook):
    notebook.run(answer("double", "breakpoint()", "return x * 2"))
    shown = []
    notebook.client.execute_interactive("double(3)", allow_stdin=False, output_hook=shown.append)
    assert [x["content"]["data"]["text/plain"] for x in shown if "data" in x["content"]] == ["6"]


def test_a_replay_raises_the_answers_own_error_after_the_tests_before_it(notebook):
    lines = "double.calls = getattr(double, 'calls', 0) + 1", "print('call', double.calls)"
    notebook.run(answer("double", *lines, "return open('absent') if x < 0 else x * 2"))
    shown = notebook.run('tito.reproduce("double", test=3)')
    assert "RAISED FileNotFoundError" in shown
    assert re.findall(r"call \d", shown) == ["call 3"]


def test_an_endless_loop_ends_at_the_limit_and_the_rest_is_tested(notebook, student):
    with_testing(student, "timeout: 1")
    (
        notebook.run(answer("double", "while True:", "  try: sum(range(10**5))", "  except: pass")),
        notebook.run(HALVE),
    )
    shown = notebook.run("%tito test")
    assert "Stopped after 1 s" in shown and "exercise double" in shown and "passed  halve" in shown


def test_the_stop_button_ends_the_tests_with_a_message(notebook):
    press = "import signal; signal.raise_signal(signal.SIGINT)"
    notebook.run(answer("double", press)), notebook.run(HALVE)
    shown = notebook.run("%tito test")
    assert "You stopped the tests" in shown and "exercise double" in shown
    assert "RAISED" not in shown and "passed  halve" in notebook.run("%tito test halve")


def test_a_lesson_that_could_crash_is_tested_live_in_another_process(notebook, student):
    with_testing(student, "own_process: true")
    notebook.run(answer("double", "import os; os._exit(3)"))
    shown = notebook.run("%tito test double")
    assert "exit code 3" in shown and "tito.reproduce" not in shown
    assert not student.module().exists()


def test_wrong_usage_gets_help(notebook):
    for code, mention in {
        "%tito": "%tito status",
        "%tito tset": "Did you mean `%tito test`?",
        "%tito start 02": "`!tito start 02`",
        "%tito test 02": "`!tito test 02`",
        "%tito test 01 double  # as in a terminal": "to do  double",
        "%tito test 'double' halve": "one exercise at a time",
        "%tito test doubel": "Did you mean double?",
        "%tito test double --pdb": "%debug",
        "%%tito test\nprint(1)": "one percent sign",
        "tito test double": "to do  double",
    }.items():
        shown = notebook.run(code)
        assert mention in shown and "RAISED" not in shown, code


def test_nothing_runs_under_nbgrader(notebook, student):
    notebook.run(DOUBLE), notebook.run(HALVE)
    code = "%tito test\ntito.test()\ntito.hint()"
    name = "os.environ['NBGRADER_EXECUTION']"
    assert notebook.run(f"{name} = 'autograde'\n{code}\ndel {name}") == ""
    assert not student.module().exists()


def test_a_script_has_functions_where_its_notebook_has_magics(student):
    student.solve()
    student.add_cell(99, "%tito test halve\n%tito test  # all of it")
    student.ok("start", "01", "--format", "py")
    script = student.notebook(suffix=".py")
    assert 'tito.test("halve")\ntito.test()  # all of it' in script.read_text()

    done = subprocess.run([sys.executable, script], capture_output=True)
    assert done.returncode == 0 and b"recorded as passed" in done.stdout, done
    assert b"Now save" not in done.stdout and student.notebook("02_totals", ".py").exists()

    student.ok("start", "01", "--format", "ipynb", "--no-open")
    assert "%tito test  # all of it" in student.notebook().read_text()
    assert student.state("01_scale").startswith("passed ")


def check(student, name):
    return student.exercise(f"{name}-check")


def test_an_answer_that_meets_a_placeholder_waits(notebook, student):
    notebook.run(double := answer("double", "return x * 2 if x > 0 else halve(x) * 4"))
    save(student, double=double)
    result = student.tito("test", "01", "double")
    for shown in (notebook.run("%tito test double"), result.out):
        assert "waiting double" in " ".join(shown.split()) and "failed" not in shown
        assert "Its check passes. Its other tests wait for the exercise halve," in shown
        assert re.search(r"hint (01 )?halve", shown) and "%debug" not in shown
    assert result.code == 1 and student.outcomes("01")["double"] == "failed"
    assert "Divide." in notebook.run("%tito hint") and "Divide." in student.ok("hint")


@pytest.mark.parametrize("old", ["return x * 2", "return 0", "raise NotImplementedError()"])
def test_a_check_says_that_it_ran_old_code(notebook, student, old):
    notebook.run(answer("double", old))
    for broken in (f"{DOUBLE} +", f"{DOUBLE}\n  x", DOUBLE.replace("def", "1 / 0\ndef")):
        notebook.run(broken)
        assert "your new code was not checked" in notebook.run(check(student, "double"))
    notebook.run(f"{DOUBLE}\n1 / 0")
    assert "check passed" in notebook.run(check(student, "double"))


def test_status_keeps_passes_after_another_cell_changes(notebook):
    notebook.run(DOUBLE), notebook.run("%tito test double"), notebook.run(HALVE)
    assert "2 of 2 exercises passed\n" in notebook.run("%tito status")
    notebook.run(f"{HALVE} +")
    assert "exercises passed, before your last change" in notebook.run("%tito status")


def test_one_exercise_is_led_to_an_earlier_one_that_fails_only_its_tests(notebook, student):
    notebook.run(double := answer("double", "return abs(x) * 2"))
    notebook.run(halve := answer("halve", "return -double(-x) / 4"))
    save(student, double=double, halve=halve)
    assert "check passed" in notebook.run(check(student, "double"))
    for code in (check(student, "halve"), "%tito test halve"):
        assert "Fix `double` first" in notebook.run(code)
    assert "Fix double first" in student.tito("test", "01", "halve").out


@pytest.mark.parametrize(
    "name, cure",
    [
        ("sum", "run `del sum`"),
        ("double", "run the cell of the exercise `double` again"),
        ("operator", "run the cell that starts with `import operator` again"),
    ],
)
def test_a_variable_that_took_a_name_is_the_cause(notebook, student, name, cure):
    notebook.run(answer("double", "return sum([operator.add(x, x)])")), notebook.run(f"{name} = 3")
    assert cure in notebook.run(check(student, "double"))


def test_an_answer_that_became_markdown_is_named(notebook, student):
    notebook.run(student.exercise("double"), cellId="double")
    student.change_cells(lambda cells: cells[4].update(cell_type="markdown", source=DOUBLE))
    for code in ("%tito test double", check(student, "double")):
        assert "`def double`: this code is in a Markdown cell" in notebook.run(code)


def test_a_deleted_given_cell_is_to_be_restored(notebook, student):
    save(student, double=answer("double", "return operator.add(x, x)"))
    student.change_cells(lambda cells: cells.pop(2))
    student.tito("test").refused("Restore that code, with `tito reset 01_scale --cell", code=1)


def test_a_skipped_cell_is_named_if_the_error_is_about_its_rule(notebook, student):
    student.add_cell(3, "#| export\nRULES = {}\nRULES[ops.TWICE] = abs", id="rules")
    for body, is_named in (("raise KeyError('no rule for twice')", True), ("return -x", False)):
        notebook.run(answer("double", body))
        assert ("has not run" in notebook.run(check(student, "double"))) == is_named


def test_a_written_answer_is_shown_beside_the_courses_once_it_is_saved(kernel, course, student):
    grading = '{"grade": true, "grade_id": "q-why", "points": 1, "solution": true}'
    with course.source().open("a", encoding="utf-8") as file:
        file.write(f"\n# %% [markdown]\n# Why?\n\n# %% [markdown] nbgrader={grading}\n# Ours.\n")
    student.ok("update", "--from", course.root)
    notebook = kernel.open(student)
    assert "has no answer to that yet" in notebook.run("%tito solution questions")
    assert "tito reset 01 --cell q-why" in notebook.run("%tito restore q-why")
    student.edit("YOUR ANSWER HERE", "Mine.")
    assert re.search(r"(?s)Mine\..*Ours\.", notebook.run("%tito solution questions"))
