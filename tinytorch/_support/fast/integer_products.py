"""Int8 or int4 weights times inputs that are quantized as they come, with the products in integers.

A row's result has the same bits whatever rows are computed with it.
"""

import math

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base import hooks
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32
from tinytorch._support.fast.copying import as_rows, copy_into, dense, new, zeros
from tinytorch._support.fast.integer_tiles import (
    CHUNK,
    CODE,
    WORDS,
    excess,
    row_tile,
    square_tile,
    unpack,
)
from tinytorch._support.fast.launching import View, launch, pieces, threads
from tinytorch._support.fast.quantized import fits_its_codes, weight_blocks
from tinytorch._support.fast.runs import SIDE, prefetch, run, transpose_square
from tinytorch._support.fast.table import replaces
from tinytorch._support.kernels.simd import compiled

FEW_LANES = min(SIDE, 8)  # Half of a wide register takes half the time, and a narrower no less.
# At most. More fill enough of the lanes to take one each.
FEW_ROWS = 4 if CODE is np.int8 else 3 * FEW_LANES // 4


@compiled
def _quantize_block(
    block: int, size: int, x: Array, group: int, codes: Array, scales: Array
) -> None:
    """Into codes (rows, steps, width). Zeros fill up a group's last step."""
    steps, width = codes.shape[1:]
    each = -(-group // width)
    for row in range(block * size, min((block + 1) * size, len(x))):
        for number in range(-(-steps // each)):
            first = number * group
            length = max(min(group, x.shape[1] - first), 0)
            values, peak = run((x, row, first), length), np.int32(0)
            for n in range(length):  # as integers, so that it vectorises and a NaN wins
                peak = max(peak, np.int32(f32(values[n]).view(np.int32) & 0x7FFFFFFF))
            scale = np.int32(peak).view(f32) / f32(127)
            for step in range(number * each, min((number + 1) * each, steps)):
                scales[row, step] = scale if math.isfinite(scale) else math.nan
            count = length if 0 < scale < math.inf else 0
            target = run((codes, row, number * each, 0), min(each, steps - number * each) * width)
            for n in range(count):
                target[n] = np.int32(np.rint(values[n] / scale))
            for n in range(count, len(target)):
                target[n] = 0


@compiled
def _rows_block(
    block: int,
    size: int,
    x: Array,
    x_scales: Array,
    codes: Array,
    scales: View,
    each: int,
    chunks: tuple[int, ...],
    out: Array,
) -> None:
    """It reads from two distant places at once, which keeps the memory busier than one would."""
    first, last = block * size, min((block + 1) * size, len(codes)) - 1
    half = (last - first + 4) // 4 * 2
    for a in range(first, first + half, 2):
        b, c, d = min(a + 1, last), min(a + half, last), min(a + half + 1, last)
        weights = (codes, a, 0), (codes, b, 0), (codes, c, 0), (codes, d, 0)
        factors = (scales, a, 0), (scales, b, 0), (scales, c, 0), (scales, d, 0)
        for i in range(len(x)):
            places = (out, i, a), (out, i, b), (out, i, c), (out, i, d)
            row_tile(
                (x, i, 0, 0), (x_scales, i, 0), weights, factors, places, x.shape[1], each, chunks
            )


@compiled
def _bands_block(
    block: int,
    rows: int,
    codes: Array,
    words: Array,
    scales: Array,
    extra: int,
    bands: Array,
    band_scales: Array,
    starts: Array,
) -> None:
    """Turn SIDE rows, so that each is a lane. `words` is the codes' rows, 32 bits at a time.

    The weights will be too large by `extra`, so each sum starts with what makes up for that.
    """
    top, length, (steps, width) = block * SIDE, words.shape[1], codes.shape[1:]
    for n in range(0, length - SIDE + 1, SIDE):
        transpose_square((bands, block, n, 0), (words.T, n, top))
    band_scales[block], starts[block] = 0, 0  # for spare lanes, whose codes may be anything
    for i in range(min(SIDE, rows - top)):
        for n in range(length - length % SIDE, length):
            bands[block, n, i] = words[top + i, n]
        for step in range(steps):
            values, total = run((codes, top + i, step, 0), width), np.int32(0)
            for n in range(width if extra else 0):
                total = np.int32(total + values[n])
            band_scales[block, step, i], starts[block, step, i] = (
                scales[top + i, step],
                -extra * total,
            )


@compiled
def _squares_block(
    block: int,
    size: int,
    x: Array,
    x_scales: Array,
    starts: Array,
    codes: Array,
    scales: View,
    each: int,
    lanes: tuple[int, ...],
    out: Array,
) -> None:
    """SIDE rows of weights are unpacked once, while the first band of inputs meets those before."""
    steps, last = x_scales.shape[1], len(codes) - SIDE
    chunks = x.shape[1] // (steps * WORDS)
    ready, square = np.empty((2, steps * chunks, SIDE, CHUNK), CODE), np.zeros((SIDE, SIDE), f32)
    sizes = steps, each, chunks, scales.strides[0] // scales.itemsize
    left, length = min(block * size, last), codes.shape[1] // (steps * chunks)
    for j in range(SIDE):
        for chunk in range(steps * chunks):
            prefetch((codes, left + j, chunk * length), SIDE * codes.shape[1])
            unpack((ready, 0, chunk, j, 0), (codes, left + j, chunk * length))
    for turn in range(-(-min(size, len(codes) - block * size) // SIDE)):
        right = min(left + SIDE, last)  # so the last square may overlap the one before
        for ahead in range(0, SIDE * scales.strides[0], 64):
            prefetch((scales, right, 0), ahead)
        weights = (ready, turn & 1, 0, 0, 0), (scales, left, 0)
        coming = (ready, ~turn & 1, 0, 0, 0), (codes, right, 0), codes.shape[1]
        for band in range(len(x)):
            inputs = (x, band, 0, 0), (x_scales, band, 0, 0), (starts, band, 0, 0)
            top = band * SIDE
            if band:
                square_tile(inputs, weights, (square, 0, 0), sizes, lanes, None)
            else:
                square_tile(inputs, weights, (square, 0, 0), sizes, lanes, coming)
            if top + SIDE <= len(out):
                transpose_square((out, top, left), (square.T, 0, 0))
            else:
                for i in range(len(out) - top):
                    for j in range(SIDE):
                        out[top + i, left + j] = square[j, i]
        left = right


def _product(x: Array, codes: Array, scales: Array, group: int, steps: int, width: int) -> Array:
    """A row of codes holds `steps` steps of `width` weights."""
    rows, n, weights = as_rows(x, x.shape[-1]), len(codes), (codes, scales, -(-group // width))
    bands = -(-len(rows) // SIDE) if len(rows) > FEW_ROWS and n >= SIDE else 0
    height, out, packed = bands * SIDE or len(rows), new(len(rows), n), codes.dtype == np.uint8
    with hooks.section("quantize"):
        kind = CODE if bands else np.int8 if packed else np.int16  # as its tile multiplies it
        inputs = new(height, steps, width, dtype=kind), new(height, steps)
        launch(_quantize_block, *pieces(len(rows), steps * width), rows, group, *inputs)
        if bands:
            words, sizes = inputs[0].reshape(height, -1).view(f32), (bands, steps, SIDE)
            turned = new(bands, words.shape[1], SIDE), new(*sizes), new(*sizes, dtype=np.int32)
            straight = len(rows), inputs[0], words, inputs[1]
            launch(_bands_block, bands, *straight, excess(packed), *turned)
    with hooks.section("dot"):
        if bands:
            blocks, size = pieces(-(-n // SIDE), SIDE * steps * width, each=min(2 * bands, 8))
            lanes = (0,) * (FEW_LANES if len(rows) <= FEW_LANES else SIDE)
            launch(_squares_block, blocks, size * SIDE, *turned, *weights, lanes, out)
        else:
            blocks, size = weight_blocks(-(-n // 4), 4 * steps * width, threads.get())
            launch(_rows_block, blocks, 4 * size, *inputs, *weights, (0,) * (width // CHUNK), out)
    return out.reshape(x.shape[:-1] + (n,))


def _in_whole_chunks(codes: Array, group: int) -> Array:
    """A copy in which zeros fill each group up."""
    (n, k), whole = codes.shape, codes.shape[1] // group
    out = zeros(n, -(-k // group), -(-group // CHUNK) * CHUNK, dtype=codes.dtype)
    copy_into(out[:, :whole, :group], codes[:, : whole * group].reshape(n, whole, group))
    copy_into(out[:, -1, : k % group], codes[:, whole * group :])
    return out.reshape(n, -1)


def _suits_int8(x: Array, codes: Array, scales: Array, group: int) -> bool:
    """Tiny groups would be nearly all padding."""
    return fits_its_codes(x, codes, scales, group=group) and group >= min(8, x.shape[-1])


@replaces(given.INT8_MATMUL, _suits_int8)
def _int8_matmul(x: Array, codes: Array, scales: Array, group: int) -> Array:
    n, k = codes.shape
    group = min(group, k)
    width = CHUNK if (group | k) % (2 * CHUNK) else 2 * CHUNK
    codes = _in_whole_chunks(codes, group) if (group | k) % CHUNK else dense(codes)
    scales = dense(scales)
    if len(scales) != n:
        scales = np.broadcast_to(scales, (n, scales.shape[1]), subok=True)
    return _product(x, codes, scales, group, codes.shape[1] // width, width)


def _suits_int4(x: Array, codes: Array, scales: Array) -> bool:
    groups = 2 * -(-x.shape[-1] // (2 * CHUNK))
    fits = codes.shape == (len(codes), groups, CHUNK // 2) and scales.shape == codes.shape[:2]
    return fits and (codes.dtype, scales.dtype) == (np.uint8, np.int16)


@replaces(given.INT4_MATMUL, _suits_int4)
def _int4_matmul(x: Array, codes: Array, scales: Array) -> Array:
    weights = dense(codes).reshape(len(codes), -1), dense(scales).view(np.uint16)
    return _product(x, *weights, CHUNK, scales.shape[1], CHUNK)
