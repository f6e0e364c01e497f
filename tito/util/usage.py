"""Which files some code uses. Students get those and no others."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

Files = dict[Path, bytes]
# Not by parsing, since a lesson may hold lines that only Jupyter understands.
IMPORT = re.compile(r"^[ \t]*((?:from[ \t]+\S+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*))", re.MULTILINE)
QUOTED = re.compile(r"""(?=(["'])([^"'\n]{1,200})\1)""")
REMARK = re.compile(r"^[ \t]*#.*|  # .*", re.MULTILINE)


class _Mentions:
    def __init__(self, with_code: set[Path]) -> None:
        self.with_code = with_code  # the folders that hold Python files, and those above them
        self.modules: set[str] = set()
        self.names: set[str] = set()
        self.patterns: set[tuple[Path | None, str]] = set()  # each with the folder of its code

    def add(self, code: str, folder: Path | None = None) -> None:
        modules, names, patterns = _mentioned_in(code)
        self.modules |= modules
        self.names |= names
        self.patterns |= {(folder, pattern) for pattern in patterns}

    def has(self, path: Path) -> bool:
        if path.suffix != ".py":
            folders = (up.name for up in path.parents if up not in self.with_code)
            return self.names.issuperset([path.name, *folders])
        module = path.parent.name if path.stem == "__init__" else path.stem
        return module in self.modules or path.name in self.names


@lru_cache(maxsize=2048)  # each lesson asks about the whole package
def _mentioned_in(code: str) -> tuple[set[str], set[str], set[str]]:
    code = REMARK.sub("", code)
    modules, names, patterns = set(re.findall(r"\w+", " ".join(IMPORT.findall(code)))), set(), set()
    for _, text in QUOTED.findall(code):
        parts = re.split(r"[/\\]+", re.sub(r"\{[^}]*\}|%\d*[ds]", "*", text))
        names.update(parts)
        if re.fullmatch(r"[\w.]*\.\w+", text):  # for import_module
            modules.update(text.split("."))
        if re.fullmatch(r".*[*?].*\.\w+", parts[-1]):
            patterns.add(parts[-1])
    return modules, names, patterns


def files_used(
    files: Files, starts: Iterable[Path], texts: Iterable[str] = (), by_pattern: Iterable[Path] = ()
) -> Files:
    """The `starts`, and each file that they or the `texts` import or name, and so on.

    One of `by_pattern` may instead fit a glob or an f-string, or be in a folder that is named.
    """
    with_code = {up for path in files if path.suffix == ".py" for up in path.parents}
    mentions = _Mentions(with_code)
    for text in texts:
        mentions.add(text)
    used: set[Path] = set()
    new = set(starts) | set(filter(mentions.has, files))
    while new:
        used |= new
        for path in (path for path in new if path.suffix == ".py"):
            mentions.add(files[path].decode(errors="replace"), path.parent)
        packages = {up / "__init__.py" for path in new for up in path.parents}
        new = {x for x in files.keys() - used if mentions.has(x) or x in packages}

    named = {path.parent for path in files if path.parent.name in mentions.names} - with_code
    data = {path for path in by_pattern if path.suffix != ".py"}
    used |= {
        path
        for path in data
        for folder, pattern in mentions.patterns
        if fnmatchcase(path.name, pattern) and (path.parent in named or path.parent == folder)
    }
    whole = named - {path.parent for path in used}  # code that names no file in it reads them all
    used |= {path for path in data if whole.intersection(path.parents)}
    return {path: content for path, content in files.items() if path in used}
