"""Where PyTorch keeps the batch norms, which lesson 09 builds."""

# ruff: noqa: F401, I001
from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.core.spatial import (
        BatchNorm as _BatchNorm, BatchNorm1d, BatchNorm2d, BatchNorm3d,
    )  # fmt: skip
else:
    __getattr__, __dir__ = deferred_names(__name__)
