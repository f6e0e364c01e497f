"""The time and memory that an assignment needs on Gradescope, from a run of its solutions."""

from dataclasses import dataclass

from tito.course.course import Course
from tito.course.lesson import Lesson
from tito.grading.examiner import verified_examiner
from tito.runner.limits import Limits
from tito.runner.sandbox import Unconfined
from tito.runner.verdicts import Usage
from tito.workspace.scratch import scratch_for

MINUTES = (10, 20, 30, 40)  # Gradescope's choices, from its default up
CONTAINERS = {
    768: 0.5,
    1536: 1.0,
    3072: 2.0,
    6144: 4.0,
}  # megabytes, and their CPUs
OWN_MEGABYTES = 150  # the autograder's process, beside the tests'
OWN_SECONDS = 40  # on the clock, to start and to write the results
# A submission is run again for hidden tests and for what failed, on a machine that may be slower.
RUNS, SLOWER = 3, 2
HEADROOM = 1.2  # a student's answer may take more memory than the solution


@dataclass(frozen=True)
class Allowance:
    minutes: int = MINUTES[0]
    megabytes: int = min(CONTAINERS)

    @property
    def settings_to_raise(self) -> list[str]:
        container = f"the container to {CONTAINERS[self.megabytes]:g} CPU and "
        container += f"{self.megabytes / 1024:g} GB"
        timeout = f"the timeout to {self.minutes} minutes"
        default = Allowance()
        return [container] * (self.megabytes > default.megabytes) + [timeout] * (
            self.minutes > default.minutes
        )


def usage_of(course: Course, lessons: list[Lesson]) -> Usage:
    with scratch_for(course) as scratch:
        examiners = (
            verified_examiner(scratch, x, Limits(x.timeout), [Unconfined()]) for x in lessons
        )
        return sum((examiner.usage for examiner in examiners), Usage())


def allowance_for(usage: Usage) -> Allowance | None:
    """The least that will do, if any will."""
    for megabytes, cpus in CONTAINERS.items():
        seconds = OWN_SECONDS + usage.seconds * RUNS * SLOWER / min(cpus, 1)
        enough = [minutes for minutes in MINUTES if seconds <= 60 * minutes]
        if enough and usage.megabytes * HEADROOM + OWN_MEGABYTES <= megabytes:
            return Allowance(enough[0], megabytes)
    return None
