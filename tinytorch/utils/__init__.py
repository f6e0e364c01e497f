"""The profiler, and PyTorch's `utils.data`."""
