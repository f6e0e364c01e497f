"""From two traces of a model, at two batch sizes, to one graph that takes any."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.measure.probing import undisturbed
from tinytorch._support.nn.module import Module
from tinytorch._support.onnx.batches import Expected, first_odd_size, numbers_named, rows_match
from tinytorch._support.onnx.builder import Graph, Operand, Value
from tinytorch._support.onnx.tracing import INPUT, Run, Sizes, traced

Converter = Callable[..., str]  # takes the graph, and then the op's own arguments
BATCHES = (2, 3)  # not 1, which broadcasts, and which `squeeze` removes


def _differs(what: str) -> ValueError:
    return ValueError(
        f"this model cannot take any batch size in ONNX: "
        f"{what} depends on the batch size, or is random"
    )


def to_onnx(
    model: Module,
    example: Array,
    new_tracer: Any,
    sizes: Sizes,
    converters: Mapping[Op, Converter],
) -> bytes:
    """The bytes of an ONNX file for the model, found by tracing it on the example."""
    if not example.ndim or not example.size:
        raise ValueError(
            f"the example needs a batch dimension and some data, not shape {example.shape}"
        )
    inputs = [example[np.arange(n) % len(example)] for n in BATCHES]
    with undisturbed(model):
        with numbers_named() as named:
            two = traced(model, inputs[0], new_tracer)
        three = traced(model, inputs[1], new_tracer)
        file = _converted(two, three, sizes, converters)
        expected = Expected(two, three, sizes)
        if odd := first_odd_size(model, example, new_tracer, expected, named, file):
            raise ValueError(
                f"this model cannot take any batch size in ONNX: for a batch of {odd}, which ops "
                "it runs, or on what, differs from batches of 2 and 3. Export a model that does "
                "not branch on the batch size"
            )
    return file


def _converter(op: Any, converters: Mapping[Op, Converter]) -> Converter | None:
    """The one that its op declares, or else one of the lesson's."""
    declared = getattr(op, "onnx", None)
    if isinstance(declared, str):
        return lambda graph, *inputs: graph.node(declared, *inputs)
    return declared or converters.get(op)


def _converted(two: Run, three: Run, sizes: Sizes, converters: Mapping[Op, Converter]) -> bytes:
    nodes, others = two.graph.nodes, three.graph.nodes
    chosen: dict[str, Any] = {x: _converter(nodes[x].function, converters) for x in two.steps}
    if unknown := [nodes[name].op for name in two.steps if not chosen[name]]:
        raise NotImplementedError(
            f"ONNX export does not support the op {', '.join(dict.fromkeys(unknown))}"
        )
    if any(nodes[name].dtype.name == "bfloat16" for name in two.steps):
        raise NotImplementedError("ONNX export does not support bfloat16: convert with .float()")
    if two.wiring != three.wiring:
        raise _differs("which ops it runs")
    graph = Graph(two.arrays[INPUT])
    values, constants = {INPUT: graph.input}, dict[int, Value]()

    def operand(source: str, op: str) -> Operand:
        if source in values:
            return values[source]
        own, other = two.arrays[source], three.arrays[source]
        if own.shape == other.shape and (
            own is other or np.array_equal(own, other, equal_nan=True)
        ):
            return constants.get(id(own)) or constants.setdefault(id(own), graph.constant(own))
        # Such as zeros(B, D), or one vector that is expanded to every sample
        rows_alike = own.ndim and own.shape[1:] == other.shape[1:] and len(own) != len(other)
        if not (rows_alike and rows_match(own, own[:1]) and rows_match(other, own[:1])):
            raise _differs(f"a constant that it gives to {op}")
        name = graph.node("Expand", own[:1], graph.shape(sizes(own.shape, other.shape)))
        return Value(name, own.shape, own.dtype)

    for step in two.steps:
        node, other = nodes[step], others[step]
        graph.floats = node.dtype if node.dtype.kind == "f" else graph.floats
        attrs = dict(node.attrs)
        if any(key != "shape" and other.attrs[key] != value for key, value in attrs.items()):
            raise _differs(f"a setting of its {node.op}")
        if "shape" in attrs:
            attrs["shape"] = graph.shape(sizes(attrs["shape"], other.attrs["shape"]))
        operands = [operand(source, node.op) for source in node.inputs]
        try:
            name = chosen[step](graph, *operands, **attrs)
        except NotImplementedError as error:
            if not error.args:  # an exercise that is still blank
                raise
            raise NotImplementedError(f"ONNX export does not support the op {error}") from None
        values[step] = Value(name, node.shape, node.dtype)
    ends = [(values[end], others[end]) for end in two.graph.outputs]
    return graph.to_bytes([(x.name, _axes(x.shape, other.shape), x.dtype) for x, other in ends])


def _axes(shape: Sequence[int], other: Sequence[int]) -> list[int | str | None]:
    return [a if a == b else "batch" if (a, b) == BATCHES else None for a, b in zip(shape, other)]
