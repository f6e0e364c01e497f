"""Writing a lesson's notebook: for the first time, in another format, or afresh."""

from pathlib import Path

from tito.build.export import record_written
from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.course.progress import locked_progress
from tito.notebooks.beside import put_beside, with_pictures
from tito.notebooks.handout import handout, handout_bytes
from tito.notebooks.merging import with_course_ids
from tito.notebooks.migration.migrate import format_of
from tito.notebooks.notebook import notebook_text, read_with_format
from tito.util.backups import attempts, compare_and_swap, replace_work
from tito.util.errors import TitoError
from tito.util.files import back_up
from tito.workspace.kernel_launcher import write_launcher


def start_lesson(
    course: Course, lesson: Lesson, suffix: str | None
) -> tuple[Path, bool, Path | None]:
    """The lesson's notebook, whether it is new, and the backup if its format was changed."""
    with locked_progress(course) as progress:
        write_launcher(course, lesson)
        put_beside(course, lesson)
        old = course.started_notebook(lesson)
        if old and suffix in (None, old.suffix.lower()):
            return old, False, None
        path = course.notebook_path(lesson, suffix or ".ipynb")
        if old:
            return path, False, _convert(course, lesson, old, path)
        cells = handout(course, lesson)
        blank = handout_bytes(course, lesson, cells, path.suffix)
        record_written(course, cells, progress[lesson])
        return path, compare_and_swap(path, None, blank, course.backups), None


def _convert(course: Course, lesson: Lesson, old: Path, new: Path) -> Path:
    """Returns the backup of the version that was converted."""
    for seen in attempts(old):
        cells, stamp = read_with_format(old)
        version = format_of(course, cells, stamp)
        cells = with_pictures(course, lesson, with_course_ids(cells, handout(course, lesson)))
        text = notebook_text(cells, lesson.name, new.suffix, {}, version).encode()
        backup = back_up(old, course.backups, seen)
        if not compare_and_swap(new, None, text, course.backups):
            raise TitoError(f"{new} has just been saved.", "Rename it, or work on in it.")
        if compare_and_swap(old, seen, None, course.backups):
            break
        compare_and_swap(new, text, None, course.backups)  # it lacks a save that came meanwhile
    return backup


def reset_lesson(course: Course, lesson: Lesson) -> tuple[Path, list[Path]]:
    """The fresh notebook, and the backups of what it and the files beside it replaced."""
    with locked_progress(course) as progress:
        cells = handout(course, lesson)
        path = course.started_notebook(lesson) or course.notebook_path(lesson)
        fresh = handout_bytes(course, lesson, cells, path.suffix)
        backups = replace_work(path, fresh, course.backups) + put_beside(course, lesson, True)
        record_written(course, cells, progress[lesson])
        record = progress[lesson]
        record.hints_shown, record.outcomes, record.had_passed = {}, {}, False
        return path, backups
