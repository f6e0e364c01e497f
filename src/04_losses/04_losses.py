# %% [markdown]
# # 04 · Losses
#
# Your digit reader gets about nine digits in ten right. Change one of its weights a little. Is it
# better now, or worse? Accuracy can almost never tell you, because it stays the same until one of
# the guesses changes.
#
# Training needs a measure that responds to every small change. A **loss function** compares a
# model's outputs with the right answers, and gives one number, the loss. Lower is better.
#
# By the end of this lesson you will be able to:
#
# - choose and write a loss function for predicting an amount, one of several choices, or yes or no;
# - compute with probabilities that are too small to store, by using their logarithms;
# - explain what cross-entropy measures, and what value to expect from an untrained model;
# - find and fix a fault that accuracy cannot show: a model that is too sure, or not sure enough.

# %%
#| export
import numpy as np

from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect_close, expect_error, no_warnings

# %% [markdown]
# ## Squared error
#
# Predicting an amount, such as a price, is called **regression**. The right answers are called the
# **targets**, and a prediction minus its target is its *error*. The usual loss is the square of the
# error. Squaring makes every error positive, so that errors cannot cancel each other. It also makes
# large errors count the most.
#
# The predictions (2, 5) with the targets (3, 2) have the errors (-1, 3), and the squared errors (1,
# 9). The average of those, 5, is the **mean squared error**, or **MSE**.
#
# Return the separate squared errors, without averaging them. This function takes tensors, not
# arrays. Use `Tensor`'s own operators, so that each step is recorded and lesson 05 can train with
# it. Anything that you compute from `.numpy()` is not recorded.


# %% nbgrader={"grade": false, "grade_id": "squared_errors", "locked": false, "schema_version": 3, "solution": true}
#| export
def squared_errors(predictions: Tensor, targets: Tensor) -> Tensor:
    """The square of each error. The two tensors have the same shape."""
    ### BEGIN SOLUTION
    errors = predictions - targets
    return errors * errors  # a product is quicker than the general ** 2
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "squared_errors-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
errors = squared_errors(Tensor([[1, 4], [0, -1]], requires_grad=True), Tensor([[3, 4], [0.5, 2]]))
expect_close(errors, [[4, 0], [0.25, 9]])
assert getattr(errors, "requires_grad", False), "Use Tensor's operators, so that ops are recorded."

# %% [markdown]
# The predictions below are perfect. Predict their mean squared error, then run the cell.

# %%
squared_errors(Tensor([[1], [2], [3]]), Tensor([1, 2, 3])).mean()

# %% [markdown]
# It should be 0. But the shapes (3, 1) and (3,) broadcast to (3, 3), so every prediction was
# compared with every target. A model that is trained with this mistake learns to predict the
# average target for every input. So the finished loss functions, at the end of this lesson, refuse
# shapes that differ.
#
# Every loss that you write here gives one value for each prediction. Training needs a single
# number, so the last step is a reduction. The caller chooses it with the argument `reduction`:
#
# - `"mean"` is the average of all the values. It is the default, because it does not grow with the
#   size of the batch.
# - `"sum"` is their total. It is useful for adding up the loss over several batches.
# - `"none"` leaves them as they are, so that you can see which examples are the hard ones.
#
# Anything else is probably a typing mistake. Raise a `ValueError` that shows it.


# %% nbgrader={"grade": false, "grade_id": "reduce_losses", "locked": false, "schema_version": 3, "solution": true}
#| export
def reduce_losses(losses: Tensor, reduction: str) -> Tensor:
    """The losses' "mean", their "sum", or with "none" the losses as they are."""
    ### BEGIN SOLUTION
    # With no `dim`, these reduce every dimension, and the result is still a recorded tensor.
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "reduce_losses-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
separate = Tensor([[1, 9, 0], [2, 4, 2]], requires_grad=True)
expect_close(reduce_losses(separate, "mean"), 3)
expect_close(reduce_losses(separate, "sum"), 18)
expect_close(reduce_losses(separate, "none"), [[1, 9, 0], [2, 4, 2]])
expect_error(ValueError, lambda: reduce_losses(separate, "avg"), "avg")

# %% [markdown]
# Squared error has a weakness. Suppose that one price in your data was typed wrongly, so that its
# error is 100 when the others are near 1. Such an example is called an **outlier**. Its squared
# error is 10,000, so it counts as much as ten thousand ordinary examples, and the model is pulled
# towards it.
#
# The **Huber loss** weakens that pull. Write $e$ for the error (here it is not the number 2.718).
# While $e$ is small, the loss is half its square. Beyond a limit $\delta$ ("delta"), it continues
# as a straight line, with the slope that it had reached:
#
# $$\tfrac{1}{2} e^2 \quad \text{if } |e| \le \delta, \qquad\qquad \delta\,\bigl(|e| - \tfrac{1}{2}\delta\bigr) \quad \text{otherwise}$$

# %% [markdown]
# ![Half the squared error is a parabola. The Huber loss with delta equal to 1 follows it between minus 1 and 1, and is a straight line outside. At an error of 3, the parabola is at 4.5 and the Huber loss at 2.5.](diagrams/huber.png)

