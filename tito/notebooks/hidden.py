"""Tests that only the grader runs, and taking them out of what students get."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from tito.notebooks.notebook import Cell
from tito.util.errors import TitoError
from tito.util.scopes import DEFINITION, bound_by, last_name, read_by, with_comments
from tito.util.symbols import parse

HIDDEN_REGION = re.compile(
    r"^[ \t]*### BEGIN HIDDEN TESTS[ \t]*\n.*?^[ \t]*### END HIDDEN TESTS[ \t]*$\n?",
    re.MULTILINE | re.DOTALL,
)
HIDDEN_MARKER = re.compile(r"^\s*#+\s*(BEGIN|END)\s+HIDDEN", re.MULTILINE | re.IGNORECASE)
BY_STRING = re.compile(r"(add_marker\(|applymarker\(|getattr\([\w.]*\bm(ark)?, )'hidden'")


def public_cells(cells: list[Cell]) -> list[Cell]:
    return [
        replace(cell, source=HIDDEN_REGION.sub("", cell.source)) if cell.is_check else cell
        for cell in cells
    ]


class HiddenMark:
    """`pytest.mark.hidden`, under each name that some files of tests give it."""

    def __init__(self, codes: Iterable[bytes]) -> None:
        self.holders, self.aliases = {"mark"}, set[str]()
        trees = [parse(code) for code in codes if b"mark" in code or b"import" in code]
        renamed = [
            (node.asname, ast.Name(node.name))
            for tree in trees
            for node in ast.walk(tree)
            if isinstance(node, ast.alias) and node.asname
        ]
        assigned = [x for tree in trees for statement in tree.body for x in _assigned(statement)]
        for _ in range(3):  # an alias of an alias may come first
            for name, value in (*renamed, *assigned):
                if last_name(value) in self.holders:
                    self.holders.add(name)
                elif name != "pytestmark" and self._is_certain(value):
                    self.aliases.add(name)

    def _is_certain(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr == "hidden" and last_name(node.value) in self.holders
        return isinstance(node, ast.Name) and node.id in self.aliases

    def _is_among(self, marks: Iterable[ast.AST]) -> bool:
        return any(last_name(mark) in {"hidden", *self.aliases} for mark in marks)

    def _hides(self, statement: ast.stmt) -> bool:
        if not isinstance(statement, DEFINITION):
            return any(name in self.aliases for name, _ in _assigned(statement))
        emptied = isinstance(statement, ast.ClassDef) and all(map(self._hides, statement.body))
        return emptied or self._is_among(statement.decorator_list)

    def _statements(self, body: list[ast.stmt]) -> Iterator[ast.stmt]:
        for statement in body:
            if isinstance(statement, ast.ClassDef) and not self._hides(statement):
                yield from self._statements(statement.body)
            else:
                yield statement

    def _marks_the_file(self, tree: ast.Module) -> bool:
        settings = (x for x in tree.body if "pytestmark" in bound_by(x))
        return any(self._is_among(ast.walk(statement)) for statement in settings)

    def _is_used_in(self, statement: ast.stmt) -> bool:
        return bool(read_by(statement) & self.aliases) or any(
            (isinstance(node, ast.Attribute) and self._is_certain(node))
            or (isinstance(node, DEFINITION) and self._is_among(node.decorator_list))
            or (isinstance(node, ast.Call) and BY_STRING.search(ast.unparse(node)))
            for node in ast.walk(statement)
        )

    def is_in(self, code: bytes) -> bool:
        if not any(name.encode() in code for name in ("hidden", *self.aliases)):
            return False
        tree = parse(code)
        if not tree.body:
            return bool(re.search(rb"mark\.hidden|@[\w.]*hidden", code))
        return self._marks_the_file(tree) or any(map(self._is_used_in, tree.body))

    def lines(self, path: Path, code: bytes) -> set[int]:
        """Those of the file that are hidden, counted from 0."""
        if not self.is_in(code):
            return set()
        tree, lines = parse(code), code.splitlines(keepends=True)
        if not tree.body:
            raise TitoError(f"{path} has hidden tests, and is not valid Python.", "Correct it.")
        if self._marks_the_file(tree):
            return set(range(len(lines)))
        hidden: set[int] = set()
        for statement in self._statements(tree.body):
            if self._hides(statement):
                hidden.update(with_comments(statement, lines))
            elif self._is_used_in(statement):
                raise TitoError(
                    f"{path}, line {statement.lineno}: this use of `mark.hidden` cannot be "
                    "left out.",
                    "Put `@pytest.mark.hidden` above a test or a class, or set `pytestmark` to it.",
                )
        return hidden


def _assigned(statement: ast.stmt) -> list[tuple[str, ast.expr]]:
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        return [(name, statement.value) for name in bound_by(statement)]
    return []
