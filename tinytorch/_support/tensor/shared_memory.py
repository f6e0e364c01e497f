"""Tensors whose memory several processes see."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.storage import owner_of
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor


def _array_in(arena: Any, shape: Any, dtype: Any, offset: int = 0, strides: Any = None) -> Any:
    memory: Any = (ctypes.c_char * arena.size).from_buffer(arena.buffer)
    memory.arena = arena
    return np.ndarray(shape, dtype, memory, offset, strides)


def _received(kind: type, *layout: Any) -> Any:
    tensor: Any = object.__new__(kind)
    tensor._array = _array_in(*layout)
    _send_by_reference(kind)
    return tensor


def _sent(tensor: Tensor) -> Any:
    if not tensor.is_shared():
        return tensor.__reduce_ex__(2)
    state = tensor.__getstate__()
    array = state.pop("_array")
    memory: Any = owner_of(array).base
    layout = array.shape, array.dtype, array.ctypes.data - ctypes.addressof(memory), array.strides
    return _received, (type(tensor), memory.arena, *layout), state


def _send_by_reference(kind: type) -> None:
    from multiprocessing.reduction import ForkingPickler

    for each in (kind, core.Tensor):
        ForkingPickler.register(each, _sent)


class SharedMemory:
    def is_shared(self: Tensor) -> bool:
        """Whether another process that is given this tensor sees the same memory."""
        return hasattr(owner_of(self._array).base, "arena")

    def share_memory_(self: Tensor) -> Tensor:
        """Move the numbers to memory that is shared with the processes that are given this tensor.

        Views that were made before keep the old memory.
        """
        from multiprocessing.heap import Arena

        if self._base is not None and not self.is_shared():
            raise RuntimeError("a view cannot move to shared memory: share its base, or a clone()")
        if not self.is_shared():
            shared = _array_in(Arena(max(self._array.nbytes, 1)), self.shape, self.dtype)
            shared[...] = self.numpy()
            self.data = shared
        _send_by_reference(type(self))
        return self
