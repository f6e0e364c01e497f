"""Public data sets by name. They are kept in a cache."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

from tinytorch._support.data.downloads import DOWNLOADS, fetch


def locate(name_or_path: str, *names: str) -> Path:
    """The path itself, if it exists. Otherwise, where the data set of that name has been put."""
    path = Path(name_or_path).expanduser()
    if path.exists():
        return path
    for name in names:
        if _letters(name_or_path).removeprefix("tiny") == _letters(name):
            return _fetch(name)
    raise FileNotFoundError(f"{name_or_path} does not exist, and is not one of: {', '.join(names)}")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _fetch(name: str) -> Path:
    import pooch

    if chosen := os.environ.get("TINYTORCH_DATA"):
        return _fetch_into(Path(chosen, name), name)
    try:
        return _fetch_into(pooch.os_cache("tinytorch") / name, name)
    except ConnectionError:
        raise
    except (OSError, RuntimeError):  # the cache cannot be written, or there is no home folder
        folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return _fetch_into(Path(folder, name), name)


def _fetch_into(folder: Path, name: str) -> Path:
    fetch(DOWNLOADS[name], folder)
    return folder / "input.txt" if "input.txt" in DOWNLOADS[name].checksums else folder
