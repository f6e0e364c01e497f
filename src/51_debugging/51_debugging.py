# %% [markdown]
# # 51 · Project: five broken training runs
#
# Most bugs stop a program with an error message. A bug in training usually does not. The program
# runs, the loss even falls, and the model is just worse than it should be. How do you find a bug that
# gives no error?
#
# You are given five programs that train a digit reader. Each has exactly one bug, of a kind that
# people really make.
#
# Your library is not at fault, and neither are the hyperparameters: with its bug fixed,
# each program reads about 95% of the validation digits correctly.
#
# This is a *project*. It gives you a specification, tests and some empty cells, and how you meet the
# specification is your choice.
#
# By the end of this project you will be able to:
#
# - read the curves of a training run, and say which parts of the program they point to;
# - write three tools that look inside a run;
# - find and fix a bug, and tell a real fix from one that only hides the symptom.

# %%
#| export
from collections.abc import Callable, Iterable

import numpy as np

from tinytorch._support.apps.faulty_runs import Batch, Run, RunA, RunB, RunC, RunD, RunE
from tinytorch.core.layers import Layer, Sequential
from tinytorch.core.tensor import Tensor

# %%
import inspect

from tinytorch._support.apps.faulty_runs import HealthyRun
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.notebook.curves import (
    draw_curves,
    expect_healthy,
    record,
    start,
    training_set,
)

# %% [markdown]
# ## The symptoms
#
# Each program is a class. They differ in their layers, their optimizers and their style, but all have
# the same parts:
#
# | Part | What it is |
# |---|---|
# | `run.model`, `run.optimizer` | a `Sequential`, and its optimizer |
# | `run.batches()` | one epoch's mini-batches, each a pair (inputs, labels), in a new order on each call |
# | `run.loss(inputs, labels)` | the mean cross-entropy of a mini-batch, as a Tensor |
# | `run.epoch()` | an iterator. Each time you ask it for an item, it takes one training step and gives that step's loss. |
# | `run.predict(images)` | each digit's probability, (N, 10), for images like those that the run was given |
#
# `start(RunA)` makes a new run and gives it the 1,280 images and labels of `training_set()`. That is 20
# steps in an epoch. `record(run)` trains it for ten epochs and keeps its curves.

# %% [markdown]
# ![In training, the images go through batches and the model to the loss, whose gradients go to the optimizer, which changes the model's weights. In validation, other images go through predict and the same model. The training loss, the gradient norm and the validation curves are each measured at a different place.](diagrams/where_curves_come_from.png)

# %% [markdown]
# Each row below is one of the five runs, with a healthy run in grey behind it. The loss and the
# gradient norm are on logarithmic axes, where each labelled mark is ten times the one below. The
# gradient norm is the length of all the parameters' gradients, taken as one vector, as in lesson
# 07's clipping. The dotted line is the loss of a model that only guesses.

# %%
healthy = record(start(HealthyRun))
broken = {kind.__name__: record(start(kind)) for kind in (RunA, RunB, RunC, RunD, RunE)}
draw_curves(broken, healthy)

# %% [markdown]
# Do not read the programs yet. For each run, write down what is odd about its curves, and two bugs that
# could cause it. These questions help:
#
# - *When* does it go wrong: from the first step, gradually, or at one moment? What happens in the
#   program at that moment?
# - Which curves are wrong? If some are healthy, then the code that they depend on is probably right.
# - Does the loss stop at a particular value? Guessing among ten digits gives $\ln 10 = 2.30$.
# - Does anything repeat? How often?
#
# Then test your guesses. A good test takes one part of the run by itself, so that its result shows
# whether that part is at fault. You will write three such tools.
#
# ## Tool 1: overfit one batch
#
# Any working network can memorise 64 examples. So the first test of a new training program is to
# **overfit one batch**: train on the same mini-batch again and again, and see whether the loss goes
# almost to 0. If it does, the model, the loss and the optimizer work together, and you should look
# elsewhere.
#
# Write `overfit_one_batch(run, steps)`. It takes the first mini-batch of `run.batches()`, and trains on
# it for `steps` steps with `run.loss` and `run.optimizer`. It returns a list of Python floats: the loss
# before each step. Write the loop yourself, since `run.epoch` is one of the suspects. Each step must
# use the gradient of that step's loss alone, whatever was in `.grad` before.


# %% nbgrader={"grade": false, "grade_id": "overfit_one_batch", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def overfit_one_batch(run: Run, steps: int) -> list[float]:
    """Train on one mini-batch again and again. Returns the loss before each step."""
    batch, losses = next(iter(run.batches())), []
    for _ in range(steps):
        # Clear through the model: a tool must not trust the optimizer that it is testing.
        run.model.zero_grad()
        loss = run.loss(*batch)
        loss.backward()
        run.optimizer.step()
        losses.append(loss.item())
    return losses


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "overfit_one_batch-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
losses = overfit_one_batch(start(HealthyRun), 60)
expect(len(losses), 60, hint="This is the number of losses.")
expect_close(losses[0], 2.3, atol=0.1, hint="This is the first loss, of a network that guesses.")
expect_close(losses[-1], 0, atol=0.1, hint="This is the last loss. Is the batch always the same?")

