"""PyTorch's `optim`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.core.optimizers import SGD, Adam, AdamW, Optimizer
else:
    __getattr__, __dir__ = deferred_names(__name__)
