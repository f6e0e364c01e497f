"""`%%tito restore`: the course's lines back in one cell of a notebook that is open."""

from dataclasses import replace
from pathlib import Path

from tito.interactive.cards import MAX_LINES, Code
from tito.interactive.live_lesson import LiveLesson
from tito.interactive.session import Run, current_shell
from tito.interactive.show import show_message
from tito.notebooks.answers import read_answers
from tito.notebooks.edits import find_edits
from tito.notebooks.matching import MIN_SIMILARITY, similarity
from tito.notebooks.notebook import Cell
from tito.util.errors import TitoError
from tito.util.files import back_up
from tito.workspace.cells import edit_named
from tito.workspace.written import questions_named

HOW = "Make `%%tito restore` the first line of {}, and run that cell."


def restore_in_notebook(name: str, text: str | None) -> None:
    """`text` is the rest of the cell. Without it, `name` is that of a cell that was deleted."""
    live = LiveLesson()
    this = next(reversed(live.session.runs.values()), Run("", {}))
    if text is None:
        _bring_back(live, name, this)
    else:
        _put_right(live, Cell("code", text.removesuffix("\n"), id=this.cell_id))


def _bring_back(live: LiveLesson, name: str, this: Run) -> None:
    if not name:
        raise TitoError("There is no cell to restore here.", HOW.format("the changed cell"))
    if questions_named(live.answers.given, name):
        command = f"`!tito reset {live.course.short_name(live.lesson)} --cell {name}`"
        raise TitoError(
            "`%tito restore` can only add code, and a question is text.",
            f"Save the notebook, run {command}, and choose File > Reload Notebook from Disk.",
        )
    edit = edit_named(live.answers, name)
    if not edit.is_deleted:
        place = live.answers.cell_name(edit.at + 1)
        raise TitoError(f"That code is in {place}.", HOW.format(place))
    is_alone = len(this.source.strip().split("\n")) == 1  # or else other code would be lost
    current_shell().set_next_input(edit.given.source, replace=is_alone)
    show_message(
        f"`{edit.name}` is back. Run its cell, and save the notebook.",
        *_to_copy(edit.given.source),
    )


def _put_right(live: LiveLesson, typed: Cell) -> None:
    cells = list(live.answers.cells)
    scores = {
        at: 2 if typed.id and cell.id == typed.id else similarity(typed, cell)
        for at, cell in enumerate(cells)
        if cell.kind == "code"
    }
    at = max(scores, key=scores.__getitem__, default=0)
    edits = []
    if scores.get(at, 0) >= MIN_SIMILARITY:
        cells[at] = replace(cells[at], source=typed.source)
        found = find_edits(read_answers(live.lesson, live.answers.path, cells, live.answers.given))
        edits = [edit for edit in found if edit.at == at and not edit.is_deleted]
    if not edits:
        raise TitoError(
            "No given code is changed in this cell, so it was left as it is.",
            "Delete the line `%%tito restore`. `%tito status` names the cells that are changed.",
        )
    name = Path(f"{live.lesson.name}-{edits[0].name}.py")
    backup = back_up(name, live.course.backups, typed.source.encode(errors="replace"))
    changes = tuple(change for edit in edits for change in edit.changes)  # of cells now joined
    source = replace(edits[0], changes=changes).restored(cells).source
    current_shell().set_next_input(source, replace=True)
    show_message(
        "This cell has the course's code again. Run it, and save the notebook.",
        f"What it held is saved as `{backup.relative_to(live.course.root).as_posix()}`.",
        *_to_copy(source),
    )


def _to_copy(source: str) -> list[Code]:
    """In pieces that are short enough to be shown whole."""
    caption = "If your editor has not put this code in the cell, copy it there."
    rows = source.split("\n")
    starts = range(0, len(rows), MAX_LINES)
    return [Code(caption * (at == 0), "\n".join(rows[at : at + MAX_LINES])) for at in starts]
