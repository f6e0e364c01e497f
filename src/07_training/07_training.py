# %% [markdown]
# # 07 · Training
#
# A loop around `zero_grad`, `backward` and `step` is enough for a run that takes a second. A real
# run takes days. On the way, one unusual batch can wreck the weights, the batch size that you want
# may not fit in memory, the model may start to memorise its examples, and the machine may crash.
# What does it take for a long run to end with a good model?
#
# By the end of this lesson you will be able to:
#
# - write a training loop, and keep it stable with a learning-rate schedule and gradient clipping;
# - train with a batch that is too large for memory;
# - measure a model on data that it has not seen, and stop training at the right time;
# - stop a run, resume it from a file, and get exactly the weights that it would have reached.
#
# ## The training loop
#
# So far, each update has used the whole training set. It is faster to cut the data into
# mini-batches, and update the parameters after each one. Each gradient is then only a rough
# estimate, but you get many more updates for the same work.
#
# One update is called a **step**, or an *iteration*. One pass through all the batches is an
# **epoch**. The code that runs step after step, for epoch after epoch, is the **training loop**.

# %% [markdown]
# ![Ten examples are cut into batches of 4, 4 and 2. Each batch gives one step, which changes the weights. Three steps make an epoch, and the second epoch goes through the same batches again, starting from the weights that the first one left.](diagrams/epochs.png)

# %% [markdown]
# Write a training loop. `batches` is a list of pairs `(inputs, targets)`, and the loss of a batch
# is `loss_fn(model(inputs), targets)`. Take one step for each batch, in order, in each epoch.
#
# Put the model in training mode first, with `model.train()`, so that layers such as dropout are
# active. Return a list with the loss of every step, as plain numbers. With three batches and two
# epochs, the list has six.

# %%
#| export
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tinytorch._support.training.scoring import Batch
from tinytorch.core.layers import Layer
from tinytorch.core.optimizers import Optimizer
from tinytorch.core.tensor import Array, Op, Tensor, no_grad

LossFunction = Callable[[Tensor, Tensor], Tensor]

# %%
from tinytorch._support.checks import expect, expect_close
from tinytorch.core.layers import Dropout, Linear, Sequential
from tinytorch.core.losses import CrossEntropyLoss, MSELoss
from tinytorch.core.optimizers import SGD, Adam


# %% nbgrader={"grade": false, "grade_id": "train_loop", "locked": false, "schema_version": 3, "solution": true}
#| export
def train_loop(
    model: Layer, optimizer: Optimizer, loss_fn: LossFunction, batches: Iterable[Batch], epochs: int
) -> list[float]:
    """Train for `epochs` passes through `batches`, and return the loss of every step."""
    ### BEGIN SOLUTION
    model.train()
    losses = []
    for _ in range(epochs):
        for inputs, targets in batches:
            optimizer.zero_grad()  # or backward would add to the last step's gradients
            loss = loss_fn(model(inputs), targets)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "train_loop-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
line = Linear(1, 1, bias=False)  # the model is y = weight * x
line.weight.data[:] = 0
two = [(Tensor([[1]]), Tensor([[8]])), (Tensor([[1]]), Tensor([[16]]))]
losses = train_loop(line, SGD(line.parameters(), lr=0.25), MSELoss(), two, epochs=2)
expect(len(losses), 4, hint="This is the number of losses. There is one for each step.")
expect_close(losses, [64, 144, 4, 49], hint="Did you clear the gradients before every backward?")
expect_close(line.weight, [[12.5]], hint="This is the weight after the four steps.")

# %% [markdown]
# That is the whole of training, and many PyTorch programs have nothing more. The rest of this
# lesson adds what a long run needs.
#
# ## Learning-rate schedules
#
# Gradients from mini-batches are noisy, so near the bottom the weights keep jumping about instead
# of settling. The larger the learning rate, the larger the jumps. We want a large rate early on,
# to make progress, and a small one at the end. A rule that changes the rate during training is a
# **learning-rate schedule**.
#
# Ours has two parts. It starts with a **learning-rate warm-up**, which raises the rate gradually.
# That avoids large steps while Adam's averages are still based on only a few gradients. Then comes
# **cosine annealing**, which lowers the rate along half a cosine wave.

# %% [markdown]
# ![The learning rate over fourteen epochs, with a warm-up of 4 and a total of 12. It climbs in equal steps to max_lr at epoch 3, falls along half a cosine wave from epoch 4, is halfway down at epoch 8, and stays at min_lr from epoch 12 on.](diagrams/schedule.png)

# %% [markdown]
# Epochs count from 0.
#
# - For the first `warmup` epochs, the rate climbs in equal steps, and reaches `max_lr` in the last
#   of them. With a warm-up of 4, epochs 0 to 3 get 1/4, 2/4, 3/4 and 4/4 of `max_lr`.
# - Then let $f$ be the fraction of the way from epoch `warmup` to epoch `total`. The rate is
#   $\text{min} + (\text{max} - \text{min})\,(1 + \cos(\pi f))/2$, where min and max stand for
#   `min_lr` and `max_lr`. In the picture, epoch 8 has $f = 0.5$, so its rate is halfway between
#   `min_lr` and `max_lr`.
# - From epoch `total` on, the rate stays at `min_lr`.
#
# `warmup` may be 0, and it may be equal to `total`. Take care not to divide by zero in either
# case.


# %% nbgrader={"grade": false, "grade_id": "scheduled_rate", "locked": false, "schema_version": 3, "solution": true}
#| export
def scheduled_rate(epoch: float, max_lr: float, min_lr: float, total: int, warmup: int) -> float:
    """The learning rate for this epoch. `warmup` is from 0 to `total`."""
    ### BEGIN SOLUTION
    if epoch < warmup:
        # Epoch 0 already gets one part in `warmup`, since a rate of 0 would waste it.
        return max_lr * min((epoch + 1) / warmup, 1)  # min is for a fractional epoch
    if epoch >= total:  # before the division, since total - warmup may be 0
        return min_lr
    fraction = (epoch - warmup) / (total - warmup)
    return min_lr + (max_lr - min_lr) * (1 + math.cos(math.pi * fraction)) / 2
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "scheduled_rate-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close(
    [scheduled_rate(epoch, 10, 2, total=5, warmup=2) for epoch in range(8)],
    [5, 10, 10, 8, 4, 2, 2, 2],
)
expect_close(scheduled_rate(0, 10, 2, total=5, warmup=0), 10)

