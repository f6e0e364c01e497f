"""Vector instructions on integers, for intrinsics that write a whole loop in LLVM's terms."""

from collections.abc import Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config

from tinytorch._support.kernels.numba_internals import cgutils

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
FLOAT, Vector = ir.FloatType(), ir.VectorType
_FEATURES = config.CPU_FEATURES
_FEATURES = binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
HAS_BYTE_DOTS = all(f"+avx512{name}" in _FEATURES for name in ("vnni", "vl"))
_PAIR_SUMS = {  # by an element's bits, and their count: a feature of x86, and its instruction
    (16, 8): ("+sse2", "sse2.pmadd.wd"),
    (16, 16): ("+avx2", "avx2.pmadd.wd"),
    (16, 32): ("+avx512bw", "avx512.pmaddw.d.512"),
    (8, 32): ("+avx2", "avx2.pmadd.ub.sw"),
}


def pointer(builder: Any, start: Any, offset: Any, kind: Any) -> Any:
    """To a value of this kind, some elements past `start`."""
    moved = builder.gep(start, [I64(offset) if isinstance(offset, int) else offset])
    return builder.bitcast(moved, kind.as_pointer())


def load(builder: Any, start: Any, offset: Any, kind: Any) -> Any:
    return builder.load(pointer(builder, start, offset, kind), align=1)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


def prefetch(builder: Any, start: Any, offset: Any) -> None:
    hints = I32(0), I32(2), I32(1)  # for reading, into the second-level cache, as data
    call(builder, "prefetch.p0", ir.VoidType(), pointer(builder, start, offset, I8), *hints)


def pick(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    """Those of `b` are numbered after those of `a`."""
    return builder.shuffle_vector(a, b, Vector(I32, len(lanes))(list(lanes)))


def vector_of(builder: Any, values: Sequence[Any]) -> Any:
    vector = Vector(values[0].type, len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, I32(lane))
    return vector


def filled(like: Any, number: int) -> Any:
    return like.type([number] * like.type.count)


def pair_sums(builder: Any, a: Any, b: Any) -> Any:
    """Multiply, and add neighbours, in twice the bits. Bytes in `a` must be 0 to 127."""
    bits, count = a.type.element.width, a.type.count
    wider, (feature, name) = ir.IntType(2 * bits), _PAIR_SUMS[bits, count]
    if feature in _FEATURES:
        return call(builder, f"x86.{name}", Vector(wider, count // 2), a, b)
    both = builder.mul(*(builder.sext(each, Vector(wider, count)) for each in (a, b)))
    return builder.add(*(pick(builder, both, both, range(n, count, 2)) for n in (0, 1)))


def add_dots(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    """sums + a . b, in each lane of 32 bits. A lane holds two int16.

    With HAS_BYTE_DOTS it holds four bytes, and those of `a` have no sign.
    """
    count = sums.type.count
    if HAS_BYTE_DOTS:
        return call(builder, f"x86.avx512.vpdpbusd.{32 * count}", sums.type, sums, a, b)
    shorts = (builder.bitcast(each, Vector(I16, 2 * count)) for each in (a, b))
    return builder.add(sums, pair_sums(builder, *shorts))


def four_sums(builder: Any, vectors: Sequence[Any]) -> Any:
    """For each 128 bits of four vectors: the four sums of their lanes, as int32."""
    kind = vectors[0].type
    side = kind.count * kind.element.width // 32

    def fold(a: Any, b: Any, low: tuple[int, ...]) -> Any:
        a, b = (builder.bitcast(each, Vector(I32, side)) for each in (a, b))
        picks = ([at + n + up for at in range(0, side, 4) for n in low] for up in (0, 2))
        return builder.add(*(builder.bitcast(pick(builder, a, b, each), kind) for each in picks))

    left, right = (fold(vectors[n], vectors[n + 1], (0, side, 1, side + 1)) for n in (0, 2))
    sums = fold(left, right, (0, 1, side, side + 1))
    return sums if kind.element == I32 else pair_sums(builder, sums, filled(sums, 1))
