"""Starting one test process, and reading its log.

An answer runs in that process and may write anything to the log. So the log is only ever data
here: no name in it is opened, and what is not a well-formed event is passed over.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from tito.answers import Answers
from tito.check_cells import checks_as_tests
from tito.course import Course
from tito.files import MB
from tito.limits import Ending, Limits, Step, run_limited
from tito.processes import environment
from tito.sandbox.base import Sandbox, clean_environment
from tito.strays import own_files

Frame = tuple[str, int]
START_SECONDS = 60  # at least: a first import may have to compile NumPy's and Numba's sources
LOG_LIMIT = 5 * MB
RUNNER = ("__init__", "errors", "names", "numba_errors", "trial", "verdicts")
CHECKS = Path("test_checks.py")
PYTEST_OPTIONS = [
    "--import-mode=importlib", "--capture=no", "--tb=no", "--color=no",
    "-p", "no:cacheprovider", "-p", "no:faulthandler",
]  # fmt: skip
SETTINGS = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
    "MPLBACKEND": "agg",
    # More threads spin while they wait, which on a busy machine uses up the CPU time.
    **dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"),
}


@dataclass(frozen=True)
class Conditions:
    """For code that is not the user's own."""

    limits: Limits
    sandbox: Sandbox | None = None  # with one, the environment is clean too
    tests: Mapping[Path, bytes] | None = None  # in place of the folder's own
    test_count: int = 10_000


@dataclass(frozen=True)
class Event:
    kind: str
    exercise: str
    title: str
    seconds: int = 0
    has_failed: bool = False
    error: str = ""
    message: str = ""
    frames: tuple[Frame, ...] = ()
    called: tuple[Frame, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    hidden: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class TrialRun:
    events: list[Event]
    ending: Ending
    stderr: str
    tests: dict[Path, bytes]  # by the paths that the process knew them by


def run_trial(
    course: Course, answers: Answers, wanted: list[str], conditions: Conditions | None
) -> TrialRun:
    lesson = answers.lesson
    slow_start = max(conditions.limits.seconds if conditions else lesson.timeout, START_SECONDS)
    import_seconds = conditions.limits.seconds if conditions else slow_start
    conditions = conditions or Conditions(Limits(lesson.timeout, None, is_patient=False))
    limits, sandbox = conditions.limits, conditions.sandbox

    tests = dict(_own_tests(course, answers) if conditions.tests is None else conditions.tests)
    has_tests = lesson.runs_tests and any(path.is_relative_to(lesson.tests) for path in tests)
    tests[CHECKS] = checks_as_tests(answers).encode()
    # Copies, named from where pytest starts: it takes `[` or `::` in a path for a choice of tests.
    named = [f"../given/{path.as_posix()}" for path in [CHECKS] + [lesson.tests] * has_tests]
    folders = ["-c", "../given/pytest.ini", "--confcutdir=../given", "--rootdir=../given"]
    job = {
        "module": lesson.exports_to,
        "exercises": wanted,
        "timeout": limits.seconds,
        "import_timeout": import_seconds,
        "start_timeout": slow_start,
        "megabytes": limits.megabytes,
        "arguments": [*folders, "--basetemp=scratch", *PYTEST_OPTIONS, *named],
    }
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        given, home = folder / "given", folder / "home"
        home.mkdir()
        _lay_out(given, tests | {Path("job.json"): json.dumps(job).encode()})
        (given / "pytest.ini").touch()
        command = [sys.executable, "-m", "tito.trial", str(given)]
        if sandbox:
            command, variables = _confined(course, command, sandbox, folder)
        else:
            variables = environment(course)
        with (
            (folder / "log").open("wb") as stdout,
            (folder / "log").open("rb") as log_file,
            (folder / "stderr").open("w+b") as stderr,
        ):
            log = _Log(log_file, {limits.seconds, slow_start}, conditions.test_count)
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            ending = run_limited(
                command, limits, log.current_step, cwd=home, env=variables | SETTINGS, **streams
            )
            log.current_step()
            stderr.seek(0)
            dump = stderr.read(LOG_LIMIT).decode(errors="replace").replace("\r\n", "\n")
    return TrialRun(log.events, ending, dump, {given / path: code for path, code in tests.items()})


def _own_tests(course: Course, answers: Answers) -> dict[Path, bytes]:
    found = own_files(course.materials / answers.lesson.tests)
    return {path.relative_to(course.materials): path.read_bytes() for path in found}


def _lay_out(root: Path, files: Mapping[Path, bytes]) -> None:
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)


def _confined(
    course: Course, command: list[str], sandbox: Sandbox, folder: Path
) -> tuple[list[str], dict[str, str]]:
    """`course` is a scratch copy. Its caches may be written, and its sources only read."""
    here, runner, home = Path(__file__).parent, folder / "runner", folder / "home"
    # A copy, because the course's solutions lie beside the real tito.
    _lay_out(runner, {Path("tito", f"{x}.py"): (here / f"{x}.py").read_bytes() for x in RUNNER})
    fonts = course.root / ".matplotlib"  # whose list takes a second to make
    fonts.mkdir(exist_ok=True)
    writable = [home, fonts, *course.package.rglob("__pycache__")]
    variables = clean_environment(home, course.package.parent, runner)
    confined = sandbox.confined(command, [folder, course.root], writable)
    return confined, variables | {"MPLCONFIGDIR": str(fonts)}


class _Log:
    def __init__(self, file: IO[bytes], allowances: set[int], test_count: int) -> None:
        self.file, self.unfinished = file, b""
        self.events: list[Event] = []
        self.step = Step(0, max(allowances))
        self.allowances, self.most_steps = allowances, test_count + 2

    def current_step(self) -> Step:
        added = self.file.read(max(LOG_LIMIT - self.file.tell(), 0))
        *lines, self.unfinished = (self.unfinished + added).split(b"\n")
        for line in lines:
            with suppress(ValueError, LookupError, TypeError, AttributeError, RuntimeError):
                self.events.append(event := _event(json.loads(line)))
                if event.seconds in self.allowances and self.step.number < self.most_steps:
                    self.step = Step(self.step.number + 1, event.seconds)
        return self.step


def _event(entry: dict[str, Any]) -> Event:
    def frames(key: str) -> tuple[Frame, ...]:
        return tuple((str(file), int(str(line or 0))) for file, line in entry.get(key, ()))

    def counts(key: str) -> dict[str, int]:
        return {name: int(str(number)) for name, number in entry.get(key, {}).items()}

    return Event(
        kind=str(entry["event"]),
        exercise=str(entry["exercise"]),
        title=str(entry["title"]),
        seconds=int(str(entry.get("seconds", 0))),
        has_failed="error" in entry,
        error=str(entry.get("error", "")),
        message=str(entry.get("message", "")),
        frames=frames("frames"),
        called=frames("called"),
        counts=counts("counts"),
        hidden=counts("hidden"),
    )
