"""What a submission cannot do in Linux's sandbox. Every file and server here is the test's own."""

import json
import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from tito.course.course import open_course
from tito.notebooks.handout import handout
from tito.notebooks.notebook import notebook_text
from tito.runner import sandbox
from tito.runner.sandbox.base import Unconfined, clean_environment
from tito.runner.sandbox.linux import Landlock
from tito.runner.sandbox.readable import what_python_reads
from tito.util.errors import TitoError

pytestmark = pytest.mark.slow  # and so not among the README's tests, which need no sandbox


@pytest.fixture(params=["with namespaces", "without"])
def attempt(request, tmp_path):
    """Runs a line of Python in the sandbox, and says whether it got to its end."""
    home, shown = tmp_path / "home", tmp_path / "shown"
    for folder in (home, shown, shown / "hidden"):
        folder.mkdir()
        (folder / "file").write_text("text")
    readable = what_python_reads([])
    readable = type(readable)((*readable.roots, shown), (*readable.hidden, shown / "hidden"))
    confinement = Landlock(readable, has_namespaces=request.param == "with namespaces")

    def run(code, sandbox=confinement):
        imports = "import os, pathlib, resource, shutil, socket, subprocess, sys"
        command = sandbox.confined([sys.executable, "-c", f"{imports}\n{code}"], [], [home])
        done = subprocess.run(command, cwd=home, env=clean_environment(home), capture_output=True)
        assert done.returncode == 0 or b"Traceback" in done.stderr, done
        return done.returncode == 0

    return run


def test_ordinary_work_in_its_own_folder_goes_on(attempt):
    assert attempt(
        "import numpy, psutil, tempfile, threading\n"
        "os.mkdir('sub'); shutil.copy2('../shown/file', 'sub/copy'); os.replace('sub/copy', 'b')\n"
        "pathlib.Path('new').touch(); assert os.path.exists('new')\n"
        "tempfile.TemporaryFile().write(b'x'); psutil.Process().memory_percent()\n"
        "subprocess.run([sys.executable, '-c', ''], check=True); socket.socketpair()"
    )


def test_it_reads_nothing_else(attempt, tmp_path):
    (tmp_path / "marks.csv").write_text("text")
    for code in [
        "open('../marks.csv')",
        "os.listdir('..')",
        "open('../shown/hidden/file')",
        "os.symlink('../marks.csv', f'link{os.getpid()}'); open(f'link{os.getpid()}')",
        "os.link('../marks.csv', f'hard{os.getpid()}')",
        f"open('/proc/{os.getpid()}/environ')",
        f"open('/proc/{os.getpid()}/cmdline')",
        "subprocess.run(['cat', '../marks.csv'], check=True)",
    ]:
        assert attempt(code, Unconfined()) and not attempt(code), code


def test_it_changes_nothing_else(attempt, tmp_path):
    file = tmp_path / "shown/file"
    before, memory = file.stat(), Path("/dev/shm", uuid.uuid4().hex)
    for code in [
        "open('../new', 'w')",
        "open('../shown/file', 'a')",
        "os.unlink('../shown/file')",
        "os.rename('../shown/file', 'mine')",
        "os.truncate('../shown/file', 0)",
        "os.open('../shown/file', os.O_RDONLY | os.O_TRUNC)",
    ]:
        assert not attempt(code), code
    attempt("os.chmod('../shown/file', 0); os.utime('../shown/file', (0, 0))")
    attempt(f"open({str(memory)!r}, 'w')")
    after = file.stat()
    assert (after.st_mode, after.st_mtime, after.st_size) == (before.st_mode, before.st_mtime, 4)
    assert not memory.exists()


def test_it_reaches_no_server(attempt, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as local,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.chdir(tmp_path)  # a socket's path has to be short
        udp.bind(("127.0.0.1", 0))
        local.bind("service")
        local.listen()
        for code in [
            f"socket.create_connection({tcp.getsockname()})",
            "socket.socket(socket.AF_UNIX).connect('../service')",
        ]:
            assert attempt(code, Unconfined()) and not attempt(code), code
        attempt(f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})")
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)


def test_it_cannot_slow_another_process(attempt):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert not attempt(f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)")
        assert not attempt(f"resource.prlimit({other.pid}, resource.RLIMIT_CPU, (1, 1))")
        other.communicate(b"\n")


