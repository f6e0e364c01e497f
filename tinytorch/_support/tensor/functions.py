"""PyTorch's functions of several tensors, and others that are no method of one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import also_spelled, as_dim, numpy_spellings, takes_out
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.op import InputGradients, Op
from tinytorch._support.base.precision import widened
from tinytorch._support.base.results import Result
from tinytorch._support.base.switch import Switched
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import promote_types

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _cat_gradient(grad: Tensor, out: Tensor, *parts: Tensor, dim: int) -> InputGradients:
    edges = [0, *accumulate(part.shape[dim] for part in parts)]
    return tuple(grad._along(dim, slice(start, stop)) for start, stop in zip(edges, edges[1:]))


def _cat_result(*parts: Any, dim: int) -> Result:
    shape = list(parts[0].shape)
    shape[dim] = sum(part.shape[dim] for part in parts)
    return tuple(shape), parts[0].dtype


CAT = Op(
    "cat",
    lambda *parts, dim: np.ascontiguousarray(np.concatenate(parts, axis=dim)),
    gradient=_cat_gradient,
    result=_cat_result,
    onnx=lambda graph, *parts, dim: graph.node("Concat", *parts, axis=dim),
)


@takes_out
@numpy_spellings
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors end to end along a dimension that they already have. The result is a copy.

    Their sizes along `dim` add up, and all their other sizes must be equal. `stack` makes a new
    dimension instead.

    >>> a, b = Tensor([[1, 2]]), Tensor([[3, 4]])
    >>> torch.cat([a, b], dim=1)
    Tensor([[1., 2., 3., 4.]])
    >>> torch.cat([a, b], dim=0).shape
    tinytorch.Size([2, 2])
    """
    if not len(tensors):
        raise ValueError("cat needs at least one tensor")
    dtypes = list(dict.fromkeys(x.dtype for x in tensors))
    dtype = reduce(promote_types, dtypes)
    # As in PyTorch, tensor([]) joins anything: loops start from it.
    joined = [x for x in tensors if x._shape != (0,)] or [tensors[0]]
    first = joined[0]._shape
    dim = as_dim(dim, len(first))
    for x in joined:
        others_agree = x._shape[:dim] + x._shape[dim + 1 :] == first[:dim] + first[dim + 1 :]
        if not first or x.ndim != len(first) or not others_agree:
            raise ValueError(f"cannot join shapes {first} and {x.shape} along dim {dim}")
    return CAT(*(x.to(dtype) for x in joined), dim=dim)


concat = concatenate = cat


@takes_out
@numpy_spellings
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension, at position `dim`. The result is a copy.

    N tensors of shape (H, W) give (N, H, W), which is how samples become a batch.

    >>> torch.stack([Tensor([1, 2]), Tensor([3, 4])])
    Tensor([[1., 2.],
            [3., 4.]])
    """
    for x in tensors:
        if x.shape != tensors[0].shape:
            raise ValueError(f"cannot stack shapes {tensors[0].shape} and {x.shape}")
    return cat([x.unsqueeze(dim) for x in tensors], dim)


@also_spelled(input="a", other="b")
def allclose(
    a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether all elements of `a` and `b` are equal but for rounding errors. The shapes broadcast.

    Each pair may differ by `atol + rtol * abs(b)`. NaN is close to nothing, unless `equal_nan`.

    >>> torch.allclose(Tensor([1, 2]), Tensor([1.000001, 2]))
    True
    """
    core.broadcast_shape(a.shape, b.shape)
    return bool(np.allclose(widened(a.numpy()), widened(b.numpy()), rtol, atol, equal_nan))


def equal(a: Tensor, b: Tensor) -> bool:
    """One True or False: whether the shapes and all the elements are exactly the same.

    `a == b` gives a tensor, with an answer for each element. For floats, `allclose` is usually the
    better test.

    >>> torch.equal(Tensor([1, 2]), Tensor([1, 3]))
    False
    """
    return bool(np.array_equal(a.numpy(), b.numpy()))


def is_tensor(value: object) -> bool:
    """Whether `value` is a Tensor. A Parameter is one; a NumPy array is not.

    >>> torch.is_tensor(Tensor([1])), torch.is_tensor(np.ones(1))
    (True, False)
    """
    return isinstance(value, core.Tensor)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded for `backward`. They are, except inside `no_grad`.

    >>> with torch.no_grad():
    ...     print(torch.is_grad_enabled())
    False
    """
    return grad_mode.get()


def enable_grad() -> Switched:
    """Record ops for `backward` again, inside a `no_grad` block. Use it with `with`, or as a
    decorator.

    >>> w = Tensor([1], requires_grad=True)
    >>> with torch.no_grad(), torch.enable_grad():
    ...     print((w * 2).requires_grad)
    True
    """
    return Switched(grad_mode, True)


@takes_out
@also_spelled(input="x")
def pow(x: Any, exponent: Any) -> Tensor:
    """`x ** exponent` for each element. Either may be a plain number, and the shapes broadcast.

    >>> torch.pow(2, Tensor([1, 2, 3]))
    Tensor([2., 4., 8.])
    """
    if not is_tensor(x) and not is_tensor(exponent):
        raise TypeError("pow() needs a Tensor as its base or as its exponent")
    return x**exponent


def rsub(input: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    """`other - alpha * input`: a subtraction with its operands the other way round."""
    return other - (input if alpha == 1 else alpha * input)


def _assert(condition: Any, message: str) -> None:
    """Python's `assert` as a function, which is how torchvision's models check their inputs."""
    if not condition:
        raise AssertionError(message)
