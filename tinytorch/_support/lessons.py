"""Reaching lessons that may not be exported yet, with an error that names the lesson."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any


class LessonNotBuilt(ModuleNotFoundError):
    """What was asked for comes from a lesson that is not exported."""

    def __init__(self, subject: str, module: str) -> None:
        lesson = _lessons()[module]
        number = lesson.partition("_")[0]
        super().__init__(
            f"{subject} is built in {lesson}: run `tito start {number}`. "
            f"If you have written it, `tito test {number}` exports it.",
            name=module,
        )


def _lessons() -> dict[str, str]:
    return dict(import_module("tinytorch._modidx").lessons)


class UnbuiltLessonFinder:
    """Python asks this finder last, so it hears only of modules that do not exist."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        """Raise an error that names the lesson, if one builds this module. It finds nothing."""
        if name.startswith("tinytorch.") and name != "tinytorch._modidx":
            for module in _lessons():
                if f"{module}.".startswith(f"{name}."):
                    raise LessonNotBuilt(name, module)


def from_lesson(module: str, name: str, subject: str) -> Any:
    """The one deferred import. It keeps nothing, so a notebook's live definitions take effect."""
    try:
        return getattr(sys.modules.get(module) or import_module(module), name)
    except LessonNotBuilt as error:
        raise LessonNotBuilt(subject, error.name or module) from None


class _StandIn:
    __slots__ = ("__dict__", "_module_name")
    _module_name: str

    def __getattr__(self, name: str) -> Any:
        if name[:2] == "__":
            raise AttributeError(name)
        found = from_lesson(self._module_name, name, f"{name}()" if name.islower() else name)
        # The module's own dict, not a copy. Every op looks a name up, and now that runs no Python.
        self.__dict__ = vars(sys.modules[self._module_name])
        return found


_stand_ins: dict[str, _StandIn] = {}


def Deferred(module_name: str) -> Any:
    """Stands for a lesson's module in given code that is imported before it."""
    stand_in = _stand_ins.setdefault(module_name, _StandIn())
    stand_in._module_name = module_name
    return stand_in


def deferred_names(
    module_name: str, rest: str | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module that lists its names under `if TYPE_CHECKING`.

    That one list then serves editors and type checkers, and is also what gets imported on use.
    All that the module `rest` offers is there too, listed or not. So is each submodule
    of a package, which is imported on use.
    """
    module: ModuleType = sys.modules[module_name]
    tree = ast.parse(Path(str(module.__file__)).read_bytes())
    block = next(statement for statement in tree.body if isinstance(statement, ast.If))
    origins = {
        alias.asname or alias.name: (str(statement.module), alias.name)
        for statement in block.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }

    def is_built(origin: str) -> bool:
        try:
            import_module(origin)
        except LessonNotBuilt:
            return False
        return True

    def unlisted() -> list[str]:
        return dir(import_module(rest)) if rest else []

    def is_submodule(name: str) -> bool:
        folders = vars(module).get("__path__", [])
        return not name.startswith("_") and PathFinder.find_spec(name, folders) is not None

    def names() -> list[str]:
        own = [
            name
            for name, value in vars(module).items()
            if not name.startswith("_") and name not in ("TYPE_CHECKING", "deferred_names")
        ]
        built = (name for name, (origin, _) in origins.items() if is_built(origin))
        return sorted({*own, *built, *unlisted()})

    def lookup(name: str) -> Any:
        if name == "__all__":
            return names()
        if name in origins:
            return from_lesson(*origins[name], f"{module_name}.{name}")
        if rest and not name.startswith("_") and name in unlisted():
            return getattr(import_module(rest), name)
        if is_submodule(name):
            return import_module(f"{module_name}.{name}")
        raise AttributeError(
            f"module {module_name!r} has no attribute {name!r}: tinytorch has only part of PyTorch"
        )

    return lookup, names


def names_from(source: str, module_name: str) -> Callable[[str], Any]:
    """`__getattr__` for a module from which programs also import the classes of `source`.

    A package's own modules are imported when they are used.
    """

    def lookup(name: str) -> Any:
        if name[:1].isupper() and hasattr(import_module(source), name):
            return getattr(import_module(source), name)
        inner = f"{module_name}.{name}"  # as in `nn.modules.loss.L1Loss`
        if name[:1] != "_" and hasattr(sys.modules[module_name], "__path__") and find_spec(inner):
            return import_module(inner)
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    return lookup
