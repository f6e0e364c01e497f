"""What editors, merges and sync services leave beside a file."""

import re
from collections.abc import Iterator
from pathlib import Path

from tito.util.files import files_under

LEFTOVER = re.compile(
    r".*(~|\.(bak|old|orig|rej|save|sw[op]|tmp|pyc)|Zone\.Identifier)|#.*#|~\$.*"
    r"|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
# After the original's name: ` 2`, ` (conflicted copy)`, `-Copy1`, `-LAPTOP`, `.sync-conflict`
COPY_MARK = re.compile(r"(?=[ (.].|-.*[A-Z]|-\d+$|-(?:copy|conflict)|_[cC]onflict(?![a-z]))")


def is_copy(path: Path) -> bool:
    """Whether it is named as a copy of a file or folder that is beside it."""
    stem, suffix = (path.name, "") if path.is_dir() else (path.stem, path.suffix)
    originals = {stem[: mark.start()] for mark in COPY_MARK.finditer(stem)}
    originals.add(stem.removeprefix("Copy of "))
    return any((path.parent / f"{name}{suffix}").exists() for name in originals - {stem, ""})


def is_in_a_copy(path: Path, top: Path) -> bool:
    return any(is_copy(each) for each in (path, *path.parents) if top in each.parents)


def own_files(top: Path) -> Iterator[Path]:
    """Without leftovers, or copies of code. Data may have any name, so its copies stay."""
    for path in files_under(top):
        is_code = path.suffix.lower() == ".py"
        if not LEFTOVER.fullmatch(path.name) and not (is_code and is_in_a_copy(path, top)):
            yield path
