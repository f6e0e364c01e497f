"""Reading the diagonals of matrices, and making matrices from diagonals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

import numpy as np

from tinytorch._support.base.arguments import as_dim
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.creation import Options, tensor
from tinytorch._support.tensor.elementwise import where
from tinytorch._support.tensor.functions import cat

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

# Of square matrices: (..., n, n) -> (..., n). Indexing would make a copy.
DIAGONAL = Op(
    "diagonal",
    lambda x: np.einsum("...ii->...i", x),
    gradient=lambda grad, out, x: grad.diag_embed(),
    result=lambda x: (x.shape[:-1], x.dtype),
    onnx=lambda graph, x: graph.node("Einsum", x, equation="...ii->...i"),
    is_view=True,
)


def _matrix_dims(dim1: int, dim2: int, ndim: int) -> tuple[int, int]:
    if as_dim(dim1, ndim) == as_dim(dim2, ndim):
        raise ValueError(f"a diagonal needs two dims, but {dim1} and {dim2} of {ndim} are the same")
    return dim1, dim2


class Diagonals:
    def diagonal(self: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
        """A view of the diagonal across two dimensions, which becomes the last dimension.

        A positive `offset` takes one above the main diagonal, and a negative one below.

        >>> Tensor([[1, 2], [3, 4]]).diagonal()
        Tensor([1., 4.])
        """
        matrices = self.movedim(_matrix_dims(dim1, dim2, self.ndim), (-2, -1))
        corner = matrices[..., max(-offset, 0) :, max(offset, 0) :]
        length = min(corner.shape[-2:])
        return DIAGONAL(corner[..., :length, :length])

    def diag_embed(self: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
        """Square matrices with the last dimension on their diagonals: (..., n) -> (..., n, n)."""
        padded = cat([self, self.new_zeros(*self.shape[:-1], abs(offset))], -1) if offset else self
        on_diagonal = np.eye(padded.shape[-1], k=offset, dtype=bool)
        matrices = where(on_diagonal, padded.unsqueeze(-1 if offset >= 0 else -2), False)
        return matrices.movedim((-2, -1), _matrix_dims(dim1, dim2, matrices.ndim))

    def diag(self: Tensor, diagonal: int = 0) -> Tensor:
        """Of a vector, a matrix with it on the diagonal. Of a matrix, a copy of its diagonal."""
        if self.ndim not in (1, 2):
            raise ValueError(f"diag takes a vector or a matrix, not shape {self.shape}")
        return self.diag_embed(diagonal) if self.ndim == 1 else self.diagonal(diagonal).clone()

    def diagflat(self: Tensor, offset: int = 0) -> Tensor:
        """A matrix with all the tensor's elements on its diagonal."""
        return self.flatten().diag_embed(offset)

    def trace(self: Tensor) -> Tensor:
        """The sum of a matrix's diagonal."""
        if self.ndim != 2:
            raise ValueError(f"trace takes a matrix, not shape {self.shape}")
        return self.diagonal().sum()

    def fill_diagonal_(self: Tensor, fill_value: float) -> Tensor:
        """Set a matrix's diagonal to one number, in place, and return this tensor."""
        if self.ndim != 2:
            raise ValueError(f"fill_diagonal_ takes a matrix, not shape {self.shape}")
        self.diagonal().fill_(fill_value)
        return self


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns, as (2, N), of the places that `tril(offset)` keeps."""
    return tensor(np.array(np.tril_indices(row, offset, col), np.int64), **options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows and the columns, as (2, N), of the places that `triu(offset)` keeps."""
    return tensor(np.array(np.triu_indices(row, offset, col), np.int64), **options)
