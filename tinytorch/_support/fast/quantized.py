"""QuantizedLinear, straight from its int8 weights."""

import functools
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, inner
from tinytorch._support.fast.copying import FLOAT32, as_rows, dense, flat, new, zeros
from tinytorch._support.fast.launching import View, launch, threads
from tinytorch._support.fast.multiplying import WIDTH
from tinytorch._support.fast.runs import SIDE, narrow, part, prefetch, run
from tinytorch._support.fast.table import lesson, replaces
from tinytorch._support.kernels.simd import broadcast, fma, lane_sum, load, load_int8

FEW_ROWS = 4  # at most. With more, restoring each weight once beats converting it for each row.
AHEAD = 3072  # bytes
WEIGHTS_IN_A_BLOCK = 2**15  # at least
STEP = 4 * SIDE  # weights in a turn of the inner loop
INT8 = np.dtype(np.int8)
ZEROS = np.zeros((1, SIDE), FLOAT32)


@fused
def _few_rows(
    block: int, size: int, x: Array, codes: Array, scales: View, group: int, bias: View, out: Array
) -> None:
    """Lesson 18's `int8_block` for any sizes, tuned to keep the memory busy.

    It reads two distant rows of codes at once, and asks for both well before it needs them.
    """
    k, first = x.shape[1], block * size
    whole = k - k % STEP if group % STEP == 0 or group >= k else 0
    inputs = narrow(part((x, 0, 0), *x.shape), 1)
    weights = narrow(part((codes, 0, 0), *codes.shape), 1)
    zero = load(narrow(part((ZEROS, 0, 0), 1, SIDE), 1), 0, 0)
    count = min(size, len(codes) - first)
    for upper in range(first, first + (count + 1) // 2):
        lower = upper + count // 2
        prefetch((scales, upper, 0), AHEAD // 16)
        prefetch((scales, lower, 0), AHEAD // 16)
        for i in range(len(x)):
            above, below, number, end = zero, zero, 0, group
            for p in range(0, whole, STEP):
                prefetch((codes, upper, p), AHEAD)
                prefetch((codes, lower, p), AHEAD)
                a, b = zero, zero
                for register in range(4):
                    at = p + register * SIDE
                    values = load(inputs, i, at)
                    a = fma(values, load_int8(weights, upper, at), a)
                    b = fma(values, load_int8(weights, lower, at), b)
                if p >= end:
                    number, end = number + 1, end + group
                above = fma(broadcast(scales[upper, number]), a, above)
                below = fma(broadcast(scales[lower, number]), b, below)
            for j, total in ((upper, lane_sum(above)), (lower, lane_sum(below))):
                if whole < k:
                    total += _rest(
                        run((x, i, 0), k), run((codes, j, 0), k), scales[j], group, whole
                    )
                out[i, j] = total + bias[j]


@inner
def _rest(x: Array, codes: Array, scales: Array, group: int, start: int) -> Any:
    """The part of one output that comes from the weights from `start` on."""
    total = f32(0)
    for number in range(start // group, len(scales)):
        left, right = max(number * group, start), min((number + 1) * group, len(x))
        a, b, terms = run((x, left), right - left), run((codes, left), right - left), f32(0)
        for n in range(right - left):
            terms += a[n] * f32(b[n])
        total += terms * scales[number]
    return total


@functools.lru_cache(1024)
def weight_blocks(n: int, k: int, thread_count: int) -> tuple[int, int]:
    """How many blocks to cut n rows of k weights into, and their size."""
    size = -(-n // (min(2 * thread_count, n * k // WEIGHTS_IN_A_BLOCK) or 1))
    return -(-n // size), size


def fits_its_codes(x: Array, codes: Array, scales: Array, *bias: Array, group: int) -> bool:
    (n, k), (rows, groups) = codes.shape, scales.shape
    fits = rows in (n, 1) and groups == -(-k // group) and x.shape[-1] == k
    return fits and codes.dtype == INT8 and (not bias or bias[0].shape == (n,))


@replaces(given.QUANTIZED_LINEAR, fits_its_codes)
def _quantized_linear(x: Array, codes: Array, scales: Array, *bias: Array, group: Any) -> Array:
    n, k = codes.shape
    rows, codes = as_rows(x, k), dense(codes)
    if len(scales) != n:
        scales = np.broadcast_to(scales, (n, scales.shape[1]), subok=True)
    out, start = new(len(rows), n), bias[0] if bias else zeros(n)
    if len(rows) <= FEW_ROWS:
        blocks, size = weight_blocks(n, k, threads.get())
        launch(_few_rows, blocks, size, rows, codes, scales, group, start, out)
    else:
        arrays = rows, codes, scales, group, flat(start)[None], out
        launch(lesson.int8_slab_block, -(-n // WIDTH), WIDTH, *arrays)
    return out.reshape(x.shape[:-1] + (n,))
