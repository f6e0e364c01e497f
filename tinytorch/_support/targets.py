"""Checking a loss's targets against its predictions, and laying class labels out in rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.arguments import as_indices
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import operands

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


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
    array = values._array  # only checked, so a tracer need not hear of it
    valid = (array >= 0) & (array <= 1)
    if not valid.all():
        raise ValueError(f"{what} must be from 0 to 1, but one is {array[~valid][0]:g}{advice}")


def in_rows(scores: Tensor, labels: Any, ignore_index: int) -> tuple[Tensor, Tensor, Tensor]:
    """Scores as (N, classes), labels as (N,), and which are ignored, in the labels' own shape."""
    if not isinstance(labels, core.Tensor):
        labels = core.Tensor(labels, dtype=np.asarray(labels).dtype)
    expected = scores.shape[:1] + scores.shape[2:] if scores.ndim > 1 else ()
    if not scores.ndim or labels.shape != expected:
        raise ValueError(
            f"scores of shape {scores.shape} need labels of shape {expected}, not {labels.shape}. "
            "Each label is a class number, and the classes lie along dimension 1 of the scores"
        )
    classes = scores.shape[1 if scores.ndim > 1 else 0]
    as_indices(labels._array[labels._array != ignore_index], classes, "label")
    labels, scores = labels.long(), scores._floating()
    ignored = labels.eq(ignore_index)
    labels = labels.masked_fill(ignored, 0)
    if scores.ndim > 2:
        scores = scores.permute(0, *range(2, scores.ndim), 1)
    if scores.ndim != 2:
        scores, labels = scores.reshape(-1, classes), labels.reshape(-1)
    return scores, labels, ignored
