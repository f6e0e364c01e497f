# %% [markdown]
# # 28 · The competition
#
# Here is a trained network that reads digits. Make it faster, smaller or more accurate, by any
# method that this course has taught you. Then prove your result to a judge who does not trust you,
# and will not run your code.
#
# First you will learn one last optimization, and build the judge. After that the lesson is
# open-ended. Nothing is sent over the internet: a class competes by putting its submissions in one
# folder.
#
# By the end of this lesson you will be able to:
#
# - remove a trained CNN's batch normalization layers without changing its outputs;
# - score a model in a way that can be compared between machines;
# - choose a setting without using the test set, and find out which of your changes helped;
# - check someone else's claims by measuring again.

# %%
#| export
import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from tinytorch._support.apps import competition, model_spec
from tinytorch._support.apps.competition import digits
from tinytorch.core.layers import Layer, Parameter, Sequential
from tinytorch.core.tensor import Array, Tensor

_all_ = ["digits"]


def load_baseline_model(name: str = "cnn") -> Sequential:
    """A fresh copy of the trained "cnn" or "mlp", ready to predict."""
    return competition.baseline(name)


# %% [markdown]
# ## The rules
#
# There are two baselines to improve on, `"cnn"` and `"mlp"`, and everyone gets the same weights.
# `digits(part)` gives the data. Learn from `"train"`, and make your choices with `"validation"`.
# You are judged on `"test"`. Nothing stops you from training on the test set, and no judge could
# tell, so that rule depends on your honesty.
#
# There are four *events* that you can enter:
#
# | Event | The winner has | It must keep |
# |---|---|---|
# | `latency` | the shortest time for a batch of 32 | 98% of the baseline's accuracy |
# | `size` | the fewest bytes of weights | 98% of the baseline's accuracy |
# | `accuracy` | the fewest mistakes | |
# | `all_round` | the best combination of all three | 98% of the baseline's accuracy |
#
# For example, if the baseline is 95% right, then 98% of its accuracy is 93.1%.
#
# As always, start by looking at where the time goes.

# %%
from tinytorch._support.checks import expect, expect_close
from tinytorch.core.tensor import manual_seed, no_grad
from tinytorch.profiling.profiler import OpMetrics

baseline, batch = load_baseline_model(), Tensor(digits("validation")[0][:32])
print(baseline)
with no_grad(), OpMetrics() as metrics:
    for _ in range(20):
        baseline(batch)
print(metrics.table(top=12))

# %% [markdown]
# ## An optimization that costs nothing
#
# The rows `add`, `mul`, `sub`, `div` and `sqrt` are the work of batch normalization, and we can get
# rid of them all. In evaluation mode, batch normalization uses its running mean $\mu$ and running
# variance $\sigma^2$, which are constants. So for each channel it turns an input $z$ into
#
# $$y = \frac{z - \mu}{\sqrt{\sigma^2 + \varepsilon}} \, \gamma + \beta$$
#
# where $\gamma$ and $\beta$ are the layer's weight and bias, and $\varepsilon$ is a tiny constant
# that prevents division by zero. That just multiplies $z$ by one constant and adds another. And $z$
# came from a convolution, $z = w \cdot x + b$, which also multiplies and adds. So one convolution,
# with a different filter and bias, can do the work of both layers. This is **batch-norm folding**,
# and nearly every CNN in real use has had it done.

# %% [markdown]
# ![The input 2 goes through a convolution, times 3 plus 1, to give 7. Batch normalization subtracts 5, divides by 2, multiplies by 4 and adds 10, to give 14. The folded convolution, times 6 plus 2, gives the same 14 in one step.](diagrams/folding.png)

# %% [markdown]
# In the picture, $w = 3$, $b = 1$, $\mu = 5$, $\sqrt{\sigma^2 + \varepsilon} = 2$, $\gamma = 4$ and
# $\beta = 10$. So
#
# $$y = \frac{(3x + 1) - 5}{2} \times 4 + 10 = 6x + 2$$
#
# Find the general rule for the new filter and the new bias. Each output channel has its own filter,
# `weight[channel]`, and its own $b$, $\mu$, $\sigma^2$, $\gamma$ and $\beta$. All the channels
# share one $\varepsilon$, called `eps`. Return new arrays, and leave the old ones unchanged.


# %% nbgrader={"grade": false, "grade_id": "folded", "locked": false, "schema_version": 3, "solution": true}
#| export
def folded(
    weight: Array, bias: Array, mean: Array, variance: Array, gamma: Array, beta: Array, eps: float
) -> tuple[Array, Array]:
    """The folded weight and bias. `weight` is (out, in, height, width), and the other arrays are (out,)."""
    ### BEGIN SOLUTION
    # Batch normalization multiplies everything that the convolution gives by this, for each channel.
    gain = gamma / np.sqrt(variance + eps)
    return weight * gain[:, None, None, None], (bias - mean) * gain + beta
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "folded-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
bias, mean, variance, gamma, beta = np.array([[1.0, 0], [5, 0], [3, 0], [4, -1], [10, 0]])
new_weight, new_bias = folded(
    np.array([3.0, 1, 7, 8]).reshape(2, 1, 1, 2), bias, mean, variance, gamma, beta, 1
)
expect_close(
    new_weight.ravel(),
    [6, 2, -7, -8],
    hint="Filter i is weight[i], so line its factor up with the first axis. Add eps inside the square root.",
)
expect_close(new_bias, [2, 0])

