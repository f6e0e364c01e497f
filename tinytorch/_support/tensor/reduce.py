"""Ops and methods that summarise or order the elements along a dimension."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinytorch._support.base import replays
from tinytorch._support.base.arguments import Dims, as_dim, as_dims, numpy_spellings, takes_dtype
from tinytorch._support.base.arrays import Array, Shape
from tinytorch._support.base.op import InputGradients, Op
from tinytorch._support.base.precision import is_narrow
from tinytorch._support.base.results import INT64, Result
from tinytorch._support.base.type_info import FLOATS
from tinytorch._support.tensor.elementwise import KEEP_WHERE
from tinytorch._support.tensor.functions import cat
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

LONG = 2**14  # terms


class Picked(NamedTuple):
    values: Tensor
    indices: Tensor


def summed_dtype(x: Array) -> np.dtype[Any]:
    """Integers and bools add up as int64, so that a sum of bytes does not wrap around."""
    return x.dtype if x.dtype.char in FLOATS else np.dtype(np.int64)


def accurate_sum(x: Array, dims: tuple[int, ...]) -> Array:
    """The sum over `dims`, accurate however many terms it has."""
    # NumPy adds whole rows one by one, so a long column's total drifts: in float32, by 1% at a
    # million terms. Only such sums pay for float64.
    long = x.size > LONG and len(dims) < x.ndim and math.prod(x.shape[d] for d in dims) > LONG
    if is_narrow(x) or (long and x.dtype == np.float32):
        return x.sum(dims, np.float64).astype(x.dtype)
    return x.sum(dims, summed_dtype(x))


def laid_along(x: Tensor, dim: int) -> Tensor:
    """The same numbers, with a long `dim` innermost in memory, where NumPy's sums do not drift."""
    if not x.ndim or x.shape[dim] <= LONG:
        return x
    order = [*range(dim), *range(dim + 1, x.ndim), dim]
    return x.permute(order).contiguous().permute(np.argsort(order).tolist())


def running_sum(x: Array, dim: int) -> Array:
    """Like `accurate_sum`, with every partial sum kept."""
    wide = np.float64 if x.dtype.char in FLOATS else np.int64
    return x.cumsum(dim, wide).astype(summed_dtype(x), copy=False)


def stable_order(x: Array, dim: int, descending: bool) -> Array:
    """The indices that sort `x`, with equal values left in their order either way."""
    if not descending:
        return np.argsort(x, axis=dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), axis=dim, kind="stable"), dim)


def _sum_to_onnx(graph: Any, x: Any, dims: Any, shape: Any) -> str:
    wide = x if x.dtype.char in FLOATS else graph.cast(x, np.int64)
    return graph.node("Reshape", graph.node("ReduceSum", wide, graph.ints(*dims)), shape)


SUM = Op(
    "sum",
    lambda x, dims, shape: accurate_sum(x, dims).reshape(shape),
    result=lambda x, dims, shape: (shape, summed_dtype(x)),
    fold="add({0}, {1})",
    onnx=_sum_to_onnx,
)
CUMSUM = Op(
    "cumsum",
    running_sum,
    gradient=lambda grad, out, x, dim: grad.flip(dim).cumsum(dim).flip(dim),
    result=lambda x, dim: (x.shape, summed_dtype(x)),
)


def _running_product(x: Array, dim: int) -> Array:
    wide = np.float64 if x.dtype.char in FLOATS else np.int64
    return x.cumprod(dim, wide).astype(summed_dtype(x), copy=False)


def _cumprod_gradient(grad: Tensor, out: Tensor, x: Tensor, dim: int) -> Tensor:
    """For each element, the product before it, times grad[k] + x[k + 1] * (grad[k + 1] + ...).

    Nothing is divided by x, which may hold zeros. Each pass doubles the terms that are summed.
    """
    length = x.shape[dim]

    def from_later(y: Tensor, step: int) -> Tensor:
        zeros = y.new_zeros(y._along(dim, slice(step)).shape)
        return cat([y._along(dim, slice(step, None)), zeros], dim)

    total, factor, step = grad, from_later(x, 1), 1
    while step < length:
        total, factor = total + factor * from_later(total, step), factor * from_later(factor, step)
        step *= 2
    first, rest = total._along(dim, slice(1)), total._along(dim, slice(1, None))
    return cat([first, rest * out._along(dim, slice(-1))], dim)


