"""PyTorch's `mps`, for another kind of GPU. It answers as `cuda` does."""

from tinytorch.cuda import device_count, empty_cache, is_available, manual_seed, synchronize

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "synchronize"]
