"""Which works share more fingerprints than people who wrote apart would."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tito.grading.copying_fingerprints import Answer, Work

# Amounts are in fingerprints, of which one that most of the class has counts for nearly nothing.
MIN_SHARED_CODE, MIN_SHARED_PROSE = 50, 15
MIN_NEAR_COPIES = 75  # in several answers together
MIN_CODE_SHARE, MIN_ANSWER_SHARE, MIN_PROSE_SHARE = 0.8, 0.9, 0.6  # of all, of one, and of a text
FAMILY_SHARE = 0.8  # answers this much alike count as one, in judging what is common
COLUMNS_AT_ONCE = 4096
NOTHING = Answer([])
Matrix = NDArray[np.floating]


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    has_solution: bool  # as the first
    code_share: float  # of the shorter work's code, the part that the other has too
    answers: dict[str, tuple[Answer, Answer]] = field(repr=False)  # those that are most alike


def alike_groups(works: list[tuple[str, Work]]) -> list[list[Pair]]:
    """The first work is the solution. A group has only the closest pairs that link it together."""
    count = len(works)
    code, near_copies = np.zeros((2, count, count), np.float32)
    is_alike = np.zeros((count, count), bool)
    for name, is_prose in sorted({(x, y.is_prose) for _, work in works for x, y in work.items()}):
        shared = _uncommon_overlap([work.get(name, NOTHING).fingerprints for _, work in works])
        if is_prose:
            is_alike |= (shared >= MIN_SHARED_PROSE) & (_shares(shared) >= MIN_PROSE_SHARE)
        else:
            near_copy = shared * (_shares(shared) >= MIN_ANSWER_SHARE)
            is_alike |= near_copy >= MIN_SHARED_CODE
            near_copies += near_copy
            code += shared
    shares = _shares(code)
    is_alike |= (code >= MIN_SHARED_CODE) & (shares >= MIN_CODE_SHARE)
    is_alike |= near_copies >= MIN_NEAR_COPIES

    firsts, seconds = np.nonzero(np.triu(is_alike, 1))
    closest = np.lexsort((-code[firsts, seconds], -shares[firsts, seconds].round(2)))
    # Kruskal's algorithm, but a likeness to the solution is always shown.
    group, links = np.arange(count), []
    for first, second in zip(firsts[closest].tolist(), seconds[closest].tolist()):
        if first == 0 or group[first] != group[second]:
            group[group == group[second]] = group[first]
            links.append((first, second))
    groups = defaultdict(list)
    for first, second in links:
        (label, work), (other_label, other) = works[first], works[second]
        share = float(shares[first, second])
        groups[group[first]].append(Pair(label, other_label, not first, share, _alike(work, other)))
    return list(groups.values())


def _uncommon_overlap(answers: list[frozenset[int]]) -> Matrix:
    """For each two answers, the weight of the fingerprints that both have.

    A fingerprint weighs less the more ways of answering have it. Near copies are one way between
    them, so a source does not become common by being copied.
    """
    holders = defaultdict(list)
    for row, fingerprints in enumerate(answers):
        for fingerprint in fingerprints:
            holders[fingerprint].append(row)
    columns = [rows for rows in holders.values() if len(rows) > 1]
    sizes = np.array([len(each) for each in answers], np.float32)
    plain = _overlap(columns, np.ones(len(columns)), sizes)
    relatives = (2 * plain >= FAMILY_SHARE * np.add.outer(sizes, sizes)).sum(axis=1)
    votes = np.where(sizes > 0, 1 / relatives, 0)
    others = np.array([max(votes[rows].sum() - 1, 0) for rows in columns])
    return _overlap(columns, 1 - others / max(votes.sum(), 1), sizes)


def _overlap(columns: list[list[int]], weights: Matrix, sizes: Matrix) -> Matrix:
    """A column lists the rows that have one fingerprint. Any in no column is one row's own."""
    total, own = np.zeros((len(sizes), len(sizes)), np.float32), sizes.copy()
    for start in range(0, len(columns), COLUMNS_AT_ONCE):
        block = columns[start : start + COLUMNS_AT_ONCE]
        has = np.zeros((len(block), len(sizes)), np.float32)
        for at, rows in enumerate(block):
            has[at, rows] = 1
        total += (has.T * weights[start : start + len(block)].astype(np.float32)) @ has
        own -= has.sum(axis=0)
    return total + np.diag(own)


def _shares(shared: Matrix) -> Matrix:
    """Of the shorter of each two, so that padding hides nothing."""
    sizes = shared.diagonal()
    return shared / np.maximum(np.minimum.outer(sizes, sizes), 1)


def _alike(work: Work, other: Work) -> dict[str, tuple[Answer, Answer]]:
    both = {name: (work[name], other[name]) for name in work if name in other}
    common = {name: len(x.fingerprints & y.fingerprints) for name, (x, y) in both.items()}
    return {
        name: both[name]
        for name in sorted(both, key=lambda name: -common[name])
        if 2 * common[name] >= min(len(answer.fingerprints) for answer in both[name])
    }
