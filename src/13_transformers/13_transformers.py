# %% [markdown]
# # 13 · Transformers
#
# In 2019, OpenAI's GPT-2 wrote paragraphs that read as if a person had written them. Its weights
# are public: 124 million numbers, in a file. What code does it take to turn those numbers into
# text?
#
# GPT-2 is a **transformer**: a network in which attention layers alternate with small MLPs. You
# have built almost all of its parts already. If every lesson so far is right, then by the end of
# this one your own classes will load GPT-2's weights and write exactly the text that GPT-2 writes.
#
# By the end of this lesson you will be able to:
#
# - build a transformer block, and stack blocks into a GPT;
# - train it to predict the next token of a text;
# - write the loop that generates text, and control it with temperature, top-k and top-p;
# - load published weights into a model of your own.

# %%
#| export
from tinytorch.core.tensor import Array, Shape, Tensor, generator

# %%
from tinytorch._support.checks import expect, expect_close, expect_error, python_steps

# %% [markdown]
# ## Layer normalization
#
# A deep network trains better if the inputs of each layer are kept at a steady scale. Lesson 09 did
# that with batch norm, but batch norm does not suit a language model. It averages over all the
# positions in a text, so the result at position 3 would depend on the token at position 4. That is
# the very token that the model must predict without seeing it.
#
# **Layer normalization**, or layer norm, standardizes each token's vector separately: it subtracts
# that vector's mean, and divides by its standard deviation. So the vector (1, 3) becomes (−1, 1),
# whatever else is in the batch. It needs no running statistics, and works the same way in training
# and in evaluation.
#
# The arithmetic is your `standardise` from lesson 09. All that is new is the choice of `dims`, the
# dimensions to average over. Layer norm always averages over the *last* dimensions of its input,
# and its argument `normalized_shape` gives their sizes:
#
# | input shape | `normalized_shape` | `dims` |
# |---|---|---|
# | (8, 5, 32) | (32,) | (2,) |
# | (8, 5, 32) | (5, 32) | (1, 2) |
#
# Return `dims` as a tuple. If the input's shape does not end in `normalized_shape`, raise a
# `ValueError` whose message contains both shapes.


# %% nbgrader={"grade": false, "grade_id": "normalized_dims", "locked": false, "schema_version": 3, "solution": true}
#| export
def normalized_dims(shape: Shape, normalized_shape: Shape) -> Shape:
    """The dimensions, counted from the front, that layer norm takes its means over."""
    ### BEGIN SOLUTION
    # The two shapes line up at their ends, as they do in broadcasting.
    first = len(shape) - len(normalized_shape)
    if first < 0 or shape[first:] != normalized_shape:
        raise ValueError(f"layer norm needs a shape that ends in {normalized_shape}, not {shape}")
    return tuple(range(first, len(shape)))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "normalized_dims-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(normalized_dims((8, 5, 32), (32,)), (2,))
expect(normalized_dims((8, 5, 32), (5, 32)), (1, 2))
expect_error(ValueError, lambda: normalized_dims((8, 32, 5), (32,)), (8, 32, 5), (32,))

# %% [markdown]
# The next cells are given. They import what the rest of the lesson needs, and build the `LayerNorm`
# layer from your `normalized_dims` and lesson 09's kernels.

# %%
#| export
import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.pretrained import decoding
from tinytorch._support import gpt2
from tinytorch._support.base import empty_init
from tinytorch._support.nn import norms
from tinytorch._support.base.arguments import as_sizes, at_least
from tinytorch._support.nn.containers import ModuleList
from tinytorch._support.pretrained.decoding import ModelCache
from tinytorch._support.tensor.functions import cat
from tinytorch._support.tensor.random import randn
from tinytorch.core.activations import GELU, softmax_forward
from tinytorch.core.attention import Cache, MultiHeadAttention
from tinytorch.core.autograd import fused_gradient_of
from tinytorch.core.layers import Dropout, Layer, Linear, Parameter
from tinytorch.core.losses import cross_entropy
from tinytorch.core.spatial import norm_backward, norm_forward
from tinytorch.text.embeddings import EmbeddingLayer

# %%
import matplotlib.pyplot as plt

from tinytorch._support.datasets import load_text
from tinytorch.core.optimizers import AdamW
from tinytorch.core.tensor import manual_seed, no_grad
from tinytorch.core.training import CosineSchedule, clip_grad_norm, set_rate
from tinytorch.text.tokenization import BPETokenizer, CharTokenizer
from tinytorch.utils.profiler import typical_time

