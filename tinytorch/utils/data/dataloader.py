"""PyTorch's `utils.data.dataloader`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.data.workers import get_worker_info
    from tinytorch.data.loader import DataLoader, stack_field as default_collate
else:
    __getattr__, __dir__ = deferred_names(__name__)
