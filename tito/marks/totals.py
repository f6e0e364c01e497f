"""Each student's best total: the tests' points and the marks by hand, less any penalty."""

import json
from dataclasses import dataclass, field

from tito.grading.score import Score
from tito.grading.submissions import LACKS_LESSON
from tito.marks.by_hand import TOTAL, Line
from tito.marks.classwork import Classwork, Owner
from tito.marks.deadlines import Arrival, Lateness, lateness
from tito.util.files import digest


@dataclass
class Item:
    """An exercise, a written question, or the total, of one entry."""

    version: str
    out_of: float
    automatic: float | None  # none for an answer that has to be read
    typed: Line | None = None  # the row whose mark counts
    is_stale: bool = False  # that mark was given to other work
    comments: list[str] = field(default_factory=list)

    @property
    def points(self) -> float | None:
        return self.typed.mark if self.typed else self.automatic


@dataclass
class Marked:
    """One entry. If a student handed in none, its name is empty."""

    entry: str
    score: Score
    lateness: Lateness
    items: dict[str, Item]
    percent_lost: float
    penalty: float
    whole: Item

    @property
    def total(self) -> float:
        return self.whole.points or 0

    @property
    def everything(self) -> dict[str, Item]:
        return self.items | {TOTAL: self.whole}

    @property
    def has_work(self) -> bool:
        """Not so for a receipt, or a file of another lesson's."""
        return not self.score.error or any(self.score.written.values())


@dataclass
class Standing:
    owner: Owner
    counted: Marked
    entries: list[Marked]  # those with work in them, and the one that counts
    withdrawn: list[Line]  # marks for answers that are now blank
    unread: list[str]  # why each other entry that may hold this lesson could not be graded


def standing(
    work: Classwork, owner: Owner, scores: dict[str, Score], lines: list[Line]
) -> Standing:
    """`lines` are this student's. One that has no version yet is given the best entry's."""

    def best(lines: list[Line]) -> tuple[Marked, list[Marked]]:
        found = [_marked(work, owner, entry, score, lines) for entry, score in scores.items()]
        counted = max(
            found, key=lambda x: (x.has_work, x.total, not x.score.error, not x.lateness.remark)
        )
        return counted, [x for x in found if x.has_work or x is counted]

    if new := [line for line in lines if not line.version]:
        leading, _ = best([line for line in lines if line.version])
        for line in new:
            line.version = _version(owner, leading.entry, leading.score, line.item)
    counted, entries = best(lines)
    used = {(name, item.version) for x in entries for name, item in x.everything.items()}
    blank = [name for name, item in counted.items.items() if not item.typed]
    withdrawn = [x for x in lines if x.mark and x.item in blank and (x.item, x.version) not in used]
    others = scores.keys() - {marked.entry for marked in entries}
    unread = sorted(scores[x].error for x in others if LACKS_LESSON not in scores[x].error)
    return Standing(owner, counted, entries, withdrawn, unread)


def _version(owner: Owner, entry: str, score: Score, item: str) -> str:
    """Of the work, whatever its layout."""
    texts = score.digests | {name: " ".join(text.split()) for name, text in score.written.items()}
    name = owner.entries.get(entry, Arrival()).first_name or entry
    return digest(json.dumps([name, texts]) if item == TOTAL else texts.get(item, ""))[:6]


def _marked(work: Classwork, owner: Owner, entry: str, score: Score, lines: list[Line]) -> Marked:
    def item(name: str, out_of: float, automatic: float | None, inherits: bool = True) -> Item:
        version = _version(owner, entry, score, name)
        about = [line for line in lines if line.item == name]
        own = [line for line in about if line.version == version]
        marks = [line for line in own if line.mark is not None]
        # Until the new work is marked, the last mark stands, and is flagged.
        speaking = own if marks or not inherits else about
        typed = next((line for line in speaking[::-1] if line.mark is not None), None)
        comments = [x.comment for x in (about if name == TOTAL else speaking) if x.comment]
        is_stale = typed is not None and not marks
        return Item(version, out_of, automatic, typed, is_stale, [*dict.fromkeys(comments)])

    earned, items = score.earned, {}
    for name, points in work.points.items():
        if name in work.exercises:
            found = item(name, points, earned.get(name, 0))
        else:
            is_answered = bool(score.written.get(name))
            found = item(name, points, None if is_answered else 0, inherits=is_answered)
        if name in earned or name in score.written or found.typed:  # or its release did not ask
            items[name] = found

    version = _version(owner, entry, score, TOTAL)
    extension = next((x.extension for x in lines if x.extension is not None), None)
    days = (x.days_late for x in lines if x.version == version and x.days_late is not None)
    late = lateness(work.policy, owner.entries.get(entry, Arrival()), extension, next(days, None))
    points = sum(each.points or 0 for each in items.values())
    percent = min(late.days * work.policy.percent, 100)
    penalty = round(points * percent / 100, 6)
    maximum = round(sum(each.out_of for each in items.values()), 6)
    whole = item(TOTAL, maximum, round(points - penalty, 6))
    return Marked(entry, score, late, items, percent, 0 if whole.typed else penalty, whole)
