# %% [markdown]
# # 17 · The KV cache
#
# To write its 500th token, your GPT runs the first 499 tokens through every block. But a moment
# ago, to write the 499th, it ran the first 498 and got the same results for them. What must it
# remember, so that it never has to repeat that work?
#
# Keeping a result so that you need not compute it again is called **memoization**, and the place
# where you keep it is a cache. With one, a token late in a text costs about as much as an early
# one, and the text that the model writes does not change.
#
# By the end of this lesson you will be able to:
#
# - say what a transformer must remember about earlier tokens, and how much memory that takes;
# - build a cache that adds a token without copying the others;
# - generate text by giving the model one new token at a time;
# - work out how much of a cache is still correct when the text changes.

# %%
#| export
from typing import Any, TypedDict, TypeVar

import numpy as np

from tinytorch._support import ops as given
from tinytorch.core.tensor import Array, Tensor

# %%
from tinytorch._support.checks import expect, expect_close, expect_error, python_steps

# %% [markdown]
# ## What to keep
#
# To choose the next token, we need the model's output only at the newest token. Look at what a
# block does there. Layer normalization, the linear layers and the feed-forward network use that
# token's vector alone. Only attention looks at the earlier tokens: it compares the newest token's
# query with their keys, and takes a weighted average of their values. Their queries are not used.

# %% [markdown]
# ![The attention scores of four tokens form a triangle, and only the last row is needed. It uses the newest token's query, and the keys and values of all four tokens. Those of the first three come from the cache.](diagrams/newest_row.png)

# %% [markdown]
# The earlier keys and values never change, because the causal mask stops a later token from
# affecting an earlier one. So we compute them once and keep them, for every block. That store of
# keys (K) and values (V) is the **KV cache**. With it, generating text has two phases:
#
# | Phase | The model is given | Attention reads |
# |---|---|---|
# | **prefill**, once | the whole prompt | the prompt's keys and values, which are also stored |
# | **decode**, for each token after that | only the newest token | everything that is stored, and the newest key and value |
#
# How large is the cache? Each token adds one key and one value in every head of every block, and
# each key or value is `head_dim` numbers. (The code calls a block a *layer*, as in `num_layers`.)
# GPT-2 has 12 blocks with 12 heads each, and a `head_dim` of 64. In float32, at 4 bytes a number,
# one token takes 73,728 bytes. A full cache holds `max_seq_len` tokens for each of the `batch_size`
# texts.


# %% nbgrader={"grade": false, "grade_id": "cache_bytes", "locked": false, "schema_version": 3, "solution": true}
#| export
def cache_bytes(
    batch_size: int, max_seq_len: int, num_layers: int, num_heads: int, head_dim: int, itemsize: int
) -> int:
    """The bytes in a full cache, where each number takes `itemsize` bytes."""
    ### BEGIN SOLUTION
    # The 2 is for a key and a value.
    return 2 * batch_size * max_seq_len * num_layers * num_heads * head_dim * itemsize
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "cache_bytes-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(
    cache_bytes(1, 1, 12, 12, 64, 4), 73_728, hint="This is one token of GPT-2: keys and values."
)
expect(cache_bytes(3, 1024, 5, 7, 64, 2), 27_525_120)

# %% [markdown]
# ## Adding a token without copying
#
# The obvious way to add a token is `np.concatenate`. But that makes a new array, and copies all the
# earlier tokens into it. The longer the text, the longer that takes:

# %%
from functools import partial

from tinytorch.utils.profiler import typical_time

# %%
new = np.zeros((1, 12, 1, 64), np.float32)
for length in (10, 100, 1000):
    so_far = np.zeros((1, 12, length, 64), np.float32)
    seconds = typical_time(partial(np.concatenate, [so_far, new], axis=2))
    print(f"appending to {length:4} tokens: {seconds * 1e6:6.1f} µs, twice in every block")

