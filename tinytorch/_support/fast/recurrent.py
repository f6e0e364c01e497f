"""The loop over time of an LSTM or a GRU: a launch for each step, and a block for some units.

Inside, the batch is the last axis. A step's product is then `weight @ h`, which packs only the
small h, and each thread reads the same rows of the weight at every step.
"""

from typing import Any

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import exp, f32, fused, inner
from tinytorch._support.fast.copying import FLOAT32, copy_into, dense, flat, new, zeros
from tinytorch._support.fast.elementwise import tanh
from tinytorch._support.fast.launching import launch, pieces
from tinytorch._support.fast.multiplying import copy_matrix, multiply
from tinytorch._support.fast.products import product
from tinytorch._support.fast.runs import part, run
from tinytorch._support.fast.sums import middle_sums
from tinytorch._support.fast.table import replaces

LSTM_GATES, GRU_GATES = 4, 3  # with the candidate, which is number 2 in both
ONE = f32(1)


@inner
def _activate(gate: Array, from_state: Array, is_candidate: bool) -> None:
    if is_candidate:
        for n in range(len(gate)):
            gate[n] = tanh(gate[n] + from_state[n])
    else:
        for n in range(len(gate)):
            gate[n] = ONE / (ONE + exp(-gate[n] - from_state[n]))


@fused
def _step_block(
    block: int,
    size: int,
    t: int,
    x: Array,
    weight: Array,
    bias: Array,
    sums: Array,
    gates: Array,
    hs: Array,
    cs: Array,
) -> None:
    """Some units of step t. A GRU's cs keeps the state's part of its candidate."""
    count, hidden, batch = sums.shape
    top = block * size
    units = min(size, hidden - top)
    length, is_lstm = units * batch, count == LSTM_GATES
    state, old_h = part((hs, t, 0, 0), hidden, batch), run((hs, t, top, 0), length)
    h, c = run((hs, t + 1, top, 0), length), run((cs, t + 1, top, 0), length)
    for k in range(count):
        rows, start = part((weight, k, top, 0), units, hidden), part((bias, k, top, 0), units, 1)
        multiply(rows, state, start, part((sums, k, top, 0), units, batch))
        from_state = run((sums, k, top, 0), length)
        if k == 2 and not is_lstm:
            reset = run((gates, t, 0, top, 0), length)
            for n in range(length):
                c[n] = from_state[n]
                from_state[n] *= reset[n]
        from_input = part((x, t, 0, k * hidden + top), batch, units)
        copy_matrix(part((gates, t, k, top, 0), units, batch), from_input.T)
        _activate(run((gates, t, k, top, 0), length), from_state, k == 2)
    keeps, candidate = run((gates, t, 1, top, 0), length), run((gates, t, 2, top, 0), length)
    if is_lstm:
        writes, shows = run((gates, t, 0, top, 0), length), run((gates, t, 3, top, 0), length)
        old_c = run((cs, t, top, 0), length)
        for n in range(length):
            c[n] = keeps[n] * old_c[n] + writes[n] * candidate[n]
            h[n] = shows[n] * tanh(c[n])
    else:
        for n in range(length):
            h[n] = keeps[n] * old_h[n] + (ONE - keeps[n]) * candidate[n]


@fused
def _step_back_block(
    block: int,
    size: int,
    t: int,
    turned: Array,
    gates: Array,
    hs: Array,
    cs: Array,
    grad_hs: Array,
    grad_cs: Array,
    grad_sums: Array,
    grad_x: Array,
) -> None:
    """Complete grad_hs[t + 1] from the step after, and go back through step t, unless t is -1.

    grad_sums has room for this step and the one after, and is copied to grad_x (T, B, n).
    An LSTM has one grad_cs, which it updates. A GRU puts there the gradient for the input's part
    of each step's candidate, since that differs from the one for the state's part.
    """
    steps, count, hidden, batch = gates.shape
    top = block * size
    units, now = min(size, hidden - top), t % 2
    if t + 1 < steps:
        total = part((grad_hs, t + 1, top, 0), units, batch)
        later = part((grad_sums, 1 - now, 0, 0, 0), count * hidden, batch)
        multiply(part((turned, top, 0), units, count * hidden), later, total, total)
    if t < 0:
        return
    length = units * batch
    grad_h, c = run((grad_hs, t + 1, top, 0), length), run((cs, t + 1, top, 0), length)
    first, grad_first = run((gates, t, 0, top, 0), length), run((grad_sums, now, 0, top, 0), length)
    keeps, grad_keeps = run((gates, t, 1, top, 0), length), run((grad_sums, now, 1, top, 0), length)
    fresh, grad_fresh = run((gates, t, 2, top, 0), length), run((grad_sums, now, 2, top, 0), length)
    if count == LSTM_GATES:
        shows, old_c = run((gates, t, 3, top, 0), length), run((cs, t, top, 0), length)
        grad_shows, grad_c = (
            run((grad_sums, now, 3, top, 0), length),
            run((grad_cs, 0, top, 0), length),
        )
        for n in range(length):
            shown = tanh(c[n])
            grad_c[n] += grad_h[n] * shows[n] * (ONE - shown * shown)
            grad_shows[n] = grad_h[n] * shown * shows[n] * (ONE - shows[n])
        for n in range(length):
            grad, i, f, g = grad_c[n], first[n], keeps[n], fresh[n]
            grad_first[n] = grad * g * i * (ONE - i)
            grad_keeps[n] = grad * old_c[n] * f * (ONE - f)
            grad_fresh[n], grad_c[n] = grad * i * (ONE - g * g), grad * f
    else:
        old_h, grad_old_h = run((hs, t, top, 0), length), run((grad_hs, t, top, 0), length)
        grad_c = run((grad_cs, t, top, 0), length)
        for n in range(length):
            grad, z, g = grad_h[n], keeps[n], fresh[n]
            grad_c[n] = grad * (ONE - z) * (ONE - g * g)
            grad_keeps[n] = grad * (old_h[n] - g) * z * (ONE - z)
            grad_old_h[n] += grad * z
        for n in range(length):
            grad, r = grad_c[n], first[n]
            grad_first[n], grad_fresh[n] = grad * c[n] * r * (ONE - r), grad * r
    for k in range(count):
        finished = part((grad_sums, now, k, top, 0), units, batch)
        copy_matrix(part((grad_x, t, 0, k * hidden + top), batch, units), finished.T)


