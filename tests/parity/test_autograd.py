"""What the engine does around the rules: accumulating, switching off, and a user's own op."""

import copy

import pytest
import torch

import tinytorch
from tests.parity.compare import REFUSALS, compare, normal, observe

X = normal(2, 3)


def test_gradients_accumulate_on_leaves_and_where_retained():
    def apply(lib, x):
        hidden, unused = x.requires_grad_() * 2, lib.ones(2, requires_grad=True)
        hidden.retain_grad()
        y = hidden.sin()
        y.sum().backward(retain_graph=True)
        first = x.grad.clone()
        y.backward(x.detach())
        return first, x.grad, hidden.grad, hidden.retains_grad, unused.grad, x.grad_fn, y.is_leaf

    compare(apply, X)


def test_each_leaf_owns_its_gradient():
    def apply(lib, a, b):
        (a.requires_grad_() + b.requires_grad_()).sum().backward()
        a.grad.mul_(3)
        return a.grad, b.grad, copy.deepcopy(a).grad

    compare(apply, X, X)


def test_switching_grad_mode_off_and_on():
    def apply(lib, x):
        with lib.no_grad():
            off = lib.is_grad_enabled(), (x * 2).requires_grad
            with lib.enable_grad():
                on = lib.is_grad_enabled(), (x * 2).requires_grad
        return off, on, lib.no_grad()(lambda: x * 2)().requires_grad

    compare(lambda lib, x: apply(lib, x.requires_grad_()), X)


def test_a_gradient_penalty():
    def apply(lib, x, weight):
        scores = (x.requires_grad_() @ weight.requires_grad_()).tanh()
        (slope,) = lib.autograd.grad(scores.sum(), x, create_graph=True)
        (slope.norm(dim=1) - 1).square().mean().backward()
        return x.grad, weight.grad

    compare(apply, X, normal(3, 4))


def test_a_users_own_function():
    def apply(lib, x):
        class ScaledExp(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x, rate):
                y, ctx.rate = (rate * x).exp(), rate
                ctx.save_for_backward(y)
                return y

            @staticmethod
            def backward(ctx, grad):
                return grad * ctx.rate * ctx.saved_tensors[0], None

        return ScaledExp.apply(x, 0.5)

    compare(apply, X, derivatives=2)


def twice(lib, x):
    y = x.exp().sum()
    y.backward()
    y.backward()


MISTAKES = {
    "backward twice": twice,
    "backward of many": lambda lib, x: (x * 2).backward(),
    "backward of a constant": lambda lib, x: x.detach().sum().backward(),
    "gradient of integers": lambda lib, x: x.long().requires_grad_(),
    "no broadcast": lambda lib, x: x + x.T,
    "inner sizes": lambda lib, x: x @ x,
    "matmul of two dtypes": lambda lib, x: x @ x.T.float(),
    "bmm broadcasts": lambda lib, x: x[None].bmm(x.T.expand(2, 3, 2)),
    "dim out of range": lambda lib, x: x.sum(2),
    "dim twice": lambda lib, x: x.sum((0, -2)),
    "reshape": lambda lib, x: x.reshape(4, -1),
    "expand": lambda lib, x: x.expand(4, 3),
    "index out of range": lambda lib, x: x[2],
    "list out of range": lambda lib, x: x[[0, 2]],
    "too many indices": lambda lib, x: x[0, 0, 0],
    "mask of another shape": lambda lib, x: x[x.T > 0],
    "negative gather": lambda lib, x: x.gather(1, lib.tensor([[-1]])),
    "negative index_select": lambda lib, x: x.index_select(1, lib.tensor([-1])),
    "index_select by a matrix": lambda lib, x: x.index_select(1, lib.tensor([[0, 1]])),
    "truth of many": lambda lib, x: bool(x),
    "mean of integers": lambda lib, x: x.long().mean(),
    "topk of too many": lambda lib, x: x.topk(4),
    "cat": lambda lib, x: lib.cat([x, x.T]),
    "tensor for a parameter": lambda lib, x: setattr(lib.nn.Linear(3, 2), "weight", x),
    "negative power of integers": lambda lib, x: x.long() ** -1,
    "label out of range": lambda lib, x: lib.nn.functional.cross_entropy(x, lib.tensor([0, 3])),
    "not a probability": lambda lib, x: lib.nn.BCELoss()(x * 0 + 2, x * 0),
    "linear of two dtypes": lambda lib, x: lib.nn.Linear(3, 2)(x),
}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.parametrize("lib", [torch, tinytorch], ids=["torch", "tinytorch"])
def test_mistakes_are_refused(lib, name):
    with pytest.raises(REFUSALS):
        MISTAKES[name](lib, lib.tensor(X, requires_grad=True))


@pytest.mark.parametrize(
    "fused",
    [
        lambda lib, x: lib.nn.functional.linear(x, x),
        lambda lib, x: lib.nn.functional.gelu(x),
        lambda lib, x: lib.nn.functional.gelu(x, approximate="tanh"),
        lambda lib, x: lib.nn.functional.cross_entropy(x, lib.tensor([0, 2])),
    ],
)
def test_fused_ops_refuse_a_second_derivative(fused):
    with pytest.raises(RuntimeError, match="no second derivative"):
        observe(tinytorch, fused, [X], derivatives=2)
