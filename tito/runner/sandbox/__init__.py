"""Confining a submission with what this system has."""

import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tito.runner.sandbox.base import Sandbox, Unconfined, clean_environment
from tito.runner.sandbox.linux import Landlock
from tito.runner.sandbox.macos import Seatbelt
from tito.runner.sandbox.other_user import OtherUser
from tito.runner.sandbox.readable import Readable, what_python_reads
from tito.util.errors import TitoError

__all__ = ["Sandbox", "Unconfined", "best_sandbox", "container_sandboxes", "required_sandbox"]

# Prints what it should not have been able to do.
PROBE = """
import socket, sys
own, outside, *port = sys.argv[1:]
open(own + "/file", "w").close()
attempts = {
    "read a file": lambda: open(outside + "/file").close(),
    "write a file": lambda: open(outside + "/new", "w").close(),
}
if port:
    attempts["use the network"] = lambda: socket.create_connection(("127.0.0.1", int(port[0])), 5)
for name, attempt in attempts.items():
    try:
        attempt()
    except OSError:
        continue
    print(name)
"""


def required_sandbox(private: Iterable[Path]) -> Sandbox:
    """One that has been seen to work here. It hides `private` even inside Python's own folders."""
    cause = "tito knows of no way to confine a program on this system"
    for sandbox in _candidates(what_python_reads(private)):
        if not (cause := _fault(sandbox)):
            return sandbox
    raise TitoError(
        f"Submissions cannot be confined here: {cause}. Unconfined, one could read your files, "
        "the solutions and the other submissions, change them, and use the network.",
        "Grade on Linux 5.19 or newer (on Windows, in WSL 2), or on macOS. "
        "Where there is nothing to lose, as in a throwaway virtual machine, add --no-sandbox.",
    )


def best_sandbox(private: Iterable[Path]) -> Sandbox:
    """For where grading must go on, whatever the system has."""
    try:
        return required_sandbox(private)
    except TitoError:
        return Unconfined()


def container_sandboxes(private: list[Path]) -> list[Sandbox]:
    """The same for root in a throwaway container, best first."""
    found = [x for x in [best_sandbox(private)] if not isinstance(x, Unconfined)]
    if not _fault(OtherUser()):
        for path in private:
            path.chmod(0o700)
        found.append(OtherUser())
    return [*found, Unconfined()]


def _candidates(readable: Readable) -> list[Sandbox]:
    if sys.platform == "linux":
        return [Landlock(readable, has_namespaces=True), Landlock(readable, has_namespaces=False)]
    return [Seatbelt(readable)] if sys.platform == "darwin" else []


def _fault(sandbox: Sandbox) -> str:
    """Why this sandbox does not hold here; nothing if it does."""
    with _folder() as own, _folder() as outside, socket.create_server(("127.0.0.1", 0)) as server:
        (outside / "file").touch()
        port = [str(server.getsockname()[1])] if sandbox.blocks_network else []
        command = [sys.executable, "-c", PROBE, str(own), str(outside), *port]
        try:
            done = subprocess.run(
                sandbox.confined(command, readable=[], writable=[own]),
                cwd=own,
                env=clean_environment(own),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        except OSError as error:
            return str(error)
    if done.returncode:
        return (done.stderr.strip().splitlines() or ["Python does not start inside"])[-1]
    return done.stdout and f"a test program could still {done.stdout.splitlines()[0]}"


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name).resolve()
