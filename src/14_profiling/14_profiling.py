# %% [markdown]
# # 14 · Profiling
#
# Your GPT trains slowly. Which part would you speed up first? Write your guess down. Programmers
# often guess wrongly, and a week spent on the wrong part gains nothing.
#
# A profiler answers the question by measuring. The one from lesson 00 measures a whole function.
# Now you will build one that looks inside any model, op by op, without changing the model's code.
# At the end you will check your guess.
#
# By the end of this lesson you will be able to:
#
# - count the arithmetic in a matrix product, a convolution and attention;
# - watch every op that a model runs, and time each one;
# - say how much memory training needs, and what that memory holds;
# - predict how much a whole program gains when one part of it gets faster.

# %%
#| export
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from tinytorch.core.tensor import Array, Op, Shape, Tensor

# %%
from tinytorch._support.checks import expect, expect_close

# %% [markdown]
# ## Counting the arithmetic
#
# A time depends on the machine. A count of arithmetic does not, so we start with that. A **FLOP**
# is one floating-point operation, such as an addition or a multiplication. "FLOPs" is its plural,
# and MFLOP and GFLOP are a million and a billion of them.
#
# Nearly all of a network's arithmetic is in dot products, and each term of a dot product takes one
# multiplication, and one addition to a total that starts at 0. That pair is called a
# multiply-accumulate, or **MAC**, and counts as two FLOPs. Like PyTorch, we count only the ops that
# are made of dot products: matrix products, convolutions and attention.

# %% [markdown]
# ![A 4 by 3 matrix times a 3 by 5 matrix gives 20 outputs. One output is the dot product of a row and a column, which is 3 MACs, or 6 FLOPs. All 20 take 120 FLOPs.](diagrams/dot_products.png)

# %% [markdown]
# Each number in the output comes from one dot product, so the count is
#
# $$\text{FLOPs} = 2 \times \text{number of outputs} \times \text{length of each dot product}$$
#
# You are given the shape of the output, and that saves a lot of work: the batch, broadcasting,
# stride and padding are already accounted for in it. What is left is to find the length.
#
# - In a matrix product `a @ b`, each dot product is as long as a row of `a`. Either side may be a
#   vector, or a batch of matrices.
# - In a convolution, each output is the dot product of one filter with one patch of the image. So
#   the length is the number of weights in one filter. This also holds when the channels are split
#   into groups, where each filter sees only some of them.
# - Attention is two products. With T queries and S keys, the scores have shape (..., T, S). Each
#   score is a dot product of length D, the size of a query. The output has shape (..., T, E), where
#   E is the size of a value. Each number in it is a dot product of length S. Count all the scores,
#   because we compute even those that a mask hides.


# %% nbgrader={"grade": false, "grade_id": "flops", "locked": false, "schema_version": 3, "solution": true}
#| export
def matmul_flops(out: Shape, a: Shape, b: Shape) -> int:
    """The FLOPs of `a @ b`, from the shapes. For a linear layer, `a` is the input."""
    ### BEGIN SOLUTION
    # Use a's last size, since b[-2] does not exist when b is a vector.
    return 2 * math.prod(out) * a[-1]
    ### END SOLUTION


def conv2d_flops(out: Shape, x: Shape, weight: Shape) -> int:
    """The FLOPs of a convolution. `weight` is (filters, channels / groups, height, width)."""
    ### BEGIN SOLUTION
    # weight[1:] is the shape of one filter, and already allows for the groups.
    return 2 * math.prod(out) * math.prod(weight[1:])
    ### END SOLUTION


def attention_flops(out: Shape, q: Shape, k: Shape) -> int:
    """The FLOPs of attention. `out` is (..., T, E), `q` is (..., T, D) and `k` is (..., S, D)."""
    ### BEGIN SOLUTION
    # The two products have different numbers of outputs, so count each separately.
    queries, keys = math.prod(out[:-1]), k[-2]
    return 2 * queries * keys * q[-1] + 2 * math.prod(out) * keys
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "flops-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
expect(matmul_flops((7, 4, 5), (4, 3), (7, 3, 5)), 7 * 120, hint="This is a batch of 7 products.")
expect(matmul_flops((4,), (4, 3), (3,)), 24, hint="This is a matrix times a vector.")
expect(
    conv2d_flops((2, 6, 5, 5), (2, 4, 12, 12), (6, 2, 3, 3)),
    10_800,
    hint="Each filter has 2 × 3 × 3 weights.",
)
expect(attention_flops((2, 3, 7), (2, 3, 4), (2, 5, 4)), 2 * (2 * 3 * 5 * 4) + 2 * (2 * 3 * 7 * 5))

