"""PyTorch's own test samples. To see one op's failure: `python -m tests.parity.op_db NAME`."""

import gc

import numpy as np
import pytest

import tinytorch
from tests.parity.op_db import PASSING
from tests.parity.op_db_replay import ABSENT, REFUSED, UNTRIED, WHOLE, WRONG, function_for, judge


@pytest.fixture(scope="module")
def recorder():
    from tests.parity import op_db_record  # which takes seconds, so not while tests are collected

    gc.freeze()  # or every collection walks all of PyTorch's objects
    yield op_db_record
    gc.unfreeze()


@pytest.fixture(scope="module")
def verdicts(recorder):
    found = {}
    for name in recorder.OPS:
        if not function_for(tinytorch, recorder.entry_for(name)):
            found[name] = ABSENT, ""
            continue
        found[name] = judge(recorder.record(name))
        if found[name][0] == WRONG:  # few need float64 to tell rounding from a fault
            found[name] = judge(recorder.record(name, precise=True))
    return found


def test_no_op_answers_wrongly(verdicts):
    assert not {name: why for name, (verdict, why) in verdicts.items() if verdict == WRONG}


def test_each_op_that_passed_whole_still_does(verdicts):
    listed = PASSING.read_text().split()
    assert not {name: verdicts[name] for name in listed if verdicts[name][0] != WHOLE}


def test_most_ops_pass_whole(verdicts):
    assert sum(verdict == WHOLE for verdict, _ in verdicts.values()) >= 280


@pytest.mark.parametrize(
    ("mistake", "verdict"),
    [
        (lambda x: x.exp(), WHOLE),
        (lambda x: x.exp() * 1.00001, WRONG),
        (lambda x: x.exp().double(), WRONG),
        (lambda x: x.exp()[None], WRONG),
        (lambda x: x.exp().detach(), WRONG),
        (lambda x: x.exp() + (x - x.detach()) / 100, WRONG),
        (lambda x: x.exp() * np.nan, WRONG),
        (lambda x: (x.exp(), x.detach().zero_())[0].detach() + 0 * x, WRONG),
        (lambda x: x.exp() if x.is_floating_point() else x.mean(), REFUSED),
    ],
)
def test_the_harness_notices_a_mistake(recorder, monkeypatch, mistake, verdict):
    monkeypatch.setitem(vars(tinytorch), "exp", mistake)
    assert judge(recorder.record("exp", precise=True))[0] == verdict


def test_an_op_without_samples_does_not_count(recorder):
    assert judge(recorder.entry_for("exp"))[0] == UNTRIED