# %%
#| export
LAYER_NORM = given.LAYER_NORM.with_kernel(norm_forward)
fused_gradient_of(LAYER_NORM)(norm_backward)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize over the last dimensions, `normalized_shape`, then scale and shift.

    >>> layer_norm(Tensor([[10, 30]]), [2])
    Tensor([[-1.,  1.]])
    """
    shape = as_sizes((normalized_shape,))
    for each in (weight, bias):
        if each is not None and each._shape != shape:
            raise ValueError(f"the weight and the bias need shape {shape}, not {each.shape}")
    dims = normalized_dims(input._shape, shape)
    return norms.normalised(LAYER_NORM, input, weight, bias, dims, eps)


class LayerNorm(norms.Affine):
    """`layer_norm` as a layer, with a learned scale and shift. Each token is treated alone.

    >>> LayerNorm(2)(Tensor([[10, 30]])).detach()
    Tensor([[-1.,  1.]])
    """

    weight: Parameter | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape, self.eps = as_sizes((normalized_shape,)), eps
        self.elementwise_affine = elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, bias, device, dtype)

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


# %% [markdown]
# ## The feed-forward network
#
# Attention copies information from one token's vector to another's, but does little to process it.
# So after attention, each token's vector goes through a small MLP, which papers call the
# **feed-forward network**. It handles each token separately, with the same weights at every
# position.
#
# It has two linear layers. `self.up` widens a vector from `embed_dim` numbers to `hidden_dim`, and
# `self.down` narrows it back again. In GPT-2 the widths are 768 → 3,072 → 768. Create both layers,
# and pass `bias` to each. In `forward`, put `self.activation`, the tanh form of GELU, between them.


# %% nbgrader={"grade": false, "grade_id": "MLP", "locked": false, "schema_version": 3, "solution": true}
#| export
class MLP(Layer):
    """A transformer's feed-forward network: (..., embed_dim) -> the same shape.

    It goes through a wider layer: by default, four times as wide.

    >>> print(MLP(8)(Tensor(np.ones((1, 3, 8)))).shape)
    (1, 3, 8)
    """

    up: Linear
    down: Linear

    def __init__(self, embed_dim: int, hidden_dim: int | None = None, *, bias: bool = True) -> None:
        hidden_dim = 4 * embed_dim if hidden_dim is None else hidden_dim
        self.activation = GELU(approximate="tanh")
        ### BEGIN SOLUTION
        self.up = Linear(embed_dim, hidden_dim, bias)
        self.down = Linear(hidden_dim, embed_dim, bias)
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        # Linear acts on the last dimension only, so each token is handled separately.
        return self.down(self.activation(self.up(x)))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "MLP-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
mlp = MLP(1, 2, bias=False)
mlp.load_state_dict({"up.weight": [[1.0], [-2.0]], "down.weight": [[10.0, 100.0]]})
expect_close(mlp(Tensor([[1]])), [[10 * 0.841192 - 100 * 0.0454023]])

# %% [markdown]
# ## The block
#
# A **transformer block** is one attention layer followed by one MLP, and a transformer is a stack
# of such blocks. But deep stacks suffer from the vanishing gradients of lesson 05. The next cell
# sends a gradient back through 12 MLPs in two ways. In the first, each MLP's output *replaces* its
# input. In the second, the output is *added* to the input.

# %%
manual_seed(0)
stack = [MLP(32) for _ in range(12)]
for name, keep in {"x = f(x)": 0, "x = x + f(x)": 1}.items():
    x = first = Tensor(generator.normal(size=(8, 32)), requires_grad=True)
    for f in stack:
        x = keep * x + f(x)
    x.sum().backward()
    print(f"{name:13} gradient at the input: {first.grad.abs().mean():.1e}")  # type: ignore[union-attr]

# %% [markdown]
# In the first stack, almost no gradient reaches the input. The second works because the derivative
# of $x + f(x)$ is $1 + f'(x)$. However small $f'(x)$ is, the 1 passes the upstream gradient on to
# the layer before. Adding a layer's output to its input is called a **residual connection**, or
# skip connection.
#
# In a transformer, every attention layer and every MLP has a residual connection. So the tensor `x`
# runs through the whole model, and layers only ever add to it. It is called the **residual
# stream**.

# %% [markdown]
# ![The residual stream runs straight down through a block. A first branch leaves it, goes through norm1, attention and dropout, and is added back. A second branch then leaves it, goes through norm2, the MLP and dropout, and is added back.](diagrams/residual_stream.png)

# %% [markdown]
# Each branch starts with its own layer norm, and the stream itself is not normalized. This
# arrangement is called **pre-norm**. Notice that the second branch reads the stream *after* the
# first has been added to it.
#
# Write the block's `forward`. Pass `mask`, `cache` and `is_causal` on to `self.attention`. Do not
# change the caller's `x` in place.


# %% nbgrader={"grade": false, "grade_id": "TransformerBlock", "locked": false, "schema_version": 3, "solution": true}
#| export
class TransformerBlock(Layer):
    """One layer of a transformer, with attention and an MLP: (B, T, embed_dim) -> the same shape.

    >>> print(TransformerBlock(8, num_heads=2)(Tensor(np.ones((1, 3, 8)))).shape)
    (1, 3, 8)
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        mlp_ratio: float = 4,
        *,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        self.norm1 = LayerNorm(embed_dim, bias=bias)
        self.attention = MultiHeadAttention(embed_dim, num_heads, dropout=dropout, bias=bias)
        self.norm2 = LayerNorm(embed_dim, bias=bias)
        self.mlp = MLP(embed_dim, int(embed_dim * mlp_ratio), bias=bias)
        self.dropout = Dropout(dropout)

    def forward(
        self, x: Tensor, mask: Any = None, cache: Cache | None = None, *, is_causal: bool = False
    ) -> Tensor:
        ### BEGIN SOLUTION
        # Only the branches are normalized, so the gradient can pass straight along the stream.
        x = x + self.dropout(self.attention(self.norm1(x), mask, cache, is_causal=is_causal))
        return x + self.dropout(self.mlp(self.norm2(x)))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "TransformerBlock-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
x = Tensor(np.random.default_rng(0).normal(3, 2, size=(2, 3, 8)))
expect(
    TransformerBlock(8, 2, dropout=1)(x),
    x,
    hint="With dropout=1 both branches add 0, so the output should be x.",
)
block = TransformerBlock(8, 2)
block.attention.out_proj.weight.data[...] = 0  # so the attention adds only its bias
halfway, as_it_was = x + block.attention.out_proj.bias, x.clone()
block(x)
expect(x, as_it_was, hint="The input was changed in place. Write x = x + ..., and not x += ...")
expect_close(
    block(x) - halfway,
    block.mlp(block.norm2(halfway)),
    "This is what the MLP's branch added to the stream.",
    atol=1e-5,
)

# %% [markdown]
# ## Choosing the next token
#
# Before we finish the model, we will write the code that uses it. Given a text, a language model
# returns a logit for each of the V tokens in its vocabulary. Softmax turns those into the
# probability that each token comes next. Which token should we pick?
#
# Always picking the likeliest is called **greedy decoding**. It tends to repeat the same phrase
# over and over. The alternative is **sampling**: picking at random, with the model's probabilities.
# That has the opposite fault. If 50,000 absurd tokens each have a probability of one in a million,
# then one pick in twenty is absurd.
#
# So before sampling, we set the probabilities of unlikely tokens to zero. **Top-k sampling** keeps
# only the $k$ likeliest. With $k = 2$, the probabilities (0.2, 0.5, 0.3) become (0, 0.5, 0.3). They
# no longer add up to 1, and we will deal with that later. If other tokens tie with the $k$-th, keep
# them too.
#
# In the next three exercises, `chances` holds these probabilities. Its shape is (B, V): one row for
# each of the B texts in a batch. Handle all the rows at once, with no Python loop, and do not
# change `chances` itself. `np.sort(a, axis=1)` returns a copy of `a` with each row sorted, smallest
# first.