# %% [markdown]
# ## Hooks on the dispatcher
#
# To count a whole model, we could visit its layers and apply a formula to each. But that would miss
# the second call of a layer that is used twice, any arithmetic written directly in a `forward`
# method, and every kind of layer that we did not think of.
#
# There is a better way. Since lesson 01, every op has gone through the dispatcher, the one function
# that calls an op's kernel. So if we watch the dispatcher, we see every op. A **hook** is a piece
# of your own code that a library calls for you, at a fixed point in its work.
#
# In our library, a hook is an object that you use in a `with` block. Inside the block, the
# dispatcher hands each op to the hook's `around` method, and does not run the kernel itself.

# %% [markdown]
# ![Without a hook, the dispatcher calls the op's kernel. With one, it calls the hook's around method, which can do something before and after it lets the kernel run, and then returns the kernel's results.](diagrams/hook.png)

# %% [markdown]
# `around` receives the op, a tuple of its input arrays, a dict `attrs` of its other arguments, and
# a function called `proceed`, which runs the op. `proceed` returns a tuple: first the op's output,
# and then any arrays that the op saves for the backward pass. This hook just prints what it sees:

# %%
#| export
from tinytorch._support import ops as given
from tinytorch._support.base.hooks import Hook, Inputs, Proceed, Results

# %%
from tinytorch.core.layers import Linear


# %%
class Announce(Hook):
    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        results = proceed(op, inputs, attrs)
        print(f"{op.name:16} {[x.shape for x in inputs]} -> {results[0].shape}")
        return results


layer, x = Linear(3, 5), Tensor(np.ones((2, 3)))
with Announce():
    (layer(x).tanh() * 2).mT

# %% [markdown]
# The hook saw all four ops, including the `permute` that `.mT` uses.
#
# The given `flops_of` chooses the right one of your formulas for an op. It takes the op, its
# inputs, its `attrs` and its output array, and returns the FLOPs of that call, or 0 for an op that
# we do not count. It handles the backward pass too. There, a product needs a gradient for each of
# its two inputs, and each gradient costs as much as the product did.


# %%
#| export
def flops_of(op: Op, inputs: Inputs, attrs: dict[str, Any], output: Array | None) -> int:
    """The floating-point operations in one call of an op; 0 for an op that is not counted."""
    if op.flops and output is not None:
        return op.flops(output.shape, *[x.shape for x in inputs], **attrs)
    forward = op.backward_of
    if forward is None or forward.flops is None:
        return 0
    # A backward op gets the upstream gradient, then the saved arrays, and then the inputs.
    needs, settings = attrs["needs"], {key: attrs[key] for key in attrs.keys() - {"needs"}}
    shapes = [x.shape for x in (inputs[0], *inputs[-len(needs) :])]
    products = 2 if forward == given.ATTENTION else sum(needs[:2])
    return products * forward.flops(*shapes, **settings)


# %% [markdown]
# Now write a hook that counts. `self.by_op` should hold the total FLOPs of each kind of op, under
# the op's name, such as `{"linear": 144, "matmul": 96}`. It is a `Counter`, a dict in which a
# missing key counts as 0. Ops with no FLOPs should not appear in it. The model must not notice the
# hook, so return the whole tuple of results unchanged.


# %% nbgrader={"grade": false, "grade_id": "FlopCounter", "locked": false, "schema_version": 3, "solution": true}
#| export
class FlopCounter(Hook):
    """Counts the FLOPs of whatever runs inside its `with` block."""

    def __init__(self) -> None:
        self.by_op: Counter[str] = Counter()

    @property
    def total(self) -> int:
        """The FLOPs of all ops so far. `by_op` has them by the op's name."""
        return self.by_op.total()

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        """Called in place of each op, so that its FLOPs are counted."""
        ### BEGIN SOLUTION
        # Run the op first, because the count needs the shape of its output.
        results = proceed(op, inputs, attrs)
        count = flops_of(op, inputs, attrs, results[0])
        if count:
            self.by_op[op.name] += count
        return results
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "FlopCounter-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
layer, x = Linear(3, 3), Tensor(np.ones((4, 3)))
with FlopCounter() as counter:
    y = layer(layer(x).relu()) @ x.mT
expect(dict(counter.by_op), {"linear": 144, "matmul": 96})
expect(y, layer(layer(x).relu()) @ x.mT, hint="A hook must not change the result.")
with FlopCounter():
    kept = Op("keeps", lambda x: (x, "this"))(layer.weight).grad_fn
