"""How long tito's everyday commands take, from start to exit."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import seconds
from results import record

ROOT = Path(__file__).resolve().parents[1]
RUNS = 9
# An installed tito has its bytecode cached, so one that runs from the checkout may have too.
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}


def tito(folder: Path, *arguments: str) -> None:
    command = [str(Path(sys.executable).with_name("tito")), *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, env=ENVIRONMENT)


def report(folder: Path, command: str, before: Callable[[], object]) -> None:
    times = []
    for _ in range(RUNS):
        before()
        times.append(seconds(lambda: tito(folder, *command.split())))
    record("tito", f"`tito {command}`", {"Time (s)": statistics.median(times)}, digits=2)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        course, workspace = Path(name) / "course", Path(name) / "workspace"
        for part in ("src", "tests", "tinytorch", "milestones"):
            shutil.copytree(ROOT / part, course / part)
        shutil.copy(ROOT / "settings.ini", course)

        def forget_exports() -> None:
            shutil.rmtree(course / "modules", ignore_errors=True)
            for path in course.glob("tinytorch/*/*.py"):
                if path.read_text(encoding="utf-8").startswith("# Generated"):
                    path.unlink()

        report(course, "export --all", forget_exports)

        tito(course, "init", str(workspace))
        shutil.copytree(course / "modules", workspace / "modules", dirs_exist_ok=True)
        tito(workspace, "test", "--all")
        report(workspace, "status", lambda: None)

        (notebook,) = workspace.glob("modules/01_*/*.ipynb")

        def edit() -> None:
            text = notebook.read_text(encoding="utf-8")
            notebook.write_text(text.replace("SOLUTION", "SOLUTION.", 1), encoding="utf-8")

        report(workspace, "test 01", edit)


if __name__ == "__main__":
    main()
