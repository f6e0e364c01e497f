"""`optim.lr_scheduler`, rate for rate."""

from importlib import import_module

import numpy as np
import pytest
import torch

import tinytorch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Halving:
    def __init__(self):
        self.calls = 0

    def __call__(self, epoch):
        self.calls += 1
        return 0.5**self.calls


def own(s, o):
    class Noam(s._LRScheduler):
        def get_lr(self):
            return [base * min(self._step_count / 4, 1) for base in self.base_lrs]

    return Noam(o)


def warm_up(s, o):
    return s.SequentialLR(o, [s.LinearLR(o, 0.1, 1, 4), s.CosineAnnealingLR(o, 9, 0.01)], [4])


PLAIN = {
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multi": lambda s, o, **k: s.MultiStepLR(o, [0, 6, 2, 2, 9], **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.9, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.9, 0, 12, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, 0.25, 6, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 12, 2, **k),
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda e: 1 / (1 + e), lambda e: e], **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, lambda e: 0.9, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 7, 0.01, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 7, 2, 0.01, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [1, 2], epochs=5, steps_per_epoch=4, **k),
    "three phases": lambda s, o, **k: s.OneCycleLR(
        o, 1, 20, pct_start=0.22, anneal_strategy="linear", three_phase=True, **k
    ),
    "cyclic": lambda s, o, **k: s.CyclicLR(o, 0.01, [0.1, 1], 2, 3, "triangular2", **k),
    "range": lambda s, o, **k: s.CyclicLR(o, 0.01, 1, 4, mode="exp_range", gamma=0.9, **k),
    "scaled": lambda s, o, **k: s.CyclicLR(o, 0.01, 1, 2, scale_fn=lambda c: 1 / c, **k),
}
SCHEDULES = PLAIN | {
    "own": own,
    "callable": lambda s, o: s.LambdaLR(o, Halving()),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=2, min_lr=[0.002, 0]),
    "plateau, max": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 0, 0.3, "abs"),
    "warm-up": warm_up,
    "in turn": lambda s, o: s.SequentialLR(
        o, [s.CosineAnnealingWarmRestarts(o, n) for n in (3, 2)] + [s.ConstantLR(o)], [7, 13]
    ),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.StepLR(o, 2, 0.9)]),
}


def made(lib, make, kind="SGD"):
    groups = [{"params": [lib.zeros(1)]}, {"params": [lib.zeros(1)], "lr": 0.5}]
    optimizer = getattr(lib.optim, kind)(groups, lr=0.1)
    return optimizer, make(import_module(f"{lib.__name__}.optim.lr_scheduler"), optimizer)


def rates(optimizer, schedule, epochs, told=False):
    seen = []
    for epoch in epochs:
        groups = optimizer.param_groups
        seen.append([[g["lr"], g.get("momentum", g.get("betas", [0])[0])] for g in groups])
        seen.append([schedule.get_last_lr()] * 2)
        if epoch == 3:
            groups[0]["lr"] *= 0.7  # by hand, which some schedules keep and others overwrite
        if type(schedule).__name__ == "ReduceLROnPlateau":
            schedule.step(np.cos(epoch))
        else:
            schedule.step(*[epoch * 0.8] * told)
    return seen


def require_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_the_rates_are_pytorchs_and_resume_from_either_library(name, kind, tmp_path):
    ours, theirs = (made(lib, SCHEDULES[name], kind) for lib in (tinytorch, torch))
    require_same(rates(*ours, range(8)), rates(*theirs, range(8)))
    paths = [tmp_path / "ours", tmp_path / "theirs"]
    for pair, path in zip((ours, theirs), paths):
        tinytorch.save([each.state_dict() for each in pair], path)
    expected = rates(*theirs, range(8, 20))
    for path in paths:
        resumed = made(tinytorch, SCHEDULES[name], kind)
        for each, state in zip(resumed, tinytorch.load(path)):
            each.load_state_dict(state)
        require_same(rates(*resumed, range(8, 20)), expected)


@pytest.mark.parametrize("name", PLAIN)
def test_last_epoch_and_an_epoch_that_is_told(name):
    def run(lib):
        optimizer, schedule = made(lib, PLAIN[name])
        seen = rates(optimizer, schedule, range(6))
        module = import_module(f"{lib.__name__}.optim.lr_scheduler")
        seen += rates(optimizer, PLAIN[name](module, optimizer, last_epoch=5), range(6, 12))
        return seen + rates(*made(lib, PLAIN[name]), range(20), told=True)

    require_same(run(tinytorch), run(torch))
