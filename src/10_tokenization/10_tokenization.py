# %% [markdown]
# # 10 · Tokenizers
#
# A network takes numbers, not text. So we cut a text into pieces, called **tokens**, and replace
# each token by a whole number, its *id*. The program that does this is a **tokenizer**.
#
# Where should it cut? If every letter is a token, the sequences are very long. If every word is a
# token, our list of words will never be complete. GPT-2's tokens are something in between, and
# nobody chose them by hand: they were learned from data.
#
# By the end of this lesson you will be able to:
#
# - turn any text, in any writing system, into token ids and back without losing anything;
# - learn a set of tokens from a text, with byte-pair encoding;
# - make that algorithm fast, by updating counts instead of recomputing them;
# - load GPT-2's tokens, and produce exactly the ids that GPT-2 uses.

# %%
#| export
import os
from collections.abc import Iterable
from typing import Any, Self

from tinytorch._support.pretrained import vocabularies
from tinytorch._support.pretrained.tokenizer_base import TokenizerBase
from tinytorch._support.pretrained.vocabularies import as_ids, as_text, as_texts

# %%
from tinytorch._support.checks import expect, expect_error, python_steps

# %% [markdown]
# ## One token for each character
#
# A tokenizer's list of tokens is its **vocabulary**, and a token's id is its index in that list.
# Every tokenizer can `encode` a text as ids, and `decode` ids back into text.
#
# A trained model works only with the vocabulary that it was trained on, so a tokenizer must also be
# able to `save` and `load` it. Both of this lesson's tokenizers inherit those two methods from the
# given class below.


