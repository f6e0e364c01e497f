# %% [markdown]
# # 54 · Project: a new op
#
# A paper proposes an activation function that your library does not have. You can write its formula
# with existing ops in one line. What does it take to make it a real op, which has a gradient of its
# own, runs on a fast kernel, fuses with its neighbours, and can be sent to another program?
#
# This is a project. There is a specification in five stages, there are tests, and each stage has an
# empty cell. It is what a first contribution to a real framework looks like: you will have to read
# the library's code to see how its other ops are made.
#
# By the end of this project you will be able to:
#
# - declare an op, and give it a function and a layer;
# - derive and register a gradient that can itself be differentiated;
# - add a kernel to the fast backend, and teach the compiler to fuse the op;
# - translate the op into ONNX, a file format for models, and run it in another program.
#
# ## The op
#
# A ReLU network is made of straight pieces, so beyond the range of its training data it goes on in a
# straight line. That is a poor guess for anything that repeats, such as sound or the seasons.
# **Snake** is an activation function with a ripple in it, which some models that generate audio use:
#
# $$\mathrm{snake}(x, \alpha) = x + \frac{\sin^2(\alpha x)}{\alpha}$$
#
# $\alpha$ sets the ripple's frequency. It is a parameter, which is learned, and each feature has its
# own. For example, $\mathrm{snake}(1, 2) = 1 + 0.909^2 / 2 = 1.413$.
#
# Training can take $\alpha$ to 0, or past it. At 0 the formula is 0/0. But for a small angle
# $\sin(\alpha x) \approx \alpha x$, so the ripple is about $\alpha x^2$, which goes to 0. We
# therefore define $\mathrm{snake}(x, 0) = x$. *Every stage must be right, and finite, when $\alpha$
# is 0 or close to 0.* Adding a tiny number to $\alpha$ is not enough: that only moves the division
# by 0 to a negative $\alpha$.

# %% [markdown]
# ![Snake for three values of alpha. For alpha 0 it is the straight line y equals x. For alpha 1 it has a slow, tall ripple above that line, and for alpha 3 a quick, low one.](diagrams/ripples.png)

# %% [markdown]
# ## Finding your way
#
# An op is declared once, as an `Op`, whose fields are the facts that the rest of the library needs.
# Each part of the library reads the facts that concern it. You will supply them a stage at a time.

# %% [markdown]
# ![The five facts of the op SNAKE, each with an arrow to the part of the library that uses it. The dispatcher uses its forward kernel, autograd its gradient rule, accelerate its fast kernel, the compiler its result rule and scalar expression, and ONNX export its converter.](diagrams/facts.png)

# %% [markdown]
# In a notebook, `Op??` shows the source of a class or function that you have imported. These files of
# your workspace, under `tinytorch/_support/`, are the ones to read:
#
# | File | Shows |
# |---|---|
# | `base/op.py` | `Op`, and what each of its fields means (you can skip its methods) |
# | `tensor/elementwise.py` | how `ADD`, `SIN`, `WHERE` and others are declared |
# | `fast/table.py`, `fast/elementwise.py` | how a fast kernel is registered, and some examples |
# | `fast/launching.py` | `pieces`, which cuts work into blocks, and `launch`, which runs them on threads |
# | `compiler/scalars.py` | `NAMES`, at the end: the names that a scalar expression may use |
# | `onnx/builder.py` | the graph that a converter adds to |
#
# Write the imports that you need in your own cells, with any helpers that you like. Running the first
# stage's cell makes a new op, so whenever you do, run the later stages' cells again too.

# %%
#| export
import numpy as np

from tinytorch.core.tensor import Array, Op, Tensor

# %%
from tinytorch._support.checks import expect, expect_close

# %% [markdown]
# ## Stage 1: the op, a function and a layer
#
# Define these three names.
#
# - `SNAKE` is an `Op` named `"snake"`. Its inputs are `x` and `alpha`, in that order, and it takes
#   no other arguments. Its kernel uses NumPy, gives no warning when `alpha` is 0, and changes
#   neither input.
# - `snake(x, alpha)` takes a float32 or float64 Tensor `x`. `alpha` is a Tensor or a Python number,
#   and is converted to the dtype of `x`, which is the result's dtype too. The conversion must not
#   detach `alpha` from the computational graph. The two shapes may be any that broadcast together,
#   including `()`. It does the arithmetic by calling `SNAKE` once.
# - `Snake(features, alpha=1.0)` is a layer for inputs of shape (..., features). Its one parameter is
#   the attribute `alpha`, of shape (features,), in which every element starts at the given value.

# %% nbgrader={"grade": false, "grade_id": "snake", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
from tinytorch.core.layers import Layer, Parameter


