"""Writing the copying report, for the entry that counts of each student."""

from pathlib import Path

from tito.grading.grader import Grader
from tito.marks.class_pages import COPYING
from tito.marks.platforms import sender_of
from tito.marks.totals import Standing
from tito.util.errors import TitoError
from tito.util.files import write


def write_copying_report(
    grader: Grader, entries: list[Path], standings: list[Standing]
) -> list[str]:
    """Returns what to tell the instructor."""
    from tito.grading.copying import copying_report  # late, since it imports NumPy

    paths, examiner = {entry.name: entry for entry in entries}, grader.examiner
    assert examiner.solution
    # Without a roster, one student's two entries have a row each, and are sure to be alike.
    graded = sorted(
        (x for x in standings if not x.counted.score.error), key=lambda x: x.counted.total
    )
    best = {sender_of(x.counted.entry) or x.owner.name: x for x in graded}
    try:
        cells = {x.owner.name: grader.read(paths[x.counted.entry]).cells for x in best.values()}
        cells, solved = dict(sorted(cells.items())), examiner.solution.cells
        report = copying_report(grader.lesson, grader.given, solved, cells, examiner.migration)
    except TitoError as error:
        (grader.out / COPYING).unlink(missing_ok=True)
        return [f"Nothing was compared for copying. {error.message} {error.next_step}"]
    write(grader.out / COPYING, report.page)
    count = "1 pair is" if len(report.pairs) == 1 else f"{len(report.pairs)} pairs are"
    note = f"{count} unusually alike: read {grader.out / COPYING}. That changes no mark."
    return [note] * bool(report.pairs)
