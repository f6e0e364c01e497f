"""Finding the places whose values a step may depend on: attributes, variables and settings."""

import functools
import operator
import random
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from io import IOBase
from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base import step_hooks
from tinytorch._support.base.arrays import Array
from tinytorch._support.capture.names import names_in
from tinytorch._support.nn.conventions import is_ours
from tinytorch._support.nn.module import Module
from tinytorch._support.training.optimizer import OptimizerBase
from tinytorch.core.tensor import Tensor

MAX_ITEMS = 1000  # in a container or an array. A longer one is taken for data, and not looked into.
MAX_OBJECTS = 2000  # of the user's own, apart from modules and tensors
PLAIN = (type(None), bool, int, float, str, bytes)
LIBRARIES = {*sys.stdlib_module_names, "tinytorch", "numpy"}
MODULE_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
UNNAMED = {"forward", "__call__", "__getitem__", "__getattr__", "__iter__", "__len__", "__enter__"}
ADVANCING = {"next", "__next__", "send", "islice"}
_class_of = operator.attrgetter("__class__")


class Place(NamedTuple):
    """`get(key)` is its value, and `holder[key] = ...` changes that."""

    get: Callable[[Any], Any]
    key: Any
    holder: Any
    about: str  # whose it is

    def __str__(self) -> str:
        kind = type(self.key)  # isinstance would raise on the proxy of a module that is no more
        key = {"_array": "data"}.get(self.key, self.key) if kind is str else "an item"
        return f"{key} of {self.about}" if issubclass(kind, str | int | Tensor) else self.about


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


class Attributes:
    """Those of a class, or of an object with slots, in the manner of a dict."""

    def __init__(self, owner: Any) -> None:
        self.get = vars(owner).get if isinstance(owner, type) else lambda x: getattr(owner, x, None)
        self.owner = owner

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)


