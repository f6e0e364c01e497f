import itertools
import math
import random

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import Tensor, nn
from tinytorch._support.capture.inspecting import BareRecording
from tinytorch._support.capture.slots import Call
from tinytorch._support.capture.verifying import rehearse_launches
from tinytorch._support.checks import expect, expect_close, python_steps
from tinytorch._support.clock import pretend_clock
from tinytorch.core.tensor import Op
from tinytorch.optimization import capture as lesson


def training_step():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)

    def step(x):
        optimizer.zero_grad()
        loss = (model(x) ** 2).mean()
        loss.backward()
        optimizer.step()
        return loss

    return step


def random_uses(seed):
    rng = random.Random(seed)
    return [{rng.randint(max(0, t - 6), t + 2) for _ in range(rng.randrange(4))} for t in range(40)]


def require_linear(function, arguments_for):
    small, large = (python_steps(function, *arguments_for(n)) for n in (100, 400))
    assert large <= 6 * small, (
        f"With four times as many items, your code ran {large / small:.0f} times as many lines. "
        "Do not search through them all inside a loop."
    )


@pytest.mark.exercise("measure_gap")
def test_one_slow_call_does_not_change_the_gap():
    steps = itertools.chain([900, 20, 700], itertools.repeat(20))
    kernels = itertools.chain([800, 5, 600], itertools.repeat(5))
    with pretend_clock() as clock:
        gap = lesson.measure_gap(
            lambda: clock.spend(next(steps), 0), [lambda: clock.spend(next(kernels), 0)]
        )
    expect_close(gap, 0.75, "The step usually takes 20 seconds, and its kernel 5.")


@pytest.mark.exercise("measure_gap")
def test_both_timings_use_repeats():
    with pretend_clock() as clock:
        lesson.measure_gap(lambda: clock.spend(2, 0), [lambda: clock.spend(1, 0)], repeats=9)
    expect(clock.calls, 20, "This counts the calls: a warm-up and 9 repeats, for both timings.")


@pytest.mark.exercise("Recorder")
def test_a_call_keeps_its_attrs():
    (call,) = BareRecording(lambda x: x.sum(1), torch.ones(2, 3)).calls
    expect(call.attrs.get("dims"), (1,), "These are the dimensions of the sum, from call.attrs.")


@pytest.mark.exercise("Recorder")
def test_a_view_lies_in_its_inputs_buffer():
    (call,) = BareRecording(lambda x: x[1], torch.ones(2, 3)).calls
    expect(
        (call.results[0].buffer, call.results[0].offset),
        (call.inputs[0].buffer, 12),
        "This is the buffer and the offset of x[1]. Give slots_of_results the inputs' slots.",
    )


@pytest.mark.exercise("Recorder")
def test_the_recording_holds_the_backward_pass_and_the_optimizer():
    names = [call.op.name for call in BareRecording(training_step(), torch.ones(5, 3)).calls]
    expect([names.count(name) for name in ("linear", "linear_backward")], [2, 2])
    expect(names[-1], "sgd_update")


@pytest.mark.exercise("replay_call")
def test_replays_train_a_model_as_its_python_does():
    batches = list(torch.randn(4, 5, 3))
    usual = training_step()
    expected = [usual(x).item() for x in batches]
    recording = BareRecording(training_step(), batches[0])
    expect_close([recording.replay(x) for x in batches[1:]], expected[1:], "These are the losses.")


@pytest.mark.exercise("replay_call")
def test_a_write_through_a_view_reaches_the_state():
    totals = torch.zeros(2, 2)
    recording = BareRecording(lambda x: totals[:, 1].add_(x), Tensor([1, 2]))
    recording.replay(Tensor([10, 20]))
    expect(totals, [[0, 11], [0, 22]], "This is after adding (1, 2) and then (10, 20), once each.")


@pytest.mark.exercise("replay_call")
def test_a_single_number_is_copied_too():
    expect(BareRecording(lambda x: x.sum(), Tensor([1, 2])).replay(Tensor([3, 4])), 7)


@pytest.mark.exercise("first_difference")
def test_calls_that_hold_arrays_can_be_compared():
    op = Op("pick", np.take, is_registered=False)
    a, b, c = (Call(op, (), {"indices": np.array(x)}, ()) for x in ([1, 2], [1, 2], [1, 3]))
    expect(lesson.first_difference([a, a, a], [b, b, c]), 2)


@pytest.mark.exercise("first_difference")
def test_an_empty_recording():
    calls = [Call(Op("negate", np.negative, is_registered=False), (), {}, ())]
    expect(lesson.first_difference([], []), None)
    expect([lesson.first_difference([], calls), lesson.first_difference(calls, [])], [0, 0])


@pytest.mark.exercise("signature")
def test_each_pattern_of_aliasing_has_its_own_signature():
    arrays, first_with = [np.zeros(2) for _ in range(4)], {}
    for names in itertools.product("abcd", repeat=4):
        found = lesson.signature([arrays["abcd".index(name)] for name in names])
        other = first_with.setdefault(found, names)
        assert list(map(names.index, names)) == list(map(other.index, other)), (
            f"[{', '.join(names)}] and [{', '.join(other)}] must have different signatures."
        )
    expect(len(first_with), 15, "This counts the signatures. Four arrays can alias in 15 ways.")


@pytest.mark.exercise("signature")
def test_the_order_and_the_number_of_arrays_matter():
    a, b = np.zeros(2), np.zeros(3)
    lists = [[], [a], [b], [a, b], [b, a], [a, a.copy()]]
    expect(len(set(map(lesson.signature, lists))), 6, "Six different lists need six signatures.")


