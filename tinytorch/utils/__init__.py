"""The profiler, and PyTorch's `utils.data`."""

from tinytorch.utils import data
