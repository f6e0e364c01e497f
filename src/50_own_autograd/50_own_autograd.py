# %% [markdown]
# # 50 · Project: an autograd of your own
#
# In lesson 05 you wrote the backward rules and the backward pass, inside a design that we had
# chosen for you. Could you have built it from an empty file?
#
# This is a *project*. It gives you a specification, tests and some empty cells. The classes, the
# helper functions and the way that they fit together are yours to choose. The tests call only the
# functions that the specification names, and look only at what those do.
#
# By the end of this project you will be able to:
#
# - design a reverse-mode automatic differentiation library, with nothing but NumPy;
# - make Python's own operators record a computational graph;
# - keep the backward pass fast on graphs that are very deep, or that reuse their values;
# - train a digit reader with it.
#
# There are five stages, each with points of its own. The first is the largest. Later stages build
# on it, and you may go back and change it whenever you like. If you do, run the later cells again,
# so that they use the new version.
#
# There is one rule for all of them: use only NumPy and Python's standard library. The tests refuse
# an answer that runs any of `tinytorch`, including its `Tensor`. Put all your code, with any further
# imports, in cells that start with `#| export`.

# %%
#| export
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

# %%
import matplotlib.pyplot as plt

from tinytorch._support.checks import expect, expect_close
from tinytorch._support.datasets import split_digits

# %% [markdown]
# ## Stage 1: the engine
#
# Your library has one entry point:
#
# ```python
# output, gradients = vjp(f, inputs, upstream)
# ```
#
# `f` is an ordinary Python function, and `inputs` is a list of arrays, one for each of its
# arguments. `output` is the array that `f` computes from them. `upstream` is the upstream gradient:
# the gradient of some loss with respect to `output`. `gradients` is a list that holds the gradient of
# that loss with respect to each input. This is lesson 05's vector-Jacobian product, for a whole
# function at once. When `f` computes the loss itself, `upstream` is 1.
#
# For example, take $f(x, y) = xy + x$ at $x = 3$ and $y = 4$, with an upstream gradient of 1. The
# output is 15, and the gradients are $y + 1 = 5$ and $x = 3$.

# %% [markdown]
# ![vjp wraps the inputs 3 and 4 as tracked values and calls f, which computes x times y plus x. It unwraps the result as the output 15. The upstream gradient 1 then goes back through what was recorded, and gives the gradients 5 and 3.](diagrams/interface.png)

# %% [markdown]
# `vjp` cannot see what `f` does to plain arrays. So it calls `f` with **tracked values**: objects
# of a class of your own, which stand for the arrays and record what is done to them. Python turns
# `a + b` into `a.__add__(b)`, so your class decides what `+` means. That is called
# **operator overloading**. The other methods are `__sub__`, `__mul__`, `__truediv__` for `/`, and
# `__neg__` for `-x`. Two details are easy to miss:
#
# - In `2 - x`, the number on the left does not know your class. Python then tries `x.__rsub__(2)`.
#   Each of `+`, `-`, `*` and `/` has such a *reflected* method, with an `r` before its name.
# - In `array * x`, NumPy tries to multiply each element by `x` separately. Put the line
#   `__array_ufunc__ = None` in your class, and NumPy will leave the job to your `__rmul__`.
#
# ### Specification
#
# 1. The inputs and `upstream` are float64 arrays of any shape, including `()`. `upstream` has the
#    shape of the output. `f` returns one tracked value, which may be one of its arguments.
# 2. Tracked values have a `.shape`, and support `+`, `-`, `*`, `/` and negation, with NumPy's
#    broadcasting. Either side of an operator may be a *constant*: a Python number or a NumPy array.
# 3. The output and the gradients are NumPy arrays (a NumPy number will do for the shape `()`). Each
#    gradient has the shape of its input. An input that does not affect the output gets zeros.
# 4. `vjp` calls `f` exactly once. It does not change the inputs, the constants or `upstream`, and no
#    call affects a later one. If one array is given as two inputs, each gets its own gradient.
# 5. A chain of 5,000 operations works within Python's usual limit of 1,000 nested calls.
# 6. The work grows in proportion to the number of operations, however often a value is reused.

# %% [markdown]
# ![Three steps of x = x + x make a graph with three additions, but with eight paths from the output back to the input. Following each path does 2, 4 and 8 pieces of work at the three steps. Adding up each value's gradient before passing it on does 2 at every step.](diagrams/diamonds.png)

