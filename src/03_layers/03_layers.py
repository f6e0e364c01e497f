# %% [markdown]
# # 03 · Layers and networks
#
# GPT-2 has 124 million adjustable numbers. They are in 148 tensors, which are inside objects, which
# are inside other objects. To train GPT-2 or to save it, a program has to find every one of those
# tensors, exactly once. How can it do that, without anybody keeping a list by hand?
#
# A network is built from **layers**. Each layer is one step that turns a tensor into another
# tensor, and it may have adjustable numbers of its own.
#
# By the end of this lesson you will be able to:
#
# - build a linear layer, and choose good starting values for its weights;
# - write a layer that behaves differently during training;
# - put layers together into a network;
# - find all the adjustable numbers in any network, and copy them into another.

# %%
#| export
import numpy as np

from tinytorch._support import ops as given
from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, expect_error, matrix_products
from tinytorch.utils.profiler import profile_function, typical_time

# %% [markdown]
# ## The linear layer
#
# The most important layer is the **linear layer**. To compute one output, it multiplies each input
# by a number called a **weight**, adds up the products, and then adds one more number, called the
# **bias**. Every output has its own weights and its own bias. Since every input affects every
# output, it is also called a **fully connected layer**.

# %% [markdown]
# ![Two inputs, 1 and 2, are each connected to three outputs. The second output has the weights 1 and 1 and the bias 10, so it is 13. Its weights are the second row of the weight matrix.](diagrams/linear.png)

# %% [markdown]
# We keep the weights in a matrix $W$, with one row for each output. So its shape is (out, in),
# where "in" and "out" are the numbers of inputs and outputs. A batch of inputs is a matrix $x$ with
# one row for each example. The whole layer is then $y = xW^\top + b$, where $W^\top$ is the
# transpose of $W$. With the numbers in the picture:
#
# $$\begin{pmatrix}1 & 2\end{pmatrix}
# \begin{pmatrix}1 & 0\\ 1 & 1\\ 0 & -1\end{pmatrix}^{\!\top} + \begin{pmatrix}0 & 10 & 0\end{pmatrix}
# = \begin{pmatrix}1 & 13 & -2\end{pmatrix}$$
#
# `x` is not always a matrix. Its last dimension holds the inputs, but there may be any number of
# dimensions in front of that, or none. A batch of text, for example, has some numbers for each word
# of each sentence, so its shape is (sentences, words, in). NumPy's `@` accepts that, and does one
# small product for each sentence. Predict whether one large product, of all the words together, is
# any faster.

# %%
text, matrix = np.ones((256, 4, 512), np.float32), np.ones((512, 512), np.float32)
print(f"256 products of 4 rows: {typical_time(lambda: text @ matrix) * 1000:.1f} ms")
print(
    f"1 product of 1024 rows: {typical_time(lambda: text.reshape(-1, 512) @ matrix) * 1000:.1f} ms"
)

# %% [markdown]
# The arithmetic is the same, but the single product is usually several times faster. That is
# because each small product has to read the whole weight matrix from memory again.
#
# So your kernel should use `@` just once, on two matrices. Reshape `x` to put all its rows in one
# matrix, and reshape the result back afterwards. With 2 inputs and 3 outputs, the shape (5, 4, 2)
# becomes (20, 2), the product has the shape (20, 3), and the result has the shape (5, 4, 3).
# Reshaping a contiguous array costs nothing, as you saw in lesson 01.
#
# `bias` may be `None`, and then there is nothing to add.