# %% [markdown]
# With $\delta = 1$, an error of 0.5 costs 0.125, and an error of -3 costs 2.5.
#
# Use tensors again. An `if` cannot choose separately for each element, but `where` can. `x.abs()`
# gives absolute values, and `a.where(condition, b)` takes each element from `a` where the condition
# is true, and from `b` elsewhere.


# %% nbgrader={"grade": false, "grade_id": "huber_errors", "locked": false, "schema_version": 3, "solution": true}
#| export
def huber_errors(predictions: Tensor, targets: Tensor, delta: float = 1.0) -> Tensor:
    """The Huber loss of each prediction. The two tensors have the same shape."""
    ### BEGIN SOLUTION
    size = (predictions - targets).abs()
    # The two pieces have the same height and the same slope where they meet, at size == delta.
    curved = 0.5 * size * size
    straight = delta * (size - 0.5 * delta)
    return curved.where(size <= delta, straight)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "huber_errors-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
guesses = Tensor([1, -1, 6, -4], requires_grad=True)
softened = huber_errors(guesses, Tensor([0, 0, 1, 1]), delta=2)
expect_close(softened, [0.5, 0.5, 8, 8])
assert getattr(softened, "requires_grad", False), "Use Tensor's methods, so that ops are recorded."

# %% [markdown]
# ## Probabilities too small to store
#
# Often a model must choose among several possible answers, or *classes*, such as the ten digits.
# That is called **classification**, and the model is a *classifier*. It gives a logit (a score) for
# each class, and softmax turns the logits into probabilities.
#
# The probability $p$ that the model gives to the label, the right class, is called the
# **likelihood**. We want it to be high. For a whole batch, the likelihood is the product of the
# examples' probabilities, and a product of many small numbers soon underflows to 0.
#
# A logarithm turns that product into a sum, because $\log(ab) = \log a + \log b$. A loss must be
# lower when the model is better, so we also change the sign. Each example's loss is then $-\log p$,
# the **negative log-likelihood**. (In this course, as in NumPy, $\log$ is the natural logarithm.)
#
# | $p$ | 1 | 0.9 | 0.5 | 0.1 | 0.001 |
# |---|---|---|---|---|---|
# | $-\log p$ | 0 | 0.105 | 0.693 | 2.303 | 6.908 |
#
# Being unsure costs a little. Being sure of the wrong class costs a lot.
#
# Your softmax is safe from overflow. So can we simply take the logarithm of its result?

# %%
from tinytorch.core.activations import softmax, softmax_forward

np.log(softmax_forward(np.array([0, 200], dtype=np.float32), dim=0))

# %% [markdown]
# The first result should be -200, which float32 can easily hold. But softmax first computed the
# probability $e^{-200}$, which underflowed to 0, and the logarithm of 0 is minus infinity. So we
# must get the logarithm without ever computing the probability. Taking the logarithm of softmax's
# formula gives
#
# $$\log p_i = x_i - \log \sum_j e^{x_j}$$
#
# The second term is called **log-sum-exp**. Its exponentials can overflow, just as softmax's did.
# The remedy is again to subtract the row's largest logit, $m$, from every logit in the row. In
# softmax, $m$ cancelled out. Here you have to add it back:
#
# $$\log \sum_j e^{x_j} = m + \log \sum_j e^{x_j - m}$$
#
# For the row (1000, 1001) and $m = 1001$, that is $1001 + \log(0.368 + 1) = 1001.313$.
#
# This is a kernel, so it works on arrays. As in lesson 02, a "row" is the elements along dimension
# `dim`, and a kernel must keep the dtype and leave its input unchanged. Keep `dim` in the result,
# with size 1.

# %%
#| export
from tinytorch._support import ops as given


# %% nbgrader={"grade": false, "grade_id": "logsumexp", "locked": false, "schema_version": 3, "solution": true}
#| export
def logsumexp_forward(x: Array, dim: int) -> Array:
    """The logarithm of the sum of exponentials along `dim`, which is kept with size 1."""
    ### BEGIN SOLUTION
    # After the shift, no exponential is above 1 and one is exactly 1, so the sum is safe.
    peak = x.max(axis=dim, keepdims=True)
    total = np.exp(x - peak).sum(axis=dim, keepdims=True)
    return peak + np.log(total)
    ### END SOLUTION


LOGSUMEXP = given.LOGSUMEXP.with_kernel(logsumexp_forward)

# %% nbgrader={"grade": true, "grade_id": "logsumexp-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows = np.array([[0, 2], [500, 502], [-500, -498]], dtype=np.float32)
with no_warnings(hint="Shift each row by its own constant: one for the whole array is not enough."):
    expect_close(logsumexp_forward(rows, dim=1), [[2.126928], [502.12692], [-497.87308]], rtol=1e-6)
    expect_close(logsumexp_forward(rows, dim=0), [[500, 502]], rtol=1e-6)

# %% [markdown]
# The logarithm of softmax is called **log-softmax**. By the formula above, it is $x$ minus the
# log-sum-exp of $x$. That is always finite, but is it accurate? The two rows below differ only by a
# constant, so they should give the same answer.

# %%
pairs = np.array([[0, 1], [1_000_000, 1_000_001]], dtype=np.float32)
pairs - logsumexp_forward(pairs, dim=1)

