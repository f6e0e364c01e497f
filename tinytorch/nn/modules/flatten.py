"""The opposite of lesson 03's `Flatten`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tinytorch._support.lessons import names_from
from tinytorch._support.nn.module import Module

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor
else:
    __getattr__ = names_from("tinytorch.nn", __name__)


class Unflatten(Module):
    """Splits the dimension `dim` into several, as a decoder does to make an image of a vector."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)
