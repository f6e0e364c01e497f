"""Linear layers and matmul, shared among the threads."""

import functools
import math
from typing import Any

import numpy as np

from tinytorch._support import ops as given
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused, portion
from tinytorch._support.fast.copying import FLOAT32, as_rows, new
from tinytorch._support.fast.dry_runs import dry_run, fixed
from tinytorch._support.fast.launching import View, launch, pieces, threads
from tinytorch._support.fast.layout import reshaped
from tinytorch._support.fast.multiplying import HEIGHT, WIDTH, ZERO, multiply
from tinytorch._support.fast.runs import part
from tinytorch._support.fast.sums import added_up, middle_sums
from tinytorch._support.fast.table import LARGE, lesson, replaces
from tinytorch.core.kernels import ROWS

PRODUCTS_IN_A_BLOCK = 2**16  # multiplications, at least. Reading an element counts as 16 of them.
MOVING = 64  # multiplications take as long as moving one element to another core
CACHED = 2**18  # elements. A larger b comes from memory, so threads had better not both read it.
# With fewer, adding up the threads' parts costs more than it saves. More would leave the cache.
ROWS_FOR_A_THREAD = range(256, 2048)


@functools.lru_cache(1024)
def _grid(m: int, k: int, n: int, most: int) -> tuple[int, int, int]:
    """The blocks of an (m, n) result: how many, how high and how wide.

    Each block packs its own copy of what it needs of b, so there is only one for each thread.
    Other kernels give each thread an equal share of the rows, and so find those in its cache.
    """
    count = min(most, max(m, 16) * k * n // PRODUCTS_IN_A_BLOCK) or 1
    if count == 1:
        return 1, m, n
    panels = -(-n // WIDTH)

    def shape(down: int) -> tuple[int, int]:
        return -(-m // down), min(-(-panels // (count // down)) * WIDTH, n)

    def cost(sizes: tuple[int, int]) -> float:
        height, width = -(-sizes[0] // ROWS) * ROWS, sizes[1]
        moving = MOVING * height * width / k if width < n else 0
        packing = HEIGHT if k * n > CACHED else HEIGHT // 4  # takes as long as this many rows
        return (height + packing) * (width + WIDTH // 8) + moving

    height, width = min((shape(down) for down in range(count, 0, -1) if not count % down), key=cost)
    return -(-m // height) * -(-n // width), height, width


@functools.lru_cache(64)
def _no_bias(length: int) -> Array:
    return np.zeros((1, length), FLOAT32)


def as_matrix(x: Array) -> Array:
    return reshaped(x, x.size // x.shape[-1], x.shape[-1])


def product(a: Array, b: Array, bias: Array | None = None, shape: Any = None) -> Array:
    """a @ b + bias, in memory of its own, which has `shape` if that is given."""
    (m, k), n = a.shape, b.shape[1]
    out = new(*(shape or (m, n)))
    start = fixed(_no_bias(n)) if bias is None else as_rows(bias, n)
    launch(lesson.product_block, *_grid(m, k, n, threads.get()), a, b, start, out.reshape(m, n))
    return out


def _column_sums(rows: Array) -> Array:
    is_small = rows.size <= LARGE and not dry_run.get()
    return np.add.reduce(rows) if is_small else middle_sums(rows[:, :, None])


@fused
def _backward_by_rows(
    block: int,
    size: int,
    grad: Array,
    x: View,
    weight: View,
    grad_x: Array,
    parts: Array,
    sums: Array,
) -> None:
    """All three gradients from some rows, while those are in the cache. Two are partial sums."""
    mine, total = portion(grad, block, size), sums[block]
    total[:] = 0
    for row in mine:
        for n in range(len(row)):
            total[n] += row[n]
    multiply(mine, weight, ZERO, portion(grad_x, block, size))
    multiply(mine.T, portion(x, block, size), ZERO, parts[block])


def _gradients_by_rows(rows: Array, x: Array, weight: Array) -> tuple[Array, ...]:
    blocks, size = pieces(len(rows), weight.size, each=1)
    grad_x, parts, sums = new(*x.shape), new(blocks, *weight.shape), new(blocks, len(weight))
    inputs = rows, as_matrix(x), weight
    launch(_backward_by_rows, blocks, size, *inputs, grad_x.reshape(len(rows), -1), parts, sums)
    return grad_x, added_up(parts), added_up(sums)


def _linear_backward(
    grad: Array, x: Array, weight: Array, bias: Array | None = None, *, needs: Any
) -> tuple[Array | None, ...]:
    rows = as_rows(grad, len(weight))
    if needs[0] and needs[1] and len(rows) // threads.get() in ROWS_FOR_A_THREAD:
        return _gradients_by_rows(rows, x, weight)
    return (
        product(rows, weight, shape=x.shape) if needs[0] else None,
        product(rows.T, as_matrix(x)) if needs[1] else None,
        _column_sums(rows) if bias is not None and needs[2] else None,
    )


@replaces(given.LINEAR, backward=_linear_backward)
def _linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    shape = (*x.shape[:-1], len(weight))
    return product(as_matrix(x), weight.T, bias, shape)


@fused
def _stack_block(block: int, size: int, a: View, b: View, c: View) -> None:
    """Whole products, from stacks of two batch dimensions."""
    (outer, inner, m, n), k = c.shape, a.shape[3]
    for number in range(block * size, min((block + 1) * size, outer * inner)):
        i, j = divmod(number, inner)
        left, right = part((a, i, j, 0, 0), m, k), part((b, i, j, 0, 0), k, n)
        multiply(left, right, ZERO, part((c, i, j, 0, 0), m, n))


def as_stack(x: Array, batch: tuple[int, ...]) -> Array:
    """With exactly two batch dimensions. It is a view, unless there were more."""
    if x.ndim == 4 and x.shape[:2] == batch:
        return x
    outer, last = batch[:-1], x.shape[-3:] if x.ndim > 2 else (1, *x.shape)
    if x.shape[:-3] != outer:
        x = np.broadcast_to(x, (*outer, *last), subok=True)
    x = reshaped(x, math.prod(outer), *last)  # first, so that shared keys are copied only once
    inner = math.prod(batch[-1:])
    return x if last[0] == inner else np.broadcast_to(x, (len(x), inner, *last[1:]), subok=True)


@replaces(given.MATMUL, lambda a, b: min(a.ndim, b.ndim) > 1)
def _matmul(a: Array, b: Array) -> Array:
    (m, k), n = a.shape[-2:], b.shape[-1]
    if b.ndim == 2:
        return product(as_matrix(a), b, shape=(*a.shape[:-1], n))
    if (batch := a.shape[:-2]) != b.shape[:-2]:
        batch = np.broadcast_shapes(batch, b.shape[:-2])
    out, count = new(*batch, m, n), math.prod(batch)
    a, b, c = as_stack(a, batch), as_stack(b, batch), as_stack(out, batch)
    if count < 4 * threads.get() and m * k * n >= 256 * PRODUCTS_IN_A_BLOCK:
        for at in np.ndindex(c.shape[:2]):
            launch(
                lesson.product_block,
                *_grid(m, k, n, threads.get()),
                a[at],
                b[at],
                fixed(_no_bias(n)),
                c[at],
            )
    else:
        size = max(-(-count // (4 * threads.get())), 4 * PRODUCTS_IN_A_BLOCK // (m * k * n))
        launch(_stack_block, -(-count // size), size, a, b, c)
    return out
