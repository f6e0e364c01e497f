"""The shell of a Module: calling it, keeping its parts, and its mode. The rest is in mixins."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, MutableMapping
from textwrap import indent
from typing import TYPE_CHECKING, Any, Self

from tinytorch._support.base import replays
from tinytorch._support.lessons import Deferred, from_lesson
from tinytorch._support.nn import conventions
from tinytorch._support.nn.module_conversion import ModuleConversion
from tinytorch._support.nn.module_hooks import ModuleHooks
from tinytorch._support.nn.module_listings import dotted as dotted  # for the layers lesson
from tinytorch._support.nn.module_state import ModuleState
from tinytorch._support.nn.parts import Parts
from tinytorch._support.tensor.gradients import Gradients
from tinytorch._support.tensor.lesson import core

if TYPE_CHECKING:
    from tinytorch.core import layers
    from tinytorch.core.layers import Parameter
    from tinytorch.core.tensor import Tensor
else:
    layers = Deferred("tinytorch.core.layers")


changes = 0  # to any module's attributes, apart from its mode. A `WeightWatch` looks after each.


class Module(ModuleHooks, ModuleState, ModuleConversion):
    """A piece of a network: a layer, a loss or a whole model.

    Subclass it, keep its layers and Parameters as attributes, and write `forward`. Then call the
    module like a function. `super().__init__()` is optional here, though PyTorch needs it. The
    lessons also call this class `Layer`.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = nn.Parameter(Tensor([2]))
    ...
    ...     def forward(self, x):
    ...         return x * self.factor
    >>> Scale()(Tensor([1, 2])).tolist()
    [2.0, 4.0]
    """

    training = True
    """True in training mode and False in evaluation mode. `train()` and `eval()` set it."""
    _reserved: Mapping[str, str] = {}  # the role of a child or parameter whose place holds None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's output from its inputs. Each subclass writes its own.

        Call the module itself, as in `model(x)`, and this is what runs.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "input" in kwargs:
            args = conventions.by_position(self.forward, args, kwargs)
        if recorder := replays.recorder.get():
            recorder.uses(self)
        if self._is_hooked:
            return self._call_with_hooks(args, kwargs)
        return self.forward(*args, **kwargs)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if conventions.is_ours(cls) and "__init__" in vars(cls):
            cls.__init__ = conventions.with_device_and_dtype(cls.__init__)  # type: ignore[method-assign]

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
        if name in self._persistent:
            self._persistent = {key: kept for key, kept in self._persistent.items() if key != name}
        if name in self._reserved:
            self._reserved = {key: role for key, role in self._reserved.items() if key != name}

    def add_module(self, name: str, module: Module | None) -> None:
        """Keep `module` as the attribute `name`. It is for names that are made while the code runs.

        >>> model = nn.Sequential()
        >>> model.add_module("hidden", nn.Linear(2, 3))
        >>> model.hidden.out_features
        3
        """
        if module is not None and not isinstance(module, Module):
            raise TypeError(f"{name!r} must be a Module, such as ReLU(), not {module!r}")
        self._register(name, module, "child")

    def register_parameter(self, name: str, parameter: Parameter | None) -> None:
        """Keep `parameter` as the attribute `name`. None holds the place of an absent one."""
        if parameter is not None and not isinstance(parameter, layers.Parameter):
            raise TypeError(f"{name!r} must be a Parameter or None, not {type(parameter).__name__}")
        self._register(name, parameter, "parameter")

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor as the attribute `name`: part of the module's state, but not trained.

        Batch norm's running mean is such a buffer. It is saved in `state_dict()`, unless
        `persistent` is False.

        >>> model = nn.Module()
        >>> model.register_buffer("count", torch.zeros(1))
        >>> list(model.state_dict()), list(model.parameters())
        (['count'], [])
        """
        if tensor is not None and not isinstance(tensor, core.Tensor):
            raise TypeError(f"{name!r} must be a Tensor or None, not {type(tensor).__name__}")
        self._register(name, tensor)
        self._persistent = {**self._persistent, name: persistent}

    def _register(self, name: str, value: object, role: str | None = None) -> None:
        if not name or "." in name or hasattr(type(self), name):
            raise KeyError(
                f"{name!r} is empty, has a dot, or is a name that {type(self).__name__} uses"
            )
        setattr(self, name, value)
        if role and value is None:
            self._reserved = {**self._reserved, name: role}

    register_module = add_module

    def _parts(self, role: str) -> dict[str, Any]:
        """Its own children, parameters or buffers, with the places that hold None."""
        if role == "buffer":
            return {name: vars(self).get(name) for name in self._persistent}
        return {
            name: value
            for name, value in vars(self).items()
            if (self._reserved.get(name) if value is None else _role(value)) == role
        }

    # PyTorch keeps a module's parts in these dicts, which programs read and change.
    @property
    def _modules(self) -> MutableMapping[str, Any]:
        return Parts(self, "child", self.add_module)

    @property
    def _parameters(self) -> MutableMapping[str, Any]:
        return Parts(self, "parameter", self.register_parameter)

    @property
    def _buffers(self) -> MutableMapping[str, Any]:
        def register(name: str, tensor: Tensor) -> None:
            self.register_buffer(name, tensor, self._persistent.get(name, True))

        return Parts(self, "buffer", register)

    def _get_name(self) -> str:
        return type(self).__name__

    def get_submodule(self, target: str) -> Any:
        """The module at a dotted path, such as "blocks.0.mlp"."""
        return self._at(target, Module)

    def set_submodule(self, target: str, module: Module) -> None:
        """Put `module` at a dotted path, in place of what was there."""
        path, _, name = target.rpartition(".")
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Any:
        """The parameter that `named_parameters()` calls `target`."""
        return self._at(target, layers.Parameter)

    def get_buffer(self, target: str) -> Any:
        """The buffer that `named_buffers()` calls `target`."""
        return self._at(target, core.Tensor)

    def _at(self, target: str, kind: Any) -> Any:
        found = functools.reduce(getattr, target.split(".") if target else [], self)
        if not isinstance(found, kind):
            raise AttributeError(f"{target!r} is a {type(found).__name__}, not a {kind.__name__}")
        return found

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function(module)` on every module, children before their parents, and return this
        one.

        It is the usual way to initialise a model's weights.

        >>> model = nn.Sequential(nn.ReLU()).apply(lambda module: print(type(module).__name__))
        ReLU
        Sequential
        """
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Put this module and all inside it in training mode, and return it. No training is done.

        The mode matters to layers such as dropout and batch norm. `train(False)` is `eval()`.

        >>> nn.Dropout().eval().train().training
        True
        """
        if not isinstance(mode, bool):
            raise TypeError(f"train() sets the mode, so it takes True or False, not {mode!r:.60}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Put this module and all inside it in evaluation mode, and return it.

        Dropout then does nothing, and batch norm uses its running statistics. Ops are still
        recorded: `no_grad` stops that.

        >>> nn.Dropout(0.5).eval()(Tensor([1, 2, 3]))
        Tensor([1., 2., 3.])
        """
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients of all parameters, since the next `backward` would add to them.

        Each `.grad` becomes None; or zeros, with `set_to_none=False`.
        """
        clear_gradients(self.parameters(), set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` on every parameter, and return this module. False freezes it.

        >>> nn.Linear(2, 3).requires_grad_(False).weight.requires_grad
        False
        """
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def compile(self, **options: Any) -> None:
        """Compile this module's `forward`, in place."""
        compile = from_lesson("tinytorch.optimization.compiler", "compile", "Module.compile()")
        vars(self)["forward"] = compile(self.forward, **options)

    def extra_repr(self) -> str:
        """The settings that `print(module)` shows in brackets. By default, its plain attributes."""
        plain = (bool, int, float, str, tuple)
        settings = [(name, value) for name, value in vars(self).items() if isinstance(value, plain)]
        return ", ".join(f"{n}={v!r}" for n, v in settings if n[0] != "_" and n != "training")

    def __repr__(self) -> str:
        parts = [f"({n}): {v!r}" for n, v in vars(self).items() if isinstance(v, Module)]
        if not parts:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = indent("\n".join(filter(None, [self.extra_repr(), *parts])), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def class_of(module: Module) -> Any:
    """Its exact class; or the original's, if it is compiled.

    None if a hook, an option or a `forward` of its own changes what it computes, so that no other
    layer can replace it.
    """
    held = vars(module) if isinstance(module, Module) else {}
    hooks = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
    if any(map(held.get, (*hooks, "max_norm"))):
        return None
    if "forward" in held:  # which `Module.compile` sets too, to a wrapper of the class's
        method = getattr(held["forward"], "_function", held["forward"])
        if getattr(method, "__func__", None) is not type(module).forward:
            return None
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
