"""Batch and instance norm. A block has few channels, so its second pass finds them in the cache.

They keep (mean, r, unbiased variance) for each channel, and not the standardised input.
"""

import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, inlined, portion
from tinytorch._support.fast.clamping import UNLIMITED, Limits, clamped, gated
from tinytorch._support.fast.copying import copy_into, dense, flat, new
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.elementwise import each_element
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.runs import run, set_run
from tinytorch._support.fast.table import CAPTURED, replaces
from tinytorch.core.tensor import Shape

SPAN = 2**12  # elements that are added up in float32. Those sums are added up in float64.
CACHED = 2**17  # about the most elements in a block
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


def _blocks(channels: Array) -> tuple[int, int]:
    count, work = channels.shape[1], channels.size // channels.shape[1]
    size = min(pieces(count, work)[1], -(-CACHED // work))
    return -(-count // size), size


@inlined
def _cycled(values: Array, c: int) -> Any:
    return values[c if c < len(values) else c % len(values)]  # a division is slow


@inlined
def _measure(x: Array, first: int, last: int, eps: float, kept: Array) -> None:
    """Means and variances in one pass, from an origin so near the mean that little cancels."""
    (images, _, length), sums = x.shape, np.empty((last - first, 2))
    for c in range(first, last):
        xs, total = run((x, 0, c, 0), length), f32(0)
        for n in range(length):
            total += xs[n]
        kept[c, 0] = total / f32(length) if abs(total) < np.inf else 0
        sums[c - first, 0] = sums[c - first, 1] = 0
    for image in range(images):
        for c in range(first, last):
            for start in range(0, length, SPAN):
                xs, origin = run((x, image, c, start), min(SPAN, length - start)), kept[c, 0]
                total = squares = f32(0)
                for n in range(len(xs)):
                    total += xs[n] - origin
                    squares += (xs[n] - origin) * (xs[n] - origin)
                sums[c - first, 0] += total
                sums[c - first, 1] += squares
    for c in range(first, last):
        count = images * length
        offset = sums[c - first, 0] / count
        variance = abs(sums[c - first, 1] / count - offset * offset)
        kept[c, 0] += offset
        kept[c, 1], kept[c, 2] = 1 / math.sqrt(variance + eps), variance * count / (count - 1)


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
    first, last = block * size, min((block + 1) * size, channels)
    if measuring:
        _measure(x, first, last, eps, kept)
    for image in range(images):
        for c in range(first, last):
            mean, r = (kept[c, 0], kept[c, 1]) if measuring else (f32(0), f32(1))
            gain, shift = r * _cycled(weight, c), _cycled(bias, c)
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
    launch(_channel_block, *_blocks(out), *inputs, out, kept)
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
    first, last = block * size, min((block + 1) * size, channels)
    totals = np.empty((last - first, 2))
    for c in range(last - first):
        totals[c, 0] = totals[c, 1] = 0
    for image in range(images):
        for c in range(first, last):
            for start in range(0, length, SPAN):
                span, mean, along, total = min(SPAN, length - start), kept[c, 0], f32(0), f32(0)
                xs, grads = run((x, image, c, start), span), run((grad, image, c, start), span)
                ys, out = run((gate, image, c, start), span), run((grad_x, image, c, start), span)
                for n in range(span):
                    out[n] = upstream = gated(grads[n], ys[n], low, high)
                    along += upstream * (xs[n] - mean)
                    total += upstream
                totals[c - first, 0] += along
                totals[c - first, 1] += total
        if sharing:
            set_run((passed, image, first, 0), (grad_x, image, first, 0), (last - first) * length)
    for c in range(first, last):
        sums[0, c], sums[1, c] = totals[c - first, 0] * kept[c, 1], totals[c - first, 1]
    share = f32(1 / (images * length))
    for image in range(images):
        for c in range(first, last):
            mean, r = kept[c, 0], kept[c, 1]
            gain, level, slope = r * _cycled(weight, c), sums[1, c] * share, sums[0, c] * share * r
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
    launch(_channel_backward_block, *_blocks(grads), *inputs, *clamp, grad_x, sums)
    # Batch norm's have the weight's own shape, which leaves autograd nothing to add up.
    sums = sums.reshape(2, *x.shape[0 in dims : 2], *[1] * (x.ndim - 2))
    shared = [_restored(passed, x.shape, dims)] if sharing else []
    return _restored(grad_x, x.shape, dims), *sums, *shared


replaces(given.BATCH_NORM, backward=gradients)(normalised)
replaces(given.INSTANCE_NORM, backward=gradients)(normalised)


@replaces(
    given.SCALE_SHIFT,
    lambda x, *others: all(each.dtype == x.dtype for each in others),
    worth=lambda x, *others: not _is_short(x.shape, (0,)),
)
def _scale_shift(x: Array, scale: Array, shift: Array) -> Array:
    return normalised(x, scale, shift, dims=(0,), eps=None)[0]


@fused
def _root_block(block: int, size: int, x: Array, out: Array) -> None:
    x, out = portion(x, block, size), portion(out, block, size)
    for n in range(len(x)):
        out[n] = np.sqrt(x[n])


# For the scale, from the running variance
replaces(given.SQRT, least=CAPTURED)(lambda x: each_element(_root_block, (x,)))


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
