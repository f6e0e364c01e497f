"""PyTorch's `jit`. There is no TorchScript here, so code that is marked for it runs as Python."""

import inspect
from typing import Any
from typing import Final as Final

from tinytorch._support.base.unavailable import unavailable

_REASON = "it has no TorchScript. Use the model as it is, and save its state_dict()"
ScriptModule = unavailable("jit.ScriptModule", _REASON)
ScriptFunction = unavailable("jit.ScriptFunction", _REASON)
trace = unavailable("jit.trace", _REASON)
save = unavailable("jit.save", _REASON)
load = unavailable("jit.load", _REASON)


def script(obj: Any) -> Any:
    """A function, unchanged, since its results are the same. For a model it raises."""
    return obj if inspect.isfunction(obj) else unavailable("jit.script of a model", _REASON)()


def is_scripting() -> bool:
    """False."""
    return False


def ignore(drop: Any = False) -> Any:
    """A decorator that changes nothing."""
    return drop if callable(drop) or isinstance(drop, property) else ignore


def annotate(the_type: Any, the_value: Any) -> Any:
    """The value, unchanged."""
    return the_value


is_tracing = is_scripting
unused = export = interface = _overload = _overload_method = ignore
