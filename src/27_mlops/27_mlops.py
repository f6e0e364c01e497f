# %% [markdown]
# # 27 · MLOps
#
# Your digit reader is 97% right, and a post office wants to use it. But their sorting machine
# cannot run Python. And one day somebody will knock its camera one pixel to the side. No error will
# be raised: the letters will just start going to the wrong towns.
#
# Putting a model to real use is called **deployment**, and a model that is in real use is *in
# production*. **MLOps**, short for machine-learning operations, is the work of getting a model into
# production and keeping it working there.
#
# By the end of this lesson you will be able to:
#
# - export a model to a file that other programs can run, with any batch size;
# - keep versions of a model, and go back to an earlier one safely;
# - use a statistical test to notice that a model's inputs have changed;
# - replace a model automatically, but only when the new one is really better.
#
# This lesson needs some optional packages, which the course calls the `onnx` extra. If you lack
# them, `tito doctor` gives the command that installs them.

# %%
#| export
import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from tinytorch._support.base.hooks import Inputs, Proceed, Results
from tinytorch._support.onnx.tracing import ArrayTracing, Step
from tinytorch.core.tensor import Array, Op, Shape, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, expect_error

# %% [markdown]
# ## A model without its Python
#
# A file of weights is not enough to run a model. It lacks `forward`, which is Python code. **ONNX**
# (Open Neural Network Exchange) is a file format that holds both: the weights, and a computational
# graph whose nodes are standard operations, such as `MatMul` and `Add`. A C++ program, a phone or a
# web browser can run such a file.
#
# To get that graph, we run the model once on an example input, and write down each op as it
# happens. This is called *tracing*. We give a number to every array that depends on the model's
# input. The input itself is number 0, and each op that we write down, called a *step*, gives its
# output the next number.

# %% [markdown]
# ![The graph of relu of x times exp of w, plus x. The input x is number 0. The op exp sees only the weight w, so it is not recorded, and its result becomes a constant. The steps are mul, with inputs 0 and that constant; relu, with input 1; and add, with inputs 2 and 0. Their outputs are numbers 1, 2 and 3.](diagrams/tracing.png)

# %% [markdown]
# In the picture, `exp` is not written down. None of its inputs has a number, so its result is the
# same whatever the model's input is. We can store that result in the file, as a constant.
#
# Your tracer is a hook, like the FLOP counter in lesson 14: the dispatcher calls its `around`
# method in place of every op. `inputs` holds the op's input arrays, and `attrs` its other settings.
# `proceed(op, inputs, attrs)` runs the op and returns a tuple, whose first item is the op's output.
# Return that whole tuple.
#
# How can you tell that an op's input is the output of an earlier op? It is the very same array
# object, so it has the same `id(array)`. The dict `self.numbers` maps each such id to its number.
#
# Record a step by appending `Step(op.name, step_inputs, attrs, output)` to `self.steps`. In the
# list `step_inputs`, a numbered array appears as its number, and any other array as itself.
# `output` is the output array itself. (Keeping it also stops Python from reusing its id for another
# array.) Then give the output its number in `self.numbers`. Take care with the number 0, which
# counts as false in an `if`.


# %% nbgrader={"grade": false, "grade_id": "Tracer", "locked": false, "schema_version": 3, "solution": true}
#| export
class Tracer(ArrayTracing):
    """A hook that records, in `steps`, the ops that depend on the input `x`."""

    def __init__(self, x: Array) -> None:
        self.input, self.numbers = x, {id(x): 0}
        self.steps: list[Step] = []

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        """Run one op, and record it if it depends on the input."""
        ### BEGIN SOLUTION
        results = proceed(op, inputs, attrs)
        # An op with no numbered input does not depend on x, so its result is a constant.
        if any(id(x) in self.numbers for x in inputs):
            step_inputs = [self.numbers.get(id(x), x) for x in inputs]
            self.steps.append(Step(op.name, step_inputs, attrs, results[0]))
            self.numbers[id(results[0])] = len(self.steps)
        return results
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Tracer-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
x, w = Tensor([1, 2]), Tensor([0, 1])
with Tracer(x.numpy()) as tracer:
    y = (x * w.exp()).relu() + x
expect(
    [step.name for step in tracer.steps],
    ["mul", "relu", "add"],
    hint="Only exp has no numbered input. Remember to number each step's output.",
)
expect(
    [list(step.inputs) for step in tracer.steps[1:]],
    [[1], [2, 0]],
    hint="These are relu's and add's inputs.",
)
expect_close(tracer.steps[0].inputs[1], [1, np.e], hint="This is the constant that mul was given.")

# %% [markdown]
# A trace records only what happened in one run, which causes two problems.
#
# First, if `forward` says `if x.sum() > 0:`, the trace holds only the branch that was taken, and
# would be wrong for other inputs. So the tracer's parent class, `ArrayTracing`, raises an error
# when Python code reads the values of a numbered array.
#
# Second, a trace records sizes as plain numbers. `Flatten` on two images becomes "reshape to
# (2, 64)", which would fail on three images. We want sizes that follow the batch size, which are
# called **dynamic shapes**.
#
# To find them, we trace twice, with batches of 2 and of 3, and compare. Assume that every size has
# the form $\text{fixed} + \text{factor} \times \text{batch}$, and find those two numbers for each
# dimension:
#
# | With a batch of 2 | With a batch of 3 | The size is | (fixed, factor) |
# |---|---|---|---|
# | 64 | 64 | always 64 | (64, 0) |
# | 2 | 3 | the batch size | (0, 1) |
# | 16 | 24 | 8 times the batch size | (0, 8) |
# | 7 | 9 | 3 more than twice the batch size | (3, 2) |


# %% nbgrader={"grade": false, "grade_id": "dynamic_sizes", "locked": false, "schema_version": 3, "solution": true}
#| export
def dynamic_sizes(with_two: Shape, with_three: Shape) -> list[tuple[int, int]]:
    """(fixed, factor) for each size of a shape."""
    ### BEGIN SOLUTION
    sizes = []
    for two, three in zip(with_two, with_three):
        factor = three - two  # the batch grew by exactly 1
        sizes.append((two - 2 * factor, factor))
    return sizes
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "dynamic_sizes-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(dynamic_sizes((2, 64, 16), (3, 64, 24)), [(0, 1), (64, 0), (0, 8)])
expect(dynamic_sizes((7,), (9,)), [(3, 2)], hint="This size is 3 more than twice the batch.")