# %% [markdown]
# ## Tool 2: watch each parameter
#
# One gradient norm for the whole model can hide a fault in a single layer. So measure two things for
# each parameter separately. One is the norm of its gradient. The other is its **update ratio**: the
# norm of the change that one step makes to it, divided by the norm that it had before that step. If
# a step takes (3, 4) to (3, 3.9), the update ratio is 0.1 / 5 = 0.02.
#
# Write `parameter_report(run, steps)`. It starts `run.epoch()`, and takes exactly `steps` steps of it,
# which is at most a whole epoch. It returns a dict with an entry for each name in
# `run.model.named_parameters()`. Each entry is a list with one pair (gradient norm, update ratio) for
# each step. Read the gradient straight after the step, and count a `.grad` of `None` as a norm of 0.


# %% nbgrader={"grade": false, "grade_id": "parameter_report", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def parameter_report(run: Run, steps: int) -> dict[str, list[tuple[float, float]]]:
    """For each parameter, its gradient norm and update ratio at each of an epoch's first steps."""
    parameters = dict(run.model.named_parameters())
    report: dict[str, list[tuple[float, float]]] = {name: [] for name in parameters}
    epoch = iter(run.epoch())
    for _ in range(steps):
        # Copies, because the optimizer changes the parameters in place.
        before = {name: parameter.numpy().copy() for name, parameter in parameters.items()}
        next(epoch)
        for name, parameter in parameters.items():
            gradient_norm = 0 if parameter.grad is None else np.linalg.norm(parameter.grad.numpy())
            change = np.linalg.norm(parameter.numpy() - before[name])
            update_ratio = change / np.linalg.norm(before[name])
            report[name].append((float(gradient_norm), float(update_ratio)))
    return report


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "parameter_report-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
report = parameter_report(start(HealthyRun), 3)
expect(sorted(report), ["0.bias", "0.weight", "2.bias", "2.weight"], hint="These are the names.")
expect(np.shape(report["0.weight"]), (3, 2), hint="Give a pair of numbers for each of the 3 steps.")
assert np.min(report["0.weight"]) > 0, (
    f"The healthy run's weights do change, but the report is {report['0.weight']}. "
    "The optimizer works in place, so did you keep a copy of the old values?"
)

# %% [markdown]
# ## Tool 3: see what the network sees
#
# Between the data set and the first layer there may be a lot of code. The surest way to know what
# reaches a layer is to catch it on its way in. Calling a layer calls its `forward`, and Python lets you
# replace a method on one object: after `layer.forward = my_function`, `layer(x)` calls
# `my_function(x)`. A function that watches a layer as it runs is called a **forward hook**.
# (PyTorch attaches one without replacing `forward`, but the effect is the same.)

# %% [markdown]
# ![A Sequential of Linear, ReLU and Linear has four tensors to capture: its input, and the output of each of the three layers. They are items 0 to 3 of the list, with 64, 48, 48 and 10 columns.](diagrams/captured.png)

# %% [markdown]
# Write `capture_activations(model, action)`. `model` is a `Sequential`, and `action` is a function with
# no arguments that uses it, such as `lambda: run.predict(images)`. Call `action` once, and return a list
# of Tensors: the input that the model received, and then the output of each of its layers in order.
#
# - If `action` runs the model several times, return the tensors of the first time. If it never does,
#   return an empty list.
# - `action` must get the same results as it would without you.
# - Afterwards the model and its layers have their own `forward` again, even if `action` raised an
#   error. Let that error through. (`try` with `finally` does both.)


# %% nbgrader={"grade": false, "grade_id": "capture_activations", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def capture_activations(model: Sequential, action: Callable[[], object]) -> list[Tensor]:
    """The model's input, then each layer's output, from the first time that `action` runs it."""
    captured: list[Tensor] = []

    def watch(layer: Layer) -> None:
        forward = layer.forward

        def watched(x: Tensor) -> Tensor:
            if not captured:
                captured.append(x)
            captured.append(forward(x))
            return captured[-1]

        # An attribute of the object hides the class's method, until it is deleted.
        layer.forward = watched  # type: ignore[method-assign]

    for layer in model:
        watch(layer)
    try:
        action()
    finally:
        for layer in model:
            del layer.forward
    return captured[: len(model) + 1]


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "capture_activations-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
run, (images, labels) = start(HealthyRun), training_set()
seen = capture_activations(run.model, lambda: run.predict(images[:5]))
expect(
    [tuple(x.shape) for x in seen], [(5, 64), (5, 48), (5, 48), (5, 10)], "These are the shapes."
)
expect(seen[0], images[:5], hint="The first item is the model's input.")

