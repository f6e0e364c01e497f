"""A table of cases, a fixture or an import gives a hidden test away as well as its body."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tito.util.errors import TitoError
from tito.util.scopes import (
    DEFINITION,
    FUNCTION,
    altered_by,
    bound_by,
    in_scope,
    last_name,
    lines_of,
    read_by,
    with_comments,
)
from tito.util.symbols import parse
from tito.util.usage import Files

IMPORT = ast.Import | ast.ImportFrom
ASSIGNMENT = ast.Assign | ast.AnnAssign
RUN_BY_PYTEST = re.compile(
    r"test|Test|pytest|collect_ignore|__|(?i:(setup|teardown)_?(module|class|method|function)?$)"
)
OWN_OBJECT = re.compile(
    r"(self|cls|type\(self\)|super\(.*\))(\.__class__)?|request\.(cls|instance)"
)


@dataclass(eq=False)
class _Part:
    """A statement of a file or of a class of tests; that class's heading; or one imported name."""

    path: Path
    statement: ast.stmt
    code: ast.stmt  # as much of the statement as is this part
    owner: "_Part | None"
    is_hidden: bool
    names: set[str] = field(default_factory=set)  # that it binds or alters

    @cached_property
    def fixture(self) -> str:
        for decorator in getattr(self.code, "decorator_list", []):
            if last_name(decorator) == "fixture":
                named = re.search(r"\bname='(\w+)'", ast.unparse(decorator))
                return named[1] if named else min(self.names)
        return ""

    def is_run(self, by_hidden_tests: bool) -> bool:
        """By pytest, though no code names it. Not so `test_cases`, if a hidden test reads it."""
        if self.fixture:
            return "autouse=True" in ast.unparse(self.code)
        if isinstance(self.code, ast.ClassDef) and self.code is not self.statement:
            return bool(self.code.bases)  # or else its tests need it
        if not isinstance(self.code, DEFINITION) and "sys.path" in ast.unparse(self.code):
            return True
        is_data = by_hidden_tests and not isinstance(self.code, FUNCTION)
        return not is_data and any(map(RUN_BY_PYTEST.match, self.names))


def _parts(
    path: Path, body: list[ast.stmt], hidden: set[int], owner: _Part | None = None
) -> Iterator[_Part]:
    variables: set[str] = set()
    for statement in body:
        pieces: list[ast.stmt] = [statement]
        members = statement.body if isinstance(statement, ast.ClassDef) else []
        has_tests = any(isinstance(x, DEFINITION) and x.name[:4].lower() == "test" for x in members)
        if isinstance(statement, IMPORT):
            pieces = [_with(statement, names=[alias]) for alias in statement.names]
        elif has_tests:
            pieces = [_with(statement, body=[ast.Pass()])]
        # `np.random.seed(0)` is there for its effect, not to build `np`.
        variables |= set() if isinstance(statement, IMPORT) else bound_by(statement)
        for code in pieces:
            names = bound_by(code) - {"*"} | altered_by(code) & variables
            part = _Part(path, statement, code, owner, statement.lineno - 1 in hidden, names)
            yield part
            yield from _parts(path, members, hidden, part) if has_tests else ()


def _with(statement: ast.stmt, **changes: Any) -> ast.stmt:
    return type(statement)(**vars(statement) | changes)


def _fixtures_asked_for(code: ast.stmt) -> set[str]:
    def strings(node: ast.AST) -> set[str]:
        texts = (str(x.value) for x in ast.walk(node) if isinstance(x, ast.Constant))
        return {word for text in texts for word in re.findall(r"\w+", text)}

    arguments = ast.walk(code.args) if isinstance(code, FUNCTION) else ()
    asked = {x.arg for x in arguments if isinstance(x, ast.arg)}
    for call in (x for x in ast.walk(code) if isinstance(x, ast.Call) and x.args):
        if last_name(call) == "parametrize" and "indirect=" not in ast.unparse(call):
            asked -= strings(call.args[0])
        elif last_name(call) in ("usefixtures", "getfixturevalue"):
            asked |= strings(call) or strings(code)
    return asked


