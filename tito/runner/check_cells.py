"""A lesson's check cells, as a file of tests."""

import ast

from tito.notebooks.answers import Answers
from tito.notebooks.handout import Exercise, exercises
from tito.util.errors import TitoError
from tito.util.symbols import imported_by, parse, used_in


def checks_as_tests(answers: Answers) -> str:
    """A pytest file with a test for each check cell, which sees the module's names."""
    imports = [
        statement
        for cell in answers.given
        if cell.kind == "code"
        for statement in parse(cell.source).body
        if imported_by(statement)
    ]

    def as_test(exercise: Exercise, number: int, source: str) -> str:
        used = used_in(source)
        test = parse(f"@_pytest.mark.exercise({exercise.name!r})\ndef test_check(): pass")
        function = test.body[0]
        assert isinstance(function, ast.FunctionDef)
        function.name = f"test_check_cell_{number}"
        needed = [statement for statement in imports if used.intersection(imported_by(statement))]
        function.body = [*needed, *_check_body(answers, exercise, source)]
        return ast.unparse(test)

    checks = [(e, check.source) for e in exercises(answers.given) for check in e.checks]
    tests = [as_test(e, number, source) for number, (e, source) in enumerate(checks)]
    opening = (
        f"import pytest as _pytest\nimport {answers.lesson.exports_to} as _module\n"
        "globals().update((name, value) for name, value in vars(_module).items() "
        "if not name.startswith(('__', 'test', 'Test', 'pytest')))"
    )
    return "\n\n".join([opening, *(tests if answers.lesson.runs_checks else [])]) + "\n"


def _check_body(answers: Answers, exercise: Exercise, source: str) -> list[ast.stmt]:
    if body := parse(source).body:
        return body
    raise TitoError(
        f"{answers.lesson.name}: the course's check of {exercise.name} is not valid Python.",
        "The lesson's author needs to correct that check cell.",
    )
