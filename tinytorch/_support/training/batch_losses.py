"""What a Trainer learns from one batch's loss, and how a loss is given new weights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tinytorch._support.training.loss_terms import LossGraph, Summary, Term
from tinytorch.core.tensor import Tensor


class BatchLoss(NamedTuple):
    terms: list[Summary]
    whole: Summary  # the same loss as one mean over the targets, for when its terms do not tell
    rest: float = 0  # what it holds beside its terms, which has no gradient

    @property
    def main(self) -> Summary:
        """The term whose items are the targets."""
        return main_terms([self])[0]

    def value(self, weights: Sequence[float]) -> float:
        weighted = sum(weight * x.value for weight, x in zip(weights, self.terms) if weight)
        return weighted + (self.rest * max(weights) if any(weights) else 0)


def main_terms(losses: Sequence[BatchLoss]) -> list[Summary]:
    """The first term of the outputs that has items, in each batch; or else each whole loss."""
    columns = [terms for terms in _columns(losses) if terms[0].is_of_outputs]
    live = [terms for terms in columns if any(x.count for x in terms)]
    for terms in (sorted(live, key=_is_penalty) or columns)[:1]:
        counted = [x for x in terms if x.count]
        if all(x.reduction == "mean" for x in counted):
            return list(terms)
        if any(x.reduction == "sum" for x in counted) and len({x.scale for x in counted}) == 1:
            return [x if x.reduction == "sum" else replace(x, reduction="sum") for x in terms]
    return [each.whole for each in losses]


def _columns(losses: Sequence[BatchLoss]) -> list[tuple[Summary, ...]]:
    """Each term in all the batches, if they have the same terms."""
    are_alike = len({len(each.terms) for each in losses}) == 1
    return list(zip(*(each.terms for each in losses))) if are_alike else []


def _is_penalty(terms: Sequence[Summary]) -> bool:
    return all(x.reduction == "sum" and abs(x.scale or 0) < 0.5 for x in terms)


def loss_per_target(losses: Sequence[BatchLoss]) -> float:
    """Over all the batches. Each mean in the loss is weighted by its own count."""
    mains = main_terms(losses)
    targets, is_sum = sum(x.count for x in mains), any(x.reduction == "sum" for x in mains)
    shares = [(1 if is_sum else x.count) / targets for x in mains]
    total = sum(each.value([share] * len(each.terms)) for each, share in zip(losses, shares))
    for terms in _columns(losses) if math.isfinite(total) and not is_sum else ():
        if all(x.reduction == "mean" for x in terms) and (count := sum(x.count for x in terms)):
            total += sum((x.count / count - share) * x.value for x, share in zip(terms, shares))
    return total


def read_loss(
    loss: Any, outputs: Sequence[Tensor], targets: int, reduction: str | None = None
) -> tuple[list[Term], BatchLoss]:
    """`targets` is how many there seem to be. A `reduction` is taken on trust."""
    if loss.numel() != 1:
        raise ValueError(f"a loss is one number, not shape {loss.shape}: take its .mean()")
    known, samples = set(outputs), next((len(x) for x in outputs if x.ndim), 0)
    graph = LossGraph([loss], lambda x: samples if x in known else None, is_wary=True)
    whole = graph.as_one_term(loss, reduction or "mean", targets)
    terms = [whole] if reduction or not graph.outputs | graph.own_losses else graph.terms(loss)
    summaries = [term.summary for term in terms]
    for summary in summaries if not whole.summary.count else ():
        if math.isnan(summary.value) and summary.scale is None:  # made from a mean of no labels
            summary.value = summary.count = 0
    rest = whole.summary.value - sum(x.value for x in summaries)
    has_empty_mean = not all(x.count for x in summaries)  # which is NaN, and no fault
    return terms, BatchLoss(summaries, whole.summary, 0 if has_empty_mean else rest)


def weighted(loss: Tensor, terms: Sequence[Term], weights: Sequence[float]) -> Tensor:
    """A loss whose gradient is that of each term times its weight."""
    if not any(weights):
        return Tensor(0, requires_grad=True)
    if all(math.isclose(weight, weights[0]) for weight in weights):
        return loss if math.isclose(weights[0], 1) else loss * weights[0]
    parts = [x.tensor.sum() * (x.coefficient * w) for x, w in zip(terms, weights) if w]
    return sum(parts[1:], parts[0])
