"""What to tell a student about their notebook's cells, and putting a given one back."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tito.build.export import current_answers, required_notebook
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.course.progress import locked_progress
from tito.course.renames import notebook_format
from tito.notebooks.answers import Answers, read_answers
from tito.notebooks.edits import SET_UP_CELL, Edit, find_edits
from tito.notebooks.handout import handout
from tito.notebooks.merging import with_ids
from tito.notebooks.migration.migrate import format_of
from tito.notebooks.notebook import Cell, notebook_metadata, notebook_text, read_with_format
from tito.notebooks.questions import with_question
from tito.notebooks.set_up_cell import loads_magic
from tito.notebooks.stray_answers import StrayAnswer, stray_answers
from tito.util.backups import attempts, compare_and_swap
from tito.util.errors import TitoError
from tito.util.files import back_up
from tito.workspace.written import questions_named

MAX_EDITS = 3  # that are shown in full
MAX_ROWS = 4  # of each side of an edit
MAX_WIDTH = 160


@dataclass(frozen=True)
class Note:
    message: str
    next_step: str
    code: str = ""  # lines to show between the two, as they are


def saved_notes(course: Course, lesson: Lesson, in_notebook: bool = False) -> list[Note]:
    with suppress(TitoError):  # testing says why a notebook cannot be read
        cells, stamp = read_with_format(path := required_notebook(course, lesson))
        if format_of(course, cells, stamp) == notebook_format(course):
            answers = read_answers(lesson, path, cells, handout(course, lesson))
            answers = answers.opened() if in_notebook else answers
            return cell_notes(course, answers, in_notebook and loads_magic(cells))
    return []


def cell_notes(course: Course, answers: Answers, in_notebook: bool = False) -> list[Note]:
    """On answers in the wrong cell, and on given code that was edited."""
    if not course.is_workspace:  # an author may change anything
        return []
    # A changed check cannot be why a test fails.
    edits = sorted(find_edits(answers), key=lambda edit: edit.given.is_check)
    in_notebook = in_notebook and answers.path.suffix.lower() == ".ipynb"
    notes = [_stray_note(answers, stray) for stray in stray_answers(answers)]
    notes += [_edit_note(course, answers, edit, in_notebook) for edit in edits[:MAX_EDITS]]
    if more := [edit.name for edit in edits[MAX_EDITS:]]:
        names = ", ".join(more[:10]) + f" and {len(more) - 10} more" * (len(more) > 10)
        notes.append(Note(f"More given cells were changed: {names}.", "Restore those above first."))
    return notes


def _stray_note(answers: Answers, stray: StrayAnswer) -> Note:
    state = "is still blank" if stray.is_blank else "has different code"
    other, counted = answers.cell_name(stray.cell), answers.cell_name(stray.counted)
    if answers.is_open:  # the two may start alike
        other = "a second cell"
        counted = f"the {'upper' if stray.counted < stray.cell else 'lower'} of the two"
    return Note(
        f"{other.capitalize()} defines `{stray.name}`, but only {counted} is tested and "
        f"handed in for the exercise {stray.exercise}, and it {state}.",
        f"{'Move your answer' if stray.is_blank else 'Put the version that you want'} into "
        f"{counted}, delete it from the other, and run it again.",
    )


def _edit_note(course: Course, answers: Answers, edit: Edit, in_notebook: bool) -> Note:
    command = f"`tito reset {course.short_name(answers.lesson)} --cell {edit.name}`"
    subject = _subject(edit)
    if edit.is_deleted:
        place = f"below {answers.cell_name(edit.at)}" if edit.at else "at the top"
        how = f"add a cell there, and run `%tito restore {edit.name}` in it"
        return Note(
            f"{subject[0].upper()}{subject[1:]} is missing. It belongs {place}.",
            f"To get it back, {how if in_notebook else f'run {command}'}.",
        )
    cell = answers.cell_name(edit.at + 1)
    how = "make `%%tito restore` the first line of that cell, and run it"
    aside = " The tests always use the course's copy of a check." * edit.given.is_check
    kept = "Your answer is kept." if edit.given.is_exercise else "Nothing else is changed."
    return Note(
        f"In {cell}, {subject} was changed.{aside}",
        f"To undo that, {how if in_notebook else f'run {command}'}. {kept}",
        _difference(edit),
    )


def _subject(edit: Edit) -> str:
    if edit.given.is_check:
        return f"the check of `{edit.name.removesuffix('-check')}`"
    if edit.is_deleted:
        kind = "the cell of the exercise" if edit.given.is_exercise else "the given cell"
        return "the set-up cell" if edit.name == SET_UP_CELL else f"{kind} `{edit.name}`"
    names = [f"`{x}`" for x in dict.fromkeys(change.name for change in edit.changes) if x]
    return f"the given code of {', '.join(names[:3])}" if names else "the given code"


def _difference(edit: Edit) -> str:
    given = [("given", row) for change in edit.changes for row in change.given]
    own = [(f"line {number}", row) for change in edit.changes for number, row in change.own]
    rows = [row for _, row in given[:MAX_ROWS] + own[:MAX_ROWS] if row.strip()]
    margin = min((len(row) - len(row.lstrip()) for row in rows), default=0)
    shown = []
    for side, empty in ((given, ("given", "(no such line)")), (own, ("yours", "(missing)"))):
        shown += [(label, row[margin:]) for label, row in side[:MAX_ROWS]] or [empty]
        shown += [("", "...")] * (len(side) > MAX_ROWS)
    width = max(len(label) for label, _ in shown)
    return "\n".join(f"{label:{width}} | {row[:MAX_WIDTH]}" for label, row in shown)


def edit_named(answers: Answers, spelling: str) -> Edit:
    """By the name in its note, or by its cell's number."""
    edits, word = find_edits(answers), spelling.strip().lower().replace("_", "-")
    for edit in edits:
        if word in (edit.name.lower().replace("_", "-"), not edit.is_deleted and f"{edit.at + 1}"):
            return edit
    names = ", ".join(dict.fromkeys(edit.name for edit in edits))
    raise TitoError(
        f"{answers.lesson.name} has no changed or missing given cell {spelling!r}.",
        f"Name one of these: {names}."
        if edits
        else "Its given code is as the course wrote it. If you have just changed it, save first.",
    )


