"""Checking that a model treats other batch sizes as it treated the two that were exported.

Python cannot be asked whether it branched on a size, so the model is run at many. That costs
little, since no op computes: each gives a placeholder of the shape that the graph would give.
"""

import dis
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.base.hooks import Hook, Inputs, Proceed, Results
from tinytorch._support.base.op import Op
from tinytorch._support.graph.ir import Node
from tinytorch._support.nn.module import Module
from tinytorch._support.onnx.builder import all_outputs
from tinytorch._support.onnx.tracing import INPUT, Run, Sizes, Unconnected, traced
from tinytorch._support.tensor.conversion import CAST
from tinytorch._support.tensor.movement import RESHAPE
from tinytorch.core.tensor import Shape, Tensor

USUAL_SIZES = {*range(4, 33), *(2**n for n in range(6, 21))}
MAX_SETTINGS = 32  # in a list or dict. A longer one holds data, such as a vocabulary.
MAX_ELEMENTS = 2**24  # in a constant, or in ids or a mask, which are read even from a placeholder


class Differs(Exception):
    """The model has left the steps that it took before."""


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in ("tinytorch", "numpy") and package not in sys.stdlib_module_names


def _integers_in(values: Collection[Any], depth: int) -> Iterator[int]:
    for value in values:
        if isinstance(value, int | np.integer):
            yield int(value)
        elif depth and not isinstance(value, Tensor | ModuleType):
            yield from _integers_in(_contents(value), depth - 1)


def _contents(value: Any) -> Collection[Any]:
    """An object's attributes, its class's too; or a collection's items, unless it is a table."""
    if isinstance(value, dict | tuple | list | set | frozenset):
        items = value.values() if isinstance(value, dict) else value
        return items if len(items) <= MAX_SETTINGS else ()
    owners = [value, type(value)] if hasattr(value, "__dict__") else []
    return [x for owner in owners for name, x in vars(owner).items() if not name.startswith("__")]


@contextmanager
def numbers_named() -> Iterator[set[int]]:
    """The integers in the user's functions that run in this block. Any may be a threshold."""
    found: set[int] = set()
    seen: set[CodeType] = set()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        if event != "return" or not _is_users(frame):
            return
        values = list(frame.f_locals.values())
        if frame.f_code not in seen:
            seen.add(frame.f_code)
            values += [frame.f_globals.get(name) for name in frame.f_code.co_names]
            loads = dis.get_instructions(frame.f_code)
            values += [x.argval for x in loads if x.opname in ("LOAD_CONST", "LOAD_SMALL_INT")]
        found.update(_integers_in(values, depth=3))  # as deep as self.config.limits[0]

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield found
    finally:
        sys.setprofile(before if callable(before) else None)


def rows_match(rows: Array, row: Array) -> bool:
    """Apart from rounding, which in a matrix product depends on how many rows there are."""
    if row.dtype.kind != "f":
        return bool((rows == row).all())
    slack = 10 * np.finfo(row.dtype).resolution
    scale = np.abs(row).max(initial=0, where=np.isfinite(row))
    return bool(np.allclose(rows, row, rtol=0, atol=slack * scale))


class Expected:
    """What the exported graph does with a batch of any size, from the traces at 2 and at 3."""

    def __init__(self, two: Run, three: Run, sizes: Sizes) -> None:
        self.two, self.three, self.sizes = two, three, sizes
        # The largest is as good an id, or a mask, as any that the model has passed already.
        self.fillers = {
            name: np.array(each.max() if each.size else 0, each.dtype)
            for name, each in two.arrays.items()
            if not two.is_constant(name)
        }

    def _scaled(self, own: Shape, other: Shape, batch: int) -> Shape:
        return tuple(fixed + factor * batch for fixed, factor in self.sizes(own, other))

    def shape(self, name: str, batch: int) -> Shape:
        return self._scaled(self.two.arrays[name].shape, self.three.arrays[name].shape, batch)

    def largest_batch(self) -> int:
        read = [
            x.size
            for name, x in self.two.arrays.items()
            if (x.dtype.kind != "f" if name in self.fillers else x.shape != self.shape(name, 3))
        ]
        return MAX_ELEMENTS // max([16, *read])

    def placeholder(self, name: str, batch: int) -> Array:
        return np.broadcast_to(self.fillers[name].copy(), self.shape(name, batch))

    def fits(self, run: Run, batch: int) -> bool:
        if run.wiring != self.two.wiring:
            return False
        for name in run.steps:
            own, other, found = (each.graph.nodes[name] for each in (self.two, self.three, run))
            attrs = dict(own.attrs)
            if "shape" in attrs:
                attrs["shape"] = self._scaled(attrs["shape"], other.attrs["shape"], batch)
            if (found.attrs, found.shape) != (attrs, self.shape(name, batch)):
                return False
        return self.has_its_constants(run, batch)

    def has_its_constants(self, run: Run, batch: int) -> bool:
        """And the same ops, apart from reshapes, with the same settings, apart from dimensions."""
        expected, found = _without_reshapes(self.two), _without_reshapes(run)
        return list(map(_kind, expected)) == list(map(_kind, found)) and all(
            self._same_constant(name, run.arrays[other] if run.is_constant(other) else None, batch)
            for own, node in zip(expected, found)
            for name, other in zip(own.inputs, node.inputs)
        )

    def _same_constant(self, name: str, found: Array | None, batch: int) -> bool:
        if found is None or not self.two.is_constant(name):
            return found is None and not self.two.is_constant(name)
        own = self.two.arrays[name]
        if own.shape != self.three.arrays[name].shape:  # one row, repeated
            return found.shape == self.shape(name, batch) and rows_match(found, own[:1])
        same_memory = own.__array_interface__ == found.__array_interface__
        return same_memory or np.array_equal(own, found, equal_nan=True)


