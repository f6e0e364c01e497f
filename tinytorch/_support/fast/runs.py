"""Moving float32 about in compiled code. Nothing here checks a bound, or counts a reference.

A *place* is a tuple of an array and an index into it, such as `(matrix, row, column)`. A *run* is
some elements from a place on, which must be next to each other in memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from tinytorch._support.kernels.numba_internals import (
    cgutils,
    get_itemsize,
    populate_array,
    value_of,
)
from tinytorch._support.kernels.simd import REGISTER_BYTES

SIDE = REGISTER_BYTES // 4  # floats in a register
_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), SIDE), ir.VectorType(_INT, SIDE)


class Narrow(types.Array):
    """A matrix from which `load` takes vectors of fewer registers than usual."""

    def __init__(self, dtype: Any, registers: int) -> None:
        self.registers = registers
        super().__init__(dtype, 2, "A", name=f"Narrow({dtype}, {registers})")

    @property
    def key(self) -> Any:
        return (*super().key, self.registers)

    @property
    def mangling_args(self) -> Any:
        """Or two widths, compiled in two processes, could be cached with one symbol."""
        name, args = super().mangling_args
        return name, [*args, self.registers]

    def copy(self, *args: Any, **changes: Any) -> Any:
        plain = super().copy(*args, **changes)
        return self if plain.ndim == 2 else plain


register_model(Narrow)(models.ArrayModel)


def open_place(context: Any, builder: Any, kind: Any, place: Any) -> tuple[Any, Any]:
    """The array of a place, and the address that the place names."""
    value, *index = cgutils.unpack_tuple(builder, place, len(kind))
    array = context.make_array(kind[0])(context, builder, value)
    index = [context.cast(builder, i, each, types.intp) for i, each in zip(index, kind[1:])]
    return array, cgutils.get_item_pointer(context, builder, kind[0], array, index)


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: Any, strides: Any) -> Any:
    view = context.make_array(kind)(context, builder)
    size = context.get_constant(types.intp, get_itemsize(context, kind))
    populate_array(view, data, list(shape), strides or [size], size, meminfo=None)
    return value_of(view)


@intrinsic
def part(typing: Any, place: Any, rows: Any, columns: Any) -> Any:
    """A matrix over the last two axes, from a place on. It does not keep its memory alive."""
    kind = types.Array(place[0].dtype, 2, "A")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, data = open_place(context, builder, place, args[0])
        strides = cgutils.unpack_tuple(builder, array.strides)[-2:]
        return _view(context, builder, kind, data, args[1:], strides)

    return kind(place, types.intp, types.intp), emit


@intrinsic
def run(typing: Any, place: Any, count: Any) -> Any:
    """A run as an array, whose loops can use vectors. It does not keep its memory alive."""
    kind = types.Array(place[0].dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _view(
            context, builder, kind, open_place(context, builder, place, args[0])[1], args[1:], ()
        )

    return kind(place, types.intp), emit


@intrinsic(prefer_literal=True)
def narrow(typing: Any, matrix: Any, registers: Any) -> Any:
    """The same matrix, made by `part`, for vectors of this many registers."""
    kind = Narrow(matrix.dtype, registers.literal_value)
    return kind(matrix, registers), lambda context, builder, signature, args: args[0]


@intrinsic
def keep(typing: Any, array: Any) -> Any:
    """Numba frees an array after its last use. Here is one, to follow a `part` or a `run`."""
    return types.none(array), lambda context, *rest: context.get_dummy_value()


@intrinsic
def prefetch(typing: Any, place: Any, ahead: Any) -> Any:
    """Start to fetch what lies `ahead` bytes past a place. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        here = builder.bitcast(open_place(context, builder, place, args[0])[1], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.gep(here, [args[1]]), _INT(0), _INT(2), _INT(1)])
        return context.get_dummy_value()

    return types.none(place, types.intp), emit


def _splat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, SIDE), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, _INT(0)), empty, _INTS(None))


