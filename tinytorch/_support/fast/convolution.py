"""Convolution and its transpose, which are the same three products in other roles.

A *method* is a module with those three, as `banded` has them, and a test of the shapes it `suits`.
"""

from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast import banded, depthwise, pointwise, winograd
from tinytorch._support.fast.arithmetic import fused, portion
from tinytorch._support.fast.copying import dense, flat
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.sums import middle_sums
from tinytorch._support.fast.table import replaces
from tinytorch._support.nn.windows import Pair, Window
from tinytorch.core.tensor import Shape

METHODS = (depthwise, pointwise, winograd, banded)  # the first that suits is used


def method_for(filters: Shape, window: Window, groups: int, outputs: Shape) -> Any:
    """For a convolution whose weight and result have these shapes."""
    return next(each for each in METHODS if each.suits(filters, window, groups, outputs))


def _bias_gradient(grad: Array) -> Array:
    return middle_sums(grad.reshape(*grad.shape[:2], -1))


def _conv2d_backward(
    grad: Array, x: Array, weight: Array, *bias: Array, needs: Any, window: Window, groups: int
) -> tuple[Array | None, ...]:
    grad, method = dense(grad), method_for(weight.shape, window, groups, grad.shape)
    return (
        method.input_gradient(grad, weight, window, groups, x.shape[2:]) if needs[0] else None,
        method.filter_gradient(grad, x, weight.shape, window, groups) if needs[1] else None,
        _bias_gradient(grad) if bias and needs[2] else None,
    )


@replaces(given.CONV2D, backward=_conv2d_backward)
def _conv2d(
    x: Array, weight: Array, bias: Array | None = None, *, window: Window, groups: int
) -> Array:
    size = window.output_size(x.shape)
    method = method_for(weight.shape, window, groups, (len(x), len(weight), *size))
    return method.convolved(x, weight, bias, window, groups, size)


def _transposed_backward(
    grad: Array, x: Array, weight: Array, *bias: Array, needs: Any, size: Pair, **how: Any
) -> tuple[Array | None, ...]:
    grad, method = dense(grad), method_for(weight.shape, outputs=x.shape, **how)
    return (
        method.convolved(grad, weight, None, size=x.shape[2:], **how) if needs[0] else None,
        method.filter_gradient(x, grad, weight.shape, **how) if needs[1] else None,
        _bias_gradient(grad) if bias and needs[2] else None,
    )


@fused
def _add_bias_block(block: int, size: int, bias: Array, planes: Array) -> None:
    mine = portion(planes, block, size)
    for p in range(len(mine)):
        shift = bias[(block * size + p) % len(bias)]
        for n in range(mine.shape[1]):
            mine[p, n] += shift


@replaces(given.CONV_TRANSPOSE2D, backward=_transposed_backward)
def _transposed(x: Array, weight: Array, *bias: Array, size: Pair, **how: Any) -> Array:
    method = method_for(weight.shape, outputs=x.shape, **how)
    out: Array = method.input_gradient(x, weight, size=size, **how)
    if bias:
        planes = out.reshape(-1, size[0] * size[1])
        launch(_add_bias_block, *pieces(*planes.shape), flat(bias[0]), planes)
    return out
