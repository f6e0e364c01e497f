"""Derivatives of a whole function at one point, by way of `autograd.grad`.

`inputs` is a tensor or a tuple of them, and so is what `func` returns. The results nest likewise.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.tensor.functions import enable_grad, stack
from tinytorch._support.tensor.lesson import autograd

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _several(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


def _nested_like(values: Any, results: Sequence[Any]) -> Any:
    return tuple(results) if isinstance(values, tuple) else results[0]


def _tracked(inputs: Any, create_graph: bool) -> list[Tensor]:
    """New tensors, so that one that is given twice has two gradients."""
    copies = [x.clone() if create_graph else x.detach() for x in _several(inputs)]
    return [x.requires_grad_() for x in copies]


def _gradients(y: Tensor, xs: list[Tensor], seed: Any, create_graph: bool) -> list[Tensor]:
    """Zeros, for an input that `y` does not depend on."""
    if not y.requires_grad:
        return [x.new_zeros(x.shape) for x in xs]
    return list(autograd.grad(y, xs, seed, True, create_graph, materialize_grads=True))


@enable_grad()
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False) -> Any:
    """The pair of `func`'s result, and the inputs' gradients if `v` is the upstream gradient."""
    xs = _tracked(inputs, create_graph)
    ys = _several(outputs := func(*xs))
    seeds = [None] * len(ys) if v is None else _several(v)
    parts = [_gradients(y, xs, seed, create_graph) for y, seed in zip(ys, seeds, strict=True)]
    results = [y if create_graph else y.detach() for y in ys]
    return _nested_like(outputs, results), _nested_like(inputs, [sum(x) for x in zip(*parts)])


@enable_grad()
def jacobian(
    func: Callable[..., Any], inputs: Any, create_graph: bool = False, *, vectorize: bool = False
) -> Any:
    """Each result's derivatives for each input, in the shape (*result's, *input's).

    It takes a backward pass for each element of the result, with or without `vectorize`.

    >>> jacobian(lambda x: x * x, Tensor([1, 3])).tolist()
    [[2.0, 0.0], [0.0, 6.0]]
    """
    xs, blocks = _tracked(inputs, create_graph), []
    for y in _several(outputs := func(*xs)):
        rows = [_gradients(y[at], xs, None, create_graph) for at in np.ndindex(y.shape)]
        block = [stack(each).reshape((*y.shape, *x.shape)) for x, each in zip(xs, zip(*rows))]
        blocks.append(_nested_like(inputs, block))
    return _nested_like(outputs, blocks)


def hessian(
    func: Callable[..., Any], inputs: Any, create_graph: bool = False, *, vectorize: bool = False
) -> Any:
    """The second derivatives of a function that gives one number: its gradient's `jacobian`."""

    def gradient(*xs: Tensor) -> Any:
        return vjp(func, _nested_like(inputs, xs), create_graph=True)[1]

    return jacobian(gradient, inputs, create_graph)
