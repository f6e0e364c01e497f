# %% [markdown]
# # 22 · Operators
#
# Someone tells you that an op takes 0.4 ms. Is that good? You cannot tell, because it depends on
# the size of the input, on the dtype, and on the machine. People who build frameworks ask a better
# question: *what fraction of this machine's limit does the op reach?* An op at 90% of the limit can
# hardly be improved, however long it takes. An op at 5% is worth working on.
#
# **Operator** is the full word for what we have been calling an op. A program that times one
# operator on its own, on made-up inputs, is called a **micro-benchmark**. In this lesson you build
# a set of them, and use it to place every operator on the roofline of lesson 18.
#
# By the end of this lesson you will be able to:
#
# - time work that runs in the background, and work that takes only microseconds;
# - run the same micro-benchmark on several libraries, forward and backward;
# - count the FLOPs and the memory traffic of an operator on paper;
# - tell whether a slow operator needs fusion, a better kernel, or fewer calls.

# %%
#| export
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tinytorch._support.base.arguments import at_least

# %%
from concurrent.futures import ThreadPoolExecutor

from tinytorch._support.checks import expect, expect_close
from tinytorch._support.clock import pretend_clock
from tinytorch.utils.profiler import typical_time

# %% [markdown]
# ## Timing work that runs in the background
#
# The hardware that an op runs on is called its *device*. When the device is a graphics processor (a
# GPU), calling an op only puts the work in a queue, and returns at once. Python goes on to the next
# line while the GPU works. This is called **asynchronous execution**.
#
# We can imitate it with a second thread. The cell below queues some work that takes 20 ms, and
# times that with your timer from lesson 00. Predict what it prints.

# %%
with ThreadPoolExecutor(1) as queue:
    seconds = typical_time(lambda: queue.submit(time.sleep, 0.02))
print(f"{seconds * 1000:.3f} ms")

# %% [markdown]
# The timer measured only how long it takes to put the work in the queue. This mistake is behind
# many speed-ups that are too good to be true.
#
# The remedy is **synchronization**: waiting until the queue is empty. You must synchronize before
# *both* readings of the clock. The second time makes sure that your own work is counted. The first
# makes sure that work which was already in the queue is not.

# %% [markdown]
# ![Two timelines of Python and a device. Without synchronization, the clock is read twice before the device has even started our work. With it, Python waits for the earlier work to finish before the first reading, and for our work to finish before the second.](diagrams/queue.png)

# %% [markdown]
# Synchronizing takes some time itself, and a small op takes only microseconds. So time a *batch* of
# calls between one pair of readings, and divide by the number of calls. Do not synchronize between
# the calls. Read the clock with `time.perf_counter()`.


# %% nbgrader={"grade": false, "grade_id": "time_batch", "locked": false, "schema_version": 3, "solution": true}
#| export
def time_batch(work: Callable[[], object], synchronize: Callable[[], None], calls: int) -> float:
    """The seconds that one call of `work` takes, as the mean of `calls` in a row."""
    ### BEGIN SOLUTION
    synchronize()  # so that earlier work is not counted
    start = time.perf_counter()
    for _ in range(calls):
        work()
    synchronize()  # so that all of ours is
    return (time.perf_counter() - start) / calls
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "time_batch-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
with pretend_clock() as clock:
    queued = [50.0]  # seconds of work, left over from before

    def drain() -> None:
        clock.spend(sum(queued) + 1, 0)  # waiting costs a second of its own
        queued.clear()

    seconds = time_batch(lambda: queued.append(2), drain, calls=4)
expect_close(
    seconds,
    2.25,
    hint="Four calls of 2 s and one wait of 1 s make 9 s. The 50 s of earlier work must not count.",
)

# %% [markdown]
# How many calls should a batch have? Some operators take microseconds and others take seconds, so
# no one number suits them all. Let the timer find out, by doubling: it times a batch of 1 call,
# then of 2, then of 4, until a whole batch lasts at least `least_seconds`.
#
# For an op of 0.3 ms, those batches last 0.3, 0.6 and 1.2 ms. So if `least_seconds` is 1 ms, the
# batch size is 4.
#
# Write `measure`. Before any timing, it makes one warm-up call of `work`, since the first call may
# have to compile something. Once it has the batch size, it times `repeats` new batches of that
# size. It returns their median time for one call, because the median is hardly affected by a batch
# that another program interrupted.


# %% nbgrader={"grade": false, "grade_id": "measure", "locked": false, "schema_version": 3, "solution": true}
#| export
def measure(
    work: Callable[[], object],
    synchronize: Callable[[], None],
    repeats: int = 5,
    least_seconds: float = 0.002,
) -> float:
    """The typical seconds that one call of `work` takes."""
    at_least(1, repeats, "repeats")
    ### BEGIN SOLUTION
    work()  # the warm-up
    calls = 1
    # time_batch gives the time of one call, and it is the whole batch that must be long enough.
    while time_batch(work, synchronize, calls) * calls < least_seconds:
        calls *= 2
    return statistics.median(time_batch(work, synchronize, calls) for _ in range(repeats))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "measure-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
with pretend_clock() as clock:
    durations = [500] + [3] * (1 + 2 + 4) + [5] * 4 + [90] * 4 + [4] * 4

    def timed() -> None:
        assert durations, (
            "Too many calls. A whole batch lasts `calls` times what time_batch returns."
        )
        clock.spend(durations.pop(0), 0)

    seconds = measure(timed, lambda: None, 3, 10)
expect(
    len(durations),
    0,
    hint="This many calls are missing. There should be 1 to warm up, 1 + 2 + 4, and 3 batches of 4.",
)
expect_close(seconds, 5, hint="The last three batches took 5, 90 and 4 for each call.")