def _load(builder: Any, address: Any, mask: Any = None) -> Any:
    pointer = builder.bitcast(address, _FLOATS.as_pointer())
    if mask is None:
        return builder.load(pointer, align=1)
    return _masked(builder, "load", _FLOATS, [pointer, _INT(1), mask, _FLOATS(None)])


def _store(builder: Any, address: Any, value: Any, mask: Any = None) -> None:
    pointer = builder.bitcast(address, _FLOATS.as_pointer())
    if mask is None:
        builder.store(value, pointer, align=1)
    else:
        _masked(builder, "store", ir.VoidType(), [value, pointer, _INT(1), mask])


def _masked(builder: Any, action: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [each.type for each in args])
    name = f"llvm.masked.{action}.v{SIDE}f32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _writer(adding: bool) -> Any:
    @intrinsic
    def write(typing: Any, target: Any, source: Any, count: Any) -> Any:
        """To a run, from another or from one number, a register at a time."""
        number = isinstance(source, types.Number)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            to, step = open_place(context, builder, target, args[0])[1], args[2].type(SIDE)
            origin = args[1] if number else open_place(context, builder, source, args[1])[1]
            with cgutils.for_range_slice(builder, step.type(0), args[2], step) as (at, _):
                left = _splat(builder, builder.trunc(builder.sub(args[2], at), _INT))
                mask = builder.icmp_unsigned("<", _INTS(list(range(SIDE))), left)
                whole = builder.icmp_signed("<=", builder.add(at, step), args[2])
                with builder.if_else(whole) as branches:
                    for branch, lanes in zip(branches, (None, mask)):
                        with branch:
                            here = builder.gep(to, [at])
                            if number:
                                value = _splat(builder, origin)
                            else:
                                value = _load(builder, builder.gep(origin, [at]), lanes)
                            if adding:
                                value = builder.fadd(value, _load(builder, here, lanes))
                            _store(builder, here, value, lanes)
            return context.get_dummy_value()

        return types.none(target, types.float32 if number else source, types.intp), emit

    return write


set_run, add_to_run = _writer(adding=False), _writer(adding=True)


@intrinsic
def every_other(typing: Any, target: Any, source: Any) -> Any:
    """Fill a run of SIDE elements from the even ones of a run of 2 * SIDE - 1."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        to, origin = (open_place(context, builder, *each)[1] for each in zip(signature.args, args))
        halves = (_load(builder, builder.gep(origin, [_INT(n)])) for n in (0, SIDE - 1))
        picks = _INTS([n + (n >= SIDE) for n in range(0, 2 * SIDE, 2)])
        _store(builder, to, builder.shuffle_vector(*halves, picks))
        return context.get_dummy_value()

    return types.none(target, source), emit


@intrinsic
def transpose_square(typing: Any, target: Any, source: Any) -> Any:
    """Copy SIDE x SIDE elements, to contiguous rows from contiguous columns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def lines(kind: Any, place: Any, axis: int) -> list[Any]:
            array, first = open_place(context, builder, kind, place)
            stride = cgutils.unpack_tuple(builder, array.strides)[axis]
            start = builder.bitcast(first, cgutils.voidptr_t)
            return [builder.gep(start, [builder.mul(stride, stride.type(n))]) for n in range(SIDE)]

        vectors = [_load(builder, address) for address in lines(source, args[1], -1)]
        # Each round swaps one bit of an element's lane with that bit of its vector's number.
        for bit in (1 << n for n in range(SIDE.bit_length() - 1)):
            low = _INTS([SIDE + k - bit if k & bit else k for k in range(SIDE)])
            high = _INTS([SIDE + k if k & bit else k + bit for k in range(SIDE)])
            vectors = [
                builder.shuffle_vector(
                    vectors[n & ~bit], vectors[n | bit], high if n & bit else low
                )
                for n in range(SIDE)
            ]
        for address, vector in zip(lines(target, args[0], -2), vectors):
            _store(builder, address, vector)
        return context.get_dummy_value()

    return types.none(target, source), emit
