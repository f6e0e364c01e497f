"""`tito grade`: scoring a folder of submissions, several at a time, and never one twice."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tito
from tito.course.course import STATE_FOLDER
from tito.grading.examiner import Examiner
from tito.grading.score import Score, ungraded
from tito.grading.scoring import score
from tito.grading.submissions import Submission, is_clutter, printable, read_submission
from tito.notebooks.notebook import Cell, notebook_text
from tito.util.errors import TitoError
from tito.util.files import digest, file_digest, files_under, read_versioned, write_versioned

SCORE_FORMAT = 3
SCORES = STATE_FOLDER / "scores"


def entries_in(folder: Path, but: list[Path]) -> list[Path]:
    if not folder.is_dir():
        raise TitoError(
            f"{folder} is not a folder.",
            "Name a folder with one entry for each student. If they came in one zip, unpack it.",
        )
    entries = [x for x in sorted(folder.iterdir()) if not is_clutter(x.name) and x not in but]
    if not entries:
        raise TitoError(f"{folder} has no submissions.", "Put one entry in it for each student.")
    return entries


class Grader:
    """Each score is stored as it is made, with a digest of all that it depends on."""

    def __init__(self, examiner: Examiner, out: Path) -> None:
        self.examiner, self.out = examiner, out
        self.lesson, self.given = examiner.lesson, examiner.shown.cells
        self.conditions = _conditions(examiner)

    def stored(self, entry: Path) -> Score:
        return stored_score(self.out, self.lesson.name, entry.name)

    def read(self, entry: Path) -> Submission:
        with tempfile.TemporaryDirectory() as scratch:
            return read_submission(entry, self.lesson, self._blanks, Path(scratch))

    def grade(self, entry: Path) -> bool:
        """Returns whether an earlier run's score still held."""
        path, key = _score_path(self.out, self.lesson.name, entry.name), ""
        try:
            submission = self.read(entry)
        except (TitoError, OSError) as error:
            result = ungraded(printable(entry.name), self.given, str(error))
        else:
            key = f"{self.conditions} {submission.digest}"
            if path.exists() and _stored(path)["key"] == key:
                return True
            try:
                result = score(self.examiner, submission)
            except Exception as error:  # an answer can wreck its folder; the class must not wait
                # Not its message, which may quote what an answer wrote in a secret run
                cause = getattr(error, "strerror", None) or type(error).__name__
                reason = f"Grading stopped ({cause}). The next run will try it again."
                result, key = ungraded(submission.file, self.given, reason), ""
        write_versioned(path, SCORE_FORMAT, {"key": key, **asdict(result)})
        return False

    @property
    def _blanks(self) -> list[list[Cell]]:
        migration = self.examiner.migration
        return [self.given, migration.old_blank] if migration else [self.given]


def stored_score(out: Path, lesson: str, entry: str) -> Score:
    return Score.from_json(_stored(_score_path(out, lesson, entry)))


def _score_path(out: Path, lesson: str, entry: str) -> Path:
    return out / SCORES / f"{digest(f'{lesson}/{entry}')}.json"


def _stored(path: Path) -> dict[str, Any]:
    return read_versioned(path, SCORE_FORMAT, f"Delete {path.parent}, and grade again.")


def _conditions(examiner: Examiner) -> str:
    """A digest of all that a score depends on, but for the submission."""
    workspace, lesson, conditions = examiner.workspace, examiner.lesson, examiner.conditions
    facts: list[object] = [
        *(tito.__version__, SCORE_FORMAT, lesson.hints, lesson.deeper_share),
        *(lesson.runs_checks, lesson.runs_tests),
        *(conditions.limits.seconds, conditions.limits.megabytes, examiner.course_digest),
        conditions.sandbox and conditions.sandbox.blocks_network,
        repr(examiner.migration),
        *map(file_digest, files_under(workspace.package)),
    ]
    for tests in (examiner.shown, examiner.complete):
        facts += [notebook_text(tests.cells, lesson.name), repr(sorted(tests.files.values()))]
    return digest(json.dumps(facts))
