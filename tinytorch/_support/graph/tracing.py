"""What a trace can follow, and what it refuses rather than get wrong.

Tracing leaves no mark: the random generator is put back, and a change in place to a tensor from
outside becomes one more output, which is copied in after each call.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from tinytorch._support.base import hooks
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.hooks import Hook, Inputs, Proceed, Results
from tinytorch._support.base.op import Op
from tinytorch._support.graph.ir import Graph, Node, constant
from tinytorch._support.tensor.pytree import TreeSpec, flatten
from tinytorch.core.tensor import Array, Tensor, generator

NEW_TENSOR = "Make a new tensor, as in `x = x + y`"


class TraceError(RuntimeError):
    """The function does something that would be true of its first call alone."""


@dataclass
class Trace:
    graph: Graph  # its outputs are the function's, and then a new value for each of `written`
    results: TreeSpec
    written: list[int | Tensor]  # the position of an input, or a captured tensor


class Tracing(Hook):
    """Subclasses write `called`."""

    outermost = True
    follows_gradients = False  # only rules that are written in tensor ops can be followed

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._names: dict[int, tuple[weakref.ref[Tensor], str]] = {}  # by each tensor's id
        self._fixed: set[str] = set()  # nodes that depend on constants alone
        self._outside: dict[int, tuple[Tensor, int | Tensor]] = {}
        self._written: dict[int, Tensor] = {}
        self._stale: set[str] = set()  # views of what has been written since
        self._off_limits: list[Array] = []
        self._random_state, self._drew = generator.bit_generator.state, False

    def called(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], output: Tensor
    ) -> None:
        raise NotImplementedError

    def add(self, node: Node, tensor: Tensor) -> str:
        """Enter a node, as the one that makes this tensor. Returns its name."""
        name = f"v{len(self.nodes)}"
        self.nodes[name] = node
        self._names[id(tensor)] = weakref.ref(tensor), name
        return name

    def name_of(self, tensor: Tensor) -> str:
        """The node that made a tensor. One that the function found for itself is captured now."""
        name = self._known(tensor)
        if name in self._fixed and tensor.requires_grad:
            name = None  # made from plain numbers, but to be trained
        if name is None:
            self._outside[id(tensor)] = tensor, tensor
            node = Node("captured", (), tensor.shape, tensor.dtype, tensor.requires_grad)
            return self.add(replace(node, value=tensor), tensor)
        if name in self._stale:
            self.refuse("uses a view of a tensor that it has since changed in place", NEW_TENSOR)
        return name

    def trace(self, function: Callable[..., Any], inputs: Sequence[Tensor]) -> Trace:
        # Fresh tensors, so that one that is passed twice, or is captured too, is not taken for one
        stand_ins = [Tensor.wrap(x._array).requires_grad_(x.requires_grad) for x in inputs]
        for position, x in enumerate(stand_ins):
            self.add(Node("input", (), x.shape, x.dtype, x.requires_grad), x)
            self._outside[id(x)] = x, position
        names, start, token = tuple(self.nodes), self._random_state, hooks.tracer.set(self)
        try:
            with self:
                results, tree = flatten(function(*stand_ins), self._require_plain)
            self._require_nothing_unseen()
        finally:
            hooks.tracer.reset(token)
            generator.bit_generator.state = start
        outputs = tuple(map(self.name_of, [*results, *self._written.values()]))
        written = [self._outside[key][1] for key in self._written]
        return Trace(Graph(self.nodes, names, outputs), tree, written)

    def refuse(self, deed: str, advice: str) -> NoReturn:
        raise TraceError(
            f"this function cannot be compiled: it {deed}. Its Python runs only once, so later "
            f"calls would quietly go wrong. {advice}, or compile only the part around it"
        )

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        if hooks.tracer.get() is not self:  # inside another op, which will run again as a whole
            self._require_passed(inputs)
            return proceed(op, inputs, attrs)
        if op.name == "cache_append":
            self.refuse("fills a KV cache, whose length changes", "Call the model without one")
        self._require_nothing_unseen()
        if hasattr(op.forward, "again"):
            own = (x for x, name in self._alive() if self._varies(x, name))
            self._off_limits = [x._array for x in own if not any(x._array is y for y in inputs)]
        with self._looking_away():
            results = proceed(op, inputs, attrs)
        self._off_limits = []
        return results

    def note(
        self, op: Op, inputs: tuple[Tensor, ...], attrs: dict[str, Any], output: Tensor
    ) -> None:
        masks = [x for x in inputs[1:] if op.name == "index" and x.dtype == np.bool_]
        if any(self.name_of(mask) not in self._fixed for mask in masks):
            self.refuse("indexes with a mask, so a shape depends on values", "Use `where`")
        self.called(op, inputs, attrs, output)
        if (name := self._known(output)) is None:
            raise TypeError("`called` must add a node, as the one that makes `output`")
        node = self.nodes[name]
        if again := getattr(op.forward, "again", None):  # a user's Function may do anything
            self.nodes[name] = replace(node, function=again, attrs={}, has_effect=True)
        elif self._drew or not inputs:
            self.nodes[name] = replace(node, has_effect=True)
        elif self._fixed.issuperset(node.inputs):
            self._fixed.add(name)

    def literal(self, tensor: Tensor) -> None:
        self._fixed.add(self.add(constant(Tensor.wrap(tensor._array)), tensor))

    def detached(self, tensor: Tensor, result: Tensor) -> None:
        node = Node("detach", (self.name_of(tensor),), result.shape, result.dtype)
        self.add(replace(node, function=Tensor.detach), result)

    def checked(self, values: Array, check: Callable[[Array], object]) -> None:
        def run(tensor: Tensor) -> Tensor:
            check(tensor._array)
            return tensor

        for x, name in self._alive():
            if x._array is values and name not in self._fixed:
                node = Node("check", (name,), x.shape, x.dtype, function=run, has_effect=True)
                self.nodes[f"v{len(self.nodes)}"] = node
                return

    def overwrite(self, target: Tensor, new: Tensor) -> Tensor:
        """From here on, `target` stands for the node that made `new`."""
        self.name_of(target)
        if id(target) in self._outside:
            if target.requires_grad or new.requires_grad:
                self.refuse(
                    "changes an outside tensor in place, with gradients involved", NEW_TENSOR
                )
            self._stale |= {
                name
                for x, name in self._alive()
                if x is not target and np.may_share_memory(x._array, target._array)
            }
            self._written[id(target)] = target
        elif target._base is not None or (target.requires_grad and not grad_mode.get()):
            self.refuse("changes a view, or a recorded result, in place", NEW_TENSOR)
        else:
            target._array = new._array
            target.requires_grad, target.grad_fn = new.requires_grad, new.grad_fn
        self._names[id(target)] = weakref.ref(target), self.name_of(new)
        return target

    def assign(self, target: Tensor, put: Callable[[Array, Array], None], values: Tensor) -> None:
        def forward(old: Array, new: Array, put: Callable[[Array, Array], None]) -> Array:
            put(changed := old.copy(), new)
            return changed

        self.overwrite(target, Op("assign", forward)(target, values, put=put))

    def value_read(self, array: Array) -> None:
        if hooks.tracer.get() is not self:
            self._require_passed([array])
        elif not any(x._array is array and name in self._fixed for x, name in self._alive()):
            self.refuse(
                "reads a tensor's value in Python, as `if x > 0`, `.item()`, `.numpy` and `print` "
                "do, and control flow must not depend on one",
                "Use tensor ops, such as `where`",
            )

    def section(self, name: str) -> AbstractContextManager[object]:
        is_ours = hooks.tracer.get() is self and not self.follows_gradients
        if is_ours and name in ("backward", "optimizer"):
            self.refuse("calls backward, grad or an optimizer", "Do that with its result")
        return super().section(name)

    def _known(self, tensor: Tensor) -> str | None:
        reference, name = self._names.get(id(tensor), (None, None))
        return name if reference and reference() is tensor else None

    def _alive(self) -> Iterator[tuple[Tensor, str]]:
        found = ((reference(), name) for reference, name in reversed(self._names.values()))
        return ((tensor, name) for tensor, name in found if tensor is not None)

    def _varies(self, tensor: Tensor, name: str) -> bool:
        """Whether each call has a tensor of its own in this one's place."""
        origin = self._outside.get(id(tensor), (None, None))[1]
        return name not in self._fixed and origin is not tensor

    @contextmanager
    def _looking_away(self) -> Iterator[None]:
        token = hooks.tracer.set(None)
        try:
            yield
        finally:
            hooks.tracer.reset(token)
        state = generator.bit_generator.state
        self._drew, self._random_state = state != self._random_state, state

    def _require_nothing_unseen(self) -> None:
        if generator.bit_generator.state != self._random_state:
            self.refuse("uses the random generator directly", "Use rand, randn or randint")

    def _require_passed(self, arrays: Sequence[Any]) -> None:
        if any(array is each for array in arrays for each in self._off_limits):
            self.refuse("has a Function that uses a tensor it was not given", "Pass it to apply")

    def _require_plain(self, result: object) -> None:
        if not isinstance(result, int | float | str | None):
            self.refuse(
                f"returns a {type(result).__name__}",
                "Return tensors, alone or in tuples, lists and dicts",
            )
