"""A tensor's place in the computational graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tinytorch._support.base import storage
from tinytorch._support.base.step_hooks import RemovableHandle
from tinytorch._support.lessons import Deferred
from tinytorch._support.tensor import history

if TYPE_CHECKING:
    import tinytorch.core.autograd as autograd
    from tinytorch._support.base.op import Node
    from tinytorch.core.tensor import Tensor
else:
    autograd = Deferred("tinytorch.core.autograd")


class Gradients:
    requires_grad = False
    """Whether ops on this tensor are recorded, so that `backward` can find its gradient.

    A result requires a gradient if any of its inputs does.

    >>> w = Tensor([1, 2], requires_grad=True)
    >>> (w * 3).requires_grad
    True
    """
    grad_fn: Node | None = None
    """The node of the computational graph that made this tensor, or None if it is a leaf.

    >>> (Tensor([1, 2], requires_grad=True) * 3).grad_fn
    <MulBackward>
    """
    grad: Tensor | None = None
    """The gradient that `backward` has found for this tensor, in its shape; or None before that.

    Only leaves get one, unless you call `retain_grad()`. Each `backward` adds to it, which is why a
    training step starts with `zero_grad()`.

    >>> w = Tensor([1, 2], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad
    Tensor([2., 4.])
    """
    retains_grad = False
    """Whether `retain_grad()` has been called on this tensor."""
    mask: Any = None
    """None; or, once pruned, bools. Optimizers keep the tensor at 0 where they are False."""
    replaced = False
    """True for a parameter that pruning has taken out of its model."""
    _is_parameter = False
    _is_spare = False  # a gradient that may become a .grad without being copied
    _base: Tensor | None = None  # of a view: the tensor whose memory it uses
    _cut_off = ""  # of a view: why its graph cannot follow its base's through a write
    _data_version = 0  # when `.data` was last assigned
    _hooks: Any = None  # from `register_hook`
    _accumulate_hooks: Any = None

    @property
    def _version(self: Tensor) -> int:
        """How often this memory was changed in place, through any tensor."""
        return storage.write_count(self._array)

    def __getstate__(self) -> dict[str, Any]:
        """A copy is no view, and has none. As in PyTorch, it has no `.grad` and no graph."""
        links = ("grad", "grad_fn", "_base", "_cut_off", "_data_version", "_views", "_nodes")
        left_out = (*links, "_followers", "_hooks", "_accumulate_hooks")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    @property
    def _grad(self) -> Tensor | None:  # programs assign to it, to give a shared model a gradient
        return self.grad

    @_grad.setter
    def _grad(self, value: Tensor | None) -> None:
        self.grad = value

    @property
    def is_leaf(self) -> bool:
        """Whether the computational graph starts here: True unless a recorded op made this tensor.

        Inputs and parameters are leaves. `backward` fills in `.grad` for the leaves that require
        one.

        >>> w = Tensor([1, 2], requires_grad=True)
        >>> w.is_leaf, (w * 3).is_leaf
        (True, False)
        """
        return self.grad_fn is None

    def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad` in place, and return this tensor. It must hold floats.

        `requires_grad_(False)` freezes a parameter, so that training leaves it as it is.

        >>> torch.ones(2).requires_grad_()
        Tensor([1., 1.], requires_grad=True)
        """
        if requires_grad not in (True, False):
            raise TypeError(f"requires_grad is True or False, not {requires_grad!r}")
        if requires_grad and not self.is_floating_point():
            raise TypeError(f"only floating-point tensors can require a gradient, not {self.dtype}")
        if not requires_grad and not self.is_leaf:
            raise RuntimeError("a recorded result always requires a gradient: use detach()")
        self.requires_grad = bool(requires_grad)
        return self

    def retain_grad(self) -> None:
        """Have `backward` fill in `.grad` for this result too. Otherwise only leaves get one.

        >>> hidden = Tensor([1, 2], requires_grad=True) * 3
        >>> hidden.retain_grad()
        >>> (hidden * 5).sum().backward()
        >>> hidden.grad
        Tensor([5., 5.])
        """
        if not self.requires_grad:
            raise RuntimeError("this tensor does not require a gradient, so it has none to retain")
        self.retains_grad = True

    def detach_(self: Tensor) -> Tensor:
        """Cut this very tensor off from the graph that made it, and return it."""
        if self._base is not None and self.grad_fn:
            raise RuntimeError("a view cannot be detached in place: use detach()")
        if self.grad_fn:
            history.leave_graph(self)
        return self.requires_grad_(False)

    def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(gradient)` whenever a backward pass has found this tensor's gradient.

        If it returns a tensor, that goes on in its place. The handle's `remove()` ends this.

        >>> w = Tensor([1, 2], requires_grad=True)
        >>> handle = w.register_hook(lambda gradient: gradient * 10)
        >>> w.sum().backward()
        >>> w.grad
        Tensor([10., 10.])
        """
        return self._add_hook("_hooks", hook)

    def register_post_accumulate_grad_hook(
        self: Tensor, hook: Callable[[Tensor], None]
    ) -> RemovableHandle:
        """Call `hook(leaf)` whenever `backward` has added to this leaf's `.grad`."""
        if not self.is_leaf:
            raise RuntimeError("only a leaf accumulates a gradient: use register_hook")
        return self._add_hook("_accumulate_hooks", hook)

    def _add_hook(self: Tensor, table: str, hook: Any) -> RemovableHandle:
        if not self.requires_grad:
            raise RuntimeError(
                "this tensor does not require a gradient, so no hook would be called"
            )
        if not callable(hook):
            raise TypeError(f"a hook is a function, not {hook!r:.60}")
        if getattr(self, table) is None:
            setattr(self, table, {})
        return RemovableHandle(getattr(self, table), hook)

    def backward(
        self: Tensor,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Backpropagate: find the gradient of this tensor with respect to each leaf behind it, and
        add that to the leaf's `.grad`.

        Call it on a single number, such as a loss. For any other shape, pass the upstream
        `gradient` in that shape. The graph is freed afterwards, unless `retain_graph`. With
        `create_graph` the backward pass is recorded too, for second derivatives. Given `inputs`,
        only those tensors get a gradient. Needs lesson 05.

        >>> w = Tensor([1, 2], requires_grad=True)
        >>> loss = (w * w).sum()
        >>> loss.backward()
        >>> w.grad
        Tensor([2., 4.])
        """
        autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)
