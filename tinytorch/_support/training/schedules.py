"""A Trainer's use of PyTorch's kind of schedule, which keeps a state and is stepped."""

from collections.abc import Mapping
from typing import Any


def is_stepped(scheduler: Any) -> bool:
    """The lesson's own kind only answers `get_lr(epoch)`."""
    return hasattr(scheduler, "step") and hasattr(scheduler, "state_dict")


def adopt(scheduler: Any, optimizer: Any) -> dict[str, Any] | None:
    """The schedule as a run begins, by which a checkpoint of that run is known."""
    if not is_stepped(scheduler):
        return None
    if getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise ValueError(f"this {type(scheduler).__name__} was made for another optimizer")
    for group in optimizer.param_groups:
        group.setdefault("initial_lr", group["lr"])
    return {"kind": type(scheduler).__name__, **scheduler.state_dict()}


def advance(scheduler: Any, interval: str) -> None:
    """Step a schedule that counts these: "step" or "epoch"."""
    if is_stepped(scheduler) and getattr(scheduler, "interval", "epoch") == interval:
        scheduler.step()


def report(scheduler: Any, history: Mapping[str, Any], is_validated: bool) -> None:
    """Give a schedule that watches a metric the one of the epoch that has just ended."""
    if not is_stepped(scheduler) or getattr(scheduler, "interval", None) != "metric":
        return
    if scheduler.mode == "max" and not is_validated:
        raise ValueError("with mode='max' the schedule watches the accuracy: give a val_loader")
    validated = "eval_accuracy" if scheduler.mode == "max" else "eval_loss"
    scheduler.step(history[validated if is_validated else "train_loss"][-1])


def stored(scheduler: Any) -> dict[str, Any] | None:
    is_kept = is_stepped(scheduler)
    return {"kind": type(scheduler).__name__, "state": scheduler.state_dict()} if is_kept else None