# %% [markdown]
# ## Investigate
#
# Here are your tools at work on the healthy run, so that you know what healthy looks like. (The
# "spread" is the standard deviation.) Change the first line to try each of the others. Compare each
# result with your guesses, and add measurements of your own. Some faults appear only after some
# training, so the last part trains for two epochs first.

# %%
suspect = HealthyRun

losses = overfit_one_batch(start(suspect), 60)
print(f"overfitting one batch: the loss goes from {losses[0]:.2f} to {losses[-1]:.3f}")

print("\n          gradient norm at steps 1, 10, 20    update ratio at step 20")
for name, pairs in parameter_report(start(suspect), 20).items():
    print(
        f"{name:9} {pairs[0][0]:9.3f} {pairs[9][0]:9.3f} {pairs[19][0]:9.3f} {pairs[19][1]:19.4f}"
    )

run, (images, labels) = start(suspect), training_set()
record(run, epochs=2)
for name, action in {
    "in training": lambda: next(run.epoch()),
    "in predict": lambda: run.predict(images),
}.items():
    print(f"\n{name:12}   mean  spread     min     max")
    places = ["input", *(type(layer).__name__ for layer in run.model)]
    for place, x in zip(places, capture_activations(run.model, action)):
        print(
            f"{place:11}",
            *(f"{each.item():7.2f}" for each in (x.mean(), x.std(), x.min(), x.max())),
        )

# %% [markdown]
# When you can say which part of a run is at fault, read its code. This cell shows the code of whichever
# run is the `suspect`.

# %%
print(inspect.getsource(suspect))

# %% [markdown]
# ## The fixes
#
# Fix each run by writing a subclass, which replaces the method that is at fault and inherits the rest:
#
# ```python
# class FixedA(RunA):
#     def the_faulty_method(self, ...):
#         ...
# ```
#
# Import what you need in the same cell. The programs take their names from `tinytorch.data.loader` and
# from `tinytorch.core.activations`, `.layers`, `.losses` and `.optimizers`. `randperm(n)`, from
# `tinytorch` itself, gives the numbers from 0 to n − 1 in a random order.
#
# To see your fix at work, run `draw_curves({"FixedA": record(start(FixedA))}, healthy)` in a new cell.
#
# ### Specification
#
# The same rules hold for all five. First, the symptom must be gone: in the tenth epoch, the mean
# training loss is below 0.25 and the validation loss is below 0.4.
#
# But there are many ways to improve a curve and leave the bug in place. So a fix must be a repair of the
# program that you were given:
#
# 1. It replaces at most two of that program's methods.
# 2. It keeps the network's hidden layers, any scaling of the training images, the kind of optimizer
#    and its hyperparameters, and the 20 steps in an epoch. It adds no new technique, such as
#    clipping or a schedule.
#
# And the repaired program must do what every correct training program does:
#
# 3. Each epoch uses every example once, in a new order.
# 4. The loss that it trains on, and reports, is the cross-entropy of the probabilities that `predict`
#    gives for those examples.
# 5. Each step uses the gradient of that loss, on that step's mini-batch.
# 6. Training changes every parameter.
# 7. What `predict` says about an image does not depend on the other images in the same call.
#
# ### Run A
#
# Write `FixedA`, a subclass of `RunA`.


# %% nbgrader={"grade": false, "grade_id": "FixedA", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
class FixedA(RunA):
    """Run A, with its bug fixed."""

    def prepare(self, images: Tensor, labels: Tensor) -> None:
        """Set up the data, and keep what `predict` will need."""
        super().prepare(images, labels)
        # Run A measured images that were already standardised, so it kept a mean of 0 and a
        # spread of 1. The network was trained on standardised pixels, and then shown raw ones.
        self.mean, self.spread = images.mean(dim=0), images.std(dim=0).clamp(min=0.1)


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "FixedA-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
expect_healthy(record(start(FixedA)))

# %% [markdown]
# ### Run B
#
# Write `FixedB`, a subclass of `RunB`.