# %%
#| export
class Tokenizer(TokenizerBase):
    """Turns text into token ids, and back."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """A new tokenizer, of whichever kind was saved."""
        return cls._read(path, CharTokenizer, BPETokenizer)


# %% [markdown]
# The text that we learn from is called a **corpus**. The simplest vocabulary is all the different
# characters in the corpus, in sorted order. For "banana" that is a, b, n, so "nab" is encoded as 2,
# 0, 1.
#
# The sorting matters. A `set` of strings comes out in a different order each time Python starts, so
# without sorting, today's ids would not match those of the model that you trained yesterday.
#
# There are two methods to finish. In `build_vocab`, make the vocabulary from the list of strings
# `texts`, and end with `return self.use(your_list)`. That also builds `self.ids`, a dict from each
# character to its id, which you can use in `encode`.


# %% nbgrader={"grade": false, "grade_id": "CharTokenizer", "locked": false, "schema_version": 3, "solution": true}
#| export
class CharTokenizer(Tokenizer):
    """One token for each character. `vocab` is their list, and `ids` looks a character up.

    >>> CharTokenizer("abc").encode("cab")
    [2, 0, 1]
    """

    def __init__(self, vocab: Iterable[str] | None = None) -> None:
        self.use([] if vocab is None else list(vocab))

    def use(self, vocab: list[str]) -> Self:
        """Take this list of characters as the vocabulary, and return the tokenizer."""
        vocabularies.require_characters(vocab)
        self.vocab, self.vocab_size = vocab, len(vocab)
        self.ids = {character: number for number, character in enumerate(vocab)}
        return self

    def build_vocab(self, corpus: str | Iterable[str]) -> Self:
        """Make the vocabulary from the characters in `corpus`, and return the tokenizer."""
        texts = list(as_texts(corpus))
        ### BEGIN SOLUTION
        # Sorted, so that the ids are the same every time Python starts.
        return self.use(sorted(set("".join(texts))))
        ### END SOLUTION

    def encode(self, text: str) -> list[int]:
        """One id for each character. A character that is not in the vocabulary raises an error."""
        vocabularies.require_known(as_text(text), self.ids)
        ### BEGIN SOLUTION
        return [self.ids[character] for character in text]
        ### END SOLUTION

    def decode(self, ids: Any) -> str:
        """The text with one character for each id."""
        return "".join(self.vocab[number] for number in as_ids(ids, self.vocab_size))

    def to_bytes(self) -> bytes:
        """The list of characters, as the JSON that `save` writes."""
        return vocabularies.stored("characters", vocab=self.vocab)


# %% nbgrader={"grade": true, "grade_id": "CharTokenizer-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
letters = CharTokenizer().build_vocab(["banana", "No"])
expect(letters.vocab, ["N", "a", "b", "n", "o"])
expect(letters.encode("nab"), [3, 1, 2])
expect_error(ValueError, lambda: letters.encode("café"), "'c'")

# %% [markdown]
# The last line of the check shows the weakness of this tokenizer: it cannot encode "café", whose
# letters were not all in the corpus. A token that a tokenizer lacks is **out of vocabulary**. There
# are over 150,000 characters in the world's writing systems, so sooner or later that will happen.
#
# But every text can be stored as *bytes*, which are whole numbers from 0 to 255. In the usual
# scheme, UTF-8, an English letter takes one byte, and other characters take up to four. A Python
# string's own `encode` method gives its bytes:

# %%
for sample in ["cafe", "café", "猫", "🙂"]:
    print(sample, list(sample.encode()))

# %% [markdown]
# ## Byte-pair encoding
#
# With bytes as tokens, nothing is ever out of vocabulary. But the sequences are even longer, and
# lesson 12 will show that long sequences are expensive for a model.
#
# **Byte-pair encoding (BPE)** shortens them. It finds the most frequent pair of neighbouring
# tokens, adds that pair to the vocabulary as a new token, and replaces the pair wherever it occurs.
# This step is called a **merge**. BPE repeats it until the vocabulary is as large as you want.

# %% [markdown]
# ![A corpus has the word low five times, lot twice and slow once. The pair l, o occurs 8 times, and is merged into the token lo. Then the pair lo, w occurs 6 times, and is merged into the token low.](diagrams/merges.png)

# %% [markdown]
# A frequent word ends up as a single token. A rarer one, like "slow" here, is made of a few pieces,
# called **subwords**.
#
# Before any merging, the text is cut into *words* by a fixed rule, and no merge may cross a cut.
# This step is **pre-tokenization**. Without it, "dog." and "dog!" might each become a token, which
# would waste the vocabulary. It also saves time: we can handle each different word just once,
# together with a count of how often it occurs.
#
# The pattern `WORDS` below is GPT-2's rule. You need not understand how it is written, since the
# cell after it shows what it does. A space stays with the word that follows it, and nothing is
# thrown away. The given `count_words` cuts a corpus in this way, and counts each different word.

# %%
#| export
import heapq
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import regex

from tinytorch._support.base.arguments import at_least
from tinytorch._support.pretrained.vocabularies import Merge, Pair, Vocabulary

Word = tuple[int, ...]  # token ids

# %%
#| export
# An ending such as 'll; a run of letters, of digits or of other marks; or a run of spaces.
WORDS = regex.compile(r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")


def as_bytes(word: str) -> bytes:
    """The word in UTF-8, where a character takes from one to four bytes."""
    return word.encode("utf-8", "surrogatepass")  # which accepts even invalid Unicode


def count_words(corpus: str | Iterable[str]) -> dict[Word, int]:
    """How often each different word occurs. A word is given as a tuple of its bytes."""
    counts = Counter(word for text in as_texts(corpus) for word in WORDS.findall(text))
    return {tuple(as_bytes(word)): count for word, count in counts.items()}


# %%
print(WORDS.findall("We'll pay $20,  no more.\n"))
print(count_words("to be or not to be"))

# %% [markdown]
# From here on, a `Word` is a tuple of token ids, and a `Pair` is a tuple of two. `words` is a dict
# from each word to its count.
#
# The first step of a merge is to count the pairs. If a word occurs five times, each of its pairs
# counts five times. `pairwise((1, 2, 3))` gives the pairs (1, 2) and (2, 3). A `Counter()` is a
# dict in which a missing key has the value 0.


# %% nbgrader={"grade": false, "grade_id": "count_pairs", "locked": false, "schema_version": 3, "solution": true}
#| export
def count_pairs(words: Mapping[Word, int]) -> Counter[Pair]:
    """How often each pair of neighbours occurs. (7, 7, 7) holds the pair (7, 7) twice."""
    ### BEGIN SOLUTION
    counts: Counter[Pair] = Counter()
    for word, count in words.items():
        for pair in pairwise(word):
            counts[pair] += count  # once for each time that the word occurs
    return counts
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "count_pairs-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
counts = count_pairs({(1, 2, 3): 5, (2, 1, 2): 2, (7, 7, 7): 1, (9,): 4})
expect(dict(counts), {(1, 2): 7, (2, 3): 5, (2, 1): 2, (7, 7): 2})

# %% [markdown]
# The second step is to replace the pair in each word by a new token. Go from left to right, and use
# each of the word's tokens only once. So merging (7, 7) into the new token 9 turns (7, 7, 7) into
# (9, 7). Return a tuple.


# %% nbgrader={"grade": false, "grade_id": "merge_pair", "locked": false, "schema_version": 3, "solution": true}
#| export
def merge_pair(word: Word, pair: Pair, token: int) -> Word:
    """The word with `token`, a new id, in the place of each `pair`."""
    ### BEGIN SOLUTION
    merged: list[int] = []
    for each in word:
        # After a merge, the last entry is the new token, so no old token can be used twice.
        if merged and (merged[-1], each) == pair:
            merged[-1] = token
        else:
            merged.append(each)
    return tuple(merged)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "merge_pair-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect(merge_pair((1, 2, 1, 1, 2, 1), (1, 2), 9), (9, 1, 9, 1))
expect(merge_pair((7, 7, 7), (7, 7), 9), (9, 7))
expect(merge_pair((2, 1), (1, 2), 9), (2, 1))

# %% [markdown]
# Now put the steps together: count the pairs, choose the most frequent, and replace it in every
# word. Repeat that until you have made `count` merges, and you have BPE. The bytes have the ids 0
# to 255, so the first merge creates token 256, the second 257, and so on.
#
# If several pairs tie for the highest count, take the smallest, as Python compares tuples: (2, 9)
# comes before (4, 5). That way, the same corpus always gives the same vocabulary. Stop early if no
# pairs are left, and do not change the caller's dict.


# %% nbgrader={"grade": false, "grade_id": "learn_merges_slowly", "locked": false, "schema_version": 3, "solution": true}
#| export
def learn_merges_slowly(words: Mapping[Word, int], count: int) -> list[Pair]:
    """The first `count` pairs to be merged, in order."""
    ### BEGIN SOLUTION
    merges: list[Pair] = []
    for token in range(256, 256 + count):
        counts = count_pairs(words)
        if not counts:
            break
        # The smallest of these tuples has the highest count and, among ties, the smallest pair.
        _, best = min((-times, pair) for pair, times in counts.items())
        words = {merge_pair(word, best, token): times for word, times in words.items()}
        merges.append(best)
    return merges
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "learn_merges_slowly-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
low_lot_slow = {(1, 2, 3): 5, (1, 2, 4): 2, (5, 1, 2, 3): 1}
expect(learn_merges_slowly(low_lot_slow, 2), [(1, 2), (256, 3)])
tied = learn_merges_slowly({(4, 5): 1, (2, 9): 1, (2, 3): 1}, 50)
expect(tied, [(2, 3), (2, 9), (4, 5)], hint="When counts tie, the smallest pair comes first.")

# %% [markdown]
# ## Updating the counts
#
# Your function counts every pair in every word again for each merge. Most of that work is wasted. A
# late merge may affect only ten words out of ten thousand. And when it joins b and c in the word
# `a b c d`, only five counts change: those of (a, b), (b, c) and (c, d) go down, and those of (a,
# bc) and (bc, d) go up.
#
# To update only those counts, we must remember *where* each pair occurs. But if we delete a token
# from a Python list, all the later tokens move, and the positions that we remembered become wrong.
#
# So we use a *linked list*, in which nothing ever moves. Each token stays at one index, which we
# call its *place*. Three arrays hold, for each place, the token's id, the place of the token
# `before` it, and the place of the token `after` it. At the two ends of a word, the missing
# neighbour is `NOWHERE`, which is −1. To remove a token, we change its neighbours' links so that
# they skip it. We will call replacing the pair at *one* place a *join*, so a merge is made of many
# joins.

# %% [markdown]
# ![The tokens a, b, c and d are at places 0 to 3, each linked to its neighbours. After a join at place 1, that place holds bc and links to place 3, and place 3 links back to place 1. Place 2 is dead: its after is minus 1, and nothing links to it.](diagrams/linked_list.png)

# %%
#| export
NOWHERE = -1


class LinkedTokens:
    """The tokens of some words, stored one after another and linked within each word."""

    def __init__(self, words: Iterable[Sequence[int]]) -> None:
        # Like lists, but of bare 32-bit integers, which take much less memory.
        self.ids, self.before, self.after = array("i"), array("i"), array("i")
        for word in filter(None, words):
            first, last = len(self.ids), len(self.ids) + len(word) - 1
            self.ids.extend(word)
            self.before.extend([NOWHERE, *range(first, last)])
            self.after.extend([*range(first + 1, last + 1), NOWHERE])

    def pair_at(self, place: int) -> Pair | None:
        """The pair that starts at this place, if there is one."""
        if place == NOWHERE or self.after[place] == NOWHERE:
            return None
        return self.ids[place], self.ids[self.after[place]]

    def word_at(self, place: int) -> Iterator[int]:
        """The ids from this place to the end of its word."""
        while place != NOWHERE:
            yield self.ids[place]
            place = self.after[place]


# %% [markdown]
# Write the change that the picture shows, by editing `tokens.ids`, `tokens.after` and
# `tokens.before`. The new token takes the place of the pair's left token. The right token's place
# is now *dead*. Set its `after` to `NOWHERE`, so that `pair_at` finds no pair starting there.
#
# Take care when the pair is at the end of a word, and so has no token after it. Python accepts −1
# as an index, so writing to `tokens.before[NOWHERE]` would silently change the last word.


# %% nbgrader={"grade": false, "grade_id": "join", "locked": false, "schema_version": 3, "solution": true}
#| export
def join(tokens: LinkedTokens, place: int, token: int) -> None:
    """Replace the pair that starts at `place` by `token`."""
    ### BEGIN SOLUTION
    # Read both links before changing either.
    dead = tokens.after[place]
    beyond = tokens.after[dead]
    tokens.ids[place] = token
    tokens.after[place], tokens.after[dead] = beyond, NOWHERE
    if beyond != NOWHERE:
        tokens.before[beyond] = place
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "join-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
linked = LinkedTokens([(1, 2, 3, 4), (5, 6)])
join(linked, 1, 9)
expect(list(linked.word_at(0)), [1, 9, 4])
expect(linked.before[3], 1, hint="This is tokens.before[3]. It should now skip the dead place.")
expect(linked.pair_at(2), None, hint="Place 2 is dead, so its `after` should be NOWHERE.")
join(linked, 1, 8)
expect(linked.before[5], 4, hint="A join at the end of one word changed another word.")

# %% [markdown]
# The given class `Tally` keeps the count of each pair, and a list of the places where it has been
# seen. You will need two of its methods. `tally.add(place)` counts the pair that starts at that
# place, and `tally.remove(place)` takes it off the counts. Both look at the tokens as they are at
# the moment of the call. Both do nothing if no pair starts there, or if the place is `NOWHERE`.
#
# To find the most frequent pair without looking at them all, `Tally` uses a *heap*. That is a list
# which Python's `heapq` keeps partly sorted, so that its smallest item can be taken out quickly.


# %%
#| export
class Tally:
    """How often each pair occurs, and the places where it has been seen."""

    def __init__(self, tokens: LinkedTokens, weights: list[int]) -> None:
        self.tokens, self.weights = tokens, weights  # how often each place's word occurs
        self.counts: Counter[Pair] = Counter()
        self.places: dict[Pair, list[int]] = defaultdict(list)
        self.heap: list[tuple[int, Pair]] = []
        self.risen: set[Pair] = set()
        for place in range(len(weights)):
            self.add(place)

    def add(self, place: int) -> None:
        """Count the pair that starts at this place, if there is one."""
        if pair := self.tokens.pair_at(place):
            self.counts[pair] += self.weights[place]
            self.places[pair].append(place)
            self.risen.add(pair)

    def remove(self, place: int) -> None:
        """Stop counting the pair that starts at this place, if there is one."""
        if pair := self.tokens.pair_at(place):
            self.counts[pair] -= self.weights[place]

    def commonest(self) -> Pair | None:
        """Take the most frequent pair off the heap. None means that no pair is left."""
        # If a count has fallen, its entry is corrected only when it reaches the top of the heap.
        while self.risen or self.heap:
            while self.risen:
                if self.counts[pair := self.risen.pop()] > 0:
                    heapq.heappush(self.heap, (-self.counts[pair], pair))
            if self.heap:
                noted, pair = heapq.heappop(self.heap)
                if -noted == self.counts[pair]:
                    return pair
                self.risen.add(pair)
        return None


# %% [markdown]
# Now write one whole merge. The given line makes `places`, a list of where the pair has been seen.
# Join the pair at each of them, and keep the tally correct: the pairs that a join destroys must be
# removed from it, and the pairs that it creates must be added.
#
# Some of the places are *stale*, which means that the pair is no longer there. For example, in (7,
# 7, 7) the pair (7, 7) is seen at places 0 and 1. After the join at place 0, place 1 is dead. Skip
# any place where `tokens.pair_at(place)` is not the pair that you are merging.


# %% nbgrader={"grade": false, "grade_id": "merge_everywhere", "locked": false, "schema_version": 3, "solution": true}
#| export
def merge_everywhere(tokens: LinkedTokens, tally: Tally, pair: Pair, token: int) -> None:
    """Replace each `pair` by `token`, and keep the tally right."""
    places = sorted(tally.places.pop(pair))  # from left to right
    ### BEGIN SOLUTION
    for place in places:
        if tokens.pair_at(place) == pair:
            # The tally reads the tokens, so remove the old pairs before the join, and add the new after.
            for start in (tokens.before[place], place, tokens.after[place]):
                tally.remove(start)
            join(tokens, place, token)
            tally.add(tokens.before[place])
            tally.add(place)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "merge_everywhere-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
linked = LinkedTokens([(1, 7, 7, 7, 2), (7, 7, 7, 7)])
tally = Tally(linked, weights=[5] * 5 + [1] * 4)
merge_everywhere(linked, tally, (7, 7), 9)
expect([list(linked.word_at(0)), list(linked.word_at(5))], [[1, 9, 7, 2], [9, 9]])
left_over = {pair: count for pair, count in tally.counts.items() if count}
expect(
    left_over,
    {(7, 2): 5, (1, 9): 5, (9, 7): 5, (9, 9): 1},
    hint="These are the tally's counts. A join destroys up to three pairs, and creates up to two.",
)
linked = LinkedTokens([(1, 2, 3)])
tally = Tally(linked, weights=[1] * 3)
merge_everywhere(linked, tally, (2, 3), 8)
merge_everywhere(linked, tally, (1, 2), 9)
expect(
    list(linked.word_at(0)),
    [1, 8],
    hint="Merging (2, 3) used up the 2, so the place of (1, 2) was stale.",
)

# %% [markdown]
# The fast version of BPE now just asks the tally for the most frequent pair, and calls your
# function.


# %%
#| export
def learn_merges(words: Mapping[Word, int], count: int) -> list[Pair]:
    """The same pairs as `learn_merges_slowly` gives."""
    tokens = LinkedTokens(words)
    tally = Tally(tokens, [times for word, times in words.items() for _ in word])
    merges: list[Pair] = []
    while len(merges) < count and (pair := tally.commonest()):
        merge_everywhere(tokens, tally, pair, 256 + len(merges))
        merges.append(pair)
    return merges


# %% [markdown]
# ## Encoding and decoding
#
# To encode a new word, start from its bytes, and apply the merges *in the order in which they were
# learned*. A merge's position in that order is its *rank*. Suppose that b + c has rank 0, and a + b
# has rank 1. Then "abc" must become a, bc. Simply going from left to right would give ab, c, which
# is not how the model saw that word in training.

# %% [markdown]
# ![The word a b c has two possible merges, a + b with rank 1 and b + c with rank 0. Taking the lowest rank first gives a, bc, which is right. Going from left to right gives ab, c, which is wrong.](diagrams/ranks.png)

# %% [markdown]
# Trying all of GPT-2's 50,000 merges on every word would be slow. Instead we keep a to-do list of
# the merges that are possible in this word, and always do the one with the lowest rank. The given
# class `Agenda` is that list, and it starts empty:
#
# - `agenda.note(place)` adds the pair that starts at `place`, if that pair has a merge. Otherwise
#   it does nothing.
# - `for place, pair in agenda:` gives the entries, lowest rank first. It also gives any that you
#   note during the loop.
#
# A join can create up to two new pairs, which may have merges of their own. It can also make other
# entries stale, and you must skip those, as in the last exercise. The dict `merges` maps each pair
# to a `Merge(rank, token)`, so the pair becomes `merges[pair].token`.


# %%
#| export
class Agenda:
    """The merges that are waiting to be done in a word, to be taken lowest rank first."""

    def __init__(self, tokens: LinkedTokens, merges: Mapping[Pair, Merge]) -> None:
        self.tokens, self.merges = tokens, merges
        self.places: dict[Pair, list[int]] = {}
        self.heap: list[tuple[int, Pair]] = []

    def note(self, place: int) -> None:
        """Add the pair that starts at this place, if there is one and it has a merge."""
        pair = self.tokens.pair_at(place)
        if pair and pair in self.merges:
            if pair not in self.places:
                self.places[pair] = []
                heapq.heappush(self.heap, (self.merges[pair].rank, pair))
            self.places[pair].append(place)

    def __iter__(self) -> Iterator[tuple[int, Pair]]:
        return self.ranked_below(math.inf)

    def ranked_below(self, limit: float) -> Iterator[tuple[int, Pair]]:
        """(place, pair) for each waiting merge whose rank is below `limit`, the lowest first."""
        while self.heap and self.heap[0][0] < limit:
            rank, pair = heapq.heappop(self.heap)
            for place in sorted(self.places.pop(pair)):
                yield place, pair
                # In some published lists, a join can make a pair of a lower rank than its own.
                if self.heap and self.heap[0][0] < rank:
                    yield from self.ranked_below(rank)


# %% nbgrader={"grade": false, "grade_id": "apply_merges", "locked": false, "schema_version": 3, "solution": true}
#| export
def apply_merges(word: Sequence[int], merges: Mapping[Pair, Merge]) -> list[int]:
    """The ids of a word, which is not empty. Merging a pair makes `merges[pair].token`."""
    tokens = LinkedTokens([word])
    agenda = Agenda(tokens, merges)
    ### BEGIN SOLUTION
    for place in range(len(word)):
        agenda.note(place)
    for place, pair in agenda:
        if tokens.pair_at(place) == pair:  # or else the entry is stale
            join(tokens, place, merges[pair].token)
            # The new token forms a new pair with each of its two neighbours.
            agenda.note(tokens.before[place])
            agenda.note(place)
    ### END SOLUTION
    return list(tokens.word_at(0))


# %% nbgrader={"grade": true, "grade_id": "apply_merges-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
learned = {(2, 3): Merge(0, 10), (1, 2): Merge(1, 11), (4, 10): Merge(2, 12), (12, 1): Merge(3, 13)}
expect(apply_merges([1, 2, 5], learned), [11, 5], hint="The agenda starts empty: note each place.")
expect(
    apply_merges([1, 2, 3], learned),
    [1, 10],
    hint="(2, 3) has the lowest rank. Once it is merged, the entry for (1, 2) is stale.",
)
expect(apply_merges([4, 2, 3, 1], learned), [13], hint="A join makes new pairs on both sides.")
expect(
    apply_merges([2, 3, 2, 3], learned | {(10, 10): Merge(4, 14)}),
    [14],
    hint="After a join, the place on the left is tokens.before[place], and not always place - 1.",
)
expect(
    apply_merges([1, 2, 3, 4], learned | {(10, 4): Merge(4, 14), (1, 10): Merge(5, 15)}),
    [1, 14],
    hint="An entry is stale if its place holds any other pair now, even one that has a merge.",
)
assert python_steps(apply_merges, [2, 3] * 1000, learned) < 200_000, (
    "After a join, note only the two places next to it, and not the whole word again."
)

# %% [markdown]
# To decode, we look up each token's bytes and turn them into text. The catch is that a token may
# end in the middle of a character. 猫 is three bytes, which might be three tokens, and none of them
# is a character by itself. So join the bytes of all the tokens first, and convert them to text
# once.
#
# Python keeps bytes in `bytes` objects, which are written like `b"ca"`. You can join them like
# strings, with `+` or with `b"".join(pieces)`. To convert the result, use the given
# `bytes_to_text`. A model can also produce bytes that are not valid UTF-8, and this function shows
# those as �.


# %%
#| export
def bytes_to_text(data: bytes) -> str:
    """The text of these UTF-8 bytes. Invalid bytes become the replacement character."""
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "replace")


# %% nbgrader={"grade": false, "grade_id": "decode_tokens", "locked": false, "schema_version": 3, "solution": true}
#| export
def decode_tokens(ids: Sequence[int], vocab: Sequence[bytes]) -> str:
    """The text of these ids. `vocab[i]` is the bytes of token i."""
    ### BEGIN SOLUTION
    # Join first, because one character's bytes may be spread over several tokens.
    return bytes_to_text(b"".join(vocab[token] for token in ids))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "decode_tokens-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect(decode_tokens([2, 0, 1], [b"f\xc3", b"\xa9", b"ca"]), "café")
expect(decode_tokens([0, 0], [b"a\xc3"]), "a\ufffda\ufffd")

# %% [markdown]
# ## The whole tokenizer
#
# Now put the parts together, by writing the method `train`. It counts the corpus's words with
# `count_words`, and calls `learn_merges` for enough merges to take the vocabulary from 256 tokens
# to the size that was asked for, `self._wanted`. It then builds two things, and ends with
# `return self.use(Vocabulary(vocab, merges, {}))`:
#
# - `vocab` is a list of every token's bytes. Token 97 is `bytes([97])`, which is `b"a"`, and
#   likewise for all the ids from 0 to 255. A merged token's bytes are those of its two parts,
#   joined.
# - `merges` is a dict from each learned pair to `Merge(rank, token)`.
#
# For example, if the learned pairs are (97, 98) and then (256, 99), then `vocab[256]` is `b"ab"`,
# `vocab[257]` is `b"abc"`, and `merges[256, 99]` is `Merge(1, 257)`.
#
# The `{}` says that our vocabulary has no **special tokens**, which mark something other than text.
# For example, GPT-2 saw the special token `<|endoftext|>` between documents.
#
# The other methods are given. `encode` cuts the text into words, and calls your `apply_merges`.
# Most words occur again and again, so it does that only once for each different word.
# `from_pretrained` loads a published vocabulary, which may number the 256 bytes in its own order.


# %% nbgrader={"grade": false, "grade_id": "BPETokenizer", "locked": false, "schema_version": 3, "solution": true}
#| export
class BPETokenizer(Tokenizer):
    """Byte-level BPE. If training runs out of pairs, `vocab_size` ends up smaller than was asked.

    >>> BPETokenizer(vocab_size=257).train("ab ab ab").encode("abc")
    [256, 99]
    """

    def __init__(self, vocab_size: int = 1000) -> None:
        self.vocab_size = self._wanted = at_least(256, vocab_size, "vocab_size")
        self.vocab: list[bytes] = []
        self.merges: dict[Pair, Merge] = {}
        self.special: dict[str, int] = {}

    def use(self, vocabulary: Vocabulary) -> Self:
        """Take this vocabulary, with its merges and special tokens, and return the tokenizer."""
        self.vocab, self.merges, self.special = vocabulary
        self.vocab_size = len(self.vocab)
        ids = {piece: token for token, piece in reversed(list(enumerate(self.vocab)))}
        self._byte_ids = [ids.get(bytes([byte])) for byte in range(256)]
        self._kind = type(vocabulary)  # SmolLM2's, in lesson 24, cuts numbers into digits
        return self

    def train(self, corpus: str | Iterable[str]) -> Self:
        """Learn the merges from a text, or from several, and return the tokenizer."""
        ### BEGIN SOLUTION
        pairs = learn_merges(count_words(corpus), self._wanted - 256)
        vocab = [bytes([byte]) for byte in range(256)]
        for left, right in pairs:
            # Both parts were created earlier, so they are in the list already.
            vocab.append(vocab[left] + vocab[right])
        merges = {pair: Merge(rank, 256 + rank) for rank, pair in enumerate(pairs)}
        return self.use(Vocabulary(vocab, merges, {}))
        ### END SOLUTION

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str]) -> Self:
        """A byte-level BPE vocabulary, such as GPT-2's, from a folder or from the Hugging Face hub."""
        return cls().use(vocabularies.read_published(name_or_folder))

    def encode(
        self, text: str, *, allow_special: bool = True, add_special_tokens: bool = True
    ) -> list[int]:
        """The token ids of a text. Without `allow_special`, a special token in it is plain text.

        Some published vocabularies put tokens around every text, if `add_special_tokens`.
        """
        self._require_vocabulary()
        ids: list[int] = []
        seen: dict[str, list[int]] = {}
        options = allow_special, add_special_tokens
        for plain, marker in vocabularies.around_special(as_text(text), self.special, *options):
            for word in vocabularies.words(plain, self._kind, WORDS):
                # No merge crosses a cut, so a word has the same tokens wherever it stands.
                if word not in seen:
                    start = vocabularies.byte_ids(as_bytes(word), self._byte_ids)
                    seen[word] = apply_merges(start, self.merges)
                ids += seen[word]
            ids += marker  # the special token that follows this part of the text, if any
        return ids

    def decode(self, ids: Any) -> str:
        """The text that these token ids stand for."""
        self._require_vocabulary()
        return decode_tokens(as_ids(ids, self.vocab_size), self.vocab)

    def to_bytes(self) -> bytes:
        """The vocabulary and its merges, as the JSON that `save` writes."""
        self._require_vocabulary()
        content = vocabularies.spelled(self._kind(self.vocab, self.merges, self.special))
        return vocabularies.stored("bpe", **content)

    def _require_vocabulary(self) -> None:
        if not self.vocab:
            raise ValueError(
                "this tokenizer has no vocabulary yet: call train(corpus), "
                "or make one with BPETokenizer.load(path) or BPETokenizer.from_pretrained(name)"
            )


