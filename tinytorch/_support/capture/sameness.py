"""Whether two recordings are of the same work."""

import functools
import types
from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base.op import Op
from tinytorch._support.capture.slots import Buffer, Call, Kind, Slot
from tinytorch._support.lessons import Deferred
from tinytorch.core.tensor import Tensor

lesson: Any = None if TYPE_CHECKING else Deferred("tinytorch.optimization.capture")


def same(a: Any, b: Any) -> bool:
    """Like `==`, but safe for arrays and for what holds them, and it tells 1 from 1.0."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) is Slot:
        return bool(a == b)
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict):
        return list(a) == list(b) and all(map(same, a.values(), b.values()))
    if hasattr(a, "__dict__") and (is_dataclass(a) or type(a) is types.SimpleNamespace):
        return same(vars(a), vars(b))
    if isinstance(a, np.ndarray):
        return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()
    if isinstance(a, float | np.generic):
        return repr(a) == repr(b)  # which tells 0.0 from -0.0, and takes NaN for NaN
    if isinstance(a, Op):
        return a.name == b.name and same(a.forward, b.forward)
    if isinstance(a, functools.partial):
        return same((a.func, a.args, a.keywords), (b.func, b.args, b.keywords))
    if isinstance(a, types.FunctionType):
        return a.__code__ is b.__code__ and same(_held_by(a), _held_by(b))
    return not isinstance(a, Tensor) and (a == b) is True


def _held_by(function: types.FunctionType) -> list[Any]:
    """Other functions stand as their code, since one may hold itself."""
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [getattr(x, "__code__", x) for x in (*cells, *(function.__defaults__ or ()))]


def buffer_difference(
    first: list[Buffer], second: list[Buffer], calls: list[Call], outputs: list[Slot]
) -> str | None:
    """For recordings with the same calls: a constant that has other values, or another tensor."""
    users = [(f"an input of {x.op.name}", slot) for x in calls for slot in x.inputs]
    done = set()
    for role, slot in [*users, *(("a result of the step", slot) for slot in outputs)]:
        if type(slot) is not Slot or slot.buffer in done:
            continue
        done.add(slot.buffer)
        old, new = first[slot.buffer], second[slot.buffer]
        if old.kind is new.kind and new.kind in (Kind.INPUT, Kind.TEMPORARY):
            continue
        if old.owner and new.owner and old.owner() is new.owner() is not None:
            continue
        if not (old.kind is new.kind is Kind.CONSTANT):
            return f"{role}, of shape {slot.shape}, was another tensor the second time"
        if not np.array_equal(old.data, new.data):
            if slot.shape:
                return f"{role}, of shape {slot.shape}, had other values the second time"
            return f"{role} was {slot.view(old.data)!s}, and then {slot.view(new.data)!s}"
    return None
