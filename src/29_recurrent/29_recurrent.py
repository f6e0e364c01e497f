# %% [markdown]
# # 29 · Recurrent networks
#
# Every network that you have trained so far takes an input of a fixed size. But a sentence, a tune
# or a patient's heartbeat can have any length, and what matters now may have happened long ago. You
# read this page one word at a time, and keep a summary in your head. Can a network do the same? And
# can it *learn* what to keep?
#
# By the end of this lesson you will be able to:
#
# - build a network that reads a sequence one step at a time, and keeps a memory;
# - compute its gradient by hand, and measure how that gradient fades with distance;
# - build the LSTM and the GRU, whose gates let a memory last;
# - train one on a long text, and make it write.

# %%
#| export
from collections.abc import Callable
from typing import Any

import numpy as np

from tinytorch._support.tensor.functions import stack
from tinytorch.core.activations import relu, sigmoid, tanh
from tinytorch.core.layers import Layer, Linear, linear
from tinytorch.core.tensor import Array, Tensor, no_grad

# %%
from tinytorch._support.checks import expect, expect_close, forbid

# %% [markdown]
# ## A layer with a memory
#
# A *sequence* is a list of inputs in order, $x_0, x_1, x_2, \ldots$, such as the letters of a text.
# Each position is called a **time step**, even if it has nothing to do with time.
#
# A **recurrent neural network (RNN)** keeps a vector $h$ of H numbers, its **hidden state**, which
# is a summary of all that it has read so far. The state starts as zeros. At each time step, the
# network makes a new state $h'$ from the input $x$ and the old state $h$. (The mark in $h'$ means
# "new". It is not a derivative.)
#
# $$h' = \tanh(\underbrace{W_{ih}\,x + b_{ih}}_{\text{from the input}} + \underbrace{W_{hh}\,h + b_{hh}}_{\text{from the state}})$$
#
# That is two linear layers, a sum and an activation. The letters $ih$ mean "input to hidden", and
# $hh$ "hidden to hidden". tanh keeps every number between −1 and 1, however many steps there are.
# The computation for one time step is called a **recurrent cell**.
#
# Here is a network whose state is one number, with $W_{hh} = 0.5$ and no bias. The part from the
# input is 1 at the first step, and 0 after that. So the states are tanh(1 + 0) = 0.76, then
# tanh(0 + 0.5 × 0.76) = 0.36, and then 0.18. The first input is still there two steps later, like
# an echo.

# %% [markdown]
# ![Three copies of one cell stand in a row. The first state, 0, enters from the left. From below, the cells receive 1, 0 and 0 from the inputs. Each passes its new state to the next cell, and also upwards as an output: 0.76, 0.36 and 0.18. All three use the same weight, 0.5.](diagrams/unrolled.png)

# %% [markdown]
# The part from the input does not depend on the state. So a layer can compute it beforehand, for
# all the time steps, in one large matrix product. Your function gets one step's result, as
# `from_input`.
#
# Write the rest of the formula, on Tensors. It works on a batch of B sequences, with a row for
# each. Use lesson 03's `linear(h, weight, bias)`, which also accepts a bias of `None`. Call
# `activation` in the place of tanh, so that a user can choose another.


# %% nbgrader={"grade": false, "grade_id": "rnn_step", "locked": false, "schema_version": 3, "solution": true}
#| export
def rnn_step(
    from_input: Tensor,
    h: Tensor,
    weight_hh: Tensor,
    bias_hh: Tensor | None = None,
    activation: Callable[[Tensor], Tensor] = tanh,
) -> Tensor:
    """The next hidden state (B, H). `from_input` and `h` are (B, H), and the weight is (H, H)."""
    ### BEGIN SOLUTION
    # The activation comes after the sum, so what the input does can depend on the state.
    return activation(from_input + linear(h, weight_hh, bias_hh))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "rnn_step-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
second = rnn_step(Tensor([[0]]), Tensor([[0.761594]]), Tensor([[0.5]]))
expect_close(second, [[0.363399]], "This is the second step of the example in the text.")
from_input, h, weight = Tensor([[1, -9]]), Tensor([[1, 2]]), Tensor([[0, 10], [1, 0]])
expect_close(
    rnn_step(from_input, h, weight, Tensor([100, 0]), activation=relu),
    [[121, 0]],
    "Here `activation` is ReLU, and there is a bias. As in `linear`, the weight is (out, in).",
)

# %% [markdown]
# ## The loop over time
#
# To read a whole sequence, call the cell once for each time step, and give each call the state
# that the previous one returned. This is called **unrolling** the network. Every step uses the
# *same* weights, so one small cell can read a sequence of any length.
#
# We will meet three kinds of cell, so write a loop that serves them all. `step(x, state)` takes
# one time step's input and the state, and returns a pair: that step's output, and the new state.
# For our RNN, both of them are $h'$. Later, the state will be a tuple, so just pass it along
# without looking inside.
#
# Time is the *first* dimension of `inputs`: its shape is (T, B, ...), for T steps. Return all the
# outputs as one Tensor, and the last state. For example, if `step` adds its input to the state and
# outputs the sum, the inputs 1, 2, 3 and the state 10 give the outputs 11, 13, 16 and the state 16.
#
# Two details keep your loop fast on a long sequence:
#
# - Take the steps with `for x in inputs`, and not as `inputs[t]`. The gradient of `inputs[t]` is an
#   array of zeros as large as *all* of `inputs`, with one step filled in. T such arrays would be
#   T² work. The `for` loop cuts the tensor once, and its gradient joins the pieces once.
# - Collect the outputs in a list, and join them once, at the end. `stack(tensors)` does that along
#   a new first dimension, and autograd can go back through it.


# %% nbgrader={"grade": false, "grade_id": "unroll", "locked": false, "schema_version": 3, "solution": true}
#| export
def unroll(
    step: Callable[[Tensor, Any], tuple[Tensor, Any]], inputs: Tensor, state: Any
) -> tuple[Tensor, Any]:
    """Run `step` over `inputs` (T, B, ...), from `state` -> its T outputs, and the last state."""
    ### BEGIN SOLUTION
    outputs = []
    for x in inputs:
        # The state is the only thing that one step hands to the next.
        output, state = step(x, state)
        outputs.append(output)
    return stack(outputs), state
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "unroll-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
one_two_three = Tensor([[1], [2], [3]], requires_grad=True)
received: list[Tensor] = []


