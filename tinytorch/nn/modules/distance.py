"""Lengths of vectors, and distances and angles between them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinytorch._support.base.arguments import Dims
from tinytorch._support.base.precision import in_float32
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


@in_float32("input")
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Scale each vector along `dim` to a `p`-norm of 1. One shorter than `eps` is divided by that.

    >>> F.normalize(Tensor([[3, 4]]))
    Tensor([[0.6, 0.8]])
    """
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


@in_float32("x1", "x2")
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`, from -1 to 1. The shapes broadcast."""
    shape = core.broadcast_shape(x1.shape, x2.shape)

    def direction(x: Tensor) -> Tensor:
        x = x.reshape((1,) * (len(shape) - x.ndim) + tuple(x.shape))
        # Only a vector that is stretched along `dim` is expanded, so each norm is taken once.
        x = x.expand(shape) if shape and x.shape[dim] != shape[dim] else x
        length = x.norm(2, dim, keepdim=True)
        return x / (length + (eps - length.detach()).clamp(min=0))  # with the length's gradient

    return (direction(x1) * direction(x2)).sum(dim)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension: one distance for each pair."""
    return (x1 - x2 + eps).norm(p, -1, keepdim=keepdim)


class CosineSimilarity(Module):
    """`cosine_similarity` as a layer."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(Module):
    """`pairwise_distance` as a layer."""

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        self.norm, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return pairwise_distance(x1, x2, self.norm, self.eps, self.keepdim)