# %% [markdown]
# Finally, each of our ops must be translated into ONNX's operations. The function that does this
# for one op is its *converter*. Most are given, and you will write two.
#
# A converter computes nothing. It adds nodes to a graph, with
# `graph.node(kind, input, ..., attribute=value, ...)`, which returns a name for the node's output.
# Its *attributes* are its settings, such as a stride. Each input is a separate argument: either the
# name of an earlier node's output, or one of the `Value`s that the converter was given. A `Value`
# only stands for an array, so you cannot compute with it, or write `weight.T`.
#
# For example, a converter for $a + b + c$ would return
# `graph.node("Add", graph.node("Add", a, b), c)`.
#
# | Kind | Inputs | Attributes |
# |---|---|---|
# | `"MatMul"`, `"Add"` | two, which broadcast as in NumPy | |
# | `"Transpose"` | one, whose axes it reverses | |
# | `"Conv"` | the images, the weight and optionally a bias, in the same layout as ours | `strides`, `dilations`, `group`, `pads` |
#
# A linear layer computes $xW^\top + b$, and may have no bias.
#
# A convolution's settings arrive in a `Window`, as in lesson 09. Its `stride`, `dilation` and
# `padding` are each a pair, (vertical, horizontal). ONNX's `strides` and `dilations` are the same
# pairs, and its `group` is our `groups`. But `pads` is four numbers: (top, left, bottom, right).
# Our padding is the same on opposite sides.

# %%
#| export
from tinytorch._support.nn.windows import Window
from tinytorch._support.onnx.builder import Graph, Value

# %%
from tinytorch._support.onnx.builder import runtime, try_converter
from tinytorch.core.spatial import SimpleCNN, conv2d_forward


# %% nbgrader={"grade": false, "grade_id": "converters", "locked": false, "schema_version": 3, "solution": true}
#| export
def convert_linear(graph: Graph, x: Value, weight: Value, bias: Value | None = None) -> str:
    """A linear layer, in ONNX. The weight has shape (out_features, in_features)."""
    ### BEGIN SOLUTION
    # MatMul broadcasts, so x may have any number of leading dimensions.
    product = graph.node("MatMul", x, graph.node("Transpose", weight))
    return product if bias is None else graph.node("Add", product, bias)
    ### END SOLUTION


def convert_conv2d(graph: Graph, x: Value, *parameters: Value, window: Window, groups: int) -> str:
    """A convolution, in ONNX. `parameters` holds the weight, and the bias if there is one."""
    ### BEGIN SOLUTION
    # We pad both ends of an axis equally, and ONNX lists each end separately.
    vertical, horizontal = window.padding
    pads = [vertical, horizontal, vertical, horizontal]
    settings = {"strides": window.stride, "dilations": window.dilation, "pads": pads}
    return graph.node("Conv", x, *parameters, group=groups, **settings)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "converters-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows, weight = np.array([[1, 2, 3]], np.float32), np.array([[1, 0, 1], [0, 2, 0]], np.float32)
bias = np.array([10, 20], np.float32)
expect_close(try_converter(convert_linear, rows, rows, weight, bias), [[14, 24]])
images, filters = (
    np.arange(40, dtype=np.float32).reshape(1, 2, 4, 5),
    np.ones((2, 1, 2, 2), np.float32),
)
how: dict[str, Any] = {"window": Window((2, 2), (1, 2), (1, 0), (2, 1)), "groups": 2}
wanted = conv2d_forward(images, filters, **how)[0]
found = try_converter(convert_conv2d, wanted, images, filters, **how)
expect_close(found, wanted, hint="pads is (top, left, bottom, right).")

# %% [markdown]
# The given `export_onnx` uses your three parts to write a file.

# %%
#| export
import os
from pathlib import Path

from tinytorch._support.measure import evaluation
from tinytorch._support.measure.probing import require_module
from tinytorch._support.onnx import export
from tinytorch._support.ops import CONV2D, LINEAR
from tinytorch.core.layers import Layer
from tinytorch.core.training import save, write_atomically


def export_onnx(model: Layer, example_input: Any, path: str | os.PathLike[str]) -> Path:
    """Write the model, in evaluation mode, as ONNX, for inputs like the example in any batch size."""
    require_module(model)
    data = export.to_onnx(
        model,
        evaluation.as_inputs(example_input).detach().numpy(),
        Tracer,
        dynamic_sizes,
        {LINEAR: convert_linear, CONV2D: convert_conv2d},  # the other ops declare their own
    )
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, data)
    return Path(path)


# %% [markdown]
# ONNX Runtime is a C++ program from Microsoft that runs ONNX files, and knows nothing about your
# library. Here it runs three of your models, on a batch size that neither trace used. Predict which
# model gains most from having no Python between its ops.

# %%
import tempfile
from functools import partial

from tinytorch._support.datasets import split_digits
from tinytorch._support.measure.tasks import fitted, mlp
from tinytorch.core.layers import Linear
from tinytorch.core.tensor import manual_seed, no_grad
from tinytorch.models.transformer import GPT
from tinytorch.utils.profiler import typical_time

manual_seed(0)
(train_x, train_y), (test_x, test_y) = split_digits()
reader = fitted(mlp(64, 64, 10), (train_x, train_y), 20)
examples = {
    "MLP": (reader, Tensor(test_x[:5])),
    "CNN": (SimpleCNN(10, 1).eval(), Tensor(test_x[:5, None])),
    "GPT": (GPT(65, 32, 2, 4), Tensor(np.arange(60).reshape(5, 12), dtype=np.int64)),
}
with tempfile.TemporaryDirectory() as folder, no_grad():
    for name, (model, batch) in examples.items():
        theirs = runtime(export_onnx(model, batch[:1], Path(folder, "model.onnx")))
        error = np.abs(theirs(batch) - model(batch).numpy()).max()
        times = [typical_time(partial(run, batch), 21) for run in (model, theirs)]
        print(f"{name}: the same within {error:.0e}, and {times[0] / times[1]:.1f} times as fast")