expect(kept and kept.saved, ("this",), hint="Return all of the results, not just the first.")

# %% [markdown]
# ## Counting the memory
#
# A model's size is the memory of its parameters and buffers. Adding up their sizes can give the
# wrong answer, because several arrays may share one block of memory:
#
# - With weight tying (lesson 13), GPT's embedding table and the weight of its output layer are one
#   array with two names.
# - A transpose or a reshape is usually a view, which uses the memory of the array that it came
#   from.
# - A slice is a view too. However small it is, the whole block stays in memory while the slice
#   exists.

# %% [markdown]
# ![A 10 by 10 float32 table, its transpose and its first row all point to one block of 400 bytes. A second table has another block. Together they hold 800 bytes.](diagrams/owners.png)

# %% [markdown]
# We will call the array that allocated a block its *owner*. The given `owner_of(array)` finds it:
# for a view it is the original array, and otherwise it is the array itself. Count the bytes of each
# owner once. An array's size in bytes is its `.nbytes`.
#
# Arrays cannot be put in a set or used as a dict's keys. Use `id(array)` for that: it is a number
# that no other existing object has.

# %%
#| export
from tinytorch._support.base.storage import owner_of
from tinytorch.core.autograd import grad, topological_order


# %% nbgrader={"grade": false, "grade_id": "bytes_held", "locked": false, "schema_version": 3, "solution": true}
#| export
def bytes_held(arrays: Iterable[Array]) -> int:
    """The bytes of memory that these arrays hold. Memory that they share counts once."""
    ### BEGIN SOLUTION
    # Arrays with the same owner give the same key, so each block is counted once.
    sizes = {id(owner): owner.nbytes for owner in map(owner_of, arrays)}
    return sum(sizes.values())
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "bytes_held-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
table, twin = np.zeros((10, 10), np.float32), np.zeros((10, 10), np.float32)
expect(bytes_held([table, table.T, table]), 400, hint="These are all one block of memory.")
expect(bytes_held([table[:1], twin]), 800, hint="A slice keeps its whole owner in memory.")

# %% [markdown]
# Training needs much more memory than the model does. The forward pass builds a computational graph
# (lesson 05), and each node of it keeps its op's inputs and saved arrays until the backward pass
# has used them. These intermediate results are called **activations**, whether or not an activation
# function made them, and the memory that they take is **activation memory**. Unlike the model's
# size, it grows with the batch.
#
# To measure it, list the output's array and every array that its graph keeps. Here is what you have
# to work with:
#
# - `topological_order(output)` lists the output, and the tensors that it was computed from. It
#   leaves out inputs that need no gradient, such as a batch of images, but those take memory too.
# - A tensor's `grad_fn` is the node that made it, or `None` for a leaf.
# - A node's `inputs` are all of its op's input Tensors, and its `saved` are NumPy arrays.
# - A tensor's array is its `.numpy()`.
#
# Do not copy the arrays. It does no harm to list one twice, since `bytes_held` will count it once.

# %%
from tinytorch.core.spatial import Conv2d


# %% nbgrader={"grade": false, "grade_id": "arrays_behind", "locked": false, "schema_version": 3, "solution": true}
#| export
def arrays_behind(output: Tensor) -> list[Array]:
    """The output's own array, and every array that its graph keeps."""
    ### BEGIN SOLUTION
    arrays = [output.numpy()]
    for tensor in topological_order(output):
        node = tensor.grad_fn
        if node is not None:
            # The node's inputs include those that need no gradient, which the order leaves out.
            arrays += [each.numpy() for each in node.inputs]
            arrays += node.saved
    return arrays
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "arrays_behind-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
convolution, images = Conv2d(1, 2, 3, bias=False), Tensor(np.ones((1, 1, 4, 4)))
behind = arrays_behind(convolution(images).sum())
assert not any(isinstance(each, Tensor) for each in behind), "Take each input's .numpy()."
shapes = {array.shape for array in behind}
hint = "These should be the sum, the convolution's output, the patches that it saved, the images and the weight."
expect(shapes, {(), (1, 2, 2, 2), (1, 9, 4), (1, 1, 4, 4), (2, 1, 3, 3)}, hint)

