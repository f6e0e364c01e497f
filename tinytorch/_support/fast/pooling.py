"""Max and average pooling, a few planes to a block. A plane is one channel of one image."""

import functools
import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.fast.arithmetic import f32, fused
from tinytorch._support.fast.copying import as_rows, dense, new
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import add_to_run, keep, run, set_run
from tinytorch._support.fast.table import lesson, replaces
from tinytorch._support.nn.windows import Window
from tinytorch.core.tensor import Shape

MAX_TABLE = 2**23  # entries


def as_planes(x: Array) -> Array:
    return as_rows(x, x.shape[2] * x.shape[3])


@functools.lru_cache(16)
def window_pixels(window: Window, height: int, width: int) -> Array:
    """(OH·OW, kh·kw): where each window's pixels are in a flat plane, or empty if there is no
    such table. In place of padding it repeats a neighbour, which changes no winner."""
    size = window.output_size((height, width))
    if math.prod((*size, *window.kernel)) > MAX_TABLE:
        return np.empty(0)
    y, x = (
        np.arange(n)[:, None] * s + np.arange(k) * d - p for n, k, s, p, d in zip(size, *window)
    )
    y, x = y[:, None, :, None], x[None, :, None, :]
    real = ((y >= 0) & (y < height) & (x >= 0) & (x < width)).reshape(math.prod(size), -1)
    if not real.any(axis=1).all():
        return np.empty(0)
    pixels = (y * width + x).reshape(real.shape)
    first = np.take_along_axis(pixels, real.argmax(axis=1)[:, None], axis=1)
    return np.maximum.accumulate(np.where(real, pixels, first), axis=1).astype(np.uint32)


@fused
def _route_block(
    block: int, size: int, grad: Array, winners: Array, gate: Array, gating: bool, grad_x: Array
) -> None:
    for plane in range(block * size, min((block + 1) * size, len(grad))):
        set_run((grad_x, plane, 0), 0.0, grad_x.shape[1])
        for n in range(grad.shape[1]):
            at = winners[plane, n]
            passes = not (gating and gate[plane, at] <= 0)  # applied to the bits, with no jump
            grad_x[plane, at] += np.int32(f32(grad[plane, n]).view(np.int32) * passes).view(f32)


def routed(grad: Array, winners: Array, shape: Shape, gate: Array | None = None) -> Array:
    """Each window's gradient goes to its winner, unless a ReLU's `gate` is shut there."""
    grads, grad_x = as_planes(grad), new(*shape)
    gating = (grads, False) if gate is None else (as_planes(gate), True)
    blocks = pieces(len(winners), grad_x.size // len(winners))
    launch(_route_block, *blocks, grads, winners, *gating, as_planes(grad_x))
    return grad_x


def _max_pool_backward(grad: Array, winners: Array, x: Array, needs: Any, window: Window) -> Array:
    return routed(grad, winners, x.shape)


@replaces(
    given.MAX_POOL2D,
    lambda x, window: len(window_pixels(window, *x.shape[2:])),
    backward=_max_pool_backward,
)
def _max_pool(x: Array, window: Window) -> tuple[Array, ...]:
    pixels = fixed(window_pixels(window, *x.shape[2:]))
    out = new(*x.shape[:2], *window.output_size(x.shape))
    winners = new(*as_planes(out).shape, dtype=np.uint32)
    blocks = pieces(len(winners), pixels.size)
    launch(lesson.max_pool_block, *blocks, as_planes(x), pixels, as_planes(out), winners)
    return out, winners


@fused
def _average(
    block: int, size: int, x: Array, down: Array, across: Array, means: Array, backward: bool
) -> None:
    """Each row of `down` and `across` is a bin: its start, its end, and the length it counts as.

    It fills `means` from `x`; or with `backward`, it takes both as gradients and fills `x`.
    """
    width = x.shape[2]
    line = np.empty(width, np.float32)
    for plane in range(block * size, min((block + 1) * size, len(x))):
        if backward:
            set_run((x, plane, 0, 0), 0.0, x.shape[1] * width)
        for i in range(len(down)):
            set_run((line, 0), 0.0, width)
            if not backward:
                for y in range(down[i, 0], down[i, 1]):
                    add_to_run((line, 0), (x, plane, y, 0), width)
            for j in range(len(across)):
                pixels = run((line, across[j, 0]), across[j, 1] - across[j, 0])
                area = f32(down[i, 2] * across[j, 2])
                if backward:
                    for n in range(len(pixels)):
                        pixels[n] += means[plane, i, j] / area
                else:
                    total = f32(0)
                    for n in range(len(pixels)):
                        total += pixels[n]
                    means[plane, i, j] = total / area
            if backward:
                for y in range(down[i, 0], down[i, 1]):
                    add_to_run((x, plane, y, 0), (line, 0), width)
    keep(line)


@functools.lru_cache(16)
def _bins(image: Shape, window: Window | None = None, size: Shape = ()) -> list[Array]:
    tables = []
    for axis, (length, count) in enumerate(
        zip(image, window.output_size(image) if window else size)
    ):
        n = np.arange(count)
        if window is None:
            start, end = n * length // count, -(-(n + 1) * length // count)
        else:
            start = n * window.stride[axis] - window.padding[axis]
            end = start + window.kernel[axis]
        tables.append(np.stack([start.clip(0), end.clip(0, length), end - start], axis=1))
    return tables


def _averaging(x: Array, means: Array, bins: list[Array], backward: bool) -> None:
    x, means = (dense(each).reshape(-1, *each.shape[2:]) for each in (x, means))
    if all(each.tolist() == [[0, n, n]] for each, n in zip(bins, x.shape[1:])):
        x = x.reshape(len(x), 1, -1)  # one bin, so a plane may as well be one run
        bins = _bins(x.shape[1:], size=(1, 1))
    launch(_average, *pieces(len(x), x[0].size), x, *map(fixed, bins), means, backward)


def _enter_average(op: Op) -> None:
    def backward(grad: Array, x: Array, needs: Any, **how: Any) -> Array:
        grad_x = new(*x.shape)
        _averaging(grad_x, grad, _bins(x.shape[2:], **how), backward=True)
        return grad_x

    @replaces(op, backward=backward)
    def forward(x: Array, **how: Any) -> Array:
        bins = _bins(x.shape[2:], **how)
        out = new(*x.shape[:2], *map(len, bins))
        _averaging(x, out, bins, backward=False)
        return out


_enter_average(given.AVG_POOL2D)
_enter_average(given.ADAPTIVE_AVG_POOL2D)
