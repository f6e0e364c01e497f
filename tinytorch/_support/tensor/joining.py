"""Functions that bring several tensors to one shape, or join them, spelled with `cat`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from tinytorch._support.base.arguments import as_sizes
from tinytorch._support.base.size import Size
from tinytorch._support.tensor.functions import cat, stack
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def unpacked(tensors: Sequence[Any]) -> Sequence[Tensor]:
    """`f(a, b)` and `f([a, b])` mean the same."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], tuple | list) else tensors


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    return Size(reduce(core.broadcast_shape, [as_sizes((shape,)) for shape in shapes], ()))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """A view of each tensor, in the shape that they all broadcast to."""
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x.expand(shape) for x in tensors)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, its coordinate at every point of the grid that the vectors span.

    The first runs down the rows; or, with `indexing="xy"`, along them.

    >>> [x.tolist() for x in torch.meshgrid(torch.arange(2), torch.arange(3), indexing="ij")]
    [[[0, 0, 0], [1, 1, 1]], [[0, 1, 2], [0, 1, 2]]]
    """
    vectors = unpacked(tensors)
    if any(x.ndim > 1 for x in vectors):
        raise ValueError(f"meshgrid takes vectors, not shapes {[tuple(x.shape) for x in vectors]}")
    if indexing not in (None, "ij", "xy"):
        raise ValueError(f"indexing is 'ij' or 'xy', not {indexing!r}")
    ones = [1] * len(vectors)
    grids = broadcast_tensors(
        *(x.reshape(x.numel(), *ones[n + 1 :]) for n, x in enumerate(vectors))
    )
    return tuple(x.transpose(0, 1) if indexing == "xy" and x.ndim > 1 else x for x in grids)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Every way to take one element from each vector, as the rows of a matrix."""
    rows = stack([grid.flatten() for grid in meshgrid(*tensors)], 1)
    return rows.squeeze(1)


def _each(change: Callable[[Tensor], Tensor], tensors: Sequence[Any]) -> Any:
    is_single = len(tensors) == 1 and isinstance(tensors[0], core.Tensor)
    return change(tensors[0]) if is_single else tuple(map(change, unpacked(tensors)))


def atleast_1d(*tensors: Any) -> Any:
    """The tensor, or a tuple of the tensors, with a single number made a vector."""
    return _each(lambda x: x if x.ndim else x[None], tensors)


def atleast_2d(*tensors: Any) -> Any:
    """Like `atleast_1d`, and a vector becomes a row: (n,) -> (1, n)."""
    return _each(lambda x: x if x.ndim > 1 else atleast_1d(x)[None], tensors)


def atleast_3d(*tensors: Any) -> Any:
    """Like `atleast_2d`, and a matrix gets a last dimension: (m, n) -> (m, n, 1)."""
    return _each(lambda x: x if x.ndim > 2 else atleast_2d(x)[..., None], tensors)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors one below another. A vector is a row."""
    return cat(atleast_2d(tensors), 0)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors side by side, or vectors end to end."""
    return cat(atleast_1d(tensors), int(any(x.ndim > 1 for x in tensors)))


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along the third dimension, as the colours of an image are."""
    return cat(atleast_3d(tensors), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors side by side. A vector is a column."""
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in tensors], 1)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these matrices along its diagonal, and 0 elsewhere."""
    blocks, rows, left = atleast_2d(tensors), [], 0
    width = sum(x.shape[1] for x in blocks)
    for x in blocks:
        right = width - left - x.shape[1]
        rows.append(cat([x.new_zeros(len(x), left), x, x.new_zeros(len(x), right)], 1))
        left += x.shape[1]
    return cat(rows)
