"""A lesson's check cells, as a file of tests."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from tito.notebooks.answers import Answers
from tito.notebooks.handout import PLACEHOLDER, VERDICT, Exercise, blanked, exercises
from tito.notebooks.notebook import Cell
from tito.util.errors import TitoError
from tito.util.symbols import imported_by, parse, used_in

Imports = tuple[ast.stmt, ...]
TEST_NAME = "test_check_cell_{}"


def checks_as_tests(answers: Answers) -> str:
    """A pytest file with a test for each check cell, which sees the module's names."""
    imports, lesson = _imports(_given_code(answers)), answers.lesson.name
    checks = [(e.name, check.source) for e in exercises(answers.given) for check in e.checks]
    tests = [_as_test(lesson, imports, number, *check) for number, check in enumerate(checks)]
    opening = (
        f"import pytest as _pytest\nimport {answers.lesson.exports_to} as _module\n"
        "globals().update((name, value) for name, value in vars(_module).items() "
        "if not name.startswith(('__', 'test', 'Test', 'pytest')))"
    )
    return "\n\n".join([opening, *(tests if answers.lesson.runs_checks else [])]) + "\n"


def check_tests(answers: Answers, exercise: str) -> dict[str, Cell]:
    """An exercise's checks in the order in which they run, by their names as tests."""
    checks = [(e.name, check) for e in exercises(answers.given) for check in e.checks]
    return {
        TEST_NAME.format(number): check
        for number, (name, check) in enumerate(checks)
        if name == exercise and answers.lesson.runs_checks
    }


@lru_cache(maxsize=256)  # a class's submissions all have the same checks
def _as_test(lesson: str, imports: Imports, number: int, exercise: str, source: str) -> str:
    used = used_in(VERDICT.sub("", source))
    test = parse(f"@_pytest.mark.exercise({exercise!r})\ndef test_check(): pass")
    function = test.body[0]
    assert isinstance(function, ast.FunctionDef)
    function.name = TEST_NAME.format(number)
    needed = [statement for statement in imports if used.intersection(imported_by(statement))]
    function.body = [*needed, *_check_body(lesson, exercise, source)]
    return ast.unparse(test)


def _given_code(answers: Answers) -> tuple[str, ...]:
    return tuple(cell.source for cell in answers.given if cell.kind == "code")


@lru_cache(maxsize=8)
def _imports(cells: tuple[str, ...]) -> Imports:
    return tuple(each for source in cells for each in parse(source).body if imported_by(each))


def imported_names(answers: Answers) -> list[str]:
    return [name for each in _imports(_given_code(answers)) for name in imported_by(each)]


def answer_functions(exercise: Exercise) -> list[str]:
    """The qualified names of the functions that hold the exercise's blanks."""

    def within(node: ast.AST, prefix: str) -> Iterator[str]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.ClassDef):
                yield from within(child, f"{prefix}{child.name}.")
            elif isinstance(child, ast.FunctionDef):
                yield from within(child, f"{prefix}{child.name}.<locals>.")
            elif isinstance(child, ast.Raise) and ast.unparse(child) == PLACEHOLDER[1]:
                yield prefix.removesuffix(".<locals>.")
            else:
                yield from within(child, prefix)

    return list(within(parse(blanked([exercise.cell])[0].source), ""))


def _check_body(lesson: str, exercise: str, source: str) -> list[ast.stmt]:
    if body := parse(VERDICT.sub("pass", source)).body:
        return body
    raise TitoError(
        f"{lesson}: the course's check of {exercise} is not valid Python.",
        "The lesson's author needs to correct that check cell.",
    )
