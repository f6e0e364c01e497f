"""Turning what a test raised into something that a student can act on."""

import ast
import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tito.build.export import current_answers
from tito.build.headers import is_borrowed
from tito.build.modules import CELL_HEADER
from tito.course.course import Course
from tito.notebooks.answers import Answers, Block
from tito.notebooks.handout import Exercise
from tito.runner.events import Event, Frame
from tito.runner.limits import ExitStatus
from tito.runner.verdicts import CHECK_CELL, Failure
from tito.util.symbols import parse

MAX_LINES = 20
ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
ERROR_MESSAGES = {
    "SystemExit": "The answer called sys.exit instead of returning.",
    "EOFError": "The answer waited for input(), and a test has none to give.",
}


def crash_report(dump: str, status: ExitStatus) -> tuple[str, tuple[Frame, ...]]:
    """How and where a test process ended, from what it wrote to stderr."""
    if status.reason:
        message = status.reason
    elif fatal := re.search(r"^(Fatal Python error|Windows fatal exception).*", dump, re.MULTILINE):
        message = f"Python crashed ({fatal[0]}). Look for an index past an array's end."
    else:
        ended = f"Python ended (exit code {status.code}) before the test did."
        message = "\n".join([ended, *dump.splitlines()[-4:]])
    # faulthandler escapes every character that is not ASCII, and lists the newest call first.
    frames = [
        (ESCAPE.sub(_unescape, file), int(line))
        for file, line in re.findall(r'File "(.*)", line (\d{1,9})', dump)
    ]
    return message, tuple(frames[::-1])


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1][1:], 16))


def explain(
    course: Course,
    answers: Answers,
    exercise: Exercise | None,
    event: Event,
    statement: ast.stmt | None,
) -> Failure:
    called = _notebook_locations(course, answers, event.called)
    ran = tuple(sorted({block.exercise for _, block, _ in called if block.exercise}))
    failure = _located(course, answers, exercise, event)
    return replace(failure, statement=_without_advice(statement) if statement else "", ran=ran)


def at_the_answer(answers: Answers, exercise: Exercise, test: str, message: str) -> Failure:
    """Placed at the lines that the student wrote for this exercise."""
    block = answers.block_of(exercise.name)
    place = f"{answers.lesson.name}, {block.place}" if block else ""
    return Failure(test, message, "", place, tuple(answers.written_lines(exercise)[:MAX_LINES]))


def _located(course: Course, answers: Answers, exercise: Exercise | None, event: Event) -> Failure:
    test = CHECK_CELL if event.title.startswith("check cell") else event.title
    message = _message(event.error, event.message)

    locations = list(_notebook_locations(course, answers, event.frames))
    # The innermost line that the student wrote; failing that, the innermost in a notebook.
    location = next((location for location in locations if location[1].exercise), None)
    if location is None and exercise and answers.block_of(exercise.name):
        return at_the_answer(answers, exercise, test, message)
    if location := location or next(iter(locations), None):
        lesson, block, line = location
        if event.error == "NotImplementedError" and "NotImplementedError" in line[1]:
            mine = exercise and block.exercise == exercise.name
            message = (
                "The placeholder is still there: replace it with your answer."
                if mine
                else f"This needs the exercise {block.exercise} of {lesson}, which is still to do."
            )
        return Failure(test, message, "", f"{lesson}, {block.place}, line {line[0]}", (line,))
    return Failure(test, message)


def _message(error: str, text: str) -> str:
    # What the plugin makes of a plain `assert actual == expected` reads like any other check.
    text = re.sub(r"(?m)^assert failed\n +(expected: .*\n) +", r"\1", text)
    if error == "AssertionError":  # after an author's own message, pytest's workings are noise
        text = re.sub(r"(?s)\nassert .*", "", text)
    lines = [line.rstrip()[:300] for line in text.strip().splitlines() if line.strip()]
    text = "\n".join(lines[:MAX_LINES])
    if error in ERROR_MESSAGES:
        return ERROR_MESSAGES[error]
    if text and error in ("", "AssertionError", "Failed", "LessonNotBuilt"):
        return text
    return f"{error}: {text}" if text else error


def failing_statement(event: Event, tests: Mapping[Path, bytes]) -> ast.stmt | None:
    """Looked up in `tests` and never on the disk, since an answer can name any file as a frame."""
    for file, line in event.frames:
        path = Path(file)
        if path.name.startswith("test_") and path in tests:
            statements = [
                node
                for node in ast.walk(parse(tests[path]))
                if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
            ]
            if statements:
                return max(statements, key=lambda node: node.lineno)
    return None


def written_hint(statement: ast.stmt | None) -> str:
    """Its `hint="..."`, if that is plain text. One that is computed may hold a test's values."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    hints = (
        [k.value for k in call.keywords if k.arg == "hint"] if isinstance(call, ast.Call) else []
    )
    return next((str(hint.value) for hint in hints if isinstance(hint, ast.Constant)), "")


def _without_advice(statement: ast.stmt) -> str:
    """The statement without the advice in it, which the message gives already."""
    statement = copy.deepcopy(statement)
    if isinstance(statement, ast.Assert):
        statement.msg = None
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        statement.value.keywords = [k for k in statement.value.keywords if k.arg != "hint"]
    text = ast.unparse(statement).splitlines()[0]
    return text if len(text) <= 200 else f"{text[:197]}..."


def _notebook_locations(
    course: Course, answers: Answers, frames: Sequence[Frame]
) -> Iterator[tuple[str, Block, tuple[int, str]]]:
    """Where in a notebook each frame's line came from, innermost first."""
    lessons = {course.module_path(lesson): lesson for lesson in course.lessons}
    known = {answers.lesson.name: answers}
    for file, line in dict.fromkeys(reversed(frames)):
        lesson = lessons.get(Path(file))
        if not lesson or is_borrowed(course, lesson) or not course.started_notebook(lesson):
            continue
        if lesson.name not in known:
            known[lesson.name] = current_answers(course, lesson)
        blocks = {block.label: block for block in known[lesson.name].blocks}
        above = Path(file).read_text(encoding="utf-8").split("\n")[: line - 1]
        for offset, text in enumerate(reversed(above)):
            if (header := CELL_HEADER.match(text)) and header[1] in blocks:
                yield lesson.name, blocks[header[1]], blocks[header[1]].line(offset)
                break
