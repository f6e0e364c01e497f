# %% [markdown]
# # 24 · Llama
#
# GPT-2 is from 2019. It can continue a text, but it cannot hold a conversation. What has changed
# since then?
#
# The design has changed less than you might think. Most openly published models today follow
# *Llama*, a model from the company Meta. Llama is your GPT with four parts replaced: the
# normalization, the positional encoding, the feed-forward network, and the attention heads. Holding
# a conversation needs no new part at all, only different training text. At the end, a published
# chat model will answer you, running on your own code.
#
# By the end of this lesson you will be able to:
#
# - write Llama's four new parts, and say what each one gains;
# - put them together into a model that gives the same logits as Hugging Face's;
# - explain how a conversation becomes a text for the model to continue, and show the reply as it
#   arrives;
# - multiply with both the weights and the inputs in int8, and store the weights in 4 bits.

# %%
#| export
import codecs
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from tinytorch._support import ops as given
from tinytorch.core.tensor import Array, Tensor

# %%
import tinytorch as torch
from tinytorch._support.checks import expect, expect_close, forbid

# %% [markdown]
# ## A simpler normalization
#
# Layer normalization (lesson 13) subtracts the mean of a token's vector, divides by its standard
# deviation, multiplies by a weight and adds a bias. Experiments showed that models train just as
# well without subtracting the mean or adding the bias, and that is less work. **RMSNorm** only
# divides the vector by its *root mean square* (RMS), and multiplies by the weight $w$:
#
# $$y = w \, \frac{x}{\sqrt{\text{mean}(x^2) + \varepsilon}}$$
#
# The mean is over the last dimension, and the small number $\varepsilon$ (`eps`) prevents a
# division by zero. The vector $(1, 7)$ has a mean square of 25, so with $w = 1$ it becomes
# $(0.2, 1.4)$.


# %% nbgrader={"grade": false, "grade_id": "rms_norm", "locked": false, "schema_version": 3, "solution": true}
#| export
def rms_norm_forward(x: Array, weight: Array, eps: float) -> Array:
    """RMSNorm over the last dimension. `x` is (..., D), and the weight is (D,)."""
    ### BEGIN SOLUTION
    # keepdims leaves one mean for each vector, in a shape that broadcasts against x.
    return weight * x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps)
    ### END SOLUTION


RMS_NORM = given.RMS_NORM.with_kernel(rms_norm_forward)

# %% nbgrader={"grade": true, "grade_id": "rms_norm-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
rows, weight = np.array([[[1.0, 7], [-30, 30], [0, 0]]]), np.array([1.0, 10])
expect_close(rms_norm_forward(rows, weight, 1e-9), [[[0.2, 14], [-1, 10], [0, 0]]])
expect_close(
    rms_norm_forward(rows[0, 0], weight, 75), [0.1, 7], hint="eps goes inside the square root."
)

# %% [markdown]
# The gradient and the layer are given. The gradient is that of layer normalization, without the
# term that came from subtracting the mean.

# %%
#| export
from tinytorch._support.base import replays
from tinytorch._support.base.arguments import as_sizes, at_least, require_one_float_dtype
from tinytorch._support.nn import norms
from tinytorch.core.activations import silu
from tinytorch.core.autograd import fused_gradient_of
from tinytorch.core.layers import Layer, Linear, Parameter


# %%
#| export
@fused_gradient_of(RMS_NORM)
def rms_norm_backward(
    grad: Array, x: Array, weight: Array, needs: Any, eps: float
) -> tuple[Array, Array]:
    """The gradients for `x` and for the weight, which the backward pass then sums to (D,)."""
    r = 1 / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps)
    unit, scaled = x * r, grad * weight
    return r * (scaled - unit * (scaled * unit).mean(axis=-1, keepdims=True)), grad * unit


def rms_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Rescale each vector of `normalized_shape` to a root mean square of 1, then by `weight`.

    As in PyTorch, `eps` is by default the dtype's rounding error, `np.finfo(dtype).eps`.

    >>> rms_norm(Tensor([[1, 7]]), [2])
    Tensor([[0.2, 1.4]])
    """
    shape = as_sizes((normalized_shape,))
    weight = input.new_ones(shape) if weight is None else weight
    if input._shape[-len(shape) :] != shape or weight._shape != shape:
        raise ValueError(
            f"this norm takes (..., {', '.join(map(str, shape))}) with a weight of {shape}, "
            f"not shapes {input.shape} and {weight.shape}"
        )
    require_one_float_dtype("rms_norm", input, weight)
    if input.dtype.itemsize == 2:  # in float16, the square of 256 already overflows
        return rms_norm(input.float(), shape, weight.float(), eps).to(input.dtype)
    if len(shape) > 1:
        rows = input.flatten(-len(shape))
        return rms_norm(rows, weight.numel(), weight.flatten(), eps).reshape(input.shape)
    return RMS_NORM(input, weight, eps=float(np.finfo(input.dtype).eps if eps is None else eps))


class RMSNorm(norms.Affine):
    """`rms_norm` as a layer, with a learned scale: like layer norm, but it does not subtract the mean.

    >>> RMSNorm(2)(Tensor([[1, 7]])).detach()
    Tensor([[0.2, 1.4]])
    """

    weight: Parameter | None

    def __init__(
        self,
        normalized_shape: Any,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape, self.eps = as_sizes((normalized_shape,)), eps
        self.elementwise_affine = elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, False, device, dtype)

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


# %% [markdown]
# ## Positions as angles
#
# GPT-2 adds a learned vector for each position. So it has to learn that position 5 follows 4, and
# separately that 905 follows 904. Yet what usually matters to attention is how far apart two tokens
# are. Can we make the scores depend on just that distance?
#
# Take two numbers from a query, and think of them as an arrow in the plane. Choose an angle
# $\omega$ (omega), called the *frequency*. If the query's token is at position $m$, rotate its
# arrow by $m\,\omega$. Likewise, if a key is at position $n$, rotate its arrow by $n\,\omega$. The
# dot product of two arrows depends only on their lengths and on the angle between them, and the
# rotations have changed that angle by $(m - n)\,\omega$.

# %% [markdown]
# ![A query and a key start in the same direction, and are rotated by 20 degrees for each position. At positions 3 and 1 they are 40 degrees apart. At positions 7 and 5 they are also 40 degrees apart, so the score is the same.](diagrams/rotation.png)

# %% [markdown]
# So the positions affect the score only through the distance $m - n$. This is
# **rotary position embedding (RoPE)**. It has no parameters to learn.
#
# In each head, a query or a key has $D$ numbers. They make $D/2$ such pairs, and pair $i$ has its
# own frequency, $\omega_i$. A pair with a high frequency rotates fast, and tells nearby positions
# apart. A slow pair tells distant ones apart. These are the frequencies of the sines and cosines in
# lesson 11, except that the constant 10,000 is now a setting, $\theta$ (`theta`):
#
# $$\omega_i = \theta^{-2i/D} \qquad i = 0, 1, \ldots, D/2 - 1$$
#
# Angles are in radians. With $D = 4$ and $\theta = 100$, the frequencies are 1 and 0.1, so position
# 3 has the angles 3 and 0.3.


# %% nbgrader={"grade": false, "grade_id": "rope_angles", "locked": false, "schema_version": 3, "solution": true}
#| export
def rope_angles(positions: Array, head_dim: int, theta: float) -> Array:
    """The angle of each pair at each position: (T,) -> (T, head_dim / 2)."""
    ### BEGIN SOLUTION
    # A column of positions times a row of frequencies gives every combination.
    frequencies = theta ** (-np.arange(0, head_dim, 2) / head_dim)
    return positions[:, None] * frequencies
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "rope_angles-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_close(rope_angles(np.array([0, 3, 50]), 4, 100.0), [[0, 0], [3, 0.3], [50, 5]])
expect_close(rope_angles(np.array([1]), 6, 8.0), [[1, 0.5, 0.25]])

# %% [markdown]
# Rotating the pair $(a, b)$ by the angle $\alpha$ gives
# $(a \cos\alpha - b \sin\alpha,\; a \sin\alpha + b \cos\alpha)$.
#
# Which two numbers of a head make a pair? A model can be trained with any choice, but we must use
# the one that the published weights were trained with. They pair the numbers at the indices $i$ and
# $i + D/2$, one from each half of the head. If you paired neighbours instead, you would get no
# error, only worse text. Each rotated number goes back to the place that it came from.

# %% [markdown]
# ![In the head 1, 2, 3, 4, the pairs are 1 with 3, and 2 with 4. Rotating the first pair by a quarter turn and the second not at all gives −3, 2, 1, 4.](diagrams/pairs.png)

# %% [markdown]
# Write the backward pass too, where `grad` is the upstream gradient. A rotation is a multiplication
# by a matrix, so, as in lesson 05, the gradient is multiplied by that matrix's transpose. The
# transpose of a rotation by $\alpha$ is the rotation by $-\alpha$. You can ignore the argument
# `needs`, and neither function should change its inputs.

# %%
from tinytorch.core.autograd import numerical_gradient


# %% nbgrader={"grade": false, "grade_id": "rope", "locked": false, "schema_version": 3, "solution": true}
#| export
def rope_forward(x: Array, cos: Array, sin: Array) -> Array:
    """Rotate each pair of `x` (..., T, D). The angles' `cos` and `sin` are (T, D / 2)."""
    ### BEGIN SOLUTION
    # a holds the first number of every pair and b the second, so all pairs are rotated at once.
    half = x.shape[-1] // 2
    a, b = x[..., :half], x[..., half:]
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)
    ### END SOLUTION


