"""A student's written questions: which are unanswered, the course's answers, and lost cells."""

import re
from contextlib import suppress
from dataclasses import dataclass

from tito.course.course import Course, installed_course
from tito.course.lesson import Lesson
from tito.notebooks.handout import handout
from tito.notebooks.notebook import Cell, read_notebook
from tito.notebooks.questions import Question, questions, written_answers
from tito.util.errors import NOT_PASSING, TitoError
from tito.workspace.borrow import origin_of

EVERY_QUESTION = ("questions", "question")  # what may be typed in place of one's name


@dataclass(frozen=True)
class Answered:
    question: Question  # with its model answer and rubric
    own: str

    @property
    def sections(self) -> dict[str, str]:
        asked = self.question
        texts = {"Yours": self.own, "The course's": asked.model_answer, "Rubric": asked.rubric}
        return {title: text for title, text in texts.items() if text}


def questions_named(given: list[Cell], spelling: str) -> list[Question]:
    word = spelling.strip().strip("`").lower().replace("_", "-")
    named = [x for x in questions(given) if x.name.lower().replace("_", "-") == word]
    return named or questions(given) * (word in EVERY_QUESTION)


def _saved_answers(course: Course, lesson: Lesson, given: list[Cell]) -> dict[str, str]:
    path = course.started_notebook(lesson)
    return written_answers(read_notebook(path), given) if path else {}


def has_written(course: Course, lesson: Lesson) -> bool:
    with suppress(TitoError):  # a notebook that cannot be read is the usual reason for a reset
        return any(_saved_answers(course, lesson, handout(course, lesson)).values())
    return False


def unanswered_note(course: Course, lesson: Lesson) -> str:
    """Only for a lesson that is assigned: to a student alone, the questions are optional."""
    with suppress(TitoError):  # testing says why a notebook cannot be read
        if lesson.name in course.assigned and course.started_notebook(lesson):
            return _unanswered_note(course, lesson, handout(course, lesson))
    return ""


def _unanswered_note(course: Course, lesson: Lesson, given: list[Cell]) -> str:
    answers, restore = _saved_answers(course, lesson, given), course.short_name(lesson)
    left = [
        f"{x.name}{_place(given, x)}"
        if x.name in answers
        else f"{x.name}, which is missing (`tito reset {restore} --cell {x.name}` adds it)"
        for x in questions(given)
        if not answers.get(x.name)
    ]
    count = f"{len(left)} written questions" if len(left) > 1 else "a written question"
    return f"{lesson.name} has {count} with no saved answer: {'; '.join(left)}." * bool(left)


def _place(given: list[Cell], question: Question) -> str:
    """A notebook does not show a cell's name, so it is found by its heading."""
    at = next(at for at, x in enumerate(given) if x.is_question and x.name == question.name)
    text = "\n".join(cell.source for cell in given[: at + 1] if cell.kind == "markdown")
    headings = re.findall(r"(?m)^#{2,} +(.+)", re.sub(r"(?s)```.*?```", "", text))
    return f', under "{headings[-1]}"' if headings else ""


def answered(course: Course, lesson: Lesson, asked: list[Question] | None = None) -> list[Answered]:
    """Each question that the saved notebook answers. If some are `asked` for, one must be."""
    if lesson.name in course.assigned:
        return []
    given = handout(course, lesson)
    own = _saved_answers(course, lesson, given)
    names = [x.name for x in asked or questions(given) if own.get(x.name)]
    if asked and not names:
        raise TitoError(
            f"The saved notebook of {lesson.name} has no answer to that yet. "
            "The course's is shown once you have written yours.",
            f"Answer {asked[0].name}{_place(given, asked[0])}, and save the notebook.",
            NOT_PASSING,
        )
    solved = _solved_questions(course, lesson) if names else {}
    found = [Answered(solved[name], own[name]) for name in names if name in solved]
    if asked and not found:
        raise TitoError(
            f"Your copy of the course has no model answer to {names[0]}.",
            "Install the whole course that this workspace was made from.",
        )
    return found


def _solved_questions(course: Course, lesson: Lesson) -> dict[str, Question]:
    reference = (origin_of(course) or installed_course()) if course.is_workspace else course
    known = (handout(reference, x) for x in reference.lessons if x.name == lesson.name)
    return {x.name: x for cells in known for x in questions(cells) if x.model_answer or x.rubric}
