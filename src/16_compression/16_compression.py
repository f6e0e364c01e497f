# %% [markdown]
# # 16 · Compression
#
# In the last lesson you kept every weight, and stored each one in fewer bytes. But do we need them
# all? Large networks are easier to train than small ones, but once they are trained, they can often
# do the same job with far fewer weights.
#
# You will try four ways to make a trained network smaller, and plot what each costs in accuracy.
# You will remove nine weights in ten with almost no loss.
#
# By the end of this lesson you will be able to:
#
# - set a model's smallest weights to zero, and keep them zero during further training;
# - remove whole hidden units, so that the layers really get smaller;
# - replace one large layer by two thin ones;
# - train a small model to copy a large one;
# - say which of these save memory and time straight away.

# %%
#| export
import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, no_warnings

# %% [markdown]
# ## Pruning weights
#
# Removing parts of a trained network is called **pruning**. A weight near zero has little effect on
# the output, so the simplest method sets the weights with the smallest absolute values, or
# *magnitudes*, to exactly zero. That is **magnitude pruning**. The fraction of the weights that are
# zero is the model's **sparsity**.
#
# We compare the weights of all the layers together, so some layers may lose a larger fraction than
# others. The result is a *mask* for each layer: an array of bools with the weight's shape, which is
# true for the weights that stay.

# %% [markdown]
# ![Two layers have the weights 0.9, −0.1, −0.7, 0.05 and 0.2, −0.3. Sorted together by magnitude, the smallest three are 0.05, 0.1 and 0.2. The masks are false at those three places.](diagrams/masks.png)

# %% [markdown]
# Prune exactly `count` weights, which may be none or all of them. If several have the same
# magnitude, it does not matter which of those you choose. Removing everything below some limit
# would remove all of those equal weights or none of them, so the count could be wrong. Sort them
# instead: `np.argsort` returns the positions of an array's values, from the smallest value to the
# largest. Do not change the weights themselves.


# %% nbgrader={"grade": false, "grade_id": "global_masks", "locked": false, "schema_version": 3, "solution": true}
#| export
def global_masks(weights: Sequence[Array], count: int) -> list[Array]:
    """A mask for each array, false for the `count` smallest weights among them all."""
    ### BEGIN SOLUTION
    # Put every layer's magnitudes in one row, so that they compete with each other.
    magnitudes = np.concatenate([np.abs(weight).ravel() for weight in weights])
    stays = np.ones(len(magnitudes), bool)
    if count:
        # Like argsort, but faster: it puts the smallest `count` first, in no particular order.
        stays[np.argpartition(magnitudes, count - 1)[:count]] = False
    # Cut the row where each layer ends.
    parts = np.split(stays, np.cumsum([weight.size for weight in weights])[:-1])
    return [part.reshape(weight.shape) for part, weight in zip(parts, weights)]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "global_masks-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
first, second = global_masks([np.array([[0.9, -0.1], [-0.7, 0.05]]), np.array([[0.2, -0.3]])], 3)
expect(first, [[True, False], [True, False]])
expect(second, [[False, True]])
expect(
    global_masks([np.ones((2, 5))], 4)[0].sum(),
    6,
    hint="This is how many of 10 equal weights stay.",
)

# %% [markdown]
# Pruning makes a model worse, but a little more training usually repairs most of the damage.
# Training a model further, starting from weights that are already trained, is called
# **fine-tuning**.
#
# There is a problem. A weight of zero still has a gradient, so a single step of the optimizer would
# make the pruned weights nonzero again. Setting their gradients to zero is not enough either,
# because Adam keeps a moving average of the earlier gradients. So we keep the mask, and multiply
# the weight by it after every step. Two given functions handle that:
#
# - `apply_mask(weight, mask)` sets the weight to zero where the mask is false, and stores the mask
#   on it, in place of any earlier mask. From then on, every optimizer applies the mask after each
#   step, and it is saved and loaded with the weight.
# - `current_mask(weight)` returns the mask that a weight already has, as an array of bools, or
#   `None`.
#
# We do not prune biases or the parameters of normalization layers. There are few of them, and each
# has a large effect. The given `prunable_weights` lists all the other parameters.

# %%
#| export
from tinytorch._support.measure.probing import require_module
from tinytorch._support.nn.weight_masks import apply_mask, current_mask
from tinytorch.core.layers import Layer, Linear, Parameter, Sequential
from tinytorch.optimization.quantization import Quantized


# %%
#| export
def prunable_weights(model: Layer) -> list[Parameter]:
    """The parameters of two dimensions or more, so not the biases or the norms."""
    require_module(model)
    weights = {name: p for name, p in model.named_parameters() if p.ndim > 1}
    if not weights or any(isinstance(module, Quantized) for module in model.modules()):
        raise ValueError(
            f"this {type(model).__name__} needs float weights: prune first, then quantize"
        )
    for name, weight in weights.items():
        if not np.isfinite(weight.numpy()).all():
            raise ValueError(f"{name} holds NaN or infinity, so its weights cannot be ranked")
    return list(weights.values())


