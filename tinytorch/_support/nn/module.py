"""The shell of a Module. The walks that find its parts are the layers lesson's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from textwrap import indent
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from tinytorch._support.base.layouts import require_dense
from tinytorch._support.lessons import Deferred, from_lesson
from tinytorch._support.nn import conventions, weight_masks
from tinytorch._support.nn.module_hooks import ModuleHooks
from tinytorch._support.nn.parts import Listing, Parts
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
    """`prefix.name`, or whichever of the two is not empty."""
    return f"{prefix}.{name}" if prefix and name else prefix or name


class Module(ModuleHooks):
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
    _persistent: Mapping[str, bool] = {}  # whether each buffer belongs in the state dict
    _reserved: Mapping[str, str] = {}  # the role of a child or parameter whose place holds None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's output from its inputs. Each subclass writes its own.

        Call the module itself, as in `model(x)`, and this is what runs.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if "input" in kwargs:
            args = conventions.by_position(self.forward, args, kwargs)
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

    def _own_buffers(self) -> Iterator[tuple[str, Tensor]]:
        found = ((name, vars(self).get(name)) for name in self._persistent)
        return ((name, tensor) for name, tensor in found if tensor is not None)

    def named_children(self) -> list[tuple[str, Module]]:
        """A list of (name, module) for the modules directly inside this one.

        >>> [name for name, _ in nn.Sequential(nn.Linear(2, 3), nn.ReLU()).named_children()]
        ['0', '1']
        """
        return _once([item for item in vars(self).items() if isinstance(item[1], Module)])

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

    def _named_state(self) -> dict[str, Tensor]:
        state: dict[str, Tensor] = {}
        for prefix, module in self._from_layers("walk", "state_dict()"):
            if hasattr(type(module), "get_extra_state"):  # which would be lost without a word
                raise NotImplementedError(
                    f"{type(module).__name__}.get_extra_state is not supported: use a buffer"
                )
            own = [item for item in vars(module).items() if isinstance(item[1], layers.Parameter)]
            own += [item for item in module._own_buffers() if module._persistent[item[0]]]
            state |= {dotted(prefix, name): tensor for name, tensor in own}
        return state

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """A dict of the parameters and buffers by name: what you save to keep a trained model.

        The tensors share the module's memory, so they change as it trains. A shared one is there
        under each of its names. A pruned weight is followed by its mask, as "NAME.mask". With
        `keep_vars`, they are the parameters themselves, and not detached.

        >>> list(nn.Linear(2, 3).state_dict())
        ['weight', 'bias']
        """
        state: dict[str, Tensor] = {}
        mask_of = functools.cache(weight_masks.mask_for_state)  # a shared weight has one
        for name, tensor in self._named_state().items():
            state[prefix + name] = tensor if keep_vars else tensor.detach()
            if tensor.mask is not None and (mask := mask_of(tensor)) is not None:
                state[prefix + name + weight_masks.SUFFIX] = mask
        return state

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> KeyMismatch:
        """Copy the values of a `state_dict()` into this module's own parameters and buffers.

        Names and shapes must match. Without `strict`, names that only one side has are passed over,
        and returned as (missing_keys, unexpected_keys). A weight that is loaded takes the state's
        mask, or lack of one, in place of its own. With `assign`, it takes its memory and dtype too.

        >>> trained, fresh = nn.Linear(2, 3), nn.Linear(2, 3)
        >>> missing, unexpected = fresh.load_state_dict(trained.state_dict())
        >>> torch.equal(fresh.weight, trained.weight)
        True
        """
        tensors, values = self._named_state(), dict(state_dict)
        for path, module in self.named_modules():
            faults: list[str] = []
            about = {"version": getattr(module, "_version", 1)}
            module._load_from_state_dict(values, path and f"{path}.", about, strict, [], [], faults)
            if faults:
                raise ValueError(f"this state does not fit the model: {'; '.join(faults)}")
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
            if assign:
                tensors[name].data = given[name]
        return mismatch

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *others: Any, **named: Any
    ) -> None:
        """A subclass may override this, to rename or drop its keys before they are loaded."""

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

    def to(
        self,
        *where: Any,
        dtype: DTypeLike | None = None,
        device: Any = None,
        non_blocking: bool = False,
        memory_format: Any = None,
    ) -> Self:
        """Convert the floating-point parameters and buffers to a dtype, in place, and return this
        module.

        `to("cpu")` changes nothing, and any other device raises an error.

        >>> nn.Linear(2, 3).to(torch.float64).weight.dtype == torch.float64
        True
        """
        require_dense(None, memory_format)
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
        """This very module, since every tensor here is on the CPU."""
        return self

    def cuda(self, device: Any = None) -> Self:
        """Raise an error, since there is no GPU to move to."""
        return self.to("cuda")

    def share_memory(self) -> Self:
        """Let the processes that are given this module change the very same weights."""
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.share_memory_()
        return self

    def compile(self, **options: Any) -> None:
        """Compile this module's `forward`, in place."""
        compile = from_lesson("tinytorch.optimization.compiler", "compile", "Module.compile()")
        vars(self)["forward"] = compile(self.forward, **options)

    def type(self, dst_type: Any) -> Self:
        """Convert the floats in this module to a dtype, or to a type such as `FloatTensor`."""
        return self.to(core.Tensor([]).type(dst_type).dtype)

    def half(self) -> Self:
        """Convert the floats in this module to float16, in place, and return it."""
        return self.to(np.float16)

    def bfloat16(self) -> Self:
        """Convert the floats in this module to bfloat16, in place, and return it."""
        return self.to(core.Tensor([]).bfloat16().dtype)

    def double(self) -> Self:
        """Convert the floats in this module to float64, in place, and return it."""
        return self.to(np.float64)

    def float(self) -> Self:
        """Convert the floats in this module to float32, in place, and return it."""
        return self.to(np.float32)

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


def _as_tensor(value: Any) -> Tensor:
    return core.Tensor(value, dtype=np.asarray(value).dtype)


def _once(named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first = {id(value): (name, value) for name, value in reversed(named)}
    return Listing(item for item in named if first[id(item[1])][0] == item[0])


def _listed(named: list[tuple[str, Any]], prefix: str, once: bool) -> list[tuple[str, Any]]:
    named = [(dotted(prefix, name), value) for name, value in named] if prefix else named
    return _once(named) if once else Listing(named)
