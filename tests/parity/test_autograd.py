"""What the engine does around the rules: accumulating, switching off, and a user's own op."""

import copy

import pytest
import torch

import tinytorch
from tests.parity.compare import REFUSALS, compare, normal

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


def test_a_gradient_penalty_through_a_convolutional_critic():
    def apply(lib, x, filters, weight):
        F, leaves = lib.nn.functional, [filters.requires_grad_(), weight.requires_grad_()]
        mixed = lib.autograd.Variable(x * 2, requires_grad=True)
        hidden = F.conv2d(mixed, filters, filters[:, 0, 0, 0], stride=2, padding=1, groups=2)
        hidden = F.max_pool2d(F.leaky_relu(F.instance_norm(hidden), 0.2), 2, 1, 1)
        scores = F.linear(hidden.flatten(1), weight)
        (slope,) = lib.autograd.grad(
            outputs=scores,
            inputs=mixed,
            grad_outputs=lib.ones_like(scores),
            create_graph=True,
            only_inputs=True,
        )
        (slope.flatten(1).norm(2, dim=1) - 1).square().mean().backward(inputs=iter(leaves))
        return filters.grad, weight.grad, mixed.grad, isinstance(x, lib.autograd.Variable)

    compare(apply, normal(2, 2, 6, 6), normal(4, 1, 3, 3), normal(1, 64))


def test_third_derivatives_through_layers():
    def apply(lib, x, weight):
        F = lib.nn.functional
        y = F.linear(F.gelu(F.linear(x, weight, weight[0]), approximate="tanh"), weight)
        return lib.autograd.grad(y.sum(), (x, weight), create_graph=True)

    compare(apply, X, normal(3, 3), derivatives=2)


def test_a_function_with_several_outputs():
    def apply(lib, x):
        class Waves(lib.autograd.Function):
            @staticmethod
            def forward(x, rate=2):
                return (rate * x).sin(), x.argmax(), (rate * x).cos(), "text", x.sign(), x * 3

            @staticmethod
            def setup_context(ctx, inputs, output):
                ctx.rate = inputs[1]
                ctx.save_for_backward(output[0], output[2])
                ctx.mark_non_differentiable(output[4])

            @staticmethod
            def backward(ctx, for_sin, _, for_cos, __, ___, unused):
                sin, cos = ctx.saved_tensors
                assert ctx.needs_input_grad == (True, False)
                return ctx.rate * (for_sin * cos - for_cos * sin) + 3 * unused, None, None

        sin, place, cos, text, sign, _ = Waves.apply(x)
        assert text == "text"
        return sin * cos, place, cos, sign

    compare(apply, X, derivatives=2)


def test_an_input_that_is_not_used():
    def apply(lib, x, y):
        total, both = x.requires_grad_().sum(), (x, y.requires_grad_())
        return [lib.autograd.grad(total, both, retain_graph=True, **{how: True}) for how in hows]

    hows = "allow_unused", "materialize_grads"
    compare(apply, X, X)


def test_jacobians_and_hessians():
    def apply(lib, x, y):
        functional, seed = lib.autograd.functional, lib.ones_like(x)
        return (
            functional.jacobian(lambda a, b: (a.exp() @ b, b.sin()), (x, y)),
            functional.hessian(lambda a: (a @ y).tanh().prod(), x),
            functional.hessian(lambda a, b: (a @ b).square().sum(), (x, y)),
            functional.vjp(lambda a: a * y, x, seed),
        )

    compare(apply, X, normal(3))


def test_a_reciprocal_may_overwrite_its_input():
    def apply(lib, x):
        y = x * 1
        y[0] = 2 / y[0]
        return y

    compare(apply, X, derivatives=2)
