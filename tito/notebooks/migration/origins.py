"""Where a value comes from, as far as the text of a notebook shows."""

import ast
from collections import defaultdict
from collections.abc import Iterable

from tito.util.scopes import COMPREHENSION, in_scope, last_name

UNKNOWN = "?"
CONTAINERS = {"list", "tuple", "sorted", "reversed", "next", "iter", "Sequence", "Iterable"}
Sources = dict[str, list[ast.AST]]


def sources_in(nodes: Iterable[ast.AST]) -> Sources:
    """For each variable of one scope, the annotations and expressions that it gets values from."""
    found: Sources = defaultdict(list)

    def assign(target: ast.AST, value: ast.AST) -> None:
        parts = getattr(target, "elts", [])
        is_zip = isinstance(value, ast.Call) and last_name(value) == "zip"
        values = getattr(value, "args" if is_zip else "elts", [])
        if isinstance(target, ast.Name):
            found[target.id].append(value)
        elif len(parts) == len(values):
            for part, each in zip(parts, values):
                assign(part, each)
        else:
            for part in parts:
                assign(part, ast.Pass())

    for node in (each for top in nodes for each in in_scope(top)):
        if isinstance(node, ast.arg):
            found[node.arg].append(node.annotation or node)
        elif isinstance(node, ast.Assign):
            for target in node.targets:
                assign(target, node.value)
        elif isinstance(node, ast.AnnAssign):
            assign(node.target, node.annotation)
        elif isinstance(node, ast.NamedExpr):
            assign(node.target, node.value)
        elif isinstance(node, ast.For | ast.comprehension):
            assign(node.target, node.iter)
    return found


def origins(node: ast.AST, sources: Sources, seen: frozenset[str] = frozenset()) -> set[str]:
    """Words such as the `Box` of `x: Box`, the `.size` of `a.size`, and the `np.ones` of a call.

    A container is taken for what it holds.
    """

    def of(*nodes: ast.AST, seen: frozenset[str] = seen) -> set[str]:
        return {word for each in nodes for word in origins(each, sources, seen)}

    match node:
        case ast.Name(name) if name in sources:
            return set() if name in seen else of(*sources[name], seen=seen | {name})
        case ast.Name(name):
            return {name}
        case ast.Constant(value):
            return set() if value in (None, ...) else {repr(value)}
        case ast.Attribute(ast.Name(name), attribute) if name not in sources:
            return {f"{name}.{attribute}"}
        case ast.Attribute(_, attribute):
            return {f".{attribute}"}
        case ast.Call(ast.Name(name), [inner]) | ast.Subscript(ast.Name(name), inner) if (
            name in CONTAINERS
        ):
            return of(inner)
        case ast.Call(ast.Attribute(inner, "values"), []):
            return of(inner)
        case ast.Call(inner) | ast.Subscript(inner) | ast.Starred(inner) | ast.UnaryOp(_, inner):
            return of(inner)
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return of(*(x for x in (left, right) if not isinstance(x, ast.Constant)))
        case ast.List(items) | ast.Tuple(items):
            return of(*items)
    if isinstance(node, COMPREHENSION) and not isinstance(node, ast.DictComp):
        return origins(node.elt, sources | sources_in(node.generators), seen)
    return {UNKNOWN}