# %% nbgrader={"grade": false, "grade_id": "linear", "locked": false, "schema_version": 3, "solution": true}
#| export
def linear_forward(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """x has the shape (..., in), weight (out, in) and bias (out,). The result is (..., out)."""
    ### BEGIN SOLUTION
    # One large product reads the weight once, where many small ones would each read it again.
    rows = x.reshape(-1, x.shape[-1]) @ weight.T
    if bias is not None:
        rows += bias  # in place, which is safe because `rows` is a new array
    return rows.reshape(*x.shape[:-1], len(weight))
    ### END SOLUTION


LINEAR = given.LINEAR.with_kernel(linear_forward)

# %% nbgrader={"grade": true, "grade_id": "linear-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
w, b = np.array([[2.0, 0], [1, -1], [0, 3]]), np.array([0.5, 0, -1])
expect_close(linear_forward(np.array([[1.0, 2], [3, 0]]), w, b), [[2.5, -1, 5], [6.5, 3, -1]])
expect_close(linear_forward(np.array([1.0, 2]), w), [2, -1, 6])
expect(linear_forward(np.ones((5, 4, 2)), w, b).shape, (5, 4, 3))
products = matrix_products(linear_forward, np.ones((5, 4, 2)), w, b)
expect(
    [(len(left), len(right)) for left, right in products],
    [(2, 2)],
    hint=f"Use @ once, on two 2-D arrays. You multiplied the shapes {products}.",
)

# %% [markdown]
# The next cell is given. `linear` checks the tensors' shapes and dtypes, and calls your kernel
# through its op.


# %%
#| export
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """What a `Linear` layer computes: (..., in), a weight (out, in), a bias (out,) -> (..., out).

    >>> linear(Tensor([[1, 2]]), Tensor([[10, 100]]), Tensor([5]))
    Tensor([[215.]])
    """
    if not isinstance(x, Tensor):
        raise TypeError(f"a linear layer takes a Tensor, not {type(x).__name__}: use Tensor(x)")
    if weight.ndim != 2 or x._shape[-1:] != weight._shape[1:]:
        raise ValueError(
            f"an input of shape {x.shape} does not fit a weight of shape {weight.shape}, "
            "which is (out, in): the input's last size must be `in`"
        )
    if bias is not None and bias._shape != weight._shape[:1]:
        raise ValueError(
            f"a bias of shape {bias.shape} does not fit a weight of shape {weight.shape}"
        )
    inputs = (x, weight) if bias is None else (x, weight, bias)
    if any(each.dtype != weight.dtype for each in inputs):
        dtypes = " and ".join(str(each.dtype) for each in inputs)
        raise TypeError(
            f"a linear layer needs one dtype, not {dtypes}: convert with .float() or .to()"
        )
    return LINEAR(*inputs)


# %% [markdown]
# ## Parameters
#
# Weights and biases are the numbers that training adjusts. A tensor of such numbers is called a
# **parameter**. The given class `Parameter` adds almost nothing to `Tensor`. Its purpose is to mark
# a tensor, so that we can tell the parameters from any other tensors that a layer holds. It also
# sets `requires_grad=True`, so every op that uses a parameter is recorded, ready for lesson 05.
#
# In code, a layer is a **module**: an object of the class `Module`, which you met in lesson 02. It
# keeps its parameters as attributes. When you call it, as in `layer(x)`, it runs its `forward`
# method. Computing outputs from inputs like this is called the **forward pass**. In this course,
# `Layer` is a second name for `Module`.

# %%
#| export
import math
from typing import Any

from tinytorch._support.nn.conventions import copy_parameters
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.constructors import parameter_array
from tinytorch._support.tensor.random import uniform
from tinytorch.core.activations import ReLU
from tinytorch.core.tensor import DType, Shape, generator

Layer = Module


class Parameter(Tensor):
    """A tensor that training adjusts. One made from a Tensor shares its memory and dtype.

    >>> Parameter(Tensor([1, 2]))
    Parameter([1., 2.], requires_grad=True)
    """

    _is_parameter = True

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        self._array = parameter_array(data)
        self.requires_grad_(requires_grad)


# %% [markdown]
# ## Where weights start
#
# Choosing the weights' starting values is called **weight initialization**. Suppose that all the
# weights in a network started equal. Every output of its first layer would compute the same thing.
# Training would change them all in the same way, so they would never learn different things. That
# is why weights start random.
#
# But how large should they be? We measure the size of random numbers around zero by their *standard
# deviation*, which is roughly their typical distance from zero. The next cell sends random inputs
# through twenty linear layers, each with 256 inputs and 256 outputs. It tries weights of three
# sizes.

# %%
import matplotlib.pyplot as plt

from tinytorch.core.tensor import manual_seed, no_grad

rng = np.random.default_rng(0)
plt.figure(figsize=(7, 3))
for size, label in [(1, "1"), (1 / 16, "1/16"), (0.01, "0.01")]:
    signal, spreads = rng.normal(size=(100, 256)), []
    for _ in range(20):
        signal = linear_forward(signal, rng.normal(0, size, (256, 256)))
        spreads.append(signal.std())
    plt.semilogy(range(1, 21), spreads, "o-", markersize=3, label=f"weights of size {label}")
plt.xticks([1, 5, 10, 15, 20])
plt.xlabel("layer")
plt.ylabel("size of the outputs")
plt.legend()
plt.show()

# %% [markdown]
# With weights of size 1 the outputs grow enormous, and with 0.01 they shrink to almost nothing.
# Either way, the network could not learn. Why is 1/16 just right?
#
# The number of inputs that each output adds up is called the layer's **fan-in**. Random terms
# partly cancel each other, so a sum of $n$ of them is only about $\sqrt{n}$ times the size of one.
# Here the fan-in is 256, and $\sqrt{256} = 16$. So with inputs of size 1 and weights of size $s$,
# the outputs have the size $16s$. With $s = 1/16$, that is 1 again. In general, a fan-in of $n$
# needs weights of size about $1/\sqrt{n}$.
#
# PyTorch's default, and ours, is to *draw* each weight (pick it at random) between $-1/\sqrt{n}$
# and $+1/\sqrt{n}$, *uniformly*, which means that all values in that range are equally likely. With
# a fan-in of 400, the range is from -0.05 to 0.05.
#
# The given `uniform(low, high, shape)` returns a tensor of such numbers. It takes them from
# `generator`, the library's random number generator from lesson 01, so `manual_seed` makes them
# repeatable. Return a `Parameter`: `Parameter(data)` makes one from a tensor or an array.


# %% nbgrader={"grade": false, "grade_id": "initial_weights", "locked": false, "schema_version": 3, "solution": true}
#| export
def initial_weights(shape: Shape, fan_in: int) -> Parameter:
    """A random parameter, sized for a layer whose outputs each add up `fan_in` inputs."""
    ### BEGIN SOLUTION
    # A sum of n random terms grows like sqrt(n), so each weight is made that much smaller.
    bound = 1 / math.sqrt(fan_in)
    return Parameter(uniform(-bound, bound, shape))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "initial_weights-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
manual_seed(0)
drawn = initial_weights((50, 80), fan_in=25)
assert isinstance(drawn, Parameter), "Return a Parameter."
expect(drawn.shape, (50, 80))
expect_close(
    [drawn.numpy().min(), drawn.numpy().max()],
    [-0.2, 0.2],
    atol=0.005,
    hint="These are the smallest and the largest weight.",
)
manual_seed(0)
expect(initial_weights((50, 80), fan_in=25), drawn, hint="Draw from `generator`, not np.random.")

# %% [markdown]
# Now write the layer itself. It keeps its parameters in the attributes `weight` and `bias`, and
# must make them in that order, so that the same seed gives everyone the same layer. The weight has
# the shape (out, in), and the bias has one number for each output. Draw both with
# `initial_weights`, using the layer's fan-in. If the argument `bias` is false, set the attribute
# `bias` to `None`.


# %% nbgrader={"grade": false, "grade_id": "Linear", "locked": false, "schema_version": 3, "solution": true}
#| export
class Linear(Layer):
    """Each output is a weighted sum of the inputs, plus a bias.

    (..., in_features) -> (..., out_features). It is also called a fully connected layer.

    >>> print(Linear(3, 5)(Tensor(np.ones((8, 3)))).shape)
    (8, 5)
    """

    weight: Parameter
    bias: Parameter | None

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        if in_features < 1 or out_features < 1:
            raise ValueError(
                f"a layer needs inputs and outputs, not {in_features} and {out_features}"
            )
        self.in_features, self.out_features = in_features, out_features
        ### BEGIN SOLUTION
        # Each output adds up in_features terms, so that is the fan-in of the bias too.
        self.weight = initial_weights((out_features, in_features), fan_in=in_features)
        self.bias = initial_weights((out_features,), fan_in=in_features) if bias else None
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)

    def reset_parameters(self) -> None:
        """Draw the weight and the bias again, as for a new layer."""
        copy_parameters(self, Linear(self.in_features, self.out_features))


