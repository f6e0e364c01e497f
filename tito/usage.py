"""Which files, and which definitions, some code uses. Students get those and no others."""

import ast
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from tito.names import defined_in, parse

Files = dict[Path, bytes]
# Not by parsing, since a lesson may hold lines that only Jupyter understands.
IMPORT = re.compile(r"^[ \t]*((?:from[ \t]+\S+[ \t]+)?import[ \t]+(?:\([^)]*\)|.*))", re.MULTILINE)
QUOTED = re.compile(r"""(?=(["'])([^"'\n]{1,200})\1)""")
REMARK = re.compile(r"^[ \t]*#.*|  # .*", re.MULTILINE)
RUN_BY_PYTEST = re.compile(r"test|Test|pytest|setup|teardown|collect_ignore|__")


class _Mentions:
    def __init__(self, with_code: set[Path]) -> None:
        self.with_code = with_code  # the folders that hold Python files, and those above them
        self.modules: set[str] = set()
        self.names: set[str] = set()
        self.patterns: set[tuple[Path | None, str]] = set()  # each with the folder of its code

    def add(self, code: str, folder: Path | None = None) -> None:
        code = REMARK.sub("", code)
        self.modules.update(re.findall(r"\w+", " ".join(IMPORT.findall(code))))
        for _, text in QUOTED.findall(code):
            parts = re.split(r"[/\\]+", re.sub(r"\{[^}]*\}|%\d*[ds]", "*", text))
            self.names.update(parts)
            if re.fullmatch(r"[\w.]*\.\w+", text):  # for import_module
                self.modules.update(text.split("."))
            if re.fullmatch(r".*[*?].*\.\w+", parts[-1]):
                self.patterns.add((folder, parts[-1]))

    def has(self, path: Path) -> bool:
        if path.suffix != ".py":
            folders = (up.name for up in path.parents if up not in self.with_code)
            return self.names.issuperset([path.name, *folders])
        module = path.parent.name if path.stem == "__init__" else path.stem
        return module in self.modules or path.name in self.names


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


def without_what_only_hidden_tests_use(whole: Files, public: Files) -> Files:
    """A table of cases, a fixture or an import gives a hidden test away as well as its body."""
    before, after = (
        {path: parse(code).body for path, code in files.items() if path.suffix == ".py"}
        for files in (whole, public)
    )
    needed = _names_used(after.values())
    secret = _names_used(before.values()) - needed
    pruned = dict(public)
    for path, statements in after.items():
        lines = public[path].splitlines(keepends=True)
        cut: set[int] = set()
        kept: set[int] = set()
        for statement in statements:
            first = min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])])
            names = _defines(statement)
            is_secret = names & secret and not names & needed
            while is_secret and first > 1 and lines[first - 2].startswith(b"#"):
                first -= 1
            (cut if is_secret else kept).update(range(first - 1, statement.end_lineno or 0))
        pruned[path] = b"".join(x for at, x in enumerate(lines) if at not in cut or at in kept)
    return pruned


def _defines(statement: ast.stmt) -> set[str]:
    """Nothing, if it runs whether or not it is named."""
    code = ast.unparse(statement)
    names = set(defined_in(code, imports=True))
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return set() if "*" in names else names
    is_fixture = re.search(r"(?m)^@.*fixture", code)
    is_run = any(map(RUN_BY_PYTEST.match, names)) and not is_fixture
    is_change = isinstance(statement, ast.Assign) and not all(
        isinstance(target, ast.Name | ast.Tuple) for target in statement.targets
    )
    return set() if is_run or is_change or re.search(r"autouse=|fixture\(.*name=", code) else names


def _names_used(modules: Iterable[list[ast.stmt]]) -> set[str]:
    waiting = [(_defines(each), _mentioned(each)) for module in modules for each in module]
    used: set[str] = set()
    while reached := [each for each in waiting if not each[0] or each[0] & used]:
        used.update(*(mentioned for _, mentioned in reached))
        waiting = [each for each in waiting if each not in reached]
    return used


def _mentioned(statement: ast.stmt) -> set[str]:
    """Variables, attributes, and the arguments and strings by which a fixture is asked for."""
    fields = ("id", "attr", "arg", "value")
    values = (getattr(node, field, None) for node in ast.walk(statement) for field in fields)
    imported = (node.name for node in ast.walk(statement) if isinstance(node, ast.alias))
    return {value for value in values if isinstance(value, str)} | set(imported)
