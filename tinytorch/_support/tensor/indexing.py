"""Square brackets. Index tensors become inputs of the op, so hooks and nodes see them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import as_dim, as_indices
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.base.results import Result, shape_only
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

Key = tuple[Any, ...]
SLOT = "index"  # in a key, the place of the next index tensor


def filled(key: Key, indices: Sequence[Array]) -> Key:
    """A key for NumPy, with the index arrays in their slots."""
    remaining = iter(indices)
    return tuple(next(remaining) if part == SLOT else part for part in key)


def _index_result(x: Any, *indices: Any, key: Key) -> Result | None:
    if any(index.dtype == np.bool_ for index in indices):
        return None  # it depends on how many are true
    zeros = [np.broadcast_to(0, index.shape) for index in indices]
    return shape_only(x)[filled(key, zeros)].shape, x.dtype


def _index_to_onnx(graph: Any, x: Any, *indices: Any, key: Any) -> str:
    if indices:
        if len(indices) > 1 or indices[0].dtype.kind == "b":
            raise NotImplementedError("index, with a mask or with several index tensors")
        at = key.index(SLOT)
        return graph.node("Gather", x, indices[0], axis=at - len(key) if ... in key[:at] else at)
    at, used = key.index(...), sum(part is not None and part is not ... for part in key)
    result, axis = graph.node("Identity", x), 0
    for part in (*key[:at], *[slice(None)] * (len(x.shape) - used), *key[at + 1 :]):
        if isinstance(part, int):
            result = graph.node("Gather", result, np.array(part, np.int64), axis=axis)
            continue
        if part is None:
            result = graph.node("Unsqueeze", result, graph.ints(axis))
        elif part != slice(None):
            step = part.step or 1
            edges = (0, 2**62) if step > 0 else (-1, -(2**62))
            start, stop = (
                edge if n is None else n for n, edge in zip((part.start, part.stop), edges)
            )
            result = graph.node("Slice", result, *map(graph.ints, (start, stop, axis, step)))
        axis += 1
    return result


INDEX = Op(
    "index",
    lambda x, *indices, key: x[filled(key, indices)],
    result=_index_result,
    onnx=_index_to_onnx,
    is_view=True,
)
# Lessons write these two kernels. Scatter adds values into zeros, and is the others' gradient.
GATHER = Op(
    "gather",
    result=lambda x, index, dim: (index.shape, x.dtype),
    onnx=lambda graph, x, index, dim: graph.node("GatherElements", x, index, axis=dim),
)
SCATTER = Op(
    "scatter", result=lambda values, *indices, key, shape: (shape, values.dtype), wide_forward=True
)


def _part(part: Any) -> Any:
    """An int, slice, None, ellipsis or index tensor."""
    if isinstance(part, slice):
        return slice(
            *(n if n is None else n.__index__() for n in (part.start, part.stop, part.step))
        )
    if part is None or part is ... or type(part) is int:
        return part
    index: Any = part
    if not isinstance(part, Indexing):
        index = core.Tensor.wrap(np.array(part))
    if index.dtype == np.uint8 and not isinstance(part, np.uint8):
        raise IndexError(
            "a uint8 index could be a mask, as PyTorch reads it, or positions, as NumPy does: "
            "say which, with .bool() or .long()"
        )
    whole = index.dtype.kind == "f" and (index.ndim or isinstance(part, Indexing))
    if whole and np.array_equal(index.numpy(), np.floor(index.numpy())):
        index = index.long()
    if index.dtype.kind not in "biu":
        raise IndexError(f"an index must be whole numbers, a slice or a mask, not {part!r:.80}")
    return index.item() if not index.ndim and index.dtype.kind != "b" else index


def _is_nested(item: Any) -> bool:
    return isinstance(item, Sequence | np.ndarray | Indexing)


def split_key(key: Any, ndim: int) -> tuple[Key, Key, list[Tensor]]:
    """The plain part of a key, which makes a view, and the part with index tensors, which copies.

    PyTorch applies them in that order. NumPy would treat an int beside an array as an array.
    """
    if isinstance(key, list) and len(key) <= ndim and any(map(_is_nested, key)):
        raise IndexError(
            "a list of lists or tensors could be one index for each dimension, as PyTorch reads "
            "it, or one index for the first, as NumPy does: say which, with x[tuple(index)] or "
            "x[tensor(index)]"
        )
    if not ndim and type(key) is int:
        raise IndexError("a tensor of shape () has no positions: .item() gives its one number")
    plain: list[Any] = []
    advanced: list[Any] = []
    indices: list[Any] = []
    for part in map(_part, key if isinstance(key, tuple) else (key,)):
        if isinstance(part, Indexing):
            indices.append(part)
            plain += [slice(None)] * (indices[-1].ndim if indices[-1].dtype == np.bool_ else 1)
            advanced.append(SLOT)
        else:
            plain.append(part)
            advanced += [] if isinstance(part, int) else [... if part is ... else slice(None)]
    if indices and ... in plain and len(plain) - plain.count(None) > ndim:
        advanced.remove(...)  # it stands for no dimensions, yet NumPy would let it part two indices
    # With an ellipsis, NumPy gives a view even of a single element.
    return (*plain, *([] if ... in plain else [...])), tuple(advanced), indices


class Indexing:
    def __getitem__(self: Tensor, key: Any) -> Tensor:
        plain, advanced, indices = split_key(key, self.ndim)
        if not indices:
            return INDEX(self, key=plain)
        keeps_all = all(part in (slice(None), ...) for part in plain)
        return INDEX(self if keeps_all else INDEX(self, key=plain), *indices, key=advanced)

    def _gather_arguments(self: Tensor, dim: int, index: Tensor) -> tuple[int, Tensor]:
        dim = as_dim(dim, self.ndim)
        sizes = enumerate(zip(index.shape, self.shape))
        if (
            not self.ndim
            or index.ndim != self.ndim
            or any(i > n and d != dim for d, (i, n) in sizes)
        ):
            raise ValueError(
                f"cannot gather along dim {dim} of {self.shape} with an index of shape "
                f"{index.shape}: it needs as many dimensions, and the others must be no larger"
            )
        as_indices(index._array, self.shape[dim], "index")
        return dim, index.long()
