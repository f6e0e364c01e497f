"""Arithmetic and choices between operands that broadcast, and may have any strides."""

from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.base.op import Op
from tinytorch._support.fast.arithmetic import fused, inlined, portion
from tinytorch._support.fast.copying import FLOAT32, flat, launch_over, new, span
from tinytorch._support.fast.dry_runs import fixed
from tinytorch._support.fast.launching import View, launch, pieces
from tinytorch._support.fast.runs import keep, run, set_run
from tinytorch._support.fast.table import CAPTURED, LARGE, replaces

ADD, SUB, MUL, DIV, POW, ACCUMULATE = range(6)
STRETCH = 1024  # elements of a row that are gathered at a time
NOUGHT, MINUS_ONE = np.zeros(1, FLOAT32), np.full(1, -1, FLOAT32)


@fused
def _combine(block: int, size: int, a: Array, b: Array, out: Array, kind: int) -> None:
    a, b, out = portion(a, block, size), portion(b, block, size), portion(out, block, size)
    if kind == DIV:
        for n in range(len(a)):
            out[n] = a[n] / b[n]
    elif kind == POW:
        for n in range(len(a)):
            out[n] = a[n] * a[n] if b[n] == 2 else a[n] if b[n] == 1 else a[n] ** b[n]
    elif kind == ACCUMULATE:  # the compiler gives up on vectors where `out` is `a`
        for n in range(len(a)):
            out[n] += b[n]
    else:
        for n in range(len(a)):
            out[n] = a[n] * b[n] if kind == MUL else a[n] + b[n] if kind == ADD else a[n] - b[n]


@inlined
def _as_run(x: Array, i: int, j: int, k: int, left: int, spare: Array) -> Array:
    if x.strides[3] == x.itemsize:
        return run((x, i, j, k, left), len(spare))
    if x.strides[3] == 0:
        set_run((spare, 0), x[i, j, k, 0], len(spare))
    else:
        for n in range(len(spare)):
            spare[n] = x[i, j, k, left + n]
    return spare


@fused
def _combine_views(
    block: int, size: int, axis: int, out: View, a: View, b: View, kind: int
) -> None:
    spare, (first, last) = np.empty((2, STRETCH), np.float32), span(out, 3, block, size, axis)
    for i in range(*span(out, 0, block, size, axis)):
        for j in range(*span(out, 1, block, size, axis)):
            for k in range(*span(out, 2, block, size, axis)):
                for left in range(first, last, STRETCH):
                    count = min(STRETCH, last - left)
                    xs = _as_run(a, i, j, k, left, run((spare, 0, 0), count))
                    ys = _as_run(b, i, j, k, left, run((spare, 1, 0), count))
                    _combine(np.intp(0), count, xs, ys, run((out, i, j, k, left), count), kind)
    keep(spare)


def _spread(*operands: Array) -> tuple[Array, ...]:
    """A new result, with its axes in the order that NumPy's would have, and then the operands."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    views = [np.broadcast_to(x, shape, subok=True) for x in operands]
    whole = [x for x in views if all(step or n == 1 for step, n in zip(x.strides, shape))]
    orders = {tuple(np.argsort([-abs(step) for step in x.strides], kind="stable")) for x in whole}
    order = orders.pop() if len(orders) == 1 else range(len(shape))
    return new(*(shape[d] for d in order)).transpose(np.argsort(order)), *views


def _alike(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.flags.c_contiguous and b.flags.c_contiguous


def _combined(a: Array, b: Array, kind: int) -> Array:
    if _alike(a, b):
        out = new(*a.shape)
        launch(_combine, *pieces(out.size), a.ravel(), b.ravel(), out.ravel(), kind)
        return out
    views = _spread(a, b)
    launch_over(_combine_views, views, kind)
    return views[0]


def _enter_arithmetic(op: Op, kind: int) -> None:
    enter = replaces(op, lambda a, b: b.dtype == FLOAT32, LARGE, worth=_alike)
    enter(lambda a, b: _combined(a, b, kind))


for _op, _kind in {given.ADD: ADD, given.SUB: SUB, given.MUL: MUL, given.DIV: DIV}.items():
    _enter_arithmetic(_op, _kind)


@replaces(given.POW, lambda a, b: b.dtype == FLOAT32 and not b.ndim, CAPTURED)
def _power(base: Array, exponent: Array) -> Array:
    return _combined(base, exponent, POW)


@replaces(given.NEG, least=CAPTURED)
def _neg(x: Array) -> Array:
    return _combined(x, fixed(MINUS_ONE).reshape(()), MUL)


def _addable(total: Array, more: Array) -> bool:
    alike = total.flags.carray and (more.shape, more.dtype) == (total.shape, FLOAT32)
    return alike and not np.may_share_memory(total, more)


@replaces(given.ACCUMULATE, _addable, CAPTURED)
def _accumulate(total: Array, more: Array) -> Array:
    sums = total.ravel()
    launch(_combine, *pieces(total.size), sums, flat(more), sums, ACCUMULATE)
    return total


@fused
def _choose(block: int, size: int, axis: int, out: View, mask: View, a: View, b: View) -> None:
    for i in range(*span(out, 0, block, size, axis)):
        for j in range(*span(out, 1, block, size, axis)):
            for k in range(*span(out, 2, block, size, axis)):
                for n in range(*span(out, 3, block, size, axis)):
                    chosen, otherwise = (
                        a[i, j, k, n],
                        b[i, j, k, n],
                    )  # both, so that no jump is left
                    out[i, j, k, n] = chosen if mask[i, j, k, n] else otherwise


def _choosable(mask: Array, *values: Any) -> bool:
    return mask.dtype == np.bool_ and all(x.dtype == FLOAT32 for x in values)


@replaces(given.WHERE, _choosable, CAPTURED, floats=False)
def _where(mask: Array, a: Array, b: Array) -> Array:
    views = _spread(mask, a, b)
    launch_over(_choose, views)
    return views[0]


@replaces(given.KEEP_WHERE, lambda values, mask: _choosable(mask), CAPTURED)
def _keep_where(values: Array, mask: Array) -> Array:
    return _where(mask, values, fixed(NOUGHT).reshape(()))
