"""A decoding step, rewritten so that it is the same work wherever in its KV cache it is.

As it is recorded, attention reads a view of the cache that is longer for each token. As it is
replayed, one kernel reads the whole store, up to a position that is an input.
"""

import math
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.base.replays import Position
from tinytorch._support.capture.sameness import lesson
from tinytorch._support.capture.slots import Call, Kind, Memory, Slot, buffers_in
from tinytorch._support.fast.cache import attend_to_cache
from tinytorch._support.fast.table import FAST
from tinytorch._support.ops.effects import CacheAppend
from tinytorch._support.pretrained import decoding

ATTEND = Op("attend_to_cache", attend_to_cache, backend="fast", is_registered=False)
UNKNOWN = (
    "with a KV cache, a step must add one token, in float32 and under no_grad(), and only "
    "attention with no mask may read the cache"
)


class CacheUse:
    """It holds the cache and the model weakly: a program may outlive the one, and serve another."""

    def __init__(self, cache: Any, model: Any) -> None:
        self.cache: Callable[[], Any] = weakref.ref(cache)
        self.model: Callable[[], Any] = weakref.ref(model)
        self.position = Position(cache.seq_pos)
        self._next: tuple[Any, ...] = ()
        self.is_argument = False  # if so, each call may bring another
        stores = self.stores_of(cache)
        self._signature, self._accepted = lesson.signature(stores), list(map(weakref.ref, stores))

    @staticmethod
    def stores_of(cache: Any) -> list[Array]:
        parts = [getattr(cache, name, None) for name in ("keys", "values")]
        return [x._array for part in parts if isinstance(part, list) for x in part]

    def inputs(self, cache: Any) -> list[Array] | None:
        """Its stores and its position; or None, if it has another form or is full."""
        if cache is None or cache.seq_pos >= min(cache.max_seq_len, self.model().max_seq_len):
            return None
        stores, accepted = self.stores_of(cache), map(operator.call, self._accepted)
        if len(stores) != len(self._accepted) or not all(map(operator.is_, stores, accepted)):
            if lesson.signature(stores) != self._signature:
                return None
            self._accepted = list(map(weakref.ref, stores))
        return [*stores, np.array(decoding.position_in(cache, self.model()), np.int64)]

    def advance(self, cache: Any) -> None:
        CacheAppend.calls += 1  # for the one version that a replay's writes take
        cache.advance(1)
        self._next = weakref.ref(cache), cache.seq_pos

    def goes_on(self, cache: Any) -> bool:
        """Whether this is the token after the one that was replayed last."""
        return cache is not None and self._next == (weakref.ref(cache), cache.seq_pos)

    def rewritten(self, calls: list[Call], memory: Memory) -> list[Call] | None:
        """The calls, with no length in them that depends on the position; or None."""
        filled = memory.slot_of(self.position.as_input()._array)
        stores: dict[int, Slot] = {}
        done, rest = [], list(reversed(calls))
        while rest:
            call = rest.pop()
            if call.op == given.CACHE_APPEND:
                store, new, at = call.inputs
                held = memory.buffers[at.buffer].data
                if new.shape[2] != 1 or new.dtype != np.float32 or at.view(held) != self.position:
                    return None
                stores[store.buffer] = store
                call = Call(FAST[call.op.name].op, (store, new, filled), {}, (store,))
            elif buffers_in(call.inputs) & stores.keys():
                found = _fused_attention(call) or _spelled_attention(call, rest, memory)
                if not found or not (operands := self._operands(stores, *found[:4])):
                    return None
                q, k, v, out = operands
                call = Call(ATTEND, (q, k, v, filled), {"scale": found[4]}, (out,))
            done.append(call)
        return done if stores and _is_whole(done, memory) else None

    def _operands(
        self, stores: dict[int, Slot], q: Slot, k: Slot, v: Slot, out: Slot
    ) -> tuple[Slot, ...] | None:
        if k.buffer not in stores or v.buffer not in stores:
            return None
        keys, values = stores[k.buffer], stores[v.buffer]
        for seen, store in (k, keys), (v, values):
            tokens = store._replace(shape=(*store.shape[:2], self.position + 1, store.shape[3]))
            if seen.shape[:2] != store.shape[:2] or _squeezed(seen) != _squeezed(tokens):
                return None
        if q.shape[:2] != keys.shape[:2] or not (_is_dense(q) and _is_dense(out)):
            return None
        shape = (*q.shape[:2], math.prod(q.shape[2:-1]), q.shape[-1])
        strides = tuple(4 * math.prod(shape[n + 1 :]) for n in range(4))
        q, out = (x._replace(shape=shape, strides=strides) for x in (q, out))
        return q, keys, values, out


def _fused_attention(call: Call) -> tuple[Any, ...] | None:
    """(q, k, v, out, scale), if the call is attention that hides nothing."""
    if call.op != given.ATTENTION or len(call.inputs) != 3:
        return None
    diagonal = call.attrs["diagonal"]
    sees_all = diagonal is None or diagonal >= call.inputs[1].shape[-2] - 1
    return (*call.inputs, call.results[0], call.attrs["scale"]) if sees_all else None


def _spelled_attention(call: Call, rest: list[Call], memory: Memory) -> tuple[Any, ...] | None:
    """The same, from a product, perhaps a scaling, a softmax and a product, taken off `rest`."""
    if call.op != given.MATMUL or len(rest) < 3:
        return None
    (q, turned), scores, scale = call.inputs, call.results[0], 1.0
    if (step := rest.pop()).op in (given.DIV, given.MUL) and scores in step.inputs:
        number = step.inputs[step.op == given.DIV or step.inputs[0] == scores]
        buffer = memory.buffers[number.buffer]
        if number.shape or buffer.kind is not Kind.CONSTANT:
            return None
        scale = float(number.view(buffer.data)) ** (-1 if step.op == given.DIV else 1)
        scores, step = step.results[0], rest.pop()
    if (
        step.op != given.SOFTMAX
        or step.inputs != (scores,)
        or step.attrs["dim"] != len(q.shape) - 1
    ):
        return None
    if (last := rest.pop()).op != given.MATMUL or last.inputs[0] != step.results[0]:
        return None
    shape, strides = ((*x[:-2], x[-1], x[-2]) for x in (turned.shape, turned.strides))
    return q, turned._replace(shape=shape, strides=strides), last.inputs[1], last.results[0], scale


def _squeezed(slot: Slot) -> tuple[int, list[tuple[int, int]]]:
    return slot.offset, [(size, step) for size, step in zip(slot.shape, slot.strides) if size != 1]


def _is_dense(slot: Slot) -> bool:
    sizes, dims = slot.shape, enumerate(zip(slot.shape, slot.strides))
    return all(size == 1 or step == 4 * math.prod(sizes[n + 1 :]) for n, (size, step) in dims)


def _is_whole(calls: list[Call], memory: Memory) -> bool:
    """Whether nothing reads a result that the rewriting has taken out, such as the weights."""
    made = set[int]().union(*(call.made for call in calls))
    read = set[int]().union(*(buffers_in(call.inputs) for call in calls))
    return all(memory.buffers[n].kind is not Kind.TEMPORARY for n in read - made)
