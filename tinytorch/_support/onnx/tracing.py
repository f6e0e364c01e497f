"""Running a model under the lesson's tracer."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.hooks import Hook
from tinytorch._support.base.switch import Switched
from tinytorch._support.measure.probing import outputs_of
from tinytorch._support.nn.module import Module
from tinytorch.core.tensor import Tensor

ASSIGNS = "it assigns to a tensor's elements, or through a view. Use `cat` or `where` instead"
Sizes = Callable[[Any, Any], list[tuple[int, int]]]


class Step(NamedTuple):
    name: str  # of the op
    inputs: list[Any]  # each is the number of an earlier value, or else a constant array
    attrs: dict[str, Any]
    output: Array


class Trace(NamedTuple):
    steps: list[Step]
    ends: list[int]  # the numbers of the values that the model returns
    views: set[int]  # and of those that share an input's memory

    @property
    def wiring(self) -> Any:
        sources = ([n if isinstance(n, int) else None for n in s.inputs] for s in self.steps)
        return [(s.name, s.output.ndim, n) for s, n in zip(self.steps, sources)], self.ends


def traced(model: Module, x: Array, new_tracer: Any, inner: Hook | None = None) -> Trace:
    """In eval mode, and without plain copies, which depend on how memory happens to lie."""
    # While recording, a change in place is an ordinary op, which the tracer sees.
    start, modes = (
        Tensor.wrap(x).requires_grad_(x.dtype.kind == "f"),
        {m: m.training for m in model.modules()},
    )
    with Switched(grad_mode, True):
        try:
            with new_tracer(x) as tracer, inner or nullcontext():
                outputs = outputs_of(model.eval()(start.clone() if start.requires_grad else start))
        except (ValueError, RuntimeError) as error:
            if isinstance(error, NotImplementedError):
                raise
            cause = ASSIGNS if "in place while recording" in str(error) else error
            raise ValueError(
                f"cannot trace the model on a batch of shape {x.shape}, made from the "
                f"example's first dimension: {cause}"
            ) from error
        finally:
            for module, training in modes.items():
                module.training = training
    if not outputs or any(id(each._array) not in tracer.numbers for each in outputs):
        raise Unconnected("the model must return tensors that are computed from its input")
    return _without_copies(x, tracer.steps, [tracer.numbers[id(y._array)] for y in outputs])


class Unconnected(ValueError):
    """An output does not come from the input."""


def _without_copies(x: Array, steps: list[Step], ends: list[int]) -> Trace:
    kept: list[Step] = []
    numbers, views, arrays = [0], set(), [x, *(step.output for step in steps)]
    for step in steps:
        inputs = [numbers[n] if isinstance(n, int) else n for n in step.inputs]
        source = arrays[step.inputs[0]] if isinstance(inputs[0], int) else inputs[0]
        if step.name == "cast" and step.output.dtype == source.dtype:
            numbers.append(inputs[0])
        else:
            kept.append(step._replace(inputs=inputs))
            numbers.append(len(kept))
            if np.may_share_memory(source, step.output):
                views.add(len(kept))
    return Trace(kept, [numbers[n] for n in ends], views)
