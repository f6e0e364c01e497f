"""What every sandbox offers, and the environment that a submission gets in any of them."""

import os
import sys
import sysconfig
from pathlib import Path
from typing import Protocol

from tito.runner.sandbox.readable import package_folders

# Where a system finds its libraries, and which of their kernels suit this processor
PASSED_ON = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "SYSTEMROOT", "WINDIR")


class Sandbox(Protocol):
    blocks_network: bool

    def confined(self, command: list[str], readable: list[Path], writable: list[Path]) -> list[str]:
        """The command, able to use only these folders and Python's own."""


class Unconfined:
    blocks_network = False

    def confined(self, command: list[str], readable: list[Path], writable: list[Path]) -> list[str]:
        return command


def clean_environment(home: Path, *packages: Path) -> dict[str, str]:
    """Nothing of the grader's own, which may hold a key or a token."""
    # Windows finds its libraries by PATH, too.
    programs = os.environ.get("PATH", "") if sys.platform == "win32" else os.defpath
    return {
        **{name: os.environ[name] for name in PASSED_ON if name in os.environ},
        **dict.fromkeys(["HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"], str(home)),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), programs]),
        "PYTHONPATH": os.pathsep.join(map(str, [*packages, *package_folders(unusual=True)])),
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",  # so that the order of a set cannot change a mark from run to run
    }
