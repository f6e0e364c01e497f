# %% [markdown]
# # 02 · Activations
#
# A neural network is mostly matrix products, one after another. But multiplying an input $x$ by a
# matrix $A$, and then by $B$, is the same as multiplying it by the single matrix $AB$. So a hundred
# matrices in a row can do no more than one. What must go in between?
#
# We apply a function to each element. Almost any function will do, if its graph is not a straight
# line. It is called an **activation function**, or a **nonlinearity**. Lesson 00 used tanh, and the
# picture below uses one named ReLU. The formulas are short. But if you type some of them exactly as
# they are written, they produce numbers too large to store.
#
# By the end of this lesson you will be able to:
#
# - write the activation functions that real models use, including GPT-2's;
# - turn a network's scores into probabilities;
# - rewrite a formula so that it gives a finite answer for every input;
# - show that one nonlinearity cuts the mistakes of a digit reader by more than half.

# %% [markdown]
# ![Multiplying x by A and then by B is the same as multiplying it once by AB. With a ReLU between A and B, no single matrix can replace them.](diagrams/collapse.png)

# %%
#| export
import math

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arguments import numpy_spellings, softmax_dim
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.in_place import overwrite
from tinytorch.core.tensor import Array, DType, Tensor

# %%
import matplotlib.pyplot as plt

from tinytorch._support.checks import expect, expect_close, no_warnings
from tinytorch._support.datasets import split_digits
from tinytorch.utils.profiler import typical_time

# %% [markdown]
# ## ReLU
#
# The simplest nonlinearity is the *rectified linear unit*, or **ReLU**. It keeps positive numbers
# and turns the rest to zero: $\mathrm{relu}(x) = \max(x, 0)$. So (-2, 0, 3) becomes (0, 0, 3).
#
# Python's own `max` and `if` cannot make a separate choice for each element of an array. NumPy has
# two functions with similar names: `np.max(a)` finds the largest element, and `np.maximum(a, b)`
# takes the larger of two values at each position.
#
# Each exercise in this lesson is a kernel, like those of lesson 01: a function from a NumPy array
# to a new array. A given line under your function makes it the kernel of an op. All your kernels
# must follow three rules:
#
# - Do not change `x`. It belongs to the caller, who may need it again.
# - Return the same dtype that you were given.
# - If an element is **NaN** ("not a number", the result of 0/0 for example), its result must be NaN
#   too. A NaN means that something went wrong earlier, and replacing it would make that bug harder
#   to find.


# %% nbgrader={"grade": false, "grade_id": "relu", "locked": false, "schema_version": 3, "solution": true}
#| export
def relu_forward(x: Array) -> Array:
    """Negative elements become zero."""
    ### BEGIN SOLUTION
    # np.maximum compares element by element, and keeps a NaN.
    return np.maximum(x, 0)
    ### END SOLUTION


RELU = given.RELU.with_kernel(relu_forward)

# %% nbgrader={"grade": true, "grade_id": "relu-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(
    relu_forward(np.array([[-1.5, 4, -np.inf], [0.25, np.nan, 0]])), [[0, 4, 0], [0.25, np.nan, 0]]
)

# %% [markdown]
# ReLU gives 0 for both -0.1 and -100, so the rest of the network cannot tell those inputs apart.
# Suppose that one element of its input is negative for every example. That output is then always 0.
# A small change to the weights makes no difference to it, so training cannot improve it. That is
# called a **dead ReLU**.
#
# *Leaky ReLU* avoids this. It multiplies negative inputs by a small slope instead of setting them to
# zero. With a slope of 0.1, (-2, 0, 3) becomes (-0.2, 0, 3).
#
# Your function should work for any slope, even one above 1. It must also accept an array of shape
# `()`, which holds a single number. `np.where(condition, a, b)` works for every shape. It takes
# each element from `a` where the condition is true, and from `b` elsewhere.


# %% nbgrader={"grade": false, "grade_id": "leaky_relu", "locked": false, "schema_version": 3, "solution": true}
#| export
def leaky_relu_forward(x: Array, slope: float) -> Array:
    """Negative elements are multiplied by `slope`."""
    ### BEGIN SOLUTION
    # np.maximum(x, slope * x) would be wrong for a slope above 1.
    return np.where(x > 0, x, slope * x)
    ### END SOLUTION


