"""What a Trainer's checkpoint holds, and restoring all of it or none."""

import copy
from collections.abc import Sized
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from tinytorch._support.creation import get_rng_state, set_rng_state
from tinytorch._support.module import Module
from tinytorch._support.optimizer import Bookkeeping
from tinytorch._support.storage import read_file

CHECKPOINT_FORMAT = 1


class History(TypedDict):
    """An entry for each finished epoch; for each validated one, in the `eval` lists."""

    train_loss: list[float]
    learning_rates: list[float]
    eval_loss: list[float]
    eval_accuracy: list[float]
    eval_epochs: list[int]


def new_history() -> History:
    return History(train_loss=[], learning_rates=[], eval_loss=[], eval_accuracy=[], eval_epochs=[])


@dataclass
class Position:
    """How far training has got."""

    epoch: int = 0  # finished epochs
    step: int = 0  # updates, in all epochs
    # Within the epoch under way
    batches: int = 0
    loss_total: float = 0.0
    targets: int = 0
    rng_at_start: dict[str, Any] | None = None
    # Of the loader last trained on, where it has them
    loader_seed: int | None = None
    loader_length: int | None = None


def line_up(loader: Any, at: Position, resuming: bool) -> None:
    """Have the loader give this epoch in the order that it had, or would have had."""
    length = len(loader) if isinstance(loader, Sized) else None
    if at.batches and length != at.loader_length:
        raise ValueError(
            f"training stopped after {at.batches} of an epoch's {at.loader_length} batches, but "
            f"this loader has {length}: finish the epoch with the same data and batch size"
        )
    if resuming and at.loader_seed is not None and hasattr(loader, "seed"):
        loader.seed = at.loader_seed
    if hasattr(loader, "set_epoch"):
        loader.set_epoch(at.epoch)
    seed = getattr(loader, "seed", None)
    at.loader_seed, at.loader_length = int(seed) if isinstance(seed, Integral) else None, length


def checkpoint(
    model: Module, optimizer: Bookkeeping, position: Position, history: History, rng: Any = None
) -> dict[str, Any]:
    return {
        "checkpoint_format": CHECKPOINT_FORMAT,
        "model": model.state_dict(),
        "optimizer_class": type(optimizer).__name__,
        "optimizer": optimizer.state_dict(),
        "rng": rng or get_rng_state(),
        "position": asdict(position),
        "history": history,
    }


def restore(path: Path, model: Module, optimizer: Bookkeeping) -> tuple[Position, History]:
    saved = read_file(path)
    if not isinstance(saved, dict) or not isinstance(saved.get("checkpoint_format"), int):
        raise ValueError(
            f"{path} is not a Trainer's checkpoint. If it holds only weights, "
            "use model.load_state_dict(tinytorch.load(path))"
        )
    if saved["checkpoint_format"] > CHECKPOINT_FORMAT:
        version = saved["checkpoint_format"]
        raise ValueError(f"{path} has checkpoint format {version}, and needs a newer tinytorch")
    try:
        position = Position(**saved["position"])
        history: Any = {name: list(saved["history"][name]) for name in new_history()}
        if saved["optimizer_class"] != type(optimizer).__name__:
            kinds = f"{saved['optimizer_class']}, not {type(optimizer).__name__}"
            raise ValueError(f"it was trained with {kinds}")
        # Tried on stand-ins first. The model checks for itself, and nothing after it can fail.
        np.random.default_rng().bit_generator.state = saved["rng"]
        if _shapes(model.state_dict()) == _shapes(saved["model"]):  # or the model says what differs
            copy.copy(optimizer).load_state_dict(saved["optimizer"])
        model.load_state_dict(saved["model"])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Nothing was changed") from None
    except ValueError as error:
        raise ValueError(
            f"{path} does not fit this Trainer: {error}. Nothing was changed"
        ) from None
    optimizer.load_state_dict(saved["optimizer"])
    set_rng_state(saved["rng"])
    return position, history


def _shapes(state: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in state.items()}
