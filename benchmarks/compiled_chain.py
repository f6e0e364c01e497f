"""A chain of ten elementwise ops on four million values, compiled, against running them eagerly."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from harness import Work, alone, compare, seconds
from results import record

SIZE = 4_000_000


def arithmetic(lib: Any, x: Any, y: Any) -> Any:
    return lib.abs(((x * y + 1) * (x - y) - 2 * x) / (y * y + 3))


def activation(lib: Any, x: Any, y: Any) -> Any:
    """GELU in nine ops, as a gate."""
    return 0.5 * x * (1 + lib.tanh(0.7978846 * (x + 0.044715 * x * x * x))) * y


def side(chain: Callable[..., Any], library: str, compiled: bool, threaded: bool = False) -> Work:
    lib = import_module(library)
    inputs = list(np.random.default_rng(0).standard_normal((2, SIZE), np.float32))
    inputs = inputs if lib is np else list(map(lib.from_numpy, inputs))
    function = lib.compile(lambda x, y: chain(lib, x, y)) if compiled else partial(chain, lib)
    block: Any = nullcontext()
    if threaded:
        block = import_module("tinytorch.optimization.acceleration").accelerate()
    block.__enter__()  # for the rest of this process
    return lambda block=block: np.asarray(function(*inputs))[::997].copy()  # type: ignore[misc]


def first_call(chain: Callable[..., Any]) -> float:
    return seconds(side(chain, "tinytorch", compiled=True))


if __name__ == "__main__":
    for name, chain in [("arithmetic", arithmetic), ("GELU", activation)]:
        for against, threaded, peer in [
            ("eager NumPy", True, ("numpy", False)),
            ("eager PyTorch", True, ("torch", False)),
            ("`torch.compile`", True, ("torch", True)),
            ("eager NumPy, ours on one thread", False, ("numpy", False)),
        ]:
            sides = partial(side, chain, "tinytorch", True, threaded), partial(side, chain, *peer)
            record("chains", f"{name}, against {against}", compare(*sides, starts=2))
        record("first_calls", f"the {name} chain", {"Compiling (s)": alone(first_call, chain)})