# %% nbgrader={"grade": false, "grade_id": "keep_top_k", "locked": false, "schema_version": 3, "solution": true}
#| export
def keep_top_k(chances: Array, k: int) -> Array:
    """A copy of (B, V), with 0 for all but the `k` largest of each row. `k` is from 1 to V."""
    ### BEGIN SOLUTION
    # np.partition finds each row's k-th largest value without sorting the whole row.
    kth_largest = np.partition(chances, -k, axis=1)[:, -k, None]
    return chances * (chances >= kth_largest)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "keep_top_k-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
chances = np.array([[0.2, 0.5, 0.3, 0], [0.9, 0.01, 0.03, 0.06]])
expect(keep_top_k(chances, 2), [[0, 0.5, 0.3, 0], [0.9, 0, 0, 0.06]])
expect(keep_top_k(chances, 1), [[0, 0.5, 0, 0], [0.9, 0, 0, 0]])

# %% [markdown]
# After "the capital of France is", only one token is sensible. After "my favourite word is",
# thousands are. No single $k$ suits both. **Top-p sampling**, also called nucleus sampling, adapts
# to each case. It takes tokens from the likeliest downwards, and stops as soon as their
# probabilities add up to at least $p$.
#
# In other words, a token is kept if the tokens *ahead* of it in that order add up to less than $p$.
# So the likeliest token is always kept. Here is (0.2, 0.5, 0.3) with $p = 0.7$:
#
# | probabilities, sorted | 0.5 | 0.3 | 0.2 |
# |---|---|---|---|
# | total of those ahead | 0 | 0.5 | 0.8 |
# | kept | 0.5 | 0.3 | 0 |
#
# Return the result in the original order, which here is (0, 0.5, 0.3). Unlike top-k, top-p does not
# keep all the tokens that tie. If four tokens each have 0.25, then $p = 0.5$ keeps two of them, and
# it does not matter which two.
#
# Four NumPy functions help. `np.cumsum(a, axis=1)` gives each row's running totals, so
# (0.5, 0.3, 0.2) becomes (0.5, 0.8, 1). `order = np.argsort(a, axis=1)` gives the indices that
# would sort each row, smallest first. `np.take_along_axis(a, order, axis=1)` reads each row in that
# order. And `np.put_along_axis(out, order, values, axis=1)` does the reverse: it writes sorted
# `values` into `out`, at their original places.


# %% nbgrader={"grade": false, "grade_id": "keep_top_p", "locked": false, "schema_version": 3, "solution": true}
#| export
def keep_top_p(chances: Array, p: float) -> Array:
    """Given rows (B, V) that add up to 1, a copy with 0 for those not needed to reach `p`."""
    ### BEGIN SOLUTION
    order = np.argsort(-chances, axis=1)  # the likeliest first
    ranked = np.take_along_axis(chances, order, axis=1)
    # The total ahead of a token is the running total at the token before it.
    ahead = ranked.cumsum(axis=1)[:, :-1]
    ranked[:, 1:] *= ahead < p  # False counts as 0. The likeliest token is always kept.
    kept = np.empty_like(chances)
    np.put_along_axis(kept, order, ranked, axis=1)
    return kept
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "keep_top_p-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
chances = np.array([[0.2, 0.5, 0.3, 0], [0.03, 0.01, 0.9, 0.06]])
expect(keep_top_p(chances, 0.7), [[0, 0.5, 0.3, 0], [0, 0, 0.9, 0]])
expect(keep_top_p(chances, 0.95), [[0.2, 0.5, 0.3, 0], [0, 0, 0.9, 0.06]])
expect(
    keep_top_p(np.full((1, 4), 0.25), 0.5).sum(),
    0.5,
    hint="This is the total that you kept. Two of the four tokens are enough to reach 0.5.",
)

# %% [markdown]
# Now to pick a token at random. Lay the probabilities end to end along a line, so that each token
# owns a piece as long as its probability. Then choose a random point on the line, as if you threw a
# dart at it, and see whose piece it hits.

# %% [markdown]
# ![The probabilities 0.2, 0 and 0.8 laid along a line. Their pieces end at 0.2, 0.2 and 1. A dart at 0.1 has passed no ends and picks token 0. A dart at 0.5 has passed two ends and picks token 2.](diagrams/darts.png)

# %% [markdown]
# The pieces of (0.2, 0, 0.8) end at 0.2, 0.2 and 1. A dart at 0.5 has passed the ends of tokens 0
# and 1, so it picks token 2. If a dart lands exactly on an end, count that end as passed. Then a
# token whose probability is 0 can never be picked.
#
# `darts` holds one random number for each row, from 0 up to but not including 1. After top-k or
# top-p, a row adds up to less than 1, so its line is shorter. Multiply each dart by its row's last
# end, so that it always lands on the line. (The row's `sum` is rounded differently, and can be a
# little too large.)


# %% nbgrader={"grade": false, "grade_id": "draw_tokens", "locked": false, "schema_version": 3, "solution": true}
#| export
def draw_tokens(chances: Array, darts: Array) -> Array:
    """(B, V), with darts (B,) -> token ids (B,)."""
    ### BEGIN SOLUTION
    ends = chances.cumsum(axis=1)
    # The last end is the row's total. The number of ends that a dart has passed is its token's id.
    landings = darts[:, None] * ends[:, -1:]
    return (ends <= landings).sum(axis=1)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "draw_tokens-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
chances = np.array([[0.2, 0, 0.8], [0.2, 0, 0.8], [0, 0.5, 0.5], [0.1, 0.1, 0]])
expect(draw_tokens(chances, np.array([0.1, 0.5, 0, 0.9])), [0, 2, 1, 1])
assert python_steps(draw_tokens, np.ones((300, 300)), np.zeros(300)) < 100, "Use no loop."

# %% [markdown]
# One more setting controls how random the text is. We divide the logits by a number, the
# **temperature**, before the softmax. A temperature below 1 favours the likeliest tokens even more,
# and one above 1 makes the probabilities more equal:
#
# | temperature | logits (0, 1) become | probabilities |
# |---|---|---|
# | 2 | (0, 0.5) | (0.38, 0.62) |
# | 1 | (0, 1) | (0.27, 0.73) |
# | 0.5 | (0, 2) | (0.12, 0.88) |
#
# As the temperature approaches 0, the likeliest token gets all the probability. We cannot divide by
# 0, so a temperature of exactly 0 is taken to mean greedy decoding.
#
# Now combine your three functions, to go from logits to one token id for each row. The temperature
# applies first, then top-k, and then top-p. There are three details:
#
# - `top_k` or `top_p` may be `None`, which turns that step off. A `top_k` larger than V keeps every
#   token.
# - Top-p needs rows that add up to 1, so rescale what top-k has left. If top-k leaves (0, 0.5,
#   0.3), then top-p must receive (0, 0.625, 0.375).
# - Use lesson 02's `softmax_forward(array, dim)`, and get the darts from `generator.random(count)`.
#   That is the library's random generator, so `manual_seed` makes your text repeatable.


