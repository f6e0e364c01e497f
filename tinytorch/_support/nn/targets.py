"""Checking a loss's targets against its predictions, and laying class labels out in rows."""

import functools
from collections.abc import Callable
from typing import Any, cast

from tinytorch._support.base import replays
from tinytorch._support.base.arguments import Function
from tinytorch._support.base.precision import in_float32
from tinytorch._support.ops.losses import COUNTED_TOTAL, USABLE_LABELS
from tinytorch._support.tensor.creation import as_tensor
from tinytorch._support.tensor.operands import operands
from tinytorch.core.tensor import Array, Tensor

IGNORED = -100  # the label of padding, unless a loss is told of another


def as_reduction(reduction: str) -> str:
    """`reduction` itself, if it is "mean", "sum" or "none". Otherwise it raises."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    return reduction


def old_reductions(function: Function) -> Function:
    """Accept `size_average` and `reduce`, with which older programs choose the `reduction`."""

    @functools.wraps(function)
    def call(*args: Any, size_average: Any = None, reduce: Any = None, **kwargs: Any) -> Any:
        if size_average is not None or reduce is not None:
            total = "mean" if size_average is None or size_average else "sum"
            kwargs["reduction"] = total if reduce is None or reduce else "none"
        return function(*args, **kwargs)

    return cast(Function, call)


def as_items(losses: Tensor) -> Tensor:
    """The same losses. A Trainer then takes no weight or clamp in them for a mask of padding."""
    return losses + 0


def weighted(losses: Tensor, weight: Tensor | None, name: str = "weight") -> Tensor:
    """The losses times a weight that broadcasts to their shape, if there is one."""
    if weight is None:
        return losses
    if not isinstance(weight, Tensor):
        raise TypeError(f"{name} must be a Tensor, not {weight!r:.60}")
    sizes = zip(weight.shape[::-1], losses.shape[::-1])
    if weight.ndim > losses.ndim or any(own not in (1, wanted) for own, wanted in sizes):
        raise ValueError(f"a {name} of shape {weight.shape} does not broadcast to {losses.shape}")
    return as_items(losses * weight.to(losses.dtype))


def class_weights(weight: Tensor, classes: int, scores: Tensor) -> Tensor:
    """`weight` in the dtype of the scores. It raises unless there is one for each class."""
    if getattr(weight, "shape", None) != (classes,) or not isinstance(weight, Tensor):
        given = f"one of shape {weight.shape}" if isinstance(weight, Tensor) else repr(weight)
        raise ValueError(f"weight must be a Tensor of shape ({classes},), not {given:.60}")
    return weight.to(scores.dtype)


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
    """Raise unless all the values are from 0 to 1. The message calls them `what`."""
    _require_from_0_to_1(values._array, what, advice)


@replays.repeated
def _require_from_0_to_1(array: Array, what: str, advice: str) -> None:
    valid = (array >= 0) & (array <= 1)
    if not valid.all():
        raise ValueError(f"{what} must be from 0 to 1, but one is {array[~valid][0]:g}{advice}")


@in_float32("scores")
def class_loss(
    per_row: Callable[[Tensor, Tensor], Tensor],
    scores: Tensor,
    labels: Any,
    ignore_index: int,
    reduction: str,
    weight: Tensor | None = None,
    smoothing: float = 0.0,
) -> Tensor:
    """Apply a loss of (N, classes) and (N,) to scores with any dimensions after the classes."""
    labels = as_tensor(labels)
    expected = scores._shape[:1] + scores._shape[2:] if scores.ndim > 1 else ()
    if not scores.ndim or labels._shape != expected:
        raise ValueError(
            f"scores of shape {scores.shape} need labels of shape {expected}, not {labels.shape}. "
            "Each label is a class number, and the classes lie along dimension 1 of the scores"
        )
    classes, rows = scores._shape[1 if scores.ndim > 1 else 0], scores._floating()
    if scores.ndim > 2:
        rows = rows.permute(0, *range(2, scores.ndim), 1)
    if scores.ndim != 2:
        rows = rows.reshape(-1, classes)
    usable = USABLE_LABELS(labels, classes=classes, ignore_index=ignore_index)
    losses, weights = per_row(rows, usable), []
    if weight is not None:
        weight = class_weights(weight, classes, rows)
        if weight.requires_grad:
            raise ValueError("the classes' weights get no gradient: pass weight.detach()")
        losses = losses * (of_labels := weight[usable])
        weights = [of_labels] if reduction == "mean" else []
    if _as_smoothing(smoothing):
        losses = (
            losses * (1 - smoothing) - weighted(rows.log_softmax(1), weight).mean(1) * smoothing
        )
    if as_reduction(reduction) == "none":
        return losses.reshape(labels._shape).masked_fill(labels.long().eq(ignore_index), 0)
    is_mean = reduction == "mean"
    return COUNTED_TOTAL(losses, labels, *weights, ignore_index=ignore_index, mean=is_mean)


def are_probabilities(targets: Any, scores: Tensor) -> bool:
    """Whether the targets give each class a probability, where labels would name one class."""
    is_alike = isinstance(targets, Tensor) and targets._shape == scores._shape
    return is_alike and scores.ndim > 0 and targets.is_floating_point()


def soft_losses(
    scores: Tensor, targets: Tensor, ignore_index: int, weight: Tensor | None, smoothing: float
) -> Tensor:
    """Each row's cross-entropy, where the targets are probabilities."""
    if ignore_index >= 0:
        raise ValueError(f"ignore_index={ignore_index} needs class labels, not probabilities")
    if scores.ndim > 2:
        scores, targets = (x.permute(0, *range(2, x.ndim), 1) for x in (scores, targets))
    classes = scores.shape[-1]
    if _as_smoothing(smoothing):
        targets = targets + smoothing * (1 / classes - targets)
    if weight is not None:
        targets = targets * class_weights(weight, classes, scores)
    return as_items((scores.log_softmax(-1) * -targets).sum(-1))


def _as_smoothing(smoothing: float) -> float:
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {smoothing}")
    return smoothing
