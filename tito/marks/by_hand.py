"""What the rows of marks.csv say: marks, overrides, comments, extensions and days late."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from tito.marks.classwork import Classwork, Owner
from tito.marks.deadlines import DAY
from tito.marks.roster import as_id, words
from tito.marks.sheet import TYPED, Sheet, read_sheet
from tito.marks.tables import cell_text, number_in
from tito.marks.times import read_time
from tito.util.errors import TitoError, nearest
from tito.util.files import digest

TOTAL = "(total)"  # as an item, which no exercise can be called
VERSION = re.compile(r"v([0-9a-f]{4})-([0-9a-f]{6})")
IN_ONE_COLUMN = (
    "something is typed after its version. If Excel shows each row in one cell, split that with "
    "Data > Text to Columns, and type in the column `mark`"
)
UNCLOSED = "its comment runs on into other rows. Close its quotes, or take them away"
A_FORMULA = "the spreadsheet took its comment for a formula. Type it again, with a ' in front"
MAX_DAYS = 1000
MAX_FAULTS_SHOWN = 10


@dataclass
class Line:
    """A row of the sheet, understood."""

    number: int
    student: str
    item: str
    version: str  # of the work that it is about; empty in a row that was added by hand
    mark: float | None = None
    comment: str = ""
    extension: timedelta | None = None
    days_late: float | None = None


def version_cell(student: str, item: str, version: str) -> str:
    """Its first half shows whether the row was copied from another. Excel leaves it as text."""
    return f"v{_seal(student, item)}-{version}"


def _seal(student: str, item: str) -> str:
    return digest(f"{student}/{item}")[:4]


def _is_sealed(owner: Owner, item: str, seal: str) -> bool:
    return any(_seal(name, item) == seal for name in owner.names)


class _Fault(Exception):
    """What is wrong with one row."""


def read_lines(sheet: Sheet, work: Classwork) -> list[Line]:
    lines, faults = _lines(sheet, work)
    refuse(sheet, faults)
    return lines


def _lines(sheet: Sheet, work: Classwork) -> tuple[list[Line], list[str]]:
    above = (at for at in range(1, sheet.top) if VERSION.fullmatch(sheet.cell(at, "version")))
    if next(above, None):
        return [], [f"row {sheet.top}: the headings are below some rows. Move them to the top"]
    reader, lines, faults = _Reader(sheet, work), [], []
    for number in sheet.numbers:
        is_typed = any(sheet.cell(number, column) for column in TYPED)
        if re.search(rf"{VERSION.pattern}\W+\w", sheet.cell(number, "version")):
            faults.append(f"row {number}: {IN_ONE_COLUMN}")
        elif (is_typed or sheet.cell(number, "item")) and not sheet.is_headings(number):
            try:
                lines.append(reader.line(number))
            except _Fault as fault:  # a row that says nothing may be a student's who has left
                faults += [f"row {number}: {fault}"] * is_typed
    return lines, faults


def lost_cells(sheet: Sheet, work: Classwork, lines: list[Line]) -> list[str]:
    """An old copy that is saved over the sheet loses marks, as does a column that is deleted."""
    if not (backup := sheet.last_backup) or sheet.is_backed_up:
        return []
    lost = [*_typed_cells(_lines(read_sheet(backup), work)[0]) - _typed_cells(lines)]
    more = f" and {len(lost) - MAX_FAULTS_SHOWN} more" * (len(lost) > MAX_FAULTS_SHOWN)
    note = (
        f"{sheet.path.name} has lost {', '.join(lost[:MAX_FAULTS_SHOWN])}{more}. If that was not "
        f"meant, copy what you typed back from {backup}"
    )
    return [note] * bool(lost)


def _typed_cells(lines: list[Line]) -> Counter[str]:
    return Counter(
        f"{x.student}'s {what}"
        for x in lines
        for what, value in {
            f"mark for {x.item}": x.mark,
            f"comment on {x.item}": x.comment or None,
            "extension": x.extension,
            "days late": x.days_late,
        }.items()
        if value is not None
    )


def refuse_conflicts(sheet: Sheet, lines: list[Line]) -> None:
    first: dict[tuple[str, ...], tuple[int, object]] = {}
    faults = []
    for x in lines:
        for value, key in (
            (x.mark, (f"mark for {x.item}", x.student, x.version)),
            (x.days_late, ("number of days late", x.student, x.version)),
            (x.extension, ("extension", x.student)),
        ):
            if value is not None:
                number, other = first.setdefault(key, (x.number, value))
                fault = f"row {x.number}: {x.student} has another {key[0]} in row {number}"
                faults += [fault] * (other != value)
    refuse(sheet, faults)


def refuse(sheet: Sheet, faults: list[str]) -> None:
    if faults:
        listed = [f"{sheet.path}, {fault}." for fault in faults[:MAX_FAULTS_SHOWN]]
        listed += [f"And {len(faults) - len(listed)} more."] * (len(faults) > len(listed))
        next_step = "Correct the sheet, save it, and run this again. No mark has been changed."
        raise TitoError("\n".join(listed), next_step)


class _Reader:
    def __init__(self, sheet: Sheet, work: Classwork) -> None:
        self.sheet, self.work = sheet, work
        self.points = work.points | {TOTAL: round(sum(work.points.values()), 6)}
        self.items = {name.casefold(): name for name in self.points}
        self.items = {"total": TOTAL} | self.items
        self.by_name: dict[object, list[Owner]] = defaultdict(list)
        self.by_id: dict[str, list[Owner]] = defaultdict(list)
        self.by_former_name: dict[str, list[Owner]] = defaultdict(list)
        for owner in work.owners:
            for name in owner.former_names:
                self.by_former_name[_as_written(name)].append(owner)
            bare = re.sub(r" \([^()]*\)$", "", owner.name)  # without what tells namesakes apart
            for key in {_as_written(owner.name), _name_key(owner.name), _name_key(bare)}:
                self.by_name[key].append(owner)
            for key in {_id_key(each) for each in [owner.id, *owner.ids]} - {""}:
                self.by_id[key].append(owner)

    def line(self, number: int) -> Line:
        name, student_id, written, version, mark, comment, extension, days = (
            self.sheet.cell(number, column)
            for column in ("student", "id", "item", "version", *TYPED)
        )
        if VERSION.search(comment):  # other students' rows would be on this one's page
            raise _Fault(UNCLOSED)
        if comment == "#NAME?":
            raise _Fault(A_FORMULA)
        item = self._item(written, has_mark=bool(mark))
        found = VERSION.fullmatch(version.lower())
        seal, version = found.groups() if found else ("", "")
        owner = self._owner(name, student_id, item, seal)
        if days and item != TOTAL:
            raise _Fault(f"days late belong in the entry's {TOTAL} row")
        return Line(
            number,
            owner.name,
            item,
            version if _is_sealed(owner, item, seal) else "",
            _within(mark, f"mark for {item}", self.points[item]),
            comment,
            self._extension(extension),
            _within(days, "number of days late", MAX_DAYS),
        )

    def _item(self, written: str, has_mark: bool) -> str:
        if not written and not has_mark:
            return TOTAL
        name = written.lstrip("'")
        if item := name if name in self.points else self.items.get(name.casefold()):
            return item
        if not written:
            raise _Fault(f"its mark has no item: give a question, an exercise or {TOTAL}")
        guess = nearest(name, self.items)
        suggestion = f"; is it {self.items[guess]}" if guess else ""
        raise _Fault(f"{self.work.lesson} has no question or exercise {written!r}{suggestion}")

    def _owner(self, name: str, student_id: str, item: str, seal: str) -> Owner:
        with_id = self.by_id.get(_id_key(student_id), [])

        def is_vouched_for(owner: Owner) -> bool:
            return owner in with_id or _is_sealed(owner, item, seal)

        found = with_id
        if name:
            exact = _as_written(name)
            found = self.by_name.get(exact) or self.by_former_name.get(exact) or []
            found = found or self.by_name.get(_name_key(name)) or self.by_id.get(_id_key(name), [])
            # The same letters may be left of two students' names.
            if not any(map(is_vouched_for, found)):
                vouched = filter(is_vouched_for, self.work.owners)
                found = [x for x in vouched if _may_be_garbled(x.name, name)] or found
        if len(found) > 1:
            found = [owner for owner in found if is_vouched_for(owner)] or found
        if len(found) > 1:
            raise _Fault(f"{name or student_id} could be {_either(found)}; give their id")
        if not found:
            raise _Fault(self._unknown(name or student_id))
        (owner,) = found
        is_excused = not with_id and (not owner.id or is_vouched_for(owner))  # Excel rounds ids
        if student_id and owner not in with_id and not is_excused:
            raise _Fault(f"the id {student_id} is not {owner.name}'s")
        return owner

    def _unknown(self, name: str) -> str:
        if not name:
            return "it names no student"
        names = {owner.name.lower(): owner for owner in self.work.owners}
        senders = [x for x in self.work.owners if any(y.startswith(name) for y in x.entries)]
        guess = nearest(name, names, 0.7)
        likely = senders[:1] or ([names[guess]] if guess else [])
        return f"{name!r} is not in this class" + f"; is it {_either(likely)}" * bool(likely)

    def _extension(self, text: str) -> timedelta | None:
        if not text:
            return None
        found = re.fullmatch(r"(?i)\+?(\d+(?:[.,]\d+)?) ?(|d|days?|h|hours?)", text)
        if found:
            is_hours = found[2].lower().startswith("h")
            amount = _within(found[1], "extension", MAX_DAYS) or 0
            return amount * DAY / (24 if is_hours else 1)
        try:
            moment = read_time(text, ends_day=True)
        except ValueError as error:
            raise _Fault(f"the extension {text!r} {error}; type a number of days") from None
        if not self.work.policy.deadline:
            raise _Fault(f"the extension {text!r} needs --due; or type a number of days")
        if not 0 * DAY <= (extension := self.work.policy.past_deadline(moment)) <= MAX_DAYS * DAY:
            raise _Fault(f"the extension {text!r} ends before the deadline, or years after it")
        return extension


def _within(text: str, what: str, limit: float) -> float | None:
    if not text:
        return None
    if (number := number_in(text)) is None:
        raise _Fault(f"the {what} is {text!r}, which is not a number")
    if not 0 <= number <= limit:
        raise _Fault(f"the {what} is {text}, and must be from 0 to {limit:g}")
    return number


def _either(owners: Iterable[Owner]) -> str:
    return " or ".join(owner.name for owner in owners)


def _as_written(name: str) -> str:
    return cell_text(name).lstrip("'")


def _name_key(name: str) -> tuple[str, ...]:
    return tuple(sorted(words(name)))


def _id_key(text: str) -> str:
    return as_id(re.sub(r"\.0+$", "", text)).lstrip("0")  # as a spreadsheet leaves a number


def _may_be_garbled(name: str, written: str) -> bool:
    """Excel rewrites what looks like a number or a date, and letters that its encoding lacks."""
    if not any(map(str.isalpha, name)):
        return True
    runs = re.split(r"[^\x00-\x7f]+", cell_text(name))
    return len(runs) > 1 and bool(re.fullmatch(".{1,40}?".join(map(re.escape, runs[:6])), written))
