"""*Lanes*: a scratch matrix whose every row is a register, with a pixel from each of SIDE planes.

On them, a sliding window takes the same few instructions whatever its stride, or the image's width.
"""

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import inlined, inner
from tinytorch._support.fast.runs import (
    SIDE,
    narrow,
    part,
    prefetch,
    run,
    set_run,
    transpose_square,
)

FIRST_ROW = SIDE  # those before it are `move`'s own


@inlined
def as_lanes(memory: Array) -> Array:
    """Flat memory as aligned rows, for `load` and `store`. It needs one row to spare."""
    height, skipped = len(memory) // SIDE - 1, np.intp(-memory.ctypes.data % (4 * SIDE) // 4)
    rows = run((memory, skipped), height * SIDE).reshape(height, SIDE)
    return narrow(part((rows, 0, 0), height, SIDE), 1)


@inner
def move(planes: Array, first: int, memory: Array, top: int, rows: Array, inward: bool) -> None:
    """Between lanes and the planes from `first` on. Pixel n is row top + rows[n], or top + n."""
    count, lanes, is_spread = planes.shape[1], as_lanes(memory), len(rows) > 0
    if count < SIDE:
        for n in range(count * SIDE):
            pixel, lane = n // SIDE, n % SIDE
            row = top + (rows[pixel] if is_spread else pixel)
            if inward:
                lanes[row, lane] = planes[first + lane, pixel]
            else:
                planes[first + lane, pixel] = lanes[row, lane]
        return
    for start in range(0, count, SIDE):
        for line in range(0, 4 * SIDE * SIDE, 64):  # as much of the next planes
            prefetch((planes, first + SIDE, start * SIDE), line)
        at = min(start, count - SIDE)  # the last square overlaps
        square, places = 0 if is_spread else top + at, run((rows, at), SIDE)
        if inward:
            transpose_square((lanes, square, 0), (planes.T, at, first))
            for n in range(SIDE if is_spread else 0):
                set_run((lanes, top + places[n], 0), (lanes, n, 0), SIDE)
        else:
            for n in range(SIDE if is_spread else 0):
                set_run((lanes, n, 0), (lanes, top + places[n], 0), SIDE)
            transpose_square((planes, first, at), (part((lanes, square, 0), SIDE, SIDE).T, 0, 0))
