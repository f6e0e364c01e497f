"""One thread's matrix product, for views of any layout, around lesson 18's micro-kernel."""

import functools
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import lower_builtin, type_callable

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import all_float32, dot, inlined, inner
from tinytorch._support.fast.native import address_of, call_through
from tinytorch._support.fast.runs import (
    SIDE,
    keep,
    narrow,
    part,
    prefetch,
    run,
    set_run,
    transpose_square,
)
from tinytorch._support.kernels.numba_internals import value_of
from tinytorch._support.kernels.simd import VECTOR_BYTES
from tinytorch.core.kernels import ROWS, micro_kernel

WIDTH = VECTOR_BYTES // 4  # of a tile
DEPTH = 256  # the most rows of b in a block
BLOCK = 2**16  # the most elements in one
HEIGHT = 48  # rows of a that are copied together: whole tiles, and whole squares
ZERO = np.zeros((1, 1), np.float32)
MISFIT = "multiply(a, b, start, c) needs shapes (m, k), (k, n), (m or 1, n or 1) and (m, n)"
GAPS = "the rows of multiply's start and c must be contiguous"


def multiply(a: Array, b: Array, start: Array, c: Array) -> None:
    """c = start + a @ b. `start` may be c itself, a row (1, n), a column (m, 1) or ZERO.

    This is how it runs in plain Python. Compiled code gets the version below.
    """
    shapes = [np.shape(each) for each in (a, b, start, c)]
    if any(len(shape) != 2 for shape in shapes) or not _fit(a, b, start, c):
        raise ValueError(f"{MISFIT}, not {', '.join(map(str, shapes))}")
    if not (_has_runs(start) and _has_runs(c)):
        raise ValueError(GAPS)
    if any(each.dtype != np.float32 for each in (a, b, start, c)):
        raise TypeError("multiply takes float32: make a scratch array with np.empty(shape, f32)")
    c[...] = start + a @ b


# Numba would compile the whole product again into every kernel that calls it, and into every one
# that calls those. So they call it through a variable, which holds its address.
_SLOT, _address = "tinytorch_multiply", np.zeros(1, np.int64)
_VIEWS = [types.Array(types.float32, 2, "A")] * 4
binding.add_symbol(_SLOT, _address.ctypes.data)


@functools.cache
def link_multiply() -> None:
    _address[0] = address_of(_multiply, tuple(_VIEWS))


@type_callable(multiply)
def _type_multiply(context: Any) -> Any:
    def typer(a: Any, b: Any, start: Any, c: Any) -> Any:
        matrices = a, b, start, c
        if not (all_float32(*matrices) and all(x.ndim == 2 for x in matrices)):
            return None
        link_multiply()
        return types.none

    return typer


