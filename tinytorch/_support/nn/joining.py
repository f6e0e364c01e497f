"""Several tensors as one vector, so that their gradients reach one rule together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tinytorch._support.tensor.functions import cat

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class Joining:
    """Knows the places and shapes of the chosen values, and keeps none of them alive."""

    def __init__(self, values: Sequence[Any], is_chosen: Callable[[Any], bool]) -> None:
        self.layouts = {at: (x.shape, x.dtype) for at, x in enumerate(values) if is_chosen(x)}

    def join(self, values: Sequence[Any]) -> Tensor:
        return cat([values[at].reshape(-1) for at in self.layouts])

    def split(self, joined: Tensor, others: Sequence[Any]) -> list[Any]:
        """`others`, with a piece of `joined` in each chosen place."""
        values, pieces = list(others), joined.split([x.numel() for x, _ in self.layouts.values()])
        for (at, (shape, dtype)), piece in zip(self.layouts.items(), pieces):
            values[at] = piece.reshape(shape).to(dtype)
        return values
