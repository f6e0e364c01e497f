"""The process in which pytest runs a lesson's tests, logging each as it starts and ends.

A test passes only when this log says so, whatever the answer prints and however it exits.
"""

import faulthandler
import importlib
import json
import sys
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from tito.verdicts import IMPORTING, WHOLE_LESSON

IMPORT_SECONDS = 60  # at least: a first import may read NumPy and Numba from a cold disk


class Trial:
    def __init__(self, folder: Path) -> None:
        self.job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
        self.events = (folder / "events").open("w", encoding="utf-8")
        self.crash = (folder / "crash").open("w", encoding="utf-8")
        self.failed: set[str] = set()
        faulthandler.enable(self.crash, all_threads=False)

    def log(self, event: str, **details: Any) -> None:
        print(json.dumps({"event": event, **details}), file=self.events, flush=True)

    def begin(self, exercise: str, title: str, seconds: int) -> None:
        self.log("begin", exercise=exercise, title=title)
        # A watchdog outside the interpreter, so it also ends a loop in compiled code.
        faulthandler.dump_traceback_later(seconds, exit=True, file=self.crash)

    def end(self, exercise: str, error: BaseException | None = None) -> None:
        faulthandler.cancel_dump_traceback_later()
        if error is None:
            self.log("end")
            return
        self.failed.add(exercise)
        frames = [
            (f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)
        ]
        self.log("end", error=type(error).__name__, message=str(error)[:5000], frames=frames[-200:])

    def run(self) -> None:
        self.begin(IMPORTING, "importing the module", max(IMPORT_SECONDS, self.job["timeout"]))
        try:
            importlib.import_module(self.job["module"])
        except BaseException as error:  # sys.exit in an exported cell is a failure like any other
            self.end(IMPORTING, error)
            return
        self.end(IMPORTING)
        pytest.main(self.job["arguments"], plugins=[self])

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "exercise(name): the exercise that this test judges")

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo:
            error = call.excinfo.value
            self.begin(IMPORTING, "loading the tests", IMPORT_SECONDS)
            self.end(IMPORTING, error.__cause__ or error)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        judged = [exercise_of(item) for item in items]
        self.log("collected", counts={name: judged.count(name) for name in dict.fromkeys(judged)})
        wanted = self.job["exercises"]
        items[:] = sorted(
            (item for item in items if exercise_of(item) in wanted),
            key=lambda item: wanted.index(exercise_of(item)),
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if exercise_of(item) in self.failed:
            pytest.skip("one failure per exercise is enough to read")
        title = item.name.removeprefix("test_").partition("[")[0].replace("_", " ")
        self.begin(exercise_of(item), title, self.job["timeout"])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        over = call.when == "call" or (call.when == "setup" and call.excinfo)
        if over and exercise_of(item) not in self.failed:
            self.end(exercise_of(item), call.excinfo.value if call.excinfo else None)
        return (yield)


def exercise_of(item: pytest.Item) -> str:
    mark = item.get_closest_marker("exercise")
    return str(mark.args[0]) if mark and mark.args else WHOLE_LESSON


if __name__ == "__main__":
    Trial(Path(sys.argv[1])).run()
