"""Ops and methods that rearrange a tensor's elements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from tinytorch._support.base.arguments import (
    Dims,
    as_dim,
    as_dims,
    as_indices,
    as_sizes,
    numpy_spellings,
)
from tinytorch._support.base.arrays import strides_of
from tinytorch._support.base.grad_mode import is_recorded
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
        return self.shape if dim is None else self._shape[as_dim(dim, self.ndim)]

    @property
    def ndim(self: Tensor) -> int:
        return self._array.ndim

    def dim(self: Tensor) -> int:
        return self._array.ndim

    def numel(self: Tensor) -> int:
        return self._array.size

    def __len__(self: Tensor) -> int:
        if not self._shape:
            raise TypeError("a tensor of shape () is a single number, and has no length")
        return self._shape[0]

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        rows = range(len(self))
        return iter(self.unbind()) if is_recorded(self) else (self[row] for row in rows)

    def stride(self: Tensor, dim: int | None = None) -> Any:
        strides = strides_of(self._array)
        return strides if dim is None else strides[as_dim(dim, self.ndim)]

    def is_contiguous(self: Tensor) -> bool:
        return self._array.flags.c_contiguous

    def contiguous(self: Tensor) -> Tensor:
        return self if self.is_contiguous() else self.clone()

    def view(self: Tensor, *shape: int | Sequence[int]) -> Tensor:
        """A reshape that never copies."""
        result = self.reshape(*shape)
        if self.numel() and not np.may_share_memory(self._array, result._array):
            raise ValueError(
                f"no strides give shape {result.shape} to a tensor of shape {self.shape} and "
                f"strides {self.stride()}: use reshape(), which copies when it must"
            )
        return result

    def view_as(self: Tensor, other: Tensor) -> Tensor:
        return self.view(other.shape)

    def reshape_as(self: Tensor, other: Tensor) -> Tensor:
        return self.reshape(other.shape)

    def expand_as(self: Tensor, other: Tensor) -> Tensor:
        return self.expand(other.shape)

    def transpose(self: Tensor, dim0: int | None = None, dim1: int | None = None) -> Tensor:
        """Swap two dimensions: the last two, unless told."""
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
        return self.permute(list(reversed(range(self.ndim))))

    @property
    def mT(self: Tensor) -> Tensor:
        return self.transpose(-2, -1)

    def t(self: Tensor) -> Tensor:
        if self.ndim > 2:
            raise ValueError(f"t() is for matrices; give transpose() two dims of {self.shape}")
        return self.T

    def flatten(self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        shape = self._array.shape
        start, stop = as_dim(start_dim, len(shape)), as_dim(end_dim, len(shape)) + 1
        if start >= stop:
            raise ValueError(f"start_dim {start_dim} comes after end_dim {end_dim} in {self.shape}")
        if shape and stop - start == 1:
            return self
        return self._reshaped((*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))

    def unflatten(self: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
        shape = self._array.shape
        dim = as_dim(dim, len(shape))
        sizes = core.infer_shape(as_sizes(tuple(sizes)), shape[dim])
        return self._reshaped((*shape[:dim], *sizes, *shape[dim + 1 :]))

    def _reshaped(self: Tensor, shape: tuple[int, ...]) -> Tensor:
        """To a shape that is known to fit."""
        return RESHAPE(self, shape=shape)

    @numpy_spellings
    def squeeze(self: Tensor, dim: Dims = None) -> Tensor:
        dims = () if dim in ((), []) else as_dims(dim, self.ndim)
        return self.reshape([n for d, n in enumerate(self.shape) if n != 1 or d not in dims])

    @numpy_spellings
    def unsqueeze(self: Tensor, dim: int) -> Tensor:
        dim = as_dim(dim, self.ndim + 1)
        return self.reshape(*self._shape[:dim], 1, *self._shape[dim:])

    def repeat(self: Tensor, *repeats: int | Sequence[int]) -> Tensor:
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
    def repeat_interleave(self: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
        source, dim = (self.flatten(), 0) if dim is None else (self, dim)
        return source._along(dim, np.arange(source.size(dim)).repeat(np.asarray(repeats)))

    def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
        if index.ndim > 1 or index.dtype == np.bool_:
            raise ValueError(
                f"index_select takes a row of positions, not {index.dtype} of shape {index.shape}"
            )
        as_indices(index._array, self.size(dim), "index")
        return self._along(dim, index.flatten().long())

    def flip(self: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
        named = as_sizes((dims, *more))
        flipped = as_dims(named, self.ndim) if named else ()
        steps = [-1 if dim in flipped else 1 for dim in range(self.ndim)]
        return self[tuple(slice(None, None, step) for step in steps)].clone()

    @numpy_spellings
    def split(self: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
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

    @numpy_spellings
    def chunk(self: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        if chunks < 1:
            raise ValueError(f"chunks must be at least 1, not {chunks}")
        return self.split(math.ceil(self.size(dim) / chunks) or [0] * chunks, dim)

    @numpy_spellings
    def unbind(self: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
        return cut(self, as_dim(dim, self.ndim), range(self.size(dim)))

    def _triangle(self: Tensor, diagonal: int) -> Any:
        if self.ndim < 2:
            raise ValueError(f"a triangle needs a matrix, not shape {self.shape}")
        return np.tri(self.shape[-2], self.shape[-1], diagonal, dtype=bool)

    def tril(self: Tensor, diagonal: int = 0) -> Tensor:
        return self.masked_fill(~self._triangle(diagonal), 0)

    def triu(self: Tensor, diagonal: int = 0) -> Tensor:
        return self.masked_fill(self._triangle(diagonal - 1), 0)

    def new_full(self: Tensor, size: Sequence[int], fill_value: float, **options: Any) -> Tensor:
        from tinytorch._support.tensor.creation import full  # which itself imports this package

        dtype = options.pop("dtype", None)
        return full(size, fill_value, dtype=self.dtype if dtype is None else dtype, **options)

    def new_zeros(self: Tensor, *size: int | Sequence[int], **options: Any) -> Tensor:
        return self.new_full(as_sizes(size), 0, **options)

    def new_ones(self: Tensor, *size: int | Sequence[int], **options: Any) -> Tensor:
        return self.new_full(as_sizes(size), 1, **options)
