"""PyTorch's `fx`, which rewrites a model's Python. It can only be imported here."""

from typing import Any

from tinytorch._support.base.unavailable import unavailable

_REASON = "to see a model's ops, use a tinytorch.Hook, or compile(model).print_ir()"
symbolic_trace = unavailable("fx.symbolic_trace", _REASON)
Graph = unavailable("fx.Graph", _REASON)
GraphModule = unavailable("fx.GraphModule", _REASON)
Node = unavailable("fx.Node", _REASON)
Proxy = unavailable("fx.Proxy", _REASON)
Tracer = unavailable("fx.Tracer", _REASON)


def wrap(fn_or_name: Any) -> Any:
    """A hint for a tracer. It returns what it is given."""
    return fn_or_name
