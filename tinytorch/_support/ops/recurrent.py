"""A whole LSTM or GRU layer as one op, so that the fast backend can run its loop over time."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from tinytorch._support.base import hooks
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.lessons import Deferred
from tinytorch._support.tensor.functions import cat
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core import recurrent as lesson
    from tinytorch.core.tensor import Tensor
else:
    lesson = Deferred("tinytorch.core.recurrent")


def unrolled(from_inputs: Tensor, weight: Tensor, bias: Tensor, *state: Tensor) -> Tensor:
    """Every step's h, (T, B, H). An LSTM, whose state is (h, c), adds its last c as one more."""

    def step(from_input: Tensor, parts: Any) -> tuple[Tensor, Any]:
        if len(parts) == 1:
            parts = (lesson.gru_step(from_input, parts[0], weight, bias),)
        else:
            parts = lesson.lstm_step(from_input, parts, weight, bias)
        return parts[0], parts

    outputs, (_, *memory) = lesson.unroll(step, from_inputs, state)
    return cat([outputs, *(c.unsqueeze(0) for c in memory)])


def _forward(*arrays: Array) -> Array:
    with hooks.suspended():
        return unrolled(*map(core.Tensor.wrap, arrays))._array


GATED_LAYER = Op(
    "gated_layer",
    _forward,  # its gradient is that of `unrolled`: see autograd/second_derivatives.py
    result=lambda x, weight, bias, h, *c: ((x.shape[0] + len(c), *h.shape), x.dtype),
    flops=lambda out, x, weight, *others: 2 * math.prod(x) * weight[1],
)
