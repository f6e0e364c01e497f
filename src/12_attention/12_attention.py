# %% [markdown]
# # 12 · Attention
#
# "The cat that the dogs chased *was* tired." To choose *was* and not *were*, a model must look back
# to *cat*, past the nearer noun *dogs*. In another sentence, the word that matters will be
# somewhere else. Lesson 11's window model has separate weights for each position, so it decides
# where to look by position alone. How can a layer decide where to look by what the words are?
#
# The answer is **attention**, the layer at the heart of every large language model.
#
# By the end of this lesson you will be able to:
#
# - compute attention from queries, keys and values, and compute its gradient;
# - use masks to hide later tokens and padding from a model;
# - build multi-head attention, and watch its heads learn different jobs;
# - explain why attention is expensive on long texts, and cut the memory that it needs.

# %%
#| export
import numpy as np

from tinytorch.core.activations import softmax_forward
from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, no_warnings

# %% [markdown]
# ## A dictionary with a gradient
#
# Think of looking something up in a Python dict. What you ask for is the **query**. The dict
# compares it with each **key**, and returns the **value** that is stored under the key that
# matches.
#
# A network cannot learn that kind of lookup, because it has no useful gradient. A small change to
# the query either changes nothing, or jumps to a different value. Attention is a smooth version, in
# which queries, keys and values are all vectors:
#
# 1. Give each key a *score*: its dot product with the query. The score is high if the two vectors
#    point the same way.
# 2. Turn the scores into **attention weights** with softmax, so that they are positive and add up
#    to 1.
# 3. Multiply each value by its weight, and add up the results.

# %% [markdown]
# ![The query (2, 0) is compared with two keys. The key of cat, (1, 0), scores 2, and the key of dogs, (0, 1), scores 0. Softmax makes the weights 0.88 and 0.12. The values are 10 and 20, so the output is 8.8 plus 2.4, which is 11.2.](diagrams/soft_lookup.png)

# %% [markdown]
# The output, 11.2, is close to the value of *cat*. We say that the query *attends to* that token.
# Attention weights are not parameters: they are computed afresh for every input.
#
# Write this for one query, on NumPy arrays. There are S keys, each of D numbers like the query.
# Each value is a vector of E numbers (in the picture, E is 1). Use lesson 02's
# `softmax_forward(array, dim)`.


# %% nbgrader={"grade": false, "grade_id": "soft_lookup", "locked": false, "schema_version": 3, "solution": true}
#| export
def soft_lookup(query: Array, keys: Array, values: Array) -> Array:
    """Attention for one query (D,), with keys (S, D) and values (S, E) -> the output (E,)."""
    ### BEGIN SOLUTION
    scores = keys @ query  # (S,): one dot product for each key
    weights = softmax_forward(scores, dim=0)
    # A vector times a matrix is the sum of the matrix's rows, each multiplied by its weight.
    return weights @ values
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "soft_lookup-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
cat_and_dogs, stored = np.array([[1.0, 0], [0, 1]]), np.array([[10.0], [20]])
expect_close(soft_lookup(np.array([2.0, 0]), cat_and_dogs, stored), [11.19203])
expect_close(
    soft_lookup(np.zeros(2), cat_and_dogs, stored), [15], "Equal scores give the mean value."
)

# %% [markdown]
# ## Scaling the scores
#
# Real queries and keys have many more than two numbers, and that causes a problem. The next cell
# compares random queries with 16 random keys, for several sizes D. No key is a better match than
# any other, except by luck. How large is the largest attention weight?

# %%
rng = np.random.default_rng(0)
for size in (4, 64, 1024):
    scores = Tensor(rng.normal(size=(500, size)) @ rng.normal(size=(size, 16)))
    largest = scores.softmax(-1).amax(-1).mean()
    print(
        f"D = {size:4}: scores' standard deviation {scores.std():4.1f}, largest weight {largest:.2f}"
    )

# %% [markdown]
# A dot product adds up D random terms, so its standard deviation grows like $\sqrt D$. When D is
# large the scores are far apart, and softmax gives nearly all the weight to one key, by luck.
# Softmax is then saturated: its gradient is almost 0, so the layer can hardly learn. The cure is to
# divide the scores by $\sqrt D$. The result is called **scaled dot-product attention**.
#
# We also want to handle many queries at once. Put T queries in the rows of a matrix $Q$, S keys in
# the rows of $K$, and their S values in the rows of $V$. Then all the lookups together are two
# matrix products:
#
# $$W = \mathrm{softmax}\!\left(\frac{Q K^\top}{\sqrt D}\right), \qquad \text{output} = W V$$

# %% [markdown]
# ![Q, of shape T by D, times K transposed, of shape D by S, gives the scores, T by S. Dividing by the square root of D and taking the softmax of each row gives the weights W, also T by S. W times V, of shape S by E, gives the output, T by E. One query's row is highlighted all the way through.](diagrams/shapes.png)