# %% [markdown]
# The outputs agree, apart from rounding. The speed-ups depend on your machine and on how busy it
# is. They are usually largest for a model with many small ops, because that is where Python's
# overhead matters most. ONNX Runtime also merges some neighbouring ops into one.
#
# ## Keeping versions
#
# A model in production gets replaced from time to time, sometimes by a worse one, so you must be
# able to go back. A **model registry** stores every version of a model, and records which is in
# production. To *promote* a version is to put it into production. A **rollback** undoes the last
# promotion.
#
# Our registry is a folder, with one file of weights for each version and an *index* file that lists
# them. So adding a version takes two writes. Each write is atomic, as in lesson 07: it happens
# completely or not at all. But the power could fail *between* the two, so their order matters.

# %% [markdown]
# ![Two orders for adding version 2, with a crash between the writes. If the weights are written first, the index lists only version 1 and the extra file does no harm. If the index is written first, it lists a version whose weights are missing.](diagrams/two_writes.png)

# %% [markdown]
# Inside `with self.locked() as index:`, no other program can change the registry, and `index` is a
# dict that has just been read from the index file. Your changes to it are stored only when you
# write it back.
#
# | Given | What it is |
# |---|---|
# | `index["versions"]` | a list with an entry for each version |
# | `index["promotions"]` | a list of the version numbers that have been promoted, in order. The last is in production. |
# | `self.weights_path(number)` | the file for a version's weights. Write it with lesson 07's `save(state_dict, path)`. |
# | `self.entry(number, metrics, note)` | makes a version's entry. Its weights file must exist already. |
# | `self.write_index(index)` | writes the index file |
# | `self.require_intact(index, number)` | raises an error if that version's weights are missing or damaged |
#
# Finish `register`, which stores the model's weights and adds its entry to the index. (`metrics` is
# a dict of figures about the model, such as its accuracy.)
#
# Then finish `rollback`. If the promotions are [1, 3], a rollback leaves [1] and returns 1. Version
# 3 stays in the registry. If there is no earlier promotion to go back to, raise a `ValueError`. If
# the earlier version is damaged, the rollback must raise an error and leave the index file
# unchanged.

# %%
#| export
from tinytorch._support.apps import registry


# %% nbgrader={"grade": false, "grade_id": "ModelRegistry", "locked": false, "schema_version": 3, "solution": true}
#| export
class ModelRegistry(registry.RegistryFiles):
    """Versions of a model, in a folder. It also has `versions()`, `production` and `load(model, version)`."""

    def register(
        self, model: Layer, metrics: Mapping[str, float] | None = None, note: str = ""
    ) -> int:
        """Store the model's state as a new version, and return its number."""
        metrics, note = registry.checked_metrics(model, metrics), str(note)
        with self.locked() as index:
            number = self.unused_number(index)
            ### BEGIN SOLUTION
            # The weights go first, so that the index never lists a file that is not there.
            save(model.state_dict(), self.weights_path(number))
            index["versions"].append(self.entry(number, metrics, note))
            self.write_index(index)
            ### END SOLUTION
        return number

    def promote(self, version: int) -> None:
        """Put this version into production. `rollback` undoes that."""
        with self.locked() as index:
            self.require_intact(index, version)
            if index["promotions"][-1:] != [version]:
                index["promotions"].append(int(version))
                self.write_index(index)

    def rollback(self) -> int:
        """Undo the last promotion, and return the number of the version now in production."""
        with self.locked() as index:
            ### BEGIN SOLUTION
            if len(index["promotions"]) < 2:
                raise ValueError(f"{self.folder} has no earlier promotion to roll back to")
            index["promotions"].pop()
            # If this raises, nothing has been written, so production stays as it was.
            self.require_intact(index, index["promotions"][-1])
            self.write_index(index)
            return index["promotions"][-1]
            ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "ModelRegistry-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
with tempfile.TemporaryDirectory() as folder:
    shelf, layers = ModelRegistry(folder), [Linear(1, 1) for _ in range(3)]
    expect([shelf.register(layer, {"accuracy": 0.5}) for layer in layers], [1, 2, 3])
    shelf.promote(1)
    expect_error(ValueError, shelf.rollback)
    shelf.promote(3)
    expect(
        (shelf.rollback(), ModelRegistry(folder).production),
        (1, 1),
        hint="Version 1 was promoted before 3. The second number comes from the index file.",
    )
    expect(shelf.load(Linear(1, 1), 3).weight, layers[2].weight)

# %% [markdown]
# ## Noticing that something has changed
#
# A model in production needs **monitoring**: a running record of how well it is doing. After a year
# of good answers, an average over all time would hardly move in a bad week. So the given
# `ModelMonitor` keeps only the most recent results, which is called a *sliding window*. (This has
# nothing to do with a convolution's `Window`.)

# %%
#| export
from collections import deque

from tinytorch._support.base.arguments import at_least
from tinytorch._support.nn.targets import IGNORED


class Health(TypedDict):
    """The dict that `ModelMonitor.summary` returns. None is for what has not been measured."""

    accuracy: float | None
    labelled: int
    median_latency_ms: float | None
    p95_latency_ms: float | None


