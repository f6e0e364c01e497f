"""Checking a loss's targets against its predictions, and laying class labels out in rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinytorch._support.base import hooks
from tinytorch._support.base.arguments import as_indices
from tinytorch._support.base.op import Op
from tinytorch._support.base.precision import in_float32
from tinytorch._support.tensor.creation import as_tensor
from tinytorch._support.tensor.operands import operands
from tinytorch.core.tensor import Array, Tensor

IGNORED = -100  # the label of padding, unless a loss is told of another


def as_reduction(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    return reduction


def paired(predictions: Tensor, targets: Any) -> tuple[Tensor, Tensor]:
    """Both as floats of one dtype. Shapes that would merely broadcast are refused."""
    predictions, targets = operands(predictions, targets, floating=True)
    if predictions.shape != targets.shape:
        raise ValueError(
            f"predictions of shape {predictions.shape} need targets of the same shape, not "
            f"{targets.shape}: reshape one of them"
        )
    return predictions, targets


def require_probabilities(values: Tensor, what: str, advice: str = "") -> None:
    _require_from_0_to_1(values._array, what, advice)


@hooks.rechecked
def _require_from_0_to_1(array: Array, what: str, advice: str) -> None:
    valid = (array >= 0) & (array <= 1)
    if not valid.all():
        raise ValueError(f"{what} must be from 0 to 1, but one is {array[~valid][0]:g}{advice}")


def _usable_labels(labels: Array, classes: int, ignore_index: int) -> Array:
    """Checked, flat and int64, with some class in place of each ignored label."""
    # The usual case in one pass: seen as unsigned, a negative label is too large as well.
    if labels.dtype == np.int64 and labels.view(np.uint64).max(initial=0) < classes:
        return labels.reshape(-1)
    return as_indices(np.where(labels == ignore_index, 0, labels).reshape(-1), classes, "label")


def _counted_total(
    losses: Array, labels: Array, ignore_index: int, mean: bool
) -> tuple[Array, Array, Array]:
    """The sum or mean of the losses whose labels are not ignored; which those are; their weight."""
    counted = (labels != ignore_index).reshape(-1)
    count = int(np.count_nonzero(counted))
    scale = 1 / count if mean and count else 1
    total = np.add.reduce(losses if count == len(losses) else losses[counted], dtype=np.float64)
    total = np.nan if mean and not count else float(total) * scale
    return np.asarray(total, losses.dtype), counted, np.asarray(scale, losses.dtype)


USABLE_LABELS = Op("usable_labels", _usable_labels)
COUNTED_TOTAL = Op("counted_total", _counted_total)


@in_float32("scores")
def class_loss(
    per_row: Callable[[Tensor, Tensor], Tensor],
    scores: Tensor,
    labels: Any,
    ignore_index: int,
    reduction: str,
) -> Tensor:
    """Apply a loss of (N, classes) and (N,) to scores with any dimensions after the classes."""
    labels = as_tensor(labels)
    expected = scores.shape[:1] + scores.shape[2:] if scores.ndim > 1 else ()
    if not scores.ndim or labels.shape != expected:
        raise ValueError(
            f"scores of shape {scores.shape} need labels of shape {expected}, not {labels.shape}. "
            "Each label is a class number, and the classes lie along dimension 1 of the scores"
        )
    classes, rows = scores.shape[1 if scores.ndim > 1 else 0], scores._floating()
    if scores.ndim > 2:
        rows = rows.permute(0, *range(2, scores.ndim), 1)
    if scores.ndim != 2:
        rows = rows.reshape(-1, classes)
    losses = per_row(rows, USABLE_LABELS(labels, classes=classes, ignore_index=ignore_index))
    if as_reduction(reduction) == "none":
        return losses.reshape(labels.shape).masked_fill(labels.long().eq(ignore_index), 0)
    return COUNTED_TOTAL(losses, labels, ignore_index=ignore_index, mean=reduction == "mean")
