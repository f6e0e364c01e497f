"""The last look at what is about to be handed out, for copies of what must not be."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.notebooks.handout import SOLUTION, model_answers, source_cells
from tito.notebooks.notebook import Cell, code_in
from tito.notebooks.pictures import EMBEDDED_SUFFIXES
from tito.notebooks.questions import questions
from tito.util.errors import NOT_PASSING, TitoError
from tito.util.symbols import parse
from tito.util.usage import Files

MIN_SECRET_LENGTH = 24  # characters; a shorter answer, such as `return x`, could be any code's line
MIN_LINE_LENGTH = 9  # in what a cell prints, which is seldom code, less is enough to tell


def refuse_solutions(course: Course, lessons: Iterable[Lesson], files: Files) -> None:
    readable = (path for path in files if path.suffix.lower() not in EMBEDDED_SUFFIXES)
    texts = {path: _normalized(code_in(path, files[path])) for path in readable}
    for lesson in lessons:
        for name, secret in _secrets(course.materials / lesson.source):
            if leak := next((path for path, text in texts.items() if secret in text), None):
                raise TitoError(
                    f"{leak.as_posix()} would give away {name} in {lesson.name}, "
                    "so nothing was written.",
                    "Take it out of that file in the course, or hide the test that holds it.",
                    NOT_PASSING,
                )


def _secrets(source: Path) -> Iterator[tuple[str, str]]:
    cells = source_cells(source) if source.is_file() else []
    for question in questions(cells):
        for kind, text in (("model answer", question.model_answer), ("rubric", question.rubric)):
            # A short one, such as "Twice.", is a secret only beside its question.
            is_short = len(secret := _normalized(text)) < MIN_SECRET_LENGTH
            found = _normalized(question.prompt) * is_short + secret
            if secret and len(found) >= MIN_SECRET_LENGTH:
                yield f"the {kind} of {question.name}", found
    for cell in cells:
        for region in SOLUTION.finditer(cell.source) if cell.kind == "code" else ():
            answer, above = _normalized(region[0]), cell.source[: region.start()].splitlines()
            heading = next(filter(None, map(_normalized, above[::-1])), "")
            if answer:
                found = answer if len(answer) >= MIN_SECRET_LENGTH else heading + answer
                yield f"the solution of {cell.grade_id}", found
        for answer in map(_normalized, model_answers(cell)):
            if len(answer) >= MIN_SECRET_LENGTH:
                yield "a model answer", answer


def answer_lines(course: Course, lessons: Iterable[Lesson], blank: list[Cell]) -> list[str]:
    """The lines of these lessons' answers, but for those that the blank notebook has too."""
    public = "".join(_normalized(cell.source) for cell in blank)
    cells = (x for lesson in lessons for x in source_cells(course.materials / lesson.source))
    regions = (region[0] for cell in cells for region in SOLUTION.finditer(cell.source))
    lines = (_normalized(line) for region in regions for line in region.splitlines())
    return [line for line in lines if len(line) >= MIN_LINE_LENGTH and line not in public]


def quotes_any(text: str, lines: list[str]) -> bool:
    text = _normalized(text)
    return any(line in text for line in lines)


def _normalized(text: str) -> str:
    """Without spaces, markers or remarks, so that a copy is found however it is laid out."""
    text = re.sub(r"(?m)^# %%.*|[#=]+ (BEGIN|END) (SOLUTION|MARK SCHEME)( =+)?", "", text)
    return re.sub(r"(?m)(?<=\S)  # .*|^[ \t]+# .*|^#|\s", "", text)


def refuse_hidden_tests(whole: Files, public: Files, released: Files) -> None:
    """Such as in a copy of its file from before it was marked."""
    hidden = {
        test
        for path, code in whole.items()
        for test in _tests(path, code) - _tests(path, public.get(path, b""))
    }
    for path, code in released.items():
        for name, _ in sorted(hidden & _tests(path, code)):
            raise TitoError(
                f"{path.as_posix()} would give away the hidden {name}, so nothing was written.",
                "Delete that copy of the test, or mark it as hidden too.",
                NOT_PASSING,
            )


def _tests(path: Path, code: bytes) -> set[tuple[str, str]]:
    def text(test: ast.FunctionDef) -> str:
        cases = [each for each in test.decorator_list if "parametrize" in ast.unparse(each)]
        return "\n".join(map(ast.unparse, [*cases, *test.body]))

    nodes = ast.walk(parse(code)) if path.suffix == ".py" else ()
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return {(each.name, text(each)) for each in functions if each.name.startswith("test")}
