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
from tinytorch._support.compiler.plans import Call, Source
from tinytorch._support.compiler.scalars import TYPES
from tinytorch.core.tensor import Array, Tensor

if TYPE_CHECKING:
    from tinytorch._support.compiler.deferring import Deferring

MAX_COPIED = 2**18  # bytes of an input that is copied, in case it changes before it is used
is_running = ContextVar("whether the ops that are called now are a batch's own", default=False)


class Pending(Tensor):
    """It knows its shape and dtype. Asked for more, it is computed and becomes a plain Tensor."""

    _batch: Batch
    _source: Source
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
        self.calls: list[Call] = []
        # As each was first used: its array, its bytes (or a Kept, if it is large) and its source
        self.inputs: dict[Tensor, tuple[Array, Any, Source]] = {}
        self._hook, self._lock = hook, threading.RLock()  # any thread may ask for a result
        self._waiting: list[weakref.ref[Tensor]] = []
        self._numbers: list[bytes | None] = []

    def defer(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Tensor | None:
        """None if the op had better run now. Each op pays for this, so it makes few calls."""
        with self._lock:
            sources = []
            for x in inputs:
                if type(x) is Pending and x._batch is self:
                    sources.append(x._source)
                elif source := isinstance(x, Tensor) and self._source(x):
                    sources.append(source)
                else:
                    return None
            key = id(op), grad_mode.get(), *sources, *attrs.items()
            try:
                call = self._hook.plans.calls[key]
            except KeyError:
                call = self._hook.plans.new_call(key, op, sources, attrs)
            except TypeError:  # an attribute that cannot be hashed
                return None
            if not (call.known and self.is_open):
                return None
            result = object.__new__(Pending)
            result.__dict__.update(call.known, _batch=self, _source=(len(self.calls), call))
            self.calls.append(call)
            self._waiting.append(weakref.ref(result))
            return result

    def _source(self, x: Tensor) -> Source | None:
        array = x._array
        if before := self.inputs.get(x):
            return before[2] if _is_unchanged(x, *before) else None
        if array.dtype not in TYPES or not (array.flags.c_contiguous or _is_in_order(array)):
            return None
        if array.nbytes <= MAX_COPIED:
            contents: Any = array.tobytes()
        else:
            del array  # which would count as a holder
            if not self._hook.can_wait(x):
                return None
            contents = storage.Kept(array := x._array)  # for a write by another thread
        source = ~len(self.inputs), array.shape, array.dtype, x.requires_grad
        self.inputs[x] = array, contents, source
        varies = array.ndim or x.requires_grad or self._hook.is_own(array)
        self._numbers.append(None if varies else contents)
        return source

    def run(self) -> None:
        """If this is interrupted, the tensors that still wait can ask again."""
        with self._lock:
            self.is_open = False
            alive = {n: x for n, each in enumerate(self._waiting) if type(x := each()) is Pending}
            if alive:
                self._compute(tuple(alive), list(alive.values()))
            self.inputs.clear()

    def _compute(self, outputs: tuple[int, ...], tensors: list[Tensor]) -> None:
        # NumPy, `x.data = ...` and `requires_grad_` change an input without an op.
        changed = [x for x, before in self.inputs.items() if not _is_unchanged(x, *before)]
        now = [(x, x._array, x.requires_grad) for x in changed] if changed else []
        token = is_running.set(True)
        try:
            for x in changed:
                x._array, x.requires_grad = _as_it_was(*self.inputs[x])
            with np.errstate(all="ignore"):  # as in a kernel, whichever ops are fused
                kinds = tuple([source for _, _, source in self.inputs.values()])
                plan, arguments = self._hook.plans.find(
                    self.calls, outputs, self.inputs, kinds, tuple(self._numbers)
                )
                plan.run(arguments, lambda n, result: _become(tensors[n], result))
        finally:
            for x, array, requires_grad in now:
                x._array, x.requires_grad = array, requires_grad
            is_running.reset(token)
        for x, array, _ in now:
            if array is not self.inputs[x][0]:
                x._data_version = storage.next_version()  # set after the ops were called
        self._hook.note_run(plan, tensors)


def _is_in_order(array: Array) -> bool:
    """NumPy gives a transposed input a transposed result, which decides what is a view of it."""
    steps = [abs(step) for step, size in zip(array.strides, array.shape) if step and size > 1]
    return steps == sorted(steps, reverse=True)


def _is_unchanged(x: Tensor, array: Array, contents: Any, source: Source) -> bool:
    is_same = contents == array.tobytes() if type(contents) is bytes else contents.array is array
    return is_same and x._array is array and x.requires_grad == source[3]


def _as_it_was(array: Array, contents: Any, source: Source) -> tuple[Array, bool]:
    if type(contents) is not bytes:
        array = contents.array
    elif contents != array.tobytes():
        array = np.frombuffer(contents, array.dtype).reshape(array.shape)
    return array, source[3]


def _become(pending: Tensor, result: Tensor) -> Tensor:
    vars(pending).update(vars(result))  # first, since another thread may be looking
    object.__setattr__(pending, "__class__", Tensor)
    pending.__dict__ = vars(result)
    return pending
