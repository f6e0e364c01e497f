"""Notebooks on disk, as .ipynb or as percent scripts, and their cells."""

import json
import re
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from tito.notebooks.commands import as_calls, as_magics
from tito.notebooks.links import with_links
from tito.notebooks.pictures import taken_out
from tito.util.errors import TitoError
from tito.util.files import MB, digest, read_text

NOTEBOOK_FORMAT = 2  # the same file as 1, whose code has the names of `course/renames.py`
SIZE_LIMIT = 100 * MB
# Without comment_magics off, jupytext takes a comment such as `# copy it` for a shell command.
PERCENT = {"extension": ".py", "format_name": "percent", "comment_magics": False}
MERGE_MARKER = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
RESTORE = (
    "Restore it from git or from .ipynb_checkpoints beside it, "
    "or run `tito reset` on this lesson, which keeps a backup."
)


@dataclass(frozen=True)
class Cell:
    kind: str
    source: str
    metadata: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    has_output: bool = False
    attached: dict[str, Any] = field(default_factory=dict, compare=False)  # outputs and attachments
    # What an .ipynb has in place of each link to a picture
    pictures: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def grading(self) -> dict[str, Any]:
        grading = self.metadata.get("nbgrader")
        return grading if isinstance(grading, dict) and self.kind == "code" else {}

    @property
    def grade_id(self) -> str:
        return str(self.grading.get("grade_id", ""))

    @property
    def written(self) -> dict[str, Any]:
        """What nbgrader knows of a cell of text, such as a question that is marked by hand."""
        grading = self.metadata.get("nbgrader")
        return grading if isinstance(grading, dict) and self.kind != "code" else {}

    @property
    def name(self) -> str:
        """Its grade_id, whichever kind of cell it has been turned into."""
        return str((self.grading or self.written).get("grade_id", ""))

    @property
    def is_marked_by_hand(self) -> bool:
        """What nbgrader calls a manually graded answer, or a task."""
        written = self.written
        return bool(written.get("task") or (written.get("grade") and written.get("solution")))

    @property
    def is_question(self) -> bool:
        return self.is_marked_by_hand and bool(self.name)

    @property
    def is_exercise(self) -> bool:
        return bool(self.grading.get("solution"))

    @property
    def is_check(self) -> bool:
        return bool(self.grading.get("grade")) and not self.is_exercise


def content_digest(cells: list[Cell]) -> str:
    """Changes when a cell is edited, but not when it is run."""
    return digest(json.dumps([(c.kind, c.source.strip()) for c in cells if c.source.strip()]))


def read_notebook(path: Path) -> list[Cell]:
    return read_with_format(path)[0]


def read_with_format(path: Path) -> tuple[list[Cell], int | None]:
    """The format is None if an editor has stripped it."""
    too_big = "Clear its outputs (Edit > Clear Outputs of All Cells)."
    return parse_notebook(path, read_text(path, SIZE_LIMIT, too_big))


def parse_notebook(path: Path, text: str) -> tuple[list[Cell], int | None]:
    if marker := MERGE_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise TitoError(
            f"{path}, line {line}: the file holds merge markers ({marker[1]}).",
            "Finish the merge in a text editor: keep one side and delete the markers.",
        )
    content = _parse(path, text)
    try:
        version = content.get("metadata", {}).get("tito", {}).get("format")
        if version is not None and version > NOTEBOOK_FORMAT:
            raise TitoError(
                f"{path} has format {version}; this tito reads up to format {NOTEBOOK_FORMAT}.",
                "Install the newer release of the course that wrote it.",
            )
        return [_cell(raw) for raw in content["cells"]], version
    except (AttributeError, KeyError, TypeError, ValueError):
        raise TitoError(f"{path} is not a notebook: it has no valid cells.", RESTORE) from None


def notebook_metadata(path: Path) -> dict[str, Any]:
    """That of a notebook which has been read: the kernel that its owner chose, for one."""
    return dict(_parse(path, read_text(path, SIZE_LIMIT)).get("metadata", {}))