# %% nbgrader={"grade": false, "grade_id": "FixedB", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
class FixedB(RunB):
    """Run B, with its bug fixed."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        # Run B replaced its first layer after making the optimizer, which then never updated or
        # cleared the new one. Built at the right size, the layer needs no replacing.
        self.build(pixels=images.shape[1])
        self.load(images, labels)


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "FixedB-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
expect_healthy(record(start(FixedB)))

# %% [markdown]
# ### Run C
#
# Write `FixedC`, a subclass of `RunC`.


# %% nbgrader={"grade": false, "grade_id": "FixedC", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
class FixedC(RunC):
    """Run C, with its bug fixed."""

    def accumulate(self, inputs: Tensor, labels: Tensor) -> float:
        """Run the forward and backward passes for each piece, and return the mean loss."""
        # Run C cleared them once an epoch, so each step added all the earlier batches again.
        self.optimizer.zero_grad()
        return super().accumulate(inputs, labels)


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "FixedC-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_healthy(record(start(FixedC)))

# %% [markdown]
# ### Run D
#
# Write `FixedD`, a subclass of `RunD`.


# %% nbgrader={"grade": false, "grade_id": "FixedD", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
from tinytorch.core.losses import cross_entropy


class FixedD(RunD):
    """Run D, with its bug fixed."""

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """The mean cross-entropy of a mini-batch."""
        # cross_entropy applies a softmax itself, and run D gave it the output of another one.
        return cross_entropy(self.model[:-1](inputs), labels)


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "FixedD-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_healthy(record(start(FixedD)))

# %% [markdown]
# ### Run E
#
# Write `FixedE`, a subclass of `RunE`.


# %% nbgrader={"grade": false, "grade_id": "FixedE", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
from tinytorch import randperm


class FixedE(RunE):
    """Run E, with its bug fixed."""

    def batches(self) -> Iterable[Batch]:
        """One epoch's mini-batches, in a new order."""
        # Run E stored the shuffled images but not the shuffled labels, so after the first epoch
        # they no longer matched. Shuffling only the indices leaves nothing to keep in step.
        for rows in randperm(len(self.images)).split(self.batch_size):
            yield self.images[rows], self.labels[rows]


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "FixedE-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_healthy(record(start(FixedE)))

# %% [markdown]
# **Written question.** Write a short bug report for run B. Quote the figures from one of your three
# tools that show where the fault is, and say what they would be in a healthy run. Then name the
# cause in the code, and explain how it produces exactly those figures.
#
# *Optional, unless an instructor assigned this project. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-evidence-for-run-b", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# In `parameter_report`, the first layer's weight and bias have an update ratio of 0 at every step,
# where a healthy run's is above 0 for every parameter. Their gradient norms are not 0, and grow
# from step to step. The cause is that `load` replaces the first layer after `build` has given the
# parameters to the optimizer. The new layer is in the model, so the backward pass gives it
# gradients. But the optimizer still holds the old layer's parameters, so it neither updates the new
# ones nor clears their gradients.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: quotes a measurement that singles out the first layer, such as an update ratio of 0
#   with a gradient that is not 0.
# - 1 point: explains that the layer was replaced after the optimizer was made, so that the
#   optimizer does not hold its parameters.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# All five bugs can be written in PyTorch, line for line, and it gives no warning for any of them. It has
# forward hooks built in: `layer.register_forward_hook(function)`. Tools such as TensorBoard draw the
# curves while a run is going, so that you can stop a broken one early.
#
# ## What to remember
#
# - A training program can be wrong and still learn. Compare its curves with what a healthy run gives.
# - Plot more than the training loss. Different curves depend on different parts of the program.
# - Make a guess from the curves, test it on one part by itself, and only then read the code.
# - Overfit one batch before you start a long run.
# - Do not tune hyperparameters to cure a symptom that you cannot explain.

# %% [markdown]
# ## To think over
#
# The answers give away some of the bugs, so fix the runs first.
#
# **1.** Run D's training loss never goes below 1.46. Where does that number come from?
#
# <details><summary>Answer</summary>
#
# The loss treats probabilities as if they were logits. The best that the network can give is 1 for the
# right digit and 0 for the other nine. A second softmax turns that into $e / (e + 9) = 0.232$ for the
# right digit, and $-\ln 0.232 = 1.46$.
#
# </details>
#
# **2.** Which of the five runs pass the test of overfitting one batch, and why?
#
# <details><summary>Answer</summary>
#
# A, C and E do. Their bugs are in what `predict` uses, in the training loop and in the later
# epochs' data, and the test uses none of those. D stops at 1.46 or above. B's loss is still near 1
# after 60 steps, because its last two layers have to do all the work. So a pass tells you only about
# the parts that the test used.
#
# </details>
#
# **3.** A lower learning rate makes run C's curves much better. Why is that not a fix?
#
# <details><summary>Answer</summary>
#
# Each step still adds in the gradients of all the epoch's earlier mini-batches, which were computed for
# older weights. The damage grows with the number of steps in an epoch. So the bug comes back with a larger
# data set or a smaller batch, when nobody remembers why the rate is so low.
#
# </details>
#
# To read: Karpathy, *A Recipe for Training Neural Networks* (2019).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole project. Save the notebook too. (In a terminal: save, then
# `tito test 51`.)

# %%
import tito

tito.test()