# %% [markdown]
# The picture shows why the last point needs care. Both halves are the backward pass for three steps
# of `x = x + x`, with the output on the right. Each step doubles the number of paths from the
# output back to the input. After 100 steps there are $2^{100}$, so the backward pass cannot follow
# them one by one.
#
# Start small: `+` and `*` on inputs of shape `()`. The tests run from the easiest to the hardest, and
# `%tito test engine` shows the first one that fails.

# %% nbgrader={"grade": false, "grade_id": "engine", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
# A rule takes the gradient of an operation's result, and gives the gradient for one operand.
_Rule = Callable[[Array], Array]


class _Tracked:
    """An array, the operands that it was computed from, and the tape that lists it."""

    __array_ufunc__ = None

    def __init__(self, array: Array, tape: list["_Tracked"], operands: Sequence[Any] = ()) -> None:
        self.array, self.shape = array, array.shape
        self.tape, self.operands = tape, operands
        # A value is made after its operands, so the tape is always in topological order.
        tape.append(self)

    def __add__(self, other: Any) -> "_Tracked":
        result = self.array + _array(other)
        return _record(result, (self, lambda grad: grad), (other, lambda grad: grad))

    def __mul__(self, other: Any) -> "_Tracked":
        a, b = self.array, _array(other)
        return _record(a * b, (self, lambda grad: grad * b), (other, lambda grad: grad * a))

    def __truediv__(self, other: Any) -> "_Tracked":
        return _divide(self, other)

    def __rtruediv__(self, other: Any) -> "_Tracked":
        return _divide(other, self)

    # The other operators are written with those above, so they need no rules of their own.
    def __neg__(self) -> "_Tracked":
        return self * -1

    def __sub__(self, other: Any) -> "_Tracked":
        return self + -other

    def __rsub__(self, other: Any) -> "_Tracked":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


def _array(x: Any) -> Any:
    return x.array if isinstance(x, _Tracked) else x


def _record(result: Array, *operands: tuple[Any, _Rule]) -> _Tracked:
    """Track a result. Each operand comes with its rule, and constants need no gradient."""
    tracked = [(x, rule) for x, rule in operands if isinstance(x, _Tracked)]
    first_operand, _ = tracked[0]
    return _Tracked(result, first_operand.tape, tracked)


def _divide(top: Any, bottom: Any) -> _Tracked:
    a, b = _array(top), _array(bottom)
    return _record(a / b, (top, lambda grad: grad / b), (bottom, lambda grad: -grad * a / b**2))


def _unbroadcast(grad: Array, shape: tuple[int, ...]) -> Array:
    """An element that broadcasting used many times gets the sum of those uses' gradients."""
    added = tuple(range(grad.ndim - len(shape)))
    stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return grad.sum(axis=added).sum(axis=stretched, keepdims=True)


def vjp(f: Callable[..., Any], inputs: Sequence[Array], upstream: Any) -> tuple[Array, list[Array]]:
    """`f(*inputs)`, and each input's gradient, given the upstream gradient of that output."""
    tape: list[_Tracked] = []
    leaves = [_Tracked(x, tape) for x in inputs]
    output = f(*leaves)

    gradients = {output: np.asarray(upstream)}
    # Going backwards along the tape, a value's gradient is complete by the time we reach it.
    # So each rule runs once, and a plain loop does the job with no recursion.
    for value in reversed(tape):
        if value in gradients:
            for operand, rule in value.operands:
                grad = _unbroadcast(rule(gradients[value]), operand.shape)
                gradients[operand] = gradients.get(operand, 0) + grad
    return output.array, [gradients.get(leaf, np.zeros(leaf.shape)) for leaf in leaves]


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "engine-check", "locked": true, "points": 8, "schema_version": 3, "solution": false}
output, gradients = vjp(lambda x, y: x * y + x, [np.array(3.0), np.array(4.0)], np.array(1.0))
expect_close(output, 15, hint="This is the output of x * y + x, at x = 3 and y = 4.")
expect_close(gradients, [5, 3], hint="These are the gradients. x is used twice.")

# %% [markdown]
# ## Stage 2: elementwise functions
#
# A network needs more than arithmetic. Write three functions that `f` can call. Each takes a
# tracked value and returns a tracked value of the same shape.
#
# | Function | Computes, for each element |
# |---|---|
# | `exp(x)` | $e^x$ |
# | `log(x)` | the natural logarithm, for positive `x` |
# | `relu(x)` | $\max(x, 0)$. At exactly 0 its gradient is 0, as in PyTorch. |
#
# This stage shows how good your design is. If each function takes more than a few lines, look for
# what they repeat, and move that into the engine.


