"""A cell as a list of statements, each with its own text."""

import ast
import re
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from tito.notebooks.answers import CODE_LIMIT
from tito.notebooks.notebook import Cell
from tito.util.scopes import bound_by, lines_of
from tito.util.symbols import parse

STATEMENT_START = re.compile(r"(?!(else|elif|except|finally)\b)[\w@%!]")
EXPORT = re.compile(r"\s*#\s*\|\s*export\s*$", re.IGNORECASE)
DEFINED = re.compile(r"^ *(?:def|class)[ \t]+(\w+)", re.MULTILINE)
MAGIC = re.compile(r"^([ \t]*)(?:(%%?(?:time|timeit|prun)(?: +-\w+(?: +\d+)?)* )|(.*))")
JUPYTERS_OWN = re.compile(r"[ \t]*([\w, ]+= *)?[%!?][%\w]|[ \t]*[\w.]+\?+$")


@dataclass(frozen=True)
class Statement:
    text: str  # whole lines, with the comments and blank lines above it
    nodes: list[ast.stmt]  # several if they share a line; none if it does not parse
    offset: int = 0  # a node's line number, less this, counts from 1 within the text

    @cached_property
    def tree(self) -> str:
        """The same however it is laid out."""
        return "".join(map(ast.dump, self.nodes)) or self.text.strip()

    @property
    def is_import(self) -> bool:
        return bool(self.nodes) and isinstance(self.nodes[0], ast.Import | ast.ImportFrom)

    @property
    def names(self) -> set[str]:
        return bound_by(*self.nodes) if self.nodes else set(DEFINED.findall(self.text)[:1])

    @property
    def subject(self) -> str:
        """What it defines or assigns to, by which it is known in another version of the lesson."""
        if self.nodes and isinstance(self.nodes[0], ast.Assign):
            return ast.unparse(self.nodes[0].targets[0])
        return ", ".join(sorted(self.names)) if self.names and not self.is_import else self.tree


def body_of(cell: Cell) -> Cell:
    lines = cell.source.rstrip().split("\n")
    return replace(cell, source="\n".join(line for line in lines if not EXPORT.match(line)))


def with_body(cell: Cell, texts: list[str]) -> Cell:
    directives = [line for line in cell.source.split("\n") if EXPORT.match(line)]
    return replace(cell, source="\n".join([*directives, "\n".join(texts).lstrip("\n")]))


def code_of(cells: list[Cell]) -> list[Statement]:
    code = (cell.source for cell in cells if cell.kind == "code")
    return [each for source in code if len(source) <= CODE_LIMIT for each in statements(source)]


def statements(source: str) -> list[Statement]:
    """Their texts, joined by line ends, are the source. One that is broken spoils no other."""
    lines = source.split("\n")
    if body := _parsed(lines):
        return _split(lines, body)
    starts = [
        at
        for at, line in enumerate(lines)
        if STATEMENT_START.match(line) and not (at and lines[at - 1].startswith("@"))
    ]
    edges = [0, *starts[1:], len(lines)]
    pieces = (lines[start:stop] for start, stop in zip(edges, edges[1:]))
    return [each for piece in pieces for each in _split(piece, _parsed(piece))]


def members(definition: Statement) -> list[Statement]:
    """A class's heading, and then the statements in it. Nothing, for any other statement."""
    node, lines = next(iter(definition.nodes), None), definition.text.split("\n")
    if not isinstance(node, ast.ClassDef) or not node.body or node.body[0].lineno == node.lineno:
        return []
    first = lines_of(node.body[0]).start - definition.offset
    while lines[first - 1].lstrip()[:1] in ("", "#"):
        first -= 1
    heading = copy(node)
    heading.body = []
    inside = _split(lines[first:], node.body, definition.offset + first)
    return [Statement("\n".join(lines[:first]), [heading]), *inside]


def _split(lines: list[str], body: list[ast.stmt], offset: int = 0) -> list[Statement]:
    groups: list[list[ast.stmt]] = []
    for node in body:
        if not groups or node.lineno > lines_of(groups[-1][-1]).stop:
            groups.append([])
        groups[-1].append(node)
    edges = [0, *(lines_of(group[-1]).stop - offset for group in groups[:-1]), len(lines)]
    return [
        Statement("\n".join(lines[start:stop]), group, offset + start)
        for start, stop, group in zip(edges, edges[1:], groups or [[]])
    ]


def _parsed(lines: list[str]) -> list[ast.stmt]:
    return parse("\n".join(lines)).body or parse("\n".join(map(_as_python, lines))).body


def _as_python(line: str) -> str:
    """With a magic blanked out. The code that it times stays in its columns."""
    if not JUPYTERS_OWN.match(line):
        return line
    return MAGIC.sub(lambda found: found[1] + "0;".ljust(len(found[2] or "")), line, count=1)
