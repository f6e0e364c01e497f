"""Tests that only the grader runs, and taking them out of what students get."""

import ast
import re
from dataclasses import replace
from pathlib import Path

from tito.errors import TitoError
from tito.names import parse
from tito.notebook import Cell
from tito.verdicts import WHOLE_LESSON, Report

HIDDEN_REGION = re.compile(
    r"^[ \t]*### BEGIN HIDDEN TESTS[ \t]*\n.*?^[ \t]*### END HIDDEN TESTS[ \t]*$\n?",
    re.MULTILINE | re.DOTALL,
)
HIDDEN_MARKER = re.compile(r"^\s*#+\s*(BEGIN|END)\s+HIDDEN", re.MULTILINE | re.IGNORECASE)
DEFINITION = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def public_cells(cells: list[Cell]) -> list[Cell]:
    return [
        replace(cell, source=HIDDEN_REGION.sub("", cell.source)) if cell.is_check else cell
        for cell in cells
    ]


def public_tests(path: Path) -> bytes | None:
    """The file without its tests that are marked hidden, or None if all of it is."""
    code = path.read_bytes()
    if path.suffix != ".py" or b"hidden" not in code:
        return code
    tree = parse(code)
    if not tree.body and b"mark.hidden" in code:
        raise TitoError(f"{path} has hidden tests, and is not valid Python.", "Correct it.")
    if any(_marks_the_file(statement) for statement in tree.body):
        return None
    lines = code.splitlines(keepends=True)
    cut = {number for first, last in _hidden_spans(tree, lines) for number in range(first, last)}
    for mark in _marks(tree):
        if mark.lineno - 1 not in cut:
            raise TitoError(
                f"{path}, line {mark.lineno}: this use of `mark.hidden` cannot be left out.",
                "Put `@pytest.mark.hidden` above a test or a class, or set `pytestmark` to it.",
            )
    return b"".join(line for number, line in enumerate(lines) if number not in cut)


def refuse_pointless_hidden_tests(report: Report) -> None:
    """Only exercises have points, so any other hidden test could fail at no cost."""
    names = {verdict.name for verdict in report.verdicts} - {WHOLE_LESSON}
    if count := sum(number for name, number in report.hidden_counts.items() if name not in names):
        raise TitoError(
            f"{count} of the hidden tests in {report.lesson.tests} name none of the exercises, "
            "so failing them would cost nothing.",
            'Put `@pytest.mark.exercise("NAME")` above each, beside `@pytest.mark.hidden`.',
        )


def _marks(node: ast.AST) -> list[ast.Attribute]:
    attributes = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return [each for each in attributes if f".{ast.unparse(each)}".endswith(".mark.hidden")]


def _marks_the_file(statement: ast.stmt) -> bool:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return "pytestmark" in map(ast.unparse, targets) and bool(_marks(statement))


def _is_hidden(statement: ast.stmt) -> bool:
    if not isinstance(statement, DEFINITION):
        return False
    bare = (d.func if isinstance(d, ast.Call) else d for d in statement.decorator_list)
    emptied = isinstance(statement, ast.ClassDef) and all(map(_is_hidden, statement.body))
    return emptied or any(decorator in _marks(decorator) for decorator in bare)


def _hidden_spans(parent: ast.Module | ast.ClassDef, lines: list[bytes]) -> list[tuple[int, int]]:
    spans = []
    for statement in parent.body:
        if isinstance(statement, DEFINITION) and _is_hidden(statement):
            first = min(node.lineno for node in [statement, *statement.decorator_list]) - 1
            # The comments above a test are about it.
            while first and lines[first - 1].lstrip()[:1] in (b"", b"#"):
                first -= 1
            spans.append((first, statement.end_lineno or first))
        elif isinstance(statement, ast.ClassDef):
            spans += _hidden_spans(statement, lines)
    return spans