def require_fraction(value: float, name: str, whole: bool) -> None:
    """Raise unless `value` is from 0 up to 1. It may be 1 itself only if `whole`."""
    if not (0 <= value < 1 or (whole and value == 1)):
        limit = "1" if whole else "below 1"
        raise ValueError(
            f"{name} is a fraction from 0 to {limit}, such as 0.5 for half, not {value}"
        )


# %% [markdown]
# Now prune a whole model, and measure the result.
#
# `magnitude_prune` prunes the fraction `sparsity` of all the weights, rounded to the nearest whole
# number of weights. With 6 weights and a sparsity of 0.6, that is 4. The list `weights` holds
# Parameters, but your `global_masks` takes their NumPy arrays. A weight that an earlier call pruned
# must stay pruned, even if this call asks for a lower sparsity.
#
# `measure_sparsity` gives the fraction of all the weights that are zero. The weights are the
# parameters with two dimensions or more, and they are counted together, so a large layer counts for
# more than a small one. For a model with no weights it gives 0.


# %% nbgrader={"grade": false, "grade_id": "magnitude_prune", "locked": false, "schema_version": 3, "solution": true}
#| export
def magnitude_prune(model: Layer, sparsity: float = 0.9) -> Layer:
    """Zero the smallest weights, in place, and keep them zero through any optimizer's steps.

    >>> measure_sparsity(magnitude_prune(Linear(10, 10), sparsity=0.9))
    0.9
    """
    require_fraction(sparsity, "sparsity", whole=True)
    weights = prunable_weights(model)
    ### BEGIN SOLUTION
    count = round(sparsity * sum(weight.numel() for weight in weights))
    masks = global_masks([weight.numpy() for weight in weights], count)
    for weight, mask in zip(weights, masks):
        # A weight stays only if both the new mask and the earlier one keep it.
        earlier = current_mask(weight)
        apply_mask(weight, mask if earlier is None else mask & earlier)
    ### END SOLUTION
    return model


def measure_sparsity(model: Layer) -> float:
    """The fraction of the weights that are zero. Biases and norms do not count."""
    require_module(model)
    ### BEGIN SOLUTION
    weights = [parameter.numpy() for parameter in model.parameters() if parameter.ndim > 1]
    # Count over all the layers. The mean of their sparsities would favour the small layers.
    total = sum(weight.size for weight in weights)
    zeros = total - sum(int(np.count_nonzero(weight)) for weight in weights)
    return zeros / total if total else 0.0
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "magnitude_prune-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
pair = Sequential(Linear(2, 2, bias=False), Linear(2, 1, bias=False))
pair.load_state_dict({"0.weight": [[0.9, -0.1], [-0.7, 0.05]], "1.weight": [[0.2, -0.3]]})
magnitude_prune(pair, 0.6)
expect_close(pair[0].weight, [[0.9, 0], [-0.7, 0]], hint="0.6 of 6 weights rounds to 4.")
expect(pair[1].weight, [[0, 0]], hint="Compare the weights of both layers together.")
expect_close(measure_sparsity(pair), 4 / 6, hint="This is the sparsity: 4 of the 6 are zero.")
magnitude_prune(pair, 0.0)
expect(pair[0].weight.mask, [[True, False], [True, False]], hint="Keep the earlier mask's zeros.")

# %% [markdown]
# A model recovers more easily from many small cuts than from one large one. **Gradual pruning**
# prunes a little, trains a little, and repeats. It prunes quickly at first, while there are many
# unimportant weights, and more slowly as it nears the `final` sparsity.
#
# Let $f$ be the fraction of the steps that are done. In the usual schedule, $(1 - f)^3$ of the
# pruning is still to be done. Say that `final` is 0.8. After half of the steps, $0.5^3 = 1/8$ of
# that 0.8 is still to be done, so the sparsity is $0.8 - 0.1 = 0.7$. After the last step, the
# sparsity stays at `final`.


# %% nbgrader={"grade": false, "grade_id": "gradual_sparsity", "locked": false, "schema_version": 3, "solution": true}
#| export
def gradual_sparsity(step: int, steps: int, final: float) -> float:
    """The sparsity to prune to, once `step` of the `steps` are done."""
    ### BEGIN SOLUTION
    # Past the last step, 1 - f would be negative, and the sparsity would keep rising.
    return final * (1 - max(1 - step / steps, 0) ** 3)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "gradual_sparsity-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_close([gradual_sparsity(step, 10, 0.8) for step in (0, 5, 10, 25)], [0, 0.7, 0.8, 0.8])

# %% [markdown]
# ## Pruning whole units
#
# So far the zeros can be anywhere, which is called **unstructured pruning**. The matrix keeps its
# shape, so it takes as much memory and time as before, unless it is given a special format and
# kernel, as it will be in lesson 18.
#
# **Structured pruning** removes whole *units*. A unit is one output of a hidden layer: one neuron
# of a linear layer, or one filter of a convolution. What is left is an ordinary layer that is
# simply smaller.
#
# A unit between two linear layers has a row of the first weight, which computes its value, and a
# column of the second weight, which passes that value on. Removing the unit removes both.

