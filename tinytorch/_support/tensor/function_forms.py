"""`tinytorch.exp(x)` for `x.exp()`. A new method of these mixins has its function at once."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from tinytorch._support.base.arguments import takes_out
from tinytorch._support.tensor import (
    Activations,
    Diagonals,
    Elementwise,
    Indexing,
    Linalg,
    Logic,
    Maths,
    Movement,
    Products,
    Rearranging,
    Reduce,
    Sampling,
    Scatter,
    Searching,
    Statistics,
    TensorMethods,
)
from tinytorch._support.tensor.lesson import core
from tinytorch._support.tensor.operands import as_tensor, common_dtype

MIXINS = (
    Activations, Elementwise, Indexing, Logic, Maths, Movement, Reduce, Sampling,
    Diagonals, Linalg, Products, Rearranging, Scatter, Searching, Statistics,
)  # fmt: skip
OTHERS = {
    "abs_", "clamp_", "clone", "cos_", "detach", "exp_", "fill_", "gather", "is_complex",
    "is_floating_point", "log_", "matmul", "mean", "neg_", "permute", "relu_", "reshape",
    "sigmoid_", "sin_", "sqrt_", "sum", "tanh_", "zero_",
}  # fmt: skip
NUMBER_FIRST = {
    "add", "bitwise_and", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "div", "divide", "floor_divide", "mul", "multiply", "remainder", "sub", "subtract",
    "true_divide", "xlogy",
}  # fmt: skip
AS_STARRED = {"permute": "dims", "reshape": "shape"}  # keywords, for which the method has *args
# PyTorch has no function for these.
METHODS_ONLY = {
    "contiguous", "dim", "expand_as", "is_contiguous", "repeat", "reshape_as", "size", "stride",
    "sum_to_size", "unfold", "view", "view_as",
}  # fmt: skip


def __dir__() -> list[str]:
    methods = {name for mixin in MIXINS for name, x in vars(mixin).items() if callable(x)}
    methods = {name for name in methods if not name.endswith("_")}
    return [name for name in (methods | OTHERS) - METHODS_ONLY if not name.startswith("_")]


@cache
def _function_form(name: str) -> Callable[..., Any]:
    if name not in __dir__():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    @takes_out
    def function(x: Any = None, *args: Any, **kwargs: Any) -> Any:
        x = kwargs.pop("tensor" if name == "split" else "input", None) if x is None else x
        if AS_STARRED.get(name) in kwargs:
            args = (*args, kwargs.pop(AS_STARRED[name]))
        if name in NUMBER_FIRST and isinstance(x, int | float) and args:
            x = as_tensor(x, common_dtype(x, args[0]))
        if not isinstance(x, core.Tensor):
            raise TypeError(f"{name}() needs a Tensor, not {type(x).__name__}")
        return getattr(x, name)(*args, **kwargs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}(x, ...)` is `x.{name}(...)`."
    # Some methods are the tensor lesson's, which may not be exported, or run as far as Tensor.
    with suppress(ImportError, AttributeError):
        _describe(function, getattr(TensorMethods, name, None) or getattr(core.Tensor, name))
    return function


def _describe(function: Any, method: Callable[..., Any]) -> None:
    """Give it the method's parameters and docstring, for `help` and Shift-Tab."""
    signature = inspect.signature(method)
    own, *others = signature.parameters.values()
    function.__signature__ = signature.replace(parameters=[own.replace(name="x"), *others])
    function.__doc__ = f"{inspect.getdoc(method) or ''}\n\n{function.__doc__}".lstrip()


__getattr__ = _function_form
