"""Linux: Landlock for files, seccomp for the rest, and namespaces where they are allowed.

The first two need no privileges and no other program, and work inside a container. Namespaces
add processes, a network and shared memory of the submission's own, which MPI's ranks need.
Without them it can open no socket at all.
"""

import json
import sys
from pathlib import Path

from tito.runner.sandbox.readable import Readable
from tito.runner.sandbox.seccomp import filter_program

LAUNCHER = Path(__file__).with_name("launcher.py")
# Not all of the machine's /proc, which shows every process's command line
ABOUT_THE_MACHINE = (
    "/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/dev/random", "/dev/urandom",
    "/sys/devices/system", "/sys/fs/cgroup",
)  # fmt: skip
DEVICES = ("/dev/null", "/dev/zero")


class Landlock:
    blocks_network = True

    def __init__(self, readable: Readable, has_namespaces: bool) -> None:
        self.readable, self.has_namespaces = readable, has_namespaces

    def confined(self, command: list[str], readable: list[Path], writable: list[Path]) -> list[str]:
        rules = {
            "namespaces": self.has_namespaces,
            "read": [*ABOUT_THE_MACHINE, *map(str, [*self.readable.roots, *readable])],
            "hidden": list(map(str, self.readable.hidden)),
            "write": [*DEVICES, *map(str, writable)],
            "filter": filter_program(self.has_namespaces).hex(),
        }
        return [sys.executable, "-I", "-S", str(LAUNCHER), json.dumps(rules), *command]
