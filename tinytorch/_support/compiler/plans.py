"""Plans: graphs that have been through the lesson's passes, kept by their structure."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base.op import Op
from tinytorch._support.compiler.kernel import lesson
from tinytorch._support.graph.ir import Graph, Node, constant
from tinytorch.core.tensor import DType, Shape, Tensor

MAX_PLANS = 256  # for one function
Kind = tuple[Shape, DType]
Adopt = Callable[[int, Tensor], Tensor]  # takes an output's position and result, gives its tensor
_adopt: ContextVar[Adopt] = ContextVar("of the plan that is running")


class Call(NamedTuple):
    """An op that was put off, as a key of a dict."""

    op: Op
    forward: Callable[..., Any]  # which `op` leaves out of its equality
    sources: tuple[int, ...]  # n for the result of call n, and ~n for input n
    attrs: tuple[tuple[str, Any], ...]
    requires_grad: bool


def placeholder(shape: Shape, dtype: DType, requires_grad: bool = False) -> Tensor:
    """A tensor of this shape and dtype that takes no memory."""
    return Tensor.wrap(np.broadcast_to(np.zeros((), dtype), shape)).requires_grad_(requires_grad)


class Plan:
    def __init__(self, graph: Graph) -> None:
        self.stages: dict[str, Graph] = lesson.optimise(graph)  # as traced, and after each pass
        self.graph = graph = [*self.stages.values()][-1]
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
        self._plans: dict[Hashable, Plan] = {}
        self._constants: dict[Hashable, tuple[bytes | None, ...]] = {}
        self.made = 0

    def find(
        self,
        calls: Sequence[Call],
        results: Sequence[Tensor],
        outputs: tuple[int, ...],
        inputs: Sequence[Tensor],
        kinds: tuple[tuple[Shape, DType, bool], ...],
        numbers: tuple[bytes | None, ...],
    ) -> tuple[Plan, list[Tensor]]:
        """A plan and its arguments. `numbers` has the value of each input that may be a constant.

        One that comes back with another value, as a counter does, is an argument from then on.
        """
        # Without shapes, so that the divisor of a mean does not make a kernel for each length
        wiring = tuple([call.sources for call in calls]), calls[-1].op.name
        constants = self._constants.get(wiring, numbers)
        if constants != numbers:
            constants = tuple([a if a == b else None for a, b in zip(constants, numbers)])
        self._constants[wiring] = constants
        key = tuple(calls), outputs, kinds, constants
        if (plan := self._plans.get(key)) is None:
            plan = Plan(_traced(calls, results, outputs, kinds, constants))
            if len(self._plans) >= MAX_PLANS:
                self._plans, self._constants = {}, {wiring: constants}
            self._plans[key] = plan
            self.made += 1
        return plan, [x for x, number in zip(inputs, constants) if number is None]


def _traced(
    calls: Sequence[Call],
    results: Sequence[Tensor],
    outputs: tuple[int, ...],
    kinds: Sequence[tuple[Shape, DType, bool]],
    constants: Sequence[bytes | None],
) -> Graph:
    """The lesson's tracer hears of each call. It needs no numbers, so nothing is computed."""
    tracer, tensors, inputs, names = lesson.Tracer(), {}, [], []
    for n, (kind, number) in enumerate(zip(kinds, constants)):
        tensors[~n] = placeholder(*kind)
        if number is None:
            inputs.append(tracer.add(Node("input", (), *kind), tensors[~n]))
        else:
            value = Tensor.wrap(np.frombuffer(number, kind[1]).reshape(()).copy())
            tracer.add(constant(value), tensors[~n])
    for n, (call, result) in enumerate(zip(calls, results)):
        tensors[n] = placeholder(result.shape, result.dtype, call.requires_grad)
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
