"""The innermost loops of the int8 and int4 products. Their arguments are *places*: see `runs`.

A row is cut into *steps*, each within one group. Every tile sums a step exactly, in integers, and
adds the scaled sums in order, so they all round alike. Int4 codes come as uint8, and their
bfloat16 scales as uint16.
"""

from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from tinytorch._support.fast import instructions as op
from tinytorch._support.fast.instructions import FLOAT, I8, I16, I32, I64, Vector
from tinytorch._support.fast.runs import SIDE, open_place
from tinytorch._support.kernels.numba_internals import cgutils

CHUNK, HALF = 32, 16  # codes in a group of int4, whose byte n holds codes n and n + HALF
AHEAD = 3072  # bytes
CODE = np.int8 if op.HAS_BYTE_DOTS else np.int16  # as `square_tile` multiplies them
WORDS = CHUNK * np.dtype(CODE).itemsize // 4  # of 32 bits, in a chunk of those
SHORTS = Vector(I16, 2 * SIDE)


def _emitting(write: Any, *kinds: Any) -> Any:
    """`write` gets the builder, then an address for each place, and any other value as it is."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def opened(kind: Any, value: Any) -> Any:
            if not isinstance(kind, types.BaseTuple):
                return value
            if isinstance(kind[0], types.Array):
                return open_place(context, builder, kind, value)[1]
            return list(map(opened, kind, cgutils.unpack_tuple(builder, value)))

        write(builder, *map(opened, kinds, args))
        return context.get_dummy_value()

    return types.none(*kinds), emit


def _widened(b: Any, codes: Any, offset: int, packed: bool = False) -> list[Any]:
    """A chunk of codes, in registers of int16."""
    low, high = (op.load(b, codes, offset + n, Vector(I8, HALF)) for n in (0, HALF * (not packed)))
    if packed:
        nibbles = b.and_(low, op.filled(low, 15)), b.lshr(low, op.filled(low, 4))
        low, high = (b.sub(each, op.filled(low, 8)) for each in nibbles)
    low, high = (b.sext(each, Vector(I16, HALF)) for each in (low, high))
    return [op.pick(b, low, high, range(n, n + 2 * SIDE)) for n in range(0, CHUNK, 2 * SIDE)]


def _add_scaled(b: Any, total: Any, sums: Any, scales: Any, scale: Any) -> None:
    """total += sums * (scales * scale)"""
    both = b.fmul(scales, op.vector_of(b, [scale] * sums.type.count))
    terms = b.sitofp(sums, both.type), both, b.load(total)
    b.store(op.call(b, f"fmuladd.v{both.type.count}f32", both.type, *terms), total)


def _group_of(b: Any, step: Any, each: Any, packed: bool) -> Any:
    return step if packed else b.udiv(b.trunc(step, I32), b.trunc(each, I32))  # quicker than in 64


def _int8_step(b: Any, x: Any, codes: Any, scales: Any, width: int) -> list[Any]:
    inputs, sums = [op.load(b, x, n, SHORTS) for n in range(0, width, 2 * SIDE)], []
    for row in codes:
        weights = [each for n in range(0, width, CHUNK) for each in _widened(b, row, n)]
        sums.append(reduce(b.add, map(partial(op.pair_sums, b), weights, inputs)))
    four = op.four_sums(b, sums)
    exact = reduce(b.add, (op.pick(b, four, four, range(n, n + 4)) for n in range(0, SIDE, 4)))
    return [(exact, op.vector_of(b, [b.load(each) for each in scales]))]


def _two_int4_steps(b: Any, x: Any, codes: Any, scales: Any, width: int) -> list[Any]:
    """Each takes half of a vector of bytes. The codes are so small that int16 holds the sums."""
    halves = [op.load(b, x, n, Vector(I8, HALF)) for n in range(0, width, HALF)]
    inputs = [op.pick(b, halves[n], halves[n + 2], range(CHUNK)) for n in (0, 1)]
    eight, four, fifteen = (op.filled(inputs[0], n) for n in (8, 4, 15))

    def dot(*weights: Any) -> Any:
        return b.add(*map(partial(op.pair_sums, b), weights, inputs))

    offset, rows = dot(eight, eight), (op.load(b, row, 0, eight.type) for row in codes)
    sums = [b.sub(dot(b.and_(row, fifteen), b.lshr(row, four)), offset) for row in rows]
    exact, both = op.four_sums(b, sums), op.vector_of(b, [op.load(b, s, 0, I32) for s in scales])
    # A bfloat16 is the upper half of a float32.
    bits = b.shl(both, op.filled(both, 16)), b.and_(both, op.filled(both, -(2**16)))
    parts = (op.pick(b, exact, exact, range(n, n + 4)) for n in (0, 4))
    return [(part, b.bitcast(each, Vector(FLOAT, 4))) for part, each in zip(parts, bits)]


@intrinsic
def row_tile(
    typing: Any,
    x: Any,
    x_scales: Any,
    codes: Any,
    scales: Any,
    out: Any,
    steps: Any,
    each: Any,
    chunks: Any,
) -> Any:
    """One row of inputs times four of weights, which have a place each in codes, scales and out.

    A group has `each` steps. `chunks` has an item for each in a step, so its type has their count.
    """
    packed = codes[0][0].dtype == types.uint8
    write_step, width = (
        (_two_int4_steps, 2 * CHUNK) if packed else (_int8_step, len(chunks) * CHUNK)
    )

    def write(
        b: Any, x: Any, x_scales: Any, codes: Any, scales: Any, out: Any, *sizes: Any
    ) -> None:
        total = cgutils.alloca_once_value(b, Vector(FLOAT, 4)(None))
        for row in scales:
            op.prefetch(b, row, AHEAD // (16 if packed else 64))
        with cgutils.for_range(b, b.lshr(sizes[0], I64(int(packed)))) as turn:
            step, at = (b.mul(turn.index, I64(n)) for n in (1 + packed, width >> packed))
            group = _group_of(b, step, sizes[1], packed)
            for row in codes[::2]:  # each is followed in memory by the next
                for line in range(0, 2 * width >> packed, 64):
                    op.prefetch(b, b.gep(row, [b.add(at, at)]), AHEAD + line)
            here = [b.gep(row, [at]) for row in codes], [b.gep(row, [group]) for row in scales]
            parts = write_step(b, b.gep(x, [b.mul(turn.index, I64(width))]), *here, width)
            for n, (sums, factors) in enumerate(parts):
                scale = b.load(b.gep(x_scales, [b.add(step, I64(n))]))
                _add_scaled(b, total, sums, factors, scale)
        for lane, place in enumerate(out):
            b.store(b.extract_element(b.load(total), I32(lane)), place)

    return _emitting(write, x, x_scales, codes, scales, out, types.intp, types.intp, chunks)


def excess(packed: bool) -> int:
    """What `unpack` adds to every code, so that none is negative."""
    return (8 if packed else 128) if op.HAS_BYTE_DOTS else 0


def _unpack(b: Any, target: Any, codes: Any, packed: bool) -> None:
    if not op.HAS_BYTE_DOTS:
        parts = _widened(b, codes, 0, packed)
    elif packed:
        both = op.load(b, codes, 0, Vector(I8, HALF))
        nibbles = b.and_(both, op.filled(both, 15)), b.lshr(both, op.filled(both, 4))
        parts = [op.pick(b, *nibbles, range(CHUNK))]
    else:
        signed = op.load(b, codes, 0, Vector(I8, CHUNK))
        parts = [b.xor(signed, op.filled(signed, -128))]
    for n, each in enumerate(parts):
        b.store(each, op.pointer(b, target, n * each.type.count, each.type), align=1)


@intrinsic
def unpack(typing: Any, target: Any, codes: Any) -> Any:
    """One chunk of codes, into a run of CODE."""
    return _emitting(partial(_unpack, packed=codes[0].dtype == types.uint8), target, codes)


@intrinsic
def square_tile(
    typing: Any, x: Any, weights: Any, out: Any, sizes: Any, lanes: Any, coming: Any
) -> Any:
    """Rows of inputs times SIDE rows of weights, into `out`, transposed. Each lane is a row.

    `x` has the places of codes (chunks, WORDS, SIDE), with 32 bits of them in an element, and of
    the scales and the sums' first values (steps, SIDE). `weights` has those of unpacked codes
    (chunks, SIDE, CHUNK), and of their first scale. `sizes` has the steps, how many make a group,
    the chunks in each, and the stride of the scales' rows. `lanes` has an item for each in use.
    `coming` is None, or (target, codes, bytes in a row) for the next weights to unpack meanwhile.
    """
    packed, loops = weights[1][0].dtype == types.uint16, min(SIDE, WORDS)
    floats, ints = Vector(FLOAT, len(lanes)), Vector(I32, len(lanes))

    def write(b: Any, x: Any, weights: Any, out: Any, sizes: Any, _: Any, later: Any) -> None:
        def at(start: Any, *terms: Any) -> Any:
            """Each term is an index and its stride."""
            offsets = (b.mul(n, I64(k) if isinstance(k, int) else k) for n, k in terms)
            return b.gep(start, [reduce(b.add, offsets)])

        steps, each, chunks, stride = sizes
        totals = [cgutils.alloca_once_value(b, floats(None)) for _ in range(SIDE)]
        with cgutils.for_range_slice(b, I64(0), steps, I64(1)) as (step, _):
            first, here = b.mul(step, chunks), b.mul(step, I64(SIDE))
            start = op.load(b, x[2], here, ints) if excess(packed) else ints(None)
            sums = [cgutils.alloca_once_value(b, start) for _ in totals]
            with (
                cgutils.for_range_slice(b, first, b.add(first, chunks), I64(1)) as (chunk, _),
                cgutils.for_range_slice(b, I64(0), I64(loops), I64(1)) as (n, _),
            ):
                for top in range(0, SIDE, loops) if coming != types.none else ():
                    row = b.add(n, I64(top))
                    codes = at(later[1], (row, later[2]), (chunk, CHUNK >> packed))
                    op.prefetch(b, codes, b.mul(later[2], I64(SIDE)))
                    _unpack(b, at(later[0], (chunk, SIDE * CHUNK), (row, CHUNK)), codes, packed)
                inputs = at(x[0], (chunk, WORDS * SIDE), (n, WORDS // loops * SIDE))
                ready = at(weights[0], (chunk, SIDE * CHUNK), (n, CHUNK // loops))
                for turn, (j, exact) in product(range(WORDS // loops), enumerate(sums)):
                    word = op.load(b, ready, j * CHUNK + turn * CHUNK // WORDS, I32)
                    spread = op.vector_of(b, [word] * len(lanes))
                    factor = op.load(b, inputs, turn * SIDE, ints)
                    b.store(op.add_dots(b, b.load(exact), spread, factor), exact)
            by_row = op.load(b, x[1], here, floats)
            group = b.gep(weights[1], [_group_of(b, step, each, packed)])
            for j, (total, exact) in enumerate(zip(totals, sums)):
                scale = b.load(at(group, (stride, j)))
                if packed:
                    scale = b.bitcast(b.shl(b.zext(scale, I32), I32(16)), FLOAT)
                _add_scaled(b, total, b.load(exact), by_row, scale)
        for j, total in enumerate(totals):
            b.store(b.load(total), op.pointer(b, out, j * SIDE, floats), align=1)

    return _emitting(write, x, weights, out, sizes, lanes, coming)
