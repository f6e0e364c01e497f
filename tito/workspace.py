"""A student's folder: making it, and starting, resetting and borrowing lessons in it."""

from pathlib import Path

import tito
from tito.answers import read_answers
from tito.course import (
    MANIFEST,
    SNAPSHOT,
    STATE_FOLDER,
    WORKSPACE_FORMAT,
    Course,
    find_root,
    installed_course,
    locked,
    open_course,
)
from tito.errors import TitoError, nearest
from tito.export import write_notebook
from tito.files import back_up, file_digest, files_under, write, write_versioned
from tito.handout import blanked, exercises, handout, snapshot_path, with_stable_ids
from tito.lesson import METADATA_FILE, Lesson
from tito.notebook import notebook_text, read_notebook
from tito.package import borrowed_header, given_files, install, module_text, write_index
from tito.progress import changing
from tito.settings import DEFAULT_PATHS, SETTINGS_FILE, read_settings

UNFINISHED = STATE_FOLDER / "unfinished"
PYPROJECT = f"# nbdev refuses a {SETTINGS_FILE} unless this table exists.\n[tool.nbdev]\n"
GITIGNORE = "__pycache__/\n.ipynb_checkpoints/\n.venv/\n.tito/lock\n"


def course_to_copy() -> Course:
    """The course that the current folder is in, which may be a fork; else the installed one."""
    root = find_root(Path.cwd())
    return open_course(root) if root and _holds_lessons(root) else installed_course()


def _holds_lessons(root: Path) -> bool:
    """False for a workspace, and for another project that happens to have a settings.ini."""
    try:
        sources = read_settings(root / SETTINGS_FILE).src_path
    except TitoError:  # if there are lessons all the same, opening the course reports it
        sources = Path(DEFAULT_PATHS["src_path"])
    return not (root / MANIFEST).exists() and any((root / sources).glob(f"*/{METADATA_FILE}"))


def create_workspace(course: Course, root: Path) -> Course:
    _refuse_occupied(root)
    files: dict[Path, str | bytes] = {Path("pyproject.toml"): PYPROJECT}
    if not (root / ".gitignore").exists():
        files[Path(".gitignore")] = GITIGNORE
    for path in given_files(course):
        files[course.settings.lib_path / path.relative_to(course.package)] = path.read_bytes()
    files |= {SNAPSHOT / path: content for path, content in _snapshot(course).items()}
    manifest = {"version": tito.__version__, "origin": str(course.root), "assigned": []}

    with locked(root):
        write(root / UNFINISHED, "")
        for path, content in files.items():
            write(root / path, content)
        (root / course.settings.nbs_path).mkdir(parents=True, exist_ok=True)
        write_versioned(root / MANIFEST, WORKSPACE_FORMAT, manifest)
        write(root / SETTINGS_FILE, (course.root / SETTINGS_FILE).read_bytes())
        workspace = open_course(root)
        write_index(workspace)
        (root / UNFINISHED).unlink()
    return workspace


def _refuse_occupied(root: Path) -> None:
    if not root.exists() or (root / UNFINISHED).exists():
        return
    if (root / MANIFEST).exists():
        raise TitoError(f"{root} is a workspace already.", "Move into it and run `tito status`.")
    if not root.is_dir():
        raise TitoError(f"{root} is a file.", "Name a new or empty folder.")
    for entry in sorted(root.iterdir()):
        if not entry.name.startswith(".") and not (entry / "pyvenv.cfg").exists():
            raise TitoError(f"{root} is not empty: it holds {entry.name}.", "Name a new folder.")


def _snapshot(course: Course) -> dict[Path, str | bytes]:
    """What a student needs of the course: all but the sources, which hold the solutions."""
    files: dict[Path, str | bytes] = {}
    copied = [course.settings.milestones_path]
    for lesson in course.lessons:
        files[snapshot_path(lesson)] = notebook_text(blanked(handout(course, lesson)), lesson.name)
        copied += [lesson.folder / METADATA_FILE, lesson.readme, lesson.tests, lesson.benchmarks]
    sources = {course.materials / lesson.source for lesson in course.lessons}
    for path in (file for top in copied for file in files_under(course.materials / top)):
        if path not in sources:
            files.setdefault(path.relative_to(course.materials), path.read_bytes())
    return files


