"""Tables as a spreadsheet saves them, and as one reads them."""

import csv
import io
import re
import unicodedata
from collections.abc import Set
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from tito.course.extras import install_command
from tito.grading.submissions import printable
from tito.util.errors import TitoError
from tito.util.files import MB

SIZE_LIMIT = 10 * MB
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # by content: Blackboard calls its text .xls
# Given a free choice, the library reads most Western names in another code page, and garbles them.
ENCODINGS = ["cp1252", "utf_16"]
SAVE_AGAIN = "In the spreadsheet, save it as CSV UTF-8 or as .xlsx."
ROWS_ABOVE_HEADINGS = 20
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d\d?)?", re.ASCII)
Rows = list[list[str]]


@dataclass(frozen=True)
class Table:
    sheets: dict[str, dict[str, Rows]]  # each as it reads with each separator
    is_guessed: bool = False  # as Windows-1252, which no file declares


@dataclass(frozen=True)
class Reading:
    rows: Rows
    top: int  # where its headings are
    separator: str


def read_table(path: Path) -> Table:
    if (size := path.stat().st_size) > SIZE_LIMIT:
        problem = f"{path} is {size / MB:.1f} MB; the limit is {SIZE_LIMIT // MB} MB."
        raise TitoError(problem, "Keep only the columns that name students.")
    data = path.read_bytes()
    if data.startswith(WORKBOOKS):
        return Table(_sheets(path, data))
    text, encoding = _decoded(path, data)
    try:
        readings = {
            mark: list(csv.reader(io.StringIO(text, None), delimiter=mark, skipinitialspace=True))
            for mark in ",;\t"
        }
    except csv.Error as error:
        raise TitoError(f"{path} is not a CSV file: {error}.", SAVE_AGAIN) from None
    return Table({"": readings}, encoding == "cp1252")


def _require(path: Path, module: str, what: str) -> None:
    if not find_spec(module):
        command = install_command([module.replace("_", "-")])
        raise TitoError(
            f"{path} is {what}, so reading it needs the classroom extra.",
            f"Save it as CSV UTF-8, or get the extra. {command}",
        )


def _decoded(path: Path, data: bytes) -> tuple[str, str]:
    try:
        return data.decode("utf-8-sig"), "utf_8"
    except UnicodeDecodeError:
        _require(path, "charset_normalizer", "not UTF-8")
    from charset_normalizer import from_bytes

    if best := from_bytes(data, cp_isolation=ENCODINGS).best():
        return str(best), best.encoding
    raise TitoError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text.", SAVE_AGAIN)


def _sheets(path: Path, data: bytes) -> dict[str, dict[str, Rows]]:
    _require(path, "python_calamine", "a workbook")
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        cells = {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise TitoError(f"{path} is not a readable workbook: {error}", SAVE_AGAIN) from None
    return {name: {",": [[*map(_as_shown, row)] for row in rows]} for name, rows in cells.items()}


def _as_shown(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def heading_key(text: str) -> str:
    """In lower case, and without spaces or signs."""
    plain = unicodedata.normalize("NFKC", re.sub(r"(?<=\w)\s*#", "no", text)).casefold()
    return "".join(filter(str.isalnum, plain))


def under_headings(readings: dict[str, Rows], known: Set[str]) -> Reading | None:
    """The reading, and the row in it, that give the most known headings."""
    candidates = [
        (len(known & {*map(heading_key, row)}), Reading(rows, top, separator))
        for separator, rows in readings.items()
        for top, row in enumerate(rows[:ROWS_ABOVE_HEADINGS])
    ]
    candidates = [each for each in candidates if each[0]]
    return max(candidates, key=lambda x: (x[0], -x[1].top))[1] if candidates else None


def number_in(cell: str) -> float | None:
    """With a decimal point or a decimal comma."""
    text = unicodedata.normalize("NFKC", cell).strip()
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def number_text(number: float, decimal_comma: bool = False) -> str:
    text = f"{number:.6f}".rstrip("0").removesuffix(".")
    return text.replace(".", ",") if decimal_comma else text


def as_text(cell: str) -> str:
    """A spreadsheet would run what starts like a formula."""
    start = cell.strip()
    is_formula = start.startswith(("=", "+", "-", "@")) and start != "-"
    return f"'{cell}" if is_formula and number_in(start) is None else cell


def cell_text(text: str) -> str:
    """On one line."""
    return as_text(" ".join(printable(word) for word in text.split()))


def csv_bytes(rows: Rows, separator: str = ",", encoding: str | None = None) -> bytes:
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows(rows)
    # Excel reads accents rightly only after a byte-order mark.
    encoding = encoding or ("ascii" if file.getvalue().isascii() else "utf-8-sig")
    return file.getvalue().encode(encoding, errors="replace")
