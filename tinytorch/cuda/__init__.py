"""PyTorch's `cuda`, as it answers on a machine with no GPU."""

from importlib import import_module
from typing import Any

from tinytorch._support.base.unavailable import NO_GPU, unavailable

NEED_A_GPU = {
    "BoolTensor", "ByteTensor", "CUDAGraph", "DoubleTensor", "Event", "FloatTensor", "HalfTensor",
    "IntTensor", "LongTensor", "Stream", "current_device", "current_stream", "device",
    "get_device_capability", "get_device_name", "get_device_properties", "mem_get_info",
    "memory_summary", "set_device", "stream",
}  # fmt: skip
vars().update({name: unavailable(f"cuda.{name}", NO_GPU) for name in NEED_A_GPU})


def __getattr__(name: str) -> Any:
    if name != "amp":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}: {NO_GPU}")
    return import_module(f"{__name__}.amp")


class OutOfMemoryError(RuntimeError):
    """Programs catch it. It is never raised here."""


def is_available() -> bool:
    """Whether tensors can move to a GPU. Here they always live on the CPU, so this is False."""
    return False


def device_count() -> int:
    """The number of GPUs that tensors can move to: 0."""
    return 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """False, since there is no GPU."""
    return False


def memory_allocated(device: Any = None) -> int:
    """The bytes that tensors hold on a GPU: 0."""
    return 0


def manual_seed(seed: int) -> None:
    """There is no GPU to seed. `torch.manual_seed` seeds the CPU."""


def synchronize(device: Any = None) -> None:
    """There is nothing to wait for, since each op has ended when it returns."""


def empty_cache() -> None:
    """There is no GPU memory to give back."""


def reset_peak_memory_stats(device: Any = None) -> None:
    """The peak is 0 already."""


is_initialized, manual_seed_all = is_available, manual_seed
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