# %% [markdown]
# ## One interface for several libraries
#
# A time tells you most when you can compare it with another library's. To avoid writing each
# micro-benchmark once for each library, we hide the libraries behind one interface, the given class
# `Engine`:
#
# | To | Call |
# |---|---|
# | make random inputs | `rand(shape, dtype, requires_grad=False)`, `nchw_rand(n, c, h, w)`, `conv2d_layer(...)` |
# | run an operator | `add(a, b)`, `mul(a, b)`, `matmul(a, b)`, `sum`, `softmax`, `batch_norm`, `instance_norm`, `layer_norm`, `max_pool2d`, `avg_pool2d` |
# | run a backward pass | `backward(output, gradient, inputs)`, which returns the gradients for `inputs` |
# | manage the engine | `to_numpy`, `to_device`, `synchronize`, `reset`, `session` |
# | in lessons 23 and 25 | `compile`, which so far changes nothing; and `new_event`, for a GPU's own clock |
#
# `NumpyEngine` is your library as it normally runs, and `TorchEngine` is PyTorch, if you have it.
# You will write a third engine, for your backend from lesson 21.
#
# An engine runs each operator inside `with engine.session():`, which does any setting up that it
# needs. For your engine, a session means being inside `with accelerate(self.threads):`.
#
# But entering `accelerate` takes longer than a small op does, so it must not be part of what is
# timed. The timer therefore opens one session around all of its calls. Each operator still opens
# its own session, inside the timer's, and that inner session must do nothing. `is_accelerated()`
# tells you whether you are already inside one.
#
# Write `session`. It is a context manager, like the one that you wrote in lesson 14. The caller's
# `with` block runs at your `yield`. Whichever case applies, you must yield exactly once, or Python
# raises an error such as "generator didn't stop".

# %%
from tinytorch._support.fast import launching
from tinytorch.profiling.profiler import OpMetrics

# %%
#| export
import tinytorch
from tinytorch._support.fast.launching import thread_count
from tinytorch._support.measure.engines import (
    DTYPES,
    Engine,
    NumpyEngine,
    TorchEngine,
    dtype_name,
    is_accelerated,
    time_with_events,
)
from tinytorch.optimization.acceleration import accelerate


# %% nbgrader={"grade": false, "grade_id": "AcceleratedEngine", "locked": false, "schema_version": 3, "solution": true}
#| export
class AcceleratedEngine(Engine):
    """The engine that runs tinytorch's operators on lesson 21's fast kernels."""

    name = "accelerated"

    def __init__(self, device: str = "cpu", threads: int | None = None) -> None:
        super().__init__(tinytorch, device)
        self.threads = thread_count(threads)

    @contextmanager
    def session(self) -> Iterator[None]:
        """A block inside which this engine's operators are accelerated."""
        ### BEGIN SOLUTION
        # Only the outermost session pays for entering accelerate.
        if is_accelerated():
            yield
        else:
            with accelerate(self.threads):
                yield
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "AcceleratedEngine-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
engine = AcceleratedEngine(threads=3)
with engine.session():
    expect(
        (is_accelerated(), launching.threads.get()),
        (True, 3),
        hint="Yield inside a `with` of accelerate, and give it self.threads.",
    )
    with AcceleratedEngine(threads=5).session():
        expect(launching.threads.get(), 3, hint="A session inside another should do nothing.")
expect(is_accelerated(), False, hint="This is after the session.")

# %% [markdown]
# To time a backward pass, we need an upstream gradient to start it from. The easy way,
# `out.sum().backward()`, spoils the measurement in three ways. It times a sum as well. It adds each
# gradient to `.grad`, which is another pass over memory. And its upstream gradient is a single 1,
# broadcast to the output's shape, which costs almost nothing to read.
#
# Write `with_backward`. It is given `forward`, a function with no arguments that runs the operator
# on `inputs` and returns the output. First make a real upstream gradient: random numbers with the
# output's shape, and the dtype `dtype`. You will have to call `forward` once to learn that shape.
# Make the gradient only once, so that making it is not timed.
#
# Then return the function that will be timed. That function runs both passes, and returns the
# gradients for `inputs`. It must call `forward` again each time, because a backward pass frees the
# computational graph.


# %% nbgrader={"grade": false, "grade_id": "with_backward", "locked": false, "schema_version": 3, "solution": true}
#| export
def with_backward(
    engine: Engine, forward: Callable[[], Any], inputs: Sequence[Any], dtype: str
) -> Callable[[], tuple[Any, ...]]:
    """A function that runs `forward` and its backward pass, and returns the inputs' gradients."""
    ### BEGIN SOLUTION
    # This line runs once. Only the function that we return is timed.
    gradient = engine.rand(forward().shape, dtype)
    return lambda: engine.backward(forward(), gradient, inputs)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "with_backward-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
plain = NumpyEngine()
x = plain.rand((2, 3), "float64", requires_grad=True)
work = with_backward(plain, lambda: x.sum(0), [x], "float64")
assert callable(work), "Return a function that computes the gradients, and not the gradients."
with OpMetrics() as metrics:
    (first,), (second,) = work(), work()
expect(
    metrics.calls("sum"), 2, hint="This is how often `forward` ran, in two calls of your function."
)
assert metrics.calls("cast") <= 2, "The gradient had to be converted. Give engine.rand the dtype."
expect(first, second, hint="Make the gradient once, outside the function that you return.")
assert len(set(first.numpy()[0])) == 3 and x.grad is None, (
    "Use a random gradient, and engine.backward."
)

# %% [markdown]
# The next cell is given. `as_engine` finds an engine by its name and its device, such as `"cpu"`.
# If you ask for a device that the machine does not have, it raises an error, so you can never time
# the CPU by mistake. `time_on(engine, work)` opens a session, and times `work` with your `measure`.
# As before, `work` is a function with no arguments.

# %%
#| export
from tinytorch._support.lessons import from_lesson

ENGINES: dict[str, Callable[[str], Engine]] = {
    "numpy": NumpyEngine,
    "accelerated": AcceleratedEngine,
    "torch": TorchEngine,
    "compiled": lambda device: from_lesson(  # lesson 23's
        "tinytorch.optimization.compiler", "CompiledEngine", "the compiled engine"
    )(device),
    "cuda": lambda device: cuda_engine(device),
}


def cuda_engine(device: str) -> Engine:
    """The engine with lesson 25's GPU kernels. It raises if there is no GPU."""
    from tinytorch._support.gpu.arrays import chosen_device

    chosen_device("cuda")  # raises if there is no GPU
    return from_lesson("tinytorch.optimization.gpu", "CudaEngine", "the cuda engine")(device)


