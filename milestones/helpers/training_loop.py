"""Training for a number of steps, with a rate that changes at each."""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
from matplotlib.axes import Axes

from helpers.common import replayed
from tinytorch import Tensor, nn, optim
from tinytorch._support.training.reporting import progress_bar
from tinytorch.core.training import CosineSchedule, LossFunction, set_rate, train_step


def train(
    model: nn.Module,
    optimizer: optim.Optimizer,
    loss_fn: LossFunction,
    batches: Iterable[tuple[Tensor, Tensor]],
    schedule: CosineSchedule,
    max_norm: float | None = None,
    after_step: Callable[[int], object] = lambda done: None,
    reads_values: bool = False,
) -> list[float]:
    """The schedule counts steps here, and says how many there are. Returns each one's loss.

    If the loss `reads_values` in Python, its steps cannot be captured.
    """

    def step_on(inputs: Tensor, targets: Tensor) -> Tensor:
        optimizer.zero_grad()
        (loss := loss_fn(model(inputs), targets)).backward()
        if max_norm is not None:
            nn.utils.clip_grad_norm_(optimizer.params, max_norm)
        optimizer.step()
        return loss

    captured = None if reads_values else replayed(step_on)
    losses: list[float] = []
    with progress_bar(schedule.total_epochs, 0, wanted=True) as bar:
        for step, batch in enumerate(islice(batches, schedule.total_epochs)):
            set_rate(optimizer, schedule.get_lr(step))
            model.train()
            if captured:
                losses.append(captured(*batch).item())
            else:
                losses.append(train_step(model, optimizer, loss_fn, [batch], max_norm))
            if not np.isfinite(losses[-1]):
                bar.write(f"The loss is {losses[-1]} at step {step + 1}, so training stops there.")
                break
            bar.set_description(f"loss {np.mean(losses[-20:]):.3f}", refresh=False)
            bar.update()
            after_step(step + 1)
    return losses


def draw_losses(axes: Axes, losses: list[float]) -> None:
    span = max(len(losses) // 50, 1)
    smooth = np.convolve(losses, np.ones(span) / span, "valid")
    axes.plot(range(1, len(losses) + 1), losses, color="C0", alpha=0.25, linewidth=0.6)
    axes.plot(np.arange(len(smooth)) + (span + 1) / 2, smooth, color="C0", label="training")
    axes.set(xlabel="step", ylabel="loss")
