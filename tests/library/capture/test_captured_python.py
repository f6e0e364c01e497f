"""The Python around a step's ops: what it reads, what it changes, and what holds its tensors."""

import copy
import functools
import gc
import itertools
import pickle
import random
from collections import defaultdict, deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn, optim
from tinytorch._support.capture.function import MAX_VARIANTS
from tinytorch.distributions import Normal
from tinytorch.optimization.capture import CaptureError, Recorder

ONE = torch.ones(1)


def called(function, times=4):
    step = torch.capture(function)
    for _ in range(times):
        step(ONE)
    return step


def ways_to_keep_a_number():
    """Pairs: a step that gives 1, and a change after which it gives 2."""

    class Config:
        rate = _hidden = 1
        shown = property(lambda self: self._hidden)
        found = staticmethod(lambda: Config.rate)

        def __getitem__(self, key):
            return self.rate

    @dataclass(slots=True)
    class Slotted:
        rate: int = 1

    class Table(dict):
        rate = 1

    config, slotted, table, tagged = Config(), Slotted(), Table(), torch.ones(1)
    flags, queue, array, prior = {"a"}, deque([1], 1), np.ones(1), Normal(ONE, 1)
    plain, tagged.rate = SimpleNamespace(rate=1), 1

    def doubling(owner, name="rate"):
        return lambda: setattr(owner, name, 2)

    return [
        (lambda x: x * Config.rate, doubling(Config)),
        (lambda x: x * config.found(), doubling(Config)),
        (lambda x: x * config.rate, doubling(config)),
        (lambda x: x * config["rate"], doubling(Config)),
        (lambda x: x * config.shown, doubling(Config, "_hidden")),
        (lambda x: x * getattr(plain, "rate", 0), doubling(plain)),
        (lambda x, *, given=plain: x * given.rate, doubling(plain)),
        (lambda x: x * slotted.rate, doubling(slotted)),
        (lambda x: x * table.rate, doubling(table)),
        (lambda x: x * tagged.rate, doubling(tagged)),
        (lambda x: x * (1 if "a" in flags else 2), lambda: (flags.pop(), flags.add("b"))),
        (lambda x: x * queue[0], lambda: queue.append(2)),
        (lambda x: x * torch.tensor(array), lambda: array.fill(2)),
        (lambda x: x * prior.mean, lambda: setattr(prior, "loc", ONE * 2)),
    ]


@pytest.mark.parametrize("n", range(len(ways_to_keep_a_number())))
def test_a_change_is_seen_wherever_the_number_is_kept(n):
    function, change = ways_to_keep_a_number()[n]
    step = called(function)
    assert step(ONE).item() == 1 and step.replays == 2
    change()
    assert step(ONE).item() == 2


def test_a_flag_that_the_step_reads_and_clears():
    state = SimpleNamespace(is_first=True)

    @torch.capture
    def step(x):
        y = x * (0 if state.is_first else 1)
        state.is_first = False
        return y

    for _ in range(5):
        state.is_first = True
        assert step(ONE).item() == 0
    assert step(ONE).item() == 1 and step.replays == 2


def test_a_branch_that_two_recordings_take_by_luck_is_refused():
    state, own = {"calls": 0}, np.random.default_rng(0)

    def every_hundredth(x):
        state["calls"] += 1
        return x * 2 if state["calls"] % 100 == 0 else x + 0

    with pytest.raises(CaptureError, match=r"calls of a dict is a number that the step changes"):
        called(every_hundredth)
    for draw in (lambda: random.random(), lambda: np.random.rand(), lambda: own.random()):
        with pytest.raises(CaptureError, match="each drew numbers"):
            called(lambda x, draw=draw: x + (draw() > 1))


def test_a_counter_that_is_only_added_to_is_allowed():
    state, totals = SimpleNamespace(step=0), {"seen": 0}
    optimizer = optim.SGD([torch.ones(1, requires_grad=True)], 0.1)

    def count(x):
        state.step += 1
        totals["seen"] = totals["seen"] + len(x)
        optimizer.step()

    assert called(count).replays == 1


