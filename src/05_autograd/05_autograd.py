# %% [markdown]
# # 05 · Automatic differentiation
#
# A network has thousands of parameters and one loss. To improve it, we need to know for each
# parameter: if it went up a little, would the loss rise or fall, and how fast? Trying the
# parameters one at a time would take thousands of forward passes. Can we get all the answers at
# once?
#
# We can, with one extra pass that is about twice the work of the forward pass. **Automatic
# differentiation** finds the exact derivatives of a program by combining the derivatives of the
# small ops that it is made of. PyTorch's name for it is **autograd**. It is the part of a
# framework that makes learning possible.
#
# By the end of this lesson you will be able to:
#
# - work out by hand how derivatives flow backwards through a computation;
# - write the rule that differentiates an op, and check it numerically;
# - build the *engine*, which is the code that applies those rules when you call `loss.backward()`,
#   and train a network with it;
# - explain why frameworks work backwards from the loss, and what that costs.
#
# This is a long lesson. There is a good place for a break after the engine.
#
# ## Gradients, the slow way
#
# Take $f(x_0, x_1) = x_0^2 + 10\,x_1$ at the point (3, 1). If you raise $x_0$ a little and keep
# $x_1$ fixed, $f$ rises 6 times as fast as $x_0$ does. That rate is a **partial derivative**,
# written $\partial f / \partial x_0 = 6$. In the same way, $\partial f / \partial x_1 = 10$.
#
# The **gradient** of $f$ is all its partial derivatives, arranged in the shape of $x$. Here it is
# (6, 10). It points in the direction in which $f$ rises fastest, so a small move the opposite way
# makes $f$ fall. In this course $f$ is nearly always the loss. So "the gradient for `w`" means the
# partial derivatives of the loss with respect to the elements of `w`.
#
# You can measure a partial derivative with no calculus. *Nudge* one element, which means to change
# it by a tiny amount $\varepsilon$. Compute $f$ with that element nudged up, and with it nudged
# down. Then divide the change in $f$ by the distance between the two points:
#
# $$\frac{\partial f}{\partial x_i} \approx \frac{f(x + \varepsilon e_i) - f(x - \varepsilon e_i)}{2\varepsilon}$$
#
# Here $e_i$ is an array that is 1 at element $i$ and 0 elsewhere. For $x_0$ in our example, with
# $\varepsilon = 0.1$, that is $(19.61 - 18.41)/0.2 = 6$. This method is called **finite
# differences**. It runs $f$ twice for every element, which is far too slow for training. But it is
# hard to get wrong, so we will use it to check everything else.
#
# In the exercise, `x` may have any shape, and `np.ndindex(x.shape)` loops over all its indices.
# `x` is float64, since float32 has too few digits to show so small a change. When you return, `x`
# must hold the values that it had at the start.

# %%
#| export
from collections.abc import Callable, Sequence

import numpy as np

from tinytorch.core.tensor import Array, Op, Shape, Tensor, no_grad, reduced_shape

# %%
from tinytorch._support.checks import expect, expect_close, no_warnings, python_steps


# %% nbgrader={"grade": false, "grade_id": "numerical_gradient", "locked": false, "schema_version": 3, "solution": true}
#| export
def numerical_gradient(f: Callable[[Array], float], x: Array, eps: float = 1e-6) -> Array:
    """The gradient of `f` at `x`, by finite differences."""
    ### BEGIN SOLUTION
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        # x + nudge is a new array, so x itself never changes.
        nudge = np.zeros_like(x)
        nudge[index] = eps
        gradient[index] = (f(x + nudge) - f(x - nudge)) / (2 * eps)
    return gradient
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "numerical_gradient-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
point = np.array([[1.0, 2], [3, 4]])
expect_close(
    numerical_gradient(lambda v: v[0, 0] * v[1, 1] + v[0, 1] ** 2, point), [[4, 4], [0, 1]]
)
expect_close(
    numerical_gradient(lambda v: (v**2).sum(), point, eps=0.5),
    2 * point,
    hint="Nudge in both directions.",
)

# %% [markdown]
# ## The chain rule, on a graph
#
# Here is a tiny model with a squared error as its loss: $L = (wx + b)^2$, with $w = 2$, $x = 3$
# and $b = -1$. The computer works it out one op at a time: first $p = wx = 6$, then
# $s = p + b = 5$, and last $L = s^2 = 25$. A drawing of which op used which values is called a
# **computational graph**.

# %% [markdown]
# ![The computational graph of L = (wx + b) squared. Values flow down it: w = 2 and x = 3 make p = 6, p and b = -1 make s = 5, and L = 25. Gradients flow back up: 1 for L, 10 for s, 10 for p and for b, 30 for w and 20 for x.](diagrams/graph.png)

# %% [markdown]
# To find the gradients, start at the loss and follow the orange arrows.
#
# - $L$ changes exactly as fast as itself, so its gradient is 1.
# - $L = s^2$ rises $2s = 10$ times as fast as $s$. So the gradient for $s$ is 10.
# - $s = p + b$ rises exactly as fast as $p$, or as $b$. So the gradient for each is
#   $10 \times 1 = 10$.
# - $p = wx$ rises 3 times as fast as $w$, and $L$ rises 10 times as fast as $p$. So the gradient
#   for $w$ is $10 \times 3 = 30$. For $x$ it is $10 \times 2 = 20$.
#
# Each line uses the **chain rule**: along a chain of ops, the derivatives multiply.
#
# $$\frac{\partial L}{\partial w} = \frac{\partial L}{\partial p} \cdot \frac{\partial p}{\partial w}$$
#
# One trip from the loss back to the inputs gave every gradient. That trip is the **backward
# pass**, and the method is called **backpropagation**.
#
# ## One rule for each op
#
# Notice how little each op had to know. The multiplication needed its own inputs, and one number
# from the rest of the graph: the gradient for its output, 10. That is called the **upstream
# gradient**, because in the backward pass it flows in from the direction of the loss.
#
# So every op gets a **backward rule**, or rule for short. This is a function that takes the
# upstream gradient, and returns the gradient for each of the op's inputs: the upstream gradient
# times the op's derivative with respect to that input.

# %% [markdown]
# ![One op seen alone. Its backward rule receives the upstream gradient, 10, from the side of the loss. It multiplies that by the op's derivative for each input, 3 and 2, and hands on the gradients 30 and 20.](diagrams/rule.png)

# %% [markdown]
# In code, a rule is called as `rule(grad, out, *inputs)`. `grad` is the upstream gradient, and
# `out` is the op's output. It returns a tuple with one gradient for each input, or just the
# gradient if the op has only one input.
#
# We keep the rules in a dict, `RULES`, whose keys are ops. The next cell enters three as examples.
# Compare each with the derivative that you know. The cell also defines a *decorator* for longer
# rules: the line `@gradient_of(op)`, above a function, enters that function as the rule for `op`.

# %%
#| export
from tinytorch._support.autograd.rules import Rule
from tinytorch._support.base.op import InputGradients
from tinytorch.core import tensor as ops

RULES: dict[Op, Rule] = {}

RULES[ops.ADD] = lambda grad, out, a, b: (grad, grad)  # both derivatives of a + b are 1
RULES[ops.EXP] = lambda grad, out, x: grad * out  # the derivative of exp(x) is exp(x)
RULES[ops.LOG] = lambda grad, out, x: grad / x  # the derivative of log(x) is 1 / x


def gradient_of(op: Op) -> Callable[[Rule], Rule]:
    """`@gradient_of(op)` above `rule(grad, out, *inputs, **attrs)` enters it in `RULES`."""

    def register(rule: Rule) -> Rule:
        RULES[op] = rule
        return rule

    return register