# %% [markdown]
# Now do it to a whole model. A program that rewrites a model into a faster one, with the same
# outputs, has to be careful about when the rewrite is valid. Fold a `BatchNorm2d` only if both of
# these hold, and keep every other layer as it is:
#
# - It comes directly after a `Conv2d`. Test each layer with `type(layer) is ...`, because a
#   subclass might compute something else.
# - Its `track_running_stats` is true. Otherwise it uses each batch's own statistics, which are not
#   constants.
#
# Leave `model` unchanged, and work on a `copy.deepcopy` of it. `model_spec.layers_of(model)` gives
# a model's layers in order, even those inside a nested `Sequential`. (It leaves out dropout, which
# does nothing in evaluation mode.)
#
# To fold, replace the convolution's `weight` and `bias` with new `Parameter`s. If its `bias` was
# `None`, treat that as zeros. Return the layers that are left as a `Sequential` in evaluation mode.
#
# The given `norm_arrays` fetches the four arrays that you need from a batch normalization layer.
# Its $\varepsilon$ is `layer.eps`.

# %%
#| export
from tinytorch.core.spatial import BatchNorm2d, Conv2d


def norm_arrays(norm: Any) -> tuple[Array, Array, Array, Array]:
    """A BatchNorm2d's (mean, variance, gamma, beta). Without a weight or bias, it has 1s and 0s."""
    mean, variance = norm.running_mean.numpy(), norm.running_var.numpy()
    gamma = np.ones_like(mean) if norm.weight is None else norm.weight.numpy()
    beta = np.zeros_like(mean) if norm.bias is None else norm.bias.numpy()
    return mean, variance, gamma, beta


# %% nbgrader={"grade": false, "grade_id": "fold_batch_norms", "locked": false, "schema_version": 3, "solution": true}
#| export
def fold_batch_norms(model: Layer) -> Sequential:
    """A flat copy, for inference, in which each BatchNorm2d that follows a Conv2d is folded into it."""
    ### BEGIN SOLUTION
    kept: list[Any] = []
    layers: Any = model_spec.layers_of(copy.deepcopy(model))
    for layer in layers:
        follows_conv = bool(kept) and type(kept[-1]) is Conv2d
        if follows_conv and type(layer) is BatchNorm2d and layer.track_running_stats:
            # The convolution takes over this layer's work, so the layer is not kept.
            conv = kept[-1]
            bias = np.zeros(conv.out_channels) if conv.bias is None else conv.bias.numpy()
            weight, bias = folded(conv.weight.numpy(), bias, *norm_arrays(layer), layer.eps)
            conv.weight, conv.bias = Parameter(weight), Parameter(bias)
        else:
            kept.append(layer)
    return Sequential(*kept).eval()
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "fold_batch_norms-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
cnn, some_digits = load_baseline_model("cnn"), Tensor(digits("validation")[0][:4])
without_norms = fold_batch_norms(cnn)
expect(
    [type(layer).__name__ for layer in without_norms],
    [type(layer).__name__ for layer in cnn if type(layer) is not BatchNorm2d],
    hint="These are the layers of your result.",
)
expect_close(without_norms(some_digits), cnn(some_digits), "The logits must not change.", atol=1e-3)

# %% [markdown]
# ## Scores that do not depend on your laptop
#
# A time such as "2 ms" says more about your machine than about your model. So every score is a
# *ratio* between your model and the baseline, measured in the same run. Each ratio is arranged so
# that higher is better, and 1 means no change:
#
# | Ratio | Is | Baseline | Yours | Result |
# |---|---|---|---|---|
# | `speedup` | the baseline's latency ÷ yours | 6 ms | 2 ms | 3 |
# | `compression` | the baseline's bytes ÷ yours | 900 | 450 | 2 |
# | `accuracy` | your accuracy ÷ the baseline's | 0.98 | 0.99 | 1.01 |
# | `error_reduction` | (the baseline's mistakes + 1) ÷ (yours + 1) | 7 | 3 | 8 ÷ 4 = 2 |
#
# We need the last one because going from 98% to 99% halves the mistakes, and yet hardly changes the
# ratio of accuracies. Adding 1 avoids dividing by zero when a model makes no mistakes.
#
# Each model's figures come in a dict, with the keys that `Measured` lists.


# %%
#| export
class Measured(TypedDict):
    """One model's figures: on the test set, and for its size and speed."""

    accuracy: float
    mistakes: int
    size_bytes: int
    latency_ms: float


# %% nbgrader={"grade": false, "grade_id": "ratios_to", "locked": false, "schema_version": 3, "solution": true}
#| export
def ratios_to(baseline: Measured, ours: Measured) -> dict[str, float]:
    """A dict of `speedup`, `compression`, `accuracy` and `error_reduction`."""
    ### BEGIN SOLUTION
    # Where less is better, the baseline goes on top, so that every ratio rewards an improvement.
    return {
        "speedup": baseline["latency_ms"] / ours["latency_ms"],
        "compression": baseline["size_bytes"] / ours["size_bytes"],
        "accuracy": ours["accuracy"] / baseline["accuracy"],
        "error_reduction": (baseline["mistakes"] + 1) / (ours["mistakes"] + 1),
    }
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "ratios_to-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
theirs = Measured(accuracy=0.8, mistakes=4, size_bytes=900, latency_ms=6)
found = ratios_to(theirs, Measured(accuracy=1, mistakes=0, size_bytes=300, latency_ms=12))
expect(found, {"speedup": 0.5, "compression": 3, "accuracy": 1.25, "error_reduction": 5})

