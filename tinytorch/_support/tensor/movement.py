"""Ops and methods that rearrange a tensor's elements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from tinytorch._support.base.arguments import (
    Dims,
    also_spelled,
    as_dim,
    as_dims,
    as_indices,
    as_sizes,
    numpy_spellings,
)
from tinytorch._support.base.arrays import strides_of
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.layouts import lies_as
from tinytorch._support.base.op import Op
from tinytorch._support.base.results import shape_only
from tinytorch._support.base.size import Size
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.pieces import cut

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

RESHAPE = Op(
    "reshape",
    lambda x, shape: x.reshape(shape),
    result=lambda x, shape: (shape_only(x).reshape(shape).shape, x.dtype),
    onnx=lambda graph, x, shape: graph.node("Reshape", x, shape),
    is_view=True,
)
# The tensor lesson writes these two kernels, so methods call `core.PERMUTE` and `core.EXPAND`.
PERMUTE = Op(
    "permute",
    result=lambda x, dims: (shape_only(x).transpose(dims).shape, x.dtype),
    onnx=lambda graph, x, dims: graph.node("Transpose", x, perm=dims),
    is_view=True,
)
EXPAND = Op(
    "expand",
    gradient=lambda grad, out, x, shape: grad,  # the engine undoes broadcasting
    result=lambda x, shape: (tuple(shape), x.dtype),
    scalar="{0}",
    onnx=lambda graph, x, shape: graph.node("Expand", x, shape),
    is_view=True,
)


class Movement:
    # `shape` as a plain tuple, for code that runs with every op: indexing a Size is far slower
    _shape: Any = property(attrgetter("_array.shape"))

    @overload
    def size(self: Tensor) -> Size: ...
    @overload
    def size(self: Tensor, dim: int) -> int: ...
    def size(self: Tensor, dim: int | None = None) -> Size | int:
        """The shape; or, given `dim`, the size of that one dimension. -1 is the last.

        NumPy's `size`, the number of elements, is `numel()` here.

        >>> x = torch.zeros(2, 3)
        >>> x.size(), x.size(-1)
        (tinytorch.Size([2, 3]), 3)
        """
        return self.shape if dim is None else self._shape[as_dim(dim, self.ndim)]

    @property
    def ndim(self: Tensor) -> int:
        """How many dimensions the tensor has: 0 for a single number, 1 for a vector, 2 for a
        matrix.

        >>> torch.zeros(2, 3, 4).ndim
        3
        """
        return self._array.ndim

    def dim(self: Tensor) -> int:
        """How many dimensions the tensor has. The same as `ndim`, but a method.

        >>> torch.zeros(2, 3, 4).dim()
        3
        """
        return self._array.ndim

    def numel(self: Tensor) -> int:
        """The number of elements, which is the product of the sizes in the shape.

        >>> torch.zeros(2, 3, 4).numel()
        24
        """
        return self._array.size

    def __len__(self: Tensor) -> int:
        if not self._shape:
            raise TypeError("a tensor of shape () is a single number, and has no length")
        return self._shape[0]

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        rows = range(len(self))
        return iter(self.unbind()) if is_recorded(self) else (self[row] for row in rows)

    def stride(self: Tensor, dim: int | None = None) -> Any:
        """For each dimension, how far apart in memory two neighbours along it are. Give `dim` for
        one.

        Strides count elements here, where NumPy's count bytes.

        >>> x = torch.zeros(2, 3)
        >>> x.stride(), x.T.stride()
        ((3, 1), (1, 3))
        """
        strides = strides_of(self._array)
        return strides if dim is None else strides[as_dim(dim, self.ndim)]

    def is_contiguous(self: Tensor, memory_format: Any = None) -> bool:
        """Whether the elements lie in memory row after row, in order and with no gaps.

        A new tensor is contiguous. A view from `transpose`, `expand` or a slice often is not.

        >>> x = torch.zeros(2, 3)
        >>> x.is_contiguous(), x.T.is_contiguous()
        (True, False)
        """
        if memory_format is None:
            return self._array.flags.c_contiguous
        return lies_as(self._array, memory_format)

    def contiguous(self: Tensor, memory_format: Any = None) -> Tensor:
        """This very tensor if it is contiguous, and otherwise a contiguous copy, on which `view`
        works.

        >>> x = Tensor([[1, 2], [3, 4]])
        >>> x.T.contiguous().view(4)
        Tensor([1., 3., 2., 4.])
        """
        is_done = self.is_contiguous(memory_format)
        return self if is_done else self.clone(memory_format=memory_format)

    def view(self: Tensor, *shape: int | Sequence[int]) -> Tensor:
        """The same memory under another shape, with as many elements. One size may be -1, for "the
        rest".

        It never copies, so it raises if no strides give that shape, as often after a transpose.
        `reshape` makes a copy in that case.

        >>> x = Tensor([1, 2, 3, 4])
        >>> x.view(2, -1)[0, 0] = 9
        >>> x
        Tensor([9., 2., 3., 4.])
        """
        result = self.reshape(*shape)
        if self.numel() and not np.may_share_memory(self._array, result._array):
            raise ValueError(
                f"no strides give shape {result.shape} to a tensor of shape {self.shape} and "
                f"strides {self.stride()}: use reshape(), which copies when it must"
            )
        return result

    def view_as(self: Tensor, other: Tensor) -> Tensor:
        """`view(other.shape)`: the same memory, in the shape of another tensor.

        >>> torch.zeros(6).view_as(torch.ones(2, 3)).shape
        tinytorch.Size([2, 3])
        """
        return self.view(other.shape)

    def reshape_as(self: Tensor, other: Tensor) -> Tensor:
        """`reshape(other.shape)`: a view in the shape of another tensor, or a copy if it must be.

        >>> torch.zeros(6).reshape_as(torch.ones(2, 3)).shape
        tinytorch.Size([2, 3])
        """
        return self.reshape(other.shape)

    def expand_as(self: Tensor, other: Tensor) -> Tensor:
        """`expand(other.shape)`: a view that is broadcast to the shape of another tensor.

        >>> Tensor([1, 2]).expand_as(torch.zeros(2, 2))
        Tensor([[1., 2.],
                [1., 2.]])
        """
        return self.expand(other.shape)

    def transpose(self: Tensor, dim0: int | None = None, dim1: int | None = None) -> Tensor:
        """A view in which two dimensions have changed places.

        With no arguments they are the last two. PyTorch needs both to be named.

        >>> torch.zeros(2, 3, 4).transpose(0, 1).shape
        tinytorch.Size([3, 2, 4])
        """
        if (dim0 is None) != (dim1 is None):
            raise TypeError("transpose takes two dimensions, or none for the last two")
        if dim0 is None or dim1 is None:
            dim0, dim1 = (-2, -1) if self.ndim > 1 else (0, 0)
        order = list(range(self._array.ndim))
        a, b = as_dim(dim0, len(order)), as_dim(dim1, len(order))
        if order:
            order[a], order[b] = b, a
        return core.PERMUTE(self, dims=tuple(order))

    @property
    def T(self: Tensor) -> Tensor:
        """A view with all the dimensions in reverse order. For a matrix, that is its transpose.

        On a batch of matrices it moves the batch dimension too, which is seldom what you want: use
        `mT` there.

        >>> Tensor([[1, 2, 3], [4, 5, 6]]).T
        Tensor([[1., 4.],
                [2., 5.],
                [3., 6.]])
        >>> torch.zeros(2, 3, 4).mT.shape, torch.zeros(2, 3, 4).T.shape
        (tinytorch.Size([2, 4, 3]), tinytorch.Size([4, 3, 2]))
        """
        return self.permute(list(reversed(range(self.ndim))))

    @property
    def mT(self: Tensor) -> Tensor:
        """A view in which the last two dimensions have changed places: (..., m, n) -> (..., n, m).

        It transposes each matrix of a batch, and leaves the batch dimensions where they are. `T`
        would reverse those too.

        >>> Tensor([[1, 2, 3], [4, 5, 6]]).mT
        Tensor([[1., 4.],
                [2., 5.],
                [3., 6.]])
        >>> torch.zeros(8, 2, 3).mT.shape
        tinytorch.Size([8, 3, 2])
        """
        return self.transpose(-2, -1)

    H = T  # the conjugate transposes, which for real numbers are the same
    mH = mT

    def t(self: Tensor) -> Tensor:
        """The transpose of a matrix, as a view: (m, n) -> (n, m). A vector stays as it is.

        It raises for more than two dimensions: use `mT` or `transpose` there.

        >>> Tensor([[1, 2], [3, 4]]).t()
        Tensor([[1., 3.],
                [2., 4.]])
        """
        if self.ndim > 2:
            raise ValueError(f"t() is for matrices; give transpose() two dims of {self.shape}")
        return self.T

    def flatten(self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """Merge the dimensions from `start_dim` to `end_dim`, both included, into one. By default,
        all.

        It is a view where it can be, and otherwise a copy. `flatten(1)` keeps the batch dimension.

        >>> torch.zeros(2, 3, 4).flatten(1).shape
        tinytorch.Size([2, 12])
        """
        shape = self._array.shape
        start, stop = as_dim(start_dim, len(shape)), as_dim(end_dim, len(shape)) + 1
        if start >= stop:
            raise ValueError(f"start_dim {start_dim} comes after end_dim {end_dim} in {self.shape}")
        if shape and stop - start == 1:
            return self
        return self._reshaped((*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))

    def unflatten(self: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
        """A view in which dimension `dim` is split into several, of these `sizes`. One may be -1.

        >>> torch.zeros(2, 12).unflatten(1, (3, -1)).shape
        tinytorch.Size([2, 3, 4])
        """
        shape = self._array.shape
        dim = as_dim(dim, len(shape))
        sizes = core.infer_shape(as_sizes(tuple(sizes)), shape[dim])
        return self._reshaped((*shape[:dim], *sizes, *shape[dim + 1 :]))

    def _reshaped(self: Tensor, shape: tuple[int, ...]) -> Tensor:
        """To a shape that is known to fit."""
        return RESHAPE(self, shape=shape)

    @numpy_spellings
    def squeeze(self: Tensor, dim: Dims = None, *more: int) -> Tensor:
        """A view without the dimensions of size 1. Given `dim`, only that one goes, if its size is
        1.

        Name the dimension where you can: otherwise a batch of one sample loses its batch dimension
        too.

        >>> x = torch.zeros(1, 3, 1)
        >>> x.squeeze().shape, x.squeeze(-1).shape
        (tinytorch.Size([3]), tinytorch.Size([1, 3]))
        """
        dim = as_sizes((dim, *more)) if more else dim
        dims = () if dim in ((), []) else as_dims(dim, self.ndim)
        return self.reshape([n for d, n in enumerate(self.shape) if n != 1 or d not in dims])

    @numpy_spellings
    def unsqueeze(self: Tensor, dim: int) -> Tensor:
        """A view with a new dimension of size 1 at position `dim`. -1 puts it last.

        Use it to make one sample into a batch, or to line up shapes for broadcasting.

        >>> x = Tensor([1, 2, 3])
        >>> x.unsqueeze(0).shape, x.unsqueeze(-1).shape
        (tinytorch.Size([1, 3]), tinytorch.Size([3, 1]))
        """
        dim = as_dim(dim, self.ndim + 1)
        return self.reshape(*self._shape[:dim], 1, *self._shape[dim:])

    def repeat(self: Tensor, *repeats: int | Sequence[int]) -> Tensor:
        """A copy in which the whole tensor is repeated, with one count for each dimension.

        Extra counts add dimensions at the front. This is NumPy's `tile`; NumPy's `repeat` is
        `repeat_interleave` here. `expand` repeats without using memory.

        >>> Tensor([1, 2]).repeat(2, 3)
        Tensor([[1., 2., 1., 2., 1., 2.],
                [1., 2., 1., 2., 1., 2.]])
        """
        counts = as_sizes(repeats)
        if len(counts) < self.ndim:
            raise ValueError(f"repeat needs a count for each dimension of {self.shape}: {counts}")
        pairs = list(zip(counts, (1,) * (len(counts) - self.ndim) + self.shape))
        spread = self.reshape([size for _, n in pairs for size in (1, n)])
        copies = spread.expand([size for pair in pairs for size in pair]).clone()
        return copies.reshape([count * n for count, n in pairs])

    def _along(self: Tensor, dim: int, key: Any) -> Tensor:
        return self[(slice(None),) * as_dim(dim, self.ndim) + (key,)]

    @numpy_spellings
    def repeat_interleave(
        self: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None
    ) -> Tensor:
        """A copy in which each element along `dim` is repeated right after itself.

        `repeats` is one count, or a tensor with a count for each. Without `dim`, the tensor is
        flattened first. Without `repeats`, it holds the counts for 0, 1, 2...

        >>> Tensor([1, 2]).repeat_interleave(3)
        Tensor([1., 1., 1., 2., 2., 2.])
        """
        if repeats is None:
            return self.wrap(np.arange(len(self), dtype=self._array.dtype).repeat(self.numpy()))
        source, dim = (self.flatten(), 0) if dim is None else (self, dim)
        places = np.arange(source.size(dim)).repeat(np.asarray(repeats))
        if output_size not in (None, len(places)):
            raise ValueError(f"output_size is {output_size}, but the repeats make {len(places)}")
        if isinstance(repeats, int) and len(places):  # a plain copy is quicker than indexing
            dim, shape = as_dim(dim, source.ndim), source._shape
            copies = source.unsqueeze(dim + 1).expand(*shape[: dim + 1], repeats, *shape[dim + 1 :])
            return copies.clone().flatten(dim, dim + 1)
        return source._along(dim, places)

    def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
        """A copy of the slices along `dim` whose positions are in the vector `index`, in that
        order.

        For `dim=0` that is `x[index]`: whole rows. `gather` picks single elements.

        >>> Tensor([[1, 2], [3, 4], [5, 6]]).index_select(0, torch.tensor([2, 0]))
        Tensor([[5., 6.],
                [1., 2.]])
        """
        if index.ndim > 1 or index.dtype == np.bool_:
            raise ValueError(
                f"index_select takes a row of positions, not {index.dtype} of shape {index.shape}"
            )
        if not self.ndim:
            return self[None].index_select(dim, index).reshape(())
        as_indices(index._array, self.size(dim), "index")
        return self._along(dim, index.flatten().long())

    def flip(self: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
        """A copy in which the order along each of `dims` is reversed.

        >>> Tensor([[1, 2, 3], [4, 5, 6]]).flip(1)
        Tensor([[3., 2., 1.],
                [6., 5., 4.]])
        """
        named = as_sizes((dims, *more))
        flipped = as_dims(named, self.ndim) if named else ()
        steps = [-1 if dim in flipped else 1 for dim in range(self.ndim)]
        return self[tuple(slice(None, None, step) for step in steps)].clone()

    @numpy_spellings
    @also_spelled(split_size_or_sections="split_size")
    def split(self: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Cut along `dim` into a tuple of views, each of size `split_size`. The last may be
        smaller.

        `split_size` may also be a list, with each piece's size. `chunk` takes the number of pieces
        instead.

        >>> Tensor([1, 2, 3, 4, 5]).split(2)
        (Tensor([1., 2.]), Tensor([3., 4.]), Tensor([5.]))
        """
        length = self.size(dim)
        if isinstance(split_size, Sequence):
            if sum(split_size) != length or min(split_size, default=0) < 0:
                raise ValueError(f"sizes {split_size} do not split dim {dim} of {self.shape}")
            edges = np.cumsum([0, *split_size]).tolist()
        elif split_size < 1:
            raise ValueError(f"split_size must be at least 1, not {split_size}")
        else:
            edges = [*range(0, max(length, 1), split_size), length]
        return cut(self, as_dim(dim, self.ndim), list(map(slice, edges, edges[1:])))

    split_with_sizes = split

    @numpy_spellings
    def chunk(self: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        """Cut along `dim` into a tuple of `chunks` views of equal size.

        If the size does not divide evenly, the last piece is smaller, and there may be fewer
        pieces.

        >>> Tensor([1, 2, 3, 4, 5, 6]).chunk(2)
        (Tensor([1., 2., 3.]), Tensor([4., 5., 6.]))
        """
        if chunks < 1:
            raise ValueError(f"chunks must be at least 1, not {chunks}")
        return self.split(math.ceil(self.size(dim) / chunks) or [0] * chunks, dim)

    @numpy_spellings
    def unbind(self: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
        """A tuple with a view for each position along `dim`, which they no longer have. It undoes
        `stack`.

        >>> Tensor([[1, 2], [3, 4]]).unbind(dim=1)
        (Tensor([1., 3.]), Tensor([2., 4.]))
        """
        return cut(self, as_dim(dim, self.ndim), range(self.size(dim)))

    def _triangle(self: Tensor, diagonal: int) -> Any:
        if self.ndim < 2:
            raise ValueError(f"a triangle needs a matrix, not shape {self.shape}")
        return np.tri(self.shape[-2], self.shape[-1], diagonal, dtype=bool)

    def tril(self: Tensor, diagonal: int = 0) -> Tensor:
        """The lower triangle of each matrix: a copy in which the elements above the diagonal are 0.

        `diagonal=1` keeps one more diagonal above, and `diagonal=-1` drops the main one too.

        >>> torch.ones(3, 3).tril()
        Tensor([[1., 0., 0.],
                [1., 1., 0.],
                [1., 1., 1.]])
        """
        return self.masked_fill(~self._triangle(diagonal), 0)

    def triu(self: Tensor, diagonal: int = 0) -> Tensor:
        """The upper triangle of each matrix: a copy in which the elements below the diagonal are 0.

        `diagonal=1` drops the main diagonal too, and `diagonal=-1` keeps one more below.

        >>> torch.ones(3, 3).triu(diagonal=1)
        Tensor([[0., 1., 1.],
                [0., 0., 1.],
                [0., 0., 0.]])
        """
        return self.masked_fill(self._triangle(diagonal - 1), 0)
