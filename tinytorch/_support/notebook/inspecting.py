"""Reading the compiler's output, to check a kernel's method without a clock."""

import re
from typing import Any

import numba

from tinytorch._support.checks import uses
from tinytorch._support.fast.arithmetic import OPTIONS

__tracebackhide__ = True


def require_one_pass(kernel: Any, *args: Any, float32_only: bool = True) -> None:
    """For these arguments it makes no array on the way, and calls nothing that stops vectors."""
    fresh = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)(kernel.py_func)
    fresh.compile(tuple(map(numba.typeof, args)))  # code from the disk cannot be read
    (code,), name = fresh.inspect_llvm().values(), f"`{kernel.__name__}`"
    if re.search(r"call .*@NRT_MemInfo_alloc", code):
        raise AssertionError(
            f"{name} makes a temporary array. Use loops over single elements, and store one "
            "element at a time: putting a tuple into a row makes an array too."
        )
    slow = "exp|tanh|pow" if float32_only else "exp"
    if library := re.search(rf"call .*@(?:llvm\.)?({slow})[f.(]", code):
        raise AssertionError(
            f"{name} calls the maths library's {library[1]}, which takes one number at a time. "
            "Use the given `exp`, `math.sqrt` for a root, and a product for a power."
        )
    if not float32_only:  # as for a row's kernel, whose sums may be in float64
        return
    if uses(kernel, "enumerate", "zip"):  # it makes vector code for these, which then never runs
        raise AssertionError(
            f"{name} loops with `enumerate` or `zip`, and so takes one number at a time. "
            "Loop over a `range`, and index."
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
