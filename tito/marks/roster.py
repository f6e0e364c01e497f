"""The class list, read from a table as a registrar, a platform or an instructor made it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from tito.marks.tables import SAVE_AGAIN, Reading, heading_key, read_table, under_headings
from tito.util.errors import TitoError

# Headings in lower case and without spaces. Of several that fill one role, the first is shown.
HEADINGS = {
    "name": ["name", "fullname", "studentname", "student"],
    "first": ["firstname", "first", "givenname", "forename"],
    "middle": ["middlename", "middlenames", "middle", "middleinitial", "mi"],
    "last": ["lastname", "last", "surname", "familyname"],
    "number": [
        "id", "studentid", "idnumber", "sid", "studentnumber", "sisuserid", "userid",
        "orgdefinedid", "studentno", "studentnr", "studentnum", "studentidnumber", "studentidno",
        "idno", "matriculationnumber", "matricno", "registrationnumber", "regno", "rollnumber",
        "rollno",
    ],
    "login": ["username", "login", "loginid", "sisloginid", "netid"],
    "account": ["githubusername", "email", "emailaddress"],
    "participant": ["identifier"],  # in Moodle's grading worksheet
}  # fmt: skip
KNOWN_HEADINGS = {heading for headings in HEADINGS.values() for heading in headings}
TIME_HEADINGS = [
    "lastmodifiedsubmission", "submissiontime", "submissiondate", "submittedat", "timesubmitted",
    "datesubmitted", "handedin", "submitted", "timestamp",
]  # fmt: skip
# Rows that Canvas adds, or a spreadsheet
NOT_STUDENTS = {"pointspossible", "studenttest", "teststudent", "total", "totals", "average"}
NO_VALUE = re.compile(r"\W*(|n/a|null|none|tbd|0+)\W*", re.IGNORECASE)
IN_A_NAME = "‘’´“”–·"  # besides letters and ASCII
Words = tuple[str, ...]


@dataclass(frozen=True)
class Student:
    name: str
    id: str
    names: frozenset[Words]  # the whole name, with the given or the family name first
    ids: frozenset[str]
    mailboxes: frozenset[str]  # what is before the @, where the roster gives no username
    participant: str
    line: int
    handed_in: str = ""  # as it is written
    status: str = ""  # Moodle's, which tells of lateness and extensions
    is_guessed: bool = False  # whether the name's accents rest on a guess at the encoding


@dataclass(frozen=True)
class Roster:
    path: Path
    reading: Reading
    by_line: dict[int, Student]  # one who is listed twice has two

    @property
    def students(self) -> list[Student]:
        return [*dict.fromkeys(self.by_line.values())]

    @property
    def labels(self) -> dict[Student, str]:
        """Their names, with what tells namesakes apart."""
        counts = Counter(student.name for student in self.students)
        return {
            x: x.name if counts[x.name] == 1 else f"{x.name} ({x.id or f'row {x.line}'})"
            for x in self.students
        }

    @property
    def notes(self) -> list[str]:
        """Only a person can tell every other code page from Windows-1252."""
        doubts = {
            "The roster was read as Windows-1252, so check these names": [
                each.name for each in self.students if each.is_guessed
            ],
            "These names lost letters when the roster was saved": [
                each.name for each in self.students if _has_lost_letters(each.name)
            ],
        }
        return [
            f"{doubt}: {'; '.join(names)}. If one is wrong, save the roster as CSV UTF-8 or .xlsx."
            for doubt, names in doubts.items()
            if names
        ]


def pieces(text: str) -> list[str]:
    """The text in lower case, as words at the even places and what is between them at the odd."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    # Not by \w, which leaves out the vowels of Indic scripts
    runs = groupby(plain, lambda character: unicodedata.category(character)[0] in "LMN")
    found = [(is_word, "".join(run)) for is_word, run in runs]
    places = [at for at, (is_word, _) in enumerate(found) if is_word]
    return [run for _, run in found[places[0] : places[-1] + 1]] if places else []


def words(text: str) -> Words:
    return tuple(pieces(text)[::2])


def as_id(text: str) -> str:
    """With the signs inside it, since john_smith and john.smith are two people."""
    return "".join(pieces(text))


def _word(text: str) -> str:
    return "".join(words(text))


def read_roster(path: Path) -> Roster:
    table = read_table(path)
    readings = {name: under_headings(x, KNOWN_HEADINGS) for name, x in table.sheets.items()}
    headed = {name: reading for name, reading in readings.items() if reading}
    if not headed:
        raise TitoError(
            f"{path} has no row of headings that name students.",
            "Head a column `name`, `id`, `username` or `email`.",
        )
    if len(headed) > 1:
        problem = f"{path} lists students on several sheets: {', '.join(headed)}."
        raise TitoError(problem, "Put the class on one sheet, and hide or delete the others.")
    (reading,) = headed.values()
    students = _students(path, reading)
    if not students:
        raise TitoError(f"{path} lists no students.", "Put one on each row, under the headings.")
    if table.is_guessed:
        students = {line: _as_guessed(path, student) for line, student in students.items()}
    return Roster(path, reading, students)