CUMPROD = Op(
    "cumprod",
    _running_product,
    gradient=_cumprod_gradient,
    result=lambda x, dim: (x.shape, summed_dtype(x)),
    flops=lambda out, x, dim: math.prod(x),
    onnx=None,  # our opset has no such operator, so an export is refused by name
    wide_gradient=True,
)


def _extreme_gradient(
    grad: Tensor, out: Tensor, x: Tensor, dims: Shape, keepdim: bool
) -> InputGradients:
    """For amax and amin: shared equally among the elements that tie."""
    kept = core.reduced_shape(x.shape, dims, keepdim=True)
    chosen = x.eq(out.reshape(kept)) | x.isnan()
    return KEEP_WHERE(grad.reshape(kept) / chosen.sum(dims, keepdim=True), chosen)


def _extreme_result(x: Any, dims: Shape, keepdim: bool) -> Result:
    return core.reduced_shape(x.shape, dims, keepdim), x.dtype


def _reduced_by(kind: str) -> Callable[..., str]:
    return lambda graph, x, dims, keepdim: graph.node(
        kind, x, graph.ints(*dims), keepdims=int(keepdim)
    )


AMAX = Op(
    "amax",
    lambda x, dims, keepdim: x.max(dims, keepdims=keepdim),
    gradient=_extreme_gradient,
    result=_extreme_result,
    fold="max({0}, rank({1}))",
    onnx=_reduced_by("ReduceMax"),
    wide_gradient=True,
)
AMIN = Op(
    "amin",
    lambda x, dims, keepdim: x.min(dims, keepdims=keepdim),
    gradient=_extreme_gradient,
    result=_extreme_result,
    fold="max({0}, rank(-{1}))",
    onnx=_reduced_by("ReduceMin"),
    wide_gradient=True,
)


def _position_result(x: Any, dim: int | None, keepdim: bool) -> Result | None:
    if 0 in x.shape:
        return None  # there may be nothing to choose from, which raises
    return core.reduced_shape(x.shape, as_dims(dim, len(x.shape)), keepdim), INT64


def _argmax_to_onnx(graph: Any, x: Any, dim: int | None, keepdim: bool) -> str:
    if dim is None:
        raise NotImplementedError("argmax, without a dim")
    return graph.node("ArgMax", x, axis=dim, keepdims=int(keepdim))


ARGMAX = Op(
    "argmax",
    lambda x, dim, keepdim: x.argmax(dim, keepdims=keepdim),
    result=_position_result,
    onnx=_argmax_to_onnx,
)
ARGMIN = Op(
    "argmin", lambda x, dim, keepdim: x.argmin(dim, keepdims=keepdim), result=_position_result
)
ARGSORT = Op("argsort", stable_order, result=lambda x, dim, descending: (x.shape, INT64))