def test_going_by_an_iterator_or_by_a_length_is_refused():
    count, cycle, ticks = itertools.count(1), itertools.cycle(range(1, 9)), (n for n in range(1, 9))
    state, waiting, table = SimpleNamespace(log=[]), [1] * 9, {"log": deque()}
    for source in count, cycle, ticks:
        with pytest.raises(CaptureError, match="may advance"):
            called(lambda x, source=source: x * (next(source) % 5 != 0))
    for function in (
        lambda x: state.log.append(0) or x * (len(state.log) % 5 != 0),
        lambda x: table["log"].append(0) or x * (len(table["log"]) % 5 != 0),
        lambda x: x * waiting.pop(),
    ):
        with pytest.raises(CaptureError, match="changes the length of"):
            called(function)


def ways_to_count():
    count, box, logs, layer = itertools.count(1), [0], [[]], nn.Identity()
    layer.log, layer.count = [], itertools.count(1)

    def by_a_loop():
        for n in count:
            return n

    def in_a_list():
        box[0] += 1
        return box[0]

    return [
        by_a_loop,
        in_a_list,
        count.__next__,
        functools.partial(next, count),
        lambda: next(layer.count),
        lambda: logs[0].append(0) or len(logs[0]),
        lambda: layer.log.append(0) or len(layer.log),
    ]


@pytest.mark.parametrize("n", range(len(ways_to_count())))
def test_a_counter_is_found_wherever_it_is_kept(n):
    tick = ways_to_count()[n]
    with pytest.raises(CaptureError, match="only by luck"):
        called(lambda x: x * (tick() % 5 != 0))


def test_counting_in_a_list_beside_an_unused_iterator_is_allowed():
    calls, state = [0], {"batches": iter(range(9)), "rate": 2}

    def step(x):
        calls[0] += 1
        return x * x.shape[0] * state["rate"]

    assert called(step).replays == 1


def test_what_a_user_keeps_on_one_of_our_layers_is_followed():
    layer = nn.Identity()
    layer.config, layer.log = SimpleNamespace(rate=1), []
    step = called(lambda x: x * layer.config.rate)
    layer.config.rate = 2
    assert step.replays == 1 and step(ONE).item() == 2
    with pytest.raises(CaptureError, match="add it outside"):
        called(lambda x: layer.log.append(x * 2))


def test_a_log_that_is_only_added_to_is_allowed():
    state, table, layer = SimpleNamespace(sizes=[]), {"log": []}, nn.Linear(1, 1)

    def note(x):
        state.sizes.append(len(x))
        table["log"].append(next(layer.parameters()).dtype)

    assert called(note).replays == 1


@pytest.mark.parametrize("log", [[], deque(), [ONE] * 1500])
def test_a_log_of_tensors_is_refused(log):
    with pytest.raises(CaptureError, match="Return the tensor, and add it outside"):
        called(lambda x: log.append({"loss": x * 2}))


@pytest.mark.parametrize("every", [1, 2, 3])
def test_what_the_caller_takes_away_is_stored_again(every):
    metrics, state, layer = {}, SimpleNamespace(), nn.Identity()

    @torch.capture
    def step(x):
        metrics["loss"], metrics["phase"] = x * 2, "train"
        state.last, layer.last = x * 3, x * 4

    for n in range(24):
        step(ONE * n)
        assert [x.item() for x in (metrics["loss"], state.last, layer.last)] == [
            2 * n,
            3 * n,
            4 * n,
        ]
        assert metrics["phase"] == "train"
        if n % every == 0:
            metrics.clear()
            del state.last, layer.last
    assert step.replays > 12


