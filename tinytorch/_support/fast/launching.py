"""`launch`: compiling a kernel for its arguments, and running its blocks on the pool."""

import inspect
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numba import types
from threadpoolctl import threadpool_limits

from tinytorch._support.base.arguments import at_least
from tinytorch._support.base.arrays import Array
from tinytorch._support.fast.dry_runs import Launch, dry_run
from tinytorch._support.fast.multiplying import link_multiply
from tinytorch._support.fast.native import HEADER, address_of
from tinytorch._support.fast.thread_pool import DONE, MAX_THREADS, RAISED, pool, run_blocks
from tinytorch._support.kernels.matrices import usable_cores
from tinytorch._support.kernels.numba_internals import event

# A kernel's parameter that takes any strides, so that one compiled variant serves every layout
View = Annotated[Array, "any layout"]
WORK_IN_A_BLOCK = 2**14  # elements, at least: about what handing a block to a thread costs
BACKEND = ("tinytorch._support.fast", "tinytorch.optimization.acceleration")
NOTICE = "tinytorch: compiling kernels. This takes up to a minute."

threads: ContextVar[int] = ContextVar("threads", default=1)
_variants: dict[Any, Array] = {}
_NO_VARIANTS = np.zeros((0, 2), np.int64)
_WORDS_IN_AN_ARGUMENT = 5 + 2 * 64  # at most: an array of as many dimensions as NumPy allows


def launch(kernel: Any, blocks: int, *args: Any) -> None:
    """Call `kernel(block, *args)` for each block, on the threads of the `accelerate` block."""
    if run := dry_run.get():
        return run.launches.append(Launch(kernel, blocks, args))
    count, variants = min(threads.get(), blocks), _variants.get(kernel, _NO_VARIANTS)
    if count > pool.awake:
        pool.wake(count)
    outcome = run_blocks(pool.board, variants, blocks, count or 1, *args)
    if outcome > DONE:  # it is the fingerprint of types that are new to this kernel
        variants = _add_variant(kernel, outcome, args)
        outcome = run_blocks(pool.board, variants, blocks, count or 1, *args)
    if outcome == RAISED:
        for block in range(blocks):  # again, from Python, which can raise the error itself
            kernel(block, *args)
        raise MemoryError(f"the kernel {kernel.__name__} ran out of memory")


class Task(NamedTuple):
    """A kernel with its arguments, as `run_job` takes them."""

    address: int
    words: Array  # the arguments
    pointers: list[int]  # which word holds the address of each array among them


def as_task(kernel: Any, args: tuple[Any, ...]) -> Task:
    """Compile the kernel if need be, and pack its arguments. Nothing keeps their arrays alive."""
    if len(args) > HEADER - 2:
        raise ValueError(f"{kernel.__name__} has over {HEADER - 2} arguments")
    words = np.empty(HEADER + _WORDS_IN_AN_ARGUMENT * (len(args) + 1), np.int64)
    outcome = run_blocks(words, _variants.get(kernel, _NO_VARIANTS), 1, 0, *args)
    if outcome > DONE:
        run_blocks(words, _add_variant(kernel, outcome, args), 1, 0, *args)
    arrays = sum([isinstance(x, np.ndarray) for x in args])
    address, end, *pointers = words[: 2 + arrays].tolist()
    return Task(address, words[HEADER:end].copy(), [at - HEADER for at in pointers])


def _add_variant(kernel: Any, fingerprint: int, args: tuple[Any, ...]) -> Array:
    known = _variants.get(kernel, _NO_VARIANTS)
    _variants[kernel] = np.vstack([known, [fingerprint, _compile(kernel, args)]])
    return _variants[kernel]


def pieces(count: int, work: int = 1, each: int = 4) -> tuple[int, int]:
    """How many blocks to cut `count` items of `work` elements into, and their size.

    With a few for `each` thread, one that is held up can leave some to the others.
    """
    size = -(-count // (min(each * threads.get(), count * work // WORK_IN_A_BLOCK) or 1))
    return -(-count // size), size


def _compile(kernel: Any, args: tuple[Any, ...]) -> int:
    parameters = list(inspect.signature(kernel.py_func).parameters.values())[1:]
    if len(parameters) != len(args):
        raise TypeError(f"{kernel.__name__} takes a block's number and {len(args)} more arguments")
    kinds = [types.int64]
    for parameter, kind in zip(parameters, map(numba.typeof, args)):
        if isinstance(kind, types.Array):
            layout = "A" if parameter.annotation == View else kind.layout
            kind = types.Array(kind.dtype, kind.ndim, layout)
        kinds.append(kind)
    link_multiply()
    return address_of(kernel, tuple(kinds))


class _Notice(event.Listener):
    """Numba tells its listeners only of what it did not find on disk."""

    shown = False

    def on_start(self, happening: Any) -> None:
        function = happening.data["dispatcher"]
        is_ours = (function.py_func.__module__ or "").startswith(BACKEND)
        if not self.shown and is_ours:
            self.shown = True
            print(NOTICE, file=sys.stderr, flush=True)

    def on_end(self, happening: Any) -> None:
        return


event.register("numba:compile", _Notice())


class _OneBlasThread:
    """BLAS has one setting for the whole process, so the last block to end puts it back."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limits = threadpool_limits(1, "blas")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.restore_original_limits()
                pool.rest()


_one_blas_thread = _OneBlasThread()


def thread_count(asked: int | None) -> int:
    """How many threads to use: those asked for or, with None, one for each usable core."""
    count = min(usable_cores(), MAX_THREADS) if asked is None else at_least(1, asked, "threads")
    if count > MAX_THREADS:
        raise ValueError(f"threads is at most {MAX_THREADS}, not {count}")
    return count


@contextmanager
def one_thread_pool(count: int) -> Iterator[None]:
    """Inside, `launch` has `count` threads, and BLAS has one, so the two never fight for cores.

    Apple's Accelerate is the exception: threadpoolctl cannot see it, so it keeps its threads.
    """
    token = threads.set(count)
    try:
        with _one_blas_thread:
            yield
    finally:
        threads.reset(token)
