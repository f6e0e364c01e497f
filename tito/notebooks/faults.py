"""What is wrong with a notebook's exported cells, found before they run."""

import ast
import re
import warnings
from collections.abc import Container

from tito.course.lesson import Lesson
from tito.notebooks.answers import (
    CODE_LIMIT,
    Answers,
    Block,
    directives,
    says_export,
    turned_into_text,
)
from tito.notebooks.handout import exercises
from tito.util.errors import BAD_INPUT, TitoError, nearest
from tito.util.symbols import defined_in, parse


def refuse_faults(answers: Answers, in_kernel: Container[str] = ()) -> None:
    """Raise for whatever nbdev would silently drop, or write out broken."""
    _refuse_odd_directives(answers)
    refuse_text_cells(answers)
    size = sum(len(block.code) for block in answers.blocks)
    if not 0 < size <= CODE_LIMIT:
        raise TitoError(
            f"{answers.path} exports {size:,} characters of code; "
            f"a module has from 1 to {CODE_LIMIT:,}.",
            "Put `#| export` at the top of the cells that make the module, and keep data in files.",
        )
    for block in answers.blocks:
        refuse_bad_syntax(answers, block)
    _refuse_missing_definitions(answers)
    _refuse_undefined_names(answers, in_kernel)


def refuse_text_cells(answers: Answers) -> None:
    for at in turned_into_text(answers.cells, answers.given):
        raise text_cell_fault(answers, at)


def text_cell_fault(answers: Answers, at: int) -> TitoError:
    kind = "Markdown" if answers.cells[at].kind == "markdown" else answers.cells[at].kind
    return answers.fault(
        answers.cell_name(at + 1),
        f"this code is in a {kind} cell, so it is neither run nor exported.",
        "Select the cell, choose Code in the toolbar (or press Esc and then Y), run it, and save.",
    )


def _refuse_odd_directives(answers: Answers) -> None:
    exported = {block.cell for block in answers.blocks}
    for number, cell in enumerate(answers.cells, start=1):
        for directive in directives(cell):
            word, *target = directive.split() or [""]
            if word == "default_exp" and target not in ([], [_default_exp(answers.lesson)]):
                problem = f"`#| {directive}` disagrees with {answers.lesson.exports_to}."
                raise answers.fault(
                    answers.cell_name(number), problem, "Delete that line.", BAD_INPUT
                )
            if directive != "export" and number not in exported and nearest(word, ["export"], 0.75):
                problem = f"`#| {directive}` does not export a cell."
                raise answers.fault(
                    answers.cell_name(number), problem, "Write `#| export` and no more."
                )


def _default_exp(lesson: Lesson) -> str:
    return lesson.exports_to.partition(".")[2].lower()


def refuse_bad_syntax(answers: Answers, block: Block) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(block.code, "<cell>", "exec", dont_inherit=True)
    except SyntaxError as error:
        number, text = block.line((error.lineno or 1) - 1)
        magic = text.lstrip().startswith(("%", "!"))
        raise answers.fault(
            f"{block.place}, line {number}",
            f"{type(error).__name__}: {error.msg}\n    {text.strip()[:200]}",
            "Only Jupyter understands that line: move it to a cell without `#| export`."
            if magic
            else "Correct that line, run the cell, and save the notebook.",
        ) from None
    except (ValueError, RecursionError, MemoryError) as error:
        problem = f"Python cannot compile this cell: {error}"
        raise answers.fault(block.place, problem, "Simplify it.") from None
    for statement in parse(block.code).body:
        if isinstance(statement, ast.ImportFrom) and statement.level:
            place = f"{block.place}, line {block.line(statement.lineno - 1)[0]}"
            problem = "a notebook cannot use a relative import."
            raise answers.fault(place, problem, "Write the module's full name.")


def unexported_definition(answers: Answers, name: str) -> int | None:
    exported = {block.cell for block in answers.blocks}
    for number, cell in enumerate(answers.cells, start=1):
        candidate = cell.kind == "code" and number not in exported and name in cell.source
        # Without its magics, so that a cell with `%matplotlib inline` still parses.
        if candidate and name in defined_in(re.sub(r"(?m)^[%!].*", "", cell.source), imports=True):
            return number
    return None


