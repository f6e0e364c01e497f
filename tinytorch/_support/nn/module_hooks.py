"""Functions that are called around a module's forward and backward pass, as in PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Op
from tinytorch._support.base.step_hooks import RemovableHandle
from tinytorch._support.nn.joining import Joining
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

Gradients = tuple[Any, ...]
ModuleHook = Callable[..., Any]
# Its gradient passes through a function.
WATCH = Op(
    "backward_hook",
    lambda x, function: x.copy(),
    gradient=lambda grad, out, x, function: function(grad),
    is_registered=False,
)


class Handle(RemovableHandle):
    def __init__(self, table: dict[Any, Any], hook: ModuleHook, prepend: bool, **flags: bool):
        if not callable(hook):
            raise TypeError(
                f"a hook is a function whose first argument is the module: {hook!r:.60}"
            )
        later = {key: table.pop(key) for key in list(table)} if prepend else {}
        super().__init__(table, hook)
        table.update(later)
        self.flags = flags
        Handle.changes += 1

    changes = 0  # to any module's hooks, which may change what a KV cache should hold

    def remove(self) -> None:
        super().remove()
        Handle.changes += 1


class ModuleHooks:
    """Each `register_...` method returns a handle, whose `remove()` takes the hook away."""

    _is_hooked = False  # the one thing that a call of a module without hooks looks at
    _forward_pre_hooks = cached_property(lambda self: dict[Handle, ModuleHook]())
    _forward_hooks = cached_property(lambda self: dict[Handle, ModuleHook]())
    _backward_pre_hooks = cached_property(lambda self: dict[Handle, ModuleHook]())
    _backward_hooks = cached_property(lambda self: dict[Handle, ModuleHook]())
    forward: Any

    def _add_hook(self, table: Any, hook: ModuleHook, prepend: bool, **flags: bool) -> Handle:
        self._is_hooked = True
        return Handle(table, hook, prepend, **flags)

    def register_forward_pre_hook(
        self, hook: ModuleHook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> Handle:
        """Call `hook(module, args)` before each `forward`. It may return other arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return a new pair of those.
        """
        return self._add_hook(self._forward_pre_hooks, hook, prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self, hook: ModuleHook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> Handle:
        """Call `hook(module, args, output)` after each `forward`. It may return another output.

        With `with_kwargs`, `kwargs` comes after `args`. `remove()` on the handle takes it away.

        >>> layer = nn.ReLU()
        >>> handle = layer.register_forward_hook(lambda module, args, output: output + 10)
        >>> layer(Tensor([-1, 2]))
        Tensor([10., 12.])
        """
        return self._add_hook(self._forward_hooks, hook, prepend, with_kwargs=with_kwargs)

    def register_full_backward_pre_hook(self, hook: ModuleHook, prepend: bool = False) -> Handle:
        """Call `hook(module, grad_output)` on the outputs' gradients. It may replace them."""
        return self._add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: ModuleHook, prepend: bool = False) -> Handle:
        """Call `hook(module, grad_input, grad_output)` once the inputs' gradients are known.

        Both are tuples, with None for what has no gradient. It may return a new `grad_input`.
        """
        return self._add_hook(self._backward_hooks, hook, prepend)

    register_backward_hook = register_full_backward_hook

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for handle, hook in list(self._forward_pre_hooks.items()):  # a hook may remove itself
            if handle.flags["with_kwargs"]:
                args, kwargs = hook(self, args, kwargs) or (args, kwargs)
            elif (changed := hook(self, args)) is not None:
                args = _as_tuple(changed)
        backward = _Backward(self) if self._backward_hooks or self._backward_pre_hooks else None
        args = backward.watch_inputs(args) if backward else args
        output = self.forward(*args, **kwargs)
        for handle, hook in list(self._forward_hooks.items()):
            given = (args, kwargs) if handle.flags["with_kwargs"] else (args,)
            output = output if (changed := hook(self, *given, output)) is None else changed
        return backward.watch_outputs(output) if backward else output


class _Backward:
    """The backward hooks of one call of a module."""

    def __init__(self, module: ModuleHooks) -> None:
        self.module = module
        self.grad_output: Gradients | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.count, self.has_inputs = len(args), any(map(_has_gradient, args))
        return _watched(args, self.at_inputs)

    def watch_outputs(self, output: Any) -> Any:
        watched = _watched(_as_tuple(output), self.at_outputs)
        if not isinstance(output, tuple):
            return watched[0]
        return type(output)(*watched) if hasattr(output, "_fields") else watched

    def at_outputs(self, gradients: Gradients) -> Gradients:
        self.grad_output = gradients = self.through(self.module._backward_pre_hooks, gradients)
        if not self.has_inputs:
            self.at_inputs((None,) * self.count)
        return gradients

    def at_inputs(self, gradients: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:  # the pass did not come through the outputs
            return gradients
        return self.through(self.module._backward_hooks, gradients, grad_output)

    def through(self, hooks: dict[Handle, ModuleHook], own: Gradients, *rest: Any) -> Gradients:
        for hook in list(hooks.values()):
            if (changed := hook(self.module, own, *rest)) is not None:
                if len(changed) != len(own):
                    raise ValueError(
                        f"a backward hook must return {len(own)} gradients, not {len(changed)}"
                    )
                own = tuple(changed)
        return own


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _has_gradient(value: Any) -> bool:
    return isinstance(value, core.Tensor) and is_recorded(value)


def _watched(values: Sequence[Any], function: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """Copies of the values. Joined in one tensor, their gradients reach `function` together."""
    joining, nothing = Joining(values, _has_gradient), [None] * len(values)
    if not joining.layouts:
        return tuple(values)

    def pass_on(grad: Tensor) -> Tensor:
        # A copy, since a hook may keep or change it
        return joining.join(function(tuple(joining.split(grad.clone(), nothing))))

    return tuple(joining.split(WATCH(joining.join(values), function=pass_on), values))
