"""Counting a batch's targets, and how many of them a model got right."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from tinytorch._support.creation import as_tensor
from tinytorch.core.losses import BCEWithLogitsLoss, BinaryCrossEntropyLoss, MSELoss
from tinytorch.core.tensor import Tensor

Batch = tuple[Tensor, Tensor]


def as_batches(loader: Iterable[Any]) -> Iterator[Batch]:
    for batch in loader:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise TypeError(f"each batch must be a pair (inputs, targets), not {batch!r:.80}")
        yield as_tensor(batch[0]), as_tensor(batch[1])


def count_targets(targets: Tensor, loss_fn: Any) -> int:
    """How many separate losses `loss_fn` averages over. Ignored labels are not among them."""
    ignored = getattr(loss_fn, "ignore_index", None)
    return targets.numel() if ignored is None else int((targets.data != ignored).sum())


def count_correct(outputs: Tensor, targets: Tensor, loss_fn: Any) -> float:
    """NaN for regression, where an output is not right or wrong."""
    if isinstance(loss_fn, BinaryCrossEntropyLoss | BCEWithLogitsLoss):
        middle = 0.5 if isinstance(loss_fn, BinaryCrossEntropyLoss) else 0
        return float(((outputs.data > middle) == (targets.data > 0.5)).sum())
    if isinstance(loss_fn, MSELoss) or outputs.ndim != targets.ndim + 1:
        return math.nan
    # The classes lie along dimension 1, unless a loss of the user's own has them last.
    dim = 1 if targets.shape == outputs.shape[:1] + outputs.shape[2:] else -1
    counted = targets.data != getattr(loss_fn, "ignore_index", None)
    return float(((outputs.argmax(dim).data == targets.data) & counted).sum())


def with_targets(loader: Iterable[Any], loss_fn: Any) -> Iterator[Batch]:
    """The batches that have something to average over, of which there must be one."""
    found = False
    for batch in as_batches(loader):
        if count_targets(batch[1], loss_fn):
            found = True
            yield batch
    if not found:
        raise ValueError("the loader gave nothing to evaluate. A generator can be used only once")
