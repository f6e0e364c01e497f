"""A tensor's place in the computational graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tinytorch._support.base import storage
from tinytorch._support.lessons import Deferred

if TYPE_CHECKING:
    import tinytorch.core.autograd as autograd
    from tinytorch._support.base.op import Node
    from tinytorch.core.tensor import Tensor
else:
    autograd = Deferred("tinytorch.core.autograd")


class Gradients:
    requires_grad = False
    grad_fn: Node | None = None
    grad: Tensor | None = None
    retains_grad = False
    mask: Any = None  # bools, once pruned: optimizers keep it at zero where they are false
    replaced = False  # a parameter that pruning has taken out of its model
    _is_parameter = False
    _is_spare = False  # a gradient that may become a .grad without being copied
    _base: Tensor | None = None  # of a view: the tensor whose memory it uses
    _cut_off = ""  # of a view: why its graph cannot follow its base's through a write
    _data_version = 0  # when `.data` was last assigned

    @property
    def _version(self: Tensor) -> int:
        """How often this memory was changed in place, through any tensor."""
        return storage.write_count(self._array)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is no view, and has none. As in PyTorch, it has no `.grad` and no graph."""
        links = ("grad", "grad_fn", "_base", "_cut_off", "_data_version", "_views", "_nodes")
        return {name: value for name, value in vars(self).items() if name not in links}

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
        if requires_grad not in (True, False):
            raise TypeError(f"requires_grad is True or False, not {requires_grad!r}")
        if requires_grad and not self.is_floating_point():
            raise TypeError(f"only floating-point tensors can require a gradient, not {self.dtype}")
        if not requires_grad and not self.is_leaf:
            raise RuntimeError("a recorded result always requires a gradient: use detach()")
        self.requires_grad = bool(requires_grad)
        return self

    def retain_grad(self) -> None:
        """Have `backward` fill in `.grad` here too, and not only on leaves."""
        if not self.requires_grad:
            raise RuntimeError("this tensor does not require a gradient, so it has none to retain")
        self.retains_grad = True

    def backward(
        self: Tensor,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Add this tensor's gradient to `.grad` of each leaf that it was computed from."""
        autograd.backward(self, gradient, retain_graph, create_graph)
