"""Weighting each rank's loss, so that the plain mean of their gradients is one process's gradient.

That has to be done before the backward pass, which frees the graph that shows what the loss is.
"""

import math
import weakref
from typing import Any

from tinytorch._support.autograd import backward_pass
from tinytorch._support.autograd.function import context_of
from tinytorch._support.distributed.world import roll_call
from tinytorch._support.training.loss_terms import LossGraph, Summary, Term, batch_weights
from tinytorch.core.tensor import Tensor

_in_use: "weakref.WeakSet[Weighting]" = weakref.WeakSet()


class Weighting:
    """What a wrapped model's outputs carry, for a backward pass to find."""

    def __init__(self, comm: Any, reduction: str | None) -> None:
        if reduction not in (None, "mean", "sum"):
            raise ValueError(f"reduction is 'mean', 'sum' or None, not {reduction!r}")
        self.comm, self.reduction = comm, reduction
        self.pauses = 0  # the no_sync blocks that are open
        self.is_weighted = False  # whether gradients are waiting that have had their weights

    def watch(self) -> None:
        _in_use.add(self)

    def weights(self, terms: list[Summary]) -> list[float]:
        answers = later = roll_call(self.comm, (self.pauses, terms))
        while not self.pauses and any(pauses for pauses, _ in later):  # some have more batches
            later = roll_call(self.comm, (0, []))
        own = batch_weights([terms for _, terms in answers])[self.comm.rank]
        return [self.comm.size * weight for weight in own]


def _mark(tensor: Tensor) -> Any:
    """The context of the Function that marked this tensor as an output, if one did."""
    ctx = context_of(tensor)
    return ctx if isinstance(getattr(ctx, "weighting", None), Weighting) else None


def _weight_losses(root: Tensor) -> None:
    if not _in_use or root.grad_fn is None:
        return
    losses, seeds = root.grad_fn.inputs, root.grad_fn.attrs["seeds"]
    graph = LossGraph(losses, lambda x: getattr(_mark(x), "samples", None))
    marks = [_mark(x) for x in graph.outputs | graph.own_losses]
    if not marks:
        return
    weighting, terms = marks[0].weighting, []
    for loss, seed in zip(losses, seeds):
        if weighting.reduction:
            terms.append(graph.as_one_term(loss, weighting.reduction, graph.samples))
        elif seed.numel() == 1:
            terms += graph.terms(loss, seed.item())
        else:
            terms.append(Term(loss, 1, Summary(math.nan, is_of_outputs=True)))
    if not weighting.reduction and all(seed.numel() == 1 for seed in seeds):
        losses = tuple(term.tensor for term in terms)
        seeds = [x.new_full(x.shape, term.coefficient) for x, term in zip(losses, terms)]
    # A rank whose batch is empty may well have another loss, such as `outputs.sum() * 0`.
    has_loss = graph.samples and any(term.coefficient for term in terms)
    weights = weighting.weights([term.summary for term in terms] if has_loss else [])
    for mark in marks:
        mark.weighting.is_weighted = True
        backward_pass.after_backward(mark.finish)
    if not weights or not all(math.isclose(weight, 1) for weight in weights):
        # Not times 0, since a mean of nothing has divided by 0.
        pairs = zip(seeds, weights or [0] * len(seeds))
        seeds = tuple(x * weight if weight else x.new_zeros(x.shape) for x, weight in pairs)
        backward_pass.START.record(root, losses, {"seeds": seeds})


backward_pass.before_backward.append(_weight_losses)
