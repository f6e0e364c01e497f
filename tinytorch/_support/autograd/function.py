"""PyTorch's `autograd.Function`: an op and its rule, written as one class."""

from typing import Any

import numpy as np

from tinytorch._support.autograd.backward_pass import OWN_RULE, as_tuple
from tinytorch._support.autograd.changed_values import hide_changed
from tinytorch._support.base import links
from tinytorch._support.base.grad_mode import no_grad
from tinytorch._support.ops.engine import FUNCTION
from tinytorch.core.tensor import Array, Tensor

PREFIX = "function:"  # keeps a user's class from taking the name of one of our ops
_A_TENSOR = object()


class Context:
    """Carries whatever `forward` wants `backward` to have. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors


class Function:
    """Subclass it with static `forward(ctx, *args)` and `backward(ctx, grad)`; call `apply`."""

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Tensor:
        raise NotImplementedError("a Function needs a static forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        raise NotImplementedError("this Function needs a static backward(ctx, grad)")

    @classmethod
    def apply(cls, *args: Any) -> Tensor:
        ctx = Context(tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args))
        result: Any = None

        def forward(*arrays: Array, **attrs: Any) -> Array:
            nonlocal result
            with no_grad():
                result = cls.forward(ctx, *args)
            if not isinstance(result, Tensor):
                raise TypeError(
                    f"{cls.__name__}.forward must return one Tensor, not {result!r:.60}"
                )
            return result._array

        def rule(grad: Tensor, out: Tensor, *inputs: Tensor, **attrs: Any) -> tuple[Any, ...]:
            hide_changed(ctx, out, result)
            # A saved result stands for the recorded output, so second derivatives reach it.
            saved, is_new = ctx.saved_tensors, not any(result is arg for arg in args)
            ctx.saved_tensors = tuple(out if is_new and each is result else each for each in saved)
            try:
                shares = as_tuple(cls.backward(ctx, grad))
            finally:
                ctx.saved_tensors = saved
            if len(shares) != len(args):
                raise ValueError(
                    f"{cls.__name__}.backward must return a gradient or None for each of "
                    f"forward's {len(args)} arguments, but returned {len(shares)}"
                )
            return tuple(share for share, arg in zip(shares, args) if isinstance(arg, Tensor))

        def again(*tensors: Tensor, **attrs: Any) -> Tensor:
            rest = iter(tensors)
            return cls.apply(*[next(rest) if each is _A_TENSOR else each for each in template])

        # `forward` is tied to these arguments, so the compiler needs a way to use others.
        template = [_A_TENSOR if isinstance(arg, Tensor) else arg for arg in args]
        vars(forward)["again"], vars(rule)["ctx"] = again, ctx
        inputs = [arg for arg in args if isinstance(arg, Tensor)]
        output = FUNCTION.with_kernel(forward, name=PREFIX + cls.__name__)(
            *inputs, **{OWN_RULE: rule}
        )
        for each in inputs:
            if np.may_share_memory(each._array, output._array):
                links.note_view(output, each, cut_off=f"{cls.__name__}.forward returned")
        return output
