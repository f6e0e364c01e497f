"""Checking that a model treats other batch sizes as it treated the two that were exported.

Python cannot be asked whether it branched on a size, so the model is run at many. That costs
little, since no op computes: each gives a placeholder of the shape that the graph would give.
"""

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import numpy as np

from tinytorch._support.hooks import Hook, Inputs, Proceed, Results
from tinytorch._support.memory import Array
from tinytorch._support.module import Module
from tinytorch._support.onnx_graph import all_outputs
from tinytorch._support.onnx_tracing import Sizes, Trace, Unconnected, traced
from tinytorch.core.tensor import Op, Shape

USUAL_SIZES = {*range(4, 33), *(2**n for n in range(6, 21))}
MAX_ELEMENTS = 2**24  # in a constant, or in ids or a mask, which are read even from a placeholder


class Differs(Exception):
    """The model has left the steps that it took before."""


@contextmanager
def numbers_named() -> Iterator[set[int]]:
    """The integers in the user's functions that run in this block. Any may be a threshold."""
    found: set[int] = set()
    seen: set[CodeType] = set()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if event != "return" or package in ("tinytorch", "numpy", *sys.stdlib_module_names):
            return
        values = list(frame.f_locals.values())
        values += getattr(frame.f_locals.get("self"), "__dict__", {}).values()
        if frame.f_code not in seen:
            seen.add(frame.f_code)
            values += [frame.f_globals.get(name) for name in frame.f_code.co_names]
            loads = dis.get_instructions(frame.f_code)
            values += [x.argval for x in loads if x.opname in ("LOAD_CONST", "LOAD_SMALL_INT")]
        for value in values:
            few = isinstance(value, tuple | list | set | frozenset) and len(value) <= 16
            found.update(n for n in (value if few else [value]) if type(n) is int)

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield found
    finally:
        sys.setprofile(before if callable(before) else None)


class Expected:
    """What the exported graph does with a batch of any size, from the traces at 2 and at 3."""

    def __init__(self, x: Array, two: Trace, three: Trace, sizes: Sizes) -> None:
        self.two, self.pairs, self.sizes = two, list(zip(two.steps, three.steps)), sizes
        self.arrays = [x, *(step.output for step in two.steps)]
        # The largest is as good an id, or a mask, as any that the model has passed already.
        self.fillers = [
            np.array(each.max() if each.size else 0, each.dtype) for each in self.arrays
        ]

    def shape(self, own: Shape, other: Shape, batch: int) -> Shape:
        return tuple(fixed + factor * batch for fixed, factor in self.sizes(own, other))

    def largest_batch(self) -> int:
        read = [each.size for each in self.arrays if each.dtype.kind != "f"]
        for step, other in self.pairs:
            constants = (pair for pair in zip(step.inputs, other.inputs) if np.ndim(pair[0]))
            read += [own.size for own, larger in constants if own.shape != larger.shape]
        return MAX_ELEMENTS // max([16, *read])

    def placeholder(self, number: int, shape: Shape) -> Array:
        return np.broadcast_to(self.fillers[number].copy(), shape)

    def fits(self, trace: Trace, batch: int) -> bool:
        if trace.wiring != self.two.wiring:
            return False
        for (own, other), step in zip(self.pairs, trace.steps):
            attrs = dict(own.attrs)
            if "shape" in attrs:
                attrs["shape"] = self.shape(attrs["shape"], other.attrs["shape"], batch)
            shape = self.shape(own.output.shape, other.output.shape, batch)
            if (step.attrs, step.output.shape) != (attrs, shape):
                return False
        return self.has_its_constants(trace, batch)

    def has_its_constants(self, trace: Trace, batch: int) -> bool:
        """And the same ops, apart from reshapes."""
        pairs = [pair for pair in self.pairs if pair[0].name != "reshape"]
        steps = [step for step in trace.steps if step.name != "reshape"]
        if [(s.name, len(s.inputs)) for s in steps] != [(s.name, len(s.inputs)) for s, _ in pairs]:
            return False
        return all(
            self._same_constant(*three, batch)
            for (own, other), step in zip(pairs, steps)
            for three in zip(own.inputs, other.inputs, step.inputs)
        )

    def _same_constant(self, own: Any, other: Any, found: Any, batch: int) -> bool:
        if isinstance(own, int) or isinstance(found, int):
            return type(own) is type(found)
        if own.shape != other.shape:  # one row, repeated
            shape = self.shape(own.shape, other.shape, batch)
            return found.shape == shape and bool((found == own[:1]).all())
        same_memory = own.__array_interface__ == found.__array_interface__
        return same_memory or np.array_equal(own, found, equal_nan=True)


class Rehearsal(Hook):
    """Gives a placeholder for each expected step in turn, in place of its result."""

    def __init__(self, expected: Expected, batch: int) -> None:
        self.expected, self.batch, self.number = expected, batch, 0
        self.input = expected.placeholder(0, (batch, *expected.arrays[0].shape[1:]))
        self.placeholders = {id(self.input): self.input}

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        if self.placeholders.keys().isdisjoint(map(id, inputs)):
            return proceed(op, inputs, attrs)
        if op.name == "cast" and attrs["dtype"] == inputs[0].dtype:
            out = np.broadcast_to(inputs[0].flat[:1].sum(dtype=attrs["dtype"]), inputs[0].shape)
        else:
            steps, self.number = self.expected.pairs[self.number : self.number + 1], self.number + 1
            if not steps or steps[0][0].name != op.name:
                raise Differs
            if self.number in self.expected.two.views:  # it is free, and a slice may stop growing
                (out,) = proceed(op, inputs, attrs)
            else:
                own, other = steps[0]
                shape = self.expected.shape(own.output.shape, other.output.shape, self.batch)
                out = self.expected.placeholder(self.number, shape)
        self.placeholders[id(out)] = out
        return (out,)


def first_odd_size(
    model: Module, example: Array, new_tracer: Any, expected: Expected, named: set[int], file: bytes
) -> int | None:
    """The smallest batch, of those that are tried, for which the file is not the model."""
    nearby = {n + offset for n in named for offset in (-1, 0, 1)}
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
        except (ValueError, IndexError, AssertionError) as error:
            if isinstance(error.__cause__, RuntimeError) or batch == len(example):
                raise  # the tracer's refusal
            continue  # the model takes no such batch, so the file has no answer to get wrong
        if not expected.fits(trace, batch) and not (
            batch == 1
            and expected.has_its_constants(trace, 1)
            and _same_numbers(model, example[:1], new_tracer, file)
        ):
            return batch
    return None


def _same_numbers(model: Module, x: Array, new_tracer: Any, file: bytes) -> bool:
    """For a batch of one, whose dimension `squeeze()` removes, while the file keeps it."""
    uneven = np.linspace(1, 2, x.size).reshape(x.shape)  # the example may be all zeros
    for each in [x, (x + uneven).astype(x.dtype)] if x.dtype.kind == "f" else [x]:
        steps, ends, _ = traced(model, each, new_tracer)
        values, theirs = [each, *(step.output for step in steps)], all_outputs(file, each)
        if len(ends) != len(theirs):
            return False
        for ours, found in zip((values[n].squeeze() for n in ends), map(np.squeeze, theirs)):
            if ours.shape != found.shape or not np.allclose(ours, found, 1e-3, 1e-4, True):
                return False
    return True
