"""Downloads from the hub: where they go, and the SHA-256 that each file should have."""

import atexit
import errno
import functools
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

SHA256 = re.compile(r"[0-9a-f]{64}")  # small files have a git hash instead, which is shorter
CANNOT_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


def download(snapshot: Callable[..., str]) -> Path:
    """Into the hub's cache; or, if that cannot be written, a folder that ends with the process."""
    try:
        return Path(snapshot())
    except OSError as error:
        if error.errno not in CANNOT_WRITE:
            raise
    return Path(snapshot(cache_dir=_spare_cache().name))


@functools.cache
def _spare_cache() -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def published_sha256(repository: str, snapshot: Path, path: Path) -> str | None:
    """`path` is in `snapshot`, the folder of one commit in the hub's cache."""
    # A link points to a blob that is named by its checksum, though that may be a link in its turn.
    checksum = path.readlink().name if path.is_symlink() else _checksum(repository, snapshot, path)
    return checksum if SHA256.fullmatch(checksum) else None


def _checksum(repository: str, snapshot: Path, path: Path) -> str:
    """For a cache without links, as on Windows, where a file's name says nothing."""
    name, commit, cache = path.relative_to(snapshot).as_posix(), snapshot.name, snapshot.parents[1]
    with suppress(OSError, ValueError, LookupError):  # only newer clients keep this list
        entry = json.loads((cache / "trees" / f"{commit}.json").read_bytes())["files"][name]
        return str(entry.get("lfs_sha256") or entry["blob_id"])
    if path.suffix != ".safetensors":
        return ""
    note = cache / "sha256" / commit / f"{name}.txt"
    if note.is_file() and SHA256.fullmatch(noted := note.read_text("ascii", "replace")):
        return noted
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        etag = str(get_hf_file_metadata(hf_hub_url(repository, name, revision=commit)).etag)
    except Exception as error:  # the hub's client has many kinds, which differ between its versions
        raise OSError(
            f"{path} cannot be checked, because the hub did not give its SHA-256. Connect once, or "
            f"give the folder {snapshot} to use it unchecked. The cause: {error}"
        ) from error
    with suppress(OSError):  # a cache that cannot be written only means asking again
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(etag, "ascii")
    return etag