ROPE = given.ROPE.with_kernel(rope_forward)


@fused_gradient_of(ROPE)
def rope_backward(grad: Array, x: Array, cos: Array, sin: Array, needs: Any) -> Array:
    """The gradient for x."""
    ### BEGIN SOLUTION
    # The opposite angle has the same cosine, and the opposite sine.
    return rope_forward(grad, cos, -sin)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "rope-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
head, quarter_turn = np.array([[[1.0, 2, 3, 4]]]), (np.array([[0.0, 1]]), np.array([[1.0, 0]]))
expect(
    rope_forward(head, *quarter_turn),
    [[[-3, 2, 1, 4]]],
    hint="Only the pair (1, 3) is rotated here.",
)
rng = np.random.default_rng(0)
(head, upstream), angles = rng.normal(size=(2, 2, 3, 4)), rng.normal(size=(3, 2))
turn = np.cos(angles), np.sin(angles)
slopes = numerical_gradient(lambda x: float((rope_forward(x, *turn) * upstream).sum()), head)
expect_close(rope_backward(upstream, head, *turn, None), slopes, hint="This is the gradient.")

# %% [markdown]
# The next cell is given. `rope_tables` computes the cosines and sines for a run of positions, and
# `apply_rope(x, cos, sin)` runs your kernel on a Tensor.


# %%
#| export
def rope_tables(
    start: int, length: int, head_dim: int, theta: float = 10000.0, dtype: Any = np.float32
) -> tuple[Tensor, Tensor]:
    """The cosines and sines for `length` positions from `start` on. Every layer can share them."""

    def tables(start: int) -> Array:
        angles = rope_angles(np.arange(start, start + length), head_dim, float(theta))
        return np.array([np.cos(angles), np.sin(angles)], dtype)

    return replays.at_position(tables, start)  # so that lesson 30 can replay it from other starts


