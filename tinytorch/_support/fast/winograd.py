"""3x3 convolution with a stride of 1, in a quarter of the multiplications.

Tiles of the images and the filters are transformed to 36 *points* each. At each point, the sum over
the channels is a matrix product. A block transforms what it needs as it goes, so that stays in
the cache, with the channels last. The transforms would spread a NaN or an infinity over a whole
tile, so `banded` does the work again if a result is not finite.
"""

import functools
import math

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast import banded
from tinytorch._support.fast.arithmetic import dot, fused, inlined, inner
from tinytorch._support.fast.copying import dense, flat, new, zeros
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.launching import View, launch, threads
from tinytorch._support.fast.multiplying import copy_matrix
from tinytorch._support.fast.runs import (
    SIDE,
    add_to_run,
    keep,
    narrow,
    part,
    prefetch,
    run,
    set_run,
)
from tinytorch._support.fast.sums import added_up
from tinytorch._support.fast.winograd_transforms import (
    LANES,
    from_filters,
    from_inputs,
    from_outputs,
    to_filters,
    to_outputs,
)
from tinytorch._support.nn.windows import Pair, Window
from tinytorch.core.kernels import ROWS, micro_kernel
from tinytorch.core.tensor import Shape

REGISTERS = LANES // SIDE
DEPTH = 64  # the most input channels in a product
KEPT = 2**14  # the most filters whose points a block keeps from one batch of tiles to the next
TILES = 48  # in a batch, if it does. If not, more must share the cost of transforming the filters.
TAPS, FLIPPED = np.arange(9), np.arange(9)[::-1].copy()
NO_BIAS = np.zeros(0, np.float32)
Plan = tuple[int, int, int, int, int]