# %% nbgrader={"grade": true, "grade_id": "Linear-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
manual_seed(0)
layer = Linear(4, 900)
assert layer.bias is not None, "This layer should have a bias."
expect((layer.weight.shape, layer.bias.shape), ((900, 4), (900,)))
expect_close(
    [layer.weight.numpy().max(), layer.bias.numpy().max()],
    [0.5, 0.5],
    atol=0.02,
    hint="These are the largest weight and bias. The fan-in is the number of inputs.",
)
assert Linear(4, 2, bias=False).bias is None, "With bias=False, the attribute `bias` is None."

# %% [markdown]
# The default weights are good enough for a few layers. In a *deep* network, one with many layers,
# they are too small, for two reasons. Uniform numbers between $-a$ and $a$ have a standard
# deviation of only $a/\sqrt{3}$. And a ReLU after each layer sets about half of the outputs to
# zero, so only $n/2$ of the next layer's $n$ terms count.
#
# Two well-known schemes choose the standard deviation more carefully:
#
# - **Kaiming initialization**, also called He initialization, is for layers that are followed by
#   ReLU. With $n/2$ terms in place of $n$, the standard deviation $1/\sqrt{n}$ becomes
#   $\sqrt{2/n}$. For a fan-in of 50, that is 0.2.
# - **Xavier initialization**, also called Glorot initialization, is for tanh and the sigmoid. It
#   uses $\sqrt{2/(n + m)}$, where $m$ is the *fan-out*, the number of outputs.
#
# Write Kaiming initialization, for a weight of shape (out, in). Draw from the normal distribution,
# the bell curve: `generator.normal(0, std, shape)` returns an array with a mean of 0 and a standard
# deviation of `std`.


# %% nbgrader={"grade": false, "grade_id": "kaiming_weights", "locked": false, "schema_version": 3, "solution": true}
#| export
def kaiming_weights(shape: Shape) -> Parameter:
    """A random weight of shape (out, in), sized for a layer that is followed by ReLU."""
    ### BEGIN SOLUTION
    fan_in = shape[1]
    # ReLU zeroes half of the inputs, and the 2 makes up for them.
    std = math.sqrt(2 / fan_in)
    return Parameter(generator.normal(0, std, shape))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "kaiming_weights-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
manual_seed(0)
drawn = kaiming_weights((500, 32))
assert isinstance(drawn, Parameter), "Return a Parameter."
expect(drawn.shape, (500, 32))
expect_close(
    drawn.numpy().std(), 0.25, atol=0.01, hint="This is the standard deviation, for a fan-in of 32."
)

# %% [markdown]
# Here are the twenty layers again, now with a ReLU after each. With the default weights, the
# outputs shrink at every layer. With yours, they should stay near the size that they started with.