LEAKY_RELU = given.LEAKY_RELU.with_kernel(leaky_relu_forward)

# %% nbgrader={"grade": true, "grade_id": "leaky_relu-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_close(leaky_relu_forward(np.array([-4.0, 0, 5]), slope=0.25), [-1, 0, 5])
expect_close(leaky_relu_forward(np.array([-4.0, 5]), slope=2), [-8, 5])

# %% [markdown]
# ## A sigmoid that stays finite
#
# The **sigmoid** squeezes any number into the range 0 to 1, so that it can stand for a probability:
#
# $$\sigma(x) = \frac{1}{1 + e^{-x}}$$
#
# It gives $\sigma(0) = 0.5$ and $\sigma(2) = 0.881$. Predict it for -100, then run the cell.

# %%
x = np.array([-100, 0, 100], dtype=np.float32)
1 / (1 + np.exp(-x))

# %% [markdown]
# The largest float32 is about $3.4 \times 10^{38}$, which is $e^{88.7}$. So $e^{100}$ does not fit,
# and becomes infinity. That is called **overflow**. This time it caused only a warning. But
# infinity divided by infinity is NaN, and any arithmetic on a NaN gives another NaN, so a single
# NaN can spread through a whole network. The opposite, **underflow**, is harmless here: $e^{-1000}$
# is too small to store, and becomes 0.
#
# A way of computing a formula that avoids such accidents is called **numerically stable**. To find
# one for the sigmoid, multiply the top and the bottom of its fraction by $e^x$. That gives the same
# function in a second form:
#
# $$\sigma(x) = \frac{e^{x}}{1 + e^{x}}$$

# %% [markdown]
# ![The S-shaped sigmoid curve. Left of zero it is computed as e to the x over 1 plus e to the x. Right of zero it is computed as 1 over 1 plus e to the minus x. On each side the exponential is at most 1.](diagrams/safe_halves.png)

# %% [markdown]
# The first form is safe when $x \ge 0$, and the second when $x < 0$. Use each where it is safe.
#
# There is a trap. `np.where(condition, a, b)` computes all of `a` and all of `b` before it chooses.
# So `np.exp` must never receive a large positive number, even for an element that is not chosen. In
# the check, `no_warnings()` turns any overflow into an error.


# %% nbgrader={"grade": false, "grade_id": "sigmoid", "locked": false, "schema_version": 3, "solution": true}
#| export
def sigmoid_forward(x: Array) -> Array:
    """Values from 0 to 1, with no overflow for any input."""
    ### BEGIN SOLUTION
    # Each form, on its own side, needs only exp(-|x|), which is at most 1.
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)
    ### END SOLUTION


SIGMOID = given.SIGMOID.with_kernel(sigmoid_forward)

# %% nbgrader={"grade": true, "grade_id": "sigmoid-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
with no_warnings():
    extremes = sigmoid_forward(np.array([-10_000, -1, 0, 1, 10_000], dtype=np.float32))
expect_close(extremes, [0, 0.268941, 0.5, 0.731059, 1])
expect_close(
    sigmoid_forward(np.array([-30.0, -720])),
    [9.357623e-14, 2.032231e-313],
    atol=0,
    hint="Tiny results must not become 0. Do not limit the range of x, or use 1 - sigmoid(-x).",
)

# %% [markdown]
# *Tanh* is an S-shaped curve like the sigmoid, but it runs from -1 to 1. `np.tanh` is numerically
# stable already, so we use it as the kernel.

# %%
#| export
TANH = given.TANH.with_kernel(np.tanh)

# %% [markdown]
# ## Smooth versions of ReLU
#
# You can read ReLU as $x$ times a second number, which is 0 for negative $x$ and 1 for positive $x$.
# A factor between 0 and 1 that decides how much of a value gets through is called a **gate**.
#
# Most models that write text use a gate that rises gradually from 0 to 1, which rounds off ReLU's
# corner. With the sigmoid as the gate, the result is **SiLU**, which the Llama models use:
# $\mathrm{silu}(x) = x\,\sigma(x)$. So $\mathrm{silu}(2) = 2 \times 0.881 = 1.762$.


