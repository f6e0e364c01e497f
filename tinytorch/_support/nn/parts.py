"""The collections in which a module shows its parts."""

from collections.abc import Callable, ItemsView, Iterator, MutableMapping, ValuesView
from typing import Any


class Listing(list[Any]):
    """A list on which PyTorch's idiom `next(model.parameters())` works too."""

    _taken = 0

    def __next__(self) -> Any:
        if self._taken >= len(self):
            raise StopIteration
        self._taken += 1
        return self[self._taken - 1]


class Parts(MutableMapping[str, Any]):
    """A module's own parts of one role, as a dict. A change to it changes the module."""

    def __init__(self, module: Any, role: str, register: Callable[[str, Any], None]) -> None:
        self._module, self._role, self._register = module, role, register

    def copy(self) -> dict[str, Any]:
        return dict(self._module._parts(self._role))

    def __getitem__(self, name: str) -> Any:
        return self.copy()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._register(name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def items(self) -> ItemsView[str, Any]:
        return self.copy().items()

    def values(self) -> ValuesView[Any]:
        return self.copy().values()

    def __repr__(self) -> str:
        return repr(self.copy())
