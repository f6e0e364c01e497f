"""Starting Python on this folder's package, not the installed one."""

import io
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tito.course.course import Course
from tito.util.terminal import is_in_a_cell


def environment(course: Course, **extra: str) -> dict[str, str]:
    folder = str(course.package.parent)
    # Split at a colon, it would name no folder, and the installed package would stand in unseen.
    first = str(Path(__file__).with_name("startup")) if os.pathsep in folder else folder
    paths = [first, os.environ.get("PYTHONPATH", "")]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "TITO_PACKAGE_FOLDER": folder,
        # So that printing what the console cannot show is not an error.
        "PYTHONIOENCODING": f"{sys.stdout.encoding or 'utf-8'}:replace",
        **extra,
    }


def as_torch(course: Course) -> dict[str, str]:
    """The variables with which `import torch` gives this folder's package."""
    paths = str(Path(__file__).with_name("as_torch")), environment(course)["PYTHONPATH"]
    return {"PYTHONPATH": os.pathsep.join(paths), "TITO_AS_TORCH": course.settings.lib_name}


def run_python(
    course: Course,
    arguments: Sequence[str | Path],
    folder: Path | None = None,
    meanwhile: Callable[[subprocess.Popen[bytes]], None] = lambda process: None,
    **variables: str,
) -> int:
    """Run in the foreground, and return the exit code."""
    sys.stdout.flush()
    command, options = [sys.executable, *map(str, arguments)], dict[str, Any]()
    if is_in_a_cell():  # through a pipe, on which it draws no progress bars
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
        variables["PYTHONUNBUFFERED"] = "1"
    env = environment(course, **variables)
    with subprocess.Popen(command, env=env, cwd=folder, **options) as process:
        # Ctrl-C reaches the child too, and JupyterLab answers it with a question.
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            meanwhile(process)
            while process.stdout and (output := process.stdout.read(io.DEFAULT_BUFFER_SIZE)):
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
            code = process.wait()
        finally:
            signal.signal(signal.SIGINT, previous)
    return code if code >= 0 else 128 - code