# %% nbgrader={"grade": false, "grade_id": "silu", "locked": false, "schema_version": 3, "solution": true}
#| export
def silu_forward(x: Array) -> Array:
    """Each element, gated by its own sigmoid."""
    ### BEGIN SOLUTION
    # The sigmoid is stable already, so this is too.
    return x * sigmoid_forward(x)
    ### END SOLUTION


SILU = given.SILU.with_kernel(silu_forward)

# %% nbgrader={"grade": true, "grade_id": "silu-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
with no_warnings():
    gated = silu_forward(np.array([-10_000, -1, 1, 10_000], dtype=np.float32))
expect_close(gated, [0, -0.268941, 0.731059, 10_000])

# %% [markdown]
# **GELU**, the activation function in GPT-2, is $x\,\Phi(x)$. Its gate $\Phi$ ("phi") comes from
# the *standard normal distribution*, the bell curve around 0. $\Phi(x)$ is the probability that a
# random number from that distribution is less than $x$. So $\Phi(0) = 0.5$ and $\Phi(1) = 0.841$.
# Statisticians call $\Phi$ the *cumulative distribution function*, or CDF.
#
# NumPy has no $\Phi$, and it cannot be written exactly with the functions that NumPy has. So we do
# what maths libraries do, and use a formula that comes very close to it. Ours is formula 26.2.17 in
# Abramowitz and Stegun's *Handbook of Mathematical Functions*, and its error is less than
# $10^{-7}$. It gives the *tail*, $1 - \Phi(x)$, which is the probability of a number above $x$. It
# works only for $x \ge 0$:
#
# $$1 - \Phi(x) \approx \frac{e^{-x^2/2}}{\sqrt{2\pi}}\,\bigl(b_1 t + b_2 t^2 + b_3 t^3 + b_4 t^4 + b_5 t^5\bigr),
# \qquad t = \frac{1}{1 + p\,x}$$
#
# The constants $p$ and $b_1$ to $b_5$ are in the next cell. At $x = 1$, $t$ is 0.812, the
# polynomial in brackets is 0.656, and the fraction in front of it is 0.242. So the tail is 0.159,
# and $\Phi(1)$ is 0.841.
#
# For negative $x$, use the symmetry of the bell curve. A number is as likely to be below -1 as
# above 1. So $\Phi(-1)$ equals the tail at 1, which is 0.159.
#
# Two things will help:
#
# - *Horner's rule* evaluates a polynomial without computing powers, by working from the inside out:
#   $b_1 t + b_2 t^2 + b_3 t^3 = t\,(b_1 + t\,(b_2 + t\,b_3))$.
# - Write `math.sqrt(2)`, not `np.sqrt(2)`. NumPy's result is a float64, and multiplying by it would
#   turn your whole array into float64. A plain Python float leaves the array's dtype alone.

# %%
#| export
TAIL_P = 0.2316419
TAIL_B = (0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429)  # b1 to b5


# %% nbgrader={"grade": false, "grade_id": "normal_cdf", "locked": false, "schema_version": 3, "solution": true}
#| export
def normal_cdf(x: Array) -> Array:
    """The chance that a standard normal draw is below each element."""
    ### BEGIN SOLUTION
    # The formula holds only for x >= 0, so find the tail of |x| and use the symmetry at the end.
    t = 1 / (1 + TAIL_P * np.abs(x))
    polynomial = np.zeros_like(x)
    for coefficient in reversed(TAIL_B):  # Horner's rule
        polynomial = (polynomial + coefficient) * t
    tail = polynomial * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return np.where(x < 0, tail, 1 - tail)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "normal_cdf-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
chances = normal_cdf(np.array([-2, -0.5, 0, 2], dtype=np.float32))
expect_close(chances, [0.0227501, 0.3085375, 0.5, 0.9772499])
expect(chances.dtype, np.dtype("float32"), hint="Did a float64 constant get in?")

