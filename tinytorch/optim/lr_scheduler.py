"""Schedules that change an optimizer's learning rates, each time that `step()` is called.

Call it after the optimizer's step: usually once an epoch, but after every batch for the two
cycles. A `Trainer` does so by the schedule's `interval`, which is "epoch" or "step".
"""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tinytorch._support.base import replays
from tinytorch._support.base.arguments import at_least

if TYPE_CHECKING:
    from tinytorch.core.optimizers import Optimizer

PerGroup = float | Sequence[float]


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values, but the optimizer has {count} groups")
    return values


def _one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _falling_cosine(fraction: float) -> float:
    return (1 + math.cos(math.pi * fraction)) / 2


class LRScheduler:
    """The base of the schedules. Subclasses write `get_lr`, from `last_epoch` and `base_lrs`."""

    interval = "epoch"
    _is_initial = False  # true during the step that `__init__` takes

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not hasattr(optimizer, "param_groups"):
            raise TypeError(f"a schedule takes an optimizer, not a {type(optimizer).__name__}")
        if last_epoch != -1 and any("initial_lr" not in each for each in optimizer.param_groups):
            raise KeyError(f"to go on from {last_epoch=}, load the optimizer's state_dict first")
        self.optimizer, self.last_epoch, self._step_count = optimizer, last_epoch, 0
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._begin()

    def _begin(self) -> None:
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set(self, rates: Iterable[float]) -> None:
        if recorder := replays.recorder.get():
            recorder.refuse("it steps a schedule, which is Python: do that between the calls")
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._rates()

    def get_lr(self) -> list[float]:
        """Work out each group's next rate. To read the present ones, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} needs a get_lr method")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as this schedule last set it."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Set the rates for the next epoch; or, if it is given, for `epoch`."""
        self._step_count += 1
        if epoch is None:
            self.last_epoch += 1
            self._set(self.get_lr())
        else:
            self._jump(epoch)

    def _jump(self, epoch: Any) -> None:
        self.last_epoch = epoch
        self._set(getattr(self, "_get_closed_form_lr", self.get_lr)())

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings and the position. To resume, save the optimizer's state too."""
        kept = {x: y for x, y in vars(self).items() if x != "optimizer" and not callable(y)}
        return {name: _stored(value) for name, value in kept.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over the contents of a `state_dict()`."""
        for name, value in state_dict.items():
            if name not in ("_schedulers", "lr_lambdas"):
                setattr(self, name, copy.deepcopy(value))
                continue
            for part, state in zip(getattr(self, name), value, strict=True):
                if state:
                    getattr(part, "load_state_dict", vars(part).update)(state)


_LRScheduler = LRScheduler


def _stored(value: Any) -> Any:
    """Code is never saved: of a callable object, only its attributes are."""
    if isinstance(value, list):
        return list(map(_stored, value))
    if isinstance(value, LRScheduler):
        return value.state_dict()
    if callable(value):
        return None if hasattr(value, "__name__") else copy.deepcopy(getattr(value, "__dict__", {}))
    return copy.deepcopy(value)


class _Scaling(LRScheduler):
    """A step multiplies the present rates, so these schedules combine with other changes."""

    def _scale(self, epoch: float) -> float:
        raise NotImplementedError

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self._scale(0)
        before = self._scale(epoch - 1)
        return self._scale(epoch) / before if before and not self._is_initial else 1

    def get_lr(self) -> list[float]:
        """The present rates, times this epoch's change."""
        return [rate * self._change(self.last_epoch) for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._scale(self.last_epoch) for base in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` epochs.

    >>> optimizer = optim.SGD(nn.Linear(2, 1).parameters(), lr=1)
    >>> schedule = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    >>> for epoch in range(4):
    ...     optimizer.step()
    ...     schedule.step()
    >>> schedule.get_last_lr()
    [0.25]
    """

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if not step_size > 0:
            raise ValueError(f"step_size must be above 0, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: float) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each epoch in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        whole = (int(epoch) for epoch in milestones if epoch == int(epoch))  # no other is reached
        self.milestones, self.gamma = Counter(whole), gamma
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: float) -> float:
        return self.gamma ** sum(times for at, times in self.milestones.items() if at <= epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: float) -> float:
        return self.gamma**epoch

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class LinearLR(_Scaling):
    """Scales the rate by a factor that moves evenly from `start_factor` to `end_factor`."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0,
        total_iters: int = 5, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(f"need 0 < {start_factor=} <= 1 and 0 <= {end_factor=} <= 1")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: float) -> float:
        done = min(epoch / self.total_iters, 1) if self.total_iters else 0
        return self.start_factor * (1 - done) + self.end_factor * done


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if not 0 < factor <= 1:
            raise ValueError(f"factor is above 0 and at most 1, not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: float) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _change(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1


class PolynomialLR(_Scaling):
    """Scales the rate by the fraction of `total_iters` that is left, to the power `power`."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _scale(self, epoch: float) -> float:
        return max(1 - epoch / self.total_iters, 0) ** self.power


class LambdaLR(LRScheduler):
    """Scales the first rate by `lr_lambda(epoch)`. Each group may have a function of its own."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The first rates, times this epoch's factors."""
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.lr_lambdas)]


class MultiplicativeLR(LambdaLR):
    """Multiplies the present rate by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> list[float]:
        """The present rates, times this epoch's factors."""
        pairs = zip(self._rates(), self.lr_lambdas)
        return [rate if self._is_initial else rate * f(self.last_epoch) for rate, f in pairs]


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, in `T_max` epochs. Then it rises again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The present rates, moved as the curve moves."""
        if self._is_initial:
            return self._rates()
        epoch, low = self.last_epoch, self.eta_min
        before, now = (_falling_cosine(t / self.T_max) for t in (epoch - 1, epoch))
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # at the bottom, nothing is left to scale
            return [rate + (base - low) * now for rate, base in zip(self._rates(), self.base_lrs)]
        return [low + (rate - low) * now / before for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        height = _falling_cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine falls, of `T_0` epochs and then each `T_mult` times longer. `step` takes fractions."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self.T_0, self.T_mult = at_least(1, T_0, "T_0"), at_least(1, T_mult, "T_mult")
        self.eta_min, self.T_i, self.T_cur = eta_min, T_0, float(last_epoch)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates `T_cur` epochs into a fall of `T_i`."""
        height = _falling_cosine(self.T_cur / self.T_i)
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        """Set the rates for the next epoch; or, if it is given, for `epoch`."""
        epoch = 0 if epoch is None and self.last_epoch < 0 else epoch
        if epoch is None:
            self.T_cur, self.last_epoch = self.T_cur + 1, self.last_epoch + 1
        elif epoch < 0:
            raise ValueError(f"epochs count from 0, so there is no epoch {epoch}")
        else:
            self.T_cur, self.T_i, self.last_epoch = epoch, self.T_0, math.floor(epoch)
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._set(self.get_lr())


class _Cycle(LRScheduler):
    """While the rate goes up, the momentum (or Adam's first beta) comes down."""

    interval = "step"

    def _fill(self, optimizer: Optimizer, last_epoch: int, **settings: PerGroup) -> None:
        for name, value in settings.items():
            for group, each in zip(optimizer.param_groups, _per_group(optimizer, name, value)):
                group[name] = each if last_epoch == -1 else group.get(name, each)

    def _with_momentum(
        self, optimizer: Optimizer, last_epoch: int, is_on: bool, low: PerGroup, high: PerGroup
    ) -> None:
        self.cycle_momentum = is_on
        if is_on and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError(
                f"{type(optimizer).__name__} has no momentum: set cycle_momentum=False"
            )
        if is_on:
            self._fill(optimizer, last_epoch, base_momentum=low, max_momentum=high)

    def _lower_momentum(self, depth: float) -> None:
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            value = group["max_momentum"] - depth * (group["max_momentum"] - group["base_momentum"])
            if "betas" in group:
                group["betas"] = value, *group["betas"][1:]
            else:
                group["momentum"] = value


class OneCycleLR(_Cycle):
    """Raises the rate to `max_lr` over `pct_start` of the steps, then lowers it almost to 0."""

    def __init__(
        self, optimizer: Optimizer, max_lr: PerGroup, total_steps: int | None = None,
        epochs: int | None = None, steps_per_epoch: int | None = None, pct_start: float = 0.3,
        anneal_strategy: str = "cos", cycle_momentum: bool = True, base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95, div_factor: float = 25.0, final_div_factor: float = 1e4,
        three_phase: bool = False, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps < 1 or not 0 <= pct_start <= 1:
            raise ValueError(
                f"need {total_steps=} above 0, or else {epochs=} and {steps_per_epoch=}; "
                f"and {pct_start=} from 0 to 1"
            )
        self.pct_start, self.three_phase = pct_start, three_phase
        self.anneal_strategy = _one_of("anneal_strategy", anneal_strategy, "cos", "linear")
        self._with_momentum(optimizer, last_epoch, cycle_momentum, base_momentum, max_momentum)
        starts = [peak / div_factor for peak in _per_group(optimizer, "max_lr", max_lr)]
        ends = [start / final_div_factor for start in starts]
        self._fill(optimizer, last_epoch, initial_lr=starts, max_lr=max_lr, min_lr=ends)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """The rates for this step. It sets the momentum too."""
        step, top = self.last_epoch, self.pct_start * self.total_steps - 1
        if step > self.total_steps:
            raise ValueError(f"this is step {step}, of a cycle with total_steps={self.total_steps}")
        # The curve's corners: (step, which rate, how far down the momentum is)
        corners = [(0, "initial_lr", 0), (top, "max_lr", 1), (2 * top, "initial_lr", 0)]
        corners[2 + self.three_phase :] = [(self.total_steps - 1, "min_lr", 0)]
        at = next((n for n in range(1, len(corners)) if step <= corners[n][0]), len(corners) - 1)
        (start, old, was), (end, new, will_be) = corners[at - 1 : at + 1]
        done = (step - start) / (end - start)
        left = _falling_cosine(done) if self.anneal_strategy == "cos" else 1 - done
        self._lower_momentum(will_be + (was - will_be) * left)
        return [each[new] + (each[old] - each[new]) * left for each in self.optimizer.param_groups]


class CyclicLR(_Cycle):
    """Moves the rate from `base_lr` to `max_lr` and back, in straight lines, again and again.

    The mode "triangular2" halves each cycle's height, and "exp_range" scales it by `gamma**step`.
    """

    def __init__(
        self, optimizer: Optimizer, base_lr: PerGroup, max_lr: PerGroup, step_size_up: int = 2000,
        step_size_down: int | None = None, mode: str = "triangular", gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None, scale_mode: str = "cycle",
        cycle_momentum: bool = True, base_momentum: PerGroup = 0.8, max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if scale_fn is None:
            _one_of("mode", mode, "triangular", "triangular2", "exp_range")
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio = step_size_up / self.total_size
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self._with_momentum(optimizer, last_epoch, cycle_momentum, base_momentum, max_momentum)
        self._fill(optimizer, last_epoch, lr=base_lr)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = _per_group(optimizer, "base_lr", base_lr)

    def get_lr(self) -> list[float]:
        """The rates for this step. It sets the momentum too."""
        step, peak = self.last_epoch, self.step_ratio
        cycles, place = divmod(step / self.total_size, 1)
        height = place / peak if place <= peak else (1 - place) / (1 - peak)
        if self.scale_fn:
            height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else step)
        elif self.mode != "triangular":
            height *= 0.5**cycles if self.mode == "triangular2" else self.gamma**step
        self._lower_momentum(height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs)]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for over `patience` epochs.

    `Trainer.fit` gives it the validation loss, or accuracy if `mode` is "max".
    """

    interval = "metric"

    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10,
        threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0,
        min_lr: PerGroup = 0, eps: float = 1e-8,
    ) -> None:  # fmt: skip
        if factor >= 1:
            raise ValueError(f"factor must be below 1, not {factor}")
        self.optimizer, self.factor, self.patience = optimizer, factor, patience
        self.mode, self.threshold = _one_of("mode", mode, "min", "max"), threshold
        self.threshold_mode = _one_of("threshold_mode", threshold_mode, "rel", "abs")
        self.cooldown, self.eps = cooldown, eps
        self.min_lrs = _per_group(optimizer, "min_lr", min_lr)
        self.best, self._last_lr = math.inf if mode == "min" else -math.inf, self._rates()
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Note this epoch's metric, and lower the rates if it is time to."""
        sign, self.last_epoch = 1 if self.mode == "max" else -1, self.last_epoch + 1
        margin, is_relative = sign * self.threshold, self.threshold_mode == "rel"
        bar = self.best * (1 + margin) if is_relative else self.best + margin
        self.num_bad_epochs += 1
        if sign * float(metrics) > sign * bar:
            self.best, self.num_bad_epochs = float(metrics), 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            floors = self.min_lrs + self.min_lrs[-1:] * len(rates)  # for groups added since
            lower = (max(rate * self.factor, floor) for rate, floor in zip(rates, floors))
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lower)]
        self._set(rates)


class ChainedScheduler(LRScheduler):
    """Steps several schedules of one optimizer together, so that their changes multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Any = None) -> None:
        self._schedulers, self.optimizer = list(schedulers), optimizer or schedulers[0].optimizer
        for each in schedulers:
            if each.optimizer is not self.optimizer or each.interval == "metric":
                raise ValueError(f"{type(each).__name__} needs a metric, or has another optimizer")
        self.interval = "step" if any(each.interval == "step" for each in schedulers) else "epoch"
        self._last_lr = self._rates()

    def step(self) -> None:  # type: ignore[override]
        """Step each schedule."""
        for each in self._schedulers:
            each.step()
        self._last_lr = self._rates()


class SequentialLR(ChainedScheduler):
    """One schedule after another, such as a warm-up and a cosine. They change at `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedules need one milestone fewer: {milestones=}")
        if any(isinstance(each, ChainedScheduler) for each in schedulers):
            raise NotImplementedError("a SequentialLR cannot hold another, or a ChainedScheduler")
        super().__init__(schedulers, optimizer)
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        # Each schedule took a first step when it was made. Only the first one's should stand.
        self._set(group["initial_lr"] for group in optimizer.param_groups)
        for each in schedulers:
            each.last_epoch -= 1
        schedulers[0]._begin()
        self._last_lr = self._rates()

    def step(self) -> None:  # type: ignore[override]
        """Step the schedule whose turn it is."""
        self.last_epoch += 1
        current = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            current._jump(0)
        else:
            current.step()
        self._last_lr = self._rates()
