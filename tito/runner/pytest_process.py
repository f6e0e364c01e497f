"""Starting one pytest process, in a sandbox if there is one."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tito.course.course import Course
from tito.notebooks.answers import Answers
from tito.runner.check_cells import checks_as_tests
from tito.runner.events import LOG_LIMIT, Event, EventLog
from tito.runner.limits import ExitStatus, Limits
from tito.runner.processes import environment
from tito.runner.sandbox.base import Sandbox, clean_environment
from tito.runner.watchdog import run_limited
from tito.util.strays import own_files

START_SECONDS = 60  # at least: a first import may have to compile NumPy's and Numba's sources
PLUGIN_FILES = (
    "__init__.py", "util/__init__.py", "util/errors.py", "util/symbols.py",
    "runner/__init__.py", "runner/numba_errors.py", "runner/pytest_plugin.py", "runner/verdicts.py",
)  # fmt: skip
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
class PytestRun:
    events: list[Event]
    status: ExitStatus
    stderr: str
    tests: dict[Path, bytes]  # by the paths that the process knew them by


def run_pytest(
    course: Course, answers: Answers, wanted: list[str], conditions: Conditions | None
) -> PytestRun:
    lesson = answers.lesson
    slow_start = max(conditions.limits.seconds if conditions else lesson.timeout, START_SECONDS)
    import_seconds = conditions.limits.seconds if conditions else slow_start
    conditions = conditions or Conditions(Limits(lesson.timeout, None, allows_waiting=False))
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
        _write_files(given, tests | {Path("job.json"): json.dumps(job).encode()})
        (given / "pytest.ini").touch()
        command = [sys.executable, "-m", "tito.runner.pytest_plugin", str(given)]
        if sandbox:
            command, variables = _confined(course, command, sandbox, folder)
        else:
            variables = environment(course)
        with (
            (folder / "log").open("wb") as stdout,
            (folder / "log").open("rb") as log_file,
            (folder / "stderr").open("w+b") as stderr,
        ):
            log = EventLog(log_file, {limits.seconds, slow_start}, conditions.test_count)
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            status = run_limited(
                command, limits, log.current_step, cwd=home, env=variables | SETTINGS, **streams
            )
            log.current_step()
            stderr.seek(0)
            dump = stderr.read(LOG_LIMIT).decode(errors="replace").replace("\r\n", "\n")
    return PytestRun(log.events, status, dump, {given / path: code for path, code in tests.items()})


def _own_tests(course: Course, answers: Answers) -> dict[Path, bytes]:
    found = own_files(course.materials / answers.lesson.tests)
    return {path.relative_to(course.materials): path.read_bytes() for path in found}


def _write_files(root: Path, files: Mapping[Path, bytes]) -> None:
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)


def _confined(
    course: Course, command: list[str], sandbox: Sandbox, folder: Path
) -> tuple[list[str], dict[str, str]]:
    """`course` is a scratch copy. Its caches may be written, and its sources only read."""
    here, runner, home = Path(__file__).parents[1], folder / "runner", folder / "home"
    # A copy, because the course's solutions lie beside the real tito.
    _write_files(runner, {Path("tito", x): (here / x).read_bytes() for x in PLUGIN_FILES})
    fonts = course.root / ".matplotlib"  # whose list takes a second to make
    fonts.mkdir(exist_ok=True)
    writable = [home, fonts, *course.package.rglob("__pycache__")]
    variables = clean_environment(home, course.package.parent, runner)
    confined = sandbox.confined(command, [folder, course.root], writable)
    return confined, variables | {"MPLCONFIGDIR": str(fonts)}