def _snake_forward(x: Array, alpha: Array) -> Array:
    # Where alpha is 0 the sine is 0 too, so dividing by 1 instead gives the right limit.
    sine = np.sin(alpha * x)
    return x + sine * (sine / np.where(alpha == 0, 1, alpha))


SNAKE = Op("snake", _snake_forward)


def snake(x: Tensor, alpha: Tensor | float) -> Tensor:
    """The activation function x + sin(alpha x)² / alpha, which is x where alpha is 0."""
    alpha = alpha.to(x.dtype) if isinstance(alpha, Tensor) else Tensor(alpha, dtype=x.dtype)
    return SNAKE(x, alpha)


class Snake(Layer):
    """`snake` as a layer, which learns an alpha for each feature along the last dimension."""

    def __init__(self, features: int, alpha: float = 1.0) -> None:
        self.alpha = Parameter(Tensor(np.full(features, alpha)))

    def forward(self, x: Tensor) -> Tensor:
        return snake(x, self.alpha)


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "snake-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close(snake(Tensor([1, -0.5]), 2), [1.413411, -0.145963])
expect_close(snake(Tensor([[3]]), Tensor([0, 1])), [[3, 3.019915]])
expect_close(Snake(2, alpha=0.5)(Tensor([1, 2])), [1.459698, 3.416147])
expect(SNAKE.name, "snake")

# %% [markdown]
# ## Stage 2: the gradient
#
# Define `snake_gradient`, the op's backward rule, and register it with `gradient_of` from
# `tinytorch.core.autograd`, as you did in lesson 05. Derive the two partial derivatives yourself.
#
# - Both `x` and `alpha` get a gradient, for any shapes that broadcast. As in lesson 05, the
#   backward pass undoes the broadcasting for you.
# - Where `alpha` is 0, each gradient is the limit of its formula. The approximation
#   $\mathrm{snake}(x, \alpha) \approx x + \alpha x^2$ tells you both limits.
# - The gradient can be differentiated again, at `alpha` = 0 too. So write the rule with tensor ops.
#
# Beware of `where(alpha == 0, limit, formula)`. It hides a NaN in `formula` from the result, but the
# backward pass still goes through `formula`, and 0 times NaN is NaN. Never divide by 0 at all.

# %% nbgrader={"grade": false, "grade_id": "snake_gradient", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
from tinytorch import where
from tinytorch.core.autograd import gradient_of