# %% [markdown]
# ![A network with two inputs, three hidden units and two outputs. The middle unit's incoming connections are one row of the first weight, 3 and 4. Its outgoing connections are one column of the second weight, 2 and 0. Its score is 5 times 2, or 10.](diagrams/unit.png)

# %% [markdown]
# If either the row or the column is nearly zero, the unit has almost no effect. So we score a unit
# by the length of its row times the length of its column. A length is the square root of the sum of
# the squares: the row (3, 4) has length 5, and the column (2, 0) has length 2, so the score is 10.
#
# Your function gets the two weights as `first` and `second`. When the second layer is a
# convolution, it has several weights from each unit to each output, one for each pixel of its
# filter. So `second` has a third dimension for those, which has size 1 between two linear layers. A
# unit's column is then all the numbers in `second[:, unit]`.
#
# Return the indices of the `count` units with the highest scores, in increasing order of index.


# %% nbgrader={"grade": false, "grade_id": "strongest_units", "locked": false, "schema_version": 3, "solution": true}
#| export
def strongest_units(first: Array, second: Array, count: int) -> Array:
    """The indices of the best `count` units, from weights (units, in) and (out, units, pixels)."""
    ### BEGIN SOLUTION
    # The product of two square roots is the square root of the product.
    scores = np.sqrt(np.square(first).sum(axis=1) * np.square(second).sum(axis=(0, 2)))
    return np.sort(np.argsort(-scores)[:count])
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "strongest_units-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
into = np.array([[3.0, 4], [100, 0], [0, -6], [1, 0]])
out_of = np.array([[[2.0], [0], [0], [7]], [[0], [0.01], [-3], [0]]])
expect(
    strongest_units(into, out_of, 2),
    [0, 2],
    hint="The scores are 10, 1, 18 and 7. Return the indices in increasing order.",
)
expect(
    strongest_units(np.array([[3.0, 3], [5, 0]]), np.ones((1, 2, 1)), 1),
    [1],
    "The rows' lengths are 4.2 and 5.",
)
for column in np.array([[[3.0, 3], [5, 0]]]), np.array([[[3.0], [5]], [[3], [0]]]):
    expect(
        strongest_units(np.ones((2, 1)), column, 1),
        [1],
        "A column is all of second[:, unit]. The lengths are 4.2 and 5.",
    )

# %% [markdown]
# A unit can be removed only if we know every layer that uses it. The given
# `structured_pruning.links(model)` finds the pairs of layers where the first feeds only the second,
# and calls each pair a *link*. It can look inside a `Sequential`, your `SimpleCNN` and a
# transformer's feed-forward network. It cannot tell what any other `forward` method does, so it
# leaves those layers alone. A link has three methods:
#
# | Method | What it does |
# |---|---|
# | `link.rows()` | gives the weights into the units, (units, in) |
# | `link.columns()` | gives the weights out of the units, (out, units, pixels) |
# | `link.narrow(kept)` | keeps only the units with these indices: their rows, columns, biases and batch normalization values |
#
# Remove the weakest units from every link. The number to remove is the fraction `prune_ratio` of
# that link's units, rounded to the nearest whole number: with 10 units and 0.27, remove 3. But
# always keep at least one unit, or the output would no longer depend on the input.

# %%
#| export
from tinytorch._support.compression import structured_pruning

# %%
from tinytorch.core.activations import ReLU


# %% nbgrader={"grade": false, "grade_id": "structured_prune", "locked": false, "schema_version": 3, "solution": true}
#| export
def structured_prune(model: Layer, prune_ratio: float = 0.5) -> Layer:
    """Remove that fraction of each hidden layer's units, in place. It then needs a new optimizer."""
    require_fraction(prune_ratio, "prune_ratio", whole=False)
    prunable_weights(model)
    links = structured_pruning.links(model)
    if not links:
        raise ValueError(
            f"this {type(model).__name__} has no channels that can be removed. "
            "Structured pruning needs a Linear or Conv2d that feeds another in a Sequential, with "
            "only activations, dropout, pooling, batch norm or Flatten between them, and with no "
            "groups or shared weights. magnitude_prune takes any model"
        )
    ### BEGIN SOLUTION
    for link in links:
        # Read the weights only now, since narrowing the previous link may have changed them.
        rows, columns = link.rows(), link.columns()
        count = max(len(rows) - round(prune_ratio * len(rows)), 1)
        link.narrow(strongest_units(rows, columns, count))
    ### END SOLUTION
    return model


