"""Running a fast kernel's Python on arrays without values, to list the launches that it makes.

A captured step replays that list, and never runs the Python again. So a given kernel's Python may
only look at shapes and strides, take views, ask `table` for arrays, and `launch`. If it does
anything else, the dry run fails, and the op is replayed from Python.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.storage import owner_of

_VIEWING = {np.broadcast_to, np.expand_dims, np.may_share_memory, np.moveaxis, np.ndim, np.shape}


class NeedsPython(Exception):
    """This work cannot be written down as launches alone."""


class Blank(np.ndarray[Any, Any]):
    """An array with a shape and strides, whose values Python may neither read nor write."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NeedsPython("it has NumPy read or write an array's values")

    __array_ufunc__ = __setitem__ = __bool__ = __float__ = __int__ = __index__ = _refuse
    argmax = argmin = fill = item = tobytes = tolist = _refuse

    def __array_function__(self, function: Any, *rest: Any) -> Any:
        return (
            super().__array_function__(function, *rest) if function in _VIEWING else self._refuse()
        )

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return part if isinstance(part, Blank) else self._refuse()

    def __repr__(self) -> str:
        return f"Blank({self.dtype}{list(self.shape)})"


class Launch(NamedTuple):
    kernel: Any
    blocks: int
    args: tuple[Any, ...]


@dataclass
class DryRun:
    launches: list[Launch] = field(default_factory=list)
    made: list[Array] = field(default_factory=list)  # the memory of each new array
    constants: list[Array] = field(default_factory=list)

    def new(self, shape: tuple[int, ...], dtype: Any) -> Array:
        self.made.append(Blank(shape, dtype))
        return self.made[-1]

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        token = dry_run.set(self)
        try:
            return function(*args, **kwargs)
        finally:
            dry_run.reset(token)


dry_run: ContextVar[DryRun | None] = ContextVar("the dry run that is going on", default=None)


def fixed(array: Array) -> Array:
    """Marks an argument for `launch` whose values follow from shapes and settings alone."""
    if run := dry_run.get():
        run.constants.append(owner_of(array))
    return array


def is_zero(number: Array) -> bool:
    """Whether a 0-d input is known to be 0, so that work can be left out. It may be 0 otherwise."""
    return not isinstance(number, Blank) and not number
