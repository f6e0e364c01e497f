"""Views, writes in place, and their gradients."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import tinytorch as torch
from tinytorch import nn
from tinytorch._support.base import links, storage
from tinytorch._support.tensor import history
from tinytorch.autograd import Function, grad, gradcheck
from tinytorch.nn import functional as F


def leaf(*shape):
    return torch.tensor(np.random.default_rng(sum(shape)).normal(size=shape), requires_grad=True)


def expect(tensor, values):
    np.testing.assert_allclose(tensor.detach().numpy(), values, rtol=1e-5)


def rows_in_a_loop(x):
    out, h = torch.zeros(3, 4, dtype=x.dtype), x[0]
    for i in range(3):
        out[i] = h = (h * x[i]).tanh()
    return out


def temperature(x):
    logits = x * 2
    logits[:, -1] /= x[0, 0]
    return logits.softmax(-1)


def after_a_discarded_view(x):
    y = x * x
    y.reshape(-1)
    y += 1
    return y * x


def relu_after_flatten(x):
    return nn.Sequential(nn.Flatten(), nn.ReLU(inplace=True))(x.reshape(1, 3, 4) * 2)


def relu_after_pooling(x):
    return F.relu(F.max_pool2d(x.reshape(1, 1, 3, 4), 2).sub_(0.5), inplace=True)


def views_made_before(x):
    y = x.T * 1
    column, wide = y[:, 1], y[0].expand(2, 3)
    earlier = column + 1
    y.T[1:][0, ::2] *= x[0, :2]
    y[0] += x[:, 0]
    return earlier * column + wide.sum()


def backwards_and_masked(x):
    y = x * 1
    y[::-1, ::-2][[0, 2]] = x[1, :2]
    y[x > 0] *= 3
    return y


def overlapping(x):
    y = x * 1
    y[1:] = y[:-1]
    y[:, [1, 0]] = y[:, :2]
    return y


def changed_pieces(x):
    y = x * 1
    first, *rest = y
    first *= x[1]
    return y.sum(0) * first + rest[1]


def changed_result_of_division(x):
    y = x / (x[0] * x[0] + 1)
    y += 1
    return y * y


def part_of_an_expanded_view(x):
    y = x[0] * 1
    y.expand(2, 4)[1] *= x[1]
    return y


PROGRAMS = [
    *[rows_in_a_loop, temperature, after_a_discarded_view, relu_after_flatten, views_made_before],
    *[backwards_and_masked, overlapping, changed_pieces, changed_result_of_division],
    part_of_an_expanded_view,
]


@pytest.mark.parametrize("program", [*PROGRAMS, relu_after_pooling])
def test_a_change_in_place_has_its_gradient(program):
    assert gradcheck(program, leaf(3, 4))


@pytest.mark.parametrize("program", PROGRAMS)
def test_and_its_second_derivative(program):
    assert gradcheck(lambda x: grad(program(x).sin().sum(), x, create_graph=True)[0], leaf(3, 4))


def test_a_view_knows_its_base_and_shares_its_version():
    x = leaf(2, 3) * 1
    view, apart, copied = x.T[1], x.detach(), x.T.reshape(-1)
    assert view._base is x and x._base is apart._base is copied._base is None
    view += 1
    assert [each._version for each in (x, view, apart, copied)] == [1, 1, 1, 0]
    assert not apart.requires_grad and (apart == x).all()


def test_a_recorded_write_goes_to_the_same_memory():
    y = torch.ones(2, requires_grad=True) * 1
    array = y.detach().numpy()
    y *= 3
    assert array.tolist() == [3, 3]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_no_view(duplicate):
    x = torch.zeros(2, 2)
    row = x[0]
    (leaf(2) * row).zero_()
    for twin in duplicate([x, row]):
        twin += leaf(2).float()
        assert twin._base is None
    assert not x.requires_grad and not x.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: x.add_(1), "a leaf tensor"),
        (lambda x, y: x.T[0].zero_(), "a view of a leaf"),
        (lambda x, y: y[0].expand(2, 2).add_(1), "expand"),
        (lambda x, y: torch.no_grad(lambda: y[0])().add_(1), "made under no_grad"),
        (lambda x, y: Same.apply(y).add_(1), "Same.forward returned"),
    ],
)
def test_a_refused_change_changes_nothing(change, message):
    x = torch.ones(2, 2, requires_grad=True)
    y = x * 1
    with pytest.raises(RuntimeError, match=message):
        change(x, y)
    assert (x == 1).all() and (y == 1).all() and x.is_leaf


class Same(Function):
    @staticmethod
    def forward(ctx, x, seen=None):
        ctx.x, ctx.seen = x, seen
        return x

    @staticmethod
    def backward(ctx, gradient):
        if ctx.seen is None:
            return gradient
        ctx.seen.append(gradient)
        return gradient, None


class Square(Function):
    @staticmethod
    def forward(ctx, x, keep):
        keep(ctx, x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        x = ctx.saved_tensors[0] if ctx.saved_tensors else ctx.kept[0]
        return gradient * 2 * x, None


@pytest.mark.parametrize(
    "use",
    [
        lambda y: y.sin(),
        lambda y: y * y,
        lambda y: y @ leaf(2, 2),
        lambda y: F.linear(y, leaf(2, 2)),
        lambda y: Same.apply(y),
        lambda y: Square.apply(y, lambda ctx, x: ctx.save_for_backward(x)),
        lambda y: Square.apply(y, lambda ctx, x: setattr(ctx, "kept", [x.detach()])),
    ],
)
@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[0]])
def test_backward_raises_if_a_needed_value_was_changed(use, alias):
    y = leaf(2, 2) * 1
    result = use(y)
    alias(y).add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        result.sum().backward()


def test_so_does_a_changed_result_or_index():
    x, index = leaf(3), torch.tensor([0, 1])
    exponential, picked, written = x.exp(), x[index], x * 1
    written[index] = x[:2]
    exponential += 1
    index += 1
    for result in (exponential, picked, written):
        with pytest.raises(RuntimeError, match="changed in place"):
            result.sum().backward()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize(
    "use",
    [
        lambda y: y + y,
        lambda y: y * 2,
        lambda y: y / 2,
        lambda y: y.tanh(),
        lambda y: y.sum(0),
        lambda y: y @ y.new_ones(2, 2),
        lambda y: y[0] @ y.new_ones(2),
        lambda y: F.linear(y, y.new_ones(2, 2)),
        lambda y: F.cross_entropy(y, torch.tensor([0, 1])),
    ],
)
def test_but_not_for_a_value_that_no_rule_needs(use, dtype):
    x = leaf(2, 2)
    (expected,) = grad(use(x.to(dtype)).sum(), x)
    y = x.to(dtype)
    result = use(y)
    y.zero_()
    expect(grad(result.sum(), x)[0], expected.numpy())


def test_a_changed_tensor_stands_for_its_newest_value():
    x = torch.ones(2, requires_grad=True)
    y = x * 1
    y.retain_grad()
    y *= 3
    loss = (y * 5).sum()
    expect(grad(loss, y, retain_graph=True)[0], [5, 5])
    loss.backward()
    expect(y.grad, [5, 5])
    expect(x.grad, [15, 15])


def test_a_view_of_a_leaf_serves_pass_after_pass():
    w = torch.ones(2, 2, requires_grad=True)
    first, second = w.T
    for _ in range(2):
        (first + 3 * second).sum().backward()
    expect(w.grad, [[2, 6], [2, 6]])


def test_a_gradient_accumulates_in_place_unless_a_graph_is_made():
    w = torch.ones(2, requires_grad=True)
    (w * w).sum().backward()
    g = w.grad
    (w * w).sum().backward()
    assert w.grad is g
    (w * w).sum().backward(create_graph=True)
    expect(g, [4, 4])
    expect(w.grad, [6, 6])


def test_and_never_into_memory_that_is_held_elsewhere():
    a, b, seen = leaf(1, 2), leaf(1, 2), []
    weight, seed = torch.eye(2).double(), torch.ones(1, 2).double()
    for _ in range(2):
        F.linear(Same.apply(a, seen) + b, weight).backward(seed)
    expect(torch.cat([*seen, seed]), np.ones((3, 2)))
    for total in (a + b, b + a):
        a.grad, b.grad = seed.clone(), seed.clone()
        total.backward(a.grad)
        expect(b.grad, [[2, 2]])
    a.grad = torch.ones(1).double().expand(1, 2)
    a.sum().backward()
    expect(a.grad, [[2, 2]])


class Work(torch.Hook):
    elements = 0

    def around(self, op, inputs, attrs, proceed):
        results = proceed(op, inputs, attrs)
        self.elements += 1 + results[0].size
        return results


@pytest.mark.parametrize("cut", [torch.unbind, list, lambda x: x.split(1), lambda x: x.chunk(500)])
def test_backward_through_pieces_is_linear_in_the_rows(cut):
    def work(rows):
        x = leaf(rows, 8)
        loss = torch.stack(cut(x)[::2]).sum()
        with Work() as counter:
            loss.backward()
        expect(x.grad[:, 0], [1, 0] * (rows // 2))
        return counter.elements

    assert work(200) < 11 * work(20)


def test_a_loop_of_writes_does_not_visit_every_view_each_time(monkeypatch):
    retired, retire = [], history._retire
    monkeypatch.setattr(history, "_retire", lambda x: (retired.append(0), retire(x)))
    x, out = leaf(100), torch.zeros(100).double()
    for i, row in enumerate(list(out)):
        row += x[i]
    assert len(retired) < 400
    expect(grad(out.sum(), x)[0], np.ones(100))


def test_a_changed_graph_is_freed_without_a_collection():
    gc.collect()
    gc.disable()
    try:
        before, x, out = len(links.unsorted), leaf(2), torch.zeros(3, 2).double()
        for i in (1, 2):
            out[i] = out[i - 1] + x
        out += out.sum()
        memory = weakref.ref(out._array)
        del out
        assert memory() is None and len(links.unsorted) <= before
    finally:
        gc.enable()


def test_a_write_by_another_thread_never_turns_the_clock_back(monkeypatch):
    mine, theirs, owner_of = torch.zeros(2), leaf(2) * 1, storage.owner_of

    def interrupted(array):  # as a thread may be, in the middle of noting its write
        monkeypatch.undo()
        theirs.add_(1)
        return owner_of(array)

    monkeypatch.setattr(storage, "owner_of", interrupted)
    mine[:1].zero_()
    loss = (theirs * theirs).sum()
    mine.zero_()
    loss.backward()


def test_assigning_data_changes_only_the_tensor_that_takes_it():
    online, target = leaf(2), leaf(2)
    loss, stale = (online * online).sum(), (target * target).sum()
    target.data = online.data
    expect(grad(loss, online)[0], 2 * online.numpy())
    with pytest.raises(RuntimeError, match="changed in place"):
        stale.backward()
    assert "_data_version" not in vars(copy.deepcopy(target))  # nothing to another process


def test_a_pickled_result_leaves_its_graph_behind():
    total = leaf(2)
    for _ in range(500):
        total = total + 1
    twin = pickle.loads(pickle.dumps(total))
    assert twin.is_leaf and twin.requires_grad and (twin == total).all()


@pytest.mark.parametrize("compute", [torch.tanh, torch.relu, lambda x: x.exp()[1]])
def test_a_result_that_is_given_other_data_passes_its_gradient_straight_through(compute):
    x = leaf(2, 3)
    rounded, plain = compute(x), compute(x)
    rounded.data = rounded.data.round()
    expect(grad(rounded.sum(), x)[0], grad(plain.sum(), x)[0].numpy())
