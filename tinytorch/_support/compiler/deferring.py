"""The hook inside which a compiled function runs. It puts off each op that could be fused."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from tinytorch._support.base import hooks
from tinytorch._support.base.hooks import Apply, Hook
from tinytorch._support.base.op import Op
from tinytorch._support.base.storage import Kept, is_view_of, kept, owner_of
from tinytorch._support.compiler.aliases import is_shared, may_reach
from tinytorch._support.compiler.pending import MAX_COPIED, Batch, is_running
from tinytorch._support.compiler.plans import Plan, Plans
from tinytorch.core.tensor import Array, Tensor


class Deferring(Hook):
    """For one call. Ops that it does not put off run as ever: views, writes, draws and the rest."""

    def __init__(self, plans: Plans, function: Callable[..., Any], arguments: list[Any]) -> None:
        self.ran: list[Plan] = []
        self.plans = plans
        self._batch = Batch(self)
        self._thread: int | None = get_ident()  # None while nothing is to be put off
        # Memory that the function cannot write to without the hooks' hearing of it, by id
        self._own: dict[int, weakref.ref[Array]] = {}
        self._lent: list[Array] = []  # arguments that the caller could refill afterwards
        shared = []
        for each in arguments:
            parts = each.values() if isinstance(each, dict) else each
            for x in parts if isinstance(each, (dict, list, tuple)) else [each]:
                if not isinstance(x, Tensor):
                    continue
                if x._array.nbytes > MAX_COPIED and is_shared(x):
                    shared.append(owner_of(x._array))
                    self._lent += [] if x.requires_grad else [x._array]
                else:
                    self._note_own(x._array)
        if shared and not may_reach([function, *arguments], shared):
            for owner in shared:
                if owner.flags.owndata:
                    self._own[id(owner)] = weakref.ref(owner)

    def dispatch(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], proceed: Apply
    ) -> Tensor:
        # A thread or a task that was started inside may have a copy of the hooks.
        if self._thread != get_ident() or is_running.get():
            return proceed(op, inputs, attrs)
        # A hook that the function has entered wants each op.
        if (op.scalar or op.fold) and hooks.active()[-1] is self:
            if not self._batch.is_open:
                self.flush()
            if (pending := self._batch.defer(op, inputs, attrs)) is not None:
                return pending
        if op.writes or not (op.result or op.is_view):  # it may change what the others will use
            self.flush()
        output = proceed(op, inputs, attrs)
        if op.writes or (op.is_view and is_view_of(output._array, inputs[0]._array)):
            return output
        if op.result or not is_shared(output):  # a Function may return an array that it keeps
            self._note_own(output._array)
        return output

    def can_wait(self, x: Tensor) -> bool:
        """Whether a large input will stay as it is, since a copy would cost more than its op."""
        if self.is_own(x._array):
            return True
        if not (shared := is_shared(x)):
            self._note_own(x._array)
        return not shared

    def flush(self) -> None:
        if self._thread != get_ident() or is_running.get():
            return
        if (batch := self._batch).inputs or not batch.is_open:
            self._batch = Batch(self)
            batch.run()

    def value_read(self, array: Array) -> None:
        if self.is_own(array):
            self.flush()
            self._own.pop(id(owner_of(array)), None)

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        """A backward pass or an optimizer's step runs as it would outside."""
        self.flush()
        is_ours = self._thread == get_ident()
        self._thread = None if is_ours else self._thread
        try:
            yield
        finally:
            self._thread = get_ident() if is_ours else self._thread

    def __exit__(self, *exception: object) -> None:
        self._thread, batch = None, self._batch
        del self._batch  # which refers to this hook, and must not wait for the garbage collector
        super().__exit__(*exception)
        batch.run()
        if kept and self._lent:
            Kept.before_write(self._lent)  # so that `backward` has them as they were

    def note_run(self, plan: Plan, outputs: list[Tensor]) -> None:
        self.ran.append(plan)
        for x in outputs:
            self._note_own(x._array)

    def _note_own(self, array: Array) -> None:
        """A single number is noted too, so that it is not taken for a constant."""
        if array.nbytes > MAX_COPIED or not (array.ndim or owner_of(array).ndim):
            owner = owner_of(array)
            self._own[id(owner)] = weakref.ref(owner)

    def is_own(self, array: Array) -> bool:
        owner = array if array.base is None else owner_of(array)
        return id(owner) in self._own and self._own[id(owner)]() is owner