# %% [markdown]
# The given class holds a schedule's settings, and checks them.

# %%
#| export
from dataclasses import dataclass


@dataclass
class CosineSchedule:
    """A learning rate that rises for `warmup` epochs, then falls smoothly to `min_lr`.

    >>> schedule = CosineSchedule(max_lr=0.1, min_lr=0.0, total_epochs=10)
    >>> [round(schedule.get_lr(epoch), 3) for epoch in (0, 5, 10)]
    [0.1, 0.05, 0.0]
    """

    max_lr: float
    min_lr: float
    total_epochs: int
    warmup: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.min_lr <= self.max_lr and 0 <= self.warmup <= self.total_epochs):
            raise ValueError(f"need 0 <= min_lr <= max_lr and 0 <= warmup <= total_epochs: {self}")

    def get_lr(self, epoch: float) -> float:
        """The learning rate for this epoch, counting from 0."""
        if epoch < 0:
            raise ValueError(f"epochs count from 0, so there is no epoch {epoch}")
        return scheduled_rate(epoch, self.max_lr, self.min_lr, self.total_epochs, self.warmup)


# %% [markdown]
# ## Gradient clipping
#
# Now and then a batch gives a gradient that is far larger than usual, and a single step undoes
# hours of training. **Gradient clipping** guards against such exploding gradients, by putting a
# limit on their size.
#
# Think of all the parameters' gradients as one long vector. Its length is called the **gradient
# norm**: the square root of the sum of the squares of all the elements. If the norm is above
# `max_norm`, multiply every gradient by the same factor, chosen so that the norm becomes
# `max_norm`. The vector gets shorter, and keeps its direction.

# %% [markdown]
# ![A gradient of (3, 4) is an arrow of length 5. A circle marks the limit, 2.5. Clipping shortens the arrow to (1.5, 2), which lies on the circle and points the same way. A gradient inside the circle is not changed.](diagrams/clipping.png)

# %% [markdown]
# Say there are two parameters, with the gradients `[3]` and `[0, 4]`. Together they have a norm
# of 5. With a limit of 2.5, they become `[1.5]` and `[0, 2]`. With a limit of 10, they do not
# change. In both cases, return the norm from before clipping, 5.
#
# Change the arrays in place. One of them may have the shape `()`, on which `*=` works but `[:]`
# does not. The list may be empty, or all zeros, and then the norm is 0.


# %% nbgrader={"grade": false, "grade_id": "clip_gradients", "locked": false, "schema_version": 3, "solution": true}
#| export
def clip_gradients(gradients: Sequence[Array], max_norm: float) -> float:
    """Scale the gradients in place, if need be. Returns the norm that they had."""
    ### BEGIN SOLUTION
    # In float64, because the square of a huge float32 gradient could overflow.
    squares = sum(float(np.square(each, dtype=np.float64).sum()) for each in gradients)
    norm = math.sqrt(squares)
    if norm > max_norm:
        for each in gradients:
            each *= max_norm / norm  # the same factor for all, so the direction is kept
    return norm
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "clip_gradients-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
slopes = [np.array([[2.0, -4], [4, 0]]), np.array([8.0])]
expect_close(
    clip_gradients(slopes, max_norm=5),
    10,
    hint="Return the norm from before clipping: one square root, over all the squares.",
)
expect_close(slopes[0], [[1, -2], [2, 0]], hint="Scale the arrays in place, all by one factor.")
expect_close(clip_gradients(slopes, max_norm=50), 5)
expect_close(slopes[1], [4], hint="A norm that is under the limit is left alone.")

# %% [markdown]
# The given `clip_grad_norm(parameters, max_norm)` collects the gradients of some parameters, and
# runs your function on them as an op.

# %%
#| export
import functools

from tinytorch._support import ops as given
from tinytorch._support.base.precision import changed_in_float32
from tinytorch._support.training.clipping import clip_by_norm


def clip_forward(*inputs: Array) -> Array:
    """The kernel of clipping. It takes the gradients and then the limit, and returns their norm."""
    with changed_in_float32(inputs[:-1]) as gradients:
        return np.array(clip_gradients(gradients, float(inputs[-1])), np.float32)


@functools.cache
def clipping_op(count: int) -> Op:
    """The op that takes `count` gradients, which it may change, and then the limit."""
    return given.CLIP_GRAD_NORM.with_kernel(clip_forward, writes=tuple(range(count)))


