"""Norms, and the few ops on square matrices that programs take from `torch.linalg`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tinytorch._support.base.arguments import (
    Dims,
    as_dims,
    numpy_spellings,
    require_one_float_dtype,
)
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import InputGradients, Op
from tinytorch._support.base.precision import is_narrow
from tinytorch._support.tensor.reduce import root

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _solve_gradient(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> InputGradients:
    b_grad = SOLVE(a.mT, grad)
    return -b_grad @ out.mT if a.requires_grad else None, b_grad


def _cholesky_gradient(grad: Tensor, out: Tensor, a: Tensor) -> Tensor:
    inner, inverse = (out.mT @ grad).tril(), inv(out)
    return inverse.mT @ (inner + inner.tril(-1).mT) @ inverse / 2


def _svdvals_backward(grad: Array, a: Array, needs: Any) -> Array:
    left, _, right = np.linalg.svd(a, full_matrices=False)
    return (left * grad[..., None, :]) @ right


# fmt: off
SOLVE: Op = Op("solve", np.linalg.solve, gradient=_solve_gradient, wide_forward=True)
DET = Op("det", np.linalg.det, wide_forward=True,
         gradient=lambda grad, out, a: (grad * out)[..., None, None] * inv(a).mT)
CHOLESKY = Op("cholesky", np.linalg.cholesky, gradient=_cholesky_gradient, wide_forward=True)
SVDVALS = Op("svdvals", lambda a: np.linalg.svd(a, compute_uv=False), backward=_svdvals_backward,
             wide_forward=True, wide_gradient=True)
# fmt: on


def _square(name: str, a: Tensor) -> Tensor:
    require_one_float_dtype(name, a)
    if a.ndim < 2 or a.size(-1) != a.size(-2):
        raise ValueError(f"{name} takes square matrices, (..., n, n), not shape {a.shape}")
    return a


def solve(A: Tensor, B: Tensor) -> Tensor:
    """The X for which `A @ X` is `B`, which holds vectors or matrices."""
    require_one_float_dtype("solve", _square("solve", A), B)
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    columns = B.unsqueeze(-1) if is_vector else B
    if columns.size(-2) != A.size(-1):
        raise ValueError(f"A of shape {A.shape} and B of shape {B.shape} need as many rows")
    X = SOLVE(A, columns[(None,) * (A.ndim - columns.ndim)])
    return X.squeeze(-1) if is_vector else X


def inv(A: Tensor) -> Tensor:
    """The inverse of each square matrix."""
    identity = _square("inv", A).new_ones(A.shape[:-1]).diag_embed()
    return SOLVE(A, identity)


def det(A: Tensor) -> Tensor:
    """The determinant of each square matrix. Its gradient needs a matrix that has an inverse."""
    return DET(_square("det", A))


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangle L for which `L @ L.mT` is `A`, which must be positive definite."""
    return cholesky(A.mT).mT if upper else CHOLESKY(_square("cholesky", A))


def svdvals(A: Tensor) -> Tensor:
    """The singular values of each matrix, the largest first."""
    require_one_float_dtype("svdvals", A)
    return SVDVALS(A)


def svd(A: Tensor, full_matrices: bool = True) -> SVD:
    """(U, S, Vh) for which `U @ S.diag_embed() @ Vh` is `A`. It has no gradient; `svdvals` has.

    With `full_matrices`, U and Vh are square, and that product uses only part of one.
    """
    require_one_float_dtype("svd", A)
    if is_recorded(A):
        raise NotImplementedError("svd has no gradient here: detach() the matrix, or use svdvals")
    return SVD(*map(A.wrap, np.linalg.svd(A.numpy(), full_matrices)))


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product `input @ other`."""
    return input @ other


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of vectors along `dim`."""
    return input.cross(other, dim)


@numpy_spellings
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The sum of `abs(x) ** ord` along `dim`, to the power of `1 / ord`. See `Tensor.norm`."""
    x = x.to(dtype=dtype)
    if is_narrow(x):
        return vector_norm(x.float(), ord, dim, keepdim).to(x.dtype)
    if ord == 0:
        return x.sign().masked_fill(x.ne(0), 1).sum(dim, keepdim)
    if math.isinf(ord) and (x.numel() or ord < 0):
        return x.abs().amax(dim, keepdim) if ord > 0 else x.abs().amin(dim, keepdim)
    if ord >= 1:
        return root((x.square() if ord == 2 else x.abs() ** ord).sum(dim, keepdim), ord)
    powers = root(x.abs(), 1 / ord).masked_fill(x.eq(0), 0 if ord > 0 else math.inf)
    return root(powers.sum(dim, keepdim), ord)


def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The size of each matrix. `ord` is "fro", for its length as one vector; "nuc", for the sum of
    its singular values; or 2, 1 or inf, for the largest singular value, column sum or row sum.
    The negative of those three takes the smallest.
    """
    x, dims = input.to(dtype=dtype), as_dims(dim, input.ndim)
    if len(dims) != 2 or ord not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"there is no matrix norm {ord!r} over dims {dim} of shape {x.shape}")
    if ord == "fro":
        return vector_norm(x, 2, dims, keepdim)
    x = x.movedim(dim, (-2, -1))
    sizes = svdvals(x) if ord in ("nuc", 2, -2) else x.abs().sum(-2 if ord in (1, -1) else -1)
    result = vector_norm(sizes, 1 if isinstance(ord, str) else ord * math.inf, -1)
    return result.unsqueeze(dims[0]).unsqueeze(dims[1]) if keepdim else result


@numpy_spellings
def norm(
    input: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """`matrix_norm` if there is an `ord` and two dimensions, and otherwise `vector_norm`."""
    count = input.ndim if dim is None else np.size(dim)
    if ord is None or (count == 1 and not isinstance(ord, str)):
        return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)
    return matrix_norm(input, ord, (*range(count),) if dim is None else dim, keepdim, dtype=dtype)


class Linalg:
    @numpy_spellings
    def norm(
        self: Tensor,
        p: float | str | None = 2,
        dim: Dims = None,
        keepdim: bool = False,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """The length of the tensor, taken as one vector; or of each vector along `dim`.

        `p=2` is the ordinary (Euclidean) length, `p=1` the sum of absolute values, and
        `p=float("inf")` the largest absolute value. `p=0` counts the elements that are not 0.

        >>> Tensor([3, -4]).norm(), Tensor([3, -4]).norm(p=1)
        (Tensor(5.), Tensor(7.))
        """
        p = 2 if p is None or p == "fro" else p
        if isinstance(p, str):
            return norm(self, p, dim, keepdim, dtype=dtype)
        return vector_norm(self, p, dim, keepdim, dtype=dtype)

    def renorm(self: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
        """A copy in which each slice along `dim` is scaled down to a norm of `maxnorm` at most."""
        if self.ndim < 2:
            raise ValueError(f"renorm needs two or more dimensions, not shape {self.shape}")
        slices = self.movedim(dim, 0)
        norms = slices.norm(p, (*range(1, self.ndim),), keepdim=True)
        return (slices * (maxnorm / (norms + 1e-7)).where(norms > maxnorm, 1)).movedim(0, dim)

    def svd(self: Tensor, some: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """The older form of `linalg.svd`: (U, S, V), where V is `Vh.mT`, and `some` is not full."""
        U, S, Vh = svd(self, not some)
        return U, S, Vh.mT

    def inverse(self: Tensor) -> Tensor:
        """The inverse of each square matrix."""
        return inv(self)

    def det(self: Tensor) -> Tensor:
        """The determinant of each square matrix."""
        return det(self)
