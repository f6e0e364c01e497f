"""Running a process, and stopping it when it passes a limit.

Time is CPU time, with a limit on time spent asleep behind it. Waiting for a core counts as
neither, so a busy machine stops no right answer.
"""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from tito.runner.limits import ExitStatus, Limits, Step
from tito.runner.process_tree import ProcessTree
from tito.runner.verdicts import Usage
from tito.util.files import MB

POLL_SECONDS = 0.05
GRACE_SECONDS = 2  # so that the process's own timer, which can name the line, comes first
MAX_SLOWDOWN = 30  # past which even a process that never sleeps is stopped by the clock
OUT_OF_TIME = "Stopped, since the time for the whole submission has run out. Fix what is slow."
TIMER_SIGNAL = getattr(signal, "SIGPROF", None)  # Windows has none


def run_limited(
    command: list[str],
    limits: Limits,
    current_step: Callable[[], Step],
    start: Callable[..., Any] = subprocess.Popen,
    **options: Any,
) -> ExitStatus:
    import psutil

    # In a session of its own, so that Ctrl-C cannot be mistaken for a wrong answer.
    process = start(command, start_new_session=True, **options)
    tree = ProcessTree(psutil.Process(process.pid))
    step, used, peak = current_step(), Stopwatch(0), 0
    try:
        for poll in count():
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
                break
            limits.jobs.stop_if_interrupted()
            if poll % 5 == 0:  # finding children means reading every process on the machine
                tree.find_children()
            cpu, memory, is_asleep = tree.sample()
            if (now := current_step()) != step:
                step, used = now, Stopwatch(cpu)
            used.note(cpu, is_asleep)
            peak = max(peak, memory)
            if time.monotonic() > limits.deadline:
                return ExitStatus(1, OUT_OF_TIME)
            if limits.megabytes and memory > limits.megabytes * MB:
                return ExitStatus(1, memory_message(limits.megabytes))
            if reason := used.excess(step.seconds, limits.allows_waiting):
                _request_traceback(process)
                return ExitStatus(1, reason, may_be_overload=True)
        if TIMER_SIGNAL and process.returncode == -TIMER_SIGNAL:
            return ExitStatus(1, _timeout_message(current_step().seconds), may_be_overload=True)
        # 9 is how Linux ends a process when the whole machine is short of memory.
        usage = Usage(used.cpu, peak / MB)
        return ExitStatus(process.returncode, "", process.returncode == -9, usage)
    finally:
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        tree.kill()
        process.wait()


def memory_message(megabytes: int) -> str:
    return f"Stopped for using more than {megabytes:,} MB of memory."


def _timeout_message(seconds: int) -> str:
    return f"Stopped after {seconds} s of CPU time. Look for a loop that is endless, or slow."


def _request_traceback(process: subprocess.Popen[bytes]) -> None:
    if TIMER_SIGNAL:
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(process.pid, TIMER_SIGNAL)
            process.wait(GRACE_SECONDS)


class Stopwatch:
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

    def excess(self, seconds: int, allows_waiting: bool, grace: int = GRACE_SECONDS) -> str:
        patience = 3 * seconds + 20 if allows_waiting else seconds
        if self.cpu - self.cpu_before > seconds + grace:
            return _timeout_message(seconds)
        if self.asleep > patience or self.clock > MAX_SLOWDOWN * patience:
            return f"Stopped after {patience} s of waiting. Look for a wait that never ends."
        return ""
