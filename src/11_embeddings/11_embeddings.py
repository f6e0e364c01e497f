# %% [markdown]
# # 11 · Embeddings
#
# A token's id is only a name for it. Token 41 is no more like token 42 than it is like token 900,
# so it makes no sense to multiply an id by a weight. How, then, can a network learn that some
# tokens are alike? And how can it tell "dog bites man" from "man bites dog"?
#
# The answer is to give each token a vector of numbers, and each position another.
#
# By the end of this lesson you will be able to:
#
# - turn token ids into vectors with an embedding table, and compute that table's gradient;
# - add each token's position to its vector;
# - build language models that predict the next character, first by counting and then by training;
# - compare embeddings, and see that a model has told vowels from consonants without being taught
#   to.

# %%
#| export
import numpy as np

from tinytorch._support import ops as given
from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, forbid, python_steps, uses
from tinytorch.utils.profiler import trace_memory, typical_time

# %% [markdown]
# ## From ids to vectors
#
# One way to give an id to a network is as a one-hot vector, like the labels of lesson 04. That is a
# row of zeros, one for each token in the vocabulary, with a single 1 at the token's id. With three
# tokens, id 1 becomes (0, 1, 0). Now no two tokens are closer together than any other two.
#
# Write that conversion. `ids` may have any shape, and the result has one more dimension at the end.
# You can make all the rows with one broadcast comparison against `np.arange(vocab_size)`. Do not
# build a `vocab_size` × `vocab_size` matrix on the way, since real vocabularies are large.


# %% nbgrader={"grade": false, "grade_id": "one_hot", "locked": false, "schema_version": 3, "solution": true}
#| export
def one_hot(ids: Array, vocab_size: int) -> Array:
    """Ids (...) -> float32 rows (..., vocab_size)."""
    ### BEGIN SOLUTION
    # Each id is compared with every possible id, and equals exactly one of them.
    return (ids[..., None] == np.arange(vocab_size)).astype(np.float32)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "one_hot-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
rows = one_hot(np.array([[1, 0], [2, 2]]), vocab_size=4)
expect(rows, [[[0, 1, 0, 0], [1, 0, 0, 0]], [[0, 0, 1, 0], [0, 0, 1, 0]]])
expect(rows.dtype, np.dtype("float32"))
peak, _ = trace_memory(lambda: one_hot(np.array([7]), vocab_size=2000))
assert peak < 1, f"One row took {peak:.0f} MB. With GPT-2's vocabulary, np.eye would take 10 GB."

# %% [markdown]
# See what happens when a one-hot vector goes into a linear layer, and is multiplied by a matrix of
# weights:

# %% [markdown]
# ![The one-hot row 0 1 0 times a table with the rows 1 2, 3 4 and 5 6 gives 3 4. That is row 1 of the table, so looking up the id 1 gives the same result with no arithmetic.](diagrams/lookup.png)

# %% [markdown]
# The product only picks out one row of the matrix. With GPT-2's 50,257 tokens, it would multiply by
# zero 50,256 times for each number that it kept. So we skip the product, and look the row up
# directly.
#
# The matrix is then called an **embedding table**, and a token's row is that token's **embedding**.
# A row has D numbers, and D is called the **embedding dimension**. It is 768 in GPT-2. The table is
# a parameter, so training adjusts it, and tokens that are used in similar ways end up with similar
# embeddings.
#
# Write the lookup. You can ignore `padding_idx`, which matters only in the backward pass.


# %% nbgrader={"grade": false, "grade_id": "embedding", "locked": false, "schema_version": 3, "solution": true}
#| export
def embedding_forward(ids: Array, table: Array, padding_idx: int | None = None) -> Array:
    """Ids (...) with a table (vocab_size, D) -> (..., D). `padding_idx` is not needed here."""
    ### BEGIN SOLUTION
    # The same as table[ids]: each id is replaced by its row.
    return table.take(ids, axis=0)
    ### END SOLUTION


EMBEDDING = given.EMBEDDING.with_kernel(embedding_forward)

# %% nbgrader={"grade": true, "grade_id": "embedding-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
table, ids = np.arange(1.0, 7).reshape(3, 2), np.array([[1, 0, 1], [2, 2, 0]])
expect(embedding_forward(ids, table), one_hot(ids, 3) @ table)
forbid(embedding_forward, "one_hot", "@", hint="Look the rows up.")

