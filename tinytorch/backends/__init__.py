"""PyTorch's `backends`: the settings of GPU libraries. They can be set, and change nothing."""

from tinytorch.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
