"""Which of a file's names a statement reads, and which it changes."""

import ast
from collections.abc import Iterable, Iterator

from tito.util.symbols import imported_by

FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef
DEFINITION = FUNCTION | ast.ClassDef
COMPREHENSION = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those below it, but not the inside of any that has variables of its own."""
    yield node
    if not isinstance(node, DEFINITION | COMPREHENSION | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from in_scope(child)


def bound_by(*nodes: ast.AST) -> set[str]:
    names = set()
    for each in (x for node in nodes for x in in_scope(node)):
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            names.add(each.id)
        elif isinstance(each, DEFINITION | ast.ExceptHandler) and each.name:
            names.add(each.name)
        elif isinstance(each, ast.stmt):
            names.update(imported_by(each))
    return names


def read_by(node: ast.AST, when_called: bool = True) -> set[str]:
    """Without a function's own variables; and without its body, unless `when_called`."""

    def of(nodes: Iterable[ast.AST]) -> set[str]:
        return {name for each in nodes for name in read_by(each, when_called)}

    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if isinstance(node, ast.AugAssign):
        return of(children) | bound_by(node.target)
    if isinstance(node, COMPREHENSION):
        own = bound_by(*(loop.target for loop in node.generators))
        return of(children) - own | of([node.generators[0].iter])
    if isinstance(node, FUNCTION | ast.Lambda):
        body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else [*node.body]
        own = bound_by(*body) | {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
        own -= {name for x in ast.walk(node) if isinstance(x, ast.Global) for name in x.names}
        return of(x for x in children if x not in body) | (of(body) - own if when_called else set())
    return of(children)


def altered_by(statement: ast.stmt) -> set[str]:
    """The `x` of `x[0] = 1`, of `x.size = 1` and of `x.append(1)`."""
    names = set()
    for node in in_scope(statement):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            node = node.value.func
            if not isinstance(node, ast.Attribute):
                continue
        elif not isinstance(node, ast.Attribute | ast.Subscript) or isinstance(node.ctx, ast.Load):
            continue
        while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            node = node.func if isinstance(node, ast.Call) else node.value
        names |= {node.id} if isinstance(node, ast.Name) else set()
    return names


def last_name(node: ast.AST) -> str:
    """The `b` of `b`, of `a.b` and of `a.b(c)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def lines_of(statement: ast.stmt) -> range:
    """Counted from 0, with its decorators."""
    first = min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])])
    return range(first - 1, statement.end_lineno or first)


def with_comments(statement: ast.stmt, lines: list[bytes]) -> range:
    """Its lines, and the comments around it but for those that head the next statement."""

    def is_code(at: int) -> bool:
        line = lines[at].strip()
        return line[:1] not in (b"", b"#") or line.endswith((b'"""', b"'''"))

    first, stop = lines_of(statement).start, lines_of(statement).stop
    while first and not is_code(first - 1):
        first -= 1
    after = next(filter(is_code, range(stop, len(lines))), len(lines))
    if after < len(lines):
        heading, top = lines[after].removesuffix(lines[after].lstrip()) + b"#", after
        while top > stop and lines[top - 1].startswith(heading):
            top -= 1
        after = after if lines[top - 1].strip() else top
    while after > stop and not lines[after - 1].strip():
        after -= 1
    return range(first, after)
