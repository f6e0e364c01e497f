"""Any convolution, as lesson 21 does it: im2col and a product for each band of an image."""

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused
from tinytorch._support.fast.copying import dense, flat, new, zeros
from tinytorch._support.fast.launching import launch, pieces, threads
from tinytorch._support.fast.multiplying import WIDTH, ZERO, multiply
from tinytorch._support.fast.runs import keep, part, set_run
from tinytorch._support.fast.sums import added_up
from tinytorch._support.fast.table import lesson
from tinytorch._support.fast.unfolding import Geometry, geometry_of, move_band
from tinytorch._support.nn.windows import Window
from tinytorch.core.tensor import Shape

BAND = 2**16  # about how many elements a band's columns have


def suits(filters: Shape, window: Window, groups: int, outputs: Shape) -> bool:
    return True


def _by_group(images: Array, groups: int) -> Array:
    """(N, C, H, W) -> (N·G, C/G, H, W): each group of each image is an image of its own."""
    return flat(images).reshape(len(images) * groups, -1, *images.shape[2:])


def _band_height(depth: int, down: int, across: int) -> int:
    most = max(max(BAND // depth, 4 * WIDTH) // across, 1)
    return -(-down // -(-down // most))


def convolved(
    x: Array, weight: Array, bias: Array | None, window: Window, groups: int, size: Shape
) -> Array:
    filters = flat(weight).reshape(groups, len(weight) // groups, -1)
    start = zeros(len(weight)) if bias is None else flat(bias)
    images, out = _by_group(x, groups), new(len(x), len(weight), *size)
    rows = _band_height(filters.shape[2], *size)
    if len(images) < threads.get():
        rows = min(rows, -(-size[0] // threads.get()))
    inputs = images, filters, start.reshape(groups, -1, 1), geometry_of(window)
    results = out.reshape(len(images), filters.shape[1], -1)
    blocks = len(images) * -(-size[0] // rows)
    launch(lesson.convolution_block, blocks, rows, size[1], *inputs, results)
    return out


@fused
def _stamp_block(
    block: int, rows: int, across: int, grad: Array, stamps: Array, geometry: Geometry, out: Array
) -> None:
    """One image of `out`, from grad (N·G, O/G, OH·OW) and the transposed filters (G, K, O/G)."""
    (groups, depth, filters), down = stamps.shape, grad.shape[2] // across
    scratch = np.empty((depth, rows * across), np.float32)
    set_run((out, block, 0, 0, 0), 0.0, out.size // len(out))
    for top in range(0, down, rows):
        high = min(rows, down - top)
        columns = part((scratch, 0, 0), depth, high * across)
        band = part((grad, block, 0, top * across), filters, high * across)
        multiply(part((stamps, block % groups, 0, 0), depth, filters), band, ZERO, columns)
        move_band(out[block], geometry, top, high, across, columns, np.bool_(True))
    keep(scratch)


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, size: Shape) -> Array:
    """The gradient for a convolution's input, whose height and width are `size`."""
    stamps = dense(flat(weight).reshape(groups, len(weight) // groups, -1).mT)
    out = new(len(grad), weight.shape[1] * groups, *size)
    lines = flat(grad).reshape(len(grad) * groups, stamps.shape[2], -1)
    band = _band_height(stamps.shape[1], *grad.shape[2:]), grad.shape[3]
    arrays = lines, stamps, geometry_of(window), _by_group(out, groups)
    launch(_stamp_block, len(lines), *band, *arrays)
    return out


@fused
def _filter_block(
    block: int,
    size: int,
    rows: int,
    across: int,
    grad: Array,
    images: Array,
    geometry: Geometry,
    partial_sums: Array,
) -> None:
    """partial_sums[block], (G, K, O/G), gets these bands' part of the transposed gradient."""
    (_, groups, depth, filters), down = partial_sums.shape, grad.shape[2] // across
    bands, scratch = -(-down // rows), np.empty((depth, rows * across), np.float32)
    set_run((partial_sums, block, 0, 0, 0), 0.0, groups * depth * filters)
    for number in range(block * size, min((block + 1) * size, len(images) * bands)):
        image, top = number // bands, number % bands * rows
        high = min(rows, down - top)
        columns = part((scratch, 0, 0), depth, high * across)
        move_band(images[image], geometry, top, high, across, columns, np.bool_(False))
        total = part((partial_sums, block, image % groups, 0, 0), depth, filters)
        multiply(
            columns, part((grad, image, 0, top * across), filters, high * across).T, total, total
        )
    keep(scratch)


def filter_gradient(grad: Array, x: Array, shape: Shape, window: Window, groups: int) -> Array:
    images, depth = _by_group(x, groups), shape[1] * shape[2] * shape[3]
    lines = flat(grad).reshape(len(images), shape[0] // groups, -1)
    rows = _band_height(depth, *grad.shape[2:])
    bands = len(images) * -(-grad.shape[2] // rows)
    blocks, size = pieces(bands, rows * grad.shape[3] * depth, each=1)  # each has a copy to add up
    partial_sums = new(blocks, groups, depth, lines.shape[1])
    arrays = lines, images, geometry_of(window), partial_sums
    launch(_filter_block, blocks, size, rows, grad.shape[3], *arrays)
    return dense(added_up(partial_sums).mT).reshape(shape)