# %% nbgrader={"grade": false, "grade_id": "choose_tokens", "locked": false, "schema_version": 3, "solution": true}
#| export
def choose_tokens(
    logits: Array, temperature: float, top_k: int | None = None, top_p: float | None = None
) -> Array:
    """Sample one token id from each row of logits: (B, V) -> (B,). The settings are `generate`'s."""
    highest = logits.max(axis=1, keepdims=True)
    if not np.isfinite(highest).all():
        raise FloatingPointError("the model's logits are not finite: its training has diverged")
    ### BEGIN SOLUTION
    if temperature == 0:
        return logits.argmax(axis=1)
    # With the maximum subtracted first, even a tiny temperature cannot overflow.
    chances = softmax_forward((logits - highest).astype(np.float64) / temperature, dim=1)
    if top_k is not None:
        chances = keep_top_k(chances, min(top_k, chances.shape[1]))
    if top_p is not None:
        # p is a fraction of what top-k has left, so rescale that to add up to 1.
        chances = keep_top_p(chances / chances.sum(axis=1, keepdims=True), top_p)
    return draw_tokens(chances, generator.random(len(chances)))
    ### END SOLUTION


CHOOSE_TOKENS = given.CHOOSE_TOKENS.with_kernel(choose_tokens)

# %% nbgrader={"grade": true, "grade_id": "choose_tokens-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
manual_seed(0)
many_rows = np.log(np.array([[0.2, 0.5, 0.3]] * 4000, np.float32))
expect(choose_tokens(many_rows[:2], temperature=0), [1, 1], hint="A temperature of 0 is greedy.")
for options, fractions in [
    ((1, None, None), [0.2, 0.5, 0.3]),
    ((0.5, None, None), [0.105, 0.658, 0.237]),
    ((1, 2, None), [0, 0.625, 0.375]),
    ((1, 2, 0.6), [0, 1, 0]),
]:
    picked = np.bincount(choose_tokens(many_rows, *options), minlength=3) / 4000
    hint = f"This is how often each token was picked, with (temperature, top_k, top_p) = {options}."
    expect_close(picked, fractions, hint, atol=0.03)

# %% [markdown]
# ## Generating text
#
# To write a text, the model predicts one token, appends it to the text, and predicts again from the
# longer text. A model whose outputs become its next inputs in this way is called
# **autoregressive**. The text that it starts from is the **prompt**.

# %% [markdown]
# ![Three steps of generation with a context length of 3. The prompt is "the cat". The model chooses "sat", which is appended. It then reads "the cat sat" and chooses "on". In the third step "the" has dropped out of view, and the model reads "cat sat on" and chooses "a".](diagrams/autoregressive_loop.png)

# %% [markdown]
# The model's table of positions has only `model.max_seq_len` rows. That is its **context length**:
# the most tokens that it can read at once. When the text grows longer, we show the model only the
# last `max_seq_len` tokens, as in the third step above.
#
# Write the first half of one step: from the text so far to the logits of the next token.
# `model(tokens)` would give logits at every position, with shape (B, T, V), but only the last
# position predicts a new token. Call `model(tokens, last_only=True)`, which skips the others and
# returns shape (B, 1, V). Your result must have shape (B, V).


# %% nbgrader={"grade": false, "grade_id": "next_logits", "locked": false, "schema_version": 3, "solution": true}
#| export
def next_logits(model: Any, tokens: Tensor) -> Tensor:
    """Texts (B, T), of any length -> the logits (B, V) of the token that comes next."""
    ### BEGIN SOLUTION
    # A slice from -n keeps the last n tokens, or all of them if there are fewer.
    visible = tokens[:, -model.max_seq_len :]
    return model(visible, last_only=True)[:, 0]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "next_logits-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
class Echo:
    """Its logits are simply the tokens that it was shown."""

    max_seq_len = 3

    def __call__(self, tokens: Tensor, last_only: bool = False) -> Tensor:
        assert last_only, "Pass last_only=True."
        return tokens.unsqueeze(1)


expect(next_logits(Echo(), Tensor([[1, 2, 3, 4, 5], [6, 7, 8, 9, 0]])), [[3, 4, 5], [8, 9, 0]])
expect(next_logits(Echo(), Tensor([[1, 2]])), [[1, 2]])

# %% [markdown]
# Now write the loop. It works for any language model, so it belongs to a base class,
# `LanguageModel`, from which our GPT will inherit. There are two methods to finish.
#
# `stream` takes `max_new_tokens` steps. At each, it chooses one token for each text, and
# immediately hands those tokens to its caller with `yield`. That is how a chat program shows an
# answer while it is still being written. What you yield is a Tensor of ids with shape (B, 1). The
# given lines prepare three things:
#
# - `tokens` is the prompts, as a Tensor (B, T). To make it longer, `cat([a, b], dim=1)` joins
#   Tensors side by side.
# - `decoder(tokens)` calls your `next_logits`, and so returns the logits (B, V). Call it exactly
#   once in each step. Lesson 17 will put a faster function in its place.
# - `modules` is all the model's layers, for the `with` block described below.
#
# To choose the tokens, call `CHOOSE_TOKENS(logits, temperature=..., top_k=..., top_p=...)`. That is
# the op whose kernel is your `choose_tokens`, and it returns a Tensor of ids (B,).
#
# Call `decoder` inside `with decoding.predicting(modules):`, which turns off dropout and gradient
# tracking. Keep your `yield` outside that `with` block. Otherwise gradients would stay off in the
# caller's code too, while `stream` is paused at the `yield`.
#
# `generate` is for callers who want the whole text at once. It returns the prompt, followed by
# everything that `stream` yields.

# %%
#| export
Decoder = Callable[[Tensor], Tensor]  # the whole text so far -> the next token's logits


