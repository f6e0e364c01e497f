"""Limits on the time and memory of somebody else's code."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tito.runner.jobs import Jobs
from tito.runner.verdicts import Usage

DEFAULT_MEGABYTES = 2000


@dataclass(frozen=True)
class Limits:
    seconds: int  # of CPU time, for each test
    megabytes: int | None = DEFAULT_MEGABYTES
    allows_waiting: bool = True  # with a test that sleeps; not when a student is waiting for it
    deadline: float = math.inf  # on the monotonic clock, for all runs together
    jobs: Jobs = field(default_factory=Jobs, compare=False)


class Step(NamedTuple):
    """What a process is at. Each new step gets its own time."""

    number: int
    seconds: int


class ExitStatus(NamedTuple):
    code: int
    reason: str = ""  # if it was stopped
    may_be_overload: bool = False
    usage: Usage = Usage()  # if it ended by itself
