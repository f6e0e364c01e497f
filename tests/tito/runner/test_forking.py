"""A forked test process gives the verdicts of one that is started afresh."""

import pytest

from tito.course.course import open_course
from tito.notebooks.notebook import read_notebook
from tito.runner.limits import Limits
from tito.runner.pytest_process import Conditions
from tito.runner.runner import run_tests
from tito.workspace.scratch import exported


@pytest.mark.parametrize(
    "answer",
    [
        "return 7",
        "import os; os._exit(3)",
        "import os; os.abort()",
        pytest.param("while True: pass", marks=pytest.mark.slow),
    ],
)
def test_however_an_answer_ends(student, answer):
    student.solve(double=answer)
    workspace = open_course(student.root)
    answers = exported(workspace, workspace.lesson("01"), read_notebook(student.notebook()))
    fresh, forked = (
        run_tests(workspace, answers, None, Conditions(Limits(1), may_fork=x)).verdicts
        for x in (False, True)
    )
    assert forked == fresh and [x.outcome for x in forked[:2]] == ["failed", "passed"]
