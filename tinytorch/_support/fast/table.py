"""Which ops have a fast form, and for which inputs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tinytorch._support.autograd.backward_pass import WayBack
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.hooks import Inputs
from tinytorch._support.base.op import OPS, Op
from tinytorch._support.lessons import Deferred

# Students' kernels are looked up at each launch, so a notebook's latest definition is what runs.
lesson: Any = None if TYPE_CHECKING else Deferred("tinytorch.optimization.acceleration")

FLOAT32 = np.dtype(np.float32)
LARGE = 2**15  # elements. For fewer, one NumPy call is as fast as a kernel of one operation.
Function = Callable[..., Any]
flat = np.ndarray.ravel  # always contiguous: a view if it can be, and a copy if not


class FastForm(NamedTuple):
    op: Op
    when: Function | None  # takes what the op takes
    least: int  # elements in the first input
    numbers: int = 0  # how many of the last inputs are single numbers, of any dtype

    def suits(self, inputs: Inputs, attrs: dict[str, Any]) -> bool:
        """Whether the inputs are float32 and not empty, and are of a form that the kernel takes."""
        if inputs[0].dtype != FLOAT32 or inputs[0].size < self.least:
            return False
        for x in inputs[1 : len(inputs) - self.numbers]:
            if not x.size or (x.dtype != FLOAT32 and x.dtype.kind == "f"):
                return False
        return self.when is None or self.when(*inputs, **attrs)


_UNNAMED = Op("fast")
FAST: dict[str, FastForm] = {}  # by the op's name


def _fast_op(name: str, function: Function) -> Op:
    vars(function)["remark"] = " [fast]"  # for OpMetrics
    return (OPS.get(name) or _UNNAMED).with_kernel(function, name=name)


def replaces(
    name: str, when: Function | None = None, least: int = 1, numbers: int = 0
) -> Callable[[Function], Function]:
    """Decorates the fast form of an op, which takes what the op's own forward function takes."""

    def register(function: Function) -> Function:
        FAST[name] = FastForm(_fast_op(name, function), when, least, numbers)
        return function

    return register


def way_back(name: str) -> Callable[[Function], WayBack]:
    """Turns `function(grad, *saved, *inputs, needs, **attrs)` into what a fast form keeps first."""
    return lambda function: WayBack(_fast_op(f"{name}_backward", function))


def as_rows(x: Array, length: int) -> Array:
    return x.ravel().reshape(-1, length)


def new(*shape: int) -> Array:
    return np.empty(shape, FLOAT32)
