# %% [markdown]
# # 00 · Setup and the profiler
#
# How does a program learn to read handwriting, when nobody tells it what a 7 looks like? In this
# course you will find out by building a deep-learning library, one piece at a time. It is a small
# version of PyTorch, the library that most researchers use. In the end it will run GPT-2, a program
# that writes English text.
#
# Today you will watch a small program learn, and then build the library's first piece: a tool that
# measures how much time and memory a function needs.
#
# By the end of this lesson you will be able to:
#
# - describe how a neural network learns, and name the lesson that builds each part of it;
# - write an exercise, check it, test it, and ask for a hint;
# - time a function so that one slow run does not spoil the answer;
# - measure the most memory that a function uses.
#
# Run the cells from top to bottom with Shift-Enter, starting with the next one.

# %% [markdown]
# ## Watch a network learn
#
# The course comes with 1,797 pictures of handwritten digits. Each is 8 × 8 pixels, so it is just 64
# numbers, from 0 for white to 1 for black.

# %%
import matplotlib.pyplot as plt
import numpy as np

from tinytorch._support.datasets import split_digits
from tinytorch._support.notebook.pictures import draw_images

(images, digits), (new_images, new_digits) = split_digits()
draw_images(images[:10], digits[:10].tolist(), "ten pictures, each under the digit that it shows")

# %% [markdown]
# We want a function that takes the 64 numbers and gives ten scores, one for each digit. The digit
# with the highest score is its guess. Nobody knows how to write that function by hand. So we write
# a function with many adjustable numbers in it, and let the computer adjust them. Such a function
# is called a **model**, and the adjustable numbers are its *weights*.
#
# A **neural network** is a model that mostly multiplies by matrices of weights, with a simple
# curved function, such as `np.tanh`, between one matrix and the next. Its weights start random, so
# its first guesses are mostly wrong. **Training** improves them, by repeating four steps:
#
# 1. Compute the scores for pictures whose digits we know.
# 2. Measure how wrong the scores are, as one number. That number is the **loss**.
# 3. Work out, for each weight, whether raising it would raise or lower the loss, and how steeply.
#    That is the *slope* of the loss for that weight.
# 4. Move each weight a little "downhill", which is the direction that lowers the loss.

# %% [markdown]
# ![Training is a loop. A picture of a 7 goes into the model, whose weights turn it into ten scores. The scores are compared with the right answer to give the loss. From the loss comes a slope for each weight, and each weight is moved a little downhill.](diagrams/training_loop.png)

# %% [markdown]
# Here is all of that in plain NumPy, where `@` multiplies matrices. The network learns from
# `images`. We keep `new_images` aside, to see whether it can read pictures that are new to it.
#
# You are not expected to follow each line yet, least of all those of step 3. The comments say in
# which lesson you will build each part. Run the cell.

# %%
width = 32  # how many numbers pass from the first matrix to the second
step_size = 0.1  # how far the weights move each time

rng = np.random.default_rng(0)
first, second = rng.normal(0, 0.1, (64, width)), rng.normal(0, 0.1, (width, 10))  # the weights
# One row for each picture. The average pixel is 0.3, and numbers around 0 are easier to learn from.
pixels, new_pixels = images.reshape(-1, 64) - 0.3, new_images.reshape(-1, 64) - 0.3
wanted = np.eye(10)[digits]  # the ideal scores: 1 for the right digit, and 0 for the other nine

losses, guesses = [], []
for _ in range(400):  # the training loop: lesson 07
    # To see how it is doing, let it guess at pictures that it does not learn from.
    guesses.append((np.tanh(new_pixels @ first) @ second).argmax(axis=1))
    # 1. Compute the scores. Lesson 01 builds matrices, 02 builds tanh, and 03 builds networks.
    middle = np.tanh(pixels @ first)
    scores = middle @ second
    # 2. Measure how wrong they are: lesson 04.
    losses.append(np.sum((scores - wanted) ** 2) / len(pixels))
    # 3. Find the slope of the loss for each weight. In lesson 05 your library does this for you.
    scores_slope = 2 * (scores - wanted) / len(pixels)
    second_slope = middle.T @ scores_slope
    first_slope = pixels.T @ (scores_slope @ second.T * (1 - middle**2))
    # 4. Move each weight a little downhill: lesson 06.
    first, second = first - step_size * first_slope, second - step_size * second_slope