# %% [markdown]
# ## Timing every op
#
# A hook can time ops as well as count them. `time.perf_counter()` reads the wall clock, in seconds.
# Your hook, `OpMetrics`, inherits from the given `Timeline`, which keeps the totals and prints
# them. You report each op to it with `self.add("op", label, start, end)`, where `start` and `end`
# are the two readings of the clock. The label is `op_label(op, inputs)`. That is the op's name,
# except that a product of batches of matrices is called "batched_matmul", so that it is listed
# separately.
#
# We also want the times of larger pieces of work, which we call *sections*. The library marks some,
# such as "backward" and "optimizer", and you can mark your own: if `metrics` is your hook, put the
# work in a `with metrics.track("name"):` block. For every section, the library uses your method
# `section`, as `with metrics.section(name):`. That method should time the block, and report it with
# `self.add("section", name, start, end)`.
#
# `section` is a *context manager*, which is Python's name for something that can follow `with`. The
# decorator `@contextmanager` makes one from a function that has a single `yield`. The code before
# the `yield` runs when the block starts, and the code after it runs when the block ends. If the
# block raises an error, that error is raised at the `yield`. The time should be recorded even then,
# and the error should still reach the caller: `try` with `finally` does both.
#
# Keep each start time in a local variable, not on `self`. One section can be inside another, and a
# program can run two ops at the same time, in different *threads*, so a start time on `self` could
# be overwritten.

# %%
#| export
from tinytorch._support.measure.timeline import Timeline, op_label
from tinytorch.utils.profiler import MB, time_call, trace_memory

# %%
from tinytorch._support.clock import pretend_clock


# %% nbgrader={"grade": false, "grade_id": "OpMetrics", "locked": false, "schema_version": 3, "solution": true}
#| export
class OpMetrics(Timeline):
    """Wall-clock time by op, by section and in total, for whatever runs inside its `with` block."""

    def around(self, op: Op, inputs: Inputs, attrs: dict[str, Any], proceed: Proceed) -> Results:
        """Called in place of each op, so that it is timed."""
        ### BEGIN SOLUTION
        # Make the label first, so that only the op is timed.
        label = op_label(op, inputs)
        start = time.perf_counter()
        results = proceed(op, inputs, attrs)
        self.add("op", label, start, time.perf_counter())
        return results
        ### END SOLUTION

    @contextmanager
    def section(self, name: str) -> Iterator[None]:
        """Entered around named work, such as "backward", so that it is timed."""
        ### BEGIN SOLUTION
        start = time.perf_counter()
        try:
            yield
        finally:  # which runs even if the block raises an error
            self.add("section", name, start, time.perf_counter())
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "OpMetrics-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
with pretend_clock() as clock, OpMetrics() as metrics:
    slow = Op("slow", lambda x: clock.spend(wall=0.25, cpu=0, result=x))
    with metrics.track("outer"):
        slow(Tensor(1))
        with metrics.track("inner"):
            slow(Tensor(1))
            clock.spend(wall=1, cpu=0)
expect(metrics.ops, {"slow": 500}, hint="These are milliseconds, on a simulated clock.")
expect(metrics.sections, {"outer": 1500, "inner": 1250})

# %% [markdown]
# When no hook is in use, the dispatcher goes straight to the kernel, so hooks cost time only while
# you use them.
#
# ## Timing a whole pass
#
# One timing is unreliable, so in lesson 00 you ran a function several times and took the median. A
# backward pass cannot simply be repeated, because it frees its graph as it goes. Each run needs a
# new forward pass first, and that must not be included in the time.
#
# So `median_ms` takes two functions. In each round, `prepare()` runs untimed, and then `work` is
# timed, with whatever `prepare` returned as its argument. The first `warmup` rounds are a warm-up,
# and do not count. Return the median of the next `repeats` rounds, in milliseconds.
#
# Your `time_call(function)` from lesson 00 calls `function()`, with no arguments. It returns the
# function's result, its wall-clock time and its CPU time, both in seconds. `statistics.median`
# takes a list.


# %% nbgrader={"grade": false, "grade_id": "median_ms", "locked": false, "schema_version": 3, "solution": true}
#| export
def median_ms(
    prepare: Callable[[], Any], work: Callable[[Any], object], warmup: int, repeats: int
) -> float:
    """The median wall-clock time of `work`, in milliseconds."""

    ### BEGIN SOLUTION
    def one_round() -> float:
        # In a function, what one round prepared is freed before the next round starts.
        prepared = prepare()
        return time_call(lambda: work(prepared))[1]

    seconds = [one_round() for _ in range(warmup + repeats)]
    return 1000 * statistics.median(seconds[warmup:])
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "median_ms-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
with pretend_clock() as clock:
    costs = iter([50, 40, 1, 9, 2])
    typical = median_ms(
        lambda: clock.spend(100, 0, result=next(costs, 0)), lambda cost: clock.spend(cost, 0), 2, 3
    )