@pytest.mark.exercise("signature")
def test_a_signature_takes_one_pass():
    require_linear(lesson.signature, lambda n: [[np.zeros(1) for _ in range(n)]])


@pytest.mark.exercise("lifetimes")
@pytest.mark.parametrize("seed", range(3))
def test_a_lifetime_runs_from_the_first_use_to_the_last(seed):
    uses = random_uses(seed)
    times = {n: [t for t, used in enumerate(uses) if n in used] for n in set().union(*uses)}
    expect(lesson.lifetimes(uses), {n: (min(each), max(each)) for n, each in times.items()})
    expect(uses, random_uses(seed), "Do not change `uses`.")


@pytest.mark.exercise("lifetimes")
def test_no_calls_give_no_lifetimes():
    expect(lesson.lifetimes([]), {})


@pytest.mark.exercise("lifetimes")
def test_lifetimes_take_one_pass():
    require_linear(lesson.lifetimes, lambda n: [[{t, t + 1} for t in range(n)]])


@pytest.mark.exercise("take")
def test_the_only_hole_has_no_end():
    holes = [(0, math.inf)]
    offsets = [lesson.take(holes, 5), lesson.take(holes, 3)]
    expect((offsets, holes), ([0, 5], [(8, math.inf)]), "These are the offsets and the holes.")
    assert all(isinstance(x, int) for x in offsets), "An offset must be an int, and not a float."


@pytest.mark.exercise("take")
@pytest.mark.parametrize(
    ("size", "offset", "lengths"),
    [(7, 30, [9, 8]), (6, 30, [9, 1, 8]), (8, 50, [9, 7]), (9, 10, [7, 8]), (10, 70, [9, 7, 8])],
)
def test_the_smallest_hole_that_fits_is_used(size, offset, lengths):
    holes = [(10, 19), (30, 37), (50, 58), (70, math.inf)]
    hint = f"This is for {size} bytes, in the holes {holes}."
    expect(lesson.take(holes, size), offset, hint)
    expect([end - start for start, end in holes], [*lengths, math.inf], f"The room left. {hint}")


@pytest.mark.exercise("plan_memory")
@pytest.mark.parametrize("seed", range(5))
def test_live_buffers_never_overlap_and_the_arena_is_small(seed):
    rng = random.Random(seed)
    spans = {n: (first := rng.randrange(60), first + rng.randrange(8)) for n in range(80)}
    sizes = {n: rng.choice([8, 16, 40]) for n in spans}
    offsets = lesson.plan_memory(dict(spans), dict(sizes))
    expect(sorted(offsets), sorted(spans), "These are the buffers that have an offset.")
    most = 0
    for time in range(70):
        live = sorted((n for n in spans if spans[n][0] <= time <= spans[n][1]), key=offsets.get)
        most = max(most, sum(sizes[n] for n in live))
        for a, b in itertools.pairwise(live):
            assert offsets[a] + sizes[a] <= offsets[b], (
                f"At time {time}, two live buffers overlap. One has {sizes[a]} bytes at "
                f"{offsets[a]} during {spans[a]}, the other is at {offsets[b]} during {spans[b]}."
            )
    arena = max(offsets[n] + sizes[n] for n in spans)
    assert arena <= 2 * most, f"At most {most} bytes are live at once, but your arena has {arena}."


@pytest.mark.exercise("plan_memory")
def test_a_buffer_is_freed_at_a_time_when_none_begins():
    offsets = lesson.plan_memory({0: (0, 50), 1: (9, 60), 2: (1000, 1000)}, {0: 8, 1: 8, 2: 16})
    expect(offsets, {0: 0, 1: 8, 2: 0}, "By time 1000, both earlier buffers have been given back.")


@pytest.mark.exercise("plan_memory")
def test_no_buffers_need_no_plan():
    expect(lesson.plan_memory({}, {}), {}, "A step may have no temporaries at all.")


@pytest.mark.exercise("plan_memory")
def test_a_plan_takes_one_pass(monkeypatch):
    monkeypatch.setattr(lesson, "take", lambda holes, size: 0)  # so that only this one is counted
    require_linear(
        lesson.plan_memory,
        lambda n: [{t: (t, t + 1) for t in range(n)}, dict.fromkeys(range(n), 8)],
    )


@pytest.mark.exercise("run_launches")
@pytest.mark.parametrize("failing", range(3))
def test_nothing_runs_after_a_launch_that_fails(failing):
    rows = [(101, 201, 3), (102, 202, 3), (103, 203, 3)]
    jobs, done = rehearse_launches(lesson.run_launches, rows, 1, failing)
    expect(jobs, [(*row, 1) for row in rows[: failing + 1]], f"Launch {failing} returns RAISED.")
    expect(done, failing, "This is how many launches ran without an error.")


def test_a_captured_step_follows_its_inputs_and_its_state():
    weight = Tensor([1, 2, 3])

    def function(x, y):
        return ((x * weight).sin() + y) * x  # sin has no compiled kernel

    step, results, expected = lesson.capture(function), [], []
    for rows in [2] * 5 + [1] * 5 + [2]:
        x, y = torch.randn(rows, 3), torch.randn(rows, 3)
        for pair in (x, x), (x, y):
            results.append(step(*pair))
            expected.append(function(*pair))
        weight += 1
    for result, wanted in zip(results, expected):
        expect_close(result, wanted, atol=1e-5)
    expect(step.replays, 10, "Each of the four signatures has three calls that are not replays.")


def test_a_step_that_changes_by_itself_is_refused():
    starts = itertools.count()
    step = lesson.capture(lambda x: x[next(starts)] * 2)
    with pytest.raises(lesson.CaptureError, match="two recordings of it differ"):
        for _ in range(3):
            step(torch.ones(4, 2))
