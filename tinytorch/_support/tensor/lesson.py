"""The tensor lesson, for given code that Tensor itself is made from."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import Deferred

if TYPE_CHECKING:
    from tinytorch.core import tensor as core
else:
    core = Deferred("tinytorch.core.tensor")

__all__ = ["core"]
