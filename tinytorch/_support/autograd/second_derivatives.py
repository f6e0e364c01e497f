"""Second derivatives of the fused ops, whose rules work on arrays and so cannot be recorded.

An op that is linear in each input needs nothing new: its own forward and backward give them. Any
other is spelled out in basic ops, and under `create_graph` that formula is differentiated instead.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support import ops
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.op import Op
from tinytorch._support.nn.windows import Window
from tinytorch._support.ops.recurrent import unrolled
from tinytorch._support.tensor.conversion import CAST
from tinytorch._support.tensor.functions import cat, enable_grad
from tinytorch._support.tensor.lesson import autograd
from tinytorch.core.tensor import Shape, Tensor

WITH_BIAS = {ops.LINEAR, ops.CONV2D, ops.CONV_TRANSPOSE2D}
LINEAR_OPS = {*WITH_BIAS, ops.AVG_POOL2D, ops.ADAPTIVE_AVG_POOL2D, ops.ROPE}


def _run_and_go_back(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], needs: Sequence[bool], grad: Tensor
) -> tuple[Tensor, list[Tensor | None]]:
    """The function's result, and its inputs' gradients, in a backward pass of its own."""
    leaves = [x.detach().requires_grad_(needed) for x, needed in zip(inputs, needs)]
    with enable_grad():
        result = function(*leaves)
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    found = autograd.grad(result, wanted, grad, create_graph=grad_mode.get()) if wanted else ()
    for leaf, x in zip(leaves, inputs):  # joined only now, so that the pass has stopped at them
        if leaf.requires_grad:
            CAST.record(leaf, (x,), {"dtype": x.dtype})
    gradients = dict(zip(wanted, found))
    return result if grad_mode.get() else result.detach(), list(map(gradients.get, leaves))


def linear_rule(
    upstream: Tensor, out: Tensor, grad: Tensor, *inputs: Tensor, op: Op, at: int, **attrs: Any
) -> tuple[Tensor | None, ...]:
    """The rule of `out`, which is the gradient for input `at` of a linear op, given `grad`.

    If that input is x, then `(upstream * out).sum()` equals `(grad * op(upstream, w)).sum()`.
    """
    if op in WITH_BIAS and at == 2:
        return ((upstream if op == ops.LINEAR else upstream[:, None, None]).expand(grad.shape),)
    factors = list(inputs[:2] if op in WITH_BIAS else inputs)
    factors[at] = upstream
    needs = [x.requires_grad and (n != at or grad_mode.get()) for n, x in enumerate(factors)]
    result, gradients = _run_and_go_back(partial(op, **attrs), factors, needs, grad)
    gradients[at] = None
    return result, *gradients


def formula_rule(
    op: Op, needs: Sequence[bool], grad: Tensor, out: Tensor, /, *inputs: Tensor, **attrs: Any
) -> tuple[Tensor | None, ...]:
    """The same gradients as the op's fused rule gives, but with a graph behind them."""

    def formula(*tensors: Tensor) -> Tensor:
        wide = [x.float() if x.is_floating_point() and x.element_size() < 4 else x for x in tensors]
        return FORMULAS[op](*wide, **attrs)

    return tuple(_run_and_go_back(formula, inputs, needs, grad)[1])


def _rms_norm(x: Tensor, weight: Tensor, eps: float, dims: Shape = (-1,)) -> Tensor:
    return x * (x.square().mean(dims, keepdim=True) + eps).rsqrt() * weight


def _norm(x: Tensor, weight: Tensor, bias: Any = 0, *, dims: Shape, eps: float) -> Tensor:
    return _rms_norm(x - x.mean(dims, keepdim=True), weight, eps, dims) + bias


def _gelu_tanh(x: Tensor) -> Tensor:
    return x * (math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)).sigmoid()


def _embedding(ids: Tensor, table: Tensor, padding_idx: int | None) -> Tensor:
    rows = table[ids]
    return rows if padding_idx is None else rows * ids.ne(padding_idx).unsqueeze(-1)


def _max_pool2d(x: Tensor, window: Window) -> Tensor:
    for dim, span, stride, padding, dilation in zip((2, 3), window.span, *window[1:4]):
        edge = x.new_full((*x.shape[:dim], padding, *x.shape[dim + 1 :]), -math.inf)
        x = cat([edge, x, edge], dim).unfold(dim, span, stride)[..., ::dilation]
    return x.flatten(-2).max(-1).values


def _attention(
    q: Tensor, k: Tensor, v: Tensor, *masks: Tensor, scale: float, diagonal: int | None
) -> Tensor:
    scores = q @ k.mT * scale
    allowed = masks[0].expand(scores.shape) if masks else Tensor.wrap(np.ones(scores.shape, bool))
    allowed = allowed if diagonal is None else allowed.tril(diagonal)
    lowest = float(np.finfo(scores._array.dtype).min)  # with -inf, a hidden row would be NaN
    return (scores.where(allowed, lowest).softmax(-1) * allowed) @ v


FORMULAS: dict[Op, Callable[..., Tensor]] = {
    ops.BATCH_NORM: _norm,
    ops.INSTANCE_NORM: _norm,
    ops.LAYER_NORM: _norm,
    ops.RMS_NORM: _rms_norm,
    ops.GELU: lambda x: x * (1 + (x / math.sqrt(2)).erf()) / 2,
    ops.GELU_TANH: _gelu_tanh,
    ops.CROSS_ENTROPY: lambda x, labels: -x.log_softmax(1).gather(1, labels[:, None])[:, 0],
    ops.EMBEDDING: _embedding,
    ops.MAX_POOL2D: _max_pool2d,
    ops.ATTENTION: _attention,
    ops.GATED_LAYER: unrolled,  # which has no other rule
}
