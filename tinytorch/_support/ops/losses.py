"""The ops of the losses lesson, and two that lay out labels and total their losses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.arguments import as_indices
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import InputGradients, Op, unwritten
from tinytorch._support.base.results import of_floats
from tinytorch._support.tensor.elementwise import KEEP_WHERE, MUL
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

LOGSUMEXP = Op(
    "logsumexp",
    gradient=lambda grad, out, x, dim: grad * x.softmax(dim),
    result=lambda x, dim: (core.reduced_shape(x.shape, (dim,), True), x.dtype),
    wide_forward=True,
    wide_gradient=True,
)
LOG_SOFTMAX = Op(
    "log_softmax",
    gradient=lambda grad, out, x, dim: grad - out.exp() * grad.sum(dim, keepdim=True),
    result=of_floats,
    onnx=lambda graph, x, dim: graph.node("LogSoftmax", x, axis=dim),
    wide_forward=True,
    wide_gradient=True,
)
CROSS_ENTROPY = Op(
    "cross_entropy",
    backward=unwritten,
    result=lambda logits, labels: (labels.shape, logits.dtype),
    wide_forward=True,
    wide_gradient=True,
)


def _binary_gradient(grad: Tensor, out: Tensor, p: Tensor, targets: Tensor) -> InputGradients:
    p_grad = grad * (p - targets) / (p * (1 - p)).clamp(min=1e-12)
    return p_grad, grad * ((-p).log1p() - p.log()) if targets.requires_grad else None


BINARY_CROSS_ENTROPY = Op(
    "binary_cross_entropy",
    gradient=_binary_gradient,
    result=of_floats,
    wide_forward=True,
    wide_gradient=True,
)
BINARY_CROSS_ENTROPY_WITH_LOGITS = Op(
    "binary_cross_entropy_with_logits",
    gradient=lambda grad, out, z, targets: (
        grad * (z.sigmoid() - targets),
        -grad * z if targets.requires_grad else None,
    ),
    result=of_floats,
    wide_forward=True,
    wide_gradient=True,
)


def _usable_labels(labels: Array, classes: int, ignore_index: int) -> Array:
    """Checked, flat and int64, with some class in place of each ignored label."""
    # The usual case in one pass: seen as unsigned, a negative label is too large as well.
    if labels.dtype == np.int64 and labels.view(np.uint64).max(initial=0) < classes:
        return labels.flatten()
    return as_indices(np.where(labels == ignore_index, 0, labels).reshape(-1), classes, "label")


def _counted_total(
    losses: Array, labels: Array, *weights: Array, ignore_index: int, mean: bool
) -> tuple[Array, Array, Array]:
    """The sum or mean of the losses whose labels are not ignored; which those are; their scale.

    A mean divides by their number; or by their total weight, if each label has one.
    """
    counted = (labels != ignore_index).reshape(-1)
    count = int(np.count_nonzero(counted))
    divisor = float(weights[0][counted].sum(dtype=np.float64)) if weights else count
    scale = 1 / divisor if mean and divisor else 1
    total = np.add.reduce(losses if count == len(losses) else losses[counted], dtype=np.float64)
    total = np.nan if mean and not divisor else float(total) * scale
    return np.asarray(total, losses.dtype), counted, np.asarray(scale, losses.dtype)


def _total_gradient(grad: Tensor, out: Tensor, *inputs: Tensor, **attrs: Any) -> Tensor:
    assert out.grad_fn is not None
    counted, scale = map(core.Tensor.wrap, out.grad_fn.saved)
    return KEEP_WHERE(MUL(grad, scale), counted)


# No `result`, so that a bad label raises at once
USABLE_LABELS = Op("usable_labels", _usable_labels)
COUNTED_TOTAL = Op(
    "counted_total",
    _counted_total,
    gradient=_total_gradient,
    result=lambda losses, *labels, **attrs: ((), losses.dtype),
)