# %% nbgrader={"grade": false, "grade_id": "elementwise", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def exp(x: Any) -> Any:
    """e to the power of each element of a tracked value."""
    # exp is its own derivative, so the rule reuses the result.
    result = np.exp(x.array)
    return _record(result, (x, lambda grad: grad * result))


def log(x: Any) -> Any:
    """The natural logarithm of each element of a tracked value."""
    return _record(np.log(x.array), (x, lambda grad: grad / x.array))


def relu(x: Any) -> Any:
    """A tracked value, with its negative elements set to zero."""
    return _record(np.maximum(x.array, 0), (x, lambda grad: grad * (x.array > 0)))


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "elementwise-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
output, gradients = vjp(relu, [np.array([-2.0, 0, 0.5])], np.array([10.0, 20, 30]))
expect_close(output, [0, 0, 0.5], hint="This is the output of relu.")
expect_close(gradients[0], [0, 0, 30], hint="This is the gradient of relu at -2, 0 and 0.5.")
output, gradients = vjp(lambda x: exp(3 * log(x)), [np.array(2.0)], np.array(1.0))
expect_close([output, gradients[0]], [8, 12], hint="exp(3 * log(x)) is x cubed, and x is 2.")

# %% [markdown]
# ## Stage 3: functions that change the shape
#
# These three return tracked values too.
#
# | Function | Computes |
# |---|---|
# | `matmul(a, b)` | the product of two matrices, (N, K) and (K, M). One of the two may be a constant. |
# | `reduce_sum(x, axis=None, keepdims=False)` | what `np.sum` does. `axis` is `None` or one integer, which may be negative. |
# | `take_rows(x, indices)` | `x[indices]`, where `indices` is a one-dimensional NumPy array of integers. An index may appear more than once. |
#
# If `x` has three rows and `indices` is (2, 0, 2), then row 2 of `x` is used twice and row 1 is not
# used at all. Think about what gradient each should get.


# %% nbgrader={"grade": false, "grade_id": "array_ops", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def matmul(a: Any, b: Any) -> Any:
    """The product of two matrices, of which at least one is a tracked value."""
    left, right = _array(a), _array(b)
    return _record(left @ right, (a, lambda grad: grad @ right.T), (b, lambda grad: left.T @ grad))


