"""Running a rule after one of its tensors was changed in place.

Rules are plain functions, so nothing says which values one needs. Each changed tensor is swapped
for a stand-in with a shape and a dtype but no values, and only a rule that asks for them fails.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from tinytorch._support import ops
from tinytorch._support.base import replays, storage
from tinytorch._support.base.op import Node
from tinytorch.core.tensor import Array, Tensor

# Their rules, or their fast kernels', read `out`, which PyTorch programs feel free to change.
RECOMPUTED = (ops.DIV, ops.MAXIMUM, ops.MINIMUM, ops.SILU, ops.MAX_POOL2D, ops.ATTENTION)


class Gone:
    """In place of an array whose values were overwritten."""

    def __init__(self, array: Array) -> None:
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.size, self.itemsize, self.nbytes = array.size, array.itemsize, array.nbytes

    def __len__(self) -> int:
        return int(self.shape[0])

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(f"the values of a tensor of shape {self.shape} were overwritten")

    # Whatever else is tried fails by itself.
    __array__ = __bool__ = __eq__ = __ne__ = _refuse

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in (np.zeros_like, np.ones_like, np.empty_like, np.full_like):
            self._refuse()
        return function(np.empty(self.shape, self.dtype), *args[1:], **kwargs)


class _StandIn(Tensor):
    def __init__(self, like: Tensor, array: Array) -> None:
        self._array = Gone(array)  # type: ignore[assignment]
        self.requires_grad, self.grad_fn = like.requires_grad, like.grad_fn

    def reshape(self, *shape: Any) -> Tensor:
        """A rule may well reshape what it turns out not to need, as matmul's does a vector."""
        return _StandIn(self, np.empty(self.shape, self.dtype).reshape(*shape))


def _array(value: Any) -> Any:
    return value._array if isinstance(value, Tensor) else value


def _is_changed(value: Any, node: Node) -> bool:
    if not isinstance(_array(value), np.ndarray):
        return False
    is_changed = storage.changed_since if isinstance(value, Tensor) else storage.written_since
    return is_changed(value, node.version)


def as_recorded(value: Any, node: Node) -> Any:
    """The value itself, or a stand-in if it is a tensor or an array that changed after `node`."""
    if not _is_changed(value, node):
        return value
    return _StandIn(value, value._array) if isinstance(value, Tensor) else Gone(value)


def has_changed(out: Tensor, node: Node) -> bool:
    return any(_is_changed(each, node) for each in (out, *node.inputs, *node.saved))


def guarded(find_rule: Callable[[tuple[Tensor, ...]], Any], node: Node) -> Callable[..., Any]:
    """A rule that runs on stand-ins. `find_rule` is given the inputs that it may use."""

    def rule(grad: Tensor, out: Tensor, *inputs: Tensor, **attrs: Any) -> Any:
        inputs = tuple([as_recorded(x, node) for x in inputs])
        if node.op in RECOMPUTED and all(map(operator.is_, inputs, node.inputs)):
            results = replays.compute(node.op, tuple([x._array for x in inputs]), attrs)
            out, node.saved = Tensor.wrap(results[0]), results[1:]
            node.op.record(out, inputs, attrs, node.saved)
        else:
            node.saved = tuple([as_recorded(each, node) for each in node.saved])
            out = as_recorded(out, node)
        try:
            if node.op == ops.DIV and not node.needs[0] and isinstance(inputs[1], _StandIn):
                # As in `x[0] = 1 / x[0]`. The result is enough, unless the numerator is 0.
                return None, -grad * out * (out / inputs[0].masked_fill(inputs[0].eq(0), 1))
            return find_rule(inputs)(grad, out, *inputs, **attrs)
        except Exception as error:  # of any kind, since NumPy or Numba may meet a stand-in first
            raise _changed_error(node) from error

    return rule


def hide_changed(ctx: Any, out: Tensor, results: Iterable[Tensor]) -> None:
    """For a Function. What it saved must be as it was, and so must a tensor that it reads back."""
    node = out.grad_fn
    assert node is not None
    if any(_is_changed(each, node) for each in ctx.saved_tensors):
        raise _changed_error(node)
    arrays = [x._array for x in (*results, *node.inputs)]

    def hidden(value: Any) -> Any:
        if type(value) in (tuple, list):
            items = list(map(hidden, value))
            return value if all(map(operator.is_, items, value)) else type(value)(items)
        if _is_changed(value, node) and any(np.may_share_memory(_array(value), x) for x in arrays):
            return as_recorded(value, node)
        return value

    vars(ctx).update({name: hidden(value) for name, value in vars(ctx).items()})


def _changed_error(node: Node) -> RuntimeError:
    return RuntimeError(
        f"a tensor that {node} needs was changed in place after it was used. Make the "
        "change after backward(), or make a new tensor, as in `x = x + y`"
    )
