"""The folder that tito works in, a course or a workspace, and the order of its lessons."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import filterfalse
from pathlib import Path

from tito.errors import TitoError, nearest
from tito.files import read_versioned
from tito.lesson import LESSON_NAME, METADATA_FILE, Lesson, read_lesson
from tito.settings import SETTINGS_FILE, Settings, inside, read_settings
from tito.strays import is_copy

STATE_FOLDER = Path(".tito")
SNAPSHOT = STATE_FOLDER / "course"
MANIFEST = SNAPSHOT / "course.json"
NEXT_SNAPSHOT = STATE_FOLDER / "next-course"
LOCK = STATE_FOLDER / "lock"
WORKSPACE_FORMAT = 1
SUFFIXES = (".ipynb", ".py")


class NotReleased(TitoError):
    """The lesson is in the course, but not in what the instructor has handed out so far."""


@dataclass(frozen=True)
class Course:
    root: Path
    settings: Settings
    lessons: tuple[Lesson, ...]  # prerequisites first
    materials: Path  # where lessons, tests and milestones are: the root, or a workspace's snapshot
    package: Path
    origin: str = ""  # the folder that a workspace was made from
    assigned: tuple[str, ...] = ()  # lessons that a workspace may not borrow
    withheld: dict[str, str] = field(default_factory=dict)  # lessons to come, and their modules
    given: tuple[str, ...] = ()  # the files that the course put in a workspace's package

    @property
    def is_workspace(self) -> bool:
        return self.materials != self.root

    @property
    def backups(self) -> Path:
        return self.root / STATE_FOLDER / "backups"

    def lesson(self, spelling: str) -> Lesson:
        try:
            return _resolve(spelling, self.lessons)
        except TitoError:
            for name in self.withheld:
                if _word(spelling).lstrip("0") in _spellings(name):
                    raise NotReleased(
                        f"{name} is not in this release of the course.",
                        "When you are given one that has it, run `tito update --from DIR`.",
                    ) from None
            raise

    def in_order(self, lessons: Iterable[Lesson]) -> list[Lesson]:
        names = {lesson.name for lesson in lessons}
        return [lesson for lesson in self.lessons if lesson.name in names]

    def needed_by(self, *lessons: Lesson) -> list[Lesson]:
        """Their prerequisites, direct or not, in order."""
        names = {name for lesson in lessons for name in lesson.prerequisites}
        for earlier in reversed(self.lessons):
            if earlier.name in names:
                names.update(earlier.prerequisites)
        return [lesson for lesson in self.lessons if lesson.name in names]

    def short_name(self, lesson: Lesson) -> str:
        """The least that a command needs in order to name this lesson."""
        alone = sum(int(other.number) == int(lesson.number) for other in self.lessons) == 1
        return lesson.number if alone else lesson.name

    def module_path(self, lesson: Lesson) -> Path:
        return self.package.joinpath(*lesson.exports_to.split(".")[1:]).with_suffix(".py")

    def notebook_path(self, lesson: Lesson, suffix: str = ".ipynb") -> Path:
        return self.root / self.settings.nbs_path / lesson.name / f"{lesson.name}{suffix}"

    def saved_notebooks(self, lesson: Lesson) -> dict[Path, int]:
        """The lesson's notebook and script, where they exist, with the time of their last save."""
        names, found = [f"{lesson.name}{suffix}".lower() for suffix in SUFFIXES], {}
        for path in sorted(self.notebook_path(lesson).parent.glob("*")):
            if path.name.lower() in names:
                with suppress(FileNotFoundError):
                    found[path] = path.stat().st_mtime_ns
        return found

    def started_notebook(self, lesson: Lesson) -> Path | None:
        """The notebook or script that holds this folder's work on the lesson."""
        found = list(self.saved_notebooks(lesson))
        if len(found) > 1:
            raise TitoError(
                f"{lesson.name} has both {found[0]} and {found[1]}.",
                "Rename the one that you are not working in.",
            )
        return found[0] if found else None


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Wait until no other tito is changing this folder."""
    from filelock import FileLock

    (root / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    with FileLock(root / LOCK):
        yield


def swap_in_snapshot(root: Path, retired: Path | None = None) -> None:
    """Two renames. If tito is killed between them, the next to open the folder does the second."""
    if retired:
        retired.parent.mkdir(parents=True, exist_ok=True)
        (root / SNAPSHOT).rename(retired)
    with suppress(FileNotFoundError):  # another tito has just done so
        (root / NEXT_SNAPSHOT).rename(root / SNAPSHOT)


def find_root(start: Path) -> Path | None:
    return next((up for up in (start, *start.parents) if (up / SETTINGS_FILE).is_file()), None)


def current_course() -> Course:
    root = find_root(Path.cwd())
    if root is None:
        raise TitoError(
            f"{Path.cwd()} is not in a workspace: there is no {SETTINGS_FILE} here or above.",
            "Move into your workspace, or make one with `tito init DIR`.",
        )
    return open_course(root)


def installed_course() -> Course:
    """The course that came with this tito: inside the wheel, or the checkout that it runs from."""
    here = Path(__file__).resolve().parent
    if not (here / "_course").is_dir():
        return open_course(here.parent)
    course = open_course(here / "_course")
    return replace(course, package=here.parent / course.settings.lib_name)


def open_course(root: Path) -> Course:
    settings = read_settings(root / SETTINGS_FILE)
    package = root / settings.lib_path
    if (root / NEXT_SNAPSHOT).is_dir() and not (root / SNAPSHOT).exists():
        swap_in_snapshot(root)
    if not (root / MANIFEST).is_file():
        return Course(root, settings, _read_lessons(root, settings), root, package)
    manifest = read_versioned(
        root / MANIFEST,
        WORKSPACE_FORMAT,
        f"Make a new workspace with `tito init DIR`, and copy {settings.nbs_path}/ into it.",
    )
    lessons = _read_lessons(root / SNAPSHOT, settings)
    origin, assigned = manifest.get("origin", ""), tuple(manifest.get("assigned", ()))
    withheld = dict(manifest.get("withheld", {}))
    given = tuple(path for path in manifest.get("given", ()) if inside(Path(), path))
    return Course(
        root, settings, lessons, root / SNAPSHOT, package, origin, assigned, withheld, given
    )


def _read_lessons(materials: Path, settings: Settings) -> tuple[Lesson, ...]:
    sources = materials / settings.src_path
    if not sources.is_dir():
        raise TitoError(
            f"There is no folder of lessons at {sources}.",
            f"Check `src_path` in {SETTINGS_FILE}. If this workspace has lost its {STATE_FOLDER} "
            f"folder, make another with `tito init DIR` and copy {settings.nbs_path}/ into it.",
        )
    lessons = []
    for folder in filterfalse(is_copy, sorted(sources.iterdir())):
        if materials.parts[-2:] == SNAPSHOT.parts and _is_second_copy(folder):
            continue
        if (folder / METADATA_FILE).is_file():
            lessons.append(read_lesson(materials, settings.src_path / folder.name, settings))
        elif LESSON_NAME.fullmatch(folder.name) and any(folder.glob("[!_.]*")):
            raise TitoError(f"{folder} has no {METADATA_FILE}.", "Add one, or move the folder.")
    _refuse_shared_targets(materials, lessons)
    return _in_order(materials, [_linked(materials, lesson, lessons) for lesson in lessons])


def _is_second_copy(folder: Path) -> bool:
    """In a snapshot, a lesson's notebook has its folder's name. A copy's has the original's."""
    names = {path.stem for path in folder.glob("*.ipynb")}
    return folder.name not in names and any((folder.parent / name).is_dir() for name in names)


def _word(spelling: str) -> str:
    return Path(spelling.strip().replace("\\", "/")).stem.lower().replace("-", "_")


def _spellings(name: str) -> list[str]:
    return [known.lower().lstrip("0") for known in (name, *name.split("_", 1))]


def _resolve(spelling: str, lessons: Iterable[Lesson]) -> Lesson:
    """`1`, `01`, `topic`, `01_topic` and a path to it all name one lesson."""
    word = _word(spelling)
    spellings: dict[str, list[Lesson]] = {}
    for lesson in lessons:
        for known in _spellings(lesson.name):
            spellings.setdefault(known, []).append(lesson)
    found = spellings.get(word.lstrip("0"), []) if word else []
    if len(found) == 1:
        return found[0]
    if found:
        names = " or ".join(lesson.name for lesson in found)
        raise TitoError(f"{spelling!r} could be {names}.", "Give the whole name.")
    close = None if word.isdigit() else nearest(word, spellings)
    raise TitoError(
        f"There is no lesson {spelling!r}.",
        f"Did you mean {spellings[close][0].name}?" if close else "`tito status` lists them.",
    )


def _linked(materials: Path, lesson: Lesson, lessons: list[Lesson]) -> Lesson:
    names = []
    for spelling in lesson.prerequisites:
        try:
            names.append(_resolve(spelling, lessons).name)
        except TitoError as error:
            guess = f"{error.next_step} " if error.next_step.endswith("?") else ""
            raise TitoError(
                f"{materials / lesson.folder / METADATA_FILE}, prerequisites: {error.message}",
                f"{guess}Correct the name, remove it, or add that lesson.",
            ) from None
    return replace(lesson, prerequisites=tuple(dict.fromkeys(names)))


def _refuse_shared_targets(materials: Path, lessons: list[Lesson]) -> None:
    # Sorted, a module comes right before any module that would need it to be a package.
    by_target = sorted(lessons, key=lambda lesson: lesson.exports_to.lower().split("."))
    for first, second in zip(by_target, by_target[1:]):
        if f"{second.exports_to}.".lower().startswith(f"{first.exports_to}.".lower()):
            raise TitoError(
                f"{materials / second.folder / METADATA_FILE}: `exports_to` is "
                f"{second.exports_to}, but {first.name} exports to {first.exports_to}.",
                "Give each lesson a module of its own.",
            )


def _in_order(materials: Path, lessons: list[Lesson]) -> tuple[Lesson, ...]:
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
