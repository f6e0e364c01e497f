"""Products of vectors and matrices, and distances, spelled with `@`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import as_dim, require_one_float_dtype
from tinytorch._support.tensor.einsum import Labelled, contract
from tinytorch._support.tensor.joining import broadcast_tensors
from tinytorch._support.tensor.reduce import root

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

MAX_DIRECT = 25  # points. `cdist` takes all the differences of so few, and otherwise a product.


def _added(x: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    # With a beta of 0, even NaN is ignored.
    x = x.expand(product.shape).masked_fill(True, 0) if beta == 0 else x.expand(product.shape)
    x, product = (y if k == 1 else y * y.new_full((), k) for y, k in ((x, beta), (product, alpha)))
    return x + product


class Products:
    def _product(self: Tensor, other: Tensor, name: str, ndim: int) -> Tensor:
        if self.ndim != ndim or other.ndim != ndim:
            raise ValueError(
                f"{name} needs two {ndim}-D tensors, not {self.shape} and {other.shape}"
            )
        if name == "bmm" and len(self) != len(other):
            raise ValueError(f"bmm does not broadcast {self.shape} and {other.shape}: use @")
        return self.unsqueeze(1) * other if name == "outer" else self @ other

    def dot(self: Tensor, other: Tensor) -> Tensor:
        """The dot product: multiply two vectors element by element, and add up. (n,), (n,) -> ().

        Unlike NumPy's `dot`, it takes only vectors. For matrices, use `@`.

        >>> Tensor([1, 2]).dot(Tensor([10, 100]))
        Tensor(210.)
        """
        return self._product(other, "dot", 1)

    def outer(self: Tensor, vec2: Tensor) -> Tensor:
        """The outer product: each element of this vector times each of `vec2`. (m,), (n,) ->
        (m, n).

        >>> Tensor([1, 2]).outer(Tensor([1, 2, 3]))
        Tensor([[1., 2., 3.],
                [2., 4., 6.]])
        """
        return self._product(vec2, "outer", 1)

    def mm(self: Tensor, mat2: Tensor) -> Tensor:
        """The product of two matrices: (m, k), (k, n) -> (m, n). Unlike `@`, it takes no other
        shapes.

        >>> Tensor([[1, 2]]).mm(Tensor([[10], [100]]))
        Tensor([[210.]])
        """
        return self._product(mat2, "mm", 2)

    def bmm(self: Tensor, mat2: Tensor) -> Tensor:
        """A batch of matrix products: (B, m, k), (B, k, n) -> (B, m, n). Unlike `@`, it never
        broadcasts.

        >>> torch.ones(5, 2, 3).bmm(torch.ones(5, 3, 4)).shape
        tinytorch.Size([5, 2, 4])
        """
        return self._product(mat2, "bmm", 3)

    ger = outer
    vdot = dot

    def mv(self: Tensor, vec: Tensor) -> Tensor:
        """A matrix times a vector: (m, n), (n,) -> (m,)."""
        if (self.ndim, vec.ndim) != (2, 1):
            raise ValueError(f"mv needs a matrix and a vector, not {self.shape} and {vec.shape}")
        return self @ vec

    def addmm(self: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """`beta * x + alpha * mat1.mm(mat2)`."""
        return _added(self, mat1.mm(mat2), beta, alpha)

    def addmv(self: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """`beta * x + alpha * mat.mv(vec)`."""
        return _added(self, mat.mv(vec), beta, alpha)

    def addr(self: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """`beta * x + alpha * vec1.outer(vec2)`."""
        return _added(self, vec1.outer(vec2), beta, alpha)

    def baddbmm(self: Tensor, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """`beta * x + alpha * batch1.bmm(batch2)`."""
        return _added(self, batch1.bmm(batch2), beta, alpha)

    def addbmm(self: Tensor, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """Like `baddbmm`, but the batch of products is summed to one matrix."""
        return _added(self, batch1.bmm(batch2).sum(0).to(self.dtype), beta, alpha)

    def inner(self: Tensor, other: Tensor) -> Tensor:
        """The dot product of each last-dimension vector here with each of `other`'s."""
        return tensordot(self, other, ([-1], [-1])) if self.ndim and other.ndim else self * other

    def kron(self: Tensor, other: Tensor) -> Tensor:
        """The Kronecker product: a copy of `other` in place of each element, and scaled by it."""
        ndim = max(self.ndim, other.ndim)
        a, b = ((1,) * (ndim - x.ndim) + x._shape for x in (self, other))
        left = self.reshape([size for n in a for size in (n, 1)])
        right = other.reshape([size for n in b for size in (1, n)])
        return (left * right).reshape([m * n for m, n in zip(a, b)])

    def cross(self: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
        """The cross product of vectors along `dim`, which is by default the first of size 3."""
        a, b = broadcast_tensors(self, other)
        dim = a.shape.index(3) if dim is None and 3 in a.shape else dim
        if dim is None or self.ndim != other.ndim or (self.size(dim), other.size(dim)) != (3, 3):
            raise ValueError(f"cross takes vectors of size 3, not {self.shape} and {other.shape}")
        return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)

    def dist(self: Tensor, other: Tensor, p: float = 2) -> Tensor:
        """The distance between two tensors: `(x - other).norm(p)`."""
        return (self - other).norm(p)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Multiply, and sum over the last `dims` dimensions of `a` and as many first ones of `b`.

    `dims` may also be two lists, which pair dimensions of `a` with those of `b`.
    """
    pairs = np.asarray(dims).tolist()
    left, right = (range(-pairs, 0), range(pairs)) if isinstance(pairs, int) else pairs
    if len(left) != len(right):
        raise ValueError(f"dims {left} and {right} must pair up")
    shared = {as_dim(j, b.ndim): as_dim(i, a.ndim) for i, j in zip(left, right)}
    own, others = [*range(a.ndim)], [shared.get(dim, a.ndim + dim) for dim in range(b.ndim)]
    kept = [label for label in own + others if label not in shared.values()]
    return contract([Labelled(a, own), Labelled(b, others)], kept)


def cdist(x1: Tensor, x2: Tensor, p: float = 2, compute_mode: str | None = None) -> Tensor:
    """The distance from each row of `x1` to each of `x2`: (..., m, d), (..., n, d) -> (..., m, n).

    >>> torch.cdist(Tensor([[0, 0]]), Tensor([[3, 4], [0, 1]]))
    Tensor([[5., 1.]])
    """
    require_one_float_dtype("cdist", x1, x2)
    if min(x1.ndim, x2.ndim) < 2 or x1.size(-1) != x2.size(-1):
        raise ValueError(f"cdist takes (..., m, d) and (..., n, d), not {x1.shape} and {x2.shape}")
    is_few = max(x1.size(-2), x2.size(-2)) <= MAX_DIRECT
    if p != 2 or is_few or compute_mode == "donot_use_mm_for_euclid_dist":
        return (x1.unsqueeze(-2) - x2.unsqueeze(-3)).norm(p, -1)
    a, b = x1.double(), x2.double().mT  # for near points, these large terms almost cancel
    squares = a.square().sum(-1, keepdim=True) - 2 * (a @ b) + b.square().sum(-2, keepdim=True)
    return root(squares.clamp(min=0), 2).to(x1.dtype)