def running_total(x: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
    received.append(x)
    return -(total + x), total + x


outputs, last = unroll(running_total, one_two_three, Tensor([10]))
assert isinstance(outputs, Tensor), "Join the outputs into one Tensor, with `stack`."
hint = (
    "Here `step` returns (-total, total). Collect the first, and give the second to the next call."
)
expect(outputs, [[-11], [-13], [-16]], hint)
expect(last, [16], "This is the last state.")
assert outputs.requires_grad, "Autograd cannot go back through NumPy or `Tensor(...)`. Use `stack`."
made_by = [x.grad_fn.op.name for x in received if x.grad_fn]
assert "index" not in made_by, "Take the steps with `for x in inputs`, and not as `inputs[t]`."

# %% [markdown]
# The code below is given. It makes layers of your two functions. Their base classes create the
# weights and check the shapes. `RNNCell` takes one time step. `RNN(input_size, hidden_size)` takes
# a whole sequence, (T, B, input_size), and returns what your `unroll` does: the outputs, and the
# last state. That state has the shape (1, B, H), where the 1 is the number of layers.

# %%
#| export
from tinytorch._support.nn import recurrence


class Unrolled(recurrence.RNNBase):
    """The base of the recurrent layers. It computes every step's `from_input`, and unrolls a cell."""

    def _unroll(self, *arguments: Any) -> tuple[Tensor, Any]:
        return unroll(*arguments)


class RNNCell(recurrence.RNNCellBase):
    """One step of an RNN: x (B, input_size) and h (B, hidden_size), by default zeros -> the next h.

    >>> print(RNNCell(3, 5)(Tensor(np.ones((2, 3)))).shape)
    (2, 5)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.mode, self.nonlinearity = recurrence.plain_mode(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def _step(self, *arguments: Any) -> Tensor:
        return rnn_step(*arguments, activation=tanh if self.nonlinearity == "tanh" else relu)  # type: ignore[misc]


class RNN(Unrolled):
    """A plain recurrent layer: (T, B, input_size) -> the outputs (T, B, hidden_size), the last h.

    Its other settings are those of `nn.modules.rnn.RNNBase`.

    >>> outputs, h = RNN(3, 5)(Tensor(np.ones((7, 2, 3))))
    >>> print(outputs.shape, h.shape)
    (7, 2, 5) (1, 2, 5)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *settings: Any,
        **named: Any,
    ) -> None:
        self.mode, self.nonlinearity = recurrence.plain_mode(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, num_layers, *settings, **named)

    _step = RNNCell._step


# %% [markdown]
# ## Backpropagation through time
#
# An unrolled RNN is just a deep network, with a layer for each time step, so your autograd can
# already find its gradient. That is called **backpropagation through time (BPTT)**. We will do it
# by hand once, because the formulas show what goes wrong with long sequences.
#
# Start with one step. We leave out the bias, and write $a$ for `from_input` and $W$ for $W_{hh}$.
# With a row for each sequence of the batch, the step is
#
# $$z = a + h\,W^\top, \qquad h' = \tanh(z)$$
#
# Let $G$ be the upstream gradient, for $h'$. Go back with three rules from lesson 05:
#
# - The slope of tanh is 1 minus the square of its *output*. Multiply $G$ by that, element by
#   element, to get the gradient for $z$, which we call $D$.
# - A sum hands its gradient to both terms unchanged.
# - If $h\,W^\top$ has the upstream gradient $D$, then $h$ gets $D\,W$, and $W$ gets $D^\top h$.
#   These are matrix products.
#
# Take the last step of our example, where $h = 0.36$ and $h' = 0.18$, with $G = 1$. Then
# $D = 1 - 0.18^2 = 0.97$. So $a$ gets 0.97, $h$ gets 0.97 × 0.5 = 0.48, and $W$ gets
# 0.97 × 0.36 = 0.35.
#
# Write this on NumPy arrays, without autograd. Do not change the arrays that you are given.


# %% nbgrader={"grade": false, "grade_id": "rnn_step_backward", "locked": false, "schema_version": 3, "solution": true}
#| export
def rnn_step_backward(
    upstream: Array, new_h: Array, h: Array, weight_hh: Array
) -> tuple[Array, Array, Array]:
    """The gradients for `from_input` (B, H), for `h` (B, H) and for the weight (H, H)."""
    ### BEGIN SOLUTION
    # new_h is tanh(z) already, so z itself is not needed.
    grad_z = upstream * (1 - new_h**2)
    return grad_z, grad_z @ weight_hh, grad_z.T @ h
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "rnn_step_backward-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rng = np.random.default_rng(0)
leaves = [Tensor(rng.normal(size=shape), True, np.float64) for shape in [(2, 3), (2, 3), (3, 3)]]
new_h, upstream = tanh(leaves[0] + linear(leaves[1], leaves[2])), rng.normal(size=(2, 3))
new_h.backward(upstream)
kept = upstream.copy()
by_hand = rnn_step_backward(upstream, *(x.numpy().copy() for x in (new_h, *leaves[1:])))
expect(len(by_hand), 3, "Return three gradients.")
hints = [
    "This is D, the gradient for from_input. `new_h` is already the output of tanh.",
    "This is the gradient for h. The step used W transposed, so going back uses W itself.",
    "This is the gradient for the weight. It uses the old h, and it is D that is transposed.",
]
for found, leaf, hint in zip(by_hand, leaves, hints):
    expect_close(found, leaf.grad, hint)
expect(upstream, kept, "Do not change `upstream`.")
forbid(rnn_step_backward, "backward", "Tensor", hint="Use the formulas, on arrays.")

# %% [markdown]
# Now go back through the whole sequence, from the last step to the first. Two things are used more
# than once, and as always in backpropagation, their gradients add up:
#
# - Each state is used *twice*: as an output, and by the next step. So its whole gradient is the
#   upstream gradient for that output, plus what comes back from the next step. The last state has
#   no next step, so it gets only the upstream gradient.
# - The weight is used at *every* step. Its gradient is the sum of what all the steps give it.