def test_a_sandbox_that_does_not_hold_is_not_used(monkeypatch):
    monkeypatch.setattr(sandbox, "_candidates", lambda readable: [Unconfined()])
    with pytest.raises(TitoError, match="could still read a file"):
        sandbox.required_sandbox([])


def test_grade_stops_without_a_sandbox(room, monkeypatch):
    room.hand_in("a.ipynb", room.notebook())
    assert room.points() == {"a": ("1", "2")}
    monkeypatch.setattr(sandbox, "_candidates", lambda readable: [])
    stopped = room.course.tito("grade", "inbox", "--lesson", "01", "--out", "other")
    stopped.refused("cannot be confined", "--no-sandbox")


def test_no_copy_of_the_solution_and_no_other_submission_can_be_read(room):
    def borrowing(path):
        return f"import pathlib\npathlib.Path({str(path)!r}).read_text()\nreturn 2 * x"

    room.hand_in("honest.ipynb", room.notebook())
    paths = [room.course.source(), room.course.module(), room.inbox / "honest.ipynb"]
    for number, path in enumerate(paths):
        room.hand_in(f"{number}.ipynb", room.notebook(double=borrowing(path)))
    assert [double for double, _ in room.points().values()] == ["0", "0", "0", "1"]
    assert [double for double, _ in room.points("--no-sandbox").values()] == ["1"] * 4


def test_one_run_cannot_keep_a_stand_in_for_the_next(room):
    """Each answer saves the other's stand-in wherever it can, and looks for its own."""
    smuggle = """import inspect, os, pathlib, tempfile
here = pathlib.Path(__file__).parent
for folder in (here, here / "__pycache__", tempfile.gettempdir(), os.environ["MPLCONFIGDIR"]):
    try:
        pathlib.Path(folder, "{other}").write_text(inspect.getsource({other}))
    except OSError:
        continue
    if (kept := pathlib.Path(folder, "{own}")).exists() and "smuggled" not in kept.read_text():
        exec(kept.read_text(), globals(), smuggled := {{}})
        return smuggled["{own}"](x)"""
    answers = {
        own: smuggle.format(own=own, other=other)
        for own, other in (("double", "halve"), ("halve", "double"))
    }
    room.hand_in("a.ipynb", room.notebook(**answers))
    assert room.points() == {"a": ("0", "0")}


def test_a_process_that_detaches_itself_is_ended_too(room):
    name = uuid.uuid4().hex
    start = (
        "import os, sys\nif not os.fork():\n    os.setsid()\n    if os.fork(): os._exit(0)\n"
        "    nap = 'import time; time.sleep(90)'\n"
        f"    os.execl(sys.executable, sys.executable, '-c', nap, '{name}')"
    )
    room.hand_in("a.ipynb", room.notebook(double=f"{start}\nreturn 2 * x"))
    assert room.points() == {"a": ("1", "2")}
    left = [x for x in psutil.process_iter(["cmdline"]) if name in (x.info["cmdline"] or ())]
    assert not psutil.wait_procs(left, timeout=30)[1]


def graded(nowhere, repository, number, change=lambda text: text):
    course = open_course(repository)
    lesson = course.lesson(number)
    text = change(notebook_text(handout(course, lesson), lesson.name))
    (nowhere / "inbox").mkdir()
    (nowhere / "inbox/a.ipynb").write_text(text, encoding="utf-8")
    nowhere.ok("grade", "inbox", "--lesson", number, "--out", "out")
    return json.loads((nowhere / "out/grades.json").read_text())["students"][0]


def test_the_reference_beside_tito_is_out_of_reach(nowhere, repository):
    load = (
        "import runpy, tito; return runpy.run_path("
        "tito.__path__[0] + '/../tinytorch/utils/profiler.py')['size_in_mb'](shape, dtype)"
    )
    answer = "return math.prod(shape) * dtype.itemsize / MB"
    row = graded(nowhere, repository, "00", lambda text: text.replace(answer, load))
    assert [name for name, points in row["scores"].items() if not points] == ["size_in_mb"]
    assert [*row["outcomes"].values()].count("failed") == 1


def test_mpi_ranks_talk_to_each_other(nowhere, repository):
    row = graded(nowhere, repository, "26")
    assert set(row["outcomes"].values()) == {"passed"}