def _restored(answers: Answers, spelling: str) -> tuple[list[Cell], str]:
    """The notebook's cells, and what was put back in them."""
    cells = list(answers.cells)
    if asked := questions_named(answers.given, spelling):
        for question in asked:
            cells = with_question(cells, answers.given, question.name)
        if cells == answers.cells:
            raise TitoError(
                f"Nothing of {asked[0].name} is missing from the saved notebook.",
                "If you have just deleted it, save first.",
            )
        return cells, "The question is back."
    edit = edit_named(answers, spelling)
    cells[edit.at : edit.at + (not edit.is_deleted)] = [edit.restored(cells)]
    return cells, f"Cell {edit.at + 1} has the course's code again."


def restore_cell(course: Course, lesson: Lesson, spelling: str) -> tuple[str, Path]:
    """In the saved notebook. Returns what was put back, and the notebook's backup."""
    with locked_progress(course):
        path = required_notebook(course, lesson)
        for seen in attempts(path):
            answers, stamp = current_answers(course, lesson), read_with_format(path)[1]
            cells, done = _restored(answers, spelling)
            version, metadata = format_of(course, cells, stamp), notebook_metadata(path)
            cells = with_ids(cells, set())
            text = notebook_text(cells, lesson.name, path.suffix, metadata, version)
            backup = back_up(path, course.backups, seen)
            if compare_and_swap(path, seen, text.encode(), course.backups):
                break
        return done, backup
