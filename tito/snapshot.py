"""What a workspace gets of a course: the files that its lessons use, and no answer."""

import re
from collections.abc import Sequence
from pathlib import Path

from tito.course import Course
from tito.errors import TitoError
from tito.handout import ANY_MARKER, blanked, handout, snapshot_path, students_cells
from tito.hidden import HIDDEN_REGION, public_tests
from tito.leaks import refuse_hidden_tests
from tito.lesson import METADATA_FILE, Lesson
from tito.milestones import script_names
from tito.notebook import code_in, notebook_text
from tito.package import given_files
from tito.strays import is_in_a_copy, own_files
from tito.usage import Files, files_used, without_what_only_hidden_tests_use

TEST_FILE = re.compile(r"(test_.*|.*_test|conftest|__init__)\.py")
# Code with such a name is handed out only if other code uses it.
DRAFT = re.compile(
    r"(test)?_*(scratch|notes?|untitled|te?mp|draft|todo|solutions?|answers?|old|backups?)\d*"
    r"|.*_(old|bak|backup|orig|draft|(backup|base|local|remote)_\d+)\d*",
    re.IGNORECASE,
)


def supplied_path(lesson: Lesson) -> Path:
    """Where a release's materials keep the solution of a prerequisite."""
    return Path("supplied") / f"{lesson.name}.py"


def lesson_files(course: Course, lesson: Lesson) -> list[Path]:
    """All that grading may need but the source, relative to the materials."""
    tops = [lesson.folder / METADATA_FILE, lesson.readme, lesson.tests, lesson.benchmarks]
    return [path for top in tops for path in _listed(course, top)]


def _listed(course: Course, top: Path) -> list[Path]:
    sources = {each.source for each in course.lessons}
    found = (file.relative_to(course.materials) for file in own_files(course.materials / top))
    return [path for path in found if path not in sources]


def _read(course: Course, top: Path) -> Files:
    return {path: (course.materials / path).read_bytes() for path in _listed(course, top)}


def snapshot_files(course: Course, lessons: Sequence[Lesson], hidden_tests: bool) -> Files:
    files = _milestone_files(course)
    for lesson in lessons:
        if hidden_tests:
            files |= {x: (course.materials / x).read_bytes() for x in lesson_files(course, lesson)}
            cells = blanked(handout(course, lesson))
        else:
            files |= _public_files(course, lesson)
            cells = students_cells(course, lesson)
        files[snapshot_path(lesson)] = notebook_text(cells, lesson.name).encode()
    return files


def _milestone_files(course: Course) -> Files:
    top = course.settings.milestones_path
    files = _read(course, top)
    listed = [top / name for name in script_names(course) if top / name in files]
    return files_used(files, listed, by_pattern=_originals(course.materials, files))


def _originals(root: Path, files: Files) -> list[Path]:
    return [
        path
        for path in files
        if not is_in_a_copy(root / path, root) and not DRAFT.fullmatch(path.stem)
    ]


def _public_files(course: Course, lesson: Lesson) -> Files:
    named = [lesson.folder / METADATA_FILE, lesson.readme]
    files = {path: x for top in named for path, x in _read(course, top).items() if path == top}
    scripts = _read(course, lesson.benchmarks)
    starts = [x for x in _entry_points(scripts, lesson.benchmarks) if not x.name.startswith("_")]
    files |= files_used(scripts, starts, by_pattern=_originals(course.materials, scripts))
    files |= _public_tests(course, lesson)
    for path, content in files.items():
        if marker := ANY_MARKER.search(content.decode(errors="replace")):
            raise TitoError(
                f"{course.materials / path} has the marker `{marker[0].strip()}`, which hides "
                "nothing outside a lesson's source.",
                "Take that part out. To hide a test, put `@pytest.mark.hidden` above it.",
            )
    return files


def _entry_points(files: Files, top: Path) -> list[Path]:
    return [
        path
        for path in files
        if path.suffix == ".py"
        and not any(map(DRAFT.fullmatch, path.with_suffix("").parts[len(top.parts) :]))
    ]


def _public_tests(course: Course, lesson: Lesson) -> Files:
    whole = _read(course, lesson.tests)
    stripped = {path: public_tests(course.materials / path) for path in whole}
    public = {path: content for path, content in stripped.items() if content is not None}
    starts = [
        path
        for path in _entry_points(public, lesson.tests)
        if TEST_FILE.fullmatch(path.name) or path == lesson.tests
    ]
    if public == whole:
        return files_used(public, starts, by_pattern=_originals(course.materials, public))
    # A pattern could fit the hidden tests' data too, so here a file has to be named in full.
    in_use = files_used(public, starts)
    files = files_used(without_what_only_hidden_tests_use(whole, in_use), starts)
    refuse_hidden_tests(whole, public, files)
    return files


def package_files(course: Course) -> Files:
    """The given files, relative to the package."""
    return {path.relative_to(course.package): path.read_bytes() for path in given_files(course)}


def public_package(course: Course, snapshot: Files) -> Files:
    """The given modules that anyone may import, and what they or the lessons use."""
    files = package_files(course)

    def is_public(path: Path) -> bool:
        parts = path.with_suffix("").parts
        is_named_so = all(re.fullmatch(r"[a-zA-Z]\w*|__\w+__", part) for part in parts)
        return is_named_so and (course.package / path.with_name("__init__.py")).exists()

    starts = [*filter(is_public, _entry_points(files, Path())), *files.keys() & {Path("py.typed")}]
    texts = [
        code_in(x, content) for x, content in snapshot.items() if x.suffix in (".py", ".ipynb")
    ]
    for lesson in course.lessons:  # all, since a workspace may have more of them than a release
        if (source := course.materials / lesson.source).is_file():
            texts.append(HIDDEN_REGION.sub("", code_in(source, source.read_bytes())))
        tests = (code.decode(errors="replace") for code in _read(course, lesson.tests).values())
        texts += [code for code in tests if "def test" in code and "mark.hidden" not in code]
    return files_used(files, starts, texts, _originals(course.package, files))