@gradient_of(SNAKE)
def snake_gradient(grad: Tensor, out: Tensor, x: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients for `x` and `alpha`. The engine sums away any broadcasting."""
    # Written with sin(alpha x) / alpha, which tends to x, so that one `where` handles alpha = 0.
    angle, is_zero = alpha * x, alpha == 0
    ratio = where(is_zero, x, angle.sin() / where(is_zero, 1, alpha))
    return grad * (1 + (2 * angle).sin()), grad * ratio * (2 * x * angle.cos() - ratio)


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "snake_gradient-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
x, alpha = Tensor([1, 3], requires_grad=True), Tensor([2, 0], requires_grad=True)
snake(x, alpha).sum().backward()
expect_close(x.grad, [0.243198, 1], hint="This is the gradient for x.")
expect_close(alpha.grad, [-0.585107, 9], hint="This is the gradient for alpha.")
assert callable(snake_gradient)

# %% [markdown]
# ## Stage 3: a fast kernel
#
# The NumPy kernel makes several temporary arrays as large as the input. Define `snake_fast(x, alpha)`,
# a kernel on arrays that allocates nothing large but its result. Register it for `SNAKE` with the
# decorator `replaces`, from `tinytorch._support.fast.table`, so that `accelerate()` picks it.
#
# - It must be picked for the layer's case: float32, with `x` of shape (..., features) and `alpha` of
#   shape (features,). `x` may be a view that is not contiguous, and only then may you copy it.
# - For any other shapes, you may let the NumPy kernel run. The argument `when` of `replaces` is a
#   function of `x` and `alpha` that says whether your kernel can take them.
# - Inside `accelerate()`, every result and gradient is the same as outside, within rounding. You do
#   not need a fast backward kernel: without one, your rule from stage 2 is used.

# %% nbgrader={"grade": false, "grade_id": "snake_fast", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
import math

from tinytorch._support.fast.arithmetic import fused, portion
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.table import as_rows, replaces


@fused
def _snake_block(block: int, size: int, x: Array, alpha: Array, out: Array) -> None:
    x, out = portion(x, block, size), portion(out, block, size)
    for row in range(len(x)):
        for n in range(len(alpha)):
            sine = math.sin(alpha[n] * x[row, n])
            out[row, n] = x[row, n] + sine * sine / alpha[n] if alpha[n] else x[row, n]


@replaces(SNAKE, when=lambda x, alpha: alpha.ndim == 1 and x.shape[-1:] == alpha.shape)
def snake_fast(x: Array, alpha: Array) -> Array:
    """Snake in one pass over memory, with the rows divided among the threads."""
    rows = as_rows(x, len(alpha))
    out = np.empty_like(rows)
    launch(_snake_block, *pieces(*rows.shape), rows, alpha.ravel(), out)
    return out.reshape(x.shape)


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "snake_fast-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows, alphas = np.array([[1, 3], [-0.5, 2]], np.float32), np.array([2, 0], np.float32)
expect_close(snake_fast(rows, alphas), [[1.413411, 3], [-0.145963, 2]])

# %% [markdown]
# ## Stage 4: fusion
#
# The compiler of lesson 23 fuses an op only if it knows two more facts. You can set them on the op that
# you already have, by assigning to `SNAKE.result` and `SNAKE.scalar`.
#
# - `result` lets the compiler make a pending tensor for the op's result, without running the op.
#   Define it as a function called `snake_result(x, alpha)`. Its arguments have a `shape` and a
#   `dtype`, but may have no values yet. It returns the result's shape and dtype, as a pair.
# - `scalar` is a string: a Python expression for one element of the result, in which `{0}` and
#   `{1}` stand for one element of `x` and one of `alpha`. It may use NumPy's functions, as
#   `np.sin`. The compiler pastes it into the kernel that it generates.
#
# A compiled chain such as `snake(2 * x, alpha) + 1` must then run as one fused kernel, with the same
# result and gradients as in eager mode, in float32 and float64.

# %% nbgrader={"grade": false, "grade_id": "snake_result", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
from tinytorch.core.tensor import DType, Shape, broadcast_shape


def snake_result(x: Tensor, alpha: Tensor) -> tuple[Shape, DType]:
    """The shape and dtype of `snake(x, alpha)`, without computing it."""
    return broadcast_shape(x.shape, alpha.shape), x.dtype


SNAKE.result = snake_result
# The sine appears twice, but Numba's compiler sees that and computes it once.
SNAKE.scalar = "{0} + np.sin({0} * {1}) * np.sin({0} * {1}) / {1} if {1} != 0 else {0}"
### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "snake_result-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
shape, dtype = snake_result(Tensor(np.zeros((4, 1))), Tensor([1, 2, 3]))
expect((tuple(shape), dtype), ((4, 3), np.dtype("float32")))
assert SNAKE.result is snake_result, "Assign your function to SNAKE.result."
assert SNAKE.scalar, "Assign your expression to SNAKE.scalar."

# %% [markdown]
# ## Stage 5: export
#
# ONNX is a file format for a model's computational graph, which other programs can run. Lesson 27
# exports whole models to it, but you do not need that lesson here. An ONNX graph is built from a fixed
# list of operators, and Snake is not among them. So the op needs a **converter**: a function that adds
# nodes of ONNX's operators to a graph, so that together they compute the op.
#
# Define `snake_to_onnx(graph, x, alpha)`, and assign it to `SNAKE.onnx`.
#
# - `graph.node(kind, *inputs)` adds one node, and returns the name of its output. An input may be `x`,
#   `alpha`, a name that an earlier call returned, or a Python float. So `graph.node("Mul", x, 2.0)`
#   doubles `x`. The converter returns the name of its last node.
# - The operators `"Add"`, `"Sub"`, `"Mul"`, `"Div"`, `"Sin"`, `"Cos"`, `"Equal"` and `"Where"` are
#   enough. Each does what the NumPy function of that kind does, and broadcasts in the same way.
# - `x` and `alpha` are only placeholders here, so you cannot look at their values. The tests run
#   your graph in float32, with a program called ONNX Runtime.

# %% nbgrader={"grade": false, "grade_id": "snake_to_onnx", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
from tinytorch._support.onnx.builder import Graph, Value


def snake_to_onnx(graph: Graph, x: Value, alpha: Value) -> str:
    """Add Snake to an ONNX graph, as operators that every runtime has."""
    # The same steps as the NumPy kernel, since a graph has no `if` for each element.
    sine = graph.node("Sin", graph.node("Mul", alpha, x))
    divisor = graph.node("Where", graph.node("Equal", alpha, 0.0), 1.0, alpha)
    return graph.node("Add", x, graph.node("Mul", sine, graph.node("Div", sine, divisor)))


SNAKE.onnx = snake_to_onnx
### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "snake_to_onnx-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
from tinytorch._support.onnx.builder import try_converter

rows, alphas = np.array([[1, 3], [-0.5, 2]], np.float32), np.array([2, 0], np.float32)
expect_close(try_converter(snake_to_onnx, rows, rows, alphas), [[1.413411, 3], [-0.145963, 2]])
assert SNAKE.onnx is snake_to_onnx, "Assign your function to SNAKE.onnx."

# %% [markdown]
# ## Use it: beyond the training data
#
# Two networks of the same size learn a wave between -6 and 6, one with ReLU and one with your layer.
# Then we ask both about inputs that they have never seen. What will each of them draw there?

# %%
import matplotlib.pyplot as plt

from tinytorch import manual_seed, nn, optim

everywhere = np.linspace(-12, 12, 240)[:, None]
seen = everywhere[np.abs(everywhere[:, 0]) < 6]
figure, axes = plt.subplots(figsize=(8, 3.4), layout="constrained")
axes.axvspan(-6, 6, color="0.92", label="training data")
axes.plot(everywhere, np.sin(2 * everywhere), ":", color="0.3", label="the wave")
for activation in (nn.ReLU(), Snake(64)):
    manual_seed(0)
    network = nn.Sequential(nn.Linear(1, 64), activation, nn.Linear(64, 1))
    optimizer = optim.Adam(network.parameters(), lr=0.02)
    for _ in range(600):
        optimizer.zero_grad()
        nn.functional.mse_loss(network(Tensor(seen)), Tensor(np.sin(2 * seen))).backward()
        optimizer.step()
    axes.plot(everywhere, network(Tensor(everywhere)).numpy(), label=type(activation).__name__)
axes.set(xlabel="input", ylabel="output", ylim=(-3, 3))
figure.legend(ncols=4, loc="outside upper center")
plt.show()

# %% [markdown]
# Outside the grey band, the ReLU network goes on in straight lines. The Snake network keeps
# oscillating, though it matches the true wave less well than inside the band. You changed nothing
# in `Sequential`, `Adam` or the autograd engine, and they all worked with an op that they had never
# met.

# %% [markdown]
# **Written question.** After the cell above, `network` is the one with your layer. Report its
# outputs for the inputs 1,000 and 2,000, which you can pass as `Tensor([[1000], [2000]])`. The true
# wave stays between -1 and 1. Use Snake's formula to explain what the network does so far from its
# data, and why training did not prevent it.
#
# *Optional, unless an instructor assigned this project. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-far-from-the-data", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The outputs are far outside that range, about -11 and -21 with this seed, so doubling the input
# about doubles the output. Snake is $x$ plus a ripple, and the ripple is never larger than
# $1/|\alpha|$. So the network is a straight line, which comes from the $x$ terms of all its units,
# plus ripples of a limited size. Far from 0, the line is nearly all that matters. Its slope is only
# about -0.01, which changes the output so little between -6 and 6 that the ripples can make up for
# it, and so training had no reason to make it exactly 0.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports outputs that grow about in proportion to the input, and explains that by
#   Snake's term $x$, since the ripple is bounded.
# - 1 point: says that a small slope costs almost nothing inside the training range, so that the
#   loss does not remove it.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# An op that is added from outside the library is a **custom op**. `torch.library.custom_op` declares
# one. Its `register_autograd` is your stage 2, `register_kernel` your stage 3, and `register_fake`,
# which gives the result's shape and dtype, your `snake_result`. `torch.compile` does not look inside a
# custom op. To have it fused, you supply a **decomposition**: the op written in simpler ops, much as
# your converter is.
#
# ## What to remember
#
# - An op is a kernel and a few facts. Each part of a framework needs different ones.
# - The same formula now exists in four forms: two kernels, a scalar expression and a converter.
#   Testing them against each other keeps them the same.
# - A special case, such as $\alpha = 0$, has to be handled again in every form.
# - `where` does not protect the backward pass from a NaN in the branch that it did not choose.

# %% [markdown]
# ## To think over
#
# **1.** `x + (alpha * x).sin() ** 2 / alpha` has a gradient, fusion and export with no work at all.
# Apart from $\alpha = 0$, what has your op gained over it?
#
# <details><summary>Answer</summary>
#
# Memory and passes. In eager mode the formula is five ops, whose intermediate results stay alive in
# the computational graph until the backward pass. Your op keeps only its inputs and its output, and its
# fast kernel reads and writes each element once. When a profile shows that this does not matter, the
# one-line version is the better choice, because there is less to get wrong.
#
# </details>
#
# **2.** Is Snake an increasing function of $x$? Why might that matter for training?
#
# <details><summary>Answer</summary>
#
# It never decreases. The ripple's slope is always between -1 and 1, and the term $x$ adds 1 to that.
# With a plain sine as the activation, many different inputs give the same output, so the loss has
# many local minima in which gradient descent can stop.
#
# </details>
#
# To read: Ziyin, Hartwig and Ueda, *Neural Networks Fail to Learn Periodic Functions and How to Fix It*
# (2020).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole project. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 54`.)

# %%
import tito

tito.test()