def start_lesson(
    course: Course, lesson: Lesson, suffix: str | None
) -> tuple[Path, bool, Path | None]:
    """The lesson's notebook, whether it is new, and the backup if its format was changed."""
    with changing(course) as progress:
        old = course.started_notebook(lesson)
        if old and suffix in (None, old.suffix):
            return old, False, None
        path = course.notebook_path(lesson, suffix or ".ipynb")
        cells = with_stable_ids(read_notebook(old)) if old else handout(course, lesson)
        backup = back_up(old, course.backups) if old else None
        write_notebook(course, lesson, cells, path, progress[lesson])
        if old:
            old.unlink()
        return path, old is None, backup


def reset_lesson(course: Course, lesson: Lesson) -> tuple[Path, Path | None]:
    """The fresh notebook, and the backup of the one that it replaced."""
    with changing(course) as progress:
        cells, old = handout(course, lesson), course.started_notebook(lesson)
        backup = back_up(old, course.backups) if old else None
        path = old or course.notebook_path(lesson)
        write_notebook(course, lesson, cells, path, progress[lesson])
        progress[lesson].hints_shown = {}
        return path, backup


def reference_text(reference: Course, lesson: Lesson, header: str) -> str:
    """The module that a lesson's source makes, whatever state its notebook is in."""
    cells = handout(reference, lesson)
    answers = read_answers(lesson, reference.root / lesson.source, cells, cells)
    return module_text(reference, answers, header)


def borrow(course: Course, lessons: list[Lesson]) -> list[Path]:
    """Put the course's solutions in the package. Returns backups of modules edited by hand."""
    if assigned := [lesson.name for lesson in lessons if lesson.name in course.assigned]:
        raise TitoError(
            f"{assigned[0]} is assigned to you, so it cannot be borrowed.",
            f"`tito info {assigned[0]}` lists its exercises, and `tito hint` helps with each.",
        )
    origin = Path(course.origin)
    is_course = (origin / SETTINGS_FILE).is_file() and (origin / course.settings.src_path).is_dir()
    reference = open_course(origin) if course.origin and is_course else installed_course()
    known = {lesson.name: lesson for lesson in reference.lessons}
    if absent := [lesson.name for lesson in lessons if lesson.name not in known]:
        raise TitoError(
            f"The course at {reference.root} has no solution to {absent[0]}.",
            "Install the course that this workspace was made from.",
        )
    texts = [reference_text(reference, known[x.name], borrowed_header(x)) for x in lessons]
    backups = []
    with changing(course) as progress:
        for lesson, text in zip(lessons, texts):
            module = course.module_path(lesson)
            if file_digest(module) not in ("", progress[lesson].module):
                backups.append(back_up(module, course.backups))
            install(course, lesson, text)
            progress[lesson].module = file_digest(module)
        write_index(course)
    return backups


def next_hints(course: Course, lesson: Lesson, spelling: str) -> tuple[str, list[str], int]:
    """The exercise's name, its hints up to the next unseen one, and how many it has."""
    found = exercises(handout(course, lesson))
    names = {e.defines.lower(): e.name for e in found} | {e.name.lower(): e.name for e in found}
    name = names.get(spelling.lower()) or names.get(spelling.lower().replace("-", "_"))
    if name is None:
        close = nearest(spelling, names)
        raise TitoError(
            f"{lesson.name} has no exercise {spelling!r}.",
            f"Did you mean {names[close]}?"
            if close
            else f"Its exercises are: {', '.join(exercise.name for exercise in found)}.",
        )
    hints = lesson.hints.get(name, ())
    with changing(course) as progress:
        shown = progress[lesson].hints_shown
        shown[name] = min(shown.get(name, 0) + 1, len(hints))
        return name, list(hints[: shown[name]]), len(hints)
