"""Python runs this as it starts, under `tito run --as-torch`, and so do the script's children.

It only changes what `import torch` finds. The script itself is run by Python in the usual way.
"""

import os
import sys
from importlib import import_module, machinery, util
from types import ModuleType, TracebackType
from typing import Any

LIBRARY = os.environ["TITO_AS_TORCH"]
ALIASES = {"torch": LIBRARY, "torchvision": f"{LIBRARY}.vision"}
BUILT_ON_PYTORCH = {"functorch", "torchaudio", "torchcodec", "torchtext", "torch_xla", "xformers"}
COMPILED_PARTS = {"_C", "classes", "cpp_extension", "library", "ops"}
HERE = f"under `tito run --as-torch`, `torch` is {LIBRARY}"
NO_BINARIES = f"{HERE}, so a package that is built on PyTorch's compiled code cannot run"


def why_absent(name: str) -> str:
    if not name.startswith(("torchvision.", f"{LIBRARY}.vision.")) and (
        COMPILED_PARTS & set(name.split("."))
    ):
        return NO_BINARIES
    return f"{HERE}, which has only part of PyTorch, and lacks `{name}`"


class Alias:
    """Finds and loads `torch.X` as the very module that the library's `X` is."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        top, dot, rest = name.partition(".")
        if top in BUILT_ON_PYTORCH:
            return self._absent(name, NO_BINARIES)
        if top not in ALIASES:
            return None
        own = ALIASES[top] + dot + rest
        found = util.find_spec(own)  # which names the lesson, for a module that is not built
        if found is None:
            return self._absent(name, why_absent(name))
        spec = machinery.ModuleSpec(name, self, origin=found.origin, loader_state=own)  # type: ignore[arg-type]
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def _absent(self, name: str, reason: str) -> None:
        # `importlib.util.find_spec` only asks, and expects None. An import gets the reason.
        if sys._getframe(3).f_code is not util.find_spec.__code__:
            raise ModuleNotFoundError(f"No module named {name!r}: {reason}", name=name)

    def create_module(self, spec: machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: Any) -> None:
        # An import gives whatever is in sys.modules at its end.
        sys.modules[placeholder.__name__] = import_module(placeholder.__spec__.loader_state)

    def find_distributions(self, context: Any) -> list[Any]:
        """For `importlib.metadata.version("torch")`, which some packages ask first."""
        if context.name != "torch":
            return []
        from importlib.metadata import PathDistribution
        from pathlib import Path

        class Described(PathDistribution):
            def read_text(self, filename: Any) -> str | None:
                fields = f"Name: torch\nVersion: {import_module(LIBRARY).__version__}\n"
                return fields if filename == "METADATA" else None

        return [Described(Path(__file__).parent)]


def library_name(owner: object) -> str | None:
    """What to call a module, class or object that is the library's, or inherits from it."""
    if isinstance(owner, ModuleType):
        return owner.__name__ if owner.__name__.partition(".")[0] == LIBRARY else None
    kinds = (owner if isinstance(owner, type) else type(owner)).__mro__
    return next((x.__name__ for x in kinds if x.__module__.partition(".")[0] == LIBRARY), None)


def note_for(error: BaseException) -> str | None:
    """Python's own messages for a missing name do not say that this is not PyTorch."""
    if isinstance(error, ImportError | OSError) and any(
        binary in str(error) for binary in ("libtorch", "libc10", "torch_cpu")
    ):
        return NO_BINARIES
    if isinstance(error, AttributeError) and (owner := library_name(error.obj)):
        return why_absent(f"{owner}.{error.name}")
    if isinstance(error, ImportError) and str(error).startswith("cannot import name"):
        owner, wanted = library_name(sys.modules.get(error.name or "")), str(error).split("'")[1]
        return owner and why_absent(f"{owner}.{wanted}")
    if isinstance(error, ModuleNotFoundError) and str(error).endswith("is not a package"):
        name = error.name or ""
        return why_absent(name) if name.partition(".")[0] in ALIASES else None
    return None


def show_error(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> Any:
    if note := note_for(error):
        error.add_note(f"Note: {note}.")
    return usual_hook(kind, error, trace)


sys.meta_path.insert(0, Alias())

# This file hides any other of its name, such as Debian's, so that one is run too.
_others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
if (_spec := machinery.PathFinder.find_spec("sitecustomize", _others)) and _spec.loader:
    _spec.loader.exec_module(util.module_from_spec(_spec))

usual_hook, sys.excepthook = sys.excepthook, show_error
