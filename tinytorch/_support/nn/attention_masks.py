"""Checking what attention is given, and above all its masks, which have several conventions."""

from typing import Any

import numpy as np

from tinytorch._support.base import replays
from tinytorch._support.base.arguments import require_one_float_dtype
from tinytorch._support.tensor.creation import as_tensor
from tinytorch.core.tensor import Array, Shape, Tensor, broadcast_shape


def scores_shape(query: Tensor, key: Tensor, value: Tensor) -> Shape:
    """The scores' shape, (..., T, S). It raises if the three inputs do not fit together."""
    q, k, v = query._shape, key._shape, value._shape
    if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise ValueError(
            "attention takes queries (..., T, D), keys (..., S, D) and values (..., S, E), "
            f"not shapes {q}, {k} and {v}"
        )
    if not k[-1] or not k[-2]:
        raise ValueError(f"attention needs at least one key, of one number or more, not {k}")
    require_one_float_dtype("attention", query, key, value)
    batch = q[:-2]
    if not batch == k[:-2] == v[:-2]:
        batch = broadcast_shape(broadcast_shape(batch, k[:-2]), v[:-2])
    return (*batch, q[-2], k[-2])


def for_each_query_head(x: Tensor, query: Tensor) -> Tensor:
    """Keys or values (..., groups, S, D), with a group's head for each of the query's heads."""
    if min(x.ndim, query.ndim) < 3 or query.shape[-3] % x.shape[-3]:
        raise ValueError(f"the heads (dim -3) of {x.shape} must divide those of {query.shape}")
    groups = np.arange(query.shape[-3]) // (query.shape[-3] // x.shape[-3])
    return x.index_select(-3, as_tensor(groups))


def require_fit(mask: Tensor, scores: Shape) -> None:
    sizes = zip(mask.shape[::-1], scores[::-1])
    if mask.ndim > len(scores) or any(own not in (1, wanted) for own, wanted in sizes):
        raise ValueError(
            f"a mask of shape {mask.shape} does not broadcast to the scores, {scores}. Its last "
            f"two sizes are the queries and the keys, {scores[-2:]}, or 1. "
            "A mask of padding, (B, S) and true for the real tokens, needs unsqueeze(1)"
        )


def as_allowed(mask: Any, scores: Shape) -> Tensor | None:
    """Bools that broadcast to the scores, from bools or from ones and zeros."""
    if mask is None:
        return None
    allowed = as_tensor(mask)
    require_fit(allowed, scores)
    if allowed.dtype != np.bool_:
        _require_ones_and_zeros(allowed._array)
    return allowed.bool()


@replays.repeated
def _require_ones_and_zeros(values: Array) -> None:
    if (other := values[(values != 0) & (values != 1)]).size:
        raise ValueError(
            f"a mask is true, or 1, where attention is allowed, and 0 elsewhere, but this one "
            f"holds {other[0]:g}. For an additive mask of 0 and -inf, pass `mask == 0`"
        )


def for_heads(mask: Any, scores: Shape) -> Tensor | None:
    """For scores (B, heads, T, S), three dimensions mean (B, T, S): every head has the same."""
    if mask is None or as_tensor(mask).ndim != 3:
        return as_allowed(mask, scores)
    allowed = as_allowed(mask, (scores[0], *scores[2:]))
    return None if allowed is None else allowed.unsqueeze(1)


@replays.repeated
def require_our_convention(mask: Array, queries: int) -> None:
    """Raise if the mask seems to be true where looking is forbidden, and not where allowed."""
    if mask.size and _seems_inverted(np.atleast_2d(mask), queries):
        raise ValueError(
            "this mask seems to follow the convention of PyTorch's nn.MultiheadAttention, where "
            "true means hidden. Here true, or 1, means that attention is allowed: pass `~mask`, "
            "or is_causal=True. If you mean it as it is, set the attention's check_mask = False"
        )


def _seems_inverted(mask: Array, queries: int) -> bool:
    """Whether it hides what every usual mask allows: a token itself, and those around it.

    So a mask of only the past, of all but the token itself, or of a sparse graph passes.
    """
    if not mask.any():  # one for each text may come from trying a model on ids that are all filling
        return mask.ndim == 2
    if mask.shape[-2] == 1 or mask.shape[-1] == 1:  # of padding, which the longest text has none of
        rows = mask.reshape(-1, mask.shape[-2] * mask.shape[-1])
        return not rows[:, 0].any() and not rows.any(axis=1).all()
    start = mask.shape[-1] - queries  # the queries are the last tokens
    itself, previous = mask.diagonal(start, -2, -1), mask.diagonal(start - 1, -2, -1)
    if itself.all():
        return False
    future = mask[..., ~np.tri(queries, mask.shape[-1], start, dtype=bool)]
    if not itself.any():
        if previous.all() if queries == 2 else _sees_all_the_others(mask):
            return False
        # A graph's edges also leave each node out, but they are few, and scattered.
        usual = future.all() or mask.mean() > 0.5 or _hides_one_stretch(mask)
        return bool(usual and future.any())
    # A causal mask joined with one of padding, whose filling then seems to see itself
    blind = ~(itself[..., :-1] | itself[..., 1:] | previous[..., 1 - queries :])
    return bool(future.all() and blind.any())


def _sees_all_the_others(mask: Array) -> bool:
    """Apart from padding, which no query sees."""
    viewers = mask.sum(axis=-2)
    return bool(((viewers == 0) | (viewers >= mask.shape[-2] - 1)).all())


def _hides_one_stretch(mask: Array) -> bool:
    """Whether each query's hidden keys lie side by side, as those of a window or a text do."""
    starts = np.diff(mask.astype(np.int8), prepend=1) < 0
    return bool((starts.sum(axis=-1) == 1).all())


def allowed_and_added(mask: Tensor | None, scores: Shape) -> tuple[Tensor | None, Tensor | None]:
    """PyTorch's mask, as the places that are allowed and the finite numbers to add there."""
    if mask is None:
        return None, None
    require_fit(mask, scores)
    if mask.dtype == np.bool_:
        return mask, None
    if not mask.is_floating_point():
        raise TypeError(
            "attn_mask is bools, true where attention is allowed, or floats to add to the scores. "
            f"It cannot be {mask.dtype}: call .bool() on ones and zeros"
        )
    hidden = mask.eq(-np.inf)
    return ~hidden, mask.masked_fill(hidden, 0)


def scores_with(added: Tensor | None, query: Tensor, key: Tensor, scale: float) -> Tensor:
    """Kept out of the lesson, where it would give an exercise away."""
    return query @ key.mT * scale + (0 if added is None else added)
