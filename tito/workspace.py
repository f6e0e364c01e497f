"""A student's folder: making it, and starting, resetting and borrowing lessons in it."""

import json
from collections.abc import Sequence
from pathlib import Path

import tito
from tito.answers import read_answers
from tito.backups import attempts, keeping_edits, replace_work, swap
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
from tito.errors import TitoError
from tito.export import note_written
from tito.files import back_up, file_digest, write
from tito.handout import handout, with_stable_ids
from tito.leaks import refuse_solutions
from tito.lesson import METADATA_FILE, Lesson
from tito.notebook import notebook_text, read_notebook
from tito.package import borrowed_header, install, module_text, write_index
from tito.progress import changing
from tito.settings import DEFAULT_PATHS, SETTINGS_FILE, read_settings
from tito.snapshot import public_package, snapshot_files, supplied_path
from tito.usage import Files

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


def create_workspace(
    course: Course, root: Path, hidden_tests: bool = False, assigned: Sequence[Lesson] = ()
) -> Course:
    """With every lesson; or with those `assigned`, and their prerequisites."""
    refuse_occupied(root)
    lessons = course.in_order([*assigned, *course.needed_by(*assigned)] or course.lessons)
    snapshot = snapshot_files(course, lessons, hidden_tests)
    given = public_package(course, snapshot)
    manifest = {
        "format": WORKSPACE_FORMAT,
        "version": tito.__version__,
        "origin": "" if assigned else str(course.root),  # a release leaves the instructor's machine
        "assigned": sorted(lesson.name for lesson in assigned),
        "withheld": {x.name: x.exports_to for x in course.lessons if x not in lessons},
        "given": [path.as_posix() for path in given],
    }
    files = {Path("pyproject.toml"): PYPROJECT.encode(), Path(".gitignore"): GITIGNORE.encode()}
    files |= {course.settings.lib_path / path: content for path, content in given.items()}
    files |= {SNAPSHOT / path: content for path, content in snapshot.items()}
    files[MANIFEST] = (json.dumps(manifest, indent=1) + "\n").encode()
    files[Path(SETTINGS_FILE)] = (course.root / SETTINGS_FILE).read_bytes()
    if not hidden_tests and not assigned:  # a release looks for itself, once it is whole
        refuse_solutions(course, lessons, files)
    return write_workspace(root, files)


def write_workspace(root: Path, files: Files) -> Course:
    with locked(root):
        write(root / UNFINISHED, "")
        # settings.ini comes last, since it is what tito looks for.
        for path in sorted(files, key=lambda path: path == Path(SETTINGS_FILE)):
            if path != Path(".gitignore") or not (root / path).exists():
                write(root / path, files[path])
        workspace = open_course(root)
        (root / workspace.settings.nbs_path).mkdir(parents=True, exist_ok=True)
        write_index(workspace)
        (root / UNFINISHED).unlink()
    return workspace


def refuse_occupied(root: Path) -> None:
    if not root.exists() or (root / UNFINISHED).exists():
        return
    if (root / MANIFEST).exists():
        raise TitoError(f"{root} is a workspace already.", "Move into it and run `tito status`.")
    if not root.is_dir():
        raise TitoError(f"{root} is a file.", "Name a new or empty folder.")
    for entry in sorted(root.iterdir()):
        if not entry.name.startswith(".") and not (entry / "pyvenv.cfg").exists():
            raise TitoError(f"{root} is not empty: it holds {entry.name}.", "Name a new folder.")


def start_lesson(
    course: Course, lesson: Lesson, suffix: str | None
) -> tuple[Path, bool, Path | None]:
    """The lesson's notebook, whether it is new, and the backup if its format was changed."""
    with changing(course) as progress:
        old = course.started_notebook(lesson)
        if old and suffix in (None, old.suffix.lower()):
            return old, False, None
        path = course.notebook_path(lesson, suffix or ".ipynb")
        if old:
            return path, False, _convert(course, lesson, old, path)
        cells = handout(course, lesson)
        blank = notebook_text(cells, lesson.name, path.suffix).encode()
        note_written(course, cells, progress[lesson])
        return path, swap(path, None, blank, course.backups), None


def _convert(course: Course, lesson: Lesson, old: Path, new: Path) -> Path:
    """Returns the backup of the version that was converted."""
    for seen in attempts(old):
        text = notebook_text(with_stable_ids(read_notebook(old)), lesson.name, new.suffix).encode()
        backup = back_up(old, course.backups, seen)
        if not swap(new, None, text, course.backups):
            raise TitoError(f"{new} has just been saved.", "Rename it, or work on in it.")
        if swap(old, seen, None, course.backups):
            break
        swap(new, text, None, course.backups)  # it lacks a save that came meanwhile
    return backup


def reset_lesson(course: Course, lesson: Lesson) -> tuple[Path, list[Path]]:
    """The fresh notebook, and the backups of the one that it replaced."""
    with changing(course) as progress:
        cells = handout(course, lesson)
        path = course.started_notebook(lesson) or course.notebook_path(lesson)
        fresh = notebook_text(cells, lesson.name, path.suffix).encode()
        backups = replace_work(path, fresh, course.backups)
        note_written(course, cells, progress[lesson])
        progress[lesson].hints_shown = {}
        return path, backups


def reference_text(reference: Course, lesson: Lesson, header: str) -> str:
    """The module that a lesson's source makes, whatever state its notebook is in."""
    cells = handout(reference, lesson)
    answers = read_answers(lesson, reference.root / lesson.source, cells, cells)
    return module_text(reference, answers, header)


def borrowed_text(source: Course, lesson: Lesson) -> str | None:
    """The lesson's solved module, if this course has it or this release supplies it."""
    if source.is_workspace:
        supplied = source.materials / supplied_path(lesson)
        return supplied.read_text(encoding="utf-8") if supplied.is_file() else None
    known = next((each for each in source.lessons if each.name == lesson.name), None)
    return reference_text(source, known, borrowed_header(lesson)) if known else None


def origin_of(workspace: Course) -> Course | None:
    """The course that the workspace was made from, if it is still there."""
    origin = Path(workspace.origin)
    is_there = (origin / SETTINGS_FILE).is_file() and (
        origin / workspace.settings.src_path
    ).is_dir()
    return open_course(origin) if workspace.origin and is_there else None


def solution_for(workspace: Course, lesson: Lesson) -> str:
    if supplied := borrowed_text(workspace, lesson):
        return supplied
    reference = origin_of(workspace) or installed_course()
    if text := borrowed_text(reference, lesson):
        return text
    raise TitoError(
        f"The course at {reference.root} has no solution to {lesson.name}.",
        "Install the course that this workspace was made from.",
    )


def borrow(course: Course, lessons: list[Lesson]) -> list[Path]:
    """Put the course's solutions in the package. Returns backups of modules edited by hand."""
    if assigned := [lesson.name for lesson in lessons if lesson.name in course.assigned]:
        raise TitoError(
            f"{assigned[0]} is assigned to you, so it cannot be borrowed.",
            f"`tito info {assigned[0]}` lists its exercises, and `tito hint` helps with each.",
        )
    texts = [solution_for(course, lesson) for lesson in lessons]
    backups: list[Path] = []
    with changing(course) as progress:
        for lesson, text in zip(lessons, texts):
            module = course.module_path(lesson)
            is_edited = file_digest(module) not in ("", progress[lesson].module)
            put = keeping_edits(backups, course.backups) if is_edited else write
            install(course, lesson, text, put)
            progress[lesson].module = file_digest(module)
        write_index(course)
    return backups
