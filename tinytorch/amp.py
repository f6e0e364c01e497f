"""PyTorch's `amp`, for automatic mixed precision."""

import warnings
from contextlib import ContextDecorator
from typing import Any, Self

from tinytorch._support.base.devices import device as as_device


class autocast(ContextDecorator):
    """In PyTorch, it lets some ops round to 16 bits. Here each keeps its dtype, with a warning."""

    def __init__(
        self, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        as_device(device_type)
        if enabled:
            message = "autocast is switched off: tinytorch computes in each tensor's own dtype"
            warnings.warn(message, stacklevel=2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def is_autocast_enabled(device_type: str | None = None) -> bool:
    """False, even inside `autocast`."""
    return False


class GradScaler:
    """Multiplies the loss, so that small float16 gradients do not round to 0.

    A step whose gradients overflow is skipped, and the scale shrinks. It grows again after
    `growth_interval` good steps. For any `device` but "cpu" it is switched off, and only steps.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = as_device(device).type == "cpu" and enabled
        self._state: dict[str, Any] = {
            "scale": init_scale,
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        self._is_finite: dict[int, bool] = {}  # for each optimizer that has been unscaled

    def is_enabled(self) -> bool:
        """Whether it scales at all."""
        return self._enabled

    def get_scale(self) -> float:
        """What the loss is multiplied by."""
        return self._state["scale"] if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        """The loss, or each of several, times the scale."""
        if isinstance(outputs, list | tuple):
            return type(outputs)(map(self.scale, outputs))
        return outputs * self.get_scale() if self._enabled else outputs

    def unscale_(self, optimizer: Any) -> None:
        """Divide the gradients by the scale. Call it yourself only to clip them before `step`."""
        if not self._enabled:
            return
        if id(optimizer) in self._is_finite:
            raise RuntimeError("these gradients are unscaled already: call update() first")
        grads = [x.grad for group in optimizer.param_groups for x in group["params"]]
        unscaled = [grad.div_(self.get_scale()) for grad in grads if grad is not None]
        self._is_finite[id(optimizer)] = all(grad.isfinite().all() for grad in unscaled)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Take the optimizer's step, unless a gradient has overflowed."""
        if id(optimizer) not in self._is_finite:
            self.unscale_(optimizer)
        return optimizer.step(*args, **kwargs) if self._is_finite.get(id(optimizer), True) else None

    def update(self, new_scale: float | None = None) -> None:
        """Choose the scale for the next step."""
        state, was_good = self._state, all(self._is_finite.values())
        self._is_finite.clear()
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not was_good:
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif state["_growth_tracker"] + 1 == state["growth_interval"]:
            state.update(scale=state["scale"] * state["growth_factor"], _growth_tracker=0)
        else:
            state["_growth_tracker"] += 1

    def state_dict(self) -> dict[str, Any]:
        """Its settings and its scale; or nothing, if it is switched off."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self._state.update(state_dict)