def missing_message(answers: Answers, names: list[str]) -> str:
    """For an exercise that starts empty, and lacks some of what it must define."""
    problem = f"No exported cell defines {', '.join(f'`{name}`' for name in names)}."
    if cell := unexported_definition(answers, names[0]):
        return f"{problem} Make `#| export` the first line of {answers.cell_name(cell)}."
    own = {x.lower(): x for y in answers.blocks if y.exercise for x in defined_in(y.code)}
    if close := nearest(names[0], own, 0.85):
        return f"{problem} You have `{own[close]}`, but the tests need that very name."
    return f"{problem} Write that in this exercise's cell, or in another with `#| export`."


def _refuse_missing_definitions(answers: Answers) -> None:
    defined = {name for block in answers.blocks for name in defined_in(block.code)}
    library = [cell for cell in answers.given if says_export(cell)]
    for name in (name for cell in library for name in defined_in(cell.source)):
        if name not in defined and (cell := unexported_definition(answers, name)):
            problem = f"`{name}` is defined here, but the cell is not exported."
            raise answers.fault(
                answers.cell_name(cell), problem, "Make `#| export` its first line."
            )
    for exercise in exercises(answers.given):
        if not exercise.required and exercise.defines not in defined:
            raise answers.fault(
                f"exercise {exercise.name}",
                f"no exported cell defines `{exercise.defines}`.",
                "If you renamed it, change the name back. If its cell is gone, undo that in your "
                f"editor, or run `tito reset {answers.lesson.name} --cell {exercise.name}`.",
            )


def undefined_names(answers: Answers) -> list[tuple[str, Block, int, str]]:
    """Each use of a name that the module lacks, from the top: its block, line number and line."""
    from pyflakes.checker import Checker
    from pyflakes.messages import UndefinedName

    origins = [(block, *line) for block in answers.blocks for line in block.lines]
    future = "from __future__ import annotations" * answers.postpones_annotations
    try:
        messages = Checker(parse("\n".join([future, *(text for *_, text in origins)]))).messages
    except RecursionError:
        problem = "an expression is nested too deeply."
        raise answers.fault("an exported cell", problem, "Split it over several lines.") from None
    to_come = {name for exercise in exercises(answers.given) for name in answers.missing(exercise)}
    return [
        (x.message_args[0], *origins[x.lineno - 2])
        for x in sorted(messages, key=lambda message: message.lineno)
        if isinstance(x, UndefinedName) and x.message_args[0] not in to_come
    ]


def _refuse_undefined_names(answers: Answers, in_kernel: Container[str]) -> None:
    if not (undefined := undefined_names(answers)):
        return
    name, block, number, text = undefined[0]
    here = answers.cell_name(block.cell)
    from tito.notebooks.edits import find_edits  # late, to keep `tito status` quick

    lost = [x for x in find_edits(answers) if name in defined_in(x.given.source, imports=True)]
    if cell := unexported_definition(answers, name):
        problem = f"`{name}` comes from {answers.cell_name(cell)}, which is not exported."
        next_step = (
            f"Move the line that makes `{name}` from that cell into {here}. "
            "Or, if the whole cell belongs in the library, make `#| export` its first line."
        )
    elif below := [x.cell for x in answers.blocks if name in defined_in(x.code, imports=True)]:
        problem = f"`{name}` is used before {answers.cell_name(below[0])} makes it."
        next_step = "The module runs from top to bottom, so move that cell or that line up."
    elif lost:
        problem = f"`{name}` comes from given code that was deleted or changed."
        reset = f"with `tito reset {answers.lesson.name} --cell {lost[0].name}`"
        next_step = f"Restore that code, {'as is said below' if answers.is_open else reset}."
    elif name in in_kernel:
        problem = f"`{name}` comes from a cell that is not exported, or that was deleted."
        next_step = (
            f"Your library will not have it. Move the lines that make `{name}` into {here}, "
            "and run that cell."
        )
    else:
        problem = f"`{name}` is not defined in any exported cell."
        next_step = f"Check its spelling, or import or define it in {here}."
    place = f"{block.place}, line {number}"
    raise answers.fault(place, f"{problem}\n    {text.strip()[:200]}", next_step)
