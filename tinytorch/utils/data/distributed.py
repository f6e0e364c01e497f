"""PyTorch's `utils.data.distributed`."""

from typing import TYPE_CHECKING

from tinytorch._support.lessons import deferred_names

if TYPE_CHECKING:
    from tinytorch.distributed.parallel import DistributedSampler
else:
    __getattr__, __dir__ = deferred_names(__name__)