# %% [markdown]
# ## The gradient of a lookup
#
# A token may appear several times in a batch, and each time its row of the table is copied. So that
# row's gradient is the *sum* of the upstream gradients at all those places. A row that was not used
# gets 0. This is the `scatter_add` that you wrote for indexing in lesson 05.

# %% [markdown]
# ![The ids 2, 0 and 2 have the upstream gradients (1, 2), (10, 20) and (100, 200). Row 0 of the table's gradient gets (10, 20). Row 2 gets the sum (101, 202). Rows 1 and 3 get zeros.](diagrams/scatter.png)

# %% [markdown]
# As in lesson 05, `+=` does not work for this. Here is the first column of the picture, done with
# `+=`. Row 2 should get 101.

# %%
grad_rows = np.zeros(3)
grad_rows[[2, 0, 2]] += [1, 10, 100]
grad_rows

# %% [markdown]
# It got 100. When an index is repeated, `+=` keeps only its last addition, whereas
# `np.add.at(array, indices, values)` does every addition. However, `np.add.at` is slow when each
# index stands for a whole row, and much faster when the array, the indices and the values all have
# one dimension.
#
# So work on `flat`, a view of the table's gradient as one long row. By the stride arithmetic of
# lesson 01, column $c$ of row $i$ has the index $i \cdot D + c$ in it. In the picture D is 2, so
# the ids (2, 0, 2) stand for the indices (4, 5), (0, 1) and (4, 5). Compute such an index for every
# number in `grad`, by broadcasting and without a loop. Flatten both the indices and `grad` before
# you give them to `np.add.at`.


# %% nbgrader={"grade": false, "grade_id": "sum_by_token", "locked": false, "schema_version": 3, "solution": true}
#| export
def sum_by_token(ids: Array, grad: Array, vocab_size: int) -> Array:
    """Ids (N,) with their upstream gradients (N, D) -> the table's gradient (vocab_size, D)."""
    grad_table = np.zeros((vocab_size, grad.shape[1]), grad.dtype)
    flat = grad_table.reshape(-1)  # a view, so adding to it fills `grad_table`
    ### BEGIN SOLUTION
    # A column of the rows' first indices, plus a row of the columns' numbers: (N, D).
    width = grad.shape[1]
    indices = ids[:, None] * width + np.arange(width)
    np.add.at(flat, indices.ravel(), grad.ravel())
    ### END SOLUTION
    return grad_table


# %% nbgrader={"grade": true, "grade_id": "sum_by_token-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
summed = sum_by_token(np.array([2, 0, 2]), np.array([[1.0, 2], [10, 20], [100, 200]]), vocab_size=4)
expect(summed, [[10, 20], [0, 0], [101, 202], [0, 0]])
assert python_steps(sum_by_token, np.arange(300), np.ones((300, 300)), 300) < 100, "Use no loop."
forbid(sum_by_token, "one_hot", "scatter_add", "@", hint="Use np.add.at on `flat`.")
assert uses(
    sum_by_token, "arange", "indices", "ogrid", "mgrid", "range", "r_", "ravel_multi_index"
), "Give np.add.at a flat index for every number, and not one index for each row."

# %% [markdown]
# The next cells are given. They build the `Embedding` layer from your two functions. As in PyTorch,
# its table starts with random numbers from the standard normal distribution.
#
# The texts in a batch must all have the same length, so the shorter ones are filled out with a
# special **padding token**. If you give its id as `padding_idx`, its embedding starts as zeros and
# gets no gradient.

# %%
#| export
from typing import Any, Self

from tinytorch._support.base import replays
from tinytorch._support.base.arguments import also_spelled, as_indices, at_least
from tinytorch._support.nn.conventions import copy_parameters
from tinytorch._support.nn.embedding_options import limit_norms
from tinytorch._support.tensor.creation import as_tensor
from tinytorch._support.tensor.random import randn
from tinytorch.core.autograd import fused_gradient_of
from tinytorch.core.layers import Layer, Linear, Parameter

# %%
import re

import matplotlib.pyplot as plt

from tinytorch._support.datasets import load_text
from tinytorch._support.tensor.random import randint
from tinytorch.core.layers import Flatten, Sequential
from tinytorch.core.losses import cross_entropy
from tinytorch.core.optimizers import Adam
from tinytorch.core.tensor import manual_seed
from tinytorch.text.tokenization import CharTokenizer