class ModelMonitor:
    """Whether each of the last `window` labelled samples was right, and the last `window` latencies."""

    def __init__(self, window: int = 300) -> None:
        self.marks: deque[bool] = deque(maxlen=at_least(1, window, "window"))
        self.latencies: deque[float] = deque(maxlen=window)

    def record(
        self, predictions: Any = None, labels: Any = None, latency_ms: float | None = None
    ) -> None:
        """Add a batch to the window. Predictions and labels are class numbers; -100 is padding."""
        if latency_ms is not None and not 0 <= latency_ms < math.inf:
            raise ValueError(f"a latency is a finite number of milliseconds, not {latency_ms}")
        if labels is not None:
            guesses, truths = (np.asarray(x, float) for x in (predictions, labels))
            if guesses.shape != truths.shape or (np.array([guesses, truths]) % 1 != 0).any():
                raise ValueError(
                    f"labels {truths.shape} need as many predictions, not {guesses.shape}, and all must be whole class numbers"
                )
            self.marks.extend((guesses == truths)[truths != IGNORED].tolist())
        if latency_ms is not None:
            self.latencies.append(float(latency_ms))

    @property
    def accuracy(self) -> float | None:
        """The fraction of the window's labelled samples that were right; None if it has none."""
        return sum(self.marks) / len(self.marks) if self.marks else None

    def summary(self) -> Health:
        """The accuracy, and the median and 95th percentile of the latency, over the window."""
        median, slow = (
            np.percentile(self.latencies, [50, 95]).tolist() if self.latencies else (None, None)
        )
        return {
            "accuracy": self.accuracy,
            "labelled": len(self.marks),
            "median_latency_ms": median,
            "p95_latency_ms": slow,
        }

    def reset(self) -> None:
        """Empty the window, as when a new model takes over."""
        self.marks.clear()
        self.latencies.clear()


# %% [markdown]
# A model can get worse without changing at all, because the world changes. In **data drift**, the
# inputs stop looking like the training data, as when the camera slips. In **concept drift**, the
# inputs look the same but the right answers change, as when a model must name the town for a
# postcode, and that postcode is moved to another town.
#
# Measuring accuracy would reveal both, but it needs labels, and those arrive late or never. The
# inputs are always available. So we look for data drift, one feature at a time. Here a feature is
# one pixel.
#
# ### Measuring the difference between two samples
#
# Until now, a sample has meant one input or one measurement. But in this test, as is usual in
# statistics, a *sample* is a whole list of values, such as one pixel's brightness in 300 images. We
# have an old sample and a new one, and want to know whether they have the same *distribution*:
# whether each range of values is equally common in both.
#
# For a sample, let $F(v)$ be the fraction of its values that are at most $v$. For (1, 2, 2, 4),
# $F(2) = 0.75$, since three of the four values are at most 2. If two samples are alike, so are
# their $F$s. The **Kolmogorov–Smirnov test** measures the widest gap between the two, and calls it
# $D$. Here it is for (1, 2, 2, 4) and (2, 5):

# %% [markdown]
# ![Two staircase curves. For the sample 1, 2, 2, 4, F rises to 0.25 at 1, to 0.75 at 2 and to 1 at 4. For the sample 2, 5, it rises to 0.5 at 2 and to 1 at 5. The widest gap between them is 0.5, at the value 4.](diagrams/ks.png)

# %% [markdown]
# The gap changes only at values that occur in one of the samples, so those are the only values that
# you need to try. Either $F$ may be the higher one.
#
# Many pixels have exactly the same brightness, so "at most" is not the same as "below". As in
# lesson 19, `np.searchsorted(sorted_sample, v, "right")` counts the values that are at most `v`. Do
# not change the caller's arrays.


# %% nbgrader={"grade": false, "grade_id": "ks_statistic", "locked": false, "schema_version": 3, "solution": true}
#| export
def ks_statistic(a: Array, b: Array) -> float:
    """The Kolmogorov–Smirnov D, from 0 to 1, of two samples of any lengths and in any order."""
    ### BEGIN SOLUTION
    # The gap changes only where one of the two staircases has a step.
    values = np.concatenate([a, b])
    fraction_a = np.searchsorted(np.sort(a), values, "right") / len(a)
    fraction_b = np.searchsorted(np.sort(b), values, "right") / len(b)
    return float(np.abs(fraction_a - fraction_b).max())
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "ks_statistic-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close(ks_statistic(np.array([2, 4, 1, 2]), np.array([5, 2])), 0.5)
expect_close(
    ks_statistic(np.array([5, 2]), np.array([2, 4, 1, 2])),
    0.5,
    hint="Either F may be the higher one, so take the absolute difference.",
)
expect_close(
    ks_statistic(np.zeros(5), np.zeros(2)),
    0,
    hint="All the values are equal, so the two Fs are the same.",
)

# %% [markdown]
# ### Could it be chance?
#
# Even when nothing has changed, two random samples differ a little, so $D$ is rarely 0. How large
# must it be before we worry?
#
# Statisticians answer like this. Suppose that nothing has changed. That assumption is called the
# **null hypothesis**. Then ask how often chance alone would give a gap at least as wide as the one
# that we saw. That probability is the **p-value**. For samples of $n$ and $m$ values, it is at most
# about
#
# $$p = 2 \exp\left(-2 D^2 \frac{nm}{n + m}\right)$$
#
# Take $n = 600$ and $m = 300$, so that $nm / (n + m) = 200$. A gap of 0.05 gives $p = 0.74$, so it
# is quite ordinary. A gap of 0.1 gives $p = 0.037$: chance does that about one time in 27. A gap of
# 0.2 gives $p = 0.0000002$, and then it is hard to believe that nothing has changed.
#
# We raise an alarm when $p$ is below a limit called the **significance level**, or `alpha`. The
# usual choice is 0.05. Then, when nothing has changed, up to 1 test in 20 gives a false alarm.
#
# But we have 64 pixels, and test every one. If they were independent, like separate tosses of a
# coin, the probability that *none* gave a false alarm would be only $0.95^{64} = 0.04$. The alarm
# would ring nearly all the time, and people would switch it off.
#
# The **Bonferroni correction** fixes that: multiply each p-value by the number of features. Now
# each pixel gives a false alarm with probability at most $0.05/64$, so all 64 together give one
# with probability at most 0.05, whether or not they are independent. With 3 features, the 0.037
# above becomes 0.11, and there is no alarm.
#
# `gaps` holds one $D$ for each feature. Return their corrected p-values. A probability cannot be
# above 1, so replace anything larger by 1.


