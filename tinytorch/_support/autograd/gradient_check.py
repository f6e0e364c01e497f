"""Comparing the engine's gradients with finite differences."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tinytorch._support.autograd.backward_pass import as_tuple
from tinytorch.core.tensor import Array, Tensor


def first_mismatch(
    func: Callable[..., Any],
    inputs: tuple[Any, ...],
    by_engine: Callable[..., tuple[Any, ...]],
    by_nudging: Callable[[Callable[[Array], float], Array], Array],
    rtol: float,
    atol: float,
) -> str | None:
    """A description of the first input whose two gradients differ, if any does."""
    floats = [x for x in inputs if isinstance(x, Tensor) and x.is_floating_point()]
    checked = [x for x in floats if x.requires_grad]
    if not checked:
        raise ValueError("gradcheck needs at least one input with requires_grad=True")

    def weighted_sum() -> Any:
        rng = np.random.default_rng(0)
        return sum((y * rng.normal(size=y.shape)).sum() for y in as_tuple(func(*inputs)))

    def value_at(x: Tensor, values: Array) -> float:
        with _holding({x: np.asarray(values)}):
            return float(weighted_sum())

    with _holding({x: x._array.astype(np.float64) for x in floats}):
        total = weighted_sum()
        found = by_engine(total, checked) if total.requires_grad else [None] * len(checked)
        for x, gradient in zip(checked, found):
            actual = np.zeros(x.shape) if gradient is None else gradient.numpy()
            expected = by_nudging(partial(value_at, x), x._array.copy())
            if not np.allclose(actual, expected, rtol, atol):
                number = next(n for n, each in enumerate(inputs) if each is x)
                return (
                    f"The gradient of input {number} does not match finite differences.\n"
                    f"expected: {np.round(expected, 5).tolist()}\n"
                    f"actual:   {np.round(actual, 5).tolist()}"
                )
    return None


@contextmanager
def _holding(arrays: dict[Tensor, Array]) -> Iterator[None]:
    """Swap values into the tensors themselves, since `func` may reach them through a model."""
    originals = {x: x._array for x in arrays}
    try:
        for x, array in arrays.items():
            x._array = array
        yield
    finally:
        for x, array in originals.items():
            x._array = array
