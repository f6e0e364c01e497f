"""Modules that hold other modules or parameters, each as an attribute so that the walk finds it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from tinytorch._support.lessons import Deferred
from tinytorch._support.nn.module import Module
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core import layers
else:
    layers = Deferred("tinytorch.core.layers")


class Identity(Module):
    """A layer that returns its input. It takes the place of one that you want to leave out.

    >>> nn.Identity()(Tensor([1, 2]))
    Tensor([1., 2.])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """It ignores the arguments of the layer that it stands in for."""

    def forward(self, x: Any) -> Any:
        return x


class _Container(Module):
    def _held(self) -> dict[str, Any]:
        return self._parts("child")

    def _put(self, name: str, part: Any) -> None:
        self.add_module(name, part)

    def __len__(self) -> int:
        return len(self._held())


class _OfParameters(_Container):
    def _held(self) -> dict[str, Any]:
        return self._parts("parameter")

    def _put(self, name: str, part: Any) -> None:
        is_plain = isinstance(part, core.Tensor) and not isinstance(part, layers.Parameter)
        self.register_parameter(name, layers.Parameter(part) if is_plain else part)

    def extra_repr(self) -> str:
        """Each parameter's name and shape."""
        return ", ".join(f"{name}={getattr(x, 'shape', x)}" for name, x in self._held().items())


class _InOrder(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._held().values())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        return type(self)().extend(list(self)[index])

    def __setitem__(self, index: int, part: Any) -> None:
        self._put(list(self._held())[index], part)

    def __delitem__(self, index: int | slice) -> None:
        parts = list(self)
        del parts[index]
        self._renumber(parts)

    def __iadd__(self, parts: Iterable[Any]) -> Self:
        return self.extend(parts)

    def __add__(self, parts: Iterable[Any]) -> Self:
        return type(self)().extend([*self, *parts])

    def append(self, module: Any) -> Self:
        """Add one part at the end, and return this container."""
        return self.extend([module])

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add several parts at the end, and return this container."""
        # A slice of a Sequential keeps its numbers, so the next free one may lie past the length.
        free = max([len(self), *(int(name) + 1 for name in self._held() if name.isdecimal())])
        for number, module in enumerate(list(modules), start=free):
            self._put(str(number), module)
        return self

    def insert(self, index: int, module: Any) -> Self:
        """Add one part before `index`, number them all again, and return this container."""
        *parts, new = self.append(module)
        parts.insert(index, new)
        return self._renumber(parts)

    def pop(self, index: int | slice) -> Any:
        """Take out the part at `index`, and return it. The rest are numbered again."""
        part = self[index]
        del self[index]
        return part

    def _renumber(self, parts: list[Any]) -> Self:
        for name in self._held():
            delattr(self, name)
        return self.extend(parts)


class _ByName(_Container):
    def __getitem__(self, name: str) -> Any:
        return self._held()[name]

    def __setitem__(self, name: str, part: Any) -> None:
        self._put(name, part)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._held())

    def update(self, parts: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Add parts from a dict or from (name, part) pairs, replacing any of the same name."""
        for name, part in dict(parts).items():
            self._put(name, part)

    def pop(self, name: str) -> Any:
        """Take out the part of this name, and return it."""
        part = self[name]
        delattr(self, name)
        return part

    def keys(self) -> Iterable[str]:
        """The parts' names, in the order in which they were added."""
        return self._held().keys()

    def values(self) -> Iterable[Any]:
        """The parts, in the order in which they were added."""
        return self._held().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """(name, part) pairs, in the order in which they were added."""
        return self._held().items()


class ModuleList(_InOrder):
    """A list of modules whose parameters its owner can find. Those in a plain list are not found.

    It has no `forward`: loop over it in your own, or use `Sequential`.

    >>> blocks = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
    >>> len(blocks), len(list(blocks.parameters()))
    (3, 6)
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)


class Chain(_InOrder):
    """What Sequential inherits: modules given one by one, in a list, or by name in a dict."""

    def __init__(self, *modules: Any) -> None:
        if any(module is None for module in modules):  # most likely a missing `return`
            raise TypeError("each part must be a Module, such as ReLU(), not None")
        only = modules[0] if len(modules) == 1 else None
        if isinstance(only, Mapping):
            for name, module in only.items():
                self.add_module(name, module)
        else:
            self.extend(only if isinstance(only, list | tuple) else modules)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return super().__getitem__(index)
        return type(self)(dict(list(self._held().items())[index]))  # under the same names


class ModuleDict(_ByName):
    """A dict of modules whose parameters its owner can find. Each is also an attribute.

    >>> heads = nn.ModuleDict({"digit": nn.Linear(4, 10), "parity": nn.Linear(4, 2)})
    >>> heads["parity"](torch.zeros(1, 4)).shape
    tinytorch.Size([1, 2])
    """

    def __init__(self, modules: Mapping[str, Module] | Iterable[Any] | None = None) -> None:
        self.update(modules or ())


class ParameterList(_OfParameters, _InOrder):
    """A list of parameters that its owner can find. A plain tensor is made into a `Parameter`."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.extend(() if values is None else values)


class ParameterDict(_OfParameters, _ByName):
    """Like `ParameterList`, by name. As in PyTorch, those from a plain dict are sorted by name."""

    def __init__(self, parameters: Mapping[str, Any] | Iterable[Any] | None = None) -> None:
        self.update(parameters or ())

    def update(self, parts: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Add parameters from a dict or from (name, parameter) pairs."""
        super().update(sorted(parts.items()) if type(parts) is dict else parts)