# %% [markdown]
# The `latency` event is scored by `speedup`, the `size` event by `compression`, and the `accuracy`
# event by `error_reduction`. For `all_round` we need an average of those three ratios.
#
# The ordinary mean does not work for ratios. Take a model that is 4 times as fast as the baseline,
# 4 times as large, and equally accurate. Its ratios are 4, ¼ and 1, whose mean is 1.75, so it seems
# better than the baseline. Now score the baseline against that model. The ratios are ¼, 4 and 1, so
# the baseline seems better too!
#
# The **geometric mean** of $n$ numbers is the $n$th root of their product. Here it is
# $\sqrt[3]{4 \times \tfrac14 \times 1} = 1$, whichever way round you compare. Use it for
# `all_round`.
#
# A model that did nothing would be the fastest and smallest of all. So in every event except
# `accuracy`, a model *qualifies* only if its `accuracy` ratio is at least `LEAST_ACCURACY`. Return
# `None` for one that does not.

# %%
#| export
LEAST_ACCURACY = 0.98  # of the baseline's


# %% nbgrader={"grade": false, "grade_id": "event_score", "locked": false, "schema_version": 3, "solution": true}
#| export
def event_score(event: str, ratios: Mapping[str, float]) -> float | None:
    """An entry's score in an event, or None if it does not qualify."""
    ### BEGIN SOLUTION
    if event != "accuracy" and ratios["accuracy"] < LEAST_ACCURACY:
        return None
    scores = {
        "latency": ratios["speedup"],
        "size": ratios["compression"],
        "accuracy": ratios["error_reduction"],
    }
    if event == "all_round":
        return math.prod(scores.values()) ** (1 / 3)  # so that 4 and 1/4 cancel
    return scores[event]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "event_score-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
ratios = {"speedup": 16, "compression": 2, "error_reduction": 0.25, "accuracy": 0.98}
expect_close(
    [event_score(event, ratios) for event in competition.EVENTS],
    [16, 2, 0.25, 2],
    hint=f"These are for {competition.EVENTS}.",
)
expect(
    [event_score(event, ratios | {"accuracy": 0.9}) for event in competition.EVENTS],
    [None, None, 0.25, None],
)

# %% [markdown]
# ## A model with no code in it
#
# It is not safe for a judge to run Python from 200 strangers, since any of it could delete files or
# fake a result. So a submission describes its layers as plain data, which we call a *model spec*: a
# list with one dict for each layer. The judge builds the model from that, using only standard
# layers. Here are the first three layers of the baseline's spec.

# %%
print(*model_spec.describe(baseline)[:3], sep="\n")

# %% [markdown]
# In a layer's dict, `"kind"` names its class, and the other keys are its *settings*.
#
# The spec also lets the judge sort submissions into two *divisions*. In the **open division**, any
# design is allowed. In the **closed division**, you must keep the baseline's design and optimize
# it. You may fold, prune and quantize, but you may not add or replace layers.
#
# Precisely, a model may enter the closed division if its spec matches the baseline's, layer for
# layer, in every key and value. There are three exceptions:
#
# - Layers whose `"kind"` starts with `"BatchNorm"` are ignored in both specs, so that folding is
#   allowed.
# - A setting listed in `WIDTHS`, in the next cell, may be smaller than the baseline's, so that
#   pruning is allowed.
# - A setting listed in `FREE` may have any value, or be missing. Folding adds a bias, and
#   quantization adds `"int8"`.
#
# Any other setting that only one of the two layers has counts as a difference.

# %%
#| export
from tinytorch._support.apps.model_spec import ModelSpec

WIDTHS = ("in_features", "out_features", "in_channels", "out_channels")
FREE = ("bias", "int8")


# %% nbgrader={"grade": false, "grade_id": "is_closed", "locked": false, "schema_version": 3, "solution": true}
#| export
def is_closed(ours: ModelSpec, baseline: ModelSpec) -> bool:
    """Whether a model with the layers `ours` may enter the closed division."""

    ### BEGIN SOLUTION
    def without_norms(spec: ModelSpec) -> ModelSpec:
        return [layer for layer in spec if not layer["kind"].startswith("BatchNorm")]

    def fixed_settings(layer: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in layer.items() if key not in WIDTHS + FREE}

    def matches(mine: dict[str, Any], theirs: dict[str, Any]) -> bool:
        # Comparing whole dicts also catches a setting that only one of them has.
        if fixed_settings(mine) != fixed_settings(theirs):
            return False
        return all(mine[key] <= theirs[key] for key in WIDTHS if key in theirs)

    ours, baseline = without_norms(ours), without_norms(baseline)
    return len(ours) == len(baseline) and all(map(matches, ours, baseline))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "is_closed-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
conv = {"kind": "Conv2d", "out_channels": 8, "stride": 2, "bias": False}
design: ModelSpec = [conv, {"kind": "BatchNorm2d", "num_features": 8}, {"kind": "ReLU"}]
entries: dict[str, ModelSpec] = {
    "narrower, folded and int8": [conv | {"out_channels": 3, "bias": True, "int8": 64}, design[2]],
    "wider": [conv | {"out_channels": 9}, design[2]],
    "another stride": [conv | {"stride": 1}, design[2]],
    "a layer short": [conv],
}
expect(
    [name for name, entry in entries.items() if is_closed(entry, design)],
    ["narrower, folded and int8"],
)