# %% [markdown]
# GPT-2 was trained with a rougher approximation of GELU. In lesson 13 you will run GPT-2's weights,
# and to get its exact outputs you need the same approximation:
#
# $$\mathrm{gelu}(x) \approx \frac{x}{2}\left(1 + \tanh\left(\sqrt{2/\pi}\,\bigl(x + 0.044715\,x^3\bigr)\right)\right)$$
#
# At $x = 1$ the argument of tanh is 0.834, and the result is 0.8412 where the true GELU is 0.8413.


# %% nbgrader={"grade": false, "grade_id": "gelu_tanh", "locked": false, "schema_version": 3, "solution": true}
#| export
def gelu_tanh_forward(x: Array) -> Array:
    """GELU as GPT-2 computes it."""
    ### BEGIN SOLUTION
    # x * x * x is much faster than x**3, as the end of the lesson measures.
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return 0.5 * x * (1 + np.tanh(inner))
    ### END SOLUTION


GELU_TANH = given.GELU_TANH.with_kernel(gelu_tanh_forward)

# %% nbgrader={"grade": true, "grade_id": "gelu_tanh-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
rounded = gelu_tanh_forward(np.array([-2, 0, 0.5, 3], dtype=np.float32))
expect_close(rounded, [-0.0454023, 0, 0.345714, 2.9963627])
expect(rounded.dtype, np.dtype("float32"), hint="Did a float64 constant get in?")

# %% [markdown]
# ## Softmax: a choice among many
#
# The sigmoid gives the probability of one thing. To choose among ten digits, a network gives each
# digit a score, which may be any number, positive or negative. These scores are called **logits**.
# **Softmax** turns logits into probabilities. It makes them positive by taking exponentials, and
# then divides by their total, so that they add up to 1. Here $x_i$ is logit number $i$, $p_i$ is
# its probability, and $\sum_j$ means the sum over all the logits:
#
# $$p_i = \frac{e^{x_i}}{\sum_j e^{x_j}}$$

# %% [markdown]
# ![The logits 1, 2 and 3 become the exponentials 2.72, 7.39 and 20.09. Dividing by their sum, 30.19, gives the probabilities 0.09, 0.245 and 0.665. The exponentials are the step that can overflow.](diagrams/softmax_steps.png)

# %% [markdown]
# Only the differences between the logits matter, so the three rows below should give the same
# probabilities. Will they?

# %%
logits = np.array([[1, 2, 3], [201, 202, 203], [-203, -202, -201]], dtype=np.float32)
np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)

# %% [markdown]
# The second row became infinity divided by infinity, and the third zero divided by zero.
#
# You can fix both by subtracting a constant $c$ from every logit in a row before you start. That
# divides the top and the bottom of the formula by the same $e^c$, so the probabilities do not change.
# Find the $c$ for which no exponential can overflow, and at least one is sure to stay above zero.
#
# `x` may have any number of dimensions. By a "row" we mean the elements along dimension `dim`, so
# for a matrix and `dim=0` it is really a column. Remember from lesson 01 that NumPy calls `dim` the
# `axis`, and why `keepdims` matters.


# %% nbgrader={"grade": false, "grade_id": "softmax", "locked": false, "schema_version": 3, "solution": true}
#| export
def softmax_forward(x: Array, dim: int) -> Array:
    """Each row along `dim`, as probabilities that add up to 1."""
    ### BEGIN SOLUTION
    # After the shift, each row's largest exponential is exactly 1, so its sum is never 0 or inf.
    exponentials = np.exp(x - x.max(axis=dim, keepdims=True))
    exponentials /= exponentials.sum(axis=dim, keepdims=True)
    return exponentials
    ### END SOLUTION


SOFTMAX = given.SOFTMAX.with_kernel(softmax_forward)

# %% nbgrader={"grade": true, "grade_id": "softmax-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
rows = np.array([[0, 2], [700, 702], [-702, -700]], dtype=np.float32)
with no_warnings(hint="Shift each row by its own constant: one for the whole array is not enough."):
    expect_close(softmax_forward(rows, dim=1), [[0.119203, 0.880797]] * 3)
    expect_close(softmax_forward(rows, dim=0), [[0, 0], [1, 1], [0, 0]])

