"""Noticing that a model is no longer the one that a cache was filled by."""

import zlib
from typing import Any, Self

import numpy as np

from tinytorch._support.base import storage
from tinytorch._support.base.arrays import Array
from tinytorch._support.nn import module
from tinytorch._support.nn.module import Module
from tinytorch._support.nn.module_hooks import Handle
from tinytorch._support.ops.effects import CacheAppend
from tinytorch.core.tensor import Tensor

# These change the keys and values as a weight does.
SETTINGS = ("theta", "eps", "scale", "approximate", "forward")
MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=512, dtype=np.uint64) | np.uint64(1)


class WeightWatch:
    """Sees a part replaced, and any write but one straight into a NumPy array."""

    def __init__(self, model: Module) -> None:
        self.model, self.parts, self.seen = model, _parts(model), counters()

    def unchanged(self, model: Module) -> bool:
        """It costs next to nothing, unless some module or tensor, anywhere, has changed lately."""
        (changes, writes, version), now = self.seen, counters()
        if model is not self.model:
            return False
        if changes != now[0] and list(map(id, _parts(model))) != list(map(id, self.parts)):
            return False
        if writes != now[1] and any(
            storage.changed_since(x, version) for x in _tensors(self.parts)
        ):
            return False
        self.seen = now
        return True

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a copy of a cache is for the same model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # the counters mean nothing to another process


def checksums(model: Module) -> list[int]:
    """These see every write, but read every weight, which takes about as long as a token does."""
    return [_checksum(x._array) for x in _tensors(_parts(model))]


def counters() -> tuple[int, int, int]:
    """Changes to modules and to tensors, without those that each token makes; and the version."""
    version = storage.last_write
    return module.changes + Handle.changes, version - CacheAppend.calls, version


def _parts(model: Module) -> list[Any]:
    """Not all that its modules hold, since some keep counts, or their latest attention weights."""
    parts: list[Any] = []
    for each in model.modules():
        held = vars(each)
        parts += [type(each), *(held[name] for name in SETTINGS if name in held)]
        parts += [each, *(value for value in held.values() if isinstance(value, Module))]
        parts += [buffer for _, buffer in each._own_buffers()]
        parts += [*held.get("_forward_pre_hooks", ()), *held.get("_forward_hooks", ())]
    return [*parts, *model.parameters()]


def _tensors(parts: list[Any]) -> list[Tensor]:
    return [part for part in parts if isinstance(part, Tensor)]


def _checksum(array: Array) -> int:
    # Sums with odd multipliers shorten it at the speed of memory, which a CRC alone is far from.
    # They would miss an even number of changes to a word's top bit, which is a float64's sign.
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    whole = 0 if array.itemsize == 8 else len(data) - len(data) % MULTIPLIERS.nbytes
    sums = np.einsum("ij,j", data[:whole].view(np.uint64).reshape(-1, 512), MULTIPLIERS)
    return zlib.crc32(sums.tobytes(), zlib.crc32(data[whole:].data))
