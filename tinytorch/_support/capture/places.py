"""Finding the places whose values a step may depend on: attributes, variables and settings."""

import dis
import functools
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tinytorch._support.base import step_hooks
from tinytorch._support.nn.conventions import is_ours
from tinytorch._support.nn.module import Module
from tinytorch._support.training.optimizer import OptimizerBase
from tinytorch.core.tensor import Tensor

MAX_ITEMS = 1000  # in a list or a dict. A longer one is taken for data, and is not looked into.
MAX_OBJECTS = 2000  # of the user's own, apart from modules and tensors
PLAIN = (type(None), bool, int, float, str, bytes)
LIBRARIES = {*sys.stdlib_module_names, "tinytorch", "numpy"}
MODULE_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_class_of = operator.attrgetter("__class__")


class Place(NamedTuple):
    """`get(key)` is its value, and `holder[key] = ...` changes that."""

    get: Callable[[Any], Any]
    key: Any
    holder: Any
    about: str  # whose it is

    def __str__(self) -> str:
        key = {"_array": "data"}.get(self.key, self.key) if isinstance(self.key, str) else "an item"
        return f"{key} of {self.about}" if isinstance(self.key, str | int | Tensor) else self.about


class Variable:
    """One that a function shares with the function around it, in the manner of a dict."""

    def __init__(self, cell: types.CellType) -> None:
        self.cell = cell

    def get(self, name: str) -> Any:
        try:
            return self.cell.cell_contents
        except ValueError:  # it has no value yet
            return None

    def __setitem__(self, name: str, value: Any) -> None:
        self.cell.cell_contents = value