def apply_rope(x: Tensor, cos: Tensor | None = None, sin: Tensor | None = None) -> Tensor:
    """Rotate queries or keys (..., T, D): by default, for the positions from 0 on."""
    if len(x._shape) < 2 or x._shape[-1] % 2:
        raise ValueError(f"rotary positions take (..., T, D) with an even D, not shape {x.shape}")
    if cos is None and sin is None:
        cos, sin = rope_tables(0, x._shape[-2], x._shape[-1], dtype=x.dtype)
    wanted = (x._shape[-2], x._shape[-1] // 2)
    if cos is None or sin is None or cos._shape != wanted or sin._shape != wanted:
        raise ValueError(f"for shape {x.shape}, cos and sin must both be {wanted}: see rope_tables")
    if cos.requires_grad or sin.requires_grad:
        raise ValueError("the angles have no gradient: detach cos and sin")
    require_one_float_dtype("rope", x, cos, sin)
    return ROPE(x, cos, sin)


# %% [markdown]
# Now we put the same vector at 64 positions, use it as both query and key, and plot every score.
# What pattern do you expect?

# %%
import matplotlib.pyplot as plt

# %%
rotated = apply_rope(torch.ones(64, 32))
figure, axes = plt.subplots(figsize=(4.4, 3.4), layout="constrained")
figure.colorbar(axes.imshow((rotated @ rotated.T).numpy()), label="score")
axes.set(xlabel="the key's position", ylabel="the query's position")
plt.show()

# %% [markdown]
# Each diagonal has a single colour, which shows that only the distance matters. Notice also that a
# key's rotation depends only on its own position. So it can be rotated once, and then stored in the
# KV cache of lesson 17.

# %% [markdown]
# **Written question.** Draw the plot twice more. In place of `torch.ones(64, 32)`, use a tensor of
# zeros with ones only in column 0, and then only in column 15. Describe the two pictures, and
# explain each from that pair's frequency. Give two distances, far apart, that the first pair by
# itself could hardly tell from each other.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-one-pair-at-a-time", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# With one pair, the score is $\cos((m - n)\,\omega)$. Pair 0 has the frequency 1, so its picture
# has diagonal stripes, from 1 to -1, that repeat every $2\pi \approx 6.3$ positions. Pair 15 has a
# frequency of about 0.0002, so it turns by only 0.01 radians in 64 positions. All its scores are
# almost 1, and its colours show differences only because the colour bar is stretched to fit them.
# The first pair confuses distances that differ by a whole number of turns, such as 0 and 44, which
# is almost exactly 7 turns.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: explains stripes about 6 positions apart by a frequency of 1, and scores that are all
#   nearly 1 by a tiny frequency.
# - 1 point: gives two distances that differ by about a multiple of 6.28, such as 0 and 19, 25 or
#   44, or any two whose cosines are nearly equal.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## A gated feed-forward network
#
# GPT's feed-forward network has a linear layer `up` to a wider hidden layer, then GELU, and then a
# linear layer `down`. **SwiGLU** has two linear layers that both read the input, `gate` and `up`.
# The output of `gate` goes through SiLU (lesson 02), and then controls how much of each output of
# `up` gets through:
#
# $$\text{down}\big(\text{silu}(\text{gate}(x)) \cdot \text{up}(x)\big)$$
#
# The product is element by element. Suppose that for one hidden unit, `gate` gives 1 and `up` gives
# −2. Then its value is $\text{silu}(1) \times (-2) = 0.731 \times (-2) = -1.46$. If `gate` gave −10
# instead, the value would be almost 0.
#
# In experiments, this reaches a lower loss for the same number of parameters. There are three
# matrices instead of two, so the hidden layer is usually 8/3 times as wide as the input instead of
# 4 times, which keeps the cost the same. No linear layer in Llama has a bias.


# %% nbgrader={"grade": false, "grade_id": "SwiGLU", "locked": false, "schema_version": 3, "solution": true}
#| export
class SwiGLU(Layer):
    """Llama's gated feed-forward network: (..., embed_dim) -> the same shape.

    >>> print(SwiGLU(6)(Tensor(np.ones((1, 3, 6)))).shape)
    (1, 3, 6)
    """

    gate: Linear
    up: Linear
    down: Linear

    def __init__(self, embed_dim: int, hidden_dim: int | None = None) -> None:
        hidden_dim = 8 * embed_dim // 3 if hidden_dim is None else hidden_dim
        ### BEGIN SOLUTION
        self.gate = Linear(embed_dim, hidden_dim, bias=False)
        self.up = Linear(embed_dim, hidden_dim, bias=False)
        self.down = Linear(hidden_dim, embed_dim, bias=False)
        ### END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        ### BEGIN SOLUTION
        # Both read x, but only the gate goes through the activation function.
        return self.down(silu(self.gate(x)) * self.up(x))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "SwiGLU-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
mlp = SwiGLU(2, 3)
shapes = {name: weight.shape for name, weight in mlp.named_parameters()}
expect(shapes, {"gate.weight": (3, 2), "up.weight": (3, 2), "down.weight": (2, 3)})
mlp.gate.weight.data[:], mlp.up.weight.data[:], mlp.down.weight.data[:] = 1, -2, 10
expect_close(mlp(Tensor([[0.25, 0.75]])), [[-43.864, -43.864]], hint="Apply silu to the gate only.")

# %% [markdown]
# ## Sharing keys and values between heads
#
# For each new token, attention reads the whole KV cache. So in a long conversation, the cache's
# size limits both the speed and the memory. In **grouped-query attention**, a group of query heads
# shares one head of keys and values, which we will call a *KV head*. The extreme case, with one KV
# head for all the query heads, is **multi-query attention**.

# %% [markdown]
# ![Six query heads in three designs. In multi-head attention each has its own KV head. In grouped-query attention, heads 0 to 2 share one KV head and heads 3 to 5 share another. In multi-query attention all six share one.](diagrams/groups.png)

# %% [markdown]
# SmolLM2, the chat model that you can run at the end, has 9 query heads and 3 KV heads. Here is
# what that saves:

# %%
from tinytorch.generation.kv_cache import cache_bytes

# %%
for kv_heads in (9, 3):
    megabytes = cache_bytes(1, 8192, 30, kv_heads, 64, 4) / 2**20
    print(f"{kv_heads} KV heads: {megabytes:.0f} MB for 8,192 tokens")

# %% [markdown]
# As in the picture, neighbouring query heads share a KV head. You could copy each KV head once for
# every query head in its group, but the copies would take the memory that we wanted to save.
# Broadcasting does the same job with no copy. With 6 query heads, 2 KV heads, T queries and S keys:
#
# | | Its shape | Viewed as |
# |---|---|---|
# | queries | (B, 6, T, D) | (B, 2, 3, T, D): two groups of three heads |
# | keys, and values | (B, 2, S, D) | (B, 2, 1, S, D): the 1 is broadcast over a group |
#
# The given `causal_attention` accepts those shapes, and returns just the output. It takes the T
# queries to be the last T of the S tokens, as they are when there is a cache.
#
# That works for any T, and is all that you have to write. If you like, add a faster case for a
# decode step, where T is 1. The one new token may see every key, so no mask is needed. You can then
# view the queries as (B, 2, 3, D), as if a group's three heads were three tokens. One matrix
# product then reads each key once for all three. For that, use your
# `scaled_dot_product_attention(q, k, v)` from lesson 12, which returns the output and the attention
# weights.

# %%
#| export
from tinytorch.core.attention import (
    ATTENTION,
    Cache,
    merge_heads,
    scaled_dot_product_attention,
    split_heads,
)


# %%
#| export
def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention with a causal mask, where the T queries belong to the last T of the tokens."""
    return ATTENTION(q, k, v, scale=q.shape[-1] ** -0.5, diagonal=k.shape[-2] - q.shape[-2])


# %% nbgrader={"grade": false, "grade_id": "grouped_attention", "locked": false, "schema_version": 3, "solution": true}
#| export
def grouped_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Causal attention of `q` (B, heads, T, D) to `k` and `v` (B, kv, S, D), in `q`'s shape."""
    (batch, heads, length, width), kv = q.shape, k.shape[1]
    ### BEGIN SOLUTION
    # Neighbouring heads share a KV head, so a plain reshape puts each group together.
    if length == 1:
        # With no mask to apply, a group's heads can take the place of the tokens.
        out, _ = scaled_dot_product_attention(q.reshape(batch, kv, heads // kv, width), k, v)
    else:
        groups = q.reshape(batch, kv, heads // kv, length, width)
        out = causal_attention(groups, k.unsqueeze(2), v.unsqueeze(2))
    return out.reshape(q.shape)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "grouped_attention-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
torch.manual_seed(0)
k, v = torch.randn(2, 2, 5, 4), torch.randn(2, 2, 5, 4)
for length in (1, 3):
    q, shared = torch.randn(2, 6, length, 4), [0, 0, 0, 1, 1, 1]
    wanted = causal_attention(q, k[:, shared], v[:, shared])
    expect_close(grouped_attention(q, k, v), wanted, f"This has T = {length}.", atol=1e-5)
forbid(grouped_attention, "repeat", "repeat_interleave", "cat", hint="Do not copy the keys.")

# %% [markdown]
# The attention layer is the multi-head attention of lesson 12, with RoPE and shared KV heads. Its
# given part has the four linear layers `q_proj`, `k_proj`, `v_proj` and `out_proj`, of which the
# two for keys and values now have fewer outputs. It also has `split`, which divides the output of
# one of those layers into heads, and `merge`, which joins heads again.


# %%
#| export
class GroupedHeads(Layer):
    """The given part of `GroupedQueryAttention`: its sizes, and its four linear layers."""

    def __init__(self, embed_dim: int, num_heads: int, num_kv_heads: int) -> None:
        self.head_dim = at_least(1, embed_dim, "embed_dim") // at_least(1, num_heads, "num_heads")
        if embed_dim % (2 * num_heads):
            raise ValueError(f"embed_dim={embed_dim} must make {num_heads} heads of an even size")
        if num_heads % at_least(1, num_kv_heads, "num_kv_heads"):
            raise ValueError(f"num_kv_heads={num_kv_heads} must divide num_heads={num_heads}")
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(embed_dim, heads * self.head_dim, bias=False)
            for heads in (num_heads, num_kv_heads, num_kv_heads, num_heads)
        )

    def split(self, x: Tensor) -> Tensor:
        """(B, T, heads * head_dim) -> (B, heads, T, head_dim). For one token, a reshape is enough."""
        batch, length, width = x.shape
        heads = width // self.head_dim
        return x.reshape(batch, heads, 1, self.head_dim) if length == 1 else split_heads(x, heads)

    def merge(self, x: Tensor) -> Tensor:
        """(B, heads, T, head_dim) -> (B, T, heads * head_dim): the opposite of `split`."""
        batch, heads, length, width = x.shape
        return x.reshape(batch, 1, heads * width) if length == 1 else merge_heads(x)


# %% [markdown]
# Write the forward pass. Two things need thought:
#
# - RoPE is there to change the scores, so it applies to each head's queries and keys, and not to
#   the values.
# - If `cache` is not `None`, it is a function. `cache(k, v)` stores the new tokens' keys and
#   values, and returns those of all the tokens so far. `cos` and `sin` cover only the new tokens,
#   so the keys must be rotated before they are stored.


# %% nbgrader={"grade": false, "grade_id": "GroupedQueryAttention", "locked": false, "schema_version": 3, "solution": true}
#| export
class GroupedQueryAttention(GroupedHeads):
    """Llama's attention, with RoPE and shared KV heads: (B, T, embed_dim) -> the same shape."""

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, cache: Cache | None = None) -> Tensor:
        ### BEGIN SOLUTION
        q = apply_rope(self.split(self.q_proj(x)), cos, sin)
        k = apply_rope(self.split(self.k_proj(x)), cos, sin)
        v = self.split(self.v_proj(x))
        if cache is not None:
            # The earlier keys were rotated, for their own positions, before they were stored.
            k, v = cache(k, v)
        return self.out_proj(self.merge(grouped_attention(q, k, v)))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "GroupedQueryAttention-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
torch.manual_seed(0)
layer, x = GroupedQueryAttention(16, 4, 2), 3 * torch.randn(2, 3, 16)
at_0, at_40 = (layer(x, *rope_tables(start, 3, 4)) for start in (0, 40))
expect_close(at_40, at_0, "Only distances should matter. Rotate q and k, but not v.", atol=1e-4)
unrotated = layer(x, torch.ones(3, 2), torch.zeros(3, 2))
assert (at_0 - unrotated).abs().max() > 0.01, (
    "cos and sin make no difference. Pass them to apply_rope."
)

# %% [markdown]
# ## Putting Llama together
#
# You now have all four parts. A Llama block is arranged like the pre-norm block of lesson 13.
# Attention, and then the feed-forward network, each read a normalized copy of the residual stream,
# and add their output to the stream. There is no dropout.

# %% [markdown]
# ![Token ids go through the embedding, a stack of blocks, a last RMSNorm and the head, to give logits. In each block, RMSNorm and grouped-query attention add to the residual stream, and then RMSNorm and SwiGLU do. Positions enter only as the cos and sin given to attention.](diagrams/llama.png)

# %% [markdown]
# Published weights are loaded by name, so call the block's parts `norm1`, `attention`, `norm2` and
# `mlp`. Both norms are `RMSNorm(embed_dim, eps)`. The attention layer takes the same sizes as
# `GroupedHeads` above.


# %% nbgrader={"grade": false, "grade_id": "LlamaBlock", "locked": false, "schema_version": 3, "solution": true}
#| export
class LlamaBlock(Layer):
    """Llama's transformer block, with RMSNorm and SwiGLU: (B, T, embed_dim) -> the same shape."""

    norm1: RMSNorm
    attention: GroupedQueryAttention
    norm2: RMSNorm
    mlp: SwiGLU

    def __init__(
        self, embed_dim: int, num_heads: int, num_kv_heads: int, hidden_dim: int | None, eps: float
    ) -> None:
        ### BEGIN SOLUTION
        # Two separate norms, because each learns its own weight.
        self.norm1 = RMSNorm(embed_dim, eps)
        self.norm2 = RMSNorm(embed_dim, eps)
        self.attention = GroupedQueryAttention(embed_dim, num_heads, num_kv_heads)
        self.mlp = SwiGLU(embed_dim, hidden_dim)
        ### END SOLUTION

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, cache: Cache | None = None) -> Tensor:
        ### BEGIN SOLUTION
        # Only the copy that each part reads is normalized. The residual stream is not.
        x = x + self.attention(self.norm1(x), cos, sin, cache)
        return x + self.mlp(self.norm2(x))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "LlamaBlock-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
torch.manual_seed(0)
block, x, tables = LlamaBlock(8, 2, 1, 5, 1e-5), 3 * torch.randn(2, 3, 8), rope_tables(0, 3, 4)
assert block.norm1 is not block.norm2, "Make two norms. Each has its own weight."
expect(block.mlp.up.weight.shape, (5, 8), hint="Pass hidden_dim to SwiGLU.")
original = x.clone()
added = block(x, *tables) - original
expect(x, original, hint="x belongs to the caller, so write x = x + ..., and not x += ...")
from_attention = block.attention(block.norm1(x), *tables)
hint = "Each part reads a normalized copy of the stream, and its output is added to the stream."
expect_close(added - from_attention, block.mlp(block.norm2(x + from_attention)), hint, atol=1e-5)

# %% [markdown]
# The next cell is given. It makes the model's layers, and can load published weights into them.
# They are `embedding`, `blocks`, the last `norm`, and `head`, the linear layer that gives the
# logits (it is not an attention head). Unlike GPT, it has no table of positions.

# %%
#| export
from tinytorch._support import llama
from tinytorch._support.base import empty_init, hooks
from tinytorch._support.nn.containers import ModuleList
from tinytorch._support.pretrained import decoding
from tinytorch._support.pretrained.decoding import ModelCache
from tinytorch._support.tensor.random import randn
from tinytorch.generation.kv_cache import CachedDecoder
from tinytorch.models.transformer import LanguageModel, choose_tokens
from tinytorch.text.embeddings import Embedding


# %%
#| export
class LlamaParts(LanguageModel):
    """The given part of `Llama`: its sizes, its layers, and their first weights."""

    new_decoder = CachedDecoder
    _origin: dict[str, Any]  # of a published model: its name, and its special tokens' ids

    def __init__(
        self,
        vocab_size: int,
        embed_dim: int,
        num_layers: int,
        num_heads: int,
        max_seq_len: int = 2048,
        *,
        num_kv_heads: int | None = None,
        hidden_dim: int | None = None,
        theta: float = 10000.0,
        eps: float = 1e-5,
        tie_embeddings: bool = True,
    ) -> None:
        self.vocab_size, self.embed_dim, self.theta = vocab_size, embed_dim, theta
        self.max_seq_len = at_least(1, max_seq_len, "max_seq_len")
        self.num_layers, self.num_heads = at_least(1, num_layers, "num_layers"), num_heads
        self.num_kv_heads = num_heads if num_kv_heads is None else num_kv_heads
        self.embedding = Embedding(vocab_size, embed_dim)
        self.blocks = ModuleList(
            LlamaBlock(embed_dim, num_heads, self.num_kv_heads, hidden_dim, eps)
            for _ in range(num_layers)
        )
        self.norm, self.head = RMSNorm(embed_dim, eps), Linear(embed_dim, vocab_size, bias=False)
        if tie_embeddings:
            self.head.weight = self.embedding.weight
        for parameter in () if empty_init.building.get() else self.parameters():
            if parameter.ndim == 2:
                parameter.detach().copy_(0.02 * randn(parameter.shape))

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str]) -> Self:
        """A model in Llama's format, from a folder or the Hugging Face hub, ready to predict."""
        arguments, state = llama.read_checkpoint(name_or_folder)
        model = empty_init.build(cls, **arguments)
        empty_init.fill(model, state)
        model._origin = llama.origin_of(name_or_folder)
        return model.eval()

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the settings and weights, for `from_pretrained` here or in transformers."""
        llama.write_checkpoint(self, folder)


# %% [markdown]
# Write the model's forward pass, following the picture. The given lines work out `length`, the
# number of new tokens, and `start`, the position of the first one. If the cache holds 10 tokens and
# 3 are new, they are at the positions 10, 11 and 12.
#
# - All the blocks use the same `cos` and `sin`, from `rope_tables`. Give it the size of one
#   attention head, which is `self.embed_dim // self.num_heads`, and also `self.theta` and the dtype
#   of the embeddings.
# - `cache` is your `KVCache` from lesson 17, or `None`. A block expects a function of `(k, v)` that
#   uses the stores of its own layer. For block `n`, that is `partial(cache.update, n)`, which calls
#   `cache.update` with `n` as its first argument. As in lesson 17, the cache must be advanced once
#   all the blocks have run.
# - With `last_only`, return the logits of just the last position, (B, 1, vocab_size). `self.head`
#   has the model's largest matrix, so drop the other positions before you apply it.
#
# A tiny model in Llama's format comes with the course. Hugging Face's `transformers` library
# trained it, and we recorded its logits. The check compares yours with those.

# %%
from tinytorch._support.llama import TINY_LLAMA, tiny_expected
from tinytorch.generation.kv_cache import new_cache


# %% nbgrader={"grade": false, "grade_id": "Llama", "locked": false, "schema_version": 3, "solution": true}
#| export
class Llama(LlamaParts):
    """Token ids (B, T) -> logits (B, T, vocab_size). It generates with a KV cache."""

    def forward(
        self, tokens: Any, cache: ModelCache | None = None, *, last_only: bool = False
    ) -> Tensor:
        tokens = decoding.as_batch(tokens, self.vocab_size)
        start, length = decoding.position_in(cache, self), tokens.shape[1]
        if start + length > self.max_seq_len:
            raise ValueError(
                f"{start + length} tokens are more than max_seq_len={self.max_seq_len}"
            )
        ### BEGIN SOLUTION
        x = self.embedding(tokens)
        # The angles depend only on the positions, so compute them once for all the blocks.
        head_dim = self.embed_dim // self.num_heads
        cos, sin = rope_tables(start, length, head_dim, self.theta, x.dtype)
        for n, block in enumerate(self.blocks):
            x = block(x, cos, sin, partial(cache.update, n) if cache else None)
        if cache:
            cache.advance(length)
        if last_only:
            x = x[:, -1:]  # a slice, so that the dimension of the tokens stays
        return self.head(self.norm(x))
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Llama-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
tiny, recorded = Llama.from_pretrained(TINY_LLAMA), tiny_expected()
prompt, cache = recorded["prompt_ids"], new_cache(tiny)
with torch.no_grad():
    whole = tiny([prompt])
    hint = "These are some of the last token's logits. Did you use self.theta, and the last norm?"
    expect_close(whole[0, -1, :: recorded["logit_step"]], recorded["logits"], hint, atol=1e-3)
    tiny([prompt[:-2]], cache)
    expect(cache.seq_pos, len(prompt) - 2, hint="Advance the cache once, by all the new tokens.")
    last = tiny([prompt[-2:]], cache, last_only=True)
hint = "This is with a cache and last_only. The new tokens' positions begin at `start`."
expect_close(last, whole[:, -1:], hint, atol=1e-3)

# %% [markdown]
# ## Use it: a conversation
#
# A language model only continues text, so a conversation has to be written out as one text. The
# rule for doing that is the model's **chat template**. Here is what the tiny model is given when
# you ask it a question:

# %%
#| export
from tinytorch._support.nn import weight_watch
from tinytorch._support.pretrained.chat_format import ChatFormat, Message

_all_ = ["ChatFormat"]

# %%
model, layout = Llama.from_pretrained(TINY_LLAMA), ChatFormat(TINY_LLAMA)
print(layout.text([{"role": "user", "content": "What is assert?"}]))

# %% [markdown]
# The special tokens `<|im_start|>` and `<|im_end|>` mark where each speaker's turn starts and ends.
# The text stops just after the start of the assistant's turn, so the natural way to continue it is
# to answer.
#
# A model learns this format by **instruction tuning**: after pretraining, it is trained further on
# conversations in which requests get helpful answers. It also learns to finish its turn with the
# end token, and we stop generating there. Otherwise it would go on to write your next question too.
#
# People like to see a reply while it is being written, which is called *streaming*. There is one
# difficulty. A token is a sequence of bytes, and it may end in the middle of a character: "é" is
# the two bytes `c3 a9`, which can be in different tokens. In lesson 10 you joined all the bytes
# before decoding them, but now we cannot wait for them all.
#
# Python's *incremental decoder*, which turns bytes into text, solves this. The given line makes
# one. `decoder.decode(data)` returns the characters that are complete, possibly none, and keeps any
# remaining bytes for the next call. At the very end, `decoder.decode(b"", final=True)` returns "�"
# if a character was left unfinished, and otherwise an empty string.
#
# Write a Python generator, a function that uses `yield`. It should yield the text of each token as
# soon as the token arrives. It ends when the tokens run out, or at the first token that is in
# `end_ids`, which is not shown. Do not take any more tokens after that one, because each costs a
# run of the model. However it ends, an unfinished character should appear as "�".


# %% nbgrader={"grade": false, "grade_id": "stream_text", "locked": false, "schema_version": 3, "solution": true}
#| export
def stream_text(tokens: Iterable[int], vocab: Sequence[bytes], end_ids: set[int]) -> Iterator[str]:
    """The text of each token in turn, until an end token. `vocab[token]` is a token's bytes."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    ### BEGIN SOLUTION
    # `tokens` may be a generator that runs the model, so take them one at a time.
    for token in tokens:
        if token in end_ids:
            break
        yield decoder.decode(vocab[token])
    yield decoder.decode(b"", final=True)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "stream_text-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