# %% [markdown]
# The second row is slightly wrong. Its log-sum-exp is 1,000,001.3133. But float32 keeps only about
# seven digits, and the million uses them up. Near a million it can store only multiples of 1/16, so
# the 0.3133 becomes 0.3125. Subtracting the million again cannot bring the lost digits back.
#
# So avoid large numbers altogether. Like softmax, log-softmax does not change when you subtract a
# constant from every logit in a row. Do that first, and use only the shifted logits from then on.


# %% nbgrader={"grade": false, "grade_id": "log_softmax", "locked": false, "schema_version": 3, "solution": true}
#| export
def log_softmax_forward(x: Array, dim: int) -> Array:
    """Log-probabilities along `dim`, accurate for any finite logits."""
    ### BEGIN SOLUTION
    # The maximum is never added back, so no digits are lost beside a large number.
    shifted = x - x.max(axis=dim, keepdims=True)
    total = np.exp(shifted).sum(axis=dim, keepdims=True)
    return shifted - np.log(total)
    ### END SOLUTION


LOG_SOFTMAX = given.LOG_SOFTMAX.with_kernel(log_softmax_forward)

# %% nbgrader={"grade": true, "grade_id": "log_softmax-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows = np.array([[0, 2], [1_000_000, 1_000_002], [300, 0]], dtype=np.float32)
with no_warnings(hint="Shift each row by its own constant: one for the whole array is not enough."):
    expect_close(log_softmax_forward(rows, dim=1), [[-2.126928, -0.126928]] * 2 + [[0, -300]])

# %% [markdown]
# ## Cross-entropy
#
# You now have the logarithm of every class's probability. To get the negative log-likelihood, pick
# from each row the one that belongs to the row's label, and change its sign.

# %% [markdown]
# ![The logits 1, 2, 3 and 2, 0, 0 go through log-softmax. The first row has the label 2, which picks minus 0.41. The second has the label 1, which picks minus 2.24. The losses are 0.41 and 2.24.](diagrams/cross_entropy.png)

# %% [markdown]
# This exercise works on tensors. `x.gather(dim, index)` is the gather that you wrote in lesson 01.
# Its `index` must have as many dimensions as `x`. `x.unsqueeze(dim)` inserts a dimension of size 1,
# and `x.squeeze(dim)` removes one. N is the number of examples. You may assume that each label is
# an integer from 0 to `classes - 1`.


# %% nbgrader={"grade": false, "grade_id": "negative_log_likelihood", "locked": false, "schema_version": 3, "solution": true}
#| export
def negative_log_likelihood(log_probs: Tensor, labels: Tensor) -> Tensor:
    """The loss of each row, (N,), from log-probabilities (N, classes) and labels (N,)."""
    ### BEGIN SOLUTION
    # gather needs an index of two dimensions, and its result has the same shape.
    picked = log_probs.gather(1, labels.unsqueeze(1))  # (N, 1)
    return -picked.squeeze(1)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "negative_log_likelihood-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
log_probs = Tensor([[-1, -2, -3], [-4, -5, -6]], requires_grad=True)
picked = negative_log_likelihood(log_probs, Tensor([2, 0], dtype=np.int64))
expect_close(picked, [3, 4])
assert getattr(picked, "requires_grad", False), "Use Tensor's methods, so that ops are recorded."

# %% [markdown]
# Log-softmax followed by that step is called the **cross-entropy** loss. Nearly every classifier is
# trained with it, and so is GPT-2, whose classes are the words that might come next. It is used so
# much that it has an op of its own, which does both steps in one kernel, on arrays.
#
# Your kernel returns two arrays: the losses, and then the probabilities of all the classes. The op
# returns only the losses. The dispatcher keeps the probabilities in the op's node, because lesson
# 05 will need them. For the logits (0, 1) with the label 0, the loss is 1.313, and the
# probabilities are (0.269, 0.731).
#
# You can get both from the log-probabilities. In NumPy, `a[rows, columns]` with two arrays of ints
# picks one element for each pair: `a[[0, 1], [2, 1]]` gives `a[0, 2]` and `a[1, 1]`.


# %% nbgrader={"grade": false, "grade_id": "cross_entropy", "locked": false, "schema_version": 3, "solution": true}
#| export
def cross_entropy_forward(logits: Array, labels: Array) -> tuple[Array, Array]:
    """From logits (N, classes) and labels (N,): the losses (N,) and probabilities (N, classes)."""
    ### BEGIN SOLUTION
    log_probs = log_softmax_forward(logits, dim=1)
    losses = -log_probs[np.arange(len(labels)), labels]
    # The log-probabilities are no longer needed, so `out` reuses their memory.
    return losses, np.exp(log_probs, out=log_probs)
    ### END SOLUTION


CROSS_ENTROPY = given.CROSS_ENTROPY.with_kernel(cross_entropy_forward)

# %% nbgrader={"grade": true, "grade_id": "cross_entropy-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
logits = np.array([[0, 2], [0, 2], [10_000, -10_000]], dtype=np.float32)
with no_warnings():
    row_losses, probabilities = cross_entropy_forward(logits, np.array([1, 0, 1]))
