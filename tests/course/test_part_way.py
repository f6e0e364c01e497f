"""The real lessons, in a workspace where only some are done."""

from dataclasses import replace

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from tito.notebooks.handout import SOLUTION, handout
from tito.notebooks.notebook import notebook_text
from tito.runner.verdicts import FAILED, Failure, Verdict, causes


@pytest.mark.parametrize(
    "code, message",
    [
        ("from tinytorch import nn; nn.Linear", "tinytorch.nn.Linear is built in 03_layers"),
        ("x.sum().backward()", "backward() is built in 05_autograd: run `tito start 05`"),
        ("from tinytorch.nn import Module; Module().parameters()", "parameters() is built in 03"),
        ("dir(nn); nn.ELU()(x); nn.L1Loss", "tinytorch.nn.L1Loss is built in 04_losses"),
        ("from tinytorch.optim import SGD", "SGD is built in 06_optimizers"),
        ("import tinytorch.data.loader", "is built in 08_dataloader"),
    ],
)
def test_tensors_work_and_what_is_missing_names_its_lesson(tito, tmp_path, code, message):
    tito("skip", "01")
    opening = (
        "from tinytorch import *; x = Tensor([1, 2], requires_grad=True); print((x @ x).item())"
    )
    (tmp_path / "script.py").write_text(f"{opening}\n{code}")
    result = tito("run", tmp_path / "script.py")
    assert result.stdout == "5.0\n" and message in result.stderr.splitlines()[-1]


def test_backward_uses_the_rule_that_was_run_last_before_any_export(course, workspace, tito):
    lesson = course.lesson("autograd")
    tito("skip", lesson.prerequisites[0], "--through")
    cells = handout(course, lesson)
    at = next(n for n, cell in enumerate(cells) if cell.grade_id == "sum_rule")
    right, check = cells[at : at + 2]
    wrong = replace(
        right, source=SOLUTION.sub(r"\1return grad.expand(x.shape)", right.source), id="x"
    )
    session = [*cells[:at], wrong, replace(check, id="y"), right, check]
    notebook = nbformat.reads(notebook_text(session, lesson.name), as_version=4)
    client = NotebookClient(notebook, timeout=600)
    with client.setup_kernel(cwd=str(workspace.root / "modules")):
        for index, cell in enumerate(notebook.cells):
            if cell.id == "y":
                with pytest.raises(CellExecutionError, match="should be 4, not 5"):
                    client.execute_cell(cell, index)
            else:
                client.execute_cell(cell, index)
    assert "sum_rule: check passed" in notebook.cells[-1].outputs[0].data["text/plain"]
    assert not workspace.module_path(lesson).exists()


def test_a_failure_is_put_down_to_an_earlier_one_only_if_it_ran_that_code(course, workspace, tito):
    lesson = course.lesson("tokenization")
    tito("skip", lesson.prerequisites[0], "--through")
    tito("start", lesson.name, "--no-open")
    wrong = {"count_pairs": "return Counter()", "decode_tokens": "return 'mistaken'"}
    cells = [
        replace(cell, source=SOLUTION.sub(rf"\1{wrong[cell.grade_id]}", cell.source))
        if cell.grade_id in wrong
        else cell
        for cell in handout(course, lesson)
    ]
    workspace.notebook_path(lesson).write_text(notebook_text(cells, lesson.name), encoding="utf-8")
    shown = tito("test", lesson.name).stdout
    assert shown.count("Fix count_pairs first") == 1 and "actual:   'mistaken'" in shown
    tito("start", "embeddings", "--no-open")
    assert tito("status").stdout.splitlines()[-1] == "Next: tito test 10"


def test_an_exercise_that_only_suffers_from_another_is_never_blamed():
    ran = {"root": (), "victim": ("root",), "own_fault": ("victim",), "both": ("victim", "root")}
    verdicts = [Verdict(name, FAILED, 1, Failure("", "", ran=each)) for name, each in ran.items()]
    assert causes(verdicts) == {"victim": "root", "both": "root"}


def test_the_advice_to_skip_covers_every_branch_that_is_missing(tito):
    shown = " ".join(tito("start", "llama", "--no-open").stdout.split())
    assert "`tito skip 15 --through` and `tito skip 17 --through`" in shown
