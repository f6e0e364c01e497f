"""What a Trainer's checkpoint holds, and restoring all of it or none."""

import copy
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from tinytorch._support.data.collation import length_of
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.weight_masks import without_masks
from tinytorch._support.tensor.random import get_rng_state, new_seed, set_rng_state
from tinytorch._support.training.optimizer import OptimizerBase
from tinytorch._support.training.schedules import is_stepped
from tinytorch._support.training.serialization import read_file
from tinytorch.core.tensor import Tensor, generator

CHECKPOINT_FORMAT = 1


class History(TypedDict):
    """An entry for each finished epoch; for each validated one, in the `eval` lists."""

    train_loss: list[float]
    learning_rates: list[float]
    eval_loss: list[float]
    eval_accuracy: list[float]
    eval_epochs: list[int]


def new_history() -> History:
    """A history with nothing in it yet."""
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
    loader_sizes: dict[str, int] | None = None  # these outlast the epoch, and tell runs apart

    def next_epoch(self) -> "Position":
        return Position(
            self.epoch + 1, self.step, loader_seed=self.loader_seed, loader_sizes=self.loader_sizes
        )


def loader_sizes(loader: Any) -> dict[str, int]:
    dataset, sampler = getattr(loader, "dataset", None), getattr(loader, "sampler", None)
    found = {
        "number of batches": length_of(loader),
        "number of samples": length_of(dataset),
        "batch size": getattr(loader, "batch_size", None),
        "number of ranks": getattr(sampler, "num_replicas", None),
        "sampler's seed": getattr(sampler, "seed", None),
    }
    if isinstance(loader, list | tuple):
        targets = (batch[-1] for batch in loader if isinstance(batch, list | tuple) and batch)
        rows = [each.shape[0] for each in targets if getattr(each, "shape", None)]
        found |= {"number of samples": sum(rows), "batch size": rows[0]} if rows else {}
    return {name: int(value) for name, value in found.items() if isinstance(value, Integral)}


def starting_seed(loader: Any) -> Any:
    """The seed for a run that starts now. A `manual_seed` since the loader was made decides it."""
    follows = getattr(loader, "draws_seeds", False) and not loader._generators()
    if not follows or loader.made_after == generator.times_seeded:
        return getattr(loader, "seed", None)
    state, seed = get_rng_state(), new_seed()
    set_rng_state(state)
    return seed


def line_up(loader: Any, at: Position, resuming: bool) -> None:
    """Have the loader give this epoch in the order that it had, or would have had."""
    length = length_of(loader)
    if at.batches and length != at.loader_length:
        raise ValueError(
            f"training stopped after {at.batches} of an epoch's {at.loader_length} batches, but "
            f"this loader has {length}: finish the epoch with the same data and batch size"
        )
    if resuming and at.loader_seed is not None and hasattr(loader, "seed"):
        loader.seed = at.loader_seed
    elif not at.step and getattr(loader, "draws_seeds", False):
        loader.seed = starting_seed(loader)
    if hasattr(loader, "set_epoch"):
        loader.set_epoch(at.epoch)
    seed = getattr(loader, "seed", None)
    at.loader_seed, at.loader_length = int(seed) if isinstance(seed, Integral) else None, length
    at.loader_sizes = loader_sizes(loader)


def checkpoint(
    model: Module, optimizer: OptimizerBase, position: Position, history: History, rng: Any = None
) -> dict[str, Any]:
    """All that is needed to resume training, as a dict. It refuses values that are not finite."""
    require_finite(model)
    state = optimizer.state_dict()
    for name, value in (item for each in state["state"].values() for item in each.items()):
        if isinstance(value, Tensor) and not np.isfinite(value.numpy()).all():
            raise _diverged(f"the optimizer's {name}")
    return {
        "checkpoint_format": CHECKPOINT_FORMAT,
        "model": model.state_dict(),
        "optimizer_class": type(optimizer).__name__,
        "optimizer": state,
        "rng": rng or get_rng_state(),
        "position": asdict(position),
        "history": history,
    }