@lower_builtin(multiply, *[types.Array] * 4)
def _lower_multiply(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    views = [context.make_array(kind)(context, builder, x) for kind, x in zip(signature.args, args)]
    for view in views:
        view.meminfo = view.meminfo.type(None)  # the caller keeps them alive
    call_through(_SLOT, context, builder, _VIEWS, list(map(value_of, views)))
    return context.get_dummy_value()


@inlined
def _fit(a: Array, b: Array, start: Array, c: Array) -> bool:
    m, n = c.shape
    spreads = (len(start) == 1 or len(start) == m) and (start.shape[1] == 1 or start.shape[1] == n)
    return len(a) == m and a.shape[1] == len(b) and b.shape[1] == n and spreads


@inlined
def _has_runs(x: Array) -> bool:
    return x.strides[1] == x.itemsize or x.shape[1] < 2


@inner
def _multiply(a: Array, b: Array, start: Array, c: Array) -> None:
    if not _fit(a, b, start, c):
        raise ValueError(MISFIT)
    if not (_has_runs(start) and _has_runs(c)):
        raise ValueError(GAPS)
    (m, k), n = a.shape, c.shape[1]
    if k == 0 or (min(m, n) < ROWS and _has_runs(a) and b.strides[0] == 4):
        _by_dots(a, b, start, c)
    elif m < ROWS and _has_runs(b):
        _by_rows(a, b, start, c)
    elif m and n:
        _by_tiles(a, b, start, c)


@inlined
def _begin(start: Array, top: int, left: int, c: Array) -> None:
    """Fill c with the part of `start` from [top, left] on."""
    step = len(start) > 1
    if start.shape[1] > 1:
        for i in range(len(c)):
            set_run((c, i, 0), (start, (top + i) * step, left), c.shape[1])
    else:
        for i in range(len(c)):
            set_run((c, i, 0), start[(top + i) * step, 0], c.shape[1])


@inner
def _by_dots(a: Array, b: Array, start: Array, c: Array) -> None:
    """For a product so thin that packing would take as long as the arithmetic."""
    k, corner = len(b), np.intp(0)
    _begin(start, corner, corner, c)
    for j in range(c.shape[1]):
        for i in range(len(c)):
            c[i, j] += dot(run((a, i, 0), k), run((b, 0, j), k))


@inner
def _by_rows(a: Array, b: Array, start: Array, c: Array) -> None:
    n, corner = c.shape[1], np.intp(0)
    _begin(start, corner, corner, c)
    for p in range(len(b)):
        for i in range(len(c)):
            weight, source, target = a[i, p], run((b, p, 0), n), run((c, i, 0), n)
            for j in range(n):
                target[j] += weight * source[j]


@inner
def copy_matrix(target: Array, source: Array) -> None:
    """To the top left of `target`, whose rows are contiguous. Both come from `part`."""
    rows, columns = source.shape
    if _has_runs(source):
        for i in range(rows):
            set_run((target, i, 0), (source, i, 0), columns)
    elif source.strides[0] == 4 and min(rows, columns) >= SIDE:
        for left in range(0, columns, SIDE):
            for top in range(0, rows, SIDE):
                i, j = min(top, rows - SIDE), min(left, columns - SIDE)  # the last ones overlap
                transpose_square((target, i, j), (source, i, j))
    else:
        for j in range(columns):
            for i in range(rows):
                target[i, j] = source[i, j]


@inner
def _by_tiles(a: Array, b: Array, start: Array, c: Array) -> None:
    """Lesson 18's four loops. It also copies `a`, a band at a time, if that is transposed."""
    (m, k), n = a.shape, c.shape[1]
    depth = -(-k // -(-k // DEPTH))  # equal blocks, and no shallow one at the end
    count = min(BLOCK // (depth * WIDTH), -(-n // WIDTH))
    lines, pitch = count * depth + ROWS, depth + SIDE
    memory = np.empty(lines * WIDTH + HEIGHT * pitch + 16, np.float32)
    first = np.intp(-memory.ctypes.data % 64 // 4)  # on a cache line
    panels = run((memory, first), lines * WIDTH).reshape(lines, WIDTH)
    spare = part((panels, lines - ROWS, 0), ROWS, WIDTH)
    copies = run((memory, first + panels.size), HEIGHT * pitch).reshape(HEIGHT, pitch)
    set_run((spare, 0, 0), 0.0, spare.size)
    adding = start.ctypes.data == c.ctypes.data and start.shape == c.shape
    for left in range(0, n, count * WIDTH):
        used = min(count, -(-(n - left) // WIDTH))
        for p in range(0, k, depth):
            deep, fresh = min(depth, k - p), p == 0 and not adding
            for number in range(used):
                j = left + number * WIDTH
                block = part((b, p, j), deep, min(WIDTH, n - j))
                _pack(part((panels, number * depth, 0), deep, WIDTH), block)
            for top in range(0, m, HEIGHT):
                band = part((a, top, p), min(HEIGHT, m - top), deep)
                if not _has_runs(band):
                    copy_matrix(part((copies, 0, 0), len(band), deep), band)
                    band = part((copies, 0, 0), len(band), deep)
                for i in range(0, len(band), ROWS):
                    high = min(ROWS, len(band) - i)
                    rows = part((band, i, 0), high, deep)
                    if high < ROWS:
                        copy_matrix(part((copies, i, 0), high, deep), rows)
                        set_run((copies, i + high, 0), 0.0, (ROWS - high) * pitch)
                        rows = part((copies, i, 0), ROWS, deep)
                    for number in range(used):
                        j = left + number * WIDTH
                        panel = part((panels, number * depth, 0), deep, WIDTH)
                        if high == ROWS and n - j >= WIDTH:  # with constants, no loops are left
                            tile = part((c, top + i, j), ROWS, WIDTH)
                            if fresh:
                                _begin(start, top + i, j, tile)
                            _fetch_below(tile)
                            micro_kernel(rows, panel, tile)
                        else:
                            tile = part((c, top + i, j), high, min(WIDTH, n - j))
                            if fresh:
                                _begin(start, top + i, j, tile)
                            _add_edge(rows, panel, tile, spare)
    keep(memory)


@inlined
def _width_for(columns: int) -> int:
    """One register, two, or a whole vector. LLVM makes poor code for three."""
    return SIDE if columns <= SIDE else 2 * SIDE if columns <= 2 * SIDE else WIDTH


@inner
def _pack(panel: Array, block: Array) -> None:
    columns = block.shape[1]
    if columns == WIDTH and _has_runs(block):
        for p in range(len(panel)):
            set_run((panel, p, 0), (block, p, 0), WIDTH)
        return
    if columns < _width_for(columns):  # leftovers could be denormal, which is slow
        for p in range(len(panel)):
            set_run((panel, p, 0), 0.0, _width_for(columns))
    copy_matrix(panel, block)


@inlined
def _fetch_below(tile: Array) -> None:
    for i in range(ROWS):
        for line in range(0, 4 * WIDTH, 64):
            prefetch((tile, ROWS + i, 0), line)


@inlined
def _add_edge(a: Array, b: Array, c: Array, spare: Array) -> None:
    """The micro-kernel is compiled again for each width. A ragged tile is done in `spare`."""
    (rows, columns), width = c.shape, _width_for(c.shape[1])
    ragged = rows < ROWS or columns < width
    sums = spare if ragged else c
    if ragged:
        for i in range(rows):
            set_run((spare, i, 0), (c, i, 0), columns)
    if width == WIDTH:
        micro_kernel(a, b, sums)
    elif width == SIDE:
        micro_kernel(a, narrow(b, 1), narrow(sums, 1))
    else:
        micro_kernel(a, narrow(b, 2), narrow(sums, 2))
    if ragged:
        for i in range(rows):
            set_run((c, i, 0), (spare, i, 0), columns)