# %% nbgrader={"grade": true, "grade_id": "structured_prune-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
deep = Sequential(Linear(3, 10), ReLU(), Linear(10, 4), ReLU(), Linear(4, 2))
shapes = [weight.shape for weight in prunable_weights(structured_prune(deep, 0.27))]
expect(shapes, [(7, 3), (3, 7), (2, 3)], hint="Remove 3 of the 10 units, and 1 of the 4.")
shapes = [weight.shape for weight in prunable_weights(structured_prune(deep, 0.99))]
expect(shapes, [(1, 3), (1, 1), (2, 1)], hint="Always keep at least one unit.")

# %% [markdown]
# ## Two thin layers instead of one
#
# A column times a row is a whole matrix, described by very few numbers. The column (1, 2) times the
# row (3, 4, 5) is the matrix with the rows (3, 4, 5) and (6, 8, 10). The
# **singular value decomposition (SVD)** writes any matrix as a sum of such products:
#
# $$W = s_1 u_1 v_1^\top + s_2 u_2 v_2^\top + \dots$$
#
# Each $u$ is a column and each $v^\top$ is a row, and all of them have length 1. The numbers $s$
# are the *singular values*. They say how much each term contributes, and they are sorted with the
# largest first.
#
# A matrix that needs only $r$ such terms is said to have *rank* $r$. Keeping the first $r$ terms of
# the SVD gives the matrix of that rank which is closest to $W$. We can store it as a product of two
# thin matrices, called *factors*: $A$ holds the $r$ columns, and $B$ holds the $r$ rows. This is
# **low-rank factorization**.

# %% [markdown]
# ![A 256 by 256 weight, with 65,536 numbers, is approximated by a 256 by 16 matrix times a 16 by 256 matrix, with 8,192 numbers in all. As layers, 256 inputs go down to 16 values and then up to 256 outputs.](diagrams/low_rank.png)

# %% [markdown]
# `u, s, vt = np.linalg.svd(weight, full_matrices=False)` computes the SVD. The columns of `u` are
# $u_1, u_2, \dots$, the vector `s` holds the singular values, and the rows of `vt` are
# $v_1^\top, v_2^\top, \dots$
#
# The factors must include the singular values too. Split each term as
# $(\sqrt{s}\,u)(\sqrt{s}\,v^\top)$, so that the numbers in $A$ and $B$ are of similar size, and one
# learning rate suits both in fine-tuning.


# %% nbgrader={"grade": false, "grade_id": "thin_factors", "locked": false, "schema_version": 3, "solution": true}
#| export
def thin_factors(weight: Array, rank: int) -> tuple[Array, Array]:
    """(out, rank) and (rank, in), whose product is as close to `weight` as any can be."""
    ### BEGIN SOLUTION
    u, s, vt = np.linalg.svd(weight, full_matrices=False)
    roots = np.sqrt(s[:rank])
    # Each root scales one column of u, and the matching row of vt.
    return u[:, :rank] * roots, roots[:, None] * vt[:rank]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "thin_factors-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
tall, wide = thin_factors(np.array([[0.0, 9, 0, 0], [1, 0, 0, 0], [0, 0, 0, -4]]), rank=2)
expect((tall.shape, wide.shape), ((3, 2), (2, 4)))
expect_close(tall @ wide, [[0, 9, 0, 0], [0, 0, 0, 0], [0, 0, 0, -4]])
expect_close(np.abs(tall).max(axis=0), [3, 2], hint="Each factor takes the square root of s.")

# %% [markdown]
# Now turn the factors into layers. If $W \approx AB$, then a linear layer computes
# $xW^\top + b \approx (xB^\top)A^\top + b$. That is two linear layers in a row, with no activation
# function between them. The first has no bias, and the second takes over the original layer's bias,
# which may be `None`.
#
# The given loop visits each linear `layer`. The module that holds it is `owner`, and `name` is its
# attribute's name there, so `setattr(owner, name, new)` replaces it. Replace it by a `Sequential`
# of two new `Linear` layers:
#
# - The rank is `rank_ratio` times the shorter side of the weight, rounded up. For a (10, 64) weight
#   and 0.25, it is 3.
# - Replace a layer only if the two factors together have fewer numbers than its weight. In that
#   example they have 10 × 3 + 3 × 64 = 222, and the weight has 640.
# - Factorize in float64, because NumPy's SVD does not accept float16. The new weights must be
#   Parameters with the old weight's dtype: `Parameter(Tensor(array, dtype=...))`.


# %% nbgrader={"grade": false, "grade_id": "low_rank_factorize", "locked": false, "schema_version": 3, "solution": true}
#| export
def low_rank_factorize(model: Layer, rank_ratio: float = 0.25) -> Layer:
    """Replace each linear layer inside the model by two, in place, where that makes it smaller.

    The rank is that fraction of the layer's shorter side. A tied layer is left as it is. The factors
    have no zeros, so prune afterwards. The model then needs a new optimizer.
    """
    if not 0 < rank_ratio <= 1:
        raise ValueError(f"rank_ratio is a fraction above 0 and up to 1, not {rank_ratio}")
    prunable_weights(model)
    for owner, name, layer in structured_pruning.replaceable_linears(model):
        ### BEGIN SOLUTION
        outputs, inputs = layer.weight.shape
        rank = math.ceil(rank_ratio * min(outputs, inputs))
        if rank * (outputs + inputs) < outputs * inputs:
            tall, wide = thin_factors(layer.weight.numpy().astype(np.float64), rank)
            # The input meets the right-hand factor first.
            first, second = Linear(inputs, rank, bias=False), Linear(rank, outputs)
            first.weight = Parameter(Tensor(wide, dtype=layer.weight.dtype))
            second.weight = Parameter(Tensor(tall, dtype=layer.weight.dtype))
            second.bias = layer.bias
            setattr(owner, name, Sequential(first, second))
        ### END SOLUTION
    return model


