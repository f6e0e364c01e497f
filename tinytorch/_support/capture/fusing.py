"""Finding the chains of ops that have a kernel of their own, and running each as one."""

from collections import defaultdict
from collections.abc import Iterator

from tinytorch._support.capture.lowering import Lowered, Rehearsal, Step, uses
from tinytorch._support.capture.slots import Buffer, Slot, buffers_in
from tinytorch._support.fast.table import FUSIONS, Use


def fuse(lowered: list[Lowered], buffers: list[Buffer], outputs: list[Slot]) -> list[Step]:
    flow = _Flow(lowered, buffers, buffers_in(outputs))
    for names in sorted(FUSIONS, key=len, reverse=True):
        for first in flow.by_name[names[0]]:
            any(flow.fuse(chain, names) for chain in flow.chains([first], names))
    return [step for steps in flow.steps for step in steps]


class _Flow:
    """Who reads and writes each buffer. Calls are known by their positions."""

    def __init__(self, lowered: list[Lowered], buffers: list[Buffer], outputs: set[int]) -> None:
        self.calls, self.steps = [x.call for x in lowered], [x.steps for x in lowered]
        self.buffers, self.outputs, self.taken = buffers, outputs, set[int]()
        self.by_name, self.readers = (
            defaultdict[str, list[int]](list),
            defaultdict[Slot, list[int]](list),
        )
        self.users, self.writers = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
        for at, call in enumerate(self.calls):
            self.by_name[call.op.name].append(at)
            for slot in (x for x in call.inputs if type(x) is Slot):
                self.readers[slot].append(at)
            self._enter(at, call.made | call.written)

    def _enter(self, at: int, written: set[int]) -> None:
        for buffer in set[int]().union(*map(uses, self.steps[at])):
            self.users[buffer].add(at)
        for buffer in written:
            self.writers[buffer].add(at)

    def chains(self, chain: list[int], names: tuple[str, ...]) -> Iterator[list[int]]:
        last = self.calls[chain[-1]]
        if chain[-1] in self.taken:
            return
        if len(chain) == len(names):
            yield chain
            return
        for slot in dict.fromkeys(x for x in last.results if type(x) is Slot):
            for at in self.readers[slot] if slot.buffer in last.made else ():
                if self.calls[at].op.name == names[len(chain)]:
                    yield from self.chains([*chain, at], names)

    def fuse(self, chain: list[int], names: tuple[str, ...]) -> bool:
        calls, members = [self.calls[at] for at in chain], set(chain)
        if any(step is call for at, call in zip(chain, calls) for step in self.steps[at]):
            return False  # it has no kernel that suits its inputs
        where = next((at for at in (chain[-1], chain[0]) if self._can_meet(chain, at)), None)
        if where is None:
            return False
        made = set[int]().union(*(call.made for call in calls))
        needed = {n for n in made if n in self.outputs or self.users[n] - members}
        rehearsal = Rehearsal(self.buffers)
        arguments = [
            Use(
                call.op,
                tuple(map(rehearsal.array_for, call.inputs)),
                call.attrs,
                tuple(map(rehearsal.array_for, call.results)),
                tuple(type(x) is Slot and x.buffer in needed for x in call.results),
            )
            for call in calls
        ]
        steps = rehearsal.steps(calls, needed, lambda: FUSIONS[names](*arguments))
        if steps is None:
            return False
        for at, call in zip(chain, calls):
            for buffer in set[int]().union(call.made, call.written, *map(uses, self.steps[at])):
                self.users[buffer].discard(at)
                self.writers[buffer].discard(at)
            self.steps[at] = []
        self.steps[where] = steps
        self._enter(where, made.union(*(call.written for call in calls)))
        self.taken |= members
        return True

    def _can_meet(self, chain: list[int], where: int) -> bool:
        """Whether each call can move there, past no other that it conflicts with."""
        for at in chain:
            call, low, high = self.calls[at], min(at, where), max(at, where)
            others = [self.writers[n] for n in buffers_in(call.inputs)]
            others += [self.users[n] for n in call.made | call.written]
            if any(low < other < high and other not in chain for each in others for other in each):
                return False
        return True
