"""The lessons that Tensor's given methods, and the facts of ops, call on."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import Deferred

if TYPE_CHECKING:
    from tinytorch.core import autograd
    from tinytorch.core import tensor as core
    from tinytorch.profiling import profiler
else:
    autograd = Deferred("tinytorch.core.autograd")
    core = Deferred("tinytorch.core.tensor")
    profiler = Deferred("tinytorch.profiling.profiler")

__all__ = ["autograd", "core", "profiler"]
