# %% [markdown]
# # 53 · Project: as fast as you can
#
# Here is a small convolutional network of the kind that runs on phones. On NumPy it uses a few
# percent of what your processor can do. `accelerate()` does better, but it sees only one op at a
# time. You can see the whole model. How close to the machine's limit can you get?
#
# This is a project. There is a specification, there are tests, and there is an empty cell. The
# design is yours. A correct answer passes, however slow it is. Your *score* is its speed, as a
# percentage of what the roofline of lesson 18 allows.
#
# By the end of this project you will be able to:
#
# - profile a whole model, and decide from the profile what to work on;
# - remove work with algebra before making the rest of it fast;
# - arrange a computation so that its intermediate results stay in the cache;
# - keep a fast version correct, by testing it against the slow one after every change.
#
# ## The model
#
# A 3 × 3 convolution from 128 channels to 128 channels needs $128 \times 128 \times 9$
# multiply-adds at each pixel. Networks for phones split it into two much cheaper layers:
#
# - A **pointwise convolution** has 1 × 1 filters. It mixes the channels at each pixel, and does not
#   look at the neighbours. It is a matrix product: (channels out, channels in) times (channels in,
#   pixels).
# - A **depthwise convolution** gives each channel one 3 × 3 filter of its own. It looks at the
#   neighbours, and does not mix channels. In `Conv2d`, that is `groups` equal to the channels, and
#   the weight has shape (channels, 1, 3, 3).
#
# An **inverted residual block** widens its input with a pointwise convolution, applies a depthwise
# one, narrows the result with another pointwise one, and adds its input back.

# %% [markdown]
# ![An inverted residual block. An input of 32 channels goes through a pointwise convolution to 128 channels, a depthwise 3 by 3 convolution, and a pointwise convolution back to 32 channels. Each is followed by batch norm, and the first two by ReLU. The input is then added to the result.](diagrams/block.png)

# %% [markdown]
# The whole model has three parts. The `stem` is a 2 × 2 convolution with stride 2, which halves the
# image's height and width. Then come several `blocks`. Last, each channel is averaged over all the
# pixels, and the linear layer `head` turns those averages into logits.
#
# Speed does not depend on what a model has learned, so this one has random weights, and random batch
# norm statistics. It is always in evaluation mode.

# %%
#| export
from collections.abc import Callable

import numpy as np

from tinytorch.core.activations import ReLU
from tinytorch.core.layers import Layer, Linear, Sequential
from tinytorch.core.spatial import BatchNorm2d, Conv2d
from tinytorch.core.tensor import Array, Tensor, no_grad
from tinytorch.optimization.acceleration import accelerate


class InvertedResidual(Layer):
    """Widen to `hidden` channels, filter each one, narrow again, and add the input."""

    def __init__(self, width: int, hidden: int) -> None:
        self.expand = Conv2d(width, hidden, 1, bias=False)
        self.expand_norm = BatchNorm2d(hidden)
        self.depthwise = Conv2d(hidden, hidden, 3, padding=1, groups=hidden, bias=False)
        self.depthwise_norm = BatchNorm2d(hidden)
        self.project = Conv2d(hidden, width, 1, bias=False)
        self.project_norm = BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        wide = self.expand_norm(self.expand(x)).relu()
        wide = self.depthwise_norm(self.depthwise(wide)).relu()
        return x + self.project_norm(self.project(wide))


class PhoneNet(Layer):
    """A small image classifier in the style of MobileNet: (N, 3, H, W) -> (N, classes)."""

    def __init__(
        self, width: int = 32, hidden: int = 128, depth: int = 4, classes: int = 10
    ) -> None:
        self.stem = Sequential(
            Conv2d(3, width, 2, stride=2, bias=False), BatchNorm2d(width), ReLU()
        )
        self.blocks = Sequential(*(InvertedResidual(width, hidden) for _ in range(depth)))
        self.head = Linear(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.blocks(self.stem(x)).mean(dim=(2, 3)))


def random_model(seed: int = 0, **sizes: int) -> PhoneNet:
    """A `PhoneNet` in evaluation mode, in which every weight and statistic is random."""
    model, rng = PhoneNet(**sizes), np.random.default_rng(seed)
    state = {}
    for name, old in model.state_dict().items():
        fan_in = old.numel() // len(old) if old.ndim > 1 else 4
        values = rng.normal(size=old.shape) / fan_in**0.5
        state[name] = Tensor(0.1 + values**2 if name.endswith("running_var") else values)
    model.load_state_dict(
        {
            name: state[name] if old.is_floating_point() else old
            for name, old in model.state_dict().items()
        }
    )
    return model.eval()


