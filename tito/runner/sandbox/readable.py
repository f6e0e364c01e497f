"""The files that Python needs in order to run, less any copy of the course among them."""

import os
import site
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import tito

SYSTEM = (
    "/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib",
    "/usr/share/fonts", "/usr/share/locale", "/usr/share/zoneinfo",
    "/etc/ld.so.cache", "/etc/localtime",
)  # fmt: skip
IN_A_PREFIX = ("bin", "lib", "lib64", "pyvenv.cfg", "Python", "Resources")


@dataclass(frozen=True)
class Readable:
    """Everything under `roots`, but for what is under `hidden`, which lie inside them."""

    roots: tuple[Path, ...]
    hidden: tuple[Path, ...]


def package_folders(unusual: bool = False) -> list[Path]:
    """Where packages are installed; or only those that Python would not find by itself."""
    usual = site.getsitepackages() if unusual else []
    folders = (Path(entry) for entry in sys.path if entry and entry not in usual)
    return [folder for folder in folders if any(folder.glob("*.dist-info"))]


def what_python_reads(private: Iterable[Path]) -> Readable:
    prefixes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}
    libraries = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    wanted = [
        *map(Path, [*SYSTEM, *libraries, sys.executable]),
        *(Path(prefix, name) for prefix in prefixes for name in IN_A_PREFIX),
        *package_folders(),
    ]
    secret = {path.resolve() for path in (*private, Path(tempfile.gettempdir()))}
    roots = {path.resolve() for path in wanted if path.exists()} - secret
    secret |= {path.resolve() for root in roots for path in _installed_courses(root)}
    inside = (path for path in secret if path.exists() and not roots.isdisjoint(path.parents))
    return Readable(tuple(sorted(roots)), tuple(sorted(inside)))


def _installed_courses(root: Path) -> list[Path]:
    """tito and the solved library, for this Python or another that shares the folder."""
    folders = [root, *root.glob("python*/*-packages")] if root.is_dir() else []
    return [folder / name for folder in folders for name in (tito.__name__, "tinytorch")]