# %%
manual_seed(0)
plt.figure(figsize=(7, 2.6))
for scheme in ("default", "Kaiming"):
    signal, spreads = rng.normal(size=(100, 256)), []
    for _ in range(20):
        weight = kaiming_weights((256, 256)) if scheme == "Kaiming" else Linear(256, 256).weight
        signal = ReLU()(linear(Tensor(signal), weight)).numpy()
        spreads.append(signal.std())
    plt.semilogy(range(1, 21), spreads, "o-", markersize=3, label=scheme)
plt.xticks([1, 5, 10, 15, 20])
plt.xlabel("layer")
plt.ylabel("size of the outputs")
plt.legend()
plt.show()

# %% [markdown]
# **Written question.** In the cell above, take away the `ReLU()`, but keep the `linear` inside it,
# and run the cell again. With your Kaiming weights, how large is the standard deviation after
# twenty layers? (Read it from the plot, or print `spreads[-1]`.) Work out from the formula what it
# should be, and say why weights that were right before are wrong now.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-kaiming-without-relu", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# It is about 1,000. A sum of $n$ terms is $\sqrt{n}$ times the size of one, and the weights have
# the size $\sqrt{2/n}$, so each layer multiplies the size by $\sqrt{2}$. Twenty layers multiply it
# by $2^{10} = 1024$. The 2 in the formula is there to make up for ReLU, which sets half of the
# terms to zero. Without ReLU there is nothing to make up for, and the weights should have the size
# $1/\sqrt{n}$.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports about 1,000 (from 500 to 2,000), and derives it as a factor of $\sqrt{2}$ in
#   each of 20 layers.
# - 1 point: says that the 2 makes up for the half that ReLU sets to zero, which no longer happens.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Dropout
#
# A network with many parameters can memorise its training set, and then do badly on new examples.
# That is called **overfitting**. Any method that works against it is called **regularization**.
#
# **Dropout** is one such method. During training, it sets each element of a tensor to zero with
# probability $p$, and chooses again on every call. The next layer then cannot rely on any single
# one of its inputs, because that input may be missing.
#
# Using a trained network to make predictions is called **inference**, or *evaluation*. Nothing is
# dropped then. But the next layer's inputs should have the same average in training as in
# inference. Training keeps only a fraction $1 - p$ of the elements, so it multiplies those by
# $1/(1 - p)$. This is called **inverted dropout**.

# %% [markdown]
# ![In training with p equal to 0.75, the input 1, 2, 3, 4 is multiplied by the mask 0, 4, 0, 0, which gives 0, 8, 0, 0. The next call draws another mask. In evaluation, the input passes through unchanged.](diagrams/dropout.png)

# %% [markdown]
# Multiplying by one array, the *mask*, does both the dropping and the scaling. With $p = 0.75$,
# about three quarters of its elements are 0 and the rest are 4, so its average is about 1.
#
# `generator.random(shape)` gives an array of uniform random numbers that are at least 0 and less
# than 1. Your mask must have the `dtype` that is asked for. It must also work for $p = 0$, which
# drops nothing, and for $p = 1$, which drops everything and must not divide by zero.


# %% nbgrader={"grade": false, "grade_id": "dropout_mask", "locked": false, "schema_version": 3, "solution": true}
#| export
def dropout_mask(shape: Shape, p: float, dtype: DType) -> Array:
    """A random array whose elements are 0 with probability `p`, and otherwise 1 / (1 - p)."""
    ### BEGIN SOLUTION
    # A uniform number is below p with probability p. (float32 numbers are quicker to draw.)
    survivors = (generator.random(shape, dtype=np.float32) >= p).astype(dtype)
    if p < 1:  # otherwise all are 0, and there is nothing to scale
        return survivors * (1 / (1 - p))
    return survivors
    ### END SOLUTION


DROPOUT_MASK = given.DROPOUT_MASK.with_kernel(dropout_mask)

# %% nbgrader={"grade": true, "grade_id": "dropout_mask-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
mask = dropout_mask((200, 100), 0.2, np.dtype("float32"))
expect_close(np.unique(mask), [0, 1.25], hint="These are the values that the mask holds.")
expect_close((mask == 0).mean(), 0.2, atol=0.02, hint="This is the fraction that is dropped.")
expect(mask.dtype, np.dtype("float32"))
expect(dropout_mask((3,), 1.0, np.dtype("float32")), [0, 0, 0])

# %% [markdown]
# How does a layer know whether it is being trained? Every module has an attribute `training`. When
# it is true, the module is in **training mode**, and when it is false, in **evaluation mode**.
# `model.train()` and `model.eval()` set the mode of a model and of every module inside it.
#
# The `Dropout` layer will pass its mode to the function below. If `training` is false, or `p` is 0,
# there is nothing to do: return `x` itself, without drawing a mask. Otherwise, apply a new mask to
# `x`.
#
# Get the mask as a tensor from its op, `DROPOUT_MASK(shape=..., p=..., dtype=...)`, which calls
# your `dropout_mask`. Then use tensor arithmetic, so that the step is recorded. Take care over two
# of the op's settings:
#
# - Pass `float(p)`. If `p` were one of NumPy's float64 numbers, it would make the mask float64 too.
# - The mask must hold floats, even if `x` does not. `x._floating().dtype` is the dtype of `x`, or
#   float32 if `x` holds integers.

