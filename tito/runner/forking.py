"""Test processes as forks of one that has started pytest, NumPy and Numba: most of a short run.

For `tito check` on Linux, where there are hundreds. The package is still imported afresh in each.
"""

import gc
import json
import os
import select
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import IO, Any

IMPORTED = ("numpy.random", "numpy.testing", "tito.runner.pytest_child")

_idle: list[Any] = []  # servers, each of which ends when tito does


class Fork:
    """In place of the `Popen` of a test process."""

    def __init__(
        self, command: list[str], cwd: Path, env: dict[str, str], stdout: IO, stderr: IO, **_: Any
    ) -> None:
        try:
            self._server = _idle.pop()
        except IndexError:
            # It outlives this workspace, so only its forks have that on their path.
            own = env | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            serving = [sys.executable, "-P", "-m", __name__]
            self._server = subprocess.Popen(serving, env=own, start_new_session=True, **pipes)
        request = command[-1], str(cwd), env, [os.devnull, stdout.name, stderr.name]
        self._server.stdin.write(f"{json.dumps(request)}\n".encode())
        self.pid = int(self._server.stdout.readline())
        self.returncode: int | None = None

    def wait(self, timeout: float | None = None) -> None:
        if self.returncode is None:
            if not select.select([self._server.stdout], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(__name__, timeout or 0)
            self.returncode = int(self._server.stdout.readline())
            _idle.append(self._server)


def _serve() -> Any:
    """Answer each request with a process id, and later its exit code. Only a fork returns."""
    for name in IMPORTED:
        import_module(name)
    import_module("numba").njit(lambda: 0)()  # its first compilation fills its tables
    gc.freeze()
    pid = 0
    for line in sys.stdin:
        if pid:
            os.waitpid(pid, 0)  # only now, so that tito could look at it however soon it ended
        if not (pid := os.fork()):
            return json.loads(line)
        print(pid, flush=True)
        end: Any = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        print(end.si_status if end.si_code == os.CLD_EXITED else -end.si_status, flush=True)
    os._exit(0)


def _run(given: str, folder: str, variables: dict[str, str], streams: list[str]) -> None:
    from tito.runner.pytest_child import main

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.path[:0] = folder, variables["TITO_PACKAGE_FOLDER"]
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    main(Path(given))


if __name__ == "__main__":
    _run(*_serve())