def require_finite(model: Module) -> None:
    """What is never trained may be infinite on purpose, as a mask of attention is."""
    trained = {id(each._array) for each in model.parameters() if each.requires_grad}
    for name, tensor in model.state_dict().items():
        is_learned = id(tensor._array) in trained or name.endswith(("running_mean", "running_var"))
        if not np.isfinite(tensor.numpy()).all() and (is_learned or np.isnan(tensor.numpy()).any()):
            raise _diverged(name)


def _diverged(name: str) -> FloatingPointError:
    return FloatingPointError(
        f"{name} holds NaN or infinity, so nothing was saved. Training has diverged: go back to "
        "the last checkpoint, with a lower learning rate"
    )


def read_checkpoint(path: Path) -> dict[str, Any]:
    saved = read_file(path)
    if not isinstance(saved, dict) or not isinstance(saved.get("checkpoint_format"), int):
        raise ValueError(
            f"{path} is not a Trainer's checkpoint. If it holds only weights, "
            "use model.load_state_dict(tinytorch.load(path))"
        )
    if saved["checkpoint_format"] > CHECKPOINT_FORMAT:
        version = saved["checkpoint_format"]
        raise ValueError(f"{path} has checkpoint format {version}, and needs a newer tinytorch")
    return saved


def restore(
    path: Path, model: Module, optimizer: OptimizerBase, scheduler: Any = None
) -> tuple[Position, History]:
    """Load a checkpoint into the model and the optimizer. Returns its position and history."""
    saved = read_checkpoint(path)
    try:
        position = Position(**saved["position"])
        history: Any = {name: list(saved["history"][name]) for name in new_history()}
        if saved["optimizer_class"] != type(optimizer).__name__:
            kinds = f"{saved['optimizer_class']}, not {type(optimizer).__name__}"
            raise ValueError(f"it was trained with {kinds}")
        schedule = saved.get("scheduler") or {"kind": None}
        if is_stepped(scheduler) and schedule["kind"] != type(scheduler).__name__:
            raise ValueError(
                f"it has no state of a {type(scheduler).__name__}. To change the schedule, load "
                "it without one, and then set trainer.scheduler"
            )
        schedule_state = dict(schedule["state"]) if is_stepped(scheduler) else None
        _follow_the_names(saved, model, optimizer)
        # Tried on stand-ins first. The model checks for itself, and nothing after it can fail.
        np.random.default_rng().bit_generator.state = saved["rng"]
        if shapes(model.state_dict()) == shapes(saved["model"]):  # or the model says what differs
            copy.copy(optimizer).load_state_dict(saved["optimizer"])
        model.load_state_dict(saved["model"])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Nothing was changed") from None
    except ValueError as error:
        raise ValueError(
            f"{path} does not fit this Trainer: {error}. Nothing was changed"
        ) from None
    optimizer.load_state_dict(saved["optimizer"])
    if schedule_state is not None:
        scheduler.load_state_dict(schedule_state)
    set_rng_state(saved["rng"])
    return position, history


def _follow_the_names(saved: dict[str, Any], model: Module, optimizer: OptimizerBase) -> None:
    """An optimizer's state goes by position, and the model's parts may have had another order."""
    tensors = model._named_state()
    now = list(dict.fromkeys(map(id, tensors.values())))
    then = list(dict.fromkeys(id(tensors[name]) for name in saved["model"] if name in tensors))
    if then == now or len(then) != len(now):
        return
    for stored, group in zip(saved["optimizer"]["param_groups"], optimizer.param_groups):
        own = dict.fromkeys(map(id, group["params"]))
        if list(own) == [key for key in now if key in own] and len(own) == len(stored["params"]):
            numbers = dict(zip((key for key in then if key in own), stored["params"]))
            stored["params"] = [numbers[key] for key in own]


def shapes(state: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in without_masks(state).items()}
