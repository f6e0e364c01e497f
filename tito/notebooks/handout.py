"""A lesson's notebook as the course gives it: solved or blank, with its exercises and checks."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from textwrap import dedent
from urllib.parse import quote

from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.course.renames import notebook_format
from tito.notebooks.beside import with_pictures
from tito.notebooks.empty_cells import has_only_imports, required_names, with_required_names
from tito.notebooks.hidden import HIDDEN_MARKER, HIDDEN_REGION, public_cells
from tito.notebooks.notebook import Cell, notebook_text, read_notebook
from tito.notebooks.set_up_cell import set_up_cell
from tito.util.errors import TitoError
from tito.util.files import digest, file_digest
from tito.util.symbols import defined_in

SOLUTION = re.compile(
    r"^([ \t]*)### BEGIN SOLUTION[ \t]*\n.*?^[ \t]*### END SOLUTION[ \t]*$",
    re.MULTILINE | re.DOTALL,
)
MARKER = re.compile(r"^\s*#+\s*(BEGIN|END)\s+SOLUTION", re.MULTILINE | re.IGNORECASE)
# nbgrader's markers, however they are dressed: `### ...`, `=== ... ===` or `<!-- ... -->`
_LINE = r"^[^\w\n`]*{}[ _]+{}[^\w\n`]*$"
_FLAGS = re.MULTILINE | re.DOTALL | re.IGNORECASE
_KIND = "(?:SOLUTION|MARK(?:ING)?[ _-]*SCHEME|HIDDEN[ _-]*TEST)S?"
_MARKER = f"(?:BEGIN|START|END(?:[ _]OF)?)[ \t\xa0_*:-]*{_KIND}(?![A-Za-z])"
# In capitals anywhere; in other letters, only after a sign or at the start of a line
ANY_MARKER = re.compile(
    rf"(?<![A-Za-z])(?:{_MARKER}|{_KIND}[ _-]+(?:BEGIN|START|END)S?\b)"
    rf"|(?:^|(?<=[#*=>\[({{%])|(?<=--))[ \t_-]*(?i:{_MARKER})",
    re.MULTILINE,
)
WRITTEN_ANSWER, MARK_SCHEME, HIDDEN_TEXT = (
    re.compile(f"{_LINE.format('BEGIN', name)}(.*?){_LINE.format('END', name)}", _FLAGS)
    for name in ("SOLUTION", "MARK[ _]SCHEME", "HIDDEN[ _]TESTS?")
)
WRITTEN_PLACEHOLDER = "YOUR ANSWER HERE"
VALID_ID = re.compile(r"[\w-]{1,60}", re.ASCII)
PLACEHOLDER = ("# YOUR CODE HERE", "raise NotImplementedError()")
# A check's last line, which names its exercise. In notebooks of format 1 it is a print.
VERDICT = re.compile(
    r"""^(?:tito\.check_passed\(|print\((?=.*: check passed.\)))["']([\w-]*)[^\n;]*""", re.MULTILINE
)


@dataclass(frozen=True)
class Exercise:
    name: str
    cell: Cell
    checks: tuple[Cell, ...]

    @property
    def points(self) -> float:
        return sum(check.grading.get("points", 0) for check in self.checks)

    @property
    def defines(self) -> str:
        """The name by which its cell is known when an editor has stripped the metadata."""
        return next(iter(self.required or defined_in(self.cell.source)), self.name)

    @property
    def required(self) -> list[str]:
        """If it starts as an empty cell, the names that the answer must define, in any cell."""
        return required_names(self.cell)


def snapshot_path(lesson: Lesson) -> Path:
    """Where a workspace's materials keep the blank notebook."""
    return lesson.folder / f"{lesson.name}.ipynb"


def handout(course: Course, lesson: Lesson) -> list[Cell]:
    """The course's own copy of the notebook: blank in a workspace, solved in a course."""
    if course.is_workspace:
        return read_notebook(course.materials / snapshot_path(lesson))
    path = course.materials / lesson.source
    if not path.is_file():
        raise TitoError(
            f"{lesson.name} has no source at {path}.",
            "Add it, or set `files.dev_file` in its module.yaml.",
        )
    cells = source_cells(path)
    _validate(path, cells)
    cells = [
        with_required_names(lesson, cell, cells)
        if cell.is_exercise and has_only_imports(SOLUTION.sub("", cell.source))
        else cell
        for cell in _with_verdicts(cells)
    ]
    after_title = int(bool(cells) and cells[0].kind == "markdown")
    pictures = takewhile(lambda cell: cell.source.startswith("!["), cells[after_title:])
    cells.insert(after_title + len([*pictures]), set_up_cell(lesson))  # they belong to that text
    return with_stable_ids(cells)


def handout_bytes(
    course: Course, lesson: Lesson, cells: list[Cell], suffix: str = ".ipynb"
) -> bytes:
    """The course's own cells as a file, marked with the format whose names they use."""
    cells = with_pictures(course, lesson, cells)
    return notebook_text(cells, lesson.name, suffix, version=notebook_format(course)).encode()


def source_cells(path: Path) -> list[Cell]:
    return list(_read_once(path, file_digest(path)))


@lru_cache(maxsize=100)
def _read_once(path: Path, version: str) -> list[Cell]:
    return read_notebook(path)


def exercises(cells: list[Cell]) -> list[Exercise]:
    """Each exercise, with the check cells between it and the next."""
    found: list[Exercise] = []
    for cell in cells:
        if cell.is_exercise:
            found.append(Exercise(cell.grade_id, cell, ()))
        elif cell.is_check and found:
            found[-1] = replace(found[-1], checks=(*found[-1].checks, cell))
    return found


def blanked(cells: list[Cell], only: Container[str] | None = None) -> list[Cell]:
    def blank(cell: Cell) -> str:
        # Outside a function, the `raise` would stop the module's import.
        lines = PLACEHOLDER[:1] if required_names(cell) else PLACEHOLDER
        return SOLUTION.sub("\n".join(rf"\1{line}" for line in lines), cell.source)

    return [
        replace(cell, source=blank(cell))
        if cell.is_exercise and (only is None or cell.grade_id in only)
        else cell
        for cell in map(_without_model_answer, cells)
    ]


def _without_model_answer(cell: Cell) -> Cell:
    """Nor a mark scheme, nor what it showed when the solved notebook was run."""
    source = MARK_SCHEME.sub("", cell.source)
    if cell.kind != "code":
        source, regions = WRITTEN_ANSWER.subn(WRITTEN_PLACEHOLDER, HIDDEN_TEXT.sub("", source))
        is_unclear = not regions or re.search(r"(?i)(BEGIN|END)[ _]+(SOLUTION|MARK)", source)
        source = WRITTEN_PLACEHOLDER if cell.written.get("solution") and is_unclear else source
    pictures = cell.attached.get("attachments", {})
    shown = {x: y for x, y in pictures.items() if x in source or quote(x) in source}
    attached = {"attachments": shown} if shown else {}
    return replace(cell, source=source, attached=attached, has_output=False)


def model_answer(cell: Cell) -> str:
    """That of a cell of text, without its mark scheme. A blank has none."""
    source = HIDDEN_TEXT.sub("", MARK_SCHEME.sub("", cell.source))
    regions = WRITTEN_ANSWER.findall(source)
    is_whole = cell.written.get("solution") and WRITTEN_PLACEHOLDER not in source
    return "\n\n".join(text.strip() for text in regions or ([source] if is_whole else []))


def mark_scheme(cell: Cell) -> str:
    return "\n\n".join(dedent(scheme).strip() for scheme in MARK_SCHEME.findall(cell.source))


def model_answers(cell: Cell) -> list[str]:
    answers = WRITTEN_ANSWER.findall(cell.source) if cell.kind != "code" else []
    whole = [cell.source] if cell.written.get("solution") and not answers else []
    return answers + whole + MARK_SCHEME.findall(cell.source)


def students_cells(course: Course, lesson: Lesson) -> list[Cell]:
    """The notebook with no answer, mark scheme or hidden test."""
    cells = handout(course, lesson)
    # To blank a blank again would take away a question that stands in its answer's cell.
    cells = public_cells(cells if course.is_workspace else blanked(cells))
    for cell in cells:
        if marker := stray_marker(course, cell.source):
            raise TitoError(
                f"{course.materials / lesson.source}: the marker `{marker}` is "
                "unmatched, or is not written as in the author guide.",
                "Put BEGIN and END in one cell, each on a line with no other words.",
            )
    return cells


def stray_marker(course: Course, text: str) -> str:
    """The first line with a marker, unless a sentence only quotes it between backticks."""
    for line in [] if course.is_workspace else text.splitlines():  # that is handed out already
        is_sentence = re.match(r"[^`\w]*\w", line)
        if ANY_MARKER.search(re.sub(r"`[^`]*`", "", line) if is_sentence else line):
            return line.strip()[:60]
    return ""


def unique(names: Iterable[str]) -> list[str]:
    """The names, with a number after each that has come before."""
    names = list(names)
    taken, seen, numbered = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}-{seen[name]}" in taken:
            seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return numbered