def code_in(path: Path, content: bytes) -> str:
    """Any file's text; of a notebook, that of its cells."""
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    if path.suffix.lower() != ".ipynb":
        return text
    return "\n".join("".join(cell["source"]) for cell in _parse_json(path, text)["cells"])


def notebook_text(
    cells: list[Cell],
    lesson: str,
    suffix: str = ".ipynb",
    metadata: dict[str, Any] | None = None,
    version: int = NOTEBOOK_FORMAT,
) -> str:
    is_script = suffix.lower() == ".py"
    content = {
        "cells": [_raw_cell(cell) if is_script else _full_cell(cell) for cell in cells],
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
            **(metadata or {}),
            "tito": {"format": version, "lesson": lesson},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    # An output may hold half of a character, which only JSON's escapes can spell.
    text = json.dumps(content, indent=1, ensure_ascii=False) + "\n"
    text = text.encode(errors="backslashreplace").decode()
    if not is_script:
        return text
    notebook = _jupytext().reads(text, fmt="ipynb")
    for cell in notebook.cells:
        cell.source = as_calls(cell.source) if cell.cell_type == "code" else cell.source
    notebook.metadata["jupytext"] = {"notebook_metadata_filter": "kernelspec,tito,-jupytext"}
    return str(_jupytext().writes(notebook, fmt=dict(PERCENT)))


def _jupytext() -> ModuleType:
    # With JupyterLab installed, jsonschema spends over a second importing a grammar of web
    # addresses, which no notebook needs. It does without one that fails to import.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    import jupytext

    return jupytext


def _parse(path: Path, text: str) -> Any:
    return (_parse_script if path.suffix.lower() == ".py" else _parse_json)(path, text)


def _parse_script(path: Path, text: str) -> Any:
    from yaml import YAMLError

    try:
        notebook = _jupytext().reads(text, fmt=dict(PERCENT))
    except (YAMLError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise TitoError(
            f"{path} is not a valid percent script: {str(error).splitlines()[0]}",
            "Check its header, between the `# ---` lines, and its `# %%` lines.",
        ) from None
    for cell in notebook.cells:
        cell.pop("id", None)  # drawn at random, so no two readings would be alike
        cell.source = as_magics(cell.source) if cell.cell_type == "code" else cell.source
    return notebook


def _parse_json(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise TitoError(f"{path} is empty.", RESTORE) from None
        cut = error.msg.startswith("Unterminated") or not text[error.pos :].strip()
        cause = "the file is cut short" if cut else f"this is not valid JSON ({error.msg})"
        raise TitoError(f"{path}, line {error.lineno}: {cause}.", RESTORE) from None
    except (RecursionError, ValueError):
        raise TitoError(f"{path} holds JSON too deep or long to be a notebook.", RESTORE) from None


def _cell(raw: dict[str, Any]) -> Cell:
    source = re.sub(r"\r\n?", "\n", "".join(raw["source"]))
    source.encode()  # JSON can hold half of a character, and no Python file can
    metadata = dict(raw.get("metadata") or {})
    attached = {
        key: raw[key] for key in ("outputs", "execution_count", "attachments") if raw.get(key)
    }
    cell_id = str(raw.get("id", ""))
    (source, pictures), has_output = taken_out(source), "outputs" in attached
    return Cell(raw["cell_type"], source, metadata, cell_id, has_output, attached, pictures)


def _full_cell(cell: Cell) -> dict[str, Any]:
    if cell.pictures and cell.kind == "markdown":
        source = with_links(cell.source, lambda x: cell.pictures.get(x.written), pictures=True)
        cell = replace(cell, source=source)
    return _raw_cell(cell) | cell.attached


def _raw_cell(cell: Cell) -> dict[str, Any]:
    raw = {
        "cell_type": cell.kind,
        "id": cell.id,
        "metadata": cell.metadata,
        "source": cell.source.splitlines(keepends=True),
    }
    return raw | {"execution_count": None, "outputs": []} if cell.kind == "code" else raw
