"""A compiled function or module. Its Python runs on every call, so nothing about it goes stale."""

import copy
import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any

from tinytorch._support.base import hooks
from tinytorch._support.compiler.deferring import Deferring
from tinytorch._support.compiler.kernel import Kernel
from tinytorch._support.compiler.plans import Plan, Plans
from tinytorch._support.graph.ir import Graph
from tinytorch._support.nn.module import Module

MODES = None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"


def as_compiled(
    function: Callable[..., Any] | None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """A function or a model, wrapped so that calling it runs compiled code; or a decorator."""
    if mode not in MODES:
        raise ValueError(f"compile's mode is one of {', '.join(map(repr, MODES))}, not {mode!r}")
    if not isinstance(backend, str):
        raise TypeError("compile has one backend, and cannot call another")
    if function is None:
        return functools.partial(as_compiled, disable=disable)
    if disable:
        return function
    if isinstance(function, CompiledModule):
        return function
    if not isinstance(function, Module):
        return CompiledFunction(function)
    module: Any = object.__new__(_compiled_class(type(function)))
    object.__setattr__(module, "__dict__", vars(function))
    object.__setattr__(module, "_compiled", CompiledFunction(function))
    return module


class CompiledFunction:
    """Call it as you would the function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"compile takes a function or a model, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._plans = function, Plans()
        self._latest: list[Plan] | None = None
        self.traces = 0  # how many calls have needed a new graph, with the first always counted

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Inside another compiled function, or a trace, its ops become part of that.
        if hooks.on_tensors.get() or any(hook.needs_each_op for hook in hooks.active()):
            return self._function(*args, **kwargs)
        made = self._plans.made
        with Deferring(self._plans, self._function, [*args, *kwargs.values()]) as deferring:
            result = self._function(*args, **kwargs)
        self.traces += self._plans.made > made or self._latest is None
        self._latest = deferring.ran
        return result

    @property
    def _latest_plans(self) -> list[Plan]:
        if self._latest is None:
            raise RuntimeError("there is nothing to show yet: the first call traces the function")
        return list(dict.fromkeys(self._latest))

    @property
    def graphs(self) -> list[Graph]:
        """Those that the latest call ran: one for each stretch of ops that could be fused."""
        return [plan.graph for plan in self._latest_plans]

    @property
    def graph(self) -> Graph:
        """The last of them."""
        return [Graph({}, (), ()), *self.graphs][-1]

    def print_ir(self) -> None:
        """The latest call's graphs: as traced, and after each pass."""
        for plan in self._latest_plans:
            for stage, graph in plan.stages.items():
                print(f"# {stage}: {len(graph.ops)} op{'s' * (len(graph.ops) != 1)}\n{graph}\n")
        if not self._latest:
            print("# No op could be fused, so each ran as it was called, and there is no graph.")

    def print_kernels(self) -> None:
        """The source of the latest call's kernels, and of their gradients' once those have run."""
        kernels = [kernel for plan in self._latest_plans for kernel in plan.graph.kernels]
        for kernel in kernels:
            _print_kernel("", kernel)
            for each in kernel.backward.kernels if kernel.backward else ():
                _print_kernel("backward: ", each)
        if not kernels:
            print("# No ops were fused, so there are no kernels.")

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = vars(self).get("__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # as a decorator, it has taken the name by which its function is pickled
        return CompiledFunction, (self._function,)  # kernels are compiled again in each process


def _print_kernel(role: str, kernel: Kernel) -> None:
    print(f"# {role}{kernel} on {list(kernel.space)}\n{kernel.source}\n")


class CompiledModule(Module):
    """Of a subclass of the original's class, and with the very same dict of attributes."""

    _compiled: CompiledFunction
    _compiled_from: type

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls._compiled_from(*args, **kwargs)  # for `type(self)(...)`, as in a slice

    def __init_subclass__(cls) -> None:
        """The original's does not run, since it may want arguments, or keep a registry."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._compiled._function, name, value)  # which may keep it in a slot

    def __getattr__(self, name: str) -> Any:
        # Only here, so that the module's own `graph`, if it has one, comes first
        original = self._compiled._function
        if name in ("graph", "graphs", "traces", "print_ir", "print_kernels", "__wrapped__"):
            return getattr(self._compiled, name)
        return getattr(original, name)

    def __copy__(self) -> Any:
        return as_compiled(copy.copy(self._compiled._function))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return as_compiled(copy.deepcopy(self._compiled._function, memo))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return as_compiled, (self._compiled._function,)


def _compiled_class(kind: type) -> type:
    names = {"__slots__": ("_compiled",), "__module__": kind.__module__, "_compiled_from": kind}
    return type(kind)(kind.__name__, (CompiledModule, kind), names)
