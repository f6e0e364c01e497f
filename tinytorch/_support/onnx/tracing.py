"""Running a model under the lesson's tracer, and making a graph of the steps that it wrote down."""

import weakref
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import no_grad
from tinytorch._support.base.hooks import Apply, Hook
from tinytorch._support.base.op import OPS, Op
from tinytorch._support.graph.ir import Graph, Node
from tinytorch._support.graph.tracing import TraceError, Tracing
from tinytorch._support.measure.probing import outputs_of
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.conversion import CAST
from tinytorch.core.tensor import Tensor

Sizes = Callable[[Any, Any], list[tuple[int, int]]]
INPUT = "v0"


class Step(NamedTuple):
    """One op that ran while the model was traced."""

    name: str  # of the op
    inputs: list[Any]  # each is the number of an earlier value, or else a constant array
    attrs: dict[str, Any]
    output: Array


class ArrayTracing(Tracing):
    """Follows only what comes from the input. The lesson's `around` numbers those arrays."""

    needs_each_op = True
    numbers: dict[int, int]  # by the id of each
    steps: list[Step]

    def varies(self, array: Array) -> bool:
        """Whether this array was computed from the input."""
        return id(array) in self.numbers

    @cached_property
    def ops(self) -> dict[int, Op]:
        """By the position of each step, which has only a name, and two ops may share that."""
        return {}

    def dispatch(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], proceed: Apply
    ) -> Tensor:
        """Run each op, and note which op each new step is."""
        before, output = len(self.steps), super().dispatch(op, inputs, attrs, proceed)
        if len(self.steps) > before and self.steps[-1].name == op.name:
            self.ops[len(self.steps) - 1] = op
        return output

    def after(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], output: Tensor
    ) -> None:
        """Raise if the op that has just run was random."""
        if op.is_random:
            raise TraceError(f"the model is random ({op.name}), and a file would hold one draw")


class Run(NamedTuple):
    """Step n of a run is the node `v{n}`. Its constants come just before it."""

    graph: Graph
    arrays: dict[str, Array]  # what each node gave

    @property
    def steps(self) -> list[str]:
        return [name for name, node in self.graph.nodes.items() if node.inputs]

    @property
    def wiring(self) -> Any:
        nodes = map(self.graph.nodes.__getitem__, self.steps)
        return [(x.function, len(x.shape), x.inputs) for x in nodes], self.graph.outputs

    def is_constant(self, name: str) -> bool:
        return self.graph.nodes[name].op == "constant"


class Unconnected(ValueError):
    """An output does not come from the input."""


def traced(model: Module, x: Array, new_tracer: Any, inner: Hook | None = None) -> Run:
    """In eval mode, and without plain copies, which depend on how memory happens to lie."""
    modes = {module: module.training for module in model.modules()}
    try:
        with no_grad(), new_tracer(x) as tracer, inner or nullcontext():
            outputs = outputs_of(model.eval()(Tensor.wrap(x)))
            tracer.require_current(outputs)
            ends = [tracer.numbers.get(id(each._array)) for each in outputs]
        del outputs
        _require_no_state(model, tracer)
    except (ValueError, RuntimeError) as error:
        if isinstance(error, NotImplementedError):
            raise
        raise ValueError(
            f"cannot trace the model on a batch of shape {x.shape}, made from the "
            f"example's first dimension: {error}"
        ) from error
    finally:
        for module, training in modes.items():
            module.training = training
    if not ends or None in ends:
        raise Unconnected("the model must return tensors that are computed from its input")
    return _as_graph(x, tracer, ends)


def _require_no_state(model: Module, tracer: Tracing) -> None:
    """A constant that was overwritten must have been made, and dropped, during the call."""
    written = [(weakref.ref(x), old) for x, old in tracer.overwritten if not tracer.varies(old)]
    tracer.overwritten.clear()
    for tensor, old in written:
        held = (x for each in model.modules() for x in outputs_of(vars(each)))
        if tensor() is not None or any(np.may_share_memory(x._array, old) for x in held):
            raise TraceError("the model keeps something of its input for the next call")


def _as_graph(x: Array, tracer: ArrayTracing, ends: list[int]) -> Run:
    nodes, arrays = {INPUT: Node("input", (), x.shape, x.dtype)}, {INPUT: x}
    names, count = [INPUT], 0  # for each number
    for position, step in enumerate(tracer.steps):
        op = tracer.ops.get(position) or OPS.get(step.name)  # if a hook put it in another's place
        first = step.inputs[0]
        is_cast = op == CAST and isinstance(first, int)
        if is_cast and nodes[names[first]].dtype == step.output.dtype:
            names.append(names[first])
            continue
        inputs = []
        for each in step.inputs:
            inputs.append(names[each] if isinstance(each, int) else f"c{len(nodes)}")
            if not isinstance(each, int):
                arrays[inputs[-1]], value = each, Tensor.wrap(each)
                nodes[inputs[-1]] = Node("constant", (), each.shape, each.dtype, value=value)
        names.append(name := f"v{(count := count + 1)}")
        arrays[name] = out = step.output
        nodes[name] = Node(step.name, tuple(inputs), out.shape, out.dtype, False, op, step.attrs)
    return Run(Graph(nodes, (INPUT,), tuple(names[n] for n in ends)), arrays)
