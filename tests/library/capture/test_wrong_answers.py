"""A wrong answer in lesson 30 is named before compiled code can act on it."""

import itertools
import random

import numpy as np
import pytest

import tinytorch as torch
from tinytorch._support.capture.slots import Call
from tinytorch._support.capture.verifying import require_sound_plan
from tinytorch._support.fast.thread_pool import run_job
from tinytorch.optimization import capture as lesson


def swaps_columns(board, table, threads):
    for task, arguments, blocks in table:
        run_job(board, arguments, task, blocks, threads)
    return len(table)


def ignores_errors(board, table, threads):
    for task, arguments, blocks in table:
        run_job(board, task, arguments, blocks, threads)
    return len(table)


def never_ends(board, table, threads):
    while True:
        run_job(board, table[0, 0], table[0, 1], table[0, 2], threads)


def keeps_arrays(self, op, inputs, attrs, run):
    results = run(op, inputs, attrs)
    self.calls.append(Call(op, inputs, attrs, results))
    return results


WRONG = {
    "no results": ("write_down", lambda *args: None, "Fix `Recorder`"),
    "no call": ("write_down", lambda self, *args: args[-1](*args[:-1]), "one `Call`"),
    "arrays for slots": ("write_down", keeps_arrays, "each array's slot"),
    "no shapes": ("signature", len, "Fix `signature`"),
    "short lifetimes": (
        "lifetimes",
        lambda uses: {n: (n, n) for each in uses for n in each},
        "overlaps",
    ),
    "no offset": ("take", lambda holes, size: -64, "cannot start at"),
    "no plan": ("plan_memory", lambda spans, sizes: None, "a plan must be a dict"),
    "swapped columns": ("run_launches", swaps_columns, "wrong jobs"),
    "errors ignored": ("run_launches", ignores_errors, "wrong jobs"),
    "no end": ("run_launches", never_ends, "times for 3 rows"),
}


@pytest.mark.parametrize("mistake", WRONG)
def test_it_raises_and_says_what_is_wrong(mistake, monkeypatch):
    name, answer, message = WRONG[mistake]
    monkeypatch.setattr(lesson.Recorder if name == "write_down" else lesson, name, answer)
    step = torch.capture(lambda x: (x + x) + (x + x))
    with pytest.raises(RuntimeError, match=message):
        for size in [1000] * 4 + [1]:
            step(torch.ones(size))


@pytest.mark.parametrize("seed", range(3))
def test_a_plan_is_refused_exactly_when_live_buffers_overlap(seed):
    rng = random.Random(seed)
    for _ in range(200):
        uses = [set(rng.sample(range(5), rng.randrange(3))) for _ in range(6)]
        spans = lesson.lifetimes(uses)
        sizes, offsets = (
            {n: rng.randint(low, high) for n in spans} for low, high in [(1, 4), (0, 12)]
        )
        taken = {n: np.zeros((6, 16), bool) for n in spans}
        for n, (first, last) in spans.items():
            taken[n][first : last + 1, offsets[n] : offsets[n] + sizes[n]] = True
        if any((a & b).any() for a, b in itertools.combinations(taken.values(), 2)):
            with pytest.raises(RuntimeError, match="overlaps"):
                require_sound_plan(uses, sizes, offsets)
        else:
            require_sound_plan(uses, sizes, offsets)
