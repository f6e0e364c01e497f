"""PyTorch's functions of several tensors, and others that are no method of one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import as_dim, numpy_spellings
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.op import InputGradients, Op
from tinytorch._support.base.precision import widened
from tinytorch._support.base.results import Result
from tinytorch._support.base.switch import Switched
from tinytorch._support.tensor.lesson import core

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
    lambda *parts, dim: np.concatenate(parts, axis=dim),
    gradient=_cat_gradient,
    result=_cat_result,
    onnx=lambda graph, *parts, dim: graph.node("Concat", *parts, axis=dim),
)


@numpy_spellings
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they have."""
    if not len(tensors):
        raise ValueError("cat needs at least one tensor")
    dtypes = list(dict.fromkeys(x.dtype for x in tensors))
    dtype = reduce(core.promote, dtypes)
    # As in PyTorch, tensor([]) joins anything: loops start from it.
    joined = [x for x in tensors if x._shape != (0,)] or [tensors[0]]
    first = joined[0]._shape
    dim = as_dim(dim, len(first))
    for x in joined:
        others_agree = x._shape[:dim] + x._shape[dim + 1 :] == first[:dim] + first[dim + 1 :]
        if not first or x.ndim != len(first) or not others_agree:
            raise ValueError(f"cannot join shapes {first} and {x.shape} along dim {dim}")
    return CAT(*(x.to(dtype) for x in joined), dim=dim)


@numpy_spellings
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a new dimension."""
    for x in tensors:
        if x.shape != tensors[0].shape:
            raise ValueError(f"cannot stack shapes {tensors[0].shape} and {x.shape}")
    return cat([x.unsqueeze(dim) for x in tensors], dim)


def allclose(
    a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    core.broadcast_shape(a.shape, b.shape)
    return bool(np.allclose(widened(a.numpy()), widened(b.numpy()), rtol, atol, equal_nan))


def equal(a: Tensor, b: Tensor) -> bool:
    return bool(np.array_equal(a.numpy(), b.numpy()))


def is_tensor(value: object) -> bool:
    return isinstance(value, core.Tensor)


def is_grad_enabled() -> bool:
    return grad_mode.get()


def enable_grad() -> Switched:
    """Record ops again, inside a `no_grad` block."""
    return Switched(grad_mode, True)


def pow(x: Any, exponent: Any) -> Tensor:
    """`x ** exponent`, where either may be a plain number."""
    if not is_tensor(x) and not is_tensor(exponent):
        raise TypeError("pow() needs a Tensor as its base or as its exponent")
    return x**exponent