# %% nbgrader={"grade": false, "grade_id": "corrected_p_values", "locked": false, "schema_version": 3, "solution": true}
#| export
def corrected_p_values(gaps: Array, n: int, m: int) -> Array:
    """A Bonferroni-corrected p-value for each feature's D, from samples of sizes `n` and `m`."""
    ### BEGIN SOLUTION
    p_values = 2 * np.exp(-2 * gaps**2 * n * m / (n + m))
    # Each feature is one more chance of a false alarm, so each must clear a higher bar.
    return np.minimum(len(gaps) * p_values, 1)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "corrected_p_values-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close(
    corrected_p_values(np.array([0.0, 0.1, 0.2]), 600, 300),
    [1, 0.109894, 6.75211e-7],
    "Multiply each p-value by the number of features, len(gaps), and limit it to 1.",
    atol=0,
)

# %% [markdown]
# ### The detector
#
# Now put the two together. A `DriftDetector` keeps some normal inputs as its baseline, and compares
# new inputs with them. The given lines check the new data and flatten each input. That leaves `old`
# and `new`, two matrices with a row for each input and a column for each feature.
#
# A feature has drifted if its corrected p-value is below `self.alpha`. Return a dict with the four
# keys that `Drift` describes.


# %%
#| export
class Drift(TypedDict):
    """The dict that `DriftDetector.detect_drift` returns."""

    drift_detected: bool  # whether any feature has drifted
    drift_score: float  # the largest D of any feature
    p_value: float  # the smallest corrected p-value
    drifted_features: list[int]  # the column numbers of those that have drifted, in order


def as_features(data: Any, shape: Shape | None = None) -> Array:
    """Samples (N, ...) as finite floats. If `shape` is given, each sample must have it."""
    x = np.asarray(data)
    x = x.astype(np.float32 if x.dtype == np.float32 else np.float64)
    if not x.ndim or not x.size:
        raise ValueError(f"the data must be some samples, (N, ...), not shape {x.shape}")
    if shape is not None and x.shape[1:] != shape:
        raise ValueError(f"these samples have shape {x.shape[1:]}, but the baseline's have {shape}")
    if not np.isfinite(x).all():
        raise ValueError(f"sample {np.argwhere(~np.isfinite(x))[0, 0]} holds NaN or infinity")
    return x


# %% nbgrader={"grade": false, "grade_id": "DriftDetector", "locked": false, "schema_version": 3, "solution": true}
#| export
class DriftDetector:
    """A Kolmogorov–Smirnov test of each feature. `alpha` is the significance level."""

    def __init__(self, alpha: float = 0.05) -> None:
        if not 0 < alpha < 1:
            raise ValueError(f"alpha is a probability between 0 and 1, not {alpha}")
        self.alpha = alpha
        self.baseline: Array | None = None

    def set_baseline(self, data: Any) -> None:
        """Keep these samples, (N, ...), as the normal ones to compare others with."""
        self.baseline = as_features(data)

    def detect_drift(self, data: Any) -> Drift:
        """Whether any feature of these samples is distributed unlike the baseline's, and which."""
        if self.baseline is None:
            raise RuntimeError("there is nothing to compare with: call set_baseline(data) first")
        old, new = (
            x.reshape(len(x), -1)
            for x in (self.baseline, as_features(data, self.baseline.shape[1:]))
        )
        if old.dtype != new.dtype:
            # Otherwise 0.1 in float32 and in float64 would count as different.
            old, new = old.astype(np.float32), new.astype(np.float32)
        ### BEGIN SOLUTION
        # Each column is one feature's sample, so go through the transposes.
        gaps = np.array([ks_statistic(a, b) for a, b in zip(old.T, new.T)])
        p_values = corrected_p_values(gaps, len(old), len(new))
        drifted = np.flatnonzero(p_values < self.alpha).tolist()
        return Drift(
            drift_detected=bool(drifted),
            drift_score=float(gaps.max()),
            p_value=float(p_values.min()),
            drifted_features=drifted,
        )
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "DriftDetector-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
usual = np.stack([np.arange(100.0)] * 3, axis=1)  # each of 3 features runs from 0 to 99
detector = DriftDetector()
detector.set_baseline(usual)
report = detector.detect_drift(usual + [0, 50, 10])
expect(report["drifted_features"], [1], hint="A shift of 50 is drift. One of 10 could be chance.")
expect_close(report["drift_score"], 0.5)
expect(report["drift_detected"], True)
expect(detector.detect_drift(usual)["drift_detected"], False, hint="This is the baseline itself.")

# %% [markdown]
# ## Is the new model better?
#
# When the data has drifted, we train a new model. The model in production is called the
# **champion**, and the new one is the **challenger**. Suppose that the champion gets 90 of 100 test
# images right, and the challenger 93. Every change of model has risks, so we want to be sure that
# this is not luck.
#
# Test both on the *same* images. Those that both get right, or both get wrong, say nothing about
# which is better. Count only the others. The challenger *wins* an image if it alone is right, and
# *loses* one if the champion alone is right.

# %% [markdown]
# ![Of 100 images, both models get 89 right and 6 wrong. The challenger wins 4 and loses 1. Five coin tosses have 32 outcomes, of which 1, 5, 10, 10, 5 and 1 have 0 to 5 heads. Six of the 32 have 4 heads or more, so the p-value is 0.19.](diagrams/mcnemar.png)

# %% [markdown]
# The null hypothesis is that neither model is better. In the picture there are 4 wins and 1 loss.
# Each of those 5 images would then be like the toss of a coin, with heads for a win. So the p-value
# is the probability of at least 4 heads in 5 tosses. Count the ways, as in lesson 19. For $w$ wins
# in $n$ tosses:
#
# $$p = \frac{\binom{n}{w} + \binom{n}{w + 1} + \dots + \binom{n}{n}}{2^n}$$
#
# Here that is $(5 + 1)/32 = 0.19$, so luck could easily explain the result. With 5 wins and no
# losses it would be $1/32 = 0.03$, which is below 0.05. This is **McNemar's test**.
#
# Convert your counts with `int(...)`. NumPy's integers have 64 bits, so $2^n$ would overflow, but
# Python's own integers can be any size. As in lesson 19, use no floats before the final division.


