"""PyTorch's `utils.data.dataset`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.data.loader import (
        ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split,
    )  # fmt: skip
else:
    __getattr__, __dir__ = deferred_names(__name__)
