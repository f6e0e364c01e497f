"""Numba's usual compiler, but its loops use the processor's widest registers.

Left alone, LLVM uses half of each AVX-512 register. That is slower here, and after a millisecond
without wide arithmetic an Intel core takes a while to get back to speed in the next product.
"""

from typing import Any

from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from tinytorch._support.simd import REGISTER_BYTES


class _Lower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        # As a plain set, because llvmlite has no method for an attribute with a value.
        set.add(self.function.attributes, f'"prefer-vector-width"="{8 * REGISTER_BYTES}"')


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name, lowering_class = "tinytorch_wide_lowering", _Lower


class WideCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        usual = DefaultPassBuilder.define_nopython_pipeline(self.state)
        usual.passes = [(_Lowering if p is NativeLowering else p, d) for p, d in usual.passes]
        usual.finalize()
        return [usual]