expect_close(row_losses, [0.126928, 2.126928, 20_000])
expect_close(probabilities, [[0.119203, 0.880797]] * 2 + [[1, 0]])
row_losses = cross_entropy_forward(logits[:1] + 1_000_000, np.array([1]))[0]
expect_close(
    row_losses, [0.126928], hint="These logits are near a million. Use your log_softmax_forward."
)

# %% [markdown]
# ## Targets that are probabilities
#
# The name cross-entropy comes from a more general formula. Suppose that the target is itself a list
# of probabilities $q$, one for each class. The cross-entropy of the model's probabilities $p$ is
# then
#
# $$-\sum_i q_i \log p_i$$
#
# It is lowest when $p$ equals $q$. That lowest value is called the **entropy** of $q$, and it
# measures how uncertain $q$ is. A fair coin has the entropy $\log 2 = 0.693$, and a certain outcome
# has the entropy 0.
#
# A label is the special case in which $q$ is 1 for one class and 0 for the others, such as
# (0, 0, 1, 0). Such a vector is called **one-hot**. The zeros remove every term of the sum except
# the label's. That leaves $-\log p$, the loss that you have already written.
#
# But softmax can only come close to 1, by making one logit much larger than the others. So a
# one-hot target keeps pushing the model to be more certain, even about labels that are mistakes.
# **Label smoothing** is a kind of regularization that stops this. It takes the amount `smoothing`
# away from the label's 1, and divides that amount equally among *all* the classes, including the
# label.

# %% [markdown]
# ![The one-hot target 0, 0, 1, 0 with a smoothing of 0.2. The label keeps 0.8, and each of the four classes gets 0.05, which makes the target 0.05, 0.05, 0.85, 0.05.](diagrams/smoothing.png)

# %% [markdown]
# With that target, the log-probabilities (-3, -3, -0.2, -2.5) have the loss
# $0.05 \times 3 + 0.05 \times 3 + 0.85 \times 0.2 + 0.05 \times 2.5 = 0.595$.
#
# Write this loss on tensors. `LOG_SOFTMAX(logits, dim=1)` is the op that calls your kernel. To make
# one-hot rows, you can compare a column of labels with a row of all the class numbers, and let them
# broadcast. `.float()` turns true and false into 1 and 0.


# %% nbgrader={"grade": false, "grade_id": "smoothed_cross_entropy", "locked": false, "schema_version": 3, "solution": true}
#| export
def smoothed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """The loss of each row, with label smoothing. Logits are (N, classes), and labels (N,)."""
    ### BEGIN SOLUTION
    classes = logits.shape[1]
    one_hot = (labels.unsqueeze(1) == Tensor(np.arange(classes))).float()  # (N, classes)
    # What is taken from the label is spread over all the classes, so each row still adds up to 1.
    targets = (1 - smoothing) * one_hot + smoothing / classes
    log_probs = LOG_SOFTMAX(logits, dim=1)
    return -(targets * log_probs).sum(dim=1)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "smoothed_cross_entropy-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
two_rows = Tensor([[1, 2, 3], [2, 0, 0]], requires_grad=True)
two_labels = Tensor([2, 1], dtype=np.int64)
smoothed = smoothed_cross_entropy(two_rows, two_labels, smoothing=0)
expect_close(smoothed, [0.407606, 2.239545], hint="With no smoothing, this is plain cross-entropy.")
smoothed = smoothed_cross_entropy(two_rows, two_labels, smoothing=0.3)
expect_close(smoothed, [0.707606, 2.039545], hint="The first row's target is (0.1, 0.1, 0.8).")
assert getattr(smoothed, "requires_grad", False), "Use ops on tensors, so that they are recorded."

# %% [markdown]
# ## Yes or no
#
# With only two classes, yes and no, one probability $p$ is enough, because the other is $1 - p$. It
# usually comes from a sigmoid. The target $y$ is 1 for yes and 0 for no, or any probability in
# between. The general formula then has two terms, and is called **binary cross-entropy**:
#
# $$-\,y \log p - (1 - y) \log (1 - p)$$
#
# For $p = 0.9$, that is 0.105 if the answer was yes, and 2.303 if it was no.
#
# But $p$ may be exactly 0 or 1. Then one of the logarithms is minus infinity. That spoils the
# result even when it is multiplied by 0, because 0 times infinity is NaN. PyTorch's remedy, and
# ours, is to replace any logarithm that is below -100 with -100. The given `with` line turns off
# NumPy's warning about $\log 0$, since you will deal with it.


# %% nbgrader={"grade": false, "grade_id": "binary_cross_entropy", "locked": false, "schema_version": 3, "solution": true}
#| export
def binary_cross_entropy_forward(p: Array, targets: Array) -> Array:
    """The loss of each probability, which is at most 100."""
    with np.errstate(divide="ignore"):
        ### BEGIN SOLUTION
        # Limit the logarithms before multiplying, because 0 times infinity is NaN.
        log_yes = np.maximum(np.log(p), -100)
        log_no = np.maximum(np.log1p(-p), -100)  # log(1 - p), accurate even for a tiny p
        return -targets * log_yes - (1 - targets) * log_no
        ### END SOLUTION


