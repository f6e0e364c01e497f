"""marks.csv as a table: read as a spreadsheet saved it, and written back with every typed cell."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from tito.course.course import STATE_FOLDER
from tito.marks.tables import Rows, csv_bytes, heading_key, read_table, under_headings
from tito.util.errors import TitoError
from tito.util.files import back_up, file_digest, write

MARKS_FILE = "marks.csv"
TYPED = ("mark", "comment", "extension", "days late")
COLUMNS = ("student", "id", "item", "out of", *TYPED, "work", "version")
REQUIRED = ("student", "item", "mark")
SPELLINGS = {heading_key(name): name for name in COLUMNS} | {"comments": "comment", "marks": "mark"}
BACKUPS = STATE_FOLDER / "backups"
WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


@dataclass
class Sheet:
    """Rows are numbered as in a spreadsheet. Other columns, and rows above the headings, stay."""

    path: Path
    rows: Rows = field(default_factory=lambda: [list(COLUMNS)])
    top: int = 1  # the row of headings
    separator: str = ","
    is_guessed: bool = False
    is_changed: bool = False

    def __post_init__(self) -> None:
        headings = self.rows[self.top - 1]
        known = [SPELLINGS.get(heading_key(heading)) for heading in headings]
        for name in COLUMNS:
            if known.count(name) > 1 or (name in REQUIRED and name not in known):
                how_many = "more than one" if name in known else "no"
                raise TitoError(
                    f"{self.path}, row {self.top}: it has {how_many} column `{name}`.",
                    f"Head the columns: {', '.join(COLUMNS)}.",
                )
        for number in self.numbers:
            if "".join(self.rows[number - 1][len(headings) :]).strip():
                raise TitoError(
                    f"{self.path}, row {number}: it has more columns than there are headings.",
                    f"Put quotes around a cell that holds {self.separator!r}, or head the column.",
                )
        missing = [name for name in COLUMNS if name not in known]
        headings += missing
        self._columns = {name: at for at, name in enumerate(known + missing) if name}

    @property
    def numbers(self) -> range:
        return range(self.top + 1, len(self.rows) + 1)

    def cell(self, number: int, column: str) -> str:
        row, at = self.rows[number - 1], self._columns[column]
        return row[at].strip() if at < len(row) else ""

    def is_headings(self, number: int) -> bool:
        return all(SPELLINGS.get(heading_key(self.cell(number, x))) == x for x in REQUIRED)

    def is_typed_in(self, number: int) -> bool:
        ours = {at for name, at in self._columns.items() if name not in TYPED}
        return any(cell.strip() for at, cell in enumerate(self.rows[number - 1]) if at not in ours)

    def fill(self, number: int, cells: dict[str, str]) -> None:
        row = self.rows[number - 1]
        row += [""] * (len(self.rows[self.top - 1]) - len(row))
        for column, text in cells.items():
            row[self._columns[column]] = text
        self.is_changed = True

    def append(self, cells: dict[str, str]) -> int:
        while len(self.rows) > self.top and not any(self.rows[-1]):
            self.rows.pop()
        self.rows.append([])
        self.fill(len(self.rows), cells)
        return len(self.rows)

    def save(self) -> None:
        """Each version with marks in it is backed up, since nothing could make it again."""
        if (
            self.path.exists()
            and any(map(self.is_typed_in, self.numbers))
            and not self.is_backed_up
        ):
            back_up(self.path, self.path.parent / BACKUPS)
        if self.is_changed or not self.path.exists():
            try:  # with a byte-order mark, so that Excel saves it as UTF-8 again
                write(self.path, csv_bytes(self.rows, self.separator, "utf-8-sig"))
            except PermissionError:
                raise TitoError(
                    f"{self.path} cannot be written, and needs new rows.",
                    "If it is open in Excel, save and close it. Then run this again.",
                ) from None

    @property
    def last_backup(self) -> Path | None:
        backups = (self.path.parent / BACKUPS).glob(f"{self.path.stem}-[0-9]*")
        return max(backups, key=lambda x: [*map(int, re.findall(r"\d+", x.stem))], default=None)

    @property
    def is_backed_up(self) -> bool:
        backup = self.last_backup
        return backup is not None and file_digest(backup) == file_digest(self.path)

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{other} is newer than {MARKS_FILE}, and is not read. If your marks are there, save "
            f"it as {MARKS_FILE} (CSV UTF-8)."
            for other in map(self.path.with_suffix, WORKBOOKS)
            if other.exists() and self.path.exists()
            if other.stat().st_mtime > self.path.stat().st_mtime
        ]
        accented = [x for x in self.numbers if not self.cell(x, "comment").isascii()]
        if self.is_guessed and accented:
            rows = ", ".join(f"row {number}" for number in accented[:10])
            notes.append(f"{MARKS_FILE} was read as Windows-1252: check the comments in {rows}.")
        return notes


def read_sheet(path: Path) -> Sheet:
    if not path.exists():
        return Sheet(path)
    table = read_table(path)
    readings = next(iter(table.sheets.values()), {})
    if not (found := under_headings(readings, SPELLINGS.keys())):
        raise TitoError(
            f"{path} has no row of headings.",
            f"Head the columns: {', '.join(COLUMNS)}. Or delete the file, to start afresh.",
        )
    return Sheet(path, found.rows, found.top + 1, found.separator, table.is_guessed)