def plain_logits(model: PhoneNet, images: Array) -> Array:
    """What the model itself computes: the result to match, and the time to beat."""
    with no_grad():
        return model(Tensor(images)).numpy()


# %% [markdown]
# ## The specification
#
# Write a function `prepare(model)`. It takes a `PhoneNet`, and returns another function, which we
# will call `run`. `run(images)` takes a NumPy array of float32 with shape (N, 3, H, W), and returns
# the logits as a NumPy array of float32 with shape (N, classes).
#
# - *Only `run` is timed.* `prepare` may take as long as it needs to rearrange the weights, and the
#   first call of `run` may compile. The model does not change after `prepare` has seen it.
# - *The logits match* `plain_logits(model, images)`. No logit may be off by more than 0.0001 times
#   the largest absolute logit in the batch. That leaves room to reorder sums, but not to use int8.
# - *It works for every `PhoneNet`*: any `width`, `hidden`, `depth` and `classes` from 1 up. Several
#   prepared models may be in use at once.
# - *It works for every batch*: any N from 1 up, and any even H and W from 2 up. They may change from
#   one call to the next, and `images` may be a view that is not contiguous. Its values are finite.
# - *It has no side effects.* It changes neither the model nor the images, and a later call does not
#   overwrite the array that an earlier one returned.
#
# You may use NumPy, Numba, threads, and anything in your library. The helpers of lesson 21 are in
# `tinytorch._support.fast`: copy the imports that you want from that lesson. Inside `accelerate()`,
# `launching.launch(kernel, blocks, *args)` calls `kernel(block, *args)` for each block number, on
# several threads. Write your imports in your own cell, with as many functions and classes as you
# like.
#
# In evaluation mode, batch norm computes
# `(x - running_mean) / sqrt(running_var + eps) * weight + bias`, where `eps` is one number, and the
# statistics, weight and bias have a value for each channel. Each is an attribute of the layer, such
# as `block.expand_norm.running_var`.
#
# ## Measure first
#
# Before you change anything, see where the time goes. Which op do you expect to be slowest?

# %%
from tinytorch._support.checks import expect_close
from tinytorch.profiling.profiler import OpMetrics

model = random_model()
images = np.random.default_rng(0).normal(size=(16, 3, 64, 64)).astype(np.float32)
with OpMetrics() as metrics:
    plain_logits(model, images)
print(metrics.table(top=6))

# %% [markdown]
# The convolutions do nearly all of the FLOPs, and usually take most of the time. But the other ops
# are not free (batch norm appears as `mul` and `add`), because each reads a large array and writes
# another. With this batch, one tensor of 128 channels takes 8 MB, which is more than one core's own
# caches hold, and every block makes several such tensors.

# %% [markdown]
# ![Two orders for the same work, drawn as a grid of images by layers. Going a layer at a time, each step touches the whole batch, 8 MB. Going an image at a time, each step touches half a megabyte, which can stay in the cache.](diagrams/order.png)

# %% [markdown]
# Each square in the picture is one layer's work on one image, and the numbers give the order in
# which the squares are done. Changing that order is one idea. Finding the others is the project.
# Start with the simplest `prepare` that passes, then change one thing at a time, and run the check
# and the score after each change. `%tito hint` has suggestions, in the order in which we would try
# them.
#
# ## Your answer

# %% nbgrader={"grade": false, "grade_id": "prepare", "locked": false, "schema_version": 3, "solution": true}
#| export
### BEGIN SOLUTION
from tinytorch._support.fast.arithmetic import f32, fused
from tinytorch._support.fast.launching import launch
from tinytorch._support.fast.multiplying import multiply


def _absorb_norm(conv: Conv2d, norm: BatchNorm2d) -> tuple[Array, Array]:
    """One matrix and one column of biases that do the work of both layers."""
    state = norm.state_dict()
    gain = state["weight"] / (state["running_var"] + norm.eps).sqrt()
    matrix = conv.weight.reshape(len(gain), -1) * gain[:, None]
    bias = state["bias"] - state["running_mean"] * gain
    return matrix.detach().numpy(), bias[:, None].detach().numpy()


def _stacked(pairs: list[tuple[Conv2d, BatchNorm2d]]) -> list[Array]:
    """The same layer of every block, so that a compiled loop can go through the blocks."""
    return [np.stack(arrays) for arrays in zip(*(_absorb_norm(*pair) for pair in pairs))]


