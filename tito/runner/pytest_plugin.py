"""The pytest plugin for a lesson's tests. Run as a program, it is the test process.

It logs a `begin` before each test, and one `end` for each exercise: at its first failure, or when
its last test passes. Only that log passes an exercise, whatever the answer prints or exits with.
In a sandbox it runs from a copy, with no more of tito than `pytest_process.PLUGIN_FILES`.
"""

import faulthandler
import importlib
import json
import os
import signal
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from tito.runner import numba_errors
from tito.runner.verdicts import IMPORTING, UNTESTED, WHOLE_LESSON

RESERVED_MEGABYTES = 4000  # for buffers and thread stacks that are mapped, but hardly touched
MAX_FILE_BYTES = 2**30
ORPHAN_SECONDS = 24 * 3600  # ends a process that sleeps on after tito was killed


class ExercisePlugin:
    def __init__(self, folder: Path) -> None:
        self.job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
        self.exercise = self.title = ""
        self.tests_left: Counter[str] = Counter()
        self.called: set[tuple[str, int]] = set()  # where each function that this test ran starts
        # From here on stdout takes only the log, and stderr only faulthandler's traceback.
        self.events, self.crash = os.fdopen(os.dup(1), "w", encoding="utf-8"), os.dup(2)
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        faulthandler.enable(self.crash, all_threads=False)
        faulthandler.dump_traceback_later(ORPHAN_SECONDS, exit=True, file=self.crash)
        if sys.platform != "win32":
            # Handled outside the interpreter, so it also ends a loop in compiled code.
            faulthandler.register(signal.SIGPROF, self.crash, all_threads=False, chain=True)
        if self.job["megabytes"]:
            _limit_resources(self.job["megabytes"])

    def log(self, event: str, **details: Any) -> None:
        entry = {"event": event, "exercise": self.exercise, "title": self.title, **details}
        print(json.dumps(entry), file=self.events, flush=True)

    def begin(self, exercise: str, title: str, seconds: int) -> None:
        self.exercise, self.title = exercise, title
        self.log("begin", seconds=seconds)
        self.called.clear()
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_PROF, seconds)

    def fail(self, error: BaseException) -> None:
        self.tests_left[self.exercise] = 0
        frames = [
            (f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)
        ]
        kind, message = type(error).__name__, str(error)
        if numba_errors.is_compile_error(error):
            frames += numba_errors.places(message)
            message = numba_errors.cause(message)
        self.log("end", error=kind, message=message[:5000], frames=frames, called=list(self.called))
        # Only from now on, since it takes time, and only a later failure can be this one's fault.
        sys.settrace(self.record_call)
        threading.settrace(self.record_call)  # for simulated GPU threads and simulated ranks

    def record_call(self, frame: FrameType, event: str, arg: object) -> None:
        if frame.f_globals.get("__name__") == self.job["module"]:
            self.called.add((frame.f_code.co_filename, frame.f_code.co_firstlineno))

    def run(self) -> None:
        self.begin(IMPORTING, "importing the module", self.job["import_timeout"])
        try:
            importlib.import_module(self.job["module"])
        except BaseException as error:  # sys.exit in an exported cell is a failure like any other
            self.fail(error)
            return
        if not self.job["exercises"]:
            self.log("end")
            return
        self.begin(IMPORTING, "loading the tests", self.job["start_timeout"])
        pytest.main(self.job["arguments"], plugins=[self])

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "exercise(name): the exercise that this test judges")
        config.addinivalue_line("markers", "hidden: only the grader runs this test")

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo:
            self.fail(call.excinfo.value.__cause__ or call.excinfo.value)

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> list[str] | None:
        if op != "==":
            return None
        return ["failed", f"expected: {right!r}", f"actual:   {left!r}"]

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.tests_left = Counter(map(exercise_of, items))
        hidden = Counter(exercise_of(item) for item in items if item.get_closest_marker("hidden"))
        self.log("collected", counts=self.tests_left, hidden=hidden)
        wanted = self.job["exercises"]
        items[:] = [item for name in wanted for item in items if exercise_of(item) == name]
        for name in wanted:
            if not self.tests_left[name]:
                self.log("end", exercise=name, title="none", error="", message=UNTESTED, frames=[])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not self.tests_left[exercise_of(item)]:
            pytest.skip("one failure per exercise is enough to read")
        title = item.name.removeprefix("test_").partition("[")[0].replace("_", " ")
        self.begin(exercise_of(item), title, self.job["timeout"])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if self.tests_left[self.exercise] and call.excinfo:
            self.fail(call.excinfo.value)
        elif call.when == "call":
            self.tests_left[self.exercise] -= 1
            if not self.tests_left[self.exercise]:
                self.log("end")
        return (yield)


def _limit_resources(megabytes: int) -> None:
    """These hold between two of tito's looks at the process, and after tito itself is killed."""
    if sys.platform == "linux":
        import resource

        limits = {
            resource.RLIMIT_DATA: (megabytes + RESERVED_MEGABYTES) * 10**6,
            resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
            resource.RLIMIT_CORE: 0,
        }
        for kind, limit in limits.items():
            if not 0 <= resource.getrlimit(kind)[1] < limit:
                resource.setrlimit(kind, (limit, limit))


def exercise_of(item: pytest.Item) -> str:
    mark = item.get_closest_marker("exercise")
    return str(mark.args[0]) if mark and mark.args else WHOLE_LESSON


if __name__ == "__main__":
    ExercisePlugin(Path(sys.argv[1])).run()
    os._exit(0)  # a normal exit would wait for any thread that an answer left running
