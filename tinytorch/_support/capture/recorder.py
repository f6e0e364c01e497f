"""Watching one run of a step, for all that its list of ops does not show."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support.autograd.changed_values import Gone
from tinytorch._support.autograd.function import is_function
from tinytorch._support.base import hooks, replays, step_hooks
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.hooks import Apply, Inputs, Proceed, Results
from tinytorch._support.base.op import Op
from tinytorch._support.base.storage import owner_of
from tinytorch._support.capture.cache import CacheUse
from tinytorch._support.capture.places import MODULE_HOOKS
from tinytorch._support.capture.settings import Settings
from tinytorch._support.capture.slots import Call, CaptureError, Memory
from tinytorch._support.capture.verifying import require_written_down
from tinytorch._support.graph.tracing import Tracing
from tinytorch.core.tensor import Tensor

READS = (
    "it reads a tensor's numbers, as `.item()`, `.numpy()`, `print(x)` and `if x > 0` do. Return "
    "the tensor and read it outside, or choose between values with `where`. For `tensor(x)`, "
    "use `clone` or `stack`; and as an index, a 1-d tensor and not a 0-d one"
)


class RecorderBase(Tracing):
    """A tracer for steps. They write in place, so it follows memory and not values.

    A subclass writes `write_down`. Unless it `is_strict`, what cannot be replayed is only noted.
    """

    def __init__(self, memory: Memory | None = None, is_strict: bool = True) -> None:
        self.memory = memory or Memory()
        self.calls: list[Call] = []
        self.used: dict[int, Any] = {}  # modules, optimizers and trainable tensors, by their ids
        self.settings = Settings()
        self.cache: CacheUse | None = None
        self.declined = ""  # why the step has to run as Python
        self.is_warm_up = False  # if so, it only notes what is used
        self._is_strict = is_strict

    def write_down(self, op: Op, inputs: Inputs, attrs: dict[str, Any], run: Proceed) -> Results:
        """Run an op, and add its `Call` to `calls`."""
        raise NotImplementedError

    def dispatch(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], proceed: Apply
    ) -> Tensor:
        """Note each trainable tensor, even one that belongs to no module."""
        for x in inputs:
            if getattr(x, "requires_grad", False) and x.grad_fn is None:
                self.used[id(x)] = x
        return proceed(op, inputs, attrs)

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        """A Function is its own ops. Any other op is one call, whatever it calls."""
        if hooks.active()[-1] is not self:
            self.decline("a hook is entered inside it")
        if self._is_inside_op or self.declined or is_function(op):
            return proceed(op, inputs, attrs)
        self._is_inside_op, count = True, len(self.calls)
        try:
            if self.is_warm_up:
                results = proceed(op, inputs, attrs)
                self.memory.expect(inputs + results)
                return results
            results = self.write_down(op, inputs, attrs, partial(_apart, proceed))
        finally:
            self._is_inside_op = False
        require_written_down(self.calls[count:], inputs, results)
        if Gone in map(type, inputs):  # its form is all that a kernel may use
            self.calls[-1] = self.calls[-1].with_slots(_without_values)
        return results

    def ran(self, op: Op, inputs: Inputs, attrs: dict[str, Any], results: Results) -> None:
        """For work that has passed no hook."""
        self.around(op, inputs, attrs, lambda *call: results)

    def value_read(self, array: Array) -> None:
        """Raise, since the Python that reads it will not run again."""
        if not self._is_inside_op:
            self.refuse(READS)

    def uses(self, module: Any) -> None:
        """A module is being called."""
        self.used[id(module)] = module
        if module._is_hooked and any(map(vars(module).get, MODULE_HOOKS)):
            self.decline("a module has hooks")

    def position_in(self, cache: Any, model: Any) -> int:
        """A model asks where its new tokens start."""
        if self.cache is None:
            self.cache = CacheUse(cache, model)
            self.memory.expect(self.cache.stores_of(cache))
        elif self.cache.cache() is not cache or self.cache.position != cache.seq_pos:
            self.refuse("it decodes more than one token, or with more than one KV cache")
            return int(cache.seq_pos)
        return self.cache.position

    def refuse(self, reason: str) -> None:
        """The step is written in a way that no replay can follow."""
        if self._is_strict and not self.declined:
            raise CaptureError(f"this step cannot be captured: {reason}")
        self.decline(reason)

    def decline(self, reason: str) -> None:
        """The step is fine, but has to run as Python."""
        self.declined = self.declined or reason

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Around the step."""
        token = replays.recorder.set(self)
        try:
            with self:
                yield
        finally:
            replays.recorder.reset(token)
            self.settings.put_back()


def _apart(proceed: Proceed, op: Op, inputs: Inputs, attrs: dict[str, Any]) -> Results:
    """A kernel may hand an input back for some values only, and a replay will bring others."""
    results = proceed(op, inputs, attrs)
    if results and type(first := results[0]) is np.ndarray and not (op.is_view or op.writes):
        owner = owner_of(first)
        for x in inputs:
            if x is owner or (getattr(x, "base", None) is not None and owner_of(x) is owner):
                return first.copy(order="K"), *results[1:]
        if len(results) > 1 and op.backend != "fast":  # or keep a view of its result, likewise
            shares = [
                x is not first and isinstance(x, np.ndarray) and owner_of(x) is owner
                for x in results
            ]
            return tuple(x.copy(order="K") if copy else x for x, copy in zip(results, shares))
    return results


class _Form(Gone):
    def __eq__(self, other: object) -> bool:  # type: ignore[override]
        return vars(self) == vars(other)


def _without_values(value: Any) -> Any:
    return _Form(value) if type(value) is Gone else value  # type: ignore[arg-type]


def _before_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    if isinstance(recorder := replays.recorder.get(), RecorderBase):
        recorder.used[id(optimizer)] = optimizer
        recorder.settings.make_live(optimizer)
        if any(optimizer._own_hooks):
            recorder.decline("the optimizer has hooks")


step_hooks.register_optimizer_step_pre_hook(_before_step)
