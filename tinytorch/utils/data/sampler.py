"""PyTorch's `utils.data.sampler`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch._support.data.samplers import (
        BatchSampler, RandomSampler, Sampler, SequentialSampler, SubsetRandomSampler,
        WeightedRandomSampler,
    )  # fmt: skip
else:
    __getattr__, __dir__ = deferred_names(__name__)
