"""Many views that tile one tensor, as from `unbind` and `split`.

Left alone, each would send back a gradient of the whole tensor's size, which takes quadratic time.
So they hang from one hub, whose rule joins their gradients once.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Node, Op
from tinytorch._support.tensor.indexing import INDEX
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

_NOTHING = np.zeros(())
# For each hub, the gradients that have reached it in this backward pass, by where their pieces
# start
arrived: ContextVar[dict[Tensor, dict[int, Tensor]]] = ContextVar("gradients of pieces")


def cut(x: Tensor, dim: int, places: Sequence[int | slice]) -> tuple[Tensor, ...]:
    """A view for each place along `dim`. The places do not overlap."""
    keys = [(*[slice(None)] * dim, place, ...) for place in places]
    pieces = tuple([INDEX(x, key=key) for key in keys])
    if is_recorded(x) and len(pieces) > 1 and x.numel():
        hub = core.Tensor.wrap(_NOTHING)
        HUB.record(hub, (x,), {"dim": dim})
        for piece, key in zip(pieces, keys):
            if piece.numel():
                PIECE.record(piece, (hub,), {"key": key})
    return pieces


def without_hub(node: Node | None) -> Node | None:
    """For those who read the graph: a piece's node as that of plain indexing."""
    if node is None or node.op != PIECE or (hub := node.inputs[0].grad_fn) is None:
        return node
    return replace(hub, op=INDEX, attrs=node.attrs)


def _piece_rule(grad: Tensor, out: Tensor, hub: Tensor, key: tuple[Any, ...]) -> Tensor:
    dim, place = len(key) - 2, key[-2]
    start, slab = (place.start, grad) if isinstance(place, slice) else (place, grad.unsqueeze(dim))
    arrived.get().setdefault(hub, {})[start] = slab
    return core.Tensor.wrap(_NOTHING)


def _hub_rule(grad: Tensor, hub: Tensor, x: Tensor, dim: int) -> Tensor:
    def zeros(length: int) -> list[Tensor]:
        return [x.new_zeros(*x.shape[:dim], length, *x.shape[dim + 1 :])] if length else []

    slabs, end = [], 0
    for start, slab in sorted(arrived.get().pop(hub).items()):
        slabs += [*zeros(start - end), slab]
        end = start + slab.shape[dim]
    return core.CAT(*slabs, *zeros(x.shape[dim] - end), dim=dim)


HUB = Op("split", gradient=_hub_rule, is_view=True)
PIECE = Op("piece", gradient=_piece_rule, is_view=True)
