import copy

import numpy as np
import pytest

from tinytorch._support.base.hooks import Hook
from tinytorch._support.checks import expect, expect_close, forbid, no_warnings
from tinytorch.core import recurrent as lesson
from tinytorch.core.activations import relu
from tinytorch.core.autograd import gradcheck, numerical_gradient
from tinytorch.core.layers import Layer, Linear
from tinytorch.core.losses import cross_entropy
from tinytorch.core.optimizers import SGD
from tinytorch.core.tensor import Tensor
from tinytorch.core.training import clip_grad_norm


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def leaves(*shapes):
    return [Tensor(normal(*shape, seed=n), True, np.float64) for n, shape in enumerate(shapes)]


def squashed(x):
    return (1 + np.tanh(x / 2)) / 2


class CountNumbers(Hook):
    total = 0

    def around(self, op, inputs, attrs, proceed):
        results = proceed(op, inputs, attrs)
        self.total += (
            0 if op.is_view else np.size(results[0] if type(results) is tuple else results)
        )
        return results


@pytest.mark.exercise("rnn_step")
def test_each_sequence_of_a_batch_has_its_own_state():
    tensors = leaves((2, 3), (2, 3), (3, 3), (3,))
    a, h, w, b = (x.numpy() for x in tensors)
    sums = np.array([a[row] + w @ h[row] + b for row in range(2)])
    expect_close(lesson.rnn_step(*tensors), np.tanh(sums))
    expect_close(lesson.rnn_step(*tensors, activation=relu), sums.clip(0), "Call `activation`.")
    expect_close(lesson.rnn_step(*tensors[:3]), np.tanh(sums - b), "Here the bias is None.")
    assert gradcheck(lesson.rnn_step, tensors)


@pytest.mark.exercise("unroll")
@pytest.mark.parametrize("steps", [1, 4])
def test_the_state_may_be_anything(steps):
    inputs = normal(steps, 2, 3)
    outputs, last = lesson.unroll(
        lambda x, seen: (x[:, :2] * len(seen), (*seen, "step")), Tensor(inputs), ("first",)
    )
    expect_close(outputs, inputs[:, :, :2] * np.arange(1, steps + 1)[:, None, None])
    expect(last, ("first", *["step"] * steps), "Call `step` once for each time step.")


@pytest.mark.exercise("unroll")
def test_the_gradient_goes_back_through_every_step():
    def outputs(inputs, first):
        return lesson.unroll(lambda x, h: (x * h, x + h), inputs, first)[0]

    assert gradcheck(outputs, leaves((3, 2), (2,)))


@pytest.mark.exercise("unroll")
def test_twice_the_steps_are_twice_the_work():
    def work(steps):
        (inputs,) = leaves((steps, 5))
        with CountNumbers() as count:
            lesson.unroll(lambda x, h: (x * h, x + h), inputs, 1.0)[0].sum().backward()
        return count.total

    assert work(40) < 2.2 * work(20), "Use `for x in inputs`, and join the outputs only once."


def states_of(inputs, first, weight):
    states = [first]
    for x in inputs:
        states.append(np.tanh(x + states[-1] @ weight.T))
    return np.array(states)


def by_nudging(upstream, *arrays):
    def loss(at):
        return lambda x: (states_of(*arrays[:at], x, *arrays[at + 1 :])[1:] * upstream).sum()

    return [numerical_gradient(loss(at), x) for at, x in enumerate(arrays)]


@pytest.mark.exercise("rnn_step_backward")
@pytest.mark.parametrize("batch", [1, 3])
def test_one_step_matches_finite_differences(batch):
    inputs, h, weight, upstream = (
        normal(1, batch, 3),
        normal(batch, 3),
        normal(3, 3, seed=1),
        normal(1, batch, 3, seed=2),
    )
    given = [upstream[0], states_of(inputs, h, weight)[1], h, weight]
    kept = copy.deepcopy(given)
    found = lesson.rnn_step_backward(*given)
    for now, before in zip(given, kept):
        expect(now, before, "Do not change the arrays that you are given.")
    wanted = by_nudging(upstream, inputs, h, weight)
    expect_close(found[0], wanted[0][0], "This is the gradient for from_input.")
    expect_close(found[1], wanted[1], "This is the gradient for h.")
    expect_close(found[2], wanted[2], "This is the gradient for the weight.")


@pytest.mark.exercise("backward_through_time")
@pytest.mark.parametrize("steps", [1, 5])
def test_a_sequence_matches_finite_differences(steps):
    arrays, upstream = (
        [normal(steps, 2, 3), normal(2, 3), normal(3, 3)],
        normal(steps, 2, 3, seed=1),
    )
    found = lesson.backward_through_time(upstream.copy(), states_of(*arrays), arrays[2])
    for name, ours, wanted in zip(
        ["inputs", "first state", "weight"], found, by_nudging(upstream, *arrays)
    ):
        expect_close(ours, wanted, f"This is the gradient for the {name}.")
    forbid(lesson.backward_through_time, "backward", "Tensor", hint="Use rnn_step_backward.")


@pytest.mark.exercise("gradient_by_step")
def test_a_memory_that_halves_gives_a_gradient_that_halves():
    left = Tensor(np.tril(0.5 ** np.subtract.outer(np.arange(90), np.arange(90))))

    def halving(x):
        return (left @ (x * x).flatten(1)).reshape(x.shape), "the state"

    inputs = normal(90, 3, 2)
    wanted = 0.5 ** np.arange(89, -1, -1) * np.abs(2 * inputs).mean(axis=(1, 2))
    hint = "Take the absolute values first, and then the mean over the whole batch."
    expect_close(lesson.gradient_by_step(halving, inputs), wanted, hint, atol=0)