# %% [markdown]
# The scores have a row for each query and a column for each key. Softmax is applied to each row.
# You will write this formula once we have dealt with one more thing: keys that a query must not
# see.
#
# ## Masks
#
# An **attention mask** is a Tensor of bools that says which keys each query may attend to. Like the
# scores, it has a row for each query and a column for each key. In this course, true means
# *allowed*, and we call the other keys *hidden*. Create a mask with `Tensor(..., dtype=bool)`.
# Without the `dtype`, you would get float32.
#
# A language model is trained to predict the next token at every position of a text, all in one
# forward pass. If a position could attend to the next token, the model would simply copy the
# answer. A **causal mask** prevents this. It lets each token attend only to itself and to the
# tokens before it.

# %% [markdown]
# ![Two causal masks for the three tokens a, b and c. With three queries, the rows are 1 0 0, then 1 1 0, then 1 1 1. With two queries, which are the last two tokens b and c, the rows are 1 1 0 and 1 1 1.](diagrams/causal_masks.png)

# %% [markdown]
# There may be fewer queries than keys, as on the right. Then the T queries belong to the *last* T
# of the S tokens. That happens when the earlier tokens have been dealt with already, as they will
# be at the end of this lesson.
#
# Write `causal_mask`, whose arguments `queries` and `keys` are the numbers T and S.

# %%
#| export
import math
from collections.abc import Callable, Sequence
from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.nn import attention_masks
from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.precision import in_float32
from tinytorch._support.tensor.functions import cat
from tinytorch.core.autograd import fused_gradient_of
from tinytorch.core.layers import Layer, Linear
from tinytorch.core.layers import dropout as drop

# %%
from functools import partial

import matplotlib.pyplot as plt

from tinytorch._support.notebook.pictures import draw_attention
from tinytorch.core.autograd import numerical_gradient
from tinytorch.core.losses import cross_entropy
from tinytorch.core.optimizers import Adam
from tinytorch.core.tensor import generator, manual_seed, no_grad
from tinytorch.text.embeddings import EmbeddingLayer
from tinytorch.utils.profiler import trace_memory, typical_time


# %% nbgrader={"grade": false, "grade_id": "causal_mask", "locked": false, "schema_version": 3, "solution": true}
#| export
def causal_mask(queries: int, keys: int) -> Tensor:
    """Bools (queries, keys): whether each of the last `queries` tokens may attend to each token."""
    ### BEGIN SOLUTION
    # A column of the queries' positions, compared with a row of the keys' positions.
    query_positions = np.arange(keys - queries, keys)[:, None]
    return Tensor(np.arange(keys) <= query_positions, dtype=bool)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "causal_mask-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect(causal_mask(3, 3), [[1, 0, 0], [1, 1, 0], [1, 1, 1]])
expect(causal_mask(2, 4), [[1, 1, 1, 0], [1, 1, 1, 1]])
assert isinstance(causal_mask(1, 1), Tensor), "Return Tensor(..., dtype=bool)."
expect(causal_mask(1, 1).dtype, np.dtype("bool"))

# %% [markdown]
# The texts in a batch must all have the same length, so the shorter ones are filled out at the end
# with padding tokens. No query should attend to those. A **padding mask** allows only the first
# `lengths[b]` keys of text number `b`.
#
# The rule is the same for every query, so the mask needs only one row for each text. Its shape is
# (B, 1, S), where B is the number of texts, and the 1 broadcasts over the queries. To apply a
# padding mask and a causal mask together, combine them with `&`.

# %% [markdown]
# ![A text of two real tokens and one padding token has the padding mask 1 1 0. Combined with a causal mask, by and, it gives the rows 1 0 0, then 1 1 0, then 1 1 0. No query attends to the padding.](diagrams/both_masks.png)


# %% nbgrader={"grade": false, "grade_id": "padding_mask", "locked": false, "schema_version": 3, "solution": true}
#| export
def padding_mask(lengths: Sequence[int], keys: int) -> Tensor:
    """Bools (B, 1, keys): whether each key is a real token."""
    ### BEGIN SOLUTION
    # Lengths of shape (B, 1, 1) broadcast against the keys' positions to give (B, 1, keys).
    return Tensor(np.arange(keys) < np.asarray(lengths)[:, None, None], dtype=bool)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "padding_mask-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(padding_mask([1, 3], keys=4), [[[1, 0, 0, 0]], [[1, 1, 1, 0]]])
expect(padding_mask([1], keys=1).dtype, np.dtype("bool"), hint="Use Tensor(..., dtype=bool).")
both = padding_mask([2], keys=3) & causal_mask(3, 3)
expect(both, [[[1, 0, 0], [1, 1, 0], [1, 1, 0]]])

