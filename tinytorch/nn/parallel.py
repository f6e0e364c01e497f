"""PyTorch's `nn.parallel`, for a model on several GPUs."""

from typing import Any

from tinytorch._support.base.unavailable import unavailable
from tinytorch._support.nn.module import Module

DistributedDataParallel = unavailable(
    "nn.parallel.DistributedDataParallel", "use the one in tinytorch.distributed.parallel"
)


class DataParallel(Module):
    """With no GPU to share a batch among, it only calls `module`. Keys begin with `module.`."""

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.device_ids = module, list[int]()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)