def reduce_sum(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    """The sum of a tracked value along one axis, or of all its elements."""
    sums = x.array.sum(axis=axis, keepdims=True)

    def rule(grad: Array) -> Array:
        # With the summed axis put back, each sum's gradient broadcasts to all of its terms.
        return np.broadcast_to(grad.reshape(sums.shape), x.shape)

    return _record(sums if keepdims else sums.squeeze(axis), (x, rule))


def take_rows(x: Any, indices: Array) -> Any:
    """The rows of a tracked value that `indices` names, in that order."""

    def rule(grad: Array) -> Array:
        total = np.zeros(x.shape)
        # total[indices] += grad would count a repeated index only once.
        np.add.at(total, indices, grad)
        return total

    return _record(x.array[indices], (x, rule))


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "array_ops-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
table, column = np.array([[1.0, 2], [3, 4], [5, 6]]), np.array([[10.0], [1]])
output, gradients = vjp(
    lambda x, w: reduce_sum(matmul(take_rows(x, np.array([2, 0, 2])), w)),
    [table, column],
    np.array(1.0),
)
expect_close(output, 56 + 12 + 56, hint="This is the output.")
expect_close(gradients[0], [[10, 1], [0, 0], [20, 2]], hint="This is the gradient for the table.")
expect_close(gradients[1], [[11], [14]], hint="This is the gradient for the column.")

# %% [markdown]
# ## Stage 4: a loss
#
# Write `cross_entropy(logits, labels)`. `logits` is a tracked value of shape (N, K), and `labels` is
# a NumPy array of N integers from 0 to K − 1. The result is a tracked value of shape `()`: the mean,
# over the rows, of minus the logarithm of the probability that softmax gives to the row's label.
#
# The result and its gradient must be right even for logits as large as ±10,000. Lesson 04 showed
# how. You can build it from the functions that you already have, or give it a backward rule of its
# own.


# %% nbgrader={"grade": false, "grade_id": "cross_entropy", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def cross_entropy(logits: Any, labels: Array) -> Any:
    """The mean cross-entropy of tracked logits (N, K) and their labels (N,)."""
    examples, classes = logits.shape
    # Subtracting any number from a row leaves the loss unchanged, so the maximum can be a constant.
    shifted = logits - logits.array.max(axis=1, keepdims=True)
    log_probabilities = shifted - log(reduce_sum(exp(shifted), axis=1, keepdims=True))
    one_hot = np.eye(classes)[labels]
    return -reduce_sum(log_probabilities * one_hot) / examples


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "cross_entropy-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
scores = np.log([[1, 1, 2], [1, 6, 1]])  # the probabilities are in these proportions
output, gradients = vjp(lambda x: cross_entropy(x, np.array([2, 0])), [scores], np.array(1.0))
expect_close(output, (np.log(2) + np.log(8)) / 2, hint="This is the loss: a mean over the rows.")
expect_close(gradients[0] * 16, [[2, 2, -4], [-7, 6, 1]], hint="This is 16 times the gradient.")

# %% [markdown]
# ## Stage 5: train a network
#
# Write `train_classifier(images, labels)`. `images` is an array of shape (N, 64), with pixels from 0
# to 1, and `labels` is an array of N integers that count from 0. It trains a network, and returns a
# function `predict`. Given images (M, 64), `predict` returns an array of M labels.
#
# The layers, their initialization, the optimizer and its hyperparameters are yours to choose.
#
# 1. It learns from gradients that it gets by calling your `vjp`. (`predict` may use plain NumPy.)
# 2. Trained on the 1,438 training digits, it gets at least 95% of the test set right.
# 3. It also gets 95% right when the labels are only 0 for an even digit and 1 for an odd one. A
#    network with no hidden layer does not manage that. Take the number of outputs from `labels`, so
#    that here it is two, and not ten.
# 4. It does not change `images` or `labels`.
#
# A test is stopped after 10 seconds of processor time, which is far more than this needs.


# %% nbgrader={"grade": false, "grade_id": "train_classifier", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
def train_classifier(images: Array, labels: Array) -> Callable[[Array], Array]:
    """Train a network on images (N, 64). Returns a function from images to their labels."""
    hidden, epochs, batch_size, lr = 64, 25, 32, 0.3
    rng = np.random.default_rng(0)
    parameters = []
    for fan_in, fan_out in [(images.shape[1], hidden), (hidden, labels.max() + 1)]:
        kaiming_std = np.sqrt(2 / fan_in)
        parameters += [rng.normal(size=(fan_in, fan_out)) * kaiming_std, np.zeros(fan_out)]

    def network(x: Array, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
        return matmul(relu(matmul(x, w1) + b1), w2) + b2

    def step(rows: Array) -> None:
        def loss(*tracked: Any) -> Any:
            return cross_entropy(network(images[rows], *tracked), labels[rows])

        _, gradients = vjp(loss, parameters, np.array(1.0))
        for parameter, gradient in zip(parameters, gradients):
            parameter -= lr * gradient

    for _ in range(epochs):
        for rows in np.array_split(rng.permutation(len(images)), len(images) // batch_size):
            step(rows)

    def predict(x: Array) -> Array:
        # The network works on tracked values. Nothing will ever read this tape.
        logits = network(x, *(_Tracked(parameter, []) for parameter in parameters))
        return logits.array.argmax(axis=1)

    return predict


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "train_classifier-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
(train_images, train_labels), (test_images, test_labels) = split_digits()
predict = train_classifier(train_images.reshape(-1, 64), train_labels)
answers = predict(test_images.reshape(-1, 64))
expect(np.shape(answers), test_labels.shape, hint="predict returns one label for each image.")
accuracy = np.mean(answers == test_labels)
assert accuracy >= 0.95, f"It gets {accuracy:.1%} of the test set right, and needs 95%."

# %% [markdown]
# ## Use it: a gradient with respect to the picture
#
# Your `vjp` does not know which of its inputs are weights. So we can hold a trained model still, and
# ask how the *image* should change. Here we fit the simplest digit reader, a single matrix. Then we
# move each pixel of a test image a little, in whichever direction raises the loss.

# %%
(train_images, train_labels), (test_images, test_labels) = split_digits()
pixels, clean = (each.reshape(-1, 64).astype(np.float64) for each in (train_images, test_images))
weight, one = np.zeros((64, 10)), np.array(1.0)
for _ in range(100):
    loss, (slope,) = vjp(lambda w: cross_entropy(matmul(pixels, w), train_labels), [weight], one)
    weight = weight - 2 * slope

loss, (slope,) = vjp(lambda x: cross_entropy(matmul(x, weight), test_labels), [clean], one)
noise = np.random.default_rng(0).choice([-1, 1], size=clean.shape)
figure, panels = plt.subplots(3, 10, figsize=(8, 3.3), layout="constrained")
changes = {"unchanged": 0 * noise, "random": noise, "gradient": np.sign(slope)}
for row, (name, direction) in zip(panels, changes.items()):
    changed = np.clip(clean + 0.15 * direction, 0, 1)
    guesses = (changed @ weight).argmax(axis=1)
    print(f"{name:10} {np.mean(guesses == test_labels):.0%} right")
    for panel, image, guess in zip(row, changed, guesses):
        panel.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
        panel.set(title=str(guess), xticks=[], yticks=[])
    row[0].set_ylabel(name)
plt.show()

# %% [markdown]
# The number over each image is the model's answer. Random changes lower its accuracy only a little.
# After changes of the same size that follow the gradient, it gets over half of the images wrong,
# although no pixel has changed by much. An input that is made in this way is called an
# **adversarial example**.

# %% [markdown]
# **Written question.** Report your three accuracies. Both kinds of change move every pixel by 0.15,
# so why is one so much more harmful? Think of the change in the loss as a sum of 64 terms, each a
# pixel's change times its gradient. If the images had 100 times as many pixels, with gradients of
# the same size, how would the effect of each kind grow?
#
# *Optional, unless an instructor assigned this project. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-random-or-aimed", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The accuracies are about 96%, 94% and 41%. With random signs, about half of the 64 terms raise the
# loss and half lower it, so they mostly cancel. With the gradient's own signs, every term raises
# the loss, so they all add up. A sum of $n$ random terms grows like $\sqrt{n}$, and a sum of $n$
# positive ones like $n$. So with 100 times the pixels, the random change would have about 10 times
# the effect, and the aimed one 100 times.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports the accuracies, and explains that random terms cancel while those that follow
#   the gradient all add up.
# - 1 point: says that the random effect grows about 10 times, and the aimed one about 100 times.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# `torch.autograd.functional.vjp(f, inputs, v)` has the same arguments and results as yours.
# `torch.func.vjp` and JAX's `jax.vjp` return the output and a function, which you call later with the
# upstream gradient.
#
# Real libraries made different choices about what to record. In PyTorch each result points to a node,
# and each node points to the nodes of its inputs. TensorFlow's `GradientTape` keeps a **tape**: one
# list of the operations, in the order in which they ran. Once your answer passes,
# `%tito solution engine` shows ours beside it.
#
# ## What to remember
#
# - Automatic differentiation needs three things: values that record operations, a backward rule for
#   each operation, and a backward pass that takes the operations in reverse topological order.
# - A value that is used several times, by the program or by broadcasting, gets the sum of the
#   gradients from all its uses.
# - Complete that sum before passing it on. Then each backward rule runs once.
# - A function that is built from differentiable operations needs no backward rule of its own.

# %% [markdown]
# ## To think over
#
# **1.** Suppose that `f` holds a Python loop, and the number of rounds depends on the data. Does your
# `vjp` need anything new?
#
# <details><summary>Answer</summary>
#
# It needs only a way for `f` to compare a tracked value with a number. The graph is recorded afresh
# on each call, so it holds just the operations that ran. The gradient is that of the path that was
# taken: it says nothing about what another number of rounds would have given.
#
# </details>
#
# **2.** What would you have to change to get second derivatives, by calling `vjp` on a function that
# itself calls `vjp`?
#
# <details><summary>Answer</summary>
#
# The backward pass would have to be recorded too. So the backward rules must be written with tracked
# operations, not with NumPy's, and `vjp` must accept and return tracked values. The two calls must
# also keep their graphs apart, so that the inner one treats the outer one's values as constants.
#
# </details>
#
# **3.** A function has 1,000 inputs and 3 outputs. How many calls of `vjp` give its whole Jacobian?
#
# <details><summary>Answer</summary>
#
# Three. An upstream gradient of (1, 0, 0) gives the Jacobian's first row, and so on. With 3 inputs and
# 1,000 outputs it would take 1,000 calls, and forward mode would be the better choice.
#
# </details>
#
# To read: Baydin, Pearlmutter, Radul and Siskind, *Automatic Differentiation in Machine Learning: a
# Survey* (2018).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole project. Save the notebook too. (In a terminal: save, then
# `tito test 50`.)

# %%
import tito

tito.test()
