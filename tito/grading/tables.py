"""The rows of a CSV file or a workbook, as a spreadsheet saved it."""

import csv
import io
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from tito.course.extras import install_command
from tito.util.errors import TitoError
from tito.util.files import MB

SIZE_LIMIT = 10 * MB
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # by content: Blackboard calls its text .xls
# Given a free choice, the library reads most Western names in another code page, and garbles them.
ENCODINGS = ["cp1252", "utf_16"]
SAVE_AGAIN = "In the spreadsheet, save it as CSV UTF-8 or as .xlsx."
Rows = list[list[str]]


@dataclass(frozen=True)
class Table:
    sheets: dict[str, list[Rows]]  # each with its possible readings: one for each separator
    is_guessed: bool = False  # as Windows-1252, which no file declares


def read_table(path: Path) -> Table:
    if (size := path.stat().st_size) > SIZE_LIMIT:
        problem = f"{path} is {size / MB:.1f} MB; the limit is {SIZE_LIMIT // MB} MB."
        raise TitoError(problem, "Keep only the columns that name students.")
    data = path.read_bytes()
    if data.startswith(WORKBOOKS):
        return Table(_sheets(path, data))
    text, encoding = _decoded(path, data)
    try:
        readings = [
            list(csv.reader(io.StringIO(text, None), delimiter=mark, skipinitialspace=True))
            for mark in ",;\t"
        ]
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


def _sheets(path: Path, data: bytes) -> dict[str, list[Rows]]:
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
    return {name: [[[*map(str, row)] for row in rows]] for name, rows in cells.items()}