class Places:
    """All that some functions and objects can reach, by the names that their code uses."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.found: list[Place] = []
        self.of_code: list[
            Place
        ] = []  # those among them that hold a class's or a module's function
        self.sized: list[Any] = []  # containers, whose lengths matter too
        self.growing: set[int] = set()  # the ids of those that a step may well add to, as a log
        self.optimizers: set[int] = set()  # the ids of their groups and states
        self.tensors: list[Tensor] = []
        self.numbers: list[Tensor] = []  # modules' 0-d tensors, which Python may read
        self.modules: list[Module] = []
        self.caches: list[Any] = []
        self.has_hooks = False
        self.seen: dict[int, Any] = {}
        self._names, self._objects = {"forward", "__call__"}, dict[int, tuple[Any, set[str]]]()
        self._waiting = list(roots)
        while self._waiting:
            while self._waiting:
                self._visit(self._waiting.pop())
            for each, done in list(self._objects.values()):
                self._add_attributes(each, self._names - done)
                done |= self._names
        self._lengths = list(map(len, self.sized))

    def still_cover(self, objects: Iterable[Any]) -> bool:
        """Whether these were all found, and no container has grown or shrunk."""
        is_whole = all(id(x) in self.seen for x in objects)
        return is_whole and self._lengths == list(map(len, self.sized))

    def add_functions_in(self, module: types.ModuleType) -> None:
        held = vars(module)
        names = [name for name, x in held.items() if callable(x)]
        self._add(held, names, module.__name__, look_inside=False)
        self.of_code += self.found[len(self.found) - len(names) :]

    def unread_settings(self) -> dict[int, set[tuple[int, str]]]:
        """By each optimizer's id, the places that matter only if it takes a step."""
        return {
            id(x): {
                (id(group), name) for group in x.param_groups for name in group.keys() - {"params"}
            }
            for x in self.seen.values()
            if isinstance(x, OptimizerBase)
            and is_ours(type(x))
            and "param_groups" not in self._names
        }

    def _add(self, holder: Any, keys: Iterable[Any], about: str, look_inside: bool = True) -> None:
        get = holder.__getitem__ if isinstance(holder, list) else holder.get
        for key in keys:
            self.found.append(Place(get, key, holder, about))
            if not isinstance(x := get(key), PLAIN):
                self._waiting += [x] if look_inside or isinstance(x, Module | Tensor) else []

    def _add_all(self, holder: Any, about: str, look_inside: bool = True) -> None:
        self.sized.append(holder)
        self._add(
            holder, range(len(holder)) if isinstance(holder, list) else holder, about, look_inside
        )

    def _add_hooks(self, tables: Iterable[Any]) -> None:
        for table in (each for each in tables if each is not None):
            self.sized.append(table)
            self.has_hooks |= bool(table)

    def _visit(self, x: Any) -> None:
        if isinstance(x, PLAIN) or id(x) in self.seen:
            return
        self.seen[id(x)] = x
        if isinstance(x, Tensor):
            self._add_tensor(x)
        elif isinstance(x, Module):
            self._add_module(x)
        elif isinstance(x, OptimizerBase):
            self._add_optimizer(x)
        elif isinstance(x, types.FunctionType):
            self._add_function(x)
        elif isinstance(x, types.MethodType):
            self._waiting += [x.__self__, x.__func__]
        elif isinstance(x, functools.partial):
            self._waiting += [x.func, *x.args, *x.keywords.values()]
        elif isinstance(x, list | dict | tuple):
            if len(x) <= MAX_ITEMS and isinstance(x, tuple):
                self._waiting += x
            elif len(x) <= MAX_ITEMS:
                self.growing.add(id(x))
                self._add_all(x, f"a {type(x).__name__}")
        elif isinstance(x, types.ModuleType) and _is_library(x.__name__):
            return
        elif hasattr(type(x), "require_room"):
            self.caches.append(x)
        elif is_ours(type(x)):
            self._waiting.append(getattr(x, "__dict__", {}).get("__wrapped__"))
        elif isinstance(getattr(x, "__dict__", None), dict) and len(self._objects) < MAX_OBJECTS:
            self._objects[id(x)] = x, set()

    def _add_attributes(self, x: Any, names: set[str]) -> None:
        held = vars(x)
        if isinstance(x, Module):
            self._waiting += [held[name] for name in sorted(names & held.keys())]
        else:
            self._add(held, sorted(names & held.keys()), f"a {type(x).__name__}")
        for kind in type(x).__mro__:
            if not _is_library(kind.__module__):
                self._add(vars(kind), sorted(names & vars(kind).keys()), kind.__name__)

    def _add_tensor(self, x: Tensor) -> None:
        self.tensors.append(x)
        keys = ["_array", "requires_grad"]
        if x.requires_grad or x.grad is not None:
            keys += ["grad", "_hooks", "_accumulate_hooks"]
            self._add_hooks([x._hooks, x._accumulate_hooks])
        held, about = vars(x), f"a tensor of shape {x._shape}"
        self.found += [Place(held.get, key, held, about) for key in keys]

    def _add_module(self, module: Module) -> None:
        held, about = vars(module), f"a {type(module).__name__}"
        self.modules.append(module)
        self.sized.append(held)
        self._add(held, dict.fromkeys([*held, "training"]), about, look_inside=False)
        self._add_hooks(map(held.get, MODULE_HOOKS))
        self.numbers += [x for x in held.values() if isinstance(x, Tensor) and not x._shape]
        self.found.append(Place(_class_of, weakref.proxy(module), None, f"the class of {about}"))
        if not is_ours(type(module)):
            self._objects[id(module)] = module, set()
        elif id(type(module)) not in self.seen:
            self.seen[id(type(module))] = type(module)
            self.found.append(Place(operator.attrgetter("forward"), type(module), None, about))
            self.of_code.append(self.found[-1])

    def _add_optimizer(self, optimizer: OptimizerBase) -> None:
        about = f"the optimizer {type(optimizer).__name__}"
        self._add(vars(optimizer), ["param_groups", "state"], about, look_inside=False)
        groups, states = optimizer.param_groups, optimizer.state
        for holder in (groups, *groups, *(x["params"] for x in groups), states, *states.values()):
            self.optimizers.add(id(holder))
            self._add_all(holder, about, look_inside=False)
        for each in map(vars, optimizer.params):
            self._add(each, ["mask", "replaced"], "a parameter", look_inside=False)
            self.has_hooks |= each.get("mask") is not None  # which a hook keeps, by its values
        self._add_hooks(optimizer._own_hooks)
        self.sized += step_hooks.GLOBAL
        self.has_hooks |= not all(is_ours(x) for each in step_hooks.GLOBAL for x in each.values())

    def _add_function(self, function: types.FunctionType) -> None:
        self._waiting.append(getattr(function, "__wrapped__", None))
        if _is_library(function.__globals__.get("__name__")):
            return
        variables, names = _names_in(function.__code__)
        about = f"the function {function.__name__}"
        self._names |= names
        self._add(function.__globals__, variables, about)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            if id(cell) not in self.seen:
                self.seen[id(cell)] = cell
                self._add(Variable(cell), [name], about)
        self._waiting += function.__defaults__ or ()


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES


@functools.lru_cache(1024)
def _names_in(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The global variables that it and the functions in it use, and all their names."""
    steps = dis.get_instructions(code)
    variables = [x.argval for x in steps if x.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")]
    names = set(code.co_names)
    for inner in (_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)):
        variables += inner[0]
        names |= inner[1]
    return tuple(dict.fromkeys(variables)), frozenset(names)
