"""Plans: graphs that have been through the lesson's passes, kept by their structure."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from itertools import compress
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
MAX_PENDING = 512  # ops. They keep their inputs alive, so a long loop must not put off them all.
Kind = tuple[int, Shape, DType, bool]  # an input's position, shape, dtype and `requires_grad`
Numbers = tuple[bytes | None, ...]
Adopt = Callable[[int, Tensor], Tensor]  # takes an output's position and result, gives its tensor
_adopt: ContextVar[Adopt] = ContextVar("of the plan that is running")


class Call:
    """An op that was put off. Each is made once, so it stands for all that came before it too."""

    def __init__(
        self, previous: "Call | None", op: Op, sources: Sequence[Any], attrs: dict[str, Any]
    ) -> None:
        self.previous, self.op, self.attrs = previous, op, attrs
        self.sources = sources  # each is a Call or a Kind; or None, for one that cannot wait
        self.position: int = previous.position + 1 if previous else 0
        self.has_room = self.position + 1 < MAX_PENDING
        self.known: dict[str, Any] = {}  # what needs no numbers; nothing, if it cannot be fused
        if op.result is None or op.is_view or op.writes or op.is_random or None in sources:
            return
        inputs = [x.result() if type(x) is Call else placeholder(*x[1:]) for x in sources]
        try:
            kind = op.result(*[x._array for x in inputs], **attrs) if inputs else None
        except (TypeError, ValueError):  # bad shapes, which the op will report
            return
        x = placeholder(*kind, is_recorded(*inputs) and kind[1].kind == "f") if kind else None
        if x is not None and can_fuse(op, inputs, x):
            names = ("shape", "_shape", "dtype", "ndim", "requires_grad")
            self.known = {"_call": self} | {name: getattr(x, name) for name in names}

    def result(self) -> Tensor:
        return placeholder(self.known["_shape"], self.known["dtype"], self.known["requires_grad"])


def placeholder(shape: Shape, dtype: DType, requires_grad: bool = False) -> Tensor:
    """A tensor of this shape and dtype that takes no memory."""
    return Tensor.wrap(np.broadcast_to(np.zeros((), dtype), shape)).requires_grad_(requires_grad)


class Plan:
    def __init__(self, stages: dict[str, Graph], constants: Numbers) -> None:
        self.constants, self._is_argument = constants, [each is None for each in constants]
        self.stages = stages  # as traced, and after each pass
        self.graph = graph = [*stages.values()][-1]
        nodes = dict(graph.nodes)
        for position, name in enumerate(graph.outputs):
            function = partial(_adopted, position, nodes[name].function)
            nodes[name] = replace(nodes[name], function=function)
        self._adopting = replace(graph, nodes=nodes)

    def run(self, inputs: Iterable[Tensor], adopt: Adopt) -> None:
        """Each output goes to `adopt` at once, so that later nodes record the tensor it gives."""
        token = _adopt.set(adopt)
        try:
            lesson.evaluate(self._adopting, list(compress(inputs, self._is_argument)))
        finally:
            _adopt.reset(token)


def _adopted(position: int, function: Any, /, *inputs: Tensor, **attrs: Any) -> Tensor:
    return _adopt.get()(position, function(*inputs, **attrs))


class Plans:
    """Those of one function."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, Plan] = {}
        self._constants: dict[Hashable, Numbers] = {}
        self._sources: set[str] = set()  # of the kernels
        self.calls: dict[Hashable, Call] = {}
        self.made = 0

    def new_call(self, key: Hashable, *details: Any) -> Call:
        if len(self.calls) >= MAX_CALLS:
            self.calls.clear()
        return self.calls.setdefault(key, Call(*details))

    def find(self, outputs: tuple[Call, ...], kinds: Sequence[Kind], numbers: Numbers) -> Plan:
        """`numbers` has the value of each input that may be a constant.

        One that comes back with another value, as a counter does, is an argument from then on.
        """
        plan = self._plans.get(key := (outputs, len(kinds)))
        if plan and plan.constants == numbers:
            return plan
        if plan and (numbers := _agreed(plan.constants, numbers)) == plan.constants:
            return plan
        calls = [outputs[-1]]
        while previous := calls[-1].previous:
            calls.append(previous)
        # Without shapes, so that a mean's divisor does not make a kernel for each length
        wiring = len(kinds), *[(call.op, *map(_place, call.sources)) for call in calls]
        constants = _agreed(self._constants.get(wiring, numbers), numbers)
        stages = lesson.optimise(_traced(calls[::-1], outputs, kinds, constants))
        sources = {kernel.source for kernel in [*stages.values()][-1].kernels}
        if len(self._sources) < MAX_KERNELS or sources <= self._sources:
            self._sources |= sources
        else:
            stages.popitem()  # the last pass, which fuses
        for table in (self._plans, self._constants):
            if len(table) >= MAX_PLANS:
                table.clear()
        self._plans[key] = plan = Plan(stages, constants)
        self._constants[wiring], self.made = constants, self.made + 1
        return plan


def _agreed(first: Numbers, second: Numbers) -> Numbers:
    return tuple([a if a == b else None for a, b in zip(first, second)])


def _place(source: Call | Kind) -> int:
    """n for the result of call n, and ~n for input n."""
    return source.position if isinstance(source, Call) else ~source[0]


def _traced(
    calls: Sequence[Call], outputs: Sequence[Call], kinds: Sequence[Kind], constants: Numbers
) -> Graph:
    """The lesson's tracer hears of each call. It needs no numbers, so nothing is computed."""
    tracer, tensors, inputs, names = lesson.Tracer(), {}, [], {}
    for kind, number in zip(kinds, constants):
        x = tensors[_place(kind)] = placeholder(*kind[1:])
        if number is None:
            inputs.append(tracer.add(Node("input", (), *kind[1:]), x))
        else:
            tracer.add(constant(Tensor.wrap(np.frombuffer(number, x.dtype).reshape(()).copy())), x)
    for call in calls:
        x = tensors[_place(call)] = call.result()
        sources = tuple(tensors[_place(each)] for each in call.sources)
        names[call] = tracer.note(call.op, sources, dict(call.attrs), x)
    return _kept_apart(Graph(tracer.nodes, tuple(inputs), tuple(map(names.__getitem__, outputs))))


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
