# %% [markdown]
# # 30 · Capture and replay
#
# In lesson 21 you made the kernels fast. But between two kernels, Python is at work: it calls a
# layer, checks shapes, chooses a kernel, finds memory for the result and adds a node to the graph.
# A training loop does this thousands of times, and reaches the same decisions every time. Only the
# numbers in the tensors change. Could we decide once, and from then on run just the kernels?
#
# Writing down all the work of one step is called **capture**. Doing that work again from the
# record, on new numbers, is a **replay**. You will build both.
#
# By the end of this lesson you will be able to:
#
# - measure how much of a step's time is spent outside its kernels;
# - record a whole training step, and replay it without running the model's Python;
# - say when a recording gives wrong answers, and write the checks that prevent them;
# - plan a step's memory in advance, so that many results share the same bytes;
# - predict which models gain from a replay, and explain why GPU programs use CUDA graphs.

# %%
#| export
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tinytorch._support.base.hooks import Inputs, Proceed, Results
from tinytorch._support.capture.function import CapturedStep
from tinytorch._support.capture.generating import decoding_step as decoding_step
from tinytorch._support.capture.holes import Hole, give_back
from tinytorch._support.capture.program import run_as_recorded
from tinytorch._support.capture.recorder import RecorderBase
from tinytorch._support.capture.sameness import same
from tinytorch._support.capture.slots import Call, Slot
from tinytorch._support.capture.slots import CaptureError as CaptureError
from tinytorch._support.fast.thread_pool import RAISED, run_job
from tinytorch._support.kernels.simd import compiled
from tinytorch.core.tensor import Array, Op
from tinytorch.utils.profiler import typical_time

_all_ = ["CaptureError", "CapturedStep"]

# %%
import itertools
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import tinytorch as torch
from tinytorch import Tensor, nn
from tinytorch._support.capture.inspecting import BareRecording
from tinytorch._support.capture.verifying import rehearse_launches
from tinytorch._support.checks import expect, expect_close
from tinytorch._support.clock import pretend_clock
from tinytorch._support.datasets import split_digits
from tinytorch.optimization.acceleration import accelerate

# %% [markdown]
# ## The gap
#
# The Python around an op takes about the same time whether the op has ten numbers or ten million.
# So the faster the kernels are, the more of the step is Python.

# %% [markdown]
# ![Two timelines. In an ordinary step, three short kernels are separated by longer stretches of Python: 3 ms of kernels in a step of 10 ms. In a replay, the same three kernels follow each other directly, and take 3 ms.](diagrams/gap.png)

# %% [markdown]
# Let us call the fraction of a step's time that is spent outside its kernels the *gap*. If a step
# takes 10 ms, and its kernels alone take 3 ms, the gap is 0.7. Without it, the step would be
# 1 / (1 − 0.7) = 3.3 times as fast.
#
# Measure before you optimise. `step` is a function of no arguments. `kernels` is a list of such
# functions, one for each kernel that the step runs. Time the step, time a run through all the
# kernels in order, and return the gap. For both timings use lesson 00's
# `typical_time(call, repeats)`, since a first call is slow and any one call may be unlucky.


# %% nbgrader={"grade": false, "grade_id": "measure_gap", "locked": false, "schema_version": 3, "solution": true}
#| export
def measure_gap(
    step: Callable[[], object], kernels: Sequence[Callable[[], object]], repeats: int = 20
) -> float:
    """The fraction of a step's time that is not spent in its kernels."""

    ### BEGIN SOLUTION
    def kernels_alone() -> None:
        for kernel in kernels:
            kernel()

    # One timing for them all: reading a clock takes nearly as long as a small kernel.
    return 1 - typical_time(kernels_alone, repeats) / typical_time(step, repeats)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "measure_gap-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
with pretend_clock() as clock:
    durations = itertools.chain([500], itertools.repeat(10))
    kernels = [partial(clock.spend, 1, 0), partial(clock.spend, 2, 0)]
    gap = measure_gap(lambda: clock.spend(next(durations), 0), kernels)
hint = "After a slow first call, this step takes 10 seconds. Its two kernels take 1 and 2."
expect_close(gap, 0.7, hint)

# %% [markdown]
# Here is the step that we will work on: training a small network on 32 handwritten digits. The
# hook `KernelList` keeps each kernel that the step runs, together with the arrays that it ran on.
# Predict the gap, and then run the cell. (The first run has to compile some kernels.)

# %%
(images, labels), (test_images, test_labels) = split_digits()
batches = [
    (Tensor(images[n : n + 32].reshape(32, 64)), Tensor(labels[n : n + 32], dtype=np.int64))
    for n in range(0, len(images) - 31, 32)
]


