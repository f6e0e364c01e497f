"""More ways to slice, shift and reorder a tensor, spelled with those of `movement.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinytorch._support.base.arguments import Dims, as_dim, as_sizes, at_least, numpy_spellings
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.functions import cat
from tinytorch._support.tensor.indexing import SLOT
from tinytorch._support.tensor.lesson import autograd, core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _windows(x: Array, size: int, step: int) -> Array:
    return sliding_window_view(x, size, -1, writeable=x.flags.writeable)[..., ::step, :]


def _unfold_gradient(grad: Tensor, out: Tensor, x: Tensor, size: int, step: int) -> Tensor:
    places = core.Tensor.wrap(_windows(np.arange(x.shape[-1]), size, step))
    return autograd.SCATTER(grad, places, key=(..., SLOT), shape=x.shape)


# (..., length) -> (..., windows, size). Indexing would make a copy.
UNFOLD = Op("unfold", _windows, gradient=_unfold_gradient, is_view=True)


class Rearranging:
    @numpy_spellings
    def narrow(self: Tensor, dim: int, start: int, length: int) -> Tensor:
        """A view of `length` positions along `dim`, from `start` on."""
        size = self.size(dim)
        first = start + size if start < 0 else start
        if not 0 <= first <= first + length <= size:
            raise ValueError(f"dim {dim} of {self.shape} has no {length} places from {start} on")
        return self._along(dim, slice(first, first + length))

    @numpy_spellings
    def select(self: Tensor, dim: int, index: int) -> Tensor:
        """A view of one position along `dim`. `x.select(1, 3)` is `x[:, 3]`."""
        return self._along(dim, index)

    def movedim(self: Tensor, source: Dims, destination: Dims) -> Tensor:
        """A view with dimension `source`, or several, at `destination`. The rest keep their order.

        >>> torch.zeros(3, 28, 32).movedim(0, -1).shape
        tinytorch.Size([28, 32, 3])
        """
        old, new = ([as_dim(d, self.ndim) for d in as_sizes((x,))] for x in (source, destination))
        if not len(old) == len(new) == len(set(old)) == len(set(new)):
            raise ValueError(f"dims {source} and {destination} must pair up, with no repeats")
        moved, rest = dict(zip(new, old)), (d for d in range(self.ndim) if d not in old)
        return self.permute([moved[d] if d in moved else next(rest) for d in range(self.ndim)])

    moveaxis = movedim

    def swapaxes(self: Tensor, axis0: int, axis1: int) -> Tensor:
        """`transpose`, under NumPy's name for it."""
        return self.transpose(axis0, axis1)

    def swapdims(self: Tensor, dim0: int, dim1: int) -> Tensor:
        """Another name for `transpose`."""
        return self.transpose(dim0, dim1)

    def ravel(self: Tensor) -> Tensor:
        """All the elements in one contiguous row: a view if it can be, and otherwise a copy."""
        return self.contiguous().reshape(-1)

    def broadcast_to(self: Tensor, size: Sequence[int]) -> Tensor:
        """`expand`, under NumPy's name for it."""
        return self.expand(size)

    def sum_to_size(self: Tensor, *size: int | Sequence[int]) -> Tensor:
        """Undo broadcasting: sum over each dimension in which `size` would be stretched."""
        shape = as_sizes(size)
        if core.broadcast_shape(shape, self._shape) != self._shape:
            raise ValueError(f"shape {shape} does not broadcast to {self.shape}")
        return autograd.unbroadcast(self, shape)

    def tile(self: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
        """Like `repeat`, but with too few counts it leaves the first dimensions as they are."""
        counts = as_sizes((dims, *more))
        return self.repeat((1,) * (self.ndim - len(counts)) + counts)

    def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
        """A view of sliding windows along `dimension`. Their contents are a new, last dimension.

        >>> torch.arange(5).unfold(0, size=3, step=2).tolist()
        [[0, 1, 2], [2, 3, 4]]
        """
        dim = as_dim(dimension, self.ndim)
        if not self.ndim:
            return self.reshape(1).unfold(0, size, step)[0]
        if not 0 <= size <= self.shape[dim]:
            raise ValueError(f"a window of {size} does not fit dim {dimension} of {self.shape}")
        windows = UNFOLD(self.movedim(dim, -1), size=size, step=at_least(1, step, "step"))
        if step < size:
            windows._cut_off = "has overlapping windows"
        return windows.movedim(-2, dim)

    def roll(self: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
        """A copy, shifted along `dims`: what falls off one end comes back at the other.

        >>> Tensor([1, 2, 3, 4]).roll(1)
        Tensor([4., 1., 2., 3.])
        """
        if dims in (None, (), []):
            return self.flatten().roll(shifts, 0).reshape(self.shape)
        steps, named = as_sizes((shifts,)), as_sizes((dims,))
        if len(steps) != len(named):
            raise ValueError(f"roll needs one shift for each of dims {dims}, not {shifts}")
        for step, dim in zip(steps, named):
            edge = -step % max(self.size(dim), 1)
            self = cat([self._along(dim, slice(edge, None)), self._along(dim, slice(edge))], dim)
        return self

    def rot90(self: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
        """A copy, turned by `k` quarter turns from the first of `dims` towards the second."""
        if len(dims) != 2 or as_dim(dims[0], self.ndim) == as_dim(dims[1], self.ndim):
            raise ValueError(f"rot90 needs two different dims of {self.shape}, not {dims}")
        flipped = self.flip([(), dims[1:], dims, dims[:1]][k % 4])
        return flipped.transpose(*dims) if k % 2 else flipped

    def fliplr(self: Tensor) -> Tensor:
        """`flip(1)`: a copy with left and right changed over."""
        return self.flip(1)

    def flipud(self: Tensor) -> Tensor:
        """`flip(0)`: a copy that is upside down."""
        return self.flip(0)

    @numpy_spellings
    def tensor_split(self: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
        """Cut along `dim` into views: at a list of positions, or into so many nearly equal pieces.

        >>> Tensor([1, 2, 3, 4]).tensor_split(3)
        (Tensor([1., 2.]), Tensor([3.]), Tensor([4.]))
        """
        cuts = np.asarray(indices_or_sections).tolist()
        if not isinstance(cuts, list):
            size, longer = divmod(self.size(dim), at_least(1, cuts, "the number of sections"))
            return self.split([size + (piece < longer) for piece in range(cuts)], dim)
        return tuple(self._along(dim, slice(*ends)) for ends in zip([0, *cuts], [*cuts, None]))

    def _split_evenly(self: Tensor, cuts: Any, dim: int) -> tuple[Tensor, ...]:
        if isinstance(cuts, int) and (cuts < 1 or self.size(dim) % cuts):
            raise ValueError(f"dim {dim} of {self.shape} does not divide into {cuts} equal pieces")
        return self.tensor_split(cuts, dim)

    def vsplit(self: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """`tensor_split` between rows. A number of pieces must divide them exactly."""
        return self._split_evenly(indices_or_sections, 0)

    def hsplit(self: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """Like `vsplit`, between columns."""
        return self._split_evenly(indices_or_sections, int(self.ndim > 1))

    def dsplit(self: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """Like `vsplit`, along the third dimension."""
        return self._split_evenly(indices_or_sections, 2)
