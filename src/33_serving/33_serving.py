# %% [markdown]
# # 33 · Serving
#
# Your Llama can chat with one person. What happens when eight people ask it something at the same
# moment? If they take turns, the last one waits for seven whole replies before seeing a word.
#
# Running a model for other people's programs is called *serving*. Each prompt that arrives is a
# *request*. In this lesson you build the *engine*, the part of a server that decides
# which requests the model works on, and where their keys and values are kept. At the end, it will
# answer a chat page in your browser, and any program that was written for OpenAI's service.
#
# By the end of this lesson you will be able to:
#
# - explain why a step for eight requests costs much less than eight steps for one;
# - keep a KV cache in pages, and share the pages of a common prefix between requests;
# - schedule requests so that they join and leave the batch at any step;
# - measure how long users wait, as the load on a server grows.

# %%
#| export
import hashlib
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch.core.activations import softmax_forward
from tinytorch.core.tensor import Array, Tensor

# %%
import time

import matplotlib.pyplot as plt

from tinytorch._support.checks import expect, expect_close

# %% [markdown]
# ## Why batching helps
#
# A decode step multiplies one row, the newest token's, by every weight matrix. Each weight is
# fetched from memory, and used for a single multiplication. Fetching takes much longer than
# multiplying, so the processor mostly waits: the step is *memory-bound*.
#
# If the newest tokens of several requests are rows of one matrix, then each weight is fetched once
# and used for all of them. The next cell tries that on 64 MB of weights. How much longer do you
# expect 64 rows to take than one?

# %%
weight = np.ones((4096, 4096), np.float32)
for rows in (1, 8, 64):
    x, taken = np.ones((rows, 4096), np.float32), []
    for _ in range(3):
        began = time.perf_counter()
        x @ weight
        taken.append(1000 * (time.perf_counter() - began))
    print(f"{rows:2} rows: {min(taken):5.1f} ms in all, {min(taken) / rows:5.2f} ms for each row")

# %% [markdown]
# The time for each row falls, until the arithmetic takes longer than the fetching. (With 8 rows you
# may see little gain yet. For more than one row, NumPy first copies the weights into another order,
# and that takes time too.)
#
# So we want to batch requests. But they arrive at different times, have different lengths, and end
# when the model chooses. The `KVCache` of lesson 17 allows none of that, since all its texts are at
# one position.
#
# ## A cache in pages
#
# We could give each request a cache of its own. We do not know how long its reply will be, so that
# cache would need room for the whole context. For SmolLM2 that is 360 MB, of which a chat of 200
# tokens uses 9 MB.
#
# Operating systems have the same problem with programs, and we can borrow their answer. A
# **paged KV cache** is one large store, cut into *pages* that each hold a few tokens. A request is
# given another page whenever it has filled its last one, so it never wastes more than part of one
# page. Its pages may lie anywhere in the store, and its **page table** lists them in order.

# %% [markdown]
# ![A store has six pages of four slots. A request with ten tokens has the page table 4, 1, 3. Positions 0 to 3 are in page 4, positions 4 to 7 in page 1, and positions 8 and 9 in page 3. Position 9 is at offset 1 of page 3, which is slot 13.](diagrams/pages.png)

# %% [markdown]
# A *slot* is the room for one token. The slots are numbered through the whole store, so with 4
# tokens to a page, page 3 has the slots 12 to 15. Where is position 9 of the request in the picture?
# Nine tokens come before it: two full pages, and one left over. So it is in the table's entry 2, which
# is page 3, at the *offset* 1. That is slot 13.