# %%
#| export
from tinytorch._support.tensor.in_place import overwrite


# %% nbgrader={"grade": false, "grade_id": "dropout", "locked": false, "schema_version": 3, "solution": true}
#| export
def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """If `training`, set each element to 0 with probability `p`, and scale the rest up to match.

    >>> sorted(set(dropout(Tensor(np.ones(100)), p=0.5).tolist()))
    [0.0, 2.0]
    """
    if not 0 <= p <= 1:
        raise ValueError(f"p is a probability, from 0 to 1, not {p}")
    # First, the cases in which there is nothing to drop.
    ### BEGIN SOLUTION
    # Training has scaled the survivors up already, so evaluation has nothing to correct.
    if not training or p == 0:
        return x
    ### END SOLUTION
    if inplace:  # write the result into the memory of x
        return overwrite(x, lambda old: dropout(old, p))
    # Then the usual case.
    ### BEGIN SOLUTION
    mask = DROPOUT_MASK(shape=x.shape, p=float(p), dtype=x._floating().dtype)
    return x * mask
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "dropout-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
threes = Tensor(np.full((20, 20), 3), requires_grad=True)
dropped = dropout(threes, p=0.25)
expect_close(np.unique(dropped), [0, 4], hint="These are the values that come out, for p = 0.25.")
assert dropped.grad_fn, "Multiply the tensors themselves, so that the op is recorded."
assert dropout(threes, p=0.25, training=False) is threes, "When not training, return x itself."

# %% [markdown]
# Two layers are given next. `Dropout` calls your function. `Flatten` turns each image of a batch
# into one row, so the shape (100, 8, 8) becomes (100, 64), ready for a linear layer.


# %%
#| export
class Dropout(Layer):
    """`dropout` as a layer, which reduces overfitting. After `eval()` it does nothing.

    >>> Dropout(0.5).eval()(Tensor([1, 2]))
    Tensor([1., 2.])
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is a probability, from 0 to 1, not {p}")
        self.p, self.inplace = p, inplace

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self.training, self.inplace)


class Flatten(Layer):
    """Merges dimensions into one: by default, all except the first, which is the batch.

    >>> print(Flatten()(Tensor(np.ones((8, 3, 4)))).shape)
    (8, 12)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(self.start_dim, self.end_dim)


# %% [markdown]
# ## Networks
#
# A network is a module that is made of other modules. The simplest kind, `Sequential`, passes its
# input through each of its layers in turn. So `Sequential(f, g, h)(x)` is `h(g(f(x)))`. With no
# layers, it returns `x`.
#
# Its given base class, `Chain`, stores the layers as attributes named `"0"`, `"1"` and so on. In
# your method, `for layer in self` goes through them in order.

# %%
#| export
from collections.abc import Iterable, Sequence

from tinytorch._support.nn.containers import Chain
from tinytorch._support.nn.module import dotted


# %% nbgrader={"grade": false, "grade_id": "Sequential", "locked": false, "schema_version": 3, "solution": true}
#| export
class Sequential(Chain):
    """Layers applied one after another.

    >>> print(Sequential(Linear(3, 5), Linear(5, 2))(Tensor(np.ones((8, 3)))).shape)
    (8, 2)
    """

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        # Each layer's output is the next layer's input.
        for layer in self:
            x = layer(x)
        return x
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Sequential-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(Sequential(Flatten(), ReLU())(Tensor([[[1, -2], [-3, 4]]])), [[1, 0, 0, 4]])
expect(Sequential()(Tensor([7])), [7])

# %% [markdown]
# For anything other than a straight chain, you write a class of your own. Its `__init__` keeps the
# parts as attributes, and its `forward` says how to use them. This example adds its input to the
# output of its inner layers. Lesson 13 explains why that is useful.


# %%
class Residual(Layer):
    def __init__(self, width: int) -> None:
        self.scale = Parameter(np.ones(width))
        self.inner = Sequential(Linear(width, width), ReLU())

    def forward(self, x: Tensor) -> Tensor:
        return x + self.scale * self.inner(x)


network = Sequential(Linear(2, 3), Residual(3))
print(network)

# %% [markdown]
# ## Finding every parameter
#
# A network holds modules, which may hold other modules, so together they form a tree. We can find
# them all without keeping a list, because Python can look inside an object. `vars(module)` is a
# dict of the module's attributes, in the order in which they were first set. The attributes that
# are instances of `Layer` are the module's *children*.
#
# Each module has a *path*: the names of the attributes that lead to it from the top, joined by
# dots. Here is the tree of the network above.

# %% [markdown]
# ![The network as a tree. The Sequential at the top has the empty path. Its children are a Linear at 0 and a Residual at 1. The Residual holds a Sequential at 1.inner, which holds a Linear at 1.inner.0 and a ReLU at 1.inner.1. The Linears hold a weight and a bias, and the Residual holds the parameter scale.](diagrams/module_tree.png)