percent_right = [100 * np.mean(guess == new_digits) for guess in guesses]
figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 2.6), layout="constrained")
left.plot(losses)
left.set(xlabel="times round the loop", ylabel="loss", ylim=(0, None))
right.plot(percent_right, color="C2")
right.set(xlabel="times round the loop", ylabel="new pictures read right (%)", ylim=(0, 100))
plt.show()
draw_images(
    new_images[:10], guesses[0][:10], f"its guesses at the start: {percent_right[0]:.0f}% right"
)
draw_images(
    new_images[:10], guesses[-1][:10], f"and after training: {percent_right[-1]:.0f}% right"
)

# %% [markdown]
# The loss falls, and the guesses improve. The fraction of guesses that are right is called the
# **accuracy**. It rises to more than nine in ten, on pictures that the network has never learned
# from.
#
# Now change something. Edit one of the first two lines, predict what will happen, and run the cell
# again. You cannot break anything.
#
# - Set `width` to 2.
# - Put it back to 32, and set `step_size` to 0.001.
#
# <details><summary>Answer</summary>
#
# With a width of 2, everything that the network knows about a picture must pass through two
# numbers. That is too few to tell ten digits apart, and most of its guesses stay wrong.
#
# With tiny steps it does learn, but a hundred times more slowly, and the loop ends long before it
# has finished. Steps that are too large fail as well. With a `step_size` of 2, each step jumps far
# past the best weights, and the loss grows until NumPy warns that the numbers are too large. The
# same can happen with a very large `width`. Lesson 06 is about how to choose the step size.
#
# </details>
#
# ## How a lesson works
#
# Now you start on your own library. A cell that begins with `#| export` is *exported*: when you
# finish the lesson, its code is copied into the library. The other cells are for experiments, and
# you may add as many as you like. Here is the first exported cell.

# %%
#| export
import math
from typing import Any

import numpy as np

MB = 2**20  # the number of bytes in a megabyte

# %% [markdown]
# The next cell is not exported. It imports the functions that check your answers, which the library
# itself does not need. `expect(actual, expected)` fails unless the two are equal. `expect_close`
# allows a small difference, such as a rounding error.

# %%
from tinytorch._support.checks import expect, expect_close

# %% [markdown]
# An *exercise* is an exported cell with a gap in it. To do one:
#
# 1. Replace the two lines that say `YOUR CODE HERE` and `raise NotImplementedError()` with your
#    code.
# 2. Run the cell.
# 3. Run the *check*, which is the cell below it. If it fails, it shows what it expected and what
#    your code gave.
#
# If you are stuck, type `%tito hint size_in_mb` in a new cell and run it. Each time that you ask,
# you get a stronger hint. If an answer of yours needs another import, put it in an exported cell.
#
# ## How big is an array?
#
# The network above has 2,368 weights, and GPT-2 has 124 million. Will they fit in your computer's
# memory? Your first exercise answers such questions.
#
# A NumPy array's `shape` gives its size along each dimension, such as its numbers of rows and
# columns. Its `dtype` is the type of its elements. Each element takes `dtype.itemsize` bytes: 4 for
# float32, and 8 for float64. So a float32 array of shape (512, 1024) has 512 × 1024 = 524,288
# elements, and takes 2,097,152 bytes. In this course a megabyte is $2^{20}$ = 1,048,576 bytes, the
# constant `MB` above. So that array takes 2 MB.
#
# Work out the size without making the array, since it may be too large to make. The shape `()`
# means a single number, so it has one element. `math.prod((2, 3, 4))` multiplies the numbers, and
# gives 24.
#
# (In the `def` line, `shape: tuple[int, ...]` says that `shape` is a tuple of ints, and `-> float`
# says that the function returns a float. These notes are for the reader, and Python does not check
# them. `Any` means any type.)