def clip_grad_norm(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Clip the parameters' gradients together, and return the norm that they had.

    >>> w = Tensor([0, 0], requires_grad=True)
    >>> w.grad = Tensor([3, 4])
    >>> clip_grad_norm([w], max_norm=1), w.grad
    (Tensor(5.), Tensor([0.6, 0.8]))
    """
    if not max_norm >= 0:
        raise ValueError(f"max_norm must not be negative, but it is {max_norm}")
    unique = dict.fromkeys([parameters] if isinstance(parameters, Tensor) else parameters)
    gradients = [p.grad for p in unique if p.grad is not None]
    if norm_type != 2 or error_if_nonfinite:
        return clip_by_norm(gradients, max_norm, float(norm_type), error_if_nonfinite)
    return clipping_op(len(gradients))(*gradients, Tensor.wrap(np.array(float(max_norm))))


# %% [markdown]
# ## Gradient accumulation
#
# A step needs memory for the saved tensors of every example in its batch, so a large batch may not
# fit. But `backward` *adds* to `.grad`. So you can run several small batches, one after another,
# and then take a single step for the whole group. That is called **gradient accumulation**.
#
# First, make the groups. Five batches in groups of two are `[a, b], [c, d], [e]`. The last group
# may be short, but it is never dropped, and never empty.
#
# The batches may come from a huge file, so read each one only when you need it. Write a Python
# *generator*: a function that hands over each group with `yield` as soon as it is complete, and
# then pauses until the next group is asked for. (This has nothing to do with a random number
# generator.)

# %%
#| export
from typing import Any, TypeVar

Item = TypeVar("Item")


# %% nbgrader={"grade": false, "grade_id": "in_groups", "locked": false, "schema_version": 3, "solution": true}
#| export
def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Lists of `size` items, in order. The last may be shorter."""
    ### BEGIN SOLUTION
    group = []
    for item in items:
        group.append(item)
        if len(group) == size:
            yield group
            group = []  # a new list, because the caller may keep the one that it was given
    if group:
        yield group
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "in_groups-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(list(in_groups(range(7), 3)), [[0, 1, 2], [3, 4, 5], [6]])
expect(list(in_groups(range(2), 2)), [[0, 1]])
numbers = iter(range(10))
next(in_groups(numbers, 3))
expect(next(numbers, None), 3, hint="This is the next unread item. Do not read beyond the group.")

# %% [markdown]
# The group should give exactly the gradient that one large batch would. That takes some care,
# because each batch's loss is a *mean*.
#
# Say one batch has three examples and a mean loss of 2, and another has one example and a loss
# of 6. The mean over all four examples is not $2 + 6$, and it is not $(2 + 6)/2$ either. It is
# $\tfrac{3}{4} \times 2 + \tfrac{1}{4} \times 6 = 3$. So multiply each batch's loss by a fraction:
# the number of targets in that batch, divided by the number in the whole group.

# %% [markdown]
# ![A batch of three examples has a mean loss of 2, which is multiplied by 3/4. A batch of one example has a loss of 6, which is multiplied by 1/4. Each adds its gradient to .grad in turn. The weighted losses add up to 3, and one step follows.](diagrams/accumulation.png)

# %% [markdown]
# Count a batch's targets with the given `count_targets(targets, loss_fn)`. It is usually the
# number of examples, but it leaves out any labels that the loss has been told to ignore.
#
# Call `backward` for each batch before you start the next one. Otherwise all their graphs are in
# memory at once, and you have saved nothing. Return the group's mean loss as a plain number.

# %%
#| export
from tinytorch._support.training.scoring import count_correct, count_targets


# %% nbgrader={"grade": false, "grade_id": "accumulate_gradients", "locked": false, "schema_version": 3, "solution": true}
#| export
def accumulate_gradients(model: Layer, loss_fn: LossFunction, group: Sequence[Batch]) -> float:
    """Add the gradient of the group's mean loss to each `.grad`, and return that loss."""
    ### BEGIN SOLUTION
    # Every weight depends on the total, so count all the batches first.
    counts = [count_targets(targets, loss_fn) for _, targets in group]
    total, mean_loss = sum(counts), 0.0
    for (inputs, targets), count in zip(group, counts):
        loss = loss_fn(model(inputs), targets) * (count / total)
        loss.backward()  # this frees the batch's graph before the next one is built
        mean_loss += loss.item()
    return mean_loss
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "accumulate_gradients-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
line = Linear(1, 1, bias=False)
line.weight.data[:] = 1
uneven = [(Tensor([[1], [2], [3]]), Tensor([[0], [0], [0]])), (Tensor([[4]]), Tensor([[0]]))]
expect_close(accumulate_gradients(line, MSELoss(), uneven), 7.5, hint="The mean of 1, 4, 9 and 16.")
expect_close(line.weight.grad, [[15]], hint="This is the weight's gradient.")

# %% [markdown]
# Your function is right for the library's losses. But a user's own loss may need other fractions.
# If it is a sum and not a mean, for example, the batches' losses should simply be added. The given
# `as_one_batch` adds a correction for such losses to your function.

# %%
#| export
from tinytorch._support.training.captured_steps import CapturedUpdate, can_be_captured
from tinytorch._support.training.steps import Step, as_one_batch

accumulate_gradients = as_one_batch(accumulate_gradients)

# %% [markdown]
# Now put a whole step together, for one group of batches. It is the step from your training loop,
# with accumulation and clipping added. Think about where clipping belongs: the gradients must be
# complete, but not yet used.
#
# `optimizer.params` lists all the parameters, ready for `clip_grad_norm`. A `max_norm` of `None`
# means no clipping.


# %% nbgrader={"grade": false, "grade_id": "train_step", "locked": false, "schema_version": 3, "solution": true}
#| export
def train_step(
    model: Layer,
    optimizer: Optimizer,
    loss_fn: LossFunction,
    group: Sequence[Batch],
    max_norm: float | None,
) -> float:
    """Update the model once, and return the group's mean loss."""
    ### BEGIN SOLUTION
    optimizer.zero_grad()
    loss = accumulate_gradients(model, loss_fn, group)
    # Clip the whole group's gradient, once. `if max_norm:` would take a limit of 0 for no limit.
    if max_norm is not None:
        clip_grad_norm(optimizer.params, max_norm)
    optimizer.step()
    return loss
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "train_step-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
line = Linear(1, 1, bias=False)
line.weight.data[:] = 1
descent, one_batch = SGD(line.parameters(), lr=0.125), [(Tensor([[1]]), Tensor([[5]]))]
line.weight.grad = Tensor([[100]])  # left over from some earlier work
expect_close(train_step(line, descent, MSELoss(), one_batch, None), 16, hint="This is the loss.")
train_step(line, descent, MSELoss(), one_batch, None)
expect_close(
    line.weight,
    [[2.75]],
    hint="This is the weight after two steps. Were the gradients cleared first?",
)
train_step(line, descent, MSELoss(), one_batch, max_norm=2)
expect_close(line.weight, [[3]], hint="This is the weight after a step that is clipped to 2.")
train_step(line, descent, MSELoss(), one_batch, max_norm=0)
expect_close(
    line.weight, [[3]], hint="A max_norm of 0 is a limit too. Only None means no clipping."
)

# %% [markdown]
# ## Validation
#
# We want a model that does well on *new* examples. That ability is called **generalization**. The
# training loss does not measure it, because a model can lower its training loss just by
# memorising.
#
# So we *hold out* some examples, which means that we keep them out of training, and measure the
# model on those from time to time. They are the **validation set**. You use it to make choices,
# such as the learning rate, or when to stop. The test set is a third set, kept for one final
# measurement after all the choices have been made.
#
# Three mistakes are common when measuring a model. Avoid them all:
#
# - Leaving the model in training mode, so that dropout adds noise. Call `model.eval()`. You need
#   not switch back afterwards.
# - Recording the ops, which wastes memory on a graph that nobody will use.
# - Averaging the batches' mean losses, which gives a short last batch as much weight as a full
#   one.
#
# Count each batch's targets with `count_targets`, as before. The given
# `count_correct(outputs, targets, loss_fn)` says how many of them the model got right. The
# accuracy is the fraction of all the targets that it got right.
#
# Return plain numbers, not tensors. Loop over `batches` only once, since it may be a generator.


# %% nbgrader={"grade": false, "grade_id": "evaluate_model", "locked": false, "schema_version": 3, "solution": true}
#| export
def evaluate_model(
    model: Layer, loss_fn: LossFunction, batches: Iterable[Batch]
) -> tuple[float, float]:
    """The mean loss and the accuracy, over all the targets."""
    ### BEGIN SOLUTION
    model.eval()
    loss, correct, total = 0.0, 0.0, 0
    with no_grad():
        for inputs, targets in batches:
            outputs, count = model(inputs), count_targets(targets, loss_fn)
            # A mean times its count is a sum, and the sums of unequal batches can be added.
            loss += loss_fn(outputs, targets).item() * count
            correct += count_correct(outputs, targets, loss_fn)
            total += count
    return loss / total, correct / total
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "evaluate_model-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
uneven = [(Tensor([[50, 0]] * 3), Tensor([0, 0, 0])), (Tensor([[50, 0]]), Tensor([1]))]
expect_close(
    evaluate_model(Dropout(0.9), CrossEntropyLoss(), iter(uneven)),
    (12.5, 0.75),
    hint="With dropout off, the four losses are 0, 0, 0 and 50.",
)

# %% [markdown]
# ## Early stopping
#
# A plot of the loss against the epoch is a **learning curve**, and it is the first thing to look
# at in any run. While both the training loss and the validation loss are high, the model is
# **underfitting**: it is too small, or has not trained for long enough. When the training loss
# keeps falling but the validation loss rises, it is overfitting.
#
# The simplest cure for overfitting is **early stopping**: stop when the validation loss no longer
# improves, and go back to the best weights. One bad epoch may be just noise, so we wait a little.
# The number of epochs in a row without a new best, after which we give up, is called the
# *patience*.

# %% [markdown]
# ![An example of learning curves over six epochs. The training loss falls all the time. The validation losses are 0.9, 0.6, 0.65, 0.45, 0.5 and 0.6. With a patience of 2, training goes on past the single bad epoch 2, stops after epoch 5, and keeps the weights of epoch 3.](diagrams/early_stopping.png)

# %% [markdown]
# In this example the patience is 2. Epoch 2 is worse than the best so far, but epoch 3 sets a new
# best, so the count starts again. Epochs 4 and 5 both fail to beat it. Training stops there, and
# the model gets back the weights from the end of epoch 3.
#
# Write this loop, from your `train_step` and `evaluate_model`. Take one step for each batch, as a
# group of one, with no clipping, and measure the validation loss after each epoch. Only a strictly
# lower loss is a new best. Train for at most `max_epochs`. However the loop ends, leave the best
# weights in the model, and return the list of validation losses.
#
# There are two traps:
#
# - `evaluate_model` leaves the model in evaluation mode.
# - The tensors in `model.state_dict()` share the model's memory, so they change as it trains. To
#   keep their present values, make a new dict, with a `.clone()` of each.
#   `model.load_state_dict(that_dict)` puts the values back.


# %% nbgrader={"grade": false, "grade_id": "train_with_early_stopping", "locked": false, "schema_version": 3, "solution": true}
#| export
def train_with_early_stopping(
    model: Layer,
    optimizer: Optimizer,
    loss_fn: LossFunction,
    batches: Iterable[Batch],
    validation: Iterable[Batch],
    max_epochs: int,
    patience: int,
) -> list[float]:
    """Train until `patience` epochs in a row bring no lower validation loss.

    The model ends with its best weights. Returns the validation loss of each epoch that was run.
    """
    ### BEGIN SOLUTION
    losses = []
    best_loss, best_state, best_epoch = math.inf, model.state_dict(), 0
    for epoch in range(max_epochs):
        model.train()  # in every epoch, because evaluate_model switches it off
        for batch in batches:
            train_step(model, optimizer, loss_fn, [batch], None)
        loss, _ = evaluate_model(model, loss_fn, validation)
        losses.append(loss)
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
            # Copies, or later steps would change these tensors too.
            best_state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        elif epoch - best_epoch >= patience:
            break
    model.load_state_dict(best_state)
    return losses
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "train_with_early_stopping-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
line = Linear(1, 1, bias=False)
line.weight.data[:] = 0
# Training takes the weight to 4, 6, 7, 7.5 and on towards 8. For validation, the best weight is 6.
towards_8, best_at_6 = [(Tensor([[1]]), Tensor([[8]]))], [(Tensor([[1]]), Tensor([[6]]))]
descent = SGD(line.parameters(), lr=0.25)
losses = train_with_early_stopping(line, descent, MSELoss(), towards_8, best_at_6, 10, patience=2)
expect_close(losses, [4, 0, 1, 2.25], hint="These are the validation losses, up to the stop.")
expect_close(line.weight, [[6]], hint="This is the final weight. Did you clone the best state?")

# %% [markdown]
# ## Checkpoints
#
# A **checkpoint** is a file that holds everything needed to continue a run. You need it most when
# the machine crashes, and the crash may come while you are writing it. Opening a file for writing
# empties it at once. So a crash at that moment would destroy the old checkpoint, and leave you no
# new one.
#
# The cure is to write a temporary file, and then rename it. `os.replace(source, target)` is
# *atomic*, which means that it either happens completely or not at all. Whoever opens `target`
# sees all of the old file, or all of the new one. There are three details:
#
# - Renaming is atomic only within one disk, so put the temporary file in the same folder as
#   `path`. `path.with_name(name)` gives a path there, and `open(that_path, "wb")` opens it for
#   writing bytes.
# - Data that you have written may still be waiting in memory. Before you close the file, call
#   `file.flush()` and then `os.fsync(file.fileno())`, which waits until the bytes are on the disk.
# - If anything raises an error, as on a full disk, let the error reach the caller, but leave no
#   temporary file behind. A path's `unlink(missing_ok=True)` deletes its file, if there is one.

# %%
#| export
import os
import tempfile  # noqa: F401, RUF100 (an answer may use it)
from pathlib import Path


# %% nbgrader={"grade": false, "grade_id": "write_atomically", "locked": false, "schema_version": 3, "solution": true}
#| export
def write_atomically(path: Path, data: bytes) -> None:
    """Make `path` hold `data`. If this is interrupted, `path` is as it was."""
    ### BEGIN SOLUTION
    # The process id keeps two programs from writing to the same temporary file.
    temporary = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)  # after a successful rename it is already gone
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "write_atomically-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
with tempfile.TemporaryDirectory() as folder:
    target = Path(folder) / "run.bin"
    target.write_bytes(b"old")
    os.link(target, Path(folder) / "witness")  # a second name for the same old file
    write_atomically(target, b"new")
    expect(target.read_bytes(), b"new")
    expect((Path(folder) / "witness").read_bytes(), b"old", hint="Do not write into the old file.")
    expect(sorted(os.listdir(folder)), ["run.bin", "witness"], hint="Leave nothing behind.")