# %% nbgrader={"grade": false, "grade_id": "LanguageModel", "locked": false, "schema_version": 3, "solution": true}
#| export
class LanguageModel(Layer):
    """The base of models that predict the next token, which gives them `generate` and `stream`.

    Subclasses write `forward(tokens, cache=None, *, last_only=False)`.
    """

    vocab_size: int
    max_seq_len: int
    # Takes (model, batch size, final length). Lesson 17 has a faster decoder to put here.
    new_decoder: Callable[[Any, int, int], Decoder] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        decoding.watch_caches(self, [*args, *kwargs.values()])
        logits = decoding.replayed(self, args, kwargs)  # lesson 30 builds this shortcut
        return super().__call__(*args, **kwargs) if logits is None else logits

    def stream(
        self,
        prompt_tokens: Any,
        max_new_tokens: int = 50,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
    ) -> Iterator[Tensor]:
        """Like `generate`, but yields each step's new tokens, (B, 1), as soon as they are chosen."""
        tokens, modules = decoding.as_batch(prompt_tokens, self.vocab_size), self.modules()
        decoding.require_sampling(temperature, top_k, top_p)
        length = tokens.shape[1] + at_least(0, max_new_tokens, "max_new_tokens")
        decoder: Decoder = partial(next_logits, self)
        if self.new_decoder:
            decoder = self.new_decoder(self, len(tokens), length)
        ### BEGIN SOLUTION
        for _ in range(max_new_tokens):
            with decoding.predicting(modules):
                logits = decoder(tokens)
            new = CHOOSE_TOKENS(logits, temperature=temperature, top_k=top_k, top_p=top_p)
            new = new.long().unsqueeze(1)
            # The output becomes input. Tokens that the model can no longer see need not be kept.
            tokens = cat([tokens, new], dim=1)[:, -self.max_seq_len :]
            yield new
        ### END SOLUTION

    def generate(
        self,
        prompt_tokens: Any,
        max_new_tokens: int = 50,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
    ) -> Tensor:
        """Continue each prompt, a token at a time: ids (B, T) -> (B, T + max_new_tokens).

        A temperature of 0 always takes the likeliest token. `top_k` and `top_p` rule out unlikely
        ones.

        >>> print(GPT(100, 8, 1, 2).generate([[5, 7]], max_new_tokens=3).shape)
        (1, 5)
        """
        prompt = decoding.as_batch(prompt_tokens, self.vocab_size)
        ### BEGIN SOLUTION
        # Each step is one column, so the columns go side by side after the prompt.
        steps = self.stream(prompt, max_new_tokens, temperature, top_k, top_p)
        return cat([prompt, *steps], dim=1)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "LanguageModel-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
class Counting(LanguageModel):
    """After each digit, it predicts the next digit up."""

    vocab_size, max_seq_len = 10, 3

    def forward(self, tokens: Tensor, last_only: bool = False) -> Tensor:
        assert not self.training, "Call the decoder inside `with decoding.predicting(modules):`."
        return Tensor(np.eye(10)[(tokens.numpy()[:, -1:] + 1) % 10])


yielded = [new.tolist() for new in Counting().stream([[1, 2], [7, 8]], 3, temperature=0)]
expect(
    yielded,
    [[[3], [9]], [[4], [0]], [[5], [1]]],
    hint="This is what `stream` yielded at each step.",
)
expect(
    Counting().generate([[1, 2]], 4, temperature=0),
    [[1, 2, 3, 4, 5, 6]],
    "This is from `generate`.",
)

# %% [markdown]
# ## GPT
#
# Now we can assemble the model. Every block in it uses a causal mask, so each token can attend only
# to itself and to earlier tokens. A transformer of this kind is called **decoder-only**. (The
# original transformer, built for translation, also had an *encoder*: a second stack, with no causal
# mask, that read the sentence to be translated.)

# %% [markdown]
# ![Token ids of shape B by T go through the embedding, dropout, a stack of blocks, a last layer norm and the head, and come out as logits of shape B by T by V. The embedding and the head use one and the same weight, of shape V by D.](diagrams/gpt.png)

# %% [markdown]
# The last layer, the **language-model head**, is a linear layer that turns each position's vector
# of D numbers into V logits. (It has nothing to do with the heads of attention.) Its weight has
# shape (V, D), which is also the shape of the embedding table. GPT-2 uses one parameter for both,
# which is called **weight tying**. A token's logit is then the dot product of the final vector with
# that token's embedding.
#
# In `__init__`, create the layers in the picture, under these names:
#
# | attribute | layer |
# |---|---|
# | `embedding` | lesson 11's `EmbeddingLayer(vocab_size, embed_dim, max_seq_len)`. Its table of tokens is `.tokens.weight`. |
# | `dropout` | a `Dropout` with the probability `dropout` |
# | `blocks` | a `ModuleList` of `num_layers` separate blocks, each given `dropout` and `bias`. `ModuleList(layers)` works like a list, and makes the layers' parameters part of the model. |
# | `norm` | a `LayerNorm`, given `bias` |
# | `head` | a `Linear` that never has a bias. If `tie_embeddings` is true, its `weight` is the table of tokens: the same object, and not a copy. |
#
# Then, in `initialise`, set the starting weights as GPT-2 does. Every parameter with two dimensions
# is drawn from a normal distribution with mean 0 and standard deviation 0.02. Every bias is 0. The
# layer norms' weights stay at 1.
#
# There is one exception. In each block, two layers add their outputs to the residual stream:
# `out_proj` and `down`. With $L$ blocks that is $2L$ additions. A sum of $2L$ random numbers is
# about $\sqrt{2L}$ times as large as one of them, so the stream would grow with the depth. To
# prevent that, draw the weights of those two layers with a standard deviation of
# $0.02 / \sqrt{2L}$. With 2 blocks, that is 0.01.
#
# `self.named_parameters()` gives each parameter with its name, such as
# `"blocks.0.mlp.down.weight"`. `randn(shape)` draws from the standard normal distribution. To
# overwrite a parameter without autograd tracking the change, write
# `parameter.detach().copy_(values)` or `parameter.detach().zero_()`.


