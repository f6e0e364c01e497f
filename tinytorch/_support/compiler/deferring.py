"""The hook inside which a compiled function runs. It puts off each op that could be fused."""

import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tinytorch._support.base import hooks
from tinytorch._support.base.hooks import Apply, Hook
from tinytorch._support.base.op import Op
from tinytorch._support.base.storage import owner_of
from tinytorch._support.compiler.pending import MAX_COPIED, Batch, Pending
from tinytorch._support.compiler.plans import Plan, Plans, Source
from tinytorch._support.compiler.scalars import TYPES
from tinytorch.core.tensor import Array, Tensor

MAX_PENDING = 512  # ops. They keep their inputs alive, so a long loop must not put off them all.


class Deferring(Hook):
    """For one call. Ops that it does not put off run as ever: views, writes, draws and the rest."""

    def __init__(self, plans: Plans, arguments: Iterable[Any]) -> None:
        self.ran: list[Plan] = []
        self._plans, self._batch = plans, Batch(plans, self._note_run)
        self._thread: int | None = threading.get_ident()  # None while nothing is to be put off
        # Memory of the arguments and of ops' results, which has not been handed to NumPy since
        self._own: dict[int, weakref.ref[Array]] = {}
        for each in arguments:
            parts = each.values() if isinstance(each, dict) else each
            for x in parts if isinstance(each, dict | list | tuple) else [each]:
                if isinstance(x, Tensor):
                    self._note_own(x._array)

    def dispatch(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], proceed: Apply
    ) -> Tensor:
        # A thread or a task that was started inside may have a copy of the hooks.
        if self._thread != threading.get_ident() or Batch.is_running.get():
            return proceed(op, inputs, attrs)
        if (op.scalar or op.fold) and (pending := self._defer(op, inputs, attrs)) is not None:
            return pending
        if op.writes or not (op.result or op.is_view):  # it may change what the others will use
            self.flush()
        output = proceed(op, inputs, attrs)
        if not op.writes and not (op.is_view and output._array.base is not None):
            self._note_own(output._array)
        return output

    def _defer(self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any]) -> Tensor | None:
        if hooks.active()[-1] is not self:  # the function has entered a hook, which wants each op
            return None
        if not self._batch.is_open or len(self._batch.calls) >= MAX_PENDING:
            self.flush()
        with (batch := self._batch).lock:
            sources = []
            for x in inputs:
                is_ours = type(x) is Pending and x._batch is batch
                if (source := x._source if is_ours else self._source(x)) is None:  # type: ignore[attr-defined]
                    return None
                sources.append(source)
            call = self._plans.call(op, sources, attrs)
            return batch.add(call) if call and batch.is_open else None

    def _source(self, x: Tensor) -> Source | None:
        """None if the op had better have this input now."""
        if not isinstance(x, Tensor) or x._array.dtype not in TYPES:
            return None
        if not x._array.ndim:
            is_number = not x.requires_grad and not (self._own and self._is_own(x._array))
            return self._batch.source(x, is_number)
        if not x._array.flags.c_contiguous and _is_permuted(x._array):
            return None  # NumPy lays the result out likewise, which decides what is a view of it
        if x._array.nbytes > MAX_COPIED and not self._is_own(x._array):
            if _is_shared(x):
                return None  # the function may change it through NumPy, and a copy would cost more
            self._note_own(x._array)
        return self._batch.source(x, False)

    def flush(self) -> None:
        if self._thread != threading.get_ident() or Batch.is_running.get():
            return
        if not (batch := self._batch).is_empty or not batch.is_open:
            self._batch = Batch(self._plans, self._note_run)
            batch.run()

    def value_read(self, array: Array) -> None:
        if array.nbytes > MAX_COPIED:
            self.flush()
            self._own.pop(id(owner_of(array)), None)

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        """A backward pass or an optimizer's step runs as it would outside."""
        self.flush()
        is_ours = self._thread == threading.get_ident()
        self._thread = None if is_ours else self._thread
        try:
            yield
        finally:
            self._thread = threading.get_ident() if is_ours else self._thread

    def __exit__(self, *exception: object) -> None:
        self._thread, batch = None, self._batch
        del self._batch  # which refers to this hook, and must not wait for the garbage collector
        super().__exit__(*exception)
        batch.run()

    def _note_run(self, plan: Plan, outputs: list[Tensor]) -> None:
        self.ran.append(plan)
        for x in outputs:
            self._note_own(x._array)

    def _note_own(self, array: Array) -> None:
        if not array.ndim or array.nbytes > MAX_COPIED:
            owner = owner_of(array)
            self._own[id(owner)] = weakref.ref(owner)

    def _is_own(self, array: Array) -> bool:
        owner = array if array.base is None else owner_of(array)
        return id(owner) in self._own and self._own[id(owner)]() is owner


def _is_permuted(array: Array) -> bool:
    steps = [abs(step) for step, size in zip(array.strides, array.shape) if step and size > 1]
    return steps != sorted(steps, reverse=True)


def _references(x: Tensor) -> Iterator[int]:
    """How many there are to a tensor's array, and to each that it is a view of."""
    link: Any = x._array
    while link is not None:
        yield sys.getrefcount(link)
        link = getattr(link, "base", None)


def _is_shared(x: Tensor) -> bool:
    """Whether anything else holds its memory, as the array that was given to `from_numpy` may."""
    return max(_references(x)) > max(_references(Tensor(0)))