# %% [markdown]
# The given `save` and `load` use your function, and the **safetensors** format. A file starts with
# some text that lists the tensors, and the raw bytes of each tensor follow. Python's usual way to
# save objects, `pickle`, makes files that can run code when you load them. A safetensors file
# cannot.
#
# If a byte of a weight gets damaged, the result is still a valid number, so nobody would notice.
# So `save` also stores a *checksum* for each tensor, which is a short number computed from all its
# bytes. `load` computes it again, and raises an error if the two differ.

# %%
#| export
from typing import IO

from tinytorch._support.training import serialization


def save(value: Any, path: str | os.PathLike[str] | IO[bytes]) -> None:
    """Store tensors, numbers and text, nested in dicts and lists, in a safetensors file.

    >>> save({"weight": Tensor([1, 2])}, "weights.safetensors")
    >>> load("weights.safetensors")
    {'weight': Tensor([1., 2.])}
    """
    data = serialization.to_bytes(value)
    if isinstance(path, str | os.PathLike):
        target = Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, data)
    else:  # a file that is open already
        path.write(data)
        path.flush()


def load(
    path: str | os.PathLike[str] | IO[bytes],
    map_location: Any = None,
    *,
    weights_only: bool | None = True,
    verify: bool = True,
) -> Any:
    """Read what `save` stored, or the tensors and plain values that PyTorch's `save` did.

    It runs no code from the file, whatever `weights_only` is. Without `verify`, one of our files
    opens even if its checksums show that it is damaged.
    """
    return serialization.read_any(path, map_location, verify)