# %% nbgrader={"grade": false, "grade_id": "size_in_mb", "locked": false, "schema_version": 3, "solution": true}
#| export
def size_in_mb(shape: tuple[int, ...], dtype: np.dtype[Any]) -> float:
    """The megabytes that an array of this shape and dtype takes."""
    ### BEGIN SOLUTION
    # Elements, then bytes, then megabytes. math.prod(()) is 1, so a single number works too.
    return math.prod(shape) * dtype.itemsize / MB
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "size_in_mb-check", "locked": true, "points": 1, "schema_version": 3, "solution": false}
expect_close(size_in_mb((256, 1024, 3), np.dtype("float32")), 3.0)
expect_close(
    size_in_mb((1024, 64), np.dtype("float64")), 0.5, hint="Keep the fraction. Use /, not //."
)

# %% [markdown]
# A check is a quick first look, at only a case or two. `%tito test` runs the check and then more
# thorough tests. It uses your cells as you last ran them, so you do not have to save first. Give it
# an exercise's name to test only that exercise:

# %%
import tito

tito.test("size_in_mb")

# %% [markdown]
# Every exercise goes this way: write, run, check, test. A line that starts with `%` is a *magic*,
# which is a command for the notebook and not Python. You can type these four in any new cell:
#
# | Command | What it does |
# |---|---|
# | `%tito test` | tests the lesson, or the exercise that you name |
# | `%tito hint` | gives a hint for the first exercise that does not pass |
# | `%tito status` | shows what passes, and what is still to do |
# | `%tito solution size_in_mb` | shows the course's answer beside yours, once yours passes |
#
# The commands also work in a terminal, as in `tito test 00`, where they read the saved notebook. If
# you work in a `.py` script, call them as functions: `tito.test("size_in_mb")`.
#
# When a message says "cell 8", it means the eighth cell from the top, counting text cells too.
# Click in a cell, and the bar at the bottom of JupyterLab shows its number. The `[9]` beside a cell
# is something else: it says that this was the ninth cell that you ran.
#
# ## Two clocks
#
# Training a large model can take weeks, so it matters which of two ways to write a function is
# faster. Guesses about this are often wrong. Measuring the time and memory that code uses is called
# **profiling**, and a tool for it is a *profiler*. You will use yours in nearly every lesson.
#
# There are two kinds of time. **Wall-clock time**, or wall time, is how long you waited, as a clock
# on the wall would show. **CPU time** is how long the processor worked for you. A processor has
# several *cores*, which can work at the same moment, and CPU time adds up the work of all of them.

# %% [markdown]
# ![Two calls that each take 3 seconds of wall time. In the first, one core works for 1 second and then waits, so the CPU time is 1 second. In the second, two cores work throughout, so the CPU time is 6 seconds.](diagrams/two_clocks.png)

# %% [markdown]
# `time.perf_counter()` reads the wall clock, and `time.process_time()` reads the CPU clock. Both
# give seconds. Both clocks are running already, so one reading tells you nothing. You need the
# difference between two.
#
# The argument `call` below is a function that takes no arguments. You run it by writing `call()`.

# %%
#| export
import statistics
import time
from collections.abc import Callable

Call = Callable[[], Any]  # in a `def` line, this means "a function that takes no arguments"


# %% nbgrader={"grade": false, "grade_id": "time_call", "locked": false, "schema_version": 3, "solution": true}
#| export
def time_call(call: Call) -> tuple[Any, float, float]:
    """Run `call` once. Return its result, its wall time and its CPU time, in that order."""
    ### BEGIN SOLUTION
    # Only the call stands between the two readings of each clock.
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    result = call()
    wall_end, cpu_end = time.perf_counter(), time.process_time()
    return result, wall_end - wall_start, cpu_end - cpu_start
    ### END SOLUTION


