"""What every optimizer has to do that is not optimizing: check its settings, and save its state."""

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy as np

from tinytorch._support.base import replays
from tinytorch._support.base.step_hooks import StepHooks
from tinytorch._support.nn.module import clear_gradients
from tinytorch.core.tensor import Tensor

Group = dict[str, Any]
State = dict[str, Any]
# What a state means if it lacks these settings, as an older one does
UNSET = {"amsgrad": False, "dampening": 0, "decoupled_weight_decay": False, "maximize": False}
# What the library's optimizers keep for each weight. In float16, the average square of a gradient
# of 0.005 would be 0, and it is a divisor, so these are at least float32.
AVERAGES = (
    *("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "exp_inf"),
    *("square_avg", "grad_avg", "acc_delta", "sum"),
)


class OptimizerState(TypedDict):
    """PyTorch's layout: parameters are numbered in order, across the groups."""

    state: dict[int, State]
    param_groups: list[Group]


class OptimizerBase(StepHooks):
    """What every optimizer keeps: its groups of parameters, their settings and their state."""

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any] | None = None) -> None:
        self.defaults = dict(defaults or {})
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, State] = defaultdict(dict)
        if isinstance(params, Tensor | set):
            raise TypeError("an optimizer takes a list of tensors, such as model.parameters()")
        given = list(params)
        if not given:
            raise ValueError("the optimizer has no parameters. Are the layers in a plain list?")
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    @property
    def params(self) -> list[Tensor]:
        """The tensors that this optimizer adjusts, from every group. PyTorch has no such list."""
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Add more parameters, under the key "params", with any settings of their own.

        >>> optimizer = optim.SGD(nn.Linear(2, 3).parameters(), lr=0.1)
        >>> optimizer.add_param_group({"params": nn.Linear(3, 1).parameters(), "lr": 0.01})
        >>> [group["lr"] for group in optimizer.param_groups]
        [0.1, 0.01]
        """
        options = (name for name in (*UNSET, "differentiable") if group.get(name))
        unsupported = [name for name in options if name not in self.defaults]
        if unsupported:
            raise TypeError(f"{type(self).__name__} has no setting {unsupported[0]!r}")
        given = group["params"]
        parameters = [given] if isinstance(given, Tensor) else list(given)
        if parameters and all(isinstance(each, tuple) for each in parameters):  # with their names
            group = {**group, "param_names": [name for name, _ in parameters]}
            parameters = [parameter for _, parameter in parameters]
        seen = set(self.params)
        for parameter in parameters:
            if not isinstance(parameter, Tensor) or not parameter.is_leaf:
                raise TypeError(f"an optimizer adjusts leaf tensors, not {parameter!r:.80}")
            if parameter in seen:
                raise ValueError(f"a parameter of shape {parameter.shape} is given twice")
            seen.add(parameter)
        self.param_groups.append(_checked({**self.defaults, **group, "params": parameters}))

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients. Call it once a step, since `backward` adds to them.

        Each `.grad` becomes None; or zeros, with `set_to_none=False`.

        >>> w = Tensor([1], requires_grad=True)
        >>> (w * 3).sum().backward()
        >>> optim.SGD([w]).zero_grad()
        >>> print(w.grad)
        None
        """
        clear_gradients(self.params, set_to_none)

    def state_dict(self) -> OptimizerState:
        """The settings, and what is kept for each parameter, such as its momentum.

        Save it with the model to resume training. It is a copy, which later steps do not change.
        """
        numbers = {parameter: number for number, parameter in enumerate(self.params)}
        return {
            "state": {
                n: copy.deepcopy(self.state[p]) for p, n in numbers.items() if self.state.get(p)
            },
            "param_groups": [
                {**group, "params": [numbers[p] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take over the contents of a `state_dict()`; or raise, having changed nothing."""
        saved_groups = state_dict["param_groups"]
        sizes = [[len(g["params"]) for g in groups] for groups in (saved_groups, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(f"this state is for groups of {sizes[0]} parameters, not {sizes[1]}")
        groups, states = [], defaultdict[Tensor, State](dict)
        for saved, own in zip(saved_groups, self.param_groups):
            saved = {**saved, **{x: saved.get(x, UNSET[x]) for x in UNSET if x in self.defaults}}
            if absent := sorted(self.defaults.keys() - saved.keys()):
                raise ValueError(f"this state is not {type(self).__name__}'s: it lacks {absent}")
            groups.append(_checked({**saved, "params": own["params"]}))
            for number, parameter in zip(saved["params"], own["params"]):
                for name, value in state_dict["state"].get(number, {}).items():
                    states[parameter][name] = _fitted(name, value, parameter)
        self.param_groups, self.state = groups, states

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # optimizers that were written for PyTorch extend this

    def __repr__(self) -> str:
        groups = [{**group, "params": len(group["params"])} for group in self.param_groups]
        return f"{type(self).__name__}({groups})"


def _checked(group: Group) -> Group:
    """A user's own optimizer may leave a setting None, or have two `eps` or three `betas`."""
    for name in ("lr", "lr_decay", "momentum", "weight_decay", "eps", "alpha", "rho"):
        value = group.get(name)
        if value is not None and np.ndim(value) == 0 and not 0 <= value < math.inf:
            raise ValueError(f"{name} must be finite and not negative, but it is {value}")
    betas = group.get("betas", (0, 0))
    if len(betas) < 2 or not all(0 <= beta < 1 for beta in betas):
        raise ValueError(f"betas are two numbers from 0 up to but not 1, not {betas}")
    if group.get("nesterov") and (not group.get("momentum", 1) or group.get("dampening")):
        raise ValueError("nesterov needs a momentum above 0, and no dampening")
    return group


def as_inputs(group: Group, *settings: Any) -> tuple[Tensor, ...]:
    """A group's settings as 0-d tensors, which its parameters share until a setting changes."""
    tensors = _scalars(id(group), *map(float, settings))
    if replays.recorder.get():
        pairs = zip(settings, tensors)
        return tuple(x.as_input() if isinstance(x, replays.Setting) else _copy(y) for x, y in pairs)
    return tensors


def _copy(number: Tensor) -> Tensor:
    """One that does not outlast a captured step is a constant of it, which kernels may look at."""
    return Tensor.wrap(np.broadcast_to(number._array.copy(), ()))


@functools.lru_cache(maxsize=256)
def _scalars(group: int, *numbers: float) -> tuple[Tensor, ...]:
    return tuple(Tensor.wrap(np.broadcast_to(np.float64(x), ())) for x in numbers)  # read-only


def new_buffer(name: str, parameter: Tensor, value: Any = None) -> Tensor:
    """What an optimizer keeps under this name: `value`, as a tensor, or else zeros."""
    if name == "step":
        return Tensor(value or 0, dtype=np.int64)
    if value is None:
        return Tensor.wrap(np.zeros(parameter.shape, _buffer_dtype(name, parameter)))
    return Tensor(value, dtype=_buffer_dtype(name, parameter))


def _buffer_dtype(name: str, parameter: Tensor) -> np.dtype[Any]:
    is_wide = name in AVERAGES or name == "mu_product"
    return np.promote_types(parameter.dtype, np.float32) if is_wide else parameter.dtype


def _fitted(name: str, value: Any, parameter: Tensor) -> Any:
    if not isinstance(value, Tensor | np.ndarray) or name == "step":
        return copy.deepcopy(value)
    if name in (*AVERAGES, "momentum_buffer") and value.shape != parameter.shape:
        raise ValueError(f"{name} has shape {value.shape}, but its parameter has {parameter.shape}")
    is_float = value.dtype.kind == "f" or name in (*AVERAGES, "momentum_buffer")
    return new_buffer(name, parameter, value) if is_float else copy.deepcopy(value)