# %% [markdown]
# ## Resuming in the middle of an epoch
#
# What must go into a checkpoint? The weights are not enough. The next step also depends on:
#
# - the optimizer's state, such as Adam's averages;
# - the epoch, which sets the learning rate;
# - which batch comes next;
# - the state of the library's random number generator, which decides what dropout drops.
#
# If any of these is missing, the resumed run will differ from the original. The hardest is getting
# back to the right batch.
#
# Batches come from a *loader*, which is anything that you can loop over to get one epoch's
# batches. A list will do, but a real loader uses random numbers. It may draw some when it starts,
# to put the examples in a random order, and more for each batch, to add noise. Dropout draws from
# the same random number generator in between.
#
# So the checkpoint holds two states of that generator. State A is from the start of the epoch, and
# state B is from the moment when the run stopped.

# %% [markdown]
# ![In the original run, the generator is in state A when the loader starts and chooses its order. Two batches are trained on, and the run stops with the generator in state B. The resumed run starts the loader from state A, so it gets the same order, and throws two batches away. It goes on from state B, so the remaining batches get the same random numbers.](diagrams/resuming.png)

# %% [markdown]
# The resumed run starts the loader from state A, to get the same order again, and skips the
# finished batches. That does not bring the generator to state B, because this time dropout has
# drawn nothing. But the remaining batches must start from B.
#
# `get_rng_state()` and `set_rng_state(state)` read and set the generator's state. `iter(loader)`
# starts a loader, and returns an *iterator*: an object that remembers how far the loop has got.
# `next(iterator)` takes one batch from it.
#
# When your function is called, the generator is already in state B, and `rng_at_start` is state A.
# Return an iterator over the remaining batches, and leave the generator in state B. Do the
# skipping before you return, so do not use `yield` here.

# %%
#| export
from tinytorch._support.tensor.random import get_rng_state, set_rng_state

# %%
from tinytorch.core.tensor import generator


# %% nbgrader={"grade": false, "grade_id": "resume_batches", "locked": false, "schema_version": 3, "solution": true}
#| export
def resume_batches(
    loader: Iterable[Item], done: int, rng_at_start: dict[str, Any]
) -> Iterator[Item]:
    """The rest of an epoch, of which `done` batches have been used."""
    ### BEGIN SOLUTION
    rng_now = get_rng_state()
    set_rng_state(rng_at_start)
    batches = iter(loader)  # only now, because starting the loader may draw its order
    for _ in range(done):
        next(batches, None)
    set_rng_state(rng_now)
    return batches
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "resume_batches-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
class ShuffledAndNoisy:
    def __iter__(self) -> Iterator[float]:
        order = generator.permutation(8)  # drawn as soon as the loader is started
        return (number + generator.random() for number in order)


at_start, original = get_rng_state(), iter(ShuffledAndNoisy())
for _ in range(3):
    next(original)
    generator.random(5)  # as dropout would
