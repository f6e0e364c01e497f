"""One vector for a whole bag of tokens, from lesson 11's `embedding`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinytorch import nn
from tinytorch._support.lessons import names_from
from tinytorch._support.nn.conventions import copy_parameters
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.creation import from_numpy
from tinytorch._support.tensor.functions import stack
from tinytorch.nn import functional as F

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)


def _bounds(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> list[int]:
    """Where each bag starts among the flattened ids, and then where the last one ends."""
    if input.ndim == 2 and offsets is None:
        return [row * input.shape[1] for row in range(len(input) + 1)]
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(
            "bags are the rows of ids (B, N), or stretches of ids (N,) that start at offsets (B,); "
            f"not ids {input.shape} with offsets {None if offsets is None else offsets.shape}"
        )
    bounds = offsets.tolist() + [len(input)] * (not include_last_offset)
    if bounds[:1] != [0] or bounds[-1] != len(input) or bounds != sorted(bounds):
        raise ValueError(f"offsets must rise from 0 to {len(input)}, but they are {bounds!s:.80}")
    return list(bounds)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "mean", "sum" or "max" of the vectors in each bag of ids, (B, D). An empty bag gives 0.

    >>> F.embedding_bag(torch.tensor([0, 1, 1]), Tensor([[2], [4]]), torch.tensor([0, 2]))
    Tensor([[3.],
            [4.]])
    """
    if mode not in ("mean", "sum", "max"):
        raise ValueError(f"mode is 'mean', 'sum' or 'max', not {mode!r}")
    bounds = _bounds(input, offsets, include_last_offset)
    vectors = F.embedding(
        input.flatten(), weight, padding_idx, max_norm, norm_type, scale_grad_by_freq
    )
    if per_sample_weights is not None:
        if mode != "sum" or per_sample_weights.shape != input.shape:
            raise ValueError(
                f"per_sample_weights needs mode='sum' and the shape {input.shape}, not "
                f"{mode!r} and {per_sample_weights.shape}"
            )
        vectors = vectors * per_sample_weights.reshape(-1, 1)
    if padding_idx is not None:
        kept = np.flatnonzero(input.numpy() != padding_idx % len(weight))
        vectors, bounds = vectors[from_numpy(kept)], np.searchsorted(kept, bounds).tolist()
    if len(bounds) == 1:
        return vectors

    def pooled(bag: Tensor) -> Tensor:
        if mode == "sum" or not len(bag):
            return bag.sum(0)
        return bag.mean(0) if mode == "mean" else bag.max(0).values

    return stack([pooled(bag) for bag in vectors.split(np.diff(bounds).tolist())])


class EmbeddingBag(Module):
    """`embedding_bag` as a layer. Its table starts as an `Embedding`'s does."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.max_norm, self.norm_type, self.mode, self.sparse = max_norm, norm_type, mode, sparse
        self.scale_grad_by_freq, self.include_last_offset = scale_grad_by_freq, include_last_offset
        table = nn.Embedding(num_embeddings, embedding_dim, padding_idx, _weight=_weight)
        self.padding_idx, self.weight = table.padding_idx, table.weight
        self.to(device=device, dtype=dtype)

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, **options: Any) -> Self:
        """A layer whose table is `embeddings`. With `freeze`, training leaves it alone."""
        rows, columns = embeddings.shape
        return cls(rows, columns, _weight=embeddings, **options).requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draw the table again."""
        copy_parameters(
            self, nn.Embedding(self.num_embeddings, self.embedding_dim, self.padding_idx)
        )

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return embedding_bag(
            input, self.weight, offsets, self.max_norm, self.norm_type, self.scale_grad_by_freq,
            self.mode, self.sparse, per_sample_weights, self.include_last_offset, self.padding_idx,
        )  # fmt: skip