# %% nbgrader={"grade": true, "grade_id": "low_rank_factorize-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
net, x = Sequential(Linear(64, 10), Linear(10, 1)), Tensor(np.linspace(-1, 1, 128).reshape(2, 64))
net[0].weight.data[3:] = 0  # so the weight has rank 3, and nothing should be lost
before = net(x)
low_rank_factorize(net, 0.25)
factors = {name: parameter.shape for name, parameter in net[0].named_parameters()}
expect(factors, {"0.weight": (3, 64), "1.weight": (10, 3), "1.bias": (10,)})
assert isinstance(net[1], Linear), "Leave a layer alone if its factors would not be smaller."
expect_close(net(x), before, "Are the factors and the old bias in the new layers?", atol=1e-5)

# %% [markdown]
# ## Distillation
#
# The last method keeps none of the weights. In **knowledge distillation**, a new small model, the
# **student**, is trained to give the same outputs as a large trained one, the **teacher**.
#
# Why is that better than training on the labels? A label says only "this is a 7". The teacher's
# probabilities say "this is a 7, it looks a little like a 1, and it looks nothing like a 6", which
# gives the student much more to learn from. But the probabilities of the wrong classes are tiny, so
# they would hardly affect the loss. Dividing the logits by a temperature $T$ above 1, as in lesson
# 13, makes those small probabilities larger:

# %%
for temperature in (1, 4):
    print(f"T = {temperature}:", (Tensor([10, 4, -2]) / temperature).softmax(0).numpy().round(4))

# %% [markdown]
# The teacher's probabilities at temperature $T$ are called **soft targets**. Call them $p$, and
# call the student's probabilities at the same temperature $q$. The Kullback–Leibler divergence, or
# **KL divergence**, measures how different $q$ is from $p$. It is 0 when they are equal, and
# positive otherwise:
#
# $$\mathrm{KL} = \sum_{\text{classes}} p\,(\log p - \log q)$$
#
# For $p = (0.5, 0.5)$ and $q = (0.9, 0.1)$, it is
# $0.5 \log(0.5 / 0.9) + 0.5 \log(0.5 / 0.1) = 0.511$. The *soft loss* is the mean KL divergence
# over the batch, multiplied by $T^2$. We multiply because the temperature makes the gradients about
# $T^2$ times smaller.
#
# Use Tensor operations, so that the student gets a gradient. The teacher should get none, so
# `detach()` its logits. Get the logarithms from `.log_softmax(1)`: as you saw in lesson 04, a tiny
# probability can underflow to 0, whose logarithm is minus infinity.


