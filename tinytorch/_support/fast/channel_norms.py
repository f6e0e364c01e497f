"""Batch and instance norm, a channel at a time, so that the second pass finds it in the cache.

They keep (mean, r, unbiased variance) for each channel, and not the standardised input.
"""

import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, inlined
from tinytorch._support.fast.clamping import UNLIMITED, Limits, clamped, gated
from tinytorch._support.fast.copying import copy_into, dense, flat, new
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import run, set_run
from tinytorch._support.fast.table import replaces
from tinytorch.core.tensor import Shape

SPAN = 2**12  # elements that are added up in float32. Those sums are added up in float64.
SHORT = 8  # pixels. With fewer, a channel's runs are not worth a vector.
NO_BIAS = np.zeros(1, f32)


def _is_short(shape: Shape, dims: Shape) -> bool:
    return 0 in dims and math.prod(shape[2:]) < SHORT


def _swapped(x: Array) -> Array:
    return copy_into(new(x.shape[1], len(x), *x.shape[2:]), x.swapaxes(0, 1))


def _channels(x: Array, dims: Shape) -> Array:
    """As (N, C, L). Instance norm is batch norm of one image, which has every image's channels."""
    if _is_short(x.shape, dims):  # as for (N, C): each channel is gathered into one run
        return _swapped(x).reshape(1, x.shape[1], -1)
    return dense(x).reshape(len(x) if 0 in dims else 1, -1, math.prod(x.shape[2:]))


def _restored(channels: Array, shape: Shape, dims: Shape) -> Array:
    if _is_short(shape, dims):
        return _swapped(channels.reshape(shape[1], shape[0], *shape[2:]))
    return channels.reshape(shape)


@inlined
def _moments(x: Array, c: int) -> tuple[float, float]:
    """A channel's mean and variance in one pass, from an origin so near that little cancels."""
    images, _, length = x.shape
    xs, origin, total, squares = run((x, 0, c, 0), length), f32(0), 0.0, 0.0
    for n in range(length):
        origin += xs[n]
    origin = origin / f32(length) if abs(origin) < np.inf else f32(0)
    for image in range(images):
        for start in range(0, length, SPAN):
            xs, first, second = run((x, image, c, start), min(SPAN, length - start)), f32(0), f32(0)
            for n in range(len(xs)):
                first += xs[n] - origin
                second += (xs[n] - origin) * (xs[n] - origin)
            total, squares = total + first, squares + second
    total, squares = total / (images * length), squares / (images * length)
    return origin + total, abs(squares - total * total)


@fused
def _channel_block(
    block: int,
    size: int,
    x: Array,
    weight: Array,
    bias: Array,
    residual: Array,
    adding: bool,
    limits: Limits,
    measuring: bool,
    eps: float,
    out: Array,
    kept: Array,
) -> None:
    """out = clamp(x̂ · weight + bias + residual), where x̂ is x itself if it is not `measuring`."""
    (images, channels, length), (low, high) = x.shape, limits
    for c in range(block * size, min((block + 1) * size, channels)):
        mean, gain, shift = f32(0), weight[c % len(weight)], bias[c % len(bias)]
        if measuring:
            (exact, variance), count = _moments(x, c), images * length
            mean, r = f32(exact), f32(1 / math.sqrt(variance + eps))
            kept[c, 0], kept[c, 1], kept[c, 2] = mean, r, variance * count / (count - 1)
            gain *= r
        for image in range(images):
            xs, results = run((x, image, c, 0), length), run((out, image, c, 0), length)
            if adding:
                others = run((residual, image, c, 0), length)
                for n in range(length):
                    results[n] = clamped((xs[n] - mean) * gain + shift + others[n], low, high)
            else:
                for n in range(length):
                    results[n] = clamped((xs[n] - mean) * gain + shift, low, high)