def with_stable_ids(cells: list[Cell]) -> list[Cell]:
    # jupytext draws ids at random, which would make every conversion differ.
    ids = unique(map(_stable_id, cells))
    return [replace(cell, id=cell_id) for cell, cell_id in zip(cells, ids)]


def _stable_id(cell: Cell) -> str:
    name = cell.name
    # Of the blank, since a short answer could be found from its digest.
    return name if VALID_ID.fullmatch(name) else digest(_without_model_answer(cell).source)[:8]


def _with_verdicts(cells: list[Cell]) -> list[Cell]:
    """Have each check say so when it passes, since silence reassures nobody."""
    result, exercise = [], ""
    for cell in cells:
        exercise = cell.grade_id if cell.is_exercise else exercise
        verdict = f'\ntito.check_passed("{exercise}")' if cell.is_check else ""
        result.append(replace(cell, source=cell.source.rstrip() + verdict))
    return result


def _validate(path: Path, cells: list[Cell]) -> None:
    """Refuse a source that could hand out a solution or lose an exercise."""
    seen: set[str] = set()
    for number, cell in enumerate(cells, start=1):
        if fault := _fault(cell, seen):
            opening = next((line for line in cell.source.splitlines() if line[:2] != "#|"), "")
            raise TitoError(f"{path}, cell {number} ({opening[:60]}): {fault[0]}", fault[1])
        seen.add(cell.grade_id)


