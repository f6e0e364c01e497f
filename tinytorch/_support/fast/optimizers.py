"""Adam, SGD and clipping. Kernels read the settings, which may change between a step's replays."""

import math

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import f32, fused, portion
from tinytorch._support.fast.copying import FLOAT32, flat, new
from tinytorch._support.fast.dry_runs import is_zero
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.table import CAPTURED, LARGE, lesson, replaces


def _updatable(param: Array, grad: Array, *buffers: Array) -> bool:
    alike = all(x.shape == param.shape and x.dtype == FLOAT32 for x in (grad, *buffers))
    return alike and all(x.flags.carray for x in (param, *buffers))


@fused
def _count_step(
    block: int,
    count: Array,
    lr: Array,
    beta1: Array,
    beta2: Array,
    eps: Array,
    decay: Array,
    decoupled: bool,
    settings: Array,
) -> None:
    """Add one to the count, and work out what the lesson's `adam_block` takes."""
    count[0] += 1
    root = math.sqrt(1 - beta2[0] ** float(count[0]))
    settings[0], settings[1] = 1 - beta1[0], 1 - beta2[0]
    settings[2], settings[3] = lr[0] * root / (1 - beta1[0] ** float(count[0])), eps[0] * root
    settings[4] = 1 - lr[0] * decay[0] if decoupled else 1


@fused
def _with_decay(block: int, size: int, param: Array, grad: Array, decay: Array, out: Array) -> None:
    param, grad = portion(param, block, size), portion(grad, block, size)
    out, rate = portion(out, block, size), f32(decay[0])
    for n in range(len(out)):
        out[n] = grad[n] + (rate * param[n] if rate else f32(0))


@replaces(given.ADAM_UPDATE, lambda *inputs, decoupled: _updatable(*inputs[:4]), numbers=6)
def _adam_update(*inputs: Array, decoupled: bool) -> Array:
    (param, grad, mean, square), numbers = map(flat, inputs[:4]), [x[None] for x in inputs[4:]]
    blocks, settings = pieces(len(param), 4), new(5)
    launch(_count_step, 1, *numbers, decoupled, settings)
    if not (decoupled or is_zero(inputs[-1])):
        plain, grad = grad, new(len(grad))
        launch(_with_decay, *blocks, param, plain, numbers[-1], grad)
    launch(lesson.adam_block, *blocks, param, grad, mean, square, settings)
    return inputs[0]


@fused
def _sgd_block(
    block: int,
    size: int,
    param: Array,
    grad: Array,
    velocity: Array,
    lr: Array,
    momentum: Array,
    decay: Array,
    nesterov: bool,
) -> None:
    """Without momentum, `velocity` is empty."""
    param, grad = portion(param, block, size), portion(grad, block, size)
    velocity = portion(velocity, block, size)
    rate, kept, penalty = f32(lr[0]), f32(momentum[0]), f32(decay[0])
    if len(velocity) and kept:
        for n in range(len(param)):
            slope = grad[n] + (penalty * param[n] if penalty else f32(0))
            velocity[n] = speed = kept * velocity[n] + slope
            param[n] -= rate * (slope + kept * speed if nesterov else speed)
    else:
        for n in range(len(param)):
            param[n] -= rate * (grad[n] + (penalty * param[n] if penalty else f32(0)))


def _descendable(*inputs: Array, nesterov: bool) -> bool:
    return _updatable(*inputs[:-3])


@replaces(given.SGD_UPDATE, _descendable, LARGE, numbers=3)
@replaces(given.SGD_MOMENTUM_UPDATE, _descendable, LARGE, numbers=3)
def _sgd_update(*inputs: Array, nesterov: bool) -> Array:
    param, grad, *velocity = map(flat, inputs[:-3])
    arrays = param, grad, *(velocity or [param[:0]]), *(x[None] for x in inputs[-3:])
    launch(_sgd_block, *pieces(len(param), 2), *arrays, bool(nesterov))
    return inputs[0]


@fused
def _add_squares(block: int, size: int, grad: Array, totals: Array) -> None:
    grad, total = portion(grad, block, size), 0.0
    for n in range(len(grad)):
        total += np.float64(grad[n]) * grad[n]
    totals[block] = total


@fused
def _clipping_factor(block: int, totals: Array, limit: Array, norm: Array, factor: Array) -> None:
    total = 0.0
    for each in totals:
        total += each
    norm[0] = length = math.sqrt(total)
    factor[0] = limit[0] / length if length > limit[0] else 1


@fused
def _scale(block: int, size: int, grad: Array, factor: Array) -> None:
    grad, by = portion(grad, block, size), factor[0]
    for n in range(len(grad) if by != 1 else 0):
        grad[n] *= by


def _scalable(*inputs: Array) -> bool:
    return all(x.dtype == FLOAT32 and x.flags.carray for x in inputs[:-1])


@replaces(given.CLIP_GRAD_NORM, _scalable, CAPTURED, numbers=1)
def _clip_grad_norm(*inputs: Array) -> Array:
    shares = [(*pieces(grad.size), grad.ravel()) for grad in inputs[:-1]]
    totals, done = new(sum(share[0] for share in shares), dtype=np.float64), 0
    for blocks, size, grad in shares:
        launch(_add_squares, blocks, size, grad, totals[done : done + blocks])
        done += blocks
    norm, factor = new(), new(1)
    launch(_clipping_factor, 1, totals, inputs[-1][None], norm[None], factor)
    for share in shares:
        launch(_scale, *share, factor)
    return norm