# %% nbgrader={"grade": false, "grade_id": "slots_for", "locked": false, "schema_version": 3, "solution": true}
#| export
def slots_for(table: Array, positions: Array, page_size: int) -> Array:
    """The slot of each position (N,) of a request that has this page table: (N,)."""
    ### BEGIN SOLUTION
    # The quotient chooses an entry of the table, and the remainder is the offset in that page.
    return table[positions // page_size] * page_size + positions % page_size
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "slots_for-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(slots_for(np.array([4, 1, 3]), np.array([0, 3, 4, 9]), 4), [16, 19, 4, 13])
expect(slots_for(np.array([2, 0]), np.array([2, 3]), 3), [8, 0], hint="Here a page has 3 slots.")

# %% [markdown]
# Each layer has a store for keys and another for values, with the shape
# (pages, KV heads, page_size, D). A step brings N new tokens, from any number of requests, and each
# has its slot. Write them into the store, in place. Slot 13 is `store[3, :, 1]`, which is
# (KV heads, D).


# %% nbgrader={"grade": false, "grade_id": "page_write", "locked": false, "schema_version": 3, "solution": true}
#| export
def page_write_forward(store: Array, new: Array, slots: Array) -> Array:
    """Put each row of `new` (N, kv, D) in its slot of `store` (pages, kv, page_size, D)."""
    ### BEGIN SOLUTION
    pages, offsets = np.divmod(slots, store.shape[2])
    # The two arrays of indices go together, in N pairs, so the left side is (N, kv, D) too.
    store[pages, :, offsets] = new
    ### END SOLUTION
    return store


PAGE_WRITE = given.PAGE_WRITE.with_kernel(page_write_forward)

# %% nbgrader={"grade": true, "grade_id": "page_write-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
store, new = np.zeros((5, 2, 4, 3)), np.arange(1.0, 13).reshape(2, 2, 3)
page_write_forward(store, new, np.array([13, 2]))
expect(store[3, :, 1], new[0], hint="This is slot 13. Change the store itself, and not a copy.")
expect(store[0, :, 2], new[1], hint="This is slot 2.")
expect(np.count_nonzero(store), new.size, hint="Leave all the other slots as they were.")

# %% [markdown]
# ## Attention that follows a page table
#
# With pages, a batch needs no padding. It is just a list of N tokens, each a row. A request that is
# decoding brings one row, and a request whose prompt is being read brings many. The norms, the
# linear layers and the feed-forward network treat each row by itself anyway. Only attention has to
# know which text a row belongs to.
#
# So each row comes with its request's page table, and with a *length*: the number of tokens that it
# may see, itself included. The token at position 9 has the length 10. That also does the job of the
# causal mask. Attention that reads its keys and values in this way is called **paged attention**.
#
# You may loop over the rows. For each one:
#
# 1. Collect the keys and the values of its first `length` positions, each as (kv, length, D). Your
#    `slots_for` gives their slots. Split those into pages and offsets, as you did for writing. Then
#    `keys[pages, :, offsets]` has the shape (length, kv, D), so its first two axes need swapping.
# 2. Compute ordinary attention, with the scale $1/\sqrt{D}$. As in lesson 24, neighbouring query
#    heads share a KV head, so the row's queries can be reshaped to (kv, heads / kv, D).
#    `softmax_forward(x, dim)` is your softmax on arrays.
# 3. Put the result, as (heads, D), in that row of `out`.
#
# Read nothing beyond `length`. The table's later entries mean nothing, and the rest of the last page
# may hold anything that an earlier request left there, even NaN.


# %% nbgrader={"grade": false, "grade_id": "paged_attention", "locked": false, "schema_version": 3, "solution": true}
#| export
def paged_attention_forward(
    q: Array, keys: Array, values: Array, tables: Array, lengths: Array
) -> Array:
    """Each row of `q` (N, heads, D) attends to its own text, in stores (pages, kv, page_size, D).

    `tables` (N, width) has each row's page table, and `lengths` (N,) how many tokens it sees.
    """
    (_, kv, page_size, depth), out = keys.shape, np.empty(q.shape, q.dtype)
    ### BEGIN SOLUTION
    for row, (table, length) in enumerate(zip(tables, lengths)):
        pages, offsets = np.divmod(slots_for(table, np.arange(length), page_size), page_size)
        # (length, kv, D) -> (kv, length, D)
        k, v = keys[pages, :, offsets].swapaxes(0, 1), values[pages, :, offsets].swapaxes(0, 1)
        # A group's heads take the place of the tokens, so the scores are (kv, group, length).
        scores = q[row].reshape(kv, -1, depth) @ k.swapaxes(1, 2) / depth**0.5
        out[row] = (softmax_forward(scores, dim=2) @ v).reshape(q[row].shape)
    ### END SOLUTION
    return out


PAGED_ATTENTION = given.PAGED_ATTENTION.with_kernel(paged_attention_forward)

# %%
from tinytorch.models.llama import grouped_attention

# %% nbgrader={"grade": true, "grade_id": "paged_attention-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
rng = np.random.default_rng(0)
q, (k, v) = rng.normal(size=(6, 5, 4)), rng.normal(size=(2, 2, 5, 4))  # 5 tokens
wanted = grouped_attention(*(Tensor.wrap(x[None]) for x in (q, k, v)))[0].transpose(0, 1)
keys, values = np.full((2, 4, 2, 3, 4), np.nan)  # 4 pages of 3 slots
keys[2], keys[0, :, :2], values[2], values[0, :, :2] = k[:, :3], k[:, 3:], v[:, :3], v[:, 3:]
found = paged_attention_forward(
    q.swapaxes(0, 1), keys, values, np.array([[2, 0, 1]] * 5), np.arange(1, 6)
)
assert not np.isnan(found).any(), "There is a NaN, so a row has read a slot beyond its length."
expect_close(found[0], wanted[0], "Row 0 sees one token. Is the softmax over the positions?")
hint = "Divide by sqrt(D). Keys and values need swapaxes, but the queries need only a reshape."
expect_close(found, wanted, hint)
tables, lengths = np.array([[0, 1], [2, 0]]), np.array([1, 5])  # two different texts
found = paged_attention_forward(q.swapaxes(0, 1)[3:], keys, values, tables, lengths)
expect_close(found[1], wanted[4], "Each row has its own table, and its own length.")

# %% [markdown]
# ## Handing out pages
#
# Something has to know which pages are free. Soon several requests will share a page, so we count
# each page's users, which is called **reference counting**. A page is free when its count is 0.
#
# `self.users[page]` is the count, and `self.free` holds the free pages. It is a `deque`, a list that
# also has a fast `popleft()`. Write three methods:
#
# - `take` gives out the page at the front of `free`, with one user. It is called only if there is
#   one.
# - `share` adds a user to a page. If that page was free, it no longer is.
# - `release` takes one user from each page of a table. Those that become free go to the back of
#   `free`, *the last page of the table first*.
#
# So the page that has been free for the longest is the next to be overwritten. The next section
# shows why that order matters.


# %% nbgrader={"grade": false, "grade_id": "PagePool", "locked": false, "schema_version": 3, "solution": true}
#| export
class PagePool:
    """Which pages are free, and how many requests use each of the others."""

    def __init__(self, num_pages: int) -> None:
        self.num_pages, self.users, self.free = num_pages, [0] * num_pages, deque(range(num_pages))

    def take(self) -> int:
        """Give out the page that has been free for the longest."""
        ### BEGIN SOLUTION
        page = self.free.popleft()
        self.users[page] = 1
        return page
        ### END SOLUTION

    def share(self, page: int) -> None:
        """Count one more user of a page, which may have had none."""
        ### BEGIN SOLUTION
        if self.users[page] == 0:
            self.free.remove(page)  # or `take` could give it to someone who overwrites it
        self.users[page] += 1
        ### END SOLUTION

    def release(self, table: list[int]) -> None:
        """A request has no more use for these pages."""
        ### BEGIN SOLUTION
        for page in reversed(table):
            self.users[page] -= 1
            if self.users[page] == 0:
                self.free.append(page)
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "PagePool-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
pool = PagePool(4)
table = [pool.take(), pool.take(), pool.take()]
expect((table, pool.users, list(pool.free)), ([0, 1, 2], [1, 1, 1, 0], [3]))
pool.share(0)
pool.release(table)
expect(pool.users, [1, 0, 0, 0], hint="Page 0 had two users, so it still has one.")
expect(list(pool.free), [3, 2, 1], hint="Free the last page first, and only pages with no user.")
pool.share(2)
expect((pool.users, list(pool.free)), ([1, 0, 1, 0], [3, 1]), hint="A shared page is not free.")

# %% [markdown]
# ## Sharing a prefix
#
# Many prompts begin alike. An application sends the same instructions with every request, and each
# turn of a chat repeats all the turns before it. The same beginning has the same keys and values, so
# a new request can simply put the existing pages in its own table. This is lesson 17's
# *prefix caching*, but now between requests. We share only full pages, since nobody writes to those
# again.

# %% [markdown]
# ![Two requests begin with the same eight tokens, which fill two pages. Both page tables start with pages 4 and 1, which have two users each. After that, one request has page 3 and the other has page 0.](diagrams/sharing.png)

# %% [markdown]
# How do we find such a page? Its own tokens are not enough. After the first layer, a token's key
# depends on all the tokens before it, so "the cat" has other keys after "I fed" than after "I lost".
# A page can be reused only if the *whole text up to its end* is the same.
#
# The given `fingerprint(before, tokens)` is a *hash*: 32 bytes which, in practice, differ whenever
# its inputs differ. For a page, give it the fingerprint of the page before, and this page's tokens.
# For the first page, `before` is `b""`. Each fingerprint then stands for all the text so far, though
# each token is read only once. Return the fingerprints of a text's full pages.


# %%
#| export
def fingerprint(before: bytes, tokens: Sequence[int]) -> bytes:
    """A hash of another fingerprint, followed by some tokens."""
    return hashlib.sha256(before + np.array(tokens, np.int64).tobytes()).digest()


# %% nbgrader={"grade": false, "grade_id": "page_fingerprints", "locked": false, "schema_version": 3, "solution": true}
#| export
def page_fingerprints(tokens: Sequence[int], page_size: int) -> list[bytes]:
    """For each full page of a text, a fingerprint of the text up to that page's end."""
    ### BEGIN SOLUTION
    found, latest = [], b""
    for page in range(len(tokens) // page_size):  # rounding down leaves out a part of a page
        latest = fingerprint(latest, tokens[page * page_size : (page + 1) * page_size])
        found.append(latest)
    return found
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "page_fingerprints-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
fed, lost = page_fingerprints([1, 2, 7, 8, 9], 2), page_fingerprints([1, 3, 7, 8], 2)
expect((len(fed), len(lost)), (2, 2), hint="Count only the full pages.")
assert fed[1] != lost[1], "These pages follow different texts, so their fingerprints must differ."
first = fingerprint(b"", [1, 2])
assert fed == [first, fingerprint(first, [7, 8])], "Each is made from the one just before it."

# %% [markdown]
# The next cell is given. It adds the stores to your pool, and `known`, a dict from a fingerprint to
# the page that holds that text. Notice that a page stays known after it is released, until `take`
# gives it to someone else. So a chat's next turn finds the pages of its last one, and when memory
# runs short, those that were *least recently used* go first. That is also why you freed a table's
# last page first: a later page is of no use without the earlier ones.

# %%
#| export
from tinytorch._support.base.arguments import as_dtype, as_indices, at_least


# %%
#| export
class PageStores(PagePool):
    """The given part of `PagedKVCache`: each layer's stores, and what their pages hold."""

    def __init__(
        self,
        num_pages: int,
        page_size: int,
        num_layers: int = 1,
        num_heads: int = 1,
        head_dim: int = 2,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(at_least(1, num_pages, "num_pages"))
        self.page_size, self.head_dim = at_least(1, page_size, "page_size"), head_dim
        shape, dtype = (num_pages, num_heads, page_size, head_dim), as_dtype(dtype)
        self.keys = [Tensor.wrap(np.zeros(shape, dtype)) for _ in range(num_layers)]
        self.values = [Tensor.wrap(np.zeros(shape, dtype)) for _ in range(num_layers)]
        self.known: dict[bytes, int] = {}
        self._fingerprints: dict[int, bytes] = {}  # the other way round

    def pages_for(self, length: int) -> int:
        """How many pages hold this many tokens."""
        return -(-length // self.page_size)

    def take(self) -> int:
        """Give out a page, and forget the text that it held."""
        page = super().take()
        if self.known.get(old := self._fingerprints.pop(page, b"")) == page:
            del self.known[old]
        return page

    def grow(self, table: list[int], length: int) -> bool:
        """Add pages to a table until it holds `length` tokens; or, if too few are free, say False."""
        missing = self.pages_for(length) - len(table)
        if missing > len(self.free):
            return False
        table.extend(self.take() for _ in range(missing))
        return True

    def remember(self, tokens: Sequence[int], table: list[int]) -> None:
        """These tokens are now in the table's pages, so the full ones can be shared."""
        full = table[: len(tokens) // self.page_size]
        if full and full[-1] not in self._fingerprints:
            for page, mark in zip(full, page_fingerprints(tokens, self.page_size)):
                self.known[mark], self._fingerprints[page] = page, mark

    def forget(self) -> None:
        """Share nothing that has been computed so far."""
        self.known, self._fingerprints = {}, {}


# %% [markdown]
# Now write `reuse`, which starts a new request's page table. Go through the text's
# `page_fingerprints` from the first, for as long as they are in `self.known`, and become a user of
# each one's page.
#
# There is one catch, which you met in lesson 17. The model has to run at least the text's last
# token, to give the logits for the next. So never reuse the page that holds the last token.


# %% nbgrader={"grade": false, "grade_id": "PagedKVCache", "locked": false, "schema_version": 3, "solution": true}
#| export
class PagedKVCache(PageStores):
    """The keys and values of many texts, in pages. Texts that begin alike share theirs.

    >>> cache, table = PagedKVCache(num_pages=4, page_size=2), []
    >>> cache.grow(table, 5), table
    (True, [0, 1, 2])
    >>> cache.remember([7, 8, 9, 10, 11], table)
    >>> cache.reuse([7, 8, 9, 99, 11])
    [0]
    """

    def reuse(self, tokens: Sequence[int]) -> list[int]:
        """A new page table, with the pages that already hold the beginning of this text."""
        ### BEGIN SOLUTION
        table = []
        # Without the last token, the page that holds it is never a full one.
        for mark in page_fingerprints(tokens[:-1], self.page_size):
            if mark not in self.known:
                break  # a table can have no gap
            self.share(self.known[mark])
            table.append(self.known[mark])
        return table
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "PagedKVCache-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
cache, table = PagedKVCache(num_pages=5, page_size=2), []
cache.grow(table, 6)
cache.remember([1, 2, 3, 4, 5, 6], table)
expect(cache.reuse([1, 2, 3, 4, 9]), [0, 1], hint="The last token is in neither of these pages.")
expect(cache.users, [2, 2, 1, 0, 0], hint="Share each page that you reuse.")
expect(cache.reuse([1, 2, 3, 4]), [0], hint="Never reuse the page that holds the last token.")
expect(cache.reuse([9, 2, 3, 4, 5]), [])
cache.release([2])
cache.reuse([1, 2, 3, 4, 5, 6, 7])
expect(list(cache.free), [3, 4], hint="A page that you reuse may be free, so call `self.share`.")

# %% [markdown]
# ## Who runs in the next step?
#
# The simple way to batch is to collect some requests, and run them until all have finished. That is
# **static batching**. A short reply then leaves its row empty until the longest ends, while new
# requests wait outside. In **continuous batching**, we choose the batch again before every step. A
# request leaves as soon as it ends, and another takes its place. A batch has a fixed number of
# *places*, each for one request.

# %% [markdown]
# ![Four requests share two places. With static batching, B ends after two steps, but C and D wait until A ends after six, and all are done after ten steps. With continuous batching, C starts as soon as B ends, D follows C, and all are done after eight.](diagrams/batching.png)

# %% [markdown]
# That brings a new problem. If a prompt of 2,000 tokens joins the batch, the step takes seconds, and
# everyone else's reply freezes. So we give each step a **token budget**, the most rows that it may
# have, and read a long prompt in pieces over several steps. This is **chunked prefill**. Your paged
# attention allows it already, since a row does not care when the earlier keys were written.
#
# Share out the budget in order: each request gets all that it needs, or else all that is left.
# Suppose that two requests are decoding, so they need one token each, and a third has a prompt of
# 100. With a budget of 32, they get 1, 1 and 30.


# %% nbgrader={"grade": false, "grade_id": "share_budget", "locked": false, "schema_version": 3, "solution": true}
#| export
def share_budget(needs: Sequence[int], budget: int) -> list[int]:
    """How many tokens each request may run in this step, given how many it has waiting."""
    ### BEGIN SOLUTION
    counts = []
    for need in needs:
        counts.append(min(need, budget))
        budget -= counts[-1]  # what it got, so that the budget never falls below 0
    return counts
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "share_budget-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(share_budget([1, 1, 100], 32), [1, 1, 30])
expect(share_budget([1, 5], 32), [1, 5], hint="Nobody gets more than they need.")
expect(share_budget([3, 9, 4], 8), [3, 5, 0], hint="When the budget is spent, the rest get 0.")

# %% [markdown]
# The **scheduler** makes these choices. It keeps the requests in two queues, `waiting` and
# `running`, each with the oldest first. A `Request` has these attributes:
#
# | | Is |
# |---|---|
# | `tokens` | the prompt, and then the reply so far |
# | `table` | its page table |
# | `computed` | how many of its tokens have their keys and values in those pages |
# | `unread` | how many do not: `len(tokens) - computed` |
# | `finish_reason` | `None`, until it ends |
#
# We hand out pages as the replies grow, so the pages can run out halfway. Then the youngest running
# request gives up all of its pages, and goes back to the front of `waiting`. That is called
# **preemption**. It keeps its tokens, so later it reads them as if they were a prompt, and goes on
# where it stopped. The next cell is given. Read `preempt` and `schedule`.

# %%
#| export
from tinytorch._support.serving.batches import Plan, Runner
from tinytorch._support.serving.requests import Request

_all_ = ["Request"]


# %%
#| export
class Queues:
    """The given part of `Scheduler`: its two queues, its limits, and the plan for a step."""

    def __init__(self, cache: PagedKVCache, max_running: int = 16, token_budget: int = 64) -> None:
        self.cache, self.max_running = cache, at_least(1, max_running, "max_running")
        self.token_budget = at_least(1, token_budget, "token_budget")
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []

    def has_place(self) -> bool:
        """Whether the next step has a place, and some of its budget, for one more request."""
        needed = sum(request.unread for request in self.running)
        return len(self.running) < self.max_running and needed < self.token_budget

    def remove(self, request: Request) -> None:
        """Take a request out of its queue, and release its pages."""
        (self.running if request in self.running else self.waiting).remove(request)
        self.cache.release(request.table)
        request.table, request.computed = [], 0

    def preempt(self) -> None:
        """The youngest running request gives up its pages, and is the next to be admitted."""
        self.remove(youngest := self.running[-1])
        self.waiting.appendleft(youngest)

    def schedule(self: Any) -> Plan:
        """The requests for the next step, each with how many of its tokens to run."""
        self.make_room()
        self.admit()
        counts = share_budget([request.unread for request in self.running], self.token_budget)
        return list(zip(self.running, counts))


# %% [markdown]
# Write the two methods that `schedule` calls. Both use `self.cache.grow(table, length)`, which adds
# pages to a table, or returns `False` and changes nothing.
#
# `make_room` gives each running request, from the oldest on, enough pages for all of its `tokens`.
# Whenever there are too few, it preempts, and tries again. The request that gets preempted may be
# one that you have not reached yet, or the very one that needed the page. Either way, it is no
# longer running, and must get no pages.
#
# `admit` moves requests from the front of `waiting` to the end of `running`, for as long as
# one is waiting and `self.has_place()`. Each starts with the pages that it can reuse, whose tokens count as `computed`,
# and needs pages for the rest of its tokens. If there are too few, it must give back what it reused,
# and stay where it is, with an empty `table`. Then stop. If later requests could overtake it, a
# long prompt might wait for ever.


# %% nbgrader={"grade": false, "grade_id": "Scheduler", "locked": false, "schema_version": 3, "solution": true}
#| export
class Scheduler(Queues):
    """Chooses the requests for each step, first come, first served, and gives them their pages."""

    def make_room(self) -> None:
        """Give each running request pages for all its tokens, preempting others if need be."""
        ### BEGIN SOLUTION
        for request in list(self.running):  # a copy, because preempting changes the list
            while request in self.running:
                if self.cache.grow(request.table, len(request.tokens)):
                    break
                self.preempt()
        ### END SOLUTION

    def admit(self) -> None:
        """Start waiting requests, in order, while there are places and pages for them."""
        ### BEGIN SOLUTION
        while self.waiting and self.has_place():
            request = self.waiting[0]
            table = self.cache.reuse(request.tokens)
            computed = len(table) * self.cache.page_size  # before the table gets its empty pages
            if not self.cache.grow(table, len(request.tokens)):
                self.cache.release(table)  # or those pages would never be free again
                break
            request.table, request.computed = table, computed
            self.running.append(self.waiting.popleft())
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Scheduler-check", "locked": true, "points": 4, "schema_version": 3, "solution": false}
class CountingCache(PagedKVCache):
    tries = 0

    def grow(self, table: list[int], length: int) -> bool:
        self.tries += 1
        assert self.tries < 1000, "A loop never ends. When `grow` fails, preempt or else `break`."
        return super().grow(table, length)


scheduler = Scheduler(CountingCache(num_pages=3, page_size=2))
a, b, c = Request([1, 2]), Request([3, 4, 5]), Request([1, 2, 6, 7, 8, 9])
scheduler.waiting.extend([a, b, c])
plan = scheduler.schedule()
expect((a.computed, b.computed), (0, 0), hint="Only the tokens of reused pages are computed.")
expect(plan, [(a, 2), (b, 3)], hint="There are pages for the first two only.")
expect((a.table, b.table), ([0], [1, 2]), hint="Keep each request's pages in its `table`.")
expect(list(scheduler.waiting), [c])
a.tokens, a.computed = [1, 2, 6], 2  # as after a step
scheduler.cache.remember([1, 2], a.table)
plan = scheduler.schedule()
hint = "`make_room` must preempt the youngest for the oldest, and then give the youngest no pages."
expect(plan, [(a, 1)], hint=hint)
expect((a.table, b.table, list(scheduler.waiting)), ([0, 2], [], [b, c]))
scheduler.remove(b)
scheduler.schedule()
expect(scheduler.cache.users, [1, 0, 1], hint="A request that cannot start must keep no pages.")
expect(c.table, [], hint="It gave those pages back, so they must not stay in its table.")
scheduler.remove(a)
plan = scheduler.schedule()
expect(c.computed, 2, hint="Its first page is reused, and a page holds 2 tokens.")
expect(plan, [(c, 4)])

# %% [markdown]
# ## The engine
#
# The next cell is given. `paged_forward` is Llama's forward pass from lesson 24, on the same layers,
# with your two new ops in the place of the old cache and attention. The whole batch goes through as
# if it were one text, but each row has the angles of its own position.

# %%
#| export
from tinytorch._support.nn.weight_watch import WeightWatch
from tinytorch._support.pretrained.chat_format import ChatFormat
from tinytorch.generation.kv_cache import new_cache
from tinytorch.models.llama import Llama, apply_rope


# %%
#| export
def paged_forward(
    model: Any,
    cache: PagedKVCache,
    tokens: Tensor,
    cos: Tensor,
    sin: Tensor,
    slots: Tensor,
    tables: Tensor,
    lengths: Tensor,
    wanted: Array | None = None,
) -> Tensor:
    """N tokens of any requests -> the logits of the `wanted` rows, by default all: (rows, V)."""
    x = model.embedding(tokens.unsqueeze(0))  # (1, N, embed_dim)
    for block, keys, values in zip(model.blocks, cache.keys, cache.values):
        layer, normal = block.attention, block.norm1(x)
        q = apply_rope(layer.split(layer.q_proj(normal)), cos, sin)
        k = apply_rope(layer.split(layer.k_proj(normal)), cos, sin)
        v = layer.split(layer.v_proj(normal))
        q, k, v = (each.squeeze(0).transpose(0, 1) for each in (q, k, v))  # (N, heads, D)
        PAGE_WRITE(keys, k, slots)
        PAGE_WRITE(values, v, slots)
        x = x + layer.out_proj(PAGED_ATTENTION(q, keys, values, tables, lengths).reshape(x.shape))
        x = x + block.mlp(block.norm2(x))
    return model.head(model.norm(x if wanted is None else x[:, wanted])).squeeze(0)


class EngineParts:
    """The given part of `Engine`: its cache and scheduler, and how requests come and go."""

    def __init__(
        self,
        model: Llama,
        layout: ChatFormat | None = None,
        *,
        max_running: int = 16,
        token_budget: int = 64,
        page_size: int = 16,
        cache_tokens: int = 8192,
    ) -> None:
        if not isinstance(model, Llama):
            raise TypeError(f"an engine runs a Llama, not a {type(model).__name__}")
        if layout:
            layout.require_fit(model.vocab_size)
        self.model, self.layout, self._watch = model, layout, WeightWatch(model)
        pages = -(-at_least(1, cache_tokens, "cache_tokens") // at_least(1, page_size, "page_size"))
        plain = new_cache(model, length=1)
        sizes = plain.num_layers, plain.num_heads, plain.head_dim
        self.cache = PagedKVCache(pages, page_size, *sizes, plain.dtype)
        self.scheduler = Scheduler(self.cache, max_running, token_budget)
        # Any request must fit in the cache by itself, so that the oldest can always go on.
        self.context = min(model.max_seq_len, cache_tokens)
        self.run = Runner(model, self.cache, self.context)

    @property
    def is_busy(self) -> bool:
        """Whether any request is waiting or running."""
        return bool(self.scheduler.waiting or self.scheduler.running)

    def submit(self, prompt: list[int], max_tokens: int = 16, **sampling: Any) -> Request:
        """Queue a request. It is greedy, unless given a `temperature` (and `top_k`, `top_p`, `seed`)."""
        request = Request(prompt, max_tokens, **sampling)
        as_indices(np.array(request.tokens), self.model.vocab_size, "token id")
        if len(prompt) + max_tokens > self.context:
            raise ValueError(
                f"a prompt of {len(prompt):,} tokens and a reply of {max_tokens:,} "
                f"are more than the context of {self.context:,}"
            )
        if not self._watch.unchanged(self.model):  # the pages came from other weights
            self._watch = WeightWatch(self.model)
            self.cache.forget()
            while self.scheduler.running:
                self.scheduler.preempt()
        self.scheduler.waiting.append(request)
        return request

    def cancel(self, request: Request) -> None:
        """End a request that nobody is waiting for any more, and free its pages."""
        if request.finish_reason is None:
            self.scheduler.remove(request)
            request.finish_reason = "cancelled"

    def generate(
        self: Any, prompts: Iterable[list[int]], max_tokens: int = 16, **sampling: Any
    ) -> list[list[int]]:
        """Submit all the prompts, and step until they have ended. It returns their replies."""
        requests: list[Request] = []
        try:
            requests.extend(self.submit(prompt, max_tokens, **sampling) for prompt in prompts)
            while not all(request.finish_reason for request in requests):
                self.step()
        finally:
            for request in requests:
                self.cancel(request)
        if any(request.finish_reason == "error" for request in requests):
            raise FloatingPointError("the model's logits are not finite")
        return [request.reply for request in requests]


# %% [markdown]
# One method is left. In `step`, the given lines get a plan and run the model on it. `logits` has a
# row for each pair `(request, count)` of the plan: the logits after the last token that it ran. For
# each pair:
#
# - `count` more of the request's tokens are now computed, so update its `computed`. Tell the cache,
#   with `self.cache.remember(tokens, table)`, giving it only the computed ones.
# - If some tokens are still unread, the request is in the middle of its prompt, and its logits are
#   of no use. Otherwise, call `request.add_token(row, self.layout)`. That samples a token, appends
#   it, and sets `finish_reason` if the reply is over.
# - A request that has finished must leave: call `self.scheduler.remove(request)`.
#
# Return the requests for which you called `add_token`, so that a server can pass their news on.


# %% nbgrader={"grade": false, "grade_id": "Engine", "locked": false, "schema_version": 3, "solution": true}
#| export
class Engine(EngineParts):
    """Writes the replies to many requests at once. With a `layout`, they stop at its end tokens.

    >>> engine = Engine(Llama(50, 16, 1, 2))
    >>> [len(reply) for reply in engine.generate([[1, 2, 3], [4]], max_tokens=5)]
    [5, 5]
    """

    def step(self) -> list[Request]:
        """Run the model once. It returns the requests that have a new token, or have failed."""
        if not (plan := self.scheduler.schedule()):
            return []
        logits = self.run(plan)
        ### BEGIN SOLUTION
        advanced = []
        for (request, count), row in zip(plan, logits):
            request.computed += count
            self.cache.remember(request.tokens[: request.computed], request.table)
            if request.unread == 0:
                request.add_token(row, self.layout)
                advanced.append(request)
            if request.finish_reason:
                self.scheduler.remove(request)  # its place and its pages are free for the next step
        return advanced
        ### END SOLUTION


# %%
from tinytorch._support.llama import TINY_LLAMA, tiny_expected

# %% nbgrader={"grade": true, "grade_id": "Engine-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
tiny, prompt = Llama.from_pretrained(TINY_LLAMA), tiny_expected()["prompt_ids"][:10]
engine = Engine(tiny, token_budget=6, page_size=4)
request = engine.submit(prompt, max_tokens=2)
expect(engine.step(), [], hint="Only 6 of the prompt's 10 tokens have run, so add no token yet.")
expect(request.computed, 6)
expect(len(engine.cache.known), 1, hint="Remember the computed tokens. They fill one page.")
expect([engine.step(), engine.step()], [[request], [request]], hint="`computed` grows each step.")
expect(request.tokens, tiny.generate([prompt], 2, temperature=0)[0].tolist())
expect(engine.is_busy, False, hint="Remove a request when it has finished.")
expect(sum(engine.cache.users), 0, hint="`self.scheduler.remove` also releases the pages.")
expect(len(engine.cache.known), 2, hint="Remember all the computed tokens, and not only the new.")

# %% [markdown]
# ## Use it: three questions, two places
#
# The tiny Llama now gets three questions. Each line shows the plan for one step, and the pages in
# use. "3 + 12" means that a request has 3 tokens computed, and runs 12 more. Look for the prompt
# that is read in two chunks, and for the request that starts with tokens that it never ran.

# %%
model, layout = Llama.from_pretrained(TINY_LLAMA), ChatFormat(TINY_LLAMA)
engine = Engine(model, layout, max_running=2, token_budget=16, page_size=4)
questions = ["What is assert?", "Tell me about lambda.", "Tell me about assert."]
prompts = [layout.encode([{"role": "user", "content": each}]) for each in questions]
requests = [engine.submit(prompt, max_tokens=6) for prompt in prompts]
print(*(f"{len(prompt):3} tokens" for prompt in prompts), "  pages")
while counts := dict(engine.scheduler.schedule()):
    states = (f"{each.computed} + {counts[each]}" if each in counts else "." for each in requests)
    print(*(f"{state:>10}" for state in states), f"{np.count_nonzero(engine.cache.users):7}")
    engine.step()
for question, request in zip(questions, requests):
    print(question, "->", layout.tokenizer.decode(request.reply))

# %% [markdown]
# ## Optimise: how long do users wait?
#
# A user notices two delays. One is the *time to first token* (lesson 17), which now includes the
# wait in the queue. The other is the **time between tokens**, which decides whether the reply flows
# or stutters. Both depend on the **load**, the number of requests that arrive in a second.
#
# The next cell sends requests at random moments, at a given load, and times every token. It keeps a
# clock of its own, so that it can skip the time in which the engine has nothing to do.


# %%
def delays(engine: Engine, load: float, count: int = 50) -> tuple[float, float]:
    """The median milliseconds to a request's first token, and the mean between its others."""
    rng = np.random.default_rng(0)
    arrivals = deque(rng.exponential(1 / load, count).cumsum())
    now, times = 0.0, dict[Request, list[float]]()  # its arrival, and then each token's time
    while arrivals or engine.is_busy:
        now = now if engine.is_busy else max(now, arrivals[0])
        while arrivals and arrivals[0] <= now:
            times[engine.submit(rng.integers(512, size=6).tolist(), 12)] = [arrivals.popleft()]
        began = time.perf_counter()
        advanced = engine.step()
        now += time.perf_counter() - began
        for request in advanced:
            times[request].append(now)
    gaps = 1000 * np.diff(list(times.values()))
    return float(np.median(gaps[:, 0])), float(gaps[:, 1:].mean())


# %% [markdown]
# We first measure how many requests the engine finishes in a second when it runs one at a time.
# Then we try loads from half of that to three times as much. Predict both pictures. Which engine has
# the shorter time between tokens?

# %%
to_first, between = delays(Engine(model, max_running=1), load=0.01, count=10)
capacity = 1000 / (to_first + 11 * between)
loads = capacity * np.array([0.5, 1, 2, 3])
figure, axes = plt.subplots(2, sharex=True, figsize=(5, 5), layout="constrained")
for places, label in ((1, "one at a time"), (16, "continuous batching")):
    found = np.array([delays(Engine(model, max_running=places), load) for load in loads])
    for panel, milliseconds in zip(axes, found.T):
        panel.plot(loads, milliseconds, "o-", label=label)
axes[0].set(ylabel="to the first token (ms)", yscale="log")
axes[1].set(ylabel="between tokens (ms)", xlabel="load (requests a second)", ylim=0)
axes[0].legend()
plt.show()

# %% [markdown]
# Once requests arrive faster than an engine finishes them, its queue grows, and so does the time to
# the first token. Batching moves that point to a higher load. The price is in the second picture:
# a step with more rows takes longer, so each reply flows more slowly. A real server also limits its
# queue, since a quick refusal is more useful than an answer that comes minutes late.
#
# This tiny model's weights fit in the processor's cache. Its steps have a fixed cost too, but that
# is Python's time, and not the memory's. Batching shares it out in the same way.

# %% [markdown]
# **Written question.** Make an `Engine(model, token_budget=200)`. Submit a prompt of one token with
# `max_tokens=100`, and take one step. Then submit a prompt of 190 tokens, and time each step until
# that request has its first token. Do it all again with `token_budget=8`. Report the number of steps
# and the longest step in each case. Which of the two users gains from the small budget, which one
# loses, and why?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-token-budget", "locked": false, "points": 3, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# With a budget of 200, the prompt is read in one step, which takes many times as long as a decode
# step. With a budget of 8, the first request takes one token of each step and leaves 7, so the
# prompt needs 28 steps, each much shorter. The first user gains: their longest time between tokens
# is the longest step. The second user loses: their time to the first token is the sum of the steps,
# and the fixed cost of a step is now paid 28 times.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports 1 step and 28 steps, with a measured longest step for each.
# - 1 point: the user who is already decoding gains, because a shorter step is a shorter pause in
#   their reply.
# - 1 point: the user with the long prompt loses, because each of the many steps has a fixed cost
#   (or also runs the other request).
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Serve it
#
# The rest of a server is given: it reads requests from the network, checks them, and sends each
# reply as it grows. When this lesson has passed, run this in a terminal, in your workspace:
#
# ```sh
# tito run -m tinytorch.serve tiny
# ```
#
# That is `python -m tinytorch.serve tiny`, on the Python that the course is installed in. It needs
# the `serve` extra, and tells you how to install that. Open the address that it prints, in
# two windows if you like, and ask "What is assert?". For a real conversation, put
# `HuggingFaceTB/SmolLM2-135M-Instruct` in the place of `tiny`. If you have done lesson 21, the server
# runs on compiled kernels, and with lesson 30 it replays its decode steps too. Without lesson 21, add
# `--bits 32`: the default of 8 bits needs those kernels to be fast.
#
# ## In PyTorch
#
# PyTorch leaves serving to other programs. The best known are vLLM, which introduced paged
# attention and calls a page a *block*, and SGLang. Their schedulers work much like yours. Their
# attention kernels do not collect the keys into a new array first, but read each page where it lies.
# So does the kernel that takes the place of yours inside `accelerate()`.
#
# ## What to remember
#
# - A decode step mostly waits for the weights, so more rows cost little. Batching raises throughput,
#   and makes each reply somewhat slower.
# - A paged cache gives a request memory as it grows. A page table leads from positions to slots.
# - Requests that begin alike share full pages. A page's fingerprint covers all the text before it.
# - Continuous batching chooses the batch again at every step, and preempts when pages run out.
# - A token budget keeps one long prompt from freezing all the other replies.

# %% [markdown]
# ## To think over
#
# **1.** Why not make the pages as small as one token, or as large as 1,024?
#
# <details><summary>Answer</summary>
#
# On average, a request wastes half of its last page, and only full pages are shared. So large pages
# waste memory and miss short prefixes. With tiny pages, the tables are long, and attention jumps to
# another place in memory for every token, which is slow. 16 is a common compromise.
#
# </details>
#
# **2.** In a batch, each weight is read once for all the rows. Is that true of the keys and values
# too? What follows for very long conversations?
#
# <details><summary>Answer</summary>
#
# No. Each row reads the keys and values of its own text, so that work grows with the batch. When
# the texts are so long that their pages are larger than the weights, batching gains little.
#
# </details>
#
# **3.** Two strangers use one server. How could one of them learn something about the other's
# prompts, without ever seeing a reply to them?
#
# <details><summary>Answer</summary>
#
# They could guess how a prompt begins, send the guess, and time the first token. If it comes
# unusually soon, the pages were reused, so someone has sent that text before. Public services
# therefore share pages only within one customer's account. You could do so by starting the chain of
# fingerprints from the account's name, in the place of `b""`.
#
# </details>
#
# To read: Kwon and others, *Efficient Memory Management for Large Language Model Serving with
# PagedAttention* (2023); and Yu and others, *Orca: A Distributed Serving System for
# Transformer-Based Generative Models* (2022).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 33`.)

# %%
import tito

tito.test()