# %% [markdown]
# A real clock never gives the same answer twice, so the check replaces both clocks with pretend
# ones. `clock.spend(wall=3, cpu=1)` moves them forward by exactly 3 seconds and 1 second.
#
# `lambda: expression` makes a function with no arguments, which computes the expression when it is
# called. That is how we hand some work to `time_call` without doing the work first.

# %% nbgrader={"grade": true, "grade_id": "time_call-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
from tinytorch._support.clock import pretend_clock

with pretend_clock() as clock:
    timing = time_call(lambda: clock.spend(wall=3, cpu=1, result="done"))
expect(
    timing,
    ("done", 3, 1),
    hint="Return the result of `call()`, the wall time and the CPU time. If a time is near 0, read "
    "`time.perf_counter` and `time.process_time` (not `time.time`) before and after `call()`.",
)

# %% [markdown]
# ## One measurement is not enough
#
# The next cell runs one calculation forty times, and plots each wall time in milliseconds (ms). It
# does not matter what the calculation is. Will the forty measurements be equal?

# %%
values = np.random.default_rng(0).random(20_000)
times = [time_call(lambda: np.fft.fft(values))[1] * 1000 for _ in range(40)]

plt.figure(figsize=(7, 2.5))
plt.plot(times, "o", markersize=4)
plt.axhline(statistics.mean(times), color="C1", label="mean")
plt.axhline(statistics.median(times), color="C2", label="median")
plt.xlabel("run")
plt.ylabel("wall time (ms)")
plt.ylim(bottom=0)
plt.legend()
plt.show()

# %% [markdown]
# The first run is usually the slowest, because it has to load code and data that the later runs
# find ready. (If you run the cell again, that cost is gone.) Any run may also be interrupted by
# another program. Two habits deal with these problems:
#
# - Start with a **warm-up**: one call that you do not time.
# - Report the **median**, which is the middle value when the times are sorted. For times of 2, 3
#   and 40 ms, the median is 3 ms. The mean is 15 ms, which is not close to any of them.
#   `statistics.median` takes a list of numbers.
#
# Neither habit helps if the machine is busy all the time. NumPy divides large jobs among the cores,
# and can be many times slower when another program is using one of them. If a timing in this course
# disagrees with the text, close your other programs and run the cell again.


# %% nbgrader={"grade": false, "grade_id": "typical_time", "locked": false, "schema_version": 3, "solution": true}
#| export
def typical_time(call: Call, repeats: int = 5) -> float:
    """The median wall time, in seconds, of `repeats` calls that follow one warm-up call."""
    ### BEGIN SOLUTION
    call()  # the warm-up: a first call is often slow, so it is not timed
    wall_times = [time_call(call)[1] for _ in range(repeats)]
    return statistics.median(wall_times)
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "typical_time-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
durations = iter([100, 4, 60, 5])
with pretend_clock() as clock:
    typical = typical_time(lambda: clock.spend(wall=next(durations, 0), cpu=1), repeats=3)
expect(clock.calls, 4, hint="This counts your calls. Make one to warm up, then `repeats` more.")
expect(typical, 5, hint="The calls took 100 (the warm-up), 4, 60 and 5 seconds of wall time.")

# %% [markdown]
# ## Peak memory
#
# Suppose that a function makes a temporary array of 8 MB, and from it a result of 1 MB. When it
# returns, the temporary array is freed, so it has *kept* only 1 MB. But for a moment it held both
# arrays, or 9 MB. The most that it holds at any one moment is its **peak memory**. The peak decides
# whether a program fits in your machine.
#
# Python's `tracemalloc` module counts the memory that Python and NumPy allocate (that is, ask for),
# while it is switched on. This is called *tracing*. The function below switches it on for the lines
# inside a `with tracing():` block. It is *given*, which in this course means that it has been
# written for you. Run the cell. You do not need to know how it works.