# %% [markdown]
# ![Gradients flow from right to left through three cells. From above, the outputs bring the upstream gradients 0, 0 and 1, each of which is added to what comes back from the right. The cells pass back 0.48, 0.21 and 0.04. The gradients for the inputs are 0.09, 0.42 and 0.97. The steps give the weight 0, 0.32 and 0.35, which add up to 0.67.](diagrams/backwards.png)

# %% [markdown]
# In the picture, only the last output matters to the loss. In your function, any of them may:
# `upstream[t]` is the upstream gradient for output `t`.
#
# `states` has T + 1 entries, because it begins with the first state. So step `t` turned `states[t]`
# into `states[t + 1]`. Call your `rnn_step_backward` once for each step. (These are arrays, with no
# autograd, so indexing them costs nothing.)


# %% nbgrader={"grade": false, "grade_id": "backward_through_time", "locked": false, "schema_version": 3, "solution": true}
#| export
def backward_through_time(
    upstream: Array, states: Array, weight_hh: Array
) -> tuple[Array, Array, Array]:
    """The gradients for every `from_input` (T, B, H), the first state (B, H) and the weight (H, H).

    `upstream` is (T, B, H), and `states` is (T + 1, B, H).
    """
    grad_inputs, grad_weight = np.empty_like(upstream), np.zeros_like(weight_hh)
    grad_h = np.zeros_like(states[0])  # what has come back from the later steps
    ### BEGIN SOLUTION
    for t in reversed(range(len(upstream))):
        # Step t's new state was both an output and the next step's old state.
        whole = upstream[t] + grad_h
        grad_inputs[t], grad_h, part = rnn_step_backward(whole, states[t + 1], states[t], weight_hh)
        grad_weight += part
    ### END SOLUTION
    return grad_inputs, grad_h, grad_weight


# %% nbgrader={"grade": true, "grade_id": "backward_through_time-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
states = np.array([0, 0.761594, 0.363399, 0.179726]).reshape(4, 1, 1)
by_hand = backward_through_time(np.array([[[0.0]], [[0]], [[1]]]), states, np.array([[0.5]]))
hint = (
    "These are the picture's gradients for the inputs. Start at the last step, and pass each "
    "step's gradient for h to the step before it. Step t's new_h is states[t + 1]."
)
expect_close(by_hand[0].ravel(), [0.088185, 0.419952, 0.967699], hint)
hint = "This is the picture's gradient for the first state: what step 0 passes back."
expect_close(by_hand[1].ravel(), [0.044092], hint)
hint = "This is the picture's gradient for the weight. Add up the parts from all the steps."
expect_close(by_hand[2].ravel(), [0.671494], hint)

rng = np.random.default_rng(0)
leaves = [Tensor(rng.normal(size=shape), True, np.float64) for shape in [(4, 2, 3), (2, 3), (3, 3)]]
history, upstream = [leaves[1]], rng.normal(size=(4, 2, 3))
for from_input in leaves[0]:
    history.append(tanh(from_input + linear(history[-1], leaves[2])))
stack(history[1:]).backward(upstream)
kept = upstream.copy()
by_hand = backward_through_time(upstream, stack(history).numpy().copy(), leaves[2].numpy().copy())
for found, leaf, name in zip(by_hand, leaves, ["inputs", "first state", "weight"]):
    hint = f"This is the gradient for the {name}. Here every output has an upstream gradient."
    expect_close(found, leaf.grad, hint)
expect(upstream, kept, "Do not change `upstream`. `upstream[t] += ...` writes into it.")

# %% [markdown]
# ## The gradient that fades
#
# Your formulas agree with your autograd. Now look at the numbers along the bottom of the picture,
# from right to left: 0.97, 0.42, 0.09. At each step back, the gradient is multiplied by the weight,
# and by a slope of tanh, which is at most 1. These are lesson 05's *vanishing gradients*, but far
# worse, because a sequence may have hundreds of steps. If each one halves the gradient, 30 steps
# leave a billionth.
#
# Let us measure it. Run a layer on a sequence `x`, and add up all the numbers in its *last* output.
# The gradient of that sum for `x[t]` says how much the last output depends on what was read at
# step `t`.
#
# `layer(x)` returns the outputs and the last state. `grad(total, x)`, from lesson 05, returns a
# tuple with one entry: the gradient for `x`. Use it instead of `backward`, which would also fill
# the `.grad` of the layer's weights. Return a NumPy array with one number for each time step: the
# mean of the absolute values of that step's gradient.

# %%
#| export
from tinytorch.core.autograd import grad


# %% nbgrader={"grade": false, "grade_id": "gradient_by_step", "locked": false, "schema_version": 3, "solution": true}
#| export
def gradient_by_step(layer: Callable[[Tensor], tuple[Tensor, Any]], inputs: Array) -> Array:
    """How much a layer's last output depends on each step of its inputs: (T, B, size) -> (T,)."""
    x = Tensor(inputs, requires_grad=True)
    ### BEGIN SOLUTION
    outputs, _ = layer(x)
    (gradient,) = grad(outputs[-1].sum(), x)
    # Without the absolute value, gradients of opposite signs would cancel in the mean.
    return np.abs(gradient.numpy()).mean(axis=(1, 2))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "gradient_by_step-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
factors = Tensor(np.multiply.outer([1.0, 10, 100], [[1, -3], [-2, 2]]), requires_grad=True)
sizes = gradient_by_step(lambda x: ((x * factors).cumsum(0), None), np.ones((3, 2, 2)))
assert isinstance(sizes, np.ndarray), "Return a NumPy array. A Tensor has `.numpy()`."
expect_close(
    sizes,
    [2, 20, 200],
    "Sum only the last output. Its gradient for step 0 is [[1, -3], [-2, 2]] here. "
    "Take the absolute values first, and then the mean of all four.",
)
assert factors.grad is None, "Use `grad`. `backward` leaves gradients on the layer's weights."

# %% [markdown]
# Here is an untrained RNN, reading 60 steps of random numbers. We also try it with $W_{hh}$ made
# larger. Before you run the cell, predict the shape of the curves. The vertical axis is
# logarithmic.

# %%
import matplotlib.pyplot as plt

from tinytorch.core.tensor import generator, manual_seed


def draw_gradients(layers: dict[str, Layer]) -> None:
    noise = np.random.default_rng(0).normal(size=(60, 16, 8))
    plt.figure(figsize=(6.4, 3.6), layout="constrained")
    for name, layer in layers.items():
        plt.semilogy(gradient_by_step(layer, noise)[::-1], label=name)
    plt.xlabel("steps before the last output")
    plt.ylabel("size of the gradient")
    plt.legend()
    plt.show()