# %% nbgrader={"grade": false, "grade_id": "soft_loss", "locked": false, "schema_version": 3, "solution": true}
#| export
def soft_loss(student_logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """T² times the mean KL divergence at that temperature. Both logits are (N, classes)."""
    ### BEGIN SOLUTION
    # Stay with logarithms, which are finite even where a probability underflows to 0.
    log_p = (teacher_logits.detach() / temperature).log_softmax(1)
    log_q = (student_logits / temperature).log_softmax(1)
    return (log_p.exp() * (log_p - log_q)).sum(1).mean() * temperature**2
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "soft_loss-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
student = Tensor([[4 * math.log(9), 0], [5, -900], [1, 1]], requires_grad=True)
teacher = Tensor([[3, 3], [5, -900], [1, 1]], requires_grad=True)
with no_warnings():
    loss = soft_loss(student, teacher, temperature=4)
    loss.backward()
expect_close(
    loss,
    16 * 0.510826 / 3,
    hint="p is the teacher's. Sum over the classes, average the rows, and multiply by T².",
)
expect_close(
    student.grad, [[1.6 / 3, -1.6 / 3], [0, 0], [0, 0]], hint="This is the student's gradient."
)
expect(teacher.grad, None, hint="The teacher should get no gradient.")

# %% [markdown]
# The teacher is sometimes wrong, so the student learns from the true labels too. The *hard loss* is
# the ordinary cross-entropy between the student's logits and the labels, with no temperature. A
# hyperparameter $\alpha$ sets the balance: with $\alpha = 0.7$, the loss is 0.7 times the soft loss
# plus 0.3 times the hard loss.

# %% [markdown]
# ![A batch goes into both the teacher and the student. The soft loss compares their logits at temperature T. The hard loss compares the student's logits with the labels. The two are mixed with weights alpha and 1 minus alpha, and only the student is trained.](diagrams/distillation.png)

# %% [markdown]
# Write `distillation_loss`, which mixes the two losses, and `loss`, which starts from a batch of
# inputs. The given lines check the shapes, and leave out any rows that belong to padding tokens
# (lesson 11).
#
# The teacher is only making predictions. It should run in evaluation mode, so that dropout does not
# change its answers, and it should build no graph, which would waste memory. The given
# `with predicting(model.modules()):` does both of these for a `model`, and puts it back in its
# earlier mode when the block ends. The student runs as usual.

# %%
#| export
from tinytorch._support.compression.distillation import without_padding
from tinytorch._support.pretrained.decoding import predicting
from tinytorch.core.losses import cross_entropy


# %% nbgrader={"grade": false, "grade_id": "KnowledgeDistillation", "locked": false, "schema_version": 3, "solution": true}
#| export
class KnowledgeDistillation:
    """A loss for training a small model to copy a larger one's answers.

    The soft loss has the weight `alpha`, and the hard loss `1 - alpha`. A row whose label is
    `ignore_index` is padding, and counts in neither.
    """

    def __init__(
        self,
        teacher: Layer,
        student: Layer,
        temperature: float = 3.0,
        alpha: float = 0.7,
        *,
        ignore_index: int = -100,
    ) -> None:
        require_fraction(alpha, "alpha", whole=True)
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature must be a positive number, not {temperature}")
        self.teacher, self.student = teacher, student
        self.temperature, self.alpha, self.ignore_index = temperature, alpha, ignore_index

    def distillation_loss(
        self, student_logits: Tensor, teacher_logits: Tensor, labels: Any
    ) -> Tensor:
        """The mixed loss, from both models' logits (N, classes) and the labels (N,)."""
        student_logits, teacher_logits, labels = without_padding(
            student_logits, teacher_logits, labels, self.ignore_index
        )
        if student_logits.ndim != 2 or student_logits.shape != teacher_logits.shape:
            raise ValueError(
                f"both logits must have one shape, (N, classes), not {student_logits.shape} and "
                f"{teacher_logits.shape}. For a language model, flatten(0, 1) them"
            )
        ### BEGIN SOLUTION
        # The hard loss has no temperature, because the student will be used without one.
        hard = cross_entropy(student_logits, labels)
        soft = soft_loss(student_logits, teacher_logits, self.temperature)
        return self.alpha * soft + (1 - self.alpha) * hard
        ### END SOLUTION

    def loss(self, inputs: Tensor, labels: Any) -> Tensor:
        """Run both models on a batch, and return their `distillation_loss`."""
        ### BEGIN SOLUTION
        with predicting(self.teacher.modules()):
            teacher_logits = self.teacher(inputs)
        # The student runs outside that block, since it needs a graph.
        return self.distillation_loss(self.student(inputs), teacher_logits, labels)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "KnowledgeDistillation-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
distillation = KnowledgeDistillation(Linear(3, 2), Linear(3, 2), temperature=4, alpha=0.7)
mixed = distillation.distillation_loss(Tensor([[4 * math.log(9), 0]]), Tensor([[3, 3]]), [1])
expect_close(mixed, 0.7 * 8.17321 + 0.3 * 8.78905, "The soft loss is 8.17, and the hard loss 8.79.")
mixed = distillation.loss(Tensor([[1, 2, 3]]), [0])
assert mixed.requires_grad, "The student needs a graph. Run it outside the `predicting` block."
mixed.backward()
expect(distillation.teacher.parameters()[0].grad, None, hint="The teacher should get no gradient.")

# %% [markdown]
# The next cell is given. Its `compress_model` applies several of this lesson's methods in turn.


# %%
#| export
class CompressionReport(TypedDict):
    """The dict that `compress_model` returns."""

    applied_techniques: list[str]
    original_parameters: int
    parameters: int
    nonzero_parameters: int
    sparsity: float


def count_nonzero(model: Layer) -> int:
    """How many numbers in the model's parameters are not 0."""
    return sum(int(np.count_nonzero(parameter.numpy())) for parameter in model.parameters())


def compress_model(model: Layer, config: Mapping[str, float]) -> CompressionReport:
    """Apply, in place and in this order, those of "structured_prune", "low_rank" and
    "magnitude_prune" that `config` gives a fraction for."""
    methods = {
        "structured_prune": structured_prune,
        "low_rank": low_rank_factorize,
        "magnitude_prune": magnitude_prune,
    }
    if unknown := sorted(config.keys() - methods.keys()):
        raise ValueError(f"the methods are {', '.join(methods)}, and not {unknown[0]!r}")
    chosen = [name for name in methods if name in config]
    before = sum(parameter.numel() for parameter in model.parameters())
    # Try it on a copy first, so that an error leaves the model unchanged.
    for each in (copy.deepcopy(model), model):
        for name in chosen:
            methods[name](each, config[name])
    return {
        "applied_techniques": chosen,
        "original_parameters": before,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "nonzero_parameters": count_nonzero(model),
        "sparsity": measure_sparsity(model),
    }


class CompressionComplete:
    """This module's functions, gathered under one name."""

    measure_sparsity = staticmethod(measure_sparsity)
    magnitude_prune = staticmethod(magnitude_prune)
    structured_prune = staticmethod(structured_prune)
    compress_model = staticmethod(compress_model)


# %% [markdown]
# ## Use it: removing nine weights in ten
#
# First we train a network on the digits. The function `trained` is an ordinary training loop, which
# can also prune gradually or learn from a teacher. Then we prune 90% of the weights at once, and
# fine-tune what is left. A network with no pruning is called *dense*.

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import split_digits
from tinytorch._support.notebook.pictures import draw_images
from tinytorch.core.optimizers import Adam
from tinytorch.core.tensor import generator, manual_seed
from tinytorch.profiling.profiler import Profiler, analyze_weight_distribution, model_bytes

# %%
(train_images, train_labels), (test_images, test_labels) = split_digits()
inputs, held_out = Tensor(train_images).flatten(1), Tensor(test_images).flatten(1)


def network(width: int) -> Sequential:
    return Sequential(Linear(64, width), ReLU(), Linear(width, width), ReLU(), Linear(width, 10))


def accuracy(model: Layer) -> float:
    return float((model(held_out).argmax(1) == test_labels).float().mean())


def trained(
    model: Layer,
    steps: int,
    sparsity: float = 0,
    teacher: Layer | None = None,
    images: int = len(inputs),
) -> Layer:
    optimizer = Adam(model.parameters())
    for step in range(steps):
        if sparsity and step % 20 == 0:
            magnitude_prune(model, gradual_sparsity(step, steps * 2 // 3, sparsity))
        optimizer.param_groups[0]["lr"] = 0.01 * min(1, 2 - 2 * step / steps)
        at = generator.integers(images, size=64)
        x, labels = inputs[at], train_labels[at]
        optimizer.zero_grad()
        loss = (
            KnowledgeDistillation(teacher, model).loss(x, labels)
            if teacher
            else cross_entropy(model(x), labels)
        )
        loss.backward()
        optimizer.step()
    return model


manual_seed(0)
large = trained(network(128), 600)
print(f"dense:             {accuracy(large):.1%}")
print(
    f"half of its weights are smaller than {analyze_weight_distribution(large)['percentiles'][50]:.2f}"
)
sparse = magnitude_prune(copy.deepcopy(large), 0.9)
print(f"90% pruned:        {accuracy(sparse):.1%}")
print(
    f"then fine-tuned:   {accuracy(trained(sparse, 400)):.1%}, with a sparsity of {measure_sparsity(sparse):.0%}"
)
first_layer = sparse.parameters()[0].numpy()
busiest = np.argsort(-np.count_nonzero(first_layer, axis=1))[:10]
draw_images(
    first_layer[busiest].reshape(10, 8, 8),
    busiest.tolist(),
    "the weights that ten hidden units have left, by pixel",
    signed=True,
)

# %% [markdown]
# Straight after pruning, the accuracy falls. Fine-tuning lets the remaining tenth of the weights
# adjust, and the accuracy returns almost to where it was. Each picture shows one hidden unit's
# weights for the 8 × 8 pixels. Red is positive and blue is negative, and the blank pixels have been
# pruned.

# %% [markdown]
# **Written question.** Count the weights that each pixel has left,
# `np.count_nonzero(first_layer, axis=0).reshape(8, 8)`, and compare that with how much ink each
# pixel gets, `train_images.mean(axis=0)`. Look at the left and right edges. What do you find there,
# and how much can those weights matter to the predictions? Suggest a score for pruning that would
# choose better than the magnitude does.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-weights-that-stayed", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Several pixels at the edges keep 30 weights or more, which is more than most pixels in the middle,
# although they are blank in nearly every image. A weight adds its value times its input to the
# output. So these weights have no effect on nearly all images, however large they are. Magnitude
# pruning keeps them because it looks at the weights alone. A better score is the magnitude times
# the typical size of the weight's input, measured on some training images.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: finds that some nearly blank pixels keep many weights, and says that these hardly
#   matter because their input is nearly always 0.
# - 1 point: suggests a score that uses data, such as the magnitude times the input's size, or the
#   change in the loss when the weight is removed.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Now we compare all four methods, each at several sizes, and each followed by the same amount of
# training. The test set has 359 digits, so one mistake changes the accuracy by 0.3 percentage
# points. Small differences may be just luck.

# %%
manual_seed(0)
ways = {
    "magnitude, gradually": [
        trained(copy.deepcopy(large), 500, s) for s in (0.8, 0.95, 0.98, 0.99)
    ],
    "structured": [
        trained(structured_prune(copy.deepcopy(large), r), 500) for r in (0.6, 0.85, 0.94, 0.97)
    ],
    "low rank": [
        trained(low_rank_factorize(copy.deepcopy(large), r), 500) for r in (0.3, 0.2, 0.1)
    ],
    "distilled": [trained(network(width), 500, teacher=large) for width in (48, 19, 8, 4)],
}
plt.figure(figsize=(7, 3.8))
for name, models in ways.items():
    plt.semilogx(
        [count_nonzero(m) for m in models], [100 * accuracy(m) for m in models], "o-", label=name
    )
plt.plot(count_nonzero(large), 100 * accuracy(large), "k*", markersize=12, label="the original")
plt.xlabel("parameters that are not zero")
plt.ylabel("accuracy on the test set, %")
plt.legend()
plt.show()

# %% [markdown]
# Read the plot from right to left. Each method can remove many parameters with almost no loss, and
# then the accuracy drops steeply. Low-rank factorization drops first here, because the last layer
# must tell ten digits apart, and a rank of 1 or 2 is too little for that.
#
# The smallest distilled models do worse than the pruned ones, because they start from random
# weights and the pruned ones start from trained weights. This task is easy and has many labelled
# examples, so the teacher adds little. It helps much more when there are few examples:

# %%
for name, mentor in {"labels alone": None, "with the teacher": large}.items():
    manual_seed(0)
    print(f"50 images, {name}: {accuracy(trained(network(48), 500, 0, mentor, images=50)):.1%}")

# %% [markdown]
# ## Optimise: which zeros save time?
#
# We make a wider network, so that there is enough arithmetic to time. Then we remove about nine
# tenths of its weights in two ways. Predict the size and the latency of each.

# %%
broad = trained(network(1024), 20)
for name, model in {
    "dense": broad,
    "magnitude": magnitude_prune(copy.deepcopy(broad), 0.9),
    "structured": structured_prune(copy.deepcopy(broad), 0.7),
}.items():
    size, latency = model_bytes(model) / 2**20, Profiler().measure_latency(model, held_out)
    print(f"{name:11} {count_nonzero(model):9,} not zero {size:5.2f} MB {latency:6.2f} ms")

# %% [markdown]
# An ordinary matrix product multiplies by a zero just as it does by any other number. So
# unstructured pruning saves no memory, and usually no time, until the matrix is stored and
# multiplied differently. Structured pruning makes the matrices smaller, which saves both straight
# away, on any machine.
#
# ## In PyTorch
#
# `torch.nn.utils.prune.global_unstructured` is your magnitude pruning. It keeps the full weight and
# a mask, and multiplies them in every forward pass. Even its structured pruning, `ln_structured`,
# only writes zeros, so the model gets no smaller. The SVD is `torch.linalg.svd`, and the KL
# divergence is `torch.nn.functional.kl_div`.
#
# Recent graphics cards can speed up one pattern that lies between structured and unstructured: two
# zeros in every four consecutive weights, which is called *2:4 sparsity*.
#
# ## What to remember
#
# - Magnitude pruning sets the smallest weights to zero. A mask keeps them zero while fine-tuning
#   repairs the damage.
# - Unstructured pruning leaves the shapes as they were, so it needs a special kernel to save time.
#   Structured pruning gives smaller layers that are faster at once.
# - The SVD gives the best low-rank approximation of a weight, which turns one layer into two thin
#   ones.
# - In distillation, a student learns from a teacher's soft targets, which say more than the labels
#   do.

# %% [markdown]
# ## To think over
#
# **1.** Removing 70% of the units removed about 90% of the weights. Why?
#
# <details><summary>Answer</summary>
#
# Most of the weights are in the middle layer, which lies between two sets of hidden units. It loses
# 70% of its rows and 70% of its columns, so only 0.3 × 0.3 = 9% of it is left.
#
# </details>
#
# **2.** Suppose that one layer's weights are all ten times smaller than those of the other layers.
# What will `magnitude_prune` do to it?
#
# <details><summary>Answer</summary>
#
# It will prune that layer first, and may remove all of it. Then no signal gets through the network.
# Small weights need not be unimportant: in a ReLU network you can divide one layer's weight and
# bias by ten and multiply the next layer's weight by ten, and the output stays the same. Pruning
# each layer separately, or keeping a minimum in each, avoids this.
#
# </details>
#
# **3.** The soft loss needs no labels. What could you do with a million images of digits that have
# no labels?
#
# <details><summary>Answer</summary>
#
# Run the teacher on them, and train the student on its soft targets alone, with $\alpha = 1$. The
# student then has far more examples than the training set gives, and can come much closer to the
# teacher. Many small language models are trained on a large model's outputs in this way.
#
# </details>
#
# To read: Han, Pool, Tran and Dally, *Learning both Weights and Connections for Efficient Neural
# Networks* (2015); and Hinton, Vinyals and Dean, *Distilling the Knowledge in a Neural Network*
# (2015).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 16`.)
#
# Then use lessons 14, 15 and 16 together: `tito milestone run compress`.

# %%
import tito

tito.test()
