"""PyTorch's `autograd.Function`: an op and its rule, written as one class."""

import inspect
from typing import Any

import numpy as np

from tinytorch._support.autograd.backward_pass import as_tuple
from tinytorch._support.autograd.changed_values import hide_changed
from tinytorch._support.base import links
from tinytorch._support.base.grad_mode import no_grad
from tinytorch._support.base.op import Op
from tinytorch._support.tensor.pieces import arrived
from tinytorch.core.tensor import Array, Tensor


class Context:
    """Carries whatever `forward` wants `backward` to have. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self.non_differentiable: tuple[Tensor, ...] = ()
        self.materialize_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self.non_differentiable = outputs

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an output that got no gradient gives `backward` zeros, rather than None."""
        self.materialize_grads = value


class _Call:
    """One use of a Function. It is the op's attribute, so it is freed with the node."""

    def __init__(self, function: "type[Function]", args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args
        self.ctx = Context(tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args))
        self.result: Any = None

    @property
    def has_several(self) -> bool:
        return isinstance(self.result, tuple)

    @property
    def results(self) -> tuple[Any, ...]:
        return self.result if self.has_several else (self.result,)

    def output(self, position: int, out: Tensor) -> Any:
        """A result in the graph. Several hang from `out`, which gathers their gradients."""
        result = self.results[position]
        if not isinstance(result, Tensor):
            return result
        if not result.is_floating_point() or any(result is x for x in self.ctx.non_differentiable):
            return result.detach()
        if not self.has_several:
            return out
        output = result.detach()
        if out.requires_grad:
            _OUTPUT.record(output, (out,), {"position": position})
        return output


def _output_gradient(grad: Tensor, out: Tensor, hub: Tensor, position: int) -> Tensor:
    totals = arrived.get().setdefault(hub, {})  # a saved result is a second tensor for its position
    totals[position] = totals[position] + grad if position in totals else grad
    return hub.detach()


_OUTPUT = Op("function:output", gradient=_output_gradient, is_registered=False)


def is_function(op: Op) -> bool:
    return op.forward is _forward


def context_of(tensor: Tensor) -> Context | None:
    """The `ctx` of the Function that made this tensor, if one did."""
    call = tensor.grad_fn.attrs.get("call") if tensor.grad_fn else None
    return call.ctx if isinstance(call, _Call) else None


def _forward(*arrays: Array, call: _Call) -> Array:
    function = call.function
    with no_grad():
        if function.setup_context is Function.setup_context:
            call.result = function.forward(call.ctx, *call.args)
        else:
            call.result = function.forward(*call.args)
            function.setup_context(call.ctx, call.args, call.result)
    if not isinstance(call.result, Tensor | tuple):
        raise TypeError(
            f"{function.__name__}.forward must return a Tensor or a tuple, not {call.result!r:.60}"
        )
    return np.zeros(()) if isinstance(call.result, tuple) else call.result._array


def _gradient(grad: Tensor, out: Tensor, *inputs: Tensor, call: _Call) -> tuple[Any, ...]:
    ctx, args = call.ctx, call.args
    results = {n: x for n, x in enumerate(call.results) if isinstance(x, Tensor)}
    hide_changed(ctx, out, results.values())
    upstream = arrived.get().pop(out) if call.has_several else {0: grad}
    if ctx.materialize_grads:
        upstream |= {n: x.new_zeros(x.shape) for n, x in results.items() if n not in upstream}
    # A saved result stands for the recorded output, so second derivatives reach it.
    saved = ctx.saved_tensors
    outputs = {x: call.output(n, out) for n, x in results.items() if id(x) not in map(id, args)}
    ctx.saved_tensors = tuple(outputs.get(x, x) if isinstance(x, Tensor) else x for x in saved)
    try:
        grads = map(upstream.get, range(len(call.results)))
        gradients = as_tuple(call.function.backward(ctx, *grads))
    finally:
        ctx.saved_tensors = saved
    if len(gradients) < len(args) or any(each is not None for each in gradients[len(args) :]):
        raise ValueError(
            f"{call.function.__name__}.backward must return a gradient or None for each of "
            f"forward's {len(args)} arguments, but returned {len(gradients)}"
        )
    return tuple(each for each, arg in zip(gradients, args) if isinstance(arg, Tensor))


class Function:
    """An op of your own, with its own backward rule.

    Subclass it, write the static methods `forward` and `backward`, and call `apply`. If `forward`
    returns a tuple, `backward` is given a gradient for each of its items.

    >>> class Cube(torch.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         ctx.save_for_backward(x)
    ...         return x**3
    ...
    ...     @staticmethod
    ...     def backward(ctx, grad):
    ...         (x,) = ctx.saved_tensors
    ...         return grad * 3 * x**2
    >>> x = Tensor([2], requires_grad=True)
    >>> Cube.apply(x).sum().backward()
    >>> x.grad
    Tensor([12.])
    """

    _op: Op

    def __init_subclass__(cls) -> None:
        # The prefix keeps a user's class from going by the name of one of our ops.
        cls._op = Op(f"function:{cls.__name__}", _forward, gradient=_gradient, is_registered=False)

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """Write this to compute the result, a Tensor or a tuple. The ops in it are not recorded.

        Keep the tensors that `backward` needs with `ctx.save_for_backward`, and anything else as an
        attribute of `ctx`.
        """
        raise NotImplementedError("a Function needs a static forward(ctx, ...)")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optional. If you write this to fill in `ctx`, then `forward` takes no `ctx`."""

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """Write this to turn the upstream gradient into one gradient for each argument of
        `forward`.

        Give None for an argument that has none. What `forward` kept is in `ctx.saved_tensors`.
        """
        raise NotImplementedError("this Function needs a static backward(ctx, grad)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` on these arguments, and record it so that `backward` is used."""
        if cls.setup_context is not Function.setup_context:
            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError(f"give {cls.__name__}.apply its arguments by position: {list(kwargs)}")
        inputs, call = [arg for arg in args if isinstance(arg, Tensor)], _Call(cls, args)
        out = cls._op(*inputs, call=call)
        outputs = tuple(call.output(position, out) for position in range(len(call.results)))
        for output in (x for x in outputs if isinstance(x, Tensor)):
            for each in inputs:
                if np.may_share_memory(each._array, output._array):
                    links.note_view(output, each, cut_off=f"{cls.__name__}.forward returned")
                    break
        return outputs if call.has_several else outputs[0]
