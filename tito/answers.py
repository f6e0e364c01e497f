"""The cells of a notebook that make its module, and what is wrong with them before they run."""

import ast
import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

from tito.errors import BAD_INPUT, NOT_PASSING, TitoError, nearest
from tito.files import digest
from tito.handout import PLACEHOLDER, Exercise, blanked, exercises, unique
from tito.lesson import Lesson
from tito.names import defined_in, parse
from tito.notebook import Cell

DIRECTIVE = re.compile(r"\s*#\s*\|\s*(.*?)\s*$")
# Not by parsing, since a cell with a syntax error must be recognised too.
DEFINITION = re.compile(r"^(?:def|class)[ \t]+(\w+)", re.MULTILINE)
# A notebook takes this in any cell, and a module only at its top. The others do nothing today.
FUTURE = re.compile(r"^from +__future__ +import +\(?([\w, ]+)\)? *(#.*)?$", re.MULTILINE)
CODE_LIMIT = 1_000_000  # characters in all of a notebook's exported cells


@dataclass(frozen=True)
class Block:
    """An exported cell without its directives."""

    label: str
    cell: int  # counted from 1, as JupyterLab's status bar does; 0 if the notebook lacks it
    exercise: str
    lines: tuple[tuple[int, str], ...]  # each with its number in the cell

    @property
    def code(self) -> str:
        return "\n".join(text for _, text in self.lines)

    @property
    def place(self) -> str:
        cell = f"cell {self.cell}" if self.cell else "the course's copy"
        return f"exercise {self.exercise} ({cell})" if self.exercise else cell

    def line(self, offset: int) -> tuple[int, str]:
        return self.lines[min(max(offset, 0), len(self.lines) - 1)]


@dataclass(frozen=True)
class Answers:
    """A notebook, read against the course's copy of it."""

    lesson: Lesson
    path: Path
    cells: list[Cell]
    given: list[Cell]
    blocks: list[Block]

    @property
    def code_digest(self) -> str:
        future = ["annotations"] * self.postpones_annotations
        return digest("\n\n".join([*future, *(block.code for block in self.blocks)]))

    @property
    def postpones_annotations(self) -> bool:
        code = (cell.source for cell in self.cells if cell.kind == "code")
        return any("annotations" in found[1] for text in code for found in FUTURE.finditer(text))

    def block_of(self, exercise: str) -> Block | None:
        # The last, because that is the one in force when a cell has been duplicated.
        return next((b for b in reversed(self.blocks) if b.exercise == exercise), None)

    def is_untouched(self, exercise: Exercise) -> bool:
        """Told from the source, since what a blank raises depends on what calls it."""
        block, blank = self.block_of(exercise.name), blanked([exercise.cell])[0]
        if block is None:  # it may have been joined to another exercise's cell
            return not any(exercise.defines in defined_in(each.code) for each in self.blocks)
        return ast.dump(parse(block.code)) == ast.dump(parse(blank.source))

    def written_lines(self, exercise: Exercise) -> list[tuple[int, str]]:
        """The lines of an exercise's cell that the blank does not have."""
        block, blank = self.block_of(exercise.name), blanked([exercise.cell])[0]
        given = set(blank.source.splitlines())
        return [line for line in block.lines if line[1] not in given] if block else []

    def fault(self, place: str, problem: str, next_step: str, code: int = NOT_PASSING) -> TitoError:
        return TitoError(
            f"{self.lesson.name}, {place}: {problem}\n  in {self.path}", next_step, code
        )


def read_answers(lesson: Lesson, path: Path, cells: list[Cell], given: list[Cell]) -> Answers:
    """A cell is exported if it says so, or if the course's copy of it does."""
    given_ids = {cell.id for cell in given if says_export(cell)}
    by_definition = {exercise.defines: exercise.name for exercise in exercises(given)}
    names = set(by_definition.values())
    # A copy of an answer's cell keeps its metadata. Without the directive, it is for trying things.
    answered = {x.grade_id for x in cells if says_export(x) and PLACEHOLDER[1] not in x.source}
    found = []
    for number, cell in enumerate(cells, start=1):
        is_the_courses = cell.id in given_ids or cell.grade_id in names
        marked = says_export(cell) or (is_the_courses and cell.grade_id not in answered & names)
        lines = _code_lines(cell)
        if cell.kind != "code" or not marked or not lines:
            continue
        defined = defined_in(cell.source) if len(cell.source) <= CODE_LIMIT else []
        known = [by_definition[name] for name in defined if name in by_definition]
        exercise = cell.grade_id if cell.grade_id in names else next(iter(known), "")
        found.append(Block(exercise or next(iter(defined), "imports"), number, exercise, lines))
    return Answers(lesson, path, cells, given, relabelled(found))


def relabelled(blocks: list[Block]) -> list[Block]:
    labels = unique(block.label for block in blocks)
    return [replace(block, label=label) for block, label in zip(blocks, labels)]


def turned_into_text(cells: list[Cell], given: list[Cell]) -> list[int]:
    """The positions of the library's cells that are now Markdown or raw: one key does that."""

    def definitions(cell: Cell) -> set[str]:
        return set(DEFINITION.findall(cell.source))

    def is_blank(cell: Cell) -> bool:
        return cell.source.split() in blanks

    library = [cell for cell in given if says_export(cell)]
    blanks = [cell.source.split() for cell in blanked(library) if cell.is_exercise]
    code = [cell for cell in cells if cell.kind == "code" and not is_blank(cell)]
    lost = {name for cell in library for name in definitions(cell)}
    lost -= {name for cell in code for name in definitions(cell)}
    lost_ids = {cell.id for cell in library if cell.id} - {cell.id for cell in code}
    return [
        at
        for at, cell in enumerate(cells)
        if cell.kind != "code"
        and "```" not in cell.source
        and (definitions(cell) & lost or (cell.id in lost_ids and not definitions(cell)))
    ]


