"""Finding and counting values. The size of many of these results depends on the numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinytorch._support.base.arguments import Dims, at_least, numpy_spellings
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.functions import cat
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import operands
from tinytorch._support.tensor.scatter import totals

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class Histogram(NamedTuple):
    """What `histogram` gives."""

    hist: Tensor
    """The height of each bin."""
    bin_edges: Tensor
    """Where the bins begin, and then where the last one ends."""


def _search(rows: Array, values: Array, side: Any) -> Array:
    found = np.empty(values.shape, np.int64)
    for at in np.ndindex(rows.shape[:-1]):
        found[at] = rows[at].searchsorted(values[at], side)
    return found


NONZERO = Op("nonzero", lambda x: np.argwhere(x).astype(np.int64, order="C"))
SEARCHSORTED = Op("searchsorted", _search)


def searchsorted(
    sorted_sequence: Tensor,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in a sorted row, to keep it sorted: before any equal ones, or with
    `right`, after them. One row serves all the values; otherwise each row has its own.

    >>> torch.searchsorted(Tensor([1, 3, 5]), Tensor([3, 4]))
    Tensor([1, 2], dtype=int64)
    """
    rows, values = operands(sorted_sequence, input)
    if rows.ndim != 1 and (not rows.ndim or rows.shape[:-1] != values.shape[:-1]):
        raise ValueError(f"shapes {rows.shape} and {values.shape} must agree but for the last size")
    if side not in (None, "right") and (right or side != "left"):
        raise ValueError(f"side is 'left' or 'right', and agrees with right={right}, not {side!r}")
    rows = rows if sorter is None else rows.gather(-1, sorter)
    found = SEARCHSORTED(rows, values, side=side or ("right" if right else "left"))
    return found.int() if out_int32 else found


def bucketize(
    input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The number of each value's bucket, among sorted `boundaries`: see `searchsorted`."""
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def isin(
    elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """For each of `elements`, whether it is among `test_elements`; or with `invert`, is not."""
    values, known = operands(elements, test_elements)
    known = known.flatten().sort().values
    found = searchsorted(known, values, right=True) > searchsorted(known, values)
    return (found & ~values.isnan()) ^ invert


def _distinct(x: Tensor, dim: int | None, sort: bool, inverse: bool, counts: bool) -> Any:
    """The first of each run of equal elements, or of equal slices along `dim`."""
    items = x.flatten() if dim is None else x.movedim(dim, 0)
    rows = items.detach().unsqueeze(-1).flatten(1)
    order = x.new_ones(len(rows)).long().cumsum(0) - 1
    for column in rows.unbind(1)[::-1] if sort else ():  # stable, so the first column decides most
        order = order[column[order].argsort()]
    rows = rows[order]
    is_first = cat([order[:1] >= 0, rows[1:].ne(rows[:-1]).any(1)])
    starts = is_first.nonzero().flatten()
    results = [items[order[starts]].movedim(0, dim or 0)]
    if inverse:
        runs = order.scatter(0, order, is_first.cumsum(0) - 1)
        results.append(runs.reshape(x.shape) if dim is None else runs)
    if counts:
        results.append(starts.diff(append=starts.new_full((1,), len(rows))))
    return tuple(results) if inverse or counts else results[0]


class Searching:
    def nonzero(self: Tensor, *, as_tuple: bool = False) -> Any:
        """The positions of the elements that are not 0, with one row for each.

        With `as_tuple`, it gives a vector for each dimension, which can be used as an index.

        >>> Tensor([[0, 5], [7, 0]]).nonzero().tolist()
        [[0, 1], [1, 0]]
        """
        return NONZERO(self if self.ndim else self[None]).unbind(1) if as_tuple else NONZERO(self)

    def argwhere(self: Tensor) -> Tensor:
        """`nonzero()`, under NumPy's name for it."""
        return NONZERO(self)

    @numpy_spellings
    def count_nonzero(self: Tensor, dim: Dims = None) -> Tensor:
        """How many elements are not 0: along `dim`, or by default in the whole tensor."""
        return self.ne(0).sum(dim)

    def unique(
        self: Tensor,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """The different values, always sorted; or the different slices along `dim`.

        If asked, it also gives each element's position among them, and how often each appears.

        >>> Tensor([3, 1, 3]).unique(return_counts=True)
        (Tensor([1., 3.]), Tensor([1, 2], dtype=int64))
        """
        return _distinct(self, dim, True, return_inverse, return_counts)

    def unique_consecutive(
        self: Tensor,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """Like `unique`, but nothing is sorted, so only neighbours that are equal are merged."""
        return _distinct(self, dim, False, return_inverse, return_counts)

    def bincount(self: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
        """How often each of 0, 1, 2... appears in a vector, or its total weight. Needs lesson 05.

        >>> torch.tensor([0, 2, 2]).bincount()
        Tensor([1, 0, 2], dtype=int64)
        """
        if self.ndim != 1 or self.dtype.kind not in "iu" or (self < 0).any():
            raise ValueError(f"bincount takes a vector of integers from 0 up, not {self!r:.80}")
        if weights is not None and weights.shape != self.shape:
            raise ValueError(f"the weights need shape {self.shape}, not {weights.shape}")
        if weights is None or not len(self):
            weights = self.new_ones(len(self)).long()
        elif weights.dtype != np.float32:
            weights = weights.double()
        size = max(at_least(0, minlength, "minlength"), int(self.max()) + 1 if len(self) else 0)
        return totals(weights, self.long(), size)

    def histogram(
        self: Tensor,
        bins: Any = 100,
        *,
        range: Any = None,
        weight: Any = None,
        density: bool = False,
    ) -> Histogram:
        """Counts in bins, or with `density` heights whose area is 1; and the bins' edges."""
        if not self.is_floating_point():
            raise TypeError(f"histogram takes floats, not {self.dtype}: convert with .float()")
        weights = None if weight is None else weight.detach().numpy()
        parts = np.histogram(self.detach().numpy(), bins, range, density, weights)
        return Histogram(*(core.Tensor.wrap(part.astype(self.dtype)) for part in parts))

    def histc(self: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
        """How many elements fall in each of `bins` equal parts of the range from `min` to `max`.

        If those two are equal, the range is that of the elements.
        """
        x, low, high = self.detach().flatten(), min, max
        if low == high and len(x):
            low, high = x.min().item(), x.max().item()
        if low == high:
            low, high = low - 1, high + 1
        if not -np.inf < low < high < np.inf:
            raise ValueError(f"histc needs a finite range that rises, not {low} to {high}")
        places = (x[(x >= low) & (x <= high)] - low) * at_least(1, bins, "bins") / (high - low)
        return places.long().clamp(max=bins - 1).bincount(minlength=bins).to(self.dtype)