def as_engine(engine: str | Engine | None, device: str | None = None) -> Engine:
    """The engine of this name. With none, it is NumPy on the CPU, and your own kernels on a GPU."""
    if engine is None:
        engine = "cuda" if str(device).startswith("cuda") else "numpy"
    if isinstance(engine, Engine):
        if device is not None and str(device) != engine.device:
            raise ValueError(f"this engine is on {engine.device!r}, and not on {device!r}")
        return engine
    if engine not in ENGINES:
        raise ValueError(f"engine is an Engine, or one of {', '.join(ENGINES)}, not {engine!r}")
    return ENGINES[engine](device or ("cuda" if engine == "cuda" else "cpu"))


def time_on(engine: Engine, work: Callable[[], object], repeats: int = 5) -> float:
    """The typical seconds that one call of `work` takes on this engine."""
    if not callable(work):
        raise TypeError("time_on needs a function to call, such as `lambda: ...`, not its result")
    with engine.session():
        if engine.new_event() is not None:  # a GPU has a clock of its own
            return time_with_events(engine, work, repeats)
        return measure(work, engine.synchronize, repeats)


# %% [markdown]
# Now you can write a whole micro-benchmark. `time_matmul` returns the time that an engine takes to
# multiply a stack of `b` matrices of shape (m, k) by a stack of `b` matrices of shape (k, n), in
# the given dtype.
#
# The given line finds the engine, and names it `on`. Decide what belongs inside the function that
# you give to `time_on`, and what does not. Use only the engine's methods, so that the same code
# works for every library.


# %% nbgrader={"grade": false, "grade_id": "time_matmul", "locked": false, "schema_version": 3, "solution": true}
#| export
def time_matmul(
    b: int,
    m: int,
    n: int,
    k: int,
    *,
    engine: str | Engine | None = None,
    device: str | None = None,
    dtype: Any = "float32",
) -> float:
    """Seconds for (b, m, k) @ (b, k, n)."""
    on = as_engine(engine, device)
    ### BEGIN SOLUTION
    # Making random inputs can take longer than multiplying them, so it is not timed.
    left, right = on.rand((b, m, k), dtype), on.rand((b, k, n), dtype)
    return time_on(on, lambda: on.matmul(left, right))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "time_matmul-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
operands: set[tuple[Any, ...]] = set()


class PretendEngine(NumpyEngine):
    def rand(self, *args: Any, **kwargs: Any) -> Any:
        clock.spend(100, 0)
        return super().rand(*args, **kwargs)

    def matmul(self, a: Any, b: Any) -> None:
        clock.spend(3, 0)
        operands.add((tuple(a.shape), tuple(b.shape), str(a.dtype), str(b.dtype)))

    def synchronize(self) -> None:
        clock.spend(1, 0)


with pretend_clock() as clock:
    seconds = time_matmul(2, 3, 4, 5, engine=PretendEngine(), dtype="float16")
expect(
    operands,
    {((2, 3, 5), (2, 5, 4), "float16", "float16")},
    hint="These are the shapes and dtypes that you gave on.matmul.",
)
expect_close(
    seconds, 4, hint="Here a product takes 3 s, synchronizing takes 1 s, and each rand takes 100 s."
)

# %% [markdown]
# The micro-benchmarks for the two kinds of convolution follow the same pattern, and are given.

# %%
#| export
from tinytorch._support.nn.windows import Size
from tinytorch.core.tensor import Shape


def time_convolution(on: Engine, images: Shape, *sizes: Any, dtype: Any, **how: Any) -> float:
    """Seconds for the forward pass of a convolution with these settings, on random images."""
    x, layer = on.rand(images, dtype), on.conv2d_layer(images[1], *sizes, dtype=dtype, **how)
    return time_on(on, lambda: layer(x))


def time_conv2d(
    batch: int,
    channels: int,
    height: int,
    width: int,
    filters: int,
    kernel_size: Size,
    padding: Size = 0,
    stride: Size = 1,
    dilation: Size = 1,
    groups: int = 1,
    *,
    engine: str | Engine | None = None,
    device: str | None = None,
    dtype: Any = "float32",
) -> float:
    """Seconds for the forward pass. A size is one number, or (for the height, for the width)."""
    how = {"padding": padding, "stride": stride, "dilation": dilation, "groups": groups}
    on, images = as_engine(engine, device), (batch, channels, height, width)
    return time_convolution(on, images, filters, kernel_size, dtype=dtype, **how)


def time_conv_transpose2d(
    batch: int,
    channels: int,
    height: int,
    width: int,
    filters: int,
    kernel_size: Size,
    padding: Size = 0,
    stride: Size = 1,
    dilation: Size = 1,
    groups: int = 1,
    output_padding: Size = 0,
    *,
    engine: str | Engine | None = None,
    device: str | None = None,
    dtype: Any = "float32",
) -> float:
    """Like `time_conv2d`. The height and width are the input's."""
    how = {"padding": padding, "stride": stride, "dilation": dilation, "groups": groups}
    how |= {"output_padding": output_padding, "transposed": True}
    on, images = as_engine(engine, device), (batch, channels, height, width)
    return time_convolution(on, images, filters, kernel_size, dtype=dtype, **how)


# %% [markdown]
# The two convolutions below have the same input, of 64 channels. In the second, each filter sees
# only one channel, which is called a *depthwise* convolution. So it does a 64th of the arithmetic.
# Predict how much faster it is.

# %%
for name in ("numpy", "accelerated"):
    full, depthwise = (time_conv2d(8, 64, 28, 28, 64, 3, 1, groups=g, engine=name) for g in (1, 64))
    print(
        f"{name}: {full * 1000:.2f} ms and {depthwise * 1000:.2f} ms, {full / depthwise:.1f} times"
    )

# %% [markdown]
# ## Counting memory traffic
#
# The depthwise convolution is far from 64 times as fast. Both have to read and write images of the
# same size, and a count of FLOPs misses that.
#
# So we also count **memory traffic**: the elements that an operator reads from memory, plus those
# that it writes. We count it in two ways.
#
# - The *least* traffic is what no implementation could avoid. Each input is read once, and the
#   output is written once.
# - The *algorithm's* traffic is what the plain method moves. That method works on whole arrays, one
#   step at a time, as your NumPy kernels do.

