# %% [markdown]
# # 19 · Benchmarking
#
# You have changed a model, and it now seems 10% faster. Is it really? Timings vary from one run to
# the next, and it is easy to see an improvement that you were hoping for. This lesson starts by
# "proving" that a model is faster than itself.
#
# A **benchmark** is a fixed task with a fixed way of measuring it, so that results can be compared.
# The thing that you compare against is the **baseline**. You will build a benchmark that is hard to
# fool. It needs a little statistics, which we explain as we go.
#
# By the end of this lesson you will be able to:
#
# - say how far a measurement can be trusted, with a confidence interval;
# - compare two models fairly on a machine whose speed keeps changing;
# - find the models that are worth considering, when none is best at everything;
# - measure quality, speed and energy in the way that standard benchmarks do.

# %%
#| export
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np

from tinytorch.core.tensor import Array, Tensor
from tinytorch.utils.profiler import time_call

Work = Callable[[], object]  # something to time
Interval = tuple[float, float]  # (low, high)

# %% [markdown]
# ## A false result
#
# Here is the comparison that everyone writes first: time the old model, time the new one, and
# divide. But the "new" model here is the very same object as the old one. (`time_call(work)[1]`,
# from lesson 00, is the wall-clock time of one call, in seconds. `mlp(64, 256, 10)` makes an MLP
# with those layer sizes.)

# %%
import matplotlib.pyplot as plt

from tinytorch._support.checks import expect, expect_close
from tinytorch._support.datasets import split_digits
from tinytorch._support.measure.tasks import fitted, mlp
from tinytorch.core.tensor import manual_seed

manual_seed(0)
training, test = split_digits()
model, images = mlp(64, 256, 10), Tensor(test[0][:16])

old, new = (time_call(lambda: model(images))[1] for _ in range(2))
print(f"old {old * 1e6:.0f} µs, new {new * 1e6:.0f} µs: {old / new:.1f} times as fast!")

# %% [markdown]
# The two times probably differ a lot. Usually the second call is faster, because the first had to
# do work that is needed only once, such as getting memory. On a busy machine, either call may also
# be interrupted. So perhaps we should warm up, and take the mean of many calls. The next cell makes
# twenty such comparisons, each of 200 calls against 200, and plots the times from the last one.

# %%
claims = []
for _ in range(20):
    olds, news = (
        np.array([time_call(lambda: model(images))[1] for _ in range(200)]) for _ in range(2)
    )
    claims.append(olds.mean() / news.mean())
print(f"The speed-up was anything from {min(claims):.2f} to {max(claims):.2f}.")

figure, axes = plt.subplots(figsize=(8, 2.4), layout="constrained")
axes.semilogy(range(200), olds * 1e6, ".", range(200, 400), news * 1e6, ".")
axes.set(xlabel="call", ylabel="µs")
axes.legend(["old", "new"])
plt.show()

# %% [markdown]
# The right answer is exactly 1, and you probably got something else, even with 200 calls. There are
# two causes.
#
# The first is *outliers*. An interruption can make a call much slower, but nothing makes it much
# faster. One slow call can move a mean a long way: the times (1, 1, 1, 1, 21) have a mean of 5.
#
# The second is *drift*. The machine's speed changes as the processor heats up or another program
# starts. So the model that runs second is measured under different conditions.
#
# ## How sure is a median?
#
# The median deals with outliers: that of (1, 1, 1, 1, 21) is 1. But what we want is the *true*
# median, the one that we would get from endlessly many measurements. The median of ten measurements
# is only an estimate of it, so we should say how far off it could be.
#
# A 95% **confidence interval** does that. It is a range, computed from the measurements by a rule
# with this guarantee: if you repeated the whole experiment many times, at least 95% of the ranges
# would contain the true value.
#
# In this section, each measurement is called a *sample*. Here is such a rule: sort the samples,
# drop $k$ of them from each end, and report the range of what is left. The range *misses* if the
# true median lies outside it.

# %% [markdown]
# ![Ten sorted times, 1 to 9 and 900. Dropping none gives the interval 1 to 900, which misses the true median 0.2% of the time. Dropping one from each end gives 2 to 9, which misses 2.1% of the time. Dropping two gives 3 to 8, which misses 10.9% of the time, too often for 95% confidence.](diagrams/median_interval.png)

# %% [markdown]
# How often does that range miss? A sample is equally likely to be below or above the true median,
# so it is like the toss of a coin: it falls below (heads) or above (tails). With $k = 1$, the range
# starts at the second-smallest sample. So the whole range is above the true median only if 0 or 1
# of the samples fell below it: that is, if there are 0 or 1 heads.
#
# Ten tosses have $2^{10} = 1024$ equally likely outcomes. One of them has no heads, and ten have
# exactly one. So the range is too high with probability $11/1024$. It is too low equally often, so
# it misses with probability $22/1024 = 0.021$.
#
# In general, the number of ways to get $i$ heads in $n$ tosses is written $\binom{n}{i}$, which is
# `math.comb(n, i)` in Python. So the probability of a miss is
#
# $$\frac{2 \left[\binom{n}{0} + \binom{n}{1} + \dots + \binom{n}{k}\right]}{2^n}$$
#
# A narrower interval says more. So return the interval for the largest $k$ whose probability of a
# miss is at most `1 - confidence`. If even $k = 0$ misses too often, there are too few samples:
# return `None`.
#
# There may be thousands of samples. So keep a running sum as $k$ grows, and do not add it all up
# again for each $k$. That sum and $2^n$ can both be too large for a float. Keep them as Python
# `int`s, which can be any size, until you divide one by the other.