# %% nbgrader={"grade": false, "grade_id": "GPTParts", "locked": false, "schema_version": 3, "solution": true}
#| export
class GPTParts(LanguageModel):
    """The base of `GPT`: its sizes, its layers, and their initial weights."""

    embedding: EmbeddingLayer
    dropout: Dropout
    blocks: ModuleList
    norm: LayerNorm
    head: Linear

    def __init__(
        self,
        vocab_size: int,
        embed_dim: int,
        num_layers: int,
        num_heads: int,
        max_seq_len: int = 1024,
        *,
        dropout: float = 0.0,
        bias: bool = True,
        tie_embeddings: bool = True,
    ) -> None:
        self.vocab_size, self.embed_dim, self.max_seq_len = vocab_size, embed_dim, max_seq_len
        self.num_layers, self.num_heads = at_least(1, num_layers, "num_layers"), num_heads
        ### BEGIN SOLUTION
        self.embedding = EmbeddingLayer(vocab_size, embed_dim, max_seq_len)
        self.dropout = Dropout(dropout)
        self.blocks = ModuleList(
            TransformerBlock(embed_dim, num_heads, dropout=dropout, bias=bias)
            for _ in range(num_layers)
        )
        self.norm = LayerNorm(embed_dim, bias=bias)
        self.head = Linear(embed_dim, vocab_size, bias=False)
        if tie_embeddings:
            # One object in two places, so the gradients from both uses add up in it.
            self.head.weight = self.embedding.tokens.weight
        ### END SOLUTION
        if not empty_init.building.get():  # skipped when published weights are about to be loaded
            self.initialise()

    def initialise(self) -> None:
        """Draw small random weights, as GPT-2 does, and set the biases to 0."""
        ### BEGIN SOLUTION
        for name, parameter in self.named_parameters():
            if parameter.ndim == 2:
                std = 0.02
                if name.endswith(("out_proj.weight", "down.weight")):
                    std /= math.sqrt(2 * self.num_layers)  # so many layers add to the stream
                parameter.detach().copy_(randn(parameter.shape) * std)
            elif name.endswith("bias"):
                parameter.detach().zero_()
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "GPTParts-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
manual_seed(0)
parts = GPTParts(vocab_size=50, embed_dim=32, num_layers=2, num_heads=4, max_seq_len=8)
assert parts.head.weight is parts.embedding.tokens.weight, "Tie the head to the table of tokens."
total = sum(parameter.numel() for parameter in parts.parameters())
expect(
    total, 27_328, hint="This counts the parameters. Is each block a new one? Has the head a bias?"
)
for name, std in {"up.weight": 0.02, "down.weight": 0.01, "up.bias": 0}.items():
    drawn = parts.state_dict()[f"blocks.1.mlp.{name}"]
    expect_close(drawn.std(), std, f"This is the standard deviation of {name}.", atol=0.001)

# %% [markdown]
# `GPT` inherits those layers. Write the main part of its forward pass, `run_blocks`, which goes
# from token ids to the residual stream after the last block. The given `forward` then applies the
# last norm and the head.
#
# Pass `tokens` and `start`, the position of the first token, to `self.embedding`. Make every block
# causal. `caches` has one entry for each block, to be passed as that block's `cache`. Until lesson
# 17, `start` is 0 and every entry is `None`.


# %% nbgrader={"grade": false, "grade_id": "GPT", "locked": false, "schema_version": 3, "solution": true}
#| export
class GPT(GPTParts):
    """Token ids (B, T) -> logits (B, T, vocab_size).

    >>> print(GPT(100, embed_dim=8, num_layers=1, num_heads=2)([[5, 7, 5]]).shape)
    (1, 3, 100)
    """

    def run_blocks(self, tokens: Tensor, start: int, caches: Sequence[Cache | None]) -> Tensor:
        """(B, T) -> (B, T, embed_dim)."""
        ### BEGIN SOLUTION
        x = self.dropout(self.embedding(tokens, start))
        for block, cache in zip(self.blocks, caches):
            # One block that was not causal would be enough to let a token see the future.
            x = block(x, cache=cache, is_causal=True)
        return x
        ### END SOLUTION

    def forward(
        self, tokens: Any, cache: ModelCache | None = None, *, last_only: bool = False
    ) -> Tensor:
        tokens = decoding.as_batch(tokens, self.vocab_size)
        caches = [partial(cache.update, n) if cache else None for n in range(len(self.blocks))]
        x = self.run_blocks(tokens, decoding.position_in(cache, self), caches)
        if cache:
            cache.advance(tokens.shape[1])
        return self.head(self.norm(x[:, -1:] if last_only else x))

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str]) -> Self:
        """A model in GPT-2's format, from a folder or the Hugging Face hub, ready to predict."""
        sizes, published = gpt2.read_checkpoint(name_or_folder)
        model = empty_init.build(cls, **sizes)
        state = gpt2_state(published, model.num_layers)
        del published  # so that each array is freed as soon as the model has its copy
        empty_init.fill(model, state)
        return model.eval()


# %% nbgrader={"grade": true, "grade_id": "GPT-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
manual_seed(0)
small = GPT(vocab_size=10, embed_dim=8, num_layers=2, num_heads=2, max_seq_len=5)
logits = small([[1, 2, 3, 4], [1, 2, 9, 4], [5, 5, 5, 5]])
expect(logits.shape, (3, 4, 10))
expect_close(
    logits[1, :2],
    logits[0, :2],
    hint="A later token changed an earlier logit. Is every block causal?",
)
assert (logits[1, 3] - logits[0, 3]).abs().max() > 1e-5, (
    "An earlier token should change a later one."
)
logits.square().sum().backward()
unused = [name for name, parameter in small.named_parameters() if parameter.grad is None]
expect(unused, [], hint="These parameters got no gradient, so the forward pass did not use them.")

# %% [markdown]
# ## Training on text
#
# Text needs no labels, because the target at each position is simply the next token. Take a text of
# four tokens, (5, 8, 2, 7):
#
# | position | 0 | 1 | 2 |
# |---|---|---|---|
# | input | 5 | 8 | 2 |
# | what the causal mask lets it see | 5 | 5, 8 | 5, 8, 2 |
# | target | 8 | 2 | 7 |
#
# So one forward pass trains on three examples at once. Unlike in generation, the inputs are always
# the true text, and never the model's own guesses. This is called **teacher forcing**. Training
# like this on a large amount of general text, before a model is adapted to any particular task, is
# called **pretraining**.
#
# Write the loss for a batch of texts: the mean cross-entropy over every position of every text.
# `cross_entropy` takes logits (N, V) and targets (N,), so you need to merge the batch and position
# dimensions.


