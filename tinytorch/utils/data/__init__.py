"""PyTorch's `utils.data`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.data.samplers import (
        BatchSampler, RandomSampler, Sampler, SequentialSampler, SubsetRandomSampler,
        WeightedRandomSampler,
    )  # fmt: skip
    from tinytorch._support.data.workers import get_worker_info
    from tinytorch.data.loader import DataLoader, stack_field as default_collate
    from tinytorch.data.loader import (
        ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split,
    )  # fmt: skip
    from tinytorch.distributed.parallel import DistributedSampler
else:
    __getattr__, __dir__ = deferred_names(__name__)