class _Suite:
    def __init__(self, files: Files, hidden: dict[Path, set[int]]) -> None:
        self.parts: list[_Part] = []
        self.scopes: dict[Path | _Part, list[_Part]] = {}
        self.imported: dict[Path, list[Path]] = {}
        for path in hidden:
            self.parts += _parts(path, parse(files[path]).body, hidden[path])
            said = set(re.findall(r"\w+", files[path].decode(errors="replace")))
            self.imported[path] = [x for x in hidden if x != path and _module(x) in said]
        for part in self.parts:
            self.scopes.setdefault(part.owner or part.path, []).append(part)
        self.classes = [scope for scope in self.scopes if isinstance(scope, _Part)]
        self.needs = {part: set(self._needs(part)) for part in self.parts}

    def reached(self, starts: Iterable[_Part]) -> set[_Part]:
        found, new = set[_Part](), set(starts)
        while new:
            found |= new
            new = {each for part in new for each in self.needs[part]} - found
        return found

    def _making(self, name: str, scope: Path | _Part, before: _Part | None = None) -> list[_Part]:
        """The last statement that binds the name afresh, and those that go on to alter it."""
        found: list[_Part] = []
        for part in self.scopes.get(scope, []):
            if part is before:
                break
            if name in part.names:
                is_afresh = isinstance(part.code, ASSIGNMENT | DEFINITION | ast.ImportFrom)
                found = [part] if is_afresh and name in bound_by(part.code) else [*found, part]
        return found

    def _among(self, name: str, scopes: Iterable[Path | _Part]) -> list[_Part]:
        return [part for scope in scopes for part in self._making(name, scope)]

    def _family(self, names: set[str], path: Path) -> list[_Part]:
        """Those classes, their bases and their subclasses."""
        near = [
            x for x in self.classes if path in (x.path, *self.imported[x.path])
            or x.path in self.imported[path]
        ]  # fmt: skip
        bases = {x: set(map(last_name, getattr(x.code, "bases", []))) for x in near}
        above, below = set(names), set(names)
        for _ in near:
            above.update(*(bases[x] for x in near if x.names & above))
            below.update(*(x.names for x in near if bases[x] & below))
        return [x for x in near if x.names & (above | below)]

    def _needs(self, part: _Part) -> Iterator[_Part]:
        code, path, owner = part.code, part.path, part.owner
        others, family = self.imported[path], self._family(owner.names, path) if owner else []
        yield from [owner] if owner else []
        now = read_by(code, when_called=False)
        is_block = hasattr(code, "body") and not isinstance(code, DEFINITION)
        for name in read_by(code) - (bound_by(code) if is_block else set()):
            found = self._making(name, owner or path, part) if name in now else []
            if not found and owner and name in now:
                found = self._making(name, path, owner)
            yield from found or self._making(name, path) or self._among(name, others)
        if isinstance(code, ast.ImportFrom):
            module = (code.module or "").rpartition(".")[2]
            yield from self._among(code.names[0].name, (x for x in others if _module(x) == module))
        for node in ast.walk(code):
            if isinstance(node, ast.Attribute):
                holder = last_name(node.value)
                is_own = OWN_OBJECT.fullmatch(ast.unparse(node.value))
                classes = (family or self.classes) if is_own else self._family({holder}, path)
                yield from self._among(node.attr, [*classes, *([] if is_own else others)])
        conftests = [x for x in self.imported if x.name == "conftest.py"]
        for name in _fixtures_asked_for(code):
            for scopes in (family, [path], conftests, others):
                visible = (x for scope in scopes for x in self.scopes.get(scope, []))
                if found := [x for x in visible if x is not part and _may_be_fixture(x, name)]:
                    yield from found
                    break


def _module(path: Path) -> str:
    return path.parent.name if path.stem == "__init__" else path.stem


def _may_be_fixture(part: _Part, name: str) -> bool:
    return part.fixture == name or (isinstance(part.code, ast.ImportFrom) and name in part.names)