# %% [markdown]
# ![For a * b + a, the plain method reads a and b and writes a temporary array, then reads that and a and writes the output, which is six arrays of traffic. The least is three: read a, read b, and write the output.](diagrams/traffic.png)

# %% [markdown]
# For `a * b + a` on $n$ elements, the algorithm's traffic is $6n$, and the least is $3n$. The
# difference between the two counts is what fusion could save.
#
# Now count softmax on $n$ elements. As lesson 02 wrote it, it has five steps: find each row's
# maximum, subtract it, take exponentials, sum each row, and divide by the sum. Count each step as
# one FLOP for each element. The maximums and the sums are only one number for each row, so ignore
# the traffic of reading and writing them. Return the FLOPs and the two counts of traffic as a
# `Cost`, which the next cell defines.


# %%
#| export
class Cost(NamedTuple):
    """What an operator needs: its arithmetic, and two counts of its memory traffic."""

    flops: int
    algorithm: int  # elements read and written by the plain method
    least: int  # and by the best possible


# %% nbgrader={"grade": false, "grade_id": "softmax_cost", "locked": false, "schema_version": 3, "solution": true}
#| export
def softmax_cost(n: int) -> Cost:
    """The cost of softmax's forward pass, for an input of `n` elements."""
    ### BEGIN SOLUTION
    # A reduction only reads the array. An elementwise step reads it, and writes another.
    reductions, elementwise = 2, 3
    return Cost((reductions + elementwise) * n, (reductions + 2 * elementwise) * n, 2 * n)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "softmax_cost-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
cost = softmax_cost(12)
expect_close(
    [cost.flops / cost.least, cost.algorithm / cost.least],
    [2.5, 4],
    hint="These are your `flops` and `algorithm`, each divided by `least`. A maximum or a sum reads n elements, and we ignore what it writes.",
)

# %% [markdown]
# Lesson 09's convolution has two steps. First, im2col reads the images once and writes the columns.
# There is one column for each position of the window in each image, and it holds
# $C \cdot k_h \cdot k_w$ numbers, where $C$ is the number of input channels. Second, a matrix
# product reads the columns and the weight, and writes the output.
#
# Each output element is the dot product of one filter with one window, which takes two FLOPs for
# each weight in the filter. Ignore the bias.
#
# For example, take one 4 × 4 image with 2 channels, and 5 filters of 3 × 3. The image has 32
# elements, the weight has 90, and the output has 20, so the least traffic is 142. The window has 4
# positions, so the columns have 72 elements, and the algorithm's traffic is 286. The 20 outputs
# take 36 FLOPs each, which makes 720.
#
# In a grouped convolution, each filter sees only some of the channels, but the columns still hold
# all $C$ of them.


# %% nbgrader={"grade": false, "grade_id": "conv2d_cost", "locked": false, "schema_version": 3, "solution": true}
#| export
def conv2d_cost(x: Shape, weight: Shape, out: Shape) -> Cost:
    """The cost for images (N, C, H, W), weight (O, C / groups, kh, kw) and output (N, O, OH, OW)."""
    ### BEGIN SOLUTION
    least = math.prod(x) + math.prod(weight) + math.prod(out)
    columns = x[0] * x[1] * math.prod(weight[2:]) * math.prod(out[2:])
    # The columns are the only extra traffic: they are written once, and read once.
    return Cost(2 * math.prod(out) * math.prod(weight[1:]), least + 2 * columns, least)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "conv2d_cost-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect(tuple(conv2d_cost((1, 2, 4, 4), (5, 2, 3, 3), (1, 5, 2, 2))), (720, 286, 142))
expect(
    tuple(conv2d_cost((3, 4, 2, 5), (4, 1, 1, 2), (3, 4, 2, 4))),
    (384, 608, 224),
    hint="This is a depthwise convolution of 3 images. The columns hold every channel of every image.",
)

# %% [markdown]
# A backward pass can be counted in the same way. Take $C = AB$, where $A$ has the shape (m, k) and
# $B$ has the shape (k, m), so that $C$ is square. The forward pass is a single step, so its two
# counts of traffic are equal. With $G$ as the upstream gradient, the backward pass is two more
# products, as you found in lesson 05:
#
# $$\text{gradient for } A = G B^\top, \qquad \text{gradient for } B = A^\top G$$
#
# The plain method computes them separately, and each reads its own two inputs. For the least
# traffic, imagine one kernel that computes both, and reads each array only once. A transpose is a
# view, and costs nothing.
#
# With m = 2 and k = 3, the forward pass takes 24 FLOPs and moves 16 elements. The backward pass
# takes 48 FLOPs. Its algorithm moves 32 elements, and its least traffic is 28.
#
# Return two `Cost`s: the forward pass's, and then the backward pass's. `x` is the shape of $A$, and
# `out` is the shape of $C$.


# %% nbgrader={"grade": false, "grade_id": "matmul_costs", "locked": false, "schema_version": 3, "solution": true}
#| export
def matmul_costs(x: Shape, out: Shape) -> tuple[Cost, Cost]:
    """The costs of (m, k) @ (k, m), and of its backward pass."""
    ### BEGIN SOLUTION
    flops = 2 * math.prod(out) * x[1]
    moved = 2 * math.prod(x) + math.prod(out)
    # Each backward product is as large as the forward one. The only array that they share is G.
    return Cost(flops, moved, moved), Cost(2 * flops, 2 * moved, 2 * moved - math.prod(out))
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "matmul_costs-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
forward_cost, backward_cost = matmul_costs((3, 5), (3, 3))
expect(tuple(forward_cost), (90, 39, 39), hint="This is the forward pass of (3, 5) @ (5, 3).")
expect(
    tuple(backward_cost),
    (180, 78, 69),
    hint="This is the backward pass. Which array do both of its products read?",
)