def _students(path: Path, reading: Reading) -> dict[int, Student]:
    rows, top, by_line = reading.rows, reading.top, {}
    headings = [heading_key(heading) for heading in rows[top]]
    students: dict[object, Student] = {}
    for line, row in enumerate(rows[top + 1 :], start=top + 2):
        cells = [" ".join(cell.split()) for cell in row]
        if any(cells[len(headings) :]):
            raise TitoError(
                f"{path}, row {line}: it has more columns than there are headings.",
                "Put quotes around a name that holds a comma.",
            )
        is_headings = [*filter(None, map(heading_key, cells))] == [*filter(None, headings)]
        if is_headings or not (student := _student(headings, cells, line)):
            continue
        if rounded := [x for x in student.ids if re.fullmatch(r"\d[.,]\d+e\+\d+", x)]:
            raise TitoError(
                f"{path}, row {line}: a spreadsheet has rounded an id to {rounded[0].upper()}.",
                "Download the roster again, and use it as it is or save it as .xlsx.",
            )
        # One name with the same ids is one student, listed twice.
        apart = (student.ids, student.participant) if student.id else _word(" ".join(cells))
        by_line[line] = first = students.setdefault((student.names, apart), student)
        if first is not student and not student.id:
            raise TitoError(
                f"{path}: rows {first.line} and {line} are both {student.name}, and nothing "
                "tells them apart.",
                "Give each an `id`, a `username` or an `email`; or delete one, if it is a repeat.",
            )
    return by_line


def _student(headings: list[str], row: list[str], line: int) -> Student | None:
    cells = dict(zip(headings[::-1], (row + [""] * len(headings))[: len(headings)][::-1]))

    def filled(*roles: str) -> list[str]:
        return [cells[x] for role in roles for x in HEADINGS[role] if cells.get(x, "").strip("-")]

    def identifying(*roles: str) -> list[str]:
        found = (each for each in filled(*roles) if not NO_VALUE.fullmatch(each))
        return [re.sub(r"^(\d+)\.0+$", r"\1", each) for each in found]  # from a column of floats

    ids, participant = identifying("number", "login", "account"), identifying("participant")
    name, first, last = (next(iter(filled(role)), "") for role in ("name", "first", "last"))
    ids += [name] if name.isdigit() else []  # under the heading `Student`
    # Beside `Surname` or `First name` alone, `Name` may be the other half.
    if name and bool(first) != bool(last) and not set(words(first + last)) <= set(words(name)):
        name, first, last = "", first or name, last or name
    joined = f"{first} {last}".strip()
    whole = [name, joined] if first and last else [name or joined]
    if first and last and (middle := identifying("middle")):
        whole.append(joined := f"{first} {middle[0]} {last}")
    shown = name or joined or next(iter(ids + participant), "")
    if not (words(shown) or ids or "?" in shown) or {_word(shown), _word(row[0])} & NOT_STUDENTS:
        return None
    has_halves = all(set(HEADINGS[role]) & cells.keys() for role in ("first", "last"))
    is_part = not name and not has_halves and bool(ids) and not (first and last)
    # Given names first or family names first, wherever the one ends and the other begins
    parts = [words(each) for each in whole if not is_part and not _has_lost_letters(each)]
    addresses = [] if any("@" not in x for x in identifying("login")) else ids
    return Student(
        shown,
        next(iter(ids + participant), ""),
        frozenset(each[at:] + each[:at] for each in parts for at in range(len(each))),
        frozenset(map(as_id, ids)),
        frozenset(as_id(each.partition("@")[0]) for each in addresses if "@" in each),
        "".join(re.findall(r"\d+$", "".join(participant))),
        line,
        next((cells[x] for x in TIME_HEADINGS if cells.get(x)), ""),
        cells.get("status", "") if participant else "",
    )


def _has_lost_letters(name: str) -> bool:
    """Excel writes a question mark for each letter that its encoding lacks."""
    return "?" in name or "\ufffd" in name


def _as_guessed(path: Path, student: Student) -> Student:
    """Refused, if Windows-1252 gives what no name has."""
    name = student.name
    has_sign = any(not (x.isascii() or x.isalpha() or x in IN_A_NAME) for x in name)
    # A Mac's é, ü and ë are Ž, Ÿ and ‘ to Windows.
    if has_sign or re.search(r"[a-z][ŠŽŒ]|[a-z]‘(?!\w)|[Ÿƒˆ]", name):
        raise TitoError(
            f"{path}, row {student.line}: the file is not UTF-8, and as Windows-1252 this "
            f"name reads {name}.",
            SAVE_AGAIN,
        )
    return replace(student, is_guessed=not name.isascii())
