"""How long `%tito test EXERCISE` takes in a real kernel, from the request to the reply."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from jupyter_client.manager import start_new_kernel
from results import record
from tito_commands import ENVIRONMENT, ROOT, tito

from tito.course.course import open_course
from tito.notebooks.answers import says_export
from tito.notebooks.handout import exercises, handout
from tito.notebooks.notebook import Cell
from tito.notebooks.set_up_cell import is_set_up

LAST_LESSON = 8
RUNS = 3


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    exercise: str


class Notebook:
    def __init__(self, client: Any, process: psutil.Process) -> None:
        self.client, self.process = client, process

    def run(self, code: str) -> str:
        shown: list[str] = []
        reply = self.client.execute_interactive(
            code, output_hook=lambda x: shown.append(x["content"].get("data", {}).get("text/plain"))
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return "\n".join(filter(None, shown))

    def test(self, exercise: str) -> Timing:
        cpu, start = sum(self.process.cpu_times()[:4]), time.perf_counter()
        shown = self.run(f"%tito test {exercise}")
        seconds = time.perf_counter() - start
        assert f"passed  {exercise}" in shown, shown
        return Timing(seconds, sum(self.process.cpu_times()[:4]) - cpu, exercise)


@contextmanager
def solved_notebook(folder: Path, cells: list[Cell]) -> Iterator[Notebook]:
    """A new kernel that has run every answer. The saved notebook stays blank."""
    manager: Any
    manager, client = start_new_kernel(cwd=str(folder), env=ENVIRONMENT)
    try:
        notebook = Notebook(client, psutil.Process(manager.provisioner.pid))
        for cell in cells:
            if is_set_up(cell) or says_export(cell):
                notebook.run(cell.source)
        yield notebook
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def report(subject: str, timings: list[Timing]) -> None:
    times = [timing.seconds for timing in timings]
    record(
        "notebook", subject, {"Median (s)": statistics.median(times), "Worst (s)": max(times)}, 2
    )


def main() -> None:
    course, first_calls, later_calls = open_course(ROOT), [], []
    with tempfile.TemporaryDirectory() as name:
        workspace = Path(name) / "workspace"
        tito(ROOT, "init", str(workspace))
        for lesson in (each for each in course.lessons if int(each.number) <= LAST_LESSON):
            tito(workspace, "start", lesson.name, "--no-open")
            folder, cells = workspace / "modules" / lesson.name, handout(course, lesson)
            names = [exercise.name for exercise in exercises(cells)]
            with solved_notebook(folder, cells) as notebook:
                first_calls.append(notebook.test(names[0]))
                timings = [sorted(notebook.test(x) for _ in range(RUNS))[RUNS // 2] for x in names]
            # A first call also imports pytest, so the worst one is on the slowest exercise.
            with solved_notebook(folder, cells) as notebook:
                first_calls.append(
                    notebook.test(max(timings, key=lambda x: x.cpu_seconds).exercise)
                )
                assert "recorded as passed" in notebook.run("%tito test")
            later_calls += timings
    report("a kernel's first", first_calls)
    report("any later one", later_calls)


if __name__ == "__main__":
    main()
