"""The pytest plugin for a lesson's tests, in a test process or in a notebook's kernel.

It logs a `begin` before each test, and one `end` for each exercise: at its first failure, or when
its last test passes. Only that log passes an exercise, whatever the answer prints or exits with.
"""

import importlib
import pdb
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from tito.runner.calls import Answer
from tito.runner.diagnosis import describe_error, find_inputs
from tito.runner.job import Job
from tito.runner.printed import Printed
from tito.runner.seeds import seed
from tito.runner.verdicts import IMPORTING, NOT_WRITTEN, UNTESTED, WHOLE_LESSON


class BasePlugin:
    """What a test is given, whether it runs for a verdict or is replayed."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def seed(self, item: pytest.Item) -> None:
        seed(self.job.module.partition(".")[0], item.name)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "exercise(name): the exercise that this test judges")
        config.addinivalue_line("markers", "hidden: only the grader runs this test")
        for name, exercise in self.job.missing.items():  # so that a file of tests can import it
            vars(importlib.import_module(self.job.module)).setdefault(name, _stub(name, exercise))

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> list[str] | None:
        if op != "==":
            return None
        return ["failed", f"expected: {right!r}", f"actual:   {left!r}"]


def _stub(name: str, exercise: str) -> type:
    def refuse(*args: object, **kwargs: object) -> None:
        raise NotImplementedError(NOT_WRITTEN.format(exercise, name))

    return type(name, (), {"__new__": refuse})


class NoDebugger(pdb.Pdb):
    """What pytest makes of `pdb.set_trace()`: here it is one more way to say `breakpoint()`."""

    def set_trace(self, frame: FrameType | None = None, **options: object) -> None:
        sys.breakpointhook(frame=frame)


class ExercisePlugin(BasePlugin):
    """`on_event` gets what `events.read_event` reads. `namespace` is a live notebook's."""

    def __init__(
        self,
        job: Job,
        on_event: Callable[[dict[str, Any]], None],
        namespace: dict[str, Any] | None = None,
        printed: Printed | None = None,
    ) -> None:
        super().__init__(job)
        self.on_event, self.printed = on_event, printed or Printed()
        self.namespace = namespace or {}
        self.exercise = self.title = ""
        self.tests_left: Counter[str] = Counter()
        self.tests_begun: Counter[str] = Counter()
        self.called: set[tuple[str, int]] = set()  # where each function that this test ran starts
        self.breakpoints: set[tuple[str, int]] = set()  # those that this test met

    def log(self, event: str, **details: Any) -> None:
        test = {"title": self.title, "test_number": self.tests_begun[self.exercise]}
        self.on_event({"event": event, "exercise": self.exercise, **test, **details})

    def begin(self, exercise: str, title: str, seconds: int) -> None:
        self.exercise, self.title = exercise, title
        self.tests_begun[exercise] += 1
        self.called.clear()
        self.breakpoints.clear()
        self.printed.clear()
        self.log("begin", seconds=seconds)

    def fail(self, error: BaseException, again: Callable[[], object] | None = None) -> None:
        self.tests_left[self.exercise] = 0
        printed = self.printed.text if self.job.is_explained else ""
        self.log("end", **describe_error(error), called=list(self.called), printed=printed)
        # After the verdict, which then stands whatever the answer does this time.
        if again and self.job.is_explained:
            self.log("again", seconds=self.job.timeout)
            answer = Answer(self.namespace, self.job.functions.get(self.exercise))
            profile = sys.getprofile()
            if len(self.job.exercises) == 1:  # no earlier failure has started the record
                sys.setprofile(self.record_call)
            try:
                inputs = find_inputs(error, answer, again, self.job.imported)
            finally:
                sys.setprofile(profile)
            self.log("inputs", **inputs, called=list(self.called))
        # Only from now on, since it takes time, and only a later failure can be this one's fault.
        sys.settrace(self.record_call)
        threading.settrace(self.record_call)  # for simulated GPU threads and simulated ranks

    def record_call(self, frame: FrameType, event: str, arg: object) -> None:
        if frame.f_globals is self.namespace:
            self.called.add((frame.f_code.co_filename, frame.f_code.co_firstlineno))

    def pass_breakpoint(
        self, *args: object, frame: FrameType | None = None, **kwargs: object
    ) -> None:
        """A verdict never waits for a person. The test can be replayed for one afterwards."""
        frame = frame or sys._getframe(1)
        place = frame.f_code.co_filename, frame.f_lineno
        if self.job.is_explained and place not in self.breakpoints:
            self.breakpoints.add(place)
            self.log("breakpoint", frames=[place])

    def run(self) -> None:
        with self._listening():
            self.begin(IMPORTING, "importing the module", self.job.import_timeout)
            try:
                self.namespace = self.namespace or vars(importlib.import_module(self.job.module))
            except BaseException as error:  # sys.exit in an exported cell is a failure too
                self.fail(error)
                return
            if not self.job.exercises:
                self.log("end")
                return
            self.begin(IMPORTING, "loading the tests", self.job.start_timeout)
            pytest.main([*self.job.arguments, f"--pdbcls={__name__}:NoDebugger"], plugins=[self])

    @contextmanager
    def _listening(self) -> Iterator[None]:
        hook, trace, thread_trace = sys.breakpointhook, sys.gettrace(), threading.gettrace()
        sys.breakpointhook = self.pass_breakpoint
        try:
            with redirect_stdout(self.printed.stream), redirect_stderr(self.printed.stream):
                yield
        finally:
            sys.breakpointhook = hook
            sys.settrace(trace)
            threading.settrace(thread_trace)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo:
            self.fail(call.excinfo.value.__cause__ or call.excinfo.value)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.name not in self.job.passed_over]
        self.tests_left = Counter(map(exercise_of, items))
        hidden = Counter(exercise_of(item) for item in items if item.get_closest_marker("hidden"))
        self.log("collected", counts=dict(self.tests_left), hidden=hidden)
        wanted = self.job.exercises
        items[:] = [item for name in wanted for item in items if exercise_of(item) == name]
        for name in wanted:
            if not self.tests_left[name]:
                self.log("end", exercise=name, title="none", error="", message=UNTESTED, frames=[])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not self.tests_left[exercise_of(item)]:
            pytest.skip("one failure per exercise is enough to read")
        title = item.name.removeprefix("test_").partition("[")[0].replace("_", " ")
        self.begin(exercise_of(item), title, self.job.timeout)
        self.seed(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        def again() -> None:
            self.seed(item)
            given = getattr(item, "funcargs", {})
            if "tmp_path" in given:  # the first run's files would change the outcome
                given["tmp_path"] = Path(tempfile.mkdtemp(dir=given["tmp_path"].parent))
            item.runtest()

        if self.tests_left[self.exercise] and call.excinfo:
            self.fail(call.excinfo.value, again if call.when == "call" else None)
        elif call.when == "call":
            self.tests_left[self.exercise] -= 1
            if not self.tests_left[self.exercise]:
                self.log("end")
        return (yield)


def exercise_of(item: pytest.Item) -> str:
    mark = item.get_closest_marker("exercise")
    return str(mark.args[0]) if mark and mark.args else WHOLE_LESSON
