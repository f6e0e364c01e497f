"""Running any optimizer's rule, a function on arrays, as one op."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.lessons import Deferred
from tinytorch._support.ops.effects import RULE_UPDATE
from tinytorch._support.training.optimizer import Group, State, as_inputs
from tinytorch.core.tensor import Tensor

lesson = Deferred("tinytorch.core.optimizers")
Rule = Callable[..., None]
NUMBERS = (
    *("lr", "lr_decay", "eps", "alpha", "rho", "momentum", "momentum_decay"),
    *("centered", "weight_decay", "decoupled_weight_decay"),
)


class Settings(dict[str, float]):
    """A group's numbers as attributes, with `betas` as `beta1` and `beta2`; and `step`, from 1.

    One that the optimizer does not have is 0.
    """

    def __getattr__(self, name: str) -> float:
        return self.get(name, 0)


def run_rule(
    rule: Rule, parameter: Tensor, group: Group, state: State, buffers: Sequence[str], **more: Any
) -> None:
    """Call `rule(settings, param, grad, *buffers)`. The gradient includes any weight decay."""
    numbers = {name: group[name] for name in NUMBERS if name in group} | more
    numbers |= zip(("beta1", "beta2"), group.get("betas", ()))
    op, kept = _op(len(buffers)), ["step", *buffers]
    inputs, sign = as_inputs(group, *numbers.values()), -1 if group["maximize"] else 1
    lesson.run_update(op, parameter, state, kept, inputs, sign, rule=rule, names=tuple(numbers))


@functools.cache
def _op(buffers: int) -> Op:
    return RULE_UPDATE.with_kernel(_kernel, writes=(0, *range(2, 3 + buffers)))


def _kernel(*inputs: Array, rule: Rule, names: tuple[str, ...]) -> Array:
    param, grad, count, *buffers = map(np.atleast_1d, inputs[: -len(names)])
    s = Settings(zip(names, map(float, inputs[-len(names) :])), step=int(count[0]) + 1)
    if s.weight_decay and s.decoupled_weight_decay:
        lesson.shrink(param, s.lr, s.weight_decay)
    elif s.weight_decay:
        grad = lesson.with_decay(grad, param, s.weight_decay)
    rule(s, param, grad, *buffers)
    count += 1
    return inputs[0]


def amsgrad(
    s: Settings, param: Array, grad: Array, mean: Array, square: Array, peak: Array
) -> None:
    """Adam, dividing by the largest that each average square has been."""
    lesson.update_average(mean, grad, s.beta1)
    lesson.update_average(square, np.square(grad), s.beta2)
    np.maximum(peak, square, out=peak)
    divisor = np.sqrt(peak / (1 - s.beta2**s.step)) + s.eps
    lesson.descend(param, mean / divisor, s.lr / (1 - s.beta1**s.step))
