"""What the library tells a step that is being captured, beyond its ops.

A replay runs no Python. So code that looks at a tensor's values, or depends on a number that
changes from step to step, says so here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

import numpy as np

from tinytorch._support.base import hooks
from tinytorch._support.base.op import Op
from tinytorch._support.lessons import Deferred, LessonNotBuilt, from_lesson

if TYPE_CHECKING:
    from tinytorch.core import tensor as core
    from tinytorch.core.tensor import Tensor
else:
    core = Deferred("tinytorch.core.tensor")

LESSON = "tinytorch.optimization.capture"
Function = TypeVar("Function", bound=Callable[..., Any])


class Listener(Protocol):
    def uses(self, module: Any) -> None: ...

    def position_in(self, cache: Any, model: Any) -> int: ...

    def ran(self, op: Op, inputs: hooks.Inputs, attrs: Any, results: hooks.Results) -> None: ...

    def refuse(self, reason: str) -> None:
        """The step is written in a way that no replay can follow."""

    def decline(self, reason: str) -> None:
        """The step is fine, but has to run as Python."""


recorder: ContextVar[Listener | None] = ContextVar("of the step being captured", default=None)


def can_replay() -> bool:
    """Whether this is inside `accelerate()`, and the lesson on capturing is done."""
    if not any(hook.outermost for hook in hooks.active()):
        return False
    try:
        exported = from_lesson(LESSON, "__dict__", "capture")
    except LessonNotBuilt:
        return False
    # One that is only begun must not stop what worked before it.
    parts = [*exported.values(), exported["Recorder"].write_down]
    codes = (getattr(x, "__code__", None) for x in parts if callable(x))
    return not any(code and "NotImplementedError" in code.co_names for code in codes)


def repeated(function: Function) -> Function:
    """For a function that raises on bad values, or has an effect: each replay calls it again."""
    op = Op(function.__name__, function, is_registered=False)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if listener := recorder.get():
            listener.ran(op, args, kwargs, ())
        return result

    return cast(Function, call)


def require(is_valid: Tensor, values: Tensor, message: str) -> None:
    """Raise unless all is valid, here and in a replay. The first bad value ends the message."""
    _require(is_valid._array, values._array, message)


@repeated
def _require(is_valid: Any, values: Any, message: str) -> None:
    if not is_valid.all():
        raise ValueError(f"{message} {values[~is_valid][:1].tolist()[0]}")


def compute(op: Op, inputs: hooks.Inputs, attrs: dict[str, Any]) -> hooks.Results:
    """Run an op's kernel past every hook, but not past a recording."""
    results = hooks.compute(op, inputs, attrs)
    if listener := recorder.get():
        listener.ran(op, inputs, attrs, results)
    return results


def decline(reason: str) -> None:
    if listener := recorder.get():
        listener.decline(reason)


class Live:
    """A number that each replay looks up again, provided that ops get it `as_input`."""

    tensor: Tensor | None = None

    def as_input(self) -> Tensor:
        if self.tensor is None:
            self.tensor = core.Tensor.wrap(np.broadcast_to(np.array(self), ()))  # read-only
        return self.tensor


class Setting(float, Live):
    """An optimizer's, such as its learning rate."""


class Position(int, Live):
    """Where new tokens start in a KV cache."""


def at_position(kernel: Callable[..., Any], start: int, *inputs: Tensor, **attrs: Any) -> Any:
    """Each array of `kernel(start, *arrays, **attrs)`: by an op, if `start` is live."""
    if isinstance(start, Position):
        return _AT_POSITION(start.as_input(), *inputs, kernel=kernel, **attrs).unbind()
    return tuple(map(core.Tensor.wrap, kernel(start, *[x._array for x in inputs], **attrs)))


def rows_from(start: int, table: Tensor, count: int) -> Tensor:
    return at_position(_rows, start, table, count=count)[0]


def _rows(start: int, table: Any, count: int) -> Any:
    return table[None, start : start + count].copy()


_AT_POSITION = Op(
    "at_position",
    lambda start, *arrays, kernel, **attrs: kernel(int(start), *arrays, **attrs),
    is_registered=False,
)