def _blocks(gates: Array) -> tuple[int, int]:
    _, count, hidden, batch = gates.shape
    return pieces(hidden, count * hidden * max(batch, 8) // 16, each=1)


def _copied(x: Array) -> Array:
    """For a transposed view, which NumPy copies far more slowly."""
    return copy_into(new(*x.shape), x)


def _gated_layer_backward(
    grad: Array, gates: Array, hs: Array, cs: Array, x: Array, weight: Array, *rest: Any, needs: Any
) -> tuple[Array | None, ...]:
    steps, count, hidden, batch = gates.shape
    grad_hs, grad_sums, grad_x = new(*hs.shape), new(2, count, hidden, batch), new(*x.shape)
    copy_into(grad_hs[:1], zeros(1))
    copy_into(grad_hs[1:].swapaxes(1, 2), grad[:steps])
    grad_cs = new(1 if count == LSTM_GATES else steps, hidden, batch)
    if count == LSTM_GATES:
        copy_into(grad_cs.swapaxes(1, 2), grad[steps:])
    arrays, blocks = (_copied(weight.T), gates, hs, cs, grad_hs, grad_cs, grad_sums), _blocks(gates)
    for t in reversed(range(-1 if needs[3] else 0, steps)):
        launch(_step_back_block, *blocks, t, *arrays, grad_x)
    rows = grad_x.reshape(steps * batch, -1)
    grad_weight = grad_bias = None
    if needs[1]:  # one product, for all the steps
        grad_weight = product(rows.T, _copied(hs[:steps].swapaxes(1, 2)).reshape(-1, hidden))
    if needs[2]:
        grad_bias = middle_sums(rows[:, :, None])
    gradients = grad_x, grad_weight, grad_bias, grad_hs[0].T if needs[3] else None
    if count == LSTM_GATES:
        return *gradients, grad_cs[0].T
    copy_into(grad_x[..., 2 * hidden :], grad_cs.swapaxes(1, 2))
    return gradients


def _fit(x: Array, weight: Array, bias: Array, h: Array, *c: Array) -> bool:
    """A program may have replaced a weight with any other, and the kernels check no bounds."""
    if h.ndim != 2 or any(each.dtype != FLOAT32 for each in (weight, bias, h, *c)):
        return False
    rows = (LSTM_GATES if c else GRU_GATES) * h.shape[1]
    shapes = [x.shape[1:], weight.shape, bias.shape, *(each.shape for each in c)]
    return shapes == [(len(h), rows), (rows, h.shape[1]), (rows,), *[h.shape] * bool(c)]


@replaces(given.GATED_LAYER, _fit, backward=_gated_layer_backward)
def _gated_layer(x: Array, weight: Array, bias: Array, h: Array, *c: Array) -> tuple[Array, ...]:
    steps, (batch, hidden) = len(x), h.shape
    gates = new(steps, len(weight) // hidden, hidden, batch)
    hs, cs = new(steps + 1, hidden, batch), new(steps + 1, hidden, batch)
    for states, first in zip((hs, cs), (h, *c)):
        copy_into(states[0], first.T)
    weights = dense(weight).reshape(-1, hidden, hidden), flat(bias).reshape(-1, hidden, 1)
    arrays, blocks = (dense(x), *weights, new(*gates.shape[1:]), gates, hs, cs), _blocks(gates)
    for t in range(steps):
        launch(_step_block, *blocks, t, *arrays)
    out = new(steps + len(c), batch, hidden)
    copy_into(out[:steps], hs[1:].swapaxes(1, 2))
    if c:
        copy_into(out[steps], cs[steps].T)
    return out, gates, hs, cs
