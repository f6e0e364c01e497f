"""What threads need and Numba lacks: atomic counters, and calling a kernel by its address."""

import hashlib
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tinytorch._support.kernels.numba_internals import (
    UniTuple,
    cgutils,
    data_field,
    emit_call,
    emit_raise,
    emit_reraise,
    entry_address,
    value_of,
)

WORD, POINTER = ir.IntType(64), ir.IntType(8).as_pointer()
TASK = ir.FunctionType(WORD, [POINTER, WORD])  # (its arguments, a block) -> 0, unless it raised
HEADER = 64  # words, in what `write_task` writes


def _place(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    words = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(words.data, [args[1]])


@intrinsic
def read(typing: Any, words: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_place(context, builder, signature, args), "seq_cst", 8)

    return types.int64(words, types.int64), emit


def _atomic(operation: str) -> Any:
    @intrinsic
    def change(typing: Any, words: Any, index: Any, value: Any) -> Any:
        """Returns what was there before."""

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = _place(context, builder, signature, args)
            return builder.atomic_rmw(operation, place, args[2], "seq_cst")

        return types.int64(words, types.int64, types.int64), emit

    return change


add, swap = _atomic("add"), _atomic("xchg")


@intrinsic
def pause(typing: Any) -> Any:
    """Tell an x86 core that this loop only waits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if platform.machine().lower() in ("x86_64", "amd64"):
            kind = ir.FunctionType(ir.VoidType(), [])
            hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause")
            builder.call(hint, [])
        return context.get_dummy_value()

    return types.none(), emit


@intrinsic
def run_task(typing: Any, task: Any, arguments: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], TASK.as_pointer())
        return builder.call(function, [builder.inttoptr(args[1], POINTER), args[2]])

    return types.int64(types.int64, types.int64, types.int64), emit


@intrinsic
def fingerprint_of(typing: Any, arguments: Any) -> Any:
    """A positive number that is the same for the same types, in every process."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        digest = hashlib.sha256(repr(list(map(str, arguments))).encode()).digest()
        return WORD(1 + int.from_bytes(digest[:7]))

    return types.int64(arguments), emit


@intrinsic
def as_task(typing: Any, kernel: Any, arguments: Any) -> Any:
    """Two addresses for `run_task`, which hold until the function that calls this returns.

    `kernel` is the address of compiled code that takes a block's number and then these arguments.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        packed = cgutils.alloca_once_value(builder, _packed(context, builder, arguments, *args))
        task = _task(context, builder.module, packed.type, [types.int64, *arguments])
        addresses = [builder.ptrtoint(each, WORD) for each in (task, packed)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return UniTuple(types.int64, 2)(types.int64, arguments), emit


@intrinsic
def write_task(typing: Any, words: Any, kernel: Any, arguments: Any) -> Any:
    """Like `as_task`, but to keep. `words` gets the task, the end of its arguments, and where in
    those each array's address is. The arguments start at words[HEADER]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = context.make_array(words)(context, builder, args[0]).data
        values = _packed(context, builder, arguments, *args[1:])
        packed = builder.bitcast(builder.gep(first, [WORD(HEADER)]), values.type.as_pointer())
        builder.store(values, packed)
        task = _task(context, builder.module, packed.type, [types.int64, *arguments])
        builder.store(builder.ptrtoint(task, WORD), first)
        places = [cgutils.gep(builder, packed, 1)] + [
            cgutils.gep(builder, packed, 0, 1 + n, data_field(context, kind))
            for n, kind in enumerate(arguments)
            if isinstance(kind, types.Array)
        ]
        for n, place in enumerate(places, 1):
            distance = builder.sub(builder.ptrtoint(place, WORD), builder.ptrtoint(first, WORD))
            builder.store(builder.udiv(distance, WORD(8)), builder.gep(first, [WORD(n)]))
        return context.get_dummy_value()

    return types.none(words, types.int64, arguments), emit


def _packed(context: Any, builder: Any, kinds: Any, kernel: Any, arguments: Any) -> Any:
    values = [kernel]
    for kind, value in zip(kinds, cgutils.unpack_tuple(builder, arguments, len(kinds))):
        if isinstance(kind, types.Array):
            # The caller keeps the array alive. With no owner, slicing it counts no
            # references, which every thread would do in the same cache line.
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = ir.Constant(array.meminfo.type, None)
            value = value_of(array)
        values.append(value)
    return cgutils.make_anonymous_struct(builder, values)


def _task(context: Any, module: Any, packed_type: Any, kinds: list[Any]) -> Any:
    task = ir.Function(module, TASK, module.get_unique_name("task"))
    task.linkage = "internal"
    builder = ir.IRBuilder(task.append_basic_block())
    packed = builder.load(builder.bitcast(task.args[0], packed_type))
    address, *values = (builder.extract_value(packed, n) for n in range(len(kinds)))
    failed = emit_call(context, builder, address, kinds, [task.args[1], *values]).is_error
    builder.ret(builder.zext(failed, WORD))
    return task


def call_through(
    slot: str, context: Any, builder: Any, kinds: list[Any], values: list[Any]
) -> None:
    """Emit a call of the compiled code whose address is in the global variable `slot`."""
    module = builder.module
    variable = module.globals.get(slot) or ir.GlobalVariable(module, WORD, slot)
    address = builder.load(variable)
    with builder.if_then(builder.icmp_unsigned("==", address, WORD(0)), likely=False):
        emit_raise(context, builder, RuntimeError, "run this kernel with `launch`")
    status = emit_call(context, builder, address, kinds, values)
    with builder.if_then(status.is_error, likely=False):
        emit_reraise(context, builder, status)


def address_of(function: Any, kinds: tuple[Any, ...]) -> int:
    """Compile a Numba function for these types, or load it from the disk."""
    function.compile(kinds)
    (signature,) = (each for each in function.nopython_signatures if each.args == kinds)
    if signature.return_type != types.none:
        raise TypeError(f"{function.__name__} must write its results, and return nothing")
    return entry_address(function, kinds)