# %% [markdown]
# Write `walk`, which lists every module as a pair `(path, module)`. A module comes first, then its
# first child and everything inside that child, then its second child, and so on. That is the order
# from top to bottom in the picture. The easiest way is for `walk` to call itself on each child.
#
# `dotted(path, name)` joins two names with a dot, and leaves out the dot if `path` is empty. If the
# same module is in two places, list it under both paths. Return a list of the pairs, or use `yield`
# if you know it.


# %% nbgrader={"grade": false, "grade_id": "walk", "locked": false, "schema_version": 3, "solution": true}
#| export
def walk(module: Layer, path: str = "") -> Iterable[tuple[str, Layer]]:
    """Pairs (path, module), for this module, which is at `path`, and every module inside it."""
    ### BEGIN SOLUTION
    yield path, module
    for name, value in vars(module).items():
        if isinstance(value, Layer):
            # A child is a smaller tree, so the same function can walk it.
            yield from walk(value, dotted(path, name))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "walk-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
leaf = ReLU()
tree = Sequential(Sequential(Flatten(), leaf), leaf)
expect(
    [path for path, _ in walk(tree)],
    ["", "0", "0.0", "0.1", "1"],
    hint="These are the paths. Your result must include all that `walk` returns for each child.",
)
assert dict(walk(tree))["0.1"] is leaf, "Pair each path with the module that is there."

# %% [markdown]
# Now go through those modules in order, and list each attribute that is an instance of `Parameter`.
# A parameter's name is its module's path and then the attribute's name, as in `"1.inner.0.weight"`.
#
# One parameter can be used in two places. GPT-2, for example, uses one matrix both to read words
# and to predict them. Such a parameter must be listed only once, or training would adjust it twice.
# Use the first name that you find for it.
#
# "The same parameter" means the same object. Two different parameters may happen to hold equal
# numbers, and then both must be listed. So keep the parameters that you have seen in a `set`. For
# tensors, `in` on a set tests whether they are the same object. A list will not work, because `in`
# on a list uses `==`, which compares the tensors' elements.


# %% nbgrader={"grade": false, "grade_id": "find_parameters", "locked": false, "schema_version": 3, "solution": true}
#| export
def find_parameters(model: Layer) -> Iterable[tuple[str, Parameter]]:
    """Pairs (name, parameter), for every parameter in the model. A shared one is listed once."""
    ### BEGIN SOLUTION
    seen = set()  # a set tells tensors apart as objects, and not by their numbers
    for path, module in walk(model):
        for name, value in vars(module).items():
            if isinstance(value, Parameter) and value not in seen:
                seen.add(value)
                yield dotted(path, name), value
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "find_parameters-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
first, second = Linear(2, 2), Linear(2, 2)
second.weight = first.weight
expect(
    [name for name, _ in find_parameters(Sequential(first, ReLU(), second))],
    ["0.weight", "0.bias", "2.bias"],
)

# %% [markdown]
# Every module now has working `parameters()` and `named_parameters()` methods, which call your
# function.
#
# ## A network of your own
#
# Linear layers with activation functions between them make a **multilayer perceptron**, or **MLP**.
# The network in lesson 00 was one. Each linear layer before the last is called a **hidden layer**,
# because its outputs stay inside the network.
#
# Write a module that builds an MLP from a list of sizes. The first size is the number of inputs,
# and each of the others is the number of outputs of one `Linear`. After each hidden layer comes a
# `ReLU`, and then a `Dropout` with probability `p`. Nothing comes after the last `Linear`, because
# its outputs are the logits, and a logit may be negative.

# %% [markdown]
# ![An MLP with the sizes 4, 5, 3 and 2. Three linear layers connect 4 inputs to 5 numbers, those to 3, and those to 2 logits. ReLU and dropout follow the first two, which are the hidden layers.](diagrams/mlp.png)

# %% [markdown]
# With only two sizes, the network is a single `Linear`. How you store the layers is up to you, but
# your `walk` must be able to find them. `Sequential(*layers)` makes a `Sequential` from a list.


# %% nbgrader={"grade": false, "grade_id": "MultilayerPerceptron", "locked": false, "schema_version": 3, "solution": true}
#| export
class MultilayerPerceptron(Layer):
    """Linear layers of the given sizes, with ReLU and then dropout after each hidden layer.

    >>> print(MultilayerPerceptron([64, 32, 10])(Tensor(np.ones((8, 64)))).shape)
    (8, 10)
    """

    def __init__(self, sizes: Sequence[int], p: float = 0.0) -> None:
        if len(sizes) < 2:
            raise ValueError(f"sizes needs the numbers of inputs and of outputs, but is {sizes}")
        ### BEGIN SOLUTION
        layers: list[Layer] = []
        for inputs, outputs in zip(sizes[:-2], sizes[1:-1]):
            layers += [Linear(inputs, outputs), ReLU(), Dropout(p)]
        layers.append(Linear(sizes[-2], sizes[-1]))
        # A plain list is not a Layer, so `walk` would not look inside it.
        self.layers = Sequential(*layers)
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        return self.layers(x)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "MultilayerPerceptron-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
manual_seed(0)
mlp = MultilayerPerceptron([4, 5, 3, 20])
expect(
    [parameter.shape for parameter in mlp.parameters()],
    [(5, 4), (5,), (3, 5), (3,), (20, 3), (20,)],
    hint="These are the parameters' shapes. `walk` cannot find layers that are in a plain list.",
)
logits = mlp(Tensor(np.ones((7, 4))))
expect(logits.shape, (7, 20))
assert logits.numpy().min() < 0, "No logit is negative. Is there a ReLU after the last layer?"