assert clock.calls <= 10, "Too many calls. There are two warm-up rounds and three timed ones."
expect_close(typical, 2000, hint="After two warm-up rounds, the work took 1, 9 and 2 seconds.")

# %% [markdown]
# Speed is reported in two ways. **Latency** is the time that one call takes, from start to finish.
# **Throughput** is how much work is done in a second. If a batch of 768 tokens takes a tenth of a
# second, the latency is 100 ms and the throughput is 7,680 tokens a second. A larger batch usually
# gives a higher throughput, which is good, but also a longer latency.
#
# The next cell is long, and is given: run it, and read `measure_memory` to see your functions at
# work. The class `Profiler` measures a model with the tools that you have just written. It leaves
# the model as it found it, with the same training mode, gradients and running statistics, and it
# restores the random generator too.

# %%
#| export
from tinytorch._support.base.arguments import at_least
from tinytorch._support.measure.probing import example_input, outputs_of, undisturbed
from tinytorch._support.pretrained.decoding import predicting
from tinytorch.core.layers import Layer


# %%
#| export
def model_bytes(model: Layer) -> int:
    """The size of a model's parameters and buffers, in bytes."""
    return bytes_held(each.numpy() for each in [*model.parameters(), *model.buffers()])


class Memory(TypedDict):
    """The dict that `Profiler.measure_memory` returns, in megabytes."""

    parameter_memory_mb: float
    activation_memory_mb: float  # what the graph of a forward pass keeps
    peak_memory_mb: float  # the most held during that pass, with the model and its input


class ForwardProfile(Memory):
    """The dict that `Profiler.profile_forward_pass` returns."""

    name: str
    parameters: int
    flops: int
    latency_ms: float
    gflops_per_second: float


class BackwardProfile(TypedDict):
    """The dict that `Profiler.profile_backward_pass` returns."""

    forward_flops: int
    backward_flops: int
    forward_latency_ms: float
    backward_latency_ms: float
    gradient_memory_mb: float
    peak_memory_mb: float  # the most held during both passes, with the model and its input


class Profiler:
    """Measures a model's parameters, FLOPs, memory and time.

    An `input_shape` includes the batch. An input itself may be given in its place.

    >>> Profiler().count_flops(nn.Linear(3, 5), (8, 3))
    240
    """

    def count_parameters(self, model: Layer) -> int:
        """How many numbers the model's parameters hold. A shared one counts once."""
        return sum(parameter.numel() for parameter in model.parameters())

    def count_flops(self, model: Layer, input_shape: Any) -> int:
        """The FLOPs in the matrix products, convolutions and attention of one forward pass."""
        with undisturbed(model), predicting(model.modules()), FlopCounter() as counter:
            model(example_input(model, input_shape))
        return counter.total

    def measure_memory(self, model: Layer, input_shape: Any) -> Memory:
        """The memory that a forward pass and its graph need, in the model's present mode."""
        x, outputs = example_input(model, input_shape), []
        with undisturbed(model):
            peak, _ = trace_memory(lambda: outputs.extend(outputs_of(model(x))))
        held = [each.numpy() for each in [x, *model.parameters(), *model.buffers()]]
        behind = [array for output in outputs for array in arrays_behind(output)]
        return {
            "parameter_memory_mb": model_bytes(model) / MB,
            "activation_memory_mb": (bytes_held(held + behind) - bytes_held(held)) / MB,
            "peak_memory_mb": (model_bytes(model) + x.numpy().nbytes) / MB + peak,
        }

    def measure_latency(self, model: Layer, x: Any, warmup: int = 2, iterations: int = 10) -> float:
        """The median milliseconds that a prediction takes."""
        rounds = at_least(0, warmup, "warmup"), at_least(1, iterations, "iterations")
        x = example_input(model, x)
        with undisturbed(model), predicting(model.modules()):
            return median_ms(lambda: x, model, *rounds)

    def profile_forward_pass(self, model: Layer, x: Any) -> ForwardProfile:
        """The model's size, and the FLOPs, time and memory that it needs for `x`."""
        flops, latency = self.count_flops(model, x), self.measure_latency(model, x)
        return {
            "name": type(model).__name__,
            "parameters": self.count_parameters(model),
            "flops": flops,
            "latency_ms": latency,
            "gflops_per_second": flops / latency / 1e6 if flops else 0.0,
            **self.measure_memory(model, x),
        }

    def profile_layer(self, layer: Layer, input_shape: Any) -> ForwardProfile:
        """`profile_forward_pass`, for one layer."""
        return self.profile_forward_pass(layer, input_shape)

    def profile_backward_pass(self, model: Layer, x: Any, iterations: int = 5) -> BackwardProfile:
        """The FLOPs, time and memory of both passes, for the gradient of the outputs' sum."""
        x, rounds = example_input(model, x), (1, at_least(1, iterations, "iterations"))
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]

        def forward() -> list[Tensor]:
            totals = [each.sum() for each in outputs_of(model(x)) if each.requires_grad]
            if not totals or not trained:
                raise ValueError(
                    f"this {type(model).__name__} has no parameter to take a gradient of"
                )
            return totals

        def backward(totals: Sequence[Tensor]) -> list[Tensor]:
            return [each for each in grad(totals, trained, allow_unused=True) if each is not None]

        with undisturbed(model):
            with FlopCounter() as forwards:
                totals = forward()
            with FlopCounter() as backwards:
                gradient_bytes = sum(each.numpy().nbytes for each in backward(totals))
            peak, _ = trace_memory(lambda: backward(forward()))
            return {
                "forward_flops": forwards.total,
                "backward_flops": backwards.total,
                "forward_latency_ms": median_ms(lambda: None, lambda _: forward(), *rounds),
                "backward_latency_ms": median_ms(forward, backward, *rounds),
                "gradient_memory_mb": gradient_bytes / MB,
                "peak_memory_mb": (model_bytes(model) + x.numpy().nbytes) / MB + peak,
            }