# %% [markdown]
# ## Functions and modules
#
# You have written all the kernels. The next two cells are given: run them, and read one or two of the
# definitions to see the pattern.
#
# The first wraps each op in a function on tensors, under PyTorch's name. (For float64, GELU gets a
# more accurate $\Phi$ from Python's `math.erfc`. A "gradient" is lesson 05's name for the slopes
# that training needs.)


# %%
#| export
def gelu_forward(x: Array) -> tuple[Array, Array]:
    """The result, and then the gate, which the node keeps for the gradient."""
    if x.dtype == np.float64:
        gate = np.vectorize(math.erfc, otypes=[x.dtype])(-x / math.sqrt(2)) / 2
    else:
        gate = normal_cdf(x)
    return x * gate, gate


GELU_EXACT = given.GELU.with_kernel(gelu_forward)


def relu(x: Tensor, inplace: bool = False) -> Tensor:
    """Negative elements become 0. With `inplace`, `x` itself is changed.

    >>> relu(Tensor([-2, 3]))
    Tensor([0., 3.])
    """
    return overwrite(x, RELU, needs_old=False) if inplace else RELU(x)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Like `relu`, but negative elements shrink and do not vanish, so they still get a gradient.

    >>> leaky_relu(Tensor([-2, 3]), 0.1)
    Tensor([-0.2,  3. ])
    """
    if inplace:
        return overwrite(x, lambda old: leaky_relu(old, negative_slope))
    return LEAKY_RELU(x._floating(), slope=float(negative_slope))


def sigmoid(x: Tensor) -> Tensor:
    """Squeeze each element into the range from 0 to 1.

    >>> sigmoid(Tensor([-2, 0, 2]))
    Tensor([0.1192, 0.5   , 0.8808])
    """
    return SIGMOID(x._floating())


def tanh(x: Tensor) -> Tensor:
    """Squeeze each element into the range from -1 to 1.

    >>> tanh(Tensor([-2, 0, 2]))
    Tensor([-0.964,  0.   ,  0.964])
    """
    return TANH(x._floating())


def silu(x: Tensor, inplace: bool = False) -> Tensor:
    """A smooth relative of ReLU, also called swish. Llama uses it.

    >>> silu(Tensor([-2, 0, 2]))
    Tensor([-0.2384,  0.    ,  1.7616])
    """
    return overwrite(x, silu) if inplace else SILU(x._floating())


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """The smooth relative of ReLU that GPT uses. `approximate="tanh"` is GPT-2's own formula.

    >>> gelu(Tensor([-2, 0, 2]))
    Tensor([-0.0455,  0.    ,  1.9545])
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate is 'none' or 'tanh', not {approximate!r}")
    if x.is_floating_point() and x.itemsize == 2:  # in float16, the cube of 41 already overflows
        return gelu(x.float(), approximate).to(x.dtype)
    return (GELU_TANH if approximate == "tanh" else GELU_EXACT)(x._floating())


@numpy_spellings
def softmax(x: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """Turn logits into probabilities that add up to 1 along `dim`.

    >>> softmax(Tensor([0, 1]), dim=0)
    Tensor([0.2689, 0.7311])
    """
    x, dim = x._floating() if dtype is None else x.to(dtype), softmax_dim(dim, x.ndim)
    return SOFTMAX(x, dim=dim) if x.numel() else x.clone()


# %% [markdown]
# The second wraps each function in a `Module`. That is an object which remembers its settings, and
# runs its `forward` method when you call it. In the next lesson you will join modules into
# networks, where each one is called a layer.


# %%
#| export
class ReLU(Module):
    """`relu` as a layer: negative elements become 0.

    >>> ReLU()(Tensor([-2, 3]))
    Tensor([0., 3.])
    """

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return relu(x, self.inplace)


class LeakyReLU(Module):
    """`leaky_relu` as a layer: negative elements are scaled by `negative_slope`.

    >>> LeakyReLU(0.1)(Tensor([-2, 3]))
    Tensor([-0.2,  3. ])
    """

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, x: Tensor) -> Tensor:
        return leaky_relu(x, self.negative_slope, self.inplace)


