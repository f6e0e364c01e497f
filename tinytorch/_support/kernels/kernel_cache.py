"""Keeping compiled kernels on disk, where they are never stale and never a reason to fail.

Numba's own cache overlooks an edit to what a kernel calls in another file, and raises on a folder
that cannot be written or a file that is damaged. Here each compiled variant is a file, which starts
with a digest of its contents and of all the source that could have gone into it. No path or date
is in that, so a copy of the package keeps its cache.
"""

import ast
import contextlib
import functools
import hashlib
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from platformdirs import user_cache_path

from tinytorch._support import IMPORTED_AT
from tinytorch._support.kernels.numba_internals import Cache

PACKAGE = __name__.partition(".")[0]
DIGEST_BYTES = hashlib.sha256().digest_size


def cached_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """In place of `numba.njit(cache=True, **options)`."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        # Not a notebook's function, or a closure: no file says what those use.
        in_a_file = function.__globals__.get("__file__") == function.__code__.co_filename
        if in_a_file and function.__module__ != "__main__" and not function.__closure__:
            KernelCache(function).serve(dispatcher)
        return dispatcher

    return decorate


class KernelCache(Cache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.is_flushed = function, False
        self.source = Path(function.__code__.co_filename).absolute()

    @functools.cached_property
    def stamp(self) -> bytes | None:
        return _stamp(self.function.__module__)

    def read(self, name: str) -> bytes | None:
        if self.stamp and not self.is_flushed:
            for path in self._paths(name):
                with contextlib.suppress(OSError):
                    stored = path.read_bytes()
                    if stored[:DIGEST_BYTES] == _digest(self.stamp, name, stored[DIGEST_BYTES:]):
                        return stored[DIGEST_BYTES:]
        return None

    def write(self, name: str, code: bytes) -> None:
        if self.stamp and not self.is_flushed:
            for path in self._paths(name):
                with contextlib.suppress(OSError):
                    return _replace(path, _digest(self.stamp, name, code) + code)

    def flush(self) -> None:
        self.is_flushed = True

    def _paths(self, name: str) -> Iterator[Path]:
        code, folder = self.function.__code__, self.source.parent
        variant = _digest(
            sys.implementation.cache_tag, str(code.co_firstlineno), code.co_code, name
        )
        file = f"{self.source.stem}.{code.co_name.strip('<>')}-{variant.hex()[:12]}.nbc"
        apart = f"{folder.name}-{_digest(os.fsencode(folder)).hex()[:12]}"
        if numba.config.CACHE_DIR:
            yield Path(numba.config.CACHE_DIR, apart, file)
            return
        yield folder / "__pycache__" / file
        with contextlib.suppress(RuntimeError):  # there is no home folder
            if (home := user_cache_path(PACKAGE)).is_absolute():
                yield home / "kernels" / apart / file


def _replace(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _digest(*parts: str | bytes) -> bytes:
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in encoded)).digest()


def _stamp(module: str) -> bytes | None:
    """A digest of the compiler, this module and what it imports; or None, if that is not known."""
    versions = numba.__version__, llvmlite.__version__, np.__version__
    parts = [_digest(*versions, f"{numba.config.BOUNDSCHECK} {numba.config.OPT}")]
    reached = [module]
    for name in reached:
        file = getattr(sys.modules.get(name), "__file__", None)  # a live notebook has none
        if file is None:
            return None
        try:
            modified = os.stat(file).st_mtime
            digest, imports = _read_module(sys.modules[name], file, modified)
        except (OSError, SyntaxError, ValueError):
            return None
        if IMPORTED_AT <= modified <= time.time():
            return None
        parts.append(digest)
        reached += [x for x in imports if x not in reached and _may_be_edited(x, module)]
    return _digest(*parts)


def _may_be_edited(name: str, importer: str) -> bool:
    """Whether it is a module of ours or of the user's, and not a library's."""
    top, module = name.partition(".")[0], sys.modules.get(name)
    if module is None or top in sys.stdlib_module_names:
        return False
    file = getattr(module, "__file__", None)
    if file is None and hasattr(module, "__path__"):  # a folder with no __init__.py
        return False
    is_library = not {"site-packages", "dist-packages"}.isdisjoint(Path(file or "").parts)
    return top in (PACKAGE, importer.partition(".")[0]) or not is_library


@functools.cache
def _read_module(module: ModuleType, file: str, modified: float) -> tuple[bytes, list[str]]:
    source = Path(file).read_bytes()
    tree = ast.parse(source if file.endswith(".py") else "")
    imports = _imports(tree, module.__package__)
    return _digest(module.__name__, source), list(dict.fromkeys(imports))


def _imports(node: ast.AST, package: str | None) -> Iterator[str]:
    """Every dotted name that is imported along with the module."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
    elif not isinstance(node, ast.FunctionDef | ast.expr):
        is_for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)
        for child in getattr(node, "orelse", []) if is_for_types else ast.iter_child_nodes(node):
            yield from _imports(child, package)
