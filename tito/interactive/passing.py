"""What follows a lesson's pass in its notebook: the export, the record, and the next notebook."""

from pathlib import Path

from tito.build.export import export_answers, unsaved_error
from tito.build.headers import is_borrowed
from tito.build.index import write_index
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.course.progress import locked_progress
from tito.interactive.live_cells import LiveNotebook
from tito.notebooks.answers import Answers
from tito.notebooks.beside import with_pictures
from tito.notebooks.merging import with_course_ids
from tito.notebooks.notebook import notebook_text
from tito.runner.verdicts import Report
from tito.util.backups import compare_and_swap
from tito.util.files import back_up, file_digest
from tito.workspace.start import start_lesson
from tito.workspace.status import lesson_statuses
from tito.workspace.testing import record_outcomes


def record_pass(course: Course, notebook: LiveNotebook, report: Report) -> list[Path]:
    """Export the code that passed. Returns the backup of a module that was edited by hand."""
    answers, lesson = notebook.answers, notebook.answers.lesson
    with locked_progress(course) as progress:
        record = progress[lesson]
        earlier_copy = record.unsaved.get("copy") if record.code == answers.code_digest else None
        done = export_answers(course, answers, record)
        write_index(course)
        record_outcomes(record, file_digest(done.module), report)
        if course.is_workspace and not course.started_notebook(lesson):
            # It runs under another name, so the file that is handed in is not open anywhere.
            compare_and_swap(answers.path, None, _as_file(course, answers), course.backups)
        elif not notebook.is_saved:
            record.unsaved = {"file": notebook.saved.code_digest, "cells": answers.cells_digest}
            if notebook.unsaved or not notebook.not_run:
                # In case the notebook is closed with no save
                copy = _as_file(course, answers)
                name = earlier_copy or back_up(answers.path, course.backups, copy).name
                record.unsaved["copy"] = name
    return done.backups


def record_if_saved(course: Course, notebook: LiveNotebook, report: Report) -> None:
    """What does not pass is recorded as `tito test` would, if it displaces no other code."""
    lesson = notebook.answers.lesson
    if not (course.is_workspace and notebook.is_saved and course.started_notebook(lesson)):
        return
    with locked_progress(course) as progress:
        record, module = progress[lesson], course.module_path(lesson)
        is_edited = file_digest(module) not in ("", record.module)
        if (
            is_edited
            or is_borrowed(course, lesson)
            or unsaved_error(course, notebook.saved, record)
        ):
            return
        export_answers(course, notebook.answers, record)
        write_index(course)
        record_outcomes(record, file_digest(module), report)


def _as_file(course: Course, answers: Answers) -> bytes:
    cells = with_pictures(course, answers.lesson, with_course_ids(answers.cells, answers.given))
    return notebook_text(cells, answers.lesson.name, answers.path.suffix).encode()


def next_notebook(course: Course, passed: Lesson, suffix: str) -> tuple[Lesson, Path] | None:
    """The next unfinished lesson that is open to the student, written if it is not there yet."""
    done = {each.lesson.name for each in lesson_statuses(course) if each.can_be_built_on} | {
        passed.name
    }
    ready = [x for x in course.lessons if x.name not in done and done.issuperset(x.prerequisites)]
    later = course.lessons[course.lessons.index(passed) :]
    lesson = next((x for x in ready if x in later), next(iter(ready), None))
    if lesson is None:
        return None
    return lesson, course.started_notebook(lesson) or start_lesson(course, lesson, suffix)[0]