def new_training(width: int = 64, depth: int = 2) -> tuple[Any, Callable[..., Tensor]]:
    """A network with `depth` hidden layers, and a function that trains it on one batch."""
    torch.manual_seed(0)
    sizes = itertools.pairwise([64] + [width] * depth)
    hidden = [layer for a, b in sizes for layer in (nn.Linear(a, b), nn.ReLU())]
    model = nn.Sequential(*hidden, nn.Linear(width, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

    def train_step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return model, train_step


class KernelList(torch.Hook):
    def __init__(self) -> None:
        self.kernels: list[Callable[[], object]] = []

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        self.kernels.append(partial(op.forward, *inputs, **attrs))
        return proceed(op, inputs, attrs)


def gap_of(width: int) -> float:
    step = partial(new_training(width)[1], *batches[0])
    with KernelList() as listed:
        step()
    return measure_gap(step, listed.kernels)


with accelerate(threads=1):
    print(f"{gap_of(width=64):.0%} of the step is spent outside its kernels.")

# %% [markdown]
# And the true gap is wider. What we timed as a kernel is a Python function too, which makes an
# array for its result before it reaches any compiled code.
#
# ## Recording a step
#
# `KernelList` is nearly a recording already. But it holds the very arrays of one step, so it can
# only repeat the same batch, and no kernel reads what the one before it has just computed. A useful
# recording says *where* each op reads and writes, and leaves open which numbers are there.
#
# Recall from lesson 01 that an array is a block of memory, and a rule for reading it. We call each
# block a **memory buffer**, or just a buffer, and number them b0, b1 and so on. (These are not
# lesson 03's buffers of a layer.) The place of an array is its **slot**: the number of its buffer,
# the offset of its first element, and its shape, strides and dtype. Offsets and strides are in
# bytes.

# %% [markdown]
# ![Buffer b0 holds six float32s, at the offsets 0 to 20. Three slots describe parts of it. x has offset 0, shape (2, 3) and strides (12, 4), and covers all six. x[1] has offset 12, shape (3,) and strides (4,), and covers the last three. x[:, 1] has offset 4, shape (2,) and strides (12,), and covers the second and the fifth.](diagrams/slots.png)

# %% [markdown]
# A view is just another slot in the same buffer. So when an op writes in place, as an optimizer
# does, every later op that reads that buffer sees the change, through whichever view it uses.
# There are four kinds of buffer:
#
# | Kind | Example | In a replay, it is |
# |---|---|---|
# | input | the batch | the memory of this call's argument |
# | state | a weight | the same memory as before, with whatever it holds by now |
# | constant | the 2 in `x * 2` | a copy that was saved during the recording |
# | temporary | an activation, a gradient | any free memory, since an op fills it before it is read |
#
# A recording is a list with one `Call(op, inputs, attrs, results)` for each op. Its `inputs` and
# `results` are tuples, with a slot in the place of each array.
#
# The given class `RecorderBase` is a hook, so it sees the ops of the forward pass, the backward
# pass and the optimizer alike. In place of each op it calls `write_down`, which you write. Run the
# op, append its `Call` to the list `self.calls`, and return the op's real results, so that the step
# can go on. You have these to work with:
#
# | Call | Gives |
# |---|---|
# | `run(op, inputs, attrs)` | a tuple of the op's results |
# | `self.memory.slot_of(x)` | the slot of one input. What is not an array comes back as it is. |
# | `self.memory.slots_of_results(results, input_slots)` | a tuple of the results' slots. A result that shares no memory with an input gets a new temporary buffer. |
#
# The order matters. When `slot_of` first meets a constant, it saves a copy of its values. Those
# must be the values from *before* the op, which may overwrite them.


# %% nbgrader={"grade": false, "grade_id": "Recorder", "locked": false, "schema_version": 3, "solution": true}
#| export
class Recorder(RecorderBase):
    """A hook that lists a step's ops, with a slot in the place of each array."""

    def write_down(self, op: Op, inputs: Inputs, attrs: dict[str, Any], run: Proceed) -> Results:
        """Run an op, add its `Call` to `self.calls`, and return its results."""
        ### BEGIN SOLUTION
        # The inputs come first: a constant's values are saved then, before the op can change them.
        slots = tuple(map(self.memory.slot_of, inputs))
        results = run(op, inputs, attrs)
        self.calls.append(Call(op, slots, attrs, self.memory.slots_of_results(results, slots)))
        return results
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "Recorder-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
recording = BareRecording(lambda x: (x + x).sum(0), Tensor([[1, 2, 3], [4, 5, 6]]))
expect(recording.result, [10, 14, 18], "The step must still get the op's real results.")
expect([call.op.name for call in recording.calls], ["add", "sum"])
expect(recording.calls[1].inputs, recording.calls[0].results, "sum reads what add has made.")
expect(recording.sizes, {1: 24, 2: 12}, "These are the temporaries. Use `slots_of_results`.")
double = Op("double_in_place", lambda x: np.multiply(x, 2, out=x), is_registered=False)
recorder, constant = Recorder(), np.array([1, 2], np.float32)
recorder.write_down(double, (constant,), {}, lambda op, inputs, attrs: (op.forward(*inputs),))
expect(constant, [2, 4], "This op doubles (1, 2) in place. Run it just once.")
saved = recorder.memory.buffers[0].data.view(np.float32)
expect(saved, [1, 2], "This is the saved copy of that input. Find its slot before you run the op.")

# %% [markdown]
# The given `BareRecording(function, *arguments)` runs a function under your recorder. When it is
# printed, `b0+12:float32[3]` means three float32s in buffer 0, starting at the offset 12. Which
# lines below make a new buffer?

# %%
weight = Tensor([1, 10, 100])
recording = BareRecording(lambda x: (x[1] * weight + 2).sum(), Tensor([[1, 2, 3], [4, 5, 6]]))
print(recording)
for number, buffer in enumerate(recording.buffers):
    print(f"b{number}: {buffer.nbytes:2} bytes, {buffer.kind.name.lower()}")

# %% [markdown]
# Line 0 of the recording makes none. Its result is a view, and the slot in line 1 already says all
# that it did. So the finished `capture` drops such lines: **in a replay, views cost nothing**.
#
# ## Replaying it
#
# To replay a step, give every buffer some memory, and go through the calls in order. No tensor is
# made, no layer is called, and autograd builds no graph: the backward pass is just more calls.
#
# Write the function that replays one call. `memory[n]` is buffer n, as a flat array of bytes.
#
# - `slot.view(block)` gives the array that a slot describes, where `block` is the bytes of that
#   slot's own buffer, number `slot.buffer`. It is a view, so writing *into* it changes the buffer.
#   `view[...] = values` does that for any shape, even for a single number.
# - `run_as_recorded(call, inputs)` runs the op on a tuple of real inputs, and returns a tuple of
#   results. They are in memory that NumPy chose, where no later call will look. So copy each
#   result to its slot, in `call.results`.
# - `call.made` is the set of the numbers of the buffers that this call makes. Copy only to a slot whose
#   `buffer` is among those.
#   Any other result is a view of an input, or an input that was changed in place, so it is where it
#   belongs already. It may even be read-only.
#
# A few inputs and results are not arrays, such as a size or `None`. They are not a `Slot` in the
# call either. Pass such an input on as it is, and skip such a result.


# %% nbgrader={"grade": false, "grade_id": "replay_call", "locked": false, "schema_version": 3, "solution": true}
#| export
def replay_call(call: Call, memory: Mapping[int, Array]) -> None:
    """Run one recorded op again. `memory[n]` is the bytes of buffer n."""
    ### BEGIN SOLUTION
    inputs = tuple([x.view(memory[x.buffer]) if isinstance(x, Slot) else x for x in call.inputs])
    results = run_as_recorded(call, inputs)
    made = call.made
    for slot, result in zip(call.results, results):
        # A result that lies in an input's buffer is in its place already.
        if isinstance(slot, Slot) and slot.buffer in made:
            slot.view(memory[slot.buffer])[...] = result
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "replay_call-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
recording = BareRecording(lambda x: x * 2, Tensor([1, 2]))
hint = (
    "NaN means that the buffer was never written. `a = b` only moves a name; `a[...] = b` copies."
)
expect(recording.replay(Tensor([30, 40])), [60, 80], hint)
recording = BareRecording(lambda x: x[1].sum(), Tensor([[1, 2], [3, 4]]))
read_only = np.array([[5, 6], [7, 8]], np.float32)
read_only.flags.writeable = False  # so copying to the view x[1], which is not in `made`, fails
expect(recording.replay(Tensor.wrap(read_only)), 15)
power = Op("power_and_base", lambda x, n: (x**n, None, x + 0), is_registered=False)
slots = [Slot(n, 0, (2,), (4,), np.dtype(np.float32)) for n in range(3)]
memory = {n: np.zeros(8, np.uint8) for n in range(3)}
slots[0].view(memory[0])[:] = 2, 3
replay_call(Call(power, (slots[0], 3), {}, (slots[1], None, slots[2])), memory)
hint = "This op takes an array and the number 3. Its results are an array, None and an array."
expect([slot.view(memory[slot.buffer]).tolist() for slot in slots[1:]], [[8, 27], [2, 3]], hint)

# %% [markdown]
# `recording.replay(*arguments)` calls your function for each call. That is enough to train a
# network. Below, one model is trained in the usual way. Its twin runs `train_step` only once, to
# be recorded, and then learns from replays.

# %%
(_, train_step), (_, twin_step) = new_training(), new_training()
train_step(*batches[0])
recording = BareRecording(twin_step, *batches[0])
print(len(recording.calls), "calls:", *(call.op.name for call in recording.calls))
for n, batch in enumerate(batches[1:41], start=1):
    usual, replayed = train_step(*batch).item(), recording.replay(*batch)
    if n % 10 == 0:
        print(f"batch {n}: the loss is {usual:.4f} as usual, and {replayed:.4f} replayed")

# %% [markdown]
# ## What goes stale
#
# A replay does not run the function's Python. That is where its speed will come from, and it is
# also a danger. The function below takes the next two numbers from a dataset on each call. Predict
# what its replays give.

# %%
dataset, starts = torch.arange(100.0), itertools.count(0, 2)


def total_of_next_batch() -> Tensor:
    start = next(starts)
    return dataset[start : start + 2].sum()


print("as usual:", [total_of_next_batch().item() for _ in range(4)])
starts = itertools.count(0, 2)
first = BareRecording(total_of_next_batch)
print("replayed:", [first.result.item()] + [first.replay().item() for _ in range(3)])

# %% [markdown]
# The answers are wrong, and there is no error. `next(starts)` is not an op, so the recording holds
# only its effect on that one run: a slot with the offset 0. A training step written like this would
# learn the same batch for ever, and its loss would fall beautifully. We say that the recording has
# gone *stale*.
#
# ### Record twice
#
# One cheap defence is to record two steps in a row. If the Python does something different each
# time, the recordings differ, and we can refuse with an error that shows where.
#
# Return the position of the first call in which two lists differ, counting from 0, or `None` if
# they are the same. If one list is the start of the other, they differ at the first position that
# the shorter one lacks: `[a, b]` and `[a, b, c]` differ at 2.
#
# Compare two calls with the given `same(a, b)`, and not with `==`. A call's `attrs` may hold an
# array, for which `==` gives no single answer, or NaN, which is not equal to itself.


# %% nbgrader={"grade": false, "grade_id": "first_difference", "locked": false, "schema_version": 3, "solution": true}
#| export
def first_difference(first: Sequence[Call], second: Sequence[Call]) -> int | None:
    """The position of the first call in which two recordings differ, or None."""
    ### BEGIN SOLUTION
    for position, (a, b) in enumerate(zip(first, second)):
        if not same(a, b):
            return position
    # zip stops with the shorter one, so an extra call at the end has not been seen yet.
    return None if len(first) == len(second) else min(len(first), len(second))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "first_difference-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
op = Op("scale", np.multiply, is_registered=False)
a, b, c = (Call(op, (), {"by": n}, ()) for n in (1, 2, 3))
expect(first_difference([a, b, c], [a, c, b]), 1, "These lists differ at positions 1 and 2.")
expect(first_difference([a, b], [b, b]), 0)
assert first_difference([a, b], [a, b]) is None, "Return None for lists that are the same."
expect(first_difference([a, b], [a, b, c]), 2, "The second list has one more call.")
expect(first_difference([a, b, c], [a]), 1, "The first list has two more calls.")
one, another = (Call(op, (), {"by": float("nan")}, ()) for _ in range(2))
assert first_difference([one], [another]) is None, "Both hold NaN. Compare calls with `same`."

# %%
second = BareRecording(total_of_next_batch)
print(f"{first}\n\n{second}\n\nThey differ at call {first_difference(first.calls, second.calls)}.")

# %% [markdown]
# Given code also compares the two recordings' constants, which catches `x * next(counter)`. The
# very first step is often special, since an optimizer creates its state then. So `capture` runs one
# step as a warm-up, records the second and the third, and replays from the fourth call on.
#
# ### Guards
#
# Two equal recordings show that the function repeats itself. But the *caller* can still change
# something later. Each replay below is given arguments that it was not recorded for.

# %%
square, ones = Tensor([[1, 2], [3, 4]]), torch.ones(2, 2)
row_sums = BareRecording(lambda x: x.sum(1), square)
print("transposed:", row_sums.replay(square.T), "should be", square.T.sum(1).numpy())
print("integers:  ", row_sums.replay(square.int()), "should be", square.int().sum(1).numpy())
subtract = BareRecording(lambda x, y: (x - y).sum(), square, square)
print("two arrays:", subtract.replay(square, ones), "should be", (square - ones).sum().numpy())

# %% [markdown]
# The first two read the new bytes by the old slot's strides and dtype. The third was recorded with
# one array in both places, so its recording has only one input buffer. Two names for the same
# memory are called **aliasing**.
#
# A check that is made before a recording is used again is a **guard**. Ours describes the arguments
# by a **signature**, and each recording is kept together with its own. A call with a new signature
# runs as Python and gets its own recordings, so a smaller last batch is no trouble.
#
# Write `signature`. It may return any value that can be a dict's key, such as a tuple of tuples.
# Two lists of arrays must have equal signatures exactly when they agree in both of these:
#
# - Position by position, the arrays have the same `shape`, `strides`, `dtype` and
#   `flags.writeable`. (Compiled code would write to a read-only array without asking.)
# - The same positions hold one and the same array, in the sense of `is`. So `[a, a, b]` matches
#   `[c, c, d]`, but not `[a, b, b]`, even if all four arrays hold equal numbers.
#
# Leave out the values, and the ids themselves, or no new batch would ever be replayed. A step may
# have hundreds of arrays, and this runs on every call, so go through the list only once. (`in`
# and `.index` compare arrays by their values. A dict whose keys are `id(array)` does not.)


# %% nbgrader={"grade": false, "grade_id": "signature", "locked": false, "schema_version": 3, "solution": true}
#| export
def signature(arrays: Sequence[Array]) -> Hashable:
    """Equal for two lists of arrays if one recording is right for both."""
    ### BEGIN SOLUTION
    first: dict[int, int] = {}  # where each array first appears, by its id
    # Those positions show the aliasing: [a, a, b] gives 0, 0, 2, and so does [c, c, d].
    return tuple(
        (x.shape, x.strides, x.dtype, x.flags.writeable, first.setdefault(id(x), position))
        for position, x in enumerate(arrays)
    )
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "signature-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
p, q, r, locked = (np.zeros((2, 2), np.float32) for _ in range(4))
locked.flags.writeable = False
hash(signature([p, q]))  # a TypeError here means that it holds a list or an array
assert signature([p, p, q]) == signature([r, r, q + 1]), "Leave out the values and the ids."
others = {"shape": p[:1], "strides": p.T, "dtype": p.astype(np.int32), "flags.writeable": locked}
for what, other in others.items():
    assert signature([q, p]) != signature([q, other]), f"Two arrays differ only in their {what}."
assert signature([p, p]) != signature([p, q]), "One array given twice is not two equal arrays."
assert signature([p, p, q]) != signature([p, q, q]), "Say which positions hold the same array."

# %% [markdown]
# Given guards watch the rest of what a step depends on: whether each layer is in training mode,
# whether a weight has been replaced or frozen, and the variables that the function reads. The
# learning rate needs no guard. It becomes one more input, so that a schedule can change it freely.
#
# One thing can never be guarded: Python that *looks at* a tensor's numbers in the middle of the
# step, as `if loss > 1:` does. The recorder raises a `CaptureError` for that.
#
# ## Planning the memory
#
# So far, a replay gives every temporary buffer its own memory. That is worse than ordinary Python,
# which frees an array as soon as nothing refers to it. But we know something that Python does not:
# the whole future of the step. So we can choose every buffer's place once, in advance. This is
# called **memory planning**. All the temporaries go into one large block, the **arena**, and a
# replay never has to ask for memory for them.
#
# ### When is a buffer needed?
#
# Let us measure time in calls. A buffer's **lifetime** runs from the first call that uses it to the
# last, both included, and during that time the buffer is *live*. Finding the lifetimes is called
# **liveness analysis**. Here are five calls, in which `a` is used again after a pause:
#
# | Time | Call | Buffers used | Lifetime of its result |
# |---|---|---|---|
# | 0 | `a = f(x)` | a | (0, 3) |
# | 1 | `b = g(a)` | a, b | (1, 2) |
# | 2 | `c = h(b)` | b, c | (2, 3) |
# | 3 | `d = k(a, c)` | a, c, d | (3, 4) |
# | 4 | `e = m(d)` | d, e | (4, 4) |
#
# Call 2 does not use `a`, but `a` is live then, since call 3 will need its values. (`x` is an
# input, so it needs no place in the arena.)
#
# `uses[t]` is the set of the numbers of the buffers that call `t` uses. Return a dict from each
# buffer's number to its lifetime, the tuple `(first, last)`. Go through `uses` only once.


# %% nbgrader={"grade": false, "grade_id": "lifetimes", "locked": false, "schema_version": 3, "solution": true}
#| export
def lifetimes(uses: Sequence[set[int]]) -> dict[int, tuple[int, int]]:
    """The first and the last call that uses each buffer. `uses[t]` has those of call t."""
    ### BEGIN SOLUTION
    spans: dict[int, tuple[int, int]] = {}
    for time, buffers in enumerate(uses):
        for buffer in buffers:
            # The first use is set once. Every use is the last, until another comes.
            first = spans[buffer][0] if buffer in spans else time
            spans[buffer] = first, time
    return spans
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "lifetimes-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect(
    lifetimes([{0}, {0, 1}, {1, 2}, {0, 2, 3}, {3, 4}]),
    {0: (0, 3), 1: (1, 2), 2: (2, 3), 3: (3, 4), 4: (4, 4)},
    "This is the table in the text, with the numbers 0 to 4 for a to e.",
)
expect(lifetimes([set(), {7}, set(), {7}]), {7: (1, 3)}, "A call that uses no buffer still counts.")

# %% [markdown]
# ### Finding room
#
# Two buffers may share bytes if their lifetimes do not overlap. Draw each buffer as a rectangle, as
# wide as its lifetime and as tall as its size. A plan slides the rectangles up or down until none
# overlap, and a good plan keeps the pile low.

# %% [markdown]
# ![Five rectangles, with time from left to right and the offset upwards. a has 20 bytes at offset 0, from time 0 to 3. b has 40 bytes at offset 20, from time 1 to 2. c has 20 bytes at offset 60, from time 2 to 3. d has 30 bytes at offset 20, where b was, from time 3 to 4. e has 20 bytes at offset 0, where a was, at time 4. So 130 bytes of buffers fit in an arena of 80.](diagrams/plan.png)

# %% [markdown]
# No fast method is known that always finds the lowest pile, but a simple one comes close. Walk
# through time, and keep a list of the arena's free parts, its *holes*. A hole is a pair
# `(start, end)`, where the byte at `end` is not included. The list is in the order of the offsets,
# and its last hole ends at infinity, so there is always room somewhere.
#
# Which hole should a new buffer get? If small buffers nibble at large holes, the free memory ends
# up in pieces that are too small to use. That is called **fragmentation**. So choose the *smallest*
# hole that is large enough, a rule called **best fit**. Among equally small ones, choose the first.
#
# The buffer goes at the start of that hole. Change the list in place: shorten the hole, or remove
# it if nothing is left of it. Return the buffer's offset. For example, starting each time from
# `[(0, 50), (60, 90), (100, inf)]`:
#
# | `size` | Offset | The holes afterwards |
# |---|---|---|
# | 20 | 60 | `[(0, 50), (80, 90), (100, inf)]` |
# | 50 | 0 | `[(60, 90), (100, inf)]` |
# | 70 | 100 | `[(0, 50), (60, 90), (170, inf)]` |


# %% nbgrader={"grade": false, "grade_id": "take", "locked": false, "schema_version": 3, "solution": true}
#| export
def take(holes: list[Hole], size: int) -> int:
    """Cut `size` bytes from the start of the smallest hole that has room, and return their offset."""
    ### BEGIN SOLUTION
    # Pairs are compared by their first parts, so the least room wins, and then the first position.
    room, n = min((end - start, n) for n, (start, end) in enumerate(holes) if end - start >= size)
    start, end = holes[n]
    if room == size:
        del holes[n]
    else:
        holes[n] = start + size, end
    return start
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "take-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
for size, offset, left in [
    (20, 60, [(0, 50), (80, 90), (100, math.inf)]),
    (50, 0, [(60, 90), (100, math.inf)]),
    (70, 100, [(0, 50), (60, 90), (170, math.inf)]),
]:
    holes = [(0, 50), (60, 90), (100, math.inf)]
    expect(take(holes, size), offset, f"This is the offset for {size} bytes in the text's example.")
    expect(holes, left, f"These are the holes after taking {size} bytes. Change the list in place.")
holes = [(0, 10), (20, 30), (40, math.inf)]
expect(take(holes, 4), 0, "Two holes are equally small. Choose the first.")

# %% [markdown]
# ### The plan
#
# Now walk through time. When a buffer's lifetime begins, `take` room for it. When it ends, call the
# given `give_back(holes, offset, size)`, which makes a hole there and joins it to any hole that it
# touches.
#
# At one time, some lifetimes may begin while others end. Think about which must come first. In the
# picture, call 2 is still reading `b` while it writes `c`.
#
# `spans` is what your `lifetimes` returns, with the buffers in any order, and `sizes` maps each
# buffer to its bytes. Return a dict from each buffer to its offset. A large model has thousands of
# calls and of buffers, so do not search through all the buffers at each time. There may also be none.


# %% nbgrader={"grade": false, "grade_id": "plan_memory", "locked": false, "schema_version": 3, "solution": true}
#| export
def plan_memory(spans: Mapping[int, tuple[int, int]], sizes: Mapping[int, int]) -> dict[int, int]:
    """An offset for each buffer, such that two never overlap while both are live."""
    holes: list[Hole] = [(0, math.inf)]
    ### BEGIN SOLUTION
    beginning, ending = defaultdict(list), defaultdict(list)
    for buffer, (first, last) in spans.items():
        beginning[first].append(buffer)
        ending[last].append(buffer)
    offsets = {}
    for time in sorted(beginning.keys() | ending.keys()):
        # Take before giving back, since a call reads its inputs while it writes its results.
        for buffer in beginning[time]:
            offsets[buffer] = take(holes, sizes[buffer])
        for buffer in ending[time]:
            give_back(holes, offsets[buffer], sizes[buffer])
    return offsets
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "plan_memory-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
hint = "Call 1 uses both buffers, so they cannot share. At each time, take before you give back."
expect(plan_memory({0: (0, 1), 1: (1, 2)}, {0: 8, 1: 8}), {0: 0, 1: 8}, hint)
hint = "Buffer 0 is not needed after call 1, so give its bytes back for buffer 1."
expect(plan_memory({0: (0, 1), 1: (2, 2)}, {0: 8, 1: 8}), {0: 0, 1: 0}, hint)
spans = {3: (3, 4), 0: (0, 3), 4: (4, 4), 2: (2, 3), 1: (1, 2)}
expect(
    plan_memory(spans, {0: 20, 1: 40, 2: 20, 3: 30, 4: 20}),
    {0: 0, 1: 20, 2: 60, 3: 20, 4: 0},
    "This is the picture in the text. Go in the order of time, and not in the dict's order.",
)

# %% [markdown]
# Here is your plan for a real training step, with four hidden layers. Before you look, think about
# which buffers must live longest: those of the first layer, or those of the last?


# %%
def show_plan(recording: BareRecording) -> dict[int, int]:
    spans, sizes = lifetimes(recording.uses), recording.sizes
    offsets = plan_memory(spans, sizes)
    axes = plt.subplots(figsize=(7.5, 3.6), layout="constrained")[1]
    for n, (begins, ends) in spans.items():
        bar = begins, sizes[n] / 1024, ends + 1 - begins, offsets[n] / 1024
        axes.bar(
            *bar,
            align="edge",
            color=plt.get_cmap("viridis")(begins / len(recording.calls)),
            ec="white",
        )
    axes.set(xlabel="time, in calls", ylabel="offset in the arena, in KB")
    plt.show()
    arena = max(offsets[n] + sizes[n] for n in sizes)
    print(f"{len(sizes)} buffers of {sum(sizes.values()):,} bytes in all fit in {arena:,} bytes.")
    return offsets


(_, train_step), (_, twin_step) = new_training(32, depth=4), new_training(32, depth=4)
train_step(*batches[0])
recording = BareRecording(twin_step, *batches[0])
offsets = show_plan(recording)
usual, replayed = train_step(*batches[1]).item(), recording.replay(*batches[1], offsets=offsets)
print(f"The next loss is {usual:.4f} as usual, and {replayed:.4f} replayed in that arena.")

# %% [markdown]
# A rectangle's colour shows when it begins. On the left, the forward pass piles up activations,
# which the backward pass will need. It uses them in the opposite order, so the first layer's live
# longest. Meanwhile the weights' gradients appear, some of them where an activation has just been
# freed. Each stays until the optimizer has read it, on the right.

# %% [markdown]
# **Written question.** Record only the forward pass of `new_training(32, depth)`'s model on
# `batches[0][0]`, inside `with torch.no_grad():`, and call `show_plan`. Do it for the depths 4 and
# 8, and do the same for the whole training step. Report the four arenas' sizes. Use lifetimes to
# explain why one kind of arena grows with the depth, and the other does not.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-arena-and-depth", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The forward pass needs 8,192 bytes at both depths. The training step needs about 29,000 bytes at
# depth 4, and 45,000 at depth 8. In the forward pass, each activation is read only by the next
# call, so just two are live at once, and the layers take turns in two places of 4,096 bytes. In
# training, each layer's activation is live until the backward pass returns to that layer, and each
# weight's gradient until the optimizer's step. So every layer adds buffers that are live together.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports the same size, about 8 KB, for both forward passes, and explains that only one
#   call's input and result are live at a time.
# - 1 point: reports a larger training arena at depth 8 than at depth 4, and names the activations
#   kept for the backward pass, or the gradients kept for the optimizer, as live together.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## A loop with no Python in it
#
# Your `replay_call` is still Python, and it even adds a copy to each op. But now every buffer has a
# fixed address, so all the arguments of every kernel are known in advance.
#
# Given code turns each call into the launches of compiled kernels that it would make, as in lesson
# 21. They write straight into the arena. Each launch becomes one row of a table of integers:
#
# | Column | Name | Holds |
# |---|---|---|
# | 0 | `task` | the address of the kernel's machine code |
# | 1 | `arguments` | the address of its arguments, packed together |
# | 2 | `blocks` | how many blocks its work is cut into |
#
# A replay writes the addresses of this call's inputs into the packed arguments, and then hands the
# table to one compiled loop. An op that has no compiled kernel still goes to your `replay_call`,
# between two tables.

# %% [markdown]
# ![What a captured function does when it is called. If its guards find no trusted recording, it runs as Python: once to warm up, and twice to be recorded. Two equal recordings get a memory plan and a table of launches, and different ones raise an error. If the guards do find one, a compiled loop runs the table.](diagrams/calls.png)

# %% [markdown]
# Write that loop. For each row in order, call `run_job(board, task, arguments, blocks, threads)`,
# which shares the blocks among the pool's threads and waits until they are done. `board` is the
# place in memory that those threads watch, so just pass it on.
#
# - Give a job `threads` threads, but never more than it has blocks. A job with one block then runs
#   at once, without involving any other thread.
# - A kernel can fail, for example on a label that is out of range. Then `run_job` returns `RAISED`.
#   Stop at once, or the optimizer would update the weights from nonsense.
# - Return how many launches ran without an error. Python then knows which one failed, if any, and
#   can raise a proper exception.
#
# Compiled code would take any wrong number for an address, and crash. So the check first runs your
# loop as plain Python, with a `run_job` that only takes notes. `capture` does so too, and it also
# checks your memory plan before it uses it.


# %% nbgrader={"grade": false, "grade_id": "run_launches", "locked": false, "schema_version": 3, "solution": true}
#| export
@compiled
def run_launches(board: Array, table: Array, threads: int) -> int:
    """Run each row (task, arguments, blocks) in turn. Returns how many ran without an error."""
    ### BEGIN SOLUTION
    for n in range(len(table)):
        task, arguments, blocks = table[n, 0], table[n, 1], table[n, 2]
        if run_job(board, task, arguments, blocks, min(threads, blocks)) == RAISED:
            return n  # the later launches would read what this one did not finish
    return len(table)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "run_launches-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
rows = [(101, 201, 8), (102, 202, 1), (103, 203, 5), (104, 204, 2)]
jobs, done = rehearse_launches(run_launches, rows, threads=4)
hint = "These are your jobs, each as (task, arguments, blocks, threads). There are 4 threads."
expect(jobs, [(101, 201, 8, 4), (102, 202, 1, 1), (103, 203, 5, 4), (104, 204, 2, 2)], hint)
expect(done, 4, "This is what you returned when all four launches had run.")
jobs, done = rehearse_launches(run_launches, rows, threads=4, failing=2)
expect(len(jobs), 3, "This counts your jobs. The third returned RAISED, so start no other.")
expect(done, 2, "The third launch failed, so two ran without an error.")
expect(rehearse_launches(run_launches, [], threads=4)[1], 0, "This is for an empty table.")
# Only now is it compiled, and it is given nothing to launch.
expect(run_launches(np.zeros(1, np.int64), np.zeros((0, 3), np.int64), 1), 0)

# %% [markdown]
# The given class `CapturedStep` joins your pieces, as the last picture shows. It uses lesson 21's
# kernels even outside `accelerate()`.


# %%
#| export
def capture(function: Callable[..., Any]) -> CapturedStep:
    """Record a step that is repeated, and from its fourth call on replay its kernels alone.

    The function's own Python does not run on a replay, so it may not read a tensor's numbers.

    >>> double = torch.capture(lambda x: x + x)
    >>> [double(Tensor([n])).item() for n in range(5)], double.replays
    ([0.0, 2.0, 4.0, 6.0, 8.0], 2)
    """
    return CapturedStep(function)


# %% [markdown]
# ## Use it
#
# Train the digit classifier twice from the same seed, once with `capture(train_step)` in the place
# of `train_step`. Nothing else changes. The loss is read *outside* the step, where that is allowed.
# The first capture compiles a few more kernels.

# %%
with accelerate(threads=1):
    for name in ("as usual", "captured"):
        model, train_step = new_training()
        step: Any = capture(train_step) if name == "captured" else train_step
        losses = [step(*batch).item() for _ in range(10) for batch in batches]
        guesses = model(Tensor(test_images.reshape(-1, 64))).argmax(1).numpy()
        print(
            f"{name}: a last loss of {losses[-1]:.4f}, {np.mean(guesses == test_labels):.1%} right"
        )
print(
    f"{step.replays} of the {len(losses)} steps were replays, of {len(step.program.steps)} launches."
)

# %% [markdown]
# The two runs should agree, apart from rounding. And here is what now becomes of the function that
# went stale, and of one that looks at a tensor's numbers:

# %%
for function in (total_of_next_batch, lambda: dataset * 2 if dataset.sum() > 0 else dataset):
    step = capture(function)
    try:
        for _ in range(4):
            step()
    except CaptureError as error:
        print(error, end="\n\n")

# %% [markdown]
# ## Optimise: which models gain?
#
# A step with the gap $g$ should become about $1 / (1 - g)$ times as fast. The next cell makes the
# hidden layers wider and wider, which leaves the number of ops as it is. It compares that estimate,
# from your `measure_gap`, with the real speed-up.
#
# Predict the shape of the curves. Will the real speed-up be above the estimate, or below it? What
# will both approach for a very wide network?

# %%
widths, times, estimates = [16, 64, 256, 1024], [], []
with accelerate(threads=1):
    for width in widths:
        steps = new_training(width)[1], capture(new_training(width)[1])
        for step in steps * 3:  # past the warm-up and the two recordings
            step(*batches[0])
        times.append([typical_time(partial(step, *batches[0]), 20) for step in steps])
        estimates.append(1 / (1 - gap_of(width)))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.loglog(widths, np.array(times) * 1e6, "o-", label=["as usual", "replayed"])
right.semilogx(widths, [usual / replayed for usual, replayed in times], "o-C2", label="measured")
right.semilogx(widths, estimates, "o--C7", label="estimated from the gap")
left.set(ylabel="µs for a step")
right.set(ylabel="times as fast", ylim=(0, None))
for axes in (left, right):
    axes.set_xticks(widths, map(str, widths))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="width of the hidden layers")
    axes.legend()
