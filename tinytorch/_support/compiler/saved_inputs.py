"""A fused op saves only its inputs, and computes the rest again in the backward pass.

So it needs some that the separate ops would not: in `y += x * 2`, the `y` that is overwritten.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from tinytorch._support.autograd.changed_values import Gone
from tinytorch._support.base import hooks, storage
from tinytorch._support.base.grad_mode import is_recorded
from tinytorch._support.base.op import Node
from tinytorch._support.compiler.kernel import Kernel, lesson
from tinytorch._support.compiler.pending import MAX_COPIED
from tinytorch._support.tensor.conversion import CAST
from tinytorch.core.autograd import grad
from tinytorch.core.tensor import Array, Tensor


class SavedInputs:
    """Those of one call, as they were. A large one is copied only if an op will overwrite it."""

    def __init__(self, kernel: Kernel, inputs: Sequence[Tensor]) -> None:
        self._kernel = kernel
        self._kept: list[Any] = [_kept(x._array) for x in inputs] if is_recorded(*inputs) else []

    def restored(self, out: Tensor) -> list[Tensor]:
        """Each in a new tensor. It raises where the separate ops' backward pass would."""
        node = _node_of(out)
        changed = self._changed(out, node)
        if any(changed) and changed not in self._kernel.harmless_changes:
            self._rehearse(changed, node)
            self._kernel.harmless_changes.add(changed)
        return [self._old(n, node) for n in range(len(self._kept))]

    def unfuse(self, out: Tensor) -> None:
        """Give the output the separate ops' nodes in place of its own, for code that reads them."""
        node = _node_of(out)
        olds, changed = self.restored(out), self._changed(out, node)
        inputs = [
            old if is_changed or x.requires_grad != old.requires_grad else x
            for x, old, is_changed in zip(node.inputs, olds, changed)
        ]
        last = _node_of(lesson.evaluate(self._kernel.body, inputs)[0])
        out.grad_fn, last.version = last, node.version

    def _changed(self, out: Tensor, node: Node) -> tuple[bool, ...]:
        """For each input, and then for the output."""
        if storage.last_write == node.version:
            return (False,) * (len(node.inputs) + 1)
        return tuple(
            type(x._array) is Gone or storage.changed_since(x, node.version)
            for x in (*node.inputs, out)
        )

    def _old(self, position: int, node: Node) -> Tensor:
        x, array = node.inputs[position], self._kept[position].array
        if storage.written_since(array, node.version):
            raise RuntimeError("it was changed without an op, so no copy was kept")
        old = Tensor.wrap(array)
        if node.needs[position]:  # as a copy of the input, which a second derivative can reach
            old.requires_grad, old.grad_fn = True, CAST.node((x,), {"dtype": array.dtype})
            old.grad_fn.needs = (True,)
        return old

    def _rehearse(self, changed: tuple[bool, ...], node: Node) -> None:
        """Go back through the separate ops after the same writes, to see if one misses a value."""
        copies = [Tensor.wrap(each.array.copy()) for each in self._kept]
        wanted = [x.requires_grad_() for x, needed in zip(copies, node.needs) if needed]
        with hooks.suspended():
            (result,) = lesson.evaluate(self._kernel.body, copies)
            for x, is_changed in zip([*copies, result], changed):
                if is_changed:
                    storage.mark_written(x._array)
            grad(result, wanted, result.new_ones(result.shape), allow_unused=True)


def _kept(array: Array) -> Any:
    # A copy is safe from NumPy's writes too.
    is_small = array.nbytes <= MAX_COPIED
    return SimpleNamespace(array=array.copy()) if is_small else storage.Kept(array)


def _node_of(tensor: Tensor) -> Node:
    assert tensor.grad_fn is not None
    return tensor.grad_fn
