"""One request to an engine: its text so far, its place in the cache, and how it samples."""

import numpy as np

from tinytorch._support.base.arguments import as_indices, at_least
from tinytorch._support.base.arrays import Array
from tinytorch._support.pretrained.chat_format import ChatFormat
from tinytorch._support.pretrained.decoding import require_sampling
from tinytorch.core.tensor import generator
from tinytorch.models.transformer import choose_tokens


class Request:
    """A prompt, and the reply that grows after it.

    `tokens` holds both. The first `computed` of them have their keys and values in the pages of
    `table`. `finish_reason` is None, and then "stop", "length", "cancelled" or "error".
    """

    def __init__(
        self,
        prompt: list[int],
        max_tokens: int = 16,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> None:
        require_sampling(temperature, top_k, top_p)
        if np.ndim(prompt) != 1 or not len(prompt):
            raise ValueError("a prompt is a list of token ids, with at least one in it")
        self.tokens: list[int] = as_indices(np.asarray(prompt), 2**31, "token id").tolist()
        self.prompt_length, self.max_tokens = len(prompt), at_least(1, max_tokens, "max_tokens")
        self.table: list[int] = []
        self.computed = 0
        self.finish_reason: str | None = None
        self._sampling = temperature, top_k, top_p
        if seed is None:
            seed = int(generator.integers(2**63)) if temperature else 0
        self._random_state = np.random.PCG64(seed % 2**64).state

    @property
    def reply(self) -> list[int]:
        """The tokens after the prompt, with the end token if one has come."""
        return self.tokens[self.prompt_length :]

    @property
    def unread(self) -> int:
        """How many of its tokens the model has not run yet."""
        return len(self.tokens) - self.computed

    def add_token(self, logits: Array, layout: ChatFormat | None = None) -> None:
        """Choose the next token from its logits (V,), and set `finish_reason` after the last."""
        row, vocab = logits[None], layout.tokenizer.vocab if layout else []
        if layout:
            row = layout.generation.adjusted(row[:, : len(vocab)], self.tokens)
        # Lesson 13's sampler draws from the library's generator, so this lends it its own stream.
        bits = generator.bit_generator
        others, bits.state = bits.state, self._random_state
        try:
            self.tokens.append(token := int(choose_tokens(row, *self._sampling)[0]))
        except FloatingPointError:  # its logits are not finite
            self.finish_reason = "error"
            return
        finally:
            self._random_state, bits.state = bits.state, others
        if layout and (token in layout.end_ids or layout.generation.stops(self.tokens, vocab)):
            self.finish_reason = "stop"
        elif len(self.tokens) - self.prompt_length == self.max_tokens:
            self.finish_reason = "length"

    def __repr__(self) -> str:
        return f"<request with {len(self.tokens)} tokens, {self.computed} computed>"
