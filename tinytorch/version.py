"""PyTorch's `version`: the GPU libraries that it was built with, which here are none."""

from tinytorch import __version__ as __version__

cuda = hip = xpu = None
