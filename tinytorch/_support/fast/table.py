"""Which ops have a compiled kernel, and for which inputs."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from tinytorch._support.base.hooks import Inputs
from tinytorch._support.base.op import Op
from tinytorch._support.fast.copying import FLOAT32
from tinytorch._support.fast.copying import as_rows as as_rows  # for those who write a kernel
from tinytorch._support.fast.copying import flat as flat
from tinytorch._support.fast.copying import new as new
from tinytorch._support.lessons import Deferred

# Students' kernels are looked up at each launch, so a notebook's latest definition is what runs.
lesson: Any = None if TYPE_CHECKING else Deferred("tinytorch.optimization.acceleration")

LARGE = 2**15  # elements. For fewer, one NumPy call is as fast as a kernel of one operation.
CAPTURED = sys.maxsize  # as `least`: NumPy is as fast, but a captured step would have to call it
Function = Callable[..., Any]


class Kernel(NamedTuple):
    op: Op
    when: Function | None  # takes what the op takes
    least: int  # elements in the first input, for the kernel to pay outside a captured step
    others: slice  # the inputs after the first, but for any single numbers at the end
    worth: Function | None  # like `least`, for inputs of that size
    floats: bool  # whether the first input must be float32

    def suits(self, inputs: Inputs, attrs: dict[str, Any]) -> bool:
        """Whether the kernel takes these inputs, and is faster on them than NumPy."""
        if inputs[0].size < self.least or not self.takes(inputs, attrs):
            return False
        return self.worth is None or self.worth(*inputs, **attrs)

    def takes(self, inputs: Inputs, attrs: dict[str, Any]) -> bool:
        """Whether the inputs are float32 and not empty, and are of a form that the kernel takes."""
        if not inputs[0].size or (self.floats and inputs[0].dtype != FLOAT32):
            return False
        for x in inputs[self.others]:
            if not x.size or (x.dtype != FLOAT32 and x.dtype.kind not in "biu"):
                return False
        return self.when is None or self.when(*inputs, **attrs)


FAST: dict[str, Kernel] = {}  # by the op's name


def replaces(
    op: Op,
    when: Function | None = None,
    least: int = 1,
    numbers: int = 0,
    backward: Function | None = None,
    worth: Function | None = None,
    floats: bool = True,
) -> Callable[[Function], Function]:
    """Decorates a kernel, which takes what the op's own forward function takes.

    One that keeps other intermediates than that function does brings its own `backward`.
    """

    def register(function: Function) -> Function:
        fast = op.with_kernel(function, backward=backward or op.backward, backend="fast")
        FAST[op.name] = Kernel(fast, when, least, slice(1, -numbers or None), worth, floats)
        return function

    return register


class Use(NamedTuple):
    """One op of a captured step. Its results stand for those that it gave, and hold nothing."""

    op: Op
    inputs: Inputs
    attrs: dict[str, Any]
    results: Inputs
    needed: tuple[bool, ...]  # whether each result is read, other than by the chain's own ops


FUSIONS: dict[tuple[str, ...], Function] = {}  # by the names of a chain's ops


def fuses(*names: str) -> Callable[[Function], Function]:
    """Decorates a kernel for a chain of ops in a captured step, each reading a result of the last.

    It takes a `Use` for each. It returns None to decline; or else a tuple of results for each op,
    laid out as that op's are, with None for any that is not needed.
    """

    def register(function: Function) -> Function:
        FUSIONS[names] = function
        return function

    return register