# %% nbgrader={"grade": false, "grade_id": "median_interval", "locked": false, "schema_version": 3, "solution": true}
#| export
def median_interval(samples: Sequence[float], confidence: float = 0.95) -> Interval | None:
    """A confidence interval for the median: two of the samples, or None if there are too few."""
    ordered, n = sorted(samples), len(samples)
    ### BEGIN SOLUTION
    interval = None
    misses = 0  # the ways to get k heads or fewer
    ways = 1  # the ways to get exactly k heads
    for k in range(n // 2):
        misses += ways
        if 2 * misses / 2**n > 1 - confidence:
            break
        interval = ordered[k], ordered[-1 - k]
        ways = ways * (n - k) // (k + 1)  # equals math.comb(n, k + 1), and is faster for large n
    return interval
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "median_interval-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
ten = [7, 1, 900, 4, 3, 8, 2, 6, 5, 9]
expect(median_interval(ten), (2, 9), hint="Here k is 1, so drop one sample from each end.")
expect(
    median_interval(ten, 0.99),
    (1, 900),
    hint="With k = 1 it misses 2.1% of the time, and 99% confidence allows only 1%.",
)
expect(
    median_interval(ten[:5]),
    None,
    hint="With five samples, even k = 0 misses one time in 16, which is over 5%.",
)

# %% [markdown]
# ## How sure is anything else?
#
# The coin argument works for a median. What about a mean, or an accuracy? Ideally you would repeat
# the experiment a thousand times, and see how much the result varies. The **bootstrap** imitates
# that, using only the samples that you have.
#
# A *resample* is a new list of the same length, drawn at random from the samples *with
# replacement*: each draw may pick any sample, even one that was picked already. From
# (1, 2, 3, 4, 10), whose mean is 4, you might draw (2, 2, 10, 1, 3), whose mean is 3.6, and then
# (4, 1, 1, 3, 2), whose mean is 2.2. The means of many resamples vary roughly as the means of
# repeated experiments would.
#
# To turn them into an interval we need percentiles. The 90th **percentile** of some numbers is the
# value that 90% of them lie below, so the median is the 50th. It is `np.percentile(numbers, 90)`. A
# 95% interval leaves out the lowest 2.5% and the highest 2.5% of the resampled results. So it runs
# from their 2.5th percentile to their 97.5th.
#
# Write that for any `confidence` and any `statistic`, which is a function such as `np.mean` that
# turns an array of samples into one number. `rng.choice(samples, size)` draws with replacement. The
# bootstrap is only approximate, and needs a few dozen samples or more to be trusted.


# %% nbgrader={"grade": false, "grade_id": "bootstrap_interval", "locked": false, "schema_version": 3, "solution": true}
#| export
def bootstrap_interval(
    samples: Array,
    statistic: Callable[[Array], Any],
    rng: np.random.Generator,
    resamples: int = 1000,
    confidence: float = 0.95,
) -> Interval:
    """An approximate confidence interval, (low, high), for `statistic(samples)`."""
    ### BEGIN SOLUTION
    # Each resample stands in for doing the whole experiment again.
    results = [statistic(rng.choice(samples, len(samples))) for _ in range(resamples)]
    tail = 100 * (1 - confidence) / 2  # the percentage that is left out at each end
    low, high = np.percentile(results, [tail, 100 - tail])
    return float(low), float(high)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "bootstrap_interval-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
right = np.arange(100) < 80  # a model gets 80 of 100 test samples right
expect_close(
    bootstrap_interval(right, np.mean, np.random.default_rng(0)),
    (0.72, 0.88),
    hint="Draw as many as there are samples, with replacement, and leave out 2.5% at each end.",
    atol=0.012,
)

# %% [markdown]
# So a score of 80% on 100 test samples means only that the model's real accuracy is probably
# between 72% and 88%.
#
# ## Taking turns
#
# A confidence interval does not protect you from drift. If the machine slows down after model A has
# finished, *all* of model B's times are too long. The remedy is **interleaving**: run every model
# once in each *round*, so that they all meet the same conditions.

# %% [markdown]
# ![Two identical models, A and B, on a machine that becomes half as fast midway. Run one after the other, A takes 10 and B takes 20, so B seems twice as slow. Interleaved in four rounds, both take 10 in the first two rounds and 20 in the last two, so every round's ratio is 1.](diagrams/interleaving.png)

# %% [markdown]
# Going first in a round can be an advantage or a disadvantage, so shuffle the order again for each
# round. `rng.permutation(n)` gives the numbers from 0 to `n - 1` in a random order.
#
# `works` is a list of functions to time with `time_call`. First run `warmup` rounds, whose times
# you throw away. Then run `rounds` rounds, and return their times.

# %%
from tinytorch._support.clock import pretend_clock


# %% nbgrader={"grade": false, "grade_id": "interleaved", "locked": false, "schema_version": 3, "solution": true}
#| export
def interleaved(works: Sequence[Work], rounds: int, warmup: int, rng: np.random.Generator) -> Array:
    """Times in seconds, of shape (len(works), rounds). Row i always holds the times of works[i]."""
    ### BEGIN SOLUTION
    seconds = np.empty((len(works), warmup + rounds))
    for column in range(warmup + rounds):
        for row in rng.permutation(len(works)):
            # The row is the work's own number, not its place in this round's order.
            seconds[row, column] = time_call(works[row])[1]
    return seconds[:, warmup:]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "interleaved-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
order: list[int] = []
with pretend_clock() as clock:

    def contender(number: int) -> Work:
        def work() -> None:
            order.append(number)
            clock.spend(100 if len(order) <= 4 else number, 0)

        return work

    times = interleaved([contender(3), contender(5)], 12, 2, np.random.default_rng(0))
expect_close(
    times,
    [[3] * 12, [5] * 12],
    hint="Row i holds the wall times of works[i], whenever it ran. Leave out the warm-up.",
)
expect(
    np.reshape(order, (-1, 2)).sum(axis=1),
    [8] * 14,
    hint="Each round should run each of the two works exactly once.",
)
assert len(set(order[4::2])) == 2, "The same one always went first. Shuffle for each round."

# %% [markdown]
# Now the times come in pairs, one pair for each round. Divide the two times *within each round*,
# and whatever slowed that round down cancels out. This is a **paired comparison**. Suppose that our
# model takes (11, 22, 44) in three rounds, and the baseline takes (10, 20, 40). Each list varies
# far more than the two lists differ. But in every round the ratio is 1.1.
#
# Compute each round's ratio: our time divided by the baseline's, so that a ratio above 1 means that
# ours is slower. Return the median of the ratios, their `median_interval`, and a verdict, which is
# one of the three strings below.
#
# With enough rounds you can detect differences that are real but meaningless, such as the effect of
# where an array happens to lie in memory. So we ask for a difference of more than `margin`:
#
# | Verdict | When | Example, for a margin of 0.02 |
# |---|---|---|
# | `"higher"` | the whole interval is above `1 + margin` | 1.05 to 1.20 |
# | `"lower"` | the whole interval is below `1 - margin` | 0.80 to 0.95 |
# | `"not told apart"` | otherwise, or if there is no interval | 1.01 to 1.20 |
#
# The last verdict does not mean that the two are equal. It means that this experiment cannot say
# which is faster.


# %% nbgrader={"grade": false, "grade_id": "paired_ratio", "locked": false, "schema_version": 3, "solution": true}
#| export
def paired_ratio(
    ours: Sequence[float], baseline: Sequence[float], margin: float = 0.02
) -> tuple[float, Interval | None, str]:
    """The median ratio, its 95% interval, and the verdict."""
    ### BEGIN SOLUTION
    # Whatever slowed a round down slowed both of its times, and cancels in their ratio.
    ratios = [a / b for a, b in zip(ours, baseline)]
    interval = median_interval(ratios)
    if interval is not None and interval[0] > 1 + margin:
        verdict = "higher"
    elif interval is not None and interval[1] < 1 - margin:
        verdict = "lower"
    else:
        verdict = "not told apart"
    return statistics.median(ratios), interval, verdict
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "paired_ratio-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
drifting = [10, 20, 40, 80, 10, 30]
expect(paired_ratio([15, 30, 50, 160, 15, 45], drifting), (1.5, (1.25, 2), "higher"))
expect(paired_ratio([t / 2 for t in drifting], drifting)[2], "lower")
expect(
    paired_ratio([t * 1.01 for t in drifting], drifting)[2],
    "not told apart",
    hint="Every ratio is 1.01, which is inside the margin of 0.02.",
)
expect(
    paired_ratio([20, 40], [10, 20]),
    (2, None, "not told apart"),
    hint="Two rounds are too few for an interval.",
)

# %% [markdown]
# Now compare the model with itself again, and also with a function that does twice the work. You
# should nearly always get `"not told apart"` for the first, and `"higher"` for the second.

# %%
once, twice = (lambda: model(images)), (lambda: (model(images), model(images)))
first, same, double = interleaved([once, once, twice], 40, 5, np.random.default_rng()).tolist()
for name, times_taken in {"itself": same, "twice the work": double}.items():
    ratio, interval, verdict = paired_ratio(times_taken, first)
    print(f"{name}: {ratio:.2f}, somewhere in {np.round(interval or [], 2)}: {verdict}")

# %% [markdown]
# ## Energy
#
# On a phone or in a data centre, energy matters as much as time. It is measured in *joules*, and a
# *watt* is one joule per second: 10 watts for 2 seconds is 20 joules.
#
# Many processors have counters of the energy that they have used, in microjoules (millionths of a
# joule). You read each counter before and after the work, and add up how far they all moved. But
# when a counter reaches its `limit`, it starts again from 0. With a limit of 1,000, a counter that
# goes from 900 to 50 has moved by 150. Assume that it starts again at most once.
#
# Most systems do not let ordinary users read these counters, and then `readings` is empty. In that
# case we can only *estimate* the energy, as the CPU time multiplied by `watts`, the power that we
# assume one busy core uses. Nobody should mistake an estimate for a measurement, so also return
# `True` for an estimate and `False` for a measurement.


# %% nbgrader={"grade": false, "grade_id": "joules_used", "locked": false, "schema_version": 3, "solution": true}
#| export
def joules_used(
    readings: Sequence[tuple[int, int, int]], cpu_seconds: float, watts: float
) -> tuple[float, bool]:
    """Joules, and whether that is an estimate. Each counter, if any, gives (before, after, limit)."""
    ### BEGIN SOLUTION
    if not readings:
        return cpu_seconds * watts, True
    # If the counter started again, the difference is negative, and % adds the limit to it.
    microjoules = sum((after - before) % limit for before, after, limit in readings)
    return microjoules / 1e6, False
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "joules_used-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
joules, estimated = joules_used([(900, 50, 1000), (10, 30, 1000)], 2, 10)
expect_close(joules, 170e-6, atol=0, hint="These two counters moved by 150 and 20 microjoules.")
expect((estimated, joules_used([], 2, 10)), (False, (20, True)))

# %% [markdown]
# ## When no model is best at everything
#
# If one model is faster and another makes fewer mistakes, the choice depends on what you need. But
# you can still rule some models out. A model is **dominated** if another one is at least as good in
# every way, and better in at least one. The models that are not dominated make up the
# **Pareto frontier**, and any sensible choice is one of them.

# %% [markdown]
# ![Four models plotted by time and mistakes: a at 1 and 9, b at 2 and 5, c at 3 and 6, d at 4 and 1. Model c lies in the shaded region above and to the right of b, so b dominates it. Models a, b and d form the Pareto frontier.](diagrams/pareto.png)

# %% [markdown]
# Each model comes with a sequence of costs, such as (2, 5). There may be any number of costs, and
# lower is better for all of them. (To include accuracy, the caller puts a minus sign on it.) Two
# models with equal costs do not dominate each other.


# %% nbgrader={"grade": false, "grade_id": "pareto_frontier", "locked": false, "schema_version": 3, "solution": true}
#| export
def pareto_frontier(costs: Mapping[str, Sequence[float]]) -> list[str]:
    """The names of the models that no other model dominates, in the order given."""

    ### BEGIN SOLUTION
    def dominates(a: Sequence[float], b: Sequence[float]) -> bool:
        never_worse = all(x <= y for x, y in zip(a, b))
        sometimes_better = any(x < y for x, y in zip(a, b))
        return never_worse and sometimes_better

    # No point dominates itself, so there is no need to skip it.
    return [
        name for name, own in costs.items() if not any(dominates(c, own) for c in costs.values())
    ]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "pareto_frontier-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect(pareto_frontier({"d": (4, 1), "b": (2, 5), "c": (3, 6), "a": (1, 9)}), ["d", "b", "a"])
expect(pareto_frontier({"a": [1, 2], "twin": [1, 2], "slower": [3, 2]}), ["a", "twin"])

# %% [markdown]
# A program that runs benchmarks and reports the results is called a *harness*. The next cell is
# one, built from your functions. It is long, and you need only run it:
#
# - `BenchmarkResult` holds some measurements, with their median and its interval.
# - `Benchmark` measures the latency (the time for one call), accuracy and memory of several models.
# - `BenchmarkSuite` adds energy, plots and a written report.
#
# If a model cannot be evaluated, the harness raises an error. It never fills in a zero or a guess.

# %%
#| export
import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from tinytorch._support.base.arguments import at_least
from tinytorch._support.measure import energy, evaluation, reports, tables
from tinytorch.core.layers import Layer
from tinytorch.profiling.profiler import model_bytes
from tinytorch.utils.profiler import MB, trace_memory


@dataclass
class BenchmarkResult:
    """Measurements of one thing. `metadata["method"]` says how they were made."""

    metric_name: str
    values: list[float]
    metadata: dict[str, Any] = field(default_factory=dict)
    unit: str = ""

    def __post_init__(self) -> None:
        self.values = [float(value) for value in self.values]
        if not self.values or not all(map(math.isfinite, self.values)):
            raise ValueError(f"{self.metric_name} needs at least one value, and only finite ones")

    @property
    def count(self) -> int:
        """How many measurements there are."""
        return len(self.values)

    @property
    def median(self) -> float:
        """The middle measurement, which a few extreme ones do not move."""
        return statistics.median(self.values)

    @property
    def mean(self) -> float:
        """The average of the measurements."""
        return statistics.fmean(self.values)

    @property
    def std(self) -> float | None:
        """Their standard deviation, or None if there is only one."""
        return statistics.stdev(self.values) if self.count > 1 else None

    @property
    def interval(self) -> Interval | None:
        """The median's 95% confidence interval, or None if there are too few."""
        return median_interval(self.values)

    def percentile(self, percent: float) -> float:
        """The value that `percent` percent of the measurements lie below."""
        return float(np.percentile(self.values, percent))

    def summary(self) -> str:
        """The median as text, with its interval in brackets if it has one."""
        interval = median_interval(self.values)
        spread = f" ({interval[0]:.3g} to {interval[1]:.3g})" if interval else ""
        return f"{self.median:.3g}{spread}"

    def __str__(self) -> str:
        return f"{self.metric_name}: {self.summary()} {self.unit}".rstrip()


class Comparison(TypedDict):
    """One model's row in what `Benchmark.compare_models` returns."""

    model: str
    median: float
    ratio: float  # to the first model's
    interval: Interval | None
    verdict: str


def share_right(model: Any, loader: Iterable[Any]) -> float:
    """The model's accuracy over all the batches, from 0 to 1."""
    marks = [
        evaluation.right_answers(model, *batch).ravel() for batch in evaluation.batches(loader)
    ]
    if not sum(map(len, marks)):
        raise ValueError("a data set is empty, or all its labels are -100, which marks padding")
    return float(np.concatenate(marks).mean())


class Benchmark:
    """Compares models by their latency, accuracy and memory.

    Models are a list, or a dict by name. So are data sets: (inputs, labels), Datasets or loaders.
    Timing and memory use the first example, unless given an input or the shape of one.
    """

    def __init__(
        self, models: Any, datasets: Any = None, warmup_runs: int = 5, measurement_runs: int = 40
    ) -> None:
        self.models, self.datasets = (
            evaluation.named_models(models),
            evaluation.named_loaders(datasets),
        )
        self.warmup_runs = at_least(0, warmup_runs, "warmup_runs")
        self.measurement_runs = at_least(1, measurement_runs, "measurement_runs")

    def calls(self, input_shape: Any) -> tuple[dict[str, Work], str]:
        """A call of each model, which has been seen to work, and words for its input."""
        if input_shape is None:
            x = evaluation.first_batch(self.datasets)[0][:1]
        else:
            x = evaluation.example(input_shape)
        for name, model in self.models.items():
            with evaluation.blaming(name):
                evaluation.finite_output(model, x)
        return {
            name: partial(model, x) for name, model in self.models.items()
        }, f"an input of shape {x.shape}"

    def run_latency_benchmark(self, input_shape: Any = None) -> dict[str, BenchmarkResult]:
        """For each model, the milliseconds of one call, measured in interleaved rounds."""
        with evaluation.evaluating(self.models.values()):
            calls, given = self.calls(input_shape)
            rounds = self.measurement_runs, self.warmup_runs
            seconds = interleaved(list(calls.values()), *rounds, np.random.default_rng())
        method = (
            f"wall time for {given}, in {rounds[0]} shuffled rounds after {rounds[1]} to warm up"
        )
        return {
            name: BenchmarkResult("latency", list(1000 * row), {"method": method}, "ms")
            for name, row in zip(calls, seconds)
        }

    def run_accuracy_benchmark(self) -> dict[str, BenchmarkResult]:
        """For each model, the fraction of each data set that it gets right."""
        evaluation.first_batch(self.datasets)
        results, method = (
            {},
            f"the highest logit, compared with every label of: {', '.join(self.datasets)}",
        )
        for name, model in self.models.items():
            with evaluation.evaluating([model]), evaluation.blaming(name):
                fractions = [share_right(model, loader) for loader in self.datasets.values()]
            results[name] = BenchmarkResult(
                "accuracy", fractions, {"method": method}, "fraction right"
            )
        return results

    def run_memory_benchmark(self, input_shape: Any = None) -> dict[str, BenchmarkResult]:
        """For each model, the megabytes of its weights plus the most that one call allocates."""
        results = {}
        with evaluation.evaluating(self.models.values()):
            calls, given = self.calls(input_shape)
            for name, model in self.models.items():
                weights = model_bytes(model) / MB if isinstance(model, Layer) else None
                peak = trace_memory(calls[name])[0]
                method = f"a Module's weights, and the most allocated while it runs on {given}"
                facts = {"method": method, "weights_mb": weights, "peak_mb": peak}
                results[name] = BenchmarkResult("memory", [peak + (weights or 0)], facts, "MB")
        return results

    def compare_models(
        self, metric: str = "latency", results: Mapping[str, BenchmarkResult] | None = None
    ) -> list[Comparison]:
        """Each model against the first. It measures afresh, unless given the results."""
        if metric not in ("latency", "accuracy", "memory"):
            raise ValueError(f"metric is 'latency', 'accuracy' or 'memory', not {metric!r}")
        found = results or getattr(self, f"run_{metric}_benchmark")()
        rows: list[Comparison] = []
        baseline = next(iter(found.values())).values
        if not all(baseline):
            raise ValueError(f"the first model's {metric} is 0, so there is no ratio to it")
        for name, result in found.items():
            ratio, interval, verdict = paired_ratio(result.values, baseline)
            rows.append(
                Comparison(
                    model=name,
                    median=result.median,
                    ratio=ratio,
                    interval=interval,
                    verdict=verdict,
                )
            )
        return rows


class BenchmarkSuite:
    """Everything about some models, with its files in `output_dir`. `watts` is for one busy core."""

    def __init__(
        self,
        models: Any,
        datasets: Any,
        output_dir: str | os.PathLike[str] = "benchmark_results",
        *,
        watts: float = 10,
    ) -> None:
        if not 0 < watts < math.inf:
            raise ValueError(f"watts must be a positive number, not {watts}")
        self.benchmark, self.output_dir, self.watts = (
            Benchmark(models, datasets),
            Path(output_dir),
            watts,
        )
        self.results: dict[str, dict[str, BenchmarkResult]] = {}

    def energy_of(self, work: Work, given: str, seconds: float = 0.2) -> BenchmarkResult:
        """The counters move only about once a millisecond, so it calls `work` for a while."""
        counters, calls = energy.counters(), 0
        before, cpu, start = (
            [energy.read(each)[0] for each in counters],
            time.process_time(),
            time.perf_counter(),
        )
        while not calls or time.perf_counter() - start < seconds:
            work()
            calls += 1
        readings = [(old, *energy.read(each)) for old, each in zip(before, counters)]
        joules, estimated = joules_used(readings, time.process_time() - cpu, self.watts)
        method = "read from the processor, with all else that it was doing"
        method = (
            f"not measured, but estimated as CPU time at {self.watts:g} W" if estimated else method
        )
        facts = {"method": f"{method}, for {given}", "estimated": estimated}
        return BenchmarkResult("energy", [1000 * joules / calls], facts, "mJ")

    def run_full_benchmark(self, input_shape: Any = None) -> dict[str, dict[str, BenchmarkResult]]:
        """Measure everything. The results, by metric and then by model, also go to results.json."""
        benchmark = self.benchmark
        results = {
            "latency": benchmark.run_latency_benchmark(input_shape),
            "accuracy": benchmark.run_accuracy_benchmark(),
            "memory": benchmark.run_memory_benchmark(input_shape),
        }
        with evaluation.evaluating(benchmark.models.values()):
            calls, given = benchmark.calls(input_shape)
            self.results = results | {
                "energy": {name: self.energy_of(call, given) for name, call in calls.items()}
            }
        text = json.dumps({"benchmark_format": 1, **self.results}, default=vars, indent=1)
        tables.save_text(self.output_dir / "results.json", text)
        return self.results

    def frontier(self, x_metric: str = "latency", y_metric: str = "accuracy") -> list[str]:
        """The Pareto frontier: the names of the models that no other dominates."""
        results = self.results or self.run_full_benchmark()
        if not {x_metric, y_metric} <= results.keys():
            raise ValueError(
                f"the metrics are {', '.join(results)}, not {x_metric!r} and {y_metric!r}"
            )
        signs = {metric: -1 if metric == "accuracy" else 1 for metric in (x_metric, y_metric)}
        names = self.benchmark.models
        return pareto_frontier(
            {n: [sign * results[m][n].median for m, sign in signs.items()] for n in names}
        )

    def plot_results(self) -> Any:
        """A matplotlib figure with bars for each metric, which it also writes to results.png."""
        figure = reports.bars(self.results or self.run_full_benchmark())
        figure.savefig(self.output_dir / "results.png")
        return figure

    def plot_pareto_frontier(self, x_metric: str = "latency", y_metric: str = "accuracy") -> Any:
        """A matplotlib figure of one metric against another, which it also writes to a file."""
        frontier = self.frontier(x_metric, y_metric)
        figure = reports.scatter(self.results, x_metric, y_metric, frontier)
        figure.savefig(self.output_dir / f"pareto_{x_metric}_{y_metric}.png")
        return figure

    def generate_report(self) -> str:
        """A report on the models in Markdown, which it also writes to report.md."""
        frontier = self.frontier()
        comparisons = self.benchmark.compare_models("latency", self.results["latency"])
        text = reports.suite_report(self.results, comparisons, frontier)
        tables.save_text(self.output_dir / "report.md", text)
        return text


# %% [markdown]
# ## Use it
#
# The next cell trains four MLPs, whose hidden layers have different widths, and also quantizes the
# widest to int8. It times each of the five on one batch that holds all the test digits. Predict
# which of them will be dominated in latency and accuracy.

# %%
import tempfile

from tinytorch.optimization.quantization import quantize_model

networks: dict[str, Any] = {
    f"width {n}": fitted(mlp(64, n, 10), training, 12) for n in (4, 16, 128, 1024)
}
networks["1024, int8"] = quantize_model(networks["width 1024"])
with tempfile.TemporaryDirectory() as folder:
    suite = BenchmarkSuite(networks, [test], folder)
    suite.run_full_benchmark(test[0])
    print(suite.generate_report().partition("## Machine")[0])
    frontier_figure = suite.plot_pareto_frontier()
frontier_figure

# %% [markdown]
# The int8 model is usually no faster than the float model that it came from, because NumPy has to
# turn its weights back into floats. It does not even save memory here. The memory column includes
# those temporary floats and the batch's activations, which together are much larger than the
# weights.
#
# Do not trust small differences in accuracy either. There are 359 test digits, so one more mistake
# lowers an accuracy by 0.003. Your bootstrap shows how uncertain each accuracy is:

# %%
for name, network in networks.items():
    correct = network(Tensor(test[0])).argmax(dim=1).numpy() == test[1]
    low, high = bootstrap_interval(correct, np.mean, np.random.default_rng(0))
    print(f"{name:11} {correct.mean():.3f}, probably between {low:.3f} and {high:.3f}")

# %% [markdown]
# The best few models differ by less than the width of their intervals, so another test set might
# well put them in another order.

# %% [markdown]
# **Written question.** A colleague wants narrower intervals, and so runs a model on the same 359
# digits four times. Imitate that by giving `np.tile(correct, 4)` to your `bootstrap_interval`.
# Report the interval's width with and without the copies. Should you believe the narrower one, and
# why? What would make the interval that narrow honestly?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-four-copies-of-a-test", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The interval is about half as wide with the copies, around the same accuracy. It should not be
# believed. The bootstrap takes the 1,436 results to be independent samples. But the model gives the
# same answer each time that it sees a digit, so the copies say nothing new about other digits. The
# uncertainty comes from which digits happen to be in the test set. To halve it, you need about four
# times as many *different* digits.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports about half the width, and rejects it because the copies are not independent
#   (they add no information).
# - 1 point: says that it takes more test digits that are really new: about four times as many.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Rules that everyone shares
#
# If you may choose the task, the data and the batch size, you can make almost any model win. So
# companies agree on those beforehand, in standard benchmarks. The best known is **MLPerf**. Ours is
# a small imitation of its version for tiny devices, MLPerf Tiny. Its main rule is that *speed
# counts only if the model reaches a set quality*, which we call the bar.
#
# | Task | Input | Output | Bar |
# |---|---|---|---|
# | `image_classification` | a digit, (1, 8, 8) | 10 logits | 95% right |
# | `anomaly_detection` | a digit, (64,) | a copy of it, or one score | an AUC of 0.90 (see below) |
# | `next_character` | 8 character ids | 97 logits | 45% right |
#
# **Anomaly detection** means noticing *anomalies*: inputs that are unlike the training data. Our
# model for it learns to reproduce images of the digits 0 to 4, through a hidden layer that is too
# narrow simply to copy them. It reproduces other digits badly. So the mean squared error between
# its input and its output serves as a *score* of how unusual an input is.
#
# To compute an accuracy we would have to choose a score above which an input counts as an anomaly.
# The **AUC** needs no such choice. It is the probability that a randomly chosen anomaly scores
# higher than a randomly chosen normal input, with a tie counting as a half. A perfect model gets 1,
# and guessing gets 0.5. (The name is short for "area under the curve", after another way of
# computing it.)

# %% [markdown]
# ![The normal scores 1, 3 and 5 against the anomalies' scores 3 and 9. The anomaly 3 wins one pair, ties one and loses one. The anomaly 9 wins all three. That is 4.5 out of 6 pairs, so the AUC is 0.75.](diagrams/auc.png)

# %% [markdown]
# Do not build a table of all the pairs, as the picture does. For a real test set it would take
# gigabytes. You need only each row's total, and `np.searchsorted` can count in a sorted array
# without looking at every element. For `a = [1, 3, 5]`:
#
# - `np.searchsorted(a, [3, 9], "left")` is (1, 3): how many elements are *below* 3, and below 9.
# - `np.searchsorted(a, [3, 9], "right")` is (2, 3): how many are *below or equal*.
#
# The scores may come in any order. Do not change the caller's arrays.


# %% nbgrader={"grade": false, "grade_id": "area_under_curve", "locked": false, "schema_version": 3, "solution": true}
#| export
def area_under_curve(normal: Array, anomalous: Array) -> float:
    """The AUC: the fraction of (anomaly, normal) pairs in which the anomaly scores higher."""
    ### BEGIN SOLUTION
    ordered = np.sort(normal)
    below = np.searchsorted(ordered, anomalous, "left")
    ties = np.searchsorted(ordered, anomalous, "right") - below
    wins = below + ties / 2  # for each anomaly, the total of its row in the table
    return float(wins.sum() / (len(normal) * len(anomalous)))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "area_under_curve-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
usual = np.array([5, 1, 3])
expect_close(area_under_curve(usual, np.array([3, 9])), 0.75)
expect(usual, [5, 1, 3], hint="The scores are the caller's, so sort a copy.")
expect_close(area_under_curve(np.ones(4), np.ones(2)), 0.5, hint="Here every pair is a tie.")

# %% [markdown]
# Models are used in two different ways, so MLPerf measures speed in two *scenarios*.
#
# In the **single-stream scenario**, a device gets one input at a time, and someone is waiting for
# each answer. People notice the slow answers, so what matters is a high percentile of the times,
# which is called the **tail latency**. Call the model `queries` times, each on a batch that holds
# one sample. Take the samples from `inputs` in order, and start again from the first if they run
# out. Report the 90th percentile of the times, in milliseconds.
#
# In the **offline scenario**, a server has all the inputs already, and what matters is throughput.
# Call the model five times, each on all of `inputs` as one batch. Report the samples per second,
# using the median of the five times.
#
# Run the single-stream scenario first. The model has been warmed up already. Time only the model's
# call, and not the slicing that makes its input.


# %% nbgrader={"grade": false, "grade_id": "run_scenarios", "locked": false, "schema_version": 3, "solution": true}
#| export
def run_scenarios(
    model: Callable[[Any], object], inputs: Tensor, queries: int
) -> tuple[float, float]:
    """The single-stream tail latency, in milliseconds, and the offline samples per second."""
    ### BEGIN SOLUTION
    single = []
    for query in range(queries):
        sample = inputs[query % len(inputs)][None]  # sliced before the clock starts
        single.append(time_call(partial(model, sample))[1])
    offline = [time_call(partial(model, inputs))[1] for _ in range(5)]
    return 1000 * float(np.percentile(single, 90)), len(inputs) / statistics.median(offline)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "run_scenarios-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
batches: list[list[float]] = []
with pretend_clock() as clock:

    def pretend_model(x: Tensor) -> None:
        batches.append(x.tolist())
        clock.spend(0.5 if len(x) > 1 else x.item() / 1000, 0)

    speeds = run_scenarios(pretend_model, Tensor([1, 2, 3, 4, 5, 6, 7, 8, 9, 50]), queries=11)
expect(batches[9:11], [[50], [1]], hint="These are the last two queries. Each is a batch of one.")
expect(len(batches), 16, hint="This is the number of calls: 11 queries, and 5 batches.")
expect_close(speeds, (9, 20))

# %% [markdown]
# The given `TinyMLPerf` puts the rules together. For each task it measures a model's quality, runs
# your two scenarios, and says whether the result is *compliant*, meaning that it kept the rules.

# %%
#| export
from tinytorch._support.datasets import Examples
from tinytorch._support.measure.tasks import TASKS, Task
from tinytorch._support.tensor.creation import as_tensor

MIN_QUERIES = 100  # for a 90th percentile that means something


class TaskResult(TypedDict):
    """The dict that `TinyMLPerf.run_standard_benchmark` returns."""

    task: str
    metric: str
    quality: float
    bar: float
    single_stream_ms: float
    offline_per_second: float
    queries: int
    compliant: bool
    faults: list[str]


def anomaly_quality(model: Any, inputs: Tensor, labels: Array) -> float:
    """The area under the curve, for a model that gives anomaly scores or rebuilds its input."""
    scores = evaluation.finite_output(model, inputs)
    if scores.shape == inputs.shape:
        scores = np.square(scores - inputs.numpy()).mean(axis=1)
    if scores.shape not in (labels.shape, (len(labels), 1)):
        raise ValueError(
            f"it should give a copy of its input, or a score for each, not shape {scores.shape}"
        )
    return area_under_curve(scores.ravel()[labels == 0], scores.ravel()[labels == 1])


class TinyMLPerf:
    """Three small tasks with quality bars. It is modelled on MLPerf Tiny, and is not that benchmark."""

    tasks = tuple(TASKS)

    def task(self, name: str) -> Task:
        """The task of this name, with its data, its metric and its quality bar."""
        if name not in TASKS:
            raise ValueError(f"the tasks are {', '.join(TASKS)}, not {name!r}")
        return TASKS[name]

    def training_data(self, name: str) -> Examples:
        """A task's (inputs, targets). For anomaly detection, the targets are the inputs."""
        inputs, targets = self.task(name).data()[0]
        return inputs.copy(), targets.copy()

    def reference_model(self, name: str) -> Layer:
        """A small model that clears the bar, trained now from a fixed seed."""
        return self.task(name).reference()

    def run_standard_benchmark(
        self, model: Any, benchmark_name: str, num_runs: int = 200
    ) -> TaskResult:
        """Measure a model's quality and speed on one task, and say whether it meets the rules."""
        task, queries = self.task(benchmark_name), at_least(1, num_runs, "num_runs")
        inputs, labels = (as_tensor(each.copy()) for each in task.data()[1])
        with evaluation.evaluating([model]), evaluation.blaming(f"the model for {benchmark_name}"):
            if task.metric == "AUC":
                quality = anomaly_quality(model, inputs, labels.numpy())
            else:
                quality = share_right(model, [(inputs, labels)])
            model(inputs[:1])
            single, offline = run_scenarios(model, inputs, queries)
        rules = {
            "below the bar": quality < task.bar,
            f"under {MIN_QUERIES} queries": queries < MIN_QUERIES,
        }
        faults = [fault for fault, broken in rules.items() if broken]
        return {
            "task": benchmark_name,
            "metric": task.metric,
            "quality": quality,
            "bar": task.bar,
            "single_stream_ms": single,
            "offline_per_second": offline,
            "queries": queries,
            "compliant": not faults,
            "faults": faults,
        }

    def run_all_benchmarks(self, models: Mapping[str, Any] | None = None) -> dict[str, TaskResult]:
        """Run each task that `models` has a model for. By default, they are the references."""
        if models is None:
            models = {name: self.reference_model(name) for name in TASKS}
        if not isinstance(models, Mapping):
            raise TypeError(
                f"the tasks have different inputs, so give a dict with models for: {', '.join(TASKS)}"
            )
        return {name: self.run_standard_benchmark(model, name) for name, model in models.items()}

    def generate_compliance_report(
        self, results: Mapping[str, TaskResult], output_path: str | os.PathLike[str] | None = None
    ) -> str:
        """Which tasks met the rules, in Markdown, also written to any `output_path`."""
        text = reports.compliance_report(results, self.tasks)
        if output_path is not None:
            tables.save_text(output_path, text)
        return text


# %% [markdown]
# ## Optimise
#
# The next cell runs a reference model for each task. Predict which scenario handles more samples
# per second, and by how much. The cell then runs the `"width 4"` network from above on the first
# task. Can that network win on speed?

# %%
perf = TinyMLPerf()
found = perf.run_all_benchmarks()
print(perf.generate_compliance_report(found).partition("## Machine")[0])
for task_name, result in found.items():
    print(
        f"{task_name}: single stream has {1000 / result['single_stream_ms'] / result['offline_per_second']:.1%} of offline's rate"
    )
narrow = perf.run_standard_benchmark(networks["width 4"], "image_classification")
print(
    f"width 4: {narrow['single_stream_ms']:.3f} ms, {narrow['offline_per_second']:,.0f} samples/s, {narrow['quality']:.1%} right, {narrow['faults']}"
)

# %% [markdown]
# The single-stream rate is usually a small fraction of the offline one. With one sample at a time,
# these small models spend nearly all their time on Python's function calls, and hardly any on
# arithmetic. So a narrower layer helps offline, but makes little difference to a single stream,
# where *fewer* layers would help. And the narrow network's speed does not count anyway, because it
# is below the bar.
#
# The same model has two very different speeds, so a claim about speed should always name its
# scenario.
#
# ## In PyTorch
#
# `torch.utils.benchmark.Timer` warms up, repeats a call, and reports the median with the
# *interquartile range*, which runs from the 25th percentile to the 75th. Interleaving is left to
# you. SciPy has the bootstrap, as `scipy.stats.bootstrap`, and scikit-learn has the AUC, as
# `roc_auc_score`.
#
# In the real MLPerf, all entrants must use the same program to send the queries. Results are
# audited, and energy is measured by a meter on the power supply.
#
# ## What to remember
#
# - Timings have outliers, so report a median, with a confidence interval.
# - The bootstrap gives an approximate interval for other statistics, such as an accuracy.
# - Machines drift, so interleave the models and compare them round by round.
# - Always say whether a figure was measured or estimated.
# - When you care about several things, choose from the Pareto frontier.
# - A speed means little without the model's quality and the scenario: tail latency, or throughput.

# %% [markdown]
# ## To think over
#
# **1.** A shop's web page needs 100 predictions. They run at the same time on different machines,
# and the page waits for the last one. Why does the median latency say little about how long the
# page takes?
#
# <details><summary>Answer</summary>
#
# The page is as slow as the slowest of the 100. Each prediction is under the 99th percentile with
# probability 0.99, so if they are independent, all 100 are under it with probability
# $0.99^{100} = 0.37$. So 63% of pages wait longer than the 99th percentile. That is why large
# services measure tail latency.
#
# </details>
#
# **2.** You make twenty changes that really have no effect. You compare each with the baseline, at
# 95% confidence and with no margin. What should you expect to find?
#
# <details><summary>Answer</summary>
#
# About one false result, since each interval may miss the true ratio of 1 as often as 5% of the
# time. The probability of at least one is up to $1 - 0.95^{20} = 0.64$. So when you pick the best
# of many attempts, measure it again before you believe it.
#
# </details>
#
# **3.** Why does the estimate of energy use CPU time, and not wall-clock time? When would it rank
# two models wrongly?
#
# <details><summary>Answer</summary>
#
# A core uses far more power when it is working than when it is waiting, and CPU time adds up the
# working time of all the cores. Four cores that are busy for one second count as four seconds. But
# the estimate assumes that all work draws the same power. It can be wrong when one model does dense
# arithmetic while the other mostly waits for memory, or when a model runs on a graphics card, whose
# work is not counted at all.
#
# </details>
#
# To read: Hoefler and Belli, *Scientific Benchmarking of Parallel Computing Systems* (2015); and
# Banbury and others, *MLPerf Tiny Benchmark* (2021).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 19`.)

# %%
import tito

tito.test()
