"""PyTorch's `accelerator`, which stands for any kind of GPU. Here there is none."""

from tinytorch._support.base.unavailable import NO_GPU, unavailable
from tinytorch.cuda import device_count, empty_cache, is_available, synchronize

__all__ = ["current_accelerator", "device_count", "empty_cache", "is_available", "synchronize"]

current_device_index = unavailable("accelerator.current_device_index", NO_GPU)
set_device_index = unavailable("accelerator.set_device_index", NO_GPU)


def current_accelerator(check_available: bool = False) -> None:
    """None, since there is none."""