def scaled_rnn(factor: float) -> RNN:
    manual_seed(0)
    layer = RNN(8, 32)
    layer.weight_hh_l0.data *= factor
    return layer


draw_gradients({f"RNN, weight × {factor}": scaled_rnn(factor) for factor in (1, 2, 8)})

# %% [markdown]
# A straight line on this axis means that every step multiplies the gradient by about the same
# factor. With the usual weights, an input from 20 steps ago has about a millionth of the effect of
# the latest one. Training follows the gradient, so it can hardly learn to use that input.
#
# A larger weight makes the gradient fade more slowly, but a still larger one gives *exploding
# gradients*. The range between the two is narrow, and nothing keeps the weight there during
# training. Lesson 07's gradient clipping makes an explosion harmless, and recurrent networks are
# nearly always trained with it. But no clipping can bring back a gradient that has vanished.
#
# ## The LSTM
#
# The trouble is that an RNN *rewrites* its whole state at every step, through a matrix and a tanh.
# We would like a memory that stays as it is, unless there is a reason to change it.
#
# The **long short-term memory (LSTM)** has such a memory: a second vector $c$, the **cell state**.
# Its whole state is the pair $(h, c)$. It changes $c$ only through *gates*. As in lesson 02, a gate
# is a sigmoid, whose value from 0 to 1 says how much of something gets through.
#
# An LSTM computes the same sum as an RNN, the part from the input plus the part from $h$. But its
# weights have four times as many rows, so the sum has 4H numbers. It cuts them into four pieces, in
# this order:
#
# | piece | goes through | is called | and decides |
# |---|---|---|---|
# | first | sigmoid | $i$, the **input gate** | how much to write |
# | second | sigmoid | $f$, the **forget gate** | how much of the memory to *keep* |
# | third | tanh | $g$, the *candidate* | what to write |
# | fourth | sigmoid | $o$, the **output gate** | how much of the memory to show |
#
# Then, with every product taken element by element:
#
# $$c' = f\,c + i\,g, \qquad h' = o\,\tanh(c')$$

# %% [markdown]
# ![The cell state runs along the top. It starts at 1, is multiplied by the forget gate 0.88, has the input gate 0.5 times the candidate 0.76 added to it, and leaves as 1.26. A branch takes its tanh and multiplies that by the output gate 0.27, which gives the new hidden state 0.23. The four values come from the sums 0, 2, 1 and minus 1.](diagrams/lstm.png)

# %% [markdown]
# Follow the top line, from $c$ to $c'$. It passes no matrix and no tanh. Going back along it, the
# gradient is multiplied only by $f$. Where $f$ is near 1, both the memory and its gradient last for
# many steps. And each of the H numbers has gates of its own, so some can stay the same while others
# change.
#
# Write the step, and return the new pair. `x.chunk(4, dim=1)` cuts the columns of a Tensor into
# four equal pieces. Use it, and not slices of the size of `h`. (With the layer's setting
# `proj_size`, which we do not use here, `h` is shorter than `c`.)