# %% [markdown]
# How do we apply a mask? It is tempting to take the softmax first, and then set the hidden keys'
# weights to 0. Here is what that does when the third key is hidden:
#
# | scores | after softmax | third weight set to 0 |
# |---|---|---|
# | (0, 1, 0) | (0.21, 0.58, 0.21) | (0.21, 0.58, 0) |
# | (0, 1, 5) | (0.007, 0.018, 0.976) | (0.007, 0.018, 0) |
#
# Only the hidden key's score differs between the rows, yet the weights that remain are very
# different. So the output would still depend on the hidden token, and a model could learn to cheat
# from that.
#
# The right way is to set the hidden *scores* to $-\infty$, before the softmax. Since
# $e^{-\infty} = 0$, both rows then give (0.27, 0.73, 0). `x.masked_fill(where, value)` returns a
# copy of `x` with `value` wherever the mask `where` is true. `~mask` is the opposite of a mask.
#
# One case needs care. If *all* of a query's keys are hidden, its whole row is $-\infty$, and
# softmax gives NaN. We want such a row's weights to be all 0. It is not enough to replace the NaNs
# afterwards, because they would still appear in the backward pass, and spread to the model's
# parameters. So leave that row's scores as they are, and set its weights to 0 after the softmax.
# `allowed.any(dim=-1, keepdim=True)` is true for each row that has at least one allowed key.


# %% nbgrader={"grade": false, "grade_id": "masked_softmax", "locked": false, "schema_version": 3, "solution": true}
#| export
def masked_softmax(scores: Tensor, allowed: Tensor) -> Tensor:
    """Weights along the last dimension, which are 0 wherever `allowed` is false."""
    ### BEGIN SOLUTION
    # A row with no allowed key keeps its scores, so that softmax never gives NaN.
    has_a_key = allowed.any(dim=-1, keepdim=True)
    weights = scores.masked_fill(~allowed & has_a_key, -math.inf).softmax(-1)
    # This sets such a row to 0. In the other rows, the hidden weights are 0 already.
    return weights * allowed
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "masked_softmax-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
scores = Tensor([[0, 1, 500], [1, 2, 3], [-3e9, -3e9, 0]], requires_grad=True)
with no_warnings("A row whose keys are all hidden must keep its scores, or softmax gives NaN."):
    weights = masked_softmax(scores, Tensor([[1, 1, 0], [0, 0, 0], [1, 1, 0]], dtype=bool))
    weights[:, 0].sum().backward()
expect_close(
    weights,
    [[0.268941, 0.731059, 0], [0, 0, 0], [0.5, 0.5, 0]],
    hint="Hide scores with -math.inf. A number such as -1e9 fails when the allowed scores are even lower.",
)
expect_close(
    scores.grad,
    [[0.196612, -0.196612, 0], [0, 0, 0], [0.25, -0.25, 0]],
    "This is the gradient for the scores.",
)

# %% [markdown]
# Now write the formula for scaled dot-product attention, and return both the output and the weights
# $W$. Work on Tensors, so that autograd can find the gradient. Any dimensions before the last two
# are batch dimensions, so transpose with `.mT`, which swaps only the last two. The given line turns
# `mask` into `allowed`. If that is `None`, there is no mask, and you can use a plain softmax.
#
# Leave the line `@in_float32` as it is. It gives your function float32 copies of any float16
# inputs, because their scores could exceed 65,504, the largest float16.


# %% nbgrader={"grade": false, "grade_id": "scaled_dot_product_attention", "locked": false, "schema_version": 3, "solution": true}
#| export
@in_float32("Q", "K", "V")
def scaled_dot_product_attention(
    Q: Tensor, K: Tensor, V: Tensor, mask: Any = None
) -> tuple[Tensor, Tensor]:
    """(..., T, D), (..., S, D), (..., S, E) -> the output (..., T, E), the weights (..., T, S)."""
    allowed = attention_masks.as_allowed(mask, attention_masks.scores_shape(Q, K, V))
    ### BEGIN SOLUTION
    # Dividing by sqrt(D) keeps the scores about the same size, whatever D is.
    scores = Q @ K.mT / math.sqrt(Q.shape[-1])  # (..., T, S)
    weights = scores.softmax(-1) if allowed is None else masked_softmax(scores, allowed)
    return weights @ V, weights
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "scaled_dot_product_attention-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
queries, keys = Tensor([[[4, 0, 0, 0], [0, 0, 0, 0], [0, 4, 0, 0]]]), Tensor(np.eye(2, 4)[None])
output, weights = scaled_dot_product_attention(queries, keys, Tensor([[[10], [20]]]))
expect_close(weights, [[[0.880797, 0.119203], [0.5, 0.5], [0.119203, 0.880797]]])
expect_close(output, [[[11.19203], [15], [18.80797]]])
output, _ = scaled_dot_product_attention(queries, keys, Tensor([[[10], [20]]]), mask=[[0, 1]])
expect_close(output, [[[20], [20], [20]]], hint="Here the first key is hidden.")

# %% [markdown]
# ## Attention as one op
#
# Your function is the one to call when you want to see the weights. But it is made of several ops,
# which create up to five arrays of T × S numbers, and the computational graph keeps them until the
# backward pass. For training, we use a single op that does all the steps in place, in one such
# array.
#
# Its forward kernel is given, and you need not study it. It takes the causal mask as a number:
# query $i$ may attend to the keys up to $i$ + `diagonal`. That will let a faster kernel, in lesson
# 21, work without building the mask at all.


