"""A lesson's module must work when only its prerequisites are exported.

`tito check` runs each lesson so. This also covers the imports in functions that no test calls.
"""

import ast
import functools
from importlib.util import resolve_name

import pytest

from tito.course.course import installed_course

COURSE = installed_course()
EXPORTED = {lesson.exports_to for lesson in COURSE.lessons}


def file_of(module):
    path = COURSE.package.parent.joinpath(*module.split("."))
    return next((x for x in (path.with_suffix(".py"), path / "__init__.py") if x.is_file()), None)


def imports_in(node, package):
    """Every dotted name that could be imported at run time."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from imports_in(child, package)


@functools.cache
def imported_by(module):
    """The package's own modules, with the packages that hold them."""
    file = file_of(module)
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    names = [name.split(".") for name in imports_in(ast.parse(file.read_bytes()), package)]
    own = [parts for parts in names if parts[0] == COURSE.settings.lib_name]
    found = {".".join(parts[: n + 1]) for parts in own for n in range(len(parts))}
    return set(filter(file_of, found))


@pytest.mark.parametrize("lesson", COURSE.lessons, ids=lambda lesson: lesson.name)
def test_a_module_and_its_given_code_import_only_prerequisites(lesson):
    allowed = {each.exports_to for each in (lesson, *COURSE.needed_by(lesson))}
    reached, strays = [lesson.exports_to], []
    for module in reached:
        lessons = imported_by(module) & EXPORTED
        strays += [f"{module} imports {other}" for other in lessons - allowed]
        reached += imported_by(module) - lessons - set(reached)
    assert strays == []


def test_relative_and_deferred_imports_are_seen_but_not_those_for_types():
    code = "from ..a import b\nif TYPE_CHECKING:\n import c\nelse:\n import d\ndef f():\n import e"
    assert list(imports_in(ast.parse(code), "top.area")) == ["top.a.b", "d", "e"]