plt.show()

# %% [markdown]
# A replay saves about the same time for each op, however large the op is. For a narrow network that
# is most of the step, and we call such a step **overhead-bound**. The real speed-up is usually above
# the estimate there, because a replay also skips the Python inside each op's kernel, which
# `measure_gap` counted as work. In a wide network the arithmetic takes over, and both curves fall
# towards 1. They may stay a little above it, since the usual step also has to get fresh memory for
# its large arrays. (On a busy machine the points jump about, so run the cell again.)
#
# Large models can be overhead-bound too. A language model writes one token at a time, which takes
# hundreds of ops on just one row of numbers. So once this lesson is exported, the library's
# `generate` replays its step by itself inside `accelerate()`.
#
# ### `compile` or `capture`?
#
# [Lesson 23](../23_compiler/23_compiler.ipynb) builds `compile`, which also records ops. You do not
# need it here, but the two are easy to confuse. They remove different costs:
#
# | | `compile` | `capture` |
# |---|---|---|
# | Saves | passes over memory | the Python between kernels |
# | By | generating new, fused kernels | replaying kernels that exist |
# | Gains most on | large tensors | many small ops |
# | Takes | any function of tensors | a whole step that repeats |
# | The function's Python | runs on every call | does not run on a replay |
# | `if x.sum() > 0:` | works | raises an error |
#
# ## In PyTorch
#
# On a GPU the gap matters even more. Python only *queues* each kernel, and the GPU often finishes
# one before the next has been queued. NVIDIA's remedy is the **CUDA graph**: a recorded set of
# kernel launches, with their arguments, which one call launches again. After a few steps to warm
# up, a PyTorch program says:
#
# ```python
# graph = torch.cuda.CUDAGraph()
# with torch.cuda.graph(graph):
#     static_loss = train_step(static_x, static_y)
#
# for x, y in batches:
#     static_x.copy_(x)
#     static_y.copy_(y)
#     graph.replay()  # its result is in static_loss
# ```
#
# You can now explain each of its rules. The graph holds addresses, so each batch is copied into the
# same **static inputs**, and each replay overwrites the last result. Its temporaries have a pool of
# memory to themselves, like your arena. Shapes cannot change, and `.item()` is an error. There are
# no guards, and no second recording: Python that changes goes stale without a word.
# `torch.compile(model, mode="reduce-overhead")` adds guards, and records CUDA graphs for you.
#
# llama.cpp runs language models from C and C++, with no Python to remove. But it plans memory as
# you do. Its *graph allocator*, in `ggml-alloc.c`, walks through the ops in advance, gives each
# result the best-fitting free block, and frees that block after the result's last use.
#
# ## What to remember
#
# - The Python around an op takes a fixed time. With fast kernels and small tensors, it is most of
#   the step, and a replay removes it.
# - A recording holds places and not values: slots in numbered buffers. Views cost nothing.
# - Whatever the Python decided is frozen in the recording. Recording twice catches a step that
#   changes by itself, and guards catch a caller that changes something.
# - Buffers whose lifetimes do not overlap can share memory. A plan gives each a fixed offset in
#   one arena.
# - With every address known, a step is a table of launches. A CUDA graph is the same idea on a GPU.