# %%
#| export
def attention_forward(
    q: Array, k: Array, v: Array, *allowed: Array, scale: float, diagonal: int | None
) -> tuple[Array, Array]:
    """The fused kernel: the output (..., T, E), and the weights, which the gradient will need."""
    weights = (q * scale) @ k.mT
    if diagonal is not None and diagonal < k.shape[-2] - 1:
        allowed = (*allowed, np.tri(q.shape[-2], k.shape[-2], diagonal, dtype=bool))
    for mask in allowed:
        np.copyto(weights, -np.inf, where=~mask)
    # `initial` and np.maximum matter only in a row whose keys are all hidden: it becomes zeros.
    weights -= weights.max(axis=-1, keepdims=True, initial=np.finfo(q.dtype).min)
    np.exp(weights, out=weights)
    weights /= np.maximum(weights.sum(axis=-1, keepdims=True), 1)
    return weights @ v, weights


ATTENTION = given.ATTENTION.with_kernel(attention_forward)

# %% [markdown]
# Autograd cannot see inside a single op, so this one needs a backward rule. Its forward pass has
# three steps, where $c$ is `scale`, normally $1/\sqrt D$:
#
# $$A = c\,Q K^\top, \qquad W = \mathrm{softmax}(A), \qquad \text{output} = W V$$
#
# Go back through them in reverse order, with two rules from lesson 05:
#
# - If a product $XY$ has the upstream gradient $G$, then $X$ gets $G Y^\top$ and $Y$ gets
#   $X^\top G$.
# - If a row of softmax gave the weights $w$, and their upstream gradient is $g$, then score $i$
#   gets $w_i\,(g_i - \sum_j g_j w_j)$.
#
# Take the example of *cat* and *dogs*, with an upstream gradient of 1 for the output. The output is
# 0.88 × 10 + 0.12 × 20, so the gradient for the values is (0.88, 0.12), and the gradient for the
# weights is (10, 20). The sum in the softmax rule is then 11.2, so the two scores get the gradients
# 0.88 × (10 − 11.2) = −1.06 and 0.12 × (20 − 11.2) = 1.06. That makes sense: a higher score for
# *dogs* would raise the output, because its value is larger.
#
# Return the gradients for `q`, `k` and `v`, each with the shape of its input. These are NumPy
# arrays, which also have `.mT`. Do not change the arrays that you are given. The mask needs no step
# of its own: a hidden key has a weight of 0, so the softmax rule gives its score a gradient of 0.


# %% nbgrader={"grade": false, "grade_id": "attention_gradients", "locked": false, "schema_version": 3, "solution": true}
#| export
def attention_gradients(
    grad: Array, weights: Array, q: Array, k: Array, v: Array, scale: float
) -> tuple[Array, Array, Array]:
    """The gradients for q (..., T, D), k (..., S, D) and v (..., S, E). `grad` is (..., T, E)."""
    ### BEGIN SOLUTION
    # Back through output = weights @ v.
    grad_v = weights.mT @ grad
    grad_scores = grad @ v.mT  # so far, the gradient for the weights
    # Back through the softmax, in place because this array is large. vecdot is each row's dot product.
    grad_scores -= np.vecdot(grad_scores, weights)[..., None]
    grad_scores *= weights
    # Back through scores = scale * q @ k.mT.
    return grad_scores @ (k * scale), grad_scores.mT @ (q * scale), grad_v
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "attention_gradients-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
rng = np.random.default_rng(0)
qkv = [rng.normal(size=shape) for shape in [(2, 3, 4), (2, 5, 4), (2, 5, 6)]]
upstream, saved = rng.normal(size=(2, 3, 6)), attention_forward(*qkv, scale=0.5, diagonal=1)[1]
as_it_was = saved.copy()
input_grads = attention_gradients(upstream, saved, qkv[0], qkv[1], qkv[2], scale=0.5)
expect(saved, as_it_was, hint="Do not change `weights`: a second backward pass would need them.")
for at, name in enumerate("qkv"):

    def loss(nudged: Array, at: int = at) -> float:
        inputs = [nudged if n == at else each for n, each in enumerate(qkv)]
        return float((attention_forward(*inputs, scale=0.5, diagonal=1)[0] * upstream).sum())

    expect_close(
        input_grads[at], numerical_gradient(loss, qkv[at]), f"This is the gradient for {name}."
    )

# %% [markdown]
# The next cell is given. It registers your backward rule, and wraps the op in a function, `attend`,
# which takes the same arguments as PyTorch's.


# %%
#| export
@fused_gradient_of(ATTENTION)
def attention_backward(
    grad: Array, weights: Array, q: Array, k: Array, v: Array, *allowed: Array, **attrs: Any
) -> tuple[Array, ...]:
    """The gradients for q, k and v. A mask gets none."""
    return attention_gradients(grad, weights, q, k, v, attrs["scale"])


