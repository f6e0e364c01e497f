"""Ops, and the dispatcher that every computation passes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from importlib import import_module
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias
from weakref import ref

from tinytorch._support.base import hooks, links, storage
from tinytorch._support.base.arrays import DType, Shape
from tinytorch._support.base.grad_mode import grad_mode
from tinytorch._support.base.links import note_view
from tinytorch._support.base.registry import OPS as OPS
from tinytorch._support.base.registry import Origin, register
from tinytorch._support.base.storage import is_view_of
from tinytorch._support.base.type_info import FLOATS
from tinytorch._support.lessons import Deferred

if TYPE_CHECKING:
    from tinytorch.core import tensor as core
    from tinytorch.core.tensor import Tensor
else:
    core = Deferred("tinytorch.core.tensor")

InputGradients: TypeAlias = "Tensor | tuple[Tensor | None, ...]"

_array_of, _requires_grad = attrgetter("_array"), attrgetter("requires_grad")


def unwritten(*arrays: Any, **attrs: Any) -> NoReturn:
    """Stands for a kernel that a lesson writes."""
    raise NotImplementedError("a lesson writes this op's kernel: call the op that it exports")


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Op:
    """A function on arrays, with a name of its own, and the facts that the library needs of it.

    `forward` may return (result, *intermediates). It is left out where a lesson writes it.
    """

    name: str
    forward: Callable[..., Any] = unwritten
    _: KW_ONLY
    # Its gradient: a rule on tensors, (grad, out, *inputs, **attrs); or a fused one on arrays,
    # (grad, *intermediates, *inputs, needs, **attrs), which is made into an op
    gradient: Callable[..., InputGradients] | None = None
    backward: Any = None
    routes_gradient: bool = False  # each element's goes to one place, as in max pooling

    # (*inputs, **attrs) -> (shape, dtype), from their shapes and dtypes; None if it cannot tell
    result: Callable[..., tuple[Shape, DType] | None] | None = None
    scalar: str | None = None  # Python for one element, with {0}, {1}... for the inputs'
    fold: str | None = None  # or a reduction's next total, from the total {0} and an element {1}
    flops: Callable[..., int] | None = None  # (out, *inputs, **attrs), on shapes
    onnx: Callable[..., str] | str | None = None  # (graph, *inputs, **attrs), or an operator's name

    wide_forward: bool = (
        False  # given float16 or bfloat16, it is computed in float32 and rounded once
    )
    wide_gradient: bool = False  # and so is its gradient

    writes: tuple[int, ...] = ()  # the positions of the inputs that it changes in place
    is_random: bool = False
    is_view: bool = False  # its result may share the first input's memory

    backend: str = ""  # whose kernel this is, such as "fast", for reports
    backward_of: Op | None = None  # the op whose `backward` this is
    is_registered: bool = True  # False for one that is made for its owner, such as a backward op
    definition: Op = field(init=False)  # itself, unless it came from `with_kernel`
    replaced: Op | None = field(init=False)  # what an earlier run of the same code defined
    origin: Origin = field(init=False)

    def __post_init__(self) -> None:
        self.definition, self.origin = self, Origin(sys._getframe(2))
        self.backward = self._as_backward(self.backward)
        self.replaced = register(self, self.origin) if self.is_registered else None

    def with_kernel(self, forward: Callable[..., Any], **facts: Any) -> Op:
        """This same op, with its gradient and its other facts, computed by another function.

        A function that keeps other intermediates brings its own `backward=`.
        """
        if unknown := facts.keys() - (own := self._facts()).keys():
            raise TypeError(f"an op has no fact called {', '.join(sorted(unknown))}")
        twin = object.__new__(type(self))
        for name, value in (own | {"forward": forward, "backend": ""} | facts).items():
            setattr(twin, name, value)
        twin.backward = twin._as_backward(twin.backward)
        return twin

    def _facts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Op.__dataclass_fields__}

    def set_backward(self, function: Callable[..., Any]) -> None:
        """Supply the fused gradient, here and for every kernel that has none of its own."""
        declared = self.definition
        self.backward = declared.backward = declared.backward or declared._as_backward(unwritten)
        self.backward.forward = function

    def _as_backward(self, function: Callable[..., Any] | None) -> Op | None:
        if function is None or isinstance(function, Op):
            return function
        return Op(
            f"{self.name}_backward",
            function,
            wide_forward=self.wide_gradient,
            backend=self.backend,
            backward_of=self,
            is_registered=False,
        )

    @property
    def has_own_backward(self) -> bool:
        """Whether this kernel keeps other intermediates than the op's usual gradient expects."""
        return self.backward is not None and self.backward is not self.definition.backward

    @property
    def short_name(self) -> str:
        """The name without its prefix: "Square" for "function:Square"."""
        return self.name.rpartition(":")[2]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self.definition is other.definition

    def __hash__(self) -> int:
        return id(self.definition)

    def __deepcopy__(self, memo: dict[int, Any]) -> Op:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickled, it is the same op again, with the same gradient."""
        declared = self.definition
        if self is not declared:
            own = {name: x for name, x in self._facts().items() if x is not getattr(declared, name)}
            return _with_facts, (declared, _plain({"forward": self.forward} | own))
        if self.backward_of:
            return getattr, (self.backward_of, "backward")
        if self.is_registered and self.origin.module.startswith("tinytorch."):
            return _library_op, (self.origin.module, self.name)
        return _users_op, (_plain({x.name: getattr(self, x.name) for x in fields(self) if x.init}),)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __call__(self, *inputs: Tensor, **attrs: Any) -> Tensor:
        """The dispatcher. Tensors come by position, and everything else by keyword."""
        if dispatch := hooks.on_tensors.get():
            return dispatch(self, inputs, attrs)
        return self.apply(inputs, attrs)

    def apply(self, inputs: tuple[Tensor, ...], attrs: dict[str, Any]) -> Tensor:
        """Compute the op on the tensors' arrays, and record it."""
        try:
            arrays = tuple(map(_array_of, inputs))
        except AttributeError:
            kinds = ", ".join(type(x).__name__ for x in inputs)
            raise TypeError(
                f"the op {self.name} takes Tensors, not ({kinds}): make each input a Tensor, "
                "and give any other setting by name, as in dim=0"
            ) from None
        run = hooks.on_arrays.get()
        if self.writes:
            written = list(map(arrays.__getitem__, self.writes))
            if storage.kept:
                storage.Kept.before_write(written)
            output = inputs[0].wrap(run(self, arrays, attrs)[0])
            storage.mark_written(*written)
        elif grad_mode.get() and True in (needs := tuple(map(_requires_grad, inputs))):
            if run is hooks.compute:
                ran, results = self, run(self, arrays, attrs)
            else:
                ran, results = hooks.run_for_gradient(self, arrays, attrs)
            output = inputs[0].wrap(results[0])
            if results[0].dtype.char in FLOATS:
                node = Node(ran, inputs, needs, attrs, results[1:], storage.last_write, self)
                links.unsorted.add(ref(node, links.forget))
                output.grad_fn, output.requires_grad = node, True
        else:
            output = (inputs[0] if inputs else core.Tensor).wrap(run(self, arrays, attrs)[0])
        if self.is_view and is_view_of(output._array, arrays[0]):
            note_view(output, inputs[0])
        return output

    def record(
        self,
        output: Tensor,
        inputs: tuple[Tensor, ...],
        attrs: dict[str, Any],
        saved: Sequence[Any] = (),
    ) -> None:
        """Put `output` in the computational graph, as this op's result from these inputs."""
        output.grad_fn = self.node(inputs, attrs, saved)
        output.requires_grad = True

    def node(
        self, inputs: tuple[Tensor, ...], attrs: dict[str, Any], saved: Sequence[Any] = ()
    ) -> Node:
        """A new node of the graph for one call of this op. `saved` holds its intermediates."""
        needs = tuple(map(_requires_grad, inputs))
        node = Node(self, inputs, needs, attrs, tuple(saved), storage.last_write)
        links.unsorted.add(ref(node, links.forget))
        return node


