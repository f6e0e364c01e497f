"""`tito submit`: the one zip that a student hands in."""

import json
import shutil
import tempfile
from pathlib import Path

import tito
from tito.build.export import current_answers, refuse_unsaved, required_notebook
from tito.build.given import given_files, remove_given
from tito.build.modules import install
from tito.course.course import Course, locked
from tito.course.lesson import Lesson
from tito.course.progress import Progress
from tito.grading.examiner import Examiner, copy_package
from tito.grading.partial_credit import editing_warnings
from tito.grading.score import Score
from tito.grading.scoring import score
from tito.grading.submissions import RECEIPT, SUBMISSION_FORMAT, read_submission
from tito.notebooks.migration.migrate import migration_for
from tito.runner.limits import Limits
from tito.runner.pytest_process import Conditions
from tito.runner.sandbox import best_sandbox
from tito.util.errors import TitoError
from tito.util.files import write, zip_bytes
from tito.workspace.borrow import solution_for
from tito.workspace.suites import all_tests
from tito.workspace.testing import export_outdated


def submit(workspace: Course, lesson: Lesson, target: Path) -> tuple[Score, list[Lesson]]:
    """The least score to expect, and the prerequisites for which it ran the student's code."""
    notebook = required_notebook(workspace, lesson)
    # What the grader could not read is refused here too, with its cause.
    refuse_unsaved(workspace, current_answers(workspace, lesson), Progress(workspace)[lesson])
    if target.suffix.lower() != ".zip":
        raise TitoError(f"{target} does not end in .zip.", "Name a zip file.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        saved = Path(shutil.copy(notebook, scratch))  # so that what is scored is what is sent
        prepared, own = _as_the_grader_has_it(workspace, lesson, scratch / "workspace")
        tests = all_tests(workspace, lesson)
        # Confined, so that an answer which needs a file of the student's fails here too
        conditions = Conditions(Limits(lesson.timeout), best_sandbox([workspace.root]))
        submission = read_submission(saved, lesson, [tests.cells], scratch)
        migration = migration_for(workspace, lesson)
        examiner = Examiner(prepared, lesson, conditions, tests, tests, migration=migration)
        expected = score(examiner, submission)
        # Those are for the instructor. The student is told of each cell, with its way back.
        edits = editing_warnings(submission.cells, tests.cells)
        expected.warnings = [warning for warning in expected.warnings if warning not in edits]
        receipt = {
            "format": SUBMISSION_FORMAT,
            "lesson": lesson.name,
            "tito": tito.__version__,
            "expected": expected.total,
            "max": expected.maximum,
        }
        files = {notebook.name: saved.read_bytes(), RECEIPT: json.dumps(receipt, indent=1).encode()}
    with locked(workspace.root):
        write(target, zip_bytes(files))
    return expected, own


def _as_the_grader_has_it(
    workspace: Course, lesson: Lesson, root: Path
) -> tuple[Course, list[Lesson]]:
    """A copy with the course's prerequisites, but for assigned ones, which are not ours to have."""
    own = [each for each in workspace.needed_by(lesson) if each.name in workspace.assigned]
    export_outdated(workspace, own)
    copy, needed = copy_package(workspace, root), workspace.needed_by(lesson)
    if workspace.given:  # the student's own files are not handed in
        found = (path.relative_to(copy.package) for path in given_files(copy))
        extra = {path for path in found if path.name != "__init__.py"}
        remove_given(copy, extra - set(map(Path, workspace.given)))
    for other in workspace.lessons:
        if other not in needed:
            copy.module_path(other).unlink(missing_ok=True)
        elif other not in own:
            install(copy, other, solution_for(workspace, other))
    return copy, own
