"""Ops that have been put off, and the tensors that wait for their results."""

from __future__ import annotations

import math
import threading
import weakref
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from tinytorch._support.base import storage
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.op import Node, Op
from tinytorch._support.compiler.plans import Call, Kind
from tinytorch._support.compiler.scalars import TYPES
from tinytorch.core.tensor import Array, Tensor

if TYPE_CHECKING:
    from tinytorch._support.compiler.deferring import Deferring

MAX_COPIED = 2**18  # bytes of an input that is copied, in case it changes before it is used
# As it was first used: its array; its bytes, or a Kept; its kind; its bytes if it may be a constant
Input = tuple[Array, Any, Kind, bytes | None]
is_running = ContextVar("whether the ops that are called now are a batch's own", default=False)


class Pending(Tensor):
    """It knows its shape and dtype. Asked for more, it is computed and becomes a plain Tensor."""

    _batch: Batch
    _call: Call
    # Plain attributes here, in place of the properties that ask the array
    shape: Any = None
    _shape: Any = None
    dtype: Any = None
    ndim: Any = None

    def _computed(self) -> Tensor:
        if batch := vars(self).get("_batch"):  # unless another thread has just run it
            batch.run()
        return self

    @property
    def _array(self) -> Array:  # type: ignore[override]
        return Pending._computed(self)._array

    @property
    def grad_fn(self) -> Node | None:  # type: ignore[override]
        return Pending._computed(self).grad_fn if self.requires_grad else None

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self._shape)

    def is_floating_point(self) -> bool:
        return self.dtype.kind == "f"

    def _floating(self) -> Tensor:
        return self if self.is_floating_point() else self.float()

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(Pending._computed(self), name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Pending._computed(self).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return Pending._computed(self).__deepcopy__(memo)


Pending.__name__ = Tensor.__name__  # in reprs and errors


class Batch:
    """Calls that will run as one graph. Its outputs are the results that Python still holds."""

    def __init__(self, hook: Deferring) -> None:
        self.is_open = True
        self.inputs: dict[Tensor, Input] = {}
        self._last: Call | None = None
        self._waiting: dict[weakref.ref[Tensor], Call] = {}
        self._hook, self._calls, self._forget = hook, hook.plans.calls, self._waiting.pop
        self._lock = threading.RLock()  # any thread may ask for a result

    def defer(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Tensor | None:
        """None if the op had better run now. Every op pays for each step of this."""
        with self._lock:
            key: tuple[Any, ...] = self._last, id(op), grad_mode.get(), *attrs.items()
            for x in inputs:
                key += (x._call if type(x) is Pending and x._batch is self else self._kind(x),)
            try:
                call = self._calls[key]
            except KeyError:
                call = self._hook.plans.new_call(key, self._last, op, key[3 + len(attrs) :], attrs)
            except TypeError:  # an attribute that cannot be hashed
                return None
            if not (call.known and self.is_open):
                return None
            result = object.__new__(Pending)
            result.__dict__.update(call.known, _batch=self)
            self._last = self._waiting[weakref.ref(result, self._forget)] = call
            self.is_open = call.has_room
            return result

    def _kind(self, x: Any) -> Kind | None:
        if not isinstance(x, Tensor):
            return None
        if before := self.inputs.get(x):
            return before[2] if _is_unchanged(x, before) else None
        if x._array.nbytes > MAX_COPIED and not self._hook.can_wait(x):
            return None
        array = x._array  # only now, or it would count as a holder
        if array.dtype not in TYPES or not (array.flags.c_contiguous or _is_in_order(array)):
            return None
        # Kept is for a write by another thread.
        contents: Any = array.tobytes() if array.nbytes <= MAX_COPIED else storage.Kept(array)
        kind = len(self.inputs), array.shape, array.dtype, x.requires_grad
        varies = array.ndim or x.requires_grad or self._hook.is_own(array)
        self.inputs[x] = array, contents, kind, None if varies else contents
        return kind

    def run(self) -> None:
        """If this is interrupted, the tensors that still wait can ask again."""
        with self._lock:
            self.is_open = False
            alive = {
                y: x for link, y in self._waiting.copy().items() if type(x := link()) is Pending
            }
            if alive:
                self._compute(tuple(alive), list(alive.values()))
            self._waiting.clear()
            self.inputs.clear()

    def _compute(self, outputs: tuple[Call, ...], tensors: list[Tensor]) -> None:
        inputs = self.inputs
        _, _, kinds, numbers = zip(*inputs.values())
        changed = []  # by NumPy, `x.data = ...` or `requires_grad_`, which are not ops
        token = is_running.set(True)
        try:
            for x, before in inputs.items():
                if not _is_unchanged(x, before):
                    changed.append((x, x._array, x.requires_grad))
                    x._array, x.requires_grad = _as_it_was(before)
            with np.errstate(all="ignore"):  # as in a kernel, whichever ops are fused
                plan = self._hook.plans.find(outputs, kinds, numbers)
                plan.run(inputs, lambda n, result: _become(tensors[n], result))
        finally:
            for x, array, requires_grad in changed:
                x._array, x.requires_grad = array, requires_grad
                if array is not inputs[x][0]:  # `.data` was set after the ops were called
                    x._data_version = storage.next_version()
            is_running.reset(token)
        self._hook.note_run(plan, tensors)


def _is_in_order(array: Array) -> bool:
    """NumPy gives a transposed input a transposed result, which decides what is a view of it."""
    steps = [abs(step) for step, size in zip(array.strides, array.shape) if step and size > 1]
    return steps == sorted(steps, reverse=True)


def _is_unchanged(x: Tensor, before: Input) -> bool:
    array, contents, kind, _ = before
    is_same = contents == array.tobytes() if type(contents) is bytes else contents.array is array
    return is_same and x._array is array and x.requires_grad == kind[3]


def _as_it_was(before: Input) -> tuple[Array, bool]:
    array, contents, kind, _ = before
    if type(contents) is not bytes:
        array = contents.array
    elif contents != array.tobytes():
        array = np.frombuffer(contents, array.dtype).reshape(array.shape)
    return array, kind[3]


def _become(pending: Tensor, result: Tensor) -> Tensor:
    vars(pending).update(vars(result))  # first, since another thread may be looking
    object.__setattr__(pending, "__class__", Tensor)
    pending.__dict__ = vars(result)
    return pending