@in_float32("query", "key", "value")
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """PyTorch's `scaled_dot_product_attention`: (..., T, D), (..., S, D), (..., S, E) ->
    (..., T, E).

    A bool mask is true where a query may attend, and a float one is added to the scores. With
    `enable_gqa`, several heads of queries may share one head of keys and values.

    >>> zeros = Tensor([[0], [0]])
    >>> attend(zeros, zeros, Tensor([[2], [4]]), is_causal=True).tolist()
    [[2.0], [3.0]]
    """
    if enable_gqa:
        key, value = (attention_masks.for_each_query_head(x, query) for x in (key, value))
    shape = attention_masks.scores_shape(query, key, value)
    scale = 1 / math.sqrt(query._shape[-1]) if scale is None else float(scale)
    allowed, added = attention_masks.allowed_and_added(attn_mask, shape)
    if query._shape[:-2] != shape[:-2]:
        query = query.expand(*shape[:-1], -1)
    if added is None and not dropout_p:
        inputs = (query, key, value, *([] if allowed is None else [allowed]))
        return ATTENTION(*inputs, scale=scale, diagonal=0 if is_causal else None)
    scores = attention_masks.scores_with(added, query, key, scale)
    allowed = Tensor([True], dtype=bool) if allowed is None else allowed
    allowed = allowed.expand(shape).tril() if is_causal else allowed
    return drop(masked_softmax(scores, allowed), dropout_p) @ value


# %% [markdown]
# ## Multi-head attention
#
# Where do the queries, keys and values come from? In **self-attention**, all three come from the
# same sequence of token vectors, `x`. Three linear layers, called *projections*, turn each token's
# vector into a query, a key and a value. You can think of the query as what the token is looking
# for, the key as what it offers, and the value as what it hands over when it is chosen. Training
# adjusts all three.
#
# One query gives one set of attention weights. But a verb may need to find both its subject and the
# word just before it. So we cut each query, key and value into H equal pieces, and run attention
# separately on each piece. Each of these H smaller attentions is a **head**, and the whole layer is
# **multi-head attention**. From here on, D is the size of a token's whole vector. Head 0 uses the
# first D/H numbers of every token, head 1 the next D/H, and so on. So each head divides its scores
# by $\sqrt{D/H}$.

# %% [markdown]
# ![Three tokens of four numbers each, numbered 0 to 11, are split into two heads. Head 0 gets the first two columns, which are 0 1, 4 5 and 8 9. Head 1 gets the last two, which are 2 3, 6 7 and 10 11. A plain reshape would wrongly give head 0 the numbers 0 to 5.](diagrams/heads.png)

# %% [markdown]
# If we make the head a batch dimension, then one call of attention runs all the heads. The heads
# add no multiplications: H heads of size D/H need as many as one head of size D.
#
# So we need to turn (B, T, D) into (B, H, T, D/H), and back again. Reshaping straight to that shape
# is wrong. A reshape keeps the numbers in order, so in the picture head 0 would get the numbers 0
# to 5, which are all of token 0 and half of token 1. First split the last dimension into two
# dimensions, H and D/H, and then move H to its place.


# %% nbgrader={"grade": false, "grade_id": "heads", "locked": false, "schema_version": 3, "solution": true}
#| export
def split_heads(x: Tensor, num_heads: int) -> Tensor:
    """(B, T, D) -> (B, num_heads, T, D / num_heads)."""
    ### BEGIN SOLUTION
    # Split each token's vector first, to (B, T, H, D / H). Only then bring the heads forward.
    return x.unflatten(2, (num_heads, -1)).transpose(1, 2)
    ### END SOLUTION


def merge_heads(x: Tensor) -> Tensor:
    """The opposite of `split_heads`."""
    ### BEGIN SOLUTION
    # The same two steps, undone in the opposite order.
    return x.transpose(1, 2).flatten(2)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "heads-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
three_tokens = Tensor(np.arange(12).reshape(1, 3, 4))
two_heads = [[[[0, 1], [4, 5], [8, 9]], [[2, 3], [6, 7], [10, 11]]]]
expect(split_heads(three_tokens, 2), two_heads)
expect(merge_heads(Tensor(two_heads)), three_tokens)

# %% [markdown]
# Here is the whole layer. After attention, the heads' outputs are merged into one vector for each
# token, and a fourth linear layer, `out_proj`, mixes what the different heads found.

# %% [markdown]
# ![The input x goes through three linear layers, q_proj, k_proj and v_proj. Each result is split into heads. The keys and values pass through the cache, if there is one. All three go into attend_heads, whose result goes through merge_heads and out_proj.](diagrams/layer.png)

# %% [markdown]
# The given base class, `Heads`, creates the four linear layers and stores `num_heads`. Its method
# `self.attend_heads(q, k, v, mask, is_causal)` runs attention on all the heads, and adds a causal
# mask if `is_causal` is true. You write `forward`.
#
# The dashed box is a *cache*, which remembers the keys and values of earlier tokens. Lesson 17 will
# use one to speed up text generation. If `cache` is not `None`, call `cache(k, v)` with the keys
# and values, after splitting them into heads. It returns a longer `k` and `v`, with the earlier
# tokens included. Attend to those instead.

