"""New arrays, and copies, made in ways that a captured step can replay."""

from typing import Any

import numpy as np

from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.arithmetic import fused, portion
from tinytorch._support.fast.dry_runs import dry_run
from tinytorch._support.fast.launching import launch, pieces

FLOAT32 = np.dtype(np.float32)


def new(*shape: int, dtype: Any = FLOAT32) -> Array:
    run = dry_run.get()
    return np.empty(shape, dtype) if run is None else run.new(shape, dtype)


@fused
def _clear_block(block: int, size: int, data: Array) -> None:
    portion(data, block, size)[:] = 0


def zeros(*shape: int, dtype: Any = FLOAT32) -> Array:
    if dry_run.get() is None:
        return np.zeros(shape, dtype)
    out = new(*shape, dtype=dtype)
    if out.size:
        launch(_clear_block, *pieces(out.nbytes), out.reshape(-1).view(np.uint8))
    return out


def dense(x: Array) -> Array:
    """`x` if it is contiguous, or else a copy that is."""
    return x if x.flags.c_contiguous else x.copy()


def flat(x: Array) -> Array:
    return (x if x.flags.c_contiguous else dense(x)).ravel()


def as_rows(x: Array, length: int) -> Array:
    """`x` as a contiguous matrix whose rows have this length. It is a copy only if it must be."""
    return (x if x.flags.c_contiguous else dense(x)).reshape(-1, length)
