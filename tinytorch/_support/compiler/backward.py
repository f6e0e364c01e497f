"""The backward pass of a fused group. It is all library code, so one trace serves every call."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tinytorch._support.base import hooks
from tinytorch._support.compiler.kernel import Kernel, lesson
from tinytorch._support.graph.ir import Graph
from tinytorch._support.graph.tracing import TraceError
from tinytorch._support.tensor.pytree import unflatten
from tinytorch.core.autograd import RULES
from tinytorch.core.tensor import Tensor


class CompiledBackward:
    """Takes a gradient and the group's inputs, as the function that it is made from does."""

    def __init__(self, body: Graph, function: Callable[..., Any]) -> None:
        self._body, self._function = body, function
        self._ops: list[Any] = [node.function for node in body.nodes.values() if node.function]
        self._traced: tuple[Hashable, Graph | None, Any] = None, None, None

    def __call__(self, gradient: Tensor, inputs: Sequence[Tensor]) -> Any:
        tensors = [gradient, *inputs]
        key = *[x.requires_grad for x in tensors], *map(RULES.get, self._ops)  # rules may change
        if self._traced[0] != key:
            self._traced = key, *self._trace(tensors)
        _, graph, results = self._traced
        with np.errstate(all="ignore"):
            if graph is None:
                return self._flat(*tensors)
            return unflatten(results, lesson.evaluate(graph, tensors))

    def _flat(self, gradient: Tensor, *inputs: Tensor) -> Any:
        return self._function(self._body, gradient, inputs)

    def _trace(self, tensors: Sequence[Tensor]) -> tuple[Graph | None, Any]:
        # Without the other hooks, since a backend's kernels bring rules that work on arrays
        with hooks.suspended(), np.errstate(all="ignore"):
            try:
                graph, results = lesson.Tracer().trace(self._flat, tensors)
            except TraceError:  # a rule reads a value, so it must run each time
                return None, None
            return [*lesson.optimise(graph).values()][-1], results

    @property
    def kernels(self) -> list[Kernel]:
        return self._traced[1].kernels if self._traced[1] else []