# %%
#| export
Cache = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class Heads(Layer):
    """The given part of `MultiHeadAttention`: its settings, and its four linear layers."""

    check_mask = True  # refuse a mask in which true seems to mean "hidden", as in PyTorch's layer

    def __init__(
        self, embed_dim: int, num_heads: int, *, dropout: float = 0.0, bias: bool = True
    ) -> None:
        if at_least(1, embed_dim, "embed_dim") % at_least(1, num_heads, "num_heads"):
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout is a probability, from 0 to 1, not {dropout}")
        self.embed_dim, self.num_heads, self.dropout = embed_dim, num_heads, dropout
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(embed_dim, embed_dim, bias) for _ in range(4)
        )

    def attend_heads(self, q: Tensor, k: Tensor, v: Tensor, mask: Any, is_causal: bool) -> Tensor:
        """Attention for all heads at once: q, k and v (B, heads, ..., D) -> the shape of q."""
        shape = attention_masks.scores_shape(q, k, v)
        allowed, (queries, keys) = attention_masks.for_heads(mask, shape), shape[-2:]
        if allowed is not None and self.check_mask:
            attention_masks.require_our_convention(allowed._array, queries)
        # For `attend`, is_causal means that the queries are the first tokens. Here they are the last.
        if is_causal and 1 < queries < keys:
            causal = causal_mask(queries, keys)
            allowed = causal if allowed is None else allowed & causal
        dropout = self.dropout if self.training else 0.0
        return attend(q, k, v, allowed, dropout, is_causal and queries == keys)


# %% nbgrader={"grade": false, "grade_id": "MultiHeadAttention", "locked": false, "schema_version": 3, "solution": true}
#| export
class MultiHeadAttention(Heads):
    """Self-attention, (B, T, D) -> (B, T, D). A mask is (T, S), (B, T, S) or (B, heads, T, S).

    >>> print(MultiHeadAttention(8, num_heads=2)(Tensor(np.ones((1, 3, 8)))).shape)
    (1, 3, 8)
    """

    def forward(
        self, x: Tensor, mask: Any = None, cache: Cache | None = None, *, is_causal: bool = False
    ) -> Tensor:
        if x.ndim != 3 or x.shape[2] != self.embed_dim:
            raise ValueError(f"attention takes (B, T, {self.embed_dim}), not shape {x.shape}")
        ### BEGIN SOLUTION
        q = split_heads(self.q_proj(x), self.num_heads)  # (B, H, T, D / H)
        k = split_heads(self.k_proj(x), self.num_heads)
        v = split_heads(self.v_proj(x), self.num_heads)
        if cache is not None:
            # Earlier tokens can be attended to, but they need no output, so no queries are cached.
            k, v = cache(k, v)
        return self.out_proj(merge_heads(self.attend_heads(q, k, v, mask, is_causal)))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "MultiHeadAttention-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
layer, x = MultiHeadAttention(6, 2), Tensor(np.random.default_rng(0).normal(size=(2, 4, 6)))
q, k, v = layer.q_proj(x), layer.k_proj(x), layer.v_proj(x)
found = [
    scaled_dot_product_attention(q[..., head], k[..., head], v[..., head], causal_mask(4, 4))[
        0
    ].numpy()
    for head in (slice(0, 3), slice(3, 6))
]
one_by_one = layer.out_proj(Tensor(np.concatenate(found, axis=-1)))
expect_close(layer(x, causal_mask(4, 4)), one_by_one, atol=1e-5)
expect_close(
    layer(x, is_causal=True), one_by_one, hint="Pass is_causal to attend_heads.", atol=1e-5
)
remembered = layer(x[:, 3:], cache=lambda *new: (split_heads(k, 2), split_heads(v, 2)))
expect_close(remembered, one_by_one[:, 3:], hint="Use what the cache returns.", atol=1e-5)

# %% [markdown]
# The two sides of a lookup need not come from the same sequence. In a model that translates, each
# word being written attends to the words of the original sentence. This is **cross-attention**.
# Models that draw a picture from a description use it too.
#
# Write it with the linear layers of an existing `layer`. Each token of `x` looks something up in
# `source`, which may have a different length. You decide which of the queries, keys and values come
# from which sequence. Pass `mask` to `layer.attend_heads`. No causal mask is wanted, because the
# whole of `source` is known from the start.


# %% nbgrader={"grade": false, "grade_id": "cross_attention", "locked": false, "schema_version": 3, "solution": true}
#| export
def cross_attention(layer: Heads, x: Tensor, source: Tensor, mask: Any = None) -> Tensor:
    """Each token of `x`, (B, T, D), attends to the tokens of `source`, (B, S, D) -> (B, T, D)."""
    ### BEGIN SOLUTION
    # There is one output for each query, and each value belongs with a key.
    q = split_heads(layer.q_proj(x), layer.num_heads)
    k = split_heads(layer.k_proj(source), layer.num_heads)
    v = split_heads(layer.v_proj(source), layer.num_heads)
    return layer.out_proj(merge_heads(layer.attend_heads(q, k, v, mask, is_causal=False)))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "cross_attention-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
layer, source = MultiHeadAttention(6, 2), Tensor(np.random.default_rng(0).normal(size=(2, 5, 6)))
crossed = cross_attention(layer, source[:, :2], source)
expect(crossed.shape, (2, 2, 6), hint="There should be one output for each token of x.")
hint = "x is the start of the source here, so the result should be the start of self-attention's."
expect_close(crossed, layer(source)[:, :2], hint, atol=1e-5)

