"""PyTorch's `testing`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

TOLERANCES = {"float16": (1e-3, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise unless `|actual - expected| <= atol + rtol * |expected|` for each element.

    They may be tensors, arrays or numbers, or lists or dicts of those. Shapes must be equal. The
    tolerances go by the dtype unless you give both.

    >>> torch.testing.assert_close(Tensor([0.1]) * 3, Tensor([0.3]))
    """
    if (rtol is None) != (atol is None):
        raise ValueError(f"give both rtol and atol, or neither, not rtol={rtol} and atol={atol}")

    def difference(a: Any, b: Any) -> str | None:
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            if a.keys() != b.keys():
                return f"the keys differ: {list(a)} and {list(b)}"
            found = ((key, difference(a[key], b[key])) for key in a)
            return next((f"at {key!r}, {fault}" for key, fault in found if fault), None)
        if isinstance(a, list | tuple) and isinstance(b, list | tuple):
            if len(a) != len(b):
                return f"the lengths differ: {len(a)} and {len(b)}"
            return difference(dict(enumerate(a)), dict(enumerate(b)))
        if a is None or b is None:
            return None if a is b else f"{a} is not {b}"
        x, y = np.asarray(a), np.asarray(b)
        if x.shape != y.shape:
            return f"the shapes differ: {x.shape} and {y.shape}"
        if check_dtype and x.dtype != y.dtype:
            return f"the dtypes differ: {x.dtype} and {y.dtype}"
        usual = np.max([TOLERANCES.get(each.dtype.name, (0, 0)) for each in (x, y)], axis=0)
        relative, absolute = usual if rtol is None else (rtol, atol or 0)
        is_exact = relative == absolute == 0 and x.dtype.kind != "f"  # floats would round these
        far = x != y if is_exact else ~np.isclose(x, y, relative, absolute, equal_nan)
        if not far.any():
            return None
        first = tuple(np.argwhere(far)[0].tolist())
        return f"{far.sum()} of {x.size} elements differ; at {first}: {x[first]} and {y[first]}"

    if found := difference(actual, expected):
        raise AssertionError(msg(found) if callable(msg) else msg or f"not close: {found}")