def without_hidden_tests(files: Files, hidden: dict[Path, set[int]]) -> Files:
    """Each file of `hidden` without those lines, and without what only the code on them uses."""
    suite = _Suite(files, hidden)
    shown = [part for part in suite.parts if not part.is_hidden]
    secret = suite.reached(part for part in suite.parts if part.is_hidden)
    needed = suite.reached(part for part in shown if part.is_run(part in secret))
    secret -= needed
    data = {part for part in secret if not isinstance(part.code, IMPORT)}
    effects = [part for part in shown if not part.names]
    for part in effects:
        if part.owner not in secret and (used := suite.reached([part]) & data - {part.owner}):
            raise _unclear(part, min(name for each in used for name in each.names))
    needed |= suite.reached(part for part in effects if part.owner not in secret)
    secret -= needed
    _refuse_shared(suite, needed, secret)
    # What nothing uses may still be made from a secret, or add to one.
    cut = secret | {x for x in shown if x not in needed and suite.reached([x]) & secret}
    return {path: _without(files[path], suite, path, cut, hidden[path]) for path in hidden}


def _unclear(part: _Part, name: str) -> TitoError:
    return TitoError(
        f"{part.path.as_posix()}, line {part.statement.lineno}: only hidden tests use `{name}`, "
        "but this statement cannot be left out with it.",
        f"Make `{name}` inside the hidden test, or in a fixture of its own.",
    )


def _nodes(parts: Iterable[_Part]) -> list[ast.AST]:
    return [node for part in parts for node in ast.walk(part.code)]


def _read_in(parts: set[_Part]) -> set[str]:
    """Variables, attributes and imported names."""
    names = {name for part in parts for name in read_by(part.code) - part.names}
    for node in _nodes(parts):
        if isinstance(node, ast.alias):
            names.add(node.name)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            names.add(node.attr)
    return names


def _refuse_shared(suite: _Suite, needed: set[_Part], secret: set[_Part]) -> None:
    """A statement that public tests need may also make something for the hidden ones."""
    private = _read_in(secret) - _read_in(needed)
    for part in (part for part in suite.parts if part in needed and not part.is_hidden):
        imported = bound_by(*(x for x in in_scope(part.code) if isinstance(x, IMPORT)))
        made = part.names - imported if len(part.names) > 1 else set()
        for node in _nodes([part] if part.owner else []):
            if isinstance(node, ast.Attribute) and OWN_OBJECT.fullmatch(ast.unparse(node.value)):
                made = made | {node.attr}
        if made & private:
            raise _unclear(part, min(made & private))
        for used in (x for x in suite.needs[part] if x.is_hidden and x.path == part.path):
            if not used.owner:
                raise TitoError(
                    f"{part.path.as_posix()}, line {part.statement.lineno}: this is public, "
                    f"but it uses the hidden `{min(used.names)}`.",
                    "Put `@pytest.mark.hidden` above it too.",
                )


def _without(code: bytes, suite: _Suite, path: Path, cut: set[_Part], hidden: set[int]) -> bytes:
    lines, gone = code.splitlines(keepends=True), set(hidden)
    parts = [part for part in suite.parts if part.path == path]
    kept = [part for part in parts if part not in cut]
    for part in (part for part in parts if part in cut and not part.is_hidden):
        statement, at = part.statement, lines_of(part.statement)
        sharing = [x for x in kept if x.owner is part.owner and {*at} & {*lines_of(x.statement)}]
        if any(x.statement is not statement for x in sharing):
            raise _unclear(part, min(part.names, default=ast.unparse(part.code)))
        gone.update(at[1:] if sharing else with_comments(statement, lines))
        if sharing:  # one import of several names
            rest = _with(statement, names=[x for y in sharing for x in vars(y.code)["names"]])
            lines[at[0]] = _in_place_of(statement, ast.unparse(rest), lines)
    for part in (part for part in kept if part in suite.scopes):
        if cut.issuperset(members := suite.scopes[part]):
            first = members[0].statement
            lines[first.lineno - 1] = _in_place_of(first, "pass", lines)
            gone.discard(first.lineno - 1)
    return b"".join(line for at, line in enumerate(lines) if at not in gone)


def _in_place_of(statement: ast.stmt, code: str, lines: list[bytes]) -> bytes:
    return lines[statement.lineno - 1][: statement.col_offset] + f"{code}\n".encode()
