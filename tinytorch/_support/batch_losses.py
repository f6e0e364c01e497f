"""What a Trainer learns from one batch's loss, and how a loss is given new weights."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tinytorch._support.loss_terms import LossGraph, Summary, Term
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
    if len({len(each.terms) for each in losses}) == 1:
        columns = [x for x in zip(*(each.terms for each in losses)) if x[0].is_of_outputs]
        live = [terms for terms in columns if any(x.count for x in terms)]
        for terms in (live or columns)[:1]:
            if all(x.reduction or not x.count for x in terms):
                return list(terms)
    return [each.whole for each in losses]


def read_loss(
    loss: Any, outputs: Sequence[Tensor], targets: int, reduction: str | None = None
) -> tuple[list[Term], BatchLoss]:
    """`targets` is how many there seem to be. A `reduction` is taken on trust."""
    if loss.numel() != 1:
        raise ValueError(f"a loss is one number, not shape {loss.shape}: take its .mean()")
    known, samples = set(outputs), next((len(x) for x in outputs if x.ndim), 0)
    graph = LossGraph([loss], lambda x: samples if x in known else None)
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
