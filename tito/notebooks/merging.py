"""Merging a student's work from one version of a lesson's notebook into the next."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from textwrap import indent

from tito.notebooks.answers import DIRECTIVE, says_export
from tito.notebooks.handout import PLACEHOLDER, unique, with_stable_ids
from tito.notebooks.matching import first_definition, match_cells, prompt_above
from tito.notebooks.notebook import Cell
from tito.notebooks.pictures import without_data
from tito.notebooks.questions import written_answers
from tito.notebooks.update_notes import GONE, NOTE
from tito.util.files import digest
from tito.util.symbols import defined_in, parse, used_in

Change = tuple[int, int, list[str]]  # these lines of the old text became those


@dataclass
class Merge:
    cells: list[Cell] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)  # what the student should look at


def likeliest_origin(mine: list[Cell], versions: list[list[Cell]]) -> list[Cell]:
    """The blank that the notebook was made from; the first listed, of those that fit as well.

    Told from its lines, because an editor that was open can save an older notebook over the new.
    """

    def lines(cells: list[Cell]) -> Counter[str]:
        return Counter(line.strip() for cell in cells for line in cell.source.splitlines())

    own = lines(mine)
    return min(versions, key=lambda v: ((lines(v) - own) + (own - lines(v))).total())


def merge_notebook(old: list[Cell], mine: list[Cell], new: list[Cell]) -> Merge:
    old_of_new = {
        at: was
        for at, was in match_cells(new, old).items()
        if new[at].is_exercise == old[was].is_exercise
    }
    mine_of_old = match_cells(old, mine)
    mine_of_new = {at: mine_of_old[was] for at, was in old_of_new.items() if was in mine_of_old}
    # A notebook may have some of the new cells already, or an answer from before they went.
    spare = set(range(len(mine))) - set(mine_of_old.values())
    for key in (lambda cell: cell.source.strip(), _exported_definition):
        free = {key(mine[at]): at for at in sorted(spare - set(mine_of_new.values()))}
        for at, cell in enumerate(new):
            is_open = at not in mine_of_new and (
                key is not _exported_definition or cell.is_exercise
            )
            if is_open and key(cell) and key(cell) in free:
                mine_of_new[at] = free.pop(key(cell))

    merge = Merge()
    kept = _kept_cells(merge, old, mine, new, mine_of_old, mine_of_new)
    merge.cells += kept.get(-1, [])
    written = {name for name, answer in written_answers(mine, old).items() if answer}
    answered = {new[at].name for at, was in old_of_new.items() if old[was].name in written}
    revised, by_state = 0, defaultdict[str, list[str]](list)
    for at, cell in enumerate(new):
        before = old[old_of_new[at]] if at in old_of_new else None
        is_changed = before is None or not _same(before, cell)
        if at in mine_of_new:
            merge.cells += _merged(merge, before, mine[mine_of_new[at]], cell)
        elif is_changed or cell.is_exercise or says_export(cell):  # else it stays deleted
            merge.cells.append(cell)
        if is_changed and cell.is_exercise:
            start = "blank" if PLACEHOLDER[0] in cell.source else "filled in with the code you had"
            by_state["changed" if before else f"new and {start}"].append(cell.grade_id)
        if cell.is_question and before is None:
            merge.changes.append(f"question {cell.name} is new")
        elif cell.name in answered and _wording(new, at) != _wording(old, old_of_new[at]):
            merge.attention.append(f"{_subject(cell)} was reworded; check your answer to it")
        revised += is_changed and not cell.is_exercise and not (cell.is_question and not before)
        merge.cells += kept.get(at, [])
    for state, (*names, last) in sorted(by_state.items()):
        subject = f"exercises {', '.join(names)} and {last} are" if names else f"exercise {last} is"
        merge.changes.append(f"{subject} {state}")
    if others := revised + len(old) - len(old_of_new):
        merge.changes.append(f"{others} other cell{'s' * (others > 1)} changed, came or went")
    merge.cells = with_ids(_without_repeated_notes(merge.cells), {cell.id for cell in new})
    return merge


def _wording(cells: list[Cell], at: int) -> list[str]:
    above = prompt_above(cells, at)
    return " ".join(x.source for x in cells[at if above is None else above : at + 1]).split()


def _exported_definition(cell: Cell) -> str:
    return first_definition(cell) if says_export(cell) else ""


def _kept_cells(
    merge: Merge,
    old: list[Cell],
    mine: list[Cell],
    new: list[Cell],
    mine_of_old: dict[int, int],
    mine_of_new: dict[int, int],
) -> dict[int, list[Cell]]:
    """The student's cells that the new version lacks, by the new cell that they follow."""
    new_of_mine = {own: at for at, own in mine_of_new.items()}
    old_of_mine = {own: old[at] for at, own in mine_of_old.items()}
    kept: dict[int, list[Cell]] = {}
    anchor = -1
    for at, cell in enumerate(mine):
        if at in new_of_mine:
            anchor = new_of_mine[at]
        elif at not in old_of_mine:
            kept.setdefault(anchor, []).append(cell)
        elif not _same(cell, old_of_mine[at]):
            kept.setdefault(anchor, []).extend(_orphan(merge, old_of_mine[at], cell, old, new))
    return kept


