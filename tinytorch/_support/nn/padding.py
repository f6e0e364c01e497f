"""`F.pad`, which convolution and pooling use too."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tinytorch._support.tensor.functions import cat

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

MODES = ("constant", "reflect", "replicate", "circular")


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """A copy with more elements at its edges. `pad` is (before, after) for the last dimension,
    then the same for the one before it, and so on. A negative number cuts elements off.

    The new elements are `value`, by default 0. Or the `mode` is "reflect", to mirror the tensor;
    "replicate", to repeat its edge; or "circular", to go on from the opposite edge.

    >>> F.pad(Tensor([[1, 2, 3]]), (2, 1))
    Tensor([[0., 0., 1., 2., 3., 0.]])
    >>> F.pad(Tensor([[1, 2, 3]]), (2, 1), "reflect")
    Tensor([[3., 2., 1., 2., 3., 2.]])
    """
    sizes = list(map(operator.index, pad))
    if mode not in MODES or (value and mode != "constant"):
        raise ValueError(
            f"mode is one of {MODES}, and only the first takes a value: not {mode!r} with {value}"
        )
    if len(sizes) % 2 or len(sizes) > 2 * input.ndim:
        raise ValueError(f"pad needs a pair for each of the last dims of {input.shape}, not {pad}")
    x = input
    for dim, before, after in zip(range(-1, -input.ndim - 1, -1), sizes[::2], sizes[1::2]):
        if before or after:
            x = _padded(x, dim, before, after, mode, value or 0)
    return x.clone() if x is input else x.contiguous()


def _padded(x: Tensor, dim: int, before: int, after: int, mode: str, value: float) -> Tensor:
    length = x.shape[dim]
    start, stop = max(-before, 0), length + min(after, 0)
    # These two modes cut first. The others may still read what is cut off.
    left = stop - start if mode in ("constant", "circular") else length + before + after
    widest = {"reflect": length - 1, "circular": left}.get(mode, np.inf)
    if left < 0 or max(before, after) > widest:
        raise ValueError(f"{mode} padding of {before, after} does not fit dim {dim} of {x.shape}")

    def edge(places: np.ndarray) -> Tensor:
        if mode == "constant":
            return x.new_full((*x.shape[:dim], len(places), *x.shape[dim:][1:]), value)
        if mode == "circular":
            return x._along(dim, start + (places - start) % left)
        mirrored = length - 1 - abs(length - 1 - abs(places))
        return x._along(dim, mirrored if mode == "reflect" else places.clip(0, length - 1))

    places = np.arange(-before, length + after)
    first, last = (
        [edge(p)] if len(p) else [] for p in (places[places < 0], places[places >= length])
    )
    return cat([*first, x._along(dim, slice(start, max(stop, 0))), *last], dim)
