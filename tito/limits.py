"""Running somebody else's code with limits on its time and memory.

Time is CPU time, with a limit on time spent asleep behind it. Waiting for a core counts as
neither, so a busy machine stops no right answer.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from tito.files import MB
from tito.jobs import Jobs

DEFAULT_MEGABYTES = 2000
POLL_SECONDS = 0.05
GRACE_SECONDS = 2  # so that the process's own timer, which can name the line, comes first
WORST_SLOWDOWN = 30  # past which even a process that never sleeps is stopped by the clock
TIMER_SIGNAL = getattr(signal, "SIGPROF", None)  # Windows has none


@dataclass(frozen=True)
class Limits:
    seconds: int  # of CPU time, for each test
    megabytes: int | None = DEFAULT_MEGABYTES
    is_patient: bool = True  # with a test that sleeps; not when a student is waiting for it
    jobs: Jobs = field(default_factory=Jobs, compare=False)


class Step(NamedTuple):
    """What a process is at. Each new step gets its own time."""

    number: int
    seconds: int


class Ending(NamedTuple):
    code: int
    reason: str = ""  # if it was stopped
    may_be_load: bool = False


def run_limited(
    command: list[str], limits: Limits, current_step: Callable[[], Step], **options: Any
) -> Ending:
    import psutil

    # In a session of its own, so that Ctrl-C cannot be mistaken for a wrong answer.
    process = subprocess.Popen(command, start_new_session=True, **options)
    family = _Family(psutil.Process(process.pid))
    step, used = current_step(), _Stopwatch(0)
    try:
        for poll in count():
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
                break
            limits.jobs.stop_if_interrupted()
            if poll % 5 == 0:  # finding children means reading every process on the machine
                family.find_children()
            cpu, memory, is_asleep = family.sample()
            if (now := current_step()) != step:
                step, used = now, _Stopwatch(cpu)
            used.note(cpu, is_asleep)
            if limits.megabytes and memory > limits.megabytes * MB:
                return Ending(1, f"Stopped for using more than {limits.megabytes:,} MB of memory.")
            if reason := used.excess(step.seconds, limits.is_patient):
                _ask_for_its_line(process)
                return Ending(1, reason, may_be_load=True)
        if TIMER_SIGNAL and process.returncode == -TIMER_SIGNAL:
            return Ending(1, _too_slow(current_step().seconds), may_be_load=True)
        # 9 is how Linux ends a process when the whole machine is short of memory.
        return Ending(process.returncode, may_be_load=process.returncode == -9)
    finally:
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        family.kill()
        process.wait()


def _too_slow(seconds: int) -> str:
    return f"Stopped after {seconds} s of CPU time. Look for a loop that is endless, or slow."


def _ask_for_its_line(process: subprocess.Popen[bytes]) -> None:
    if TIMER_SIGNAL:
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, TIMER_SIGNAL)
            process.wait(GRACE_SECONDS)


class _Stopwatch:
    def __init__(self, cpu: float) -> None:
        self.cpu_before = self.cpu = cpu
        self.clock = self.asleep = 0.0
        self.noted = time.monotonic()

    def note(self, cpu: float, is_asleep: bool) -> None:
        # A long gap means that tito itself was not running, as when a laptop's lid is shut.
        passed = min(time.monotonic() - self.noted, 10 * POLL_SECONDS)
        self.clock += passed
        self.asleep += passed * (is_asleep and cpu == self.cpu)
        self.cpu, self.noted = cpu, time.monotonic()

    def excess(self, seconds: int, is_patient: bool) -> str:
        patience = 3 * seconds + 20 if is_patient else seconds
        if self.cpu - self.cpu_before > seconds + GRACE_SECONDS:
            return _too_slow(seconds)
        if self.asleep > patience or self.clock > WORST_SLOWDOWN * patience:
            return f"Stopped after {patience} s of waiting. Look for a wait that never ends."
        return ""


class _Family:
    """A process and those that it has started."""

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
