"""Lists of what is inside a Module. The walks that find it are the layers lesson's."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tinytorch._support.lessons import from_lesson
from tinytorch._support.nn.parts import Listing

if TYPE_CHECKING:
    from tinytorch._support.nn.module import Module
    from tinytorch.core.layers import Parameter
    from tinytorch.core.tensor import Tensor


def dotted(prefix: str, name: str) -> str:
    """`prefix.name`, or whichever of the two is not empty."""
    return f"{prefix}.{name}" if prefix and name else prefix or name


class ModuleListings:
    """A module's children, parameters and buffers, with their names or without."""

    _parts: Callable[..., dict[str, Any]]

    def named_children(self) -> list[tuple[str, Module]]:
        """A list of (name, module) for the modules directly inside this one.

        >>> [name for name, _ in nn.Sequential(nn.Linear(2, 3), nn.ReLU()).named_children()]
        ['0', '1']
        """
        return _once([item for item in vars(self).items() if isinstance(item[1], ModuleListings)])

    def children(self) -> list[Module]:
        """A list of the modules directly inside this one. `modules()` goes to every depth."""
        return Listing(child for _, child in self.named_children())

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> list[tuple[str, Module]]:
        """A list of (path, module) for this module, whose path is "", and all inside it at any
        depth.

        >>> model = nn.Sequential(nn.Sequential(nn.ReLU()))
        >>> [path for path, _ in model.named_modules()]
        ['', '0', '0.0']
        """
        found = self._from_layers("walk", "named_modules()")
        return _listed(found, prefix, remove_duplicate)

    def modules(self) -> list[Module]:
        """A list of this module and all inside it at any depth, a shared one once."""
        return Listing(module for _, module in self.named_modules())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> list[tuple[str, Parameter]]:
        """A list of (name, parameter) for all that `parameters()` gives. A name is a dotted path.

        >>> for name, parameter in nn.Sequential(nn.Linear(2, 3)).named_parameters():
        ...     print(name, tuple(parameter.shape))
        0.weight (3, 2)
        0.bias (3,)
        """
        if recurse and remove_duplicate:
            return _listed(self._from_layers("find_parameters", "parameters()"), prefix, False)
        return _listed(self._named_tensors("parameter", recurse), prefix, remove_duplicate)

    def parameters(self, recurse: bool = True) -> list[Parameter]:
        """A list of the tensors that training adjusts, in this module and all inside it.

        Give it to an optimizer. A shared parameter is in it once. Layers in a plain Python list are
        not found: use `ModuleList`. PyTorch gives a generator, and `next` works on this list too.
        Without `recurse`, the modules inside are left out.

        >>> sum(parameter.numel() for parameter in nn.Linear(2, 3).parameters())
        9
        """
        named = self.named_parameters() if recurse else self.named_parameters(recurse=False)
        return Listing(parameter for _, parameter in named)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> list[tuple[str, Tensor]]:
        """A list of (name, tensor) for all that `buffers()` gives. A name is a dotted path.

        >>> [name for name, _ in nn.BatchNorm1d(3).named_buffers()]
        ['running_mean', 'running_var', 'num_batches_tracked']
        """
        return _listed(self._named_tensors("buffer", recurse), prefix, remove_duplicate)

    def buffers(self, recurse: bool = True) -> list[Tensor]:
        """A list of the tensors from `register_buffer`, in this module and all inside it."""
        return Listing(buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _named_tensors(self, role: str, recurse: bool) -> list[tuple[str, Any]]:
        return [
            (dotted(path, name), tensor)
            for path, module in (
                self._from_layers("walk", f"{role}s()") if recurse else [("", self)]
            )
            for name, tensor in module._parts(role).items()
            if tensor is not None
        ]

    def _from_layers(self, function: str, subject: str) -> list[Any]:
        return list(from_lesson("tinytorch.core.layers", function, subject)(self))


def _once(named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first = {id(value): (name, value) for name, value in reversed(named)}
    return Listing(item for item in named if first[id(item[1])][0] == item[0])


def _listed(named: list[tuple[str, Any]], prefix: str, once: bool) -> list[tuple[str, Any]]:
    named = [(dotted(prefix, name), value) for name, value in named] if prefix else named
    return _once(named) if once else Listing(named)
