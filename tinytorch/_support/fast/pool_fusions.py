"""Max pooling in a captured step: several planes at once, and with the ReLU that comes before."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused
from tinytorch._support.fast.copying import new
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.lanes import FIRST_ROW, as_lanes, move
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.pooling import as_planes, routed, window_pixels
from tinytorch._support.fast.runs import SIDE, keep, run
from tinytorch._support.fast.table import Use, fuses
from tinytorch._support.kernels.simd import broadcast, load, store


@intrinsic
def _if_wins(typing: Any, value: Any, best: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if the value is above the best or is NaN. A broadcast is cut to fit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = ir.VectorType(ir.IntType(32), SIDE)(list(range(SIDE)))
        x, y, *choices = (builder.shuffle_vector(each, each, first) for each in args)
        wins = builder.or_(builder.fcmp_ordered(">", x, y), builder.fcmp_unordered("uno", x, x))
        return builder.select(wins, *choices)

    return min(value, best, key=lambda each: each.lanes)(value, best, then, otherwise), emit


@fused
def _pool_block(
    block: int,
    size: int,
    planes: Array,
    pixels: Array,
    positions: Array,
    low: Any,
    out: Array,
    winners: Array,
) -> None:
    """Values below `low` count as `low`. `positions` is `pixels` again, and like `winners` it is
    seen as float32, since its bits are only copied."""
    (windows, taps), in_order = pixels.shape, np.empty(0, np.intp)
    maxima = FIRST_ROW + planes.shape[1]
    memory = np.empty((maxima + 2 * windows + 1) * SIDE, f32)
    lanes, floor = as_lanes(memory), broadcast(low)
    for start in range(block * size * SIDE, min((block + 1) * size * SIDE, len(planes)), SIDE):
        first = min(start, len(planes) - SIDE)  # the last bundle overlaps
        move(planes, first, memory, np.intp(FIRST_ROW), in_order, np.bool_(True))
        for w in range(windows):
            places, bits = run((pixels, w, 0), taps), run((positions, w, 0), taps)
            value, at = load(lanes, FIRST_ROW + places[0], 0), broadcast(bits[0])
            best, winner = _if_wins(value, floor, value, floor), _if_wins(value, floor, at, at)
            for n in range(1, taps):
                value, at = load(lanes, FIRST_ROW + places[n], 0), broadcast(bits[n])
                best, winner = _if_wins(value, best, value, best), _if_wins(value, best, at, winner)
            store(lanes, maxima + w, 0, best)
            store(lanes, maxima + windows + w, 0, winner)
        move(out, first, memory, maxima, in_order, np.bool_(False))
        move(winners, first, memory, maxima + windows, in_order, np.bool_(False))
    keep(memory)


def _pooled(x: Array, window: Any, low: float) -> tuple[Array, ...] | None:
    if math.prod(x.shape[:2]) < SIDE:
        return None
    planes, out = as_planes(x), new(*x.shape[:2], *window.output_size(x.shape))
    pixels, winners = fixed(window_pixels(window, *x.shape[2:])), new(*as_planes(out).shape)
    blocks = pieces(-(-len(planes) // SIDE), SIDE * planes.shape[1])
    launch(
        _pool_block, *blocks, planes, pixels, pixels.view(f32), f32(low), as_planes(out), winners
    )
    return out, winners.view(np.uint32)


# This comes first. Since it reads the ReLU's input, the forward pass need not store the output.
@fuses("max_pool2d_backward", "relu_backward")
def _backward(pool: Use, relu: Use) -> Any:
    if pool.needed[0] or relu.op.backend != "fast" or relu.inputs[0] is not pool.results[0]:
        return None
    (grad, winners, _), (_, out, x) = pool.inputs, relu.inputs
    gate = x if isinstance(x, np.ndarray) else out  # the input may have been overwritten
    return (None,), (routed(grad, winners, x.shape, gate),)


@fuses("relu", "max_pool2d")
def _forward(relu: Use, pool: Use) -> Any:
    if relu.needed[0] or pool.op.backend != "fast":
        return None
    results = _pooled(relu.inputs[0], low=0, **pool.attrs)
    return results and ((None,), results)


@fuses("max_pool2d")
def _alone(pool: Use) -> Any:
    results = pool.op.backend == "fast" and _pooled(pool.inputs[0], low=-math.inf, **pool.attrs)
    return (results,) if results else None
