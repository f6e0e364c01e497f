"""An optimizer's settings, as inputs that each replay looks up again."""

from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.replays import Setting
from tinytorch._support.nn.conventions import is_ours
from tinytorch.core.tensor import Tensor


class Source(NamedTuple):
    group: dict[str, Any]
    name: str
    part: int | None  # of a tuple, such as `betas`

    def read(self) -> Array | None:
        """None if it is no longer a number, or is 0, for which an optimizer takes another path."""
        value = self.group.get(self.name)
        if self.part is not None:
            value = value[self.part] if isinstance(value, tuple | list) else None
        number = _number(value)
        return None if number is None or not (number or self.name == "lr") else np.array(number)


class Settings:
    """While a step is recorded, its optimizers' groups hold numbers that know where they went."""

    def __init__(self) -> None:
        self._swapped: list[tuple[dict[str, Any], str, Any, Any]] = []  # with the old and new value
        self.named: set[str] = set()  # Python may read these, so they are guarded by their values
        self.arrays: list[Array] = []  # of those that are tensors, which a replay reads beforehand

    def make_live(self, optimizer: Any) -> None:
        if not is_ours(type(optimizer)):  # its Python may use a setting in any way
            return
        for group in optimizer.param_groups:
            for name, old in list(group.items()):
                parts = old if isinstance(old, tuple | list) and name != "params" else [old]
                numbers = [_number(x) for x in parts]
                is_usable = numbers and None not in numbers and (all(numbers) or name == "lr")
                is_read = name in self.named and not isinstance(old, Tensor)
                if is_usable and not is_read and not isinstance(parts[0], Setting):
                    live = tuple(map(Setting, numbers))  # type: ignore[arg-type]
                    group[name] = live if parts is old else live[0]
                    self._swapped.append((group, name, old, group[name]))
                    self.arrays += [old._array] if isinstance(old, Tensor) else []

    def put_back(self) -> None:
        for group, name, old, live in self._swapped:
            if group.get(name) is live:
                group[name] = old

    def used(self) -> list[tuple[Source, Array]]:
        """Those that went to ops as they were. Any other is guarded by its value."""
        found = []
        for group, name, old, live in self._swapped:
            parts = list(enumerate(live)) if isinstance(live, tuple) else [(None, live)]
            if group.get(name) is old and all(x.tensor is not None for _, x in parts):
                found += [(Source(group, name, n), x.tensor._array) for n, x in parts]
        return found


def _number(value: Any) -> float | None:
    if isinstance(value, Tensor) and not value.ndim:
        return float(value._array)
    is_number = isinstance(value, float | int | np.floating) and not isinstance(value, bool)
    return float(value) if is_number else None