# %% [markdown]
# ## To think over
#
# **1.** A step takes `n = next(counter)`, counting from 1, and halves its loss if `n % 100 == 0`.
# Does recording twice catch that? How would you write the step so that it can be captured?
#
# <details><summary>Answer</summary>
#
# No. The second and third calls run the same ops, so the recording is trusted. After that the
# counter is never asked again, and the loss is never halved. Two equal recordings are evidence, and
# not proof. Given code refuses the counters that it can find, this one among them, but it cannot
# find them all. So your own steps are captured only when you call `capture`.
#
# Count outside the step, and pass the factor in as a tensor that holds 1 or 0.5. It is then an
# input, which each replay reads afresh.
#
# </details>
#
# **2.** You capture a step with dropout. Does every replay drop the same units? What if the step
# makes its own mask, with `Tensor(np.random.rand(64) > 0.5)`?
#
# <details><summary>Answer</summary>
#
# The library draws its random numbers in an op. That op is in the recording, so each replay draws
# new ones. But NumPy's `rand` is not an op, and the recorder sees only its result, as a constant.
# The two recordings have different values for that constant, so `capture` raises an error.
#
# </details>
#
# **3.** What is the smallest arena that any plan could reach? Work it out for the five buffers in
# the picture. Why might best fit need more than that for some other step?
#
# <details><summary>Answer</summary>
#
# No arena can be smaller than the largest total size of the buffers that are live at one time. In
# the picture the totals are 20, 60, 80, 70 and 50 bytes, so its 80 cannot be beaten.
#
# Best fit can lose to fragmentation. If two holes of 20 bytes have a live buffer between them, a
# new buffer of 30 fits in neither, and must go on top. A cleverer planner would look ahead, for
# example by placing the largest buffers first.
#
# </details>
#
# **4.** You keep each step's loss in a list, to plot later. Why must the loss that a replay returns
# not lie in the arena?
#
# <details><summary>Answer</summary>
#
# The next replay uses the same bytes, so every tensor in your list would show the latest loss. That
# is what happens with a CUDA graph's `static_loss`, unless you clone it. Our `capture` gives each
# result that the function returns new memory, on every replay.
#
# </details>
#
# To read: Pisarchyk and Lee, *Efficient Memory Management for Deep Neural Net Inference* (2020); and
# Kwon, Yu, Jeong and Chun, *Nimble: Lightweight and Parallel GPU Task Scheduling for Deep Learning*
# (2020).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 30`.)

# %%
import tito

tito.test()
