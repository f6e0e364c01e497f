"""More summaries along a dimension, spelled with the sums and sorts of `reduce.py`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinytorch._support.base import replays
from tinytorch._support.base.arguments import Dims, as_dim, at_least, numpy_spellings, takes_dtype
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.base.results import INT64
from tinytorch._support.tensor.elementwise import where
from tinytorch._support.tensor.functions import cat
from tinytorch._support.tensor.joining import atleast_1d, atleast_2d
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import as_tensor
from tinytorch._support.tensor.reduce import Picked
from tinytorch._support.tensor.searching import searchsorted

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

# For a quantile that falls between two elements, by name: the position to take
INTERPOLATIONS = {
    "linear": lambda rank: rank,
    "lower": lambda rank: rank.floor(),
    "higher": lambda rank: rank.ceil(),
    "nearest": lambda rank: rank.round(),
    "midpoint": lambda rank: (rank.floor() + rank.ceil()) / 2,
}


class Range(NamedTuple):
    min: Tensor
    max: Tensor


def _best_so_far(x: Array, dim: int, largest: bool) -> Array:
    best = (np.maximum if largest else np.minimum).accumulate(x, dim)
    places: Array = np.indices(x.shape, np.int64, sparse=True)[dim]
    return np.maximum.accumulate(np.where((x == best) | (x != x), places, 0), dim)


CUMARGMAX = Op("cumargmax", _best_so_far, result=lambda x, dim, largest: (x.shape, INT64))


def _order(x: Tensor, dim: int, name: str) -> Tensor:
    order = atleast_1d(x.argsort(dim))
    if not order.size(dim):
        raise ValueError(f"{name} has nothing to choose from in shape {x.shape}")
    return order


def _at_rank(x: Tensor, dim: int, order: Tensor, rank: Tensor, keepdim: bool) -> Picked:
    return x._pick(dim, order.gather(dim, atleast_1d(rank)).reshape(rank.shape), keepdim)


def _median(x: Tensor, dim: int | None, keepdim: bool, skip_nan: bool) -> Any:
    if dim is None and not x.numel():
        return x.sum().to(x.dtype) + (math.nan if x.is_floating_point() else 0)
    if dim is None:  # the elements that tie share the gradient, as they do in amax
        middle = _median(x.detach().flatten(), 0, False, skip_nan).values
        return x[x.eq(middle) | (x.isnan() & middle.isnan())].amax()
    order, numbers = _order(x, dim, "median"), (~x.isnan()).sum(dim, keepdim=True)
    rank = (numbers - 1).clamp(min=0) // 2  # NaN is sorted last
    rank = rank if skip_nan else where(numbers < order.size(dim), numbers, rank)
    return _at_rank(x, dim, order, rank, keepdim)


def _quantile(
    x: Tensor, q: Any, dim: int | None, keepdim: bool, how: str, skip_nan: bool
) -> Tensor:
    if how not in INTERPOLATIONS:
        raise ValueError(f"interpolation is one of {list(INTERPOLATIONS)}, not {how!r}")
    if not x.is_floating_point() or not x.numel():
        raise ValueError(f"a quantile needs some floats, not {x.dtype} of shape {x.shape}")
    q = as_tensor(q, x.dtype)
    if q.ndim > 1:
        raise ValueError(f"q is a number from 0 to 1, or a vector of those, not {q!r:.80}")
    replays.require((q >= 0) & (q <= 1), q, "q is a number from 0 to 1, or a vector of those, not")
    rows = (x.flatten() if dim is None else atleast_1d(x).movedim(dim, -1)).sort().values
    last, nans = rows.size(-1) - 1, rows.isnan().sum(-1, keepdim=True)
    rank = q * (last - nans).clamp(min=0).to(x.dtype)  # (..., quantiles)
    rank = INTERPOLATIONS[how](rank if skip_nan else rank.masked_fill(nans > 0, last))
    low, high = (rows.gather(-1, at.long().clamp(max=last)) for at in (rank, rank.ceil()))
    result = low + (rank - rank.floor()) * (high - low) if how in ("linear", "midpoint") else low
    dims = range(x.ndim) if dim is None else [as_dim(dim, x.ndim)]
    return result.movedim(-1, 0).reshape(*q.shape, *core.reduced_shape(x._shape, (*dims,), keepdim))


class Statistics:
    @numpy_spellings
    @takes_dtype
    def prod(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The product of the elements along `dim`, or by default of all.

        >>> Tensor([[1, 2], [3, 4]]).prod(dim=1)
        Tensor([ 2., 12.])
        """
        rows = self.flatten() if dim is None else atleast_1d(self).movedim(dim, -1)
        rows = rows if rows.size(-1) else (rows.sum(-1, keepdim=True) + 1).to(self.dtype)
        result = rows.cumprod(-1)[..., -1].clone()
        return result.unsqueeze(dim) if keepdim and dim is not None and self.ndim else result

    @numpy_spellings
    def median(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        """The middle value of all; or, along a `dim`, the pair (values, indices).

        Of two in the middle it takes the lower. `quantile(0.5)` takes their mean, as NumPy does.

        >>> Tensor([4, 1, 3, 2]).median()
        Tensor(2.)
        """
        return _median(self, dim, keepdim, skip_nan=False)

    @numpy_spellings
    def nanmedian(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        """The `median` of the elements that are not NaN."""
        return _median(self, dim, keepdim, skip_nan=True)

    @numpy_spellings
    def quantile(
        self: Tensor,
        q: Any,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        """The value with a fraction `q` of the elements below it. Several `q` add a dimension 0.

        >>> Tensor([0, 10, 20]).quantile(0.75)
        Tensor(15.)
        """
        return _quantile(self, q, dim, keepdim, interpolation, skip_nan=False)

    @numpy_spellings
    def nanquantile(
        self: Tensor,
        q: Any,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        """The `quantile` of the elements that are not NaN."""
        return _quantile(self, q, dim, keepdim, interpolation, skip_nan=True)

    @numpy_spellings
    def kthvalue(self: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Picked:
        """The pair (values, indices) of the `k`th smallest along `dim`. The smallest is `k=1`."""
        order = _order(self, dim, "kthvalue")
        if not 1 <= k <= order.size(dim):
            raise ValueError(f"k must be from 1 to {order.size(dim)}, not {k}")
        indices = order.narrow(dim, k - 1, 1)
        return self._pick(dim, indices if self.ndim else indices[0], keepdim)

    @numpy_spellings
    def mode(self: Tensor, dim: int = -1, keepdim: bool = False) -> Picked:
        """The pair (values, indices) of the commonest value along `dim`; the smallest, in a tie."""
        order = _order(self, dim, "mode")
        rows = atleast_1d(self).gather(dim, order).movedim(dim, -1)
        earlier = -searchsorted(rows, rows) + np.arange(rows.size(-1))  # how many equal each one
        rank = earlier.movedim(-1, dim).argmax(dim, keepdim=True)
        return _at_rank(self, dim, order, rank if self.ndim else rank[0], keepdim)

    def _running(self: Tensor, dim: int, largest: bool) -> Picked:
        places = CUMARGMAX(atleast_1d(self), dim=as_dim(dim, self.ndim), largest=largest)
        return self._pick(dim, places.reshape(self.shape))

    @numpy_spellings
    def cummax(self: Tensor, dim: int) -> Picked:
        """The pair (values, indices) of the largest element so far, at each place along `dim`."""
        return self._running(dim, largest=True)

    @numpy_spellings
    def cummin(self: Tensor, dim: int) -> Picked:
        """The pair (values, indices) of the smallest element so far, at each place along `dim`."""
        return self._running(dim, largest=False)

    @numpy_spellings
    def aminmax(self: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Range:
        """The pair (min, max), of `amin` and `amax`."""
        return Range(self.amin(dim, keepdim), self.amax(dim, keepdim))

    @numpy_spellings
    def diff(
        self: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None
    ) -> Tensor:
        """Each element minus the one before it along `dim`, `n` times over.

        `prepend` and `append` are first joined to the ends.

        >>> Tensor([1, 4, 9]).diff()
        Tensor([3., 5.])
        """
        parts = (prepend, self, append)
        x = cat([part for part in parts if part is not None], dim) if n else self.clone()
        for _ in range(at_least(0, n, "n")):
            later, earlier = x._along(dim, slice(1, None)), x._along(dim, slice(-1))
            x = later ^ earlier if x.dtype == np.bool_ else later - earlier
        return x

    @numpy_spellings
    @takes_dtype
    def nansum(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The `sum` of the elements that are not NaN."""
        return self.masked_fill(self.isnan(), 0).sum(dim, keepdim)

    @numpy_spellings
    @takes_dtype
    def nanmean(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The `mean` of the elements that are not NaN."""
        return self.nansum(dim, keepdim) / (~self.isnan()).sum(dim, keepdim)

    def cov(
        self: Tensor, *, correction: int = 1, fweights: Any = None, aweights: Any = None
    ) -> Any:
        """The covariance of each pair of rows. A row is a variable, and a column an observation.

        `fweights` says how often each column was observed, and `aweights` how much it matters.
        """
        if self.ndim > 2:
            raise ValueError(f"cov takes (variables, observations), not shape {self.shape}")
        x = atleast_2d(self._floating())
        importance = 1 if aweights is None else aweights
        weights = x.new_ones(x.size(1)) * importance * (1 if fweights is None else fweights)
        total = weights.sum()
        centred = x - (x * weights).sum(1, keepdim=True) / total
        freedom = (total - correction * (weights * importance).sum() / total).clamp(min=0)
        return ((centred * weights) @ centred.T / freedom).squeeze()

    def corrcoef(self: Tensor) -> Tensor:
        """The correlation of each pair of rows, from -1 to 1: `cov`, with the scales taken out."""
        covariance = atleast_2d(self.cov())
        spread = covariance.diagonal().sqrt()
        return (covariance / spread[:, None] / spread).clamp(-1, 1).squeeze()


@numpy_spellings
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """The pair of `var`, with these arguments, and `mean`."""
    mean = input.mean(None if isinstance(dim, bool) else dim, keepdim)
    return input.var(dim, unbiased, keepdim, correction=correction), mean


def std_mean(input: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    """The pair of `std` and `mean`. It takes the arguments of `var_mean`."""
    return input.std(*args, **kwargs), var_mean(input, *args, **kwargs)[1]


@numpy_spellings
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float = 1, dim: int = -1) -> Tensor:
    """The area under the values `y` along `dim`, which lie at the points `x`, or `dx` apart."""
    if x is not None and x.ndim > 1:
        x = x[(None,) * (y.ndim - x.ndim)].movedim(dim, -1)
    y = y.movedim(dim, -1)
    return ((y[..., 1:] + y[..., :-1]) * (dx if x is None else x.diff())).sum(-1) / 2


trapz = trapezoid