# %% nbgrader={"grade": false, "grade_id": "chance_of_luck", "locked": false, "schema_version": 3, "solution": true}
#| export
def chance_of_luck(champion_right: Array, challenger_right: Array) -> float:
    """McNemar's p-value. Each array has a bool for each test input: whether that model was right."""
    ### BEGIN SOLUTION
    # Samples on which the two agree say nothing about which is better.
    tosses = int((challenger_right != champion_right).sum())
    wins = int((challenger_right & ~champion_right).sum())
    ways = sum(math.comb(tosses, heads) for heads in range(wins, tosses + 1))
    return ways / 2**tosses
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "chance_of_luck-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
champion, challenger = np.array([[1, 1, 0, 1, 0, 0, 0, 0], [1, 1, 0, 0, 1, 1, 1, 1]], bool)
expect_close(
    [chance_of_luck(champion, challenger), chance_of_luck(challenger, champion)], [6 / 32, 31 / 32]
)
expect_close(
    chance_of_luck(champion, champion), 1, hint="With no wins and no losses, the p-value is 1."
)

# %% [markdown]
# ## Retraining automatically
#
# The next cell is given. `RetrainingTrigger` decides when to raise the alarm: when the inputs
# drift, or when accuracy falls. `ModelServer` answers requests with the champion, which is called
# **serving**, and watches for that alarm.
#
# When the alarm goes off, the recent data is a mixture from before and after the change. So the
# server waits until it has a full window of *new* labelled inputs, 300 by default. Then it calls
# its `retrain` method, which you will write. You need not read the cell: the text after it lists
# what you will use.

# %%
#| export
from tinytorch._support.tensor.creation import as_tensor
from tinytorch.utils.profiler import time_call


class RetrainingTrigger:
    """Fires on drift, or when accuracy is `accuracy_drop` below the baseline's, over `min_samples` or more."""

    def __init__(
        self, accuracy_drop: float = 0.05, min_samples: int = 100, on_drift: bool = True
    ) -> None:
        if not 0 < accuracy_drop <= 1:
            raise ValueError(
                f"accuracy_drop is a fraction above 0, such as 0.05, not {accuracy_drop}"
            )
        self.accuracy_drop, self.on_drift = accuracy_drop, on_drift
        self.min_samples = at_least(1, min_samples, "min_samples")

    def check(
        self, monitor: ModelMonitor, baseline_accuracy: float, drift: Drift | None = None
    ) -> list[str]:
        """The reasons to retrain, if there are any."""
        reasons, now = [], monitor.accuracy
        if (
            now is not None
            and len(monitor.marks) >= self.min_samples
            and now < baseline_accuracy - self.accuracy_drop
        ):
            reasons.append(f"accuracy fell from {baseline_accuracy:.1%} to {now:.1%}")
        if self.on_drift and drift and drift["drift_detected"]:
            reasons.append(f"{len(drift['drifted_features'])} of the features drifted")
        return reasons


class Event(TypedDict):
    """One entry in a pipeline's `events`."""

    served: int  # samples so far
    kind: str  # "alarm", "promoted", "rejected" or "rolled back"
    detail: str


class ModelServer:
    """Serves a classifier and monitors it. After an alarm, it calls its subclass's `retrain`."""

    def __init__(
        self,
        model: Layer,
        validation: Sequence[Any],
        retrain: Callable[[Any, Array, Array], Layer],
        registry: ModelRegistry,
        *,
        window: int = 300,
        trigger: RetrainingTrigger | None = None,
        detector: DriftDetector | None = None,
    ) -> None:
        self.model, self.train, self.registry = model, retrain, registry
        self.window, self.served, self.alarmed = at_least(30, window, "window"), 0, False
        self.monitor, self.trigger = (
            ModelMonitor(window),
            trigger or RetrainingTrigger(min_samples=min(100, window)),
        )
        # It tests after every batch, and each test risks a false alarm, so alpha is small.
        self.detector = detector or DriftDetector(0.001)
        self.inputs: deque[Array] = deque(maxlen=window)
        self.labelled: deque[tuple[Array, Any]] = deque(maxlen=window)
        self.events: list[Event] = []
        x, labels = as_features(validation[0]), np.asarray(validation[1])
        self.shape, self.dtype = x.shape[1:], evaluation.as_inputs(validation[0]).dtype
        if (labels == IGNORED).all():
            raise ValueError("every label of the validation data is -100, which marks padding")
        if registry.production is not None:
            self.model = registry.load(copy.deepcopy(model))
        self.settle(x, float(self.marks(self.model, x, labels).mean()))
        if registry.production is None:
            registry.promote(
                registry.register(model, {"accuracy": self.baseline_accuracy}, "the first model")
            )

    def marks(self, model: Layer, x: Array, labels: Array) -> Array:
        """A bool for each labelled sample: whether the model gets it right."""
        with evaluation.evaluating([model]):
            return evaluation.right_answers(model, Tensor(x, dtype=self.dtype), as_tensor(labels))

    def settle(self, x: Array, accuracy: float) -> None:
        """Take these inputs, and this accuracy, as normal from now on."""
        self.detector.set_baseline(x)
        self.baseline_accuracy, self.alarmed = accuracy, False
        self.monitor.reset()
        self.inputs.clear()

    def serve(self: Any, inputs: Any, labels: Any = None) -> Array:
        """The class of each input. Give `labels` where they are known."""
        x = as_features(inputs, self.shape)
        with evaluation.evaluating([self.model]):
            scores, seconds, _ = time_call(
                lambda: evaluation.finite_output(self.model, Tensor(x, dtype=self.dtype))
            )
        classes = scores.shape[-1]
        truths = None if labels is None else evaluation.class_labels(np.asarray(labels), classes)
        self.monitor.record(scores.argmax(-1), truths, 1000 * seconds)
        self.served += len(x)
        self.inputs.extend(x)
        if truths is not None:
            self.labelled.extend(pair for pair in zip(x, truths) if (pair[1] != IGNORED).any())
        if not self.alarmed:
            drift = self.detector.detect_drift(np.array(self.inputs))
            if reasons := self.trigger.check(self.monitor, self.baseline_accuracy, drift):
                self.log("alarm", " and ".join(reasons))
                self.alarmed = True
                self.labelled.clear()
        elif len(self.labelled) == self.window:
            self.retrain()
        return scores.argmax(-1)

    def rollback(self) -> None:
        """Serve the version that was in production before this one."""
        version = self.registry.rollback()
        self.model = self.registry.load(copy.deepcopy(self.model))
        self.monitor.reset()
        self.log("rolled back", f"version {version} is in production")

    def log(self, kind: str, detail: str) -> None:
        """Add an entry to `events`."""
        self.events.append({"served": self.served, "kind": kind, "detail": detail})


