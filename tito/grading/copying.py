"""The copying report: which submissions are unusually like each other, or like the solution."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec

from tito.course.extras import install_command
from tito.course.lesson import Lesson
from tito.grading.copying_fingerprints import Reader
from tito.grading.copying_page import copying_page
from tito.grading.copying_pairs import Pair, alike_groups
from tito.notebooks.migration.migrate import Migration
from tito.notebooks.notebook import Cell
from tito.util.errors import TitoError

SOLUTION = "The course's solution"


@dataclass(frozen=True)
class CopyingReport:
    pairs: list[Pair]  # n - 1 of them link a group of n
    page: bytes


def copying_report(
    lesson: Lesson,
    blank_cells: list[Cell],
    solved_cells: list[Cell],
    submissions: Mapping[str, list[Cell]],
    migration: Migration | None = None,
) -> CopyingReport:
    """Submissions are as handed in. `migration` has the code that an earlier release gave."""
    if not find_spec("copydetect"):
        raise TitoError(
            "The copying report needs copydetect, of the classroom extra.",
            install_command(["copydetect"]),
        )
    earlier = [*migration.old_blank, *migration.renamed(migration.old_blank)] if migration else []
    reader = Reader(lesson, blank_cells, earlier)
    notebooks = [(SOLUTION, solved_cells), *submissions.items()]
    groups = alike_groups([(label, reader.work(cells)) for label, cells in notebooks])
    pairs = [pair for group in groups for pair in group]
    return CopyingReport(pairs, copying_page(lesson, groups, len(submissions)))
