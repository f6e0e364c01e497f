"""L-BFGS, written in tensor ops."""

from collections.abc import Callable, Iterable
from typing import Any

from tinytorch._support.tensor.creation import zeros_like
from tinytorch._support.tensor.functions import cat, enable_grad
from tinytorch.core.optimizers import Optimizer
from tinytorch.core.tensor import Tensor, no_grad


class LBFGS(Optimizer):
    """Approximates Newton's method, from how the gradient changed over the last moves.

    One `step` makes up to `max_iter` moves, so it needs a closure that zeroes the gradients,
    computes the loss, calls `backward` and returns the loss. There is no line search.
    """

    def __init__(
        self, params: Iterable[Any], lr: float = 1, max_iter: int = 20, max_eval: int | None = None,
        tolerance_grad: float = 1e-7, tolerance_change: float = 1e-9, history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:  # fmt: skip
        if line_search_fn is not None:
            raise NotImplementedError(f"LBFGS has no line_search_fn, so not {line_search_fn!r}")
        limits = {"max_iter": max_iter, "max_eval": max_eval or max_iter * 5 // 4}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(params, {"lr": lr, "history_size": history_size, **limits, **tolerances})
        if len(self.param_groups) != 1:
            raise ValueError(f"LBFGS takes one group of parameters, not {len(self.param_groups)}")

    def _evaluate(self, closure: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        with enable_grad():
            loss = closure()
        parts = [(zeros_like(p) if p.grad is None else p.grad).reshape(-1) for p in self.params]
        return loss, cat(parts)

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Move until a limit or a tolerance is reached. Returns the loss from before the moves."""
        if closure is None:
            raise TypeError("LBFGS evaluates the loss several times: call step(closure)")
        group, state = self.param_groups[0], self.state[self.params[0]]
        first, grad = self._evaluate(closure)
        loss, smallest = float(first), group["tolerance_change"]
        with no_grad():
            for number in range(1, group["max_iter"] + 1):
                if grad.abs().max() <= group["tolerance_grad"]:
                    break
                # With no curvature known yet, the first move is kept short.
                rate = group["lr"] * (1 if state else min(1, 1 / float(grad.abs().sum())))
                direction = _direction(grad, state, group["history_size"])
                state.update(d=direction, t=rate, prev_flat_grad=grad)
                if grad.dot(direction) > -smallest:
                    break
                move = rate * direction
                for p, part in zip(self.params, move.split([p.numel() for p in self.params])):
                    p.add_(part.view(p.shape))
                if number == group["max_iter"]:
                    break
                before, (value, grad) = loss, self._evaluate(closure)
                loss = float(value)
                is_stuck = move.abs().max() <= smallest or abs(loss - before) < smallest
                if is_stuck or number + 1 >= group["max_eval"]:
                    break
        return first


def _direction(grad: Tensor, state: dict[str, Any], size: int) -> Tensor:
    """Nocedal's two loops, over the moves s and the changes y that they made in the gradient."""
    ys, ss = state.setdefault("old_dirs", []), state.setdefault("old_stps", [])
    if "d" in state:
        y, s = grad - state["prev_flat_grad"], state["t"] * state["d"]
        if y.dot(s) > 1e-10:  # or the loss does not curve upwards along this move
            ys[:], ss[:] = [*ys, y][-size:], [*ss, s][-size:]
    direction, weights = -grad, []
    for y, s in zip(ys[::-1], ss[::-1]):
        weights.append(s.dot(direction) / y.dot(s))
        direction = direction - weights[-1] * y
    if ys:
        direction = direction * (ys[-1].dot(ss[-1]) / ys[-1].dot(ys[-1]))
    for y, s, weight in zip(ys, ss, weights[::-1]):
        direction = direction + (weight - y.dot(direction) / y.dot(s)) * s
    return direction
