"""How often the copying report is right, and how long it takes on 500 submissions."""

import random
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path

from made_up_classes import ANSWERS, disguised, written_apart
from results import record

from tito.course.course import open_course
from tito.course.lesson import Lesson
from tito.grading.copying import SOLUTION, copying_report
from tito.notebooks.handout import blanked, handout
from tito.notebooks.migration.migrate import migration_for
from tito.notebooks.notebook import Cell

COURSE = open_course(Path(__file__).resolve().parents[1])
SIZE, TUNED_ON = 500, ("04", "06", "10")
Class = dict[str, list[Cell]]


def listed(lesson: Lesson, submissions: Class) -> list[set[str]]:
    solved = handout(COURSE, lesson)
    migration = migration_for(COURSE, lesson)
    report = copying_report(lesson, blanked(solved), solved, submissions, migration)
    return [{pair.first, pair.second} for pair in report.pairs]


def with_longest(own: list[Cell], source: list[Cell], blank: list[Cell], count: int) -> list[Cell]:
    """With the source's longest answers in place of one's own."""
    added = {at: len(x.source) - len(blank[at].source) for at, x in enumerate(source)}
    taken = sorted((at for at in added if blank[at].is_exercise), key=added.__getitem__)[-count:]
    return [source[at] if at in taken else cell for at, cell in enumerate(own)]


def rates() -> None:
    outcomes = defaultdict[str, dict[str, list[bool]]](lambda: defaultdict(list))

    def note(kind: str, is_listed: bool) -> None:
        sets = "Of the first sets" if lesson.name.startswith(TUNED_ON) else "Of the later ones"
        outcomes[kind][sets].append(is_listed)

    for path in sorted(ANSWERS.glob("*.txt")):
        lesson = COURSE.lesson(path.stem)
        solved = handout(COURSE, lesson)
        blank = blanked(solved)
        apart = written_apart(lesson.name, blank)
        sources, together = apart | {SOLUTION: solved}, listed(lesson, apart)
        for pair in combinations(sources, 2):
            alone = {name: apart[name] for name in pair if name in apart}
            note("written apart", set(pair) in together + listed(lesson, alone))
        for seed, (name, cells) in enumerate(sources.items()):
            pairs = listed(lesson, apart | {"copy": disguised(cells, seed)})
            note("a disguised copy", {name, "copy"} in pairs)
            copier = next(other for other in apart if other != name)
            for count, part in [(5, "five longest answers"), (1, "longest answer")]:
                partly = disguised(with_longest(apart[copier], cells, blank, count), seed)
                pairs = listed(lesson, apart | {copier: partly})
                note(f"a disguised copy of the {part}", {name, copier} in pairs)
    for kind, columns in outcomes.items():
        record("copying", kind, {sets: f"{sum(x)} of {len(x)}" for sets, x in columns.items()})


def speed() -> None:
    """Each student mixes disguised answers of six writers, so nearly all must be shown."""
    lesson, rng = COURSE.lesson("10"), random.Random(0)
    solved = handout(COURSE, lesson)
    writers = list(written_apart(lesson.name, blanked(solved)).values())
    submissions = {
        f"Student {number}": disguised([rng.choice(each) for each in zip(*writers)], number)
        for number in range(SIZE)
    }
    start = time.perf_counter()
    report = copying_report(lesson, blanked(solved), solved, submissions)
    figures = {"Time (s)": time.perf_counter() - start, "Its page (MB)": len(report.page) / 1e6}
    record("copying_time", str(SIZE), figures)


if __name__ == "__main__":
    speed()
    rates()
