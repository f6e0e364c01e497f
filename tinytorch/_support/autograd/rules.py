"""Gradient rules that hold no new idea. Each takes (grad, out, *inputs, **attrs)."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import in_blocks
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Op
from tinytorch._support.nn.targets import COUNTED_TOTAL
from tinytorch._support.tensor.elementwise import where
from tinytorch.core import activations, losses
from tinytorch.core import tensor as ops
from tinytorch.core.tensor import Array, Shape, Tensor

InputGradients = Tensor | tuple[Tensor | None, ...]
Rule = Callable[..., InputGradients]
_INTEGERS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def _keep_where(values: Array, mask: Array) -> Array:
    # As integers, because infinity times 0 is NaN, and np.where is several times slower.
    return np.asarray(values.view(_INTEGERS[values.itemsize]) * mask).view(values.dtype)


KEEP_WHERE = Op("keep_where", _keep_where)  # the values where a mask is true, and 0 elsewhere


def _flat(grad: Tensor, out: Tensor, *inputs: Tensor) -> InputGradients:
    return (grad.new_zeros(grad.shape),) * len(inputs)


def _pow(grad: Tensor, out: Tensor, base: Tensor, exponent: Tensor) -> InputGradients:
    # The masks keep 0 ** -1 and log(0) out of places where the true gradient is 0.
    base_share = exponent_share = None
    if base.requires_grad:
        flat = exponent.eq(0)
        if is_recorded(exponent):  # the product's derivative is not 0 where the product is
            base_share = grad * exponent * base ** (exponent - 1).masked_fill(flat & base.eq(0), 0)
        else:  # a single exponent stays single, for which NumPy is far faster
            steep = ~flat
            base_share = KEEP_WHERE(grad * exponent * base ** (exponent - steep), steep)
    if exponent.requires_grad:
        exponent_share = grad * out * base.masked_fill(base.eq(0) & (exponent >= 0), 1).log()
    return base_share, exponent_share


def _either(grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> InputGradients:
    """For maximum and minimum: all to the one that was chosen, and half each in a tie."""
    grad = where(a.eq(b), grad / 2, grad)
    return tuple(KEEP_WHERE(grad, out.eq(x) | out.isnan()) for x in (a, b))


def _extreme(grad: Tensor, out: Tensor, x: Tensor, dims: Shape, keepdim: bool) -> InputGradients:
    """For amax and amin: shared equally among the elements that tie."""
    kept = ops.reduced_shape(x.shape, dims, keepdim=True)
    chosen = x.eq(out.reshape(kept)) | x.isnan()
    return KEEP_WHERE(grad.reshape(kept) / chosen.sum(dims, keepdim=True), chosen)


def _where(grad: Tensor, out: Tensor, mask: Tensor, a: Tensor, b: Tensor) -> InputGradients:
    a_share = KEEP_WHERE(grad, mask) if a.requires_grad else None
    return None, a_share, KEEP_WHERE(grad, ~mask) if b.requires_grad else None


def _cat(grad: Tensor, out: Tensor, *parts: Tensor, dim: int) -> InputGradients:
    edges = [0, *accumulate(part.shape[dim] for part in parts)]
    return tuple(grad._along(dim, slice(start, stop)) for start, stop in zip(edges, edges[1:]))


def _silu(grad: Tensor, out: Tensor, x: Tensor) -> InputGradients:
    gate = x.sigmoid()
    return grad * (gate + out * (1 - gate))


def _binary_cross_entropy(grad: Tensor, out: Tensor, p: Tensor, targets: Tensor) -> InputGradients:
    p_share = grad * (p - targets) / (p * (1 - p)).clamp(min=1e-12)
    if not targets.requires_grad:
        return p_share, None
    return p_share, grad * ((-p).log1p() - p.log())


def _counted_total(grad: Tensor, out: Tensor, *inputs: Tensor, **attrs: Any) -> InputGradients:
    assert out.grad_fn is not None
    counted, scale = map(Tensor.wrap, out.grad_fn.saved)
    return KEEP_WHERE(ops.MUL(grad, scale), counted)


PLAIN_RULES: dict[Op, Rule] = {
    ops.SUB: lambda grad, out, a, b: (grad, -grad if b.requires_grad else None),
    ops.NEG: lambda grad, out, x: -grad,
    ops.POW: _pow,
    ops.MOD: lambda grad, out, a, b: (grad, -grad * (a // b)),
    ops.LOG1P: lambda grad, out, x: grad / (1 + x),
    ops.SQRT: lambda grad, out, x: grad / (2 * out),
    ops.SIN: lambda grad, out, x: grad * x.cos(),
    ops.COS: lambda grad, out, x: -grad * x.sin(),
    ops.ABS: lambda grad, out, x: grad * x.sign(),
    **dict.fromkeys([ops.SIGN, ops.FLOOR, ops.ROUND, ops.FLOOR_DIV], _flat),
    **dict.fromkeys([ops.MAXIMUM, ops.MINIMUM], _either),
    **dict.fromkeys([ops.AMAX, ops.AMIN], _extreme),
    ops.WHERE: _where,
    KEEP_WHERE: lambda grad, out, values, mask: KEEP_WHERE(grad, mask),
    ops.CAT: _cat,
    ops.CUMSUM: lambda grad, out, x, dim: grad.flip(dim).cumsum(dim).flip(dim),
    ops.CAST: lambda grad, out, x, dtype: grad,  # the engine converts it back
    ops.EXPAND: lambda grad, out, x, shape: grad,  # and undoes broadcasting
    activations.LEAKY_RELU: lambda grad, out, x, slope: where(x > 0, grad, grad * slope),
    activations.SILU: _silu,
    COUNTED_TOTAL: _counted_total,
    losses.LOGSUMEXP: lambda grad, out, x, dim: grad * x.softmax(dim),
    losses.LOG_SOFTMAX: lambda grad, out, x, dim: grad - out.exp() * grad.sum(dim, keepdim=True),
    losses.BINARY_CROSS_ENTROPY: _binary_cross_entropy,
    losses.BINARY_CROSS_ENTROPY_WITH_LOGITS: lambda grad, out, z, targets: (
        grad * (z.sigmoid() - targets),
        -grad * z if targets.requires_grad else None,
    ),
}


def gelu_backward(grad: Array, gate: Array, x: Array, needs: Any) -> Array:
    density = np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    return grad * (gate + x * density)


def gelu_tanh_backward(grad: Array, x: Array, needs: Any) -> Array:
    # (1 + tanh(u)) / 2 is sigmoid(2u), and exp takes half the time of tanh.
    scale, share = 2 * math.sqrt(2 / math.pi), np.empty(x.shape, x.dtype)
    for out, grads, xs in in_blocks(share, grad, x, size=2**15):
        slope = xs * xs
        gate = (slope * (-scale * 0.044715) - scale) * xs
        with np.errstate(over="ignore"):  # to infinity, which makes the gate 0
            np.exp(gate, out=gate)
        gate += 1
        np.reciprocal(gate, out=gate)
        slope *= 3 * scale * 0.044715
        slope += scale
        np.subtract(1, gate, out=out)
        out *= gate
        out *= xs
        out *= slope
        out += gate
        out *= grads
    return share


FUSED_RULES: dict[Op, Callable[..., Array]] = {
    activations.GELU_EXACT: gelu_backward,
    activations.GELU_TANH: gelu_tanh_backward,
}
