"""The shell of a Module. The walks that find its parts are the layers lesson's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from textwrap import indent
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from tinytorch._support.lessons import Deferred, from_lesson
from tinytorch._support.nn import weight_masks
from tinytorch._support.tensor.conversion import target_dtype
from tinytorch._support.tensor.gradients import Gradients
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core import layers
    from tinytorch.core.layers import Parameter
    from tinytorch.core.tensor import Tensor
else:
    layers = Deferred("tinytorch.core.layers")


changes = 0  # to any module's attributes, apart from its mode. A `WeightWatch` looks after each.


class KeyMismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix and name else prefix or name


class Module:
    """A piece of a network. Subclass it, keep its parts as attributes, and write `forward`."""

    training = True
    _buffers: Mapping[str, bool] = {}  # whether each belongs in the state dict
    _reserved: Mapping[str, str] = {}  # the role of a child or parameter whose place holds None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        global changes
        if name == "training":  # which generating sets on every module, twice for each token
            return super().__setattr__(name, value)
        old, role = vars(self).get(name), _role(value)
        place = self._reserved.get(name) if old is None else _role(old)
        # A plain tensor in a parameter's place would work, but never be trained or saved.
        if place == "parameter" and role != place and value is not None:
            raise TypeError(
                f"{name!r} is a Parameter, so it cannot become a {type(value).__name__}: "
                f"assign Parameter(...), or set {name}.data"
            )
        is_new = name not in vars(self) and not hasattr(type(self), name)
        if type(value) is core.Tensor if is_new else vars(self).get(name, True) is not value:
            changes += 1
        if place and value is None:
            self._reserved = {**self._reserved, name: place}
        elif role != place and name in vars(self):
            delattr(self, name)  # as in PyTorch, it takes its turn from now, and is no buffer
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        global changes
        super().__delattr__(name)
        changes += 1
        if name in self._buffers:
            self._buffers = {key: kept for key, kept in self._buffers.items() if key != name}
        if name in self._reserved:
            self._reserved = {key: role for key, role in self._reserved.items() if key != name}

    def add_module(self, name: str, module: Module | None) -> None:
        if module is not None and not isinstance(module, Module):
            raise TypeError(f"{name!r} must be a Module, such as ReLU(), not {module!r}")
        self._register(name, module, "child")

    def register_parameter(self, name: str, parameter: Parameter | None) -> None:
        if parameter is not None and not isinstance(parameter, layers.Parameter):
            raise TypeError(f"{name!r} must be a Parameter or None, not {type(parameter).__name__}")
        self._register(name, parameter, "parameter")

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that is part of the module's state, but is not trained."""
        if tensor is not None and not isinstance(tensor, core.Tensor):
            raise TypeError(f"{name!r} must be a Tensor or None, not {type(tensor).__name__}")
        self._register(name, tensor)
        self._buffers = {**self._buffers, name: persistent}

    def _register(self, name: str, value: object, role: str | None = None) -> None:
        if not name or "." in name or hasattr(type(self), name):
            raise KeyError(
                f"{name!r} is empty, has a dot, or is a name that {type(self).__name__} uses"
            )
        setattr(self, name, value)
        if role and value is None:
            self._reserved = {**self._reserved, name: role}

    def _own_buffers(self) -> Iterator[tuple[str, Tensor]]:
        found = ((name, vars(self).get(name)) for name in self._buffers)
        return ((name, tensor) for name, tensor in found if tensor is not None)

    def named_children(self) -> list[tuple[str, Module]]:
        return _once([item for item in vars(self).items() if isinstance(item[1], Module)])

    def children(self) -> list[Module]:
        return [child for _, child in self.named_children()]

    def named_modules(self) -> list[tuple[str, Module]]:
        return _once(self._from_layers("walk", "named_modules()"))

    def modules(self) -> list[Module]:
        return [module for _, module in self.named_modules()]

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        return self._from_layers("find_parameters", "parameters()")

    def parameters(self) -> list[Parameter]:
        return ParameterSequence(parameter for _, parameter in self.named_parameters())

    def named_buffers(self) -> list[tuple[str, Tensor]]:
        return _once(
            [
                (dotted(prefix, name), buffer)
                for prefix, module in self.named_modules()
                for name, buffer in module._own_buffers()
            ]
        )

    def buffers(self) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers()]

    def _from_layers(self, function: str, subject: str) -> list[Any]:
        return list(from_lesson("tinytorch.core.layers", function, subject)(self))

    def _named_state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for prefix, module in self._from_layers("walk", "state_dict()"):
            own = [item for item in vars(module).items() if isinstance(item[1], layers.Parameter)]
            own += [item for item in module._own_buffers() if module._buffers[item[0]]]
            state |= {dotted(prefix, name): tensor for name, tensor in own}
        return state

    def state_dict(self) -> dict[str, Tensor]:
        """Parameters and buffers by name, a shared one under each of its names. Not copies.

        A pruned weight is followed by its mask, as "NAME.mask".
        """
        state: dict[str, Tensor] = {}
        mask_of = functools.cache(weight_masks.mask_for_state)  # a shared weight has one
        for name, tensor in self._named_state().items():
            state[name] = tensor.detach()
            if tensor.mask is not None and (mask := mask_of(tensor)) is not None:
                state[name + weight_masks.SUFFIX] = mask
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> KeyMismatch:
        """Copy values in. Without `strict`, keys that only one side has are passed over.

        A weight that is loaded takes the state's mask, or lack of one, in place of its own.
        """
        tensors, values = self._named_state(), dict(state_dict)
        masks = {
            name: weight_masks.checked_mask(key, values.pop(key), tensor)
            for name, tensor in tensors.items()
            if (key := name + weight_masks.SUFFIX) in values
        }
        # A subclass's state_dict may hold more, or less.
        own = weight_masks.without_masks(self.state_dict())
        mismatch = KeyMismatch(
            [key for key in own if key not in values],
            [key for key in values if key not in own],
        )
        skipped = () if strict else {*mismatch.missing_keys, *mismatch.unexpected_keys}
        given = {
            key: value.detach() if isinstance(value, core.Tensor) else _as_tensor(value)
            for key, value in values.items()
            if key not in skipped
        }
        layers.load_state({key: value for key, value in own.items() if key not in skipped}, given)
        for name in filter(tensors.__contains__, given):
            weight_masks.settle_mask(tensors[name], masks.get(name))
        return mismatch

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call a function on every module, children before their parents."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise TypeError(f"train() sets the mode, so it takes True or False, not {mode!r:.60}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def to(self, *where: Any, dtype: DTypeLike | None = None, device: Any = None) -> Self:
        """Convert the floating-point parameters and buffers, in place."""
        dtype = target_dtype(where, dtype, device)
        if dtype is None:
            return self
        if dtype.kind != "f":
            raise TypeError(f"a module converts only to a floating-point dtype, not {dtype}")
        for tensor in [*self.parameters(), *self.buffers()]:
            for held in (tensor, tensor.grad):
                if held is not None and held.is_floating_point() and held.dtype != dtype:
                    held.data = held.detach().to(dtype)
        return self

    def cpu(self) -> Self:
        return self

    def half(self) -> Self:
        return self.to(np.float16)

    def double(self) -> Self:
        return self.to(np.float64)

    def float(self) -> Self:
        return self.to(np.float32)

    def extra_repr(self) -> str:
        """By default, the plain settings that the module holds."""
        plain = (bool, int, float, str, tuple)
        settings = [(name, value) for name, value in vars(self).items() if isinstance(value, plain)]
        return ", ".join(f"{n}={v!r}" for n, v in settings if n[0] != "_" and n != "training")

    def __repr__(self) -> str:
        parts = [f"({n}): {v!r}" for n, v in vars(self).items() if isinstance(v, Module)]
        if not parts:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = indent("\n".join(filter(None, [self.extra_repr(), *parts])), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


class ParameterSequence(list[Any]):
    """A list on which PyTorch's idiom `next(model.parameters())` works too."""

    _taken = 0

    def __next__(self) -> Any:
        if self._taken >= len(self):
            raise StopIteration
        self._taken += 1
        return self[self._taken - 1]


def class_of(module: Module) -> Any:
    """Its exact class; or the original's, if it is compiled."""
    return vars(type(module)).get("_compiled_from", type(module))


def clear_gradients(parameters: list[Any], set_to_none: bool) -> None:
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif parameter.grad is not None:  # as in PyTorch, the same memory, without its graph
            if parameter.grad.requires_grad:
                parameter.grad = parameter.grad.detach()
            parameter.grad.zero_()


def _role(value: object) -> str | None:
    if isinstance(value, Gradients):
        return "parameter" if value._is_parameter else None
    return "child" if isinstance(value, Module) else None


def _as_tensor(value: Any) -> Tensor:
    return core.Tensor(value, dtype=np.asarray(value).dtype)


def _once(named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first = {id(value): (name, value) for name, value in reversed(named)}
    return [item for item in named if first[id(item[1])][0] == item[0]]
