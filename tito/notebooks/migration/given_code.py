"""Putting the course's new statements in place of its old ones, around a student's own.

By statement and not by cell, since a student may have joined, split or reformatted the cells.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

from tito.notebooks.handout import PLACEHOLDER
from tito.notebooks.merging import merge_text
from tito.notebooks.migration.statements import Statement, members, statements

Key = tuple[str, int]  # a statement's subject, and how many before it had the same
Cells = dict[int, list[Statement]]  # by position in a notebook


@dataclass
class Refit:
    merged: dict[int, list[str]] = field(default_factory=dict)  # the texts of each new cell
    left: dict[int, list[str]] = field(default_factory=dict)  # of each student's cell, if any stay
    replaced: list[tuple[int, str]] = field(default_factory=list)  # edits that could not stay
    unmerged: list[tuple[int, str]] = field(default_factory=list)  # the course's, of an answer


def _keyed(cells: Cells) -> list[tuple[int, Key, Statement]]:
    seen, found = Counter[str](), []
    for at, cell in cells.items():
        for statement in cell:
            found.append((at, (statement.subject, seen[statement.subject]), statement))
            seen[statement.subject] += 1
    return found


def refit(
    old: Cells, mine: Cells, new: Cells, homes: dict[int, int], answers: Container[int] = ()
) -> Refit:
    """`homes` has the new cell that each of the student's becomes, if it becomes one.

    Where both changed a line, the course's stays; but the student's, in the new cells `answers`.
    """
    done, fresh = Refit(), _keyed(new)
    was = {key: statement for _, key, statement in _keyed(old)}
    becomes = {key: statement for _, key, statement in fresh}
    cell_of = {key: at for at, key, _ in fresh}
    stock = {statement.tree: statement for statement in was.values()}
    taken = {name for statement in becomes.values() for name in statement.names}
    texts: dict[Key, str] = {}
    above, below = defaultdict[Key, list[str]](list), defaultdict[Key, list[str]](list)
    waiting, anchors = defaultdict[int, list[str]](list), dict[int, Key]()

    for at, key, own in _keyed(mine):
        theirs, before = becomes.get(key), was.get(key)
        if theirs and (before or own.tree == theirs.tree or _is_blank(theirs)):
            texts[key] = _three_way(
                done, at, before or theirs, own, theirs, cell_of[key] in answers
            )
            if own.is_import and homes.get(at) != cell_of[key]:
                continue  # an import is a poor sign of where its cell belongs
            above[key] += waiting.pop(at, [])
            anchors[at] = key
            continue
        text = own.text
        if own.tree in stock:
            text = _own_comments(stock[own.tree], own)
        elif before and own.names & taken:
            done.replaced.append((at, own.text))
            continue
        if text.strip():
            (below[anchors[at]] if at in anchors else waiting[at]).append(text)

    for at, key, theirs in fresh:
        is_filled_in = key not in texts and key in was and _is_only_blank(theirs)
        kept = [] if is_filled_in and at in homes.values() else [texts.get(key, theirs.text)]
        done.merged.setdefault(at, []).extend([*above[key], *kept, *below[key]])
    for at, own_texts in waiting.items():
        target = done.merged[homes[at]] if at in homes else done.left.setdefault(at, [])
        target += own_texts
    return done


def _is_blank(statement: Statement) -> bool:
    return PLACEHOLDER[0] in statement.text


def _is_only_blank(statement: Statement) -> bool:
    return _is_blank(statement) and isinstance(next(iter(statement.nodes), None), ast.Raise)


def _three_way(
    done: Refit, at: int, old: Statement, own: Statement, new: Statement, in_answer: bool
) -> str:
    if old.text.strip() == own.text.strip():
        return new.text
    if old.text.strip() == new.text.strip():
        return own.text
    parts = [members(each) for each in (old, own, new)]
    if all(parts):
        inner = refit({at: parts[0]}, {at: parts[1]}, {at: parts[2]}, {at: at})
        is_indented_alike = len({part[1].nodes[0].col_offset for part in parts}) == 1
        if is_indented_alike and not (inner.replaced and in_answer):
            done.replaced += inner.replaced
            done.unmerged += inner.unmerged
            return "\n".join(inner.merged[at])
        if in_answer:  # which may rest on the student's other methods
            done.unmerged.append((at, new.text))
            return "\n".join([inner.merged[at][0], *(each.text for each in parts[1][1:])])
    text = merge_text(old.text, own.text, new.text)
    if text is not None and (_parses(text) or not _parses(own.text)):
        return text
    if own.tree == old.tree:
        return "\n".join(filter(None, [new.text, _own_comments(old, own)]))
    if new.tree in (old.tree, own.tree):
        return own.text
    if in_answer or _is_blank(new):
        done.unmerged.append((at, new.text))
        return own.text
    done.replaced.append((at, own.text))
    return new.text


def _parses(text: str) -> bool:
    is_member = text.lstrip("\n").startswith((" ", "\t"))
    return all(each.nodes for each in statements("class _:\n" * is_member + text))


def _own_comments(old: Statement, own: Statement) -> str:
    """Of two statements with the same code, in which any other `#` is common to both."""
    lines = own.text.split("\n")
    comments = (line[line.index("#") :].strip() for line in lines if "#" in line)
    indent = " " * (own.nodes[0].col_offset if own.nodes else 0)
    return "\n".join(indent + comment for comment in comments if comment not in old.text)
