"""Optimizers that, like Adam, give each weight a step size of its own.

Each has a rule on arrays, which is made of lesson 06's functions. `s` holds its settings.
`foreach`, `fused` and `capturable` choose among kernels for a GPU, so here they change nothing.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinytorch._support.training.optimizer import Group, State, new_buffer
from tinytorch._support.training.update_rules import Settings, lesson, run_rule
from tinytorch.core.optimizers import Optimizer
from tinytorch.core.tensor import Array, Tensor


def _defaults(arguments: dict[str, Any]) -> dict[str, Any]:
    """The settings among an `__init__`'s `locals()`."""
    others = "self", "params", "foreach", "fused", "capturable", "__class__"
    return {name: value for name, value in arguments.items() if name not in others}


def _adagrad(s: Settings, param: Array, grad: Array, total: Array) -> None:
    total += np.square(grad)
    lesson.descend(param, grad / (np.sqrt(total) + s.eps), s.lr / (1 + (s.step - 1) * s.lr_decay))


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of all its squares so far."""

    def __init__(
        self, params: Iterable[Any], lr: float = 0.01, lr_decay: float = 0, weight_decay: float = 0,
        initial_accumulator_value: float = 0, eps: float = 1e-10, foreach: bool | None = None,
        *, maximize: bool = False, fused: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__(params, _defaults(locals()))

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of Adagrad for one parameter."""
        if "sum" not in state:
            start = self.defaults["initial_accumulator_value"]
            state["sum"] = new_buffer("sum", parameter).fill_(start)
        run_rule(_adagrad, parameter, group, state, ["sum"])


def _rmsprop(s: Settings, param: Array, grad: Array, square: Array, *others: Array) -> None:
    lesson.update_average(square, np.square(grad), s.alpha)
    if s.centered:
        lesson.update_average(others[-1], grad, s.alpha)
        square = square - np.square(others[-1])  # the variance
    direction = grad / (np.sqrt(square) + s.eps)
    if s.momentum:
        direction = lesson.momentum_direction(direction, others[0], s.momentum, False)
    lesson.descend(param, direction, s.lr)


class RMSprop(Optimizer):
    """Divides each gradient by the root of its recent mean square, or variance if `centered`.

    >>> w = Tensor([1, 50], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> optim.RMSprop([w], lr=0.01).step()
    >>> w
    Tensor([ 0.9, 49.9], requires_grad=True)
    """

    def __init__(
        self, params: Iterable[Any], lr: float = 0.01, alpha: float = 0.99, eps: float = 1e-8,
        weight_decay: float = 0, momentum: float = 0, centered: bool = False,
        capturable: bool = False, foreach: bool | None = None, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, _defaults(locals()))

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of RMSprop for one parameter."""
        kept = {
            "square_avg": 1,
            "momentum_buffer": group["momentum"],
            "grad_avg": group["centered"],
        }
        run_rule(_rmsprop, parameter, group, state, [name for name in kept if kept[name]])


def _adadelta(s: Settings, param: Array, grad: Array, square: Array, square_move: Array) -> None:
    lesson.update_average(square, np.square(grad), s.rho)
    move = grad * np.sqrt((square_move + s.eps) / (square + s.eps))
    lesson.update_average(square_move, np.square(move), s.rho)
    lesson.descend(param, move, s.lr)


class Adadelta(Optimizer):
    """RMSprop, scaled by the size of each weight's recent moves, so that `lr` can stay at 1."""

    def __init__(
        self, params: Iterable[Any], lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6,
        weight_decay: float = 0, foreach: bool | None = None,
        *, capturable: bool = False, maximize: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, _defaults(locals()))

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of Adadelta for one parameter."""
        run_rule(_adadelta, parameter, group, state, ["square_avg", "acc_delta"])


def _adamax(s: Settings, param: Array, grad: Array, mean: Array, largest: Array) -> None:
    lesson.update_average(mean, grad, s.beta1)
    np.maximum(s.beta2 * largest, np.abs(grad) + s.eps, out=largest)
    lesson.descend(param, mean / largest, s.lr / (1 - s.beta1**s.step))


class Adamax(Optimizer):
    """Adam, dividing by each weight's largest recent gradient."""

    def __init__(
        self, params: Iterable[Any], lr: float = 0.002, betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0, foreach: bool | None = None,
        *, maximize: bool = False, capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, _defaults(locals()))

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of Adamax for one parameter."""
        run_rule(_adamax, parameter, group, state, ["exp_avg", "exp_inf"])


def _nadam(
    s: Settings, param: Array, grad: Array, mean: Array, square: Array, product: Array
) -> None:
    now, ahead = (s.beta1 * (1 - 0.96 ** (t * s.momentum_decay) / 2) for t in (s.step, s.step + 1))
    product *= now  # of all the momenta so far, which takes the place of beta1**step
    lesson.update_average(mean, grad, s.beta1)
    lesson.update_average(square, np.square(grad), s.beta2)
    bias = product.item()
    blend = ahead / (1 - bias * ahead) * mean + (1 - now) / (1 - bias) * grad
    lesson.descend(param, blend / (np.sqrt(square / (1 - s.beta2**s.step)) + s.eps), s.lr)


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, which looks one step ahead."""

    def __init__(
        self, params: Iterable[Any], lr: float = 0.002, betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0, momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False,
        *, foreach: bool | None = None, maximize: bool = False, capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, _defaults(locals()))

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of NAdam for one parameter."""
        if "mu_product" not in state:
            state["mu_product"] = new_buffer("mu_product", parameter, 1)
        run_rule(_nadam, parameter, group, state, ["exp_avg", "exp_avg_sq", "mu_product"])


def _radam(s: Settings, param: Array, grad: Array, mean: Array, square: Array) -> None:
    lesson.update_average(mean, grad, s.beta1)
    lesson.update_average(square, np.square(grad), s.beta2)
    # How many gradients the average square amounts to: in the end, and now
    limit, unfilled = 2 / (1 - s.beta2) - 1, s.beta2**s.step
    n = limit - 2 * s.step * unfilled / (1 - unfilled)
    direction = mean
    if n > 5:
        trust = (n - 4) * (n - 2) * limit / ((limit - 4) * (limit - 2) * n)
        direction = mean * math.sqrt(trust * (1 - unfilled)) / (np.sqrt(square) + s.eps)
    lesson.descend(param, direction, s.lr / (1 - s.beta1**s.step))


class RAdam(Optimizer):
    """Adam with its own warm-up: it uses the average squares only as far as they can be trusted."""

    def __init__(
        self, params: Iterable[Any], lr: float = 0.001, betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8, weight_decay: float = 0, decoupled_weight_decay: bool = False,
        *, foreach: bool | None = None, maximize: bool = False, capturable: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(params, _defaults(locals()))

    def update(self, parameter: Tensor, group: Group, state: State) -> None:
        """One step of RAdam for one parameter."""
        run_rule(_radam, parameter, group, state, ["exp_avg", "exp_avg_sq"])
