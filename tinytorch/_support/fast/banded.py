"""Any convolution, as lesson 21 does it: im2col and a product for each band of the output.

Here a band is some rows of one image or, where the images are small, several whole ones.
"""

import functools

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused
from tinytorch._support.fast.copying import FLOAT32, flat, new
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.launching import launch, pieces, threads
from tinytorch._support.fast.multiplying import WIDTH, ZERO, copy_matrix, multiply
from tinytorch._support.fast.runs import SIDE, keep, part, set_run
from tinytorch._support.fast.sums import added_up
from tinytorch._support.fast.table import lesson
from tinytorch._support.fast.unfolding import Geometry, geometry_of, move_band
from tinytorch._support.nn.windows import Window
from tinytorch.core.kernels import ROWS
from tinytorch.core.tensor import Shape

BAND = 2**16  # about how many elements a band's columns have
PRODUCTS = 2**19  # multiplications in a share, at least. Unfolding an element counts as 32.
OUTPUTS, IMAGES, FILTERS = range(3)  # which array is found from the other two
ALWAYS = np.ones(1, np.float32)
Plan = tuple[int, int, int, int]


def suits(filters: Shape, window: Window, groups: int, outputs: Shape) -> bool:
    return True


@functools.lru_cache(1024)
def _plan(
    found: int, filters: Shape, groups: int, outputs: Shape, cores: int, in_parts: bool
) -> tuple[int, Plan]:
    """A block has one run of bands, and one share of the channels.

    This gives the number of runs; and a band's images and rows, a run's bands, and the shares.
    """
    (batch, _, down, across), depth = outputs, filters[1] * filters[2] * filters[3]
    pixels, most = batch * down * across, max(BAND // depth, 8 * WIDTH)
    # Every share goes through all the pixels, and every run through all the filters.
    large = (filters[0] // groups // 4 if found == OUTPUTS else depth) > pixels
    workers = 1 if large or (found == FILTERS and not in_parts) else cores
    fit = 8 * WIDTH // (down * across) if filters[0] // groups >= ROWS else 1
    images = min(max(fit, 1), -(-batch // workers))
    least = 1 if found == IMAGES else -(-workers // batch)
    cuts = max(-(-down // max(most // across, 1)), least)
    rows = -(-down // cuts)
    count = -(-batch // images) * -(-down // rows)
    whole = -(-down // rows) if found == IMAGES else 1  # an image's bands add to the same pixels
    work = pixels * depth * groups * whole // count
    runs, length = pieces(count // whole, work, 1 if found == FILTERS else 4)
    if workers == 1:
        runs, length = 1, count // whole
    shares = min(-(-cores // runs), max(pixels * depth * (filters[0] + 32) // PRODUCTS, 1))
    return runs, (images, rows, length * whole, shares)


@fused
def _band_block(
    block: int,
    found: int,
    wanted: Array,
    plan: Plan,
    geometry: Geometry,
    across: int,
    images: Array,
    filters: Array,
    bias: Array,
    outputs: Array,
) -> None:
    """Images (N, G, C, H, W), filters (runs or 1, G, O, C·kh·kw) and outputs (N, G, O, OH·OW)."""
    if not wanted[0]:
        return
    together, rows, length, shares = plan
    run, share = divmod(block, shares)
    (batch, groups, channels, height, width), count = images.shape, outputs.shape[2]
    down, taps = outputs.shape[3] // across, geometry[0] * geometry[1]
    c = o = 0  # this block's first input channel, and its first output channel
    if found == OUTPUTS:
        o = share * count // shares
        count = (share + 1) * count // shares - o
    else:
        c = share * channels // shares
        channels = (share + 1) * channels // shares - c
    depth, each = channels * taps, -(-down // rows)
    scratch = np.empty((depth + count, together * rows * across), np.float32)
    # A product packs its right operand. If the filters are few, their transpose is found instead.
    turned = found == FILTERS and SIDE < count < min(depth, length * scratch.shape[1] // 4)
    sums = np.empty((depth if turned else 0, count), np.float32)
    for group in range(groups if depth * count else 0):
        weights = part((filters, run if found == FILTERS else 0, group, o, c * taps), count, depth)
        for number in range(run * length, min((run + 1) * length, -(-batch // together) * each)):
            first, top = number // each * together, number % each * rows
            used, high = min(together, batch - first), min(rows, down - top)
            size, inputs = high * across, images[first:, group, c : c + channels]
            columns = part((scratch, 0, 0), depth, used * size)
            band = part((outputs, first, group, o, top * across), count, size)
            if used > 1:
                band = part((scratch, depth, 0), count, used * size)
            for n in range(used if found != IMAGES else 0):
                mine = part((columns, 0, n * size), depth, size)
                move_band(inputs[n], geometry, top, high, across, mine, np.bool_(False))
            for n in range(used if found != OUTPUTS and used > 1 else 0):
                theirs = part((outputs, first + n, group, o, 0), count, size)
                copy_matrix(part((band, 0, n * size), count, size), theirs)
            if found == OUTPUTS:
                multiply(weights, columns, part((bias, group, o, 0), count, 1), band)
                for n in range(used if used > 1 else 0):
                    theirs = part((outputs, first + n, group, o, 0), count, size)
                    copy_matrix(theirs, part((band, 0, n * size), count, size))
            elif found == IMAGES:
                multiply(weights.T, band, ZERO, columns)
                for n in range(used):
                    set_run((inputs, n, 0, 0, 0), 0.0, 0 if top else channels * height * width)
                    mine = part((columns, 0, n * size), depth, size)
                    move_band(inputs[n], geometry, top, high, across, mine, np.bool_(True))
            else:
                total = part((sums, 0, 0), depth, count) if turned else weights
                left, right = (columns, band) if turned else (band, columns)
                if number == run * length:
                    multiply(left, right.T, ZERO, total)
                else:
                    multiply(left, right.T, total, total)
        if turned:
            copy_matrix(weights, part((sums, 0, 0), depth, count).T)
    keep((scratch, sums))


def find(
    found: int,
    arrays: tuple[Array, Array, Array],
    window: Window,
    groups: int = 1,
    bias: Array | None = None,
    wanted: Array | None = None,
) -> Array:
    """One of the outputs, the images and the filters, from the other two.

    Another method passes `wanted` to have its work done again, if that one number is not 0.
    """
    outputs, x, weight = arrays
    runs, plan = _plan(found, weight.shape, groups, outputs.shape, threads.get(), wanted is None)
    (together, rows, _, shares), parts = plan, runs if found == FILTERS else 1
    geometry, across, count = geometry_of(window), outputs.shape[3], len(weight) // groups
    images = flat(x).reshape(len(x) * groups, -1, *x.shape[2:])
    lines = flat(outputs).reshape(len(images), count, -1)
    weights = new(parts, *weight.shape) if parts > 1 else flat(weight)
    filters = weights.reshape(parts, groups, count, -1)
    start = fixed(np.zeros(len(weight), FLOAT32)) if bias is None else flat(bias)
    start = start.reshape(groups, count, 1)
    if found == OUTPUTS and wanted is None and together == shares == 1:
        blocks, inputs = len(images) * -(-outputs.shape[2] // rows), (images, filters[0], start)
        launch(lesson.convolution_block, blocks, rows, across, *inputs, geometry, lines)
        return outputs
    images, lines = (each.reshape(len(x), groups, *each.shape[1:]) for each in (images, lines))
    how = found, fixed(ALWAYS) if wanted is None else wanted, plan, geometry, across
    launch(_band_block, runs * shares, *how, images, filters, start, lines)
    return added_up(weights) if parts > 1 else arrays[found]


def convolved(
    x: Array, weight: Array, bias: Array | None, window: Window, groups: int, size: Shape
) -> Array:
    return find(OUTPUTS, (new(len(x), len(weight), *size), x, weight), window, groups, bias)


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, size: Shape) -> Array:
    """The input's height and width are `size`."""
    out = new(len(grad), weight.shape[1] * groups, *size)
    return find(IMAGES, (grad, out, weight), window, groups)


def filter_gradient(grad: Array, x: Array, shape: Shape, window: Window, groups: int) -> Array:
    return find(FILTERS, (grad, x, new(*shape)), window, groups)
