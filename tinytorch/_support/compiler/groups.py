"""Which nodes may share a kernel, and cutting a group out as a graph of its own."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tinytorch._support.compiler.scalars import ELEMENTWISE, ON_BOOLS_TOO, REDUCTIONS, TYPES
from tinytorch._support.graph.ir import Graph, Node
from tinytorch.core.tensor import Shape

MAX_FUSED = 64  # ops in a kernel, since the time to compile one grows faster than its length


def _is_fusible(graph: Graph, name: str) -> bool:
    node = graph.nodes[name]
    if node.op not in ELEMENTWISE and node.op not in REDUCTIONS:
        return False
    inputs = [graph.nodes[each] for each in node.inputs]
    usable = all(each.dtype in TYPES and math.prod(each.shape) for each in (node, *inputs))
    return usable and (node.op in ON_BOOLS_TOO or inputs[0].dtype.kind == "f")


def loop_shape(graph: Graph, name: str) -> Shape:
    """What a kernel that ends with this node loops over."""
    node = graph.nodes[name]
    return graph.nodes[node.inputs[0]].shape if node.op in REDUCTIONS else node.shape


def can_join(graph: Graph, name: str, root: str) -> bool:
    """Whether a node is elementwise, and has one element for each turn of the root's loop."""
    node = graph.nodes[name]
    fits = node.op in ELEMENTWISE and node.shape == loop_shape(graph, root)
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
