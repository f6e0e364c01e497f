"""Starting one pytest process, in a sandbox if there is one."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tito.course.course import Course
from tito.notebooks.answers import Answers
from tito.notebooks.beside import beside_folder, stored_beside
from tito.notebooks.handout import exercises
from tito.runner.check_cells import answer_functions, checks_as_tests, imported_names
from tito.runner.events import LOG_LIMIT, Event, EventLog
from tito.runner.forking import Fork
from tito.runner.job import Job
from tito.runner.limits import ExitStatus, Limits
from tito.runner.processes import environment
from tito.runner.sandbox.base import Sandbox, clean_environment
from tito.runner.watchdog import run_limited
from tito.util.strays import own_files

START_SECONDS = 60  # at least: a first import may have to compile NumPy's and Numba's sources
PLUGIN_FILES = (
    "__init__.py", "util/__init__.py", "util/errors.py", "util/symbols.py", "runner/__init__.py",
    "runner/calls.py", "runner/diagnosis.py", "runner/job.py", "runner/numba_errors.py",
    "runner/printed.py", "runner/pytest_child.py", "runner/pytest_plugin.py", "runner/values.py",
    "runner/rewording.py", "runner/seeds.py", "runner/verdicts.py",
)  # fmt: skip
CHECKS = Path("test_checks.py")
PYTEST_OPTIONS = [
    "--import-mode=importlib", "--capture=no", "--tb=no", "--color=no",
    "-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", "no:stepwise",
    "-p", "no:unraisableexception",  # it collects garbage ten times, which outlasts most tests
    "-p", "no:doctest", "-p", "no:junitxml", "-p", "no:pastebin",
]  # fmt: skip
SETTINGS = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
    "MPLBACKEND": "agg",
    "PYTHONBREAKPOINT": "0",  # for the processes that a test starts; the plugin has its own hook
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
    passed_over: tuple[str, ...] = ()  # tests that are known to fail, by name
    may_fork: bool = False  # for the course's own code, which needs no sandbox


@dataclass(frozen=True)
class PytestRun:
    events: list[Event]
    status: ExitStatus
    stderr: str
    tests: dict[Path, bytes]  # by the paths that the process knew them by


def write_job(
    course: Course,
    answers: Answers,
    wanted: list[str],
    folder: Path,
    tests: Mapping[Path, bytes] | None = None,
) -> tuple[Job, dict[Path, bytes]]:
    """Copy the tests to `folder`/given, for a pytest that starts in `folder`/home."""
    lesson, given = answers.lesson, folder / "given"
    tests = dict(_own_tests(course, answers) if tests is None else tests)
    has_tests = lesson.runs_tests and any(path.is_relative_to(lesson.tests) for path in tests)
    top = beside_folder(lesson)  # what lies beside the notebook is in a test's working folder
    data = {x.relative_to(top): tests.pop(x) for x in list(tests) if x.is_relative_to(top)}
    _write_files(folder / "home", data)
    tests[CHECKS] = checks_as_tests(answers).encode()
    _write_files(given, tests | {Path("pytest.ini"): b""})
    (folder / "home").mkdir(exist_ok=True)
    # Named from where pytest starts: it takes `[` or `::` in a path for a choice of tests.
    named = [f"../given/{path.as_posix()}" for path in [CHECKS] + [lesson.tests] * has_tests]
    folders = ["-c", "../given/pytest.ini", "--confcutdir=../given", "--rootdir=../given"]
    job = Job(
        lesson.exports_to,
        wanted,
        [*folders, "--basetemp=scratch", *PYTEST_OPTIONS, *named],
        {x.name: answer_functions(x) for x in exercises(answers.given) if not x.required},
        imported_names(answers),
        {name: x.name for x in exercises(answers.given) for name in answers.missing(x)},
        timeout=lesson.timeout,
    )
    return job, {given / path: code for path, code in tests.items()}


def run_pytest(
    course: Course, answers: Answers, wanted: list[str], conditions: Conditions | None
) -> PytestRun:
    lesson, is_own = answers.lesson, conditions is None
    slow_start = max(conditions.limits.seconds if conditions else lesson.timeout, START_SECONDS)
    conditions = conditions or Conditions(Limits(lesson.timeout, None, allows_waiting=False))
    limits, sandbox = conditions.limits, conditions.sandbox

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        given, home = folder / "given", folder / "home"
        job, tests = write_job(course, answers, wanted, folder, conditions.tests)
        job = replace(
            job,
            passed_over=list(conditions.passed_over),
            is_explained=is_own,
            timeout=limits.seconds,
            import_timeout=slow_start if is_own else limits.seconds,
            start_timeout=slow_start,
            megabytes=limits.megabytes,
        )
        (given / "job.json").write_text(json.dumps(asdict(job)), encoding="utf-8")
        command = [sys.executable, "-m", "tito.runner.pytest_child", str(given)]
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
            forks = conditions.may_fork and not sandbox and sys.platform == "linux"
            start, variables = Fork if forks else subprocess.Popen, variables | SETTINGS
            status = run_limited(
                command, limits, log.current_step, start, cwd=home, env=variables, **streams
            )
            log.current_step()
            stderr.seek(0)
            dump = stderr.read(LOG_LIMIT).decode(errors="replace").replace("\r\n", "\n")
    return PytestRun(log.events, status, dump, tests)


def _own_tests(course: Course, answers: Answers) -> dict[Path, bytes]:
    found = own_files(course.materials / answers.lesson.tests)
    tests = {path.relative_to(course.materials): path.read_bytes() for path in found}
    return tests | stored_beside(course, answers.lesson)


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
