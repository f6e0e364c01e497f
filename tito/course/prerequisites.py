"""Resolving the lessons' prerequisites, and ordering the lessons by them."""

import heapq
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tito.course.lesson import METADATA_FILE, Lesson
from tito.course.spelling import resolve
from tito.util.errors import TitoError


def with_resolved_prerequisites(materials: Path, lesson: Lesson, lessons: list[Lesson]) -> Lesson:
    names = []
    for spelling in lesson.prerequisites:
        try:
            names.append(resolve(spelling, lessons).name)
        except TitoError as error:
            guess = f"{error.next_step} " if error.next_step.endswith("?") else ""
            raise TitoError(
                f"{materials / lesson.folder / METADATA_FILE}, prerequisites: {error.message}",
                f"{guess}Correct the name, remove it, or add that lesson.",
            ) from None
    return replace(lesson, prerequisites=tuple(dict.fromkeys(names)))


def in_prerequisite_order(materials: Path, lessons: list[Lesson]) -> tuple[Lesson, ...]:
    by_name = {lesson.name: lesson for lesson in lessons}
    sorter = TopologicalSorter({lesson.name: lesson.prerequisites for lesson in lessons})
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise TitoError(
            f"{materials / by_name[cycle[0]].folder / METADATA_FILE}: the prerequisites are "
            f"circular: {' needs '.join(cycle)}.",
            "Remove one of these prerequisites.",
        ) from None
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (int(by_name[name].number), name))
        _, name = heapq.heappop(ready)
        order.append(by_name[name])
        sorter.done(name)
    return tuple(order)
