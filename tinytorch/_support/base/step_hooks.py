"""Functions that are called before and after an optimizer's step, as in PyTorch.

Each is called as `hook(optimizer, args, kwargs)`, where `args` starts with the optimizer. One that
comes before the step may return a new `(args, kwargs)` for it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Self

StepHook = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
Step = Callable[..., Any]


class RemovableHandle:
    """Keeps a hook in a table, until `remove()` or the end of a `with` block."""

    def __init__(self, table: Table, hook: StepHook) -> None:
        if not callable(hook):
            raise TypeError(f"a hook is a function of (optimizer, args, kwargs), not {hook!r:.60}")
        self._table = table
        table[self] = hook

    def remove(self) -> None:
        """Take the hook away. Doing so twice is harmless."""
        self._table.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


Table = dict[RemovableHandle, StepHook]
_pre_hooks: Table = {}
_early_post_hooks: Table = {}
_post_hooks: Table = {}
GLOBAL = [_pre_hooks, _early_post_hooks, _post_hooks]
_stepping: set[int] = set()  # the ids of optimizers that are in the middle of a step


def register_optimizer_step_pre_hook(hook: StepHook) -> RemovableHandle:
    """Call `hook(optimizer, args, kwargs)` before each step of every optimizer.

    It comes before an optimizer's own hooks. `remove()` on the returned handle takes it away.
    """
    return RemovableHandle(_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: StepHook, *, early: bool = False) -> RemovableHandle:
    """Call `hook(optimizer, args, kwargs)` after each step of every optimizer.

    It comes after an optimizer's own hooks; or, if `early`, before them. `remove()` on the returned
    handle takes it away.
    """
    return RemovableHandle(_early_post_hooks if early else _post_hooks, hook)


class StepHooks:
    """Runs the hooks around the `step` of any subclass, even one that a user writes."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)  # here, since a subclass's __init__ may not call its parent's
        self._own_hooks = {}, {}
        return self

    _own_hooks: tuple[Table, Table]

    def __init_subclass__(cls) -> None:
        author = next((each for each in cls.__mro__ if "step" in vars(each)), None)
        if author is cls or (author and not issubclass(author, StepHooks)):
            cls.step = _with_hooks(cls.step)  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no hooks, since nobody would hold their handles."""
        return {name: value for name, value in vars(self).items() if name != "_own_hooks"}

    def register_step_pre_hook(self, hook: StepHook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step, until the handle's `remove()`."""
        return RemovableHandle(self._own_hooks[0], hook)

    def register_step_post_hook(self, hook: StepHook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step, until the handle's `remove()`.

        >>> optimizer = optim.SGD(nn.Linear(2, 1).parameters())
        >>> handle = optimizer.register_step_post_hook(lambda *_: print("stepped"))
        >>> optimizer.step()
        stepped
        >>> handle.remove()
        """
        return RemovableHandle(self._own_hooks[1], hook)


def _with_hooks(step: Step) -> Step:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        if id(optimizer) in _stepping:  # a subclass's step has called its parent's
            return step(*args, **kwargs)
        pre_hooks, post_hooks = optimizer._own_hooks
        try:
            _stepping.add(id(optimizer))
            for hook in (*_pre_hooks.values(), *pre_hooks.values()):
                if (changed := hook(optimizer, args, kwargs)) is not None:
                    if not isinstance(changed, tuple) or len(changed) != 2:
                        raise RuntimeError(
                            f"a pre-hook returns None or (args, kwargs), not {changed!r:.60}"
                        )
                    args, kwargs = changed
            result = step(*args, **kwargs)
            for hook in (*_early_post_hooks.values(), *post_hooks.values(), *_post_hooks.values()):
                hook(optimizer, args, kwargs)
            return result
        finally:
            _stepping.discard(id(optimizer))

    return hooked