# %% [markdown]
# ## Choosing without the test set
#
# How much can you prune? It is tempting to try several amounts on the test set, and keep the
# smallest model that qualifies. But part of every score is luck. On 359 images, a model that is
# really 97% right will often score 96% or 98%. If you choose by the test score, you favour a model
# that was lucky on those images, and its score overstates how good it is. So choose with the
# *validation* set.
#
# In the next exercise, `ratios` holds *pruning* ratios, and not scores. Each is a fraction of the
# model to remove, and they run from the smallest (the mildest) to the largest (the harshest).
# `attempt(ratio)` prunes and retrains, and returns the model if it passes on the validation set, or
# `None` if it fails.
#
# Each attempt costs a training run, so we want few of them. Assume that if one ratio fails, every
# harsher one would fail too. Then you can use *binary search*: try the middle of the ratios that
# are still in doubt, and its result also tells you the result for half of the others.

# %% [markdown]
# ![Seven pruning ratios, from 0.1 to 0.7. The first attempt, 0.4, passes, which settles all the milder ones. The second, 0.6, fails, which settles 0.7. The third, 0.5, passes, and is the answer.](diagrams/binary_search.png)

# %% [markdown]
# Return the model from the harshest ratio that passes. If none passes, or `ratios` is empty, return
# `None`. Never try the same ratio twice.


# %% nbgrader={"grade": false, "grade_id": "harshest_that_passes", "locked": false, "schema_version": 3, "solution": true}
#| export
def harshest_that_passes(ratios: Sequence[float], attempt: Callable[[float], Any]) -> Any:
    """The model from the highest ratio at which `attempt` gives one; None if there is none."""
    ### BEGIN SOLUTION
    best = None
    low, high = 0, len(ratios)  # ratios[low:high] are still in doubt
    while low < high:
        middle = (low + high) // 2
        model = attempt(ratios[middle])
        if model is None:
            high = middle
        else:
            best, low = model, middle + 1
    return best
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "harshest_that_passes-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
tried: list[float] = []


def pretend_attempt(ratio: float) -> str | None:
    tried.append(ratio)
    return f"pruned by {ratio}" if ratio <= 0.5 else None


expect(
    harshest_that_passes([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7], pretend_attempt),
    "pruned by 0.5",
    hint=f"You tried {tried}. Go on until no ratio is in doubt, not even one.",
)
expect(
    len(tried),
    3,
    hint=f"You tried {tried}. Try the middle each time, and keep the best model so that you need not make it again.",
)

# %% [markdown]
# The given recipe uses your search. Each attempt removes whole channels and neurons (structured
# pruning), trains what is left to imitate the baseline (knowledge distillation), and folds the
# batch normalization layers. It quantizes only for the `size` event, because int8 is slower on
# NumPy. For the `accuracy` event it just trains for longer, with slightly shifted copies of the
# images added.

# %%
#| export
from tinytorch._support.measure import evaluation
from tinytorch._support.measure.tasks import fitted
from tinytorch.benchmarking.benchmark import share_right
from tinytorch.data.loader import DataLoader, TensorDataset
from tinytorch.optimization.compression import KnowledgeDistillation, structured_prune
from tinytorch.optimization.quantization import quantize_model

PRUNE_RATIOS = (0.25, 0.5, 0.625, 0.75, 0.8, 0.85, 0.9)


def validation_accuracy(model: Layer) -> float:
    """The fraction of the validation digits that the model gets right."""
    with evaluation.evaluating([model]):
        return share_right(model, DataLoader(TensorDataset(*digits("validation")), 512))