# %% [markdown]
# `retrain` decides what happens next. The given line puts the window's inputs and labels into the
# arrays `x` and `labels`.
#
# Train a challenger on the first two thirds of them, rounded down, and compare it with the
# champion, `self.model`, on the rest. Measure both accuracies on that last third, since it would
# not be fair to judge a model on data that it had trained on. Train a *copy* of the champion, so
# that the champion is unharmed if the training goes wrong.
#
# | Given | What it does |
# |---|---|
# | `self.train(model, inputs, labels)` | Trains `model`, and returns the trained model. Pass the inputs as `.astype(self.dtype)`. |
# | `self.marks(model, inputs, labels)` | Gives a bool for each input: whether the model gets it right. |
# | `self.settle(x, accuracy)` | Turns the alarm off. From then on, inputs like `x`, and this accuracy, count as normal. Pass the whole of `x`. |
# | `self.log(kind, detail)` | Records an event. `detail` is a sentence in your own words. |
#
# There are three outcomes:
#
# | If | Then | `kind` to log |
# |---|---|---|
# | McNemar's p-value is below 0.05 | Promote the challenger in `self.registry`, make it `self.model`, and call `settle` with its accuracy. | `"promoted"` |
# | otherwise, if the champion's accuracy is still at least `self.baseline_accuracy - self.trigger.accuracy_drop` | The drift is harmless. Call `settle` with the existing `self.baseline_accuracy`. | `"rejected"` |
# | otherwise | Leave the alarm on, so that the server tries again with the next window. | `"rejected"` |
#
# In every case, register the challenger, so that someone can examine it later. Its `metrics` dict
# has two keys: `"accuracy"`, and `"chance_of_luck"` for the p-value. Also empty the window, with
# `self.labelled.clear()`.


# %% nbgrader={"grade": false, "grade_id": "MLOpsPipeline", "locked": false, "schema_version": 3, "solution": true}
#| export
class MLOpsPipeline(ModelServer):
    """Serves a classifier, and replaces it when it must. `validation` is (inputs, labels) that it did not train on.

    `retrain(model, inputs, labels)` is given a copy of the model, and returns a trained one of the same design.
    """

    def retrain(self) -> None:
        """Train a challenger on the window, and promote it if it is significantly better."""
        x, labels = map(np.array, zip(*self.labelled))
        ### BEGIN SOLUTION
        cut = 2 * len(x) // 3
        challenger = self.train(copy.deepcopy(self.model), x[:cut].astype(self.dtype), labels[:cut])
        # Both are judged on the same inputs, which neither has trained on.
        old = self.marks(self.model, x[cut:], labels[cut:])
        new = self.marks(challenger, x[cut:], labels[cut:])
        p_value = chance_of_luck(old, new)
        metrics = {"accuracy": new.mean(), "chance_of_luck": p_value}
        version = self.registry.register(challenger, metrics, "retrained")
        self.labelled.clear()

        is_better = p_value < 0.05
        if is_better:
            self.registry.promote(version)
            self.model = challenger
            self.settle(x, float(new.mean()))
        elif old.mean() >= self.baseline_accuracy - self.trigger.accuracy_drop:
            self.settle(x, self.baseline_accuracy)  # the drift does no harm
        scores = f"{new.mean():.1%} against {old.mean():.1%}, with a p-value of {p_value:.1g}"
        self.log("promoted" if is_better else "rejected", f"version {version} got {scores}")
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "MLOpsPipeline-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
def swap_the_classes(model: Any, inputs: Array, labels: Array) -> Layer:
    model.weight.data[:] = Tensor([[1], [-1]])
    return model


first_model, signs = Linear(1, 2, bias=False), np.array([[-1.0], [1.0]] * 15)
first_model.weight.data[:] = Tensor([[-1], [1]])  # it says class 1 for positive inputs
with tempfile.TemporaryDirectory() as folder:
    shelf = ModelRegistry(folder)
    server = MLOpsPipeline(first_model, (signs, [0, 1] * 15), swap_the_classes, shelf, window=30)
    for _ in range(2):  # now the right answers are reversed: first an alarm, then a retraining
        server.serve(signs, [1, 0] * 15)
    expect(first_model.weight, [[-1], [1]], hint="The champion changed. Train a deepcopy of it.")
    expect([event["kind"] for event in server.events], ["alarm", "promoted"])
    expect(shelf.production, 2, hint="This is the version that the registry has in production.")
    expect(server.serve(signs[:2]), [1, 0], hint="Make the challenger self.model.")

# %% [markdown]
# ## Use it
#
# The digit reader serves digits that it has never seen, 30 at a time. After 600 digits, the camera
# slips by one pixel. Predict what that does to the accuracy.
#
# To make things worse, the first retraining job has a bug: each image gets its neighbour's label.

# %%
import matplotlib.pyplot as plt


def slipped(x: Array) -> Array:
    return np.pad(x, [(0, 0), (0, 0), (1, 0)])[:, :, :8]


def retrain(model: Any, x: Array, labels: Array) -> Layer:
    attempts.append(len(x))
    return fitted(model, (x, np.roll(labels, 1) if len(attempts) == 1 else labels), 25)