# %%
#| export
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def tracing() -> Iterator[None]:
    """Count allocations inside the block, and leave tracemalloc as it was found."""
    if tracemalloc.is_tracing():
        yield
        return
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


# %% [markdown]
# Inside such a block you can use two functions:
#
# - `tracemalloc.get_traced_memory()` returns the pair `(current, peak)`, in bytes. `current` is
#   what is allocated now, and `peak` is the highest that `current` has been.
# - `tracemalloc.reset_peak()` forgets the old peak, by setting `peak` to `current`.
#
# Tracing may have been switched on long before your function starts. So the count may not start at
# zero, and there may be an old peak that has nothing to do with your call. In the picture,
# `current` is 5 MB before the call. It rises to 14 MB during the call, and is 6 MB afterwards. So
# the call's peak memory was 14 - 5 = 9 MB, and it kept 6 - 5 = 1 MB.

# %% [markdown]
# ![Memory in use over time. An old peak comes before the call. The call starts at 5 MB, rises to 13 and then 14 MB, and ends at 6 MB. Measured from the starting 5 MB, its peak is 9 MB and it kept 1 MB.](diagrams/peak_memory.png)

# %% [markdown]
# The memory that a call keeps includes its result. But Python frees a result as soon as no variable
# holds it. So make sure that the result still exists when you read the count.


# %% nbgrader={"grade": false, "grade_id": "trace_memory", "locked": false, "schema_version": 3, "solution": true}
#| export
def trace_memory(call: Call) -> tuple[float, float]:
    """Run `call` once. Return its peak memory and the memory that it kept, both in megabytes."""
    with tracing():
        ### BEGIN SOLUTION
        # Neither an earlier peak nor memory that was in use already belongs to this call.
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        result = call()
        after, peak = tracemalloc.get_traced_memory()
        del result  # held until now, so that it counts as kept
        return (peak - before) / MB, (after - before) / MB
        ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "trace_memory-check", "locked": true, "points": 2, "schema_version": 3, "solution": false}
with tracing():
    np.ones(30 * MB, np.uint8)  # an old peak of 30 MB, which must not count
    earlier = np.ones(5 * MB, np.uint8)  # 5 MB that are in use before the call
    memory = trace_memory(lambda: np.ones(8 * MB, np.uint8)[:MB].copy())
expect_close(
    memory,
    (9, 1),
    atol=0.1,
    hint="These are the peak and the kept memory, in megabytes, not bytes. If both are 5 too large, "
    "subtract what was in use before the call. If the first is 25 or 30, reset the peak. If the "
    "second is 0, hold the call's result in a variable while you measure.",
)

# %% [markdown]
# ## Measuring memory slows the code down
#
# It is tempting to measure time and memory in a single call. Predict what tracing does to the time
# of a function that makes many small objects, then run the cell.


# %%
def many_small_objects() -> list[str]:
    return [str(number) for number in range(50_000)]


untraced = typical_time(many_small_objects)
with tracing():
    traced = typical_time(many_small_objects)
print(f"untraced {untraced * 1000:.1f} ms, traced {traced * 1000:.1f} ms")

# %% [markdown]
# Tracing makes a note of every allocation. So a function that makes many objects becomes much
# slower, while one that makes a few large arrays hardly changes. If you compare two functions with
# tracing on, you may pick the wrong one as the faster.
#
# So your next function, `measure`, runs `call` up to three times, in this order, with one purpose
# each time:
#
# 1. a warm-up, if `warmup` is true;
# 2. a timed call, always;
# 3. a traced call, if `track_memory` is true.
#
# It returns a pair. The first item is what your `time_call` returned. The second is what your
# `trace_memory` returned, or `None` if memory was not tracked.


