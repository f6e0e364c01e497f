"""Gradient checkpointing: keep only a function's inputs, and run it again for its gradient.

That trades one more forward pass for the memory of all the values in between.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tinytorch import autograd
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.hooks import Apply, Hook
from tinytorch._support.base.op import Op
from tinytorch._support.base.switch import Switched
from tinytorch._support.nn.joining import Joining
from tinytorch._support.tensor.generator import Generator, default_generator
from tinytorch._support.tensor.pytree import flatten, unflatten

if TYPE_CHECKING:
    from tinytorch.core.tensor import Tensor

_CHECKPOINT = Op(
    "checkpoint", gradient=lambda grad, out, *sources, replay: replay(grad), is_registered=False
)


class _Sources(Hook):
    """With grad mode off, whatever an op is given that requires a gradient came from outside."""

    outermost = True

    def __init__(self) -> None:
        self.versions: dict[Tensor, int] = {}
        # Each one's state before its first draw
        self.generators: dict[Generator, Any] = {default_generator: default_generator.get_state()}

    def note(self, tensors: Iterable[Tensor]) -> None:
        for x in tensors:
            self.versions.setdefault(x, x._version)

    def dispatch(self, op: Op, inputs: Any, attrs: dict[str, Any], proceed: Apply) -> Tensor:
        self.note(x for x in inputs if getattr(x, "requires_grad", False))
        if isinstance(generator := attrs.get("generator"), Generator):
            self.generators.setdefault(generator, generator.get_state())
        return proceed(op, inputs, attrs)


def _set_states(states: dict[Generator, Any]) -> None:
    for generator, state in states.items():
        generator.set_state(state)


@contextmanager
def _as_leaves(tensors: Sequence[Any]) -> Iterator[None]:
    """The inner backward pass stops at these. Their nodes and hooks are for the outer one."""
    before = [(x, x.grad_fn, x._hooks) for x in tensors]
    try:
        for x in tensors:
            x.grad_fn = x._hooks = None
        yield
    finally:
        for x, node, hooks in before:
            x.grad_fn, x._hooks = node, hooks


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, whose graph is not kept, but is built again during `backward`.

    Dropout always draws the same masks both times, so PyTorch's two options change nothing here.

    >>> x = Tensor([3], requires_grad=True)
    >>> checkpoint(lambda x: x * x, x).backward()
    >>> x.grad
    Tensor([6.])
    """
    if not grad_mode.get():
        return function(*args, **kwargs)
    seen = _Sources()
    seen.note(flatten((args, kwargs))[0])
    with Switched(grad_mode, False), seen:
        outputs, layout = flatten(function(*args, **kwargs))
        seen.note(x for x in outputs if x.requires_grad)
    sources = tuple(x for x in seen.versions if x.requires_grad)
    joining = Joining(outputs, lambda x: x.is_floating_point())
    if not sources or not joining.layouts:
        return unflatten(layout, outputs)

    def replay(grad: Tensor) -> tuple[Any, ...]:
        if any(x._version != version for x, version in seen.versions.items()):
            raise RuntimeError("an input of a checkpoint was changed in place: clone() it first")
        now, create_graph = {x: x.get_state() for x in seen.generators}, grad_mode.get()
        with _as_leaves(sources):
            try:
                _set_states(seen.generators)
                with Switched(grad_mode, True):
                    again = joining.join(flatten(function(*args, **kwargs))[0])
            finally:
                _set_states(now)
            if not again.requires_grad:
                return (None,) * len(sources)
            return autograd.grad(again, sources, grad, create_graph=create_graph, allow_unused=True)

    joined = joining.join(outputs).detach()
    _CHECKPOINT.record(joined, sources, {"replay": replay})
    return unflatten(layout, joining.split(joined, outputs))


def checkpoint_sequential(
    functions: Iterable[Any], segments: int, input: Any, **options: Any
) -> Any:
    """Run layers in order, in `segments` parts, with a `checkpoint` for each but the last."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"segments must be from 1 to {len(layers)}, not {segments}")
    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(_in_order, layers[start : start + size], input, **options)
    return _in_order(layers[last:], input)


def _in_order(layers: list[Any], x: Any) -> Any:
    for layer in layers:
        x = layer(x)
    return x
