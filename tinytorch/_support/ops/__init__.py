"""Every op of the library, with its facts: `RELU` is the op "relu", and so on.

Those that NumPy computes are declared in `tensor/`, beside their methods. Most of those here have
no kernel until a lesson says `RELU = given.RELU.with_kernel(relu_forward)`. All are declared
before any other op can be, so that nobody else can take their names.
"""

from typing import TYPE_CHECKING

from tinytorch._support.base.op import OPS, Op, unwritten
from tinytorch._support.ops import (  # noqa: F401
    activations,
    attention,
    effects,
    engine,
    kernels,
    linear,
    losses,
    norms,
    recurrent,
    spatial,
)
from tinytorch._support.tensor import functions  # noqa: F401

if TYPE_CHECKING:  # for editors and type checkers
    from tinytorch._support.ops.activations import *  # noqa: F403
    from tinytorch._support.ops.attention import *  # noqa: F403
    from tinytorch._support.ops.effects import *  # noqa: F403
    from tinytorch._support.ops.engine import *  # noqa: F403
    from tinytorch._support.ops.kernels import *  # noqa: F403
    from tinytorch._support.ops.linear import *  # noqa: F403
    from tinytorch._support.ops.losses import *  # noqa: F403
    from tinytorch._support.ops.norms import *  # noqa: F403
    from tinytorch._support.ops.recurrent import *  # noqa: F403
    from tinytorch._support.ops.spatial import *  # noqa: F403
    from tinytorch._support.tensor.elementwise import *  # noqa: F403
    from tinytorch._support.tensor.indexing import *  # noqa: F403
    from tinytorch._support.tensor.movement import *  # noqa: F403
    from tinytorch._support.tensor.reduce import *  # noqa: F403


def __getattr__(name: str) -> Op:
    if not name.isupper() or name.lower() not in OPS:
        raise AttributeError(f"no op has been declared as {name}")
    return OPS[name.lower()]


def primitive(name: str) -> Op:
    """The tensor lesson's `__getattr__`, by which it offers `ADD` and the like."""
    op = OPS.get(name.lower()) if name.isupper() else None
    if op is None or op.forward is unwritten:
        raise AttributeError(f"module 'tinytorch.core.tensor' has no attribute {name!r}")
    return op