# %% nbgrader={"grade": false, "grade_id": "measure", "locked": false, "schema_version": 3, "solution": true}
#| export
def measure(
    call: Call, warmup: bool, track_memory: bool
) -> tuple[tuple[Any, float, float], tuple[float, float] | None]:
    """A pair: what `time_call` returns, and what `trace_memory` returns (or None)."""
    ### BEGIN SOLUTION
    if warmup:
        call()
    # Tracing slows a call down, so time and memory are measured in separate calls.
    timing = time_call(call)
    memory = trace_memory(call) if track_memory else None
    return timing, memory
    ### END SOLUTION


# %% nbgrader={"grade": true, "grade_id": "measure-check", "locked": true, "points": 3, "schema_version": 3, "solution": false}
was_traced: list[bool] = []
with pretend_clock() as clock:

    def slower_each_time() -> object:
        was_traced.append(tracemalloc.is_tracing())
        return clock.spend(wall=10 * len(was_traced), cpu=1, result="done")

    measured = measure(slower_each_time, warmup=True, track_memory=True)
expect(was_traced, [False, False, True], hint="Make three calls, and trace only the last.")
expect(measured[0], ("done", 20, 1), hint="The second call is the one to time.")
expect(measure(lambda: 0, warmup=False, track_memory=False)[1], None)

# %% [markdown]
# ## The profiler
#
# That was the last exercise. The next two cells are given: run them, but you need not study them.
# `SimpleProfiler` calls your `measure`, adds some facts about the running program from the `psutil`
# library, and prints the results. Remember that it calls your function up to three times. That
# matters if the function changes something, such as adding to a list.

# %%
#| export
import os
import platform
import warnings
from typing import NotRequired, TypedDict

import psutil


class SystemInfo(TypedDict):
    """The dict that `system_info` returns: versions, cores and memory."""

    python: str
    numpy: str
    platform: str
    machine: str
    physical_cores: int | None
    logical_cores: int | None
    memory_mb: float


def system_info() -> SystemInfo:
    """Facts about this machine. Report them with a timing, since times depend on the machine."""
    return {
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": platform.system(),
        "machine": platform.machine(),
        "physical_cores": psutil.cpu_count(logical=False),
        "logical_cores": os.cpu_count(),
        "memory_mb": psutil.virtual_memory().total / MB,
    }


class Capabilities(TypedDict):
    """The dict that `SimpleProfiler.get_capabilities` returns."""

    timing: bool
    memory_tracking: bool
    cpu_tracking: bool


class Profile(TypedDict):
    """Times are in seconds. What was not tracked is None."""

    name: str
    result: Any
    wall_time: float
    cpu_time: float
    cpu_efficiency: float  # CPU time divided by wall time: how many cores were busy
    peak_memory_mb: float | None
    memory_delta_mb: float | None  # kept after the call, its result included
    memory_percent: float | None  # how much of the machine's memory the whole program uses
    cpu_percent: float | None  # 100 for each busy core
    num_threads: int | None
    result_shape: NotRequired[tuple[int, ...]]
    result_dtype: NotRequired[str]
    result_size_mb: NotRequired[float]