BINARY_CROSS_ENTROPY = given.BINARY_CROSS_ENTROPY.with_kernel(binary_cross_entropy_forward)

# %% nbgrader={"grade": true, "grade_id": "binary_cross_entropy-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
chances = np.array([0.8, 0.8, 0.8, 0, 1, 0, 1], dtype=np.float32)
answers = np.array([1, 0, 0.5, 0, 1, 1, 0], dtype=np.float32)
expect_close(
    binary_cross_entropy_forward(chances, answers), [0.223144, 1.609438, 0.916291, 0, 0, 100, 100]
)

# %% [markdown]
# The limit of -100 avoids NaN, but a probability near 1 has lost information already. In float32,
# the sigmoid of 17 already rounds to exactly 1. So a logit of 17 and a logit of 1,000 get the same
# loss, even though the second is far more wrong when the answer is no.
#
# It is better to start from the logit $z$. If you put the sigmoid $p = \sigma(z)$ into the formula,
# it simplifies to
#
# $$\log(1 + e^{z}) - y\,z$$
#
# For $z = 2$ and $y = 1$, that is $2.127 - 2 = 0.127$.
#
# The first term is called **softplus**. As written, it overflows for large $z$. But $1 = e^0$, so
# it is the log-sum-exp of the two numbers 0 and $z$, and you can make it numerically stable in the
# same way as before, with $m$ the larger of the two. One of the two exponentials then becomes 1.
# `np.log1p(v)` computes $\log(1 + v)$, and stays accurate when $v$ is tiny.


# %% nbgrader={"grade": false, "grade_id": "binary_cross_entropy_with_logits", "locked": false, "schema_version": 3, "solution": true}
#| export
def binary_cross_entropy_with_logits_forward(logits: Array, targets: Array) -> Array:
    """The loss of each logit, finite however large it is."""
    ### BEGIN SOLUTION
    # Shifting 0 and z by their maximum leaves the exponentials 1 and exp(-|z|).
    peak = np.maximum(logits, 0)
    rest = np.log1p(np.exp(-np.abs(logits)))
    # The two large terms cancel first, so that they do not round the small one away.
    return peak - targets * logits + rest
    ### END SOLUTION


BINARY_CROSS_ENTROPY_WITH_LOGITS = given.BINARY_CROSS_ENTROPY_WITH_LOGITS.with_kernel(
    binary_cross_entropy_with_logits_forward
)

# %% nbgrader={"grade": true, "grade_id": "binary_cross_entropy_with_logits-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
logits = np.array([-1, -1, 10_000, 10_000, -10_000], dtype=np.float32)
answers = np.array([1, 0, 1, 0, 1], dtype=np.float32)
with no_warnings():
    expect_close(
        binary_cross_entropy_with_logits_forward(logits, answers),
        [1.313262, 0.313262, 0, 10_000, 10_000],
    )

# %% [markdown]
# ## Functions and modules
#
# The next two cells are given: run them. The first has the loss functions under PyTorch's names.
# Each checks its arguments, calls your code, and reduces the result. The second wraps each function
# in a module.
#
# One argument is new. A row whose label equals `ignore_index` does not count towards the loss. For
# example, short sentences are filled up with empty places, to make all the sentences in a batch the
# same length. Those places get that label.
#
# The other options are PyTorch's, and you can read past them. `weight` makes some classes, or some
# elements, count more than others. `pos_weight` does so for the targets that say "yes".

# %%
#| export
from typing import Any

from tinytorch._support.base.arguments import as_dim, numpy_spellings, softmax_dim
from tinytorch._support.base.precision import in_float32
from tinytorch._support.nn.targets import (
    are_probabilities, as_reduction, class_loss, old_reductions, paired, require_probabilities,
    soft_losses, weighted,
)  # fmt: skip
from tinytorch._support.tensor.reduce import laid_along
from tinytorch.core.layers import Layer


