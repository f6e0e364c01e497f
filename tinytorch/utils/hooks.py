"""PyTorch's `utils.hooks`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.base.step_hooks import RemovableHandle
else:
    __getattr__, __dir__ = deferred_names(__name__)