at_the_stop, had_it_gone_on = get_rng_state(), list(original)
set_rng_state(at_the_stop)
rest = resume_batches(ShuffledAndNoisy(), 3, at_start)
assert get_rng_state() == at_the_stop, "Leave the generator in the state in which you found it."
expect_close(
    list(rest),
    had_it_gone_on,
    hint="Rewind, start the loader, take `done` batches, and only then restore the generator.",
)

# %% [markdown]
# ## The Trainer
#
# The given `Trainer` is a training loop built from your functions. It is long, because it also
# checks its arguments, keeps count of where it is, and shows a progress bar. Read `train_epoch`
# and `fit`, and find your own loop inside them. You can skim the rest. It does three more things
# that you should know about:
#
# - It tells the loader which epoch this is, if the loader has a `set_epoch` method. The loader of
#   the next lesson will.
# - It wraps the loss function, to weight the batches correctly for unusual losses, as
#   `as_one_batch` did.
# - It wraps the optimizer, to stop with an error if the loss or a gradient is NaN. Once a NaN is
#   in the weights, no later step can remove it.

# %%
#| export
import warnings

from tinytorch._support.training import checkpoint_owner, checkpoints, reporting, schedules, scoring
from tinytorch._support.training.scoring import as_batches, with_targets


class Trainer:
    """Trains a model on batches of (inputs, targets), with a loss that is a mean or a sum.

    `scheduler` is a `CosineSchedule`, or one from `optim.lr_scheduler`, which the Trainer steps.

    >>> model, batch = nn.Linear(1, 1), (Tensor([[1], [2]]), Tensor([[2], [4]]))
    >>> trainer = Trainer(model, optim.SGD(model.parameters(), lr=0.1), nn.MSELoss())
    >>> losses = trainer.fit([batch], epochs=5, progress=False)["train_loss"]
    >>> losses[-1] < losses[0]
    True
    """

    is_main = True  # when several processes train together, only the main one prints
    capture = False
    """Set it to have plain steps recorded and replayed, by lesson 30's `capture`."""
    _captured: CapturedUpdate | None = None

    def __init__(
        self,
        model: Layer,
        optimizer: Optimizer,
        loss_fn: LossFunction,
        scheduler: Any = None,
        grad_clip_norm: float | None = None,
    ) -> None:
        if getattr(loss_fn, "reduction", None) == "none":
            raise ValueError("a Trainer needs one loss for a batch: use reduction='mean' or 'sum'")
        self.model, self.optimizer, self.loss_fn = model, optimizer, loss_fn
        self.scheduler, self.grad_clip_norm = scheduler, grad_clip_norm
        self._first_schedule = schedules.adopt(scheduler, optimizer)
        self.position, self.history = checkpoints.Position(), checkpoints.new_history()
        self._loaded_rng: dict[str, Any] | None = None  # held until training resumes
        self._files = checkpoint_owner.OwnFiles()

    @property
    def epoch(self) -> int:
        """How many epochs are finished."""
        return self.position.epoch

    @property
    def step(self) -> int:
        """How many times the optimizer has updated the model, over all epochs."""
        return self.position.step

    def train_epoch(
        self,
        loader: Iterable[Any],
        accumulation_steps: int = 1,
        *,
        max_steps: int | None = None,
        after_step: Callable[[float], object] | None = None,
    ) -> float:
        """Finish the epoch under way, or pause at step `max_steps`. Returns its mean loss."""
        if not isinstance(accumulation_steps, int) or accumulation_steps < 1:
            raise ValueError(
                f"accumulation_steps is a whole number from 1, not {accumulation_steps}"
            )
        if max_steps is not None and max_steps <= self.step:
            raise ValueError(f"max_steps is {max_steps}, but {self.step} steps are done already")
        at, batches = self.position, self._start(loader)
        for group in in_groups(as_batches(batches), accumulation_steps):
            step = Step(group, self.model, self.loss_fn)
            loss, count = step.run(self._step, at.step + 1), step.targets
            at.step, at.batches = at.step + 1, at.batches + len(group)
            at.loss_total, at.targets = at.loss_total + loss * count, at.targets + count
            schedules.advance(self.scheduler, "step")
            if after_step:
                after_step(at.loss_total / max(at.targets, 1))
            if at.step == max_steps and at.batches != at.loader_length:
                return at.loss_total / max(at.targets, 1)
        if not at.targets:
            raise ValueError(
                "the loader gave nothing to train on. A generator lasts for only one epoch, and "
                "ignored labels do not count"
            )
        self.history["train_loss"].append(at.loss_total / at.targets)
        self.history["learning_rates"].append(self.optimizer.param_groups[0]["lr"])
        schedules.advance(self.scheduler, "epoch")
        self.position = at.next_epoch()
        return self.history["train_loss"][-1]

    def _step(self, group: Step) -> float:
        if not group:
            return 0
        if self.capture and can_be_captured(group, self.loss_fn):
            self._captured = self._captured or CapturedUpdate()
            return self._captured(group, self.optimizer, self.loss_fn, self.grad_clip_norm)
        optimizer, loss_fn = group.guarded(self.optimizer), group
        return train_step(self.model, optimizer, loss_fn, group, self.grad_clip_norm)

    def _start(self, loader: Any) -> Iterator[Any]:
        at = self.position
        checkpoints.line_up(loader, at, resuming=self._loaded_rng is not None)
        if self._loaded_rng:
            set_rng_state(self._loaded_rng)
            self._loaded_rng = None
        self.model.train()
        if self.scheduler and not schedules.is_stepped(self.scheduler):
            set_rate(self.optimizer, self.scheduler.get_lr(at.epoch))
        if at.batches and at.rng_at_start:
            return resume_batches(loader, at.batches, at.rng_at_start)
        at.rng_at_start = get_rng_state()
        return iter(loader)

    def evaluate(self, loader: Iterable[Any]) -> tuple[float, float]:
        """The mean loss and the accuracy, which is NaN for regression."""
        modes = [(module, module.training) for module in self.model.modules()]
        try:
            return scoring.Evaluation(self.loss_fn).run(
                lambda loss_fn: evaluate_model(self.model, loss_fn, with_targets(loader, loss_fn))
            )
        finally:
            for module, training in modes:
                module.training = training

    def fit(
        self,
        loader: Any,
        epochs: int,
        val_loader: Iterable[Any] | None = None,
        *,
        accumulation_steps: int = 1,
        max_steps: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> checkpoints.History:
        """Train until `epochs` or `max_steps` are done in all, counting those done before.

        After each epoch it validates, and saves to `checkpoint`, if they are given. A new
        Trainer first resumes from that file, if it exists.
        """
        if checkpoint is not None:
            self.resume(checkpoint, loader, accumulation_steps)

        def unfinished() -> bool:
            return self.epoch < epochs and (max_steps is None or self.step < max_steps)

        if not unfinished():
            warnings.warn(
                f"nothing to do: {self.epoch} epochs and {self.step} steps are done already",
                stacklevel=2,
            )
        total = reporting.last_step(self.position, loader, epochs, accumulation_steps, max_steps)
        with reporting.progress_bar(total, self.step, progress) as bar:

            def show(loss: float) -> None:
                bar.set_description(
                    f"epoch {self.epoch + 1}/{epochs}, loss {loss:.3f}", refresh=False
                )
                bar.update()

            while unfinished():
                self.train_epoch(loader, accumulation_steps, max_steps=max_steps, after_step=show)
                if val_loader is not None and not self.position.batches:
                    loss, accuracy = self.evaluate(val_loader)
                    self.history["eval_loss"].append(loss)
                    self.history["eval_accuracy"].append(accuracy)
                    self.history["eval_epochs"].append(self.epoch)
                if not self.position.batches:
                    schedules.report(self.scheduler, self.history, val_loader is not None)
                if checkpoint is not None:
                    self.save_checkpoint(checkpoint)
        return self.history

    def plot_history(self) -> Any:
        """A matplotlib figure of the loss, the accuracy and the learning rate."""
        return reporting.history_figure(self.history)

    def resume(
        self, path: str | os.PathLike[str], loader: Any, accumulation_steps: int = 1
    ) -> None:
        """Make `path` this run's checkpoint, and go on from it if this Trainer is new.

        It raises if the file is from another run, which saving there would destroy.
        """
        if self._files.claim(Path(path), self, loader, accumulation_steps):
            self.load_checkpoint(path)
            if self.is_main:
                print(f"Resuming from {path}, after epoch {self.epoch} and step {self.step}")

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Store all that training needs to resume. Another run's file there gets a new name."""
        content = checkpoints.checkpoint(
            self.model, self.optimizer, self.position, self.history, self._loaded_rng
        )
        with self._files.writing(Path(path), self):
            save(content | checkpoint_owner.schedule_of(self), path)

    def load_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Restore everything; or raise, having changed nothing."""
        self.position, self.history = checkpoints.restore(
            Path(path), self.model, self.optimizer, self.scheduler
        )
        self._loaded_rng = get_rng_state()
        self._files.note(Path(path))


def set_rate(optimizer: Optimizer, lr: float) -> None:
    """Give the first group this rate, and keep the others in proportion to it."""
    rates = [group.setdefault("initial_lr", group["lr"]) for group in optimizer.param_groups]
    for group, initial in zip(optimizer.param_groups, rates):
        group["lr"] = lr * (initial / rates[0] if rates[0] else 1)


# %% [markdown]
# ## Use it: watch a model overfit
#
# We give a large network only 160 digits to learn from. Sixteen of them get random labels, because
# any real data set has some wrong labels. The digits that earlier lessons used as a test set serve
# as our validation set here.

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import split_digits
from tinytorch.core.activations import ReLU
from tinytorch.core.tensor import manual_seed

(train_images, train_labels), (test_images, test_labels) = split_digits()
images, labels = Tensor(train_images).flatten(1), Tensor(train_labels)
validation = [(Tensor(test_images).flatten(1), Tensor(test_labels))]
sloppy = labels[:160].clone()
sloppy[::10] = np.random.default_rng(0).integers(10, size=16)
few = list(zip(images[:160].split(32), sloppy.split(32)))


def new_trainer(seed: int, dropout: float, epochs: int) -> Trainer:
    manual_seed(seed)
    model = Sequential(Linear(64, 256), ReLU(), Dropout(dropout), Linear(256, 10))
    schedule = CosineSchedule(0.01, 0.0001, total_epochs=epochs, warmup=epochs // 10)
    return Trainer(model, Adam(model.parameters()), CrossEntropyLoss(), schedule, grad_clip_norm=1)


trainer = new_trainer(seed=0, dropout=0, epochs=60)
trainer.fit(few, epochs=60, val_loader=validation)
trainer.plot_history()

# %% [markdown]
# The training loss falls nearly to zero, so the network has learned even the wrong labels. The
# validation loss falls at first, and then rises as the network starts to memorise. The training
# loss alone would never have told you that.
#
# Here is the same network with your early stopping, at a constant learning rate.

# %%
fresh = new_trainer(seed=0, dropout=0, epochs=60).model
adam = Adam(fresh.parameters(), lr=0.01)
curve = train_with_early_stopping(fresh, adam, CrossEntropyLoss(), few, validation, 60, patience=5)
for name, model in {"all 60 epochs": trainer.model, f"stopped after {len(curve)}": fresh}.items():
    loss, accuracy = evaluate_model(model, CrossEntropyLoss(), validation)
    print(f"{name:17} validation loss {loss:.2f}, accuracy {accuracy:.1%}")

# %% [markdown]
# **Written question.** A mean can hide a lot. For each of the two models above, `trainer.model` and
# `fresh`, find the *median* loss on the validation images:
#
# ```python
# inputs, targets = validation[0]
# each = CrossEntropyLoss(reduction="none")(fresh.eval()(inputs), targets)
# print(np.median(each.detach().numpy()))
# ```
#
# Report both medians, beside the mean losses that were printed above. Which model looks better by
# each measure? What has the longer training done to the predictions, to make the two measures
# disagree?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-mean-and-median-loss", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# After all 60 epochs the median is about 0.04 and the mean about 1.05. With early stopping they are
# about 0.2 and 0.63. So the overfitted model has the better median and the worse mean. Longer
# training has made it more confident about everything. It gets most images right, including the one
# in the middle, and there confidence brings the loss close to 0. But a confident mistake has a very
# large loss, and those raise the mean without moving the median.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports that the model of 60 epochs has the lower median and the higher mean.
# - 1 point: explains both by greater confidence: smaller losses where it is right, and much larger
#   ones where it is wrong.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Now test resuming. One run goes straight through three epochs, on all of the data, with dropout.
# A second run is stopped partway through its second epoch. A third run, which starts with
# different weights, loads the second one's checkpoint and finishes. It should end with exactly the
# weights of the first.

# %%
everything = list(zip(images.split(32), labels.split(32)))
straight = new_trainer(seed=1, dropout=0.3, epochs=3)
straight.fit(everything, epochs=3, progress=False)

with tempfile.TemporaryDirectory() as folder:
    saved = Path(folder) / "run.safetensors"
    stopped = new_trainer(seed=1, dropout=0.3, epochs=3)
    stopped.fit(everything, epochs=3, max_steps=70, checkpoint=saved, progress=False)
    resumed = new_trainer(seed=2, dropout=0.3, epochs=3)
    resumed.load_checkpoint(saved)
    print(f"resuming at epoch {resumed.epoch}, batch {resumed.position.batches}")
    resumed.fit(everything, epochs=3, progress=False)

pairs = zip(straight.model.parameters(), resumed.model.parameters())
print("largest difference in any weight:", max((a - b).abs().max().item() for a, b in pairs))
print(f"accuracy {resumed.evaluate(validation)[1]:.1%}")

# %% [markdown]
# ## Optimise: trading time for memory
#
# Here is one step on 4,096 examples, cut into more and more pieces by gradient accumulation. The
# update is the same every time. Predict how the peak memory changes, and how the time does.

# %%
from tinytorch.utils.profiler import profile_function

wide = Sequential(Linear(64, 512), ReLU(), Linear(512, 512), ReLU(), Linear(512, 10))
many_images, many_labels = images.repeat(3, 1)[:4096], labels.repeat(3)[:4096]
cuts, profiles = [1, 2, 8, 32, 128], []
for pieces in cuts:
    group = list(zip(many_images.chunk(pieces), many_labels.chunk(pieces)))
    idle = SGD(wide.parameters(), lr=0)
    profiles.append(
        profile_function(
            train_step, wide, idle, CrossEntropyLoss(), group, None, name=f"cut in {pieces:3}"
        )
    )

figure, panels = plt.subplots(1, 2, figsize=(8, 2.6), layout="constrained")
panels[0].semilogx(cuts, [profile["peak_memory_mb"] for profile in profiles], "o-")
panels[0].set(xlabel="pieces", ylabel="peak memory (MB)", ylim=0)
panels[1].semilogx(cuts, [profile["wall_time"] * 1000 for profile in profiles], "o-", color="C1")
panels[1].set(xlabel="pieces", ylabel="wall time (ms)", ylim=0)
plt.show()

# %% [markdown]
# The saved tensors of only one piece are in memory at a time. So the peak memory falls as the
# pieces get smaller, until little is left but the gradients.
#
# The matrix products add up to the same work however you cut the batch, so a few pieces usually
# cost little extra time. But each piece also has a fixed cost: the same Python calls, and one
# addition to every gradient. With 128 pieces you pay that 128 times, and the step usually gets
# slower. On a busy machine the times will be uneven, but the memory will not change.
#
# ## In PyTorch
#
# PyTorch has the parts, such as `torch.nn.utils.clip_grad_norm_` and
# `torch.optim.lr_scheduler.CosineAnnealingLR`, but no Trainer. People write the loop themselves,
# as you did, or take one from a library such as Lightning. For language models, the schedule
# usually counts steps and not epochs.
#
# `torch.save` uses pickle, and writes straight to the file that you name, so it is not atomic.
#
# ## What to remember
#
# - A step is: clear the gradients, compute the loss, call `backward`, clip, and update. An epoch
#   is one pass through the training set.
# - Warm-up and gradient clipping protect a run from steps that are too large. Lowering the
#   learning rate at the end lets the weights settle.
# - Gradient accumulation gives a large batch's gradient in a small batch's memory. Each batch must
#   count in proportion to its number of targets.
# - Only data that was kept out of training shows whether a model generalizes. Measure it in
#   evaluation mode, under `no_grad`.
# - To resume exactly, save the optimizer's state, the position in the data and the random number
#   generator, as well as the weights.

# %% [markdown]
# ## To think over
#
# **1.** It would be simpler to clip each element of the gradient to the range from -1 to 1. What
# does that do to the gradient's direction?
#
# <details><summary>Answer</summary>
#
# It changes it. The gradient (100, 1) points almost exactly along the first axis. Clipped element
# by element it becomes (1, 1), which points diagonally. Clipped to a norm of 1 it becomes about
# (1, 0.01), which points the same way as before.
#
# </details>
#
# **2.** Early stopping picks the epoch with the lowest validation loss. Is that loss a fair
# estimate of how the model will do on new data?
#
# <details><summary>Answer</summary>
#
# Not quite: it tends to be too low. Each epoch's validation loss includes some luck, and by
# picking the lowest you favour the epoch that was luckiest on those examples. Every other choice
# that you make with the validation set adds to this. That is why you keep a separate test set, and
# use it only once, at the end.
#
# </details>
#
# **3.** Why is a checkpoint from a run with Adam three times the size of the model's weights?
#
# <details><summary>Answer</summary>
#
# It holds the weights, and Adam's two moving averages, each of which has one number for each
# weight. It need not hold the gradients, since the next step clears them and computes new ones.
#
# </details>
#
# To read: Loshchilov and Hutter, *SGDR: Stochastic Gradient Descent with Warm Restarts* (2017).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 07`.)

# %%
import tito

tito.test()