# %%
#| export
class SimpleProfiler:
    """Measures a function's time and memory, in separate calls."""

    def __init__(self, track_memory: bool = True, track_cpu: bool = True) -> None:
        self.track_memory, self.track_cpu = track_memory, track_cpu

    def get_capabilities(self) -> Capabilities:
        """Which kinds of measurement this profiler makes."""
        return {
            "timing": True,
            "memory_tracking": self.track_memory,
            "cpu_tracking": self.track_cpu,
        }

    def profile(
        self,
        func: Callable[..., Any],
        /,
        *args: Any,
        name: str | None = None,
        warmup: bool = True,
        **kwargs: Any,
    ) -> Profile:
        """Measure `func(*args, **kwargs)`. It runs once more for `warmup`, and once for memory."""
        if tracemalloc.is_tracing():
            warnings.warn("tracemalloc is already on, so this time is inflated", stacklevel=2)
        timing, memory = measure(lambda: func(*args, **kwargs), warmup, self.track_memory)
        (result, wall, cpu), process = timing, psutil.Process()
        busy_cores = cpu / wall if wall else 0.0
        profile: Profile = {
            "name": name or str(getattr(func, "__name__", type(func).__name__)),
            "result": result,
            "wall_time": wall,
            "cpu_time": cpu,
            "cpu_efficiency": busy_cores,
            "peak_memory_mb": memory[0] if memory else None,
            "memory_delta_mb": memory[1] if memory else None,
            "memory_percent": process.memory_percent() if self.track_memory else None,
            "cpu_percent": 100 * busy_cores if self.track_cpu else None,
            "num_threads": process.num_threads() if self.track_cpu else None,
        }
        if hasattr(result, "shape") and isinstance(getattr(result, "dtype", None), np.dtype):
            profile["result_shape"], profile["result_dtype"] = result.shape, str(result.dtype)
            profile["result_size_mb"] = size_in_mb(result.shape, result.dtype)
        return profile

    def print_result(self, result: Profile, show_details: bool = False) -> None:
        """Print a profile's time and peak memory; with `show_details`, its other figures too."""
        peak = result["peak_memory_mb"]
        memory = "" if peak is None else f", peak {peak:.2f} MB"
        print(f"{result['name']}: {result['wall_time'] * 1000:.3f} ms{memory}")
        for key, value in result.items() if show_details else ():
            if key not in ("name", "result") and value is not None:
                print(f"  {key:16} {f'{value:.4g}' if isinstance(value, float) else value}")


def profile_function(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Profile:
    """Profile one call, print a line about it, and return the whole result."""
    profiler = SimpleProfiler()
    profile = profiler.profile(func, *args, **kwargs)
    profiler.print_result(profile)
    return profile


# %% [markdown]
# ## Use it
#
# The next cell describes your machine, and profiles the product of two large matrices. Look for
# `cpu_efficiency`, which is CPU time divided by wall time. If it is well above 1, NumPy divided the
# work among several cores. If it is below 1, other programs were probably using them.

# %%
print(system_info())
matrix = np.ones((1024, 1024), dtype=np.float32)
profiler = SimpleProfiler()
profiler.print_result(profiler.profile(np.matmul, matrix, matrix), show_details=True)

# %% [markdown]
# ## Optimise: where does the memory go?
#
# The three functions below all compute $(x + 1) / (x + 2)$ for a million numbers. The array `x`
# takes 8 MB, and so does each function's result. Before you run the cell, write down a guess at
# each function's peak memory.

# %%
x = np.linspace(0, 1, 2**20)


def python_loop(x: Any) -> Any:
    return np.array([(value + 1) / (value + 2) for value in x.tolist()])


def one_line(x: Any) -> Any:
    return np.divide(x + 1, x + 2)


def in_place(x: Any) -> Any:
    result = x + 2
    np.divide(-1, result, out=result)  # (x + 1) / (x + 2) is 1 - 1 / (x + 2)
    result += 1
    return result


profiles = [profile_function(version, x) for version in (python_loop, one_line, in_place)]

names = [profile["name"] for profile in profiles]
figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2), sharey=True, layout="constrained")
left.barh(names, [profile["wall_time"] * 1000 for profile in profiles])
left.set(xlabel="wall time (ms), on a log scale", xscale="log", xlim=(0.1, None))
right.barh(names, [profile["peak_memory_mb"] for profile in profiles], color="C1")
right.set_xlabel("peak memory (MB)")
left.invert_yaxis()
plt.show()