# %% [markdown]
# We avoid this by **preallocation**: at the start, we make an array with room for the longest text,
# and we keep a count of how many positions are filled. We will call that array a *store*. To
# append, write the new tokens into the first free positions.
#
# Attention needs every token so far, including the new ones, and none of the unused positions. A
# slice of the store gives it those. A slice is a view, so nothing is copied.

# %% [markdown]
# ![A store with room for six tokens holds a and b. The new tokens c and d are written at positions 2 and 3. The result is a view of the first four positions.](diagrams/append.png)

# %% [markdown]
# As in lesson 12, keys and values have the shape (B, heads, T, D): texts in the batch, heads,
# tokens, and `head_dim`. Write the kernel that appends to a store. Unlike most kernels, it is meant
# to change its input, `store`.


# %% nbgrader={"grade": false, "grade_id": "append", "locked": false, "schema_version": 3, "solution": true}
#| export
def append_forward(store: Array, new: Array, filled: int) -> Array:
    """Write `new` after the first `filled` tokens of `store`, and return a view of all its tokens.

    `store` is (B, heads, max_seq_len, D), and `new` is (B, heads, T, D).
    """
    ### BEGIN SOLUTION
    end = filled + new.shape[2]
    store[:, :, filled:end] = new
    # A slice is a view, so the cost does not grow with the tokens that are already there.
    return store[:, :, :end]
    ### END SOLUTION


CACHE_APPEND = given.CACHE_APPEND.with_kernel(
    lambda store, new, filled: append_forward(store, new, filled.item())
)

# %% nbgrader={"grade": true, "grade_id": "append-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
store = np.array([1.0, 2, 9, 9, 9, 9]).reshape(1, 1, 6, 1)  # the nines are left from an old text
held = append_forward(store, np.array([3.0, 4]).reshape(1, 1, 2, 1), filled=2)
expect(held.ravel(), [1, 2, 3, 4])
expect(store.ravel(), [1, 2, 3, 4, 9, 9], hint="This is the store afterwards.")
assert np.shares_memory(held, store), "Return a slice of the store, and not a copy."

# %% [markdown]
# ## A cache for the whole model
#
# Each layer needs two stores, one for its keys and one for its values. Every store has a position
# for each of the same tokens, so one count, `seq_pos`, says how many positions are filled in all of
# them. The next cell is given. It has the error checks, and a method that reports the cache's size.

# %%
#| export
from numpy.typing import DTypeLike

from tinytorch._support.base.arguments import as_dtype, at_least
from tinytorch._support.nn.weight_watch import WeightWatch
from tinytorch.utils.profiler import MB


# %%
#| export
class CacheMemory(TypedDict):
    """The dict that a cache's `get_memory_usage` returns, in megabytes."""

    total_mb: float
    per_layer_mb: float
    used_mb: float


class CacheSizes:
    """The given part of `KVCache`: its sizes, and the checks on them."""

    batch_size: int
    max_seq_len: int
    num_layers: int
    num_heads: int
    head_dim: int
    dtype: np.dtype[Any]
    seq_pos: int  # the number of tokens that are stored
    watch: WeightWatch | None = None  # notices when the weights that filled the cache change
    replays = False  # whether its steps may be captured, as lesson 30 will show

    def require_fit(self, layer_idx: int, *parts: Tensor) -> None:
        """Raise unless the cache has this layer, and these keys or values fit into it."""
        if not 0 <= layer_idx < self.num_layers:
            raise ValueError(
                f"this cache has layers 0 to {self.num_layers - 1}, and no layer {layer_idx}"
            )
        wanted = (self.batch_size, self.num_heads, self.head_dim)
        for part in parts:
            shape = part._shape
            if shape != parts[0]._shape or shape[:2] + shape[3:] != wanted:
                raise ValueError(
                    f"this cache has batch_size={wanted[0]}, num_heads={wanted[1]} and head_dim={wanted[2]}, so "
                    f"keys and values are both ({wanted[0]}, {wanted[1]}, T, {wanted[2]}), not {part.shape}"
                )
            if part.dtype != self.dtype:
                raise TypeError(
                    f"this cache holds {self.dtype}, not {part.dtype}: give it that dtype"
                )
        if parts:
            self.require_room(shape[2])

    def require_room(self, count: int) -> None:
        """Raise unless `count` more tokens fit."""
        if self.seq_pos + at_least(0, count, "count") > self.max_seq_len:
            raise ValueError(
                f"the cache is full: it holds {self.seq_pos} of max_seq_len={self.max_seq_len} tokens, so "
                f"{count} more do not fit. Call reset(), or make a longer one"
            )

    def get_memory_usage(self) -> CacheMemory:
        """The megabytes that the cache takes: in all, for each layer, and in use so far."""
        sizes = self.num_layers, self.num_heads, self.head_dim, self.dtype.itemsize
        total, used = (
            cache_bytes(self.batch_size, n, *sizes) / MB for n in (self.max_seq_len, self.seq_pos)
        )
        return {"total_mb": total, "per_layer_mb": total / self.num_layers, "used_mb": used}