@pytest.mark.parametrize("kind", [optim.Adam, lambda x, lr: optim.SGD(x, lr, momentum=0.9)])
@pytest.mark.parametrize("every", [1, 5])
def test_an_optimizer_whose_state_is_cleared_again_and_again(kind, every):
    def trained(wrap):
        w = torch.ones(3, requires_grad=True)
        optimizer = kind([w], 0.01)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (w * w * x).sum().backward()
            optimizer.step()

        for n in range(40):
            if n % every == 0:
                optimizer.state.clear()
            step(ONE * (n % 7 - 2))
        return w.tolist()

    assert trained(torch.capture) == pytest.approx(trained(lambda step: step), abs=1e-5)


def test_more_models_than_it_keeps_recordings_for():
    @torch.capture
    def step(model, x):
        with torch.no_grad():
            return model(x)

    for _ in range(MAX_VARIANTS + 4):
        model = nn.Linear(1, 1)
        assert [step(model, ONE).item() for _ in range(4)] == pytest.approx([model(ONE).item()] * 4)
        gc.collect(0)
    assert step.replays == MAX_VARIANTS + 4


def test_a_rate_that_the_steps_python_uses():
    w = torch.ones(1, requires_grad=True)
    optimizer, w.grad = optim.SGD([w], 0.5), torch.ones(1)
    step = called(lambda x: optimizer.step() or x * optimizer.param_groups[0]["lr"])
    optimizer.param_groups[0]["lr"] = 0.25
    assert step.replays == 1 and step(ONE).item() == 0.25

    def decay(x):
        optimizer.param_groups[0]["lr"] *= 0.5
        optimizer.step()

    with pytest.raises(CaptureError, match="changes lr"):
        called(decay)
    optimizer.param_groups[0]["lr"] = rate = torch.tensor(0.5)
    with pytest.raises(CaptureError, match="writes to an optimizer's setting"):
        called(lambda x: (rate.mul_(0.5), optimizer.step()))


def test_changes_to_an_arguments_list_or_dict_reach_the_caller():
    @torch.capture
    def step(batch, state):
        state[0] = state[0] + batch.pop("x")
        batch["log"].append(state[0] * 2)

    state = [torch.zeros(1)]
    for n in range(1, 7):
        step(batch := {"x": ONE, "log": (log := [])}, state)
        assert list(batch) == ["log"] and [x.item() for x in state + log] == [n, 2 * n]
    assert step.replays == 3


def test_tensors_in_dataclasses_and_distributions():
    @dataclass(frozen=True)
    class Batch:
        x: torch.Tensor
        mask: torch.Tensor | None = None

    state = SimpleNamespace(policy=None)

    @torch.capture
    def step(batch):
        state.policy = Normal(batch.x * 2, 1)
        return defaultdict(list, out=Batch(batch.x + 1))

    for n in range(6):
        found = step(Batch(ONE * n))
        assert (found["out"].x.item(), state.policy.mean.item()) == (n + 1, 2 * n)
    assert step.replays == 3 and found["other"] == []


def test_what_a_replay_could_not_store_is_refused():
    state, layer = SimpleNamespace(last=None), nn.Linear(1, 1)

    def keep_an_object(x):
        state.last = SimpleNamespace(y=x * 2, name="y")

    def keep_a_graph(x):
        state.last = layer(x)

    with pytest.raises(CaptureError, match="makes a SimpleNamespace for last"):
        called(keep_an_object)
    with pytest.raises(CaptureError, match="backward pass is still to come"):
        called(keep_a_graph)


def test_results_that_share_memory_for_some_values_only():
    step = torch.capture(lambda x: nn.functional.max_pool2d(x, 2))
    for value in (1, 2, 3, np.inf):
        assert step(torch.full((1, 1, 2, 2), value, dtype=torch.float64)).item() == value


@torch.capture
def doubled(x):
    return x * 2


def test_a_decorated_function_is_pickled_by_its_name():
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def test_ctrl_c_as_a_recording_ends_leaves_no_recorder_behind(monkeypatch):
    def interrupted(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(Recorder, "__exit__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        doubled(torch.ones(7))
    assert (ONE * 2).item() == 2


def test_a_deep_copy_is_refused():
    with pytest.raises(CaptureError, match="deep copy"):
        called(copy.deepcopy)
