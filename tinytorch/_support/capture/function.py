"""A captured function: when it warms up, when it records, and when it replays."""

import functools
import gc
import sys
import threading
import warnings
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from types import MethodType
from typing import Any

from tinytorch._support.autograd import anomaly
from tinytorch._support.base import hooks
from tinytorch._support.base.arrays import Array
from tinytorch._support.capture.arguments import Arguments
from tinytorch._support.capture.guards import Guards, store
from tinytorch._support.capture.places import Places
from tinytorch._support.capture.program import Arena, Program
from tinytorch._support.capture.recording import Known, Recording, Run
from tinytorch._support.capture.slots import CaptureError
from tinytorch._support.fast import launching
from tinytorch._support.fast.table import lesson as acceleration
from tinytorch._support.tensor.pytree import unflatten
from tinytorch.core.tensor import Tensor

HOOKED = "a module, a tensor or an optimizer has hooks"
NEW_LEAF = " (for the gradient of a new tensor, call detach().requires_grad_() inside the step)"
MAX_VARIANTS = 32
PATIENCE = 50  # calls in a row with no replay, after which it says why


@dataclass(eq=False)
class Variant:
    """One way in which the step runs. It has no recording if it has only warmed up."""

    key: Hashable
    objects: list[Any]  # whose ids are in the key
    recording: Recording | None = None
    program: Program | None = None
    places: Places | None = None  # from its first recording until its second


