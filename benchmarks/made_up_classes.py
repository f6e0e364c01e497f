"""Classes for the copying report: answers that were written apart, and disguised copies.

The answers in tests/samples/answers/ are model-written, from the blank notebooks alone. A file
has a `=== NAME` line for each writer, and then what fills each blank, parted by `---` lines.
"""

import ast
import random
import re
from dataclasses import replace
from pathlib import Path
from textwrap import indent

from tito.notebooks.notebook import Cell

ANSWERS = Path(__file__).resolve().parents[1] / "tests" / "samples" / "answers"
BLANK = re.compile(r"^( *)# YOUR CODE HERE\n *raise NotImplementedError\(\)", re.MULTILINE)


def written_apart(lesson: str, blank: list[Cell]) -> dict[str, list[Cell]]:
    text = (ANSWERS / f"{lesson}.txt").read_text(encoding="utf-8")
    writers = (part.partition("\n") for part in text.split("=== ")[1:])
    return {name: _filled(blank, answers.rstrip().split("\n---\n")) for name, _, answers in writers}


def _filled(blank: list[Cell], answers: list[str]) -> list[Cell]:
    def fill(gap: re.Match[str]) -> str:
        return indent(answers.pop(0), gap[1])

    return [replace(x, source=BLANK.sub(fill, x.source)) if x.is_exercise else x for x in blank]


def disguised(cells: list[Cell], seed: int) -> list[Cell]:
    """With new names, layout and comments, and with statements, methods and cells reordered."""
    rng = random.Random(seed)
    answers = [replace(x, source=_disguised(x.source, rng)) for x in cells if x.is_exercise]
    rng.shuffle(answers)
    return [answers.pop() if cell.is_exercise else cell for cell in cells]


def _disguised(source: str, rng: random.Random) -> str:
    tree = ast.parse(source)
    for function in (x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)):
        local = _names(function, ast.Store) - {
            x.arg for x in ast.walk(function) if isinstance(x, ast.arg)
        }
        renamed = {name: f"v{rng.randrange(10**6)}" for name in sorted(local)}
        for node in ast.walk(function):
            if isinstance(node, ast.Name):
                node.id = renamed.get(node.id, node.id)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.For | ast.While | ast.If):
            _reorder(node.body)
    rows = ["#| export"]
    for row in ast.unparse(tree).split("\n"):
        rows += [f"# step {rng.randrange(100)}"] * (rng.random() < 0.3)
        margin = len(row) - len(row.lstrip(" "))
        rows.append(" " * (margin // 2) + row[margin:].replace(" = ", "=").replace(", ", " ,"))
    return "\n".join(rows)


def _reorder(body: list[ast.stmt]) -> None:
    """Swaps neighbouring methods, and assignments that do not depend on each other."""
    for at in range(len(body) - 1):
        first, second = body[at : at + 2]
        is_movable = all(isinstance(x, ast.Assign | ast.FunctionDef) for x in (first, second))
        stored = _names(first, ast.Store) | _names(second, ast.Store)
        if is_movable and not stored & _names(first) & _names(second):
            body[at : at + 2] = second, first


def _names(node: ast.AST, use: type = ast.expr_context) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, use)}