def quick_profile(model: Layer, x: Any) -> ForwardProfile:
    """Profile a forward pass, print a line about it, and return the whole result."""
    found = Profiler().profile_forward_pass(model, x)
    print(
        f"{found['name']}: {found['parameters']:,} parameters in {found['parameter_memory_mb']:.2f} MB, "
        f"{found['flops'] / 1e6:,.1f} MFLOP in {found['latency_ms']:.2f} ms, "
        f"{found['activation_memory_mb']:.2f} MB of activations"
    )
    return found


class WeightDistribution(TypedDict):
    """The dict that `analyze_weight_distribution` returns."""

    total_weights: int
    mean: float
    std: float
    min: float
    max: float
    zeros: int
    percentiles: dict[float, float]  # of the weights' absolute values


def analyze_weight_distribution(
    model: Layer, percentiles: Sequence[float] = (10, 25, 50, 75, 90)
) -> WeightDistribution:
    """Statistics of the float weights of two dimensions or more, so not the biases or the norms."""
    weights = [
        p.numpy().ravel() for p in model.parameters() if p.ndim > 1 and p.is_floating_point()
    ]
    if not weights:
        raise ValueError(f"this {type(model).__name__} has no float weights")
    values = np.concatenate(weights)
    return {
        "total_weights": values.size,
        "mean": float(values.mean(dtype=np.float64)),
        "std": float(values.std(dtype=np.float64)),
        "min": float(values.min()),
        "max": float(values.max()),
        "zeros": values.size - int(np.count_nonzero(values)),
        "percentiles": dict(zip(percentiles, np.percentile(np.abs(values), percentiles).tolist())),
    }


# %% [markdown]
# ## Use it: what does a GPT cost?
#
# This is the model from the `transformer` milestone, on a batch of 12 texts of 64 characters. We
# train it for a few steps first, so that its numbers are typical of a model in training.

# %%
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

from tinytorch._support.datasets import load_text
from tinytorch.core.losses import cross_entropy
from tinytorch.core.optimizers import AdamW
from tinytorch.core.tensor import generator, manual_seed
from tinytorch.models.transformer import GPT
from tinytorch.text.tokenization import CharTokenizer

# %%
text = load_text()
tokenizer = CharTokenizer().build_vocab(text)
ids = np.array(tokenizer.encode(text))
manual_seed(0)
model = GPT(tokenizer.vocab_size, embed_dim=128, num_layers=4, num_heads=4, max_seq_len=64)
optimizer = AdamW(model.parameters())


def train_step() -> float:
    batch = ids[generator.integers(len(ids) - 65, size=(12, 1)) + np.arange(65)]
    optimizer.zero_grad()
    loss = cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].reshape(-1))
    loss.backward()
    optimizer.step()
    return loss.item()