# %% [markdown]
# ## Saving and restoring a model
#
# Everything that a model has learned is in its **state dict**, a dict from names to tensors. To
# save a model, you save its state dict. It holds the parameters, and also any **buffers**. A buffer
# is a tensor that belongs with the model but is not adjusted by training, such as an average of the
# inputs that it has seen. A module makes one with `register_buffer`, as you will in lesson 09.
#
# The given method `state_dict()` uses your `walk`:

# %%
for name, tensor in network.state_dict().items():
    print(f"{name:18} {tensor.shape}")

# %% [markdown]
# To restore a model, you build a new one with the same layers, and call
# `model.load_state_dict(saved)`. That calls the function that you write next, `load_state`, with
# two state dicts. `own` is the new model's state dict. Its tensors share their memory with the
# model's parameters, so writing to them changes the model. `given` holds the saved values. Copy
# each saved tensor into the model's tensor of the same name. `a.copy_(b)` writes the values of `b`
# into the memory of `a`.
#
# If the two dicts do not match, raise a `ValueError`:
#
# - If either dict has a key that the other lacks, put that key in the message.
# - If a key's two tensors have different shapes, put the key and both shapes in the message. You
#   have to test this yourself, because `copy_` broadcasts, and would fill a whole matrix from one
#   row.
#
# Check everything before you copy anything. If you stopped halfway, the model would be half old and
# half new, and it would give wrong answers without raising any error.


# %% nbgrader={"grade": false, "grade_id": "load_state", "locked": false, "schema_version": 3, "solution": true}
#| export
def load_state(own: dict[str, Tensor], given: dict[str, Tensor]) -> None:
    """Copy each tensor of `given` into `own`. If the two do not match, raise and copy nothing."""
    ### BEGIN SOLUTION
    # Find every mismatch first, so that a failed load changes nothing.
    faults = [f"{key} is missing" for key in own if key not in given]
    for key, tensor in given.items():
        if key not in own:
            faults.append(f"{key} is not in the model")
        elif tensor.shape != own[key].shape:
            faults.append(f"{key} has shape {tensor.shape}, but the model needs {own[key].shape}")
    if faults:
        raise ValueError(f"this state does not fit the model: {'; '.join(faults)}")
    for key, tensor in given.items():
        own[key].copy_(tensor)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "load_state-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
gain, shift = Tensor([0, 0]), Tensor([[0, 0]])
load_state({"gain": gain, "shift": shift}, {"shift": Tensor([[3, 4]]), "gain": Tensor([1, 2])})
expect(gain, [1, 2], hint="Write into the model's own tensors.")
wrong_shape = {"gain": Tensor([9, 9]), "shift": Tensor([9, 9])}
expect_error(
    ValueError,
    lambda: load_state({"gain": gain, "shift": shift}, wrong_shape),
    "shift",
    (2,),
    (1, 2),
)
expect(gain, [1, 2], hint="A load that fails must change nothing.")

# %% [markdown]
# ## Use it: a digit reader with weights set by hand
#
# In lesson 01 you read a digit $x$ by finding the nearest average image $m$. A linear layer can do
# exactly that. The distance was
#
# $$\|x - m\|^2 = \|x\|^2 - 2\,m \cdot x + \|m\|^2$$
#
# The first term is the same for all ten averages, so it does not affect which is nearest. Drop it,
# and multiply the rest by $-\tfrac{1}{2}$. The nearest $m$ is then the one with the highest score
# $m \cdot x - \tfrac{1}{2}\|m\|^2$. That is one output of a linear layer, with the weights $m$ and
# the bias $-\tfrac{1}{2}\|m\|^2$.
#
# The cell loads those values into a network, and then copies them into a second network, its twin.

# %%
from tinytorch._support.datasets import split_digits
from tinytorch._support.notebook.pictures import draw_images

(train_images, train_labels), (test_images, test_labels) = split_digits()
averages = Tensor(
    [train_images[train_labels == digit].mean(axis=0) for digit in range(10)]
).flatten(1)


def accuracy(model: Layer) -> str:
    return f"{(model(Tensor(test_images)).argmax(dim=1) == test_labels).float().mean():.1%}"


manual_seed(0)
reader = Sequential(Flatten(), Dropout(0.5), Linear(64, 10)).eval()
print("with random weights:", accuracy(reader))
draw_images(reader[2].weight.reshape(10, 8, 8), range(10), "random weights", signed=True)