def _fault(cell: Cell, earlier_ids: set[str]) -> tuple[str, str] | None:
    markers, regions = len(MARKER.findall(cell.source)), len(SOLUTION.findall(cell.source))
    if "incorrectly_encoded_metadata" in cell.metadata:
        return "its `# %%` line has malformed metadata.", "Write valid JSON after `nbgrader=`."
    if cell.grading and not VALID_ID.fullmatch(cell.grade_id):
        return "its grade_id is missing or invalid.", "Use letters, digits, _ and -."
    if cell.grading and cell.grade_id in earlier_ids:
        return f"the grade_id {cell.grade_id} is used twice.", "Rename one of them."
    if not isinstance(cell.grading.get("points", 0), int | float):
        return "its points are not a number.", "Write them without quotes."
    if cell.kind == "code" and markers and not cell.is_exercise:
        return "it holds a solution but is not an exercise.", 'Set nbgrader\'s "solution": true.'
    if cell.is_exercise and (not regions or markers != 2 * regions):
        return (
            "its solution markers are missing or unmatched.",
            "Put `### BEGIN SOLUTION` and `### END SOLUTION` around each answer.",
        )
    hidden = len(HIDDEN_MARKER.findall(cell.source))
    if cell.kind == "code" and hidden and not cell.is_check:
        return "it holds hidden tests but is not a check.", 'Set nbgrader\'s "grade": true.'
    if cell.is_check and hidden != 2 * len(HIDDEN_REGION.findall(cell.source)):
        return (
            "its markers of hidden tests are unmatched.",
            "Put `### BEGIN HIDDEN TESTS` and `### END HIDDEN TESTS` around them.",
        )
    return None
