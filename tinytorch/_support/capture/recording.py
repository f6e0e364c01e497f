"""One run of a step, from its arguments to a recording that names no array."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.random import Generator

from tinytorch._support.base.arrays import Array
from tinytorch._support.capture import cache as caches
from tinytorch._support.capture.arguments import Arguments, containers_in, edits_to, items_of
from tinytorch._support.capture.guards import Guards, value_at
from tinytorch._support.capture.places import Places
from tinytorch._support.capture.recorder import RecorderBase
from tinytorch._support.capture.sameness import buffer_difference, lesson, same
from tinytorch._support.capture.settings import Source
from tinytorch._support.capture.slots import Buffer, Call, Kind, Memory, Slot, extent, whole
from tinytorch._support.tensor.pytree import TreeSpec, flatten, unflatten
from tinytorch.core.tensor import Tensor

HAS_GRAPH = (
    "it leaves a tensor whose backward pass is still to come, and a replay builds no graph. Call "
    "backward() inside the step; or use no_grad(), or detach() the tensor"
)


@dataclass
class Known:
    """What earlier runs have used. Nothing here is kept alive."""

    objects: weakref.WeakValueDictionary[int, Any] = field(
        default_factory=weakref.WeakValueDictionary
    )
    arrays: dict[int, weakref.ref[Array]] = field(default_factory=dict)


@dataclass
class Recording:
    guards: Guards
    declined: str = ""  # why the step has to run as Python
    calls: list[Call] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    # By position among the arguments, carried tensors, settings, and a cache's stores and position
    inputs: dict[int, Slot] = field(default_factory=dict)
    outputs: list[Slot] = field(default_factory=list)
    tree: TreeSpec = None  # of (its result, the values of `guards.changed`, edits to arguments)
    sources: list[Source] = field(default_factory=list)
    cache: caches.CacheUse | None = None
    drew: bool = False  # from a generator of Python's or NumPy's

    def difference(self, later: "Recording") -> str | None:
        """How a second recording differs, in words."""
        if (at := lesson.first_difference(self.calls, later.calls)) is not None:
            return _told_apart(at, self.calls[at : at + 1], later.calls[at : at + 1])
        if not same((self.outputs, self.tree), (later.outputs, later.tree)):
            return (
                "it returned, or stored, something else that no op computes. Tensors may be in "
                "tuples, lists, dicts, distributions, and dataclasses that hold nothing else"
            )
        return buffer_difference(self.buffers, later.buffers, later.calls, later.outputs)

    def doubt(self, later: "Recording") -> str | None:
        """Why two equal recordings may have taken the same branch by luck."""
        if self.drew and later.drew:
            return "each drew numbers from `random` or `numpy.random`, and not from torch"
        return next(iter(later.guards.counted), None)


def _told_apart(at: int, first: list[Call], second: list[Call]) -> str:
    old, new = (f"`{each[0]}`" if each else "nothing" for each in (first, second))
    again = "the same with another object, such as a Generator that the step makes"
    return f"op {at} was {old}, and then {again if old == new else new}"


def _random_states(generators: list[Any]) -> list[Any]:
    states = [hash(x.getstate()) for x in generators if hasattr(x, "getstate")]
    states += [x.get_state() for x in generators if hasattr(x, "get_state")]
    return states + [x.bit_generator.state for x in generators if type(x) is Generator]


class Run:
    """One call in which the step's Python runs: to warm up, or to be recorded."""

    def __init__(self, arguments: Arguments, known: Known, places: Places, is_strict: bool) -> None:
        self._arguments, self._known, self._places = arguments, known, places
        self._recorder: RecorderBase = lesson.Recorder(Memory(known.arrays), is_strict)
        self._recorder.settings.named = places.named_settings()
        self._stand_ins, self._args, self._kwargs = arguments.stand_ins()
        self._arrays = [x._array for x in self._stand_ins]

    def warm_up(self, function: Callable[..., Any]) -> Any:
        self._recorder.is_warm_up = True
        return self._finished(self._watched(function))

    def record(self, function: Callable[..., Any]) -> tuple[Any, Recording]:
        """The step's result, and what it did."""
        recorder, places, guards = self._recorder, self._places, Guards(self._places)
        positions = {id(cache): cache.seq_pos for cache in places.caches}
        states = _random_states(places.generators)
        result = self._watched(function)
        settings = recorder.settings.used()
        live = {(id(source.group), source.name) for source, _ in settings}
        unread = (x for n, x in places.unread_settings().items() if n not in recorder.used)
        carried = guards.settle(live.union(*unread))
        guards.leave_to_ops(recorder.memory.find)
        left = list(map(value_at, guards.changed))
        if guards.refusal:
            recorder.refuse(guards.refusal)
        if any(x.requires_grad and x.is_leaf for x in flatten(left)[0]):
            recorder.refuse("it stores a new tensor that requires a gradient: change it in place")
        if any(map(_has_graph, flatten(left)[0])):
            recorder.refuse(HAS_GRAPH)
        held = {x.buffer for x in map(recorder.memory.find, recorder.settings.arrays) if x}
        if held and any(held & call.written for call in recorder.calls):
            recorder.refuse("it writes to an optimizer's setting: do that between the calls")
        if use := recorder.cache:
            use.is_argument = use.cache() is self._arguments.cache
            if positions.get(id(use.cache()), use.position) != use.position:
                recorder.refuse("it resets its KV cache: do that between the calls")
        if self._arguments.cache is not None and not (use and use.is_argument):
            recorder.refuse(caches.UNKNOWN)
        tensors, tree = flatten((result, left, self._edits))
        recording = Recording(guards, tree=tree, sources=[source for source, _ in settings])
        recording.drew = not same(states, _random_states(places.generators))
        if not recorder.declined:
            inputs = [*self._arrays, *carried, *(array for _, array in settings)]
            _fill(recording, recorder, inputs, len(self._arrays), [x._array for x in tensors])
        result = self._finished(result)
        return result, Recording(guards, recorder.declined) if recorder.declined else recording

    def _watched(self, function: Callable[..., Any]) -> Any:
        recorder = self._recorder
        recorder.memory.expect([*self._arrays, *(x._array for x in self._places.tensors)])
        copies = containers_in((self._args, self._kwargs))
        before = list(map(items_of, copies))
        try:
            with recorder.listening():
                result = function(*self._args, **self._kwargs)
        finally:
            self._arguments.note_writes(self._stand_ins)
            self._edits = edits_to(copies, before)
            self._arguments.make_edits(self._edits)
        if any(x.requires_grad or x._array is not a for x, a in zip(self._stand_ins, self._arrays)):
            recorder.refuse(
                "it sets an argument's requires_grad, shape or .data: detach() it first"
            )
        if any(map(_has_graph, flatten((result, self._edits))[0])):
            recorder.refuse(HAS_GRAPH)
        return result

    def _finished(self, result: Any) -> Any:
        self._known.objects.update(self._recorder.used)
        self._known.arrays = dict(self._recorder.memory.survivors())
        tensors, tree = flatten(result)
        return result if self._recorder.declined else unflatten(tree, [x.detach() for x in tensors])