# %% nbgrader={"grade": true, "grade_id": "BPETokenizer-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
trained = BPETokenizer(vocab_size=258).train(["abc", "abc", "abd"])
expect(trained.vocab[255:], [b"\xff", b"ab", b"abc"], hint="These are the tokens from id 255 on.")
expect(trained.merges, {(97, 98): Merge(0, 256), (256, 99): Merge(1, 257)})
expect(trained.encode("abc ab ab"), [257, 32, 256, 32, 256], hint="32 is the byte for a space.")

# %% [markdown]
# ## Use it: learning English from Python's manual
#
# Our corpus is the text that Python's own `help()` shows. We set its last tenth aside, to test on.

# %%
from functools import partial

import matplotlib.pyplot as plt

from tinytorch._support.datasets import load_text
from tinytorch.utils.profiler import typical_time

# %%
text = load_text()
corpus, held_out = text[: len(text) * 9 // 10], text[len(text) * 9 // 10 :]
tokenizer = BPETokenizer(vocab_size=2000).train(corpus)
print("early:", [bytes_to_text(piece) for piece in tokenizer.vocab[256:268]])
print("late: ", [bytes_to_text(piece) for piece in tokenizer.vocab[-8:]])

for sample in ["The function returns a list.", "Shall I compare thee to a summer's day?", "猫 🙂"]:
    ids = tokenizer.encode(sample)
    assert tokenizer.decode(ids) == sample
    print(f"{len(ids):2} tokens:", "|".join(tokenizer.decode([token]) for token in ids))

# %% [markdown]
# The word " function" is common in the corpus, so it is one token. Shakespeare's words are cut into
# short subwords, and characters that the tokenizer has never seen stay as single bytes. (One byte
# of such a character prints as �.) All three texts decode back exactly.
#
# So a language that was rare in the corpus needs more tokens to say the same thing, which costs
# more time and money.
#
# How large should the vocabulary be? The next cell measures how many bytes the average token
# covers, on the text that we set aside.

# %%
sizes = [256, 512, 1024, 2048, 4096]
lengths = [len(BPETokenizer(size).train(corpus).encode(held_out)) for size in sizes]
plt.figure(figsize=(5, 2.8), layout="constrained")
plt.semilogx(sizes, [len(held_out.encode()) / length for length in lengths], "o-", base=2)
plt.xticks(sizes, list(map(str, sizes)))
plt.xlabel("vocabulary size")
plt.ylabel("bytes in a token, held-out text")
plt.show()

# %% [markdown]
# In a larger vocabulary, a token covers more bytes, so the text needs fewer tokens. But each
# doubling gains less than the one before. A model needs weights for every token, so each doubling
# also makes the model larger, and adds tokens that are too rare to be learned well. GPT-2 stopped
# at 50,257.

# %% [markdown]
# **Written question.** Ask for a vocabulary as large as GPT-2's:
# `huge = BPETokenizer(50_000).train(corpus)`. Report `len(huge.vocab)`. Then compare the number of
# tokens in `corpus` with its number of words, `len(WORDS.findall(corpus))`, and do the same for
# `held_out`. Why did training stop where it did? Why do the two texts give different results?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-vocabulary-runs-out", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Training stops at fewer than 10,000 tokens. The corpus then has exactly as many tokens as words,
# so each of its words is a single token. No merge may cross from one word into the next, so there
# are no pairs left to merge. The held-out text has several percent more tokens than words. It holds
# words that never occurred in the corpus, and those must still be built from subwords. A larger
# vocabulary would need a larger corpus.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports a size far below 50,000, and explains that every word has become one token, so
#   that no pairs are left.
# - 1 point: reports more tokens than words for the held-out text, because it has words that the
#   corpus lacks.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: the same merges, with less work
#
# You have two functions that learn the same merges. Predict how the time of each will grow from 25
# merges to 100.

# %%
words = count_words(corpus)
assert learn_merges(words, 25) == learn_merges_slowly(words, 25)
for count in (25, 100):
    slow = typical_time(partial(learn_merges_slowly, words, count), repeats=1)
    fast = typical_time(partial(learn_merges, words, count), repeats=1)
    print(f"{count:3} merges: counting again {slow:.2f} s, keeping the counts {fast:.2f} s")

# %% [markdown]
# The slow version reads the whole corpus for every merge, so four times the merges usually take
# about four times as long. The fast version reads it once, and then does a little work for each
# join. Every join removes a token, so there can never be more joins than the corpus has bytes,
# however many merges you ask for.
#
# Both are plain Python. The gain comes only from not recomputing counts that we already knew.
#
# ## In PyTorch
#
# PyTorch has no tokenizers. People use Hugging Face's `tokenizers` or OpenAI's `tiktoken`, both
# written in Rust. You can check yours against them, if you have an internet connection and the
# course's optional packages for downloading models, called the `models` extra. (`tito doctor` gives
# the command that installs it.) Then
# `BPETokenizer.from_pretrained("openai-community/gpt2").encode("Hello world")` should give
# `[15496, 995]`, as they do.
#
# ## What to remember
#
# - A tokenizer turns text into ids and back. A model works only with the vocabulary that it was
#   trained on.
# - If the vocabulary starts from the 256 bytes, no text is ever out of vocabulary.
# - BPE grows the vocabulary by merging the most frequent pair of tokens, again and again.
# - To encode, apply the merges in the order in which they were learned. To decode, join the bytes
#   before converting them.
# - When each step changes little, update your counts instead of recomputing them.

# %% [markdown]
# ## To think over
#
# **1.** Why might a model that reads tokens be bad at counting the letters in a word?
#
# <details><summary>Answer</summary>
#
# It never sees the letters. A word arrives as one or two ids, and nothing in an id says how the
# token is spelled. The model has to learn each token's spelling indirectly, from texts that happen
# to spell it out.
#
# </details>
#
# **2.** "the", " the" and " The" are three unrelated ids. What goes wrong if you ask a model to
# continue a text that ends in a space?
#
# <details><summary>Answer</summary>
#
# In training, a space was nearly always the first part of the next word's token. Your final space
# becomes a token by itself, which the model has rarely seen before an ordinary word. It cannot
# continue with " the" without making two spaces, so it tends to choose something odd.
#
# </details>
#
# **3.** A token was common in the corpus that the tokenizer learned from, but never occurs in the
# text that the model was trained on. What will the model do when it meets that token?
#
# <details><summary>Answer</summary>
#
# Something unpredictable. It was never trained on that input, so the weights that read it have
# learned nothing about its meaning. Real models have such *glitch tokens*, and may be unable even
# to repeat one back to you.
#
# </details>
#
# To read: Sennrich, Haddow and Birch, *Neural Machine Translation of Rare Words with Subword Units*
# (2016).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 10`.)

# %%
import tito

tito.test()
