"""Hooks: code that watches, or replaces, every op that runs inside a `with` block."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from tinytorch._support.base.precision import run_wide
from tinytorch._support.base.type_info import NARROW

if TYPE_CHECKING:
    from tinytorch._support.base.op import Op
    from tinytorch.core.tensor import Tensor

Inputs = tuple[Any, ...]
Results = tuple[Any, ...]  # an op's output, then any intermediates that it keeps
Proceed = Callable[["Op", Inputs, dict[str, Any]], Results]
Apply = Callable[["Op", tuple["Tensor", ...], dict[str, Any]], "Tensor"]

_active: ContextVar[tuple[Hook, ...]] = ContextVar("hooks", default=())
_with_sections: ContextVar[tuple[Hook, ...]] = ContextVar("those with a `section`", default=())
_NOTHING = nullcontext()
# The chain of the hooks that override `dispatch`, if there are any
on_tensors: ContextVar[Apply | None] = ContextVar("hooks on tensors", default=None)


class Hook:
    """Watches or replaces every op that runs inside its `with` block, as a profiler does.

    Subclass it, and override the methods that you need. `around` works on arrays. An op's output
    array is the very object that later ops get as an input, so a tracer can follow values by
    identity. PyTorch has no class of this name.

    >>> class Announce(torch.Hook):
    ...     def around(self, op, inputs, attrs, proceed):
    ...         print(op.name)
    ...         return proceed(op, inputs, attrs)
    >>> with Announce():
    ...     y = Tensor([1, 2]).exp().sum()
    exp
    sum
    """

    outermost = False  # a hook that replaces ops sets this, so that the others see what really runs
    needs_each_op = False  # if set, nothing is fused, by `compile` or in a recurrent layer

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        """Called in place of each op. Pass `proceed` another op to change what computes it."""
        return proceed(op, inputs, attrs)

    def dispatch(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], proceed: Apply
    ) -> Tensor:
        """Like `around`, but on tensors: `proceed` computes the op and records it for autograd."""
        return proceed(op, inputs, attrs)

    def flush(self) -> None:
        """Another hook is about to be entered or left, so do any work that has been put off."""

    def section(self, name: str) -> AbstractContextManager[object]:
        """Entered around named work: "backward", "optimizer", or a part of a fused op."""
        return _NOTHING

    def value_read(self, array: NDArray[Any]) -> None:
        """Python is about to see a tensor's numbers, as in `x.item()`, `if x:` or `x.numpy()`."""

    def __enter__(self) -> Self:
        _flush()
        _activate((self, *_active.get()) if self.outermost else (*_active.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        hooks = _active.get()
        last = len(hooks) - 1
        if hooks[last] is not self:
            last = max(index for index, hook in enumerate(hooks) if hook is self)
        try:
            _flush()
        finally:
            _activate(hooks[:last] + hooks[last + 1 :])


active = _active.get  # the hooks, from the outermost in


def is_accelerated() -> bool:
    """Whether an accelerator is switched on now."""
    return any(type(hook).__name__ == "Accelerator" for hook in _active.get())


@contextmanager
def suspended() -> Iterator[None]:
    """No hook that is active now sees this block."""
    _flush()
    hooks = _active.get()
    _activate(())
    try:
        yield
    finally:
        _activate(hooks)


def _flush() -> None:
    for hook in _active.get() if on_tensors.get() else ():
        hook.flush()


def _activate(hooks: tuple[Hook, ...]) -> None:
    proceed: Proceed = compute
    apply: Apply | None = None
    with_sections: tuple[Hook, ...] = ()
    for hook in reversed(hooks):  # only the methods that each overrides
        if getattr(hook.around, "__func__", None) is not Hook.around:
            proceed = partial(hook.around, proceed=proceed)
        if getattr(hook.dispatch, "__func__", None) is not Hook.dispatch:
            apply = partial(hook.dispatch, proceed=apply or _apply)
        if getattr(hook.section, "__func__", None) is not Hook.section:
            with_sections = (hook, *with_sections)
    on_tensors.set(apply)
    _active.set(hooks)
    on_arrays.set(proceed)
    _with_sections.set(with_sections)


def _apply(op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any]) -> Tensor:
    return op.apply(inputs, attrs)


def run(op: Op, inputs: Inputs, attrs: dict[str, Any]) -> Results:
    """Compute an op on arrays, through each hook from the outermost in."""
    return on_arrays.get()(op, inputs, attrs)


def run_for_gradient(op: Op, inputs: Inputs, attrs: dict[str, Any]) -> tuple[Op, Results]:
    """Like `run`, and also say which of the op's kernels the intermediates belong to."""
    hooks, kernels = _active.get(), _Kernels()
    proceed: Proceed = kernels.compute
    for hook in hooks[:0:-1]:
        proceed = partial(kernels.offer, hook, proceed)
    results = hooks[0].around(op, inputs, attrs, proceed=proceed)
    kernel, own = kernels[-1] if kernels else (op, ())
    if own is results and (kernel is op or _can_record(kernel, op)):  # as with one plain hook
        return kernel, results
    for kernel, own in kernels:
        if own is results and _can_record(kernel, op):  # no hook touched them
            return kernel, results
    for kernel, own in sorted(kernels, key=lambda run: not run[1] or run[1][0] is not results[0]):
        is_whole = len(own) == len(results) and all(map(operator.is_, own[1:], results[1:]))
        if is_whole and _can_record(kernel, op):
            return kernel, results
    if any(kernel == op and kernel.backward is not op.backward for kernel, _ in kernels):
        return op, (results[0], *compute(op, inputs, attrs)[1:])  # nothing tells whose they are
    return op, results


class _Kernels(list[tuple["Op", Results]]):
    """Each op that a hook passed on, with its results if it ran."""

    __slots__ = ()

    def compute(self, op: Op, inputs: Inputs, attrs: dict[str, Any]) -> Results:
        results = compute(op, inputs, attrs)
        self.append((op, results))
        return results

    def offer(
        self, hook: Hook, proceed: Proceed, op: Op, inputs: Inputs, attrs: dict[str, Any]
    ) -> Results:
        self.append((op, ()))
        return hook.around(op, inputs, attrs, proceed=proceed)


def _can_record(kernel: Op, op: Op) -> bool:
    """A kernel that only inherited another's `backward` may wrap that one, or replace it."""
    if kernel is op or kernel.definition is not op.definition:
        return kernel is op
    return not kernel.has_own_backward or kernel.backward.backward_of is kernel


def compute(op: Op, inputs: Inputs, attrs: dict[str, Any]) -> Results:
    """Run the op's own kernel, past every hook."""
    if op.wide_forward and inputs[0].dtype.char in NARROW:
        result = run_wide(op, inputs, attrs)
    else:
        result = op.forward(*inputs, **attrs)
    if type(result) is np.ndarray:
        return (result,)
    if isinstance(result, tuple):
        # NumPy turns 0-d arrays into scalars whenever it computes with them.
        for item in result:
            if isinstance(item, np.generic):
                return tuple([np.asarray(x) if isinstance(x, np.generic) else x for x in result])
        return result
    if isinstance(result, np.generic | np.ndarray | float | int):
        return (np.asarray(result),)
    raise TypeError(f"The {op.name} op must return a NumPy array, but it returned {result!r}.")


# The chain of the hooks that override `around`, each wrapped around the next, and then `compute`
on_arrays: ContextVar[Proceed] = ContextVar("hooks on arrays", default=compute)


def section(name: str) -> AbstractContextManager[object]:
    """Tell the hooks that the work in this block has a name."""
    if not (hooks := _with_sections.get()):
        return _NOTHING
    blocks = [block for hook in hooks if (block := hook.section(name)) is not _NOTHING]
    return _nested(blocks) if blocks else _NOTHING


@contextmanager
def _nested(blocks: list[AbstractContextManager[object]]) -> Iterator[None]:
    with ExitStack() as stack:
        for block in blocks:
            stack.enter_context(block)
        yield


def read(array: NDArray[Any]) -> NDArray[Any]:
    """Hand an array to Python, telling the hooks."""
    for hook in _active.get():
        hook.value_read(array)
    return array
