"""Plans: graphs that have been through the lesson's passes, kept by their structure."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Op
from tinytorch._support.compiler.groups import can_fuse
from tinytorch._support.compiler.kernel import lesson
from tinytorch._support.graph.ir import Graph, Node, constant
from tinytorch.core.tensor import DType, Shape, Tensor

MAX_PLANS = 256  # for one function
MAX_KERNELS = 64  # likewise. One that keeps changing its ops would spend its time compiling.
MAX_CALLS = 2**15
Numbers = tuple[bytes | None, ...]
Adopt = Callable[[int, Tensor], Tensor]  # takes an output's position and result, gives its tensor
_adopt: ContextVar[Adopt] = ContextVar("of the plan that is running")


@dataclass(eq=False, slots=True)
class Call:
    """An op that was put off. Each is made once, so a list of them is a cheap key for a graph."""

    op: Op
    sources: tuple[int, ...]  # n for the result of call n, and ~n for input n
    attrs: dict[str, Any]
    known: dict[
        str, Any
    ]  # the result's attributes that need no numbers; none if it cannot be fused

    def result(self) -> Tensor:
        return placeholder(self.known["_shape"], self.known["dtype"], self.known["requires_grad"])


# A value as an op's input: (n, call n) for a result, or (~n, shape, dtype, requires_grad)
Source = tuple[Any, ...]


def placeholder(shape: Shape, dtype: DType, requires_grad: bool = False) -> Tensor:
    """A tensor of this shape and dtype that takes no memory."""
    return Tensor.wrap(np.broadcast_to(np.zeros((), dtype), shape)).requires_grad_(requires_grad)


class Plan:
    def __init__(self, stages: dict[str, Graph]) -> None:
        self.stages = stages  # as traced, and after each pass
        self.graph = graph = [*stages.values()][-1]
        nodes = dict(graph.nodes)
        for position, name in enumerate(graph.outputs):
            function = partial(_adopted, position, nodes[name].function)
            nodes[name] = replace(nodes[name], function=function)
        self._adopting = replace(graph, nodes=nodes)

    def run(self, inputs: Sequence[Tensor], adopt: Adopt) -> None:
        """Each output goes to `adopt` at once, so that later nodes record the tensor it gives."""
        token = _adopt.set(adopt)
        try:
            lesson.evaluate(self._adopting, inputs)
        finally:
            _adopt.reset(token)


def _adopted(position: int, function: Any, /, *inputs: Tensor, **attrs: Any) -> Tensor:
    return _adopt.get()(position, function(*inputs, **attrs))


class Plans:
    """Those of one function."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, tuple[Plan, Numbers]] = {}
        self._constants: dict[Hashable, Numbers] = {}
        self._sources: set[str] = set()  # of the kernels
        self.calls: dict[Hashable, Call] = {}
        self.made = 0

    def new_call(self, key: Hashable, op: Op, sources: list[Source], attrs: dict[str, Any]) -> Call:
        if len(self.calls) >= MAX_CALLS:
            self.calls = {}
        call = Call(op, tuple(each[0] for each in sources), attrs, _known(op, sources, attrs))
        return self.calls.setdefault(key, call)

    def find(
        self,
        calls: Sequence[Call],
        outputs: tuple[int, ...],
        inputs: Iterable[Tensor],
        kinds: tuple[Source, ...],
        numbers: Numbers,
    ) -> tuple[Plan, list[Tensor]]:
        """A plan and its arguments. `numbers` has the value of each input that may be a constant.

        One that comes back with another value, as a counter does, is an argument from then on.
        """
        key = tuple(calls), outputs, kinds
        plan, constants = self._plans.get(key, (None, numbers))
        if plan is None or (constants != numbers and _agreed(constants, numbers) != constants):
            # Without shapes, so that a mean's divisor does not make a kernel for each length
            wiring = len(numbers), *[(call.op, call.sources) for call in calls]
            constants = _agreed(self._constants.get(wiring, constants), numbers)
            plan = self._plan(_traced(calls, outputs, kinds, constants))
            if len(self._plans) >= MAX_PLANS:
                self._plans = {}
            if len(self._constants) >= MAX_PLANS:
                self._constants = {}
            self._plans[key], self._constants[wiring] = (plan, constants), constants
            self.made += 1
        return plan, [x for x, number in zip(inputs, constants) if number is None]

    def _plan(self, graph: Graph) -> Plan:
        stages = lesson.optimise(graph)
        sources = {kernel.source for kernel in [*stages.values()][-1].kernels}
        if len(self._sources) < MAX_KERNELS or sources <= self._sources:
            self._sources |= sources
        else:
            stages.popitem()  # the last pass, which fuses
        return Plan(stages)


def _agreed(first: Numbers, second: Numbers) -> Numbers:
    return tuple([a if a == b else None for a, b in zip(first, second)])


def _known(op: Op, sources: list[Source], attrs: dict[str, Any]) -> dict[str, Any]:
    if op.result is None or op.is_view or op.writes or op.is_random or not sources:
        return {}
    inputs = [each[1].result() if each[0] >= 0 else placeholder(*each[1:]) for each in sources]
    try:
        kind = op.result(*[x._array for x in inputs], **attrs)
    except (TypeError, ValueError):  # bad shapes, which the op will report
        kind = None
    if kind is None:
        return {}
    result = placeholder(*kind, is_recorded(*inputs) and kind[1].kind == "f")
    names = ("shape", "_shape", "dtype", "ndim", "requires_grad")
    return {name: getattr(result, name) for name in names} if can_fuse(op, inputs, result) else {}


def _traced(
    calls: Sequence[Call],
    outputs: tuple[int, ...],
    kinds: Sequence[Source],
    constants: Numbers,
) -> Graph:
    """The lesson's tracer hears of each call. It needs no numbers, so nothing is computed."""
    tracer, tensors, inputs, names = lesson.Tracer(), {}, [], []
    for n, ((_, *kind), number) in enumerate(zip(kinds, constants)):
        tensors[~n] = placeholder(*kind)
        if number is None:
            inputs.append(tracer.add(Node("input", (), *kind), tensors[~n]))
        else:
            value = Tensor.wrap(np.frombuffer(number, kind[1]).reshape(()).copy())
            tracer.add(constant(value), tensors[~n])
    for n, call in enumerate(calls):
        tensors[n] = call.result()
        sources = tuple(tensors[each] for each in call.sources)
        names.append(tracer.note(call.op, sources, dict(call.attrs), tensors[n]))
    return _kept_apart(Graph(tracer.nodes, tuple(inputs), tuple(names[n] for n in outputs)))


def _kept_apart(graph: Graph) -> Graph:
    """Marks what the passes must not merge, though its numbers are the same.

    Python holds each output, and may change it. And a backward pass from one output frees the
    nodes behind it, so it must share none that it did not share before.
    """
    nodes = dict(graph.nodes)
    leads_to: dict[str, frozenset[str]] = defaultdict(frozenset)
    for name, node in reversed(graph.nodes.items()):
        if name in graph.outputs:
            leads_to[name], nodes[name] = frozenset([name]), replace(node, has_effect=True)
        elif node.requires_grad:
            nodes[name] = replace(node, leads_to=leads_to[name])
        for each in node.inputs if node.requires_grad else ():
            leads_to[each] |= leads_to[name]
    return replace(graph, nodes=nodes)