def refuse_faults(answers: Answers) -> None:
    """Raise for whatever nbdev would silently drop, or write out broken."""
    _refuse_odd_directives(answers)
    for at in turned_into_text(answers.cells, answers.given):
        kind = "Markdown" if answers.cells[at].kind == "markdown" else answers.cells[at].kind
        raise answers.fault(
            f"cell {at + 1}",
            f"this code is in a {kind} cell, so it is neither run nor exported.",
            "Select the cell, choose Code in the toolbar (or press Esc and then Y), and save.",
        )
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
    _refuse_undefined_names(answers)


def says_export(cell: Cell) -> bool:
    return "export" in _directives(cell)


def _directives(cell: Cell) -> list[str]:
    matches = map(DIRECTIVE.match, cell.source.split("\n")) if cell.kind == "code" else ()
    return [match[1].lower() for match in matches if match]


def _code_lines(cell: Cell) -> tuple[tuple[int, str], ...]:
    numbered = enumerate(cell.source.rstrip().split("\n"), start=1)
    lines = [(n, text) for n, text in numbered if not (DIRECTIVE.match(text) or FUTURE.match(text))]
    first = next((index for index, (_, text) in enumerate(lines) if text.strip()), len(lines))
    return tuple(lines[first:])


def _refuse_odd_directives(answers: Answers) -> None:
    exported = {block.cell for block in answers.blocks}
    for number, cell in enumerate(answers.cells, start=1):
        for directive in _directives(cell):
            word, *target = directive.split() or [""]
            if word == "default_exp" and target not in ([], [_default_exp(answers.lesson)]):
                problem = f"`#| {directive}` disagrees with {answers.lesson.exports_to}."
                raise answers.fault(f"cell {number}", problem, "Delete that line.", BAD_INPUT)
            if directive != "export" and number not in exported and nearest(word, ["export"], 0.75):
                problem = f"`#| {directive}` does not export a cell."
                raise answers.fault(f"cell {number}", problem, "Write `#| export` and no more.")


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
            else "Correct that line and save the notebook.",
        ) from None
    except (ValueError, RecursionError, MemoryError) as error:
        problem = f"Python cannot compile this cell: {error}"
        raise answers.fault(block.place, problem, "Simplify it.") from None
    for statement in parse(block.code).body:
        if isinstance(statement, ast.ImportFrom) and statement.level:
            place = f"{block.place}, line {block.line(statement.lineno - 1)[0]}"
            problem = "a notebook cannot use a relative import."
            raise answers.fault(place, problem, "Write the module's full name.")


def _unexported_definition(answers: Answers, name: str) -> int | None:
    exported = {block.cell for block in answers.blocks}
    for number, cell in enumerate(answers.cells, start=1):
        candidate = cell.kind == "code" and number not in exported and name in cell.source
        # Without its magics, so that a cell with `%matplotlib inline` still parses.
        if candidate and name in defined_in(re.sub(r"(?m)^[%!].*", "", cell.source), imports=True):
            return number
    return None


def _refuse_missing_definitions(answers: Answers) -> None:
    defined = {name for block in answers.blocks for name in defined_in(block.code)}
    library = [cell for cell in answers.given if says_export(cell)]
    for name in (name for cell in library for name in defined_in(cell.source)):
        if name not in defined and (cell := _unexported_definition(answers, name)):
            problem = f"`{name}` is defined here, but the cell is not exported."
            raise answers.fault(f"cell {cell}", problem, "Make `#| export` its first line.")
    for exercise in exercises(answers.given):
        if exercise.defines not in defined:
            raise answers.fault(
                f"exercise {exercise.name}",
                f"no exported cell defines `{exercise.defines}`.",
                "If you renamed it, change the name back. If its cell is gone, undo that in your "
                f"editor, or run `tito reset {answers.lesson.name}`, which keeps a backup.",
            )


def _refuse_undefined_names(answers: Answers) -> None:
    from pyflakes.checker import Checker
    from pyflakes.messages import UndefinedName

    origins = [(block, *line) for block in answers.blocks for line in block.lines]
    future = "from __future__ import annotations" * answers.postpones_annotations
    try:
        messages = Checker(parse("\n".join([future, *(text for *_, text in origins)]))).messages
    except RecursionError:
        problem = "an expression is nested too deeply."
        raise answers.fault("an exported cell", problem, "Split it over several lines.") from None
    undefined = [message for message in messages if isinstance(message, UndefinedName)]
    if not undefined:
        return
    first = min(undefined, key=lambda message: message.lineno)
    (name,), (block, number, text) = first.message_args, origins[first.lineno - 2]
    if cell := _unexported_definition(answers, name):
        problem = f"`{name}` comes from cell {cell}, which is not exported."
        next_step = (
            f"Move the line that makes `{name}` from cell {cell} into cell {block.cell}. "
            f"If all of cell {cell} belongs in the library, make `#| export` its first line."
        )
    elif below := [x.cell for x in answers.blocks if name in defined_in(x.code, imports=True)]:
        problem = f"`{name}` is used before cell {below[0]} makes it."
        next_step = "The module runs from top to bottom, so move that cell or that line up."
    else:
        problem = f"`{name}` is not defined in any exported cell."
        next_step = f"Check its spelling, or import or define it in cell {block.cell}."
    place = f"{block.place}, line {number}"
    raise answers.fault(place, f"{problem}\n    {text.strip()[:200]}", next_step)