# %% [markdown]
# ## Use it: learning where to look
#
# Here is a task that needs two lookups. The input is eight random digits. At each position, the
# model must name two of them:
#
# - the digit at the *mirror* position: position 0 names the digit at 7, position 1 the digit at 6,
#   and so on;
# - the digit at the position just *before*: position 3 names the digit at 2, and position 0 names
#   the last digit.
#
# The model is an embedding with learned positions, one attention layer with two heads, and a linear
# layer. Attention is its only way to move information between positions, and nothing tells the
# heads what to do.

# %%
manual_seed(0)
embed, attention, answer = EmbeddingLayer(10, 32, 8), MultiHeadAttention(32, 2), Linear(32, 20)
optimizer = Adam([*embed.parameters(), *attention.parameters(), *answer.parameters()], lr=0.01)


def heat_maps(digits: list[int]) -> dict[str, Tensor]:
    x = embed([digits])
    q, k = (split_heads(project(x), 2) for project in (attention.q_proj, attention.k_proj))
    _, weights = scaled_dot_product_attention(q, k, k)
    return {f"head {number}": each for number, each in enumerate(weights[0].detach())}


example = [3, 1, 4, 1, 5, 9, 2, 6]
untrained = heat_maps(example)["head 0"]
for _step in range(400):
    digits = generator.integers(10, size=(64, 8))
    wanted = np.stack([digits[:, ::-1], np.roll(digits, 1, axis=1)], axis=-1).reshape(-1)
    optimizer.zero_grad()
    logits = answer(attention(embed(digits))).reshape(-1, 10)
    cross_entropy(logits, wanted).backward()
    optimizer.step()
print(f"{(logits.argmax(1) == wanted).float().mean():.1%} right")
draw_attention({"head 0, untrained": untrained, **heat_maps(example)}, example)

# %% [markdown]
# In each picture, a row holds one query's attention weights, and darker means larger. Before
# training they are scattered. After training, one head attends to the mirror position, and the
# other to the position before. The heads have divided the work between them.

# %% [markdown]
# **Written question.** In the training loop above, give the attention layer a causal mask:
# `attention(embed(digits), is_causal=True)`. Run the cell again, and report the accuracy. Which of
# the 16 answers for each input can the model no longer look up? Work out the best accuracy that it
# could reach, and compare that with yours.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-causal-mirror", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The accuracy is about 72%. A position can now attend only to itself and to earlier positions. So
# positions 0 to 3 cannot see their mirror positions, 7 to 4, and position 0 cannot see the last
# digit. That leaves 11 answers that can be looked up, and 5 that are guesses among ten random
# digits. The best to expect is (11 + 5 × 0.1) / 16 = 71.9%. One batch can score a little more than
# that, by luck.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: names the five answers that are hidden: the mirrors of positions 0 to 3, and the digit
#   before position 0.
# - 1 point: reports an accuracy near 72%, and calculates a limit that counts the hidden answers as
#   right one time in ten.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: the cost of a long text
#
# In self-attention, every token computes a score for every token. The four linear layers, in
# contrast, handle each token separately. Predict what doubling the length T does to the time of
# each part, and to the memory.

# %%
layer, lengths = MultiHeadAttention(64, 4), [64, 128, 256, 512, 1024, 2048]
attending, projecting, memory = [], [], []
with no_grad():
    for length in lengths:
        x = Tensor(np.random.default_rng(0).normal(size=(1, length, 64)))
        heads = split_heads(x, 4)
        attending.append(typical_time(partial(attend, heads, heads, heads)) * 1000)
        projecting.append(sum(typical_time(partial(each, x)) for each in layer.children()) * 1000)
        memory.append(trace_memory(partial(layer, x))[0])

figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.2), layout="constrained")
left.loglog(lengths, attending, "o-", label="attending")
left.loglog(lengths, projecting, "o-", label="the linear layers")
right.loglog(lengths, memory, "o-", label="the whole layer")
for axes, last, unit in [(left, attending[-1], "milliseconds"), (right, memory[-1], "peak MB")]:
    axes.loglog(lengths, last * (np.array(lengths) / lengths[-1]) ** 2, "k:", label="slope of T²")
    axes.set(xlabel="tokens, T", ylabel=unit)
    axes.set_xticks(lengths, list(map(str, lengths)))
    axes.set_xticks([], minor=True)
    axes.legend()
plt.show()
for name, costs in {"time": attending, "memory": memory}.items():
    print(
        f"From 256 tokens on, a doubling takes {(costs[5] / costs[2]) ** (1 / 3):.1f}x the {name}."
    )