def suits(filters: Shape, window: Window, groups: int, outputs: Shape) -> bool:
    if (window.kernel, window.stride, window.dilation, groups) != ((3, 3), (1, 1), (1, 1), 1):
        return False
    pixels = outputs[0] * outputs[2] * outputs[3]
    tiles = _up(outputs[0] * -(-outputs[2] // 4) * -(-outputs[3] // 4), ROWS)
    # A tile costs as much as 4 or 5 pixels would, and the filters' transform as much as 4 tiles.
    enough = filters[1] >= 8 and filters[0] * filters[1] >= 32  # or most lanes are empty
    return enough and pixels > 4.5 * (tiles + 4) and pixels * math.prod(filters) >= 2**18


@inlined
def _up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@functools.lru_cache(1024)
def _plan(channels: int, outputs: Shape, workers: int, gradient: bool) -> tuple[int, Plan]:
    """A *strip* is a row of tiles. A block has some strips and some of the output channels.

    It gives the number of blocks, and for each its strips, those in one batch, its channels, the
    input channels in a product, and whether it keeps the filters' points.
    """
    strips, across = outputs[0] * -(-outputs[2] // 4), -(-outputs[3] // 4)

    def shape(down: int) -> tuple[int, int]:
        return -(-strips // down), _up(-(-outputs[1] // (workers // down)), LANES)

    def cost(sizes: tuple[int, int]) -> int:  # the extra rows and columns are the transforms
        return (_up(sizes[0] * across, ROWS) + (24 if gradient else 6)) * (sizes[1] + 16)

    mine, width = min((shape(n) for n in range(1, workers + 1) if not workers % n), key=cost)
    kept = channels * width <= KEPT
    most = max((TILES if kept else 3 * TILES) // across, 1)
    batch = min(
        range(most, most // 2, -1),
        key=lambda n: sum(_up(min(n, mine - at) * across, ROWS) + 4 for at in range(0, mine, n)),
    )
    depth = _up(-(-channels // -(-channels // DEPTH)), LANES)
    blocks = -(-strips // mine) * -(-outputs[1] // width)
    return blocks, (mine, min(batch, mine), width, depth, int(kept and batch < mine))


@inner
def _scratch(slots: int, rows: int, width: int) -> Array:
    """It starts on a cache line. With an odd number of rows, the points do not evict each other."""
    size = slots * 36 * (rows | 1) * width
    memory = np.empty(size + 16, np.float32)
    first = np.intp(-memory.ctypes.data % 64 // 4)
    return memory[first : first + size].reshape(slots, 36, rows | 1, width)


@inner
def _locate(table: Array, strips: Pair, grid: Pair, images: Array, side: int, pad: Pair) -> Pair:
    """The range of pixels that these strips cover, counting through all the images.

    Each tile's row of `table` lists its own. It numbers them from 1, and has 0 for the padding.
    """
    (down, across), (height, width), (above, before) = grid, images.shape[2:], pad
    first, last = strips[0], strips[1] - 1
    start = first // down * height + min(max(first % down * 4 - above, 0), height)
    stop = last // down * height + min(max(last % down * 4 - above + side, 0), height)
    for strip in range(first, last + 1):
        image, top = strip // down, strip % down * 4 - above
        for column in range(across):
            tile, left = (strip - first) * across + column, column * 4 - before
            for i in range(side):
                row, seen = (image * height + top + i - start) * width + 1, 0 <= top + i < height
                for j in range(side):
                    inside = seen & (left + j >= 0) & (left + j < width)
                    table[tile, i * side + j] = (row + left + j) * inside
    return start * width, stop * width


@inner
def _move(images: Array, channel: int, span: Pair, pixels: Array, back: bool) -> None:
    """LANES channels of a range of pixels, from the images to rows of `pixels`; or back."""
    area, lanes = images.shape[2] * images.shape[3], min(LANES, images.shape[1] - channel)
    for image in range(span[0] // area, -(-span[1] // area)):
        start, stop = max(span[0], image * area), min(span[1], (image + 1) * area)
        planes = run((images, image, channel, 0, 0), lanes * area).reshape(lanes, area)
        outer = part((planes, 0, start - image * area), lanes, stop - start)
        turned = part((pixels, 1 + start - span[0], 0), stop - start, lanes)
        copy_matrix(outer if back else turned, (turned if back else outer).T)


@inner
def _begin(
    strips: Pair, pad: Pair, x: Array, y: Array, table: Array, pixels: Array, inputs: Array
) -> tuple[int, Pair]:
    """Transform a batch of x to `inputs` (chunks, 36, tiles, depth), and locate its tiles in y."""
    grid = -(-y.shape[2] // 4), -(-y.shape[3] // 4)
    tiles, zero = (strips[1] - strips[0]) * grid[1], np.intp(0)
    span = _locate(table, strips, grid, x, np.intp(6), pad)
    set_run((pixels, 0, 0), 0.0, LANES)
    for channel in range(0, x.shape[1], LANES):
        _move(x, channel, span, pixels, np.bool_(False))
        chunk, lane = divmod(channel, inputs.shape[3])
        for tile in range(_up(tiles, ROWS)):  # the last is repeated, to fill the micro-kernel
            listed = table, min(tile, tiles - 1), 0
            from_inputs((inputs, chunk, 0, tile, lane), (pixels, 0, 0), listed)
    return tiles, _locate(table, strips, grid, y, np.intp(4), (zero, zero))


@inlined
def _products(a: Array, turned: bool, b: Array, c: Array, rows: int, depth: int, add: bool) -> None:
    """At each of the 36 points, c = a @ b, or a.T @ b if it is `turned`; or it will `add` to c."""
    for point in range(36):
        right = narrow(part((b, point, 0, 0), depth, LANES), REGISTERS)
        for i in range(0, rows, ROWS):
            if not add:
                set_run((c, point, i, 0), 0.0, ROWS * LANES)
            left = (
                part((a, point, 0, i), depth, ROWS).T
                if turned
                else part((a, point, i, 0), ROWS, depth)
            )
            micro_kernel(left, right, narrow(part((c, point, i, 0), ROWS, LANES), REGISTERS))


@inner
def _check(pixels: Array, first: int, count: int, spoiled: Array) -> None:
    values = run((pixels, first, 0), count * LANES)
    if not math.isfinite(dot(values, values)):
        spoiled[0] = 1


@inner
def _buffers(plan: Plan, pad: Pair, x: Array, y: Array) -> tuple[Array, ...]:
    """For the points of a batch's inputs, its outputs and the filters; its pixels and its table."""
    _, batch, width, depth, kept = plan
    chunks, tiles = -(-x.shape[1] // depth), _up(batch * -(-y.shape[3] // 4), ROWS)
    # Negative padding crops, and the rows that it skips lie between one image and the next.
    room = batch * (6 - 2 * min(pad[0], 0)) * max(x.shape[3], y.shape[3])
    one, lanes = np.intp(1), np.intp(LANES)  # for each literal, Numba would compile it again
    pixels = _scratch(one, max(room, 9 * depth) // 36 + 1, lanes).reshape(-1, LANES)
    set_run((pixels, 0, 0), 0.0, pixels.size)
    weights = _scratch(chunks * width // LANES if kept else one, _up(depth, ROWS), lanes)
    inputs, outputs = _scratch(chunks, tiles, depth), _scratch(one, tiles, lanes)[0]
    return inputs, outputs, weights, pixels, np.empty((tiles, 36), np.intp)


@fused
def _convolve_block(
    block: int,
    plan: Plan,
    pad: Pair,
    taps: Array,
    x: Array,
    filters: View,
    bias: Array,
    y: Array,
    spoiled: Array,
) -> None:
    """The filters are (O, C, 9), and `taps` is the order in which to read each."""
    mine, batch, width, depth, kept = plan
    inputs, outputs, weights, pixels, table = _buffers(plan, pad, x, y)
    number, share = divmod(block, -(-y.shape[1] // width))
    begin, end = number * mine, min((number + 1) * mine, len(x) * -(-y.shape[2] // 4))
    for first in range(begin, end, batch):
        tiles, span = _begin((first, min(first + batch, end)), pad, x, y, table, pixels, inputs)
        for o in range(share * width, min((share + 1) * width, y.shape[1]), LANES):
            lanes = min(LANES, y.shape[1] - o)
            for chunk in range(len(inputs)):
                c, deep = chunk * depth, min(depth, x.shape[1] - chunk * depth)
                points = weights[(o % width // LANES * len(inputs) + chunk) * kept]
                if first == begin or not kept:
                    together = deep if filters.strides[1] == 9 * 4 else 1
                    for n in range(0, deep, together):
                        source = part((filters[:, c + n], o, 0), lanes, 9 * together)
                        copy_matrix(part((pixels, 9 * n, 0), 9 * together, lanes), source.T)
                    below, right = (o, c + deep) if c + deep < x.shape[1] else (o + LANES, 0)
                    for n in range(deep):
                        from_filters((points, 0, n, 0), (pixels, 9 * n, 0), (taps, 0))
                        for lane in range(LANES):  # the next filters may be far off, in memory
                            prefetch((filters, below + lane, right + n, 0), 0)
                _products(inputs[chunk], False, points, outputs, tiles, deep, chunk > 0)
            for tile in range(tiles):
                to_outputs((outputs, 0, tile, 0), (pixels, 0, 0), (table, tile, 0))
            _check(pixels, np.intp(1), span[1] - span[0], spoiled)
            for n in range(span[1] - span[0] if len(bias) else 0):
                add_to_run((pixels, 1 + n, 0), (bias, o), lanes)
            _move(y, o, span, pixels, np.bool_(True))
    keep((inputs, outputs, weights, pixels))


@fused
def _gradient_block(
    block: int, plan: Plan, pad: Pair, x: Array, grad: Array, parts: Array, spoiled: Array
) -> None:
    """The same steps, but it finds the filters' points. `parts` has an (O, C·9) for each run."""
    mine, batch, width, depth, kept = plan
    inputs, outputs, weights, pixels, table = _buffers(plan, pad, x, grad)
    number, share = divmod(block, -(-grad.shape[1] // width))
    begin, end = number * mine, min((number + 1) * mine, len(x) * -(-grad.shape[2] // 4))
    more = np.empty((LANES, 9 * depth), np.float32)
    for first in range(begin, end, batch):
        tiles, span = _begin((first, min(first + batch, end)), pad, x, grad, table, pixels, inputs)
        for o in range(share * width, min((share + 1) * width, grad.shape[1]), LANES):
            lanes = min(LANES, grad.shape[1] - o)
            set_run((pixels, 0, 0), 0.0, LANES)
            _move(grad, o, span, pixels, np.bool_(False))
            for tile in range(tiles):
                from_outputs((outputs, 0, tile, 0), (pixels, 0, 0), (table, tile, 0))
            for chunk in range(len(inputs)):
                c, deep = chunk * depth, min(depth, x.shape[1] - chunk * depth)
                points = weights[(o % width // LANES * len(inputs) + chunk) * kept]
                adding = first > begin
                _products(inputs[chunk], True, outputs, points, deep, tiles, adding and kept > 0)
                if kept and first + batch < end:
                    continue
                for n in range(deep):
                    to_filters((points, 0, n, 0), (pixels, 9 * n, 0), (TAPS, 0))
                _check(pixels, np.intp(0), 9 * deep, spoiled)
                total = part((parts, number, o, 9 * c), lanes, 9 * deep)
                adding &= not kept
                target = part((more, 0, 0), lanes, 9 * deep) if adding else total
                copy_matrix(target, part((pixels, 0, 0), 9 * deep, lanes).T)
                for n in range(lanes if adding else 0):
                    add_to_run((total, n, 0), (more, n, 0), 9 * deep)
    keep((inputs, outputs, weights, pixels, more))


def _correlate(x: Array, filters: Array, bias: Array, pad: Shape, taps: Array, y: Array) -> Array:
    blocks, plan = _plan(x.shape[1], y.shape, threads.get(), False)
    spoiled = zeros(1)
    launch(_convolve_block, blocks, plan, pad, fixed(taps), x, filters, bias, y, spoiled)
    return spoiled


def convolved(
    x: Array, weight: Array, bias: Array | None, window: Window, groups: int, size: Shape
) -> Array:
    out, x, weight = new(len(x), len(weight), *size), dense(x), dense(weight)
    start = fixed(NO_BIAS) if bias is None else flat(bias)
    spoiled = _correlate(x, weight.reshape(len(weight), -1, 9), start, window.padding, TAPS, out)
    return banded.find(banded.OUTPUTS, (out, x, weight), window, bias=bias, wanted=spoiled)


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, size: Shape) -> Array:
    """It is a convolution too, with the filters flipped and their channels exchanged."""
    out, grad, weight = new(len(grad), weight.shape[1], *size), dense(grad), dense(weight)
    filters = weight.reshape(len(weight), -1, 9).swapaxes(0, 1)
    pad = 2 - window.padding[0], 2 - window.padding[1]
    spoiled = _correlate(grad, filters, fixed(NO_BIAS), pad, FLIPPED, out)
    return banded.find(banded.IMAGES, (grad, out, weight), window, wanted=spoiled)


def filter_gradient(grad: Array, x: Array, shape: Shape, window: Window, groups: int) -> Array:
    grad, x, spoiled = dense(grad), dense(x), zeros(1)
    blocks, plan = _plan(shape[1], grad.shape, threads.get(), True)
    parts = new(blocks // -(-shape[0] // plan[2]), shape[0], shape[1] * 9)
    launch(_gradient_block, blocks, plan, window.padding, x, grad, parts, spoiled)
    out = (added_up(parts) if len(parts) > 1 else parts).reshape(shape)
    return banded.find(banded.FILTERS, (grad, x, out), window, wanted=spoiled)