def _orphan(merge: Merge, was: Cell, cell: Cell, old: list[Cell], new: list[Cell]) -> list[Cell]:
    """The student's version of a cell that the course has dropped, under a note that says so."""
    subject = _subject(was)
    merge.attention.append(f"{subject} is gone from the course; your version is kept, under a note")
    note = f"{subject} {GONE}"
    before, after = _exported_names(old), _exported_names(new)
    own = set(defined_in(cell.source, imports=True))
    if says_export(cell) and (own & after or used_in(cell.source) & (before - after - own)):
        note += " It is not exported any more, because it does not fit the new code."
        lines = [line for line in cell.source.split("\n") if not DIRECTIVE.match(line)]
        cell = replace(cell, source="\n".join(lines))
    metadata = {key: value for key, value in cell.metadata.items() if key != "nbgrader"}
    return [Cell("markdown", NOTE + note), replace(cell, metadata=metadata, id="")]


def _exported_names(cells: list[Cell]) -> set[str]:
    exported = filter(says_export, cells)
    return {name for cell in exported for name in defined_in(cell.source, imports=True)}


def _merged(merge: Merge, old: Cell | None, mine: Cell, new: Cell) -> list[Cell]:
    """The one cell with both sides' changes; or the student's, and a note with the course's."""
    metadata = {key: value for key, value in mine.metadata.items() if key != "nbgrader"}
    cell = replace(mine, id=new.id, metadata=metadata | new.metadata)
    if _same(mine, new) or (_same(old, new) if old else _answers(mine, new)):
        return [cell]
    if old and _same(old, mine):
        return [replace(cell, kind=new.kind, source=new.source, attached={})]
    source = merge_text(old.source, mine.source, new.source) if old else None
    if source is not None and (parse(source).body or not parse(mine.source).body):
        return [replace(cell, source=source)]
    merge.attention.append(
        f"you and the course both changed {_subject(new)}; yours is kept, above the course's"
    )
    note = "the course changed lines that you changed too. The cell above is yours. The course has:"
    return [cell, Cell("markdown", f"{NOTE}{note}\n\n{indent(without_data(new.source), '    ')}")]


def _answers(mine: Cell, blank: Cell) -> bool:
    """Whether the student's cell has all the given lines of this one."""
    own, given = ({line.strip() for line in x.source.splitlines()} for x in (mine, blank))
    return given - own <= {"", *PLACEHOLDER}


def merge_text(old: str, mine: str, new: str) -> str | None:
    """The text with both sets of changes, unless they touch the same lines."""
    lines = old.rstrip().split("\n")

    def changes(text: str) -> list[Change]:
        after = text.rstrip().split("\n")
        steps = SequenceMatcher(None, lines, after, autojunk=False).get_opcodes()
        return [(i, j, after[k:m]) for step, i, j, k, m in steps if step != "equal"]

    theirs = changes(new)
    both = theirs + [change for change in changes(mine) if change not in theirs]
    result, done = [], 0
    for start, stop, replacement in sorted(both, key=lambda change: change[:2]):
        if start < done:
            return None
        result += lines[done:start] + replacement
        done = stop
    return "\n".join(result + lines[done:])


def _same(first: Cell, second: Cell) -> bool:
    return (first.kind, first.source.strip()) == (second.kind, second.source.strip())


def _subject(cell: Cell) -> str:
    if cell.is_exercise:
        return f"the exercise `{cell.grade_id}`"
    if cell.is_question:
        return f"the question `{cell.name}`"
    opening = next(
        (x for x in cell.source.splitlines() if x.strip() and not DIRECTIVE.match(x)), ""
    )
    return f"the cell `{first_definition(cell) or without_data(opening)[:40].replace('`', '')}`"


def _without_repeated_notes(cells: list[Cell]) -> list[Cell]:
    return [
        cell
        for before, cell in zip([None, *cells], cells)
        if not (before and cell.source.startswith(NOTE) and _same(before, cell))
    ]


def with_course_ids(cells: list[Cell], given: list[Cell]) -> list[Cell]:
    """For cells from a script, which has none. Text of the student's must not pass for given."""
    known = {cell.id for cell in given}
    return [
        x if x.id in known or x.name or x.kind == "code" else replace(x, id=f"own-{x.id}")
        for x in with_stable_ids(cells)
    ]


def with_ids(cells: list[Cell], course_ids: set[str]) -> list[Cell]:
    """Valid and distinct, as Jupyter requires. Those that are so already stay."""
    ids = unique(
        cell.id
        if cell.id in course_ids or re.fullmatch(r"[\w-]{1,58}", cell.id, re.ASCII)
        else f"own-{digest(cell.source)[:8]}"
        for cell in cells
    )
    return [replace(cell, id=cell_id) for cell, cell_id in zip(cells, ids)]