# %% [markdown]
# Now turn a cost and a measured time into rates: GFLOP/s, and gigabytes a second for each of the
# two counts of traffic. A gigabyte here is $10^9$ bytes. Also return the arithmetic intensity,
# which is the FLOPs for each byte of the *least* traffic.
#
# A `Cost` counts elements, and one element takes `np.dtype(dtype).itemsize` bytes. (If you assumed
# 4 bytes, a float16 operator could seem to beat the machine's limit.)

# %%
#| export
from tinytorch._support.measure import sweeps
from tinytorch._support.measure.sweeps import Measurement, Rates, Sweep

_all_ = ["Engine", "NumpyEngine", "TorchEngine", "Sweep"]


# %% nbgrader={"grade": false, "grade_id": "rates", "locked": false, "schema_version": 3, "solution": true}
#| export
def rates(cost: Cost, dtype: str, seconds: float) -> Rates:
    """A dict of `gflops`, `algorithm_gb_per_s`, `least_gb_per_s` and `intensity`."""
    ### BEGIN SOLUTION
    # The machine's limit is in bytes, and a Cost is in elements.
    size = np.dtype(dtype).itemsize
    return {
        "gflops": cost.flops / seconds / 1e9,
        "algorithm_gb_per_s": cost.algorithm * size / seconds / 1e9,
        "least_gb_per_s": cost.least * size / seconds / 1e9,
        "intensity": cost.flops / (cost.least * size),
    }
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "rates-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
found = rates(Cost(flops=6 * 10**6, algorithm=4 * 10**6, least=10**6), "float16", seconds=0.002)
expect(sorted(found), ["algorithm_gb_per_s", "gflops", "intensity", "least_gb_per_s"])
expect_close([found["gflops"], found["intensity"]], [3, 3], hint="These are gflops and intensity.")
expect_close(
    [found["algorithm_gb_per_s"], found["least_gb_per_s"]],
    [4, 1],
    hint="These are algorithm_gb_per_s and least_gb_per_s.",
)

# %% [markdown]
# **Written question.** Use your `time_matmul` to time a stack of 4,096 products of 4 × 4 matrices,
# and a single product of 64 × 64 matrices. Report both times. For each, count the FLOPs and the
# least traffic in bytes, and find the arithmetic intensity. Use those counts to explain the
# difference between the times.
#
# *Optional, unless an instructor assigned this lesson. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-many-small-products", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The stack of small products is usually many times slower. Both take 524,288 FLOPs. The stack reads
# and writes 3 × 4,096 × 16 float32s, which is 786,432 bytes, so its intensity is 0.67. The single
# product moves 3 × 64 × 64 of them, which is 49,152 bytes, so its intensity is 10.7. Each number is
# used 64 times in the large product and only 4 times in a small one, so the stack moves 16 times
# the bytes for the same arithmetic. It also pays a fixed cost for starting each of its products.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: counts equal FLOPs (524,288), and intensities of about 0.67 and 10.7.
# - 1 point: reports both times, and explains that the stack moves 16 times the bytes, or uses each
#   number less often, for the same arithmetic.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## The sweep
#
# The other operators are counted in the same way, in the given cell below. You can run it without
# reading it. Each `Case` says how to run one operator, and what its forward and backward passes
# cost. The case `elementwise` is `a * b + a`. `sum_inner` sums each row of a matrix, and
# `sum_outer` sums each column.
#
# The function `sweep` times every operator that you name, at several sizes and on several engines.
# A size of $s$ means that the first input has about $s^2$ elements: it is a square matrix, or a
# batch of 4 images with 16 channels.

# %%
#| export
from tinytorch.core.kernels import HardwareProfiler, attainable


class Case(NamedTuple):
    """An operator that `sweep` can time: how to call it, and what it costs."""

    ndim: int  # of its first input
    operands: int
    apply: Callable[..., Any]  # takes an engine and the operands. For conv2d, `prepare` does it.
    costs: Callable[[Shape, Shape], tuple[Cost, Cost]]  # forward and backward, from two shapes


def passes(*counts: tuple[int, int, int, int, int]) -> Callable[[Shape, Shape], Any]:
    """Make a case's `costs` from five counts for the forward pass, and five for the backward.

    They are: the FLOPs for each input element; how many input-sized and output-sized arrays the
    algorithm moves; and how many input-sized and output-sized arrays the least traffic is.
    """

    def costs(x: Shape, out: Shape) -> tuple[Cost, ...]:
        """The cost of each pass, for an input and an output of these shapes."""
        n, m = math.prod(x), math.prod(out)
        return tuple(Cost(f * n, a * n + b * m, c * n + d * m) for f, a, b, c, d in counts)

    return costs


def softmax_costs(x: Shape, out: Shape) -> tuple[Cost, Cost]:
    """The costs of softmax's forward pass and of its backward pass."""
    n = math.prod(x)
    return softmax_cost(n), Cost(4 * n, 9 * n, 3 * n)


def conv2d_costs(x: Shape, out: Shape) -> tuple[Cost, Cost]:
    """The costs of both passes, for as many 3 × 3 filters as channels.

    The backward pass reads the columns, and makes their gradient.
    """
    flops, algorithm, least = forward = conv2d_cost(x, (x[1], x[1], 3, 3), out)
    columns = (algorithm - least) // 2
    return forward, Cost(
        2 * flops, 2 * least - math.prod(x) + 3 * columns, 2 * least - math.prod(out)
    )