@pytest.mark.exercise("lstm_step")
@pytest.mark.parametrize("h_size", [5, 2])
def test_an_lstm_step_one_number_at_a_time(h_size):
    tensors = leaves((2, 20), (2, h_size), (2, 5), (20, h_size), (20,))
    a, h, c, w, b = (x.numpy() for x in tensors)
    wanted = np.zeros((2, 2, 5))
    for row, unit in np.ndindex(2, 5):
        i, f, g, o = (a[row] + w @ h[row] + b)[unit::5]
        memory = squashed(f) * c[row, unit] + squashed(i) * np.tanh(g)
        wanted[:, row, unit] = squashed(o) * np.tanh(memory), memory

    def step(a, h, c, w, b):
        return lesson.stack(list(lesson.lstm_step(a, (h, c), w, b)))

    expect_close(
        step(*tensors), wanted, f"These are the new h and c. The old h has {h_size} columns."
    )
    assert gradcheck(step, tensors)


@pytest.mark.exercise("lstm_step")
def test_an_open_forget_gate_keeps_the_memory_and_its_gradient():
    first = Tensor([[3.0]], requires_grad=True)
    state = Tensor([[0]]), first
    with no_warnings("Use the library's sigmoid and tanh, which never overflow."):
        for _ in range(20):
            state = lesson.lstm_step(Tensor([[-200, 200, 1, 0]]), state, Tensor(np.ones((4, 1))))
    state[1].sum().backward()
    expect_close(state[1], [[3]])
    expect_close(first.grad, [[1]])


@pytest.mark.exercise("gru_step")
def test_a_gru_step_one_number_at_a_time():
    tensors = leaves((2, 12), (2, 4), (12, 4), (12,))
    a, h, w, b = (x.numpy() for x in tensors)
    wanted = np.zeros((2, 4))
    for row, unit in np.ndindex(2, 4):
        given, own = a[row, unit::4], (w @ h[row] + b)[unit::4]
        reset, keep = squashed(given + own)[:2]
        candidate = np.tanh(given[2] + reset * own[2])
        wanted[row, unit] = np.average([h[row, unit], candidate], weights=[keep, 1 - keep])
    expect_close(lesson.gru_step(*tensors), wanted)
    assert gradcheck(lesson.gru_step, tensors)


class Averaging(Layer):
    """A recurrent model that needs none of this lesson's exercises."""

    def __init__(self):
        self.inner, self.head = Linear(1, 2), Linear(2, 4)

    def forward(self, ids, state=None):
        h, c = (0, 0) if state is None else state
        logits = []
        for row in np.asarray(ids):
            h, c = (self.inner(Tensor(row[:, None])) + c).tanh(), c / 2 + h
            logits.append(self.head(h))
        return lesson.stack(logits), (h, c + 0 * h)


@pytest.mark.exercise("train_truncated")
@pytest.mark.parametrize("edges, max_norm", [([0, 2, 4, 5], 0.3), ([0, 3, 6], 99), ([0, 1, 2], 99)])
def test_each_chunk_is_one_update(edges, max_norm):
    inputs, targets = np.random.default_rng(0).integers(4, size=(2, edges[-1], 3))
    model = Averaging()
    twin, wanted, state = copy.deepcopy(model), [], None
    for start, stop in zip(edges, edges[1:]):
        logits, state = twin(inputs[start:stop], state)
        loss = sum(map(cross_entropy, logits, targets[start:stop])) / (stop - start)
        twin.zero_grad()
        loss.backward()
        clip_grad_norm(twin.parameters(), max_norm)
        SGD(twin.parameters(), lr=0.5).step()
        state, wanted = [Tensor(part.numpy()) for part in state], [*wanted, loss.item()]
    optimizer = SGD(model.parameters(), lr=0.5)
    losses = lesson.train_truncated(model, optimizer, inputs, targets, edges[1], max_norm)
    hint = "These are the losses of the chunks. Slice the same rows from `inputs` and `targets`."
    expect_close(losses, wanted, hint)
    expect_close(model.inner.weight, twin.inner.weight, "This is a weight, after the last update.")


@pytest.mark.exercise("continue_text")
@pytest.mark.parametrize("prompt, count", [([2], 5), ([0, 3, 1], 1), ([1, 2], 0)])
def test_the_state_stands_for_all_that_was_read(prompt, count):
    model, offered, picks = Averaging(), [], [3, 0, 2, 2, 1][:count]

    def choose(logits):
        offered.append(logits.numpy())
        assert len(offered) <= count, "Call `choose` once for each new id."
        return picks[len(offered) - 1]

    expect(lesson.continue_text(model, prompt, count, choose), picks)
    whole, _ = model(np.array(prompt + picks)[:, None])
    wanted = whole.numpy()[len(prompt) - 1 : -1, 0]
    expect_close(np.reshape(offered, (-1, 4)), wanted, "These are the logits that `choose` got.")


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
def test_a_layer_is_its_cell_in_a_loop(name):
    layer, cell = getattr(lesson, name)(3, 4), getattr(lesson, f"{name}Cell")(3, 4)
    cell.load_state_dict({key[:-3]: value for key, value in layer.state_dict().items()})
    inputs, state = Tensor(normal(5, 2, 3)), None
    for x, output in zip(inputs, layer(inputs)[0]):
        state = cell(x, state)
        expect_close(output, state[0] if name == "LSTM" else state)
