"""Whether a function could write to a tensor through NumPy, which no hook would see.

A large tensor is not copied when an op on it is put off, so any doubt counts as a yes.
"""

import dis
import functools
import gc
import sys
import types
from collections import OrderedDict, defaultdict
from typing import Any

import numpy as np

from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.storage import owner_of
from tinytorch.core.tensor import Array, Tensor

MAX_SEARCHED = 2000  # objects
LIBRARIES = {"tinytorch", "numpy", "math", "builtins"}  # whose globals hold no user's array
ANY_GLOBAL = {"globals", "eval", "exec", "__import__"}
GENERATED = {"__dataclass_fields__", "__annotations__", "__repr__", "_abc_impl"}  # in a class
# fmt: off
LEAVES = {int, float, bool, str, bytes, range, type(None), type(...), np.ufunc,
          types.GetSetDescriptorType, types.MemberDescriptorType}
COLLECTIONS = {tuple, list, set, frozenset, dict, OrderedDict, defaultdict}
# The garbage collector can list all that these hold, as it can for a class written in Python.
TRANSPARENT = {*COLLECTIONS, object, slice, property, staticmethod, classmethod, functools.partial,
               types.CellType, types.MethodType, types.BuiltinFunctionType, types.SimpleNamespace}
# fmt: on


def _references(x: Tensor) -> int:
    """The most that there are to a tensor's array, or to any that it is a view of."""
    most, link = 0, x._array
    while link is not None:
        most, link = max(most, sys.getrefcount(link)), getattr(link, "base", None)  # type: ignore[assignment]
    return most


_UNSHARED = _references(Tensor.wrap(np.zeros(1)))


def is_shared(x: Tensor) -> bool:
    """Whether anything else holds its memory, as the array that was given to `from_numpy` may."""
    return _references(x) > _UNSHARED or not owner_of(x._array).flags.owndata


def may_reach(found: list[Any], arrays: list[Array]) -> bool:
    """Whether code that starts from these objects could come to an alias of one of the arrays."""
    seen = {id(grad_mode)}  # which a function that `no_grad` decorates holds
    for x in found:  # which grows
        if (kind := type(x)) in LEAVES or id(x) in seen:
            continue
        seen.add(id(x))
        if kind is types.FunctionType:
            if x.__globals__.get("__name__", "").partition(".")[0] != "tinytorch":
                if (names := _global_names(x.__code__)) is None:
                    return True
                found += map(x.__globals__.get, names)
            found += *(x.__closure__ or ()), x.__defaults__, x.__kwdefaults__, *vars(x).values()
        elif issubclass(kind, Tensor):  # it tells the hooks if it is asked for its array
            if len(vars(x)) > 1:
                found += [y for name, y in vars(x).items() if name[0] != "_" and name != "grad_fn"]
        elif kind is types.ModuleType:
            if x.__name__.partition(".")[0] not in LIBRARIES:
                return True
        elif kind is np.ndarray:
            if x.dtype.hasobject or any(np.may_share_memory(owner_of(x), y) for y in arrays):
                return True
        elif kind in COLLECTIONS and len(x) > MAX_SEARCHED:
            return True
        elif kind in TRANSPARENT:
            found += gc.get_referents(x)
        elif issubclass(kind, type):
            if not (x in TRANSPARENT or x in LEAVES or x.__module__.startswith("tinytorch.")):
                found += *x.__bases__, *[y for name, y in vars(x).items() if name not in GENERATED]
        elif kind.__module__ == "builtins":  # such as a method that is written in C
            return True
        elif not issubclass(kind, np.dtype | np.number):
            found += kind, *gc.get_referents(x)
        if len(found) > MAX_SEARCHED:
            return True
    return False


@functools.lru_cache(maxsize=1024)
def _global_names(code: types.CodeType) -> frozenset[str] | None:
    """Those that it uses, or that a function defined in it does. None if it could use any."""
    names, codes = set(), [code]
    for each in codes:  # which grows
        codes += [x for x in each.co_consts if isinstance(x, types.CodeType)]
        for step in dis.get_instructions(each):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"):
                names.add("__import__" if step.opname == "IMPORT_NAME" else step.argval)
    return None if names & ANY_GLOBAL else frozenset(names)
