"""Int8 weights times inputs that are quantized as they come, with the products in integers."""

import math

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base import hooks
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, portion
from tinytorch._support.fast.copying import FLOAT32
from tinytorch._support.fast.launching import launch, threads
from tinytorch._support.fast.quantized import (
    AHEAD,
    FEW_ROWS,
    ZEROS,
    fits_its_codes,
    quantized_linear,
    weight_blocks,
)
from tinytorch._support.fast.runs import SIDE, narrow, pair_sums, part, prefetch
from tinytorch._support.fast.table import replaces
from tinytorch._support.kernels.simd import broadcast, compiled, fma, lane_sum, load

STEP = 2 * SIDE
SHORT = np.dtype(np.int16)  # the inputs' codes are widened once, and not for each row of weights


@compiled
def _quantize(x: Array, group: int, codes: Array, scales: Array) -> None:
    for i in range(len(x)):
        for number in range(scales.shape[1]):
            values, mine = portion(x[i], number, group), portion(codes[i], number, group)
            peak = np.int32(0)
            for n in range(len(values)):  # as integers, so that it vectorises and a NaN wins
                peak = max(peak, np.int32(f32(values[n]).view(np.int32) & 0x7FFFFFFF))
            scale = np.int32(peak).view(f32) / f32(127)
            scales[i, number] = scale if math.isfinite(scale) else math.nan
            for n in range(len(values)):
                mine[n] = np.rint(values[n] / scale) if 0 < scale < math.inf else f32(0)


@fused
def _dot_block(
    block: int,
    size: int,
    x: Array,
    x_scales: Array,
    codes: Array,
    scales: Array,
    group: int,
    out: Array,
) -> None:
    """It reads two distant rows of codes at once, and asks for both well before it needs them."""
    first, count = block * size, min(size, len(codes) - block * size)
    zeros = load(narrow(part((ZEROS, 0, 0), 1, SIDE), 1), 0, 0)
    for upper in range(first, first + (count + 1) // 2):
        lower = upper + count // 2
        prefetch((scales, upper, 0), AHEAD // 16)
        prefetch((scales, lower, 0), AHEAD // 16)
        for i in range(len(x)):
            above, below = zeros, zeros
            for number in range(scales.shape[1]):
                a = broadcast(x_scales[i, number] * scales[upper, number])
                b = broadcast(x_scales[i, number] * scales[lower, number])
                prefetch((codes, upper, number * group), AHEAD)
                prefetch((codes, lower, number * group), AHEAD)
                for offset in range(0, group, STEP):
                    p = np.uint64(number * group + offset)
                    above = fma(a, pair_sums((x, i, p), (codes, upper, p)), above)
                    below = fma(b, pair_sums((x, i, p), (codes, lower, p)), below)
            out[i, upper], out[i, lower] = lane_sum(above), lane_sum(below)


@replaces(given.INT8_MATMUL, fits_its_codes)
def _int8_matmul(x: Array, codes: Array, scales: Array, group: int) -> Array:
    n, k = codes.shape
    with hooks.section("quantize"):
        rows = x.ravel().reshape(-1, k)
        x_codes = np.empty(rows.shape, SHORT)
        x_scales = np.empty((len(rows), scales.shape[1]), FLOAT32)
        _quantize(rows, group, x_codes, x_scales)
    with hooks.section("dot"):
        is_regular = not (k % group or group % STEP) and len(scales) == n
        if len(rows) > FEW_ROWS or not (is_regular and codes.flags.c_contiguous):
            restored = x_codes * np.repeat(x_scales, group, axis=1)[:, :k]
            return quantized_linear(restored.reshape(x.shape), codes, scales, group=group)
        out = np.empty((len(rows), n), FLOAT32)
        blocks, size = weight_blocks(n, k, threads.get())
        launch(_dot_block, blocks, size, x_codes, x_scales, codes, scales, group, out)
        return out.reshape(x.shape[:-1] + (n,))