class Reduce:
    def _reduce(self: Tensor, op: Op, dim: Dims, keepdim: bool) -> Tensor:
        dims = as_dims(dim, self.ndim)
        if any(self.shape[d] == 0 for d in dims):
            raise ValueError(f"{op.name} has nothing to choose from in shape {self.shape}")
        return op(self, dims=dims, keepdim=keepdim)

    @numpy_spellings
    def amax(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The largest values along `dim`, which may be several dimensions or, by default, all.

        Unlike `max(dim)`, it gives no indices. `dim` is removed from the shape, or kept with size 1
        if `keepdim`. Elements that tie share the gradient equally.

        >>> Tensor([[1, 5], [4, 2]]).amax(dim=1)
        Tensor([5., 4.])
        """
        return self._reduce(AMAX, dim, keepdim)

    @numpy_spellings
    def amin(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The smallest values along `dim`, which may be several dimensions or, by default, all.

        Unlike `min(dim)`, it gives no indices. `dim` is removed from the shape, or kept with size 1
        if `keepdim`. Elements that tie share the gradient equally.

        >>> Tensor([[1, 5], [4, 2]]).amin(dim=1)
        Tensor([1., 2.])
        """
        return self._reduce(AMIN, dim, keepdim)

    def _index_of(self: Tensor, op: Op, dim: int | None, keepdim: bool) -> Tensor:
        dim = None if dim is None else as_dim(dim, self.ndim)
        return op(self, dim=dim if self.ndim else None, keepdim=keepdim)

    @numpy_spellings
    def argmax(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The position of the largest value along `dim`; of the first, if several tie.

        This turns a batch of scores (N, classes) into predicted classes (N,). Without `dim`, it is
        one position in the flattened tensor.

        >>> Tensor([[1, 5, 2], [9, 0, 3]]).argmax(dim=1)
        Tensor([1, 0], dtype=int64)
        """
        return self._index_of(ARGMAX, dim, keepdim)

    @numpy_spellings
    def argmin(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        """The position of the smallest value along `dim`; of the first, if several tie.

        Without `dim`, it is one position in the flattened tensor.

        >>> Tensor([[1, 5, 2], [9, 0, 3]]).argmin(dim=1)
        Tensor([0, 1], dtype=int64)
        """
        return self._index_of(ARGMIN, dim, keepdim)

    def _pick(self: Tensor, dim: int, indices: Tensor, keepdim: bool = True) -> Picked:
        values = self.gather(dim, indices) if self.ndim else self.clone()
        if keepdim:
            return Picked(values, indices)
        return Picked(values.squeeze(dim), indices.squeeze(dim))

    @numpy_spellings
    def max(self: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        """The largest element of all; or, along a `dim`, the pair (values, indices).

        The indices say where each value was found. For the values alone, as from NumPy's `max`, use
        `amax`. Given a tensor in place of `dim`, this is `maximum`.

        >>> x = Tensor([[1, 5], [4, 2]])
        >>> x.max()
        Tensor(5.)
        >>> values, indices = x.max(dim=1)
        >>> values, indices
        (Tensor([5., 4.]), Tensor([1, 0], dtype=int64))
        """
        if isinstance(dim, Reduce):
            return self.maximum(dim)
        return (
            self.amax(None, keepdim)
            if dim is None
            else self._pick(dim, self.argmax(dim, True), keepdim)
        )

    @numpy_spellings
    def min(self: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        """The smallest element of all; or, along a `dim`, the pair (values, indices).

        The indices say where each value was found. For the values alone, as from NumPy's `min`, use
        `amin`. Given a tensor in place of `dim`, this is `minimum`.

        >>> x = Tensor([[1, 5], [4, 2]])
        >>> x.min()
        Tensor(1.)
        >>> values, indices = x.min(dim=1)
        >>> values, indices
        (Tensor([1., 2.]), Tensor([0, 1], dtype=int64))
        """
        if isinstance(dim, Reduce):
            return self.minimum(dim)
        return (
            self.amin(None, keepdim)
            if dim is None
            else self._pick(dim, self.argmin(dim, True), keepdim)
        )

    @numpy_spellings
    def argsort(
        self: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True
    ) -> Tensor:
        """The positions that would sort the tensor along `dim`: first that of the smallest value.

        With `descending`, that of the largest comes first. Equal values keep their order.

        >>> Tensor([30, 10, 20]).argsort()
        Tensor([1, 2, 0], dtype=int64)
        """
        dim = as_dim(dim, self.ndim)
        return ARGSORT(self, dim=dim, descending=descending) if self.ndim else self.argmax()

    @numpy_spellings
    def sort(
        self: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = True
    ) -> Picked:
        """The pair (values, indices): a sorted copy along `dim`, and where each value came from.

        The smallest comes first, unless `descending`. Equal values keep their order.

        >>> values, indices = Tensor([30, 10, 20]).sort()
        >>> values, indices
        (Tensor([10., 20., 30.]), Tensor([1, 2, 0], dtype=int64))
        """
        return self._pick(dim, self.argsort(dim, descending))

    def msort(self: Tensor) -> Tensor:
        """The values of `sort(dim=0)`."""
        return self.sort(0).values

    @numpy_spellings
    def topk(
        self: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
    ) -> Picked:
        """The pair (values, indices) of the `k` largest elements along `dim`, the largest first.

        With `largest=False` they are the `k` smallest, the smallest first.

        >>> values, indices = Tensor([30, 10, 40, 20]).topk(2)
        >>> values, indices
        (Tensor([40., 30.]), Tensor([2, 0], dtype=int64))
        """
        if not self.ndim and k == 1:
            return self.sort(dim)
        if not self.ndim or not 0 <= k <= self.size(dim):
            raise ValueError(f"cannot take the top {k} along dim {dim} of shape {self.shape}")
        return self._pick(dim, self.argsort(dim, largest)._along(dim, slice(k)))

    @numpy_spellings
    @takes_dtype
    def cumsum(self: Tensor, dim: int) -> Tensor:
        """Running totals along `dim`: each element plus all those before it. The shape stays the
        same.

        >>> Tensor([1, 2, 3, 4]).cumsum(dim=0)
        Tensor([ 1.,  3.,  6., 10.])
        """
        dim = as_dim(dim, self.ndim)
        return CUMSUM(self, dim=dim) if self.ndim else self.sum()

    @numpy_spellings
    @takes_dtype
    def cumprod(self: Tensor, dim: int) -> Tensor:
        """Running products along `dim`: each element times all those before it. The shape stays the
        same.

        >>> Tensor([1, 2, 3, 4]).cumprod(dim=0)
        Tensor([ 1.,  2.,  6., 24.])
        """
        dim = as_dim(dim, self.ndim)
        return CUMPROD(self, dim=dim) if self.ndim else self.sum()

    @numpy_spellings
    def any(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether at least one element is True (or not 0): along `dim`, or by default in the whole
        tensor.

        >>> torch.tensor([[True, False], [False, False]]).any(dim=1)
        Tensor([ True, False], dtype=bool)
        """
        found = self.ne(0) if dim in ((), []) else self.ne(0).sum(dim, keepdim) > 0
        return _as_answer(found, self)

    @numpy_spellings
    def all(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """Whether every element is True (or not 0): along `dim`, or by default in the whole tensor.

        >>> torch.tensor([[True, True], [True, False]]).all(dim=1)
        Tensor([ True, False], dtype=bool)
        """
        return _as_answer(~self.eq(0).any(dim, keepdim), self)

    @numpy_spellings
    def var(
        self: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        """The variance: how far the elements lie from their mean, squared, on average.

        It is taken along `dim`, or by default over all elements. The sum of n squares is divided by
        n - 1, where NumPy divides by n. `unbiased=False` divides by n, and `correction=c` by n - c.

        >>> x = Tensor([1, 3])
        >>> x.var(), x.var(unbiased=False)
        (Tensor(2.), Tensor(1.))
        """
        if isinstance(dim, bool):  # PyTorch's var(False)
            return self.var(None, dim, keepdim, correction=correction)
        count = math.prod(self.shape[d] for d in as_dims(dim, self.ndim))
        freedom = max(count - (unbiased if correction is None else correction), 0)
        return _with_room(
            self, lambda x: (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim) / freedom
        )

    @numpy_spellings
    def std(
        self: Tensor,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        """The standard deviation, which is the square root of `var` and takes the same arguments.

        So by default it divides by n - 1, where NumPy's `std` divides by n.

        >>> x = Tensor([1, 3])
        >>> x.std(), x.std(unbiased=False)
        (Tensor(1.4142), Tensor(1.))
        """
        return _with_room(
            self, lambda x: root(x.var(dim, unbiased, keepdim, correction=correction), 2)
        )


def _as_answer(bools: Tensor, x: Tensor) -> Tensor:
    """PyTorch's masks were once bytes, so `any` and `all` of bytes still give bytes."""
    return bools.to(np.uint8) if x.dtype == np.uint8 else bools


def _with_room(x: Tensor, spread: Callable[[Tensor], Tensor]) -> Tensor:
    """Squares overflow long before a spread does: float16's always may, and float32's seldom."""
    if is_narrow(x):
        return spread(x.float()).to(x.dtype)
    if x.dtype != np.float32:
        return spread(x)
    if replays.recorder.get():  # later values may overflow
        return spread(x.double()).float()
    with np.errstate(over="ignore"):
        result = spread(x)
    return spread(x.double()).float() if np.isinf(result._array).any() else result


def root(x: Tensor, p: float) -> Tensor:
    """A root is infinitely steep at 0. Stepping around it gives PyTorch's gradient there, 0."""
    zero = x.eq(0)
    return (x.masked_fill(zero, 1) ** (1 / p)).masked_fill(zero, 0)
