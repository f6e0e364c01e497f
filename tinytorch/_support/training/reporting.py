"""Showing how training is going: a progress bar, and curves."""

import math
import sys
from typing import Any

from tqdm import tqdm

from tinytorch._support.data.collation import length_of
from tinytorch._support.training.checkpoints import History, Position


def last_step(
    at: Position, loader: Any, epochs: int, group_size: int, max_steps: int | None
) -> int | None:
    """The step at which training will stop, if that can be known."""
    if length_of(loader) is None or group_size < 1:
        return max_steps
    rest_of_epoch = math.ceil((len(loader) - at.batches) / group_size)
    last = at.step + rest_of_epoch + (epochs - at.epoch - 1) * math.ceil(len(loader) / group_size)
    return last if max_steps is None else min(last, max_steps)


def progress_bar(total: int | None, done: int, wanted: bool) -> "tqdm[Any]":
    """Shown only to a person, in a terminal or a notebook, and never written into a pipe."""
    watched = sys.stdout.isatty() or type(sys.stdout).__module__.startswith("ipykernel")
    hidden = not (wanted and watched)
    return tqdm(total=total, initial=done, unit="step", disable=hidden, file=sys.stdout, ncols=90)


def history_figure(history: History) -> Any:
    """A Matplotlib figure of the losses, the learning rates and any accuracy."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import MaxNLocator

    epochs, validated = range(1, len(history["train_loss"]) + 1), history["eval_epochs"]
    classifies = any(not math.isnan(accuracy) for accuracy in history["eval_accuracy"])
    count = 2 + classifies
    figure, panels = plt.subplots(1, count, figsize=(3.3 * count, 2.8), layout="constrained")
    panels[0].plot(epochs, history["train_loss"], ".-", label="training")
    if validated:
        panels[0].plot(validated, history["eval_loss"], ".-", label="validation")
    panels[0].set(ylabel="loss")
    panels[0].legend()
    if classifies:
        panels[1].plot(validated, history["eval_accuracy"], ".-", color="C1")
        panels[1].set(ylabel="validation accuracy")
    panels[-1].plot(epochs, history["learning_rates"], ".-", color="C2")
    panels[-1].set(ylabel="learning rate")
    for axes in panels:
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True))
    plt.close(figure)  # or a notebook would show it twice
    return figure
