"""How long `tito grade` takes on a class of each size, and how much memory it needs."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
from results import record

from tito.authoring.mutations import mutants
from tito.course.course import open_course
from tito.notebooks.handout import blanked, exercises, handout
from tito.notebooks.notebook import notebook_text

ROOT = Path(__file__).resolve().parents[1]
SIZES = (50, 100, 200)


def write_class(folder: Path, size: int) -> None:
    """Of each fifty: 25 right, 15 with a wrong answer, 8 half done, a syntax error, a loop."""
    course = open_course(ROOT)
    lesson = course.lesson("01")
    solved = handout(course, lesson)
    found = exercises(solved)
    wrong = [mutant for exercise in found for mutant in mutants(exercise)]
    last = found[-1]
    folder.mkdir()
    for number in range(size):
        cells, place, changes = solved, number % 50, {}
        if 25 <= place < 40:
            mutant = wrong[7 * number % len(wrong)]
            changes = {mutant.exercise: mutant.source}
        elif 40 <= place < 48:
            cells = blanked(solved, [exercise.name for exercise in found[len(found) // 2 :]])
        elif place >= 48:
            fault = "x = (" if place == 48 else "while True: pass"
            changes = {last.name: last.cell.source.replace("### BEGIN SOLUTION", fault)}
        cells = [replace(cell, source=changes.get(cell.grade_id, cell.source)) for cell in cells]
        (folder / f"{number}_{lesson.name}.ipynb").write_text(
            notebook_text(cells, lesson.name), "utf-8"
        )


def grade(folder: Path, out: Path) -> tuple[float, float, float]:
    """Seconds, and the peak MB of tito itself and of all its processes together."""
    command = [
        sys.executable,
        "-m",
        "tito",
        "grade",
        str(folder),
        "--lesson",
        "01",
        "--out",
        str(out),
    ]
    start, own, together = time.perf_counter(), 0, 0
    process = psutil.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [
                each.memory_info().rss for each in (process, *process.children(recursive=True))
            ]
            own, together = max(own, sizes[0]), max(together, sum(sizes))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - start, own / 1e6, together / 1e6


def main() -> None:
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            folder, out = Path(name) / "class", Path(name) / "out"
            write_class(folder, size)
            seconds, own, together = grade(folder, out)
            rows = json.loads((out / "grades.json").read_text(encoding="utf-8"))["students"]
            full = sum(set(row["outcomes"].values()) == {"passed"} for row in rows)
            assert len(rows) == size and full >= size // 2 and not any(row["error"] for row in rows)
            figures = {"Time (s)": seconds, "Peak of `tito` (MB)": own}
            figures |= {"With its workers (MB)": together, "Again (s)": grade(folder, out)[0]}
            record("grading", str(size), figures)


if __name__ == "__main__":
    main()
