"""Finding a lesson's notebook in what a student handed in: a file, a folder or a zip.

Nothing in a zip is ever written under its own name, so no name in one can lead anywhere.
"""

import hashlib
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from tito.build.headers import BORROWED, GENERATED
from tito.course.lesson import Lesson
from tito.notebooks.handout import exercises
from tito.notebooks.matching import answers_in
from tito.notebooks.notebook import SIZE_LIMIT, Cell, content_digest, read_with_format
from tito.util.errors import TitoError
from tito.util.files import MB, digest

RECEIPT = "tito-submission.json"
SUBMISSION_FORMAT = 1
UNPACKED_LIMIT = 200 * MB
FILES_LIMIT = 20_000
ZIP_DEPTH = 3
CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "site-packages", "node_modules"}
# A browser may add .txt or .json when it saves a notebook.
NOTEBOOK_NAME = re.compile(r"\.(ipynb(\.txt|\.json)?|py)$", re.IGNORECASE)
LACKS_LESSON = "has no notebook or script of"
RESUBMIT = "Ask for it again, made with `tito submit`."


@dataclass
class Submission:
    file: str  # its path, starting with the entry's name
    cells: list[Cell]
    stamp: int | None  # its format, unless that was stripped
    warnings: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        cells = [(cell.kind, cell.source, cell.grading, cell.id) for cell in self.cells]
        return digest(json.dumps([self.file, cells, self.stamp, self.warnings]))


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in CLUTTER


def printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)