@numpy_spellings
def logsumexp(x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """The logarithm of the sum of exponentials along `dim`, with no overflow.

    >>> logsumexp(Tensor([0, 0]), dim=0)
    Tensor(0.6931)
    """
    x, dim = x._floating(), as_dim(dim, x.ndim)
    # A row whose maximum is infinite cannot be shifted, and its answer is that maximum.
    peak = x.amax(dim, keepdim=True)
    finite = laid_along(x.masked_fill(peak.isinf(), 0), dim)
    total = peak.where(peak.isinf(), LOGSUMEXP(finite, dim=dim))
    return total if keepdim else total.squeeze(dim)


@numpy_spellings
def log_softmax(x: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """Turn logits into log-probabilities along `dim`.

    >>> log_softmax(Tensor([0, 1]), dim=0)
    Tensor([-1.3133, -0.3133])
    """
    x, dim = x._floating() if dtype is None else x.to(dtype), softmax_dim(dim, x.ndim)
    return LOG_SOFTMAX(x, dim=dim) if x.numel() else x.clone()


@old_reductions
@in_float32("input", "target")
def mse_loss(input: Tensor, target: Any, *, reduction: str = "mean") -> Tensor:
    """Mean squared error, for regression. `input` and `target` have one shape.

    >>> mse_loss(Tensor([1, 2]), Tensor([1, 5]))
    Tensor(4.5)
    """
    return reduce_losses(squared_errors(*paired(input, target)), reduction)


@old_reductions
def nll_loss(
    input: Tensor,
    target: Any,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Negative log-likelihood, from log-probabilities (N, classes) and class labels (N,).

    >>> nll_loss(Tensor([[-0.1, -2.3]]), Tensor([1], dtype=int))
    Tensor(2.3)
    """
    return class_loss(negative_log_likelihood, input, target, ignore_index, reduction, weight)


@old_reductions
def cross_entropy(
    input: Tensor,
    target: Any,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss for classification, from logits (N, classes) and class labels (N,).

    Give it the logits, with no softmax. Labels equal to `ignore_index` do not count. With a
    `weight` for each class, the mean is a weighted one. `target` may also hold probabilities, in
    the logits' shape.

    >>> cross_entropy(Tensor([[2, 0]]), Tensor([0], dtype=int))
    Tensor(0.1269)
    """
    if are_probabilities(target, input):
        losses = soft_losses(input, target, ignore_index, weight, label_smoothing)
        return reduce_losses(losses, reduction)
    return class_loss(
        CROSS_ENTROPY, input, target, ignore_index, reduction, weight, label_smoothing
    )


@old_reductions
@in_float32("input", "target")
def binary_cross_entropy(
    input: Tensor, target: Any, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """The loss for yes-or-no answers, from probabilities and targets of one shape.

    >>> binary_cross_entropy(Tensor([0.9]), Tensor([1]))
    Tensor(0.1054)
    """
    p, targets = paired(input, target)
    require_probabilities(p, "predictions", ": for logits, use BCEWithLogitsLoss")
    require_probabilities(targets, "targets")
    return reduce_losses(weighted(BINARY_CROSS_ENTROPY(p, targets), weight), reduction)


@old_reductions
@in_float32("input", "target")
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Any,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Like `binary_cross_entropy`, but from logits, with no sigmoid. It is more accurate.

    >>> binary_cross_entropy_with_logits(Tensor([2]), Tensor([1]))
    Tensor(0.1269)
    """
    logits, targets = paired(input, target)
    losses = BINARY_CROSS_ENTROPY_WITH_LOGITS(logits, targets)
    if pos_weight is not None:
        of_yes = targets * BINARY_CROSS_ENTROPY_WITH_LOGITS(logits, logits.new_ones(logits.shape))
        losses = losses - of_yes + weighted(of_yes, pos_weight, "pos_weight")
    return reduce_losses(weighted(losses, weight), reduction)


# %%
#| export
class LogSoftmax(Layer):
    """`log_softmax` as a layer: logits become the log-probabilities that `NLLLoss` takes.

    >>> LogSoftmax(dim=1)(Tensor([[0, 1]]))
    Tensor([[-1.3133, -0.3133]])
    """

    @numpy_spellings
    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return log_softmax(x, self.dim)


class Loss(Layer):
    """The base of the losses. `reduction` is "mean", "sum", or "none" for the separate losses."""

    @old_reductions
    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = as_reduction(reduction)


class WeightedLoss(Loss):
    """The base of the losses that can take a `weight`, which is kept in the state dict."""

    weight: Tensor | None

    @old_reductions
    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)


class ClassLoss(WeightedLoss):
    """The base of the losses that take labels. A label equal to `ignore_index` does not count."""

    @old_reductions
    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index


class MSELoss(Loss):
    """`mse_loss` as a layer: the mean squared error, for regression.

    >>> MSELoss()(Tensor([1, 2]), Tensor([1, 5]))
    Tensor(4.5)
    """

    def forward(self, input: Tensor, target: Any) -> Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class NLLLoss(ClassLoss):
    """`nll_loss` as a layer: it takes log-probabilities (N, classes) and class labels (N,).

    >>> NLLLoss()(Tensor([[-0.1, -2.3]]), Tensor([1], dtype=int))
    Tensor(2.3)
    """

    def forward(self, input: Tensor, target: Any) -> Tensor:
        return nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(ClassLoss):
    """`cross_entropy` as a layer: it takes logits (N, classes), with no softmax, and labels (N,).

    >>> CrossEntropyLoss()(Tensor([[2, 0]]), Tensor([0], dtype=int))
    Tensor(0.1269)
    """

    @old_reductions
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)
        self.label_smoothing = label_smoothing

    def forward(self, input: Tensor, target: Any) -> Tensor:
        return cross_entropy(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )  # fmt: skip


class BinaryCrossEntropyLoss(WeightedLoss):
    """`binary_cross_entropy` as a layer: it takes probabilities. PyTorch calls it `BCELoss`.

    >>> BinaryCrossEntropyLoss()(Tensor([0.9]), Tensor([1]))
    Tensor(0.1054)
    """

    def forward(self, input: Tensor, target: Any) -> Tensor:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(WeightedLoss):
    """`binary_cross_entropy_with_logits` as a layer: for yes-or-no answers, from logits.

    >>> BCEWithLogitsLoss()(Tensor([2]), Tensor([1]))
    Tensor(0.1269)
    """

    pos_weight: Tensor | None

    @old_reductions
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Any) -> Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


# %% [markdown]
# ## Use it: how sure should the reader be?
#
# A classifier's *confidence* is the probability that it gives to its own guess, which is the
# highest probability in the row. Ideally, of all the guesses that it makes with a confidence of
# 80%, about 80% are right. Such a model is called *well calibrated*. It matters whenever someone
# acts on the probability, as a doctor might.
#
# The **expected calibration error** measures how far a model is from that. Sort the examples into
# groups, called *bins*, by their confidence. In each bin, find the gap between the mean confidence
# and the accuracy, ignoring its sign. Then multiply each gap by the number of examples in its bin,
# add up, and divide by the total number of examples.

# %% [markdown]
# ![Five guesses in four bins. The bin from 0.5 to 0.75 has two, with a mean confidence of 0.65 and an accuracy of 1, so its gap is 0.35. The bin from 0.75 to 1 has three, with a mean confidence of 0.9 and an accuracy of 0.67, so its gap is 0.23. The expected calibration error is 0.28.](diagrams/calibration.png)

# %% [markdown]
# The bins have equal widths, and cover the range from 0 to 1. A confidence that is exactly on the
# edge between two bins belongs to the lower one. An empty bin adds nothing. This is a measurement
# and not a loss to train with, so it works on arrays, and you may loop over the bins.


# %% nbgrader={"grade": false, "grade_id": "calibration_error", "locked": false, "schema_version": 3, "solution": true}
#| export
def calibration_error(probabilities: Array, labels: Array, bins: int = 10) -> float:
    """The expected calibration error of probabilities (N, classes), for the labels (N,)."""
    ### BEGIN SOLUTION
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == labels
    total = 0.0
    for number in range(bins):
        inside = (confidence > number / bins) & (confidence <= (number + 1) / bins)
        if inside.any():  # an empty bin has no mean
            # Without abs, a positive gap in one bin would cancel a negative gap in another.
            gap = abs(confidence[inside].mean() - is_right[inside].mean())
            total += gap * inside.sum()
    return float(total / len(labels))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "calibration_error-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
five = np.array([[0.6, 0.4], [0.3, 0.7], [0.8, 0.2], [0.1, 0.9], [1, 0]])
truth = np.array([0, 1, 0, 0, 0])
expect_close(
    calibration_error(five, truth, bins=4), 0.28, hint="This is the example in the picture."
)
expect_close(
    calibration_error(five[:4], truth[:4], bins=1),
    0,
    hint="In this one bin, the mean confidence is 0.75, and three of the four guesses are right.",
)

# %% [markdown]
# Now take the digit reader of lesson 03, and multiply all its logits by one positive number. The
# highest logit stays the highest, so the accuracy cannot change. But the probabilities do. A small
# factor makes the reader unsure of everything, and a large one makes it certain even when it is
# wrong. Which factor gives the lowest loss?

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import split_digits
from tinytorch._support.notebook.pictures import draw_images

(images, labels), _ = split_digits()
averages = Tensor([images[labels == digit].mean(axis=0) for digit in range(10)]).flatten(1)
scores = Tensor(images).flatten(1) @ averages.T - (averages * averages).sum(dim=1) / 2

factors = np.geomspace(0.02, 60, 60)
curve = [cross_entropy(scores * factor, labels).item() for factor in factors]
right = [((scores * factor).argmax(dim=1) == labels).float().mean().item() for factor in factors]
best = factors[np.argmin(curve)]

figure, (left_panel, right_panel) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
left_panel.semilogx(factors, right)
left_panel.set(xlabel="factor", ylabel="accuracy", ylim=(0, 1))
right_panel.semilogx(factors, curve)
right_panel.axhline(np.log(10), color="gray", linestyle=":", label="log 10: knowing nothing")
right_panel.plot(best, min(curve), "o", label=f"the best factor, {best:.1f}")
right_panel.set(xlabel="factor", ylabel="cross-entropy", ylim=(0, 3))
right_panel.legend(loc="lower left")
plt.show()

print(f"accuracy {right[0]:.0%}")
for factor in (1, best):
    probabilities = softmax(scores * factor).numpy()
    print(
        f"factor {factor:.1f}: mean confidence {probabilities.max(axis=1).mean():.0%}, "
        f"calibration error {calibration_error(probabilities, labels):.2f}"
    )

# %% [markdown]
# The accuracy is a flat line, so it cannot tell us which way to move the factor. The loss is a
# smooth valley. At the bottom, the reader's confidence is close to its accuracy, and the
# calibration error is much smaller.
#
# Look at the left end of the curve too. A model that knows nothing gives each of ten classes the
# probability 0.1, so its loss is $\log 10 = 2.3$. When you start to train a classifier, its loss
# should be near the logarithm of the number of classes. If it is far higher, something is wrong.

# %% [markdown]
# **Written question.** The plot cuts off the right end of the loss curve. In a new cell, compute
# `cross_entropy(scores * factor, labels)` for the factors 1,000 and 2,000, and report both. With
# such factors, what is the loss of an image that the reader gets right, and of one that it gets
# wrong? Use the formula for log-softmax to explain how your two numbers are related.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-loss-of-certainty", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The losses are about 45 and 90, so doubling the factor doubles the loss. With so large a factor,
# one exponential is far larger than all the others, and log-sum-exp is almost exactly the highest
# logit. So an image's loss is its highest logit minus its label's logit. That is 0 if the reader is
# right. If it is wrong, it is the gap between those two scores times the factor. All of the mean
# comes from the wrong images, and so it grows in proportion to the factor.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports about 45 and 90, and says that the right images cost about 0, so that the wrong
#   ones make up the loss.
# - 1 point: explains the doubling: a wrong image's loss is about the highest logit minus the
#   label's, which is proportional to the factor.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# The separate losses are useful as well. Here are the images with the highest losses, each with its
# label and the reader's guess. Looking at these is a good way to find mistakes in the labels.

# %%
worst = cross_entropy(scores * best, labels, reduction="none").topk(8).indices.tolist()
captions = [f"{labels[i]}, read {scores[i].argmax()}" for i in worst]
draw_images(images[worst], captions, "the highest losses")

# %% [markdown]
# ## Optimise: what does a single op save?
#
# GPT-2 has a class for each of about 50,000 words or parts of words, so its logits are among its
# largest tensors. The logits below take 49 MB. The cell computes cross-entropy twice: as several
# separate tensor ops, and with your single op. Predict how many arrays of 49 MB each version keeps
# in memory.

# %%
from tinytorch.utils.profiler import profile_function


def separate_ops(logits: Tensor, labels: Tensor) -> Tensor:
    exponentials = logits.exp()  # safe only because these logits are small
    probabilities = exponentials / exponentials.sum(dim=1, keepdim=True)
    return negative_log_likelihood(probabilities.log(), labels).mean()


word_logits = Tensor(np.random.default_rng(0).normal(size=(256, 50_000)), requires_grad=True)
words = Tensor(np.arange(256), dtype=np.int64)
for version in (separate_ops, cross_entropy):
    profile = profile_function(version, word_logits, words)
    print(f"  loss {profile['result']:.4f}, kept {profile['memory_delta_mb']:.0f} MB")

# %% [markdown]
# The separate ops keep three: the exponentials, the probabilities and their logarithms. Each op
# leaves a node, and a node keeps its inputs in memory. Inside a single op, the temporary arrays are
# freed when the kernel returns, and only the probabilities are kept. The temporary arrays still
# count towards the peak, so the two peaks may be much the same.
#
# In this lesson we tuned one number, by trying sixty values. Even a small network has thousands of
# numbers to tune, which is far too many for trying values. The next lesson uses the nodes to find
# out which way to move all of them at once.
#
# ## In PyTorch
#
# The functions are in `torch.nn.functional`, usually imported as `F`: `F.mse_loss`, `F.huber_loss`,
# `F.nll_loss`, `F.cross_entropy` and `F.binary_cross_entropy_with_logits`. The modules, such as
# `nn.CrossEntropyLoss`, are in `torch.nn`.
#
# `F.cross_entropy` takes logits, as yours does. If you give it the output of a softmax, it applies
# softmax a second time, and the model learns badly with no error to tell you why. It has the option
# `label_smoothing`, and another, `weight`, which makes some classes count more than others.
# `F.mse_loss` only warns about shapes that differ.
#
# ## What to remember
#
# - A loss function turns predictions and targets into one number that responds to every small
#   change.
# - For regression, use the mean squared error, or the Huber loss if there are outliers.
# - For classification, use cross-entropy: minus the logarithm of the probability that the model
#   gave to the label.
# - Give a classification loss the logits, and not probabilities. Log-sum-exp then keeps it
#   numerically stable.
# - A model that knows nothing about $n$ classes has a cross-entropy of $\log n$.

# %% [markdown]
# ## To think over
#
# **1.** Which single prediction has the lowest mean squared error for the targets (1, 2, 9)? Which
# has the lowest mean *absolute* error, where the errors are not squared but their signs are
# dropped?
#
# <details><summary>Answer</summary>
#
# For squared error it is their mean, 4. For absolute error it is their median, 2. If the 9 became
# 900, the mean would move to 301, and the median would not move at all. That is why the Huber loss,
# which grows like the absolute error when errors are large, copes better with outliers.
#
# </details>
#
# **2.** Log-sum-exp is sometimes called a smooth maximum. For $n$ logits, how far above their
# maximum can it be?
#
# <details><summary>Answer</summary>
#
# At most $\log n$. After you subtract the maximum, one exponential is exactly 1, and none is
# larger. So their sum is between 1 and $n$, and its logarithm is between 0 and $\log n$. It reaches
# $\log n$ when all the logits are equal.
#
# </details>
#
# **3.** If the reader made no mistakes on these images, what would the best factor be?
#
# <details><summary>Answer</summary>
#
# There would be no best factor. Every increase would move each label's probability closer to 1, and
# the loss closer to 0. In the same way, a network that gets its whole training set right can keep
# lowering its loss by making its weights larger, and it becomes too confident about new examples.
# Label smoothing is one way to stop that.
#
# </details>
#
# To read: Guo, Pleiss, Sun and Weinberger, *On Calibration of Modern Neural Networks* (2017). They
# tune one factor, as we did, and call it *temperature scaling*.

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 04`.)

# %%
import tito

tito.test()