SUMS, NORMS = passes((1, 1, 1, 1, 1), (0, 1, 1, 1, 1)), passes((5, 8, 0, 2, 0), (7, 14, 0, 3, 0))
CASES = {
    "add": Case(2, 2, lambda e, a, b: e.add(a, b), passes((1, 3, 0, 3, 0), (0, 4, 0, 3, 0))),
    "mul": Case(2, 2, lambda e, a, b: e.mul(a, b), passes((1, 3, 0, 3, 0), (2, 6, 0, 5, 0))),
    "elementwise": Case(
        2, 2, lambda e, a, b: e.add(e.mul(a, b), a), passes((2, 6, 0, 3, 0), (3, 9, 0, 5, 0))
    ),
    "sum_inner": Case(2, 1, lambda e, x: e.sum(x, 1), SUMS),
    "sum_outer": Case(2, 1, lambda e, x: e.sum(x, 0), SUMS),
    "softmax": Case(2, 1, lambda e, x: e.softmax(x), softmax_costs),
    "layer_norm": Case(2, 1, lambda e, x: e.layer_norm(x), NORMS),
    "batch_norm": Case(4, 1, lambda e, x: e.batch_norm(x), NORMS),
    "instance_norm": Case(4, 1, lambda e, x: e.instance_norm(x), NORMS),
    "max_pool2d": Case(
        4, 1, lambda e, x: e.max_pool2d(x), passes((1, 3, 1, 1, 1), (1, 4, 2, 1, 2))
    ),
    "avg_pool2d": Case(
        4, 1, lambda e, x: e.avg_pool2d(x), passes((1, 3, 1, 1, 1), (1, 3, 1, 1, 1))
    ),
    "matmul": Case(2, 2, lambda e, a, b: e.matmul(a, b), lambda x, out: matmul_costs(x, out)),
    "conv2d": Case(4, 1, lambda e, x, layer: layer(x), conv2d_costs),
}


