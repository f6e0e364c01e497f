"""The captured step that `generate`, `stream` and `Chat` use by themselves."""

import sys
import weakref
from typing import Any

from tinytorch._support.capture.function import CapturedStep
from tinytorch._support.capture.places import Places
from tinytorch._support.nn.conventions import is_ours
from tinytorch._support.nn.module import Module
from tinytorch.core.tensor import Tensor

UNUSED = {"grad", "requires_grad", "_hooks", "_accumulate_hooks"}  # under no_grad()


class DecodingStep(CapturedStep):
    """Nobody asked for it, so it replays only the library's own code, and never raises."""

    is_strict = False

    def __init__(self, model: Any) -> None:
        weak = weakref.ref(model)  # so that the model is freed with its last user

        def step(tokens: Tensor, cache: Any) -> Any:
            return Module.__call__(weak(), tokens, cache, last_only=True)  # type: ignore[arg-type]

        super().__init__(step)
        self._known.objects[id(model)] = model

    def objection(self, places: Places) -> str:
        places.found = [x for x in places.found if not (type(x.key) is str and x.key in UNUSED)]
        for module in places.modules:
            if not is_ours(type(module)) or "forward" in vars(module):
                return f"{type(module).__name__} has Python that is not the library's"
            if not is_ours(type(module).forward):
                return f"{type(module).__name__}.forward has been replaced"
        for name in {type(module).__module__ for module in places.modules}:
            places.add_functions_in(sys.modules[name])
        return ""


_steps: weakref.WeakKeyDictionary[Any, DecodingStep] = weakref.WeakKeyDictionary()


def decoding_step(model: Any) -> DecodingStep:
    """A model keeps its step from one text to the next."""
    if model not in _steps:
        _steps[model] = DecodingStep(model)
    return _steps[model]