class Sigmoid(Module):
    """`sigmoid` as a layer: each element is squeezed into the range from 0 to 1.

    >>> Sigmoid()(Tensor([0, 2]))
    Tensor([0.5   , 0.8808])
    """

    def forward(self, x: Tensor) -> Tensor:
        return sigmoid(x)


class Tanh(Module):
    """`tanh` as a layer: each element is squeezed into the range from -1 to 1.

    >>> Tanh()(Tensor([0, 2]))
    Tensor([0.   , 0.964])
    """

    def forward(self, x: Tensor) -> Tensor:
        return tanh(x)


class SiLU(Module):
    """`silu` as a layer: a smooth relative of ReLU.

    >>> SiLU()(Tensor([-2, 2]))
    Tensor([-0.2384,  1.7616])
    """

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return silu(x, self.inplace)


class GELU(Module):
    """`gelu` as a layer: the smooth relative of ReLU that GPT uses.

    >>> GELU()(Tensor([-2, 2]))
    Tensor([-0.0455,  1.9545])
    """

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return gelu(x, self.approximate)


class Softmax(Module):
    """`softmax` as a layer: logits become probabilities that add up to 1 along `dim`.

    >>> Softmax(dim=1)(Tensor([[0, 1]]))
    Tensor([[0.2689, 0.7311]])
    """

    @numpy_spellings
    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, x: Tensor) -> Tensor:
        return softmax(x, self.dim)


# %% [markdown]
# Here are your activation functions together. The two on the left become flat at both ends, where a
# change in the input hardly changes the output. This is called **saturation**, and it makes
# training slow, because the slope there is almost 0. Those on the right keep rising, and for large
# inputs they are all close to $x$ itself.

# %%
inputs = Tensor(np.linspace(-4, 4, 400))
figure, panels = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
families: list[list[Module]] = [[Sigmoid(), Tanh()], [ReLU(), LeakyReLU(0.1), SiLU(), GELU()]]
for axes, family in zip(panels, families):
    for activation in family:
        axes.plot(inputs.numpy(), activation(inputs).numpy(), label=type(activation).__name__)
    axes.set(xlabel="input", ylabel="output")
    axes.grid(alpha=0.3)
    axes.legend()
panels[1].set(xlim=(-4, 2), ylim=(-0.6, 2))
plt.show()

# %% [markdown]
# ## Use it: what does a nonlinearity add?
#
# We can test the claim at the top of this lesson without any training. First multiply each image's
# 64 pixels by a fixed *random* matrix, to get 500 numbers. Numbers that describe an input, and from
# which a model makes its prediction, are called **features**.
#
# Then a second matrix turns the features into ten scores, which should be 1 for the right digit and
# 0 for the others. `np.linalg.lstsq` finds the matrix that comes closest to that on the training set.
#
# With nothing between the two matrices, should 500 features do any better than the 64 pixels?

# %%
(train_images, train_labels), (test_images, test_labels) = split_digits()
train, test = (Tensor(images - 0.5).reshape(-1, 64) for images in (train_images, test_images))
mixer = Tensor(np.random.default_rng(0).normal(size=(64, 500)) / 4)

for name, features in {
    "the pixels": lambda x: x,
    "random features": lambda x: x @ mixer,
    "with ReLU": lambda x: relu(x @ mixer),
    "with tanh": lambda x: tanh(x @ mixer),
    "with GELU": lambda x: gelu(x @ mixer),
}.items():
    readout = np.linalg.lstsq(features(train).numpy(), np.eye(10)[train_labels], rcond=1e-5)[0]
    wrong = ((features(test) @ readout).argmax(dim=1) != test_labels).sum()
    print(f"{name:16} {wrong:3} wrong of {len(test_labels)}")

# %% [markdown]
# Without an activation function, the random matrix does not help, because the two matrices together
# are just one matrix. With any of the three, most of the mistakes disappear, even though the first
# matrix has learned nothing.
#
# With enough features, two matrices and a nonlinearity can come as close as you like to any
# function that has no jumps, over a limited range of inputs. This is the
# **universal approximation theorem**.

