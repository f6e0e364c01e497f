"""Where PyTorch keeps the instance norms, which lesson 09 builds."""

# ruff: noqa: F401, I001
from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.core.spatial import (
        InstanceNorm as _InstanceNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d,
    )  # fmt: skip
else:
    __getattr__, __dir__ = deferred_names(__name__)
