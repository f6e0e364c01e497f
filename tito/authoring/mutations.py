"""Plausible wrong answers, each made by one small change to an exercise's solution."""

import ast
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

from tito.notebooks.handout import SOLUTION, Exercise
from tito.util.symbols import parse

OTHER_OPERATOR: dict[type, list[type]] = {
    ast.Add: [ast.Sub], ast.Sub: [ast.Add], ast.Mult: [ast.Div], ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mod], ast.Mod: [ast.FloorDiv], ast.Pow: [ast.Mult], ast.MatMult: [ast.Mult],
    ast.BitAnd: [ast.BitOr], ast.BitOr: [ast.BitAnd], ast.And: [ast.Or], ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.Gt], ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt], ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq], ast.NotEq: [ast.Eq], ast.In: [ast.NotIn], ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot], ast.IsNot: [ast.Is],
}  # fmt: skip
ORDER_MATTERS = ast.Sub | ast.Div | ast.FloorDiv | ast.Mod | ast.Pow | ast.MatMult
EITHER_SIDE_IS_A_TERM = ast.Add | ast.Mult | ast.BitAnd | ast.BitOr
CONFUSED = [
    ("min", "max"), ("minimum", "maximum"), ("argmin", "argmax"), ("amin", "amax"),
    ("any", "all"), ("sum", "mean"), ("sin", "cos"), ("floor", "ceil"), ("tril", "triu"),
    ("zeros", "ones"), ("zeros_like", "ones_like"), ("std", "var"),
]  # fmt: skip
OTHER_NAME = dict(CONFUSED) | {second: first for first, second in CONFUSED}
SYMMETRIC = {"min", "max", "minimum", "maximum", "add", "multiply", "promote_types", "isinstance"}
EFFECTS = ast.Expr | ast.AugAssign | ast.Raise | ast.Delete | ast.Break | ast.Continue


@dataclass(frozen=True)
class Mutant:
    exercise: str
    kind: str
    original: str  # the statement that was changed, or its first line
    changed: str  # the same after the change, which is the mutant's name within its exercise
    source: str  # the whole cell


def mutants(exercise: Exercise) -> list[Mutant]:
    source = exercise.cell.source
    answered = {
        source.count("\n", 0, region.start()) + 1 + offset
        for region in SOLUTION.finditer(source)
        for offset in range(region[0].count("\n"))
    }
    tree = parse(source)
    found: dict[str, Mutant] = {}
    unchanged = ast.unparse(tree)
    for statement, node, parent in list(_nodes(tree)):
        original = _headline(statement)
        for kind, other in _changes(node) if statement.lineno in answered else ():
            _swap(parent, node, other)
            cell = ast.unparse(ast.fix_missing_locations(tree))
            changed = _headline(other if node is statement else statement)
            _swap(parent, other, node)
            if cell != unchanged:
                name = f"without {original}" if isinstance(other, ast.Pass) else changed
                found.setdefault(cell, Mutant(exercise.name, kind, original, name, cell))
    return list(found.values())


def _headline(statement: ast.AST) -> str:
    return ast.unparse(statement).partition("\n")[0].removesuffix(":")


def _nodes(
    parent: ast.AST, statement: ast.stmt | None = None
) -> Iterator[tuple[ast.stmt, ast.AST, ast.AST]]:
    """Each node that does something, with its statement and its parent."""
    notes = [getattr(parent, name, None) for name in ("annotation", "returns")]
    for node in ast.iter_child_nodes(parent):
        own = node if isinstance(node, ast.stmt) else statement
        if own and node not in notes and not _is_inferred_size(node, parent):
            yield own, node, parent
            if not isinstance(node, ast.Raise | ast.JoinedStr):  # their wording is free
                yield from _nodes(node, own)


def _is_inferred_size(node: ast.AST, parent: ast.AST) -> bool:
    """NumPy's reshape takes any negative size for -1, and nobody writes another."""
    is_reshape = isinstance(parent, ast.Call) and ast.unparse(parent.func).endswith("reshape")
    return is_reshape and ast.unparse(node) == "-1"


def _swap(parent: ast.AST, old: ast.AST, new: ast.AST) -> None:
    for name, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, name, new)
        elif isinstance(value, list):
            value[:] = [new if item is old else item for item in value]


def _with(node: ast.AST, **fields: Any) -> ast.AST:
    other = copy(node)
    vars(other).update(fields)
    return other


def _changes(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    for kind, changes in {
        "another operator": _other_operators,
        "swapped operands": _swapped_operands,
        "another axis": _other_axes,
        "off by one": _off_by_one,
        "another constant": _other_constants,
        "a dropped term": _dropped_terms,
    }.items():
        yield from ((kind, other) for other in changes(node))


def _other_operators(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op):
            yield from (_with(node, op=other()) for other in OTHER_OPERATOR.get(type(op), []))
        case ast.Compare(ops=ops):
            for at, comparison in enumerate(ops):
                for other in OTHER_OPERATOR[type(comparison)]:
                    yield _with(node, ops=[*ops[:at], other(), *ops[at + 1 :]])
        case ast.Attribute(attr=name) if name in OTHER_NAME:
            yield _with(node, attr=OTHER_NAME[name])
        case ast.Call(func=ast.Name(id="min" | "max" | "any" | "all" as name)):
            yield _with(node, func=ast.Name(OTHER_NAME[name]))


def _swapped_operands(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(left, op, right) if isinstance(op, ORDER_MATTERS):
            yield _with(node, left=right, right=left)
        case ast.IfExp(body=body, orelse=orelse):
            yield _with(node, body=orelse, orelse=body)
        case ast.Call(ast.Attribute(attr="where"), [condition, first, second]):
            yield _with(node, args=[condition, second, first])
        case ast.Call(ast.Name(id=name) | ast.Attribute(attr=name), [first, second]):
            if name not in SYMMETRIC and type(first) is type(second) is ast.Name:
                yield _with(node, args=[second, first])


def _other_axes(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.keyword("axis" | "dim", ast.Constant(0)):
            yield _with(node, value=ast.Constant(-1))
        case ast.keyword("axis" | "dim"):
            yield _with(node, value=ast.Constant(0))
        case ast.Attribute(value, "T" | "mT"):
            yield value


def _off_by_one(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            yield ast.Constant(number + 1)
            yield from [ast.Constant(number - 1)] if number > 1 else []
        case ast.Call(ast.Name("range"), [stop]):
            yield _with(node, args=[ast.BinOp(stop, ast.Sub(), ast.Constant(1))])
        case ast.Call(ast.Name("range"), [start, stop, *step]):
            yield _with(node, args=[start, ast.BinOp(stop, ast.Sub(), ast.Constant(1)), *step])


def _other_constants(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Constant(bool(switch)):
            yield ast.Constant(not switch)
        case ast.Constant(float(number)):
            yield ast.Constant(2 * number or 1.0)


def _dropped_terms(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.BinOp(left, op, right):
            yield from [left, right] if isinstance(op, EITHER_SIDE_IS_A_TERM) else [left]
        case ast.BoolOp(values=values):
            for at in range(len(values)):
                yield _with(node, values=[*values[:at], *values[at + 1 :]])
        case ast.UnaryOp(operand=operand) if not isinstance(operand, ast.Constant):
            yield operand
        case ast.AugAssign(target, _, value):
            yield ast.Assign([target], value, lineno=0)
        case ast.Assign(targets=[ast.Subscript() | ast.Attribute()]):
            yield ast.Pass()
        case ast.Expr(ast.Constant()):  # a docstring
            return
    if isinstance(node, EFFECTS):
        yield ast.Pass()
