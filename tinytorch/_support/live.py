"""Letting a running notebook be its lesson's module, before any export."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from tinytorch._support.lessons import Deferred, LessonNotBuilt


def stand_in_for(name: str, namespace: dict[str, Any], root: Path) -> None:
    """From now on, the module `name` is whatever the notebook has defined so far."""
    if root not in Path(__file__).resolve().parents:
        raise RuntimeError(
            f"This kernel has already imported tinytorch from {Path(__file__).parents[1]}, not "
            f"from {root}. Restart the kernel, and run this cell before any other."
        )

    def current(attribute: str) -> Any:
        if attribute in namespace and not attribute.startswith("__"):
            return namespace[attribute]
        raise AttributeError(f"`{attribute}` is not defined yet: run the cell that defines it.")

    module = ModuleType(name)
    vars(module)["__getattr__"] = current
    sys.modules[name] = module
    Deferred(name).__dict__ = {}  # in case it has met the exported module
    package, _, last = name.rpartition(".")
    try:
        setattr(import_module(package), last, module)
    except LessonNotBuilt:  # the lesson's folder in the package comes with its first export
        return
