"""Replacing a file that an editor has open, and may save at any moment.

A backup alone would miss a save just after it. So the file is moved aside, which takes whatever
was saved last; and the new one takes its name only if that is still free.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tito.util.errors import TitoError
from tito.util.files import back_up, staged

ASIDE = ".replaced"
ATTEMPTS = 5


def content_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def attempts(path: Path) -> Iterator[bytes | None]:
    """The file's content, read afresh for each try at replacing it."""
    for _ in range(ATTEMPTS):
        yield content_of(path)
    raise TitoError(
        f"{path} keeps being saved, so it was left as it is.",
        "Close it in your editor, and run this command again.",
    )


def compare_and_swap(path: Path, seen: bytes | None, content: bytes | None, backups: Path) -> bool:
    """Replace the file, unless it is no longer what was `seen`. None is for no file."""
    new = None if content is None else staged(path, content)
    aside = path.with_name(f".{path.name}{ASIDE}")
    try:
        if seen is not None:
            with suppress(FileNotFoundError):
                path.replace(aside)
        if content_of(aside) != seen or (path.exists() if new is None else not _move(new, path)):
            return False
        aside.unlink(missing_ok=True)
        return True
    finally:
        _put_back(aside, backups)
        if new:
            new.unlink(missing_ok=True)


def _move(source: Path, target: Path) -> bool:
    """Unless there is a file of that name."""
    try:
        os.link(source, target)
    except OSError:  # which is also what a drive without links says
        if target.exists():
            return False
        source.rename(target)
    source.unlink(missing_ok=True)
    return True


def _put_back(aside: Path, backups: Path) -> None:
    path = aside.with_name(aside.name[1:].removesuffix(ASIDE))
    if aside.exists() and not _move(aside, path):
        back_up(path, backups, aside.read_bytes())
        aside.unlink()


def recover(folder: Path, backups: Path) -> None:
    """After a tito that was killed while it had a file aside."""
    for aside in list(folder.rglob(f".*{ASIDE}")):
        _put_back(aside, backups)


def replace_work(path: Path, content: bytes | None, backups: Path) -> list[Path]:
    """Replace or remove the file, whatever it holds. Returns a backup of each version of it."""
    saved = []
    for seen in attempts(path):
        saved += [] if seen is None else [back_up(path, backups, seen)]
        if compare_and_swap(path, seen, content, backups):
            break
    return saved


def keeping_edits(saved: list[Path], backups: Path) -> Callable[[Path, str], object]:
    """A way to write a module that was edited by hand. It adds the backups to `saved`."""
    return lambda path, text: saved.extend(replace_work(path, text.encode(), backups))
