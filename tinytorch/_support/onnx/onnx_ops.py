"""Finding the ONNX converter that an op declares."""

from collections.abc import Callable

from tinytorch._support.base.op import OPS

Converter = Callable[..., str]  # takes the graph, and then the op's own arguments


def _converter(declared: Converter | str) -> Converter:
    if isinstance(declared, str):
        return lambda graph, *inputs: graph.node(declared, *inputs)
    return declared


def declared_converters() -> dict[str, Converter]:
    """By the name of each op that has one, a user's own ops included."""
    return {name: _converter(op.onnx) for name, op in OPS.items() if op.onnx}
