"""Measuring and killing a process together with those that it has started."""

import sys
from contextlib import suppress
from typing import Any


class ProcessTree:
    def __init__(self, first: Any) -> None:
        self.members = [first]

    def find_children(self) -> None:
        import psutil

        with suppress(psutil.Error):
            self.members[1:] = self.members[0].children(recursive=True)

    def sample(self) -> tuple[float, int, bool]:
        """Their CPU time so far, their memory, and whether none is waiting for a core or a disk."""
        import psutil

        cpu, memory, states = 0.0, 0, set()
        for member in self.members:
            with suppress(psutil.Error), member.oneshot():
                cpu += sum(member.cpu_times()[:4])  # with its children's that have ended
                memory += member.memory_info().rss
                states.add(member.status())
        # Other systems call a process running even while it sleeps.
        is_busy = sys.platform == "linux" and states & {"running", "disk-sleep"}
        return cpu, memory, not is_busy

    def kill(self) -> None:
        import psutil

        for member in self.members:
            with suppress(psutil.Error):
                member.kill()
