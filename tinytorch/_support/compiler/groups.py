"""Which nodes may share a kernel, and cutting a group out as a graph of its own."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tinytorch._support.base.op import Op
from tinytorch._support.compiler.scalars import TYPES, scalar_of
from tinytorch._support.graph.ir import Graph, Node
from tinytorch._support.tensor.reduce import AMAX, AMIN, SUM
from tinytorch.core.tensor import Shape

MAX_FUSED = 64  # ops in a kernel, since the time to compile one grows faster than its length


def can_fuse(op: Op, inputs: Sequence[Any], result: Any) -> bool:
    """Whether a kernel can compute this call. Its values need only a shape and a dtype."""
    if op.backward or op.definition.backward:  # a gradient on arrays, which cannot be traced
        return False
    is_known = op.scalar or (op in (SUM, AMAX, AMIN) and inputs[0].dtype.kind == "f")
    return bool(is_known) and all(map(_suits, [result, *inputs]))


def _suits(x: Any) -> bool:
    return x.dtype in TYPES and math.prod(x.shape) > 0


def _is_fusible(graph: Graph, name: str) -> bool:
    node = graph.nodes[name]
    op, inputs = node.function, [graph.nodes[each] for each in node.inputs]
    if not isinstance(op, Op):
        return bool(scalar_of(node)) and _suits(node)
    if op.result is None or not can_fuse(op, inputs, node):
        return False
    return op.result(*inputs, **node.attrs) is not None


def fold_of(node: Node) -> str | None:
    """None, unless its op is a reduction."""
    return getattr(node.function, "fold", None)


def loop_shape(graph: Graph, name: str) -> Shape:
    """What a kernel that ends with this node loops over."""
    node = graph.nodes[name]
    return graph.nodes[node.inputs[0]].shape if fold_of(node) else node.shape


def can_join(graph: Graph, name: str, root: str) -> bool:
    """Whether a node is elementwise, and has one element for each turn of the root's loop."""
    node = graph.nodes[name]
    fits = bool(scalar_of(node)) and node.shape == loop_shape(graph, root)
    return fits and _is_fusible(graph, name) and _is_fusible(graph, root)


def cut_out(graph: Graph, group: Sequence[str]) -> tuple[Graph, tuple[str, ...]]:
    """The group's own graph, and what its inputs are called outside.

    Its names start afresh, so that groups that are alike have one source and are compiled once.
    """
    nodes: dict[str, Node] = {}
    names: dict[str, str] = {}
    sources: list[str] = []
    for member in group:
        for name in (*graph.nodes[member].inputs, member):
            node = graph.nodes[name]
            if name in names:
                continue
            if name == member or (node.op == "constant" and not node.shape):
                names[name] = f"t{len(nodes) - len(sources)}"
                nodes[names[name]] = replace(node, inputs=tuple(names[x] for x in node.inputs))
            else:
                names[name] = f"x{len(sources)}"
                nodes[names[name]] = Node("input", (), node.shape, node.dtype, node.requires_grad)
                sources.append(name)
    inputs = tuple(names[name] for name in sources)
    return Graph(nodes, inputs, (names[group[-1]],)), tuple(sources)
