"""The profiler, and PyTorch's `utils`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names
from tinytorch.utils import _pytree, data

if not TYPE_CHECKING:
    __getattr__, __dir__ = deferred_names(__name__)