pieces, coming = [b"caf", b"\xc3", b"\xa9!", b"<end>"], iter([0, 1, 2, 3, 0])
expect([text for text in stream_text(coming, pieces, {3}) if text], ["caf", "é!"])
expect(list(coming), [0], hint="Take no tokens after the end token. This one should be left.")
expect(
    "".join(stream_text([0, 1, 3], pieces, {3})), "caf�", hint="At the end, decode with final=True."
)

# %% [markdown]
# `Chat` is given. It keeps the messages so far, applies the chat template, and streams the reply
# through your function. Each prompt begins with the previous one, so your `CachedDecoder` has to
# run only the new tokens. When the conversation no longer fits in the context, `Chat` drops the
# oldest turns.


# %%
#| export
class Chat:
    """A conversation. Its KV cache lasts from turn to turn, so only what is new is read."""

    def __init__(self, model: Llama, layout: ChatFormat, system: str | None = None) -> None:
        layout.require_fit(model.vocab_size)
        self.model, self.layout = model, layout
        self.messages: list[Message] = [{"role": "system", "content": system}] if system else []
        self.forgotten = 0  # the exchanges that were dropped to make room
        self.ran_out = False  # whether the last reply reached its limit before its end
        self._decoder: CachedDecoder | None = None
        self._checksums: list[int] = []  # of the weights that filled the decoder's cache

    def reply(
        self, text: str, max_new_tokens: int = 200, **sampling: Any
    ) -> Generator[str, None, None]:
        """The answer, in pieces. `temperature`, `top_k` and `top_p` override the model's own."""
        sampling = self.layout.generation.sampling(sampling)
        ids = self._prompt(text, at_least(1, max_new_tokens, "max_new_tokens"))
        tokens = self._tokens(ids, min(max_new_tokens, self.model.max_seq_len - len(ids)), sampling)
        answer = {"role": "assistant", "content": ""}
        self.messages.append(answer)  # so a reply that is interrupted counts, as far as it got
        for piece in stream_text(tokens, self.layout.tokenizer.vocab, self.layout.end_ids):
            answer["content"] += piece
            yield piece

    def _prompt(self, text: str, wanted: int) -> list[int]:
        turns = [*self.messages, {"role": "user", "content": text}]
        starts = [n for n, each in enumerate(turns) if each["role"] == "user"]
        limit = self.model.max_seq_len
        for dropped, first in enumerate(starts):
            before = [each for each in turns[:first] if each["role"] == "system" or not dropped]
            ids = self.layout.encode(before + turns[first:])
            if len(ids) + min(wanted, limit // 4) <= limit:
                break
        if len(ids) >= limit:
            raise ValueError(
                f"that makes {len(ids):,} tokens, and the model takes {limit:,} in all"
            )
        self.messages, self.forgotten = before + turns[first:], self.forgotten + dropped
        return ids

    def _tokens(self, ids: list[int], count: int, sampling: dict[str, Any]) -> Iterator[int]:
        vocab, generation = self.layout.tokenizer.vocab, self.layout.generation
        # The decoder sees most changes itself, but not a write straight into a weight's array.
        if self._checksums != (checksums := weight_watch.checksums(self.model)):
            self._decoder, self._checksums = None, checksums
        modules, self.ran_out = self.model.modules(), False
        for _ in range(count):
            if self._decoder is None or self._decoder.model is not self.model:
                self.layout.require_fit(self.model.vocab_size)
                self._decoder = CachedDecoder(self.model, 1, self.model.max_seq_len)
                modules = self.model.modules()
            with decoding.predicting(modules):
                logits = self._decoder(Tensor([ids], dtype=np.int64)).numpy()[:, : len(vocab)]
            ids.append(int(choose_tokens(generation.adjusted(logits, ids), **sampling)[0]))
            yield ids[-1]
            if generation.stops(ids, vocab):
                return
        self.ran_out = True


# %%
chat = Chat(model, layout)
for question in ("What is assert?", "Tell me about lambda.", "Why is the sky blue?"):
    print(">", question)
    print(*chat.reply(question), sep="")

# %% [markdown]
# This tiny model has learned only about 24 sentences from Python's help pages, and it answers any
# other question wrongly, with the same confidence. The `chat` milestone can run SmolLM2, which is a
# thousand times larger, on the same code.
#
# ## Optimise: int8 weights and int8 inputs
#
# Generating one token reads every weight from memory once, and in a large model that reading takes
# most of the time. The int8 weights of lesson 15 have a quarter of the bytes, but there we turned
# each code back into a float before using it. Processors can multiply small integers faster than
# floats, provided that both sides are integers.
#
# So we quantize the input as well, with symmetric quantization and the same groups as the weights.
# Its scales are computed from the input itself, on every call, which is called
# **dynamic quantization**. It needs no calibration, and an outlier harms only its own group.
#
# Write $c^x$ and $s^x$ for the input's codes and scales, and $c^w$ and $s^w$ for the weight's. (The
# raised letters are labels, not powers.) Within one group, the input has one scale and the weight
# has one scale, so both can be moved outside that group's sum. For row $i$ of the input $x$ and row
# $j$ of the weight $w$:
#
# $$\text{out}_{ij} = \sum_{\text{groups } g} s^x_{ig} \, s^w_{jg} \sum_{k \in g} c^x_{ik} \, c^w_{jk}$$
#
# Take the input codes $(2, -1)$ with the scale 0.5, and the weight codes $(3, 4)$ with the scale
# 10. The inner sum is $6 - 4 = 2$, so this group adds $0.5 \times 10 \times 2 = 10$ to the output.
#
# You may loop over the groups, of which the last may be shorter, but not over $i$ or $j$: one
# matrix product gives a group's inner sums for all of them. Those sums would overflow int8, so
# convert the codes first. NumPy has no fast product of integers, so use float32, which is exact for
# whole numbers up to 16 million.


# %% nbgrader={"grade": false, "grade_id": "grouped_dot", "locked": false, "schema_version": 3, "solution": true}
#| export
def grouped_dot(x_codes: Array, x_scales: Array, codes: Array, scales: Array, group: int) -> Array:
    """The product (m, n) of an input's codes (m, k) and a weight's codes (n, k).

    Their scales are (m, groups) and (n, groups).
    """
    out = np.zeros((len(x_codes), len(codes)), x_scales.dtype)
    ### BEGIN SOLUTION
    for number in range(scales.shape[1]):
        columns = slice(number * group, (number + 1) * group)
        sums = x_codes[:, columns].astype(np.float32) @ codes[:, columns].astype(np.float32).T
        # The sums are (m, n): each row has an input's scale, and each column a weight's.
        out += sums * x_scales[:, number, None] * scales[:, number]
    ### END SOLUTION
    return out


# %% nbgrader={"grade": true, "grade_id": "grouped_dot-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
left = np.array([[2, -1, 100], [0, 1, 0]], np.int8)
right = np.array([[3, 4, 0], [0, 0, 100], [1, 1, 1]], np.int8)
found = grouped_dot(
    left, np.array([[0.5, 2], [3, 1]]), right, np.array([[10, 1], [1, 0.25], [2, 1]]), 2
)
expect_close(found, [[10, 5000, 201], [120, 0, 6]])

# %% [markdown]
# The next cell is given. It makes a layer from your function, and `to_int8` puts that layer in
# place of every linear layer of a model.

# %%
#| export
from tinytorch.optimization.quantization import (
    QuantizedLinear,
    group_scales,
    quantize_model,
    quantized_linear_backward,
    to_symmetric,
)


# %%
#| export
def int8_matmul_forward(x: Array, codes: Array, scales: Array, group: int) -> Array:
    """(..., in) with codes (out, in) -> (..., out). The inputs are quantized first."""
    with hooks.section("quantize"), np.errstate(invalid="ignore"):  # a NaN is kept, in its scale
        rows = x.reshape(-1, x.shape[-1]).astype(np.promote_types(x.dtype, np.float32), copy=False)
        x_scales = group_scales(rows, group)
        x_codes = to_symmetric(rows, x_scales, group)
    with hooks.section("dot"):
        out = grouped_dot(x_codes, x_scales, codes, scales, group)
    return out.reshape(*x.shape[:-1], len(codes)).astype(x.dtype, copy=False)


INT8_MATMUL = given.INT8_MATMUL.with_kernel(int8_matmul_forward)
fused_gradient_of(INT8_MATMUL)(quantized_linear_backward)  # the straight-through estimator


class Int8Linear(QuantizedLinear):
    """Int8 weights, and inputs that are quantized on each call."""

    def forward(self, x: Tensor) -> Tensor:
        if x._shape[-1:] != (self.in_features,):
            raise ValueError(f"this layer takes (..., {self.in_features}), not shape {x.shape}")
        out = self.product(x._floating())
        return out if self.bias is None else out + self.bias

    def product(self, x: Tensor) -> Tensor:
        """`x` times the weight's transpose."""
        return INT8_MATMUL(x, self.codes, self.scales, group=self.group)


def to_int8(model: Any, granularity: int | str = 64) -> Any:
    """Like `quantize_model`, but each linear layer becomes an `Int8Linear`."""
    quantized = quantize_model(model, granularity=granularity)
    for layer in quantized.modules():
        if type(layer) is QuantizedLinear:
            layer.__class__ = Int8Linear
    return quantized


# %% [markdown]
# Does the model still give the same answer? The table's row "in dot" will show the time spent in
# your `grouped_dot`. What fraction of the total do you expect it to be?

# %%
from tinytorch.profiling.profiler import OpMetrics

# %%
small = Chat(to_int8(model), layout)
with OpMetrics() as metrics:
    print(*small.reply("What is assert?"), "\n", sep="")
print(metrics.table(top=6))

# %% [markdown]
# The answer is the same, and `grouped_dot` usually takes only a small part of the time. In such a
# small model, nearly all the time goes on calling functions, not on arithmetic, and quantizing the
# inputs adds more calls. Int8 saves time only when the weights are large and a compiled kernel does
# the work. Lesson 21 provides such kernels. Once you have done it, compare these two commands. Each
# prints where the time of a token goes:
#
# ```sh
# tito milestone run chat --data HuggingFaceTB/SmolLM2-135M-Instruct --fast --profile
# tito milestone run chat --data HuggingFaceTB/SmolLM2-135M-Instruct --fast --profile --int8
# ```
#
# ## Four bits for a weight
#
# If reading the weights takes most of the time, then half the bytes should be faster again. Four
# bits give 16 codes, from −8 to 7. But a processor has no type that small, so we must put two codes
# in each byte ourselves. That is called **bit packing**, and half a byte is a **nibble**.
#
# First add 8 to each code, so that it is from 0 to 15 and has no sign. Then pair the codes as RoPE
# paired numbers, one from each half of the group. In a group of $G$ codes, byte $i$ holds code $i$
# in its low nibble, and code $i + G/2$ in its high nibble. With that order, one instruction takes
# the whole first half of a group out of its bytes, and another takes the second half.

# %% [markdown]
# ![The codes −8, 3, 7 and −1 become 0, 11, 15 and 7 when 8 is added. The first byte has 15 in its high nibble and 0 in its low nibble, which makes 240. The second has 7 and 11, which makes 123.](diagrams/nibbles.png)

# %% [markdown]
# These operators work on the bits of integers, and of arrays of integers:
#
# | | Does | For `b = 123`, which is `0111 1011` |
# |---|---|---|
# | `b >> 4` | moves the bits 4 places down, as `b // 16` does | 7, the high nibble |
# | `b & 15` | keeps the lowest 4 bits, as `b % 16` does | 11, the low nibble |
# | `7 << 4` | moves the bits 4 places up, as `7 * 16` does | 112, and adding 11 gives `b` |
#
# Write both directions, without changing the input. Take care with the dtypes: an int8 cannot hold
# 240, and a uint8 cannot hold −8. Take care with brackets too, since Python does `+` before `<<`.
#
# The rest of the cell is given. On NumPy, it unpacks the codes and
# uses your int8 product. Lesson 21's backend multiplies the bytes as they are stored.

# %%
#| export
from tinytorch._support.compression import int4
from tinytorch._support.compression.int4 import round_to_codes
from tinytorch.optimization.quantization import from_symmetric


# %% nbgrader={"grade": false, "grade_id": "pack_int4", "locked": false, "schema_version": 3, "solution": true}
#| export
def pack_int4(codes: Array) -> Array:
    """Groups of int8 codes from -8 to 7, (..., G) -> their bytes, as uint8 (..., G / 2)."""
    ### BEGIN SOLUTION
    nibbles, half = (codes + 8).astype(np.uint8), codes.shape[-1] // 2
    return nibbles[..., :half] + (nibbles[..., half:] << 4)
    ### END SOLUTION


def unpack_int4(packed: Array) -> Array:
    """The opposite of `pack_int4`: uint8 (..., G / 2) -> int8 (..., G)."""
    ### BEGIN SOLUTION
    # Convert before subtracting, because in uint8 0 - 8 would wrap around to 248.
    return np.concatenate([packed & 15, packed >> 4], axis=-1).astype(np.int8) - 8
    ### END SOLUTION


def int4_matmul_forward(x: Array, codes: Array, scales: Array) -> Array:
    """(..., in) with packed codes (out, groups, 16) -> (..., out)."""
    return int8_matmul_forward(x, *int4.as_int8(unpack_int4(codes), scales, x.shape[-1]))


INT4_MATMUL = given.INT4_MATMUL.with_kernel(int4_matmul_forward)


@fused_gradient_of(INT4_MATMUL)
def int4_matmul_backward(grad: Array, x: Array, codes: Array, scales: Array, needs: Any) -> Array:
    """The gradient for x, by the straight-through estimator."""
    return grad @ from_symmetric(*int4.as_int8(unpack_int4(codes), scales, x.shape[-1]))


# %% nbgrader={"grade": true, "grade_id": "pack_int4-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
codes, packed = np.array([[-8, 3, 7, -1]], np.int8), np.array([[240, 123]], np.uint8)
found = pack_int4(codes)
expect(codes, [[-8, 3, 7, -1]], hint="This is your input. Write `codes + 8`, not `codes += 8`.")
expect(found.dtype.name, "uint8", hint="Convert to uint8 before you shift.")
hint = "Byte 0 holds codes 0 and 2, with code 0 in its low nibble: low + (high << 4)."
expect(found, packed, hint=hint)
expect(unpack_int4(packed), codes, hint="Subtract 8 from int8, and not from uint8.")
expect(unpack_int4(packed).dtype.name, "int8")

# %% [markdown]
# With only 16 codes, the rounding errors are 16 times larger than in int8, so the scales deserve
# more care. We make the groups smaller, 32 weights, and store each scale in 16 bits. That makes 4.5
# bits for a weight in all. Two more ideas cost no bits:
#
# - **Use the code −8.** It has no partner, since there is no +8. So give it to the group's *peak*,
#   the weight that is furthest from zero, with the scale peak / −8. If the peak is positive, the
#   scale is negative, which does no harm.
# - **Search.** A slightly different scale may happen to suit the other weights better. So try the
#   scale peak / $d$ for several divisors $d$ near −8, and keep the one with the least squared error,
#   $\sum_k (w_k - \text{scale} \times \text{code}_k)^2$.
#
# Take the group $(14, 6, -2)$. With $d = -8$, the scale is −1.75, and the codes are $(-8, -3, 1)$.
# They stand for $(14, 5.25, -1.75)$, so the error is $0.75^2 + 0.25^2 = 0.625$. With $d = -7$, the
# scale is −2, and the codes $(-7, -3, 1)$ have no error at all.
#
# Write the search. Each group chooses its own divisor. You may loop over the divisors, but not over
# the groups. The given `round_to_codes(groups, scales)` takes N groups (N, G) and their scales (N,),
# and returns the nearest codes (N, G). The rest of the cell is given too: the layer, and `to_int4`. That leaves the
# embedding and the head in int8, because their errors do the most harm.


# %% nbgrader={"grade": false, "grade_id": "best_scales", "locked": false, "schema_version": 3, "solution": true}
#| export
def best_scales(groups: Array, divisors: Sequence[float] = int4.DIVISORS) -> Array:
    """For each row of `groups` (N, G), the scale peak / divisor with the least error: (N,)."""
    peaks = groups[np.arange(len(groups)), np.abs(groups).argmax(axis=1)]
    ### BEGIN SOLUTION
    best, least = np.zeros_like(peaks), np.full_like(peaks, np.inf)
    for divisor in divisors:
        scales = peaks / divisor
        errors = ((groups - round_to_codes(groups, scales) * scales[:, None]) ** 2).sum(axis=1)
        # Only the groups that this divisor suits better change their scale.
        best, least = np.where(errors < least, scales, best), np.minimum(errors, least)
    return best
    ### END SOLUTION


class Int4Linear(Int8Linear):
    """4-bit weights in groups of 32, and inputs that are quantized to int8 on each call."""

    def __init__(self, linear: Linear) -> None:
        super().__init__(linear)
        int4.become(
            [self], Int4Linear, *int4.quantize(linear.weight.numpy(), best_scales, pack_int4)
        )

    @property
    def weight(self) -> Tensor:
        """The dequantized weight, which is computed again on each use."""
        codes, scales = unpack_int4(self.codes.numpy()), self.scales.numpy()
        return Tensor.wrap(from_symmetric(*int4.as_int8(codes, scales, self.in_features)))

    def product(self, x: Tensor) -> Tensor:
        """`x` times the weight's transpose."""
        return INT4_MATMUL(x, self.codes, self.scales)


def to_int4(model: Any) -> Any:
    """Like `to_int8`, but linear layers have 4-bit weights, except for a language model's head."""
    quantized = to_int8(model)
    for weight, layers in int4.linear_weights(model, quantized, Int8Linear):
        int4.become(layers, Int4Linear, *int4.quantize(weight, best_scales, pack_int4))
    return quantized


# %% nbgrader={"grade": true, "grade_id": "best_scales-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
groups = np.array([[14.0, 6, -2, 0], [1, -8, 3, 0], [0, 0, 0, 0]])
expect_close(best_scales(groups, [-8]), [-1.75, 1, 0])
hint = "Add up the squared errors of each group, and remember each group's least total so far."
for divisors in ([-7, -8], [-8, -7]):
    expect_close(best_scales(groups, divisors), [-2, 1, 0], hint=hint)

# %% [markdown]
# How much do 4 bits lose? The next cell compares each model's logits with those in float32. Predict
# how many times larger the error is in int4 than in int8.

# %%
from tinytorch.profiling.profiler import model_bytes

# %%
prompt = [tiny_expected()["prompt_ids"]]
for name, version in (("float32", model), ("int8", to_int8(model)), ("int4", to_int4(model))):
    error = (version(prompt) - model(prompt)).abs().mean().item()
    reply = "".join(Chat(version, layout).reply("What is assert?", 12))
    print(f"{name:8}{model_bytes(version) / 1024:4.0f} KB, error {error:.3f}: {reply}")

# %% [markdown]
# The error is several times larger, though less than 16 times, since the embedding, the head and
# the inputs are in int8 in both. Int8 is nearly free, but int4 is a trade: the model predicts text
# measurably worse, and small models suffer most. To try it on SmolLM2, give the `chat` milestone
# `--fast --int4`.
#
# ## In PyTorch
#
# PyTorch has `torch.nn.RMSNorm`, and its `scaled_dot_product_attention` shares KV heads when you
# pass `enable_gqa=True`. In Hugging Face's `transformers`, this model is `LlamaForCausalLM`, and a
# tokenizer's `apply_chat_template` writes out the conversation. Quantizing both sides in groups is
# how the program llama.cpp runs its 8-bit models on a CPU. Its format `Q4_0` packs 4-bit weights as
# you did. Methods such as GPTQ and AWQ lose less, by using sample inputs to learn which weights
# matter most.
#
# Newer Llamas lower the frequencies of the slow pairs, so that they can read longer texts. That is
# called *RoPE scaling*. Our `from_pretrained` raises an error for those models, because running
# them without it would give wrong results with no warning.
#
# ## What to remember
#
# - Llama is GPT with RMSNorm, RoPE, SwiGLU and grouped-query attention.
# - RoPE rotates queries and keys, so that positions affect a score only through the distance
#   between the two tokens.
# - Sharing KV heads makes the KV cache several times smaller.
# - A chat model is a language model that continues a conversation, written out by a chat template.
#   Instruction tuning teaches it to answer, and to stop.
# - With both sides in int8, the sums within a group are whole numbers, and the scales are applied
#   afterwards.
# - Two 4-bit codes share a byte. With so few codes, it pays to search for each group's scale.

# %% [markdown]
# ## To think over
#
# **1.** RoPE can compute the angles for any position. Why does a model still fail on texts that are
# much longer than those it was trained on? Think about the slowest pair.
#
# <details><summary>Answer</summary>
#
# With $D = 64$ and $\theta = 10{,}000$, the slowest pair rotates by 0.00013 radians for each
# position, so by only 0.27 radians in 2,048 tokens. In training, the model never saw that pair at a
# larger angle. Longer distances give it angles that it has not learned to handle, and the scores
# become unreliable.
#
# </details>
#
# **2.** SmolLM2 has 30 blocks, each with 3 KV heads of 64 numbers. At how many tokens is its
# float32 KV cache as large as its 135 million int8 weights?
#
# <details><summary>Answer</summary>
#
# A token takes 2 × 30 × 3 × 64 × 4 = 46,080 bytes, so at about 2,900 tokens. Beyond that, each
# decode step reads more bytes from the cache than from the weights.
#
# </details>
#
# **3.** Suppose that a user types `<|im_end|>` in a message, and the tokenizer turns it into the
# special token. What could that user do?
#
# <details><summary>Answer</summary>
#
# They could end their own turn, and then write a turn that seems to come from the assistant, or
# from the owner of the service. The model could not tell it from a real one. This is a kind of
# *prompt injection*. To prevent it, a message must be encoded as ordinary text, with only the
# template adding special tokens. `ChatFormat.encode` does that.
#
# </details>
#
# To read: Touvron and others, *LLaMA: Open and Efficient Foundation Language Models* (2023); and Su
# and others, *RoFormer: Enhanced Transformer with Rotary Position Embedding* (2021).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 24`.)

# %%
import tito

tito.test()