reader.load_state_dict({"2.weight": averages, "2.bias": -(averages * averages).sum(dim=1) / 2})
print("with the averages:  ", accuracy(reader))
relative = reader[2].weight - reader[2].weight.mean(dim=0)
draw_images(
    relative.reshape(10, 8, 8),
    range(10),
    "each row of weights, minus the mean of the ten rows",
    signed=True,
)

twin = Sequential(Flatten(), Dropout(0.5), Linear(64, 10))
twin.load_state_dict(reader.state_dict())
print("its twin:           ", accuracy(twin))
print("after twin.eval():  ", accuracy(twin.eval()))

# %% [markdown]
# A row of weights has one weight for each pixel, so we can draw it as a picture of what that output
# looks for. Red is positive and blue is negative. So ink in the red places raises that digit's
# score, and ink in the blue places lowers it.
#
# Why was the twin worse at first, with the same weights? A new module starts in training mode, so
# its dropout was removing half of the pixels. Forgetting `eval()` is one of the most common
# mistakes in deep learning, and it raises no error.
#
# ## Optimise: what does recording cost?
#
# The network below has twenty layers of 256 by 256, each followed by a ReLU. The batch has 1,024
# rows. Work out the megabytes of the parameters, and of one layer's output. Then predict the peak
# memory of a forward pass, first with its ops recorded, and then inside `no_grad()`, where they are
# not.

# %%
deep = Sequential(*[part for _ in range(20) for part in (Linear(256, 256), ReLU())])
batch = Tensor(np.ones((1024, 256)))
print(f"parameters: {sum(p.numpy().nbytes for p in deep.parameters()) / 2**20:.1f} MB")
profile_function(deep, batch, name="recorded")
with no_grad():
    profile_function(deep, batch, name="inside no_grad")

# %% [markdown]
# The parameters take 5 MB, and each output takes 1 MB. A recorded op leaves a node on its result,
# and the node refers to the op's inputs. So the last output keeps the one before it in memory, and
# so on back through all forty. Inside `no_grad()` there are no nodes, and each output is freed as
# soon as the next has been computed.
#
# Training needs the nodes, so it takes far more memory than inference. For inference, use both
# `eval()` and `no_grad()`. `eval()` switches off dropout, and `no_grad()` switches off recording.
#
# ## In PyTorch
#
# The names are the same: `nn.Module`, `nn.Parameter`, `nn.Linear`, `nn.Dropout` and
# `nn.Sequential`. The initialization schemes are `nn.init.kaiming_normal_` and
# `nn.init.xavier_normal_`.
#
# PyTorch does not search a module's attributes. It makes a note of each parameter and child at the
# moment when you assign it. That is why its modules must begin with `super().__init__()`, which is
# optional here. Its state dicts use the same names as yours, so weights can move between the two
# libraries.
#
# ## What to remember
#
# - A linear layer computes $xW^\top + b$. Its weight has the shape (out, in).
# - Weights start random, with a size of about $1/\sqrt{n}$ for a fan-in of $n$. Kaiming
#   initialization uses $\sqrt{2/n}$, to allow for ReLU.
# - Dropout reduces overfitting. It acts only in training mode, so call `eval()` before inference.
# - A network is a tree of modules. Walking through their attributes finds all its parameters.
# - A state dict holds a model's parameters and buffers by name. It is what you save and load.

# %% [markdown]
# ## To think over
#
# **1.** A module that has `self.blocks = [Linear(4, 4), Linear(4, 4)]` can run those layers, but
# they never learn, here or in PyTorch. Why?
#
# <details><summary>Answer</summary>
#
# The attribute is a list, and a list is not a `Layer`, so `walk` does not look inside it. The
# layers' parameters are missing from `parameters()`, so training never adjusts them. They are also
# missing from the state dict. Keep such layers in a `Sequential`, or in `nn.ModuleList`, a list
# that is also a module.
#
# </details>
#
# **2.** With the default initialization and ReLU, by what factor does each layer shrink its
# outputs, if we ignore the biases? What does that come to over twenty layers?
#
# <details><summary>Answer</summary>
#
# The default has a standard deviation of $\sqrt{1/(3n)}$, where $\sqrt{2/n}$ would keep the size
# steady. The ratio is $1/\sqrt{6} \approx 0.41$. Over twenty layers that is $6^{-10}$, or about
# $2 \times 10^{-8}$, as the plot showed.
#
# </details>
#
# **3.** The original dropout did no scaling during training. It multiplied by $1 - p$ during
# inference instead. Why is inverted dropout more convenient?
#
# <details><summary>Answer</summary>
#
# Both keep the average the same in the two modes. But with inverted dropout, the layer does nothing
# at all during inference, so it costs nothing and can be removed. And someone who uses your saved
# weights does not need to know which $p$ you trained with.
#
# </details>
#
# To read: Srivastava and others, *Dropout: A Simple Way to Prevent Neural Networks from
# Overfitting* (2014). He and others, *Delving Deep into Rectifiers* (2015), for Kaiming
# initialization.

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 03`.)

# %%
import tito

tito.test()