losses = [train_step() for _ in range(20)]
print(f"loss {losses[0]:.2f} -> {losses[-1]:.2f}")
forward = quick_profile(model, ids[: 12 * 64].reshape(12, 64))
print(f"FLOPs for each parameter and token: {forward['flops'] / forward['parameters'] / 768:.2f}")
print(f"throughput: {768 / forward['latency_ms'] * 1000:,.0f} tokens a second")
for key, value in Profiler().profile_backward_pass(model, (12, 64)).items():
    print(f"{key:20} {value:15,.1f}")

# %% [markdown]
# These numbers show three rules of thumb for transformers:
#
# - A forward pass takes about two FLOPs for each parameter and each token, because each weight is
#   used in one MAC for each token.
# - The backward pass takes twice as many, because each product needs a gradient for both of its
#   inputs.
# - The activations take many times more memory than the parameters: here, about 36 MB against 3.
#   When training runs out of memory, they are usually the cause, and a smaller batch is the first
#   thing to try.

# %% [markdown]
# **Written question.** Give the model the same 768 tokens in two shapes, as 12 texts of 64 and as
# 48 texts of 16: `ids[:768].reshape(48, 16)`. Run each forward pass inside your `FlopCounter`, and
# report its `by_op`. Explain from your formulas why one count changes and the other does not. About
# how long would the texts have to be for attention to take as many FLOPs as the linear layers?
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-same-tokens-other-shape", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The linear layers take 1,228 MFLOP both times, and attention falls from 101 MFLOP to 25. A linear
# layer does the same work for each token, however the tokens are divided into texts. In attention
# each token has a score for every token of its own text, so texts a quarter as long need a quarter
# of the work. At a length of 64, the linear layers take 12.2 times as many FLOPs as attention. So
# the two would be equal at about 12.2 × 64 = 780 tokens.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: reports that the linear count is unchanged and attention's is a quarter, because only
#   attention's work for each token grows with the text's length.
# - 1 point: estimates a length from 700 to 850, by scaling attention's count in proportion to the
#   length.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## Optimise: where does a step's time go?
#
# Look at your guess again. By our count, the linear layers have over 90% of the FLOPs, and GELU has
# none. The next cell times five training steps. In the plot, each op's forward and backward passes
# are added together.

# %%
with OpMetrics() as metrics:
    for _ in range(5):
        with metrics.track("step"):
            train_step()
print(metrics.table(top=10))
with FlopCounter() as counter:
    train_step()

times: Counter[str] = Counter()
flops: Counter[str] = Counter()
for name, milliseconds in metrics.ops.items():
    times[name.removesuffix("_backward")] += milliseconds  # type: ignore[assignment]
    flops[name.removesuffix("_backward")] += counter.by_op[name]
slowest = [name for name, _ in times.most_common(6)]
plt.figure(figsize=(8.5, 3))
plt.bar(
    np.arange(6) - 0.2,
    [100 * flops[name] / counter.total for name in slowest],
    0.4,
    label="FLOPs",
)
plt.bar(
    np.arange(6) + 0.2,
    [100 * times[name] / metrics.total_ms for name in slowest],
    0.4,
    label="time",
)
plt.xticks(range(6), slowest)
plt.ylabel("% of a step")
plt.legend()
plt.show()

# %% [markdown]
# The part that takes the most time is called the **bottleneck**. Here it is usually the linear
# layers, but their fraction of the time is far smaller than their fraction of the FLOPs. So FLOPs
# are not time.
#
# The reason is that fetching a number from memory takes longer than calculating with it. A matrix
# product uses each number that it fetches many times, and runs on all of the processor's cores. But
# GELU, layer normalization and the optimizer are made of elementwise steps, such as `+` and `*`.
# Each step fetches a whole array, does just one operation with each number, and runs on one core.
#
# ## What is worth speeding up?
#
# Suppose that a step takes 100 ms: 40 in linear layers, 30 in GELU, and 30 in everything else. You
# make GELU three times as fast. The step now takes 80 ms, so its **speed-up**, the old time divided
# by the new time, is only 1.25.

# %% [markdown]
# ![Three bars for one step. At first it takes 40 plus 30 plus 30, or 100 ms. With GELU three times as fast it takes 80 ms, a speed-up of 1.25. With GELU free it takes 70 ms, a speed-up of 1.43.](diagrams/amdahl.png)

# %% [markdown]
# Even if GELU took no time at all, the other 70 ms would remain. In general, if a part takes a
# fraction $f$ of the time, improving only that part gives a speed-up of at most $1 / (1 - f)$. This
# is **Amdahl's law**.
#
# Write the function that makes such predictions. `times` gives the time of every part, by name.
# `speedups` says how many times faster some of those parts become, and the other parts stay as they
# are. A speed-up may be `math.inf`, for a part that becomes free. You can assume that some time
# remains.


