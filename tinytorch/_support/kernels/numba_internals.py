"""All that we use of Numba beyond its public names, which may change in any release.

Check this file before raising the cap on Numba in pyproject.toml.
"""

import pickle
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, event, serialize
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Jump
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.core.types.abstract import Number
from numba.core.types.containers import UniTuple
from numba.np.arrayobj import get_itemsize, populate_array

__all__ = ["Number", "UniTuple", "cgutils", "event", "get_itemsize", "populate_array"]


def value_of(array: Any) -> Any:
    """The LLVM value of what `context.make_array` opened."""
    return array._getvalue()


def data_field(context: Any, kind: Any) -> int:
    """Where an array's address is, among the fields of its LLVM value."""
    return int(context.data_model_manager[kind].get_field_position("data"))


def entry_address(dispatcher: Any, kinds: tuple[Any, ...]) -> int:
    """Of the code compiled for these types, as other compiled code calls it."""
    result = dispatcher.overloads[kinds]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def emit_call(context: Any, builder: Any, address: Any, kinds: list[Any], values: list[Any]) -> Any:
    """Call compiled code that returns nothing, and give its status, which has `is_error`."""
    convention = context.call_conv
    function = builder.inttoptr(
        address, convention.get_function_type(types.none, kinds).as_pointer()
    )
    returned, raised = (
        cgutils.alloca_once(builder, x.pointee) for x in function.type.pointee.args[:2]
    )
    flat = context.get_arg_packer(kinds).as_arguments(builder, values)
    code = builder.call(function, [returned, raised, *flat])
    return convention._get_return_status(builder, code, builder.load(raised))


def emit_raise(context: Any, builder: Any, kind: type[Exception], message: str) -> None:
    context.call_conv.return_user_exc(builder, kind, (message,))


def emit_reraise(context: Any, builder: Any, status: Any) -> None:
    context.call_conv.return_status_propagate(builder, status)


def compiler_preferring(vector_bits: int, interleaved: int = 0) -> Any:
    """Numba's usual compiler, but its loops use vectors of this width, and so many in a turn."""

    class WideLower(Lower):
        def pre_lower(self) -> None:
            super().pre_lower()
            # As a plain set, because llvmlite has no method for an attribute with a value.
            set.add(self.function.attributes, f'"prefer-vector-width"="{vector_bits}"')

        def lower_inst(self, inst: Any) -> None:
            super().lower_inst(inst)
            if interleaved and isinstance(inst, Jump) and self.blkmap[inst.target].is_terminated:
                count = ["llvm.loop.interleave.count", ir.IntType(32)(interleaved)]
                loop = self.module.add_metadata([f"loop {len(self.module.metadata)}"])
                loop.operands = loop, self.module.add_metadata(count)  # LLVM wants itself first
                self.builder.block.terminator.set_metadata("llvm.loop", loop)

    @register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(NativeLowering):
        _name, lowering_class = f"tinytorch_wide_lowering_{interleaved}", WideLower

    class Compiler(CompilerBase):
        def define_pipelines(self) -> list[Any]:
            usual = DefaultPassBuilder.define_nopython_pipeline(self.state)
            usual.passes = [(Lowering if p is NativeLowering else p, d) for p, d in usual.passes]
            usual.finalize()
            return [usual]

    return Compiler


class Cache:
    """What a dispatcher asks of its cache. A subclass keeps the bytes, under a name."""

    cache_path = None

    def read(self, name: str) -> bytes | None:
        raise NotImplementedError

    def write(self, name: str, code: bytes) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Called by `recompile`."""
        raise NotImplementedError

    def serve(self, dispatcher: Any) -> None:
        dispatcher._cache = self

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        code = self.read(_variant_name(signature, context.codegen()))
        kept_for, result = pickle.loads(code) if code else (None, ())
        # Two types can have one name, and the code for one would be wrong for the other.
        return CompileResult._rebuild(context, *result) if kept_for == signature else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not (result.lifted or result.library.has_dynamic_globals):  # these hold addresses
            code = serialize.dumps((signature, result._reduce()))
            self.write(_variant_name(signature, result.codegen), code)


def _variant_name(signature: Any, codegen: Any) -> str:
    # Not a tuple's own text, which has each type's repr: a subclass of Array shares its parent's.
    kinds = list(map(str, signature)) if isinstance(signature, tuple) else signature
    return f"{kinds} {codegen.magic_tuple()}"


def simulated_kernel(function: Any) -> Any:
    from numba.cuda.simulator.kernel import FakeCUDAKernel

    return FakeCUDAKernel(function, device=False)
