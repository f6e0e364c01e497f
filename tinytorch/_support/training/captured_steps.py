"""A Trainer's step as two captured ones, so that it can look at the loss before it updates."""

from typing import Any

from tinytorch._support.lessons import Deferred, from_lesson
from tinytorch._support.training.steps import Step
from tinytorch.core.losses import Loss
from tinytorch.core.tensor import Tensor

training = Deferred("tinytorch.core.training")


def can_be_captured(group: Step, loss_fn: Any) -> bool:
    """Whether it is one batch with a plain mean, whose weight needs no look at its graph."""
    is_mean = isinstance(loss_fn, Loss) and loss_fn.reduction == "mean"
    is_plain = is_mean and getattr(loss_fn, "weight", None) is None
    is_alone = len(group) == 1 and not hasattr(group.model, "no_sync")
    return is_plain and is_alone and group.targets > 0


class CapturedUpdate:
    """A trainer's two captured steps: finding the gradients, and updating the weights."""

    def __init__(self) -> None:
        capture = from_lesson("tinytorch.optimization.capture", "capture", "Trainer.capture")
        self.gradients, self.update = capture(_gradients), capture(_update)

    def __call__(self, group: Step, optimizer: Any, loss_fn: Any, max_norm: float | None) -> float:
        group.guarded(optimizer)
        group.loss = self.gradients(group.model, optimizer, loss_fn, *group[0]).item()
        group.require_finite()
        self.update(optimizer, max_norm)
        return group.loss


def _gradients(model: Any, optimizer: Any, loss_fn: Loss, inputs: Any, targets: Tensor) -> Tensor:
    optimizer.zero_grad()
    (loss := loss_fn(model(inputs), targets)).backward()
    return loss


def _update(optimizer: Any, max_norm: float | None) -> None:
    if max_norm is not None:
        training.clip_grad_norm(optimizer.params, max_norm)
    optimizer.step()