def input_shape(op: str, size: int | Sequence[int]) -> Shape:
    """The shape of an op's first input, from one size, or from a whole shape."""
    if op not in CASES:
        raise ValueError(f"there is no case {op!r}: the ops are {', '.join(CASES)}")
    if not isinstance(size, Sequence):
        side = at_least(2, size, "a size")
        return (
            (side, side) if CASES[op].ndim == 2 else (4, 16, max(side // 8, 2), max(side // 8, 2))
        )
    if len(size) != CASES[op].ndim:
        raise ValueError(f"{op} takes a shape of {CASES[op].ndim} sizes, not {size}")
    return tuple(at_least(1, each, "each size") for each in size)


def prepare(
    engine: Engine, op: str, shape: Shape, dtype: str, backward: bool
) -> tuple[Callable[[], Sequence[Any]], Cost]:
    """The work to time, which returns its results, and what it costs."""
    engine.reset()
    case, shapes = CASES[op], (shape, shape[::-1] if op == "matmul" else shape)
    operands = leaves = [engine.rand(each, dtype, backward) for each in shapes[: case.operands]]
    if op == "conv2d":
        layer = engine.conv2d_layer(
            shape[1], shape[1], 3, padding=1, dtype=dtype, requires_grad=backward
        )
        operands, leaves = [*operands, layer], [*leaves, layer.parameters[0]]

    forward = partial(engine.compile(partial(case.apply, engine)), *operands)
    costs = case.costs(shape, tuple(forward().shape))
    if backward:
        return with_backward(engine, forward, leaves, dtype), Cost(*map(sum, zip(*costs)))
    return lambda: [forward()], costs[0]


def sweep(
    ops: Sequence[str] | None = None,
    sizes: Sequence[int | Sequence[int]] = (32, 128, 512),
    *,
    engines: Sequence[str | Engine] = ("numpy", "accelerated"),
    dtypes: Sequence[Any] = DTYPES,
    backward: bool = False,
    device: str | None = None,
    machine: HardwareProfiler | None = None,
) -> Sweep:
    """Time each op at each size, or shape, in each dtype, once the engines agree on its result."""
    names = list(CASES) if ops is None else sweeps.as_list(ops, "ops")
    jobs = [(op, input_shape(op, size)) for op in names for size in sweeps.as_list(sizes, "sizes")]
    kinds = [dtype_name(each) for each in sweeps.as_list(dtypes, "dtypes")]
    chosen = [as_engine(each, device) for each in sweeps.as_list(engines, "engines")]
    result, agreement = Sweep([], {}, None), sweeps.Agreement()
    if all(engine.device == "cpu" for engine in chosen):
        machine = machine or HardwareProfiler()
        peaks = {dtype: sweeps.peak_gflops(machine, dtype) for dtype in kinds}
        result = Sweep([], peaks, machine.bandwidth_gb_per_s)

    def measured(engine: Engine, op: str, shape: Shape, dtype: str) -> Measurement:
        work, cost = prepare(engine, op, shape, dtype, backward)
        agreement.require(engine.name, op, shape, dtype, [engine.to_numpy(x) for x in work()])
        seconds, size, fraction = time_on(engine, work), np.dtype(dtype).itemsize, None
        if result.bandwidth_gb_per_s:
            limits = result.peak_gflops[dtype], result.bandwidth_gb_per_s
            fraction = (
                cost.flops / seconds / 1e9 / attainable(cost.flops, cost.least * size, *limits)
            )
        return {
            "op": op,
            "engine": engine.name,
            "device": engine.device,
            "dtype": dtype,
            "shape": shape,
            "passes": "forward+backward" if backward else "forward",
            "seconds": seconds,
            "flops": cost.flops,
            "algorithm_bytes": cost.algorithm * size,
            "least_bytes": cost.least * size,
            **rates(cost, dtype, seconds),
            "fraction_of_roof": fraction,
        }

    for engine in chosen:
        time.sleep(0.2)  # for the last engine's threads to stop spinning
        with engine.session():
            result.rows += [measured(engine, *job, dtype) for dtype in kinds for job in jobs]
    return result


# %% [markdown]
# ## Use it
#
# Make two predictions before you run the next cell. Which operators are already close to the roof
# on NumPy? And which will gain the most from your kernels? If you have PyTorch, add `"torch"` to
# the engines.

# %%
machine = HardwareProfiler()
ops = ["add", "elementwise", "sum_inner", "sum_outer", "softmax", "matmul"]
found_by_sweep = sweep(
    ops, [32, 256, 2048], engines=["numpy", "accelerated"], dtypes=["float32"], machine=machine
)
largest = [row for row in found_by_sweep.rows if row["shape"] == (2048, 2048)]
print(Sweep(sorted(largest, key=lambda row: ops.index(row["op"])), {}, None))
found_by_sweep.plot()

# %% [markdown]
# Your figures depend on your machine, but compare the two GB/s columns, and look for these
# patterns:
#
# - NumPy's softmax really does move the algorithm's traffic, which is four times the least. So even
#   if each of its steps runs at a good speed, it stays far below the roof. That is the sign that
#   fusion will help, and the fused kernel is usually several times faster.
# - `elementwise` is two kernels on both engines, so it usually takes about twice as long as `add`.
#   A backend that replaces one operator at a time cannot fuse two of them. The compiler in lesson
#   23 can.
# - The large matrix product is under the flat part of the roof. It is compute-bound, so its traffic
#   hardly matters.
#
# A point can appear above the roof. Either its data fitted in a cache, which is faster than main
# memory, or the machine was busy while the roof was being measured.
#
# If an operator is memory-bound, then half the bytes should take half the time. Predict the times
# of `add` in float16, float32 and float64.

# %%
print(sweep(["add"], [2048], engines=["numpy"], machine=machine))

# %% [markdown]
# float32 usually takes about half as long as float64, but float16 may well be the slowest of the
# three. On most processors NumPy has no float16 arithmetic, so it converts each number to float32
# and back. A smaller dtype helps only if there are kernels for it.
#
# ## Optimise: when is a faster kernel no use?
#
# In the roofline plot, the smallest inputs are far below the roof, whatever the operator. Before a
# kernel moves a single byte, Python has to call the op, check its arguments, choose the kernel and
# wrap the result in a tensor. That fixed cost of every call is called the **dispatch overhead**. A
# simple model of an operator's time is therefore:
#
# $$t = \text{overhead} + \frac{\text{bytes}}{\text{bandwidth}}$$
#
# The two terms are equal at the *break-even* size. With an overhead of 5 µs and a bandwidth of 10
# GB/s, that is 50,000 bytes. Well below that size, a faster kernel hardly helps, and the only
# remedy is to make fewer calls.

# %% [markdown]
# ![Time against bytes, on logarithmic axes. For small inputs the curve is flat, at the overhead of 5 microseconds. For large inputs it rises in proportion to the bytes. The two terms are equal at 50 kilobytes, the break-even size.](diagrams/overhead.png)

# %% [markdown]
# The diagram's axes are logarithmic. On ordinary axes the model is a straight line, so you can find
# both numbers by fitting a line to some measurements. `np.polyfit(x, y, 1, w=weights)` does that,
# and returns the slope and then the intercept, which is the line's height at $x = 0$. Here `moved`
# holds the bytes of each measurement, and `seconds` holds its time.
#
# The times range from microseconds to milliseconds. An unweighted fit would follow the largest
# ones, and get the overhead badly wrong. So give each point the weight $1/t$, which makes an error
# of 1% count the same at every size. Return the overhead and the break-even size.


# %% nbgrader={"grade": false, "grade_id": "fit_overhead", "locked": false, "schema_version": 3, "solution": true}
#| export
def fit_overhead(moved: Sequence[float], seconds: Sequence[float]) -> tuple[float, float]:
    """The overhead in seconds, and the break-even size in bytes."""
    ### BEGIN SOLUTION
    # The intercept is the overhead, and the slope is the seconds for each byte.
    slope, overhead = np.polyfit(moved, seconds, 1, w=1 / np.asarray(seconds))
    return float(overhead), float(overhead / slope)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "fit_overhead-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
expect_close(fit_overhead([1e3, 1e5, 1e7], [5.1e-6, 15e-6, 1005e-6]), (5e-6, 50_000), atol=0)
overhead, _ = fit_overhead([1e3, 1e4, 1e7, 1e8], [5.1e-6, 6e-6, 1.1e-3, 9.5e-3])
expect_close(
    overhead, 5e-6, rtol=0.02, hint="The large times are noisy here. Are the weights 1 / seconds?"
)

# %%
import matplotlib.pyplot as plt

fits = {}
figure, axes = plt.subplots(figsize=(6, 3.4), layout="constrained")
for colour, name in zip(("C0", "C1"), ("numpy", "accelerated")):
    rows = sweep(
        ["softmax"],
        [2**n for n in range(2, 11)],
        engines=[name],
        dtypes=["float32"],
        machine=machine,
    ).rows
    moved, times = np.array([(row["least_bytes"], row["seconds"]) for row in rows]).T
    overhead, even = fit_overhead(moved, times)
    fits[name] = rows, overhead
    axes.loglog(
        moved,
        times * 1e6,
        "o",
        color=colour,
        label=f"{name}: {overhead * 1e6:.0f} µs, break-even at {even / 1000:.0f} kB",
    )
    axes.loglog(moved, overhead * (1 + moved / even) * 1e6, color=colour, linewidth=0.8)
axes.set(title="softmax", xlabel="least bytes", ylabel="µs")
axes.legend()
plt.show()

# %% [markdown]
# The fused kernel speeds up the large inputs, but it does not remove the overhead. So its
# break-even size is usually *larger* than NumPy's. The faster your kernels are, the more of a
# model's time is overhead. Generating one token with GPT-2 takes nearly three hundred ops, most of
# them on a single row, so Python's overhead is a noticeable part of that time.
#
# ### Which remedy does an operator need?
#
# You can now divide the measured time of a NumPy operator into four parts, each with its own
# remedy:
#
# | Part | Its estimate | Its remedy |
# |---|---|---|
# | `"overhead"` | the dispatch overhead | fewer calls |
# | `"roofline"` | the shortest time that the roofline allows, with the *least* traffic | a smaller dtype, or less work |
# | `"extra_passes"` | the shortest time with the *algorithm's* traffic, minus that with the least | fusion |
# | `"slow_kernel"` | whatever is left | vectors, threads, a better kernel |
#
# The shortest time that the roofline allows is the time for the arithmetic at the peak rate, or the
# time for the traffic at the full bandwidth, whichever is longer.
#
# Take softmax on a million float32s, on a machine with 100 GFLOP/s and 20 GB/s. Its 5 million FLOPs
# need 0.05 ms. Its least traffic of 8 MB needs 0.4 ms, and its algorithm's 32 MB need 1.6 ms. With
# an overhead of 0.1 ms, a measured time of 2 ms divides like this:

# %% [markdown]
# ![A bar of 2 milliseconds is divided into 0.1 of overhead, 0.4 for the roofline, 1.2 for extra passes and 0.3 for a slow kernel. A bar of 1 millisecond has the same first two parts, and only 0.5 is left for extra passes.](diagrams/budget.png)

# %% [markdown]
# The estimates can add up to more than the measured time, for example when the data was in a cache.
# So take the parts in the table's order. Each gets its estimate, or all the time that is left if
# that is less, as in the second bar. The four parts then always add up to the measured time.
#
# Return a dict of the four parts, in seconds. `row` is one row of a sweep: a dict with the keys
# `"seconds"`, `"flops"`, `"least_bytes"` and `"algorithm_bytes"`.


# %% nbgrader={"grade": false, "grade_id": "time_budget", "locked": false, "schema_version": 3, "solution": true}
#| export
def time_budget(
    row: Mapping[str, Any], overhead: float, peak_gflops: float, gb_per_s: float
) -> dict[str, float]:
    """An operator's seconds, as `overhead`, `roofline`, `extra_passes` and `slow_kernel`."""
    ### BEGIN SOLUTION
    # A processor computes while it fetches, so the slower of the two sets the time.
    arithmetic = row["flops"] / (peak_gflops * 1e9)
    fused = max(arithmetic, row["least_bytes"] / (gb_per_s * 1e9))
    unfused = max(arithmetic, row["algorithm_bytes"] / (gb_per_s * 1e9))
    estimates = {"overhead": overhead, "roofline": fused, "extra_passes": unfused - fused}
    parts, left = {}, row["seconds"]
    for name, estimate in estimates.items():
        parts[name] = min(estimate, left)
        left -= parts[name]
    parts["slow_kernel"] = left
    return parts
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "time_budget-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
names = ["overhead", "roofline", "extra_passes", "slow_kernel"]
counts = {"flops": 5e6, "least_bytes": 8e6, "algorithm_bytes": 32e6}
for seconds, expected_ms in [(0.002, [0.1, 0.4, 1.2, 0.3]), (0.001, [0.1, 0.4, 0.5, 0])]:
    budget = time_budget(counts | {"seconds": seconds}, 0.0001, peak_gflops=100, gb_per_s=20)
    expect(sorted(budget), sorted(names), hint="These are the keys of your dict.")
    expect_close(
        [1000 * budget[name] for name in names],
        expected_ms,
        hint=f"These are the four parts in ms, for the diagram's bar of {1000 * seconds:.0f} ms.",
    )
budget = time_budget(counts | {"seconds": 0.01}, 0.0001, peak_gflops=1, gb_per_s=20)
expect_close(
    [1000 * budget[name] for name in names],
    [0.1, 5, 0, 4.9],
    hint="At 1 GFLOP/s the arithmetic takes 5 ms, which is longer than either count of traffic.",
)

# %% [markdown]
# Here are your measurements of NumPy's softmax again. Predict how the parts change with size.

# %%
rows, overhead = fits["numpy"]
for row in rows[::2]:
    budget = time_budget(row, overhead, machine.peak_gflops, machine.bandwidth_gb_per_s)
    fractions = [f"{name} {part / row['seconds']:4.0%}" for name, part in budget.items()]
    print(f"{row['shape']!s:13}", *fractions, sep="   ")

# %% [markdown]
# For the smallest input, most of the time is usually overhead. For the largest, it is extra passes
# and a slow kernel. The last part can be large, because NumPy runs these steps on one core while
# the roof was measured on all of them, and because `exp` is really many FLOPs and not one. On a
# busy machine, it also includes the time spent waiting for a core.
#
# All four parts rest on measurements. If they jump about from one size to the next, other programs
# disturbed those. Close them, and run the cells again from "Use it".
#
# ## In PyTorch
#
# `torch.utils.benchmark.Timer` synchronizes for you, and its method `blocked_autorange` chooses a
# batch size much as your `measure` does. On a GPU, NVIDIA's profiler Nsight Compute draws the
# roofline from the hardware's own counters of bytes, where we counted on paper. To reduce dispatch
# overhead, `torch.cuda.CUDAGraph` records many calls once, and then replays them as one.
#
# ## What to remember
#
# - Synchronize before both readings of the clock, and keep warm-up and set-up outside the timed
#   work.
# - Time short operators in batches, and report the median.
# - Judge an operator by the fraction of the roofline that it reaches, and not by its time alone.
# - If the algorithm's traffic is much more than the least, fusion will help.
# - For small inputs the dispatch overhead takes most of the time, and only fewer calls will help.

# %% [markdown]
# ## To think over
#
# **1.** `sum_inner` and `sum_outer` read the same bytes. Why might their speeds differ, and for
# which shapes? Try some: a size may be a whole shape, such as `(1_000_000, 4)`.
#
# <details><summary>Answer</summary>
#
# `sum_inner` adds up each row, and must finish every row by combining a vector's lanes into one
# number. `sum_outer` adds each whole row to a row of running totals, which it has to read and write
# again each time. With long rows, both can use vectors, and which is faster depends on the machine.
# With the shape `(1_000_000, 4)`, a row is shorter than a vector, and the fixed cost of starting
# each row takes most of the time. So expect both to fall far below the roof.
#
# </details>
#
# **2.** The timer calls an operator on the same inputs again and again. For which sizes does that
# make it look faster than it would be inside a model?
#
# <details><summary>Answer</summary>
#
# For inputs that fit in a cache, up to some megabytes. After the first call the timer finds them
# there. In a model, other layers run in between and push them out, so a layer's weights usually
# have to come from main memory. Much larger inputs come from main memory in both cases.
#
# </details>
#
# **3.** Run the sweep with `backward=True`. Why does `add` now have an even lower arithmetic
# intensity?
#
# <details><summary>Answer</summary>
#
# The backward pass of an addition does no arithmetic. It only passes the upstream gradient on to
# both inputs, which we count as reading one array and writing two. So the FLOPs stay the same while
# the least traffic doubles. In float32, the intensity falls from 1/12 to 1/24.
#
# </details>
#
# To read: McCalpin, *Memory Bandwidth and Machine Balance in Current High Performance Computers*
# (1995).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 22`.)

# %%
import tito

tito.test()