class _Search:
    """The notebooks and scripts in one entry, within the limits for all of it."""

    def __init__(self, entry: str) -> None:
        self.entry, self.bytes, self.files = entry, 0, 0
        self.warnings: list[str] = []

    def count(self, files: int, size: int) -> None:
        self.files, self.bytes = self.files + files, self.bytes + size
        if self.bytes > UNPACKED_LIMIT:
            raise TitoError(f"{self.entry} holds more than {UNPACKED_LIMIT // MB} MB.", RESUBMIT)
        if self.files > FILES_LIMIT:
            raise TitoError(f"{self.entry} holds more than {FILES_LIMIT:,} files.", RESUBMIT)

    def on_disk(self, path: Path, name: str) -> Iterator[tuple[str, bytes]]:
        if not path.is_dir():
            if _is_wanted(name) and path.is_file():
                self.count(0, path.stat().st_size)
                yield from self.opened(name, path.read_bytes(), 0)
            return
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(each for each in folders if not is_clutter(each))
            self.count(len(files) + len(folders), 0)
            for file in (Path(folder, each) for each in sorted(files) if not is_clutter(each)):
                if not file.is_symlink():  # it could point at another student's work
                    yield from self.on_disk(file, f"{name}/{file.relative_to(path).as_posix()}")

    def opened(self, name: str, data: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
        if name.lower().endswith(".zip"):
            yield from self.in_zip(name, data, depth + 1)
        elif name.endswith(RECEIPT):
            _refuse_later_format(printable(name), data)
        else:
            yield printable(name), data

    def in_zip(self, name: str, data: bytes, depth: int) -> Iterator[tuple[str, bytes]]:
        if depth > ZIP_DEPTH:
            raise TitoError(f"{self.entry} has zips more than {ZIP_DEPTH} deep.", RESUBMIT)
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                members = archive.infolist()
                self.count(len(members), sum(member.file_size for member in members))
                for member in members:
                    path = PurePosixPath(member.filename.replace("\\", "/"))
                    if path.is_absolute() or ".." in path.parts or ":" in str(path)[:2]:
                        self.warnings[:] = ["Names that lead out of the zip were passed over."]
                    elif _is_wanted(path.name) and not any(map(is_clutter, path.parts)):
                        yield from self.opened(f"{name}/{path}", _unpack(archive, member), depth)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
            raise TitoError(f"{printable(name)} is not a readable zip: {error}", RESUBMIT) from None


def entry_digest(entry: Path) -> str:
    """Of its notebooks and scripts, whatever their names; empty if it has none that can be read."""
    try:
        found = _Search(entry.name).on_disk(entry, entry.name)
        digests = [hashlib.sha256(data).hexdigest() for _, data in found]
    except (TitoError, OSError):  # which grading it reports
        return ""
    return digest(" ".join(digests)) if digests else ""


def _is_wanted(name: str) -> bool:
    return bool(NOTEBOOK_NAME.search(name)) or name.lower().endswith((".zip", RECEIPT))


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.flag_bits & 1:
        raise ValueError("it needs a password")
    # Python bounds what it unpacks only for these two, and only when it is given a size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is not compressed in the usual way (deflate)")
    with archive.open(member) as file:
        return file.read(min(member.file_size, SIZE_LIMIT) + 1)


def _refuse_later_format(name: str, data: bytes) -> None:
    found = re.search(rb'"format":\s*(\d{1,9})', data[:1000])
    if found and int(found[1]) > SUBMISSION_FORMAT:
        raise TitoError(
            f"{name} has format {int(found[1])}; this tito reads up to {SUBMISSION_FORMAT}.",
            "Install the newer release of the course that wrote it.",
        )


def read_submission(
    entry: Path, lesson: Lesson, blanks: list[list[Cell]], scratch: Path
) -> Submission:
    """Of the entry's notebooks for this lesson, the one with the most answers in it.

    The `blanks` are today's, and then any of an earlier release.
    """
    name, given = printable(entry.name), blanks[0]
    search, errors = _Search(name), []
    defined = [exercise.defines.encode() for exercise in exercises(given)]
    best: list[Submission] = []
    best_rank, others = (-1, False), 0
    for file, data in search.on_disk(entry, entry.name):
        is_named = lesson.name.lower() in PurePosixPath(file).name.lower()
        is_likely = is_named or file == name
        if data.startswith((GENERATED.encode(), BORROWED.encode())):
            continue
        if not is_likely and not any(each in data for each in defined):
            continue
        try:
            cells, stamp = _cells(file, data, scratch)
        except TitoError as error:
            errors += [error] if is_likely or not file.lower().endswith(".py") else []
            continue
        answers = [answers_in(cells, blank) for blank in blanks]
        if answers[0] is None:
            continue
        answered, others = min(len(x) for x in answers if x is not None), others + 1
        if (answered, is_named) > best_rank:
            best, best_rank = [], (answered, is_named)
        if (answered, is_named) == best_rank and len(best) < 2:
            is_copy = any(content_digest(cells) == content_digest(each.cells) for each in best)
            best += [] if is_copy else [Submission(file, cells, stamp)]
    if not best:
        missing = TitoError(f"{name} {LACKS_LESSON} {lesson.name}.", RESUBMIT)
        raise next(iter(errors), missing)
    if len(best) > 1:
        problem = f"Either {best[0].file} or {best[1].file} could be the work on {lesson.name}."
        raise TitoError(problem, "Remove the one that is not to be graded.")
    found = best[0]
    found.warnings += search.warnings + [f"Passed over: {error.message}" for error in errors[:3]]
    if others > 1:
        found.warnings.append(f"Of {others} copies of the lesson, {found.file} was graded.")
    return found


def _cells(file: str, data: bytes, scratch: Path) -> tuple[list[Cell], int | None]:
    is_script = file.lower().endswith(".py")
    if is_script and not re.search(rb"(?m)^(\xef\xbb\xbf)?\s*#\s*(%%|In\[)|\x00", data):
        raise TitoError(f"{file} is a script without `# %%` cells.", RESUBMIT)
    path = scratch / ("submitted.py" if is_script else "submitted.ipynb")
    path.write_bytes(data)
    try:
        return read_with_format(path)
    except TitoError as error:
        raise TitoError(error.message.replace(str(path), file), RESUBMIT) from None