# %% nbgrader={"grade": false, "grade_id": "overall_speedup", "locked": false, "schema_version": 3, "solution": true}
#| export
def overall_speedup(times: Mapping[str, float], speedups: Mapping[str, float]) -> float:
    """How many times faster the whole becomes, when the parts named in `speedups` get faster."""
    ### BEGIN SOLUTION
    # Times can be added up, and speed-ups cannot. So find the new time of each part first.
    new_times = [old / speedups.get(name, 1) for name, old in times.items()]
    return sum(times.values()) / sum(new_times)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "overall_speedup-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
parts = {"linear": 40, "gelu": 30, "other": 30}
expect_close(overall_speedup(parts, {"gelu": 3}), 1.25, hint="100 ms become 40 + 10 + 30.")
expect_close(
    overall_speedup(parts, {"gelu": math.inf, "linear": 2}), 2, hint="They become 20 + 30."
)

# %% [markdown]
# Now apply it to your own measurements. The cell also saves a *trace*, a file with the start and
# end of every op, which you can explore in a browser.

# %%
step_times = {**times, "outside any op": metrics.total_ms - sum(times.values())}
for name in slowest[:3]:
    print(f"if {name} were free: {overall_speedup(step_times, {name: math.inf}):.2f} times as fast")
all_six = overall_speedup(step_times, dict.fromkeys(slowest, 4))
print(f"if the six slowest were 4 times as fast: {all_six:.2f} times as fast")
metrics.save_trace(trace := Path(tempfile.gettempdir(), "gpt-step.json"))
print(f"For a timeline of every op, open {trace} at https://ui.perfetto.dev")

# %% [markdown]
# The time is spread over several ops, so a large speed-up needs all of them to get faster. That is
# what lesson 21 does.
#
# ## In PyTorch
#
# `torch.profiler.profile` watches PyTorch's dispatcher, as your hooks watch ours, and writes the
# same kind of trace. `torch.profiler.record_function("name")` marks a section, and
# `torch.utils.flop_counter.FlopCounterMode` counts FLOPs as you did.
#
# On a graphics card, an op returns as soon as its work has been queued, so a clock around it
# measures almost nothing. Call `torch.cuda.synchronize()`, which waits for the work to finish,
# before each reading.
#
# ## What to remember
#
# - A product takes 2 × outputs × length FLOPs. A transformer takes about 2 FLOPs for each parameter
#   and token in the forward pass, and 4 in the backward pass.
# - A hook on the dispatcher sees every op of any model.
# - Count shared memory once. In training, the activations usually take more than the model does.
# - FLOPs are not time, so measure before you optimise.
# - By Amdahl's law, the parts that you leave alone limit the speed-up.

# %% [markdown]
# ## To think over
#
# **1.** The table of op times has a row called "outside any op". What is in it? How would its
# fraction of the time change with a batch of one short text?
#
# <details><summary>Answer</summary>
#
# The Python that runs between the kernels: calling layers, checking arguments, building and walking
# the graph, and the hook itself. That takes about the same time for each op, whatever the size of
# the arrays. With a tiny batch the kernels finish much sooner, so this row becomes a much larger
# fraction.
#
# </details>
#
# **2.** You could keep only the input of each transformer block, and run the block again when the
# backward pass reaches it. What would that save, and what would it cost in FLOPs?
#
# <details><summary>Answer</summary>
#
# It saves most of the activation memory: you hold one input for each block, and the full
# activations of just one block at a time. It costs one more forward pass. A step was 1 + 2 = 3
# forward passes' worth of FLOPs, and becomes 4, which is a third more. This is called *activation
# checkpointing*, and is in `torch.utils.checkpoint`.
#
# </details>
#
# **3.** Why should you not time ops with `OpMetrics` while `trace_memory` is running?
#
# <details><summary>Answer</summary>
#
# Tracing memory adds work to every allocation. That slows down the code that makes many small
# objects much more than it slows down a large product, so both the times and their proportions
# would be wrong. Measure time and memory in separate runs, as `Profiler` does.
#
# </details>
#
# To read: Ivanov, Dryden, Ben-Nun, Li and Hoefler, *Data Movement Is All You Need: A Case Study on
# Optimizing Transformers* (2021).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 14`.)

# %%
import tito

tito.test()
