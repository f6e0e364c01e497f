"""Reading the compiler's output, to check a kernel's method without a clock."""

import re
from typing import Any

import numba

from tinytorch._support.fast.arithmetic import OPTIONS

__tracebackhide__ = True


def require_one_pass(kernel: Any, *args: Any) -> None:
    """For these arguments it compiles to vectors of float32, and makes no array on the way."""
    fresh = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(kernel.py_func)
    fresh.compile(tuple(map(numba.typeof, args)))  # code from the disk cannot be read
    (code,), name = fresh.inspect_llvm().values(), f"`{kernel.__name__}`"
    if re.search(r"call .*@NRT_MemInfo_alloc", code):
        raise AssertionError(f"{name} makes a temporary array. Use one loop over single elements.")
    if library := re.search(r"call .*@(?:llvm\.)?(exp|tanh|pow)[f.(]", code):
        raise AssertionError(
            f"{name} calls the maths library's {library[1]}, which takes one number at a time. "
            "Use the given `exp`, `math.sqrt` for a root, and a product for a power."
        )
    if re.search(r"= (fadd|fsub|fmul|fdiv|.*call .*@llvm\.sqrt).*double", code):
        raise AssertionError(
            f"{name} computes in float64, which halves the lanes. Write every constant as "
            "f32(...), whole numbers too."
        )
    if not re.search(r"= (fadd|fsub|fmul|fdiv) [a-z ]*<(vscale x )?\d+ x float>", code):
        raise AssertionError(
            f"The compiler could not turn {name} into vectors. Use one plain loop over "
            "`range(len(...))`, with no `break`, `return` or `print` in it."
        )