# %% [markdown]
# `python_loop` makes a Python object for every number, which costs both time and memory.
#
# `one_line` leaves the loop to NumPy, whose loops are written in C and are much faster. But
# `x + 1`, `x + 2` and the result all exist at the same moment, so its peak is three arrays, or 24
# MB.
#
# `in_place` makes one array, and then overwrites it at each step, with `out=` and with `+=`.
# Changing an array instead of making a new one is called working **in place**.
#
# Most of the slow code that you will meet in this course has one of these two causes: it runs
# Python for each element, or it makes a temporary array for each step.

# %% [markdown]
# **Written question.** `(x + 1).sum()` and `x.sum() + len(x)` give the same number. Add a code
# cell, and measure each with your `trace_memory`, as in `trace_memory(lambda: (x + 1).sum())`.
# Report the peak memory and the memory kept for both. Why do the two peaks differ so much? Why does
# the memory kept not show that difference?
#
# Answer in the next cell, in 3 to 6 sentences. Double-click it to type, and press Shift-Enter when
# you have finished. Each lesson has a question or two like this one. They are optional, unless an
# instructor assigned the lesson and will mark them, and no test looks at them. On your own, save
# the notebook and run `%tito solution questions` to compare your answer with ours.

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-peak-of-a-sum", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# The first has a peak of about 8 MB, and the second of almost 0. Both keep almost nothing. The
# first makes `x + 1`, a temporary array as large as `x`, before it adds anything up. The second
# reads `x`, which existed before the call, and makes only single numbers. The temporary array is
# freed before the call returns, so all that either keeps is one number.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: gives peaks of about 8 MB and about 0, and names the temporary array `x + 1` as the
#   cause.
# - 1 point: says that both keep about 0 because the temporary array is freed, and the result is a
#   single number.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# `torch.utils.benchmark.Timer` warms up and repeats, as your `typical_time` does. `torch.profiler`
# reports time and memory for each operation of a model, and you will build a tool like it in
# lesson 14. PyTorch needs its own memory counter, because `tracemalloc` cannot see the memory that
# it uses.
#
# ## What to remember
#
# - A neural network is a function with adjustable weights. Training moves the weights, a little at
#   a time, so as to lower the loss.
# - For each exercise: write, run, check, then `%tito test`. When you are stuck, `%tito hint`.
# - Wall time is how long you waited. CPU time is how long all the cores worked, added up.
# - To time a function, warm up first, then take the median of several runs.
# - Peak memory includes temporary arrays, and can be several times the size of the result. Measure
#   it in a separate call, because tracing slows the code down.

# %% [markdown]
# ## To think over
#
# **1.** What is a function doing if its CPU time is far below its wall time?
#
# <details><summary>Answer</summary>
#
# It is waiting. It may be waiting for a disk, for the network or for a `time.sleep` to end, or for
# its turn on a core that another program is using. Making its arithmetic faster would hardly help.
#
# </details>
#
# **2.** Some people report the fastest run instead of the median. When is that the better choice,
# and when does it mislead?
#
# <details><summary>Answer</summary>
#
# If the function does exactly the same work every time, then interruptions can only add to its
# time. The fastest run is the least disturbed, so it is good for comparing two versions of the
# code. It misleads when the slow runs are the function's own doing, for example when every tenth
# call has to read a file. And a user will usually wait longer than the fastest run.
#
# </details>
#
# **3.** `tracemalloc` counts the memory that a program asks for. The operating system hands over
# real memory only when the program first uses it. Which of them would report more for a large
# `np.zeros` array that is never read or written?
#
# <details><summary>Answer</summary>
#
# `tracemalloc`, which counts the whole array at once. The operating system reports almost nothing
# until the array is written to. That is one reason why your profiler and your computer's task
# manager can disagree.
#
# </details>
#
# To read: Mytkowicz, Diwan, Hauswirth and Sweeney, *Producing Wrong Data Without Doing Anything
# Obviously Wrong!* (2009).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole lesson. When all five exercises pass, it copies your exported
# cells to `tinytorch/utils/profiler.py`, records that you have passed, and links to lesson 01. Save
# the notebook too: its file is what you keep and hand in.

# %%
import tito

tito.test()