# %% [markdown]
# The linear layers take $4TD^2$ multiplications, so doubling T doubles their work. Attention's two
# products take $2T^2D$, so doubling T makes their work four times as large. Its cost is
# *quadratic*. The dotted lines show quadratic growth, which looks straight because both axes are
# logarithmic. The memory should follow its line closely. For long texts, the time usually does too.
# It can grow even faster once the weights no longer fit in the small, fast memory inside the
# processor, or if other programs are running.
#
# At 100,000 tokens, the attention weights of a single head would fill 40 GB. But we do not need
# them all at once, because each query's output depends only on its own row of weights. We can take
# the queries a few at a time, in *chunks*, and join the outputs afterwards.
#
# Write that for causal self-attention, where T equals S. A chunk needs only the keys and values up
# to its own last token, and its queries are the last of those tokens. For example, with 5 tokens
# and a `chunk_size` of 2:
#
# | queries of tokens | keys and values of tokens | shape of the weights |
# |---|---|---|
# | 0 and 1 | 0 and 1 | (2, 2) |
# | 2 and 3 | 0 to 3 | (2, 4) |
# | 4 | 0 to 4 | (1, 5) |
#
# Use your `scaled_dot_product_attention` and `causal_mask`. `Q[..., a:b, :]` takes the rows from
# `a` up to but not including `b`, and `cat(tensors, dim=-2)` joins the rows of a list of Tensors.


# %% nbgrader={"grade": false, "grade_id": "attend_in_chunks", "locked": false, "schema_version": 3, "solution": true}
#| export
def attend_in_chunks(Q: Tensor, K: Tensor, V: Tensor, chunk_size: int) -> Tensor:
    """Causal self-attention's output, (..., T, E), computed for `chunk_size` queries at a time."""
    ### BEGIN SOLUTION
    outputs = []
    for start in range(0, Q.shape[-2], chunk_size):
        stop = min(start + chunk_size, Q.shape[-2])
        # No query in this chunk may attend to a key from `stop` on, so those are left out.
        q, k, v = Q[..., start:stop, :], K[..., :stop, :], V[..., :stop, :]
        output, _ = scaled_dot_product_attention(q, k, v, causal_mask(stop - start, stop))
        outputs.append(output)
    return cat(outputs, dim=-2)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "attend_in_chunks-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
q, k, v = (Tensor(each) for each in np.random.default_rng(0).normal(size=(3, 2, 5, 4)))
all_at_once, _ = scaled_dot_product_attention(q, k, v, causal_mask(5, 5))
expect_close(attend_in_chunks(q, k, v, 5), all_at_once, "Here there is only one chunk.", atol=1e-5)
expect_close(
    attend_in_chunks(q, k, v, 2), all_at_once, "Here the last chunk is shorter.", atol=1e-5
)

# %%
long_text = Tensor(np.random.default_rng(0).normal(size=(2048, 16)))
for chunk_size in (2048, 256, 32):
    work = partial(attend_in_chunks, long_text, long_text, long_text, chunk_size)
    peak_mb = trace_memory(work)[0]
    print(f"chunks of {chunk_size:4} queries: peak {peak_mb:5.1f} MB")

# %% [markdown]
# The output is the same, and the memory now grows with T times the chunk's size. The number of
# multiplications is still quadratic. And in training, autograd would still keep every chunk's
# weights for the backward pass. Lesson 21 takes the idea further, and never stores them.
#
# ## In PyTorch
#
# `nn.functional.scaled_dot_product_attention` is our `attend`. It does not return the weights,
# because its fast kernels never hold them all. The layer is `nn.MultiheadAttention`, which you call
# as `layer(query, key, value)`, so it does both self-attention and cross-attention.
#
# Take care with masks. PyTorch's function takes true to mean *allowed*, as we do, but its layer
# takes true to mean *hidden*. Our layer raises an error if a mask looks like that second kind.
# PyTorch's function and layer also both accept a mask of floats, which they add to the scores.
#
# ## What to remember
#
# - Attention is a lookup with a gradient. Each query's output is an average of the values, weighted
#   by how well their keys match it.
# - The scores are divided by $\sqrt D$, so that softmax does not saturate.
# - A mask hides a key by setting its score to $-\infty$ before the softmax. A causal mask hides
#   later tokens.
# - Multi-head attention runs several smaller attentions side by side, so that a token can look for
#   several things.
# - The work grows with the square of the text's length.

# %% [markdown]
# ## To think over
#
# **1.** A self-attention layer has no mask, and its input has no positional encoding. If you
# shuffle the tokens, what happens to the output?
#
# <details><summary>Answer</summary>
#
# It has the same vectors as before, shuffled in the same way. Each token has the same query, and
# adds up the same values with the same weights, only in another order. So attention by itself
# cannot tell "dog bites man" from "man bites dog". That is why lesson 11 added positions.
#
# </details>
#
# **2.** `k_proj` has a bias, which is added to every key. What can the model learn with it?
#
# <details><summary>Answer</summary>
#
# Nothing. Adding $b$ to every key adds $q \cdot b$ to every score in the row of query $q$. Softmax
# depends only on the differences between the scores in a row, so the weights do not change, and the
# bias's gradient is 0.
#
# </details>
#
# **3.** Why would a single head find our task with the digits hard, however large its vectors were?
#
# <details><summary>Answer</summary>
#
# It has one set of weights for each query, so it must attend to both positions at once, and it
# receives the sum of their values. If the two weights are equal, "3 in the mirror and 5 before"
# gives the same sum as "5 in the mirror and 3 before". The model would have to tell them apart by
# making the weights unequal. Two heads deliver the two digits in separate parts of the vector.
#
# </details>
#
# To read: Vaswani and others, *Attention Is All You Need* (2017).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 12`.)

# %%
import tito

tito.test()