# %% [markdown]
# Write the rule for `a * b`, which multiplies element by element. With $a = 2$, $b = 3$ and an
# upstream gradient of 10, the gradients are 30 and 20, as in the picture.
#
# Often one input is a constant, as in `x * 0.5`, and nobody wants its gradient. Save the work: if
# an input's `requires_grad` is false, return `None` in its place.
#
# Use tensor operators, and not `.numpy()`, `.data` or `.detach()`, here and in every rule that
# receives tensors. You will see why when we come to second derivatives.


# %% nbgrader={"grade": false, "grade_id": "mul_rule", "locked": false, "schema_version": 3, "solution": true}
#| export
@gradient_of(ops.MUL)
def mul_rule(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> InputGradients:
    """The gradients for `a` and `b`, where `out` is a * b."""
    ### BEGIN SOLUTION
    # The derivative of a * b with respect to one factor is the other factor.
    grad_a = grad * b if a.requires_grad else None
    grad_b = grad * a if b.requires_grad else None
    return grad_a, grad_b
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "mul_rule-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
a, b = Tensor([2, -1], requires_grad=True), Tensor([3, 4], requires_grad=True)
both = mul_rule(Tensor([10, 2]), a * b, a, b)
assert isinstance(both, tuple | list), "Return two gradients: one for a, and one for b."
expect(both[0], [30, 8], hint="This is the gradient for a. Did you multiply by grad?")
expect(both[1], [20, -2], hint="This is the gradient for b.")
constant = Tensor([3, 4])
both = mul_rule(Tensor([10, 2]), a * constant, a, constant)
assert isinstance(both, tuple | list) and both[1] is None, (
    "Return None for an input whose requires_grad is false."
)

# %% [markdown]
# Now the rule for $a / b$. With $a = 6$, $b = 2$ and an upstream gradient of 1, the gradients for
# $a$ and $b$ are 0.5 and -1.5. The second is negative because a larger divisor makes the result
# smaller. Returning `None` for a constant is optional here.


# %% nbgrader={"grade": false, "grade_id": "div_rule", "locked": false, "schema_version": 3, "solution": true}
#| export
@gradient_of(ops.DIV)
def div_rule(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> InputGradients:
    """The gradients for `a` and `b`, where `out` is a / b."""
    ### BEGIN SOLUTION
    grad_a = grad / b
    # The derivative for b is -a / b**2. Written as -out / b, it has no square that could overflow.
    grad_b = -grad * (out / b) if b.requires_grad else None
    return grad_a, grad_b
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "div_rule-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
top, bottom = Tensor([3, 1], requires_grad=True), Tensor([2, -4], requires_grad=True)
both = div_rule(Tensor([1, 8]), top / bottom, top, bottom)
assert not isinstance(both, Tensor | np.ndarray), "Return two gradients: for a, and for b."
grad_top, grad_bottom = both
assert isinstance(grad_top, Tensor) and isinstance(grad_bottom, Tensor), (
    "Each gradient should be a Tensor. Use tensor operators, and not `.numpy()` or `.data`."
)
expect_close(grad_top, [0.5, -2], hint="This is the gradient for a.")
expect_close(grad_bottom, [-0.75, -0.5], hint="This is the gradient for b.")

# %% [markdown]
# The rules in the next cell are given. Read them, since they follow two patterns that you will
# meet again:
#
# - An op that only moves elements, such as `reshape`, moves their gradients back again.
# - An activation function multiplies the upstream gradient by its slope. ReLU's slope is 1 or 0,
#   so `KEEP_WHERE` keeps the gradient where the output is not 0, and gives 0 elsewhere. The other
#   two slopes can be computed from the output $y$: the sigmoid's is $y(1 - y)$, and tanh's is
#   $1 - y^2$.
#
# Arguments of an op that are not tensors, such as `shape`, are called its *attributes*. The rule
# receives them after the inputs. Less common ops, such as `sin`, are not in `RULES`. They use a
# rule that comes with the op, such as `ops.SIN.gradient`.

# %%
#| export
from tinytorch.core import activations

RULES[ops.RESHAPE] = lambda grad, out, x, shape: grad.reshape(x.shape)
RULES[ops.PERMUTE] = lambda grad, out, x, dims: grad.permute(np.argsort(dims).tolist())
RULES[activations.RELU] = lambda grad, out, x: ops.KEEP_WHERE(grad, out.ne(0))
RULES[activations.SIGMOID] = lambda grad, out, x: grad * out * (1 - out)
RULES[activations.TANH] = lambda grad, out, x: grad * (1 - out * out)

# %% [markdown]
# ## What a rule computes: a vector-Jacobian product
#
# So far, each element of an output has depended on just one element of each input. In general it
# can depend on all of them. Take an op with three numbers in and two out: $y_0 = x_0 x_1$ and
# $y_1 = x_1 + x_2$, at $x = (2, 5, 1)$. It has six partial derivatives. Put them in a matrix, with
# a row for each output and a column for each input, and you have the op's **Jacobian**.

# %% [markdown]
# ![The upstream gradient (3, 10) times the Jacobian, whose rows are (5, 2, 0) and (0, 1, 1), gives the gradient for x, (15, 16, 10). The middle element is 3 times 2 plus 10 times 1.](diagrams/vjp.png)

# %% [markdown]
# Say the upstream gradient is (3, 10). The input $x_1$ affects the loss along two paths, one
# through each output. The first contributes $3 \times 2$, and the second $10 \times 1$. Both
# changes happen together, so the gradient for $x_1$ is their sum, 16. This is the second half of
# the chain rule: *when a value is used in several places, the gradients from those uses add up*.
#
# Doing that for every input is the same as multiplying the upstream gradient, as a row vector, by
# the Jacobian. So what a backward rule computes is called a **vector-Jacobian product**, or VJP.
#
# A good rule never builds the Jacobian itself. For `exp` on a million elements, that matrix would
# have $10^{12}$ entries, and all but the million on its diagonal would be zero. The rule
# `grad * out` gets the same product with a million multiplications.
#
# ## Undoing broadcasting
#
# Broadcasting is one way to use a value in several places. When a bias of shape (3,) is added to a
# batch of shape (2, 3), each element of the bias is used twice. The rule for `+` gives the bias a
# gradient of shape (2, 3), with one number for each use. But a gradient must have the same shape
# as its tensor, so those numbers have to be added up.

# %% [markdown]
# ![A gradient with the rows (1, 2, 3) and (10, 20, 30). For a tensor of shape (3,), its columns are summed, which gives (11, 22, 33). For a tensor of shape (2, 1), its rows are summed, which gives 6 and 60.](diagrams/unbroadcast.png)

# %% [markdown]
# Broadcasting changes a shape in two ways: it adds dimensions in front, and it stretches
# dimensions of size 1. Sum over both kinds, and return a tensor whose shape is exactly `shape`.
# The engine will call your function on the results of every rule, so no rule has to think about
# broadcasting.
#
# There is a trap. As in PyTorch, `x.sum(())`, with an empty tuple of dimensions, sums over *all*
# of them.


# %% nbgrader={"grade": false, "grade_id": "unbroadcast", "locked": false, "schema_version": 3, "solution": true}
#| export
def unbroadcast(grad: Tensor, shape: Shape) -> Tensor:
    """Sum `grad` down to `shape`, which was broadcast to make grad's shape."""
    ### BEGIN SOLUTION
    # A dimension added in front is like one of size 1, so padding makes the two cases one.
    padded = (1,) * (grad.ndim - len(shape)) + shape
    stretched = [dim for dim, size in enumerate(padded) if size != grad.shape[dim]]
    return (grad.sum(stretched) if stretched else grad).reshape(shape)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "unbroadcast-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
spread = Tensor(np.arange(12).reshape(2, 2, 3))
expect(unbroadcast(spread, (3,)), [18, 22, 26])
expect(unbroadcast(spread, (2, 1)), [[24], [42]])
expect(unbroadcast(spread, ()), 66)
expect(unbroadcast(spread, (2, 2, 3)), spread)

# %% [markdown]
# ## The right order
#
# Your library has been building computational graphs since lesson 01. When an input has
# `requires_grad` set, the op is recorded: it leaves an object on its result, as `result.grad_fn`,
# which says which op ran and on which inputs. That object is a **node** of the graph. The inputs
# that need a gradient are the result's *parents*. The given `parents(tensor)`, below, lists them.
#
# A tensor that no recorded op made has no node and no parents, and is called a **leaf**. The
# parameters are leaves. The tensor from which the backward pass starts, usually the loss, is
# called the *root*.


# %%
#| export
def parents(tensor: Tensor) -> list[Tensor]:
    """The inputs of the op that made `tensor`, leaving out those that need no gradient."""
    node = tensor.grad_fn
    return [x for x, needed in zip(node.inputs, node.needs) if needed] if node else []


# %% [markdown]
# In which order should the backward pass visit the tensors? Look at $y = x \cdot x + x$, at
# $x = 3$. It takes two ops: $p = x \cdot x$, and then $y = p + x$.

# %% [markdown]
# ![The graph of y = x times x plus x, at x = 3. The sum sends a gradient of 1 to the product p and 1 to x. The product sends 3 to x twice. x adds them up to 7, so it must be visited after both y and p.](diagrams/three_uses.png)

# %% [markdown]
# The gradient for $x$ arrives in three parts, and is complete only after both $y$ and $p$ have
# been visited. If $x$ had parents of its own, we could pass each part on to them separately, as
# soon as it arrived. The answer would be right, but we would follow every path through the graph.
# Repeat `y = y + y` sixty times, and there are $2^{60}$ paths. So we must visit each tensor only
# *once*, after everything that uses it.
#
# A **topological order** is a list in which every tensor comes after all of its parents. For this
# graph, that list is $x, p, y$. Going through such a list backwards does just what we need.
#
# To find one, use a *depth-first search*: before you list a tensor, go and list each of its
# parents in the same way. That is natural to write with recursion. But Python stops recursion at a
# depth of about 1,000, and graphs can be much deeper. So keep your own *stack*, which is a list of
# jobs from which you always take the last. There are two kinds of job:
#
# - *Open* a tensor: add the job of finishing it, and then a job to open each of its parents. The
#   parents' jobs were added later, so they will be done first. If you take this job and find that
#   the tensor has been opened already, do nothing.
# - *Finish* a tensor: append it to the order.
#
# Here is the search for a graph in which $b$ is made from $a$, and $c$ from $a$ and $b$:
#
# | job taken | stack afterwards | order so far |
# |---|---|---|
# | open c | finish c, open a, open b | |
# | open b | finish c, open a, finish b, open a | |
# | open a | finish c, open a, finish b, finish a | |
# | finish a | finish c, open a, finish b | a |
# | finish b | finish c, open a | a, b |
# | open a (skipped) | finish c | a, b |
# | finish c | | a, b, c |
#
# Keep the tensors that you have opened in a set. `tensor in some_set` asks whether that very
# object is there. `tensor in some_list` would compare the tensors' values, which is not what you
# want.


# %% nbgrader={"grade": false, "grade_id": "topological_order", "locked": false, "schema_version": 3, "solution": true}
#| export
def topological_order(root: Tensor) -> list[Tensor]:
    """`root` and every tensor behind it, each once, and each after all of its parents."""
    ### BEGIN SOLUTION
    order: list[Tensor] = []
    opened = set()
    # Job i is about stack[i], and finishing[i] says which kind it is. One list of pairs would
    # work too, but this runs in every backward pass, and making the pairs takes time.
    stack, finishing = [root], [False]
    while stack:
        tensor = stack.pop()
        if finishing.pop():
            order.append(tensor)
        elif tensor not in opened:
            opened.add(tensor)
            # The parents go on top, so they are all listed before this tensor is finished.
            inputs = parents(tensor)
            stack += [tensor, *inputs]
            finishing += [True] + [False] * len(inputs)
    return order
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "topological_order-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
a = Tensor(1, requires_grad=True)
b = a.exp()
for c in (a * b, b * a):
    letters = {a: "a", b: "b", c: "c"}
    expect(
        [letters[tensor] for tensor in topological_order(c)],
        ["a", "b", "c"],
        hint="A tensor counts as opened when you take its job from the stack, not when you add it.",
    )
for _ in range(2000):
    c = c - c
expect(len(topological_order(c)), 2003)

# %% [markdown]
# ## The engine
#
# Now write the backward pass itself. `backpropagate` receives the `root`, and the root's gradient,
# which is called the `seed`. (For a loss, the seed is 1.) It goes through the topological order
# backwards.
#
# For each tensor it calls `step(tensor, gradient)`, a function that is passed in. `step` runs the
# rule of the op that made the tensor, with `gradient` as the upstream gradient. It returns a list
# of `(parent, parent_grad)` pairs, which is empty for a leaf. Your job is to add up the gradients
# that each tensor receives, so that the sum is complete when that tensor's turn comes.
#
# For the picture above, you would make three calls:
#
# | call | it returns | sums that are waiting afterwards |
# |---|---|---|
# | `step(y, 1)` | (p, 1), (x, 1) | p: 1, x: 1 |
# | `step(p, 1)` | (x, 3), (x, 3) | x: 7 |
# | `step(x, 7)` | nothing | |
#
# Three details matter:
#
# - Add with `+`, not `+=`. The rule for addition gives the *same* tensor to both parents, so
#   changing one parent's gradient in place would change the other's too.
# - A tensor may receive no gradient at all, because a rule returned `None` for it. Do not call
#   `step` for that tensor.
# - Once you have dealt with a tensor, remove it from the topological order, and remove its
#   gradient from wherever you keep the sums. Python can then free their memory while the pass is
#   still running. Lists and dicts both have a `pop` method.

# %%
#| export
Step = Callable[[Tensor, Tensor], list[tuple[Tensor, Tensor]]]


# %% nbgrader={"grade": false, "grade_id": "backpropagate", "locked": false, "schema_version": 3, "solution": true}
#| export
def backpropagate(root: Tensor, seed: Tensor, step: Step) -> None:
    """Call `step` once for each tensor that the gradient reaches, with its whole gradient."""
    ### BEGIN SOLUTION
    order = topological_order(root)
    totals = {root: seed}  # for each tensor, the sum of the gradients that it has received
    while order:
        # Everything that uses this tensor came later in the order, so its total is complete.
        tensor = order.pop()
        if tensor in totals:
            for parent, parent_grad in step(tensor, totals.pop(tensor)):
                totals[parent] = totals[parent] + parent_grad if parent in totals else parent_grad
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "backpropagate-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
a = Tensor(1, requires_grad=True)
b = a + a
c = a + b
visits: list[tuple[str, float]] = []


def pass_it_on(tensor: Tensor, gradient: Tensor) -> list[tuple[Tensor, Tensor]]:
    visits.append(({a: "a", b: "b", c: "c"}[tensor], gradient.item()))
    return [(parent, gradient) for parent in parents(tensor)]


backpropagate(c, Tensor(10), pass_it_on)
expect(
    visits,
    [("c", 10), ("b", 10), ("a", 30)],
    hint="These are your calls of step. Add up each tensor's gradients with +, and not +=.",
)

# %% [markdown]
# The next cell is given. It supplies `step`, and builds PyTorch's two ways of asking for gradients
# on your engine. You need not follow every line.
#
# - `input_gradients` looks up an op's rule, runs it, and applies your `unbroadcast`. Then it
#   *frees* the node: it removes the node's inputs, so that their memory can be reused. That is why
#   you can go back through a graph only once, unless you pass `retain_graph=True`.
# - `backward` is what `loss.backward()` calls. It *adds* each leaf's gradient to that leaf's
#   `.grad`.
# - `grad(output, inputs)` returns the gradients for the inputs that you name, as a tuple, and
#   leaves every `.grad` alone.

# %%
#| export
from collections.abc import Container
from typing import Any

from tinytorch._support.autograd import backward_pass
from tinytorch._support.autograd.backward_pass import (
    Tensors,
    as_tuple,
    common_root,
    require_fit,
    rule_for,
)
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.switch import Switched


def input_gradients(tensor: Tensor, gradient: Tensor, keep: bool) -> list[tuple[Tensor, Tensor]]:
    """(input, its gradient) for the op that made `tensor`. Unless `keep`, its node is freed."""
    node = tensor.grad_fn
    if node is None:
        return []
    gradient._is_spare = False  # the rule may keep it, so no leaf can have it without a copy
    input_grads = rule_for(tensor, node, RULES)(gradient, tensor, *node.inputs, **node.attrs)
    pairs = []
    for x, needed, grad_x in zip(node.inputs, node.needs, as_tuple(input_grads)):
        if needed and grad_x is not None:
            if not backward_pass.is_alike(grad_x, x):
                require_fit(grad_x, x, node)
                grad_x = grad_x if grad_x.shape == x.shape else unbroadcast(grad_x, x.shape)
                grad_x = grad_x if grad_x.dtype == x.dtype else grad_x.to(x.dtype)
            pairs.append((x, grad_x))
    if not keep:
        backward_pass.free(node)
    return pairs


def _leading_to(wanted: Container[Tensor], root: Tensor) -> set[Tensor]:
    """The tensors whose nodes a gradient must pass, on its way from `root` to the `wanted` ones."""
    on_the_way = set()
    for tensor in topological_order(root):
        freed = tensor.grad_fn and not tensor.grad_fn.inputs and tensor not in wanted
        if freed or any(parent in wanted or parent in on_the_way for parent in parents(tensor)):
            on_the_way.add(tensor)
    return on_the_way


def backward(
    tensors: Tensors,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    """Add to each leaf's `.grad`. `retain_graph` keeps the graph; `create_graph` extends it.

    Given `inputs`, only those tensors get a gradient.

    >>> w = Tensor([3], requires_grad=True)
    >>> backward((w * w).sum())
    >>> w.grad
    Tensor([6.])
    """
    keep = create_graph if retain_graph is None else retain_graph

    def step(tensor: Tensor, gradient: Tensor) -> list[tuple[Tensor, Tensor]]:
        if tensor._hooks:
            gradient = backward_pass.after_hooks(tensor, gradient)
        is_wanted = tensor.is_leaf if inputs is None else tensor in wanted
        if tensor.requires_grad and (is_wanted or tensor.retains_grad):
            backward_pass.accumulate(tensor, gradient)
        goes_on = inputs is None or tensor in on_the_way
        return input_gradients(tensor, gradient, keep) if goes_on else []

    root = common_root(tensors, grad_tensors)
    if inputs is not None:
        wanted = set(backward_pass.as_inputs(inputs))
        on_the_way = _leading_to(wanted, root)
    with Switched(grad_mode, create_graph), backward_pass.scope(fills_grad=True):
        backpropagate(root, root, step)  # this root's rule has the real seeds, and ignores its own


def grad(
    outputs: Tensors,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
    *,
    only_inputs: bool = True,  # PyTorch takes this, and ignores it too
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """A tuple with the gradient for each input. Unlike `backward`, it changes no `.grad`.

    Only the nodes that lead to an input are used. An input that none leads to is an error; or it
    gets None, with `allow_unused`; or zeros, with `materialize_grads`.

    >>> w = Tensor([3], requires_grad=True)
    >>> grad((w * w).sum(), w)
    (Tensor([6.]),)
    """
    keep = create_graph if retain_graph is None else retain_graph
    root = common_root(outputs, grad_outputs, fills_grad=False)
    wanted = backward_pass.as_inputs(inputs)
    found = {x: x.new_zeros(x.shape) if materialize_grads else None for x in wanted}
    on_the_way = _leading_to(found, root)

    def step(tensor: Tensor, gradient: Tensor) -> list[tuple[Tensor, Tensor]]:
        if tensor._hooks and (tensor in found or tensor in on_the_way):
            gradient = backward_pass.after_hooks(tensor, gradient)
        if tensor in found:
            found[tensor] = backward_pass.for_keeping(gradient)
        return input_gradients(tensor, gradient, keep) if tensor in on_the_way else []

    with Switched(grad_mode, create_graph), backward_pass.scope(fills_grad=False):
        backpropagate(root, root, step)
    if not allow_unused and any(gradient is None for gradient in found.values()):
        raise RuntimeError(
            "an input was not recorded on the way to the output: pass allow_unused=True to get None"
        )
    return tuple(found[x] for x in wanted)


def draw_graph(root: Tensor, **names: Tensor) -> Any:
    """A matplotlib figure of the graph behind `root`. Keywords name the tensors in it."""
    from tinytorch._support.autograd.graph_picture import draw

    return draw(topological_order(root), parents, names)


# %% [markdown]
# Let your engine try a graph. One output of a linear layer, with its activation function, is
# called a **neuron**. The smallest possible one is $\tanh(wx + b)$. We multiply it by $w$ again,
# so that $w$ is used twice. Each box shows a tensor's value and its gradient.

# %%
w, x, b = (Tensor(value, requires_grad=True) for value in (0.5, 2.0, -0.5))
product = w * x
total = product + b
neuron = total.tanh()
y = neuron * w
for between in (product, total, neuron, y):
    between.retain_grad()  # otherwise only leaves keep their gradients
y.backward(retain_graph=True)
draw_graph(y, w=w, x=x, b=b, y=y)

# %% [markdown]
# Check the gradient for $w$ by hand. The last multiplication sends it $1 \times 0.462$. The first
# one sends it $0.393 \times 2$. Together they make 1.25.
#
# This is a good place for a break. The rest of the lesson adds the rules that a real network
# needs.
#
# ## Checking a rule
#
# A wrong gradient raises no error. The network just learns badly. So we test every rule with a
# **gradient check**, which compares the engine's result with finite differences. The given
# `gradcheck` does that with your `numerical_gradient`.
#
# Finite differences need a function that returns one number, so `gradcheck` first adds up the
# function's outputs. It multiplies each by a random number, so that two mistakes are unlikely to
# cancel.

# %%
#| export
from functools import partial

from tinytorch._support.autograd.gradient_check import first_mismatch


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether the gradients of `func(*inputs)` match finite differences, in float64.

    >>> gradcheck(lambda x: x * x, Tensor([1, 2], requires_grad=True))
    True
    """
    by_engine, by_nudging = partial(grad, allow_unused=True), partial(numerical_gradient, eps=eps)
    mismatch = first_mismatch(func, as_tuple(inputs), by_engine, by_nudging, rtol, atol)
    if mismatch and raise_exception:
        raise AssertionError(mismatch)
    return mismatch is None


# %% [markdown]
# ## The rule for a sum
#
# If one term of a sum rises by 1, the sum rises by 1. So every element that went into a sum gets
# that sum's upstream gradient, unchanged. Say each row of a 2 × 2 matrix was summed, and `grad` is
# (1, 2). Then the matrix's gradient is ((1, 1), (2, 2)). This is `unbroadcast` the other way
# round: the backward rule of broadcasting is a sum, and the backward rule of a sum is
# broadcasting.
#
# But you cannot simply broadcast `grad`. Unless the sum had `keepdim=True`, the summed dimensions
# are gone. In the example `grad` has shape (2,), and broadcasting it would give ((1, 2), (1, 2)).
# It must get the shape (2, 1) first.
#
# Two things from lesson 01 will help. `reduced_shape(x.shape, dims, keepdim=True)` is x's shape
# with a 1 for each summed dimension, and a tensor's `expand(shape)` broadcasts it. The rule
# receives two attributes. `dims` holds the dimensions that were summed. `shape` is the output's
# shape, which you will not need.


# %% nbgrader={"grade": false, "grade_id": "sum_rule", "locked": false, "schema_version": 3, "solution": true}
#| export
@gradient_of(ops.SUM)
def sum_rule(grad: Tensor, out: Tensor, x: Tensor, dims: Shape, shape: Shape) -> InputGradients:
    """The gradient for `x`, which has x's shape."""
    ### BEGIN SOLUTION
    # Put the summed dimensions back with size 1, so that broadcasting stretches the right ones.
    lined_up = grad.reshape(reduced_shape(x.shape, dims, keepdim=True))
    return lined_up.expand(x.shape)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "sum_rule-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
x = Tensor(np.ones((3, 3)), requires_grad=True)
x.sum(dim=1).backward(Tensor([4, 5, 6]))
expect(x.grad, [[4, 4, 4], [5, 5, 5], [6, 6, 6]])
gradcheck(lambda t: t.sum(dim=(0, 2)), Tensor(np.ones((2, 3, 4)), requires_grad=True))

# %% [markdown]
# ## The rule for a matrix product
#
# In $C = AB$, each element is $C_{ij} = \sum_k A_{ik} B_{kj}$. So $A_{ik}$ is used once for each
# column $j$ of the result, and there it is multiplied by $B_{kj}$. The gradients from those uses
# add up. Likewise, $B_{kj}$ is used once for each row $i$. With $G$ as the upstream gradient,
# which has the shape of $C$, the gradients are
#
# $$\text{for } A_{ik}: \sum_j G_{ij} B_{kj} \qquad\qquad \text{for } B_{kj}: \sum_i A_{ik} G_{ij}$$
#
# For example, let $A$ be the row (1, 2) and $B$ the column (3, 4), so that $C$ is the single
# number 11. If $G$ is 10, the gradient for $A$ is the row (30, 40), and the gradient for $B$ is
# the column (10, 20).
#
# Each of the two sums is itself a matrix product, in which one factor is transposed. Use the
# shapes in the docstring to work out which. To transpose, write `x.mT`. It swaps the last two
# dimensions, and leaves any batch dimensions in front of them alone.
#
# These products are most of the work of training, so skip one that nobody wants. `needs` holds two
# booleans, for `a` and for `b`. Where one is false, return `None` in place of that gradient.


# %% nbgrader={"grade": false, "grade_id": "matmul_gradients", "locked": false, "schema_version": 3, "solution": true}
#| export
def matmul_gradients(
    grad: Tensor, a: Tensor, b: Tensor, needs: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None]:
    """The gradients for `a` (..., m, k) and `b` (..., k, n), given `grad` (..., m, n)."""
    ### BEGIN SOLUTION
    grad_a = grad @ b.mT if needs[0] else None  # (m, n) @ (n, k) -> (m, k), which is a's shape
    grad_b = a.mT @ grad if needs[1] else None  # (k, m) @ (m, n) -> (k, n), which is b's shape
    return grad_a, grad_b
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "matmul_gradients-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
left, right = Tensor([[1, 2], [3, 4]]), Tensor([[5, 6], [7, 8]])
grad_left, grad_right = matmul_gradients(Tensor([[0, 1], [0, 0]]), left, right, (True, True))
expect(grad_left, [[6, 8], [0, 0]], hint="This is the gradient for a.")
expect(grad_right, [[0, 1], [0, 2]], hint="This is the gradient for b.")
assert matmul_gradients(left, left, right, (False, True))[0] is None, (
    "Return None for a gradient that is not needed."
)
batch = Tensor(np.arange(8).reshape(2, 2, 2))
grad_left, grad_right = matmul_gradients(batch, batch, batch, (True, True))
use_mt = "This is for a batch. Use .mT, since .T reverses every dimension."
expect(grad_left, [[[1, 3], [3, 13]], [[41, 59], [59, 85]]], hint=use_mt)
expect(grad_right, [[[4, 6], [6, 10]], [[52, 62], [62, 74]]], hint=use_mt)

# %% [markdown]
# ## The rule for indexing
#
# Indexing copies some elements of `x` into the output. An element that was copied gets the
# upstream gradient of its copy, and an element that was not copied gets 0. So the rule starts from
# zeros, and *scatters* the upstream gradient back to the places that the elements came from.
#
# Say the output was `x[[0, 0, 2]]`, and the upstream gradient is (1, 1, 1). What should the
# gradient for `x` be? Does this cell compute it?

# %%
attempt = np.zeros(3)
attempt[[0, 0, 2]] += 1
attempt

# %% [markdown]
# Element 0 was used twice, so it should get 2. But `+=` first reads all the old values, then adds,
# and then writes all the results. So it writes $0 + 1$ to element 0 twice.
#
# `np.add.at(array, key, values)` does what we need. It adds to `array` in place, one value at a
# time. `key` is whatever stood between the square brackets, such as `[0, 0, 2]`.


# %% nbgrader={"grade": false, "grade_id": "scatter_add", "locked": false, "schema_version": 3, "solution": true}
#| export
def scatter_add(values: Array, key: Any, shape: Shape) -> Array:
    """An array of `shape` and of the values' dtype: zeros, with `values` added at `key`."""
    ### BEGIN SOLUTION
    result = np.zeros(shape, values.dtype)
    # Unlike result[key] += values, this counts an index as often as it appears.
    np.add.at(result, key, values)
    return result
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "scatter_add-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
scattered = scatter_add(
    np.array([[1, 2], [3, 4], [5, 6]], np.float32), (np.array([2, 0, 2]),), (4, 2)
)
expect(scattered, [[3, 4], [0, 0], [6, 8], [0, 0]])
expect(scattered.dtype, np.dtype("float32"))

# %% [markdown]
# The next cell is given, and turns `matmul_gradients` and `scatter_add` into rules. You need not
# follow every line. If one side of `@` is a vector, it makes that a matrix first. For slices,
# which cannot repeat an element, it uses a plain assignment, because that is faster than
# `np.add.at`.

# %%
#| export
from tinytorch._support import ops as given
from tinytorch._support.tensor.indexing import SLOT, Key, filled


@gradient_of(ops.MATMUL)
def matmul_rule(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> InputGradients:
    """The gradients for `a` and `b`, where `out` is a @ b. A vector is made a matrix first."""
    needs, b_is_vector = (a.requires_grad, b.requires_grad), b.ndim == 1
    if b_is_vector:
        grad, b = grad.unsqueeze(-1), b.unsqueeze(-1)
    if a.ndim == 1:
        grad, a = grad.unsqueeze(-2), a.unsqueeze(0)
    grad_a, grad_b = matmul_gradients(grad, a, b, needs)
    return grad_a, grad_b.squeeze(-1) if b_is_vector and grad_b is not None else grad_b


def scatter_forward(values: Array, *indices: Array, key: Key, shape: Shape) -> Array:
    """Zeros of `shape`, with `values` put at `key`: the gradient of indexing."""
    if indices:
        return scatter_add(values, filled(key, indices), shape)
    result = np.zeros(shape, values.dtype)
    result[key] = values
    return result


SCATTER = given.SCATTER.with_kernel(scatter_forward)
RULES[SCATTER] = lambda grad, out, values, *indices, key, shape: ops.INDEX(grad, *indices, key=key)
RULES[ops.INDEX] = lambda grad, out, x, *indices, key: SCATTER(
    grad, *indices, key=key, shape=x.shape
)


@gradient_of(ops.GATHER)
def gather_rule(grad: Tensor, out: Tensor, x: Tensor, index: Tensor, dim: int) -> InputGradients:
    """The gradient for `x`: each part of `grad` goes back to the place that it was picked from."""
    grid = enumerate(np.indices(index.shape, sparse=True))
    indices = [index if axis == dim else Tensor.wrap(places) for axis, places in grid]
    return SCATTER(grad, *indices, key=(SLOT,) * x.ndim, shape=x.shape)


# %% [markdown]
# ## The rule for softmax
#
# Softmax turns logits $x$ into probabilities $p$. Raising one logit raises its own probability,
# and lowers all the others in its row, so this Jacobian has no zeros. Its entry
# $\partial p_j / \partial x_i$ is $p_i(1 - p_i)$ when $j = i$, and $-p_i p_j$ otherwise.
#
# Even so, we need not build it. Multiply each entry by $g_j$, the upstream gradient for $p_j$, and
# add up over $j$. Every $j$ gives a term $-g_j\,p_i\,p_j$, and $j = i$ gives $g_i\,p_i$ as well.
# So the gradient for $x_i$ comes to
#
# $$g_i\,p_i - \sum_j g_j\,p_i\,p_j \;=\; p_i \Bigl(g_i - \sum_j g_j\,p_j\Bigr)$$
#
# The last sum is the same for every $i$, so it is one number for each row. With $p = (0.25, 0.75)$
# and $g = (1, 0)$, that sum is 0.25, and the gradient for $x$ is (0.1875, -0.1875). As in lesson
# 02, a "row" is the elements along dimension `dim`.


# %% nbgrader={"grade": false, "grade_id": "softmax_rule", "locked": false, "schema_version": 3, "solution": true}
#| export
@gradient_of(activations.SOFTMAX)
def softmax_rule(grad: Tensor, out: Tensor, x: Tensor, dim: int) -> InputGradients:
    """The gradient for `x`, where `out` is its softmax along `dim`."""
    ### BEGIN SOLUTION
    # `out` holds the probabilities. keepdim lets each row's sum broadcast over that row.
    row_sums = (grad * out).sum(dim, keepdim=True)
    return out * (grad - row_sums)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "softmax_rule-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
scores = Tensor([[0, 1, -1], [2, 0, 0.5], [1, 1, 3]], requires_grad=True)
gradcheck(lambda t: t.softmax(dim=1), scores)
gradcheck(lambda t: t.softmax(dim=0), scores)

# %% [markdown]
# ## Why go backwards?
#
# A whole backward pass is a vector-Jacobian product too: it multiplies the seed by the Jacobian of
# the whole computation. A seed that is 1 for one output and 0 for the others picks out one *row*
# of that Jacobian. Take the earlier op with $y_0 = x_0 x_1$ and $y_1 = x_1 + x_2$, at
# $x = (2, 5, 1)$. The seed (1, 0) gives (5, 2, 0), and the seed (0, 1) gives (0, 1, 1).
#
# Use that to build a full Jacobian, for a vector `y` that was computed from a vector `x`. The
# given function `grad(y, x, seed)` runs one backward pass from `y`, with a tensor of y's shape as
# the seed. It returns a tuple that holds the gradient for `x`. Remember that a backward pass frees
# the graph, unless you pass `retain_graph=True`. Leave `x.grad` unchanged.


# %% nbgrader={"grade": false, "grade_id": "jacobian_matrix", "locked": false, "schema_version": 3, "solution": true}
#| export
def jacobian_matrix(y: Tensor, x: Tensor) -> Array:
    """The derivatives of the vector `y` (m,) with respect to the vector `x` (n,), as (m, n)."""
    ### BEGIN SOLUTION
    rows = []
    for seed in np.eye(len(y), dtype=y.dtype):
        # The seed is 1 for a single output, so this pass finds the derivatives of that output.
        (row,) = grad(y, x, Tensor.wrap(seed), retain_graph=True)
        rows.append(row.numpy())
    return np.stack(rows)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "jacobian_matrix-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
x = Tensor([2, 5, 1], requires_grad=True)
y = x[0] * x[1] * Tensor([1, 0]) + (x[1] + x[2]) * Tensor([0, 1])  # (x0 * x1, x1 + x2)
expect(jacobian_matrix(y, x), [[5, 2, 0], [0, 1, 1]], hint="Each output has a row.")
assert x.grad is None, "Use grad, and not backward, which adds to x.grad."

# %% [markdown]
# You needed one pass for each *output*, however many inputs there were. Working from the outputs
# back like this is called **reverse mode** automatic differentiation. Backpropagation is reverse
# mode applied to a loss.
#
# There is also a **forward mode**. It picks one input, and carries the derivative with respect to
# that input through the ops, alongside the values. One such pass gives one *column* of the
# Jacobian, so it needs a pass for each *input*.

# %% [markdown]
# ![The Jacobian of a loss has one row, and a column for each parameter. Reverse mode finds the whole row in one pass. Forward mode finds one column in each pass, so it needs as many passes as there are parameters.](diagrams/modes.png)

# %% [markdown]
# Training has one output, the loss, and up to billions of inputs, the parameters. That is why
# every deep-learning framework is built on reverse mode.
#
# Reverse mode has a price. A rule needs values from the forward pass: the rule for `a * b` needs
# `a` and `b`. These **saved tensors** must stay in memory until the backward pass reaches their
# node. That is the memory that you measured in lesson 03.
#
# ## Fused rules
#
# Every tensor op in a rule passes through the dispatcher, and makes a temporary array. So the ops
# in which a network spends most of its time get a *fused* rule, which is a single function on
# NumPy arrays.
#
# A fused rule receives the upstream gradient, then any intermediate results that the op saved,
# then the op's inputs. It also receives `needs`, with one boolean for each input. The next cell
# makes the decorator that registers such a rule.

# %%
#| export
from tinytorch._support.tensor.reduce import accurate_sum
from tinytorch.core import layers, losses


def fused_gradient_of(op: Op) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates `function(grad, *saved, *inputs, needs, **attrs)`, which works on arrays."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        op.set_backward(function)
        RULES.pop(op, None)  # an entry there would be used in place of this
        return function

    return register


# %% [markdown]
# The linear layer of lesson 03 computes $y = xW^T + b$. Its backward rule brings together two
# things that you have seen: the rule for a matrix product, and the sum that undoes the
# broadcasting of the bias. Work out the three gradients from these shapes:
#
# | array | shape | example |
# |---|---|---|
# | `x` | (..., in) | (8, 5, 3) |
# | `weight` | (out, in) | (2, 3) |
# | `bias` | (out,) | (2,) |
# | `grad` | (..., out) | (8, 5, 2) |
#
# `x` may have any number of batch dimensions, or none. The same weight and bias were used for
# every row, so their gradients add up over all the rows: 40 of them in the example. This is
# easiest if you first reshape `x` and `grad` into matrices: here, (40, 3) and (40, 2).
#
# Return three things: the gradients for `x`, `weight` and `bias`, each in the shape of its array.
# Return `None` for one that `needs` says is not wanted. If the layer has no bias, `bias` is `None`
# and `needs` has only two entries, and your third result is `None`.
#
# To add up rows, you can use the given `accurate_sum(array, (0,))`. It is like
# `array.sum(axis=0)`, but it stays accurate in float32 when there are millions of rows.


# %% nbgrader={"grade": false, "grade_id": "linear_backward", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused_gradient_of(layers.LINEAR)
def linear_backward(
    grad: Array, x: Array, weight: Array, bias: Array | None = None, *, needs: Sequence[bool]
) -> tuple[Array | None, ...]:
    """The gradients for `x`, `weight` and `bias`, or None for those that need none."""
    ### BEGIN SOLUTION
    out_features, in_features = weight.shape
    grad_rows = grad.reshape(-1, out_features)
    grad_x = grad_weight = grad_bias = None
    if needs[0]:
        grad_x = (grad_rows @ weight).reshape(x.shape)  # (rows, out) @ (out, in)
    if needs[1]:
        grad_weight = grad_rows.T @ x.reshape(-1, in_features)  # this product adds up the rows
    if bias is not None and needs[2]:
        grad_bias = accurate_sum(grad_rows, (0,))  # the bias was added to every row
    return grad_x, grad_weight, grad_bias
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "linear_backward-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
rows, weight = np.array([[1.0, 2, 3], [4, 5, 6]]), np.array([[1.0, 0, -1], [2, 1, 0]])
upstream = np.array([[1.0, 0], [10, 1]])
grads = linear_backward(upstream, rows, weight, np.zeros(2), needs=(True, True, True))
expect(grads[0], [[1, 0, -1], [12, 1, -10]], hint="This is the gradient for x.")
expect(grads[1], [[41, 52, 63], [4, 5, 6]], hint="This is the gradient for the weight.")
expect(grads[2], [11, 1], hint="This is the gradient for the bias.")
grads = linear_backward(upstream[None], rows[None], weight, needs=(False, True))
expect(grads[1], [[41, 52, 63], [4, 5, 6]], hint="This is for the weight, when x is (1, 2, 3).")
assert grads[0] is None and grads[2] is None, "Return None for a gradient that is not needed."

# %% [markdown]
# Cross-entropy has the simplest gradient of all. In lesson 04, a row's loss was the log-sum-exp of
# its logits, minus the logit of the label. The derivative of log-sum-exp is softmax, and the
# derivative of the second term is -1 at the label and 0 elsewhere.
#
# So the derivative of a row's loss is its probabilities, with 1 subtracted at the label. That is
# what the model predicted, minus what it should have predicted. For the probabilities (0.269,
# 0.731) and the label 0, it is (-0.731, 0.731). This is why your cross-entropy op saved the
# probabilities.
#
# The op gives one loss for each row, so `grad` has one number for each row. Multiply each row's
# derivative by its number. There are three conditions:
#
# - Use no Python loop over the rows.
# - Do not make one-hot rows from `np.eye(classes)`. For 50,000 classes, that matrix would take 20
#   GB.
# - Do not change `probabilities`, because a second backward pass may need them.


# %% nbgrader={"grade": false, "grade_id": "cross_entropy_backward", "locked": false, "schema_version": 3, "solution": true}
#| export
@fused_gradient_of(losses.CROSS_ENTROPY)
def cross_entropy_backward(
    grad: Array, probabilities: Array, logits: Array, labels: Array, needs: Sequence[bool]
) -> Array:
    """The gradient for the logits (N, classes), given `grad` (N,). The labels get none."""
    ### BEGIN SOLUTION
    # This is (probabilities - one_hot) * grad, multiplied out so that no one-hot array is built.
    grad_logits = probabilities * grad[:, None]
    grad_logits[np.arange(len(labels)), labels] -= grad
    return grad_logits
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "cross_entropy_backward-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
said = np.array([[0.2, 0.8], [0.6, 0.4]])
grad_logits = cross_entropy_backward(
    np.array([1.0, 10]), said, np.log(said), np.array([1, 1]), (True, False)
)
expect_close(grad_logits, [[0.2, -0.2], [6, -6]])
expect(said, [[0.2, 0.8], [0.6, 0.4]], hint="Leave the probabilities as they were.")
many = np.ones((500, 2))
steps = python_steps(
    cross_entropy_backward, np.ones(500), many, many, np.zeros(500, int), (True, False)
)
assert steps < 100, "Do not loop over the rows: index with np.arange, as in lesson 04."

# %% [markdown]
# ## An op of your own
#
# A user of your library cannot edit this notebook, but can still add an op with its own rule. As
# in PyTorch, they write a subclass of `Function` with two methods. `forward` computes the result,
# and nothing inside it is recorded. `backward` is the rule. Both receive an object called `ctx`
# (for "context"), which carries the saved tensors from one to the other. Neither receives `self`,
# which is what `@staticmethod` says. To run the op, call the class's `apply`. Here is $x^3$:

# %%
#| export
from tinytorch._support.autograd.function import Function

_all_ = ["Function", "no_grad"]


# %%
class Cube(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        return Tensor(x.numpy() ** 3, dtype=x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        return grad * 3 * x * x


x = Tensor([-2, 0, 3], requires_grad=True)
Cube.apply(x), gradcheck(Cube.apply, x)

# %% [markdown]
# Now write one yourself, and this time work out the derivative too. *Softplus* is $\log(1 + e^x)$,
# which you met in lesson 04. At $x = 0$ its value is 0.693 and its slope is 0.5.
#
# Neither method may overflow, even for $x = \pm 1000$. For `forward`, NumPy has
# `np.logaddexp(a, b)`, a numerically stable $\log(e^a + e^b)$. Keep x's dtype. For `backward`,
# differentiate on paper. The result is an activation function from lesson 02, which every tensor
# has as a method.


# %% nbgrader={"grade": false, "grade_id": "Softplus", "locked": false, "schema_version": 3, "solution": true}
#| export
class Softplus(Function):
    """log(1 + exp(x)), a smooth version of ReLU. Call it as `Softplus.apply(x)`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        ctx.save_for_backward(x)
        return Tensor(np.logaddexp(0, x.numpy()), dtype=x.dtype)  # because 1 is exp(0)
        ### END SOLUTION

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        """The gradient for `x`."""
        ### BEGIN SOLUTION
        # The derivative is exp(x) / (1 + exp(x)). That is the sigmoid, which is stable already.
        (x,) = ctx.saved_tensors
        return grad * x.sigmoid()
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Softplus-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
x = Tensor([-1000, 0, 1000], requires_grad=True)
with no_warnings():
    y = Softplus.apply(x)
    y.backward(Tensor([2, 4, 6]))
expect_close(y, [0, 0.693147, 1000])
expect_close(x.grad, [0, 2, 6], hint="This is the gradient for x. Did you multiply by grad?")

# %% [markdown]
# ## Use it: a network learns
#
# Everything is in place. Compute the loss, call `backward`, and move each parameter a little way
# in the direction opposite to its gradient. Then repeat. (Lesson 06 is all about how to make that
# move.)
#
# Two details of the loop matter. The move is not part of the model, so it is made under `no_grad`,
# where nothing is recorded. And `backward` *adds* to `.grad`, so each round starts by clearing the
# old gradients with `zero_grad`.

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import split_digits
from tinytorch._support.notebook.pictures import draw_images
from tinytorch.utils.profiler import typical_time

(train_images, train_labels), (test_images, test_labels) = split_digits()
images = Tensor(train_images).flatten(1)
ops.manual_seed(0)
model = layers.Sequential(layers.Linear(64, 64), activations.ReLU(), layers.Linear(64, 10))

history = []
for _ in range(300):
    model.zero_grad()
    loss = losses.cross_entropy(model(images), train_labels)
    loss.backward()
    with no_grad():
        for parameter in model.parameters():
            parameter.sub_(parameter.grad, alpha=0.5)  # parameter -= 0.5 * parameter.grad
    history.append(loss.item())

unseen = Tensor(test_images, requires_grad=True)
logits = model(unseen.flatten(1))
print(f"{(logits.argmax(dim=1) == test_labels).float().mean():.1%} right on the test set")
plt.figure(figsize=(6, 2.5))
plt.plot(history)
plt.xlabel("step")
plt.ylabel("cross-entropy")
plt.show()

# %% [markdown]
# You can ask for the gradient of any number with respect to any tensor. Below is the gradient of
# the right digit's logit with respect to the *image*. It shows where more ink would raise that
# logit (red), and where more ink would lower it (blue). Such a picture is called a **saliency
# map**.

# %%
(sensitivity,) = grad(logits[np.arange(10), test_labels[:10]].sum(), unseen)
draw_images(test_images[:10], test_labels[:10].tolist())
draw_images(sensitivity[:10], test_labels[:10].tolist(), signed=True)

# %% [markdown]
# **Written question.** Suppose that the network started with every parameter at zero. Run this in a
# new cell:
#
# ```python
# zeroed = layers.Sequential(layers.Linear(64, 64), activations.ReLU(), layers.Linear(64, 10))
# for parameter in zeroed.parameters():
#     parameter.detach().zero_()
# losses.cross_entropy(zeroed(images), train_labels).backward()
# print({name: p.grad.abs().max().item() for name, p in zeroed.named_parameters()})
# ```
#
# Which of the four gradients are zero? Use the backward rules to explain why, for each layer. What
# could this network learn, if you trained it for long enough?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-all-zero-weights", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# All are zero except that of the last bias. The gradient for the second weight is the upstream
# gradient times that layer's input, and the input is all zeros. The gradient that goes back to the
# first layer is multiplied by the second weight, which is zero, and ReLU's rule stops it too. The
# last bias simply gets the sum of the upstream gradient. Changing it alters none of this, so the
# network can learn only how common each digit is, and gives the same answer for every image.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports that only the last bias has a gradient, and concludes that the output can never
#   depend on the image.
# - 1 point: gives a cause for both layers: the second weight's input is zero, and the first layer's
#   upstream gradient is zero (through the zero weight, or ReLU).
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ### Deep chains
#
# The chain rule multiplies one factor for each op. In a deep network there are many factors. The
# sigmoid's slope is at most 0.25, so what happens to a gradient that passes through thirty
# sigmoids? And through thirty doublings?

# %%
for depth in (1, 10, 30):
    x = Tensor(0.5, requires_grad=True)
    squeezed = doubled = x
    for _ in range(depth):
        squeezed, doubled = squeezed.sigmoid(), 2 * doubled
    (small,), (large,) = grad(squeezed, x), grad(doubled, x)
    print(
        f"{depth:2} deep: {small.item():.1e} through sigmoids, {large.item():.1e} through doublings"
    )

# %% [markdown]
# Factors below 1 give **vanishing gradients**: the first layers get such small gradients that they
# hardly learn. Factors above 1 give **exploding gradients**, and one update can then ruin the
# weights. Much of the design of networks is about keeping these factors near 1. It is one reason
# to prefer ReLU, whose slope is exactly 1 for positive inputs, and the reason for lesson 03's care
# over the initial weights.
#
# ### Second derivatives
#
# Your rules are written with tensor ops, so they can be recorded like any other computation.
# `create_graph=True` keeps recording on during the backward pass. The gradient then has a graph of
# its own, and you can differentiate it again. Only the first derivative of tanh has a rule, yet
# the cell below draws three. (Each point of a curve depends on just one element of `x`, so the
# gradient of the curve's sum holds the slope at every point.)
#
# A fused rule works on arrays, which cannot be recorded. For the library's layers, given code makes
# up for that. Through a fused op of your own, asking for a second derivative raises an error.

# %%
x = Tensor(np.linspace(-4, 4, 200), requires_grad=True)
curve = x.tanh()
plt.figure(figsize=(6, 3))
for label in ("tanh", "first derivative", "second", "third"):
    plt.plot(x.numpy(), curve.numpy(), label=label)
    (curve,) = grad(curve.sum(), x, create_graph=True)
plt.xlabel("x")
plt.legend()
plt.show()

# %% [markdown]
# ## Optimise: what did we save?
#
# The network has 4,810 parameters, and 10 of them are in its last bias. Take the time to compute
# the loss once as your unit. Predict how many units it takes to get all 4,810 partial derivatives
# by backpropagation, and how many to get just those 10 by finite differences.


# %%
def current_loss() -> Tensor:
    return losses.cross_entropy(model(images), train_labels)


def loss_with_bias(values: Array) -> float:
    return losses.cross_entropy(
        layers.linear(model[:2](images), model[2].weight, Tensor(values)), train_labels
    ).item()


forward_time = typical_time(current_loss, repeats=20)
both_time = typical_time(lambda: current_loss().backward(), repeats=20)
bias = model[2].bias.detach().numpy()
slow_time = typical_time(lambda: numerical_gradient(loss_with_bias, bias, eps=0.01))
for name, taken in {
    "the loss alone": forward_time,
    "4,810 by backpropagation": both_time,
    "10 by finite differences": slow_time,
}.items():
    print(f"{name:25} {taken * 1000:6.2f} ms, {taken / forward_time:4.1f} times")

# %% [markdown]
# Your times depend on your machine, and on what else it is doing, but you can count the work.
# Finite differences compute the loss twice for each parameter. That is 20 times for the bias, and
# would be 9,620 times for the whole network.
#
# In backpropagation, each matrix product of the forward pass needs at most two more of the same
# size, one for each input. So the loss and all its gradients take about three times the arithmetic
# of the loss alone, whether the model has a thousand parameters or a billion. The time can be well
# over three units for a model this small, since the engine's Python code takes time too.
#
# ## In PyTorch
#
# `loss.backward()`, `torch.autograd.grad`, `torch.autograd.gradcheck` and
# `torch.autograd.Function` are used just as yours are. Full Jacobians come from
# `torch.autograd.functional.jacobian`, and forward mode from `torch.func.jvp`.
#
# PyTorch's engine is written in C++. It does not sort the graph first. It counts how many
# gradients each node is waiting for, and runs the node when all have arrived. Its nodes save only
# the tensors that their rules need, where ours keep every input. Its table of rules is a file
# called `derivatives.yaml`.
#
# Both libraries can differentiate through a change in place, such as `y += 1` or `out[i] = h`. But
# such a change may overwrite a saved tensor. To detect that, a tensor and its views share a
# *version counter*, which counts the writes to their memory. If a rule needs values that have been
# overwritten, `backward` raises an error instead of giving a wrong gradient. Try
# `y = x.exp(); y += 1; y.sum().backward()`. It fails because the rule for `exp` needs the old `y`.
#
# ## What to remember
#
# - The gradient for a tensor has that tensor's shape, and says how fast the loss changes with each
#   element.
# - A backward rule turns the upstream gradient into a gradient for each input. It computes a
#   vector-Jacobian product, without building the Jacobian.
# - Along a chain of ops, derivatives multiply. Over several uses of one value, gradients add.
# - The backward pass visits each tensor once, in reverse topological order.
# - Reverse mode gives all the gradients of one loss in one pass. It pays for that with the memory
#   of the saved tensors.
# - A wrong gradient raises no error, so test every rule with a gradient check.

# %% [markdown]
# ## To think over
#
# **1.** What goes wrong in the loop that trains the network, if you leave out `zero_grad()`? When
# might you want that behaviour?
#
# <details><summary>Answer</summary>
#
# Each `.grad` becomes the sum of all the gradients so far. Every move then repeats all the earlier
# moves, and the parameters overshoot. The adding is useful when a batch is too large for memory:
# you can call `backward` on one part of it at a time, and move the parameters once at the end.
# Lesson 07 does that.
#
# </details>
#
# **2.** Why does `history` hold `loss.item()`, and not `loss`?
#
# <details><summary>Answer</summary>
#
# `loss.item()` is a plain Python number. `loss` is a tensor whose node leads to the whole graph,
# with all its saved tensors. In this loop `backward` frees the graph, so little would be lost. But
# a loop that only measures the loss does not call `backward`. There, unless you use `no_grad`, a
# list of losses keeps every graph alive, until memory runs out.
#
# </details>
#
# **3.** A function has one input and a million outputs. Which mode would you use to get its
# Jacobian?
#
# <details><summary>Answer</summary>
#
# Forward mode. The Jacobian has a million rows and one column, and one pass of forward mode gives
# a whole column. Reverse mode would need a million passes, one for each row.
#
# </details>
#
# **4.** Finite differences get more exact as $\varepsilon$ shrinks. So why not use
# $\varepsilon = 10^{-20}$?
#
# <details><summary>Answer</summary>
#
# float64 keeps about 16 digits, so $3 + 10^{-20}$ is stored as exactly 3. Both calls of $f$ would
# return the same value, and the gradient would come out as 0. Even well before that point, the two
# values agree in most of their digits, and their difference is mostly rounding error. About
# $10^{-6}$ is small enough for the formula, and large enough to keep the rounding error small.
#
# </details>
#
# To read: Baydin, Pearlmutter, Radul and Siskind, *Automatic Differentiation in Machine Learning:
# a Survey* (2018).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 05`.)

# %%
import tito

tito.test()
