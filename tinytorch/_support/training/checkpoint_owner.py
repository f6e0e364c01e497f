"""Whose checkpoint a file is, so that no run writes over another's."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from tinytorch._support.training import schedules, serialization
from tinytorch._support.training.checkpoints import (
    loader_sizes,
    read_checkpoint,
    shapes,
    starting_seed,
)
from tinytorch._support.training.optimizer import UNSET


class AnotherRun(ValueError):
    """The error for a checkpoint file that belongs to another training run."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return (
            f"{self.path} is the checkpoint of another run: {self.reason}. Nothing was changed. "
            "Name another file; or, to go on from this one all the same, call load_checkpoint first"
        )


class OwnFiles:
    """What one Trainer has written or loaded, and so may replace."""

    def __init__(self) -> None:
        self._fingerprints: set[str | None] = set()
        self._claimed: set[Path] = set()

    def note(self, path: Path) -> None:
        self._fingerprints |= {serialization.fingerprint(path)} - {None}

    def claim(self, path: Path, trainer: Any, loader: Any, accumulation_steps: int) -> bool:
        """Whether the trainer should load this file. It raises if it may not write there."""
        resumes = False
        if path.resolve() not in self._claimed and self._is_foreign(path):
            resumes = not trainer.step and not self._fingerprints
            as_new = partial(_differences, loader=loader, accumulation_steps=accumulation_steps)
            _require_same_run(path, trainer, as_new if resumes else _departures)
        self._claimed.add(path.resolve())
        return resumes

    @contextmanager
    def writing(self, path: Path, trainer: Any) -> Iterator[None]:
        if self._is_foreign(path):
            try:
                _require_same_run(path, trainer, _departures)
            except ValueError:
                if path.resolve() in self._claimed:  # another run has written there since
                    raise
                _set_aside(path)
        yield
        self.note(path)

    def _is_foreign(self, path: Path) -> bool:
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder, and a checkpoint is one file")
        holds_something = path.exists() and path.stat().st_size > 0
        return holds_something and serialization.fingerprint(path) not in self._fingerprints


def keep_checkpoint(path: Path) -> None:
    """For what is about to write something else there."""
    if path.is_file() and serialization.fingerprint(path):
        saved = serialization.read_file(path, verify=False)
        if isinstance(saved, dict) and "checkpoint_format" in saved:
            _set_aside(path)


def _set_aside(path: Path) -> None:
    path = path.resolve()
    names = (path.with_stem(f"{path.stem}-earlier-{n}") for n in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    print(f"{path} held other work, which is now in {kept.name}")


def schedule_of(trainer: Any) -> dict[str, Any]:
    """A schedule overrides the optimizer's rate, so its peak is one of the run's settings."""
    if state := schedules.stored(trainer.scheduler):
        return {"max_lr": None, "scheduler": state | {"start": trainer._first_schedule}}
    peak = getattr(trainer.scheduler, "max_lr", None)
    return {"max_lr": None if peak is None else float(peak)}


def _require_same_run(path: Path, trainer: Any, reasons: Callable[..., Iterator[str]]) -> None:
    try:
        saved = read_checkpoint(path)
    except ValueError as error:
        raise ValueError(f"{error}. It was not written over: name another file") from None
    try:
        reason = next(reasons(saved, trainer), None)
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Nothing was changed") from None
    if reason:
        raise AnotherRun(path, reason)


def _departures(saved: dict[str, Any], trainer: Any) -> Iterator[str]:
    """Why the file is not an earlier point of a run that is under way."""
    at, losses = saved["position"], saved["history"]["train_loss"]
    is_past = not at["batches"] or at["epoch"] < trainer.epoch
    is_earlier = losses and is_past and losses == trainer.history["train_loss"][: len(losses)]
    if not (is_earlier or (at["step"] and at == asdict(trainer.position))):
        yield (
            f"it is at step {at['step']}, which this Trainer, now at step {trainer.step}, "
            "has not been through"
        )
    elif at["step"] > trainer.step or shapes(saved["model"]) != shapes(trainer.model.state_dict()):
        yield "its model is not this one"


def _differences(
    saved: dict[str, Any], trainer: Any, loader: Any, accumulation_steps: int
) -> Iterator[str]:
    """Why a new trainer is not the same run, started again."""
    theirs, ours = shapes(saved["model"]), shapes(trainer.model.state_dict())
    pairs: list[tuple[Any, ...]] = [
        (f"shape of {name}", theirs.get(name), ours.get(name)) for name in theirs | ours
    ]
    pairs.append(("optimizer", saved["optimizer_class"], type(trainer.optimizer).__name__))
    groups, own_groups = saved["optimizer"]["param_groups"], trainer.optimizer.param_groups
    sizes = ([len(group["params"]) for group in each] for each in (groups, own_groups))
    pairs.append(("number of parameters in each group", *sizes))
    for group, own in zip(groups, own_groups):
        pairs.append(("lr", _first_rate(saved, group, own), own.get("initial_lr", own.get("lr"))))
        cycled = {"momentum", "betas"} if "max_momentum" in own else set()  # by a schedule
        names = sorted(own.keys() - {"params", "param_names", "lr", "initial_lr"} - cycled)
        pairs += [(name, group.get(name, UNSET.get(name)), own[name]) for name in names]
    then, now = saved.get("scheduler", {}).get("start") or {}, trainer._first_schedule or {}
    pairs += [(f"schedule's {name}", then.get(name), now.get(name)) for name in then | now]
    peak = schedule_of(trainer)["max_lr"]
    pairs.append(("schedule's max_lr", saved.get("max_lr", peak), peak))
    at, own_sizes = saved["position"], loader_sizes(loader)
    if stored := at.get("loader_sizes"):
        pairs += [(name, stored[name], own_sizes.get(name)) for name in stored]
    elif at["loader_length"] is not None:
        pairs.append(("number of batches", at["loader_length"], own_sizes.get("number of batches")))
    elif at["epoch"] and not at["batches"] and "number of batches" in own_sizes:
        # Between epochs, the first release kept nothing of the loader's size but the steps taken.
        steps = math.ceil(own_sizes["number of batches"] / max(accumulation_steps, 1))
        pairs.append(("number of steps", at["step"], at["epoch"] * steps))
    if at["step"] and at["loader_seed"] != getattr(loader, "seed", None):
        pairs.append(("loader's seed", at["loader_seed"], starting_seed(loader)))
    for name, stored, own in pairs:
        if _plain(stored) != _plain(own):
            yield f"its {name} is {stored}, and not {own}"


def _first_rate(saved: dict[str, Any], group: dict[str, Any], own: dict[str, Any]) -> Any:
    """The rate that the run began with, which a schedule or a loop may since have changed."""
    if "initial_lr" in group or "lr" not in group or group["lr"] == own.get("lr"):
        return group.get("initial_lr", group.get("lr"))
    rates, is_first = saved["history"]["learning_rates"], 0 in group["params"]
    return rates[0] if rates and is_first else group["lr"]


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple | list) else value