# %% [markdown]
# Now make the stores, and keep the count.
#
# - `self.keys` and `self.values` are lists, with a separate store for each layer. Each store is a
#   Tensor of zeros, with the dtype `self.dtype` and the shape that `append_forward` expects.
#   `Tensor.wrap(array)` makes a Tensor from an array without copying it or changing its dtype.
# - `get` returns one layer's keys and values for the tokens that are stored, as views.
# - `advance` records that `count` more tokens have been stored.
# - `reset` forgets all but the first `keep` tokens. If fewer than that are stored, they all stay. A
#   negative `keep` is an error, which `at_least(0, keep, "keep")` raises for you. There is no need
#   to erase anything: positions past the count are never read until they have been written again.


# %% nbgrader={"grade": false, "grade_id": "CacheStores", "locked": false, "schema_version": 3, "solution": true}
#| export
class CacheStores(CacheSizes):
    """A store of keys and one of values for each layer, and `seq_pos`, the tokens in them."""

    keys: list[Tensor]
    values: list[Tensor]

    def __init__(
        self,
        batch_size: int,
        max_seq_len: int,
        num_layers: int,
        num_heads: int,
        head_dim: int,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.batch_size = at_least(1, batch_size, "batch_size")
        self.max_seq_len = at_least(1, max_seq_len, "max_seq_len")
        self.num_layers = at_least(1, num_layers, "num_layers")
        self.num_heads = at_least(1, num_heads, "num_heads")
        self.head_dim = at_least(1, head_dim, "head_dim")
        self.dtype, self.seq_pos = as_dtype(dtype), 0
        ### BEGIN SOLUTION
        # Each store is a new array. [store] * num_layers would make all the layers share one.
        shape = (batch_size, num_heads, max_seq_len, head_dim)
        self.keys = [Tensor.wrap(np.zeros(shape, self.dtype)) for _ in range(num_layers)]
        self.values = [Tensor.wrap(np.zeros(shape, self.dtype)) for _ in range(num_layers)]
        ### END SOLUTION

    def get(self, layer_idx: int) -> tuple[Tensor, Tensor]:
        """Views of one layer's keys and values, for the tokens that are stored."""
        self.require_fit(layer_idx)
        ### BEGIN SOLUTION
        keys, values = self.keys[layer_idx], self.values[layer_idx]
        return keys[:, :, : self.seq_pos], values[:, :, : self.seq_pos]
        ### END SOLUTION

    def advance(self, count: int = 1) -> None:
        """Count `count` more tokens as stored, once every layer has stored them."""
        self.require_room(count)
        ### BEGIN SOLUTION
        self.seq_pos += count
        ### END SOLUTION

    def reset(self, keep: int = 0) -> None:
        """Forget all but the first `keep` tokens."""
        ### BEGIN SOLUTION
        # The count must never rise here, or positions that hold nothing would count as tokens.
        self.seq_pos = min(at_least(0, keep, "keep"), self.seq_pos)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "CacheStores-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
stores = CacheStores(batch_size=1, max_seq_len=6, num_layers=2, num_heads=3, head_dim=4)
four = [each.numpy() for each in (*stores.keys, *stores.values)]
expect([each.shape for each in four], [(1, 3, 6, 4)] * 4, hint="These are the stores' shapes.")
assert not any(np.shares_memory(four[i], four[j]) for i in range(4) for j in range(i)), (
    "Two of the stores are the same array. Call np.zeros once for each."
)
stores.advance(3)
stores.advance()
expect([part.shape for part in stores.get(1)], [(1, 3, 4, 4)] * 2, hint="Four tokens are stored.")
stores.reset(2)
stores.reset(5)
expect(stores.seq_pos, 2, hint="After reset(2), only two tokens are left for reset(5) to keep.")
expect_error(ValueError, lambda: stores.advance(5), "full")

# %% [markdown]
# Your GPT from lesson 13 already knows how to use a cache. When you call `model(tokens, cache)`, it
# reads `seq_pos` to find the position of its first new token. Each block then hands its new keys
# and values to the cache's `update` method, and attends to whatever comes back. After the last
# block, the model calls `advance`.
#
# Here is one decode step of a model with two layers, when the tokens a and b are stored and c is
# new:

# %% [markdown]
# ![Three moments in a decode step. Layer 0 stores c at position 2, and seq_pos is 2. Layer 1 stores c at position 2, and seq_pos is still 2. Then the model calls advance, and seq_pos becomes 3.](diagrams/one_step.png)

# %% [markdown]
# So `update` has to store a layer's new keys and values, and return the keys and values that this
# layer should attend to: those of a, b and c. It must not change `seq_pos`, or layer 1 would write
# c in the wrong place. So `get`, which stops at `seq_pos`, does not include c yet.
#
# The op `CACHE_APPEND(store, new, filled=...)` runs your `append_forward` on Tensors.

# %%
from tinytorch._support.gpt2 import TINY_GPT2
from tinytorch.core.tensor import manual_seed, no_grad
from tinytorch.models.transformer import GPT
from tinytorch.profiling.profiler import FlopCounter, model_bytes


# %% nbgrader={"grade": false, "grade_id": "KVCache", "locked": false, "schema_version": 3, "solution": true}
#| export
class KVCache(CacheStores):
    """The keys and values of the tokens that a model has seen. No gradient flows through it."""

    def update(self, layer_idx: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Store the new tokens' key and value, and return those of all the tokens so far."""
        self.require_fit(layer_idx, key, value)
        ### BEGIN SOLUTION
        # seq_pos stays as it is, because the later layers must write at the same position.
        keys = CACHE_APPEND(self.keys[layer_idx], key, filled=self.seq_pos)
        values = CACHE_APPEND(self.values[layer_idx], value, filled=self.seq_pos)
        return keys, values
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "KVCache-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
tiny, text = GPT.from_pretrained(TINY_GPT2), Tensor([[1, 2, 3, 4, 5], [9, 8, 7, 6, 5]])
cache = KVCache(batch_size=2, max_seq_len=8, num_layers=2, num_heads=4, head_dim=12)
with no_grad():
    expect_close(tiny(text[:, :3], cache), tiny(text)[:, :3], "This is the prefill.", atol=1e-4)
    expect(cache.seq_pos, 3, hint="update must not change seq_pos. The model calls advance().")
    for at in (3, 4):
        new_logits = tiny(text[:, at : at + 1], cache)
        expect_close(new_logits, tiny(text)[:, at : at + 1], "This is a decode step.", atol=1e-4)

# %% [markdown]
# ## Prefill, then decode
#
# Now you can generate text with the cache. Use greedy decoding, which always chooses the token with
# the largest logit. Suppose that the prompt is (5, 6, 7), and we want three more tokens:
#
# | Phase | The model is given | It chooses, say | The cache then holds |
# |---|---|---|---|
# | prefill | 5 6 7 | 2 | 5 6 7 |
# | decode | 2 | 9 | 5 6 7 2 |
# | decode | 9 | 4 | 5 6 7 2 9 |
#
# The result is (2, 9, 4). No token goes through the model twice, and the last one does not go
# through it at all.
#
# `model(ids, cache)` takes a batch of token ids (B, T), which may be a list of lists, and returns
# logits (B, T, V), where V is the size of the vocabulary. Here the batch is one text. The cache may
# still hold an earlier text, so empty it first. Return Python ints, which a one-element Tensor's
# `.item()` gives.


# %% nbgrader={"grade": false, "grade_id": "decode_greedily", "locked": false, "schema_version": 3, "solution": true}
#| export
def decode_greedily(model: Any, cache: KVCache, prompt: list[int], count: int) -> list[int]:
    """The `count` token ids that follow the prompt, each the likeliest after those before it."""
    ### BEGIN SOLUTION
    cache.reset()
    chosen: list[int] = []
    # `unseen` is what the cache does not hold yet: first the prompt, then just the newest token.
    unseen = prompt
    for _ in range(count):
        logits = model([unseen], cache)[0, -1]
        chosen.append(logits.argmax().item())
        unseen = chosen[-1:]
    return chosen
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "decode_greedily-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
tiny, cache = GPT.from_pretrained(TINY_GPT2), KVCache(1, 16, num_layers=2, num_heads=4, head_dim=12)
for ids in ([5, 6, 7], [300, 40, 41]):
    with no_grad():
        following = decode_greedily(tiny, cache, list(ids), 4)
    expect(cache.seq_pos, 6, hint="Start empty. Give the model the prompt, then 3 single tokens.")
    expect(following, tiny.generate([ids], 4, temperature=0)[0, 3:].tolist())

# %% [markdown]
# A user notices the two phases separately. The wait for the prefill is the **time to first token**,
# and grows with the length of the prompt. After that, each decode step adds one more token.
#
# ## When is the cache out of date?
#
# A cache is correct only for the tokens that filled it. If you give the model a different prompt
# without emptying the cache, it attends to the old one. And when a text grows past the context
# length, `generate` drops its oldest token. Each remaining token then has a new position, and so a
# new key and value.
#
# Emptying the cache is always safe, but often wasteful. In a conversation, each prompt starts with
# all that was said before, and we would like to keep that part. A beginning that two texts have in
# common is a shared *prefix*, and reusing its keys and values is called **prefix caching**.
#
# So we remember which tokens are in the cache, and compare them with the new text. A token's key
# and value depend on that token and on all the tokens before it. Everything from the first
# difference onwards is therefore out of date, even where later tokens match again. The texts in a
# batch share one count, so a difference in any of them ends the prefix for all:

# %% [markdown]
# ![The cached texts are 5 6 7 8 and 1 2 3 4. The new texts are 5 6 7 8 9 and 1 2 0 4 9. The second text differs in its third token, so two columns are kept and the rest are computed again.](diagrams/prefix.png)

# %% [markdown]
# Write `shared_prefix`, which compares the tokens in the cache, `cached`, with the new texts,
# `tokens`. Either array may be the longer one, and either may have no columns. This function runs
# for every new token, so use NumPy's operations, not a Python loop.


# %% nbgrader={"grade": false, "grade_id": "shared_prefix", "locked": false, "schema_version": 3, "solution": true}
#| export
def shared_prefix(cached: Array, tokens: Array) -> int:
    """How many columns at the start of `cached` (B, S) and `tokens` (B, T) are the same."""
    ### BEGIN SOLUTION
    length = min(cached.shape[1], tokens.shape[1])
    # A column differs if it differs in any text of the batch.
    differs = (cached[:, :length] != tokens[:, :length]).any(axis=0)
    positions = np.flatnonzero(differs)
    return int(positions[0]) if len(positions) else length
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "shared_prefix-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
cached = np.array([[5, 6, 7, 8], [1, 2, 3, 4]])
expect(shared_prefix(cached, np.array([[5, 6, 7, 8, 9], [1, 2, 0, 4, 9]])), 2)
expect([shared_prefix(cached, cached[:, :3]), shared_prefix(cached[:, :0], cached)], [3, 0])
long = np.zeros((2, 500))
assert python_steps(shared_prefix, long, long) < 100, "This runs for every token, so use no loop."

# %% [markdown]
# The next cell is given. Its `new_cache` makes a cache with the right sizes for a model.

# %%
#| export
from tinytorch._support.base.replays import can_replay
from tinytorch._support.pretrained.decoding import as_batch, room_for
from tinytorch.models.transformer import LanguageModel


# %%
#| export
def require_language_model(model: object) -> None:
    """Raise unless this is a `LanguageModel`, such as a GPT."""
    if not isinstance(model, LanguageModel):
        raise TypeError(f"a KV cache is for a language model, not a {type(model).__name__}")


def new_cache(model: Any, batch_size: int = 1, length: int | None = None) -> KVCache:
    """An empty cache that fits the model: for `length` tokens, by default its context length."""
    require_language_model(model)
    heads = getattr(model, "num_kv_heads", model.num_heads)
    length = model.max_seq_len if length is None else min(length, model.max_seq_len)
    sizes = model.num_layers, heads, model.embed_dim // model.num_heads
    return KVCache(batch_size, length, *sizes, dtype=model.norm.weight.dtype)


# %% [markdown]
# `CachedDecoder` does the same job as your `next_logits` in lesson 13: it takes whole texts, and
# returns the logits of the next token. But it keeps as much of its cache as is still correct, and
# gives the model only the rest. That one rule covers every case:
#
# | The cache holds | The text is | The model is given | This is |
# |---|---|---|---|
# | nothing | 1 2 3 | 1 2 3 | the prefill |
# | 1 2 3 | 1 2 3 4 | 4 | a decode step |
# | 1 2 3 4 | 1 7 3 4 | 7 3 4 | a changed prompt |
# | 1 7 3 4 | 1 7 3 4 | 4 | the same text again |
#
# Look at the last row. The whole text is in the cache, but we need logits, and the cache holds only
# keys and values. So the model must run on the last token again. Take care that this token is not
# then stored twice.
#
# Write `catch_up`, which is given the whole texts as a Tensor. `self.cached` is an array of the
# tokens in `self.cache`, and the given `__call__` keeps it up to date. Pass `last_only=True` to
# `self.model`, so that it computes logits only for the last position. Their shape is then
# (B, 1, V).


# %% nbgrader={"grade": false, "grade_id": "CachedDecoder", "locked": false, "schema_version": 3, "solution": true}
#| export
class CachedDecoder:
    """Texts (B, T) -> the next token's logits (B, V). It starts again if the model's weights change."""

    def __init__(self, model: Any, batch_size: int, length: int) -> None:
        self.model, self.length = model, length
        self.start(batch_size)

    def start(self, batch_size: int) -> None:
        """Begin again, with an empty cache."""
        self.cache = new_cache(self.model, batch_size, room_for(self.length))
        self.cache.replays = can_replay()
        self.watch = self.cache.watch = WeightWatch(self.model)
        self.cached = np.zeros((batch_size, 0), np.int64)  # the tokens that are in the cache

    def __call__(self, tokens: Tensor) -> Tensor:
        tokens = as_batch(tokens, self.model.vocab_size)[:, -self.model.max_seq_len :]
        if len(tokens) != len(self.cached):
            raise ValueError(f"this decoder has batch_size={len(self.cached)}, not {len(tokens)}")
        if not (self.watch and self.watch.unchanged(self.model)):
            self.start(len(tokens))
        try:
            logits, self.cached = self.catch_up(tokens), tokens.numpy().copy()
        except BaseException:  # such as Ctrl-C, which leaves the cache half written
            self.cached = self.cached[:, :0]
            raise
        return logits

    def catch_up(self, tokens: Tensor) -> Tensor:
        """Bring the cache from `self.cached` to `tokens`, and return the logits (B, V)."""
        ### BEGIN SOLUTION
        # Never keep the last token: the model has to run on it, to give its logits.
        keep = min(shared_prefix(self.cached, tokens.numpy()), tokens.shape[1] - 1)
        self.cache.reset(keep)
        return self.model(tokens[:, keep:], self.cache, last_only=True)[:, 0]
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "CachedDecoder-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
tiny = GPT.from_pretrained(TINY_GPT2)
decoder, costs = CachedDecoder(tiny, batch_size=1, length=10), []
for prompt in ([1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4], [1, 7, 3, 4], [9]):
    with no_grad():
        with FlopCounter() as counter:
            logits = decoder(Tensor([prompt], dtype=np.int64))
        hint = f"This is for {prompt}. Keep only the shared prefix, and give the model the cache."
        expect_close(logits, tiny([prompt])[:, -1], hint, atol=1e-4)
    costs.append(counter.by_op["linear"] // (2 * 2 * 12 * 48 * 48))
expect(costs, [3, 1, 1, 3, 1], hint="These are the numbers of tokens that the model was given.")

# %% [markdown]
# Keys and values also go out of date when the model's weights change, after a training step for
# example. The given lines of `CachedDecoder` watch for that, and empty the cache.
#
# In lesson 13, `generate` looks for an attribute called `new_decoder`, and uses it in place of
# `next_logits` if it is set. So switching the cache on is one assignment. Each call of `generate`
# then makes a new decoder.

# %%
#| export
Model = TypeVar("Model", bound=LanguageModel)


def enable_kv_cache(model: Model) -> Model:
    """From now on, `generate` and `stream` use a cache. Calling the model itself is as before."""
    require_language_model(model)
    model.new_decoder = CachedDecoder
    return model


def disable_kv_cache(model: Model) -> Model:
    """Undo `enable_kv_cache`: `generate` and `stream` read the whole text for each new token."""
    model.new_decoder = None
    return model


# %% [markdown]
# ## Use it: the same text, with less work
#
# We generate 50 tokens twice from the same seed, first without the cache and then with it, and
# count the FLOPs with your hook from lesson 14. The two texts should be identical, although this
# tiny model writes mostly nonsense.

# %%
import time

import matplotlib.pyplot as plt

from tinytorch.text.tokenization import BPETokenizer

# %%
tiny, tokenizer = GPT.from_pretrained(TINY_GPT2), BPETokenizer.from_pretrained(TINY_GPT2)
for switch in (disable_kv_cache, enable_kv_cache):
    manual_seed(0)
    with FlopCounter() as counter:
        written = switch(tiny).generate([tokenizer.encode("If the object")], 50, top_k=5)
    print(f"{switch.__name__}: {counter.total / 1e6:.0f} MFLOP\n    {tokenizer.decode(written[0])}")

# %% [markdown]
# **Written question.** The prompt has 4 tokens. Work out how many tokens go through the blocks in
# all while the 50 new ones are written, without the cache and with it. Compare the ratio of those
# two numbers with the ratio of the FLOPs that you measured. Which part of the model does the same
# work in both runs, and so keeps the measured gain smaller?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-tokens-through-the-blocks", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Without the cache, the model runs 4, then 5, and so on up to 53 tokens, which is 1,425 in all.
# With the cache it runs the 4 once, and then 49 single tokens, which is 53. That is a ratio of 27,
# but the counts are about 180 and 9 MFLOP, a ratio of only 20. The language-model head computes
# logits only for the last position, so it runs on 50 tokens in both cases. Its 2.5 MFLOP hardly
# count without the cache, but are over a quarter of the work with it.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: counts 1,425 and 53 tokens (accept 1,475 and 54), and compares their ratio, about 27,
#   with a measured one of about 20.
# - 1 point: names the head, the layer that gives the logits, which runs on one token for each step
#   either way.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: the time of each token
#
# Now we time each token, with and without the cache. The model writes 16 texts at once, so that
# there is enough work to time, and goes a little past its context length of 64. Sketch the two
# curves before you run the cell.

# %%
plt.figure(figsize=(7, 3.2))
for label, switch in {"no cache": disable_kv_cache, "KV cache": enable_kv_cache}.items():
    runs = [[time.perf_counter() for _ in switch(tiny).stream([[0]] * 16, 76)] for _ in range(3)]
    milliseconds = np.median(np.diff(runs), axis=0) * 1000
    plt.plot(range(2, 77), milliseconds, ".-", label=label)
    print(f"{label}: {milliseconds[:63].sum():.0f} ms for the tokens that fit in the context")
plt.axvline(64.5, color="gray", linestyle=":", label="context length")
plt.xlabel("length of the text")
plt.ylabel("milliseconds for the next token")
plt.ylim(0)
plt.legend()
plt.show()
print(f"the model: {model_bytes(tiny) / MB:.2f} MB")
print(f"its cache, for 16 texts: {new_cache(tiny, 16).get_memory_usage()['total_mb']:.2f} MB")

# %% [markdown]
# Without the cache, each token takes more work than the one before. With it, the line should be
# almost flat. Only the work of attention still grows, since the new query is compared with every
# stored key. (If other programs are using your machine, both lines will have spikes. Then look at
# their lowest points.)
#
# Past the context length, the gain disappears. Every token moves to a new position at every step,
# so almost nothing can be kept. The text is still correct.
#
# The speed is paid for with memory. With many texts at once, the cache is larger than the model,
# and its size decides how many users one machine can serve.
#
# ## In PyTorch
#
# PyTorch leaves caching to the model. In Hugging Face's `transformers`, a model takes its cache as
# `past_key_values`. The default, `DynamicCache`, grows by concatenating, and `StaticCache` is
# preallocated like yours.
#
# Servers such as vLLM go further. They divide the cache into small pages, and give a text more
# pages as it grows, so a short text does not reserve room for a long one. Texts with the same
# prefix share pages.
#
# ## What to remember
#
# - In a causal model, the keys and values of earlier tokens never change. They are all that a new
#   token needs from the past.
# - The prefill runs the whole prompt once. Each decode step runs one token.
# - A preallocated store lets you append a token without copying the others.
# - A cache is correct up to the first token that differs, and only for the weights that filled it.
# - The cache grows with the length and the number of texts, and can be larger than the model.

# %% [markdown]
# ## To think over
#
# **1.** In a decode step for one text, each weight is used once, for one token. What limits the
# speed of a large model then? Why does a batch of eight texts take far less than eight times as
# long?
#
# <details><summary>Answer</summary>
#
# The time that it takes to read the weights from memory. Each is fetched for just two FLOPs, and a
# processor can calculate much faster than it can fetch. A batch of eight fetches each weight once
# and uses it eight times, so the slow part is shared. Only the caches, one for each text, take
# eight times as long to read.
#
# </details>
#
# **2.** Why would a KV cache not work for a model with no causal mask?
#
# <details><summary>Answer</summary>
#
# Earlier tokens would attend to the new one, so their outputs from the first block would change.
# Their keys and values in every later block would then change too, with each new token.
#
# </details>
#
# **3.** When the context is full, you could drop the older half of the text at once, instead of one
# token at each step. What would that gain, and what would it lose?
#
# <details><summary>Answer</summary>
#
# With a context length of 64, one prefill of 32 tokens would be followed by about 32 cheap decode
# steps. That is about two tokens' work for each new token, instead of 64. The loss is that the
# model sees only 32 to 64 earlier tokens, instead of always 64, so it forgets sooner and may write
# a different text.
#
# </details>
#
# To read: Kwon and others, *Efficient Memory Management for Large Language Model Serving with
# PagedAttention* (2023).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 17`.)
#
# The `gpt2` milestone can now use your cache: `tito milestone run gpt2 --cache`.

# %%
import tito

tito.test()