class Places:
    """All that some functions and objects can reach, by the names that their code uses."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.found: list[Place] = []
        self.of_code: list[Place] = []  # those among them that hold the library's functions
        self.sized: list[Any] = []  # containers, whose lengths matter too
        self.growing: set[int] = set()  # the ids of those that a step may well add to, as a log
        self.optimizers: set[int] = set()  # the ids of their groups and states
        self.tensors: list[Tensor] = []
        self.numbers: list[Array] = []  # NumPy's, and modules' 0-d tensors: Python may read them
        self.generators: list[Any] = []  # Python's and NumPy's
        self.iterators: list[Any] = []  # those that it may advance, which nothing would show
        self.strings, self.read = set[str](), set[str]()  # as in `Names`
        self.modules: list[Module] = []
        self.caches: list[Any] = []
        self.has_hooks = False
        self.seen: dict[int, Any] = {}
        self._names, self._objects = UNNAMED.copy(), dict[int, tuple[Any, set[str]]]()
        self._waiting = list(roots)
        while self._waiting:
            while self._waiting:
                self._visit(self._waiting.pop())
            for each, done in list(self._objects.values()):
                self._add_attributes(each, self._names - done)
                done |= self._names
        self._lengths = list(map(len, self.sized))
        self.growing -= self.optimizers
        self.generators += [random, np.random] * ("random" in self._names)
        named = [x for x in self.found if type(x.key) is str and x.key in self.read]
        self._indexed = {id(x.get(x.key)) for x in named if f"{x.key}[]" in self.read}
        if not ADVANCING & self._names:
            held = {id(x.get(x.key)) for x in named}
            self.iterators = [x for x in self.iterators if id(x) in held]

    def is_read(self, place: Place) -> bool:
        """Whether the code uses its value for more than to update it."""
        if type(place.key) is int:
            return id(place.holder) in self._indexed
        return type(place.key) is str and place.key in self.read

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

    def named_settings(self) -> set[str]:
        """Those that the step's own Python may take from an optimizer."""
        return self.strings if "param_groups" in self._names else set()

    def _add(self, holder: Any, keys: Iterable[Any], about: str, look_inside: bool = True) -> None:
        get = holder.__getitem__ if isinstance(holder, list | deque) else holder.get
        for key in keys:
            self.found.append(Place(get, key, holder, about))
            if not isinstance(x := get(key), PLAIN):
                self._waiting += [x] if look_inside or callable(x) or isinstance(x, Tensor) else []

    def _add_all(self, holder: Any, about: str, look_inside: bool = True) -> None:
        self.sized.append(holder)
        keys = range(len(holder)) if isinstance(holder, list | deque) else holder
        self._add(holder, keys, about, look_inside)

    def _add_hooks(self, tables: Iterable[Any]) -> None:
        for table in (each for each in tables if each is not None):
            self.sized.append(table)
            self.has_hooks |= bool(table)

    def _visit(self, x: Any) -> None:
        if isinstance(x, PLAIN) or id(x) in self.seen:
            return
        self.seen[id(x)] = x
        self.iterators += [x] * (hasattr(type(x), "__next__") and not isinstance(x, IOBase))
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
        elif isinstance(x, types.BuiltinMethodType | types.MethodWrapperType):
            self._waiting.append(x.__self__)
            self._names.add(x.__name__)
        elif isinstance(x, functools.partial):
            self._waiting += [x.func, *x.args, *x.keywords.values()]
        elif isinstance(x, property | staticmethod | classmethod):
            self._waiting.append(x.fget if isinstance(x, property) else x.__func__)
        elif isinstance(x, list | deque | dict | set | tuple):
            self._add_items(x)
        elif isinstance(x, np.ndarray):
            self.numbers += [x] * (x.size <= MAX_ITEMS)
        elif type(x) in (random.Random, np.random.RandomState, np.random.Generator):
            self.generators.append(x)
        elif hasattr(type(x), "require_room"):
            self.caches.append(x)
        elif is_ours(type(x)):  # such as a distribution, whose code may read any of its attributes
            held = getattr(x, "__dict__", {})
            self._add(held, held.keys() & {"__wrapped__"} or held, f"a {type(x).__name__}")
        elif not (isinstance(x, types.ModuleType) and _is_library(x.__name__)):
            self._add_object(x)

    def _add_items(self, x: Any) -> None:
        if not _is_library(type(x).__module__):
            self._add_object(x)
        self.growing.add(id(x))
        if len(x) > MAX_ITEMS:
            self.sized += [] if isinstance(x, dict) else [x]
        elif isinstance(x, tuple):
            self._waiting += x
        elif isinstance(x, set):
            self.sized.append(x)
            self.found += [Place(x.__contains__, item, x, "a set") for item in x]
        else:
            self._add_all(x, f"a {type(x).__name__}")

    def _add_object(self, x: Any) -> None:
        """Only the attributes that the code names will matter, but any may be given a value."""
        if len(self._objects) < MAX_OBJECTS:
            self._objects[id(x)] = x, set()
            self.sized += [held] if type(held := getattr(x, "__dict__", None)) is dict else []

    def _add_attributes(self, x: Any, names: set[str]) -> None:
        held = {} if isinstance(x, type) else getattr(x, "__dict__", {})
        if isinstance(x, Module):
            self._waiting += [held[name] for name in sorted(names & held.keys())]
        else:
            self._add(held, sorted(names & held.keys()), f"a {type(x).__name__}")
        for kind in (x if isinstance(x, type) else type(x)).__mro__:
            for name in () if _is_library(kind.__module__) else sorted(names & vars(kind).keys()):
                is_slot = isinstance(vars(kind)[name], types.MemberDescriptorType)
                self._add(Attributes(x if is_slot else kind), [name], kind.__name__)

    def _add_tensor(self, x: Tensor) -> None:
        self.tensors.append(x)
        keys = ["_array", "requires_grad"]
        if x.requires_grad or x.grad is not None:
            keys += ["grad", "_hooks", "_accumulate_hooks"]
            self._add_hooks([x._hooks, x._accumulate_hooks])
        held, about = vars(x), f"a tensor of shape {x._shape}"
        keys += [key for key in held if key[0] != "_" and not hasattr(Tensor, key)]  # the user's
        self.found += [Place(held.get, key, held, about) for key in keys]

    def _add_module(self, module: Module) -> None:
        held, about = vars(module), f"a {type(module).__name__}"
        self.modules.append(module)
        self.sized.append(held)
        self._add(held, dict.fromkeys([*held, "training"]), about, look_inside=False)
        self._add_hooks(map(held.get, MODULE_HOOKS))
        self.numbers += [x._array for x in held.values() if isinstance(x, Tensor) and not x._shape]
        self.found.append(Place(_class_of, weakref.proxy(module), None, f"the class of {about}"))
        extras = (x for name, x in held.items() if name[0] != "_" and not callable(x))
        is_bare = all(isinstance(x, (*PLAIN, tuple, Tensor)) for x in extras)
        if not (is_ours(type(module)) and is_bare):
            self._objects[id(module)] = module, set()
        if is_ours(type(module)) and id(type(module)) not in self.seen:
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
        if not is_ours(type(optimizer)):
            self._names.add("step")
            self._add_object(optimizer)
        self._add_hooks(optimizer._own_hooks)
        self.sized += step_hooks.GLOBAL
        self.has_hooks |= not all(is_ours(x) for each in step_hooks.GLOBAL for x in each.values())

    def _add_function(self, function: types.FunctionType) -> None:
        self._waiting.append(getattr(function, "__wrapped__", None))
        if _is_library(function.__globals__.get("__name__")):
            return
        variables, names, strings, read = names_in(function.__code__)
        about = f"the function {function.__name__}"
        self._names |= names
        self.strings, self.read = self.strings | strings, self.read | read
        self._add(vars(function), list(vars(function)), about)
        self._add(function.__globals__, variables, about)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            if id(cell) not in self.seen:
                self.seen[id(cell)] = cell
                self._add(Variable(cell), [name], about)
        self._waiting += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES
