"""Putting the course's new statements in place of its old ones, around a student's own.

By statement and not by cell, since a student may have joined, split or reformatted the cells.
"""

import ast
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field, replace
from textwrap import dedent, indent

from tito.notebooks.answers import says_export
from tito.notebooks.handout import PLACEHOLDER
from tito.notebooks.matching import match_cells
from tito.notebooks.merging import merge_text
from tito.notebooks.migration.statements import (
    DEFINED,
    Statement,
    body_of,
    code_of,
    members,
    statements,
    with_body,
)
from tito.notebooks.notebook import Cell
from tito.notebooks.update_notes import NOTE

REPLACED = "the course has changed or moved this given code, which you had edited. Yours was:"
UNMERGED = "the course changed given lines around your answer, which stays. The course has:"
Key = tuple[str, int]  # a statement's subject, and how many before it had the same
Cells = dict[int, list[Statement]]  # by position in a notebook


@dataclass
class Refit:
    merged: dict[int, list[str]] = field(default_factory=dict)  # the texts of each new cell
    left: dict[int, list[str]] = field(default_factory=dict)  # of each student's cell, if any stay
    replaced: list[tuple[int, str]] = field(default_factory=list)  # edits that could not stay
    unmerged: list[tuple[int, str]] = field(default_factory=list)  # the course's, of an answer


def with_new_given_code(
    old: list[Cell], mine: list[Cell], new: list[Cell]
) -> tuple[list[Cell], list[Cell], list[str]]:
    """The student's notebook less its work in given code, and the new blank with that work."""
    own_of, new_of = match_cells(old, mine), {y: x for x, y in match_cells(new, old).items()}
    # The answer to an exercise that is gone is kept whole, as in any update.
    orphans = {own_of.get(at) for at, x in enumerate(old) if x.is_exercise and at not in new_of}
    library = [at for at, cell in enumerate(old) if says_export(cell)]
    own = [own_of[at] for at in library if at in own_of]
    own += [at for at, cell in enumerate(mine) if says_export(cell) and at not in own]
    exported = [at for at, cell in enumerate(new) if says_export(cell)]
    groups = [(library, [at for at in own if at not in orphans], exported)]
    groups += [
        ([at], [own_of[at]], [new_of[at]])
        for at in sorted(own_of.keys() & new_of.keys() - set(library))
        if old[at].kind == mine[own_of[at]].kind == new[new_of[at]].kind == "code"
        and own_of[at] not in own
        and new_of[at] not in exported
        and merge_text(old[at].source, mine[own_of[at]].source, new[new_of[at]].source) is None
    ]

    def split(cells: list[Cell], positions: list[int]) -> Cells:
        return {at: code_of([body_of(cells[at])]) for at in positions}

    rest, filled, attention = [[cell] for cell in mine], list(new), []
    old_of = {own: old[at] for at, own in own_of.items()}
    answers = [at for at, cell in enumerate(new) if cell.is_exercise]
    for was, ours, theirs in groups:
        homes = {own_of[at]: new_of[at] for at in was if at in own_of and new_of.get(at) in theirs}
        parts = {at: found for at, found in split(mine, ours).items() if found}
        done = refit(split(old, was), parts, split(new, theirs), homes, answers)
        for at, texts in done.merged.items():
            filled[at] = with_body(new[at], texts)
        for at in parts:
            rest[at] = _remains(mine[at], old_of.get(at), done.left.get(at))
            if at in homes and old_of[at].is_exercise:  # as it will be, so that its output stays
                rest[at][0] = replace(
                    filled[homes[at]],
                    attached=mine[at].attached,
                    metadata=mine[at].metadata | old_of[at].metadata,
                )
        attention += _add_notes(done, rest)
    return [cell for cells in rest for cell in cells], filled, attention


def _remains(cell: Cell, old: Cell | None, left: list[str] | None) -> list[Cell]:
    """As the blank had it, so that the course's replaces it; and what is the student's alone."""
    if old is None:
        return [with_body(cell, left)] if left else []
    own = [with_body(Cell("code", old.source), left)] if left else []
    return [replace(cell, source=old.source), *own]


def _add_notes(done: Refit, cells: list[list[Cell]]) -> list[str]:
    attention = []
    for note, found, outcome in (
        (REPLACED, done.replaced, "yours is in a note under the course's"),
        (UNMERGED, done.unmerged, "yours is kept, above the course's"),
    ):
        for at, text in found:
            code = dedent(text).strip()
            opening = next((x for x in code.split("\n") if x[:1] not in "#@"), "")
            cells[at].append(Cell("markdown", f"{NOTE}{note}\n\n{indent(code, '    ')}"))
            attention.append(f"you and the course both changed `{opening[:40]}`; {outcome}")
    return attention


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
    cell_with: dict[Key, int] = {}

    for at, key, own in _keyed(mine):
        cell_with[key] = at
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
        text, first = own.text, (key[0], 0)
        is_later_copy = first in was and first in texts and at >= cell_with[first]
        if is_later_copy and not own.is_import and _is_version_of(was[first], own):
            # As when an answer is pasted under its blank. It is the one in force, so it stays.
            text = _three_way(done, at, was[first], own, becomes[first], cell_of[first] in answers)
        elif own.tree in stock:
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


def _is_version_of(given: Statement, own: Statement) -> bool:
    """Not so of a variable that is merely assigned again."""
    return own.tree == given.tree or bool(DEFINED.search(own.text))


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
    margin = " " * (own.nodes[0].col_offset if own.nodes else 0)
    return "\n".join(margin + comment for comment in comments if comment not in old.text)