# %% nbgrader={"grade": false, "grade_id": "lstm_step", "locked": false, "schema_version": 3, "solution": true}
#| export
def lstm_step(
    from_input: Tensor,
    state: tuple[Tensor, Tensor],
    weight_hh: Tensor,
    bias_hh: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The next (h, c), each (B, H). `from_input` is (B, 4H), and the weight has 4H rows."""
    h, c = state
    ### BEGIN SOLUTION
    # One product serves all four pieces.
    i, f, g, o = (from_input + linear(h, weight_hh, bias_hh)).chunk(4, dim=1)
    new_c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(new_c), new_c
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "lstm_step-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
state, no_weight = (Tensor([[0.5]]), Tensor([[1]])), Tensor(np.zeros((4, 1)))
h, c = lstm_step(Tensor([[0, 2, 1, -1]]), state, no_weight)
hint = "This is the new c in the picture. The pieces are i, f, g, o, and the result is (h, c)."
expect_close(c, [[1.261594]], hint)
expect_close(h, [[0.229004]], "This is the new h in the picture. It is made from the new c.")
expect(state[1], [[1]], "Do not change the old c: `*=` and `+=` write into it.")
h, c = lstm_step(
    Tensor([[1, 0, 0, 0]]), state, Tensor([[-2], [2], [2], [0]]), Tensor([0, 1, 0, -1])
)
expect_close(stack([h, c]), [[[0.229004]], [[1.261594]]], "Here h and the bias add to the sums.")
h, c = lstm_step(
    Tensor([[-99, 99, 99, -99, 0, -99, 0, 0]]), (h, Tensor([[7, 7]])), Tensor(np.zeros((8, 1)))
)
expect_close(c, [[7, -1]], "The first number is kept, and the second is replaced. Use `chunk`.")

# %% [markdown]
# ## The GRU
#
# In an LSTM, keeping the old and writing the new have a gate each. The **gated recurrent unit
# (GRU)** lets one gate do both: whatever it does not keep, it replaces. It needs no cell state, and
# has three pieces instead of four, so it has three quarters of the weights. It often learns just
# as well.
#
# This time, do *not* add the two parts first. Cut `from_input` into three pieces, $a_r$, $a_z$ and
# $a_n$, in that order. Cut the part from the state, $W_{hh}\,h + b_{hh}$, into $s_r$, $s_z$ and
# $s_n$. Then, with $\sigma$ for the sigmoid, and every product taken element by element:
#
# $$r = \sigma(a_r + s_r), \qquad z = \sigma(a_z + s_z)$$
#
# $$n = \tanh(a_n + r\,s_n), \qquad h' = z\,h + (1 - z)\,n$$
#
# The **reset gate** $r$ decides how much the old state counts in the candidate $n$. The **update
# gate** $z$ decides how much of the old state to *keep*, like an LSTM's forget gate.

# %% [markdown]
# ![The hidden state runs along the top. It starts at 0.5, is multiplied by the update gate 0.88, has 0.12 times the candidate 0.96 added to it, and leaves as 0.56. The candidate is the tanh of 1 plus the reset gate 0.5 times 2.](diagrams/gru.png)


# %% nbgrader={"grade": false, "grade_id": "gru_step", "locked": false, "schema_version": 3, "solution": true}
#| export
def gru_step(
    from_input: Tensor, h: Tensor, weight_hh: Tensor, bias_hh: Tensor | None = None
) -> Tensor:
    """The next hidden state (B, H). `from_input` is (B, 3H), and the weight is (3H, H)."""
    ### BEGIN SOLUTION
    a_r, a_z, a_n = from_input.chunk(3, dim=1)
    s_r, s_z, s_n = linear(h, weight_hh, bias_hh).chunk(3, dim=1)
    r, z = sigmoid(a_r + s_r), sigmoid(a_z + s_z)
    # The reset gate acts on the state's part alone, which is why the parts were not added first.
    n = tanh(a_n + r * s_n)
    return z * h + (1 - z) * n
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "gru_step-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
h, weight = Tensor([[0.5]]), Tensor([[0], [0], [4]])
hint = "This is the picture's example. z multiplies the old h, and r multiplies only s_n."
expect_close(gru_step(Tensor([[0, 2, 1]]), h, weight), [[0.555314]], hint)
expect_close(
    gru_step(Tensor([[1, 1, 1]]), h, Tensor([[-2], [0], [0]]), Tensor([0, 1, 2])),
    [[0.555314]],
    "Here s_r and s_z are not 0, and there is a bias. It belongs to the state's part.",
)
expect_close(gru_step(Tensor([[0, 99, 1]]), h, weight), [[0.5]], "Where z is 1, h stays as it is.")

# %% [markdown]
# The code below is given. It makes layers of your two new steps, which are used just like `RNN`.


# %%
#| export
class LSTMCell(recurrence.RNNCellBase):
    """One step of an LSTM: x (B, input_size) and (h, c), by default zeros -> the next (h, c).

    >>> h, c = LSTMCell(3, 5)(Tensor(np.ones((2, 3))))
    >>> print(h.shape, c.shape)
    (2, 5) (2, 5)
    """

    mode = "LSTM"

    def _step(self, *arguments: Any) -> tuple[Tensor, Tensor]:
        return lstm_step(*arguments)


class LSTM(Unrolled):
    """An LSTM layer: (T, B, input_size) -> the outputs (T, B, hidden_size), and the last (h, c).

    Its settings are those of `nn.modules.rnn.RNNBase`.

    >>> outputs, (h, c) = LSTM(3, 5, num_layers=2)(Tensor(np.ones((7, 4, 3))))
    >>> print(outputs.shape, c.shape)
    (7, 4, 5) (2, 4, 5)
    """

    mode, _step = "LSTM", LSTMCell._step


class GRUCell(recurrence.RNNCellBase):
    """One step of a GRU: x (B, input_size) and h (B, hidden_size), by default zeros -> the next h.

    >>> print(GRUCell(3, 5)(Tensor(np.ones((2, 3)))).shape)
    (2, 5)
    """

    mode = "GRU"

    def _step(self, *arguments: Any) -> Tensor:
        return gru_step(*arguments)


class GRU(Unrolled):
    """A GRU layer: (T, B, input_size) -> the outputs (T, B, hidden_size), and the last h.

    Its settings are those of `nn.modules.rnn.RNNBase`.

    >>> outputs, h = GRU(3, 5, bidirectional=True)(Tensor(np.ones((7, 4, 3))))
    >>> print(outputs.shape, h.shape)
    (7, 4, 10) (2, 4, 5)
    """

    mode, _step = "GRU", GRUCell._step


# %% [markdown]
# Do gates cure the vanishing gradient? Not by themselves. An untrained layer's sums are all near 0,
# so its gates are near sigmoid(0) = 0.5, and it forgets half of its memory at every step.
#
# But we can choose where a gate starts. Add 4 to the bias of an LSTM's forget gate, or of a GRU's
# update gate, and it starts at sigmoid(4) = 0.98. In an LSTM we also subtract 4 from the input
# gate's bias, so that the memory does not fill up with every input that it reads. The layer then
# starts out remembering, and has to learn when to forget.


# %%
def remembering(layer: Unrolled) -> Unrolled:
    pieces = layer.bias_hh_l0.detach().split(layer.hidden_size)
    pieces[1].add_(4)  # an LSTM's forget gate, or a GRU's update gate
    if isinstance(layer, LSTM):
        pieces[0].sub_(4)
    return layer


draw_gradients(
    {
        "RNN": scaled_rnn(1),
        "LSTM, gates at 0.5": LSTM(8, 32),
        "LSTM, remembering": remembering(LSTM(8, 32)),
        "GRU, remembering": remembering(GRU(8, 32)),
    }
)

# %% [markdown]
# With their gates set to remember, the LSTM and the GRU lose less of the gradient in 60 steps
# than the RNN does in about five, and nothing explodes.
#
# ## Use it: remember one letter
#
# Here is a task that needs nothing but memory. A sequence is made of random small letters, from e
# to h, which do not matter. But somewhere in its first quarter stands one capital, from A to D, as
# in `fCehgge…h`. At the end, the network must name the capital. Guessing gets a quarter right.
#
# Each letter goes in as a one-hot vector, like the labels of lesson 04, and a linear layer turns
# the last output into four logits. Both networks get the same sequences, the same optimizer and the
# same number of updates. The RNN has the larger state, so that it has about as many parameters. The
# LSTM starts with its gates set by `remembering`.

# %%
#| export
from tinytorch.core.losses import cross_entropy
from tinytorch.core.optimizers import Optimizer
from tinytorch.core.training import clip_grad_norm

# %%
from tinytorch.core.optimizers import Adam


def learn_to_recall(layer: Unrolled, length: int, updates: int = 140) -> list[float]:
    """The accuracy on each batch, before training on it. Every batch is new."""
    rng, head = np.random.default_rng(0), Linear(layer.hidden_size, 4)
    parameters = [*layer.parameters(), *head.parameters()]
    optimizer, accuracies = Adam(parameters, lr=0.03), []
    for _ in range(updates):
        capitals, letters = rng.integers(4, size=32), rng.integers(4, 8, size=(length, 32))
        letters[rng.integers(length // 4, size=32), np.arange(32)] = capitals
        outputs, _ = layer(Tensor(np.eye(8)[letters]))
        logits = head(outputs[-1])
        optimizer.zero_grad()
        cross_entropy(logits, capitals).backward()
        clip_grad_norm(parameters, 1.0)
        optimizer.step()
        accuracies.append((logits.argmax(1).numpy() == capitals).mean())
    return accuracies


manual_seed(0)
plt.figure(figsize=(6.4, 3.4), layout="constrained")
for layer, length in [(RNN(8, 36), 8), (RNN(8, 36), 60), (remembering(LSTM(8, 16)), 60)]:
    name, size = (
        f"{type(layer).__name__}, {length} steps",
        sum(p.numel() for p in layer.parameters()),
    )
    by_tens = np.reshape(learn_to_recall(layer, length), (-1, 10)).mean(axis=1)
    plt.plot(10 * np.arange(1, len(by_tens) + 1), 100 * by_tens, "o-", label=name)
    print(f"{name:15} {size:,} parameters, {by_tens[-1]:4.0%} right at the end")
plt.axhline(25, color="grey", linestyle=":", label="guessing")
plt.xlabel("updates")
plt.ylabel("% right")
plt.legend()
plt.show()

# %% [markdown]
# The RNN learns to get most or all short sequences right, so it is able to hold a letter. Over
# 60 steps it does no better than guessing, because almost no gradient reaches the step that read
# the capital. The LSTM finds out that it should write to its memory only for capitals.
#
# This does not prove that no RNN can do it. With much more training, or carefully chosen initial
# weights, one may. Gates make it much easier.

# %% [markdown]
# **Written question.** Run `learn_to_recall(LSTM(8, 16), 60)`, without `remembering`. What is the
# mean of the last ten accuracies that it returns? This layer has all the same gates, and could
# *compute* the answer just as well. Use the plot of the gradients to explain what you find.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-first-gates", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# It stays near 25%, like the RNN. Its forget gates start near 0.5, so over the 45 steps or more
# from the capital to the end, both the memory and its gradient shrink by a factor of $10^{10}$ or
# more, as the plot shows. Weights that solve the task exist, but training only follows the
# gradient. The part of it that comes from the capital is lost among the far larger parts from the
# last few letters, which are noise. So the gates must start in a position that lets the gradient
# through.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports the accuracy of a run, normally near 25%, and links it to forget gates that
#   start near 0.5, so that the gradient vanishes before it reaches the capital.
# - 1 point: tells what a layer can represent from what training can find: the right weights exist,
#   but no useful gradient leads to them.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Training on a long text
#
# Now for real data. A *language model* reads a text, and at each step predicts the next character.
# We number the characters, and call those numbers *ids*. The given model makes each id a one-hot
# vector, runs your LSTM, and turns every output into a logit for each character that could follow.


# %%
#| export
class CharacterModel(Layer):
    """An LSTM that predicts the next id: ids (T, B), a state -> logits (T, B, vocab_size), a state.

    >>> logits, (h, c) = CharacterModel(27, hidden_size=8)([[5], [8], [2]])
    >>> print(logits.shape)
    (3, 1, 27)
    """

    def __init__(self, vocab_size: int, hidden_size: int) -> None:
        self.lstm, self.head = LSTM(vocab_size, hidden_size), Linear(hidden_size, vocab_size)

    def forward(self, ids: Any, state: Any = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        one_hot = np.asarray(ids)[..., None] == np.arange(self.lstm.input_size)
        outputs, state = self.lstm(Tensor(one_hot), state)
        return self.head(outputs), state


# %% [markdown]
# We cut a long text into B equal parts, and read them side by side, as the columns of an array
# (T, B). But T is still in the thousands. Backpropagation through all of it would keep every step's
# tensors in memory, and would give just one update for each reading of the text.
#
# So we read a *chunk* of a few steps, update the weights, and go on to the next chunk. The state
# carries on from chunk to chunk, so the model still remembers what it has read. But the gradient
# stops at the start of each chunk. This is **truncated BPTT**.

# %% [markdown]
# ![Seven steps of text, from the word networks, are cut into chunks of three, three and one. Above each input stands its target, which is the next letter. The state passes forwards through all the chunks, and is detached between them. Each chunk's gradient goes back only to the start of that chunk.](diagrams/truncated.png)

# %% [markdown]
# To stop the gradient, give the next chunk `h.detach()` and `c.detach()`, which have the same
# numbers but no computational graph. If you forget, `backward` tries to go on into the previous
# chunk's graph, which has been freed, and raises an error.
#
# Write one pass over a text. `inputs` and `targets` are arrays of ids, both (T, B), and
# `targets[t]` is what follows `inputs[t]`. Each chunk has `chunk_size` steps, but the last may be
# shorter. For each chunk:
#
# 1. Call `model(ids, state)`, which returns the logits and the new state. The first state is `None`.
# 2. Take the loss over all the chunk's steps and columns. `cross_entropy` takes logits
#    (N, vocab_size) and labels (N,), so reshape both.
# 3. Make one update, as in lesson 07, with `clip_grad_norm(model.parameters(), max_norm)` between
#    the backward pass and the optimizer's step.
#
# Return a list of the chunks' losses, as Python floats.


# %% nbgrader={"grade": false, "grade_id": "train_truncated", "locked": false, "schema_version": 3, "solution": true}
#| export
def train_truncated(
    model: Layer,
    optimizer: Optimizer,
    inputs: Array,
    targets: Array,
    chunk_size: int,
    max_norm: float,
) -> list[float]:
    """Read `inputs` (T, B) once, with an update after every `chunk_size` steps. Gives the losses."""
    ### BEGIN SOLUTION
    losses, state = [], None
    for start in range(0, len(inputs), chunk_size):
        chunk = slice(start, start + chunk_size)
        logits, (h, c) = model(inputs[chunk], state)
        loss = cross_entropy(logits.reshape(-1, logits.shape[-1]), targets[chunk].reshape(-1))
        optimizer.zero_grad()
        loss.backward()
        clip_grad_norm(model.parameters(), max_norm)
        optimizer.step()
        # The next chunk gets the state's numbers, but not the graph that made them.
        state = h.detach(), c.detach()
        losses.append(loss.item())
    return losses
    ### END SOLUTION


# %%
from tinytorch.core.optimizers import SGD


# %% nbgrader={"grade": true, "grade_id": "train_truncated-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
class Watched(Layer):
    """A small stand-in for a model. Its state counts the steps, and it notes what it is given."""

    def __init__(self) -> None:
        self.scores, self.lengths, self.counts = Linear(1, 3, bias=False), [], []  # type: ignore[var-annotated]
        self.scores.weight.data *= 0

    def forward(self, ids: Array, state: Any) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        for part in state or ():
            assert not part.requires_grad, (
                "Detach both h and c before the next chunk. `detach()` returns a new Tensor."
            )
        self.lengths.append(len(ids))
        self.counts.append(None if state is None else [part.item() for part in state])
        count = (0 if state is None else state[0]) + len(ids) + 0 * self.scores.weight.sum()
        return self.scores(Tensor(np.asarray(ids, np.float32)[..., None])), (count, -count)


model, inputs = Watched(), np.ones((7, 2), np.int64)
losses = train_truncated(model, SGD(model.parameters(), lr=1), inputs, 0 * inputs, 3, max_norm=9)
expect(model.lengths, [3, 3, 1], "These are the lengths of the chunks, for 7 steps in chunks of 3.")
expect(model.counts, [None, [3, -3], [6, -6]], "Give each chunk the (h, c) that the last one left.")
assert all(isinstance(loss, float) for loss in losses), "Keep `loss.item()`, and not the Tensor."
hint = "These are the losses. Does each chunk have its own zero_grad, backward and step?"
expect_close(losses, [1.098612, 0.551445, 0.328988], hint)
model = Watched()
train_truncated(model, SGD(model.parameters(), lr=1), inputs, 0 * inputs, 7, max_norm=0.1)
moved = np.linalg.norm(model.scores.weight.numpy())
expect_close(moved, 0.1, "This is the length of one update. Clip after `backward`, before `step`.")
model, inputs, targets = Watched(), np.array([[1, 2], [0, 0]]), np.array([[0, 1], [2, 2]])
train_truncated(model, SGD(model.parameters(), lr=1), inputs, targets, 2, max_norm=9)
hint = "This is the weight after one update. The label for logits[t, b] is targets[t, b]."
expect_close(model.scores.weight, [[0], [0.25], [-0.25]], hint)

# %% [markdown]
# A model that predicts the next character can also write. Let it read a *prompt*, which is the
# start of a text. Choose a character from its last prediction, give it that character as its next
# input, and repeat.
#
# The state is a summary of all that came before, so the model never has to read anything twice.
# Call it once with the whole prompt, and after that with just one id at a time, and the state. It
# takes ids of shape (T, B), and here B is 1. So the prompt `[5, 8]` goes in as `[[5], [8]]`.
#
# `choose(logits)` takes one step's logits, a Tensor (vocab_size,), and returns an id. Return a list
# of the `count` new ids, without the prompt. The line `@no_grad()` turns recording off, since
# nothing is trained here.


# %% nbgrader={"grade": false, "grade_id": "continue_text", "locked": false, "schema_version": 3, "solution": true}
#| export
@no_grad()
def continue_text(
    model: Callable[..., Any], prompt: list[int], count: int, choose: Callable[[Tensor], int]
) -> list[int]:
    """The `count` ids that a recurrent model writes after `prompt`, which is not empty."""
    ### BEGIN SOLUTION
    written: list[int] = []
    unread, state = prompt, None
    for _ in range(count):
        logits, state = model(np.array(unread)[:, None], state)
        # Only the last step's logits are about a character that is not known yet.
        unread = [choose(logits[-1, 0])]
        written += unread
    return written
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "continue_text-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
steps_read: list[int] = []


def last_digit_of_sum(ids: Any, state: Any = None) -> tuple[Tensor, Any]:
    ids = np.asarray(ids).astype(np.int64)
    assert ids.shape[1:] == (1,), f"The model takes ids of shape (T, 1), not {ids.shape}."
    steps_read.append(len(ids))
    totals = (0 if state is None else state[0]) + ids.cumsum(axis=0)
    return Tensor(np.eye(10)[totals % 10]), (totals[-1], None)


def likeliest(logits: Tensor) -> int:
    expect(logits.shape, (10,), "Give `choose` the logits of the last step, for the one sequence.")
    return int(logits.argmax())


prompt = [1, 2, 4]
written = continue_text(last_digit_of_sum, prompt, 4, likeliest)
hint = (
    "This model predicts the last digit of the sum of all that it has read. "
    "Choose from the logits of the last step, and give each call the state from the previous one."
)
expect(written, [7, 4, 8, 6], hint)
assert sum(steps_read) <= 7, "Read each id only once. The state remembers the earlier ones."
expect(prompt, [1, 2, 4], "Do not change the caller's list.")

# %% [markdown]
# ## Use it: an LSTM that writes
#
# Our text is Python's own manual, reduced to small letters, spaces and full stops. The model reads
# it just once, in 32 columns and chunks of 16 steps. It starts by knowing nothing, not even that
# there are words. To write, we draw each character at random, with the model's probabilities.
# Multiplying the logits by 2 first makes it prefer its safer guesses.

# %%
import re

from tinytorch._support.datasets import load_text

text = " ".join(re.findall(r"[a-z]+\.?", load_text().lower()))[: 32 * 6400 + 1]
alphabet = sorted(set(text))
ids = np.searchsorted(alphabet, list(text))
inputs, targets = ids[:-1].reshape(32, -1).T, ids[1:].reshape(32, -1).T


def draw_one(logits: Tensor) -> int:
    chances = (2 * logits.double()).softmax(0).numpy()
    return int(generator.choice(len(chances), p=chances))


def show_writing(model: Layer, start: str = "the value of ") -> None:
    written = continue_text(model, [alphabet.index(letter) for letter in start], 140, draw_one)
    print(f"    {start}{''.join(alphabet[each] for each in written)}\n")


manual_seed(0)
writer = CharacterModel(len(alphabet), hidden_size=96)
optimizer = Adam(writer.parameters(), lr=0.02)
print(f"Untrained. Guessing evenly has a loss of {np.log(len(alphabet)):.2f}.")
show_writing(writer)
for part in (slice(0, 640), slice(640, None)):
    losses = train_truncated(writer, optimizer, inputs[part], targets[part], 16, max_norm=1.0)
    print(f"After {len(losses)} more updates, the latest loss is {np.mean(losses[-20:]):.2f}.")
    show_writing(writer)

# %% [markdown]
# First it learns which letters are common, and how long a word is. Then it learns to spell the
# manual's favourite words, and to put a few of them in order. It makes no sense yet. A larger model
# that reads for an hour gets the grammar mostly right too. Try your own `start`.
#
# ## Optimise: why the order of the work matters
#
# The next cell gives an LSTM 512 inputs in three ways: as one long sequence, as 16 shorter ones,
# and as 128 very short ones. The number of multiplications is the same each time. Predict how the
# times compare. Then predict how the memory for training grows with a sequence's length.

# %%
from functools import partial

from tinytorch.utils.profiler import trace_memory, typical_time

layer = LSTM(32, 64)
with no_grad():
    for steps, batch in [(512, 1), (32, 16), (4, 128)]:
        seconds = typical_time(partial(layer, Tensor(np.ones((steps, batch, 32)))), repeats=3)
        print(f"T = {steps:3}, B = {batch:3}: {seconds * 1000:5.1f} ms")
for steps in (16, 64, 256):
    peak_mb = trace_memory(partial(layer, Tensor(np.ones((steps, 16, 32)))))[0]
    print(f"recording {steps:3} steps for the backward pass: {peak_mb:4.1f} MB")

# %% [markdown]
# The long sequence is by far the slowest. A step cannot start until the one before it has ended, so
# it makes 512 tiny matrix products, and each step also spends time in Python, calling about a dozen
# ops. The rows of a batch do not depend on each other, so they share one product. That is why the
# layer computes `from_input` for all the steps at once: it is the only part that need not wait.
#
# No computer can take the waiting away, however many cores it has. This is the main reason why
# transformers, which lessons 12 and 13 build, have replaced recurrent networks for large language
# models: in training, they work on all the time steps at once.
#
# The memory grows in proportion to T, because the graph keeps every step's gates. With truncated
# BPTT, it depends only on the size of a chunk.

# %% [markdown]
# **Written question.** The last code cell measured the memory with recording on. Measure the same
# three lengths inside `with no_grad():`, and report both sets of figures. What is no longer kept,
# and why does the memory still grow? Would it grow with the length of the text in `continue_text`?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-memory", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# With recording, the peaks are about 1.6, 6.3 and 25 MB. Without it they are about a quarter of
# that. No graph is built, so each step's gates and cell state are freed when the next step has
# used them. The memory still grows in proportion to T, because the layer computes `from_input` for
# all the steps at once, and returns every step's output. `continue_text` gives the model one step
# at a time, and keeps only (h, c), so apart from the list of ids its memory does not grow at all.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports both sets of figures, and says that the graph's tensors (the gates of every
#   step) are no longer kept.
# - 1 point: explains the remaining growth by the outputs or by `from_input`, and says that writing
#   needs only a state of a fixed size.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# `nn.RNN`, `nn.LSTM`, `nn.GRU` and their cells have the same arguments and the same weights as
# yours. PyTorch runs the loop over time in compiled code, and inside lesson 21's `accelerate()` a
# given kernel does the same for your LSTM and GRU. Your layers have these settings too, and
# otherwise run your `unroll` and your steps for each of them:
#
# | setting | what it does |
# |---|---|
# | `batch_first=True` | takes inputs (B, T, ...). The state's shape does not change. |
# | `num_layers=2` | gives the first layer's outputs to a second, as its inputs. `dropout` acts between them. |
# | `bidirectional=True` | adds a layer that reads from the end, and puts the two outputs side by side |
#
# In a **bidirectional** network, every output depends on the whole sequence. That helps to label
# the words of a sentence, but it is no use for predicting the next one.
#
# The sequences in a batch often have different lengths. If you fill out the short ones with zeros,
# the layer reads those too, and its last state is wrong. A **packed sequence** stores only the real
# steps, so that each sequence stops at its own end. `nn.utils.rnn.pack_sequence` makes one.
#
# ## What to remember
#
# - A recurrent network reads one step at a time, with the same weights, and keeps a summary of the
#   past in its hidden state.
# - Backpropagation through time is ordinary backpropagation on the unrolled network. The weight's
#   gradient is a sum over all the steps.
# - Each step back multiplies the gradient by a similar factor, so it vanishes or explodes. Clipping
#   cures only the second.
# - An LSTM or a GRU changes its memory through gates. While a gate keeps the memory, it keeps the
#   gradient too.
# - Truncated BPTT passes the state from chunk to chunk, but not the gradient.

# %% [markdown]
# ## To think over
#
# **1.** How many parameters has `LSTM(100, 200)`? How many more does it need to read sequences
# that are twice as long?
#
# <details><summary>Answer</summary>
#
# Each of its two weights and two biases has 4 × 200 = 800 rows. That makes
# 800 × (100 + 200 + 1 + 1) = 241,600. It needs no more for longer sequences, because every step
# uses the same weights. (One bias would do as well as two, since they are only ever added together.
# In a GRU they differ, because the reset gate acts on one of them.)
#
# </details>
#
# **2.** A forget gate stays at 0.5, and nothing is written. After how many steps is less than half
# of the memory left? And if the gate stays at 0.98?
#
# <details><summary>Answer</summary>
#
# After $t$ steps, the fraction $f^t$ is left. At 0.5, half is gone after one step, and less than
# half is left after two. At 0.98 it takes 35 steps, since $0.98^{35} = 0.49$. A small change to the
# gate's bias makes a large change to how long the memory lasts.
#
# </details>
#
# **3.** You train with chunks of 16 steps. Can the model use something that it read 50 steps ago?
# Could it learn our recall task that way?
#
# <details><summary>Answer</summary>
#
# It can use it, because the state passes from chunk to chunk. If it has learned from short examples
# to remember an open bracket, it may keep that memory for much longer. But in the recall task, the
# loss is in the last chunk, and the capital is in the first. No gradient ever reaches the step that
# read it, so nothing teaches the input gate to open for capitals.
#
# </details>
#
# To read: Hochreiter and Schmidhuber, *Long Short-Term Memory* (1997). For vanishing gradients:
# Pascanu, Mikolov and Bengio, *On the Difficulty of Training Recurrent Neural Networks* (2013).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 29`.)

# %%
import tito

tito.test()
