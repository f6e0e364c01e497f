"""A compiled function: when it traces again, and what happens around each run of its graph."""

import dis
import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from tinytorch._support.base import hooks
from tinytorch._support.base.grad_mode import grad_mode, no_grad
from tinytorch._support.base.storage import owner_of
from tinytorch._support.compiler.kernel import Kernel, lesson
from tinytorch._support.graph.ir import Graph
from tinytorch._support.graph.tracing import Trace
from tinytorch._support.nn import module
from tinytorch._support.tensor.pytree import TreeSpec, flatten, unflatten
from tinytorch.core.tensor import Tensor

MAX_TRACES = 64


def _kinds(tensors: Sequence[Tensor]) -> tuple[Hashable, ...]:
    return tuple([(x._array.shape, x._array.dtype, x.requires_grad) for x in tensors])


@dataclass
class Plan:
    trace: Trace
    stages: dict[str, Graph]  # as traced, and after each pass
    captured: list[Tensor] = field(init=False)

    def __post_init__(self) -> None:
        self.graph = [*self.stages.values()][-1]
        nodes = self.trace.graph.nodes.values()
        self.captured = [x.value for x in nodes if x.op == "captured" and x.value is not None]
        self.kinds = _kinds(self.captured)
        constants = (x.value for x in self.graph.nodes.values() if x.op == "constant")
        self.constants = {id(owner_of(x._array)) for x in constants if x is not None}
        # Tensors that were distinct before duplicates were merged must be so again.
        pairs = list(zip(self.trace.graph.outputs, self.graph.outputs))
        first = {new: old for old, new in reversed(pairs)}
        self.is_merged = [first[new] != old for old, new in pairs]

    def run(self, inputs: list[Tensor]) -> Any:
        outputs = [
            x.clone() if is_merged or id(owner_of(x._array)) in self.constants else x
            for x, is_merged in zip(lesson.evaluate(self.graph, inputs), self.is_merged)
        ]
        if written := self.trace.written:
            with no_grad():
                for target, value in zip(written, outputs[-len(written) :]):
                    (inputs[target] if isinstance(target, int) else target).copy_(value)
        return unflatten(self.trace.results, outputs)

    @property
    def kernels(self) -> list[Kernel]:
        return [node.attrs["kernel"] for node in self.graph.nodes.values() if node.op == "fused"]


class CompiledFunction:
    """Call it as you would the function. If that is a model, it has the model's attributes too."""

    def __init__(self, function: Callable[..., Any], follows_gradients: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"compile takes a function or a model, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._follows_gradients = function, follows_gradients
        self._variables = list(_variables_of(function))
        self._plans: dict[Hashable, Plan] = {}
        self._latest: Plan | None = None
        self._revision, self._surroundings = module.revision, self._look_around()
        self.traces = 0  # how often it has been traced

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if hooks.tracer.get():  # so it becomes part of the function that is being traced
            return self._function(*args, **kwargs)
        inputs, tree = flatten((args, kwargs) if kwargs else [args], _require_hashable)
        unchanged = all(map(operator.is_, self._look_around(), self._surroundings))
        if self._revision != module.revision or not unchanged:
            self._plans.clear()
        key = tree, _kinds(inputs), grad_mode.get()
        plan = self._plans.get(key)
        if plan is None or plan.kinds != _kinds(plan.captured):
            plan = self._plans[key] = self._plan(tree, inputs)
        self._latest = plan
        return plan.run(inputs)

    def _plan(self, tree: TreeSpec, inputs: list[Tensor]) -> Plan:
        def flat(*tensors: Tensor) -> Any:
            args, *kwargs = unflatten(tree, tensors)
            return self._function(*args, **dict(*kwargs))

        if len(self._plans) >= MAX_TRACES:
            warnings.warn(
                f"this function has been traced for {MAX_TRACES} kinds of arguments, and each "
                "is slow. Keep shapes the same, and pass a number that changes as a tensor",
                stacklevel=3,
            )
            self._plans.clear()
        tracer = lesson.Tracer()
        tracer.follows_gradients = self._follows_gradients
        with np.errstate(all="ignore"):  # the run that follows gives any warning
            trace = tracer.trace(flat, inputs)
        self._revision, self._surroundings = module.revision, self._look_around()
        self.traces += 1
        return Plan(trace, lesson.optimise(trace.graph))

    def _look_around(self) -> list[object]:
        return [read() for read in self._variables]

    def _last_plan(self) -> Plan:
        if self._latest is None:
            raise RuntimeError("there is nothing to show yet: the first call traces the function")
        return self._latest

    @property
    def graph(self) -> Graph:
        """What the latest call ran."""
        return self._last_plan().graph

    def print_ir(self) -> None:
        """The latest call's graph: as traced, and after each pass."""
        for stage, graph in self._last_plan().stages.items():
            print(f"# {stage}: {len(graph.ops)} op{'s' * (len(graph.ops) != 1)}\n{graph}\n")

    def print_kernels(self) -> None:
        """The source of the latest call's kernels, and of their gradients' once those have run."""
        kernels = self._last_plan().kernels
        for kernel in kernels:
            role = "backward: " * self._follows_gradients
            print(f"# {role}{kernel} on {list(kernel.space)}\n{kernel.source}\n")
            if kernel.backward is not None and kernel.backward.traces:
                kernel.backward.print_kernels()
        if not kernels and not self._follows_gradients:
            print("# No ops were fused, so there are no kernels.")

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._function, name)
        if not inspect.ismethod(found):
            return found

        @functools.wraps(found)
        def method(*args: Any, **kwargs: Any) -> Any:
            result = found(*args, **kwargs)
            return self if result is self._function else result  # as from eval() and to()

        return method


def _require_hashable(argument: object) -> None:
    if not isinstance(argument, Hashable):
        raise TypeError(
            "a compiled function takes tensors, plain values, and tuples, lists and dicts of "
            f"those, but not a {type(argument).__name__}: convert it with tinytorch.tensor"
        )


def _variables_of(function: Any) -> Iterator[Callable[[], object]]:
    """A reader for each global and enclosing variable that the function's code names."""
    code = function.forward if isinstance(function, module.Module) else function
    code = getattr(code, "__func__", code)
    if isinstance(code, FunctionType):
        names = {x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"}
        yield from (functools.partial(code.__globals__.get, name) for name in names)
        yield from (functools.partial(_contents, cell) for cell in code.__closure__ or ())


def _contents(cell: Any) -> object:
    with suppress(ValueError):  # the variable has no value yet
        return cell.cell_contents
    return None
