"""Ops that have been put off, and the tensors that wait for their results."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from tinytorch._support.base import storage
from tinytorch._support.base.op import Node
from tinytorch._support.compiler.plans import Call, Plan, Plans, Source
from tinytorch.core.tensor import Array, Tensor

MAX_COPIED = 2**18  # bytes of an input that is copied, in case it changes before it is used
SAMPLES = 16  # elements of a larger one, which tell whether it did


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


def _contents(array: Array) -> bytes:
    if array.nbytes <= MAX_COPIED:
        return array.tobytes()
    return array.flat[:: array.size // SAMPLES + 1].tobytes()


class Batch:
    """Calls that will run as one graph. Its outputs are the results that Python still holds."""

    is_running = ContextVar("whether the ops that are called now are a batch's own", default=False)

    def __init__(self, plans: Plans, when_run: Callable[[Plan, list[Tensor]], None]) -> None:
        self.lock = threading.RLock()  # any thread may ask for a result
        self.is_open = True
        self.calls: list[Call] = []
        self._plans, self._when_run = plans, when_run
        self._waiting: list[weakref.ref[Tensor]] = []
        self._inputs: dict[Tensor, tuple[Array, bytes, Source]] = {}  # as each was first used
        self._numbers: list[bytes | None] = []

    @property
    def is_empty(self) -> bool:
        return not self._inputs

    def source(self, x: Tensor, may_be_constant: bool) -> Source | None:
        """How a call refers to an input; or None, if it has changed since an earlier call."""
        array, requires_grad = x._array, x.requires_grad
        if (before := self._inputs.get(x)) is None:
            contents = _contents(array)
            source = ~len(self._inputs), array.shape, array.dtype, requires_grad
            self._inputs[x] = array, contents, source
            self._numbers.append(contents if may_be_constant else None)
            return source
        old, contents, source = before
        is_same = array.nbytes > MAX_COPIED or contents == array.tobytes()  # `run` checks the large
        return source if is_same and old is array and source[3] == requires_grad else None

    def add(self, call: Call) -> Tensor:
        result, state = object.__new__(Pending), call.known.copy()
        state["_batch"], state["_source"] = self, (len(self.calls), call)
        object.__setattr__(result, "__dict__", state)
        self.calls.append(call)
        self._waiting.append(weakref.ref(result))
        return result

    def run(self) -> None:
        """If this is interrupted, the tensors that still wait can ask again."""
        with self.lock:
            self.is_open = False
            alive = {n: x for n, each in enumerate(self._waiting) if type(x := each()) is Pending}
            if not alive:
                return
            tensors: list[Tensor] = list(alive.values())
            changed = self._changed_inputs()
            kinds = tuple([source[1:] for _, _, source in self._inputs.values()])
            now = [(x, x._array, x.requires_grad) for x, _, _ in changed]
            token = self.is_running.set(True)
            try:
                _put(changed)
                with np.errstate(all="ignore"):  # as in a kernel, whichever ops are fused
                    plan, arguments = self._plans.find(
                        self.calls, tuple(alive), self._inputs, kinds, tuple(self._numbers)
                    )
                    plan.run(arguments, lambda n, result: _become(tensors[n], result))
            finally:
                _put(now)
                self.is_running.reset(token)
            for x, array, _ in now:
                if array is not self._inputs[x][0]:
                    x._data_version = storage.next_version()  # set after the ops were called
            self._when_run(plan, tensors)

    def _changed_inputs(self) -> list[tuple[Tensor, Array, bool]]:
        """As they were. NumPy, `x.data = ...` and `requires_grad_` change them without an op."""
        found = []
        for x, (array, contents, (_, _, _, requires_grad)) in self._inputs.items():
            if _contents(array) != contents:
                if array.nbytes > MAX_COPIED:
                    raise RuntimeError(
                        "a large argument of a compiled function was changed during the call, "
                        "through NumPy or by another thread, after an op had been given it. "
                        "Change it with a tensor's own methods, or pass a clone()"
                    )
                array = np.frombuffer(contents, array.dtype).reshape(array.shape)
            if x._array is not array or x.requires_grad != requires_grad:
                found.append((x, array, requires_grad))
        return found


def _put(states: list[tuple[Tensor, Array, bool]]) -> None:
    for x, array, requires_grad in states:
        x._array, x.requires_grad = array, requires_grad


def _become(pending: Tensor, result: Tensor) -> Tensor:
    vars(pending).update(vars(result))  # first, since another thread may be looking
    object.__setattr__(pending, "__class__", Tensor)
    pending.__dict__ = vars(result)
    return pending