def optimize_for_competition(
    baseline_model: Layer, event: str = "all_round", *, epochs: int = 20, seed: int = 0
) -> Sequential:
    """A new model for the closed division. It never looks at the test set."""
    competition.require_choice(event, competition.EVENTS, "the event")
    (images, labels), start = digits("train"), competition.as_submitted(baseline_model)
    with evaluation.evaluating([start]):
        taught, bar = start(Tensor(images)), validation_accuracy(start)

    def attempt(ratio: float) -> Layer | None:
        student = structured_prune(copy.deepcopy(start), ratio)
        distillation = KnowledgeDistillation(start, student, alpha=0.3)

        def loss(logits: Tensor, rows: Tensor) -> Tensor:
            return distillation.distillation_loss(logits, taught[rows], labels[rows.numpy()])

        model: Layer = fold_batch_norms(
            fitted(student, (images, np.arange(len(images))), epochs, loss_fn=loss)
        )
        model = quantize_model(model) if event == "size" else model
        # Allow a loss of only 1%, not 2%, since the test set may score it a little lower.
        return model if validation_accuracy(model) >= bar * (1 + LEAST_ACCURACY) / 2 else None

    with evaluation.seeded(seed):
        if event != "accuracy":
            return harshest_that_passes(PRUNE_RATIOS, attempt) or fold_batch_norms(start)
        moved = [(images + np.roll(images, step, axis)) / 2 for axis in (2, 3) for step in (-1, 1)]
        longer = fitted(
            copy.deepcopy(start),
            (np.concatenate([images, *moved]), np.tile(labels, 5)),
            max(epochs // 4, 1),
        )
        return fold_batch_norms(longer if validation_accuracy(longer) >= bar else start)


# %% [markdown]
# ## Which change helped?
#
# When a recipe has several steps, its final score does not tell you which of them mattered. One may
# even be doing harm. To find out, run the recipe again with one step left out, and do that for each
# step in turn. This is called an **ablation**, and most machine-learning papers have a table of
# them.
#
# `steps` maps each step's name to a function that takes a model and returns a model. They are
# applied in order. For each name, report the `score` of the model that all the *other* steps make.
# Also report the score with every step, under the key `"nothing"`, since nothing was left out.
#
# For example, let the "model" be the number 1, with the steps `"add"` (add 2) and `"double"`. Both
# together give 6. Without `"add"` you get 2, and without `"double"` you get 3. So the result is
# `{"nothing": 6, "add": 2, "double": 3}`.
#
# A step may change the model that it is given, as pruning does. So start each run from a new
# `copy.deepcopy` of `model`.


# %% nbgrader={"grade": false, "grade_id": "ablation", "locked": false, "schema_version": 3, "solution": true}
#| export
def ablation(
    model: Any, steps: Mapping[str, Callable[[Any], Any]], score: Callable[[Any], float]
) -> dict[str, float]:
    """A recipe's score with each step left out, by that step's name, and with "nothing" left out."""
    if "nothing" in steps:
        raise ValueError('"nothing" is the key for the whole recipe: give that step another name')
    ### BEGIN SOLUTION
    scores = {}
    for left_out in ["nothing", *steps]:
        result = copy.deepcopy(model)  # a step may work in place
        for name, step in steps.items():
            if name != left_out:
                result = step(result)
        scores[left_out] = score(result)
    return scores
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "ablation-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
arithmetic = {"add": lambda x: x + 2, "double": lambda x: 2 * x}
expect(ablation(1, arithmetic, float), {"nothing": 6, "add": 2, "double": 3})

# %% [markdown]
# Here is an ablation of three ways to shrink the baseline. Predict which of them matters most for
# its size. (We skip the retraining, which does not change the size.)

# %%
#| export
from tinytorch.profiling.profiler import model_bytes

# %%
shrinking: dict[str, Any] = {
    "pruning": lambda model: structured_prune(model, 0.75),
    "folding": fold_batch_norms,
    "quantization": quantize_model,
}
for left_out, size in ablation(baseline, shrinking, model_bytes).items():
    print(f"leaving out {left_out:13} {size:8,} bytes")

# %% [markdown]
# Pruning matters most. A middle layer keeps a quarter of its input channels and a quarter of its
# output channels, so it keeps only a sixteenth of its weights. Folding saves few bytes: its purpose
# is speed.
#
# ## The judge
#
# A submission is a JSON file of claims, with a file of weights beside it. Anyone can edit a JSON
# file, so the judge believes none of the claims, and measures the model again. Write the function
# that compares the claims with those measurements.
#
# `found` holds the judge's own figures. A claim holds if it is an `int` or a `float` that is within
# `allowed[key]` of the judge's figure. If the figure is 10 and `allowed[key]` is 0.5, that means
# from 9.5 to 10.5, including both. Return the keys of `found` whose claims do not hold, in the
# order that `found` has them.
#
# `claimed` comes from a stranger, so expect anything:
#
# - A claim may be missing, or may not be a number.
# - It may be NaN. Every `<` or `>` with NaN is false, so a test for "too far away" would let it
#   through.
# - It may be an `int` as large as `10**400`. Subtracting a float from that raises an error, but
#   comparing it with a float is safe.


# %% nbgrader={"grade": false, "grade_id": "false_claims", "locked": false, "schema_version": 3, "solution": true}
#| export
def false_claims(
    claimed: Mapping[str, Any], found: Mapping[str, float], allowed: Mapping[str, float]
) -> list[str]:
    """The names of the figures whose claims do not hold."""

    ### BEGIN SOLUTION
    def holds(key: str) -> bool:
        claim = claimed.get(key)
        low, high = found[key] - allowed[key], found[key] + allowed[key]
        # This is false for NaN, and does no arithmetic on the claim.
        return isinstance(claim, int | float) and low <= claim <= high

    return [key for key in found if not holds(key)]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "false_claims-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
truth = dict.fromkeys(["exact", "near", "high", "low", "word", "nan", "huge", "missing"], 10.0)
claims = {
    "exact": 10,
    "near": 10.5,
    "high": 11,
    "low": 9,
    "word": "10",
    "nan": math.nan,
    "huge": 10**400,
    "extra": 1,
}
expect(
    false_claims(claims, truth, dict.fromkeys(truth, 0.5)),
    ["high", "low", "word", "nan", "huge", "missing"],
)

# %% [markdown]
# The rest of the judge is given. You will call three of its functions:
#
# - `generate_submission` measures your model, and writes its two files.
# - `validate_submission` rebuilds the model from those files, and checks the claims.
# - `leaderboard` ranks all the submissions in a folder.
#
# A claimed latency cannot be checked, because it was measured on another machine. So the
# leaderboard ignores it, and times every entry itself. It interleaves the entry with the baseline
# and takes their paired ratio, as in lesson 19.

# %%
#| export
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tinytorch._support.measure import tables
from tinytorch.benchmarking.benchmark import interleaved, paired_ratio
from tinytorch.utils.profiler import system_info

ROUNDS, TIMED_BATCH = 30, 32


class Validation(TypedDict):
    """The dict that `validate_submission` returns."""

    valid: bool
    errors: list[str]
    submission: dict[str, Any] | None  # None, like the next two, if it cannot be read
    ratios: dict[str, float] | None  # as measured here
    score: float | None  # None too if it does not qualify


def scores_on_test(model: Layer) -> Array:
    """The model's scores for the test digits, (N, 10)."""
    batches = Tensor(digits("test")[0]).split(TIMED_BATCH)
    with evaluation.evaluating([model]), evaluation.blaming("the model"):
        scores = np.concatenate([evaluation.finite_output(model, x) for x in batches])
    if scores.shape != (len(digits("test")[1]), 10):
        raise ValueError(f"the model must give 10 scores for each image, not shape {scores.shape}")
    return scores


def measure_beside(baseline: Layer, model: Layer) -> tuple[Measured, Measured]:
    """Both, in one run. The model's latency is the baseline's times their paired ratio."""
    (images, labels), models = digits("test"), (baseline, model)
    mistakes = [int((scores_on_test(each).argmax(1) != labels).sum()) for each in models]
    with evaluation.evaluating(models):
        calls = [partial(each, Tensor(images[:TIMED_BATCH])) for each in models]
        theirs, ours = interleaved(calls, ROUNDS, 3, np.random.default_rng()).tolist()
    ms = 1000 * float(np.median(theirs))
    first, second = (
        Measured(
            accuracy=1 - wrong / len(labels),
            mistakes=wrong,
            size_bytes=model_bytes(each),
            latency_ms=time,
        )
        for each, wrong, time in zip(models, mistakes, (ms, ms * paired_ratio(ours, theirs)[0]))
    )
    return first, second


def generate_baseline(model_name: str = "cnn") -> Measured:
    """A baseline's figures on this machine."""
    model = load_baseline_model(model_name)
    return measure_beside(model, model)[0]


def division_faults(model: Layer, baseline: Layer, division: str) -> list[str]:
    """Why the model may not enter this division. The list is empty if it may."""
    allowed = division == "open" or is_closed(
        model_spec.describe(model), model_spec.describe(baseline)
    )
    return (
        []
        if allowed
        else ["the closed division takes only the baseline's own layers, or narrower ones"]
    )


def generate_submission(
    model: Layer,
    path: str | os.PathLike[str],
    name: str,
    event: str = "all_round",
    division: str = "closed",
    baseline: str = "cnn",
) -> dict[str, Any]:
    """Measure the model, and write `path`, which is a .json file, with its weights beside it."""
    competition.require_entry(name, event, division, baseline)
    entry, reference = competition.as_submitted(model), load_baseline_model(baseline)
    if faults := division_faults(entry, reference, division):
        raise ValueError(f"{faults[0]}. Pass division='open', or name the right baseline")
    theirs, ours = measure_beside(reference, entry)
    ratios = ratios_to(theirs, ours)
    content = {"name": name, "event": event, "division": division, "baseline": baseline}
    figures = {
        "score": event_score(event, ratios),
        "ratios": ratios,
        "measured": ours,
        "baseline_measured": theirs,
    }
    return competition.write_submission(
        {**content, **figures, "machine": system_info()}, entry, path
    )


def claim_faults(
    content: dict[str, Any], models: Sequence[Layer], found: Sequence[Measured]
) -> list[str]:
    """What is untrue in a submission's figures, given those that were `found` here."""
    faults = []
    for part, model, figures in zip(("baseline_measured", "measured"), models, found):
        # Another machine rounds differently, which can change an answer whose top two logits nearly tie.
        top = np.sort(scores_on_test(model))[:, -2:]
        close = int(((top[:, 1] - top[:, 0] < 1e-4) & (top[:, 1] > top[:, 0])).sum())
        allowed = {"accuracy": close / len(top) + 1e-9, "mistakes": close, "size_bytes": 0}
        real: dict[str, Any] = {key: dict(figures)[key] for key in allowed}
        wrong = false_claims(content[part], real, allowed)
        faults += [
            f"{part} {key} is {real[key]:g}, and not {content[part].get(key)!r:.40}"
            for key in wrong
        ]
        if not (isinstance(ms := content[part].get("latency_ms"), float | int) and 1e-6 < ms < 1e9):
            faults.append(f"{part} latency_ms is not a time")
    if faults:
        return faults
    ratios = ratios_to(content["baseline_measured"], content["measured"])
    score = event_score(content["event"], ratios)
    derived = ratios if score is None else ratios | {"score": score}
    claimed = content["ratios"] | {"score": content.get("score")}
    wrong = false_claims(claimed, derived, {key: 1e-9 * value for key, value in derived.items()})
    wrong += ["score"] if score is None and claimed["score"] is not None else []
    return [f"its {key} does not follow from its measurements" for key in wrong]


def validate_submission(path: str | os.PathLike[str]) -> Validation:
    """Build the model from its spec and weights, and measure it again. None of its code is run."""
    try:
        content, model = competition.read_submission(Path(path))
        baseline = load_baseline_model(content["baseline"])
        found = measure_beside(baseline, model)
        errors = division_faults(model, baseline, content["division"]) + claim_faults(
            content, (baseline, model), found
        )
        if not found[1]["size_bytes"]:
            raise ValueError("the model has no weights")
    except (OSError, ValueError) as error:
        return Validation(
            valid=False, errors=[str(error)], submission=None, ratios=None, score=None
        )
    ratios = ratios_to(*found)
    score = event_score(content["event"], ratios)
    return Validation(
        valid=not errors, errors=errors, submission=content, ratios=ratios, score=score
    )


@dataclass
class Leaderboard:
    """A row for each file, ranked within its baseline, event and division. A row with no rank says why."""

    rows: list[dict[str, Any]]
    columns = (
        "baseline",
        "event",
        "division",
        "name",
        "file",
        "rank",
        "score",
        "speedup",
        "compression",
        "accuracy",
    )

    def cells(self) -> Iterable[list[str]]:
        """Each row as text, with a dash for what is missing."""
        for row in self.rows:
            values = (row[column] for column in self.columns)
            yield [
                "-" if v is None else f"{v:.3f}" if isinstance(v, float) else str(v) for v in values
            ]

    def __str__(self) -> str:
        notes = [[f"{row['file']}:", row["note"]] for row in self.rows if row["note"]]
        return f"{tables.aligned([list(self.columns), *self.cells()], 5)}\n{tables.aligned(notes, 2)}".rstrip()

    def to_markdown(self) -> str:
        """The leaderboard as a Markdown table, with each row's note."""
        return tables.markdown(
            [*self.columns, "note"], ([*c, row["note"]] for c, row in zip(self.cells(), self.rows))
        )

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the leaderboard as a CSV file, for a spreadsheet."""
        tables.save_text(path, tables.as_csv([*self.columns, "note"], self.rows))


def leaderboard(folder: str | os.PathLike[str]) -> Leaderboard:
    """Rank each .json submission in the folder, or below it, by what is measured here and now."""
    paths = sorted(p for p in Path(folder).rglob("[!.]*") if p.suffix.lower() == ".json")
    if not paths:
        raise ValueError(f"there are no submissions in {folder}")
    rows: list[dict[str, Any]] = []
    for path in paths:
        result = validate_submission(path)
        facts = (
            {**(result["submission"] or {}), **(result["ratios"] or {})}
            if result["submission"]
            else {}
        )
        note = "; ".join(result["errors"]) or (
            "too inaccurate to qualify" if result["score"] is None else ""
        )
        own = {
            "file": path.relative_to(folder).as_posix(),
            "rank": None,
            "score": None if note else result["score"],
        }
        rows.append(
            {column: facts.get(column) for column in Leaderboard.columns} | own | {"note": note}
        )

    def competition_of(row: dict[str, Any]) -> list[str]:
        return [row[key] or "~" for key in ("baseline", "event", "division")]

    rows.sort(key=lambda row: (row["score"] is None, competition_of(row), -(row["score"] or 0)))
    for number, row in enumerate(row for row in rows if row["score"] is not None):
        rivals = (each for each in rows[:number] if competition_of(each) == competition_of(row))
        row["rank"] = 1 + sum(each["score"] > row["score"] for each in rivals)
    return Leaderboard(rows)


def validate_installation() -> dict[str, bool]:
    """Whether each part of the library that the competition needs does its job. An error in one is raised."""
    model = load_baseline_model()
    scores, layer = (
        scores_on_test(model),
        Sequential(*model_spec.layers_of(load_baseline_model("mlp"))),
    )
    before, tuned = model_bytes(layer), structured_prune(layer, 0.9)
    pruned = validation_accuracy(tuned)
    with evaluation.seeded(0):
        fitted(tuned, digits("train"), 2)
    return {
        "layers": validation_accuracy(model) > 0.95,
        "pruning": model_bytes(tuned) < before / 5,
        "training": validation_accuracy(tuned) > max(pruned, 0.8),
        "quantization": validation_accuracy(quantize_model(model)) > 0.95,
        "folding": bool(np.allclose(scores_on_test(fold_batch_norms(model)), scores, atol=1e-3)),
        "benchmarking": generate_baseline("mlp")["latency_ms"] > 0,
    }


def worked_example_optimization(
    folder: str | os.PathLike[str] = "submissions", event: str = "all_round"
) -> dict[str, Any]:
    """Optimise the CNN for an event, and write the submission into `folder`."""
    model = optimize_for_competition(load_baseline_model("cnn"), event)
    return generate_submission(
        model, Path(folder, f"worked-example-{event}.json"), "worked example", event
    )


# %% [markdown]
# ## Use it
#
# Four people enter the `latency` event. The first only folds the batch normalization layers. The
# second follows the given recipe, and is listed as the "worked example". The third ignores the
# baseline, and enters a small MLP in the open division. The fourth copies the first, and then edits
# the file to claim a smaller size. Predict the leaderboard.

# %%
import json
import tempfile

import matplotlib.pyplot as plt

from tinytorch._support.measure.tasks import mlp

print(validate_installation())
manual_seed(0)
with tempfile.TemporaryDirectory() as folder:
    generate_submission(
        fold_batch_norms(baseline), Path(folder, "folded.json"), "just folded", "latency"
    )
    worked_example_optimization(folder, "latency")
    small = fitted(mlp(64, 96, 10), digits("train"), 40)
    generate_submission(small, Path(folder, "mlp.json"), "a small MLP", "latency", "open")
    forged = generate_submission(
        fold_batch_norms(baseline), Path(folder, "forged.json"), "hopeful", "latency"
    )
    forged["measured"]["size_bytes"] = 1000
    Path(folder, "forged.json").write_text(json.dumps(forged))
    board = leaderboard(folder)
print(board)

figure, axes = plt.subplots(figsize=(6.5, 3.4), layout="constrained")
for row in [
    {"name": "the baseline", "speedup": 1, "accuracy": 1},
    *(row for row in board.rows if row["name"] != "hopeful"),
]:
    axes.semilogx(row["speedup"], row["accuracy"], "o", label=row["name"])
axes.axhline(LEAST_ACCURACY, color="0.5", linestyle=":", label="the accuracy limit")
axes.set(xlabel="speedup", ylabel="accuracy / the baseline's")
axes.legend()
plt.show()

# %% [markdown]
# The edited file is caught, and gets no rank. The exact speed-ups depend on your machine, but their
# order is usually the same. Folding costs no accuracy, and gains a little. Pruning gains much more.
# The largest gain comes from not using a CNN at all, though the MLP is close to the accuracy limit.
#
# A new design often gains more than optimizing the old one does, which is why the two divisions are
# ranked separately. In real work, too, ask first whether a simpler model would do.
#
# ## Optimise
#
# Now it is your turn. Beat the worked example, in any event:
#
# ```python
# model = optimize_for_competition(load_baseline_model("cnn"), "size")  # and then do better
# generate_submission(model, "submissions/my-name.json", "My Name", "size")
# validate_submission("submissions/my-name.json")
# ```
#
# Here are some ideas. Use your `ablation` to see which of them help.
#
# - The recipe prunes every layer by the same ratio, though some layers cost much more than others.
# - It prunes in one step. In lesson 16, pruning gradually kept more accuracy.
# - Quantization stores a scale for each group of 64 weights. In layers this small, those add up to
#   a noticeable part of the size.
# - For the open division, look at the baseline's `AdaptiveAvgPool2d`. It enlarges each feature map
#   from 2 × 2 to 4 × 4, which gives the next layer four times as many inputs and no more
#   information.

# %% [markdown]
# **Written question.** Choose an event, and make one change of your own to the given recipe. Say
# what you changed. Report the event's measure (latency, bytes or mistakes) and the accuracy on the
# *validation* set, with and without your change. Explain why it had that effect, and say whether
# the difference could be just luck. A change that did not help is as good an answer as one that
# did.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-your-entry", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Any change will do. For example, in the `size` event you could give each row of weights one scale,
# in place of one for each group of 64. A scale takes 4 bytes, so the model gets a few percent
# smaller, and a full answer gives the two sizes and the two validation accuracies. Sizes are
# counted exactly, so that difference is not luck. A difference of one or two mistakes could be, and
# so could a few percent of latency, unless the runs were interleaved and repeated.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: names one change, and gives the event's measure and the validation accuracy both with
#   it and without it.
# - 1 point: gives a cause that fits those figures, and a reason why the difference is or is not
#   luck.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# `torch.nn.utils.fuse_conv_bn_eval` folds one batch normalization into one convolution, and
# `torch.ao.quantization.fuse_modules` does so for the layers of a model that you name. ONNX Runtime
# folds them automatically when it loads a model.
#
# Our rules come from MLPerf Inference. It too has a closed and an open division, and a quality bar
# that is a fraction of a reference model's accuracy. Its entrants review each other's submissions.
#
# ## What to remember
#
# - In evaluation mode, batch normalization only multiplies by a constant and adds a constant, so it
#   can be folded into the convolution before it.
# - Score a model by ratios to a baseline that is measured in the same run. Average ratios with the
#   geometric mean.
# - Make choices with the validation set. A test set that you choose with gives too good a score.
# - An ablation leaves out one step at a time, to show what each step contributes.
# - Check a claim by measuring again, and treat a stranger's file as data, never as code.

# %% [markdown]
# ## To think over
#
# **1.** Why can batch normalization not be folded during training? And what if a ReLU stood between
# it and the convolution?
#
# <details><summary>Answer</summary>
#
# During training it uses the mean and variance of the current batch, so there are no constants to
# fold. A ReLU in between also prevents folding, because adding a constant before a ReLU is not the
# same as adding it after: $\mathrm{relu}(-3) + 1$ is 1, but $\mathrm{relu}(-3 + 1)$ is 0.
#
# </details>
#
# **2.** Two hundred students each submit their best model. Why is the winner's test accuracy
# probably too high, even if nobody cheated?
#
# <details><summary>Answer</summary>
#
# Each test score is the model's real accuracy plus some luck, and picking the highest of 200 picks
# good luck as well as a good model. Suppose that all 200 are really 97% right, and make their
# mistakes independently on 359 images. They average about 11 mistakes, but the luckiest typically
# makes only 3, and so scores 99%. Real models make similar mistakes, so the effect is smaller, but
# it is there. That is why many competitions keep a second test set secret until the end.
#
# </details>
#
# **3.** The judge counts bytes as they are stored, so a zero costs as much as any other weight. How
# would you change the rules to reward sparsity? How might an entrant exploit your rule?
#
# <details><summary>Answer</summary>
#
# You could count only the weights that are not zero. But the *positions* of those weights hold
# information too, and would be free. An entrant could make a huge layer that is nearly all zeros,
# and get good accuracy just by choosing where its few weights go. It is fairer to count the bytes
# of a real sparse format, positions included, or the size of the compressed file.
#
# </details>
#
# To read: Reddi and others, *MLPerf Inference Benchmark* (2020).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 28`.)
#
# That is the last lesson. You began with an array and a shape, and you now have a framework.

# %%
import tito

tito.test()
