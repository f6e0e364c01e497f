"""Writing to, and reading from, the places that an index or a mask names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import as_dim, as_indices, numpy_spellings
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.elementwise import where
from tinytorch._support.tensor.functions import cat
from tinytorch._support.tensor.indexing import SLOT, Key
from tinytorch._support.tensor.joining import broadcast_shapes, broadcast_tensors
from tinytorch._support.tensor.lesson import autograd, core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

COMBINERS = {"prod": np.multiply, "amax": np.maximum, "amin": np.minimum}
REDUCTIONS = ("sum", "mean", *COMBINERS)
OTHER_NAMES = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}


def totals(values: Tensor, places: Tensor, size: int) -> Tensor:
    """For each of `size` places, the sum of the values that go there. Both are vectors."""
    return autograd.SCATTER(values, places, key=(SLOT,), shape=(size,))


def _combine(values: Array, places: Array, size: int, reduce: str) -> Array:
    result = np.ones(size, values.dtype)
    if reduce != "prod":
        result[places] = values
    COMBINERS[reduce].at(result, places, values)
    return result


def _combine_gradient(
    grad: Tensor, out: Tensor, values: Tensor, places: Tensor, size: int, reduce: str
) -> Tensor:
    if reduce != "prod":  # shared equally among the values that tie
        chosen = values.eq(out[places])
        return where(chosen, (grad / totals(chosen.long(), places, size).clamp(1))[places], 0)
    # The product of the others in its place. Zeros cannot be divided out, so they are kept apart.
    zero = values.eq(0)
    nonzero, zeros = values.masked_fill(zero, 1), values * zero
    others = COMBINE(nonzero, places, size=size, reduce=reduce)[places] / nonzero
    other_zeros = totals(zero.long(), places, size)[places] - zero.long()
    the_zero = (totals(zeros, places, size)[places] - zeros) * other_zeros.eq(1)
    return grad[places] * others * where(other_zeros.eq(0), 1, the_zero)


# Like `totals`, with a product, a maximum or a minimum. Every place gets at least one value.
COMBINE: Op = Op("combine", _combine, gradient=_combine_gradient)


def _reduced(x: Tensor, key: Key, values: Tensor, reduce: str, include_self: bool = True) -> Tensor:
    """A copy of `x` in which all the values that `key` sends to one place are combined."""
    if (reduce := OTHER_NAMES.get(reduce, reduce)) not in REDUCTIONS:
        raise ValueError(f"reduce is one of {REDUCTIONS}, not {reduce!r}")
    size, own = x.numel(), core.Tensor.wrap(np.arange(x.numel()))
    places = own.reshape(x.shape or 1)[key]
    values, places = values.expand(places.shape).flatten(), places.flatten()
    if reduce == "sum" and include_self:
        return x + totals(values, places, size).reshape(x.shape)
    if not include_self:
        own = own[places.bincount(minlength=size).eq(0)]
    values, places = cat([x.flatten()[own], values]), cat([own, places])
    if reduce in COMBINERS:
        return COMBINE(values, places, size=size, reduce=reduce).reshape(x.shape)
    result = totals(values, places, size)
    if reduce == "mean":
        counts = places.bincount(minlength=size).to(x.dtype)
        result = result / counts if x.is_floating_point() else result // counts
    return result.reshape(x.shape)


def _source(x: Tensor, values: Any) -> Tensor:
    if not isinstance(values, core.Tensor):
        return x.new_full((), values)
    if values.dtype != x.dtype:
        raise TypeError(f"cannot put {values.dtype} values in a tensor of {x.dtype}: use .to()")
    return values


def _by_element(x: Tensor, dim: int, index: Tensor, src: Any) -> tuple[Key, Tensor]:
    """The key to the elements that `gather(dim, index)` reads, and the values for them."""
    values, index = _source(x, src), _with_a_dim(index)
    if not index.numel():
        return (slice(0),), values.flatten()[:0].sum().to(x.dtype)
    dim, index = _with_a_dim(x)._gather_arguments(dim, index)
    if isinstance(src, core.Tensor):
        values = _with_a_dim(values)
        if values.ndim != index.ndim or np.less(values.shape, index.shape).any():
            raise ValueError(f"src of shape {src.shape} must cover the index's, {index.shape}")
        values = values[tuple(map(slice, index.shape))]
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:dim], index, *grid[dim + 1 :]), values


def _by_slice(x: Tensor, dim: int, index: Tensor, source: Tensor) -> tuple[Key, Tensor]:
    """The key to the slices that `index_select(dim, index)` reads, and the values for them."""
    dim, shape = as_dim(dim, x.ndim), list(x.shape or [1])
    as_indices(index._array, shape[dim], "index")
    shape[dim] = index.numel()
    if index.ndim > 1 or list(source.shape or [1]) != shape:
        raise ValueError(
            f"an index of shape {index.shape} along dim {dim} of {x.shape} must be a vector, with "
            f"a source of shape {tuple(shape)}, not {source.shape}"
        )
    return (*[slice(None)] * dim, index.flatten().long()), _source(x, source)


def _with_a_dim(x: Tensor) -> Tensor:
    return x if x.ndim else x[None]


def _as_mask(mask: Tensor) -> Tensor:
    if mask.dtype != np.bool_:
        raise TypeError(f"a mask must be bool, not {mask.dtype}: compare it to something")
    return mask


class Scatter:
    def scatter(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Any = None,
        *,
        value: float | None = None,
        reduce: str | None = None,
    ) -> Tensor:
        """A copy with `src`, a tensor or a number, in the places that `gather` would read.

        For `dim=1` that is `out[i, index[i, j]] = src[i, j]`. `reduce` may be "add" or "multiply".

        >>> torch.zeros(2, 3).scatter(1, torch.tensor([[2], [0]]), 1).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
        """
        return self.clone().scatter_(dim, index, src, value=value, reduce=reduce)

    def scatter_(
        self: Tensor,
        dim: int,
        index: Tensor,
        src: Any = None,
        *,
        value: float | None = None,
        reduce: str | None = None,
    ) -> Tensor:
        """`scatter`, in place."""
        key, values = _by_element(self, dim, index, value if src is None else src)
        if reduce is not None:
            return self.copy_(_reduced(self, key, values, reduce))
        _with_a_dim(self)[key] = values
        return self

    def scatter_add(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """Like `scatter`, but it adds, as often as an index appears. Needs lesson 05.

        >>> torch.zeros(3).scatter_add(0, torch.tensor([0, 2, 0]), Tensor([1, 2, 4]))
        Tensor([5., 0., 2.])
        """
        return self.scatter_reduce(dim, index, src, "sum")

    def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
        """`scatter_add`, in place."""
        return self.copy_(self.scatter_add(dim, index, src))

    def scatter_reduce(
        self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True
    ) -> Tensor:
        """Like `scatter_add`, where `reduce` is "sum", "mean", "prod", "amax" or "amin".

        Without `include_self`, a place that gets any value loses the one that it had.
        """
        return _reduced(self, *_by_element(self, dim, index, src), reduce, include_self)

    def scatter_reduce_(
        self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True
    ) -> Tensor:
        """`scatter_reduce`, in place."""
        return self.copy_(self.scatter_reduce(dim, index, src, reduce, include_self))

    def index_add(self: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Tensor:
        """A copy with `alpha` times slice i of `source` added to slice `index[i]`, along `dim`."""
        scaled = source if alpha == 1 else source * source.new_full((), alpha)
        return self.index_reduce(dim, index, scaled, "sum")

    def index_add_(self: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Tensor:
        """`index_add`, in place."""
        return self.copy_(self.index_add(dim, index, source, alpha))

    def index_reduce(
        self: Tensor, dim: int, index: Tensor, source: Any, reduce: str, include_self: bool = True
    ) -> Tensor:
        """Like `index_add`, with the options of `scatter_reduce`."""
        return _reduced(self, *_by_slice(self, dim, index, source), reduce, include_self)

    def index_copy(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """A copy with slice i of `source` in place of slice `index[i]`, along `dim`."""
        return self.clone().index_copy_(dim, index, source)

    def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """`index_copy`, in place."""
        key, values = _by_slice(self, dim, index, source)
        _with_a_dim(self)[key] = values
        return self

    def index_fill(self: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
        """A copy with one number in all of each slice along `dim` that `index` names."""
        return self.clone().index_fill_(dim, index, value)

    def index_fill_(self: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
        """`index_fill`, in place."""
        slices = _with_a_dim(self).movedim(dim, 0)
        slices[index.new_zeros(len(slices)).bool().index_put_((index.long(),), True)] = value
        return self

    def index_put(
        self: Tensor, indices: Sequence[Tensor], values: Any, accumulate: bool = False
    ) -> Tensor:
        """A copy after `x[indices] = values`. With `accumulate` they are added, repeats and all."""
        return self.clone().index_put_(indices, values, accumulate)

    def index_put_(
        self: Tensor, indices: Sequence[Tensor], values: Any, accumulate: bool = False
    ) -> Tensor:
        """`index_put`, in place."""
        if accumulate:
            return self.copy_(_reduced(self, tuple(indices), _source(self, values), "sum"))
        self[tuple(indices)] = _source(self, values)
        return self

    def masked_select(self: Tensor, mask: Tensor) -> Tensor:
        """A vector of the elements where `mask` is True. The two shapes broadcast."""
        x, mask = broadcast_tensors(self, _as_mask(mask))
        return x[mask]

    def masked_scatter(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        """A copy with the elements of `source`, one after another, where `mask` is True."""
        return broadcast_tensors(self, mask)[0].clone().masked_scatter_(mask, source)

    def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        """`masked_scatter`, in place."""
        mask = _as_mask(mask).expand(self.shape)
        if (count := int(mask.sum())) > source.numel():
            raise ValueError(f"the mask has {count} places, but the source only {source.numel()}")
        return self.index_put_((mask,), source.flatten()[:count])

    def take(self: Tensor, index: Tensor) -> Tensor:
        """The elements at these positions of the flattened tensor, in the shape of `index`."""
        return self.flatten()[index.flatten().long()].reshape(index.shape)

    @numpy_spellings
    def take_along_dim(self: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
        """Like `gather`, but the other dimensions broadcast. Without `dim`, both are flattened."""
        if dim is None:
            return self.take(indices.flatten())
        x, indices = self.movedim(dim, -1), indices.movedim(dim, -1)
        others = broadcast_shapes(x.shape[:-1], indices.shape[:-1])
        indices = where(indices < 0, indices + x.size(-1), indices)
        return x.expand(*others, -1).gather(-1, indices.expand(*others, -1)).movedim(-1, dim)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, a row of int64 with 1 at that position and 0 elsewhere.

    By default, the rows are just long enough for the largest label.

    >>> torch.nn.functional.one_hot(torch.tensor([2, 0]), 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    as_indices(tensor._array, count, "label")
    return tensor.unsqueeze(-1).eq(np.arange(count)).long()
