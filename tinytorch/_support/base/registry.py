"""The ops by name, and telling a clash of names from code that is only being run again."""

from __future__ import annotations

import inspect
import re
from importlib import import_module
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tinytorch._support.base.op import Op

OPS: dict[str, Op] = {}


class Origin:
    """The line that defined an op."""

    def __init__(self, frame: FrameType) -> None:
        self.namespace, self.code, self.line = frame.f_globals, frame.f_code, frame.f_lineno
        self.module = str(self.namespace.get("__name__"))
        self.function = self.code.co_qualname if self.code.co_flags & inspect.CO_NEWLOCALS else None
        self.shell = self.namespace.get("get_ipython", lambda: None)()
        request = getattr(self.shell, "parent_header", None) or {}
        self.cell = None if self.function else request.get("metadata", {}).get("cellId")

    def is_rerun_of(self, other: Origin) -> bool:
        """An edited cell, or a reloaded module, is new code in the same place."""
        if (self.module, self.function) != (other.module, other.function):
            return False
        if self.cell and other.cell and self.cell != other.cell:
            return False
        # IPython compiles a cell's statements one by one, and names the file after its text.
        is_one_cell = self.shell and self.code.co_filename == other.code.co_filename
        return self.line == other.line or not (self.code is other.code or is_one_cell)

    def has_variable_for(self, op: Op) -> bool:
        named = (x for name, x in self.namespace.items() if not re.fullmatch(r"_+\d*", name))
        return any(x is op for x in named)  # `_` and `_3` are IPython's, for what it has shown


def register(op: Op, origin: Origin) -> Op | None:
    """Enter the op. Returns the one that it redefines, if a cell or a module is being run again."""
    if not origin.module.startswith("tinytorch._support."):
        import_module("tinytorch._support.ops")  # the library's own names are taken first
    earlier, fused = OPS.get(op.name), OPS.get(op.name.removesuffix("_backward"))
    if not earlier and fused and fused.backward:
        raise ValueError(f"{op.name!r} is the name of {fused.name}'s gradient: choose another")
    if earlier and not origin.is_rerun_of(earlier.origin):
        place = earlier.origin
        raise ValueError(
            f"there is already an op called {op.name!r}, from line {place.line} of "
            f"{'a cell (restart the kernel if that is gone)' if place.shell else place.module}. "
            "Choose another name; or, to compute that op in another way and keep its gradient, "
            "use op.with_kernel(function)"
        )
    OPS[op.name] = op
    # A function or a loop makes a new op each time, which has nothing to do with the last one.
    is_new = earlier is None or origin.function or origin.code is earlier.origin.code
    return None if is_new else earlier
