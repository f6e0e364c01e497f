"""Which gradient rule a node gets, and how a fused backward op is run as one."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support.autograd.changed_values import Gone
from tinytorch._support.autograd.second_derivatives import (
    FORMULAS,
    LINEAR_OPS,
    formula_rule,
    linear_rule,
)
from tinytorch._support.base import hooks, replays
from tinytorch._support.base.grad_mode import grad_mode, is_recorded
from tinytorch._support.base.op import InputGradients, Node, Op, unwritten
from tinytorch._support.base.precision import is_narrow
from tinytorch.core.tensor import Array, Tensor

Rule = Callable[..., InputGradients]


def choose_rule(
    tensor: Tensor, node: Node, rules: Mapping[Op, Rule], inputs: Sequence[Tensor]
) -> Rule:
    """A kernel's own; or the entry in the autograd lesson's table; or what the op declares."""
    op = node.op
    if op.has_own_backward:
        usual = node.called or op.definition
        if not grad_mode.get() or usual.forward is unwritten or not _rule_of(node, rules):
            return partial(_fused, op.backward, node)
        # A second derivative needs the usual rule, and that may need the usual intermediates.
        if usual.backward or all(map(operator.is_, inputs, node.inputs)):  # none has changed
            node.saved = replays.compute(usual, tuple([x._array for x in inputs]), node.attrs)[1:]
        else:
            node.saved = ()
        node.op, node.called = usual, None
        return choose_rule(tensor, node, rules, inputs)
    rule = _rule_of(node, rules) if op.gradient is op.definition.gradient else op.gradient
    if rule is None and op.backward_of in LINEAR_OPS:
        return linear_rule
    if rule is None and op.backward_of:
        raise RuntimeError(
            f"{op.backward_of.name} is a fused op, and has no second derivative. "
            "Spell it out in tensor ops, or give it a rule on tensors with @gradient_of"
        )
    if rule is None:
        raise RuntimeError(
            f"the op {op.name} has no gradient rule: give it one with @gradient_of, "
            "or run the cell that does"
        )
    if op.wide_gradient and is_narrow(tensor) and not op.backward:
        rule = partial(_in_float32, rule)
    return partial(_routing, rule) if op.routes_gradient else rule


def _rule_of(node: Node, rules: Mapping[Op, Rule]) -> Rule | None:
    op: Op | None = node.op.definition
    while op is not None:
        if rule := rules.get(op):
            return rule
        if op.backward and op.backward.forward is not unwritten:
            if grad_mode.get() and op in FORMULAS:
                return partial(formula_rule, op, node.needs)
            return partial(_fused, op.backward, node)
        if op.gradient:
            return op.gradient
        if not op.backward and op in FORMULAS:
            return partial(formula_rule, op, node.needs)
        # An op whose cell was run again keeps its rule. One that lives on beside it is another op.
        op = op.replaced
        if op and op.origin.has_variable_for(op):
            break
    return None


def _fused(
    backward: Op, node: Node, grad: Tensor, out: Tensor, /, *inputs: Tensor, **attrs: Any
) -> Any:
    arrays = (grad._array, *node.saved, *[x._array for x in inputs])
    results = hooks.run(backward, arrays, {**attrs, "needs": node.needs})
    gradients = tuple([None if x is None else new_gradient(x, arrays) for x in results])
    for at, gradient in enumerate(gradients) if is_recorded(grad, *inputs) else ():
        if gradient is not None:  # so that a second derivative is found or refused, and never 0
            how = {"op": node.called or node.op, "at": at}
            backward.record(gradient, (grad, *inputs), attrs | how)
    return gradients


def new_gradient(array: Array, given: Sequence[Any]) -> Tensor:
    """A fused rule's result, marked if nothing else holds its memory."""
    gradient = Tensor.wrap(array)
    gradient._is_spare = array.base is None and id(array) not in map(id, given)
    return gradient


def _in_float32(rule: Rule, /, *tensors: Tensor, **attrs: Any) -> InputGradients:
    wide = [x if isinstance(x._array, Gone) else x.float() for x in tensors]
    for x, copy in zip(tensors, wide):
        copy.requires_grad = x.requires_grad  # which tells the rule what to compute
    return rule(*wide, **attrs)


def _routing(rule: Rule, grad: Tensor, /, *tensors: Tensor, **attrs: Any) -> InputGradients:
    """Infinity times 0 is NaN, so the rule is only asked where such gradients go."""

    def routed(values: Tensor) -> Any:
        result = rule(values, *tensors, **attrs)
        return result[0] if isinstance(result, tuple) else result

    if not replays.recorder.get() and np.isfinite(grad._array).all():
        return routed(grad)
    total = routed(grad.masked_fill(~grad.isfinite(), 0))
    for value in (np.inf, -np.inf, np.nan):
        counts = routed((grad.isnan() if np.isnan(value) else grad.eq(value)).to(grad.dtype))
        total = total + counts.masked_fill(counts > 0, value)
    return total