def _patches(images: Array) -> tuple[Array, Array]:
    """The stem's patches as (N, 12, pixels), and a grid that is 1 at the real pixels.

    Each row gets one spare pixel at its end. Set to 0, that is the padding for both this row and
    the next, so a plane can be treated as one long line, with no special case at the edges.
    """
    count, channels, height, width = images.shape
    real = np.ones((height // 2, width // 2 + 1), f32)
    real[:, -1] = 0
    patches = np.zeros((count, channels, 2, 2, *real.shape), f32)
    for i, j in np.ndindex(2, 2):
        patches[:, :, i, j, :, :-1] = images[:, :, i::2, j::2]
    return patches.reshape(count, -1, real.size), real


@fused
def _depthwise(plane: Array, taps: Array, bias: Array, real: Array, line: Array) -> None:
    """ReLU, a 3 x 3 filter and ReLU again, in place, while the plane is in the nearest cache."""
    step, keep = real.shape[1], real.reshape(-1)
    inside = line[step + 1 :]  # the zeros before and after it pad the top and the bottom
    for n in range(len(plane)):
        inside[n] = max(plane[n], f32(0)) * keep[n]
    above, level, below = line, line[step:], line[2 * step :]
    a, b, c, d, e, f, g, h, i = taps
    for n in range(len(plane)):
        total = bias[0] + a * above[n] + b * above[n + 1] + c * above[n + 2]
        total += d * level[n] + e * level[n + 1] + f * level[n + 2]
        total += g * below[n] + h * below[n + 1] + i * below[n + 2]
        plane[n] = max(total, f32(0))


@fused
def _one_image(
    image: int,
    patches: Array,
    real: Array,
    stem: Array,
    stem_bias: Array,
    expand: Array,
    expand_bias: Array,
    taps: Array,
    taps_bias: Array,
    project: Array,
    project_bias: Array,
    sums: Array,
) -> None:
    """Every layer for one image, so that its activations never leave this core's caches."""
    x, wide = np.empty((len(stem), real.size), f32), np.empty((taps.shape[1], real.size), f32)
    line, keep = np.zeros(real.size + 2 * real.shape[1] + 2, f32), real.reshape(-1)
    multiply(stem, patches[image], stem_bias, x)
    for channel in range(len(x)):
        for n in range(real.size):
            x[channel, n] = max(x[channel, n], f32(0))
    for block in range(len(expand)):
        multiply(expand[block], x, expand_bias[block], wide)
        for channel in range(len(wide)):
            _depthwise(wide[channel], taps[block, channel], taps_bias[block, channel], real, line)
        for channel in range(len(x)):
            for n in range(real.size):
                x[channel, n] += project_bias[block, channel, 0]
        multiply(project[block], wide, x, x)  # with x as the bias, the residual add is free
    for channel in range(len(x)):
        total = f32(0)
        for n in range(real.size):
            total += x[channel, n] * keep[n]
        sums[image, channel] = total


def prepare(model: PhoneNet) -> Callable[[Array], Array]:
    """A faster function from a batch of images to this model's logits."""
    blocks = [block for block in model.modules() if isinstance(block, InvertedResidual)]
    weights = [
        *_absorb_norm(model.stem[0], model.stem[1]),
        *_stacked([(block.expand, block.expand_norm) for block in blocks]),
        *_stacked([(block.depthwise, block.depthwise_norm) for block in blocks]),
        *_stacked([(block.project, block.project_norm) for block in blocks]),
    ]
    head, head_bias = (each.detach().numpy() for each in model.head.parameters())

    def run(images: Array) -> Array:
        patches, real = _patches(images)
        sums = np.empty((len(images), head.shape[1]), f32)
        with accelerate():  # for its threads, each of which takes whole images
            launch(_one_image, len(images), patches, real, *weights, sums)
        return sums / real.sum() @ head.T + head_bias

    return run


### END SOLUTION

# %% nbgrader={"grade": true, "grade_id": "prepare-check", "locked": true, "points": 10, "schema_version": 3, "solution": false}
small = random_model(width=5, hidden=7, depth=2, classes=3)
batch = np.random.default_rng(1).normal(size=(2, 3, 6, 10)).astype(np.float32)
wanted = plain_logits(small, batch)
expect_close(prepare(small)(batch), wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())

# %% [markdown]
# ## Your score
#
# The roofline gives the least time in which any program could do this model's arithmetic: its FLOPs
# divided by the machine's peak rate. (Memory sets no limit here, since the images and weights take
# under 1 MB.) Your score is that least time, as a percentage of the time that you took.
#
# The FLOPs are counted for the model as it is written, so work that you remove counts in your
# favour. Each timed call gets new images, so remembering results does not help. Both the peak and
# your time are measured, so close other programs, and run the cell a few times.

# %%
#| export
from functools import partial
from statistics import median

from tinytorch.core.kernels import HardwareProfiler
from tinytorch.profiling.profiler import FlopCounter
from tinytorch.utils.profiler import time_call


def show_scores(runs: dict[str, Callable[[Array], Array]], model: PhoneNet, images: Array) -> None:
    """Print each function's time, and its percentage of the roofline if its logits are right."""
    with FlopCounter() as counter:
        wanted = plain_logits(model, images)
    least = counter.total / (HardwareProfiler().peak_gflops * 1e9)
    print(f"{'the roofline':14} {least * 1000:8.1f} ms")
    for name, run in runs.items():
        is_right = np.allclose(run(images), wanted, rtol=0, atol=1e-4 * np.abs(wanted).max())
        # That call was the warm-up. Shuffling the columns makes images that `run` has not seen.
        batches = [np.random.default_rng().permutation(images, axis=3).copy() for _ in range(3)]
        seconds = median(time_call(partial(run, batch))[1] for batch in batches)
        score = f"{least / seconds:.1%}" if is_right else "no score: the logits are wrong"
        print(f"{name:14} {seconds * 1000:8.1f} ms   {score}")


# %%
def accelerated(images: Array) -> Array:
    with accelerate():
        return plain_logits(model, images)


show_scores({"accelerate()": accelerated, "yours": prepare(model)}, model, images)

# %% [markdown]
# Beating `accelerate()` is the first goal. Do not expect 100%: the peak is measured on a loop that
# does nothing but multiply and add numbers that are already in the nearest cache.
#
# `tito test 53 --bench`, in a terminal, runs the tests and then prints your score.

# %% [markdown]
# **Written question.** Which one change made your `run` gain the most? Report your score without it
# and with it, and say whether it removed arithmetic, memory traffic or overhead, or put more of the
# processor to work. Support that with a count, such as the FLOPs or the bytes that it saves. What
# takes the most time now, and how do you know?
#
# *Optional, unless an instructor assigned this project. Answer in the next cell, in 3 to 6 sentences.*

# %% [markdown] nbgrader={"grade": true, "grade_id": "q-your-best-change", "locked": false, "points": 2, "schema_version": 3, "solution": true}
# === BEGIN SOLUTION ===
#
# Any change will do, with the two scores that were measured. For example, folding each batch norm
# into the convolution before it removes memory traffic, and hardly any arithmetic. A tensor of 128
# channels takes 8 MB, and batch norm's multiplication and addition each read and write it, so
# folding one such layer saves 32 MB. A full answer then times the parts of `run` separately, or
# profiles it, and names the largest with its fraction of the time.
#
# === BEGIN MARK SCHEME ===
#
# - 1 point: gives two scores, and explains the gain with a count of FLOPs, bytes, calls or cores
#   that fits the change.
# - 1 point: names the part that is slowest now, with a measurement of that part.
#
# === END MARK SCHEME ===
#
# === END SOLUTION ===

# %% [markdown]
# ## In PyTorch
#
# `torch.compile` does part of this by itself: it fuses elementwise ops, and can absorb batch norm
# into the convolution before it. An **inference engine**, such as ONNX Runtime or TensorRT, does
# nothing else. Like your `prepare`, it takes a finished model, and spends time once on rearranging it
# so that every later call is faster.
#
# ## What to remember
#
# - Profile first, and again after each change: the slowest part will not stay the same one.
# - Work that depends only on the weights can be done once, before any input arrives.
# - The same arithmetic in another order can be much faster, if its data stays in the cache.
# - Keep the slow version. It is the test for every fast one.

# %% [markdown]
# ## To think over
#
# **1.** For each pixel, how many multiply-adds do a block's two pointwise convolutions do, and how
# many does its depthwise one? Does the time divide in the same way?
#
# <details><summary>Answer</summary>
#
# The pointwise ones do $2 \times 32 \times 128 = 8192$, and the depthwise one $9 \times 128 = 1152$,
# an eighth of the total. It usually takes much more than an eighth of the time. It does only nine
# multiply-adds for each number that it writes, so its arithmetic intensity is low.
#
# </details>
#
# **2.** Why could you not take one image through all the layers by itself during *training*?
#
# <details><summary>Answer</summary>
#
# In training mode, batch norm uses the mean and variance of the whole batch. So every image must
# finish one convolution before any image can go on to the next.
#
# </details>
#
# **3.** The last block's final convolution is followed only by batch norm, an addition and an average
# over the pixels. How could you remove nearly all of that convolution's work?
#
# <details><summary>Answer</summary>
#
# All four steps are linear, apart from adding constants, so you can take the average first. The
# convolution then runs on one pixel instead of 1,024. That removes about a tenth of the model's FLOPs.
#
# </details>
#
# To read: Sandler and others, *MobileNetV2: Inverted Residuals and Linear Bottlenecks* (2018).

# %% [markdown]
# ## Finish
#
# Run the cell below to test the whole project. When it passes, your code becomes part of your
# library. Save the notebook too. (In a terminal: save, then `tito test 53`.)

# %%
import tito

tito.test()