class CapturedStep:
    """What `capture` returns. Call it as you would the function.

    `replays` counts the calls that ran no Python, and `why_python` says why the latest call
    was not replayed.
    """

    is_strict = True  # or else a step that cannot be replayed just runs as Python
    is_continuous = False  # whether each call may count as the next token of a text, for its guards

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"capture takes a function, not {function!r:.60}")
        functools.update_wrapper(self, function, updated=())
        self.replays, self.why_python = 0, ""
        self._function, self._variants, self._misses = function, list[Variant](), 0
        self._cause = ""  # of the latest need for a new recording
        self._known, self._arena, self._lock = Known(), Arena(), threading.Lock()
        self._threads = launching.thread_count(None)

    @property
    def program(self) -> Program | None:
        """What the latest replay ran, or None before there is anything to replay."""
        return next((x.program for x in self._variants if x.program), None)

    def objection(self, places: Places) -> str:
        """For a subclass: why a step that uses these may not be replayed."""
        return ""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        active = hooks.active()
        if anomaly.enabled or any(type(hook) is not acceleration.Accelerator for hook in active):
            self.why_python = "a hook is active, and must see each op"
        elif self._lock.locked():
            self.why_python = "another call is going on"
        else:
            with self._lock:  # which Ctrl-C cannot leave locked, as it can after `acquire`
                threads = launching.threads.get() if active else self._threads
                return self._call(Arguments(args, kwargs, threads), args, kwargs)
        return self._function(*args, **kwargs)

    def _call(self, arguments: Arguments, args: Any, kwargs: Any) -> Any:
        if arguments.has_graph:
            self.why_python = "an argument is part of a graph, which a backward pass may need"
            return self._function(*args, **kwargs)
        variant, inputs = self._find(arguments)
        if variant and variant.program and variant.program.accepts(inputs):
            return self._replay(variant, arguments, inputs)
        if variant and variant.recording and (variant.program or variant.recording.declined):
            self.why_python = variant.recording.declined or "an input shares memory that is written"
            return self._function(*args, **kwargs)
        self._note_miss(variant, arguments)
        was_collecting = gc.isenabled()
        try:
            gc.disable()  # a recording is many small objects: a collection may outlast the step
            return self._record(variant, arguments, args, kwargs)
        finally:
            if was_collecting:
                gc.enable()

    def _find(self, arguments: Arguments) -> tuple[Variant | None, list[Array]]:
        """The variant whose guards hold, with its inputs; or else one that has only warmed up."""
        warm = None
        for variant in self._variants:
            if variant.key != arguments.key:
                continue
            if variant.recording is None:
                warm = variant
            elif (inputs := _inputs(variant.recording, arguments, self)) is not None:
                return variant, inputs
        return warm, []

    def _replay(self, variant: Variant, arguments: Arguments, inputs: list[Array]) -> Any:
        recording, program = variant.recording, variant.program
        assert recording and program
        if variant is not self._variants[0]:
            self._variants.remove(variant)
            self._variants.insert(0, variant)
        outputs = program.run(inputs, self._arena)
        result, left, edits = unflatten(recording.tree, list(map(Tensor.wrap, outputs)))
        arguments.make_edits(edits)
        for place, value in zip(recording.guards.changed, left):
            store(place, value)
        if recording.cache:
            recording.cache.advance(_cache_of(recording, arguments))
        self.replays, self.why_python, self._misses = self.replays + 1, "", 0
        return result

    def _record(self, variant: Variant | None, arguments: Arguments, args: Any, kwargs: Any) -> Any:
        places = self._places(variant, arguments)
        if reason := HOOKED * places.has_hooks or self.objection(places):
            guards = Guards(places)
            result = self._function(*args, **kwargs)
            guards.settle()
            self._add(Variant(arguments.key, arguments.objects, Recording(guards, reason)))
            self.why_python = reason
            return result
        self._arena.release()  # the Python run needs as much memory again
        run = Run(arguments, self._known, places, self.is_strict)
        with nullcontext() if hooks.active() else acceleration.accelerate(arguments.threads):
            apart = copy_context().run  # so that Ctrl-C can never leave the recorder active
            if variant is None:
                result = apart(run.warm_up, self._function)
                self._add(Variant(arguments.key, arguments.objects))
                return result
            first, (result, second) = variant.recording, apart(run.record, self._function)
            variant.recording, variant.places = second, None if first else places
            if first and not second.declined and _are_apart(first, second):
                self._trust(variant, first, second, arguments.threads)
        self.why_python = second.declined or self.why_python
        return result

    def _places(self, variant: Variant | None, arguments: Arguments) -> Places:
        """A second recording follows the places of the first, unless more have come to light."""
        known = list(self._known.objects.values())
        if variant and variant.places and variant.places.still_cover(known):
            return variant.places
        return Places([self._function, *arguments.objects, arguments.cache, *known])

    def _trust(self, variant: Variant, first: Recording, second: Recording, threads: int) -> None:
        difference = first.difference(second)
        if not (reason := difference or first.doubt(second)):
            variant.program = Program(second, threads)
        elif self.is_strict:
            how = "differ" if difference else "may agree only by luck"
            raise CaptureError(
                f"this step cannot be captured, because two recordings of it {how}: {reason}. "
                "Its Python does not run on a replay, so pass whatever changes as a tensor"
            )
        else:
            second.declined = reason

    def _add(self, variant: Variant) -> None:
        self._variants.insert(0, variant)
        if len(self._variants) > MAX_VARIANTS:  # the least recent goes, and a program last
            self._variants.remove(min(self._variants[:0:-1], key=lambda x: bool(x.program)))

    def _note_miss(self, variant: Variant | None, arguments: Arguments) -> None:
        others = [x.recording.guards for x in self._variants if x.recording and x is not variant]
        self.why_python = "it is being recorded"
        if variant is None or variant.recording is None:
            change = others[0].what_changed() if others else ""
            is_new = all(x.key != arguments.key for x in self._variants)
            if is_new or change:
                is_trained = any(x.requires_grad for x in arguments.tensors)
                unmet = "it has not met these arguments" + NEW_LEAF * is_trained
                self.why_python = self._cause = unmet if is_new else f"{change} has changed"
            self._variants = [
                x for x in self._variants if not (x.recording and x.recording.guards.are_obsolete())
            ]
        self._misses += 1
        if self._misses == PATIENCE and self.is_strict:
            warnings.warn(
                f"{PATIENCE} calls of this captured step have run as Python. Lately, "
                f"{self._cause}. Pass whatever changes as a tensor, of a shape that stays",
                RuntimeWarning,
                stacklevel=4,
            )

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # it has taken its function's name, so that cannot be pickled
        return type(self), (self._function,)  # a copy records for itself


def _cache_of(recording: Recording, arguments: Arguments) -> Any:
    use = recording.cache
    return use and (arguments.cache if use.is_argument else use.cache())


def _inputs(recording: Recording, arguments: Arguments, step: CapturedStep) -> list[Array] | None:
    """The arrays for a recording's input buffers, or None if it does not hold for this call."""
    use, cache = recording.cache, _cache_of(recording, arguments)
    goes_on = step.is_continuous or bool(not step.is_strict and use and use.goes_on(cache))
    if (carried := recording.guards.check(goes_on)) is None:
        return None
    settings = [source.read() for source in recording.sources]
    stores = use.inputs(cache) if use else []
    if stores is None or any(x is None for x in settings):
        return None
    return [*arguments.arrays, *carried, *settings, *stores]  # type: ignore[list-item]


def _are_apart(first: Recording, second: Recording) -> bool:
    """Two recordings at one position in a cache could not show what depends on it."""
    return not (first.cache and second.cache and first.cache.position == second.cache.position)