# %% [markdown]
# **Written question.** In the cell above, change `/ 4` to `/ 4000`, so that the activation
# functions receive only tiny numbers, and run it again. Report the mistakes with ReLU and with
# tanh, before and after. From the shapes of the two graphs, explain why one of them stops helping
# and the other does not.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-tiny-inputs", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# With ReLU there are about 5 mistakes both times. With tanh they rise from about 10 to about 22,
# the same as with no activation function. Close to 0, tanh is almost exactly the straight line
# $y = x$, so the two matrices act as one again. ReLU has its corner at 0, so it is just as bent for
# tiny inputs as for large ones. Its features are merely 1,000 times smaller, and the second matrix
# makes up for that with larger weights.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports that tanh falls back to about the result of the pixels, and explains that it is
#   nearly a straight line close to 0.
# - 1 point: reports that ReLU is unchanged, and explains that its corner is at 0 (or that scaling
#   its input only scales its output).
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: what does a nonlinearity cost?
#
# Each line below reads a million numbers and writes a million. Rank them from fastest to slowest
# before you run the cell. The last two lines compute the same cube in two ways.

# %%
million = np.random.default_rng(0).normal(size=1_000_000).astype(np.float32)
for name, work in {
    "a plain copy": lambda: million.copy(),
    "relu": lambda: relu_forward(million),
    "np.where": lambda: np.where(million > 0, million, 0),
    "sigmoid": lambda: sigmoid_forward(million),
    "gelu, with tanh": lambda: gelu_tanh_forward(million),
    "gelu, polynomial": lambda: gelu_forward(million),
    "x * x * x": lambda: million * million * million,
    "x ** 3": lambda: million**3,
}.items():
    print(f"{name:17} {typical_time(work) * 1000:7.2f} ms")

# %% [markdown]
# Your times depend on your machine, and on what else it is doing. Compare each with the plain copy,
# which reads the array once and writes it once. Call that one *pass*.
#
# ReLU is one pass too, if you wrote it with `np.maximum`. The smooth functions usually take many
# times as long, and mostly not because of `exp` or `tanh`. Every `+` and `*` in them is a separate
# pass, which writes a temporary array.
#
# Two single operations are often slow as well. `np.where` makes a choice for each element, and a
# processor is slow at choices that it cannot predict. And `x ** 3` calls a general routine that works
# for any exponent. If your GELU uses it, try multiplying instead.
#
# ## In PyTorch
#
# The same functions are in `torch.nn.functional`, and the modules in `torch.nn`. Each is one loop,
# written in C++, that does all the steps for an element before it moves to the next, so memory is
# read once and written once. You will write such loops in lesson 21. The tricks for numerical
# stability are the same as yours.
#
# ## What to remember
#
# - Without an activation function between them, any number of matrices is the same as one.
# - ReLU is the cheapest. GELU and SiLU are smooth versions of it, which language models use.
# - Softmax turns logits into probabilities. Only the differences between the logits matter.
# - To make a formula numerically stable, rewrite it so that `exp` never receives a large positive
#   number. For softmax, subtract each row's maximum.

# %% [markdown]
# ## To think over
#
# **1.** Show that softmax over the two logits $(x, 0)$ gives $\sigma(x)$ as its first probability.
#
# <details><summary>Answer</summary>
#
# The first probability is $e^x / (e^x + e^0) = e^x / (1 + e^x)$, which is the sigmoid's second
# form. So the sigmoid is softmax for a choice between two things, with one logit fixed at 0.
#
# </details>
#
# **2.** What probability does softmax give to a logit of minus infinity?
#
# <details><summary>Answer</summary>
#
# Exactly 0, since $e^{-\infty} = 0$. The other probabilities are what they would be without that
# logit. Lesson 12 uses this to hide some words from a model. If *every* logit in a row is minus
# infinity, subtracting the maximum gives NaN, so that case needs care of its own.
#
# </details>
#
# **3.** The largest float16 is 65,504. How large a logit overflows a float16 softmax that does not
# subtract the maximum?
#
# <details><summary>Answer</summary>
#
# Anything above $\ln 65504 \approx 11.1$. Trained networks often give larger logits than that, so in
# float16 the plain formula fails on ordinary inputs.
#
# </details>
#
# To read: Hendrycks and Gimpel, *Gaussian Error Linear Units (GELUs)* (2016).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 02`.)

# %%
import tito

tito.test()
