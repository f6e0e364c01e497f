"""What every PyTorch layer accepts, added to the lessons' layers so that they need not show it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def is_ours(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("tinytorch.")


def with_device_and_dtype(init: Callable[..., None]) -> Callable[..., None]:
    """An `__init__` that takes these two last, and calls a subclass's `reset_parameters`."""
    code = inspect.unwrap(init).__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    has_them = code.co_flags & inspect.CO_VARKEYWORDS or {"device", "dtype"} & set(named)

    @functools.wraps(init)
    def call(self: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) == code.co_argcount + 1 and not has_them and hasattr(self, "reset_parameters"):
            args, kwargs = args[:-2], dict(device=args[-2], dtype=args[-1], **kwargs)
        device, dtype = (None if has_them else kwargs.pop(x, None) for x in ("device", "dtype"))
        init(self, *args, **kwargs)
        if device is not None or dtype is not None:
            self.to(device=device, dtype=dtype)
        if not is_ours(type(self)):
            library: Any = next(filter(is_ours, type(self).__mro__))
            is_built = library.__init__ is call and hasattr(library, "reset_parameters")
            if is_built and not is_ours(self.reset_parameters):
                self.reset_parameters()

    return call


def by_position(forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The lessons call a layer's input `x`, and PyTorch `input`. This takes it out of `kwargs`."""
    is_renamed = is_ours(forward) and "input" not in inspect.signature(forward).parameters
    return (kwargs.pop("input"),) if is_renamed and not args else args


def copy_parameters(layer: Any, source: Any) -> None:
    """Give each of the layer's parameters the values of the one that has its name in `source`."""
    for name, parameter in source.named_parameters():
        if (own := getattr(layer, name)) is not None:
            own.detach().copy_(parameter.detach())
