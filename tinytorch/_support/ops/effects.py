"""Ops that change their inputs, or draw random numbers, with kernels that the lessons write.

A number that changes from one step to the next is a 0-d input, and not an attribute. So every step
runs the very same ops.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.conversion import Conversion
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

DROPOUT_MASK = Op("dropout_mask", is_random=True)
CHOOSE_TOKENS = Op("choose_tokens", is_random=True)

# (param, grad, lr, momentum, weight_decay), and then the same with a velocity after grad
SGD_UPDATE = Op("sgd_update", writes=(0,), wide_forward=True)
SGD_MOMENTUM_UPDATE = Op("sgd_momentum_update", writes=(0, 2), wide_forward=True)
# (param, grad, mean, square, count of steps, lr, beta1, beta2, eps, weight_decay)
ADAM_UPDATE = Op("adam_update", writes=(0, 2, 3, 4), wide_forward=True)
# Any other optimizer's: (param, grad, count of steps, *buffers, *settings), with its `rule`
RULE_UPDATE = Op("rule_update", writes=(0, 2), wide_forward=True)
# (*gradients, max_norm) -> their norm. Each call's `writes` lists all of its gradients.
CLIP_GRAD_NORM = Op("clip_grad_norm", writes=(0,))


@functools.lru_cache(maxsize=1)
def _position(filled: int) -> Tensor:
    """Read-only, since every layer shares it."""
    return core.Tensor.wrap(np.broadcast_to(np.int64(filled), ()))


class CacheAppend(Op):
    __slots__ = ()
    calls = 0  # so that whoever watches for writes to weights can discount these

    def __call__(self, store: Tensor, new: Tensor, filled: Any) -> Tensor:  # type: ignore[override]
        """`filled` may be a plain number, which becomes an input like the others."""
        position: Any = filled if isinstance(filled, Conversion) else _position(filled)
        held = Op.__call__(self, store, new, position)
        CacheAppend.calls += 1
        if is_recorded(new):  # it has no rule, so `backward` will raise, and not leave `new` out
            self.record(held, (new,), {})
        return held


CACHE_APPEND = CacheAppend("cache_append", writes=(0,), is_view=True)
PAGE_WRITE = Op("page_write", writes=(0,))  # (store, new, slots)