def _has_graph(result: Tensor) -> bool:
    """Whether it has one in which no backward pass has freed a node."""
    found, seen = [result], set()
    for x in found:  # which grows
        if x.grad_fn and x not in seen:
            if not x.grad_fn.inputs:
                return False
            seen.add(x)
            found += x.grad_fn.inputs
    return bool(seen)


def _fill(
    recording: Recording,
    recorder: RecorderBase,
    inputs: list[Array],
    arguments: int,
    outputs: list[Array],
) -> None:
    memory, calls = recorder.memory, [call for call in recorder.calls if not _is_view(call)]
    if use := recorder.cache:
        cache = use.cache()
        rewritten = use.rewritten(calls, memory) if cache else None
        if rewritten is None or cache.seq_pos != use.position + 1:
            return recorder.refuse(caches.UNKNOWN)
        calls, recording.cache = rewritten, use
        inputs += [*use.stores_of(cache), use.position.as_input()._array]
    slots = list(map(memory.slot_of, outputs))
    recording.buffers = buffers = list(memory.buffers)
    sharing = defaultdict(list)  # the inputs that lie in each buffer
    for at, array in enumerate(inputs):
        old = memory.find(array)
        if old and buffers[old.buffer].kind is Kind.TEMPORARY:
            old = None
        if old or at < arguments:  # so that no number depends on what else has a `.grad`
            recording.inputs[at] = whole(array, len(buffers))
            buffers.append(Buffer(Kind.INPUT, extent(array)[1]))
        if old:
            sharing[old.buffer].append((old, recording.inputs[at]))

    def moved(x: Any) -> Any:
        if type(x) is not Slot or x.buffer not in sharing:
            return x
        before, span = extent(x)
        for old, new in sorted(sharing[x.buffer], key=lambda pair: pair[0] != x):
            offset = x.offset - old.offset + new.offset
            if 0 <= offset - before <= buffers[new.buffer].nbytes - span:
                return x._replace(buffer=new.buffer, offset=offset)
        return x

    recording.calls = [call.with_slots(moved) for call in calls]
    recording.outputs = list(map(moved, slots))
    _drop_unused(recording)


def _is_view(call: Call) -> bool:
    """A slot already says all that it does."""
    is_alone = call.op.is_view and not call.op.writes and len(call.inputs) == 1
    return is_alone and not call.made


def _drop_unused(recording: Recording) -> None:
    """Or a recording would keep its batch and the old gradients alive."""
    values = [x for call in recording.calls for x in call.inputs] + recording.outputs
    used = {x.buffer for x in values if type(x) is Slot}
    for number, buffer in enumerate(recording.buffers):
        buffer.data = buffer.data if number in used else None