# %% nbgrader={"grade": false, "grade_id": "next_token_loss", "locked": false, "schema_version": 3, "solution": true}
#| export
def next_token_loss(model: Callable[[Tensor], Tensor], texts: Tensor) -> Tensor:
    """The mean cross-entropy of predicting each token of `texts`, (B, T + 1), from those before it."""
    ### BEGIN SOLUTION
    # The last token has no target, and the first is nobody's target.
    inputs, targets = texts[:, :-1], texts[:, 1:]
    logits = model(inputs)  # (B, T, V)
    return cross_entropy(logits.flatten(0, 1), targets.flatten())
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "next_token_loss-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
bigram_logits = Tensor(
    np.log([[0.5, 0.25, 0.25], [0.1, 0.1, 0.8], [0.3, 0.6, 0.1]]), requires_grad=True
)
texts = Tensor([[0, 1, 2], [2, 1, 0]], dtype=int)
loss = next_token_loss(
    lambda inputs: bigram_logits[inputs], texts
)  # after token i, it predicts row i
expect_close(
    loss, -np.log([0.25, 0.8, 0.6, 0.1]).mean(), "Each target is the token after its input."
)
assert loss.requires_grad, "Return a Tensor, so that the loss has a gradient."

# %% [markdown]
# ## GPT-2's weights
#
# The published file is a dict of arrays, like a state dict. It differs from ours only in its names,
# and in how some arrays are laid out. The course includes a tiny model in exactly that format, so
# you need not download anything. The next cell lists its weights, and then those of your `GPT`. To
# keep the lists short, it leaves out the biases and the second block.

# %%
sizes, published = gpt2.read_checkpoint(gpt2.TINY_GPT2)
for state in (published, GPT(**sizes).state_dict()):
    for name in sorted(name for name in state if ".1." not in name and "bias" not in name):
        print(f"{name:36} {state[name].shape}")
    print()

# %% [markdown]
# In both lists, every layer except the two embedding tables and the head also has a `.bias`. The
# names correspond like this:
#
# | GPT-2's name | our layer |
# |---|---|
# | `wte`, `wpe` | the embedding tables for tokens and for positions. The head is tied, so `head.weight` is `wte.weight` too. |
# | `h.0`, `h.1`, … | `blocks.0`, `blocks.1`, … |
# | `ln_1`, `ln_2` | a block's `norm1` and `norm2` |
# | `attn.c_attn` | `q_proj`, `k_proj` and `v_proj`, in that order, joined into one layer with three times as many outputs |
# | `attn.c_proj` | `out_proj` |
# | `mlp.c_fc`, `mlp.c_proj` | `up`, `down` |
# | `ln_f` | the final `norm` |
#
# Build a dict with exactly the keys of our model's state dict, for any number of blocks. GPT-2
# stores a linear layer's weight as (inputs, outputs), and we store it as (outputs, inputs), so
# transpose each one. Take care with `attn.c_proj`. It is square, so if you forget to transpose it,
# its shape is still right and only the logits are wrong.
#
# `np.split(array, 3)` cuts an array into three equal parts along its first dimension.


# %% nbgrader={"grade": false, "grade_id": "gpt2_state", "locked": false, "schema_version": 3, "solution": true}
#| export
def gpt2_state(published: dict[str, Array], num_layers: int) -> dict[str, Array]:
    """The same weights, under our names and in our layout."""
    ### BEGIN SOLUTION
    state = {
        "embedding.tokens.weight": published["wte.weight"],
        "embedding.positions.weight": published["wpe.weight"],
        "head.weight": published["wte.weight"],
    }
    # Each of GPT-2's layers, with the layers of ours that it is split into.
    in_a_block = {
        "ln_1": ["norm1"],
        "attn.c_attn": ["attention.q_proj", "attention.k_proj", "attention.v_proj"],
        "attn.c_proj": ["attention.out_proj"],
        "ln_2": ["norm2"],
        "mlp.c_fc": ["mlp.up"],
        "mlp.c_proj": ["mlp.down"],
    }
    layers = {"ln_f": ["norm"]}
    for n in range(num_layers):
        for theirs, ours in in_a_block.items():
            layers[f"h.{n}.{theirs}"] = [f"blocks.{n}.{name}" for name in ours]
    for theirs, ours in layers.items():
        for kind in ("weight", "bias"):
            # A vector is its own transpose, so this suits the norms and the biases too.
            parts = np.split(published[f"{theirs}.{kind}"].T, len(ours))
            state |= {f"{name}.{kind}": part for name, part in zip(ours, parts)}
    return state
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "gpt2_state-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
sizes, published = gpt2.read_checkpoint(gpt2.TINY_GPT2)
mapped = gpt2_state(published, sizes["num_layers"])
for name, weight in GPT(**sizes).state_dict().items():
    assert name in mapped, f"Your dict has no {name}."
    expect(mapped[name].shape, weight.shape, hint=f"This is the shape of {name}.")
tiny, expected = GPT.from_pretrained(gpt2.TINY_GPT2), gpt2.tiny_expected()
logits = tiny([expected["prompt_ids"]])[0, -1, :: expected["logit_step"]]
hint = "The expected logits are Hugging Face's. Is each layer under the right name, and each linear weight transposed?"
expect_close(logits, expected["logits"], hint, atol=1e-3)

# %% [markdown]
# ## Use it: two models that write
#
# The first model starts from random weights. It trains on Python's manual, with one token for each
# character. The cell shows what it writes before training, after 100 steps and after 600.

# %%
text = " ".join(load_text().split())
characters = CharTokenizer().build_vocab(text)
ids = np.array(characters.encode(text))

manual_seed(0)
model = GPT(characters.vocab_size, embed_dim=64, num_layers=2, num_heads=4, max_seq_len=32)
optimizer, losses = AdamW(model.parameters(), betas=(0.9, 0.99)), []
schedule = CosineSchedule(0.005, 0.0005, 600, warmup=100)
for step in range(601):
    if step in (0, 100, 600):
        written = model.generate([characters.encode("The ")], 70, temperature=0.7)
        print(f"step {step:3}: {characters.decode(written[0])!r}")
    batch = ids[generator.integers(len(ids) - 33, size=(16, 1)) + np.arange(33)]
    set_rate(optimizer, schedule.get_lr(step))
    optimizer.zero_grad()
    loss = next_token_loss(model, Tensor(batch, dtype=int))
    loss.backward()
    clip_grad_norm(optimizer.params, 1.0)
    optimizer.step()
    losses.append(loss.item())

