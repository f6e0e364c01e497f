"""One step of a Trainer: its batches count as one large batch, and a bad one changes nothing.

The lesson weights a batch by `count_targets`, before its loss is known. But only the loss can show
what it leaves out. So the Trainer passes a stand-in for the loss, which puts the weights right.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.pytree import flatten
from tinytorch._support.tensor.random import get_rng_state, set_rng_state
from tinytorch._support.training.batch_losses import BatchLoss, main_terms, read_loss, weighted
from tinytorch._support.training.loss_terms import UnknownLoss, batch_weights
from tinytorch._support.training.scoring import Batch, as_batches, count_targets, most_targets
from tinytorch.core.losses import Loss
from tinytorch.core.tensor import Array, Tensor

STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
# Takes this rank's losses, and gives every rank's, with the number of this one
Gather = Callable[[list[BatchLoss]], tuple[list[list[BatchLoss]], int]]
Accumulate = TypeVar("Accumulate", bound=Callable[[Any, Any, Sequence[Batch]], float])
Snapshot = tuple[dict[str, Any], list[Array]]


class _StartAgain(Exception):
    """The earlier batches have had weights that no one factor puts right."""


class _NotFinite(Exception):
    pass


class Step(list[Batch]):
    """The batches of one update that have targets. It is called in place of their loss function."""

    def __init__(self, batches: Sequence[Batch], model: Module, loss_fn: Any) -> None:
        counted = [(x, y, count) for x, y in batches if (count := most_targets(y, loss_fn))]
        if len(counted) < len(batches):
            _require_one_process(model)
        # New tensors, by which a batch is known even if the loader repeats one
        super().__init__((x, y.clone() if y.requires_grad else y.detach()) for x, y, _ in counted)
        self.model, self._loss_fn = model, loss_fn
        self.gather: Gather = lambda losses: ([losses], 0)
        self.stated_reduction: str | None = None
        self._expected = [count for *_, count in counted]
        self.targets, self.loss = sum(self._expected), 0.0  # of all the ranks, once it is settled
        self.total = 0.0  # the loss of one large batch; `loss` is that of one target
        self._places, self._place = {id(y): n for n, (_, y) in enumerate(self)}, -1
        self._losses: list[BatchLoss] = []
        self._first_weights: list[float] = []  # of each batch before the last
        self._weights: list[list[float]] | None = None  # of each term of each batch
        self._parameters: list[Tensor] = []
        self._statistics: list[Tensor] = []  # of batch norms

    def count_targets(self, targets: Tensor) -> int:
        return most_targets(targets, self._loss_fn)

    def guarded(self, optimizer: Any) -> Any:
        """The optimizer, whose `step` first checks that the loss and the gradients are finite."""
        self._parameters = optimizer.params
        return _Guarded(optimizer, self)

    def run(self, update: Callable[["Step"], float], number: int) -> float:
        """Call `update`, and return the mean loss of a target."""
        roll_back = self._begin()
        try:
            with np.errstate(invalid="ignore"):  # a NaN that matters is reported below
                try:
                    loss = update(self)
                except _StartAgain:
                    roll_back()
                    loss = update(self)
            return _finite(loss if self._weights is None else self.loss)
        except _NotFinite as error:
            roll_back()
            raise FloatingPointError(
                f"{error} at step {number}, so training has stopped before the update. Look for "
                "NaN in the data, or a sqrt or log of 0; or start again with a lower learning rate"
            ) from None

    def _begin(self) -> Callable[[], None]:
        """Gives a function that undoes the forward passes from here on."""
        buffers = (item for module in self.model.modules() for item in module._own_buffers())
        self._statistics = [buffer for name, buffer in buffers if name in STATISTICS]
        start = self._before_batch = self._snapshot()

        def roll_back() -> None:
            self._place, self._before_batch = -1, start
            self._restore(start)

        return roll_back

    def _snapshot(self) -> Snapshot:
        """What a forward pass changes."""
        return get_rng_state(), [buffer._array.copy() for buffer in self._statistics]

    def _restore(self, snapshot: Snapshot) -> None:
        set_rng_state(snapshot[0])
        for buffer, values in zip(self._statistics, snapshot[1]):
            buffer.copy_(values)

    def __call__(self, outputs: Any, targets: Tensor) -> Tensor:
        place = self._place = self._places.get(id(targets), self._place + 1)
        loss, expected = self._loss_fn(outputs, targets), self._expected[place]
        tensors, _ = flatten(outputs)
        terms, seen = read_loss(loss, tensors, expected, self.stated_reduction)
        if not seen.main.count:
            _require_one_process(self.model)
            self._restore(self._before_batch)  # as if this batch of padding had been skipped
        elif place < len(self) - 1:
            self._before_batch = self._snapshot()
        if place == len(self._losses):
            self._losses.append(seen)
            if place == len(self) - 1:
                self.settle()
            else:
                is_mean = seen.main.reduction != "sum"
                self._first_weights.append(seen.main.count / self.targets if is_mean else 1)
        if self._weights is None:
            weights = [self._first_weights[place] * bool(x.count) for x in seen.terms]
        else:
            weights = self._weights[place]
        share = expected / sum(self._expected)  # by which the lesson is about to multiply
        return weighted(loss, terms, [weight / share for weight in weights])

    def settle(self) -> None:
        """Find the true weights, from all the losses. Every rank calls it, even with no batch."""
        if self._weights is not None:
            return
        ranks, own = self.gather(self._losses)
        losses = [each for rank in ranks for each in rank]
        mains = main_terms(losses)
        is_sum = any(each.reduction == "sum" for each in mains)
        try:
            weights = batch_weights([each.terms for each in losses])
        except UnknownLoss:
            if len(ranks) > 1:
                raise
            wholes = [[1.0]] * len(losses) if is_sum else batch_weights([[x.whole] for x in losses])
            weights = [weight * len(each.terms) for weight, each in zip(wholes, losses)]
        self.targets = math.ceil(sum(each.count for each in mains))
        self.total = sum(each.value(weight) for each, weight in zip(losses, weights))
        self.loss = self.total / self.targets if is_sum and self.targets else self.total
        # Averaging over the ranks will divide by their number.
        mine = weights[sum(map(len, ranks[:own])) :][: len(self)]
        self._weights = [[len(ranks) * weight for weight in each] for each in mine]
        self._correct_gradients(self._weights)

    def _correct_gradients(self, weights: list[list[float]]) -> None:
        """The gradients that the earlier batches have left."""
        factors = [
            true / used if used else math.inf
            for used, loss, each in zip(self._first_weights, self._losses, weights)
            for true, term in zip(each, loss.terms)
            if term.count and (true or used)
        ]
        if not all(math.isclose(each, factors[0]) and each < math.inf for each in factors):
            raise _StartAgain
        if factors and not math.isclose(factors[0], 1):
            for parameter in self._parameters:
                if parameter.grad is not None:
                    parameter.grad = parameter.grad * factors[0]

    def require_finite(self) -> None:
        _finite(self.loss)
        for parameter in self._parameters:
            if parameter.grad is not None and not np.isfinite(parameter.grad._array).all():
                names: dict[Tensor, str] = {
                    each: name for name, each in self.model.named_parameters()
                }
                name = names.get(parameter, "a parameter")
                raise _NotFinite(f"the gradient of {name} holds NaN or infinity")


class _Accumulation(Step):
    """The gradients may hold earlier work. So what is owed to them is added, in a second pass."""

    def add(self, accumulate: Callable[..., float]) -> float:
        self.targets = sum(count_targets(y, self._loss_fn) for _, y in self) or self.targets
        roll_back = self._begin()
        with np.errstate(invalid="ignore"):  # a mean of no labels is given no weight
            accumulate(self.model, self, self)
            if any(map(any, self._owed)):
                roll_back()
                self._weights = self._owed
                accumulate(self.model, self, self)
        return self.total

    def _correct_gradients(self, weights: list[list[float]]) -> None:
        used = [
            *([weight] * len(x) for weight, x in zip(self._first_weights, weights)),
            weights[-1],
        ]
        self._owed = [
            [
                true - had if term.count and not math.isclose(true, had) else 0
                for true, had, term in zip(each, so_far, loss.terms)
            ]
            for each, so_far, loss in zip(weights, used, self._losses)
        ]


def as_one_batch(accumulate: Accumulate) -> Accumulate:
    """Lets the lesson's function take a loss whose counts `count_targets` cannot foresee."""

    @functools.wraps(accumulate)
    def weighted_by_loss(model: Any, loss_fn: Any, group: Sequence[Batch]) -> float:
        is_alone = isinstance(model, Module) and not hasattr(model, "no_sync")
        if isinstance(loss_fn, Step) or not is_alone or len(group) < 2:
            return accumulate(model, loss_fn, group)
        step = _Accumulation(list(as_batches(group)), model, loss_fn)
        is_plain = isinstance(loss_fn, Loss) and loss_fn.reduction == "mean"
        is_plain = is_plain and getattr(loss_fn, "weight", None) is None
        if not step or (is_plain and len(step) == len(group)):
            return accumulate(model, loss_fn, group)
        return step.add(accumulate)

    return cast(Accumulate, weighted_by_loss)


def _require_one_process(model: Module) -> None:
    if hasattr(model, "no_sync"):
        raise ValueError(
            "a Trainer skips a batch that has no targets, and so would fall out of step with the "
            "other ranks: use a DistributedTrainer"
        )


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise _NotFinite(f"the loss is {loss}")
    return loss


class _Guarded:
    def __init__(self, optimizer: Any, step: Step) -> None:
        self._optimizer, self._step = optimizer, step

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def step(self) -> None:
        self._step.require_finite()
        if self._step.targets:  # or momentum would move the weights
            self._optimizer.step()
