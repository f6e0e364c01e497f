"""Sampling replies to prompts of any lengths, and laying them out as a batch."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tinytorch._support.base.arguments import as_indices, at_least
from tinytorch.core.tensor import Tensor

Ids = Sequence[int]
EndTokens = int | Collection[int] | None


def as_ids(tokens: Any, model: Any, what: str) -> list[int]:
    """One text's token ids as a list. An error calls it `what`."""
    ids = np.asarray(tokens.tolist() if isinstance(tokens, Tensor) else tokens)
    if ids.ndim != 1 or ids.dtype.kind not in "iuf":
        raise TypeError(f"{what} must be a list of token ids, not {tokens!r:.60}")
    return as_indices(ids, model.vocab_size, f"token id of {what}").tolist()


def as_prompt(tokens: Any, model: Any, reply_length: int, what: str) -> list[int]:
    """Like `as_ids`, for a text that must leave the model room for a reply."""
    ids = as_ids(tokens, model, what)
    if not ids:
        raise ValueError(f"{what} is empty, so a reply has no token to follow")
    if len(ids) + reply_length > model.max_seq_len:
        raise ValueError(
            f"{what} has {len(ids):,} tokens, and its reply may have {reply_length:,}, "
            f"but the model reads only {model.max_seq_len:,}"
        )
    return ids


def as_end_tokens(end_token: EndTokens, model: Any) -> list[int]:
    if end_token is None:
        return []
    tokens = list(end_token) if isinstance(end_token, set | frozenset) else end_token
    return as_ids(np.ravel(np.asarray(tokens)), model, "end_token")


def sample_replies(
    model: Any,
    prompts: Sequence[Ids],
    max_new_tokens: int = 32,
    end_token: EndTokens = None,
    temperature: float = 1.0,
) -> list[list[int]]:
    """A reply to each prompt, up to and with its end token. There may be several `end_token`s."""
    at_least(1, max_new_tokens, "max_new_tokens")
    ends = as_end_tokens(end_token, model)
    # Prompts of one length share a batch, so the model never reads padding.
    by_length: dict[int, dict[int, list[int]]] = defaultdict(dict)
    for n, prompt in enumerate(prompts):
        ids = as_prompt(prompt, model, max_new_tokens, f"prompt {n}")
        by_length[len(ids)][n] = ids
    replies: list[list[int]] = [[] for _ in prompts]
    for batch in by_length.values():
        writing = dict(enumerate(batch))  # row of the batch -> number of the prompt
        for new in model.stream(list(batch.values()), max_new_tokens, temperature):
            tokens = new.flatten().tolist()
            for row, n in writing.items():
                replies[n].append(tokens[row])
            if not (writing := {row: n for row, n in writing.items() if tokens[row] not in ends}):
                break
    return replies


def reply_batch(prompts: Sequence[Ids], replies: Sequence[Ids]) -> tuple[Tensor, Tensor]:
    """The texts (B, T + 1), padded at the end, and a mask (B, T) of the targets that are a reply's.

    >>> tokens, mask = reply_batch([[7, 8], [7]], [[5, 1], [1]])
    >>> tokens.tolist(), mask.tolist()
    ([[7, 8, 5, 1], [7, 1, 0, 0]], [[0.0, 1.0, 1.0], [1.0, 0.0, 0.0]])
    """
    texts = [[*prompt, *reply] for prompt, reply in zip(prompts, replies, strict=True)]
    tokens = np.zeros((len(texts), max(map(len, texts))), np.int64)
    in_reply = np.zeros(tokens.shape, np.float32)
    for row, (prompt, text) in enumerate(zip(prompts, texts)):
        tokens[row, : len(text)], in_reply[row, len(prompt) : len(text)] = text, 1
    return Tensor.wrap(tokens), Tensor(in_reply[:, 1:])