def _plain(facts: dict[str, Any]) -> dict[str, Any]:
    """A backward op refers to its owner, so only its function is pickled."""
    return facts | {"backward": facts["backward"].forward} if facts.get("backward") else facts


def _with_facts(op: Op, facts: dict[str, Any]) -> Op:
    return op.with_kernel(**facts)


def _library_op(module: str, name: str) -> Op:
    import_module(module)
    return OPS[name]


def _users_op(facts: dict[str, Any]) -> Op:
    known = OPS.get(facts["name"])
    if known and known.forward is facts["forward"] and known.gradient is facts["gradient"]:
        return known
    facts["is_registered"] = False
    return Op(**facts)


@dataclass(eq=False)
class AccumulateGrad:
    """Stands for a leaf, where a walk along `next_functions` ends."""

    variable: Tensor = field(repr=False)
    next_functions = ()


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Node:
    """How a tensor was made: its `grad_fn`, and its place in the computational graph."""

    op: Op  # with the kernel that really ran
    inputs: tuple[Tensor, ...]
    needs: tuple[bool, ...]  # which of them had `requires_grad` set
    attrs: dict[str, Any]  # the arguments that are not tensors
    saved: tuple[Any, ...]  # intermediates that the op chose to keep
    version: int  # tells whether an input was changed in place afterwards
    called: Op | None = (
        None  # with the kernel that was asked for, where a hook may have chosen another
    )

    @property
    def next_functions(self) -> tuple[tuple[Node | AccumulateGrad | None, int], ...]:
        """The node behind each input, or None, paired with 0 as in PyTorch. Numbers come last."""
        inputs = sorted(self.inputs, key=lambda x: not (x.requires_grad or x.ndim))
        return tuple(
            (x.grad_fn or AccumulateGrad(x) if x.requires_grad else None, 0) for x in inputs
        )

    def __repr__(self) -> str:
        words = self.op.short_name.split("_")
        return f"<{''.join(word[:1].upper() + word[1:] for word in words)}Backward>"
