"""The optional packages that a lesson needs, and how to get those that are missing."""

import sys
from collections.abc import Iterable
from importlib import metadata

from tito.lesson import Lesson

DISTRIBUTION = "tinytorch-course"


def install_command(packages: Iterable[str]) -> str:
    return f'Install it with: "{sys.executable}" -m pip install {" ".join(packages)}'


def missing_extras(lesson: Lesson) -> str | None:
    """What to tell the student, if anything is missing."""
    if not lesson.extras:
        return None
    from packaging.requirements import Requirement  # comes with pytest

    missing = [
        requirement.name
        for requirement in map(Requirement, metadata.requires(DISTRIBUTION) or [])
        if requirement.marker
        and any(requirement.marker.evaluate({"extra": extra}) for extra in lesson.extras)
        and not any(metadata.distributions(name=requirement.name))
    ]
    needs = f"{lesson.name} needs the {' and '.join(lesson.extras)} extra"
    return f"{needs}. {install_command(missing)}" if missing else None