# %%
#| export
@fused_gradient_of(EMBEDDING)
def embedding_backward(
    grad: Array, ids: Array, table: Array, needs: Any, padding_idx: int | None
) -> tuple[None, Array]:
    """No gradient for the ids, and then the table's, in which the padding row gets 0."""
    grad_table = sum_by_token(ids.reshape(-1), grad.reshape(-1, table.shape[1]), len(table))
    if padding_idx is not None:
        grad_table[padding_idx] = 0
    return None, grad_table


def as_padding_idx(padding_idx: int | None, vocab_size: int) -> int | None:
    """The padding token's id, checked, and counted from the front if it was negative."""
    if padding_idx is not None and not -vocab_size <= padding_idx < vocab_size:
        raise ValueError(f"padding_idx must be an id below {vocab_size}, not {padding_idx}")
    return None if padding_idx is None else padding_idx % vocab_size


def embedding(
    input: Any,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Look up each id's vector: ids (...) with a table (vocab_size, D) -> (..., D).

    `max_norm` first shortens those rows of the table, in place. `sparse` changes nothing here.

    >>> embedding(Tensor([1, 1, 0], dtype=int), Tensor([[1, 2], [3, 4]])).tolist()
    [[3.0, 4.0], [3.0, 4.0], [1.0, 2.0]]
    """
    ids = as_tensor(input)
    if weight.ndim != 2:
        raise ValueError(f"a table is (vocab_size, embed_dim), not shape {weight.shape}")
    as_indices(ids._array, len(weight), "token id")  # or -1 would quietly be the last row
    if scale_grad_by_freq:
        raise NotImplementedError("scale_grad_by_freq is not supported")
    if max_norm is not None:
        limit_norms(weight, ids.long(), max_norm, norm_type)
    return EMBEDDING(ids.long(), weight, padding_idx=as_padding_idx(padding_idx, len(weight)))


class Embedding(Layer):
    """A learned vector for each token: ids (...) -> (..., embed_dim).

    The vector of `padding_idx` starts as zeros, and gets no gradient. The other options are
    those of `embedding`.

    >>> print(Embedding(100, 8)(Tensor([[5, 7, 5]], dtype=int)).shape)
    (1, 3, 8)
    """

    @also_spelled(num_embeddings="vocab_size", embedding_dim="embed_dim")
    def __init__(
        self,
        vocab_size: int,
        embed_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
    ) -> None:
        self.vocab_size = at_least(1, vocab_size, "vocab_size")
        self.embed_dim = at_least(1, embed_dim, "embed_dim")
        self.padding_idx = as_padding_idx(padding_idx, vocab_size)
        self.max_norm, self._options = max_norm, (norm_type, scale_grad_by_freq, sparse)
        table = randn(vocab_size, embed_dim) if _weight is None else _weight
        if table.shape != (vocab_size, embed_dim):
            raise ValueError(f"the table must be {(vocab_size, embed_dim)}, not {table.shape}")
        if padding_idx is not None and _weight is None:
            table[padding_idx] = 0
        self.weight = Parameter(table)

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, *args: Any, **options: Any
    ) -> Self:
        """A layer whose table is `embeddings`. With `freeze`, training leaves it alone."""
        rows, columns = len(embeddings), embeddings.shape[-1]
        options["_weight"] = embeddings
        return cls(rows, columns, *args, **options).requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draw the table again, as for a new layer."""
        copy_parameters(self, Embedding(self.vocab_size, self.embed_dim, self.padding_idx))

    num_embeddings = property(lambda self: self.vocab_size, doc="PyTorch's name for `vocab_size`.")
    embedding_dim = property(lambda self: self.embed_dim, doc="PyTorch's name for `embed_dim`.")

    def forward(self, ids: Any) -> Tensor:
        return embedding(ids, self.weight, self.padding_idx, self.max_norm, *self._options)


# %% [markdown]
# ## Positions
#
# A token gets the same embedding wherever it stands in a text. That will be a problem for
# attention, the layer in the next lesson, because it takes no notice of the order of its inputs. So
# the order has to be put into the vectors themselves. We keep a second table, with a row for each
# *position*, and add row $t$ to the embedding of the token at position $t$. This is called
# **positional encoding**.

# %% [markdown]
# ![The embeddings of dog, bites and man are added to the rows for positions 0, 1 and 2. In "man bites dog", the same embeddings are added to different rows, so dog ends up as (1, 2) where before it was (1, 0).](diagrams/positions.png)

# %% [markdown]
# A batch of texts has the shape (B, T, D): B texts, each of T tokens, each with D numbers. The same
# T rows of the table are added to every text. Usually they are rows 0 to T − 1. But in lesson 17 we
# will give the model only the end of a text, so use the T rows that begin at `start`.
#
# `x` may have any number of batch dimensions, or none. Work on Tensors, so that the table gets a
# gradient.


# %% nbgrader={"grade": false, "grade_id": "add_positions", "locked": false, "schema_version": 3, "solution": true}
#| export
def add_positions(x: Tensor, table: Tensor, start: int) -> Tensor:
    """Vectors (..., T, D), plus the rows of `table` (max_seq_len, D) from `start` on."""
    ### BEGIN SOLUTION
    # The slice is (T, D), so it broadcasts over the batch.
    return x + table[start : start + x.shape[-2]]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "add_positions-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
vectors, places = Tensor(np.ones((3, 2, 1))), Tensor([[10], [20], [30], [40]], requires_grad=True)
expect(add_positions(vectors, places, start=0), [[[11], [21]]] * 3)
expect(vectors, np.ones((3, 2, 1)), hint="x was changed in place. Use + and not +=.")
add_positions(vectors, places, start=1).sum().backward()
expect(places.grad, [[0], [3], [3], [0]], hint="This is the table's gradient, with start=1.")

# %% [markdown]
# In GPT-2, the table of positions is a parameter, and is learned. The 2017 paper that GPT-2 builds
# on, *Attention Is All You Need*, used a fixed table of sines and cosines instead, the
# **sinusoidal encoding**.
#
# Think of a clock, whose fast and slow hands together tell you the time. Each pair of columns in
# the table is one hand: it holds the sine and cosine of that hand's angle. From one position to the
# next, hand $i$ turns by $\omega_i$ radians ($\omega$ is the letter omega). Hand 0 is the fastest,
# and each hand is slower than the one before. So in the row for position $t$:
#
# $$\text{column } 2i = \sin(t\,\omega_i), \qquad \text{column } 2i + 1 = \cos(t\,\omega_i), \qquad \omega_i = 10000^{-2i/D}$$
#
# With D = 4 there are two hands, with $\omega_0 = 1$ and $\omega_1 = 0.01$. So row 2 is (sin 2, cos
# 2, sin 0.02, cos 0.02). The fast hands tell neighbouring positions apart, and the slow ones tell
# the start of a text from its end.
#
# If D is odd, the last column is a sine with no cosine after it. Compute in float64, because
# float32 would round large angles too coarsely, and convert to float32 at the end.


# %% nbgrader={"grade": false, "grade_id": "sinusoids", "locked": false, "schema_version": 3, "solution": true}
#| export
def sinusoids(max_seq_len: int, embed_dim: int) -> Array:
    """The fixed table of positions, (max_seq_len, embed_dim), as float32."""
    ### BEGIN SOLUTION
    columns = np.arange(embed_dim)
    # Columns 2i and 2i + 1 belong to the same hand, so they have the same speed.
    speeds = 10000.0 ** (-2 * (columns // 2) / embed_dim)
    angles = np.arange(max_seq_len)[:, None] * speeds
    return np.where(columns % 2 == 0, np.sin(angles), np.cos(angles)).astype(np.float32)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "sinusoids-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
expect_close(sinusoids(3, 4)[[0, 2]], [[0, 1, 0, 1], [0.909297, -0.416147, 0.0199987, 0.9998]])
expect_close(sinusoids(2, 3)[1], [0.841471, 0.540302, 0.00215443], hint="Here D is odd.")
expect(sinusoids(2, 2).dtype, np.dtype("float32"))

# %%
clock = sinusoids(100, 64)
figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.2), layout="constrained")
figure.colorbar(left.imshow(clock, cmap="RdBu_r", aspect="auto"))
left.set(xlabel="column", ylabel="position", title="the table")
figure.colorbar(right.imshow(clock @ clock.T))
right.set(xlabel="position", ylabel="position", title="dot products of its rows")
plt.show()

# %% [markdown]
# On the left is your table, with the fast hands in its first columns. On the right is the dot
# product of every row with every other. It is constant along each diagonal, which means that it
# depends only on how far apart the two positions are. (The reason is that
# $\sin a \sin b + \cos a \cos b = \cos(a - b)$.) That helps a model to recognise "three tokens
# back" anywhere in a text.
#
# The next cell is given. It has a layer for each kind of table, and `EmbeddingLayer`, which looks
# up the tokens and then adds the positions. A table has `max_seq_len` rows, so these layers refuse
# a longer text.


# %%
#| export
class Positions(Layer):
    """Adds the rows of `weight` to a sequence of vectors."""

    weight: Tensor

    def __init__(self, max_seq_len: int, embed_dim: int) -> None:
        self.max_seq_len = at_least(1, max_seq_len, "max_seq_len")
        self.embed_dim = at_least(1, embed_dim, "embed_dim")

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        if x.ndim < 2 or x.shape[-1] != self.embed_dim:
            raise ValueError(f"positions are added to (..., T, {self.embed_dim}), not {x.shape}")
        if (end := at_least(0, start, "start") + x.shape[-2]) > self.max_seq_len:
            raise ValueError(
                f"a sequence of {end} tokens is past the context length, max_seq_len="
                f"{self.max_seq_len}: keep only the last {self.max_seq_len}"
            )
        if isinstance(start, replays.Position):  # lesson 30 will replay this from other starts
            return add_positions(x, replays.rows_from(start, self.weight, end - start), 0)
        return add_positions(x, self.weight, start)


class PositionalEncoding(Positions):
    """Adds a learned vector for each position to a sequence, (..., T, embed_dim).

    >>> print(PositionalEncoding(16, 8)(Tensor(np.zeros((1, 3, 8)))).shape)
    (1, 3, 8)
    """

    def __init__(self, max_seq_len: int, embed_dim: int) -> None:
        super().__init__(max_seq_len, embed_dim)
        self.weight = Embedding(max_seq_len, embed_dim).weight


class SinusoidalEncoding(Positions):
    """Fixed positions. They can be made again, so they are not saved."""

    def __init__(self, max_seq_len: int, embed_dim: int) -> None:
        super().__init__(max_seq_len, embed_dim)
        self.register_buffer("weight", Tensor(sinusoids(max_seq_len, embed_dim)), persistent=False)


class EmbeddingLayer(Layer):
    """Token ids (..., T) -> vectors (..., T, embed_dim) that say what each is, and where.

    >>> print(EmbeddingLayer(100, 8)([[5, 7, 5]]).shape)
    (1, 3, 8)
    """

    def __init__(
        self,
        vocab_size: int,
        embed_dim: int,
        max_seq_len: int = 512,
        pos_encoding: str | None = "learned",
    ) -> None:
        kinds = {"learned": PositionalEncoding, "sinusoidal": SinusoidalEncoding, None: None}
        if pos_encoding not in kinds:
            raise ValueError(f"pos_encoding is one of {list(kinds)}, not {pos_encoding!r}")
        kind = kinds[pos_encoding]
        self.tokens = Embedding(vocab_size, embed_dim)
        self.positions = kind(max_seq_len, embed_dim) if kind else None

    def forward(self, ids: Any, start: int = 0) -> Tensor:
        x = self.tokens(ids)
        return x if self.positions is None else self.positions(x, start)


# %% [markdown]
# ## A first language model
#
# A **language model** takes the start of a text, and gives the probability of each token that could
# come next. The simplest kind looks at only the last token. A pair of neighbouring tokens is called
# a **bigram**, so this is a *bigram model*. It needs no training: we can just count the pairs in a
# text.
#
# "banana" has the bigrams ba, an, na, an and na. So *a* is followed twice by *n*, and never by *a*
# or *b*. But a probability of 0 would give an infinite loss if that pair ever did occur. So we add
# 1 to every count, and then divide each row by its total:
#
# | after | counts of a, b, n | plus 1 | probabilities |
# |---|---|---|---|
# | a | 0, 0, 2 | 1, 1, 3 | 0.2, 0.2, 0.6 |
# | b | 1, 0, 0 | 2, 1, 1 | 0.5, 0.25, 0.25 |
# | n | 2, 0, 0 | 3, 1, 1 | 0.6, 0.2, 0.2 |
#
# Build that table from the ids of one text. To index a matrix, `np.add.at` takes a pair of arrays,
# `(rows, columns)`.


# %% nbgrader={"grade": false, "grade_id": "bigram_probabilities", "locked": false, "schema_version": 3, "solution": true}
#| export
def bigram_probabilities(ids: Array, vocab_size: int) -> Array:
    """A text's ids (N,) -> (vocab_size, vocab_size): at [i, j], the probability that j follows i."""
    ### BEGIN SOLUTION
    counts = np.ones((vocab_size, vocab_size))  # so that no pair is impossible
    # Each token but the last picks a row, and the token after it picks a column.
    np.add.at(counts, (ids[:-1], ids[1:]), 1)
    return counts / counts.sum(axis=1, keepdims=True)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "bigram_probabilities-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
banana = np.array([1, 0, 2, 0, 2, 0])
expect_close(bigram_probabilities(banana, 3), [[0.2, 0.2, 0.6], [0.5, 0.25, 0.25], [0.6, 0.2, 0.2]])

# %% [markdown]
# To predict better, a model must look further back. But then there is too much to count. With
# GPT-2's vocabulary there are over $10^{14}$ possible sequences of three tokens, and almost none of
# them occurs in any given corpus. A network with embeddings does not need to have seen the exact
# sequence. If *cat* and *dog* have similar embeddings, then what it learns about one applies to the
# other too.
#
# Such a network predicts each token from a fixed *window* of the tokens before it. First we need
# training examples. Take every sequence of `size` neighbouring tokens that has another token after
# it, and make that token its target. With a `size` of 3, the text (5, 8, 2, 7, 4) gives two
# examples:
#
# | window | target |
# |---|---|
# | 5, 8, 2 | 7 |
# | 8, 2, 7 | 4 |
#
# The text is always longer than `size`. It may be very long, so do not loop over its tokens in
# Python.


# %% nbgrader={"grade": false, "grade_id": "token_windows", "locked": false, "schema_version": 3, "solution": true}
#| export
def token_windows(ids: Array, size: int) -> tuple[Array, Array]:
    """A text's ids (N,) -> its windows (N - size, size), and the token after each (N - size,)."""
    ### BEGIN SOLUTION
    # A column of starting positions, plus a row of offsets, is the index of every window's tokens.
    starts = np.arange(len(ids) - size)[:, None]
    return ids[starts + np.arange(size)], ids[size:]
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "token_windows-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
windows, targets = token_windows(np.array([5, 8, 2, 7, 4]), size=3)
expect(windows, [[5, 8, 2], [8, 2, 7]], hint="These are the windows.")
expect(targets, [7, 4], hint="These are the targets.")

# %% [markdown]
# Now build the network. It follows the design that Bengio and his colleagues published in 2003.

# %% [markdown]
# ![The three ids of a window are each looked up in the same embedding table. Their three embeddings are joined end to end into one vector. That goes through a hidden linear layer and tanh, and then an output layer, which gives a logit for each token of the vocabulary.](diagrams/window_model.png)

# %% [markdown]
# It has three layers, which you should name `embedding`, `hidden` and `output`. The hidden layer
# has `hidden_dim` outputs, and is followed by `.tanh()`. Both linear layers have a bias. Work out
# their other sizes from the picture.
#
# This model needs no positional encoding. The embeddings are joined in order, so each position in
# the window has different weights in the hidden layer.


# %% nbgrader={"grade": false, "grade_id": "WindowModel", "locked": false, "schema_version": 3, "solution": true}
#| export
class WindowModel(Layer):
    """A language model over a fixed window: ids (B, window_size) -> logits (B, vocab_size).

    >>> print(WindowModel(27, embed_dim=4, window_size=3, hidden_dim=16)([[5, 8, 2]]).shape)
    (1, 27)
    """

    embedding: Embedding
    hidden: Linear
    output: Linear

    def __init__(self, vocab_size: int, embed_dim: int, window_size: int, hidden_dim: int) -> None:
        ### BEGIN SOLUTION
        # One table serves every position, so a token has the same embedding wherever it stands.
        self.embedding = Embedding(vocab_size, embed_dim)
        self.hidden = Linear(window_size * embed_dim, hidden_dim)
        self.output = Linear(hidden_dim, vocab_size)
        ### END SOLUTION

    def forward(self, ids: Any) -> Tensor:
        ### BEGIN SOLUTION
        # Flattening (B, window_size, D) joins each window's embeddings end to end.
        joined = self.embedding(ids).flatten(1)
        return self.output(self.hidden(joined).tanh())
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "WindowModel-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
small = WindowModel(vocab_size=10, embed_dim=4, window_size=3, hidden_dim=5)
expect(
    small.hidden.weight.shape, (5, 12), hint="The hidden layer reads three embeddings of 4 numbers."
)
logits = small(np.array([[5, 8, 2], [2, 8, 5]]))
expect(logits.shape, (2, 10))
assert (logits[0] - logits[1]).abs().max() > 1e-4, "The order of the tokens should matter."

# %% [markdown]
# ## Comparing embeddings
#
# To see what a model has learned, we will compare its embeddings. Think of each as an arrow. It is
# usual to compare only the arrows' directions, because an arrow's length depends more on how common
# the token is than on its meaning. The **cosine similarity** of two vectors is the cosine of the
# angle between them:
#
# $$\cos\theta = \frac{a \cdot b}{|a|\,|b|}$$
#
# Here $a \cdot b$ is the dot product, and the length $|a|$ is $\sqrt{a \cdot a}$. The similarity is
# 1 for the same direction, 0 for a right angle, and −1 for opposite directions. For (3, 4) and
# (1, 0), it is 3 / (5 × 1) = 0.6.
#
# A row of zeros has no direction, so make its similarity to every row 0, without dividing by zero.
# Do not do that by adding a small $\varepsilon$ to every length. A row of very small numbers would
# then have a similarity well below 1 with itself.


# %% nbgrader={"grade": false, "grade_id": "similarities", "locked": false, "schema_version": 3, "solution": true}
#| export
def similarities(table: Array) -> Array:
    """(N, D) -> (N, N): the cosine similarity of every row with every row."""
    ### BEGIN SOLUTION
    lengths = np.linalg.norm(table, axis=1, keepdims=True)
    # A row of zeros is divided by 1, and stays zeros. Every other row gets the length 1.
    directions = table / np.where(lengths > 0, lengths, 1)
    return directions @ directions.T
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "similarities-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
arrows = np.array([[3.0, 4], [1, 0], [-6, -8], [0, 0]])
alike = similarities(arrows)
expect(arrows[0], [3, 4], hint="The table was changed in place. Use / and not /=.")
expect_close(alike, [[1, 0.6, -1, 0], [0.6, 1, -0.6, 0], [-1, -0.6, 1, 0], [0, 0, 0, 0]])

# %% [markdown]
# ## Use it: predicting the next letter
#
# Our text is Python's manual, reduced to 26 letters and the space. We compare four ways to predict
# its next character, by their cross-entropy loss on the last 10,000 characters, which none of them
# trains on.
#
# One of them is a *narrow* network. Like the bigram table, it sees only one character, but it sees
# it through an embedding of just four numbers. Which of those two do you expect to do better?

# %%
text = " ".join(re.findall("[a-z]+", load_text().lower()))
tokenizer = CharTokenizer().build_vocab(text)
ids, test_ids = np.split(np.array(tokenizer.encode(text)), [-10_000])

print(f"{'guessing evenly':24} loss {np.log(27):.2f}")
chances = bigram_probabilities(ids, 27)[test_ids[:-1], test_ids[1:]]
print(f"{'the bigram table':24} loss {-np.log(chances).mean():.2f}")

manual_seed(0)
narrow = Sequential(Embedding(27, 4), Flatten(), Linear(4, 27))
for size, model in [(1, narrow), (3, WindowModel(27, 8, 3, 64))]:
    windows, targets = token_windows(ids, size)
    optimizer = Adam(model.parameters(), lr=0.03, weight_decay=0.001)
    for _ in range(400):
        at = randint(len(targets), (1024,)).numpy()
        optimizer.zero_grad()
        cross_entropy(model(windows[at]), targets[at]).backward()
        optimizer.step()
    windows, targets = token_windows(test_ids, size)
    print(f"a network, window of {size}   loss {cross_entropy(model(windows), targets).item():.2f}")

# %% [markdown]
# The narrow network does a little worse than the table, since four numbers cannot hold everything
# about a character. With a window of three, your model beats them both.

# %% [markdown]
# **Written question.** Build a bigram table from the training text with its characters in a random
# order, `np.random.default_rng(0).permutation(ids)`. Measure its loss on the real `test_ids`, as
# the cell above does for the ordinary table, and report it. Why is it better than guessing evenly?
# What do you expect its 27 rows to look like, and why does that make it worse than the ordinary
# table?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-shuffled-text", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The loss is about 2.8, between 3.30 for guessing evenly and about 2.3 for the ordinary table.
# Shuffling keeps the number of times that each character occurs. So the table still knows that a
# space or an *e* is far likelier than a *z*. But a character now says nothing about the one after
# it, so all the rows are about the same: each holds the characters' overall frequencies. The
# remaining 0.5 is what a model gains from knowing the previous character.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports about 2.8, and explains that shuffling keeps how common each character is.
# - 1 point: says that the rows are all about the same, because the next character no longer depends
#   on the previous one.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# Having only four numbers forces the narrow network to give similar embeddings to characters
# that are followed by similar things. Here is the cosine similarity of every pair of letters.

# %%
alphabet = "aeioubcdfghjklmnpqrstvwxyz"
plt.figure(figsize=(5.6, 4.6))
alike = similarities(narrow[0].weight.numpy()[tokenizer.encode(alphabet)])
plt.colorbar(plt.imshow(alike, cmap="RdBu_r", vmin=-1, vmax=1), label="cosine similarity")
plt.xticks(range(26), list(alphabet))
plt.yticks(range(26), list(alphabet))
plt.show()

# %% [markdown]
# Red means similar, and blue means opposite. We listed the five vowels first. The consonants form
# one large square that is mostly red, while the strips where a vowel meets a consonant are mostly
# blue. Nobody told the model that there are two kinds of letter. It found that they are followed by
# different things. With words as tokens and longer embeddings, the same effect groups words by
# their meaning.
#
# ## Optimise: the cost of all those zeros
#
# The next cell takes 1,024 tokens from a vocabulary of 10,000. Predict how the one-hot product
# compares with the lookup, in time and in memory. Then predict which is slower, the lookup or its
# gradient.

# %%
rng = np.random.default_rng(0)
ids, table = rng.integers(10_000, size=1024), rng.random((10_000, 256), np.float32)
upstream = np.ones((1024, 256), np.float32)
for name, work in {
    "one-hot product": lambda: one_hot(ids, 10_000) @ table,
    "lookup": lambda: embedding_forward(ids, table),
    "gradient, adding rows": lambda: np.add.at(np.zeros_like(table), ids, upstream),
    "gradient, flat": lambda: sum_by_token(ids, upstream, 10_000),
}.items():
    print(f"{name:22} {typical_time(work) * 1000:7.2f} ms {trace_memory(work)[0]:6.1f} MB")

# %% [markdown]
# The one-hot product does 2.6 billion multiplications. The lookup does none, and only copies 1 MB.
#
# The gradient is usually slower than the lookup, because it is as large as the whole table, about
# 10 MB, although nine rows in ten are zero. The optimizer will then go through every one of those
# rows. Of the two ways to compute the gradient, your flat indices are usually the faster.
#
# ## In PyTorch
#
# `nn.Embedding` is the same lookup, and `nn.functional.one_hot` and
# `nn.functional.cosine_similarity` do what their names say. With `sparse=True`, an embedding's
# gradient holds only the rows that were used. That matters when the table has a row for each of a
# billion products in a shop.
#
# Many newer models do not add positions to the embeddings. They *rotate* vectors instead, by the
# same angles as the hands of our clock. You will do that in lesson 24.
#
# ## What to remember
#
# - An embedding table has a learned vector for each token. A lookup gives the same result as
#   multiplying by a one-hot vector, without the arithmetic.
# - A row's gradient is the sum of the upstream gradients at every place where its token was used.
# - Positional encoding adds a vector for each position, either learned or made of sines and
#   cosines.
# - A language model gives the probability of the next token. Training one gives similar embeddings
#   to tokens that are used in similar ways.

# %% [markdown]
# ## To think over
#
# **1.** GPT-2's two tables are 50,257 × 768 and 1,024 × 768. What fraction of its 124 million
# parameters are they?
#
# <details><summary>Answer</summary>
#
# They hold 38,597,376 + 786,432 = 39,383,808 numbers, which is almost a third of the model. Nearly
# all of that is the table of tokens.
#
# </details>
#
# **2.** If no training text was 900 tokens long, what does a learned table hold for position 900?
#
# <details><summary>Answer</summary>
#
# Its random starting values, made smaller by any weight decay. That row was never looked up, so its
# gradient was always 0. The model has not learned what it means, and will probably predict badly
# there.
#
# </details>
#
# **3.** The position's vector is added to the token's. How can the next layer still tell the two
# apart?
#
# <details><summary>Answer</summary>
#
# With hundreds of dimensions, there is room for tokens and positions to use different directions.
# As an extreme case, tokens could use only the first 700 columns and positions the last 68. Adding
# them would then be the same as putting them side by side. A linear layer can learn to read
# whichever directions it needs.
#
# </details>
#
# To read: Bengio, Ducharme, Vincent and Jauvin, *A Neural Probabilistic Language Model* (2003).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 11`.)

# %%
import tito

tito.test()
