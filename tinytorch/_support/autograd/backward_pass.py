"""What the backward pass checks, so that a gradient is either right or refused."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support.autograd import anomaly, changed_values
from tinytorch._support.autograd.rules import Rule, choose_rule
from tinytorch._support.base import hooks, storage
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.op import Node, Op
from tinytorch._support.ops.engine import ACCUMULATE, START
from tinytorch._support.tensor import pieces
from tinytorch._support.tensor.operands import as_tensor
from tinytorch.core.tensor import Tensor

Tensors = Tensor | Sequence[Tensor]

_NOTHING = np.zeros(())
_SEVERAL = tuple | list  # made once, since every rule's result is tested
_afterwards: ContextVar[list[Callable[[], object]]] = ContextVar("after this backward pass")
_next_root: ContextVar[Tensor | None] = ContextVar("of the pass that is to come", default=None)
# Each sees the root of a pass that fills `.grad`, while its nodes are whole, and may change it.
before_backward: list[Callable[[Tensor], None]] = []


@contextmanager
def scope(fills_grad: bool) -> Iterator[None]:
    """Around a whole pass. If it fills `.grad`, what rules have asked for is done at its end."""
    jobs: list[Callable[[], object]] = []
    token, root = _afterwards.set(jobs), _next_root.get()
    _next_root.set(None)
    arrived = pieces.arrived.set({})
    try:
        if fills_grad and root is not None:
            for prepare in before_backward:
                prepare(root)
        with hooks.section("backward"):
            yield
    finally:
        _afterwards.reset(token)
        pieces.arrived.reset(arrived)
    for job in jobs if fills_grad else ():
        job()


def after_backward(*jobs: Callable[[], object]) -> None:
    """For a rule to call. A job that is asked for again is done once, in its later place."""
    waiting = _afterwards.get()
    waiting[:] = [*(job for job in waiting if job not in jobs), *jobs]


def as_tuple(values: Any) -> tuple[Any, ...]:
    """Several values as a tuple, or one value as a tuple of one."""
    return tuple(values) if isinstance(values, _SEVERAL) else (values,)


def as_inputs(inputs: Any) -> tuple[Tensor, ...]:
    """The tensors whose gradients are asked for: one, or any iterable, such as a generator."""
    tensors = (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)
    if not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError(f"inputs must be tensors, not {tensors!r:.80}")
    return tensors


def common_root(outputs: Tensors, gradients: Any, fills_grad: bool = True) -> Tensor:
    """One tensor from which the backward pass reaches every output, with its seed."""
    tensors = as_tuple(outputs)
    # Beside a single output, a list of numbers is that output's gradient.
    several = isinstance(gradients, _SEVERAL) and (
        not isinstance(outputs, Tensor) or any(isinstance(g, Tensor | None) for g in gradients)
    )
    given = (None,) * len(tensors) if gradients is None else gradients if several else (gradients,)
    if len(given) != len(tensors):
        raise ValueError(f"{len(tensors)} outputs need as many gradients, not {len(given)}")
    root = Tensor.wrap(_NOTHING)
    seeds = tuple([_seed(output, each, fills_grad) for output, each in zip(tensors, given)])
    START.record(root, tensors, {"seeds": seeds})
    _next_root.set(root)
    return root


def _seed(output: Tensor, gradient: Any, fills_grad: bool) -> Tensor:
    if not output.requires_grad:
        raise RuntimeError(
            "this tensor has no graph to go back through: none of its inputs has "
            "requires_grad=True, or it was computed under no_grad() or from .data or .numpy()"
        )
    if gradient is None and output.numel() != 1:
        raise RuntimeError(
            f"a gradient is taken of a single number, not of shape {output.shape}: "
            "call .sum() or .mean() first, or pass a gradient of that shape"
        )
    if gradient is None:
        return Tensor.wrap(np.array(1, output.dtype, ndmin=output.ndim))
    seed = as_tensor(gradient, output.dtype)
    if seed.shape != output.shape:
        raise ValueError(f"a gradient of shape {seed.shape} does not fit shape {output.shape}")
    return seed.clone() if fills_grad else seed  # it may be a .grad that the pass changes


def rule_for(tensor: Tensor, node: Node, rules: Mapping[Op, Rule]) -> Rule:
    """The backward rule to run for this node. It raises if the node has been freed."""
    if not node.inputs:
        raise RuntimeError(
            f"the node {node} was freed by an earlier backward pass. Compute the result "
            "again, or pass retain_graph=True to the first pass"
        )
    if storage.last_write > node.version and changed_values.has_changed(tensor, node):
        rule = changed_values.guarded(partial(choose_rule, tensor, node, rules), node)
    else:
        rule = choose_rule(tensor, node, rules, node.inputs)
    return partial(anomaly.checked, rule, node) if anomaly.enabled else rule


def is_alike(gradient: Any, x: Tensor) -> bool:
    """Whether a gradient already has its input's shape and dtype, as most do."""
    own, given = x._array, gradient._array if isinstance(gradient, Tensor) else None
    return given is not None and given.shape == own.shape and given.dtype == own.dtype


def require_fit(gradient: Any, x: Tensor, node: Node) -> None:
    """A gradient has its input's shape, or a shape that the input was broadcast to."""
    if not isinstance(gradient, Tensor):
        raise TypeError(f"the rule of {node} must give Tensors, not {type(gradient).__name__}")
    own, given = x._array.shape, gradient._array.shape
    if given == own:
        return
    if len(given) < len(own) or any(n not in (1, m) for n, m in zip(own[::-1], given[::-1])):
        raise ValueError(
            f"the rule of {node} gave a gradient of shape {gradient.shape} "
            f"for an input of shape {x.shape}"
        )


def for_keeping(gradient: Tensor) -> Tensor:
    """The gradient in memory of its own, which clipping may change. One copy can be saved."""
    if gradient._is_spare and gradient.is_contiguous():
        gradient._is_spare = False
        return gradient
    return gradient.clone()


def after_hooks(tensor: Tensor, gradient: Tensor) -> Tensor:
    """The gradient as the tensor's own hooks leave it."""
    for hook in list(tensor._hooks.values()):
        own = gradient.clone()  # others may share it, and the hook may keep it or change it
        result = hook(own)
        gradient = own if result is None else result
        if not is_alike(gradient, tensor):
            raise ValueError(
                f"a hook returns None, or a {tensor.dtype} tensor of shape {tensor.shape}, "
                f"not {gradient!r:.80}"
            )
    return gradient


def accumulate(tensor: Tensor, gradient: Tensor) -> None:
    """Add to `.grad`: in place, as PyTorch does for a leaf, unless the sum joins a graph."""
    total = tensor.grad
    if total is None:
        tensor.grad = for_keeping(gradient)
    elif tensor.is_leaf and not grad_mode.get() and _can_take(total, gradient):
        ACCUMULATE(total, gradient)
    else:
        tensor.grad = total + gradient
    if tensor._accumulate_hooks:
        for hook in list(tensor._accumulate_hooks.values()):
            hook(tensor)


def _can_take(total: Tensor, gradient: Tensor) -> bool:
    return is_alike(total, gradient) and total._array.flags.writeable and not total.requires_grad


def free(node: Node) -> None:
    """Let go of what the node holds. A view's holds nothing dear, and serves pass after pass."""
    if not node.op.is_view or len(node.inputs) > 1:
        node.inputs, node.saved, node.attrs = (), (), {}
