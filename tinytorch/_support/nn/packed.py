"""A batch of sequences of different lengths, stored without padding."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class PackedSequence(NamedTuple):
    """Sequences of different lengths, for a recurrent layer. `pack_sequence` makes one.

    `data` holds step 0 of every sequence, then step 1 of those that have one, and so on, with the
    longest sequence first. `batch_sizes` says how many rows each step has. The two indices lead
    from the batch's own order to that one, and back.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences, with `data` converted as by `Tensor.to`."""
        return self._replace(data=self.data.to(*args, **kwargs))


def stretches(data: Tensor, batch_sizes: Tensor) -> list[Tensor]:
    """Packed rows as blocks (steps, sequences, ...). Each ends where a sequence does."""
    shapes = [(len(list(steps)), size) for size, steps in groupby(batch_sizes.tolist())]
    blocks = data.split([steps * size for steps, size in shapes])
    return [block.unflatten(0, shape) for block, shape in zip(blocks, shapes)]


def reordered(x: Tensor, indices: Tensor | None, dim: int) -> Tensor:
    """`x` in the order of `indices`, if there are any."""
    return x if indices is None else x.index_select(dim, indices)
