"""Modules in which the course's code stands in for some of a student's."""

import ast
from collections.abc import Callable, Collection
from dataclasses import replace

from tito.notebooks.answers import Answers, Block, relabelled
from tito.util.symbols import defined_in, parse

DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def isolated(answers: Answers, solution: Answers, name: str) -> Answers:
    """The course's module, but with the student's answer to this exercise and their own helpers."""
    theirs = [block for block in solution.blocks if block.exercise == name]
    own_names = {x for block in theirs for x in defined_in(block.code)}
    others = [replace(block, cell=0) for block in solution.blocks if block not in theirs]
    taken = {x for block in others for x in defined_in(block.code, imports=True)} - own_names

    def is_part_of_the_answer(statement: ast.stmt, names: set[str]) -> bool:
        return not (isinstance(statement, DEFINITIONS) and names & taken)  # from a joined cell

    def is_a_helper(statement: ast.stmt, names: set[str]) -> bool:
        return bool(names) and not names & taken

    own, last = [], 0
    for block in answers.blocks:
        is_answer = block.exercise == name or own_names & set(defined_in(block.code))
        own += _with_only(block, is_part_of_the_answer if is_answer else is_a_helper)
        last = len(own) if is_answer else last
    at = solution.blocks.index(theirs[0])
    return replace(
        answers, blocks=relabelled([*others[:at], *own[:last], *others[at:], *own[last:]])
    )


def _with_only(block: Block, is_wanted: Callable[[ast.stmt, set[str]], bool]) -> list[Block]:
    """The block with those of its statements, unless there are none."""
    lines: dict[int, str] = {}
    for statement in parse(block.code).body:
        if is_wanted(statement, set(defined_in(ast.unparse(statement), imports=True))):
            first = min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])])
            lines |= block.lines[first - 1 : statement.end_lineno]
    return [replace(block, lines=tuple(lines.items()))] if lines else []


def with_stand_ins(answers: Answers, solution: Answers, names: Collection[str]) -> Answers:
    """The student's module, with the course's answer after each of theirs to these exercises."""
    stand_ins = [
        (set(defined_in(block.code)), replace(block, cell=0))
        for block in solution.blocks
        if block.exercise in names
    ]
    blocks: list[Block] = []
    for block in answers.blocks:
        defined = set(defined_in(block.code))
        replacing = [x for own, x in stand_ins if x.exercise == block.exercise or own & defined]
        blocks += [block, *replacing]
    return replace(answers, blocks=relabelled(blocks))