plt.figure(figsize=(6, 2.6))
plt.plot(losses, linewidth=0.8)
plt.xlabel("step")
plt.ylabel("loss")
plt.show()

# %% [markdown]
# The loss starts at about $\ln V$, which is the cross-entropy of giving all V characters the same
# probability. The model first learns which characters are common, then which go together, and then
# its first words.
#
# The second model is the tiny one in GPT-2's format. It has 84,288 parameters, and was trained for
# longer, on BPE tokens of the same text. Compare what it writes under each setting, and try some of
# your own.

# %%
tiny = GPT.from_pretrained(gpt2.TINY_GPT2)
tokenizer = BPETokenizer.from_pretrained(gpt2.TINY_GPT2)
prompt = [tokenizer.encode("If the object")]
choices: list[dict[str, Any]] = [
    {"temperature": 0},
    {"top_k": 5},
    {"top_p": 0.8},
    {"temperature": 2},
]
manual_seed(0)
for settings in choices:
    print(settings, tokenizer.decode(tiny.generate(prompt, 40, **settings)[0]), sep="\n    ")

# %% [markdown]
# Greedy decoding keeps to safe, common phrases. Top-k and top-p give more varied text, and a
# temperature of 2 lets in so many unlikely tokens that even the words fall apart.
#
# To run the real GPT-2, put `"openai-community/gpt2"` in place of `gpt2.TINY_GPT2` in the first two
# lines. That downloads it, which needs the optional packages of the `models` extra, as in lesson
# 10.

# %% [markdown]
# **Written question.** Add two settings to `choices`, `{"temperature": 100, "top_k": 5}` and
# `{"temperature": 100, "top_p": 0.8}`, and run the cell again. Quote a little of each text. This
# model has 512 tokens. For each setting, roughly how many of them can be chosen at a step? Explain
# why the temperature ruins one text much more than the other.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-very-hot-sampling", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# With top-k the text is odd, but it is still mostly made of words. With top-p it is a jumble of
# fragments and broken characters. A temperature of 100 makes all the probabilities nearly equal,
# but does not change their order. So top-k keeps the same 5 tokens that it would at any
# temperature, and all of them are plausible. Top-p must collect 0.8 of the probability, which now
# takes about 80% of the tokens, or about 400, and most of those are absurd.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: says that top-k still chooses among the same 5 likeliest tokens, because the
#   temperature does not change their order.
# - 1 point: says that top-p keeps hundreds of tokens (about 400), because the probabilities are
#   nearly equal, and that its text is the worse one.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: what does the next token cost?
#
# With vectors of D numbers, a block has $4D^2$ weights in its attention layer and $8D^2$ in its
# MLP. For each token, each weight is used in one multiplication and one addition. So running one
# token through the model costs about two arithmetic operations for each parameter.
#
# Now predict how the time to choose *one* new token changes as the text before it grows.

# %%
model = GPT(vocab_size=100, embed_dim=128, num_layers=4, num_heads=4, max_seq_len=512)
with no_grad():
    for length in (32, 128, 512):
        tokens = Tensor(np.zeros((1, length)), dtype=np.int64)
        seconds = typical_time(partial(next_logits, model, tokens))
        print(f"after {length:3} tokens, the next takes {seconds * 1000:5.1f} ms")

# %% [markdown]
# The longer the text, the longer each new token usually takes, because we run every earlier token
# through every block again. That work is wasted. The model is causal, so a new token cannot change
# the vectors of earlier ones. Lesson 17 saves the results and reuses them, through the `cache`
# argument that you passed along.
#
# ## In PyTorch
#
# `nn.LayerNorm` is the same as ours. Our block is `nn.TransformerEncoderLayer` with
# `norm_first=True`, `batch_first=True` and GELU as its activation, called with a causal mask. By
# default, that layer normalizes the stream itself after each addition, as the 2017 paper did. This
# is called *post-norm*, and makes deep stacks harder to train.
#
# PyTorch has no `generate`. Most people load and run published models with Hugging Face's
# `transformers` library, whose `generate` also takes `temperature`, `top_k` and `top_p`. The
# expected logits in your last check came from that library.
#
# ## What to remember
#
# - A transformer is a stack of blocks. In each, attention moves information between tokens, and an
#   MLP processes each token separately.
# - Both add their outputs to the residual stream, which lets the gradient reach every layer.
# - In training, the targets are the inputs shifted by one. The causal mask makes every position a
#   training example.
# - Generation is autoregressive: choose a token, append it, and run the model again.
# - Temperature, top-k and top-p set how far sampling may stray from the likeliest token.

# %% [markdown]
# ## To think over
#
# **1.** GPT-2 has D = 768, 12 blocks, 50,257 tokens and 1,024 positions. Account for its 124
# million parameters. How many would it have without weight tying?
#
# <details><summary>Answer</summary>
#
# The table of tokens has 50,257 × 768 = 38,597,376, and the table of positions 786,432. A block has
# $12D^2$ weights, and $13D$ more in its biases and layer norms, which makes 7,087,872. Twelve
# blocks have 85,054,464, and the last norm has 1,536. The total is 124,439,808. A separate head
# would add another 38,597,376, making 163 million.
#
# </details>
#
# **2.** Once a text is longer than the context length, each step drops its first token. Why does
# that spoil any results that were saved from earlier steps?
#
# <details><summary>Answer</summary>
#
# Every remaining token moves down one position, so a different positional encoding is added to it.
# It can also no longer attend to the dropped token. So its vectors change in every block, and must
# be computed again.
#
# </details>
#
# **3.** To generate from prompts of different lengths in one batch, on which side would you pad
# them? What else would have to change?
#
# <details><summary>Answer</summary>
#
# On the left, so that the last position of every row holds a real token, and new tokens follow it
# directly. You would also need a padding mask, so that no token attends to the padding. And each
# row's positions should count from its first real token.
#
# </details>
#
# To read: Radford and others, *Language Models are Unsupervised Multitask Learners* (2019). For
# top-p: Holtzman and others, *The Curious Case of Neural Text Degeneration* (2020).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 13`.)
#
# Then you can run two milestones, `transformer` and `gpt2`. With no options, they need no download.
# The commands below run them at full size. The second needs the `models` extra, and `tito doctor`
# gives the command that installs it.
#
# ```
# tito milestone run transformer --data shakespeare
# tito milestone run gpt2 --data openai-community/gpt2 --prompt "The best way to learn is"
# ```

# %%
import tito

tito.test()
