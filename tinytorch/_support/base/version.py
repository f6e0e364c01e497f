"""The version that a PyTorch program sees."""

import operator
import os
import re
from collections.abc import Callable
from typing import Any

PYTORCH_VERSION = "2.13.0"  # whose behaviour the library follows


def _numbers(version: Any) -> tuple[int, ...]:
    parts = version if isinstance(version, tuple) else re.findall(r"\d+", str(version))
    return (*map(int, parts), 0, 0, 0)[:3]


def _by_numbers(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda self, other: compare(_numbers(self), _numbers(other))


class Version(str):
    """Text that is ordered by its numbers, so that "2.13" comes after "2.8"."""

    __lt__, __le__ = _by_numbers(operator.lt), _by_numbers(operator.le)
    __gt__, __ge__ = _by_numbers(operator.gt), _by_numbers(operator.ge)


def reported_version(own: str) -> str:
    """Under `tito run --as-torch` it begins with PyTorch's, which is what programs check."""
    is_torch = "TITO_AS_TORCH" in os.environ
    return Version(f"{PYTORCH_VERSION}+tinytorch.{own}") if is_torch else own