manual_seed(0)
attempts: list[int] = []
order = np.random.default_rng(0).permutation(len(train_x))
seen, unseen = order[:400], order[400:]
reader, accuracies = fitted(mlp(64, 64, 10), (train_x[seen], train_y[seen]), 30), []
with tempfile.TemporaryDirectory() as folder:
    pipeline = MLOpsPipeline(reader, (test_x, test_y), retrain, ModelRegistry(folder), window=240)
    for start in range(0, 1500, 30):
        picked = unseen[np.arange(start, start + 30) % len(unseen)]
        pictures = train_x[picked] if start < 600 else slipped(train_x[picked])
        accuracies.append(np.mean(pipeline.serve(pictures, train_y[picked]) == train_y[picked]))
    print(
        f"{len(pipeline.registry.versions())} versions, and number {pipeline.registry.production} is in production"
    )

figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
axes.plot(range(30, 1501, 30), accuracies, ".-")
for served, kind in [
    (600, "the camera slips"),
    *((e["served"], e["kind"]) for e in pipeline.events),
]:
    axes.axvline(served, color="0.5", linestyle=":")
    axes.text(served - 8, 0.03, kind, rotation=90, ha="right")
axes.set(xlabel="digits served", ylabel="accuracy of each batch", ylim=(0, 1.05))
plt.show()
for event in pipeline.events:
    print(f"{event['served']:5} {event['kind']}: {event['detail']}")

# %% [markdown]
# A shift of one pixel was enough to ruin the model. The alarm came within a few batches. The
# challenger from the broken job was rejected, so it never served anyone, and the next one was
# promoted.
#
# ## Optimise: how soon can you know?
#
# A smaller window reacts sooner, but gives less evidence. Predict how many digits the detector
# needs, with no labels at all, to notice the slip nearly every time.

# %%
detector, rng = DriftDetector(), np.random.default_rng(0)
detector.set_baseline(test_x)
for count in (5, 10, 20, 40, 300):
    samples = [train_x[rng.choice(len(train_x), count, replace=False)] for _ in range(40)]
    false, true = (
        np.mean([detector.detect_drift(change(s))["drift_detected"] for s in samples])
        for change in (np.copy, slipped)
    )
    print(f"{count:4} digits: {true:4.0%} of slips noticed, {false:3.0%} false alarms")

# %% [markdown]
# Ten or twenty digits are enough. False alarms are well under the 5% that we allowed, because both
# our formula for $p$ and the Bonferroni correction tend to make p-values too large.
#
# So most of the bad period in the plot was spent collecting *labelled* digits to retrain on, and
# not waiting for the alarm. That is common, and it is why teams pay people to label a small part of
# their live data all the time.

# %% [markdown]
# **Written question.** Suppose that the camera does not slip, but gets very slightly brighter. In
# the cell above, replace `slipped` by `lambda x: x + 0.001`. How often is that change noticed?
# Think about a pixel in the corner, and explain the result from the definition of $D$. What does an
# alarm tell you about the model's accuracy, and what should be checked before the model is
# replaced?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-a-harmless-change", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# It is noticed every time, even with 5 digits. A corner pixel is exactly 0 in all the old images,
# and 0.001 in all the new ones. So at the value 0, the old $F$ is 1 and the new one is 0, and $D$
# is 1, the largest that it can be. $D$ measures what fraction of the values has moved past a point,
# and not how far they have moved. So an alarm says that the inputs differ, and not that the model
# is worse: a change of 0.001 hardly alters its logits. The champion's accuracy should be measured
# on new labelled digits first.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports nearly 100%, and explains that $D$ is about 1 for a pixel that was always 0,
#   however small the change.
# - 1 point: says that an alarm does not show a loss of accuracy, which must be checked on labelled
#   data.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# `torch.onnx.export` also traces the model. You tell it which sizes can vary, with
# `dynamic_shapes`, and it records each size as a formula, such as `8 * batch`, so it needs only one
# run.
#
# The rest is done by other tools. MLflow has a model registry, and SciPy has the Kolmogorov–Smirnov
# test, as `scipy.stats.ks_2samp`. No test set is quite like real use, so a new model is often tried
# first on a small fraction of the real requests. That is called a **canary release**.
#
# ## What to remember
#
# - Tracing turns a model into a graph that can run without Python. It records only what one run
#   did, so branches and sizes need care.
# - Write the data before the index that lists it, so that a crash between the two does no harm.
# - Data drift can be detected without labels. Concept drift cannot.
# - A p-value is how often chance alone would give a result at least this extreme. If you make many
#   tests, correct for their number.
# - Compare a challenger with the champion on the same unseen data, and promote it only if luck is
#   an unlikely explanation. Keep the old version, for a rollback.

# %% [markdown]
# ## To think over
#
# **1.** Describe a change in the world that ruins a model, and that no test of its inputs could
# detect.
#
# <details><summary>Answer</summary>
#
# Any concept drift. For example, a shop's model predicts whether a customer will buy. A rival opens
# next door, and the same kinds of customer now buy less. The inputs look as they did, but the right
# answers have changed. Only new labels can show that.
#
# </details>
#
# **2.** Our test looks at each pixel separately. What change to the images would leave every
# pixel's distribution the same?
#
# <details><summary>Answer</summary>
#
# Take a batch of images, and shuffle each pixel's values among the images, in a different order for
# each pixel. Every pixel has the same sample of values as before, so every $D$ is unchanged, but
# the images are now noise. To notice that, test something that depends on several pixels together,
# such as the model's outputs.
#
# </details>
#
# **3.** The challenger was judged only on new data. What might it have forgotten, and when would
# that matter?
#
# <details><summary>Answer</summary>
#
# It may no longer read digits in their old position. That matters as soon as someone straightens
# the camera, or if other sorting machines share the model. Losing an old skill while learning a new
# one is called *catastrophic forgetting*. The usual remedy is to mix some old data into both the
# retraining and the comparison.
#
# </details>
#
# To read: Sculley and others, *Hidden Technical Debt in Machine Learning Systems* (2015); and
# Rabanser, Günnemann and Lipton, *Failing Loudly: An Empirical Study of Methods for Detecting
# Dataset Shift* (2019).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 27`.)

# %%
import tito

tito.test()
