"""Depthwise convolution, in which each channel has one filter of its own, on `lanes`."""

import functools
import math

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, inlined
from tinytorch._support.fast.copying import as_rows, flat, new, zeros
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.lanes import FIRST_ROW, as_lanes, move
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import SIDE, keep, run, set_run
from tinytorch._support.fast.sums import added_up
from tinytorch._support.kernels.simd import broadcast, fma, load, store
from tinytorch._support.nn.windows import Window
from tinytorch.core.tensor import Shape

OUTPUT, IMAGE, FILTER = range(3)  # which of the three arrays is found from the other two
STRETCH = 64  # outputs that each tap visits in turn, while their pixels are in the cache


def suits(filters: Shape, window: Window, groups: int, outputs: Shape) -> bool:
    return filters[:2] == (groups, 1) and groups >= SIDE


@functools.lru_cache(64)
def _layout(window: Window, image: Shape, size: Shape) -> tuple[Array, ...]:
    """Rows of the padded image: of each pixel, each window's corner, and each tap from a corner.

    Windows come in fours, so the last few may lie past the image, where all is 0.
    """
    height, width = (n + 2 * p for n, p in zip(image, window.padding))

    def grid(counts: Shape, steps: Shape) -> Array:
        down, across = (np.arange(n) * step for n, step in zip(counts, steps))
        return np.add.outer(down * width, across).ravel()

    pixels = grid(image, (1, 1)) + window.padding[0] * width + window.padding[1]
    extra = np.full(4 - math.prod(size) % 4, height * width)
    corners = np.concatenate([grid(size, window.stride), extra])
    return pixels, corners, grid(window.kernel, window.dilation)


@inlined
def _gather(v: Array, corners: Array, taps: Array, image: int, weights: int, outputs: int) -> None:
    for p in range(0, len(corners), 4):
        four = run((corners, p), 4)
        i, j, k, m = four[0], four[1], four[2], four[3]
        a = b = c = d = load(v, weights - 1, 0)  # the bias
        for tap in range(len(taps)):
            w, at = load(v, weights + tap, 0), image + taps[tap]
            a, b = fma(w, load(v, at + i, 0), a), fma(w, load(v, at + j, 0), b)
            c, d = fma(w, load(v, at + k, 0), c), fma(w, load(v, at + m, 0), d)
        for n, total in enumerate((a, b, c, d)):
            store(v, outputs + p + n, 0, total)


@inlined
def _scatter(v: Array, corners: Array, taps: Array, image: int, weights: int, outputs: int) -> None:
    for start in range(0, len(corners), STRETCH):
        for tap in range(len(taps)):
            w, at = load(v, weights + tap, 0), image + taps[tap]
            for p in range(start, min(start + STRETCH, len(corners))):
                row = at + corners[np.uintp(p)]
                store(v, row, 0, fma(w, load(v, outputs + p, 0), load(v, row, 0)))


@inlined
def _weigh(v: Array, corners: Array, taps: Array, image: int, weights: int, outputs: int) -> None:
    one = broadcast(f32(1))
    for start in range(0, len(corners), STRETCH):
        for tap in range(len(taps)):
            a = b = c = d = load(v, weights - 1, 0)  # zeros
            at = image + taps[tap]
            for p in range(start, min(start + STRETCH, len(corners)), 4):
                four = run((corners, p), 4)
                a = fma(load(v, outputs + p, 0), load(v, at + four[0], 0), a)
                b = fma(load(v, outputs + p + 1, 0), load(v, at + four[1], 0), b)
                c = fma(load(v, outputs + p + 2, 0), load(v, at + four[2], 0), c)
                d = fma(load(v, outputs + p + 3, 0), load(v, at + four[3], 0), d)
            total = fma(one, fma(one, a, b), fma(one, c, d))
            store(v, weights + tap, 0, fma(one, total, load(v, weights + tap, 0)))


@fused
def _depthwise_block(
    block: int,
    size: int,
    wanted: int,
    planes: Array,
    filters: Array,
    bias: Array,
    results: Array,
    pixels: Array,
    corners: Array,
    taps: Array,
) -> None:
    """Planes and results have N·C rows. So do the filters if they are wanted: a set per image."""
    channels, in_order = len(bias), taps[:0]
    # The lanes hold the bias, the filters, the results and the padded image.
    weights, bundles = np.intp(FIRST_ROW + 1), -(-channels // SIDE)
    outputs = weights + len(taps)
    image = outputs + len(corners)
    height = image + corners[-1] + taps[-1] + 1
    memory = np.empty((height + 1) * SIDE, f32)
    lanes = as_lanes(memory)
    set_run((lanes, 0, 0), 0.0, height * SIDE)
    for item in range(block * size, min((block + 1) * size, len(planes) // channels * bundles)):
        channel = min(item % bundles * SIDE, channels - SIDE)  # the last bundle overlaps
        plane = item // bundles * channels + channel
        if wanted != IMAGE:
            move(planes, plane, memory, image, pixels, np.bool_(True))
        if wanted != OUTPUT:
            move(results, plane, memory, outputs, in_order, np.bool_(True))
        if wanted != FILTER:
            move(filters, channel, memory, weights, in_order, np.bool_(True))
        if wanted == OUTPUT:
            set_run((lanes, weights - 1, 0), (bias, channel), SIDE)
            _gather(lanes, corners, taps, image, weights, outputs)
            move(results, plane, memory, outputs, in_order, np.bool_(False))
        elif wanted == IMAGE:
            set_run((lanes, image, 0), 0.0, corners[-1] * SIDE)
            _scatter(lanes, corners, taps, image, weights, outputs)
            move(planes, plane, memory, image, pixels, np.bool_(False))
        else:
            set_run((lanes, weights, 0), 0.0, len(taps) * SIDE)
            _weigh(lanes, corners, taps, image, weights, outputs)
            move(filters, plane, memory, weights, in_order, np.bool_(False))
    keep(memory)


def _find(
    wanted: int, x: Array, filters: Array, out: Array, window: Window, bias: Array | None = None
) -> None:
    (images, channels), tables = x.shape[:2], _layout(window, x.shape[2:], out.shape[2:])
    planes, filters, results = (as_rows(a, math.prod(a.shape[-2:])) for a in (x, filters, out))
    blocks = pieces(images * -(-channels // SIDE), SIDE * planes.shape[1])
    arrays = planes, filters, zeros(channels) if bias is None else flat(bias), results
    launch(_depthwise_block, *blocks, wanted, *arrays, *map(fixed, tables))


def convolved(
    x: Array, weight: Array, bias: Array | None, window: Window, groups: int, size: Shape
) -> Array:
    _find(OUTPUT, x, weight, out := new(*x.shape[:2], *size), window, bias)
    return out


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, size: Shape) -> Array:
    _find(IMAGE, out := new(*grad.shape[:2], *size), weight, grad, window)
    return out


def filter_gradient(grad: Array, x: Array, shape: Shape, window: Window, groups: int) -> Array:
    _find(FILTER, x, parts := new(len(x), *shape), grad, window)
    return added_up(parts)