def normalised(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    dims: Shape,
    eps: float | None,
    residual: Array | None = None,
    limits: Limits = UNLIMITED,
) -> tuple[Array, ...]:
    """The result and what is kept. With an `eps` of None, it only scales and shifts."""
    channels = _channels(x, dims)
    count, out = channels.shape[1], new(*channels.shape)
    kept, shifts = new(count, 3), fixed(NO_BIAS) if bias is None else flat(bias)
    adding = (channels, False) if residual is None else (_channels(residual, dims), True)
    inputs = channels, flat(weight), shifts, *adding, limits, eps is not None, eps or 0.0
    launch(_channel_block, *pieces(count, x.size // count), *inputs, out, kept)
    return _restored(out, x.shape, dims), kept


@fused
def _channel_backward_block(
    block: int,
    size: int,
    grad: Array,
    x: Array,
    kept: Array,
    weight: Array,
    gate: Array,
    limits: Limits,
    sharing: bool,
    passed: Array,
    grad_x: Array,
    sums: Array,
) -> None:
    """`gate` is a clamp's output. If it is `sharing`, `passed` gets that clamp's gradient too."""
    (images, channels, length), (low, high) = x.shape, limits
    for c in range(block * size, min((block + 1) * size, channels)):
        mean, r, of_weight, of_bias = kept[c, 0], kept[c, 1], 0.0, 0.0
        for image in range(images):
            for start in range(0, length, SPAN):
                span, along, total = min(SPAN, length - start), f32(0), f32(0)
                xs, grads = run((x, image, c, start), span), run((grad, image, c, start), span)
                ys, out = run((gate, image, c, start), span), run((grad_x, image, c, start), span)
                for n in range(span):
                    out[n] = upstream = gated(grads[n], ys[n], low, high)
                    along += upstream * (xs[n] - mean)
                    total += upstream
                of_weight, of_bias = of_weight + along, of_bias + total
            if sharing:
                set_run((passed, image, c, 0), (grad_x, image, c, 0), length)
        sums[0, c], sums[1, c] = of_weight * r, of_bias
        level, slope = f32(of_bias / (images * length)), f32(of_weight * r * r / (images * length))
        gain = r * weight[c % len(weight)]
        for image in range(images):
            xs, out = run((x, image, c, 0), length), run((grad_x, image, c, 0), length)
            for n in range(length):
                out[n] = gain * (out[n] - level - (xs[n] - mean) * slope)


def gradients(
    grad: Array,
    kept: Array,
    x: Array,
    weight: Array,
    *bias: Array,
    dims: Shape,
    gate: Array | None = None,
    limits: Limits = UNLIMITED,
    sharing: bool = False,
    **rest: Any,
) -> tuple[Array, ...]:
    """For x, the weight and the bias; and, if it is `sharing`, for the clamp's input."""
    grads, count = _channels(grad, dims), len(kept)
    grad_x, sums = new(*grads.shape), new(2, count)
    passed = new(*grads.shape) if sharing else grad_x
    inputs = grads, _channels(x, dims), kept, flat(weight)
    clamp = grads if gate is None else _channels(gate, dims), limits, sharing, passed
    launch(_channel_backward_block, *pieces(count, x.size // count), *inputs, *clamp, grad_x, sums)
    # Batch norm's have the weight's own shape, which leaves autograd nothing to add up.
    sums = sums.reshape(2, *x.shape[0 in dims : 2], *[1] * (x.ndim - 2))
    shared = [_restored(passed, x.shape, dims)] if sharing else []
    return _restored(grad_x, x.shape, dims), *sums, *shared


replaces(given.BATCH_NORM, backward=gradients)(normalised)
replaces(given.INSTANCE_NORM, backward=gradients)(normalised)


@replaces(given.SCALE_SHIFT, lambda x, *others: all(each.dtype == x.dtype for each in others))
def _scale_shift(x: Array, scale: Array, shift: Array) -> Array:
    return normalised(x, scale, shift, dims=(0,), eps=None)[0]


@fused
def _track_block(
    block: int, mean: Array, variance: Array, count: Array, kept: Array, momentum: float
) -> None:
    count[0] += 1
    fraction = f32(1 / count[0] if math.isnan(momentum) else momentum)
    for c in range(len(kept)):
        mean[c] += fraction * (kept[c, 0] - mean[c])
        variance[c] += fraction * (kept[c, 2] - variance[c])


@replaces(given.TRACK_STATISTICS, lambda *inputs, momentum: all(x.flags.carray for x in inputs))
def _track(mean: Array, variance: Array, count: Array, kept: Array, momentum: Any) -> Array:
    fraction = math.nan if momentum is None else float(momentum)
    launch(_track_block, 1, mean, variance, count.reshape(1), kept, fraction)
    return mean