def _without_reshapes(run: Run) -> list[Node]:
    return [x for x in run.graph.nodes.values() if x.inputs and x.function != RESHAPE]


def _kind(node: Node) -> Any:
    return node.function, len(node.inputs), [x for x in node.attrs.values() if isinstance(x, float)]


class Rehearsal(Hook):
    """Gives a placeholder for each expected step in turn, in place of its result."""

    needs_each_op = True

    def __init__(self, expected: Expected, batch: int) -> None:
        self.expected, self.batch, self.number = expected, batch, 0
        self.input = expected.placeholder(INPUT, batch)
        self.placeholders = {id(self.input): self.input}

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        if self.placeholders.keys().isdisjoint(map(id, inputs)):
            return proceed(op, inputs, attrs)
        if op == CAST and attrs["dtype"] == inputs[0].dtype:
            out = np.broadcast_to(inputs[0].flat[:1].sum(dtype=attrs["dtype"]), inputs[0].shape)
        else:
            self.number += 1
            name, (graph, arrays) = f"v{self.number}", self.expected.two
            if name not in graph.nodes or graph.nodes[name].function != op:
                raise Differs
            # A view is free, and a slice may stop growing.
            if np.may_share_memory(arrays[name], arrays[graph.nodes[name].inputs[0]]):
                (out,) = proceed(op, inputs, attrs)
            else:
                out = self.expected.placeholder(name, self.batch)
        self.placeholders[id(out)] = out
        return (out,)


def first_odd_size(
    model: Module, example: Array, new_tracer: Any, expected: Expected, named: set[int], file: bytes
) -> int | None:
    """The smallest batch, of those that are tried, for which the file is not the model."""
    limits = named | {n // example[0].size for n in named}  # on the samples, or on their elements
    nearby = {n + offset for n in limits for offset in (-1, 0, 1)}
    largest = expected.largest_batch()
    batches = {n for n in USUAL_SIZES | nearby if 3 < n <= max(largest, 32)} | {1, len(example)}
    for batch in sorted(batches):
        rehearsal = Rehearsal(expected, batch) if batch > 1 else None
        try:
            trace = traced(
                model, rehearsal.input if rehearsal else example[:1], new_tracer, rehearsal
            )
        except (Differs, Unconnected):
            return batch
        except (ValueError, IndexError, AssertionError, NotImplementedError) as error:
            if _is_our_refusal(error.__cause__) or batch == len(example):
                raise
            continue  # the model takes no such batch, so the file has no answer to get wrong
        if not expected.fits(trace, batch) and not (
            batch == 1
            and expected.has_its_constants(trace, 1)
            and _same_numbers(model, example[:1], new_tracer, file)
        ):
            return batch
    return None


def _is_our_refusal(error: BaseException | None) -> bool:
    """Whether the tracer stopped the model. A model may raise the same to limit its batch."""
    if not isinstance(error, RuntimeError):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    # The tracer is ours even while it is defined in a notebook.
    return not _is_users(frames[-1]) or frames[-1].f_code.co_name == Hook.value_read.__name__


def _same_numbers(model: Module, x: Array, new_tracer: Any, file: bytes) -> bool:
    """For a batch of one, whose dimension `squeeze()` removes, while the file keeps it."""
    uneven = np.linspace(1, 2, x.size).reshape(x.shape)  # the example may be all zeros
    for each in [x, (x + uneven).astype(x.dtype)] if x.dtype.kind == "f" else [x]:
        graph, values = traced(model, each, new_tracer)
        ends, theirs = graph.outputs, all_outputs(file, each)
        if len(ends) != len(theirs):
            return False
        for ours, found in zip((values[n].squeeze() for n in ends), map(np.squeeze, theirs)):
            if ours.shape != found.shape or not np.allclose(ours, found, 1e-3, 1e-4, True):
                return False
    return True
