"""Which cell of one copy of a notebook is which cell of another, whatever an editor did to it."""

import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import pairwise, takewhile

from tito.notebooks.answers import DEFINITION, says_export
from tito.notebooks.empty_cells import required_names
from tito.notebooks.handout import WRITTEN_PLACEHOLDER
from tito.notebooks.notebook import Cell

MIN_SIMILARITY = 0.6  # the fraction of their words that two cells have in common
MIN_HELD = 0.8  # the fraction of a question's phrases in a cell that has an answer typed into it


def first_definition(cell: Cell) -> str:
    found = DEFINITION.search(cell.source) if cell.kind == "code" else None
    return found[1] if found else ""


def match_cells(given: list[Cell], cells: list[Cell]) -> dict[int, int]:
    """For each position in `given`, that of its counterpart in `cells`, if it has one."""
    pairs: dict[int, int] = {}

    def pair_by(key: Callable[[Cell], Hashable], wanted: list[int], order: list[int]) -> None:
        taken = set(pairs.values())
        free: dict[Hashable, list[int]] = {}
        for at in (at for at in order if at not in taken):
            free.setdefault(key(cells[at]), []).append(at)
        for at in wanted:
            if at not in pairs and key(given[at]) and free.get(key(given[at])):
                pairs[at] = free[key(given[at])].pop()

    everything, first_wins = list(range(len(given))), list(range(len(cells)))[::-1]
    # Of several copies of an exercise, the last exported one is in force.
    in_force = sorted(range(len(cells)), key=lambda at: says_export(cells[at]))
    pair_by(lambda cell: cell.name and (cell.name, cell.kind == "code"), everything, in_force)
    pair_by(first_definition, [at for at in everything if given[at].is_exercise], in_force)
    empty = [at for at in everything if required_names(given[at])]  # which all read alike
    asked = [at for at in everything if given[at].is_question]  # and so do these
    pair_by(lambda cell: cell.name, asked, in_force)  # whose cell was made code
    pair_by(_text, [at for at in everything if at not in empty + asked], first_wins)
    pair_by(lambda cell: cell.id and (cell.kind, cell.id), everything, first_wins)
    pair_by(first_definition, [at for at in everything if says_export(given[at])], in_force)
    required = {name: cell.grade_id for cell in given for name in required_names(cell)}

    def answered(cell: Cell) -> str | None:
        names = required_names(cell) or DEFINITION.findall(cell.source)
        return next(filter(None, map(required.get, names)), None)

    pair_by(answered, empty, in_force)
    pair_by(_text, empty, first_wins)

    taken = set(pairs.values())
    words = {at: _words(cell.source) for at, cell in enumerate(cells) if at not in taken}
    for at in (at for at in everything if at not in pairs and not given[at].is_exercise):
        if given[at].source.strip() == WRITTEN_PLACEHOLDER:
            continue
        own = _words(given[at].source)
        scores = {
            other: len(own & theirs) / max(len(own | theirs), 1)
            for other, theirs in words.items()
            if _role(cells[other]) == _role(given[at]) and not cells[other].is_exercise
        }
        if scores and scores[best := max(scores, key=scores.__getitem__)] >= MIN_SIMILARITY:
            pairs[at] = best
            del words[best]
    for at in asked:
        _pair_question(given, cells, at, pairs)
    pair_by(_text, asked, [own for own in first_wins if not cells[own].name])
    for at in asked:  # again, for a question that was typed over, above a cell that is still blank
        _pair_question(given, cells, at, pairs)
    return pairs


def prompt_above(cells: list[Cell], at: int) -> int | None:
    """The position of the text that leads to the question whose cell is at this one."""
    is_text = at > 0 and cells[at - 1].kind == "markdown" and not cells[at - 1].is_question
    return at - 1 if is_text and not cells[at].written.get("task") else None


def _pair_question(given: list[Cell], cells: list[Cell], at: int, pairs: dict[int, int]) -> None:
    """An answer may have nothing left of its blank, and is then known by its place."""
    above = prompt_above(given, at)
    for each in (x for x in (above, at) if x is not None and x not in pairs):
        wording = _phrases(given[each].source.replace(WRITTEN_PLACEHOLDER, ""))
        free = sorted(set(range(len(cells))) - set(pairs.values()))
        held = {own: len(wording & _phrases(cells[own].source)) for own in free}
        best = max(held, key=held.__getitem__, default=-1)
        if wording and held.get(best, 0) >= MIN_HELD * len(wording):
            pairs[each] = best
    taken = set(pairs.values())
    if above is not None and above not in pairs and at in pairs:  # it may be worded afresh
        own = pairs[at] - 1
        if own >= 0 and own not in taken and cells[own].kind == "markdown" and not cells[own].name:
            pairs[above] = own
    if at not in pairs and above in pairs:
        below = [*takewhile(lambda own: own not in taken, range(pairs[above] + 1, len(cells)))]
        blanks = [own for own in below if WRITTEN_PLACEHOLDER in cells[own].source]
        if found := blanks + [own for own in below if cells[own].kind != "code"]:
            pairs[at] = found[0]


def answers_in(cells: list[Cell], given: list[Cell]) -> dict[str, list[str]] | None:
    """The words of each exercise that is not blank; None if the notebook has none of them."""
    pairs = [(given[at], cells[own]) for at, own in match_cells(given, cells).items()]
    found = [(blank, cell.source.split()) for blank, cell in pairs if blank.is_exercise]
    answers = {blank.grade_id: words for blank, words in found if words != blank.source.split()}
    return answers if found else None


def similarity(first: Cell, second: Cell) -> float:
    ours, theirs = _words(first.source), _words(second.source)
    return len(ours & theirs) / max(len(ours | theirs), 1)


def _text(cell: Cell) -> tuple[str, str]:
    return cell.kind, cell.source.strip()


def _role(cell: Cell) -> tuple[str, bool]:
    return cell.kind, says_export(cell)


def _phrases(source: str) -> set[tuple[str, str]]:
    return set(pairwise(re.findall(r"\w+", source)))


@lru_cache(maxsize=512)
def _words(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", source))
